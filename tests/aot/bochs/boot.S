/* Takes the place of the BIOS: goes from reset to long mode with the AVX-512 state enabled. There
 * is no interrupt table, so any exception ends the emulation. */

/* How far the ROM, which ends at 4 GiB, lies above the copy that runs. */
#define IN_ROM (0x100000000 - 0x400000)
#define CODE_32 8
#define CODE_64 16
#define DATA 24

    .section .reset, "ax"
    .code16
real_mode:
    lgdtl %cs:0xff00 + gdt_in_rom - real_mode
    mov $0x11, %eax                 /* protection on, caches on */
    mov %eax, %cr0
    ljmpl $CODE_32, $protected_mode + IN_ROM
gdt_in_rom:
    .word 31
    .long gdt + IN_ROM
    .org 0xf0                       /* where the CPU starts */
    jmp real_mode
    .org 0x100

    .text
    .code32
protected_mode:
    mov $DATA, %eax
    mov %eax, %ds
    mov %eax, %es
    mov %eax, %ss
    mov $image + IN_ROM, %esi
    mov $image, %edi
    mov $0x200000 / 4, %ecx
    rep movsl

    mov $top_table, %eax
    mov %eax, %cr3
    mov $0x40620, %eax              /* OSXSAVE, OSXMMEXCPT, OSFXSR, PAE */
    mov %eax, %cr4
    mov $0xd, %eax
    xor %ecx, %ecx
    cpuid
    and $0xe7, %eax                 /* those that it has of x87, SSE, AVX and AVX-512 */
    xor %ecx, %ecx
    xor %edx, %edx
    xsetbv
    mov $0xc0000082, %ecx           /* LSTAR */
    mov $on_syscall, %eax
    wrmsr
    mov $0xc0000080, %ecx           /* EFER: long mode and syscall */
    mov $0x101, %eax
    wrmsr
    mov $0x80000013, %eax           /* paging on */
    mov %eax, %cr0
    ljmp $CODE_64, $long_mode

    .code64
long_mode:
    fninit
    mov $image, %esp
    jmp load_program

/* The program runs in ring 0 too, so there is no sysret. */
on_syscall:
    lea -128(%rsp), %rsp            /* past the red zone */
    .irp register, rcx, r11, rdi, rsi, rdx, r8, r9, r10
    push %\register
    .endr
    mov %rax, %rcx
    call serve_syscall
    .irp register, r10, r9, r8, rdx, rsi, rdi
    pop %\register
    .endr
    popf
    pop %rcx
    lea 128(%rsp), %rsp
    jmp *%rcx

    .data
    .balign 4096
top_table:
    .quad gigabytes + 3
    .balign 4096
gigabytes:                          /* the first 4 GiB map to themselves */
    .quad 0x83, 0x40000083, 0x80000083, 0xc0000083
    .balign 4096
gdt:                                /* marked as accessed, since it is read from the ROM */
    .quad 0, 0x00cf9b000000ffff, 0x00af9b000000ffff, 0x00cf93000000ffff

    .globl program, input, input_end
program:
    .incbin "host"
input:
    .incbin "requests"
input_end:
