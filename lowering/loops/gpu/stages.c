#include "lowering/loops/gpu/stages.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/loops/loops.h"

/* ---- Taking a loop apart ---- */

/* The one tile among these that a statement fills from global memory alone, or NULL. */
static tl_node *tile_filled_by(tl_ir *ir, tl_node *statement, tl_list tiles)
{
    tl_node *filled = NULL;
    tl_nodes parts = tl_ir_postorder(ir, statement, NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op == TL_IR_LOAD && part->reads_mutable)
            return NULL;
        if (part->op != TL_IR_STORE && part->op != TL_IR_ADDRESS)
            continue;
        if (tl_list_find(tiles, tl_buffer_of(part)) < 0 || (filled && filled != tl_buffer_of(part)))
            return NULL;
        filled = tl_buffer_of(part);
    }
    return filled;
}

typedef struct staging {
    const tl_pipelined_loop *loop;
    tl_nodes tiles; /* before they got stages */
} staging;

static tl_node *use_stage(tl_ir *ir, tl_node *node, void *state)
{
    const staging *s = state;
    int which = tl_is_access(node) ? tl_list_find(TL_ITEMS(s->tiles), tl_buffer_of(node)) : -1;
    return which < 0 ? node
                     : tl_move_access(
                           ir, node, s->loop->staged.at[which],
                           tl_ir_concat(ir, TL_LIST(s->loop->stage), tl_access_position(node)));
}

tl_pipelined_loop tl_open_pipelined_loop(tl_ir *ir, tl_node *node)
{
    tl_pipelined_loop loop = {tl_range_of(node), tl_ir_range(ir, "stage", tl_ix(ir, node->arg)),
                              .stages = node->arg};
    tl_nodes buffers = {0}, shared = {0}, parts[2] = {0};
    tl_node *body = tl_body_of(node);
    for (; body->op == TL_IR_ALLOC; body = tl_body_of(body)) {
        TL_PUSH(&ir->arena, &buffers, tl_buffer_of(body));
        if (tl_buffer_of(body)->kind == TL_SPACE_SHARED)
            TL_PUSH(&ir->arena, &shared, tl_buffer_of(body));
    }

    staging s = {.loop = &loop};
    TL_EACH(statement, body->op == TL_IR_SEQ ? tl_sources(body) : TL_LIST(body)) {
        tl_node *tile = tile_filled_by(ir, statement, TL_ITEMS(shared));
        TL_PUSH(&ir->arena, &parts[tile != NULL], statement);
        if (!tile || tl_list_find(TL_ITEMS(s.tiles), tile) >= 0)
            continue;
        TL_PUSH(&ir->arena, &s.tiles, tile);
        TL_PUSH(&ir->arena, &loop.staged,
                tl_ir_buffer(ir, tile->data, tile->arg, TL_SPACE_SHARED, tile->type,
                             tl_ir_concat(ir, TL_LIST(tl_extent_of(loop.stage)), tl_dims(tile))));
    }

    tl_rewriter how = {.after = use_stage, .state = &s};
    loop.work = tl_ir_rewrite(ir, tl_ir_seq(ir, TL_ITEMS(parts[0])), how);
    loop.fill = tl_ir_rewrite(ir, tl_ir_seq(ir, TL_ITEMS(parts[1])), how);
    TL_EACH(buffer, TL_ITEMS(buffers))
        if (tl_list_find(TL_ITEMS(s.tiles), buffer) < 0)
            loop.work = tl_ir_alloc(ir, buffer, 0, loop.work);
    return loop;
}

static tl_node *at_stage(tl_ir *ir, const tl_pipelined_loop *loop, tl_node *statement,
                         tl_node *iteration, tl_node *stage)
{
    return tl_ir_substitute(ir, statement, TL_LIST(loop->range, loop->stage),
                            TL_LIST(iteration, stage));
}

tl_node *tl_allocate_stages(tl_ir *ir, const tl_pipelined_loop *loop, tl_node *body)
{
    tl_head head = {.op = TL_IR_ALLOC, .type = TL_VOID, .kind = TL_ALLOC_STAGES};
    TL_EACH(buffer, TL_ITEMS(loop->staged))
        body = tl_ir_make(ir, head, TL_LIST(buffer, body));
    return body;
}

/* ---- Copies that need no register, and no thread's attention ---- */

/* The ADDRESS of a vector's first element, if it is one aligned run with one mask; else NULL. */
static tl_node *run_of(tl_ir *ir, tl_node *access, tl_node *mask, int lanes)
{
    tl_node *address =
        tl_ir_masked_address(ir, tl_buffer_of(access), mask, tl_access_position(access));
    if (lanes == 1)
        return address;
    tl_node *lane = tl_ir_lane(ir, lanes);
    if (mask->lanes > 1 || tl_ix_stride(ir, tl_access_offset(ir, access), lane) != tl_ix(ir, 1))
        return NULL;
    address = tl_ir_substitute(ir, address, TL_LIST(lane), TL_LIST(tl_ix(ir, 0)));
    return tl_ix_multiple(tl_access_offset(ir, address)) % lanes ? NULL : address;
}

static tl_node *copy_asynchronously(tl_ir *ir, tl_node *store, void *any)
{
    if (store->op != TL_IR_STORE || tl_mask_of(store)->lanes > 1)
        return store;
    tl_node *load = tl_stored_value(store), *mask = tl_ir_bool(ir, true);
    if (load->op == TL_IR_SELECT && tl_if_false(load) == tl_ir_bits(ir, load->type, 0)) {
        mask = tl_condition_of(load);
        load = tl_if_true(load);
    }
    int bytes = store->lanes * tl_type_bytes(load->type);
    if (load->op != TL_IR_LOAD || (bytes != 4 && bytes != 8 && bytes != 16))
        return store;
    tl_node *to = run_of(ir, store, tl_ir_bool(ir, true), store->lanes),
            *from = run_of(ir, load, tl_ir_and(ir, tl_mask_of(load), mask), store->lanes);
    if (!to || !from)
        return store;
    *(bool *)any = true;
    return tl_ir_if(ir, tl_mask_of(store),
                    tl_ir_call(ir, TL_INTRINSIC_COPY_ASYNC, TL_LIST(tl_ix(ir, bytes), to, from)));
}

/* ---- The pass, for loops in which all threads copy ----
 *
 *     for i < stages - 1: fill(i)
 *     for i < n
 *       wait for fill(i), and for all threads to leave work(i - 1)
 *       fill(i + stages - 1)
 *       work(i)
 *     wait for all threads, since the pipeline may run again */

/* An intrinsic that manages groups of asynchronous copies, or nothing if there are none. */
static tl_node *on_groups(tl_ir *ir, bool is_async, tl_intrinsic which, tl_list sources)
{
    return is_async ? tl_ir_call(ir, which, sources) : tl_ir_seq(ir, TL_NO_NODES);
}

static tl_node *fill_if_needed(tl_ir *ir, const tl_pipelined_loop *loop, tl_node *iteration,
                               bool is_async)
{
    tl_node *stage = tl_ix_mod(ir, iteration, tl_extent_of(loop->stage));
    tl_node *fill = tl_ir_if(ir, tl_ix_lt(ir, iteration, tl_extent_of(loop->range)),
                             at_stage(ir, loop, loop->fill, iteration, stage));
    /* An empty group too, so that waiting can count them. */
    return tl_ir_seq(ir,
                     TL_LIST(fill, on_groups(ir, is_async, TL_INTRINSIC_COPY_COMMIT, TL_NO_NODES)));
}

static tl_node *run_ahead(tl_ir *ir, tl_node *node, void *has_async_copies)
{
    if (!tl_is_pipelined(node))
        return node;
    tl_pipelined_loop loop = tl_open_pipelined_loop(ir, node);
    if (!loop.staged.count)
        return tl_ir_for(ir, TL_LOOP_SERIAL, loop.range, tl_body_of(node));
    bool is_async = false;
    if (*(bool *)has_async_copies)
        loop.fill = tl_rewrite_statements(ir, loop.fill, copy_asynchronously, &is_async);

    tl_node *early = tl_ir_range(ir, "early", tl_ix(ir, loop.stages - 1));
    tl_node *start =
        tl_ir_for(ir, TL_LOOP_SERIAL, early, fill_if_needed(ir, &loop, early, is_async));
    tl_node *steps[] = {
        on_groups(ir, is_async, TL_INTRINSIC_COPY_WAIT, TL_LIST(tl_ix(ir, loop.stages - 2))),
        tl_ir_barrier(ir),
        fill_if_needed(ir, &loop, tl_ix_affine(ir, 1, loop.range, loop.stages - 1), is_async),
        at_stage(ir, &loop, loop.work, loop.range,
                 tl_ix_mod(ir, loop.range, tl_extent_of(loop.stage))),
    };
    tl_node *steady =
        tl_ir_for(ir, TL_LOOP_SERIAL, loop.range, tl_ir_seq(ir, (tl_list){steps, TL_COUNT(steps)}));
    return tl_allocate_stages(ir, &loop, tl_ir_seq(ir, TL_LIST(start, steady, tl_ir_barrier(ir))));
}

tl_node *tl_pipeline_copies(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    bool has_async_copies = target->has_async_copies;
    return target->is_gpu ? tl_rewrite_statements(ir, kernel, run_ahead, &has_async_copies)
                          : kernel;
}
