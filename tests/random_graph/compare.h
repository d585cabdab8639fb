/* Running a random graph, and judging the results. */
#ifndef TESTS_RANDOM_GRAPH_COMPARE_H
#define TESTS_RANDOM_GRAPH_COMPARE_H

#include "tests/random_graph/generate.h"

/* The outputs of every run, in host memory. */
typedef struct results {
    tl_port ports[RUNS][MAX_OUTPUTS];
    void *data[RUNS][MAX_OUTPUTS];
} results;

/* Where buffers lie. On the CPU, one end of each touches a page that faults. */
typedef enum placement { ALIGNED_START, FLUSH_WITH_END } placement;

/* A run's inputs are drawn in order, from one set of dice. The caller frees each. */
dice dice_for_run(const random_graph *graph, int run);
void *draw_input(dice *d, const random_graph *graph, int which, const tl_port *port);

/* Compiles and runs. Prints the reason for a failure. The caller frees the results either way. */
bool run_graph(const random_graph *graph, const tl_options *options, placement where, results *out);
void free_results(results *r);

/* From here on, each output that has the type and shape of an input takes its place. */
void update_inputs_in_place(const random_graph *graph);

/* How the first element that is wrong differs, in a static string; or NULL. */
const char *first_mismatch(const random_graph *graph, const results *found,
                           const results *expected);
/* The same, with no difference allowed. */
const char *first_changed_bit(const random_graph *graph, const results *a, const results *b);

/* Returns whether a graph passes, and prints the reason if not. */
typedef bool graph_check(const random_graph *graph, const results *expected);

/* Checks each seed in a process of its own, so that a crash or a hang is a failure like any other.
 * For each failure, prints the shortest start of the graph that fails. Returns their number. */
int check_seeds(seed_range seeds, int64_t scale, graph_check *check);

#endif
