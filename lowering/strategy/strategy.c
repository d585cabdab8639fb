/* Finds a kernel's pattern, and hands it to the strategy for that. */
#include "lowering/strategy/strategy.h"

#include "ir/core/build.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/estimate.h"
#include "lowering/schedule/relax.h"
#include "lowering/strategy/analysis.h"
#include "lowering/strategy/shape.h"
#include "support/integer.h"

static tl_strategy *const strategies[][TL_PATTERN_COUNT] = {
    {tl_cpu_map, tl_cpu_rows, tl_cpu_columns, tl_cpu_contraction},
    {tl_gpu_map, tl_gpu_rows, tl_gpu_columns, tl_gpu_contraction},
};

/* Loops this short fill too few lanes to be worth vectorising. */
enum { FEW_TRIPS = 4 };

/* Whether a fold multiplies by constants that it has to convert or to unpack. */
static bool decodes_weights(tl_ir *ir, const tl_node *nest)
{
    tl_nest fold = tl_nest_open(nest);
    if (!tl_is_sum_of_products(fold.combiner, fold.values))
        return false;
    tl_node *weights = tl_right(fold.values.at[0]);
    return tl_decodes(ir, weights) || (weights->is_constant && weights->op == TL_IR_CAST &&
                                       tl_is_integer(tl_operand(weights)->type));
}

/* Whether one fold adds up the scaled sums of products of another. */
static bool sums_blocks(const tl_node *block, const tl_node *total)
{
    tl_nest inner = tl_nest_open(block), outer = tl_nest_open(total);
    return tl_is_sum_of_products(inner.combiner, inner.values) && outer.combiner &&
           outer.loops.count && tl_depends_on(block, outer.loops.at[outer.loops.count - 1]);
}

/* Splits a loop that a reshape takes apart into quotient and remainder, so that those become loops.
 */
static bool untangle_once(tl_schedule *s, int nest)
{
    tl_node *node = tl_schedule_nest(s, nest);
    tl_nodes nests = tl_nests_under(s->ir, node), parts = tl_local_nodes(s->ir, nests.at[0]);
    bool has_one_fold =
        nests.count == 2 || (nests.count == 3 && sums_blocks(nests.at[0], nests.at[1]));
    TL_EACH(part, has_one_fold ? TL_ITEMS(parts) : TL_NO_NODES) {
        bool divides = part->op == TL_IR_FLOORDIV || part->op == TL_IR_FLOORMOD;
        if (divides && tl_dividend(part)->op == TL_IR_RANGE &&
            !(tl_loop_folds(tl_dividend(part)) && decodes_weights(s->ir, nests.at[0])) &&
            tl_loop_divisor(s, (int)tl_dividend(part)->arg)) {
            tl_unfuse_loop(s, (int)tl_dividend(part)->arg);
            return true;
        }
    }
    return false;
}

static bool has_blocks(const tl_schedule *s, const tl_kernel_shape *shape)
{
    return shape->inner.count == 2 && sums_blocks(tl_schedule_nest(s, shape->inner.at[0]),
                                                  tl_schedule_nest(s, shape->inner.at[1]));
}

/* On a CPU, weights that are decoded need a contraction's packing even for one row. */
static bool match_contraction(const tl_schedule *s, const tl_kernel_shape *shape,
                              const tl_target *target, tl_contraction *match)
{
    tl_node *nest = tl_schedule_nest(s, shape->inner.at[0]);
    tl_nest fold = tl_nest_open(nest);
    if ((shape->inner.count != 1 && !has_blocks(s, shape)) || !fold.combiner)
        return false;
    return tl_match_contraction(s->ir, tl_ranges_of(s, shape->loops), fold.values, match) ||
           (!target->is_gpu && decodes_weights(s->ir, nest) && match->only[1].count);
}

/* Whether each result has bounds of its own on the fold, as the rows of a sparse matrix do, and no
 * matrix lies across those rows. */
static bool is_ragged(const tl_schedule *s, tl_node *fold, int k, int j)
{
    tl_node *term = tl_schedule_range(s, k), *result = tl_schedule_range(s, j);
    tl_nodes parts = tl_local_nodes(s->ir, fold);
    bool found = false;
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op == TL_IR_READ && tl_depends_on(part, term) &&
            tl_read_stride(s, part, j) == tl_ix(s->ir, 1))
            return false;
        for (int side = 0; side < 2 && (part->op == TL_IR_LT || part->op == TL_IR_LE); side++)
            found |= tl_counter_in(part->src[side], term) &&
                     !tl_depends_on(part->src[!side], term) &&
                     tl_depends_on(part->src[!side], result);
    }
    return found;
}

static bool folds_run_along_memory(tl_schedule *s, const tl_kernel_shape *shape)
{
    int j = tl_last_loop(shape->loops);
    for (int i = 0; i < shape->inner.count; i++) {
        int k = tl_last_loop(tl_loops_of(s, shape->inner.at[i], true));
        tl_node *fold = tl_schedule_nest(s, shape->inner.at[i]);
        tl_motion along_k = tl_motion_of(s, fold, k), along_j = tl_motion_of(s, fold, j);
        bool k_is_short =
            tl_trips(s, k) < 2 * (int64_t)FEW_TRIPS && tl_trips(s, k) < tl_trips(s, j);
        if (!k_is_short && (along_k.scattered < along_j.scattered || tl_trips(s, j) < FEW_TRIPS ||
                            is_ragged(s, fold, k, j)))
            return true;
    }
    return false;
}

/* In a chain, a scratch tile that none of the loops changes is an earlier link, and has its own
 * schedule. */
static bool is_earlier_link(const tl_schedule *s, const tl_kernel_shape *shape, const tl_node *tile)
{
    for (int i = 0; i < shape->loops.count; i++)
        if (tl_depends_on(tile, tl_schedule_range(s, shape->loops.at[i])))
            return false;
    return shape->in_chain && (shape->loops.count || !tl_nest_open(tile).combiner);
}

static tl_kernel_shape classify_loops(tl_schedule *s, int nest, tl_loops loops, bool in_chain,
                                      const tl_target *target)
{
    tl_kernel_shape shape = {.nest = nest, .loops = loops, .in_chain = in_chain};
    bool has_tiles = false;
    tl_nodes parts = tl_local_nodes(s->ir, tl_schedule_nest(s, nest));
    tl_list earlier = TL_NO_NODES;
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op == TL_IR_NEST && part->arg != nest && is_earlier_link(s, &shape, part)) {
            tl_nodes under = tl_nests_under(s->ir, part);
            earlier = tl_ir_concat(s->ir, earlier, TL_ITEMS(under));
        }
    }
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op != TL_IR_NEST || part->arg == nest || tl_list_find(earlier, part) >= 0)
            continue;
        TL_PUSH(&s->ir->arena, &shape.inner, (int)part->arg);
        has_tiles |= !tl_nest_open(part).combiner;
        for (int i = shape.row_loops; i < shape.loops.count; i++)
            if (tl_depends_on(part, tl_schedule_range(s, shape.loops.at[i])))
                shape.row_loops = i + 1;
    }
    for (int i = 0; i < shape.inner.count; i++)
        tl_coalesce(s, tl_loops_of(s, shape.inner.at[i], true));

    tl_contraction match;
    if (!shape.inner.count)
        shape.pattern = TL_PATTERN_MAP;
    else if (match_contraction(s, &shape, target, &match))
        shape.pattern = TL_PATTERN_CONTRACTION;
    else if (has_blocks(s, &shape)) /* of which a reader takes a single column, say */
        shape.pattern = TL_PATTERN_MAP;
    else if (has_tiles || !shape.loops.count || shape.row_loops < shape.loops.count ||
             folds_run_along_memory(s, &shape))
        shape.pattern = TL_PATTERN_ROWS;
    else
        shape.pattern = TL_PATTERN_COLUMNS;
    return shape;
}

static tl_kernel_shape classify(tl_schedule *s, int nest, const tl_target *target)
{
    return classify_loops(s, nest, tl_loops_of(s, nest, false), false, target);
}

/* The results of lanes must lie in runs. Their operands may be gathered, as from the rows of an
 * image, but on a CPU only if those would not fill a vector, and never with a symbolic division. */
static bool may_fuse_for_lanes(const tl_schedule *s, tl_list loops, tl_node *outer, tl_node *inner,
                               const tl_target *target)
{
    tl_node *extent = tl_extent_of(inner);
    return tl_list_find(loops, outer) + 1 == tl_list_find(loops, inner) &&
           ((tl_is_const(extent) && (target->is_gpu || extent->arg < target->vector_bytes / 8)) ||
            tl_act_as_one(s, (int)outer->arg, (int)inner->arg));
}

/* Moves all but the ranges from `first` on to the batch, and returns those. */
static tl_loops take_tail(tl_schedule *s, tl_nodes ranges, int first, tl_loops *batch)
{
    tl_loops tail = {0};
    for (int i = 0; i < ranges.count; i++)
        TL_PUSH(&s->ir->arena, i < first ? batch : &tail, (int)ranges.at[i]->arg);
    return tail;
}

/* As in the gradient of a narrow layer's weights. Such an operand is best packed in long runs, and
 * the fold is long enough to repay scattering the results. */
static bool is_wide_and_transposed(tl_schedule *s, const tl_kernel_shape *shape,
                                   const tl_contraction *match, int side)
{
    enum { FEW_COLUMNS = 64, MANY_ROWS = 256, LONG_FOLD = 256 };
    tl_node *operand = tl_nest_values(tl_schedule_nest(s, shape->inner.at[0])).at[0]->src[side];
    tl_node *own = match->only[side].at[match->only[side].count - 1];
    return operand->op == TL_IR_READ && !operand->is_constant && !shape->in_chain &&
           tl_read_stride(s, operand, (int)own->arg) == tl_ix(s->ir, 1) &&
           tl_estimate_volume(s->ir, TL_LIST(own)) >= MANY_ROWS &&
           tl_estimate_volume(s->ir, TL_ITEMS(match->only[!side])) <= FEW_COLUMNS &&
           tl_loops_of(s, shape->inner.at[0], true).count == 1 &&
           tl_total_trips(s, tl_loops_of(s, shape->inner.at[0], true)) >= LONG_FOLD;
}

/* The operand along whose own loops the vectors run. Packed weights can be decoded only so. */
static int choose_lanes(tl_schedule *s, const tl_kernel_shape *shape, const tl_contraction *match,
                        const tl_target *target)
{
    if (!match->only[0].count ||
        (!target->is_gpu &&
         tl_unpacks(s->ir,
                    tl_right(tl_nest_values(tl_schedule_nest(s, shape->inner.at[0])).at[0]))))
        return 1;
    tl_list loops = tl_nest_open(tl_schedule_nest(s, shape->nest)).loops;
    int last[2];
    for (int side = 0; side < 2; side++)
        last[side] = tl_list_find(loops, match->only[side].at[match->only[side].count - 1]);
    int side = last[1] > last[0];
    if (!target->is_gpu && is_wide_and_transposed(s, shape, match, !side))
        return !side;
    return tl_estimate_volume(s->ir, TL_ITEMS(match->only[side])) < FEW_TRIPS ? !side : side;
}

/* Brings any contraction to the form [batch, m, n] = fold over k. Vectors will run along n. */
static void normalize_contraction(tl_schedule *s, tl_kernel_shape *shape, const tl_target *target)
{
    tl_contraction match;
    bool matches = match_contraction(s, shape, target, &match);
    TL_ASSERT(&s->ir->arena, matches);
    tl_list loops = tl_nest_open(tl_schedule_nest(s, shape->nest)).loops;
    int side = choose_lanes(s, shape, &match, target);

    TL_EACH(range, TL_ITEMS(match.batch))
        TL_PUSH(&s->ir->arena, &shape->batch, (int)range->arg);
    tl_nodes columns = match.only[side];
    int first = columns.count - 1;
    while (first > 0 &&
           may_fuse_for_lanes(s, loops, columns.at[first - 1], columns.at[first], target))
        first--;
    tl_loops m = take_tail(s, match.only[!side], 0, &shape->batch);
    tl_loops n = take_tail(s, columns, first, &shape->batch);
    tl_reorder_loops(s, tl_join_loops(s, shape->batch, tl_join_loops(s, m, n)));
    shape->m =
        tl_fuse_loops(s, target->is_gpu ? tl_align_rows(s, shape->inner.at[0], m, target) : m);
    shape->n = tl_fuse_loops(s, n);

    shape->n_operand = side;
}

static void schedule(tl_schedule *s, tl_kernel_shape shape, const tl_target *target)
{
    if (shape.pattern == TL_PATTERN_CONTRACTION)
        normalize_contraction(s, &shape, target);
    strategies[target->is_gpu][shape.pattern](s, &shape, target);
}

void tl_schedule_link(tl_schedule *s, int nest, tl_loops loops, const tl_target *target)
{
    tl_target one_thread = *target;
    one_thread.workers = 1;
    schedule(s, classify_loops(s, nest, loops, true, target), &one_thread);
}

static tl_split_k split_k_of(const tl_kernel_shape *shape, const tl_target *target)
{
    return shape->pattern == TL_PATTERN_ROWS      ? target->costs->split_rows
           : shape->pattern == TL_PATTERN_COLUMNS ? target->costs->split_columns
                                                  : target->costs->split_contraction;
}

static bool is_long_fold(const tl_schedule *s, const tl_kernel_shape *shape,
                         const tl_target *target)
{
    if (shape->inner.count != 1 || !tl_has_fixed_trips(s, shape->loops))
        return false;
    tl_loops folded = tl_loops_of(s, shape->inner.at[0], true);
    double results = tl_total_trips(s, tl_loops_between(shape->loops, 0, shape->row_loops));
    if (!folded.count || results > (double)split_k_of(shape, target).results)
        return false;
    /* A second launch costs little, so one result of unknown length is given the chance. */
    return tl_total_trips(s, folded) >= (double)split_k_of(shape, target).length ||
           (!shape->loops.count && !tl_has_fixed_trips(s, folded));
}

/* The stages that stay global head pipelines of their own. */
static bool schedule_stencils(tl_schedule *s, const tl_target *target)
{
    tl_nodes nests = tl_nests_under(s->ir, s->root);
    if (!tl_tile_stencils(s, 0, target))
        return false;
    for (int i = nests.count - 2; i >= 0; i--) {
        int nest = (int)nests.at[i]->arg;
        if (tl_schedule_nest(s, nest)->kind == TL_SPACE_OUTPUT &&
            !tl_tile_stencils(s, nest, target))
            schedule(s, classify(s, nest, target), target);
    }
    return true;
}

void tl_auto_schedule(tl_schedule *s, const tl_target *target)
{
    if (s->updates) {
        tl_schedule_update(s, target);
        return;
    }
    if (schedule_stencils(s, target) || (!target->is_gpu && tl_cpu_chain(s, target)))
        return;
    int attention = target->is_gpu ? tl_gpu_attention(s, target) : -1;
    if (attention > 0) /* the root merges its splits */
        schedule(s, classify(s, 0, target), target);
    if (attention >= 0)
        return;
    while (untangle_once(s, 0))
        continue;
    tl_kernel_shape shape = classify(s, 0, target);
    if (is_long_fold(s, &shape, target)) {
        int fold = shape.inner.at[0];
        int piece = tl_cut_fold(s, fold, split_k_of(&shape, target).piece);
        int pieces =
            tl_compute_at(s, piece, TL_NO_LOOP, TL_SPACE_OUTPUT, tl_loops_of(s, fold, true));
        schedule(s, classify(s, pieces, target), target);
        shape = classify(s, 0, target);
    }
    schedule(s, shape, target);
}
