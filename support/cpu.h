/* The instructions that this CPU has beyond its family's least, and that its system allows. */
#ifndef TL_SUPPORT_CPU_H
#define TL_SUPPORT_CPU_H

#include <stdbool.h>
#include <stdint.h>

typedef enum tl_cpu_feature {
    TL_CPU_X86_V3 = 1 << 0,       /* all of that level: AVX2, FMA, F16C, BMI2 and so on */
    TL_CPU_X86_V4 = 1 << 1,       /* AVX-512 F, BW, CD, DQ and VL */
    TL_CPU_X86_BF16 = 1 << 2,     /* AVX512-BF16 */
    TL_CPU_X86_VNNI = 1 << 3,     /* AVX512-VNNI */
    TL_CPU_X86_AVX_VNNI = 1 << 4, /* the same instructions, without AVX-512 */
    TL_CPU_ARM_DOT = 1 << 5
} tl_cpu_feature;

/* `features` is a set of tl_cpu_feature. */
bool tl_cpu_has(unsigned features);

/* The level 3 cache that one core can use, on AMD's CPUs; otherwise 0. There the C library gives
 * the sum over all chiplets, which may be eight times as much. */
int64_t tl_cpu_chiplet_cache_bytes(void);

#endif
