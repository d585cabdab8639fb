/* Asks the CPU itself, since __builtin_cpu_supports needs the C compiler's library. */
#include "support/cpu.h"

#include <stdatomic.h>

#ifdef __x86_64__

#include <cpuid.h>

/* The registers that the system saves, as bits of XCR0. */
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe0 };

typedef struct answer {
    unsigned eax, ebx, ecx, edx;
} answer;

/* All zero for a leaf that the CPU lacks. */
static answer ask(unsigned leaf, unsigned subleaf)
{
    answer a = {0};
    __get_cpuid_count(leaf, subleaf, &a.eax, &a.ebx, &a.ecx, &a.edx);
    return a;
}

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

static unsigned present(void)
{
    unsigned older = bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_MOVBE;
    if (!has_all(ask(1, 0).ecx, older | bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return 0;
    unsigned saved, high, newer = ask(7, 0).ebx;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
    if (!has_all(saved, SAVES_YMM) || !has_all(newer, bit_AVX2 | bit_BMI | bit_BMI2) ||
        !has_all(ask(0x80000001, 0).ecx, bit_LZCNT))
        return 0;
    unsigned newest = ask(7, 0).eax >= 1 ? ask(7, 1).eax : 0;
    unsigned narrow = TL_CPU_X86_V3 | (has_all(newest, bit_AVXVNNI) ? TL_CPU_X86_AVX_VNNI : 0);
    unsigned wide = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
    if (!has_all(saved, SAVES_ZMM) || !has_all(newer, wide))
        return narrow;
    return narrow | TL_CPU_X86_V4 | (has_all(newest, bit_AVX512BF16) ? TL_CPU_X86_BF16 : 0) |
           (has_all(ask(7, 0).ecx, bit_AVX512VNNI) ? TL_CPU_X86_VNNI : 0);
}

int64_t tl_cpu_chiplet_cache_bytes(void)
{
    answer cache = ask(0x8000001d, 3); /* after L1d, L1i and L2 */
    if ((cache.eax >> 5 & 7) != 3)
        return 0;
    int64_t ways = (cache.ebx >> 22) + 1, partitions = (cache.ebx >> 12 & 0x3ff) + 1;
    int64_t line_bytes = (cache.ebx & 0xfff) + 1, sets = (int64_t)cache.ecx + 1;
    return ways * partitions * line_bytes * sets;
}

#else

#include <sys/auxv.h>

static unsigned present(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? TL_CPU_ARM_DOT : 0;
}

int64_t tl_cpu_chiplet_cache_bytes(void)
{
    return 0;
}

#endif

bool tl_cpu_has(unsigned features)
{
    /* In a virtual machine, each question traps. */
    static atomic_int known = -1;
    if (known < 0)
        known = (int)present();
    return ((unsigned)known & features) == features;
}
