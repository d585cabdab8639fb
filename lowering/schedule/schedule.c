#include "lowering/schedule/schedule.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/fusion/hint.h"
#include "lowering/schedule/guards.h"
#include "lowering/schedule/steps.h"

#include <string.h>

#define PLACEMENT "in", "SPACE", "at", "PLACE", "AXES"

const tl_step_info tl_step_table[TL_STEP_KIND_COUNT] = {
    [TL_STEP_SPLIT] = {"split", 1, tl_step_split, {"LOOP", "by", "NUMBER"}},
    [TL_STEP_FUSE] = {"fuse", 2, tl_step_fuse, {"LOOPS"}},
    [TL_STEP_UNFUSE] = {"unfuse", 1, tl_step_unfuse, {"LOOP"}},
    [TL_STEP_REORDER] = {"reorder", 1, tl_step_reorder, {"LOOPS"}},
    [TL_STEP_MARK] = {"mark", 1, tl_step_mark, {"LOOP", "KIND"}},
    [TL_STEP_RFACTOR] = {"rfactor", 1, tl_step_rfactor, {"LOOP"}},
    [TL_STEP_COMPUTE_AT] = {"compute_at", 1, tl_step_compute_at, {"NEST", PLACEMENT}},
    [TL_STEP_STAGE] = {"stage", 1, tl_step_stage, {"NEST", "operand", "NUMBER", PLACEMENT}},
    [TL_STEP_CACHE] = {"cache", 1, tl_step_cache, {"NEST", "read", "NUMBER", PLACEMENT}},
    [TL_STEP_INLINE] = {"inline", 0, tl_step_inline, {"NEST"}},
    [TL_STEP_PEEL_HEAD] = {"peel_head", 1, tl_step_peel, {"LOOP", "by", "NUMBER"}},
    [TL_STEP_PEEL_TAIL] = {"peel_tail", 1, tl_step_peel, {"LOOP", "by", "NUMBER"}},
    [TL_STEP_PAD] = {"pad", 0, tl_step_pad, {"NEST"}},
    [TL_STEP_PAIR] = {"pair", 1, tl_step_pair, {"LOOP"}},
    [TL_STEP_SKEW] = {"skew", 1, tl_step_skew, {"LOOP", "by", "NUMBER"}},
    [TL_STEP_PIPELINE] = {"pipeline", 1, tl_step_pipeline, {"LOOP", "by", "NUMBER"}},
};

/* ---- From a fused kernel to nests ---- */

typedef struct conversion {
    tl_schedule *s;
    tl_map replacements; /* a loop or 0 for each range, and a NEST for each FOLD */
} conversion;

static tl_node *range_to_loop(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir;
    return node->op == TL_IR_RANGE ? tl_map_get(&((conversion *)state)->replacements, node) : NULL;
}

static tl_list only_loops(tl_ir *ir, const tl_node *tuple)
{
    tl_nodes loops = {0};
    TL_EACH(item, tl_sources(tuple))
        if (item->op == TL_IR_RANGE)
            TL_PUSH(&ir->arena, &loops, item);
    return TL_ITEMS(loops);
}

static tl_node *binder_to_nest(tl_ir *ir, tl_node *node, void *state)
{
    conversion *c = state;
    tl_schedule *s = c->s;
    if (node->op == TL_IR_COMPUTE || node->op == TL_IR_UPDATE) {
        tl_nest nest = {
            .identity = s->nest_count++,
            .space = node->op == TL_IR_COMPUTE && tl_must_store(node) ? TL_SPACE_OUTPUT
                                                                      : TL_SPACE_SCRATCH,
            .shape = tl_dims(node),
            .loops = only_loops(ir, tl_bound_ranges_tuple(node)),
            .position = node->op == TL_IR_UPDATE ? tl_update_position(node) : tl_bound_ranges(node),
            .values = tl_elements_of(node)};
        return tl_nest_tile(ir, tl_nest_close(ir, &nest), 0);
    }
    if (node->op != TL_IR_PICK)
        return node;
    tl_node *fold = tl_picked_fold(node);
    if (!tl_map_get(&c->replacements, fold)) {
        tl_nest nest = {.identity = s->nest_count++,
                        .space = TL_SPACE_PRIVATE,
                        .loops = tl_bound_ranges(fold),
                        .values = tl_fold_elements(fold),
                        .combiner = tl_fold_combiner(fold)};
        tl_map_put(&ir->arena, &c->replacements, fold, tl_nest_close(ir, &nest));
    }
    tl_node *tile = tl_nest_tile(ir, tl_map_get(&c->replacements, fold), (int)node->arg);
    return tl_ir_read(ir, tile, TL_NO_NODES);
}

/* Whether each value of a range has a slice of an updated tensor to itself. */
static bool keeps_to_its_slice(tl_ir *ir, const tl_node *update, const tl_node *range)
{
    int axis = tl_list_find(tl_update_position(update), range);
    tl_nodes parts = tl_ir_postorder(ir, tl_element_of(update), NULL, NULL);
    TL_EACH(part, axis < 0 ? TL_NO_NODES : TL_ITEMS(parts))
        if (part->op == TL_IR_READ && tl_read_tensor(part) == tl_update_start(update) &&
            tl_read_position(part).at[axis] != range)
            return false;
    return axis >= 0;
}

static int role_of(tl_ir *ir, const tl_node *binder, const tl_node *range)
{
    if (binder->op == TL_IR_FOLD)
        return TL_LOOP_FOLDS;
    return binder->op == TL_IR_UPDATE && binder->kind != TL_UPDATE_DISTINCT &&
                   !keeps_to_its_slice(ir, binder, range)
               ? TL_LOOP_ORDERED
               : 0;
}

tl_schedule tl_schedule_begin(tl_ir *ir, tl_node *compute)
{
    tl_schedule s = {.ir = ir, .nest_count = 1, .updates = compute->op == TL_IR_UPDATE};
    conversion state = {.s = &s};
    tl_nodes parts = tl_ir_postorder(ir, compute, NULL, NULL);
    TL_EACH(binder, tl_ir_concat(ir, TL_LIST(compute), (tl_list){parts.at, parts.count - 1})) {
        bool folds = binder->op == TL_IR_FOLD;
        TL_EACH(range, folds || binder->op == TL_IR_COMPUTE || binder->op == TL_IR_UPDATE
                           ? tl_bound_ranges(binder)
                           : TL_NO_NODES) {
            tl_node *extent = tl_extent_of(range);
            const char *letter =
                folds                                                                    ? "k"
                : range == tl_bound_ranges(binder).at[tl_bound_ranges(binder).count - 1] ? "j"
                                                                                         : "i";
            tl_node *loop = tl_is_value(extent, 1)
                                ? tl_ix(ir, 0)
                                : tl_new_loop(&s, letter, role_of(ir, binder, range), extent);
            tl_map_put(&ir->arena, &state.replacements, range, loop);
        }
    }
    tl_rewriter how = {.before = range_to_loop, .after = binder_to_nest, .state = &state};
    tl_nest root = tl_nest_open(tl_tile_nest(tl_ir_rewrite(ir, compute, how)));
    s.nest_count--;
    root.identity = 0;
    root.space = TL_SPACE_OUTPUT;
    s.root = tl_nest_close(ir, &root);
    tl_infer_guards(&s);
    s.start = s.root;
    return s;
}

tl_schedule tl_schedule_copy(const tl_schedule *s)
{
    tl_arena *arena = &s->ir->arena;
    tl_schedule copy = {.ir = s->ir,
                        .root = s->root,
                        .start = s->start,
                        .updates = s->updates,
                        .nest_count = s->nest_count,
                        .knobs = s->knobs,
                        .call = s->call};
    for (int i = 0; i < s->steps.count; i++)
        TL_PUSH(arena, &copy.steps, s->steps.at[i]);
    for (int i = 0; i < s->loop_names.count; i++) {
        TL_PUSH(arena, &copy.loop_names, s->loop_names.at[i]);
        TL_PUSH(arena, &copy.copies, s->copies.at[i]);
    }
    return copy;
}

/* ---- Steps ---- */

void tl_schedule_apply(tl_schedule *s, tl_step step)
{
    const tl_step_info *info = &tl_step_table[step.kind];
    if (step.loops.count < info->least_loops)
        tl_refuse_step(s, "%s takes at least %d loops", info->name, info->least_loops);
    size_t bytes = step.loops.count * sizeof *step.loops.at;
    if (bytes)
        step.loops.at = memcpy(tl_alloc(&s->ir->arena, bytes, 1), step.loops.at, bytes);
    step.first_new_loop = s->loop_names.count;
    step.first_new_nest = s->nest_count;
    s->applying = &step;
    info->apply(s, &step);
    s->applying = NULL;
    TL_PUSH(&s->ir->arena, &s->steps, step);
}

static void add_present(tl_schedule *s, tl_loops *list, tl_loops more)
{
    for (int i = 0; i < more.count; i++)
        if (more.at[i] != TL_NO_LOOP)
            TL_PUSH(&s->ir->arena, list, more.at[i]);
}

tl_split tl_split_loop(tl_schedule *s, int loop, int64_t factor)
{
    if (loop == TL_NO_LOOP)
        return (tl_split){TL_NO_LOOP, TL_NO_LOOP};
    tl_schedule_apply(s,
                      (tl_step){.kind = TL_STEP_SPLIT, .loops = TL_LOOPS(loop), .amount = factor});
    return (tl_split){s->loop_names.count - 2, s->loop_names.count - 1};
}

int tl_fuse_loops(tl_schedule *s, tl_loops loops)
{
    loops = tl_join_loops(s, loops, TL_NO_LOOPS);
    if (loops.count < 2)
        return loops.count ? loops.at[0] : TL_NO_LOOP;
    tl_schedule_apply(s, (tl_step){.kind = TL_STEP_FUSE, .loops = loops});
    return s->loop_names.count - 1;
}

tl_split tl_unfuse_loop(tl_schedule *s, int loop)
{
    tl_schedule_apply(s, (tl_step){.kind = TL_STEP_UNFUSE, .loops = TL_LOOPS(loop)});
    return (tl_split){s->loop_names.count - 2, s->loop_names.count - 1};
}

void tl_reorder_loops(tl_schedule *s, tl_loops order)
{
    tl_loops present = tl_join_loops(s, order, TL_NO_LOOPS);
    if (present.count < 2)
        return;
    tl_node *before = s->root;
    tl_schedule_apply(s, (tl_step){.kind = TL_STEP_REORDER, .loops = present});
    s->steps.count -= s->root == before;
}

void tl_mark_loop(tl_schedule *s, int loop, tl_loop_kind kind)
{
    if (loop != TL_NO_LOOP && tl_loop_kind_of(tl_schedule_range(s, loop)) != kind)
        tl_schedule_apply(s,
                          (tl_step){.kind = TL_STEP_MARK, .loops = TL_LOOPS(loop), .amount = kind});
}

int tl_rfactor(tl_schedule *s, int loop)
{
    tl_schedule_apply(s, (tl_step){.kind = TL_STEP_RFACTOR, .loops = TL_LOOPS(loop)});
    return s->nest_count - 1;
}

static void apply_at(tl_schedule *s, tl_step step, int loop, tl_loops axes)
{
    TL_PUSH(&s->ir->arena, &step.loops, loop);
    add_present(s, &step.loops, axes);
    tl_schedule_apply(s, step);
}

int tl_compute_at(tl_schedule *s, int nest, int loop, tl_space space, tl_loops axes)
{
    apply_at(s, (tl_step){.kind = TL_STEP_COMPUTE_AT, .nest = nest, .space = space}, loop, axes);
    return space == TL_SPACE_OUTPUT ? s->nest_count - 1 : nest;
}

int tl_stage_operand(tl_schedule *s, int nest, int operand, int loop, tl_space space, tl_loops axes)
{
    apply_at(s, (tl_step){.kind = TL_STEP_STAGE, .amount = operand, .nest = nest, .space = space},
             loop, axes);
    return s->nest_count - 1;
}

int tl_stage_read(tl_schedule *s, int nest, int read, int loop, tl_space space, tl_loops axes)
{
    apply_at(s, (tl_step){.kind = TL_STEP_CACHE, .amount = read, .nest = nest, .space = space},
             loop, axes);
    return s->nest_count - 1;
}

void tl_inline_nest(tl_schedule *s, int nest)
{
    tl_schedule_apply(s, (tl_step){.kind = TL_STEP_INLINE, .nest = nest});
}

void tl_pad_fold(tl_schedule *s, int nest)
{
    if (tl_nest_open(tl_schedule_nest(s, nest)).guards.count)
        tl_schedule_apply(s, (tl_step){.kind = TL_STEP_PAD, .nest = nest});
}

int tl_pair_terms(tl_schedule *s, int loop)
{
    tl_schedule_apply(s, (tl_step){.kind = TL_STEP_PAIR, .loops = TL_LOOPS(loop)});
    return s->loop_names.count - 1;
}

void tl_skew_tile(tl_schedule *s, int loop, int64_t gap)
{
    tl_schedule_apply(s, (tl_step){.kind = TL_STEP_SKEW, .loops = TL_LOOPS(loop), .amount = gap});
}

void tl_pipeline_loop(tl_schedule *s, int loop, int64_t stages)
{
    if (loop != TL_NO_LOOP && stages > 1)
        tl_schedule_apply(
            s, (tl_step){.kind = TL_STEP_PIPELINE, .loops = TL_LOOPS(loop), .amount = stages});
}

tl_loops tl_join_loops(tl_schedule *s, tl_loops first, tl_loops second)
{
    tl_loops joined = {0};
    add_present(s, &joined, first);
    add_present(s, &joined, second);
    return joined;
}
