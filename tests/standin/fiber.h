/* Switching between stacks, on x86-64. ucontext would make a system call at each switch. */
#ifndef TL_STANDIN_FIBER_H
#define TL_STANDIN_FIBER_H

/* The stack pointer of a fiber that is not running. */
typedef void **tl_emu_fiber;

/* `top` is aligned to 16 bytes. `start` must not return. */
tl_emu_fiber tl_emu_fiber_create(void *top, void (*start)(void));

void tl_emu_fiber_switch(tl_emu_fiber *from, tl_emu_fiber to);

/* For a signal handler, with its context: the instruction that faulted, and a way to continue in
 * `start` on another stack once the handler returns. */
const void *tl_emu_signal_instruction(const void *context);
void tl_emu_signal_divert(void *context, void *top, void (*start)(void));

#endif
