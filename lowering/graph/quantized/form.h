/* Reads an operand of a sum as a quantised number, however it is spelled. */
#ifndef TL_LOWERING_GRAPH_QUANTIZED_FORM_H
#define TL_LOWERING_GRAPH_QUANTIZED_FORM_H

#include "ir/core/node.h"

/* scale * (level - zero) + offset  where `inside` holds, and otherwise 0. Only `level` and `inside`
 * vary within the sum. */
typedef struct tl_quantized {
    tl_node *level;          /* an integer; or a float, if the operand is not quantised */
    tl_node *zero;           /* an i32 */
    tl_node *scale, *offset; /* NULL for none */
    tl_node *inside;
} tl_quantized;

static inline bool tl_has_levels(const tl_quantized *x)
{
    return tl_is_integer(x->level->type);
}

/* Whether a COMPUTE is worth inlining: it only moves, scales and shifts small integers. Call this
 * for each tensor after its sources, with the same set, which is empty at first. */
void tl_note_if_dequantized(tl_ir *ir, tl_map *dequantized, tl_node *compute);

/* Whether a value reads such a tensor, or small integers. */
bool tl_reads_levels(tl_ir *ir, const tl_map *dequantized, tl_node *value);

/* The same two for constants that follow from bytes in any way, as 8-bit floats do. */
void tl_note_if_decoded(tl_ir *ir, tl_map *decoded, tl_node *compute);
bool tl_reads_codes(tl_ir *ir, const tl_map *decoded, tl_node *value);

/* A value with the tensors of either set, and all views, inlined. */
tl_node *tl_inline_dequantized(tl_ir *ir, const tl_map *dequantized, tl_node *value);

/* The two operands of a product that varies with some ranges. False if it has more or fewer. */
bool tl_split_product(tl_ir *ir, tl_node *product, tl_list ranges, tl_quantized operands[2]);

/* The same number with floats for levels, and nothing but a scale. */
tl_quantized tl_as_floats(tl_ir *ir, tl_quantized x);

/* a * b and a + b, where NULL stands for 1 and for 0. */
tl_node *tl_scaled(tl_ir *ir, tl_node *a, tl_node *b);
tl_node *tl_shifted(tl_ir *ir, tl_node *a, tl_node *b);

#endif
