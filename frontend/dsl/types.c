/* Element types, literals, and the passage between scalars and tensors. */
#include "frontend/dsl/builder.h"
#include "ir/scalar/scalar.h"

#include <math.h>

static tl_type_set set_of(tl_type type)
{
    return tl_is_float(type) ? TL_SET_FLOATS : type == TL_BOOL ? TL_SET_BOOL : TL_SET_INTEGERS;
}

bool tl_type_holds(tl_type type, int64_t value)
{
    if (tl_is_float(type))
        return true;
    return (value >= 0 || tl_is_signed(type)) &&
           tl_scalar_cast(type, TL_I64, (tl_bits)value) == (tl_bits)value;
}

double tl_literal_value(const tl_node *literal)
{
    return tl_scalar_to_double(TL_F64, (tl_bits)literal->arg);
}

void tl_check_dtype(tl_request *r, tl_dtype dtype)
{
    if (!tl_dtype_size(dtype))
        tl_refuse(r, TL_ERR_TYPE, "%d is not a tl_dtype", (int)dtype);
}

static void check_meets(tl_request *r, tl_node *x, tl_node *typed)
{
    if (x->type != TL_INDEX) {
        bool fits = x->op == TL_IR_LITERAL ? tl_is_float(typed->type) : x->type == typed->type;
        if (!fits)
            tl_refuse(r, TL_ERR_TYPE, "types differ: %s and %s; convert one with tl_cast",
                      tl_describe(r, typed), tl_describe(r, x));
    } else if (tl_is_const(x) ? !tl_type_holds(typed->type, x->arg) : typed->type == TL_BOOL) {
        tl_refuse(r, TL_ERR_TYPE, "%s does not fit the type of %s", tl_describe(r, x),
                  tl_describe(r, typed));
    }
}

tl_type tl_common_type(tl_request *r, tl_list operands)
{
    static const char *const set_names[] = {
        [TL_SET_INTEGERS] = "integers",
        [TL_SET_FLOATS] = "floats",
        [TL_SET_BITS] = "bool or integers",
        [TL_SET_NUMBERS] = "integers or floats",
    };
    tl_type_set accepts = tl_builtins[r->op].accepts;
    tl_node *typed = NULL, *literal = NULL;
    TL_EACH(x, operands) {
        if (x && !typed && !tl_is_weak(x))
            typed = x;
        if (x && x->op == TL_IR_LITERAL)
            literal = x;
    }
    tl_node *decider = typed ? typed : literal;
    if (!decider)
        return accepts & TL_SET_INTEGERS ? TL_I64 : TL_F32;
    if (!(accepts & set_of(decider->type)))
        tl_refuse(r, TL_ERR_TYPE, "takes %s, not %s; convert it with tl_cast", set_names[accepts],
                  tl_describe(r, decider));
    TL_EACH(x, operands)
        if (x)
            check_meets(r, x, decider);
    return decider->type;
}

tl_node *tl_settle(tl_request *r, tl_node *x, tl_type type)
{
    if (x->op == TL_IR_LITERAL)
        return tl_ir_float(r->ir, type, tl_literal_value(x));
    if (x->type != TL_INDEX)
        return x;
    return tl_is_const(x) ? tl_ir_int(r->ir, type, x->arg) : tl_ir_cast(r->ir, type, x);
}

tl_node *tl_number(tl_request *r, int which, tl_type type)
{
    double value = r->numbers[which];
    bool is_bound = r->op == TL_OP_HARDTANH && isinf(value);
    if (tl_is_integer(type) && !is_bound &&
        tl_scalar_to_double(type, tl_scalar_from_double(type, value)) != value)
        tl_refuse(r, TL_ERR_TYPE,
                  "%g does not fit the operands' type, %s; convert them with tl_cast", value,
                  tl_type_name(type));
    return tl_ir_float(r->ir, tl_wide_type(type), value);
}

tl_node *tl_as_scalar(tl_request *r, tl_node *x)
{
    if (tl_dims(x).count > 0)
        tl_refuse(r, TL_ERR_SHAPE, "%s stands where a scalar is needed; read an element with tl_at",
                  tl_describe(r, x));
    return tl_element(r->ir, x, TL_NO_NODES);
}

tl_node *tl_as_operand(tl_request *r, tl_node *x)
{
    if (x->free.count > 0)
        tl_refuse(r, TL_ERR_ARGUMENT,
                  "the index %s is unbound; bind it with tl_compute or tl_fold first",
                  (const char *)x->free.at[0]->data);
    x = tl_settle(r, x, tl_dtype_of(x));
    if (tl_is_tensor(x) || tl_is_const(x))
        return x;
    if (x->op == TL_IR_READ && x->count == 1)
        return tl_read_tensor(x);
    return tl_ir_compute(r->ir, "scalar", TL_NO_NODES, x);
}

tl_list tl_as_operands(tl_request *r, tl_list operands)
{
    tl_type type = tl_common_type(r, operands);
    tl_node **settled = TL_NEW(&r->ir->arena, tl_node *, operands.count);
    for (int i = 0; i < operands.count; i++)
        if (operands.at[i])
            settled[i] = tl_as_operand(r, tl_settle(r, operands.at[i], type));
    return (tl_list){settled, operands.count};
}

tl_type tl_reduced_type(tl_request *r, tl_list operands)
{
    static const tl_op ops[] = {
        [TL_SUM] = TL_OP_SUM, [TL_PROD] = TL_OP_PROD, [TL_MAX] = TL_OP_MAX, [TL_MIN] = TL_OP_MIN};
    if (r->integer < 0 || r->integer >= TL_COUNT(ops))
        tl_refuse(r, TL_ERR_ARGUMENT, "%d is not a tl_reducer", (int)r->integer);
    tl_request as_reduction = *r;
    as_reduction.op = ops[r->integer];
    return tl_common_type(&as_reduction, operands);
}
