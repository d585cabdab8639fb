/* Names on tensors, the origins of launches, and the runs that find an op at fault.
 * TENLO_TEST_DEVICE=cuda makes some of them on a GPU. */
#include "tests/common/dice.h"
#include "tests/common/ledger.h"
#include "tests/common/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static tl_device device = TENLO_WITH_LLVM ? TL_DEVICE_CPU : TL_DEVICE_REFERENCE;

#define REFERENCE TL_OPTIONS(.device = TL_DEVICE_REFERENCE)

static void succeeds(tl_status status)
{
    if (status)
        fail_msg("%s", tl_last_error());
}

static void assert_holds(const char *text, const char *words)
{
    if (!text || !strstr(text, words))
        fail_msg("'%s' lacks '%s'", text ? text : "NULL", words);
}

static tl_context *context_of(const char *formula)
{
    tl_context *cx = tl_context_create();
    tl_notation(cx, formula, NULL, (tl_list){0});
    succeeds(tl_context_status(cx));
    return cx;
}

/* ---- Names ---- */

TRIAL(any_named_tensor_can_be_fetched)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(2), VALUES(1, 2));
    assert_ptr_equal(tl_set_name(cx, tl_neg(cx, x), "twice"), tl_neg(cx, x));
    tl_set_name(cx, tl_add(cx, x, x), "twice");
    tl_notation(cx, "total = sum(k) x[k]; share[i] = x[i] * total", "x", TL_LIST(x));
    EXPECT(tl_named_tensor(cx, "twice"), TL_F32, TL_SHAPE(2), VALUES(2, 4));
    EXPECT(tl_named_tensor(cx, "total"), TL_F32, TL_NONE, VALUES(3));
    EXPECT(tl_named_tensor(cx, "share"), TL_F32, TL_SHAPE(2), VALUES(3, 6));
}

static void halve(void *user, tl_context *cx, tl_iteration *iteration)
{
    (void)user;
    tl_tensor *half = tl_mul(cx, iteration->state[0], tl_float(cx, 0.5));
    iteration->state[0] = tl_set_name(cx, half, "half");
}

static tl_tensor *halved_thrice(tl_context *cx, tl_tensor *x)
{
    tl_tensor *last;
    tl_loop(cx, TL_LOOP_OPTIONS(.count = tl_int(cx, 3), .initial = TL_LIST(x), .body = halve),
            &last);
    return last;
}

static void mistakes_name_their_tensors(void **state)
{
    (void)state;
    static const char *const messages[] = {"hidden f32[2]", "no tensor named 'absent'",
                                           "the name is empty", "depends on the index i",
                                           "'half' belongs to the body"};
    for (int mistake = 0; mistake < TL_COUNT(messages); mistake++) {
        tl_context *cx = tl_context_create();
        tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(2));
        tl_tensor *hidden = tl_set_name(cx, tl_exp(cx, x), "hidden");
        assert_ptr_equal(tl_named_tensor(cx, "x"), x);
        halved_thrice(cx, x);
        switch (mistake) {
        case 0: tl_add(cx, hidden, tl_input(cx, "other", TL_F32, TL_SHAPE(3))); break;
        case 1: tl_named_tensor(cx, "absent"); break;
        case 2: tl_set_name(cx, x, ""); break;
        case 3: tl_set_name(cx, tl_at(cx, x, TL_LIST(tl_index(cx, "i", 2))), "element"); break;
        default: tl_named_tensor(cx, "half");
        }
        assert_int_not_equal(tl_context_status(cx), TL_OK);
        assert_holds(tl_last_error(), messages[mistake]);
        tl_context_free(cx);
    }
}

/* Two layers of one shape, which share their kernels. A name that is NULL is not given. */
static tl_context *two_layers(const char *first, const char *second)
{
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(16, 16));
    tl_tensor *w = tl_input(cx, "w", TL_F32, TL_SHAPE(16, 16));
    for (int layer = 0; layer < 2; layer++) {
        x = tl_softmax(cx, tl_relu(cx, tl_matmul(cx, w, x)), 0);
        if (first)
            tl_set_name(cx, x, layer ? second : first);
        tl_output(cx, layer ? "y" : "hidden", x);
    }
    return cx;
}

static const char *emitted(tl_context *cx, tl_stage stage)
{
    const char *text;
    succeeds(tl_emit(cx, NULL, stage, &text));
    return text;
}

static void names_change_no_code_and_stay_text(void **state)
{
    (void)state;
    tl_context *plain = two_layers(NULL, NULL), *named = two_layers("a\"\n*/ <b>&\\", "second");
    assert_string_equal(emitted(plain, TL_STAGE_CUDA), emitted(named, TL_STAGE_CUDA));
    assert_string_equal(emitted(plain, TL_STAGE_SCHEDULE), emitted(named, TL_STAGE_SCHEDULE));
    if (TENLO_WITH_LLVM)
        assert_string_equal(emitted(plain, TL_STAGE_LLVM), emitted(named, TL_STAGE_LLVM));
    assert_holds(emitted(named, TL_STAGE_DOT), "a\\\"\\\\x0a*/ <b>&amp;\\\\\\n");
    for (tl_stage stage = TL_STAGE_GRAPH; stage <= TL_STAGE_KERNELS; stage += 2) {
        assert_holds(emitted(named, stage), ")  # second\n");
        assert_null(strstr(emitted(named, stage), "\n*/"));
    }
    tl_context_free(plain);
    tl_context_free(named);
}

/* ---- Profiles ---- */

static void launches_know_their_origins(void **state)
{
    (void)state;
    if (device == TL_DEVICE_REFERENCE)
        skip();
    tl_context *cx = two_layers("first", "second");
    tl_program *program;
    succeeds(tl_compile(cx, TL_OPTIONS(.device = device), &program));
    tl_context_free(cx);
    int count = tl_program_launch_count(program), products = 0;
    for (int i = 0; i < count; i++) {
        const tl_origin *heaviest = tl_program_launch_origin(program, i, 0);
        if (strcmp(heaviest->kind, "matmul") != 0) {
            assert_string_equal(heaviest->kind, "softmax");
            continue;
        }
        assert_string_equal(heaviest->name, products++ ? "second" : "first");
        int last = 0;
        while (tl_program_launch_origin(program, i, last + 1))
            last++;
        assert_string_equal(tl_program_launch_origin(program, i, last)->kind, "relu");
    }
    assert_int_equal(products, 2);
    assert_null(tl_program_launch_origin(program, 0, 9));
    assert_null(tl_program_launch_origin(program, count, 0));
    assert_null(tl_program_launch_origin(NULL, 0, 0));
    tl_program_free(program);
}

static void a_gradient_goes_by_the_name_of_its_op(void **state)
{
    (void)state;
    if (device == TL_DEVICE_REFERENCE) {
        print_message("skipped: the interpreter has no launches\n");
        skip();
    }
    tl_context *cx = two_layers("first", "second");
    tl_tensor *gradient;
    succeeds(tl_grad(cx, tl_output_tensor(cx, 0), tl_float(cx, 1), TL_LIST(tl_input_tensor(cx, 0)),
                     &gradient));
    tl_output(cx, "gradient", gradient);
    tl_program *program;
    succeeds(tl_compile(cx, TL_OPTIONS(.device = device), &program));
    tl_context_free(cx);
    const tl_origin *last =
        tl_program_launch_origin(program, tl_program_launch_count(program) - 1, 0);
    assert_string_equal(last->name, "first");
    assert_string_equal(last->kind, "grad of matmul");
    tl_program_free(program);
}

static void a_loop_sums_its_iterations(void **state)
{
    (void)state;
    if (device == TL_DEVICE_REFERENCE)
        skip();
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", halved_thrice(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(5))));
    tl_program *program;
    succeeds(tl_compile(cx, TL_OPTIONS(.device = device), &program));
    tl_context_free(cx);
    void *x, *y;
    succeeds(tl_device_alloc(device, 5 * sizeof(float), &x));
    succeeds(tl_device_alloc(device, 5 * sizeof(float), &y));
    succeeds(tl_device_write(device, x, (float[5]){8}, 5 * sizeof(float)));
    tl_launch_profile launches[8];
    assert_in_range(tl_program_launch_count(program), 1, TL_COUNT(launches));
    for (int repeat = 0; repeat < 2; repeat++)
        succeeds(tl_profile(program, (const void *[]){x}, &y, NULL, launches));
    double flops = 0;
    for (int i = 0; i < tl_program_launch_count(program); i++)
        if (strcmp(tl_program_launch_origin(program, i, 0)->name, "half") == 0)
            flops += launches[i].flops;
    assert_true(flops == 3 * 5);
    tl_device_free(device, x);
    tl_device_free(device, y);
    tl_program_free(program);
}

/* ---- The first NaN ---- */

static const char *first_nan(tl_context *cx, const tl_options *options, const float *x, int64_t n)
{
    const char *report = "";
    succeeds(tl_find_nan(cx, options, (const void *[]){x}, &n, &report));
    return report;
}

static void the_nan_that_reaches_an_output_is_preferred(void **state)
{
    (void)state;
    tl_context *cx = context_of("input x: f32[n]\n"
                                "masked[i] = sqrt(x[i])\n"
                                "kept[i] = where(x[i] > 0, masked[i], 0.0)\n"
                                "ratio[i] = kept[i] / (x[i] + 2)\n"
                                "output y[i] = ratio[i] + 1");
    tl_set_output_in_place(cx, 0, 0);
    float x[] = {1, -1, -2};
    assert_null(first_nan(cx, REFERENCE, x, 0));
    assert_null(first_nan(cx, REFERENCE, x, 1));
    assert_holds(first_nan(cx, REFERENCE, x, 2), "comes from 'masked'");
    assert_holds(first_nan(cx, REFERENCE, x, 2), "No output holds a NaN.");
    assert_string_equal(first_nan(cx, TL_OPTIONS(.device = device), x, 3),
                        "The first NaN comes from 'ratio' (compute).\n"
                        "  'ratio' f32[3] has 1 of them, and the first is at [2].\n"
                        "  It reads 'kept' f32[3], with values from 0 to 1.\n"
                        "  It reads input 'x' f32[3], with values from -2 to 1.");
    assert_true(x[0] == 1);
    assert_int_equal(tl_output_count(cx), 1);
    tl_context_free(cx);
}

static void a_nan_that_meets_another_may_still_be_dropped(void **state)
{
    (void)state;
    tl_context *cx = context_of("input x: f32[n]\n"
                                "least = min(k) sqrt(x[k])\n"
                                "masked[i] = sqrt(x[i])\n"
                                "ratio[i] = 0 / (x[i] + 2)\n"
                                "output y[i] = where(x[i] > 0, masked[i], ratio[i]) +"
                                " where(x[i] > 5, least, 0.0)");
    assert_holds(first_nan(cx, REFERENCE, (float[]){1, -1, -2}, 3), "comes from 'ratio'");
    assert_holds(first_nan(cx, REFERENCE, (float[]){6, -1}, 2), "comes from 'least'");
    tl_context_free(cx);

    cx = context_of("input x: f32[n]; output root = sqrt(sum(k) x[k])");
    assert_holds(first_nan(cx, REFERENCE, (float[]){-1}, 1), "comes from 'root'");
    tl_context_free(cx);
}

static void attention_that_sees_no_key_has_no_nan(void **state)
{
    (void)state;
    tl_context *cx = context_of("input x: f32[1, n, 1]");
    tl_tensor *x = tl_input_tensor(cx, 0), *mask = tl_gt(cx, x, tl_float(cx, 0));
    tl_output(cx, "y", tl_attention(cx, x, x, x, TL_ATTENTION_OPTIONS(.mask = mask)));
    assert_null(first_nan(cx, REFERENCE, (float[]){1, -1}, 2));
    assert_holds(first_nan(cx, REFERENCE, (float[]){INFINITY, -1}, 2), "softmax");
    tl_context_free(cx);
}

static void a_nan_is_followed_through_loops_and_computed_sizes(void **state)
{
    (void)state;
    tl_context *cx = context_of("input x: f32[n]");
    tl_tensor *x = tl_input_tensor(cx, 0);
    tl_tensor *count =
        tl_sum(cx, tl_cast(cx, tl_lt(cx, x, tl_float(cx, 9)), TL_I64), TL_ALL_AXES, false);
    tl_tensor *some = tl_slice(cx, x, 0, 0, tl_computed_extent(cx, count), 1);
    tl_output(cx, "y", halved_thrice(cx, tl_set_name(cx, tl_log(cx, some), "logarithm")));
    assert_holds(first_nan(cx, REFERENCE, (float[]){1, -1, 10}, 3),
                 "'logarithm' (log).\n  'logarithm' f32[2] has 1");
    assert_holds(first_nan(cx, REFERENCE, (float[]){NAN, 1, 2}, 3), "comes from input 'x'.");
    tl_context_free(cx);
}

/* ---- The first difference ---- */

/* Between two huge terms that cancel, a sum loses the small ones, and which depends on its order.
 */
static void a_planted_difference_is_found(void **state)
{
    (void)state;
    if (device == TL_DEVICE_REFERENCE)
        skip();
    float x[256];
    const void *inputs[] = {x};
    seed_range seeds = seeds_to_try(4);
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        dice d = {seed};
        int before = roll(&d, 0, 5), after = roll(&d, 0, 5);
        tl_context *cx = context_of("input x: f32[256]");
        tl_tensor *y = tl_input_tensor(cx, 0);
        for (int i = 0; i < before; i++)
            y = tl_set_name(cx, tl_mul(cx, y, tl_float(cx, -2)), "earlier");
        y = tl_set_name(cx, tl_sum(cx, y, TL_ALL_AXES, false), "total");
        for (int i = 0; i < after; i++)
            y = tl_set_name(cx, tl_mul(cx, y, tl_float(cx, 3 + i)), "later");
        tl_output(cx, "y", y);

        const char *report;
        for (int i = 0; i < TL_COUNT(x); i++)
            x[i] = 1;
        succeeds(tl_find_difference(cx, NULL, inputs, NULL, -1, &report));
        assert_null(report);
        x[0] = 0x1p30f;
        x[TL_COUNT(x) - 1] = -0x1p30f;
        succeeds(tl_find_difference(cx, NULL, inputs, NULL, -1, &report));
        assert_holds(report, "comes from 'total' (sum).\n  'total' f32[] differs in 1 of its");
        tl_context_free(cx);
    }
}

static void a_mask_hides_no_difference(void **state)
{
    (void)state;
    if (device == TL_DEVICE_REFERENCE)
        skip();
    tl_context *cx = context_of("input x: f32[256]\n"
                                "total = sum(k) x[k]\n"
                                "output y[i < 2] = total + where(i > 0, -3e38, 0.0)");
    float x[256];
    for (int i = 0; i < TL_COUNT(x); i++)
        x[i] = i == 0 ? 0x1p30f : i + 1 == TL_COUNT(x) ? -0x1p30f : 1;
    const char *report;
    succeeds(tl_find_difference(cx, NULL, (const void *[]){x}, NULL, -1, &report));
    assert_holds(report, "comes from 'total'");
    assert_holds(report, "It reads input 'x' f32[256], with values from -1.07374e+09");
    tl_context_free(cx);
}

static void wrong_arguments_are_refused(void **state)
{
    (void)state;
    tl_context *cx = context_of("input x: f32[n]");
    const void *inputs[] = {NULL};
    const char *report;
    int64_t n = 1;
    assert_int_equal(tl_find_nan(cx, REFERENCE, inputs, &n, &report), TL_ERR_ARGUMENT);
    assert_holds(tl_last_error(), "no outputs");
    tl_output(cx, "y", tl_input_tensor(cx, 0));
    assert_int_equal(tl_find_nan(cx, REFERENCE, inputs, &n, &report), TL_ERR_ARGUMENT);
    assert_holds(tl_last_error(), "input 0 (x) is NULL");
    assert_int_equal(tl_find_nan(cx, REFERENCE, inputs, NULL, &report), TL_ERR_ARGUMENT);
    assert_int_equal(tl_find_nan(cx, REFERENCE, NULL, &n, &report), TL_ERR_ARGUMENT);
    assert_int_equal(tl_find_nan(cx, REFERENCE, inputs, &n, NULL), TL_ERR_ARGUMENT);
    assert_int_equal(tl_find_difference(cx, REFERENCE, inputs, &n, NAN, &report), TL_ERR_ARGUMENT);
    assert_int_not_equal(tl_find_nan(NULL, REFERENCE, inputs, &n, &report), TL_OK);
    assert_null(report);
    succeeds(tl_context_status(cx));
    tl_context_free(cx);
}

static void running_out_of_memory_leaks_nothing(void **state)
{
    (void)state;
    tl_status status = TL_ERR_MEMORY;
    for (long request = 1; status; request++) {
        ledger l = {.fail_at = request};
        open_ledger(&l);
        tl_context *cx = tl_context_create();
        tl_notation(cx, "input x: f32[1]; output y[i] = log(x[i])", NULL, (tl_list){0});
        const char *report;
        status = tl_find_nan(cx, REFERENCE, (const void *[]){(float[]){-1}}, NULL, &report);
        if (!status)
            assert_holds(report, "'y'");
        tl_context_free(cx);
        close_ledger(&l);
        assert_int_equal(status, l.refusals ? TL_ERR_MEMORY : TL_OK);
    }
}

int main(void)
{
    const char *asked = getenv("TENLO_TEST_DEVICE");
    device = asked && strcmp(asked, "cuda") == 0 ? TL_DEVICE_CUDA : device;
    const struct CMUnitTest on_any_device[] = {
        cmocka_unit_test(a_gradient_goes_by_the_name_of_its_op),
        cmocka_unit_test(a_loop_sums_its_iterations),
        cmocka_unit_test(the_nan_that_reaches_an_output_is_preferred),
    };
    const struct CMUnitTest on_the_host[] = {
        cmocka_unit_test(any_named_tensor_can_be_fetched),
        cmocka_unit_test(mistakes_name_their_tensors),
        cmocka_unit_test(names_change_no_code_and_stay_text),
        cmocka_unit_test(launches_know_their_origins),
        cmocka_unit_test(a_nan_that_meets_another_may_still_be_dropped),
        cmocka_unit_test(attention_that_sees_no_key_has_no_nan),
        cmocka_unit_test(a_nan_is_followed_through_loops_and_computed_sizes),
        cmocka_unit_test(a_planted_difference_is_found),
        cmocka_unit_test(a_mask_hides_no_difference),
        cmocka_unit_test(wrong_arguments_are_refused),
        cmocka_unit_test(running_out_of_memory_leaks_nothing),
    };
    int failures = cmocka_run_group_tests(on_any_device, NULL, NULL);
    if (device != TL_DEVICE_CUDA)
        failures += cmocka_run_group_tests(on_the_host, NULL, NULL);
    return failures;
}
