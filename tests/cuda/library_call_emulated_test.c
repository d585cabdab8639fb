/* Products that a schedule or the tuner hands to the stand-in cuBLASLt. */
#include "driver/tune/tune.h"
#include "ir/scalar/scalar.h"
#include "tests/common/stand_in.h"
#include "tests/common/trial.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CALL "tenlo schedule 1\nkernel0\ncall cublaslt algorithm "
#define ON_GPU(...) TL_OPTIONS(.device = TL_DEVICE_CUDA, .library_calls = true, __VA_ARGS__)
#define assert_ok(call) ((call) == TL_OK ? (void)0 : fail_with_last_error())

enum { MOST_INPUTS = 4, MOST_ELEMENTS = 1 << 13, MOST_LAUNCHES = 4 };

static void fail_with_last_error(void)
{
    fail_msg("%s", tl_last_error());
}

static void assert_has(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' lacks '%s'", text, part);
}

static tl_tensor *input(tl_context *cx, tl_dtype dtype, tl_shape shape)
{
    static int count;
    char name[16];
    snprintf(name, sizeof name, "x%d", count++);
    return tl_input(cx, name, dtype, shape);
}

#define F32(...) input(cx, TL_F32, TL_SHAPE(__VA_ARGS__))
#define BF16(...) input(cx, TL_BF16, TL_SHAPE(__VA_ARGS__))

typedef struct outcome {
    int count;
    double values[MOST_ELEMENTS];
    char code[64]; /* of the first launch */
} outcome;

/* On multiples of 1/8, whose sums are exact in f32, though not in 16 bits. */
static void run(tl_context *cx, const tl_options *options, int64_t symbol, outcome *out)
{
    static uint64_t host[MOST_ELEMENTS];
    tl_program *program;
    tl_port port;
    void *inputs[MOST_INPUTS] = {0}, *output;
    assert_ok(tl_compile(cx, options, &program));
    for (int i = 0; i < tl_program_input_count(program); i++) {
        assert_ok(tl_program_input(program, i, &symbol, &port));
        assert_true(port.bytes <= sizeof host);
        for (size_t e = 0; e < port.bytes / tl_dtype_size(port.dtype); e++) {
            double value = ((double)((e * e * 7 + e * 3 + (size_t)i) % 61) - 30) / 8;
            tl_scalar_store(port.dtype, host, (int64_t)e, tl_scalar_from_double(port.dtype, value));
        }
        assert_ok(tl_device_alloc(options->device, port.bytes, &inputs[i]));
        assert_ok(tl_device_write(options->device, inputs[i], host, port.bytes));
    }
    assert_ok(tl_program_output(program, 0, &symbol, &port));
    assert_ok(tl_device_alloc(options->device, port.bytes, &output));
    const tl_run_options *how = TL_RUN_OPTIONS(.symbols = &symbol);
    tl_launch_profile launches[MOST_LAUNCHES] = {{.code = ""}};
    assert_true(tl_program_launch_count(program) <= MOST_LAUNCHES);
    assert_ok(tl_profile(program, (const void *const *)inputs, &output, how, launches));
    snprintf(out->code, sizeof out->code, "%s", launches[0].code);

    for (int repeat = 0; repeat < 3; repeat++) { /* the later ones replay a graph */
        assert_ok(
            tl_device_write(options->device, output, memset(host, 0xff, port.bytes), port.bytes));
        assert_ok(tl_run_with(program, (const void *const *)inputs, &output, how));
    }
    assert_ok(tl_device_read(options->device, host, output, port.bytes));
    out->count = (int)(port.bytes / tl_dtype_size(port.dtype));
    for (int e = 0; e < out->count; e++)
        out->values[e] = tl_scalar_to_double(port.dtype, tl_scalar_load(port.dtype, host, e));
    for (int i = 0; i < MOST_INPUTS; i++)
        tl_device_free(options->device, inputs[i]);
    tl_device_free(options->device, output);
    tl_program_free(program);
}

static void compare(tl_context *cx, const tl_options *options, int64_t symbol, double tolerance)
{
    static outcome found, expected;
    run(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), symbol, &expected);
    run(cx, options, symbol, &found);
    assert_has(found.code, "cuBLASLt algorithm");
    for (int e = 0; e < expected.count; e++)
        if (!(fabs(found.values[e] - expected.values[e]) <=
              tolerance * (1 + fabs(expected.values[e]))))
            fail_msg("element %d is %g, not %g", e, found.values[e], expected.values[e]);
}

/* Both of these end the context. `call` is a part of what tl_emit says. */
static void expect_call(tl_context *cx, tl_tensor *y, double tolerance, const char *call)
{
    const char *text;
    tl_output(cx, "y", y);
    assert_ok(tl_emit(cx, ON_GPU(.schedule = CALL "1"), TL_STAGE_LOOPS, &text));
    assert_has(text, call);
    compare(cx, ON_GPU(.schedule = CALL "1"), 0, tolerance);
    compare(cx, ON_GPU(.schedule = CALL "8"), 0, tolerance);
    tl_context_free(cx);
}

static void expect_refusal(tl_context *cx, tl_tensor *y, const tl_options *options,
                           const char *reason)
{
    const char *text;
    tl_output(cx, "y", y);
    assert_int_equal(tl_emit(cx, options, TL_STAGE_SCHEDULE, &text), TL_ERR_ARGUMENT);
    assert_has(tl_last_error(), reason);
    tl_context_free(cx);
}

#define CALLS(y, tolerance, call) (cx = tl_context_create(), expect_call(cx, y, tolerance, call))
#define REFUSED_WITH(options, y, reason)                                                           \
    (cx = tl_context_create(), expect_refusal(cx, y, options, reason))
#define REFUSED(y, reason) REFUSED_WITH(ON_GPU(.schedule = CALL "1"), y, reason)

static tl_tensor *flip(tl_context *cx, tl_tensor *x)
{
    return tl_transpose(cx, x, -1, -2);
}

static tl_tensor *product(tl_context *cx)
{
    return tl_matmul(cx, F32(12, 20), F32(20, 8));
}

static void every_layout_is_one_call(void **state)
{
    (void)state;
    tl_context *cx;
    CALLS(tl_matmul(cx, F32(9, 7), F32(7, 5)), 0, "batch = 1, m = 9, k = 7, n = 5");
    CALLS(tl_matmul(cx, F32(9, 7), flip(cx, F32(5, 7))), 0, " @ transpose(");
    CALLS(tl_matmul(cx, flip(cx, F32(7, 9)), F32(7, 5)), 0, "y = transpose(");
    CALLS(tl_matmul(cx, F32(2, 3, 9, 7), flip(cx, F32(2, 3, 5, 7))), 0, "batch = 6, m = 9");
    CALLS(tl_matmul(cx, F32(3, 9, 7), F32(7, 5)), 0, "batch = 1, m = 27");
    CALLS(tl_matmul(cx, F32(9, 7), F32(3, 7, 5)), 0, "batch = 3, m = 9");
    CALLS(tl_matmul(cx, F32(9, 7), F32(7)), 0, "m = 1, k = 7, n = 9");
    CALLS(tl_einsum(cx, "mbk,bkn->mbn", TL_LIST(F32(9, 3, 8), F32(3, 8, 4))), 0,
          "batch = 3, m = 9");
    CALLS(tl_einsum(cx, "mij,ijn->nm", TL_LIST(F32(9, 3, 4), F32(3, 4, 5))), 0, "m = 5, k = 12");
    /* Rows of 48 bytes that start 4 bytes in. */
    CALLS(tl_matmul(cx, tl_slice(cx, F32(8, 12), 1, 1, 9, 1), F32(8, 4)), 0, "m = 8, k = 8");
}

static void each_type_sums_as_tenlo_does(void **state)
{
    (void)state;
    tl_context *cx;
    for (tl_dtype dtype = TL_F16; dtype <= TL_F64; dtype++)
        CALLS(tl_addmm(cx, input(cx, dtype, TL_SHAPE(16)), input(cx, dtype, TL_SHAPE(9, 200)),
                       input(cx, dtype, TL_SHAPE(200, 16)), 1, 0.5),
              0, "y = 0.5 * ");
    CALLS(tl_matmul(cx, tl_cast(cx, BF16(9, 40), TL_F32), tl_cast(cx, BF16(40, 8), TL_F32)), 0,
          "m = 9");
}

static tl_tensor *tanh_gelu(tl_context *cx, tl_tensor *x, double cubic)
{
    tl_tensor *inner =
        tl_mul(cx, tl_addcmul(cx, x, x, tl_mul(cx, x, x), cubic), tl_float(cx, sqrt(M_2_PI)));
    return tl_mul(cx, tl_mul(cx, x, tl_float(cx, 0.5)),
                  tl_add(cx, tl_tanh(cx, inner), tl_float(cx, 1)));
}

static tl_tensor *sigmoid_gelu(tl_context *cx, tl_tensor *x)
{
    tl_tensor *inner = tl_addcmul(cx, x, x, tl_mul(cx, x, x), 0.044715);
    return tl_mul(cx, x, tl_sigmoid(cx, tl_mul(cx, inner, tl_float(cx, 2 * sqrt(M_2_PI)))));
}

static void epilogues_join_the_call(void **state)
{
    (void)state;
    tl_context *cx;
    double rough = on_stand_in() ? 1e-6 : 2e-3; /* a GPU may use its fast tanh */
    CALLS(tl_relu(cx, product(cx)), 0, "y = relu(");
    CALLS(tl_relu(cx, tl_add(cx, F32(8), product(cx))), 0, "y = relu(");
    CALLS(tl_addmm(cx, F32(12, 8), F32(12, 20), F32(20, 8), -2, 1), 0, " + -2 * ");
    CALLS(tl_add(cx, tl_add(cx, product(cx), F32(8)), F32(12, 8)), 0, "m = 12");
    CALLS(tanh_gelu(cx, tl_add(cx, product(cx), F32(8)), 0.044715), rough, "y = gelu_tanh(");
    CALLS(sigmoid_gelu(cx, product(cx)), rough, "y = gelu_tanh(");
    CALLS(tl_add(cx, tl_matmul(cx, BF16(9, 8), BF16(8, 16)), BF16(16)), 2e-2, "m = 9");
}

static void what_the_library_lacks_is_refused(void **state)
{
    (void)state;
    tl_context *cx;
    REFUSED(tl_gelu(cx, product(cx)),
            "line 3: cuBLASLt cannot run kernel0 (matmul, gelu): it is no sum with an epilogue");
    REFUSED(tanh_gelu(cx, product(cx), 0.0447), "epilogue");
    REFUSED(tl_maximum(cx, product(cx), tl_float(cx, 1)), "epilogue");
    REFUSED(tl_add(cx, product(cx), F32(12, 1)), "neither a bias nor a matrix");
    REFUSED(tl_cast(cx, product(cx), TL_F16), "these types");
    REFUSED(tl_sum(cx, F32(9, 7), TL_INTS(1), false), "no sum of products");
    REFUSED(tl_matmul(cx, input(cx, TL_I32, TL_SHAPE(9, 7)), input(cx, TL_I32, TL_SHAPE(7, 5))),
            "of floats");
    REFUSED(tl_matmul(cx, tl_slice(cx, F32(8, 12), 1, 0, 12, 2), F32(6, 4)), "its indices");
    REFUSED(tl_matmul(cx, tl_slice(cx, F32(8, 6), 0, -1, INT64_MIN, -1), F32(6, 4)), "its indices");
    REFUSED(tl_conv(cx, F32(1, 4, 9), F32(8, 4, 3), NULL, 1, NULL), "its indices");
    REFUSED(tl_matmul(cx, F32(9, tl_symbol(cx, "k")), F32(tl_symbol(cx, "k"), 5)), "may be empty");
}

static void a_call_needs_permission_and_stands_alone(void **state)
{
    (void)state;
    tl_context *cx;
    const tl_options *strict = ON_GPU(.schedule = CALL "1", .strict = true);
    REFUSED_WITH(strict, tl_relu(cx, product(cx)), "strict");
    REFUSED_WITH(strict, tl_add(cx, tl_matmul(cx, BF16(9, 8), BF16(8, 16)), BF16(16)), "strict");
    REFUSED_WITH(TL_OPTIONS(.device = TL_DEVICE_CUDA, .schedule = CALL "1"), product(cx),
                 "--library-calls");
    REFUSED_WITH(TL_OPTIONS(.library_calls = true, .schedule = CALL "1"), product(cx), "no GPU");
    REFUSED_WITH(ON_GPU(.schedule = CALL "9"), product(cx), "from 1 to 8");
    REFUSED_WITH(ON_GPU(.schedule = CALL), product(cx), "the form is");
    REFUSED_WITH(ON_GPU(.schedule = CALL "1\nsplit i0 by 2"), product(cx),
                 "line 4: a call replaces");
    REFUSED_WITH(
        ON_GPU(.schedule = "tenlo schedule 1\nkernel0\nsplit i0 by 2\ncall cublaslt algorithm 1"),
        product(cx), "the only step");
}

static void a_strided_input_is_a_matrix_but_such_an_output_is_not(void **state)
{
    (void)state;
    const char *text;
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_matmul(cx, F32(9, 7), F32(7, 5)));
    tl_set_input_strides(cx, 0, TL_INTS(1, 11));
    compare(cx, ON_GPU(.schedule = CALL "1"), 0, 0);
    tl_set_output_strides(cx, 0, TL_INTS(8, 1));
    assert_int_equal(tl_emit(cx, ON_GPU(.schedule = CALL "1"), TL_STAGE_LOOPS, &text),
                     TL_ERR_ARGUMENT);
    assert_has(tl_last_error(), "a strided output");
    tl_context_free(cx);
}

static void symbolic_rows_and_later_kernels_work(void **state)
{
    (void)state;
    const char *text;
    tl_context *cx = tl_context_create();
    tl_tensor *scores = tl_matmul(cx, F32(tl_symbol(cx, "rows"), 20), F32(20, 8));
    tl_output(cx, "y", tl_softmax(cx, scores, -1));
    for (int64_t rows = 0; rows < 40; rows += 13)
        compare(cx, ON_GPU(.schedule = CALL "2"), rows, 1e-5);
    assert_ok(tl_emit(cx, ON_GPU(.schedule = CALL "2"), TL_STAGE_SCHEDULE, &text));
    assert_has(text, "\ncall cublaslt algorithm 2\n");
    assert_ok(tl_emit(cx, ON_GPU(.schedule = text), TL_STAGE_CUDA, &text));
    assert_has(text, "// kernel0 is a call to cuBLASLt, algorithm 2.");
    tl_context_free(cx);
}

/* ---- The tuner, under a clock that only its own runs advance ---- */

typedef struct lab {
    double clock, call_seconds; /* any other steps take a second, */
    const char *untuned;        /* or half of one if they differ from these */
    int runs;
    char folder[32];
    tl_tune_progress last;
} lab;

static double read_clock(void *state)
{
    return ((lab *)state)->clock;
}

static tl_status run_in_lab(void *state, const tl_tune_run *r)
{
    lab *l = state;
    l->runs++;
    l->clock += strstr(r->steps, "algorithm 3")               ? 0.9 * l->call_seconds
                : strstr(r->steps, "call")                    ? l->call_seconds
                : l->untuned && !strstr(l->untuned, r->steps) ? 0.5
                                                              : 1;
    return tl_run(r->program, r->inputs, r->outputs);
}

static bool note_progress(void *state, const tl_tune_progress *progress)
{
    ((lab *)state)->last = *progress;
    return true;
}

static const char *tuned(lab *l, tl_context *cx, const tl_options *options, double seconds)
{
    const char *text;
    l->runs = 0;
    assert_ok(tl_tune_in(&(tl_lab){read_clock, run_in_lab, l}, cx, options, seconds,
                         TL_TUNE_OPTIONS(.folder = l->folder, .no_store = !*l->folder,
                                         .progress = note_progress, .state = l),
                         &text));
    assert_int_equal(l->last.wrong, 0);
    return text;
}

static tl_context *small_layer(void)
{
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_relu(cx, tl_add(cx, product(cx), F32(8))));
    return cx;
}

static void the_tuner_turns_a_gpu_kernels_knobs(void **state)
{
    (void)state;
    static outcome found, expected;
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_matmul(cx, BF16(40, 96), BF16(96, 24)));
    const tl_options *options = TL_OPTIONS(.device = TL_DEVICE_CUDA);
    lab l = {0};
    l.untuned = tuned(&l, cx, options, 0);
    const char *best = tuned(&l, cx, options, 30);
    assert_string_not_equal(best, l.untuned);
    run(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), 0, &expected);
    run(cx, TL_OPTIONS(.device = TL_DEVICE_CUDA, .schedule = best), 0, &found);
    assert_memory_equal(found.values, expected.values, sizeof found.values);
    tl_context_free(cx);
}

static void the_tuner_keeps_the_fastest_algorithm(void **state)
{
    (void)state;
    need_stand_in();
    tl_context *cx = small_layer();
    lab l = {.call_seconds = 0.5, .folder = "library_test.XXXXXX"};
    assert_non_null(mkdtemp(l.folder));
    const char *best = tuned(&l, cx, ON_GPU(), INFINITY);
    assert_has(best, "\ncall cublaslt algorithm 3\n");
    assert_true(l.last.finished == 1 && l.last.improved == 1);
    compare(cx, ON_GPU(.schedule = best), 0, 0);

    assert_string_equal(tuned(&l, cx, ON_GPU(), INFINITY), best);
    assert_int_equal(l.runs, 0);
    assert_null(strstr(tuned(&l, cx, TL_OPTIONS(.device = TL_DEVICE_CUDA), 0), "call"));

    glob_t files;
    char pattern[64];
    snprintf(pattern, sizeof pattern, "%s/*", l.folder);
    assert_int_equal(glob(pattern, 0, NULL, &files), 0);
    assert_int_equal(files.gl_pathc, 1);
    assert_int_equal(unlink(files.gl_pathv[0]) || rmdir(l.folder), 0);
    globfree(&files);
    tl_context_free(cx);
}

static void a_library_that_is_slow_is_not_chosen(void **state)
{
    (void)state;
    need_stand_in();
    tl_context *cx = small_layer();
    lab l = {.call_seconds = 2};
    assert_null(strstr(tuned(&l, cx, ON_GPU(), INFINITY), "call"));
    assert_true(l.last.candidates >= 8);
    tl_context_free(cx);
}

static void a_library_that_declines_is_not_chosen(void **state)
{
    (void)state;
    if (!on_stand_in()) {
        print_message("skipped: only the stand-in can be told to decline\n");
        skip();
    }
    tl_context *cx = small_layer();
    lab l = {.call_seconds = 0.5};
    tl_program *program;
    setenv("TENLO_STANDIN_CUBLASLT", "refuse", 1);
    assert_null(strstr(tuned(&l, cx, ON_GPU(), INFINITY), "call"));
    assert_int_equal(tl_compile(cx, ON_GPU(.schedule = CALL "1"), &program), TL_ERR_UNSUPPORTED);
    assert_has(tl_last_error(), "kernel0: cuBLASLt cannot multiply 1 of f32[12, 20] by [20, 8]");
    unsetenv("TENLO_STANDIN_CUBLASLT");
    tl_context_free(cx);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_is_one_call),
        cmocka_unit_test(each_type_sums_as_tenlo_does),
        cmocka_unit_test(epilogues_join_the_call),
        cmocka_unit_test(what_the_library_lacks_is_refused),
        cmocka_unit_test(a_call_needs_permission_and_stands_alone),
        cmocka_unit_test(a_strided_input_is_a_matrix_but_such_an_output_is_not),
        cmocka_unit_test(symbolic_rows_and_later_kernels_work),
        cmocka_unit_test(the_tuner_turns_a_gpu_kernels_knobs),
        cmocka_unit_test(the_tuner_keeps_the_fastest_algorithm),
        cmocka_unit_test(a_library_that_is_slow_is_not_chosen),
        cmocka_unit_test(a_library_that_declines_is_not_chosen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
