/* Small graphs that between them reach a target's vector and dot-product instructions. */
#ifndef TESTS_AOT_SAMPLES_H
#define TESTS_AOT_SAMPLES_H

#include <tenlo/tenlo.h>

/* What a sample multiplies. All but FLOATS are exact in any order. */
typedef enum operands { FLOATS, BYTES, SHORTS, OPERAND_KINDS } operands;

typedef struct sample {
    const char *name;
    operands operands;
    tl_tensor *(*build)(tl_context *cx); /* the only output */
} sample;

enum { SAMPLE_COUNT = 8, SYMBOL_SIZE = 21 };

extern const sample samples[SAMPLE_COUNT];

/* Seeded elements, which the caller frees. Floats are from -1 to 1. Most integers are the least or
 * the greatest of their type, so that an instruction which saturates gives another sum. */
void *draw_elements(tl_dtype dtype, size_t bytes, uint64_t seed);

#endif
