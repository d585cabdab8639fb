/* Gaussian elimination with partial pivoting. Each step leaves a matrix that is one smaller. */
#include "frontend/composite/determinant.h"

tl_tensor *tl_determinant(tl_context *cx, tl_tensor *x)
{
    tl_extent batch = tl_dim(cx, x, 0);
    tl_tensor *zero = tl_int(cx, 0), *one = tl_int(cx, 1), *b = tl_index(cx, "b", batch);
    /* In f64, as a partial product may leave the range of f32 where the whole does not. */
    tl_tensor *product = tl_expand(cx, tl_cast(cx, one, TL_F64), TL_SHAPE(batch));
    for (int64_t n = tl_dim(cx, x, 1); n > 0; n--) {
        tl_tensor *largest = tl_argmax(cx, tl_abs(cx, tl_slice(cx, x, 2, 0, 1, 1)), 1, false);
        tl_tensor *chosen = n > 1 ? tl_at(cx, largest, TL_LIST(b, zero)) : zero;
        tl_tensor *pivot = tl_at(cx, x, TL_LIST(b, chosen, zero));
        tl_tensor *factor = tl_where(cx, tl_eq(cx, chosen, zero), pivot, tl_neg(cx, pivot));
        product = tl_mul(cx, product, tl_compute(cx, TL_LIST(b), tl_cast(cx, factor, TL_F64)));

        /* The first row takes the place of the chosen one. */
        tl_tensor *i = tl_index(cx, "i", n - 1), *j = tl_index(cx, "j", n - 1);
        tl_tensor *row = tl_add(cx, i, one), *column = tl_add(cx, j, one);
        row = tl_where(cx, tl_eq(cx, row, chosen), zero, row);
        tl_tensor *ratio = tl_div(cx, tl_at(cx, x, TL_LIST(b, row, zero)), pivot);
        ratio = tl_where(cx, tl_eq(cx, pivot, zero), zero, ratio);
        tl_tensor *removed = tl_mul(cx, ratio, tl_at(cx, x, TL_LIST(b, chosen, column)));
        x = tl_compute(cx, TL_LIST(b, i, j),
                       tl_sub(cx, tl_at(cx, x, TL_LIST(b, row, column)), removed));
    }
    return product;
}
