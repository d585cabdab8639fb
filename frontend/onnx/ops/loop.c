/* Loop and Scan. */
#include "frontend/dsl/context.h"
#include "frontend/onnx/ops/subgraph.h"

typedef struct loop {
    tl_onnx_call *call;
    int carried, stacked;
    bool has_condition; /* a Loop */
    tl_list scanned;    /* a Scan: its inputs, each along axis 0 */
} loop;

static int first_result(const tl_onnx_call *call)
{
    return call->node->own_input_count + call->node->body_input_count;
}

/* `extra` counts what the body has besides the state, as inputs and then as results. */
static loop open_loop(tl_onnx_call *call, int carried, int extra_inputs, int extra_results)
{
    tl_onnx_ignore_attr(call, "body");
    if (call->node->gate == TL_ONNX_ABSENT)
        tl_onnx_refuse(call, TL_ERR_FILE, "attribute 'body' must be a graph");
    int results = call->input_count - first_result(call) - extra_results;
    if (carried < 0 || call->node->body_input_count != carried + extra_inputs ||
        results < carried || results < call->output_count)
        tl_onnx_refuse(call, TL_ERR_FILE,
                       "its body has %d inputs and %d outputs, which do not fit its own %d and %d",
                       call->node->body_input_count, results + extra_results,
                       call->node->own_input_count, call->output_count);
    return (loop){call, carried, .stacked = results - carried};
}

static tl_list args_from(tl_onnx_call *call, int first, int count)
{
    tl_tensor **args = TL_NEW(call->arena, tl_tensor *, count);
    for (int k = 0; k < count; k++) {
        if (!tl_onnx_is_tensor(tl_onnx_slot_arg(call, first + k)))
            tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                           "a loop cannot carry a sequence or an optional");
        args[k] = tl_onnx_arg(call, first + k);
    }
    return (tl_list){args, count};
}

static tl_tensor *set_results(tl_onnx_call *call, tl_tensor **results)
{
    for (int k = 0; k < call->output_count; k++)
        tl_onnx_set_result(call, k, results[k]);
    return results[0];
}

/* Mixes the iteration's number into the importer's salt, and returns the salt to put back. */
static tl_tensor *add_salt(tl_onnx_call *call, const tl_iteration *now)
{
    tl_context *cx = call->cx;
    tl_tensor *outer = call->importer->salt, *number = tl_cast(cx, now->number, TL_U32);
    if (outer)
        number = tl_add(cx, number, tl_xor(cx, outer, tl_shift_right(cx, outer, tl_int(cx, 15))));
    call->importer->salt = tl_mul(cx, number, tl_int(cx, 0xc2b2ae35));
    return outer;
}

static void import_body(const loop *l, const tl_iteration *now, const tl_onnx_slot *inputs,
                        int count, tl_tensor **values)
{
    tl_tensor *outer = add_salt(l->call, now);
    tl_onnx_import_subgraph(l->call, true, inputs, first_result(l->call), count, values);
    l->call->importer->salt = outer;
}

/* ---- Loop ---- */

typedef struct loop_step {
    loop loop;
    tl_onnx_slot *inputs;
    tl_tensor **values; /* the condition, and then the body's other results */
} loop_step;

static void build_iteration(void *state, tl_context *cx, tl_iteration *now)
{
    static uint8_t truth = true;
    static const tl_array holds = {TL_BOOL, .bytes = 1, .data = &truth};
    const loop_step *s = state;
    const loop *l = &s->loop;
    s->inputs[0] =
        (tl_onnx_slot){.tensor = tl_compute(cx, (tl_list){0}, tl_cast(cx, now->number, TL_I64)),
                       .is_symbolic = true};
    s->inputs[1] = (tl_onnx_slot){.known = &holds};
    for (int k = 0; k < l->carried; k++)
        s->inputs[2 + k] = (tl_onnx_slot){.tensor = now->state[k]};
    import_body(l, now, s->inputs, 1 + l->carried + l->stacked, s->values);
    for (int k = 0; k < l->carried + l->stacked; k++)
        *(k < l->carried ? &now->state[k] : &now->stacked[k - l->carried]) = s->values[1 + k];
    tl_tensor *condition = s->values[0];
    bool may_fail = !condition || !tl_is_value(condition, true) || !tl_onnx_has_arg(l->call, 0);
    if (l->has_condition && may_fail)
        now->goes_on = tl_rank(condition) ? tl_reshape(cx, condition, TL_NONE) : condition;
}

static tl_tensor *repeat(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    int own = call->node->own_input_count;
    loop_step s = {.loop = open_loop(call, own < 2 ? -1 : own - 2, 2, 1)};
    const loop *l = &s.loop;
    s.inputs = TL_NEW(call->arena, tl_onnx_slot, 2 + l->carried);
    s.values = TL_NEW(call->arena, tl_tensor *, 1 + l->carried + l->stacked);
    tl_tensor *count =
        tl_onnx_has_arg(call, 0) ? tl_onnx_scalar_arg(call, 0) : tl_int(cx, INT64_MAX);
    s.loop.has_condition = tl_onnx_has_arg(call, 1) || !tl_onnx_has_arg(call, 0);
    if (tl_onnx_has_arg(call, 1))
        count = tl_where(cx, tl_onnx_scalar_arg(call, 1), count, tl_int(cx, 0));
    tl_tensor **results = TL_NEW(call->arena, tl_tensor *, l->carried + l->stacked);
    tl_loop(cx,
            TL_LOOP_OPTIONS(.count = tl_evaluate(cx, count),
                            .initial = args_from(call, 2, l->carried), .stacked_count = l->stacked,
                            .body = build_iteration, .user = &s),
            results);
    return set_results(call, results);
}

/* ---- Scan ---- */

typedef struct scan_step {
    loop loop;
    tl_onnx_slot *inputs;
    tl_tensor **values;
} scan_step;

static tl_tensor *move_axis(tl_context *cx, tl_tensor *x, int from, int to)
{
    for (int step = from < to ? 1 : -1; from != to; from += step)
        x = tl_transpose(cx, x, from, from + step);
    return x;
}

static tl_tensor *reversed(tl_context *cx, tl_tensor *x, int axis)
{
    return tl_slice(cx, x, axis, -1, INT64_MIN, -1);
}

/* Entry k of a list that is all zeros if it is left out. */
static int64_t entry(tl_onnx_call *call, const char *name, int k, int count)
{
    tl_ints list = tl_onnx_attr_ints(call, name);
    if (list.count && list.count != count)
        tl_onnx_refuse(call, TL_ERR_FILE, "attribute '%s' must have %d entries", name, count);
    return list.count ? list.at[k] : 0;
}

static void build_scan_step(void *state, tl_context *cx, tl_iteration *now)
{
    const scan_step *s = state;
    const loop *l = &s->loop;
    for (int k = 0; k < l->carried + l->scanned.count; k++)
        s->inputs[k] = (tl_onnx_slot){
            .tensor = k < l->carried ? now->state[k]
                                     : tl_row(cx, l->scanned.at[k - l->carried], now->number)};
    import_body(l, now, s->inputs, l->carried + l->stacked, s->values);
    for (int k = 0; k < l->carried + l->stacked; k++)
        *(k < l->carried ? &now->state[k] : &now->stacked[k - l->carried]) = s->values[k];
}

static void scan_rows(scan_step *s, tl_list initial, tl_tensor **results)
{
    tl_context *cx = s->loop.call->cx;
    tl_loop(cx,
            TL_LOOP_OPTIONS(.count = tl_length(cx, s->loop.scanned.at[0], 0), .initial = initial,
                            .stacked_count = s->loop.stacked, .body = build_scan_step, .user = s),
            results);
}

typedef struct batch_step {
    scan_step scan;
    tl_list all;      /* the state and the scanned inputs, each with a batch axis */
    tl_tensor **rows; /* of those */
} batch_step;

static void build_batch_step(void *state, tl_context *cx, tl_iteration *now)
{
    batch_step *b = state;
    int carried = b->scan.loop.carried;
    for (int k = 0; k < b->all.count; k++)
        b->rows[k] = tl_row(cx, b->all.at[k], now->number);
    b->scan.loop.scanned = (tl_list){b->rows + carried, b->all.count - carried};
    tl_tensor *outer = add_salt(b->scan.loop.call, now);
    scan_rows(&b->scan, (tl_list){b->rows, carried}, now->stacked);
    b->scan.loop.call->importer->salt = outer;
}

/* Before opset 9 everything has a batch axis, and input 0 is the sequences' lengths. */
static tl_tensor *scan(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    bool has_batch = call->opset < 9;
    int own = call->node->own_input_count - has_batch;
    tl_onnx_require_attr(call, "num_scan_inputs");
    int64_t scanned = tl_onnx_attr_int(call, "num_scan_inputs", 0);
    if (scanned < 1 || scanned > own)
        tl_onnx_refuse(call, TL_ERR_FILE, "num_scan_inputs must be from 1 to its %d inputs", own);
    scan_step s = {.loop = open_loop(call, own - (int)scanned, (int)scanned, 0)};
    int carried = s.loop.carried, stacked = s.loop.stacked;
    s.inputs = TL_NEW(call->arena, tl_onnx_slot, own);
    s.values = TL_NEW(call->arena, tl_tensor *, carried + stacked);
    tl_tensor **all = (tl_tensor **)args_from(call, has_batch, own).at;
    for (int k = 0; k < own; k++) {
        bool is_scanned = k >= carried;
        int64_t axis = !is_scanned ? 0
                       : has_batch ? 1
                                   : entry(call, "scan_input_axes", k - carried, (int)scanned);
        if (is_scanned || has_batch)
            all[k] = move_axis(cx, all[k], tl_onnx_axis(call, axis, tl_rank(all[k])),
                               is_scanned && has_batch);
        if (is_scanned && entry(call, has_batch ? "directions" : "scan_input_directions",
                                k - carried, (int)scanned))
            all[k] = reversed(cx, all[k], has_batch);
        if (is_scanned)
            tl_assume_equal(cx, "the scanned axes", tl_dim(cx, all[carried], has_batch),
                            tl_dim(cx, all[k], has_batch));
        if (has_batch)
            tl_assume_equal(cx, "the batch", tl_dim(cx, all[0], 0), tl_dim(cx, all[k], 0));
    }
    tl_tensor **results = TL_NEW(call->arena, tl_tensor *, carried + stacked);
    if (has_batch) {
        batch_step b = {s, {all, own}, TL_NEW(call->arena, tl_tensor *, own)};
        tl_loop(cx,
                TL_LOOP_OPTIONS(.count = tl_length(cx, all[0], 0),
                                .stacked_count = carried + stacked, .body = build_batch_step,
                                .user = &b),
                results);
        return set_results(call, results);
    }
    s.loop.scanned = (tl_list){all + carried, (int)scanned};
    scan_rows(&s, (tl_list){all, carried}, results);
    for (int k = 0; k < stacked; k++) {
        tl_tensor **stack = &results[carried + k];
        if (entry(call, "scan_output_directions", k, stacked))
            *stack = reversed(cx, *stack, 0);
        *stack = move_axis(
            cx, *stack, 0,
            tl_onnx_axis(call, entry(call, "scan_output_axes", k, stacked), tl_rank(*stack)));
    }
    return set_results(call, results);
}

const tl_onnx_rule tl_onnx_loop_rules[] = {
    {"Loop", repeat, .has_controls = true, .has_body = true},
    {"Scan", scan, .has_controls = true, .has_body = true},
    {0},
};
