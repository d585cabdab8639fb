/* A pipelined loop whose tiles are copied by TMA. The block gains 128 threads, one of which runs
 * through the kernel's loops on its own and starts the copies. Two signals guard each stage:
 *
 *     producer: for each turn              consumers: for each turn
 *       await empty[stage]                   await full[stage]
 *       expect bytes at full[stage]          start the wgmmas, and wait for those of the last turn
 *       start the copies                     arrive at empty[the last turn's stage]
 *
 * Turns are counted on through the loops further out, so the copies for a block's next tile
 * overlap the stores of this one. */
#include "ir/build.h"
#include "ir/index.h"
#include "ir/walk.h"
#include "lowering/loops.h"
#include "lowering/ring.h"

enum { WARP = 32, WARPGROUP = 128, MOST_CONSUMERS = 256 };

enum { WGMMA_SUMS = 4 }; /* among the sources in ir/intrinsics.def */

/* Three warpgroups start with 168 registers a thread, which this shares out again. */
enum { PRODUCER_REGISTERS = 40, CONSUMER_REGISTERS = 232 };

typedef struct handover {
    tl_ir *ir;
    tl_node *kernel, *node; /* the pipelined FOR */
    tl_ring_loop loop;
    tl_node *first_turn;
    tl_node *full, *empty;
} handover;

static void require(tl_ir *ir, bool holds, const char *need)
{
    if (!holds)
        tl_raise(&ir->arena, TL_ERR_ARGUMENT, "schedule: tma and wgmma need %s", need);
}

static bool is_intrinsic(const tl_node *node, tl_intrinsic which)
{
    return node->op == TL_IR_INTRINSIC && node->kind == (int)which;
}

static tl_node *call(tl_ir *ir, tl_intrinsic which, tl_list sources)
{
    return tl_ir_intrinsic(ir, which, TL_VOID, sources);
}

static bool holds_node(tl_ir *ir, tl_node *root, const tl_node *node)
{
    tl_nodes parts = tl_ir_postorder(ir, root, NULL, NULL);
    bool found = tl_list_find(TL_ITEMS(parts), node) >= 0;
    TL_VEC_RELEASE(&ir->arena, &parts);
    return found;
}

/* ---- What the kernel must be like ---- */

/* Whether a statement is just loops around one kind of intrinsic. Gives one of those. */
static tl_node *only_intrinsic(tl_ir *ir, tl_node *statement, tl_intrinsic which)
{
    tl_node *found = NULL;
    tl_nodes parts = tl_ir_postorder(ir, statement, NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (is_intrinsic(part, which))
            found = part;
        else if (tl_class_of(part) == TL_CLASS_STATEMENT && part->op != TL_IR_FOR &&
                 part->op != TL_IR_SEQ)
            return NULL;
    }
    return found;
}

/* The producer takes no part in barriers or shuffles. */
static void check_the_rest(const handover *h)
{
    tl_node *rest =
        tl_ir_replace(h->ir, h->kernel, TL_LIST(h->node), TL_LIST(tl_ir_seq(h->ir, TL_NO_NODES)));
    tl_nodes parts = tl_ir_postorder(h->ir, rest, NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        require(h->ir,
                part->op != TL_IR_SHUFFLE &&
                    !(part->op == TL_IR_BUFFER && part->kind == TL_SPACE_SHARED) &&
                    !(part->op == TL_IR_LOAD && part->src[0]->kind == TL_SPACE_OUTPUT),
                "a kernel in which threads share nothing outside the pipelined loop");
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

/* How many turns the loops further out have taken. Only the outermost of all may vary in length. */
static tl_node *count_earlier_turns(const handover *h)
{
    tl_ir *ir = h->ir;
    tl_nodes loops = {0};
    for (tl_node *at = h->kernel; at; at = at == h->node ? NULL : towards_loop(h, at)) {
        require(ir, at->op != TL_IR_IF, "a pipelined loop that runs unconditionally");
        TL_EACH(outer, at->op == TL_IR_FOR ? TL_ITEMS(loops) : TL_NO_NODES)
            require(ir, !tl_depends_on(tl_extent_of(at->src[0]), outer),
                    "loops of a steady length");
        if (at->op == TL_IR_FOR)
            TL_PUSH(&ir->arena, &loops, at->src[0]);
    }
    tl_node *turn = tl_ix_flatten(ir, tl_ir_extents(ir, TL_ITEMS(loops)), TL_ITEMS(loops));
    return tl_ix_sub(ir, turn, h->loop.range);
}

/* ---- The two sides ---- */

static tl_node *turn_of(const handover *h, tl_node *iteration)
{
    return tl_ix_add(h->ir, h->first_turn, iteration);
}

static tl_node *stage_of(const handover *h, tl_node *iteration)
{
    return tl_ix_mod(h->ir, turn_of(h, iteration), tl_extent_of(h->loop.stage));
}

static tl_node *signal_of(const handover *h, tl_node *signals, tl_node *iteration)
{
    return tl_ir_address(h->ir, signals, TL_LIST(stage_of(h, iteration)));
}

/* A fresh signal lets a wait for the round before the first pass. */
static tl_node *await(const handover *h, tl_node *signals, int64_t rounds_back)
{
    tl_ir *ir = h->ir;
    tl_node *round = tl_ix_div(ir, turn_of(h, h->loop.range), tl_extent_of(h->loop.stage));
    tl_node *parity = tl_ix_mod(ir, tl_ix_affine(ir, 1, round, rounds_back), tl_ix(ir, 2));
    return call(ir, TL_INTRINSIC_AWAIT, TL_LIST(signal_of(h, signals, h->loop.range), parity));
}

static tl_node *add_signal(tl_ir *ir, tl_node *node, void *signal)
{
    if (!is_intrinsic(node, TL_INTRINSIC_BOX_COPY))
        return node;
    return call(ir, TL_INTRINSIC_BOX_COPY,
                tl_ir_concat(ir, TL_LIST(node->src[0], node->src[1], signal),
                             tl_list_from(tl_sources(node), 2)));
}

static tl_node *produce(const handover *h)
{
    tl_ir *ir = h->ir;
    tl_node *i = h->loop.range, *full = signal_of(h, h->full, i);
    int64_t bytes = 0;
    TL_EACH(ring, TL_ITEMS(h->loop.rings))
        bytes += tl_tensor_bytes(ir, ring)->arg / h->loop.stages;
    tl_node *copies = tl_ring_step(ir, &h->loop, h->loop.fill, i, stage_of(h, i));
    tl_node *steps[] = {await(h, h->empty, 1),
                        call(ir, TL_INTRINSIC_EXPECT, TL_LIST(full, tl_ix(ir, bytes))),
                        tl_rewrite_statements(ir, copies, add_signal, full)};
    return tl_ir_for(ir, TL_LOOP_SERIAL, i, tl_ir_seq(ir, (tl_list){steps, TL_COUNT(steps)}));
}

/* The loops of a statement that lead to the pipelined one, and nothing else. */
static tl_node *producer_of(const handover *h, tl_node *statement)
{
    if (statement == h->node)
        return produce(h);
    tl_node *inside = producer_of(h, towards_loop(h, statement));
    if (statement->op == TL_IR_FOR)
        return tl_ir_for(h->ir, TL_LOOP_SERIAL, statement->src[0], inside);
    return statement->op == TL_IR_LET
               ? tl_ir_let(h->ir, statement->src[0], statement->src[1], inside)
               : inside;
}

/* One thread of each warp frees the stage of the iteration before this one, if there was any. */
static tl_node *free_stage_before(const handover *h, tl_node *iteration)
{
    tl_ir *ir = h->ir;
    tl_node *zero = tl_ix(ir, 0),
            *lane = tl_ix_mod(ir, tl_kernel_thread(h->kernel), tl_ix(ir, WARP));
    tl_node *signal = signal_of(h, h->empty, tl_ix_affine(ir, 1, iteration, h->loop.stages - 1));
    return tl_ir_if(ir, tl_ir_and(ir, tl_ix_lt(ir, zero, iteration), tl_ix_eq(ir, lane, zero)),
                    call(ir, TL_INTRINSIC_ARRIVE, TL_LIST(signal)));
}

static tl_node *consume(const handover *h, tl_node *sums)
{
    tl_ir *ir = h->ir;
    tl_node *i = h->loop.range;
    tl_node *steps[] = {await(h, h->full, 0),
                        call(ir, TL_INTRINSIC_WGMMA_FENCE, TL_NO_NODES),
                        tl_ring_step(ir, &h->loop, h->loop.work, i, stage_of(h, i)),
                        call(ir, TL_INTRINSIC_WGMMA_COMMIT, TL_NO_NODES),
                        call(ir, TL_INTRINSIC_WGMMA_WAIT, TL_LIST(tl_ix(ir, 1))),
                        free_stage_before(h, i)};
    tl_nodes origin = {0};
    for (int axis = 0; axis < tl_dims(sums).count; axis++)
        TL_PUSH(&ir->arena, &origin, tl_ix(ir, 0));
    tl_node *pin =
        call(ir, TL_INTRINSIC_PIN,
             TL_LIST(tl_ix_product(ir, tl_dims(sums)), tl_ir_address(ir, sums, TL_ITEMS(origin))));
    tl_node *all[] = {
        pin, tl_ir_for(ir, TL_LOOP_SERIAL, i, tl_ir_seq(ir, (tl_list){steps, TL_COUNT(steps)})),
        call(ir, TL_INTRINSIC_WGMMA_WAIT, TL_LIST(tl_ix(ir, 0))), pin,
        free_stage_before(h, tl_extent_of(i))};
    return tl_ir_seq(ir, (tl_list){all, TL_COUNT(all)});
}

/* ---- The whole kernel ---- */

static tl_node *prepare_signals(const handover *h, tl_node *thread, int64_t consumers)
{
    tl_ir *ir = h->ir;
    tl_node *stage = h->loop.stage;
    tl_node *full = call(ir, TL_INTRINSIC_SIGNAL_INIT,
                         TL_LIST(tl_ir_address(ir, h->full, TL_LIST(stage)), tl_ix(ir, 1)));
    tl_node *empty =
        call(ir, TL_INTRINSIC_SIGNAL_INIT,
             TL_LIST(tl_ir_address(ir, h->empty, TL_LIST(stage)), tl_ix(ir, consumers / WARP)));
    tl_node *all = tl_ir_for(ir, TL_LOOP_UNROLLED, stage, tl_ir_seq(ir, TL_LIST(full, empty)));
    all = tl_ir_seq(ir, TL_LIST(all, call(ir, TL_INTRINSIC_SIGNAL_FENCE, TL_NO_NODES)));
    return tl_ir_seq(
        ir, TL_LIST(tl_ir_if(ir, tl_ix_eq(ir, thread, tl_ix(ir, 0)), all), tl_ir_barrier(ir)));
}

static tl_node *split_roles(const handover *h, tl_node *sums)
{
    tl_ir *ir = h->ir;
    tl_node *body = tl_kernel_body(h->kernel), *consumer = tl_kernel_thread(h->kernel),
            *count = tl_extent_of(consumer);
    tl_node *thread = tl_ir_range(ir, "thread", tl_ix_affine(ir, 1, count, WARPGROUP));
    tl_node *producing = tl_ir_if(ir, tl_ix_eq(ir, thread, count), producer_of(h, body));
    tl_node *consuming = tl_ir_let(
        ir, consumer, thread, tl_ir_replace(ir, body, TL_LIST(h->node), TL_LIST(consume(h, sums))));
    if (count->arg == MOST_CONSUMERS) {
        producing = tl_ir_seq(ir, TL_LIST(call(ir, TL_INTRINSIC_RELEASE_REGISTERS,
                                               TL_LIST(tl_ix(ir, PRODUCER_REGISTERS))),
                                          producing));
        consuming = tl_ir_seq(ir, TL_LIST(call(ir, TL_INTRINSIC_CLAIM_REGISTERS,
                                               TL_LIST(tl_ix(ir, CONSUMER_REGISTERS))),
                                          consuming));
    }
    tl_node *steps[] = {prepare_signals(h, thread, count->arg),
                        tl_ir_if(ir, tl_ix_le(ir, count, thread), producing),
                        tl_ir_if(ir, tl_ix_lt(ir, thread, count), consuming)};
    body = tl_allocate_rings(ir, &h->loop, tl_ir_seq(ir, (tl_list){steps, TL_COUNT(steps)}));
    tl_head unguarded = {.op = TL_IR_ALLOC, .type = TL_VOID, .kind = TL_ALLOC_SIGNALS};
    TL_EACH(signals, TL_LIST(h->empty, h->full))
        body = tl_ir_make(ir, unguarded, TL_LIST(signals, body));
    return tl_ir_kernel(ir, tl_kernel_parameters(h->kernel), tl_kernel_task(h->kernel), thread,
                        body, 0);
}

tl_node *tl_add_producer(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    handover h = {.ir = ir, .kernel = kernel};
    bool needed = false;
    tl_nodes parts = target->is_gpu ? tl_ir_postorder(ir, kernel, NULL, NULL) : (tl_nodes){0};
    TL_EACH(part, TL_ITEMS(parts)) {
        needed |=
            is_intrinsic(part, TL_INTRINSIC_BOX_COPY) || is_intrinsic(part, TL_INTRINSIC_WGMMA);
        h.node = tl_is_pipelined(part) ? part : h.node;
    }
    if (!needed)
        return kernel;
    require(ir, h.node, "a pipelined loop of two trips or more");
    h.loop = tl_open_ring_loop(ir, h.node);
    tl_node *wgmma = only_intrinsic(ir, h.loop.work, TL_INTRINSIC_WGMMA);
    require(ir, wgmma && only_intrinsic(ir, h.loop.fill, TL_INTRINSIC_BOX_COPY),
            "a pipelined loop in which tma copies both operands, and wgmma does all else");
    check_the_rest(&h);

    h.first_turn = count_earlier_turns(&h);
    tl_list stages = TL_LIST(tl_extent_of(h.loop.stage));
    h.full = tl_ir_buffer(ir, "full", ir->next_identity++, TL_SPACE_SHARED, TL_U64, stages);
    h.empty = tl_ir_buffer(ir, "empty", ir->next_identity++, TL_SPACE_SHARED, TL_U64, stages);
    return split_roles(&h, wgmma->src[WGMMA_SUMS]->src[0]);
}
