/* Ports by name, and what a program says of them without sizes. */
#include "tests/common/trial.h"

#define INPUTS(...) ((const tl_named_input[]){__VA_ARGS__, {0}})
#define OUTPUTS(...) ((const tl_named_output[]){__VA_ARGS__, {0}})

static int compile(void **state)
{
    tl_context *cx = tl_context_create();
    tl_notation(cx,
                "input a: f32[n]; input b: f32[2]\n"
                "output difference[i] = a[i] - b[0]\n"
                "output twice[i < 2 * n, j < 1] = a[i // 2]",
                NULL, (tl_list){NULL, 0});
    tl_set_input_strides(cx, 1, TL_INTS(3));
    tl_device device = TENLO_WITH_LLVM ? TL_DEVICE_CPU : TL_DEVICE_REFERENCE;
    tl_status status = tl_compile(cx, TL_OPTIONS(.device = device), (tl_program **)state);
    tl_context_free(cx);
    return status;
}

static int release(void **state)
{
    tl_program_free(*state);
    return 0;
}

static void any_order_serves(void **state)
{
    float a[] = {5, 7}, b[] = {1, 0, 0, 0}, difference[2], twice[4];
    int64_t n = 2;
    assert_int_equal(tl_run_named(*state, INPUTS({"b", b}, {"a", a}),
                                  OUTPUTS({"twice", twice}, {"difference", difference}),
                                  TL_RUN_OPTIONS(.symbols = &n)),
                     TL_OK);
    assert_true(difference[0] == 4 && difference[1] == 6 && twice[1] == 5 && twice[2] == 7);
    n = 0;
    assert_int_equal(tl_run_named(*state, INPUTS({"a", NULL}, {"b", b}),
                                  OUTPUTS({"difference", NULL}, {"twice", NULL}),
                                  TL_RUN_OPTIONS(.symbols = &n)),
                     TL_OK);
}

static void assert_refused(const tl_program *program, const tl_named_input *inputs,
                           const tl_named_output *outputs, const char *message)
{
    int64_t n = 1;
    assert_int_equal(tl_run_named(program, inputs, outputs, TL_RUN_OPTIONS(.symbols = &n)),
                     TL_ERR_ARGUMENT);
    assert_string_equal(tl_last_error(), message);
}

static void wrong_names_are_refused(void **state)
{
    float x[4] = {0}, y[2];
    assert_refused(*state, INPUTS({"a", x}, {"c", x}), NULL,
                   "the program has no input 'c'; it has 'a', 'b'");
    assert_refused(*state, INPUTS({"a", x}, {"a", x}), NULL, "the input 'a' is given twice");
    assert_refused(*state, NULL, NULL, "the input 'a' is missing");
    assert_refused(*state, INPUTS({"a", x}, {"b", x}), OUTPUTS({"twice", y}),
                   "the output 'difference' is missing");
    assert_refused(NULL, NULL, NULL, "the program to run is NULL");
}

static void signatures_need_no_sizes(void **state)
{
    tl_signature port;
    assert_int_equal(tl_program_input_signature(*state, 0, &port), TL_OK);
    assert_string_equal(port.name, "a");
    assert_string_equal(port.dim_names[0], "n");
    assert_true(port.dtype == TL_F32 && port.rank == 1 && port.dims[0] == -1 && !port.is_strided);
    assert_int_equal(tl_program_input_signature(*state, 1, &port), TL_OK);
    assert_true(port.dims[0] == 2 && !port.dim_names[0] && port.is_strided);
    assert_int_equal(tl_program_output_signature(*state, 1, &port), TL_OK);
    assert_true(port.rank == 2 && port.dims[0] == -1 && !port.dim_names[0] && port.dims[1] == 1);
    assert_int_equal(tl_program_output_signature(*state, 2, &port), TL_ERR_ARGUMENT);
    assert_int_equal(tl_program_input_signature(*state, 0, NULL), TL_ERR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_order_serves),
        cmocka_unit_test(wrong_names_are_refused),
        cmocka_unit_test(signatures_need_no_sizes),
    };
    return cmocka_run_group_tests(tests, compile, release);
}
