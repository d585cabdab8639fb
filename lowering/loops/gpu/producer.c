/* A pipelined loop whose tiles are copied by TMA. The block gains threads, one of which runs
 * through the kernel's loops on its own and starts the copies. Two mbarriers guard each stage:
 *
 *     producer: for each turn              consumers: for each turn
 *       await empty[stage]                   await full[stage]
 *       expect bytes at full[stage]          work, in batches of wgmmas (wgmma_batch.h)
 *       start the copies                     arrive at empty[stage], once its wgmmas are over
 *
 * Each side goes round the stages on its own, and on through the loops further out, so the copies
 * for a block's next tile overlap the stores of this one. A tile that is copied once, before the
 * loop, has just a `full` mbarrier.
 *
 * The blocks of a cluster take turns to copy a tile that is the same for them all, into each one's
 * memory. So a stage is empty only once the consumers of every block have left it. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/nest.h"
#include "lowering/loops/gpu/stages.h"
#include "lowering/loops/gpu/wgmma_batch.h"
#include "lowering/loops/loops.h"
#include "lowering/shorthand.h"

enum { WARP = 32, WARPGROUP = 128, MOST_CONSUMERS = 256 };

/* Three warpgroups start with 168 registers a thread, which this shares out again. */
enum { PRODUCER_REGISTERS = 40, CONSUMER_REGISTERS = 232 };

enum { STAGE, PARITY, STAGE_BEFORE, RING_FIELDS };

typedef struct handover {
    tl_ir *ir;
    tl_node *kernel, *node; /* the pipelined FOR */
    tl_pipelined_loop loop;
    tl_node *ring; /* a thread's place among the stages */
    tl_node *rank; /* the range over a cluster's blocks, or NULL */
    tl_node *full, *empty;
    tl_nodes early, early_tiles; /* the copies before the loop, and what each fills */
    tl_node *arrived;            /* an mbarrier for each of those */
} handover;

static void require(tl_ir *ir, bool holds, const char *need)
{
    if (!holds)
        tl_raise(&ir->arena, TL_ERR_ARGUMENT, "schedule: tma and wgmma need %s", need);
}

static bool holds_node(tl_ir *ir, tl_node *root, const tl_node *node)
{
    tl_nodes parts = tl_ir_postorder(ir, root, NULL, NULL);
    bool found = tl_list_find(TL_ITEMS(parts), node) >= 0;
    TL_VEC_RELEASE(&ir->arena, &parts);
    return found;
}

/* ---- What the kernel must be like ---- */

/* The producer takes no part in barriers, and only instructions undo TMA's swizzle. */
static void check_sharing(const handover *h)
{
    const char *need = "a kernel in which threads share nothing but what tma copies for wgmma";
    tl_nodes parts = tl_ir_postorder(h->ir, h->kernel, NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        bool is_plain_access = part->op == TL_IR_LOAD || part->op == TL_IR_STORE;
        require(h->ir,
                part->op != TL_IR_BARRIER && !tl_is_intrinsic(part, TL_INTRINSIC_LOAD_MATRICES) &&
                    !(is_plain_access && tl_buffer_of(part)->kind == TL_SPACE_SHARED),
                need);
    }
    parts = tl_ir_postorder(h->ir, h->kernel, tl_is_no_result_store, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        require(h->ir, part->op != TL_IR_LOAD || tl_buffer_of(part)->kind != TL_SPACE_OUTPUT, need);
    int64_t consumers = tl_extent_of(tl_kernel_thread(h->kernel))->arg;
    require(h->ir, consumers <= MOST_CONSUMERS, "at most 256 threads");
}

/* The statement around the pipelined loop that is directly inside another. */
static tl_node *towards_loop(const handover *h, const tl_node *statement)
{
    TL_EACH(source, tl_sources(statement))
        if (tl_class_of(source) == TL_CLASS_STATEMENT && holds_node(h->ir, source, h->node))
            return source;
    return NULL;
}

/* Also finds the cluster's loop. */
static void check_way_to_loop(handover *h)
{
    for (tl_node *at = h->kernel; at != h->node; at = towards_loop(h, at)) {
        require(h->ir, at->op != TL_IR_IF, "a pipelined loop that runs unconditionally");
        if (at->op == TL_IR_LET && tl_loop_kind_of(tl_range_of(at)) == TL_LOOP_CLUSTER)
            h->rank = tl_range_of(at);
    }
}

/* The copies on the way to the pipelined loop that no serial loop repeats. */
static void find_early_copies(handover *h)
{
    for (tl_node *at = h->kernel; at->op != TL_IR_FOR; at = towards_loop(h, at)) {
        TL_EACH(statement, at->op == TL_IR_SEQ ? tl_sources(at) : TL_NO_NODES) {
            tl_node *copy = tl_only_intrinsic(statement, TL_INTRINSIC_TMA_LOAD);
            if (!copy)
                continue;
            tl_node *tile = tl_buffer_of(copy->src[0]);
            require(h->ir, tl_list_find(TL_ITEMS(h->early_tiles), tile) < 0,
                    "copies whose loops are not peeled");
            TL_PUSH(&h->ir->arena, &h->early, statement);
            TL_PUSH(&h->ir->arena, &h->early_tiles, tile);
        }
    }
}

/* ---- The two sides ---- */

static int64_t blocks_of(const handover *h)
{
    return h->rank ? TL_CLUSTER_BLOCKS : 1;
}

static tl_node *ring_field(const handover *h, int field)
{
    return tl_ir_load(h->ir, h->ring, tl_ir_bool(h->ir, true), TL_LIST(tl_ix(h->ir, field)));
}

static tl_node *set_ring(const handover *h, tl_node *const fields[RING_FIELDS])
{
    tl_ir *ir = h->ir;
    tl_node *stores[RING_FIELDS];
    for (int i = 0; i < RING_FIELDS; i++)
        stores[i] =
            tl_ir_store(ir, h->ring, tl_ir_bool(ir, true), fields[i], TL_LIST(tl_ix(ir, i)));
    return tl_ir_together(ir, (tl_list){stores, RING_FIELDS});
}

/* A fresh mbarrier lets a wait for parity 1 pass, which is how the producer starts. */
static tl_node *with_ring(const handover *h, int parity, tl_node *body)
{
    tl_node *zero = tl_ir_int(h->ir, TL_I32, 0);
    tl_node *start = set_ring(h, (tl_node *[]){zero, tl_ir_int(h->ir, TL_I32, parity), zero});
    return tl_ir_alloc(h->ir, h->ring, 0, tl_ir_seq(h->ir, TL_LIST(start, body)));
}

static tl_node *at_stage_in(const handover *h, int field, tl_node *body)
{
    return tl_ir_let(h->ir, h->loop.stage, tl_ir_cast(h->ir, TL_INDEX, ring_field(h, field)), body);
}

static tl_node *mbarrier_of(const handover *h, tl_node *mbarriers)
{
    return tl_ir_address(h->ir, mbarriers, TL_LIST(h->loop.stage));
}

/* Awaits the next stage, works on it, does what should follow, and moves on. */
static tl_node *take_turn(const handover *h, tl_node *mbarriers, tl_node *work, tl_list after)
{
    tl_ir *ir = h->ir;
    tl_node *stage = ring_field(h, STAGE), *parity = ring_field(h, PARITY);
    tl_node *await = tl_ir_call(ir, TL_INTRINSIC_AWAIT, TL_LIST(mbarrier_of(h, mbarriers), parity));
    tl_node *is_last = with_number(ir, TL_IR_EQ, stage, (double)h->loop.stages - 1);
    tl_node *next[] = {
        tl_ir_select(ir, is_last, like(ir, stage, 0), with_number(ir, TL_IR_ADD, stage, 1)),
        tl_ir_select(ir, is_last, with_number(ir, TL_IR_XOR, parity, 1), parity), stage};
    return tl_ir_seq(ir, TL_LIST(at_stage_in(h, STAGE, tl_ir_seq(ir, TL_LIST(await, work))),
                                 tl_ir_seq(ir, after), set_ring(h, next)));
}

static tl_node *add_mbarrier(tl_ir *ir, tl_node *node, void *mbarrier)
{
    if (!tl_is_intrinsic(node, TL_INTRINSIC_TMA_LOAD))
        return node;
    return tl_ir_call(ir, TL_INTRINSIC_TMA_LOAD,
                      tl_ir_concat(ir, TL_LIST(node->src[0], node->src[1], mbarrier),
                                   tl_list_from(tl_sources(node), 2)));
}

static tl_node *copy_to(tl_ir *ir, tl_node *full, tl_node *copies, int64_t bytes)
{
    return tl_ir_seq(ir,
                     TL_LIST(tl_ir_call(ir, TL_INTRINSIC_EXPECT, TL_LIST(full, tl_ix(ir, bytes))),
                             tl_rewrite_statements(ir, copies, add_mbarrier, full)));
}

static tl_node *mbarrier_of_early(const handover *h, int which)
{
    return tl_ir_address(h->ir, h->arrived, TL_LIST(tl_ix(h->ir, which)));
}

static tl_node *to_all_blocks(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    return tl_is_intrinsic(node, TL_INTRINSIC_TMA_LOAD)
               ? tl_ir_call(ir, TL_INTRINSIC_TMA_MULTICAST, tl_sources(node))
               : node;
}

static tl_node *share_copies(const handover *h, tl_node *copies)
{
    tl_ir *ir = h->ir;
    if (copies->op == TL_IR_SEQ) {
        tl_nodes each = {0};
        TL_EACH(copy, tl_sources(copies))
            TL_PUSH(&ir->arena, &each, share_copies(h, copy));
        return tl_ir_seq(ir, TL_ITEMS(each));
    }
    if (tl_depends_on(copies, h->rank) || !tl_only_intrinsic(copies, TL_INTRINSIC_TMA_LOAD))
        return copies;
    tl_node *whose_turn = tl_ix_mod(ir, h->loop.range, tl_extent_of(h->rank));
    return tl_ir_if(ir, tl_ix_eq(ir, whose_turn, h->rank),
                    tl_rewrite_statements(ir, copies, to_all_blocks, NULL));
}

static tl_node *produce(const handover *h)
{
    tl_ir *ir = h->ir;
    int64_t bytes = 0;
    TL_EACH(buffer, TL_ITEMS(h->loop.staged))
        bytes += tl_tensor_bytes(ir, buffer)->arg / h->loop.stages;
    tl_node *copies = copy_to(ir, mbarrier_of(h, h->full), h->loop.fill, bytes);
    return tl_ir_for(
        ir, TL_LOOP_SERIAL, h->loop.range,
        take_turn(h, h->empty, h->rank ? share_copies(h, copies) : copies, TL_NO_NODES));
}

/* The loops of a statement that lead to the pipelined one, the early copies, and nothing else. */
static tl_node *producer_of(const handover *h, tl_node *statement)
{
    tl_ir *ir = h->ir;
    if (statement == h->node)
        return produce(h);
    tl_node *inside = producer_of(h, towards_loop(h, statement));
    if (statement->op == TL_IR_FOR)
        return tl_ir_for(ir, TL_LOOP_SERIAL, tl_range_of(statement), inside);
    if (statement->op == TL_IR_LET)
        return tl_ir_let(ir, tl_range_of(statement), tl_let_value(statement), inside);
    for (int i = h->early.count - 1; i >= 0; i--) {
        if (tl_list_find(tl_sources(statement), h->early.at[i]) < 0)
            continue;
        int64_t bytes = tl_tensor_bytes(ir, h->early_tiles.at[i])->arg;
        inside = tl_ir_seq(
            ir, TL_LIST(copy_to(ir, mbarrier_of_early(h, i), h->early.at[i], bytes), inside));
    }
    return inside;
}

/* For each warp, one thread tells each block. */
static tl_node *free_stage(const handover *h, int field, tl_node *condition)
{
    tl_ir *ir = h->ir;
    tl_node *lane = tl_ix_mod(ir, tl_kernel_thread(h->kernel), tl_ix(ir, WARP)),
            *empty = mbarrier_of(h, h->empty);
    tl_node *arrive = h->rank ? tl_ir_call(ir, TL_INTRINSIC_ARRIVE_AT, TL_LIST(empty, lane))
                              : tl_ir_call(ir, TL_INTRINSIC_ARRIVE, TL_LIST(empty));
    return tl_ir_if(ir, tl_ir_and(ir, condition, tl_ix_lt(ir, lane, tl_ix(ir, blocks_of(h)))),
                    at_stage_in(h, field, arrive));
}

/* Work that is a single batch is left running, and the turn after it frees its stage. */
static tl_node *consume(const handover *h)
{
    tl_ir *ir = h->ir;
    tl_node *i = h->loop.range, *work = h->loop.work, *zero = tl_ix(ir, 0);
    if (!tl_only_intrinsic(work, TL_INTRINSIC_WGMMA))
        return tl_ir_for(ir, TL_LOOP_SERIAL, i,
                         take_turn(h, h->full, tl_wait_for_batches(ir, work),
                                   TL_LIST(free_stage(h, STAGE, tl_ir_bool(ir, true)))));
    tl_node *turn =
        take_turn(h, h->full, tl_start_batch(ir, work),
                  TL_LIST(tl_ir_call(ir, TL_INTRINSIC_WGMMA_WAIT, TL_LIST(tl_ix(ir, 1))),
                          free_stage(h, STAGE_BEFORE, tl_ix_lt(ir, zero, i))));
    tl_node *pin = tl_pin_registers(ir, work);
    tl_node *all[] = {pin, tl_ir_for(ir, TL_LOOP_SERIAL, i, turn),
                      tl_ir_call(ir, TL_INTRINSIC_WGMMA_WAIT, TL_LIST(zero)), pin,
                      free_stage(h, STAGE_BEFORE, tl_ix_lt(ir, zero, tl_extent_of(i)))};
    return tl_ir_seq(ir, (tl_list){all, TL_COUNT(all)});
}

static tl_node *consumer_step(tl_ir *ir, tl_node *node, void *state)
{
    const handover *h = state;
    int early = tl_list_find(TL_ITEMS(h->early), node);
    if (early >= 0)
        return tl_ir_call(ir, TL_INTRINSIC_AWAIT,
                          TL_LIST(mbarrier_of_early(h, early), tl_ix(ir, 0)));
    if (node == h->node)
        return consume(h);
    require(ir, !tl_is_intrinsic(node, TL_INTRINSIC_TMA_LOAD) && !tl_is_wgmma(node),
            "one pipelined loop, with every wgmma inside it, and every tma inside it or before it");
    return tl_class_of(node) == TL_CLASS_STATEMENT ? NULL : node;
}

static tl_node *drop_early_alloc(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir;
    const handover *h = state;
    bool is_early =
        node->op == TL_IR_ALLOC && tl_list_find(TL_ITEMS(h->early_tiles), tl_buffer_of(node)) >= 0;
    return is_early ? tl_body_of(node) : node;
}

/* The kernel's own body. It counts its warp apart from its lane, so that what depends on just the
 * warp, as the operands of wgmma do, stays in uniform registers. */
static tl_node *consumer_of(handover *h, tl_node *thread, tl_node *warp)
{
    tl_ir *ir = h->ir;
    tl_node *consumer = tl_kernel_thread(h->kernel), *warp_size = tl_ix(ir, WARP);
    tl_node *body = tl_ir_rewrite(ir, tl_body_of(h->kernel),
                                  (tl_rewriter){.before = consumer_step, .state = h});
    body = tl_rewrite_statements(ir, body, drop_early_alloc, h);
    if (tl_kernel_uses(ir, h->kernel, TL_INTRINSIC_TMA_STORE))
        body = tl_ir_seq(
            ir, TL_LIST(body, tl_ir_call(ir, TL_INTRINSIC_TMA_STORE_WAIT, TL_LIST(tl_ix(ir, 0)))));
    tl_node *own = tl_ir_range(ir, "warp", tl_ix_div(ir, tl_extent_of(consumer), warp_size));
    tl_node *number =
        tl_ix_add(ir, tl_ix_mul(ir, own, warp_size), tl_ix_mod(ir, thread, warp_size));
    return tl_ir_let(
        ir, own, warp,
        tl_ir_substitute(ir, with_ring(h, 0, body), TL_LIST(consumer), TL_LIST(number)));
}

/* ---- The whole kernel ---- */

static tl_node *init_mbarriers(tl_ir *ir, tl_node *mbarriers, int64_t arrivals)
{
    tl_node *i = tl_ir_range(ir, "mbarrier", tl_dims(mbarriers).at[0]);
    return tl_ir_for(
        ir, TL_LOOP_UNROLLED, i,
        tl_ir_call(ir, TL_INTRINSIC_MBARRIER_INIT,
                   TL_LIST(tl_ir_address(ir, mbarriers, TL_LIST(i)), tl_ix(ir, arrivals))));
}

static tl_node *prepare_mbarriers(const handover *h, tl_node *thread, int64_t consumers)
{
    tl_ir *ir = h->ir;
    tl_node *all =
        tl_ir_seq(ir, TL_LIST(init_mbarriers(ir, h->full, 1),
                              init_mbarriers(ir, h->empty, blocks_of(h) * consumers / WARP),
                              init_mbarriers(ir, h->arrived, 1),
                              tl_ir_call(ir, TL_INTRINSIC_MBARRIER_FENCE, TL_NO_NODES)));
    tl_node *barrier =
        h->rank ? tl_ir_call(ir, TL_INTRINSIC_CLUSTER_BARRIER, TL_NO_NODES) : tl_ir_barrier(ir);
    return tl_ir_seq(ir, TL_LIST(tl_ir_if(ir, tl_ix_eq(ir, thread, tl_ix(ir, 0)), all), barrier));
}

static tl_node *allocate(tl_ir *ir, int kind, tl_list buffers, tl_node *body)
{
    TL_EACH(buffer, buffers)
        if (!tl_is_value(tl_tensor_bytes(ir, buffer), 0))
            body = tl_ir_make(ir, (tl_head){.op = TL_IR_ALLOC, .type = TL_VOID, .kind = kind},
                              TL_LIST(buffer, body));
    return body;
}

static tl_node *split_roles(handover *h)
{
    tl_ir *ir = h->ir;
    tl_node *count = tl_extent_of(tl_kernel_thread(h->kernel)), *warp_size = tl_ix(ir, WARP);
    bool shares_registers = count->arg == MOST_CONSUMERS; /* which takes a whole warpgroup */
    tl_node *thread =
        tl_ir_range(ir, "thread", tl_ix_affine(ir, 1, count, shares_registers ? WARPGROUP : WARP));
    tl_node *warp = tl_ir_range(ir, "warp", tl_ix_div(ir, tl_extent_of(thread), warp_size));
    tl_node *consuming = consumer_of(h, thread, warp);
    tl_node *producing = producer_of(h, tl_body_of(h->kernel));
    producing = tl_ir_if(ir, tl_ix_eq(ir, thread, count), with_ring(h, 1, producing));
    if (shares_registers) {
        producing = tl_ir_seq(ir, TL_LIST(tl_ir_call(ir, TL_INTRINSIC_RELEASE_REGISTERS,
                                                     TL_LIST(tl_ix(ir, PRODUCER_REGISTERS))),
                                          producing));
        consuming = tl_ir_seq(ir, TL_LIST(tl_ir_call(ir, TL_INTRINSIC_CLAIM_REGISTERS,
                                                     TL_LIST(tl_ix(ir, CONSUMER_REGISTERS))),
                                          consuming));
    }
    tl_node *warps = tl_ix_div(ir, count, warp_size);
    tl_node *roles = tl_ir_seq(ir, TL_LIST(tl_ir_if(ir, tl_ix_lt(ir, warp, warps), consuming),
                                           tl_ir_if(ir, tl_ix_le(ir, warps, warp), producing)));
    roles = tl_ir_make(ir, (tl_head){.op = TL_IR_LET, .type = TL_VOID, .kind = TL_LET_UNIFORM},
                       TL_LIST(warp, tl_ix_div(ir, thread, warp_size), roles));
    if (h->rank) /* a block must outlast the arrivals of the other at its mbarriers */
        roles = tl_ir_seq(
            ir, TL_LIST(roles, tl_ir_call(ir, TL_INTRINSIC_CLUSTER_BARRIER, TL_NO_NODES)));
    tl_node *body =
        tl_ir_seq(ir, TL_LIST(prepare_mbarriers(h, thread, count->arg),
                              tl_ir_call(ir, TL_INTRINSIC_AWAIT_EARLIER, TL_NO_NODES), roles));
    body = allocate(ir, TL_ALLOC_STAGES, TL_ITEMS(h->early_tiles),
                    tl_allocate_stages(ir, &h->loop, body));
    body = allocate(ir, TL_ALLOC_MBARRIERS, TL_LIST(h->empty, h->full, h->arrived), body);
    return tl_ir_kernel(ir, tl_kernel_parameters(h->kernel), tl_kernel_task(h->kernel), thread,
                        body, 0);
}

static tl_node *new_mbarriers(tl_ir *ir, const char *name, int64_t count)
{
    return tl_ir_buffer(ir, name, ir->next_identity++, TL_SPACE_SHARED, TL_U64,
                        TL_LIST(tl_ix(ir, count)));
}

tl_node *tl_add_producer(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    handover h = {.ir = ir, .kernel = kernel};
    bool needed = false;
    tl_nodes parts = target->is_gpu ? tl_ir_postorder(ir, kernel, NULL, NULL) : (tl_nodes){0};
    TL_EACH(part, TL_ITEMS(parts)) {
        needed |= tl_is_intrinsic(part, TL_INTRINSIC_TMA_LOAD) ||
                  tl_is_intrinsic(part, TL_INTRINSIC_TMA_STORE) || tl_is_wgmma(part);
        h.node = tl_is_pipelined(part) ? part : h.node;
    }
    if (!needed)
        return kernel;
    require(ir, h.node, "a pipelined loop");
    h.loop = tl_open_pipelined_loop(ir, h.node);
    require(ir,
            tl_only_intrinsic(h.loop.fill, TL_INTRINSIC_TMA_LOAD) &&
                !tl_kernel_uses(ir, h.loop.work, TL_INTRINSIC_TMA_LOAD) &&
                tl_uses_wgmma(ir, h.loop.work),
            "a pipelined loop in which tma copies the tiles, and wgmma reads them");
    check_sharing(&h);

    check_way_to_loop(&h);
    require(ir, !h.rank || tl_extent_of(tl_kernel_thread(kernel))->arg == MOST_CONSUMERS,
            "256 threads in a cluster's block");
    h.ring = tl_ir_buffer(ir, "ring", ir->next_identity++, TL_SPACE_PRIVATE, TL_I32,
                          TL_LIST(tl_ix(ir, RING_FIELDS)));
    find_early_copies(&h);
    h.full = new_mbarriers(ir, "full", h.loop.stages);
    h.empty = new_mbarriers(ir, "empty", h.loop.stages);
    h.arrived = new_mbarriers(ir, "arrived", h.early.count);
    return split_roles(&h);
}
