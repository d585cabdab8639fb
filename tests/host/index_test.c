/* An index out of range fails the run. */
#include "tests/host/common.h"

#include <string.h>

enum { ROWS = 5, WIDTH = 4 };

/* A program from a vector of indices to one output, with memory on its device. */
typedef struct lookup {
    tl_device device;
    tl_program *program;
    void *indices, *result;
} lookup;

static tl_tensor *table(tl_context *cx)
{
    static const float zeros[ROWS][WIDTH];
    return tl_constant(cx, "table", TL_F32, TL_SHAPE(ROWS, WIDTH), zeros);
}

static tl_tensor *indices_of(tl_context *cx, tl_dtype dtype, tl_extent count)
{
    return tl_input(cx, "indices", dtype, TL_SHAPE(count));
}

/* Frees the context. */
static lookup open_lookup(tl_context *cx, tl_tensor *y, tl_device device, size_t most_indices)
{
    lookup l = {.device = device};
    tl_output(cx, "y", y);
    OK(tl_compile(cx, TL_OPTIONS(.device = device, .threads = 2), &l.program));
    tl_context_free(cx);
    OK(tl_device_alloc(device, most_indices * sizeof(int64_t), &l.indices));
    OK(tl_device_alloc(device, (most_indices + ROWS) * WIDTH * sizeof(float), &l.result));
    return l;
}

static lookup open_gather(tl_dtype dtype, tl_device device)
{
    tl_context *cx = tl_context_create();
    return open_lookup(cx, tl_gather(cx, table(cx), indices_of(cx, dtype, 2), 0), device, 2);
}

static void close_lookup(lookup l)
{
    tl_program_free(l.program);
    tl_device_free(l.device, l.indices);
    tl_device_free(l.device, l.result);
}

static tl_status start(lookup l, const void *indices, const int64_t *symbols)
{
    return tl_run_with(l.program, &indices, &l.result, TL_RUN_OPTIONS(.symbols = symbols));
}

static tl_status run_with(lookup l, const void *indices, size_t bytes, const int64_t *symbols)
{
    OK(tl_device_write(l.device, l.indices, indices, bytes));
    tl_status status = start(l, l.indices, symbols);
    return status ? status : tl_device_wait(l.device, NULL);
}

#define RUN(l, type, a, b) run_with(l, (const type[]){a, b}, 2 * sizeof(type), NULL)

static void a_gather_names_the_index_past_either_end(void **state)
{
    (void)state;
    const tl_device devices[] = {tested_device(), TL_DEVICE_REFERENCE};
    for (int i = 0; i < TL_COUNT(devices); i++) {
        lookup l = open_gather(TL_I64, devices[i]);
        EXPECT_STATUS(RUN(l, int64_t, 1, ROWS), TL_ERR_INDEX,
                      "gather: the index 5 is out of range for axis 0, of size 5");
        OK(RUN(l, int64_t, -ROWS, ROWS - 1));
        EXPECT_STATUS(RUN(l, int64_t, -ROWS - 1, -1), TL_ERR_INDEX, "index -6 is");
        EXPECT_STATUS(RUN(l, int64_t, INT64_MIN, 0), TL_ERR_INDEX, "index -9223372036854775808 is");
        EXPECT_STATUS(RUN(l, int64_t, 0, INT64_MAX), TL_ERR_INDEX, "index 9223372036854775807 is");
        close_lookup(l);
    }
}

static void narrow_and_unsigned_indices_keep_their_values(void **state)
{
    (void)state;
    lookup l = open_gather(TL_I8, tested_device());
    OK(RUN(l, int8_t, -1, 4));
    EXPECT_STATUS(RUN(l, int8_t, -128, 4), TL_ERR_INDEX, "index -128 is");
    close_lookup(l);
    l = open_gather(TL_U64, tested_device());
    EXPECT_STATUS(RUN(l, uint64_t, 0, UINT64_MAX), TL_ERR_INDEX, "index 18446744073709551615 is");
    close_lookup(l);
}

static void a_scatter_takes_no_negative_position(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *i = tl_index(cx, "i", 2), *j = tl_index(cx, "j", ROWS);
    tl_tensor *column = tl_at(cx, indices_of(cx, TL_I32, 2), TL_LIST(i));
    tl_tensor *y =
        tl_scatter_reduce(cx, TL_SUM, table(cx), TL_LIST(i, j), TL_LIST(j, column), tl_int(cx, 1));
    lookup l = open_lookup(cx, y, tested_device(), 2);
    OK(RUN(l, int32_t, 0, WIDTH - 1));
    EXPECT_STATUS(RUN(l, int32_t, -1, 0), TL_ERR_INDEX,
                  "scatter: the index -1 is out of range for axis 1, of size 4");
    EXPECT_STATUS(RUN(l, int32_t, 0, WIDTH), TL_ERR_INDEX, "index 4 is");
    close_lookup(l);
}

static void one_bad_index_is_found_among_many(void **state)
{
    (void)state;
    enum { COUNT = 20011 };
    tl_context *cx = tl_context_create();
    tl_tensor *given = indices_of(cx, TL_I64, tl_symbol(cx, "n"));
    tl_tensor *y = tl_gather(cx, table(cx), tl_sub(cx, given, tl_int(cx, 1)), 0);
    lookup l = open_lookup(cx, y, tested_device(), COUNT);
    static int64_t indices[COUNT];
    indices[COUNT - 1] = 8;
    EXPECT_STATUS(run_with(l, indices, sizeof indices, &(int64_t){COUNT}), TL_ERR_INDEX, "index 7");
    OK(run_with(l, indices, sizeof indices, &(int64_t){COUNT - 1}));
    OK(run_with(l, indices, sizeof indices, &(int64_t){0}));
    close_lookup(l);
}

static void the_size_of_the_run_decides(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *given = indices_of(cx, TL_I64, tl_symbol(cx, "n"));
    tl_tensor *second = tl_gather(cx, given, tl_int(cx, 1), 0);
    lookup l = open_lookup(cx, tl_gather(cx, given, second, 0), tested_device(), 3);
    const int64_t indices[] = {0, 2, 0};
    OK(run_with(l, indices, sizeof indices, &(int64_t){3}));
    EXPECT_STATUS(run_with(l, indices, sizeof indices, &(int64_t){2}), TL_ERR_INDEX,
                  "index 2 is out of range for axis 0, of size n");
    EXPECT_STATUS(run_with(l, indices, sizeof indices, &(int64_t){1}), TL_ERR_SHAPE,
                  "gather: the index 1 is out of range for axis 0, of size n (with n = 1)");
    close_lookup(l);
}

static void no_index_fits_an_empty_axis(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_gather(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(0)), indices_of(cx, TL_I64, 1), 0);
    EXPECT_STATUS(tl_context_status(cx), TL_ERR_SHAPE, "out of range for axis 0, which is empty");
    tl_context_free(cx);
}

/* Saved schedules name kernels by their numbers and fingerprints. */
static void a_check_leaves_the_other_kernels_as_they_were(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *shifted = tl_add(cx, indices_of(cx, TL_I64, 64), tl_int(cx, 1));
    tl_tensor *rows = tl_gather(cx, table(cx), shifted, 0);
    tl_tensor *first = tl_gather(cx, rows, tl_constant(cx, "", TL_I8, TL_SHAPE(1), "\0"), 1);
    tl_output(cx, "y", tl_add(cx, first, tl_gather(cx, table(cx), shifted, 0)));
    tl_output(cx, "copy", table(cx));
    const char *text;
    OK(tl_emit(cx, NULL, TL_STAGE_KERNELS, &text));
    assert_non_null(strstr(text, "run kernel2(indices, fault0)\n"));
    assert_null(strstr(text, "kernel3"));
    tl_context_free(cx);
}

static void a_fault_is_reported_once_whatever_follows_it(void **state)
{
    (void)state;
    bool on_gpu = tested_device() == TL_DEVICE_CUDA;
    lookup l = open_gather(TL_I64, tested_device());
    OK(tl_device_write(l.device, l.indices, (int64_t[]){9, 0}, 2 * sizeof(int64_t)));
    void *good;
    OK(tl_device_alloc(l.device, 2 * sizeof(int64_t), &good));
    OK(tl_device_write(l.device, good, (int64_t[]){0, 0}, 2 * sizeof(int64_t)));
    tl_status at_once = on_gpu ? TL_OK : TL_ERR_INDEX, later = on_gpu ? TL_ERR_INDEX : TL_OK;
    float first;

    assert_int_equal(start(l, l.indices, NULL), at_once);
    OK(start(l, good, NULL));
    EXPECT_STATUS(tl_device_read(l.device, &first, l.result, sizeof first), later, "index 9");
    OK(tl_device_wait(l.device, NULL));

    tl_launch_profile launches[2];
    assert_true(tl_program_launch_count(l.program) <= TL_COUNT(launches));
    EXPECT_STATUS(tl_profile(l.program, (const void *[]){l.indices}, &l.result, NULL, launches),
                  TL_ERR_INDEX, "index 9");

    assert_int_equal(start(l, l.indices, NULL), at_once);
    close_lookup(open_gather(TL_I64, l.device));
    close_lookup(l);
    EXPECT_STATUS(tl_device_wait(l.device, NULL), later, "index 9");
    OK(tl_device_wait(l.device, NULL));
    tl_device_free(l.device, good);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gather_names_the_index_past_either_end),
        cmocka_unit_test(narrow_and_unsigned_indices_keep_their_values),
        cmocka_unit_test(a_scatter_takes_no_negative_position),
        cmocka_unit_test(one_bad_index_is_found_among_many),
        cmocka_unit_test(the_size_of_the_run_decides),
        cmocka_unit_test(no_index_fits_an_empty_axis),
        cmocka_unit_test(a_check_leaves_the_other_kernels_as_they_were),
        cmocka_unit_test(a_fault_is_reported_once_whatever_follows_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
