/* No legal schedule changes a result on the CPU. TENLO_SEEDS chooses kernels and steps. */
#include "lowering/schedule/steps.h"
#include "tests/common/ir_test.h"
#include "tests/random_graph/schedules.h"

enum { PATTERN_SEEDS = 150, GRAPH_SEEDS = 30, SCALE = 1 << 16 };

static void need_llvm(void)
{
    if (!TENLO_WITH_LLVM) {
        print_message("this build has no LLVM\n");
        skip();
    }
}

static void each_pattern_matches_the_interpreter(void **state)
{
    (void)state;
    need_llvm();
    seed_range seeds = seeds_to_try(PATTERN_SEEDS);
    assert_int_equal(check_patterns(seeds, TL_OPTIONS(.threads = 2)), 0);
    for (int kind = 0; seeds.count >= PATTERN_SEEDS && kind < TL_STEP_KIND_COUNT; kind++)
        if (legal_steps(tl_step_table[kind].name) < 5)
            fail_msg("hardly any %s was legal", tl_step_table[kind].name);
}

static bool matches_on_cpu(const random_graph *graph, const results *expected)
{
    return matches_when_scheduled(graph, expected, TL_OPTIONS(.threads = 2));
}

static void random_graphs_match_the_interpreter(void **state)
{
    (void)state;
    need_llvm();
    assert_int_equal(check_seeds(seeds_to_try(GRAPH_SEEDS), SCALE, matches_on_cpu), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pattern_matches_the_interpreter),
        cmocka_unit_test(random_graphs_match_the_interpreter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
