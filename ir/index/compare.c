/* The order of indices: a prover, and the comparisons, minima and maxima that lean on it. */
#include "ir/core/build.h"
#include "ir/index/divide.h"
#include "support/integer.h"

#include <stdlib.h>

/* A proof gives up after this many steps, and leaves alone numbers that could overflow in one. */
enum { PROOF_STEPS = 32 };
static const int64_t small_number = (int64_t)1 << 30;

static bool is_small(int64_t number)
{
    return number > -small_number && number < small_number;
}

static bool has_small_scales(tl_node *index)
{
    for (int i = 0; i < tl_ix_term_count(index); i++)
        if (!is_small(tl_ix_term(index, i).scale))
            return false;
    return is_small(tl_ix_constant(index));
}

/* The newest atom is one that no other is made of, so it can be bounded in terms of the rest.
 * Symbols have no better bounds than their intervals. */
static tl_node *newest_atom(tl_node *index)
{
    tl_node *newest = NULL;
    for (int i = 0; i < tl_ix_term_count(index); i++) {
        tl_node *term = tl_ix_term(index, i).term;
        TL_EACH(atom, tl_ix_atoms(&term))
            if (atom->op != TL_IR_SYMBOL && (!newest || atom->serial > newest->serial))
                newest = atom;
    }
    return newest;
}

/* The claim  scale * atom + rest <= 0,  where the scale has a known sign. */
typedef struct claim {
    tl_node *scale, *atom, *rest;
    int *steps_left;
} claim;

static bool never_positive(tl_ir *ir, tl_node *index, int *steps_left);

static bool holds_at(tl_ir *ir, const claim *c, tl_node *bound)
{
    if (!has_small_scales(bound) && !tl_is_value(c->scale, 1) && !tl_is_value(c->scale, -1))
        return false;
    return never_positive(ir, tl_ix_add(ir, tl_ix_mul(ir, c->scale, bound), c->rest),
                          c->steps_left);
}

/* Multiplies through by d, since  x - d + 1 <= d * (x / d) <= x. */
static bool holds_for_quotient(tl_ir *ir, const claim *c, bool rising)
{
    tl_node *x = tl_dividend(c->atom), *d = tl_divisor(c->atom);
    if (!tl_ix_is_true_divisor(ir, x, d) || !has_small_scales(d) || !has_small_scales(x) ||
        !has_small_scales(c->rest))
        return false;
    tl_node *slack = tl_ix_affine(ir, 1, d, -1);
    tl_node *scaled = tl_ix_mul(ir, c->scale, rising ? x : tl_ix_sub(ir, x, slack));
    tl_node *total = tl_ix_add(ir, scaled, tl_ix_mul(ir, d, c->rest));
    return never_positive(ir, tl_ix_sub(ir, total, slack), c->steps_left);
}

static bool holds_by_structure(tl_ir *ir, const claim *c, bool rising)
{
    const tl_node *atom = c->atom;
    switch (atom->op) {
    case TL_IR_RANGE: return rising && holds_at(ir, c, tl_ix_affine(ir, 1, tl_extent_of(atom), -1));
    case TL_IR_FLOORDIV: return holds_for_quotient(ir, c, rising);
    case TL_IR_FLOORMOD:
        return rising && tl_divisor(atom)->lo >= 1 &&
               holds_at(ir, c, tl_ix_affine(ir, 1, tl_divisor(atom), -1));
    case TL_IR_MIN:
    case TL_IR_MAX:
        if (rising == (atom->op == TL_IR_MIN))
            return holds_at(ir, c, tl_left(atom)) || holds_at(ir, c, tl_right(atom));
        return holds_at(ir, c, tl_left(atom)) && holds_at(ir, c, tl_right(atom));
    default: return false;
    }
}

/* Replaces one atom after another by its worst case, until intervals decide. */
static bool never_positive(tl_ir *ir, tl_node *index, int *steps_left)
{
    if (index->hi <= 0)
        return true;
    tl_node *atom = newest_atom(index);
    if (index->lo > 0 || !atom || --*steps_left < 0)
        return false;
    claim c = {tl_ix_coefficient(ir, index, atom), atom, NULL, steps_left};
    if ((c.scale->lo < 0 && c.scale->hi > 0) || !has_small_scales(c.scale))
        return false;
    c.rest = tl_ix_sub(ir, index, tl_ix_mul(ir, c.scale, atom));

    bool rising = c.scale->lo >= 0;
    if (holds_by_structure(ir, &c, rising))
        return true;
    int64_t end = rising ? atom->hi : atom->lo;
    bool tried = rising && atom->op == TL_IR_RANGE && tl_is_const(tl_extent_of(atom));
    return !tried && is_small(end) && holds_at(ir, &c, tl_ix(ir, end));
}

bool tl_ix_prove_le(tl_ir *ir, tl_node *a, tl_node *b)
{
    if (a->hi <= b->lo && a->hi != INT64_MAX && b->lo != INT64_MIN)
        return true;
    int steps_left = PROOF_STEPS;
    return never_positive(ir, tl_ix_sub(ir, a, b), &steps_left);
}

static tl_node *extreme(tl_ir *ir, tl_opcode op, tl_node *a, tl_node *b)
{
    if (tl_ix_prove_le(ir, a, b))
        return op == TL_IR_MIN ? a : b;
    if (tl_ix_prove_le(ir, b, a))
        return op == TL_IR_MIN ? b : a;
    bool swap = tl_is_const(a) || (!tl_is_const(b) && a->serial > b->serial);
    return tl_ir_intern(ir, (tl_head){.op = op, .type = TL_INDEX},
                        swap ? TL_LIST(b, a) : TL_LIST(a, b));
}

tl_node *tl_ix_min(tl_ir *ir, tl_node *a, tl_node *b)
{
    return extreme(ir, TL_IR_MIN, a, b);
}

tl_node *tl_ix_max(tl_ir *ir, tl_node *a, tl_node *b)
{
    return extreme(ir, TL_IR_MAX, a, b);
}

/* `difference op 0`, with the constant moved to the right. */
static tl_node *compare_with_zero(tl_ir *ir, tl_opcode op, tl_node *difference)
{
    int64_t constant = tl_ix_constant(difference);
    tl_list sides = TL_LIST(tl_ix_affine(ir, 1, difference, -constant), tl_ix(ir, -constant));
    return tl_ir_intern(ir, (tl_head){.op = op, .type = TL_BOOL}, sides);
}

/* An index that is negative just when this one is, and simpler; or NULL. */
static tl_node *simpler_sign(tl_ir *ir, tl_node *index)
{
    for (int i = 0; i < tl_ix_term_count(index); i++) {
        /* 8*t + i - 16 < 0, with i < 8  =>  t - 2 < 0 */
        int64_t radix = tl_ix_radix(index, i, 0);
        tl_digits digits = radix > 1 ? tl_ix_digits(ir, index, radix) : (tl_digits){0};
        if (digits.low && digits.low->lo != INT64_MIN && digits.low->hi != INT64_MAX &&
            tl_div_down(digits.low->lo, radix) == tl_div_down(digits.low->hi, radix))
            return tl_ix_affine(ir, 1, digits.high, tl_div_down(digits.low->lo, radix));

        tl_term term = tl_ix_term(index, i);
        if (llabs(term.scale) != 1 || !term.term->free.count ||
            (term.term->op != TL_IR_FLOORDIV && term.term->op != TL_IR_FLOORMOD))
            continue;
        tl_node *x = tl_dividend(term.term), *d = tl_divisor(term.term);
        tl_node *rest = tl_ix_sum(ir, 0, (tl_term[]){{1, index}, {-term.scale, term.term}}, 2);
        /* x % d < d  =>  0 < d */
        if (term.term->op == TL_IR_FLOORMOD && term.scale == 1 &&
            tl_is_value(tl_ix_add(ir, rest, d), 0))
            return rest;
        /* x / d < n  =>  x < d*n,  and  x / d > n  =>  x >= d*(n + 1) */
        if (term.term->op == TL_IR_FLOORDIV && d->lo >= 1 && !rest->free.count &&
            has_small_scales(d) && has_small_scales(rest)) {
            tl_node *scaled = tl_ix_mul(ir, d, rest);
            if (term.scale == 1)
                return tl_ix_add(ir, x, scaled);
            return tl_ix_sum(ir, -1, (tl_term[]){{1, scaled}, {1, d}, {-1, x}}, 3);
        }
    }
    return NULL;
}

tl_node *tl_ix_lt(tl_ir *ir, tl_node *a, tl_node *b)
{
    if (tl_is_const(a) && tl_is_const(b))
        return tl_ir_bool(ir, a->arg < b->arg);
    tl_node *difference, *simpler = tl_ix_sub(ir, a, b);
    do {
        difference = simpler;
        if (tl_ix_prove_le(ir, difference, tl_ix(ir, -1)))
            return tl_ir_bool(ir, true);
        if (tl_ix_prove_le(ir, tl_ix(ir, 0), difference))
            return tl_ir_bool(ir, false);
        simpler = simpler_sign(ir, difference);
    } while (simpler);
    return compare_with_zero(ir, TL_IR_LT, difference);
}

tl_node *tl_ix_le(tl_ir *ir, tl_node *a, tl_node *b)
{
    return tl_ix_lt(ir, a, tl_ix_affine(ir, 1, b, 1));
}

tl_node *tl_ix_eq(tl_ir *ir, tl_node *a, tl_node *b)
{
    tl_node *difference = tl_ix_sub(ir, a, b);
    if (tl_is_const(difference))
        return tl_ir_bool(ir, difference->arg == 0);
    if (tl_ix_prove_le(ir, difference, tl_ix(ir, -1)) ||
        tl_ix_prove_le(ir, tl_ix(ir, 1), difference))
        return tl_ir_bool(ir, false);
    if (tl_ix_term(difference, 0).scale < 0)
        difference = tl_ix_affine(ir, -1, difference, 0);
    return compare_with_zero(ir, TL_IR_EQ, difference);
}
