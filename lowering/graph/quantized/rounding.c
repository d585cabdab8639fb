#include "lowering/graph/quantized/rounding.h"

#include "ir/index/index.h"
#include "lowering/analysis/estimate.h"
#include "lowering/graph/outline.h"
#include "lowering/shorthand.h"

#include <math.h>

/* Below these, rounding the input costs more than it saves. Beyond the last, too few bits remain.
 */
enum { FEWEST_TERMS = 64, FEWEST_COLUMNS = 64, MOST_TERMS = 1 << 14 };

/* So that its reciprocal is finite. */
static const double least_step = 0x1p-120;

static tl_node *norm_of(tl_ir *ir, const tl_quantized_sum *sum, tl_node *x)
{
    x = tl_ir_cast(ir, TL_F64, x);
    tl_node *squares = tl_ir_reduce(ir, TL_SUM, sum->terms, multiply(ir, x, x));
    return tl_ir_unary(ir, TL_IR_SQRT, tl_outline(ir, "norm", sum->ranges, squares));
}

/* If an element is not finite then neither is the step, nor any result that it scales. */
static void round_to(tl_ir *ir, const tl_quantized_sum *sum, tl_quantized *x, tl_node *step)
{
    step = tl_outline(ir, "round", sum->ranges,
                      tl_ir_cast(ir, TL_F32, at_least(ir, step, least_step)));
    tl_node *gain = tl_outline(ir, "round", sum->ranges, divide(ir, like(ir, step, 1), step));
    tl_node *level =
        tl_ir_cast(ir, TL_I16, tl_ir_unary(ir, TL_IR_RINT, multiply(ir, x->level, gain)));
    tl_list all = tl_ir_concat(ir, sum->ranges, sum->terms);
    x->level = tl_outline(ir, "round",
                          level->is_constant ? tl_in_memory_order(ir, all, x->level) : all, level);
    x->scale = tl_scaled(ir, x->scale, step);
}

static bool runs_along(const tl_node *value, const tl_node *k)
{
    value = value->op == TL_IR_CAST ? tl_operand(value) : value;
    return value->op == TL_IR_READ && tl_depends_on(value->src[value->count - 1], k);
}

bool tl_round_operands(tl_ir *ir, tl_quantized_sum *sum)
{
    tl_node *k = sum->terms.at[0], *input = sum->input.level, *weights = sum->weights.level;
    double columns = 1;
    TL_EACH(range, weights->free)
        columns *= tl_depends_on(input, range) ? 1 : (double)tl_estimate(ir, tl_extent_of(range));
    if (sum->terms.count > 1 || tl_extent_of(k)->lo < FEWEST_TERMS ||
        tl_extent_of(k)->hi > MOST_TERMS || columns < FEWEST_COLUMNS || !runs_along(input, k))
        return false;

    /* Rounding lengthens a row by half the root of its terms at most. The weights take what the
     * input leaves of 32 bits, as far as their largest allows. */
    double slack = sqrt((double)tl_extent_of(k)->hi) / 2 + 1;
    double weights_norm = INT32_MAX / (INT16_MAX + slack) - slack;
    tl_node *largest = tl_outline(ir, "max", sum->ranges,
                                  tl_ir_reduce(ir, TL_MAX, sum->terms, absolute(ir, weights)));
    round_to(ir, sum, &sum->input,
             with_number(ir, TL_IR_MUL, norm_of(ir, sum, input), 1.0 / INT16_MAX));
    round_to(ir, sum, &sum->weights,
             tl_ir_binary(ir, TL_IR_MAX,
                          with_number(ir, TL_IR_DIV, norm_of(ir, sum, weights), weights_norm),
                          with_number(ir, TL_IR_DIV, tl_ir_cast(ir, TL_F64, largest), INT16_MAX)));
    return true;
}
