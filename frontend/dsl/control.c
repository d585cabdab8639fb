/* The functions of tenlo/control.h. Each goes in steps, and calls the host between them, where no
 * tl_protect of ours is open.
 *
 * A control passes on only tensors. An extent that it decides is one more of those, an i64 scalar,
 * which a SIZE then reads. */
#include "frontend/dsl/body.h"
#include "ir/core/walk.h"
#include "support/options.h"

#include <tenlo/control.h>

typedef struct construction {
    tl_control control;
    tl_outside outside;
    tl_list values;      /* where the host's function puts them */
    tl_tensor **results; /* the host's */
    int count;           /* of those */
    tl_loop_options loop;
    tl_iteration iteration;
    uint32_t *varying; /* for each part of a loop's state, a bit for each axis that changes */
    bool is_settled;   /* the last body has changed no other */
} construction;

/* ---- Sizes ---- */

static tl_node *new_symbol(tl_request *r, const char *name)
{
    if (r->cx->control_count == TL_MOST_CONTROLS)
        tl_refuse(r, TL_ERR_UNSUPPORTED,
                  "there are more than %d loops, branches and computed sizes, which is the limit",
                  TL_MOST_CONTROLS);
    int number = r->cx->control_count++;
    tl_head head = {TL_IR_SYMBOL, TL_INDEX, .arg = TL_MOST_SYMBOLS + number,
                    .data = tl_ir_name(r->ir, tl_format(&r->ir->arena, "%s#%d", name, number))};
    return tl_ir_intern(r->ir, head, TL_NO_NODES);
}

static void add_control(tl_request *r, tl_control control)
{
    tl_control *kept = TL_NEW(&r->ir->arena, tl_control, 1);
    *kept = control;
    TL_PUSH(&r->ir->arena, &r->cx->controls, kept);
    TL_PUSH(&r->ir->arena, &r->cx->all_controls, kept);
}

static tl_node *as_tensor(tl_request *r, tl_node *x)
{
    x = tl_as_operand(r, x);
    return tl_is_tensor(x) ? x : tl_ir_compute(r->ir, "scalar", TL_NO_NODES, x);
}

static tl_node *as_size(tl_request *r, const char *what, tl_node *x)
{
    x = tl_as_scalar(r, x);
    if (tl_is_float(x->type) || x->type == TL_BOOL)
        tl_refuse(r, TL_ERR_TYPE, "%s must be an integer, but is %s", what, tl_describe(r, x));
    return as_tensor(r, tl_ir_cast(r->ir, TL_I64, x));
}

static tl_node *as_condition(tl_request *r, tl_node *x)
{
    x = tl_as_scalar(r, x);
    if (x->type != TL_BOOL)
        tl_refuse(r, TL_ERR_TYPE, "the condition must be a bool, but is %s", tl_describe(r, x));
    return as_tensor(r, x);
}

static tl_node *symbol_for(tl_request *r, tl_node *size)
{
    for (int i = 0; i < r->cx->controls.count; i++) {
        const tl_control *earlier = r->cx->controls.at[i];
        if (earlier->kind == TL_CONTROL_SIZE && earlier->operand == size)
            return earlier->symbol;
    }
    tl_node *symbol = new_symbol(r, "size");
    add_control(r, (tl_control){TL_CONTROL_SIZE, size, .symbol = symbol});
    return symbol;
}

static tl_node *build_computed_extent(tl_request *r)
{
    tl_node *size = r->inputs.at[0];
    return tl_is_extent_arithmetic(r->ir, size) ? size
                                                : symbol_for(r, as_size(r, "the size", size));
}

tl_extent tl_computed_extent(tl_context *cx, tl_tensor *size)
{
    return tl_as_extent(cx,
                        tl_build(cx, build_computed_extent,
                                 (tl_request){.name = "computed_extent", .inputs = TL_LIST(size)}));
}

static tl_node *find_run_data(tl_request *r)
{
    tl_nodes parts = tl_ir_postorder(r->ir, r->inputs.at[0], NULL, NULL);
    tl_node *found = NULL;
    TL_EACH(part, TL_ITEMS(parts))
        if (part->op == TL_IR_INPUT || part->op == TL_IR_VARIABLE || tl_is_computed_symbol(part))
            found = part;
    TL_VEC_RELEASE(&r->ir->arena, &parts);
    return found;
}

bool tl_depends_on_run(tl_context *cx, tl_tensor *value)
{
    return tl_build(cx, find_run_data, (tl_request){.name = "size", .inputs = TL_LIST(value)});
}

/* ---- What loops and branches share ---- */

static tl_node *size_variable(tl_request *r)
{
    return tl_new_variable(r->ir, "size", TL_I64, TL_NO_NODES);
}

static void begin(tl_request *r, construction *c, const char *name)
{
    tl_check_array(r, "result", c->results, c->count);
    if (r->cx->control_depth == TL_DEEPEST_CONTROL)
        tl_refuse(r, TL_ERR_UNSUPPORTED,
                  "loops and branches nest more than %d deep, which is the limit",
                  TL_DEEPEST_CONTROL);
    c->control.symbol = new_symbol(r, name);
}

static tl_node **new_values(tl_request *r, construction *c)
{
    tl_node **values = TL_NEW(&r->ir->arena, tl_node *, c->count);
    c->values = (tl_list){values, c->count};
    return values;
}

static tl_nodes take_values(tl_request *r, const construction *c)
{
    tl_check_nodes(r, "the body's value", c->values, 0);
    tl_nodes tensors = {0};
    TL_EACH(value, c->values)
        TL_PUSH(&r->ir->arena, &tensors, as_tensor(r, value));
    return tensors;
}

static void check_alike(tl_request *r, const char *what, int which, tl_node *a, tl_node *b)
{
    if (a->type != b->type || tl_rank(a) != tl_rank(b))
        tl_refuse(r, a->type != b->type ? TL_ERR_TYPE : TL_ERR_SHAPE, "value %d %s %s and %s",
                  which + 1, what, tl_describe(r, a), tl_describe(r, b));
}

static bool is_decided_inside(tl_request *r, const construction *c, tl_node *extent)
{
    return tl_last_computed_symbol(r->ir, extent) >= c->control.symbol->arg;
}

/* Records the control, and sets the host's results, which have the types of `like`. A NULL extent
 * stands for the next of the size variables. Returns the control's own list, to be filled. */
static tl_nodes *add_results(tl_request *r, construction *c, tl_list like, tl_axes *dims,
                             tl_list sizes)
{
    add_control(r, c->control);
    tl_control *control = r->cx->controls.at[r->cx->controls.count - 1];
    for (int i = 0, used = 0; i < c->count; i++) {
        for (int axis = 0; axis < dims[i].count; axis++) {
            if (dims[i].at[axis])
                continue;
            TL_ASSERT(&r->ir->arena, used < sizes.count);
            dims[i].at[axis] = symbol_for(r, sizes.at[used++]);
        }
        tl_check_size(r, like.at[i]->type, TL_ITEMS(dims[i]));
        c->results[i] = tl_new_variable(r->ir, r->name, like.at[i]->type, TL_ITEMS(dims[i]));
    }
    return &control->results;
}

/* ---- Branches ---- */

static tl_node *begin_branch(tl_request *r)
{
    construction *c = r->answer;
    begin(r, c, "branch");
    return c->control.operand = as_condition(r, r->inputs.at[0]);
}

static tl_node *open_arm(tl_request *r)
{
    new_values(r, r->answer);
    return r->inputs.at[0];
}

static tl_node *close_arm(tl_request *r)
{
    construction *c = r->answer;
    tl_nodes values = take_values(r, c);
    c->control.bodies[r->integer] = tl_close_body(r, &c->outside, TL_ITEMS(values), (tl_nodes){0});
    return NULL;
}

static tl_node *end_branch(tl_request *r)
{
    construction *c = r->answer;
    tl_arena *arena = &r->ir->arena;
    tl_block *arms = c->control.bodies;
    tl_axes *dims = TL_NEW(arena, tl_axes, c->count);
    tl_nodes sizes = {0};
    for (int i = 0; i < c->count; i++) {
        tl_node *pair[] = {arms[0].results.at[i], arms[1].results.at[i]};
        check_alike(r, "has the two forms", i, pair[0], pair[1]);
        dims[i] = tl_axes_of(tl_dims(pair[0]));
        for (int axis = 0; axis < dims[i].count; axis++) {
            if (dims[i].at[axis] == tl_dims(pair[1]).at[axis] &&
                !is_decided_inside(r, c, dims[i].at[axis]))
                continue;
            dims[i].at[axis] = NULL;
            TL_PUSH(arena, &sizes, size_variable(r));
            for (int side = 0; side < 2; side++)
                TL_PUSH(arena, &arms[side].results,
                        as_size(r, "a size", tl_dims(pair[side]).at[axis]));
        }
    }
    tl_nodes *results = add_results(r, c, TL_ITEMS(arms[0].results), dims, TL_ITEMS(sizes));
    TL_EACH(result, tl_ir_concat(r->ir, (tl_list){c->results, c->count}, TL_ITEMS(sizes)))
        TL_PUSH(arena, results, result);
    return NULL;
}

static void clear_on_mistake(const tl_context *cx, const construction *c)
{
    for (int i = 0; (!cx || cx->status) && c->results && i < c->count; i++)
        c->results[i] = NULL;
}

void tl_branch(tl_context *cx, tl_tensor *condition, tl_arm *arm, void *user, int count,
               tl_tensor **results)
{
    construction c = {{.kind = TL_CONTROL_BRANCH}, .results = results, .count = count};
    tl_request step = {.name = "branch", .inputs = TL_LIST(condition), .answer = &c};
    if (!arm)
        tl_reject(cx, TL_ERR_ARGUMENT, "branch: the function is NULL");
    tl_build(cx, begin_branch, step);
    for (; arm && step.integer < 2 && tl_build(cx, open_arm, step); step.integer++) {
        c.outside = tl_enter_body(cx);
        arm(user, cx, step.integer == 0, (tl_tensor **)c.values.at);
        tl_build(cx, close_arm, step);
        tl_leave_body(cx, &c.outside);
    }
    tl_build(cx, end_branch, step);
    clear_on_mistake(cx, &c);
}

/* ---- Loops ---- */

static tl_node *begin_loop(tl_request *r)
{
    construction *c = r->answer;
    if (!c->loop.body || c->loop.stacked_count < 0)
        tl_refuse(r, TL_ERR_ARGUMENT,
                  c->loop.body ? "stacked_count is negative" : "the body is NULL");
    tl_check_nodes(r, "initial value", c->loop.initial, 0);
    begin(r, c, "iteration");
    tl_node *count = r->inputs.at[0] ? r->inputs.at[0] : tl_ir_int(r->ir, TL_I64, INT64_MAX);
    TL_EACH(value, c->loop.initial)
        TL_PUSH(&r->ir->arena, &c->control.initial, as_tensor(r, value));
    c->varying = TL_NEW(&r->ir->arena, uint32_t, c->loop.initial.count);
    return c->control.operand = as_size(r, "the count", count);
}

/* The state is the host's values, and after them the extents that change. */
static tl_node *open_iteration(tl_request *r)
{
    construction *c = r->answer;
    tl_node **values = new_values(r, c);
    tl_list initial = TL_ITEMS(c->control.initial);
    tl_nodes sizes = {0};
    for (int i = 0; i < initial.count; i++) {
        tl_axes dims = tl_axes_of(tl_dims(initial.at[i]));
        for (int axis = 0; axis < dims.count; axis++) {
            if (!(c->varying[i] >> axis & 1))
                continue;
            TL_PUSH(&r->ir->arena, &sizes, size_variable(r));
            dims.at[axis] = symbol_for(r, sizes.at[sizes.count - 1]);
        }
        values[i] = tl_new_variable(r->ir, "state", initial.at[i]->type, TL_ITEMS(dims));
    }
    c->control.state = (tl_nodes){0};
    TL_EACH(variable, tl_ir_concat(r->ir, (tl_list){values, initial.count}, TL_ITEMS(sizes)))
        TL_PUSH(&r->ir->arena, &c->control.state, variable);
    c->iteration = (tl_iteration){c->control.symbol, values, .stacked = values + initial.count};
    return c->control.symbol;
}

static tl_node *close_iteration(tl_request *r)
{
    construction *c = r->answer;
    tl_nodes values = take_values(r, c);
    tl_check_nodes(r, "the condition", TL_LIST(c->iteration.goes_on), 1);
    if (c->iteration.goes_on)
        TL_PUSH(&r->ir->arena, &values, as_condition(r, c->iteration.goes_on));
    else if (!c->loop.count)
        tl_refuse(r, TL_ERR_ARGUMENT, "it has neither a count nor a condition");
    tl_block body = c->control.bodies[0] =
        tl_close_body(r, &c->outside, TL_ITEMS(values), c->control.state);
    c->is_settled = true;
    for (int i = 0; i < c->control.initial.count; i++) {
        tl_node *before = c->control.state.at[i], *after = body.results.at[i];
        check_alike(r, "of the state changes between", i, before, after);
        for (int axis = 0; axis < tl_rank(before); axis++) {
            bool changes = tl_dims(before).at[axis] != tl_dims(after).at[axis];
            c->is_settled &= !changes || c->varying[i] >> axis & 1;
            c->varying[i] |= (uint32_t)changes << axis;
        }
    }
    return NULL;
}

/* How many iterations there will have been. */
static tl_node *trips_of(tl_request *r, const construction *c)
{
    bool is_known = !c->iteration.goes_on && tl_is_extent_arithmetic(r->ir, c->loop.count);
    return is_known ? tl_ix_max(r->ir, c->loop.count, tl_ix(r->ir, 0)) : c->control.symbol;
}

static tl_node *end_loop(tl_request *r)
{
    construction *c = r->answer;
    tl_ir *ir = r->ir;
    tl_control *loop = &c->control;
    tl_list given = TL_ITEMS(loop->bodies[0].results);
    int carried = loop->initial.count;
    tl_axes *dims = TL_NEW(&ir->arena, tl_axes, c->count);
    tl_nodes sizes = {0}, next = {0};
    for (int i = 0; i < carried; i++)
        TL_PUSH(&ir->arena, &next, given.at[i]);
    for (int i = 0; i < c->count; i++) {
        bool is_stacked = i >= carried;
        tl_list own = tl_dims(is_stacked ? given.at[i] : loop->initial.at[i]);
        tl_check_rank(r, own.count + is_stacked);
        dims[i] = tl_axes_of(is_stacked ? tl_ir_concat(ir, TL_LIST(trips_of(r, c)), own) : own);
        for (int axis = 0; axis < own.count; axis++) {
            if (is_stacked ? !is_decided_inside(r, c, own.at[axis]) : !(c->varying[i] >> axis & 1))
                continue;
            dims[i].at[axis + is_stacked] = NULL;
            TL_PUSH(&ir->arena, &sizes, size_variable(r));
            TL_PUSH(&ir->arena, &loop->initial,
                    as_size(r, "a size", is_stacked ? tl_ix(ir, 0) : own.at[axis]));
            TL_PUSH(&ir->arena, &next, as_size(r, "a size", tl_dims(given.at[i]).at[axis]));
            if (is_stacked)
                TL_PUSH(&ir->arena, &loop->state, size_variable(r));
        }
    }
    TL_EACH(other, tl_list_from(given, carried))
        TL_PUSH(&ir->arena, &next, other);
    loop->bodies[0].results = next;
    tl_nodes *results = add_results(r, c, given, dims, TL_ITEMS(sizes));
    tl_list all = {c->results, c->count};
    TL_EACH(result, tl_ir_concat(ir, tl_ir_concat(ir, (tl_list){all.at, carried}, TL_ITEMS(sizes)),
                                 tl_list_from(all, carried)))
        TL_PUSH(&ir->arena, results, result);
    return NULL;
}

void tl_loop(tl_context *cx, const tl_loop_options *options, tl_tensor **results)
{
    construction c = {{.kind = TL_CONTROL_LOOP}, .results = results};
    tl_status status = tl_options_read(&c.loop, sizeof c.loop, options, "TL_LOOP_OPTIONS");
    if (status)
        tl_reject(cx, status, tl_last_error());
    else if (c.loop.initial.count >= 0 && c.loop.stacked_count >= 0 &&
             __builtin_add_overflow(c.loop.initial.count, c.loop.stacked_count, &c.count))
        tl_reject(cx, TL_ERR_ARGUMENT, "loop: there are too many results");
    tl_request step = {
        .name = "loop", .inputs = TL_LIST(c.loop.count), .optional = 1, .answer = &c};
    bool goes_on = tl_build(cx, begin_loop, step);
    while (goes_on && !c.is_settled) {
        c.outside = tl_enter_body(cx);
        if (tl_build(cx, open_iteration, step))
            c.loop.body(c.loop.user, cx, &c.iteration);
        tl_build(cx, close_iteration, step);
        tl_leave_body(cx, &c.outside);
        goes_on = cx->status == TL_OK;
    }
    tl_build(cx, end_loop, step);
    clear_on_mistake(cx, &c);
}
