/* Index arithmetic, in a canonical form.
 *
 * An index is a polynomial with integer coefficients: a CONST, a term, or a SUM of scaled terms. A
 * term is an atom or a PRODUCT of atoms. An atom is a RANGE, SYMBOL, LANE, FLOORDIV, FLOORMOD, MIN,
 * MAX, SELECT, BOUNDED or CAST. A comparison is LT or EQ between an index and a CONST.
 *
 * All that is known about a range is in its extent, so no simplification needs a context. */
#ifndef TL_IR_INDEX_INDEX_H
#define TL_IR_INDEX_INDEX_H

#include "ir/core/node.h"

/* No size, symbol or index taken from data is larger. */
#define TL_INDEX_LIMIT ((int64_t)1 << 48)

tl_node *tl_ix(tl_ir *ir, int64_t value);
/* The same symbol, known to be no smaller than `least`. */
tl_node *tl_ix_at_least(tl_ir *ir, const tl_node *symbol, int least);
tl_node *tl_ix_add(tl_ir *ir, tl_node *a, tl_node *b);
tl_node *tl_ix_sub(tl_ir *ir, tl_node *a, tl_node *b);
tl_node *tl_ix_mul(tl_ir *ir, tl_node *a, tl_node *b);
/* scale * a + offset */
tl_node *tl_ix_affine(tl_ir *ir, int64_t scale, tl_node *a, int64_t offset);
tl_node *tl_ix_product(tl_ir *ir, tl_list factors);

tl_node *tl_ix_div(tl_ir *ir, tl_node *a, tl_node *divisor);
tl_node *tl_ix_div_up(tl_ir *ir, tl_node *a, tl_node *divisor);
tl_node *tl_ix_mod(tl_ir *ir, tl_node *a, tl_node *divisor);
/* The q for which  a = q * divisor  always holds, or NULL if none is seen. */
tl_node *tl_ix_exact_quotient(tl_ir *ir, tl_node *a, tl_node *divisor);
/* Whether a divisor is positive wherever x has a value: x may run over a multiple of it. */
bool tl_ix_is_true_divisor(tl_ir *ir, const tl_node *x, tl_node *divisor);
/* index / divisor % radix */
tl_node *tl_ix_digit(tl_ir *ir, tl_node *index, int64_t divisor, int64_t radix);
tl_node *tl_ix_min(tl_ir *ir, tl_node *a, tl_node *b);
tl_node *tl_ix_max(tl_ir *ir, tl_node *a, tl_node *b);

/* The place among n to which a position comes, if it turns back at the first and at the last. */
tl_node *tl_ix_mirror(tl_ir *ir, tl_node *position, tl_node *n);

/* An `after` that drops each BOUNDED. */
tl_node *tl_ix_forget_bounds(tl_ir *ir, tl_node *node, void *state);

tl_node *tl_ix_lt(tl_ir *ir, tl_node *a, tl_node *b);
tl_node *tl_ix_le(tl_ir *ir, tl_node *a, tl_node *b);
tl_node *tl_ix_eq(tl_ir *ir, tl_node *a, tl_node *b);

/* True only if a <= b always holds. False may mean that the proof is out of reach. */
bool tl_ix_prove_le(tl_ir *ir, tl_node *a, tl_node *b);

/* Joins each two axes whose indices are the quotient and the remainder of one by a symbolic extent.
 * The position names the same element afterwards, or none. */
void tl_ix_join_axes(tl_ir *ir, tl_list *dims, tl_list *position);
/* The row-major offset, in elements, of a position that is inside. */
tl_node *tl_ix_flatten(tl_ir *ir, tl_list dims, tl_list position);
tl_node *tl_tensor_bytes(tl_ir *ir, const tl_node *tensor);

/* If index = stride * variable + rest, and neither depends on that RANGE or LANE: the stride.
 * Otherwise NULL. */
tl_node *tl_ix_stride(tl_ir *ir, tl_node *index, tl_node *variable);

/* A number that always divides the index; 0 for the constant 0. */
int64_t tl_ix_multiple(const tl_node *index);

static inline bool tl_ix_fits_32(const tl_node *index)
{
    return index->lo >= INT32_MIN && index->hi <= INT32_MAX;
}

/* Any index, read as constant + the sum of scale * term. */
typedef struct tl_term {
    int64_t scale;
    tl_node *term;
} tl_term;

static inline int64_t tl_ix_constant(const tl_node *index)
{
    return index->op == TL_IR_SUM || index->op == TL_IR_CONST ? index->arg : 0;
}

static inline int tl_ix_term_count(const tl_node *index)
{
    return index->op == TL_IR_SUM ? index->count / 2 : index->op != TL_IR_CONST;
}

static inline tl_term tl_ix_term(tl_node *index, int which)
{
    if (index->op != TL_IR_SUM)
        return (tl_term){1, index};
    int at = 2 * which;
    return (tl_term){index->src[at]->arg, index->src[at + 1]};
}

/* The factors of a term. The list may point at `term` itself. */
static inline tl_list tl_ix_atoms(tl_node *const *term)
{
    return (*term)->op == TL_IR_PRODUCT ? tl_sources(*term) : (tl_list){term, 1};
}

/* Whether the bounds leave one value, as for a range of extent 1. */
static inline bool tl_ix_is_fixed(const tl_node *index)
{
    return index->lo == index->hi &&
           (tl_is_const(index) || (index->lo != INT64_MIN && index->lo != INT64_MAX));
}

/* The reverse reading. Here a term may be any index. */
tl_node *tl_ix_sum(tl_ir *ir, int64_t constant, const tl_term *terms, int count);

/* A term divided by one of its atoms; NULL if it is not one. */
tl_node *tl_ix_without(tl_ir *ir, tl_node *term, const tl_node *atom);
/* The same over all terms that have the atom. */
tl_node *tl_ix_coefficient(tl_ir *ir, tl_node *index, const tl_node *atom);

#endif
