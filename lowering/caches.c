/* The passes that manage a CPU's caches. Neither changes any result. */
#include "ir/build.h"
#include "ir/index.h"
#include "ir/loop.h"
#include "ir/walk.h"
#include "lowering/estimate.h"
#include "lowering/loops.h"
#include "support/integer.h"

/* ---- Streaming stores ---- */

/* Shorter runs would leave too many cache lines written in part. */
enum { SHORTEST_RUN_BYTES = 512 };

static tl_node *stream_run(tl_ir *ir, tl_node *loop, void *state)
{
    const tl_target *target = state;
    tl_node *store = loop->op == TL_IR_FOR ? loop->src[1] : loop;
    while (store->op == TL_IR_ALLOC || (store->op == TL_IR_SEQ && store->count))
        store = store->src[store->count - 1];
    if (loop->op != TL_IR_FOR || store->op != TL_IR_STORE ||
        store->src[0]->kind != TL_SPACE_OUTPUT || !tl_is_value(store->src[1], true))
        return loop;
    tl_node *offset = tl_access_offset(ir, store);
    int bytes = store->lanes * tl_type_bytes(store->src[0]->type);
    if (bytes < target->vector_bytes ||
        tl_estimate(ir, tl_extent_of(loop->src[0])) * bytes < SHORTEST_RUN_BYTES ||
        tl_ix_stride(ir, offset, tl_ir_lane(ir, store->lanes)) != tl_ix(ir, 1) ||
        tl_ix_stride(ir, offset, loop->src[0]) != tl_ix(ir, store->lanes))
        return loop;
    tl_head head = tl_head_of(store);
    head.kind = TL_STORE_STREAMING;
    return tl_ir_replace(ir, loop, TL_LIST(store),
                         TL_LIST(tl_ir_intern(ir, head, tl_sources(store))));
}

tl_node *tl_stream_stores(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    int64_t bytes = 0, written = 0;
    TL_EACH(parameter, tl_kernel_parameters(kernel)) {
        /* A symbolic size counts as its least. */
        int64_t size = tl_min64(tl_tensor_bytes(ir, parameter)->lo, target->l3_bytes);
        bytes += size;
        written += parameter->kind == TL_SPACE_OUTPUT ? size : 0;
    }
    if (target->is_gpu || bytes < target->l3_bytes || written < target->l3_bytes / 4)
        return kernel;
    return tl_rewrite_statements(ir, kernel, stream_run, (void *)target);
}

/* ---- Prefetching ---- */

/* A loop whose iterations all read the same panel, which is the run of a buffer that the loops
 * inside it cover. */
typedef struct reuse {
    const tl_target *target;
    tl_node *range;
    tl_list outside; /* the ranges around it */
} reuse;

static bool is_loop_free(tl_node *node, void *state)
{
    (void)state;
    return node->op != TL_IR_FOR || node->kind != TL_LOOP_SERIAL;
}

/* Spreads the fetch of the next panel evenly over the innermost iterations of all the reuses. */
static tl_node *prefetch_for(tl_ir *ir, const reuse *r, tl_node *load, tl_node *innermost)
{
    tl_node *offset = tl_access_offset(ir, load), *step = tl_ix_stride(ir, offset, innermost);
    if (tl_depends_on(offset, r->range) || !step || !tl_is_const(step) || step->arg < 1)
        return NULL;
    tl_node *panel = tl_ix(ir, 0), *progress = tl_ix(ir, 0);
    for (int i = 0; i < tl_ix_term_count(offset); i++) {
        tl_term term = tl_ix_term(offset, i);
        bool inside = term.term->op == TL_IR_RANGE && tl_list_find(r->outside, term.term) < 0;
        if (inside && term.scale % step->arg == 0)
            progress =
                tl_ix_add(ir, progress, tl_ix_affine(ir, term.scale / step->arg, term.term, 0));
        else if (!inside && term.term->op != TL_IR_LANE)
            panel = tl_ix_add(ir, panel, tl_ix_affine(ir, term.scale, term.term, 0));
    }
    TL_EACH(range, panel->free)
        if (tl_list_find(r->outside, range) < 0)
            return NULL;
    int64_t steps = progress->hi + 1, rate = tl_div_up(step->arg, tl_extent_of(r->range)->hi);
    if (progress->lo < 0 ||
        progress->hi >= r->target->l2_bytes / (step->arg * tl_type_bytes(load->type)))
        return NULL;
    tl_term terms[] = {{1, panel}, {rate * steps, r->range}, {rate, progress}};
    tl_node *ahead = tl_ix_sum(ir, steps * step->arg, terms, TL_COUNT(terms));
    return tl_ir_make(ir, (tl_head){.op = TL_IR_PREFETCH, .type = TL_VOID},
                      TL_LIST(load->src[0], ahead));
}

static tl_node *prefetch_in_innermost(tl_ir *ir, tl_node *loop, void *state)
{
    const reuse *r = state;
    if (is_loop_free(loop, NULL))
        return loop;
    tl_node *prefetch = NULL;
    tl_nodes parts = tl_ir_postorder(ir, loop->src[1], is_loop_free, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op == TL_IR_PREFETCH || !is_loop_free(part, NULL))
            return loop;
        if (!prefetch && part->op == TL_IR_LOAD && part->lanes > 1 &&
            part->src[0]->kind == TL_SPACE_CONSTANT &&
            tl_tensor_bytes(ir, part->src[0])->arg > r->target->l2_bytes / 2)
            prefetch = prefetch_for(ir, r, part, loop->src[0]);
    }
    return prefetch ? tl_ir_for(ir, TL_LOOP_SERIAL, loop->src[0],
                                tl_ir_seq(ir, TL_LIST(prefetch, loop->src[1])))
                    : loop;
}

static tl_node *prefetch_under(tl_ir *ir, tl_node *loop, void *target)
{
    if (is_loop_free(loop, NULL) || tl_extent_of(loop->src[0])->hi < 2)
        return loop;
    reuse r = {target, loop->src[0], loop->free};
    return tl_ir_for(ir, TL_LOOP_SERIAL, r.range,
                     tl_rewrite_statements(ir, loop->src[1], prefetch_in_innermost, &r));
}

tl_node *tl_prefetch_constants(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    bool worthwhile = false;
    TL_EACH(parameter, tl_kernel_parameters(kernel))
        worthwhile |= parameter->kind == TL_SPACE_CONSTANT &&
                      tl_tensor_bytes(ir, parameter)->arg > target->l2_bytes / 2;
    return worthwhile && !target->is_gpu
               ? tl_rewrite_statements(ir, kernel, prefetch_under, (void *)target)
               : kernel;
}
