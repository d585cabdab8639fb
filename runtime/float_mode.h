/* How a thread rounds and flushes. Helpers take on their caller's mode, or results would depend on
 * who ran a task. */
#ifndef TL_RUNTIME_FLOAT_MODE_H
#define TL_RUNTIME_FLOAT_MODE_H

#include <stdint.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

static inline uint64_t tl_float_mode(void)
{
    uint64_t mode = 0;
#if defined(__x86_64__)
    mode = _mm_getcsr() & ~(unsigned)_MM_EXCEPT_MASK;
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

static inline void tl_set_float_mode(uint64_t mode)
{
    if (mode == tl_float_mode())
        return;
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#endif
}

#endif
