/* Splitting an index by a radix, which division and comparison share. */
#ifndef TL_IR_INDEX_DIVIDE_H
#define TL_IR_INDEX_DIVIDE_H

#include "ir/index/index.h"

/* radix * high + low */
typedef struct tl_digits {
    tl_node *high, *low;
} tl_digits;

/* `high` takes the terms whose scale the radix divides, and the constant is split to match. */
tl_digits tl_ix_digits(tl_ir *ir, tl_node *index, int64_t radix);

/* The greatest common divisor of `start` and of every scale as large as that of the given term. */
int64_t tl_ix_radix(tl_node *index, int which, int64_t start);

#endif
