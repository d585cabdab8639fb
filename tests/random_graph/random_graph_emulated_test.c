/* CUDA code on the stand-in GPU against the interpreter. TENLO_SEEDS chooses the graphs. */
#include "tests/common/ir_test.h"
#include "tests/random_graph/compare.h"

#include <stdlib.h>

enum { SCALE = 4 << 20 };

/* Every third graph gets buffers that are aligned only to their elements. */
static bool matches_on_gpu(const random_graph *graph, const results *expected)
{
    /* With two multiprocessors, small products get large tiles, and a block takes several. */
    setenv("TENLO_STANDIN_SMS", graph->seed % 7 < 4 ? "2" : "132", 1);
    if (graph->seed % 2)
        update_inputs_in_place(graph);
    results found;
    placement where = graph->seed % 3 ? ALIGNED_START : FLUSH_WITH_END;
    bool ran = run_graph(graph, TL_OPTIONS(.device = TL_DEVICE_CUDA), where, &found);
    const char *mismatch = ran ? first_mismatch(graph, &found, expected) : NULL;
    if (mismatch)
        print_error("%s\n", mismatch);
    free_results(&found);
    return ran && !mismatch;
}

static void cuda_code_matches_the_interpreter(void **state)
{
    (void)state;
    assert_int_equal(check_seeds(seeds_to_try(85), SCALE, matches_on_gpu), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(cuda_code_matches_the_interpreter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
