#include "lowering/strategy/cpu/packing.h"

#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/analysis/estimate.h"

tl_tile_loops tl_copies_of_tile(const tl_schedule *s, tl_tile_loops t)
{
    return (tl_tile_loops){tl_copy_of(s, t.m), tl_copy_of(s, t.n), tl_copy_of(s, t.row),
                           tl_copy_of(s, t.vector), tl_copy_of(s, t.lane)};
}

void tl_mark_tile(tl_schedule *s, tl_tile_loops t, tl_loop_kind kind)
{
    tl_mark_loop(s, t.row, kind);
    tl_mark_loop(s, t.vector, kind);
    tl_mark_loop(s, t.lane, TL_LOOP_VECTOR);
}

/* Makes tasks of the serial loops that lead a nest. */
static void spread_packing(tl_schedule *s, int nest, const tl_target *target)
{
    tl_loops loops = tl_loops_of(s, nest, false);
    int serial = 0;
    while (serial < loops.count &&
           tl_loop_kind_of(tl_schedule_range(s, loops.at[serial])) == TL_LOOP_SERIAL)
        serial++;
    double work = tl_total_trips(s, tl_loops_between(loops, serial, loops.count)) *
                  tl_iteration_cost(s, nest);
    if (tl_schedule_nest(s, nest)->kind == TL_SPACE_OUTPUT)
        tl_spread_over_tasks(s, tl_loops_between(loops, 0, serial), work, target);
}

/* Each vector of weights has a run of its own, as memory serves several at once faster. */
static tl_loops order_of_weights(tl_schedule *s, const tl_core *c)
{
    bool fills_lines = tl_trips(s, c->tile.lane) * 4 >= TL_BUFFER_ALIGNMENT;
    return fills_lines ? tl_join_loops(s, c->outside, TL_LOOPS(c->tile.n, c->tile.vector))
                       : c->outside;
}

void tl_pack_constants(tl_schedule *s, const tl_core *c, const tl_target *target)
{
    for (int i = 0;;) {
        tl_nest nest = tl_nest_open(tl_schedule_nest(s, c->nest));
        tl_nodes reads = tl_parameter_reads(s->ir, &nest);
        while (i < reads.count && !(reads.at[i]->is_constant && c->tile.lane != TL_NO_LOOP &&
                                    tl_depends_on(reads.at[i], tl_schedule_range(s, c->tile.lane))))
            i++;
        if (i == reads.count)
            return;
        bool is_contiguous = tl_read_stride(s, reads.at[i], c->tile.lane) == tl_ix(s->ir, 1);
        int copy =
            tl_stage_read(s, c->nest, i, TL_NO_LOOP, TL_SPACE_OUTPUT, order_of_weights(s, c));
        if (is_contiguous)
            tl_mark_loop(s, tl_copy_of(s, c->tile.lane), TL_LOOP_VECTOR);
        spread_packing(s, copy, target);
    }
}

static int64_t source_stride(const tl_schedule *s, int copy, int loop)
{
    tl_node *value = tl_nest_values(tl_schedule_nest(s, copy)).at[0];
    tl_node *stride = tl_read_stride(s, value->op == TL_IR_CAST ? tl_operand(value) : value, loop);
    return stride ? tl_estimate(s->ir, tl_ix_max(s->ir, stride, tl_ix_affine(s->ir, -1, stride, 0)))
                  : INT64_MAX;
}

/* A copy whose fold has several loops, as a convolution's has, goes through its source in the order
 * of memory. Gives the loop over the run that the last of them make, or TL_NO_LOOP if there is
 * none. */
static int follow_source(tl_schedule *s, int copy, tl_loops depth, tl_tile_loops tile)
{
    tl_loops order = tl_join_loops(s, depth, TL_LOOPS(tile.n, tile.vector));
    for (int i = 1; i < order.count; i++) {
        for (int k = i;
             k && source_stride(s, copy, order.at[k - 1]) < source_stride(s, copy, order.at[k]);
             k--) {
            int slower = order.at[k];
            order.at[k] = order.at[k - 1];
            order.at[k - 1] = slower;
        }
    }
    tl_reorder_loops(s, order);
    int first = order.count;
    for (int64_t run = 1; first && order.at[first - 1] != tile.n &&
                          order.at[first - 1] != tile.vector &&
                          source_stride(s, copy, order.at[first - 1]) == run;)
        run *= tl_trips(s, order.at[--first]);
    return tl_fuse_loops(s, tl_loops_between(order, first, order.count));
}

void tl_pack_b(tl_schedule *s, const tl_core *c, tl_operand_facts b, const tl_target *target)
{
    int nest = b.is_constant ? tl_stage_operand(s, c->nest, b.which, TL_NO_LOOP, TL_SPACE_OUTPUT,
                                                order_of_weights(s, c))
                             : tl_stage_operand(s, c->nest, b.which, c->panel_loop,
                                                TL_SPACE_SCRATCH, TL_NO_LOOPS);
    tl_tile_loops copy = tl_copies_of_tile(s, c->tile);
    tl_loops depth = tl_copies_of(s, tl_loops_of(s, c->nest, true));
    int k = tl_copy_of(s, c->k);
    int64_t lanes = tl_trips(s, copy.lane);
    if (b.is_word && !b.runs_across_k) {
        copy = (tl_tile_loops){
            .row = TL_NO_LOOP, .vector = TL_NO_LOOP, .lane = TL_NO_LOOP}; /* no CPU gathers bytes */
    } else if (depth.count > 1 && !b.is_constant && b.is_plain && !b.runs_across_k) {
        int run = follow_source(s, nest, depth, copy);
        if (tl_trips(s, run) >= lanes)
            tl_take_inner(s, run, lanes, TL_LOOP_UNROLLED);
        copy.vector = TL_NO_LOOP;
    } else if (b.runs_along_k && !b.runs_across_k && tl_trips(s, k) >= lanes) {
        /* Square by square, each of which is then transposed in registers. */
        tl_reorder_loops(s, TL_LOOPS(copy.vector, k));
        tl_take_inner(s, k, lanes, TL_LOOP_UNROLLED);
        copy.vector = TL_NO_LOOP;
    } else if (!b.is_constant && b.is_plain && b.runs_across_k) {
        tl_reorder_loops(s, TL_LOOPS(k, copy.n));
    }
    tl_mark_tile(s, copy, TL_LOOP_UNROLLED);
    if (b.is_constant)
        spread_packing(s, nest, target);
}

/* Once for all tasks where that can be, since each would pack the same rows for its few columns. */
void tl_pack_a(tl_schedule *s, const tl_core *c, tl_operand_facts a, bool in_chain,
               const tl_target *target)
{
    tl_loops axes = a.runs_along_k ? TL_LOOPS(c->tile.m, c->tile.row, c->k)
                                   : TL_LOOPS(c->tile.m, c->k, c->tile.row);
    int nest = tl_stage_operand(s, c->nest, a.which, in_chain ? c->panel_loop : TL_NO_LOOP,
                                in_chain ? TL_SPACE_SCRATCH : TL_SPACE_OUTPUT,
                                tl_join_loops(s, c->outside, axes));
    if (a.runs_along_k && tl_copy_of(s, c->k) != TL_NO_LOOP)
        tl_take_inner(s, tl_copy_of(s, c->k), target->vector_bytes / 4, TL_LOOP_VECTOR);
    else
        tl_mark_loop(s, tl_copy_of(s, c->tile.row), TL_LOOP_UNROLLED);
    spread_packing(s, nest, target);
}
