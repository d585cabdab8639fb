/* Compiled CPU code against the interpreter, on random graphs. TENLO_SEEDS chooses them. With
 * TENLO_BRIEF, large graphs are smaller and each is compiled once, for runs of many seeds. */
#include "ir/target/target.h"
#include "tests/common/ir_test.h"
#include "tests/random_graph/compare.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SCALE = 24 << 20, BRIEF_SCALE = 1 << 18 };

static bool is_fine(const tl_options *options, const char *mismatch)
{
    if (mismatch)
        print_error("with %d threads on %s: %s\n", options->threads,
                    options->arch ? options->arch : "this CPU", mismatch);
    return !mismatch;
}

static bool matches_on(const char *arch, bool varies_threads, const random_graph *graph,
                       const results *expected)
{
    const tl_options *options = TL_OPTIONS(.arch = arch, .threads = 2);
    results found;
    bool ok = run_graph(graph, options, FLUSH_WITH_END, &found) &&
              is_fine(options, first_mismatch(graph, &found, expected));

    for (int threads = 1; ok && varies_threads && threads <= 5; threads += 4) {
        const tl_options *others = TL_OPTIONS(.threads = threads);
        results again;
        ok = run_graph(graph, others, ALIGNED_START, &again) &&
             is_fine(others, first_changed_bit(graph, &again, &found));
        free_results(&again);
    }
    free_results(&found);
    return ok;
}

/* On a CPU with AVX-512 the host's code is "x86-64-v4", so AVX2 needs a turn of its own. */
static bool matches_on_cpu(const random_graph *graph, const results *expected)
{
    if (graph->seed % 3 == 1)
        update_inputs_in_place(graph);
    bool has_avx512 = tl_target_host().vector_bytes == 64;
    /* Small graphs rarely make more than one task. */
    bool varies_threads = graph->is_large || graph->seed % 4 == 0;
    return matches_on(NULL, varies_threads, graph, expected) &&
           matches_on(has_avx512 && graph->seed % 2 ? "x86-64-v3" : "x86-64", false, graph,
                      expected);
}

static bool matches_on_one_target(const random_graph *graph, const results *expected)
{
    if (graph->seed % 3 == 1)
        update_inputs_in_place(graph);
    return matches_on(graph->seed % 8 ? NULL : "x86-64", false, graph, expected);
}

/* So that the process of each seed does not have to start LLVM. */
static void start_llvm(void)
{
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_exp(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(64))));
    tl_program *program;
    assert_int_equal(tl_compile(cx, TL_OPTIONS(.threads = 1), &program), TL_OK);
    tl_program_free(program);
    tl_context_free(cx);
}

static void cpu_code_matches_the_interpreter(void **state)
{
    (void)state;
    if (!TENLO_WITH_LLVM) {
        print_message("this build has no LLVM\n");
        skip();
    }
    start_llvm();
    bool is_brief = getenv("TENLO_BRIEF") != NULL;
    assert_int_equal(check_seeds(seeds_to_try(85), is_brief ? BRIEF_SCALE : SCALE,
                                 is_brief ? matches_on_one_target : matches_on_cpu),
                     0);
}

/* Puts an element's neighbour in its place, as a wrong index would. Returns whether it differs. */
static bool plant_fault(results *r, int output, dice *d)
{
    const tl_port *port = &r->ports[0][output];
    int64_t count = (int64_t)(port->bytes / tl_dtype_size(port->dtype));
    if (count < 2)
        return false;
    int64_t at = roll(d, 1, count - 1);
    tl_bits right = tl_scalar_load(port->dtype, r->data[0][output], at);
    tl_bits wrong = tl_scalar_load(port->dtype, r->data[0][output], at - 1);
    tl_scalar_store(port->dtype, r->data[0][output], at, wrong);
    return fabs(tl_scalar_to_double(port->dtype, right) - tl_scalar_to_double(port->dtype, wrong)) >
           0;
}

static void one_misplaced_element_is_nearly_always_caught(void **state)
{
    (void)state;
    enum { GRAPHS = 300 };
    const tl_options *reference = TL_OPTIONS(.device = TL_DEVICE_REFERENCE);
    int planted = 0, caught = 0;
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        random_graph graph = generate_graph(seed, MAX_STEPS, SCALE / 64);
        results right, wrong;
        if (!run_graph(&graph, reference, ALIGNED_START, &right))
            fail_msg("the interpreter cannot run seed %d", (int)seed);
        assert_true(run_graph(&graph, reference, FLUSH_WITH_END, &wrong));
        assert_null(first_mismatch(&graph, &wrong, &right));
        if (plant_fault(&wrong, graph.output_count - 1, &(dice){seed})) {
            planted++;
            caught += first_mismatch(&graph, &wrong, &right) != NULL;
            assert_non_null(first_changed_bit(&graph, &wrong, &right));
        }
        free_results(&right);
        free_results(&wrong);
        tl_context_free(graph.cx);
    }
    print_message("caught %d of %d\n", caught, planted);
    assert_true(planted > GRAPHS / 4);
    assert_true(caught > planted * 9 / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpu_code_matches_the_interpreter),
        cmocka_unit_test(one_misplaced_element_is_nearly_always_caught),
    };
    if (getenv("TENLO_SEEDS"))
        cmocka_set_test_filter(tests[0].name);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
