/* Sums and products of indices. Division is in index/divide.c, and order in index/compare.c. */
#include "ir/index/index.h"

#include "support/integer.h"
#include "support/limits.h"

/* An index under construction. Terms are kept in order of serial. */
typedef struct polynomial {
    int64_t constant;
    TL_VEC(tl_term) terms;
} polynomial;

/* total + a * b. INT64_MIN is refused too, so that every coefficient can be negated. */
static int64_t multiply_add(tl_ir *ir, int64_t total, int64_t a, int64_t b)
{
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product) || __builtin_add_overflow(total, product, &total) ||
        total == INT64_MIN)
        tl_raise(&ir->arena, TL_ERR_SHAPE, "a size or an index does not fit in 64 bits");
    return total;
}

static void add_term(tl_ir *ir, polynomial *sum, int64_t scale, tl_node *term)
{
    if (tl_ix_is_fixed(term)) {
        sum->constant = multiply_add(ir, sum->constant, scale, term->lo);
        return;
    }
    int at = 0;
    while (at < sum->terms.count && sum->terms.at[at].term->serial < term->serial)
        at++;
    if (at == sum->terms.count || sum->terms.at[at].term != term) {
        TL_PUSH(&ir->arena, &sum->terms, (tl_term){0});
        for (int i = sum->terms.count - 1; i > at; i--)
            sum->terms.at[i] = sum->terms.at[i - 1];
        sum->terms.at[at] = (tl_term){0, term};
    }
    sum->terms.at[at].scale = multiply_add(ir, sum->terms.at[at].scale, scale, 1);
}

static void add_index(tl_ir *ir, polynomial *sum, int64_t scale, tl_node *index)
{
    sum->constant = multiply_add(ir, sum->constant, scale, tl_ix_constant(index));
    for (int i = 0; i < tl_ix_term_count(index); i++) {
        tl_term term = tl_ix_term(index, i);
        add_term(ir, sum, multiply_add(ir, 0, scale, term.scale), term.term);
    }
}

static int64_t scale_in(const polynomial *sum, const tl_node *term)
{
    for (int i = 0; i < sum->terms.count; i++)
        if (sum->terms.at[i].term == term)
            return sum->terms.at[i].scale;
    return 0;
}

/* The product of two lists of atoms, each in order of serial, leaving out one atom of the first. */
static tl_node *monomial(tl_ir *ir, tl_list a, int left_out, tl_list b)
{
    if (a.count + b.count > TL_MOST_TERM_FACTORS)
        tl_raise(&ir->arena, TL_ERR_UNSUPPORTED,
                 "a size or an index is a product of more than %d factors, which is the limit",
                 TL_MOST_TERM_FACTORS);
    tl_nodes atoms = {0};
    for (int i = 0, j = 0; i < a.count || j < b.count;) {
        if (i == left_out)
            i++;
        else if (j == b.count || (i < a.count && a.at[i]->serial < b.at[j]->serial))
            TL_PUSH(&ir->arena, &atoms, a.at[i++]);
        else
            TL_PUSH(&ir->arena, &atoms, b.at[j++]);
    }
    tl_head head = {.op = TL_IR_PRODUCT, .type = TL_INDEX};
    tl_node *result = atoms.count == 0   ? tl_ix(ir, 1)
                      : atoms.count == 1 ? atoms.at[0]
                                         : tl_ir_intern(ir, head, TL_ITEMS(atoms));
    TL_VEC_RELEASE(&ir->arena, &atoms);
    return result;
}

tl_node *tl_ix_without(tl_ir *ir, tl_node *term, const tl_node *atom)
{
    int at = tl_list_find(tl_ix_atoms(&term), atom);
    return at < 0 ? NULL : monomial(ir, tl_ix_atoms(&term), at, TL_NO_NODES);
}

/* Whether another term looks like the quotient that goes with a remainder. Working the quotient out
 * goes through the sums inside it, and so through every remainder nested there. */
static bool may_hold_quotient(const polynomial *sum, tl_term remainder, const tl_node *divisor)
{
    for (int i = 0; i < sum->terms.count; i++) {
        tl_term other = sum->terms.at[i];
        if (other.term == remainder.term || !other.scale || other.scale % remainder.scale ||
            other.scale / remainder.scale % tl_max64(tl_ix_multiple(divisor), 1))
            continue;
        TL_EACH(atom, tl_ix_atoms(&other.term))
            if (atom->op == TL_IR_FLOORDIV || atom->op == TL_IR_FLOORMOD)
                return true;
    }
    return false;
}

static bool holds_multiple(const polynomial *sum, int64_t scale, tl_node *index)
{
    for (int i = 0; i < tl_ix_term_count(index); i++) {
        tl_term part = tl_ix_term(index, i);
        int64_t wanted;
        if (__builtin_mul_overflow(part.scale, scale, &wanted) ||
            scale_in(sum, part.term) != wanted)
            return false;
    }
    return true;
}

/* With w = scale * weight:  w*d*(x / d) + w*(x % d)  =>  w*x */
static bool join_quotient(tl_ir *ir, polynomial *sum, tl_term term, tl_node *mod)
{
    tl_node *x = tl_dividend(mod), *divisor = tl_divisor(mod),
            *weight = tl_ix_without(ir, term.term, mod);
    /* A divisor that may be 0 divides as 1, but multiplies as 0. */
    if (!tl_ix_is_true_divisor(ir, x, divisor) || !may_hold_quotient(sum, term, divisor))
        return false;
    tl_node *step = tl_ix_mul(ir, weight, divisor);
    tl_node *whole = tl_ix_mul(ir, step, tl_ix_div(ir, x, divisor));
    /* (y / c) / d  may be written  y / (c*d). */
    if (!holds_multiple(sum, term.scale, whole) && x->op == TL_IR_FLOORDIV &&
        tl_ix_is_true_divisor(ir, x, tl_divisor(x)) &&
        !(tl_is_const(divisor) && tl_is_const(tl_divisor(x))))
        whole = tl_ix_mul(ir, step,
                          tl_ix_div(ir, tl_dividend(x), tl_ix_mul(ir, tl_divisor(x), divisor)));
    if (!holds_multiple(sum, term.scale, whole))
        return false;
    add_term(ir, sum, -term.scale, term.term);
    add_index(ir, sum, -term.scale, whole);
    add_index(ir, sum, term.scale, tl_ix_mul(ir, weight, x));
    return true;
}

/* a*((x / a + y) % b) + x % a  =>  (x + a*y) % (a*b) */
static bool join_digits(tl_ir *ir, polynomial *sum, tl_term low, tl_term high)
{
    tl_node *x = tl_dividend(low.term), *a = tl_divisor(low.term), *b = tl_divisor(high.term);
    if (!tl_is_const(a) || !tl_is_const(b) || high.scale % a->arg ||
        high.scale / a->arg != low.scale)
        return false;
    tl_node *y = tl_ix_sub(ir, tl_dividend(high.term), tl_ix_div(ir, x, a));
    if (tl_ix_term_count(y) >= tl_ix_term_count(tl_dividend(high.term)))
        return false;
    add_term(ir, sum, -low.scale, low.term);
    add_term(ir, sum, -high.scale, high.term);
    tl_node *joined = tl_ix_add(ir, x, tl_ix_mul(ir, a, y));
    add_index(ir, sum, low.scale, tl_ix_mod(ir, joined, tl_ix_mul(ir, a, b)));
    return true;
}

/* Undoes one split into quotient and remainder, which is what a reshape leaves behind. */
static bool join_once(tl_ir *ir, polynomial *sum)
{
    for (int i = 0; sum->terms.count > 1 && i < sum->terms.count; i++) {
        tl_term term = sum->terms.at[i];
        if (!term.scale)
            continue;
        TL_EACH(atom, tl_ix_atoms(&term.term))
            if (atom->op == TL_IR_FLOORMOD && join_quotient(ir, sum, term, atom))
                return true;
        for (int j = 0; term.term->op == TL_IR_FLOORMOD && j < sum->terms.count; j++) {
            tl_term other = sum->terms.at[j];
            if (j != i && other.scale && other.term->op == TL_IR_FLOORMOD &&
                join_digits(ir, sum, term, other))
                return true;
        }
    }
    return false;
}

static tl_node *finish(tl_ir *ir, polynomial *sum)
{
    while (join_once(ir, sum))
        continue;
    tl_nodes sources = {0};
    for (int i = 0; i < sum->terms.count; i++) {
        if (!sum->terms.at[i].scale)
            continue;
        TL_PUSH(&ir->arena, &sources, tl_ix(ir, sum->terms.at[i].scale));
        TL_PUSH(&ir->arena, &sources, sum->terms.at[i].term);
    }
    tl_head head = {.op = TL_IR_SUM, .type = TL_INDEX, .arg = sum->constant};
    tl_node *result;
    if (sources.count == 0)
        result = tl_ix(ir, sum->constant);
    else if (sources.count == 2 && sources.at[0]->arg == 1 && sum->constant == 0)
        result = sources.at[1];
    else
        result = tl_ir_intern(ir, head, TL_ITEMS(sources));
    TL_VEC_RELEASE(&ir->arena, &sources);
    TL_VEC_RELEASE(&ir->arena, &sum->terms);
    return result;
}

tl_node *tl_ix(tl_ir *ir, int64_t value)
{
    return tl_ir_intern(ir, (tl_head){.op = TL_IR_CONST, .type = TL_INDEX, .arg = value},
                        TL_NO_NODES);
}

tl_node *tl_ix_at_least(tl_ir *ir, const tl_node *symbol, int least)
{
    tl_head head = tl_head_of(symbol);
    head.kind = least;
    return tl_ir_intern(ir, head, TL_NO_NODES);
}

tl_node *tl_ix_sum(tl_ir *ir, int64_t constant, const tl_term *terms, int count)
{
    polynomial sum = {.constant = constant};
    for (int i = 0; i < count; i++)
        add_index(ir, &sum, terms[i].scale, terms[i].term);
    return finish(ir, &sum);
}

tl_node *tl_ix_add(tl_ir *ir, tl_node *a, tl_node *b)
{
    return tl_ix_sum(ir, 0, (tl_term[]){{1, a}, {1, b}}, 2);
}

tl_node *tl_ix_sub(tl_ir *ir, tl_node *a, tl_node *b)
{
    return tl_ix_sum(ir, 0, (tl_term[]){{1, a}, {-1, b}}, 2);
}

tl_node *tl_ix_affine(tl_ir *ir, int64_t scale, tl_node *a, int64_t offset)
{
    return tl_ix_sum(ir, offset, &(tl_term){scale, a}, 1);
}

tl_node *tl_ix_mul(tl_ir *ir, tl_node *a, tl_node *b)
{
    if (tl_ix_is_fixed(a))
        return tl_ix_affine(ir, a->lo, b, 0);
    if (tl_ix_is_fixed(b))
        return tl_ix_affine(ir, b->lo, a, 0);
    if ((int64_t)tl_ix_term_count(a) * tl_ix_term_count(b) > TL_MOST_PRODUCT_TERMS)
        tl_raise(&ir->arena, TL_ERR_UNSUPPORTED,
                 "a size or an index multiplies out to more than %d terms, which is the limit",
                 TL_MOST_PRODUCT_TERMS);
    polynomial sum = {0};
    add_index(ir, &sum, tl_ix_constant(a), b);
    for (int i = 0; i < tl_ix_term_count(a); i++) {
        tl_term left = tl_ix_term(a, i);
        add_term(ir, &sum, multiply_add(ir, 0, left.scale, tl_ix_constant(b)), left.term);
        for (int j = 0; j < tl_ix_term_count(b); j++) {
            tl_term right = tl_ix_term(b, j);
            add_term(ir, &sum, multiply_add(ir, 0, left.scale, right.scale),
                     monomial(ir, tl_ix_atoms(&left.term), -1, tl_ix_atoms(&right.term)));
        }
    }
    return finish(ir, &sum);
}

tl_node *tl_ix_product(tl_ir *ir, tl_list factors)
{
    tl_node *product = tl_ix(ir, 1);
    TL_EACH(factor, factors)
        product = tl_ix_mul(ir, product, factor);
    return product;
}

tl_node *tl_tensor_bytes(tl_ir *ir, const tl_node *tensor)
{
    return tl_ix_affine(ir, tl_type_bytes(tensor->type), tl_ix_product(ir, tl_dims(tensor)), 0);
}

tl_node *tl_ix_coefficient(tl_ir *ir, tl_node *index, const tl_node *atom)
{
    polynomial sum = {0};
    for (int i = 0; i < tl_ix_term_count(index); i++) {
        tl_term term = tl_ix_term(index, i);
        tl_node *others = tl_ix_without(ir, term.term, atom);
        if (others)
            add_index(ir, &sum, term.scale, others);
    }
    return finish(ir, &sum);
}

tl_node *tl_ix_stride(tl_ir *ir, tl_node *index, tl_node *variable)
{
    tl_node *stride = tl_ix_coefficient(ir, index, variable);
    tl_node *rest = tl_ix_sub(ir, index, tl_ix_mul(ir, stride, variable));
    return tl_depends_on(stride, variable) || tl_depends_on(rest, variable) ? NULL : stride;
}

int64_t tl_ix_multiple(const tl_node *index)
{
    if (index->op != TL_IR_SUM && index->op != TL_IR_CONST)
        return 1;
    int64_t multiple = tl_gcd(index->arg, 0);
    for (int i = 0; i < index->count; i += 2)
        multiple = tl_gcd(multiple, index->src[i]->arg);
    return multiple;
}
