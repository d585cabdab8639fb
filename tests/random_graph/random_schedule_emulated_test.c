/* No legal schedule changes a result on the stand-in GPU. TENLO_SEEDS chooses kernels and steps. */
#include "tests/common/ir_test.h"
#include "tests/random_graph/schedules.h"

static bool matches_on_gpu(const random_graph *graph, const results *expected)
{
    return matches_when_scheduled(graph, expected, TL_OPTIONS(.device = TL_DEVICE_CUDA));
}

static void each_pattern_matches_the_interpreter(void **state)
{
    (void)state;
    assert_int_equal(check_patterns(seeds_to_try(3), matches_on_gpu), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_pattern_matches_the_interpreter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
