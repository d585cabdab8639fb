#include "lowering/strategy/cpu/windows.h"
#include "ir/index/index.h"
#include "lowering/analysis/estimate.h"

enum { FAR_APART = 1 << 14 };

/* Several folded loops become one, unless A can be read in place and B is the cheaper one to
 * gather in their order. */
static bool reads_windows_in_place(tl_schedule *s, const tl_kernel_shape *shape)
{
    int fold = shape->inner.at[0];
    tl_loops depth = tl_loops_of(s, fold, true);
    tl_operand_facts a = tl_inspect_operand(s, fold, !shape->n_operand, shape->m);
    tl_operand_facts b = tl_inspect_operand(s, fold, shape->n_operand, shape->n);
    bool b_is_cheaper = b.is_constant ||
                        (b.is_plain && tl_operand_stride(s, shape, b.which, shape->n)) ||
                        tl_trips(s, shape->m) > tl_trips(s, shape->n);
    /* Rows this far apart would evict one another. */
    tl_node *step = tl_stride_of_a(s, shape, tl_last_loop(depth));
    bool leaps = step && step->lo >= FAR_APART && a.runs_across_k && !b.is_constant;
    if (depth.count > 1 && tl_has_fixed_trips(s, depth) && a.is_plain && !leaps &&
        !a.is_converted && b_is_cheaper)
        return true;
    tl_fuse_loops(s, depth);
    return false;
}

static bool is_narrow(const tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    return tl_trips(s, shape->n) <=
           (int64_t)target->vector_registers / 16 * target->vector_bytes / 4;
}

/* A tile that straddles the rows of an image needs a register for the address of each of its own.
 * Tiles that are tall would run out, so they keep to one row. */
static tl_kernel_shape keep_tiles_in_rows(tl_schedule *s, tl_kernel_shape shape,
                                          const tl_target *target)
{
    tl_blocking tile = {.taps = 1, .sets = 1, .lanes = target->vector_bytes / 4};
    tl_choose_registers(s, &tile, tl_trips(s, shape.m), tl_trips(s, shape.n), target);
    while (tile.rows > TL_ROWS_APART && !tl_stride_of_a(s, &shape, shape.m)) {
        tl_node *width = tl_loop_divisor(s, shape.m);
        if (!width || tl_estimate(s->ir, width) < TL_MOST_ROWS)
            break;
        tl_split digits = tl_unfuse_loop(s, shape.m);
        shape.batch = tl_join_loops(s, shape.batch, TL_LOOPS(digits.outer));
        shape.m = digits.inner;
    }
    return shape;
}

/* Such tiles would also load an element of A for nearly every product. So the taps of a window that
 * slides with the rows go innermost, where neighbouring rows share their loads. Gives how many. */
static int64_t share_taps(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    tl_loops depth = tl_loops_of(s, shape->inner.at[0], true);
    tl_node *row_stride = is_narrow(s, shape, target) ? tl_stride_of_a(s, shape, shape->m) : NULL;
    for (int i = 0; row_stride && i < depth.count; i++) {
        int64_t taps = tl_trips(s, depth.at[i]);
        if (taps > TL_UNROLLED_K || tl_stride_of_a(s, shape, depth.at[i]) != row_stride)
            continue;
        tl_loops others = tl_join_loops(s, tl_loops_between(depth, 0, i),
                                        tl_loops_between(depth, i + 1, depth.count));
        tl_reorder_loops(s, tl_join_loops(s, others, TL_LOOPS(depth.at[i])));
        return taps;
    }
    return 1;
}

/* Where the channels of one tap run on into those of the next, the two loops become one. Only the
 * packing of the weights sees a difference. */
static void join_taps_and_channels(tl_schedule *s, const tl_kernel_shape *shape)
{
    int fold = shape->inner.at[0];
    tl_loops depth = tl_loops_of(s, fold, true);
    tl_loops last = tl_loops_between(depth, depth.count - 2, depth.count);
    TL_ASSERT(&s->ir->arena, last.count == 2);
    tl_node *slow = tl_stride_of_a(s, shape, last.at[0]),
            *fast = tl_stride_of_a(s, shape, last.at[1]);
    if (slow && fast && slow == tl_ix_affine(s->ir, tl_trips(s, last.at[1]), fast, 0) &&
        tl_inspect_operand(s, fold, shape->n_operand, shape->n).is_constant)
        tl_fuse_loops(s, last);
}

int64_t tl_arrange_windows(tl_schedule *s, tl_kernel_shape *shape, const tl_target *target)
{
    *shape = keep_tiles_in_rows(s, *shape, target);
    if (!reads_windows_in_place(s, shape))
        return 0;
    int64_t taps = share_taps(s, shape, target);
    if (taps == 1)
        join_taps_and_channels(s, shape);
    return taps;
}
