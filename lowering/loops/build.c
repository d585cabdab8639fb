/* Turns NESTs into statements. Each nest runs as soon as all the loops that it depends on are open,
 * and each access gets the mask that its buffer's bounds call for. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/loops/accumulator.h"
#include "lowering/loops/gpu/matrix.h"
#include "lowering/loops/gpu/tma.h"
#include "lowering/loops/gpu/tma_store.h"
#include "lowering/loops/loops.h"
#include "lowering/loops/tails.h"
#include "lowering/schedule/fit.h"
#include "lowering/schedule/relax.h"
#include "lowering/schedule/schedule.h"

typedef struct builder {
    tl_ir *ir;
    const tl_target *target;
    tl_node *task, *thread;
    tl_map buffers;        /* from the TILE of each nest that is placed, to its BUFFER */
    tl_nodes open;         /* the ranges around the statement being built */
    tl_thread_modes modes; /* the thread loops among those */
    int pipelines;         /* built so far */
    bool has_gaps;         /* in a result, which TMA then cannot store */
} builder;

/* One walk over a nest's loops. A fold takes three. */
typedef struct sweep {
    enum { STORE, RESET, ACCUMULATE, MERGE } action;
    tl_nest nest;
    tl_list buffers;
    tl_list loops, conditions;
    tl_list inner; /* the nests that it reads, each after those that it reads in turn */
} sweep;

static tl_node *build_nest(builder *b, tl_node *node, tl_list buffers);

static tl_node *all_of(tl_ir *ir, tl_list conditions)
{
    tl_node *all = tl_ir_bool(ir, true);
    TL_EACH(condition, conditions)
        all = tl_ir_and(ir, all, condition);
    return all;
}

/* The loop of the given kind that a nest folds over, or NULL. */
static tl_node *folded_loop(const tl_nest *nest, tl_loop_kind kind)
{
    TL_EACH(range, nest->loops)
        if (tl_loop_folds(range) && tl_loop_kind_of(range) == kind)
            return range;
    return NULL;
}

static tl_list uniform_ranges(const builder *b)
{
    tl_nodes uniform = {0};
    TL_EACH(range, TL_ITEMS(b->open))
        if (tl_loop_kind_of(range) != TL_LOOP_VECTOR && tl_loop_kind_of(range) != TL_LOOP_THREAD &&
            tl_loop_kind_of(range) != TL_LOOP_CLUSTER)
            TL_PUSH(&b->ir->arena, &uniform, range);
    return TL_ITEMS(uniform);
}

/* ---- The innermost statement ---- */

static tl_node *tile_to_buffer(tl_ir *ir, tl_node *node, void *b)
{
    (void)ir;
    return node->op == TL_IR_TILE ? tl_map_get(&((builder *)b)->buffers, node) : NULL;
}

static tl_node *read_to_load(tl_ir *ir, tl_node *node, void *state)
{
    if (node->op != TL_IR_READ)
        return tl_ix_forget_bounds(ir, node, state);
    tl_node *buffer = tl_read_tensor(node);
    tl_list position = tl_read_position(node);
    if (position.count < tl_dims(buffer).count) /* lanes that folded apart meet in lane 0 */
        position = tl_ir_concat(ir, position, TL_LIST(tl_ix(ir, 0)));
    return tl_ir_load(ir, buffer, tl_ir_inside(ir, buffer, position), position);
}

static tl_list with_loads(builder *b, tl_list scalars)
{
    tl_rewriter how = {.before = tile_to_buffer, .after = read_to_load, .state = b};
    return tl_sources(tl_ir_rewrite(b->ir, tl_ir_tuple(b->ir, scalars), how));
}

static tl_node *merge_partial_states(builder *b, const tl_nest *nest, tl_accumulator state)
{
    tl_node *threads = folded_loop(nest, TL_LOOP_THREAD);
    tl_nodes steps = {0};
    if (state.repeats)
        return tl_repeat_components(b->ir, state);
    if (folded_loop(nest, TL_LOOP_VECTOR))
        TL_PUSH(&b->ir->arena, &steps, tl_merge_lanes(b->ir, state, b->target));
    if (threads)
        TL_PUSH(&b->ir->arena, &steps,
                tl_merge_threads(b->ir, state, b->thread, tl_extent_of(threads)->arg, b->target));
    return tl_ir_seq(b->ir, TL_ITEMS(steps));
}

static tl_node *mask_result_load(tl_ir *ir, tl_node *node, void *mask)
{
    if (node->op != TL_IR_LOAD || tl_buffer_of(node)->kind != TL_SPACE_OUTPUT)
        return node;
    return tl_ir_load(ir, tl_buffer_of(node), tl_ir_and(ir, tl_mask_of(node), mask),
                      tl_access_position(node));
}

/* `copies` threads get here with the same values of the nest's loops. */
static tl_node *build_action(builder *b, const sweep *w, int64_t copies)
{
    tl_ir *ir = b->ir;
    const tl_nest *nest = &w->nest;
    tl_node *lanes = folded_loop(nest, TL_LOOP_VECTOR), *guard = all_of(ir, nest->guards);
    tl_accumulator state = {nest->combiner, w->buffers, nest->position,
                            tl_repeating_loops(ir, nest, b->target)};
    if (lanes)
        state.position =
            tl_ir_concat(ir, nest->position, TL_LIST(w->action == MERGE ? tl_ix(ir, 0) : lanes));
    switch (w->action) {
    case RESET: return tl_reset_accumulator(ir, state);
    case ACCUMULATE: return tl_accumulate(ir, state, with_loads(b, nest->values), guard, b->target);
    case MERGE: return merge_partial_states(b, nest, state);
    case STORE: break;
    }
    tl_list position = with_loads(b, nest->position), values = with_loads(b, nest->values);
    if (nest->space != TL_SPACE_PRIVATE && nest->space != TL_SPACE_SCRATCH && copies > 1) {
        /* One of them stores, and so the others must not read what it replaces. */
        tl_node *leads = tl_ix_eq(ir, tl_ix_mod(ir, b->thread, tl_ix(ir, copies)), tl_ix(ir, 0));
        tl_rewriter how = {.after = mask_result_load, .state = leads};
        values = tl_sources(tl_ir_rewrite(ir, tl_ir_tuple(ir, values), how));
        guard = tl_ir_and(ir, guard, leads);
    }
    return tl_store_all(ir, w->buffers, position, values, guard);
}

/* Unrolling then drops the copies that lie wholly past the end of a partial tile. */
static tl_node *add_hints(builder *b, const sweep *w, tl_node *statement)
{
    tl_ir *ir = b->ir;
    TL_EACH(hint, w->nest.hints) {
        tl_node *margin = tl_relax(ir, hint, uniform_ranges(b), TL_FOR_SOME);
        tl_head head = {.op = TL_IR_IF, .type = TL_VOID, .kind = TL_IF_HINT};
        if (margin)
            statement =
                tl_ir_make(ir, head, TL_LIST(tl_ix_lt(ir, margin, tl_ix(ir, 0)), statement));
    }
    return statement;
}

static bool is_placed(const builder *b, tl_node *nest)
{
    return tl_map_get(&b->buffers, tl_nest_tile(b->ir, nest, 0));
}

/* A sweep's innermost loops, all at once. */
static tl_node *build_instruction(builder *b, const sweep *w, tl_list loops)
{
    TL_EACH(nest, w->inner)
        TL_EACH(range, loops)
            if (tl_depends_on(nest, range))
                tl_raise(&b->ir->arena, TL_ERR_ARGUMENT,
                         "schedule: n%d would run inside the instruction of %s", (int)nest->arg,
                         (const char *)loops.at[0]->data);
    bool is_tma = tl_loop_kind_of(loops.at[0]) == TL_LOOP_TMA;
    if (is_tma && w->nest.space != TL_SPACE_OUTPUT)
        return tl_build_tma_load(b->ir, &w->nest, loops, w->buffers.at[0]);
    tl_matrix_site site = {&w->nest,         loops,
                           w->buffers.at[0], with_loads(b, w->nest.values).at[0],
                           b->thread,        b->modes};
    return is_tma ? tl_build_tma_store(b->ir, &site)
                  : tl_build_matrix_product(b->ir, &site, b->target);
}

/* ---- Loops ---- */

static tl_node *build_level(builder *b, const sweep *w, int depth, int64_t threads);

static int count_parallel(tl_list loops)
{
    int count = 0;
    while (count < loops.count && (tl_loop_kind_of(loops.at[count]) == TL_LOOP_PARALLEL ||
                                   tl_loop_kind_of(loops.at[count]) == TL_LOOP_CLUSTER))
        count++;
    return count;
}

/* Parallel loops are the digits of the task's number, and thread loops those of the thread's.
 * `threads` is what the thread loops further out have left to divide. */
static tl_node *build_loop(builder *b, const sweep *w, int depth, int64_t threads)
{
    tl_ir *ir = b->ir;
    tl_node *range = w->loops.at[depth], *extent = tl_extent_of(range);
    tl_loop_kind kind = tl_loop_kind_of(range);
    tl_list rest = tl_list_from(w->loops, depth);
    if (kind == TL_LOOP_TMA && w->nest.space == TL_SPACE_OUTPUT && b->has_gaps)
        kind = TL_LOOP_UNROLLED;
    if (kind > TL_LOOP_THREAD || tl_wgmma_steps(rest) > 0)
        return build_instruction(b, w, rest);
    if (kind == TL_LOOP_THREAD) {
        threads = tl_loop_folds(range) ? 1 : threads / extent->arg;
        TL_PUSH(&ir->arena, &b->modes, (tl_thread_mode){range, threads});
    }
    int pipelines = b->pipelines;
    b->pipelines += tl_loop_stages(range) > 0;
    TL_PUSH(&ir->arena, &b->open, range);
    tl_tailed_loop loop = {range, build_level(b, w, depth + 1, threads), w->conditions,
                           TL_NO_NODES};
    b->open.count--;
    b->modes.count -= kind == TL_LOOP_THREAD;
    loop.uniform = uniform_ranges(b);

    switch (kind) {
    case TL_LOOP_SERIAL:
        return b->pipelines > pipelines ? tl_unpeeled_loop(ir, &loop) : tl_serial_loop(ir, &loop);
    case TL_LOOP_THREAD:
        return tl_ir_let(ir, range,
                         tl_ix_mod(ir, tl_ix_div(ir, b->thread, tl_ix(ir, threads)), extent),
                         loop.body);
    case TL_LOOP_PARALLEL:
    case TL_LOOP_CLUSTER: {
        tl_list lower = {w->loops.at + depth + 1, count_parallel(w->loops) - depth - 1};
        tl_node *digit = tl_ix_div(ir, b->task, tl_ix_product(ir, tl_ir_extents(ir, lower)));
        /* A GPU predicates for free, and would pay for a second copy in compile time. */
        tl_node *body = b->target->is_gpu ? loop.body : tl_single_iteration(ir, &loop);
        return tl_ir_let(ir, range, depth ? tl_ix_mod(ir, digit, extent) : digit, body);
    }
    default: return tl_ir_for(ir, kind, range, loop.body);
    }
}

static bool is_ready(const builder *b, tl_node *nest)
{
    TL_EACH(range, nest->free)
        if (tl_list_find(TL_ITEMS(b->open), range) < 0)
            return false;
    return !is_placed(b, nest);
}

static tl_list allocate(builder *b, tl_node *node)
{
    tl_ir *ir = b->ir;
    tl_nest nest = tl_nest_open(node);
    tl_node *lanes = folded_loop(&nest, TL_LOOP_VECTOR);
    tl_list dims = lanes ? tl_ir_concat(ir, nest.shape, TL_LIST(tl_extent_of(lanes))) : nest.shape;
    const char *name =
        tl_format(&ir->arena, "%s%d", nest.combiner ? "acc" : "tile", (int)nest.identity);
    tl_nodes buffers = {0};
    for (int i = 0; i < nest.values.count; i++) {
        TL_PUSH(
            &ir->arena, &buffers,
            tl_ir_buffer(ir, name, ir->next_identity++, nest.space, nest.values.at[i]->type, dims));
        tl_map_put(&ir->arena, &b->buffers, tl_nest_tile(ir, node, i), buffers.at[i]);
    }
    return TL_ITEMS(buffers);
}

/* What runs inside the first `depth` loops of a sweep. */
static tl_node *build_level(builder *b, const sweep *w, int depth, int64_t threads)
{
    tl_ir *ir = b->ir;
    tl_nodes statements = {0};
    tl_nodes placed = {0};
    TL_EACH(nest, depth < count_parallel(w->loops) ? TL_NO_NODES : w->inner) {
        if (!is_ready(b, nest))
            continue;
        TL_PUSH(&ir->arena, &placed, nest);
        TL_PUSH(&ir->arena, &statements, build_nest(b, nest, allocate(b, nest)));
    }
    TL_PUSH(&ir->arena, &statements,
            depth < w->loops.count ? build_loop(b, w, depth, threads)
                                   : add_hints(b, w, build_action(b, w, threads)));
    tl_node *body = tl_ir_seq(ir, TL_ITEMS(statements));
    while (placed.count) {
        tl_node *nest = placed.at[--placed.count];
        bool is_group = b->target->is_gpu && nest->kind == TL_SPACE_SCRATCH;
        tl_head alloc = {TL_IR_ALLOC, TL_VOID, .kind = is_group ? (int)tl_threads_of(nest) : 0};
        for (int i = 0; i < tl_nest_open(nest).values.count; i++)
            body = tl_ir_make(ir, alloc,
                              TL_LIST(tl_map_get(&b->buffers, tl_nest_tile(ir, nest, i)), body));
    }
    return body;
}

static tl_node *build_sweep(builder *b, sweep w)
{
    return build_level(b, &w, 0, tl_extent_of(b->thread)->arg);
}

/* Such a nest fills all of its tile, since those who wait for it count the bytes. */
static bool is_tma_load(const tl_nest *nest)
{
    return nest->space == TL_SPACE_SHARED && nest->loops.count &&
           tl_loop_kind_of(nest->loops.at[nest->loops.count - 1]) == TL_LOOP_TMA;
}

static tl_node *build_nest(builder *b, tl_node *node, tl_list buffers)
{
    tl_ir *ir = b->ir;
    tl_nest nest = tl_nest_open(node);
    tl_nodes inner = tl_nests_under(ir, node);
    sweep all = {nest.combiner ? ACCUMULATE : STORE,
                 nest,
                 buffers,
                 nest.loops,
                 is_tma_load(&nest) ? TL_NO_NODES : tl_ir_concat(ir, nest.guards, nest.hints),
                 {inner.at, inner.count - 1}};
    if (nest.space == TL_SPACE_SCRATCH && !nest.combiner) /* its threads are neighbours */
        return build_level(b, &all, 0, tl_threads_of(node));
    if (!nest.combiner)
        return build_sweep(b, all);

    /* The other two sweeps leave out the folded loops, and so must heed no condition on those. */
    tl_nodes kept = {0}, conditions = {0};
    TL_EACH(range, nest.loops)
        if (!tl_loop_folds(range))
            TL_PUSH(&ir->arena, &kept, range);
    TL_EACH(condition, all.conditions) {
        bool folded = false;
        TL_EACH(range, nest.loops)
            folded |= tl_loop_folds(range) && tl_depends_on(condition, range);
        if (!folded)
            TL_PUSH(&ir->arena, &conditions, condition);
    }
    sweep merge = {MERGE, nest, buffers, TL_ITEMS(kept), TL_ITEMS(conditions), TL_NO_NODES},
          reset = merge;
    tl_node *lanes = folded_loop(&nest, TL_LOOP_VECTOR);
    reset.action = RESET;
    reset.loops = lanes ? tl_ir_concat(ir, reset.loops, TL_LIST(lanes)) : reset.loops;

    tl_node *first = tl_wgmma_resets(&nest) ? tl_ir_seq(ir, TL_NO_NODES) : build_sweep(b, reset);
    tl_node *second = build_sweep(b, all);
    return tl_ir_seq(ir, TL_LIST(first, second, build_sweep(b, merge)));
}

tl_node *tl_build_loops(tl_ir *ir, const tl_kernel *kernel, const tl_target *target)
{
    tl_nest root = tl_nest_open(kernel->body);
    tl_list parallel = {root.loops.at, count_parallel(root.loops)};
    builder b = {.ir = ir, .target = target, .has_gaps = kernel->strided || kernel->fills_part};
    b.task = tl_ir_range(ir, "task", tl_ix_product(ir, tl_ir_extents(ir, parallel)));
    b.thread = tl_ir_range(ir, "thread", tl_ix(ir, tl_fit_to_target(ir, kernel->body, target)));
    return tl_ir_kernel(ir, kernel->parameters, b.task, b.thread,
                        build_nest(&b, kernel->body, tl_results_of(kernel)), 0);
}
