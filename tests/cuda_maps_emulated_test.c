/* Tensor maps, and the persistent kernels that use them. */
#include "tests/cuda_host/crop.h"

#include <stdlib.h>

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
        {0, 20, 0, 20, 2},     {0, 20, 0, 20, 0},   {8, 20, 0, 20, 1},  {8, 20, 4, 20, 1},
        {8, 11, 4, 20, 1},     {8, 11, 4, ROWS, 1}, {8, 0, 4, ROWS, 1}, /* nothing to read */
        {0, 9, 4, 0, 0},                                                /* nothing to do */
        {1, ROWS, 3, ROWS, 2},                                          /* both staged */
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
                       "argument 0 with 32 elements 4 bytes apart, 3 elements 148 bytes apart");
    tl_program_free(program);
    tl_device_free(TL_DEVICE_CUDA, x);
    tl_device_free(TL_DEVICE_CUDA, y);
}

/* Each block of `twice` writes a group, so the output shows the grid. */
static void a_persistent_grid_has_at_most_a_block_per_multiprocessor(void **state)
{
    (void)state;
    need_stand_in();
    static const int64_t tasks[] = {1, 2, 3, (int64_t)1 << 40};
    hand_plan h = empty_plan();
    tl_size n = hand_symbol(&h, "n"), length = hand_size(&h, LENGTH);
    tl_plan_argument x = hand_input(&h, "x", TL_F32, length);
    tl_plan_kernel twice = {.name = "twice", .block_threads = 1, .persistent = true};
    hand_launch(&h, twice, n, HAND_ARGUMENTS(x, hand_output(&h, "y", TL_F32, length)));
    tl_program *program = hand_create(&h);
    job j = new_job(0, 0, 0);
    for (int i = 0; i < TL_COUNT(tasks); i++) {
        float y[LENGTH];
        expect_ok(queue(program, &j, tasks[i], NULL));
        expect_ok(tl_device_read(TL_DEVICE_CUDA, y, j.y, sizeof y));
        for (int k = 0; k < LENGTH; k++)
            assert_true(y[k] == (float)(k < (i ? 8 : 4) ? 2 * k : GUARD));
    }
    tl_program_free(program);
    tl_device_free(TL_DEVICE_CUDA, j.x);
    tl_device_free(TL_DEVICE_CUDA, j.y);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_is_encoded_again_only_when_it_moves),
        cmocka_unit_test(a_map_that_the_driver_refuses_is_described),
        cmocka_unit_test(a_persistent_grid_has_at_most_a_block_per_multiprocessor),
    };
    setenv("TENLO_STANDIN_SMS", "2", 1);
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
