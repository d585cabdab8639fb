/* The `tenlo bench` command. argv[0] is its name, and the result is its exit status. */
#ifndef TL_BENCH_BENCH_H
#define TL_BENCH_BENCH_H

int bench_command(int argc, char **argv);

#endif
