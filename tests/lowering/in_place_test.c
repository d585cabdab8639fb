/* Outputs that update an input in place. The interpreter gives the expected values before any is
 * declared so. */
#include "tests/common/dice.h"
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#include <tenlo/collective.h>

#include <stdlib.h>
#include <string.h>

#define KERNELS() printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS)

/* x with one row replaced. */
static tl_tensor *with_row(tl_context *cx, tl_tensor *x, tl_tensor *where, tl_tensor *row)
{
    tl_tensor *j = tl_index(cx, "j", tl_dim(cx, x, 1));
    return tl_scatter(cx, x, TL_LIST(j), TL_LIST(where, j), tl_at(cx, row, TL_LIST(j)));
}

TRIAL(appending_to_a_cache_touches_only_the_new_row)
{
    tl_tensor *cache = unknown(t, TL_F32, TL_SHAPE(given_symbol(t, "capacity", 9), 4));
    tl_tensor *token = unknown(t, TL_F32, TL_SHAPE(4)),
              *length = given(t, TL_I64, TL_NONE, VALUES(6));
    tl_tensor *longer = with_row(cx, cache, length, token);
    EXPECT_AS_INTERPRETED(longer);
    EXPECT_AS_INTERPRETED(tl_sum(cx, longer, TL_INTS(0), false));
    tl_set_output_in_place(cx, 0, 0);
    EXPECT_LAUNCHES(3); /* with the sum, and the check of the index */
    assert_int_equal(occurrences(KERNELS(), "< capacity"), 1);
    assert_int_equal(occurrences(KERNELS(), "x0"), 0);
}

TRIAL(and_so_do_several_updates_in_a_row)
{
    tl_tensor *cache = unknown(t, TL_I32, TL_SHAPE(9, 4)), *row = unknown(t, TL_I32, TL_SHAPE(4));
    for (int i = 1; i < 6; i += 2)
        cache = with_row(cx, cache, tl_int(cx, i), row);
    EXPECT_AS_INTERPRETED(cache);
    tl_set_output_in_place(cx, 0, 0);
    EXPECT_LAUNCHES(3);
}

TRIAL(an_optimiser_step_is_one_kernel_over_its_state)
{
    tl_shape shape = TL_SHAPE(37, 21);
    tl_tensor *weights = unknown(t, TL_F32, shape), *momentum = unknown(t, TL_F32, shape);
    momentum = tl_add(cx, tl_mul(cx, momentum, tl_float(cx, 0.5)), unknown(t, TL_F32, shape));
    EXPECT_AS_INTERPRETED(tl_sub(cx, weights, momentum));
    EXPECT_AS_INTERPRETED(momentum);
    tl_set_output_in_place(cx, 0, 0);
    tl_set_output_in_place(cx, 1, 1);
    EXPECT_LAUNCHES(1);
    assert_int_equal(occurrences(KERNELS(), "\nrun kernel0(x2, y1, y0)\n"), 1);
}

TRIAL(an_update_may_have_any_number_of_operands)
{
    for (int i = 0; i < 3; i++) {
        tl_tensor *sum = unknown(t, TL_F32, TL_SHAPE(5));
        for (int operands = 6 + i; operands; operands--)
            sum = tl_add(cx, sum, unknown(t, TL_F32, TL_SHAPE(5)));
        EXPECT_AS_INTERPRETED(sum);
    }
    tl_set_output_in_place(cx, 0, 0);
    tl_set_output_in_place(cx, 1, 7);
    tl_set_output_in_place(cx, 2, 15);
    EXPECT_LAUNCHES(3);
}

TRIAL(an_epilogue_may_update_in_place)
{
    tl_tensor *c = unknown(t, TL_F16, TL_SHAPE(72, 136)),
              *a = unknown(t, TL_F16, TL_SHAPE(72, 128));
    EXPECT_AS_INTERPRETED(tl_add(cx, c, tl_matmul(cx, a, unknown(t, TL_F16, TL_SHAPE(128, 136)))));
    tl_set_output_in_place(cx, 0, 0);
    assert_int_equal(occurrences(KERNELS(), "\nrun "), 1);
}

TRIAL(other_readers_run_first)
{
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(5, 7));
    EXPECT_AS_INTERPRETED(tl_abs(cx, x));
    EXPECT_AS_INTERPRETED(tl_sum(cx, x, TL_INTS(0), false));
    tl_set_output_in_place(cx, 0, 0);
    EXPECT_LAUNCHES(2);
}

TRIAL(a_transpose_goes_through_the_workspace)
{
    EXPECT_AS_INTERPRETED(tl_transpose(cx, unknown(t, TL_F32, TL_SHAPE(40, 40)), 0, 1));
    tl_set_output_in_place(cx, 0, 0);
    EXPECT_LAUNCHES(2);
    assert_int_equal(occurrences(KERNELS(), "new_x0 is stored because its kernel reads other"), 1);
}

TRIAL(and_so_does_one_side_of_a_swap)
{
    tl_tensor *a = unknown(t, TL_F32, TL_SHAPE(40)), *b = unknown(t, TL_F32, TL_SHAPE(40));
    EXPECT_AS_INTERPRETED(b);
    EXPECT_AS_INTERPRETED(a);
    tl_set_output_in_place(cx, 0, 0);
    tl_set_output_in_place(cx, 1, 1);
    EXPECT_LAUNCHES(3);
}

TRIAL(an_unchanged_input_needs_no_launch)
{
    EXPECT_AS_INTERPRETED(unknown(t, TL_F32, TL_SHAPE(3)));
    tl_set_output_in_place(cx, 0, 0);
    assert_int_equal(occurrences(KERNELS(), "run "), 0);
}

enum { SIDE = 20, STATES = 3, STEPS = 6 };

static tl_tensor *random_step(tl_context *cx, dice *d, tl_tensor *a, tl_tensor *b)
{
    int64_t at = roll(d, 1, SIDE - 1);
    switch (roll(d, 0, 6)) {
    case 0: return tl_transpose(cx, a, 0, 1);
    case 1: return tl_matmul(cx, a, b);
    case 2: return tl_sub(cx, a, tl_max(cx, b, TL_INTS(at % 2), true));
    case 3: return with_row(cx, a, tl_int(cx, at), tl_sum(cx, b, TL_INTS(0), false));
    case 4:
        return tl_concat(cx, TL_LIST(tl_slice(cx, a, 0, at, SIDE, 1), tl_slice(cx, b, 0, 0, at, 1)),
                         0);
    default: return tl_add(cx, a, b);
    }
}

static void random_updates_see_the_old_inputs(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 24; seed++) {
        dice d = {seed};
        trial *t = begin_trial();
        tl_tensor *values[STATES + STEPS];
        for (int i = 0; i < STATES; i++)
            values[i] = unknown(t, TL_I32, TL_SHAPE(SIDE, SIDE));
        for (int i = STATES; i < STATES + STEPS; i++) {
            tl_tensor *a = values[roll(&d, 0, i - 1)], *b = values[roll(&d, 0, i - 1)];
            values[i] = random_step(t->cx, &d, a, b);
        }
        for (int i = 0; i <= STATES; i++)
            EXPECT_AS_INTERPRETED(values[roll(&d, 0, STATES + STEPS - 1)]);
        for (int i = 0; i < STATES; i++)
            tl_set_output_in_place(t->cx, i, i);
        end_trial(t);
    }
}

/* ---- Mistakes ---- */

/* Two inputs of f32[4] and one of i32[4]; two outputs of f32[4] and one of f32[2]. */
static tl_context *small_graph(void)
{
    tl_context *cx = tl_context_create();
    tl_tensor *a = tl_input(cx, "a", TL_F32, TL_SHAPE(4)),
              *b = tl_input(cx, "b", TL_F32, TL_SHAPE(4));
    tl_input(cx, "n", TL_I32, TL_SHAPE(4));
    tl_output(cx, "sum", tl_add(cx, a, b));
    tl_output(cx, "gap", tl_sub(cx, a, b));
    tl_output(cx, "half", tl_slice(cx, a, 0, 0, 2, 1));
    tl_set_output_in_place(cx, 0, 0);
    return cx;
}

static void expect_refusal(tl_status found, tl_status status, const char *words)
{
    assert_int_equal(found, status);
    if (!strstr(tl_last_error(), words))
        fail_msg("'%s' lacks '%s'", tl_last_error(), words);
}

static void what_cannot_share_memory_is_refused(void **state)
{
    (void)state;
    static const struct {
        int output, input;
        tl_status status;
        const char *words;
    } cases[] = {
        {1, 2, TL_ERR_TYPE, "output gap is f32[4], so it cannot take the place of input n i32[4]"},
        {2, 1, TL_ERR_SHAPE, "output half is f32[2]"},
        {1, 0, TL_ERR_ARGUMENT, "output sum takes the place of input a already"},
        {0, 1, TL_ERR_ARGUMENT, "output sum takes the place of input a already"},
        {3, 0, TL_ERR_ARGUMENT, "there is no output 3"},
        {1, -1, TL_ERR_ARGUMENT, "there is no input -1"}};
    for (int i = 0; i < TL_COUNT(cases); i++) {
        tl_context *cx = small_graph();
        tl_set_output_in_place(cx, cases[i].output, cases[i].input);
        expect_refusal(tl_context_status(cx), cases[i].status, cases[i].words);
        tl_context_free(cx);
    }
    tl_context *cx = small_graph();
    tl_program *program;
    tl_set_input_strides(cx, 0, TL_INTS(2));
    expect_refusal(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program),
                   TL_ERR_SHAPE, "the same strides");
    tl_context_free(cx);
}

static void a_run_must_pass_the_same_memory_and_no_other_overlap(void **state)
{
    (void)state;
    tl_context *cx = small_graph();
    tl_program *program;
    tl_set_input_strides(cx, 0, TL_INTS(2));
    tl_set_output_strides(cx, 0, TL_INTS(2));
    assert_int_equal(
        tl_compile(cx, TL_OPTIONS(.device = TENLO_WITH_LLVM ? TL_DEVICE_CPU : TL_DEVICE_REFERENCE),
                   &program),
        TL_OK);
    float a[7] = {1, -1, 2, -1, 3, -1, 4}, b[4] = {10, 20, 30, 40}, other[7], gap[4], half[2];
    int32_t n[4] = {0};
    expect_refusal(tl_run(program, (const void *[]){a, b, n}, (void *[]){other, gap, half}),
                   TL_ERR_ARGUMENT,
                   "output 0 (sum) updates input 0 (a) in place, so both must be the same memory");
    expect_refusal(tl_run(program, (const void *[]){a, a, n}, (void *[]){a, gap, half}),
                   TL_ERR_ARGUMENT, "overlaps input 1 (b)");
    assert_int_equal(tl_run(program, (const void *[]){a, b, n}, (void *[]){a, gap, half}), TL_OK);
    assert_memory_equal(a, ((float[]){11, -1, 22, -1, 33, -1, 44}), sizeof a);
    assert_memory_equal(half, ((float[]){1, 2}), sizeof half);
    tl_program_free(program);
    tl_context_free(cx);
}

TRIAL(row_sums_accumulate_in_place_without_a_race)
{
    tl_tensor *y = unknown(t, TL_I32, TL_SHAPE(3)), *x = unknown(t, TL_I32, TL_SHAPE(3, 700));
    EXPECT_AS_INTERPRETED(tl_add(cx, y, tl_sum(cx, x, TL_INTS(1), false)));
    tl_set_output_in_place(cx, 0, 0);
}

/* ---- Strided ports, which a trial cannot lay out ---- */

static tl_device tested_device(void)
{
    const char *chosen = getenv("TENLO_TEST_DEVICE");
    return chosen && !strcmp(chosen, "cuda") ? TL_DEVICE_CUDA : TL_DEVICE_CPU;
}

enum { ROOM = 4096, PORTS = 4 };

/* Each f32 port lies in the middle of its own block. Output 0 updates input 0. */
static void run_blocks(tl_context *cx, tl_device device, float (*blocks)[ROOM])
{
    tl_program *program;
    if (tl_compile(cx, TL_OPTIONS(.device = device, .threads = 2), &program))
        fail_msg("%s", tl_last_error());
    void *memory[2 * PORTS], *ports[2 * PORTS];
    for (int i = 0; i < 2 * PORTS; i++) {
        for (int k = 0; k < ROOM; k++)
            blocks[i][k] = (float)(k % 251 + i);
        assert_int_equal(tl_device_alloc(device, sizeof *blocks, &memory[i]), TL_OK);
        assert_int_equal(tl_device_write(device, memory[i], blocks[i], sizeof *blocks), TL_OK);
        ports[i] = (float *)memory[i] + ROOM / 2;
    }
    ports[PORTS] = ports[0];
    tl_communicator *alone = NULL;
    if (device != TL_DEVICE_CUDA)
        assert_int_equal(tl_communicator_create(NULL, NULL, &alone), TL_OK);
    if (tl_run_with(program, (const void *const *)ports, ports + PORTS,
                    TL_RUN_OPTIONS(.communicator = alone)))
        fail_msg("%s", tl_last_error());
    tl_communicator_free(alone);
    for (int i = 0; i < 2 * PORTS; i++) {
        assert_int_equal(tl_device_read(device, blocks[i], memory[i], sizeof *blocks), TL_OK);
        tl_device_free(device, memory[i]);
    }
    tl_program_free(program);
}

static void compare_strided(tl_context *cx, tl_ints strides)
{
    static float want[2 * PORTS][ROOM], got[2 * PORTS][ROOM];
    tl_set_input_strides(cx, 0, strides);
    tl_set_output_strides(cx, 0, strides);
    tl_set_output_in_place(cx, 0, 0);
    if (!TENLO_WITH_LLVM && tested_device() == TL_DEVICE_CPU) {
        tl_context_free(cx);
        print_message("this build has no LLVM\n");
        skip();
    }
    run_blocks(cx, TL_DEVICE_REFERENCE, want);
    run_blocks(cx, tested_device(), got);
    for (int i = 0; i < 2 * PORTS; i++)
        for (int k = 0; k < ROOM; k++)
            if (want[i][k] != got[i][k])
                fail_msg("block %d, offset %d is %g, not %g", i, k - ROOM / 2, got[i][k],
                         want[i][k]);
    tl_context_free(cx);
}

static void strided_reversal_in_place(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(40));
    tl_output(cx, "y", tl_slice(cx, x, 0, INT64_MAX, INT64_MIN, -1));
    compare_strided(cx, TL_INTS(-1));
}

static void strided_output_takes_over_pieces(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(64));
    tl_tensor *a = tl_input(cx, "a", TL_F32, TL_SHAPE(32, 8));
    tl_tensor *both = tl_concat(
        cx, TL_LIST(tl_sum(cx, a, TL_INTS(1), false), tl_max(cx, a, TL_INTS(1), false)), 0);
    tl_tensor *i = tl_index(cx, "i", 2);
    tl_tensor *other = tl_scatter(cx, x, TL_LIST(i), TL_LIST(i), tl_at(cx, both, TL_LIST(i)));
    tl_tensor *top = tl_at(cx, other, TL_LIST(i));
    tl_output(cx, "y", tl_scatter(cx, both, TL_LIST(i), TL_LIST(i), top));
    compare_strided(cx, TL_INTS(2));
}

static void strided_output_takes_over_a_collective(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_all_reduce(cx, tl_neg(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(40)))));
    compare_strided(cx, TL_INTS(2));
}

static void strided_map_in_place(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_neg(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(5, 40))));
    compare_strided(cx, TL_INTS(-100, 2));
}

static void a_strided_cache_grows_by_one_row(void **state)
{
    (void)state;
    trial *t = begin_trial();
    tl_context *cx = t->cx;
    tl_tensor *cache = tl_input(cx, "cache", TL_F32, TL_SHAPE(1000, 4)), *j = tl_index(cx, "j", 4);
    tl_output(cx, "y",
              tl_scatter(cx, cache, TL_LIST(j), TL_LIST(tl_int(cx, 3), j), tl_float(cx, 1)));
    tl_set_input_strides(cx, 0, TL_INTS(8, 1));
    tl_set_output_strides(cx, 0, TL_INTS(8, 1));
    tl_set_output_in_place(cx, 0, 0);
    EXPECT_LAUNCHES(1);
    abandon_trial(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(appending_to_a_cache_touches_only_the_new_row),
        cmocka_unit_test(and_so_do_several_updates_in_a_row),
        cmocka_unit_test(an_optimiser_step_is_one_kernel_over_its_state),
        cmocka_unit_test(an_update_may_have_any_number_of_operands),
        cmocka_unit_test(an_epilogue_may_update_in_place),
        cmocka_unit_test(other_readers_run_first),
        cmocka_unit_test(a_transpose_goes_through_the_workspace),
        cmocka_unit_test(and_so_does_one_side_of_a_swap),
        cmocka_unit_test(an_unchanged_input_needs_no_launch),
        cmocka_unit_test(random_updates_see_the_old_inputs),
        cmocka_unit_test(what_cannot_share_memory_is_refused),
        cmocka_unit_test(a_run_must_pass_the_same_memory_and_no_other_overlap),
        cmocka_unit_test(row_sums_accumulate_in_place_without_a_race),
        cmocka_unit_test(strided_reversal_in_place),
        cmocka_unit_test(strided_output_takes_over_pieces),
        cmocka_unit_test(strided_map_in_place),
        cmocka_unit_test(a_strided_cache_grows_by_one_row),
    };
    /* A collective on a GPU needs NCCL, which the emulator lacks. */
    const struct CMUnitTest on_cpu[] = {cmocka_unit_test(strided_output_takes_over_a_collective)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    if (tested_device() != TL_DEVICE_CUDA)
        failed += cmocka_run_group_tests(on_cpu, NULL, NULL);
    return failed;
}
