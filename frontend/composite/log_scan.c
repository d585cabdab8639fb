/* Each prefix is scaled by its own maximum, which tl_scan cannot do. So short blocks are summed
 * outright, and their totals are scanned in the same way. */
#include "frontend/composite/log_scan.h"

#include <math.h>

#include "frontend/composite/steps.h"

/* The last level takes quadratic time, which these keep below the first's up to 2^32 elements. */
enum { BLOCK = 16, MOST_LEVELS = 4 };

/* What to subtract before exp, given the largest term. */
static tl_tensor *shift_for(tl_context *cx, tl_tensor *top)
{
    return tl_where(cx, tl_lt(cx, tl_abs(cx, top), tl_float(cx, INFINITY)), top, tl_int(cx, 0));
}

/* The scan within each block, as [row, block, place]. */
static tl_tensor *scan_blocks(tl_context *cx, tl_tensor *x, tl_extent count, tl_extent size)
{
    tl_tensor *row = tl_index(cx, "r", tl_dim(cx, x, 0)), *block = tl_index(cx, "b", count);
    tl_tensor *i = tl_index(cx, "i", size), *k = tl_index(cx, "k", size);
    tl_tensor *place = tl_add(cx, tl_mul(cx, block, tl_extent_value(cx, size)), k);
    tl_tensor *term = tl_at(cx, x, TL_LIST(row, place)), *counts = tl_le(cx, k, i);
    tl_tensor *top =
        tl_fold(cx, TL_MAX, TL_LIST(k), tl_where(cx, counts, term, tl_float(cx, -INFINITY)));
    tl_list all = TL_LIST(row, block, i);
    tl_tensor *shift = tl_shared(cx, all, shift_for(cx, top));
    /* A later term is left out before it can overflow, which would spoil the gradient. */
    term = tl_exp(cx, tl_where(cx, counts, tl_sub(cx, term, shift), tl_float(cx, -INFINITY)));
    return tl_compute(cx, all,
                      tl_add(cx, shift, tl_log(cx, tl_fold(cx, TL_SUM, TL_LIST(k), term))));
}

static tl_tensor *log_add_exp(tl_context *cx, tl_tensor *a, tl_tensor *b)
{
    tl_tensor *top = tl_maximum(cx, a, b);
    tl_tensor *gap =
        tl_where(cx, tl_eq(cx, a, b), tl_int(cx, 0), tl_sub(cx, tl_minimum(cx, a, b), top));
    return tl_add(cx, top, tl_log1p(cx, tl_exp(cx, gap)));
}

static tl_tensor *scan(tl_context *cx, tl_tensor *x, int level)
{
    tl_extent length = tl_dim(cx, x, 1);
    if (level == MOST_LEVELS || (length >= 0 && length <= BLOCK))
        return tl_squeeze(cx, scan_blocks(cx, x, 1, length), 1);
    tl_tensor *within = scan_blocks(cx, x, tl_block_count(cx, length, BLOCK), BLOCK);
    tl_tensor *totals = tl_squeeze(cx, tl_slice(cx, within, 2, BLOCK - 1, BLOCK, 1), 2);
    tl_tensor *row = tl_index(cx, "r", tl_dim(cx, x, 0)), *i = tl_index(cx, "i", length);
    tl_tensor *block = tl_floor_div(cx, i, tl_int(cx, BLOCK));
    tl_tensor *before = tl_at_border(cx, scan(cx, totals, level + 1),
                                     TL_LIST(row, tl_sub(cx, block, tl_int(cx, 1))),
                                     TL_BORDER_CONSTANT, tl_float(cx, -INFINITY));
    tl_tensor *own = tl_at(cx, within, TL_LIST(row, block, tl_remainder(cx, i, tl_int(cx, BLOCK))));
    return tl_compute(cx, TL_LIST(row, i), log_add_exp(cx, before, own));
}

tl_tensor *tl_log_cumsum_exp(tl_context *cx, tl_tensor *x)
{
    return scan(cx, x, 0);
}
