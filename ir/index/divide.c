#include "ir/index/divide.h"

#include "support/integer.h"

#include <stdlib.h>

typedef struct division {
    tl_node *quotient, *remainder;
} division;

static division divide(tl_ir *ir, tl_node *a, tl_node *divisor);

static division as_atoms(tl_ir *ir, tl_node *a, tl_node *divisor)
{
    tl_head div = {.op = TL_IR_FLOORDIV, .type = TL_INDEX};
    tl_head mod = {.op = TL_IR_FLOORMOD, .type = TL_INDEX};
    return (division){tl_ir_intern(ir, div, TL_LIST(a, divisor)),
                      tl_ir_intern(ir, mod, TL_LIST(a, divisor))};
}

tl_digits tl_ix_digits(tl_ir *ir, tl_node *index, int64_t radix)
{
    tl_node *high = tl_ix(ir, tl_div_down(tl_ix_constant(index), radix));
    for (int i = 0; i < tl_ix_term_count(index); i++) {
        tl_term term = tl_ix_term(index, i);
        if (term.scale % radix == 0)
            high = tl_ix_sum(ir, 0, (tl_term[]){{1, high}, {term.scale / radix, term.term}}, 2);
    }
    return (tl_digits){high, tl_ix_sum(ir, 0, (tl_term[]){{1, index}, {-radix, high}}, 2)};
}

int64_t tl_ix_radix(tl_node *index, int which, int64_t start)
{
    int64_t least = llabs(tl_ix_term(index, which).scale);
    for (int i = 0; i < tl_ix_term_count(index); i++)
        if (llabs(tl_ix_term(index, i).scale) >= least)
            start = tl_gcd(start, tl_ix_term(index, i).scale);
    return start;
}

/* x / d or x % d with a constant d. */
static bool is_by_constant(const tl_node *atom, tl_opcode op)
{
    return atom->op == op && tl_is_const(tl_divisor(atom));
}

/* For an index from which the multiples of d are already taken. */
static division divide_rest(tl_ir *ir, tl_node *a, int64_t d)
{
    int64_t first = tl_div_down(a->lo, d);
    if (a->lo != INT64_MIN && a->hi != INT64_MAX && first == tl_div_down(a->hi, d))
        return (division){tl_ix(ir, first), tl_ix_affine(ir, 1, a, -first * d)};

    /* With 0 <= low < r, and r a factor of d:  (r*high + low) / d  =>  high / (d/r) */
    for (int i = 0; i < tl_ix_term_count(a); i++) {
        int64_t radix = tl_ix_radix(a, i, d);
        if (radix == 1)
            continue;
        tl_digits digits = tl_ix_digits(ir, a, radix);
        if (digits.low->lo < 0 || digits.low->hi >= radix)
            continue;
        division high = divide(ir, digits.high, tl_ix(ir, d / radix));
        high.remainder = tl_ix_add(ir, tl_ix_affine(ir, radix, high.remainder, 0), digits.low);
        return high;
    }

    division result = as_atoms(ir, a, tl_ix(ir, d));
    tl_term only = tl_ix_term(a, 0);
    int64_t both;
    if (tl_ix_term_count(a) == 1 && only.scale == 1 && is_by_constant(only.term, TL_IR_FLOORDIV) &&
        !__builtin_mul_overflow(tl_divisor(only.term)->arg, d, &both) && both <= TL_INDEX_LIMIT) {
        /* (x / c + k) / d  =>  (x + c*k) / (c*d) */
        int64_t shift = tl_divisor(only.term)->arg * tl_ix_constant(a);
        result.quotient =
            tl_ix_div(ir, tl_ix_affine(ir, 1, tl_dividend(only.term), shift), tl_ix(ir, both));
    } else if (is_by_constant(a, TL_IR_FLOORMOD) && tl_divisor(a)->arg % d == 0) {
        /* (x % (c*d)) / d  =>  (x / d) % c,  and  (x % (c*d)) % d  =>  x % d */
        result = divide(ir, tl_dividend(a), tl_ix(ir, d));
        result.quotient = tl_ix_mod(ir, result.quotient, tl_ix(ir, tl_divisor(a)->arg / d));
    }
    return result;
}

/* What a term leaves when the divisor, a single term, divides it; otherwise NULL. */
static tl_node *cancel(tl_ir *ir, tl_term term, tl_term divisor)
{
    if (term.scale % divisor.scale)
        return NULL;
    tl_node *rest = term.term;
    TL_EACH(atom, tl_ix_atoms(&divisor.term))
        rest = rest ? tl_ix_without(ir, rest, atom) : NULL;
    return rest ? tl_ix_affine(ir, term.scale / divisor.scale, rest, 0) : NULL;
}

static bool is_monomial(const tl_node *index)
{
    return tl_ix_term_count(index) == 1 && !tl_ix_constant(index);
}

bool tl_ix_is_true_divisor(tl_ir *ir, const tl_node *x, tl_node *divisor)
{
    if (divisor->lo != 0)
        return divisor->lo > 0;
    TL_EACH(range, x->free) {
        tl_node *extent = range->op == TL_IR_RANGE ? tl_extent_of(range) : NULL;
        if (extent == divisor ||
            (extent && is_monomial(extent) && is_monomial(divisor) &&
             cancel(ir, tl_ix_term(extent, 0), (tl_term){1, tl_ix_term(divisor, 0).term})))
            return true;
    }
    return false;
}

/* Long division by the divisor's leading term. What is left may have any size. */
static division long_division(tl_ir *ir, tl_node *a, tl_node *divisor)
{
    tl_term leading = tl_ix_term(divisor, tl_ix_term_count(divisor) - 1);
    tl_node *whole = tl_ix(ir, 0);
    for (int i = 0; i < tl_ix_term_count(a); i++) {
        tl_node *part = cancel(ir, tl_ix_term(a, i), leading);
        whole = part ? tl_ix_add(ir, whole, part) : whole;
    }
    return (division){whole, tl_ix_sub(ir, a, tl_ix_mul(ir, whole, divisor))};
}

/* This also proves that the divisor is positive. */
static bool is_remainder(tl_ir *ir, tl_node *rest, tl_node *divisor)
{
    return tl_ix_prove_le(ir, tl_ix(ir, 0), rest) &&
           tl_ix_prove_le(ir, rest, tl_ix_affine(ir, 1, divisor, -1));
}

static division divide_by_symbolic(tl_ir *ir, tl_node *a, tl_node *divisor)
{
    division result = long_division(ir, a, divisor);
    if (is_remainder(ir, result.remainder, divisor) ||
        (divisor->lo >= 1 && tl_is_value(result.remainder, 0)))
        return result;
    if (divisor->lo >= 1 && is_monomial(divisor) && !tl_is_value(result.quotient, 0)) {
        division rest = divide(ir, result.remainder, divisor);
        return (division){tl_ix_add(ir, result.quotient, rest.quotient), rest.remainder};
    }

    /* With 0 <= low < r:  (r*high + low) / (c*r)  =>  high / c */
    int64_t c = tl_ix_multiple(divisor);
    tl_node *radix = c > 1 ? tl_ix_digits(ir, divisor, c).high : NULL;
    division digits = radix ? long_division(ir, a, radix) : result;
    if (!radix || !is_remainder(ir, digits.remainder, radix))
        return as_atoms(ir, a, divisor);
    result = divide(ir, digits.quotient, tl_ix(ir, c));
    result.remainder = tl_ix_add(ir, tl_ix_mul(ir, radix, result.remainder), digits.remainder);
    return result;
}

tl_node *tl_ix_exact_quotient(tl_ir *ir, tl_node *a, tl_node *divisor)
{
    if (tl_is_const(divisor))
        return divisor->arg > 0 && tl_ix_multiple(a) % divisor->arg == 0 ? tl_ix_div(ir, a, divisor)
                                                                         : NULL;
    division result = long_division(ir, a, divisor);
    bool has_sign_of_a = divisor->lo >= 0 || result.quotient->lo >= 0;
    return tl_is_value(result.remainder, 0) && has_sign_of_a ? result.quotient : NULL;
}

static division divide(tl_ir *ir, tl_node *a, tl_node *divisor)
{
    if (divisor->hi <= 1 || tl_is_value(a, 0))
        return (division){a, tl_ix(ir, 0)};
    if (!tl_ix_is_fixed(divisor))
        return divide_by_symbolic(ir, a, divisor);
    tl_digits digits = tl_ix_digits(ir, a, divisor->lo);
    division result = divide_rest(ir, digits.low, divisor->lo);
    result.quotient = tl_ix_add(ir, digits.high, result.quotient);
    return result;
}

tl_node *tl_ix_div(tl_ir *ir, tl_node *a, tl_node *divisor)
{
    return divide(ir, a, divisor).quotient;
}

tl_node *tl_ix_mod(tl_ir *ir, tl_node *a, tl_node *divisor)
{
    return divide(ir, a, divisor).remainder;
}

tl_node *tl_ix_digit(tl_ir *ir, tl_node *index, int64_t divisor, int64_t radix)
{
    return tl_ix_mod(ir, tl_ix_div(ir, index, tl_ix(ir, divisor)), tl_ix(ir, radix));
}

tl_node *tl_ix_div_up(tl_ir *ir, tl_node *a, tl_node *divisor)
{
    tl_node *positive = tl_ix_max(ir, divisor, tl_ix(ir, 1));
    return tl_ix_div(ir, tl_ix_sum(ir, -1, (tl_term[]){{1, a}, {1, positive}}, 2), positive);
}
