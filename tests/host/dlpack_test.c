/* Runs on DLPack tensors. */
#include "tests/host/common.h"

#include <tenlo/dlpack.h>

#define LIST(...) ((int64_t[]){__VA_ARGS__})

static DLTensor tensor(void *data, int rank, int64_t *shape, int64_t *strides)
{
    DLDevice device = {tested_device() == TL_DEVICE_CUDA ? kDLCUDA : kDLCPU, 0};
    return (DLTensor){data, device, rank, tl_dlpack_type(TL_I32), shape, strides, 0};
}

static tl_program *compile(tl_context *cx)
{
    tl_program *program;
    OK(tl_compile(cx, TL_OPTIONS(.device = tested_device()), &program));
    tl_context_free(cx);
    return program;
}

/* y[m, n] = -x[m, n] */
static tl_context *negation(void)
{
    tl_context *cx = tl_context_create();
    tl_extent m = tl_symbol(cx, "m"), n = tl_symbol(cx, "n");
    tl_output(cx, "y", tl_neg(cx, tl_input(cx, "x", TL_I32, TL_SHAPE(m, n))));
    return cx;
}

static void views_are_read_and_written_in_place_without_allocating(void **state)
{
    (void)state;
    ledger l = {0};
    open_ledger(&l);
    tl_context *cx = negation();
    tl_set_input_strides(cx, 0, TL_INTS(-1, tl_symbol(cx, "step")));
    tl_set_output_strides(cx, 0, TL_INTS(tl_symbol(cx, "pitch"), 1));
    tl_program *program = compile(cx);

    int32_t data[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 99, 99, 99, 99, 99, 99, 99, 99};
    int32_t *memory;
    OK(tl_device_alloc(tested_device(), sizeof data, (void **)&memory));
    OK(tl_device_write(tested_device(), memory, data, sizeof data));
    DLTensor x = tensor(memory, 2, LIST(2, 3), LIST(-1, 4));
    DLTensor y = tensor(memory + 12, 2, LIST(2, 3), LIST(5, 1));
    x.byte_offset = 2 * sizeof *data;
    OK(tl_run_dlpack(program, &x, &y, NULL));
    long requests = l.requests;
    OK(tl_run_dlpack(program, &x, &y, NULL));
    if (tested_device() == TL_DEVICE_CPU)
        assert_int_equal(l.requests, requests);
    OK(tl_device_read(tested_device(), data, memory, sizeof data));
    assert_memory_equal(data + 12, ((int32_t[]){-2, -6, -10, 99, 99, -1, -5, -9}),
                        8 * sizeof *data);

    /* A stride means nothing on an axis of one element, or in an empty tensor. */
    x = tensor(memory, 2, LIST(1, 1), LIST(7, -7));
    y = tensor(memory + 12, 2, LIST(1, 1), LIST(INT64_MIN, 3));
    OK(tl_run_dlpack(program, &x, &y, NULL));
    int64_t symbols[] = {-1, -1, -1, 4};
    OK(tl_dlpack_symbols(program, &x, symbols));
    assert_memory_equal(symbols, LIST(1, 1, 0, 4), sizeof symbols);
    x = y = tensor(NULL, 2, LIST(0, 3), LIST(8, 8));
    OK(tl_run_dlpack(program, &x, &y, NULL));

    x = tensor(memory + 1, 2, LIST(2, 3), LIST(-1, 4));
    y = tensor(memory + 12, 2, LIST(2, 3), LIST(2, 1));
    EXPECT_STATUS(tl_run_dlpack(program, &x, &y, NULL), TL_ERR_SHAPE, "may overlap itself");
    y = tensor(memory + 8, 2, LIST(2, 3), NULL);
    EXPECT_STATUS(tl_run_dlpack(program, &x, &y, NULL), TL_ERR_ARGUMENT, "overlaps input 0");
    tl_device_free(tested_device(), memory);
    tl_program_free(program);
    close_ledger(&l);
}

static void symbols_are_solved_for(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *m = tl_extent_value(cx, tl_symbol(cx, "m"));
    tl_tensor *n = tl_extent_value(cx, tl_symbol(cx, "n"));
    tl_extent hidden = tl_symbol(cx, "hidden");
    tl_extent area = tl_as_extent(cx, tl_mul(cx, m, n));
    tl_extent odd = tl_as_extent(cx, tl_add(cx, tl_mul(cx, n, tl_int(cx, 2)), tl_int(cx, 1)));
    tl_tensor *x = tl_input(cx, "x", TL_I32, TL_SHAPE(area, odd));
    tl_output(cx, "y", tl_expand(cx, tl_sum(cx, x, TL_ALL_AXES, true), TL_SHAPE(1, hidden)));
    tl_program *program = compile(cx);

    int64_t symbols[] = {-1, -1, 9};
    DLTensor input = tensor(NULL, 2, LIST(12, 7), NULL);
    OK(tl_dlpack_symbols(program, &input, symbols));
    assert_memory_equal(symbols, LIST(4, 3, 9), sizeof symbols);
    input = tensor(NULL, 2, LIST(12, 8), NULL);
    EXPECT_STATUS(tl_dlpack_symbols(program, &input, symbols), TL_ERR_SHAPE,
                  "input 0 (x) has the shape [12, 8], but must have [12, 7]");

    input = tensor(NULL, 2, LIST(0, 1), NULL);
    DLTensor output = tensor(NULL, 2, LIST(1, 0), NULL);
    EXPECT_STATUS(tl_run_dlpack(program, &input, &output, NULL), TL_ERR_ARGUMENT,
                  "no tensor shows the size of the symbol m");
    OK(tl_run_dlpack(program, &input, &output, TL_RUN_OPTIONS(.symbols = symbols)));
    tl_program_free(program);
}

static void a_tensor_that_does_not_fit_is_refused(void **state)
{
    (void)state;
    tl_program *program = compile(negation());
    int32_t unread[32];
    DLTensor x = tensor(unread, 2, LIST(2, 3), NULL), y = tensor(unread + 16, 2, LIST(2, 3), NULL);
#define REFUSED(change, status, words)                                                             \
    do {                                                                                           \
        DLTensor t = y;                                                                            \
        change;                                                                                    \
        EXPECT_STATUS(tl_run_dlpack(program, &x, &t, NULL), status, "output 0 (y) " words);        \
    } while (0)
    REFUSED(t.ndim = 1, TL_ERR_SHAPE, "has 1 axes, but must have 2");
    REFUSED(t.shape = NULL, TL_ERR_ARGUMENT, "has a shape that is NULL");
    REFUSED(t.shape = LIST(2, -3), TL_ERR_SHAPE, "has the shape [2, -3], but must have [2, 3]");
    REFUSED(t.strides = LIST(1, 2), TL_ERR_SHAPE,
            "has the strides [1, 2], but the program is for [3, 1]");
    REFUSED(t.dtype = tl_dlpack_type(TL_BOOL), TL_ERR_TYPE, "is bool, but must be i32");
    REFUSED(t.dtype.lanes = 4, TL_ERR_TYPE, "has DLPack's type 0 of 32 bits and 4 lanes");
    REFUSED(t.device = ((DLDevice){kDLCUDA, 1}), TL_ERR_DEVICE,
            "is on GPU 1, but the program runs on");
    REFUSED(t.device.device_type = kDLMetal, TL_ERR_DEVICE, "is on a device of DLPack's type 8");
    REFUSED(t.data = NULL, TL_ERR_ARGUMENT, "is NULL");
    REFUSED(t.byte_offset = 1, TL_ERR_ARGUMENT, "is at 0x");
    if (tested_device() == TL_DEVICE_CUDA)
        REFUSED(t.device.device_type = kDLCPU, TL_ERR_DEVICE,
                "is on the CPU, but the program runs on GPU 0");

    x.shape = y.shape = LIST((int64_t)1 << 40, (int64_t)1 << 40);
    EXPECT_STATUS(tl_run_dlpack(program, &x, &y, NULL), TL_ERR_SHAPE, "too large");
    EXPECT_STATUS(tl_run_dlpack(program, &x, NULL, NULL), TL_ERR_ARGUMENT, "outputs is NULL");
    EXPECT_STATUS(tl_run_dlpack(NULL, &x, &y, NULL), TL_ERR_ARGUMENT, "program");
    tl_program_free(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_are_read_and_written_in_place_without_allocating),
        cmocka_unit_test(symbols_are_solved_for),
        cmocka_unit_test(a_tensor_that_does_not_fit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
