#include "lowering/legalize/quantize.h"

#include "lowering/analysis/values.h"
#include "lowering/shorthand.h"

#include <math.h>

static double number(const tl_node *node)
{
    return tl_is_const(node) ? tl_scalar_to_double(node->type, (tl_bits)node->arg) : NAN;
}

static bool is_narrow(tl_type type)
{
    return tl_is_integer(type) && tl_type_bytes(type) <= 2;
}

static bool is_zero_point(const tl_node *node)
{
    return node->op == TL_IR_CAST
               ? is_narrow(tl_operand(node)->type)
               : number(node) == rint(number(node)) && fabs(number(node)) <= UINT16_MAX;
}

/* Markstein's correction gives the correctly rounded quotient, as long as nothing overflows. */
static tl_node *divide_by_constant(tl_ir *ir, tl_node *x, double divisor)
{
    double reciprocal = 1.0F / (float)divisor;
    tl_node *guess = with_number(ir, TL_IR_MUL, x, reciprocal);
    return scale_add(ir, scale_add(ir, guess, -divisor, x), reciprocal, guess);
}

tl_node *tl_quantize_expand(tl_ir *ir, tl_node *cast, const tl_target *target)
{
    tl_node *x = tl_operand(cast);
    if (target->is_gpu || x->type != TL_F32 || !is_narrow(cast->type))
        return NULL;
    bool has_zero = x->op == TL_IR_ADD && is_zero_point(tl_right(x));
    tl_node *zero = has_zero ? tl_right(x) : like(ir, x, 0);
    x = has_zero ? tl_left(x) : x;
    if (x->op != TL_IR_RINT)
        return NULL;
    x = tl_operand(x);
    double scale = x->op == TL_IR_DIV && target->has_fma ? number(tl_divisor(x)) : NAN;
    bool divides = scale > 0x1p-60 && scale < 0x1p60;
    x = divides ? tl_dividend(x) : x;

    /* The limits come first, and so are those of x. A NaN takes the lower one. */
    tl_interval levels = tl_type_bounds(cast->type);
    tl_node *step = like(ir, x, divides ? scale : 1), *is_number = tl_ir_binary(ir, TL_IR_EQ, x, x);
    tl_node *lo = multiply(ir, subtract(ir, like(ir, x, (double)levels.lo), zero), step),
            *hi = multiply(ir, subtract(ir, like(ir, x, (double)levels.hi), zero), step);
    x = tl_ir_select(ir, less(ir, lo, x), x, lo);
    x = tl_ir_select(ir, less(ir, x, hi), x, hi);
    x = divides ? divide_by_constant(ir, x, scale) : x;
    /* The sum rounds to an integer, and has that in its last bits. */
    tl_node *level =
        add(ir, tl_ir_bitcast(ir, TL_I32, with_number(ir, TL_IR_ADD, x, 0x1.8p23)),
            has_zero && zero->op == TL_IR_CAST ? tl_ir_cast(ir, TL_I32, tl_operand(zero))
                                               : tl_ir_cast(ir, TL_I32, zero));
    if (levels.lo)
        level = tl_ir_select(ir, is_number, level, like(ir, level, 0));
    return tl_ir_cast(ir, cast->type, level);
}
