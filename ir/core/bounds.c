/* Interval arithmetic, which gives each index its bounds when it is interned. */
#include "ir/index/index.h"
#include "ir/scalar/scalar.h"
#include "support/integer.h"

static const tl_interval unbounded = {INT64_MIN, INT64_MAX};

static tl_interval known(const tl_node *node)
{
    return (tl_interval){node->lo, node->hi};
}

static bool is_infinite(int64_t bound)
{
    return bound == INT64_MIN || bound == INT64_MAX;
}

static int64_t add_bound(int64_t a, int64_t b, int64_t infinity)
{
    int64_t sum;
    return a == infinity || b == infinity || __builtin_add_overflow(a, b, &sum) ? infinity : sum;
}

static int64_t multiply_bound(int64_t a, int64_t b)
{
    int64_t product;
    if (a == 0 || b == 0)
        return 0;
    if (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product))
        return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
    return product;
}

static tl_interval multiply(tl_interval a, tl_interval b)
{
    int64_t corners[] = {multiply_bound(a.lo, b.lo), multiply_bound(a.lo, b.hi),
                         multiply_bound(a.hi, b.lo), multiply_bound(a.hi, b.hi)};
    tl_interval result = {corners[0], corners[0]};
    for (int i = 1; i < TL_COUNT(corners); i++)
        result = (tl_interval){tl_min64(result.lo, corners[i]), tl_max64(result.hi, corners[i])};
    return result;
}

static tl_interval of_sum(const tl_node *sum)
{
    tl_interval total = {sum->arg, sum->arg};
    for (int i = 0; i + 1 < sum->count; i += 2) {
        tl_interval term = multiply(known(sum->src[i]), known(sum->src[i + 1]));
        total.lo = add_bound(total.lo, term.lo, INT64_MIN);
        total.hi = add_bound(total.hi, term.hi, INT64_MAX);
    }
    return total;
}

static tl_interval of_quotient(tl_interval a, tl_interval divisor)
{
    int64_t least = tl_max64(divisor.lo, 1), most = tl_max64(divisor.hi, 1);
    return (tl_interval){is_infinite(a.lo) ? a.lo : tl_div_down(a.lo, a.lo < 0 ? least : most),
                         is_infinite(a.hi) ? a.hi : tl_div_down(a.hi, a.hi < 0 ? most : least)};
}

static int64_t last_below(int64_t extent)
{
    return extent == INT64_MAX ? extent : tl_max64(extent, 1) - 1;
}

static tl_interval of_cast(tl_type from)
{
    if (tl_is_float(from) || tl_type_bytes(from) == 8)
        return (tl_interval){tl_is_unsigned(from) ? 0 : -TL_INDEX_LIMIT, TL_INDEX_LIMIT};
    return (tl_interval){(int64_t)tl_scalar_lowest(from), (int64_t)tl_scalar_highest(from)};
}

tl_interval tl_bounds_of(const tl_node *node)
{
    int arity = tl_op_table[node->op].sources;
    if (node->type != TL_INDEX || (arity >= 0 && node->count != arity))
        return unbounded;
    tl_interval a = node->count > 0 ? known(node->src[0]) : unbounded;
    tl_interval b = node->count > 1 ? known(node->src[1]) : unbounded;
    switch (node->op) {
    case TL_IR_CONST: return (tl_interval){node->arg, node->arg};
    case TL_IR_SYMBOL: return (tl_interval){node->kind, TL_INDEX_LIMIT};
    case TL_IR_RANGE: return (tl_interval){0, last_below(a.hi)};
    case TL_IR_LANE: return (tl_interval){0, node->arg - 1};
    case TL_IR_SUM: return of_sum(node);
    case TL_IR_PRODUCT:
        for (int i = 1; i < node->count; i++)
            a = multiply(a, known(node->src[i]));
        return a;
    case TL_IR_FLOORDIV: return of_quotient(a, b);
    case TL_IR_FLOORMOD:
        return (tl_interval){0, a.lo >= 0 ? tl_min64(a.hi, last_below(b.hi)) : last_below(b.hi)};
    case TL_IR_BOUNDED: return (tl_interval){b.lo, node->src[2]->hi};
    case TL_IR_MIN: return (tl_interval){tl_min64(a.lo, b.lo), tl_min64(a.hi, b.hi)};
    case TL_IR_MAX: return (tl_interval){tl_max64(a.lo, b.lo), tl_max64(a.hi, b.hi)};
    case TL_IR_SELECT:
        a = known(tl_if_false(node));
        return (tl_interval){tl_min64(a.lo, b.lo), tl_max64(a.hi, b.hi)};
    case TL_IR_CAST: return of_cast(tl_operand(node)->type);
    default: return unbounded;
    }
}
