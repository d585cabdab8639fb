/* Tests through the public API: give inputs, build a graph, say what should come out.
 *
 *     TRIAL(relu_drops_negatives)
 *     {
 *         tl_tensor *x = given(t, TL_F32, TL_SHAPE(2), VALUES(-1, 3));
 *         EXPECT(tl_relu(cx, x), TL_F32, TL_SHAPE(2), VALUES(0, 3));
 *     }
 *
 * When the body ends, the graph runs on the interpreter, and on the CPU if the build has LLVM.
 * TENLO_TEST_DEVICE=ref, cpu or cuda picks one device instead. */
#ifndef TESTS_COMMON_TRIAL_H
#define TESTS_COMMON_TRIAL_H

#include "driver/compile.h"

#include <tenlo/tenlo.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

typedef struct numbers {
    const double *at;
    int count;
} numbers;

#define VALUES(...)                                                                                \
    ((numbers){(const double[]){__VA_ARGS__}, TL_COUNT(((const double[]){__VA_ARGS__}))})
#define NO_VALUES ((numbers){NULL, 0})

/* How floats are compared. Integers, infinities and NaN always match exactly. */
typedef enum closeness {
    CLOSE,    /* within a few roundings of the larger of 1 and the value */
    RELATIVE, /* within a few roundings of the value, however small */
    ROUGH,    /* as CLOSE, but for long sums of inexact terms: thrice that, or 1e-4 */
    EXACT     /* bit for bit, so the sign of zero counts */
} closeness;

typedef struct trial {
    tl_context *cx;
    closeness closeness; /* of the expectations that follow */
    tl_scheduler scheduler;
    const char *schedule; /* for the run */
    const char *arch;     /* for a run on the CPU, in place of its own */
    bool strict, tf32, approximate;

    tl_arena arena;
    TL_VEC(int64_t) symbols;
    TL_VEC(struct trial_array *) inputs, outputs;
} trial;

/* Defines a cmocka test whose body has a trial `t`, and its context `cx`. */
#define TRIAL(name)                                                                                \
    static void name##_body(trial *t, tl_context *cx);                                             \
    static void name(void **state)                                                                 \
    {                                                                                              \
        (void)state;                                                                               \
        trial *t = begin_trial();                                                                  \
        name##_body(t, t->cx);                                                                     \
        end_trial(t);                                                                              \
    }                                                                                              \
    static void name##_body(trial *t, __attribute__((unused)) tl_context *cx)

trial *begin_trial(void);
/* Runs the graph, compares its outputs, and frees the trial. */
void end_trial(trial *t);
/* Frees it without a run. */
void abandon_trial(trial *t);

/* A new symbol, and its size in the run. */
tl_extent given_symbol(trial *t, const char *name, int64_t size);

/* An input. The values are converted to the type; the bytes are copied. */
tl_tensor *given(trial *t, tl_dtype dtype, tl_shape shape, numbers values);
tl_tensor *given_bytes(trial *t, tl_dtype dtype, tl_shape shape, const void *bytes);

/* An input of small_integers, and an f32 constant of those times a scale. */
tl_tensor *unknown(trial *t, tl_dtype dtype, tl_shape shape);
tl_tensor *known(trial *t, const char *name, tl_shape shape, double scale);

/* An output, with the type, the sizes in the run and the elements that it must have. */
#define EXPECT(...) expect_values(t, __LINE__, __VA_ARGS__)
#define EXPECT_BYTES(...) expect_bytes(t, __LINE__, __VA_ARGS__)
void expect_values(trial *t, int line, tl_tensor *y, tl_dtype dtype, tl_shape shape,
                   numbers values);
void expect_bytes(trial *t, int line, tl_tensor *y, tl_dtype dtype, tl_shape shape,
                  const void *bytes);

/* An output whose elements must be those that the interpreter gives. tl_set_output_in_place may
 * follow the last of these. */
#define EXPECT_AS_INTERPRETED(y) expect_as_interpreted(t, __LINE__, y)
void expect_as_interpreted(trial *t, int line, tl_tensor *y);

/* The text of a stage, for the outputs declared so far. */
const char *printed_stage(trial *t, const char *arch, tl_stage stage);

/* The launches in a run, for AVX2 and for sm_90a, must both be so many. */
#define EXPECT_LAUNCHES(count) expect_launches(t, __LINE__, count)
void expect_launches(trial *t, int line, int count);

/* Zeros that last as long as the trial. */
double *new_values(trial *t, int count);
/* 0, 1, 2 and so on. */
numbers counting(trial *t, int count);
/* Seeded whole numbers from -4 to 4, whose sums of products are exact in any order. */
numbers small_integers(trial *t, int count, uint64_t seed);

#endif
