/* Holds the CPU's f32 functions to the bounds of docs/numerics.md, against the C library in f64.
 * It tries every TENLO_ULP_STRIDE-th bit pattern; a stride of 1 tries them all. */
#include "tests/common/dice.h"
#include "tests/common/ir_test.h"

#include <tenlo/tenlo.h>

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { BATCH = 4099, DEFAULT_STRIDE = 16411 };

typedef struct function {
    const char *name;
    double bound; /* in ULPs */
    tl_tensor *(*unary)(tl_context *cx, tl_tensor *x);
    double (*unary_reference)(double x);
    tl_tensor *(*binary)(tl_context *cx, tl_tensor *a, tl_tensor *b);
    double (*binary_reference)(double a, double b);
    /* A second argument that keeps the result interesting, from a number in [0, 1). */
    float (*partner)(float a, double chance);
    bool within_one; /* no result may exceed 1 in magnitude */
} function;

static float exponent_for(float base, double chance)
{
    double exponent = (300 * chance - 160) / log2(fabs((double)base));
    return (float)(base < 0 ? rint(exponent) : exponent);
}

static float run_for(float rise, double chance)
{
    return (float)(rise * tan(M_PI * chance));
}

#define UNARY(f, ulps) .name = #f, .bound = (ulps), .unary = tl_##f, .unary_reference = f
#define BINARY(f, ulps) .name = #f, .bound = (ulps), .binary = tl_##f, .binary_reference = f

static const function functions[] = {
    {UNARY(exp, 2)},
    {UNARY(expm1, 2)},
    {UNARY(log, 2)},
    {UNARY(log2, 3)},
    {UNARY(log10, 3)},
    {UNARY(log1p, 2)},
    {UNARY(sinh, 4)},
    {UNARY(cosh, 3)},
    {UNARY(tanh, 3), .within_one = true},
    {UNARY(asinh, 3)},
    {UNARY(acosh, 3)},
    {UNARY(atanh, 3)},
    {UNARY(erf, 3), .within_one = true},
    {UNARY(erfc, 1)},
    {UNARY(sin, 1), .within_one = true},
    {UNARY(cos, 2), .within_one = true},
    {UNARY(tan, 2)},
    {UNARY(asin, 3)},
    {UNARY(acos, 2)},
    {UNARY(atan, 2)},
    {BINARY(atan2, 3), .partner = run_for},
    {BINARY(pow, 1), .partner = exponent_for},
};

/* Each is tried with both signs, and so are its two neighbours. */
static const float landmarks[] = {
    0, FLT_MIN, FLT_MAX, INFINITY, NAN, 0x1p-25f, 0.5f, 1, 2, 3, 4, 10, 0x1p23f, 0x1p24f,
    /* where exp and its kin overflow, turn subnormal, vanish, or are clamped */
    88.7228394f, 89.4159851f, 87.3365479f, 103.972084f, 175, 176.059387f, 10.0541945f,
    /* near a multiple of pi / 2 */
    (float)M_PI_2, (float)M_PI, 0x1.f9cbe2p+7f, 0x1.47d0fep+34f, 0x1.f37c8ap+95f, 0x1.f37c8ap+96f};

enum { SPECIAL_COUNT = 6 * TL_COUNT(landmarks) };

static float special(int which)
{
    float x = landmarks[which / 6];
    if (which % 3)
        x = nextafterf(x, which % 3 == 1 ? INFINITY : 0);
    return which % 2 ? -x : x;
}

/* Infinite for a wrong sign, or where the answer is NaN, zero or infinite and is not given. */
static double error_in_ulps(float got, double wanted)
{
    if (isnan(wanted) || isnan(got))
        return isnan(wanted) && isnan(got) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(wanted))
        return INFINITY;
    if (wanted == 0 || fabs(wanted) >= 0x1p128)
        return got == (float)wanted ? 0 : INFINITY;
    double value = isinf(got) ? copysign(0x1p128, got) : got;
    return fabs(value - wanted) / ldexp(1, ilogb(fmax(fabs(wanted), FLT_MIN)) - 23);
}

/* Arguments wait here until there is a batch of them. */
typedef struct meter {
    const function *function;
    tl_program *program;
    int count;
    float a[BATCH], b[BATCH], results[BATCH];
    double worst;
    float worst_a, worst_b;
} meter;

/* `constant_b` may be NULL, which makes the second argument an input. */
static meter *open_meter(const function *f, const char *arch, const float *constant_b)
{
    meter *m = calloc(1, sizeof *m);
    assert_non_null(m);
    m->function = f;
    tl_context *cx = tl_context_create();
    tl_tensor *a = tl_input(cx, "a", TL_F32, TL_SHAPE(BATCH));
    tl_tensor *b = tl_input(cx, "b", TL_F32, TL_SHAPE(BATCH));
    if (constant_b)
        b = tl_float(cx, *constant_b);
    tl_output(cx, "result", f->unary ? f->unary(cx, a) : f->binary(cx, a, b));
    if (tl_compile(cx, TL_OPTIONS(.arch = arch, .threads = 1), &m->program) != TL_OK)
        fail_msg("%s", tl_last_error());
    tl_context_free(cx);
    return m;
}

static void drain(meter *m)
{
    const function *f = m->function;
    assert_int_equal(tl_run(m->program, (const void *[]){m->a, m->b}, (void *[]){m->results}),
                     TL_OK);
    for (int i = 0; i < m->count; i++) {
        double wanted =
            f->unary ? f->unary_reference(m->a[i]) : f->binary_reference(m->a[i], m->b[i]);
        bool escapes = f->within_one && fabsf(m->results[i]) > 1;
        double error = escapes ? INFINITY : error_in_ulps(m->results[i], wanted);
        if (error > m->worst) {
            m->worst = error;
            m->worst_a = m->a[i];
            m->worst_b = m->b[i];
        }
    }
    m->count = 0;
}

static void sample(meter *m, float a, float b)
{
    m->a[m->count] = a;
    m->b[m->count] = b;
    if (++m->count == BATCH)
        drain(m);
}

/* Returns whether the function kept its bound. */
static bool close_meter(meter *m, bool report)
{
    drain(m);
    const function *f = m->function;
    bool kept = m->worst <= f->bound;
    if (report || !kept) {
        print_message("%-5s %.2f ULP (bound %g) at %a", f->name, m->worst, f->bound, m->worst_a);
        print_message(f->binary ? ", %a\n" : "\n", m->worst_b);
    }
    tl_program_free(m->program);
    free(m);
    return kept;
}

static uint64_t stride(void)
{
    const char *text = getenv("TENLO_ULP_STRIDE");
    uint64_t given = text ? strtoull(text, NULL, 10) : 0;
    return given ? given : DEFAULT_STRIDE;
}

static const function *function_named(const char *name)
{
    const function *f = functions;
    while (strcmp(f->name, name) != 0)
        f++;
    return f;
}

/* A test's state is the architecture to compile for. */
static const char *arch_of(void **state)
{
    if (!TENLO_WITH_LLVM) {
        print_message("skipped: this build has no CPU code generator\n");
        skip();
    }
    return *state;
}

static void functions_keep_their_bounds(void **state)
{
    const char *arch = arch_of(state);
    bool kept = true;
    for (const function *f = functions; f < functions + TL_COUNT(functions); f++) {
        meter *m = open_meter(f, arch, NULL);
        for (int i = 0; i < SPECIAL_COUNT; i++)
            for (int j = 0; j < (f->binary ? SPECIAL_COUNT : 1); j++)
                sample(m, special(i), special(j));
        dice d = {0};
        for (uint64_t bits = 0, step = stride(); bits <= UINT32_MAX; bits += step) {
            float a = tl_f32_of_bits(bits);
            sample(m, a, f->binary ? f->partner(a, (double)(roll_bits(&d) >> 11) * 0x1p-53) : 0);
        }
        kept &= close_meter(m, true);
    }
    assert_true(kept);
}

static void constant_powers_keep_the_bound(void **state)
{
    static const float exponents[] = {0, 0.5f, -0.5f, -1, 2, -2, 5, -7, 64, 65, NAN, -INFINITY};
    const char *arch = arch_of(state);
    for (int i = 0; i < TL_COUNT(exponents); i++) {
        meter *m = open_meter(function_named("pow"), arch, &exponents[i]);
        for (int j = 0; j < SPECIAL_COUNT; j++)
            sample(m, special(j), exponents[i]);
        for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 100003)
            sample(m, tl_f32_of_bits(bits), exponents[i]);
        assert_true(close_meter(m, false));
    }
}

static void round_answers_are_exact(void **state)
{
    static const struct {
        const char *name;
        float a, b, result;
    } cases[] = {
        {"exp", 0, 0, 1},           {"exp", -104, 0, 0},      {"exp", -103, 0, 0x1p-149f},
        {"expm1", -18, 0, -1},      {"expm1", -1e30f, 0, -1}, {"tanh", 10, 0, 1},
        {"tanh", -INFINITY, 0, -1}, {"erf", 4, 0, 1},         {"erf", -INFINITY, 0, -1},
        {"erfc", 0, 0, 1},          {"erfc", -4, 0, 2},       {"cos", 0, 0, 1},
        {"cosh", 0, 0, 1},          {"log2", 1024, 0, 10},    {"log2", 0x1p-149f, 0, -149},
        {"log10", 10, 0, 1},        {"log10", 1000, 0, 3},    {"log10", 1e10f, 0, 10},
        {"pow", -3, 5, -243},       {"pow", 81, 0.25f, 3},    {"pow", 2, -149, 0x1p-149f},
        {"pow", NAN, 0, 1},         {"pow", -1, INFINITY, 1}, {"sin", 1e-10f, 0, 1e-10f},
    };
    const char *arch = arch_of(state);
    for (int i = 0; i < TL_COUNT(cases); i++) {
        meter *m = open_meter(function_named(cases[i].name), arch, NULL);
        sample(m, cases[i].a, cases[i].b);
        drain(m);
        if (m->results[0] != cases[i].result)
            fail_msg("%s of %g gives %a, not %a", cases[i].name, cases[i].a, m->results[0],
                     cases[i].result);
        assert_true(close_meter(m, false));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        {"bounds on this CPU", functions_keep_their_bounds, .initial_state = NULL},
        {"bounds on x86-64", functions_keep_their_bounds, .initial_state = "x86-64"},
        {"constant powers on this CPU", constant_powers_keep_the_bound, .initial_state = NULL},
        {"constant powers on x86-64", constant_powers_keep_the_bound, .initial_state = "x86-64"},
        {"exact answers on this CPU", round_answers_are_exact, .initial_state = NULL},
        {"exact answers on x86-64", round_answers_are_exact, .initial_state = "x86-64"},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
