/* The GPU's larger tile, which only a product that fills every multiprocessor gets. Here the
 * strategy is told of a GPU that has just one. */
#include "lowering/strategy/strategy.h"
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#include <stdlib.h>

static void for_one_multiprocessor(tl_schedule *s, const tl_target *target, void *state)
{
    (void)state;
    tl_target small = *target;
    small.workers = 1;
    tl_auto_schedule(s, &small);
}

static void expect_large_tile(trial *t, tl_tensor *y)
{
    t->scheduler = (tl_scheduler){.schedule = for_one_multiprocessor};
    EXPECT_AS_INTERPRETED(y);
    assert_true(occurrences(printed_stage(t, "sm_90a", TL_STAGE_LOOPS), "[16, 2, 16, 4]") > 0);
}

TRIAL(with_partial_tiles_and_an_epilogue)
{
    tl_tensor *product =
        tl_matmul(cx, unknown(t, TL_F32, TL_SHAPE(199, 37)), unknown(t, TL_F32, TL_SHAPE(37, 261)));
    expect_large_tile(t, tl_relu(cx, tl_add(cx, product, unknown(t, TL_F32, TL_SHAPE(261)))));
}

TRIAL(with_transposed_halves_in_a_batch)
{
    tl_tensor *a = unknown(t, TL_F16, TL_SHAPE(2, 24, 136)),
              *b = unknown(t, TL_F16, TL_SHAPE(2, 128, 24));
    expect_large_tile(t, tl_einsum(cx, "bki,bjk->bij", TL_LIST(a, b)));
}

TRIAL(with_symbolic_sizes)
{
    tl_extent m = given_symbol(t, "m", 3), k = given_symbol(t, "k", 17),
              n = given_symbol(t, "n", 193);
    expect_large_tile(
        t, tl_matmul(cx, unknown(t, TL_I32, TL_SHAPE(m, k)), unknown(t, TL_I32, TL_SHAPE(k, n))));
}

int main(void)
{
    setenv("TENLO_TEST_DEVICE", "cuda", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_partial_tiles_and_an_epilogue),
        cmocka_unit_test(with_transposed_halves_in_a_batch),
        cmocka_unit_test(with_symbolic_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
