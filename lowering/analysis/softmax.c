#include "lowering/analysis/softmax.h"

#include "ir/core/walk.h"
#include "lowering/shorthand.h"

enum { MOST_STEPS = 16 };

static bool is_rounding(const tl_node *value)
{
    if (value->op != TL_IR_CAST || !tl_is_float(value->type))
        return false;
    return tl_wide_type(value->type) == tl_wide_type(tl_operand(value)->type);
}

/* The element that a value reads, or NULL. */
static tl_node *element_read(tl_ir *ir, tl_node *value)
{
    tl_node *tensor = value->op == TL_IR_READ ? tl_read_tensor(value) : NULL;
    if (!tensor || tensor->op != TL_IR_COMPUTE ||
        !tl_is_value(tl_ir_inside(ir, tensor, tl_read_position(value)), true))
        return NULL;
    return tl_ir_substitute(ir, tl_element_of(tensor), tl_bound_ranges(tensor),
                            tl_read_position(value));
}

tl_node *tl_look_through(const tl_softmax_search *s, tl_node *value)
{
    for (int i = 0; i < MOST_STEPS; i++) {
        tl_node *next =
            !s->strict && is_rounding(value) ? tl_operand(value) : element_read(s->ir, value);
        if (!next || (value->op == TL_IR_READ && next->op == TL_IR_PICK))
            break;
        value = next;
    }
    return value;
}

/* What a value sums or takes the maximum of, in terms of k; or NULL. */
static tl_node *reduced_element(const tl_softmax_search *s, tl_node *value, tl_reducer reducer)
{
    value = tl_look_through(s, value);
    value = value->op == TL_IR_READ ? element_read(s->ir, value) : value;
    if (!value || value->op != TL_IR_PICK || tl_depends_on(value, s->k))
        return NULL;
    tl_node *fold = tl_picked_fold(value);
    tl_list own = tl_bound_ranges(fold);
    if (tl_fold_combiner(fold) != tl_ir_reducer(s->ir, reducer, value->type) || own.count != 1 ||
        tl_extent_of(own.at[0]) != tl_extent_of(s->k))
        return NULL;
    return tl_look_through(
        s, tl_ir_substitute(s->ir, tl_fold_elements(fold).at[0], own, TL_LIST(s->k)));
}

bool tl_is_reduction_of(const tl_softmax_search *s, tl_node *value, tl_reducer reducer,
                        tl_node *element)
{
    return reduced_element(s, value, reducer) == tl_look_through(s, element);
}

/* A larger factor could make a score overflow, where its gap does not. */
static bool is_fraction(const tl_node *value)
{
    double number = tl_is_const(value) ? tl_scalar_to_double(value->type, (tl_bits)value->arg) : 0;
    return number > 0 && number <= 1;
}

/* The x of  x - max x,  which may have been scaled afterwards. */
static tl_node *score_of_gap(const tl_softmax_search *s, tl_node *gap)
{
    gap = tl_look_through(s, gap);
    tl_node *scale = NULL;
    if (gap->op == TL_IR_MUL && is_fraction(tl_right(gap)) && !s->strict) {
        scale = tl_right(gap);
        gap = tl_look_through(s, tl_left(gap));
    }
    if (gap->op != TL_IR_SUB || !tl_is_reduction_of(s, tl_right(gap), TL_MAX, tl_left(gap)))
        return NULL;
    return scale ? multiply(s->ir, tl_left(gap), scale) : tl_left(gap);
}

tl_node *tl_score_of_exponential(const tl_softmax_search *s, tl_node *value)
{
    value = tl_look_through(s, value);
    return value->op == TL_IR_EXP ? score_of_gap(s, tl_operand(value)) : NULL;
}

bool tl_match_quotient(const tl_softmax_search *s, tl_node *value, tl_node **a, tl_node **b)
{
    if (value->op == TL_IR_DIV) {
        *a = tl_dividend(value);
        *b = tl_divisor(value);
        return true;
    }
    for (int side = 0; value->op == TL_IR_MUL && side < 2; side++) {
        tl_node *factor = tl_look_through(s, value->src[side]);
        if (factor->op == TL_IR_DIV && tl_dividend(factor) == like(s->ir, factor, 1)) {
            *a = value->src[!side];
            *b = tl_divisor(factor);
            return true;
        }
    }
    return false;
}

/* The x of  gap - log(sum exp(gap)),  where the gap is  x - max x. */
static tl_node *score_of_logarithm(const tl_softmax_search *s, tl_node *value)
{
    value = tl_look_through(s, value);
    tl_node *log = value->op == TL_IR_SUB ? tl_look_through(s, tl_right(value)) : value;
    tl_node *term = value->op == TL_IR_SUB && log->op == TL_IR_LOG
                        ? reduced_element(s, tl_operand(log), TL_SUM)
                        : NULL;
    if (!term || term->op != TL_IR_EXP ||
        tl_look_through(s, tl_operand(term)) != tl_look_through(s, tl_left(value)))
        return NULL;
    return score_of_gap(s, tl_left(value));
}

tl_node *tl_score_of_softmax(const tl_softmax_search *s, tl_node *value)
{
    tl_node *exponential, *total;
    value = tl_look_through(s, value);
    if (value->op == TL_IR_EXP)
        return score_of_logarithm(s, tl_operand(value));
    if (!tl_match_quotient(s, value, &exponential, &total) ||
        !tl_is_reduction_of(s, total, TL_SUM, exponential))
        return NULL;
    return tl_score_of_exponential(s, exponential);
}
