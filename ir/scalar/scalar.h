/* What each scalar op computes. The constant folder and the interpreter share this definition. */
#ifndef TL_IR_SCALAR_SCALAR_H
#define TL_IR_SCALAR_SCALAR_H

#include "ir/core/node.h"

#include <string.h>

/* A scalar of any type. Signed integers and indices are sign-extended. Bool (0 or 1), unsigned
 * integers and the bit patterns of floats are zero-extended. */
typedef uint64_t tl_bits;

/* For FLOORDIV, FLOORMOD and the classes ARITHMETIC to MATH. `operand_type` is that of the last
 * operand. */
tl_bits tl_scalar_apply(tl_opcode op, tl_type type, tl_type operand_type, const tl_bits *operands);

/* As CAST. */
tl_bits tl_scalar_cast(tl_type type, tl_type from, tl_bits value);
tl_bits tl_scalar_from_double(tl_type type, double value);
double tl_scalar_to_double(tl_type type, tl_bits value);

/* One element of an array. */
tl_bits tl_scalar_load(tl_type type, const void *array, int64_t at);
void tl_scalar_store(tl_type type, void *array, int64_t at, tl_bits value);

/* The ends of a type's order: infinities for floats, and +-TL_INDEX_LIMIT for indices. */
tl_bits tl_scalar_lowest(tl_type type);
tl_bits tl_scalar_highest(tl_type type);

static inline float tl_f32_of_bits(tl_bits bits)
{
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
    return value;
}

static inline double tl_f64_of_bits(tl_bits bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline tl_bits tl_bits_of_f32(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline tl_bits tl_bits_of_f64(double value)
{
    tl_bits bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

#endif
