#include "lowering/strategy/analysis.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/cost.h"
#include "lowering/analysis/estimate.h"

tl_loops tl_loops_of(const tl_schedule *s, int nest, bool folded)
{
    tl_loops loops = {0};
    TL_EACH(range, tl_nest_open(tl_schedule_nest(s, nest)).loops)
        if (tl_loop_folds(range) == folded)
            TL_PUSH(&s->ir->arena, &loops, (int)range->arg);
    return loops;
}

tl_list tl_ranges_of(const tl_schedule *s, tl_loops loops)
{
    tl_nodes ranges = {0};
    for (int i = 0; i < loops.count; i++)
        TL_PUSH(&s->ir->arena, &ranges, tl_schedule_range(s, loops.at[i]));
    return TL_ITEMS(ranges);
}

int64_t tl_trips(const tl_schedule *s, int loop)
{
    return loop == TL_NO_LOOP ? 1 : tl_estimate(s->ir, tl_extent_of(tl_schedule_range(s, loop)));
}

double tl_total_trips(const tl_schedule *s, tl_loops loops)
{
    double total = 1;
    for (int i = 0; i < loops.count; i++)
        total *= (double)tl_trips(s, loops.at[i]);
    return total;
}

double tl_least_trips(const tl_schedule *s, tl_loops loops)
{
    double total = 1;
    for (int i = 0; i < loops.count; i++)
        if (loops.at[i] != TL_NO_LOOP)
            total *=
                (double)tl_estimate_least(s->ir, tl_extent_of(tl_schedule_range(s, loops.at[i])));
    return total;
}

bool tl_has_fixed_trips(const tl_schedule *s, tl_loops loops)
{
    for (int i = 0; i < loops.count; i++)
        if (loops.at[i] != TL_NO_LOOP &&
            !tl_is_const(tl_extent_of(tl_schedule_range(s, loops.at[i]))))
            return false;
    return true;
}

static bool is_local(tl_node *node, void *state)
{
    (void)state;
    return node->op != TL_IR_TILE || tl_tile_nest(node)->kind != TL_SPACE_OUTPUT;
}

tl_nodes tl_local_nodes(tl_ir *ir, tl_node *node)
{
    return tl_ir_postorder(ir, node, is_local, NULL);
}

tl_nodes tl_direct_sources(tl_ir *ir, tl_node *nest)
{
    tl_nodes sources = {0};
    tl_nodes parts = tl_ir_postorder(ir, tl_ir_tuple(ir, tl_nest_open(nest).values),
                                     tl_ir_outside_tensors, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if (part->op == TL_IR_TILE && tl_list_find(TL_ITEMS(sources), tl_tile_nest(part)) < 0)
            TL_PUSH(&ir->arena, &sources, tl_tile_nest(part));
    return sources;
}

int64_t tl_tile_bytes(const tl_schedule *s, int nest)
{
    return tl_tensor_bytes(s->ir, tl_nest_tile(s->ir, tl_schedule_nest(s, nest), 0))->arg;
}

tl_loops tl_copies_of(tl_schedule *s, tl_loops loops)
{
    tl_loops copies = {0};
    for (int i = 0; i < loops.count; i++)
        if (tl_copy_of(s, loops.at[i]) != TL_NO_LOOP)
            TL_PUSH(&s->ir->arena, &copies, tl_copy_of(s, loops.at[i]));
    return copies;
}

double tl_iteration_cost(const tl_schedule *s, int nest)
{
    tl_node *values = tl_ir_tuple(s->ir, tl_nest_open(tl_schedule_nest(s, nest)).values);
    tl_nodes parts = tl_ir_postorder(s->ir, values, tl_ir_outside_tensors, NULL);
    double cost = 1;
    TL_EACH(part, TL_ITEMS(parts))
        cost += tl_op_cost(part) + (part->op == TL_IR_READ);
    TL_VEC_RELEASE(&s->ir->arena, &parts);
    return cost;
}

tl_node *tl_read_stride(const tl_schedule *s, const tl_node *read, int loop)
{
    if (loop == TL_NO_LOOP)
        return tl_ix(s->ir, 0);
    tl_node *offset = tl_ix_flatten(s->ir, tl_dims(tl_read_tensor(read)), tl_read_position(read));
    return tl_ix_stride(s->ir, offset, tl_schedule_range(s, loop));
}

tl_motion tl_motion_of(const tl_schedule *s, tl_node *node, int loop)
{
    tl_motion motion = {0};
    tl_nodes parts = tl_local_nodes(s->ir, node);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op != TL_IR_READ)
            continue;
        tl_node *stride = tl_read_stride(s, part, loop);
        motion.contiguous += stride && tl_is_value(stride, 1);
        motion.scattered += !stride || (!tl_is_value(stride, 1) && !tl_is_value(stride, 0));
    }
    TL_VEC_RELEASE(&s->ir->arena, &parts);
    return motion;
}

/* Two loops, and what fusing them would put in their place. */
typedef struct fused_pair {
    tl_list loops, digits;
    tl_node *fused;
} fused_pair;

/* Whether an access would move steadily with the fused loop, and keep its mask. */
static bool runs_on(tl_ir *ir, const fused_pair *pair, tl_list dims, tl_list position)
{
    position =
        tl_sources(tl_ir_substitute(ir, tl_ir_tuple(ir, position), pair->loops, pair->digits));
    return tl_ix_stride(ir, tl_ix_flatten(ir, dims, position), pair->fused);
}

bool tl_act_as_one(const tl_schedule *s, int outer_loop, int inner_loop)
{
    tl_ir *ir = s->ir;
    tl_node *outer = tl_schedule_range(s, outer_loop), *inner = tl_schedule_range(s, inner_loop);
    tl_node *owner = tl_schedule_owner(s, outer_loop), *width = tl_extent_of(inner);
    tl_node *fused = tl_ir_range(ir, "f", tl_ix_mul(ir, tl_extent_of(outer), width));
    fused_pair pair = {TL_LIST(outer, inner),
                       TL_LIST(tl_ix_div(ir, fused, width), tl_ix_mod(ir, fused, width)), fused};
    tl_nest nest = tl_nest_open(owner);
    if (!runs_on(ir, &pair, nest.shape, nest.position))
        return false;
    tl_nodes parts = tl_local_nodes(ir, owner);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (!tl_depends_on(part, outer) && !tl_depends_on(part, inner))
            continue;
        if (part->op == TL_IR_READ) {
            tl_node *inside = tl_ir_inside(ir, tl_read_tensor(part), tl_read_position(part));
            if (!runs_on(ir, &pair, tl_dims(tl_read_tensor(part)), tl_read_position(part)) ||
                tl_depends_on(inside, outer) || tl_depends_on(inside, inner))
                return false;
        } else if (part->type != TL_INDEX && part->type != TL_VOID) {
            TL_EACH(source, tl_sources(part))
                if (source->type == TL_INDEX &&
                    (tl_depends_on(source, outer) || tl_depends_on(source, inner)))
                    return false;
        }
    }
    return true;
}

tl_loops tl_coalesce(tl_schedule *s, tl_loops loops)
{
    tl_loops result = {0};
    for (int first = 0, end = 1; first < loops.count; first = end++) {
        while (end < loops.count && tl_act_as_one(s, loops.at[end - 1], loops.at[end]))
            end++;
        TL_PUSH(&s->ir->arena, &result, tl_fuse_loops(s, tl_loops_between(loops, first, end)));
    }
    return result;
}

int tl_cut_fold(tl_schedule *s, int nest, int64_t length)
{
    tl_loops loops = tl_loops_of(s, nest, true);
    for (int i = loops.count - 1; i >= 0; i--) {
        int64_t trips = tl_trips(s, loops.at[i]);
        if (trips > length || !tl_has_fixed_trips(s, TL_LOOPS(loops.at[i])))
            return tl_rfactor(s, length > 1 || i + 1 == loops.count
                                     ? tl_split_loop(s, loops.at[i], length).inner
                                     : loops.at[i + 1]);
        length /= trips;
    }
    return nest;
}

int tl_block_sum(tl_schedule *s, int nest, int64_t length)
{
    TL_EACH(merged, tl_merged_state(tl_nest_open(tl_schedule_nest(s, nest)).combiner))
        if (merged->op == TL_IR_ADD && tl_is_float(merged->type))
            return tl_cut_fold(s, nest, length);
    return nest;
}

int tl_take_inner(tl_schedule *s, int loop, int64_t width, tl_loop_kind kind)
{
    if (loop == TL_NO_LOOP || width == 1)
        return loop;
    bool whole = tl_is_value(tl_extent_of(tl_schedule_range(s, loop)), width);
    tl_split parts = whole ? (tl_split){TL_NO_LOOP, loop} : tl_split_loop(s, loop, width);
    tl_mark_loop(s, parts.inner, kind);
    return parts.outer;
}

void tl_fold_into_tile(tl_schedule *s, int fold, int loop, tl_space space)
{
    tl_compute_at(s, fold, loop, space, TL_NO_LOOPS);
    tl_reorder_loops(s, tl_join_loops(s, tl_loops_of(s, fold, true), tl_loops_of(s, fold, false)));
}

bool tl_unpacks(tl_ir *ir, tl_node *operand)
{
    bool found = false;
    tl_nodes parts = tl_ir_postorder(ir, operand, tl_ir_outside_tensors, NULL);
    TL_EACH(part, operand->is_constant ? TL_ITEMS(parts) : TL_NO_NODES)
        found |= part->op == TL_IR_SHR && tl_left(part)->op == TL_IR_READ && part->type == TL_U32;
    TL_VEC_RELEASE(&ir->arena, &parts);
    return found;
}

bool tl_decodes(tl_ir *ir, tl_node *operand)
{
    if (!operand->is_constant || operand->type != TL_F32 ||
        (operand->op == TL_IR_CAST && tl_type_bytes(tl_operand(operand)->type) == 1))
        return tl_unpacks(ir, operand);
    tl_nodes reads = tl_reads_in(ir, operand);
    TL_EACH(read, TL_ITEMS(reads))
        if (tl_type_bytes(read->type) == 1)
            return true;
    return tl_unpacks(ir, operand);
}
