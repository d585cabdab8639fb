/* What the tenlo program does with a clock. */
#ifndef TL_BENCH_BENCH_H
#define TL_BENCH_BENCH_H

#include "cli/cli.h"

/* The `tenlo bench` command. argv[0] is its name, and the result is its exit status. */
int bench_command(int argc, char **argv);

/* Prints the time of each launch of a job that has run. */
bool bench_print_profile(const cli_job *job);

#endif
