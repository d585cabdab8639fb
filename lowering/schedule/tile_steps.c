/* The steps that create nests and move them outwards.
 *
 * A nest that moves out of some loops takes a copy of each, and its tile gets an axis for each. So
 * a tile is laid out in the order in which it is read, which is what packing means. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/schedule/footprint.h"
#include "lowering/schedule/relax.h"
#include "lowering/schedule/steps.h"

static tl_list read_all(tl_ir *ir, tl_node *nest, tl_list position)
{
    tl_nodes reads = {0};
    for (int i = 0; i < tl_nest_open(nest).values.count; i++)
        TL_PUSH(&ir->arena, &reads, tl_ir_read(ir, tl_nest_tile(ir, nest, i), position));
    return TL_ITEMS(reads);
}

static bool depends_on_any(const tl_node *node, tl_list ranges)
{
    TL_EACH(range, ranges)
        if (tl_depends_on(node, range))
            return true;
    return false;
}

/* Moves the conditions that depend on some ranges to another list. */
static void move_conditions(tl_ir *ir, tl_list *from, tl_list *to, tl_list ranges)
{
    tl_nodes parts[2] = {0};
    TL_EACH(condition, *from) {
        tl_nodes *part = &parts[depends_on_any(condition, ranges)];
        TL_PUSH(&ir->arena, part, condition);
    }
    *from = TL_ITEMS(parts[0]);
    *to = TL_ITEMS(parts[1]);
}

void tl_step_rfactor(tl_schedule *s, const tl_step *step)
{
    tl_ir *ir = s->ir;
    tl_node *owner = tl_schedule_owner(s, step->loops.at[0]),
            *first = tl_schedule_range(s, step->loops.at[0]);
    if (!tl_loop_folds(first))
        tl_refuse_step(s, "cannot rfactor %s, which is not folded over", (const char *)first->data);

    tl_nest outer = tl_nest_open(owner);
    tl_nodes kept = {0}, moved = {0};
    TL_EACH(range, outer.loops) {
        tl_nodes *side = range == first || (moved.count && tl_loop_folds(range)) ? &moved : &kept;
        TL_PUSH(&ir->arena, side, range);
    }
    tl_nest inner = {.identity = s->nest_count++,
                     .space = TL_SPACE_PRIVATE,
                     .loops = TL_ITEMS(moved),
                     .values = outer.values,
                     .combiner = outer.combiner};
    move_conditions(ir, &outer.guards, &inner.guards, inner.loops);
    move_conditions(ir, &outer.hints, &inner.hints, inner.loops);
    outer.loops = TL_ITEMS(kept);
    outer.values = read_all(ir, tl_nest_close(ir, &inner), TL_NO_NODES);
    tl_replace_nest(s, owner, &outer);
}

/* The loops that a nest leaves when it moves to the step's loop, in the order of its tile's axes.
 */
static tl_list loops_left(tl_schedule *s, tl_node *nest, const tl_step *step)
{
    tl_ir *ir = s->ir;
    tl_list outside = TL_NO_NODES;
    if (step->loops.at[0] != TL_NO_LOOP) {
        tl_node *owner = tl_schedule_owner(s, step->loops.at[0]),
                *at = tl_schedule_range(s, step->loops.at[0]);
        tl_nodes within = tl_nests_under(ir, owner);
        if (owner == nest || tl_list_find(TL_ITEMS(within), nest) < 0)
            tl_refuse_step(s, "n%d is not used inside %s", (int)nest->arg, (const char *)at->data);
        tl_list loops = tl_nest_open(owner).loops;
        outside = tl_ir_concat(ir, owner->free, (tl_list){loops.at, tl_list_find(loops, at) + 1});
    }

    tl_nodes left = {0}, nests = tl_nests_under(ir, s->root);
    for (int i = nests.count - 1; i >= 0; i--) {
        TL_EACH(range, tl_nest_open(nests.at[i]).loops) {
            /* A shared tile serves all the threads of a block. */
            bool shared =
                step->space == TL_SPACE_SHARED && tl_loop_kind_of(range) == TL_LOOP_THREAD;
            if (tl_depends_on(nest, range) && (shared || tl_list_find(outside, range) < 0))
                TL_PUSH(&ir->arena, &left, range);
        }
    }

    tl_nodes ordered = {0};
    for (int i = 1; i < step->loops.count; i++)
        TL_PUSH(&ir->arena, &ordered, tl_schedule_range(s, step->loops.at[i]));
    tl_nodes axes = {0};
    TL_EACH(range, tl_ir_concat(ir, TL_ITEMS(ordered), TL_ITEMS(left)))
        if (tl_list_find(TL_ITEMS(left), range) >= 0 && tl_list_find(TL_ITEMS(axes), range) < 0)
            TL_PUSH(&ir->arena, &axes, range);
    return TL_ITEMS(axes);
}

/* Where the loops that a nest leaves run past their end, its copies of them need not run. */
static tl_list inherited_hints(tl_schedule *s, const tl_node *nest, tl_list left)
{
    tl_ir *ir = s->ir;
    tl_nodes hints = {0}, nests = tl_nests_under(ir, s->root);
    TL_EACH(node, TL_ITEMS(nests)) {
        tl_nest reader = tl_nest_open(node);
        tl_nodes own = {0};
        TL_EACH(range, reader.loops)
            if (tl_list_find(left, range) >= 0)
                TL_PUSH(&ir->arena, &own, range);
        TL_EACH(condition,
                own.count ? tl_ir_concat(ir, reader.guards, reader.hints) : TL_NO_NODES) {
            tl_node *margin = tl_relax(ir, condition, nest->free, TL_FOR_SOME);
            tl_node *hint = margin ? tl_ix_lt(ir, margin, tl_ix(ir, 0)) : NULL;
            if (hint && depends_on_any(hint, left) && tl_list_find(TL_ITEMS(hints), hint) < 0)
                TL_PUSH(&ir->arena, &hints, hint);
        }
    }
    return TL_ITEMS(hints);
}

typedef struct move {
    tl_node *from, *to;
    tl_list axes;
} move;

static tl_node *skip_moved(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir;
    return node == ((move *)state)->from ? node : NULL;
}

static tl_node *read_moved(tl_ir *ir, tl_node *node, void *state)
{
    const move *m = state;
    if (node->op != TL_IR_READ || tl_read_tensor(node)->op != TL_IR_TILE ||
        tl_tile_nest(tl_read_tensor(node)) != m->from)
        return node;
    tl_list position = tl_ir_concat(ir, m->axes, tl_read_position(node));
    return tl_ir_read(ir, tl_nest_tile(ir, m->to, (int)tl_read_tensor(node)->arg), position);
}

/* Renaming a nest's loops also copies the nests inside it, which must then have no other reader. */
static void refuse_copies(tl_schedule *s, int moved)
{
    tl_nodes nests = tl_nests_under(s->ir, s->root);
    for (int i = 0; i < nests.count; i++)
        for (int j = 0; j < i; j++)
            if (nests.at[i]->arg == nests.at[j]->arg)
                tl_refuse_step(s, "n%d would be computed twice; move it before you change n%d",
                               (int)nests.at[i]->arg, moved);
}

/* `contents` is what the nest becomes, before it takes the new loops. */
static void move_out(tl_schedule *s, tl_node *nest, tl_nest contents, const tl_step *step)
{
    tl_ir *ir = s->ir;
    if (step->space < TL_SPACE_OUTPUT || step->space > TL_SPACE_SHARED)
        tl_refuse_step(s, "a tile is global, private, scratch or shared");
    if (step->space == TL_SPACE_OUTPUT && step->loops.at[0] != TL_NO_LOOP)
        tl_refuse_step(s, "a global tile is outside all loops");
    if (step->space == TL_SPACE_SHARED && contents.combiner)
        tl_refuse_step(s, "n%d is a fold, which cannot be shared", (int)nest->arg);

    if (nest->reads_mutable)
        tl_refuse_step(s, "n%d reads what the kernel updates, and cannot move", (int)nest->arg);

    tl_list left = loops_left(s, nest, step);
    tl_nodes copies = {0};
    for (int i = 0; i < s->copies.count; i++)
        s->copies.at[i] = TL_NO_LOOP;
    TL_EACH(range, left) {
        if (step->space != TL_SPACE_OUTPUT && !tl_is_const(tl_extent_of(range)))
            tl_refuse_step(s, "a %s tile needs a constant size; split %s first",
                           tl_space_name(step->space), (const char *)range->data);
        tl_node *copy = tl_new_loop(s, range->data, 0, tl_extent_of(range));
        s->copies.at[range->arg] = (int)copy->arg;
        TL_PUSH(&ir->arena, &copies, copy);
    }

    contents.space = step->space;
    contents.hints = tl_ir_concat(ir, contents.hints, inherited_hints(s, nest, left));
    contents.shape = tl_ir_concat(ir, tl_ir_extents(ir, left), contents.shape);
    contents.position = tl_ir_concat(ir, left, contents.position);
    tl_nest moved =
        tl_nest_open(tl_ir_substitute(ir, tl_nest_close(ir, &contents), left, TL_ITEMS(copies)));
    moved.loops = tl_ir_concat(ir, TL_ITEMS(copies), moved.loops);

    move m = {nest, tl_nest_close(ir, &moved), left};
    s->root = tl_ir_rewrite(ir, s->root,
                            (tl_rewriter){.before = skip_moved, .after = read_moved, .state = &m});
    refuse_copies(s, (int)nest->arg);
}

void tl_step_compute_at(tl_schedule *s, const tl_step *step)
{
    tl_node *nest = tl_schedule_nest(s, step->nest);
    tl_nest contents = tl_nest_open(nest);
    if (contents.space == TL_SPACE_OUTPUT) {
        tl_compute_footprint(s, step);
        return;
    }
    if (step->space == TL_SPACE_OUTPUT) {
        /* The nest stays in registers, inside a new one that stores its results. */
        if (contents.shape.count)
            tl_refuse_step(s, "n%d already has a tile, and cannot become global", step->nest);
        contents =
            (tl_nest){.identity = s->nest_count++, .values = read_all(s->ir, nest, TL_NO_NODES)};
    }
    move_out(s, nest, contents, step);
}

/* Widening a vector costs less than fetching twice the bytes, from global or shared memory. */
static bool stays_narrow(const tl_node *operand, const tl_step *step)
{
    bool is_vector = false;
    TL_EACH(range, operand->free)
        is_vector |= tl_loop_kind_of(range) == TL_LOOP_VECTOR;
    return ((is_vector && step->space == TL_SPACE_OUTPUT) || step->space == TL_SPACE_SHARED) &&
           operand->op == TL_IR_CAST &&
           tl_type_bytes(tl_operand(operand)->type) < tl_type_bytes(operand->type);
}

void tl_step_stage(tl_schedule *s, const tl_step *step)
{
    tl_ir *ir = s->ir;
    tl_node *owner = tl_schedule_nest(s, step->nest);
    tl_nest reader = tl_nest_open(owner);
    tl_node *value = reader.values.at[0];
    bool is_op = value->op == TL_IR_DOT ||
                 (tl_class_of(value) >= TL_CLASS_ARITHMETIC && tl_class_of(value) <= TL_CLASS_MATH);
    if (!is_op || step->amount < 0 || step->amount >= value->count ||
        value->src[step->amount]->type == TL_INDEX)
        tl_refuse_step(s, "n%d has no operand %lld to stage", step->nest, (long long)step->amount);

    tl_node *operand = value->src[step->amount];
    tl_nest contents = {.identity = s->nest_count++,
                        .space = TL_SPACE_PRIVATE,
                        .values = {stays_narrow(operand, step) ? operand->src : &operand, 1}};
    tl_node *staged = tl_nest_close(ir, &contents), *operands[3];
    for (int i = 0; i < value->count; i++)
        operands[i] = i == step->amount
                          ? tl_ir_cast(ir, operand->type,
                                       tl_ir_read(ir, tl_nest_tile(ir, staged, 0), TL_NO_NODES))
                          : value->src[i];
    value = tl_ir_make(ir, tl_head_of(value), (tl_list){operands, value->count});
    reader.values = tl_ir_concat(ir, TL_LIST(value), tl_list_from(reader.values, 1));
    tl_replace_nest(s, owner, &reader);
    move_out(s, staged, contents, step);
}

void tl_step_cache(tl_schedule *s, const tl_step *step)
{
    tl_ir *ir = s->ir;
    tl_node *owner = tl_schedule_nest(s, step->nest);
    tl_nest reader = tl_nest_open(owner);
    tl_nodes reads = tl_parameter_reads(ir, &reader);
    if (step->amount < 0 || step->amount >= reads.count)
        tl_refuse_step(s, "n%d has %d reads of the kernel's parameters, so no read %lld",
                       step->nest, reads.count, (long long)step->amount);

    tl_nest contents = {.identity = s->nest_count++,
                        .space = TL_SPACE_PRIVATE,
                        .values = {&reads.at[step->amount], 1}};
    tl_node *cached = tl_nest_close(ir, &contents);
    reader.values =
        tl_sources(tl_ir_replace_value(ir, tl_ir_tuple(ir, reader.values), contents.values.at[0],
                                       tl_ir_read(ir, tl_nest_tile(ir, cached, 0), TL_NO_NODES)));
    tl_replace_nest(s, owner, &reader);
    move_out(s, cached, contents, step);
}

static tl_node *inline_read(tl_ir *ir, tl_node *node, void *state)
{
    const move *m = state;
    if (node->op != TL_IR_READ || tl_read_tensor(node)->op != TL_IR_TILE ||
        tl_tile_nest(tl_read_tensor(node)) != m->from)
        return node;
    tl_nest nest = tl_nest_open(m->from);
    tl_list wanted = tl_read_position(node);
    tl_nodes values = {0};
    TL_EACH(range, nest.loops)
        TL_PUSH(&ir->arena, &values, wanted.at[tl_list_find(nest.position, range)]);
    tl_node *value = tl_ir_substitute(ir, nest.values.at[tl_read_tensor(node)->arg], nest.loops,
                                      TL_ITEMS(values));
    return tl_ir_select(ir, tl_ir_inside(ir, tl_read_tensor(node), wanted), value,
                        tl_ir_bits(ir, value->type, 0));
}

void tl_step_inline(tl_schedule *s, const tl_step *step)
{
    move m = {.from = tl_schedule_nest(s, step->nest)};
    tl_nest nest = tl_nest_open(m.from);
    if (m.from == s->root)
        tl_refuse_step(s, "n0 is the kernel's result, and cannot be inlined");
    if (nest.combiner)
        tl_refuse_step(s, "n%d is a fold, which cannot be inlined", step->nest);
    TL_EACH(range, nest.loops)
        if (tl_list_find(nest.position, range) < 0 || nest.guards.count)
            tl_refuse_step(s, "cannot inline n%d once its loops are split or fused", step->nest);
    s->root = tl_ir_rewrite(s->ir, s->root,
                            (tl_rewriter){.before = skip_moved, .after = inline_read, .state = &m});
    refuse_copies(s, step->nest);
}

typedef struct skew {
    tl_node *from, *to;
    int row_axis; /* the first of the axes that make a row */
} skew;

static tl_list row_and_column(tl_ir *ir, const skew *k, tl_list position)
{
    tl_list shape = tl_nest_open(k->from).shape;
    tl_node *row = tl_ix_flatten(ir, (tl_list){shape.at, k->row_axis}, position);
    tl_node *column =
        tl_ix_flatten(ir, tl_list_from(shape, k->row_axis), tl_list_from(position, k->row_axis));
    return tl_ir_concat(ir, TL_LIST(row), TL_LIST(column));
}

static tl_node *skip_skewed(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir;
    return node == ((skew *)state)->from ? node : NULL;
}

static tl_node *read_skewed(tl_ir *ir, tl_node *node, void *state)
{
    const skew *k = state;
    if (node->op != TL_IR_READ || tl_read_tensor(node)->op != TL_IR_TILE ||
        tl_tile_nest(tl_read_tensor(node)) != k->from)
        return node;
    tl_list position = tl_read_position(node);
    tl_node *read = tl_ir_read(ir, tl_nest_tile(ir, k->to, (int)tl_read_tensor(node)->arg),
                               row_and_column(ir, k, position));
    return tl_ir_zero_unless(ir, tl_ir_inside(ir, tl_read_tensor(node), position), read);
}

void tl_step_skew(tl_schedule *s, const tl_step *step)
{
    enum { WIDEST_GAP = 1024 };
    tl_ir *ir = s->ir;
    tl_node *range = tl_schedule_range(s, step->loops.at[0]);
    skew k = {.from = tl_schedule_owner(s, step->loops.at[0])};
    tl_nest nest = tl_nest_open(k.from);
    k.row_axis = tl_list_find(nest.position, range);
    if (k.row_axis < 0 || nest.space != TL_SPACE_SHARED)
        tl_refuse_step(s, "cannot skew %s, which is no axis of a shared tile",
                       (const char *)range->data);
    if (step->amount < 1 || step->amount > WIDEST_GAP)
        tl_refuse_step(s, "cannot skew %s by %lld; the range is 1 to %d", (const char *)range->data,
                       (long long)step->amount, WIDEST_GAP);
    tl_node *rows = tl_ix_product(ir, (tl_list){nest.shape.at, k.row_axis});
    tl_node *length = tl_ix_product(ir, tl_list_from(nest.shape, k.row_axis));
    nest.shape = TL_LIST(rows, tl_ix_affine(ir, 1, length, step->amount));
    nest.position = row_and_column(ir, &k, nest.position);
    k.to = tl_nest_close(ir, &nest);
    s->root = tl_ir_rewrite(
        ir, s->root, (tl_rewriter){.before = skip_skewed, .after = read_skewed, .state = &k});
}
