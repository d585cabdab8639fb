/* Tensor maps, as a run encodes them. */
#include "tests/cuda/crop.h"

enum { ROWS = 45 };

typedef struct call {
    int x_shift, n, y_shift, m;
    long encodings;
} call;

static void expect_cropped(const float *y, call c)
{
    float found[ROWS][CROP_WIDTH];
    expect_ok(tl_device_read(TL_DEVICE_CUDA, found, y + c.y_shift, c.m * sizeof *found));
    for (int row = 0; row < c.m; row++)
        for (int column = 0; column < CROP_WIDTH; column++)
            assert_int_equal(found[row][column],
                             row < c.n ? c.x_shift + row * CROP_PITCH + CROP_SKIPPED + column : 0);
}

static void a_map_is_encoded_again_only_when_it_moves(void **state)
{
    (void)state;
    static const call calls[] = {
        {0, 20, 0, 20, 1},     {0, 20, 0, 20, 0},   {8, 20, 0, 20, 1},  {8, 20, 4, 20, 0},
        {8, 11, 4, 20, 1},     {8, 11, 4, ROWS, 0}, {8, 0, 4, ROWS, 1}, /* nothing to read */
        {0, 9, 4, 0, 0},                                                /* nothing to do */
        {1, ROWS, 3, ROWS, 1},                                          /* staged */
        {2, ROWS, 1, ROWS, 0},
    };
    float *x = counting_numbers((ROWS + 1) * CROP_PITCH);
    float *y = counting_numbers((ROWS + 1) * CROP_WIDTH);
    for (int launches = 1; launches <= 2; launches++) { /* alone, and as a graph */
        size_t before = free_memory();
        tl_program *program = crop(CROP_PITCH, launches);
        for (const call *c = calls; c < calls + TL_COUNT(calls); c++) {
            long encoded = CALLS(cuTensorMapEncodeTiled);
            expect_ok(queue_crop(program, x + c->x_shift, c->n, y + c->y_shift, c->m, NULL));
            assert_count(CALLS(cuTensorMapEncodeTiled) - encoded, launches * c->encodings);
            expect_cropped(y, *c);
        }
        tl_program_free(program);
        assert_count(free_memory(), before);
    }
    tl_device_free(TL_DEVICE_CUDA, x);
    tl_device_free(TL_DEVICE_CUDA, y);
}

static void a_map_that_the_driver_refuses_is_described(void **state)
{
    (void)state;
    float *x = counting_numbers(3 * 37), *y = counting_numbers(3 * CROP_WIDTH);
    tl_program *program = crop(37, 1);
    for (int attempt = 0; attempt < 2; attempt++)
        expect_refusal(queue_crop(program, x, 3, y, 3, NULL), TL_ERR_DEVICE,
                       "argument 0 with 36 elements 4 bytes apart, 3 elements 148 bytes apart");
    tl_program_free(program);
    tl_device_free(TL_DEVICE_CUDA, x);
    tl_device_free(TL_DEVICE_CUDA, y);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_is_encoded_again_only_when_it_moves),
        cmocka_unit_test(a_map_that_the_driver_refuses_is_described),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
