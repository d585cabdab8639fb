/* How a thread rounds, flushes and traps. Kernels need the default, whatever the host has set. */
#ifndef TL_RUNTIME_CPU_FLOAT_MODE_H
#define TL_RUNTIME_CPU_FLOAT_MODE_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __x86_64__
#include <xmmintrin.h>

enum { TL_DEFAULT_FLOAT_MODE = _MM_MASK_MASK, TL_FLOAT_FLAGS = _MM_EXCEPT_MASK };
#else
enum { TL_DEFAULT_FLOAT_MODE = 0, TL_FLOAT_FLAGS = 0 };
#endif

static inline bool tl_is_default_float_mode(uint64_t mode)
{
    return (mode & ~(uint64_t)TL_FLOAT_FLAGS) == TL_DEFAULT_FLOAT_MODE;
}

static inline void tl_set_float_mode(uint64_t mode)
{
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#endif
}

/* Returns the thread's own mode, for tl_restore_float_mode. Setting one is slow, and seldom needed.
 */
static inline uint64_t tl_use_default_float_mode(void)
{
    uint64_t own = TL_DEFAULT_FLOAT_MODE;
#if defined(__x86_64__)
    own = _mm_getcsr();
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(own));
#endif
    if (!tl_is_default_float_mode(own))
        tl_set_float_mode(TL_DEFAULT_FLOAT_MODE);
    return own;
}

static inline void tl_restore_float_mode(uint64_t own)
{
    if (!tl_is_default_float_mode(own))
        tl_set_float_mode(own);
}

#endif
