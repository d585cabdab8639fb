/* No legal schedule fails, or changes a result on the CPU. TENLO_SEEDS chooses kernels and steps.
 */
#include "lowering/schedule/schedule.h"
#include "tests/common/ir_test.h"
#include "tests/random_graph/schedules.h"

#include <stdio.h>

enum { PATTERN_SEEDS = 15, GRAPH_SEEDS = 30, SCALE = 1 << 16 };

static void need_llvm(void)
{
    if (!TENLO_WITH_LLVM) {
        print_message("this build has no LLVM\n");
        skip();
    }
}

static bool matches_on_cpu(const random_graph *graph, const results *expected)
{
    return matches_when_scheduled(graph, expected, TL_OPTIONS(.threads = 2));
}

static void each_pattern_matches_the_interpreter(void **state)
{
    (void)state;
    need_llvm();
    seed_range seeds = seeds_to_try(PATTERN_SEEDS);
    assert_int_equal(check_patterns(seeds, matches_on_cpu), 0);
    for (int kind = 0; seeds.count >= PATTERN_SEEDS && kind < TL_STEP_KIND_COUNT; kind++)
        if (legal_steps(tl_step_table[kind].name) < 5)
            fail_msg("hardly any %s was legal", tl_step_table[kind].name);
}

static void random_graphs_match_the_interpreter(void **state)
{
    (void)state;
    need_llvm();
    assert_int_equal(check_seeds(seeds_to_try(GRAPH_SEEDS), SCALE, matches_on_cpu), 0);
}

static bool gives_cuda(const random_graph *graph, const results *expected)
{
    (void)expected;
    tl_options options = *TL_OPTIONS(.device = TL_DEVICE_CUDA);
    const char *source;
    if (!schedule_at_random(graph, &options))
        return false;
    tl_status status = tl_emit(graph->cx, &options, TL_STAGE_CUDA, &source);
    if (status != TL_OK)
        fprintf(stderr, "%s\n%s", tl_last_error(), options.schedule);
    return status == TL_OK;
}

/* The verifier checks, among the rest, that all threads reach each barrier. */
static void schedules_for_a_gpu_give_valid_kernels(void **state)
{
    (void)state;
    assert_int_equal(check_patterns(seeds_to_try(PATTERN_SEEDS), gives_cuda), 0);
}

static void so_do_the_automatic_ones_for_each_kind_of_gpu(void **state)
{
    (void)state;
    static const char *const arches[] = {"sm_90a", "sm_89", "sm_75"};
    seed_range seeds = seeds_to_try(10 * (uint64_t)GRAPH_SEEDS);
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        random_graph graph = generate_graph(seed, MAX_STEPS, (int64_t)SCALE << 10);
        const char *source;
        tl_options options = *TL_OPTIONS(.arch = arches[seed / 5 % 7 % 3], .strict = graph.strict,
                                         .tf32 = seed % 11 < 4);
        if (tl_emit(graph.cx, &options, TL_STAGE_CUDA, &source) != TL_OK)
            fail_msg("TENLO_SEEDS=%llu: %s", (unsigned long long)seed, tl_last_error());
        tl_context_free(graph.cx);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(schedules_for_a_gpu_give_valid_kernels),
        cmocka_unit_test(so_do_the_automatic_ones_for_each_kind_of_gpu),
        cmocka_unit_test(each_pattern_matches_the_interpreter),
        cmocka_unit_test(random_graphs_match_the_interpreter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
