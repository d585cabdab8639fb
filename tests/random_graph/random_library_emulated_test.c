/* Random graphs in which cuBLASLt gets every kernel that it can take. TENLO_SEEDS chooses them. */
#include "tests/common/ir_test.h"
#include "tests/random_graph/compare.h"

#include <stdio.h>

enum { SCALE = 1 << 18 };

/* NULL if no kernel is such a product. Only strict calls keep the roundings that models count. */
static const char *schedule_with_calls(const random_graph *graph, tl_options *options)
{
    *options = *TL_OPTIONS(.device = TL_DEVICE_CUDA, .strict = true, .library_calls = true);
    tl_schedules *trial;
    if (!graph->strict || tl_schedules_of(graph->cx, options, &trial) != TL_OK)
        return NULL;
    static char text[4096];
    int heading = sprintf(text, "tenlo schedule 1\n"), length = heading;
    for (int kernel = 0; kernel < tl_schedules_kernel_count(trial) && length < 4000; kernel++) {
        char call[32];
        sprintf(call, "call cublaslt algorithm %d", 1 + (int)(graph->seed % 3));
        if (tl_schedules_clear(trial, kernel) == TL_OK &&
            tl_schedules_apply(trial, kernel, call) == TL_OK)
            length += sprintf(text + length, "kernel%d\n%s\n", kernel, call);
    }
    options->schedule = text;
    return length > heading ? text : NULL;
}

static bool matches_with_calls(const random_graph *graph, const results *expected)
{
    tl_options options;
    if (!schedule_with_calls(graph, &options)) /* a shorter start of the graph */
        return true;
    results found;
    bool ran = run_graph(graph, &options, graph->seed % 4 ? ALIGNED_START : FLUSH_WITH_END, &found);
    const char *mismatch = ran ? first_mismatch(graph, &found, expected) : NULL;
    if (mismatch)
        print_error("%s\n%s", mismatch, options.schedule);
    free_results(&found);
    return ran && !mismatch;
}

static void library_calls_match_the_interpreter(void **state)
{
    (void)state;
    seed_range seeds = seeds_to_try(120);
    int tried = 0, failed = 0;
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        random_graph graph = generate_graph(seed, MAX_STEPS, SCALE);
        bool has_calls = !graph.has_controls && schedule_with_calls(&graph, &(tl_options){0});
        tl_context_free(graph.cx);
        tried += has_calls;
        failed += has_calls && check_seeds((seed_range){seed, 1}, SCALE, matches_with_calls);
    }
    print_message("%d graphs had calls\n", tried);
    assert_true(tried >= (int)(seeds.count / 30));
    assert_int_equal(failed, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(library_calls_match_the_interpreter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
