/* No legal schedule changes a result on the stand-in GPU. TENLO_SEEDS chooses kernels and steps. */
#include "tests/common/ir_test.h"
#include "tests/random_graph/schedules.h"

static void each_pattern_matches_the_interpreter(void **state)
{
    (void)state;
    assert_int_equal(check_patterns(seeds_to_try(20), TL_OPTIONS(.device = TL_DEVICE_CUDA)), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_pattern_matches_the_interpreter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
