/* Builders of the ops that work element by element, on tensors and on scalars alike. */
#include "frontend/dsl/builder.h"

#include <math.h>
#include <tenlo/grad.h>
#include <tenlo/ops.h>

enum { MAX_SOURCES = 4 }; /* operands and attributes of one op */

/* Whether an op applies to single elements, rather than to tensors. */
static bool works_on_scalars(tl_request *r, tl_list operands)
{
    tl_node *open = NULL, *tensor = NULL;
    TL_EACH(x, operands) {
        if (x->free.count > 0)
            open = x;
        if (tl_is_tensor(x) && (!tensor || tl_rank(x) > tl_rank(tensor)))
            tensor = x;
    }
    if (open && tl_rank(tensor) > 0)
        tl_refuse(r, TL_ERR_SHAPE,
                  "%s meets a scalar that depends on the index %s; read an element with tl_at, or "
                  "bind the index with tl_compute",
                  tl_describe(r, tensor), (const char *)open->free.at[0]->data);
    return open || !tensor;
}

/* Records an op whose types are checked. Weak operands take `type`. */
static tl_node *record(tl_request *r, tl_list operands, tl_type type, tl_type result)
{
    bool on_scalars = works_on_scalars(r, operands);
    tl_node *sources[MAX_SOURCES];
    int count = 0;
    if (on_scalars) {
        TL_EACH(x, operands)
            sources[count++] = tl_as_scalar(r, x);
        operands = (tl_list){sources, count};
        tl_node *index = tl_index_form(r->ir, r->op, operands);
        if (index)
            return index;
    }
    for (count = 0; count < operands.count; count++) {
        tl_node *x = tl_settle(r, operands.at[count], type);
        sources[count] = on_scalars ? x : tl_as_operand(r, x);
    }
    for (int i = 0; i < r->number_count; i++)
        sources[count++] = tl_number(r, i, type);

    tl_list all = {sources, count}, inputs = {sources, operands.count};
    if (on_scalars) {
        const char *name = tl_builtins[r->op].name;
        tl_head head = {.op = TL_IR_APPLY, .type = result, .arg = r->op, .data = name};
        return tl_ir_intern(r->ir, head, all);
    }
    tl_axes dims = tl_broadcast(r, inputs, 0);
    return tl_record(r, result, TL_ITEMS(dims), inputs, tl_list_from(all, inputs.count));
}

static tl_node *build_map(tl_request *r)
{
    tl_type type = tl_common_type(r, r->inputs);
    return record(r, r->inputs, type, type);
}

static tl_node *build_test(tl_request *r)
{
    return record(r, r->inputs, tl_common_type(r, r->inputs), TL_BOOL);
}

#define DEFINE_UNARY(function, which)                                                              \
    tl_tensor *function(tl_context *cx, tl_tensor *x)                                              \
    {                                                                                              \
        return tl_build(cx, build_map, (tl_request){.op = (which), .inputs = TL_LIST(x)});         \
    }
#define DEFINE_WITH_TWO(function, which, builder)                                                  \
    tl_tensor *function(tl_context *cx, tl_tensor *a, tl_tensor *b)                                \
    {                                                                                              \
        return tl_build(cx, builder, (tl_request){.op = (which), .inputs = TL_LIST(a, b)});        \
    }
#define DEFINE_BINARY(function, which) DEFINE_WITH_TWO(function, which, build_map)
#define DEFINE_COMPARISON(function, which) DEFINE_WITH_TWO(function, which, build_test)
#define DEFINE_CUSTOM(function, which)

#define TL_BUILTIN(enumerator, name, form, types) DEFINE_##form(tl_##name, TL_OP_##enumerator)
#include "frontend/dsl/ops.def"
#undef TL_BUILTIN

tl_tensor *tl_isnan(tl_context *cx, tl_tensor *x)
{
    return tl_build(cx, build_test, (tl_request){.op = TL_OP_ISNAN, .inputs = TL_LIST(x)});
}

/* An exponent that is a whole number suits any base. */
static tl_node *build_pow(tl_request *r)
{
    tl_node *base = r->inputs.at[0], *exponent = r->inputs.at[1];
    if (exponent->op == TL_IR_LITERAL && !tl_is_weak(base) && tl_is_integer(base->type)) {
        double value = tl_literal_value(exponent);
        if (value == trunc(value) && fabs(value) <= (double)TL_INDEX_LIMIT)
            exponent = tl_ix(r->ir, (int64_t)value);
    }
    bool mixed = tl_is_float(base->type) && tl_is_integer(exponent->type);
    if (mixed)
        exponent = tl_settle(r, exponent, TL_I64);
    tl_type type = tl_common_type(r, TL_LIST(base, mixed ? NULL : exponent));
    return record(r, TL_LIST(base, exponent), type, type);
}

tl_tensor *tl_pow(tl_context *cx, tl_tensor *a, tl_tensor *b)
{
    return tl_build(cx, build_pow, (tl_request){.op = TL_OP_POW, .inputs = TL_LIST(a, b)});
}

static bool is_literal(const tl_node *x, double value)
{
    return x->op == TL_IR_LITERAL && tl_literal_value(x) == value;
}

/* An infinite bound is dropped, so that it serves for integers too. Floats keep it, since the
 * gradient of a clamp at its bound is not that of a maximum. */
static tl_node *build_clamp(tl_request *r)
{
    tl_node *x = r->inputs.at[0], *low = r->inputs.at[1], *high = r->inputs.at[2];
    bool has_low = !is_literal(low, -INFINITY), has_high = !is_literal(high, INFINITY);
    if ((has_low && has_high) || tl_is_float(x->type))
        return build_map(r);
    tl_list operands = TL_LIST(x, has_low ? low : has_high ? high : x);
    tl_type type = tl_common_type(r, operands);
    r->op = has_low ? TL_OP_MAXIMUM : TL_OP_MINIMUM;
    return record(r, operands, type, type);
}

tl_tensor *tl_clamp(tl_context *cx, tl_tensor *x, tl_tensor *low, tl_tensor *high)
{
    return tl_build(cx, build_clamp,
                    (tl_request){.op = TL_OP_CLAMP, .inputs = TL_LIST(x, low, high)});
}

tl_tensor *tl_lerp(tl_context *cx, tl_tensor *a, tl_tensor *b, tl_tensor *weight)
{
    return tl_build(cx, build_map, (tl_request){.op = TL_OP_LERP, .inputs = TL_LIST(a, b, weight)});
}

static tl_node *build_select(tl_request *r)
{
    tl_node *const *in = r->inputs.at;
    tl_list operands = r->op == TL_OP_WHERE ? r->inputs : TL_LIST(in[1], in[2], in[0]);
    if (operands.at[0]->type != TL_BOOL)
        tl_refuse(r, TL_ERR_TYPE, "the condition must be bool, not %s",
                  tl_describe(r, operands.at[0]));
    tl_type type = tl_common_type(r, tl_list_from(operands, 1));
    return record(r, operands, type, type);
}

tl_tensor *tl_where(tl_context *cx, tl_tensor *condition, tl_tensor *a, tl_tensor *b)
{
    return tl_build(cx, build_select,
                    (tl_request){.op = TL_OP_WHERE, .inputs = TL_LIST(condition, a, b)});
}

tl_tensor *tl_masked_fill(tl_context *cx, tl_tensor *x, tl_tensor *mask, tl_tensor *value)
{
    return tl_build(cx, build_select,
                    (tl_request){.op = TL_OP_MASKED_FILL, .inputs = TL_LIST(x, mask, value)});
}

static tl_node *build_cast(tl_request *r)
{
    tl_check_dtype(r, r->dtype);
    tl_type type = r->dtype;
    tl_node *x = tl_settle(r, r->inputs.at[0], type);
    if (x->type == type)
        return x;
    if (!tl_is_tensor(x))
        return tl_ir_cast(r->ir, type, x);
    return tl_record(r, type, tl_dims(x), TL_LIST(x), TL_NO_NODES);
}

tl_tensor *tl_cast(tl_context *cx, tl_tensor *x, tl_dtype dtype)
{
    return tl_build(cx, build_cast,
                    (tl_request){.op = TL_OP_CAST, .inputs = TL_LIST(x), .dtype = dtype});
}

/* The last extent of x, counted in elements of the request's type. */
static tl_node *rescaled_extent(tl_request *r, tl_node *x)
{
    tl_ir *ir = r->ir;
    int from = tl_type_bytes(x->type), to = tl_type_bytes(r->dtype);
    if (tl_rank(x) == 0)
        tl_refuse(r, TL_ERR_SHAPE, "%s has no axis to rescale, and %s has another width",
                  tl_describe(r, x), tl_type_name(r->dtype));
    tl_node *extent = tl_dims(x).at[tl_rank(x) - 1];
    if (from > to)
        return tl_ix_affine(ir, from / to, extent, 0);
    tl_node *parts = tl_ix(ir, to / from);
    TL_REQUIRE(r, tl_ix_affine(ir, -1, tl_ix_mod(ir, extent, parts), 0),
               "the last axis of %s is not a multiple of the %d elements that make one %s",
               tl_describe(r, x), to / from, tl_type_name(r->dtype));
    return tl_ix_div(ir, extent, parts);
}

static tl_node *build_bitcast(tl_request *r)
{
    tl_check_dtype(r, r->dtype);
    tl_type type = r->dtype;
    if (type == TL_BOOL)
        tl_refuse(r, TL_ERR_TYPE, "gives integers or floats, not bool; compare with tl_ne");
    tl_node *x = tl_settle(r, r->inputs.at[0], tl_common_type(r, r->inputs));
    if (x->type == type)
        return x;
    tl_axes dims = tl_axes_of(tl_dims(x));
    if (tl_type_bytes(x->type) != tl_type_bytes(type)) {
        tl_node *extent = rescaled_extent(r, x);
        dims.at[dims.count - 1] = extent;
    }
    if (!tl_is_tensor(x))
        return tl_ir_bitcast(r->ir, type, x);
    return tl_record(r, type, TL_ITEMS(dims), TL_LIST(x), TL_NO_NODES);
}

tl_tensor *tl_bitcast(tl_context *cx, tl_tensor *x, tl_dtype dtype)
{
    return tl_build(cx, build_bitcast,
                    (tl_request){.op = TL_OP_BITCAST, .inputs = TL_LIST(x), .dtype = dtype});
}

static tl_tensor *map_with_one(tl_context *cx, tl_op op, tl_list inputs, double number)
{
    return tl_build(
        cx, build_map,
        (tl_request){.op = op, .inputs = inputs, .numbers = {number}, .number_count = 1});
}

static tl_tensor *map_with_two(tl_context *cx, tl_op op, tl_tensor *x, double first, double second)
{
    return tl_build(
        cx, build_map,
        (tl_request){
            .op = op, .inputs = TL_LIST(x), .numbers = {first, second}, .number_count = 2});
}

tl_tensor *tl_addcmul(tl_context *cx, tl_tensor *x, tl_tensor *a, tl_tensor *b, double scale)
{
    return map_with_one(cx, TL_OP_ADDCMUL, TL_LIST(x, a, b), scale);
}

tl_tensor *tl_leaky_relu(tl_context *cx, tl_tensor *x, double slope)
{
    return map_with_one(cx, TL_OP_LEAKY_RELU, TL_LIST(x), slope);
}

tl_tensor *tl_hardshrink(tl_context *cx, tl_tensor *x, double lambda)
{
    return map_with_one(cx, TL_OP_HARDSHRINK, TL_LIST(x), lambda);
}

tl_tensor *tl_hardtanh(tl_context *cx, tl_tensor *x, double low, double high)
{
    return map_with_two(cx, TL_OP_HARDTANH, x, low, high);
}

tl_tensor *tl_softplus(tl_context *cx, tl_tensor *x, double beta, double threshold)
{
    return map_with_two(cx, TL_OP_SOFTPLUS, x, beta, threshold);
}

tl_tensor *tl_threshold(tl_context *cx, tl_tensor *x, double threshold, double value)
{
    return map_with_two(cx, TL_OP_THRESHOLD, x, threshold, value);
}
