/* The passes that manage a CPU's caches. Neither changes any result. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/analysis/cost.h"
#include "lowering/analysis/estimate.h"
#include "lowering/loops/loops.h"
#include "support/integer.h"

/* ---- Streaming stores ---- */

/* Shorter runs would leave too many cache lines written in part. */
enum { SHORTEST_RUN_BYTES = 512 };

static tl_node *stream_run(tl_ir *ir, tl_node *loop, void *state)
{
    const tl_target *target = state;
    tl_node *store = loop->op == TL_IR_FOR ? tl_body_of(loop) : loop;
    while (store->op == TL_IR_ALLOC || (store->op == TL_IR_SEQ && store->count))
        store = store->src[store->count - 1];
    if (loop->op != TL_IR_FOR || store->op != TL_IR_STORE ||
        tl_buffer_of(store)->kind != TL_SPACE_OUTPUT || !tl_is_value(tl_mask_of(store), true))
        return loop;
    tl_node *offset = tl_access_offset(ir, store);
    int bytes = store->lanes * tl_type_bytes(tl_buffer_of(store)->type);
    if (bytes < target->vector_bytes ||
        tl_estimate(ir, tl_extent_of(tl_range_of(loop))) * bytes < SHORTEST_RUN_BYTES ||
        tl_ix_stride(ir, offset, tl_ir_lane(ir, store->lanes)) != tl_ix(ir, 1) ||
        tl_ix_stride(ir, offset, tl_range_of(loop)) != tl_ix(ir, store->lanes))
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
        int64_t size = tl_min64(tl_max64(tl_tensor_bytes(ir, parameter)->lo, 0), target->l3_bytes);
        bytes += size;
        written += parameter->kind == TL_SPACE_OUTPUT ? size : 0;
    }
    /* Others use L3 too, so a result is pushed out before the kernel has filled it. */
    if (target->is_gpu || bytes <= 3 * target->l3_bytes / 4 || written < target->l3_bytes / 8)
        return kernel;
    return tl_rewrite_statements(ir, kernel, stream_run, (void *)target);
}

/* ---- Prefetching ----
 *
 * The hardware fetches ahead along a run that is being read. It cannot know about the run that
 * comes after a stretch of arithmetic, so that is fetched here, during the arithmetic. */

enum { LINE_BYTES = 64 };

static bool is_serial_loop(const tl_node *node)
{
    return node->op == TL_IR_FOR && node->kind == TL_LOOP_SERIAL;
}

static bool is_no_serial_loop(tl_node *node, void *state)
{
    (void)state;
    return !is_serial_loop(node);
}

/* The nodes in an innermost serial loop; none for any other statement. */
static tl_list innermost_parts(tl_ir *ir, tl_node *loop)
{
    if (!is_serial_loop(loop))
        return TL_NO_NODES;
    tl_nodes parts = tl_ir_postorder(ir, tl_body_of(loop), is_no_serial_loop, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if (is_serial_loop(part))
            return TL_NO_NODES;
    return TL_ITEMS(parts);
}

/* The memory that an access covers while some ranges stand still, if that is one run. */
typedef struct run {
    tl_node *buffer, *start;
    int64_t length;
} run;

static bool run_of(tl_ir *ir, tl_node *access, tl_list still, int64_t least_bytes, run *found)
{
    if ((access->op != TL_IR_LOAD && access->op != TL_IR_STORE) ||
        tl_buffer_of(access)->kind > TL_SPACE_OUTPUT || access->kind == TL_STORE_STREAMING ||
        tl_tensor_bytes(ir, tl_buffer_of(access))->hi < least_bytes)
        return false;
    tl_node *offset = tl_access_offset(ir, access);
    if (offset->reads_mutable) /* the tile that it reads may not be there yet */
        return false;
    *found = (run){tl_buffer_of(access), tl_ix(ir, tl_ix_constant(offset)), 1};
    double visited = 1;
    for (int i = 0; i < tl_ix_term_count(offset); i++) {
        tl_term term = tl_ix_term(offset, i);
        tl_node *part = tl_ix_affine(ir, term.scale, term.term, 0);
        bool moves = false;
        TL_EACH(range, part->free)
            moves |= tl_list_find(still, range) < 0;
        if (moves &&
            (part->lo < 0 || part->hi > INT32_MAX || tl_class_of(term.term) != TL_CLASS_LEAF))
            return false;
        found->start = moves ? found->start : tl_ix_add(ir, found->start, part);
        found->length += moves ? part->hi : 0;
        visited *= moves ? (double)term.term->hi + 1 : 1;
    }
    return (double)found->length <= visited &&
           found->length * tl_type_bytes(found->buffer->type) >= SHORTEST_RUN_BYTES;
}

/* Fetches the run that follows `r`, `rate` elements for each value of `progress`. */
static tl_node *prefetch_next(tl_ir *ir, run r, tl_node *progress, tl_node *rate, tl_node *body)
{
    int64_t line = LINE_BYTES / tl_type_bytes(r.buffer->type);
    tl_nodes statements = {0};
    for (int64_t ahead = 0; ahead < rate->hi && rate->hi <= 4 * line; ahead += line) {
        tl_node *offset = tl_ix_add(
            ir, r.start, tl_ix_affine(ir, 1, tl_ix_mul(ir, rate, progress), r.length + ahead));
        TL_PUSH(&ir->arena, &statements, tl_ir_prefetch(ir, r.buffer, offset));
    }
    TL_PUSH(&ir->arena, &statements, body);
    return tl_ir_seq(ir, TL_ITEMS(statements));
}

static bool prefetches(tl_list parts, const tl_node *buffer)
{
    TL_EACH(part, parts)
        if (part->op == TL_IR_PREFETCH && tl_buffer_of(part) == buffer)
            return true;
    return false;
}

/* A loop whose iterations all read the same panel. */
typedef struct reuse {
    const tl_target *target;
    tl_node *loop;
} reuse;

/* Counts the iterations of the serial loops that a load depends on inside the reusing one. */
static tl_node *progress_within(tl_ir *ir, const reuse *r, const tl_node *innermost,
                                const tl_node *load, tl_node *progress)
{
    TL_EACH(range, innermost->free)
        if (tl_depends_on(load, range) && tl_list_find(r->loop->free, range) < 0)
            progress = tl_ix_add(ir, tl_ix_affine(ir, range->hi + 1, progress, 0), range);
    return tl_ix_add(ir, tl_ix_affine(ir, tl_range_of(innermost)->hi + 1, progress, 0),
                     tl_range_of(innermost));
}

/* If the panel may be used a few times or many, the fetching is spread over the first few. With
 * fewer still it goes faster, up to a line in each iteration. */
static tl_node *fetch_panel_in(tl_ir *ir, const reuse *r, tl_node *loop, tl_node *load, run panel)
{
    enum { FEW_USES = 8 };
    tl_node *use = tl_range_of(r->loop);
    int64_t uses =
        tl_max64(tl_estimate_least(ir, tl_extent_of(use)), tl_min64(use->hi + 1, FEW_USES));
    tl_node *progress = progress_within(ir, r, loop, load, tl_ix_min(ir, use, tl_ix(ir, uses - 1)));
    int64_t in_one_use = tl_div_up(panel.length * uses, progress->hi + 1);
    int64_t fewest = tl_min64(tl_div_up(in_one_use * tl_type_bytes(load->type), LINE_BYTES), uses);
    tl_node *actual =
        tl_ix_max(ir, tl_ix_min(ir, tl_extent_of(use), tl_ix(ir, uses)), tl_ix(ir, fewest));
    tl_node *rate = tl_ix_div_up(ir, tl_ix(ir, in_one_use), actual);
    return tl_ir_for(ir, TL_LOOP_SERIAL, tl_range_of(loop),
                     prefetch_next(ir, panel, progress, rate, tl_body_of(loop)));
}

static tl_node *fetch_next_panel(tl_ir *ir, tl_node *loop, void *state)
{
    const reuse *r = state;
    tl_list parts = innermost_parts(ir, loop);
    TL_EACH(load, parts) {
        /* An input may well be in L3, from where the hardware keeps up. */
        int64_t large = load->op == TL_IR_LOAD && tl_buffer_of(load)->kind == TL_SPACE_CONSTANT
                            ? r->target->l2_bytes / 2
                            : r->target->l3_bytes / 2;
        run panel;
        if (load->op == TL_IR_LOAD && tl_tensor_bytes(ir, tl_buffer_of(load))->lo >= large &&
            tl_depends_on(load, tl_range_of(loop)) && !tl_depends_on(load, tl_range_of(r->loop)) &&
            run_of(ir, load, r->loop->free, large, &panel) && !prefetches(parts, panel.buffer) &&
            panel.length * tl_type_bytes(load->type) <= r->target->l2_bytes / 2)
            return fetch_panel_in(ir, r, loop, load, panel);
    }
    return loop;
}

/* In a sequence of passes over one row, the costliest fetches the next row for all of them. */
static tl_node *fetch_next_row(tl_ir *ir, tl_node *passes, const tl_target *target)
{
    tl_node *costliest = NULL;
    TL_VEC(run) rows = {0};
    int most = 0, loops = 0;
    TL_EACH(loop, tl_sources(passes)) {
        int cost = 0;
        tl_list parts = innermost_parts(ir, loop);
        TL_EACH(part, parts) {
            run row;
            cost += tl_op_cost(part) + (part->op == TL_IR_LOAD);
            bool known = !run_of(ir, part, passes->free, target->l2_bytes * 4, &row) ||
                         !row.start->free.count ||
                         row.length * tl_type_bytes(row.buffer->type) > target->l2_bytes / 8;
            for (int i = 0; i < rows.count && !known; i++)
                known = rows.at[i].buffer == row.buffer;
            if (!known)
                TL_PUSH(&ir->arena, &rows, row);
        }
        loops += parts.count > 0;
        if (cost > most) {
            most = cost;
            costliest = loop;
        }
    }
    if (loops < 2 || !costliest || !tl_is_const(tl_extent_of(tl_range_of(costliest))))
        return passes;
    tl_node *body = tl_body_of(costliest);
    for (int i = 0; i < rows.count; i++)
        body = prefetch_next(
            ir, rows.at[i], tl_range_of(costliest),
            tl_ix(ir, tl_div_up(rows.at[i].length, tl_range_of(costliest)->hi + 1)), body);
    return tl_ir_replace(ir, passes, TL_LIST(costliest),
                         TL_LIST(tl_ir_for(ir, TL_LOOP_SERIAL, tl_range_of(costliest), body)));
}

/* The loops of a short statement, around a prefetch for each of its reads of a large buffer. */
static tl_node *fetch_operands(tl_ir *ir, tl_node *statement, int64_t most, const tl_target *target)
{
    tl_nodes fetches = {0};
    if (statement->op == TL_IR_FOR && tl_range_of(statement)->hi < most) {
        tl_node *body = fetch_operands(ir, tl_body_of(statement),
                                       most / tl_max64(tl_range_of(statement)->hi + 1, 1), target);
        return body->count ? tl_ir_for(ir, statement->kind, tl_range_of(statement), body) : body;
    }
    tl_nodes parts =
        statement->op == TL_IR_STORE ? tl_ir_postorder(ir, statement, NULL, NULL) : (tl_nodes){0};
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op != TL_IR_LOAD || tl_buffer_of(part)->kind > TL_SPACE_OUTPUT ||
            tl_tensor_bytes(ir, tl_buffer_of(part))->hi < target->l2_bytes / 2)
            continue;
        tl_node *offset = tl_access_offset(ir, part);
        if (offset->lanes > 1)
            offset = tl_ir_substitute(ir, offset, TL_LIST(tl_ir_lane(ir, offset->lanes)),
                                      TL_LIST(tl_ix(ir, 0)));
        if (offset->lanes == 1 && !offset->reads_mutable)
            TL_PUSH(&ir->arena, &fetches, tl_ir_prefetch(ir, tl_buffer_of(part), offset));
    }
    return tl_ir_seq(ir, TL_ITEMS(fetches));
}

/* What an epilogue reads, such as a residual, is fetched before the fold that it waits for. Its
 * rows are too short and too far apart for the hardware to follow. */
static tl_node *fetch_for_epilogue(tl_ir *ir, tl_node *steps, const tl_target *target)
{
    enum { SHORTEST_FOLD = 32, MOST_FETCHES = 64 };
    tl_node *fold = steps->count > 1 ? steps->src[steps->count - 2] : NULL;
    if (!fold || !is_serial_loop(fold) || tl_range_of(fold)->hi < SHORTEST_FOLD)
        return steps;
    tl_node *fetches = fetch_operands(ir, steps->src[steps->count - 1], MOST_FETCHES, target);
    return tl_ir_seq(ir, TL_LIST(fetches, steps));
}

static tl_node *prefetch_in(tl_ir *ir, tl_node *statement, void *target)
{
    if (statement->op == TL_IR_SEQ)
        return fetch_for_epilogue(ir, fetch_next_row(ir, statement, target), target);
    if (!is_serial_loop(statement) || tl_extent_of(tl_range_of(statement))->hi < 2 ||
        tl_range_of(statement)->hi > INT32_MAX)
        return statement;
    tl_node *body = tl_rewrite_statements(ir, tl_body_of(statement), fetch_next_panel,
                                          &(reuse){target, statement});
    return tl_ir_for(ir, TL_LOOP_SERIAL, tl_range_of(statement), body);
}

tl_node *tl_prefetch(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    bool has_large = false;
    TL_EACH(parameter, tl_kernel_parameters(kernel))
        has_large |= tl_tensor_bytes(ir, parameter)->hi >= target->l2_bytes / 2;
    return has_large && !target->is_gpu
               ? tl_rewrite_statements(ir, kernel, prefetch_in, (void *)target)
               : kernel;
}
