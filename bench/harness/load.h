/* How busy other programs kept the machine. A baseline whose threads spin at a barrier suffers far
 * more from that than tenlo does, so figures from a busy machine flatter tenlo. */
#ifndef TL_BENCH_HARNESS_LOAD_H
#define TL_BENCH_HARNESS_LOAD_H

typedef struct bench_load_mark {
    double wall, foreign; /* seconds */
} bench_load_mark;

bench_load_mark bench_mark_load(void);

/* The CPUs that others kept busy since the mark, on average. NaN if the system does not say, or if
 * too little time has passed to tell. */
double bench_foreign_load(bench_load_mark since);

#endif
