#include "fiber.h"

#include <stdint.h>
#include <ucontext.h>

enum { SAVED_REGISTERS = 6 };

__asm__(".pushsection .text\n"
        ".globl tl_emu_fiber_switch\n"
        ".hidden tl_emu_fiber_switch\n"
        ".type tl_emu_fiber_switch, @function\n"
        "tl_emu_fiber_switch:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rsi, %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n"
        ".popsection");

tl_emu_fiber tl_emu_fiber_create(void *top, void (*start)(void))
{
    /* The switch returns into `start`, which then sees a null return address above it. */
    uintptr_t *words = top;
    words[-1] = 0;
    words[-2] = (uintptr_t)start;
    return (tl_emu_fiber)(words - 2 - SAVED_REGISTERS);
}

const void *tl_emu_signal_instruction(const void *context)
{
    return (const void *)((const ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
}

void tl_emu_signal_divert(void *context, void *top, void (*start)(void))
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_RSP] = (greg_t)((uintptr_t *)top - 1);
    registers[REG_RIP] = (greg_t)start;
}
