/* How much a fused kernel computes and reads, for profiles. */
#ifndef TL_DRIVER_WORK_H
#define TL_DRIVER_WORK_H

#include "ir/target/target.h"
#include "lowering/launch.h"

/* times * the product of the extents, which depend on symbols alone. */
typedef struct tl_count_term {
    int64_t times;
    tl_list extents;
} tl_count_term;

/* A sum. It is not an index, since it may outgrow one. */
typedef TL_VEC(tl_count_term) tl_count;

typedef struct tl_work {
    tl_count flops;
    tl_map bytes_read; /* from a tensor to a tl_count, in which an element may count many times */
} tl_work;

/* An operation counts once for each value of the ranges that it depends on, so what a schedule
 * repeats or pads does not count. */
tl_work tl_count_work(tl_ir *ir, tl_node *compute);

/* The same kernel's work as the cost model reckons it. */
tl_count tl_count_instructions(tl_ir *ir, tl_node *body);

/* What kind of code a finished kernel runs, for tl_launch_profile. */
const char *tl_name_code(tl_ir *ir, const tl_kernel *kernel, const tl_target *target);

#endif
