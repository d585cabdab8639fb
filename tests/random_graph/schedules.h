/* Random legal schedules: random steps, without those that are refused. */
#ifndef TESTS_RANDOM_GRAPH_SCHEDULES_H
#define TESTS_RANDOM_GRAPH_SCHEDULES_H

#include "tests/random_graph/compare.h"

/* Whether a graph gives the expected results under the schedule that its seed picks. Prints the
 * reason and the schedule if not. */
bool matches_when_scheduled(const random_graph *graph, const results *expected,
                            const tl_options *options);

/* The same against the interpreter, for one kernel of each pattern in turn, with awkward or
 * symbolic sizes. Returns the number of seeds that fail. */
int check_patterns(seed_range seeds, const tl_options *options);

/* How many steps with this name were legal so far, in this process. */
int legal_steps(const char *name);

#endif
