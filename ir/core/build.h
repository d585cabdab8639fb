/* Constructors of scalars, tensors and folds. Each simplifies what it builds, and raises on
 * failure. None changes a result, not even for NaN or a signed zero. */
#ifndef TL_IR_CORE_BUILD_H
#define TL_IR_CORE_BUILD_H

#include "ir/core/node.h"

#include <tenlo/expr.h>

/* Any node. */
tl_node *tl_ir_make(tl_ir *ir, tl_head head, tl_list sources);
tl_node *tl_ir_tuple(tl_ir *ir, tl_list items);
/* A new list in the arena. */
tl_list tl_ir_concat(tl_ir *ir, tl_list first, tl_list second);

/* A constant from its bits, or from a number converted as CAST would. */
tl_node *tl_ir_bits(tl_ir *ir, tl_type type, uint64_t bits);
tl_node *tl_ir_int(tl_ir *ir, tl_type type, int64_t value);
tl_node *tl_ir_float(tl_ir *ir, tl_type type, double value);
tl_node *tl_ir_bool(tl_ir *ir, bool value);

/* On indices, ADD, SUB, MUL, NEG, MIN, MAX and the comparisons give the forms of ir/index/index.h.
 */
tl_node *tl_ir_unary(tl_ir *ir, tl_opcode op, tl_node *x);
tl_node *tl_ir_binary(tl_ir *ir, tl_opcode op, tl_node *a, tl_node *b);
tl_node *tl_ir_fma(tl_ir *ir, tl_node *a, tl_node *b, tl_node *addend);
tl_node *tl_ir_select(tl_ir *ir, tl_node *condition, tl_node *if_true, tl_node *if_false);
/* A select of x or zero, kept beneath a widening cast, and left out if x is zero there anyway. */
tl_node *tl_ir_zero_unless(tl_ir *ir, tl_node *condition, tl_node *x);
/* options[which], for an index in range. */
tl_node *tl_ir_choose(tl_ir *ir, tl_node *which, tl_list options);
tl_node *tl_ir_cast(tl_ir *ir, tl_type type, tl_node *x);
tl_node *tl_ir_bitcast(tl_ir *ir, tl_type type, tl_node *x);
tl_node *tl_ir_and(tl_ir *ir, tl_node *a, tl_node *b);
tl_node *tl_ir_not(tl_ir *ir, tl_node *condition);

/* A range that is distinct from every other. */
tl_node *tl_ir_range(tl_ir *ir, const char *name, tl_node *extent);
tl_list tl_ir_ranges(tl_ir *ir, tl_list dims);
/* Ranges like these, but the same ones for every list with these extents. */
tl_list tl_ir_numbered_ranges(tl_ir *ir, tl_list like);
tl_list tl_ir_extents(tl_ir *ir, tl_list ranges);

tl_node *tl_ir_read(tl_ir *ir, tl_node *tensor, tl_list position);
/* Whether a position lies inside a tensor. What can be proved is left out. */
tl_node *tl_ir_inside(tl_ir *ir, tl_node *tensor, tl_list position);

/* These three bind their ranges, which nothing inside may bind again. */
tl_node *tl_ir_compute(tl_ir *ir, const char *name, tl_list ranges, tl_node *element);
tl_node *tl_ir_update(tl_ir *ir, const char *name, tl_node *start, tl_list ranges, tl_list position,
                      tl_node *element);
tl_node *tl_ir_fold(tl_ir *ir, tl_node *combiner, tl_list ranges, tl_list elements);
tl_node *tl_ir_pick(tl_ir *ir, tl_node *fold, int component);

/* The same node with another `kind`. */
tl_node *tl_ir_with_kind(tl_ir *ir, const tl_node *node, int kind);

/* A COMPUTE that reads a tensor as it is. */
tl_node *tl_ir_copy(tl_ir *ir, tl_node *tensor);
/* The SELF with a tensor's type and shape. */
tl_node *tl_ir_self(tl_ir *ir, const tl_node *like);

/* A combiner's merged components are written in terms of tl_ir_state. */
typedef enum tl_side { TL_LEFT, TL_RIGHT } tl_side;
tl_node *tl_ir_state(tl_ir *ir, tl_type type, tl_side side, int component);
tl_node *tl_ir_combiner(tl_ir *ir, const char *name, tl_list identities, tl_list merged);

/* The combiner of a sum, product, maximum or minimum, and its result. Not for 16-bit floats. */
tl_node *tl_ir_reducer(tl_ir *ir, tl_reducer reducer, tl_type type);
tl_node *tl_ir_reduce(tl_ir *ir, tl_reducer reducer, tl_list ranges, tl_node *element);

#endif
