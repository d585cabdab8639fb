/* Schedules written by hand: the loops that they give, and the steps that are refused. */
#include "lowering/strategy/analysis.h"
#include "lowering/strategy/strategy.h"
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#include <string.h>

#define LOOPS(arch) printed_stage(t, arch, TL_STAGE_LOOPS)

/* Defines steps that t->scheduler can take. Loops are numbered as TL_STAGE_SCHEDULE prints them. */
#define STEPS(name)                                                                                \
    static void name##_steps(tl_schedule *s);                                                      \
    static void name##_scheduler(tl_schedule *s, const tl_target *target, void *state)             \
    {                                                                                              \
        (void)target, (void)state;                                                                 \
        name##_steps(s);                                                                           \
    }                                                                                              \
    static const tl_scheduler name = {name##_scheduler, NULL};                                     \
    static void name##_steps(tl_schedule *s)

static tl_tensor *filled(trial *t, tl_shape shape, int count)
{
    return given(t, TL_F32, shape, small_integers(t, count, (uint64_t)t->inputs.count));
}

/* Loops: 0 is i, 1 is j, 2 is k. Nest 1 is the sum. */
static tl_tensor *product(trial *t, int m, int k, int n)
{
    tl_tensor *a = filled(t, TL_SHAPE(m, k), m * k);
    return tl_matmul(t->cx, a, filled(t, TL_SHAPE(k, n), k * n));
}

STEPS(by_four)
{
    tl_take_inner(s, 0, 4, TL_LOOP_VECTOR);
}

TRIAL(only_the_last_tile_keeps_its_mask)
{
    t->scheduler = by_four;
    EXPECT_AS_INTERPRETED(tl_relu(cx, filled(t, TL_SHAPE(10), 10)));
    assert_string_equal(LOOPS("x86-64"),
                        "# relu\n"
                        "kernel0(x0: f32[10] input, y0: f32[10] output)\n"
                        "  for j1 < 2\n"
                        "    y0[4*j1 + 0:4] = max(x0[4*j1 + 0:4], 0)\n"
                        "  y0[0:4 + 8] = max((x0[0:4 + 8] if 0:4 < 2), 0) if 0:4 < 2\n"
                        "\n"
                        "run kernel0(x0, y0)\n");
}

TRIAL(a_symbolic_extent_gets_a_tail_too)
{
    t->scheduler = by_four;
    EXPECT_AS_INTERPRETED(tl_relu(cx, filled(t, TL_SHAPE(given_symbol(t, "n", 11)), 11)));
    assert_string_equal(
        LOOPS("x86-64"),
        "# relu\n"
        "kernel0(x0: f32[n] input, y0: f32[n] output)\n"
        "  for j1 < n / 4\n"
        "    y0[4*j1 + 0:4] = max(x0[4*j1 + 0:4], 0)\n"
        "  if n / 4 < (n + 3) / 4\n"
        "    y0[4*(n / 4) + 0:4] = max((x0[4*(n / 4) + 0:4] if 4*(n / 4) + 0:4 < n), 0) if 4*(n / 4) + 0:4 < n\n"
        "\n"
        "run kernel0(x0, y0)\n");
}

TRIAL(lanes_fold_apart_and_then_merge)
{
    t->scheduler = by_four;
    EXPECT_AS_INTERPRETED(tl_max(cx, filled(t, TL_SHAPE(10), 10), TL_ALL_AXES, false));
    assert_string_equal(
        LOOPS("x86-64"),
        "# max\n"
        "kernel0(x0: f32[10] input, y0: f32[] output)\n"
        "  alloc acc1: f32[4] private\n"
        "  acc1[0:4] = -inf\n"
        "  for k1 < 2\n"
        "    acc1[0:4] = max(acc1[0:4], x0[4*k1 + 0:4])\n"
        "  acc1[0:4] = select(0:4 < 2, max(acc1[0:4], (x0[0:4 + 8] if 0:4 < 2)), acc1[0:4])\n"
        "  acc1[0:2] = max(acc1[0:2], acc1[0:2 + 2])\n"
        "  acc1[0] = max(acc1[0], acc1[1])\n"
        "  y0[] = acc1[0]\n"
        "\n"
        "run kernel0(x0, y0)\n");
}

STEPS(fused_and_parallel)
{
    tl_reorder_loops(s, TL_LOOPS(1, 0));
    tl_mark_loop(s, tl_fuse_loops(s, TL_LOOPS(1, 0)), TL_LOOP_PARALLEL);
}

TRIAL(fused_loops_become_digits)
{
    t->scheduler = fused_and_parallel;
    EXPECT_AS_INTERPRETED(tl_neg(cx, filled(t, TL_SHAPE(3, 5), 15)));
    assert_string_equal(LOOPS("x86-64"), "# neg\n"
                                         "kernel0(x0: f32[3, 5] input, y0: f32[3, 5] output)\n"
                                         "  for task < 15 parallel\n"
                                         "    let i2 = task\n"
                                         "    y0[i2 % 3, i2 / 3] = -x0[i2 % 3, i2 / 3]\n"
                                         "\n"
                                         "run kernel0(x0, y0)\n");
}

STEPS(packed)
{
    tl_split j = tl_split_loop(s, 1, 4);
    tl_reorder_loops(s, TL_LOOPS(j.outer, 0));
    tl_fold_into_tile(s, 1, 0, TL_SPACE_PRIVATE);
    int lanes = tl_copy_of(s, j.inner);
    tl_stage_operand(s, 1, 1, j.outer, TL_SPACE_SCRATCH, TL_NO_LOOPS);
    tl_mark_loop(s, tl_copy_of(s, lanes), TL_LOOP_VECTOR);
    tl_mark_loop(s, lanes, TL_LOOP_VECTOR);
    tl_mark_loop(s, j.inner, TL_LOOP_VECTOR);
}

TRIAL(staging_packs_an_operand_in_the_order_of_its_use)
{
    t->scheduler = packed;
    EXPECT_AS_INTERPRETED(product(t, 3, 5, 8));
    assert_string_equal(strstr(printed_stage(t, "x86-64-v3", TL_STAGE_SCHEDULE), "split"),
                        "split j1 by 4 -> j3 j4\n"
                        "reorder j3 i0\n"
                        "compute_at n1 in private at i0 -> j5\n"
                        "reorder k2 j5\n"
                        "stage n1 operand 1 in scratch at j3 -> n2 k6 j7\n"
                        "mark j7 vector\n"
                        "mark j5 vector\n"
                        "mark j4 vector\n");
    assert_string_equal(
        LOOPS("x86-64-v3"),
        "# matmul\n"
        "kernel0(x0: f32[3, 5] input, x1: f32[5, 8] input, y0: f32[3, 8] output)  # 128 local bytes\n"
        "  for j3 < 2\n"
        "    alloc tile2: f32[5, 4] scratch at 0\n"
        "    for k6 < 5\n"
        "      tile2[k6, 0:4] = x1[k6, 4*j3 + 0:4]\n"
        "    for i0 < 3\n"
        "      alloc acc1: f32[4] private\n"
        "      acc1[0:4] = 0\n"
        "      for k2 < 5\n"
        "        acc1[0:4] = fma(x0[i0, k2], tile2[k2, 0:4], acc1[0:4])\n"
        "      y0[i0, 4*j3 + 0:4] = acc1[0:4]\n"
        "\n"
        "run kernel0(x0, x1, y0)\n");
}

STEPS(in_two_launches)
{
    int pieces = tl_compute_at(s, tl_rfactor(s, tl_split_loop(s, 0, 16).inner), TL_NO_LOOP,
                               TL_SPACE_OUTPUT, TL_NO_LOOPS);
    tl_mark_loop(s, tl_loops_of(s, pieces, false).at[0], TL_LOOP_PARALLEL);
}

TRIAL(a_global_tile_gets_a_launch_of_its_own)
{
    t->scheduler = in_two_launches;
    EXPECT_AS_INTERPRETED(tl_sum(cx, filled(t, TL_SHAPE(37), 37), TL_ALL_AXES, false));
    assert_string_equal(LOOPS("x86-64"), "# for kernel0\n"
                                         "kernel0_n3(x0: f32[37] input, n3: f32[3] output)\n"
                                         "  for task < 3 parallel\n"
                                         "    let k3 = task\n"
                                         "    alloc acc2: f32[] private\n"
                                         "    acc2[] = 0\n"
                                         "    for k2 < min(37 - 16*k3, 16)\n"
                                         "      acc2[] = acc2[] + x0[16*k3 + k2]\n"
                                         "    n3[k3] = acc2[]\n"
                                         "\n"
                                         "# sum\n"
                                         "kernel0(n3: f32[3] input, y0: f32[] output)\n"
                                         "  alloc acc1: f32[] private\n"
                                         "  acc1[] = 0\n"
                                         "  for k1 < 3\n"
                                         "    acc1[] = acc1[] + n3[k1]\n"
                                         "  y0[] = acc1[]\n"
                                         "\n"
                                         "run kernel0_n3(x0, staged0)\n"
                                         "run kernel0(staged0, y0)\n");
}

static void shared_if_gpu(tl_schedule *s, const tl_target *target, void *state)
{
    (void)state;
    if (!target->is_gpu)
        return;
    tl_mark_loop(s, 0, TL_LOOP_PARALLEL);
    tl_mark_loop(s, 1, TL_LOOP_THREAD);
    tl_split k = tl_split_loop(s, 2, 32);
    tl_stage_operand(s, 1, 0, k.outer, TL_SPACE_SHARED, TL_NO_LOOPS);
    tl_mark_loop(s, tl_copy_of(s, k.inner), TL_LOOP_THREAD);
}

TRIAL(barriers_surround_a_shared_tile)
{
    t->scheduler = (tl_scheduler){shared_if_gpu, NULL};
    EXPECT_AS_INTERPRETED(product(t, 3, 64, 32));
    assert_string_equal(
        LOOPS("sm_80"),
        "# matmul\n"
        "kernel0(x0: f32[3, 64] input, x1: f32[64, 32] input, y0: f32[3, 32] output)  # 128 local bytes\n"
        "  for task < 3 parallel\n"
        "    for thread < 32 thread\n"
        "      let i0 = task\n"
        "      let j1 = thread\n"
        "      alloc acc1: f32[] private\n"
        "      acc1[] = 0\n"
        "      for k3 < 2\n"
        "        alloc tile2: f32[32] shared at 0\n"
        "        barrier\n"
        "        let k5 = thread\n"
        "        tile2[k5] = x0[i0, 32*k3 + k5]\n"
        "        barrier\n"
        "        for k4 < 32\n"
        "          acc1[] = fma(tile2[k4], x1[32*k3 + k4, j1], acc1[])\n"
        "      y0[i0, j1] = acc1[]\n"
        "\n"
        "run kernel0(x0, x1, y0)\n");
}

static void replay_automatic_steps(tl_schedule *s, const tl_target *target, void *replays)
{
    tl_schedule automatic = tl_schedule_copy(s);
    tl_auto_schedule(&automatic, target);
    for (int i = 0; i < automatic.steps.count; i++)
        tl_schedule_apply(s, automatic.steps.at[i]);
    assert_true(automatic.steps.count > 0);
    assert_ptr_equal(s->root, automatic.root);
    ++*(int *)replays;
}

TRIAL(the_automatic_steps_replay_to_the_same_nests)
{
    static int replays;
    t->scheduler = (tl_scheduler){replay_automatic_steps, &replays};
    EXPECT_AS_INTERPRETED(tl_softmax(cx, product(t, 37, 1100, 67), 1));
    LOOPS("x86-64-v4");
    LOOPS("sm_90a");
    assert_int_equal(replays, 4);
}

/* LLVM splits vectors that are too wide, so any CPU can run the schedules meant for AVX-512. */
static void as_for_avx512(tl_schedule *s, const tl_target *target, void *state)
{
    (void)state;
    tl_target wide;
    assert_true(tl_target_named("x86-64-v4", &wide));
    wide.workers = target->workers;
    tl_auto_schedule(s, target->is_gpu ? target : &wide);
}

TRIAL(schedules_for_avx512_give_the_same_numbers)
{
    t->scheduler = (tl_scheduler){as_for_avx512, NULL};
    tl_tensor *y = product(t, 37, 1100, 131),
              *image = filled(t, TL_SHAPE(1, 3, 19, 37), 3 * 19 * 37);
    tl_tensor *filters = filled(t, TL_SHAPE(7, 3, 3, 3), 7 * 27);
    EXPECT_AS_INTERPRETED(tl_relu(cx, y));
    EXPECT_AS_INTERPRETED(tl_sum(cx, y, TL_INTS(1), false));
    EXPECT_AS_INTERPRETED(tl_argmax(cx, y, 0, false));
    EXPECT_AS_INTERPRETED(
        tl_conv(cx, image, filters, NULL, 1, &(tl_window){.pad_before = TL_INTS(1, 1)}));
    EXPECT_AS_INTERPRETED(
        tl_max_pool(cx, image, TL_INTS(3, 3), &(tl_window){.stride = TL_INTS(2, 2)}));
    if (TENLO_WITH_LLVM)
        assert_true(occurrences(printed_stage(t, "x86-64-v4", TL_STAGE_ASM), "%zmm") > 0);
}

/* ---- Refusals ---- */

typedef struct refusal {
    const char *reason;
    tl_step steps[3];
} refusal;

static void apply_steps(tl_schedule *s, const tl_target *target, void *state)
{
    (void)target;
    const refusal *r = state;
    for (int i = 0; i < TL_COUNT(r->steps) && r->steps[i].loops.count; i++)
        tl_schedule_apply(s, r->steps[i]);
}

#define SPLIT(loop, factor)                                                                        \
    {                                                                                              \
        .kind = TL_STEP_SPLIT, .loops = TL_LOOPS(loop), .amount = (factor)                         \
    }
#define MARK(loop, how)                                                                            \
    {                                                                                              \
        .kind = TL_STEP_MARK, .loops = TL_LOOPS(loop), .amount = TL_LOOP_##how                     \
    }
#define ON(step, ...)                                                                              \
    {                                                                                              \
        .kind = TL_STEP_##step, .loops = TL_LOOPS(__VA_ARGS__)                                     \
    }
#define AT(step, which, loop, where)                                                               \
    {                                                                                              \
        .kind = TL_STEP_##step, .nest = (which), .loops = TL_LOOPS(loop),                          \
        .space = TL_SPACE_##where                                                                  \
    }

TRIAL(an_illegal_step_is_refused_with_the_reason)
{
    EXPECT_AS_INTERPRETED(product(t, 6, 8, 4));
    const refusal refusals[] = {
        {"there is no loop number 9", {SPLIT(9, 2)}},
        {"cannot split i0 by 0", {SPLIT(0, 0)}},
        {"an earlier step replaced the loop i0", {SPLIT(0, 2), SPLIT(0, 2)}},
        {"cannot split j1, which is already vector", {MARK(1, VECTOR), SPLIT(1, 2)}},
        {"cannot fuse i0, which is not directly inside j1", {ON(FUSE, 1, 0)}},
        {"cannot reorder k2, which is not a loop of n0", {ON(REORDER, 0, 2)}},
        {"cannot put i0 in two places", {ON(REORDER, 0, 0)}},
        {"k2 is folded over, so it cannot be parallel", {MARK(2, PARALLEL)}},
        {"i0 has extent 6, which is no power of two", {MARK(0, VECTOR)}},
        {"cannot rfactor j1, which is not folded over", {ON(RFACTOR, 1)}},
        {"n1 is not used inside k2", {AT(COMPUTE_AT, 1, 2, PRIVATE)}},
        {"n0 is global, and can move only into", {AT(COMPUTE_AT, 0, 0, SCRATCH)}},
        {"n1 is a fold, which cannot be shared", {AT(COMPUTE_AT, 1, 0, SHARED)}},
        {"n0 has no operand 0 to stage", {AT(STAGE, 0, 0, SCRATCH)}},
        {"n0 has a parallel loop inside another kind", {MARK(1, PARALLEL)}},
        {"n0 has a thread loop, which needs a GPU", {MARK(1, THREAD)}},
        {"n2 is in a memory that this target lacks", {AT(STAGE, 1, 0, SHARED)}},
        {"the vector loop j1 holds another", {MARK(1, VECTOR), MARK(2, VECTOR)}},
    };
    for (int i = 0; i < TL_COUNT(refusals); i++) {
        const char *text;
        tl_scheduler scheduler = {apply_steps, (void *)&refusals[i]};
        assert_int_equal(tl_emit_scheduled(cx, NULL, scheduler, TL_STAGE_LOOPS, &text),
                         TL_ERR_ARGUMENT);
        if (!strstr(tl_last_error(), refusals[i].reason))
            fail_msg("expected \"%s\", got \"%s\"", refusals[i].reason, tl_last_error());
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_last_tile_keeps_its_mask),
        cmocka_unit_test(a_symbolic_extent_gets_a_tail_too),
        cmocka_unit_test(lanes_fold_apart_and_then_merge),
        cmocka_unit_test(fused_loops_become_digits),
        cmocka_unit_test(staging_packs_an_operand_in_the_order_of_its_use),
        cmocka_unit_test(a_global_tile_gets_a_launch_of_its_own),
        cmocka_unit_test(barriers_surround_a_shared_tile),
        cmocka_unit_test(the_automatic_steps_replay_to_the_same_nests),
        cmocka_unit_test(schedules_for_avx512_give_the_same_numbers),
        cmocka_unit_test(an_illegal_step_is_refused_with_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
