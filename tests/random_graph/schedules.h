/* Random legal schedules: random steps, without those that are refused. */
#ifndef TESTS_RANDOM_GRAPH_SCHEDULES_H
#define TESTS_RANDOM_GRAPH_SCHEDULES_H

#include "tests/random_graph/compare.h"

/* Gives the options the schedule that a graph's seed picks. Returns false, and prints why, if a
 * step fails in any way but a refusal. */
bool schedule_at_random(const random_graph *graph, tl_options *options);

/* Whether a graph gives the expected results under that schedule. Prints both if not. */
bool matches_when_scheduled(const random_graph *graph, const results *expected,
                            const tl_options *options);

/* As check_seeds, for graphs of maps, reductions, softmax, argmax, products and a convolution, with
 * awkward or symbolic sizes. */
int check_patterns(seed_range seeds, graph_check *check);

/* How many steps with this name were legal so far, in this process. */
int legal_steps(const char *name);

#endif
