#include "lowering/graph/factor.h"

#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/estimate.h"
#include "lowering/graph/outline.h"
#include "lowering/shorthand.h"

/* What a trip through memory costs a result, in elements folded. */
enum { STORING = 8 };

/* And what a read costs whose lanes lie too far apart for a shuffle. */
enum { GATHER = 8, WIDEST_SHUFFLE = 4 };

enum { COORDINATES = 4 };

static tl_list without(tl_ir *ir, tl_list ranges, tl_list dropped)
{
    tl_nodes rest = {0};
    TL_EACH(range, ranges)
        if (tl_list_find(dropped, range) < 0)
            TL_PUSH(&ir->arena, &rest, range);
    return TL_ITEMS(rest);
}

/*     sum(j, l) a[i, j] * b[k, l]     =>     (sum(j) a[i, j]) * (sum(l) b[k, l])
 *
 * Floats go on in f64, where the early sums cannot overflow. */
static tl_node *sum_private_axes(tl_ir *ir, const tl_node *compute, const tl_node *fold)
{
    if (!tl_is_sum_of_products(tl_fold_combiner(fold), tl_fold_elements(fold)))
        return NULL;
    tl_node *product = tl_fold_elements(fold).at[0];
    tl_type type = product->type == TL_F32 ? TL_F64 : product->type;
    tl_node *factors[] = {tl_ir_cast(ir, type, tl_left(product)),
                          tl_ir_cast(ir, type, tl_right(product))};
    tl_list shared = tl_bound_ranges(fold),
            all = tl_ir_concat(ir, tl_bound_ranges(compute), shared);
    tl_node *has_terms = tl_ir_bool(ir, true);
    for (int side = 0; side < 2; side++) {
        tl_list own = without(ir, shared, product->src[!side]->free);
        tl_list others = without(ir, product->src[!side]->free, product->src[side]->free);
        double terms = tl_estimate_volume(ir, own), uses = tl_estimate_volume(ir, others);
        if (2 * (terms + uses) + STORING >= terms * uses)
            continue;
        factors[side] = tl_outline(ir, "sum", all, tl_ir_reduce(ir, TL_SUM, own, factors[side]));
        shared = without(ir, shared, own);
        TL_EACH(range, own) /* or else 0 might meet an infinity */
            has_terms = tl_ir_and(ir, has_terms, tl_ix_lt(ir, tl_ix(ir, 0), tl_extent_of(range)));
    }
    if (shared.count == tl_bound_ranges(fold).count)
        return NULL;
    tl_node *rest = tl_ir_reduce(ir, TL_SUM, shared, multiply(ir, factors[0], factors[1]));
    rest = tl_ir_cast(ir, product->type, tl_outline(ir, compute->data, all, rest));
    return tl_ir_select(ir, has_terms, rest, like(ir, rest, 0));
}

/* The step by which a window moves with `place`, if some read has an index  step * place + tap. */
static int64_t window_step(tl_ir *ir, tl_node *element, tl_node *place, tl_node *tap)
{
    tl_nodes reads = tl_reads_in(ir, element);
    TL_EACH(read, TL_ITEMS(reads)) {
        TL_EACH(index, tl_read_position(read)) {
            tl_node *step = tl_ix_stride(ir, index, place);
            if (step && tl_is_const(step) && step->arg > 0 &&
                tl_ix_stride(ir, index, tap) == tl_ix(ir, 1))
                return step->arg;
        }
    }
    return 0;
}

static tl_node *factor(tl_ir *ir, tl_node *node, void *target);

/*     max(r, s) x[i + r, j + s]     =>     columns[i, u] = max(r) x[i + r, u]
 *                                          max(s) columns[i, j + s] */
static tl_node *separate_window(tl_ir *ir, const tl_node *compute, const tl_node *fold,
                                void *target)
{
    tl_list ranges = tl_bound_ranges(compute), taps = tl_bound_ranges(fold);
    tl_node *tap = taps.at[--taps.count], *element = tl_fold_elements(fold).at[0],
            *size = tl_extent_of(tap);
    double across = tl_estimate_volume(ir, taps);
    TL_EACH(place, tl_is_const(size) && tl_fold_elements(fold).count == 1 ? ranges : TL_NO_NODES) {
        int64_t step = window_step(ir, element, place, tap);
        double along = (double)size->arg * (step > WIDEST_SHUFFLE ? GATHER : 1);
        if (!step || (double)step * (across + STORING) + along >= 0.75 * across * along)
            continue;
        tl_node *line =
            tl_ir_range(ir, "u", tl_ix_affine(ir, step, tl_extent_of(place), size->arg - step));
        tl_node *start = tl_ix_affine(ir, step, place, 0);
        tl_node *in_line =
            tl_ir_substitute(ir, element, TL_LIST(tap), TL_LIST(tl_ix_sub(ir, line, start)));
        if (tl_depends_on(in_line, place))
            continue;
        tl_list axes = tl_sources(
            tl_ir_substitute(ir, tl_ir_tuple(ir, ranges), TL_LIST(place), TL_LIST(line)));
        tl_node *part = tl_ir_fold(ir, tl_fold_combiner(fold), taps, TL_LIST(in_line));
        tl_node *read = tl_outline(ir, compute->data, axes, tl_ir_pick(ir, part, 0));
        read = tl_ir_read(ir, factor(ir, tl_read_tensor(read), target), tl_read_position(read));
        read = tl_ir_substitute(ir, read, TL_LIST(line), TL_LIST(tl_ix_add(ir, start, tap)));
        return tl_ir_pick(ir, tl_ir_fold(ir, tl_fold_combiner(fold), TL_LIST(tap), TL_LIST(read)),
                          0);
    }
    return NULL;
}

/* Whether a tensor pairs up the elements of smaller ones, as a table of distances does. */
static bool is_pairwise(tl_ir *ir, tl_node *tensor, int depth)
{
    if (tensor->op != TL_IR_COMPUTE || !depth)
        return false;
    double volume = tl_estimate_volume(ir, tl_dims(tensor));
    tl_nodes reads = tl_reads_in(ir, tl_element_of(tensor));
    TL_EACH(read, TL_ITEMS(reads))
        if (tl_estimate_volume(ir, tl_dims(tl_read_tensor(read))) * STORING > volume &&
            !is_pairwise(ir, tl_read_tensor(read), depth - 1))
            return false;
    return reads.count > 0;
}

/* A sum over the coordinates of such pairs is written out, and so needs no table of its own. */
static tl_node *write_out(tl_ir *ir, tl_node *compute, const tl_node *fold)
{
    tl_node *k = tl_bound_ranges(fold).at[0], *terms = tl_fold_elements_tuple(fold);
    if (tl_bound_ranges(fold).count > 1 || !tl_is_const(tl_extent_of(k)) || k->hi >= COORDINATES ||
        tl_is_contraction(ir, compute) || !is_pairwise(ir, compute, COORDINATES))
        return NULL;
    tl_list state = tl_identities(tl_fold_combiner(fold));
    for (int64_t i = 0; i <= k->hi; i++)
        state = tl_ir_combine(
            ir, tl_fold_combiner(fold), state,
            tl_sources(tl_ir_substitute(ir, terms, TL_LIST(k), TL_LIST(tl_ix(ir, i)))));
    return state.at[tl_element_of(compute)->arg];
}

static tl_node *factor(tl_ir *ir, tl_node *node, void *target)
{
    if (node->op != TL_IR_COMPUTE || tl_element_of(node)->op != TL_IR_PICK)
        return node;
    const tl_node *fold = tl_picked_fold(tl_element_of(node));
    bool distributes =
        !tl_is_float(node->type) || (node->type == TL_F32 && !((const tl_target *)target)->strict);
    tl_node *element = distributes ? sum_private_axes(ir, node, fold) : NULL;
    element = element ? element : separate_window(ir, node, fold, target);
    element = element ? element : write_out(ir, node, fold);
    return element ? tl_ir_compute(ir, node->data, tl_bound_ranges(node), element) : node;
}

tl_node *tl_factor_folds(tl_ir *ir, tl_node *tensors, const tl_target *target)
{
    return tl_ir_rewrite(ir, tensors, (tl_rewriter){.after = factor, .state = (void *)target});
}
