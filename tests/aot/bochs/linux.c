/* As much of Linux as it takes to run "host 1", linked statically with glibc. It cannot start
 * threads, so the library does all tasks on one. */
#include <asm/prctl.h>
#include <elf.h>
#include <errno.h>
#include <stdint.h>
#include <sys/syscall.h>

/* The memory that bochsrc gives, all zeros at the start. */
enum { STACK_TOP = 16 << 20, HEAP_END = 64 << 20 };
enum { CONSOLE = 0xe9, PRINTER = 0x378, PRINTER_STROBE = 0x37a, POWER = 0x8900 };

extern const char program[], input[], input_end[];

/* For boot.S. */
void load_program(void);
long serve_syscall(long a, char *b, long c, long number);

static void put(uint16_t port, char byte)
{
    __asm__ volatile("outb %0, %1" : : "a"(byte), "d"(port));
}

static void put_text(uint16_t port, const char *text)
{
    while (*text)
        put(port, *text++);
}

void load_program(void)
{
    const Elf64_Ehdr *header = (const void *)program;
    const Elf64_Phdr *segments = (const void *)(program + header->e_phoff);
    for (const Elf64_Phdr *s = segments; s < segments + header->e_phnum; s++) {
        void *to = (void *)s->p_vaddr;
        const void *from = program + s->p_offset;
        uint64_t bytes = s->p_type == PT_LOAD ? s->p_filesz : 0;
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
    }

    const uintptr_t arguments[] = {2, (uintptr_t) "host", (uintptr_t) "1", 0, /* environment */ 0};
    const uintptr_t facts[][2] = {{AT_PHDR, (uintptr_t)segments},
                                  {AT_PHNUM, header->e_phnum},
                                  {AT_PAGESZ, 4096},
                                  {AT_RANDOM, (uintptr_t)program},
                                  {AT_NULL, 0}};
    char *stack = (char *)STACK_TOP - 4096;
    __builtin_memcpy(stack, arguments, sizeof arguments);
    __builtin_memcpy(stack + sizeof arguments, facts, sizeof facts);
    __asm__ volatile("mov %0, %%rsp; jmp *%1"
                     :
                     : "r"(stack), "r"(header->e_entry), "d"(0L)
                     : "memory");
}

static long read_input(char *to, long wanted)
{
    static const char *next = input;
    long count = 0;
    while (count < wanted && next != input_end)
        to[count++] = *next++;
    return count;
}

/* Bochs mixes its own words into the console, so results go to the printer. */
static long write_output(long file, const char *from, long count)
{
    for (long i = 0; i < count; i++) {
        put(file == 1 ? PRINTER : CONSOLE, from[i]);
        if (file == 1) {
            put(PRINTER_STROBE, 0x0d);
            put(PRINTER_STROBE, 0x0c);
        }
    }
    return count;
}

/* malloc falls back on this when mmap fails. It takes new memory to be zeros, so none goes back. */
static long move_break(long wanted)
{
    static long end = STACK_TOP;
    if (wanted > end && wanted <= HEAP_END)
        end = wanted;
    return end;
}

/* For a status of one digit. */
static long power_off(long status)
{
    put_text(CONSOLE, "\nexit status ");
    put(CONSOLE, (char)('0' + status));
    put(CONSOLE, '\n');
    put_text(POWER, "Shutdown");
    return 0;
}

long serve_syscall(long a, char *b, long c, long number)
{
    switch (number) {
    case SYS_read: return read_input(b, c);
    case SYS_write: return write_output(a, b, c);
    case SYS_brk: return move_break(a);
    case SYS_futex:
    case SYS_mprotect: return 0;
    case SYS_arch_prctl:
        if (a != ARCH_SET_FS)
            return -EINVAL;
        __asm__ volatile("wrmsr" : : "c"(0xc0000100), "a"(b), "d"(0));
        return 0;
    case SYS_exit_group: return power_off(a);
    case SYS_tgkill: return power_off(9); /* from abort, which would go on to halt for ever */
    default: return -ENOSYS;
    }
}
