/* ONNX's element types. */
#ifndef TL_FRONTEND_ONNX_TYPES_H
#define TL_FRONTEND_ONNX_TYPES_H

#include <tenlo/tenlo.h>

#include "frontend/composite/float8.h"

typedef enum tl_onnx_coding {
    TL_ONNX_INTEGER,
    TL_ONNX_FLOAT8,
    TL_ONNX_FINITE_FLOAT,
    TL_ONNX_POWER_OF_TWO
} tl_onnx_coding;

/* A type that the DSL lacks. Each element is held in a byte of its own: an integer as its value,
 * and a float as its code. */
typedef struct tl_onnx_narrow {
    const char *name;
    int code;
    int bits;
    tl_dtype held_in;
    tl_onnx_coding coding;
    tl_storage format; /* of a float8, or of the elements that share a byte */
    tl_finite_float finite;
} tl_onnx_narrow;

typedef struct tl_onnx_type {
    tl_dtype dtype;               /* of the tensor that holds the elements */
    const tl_onnx_narrow *narrow; /* NULL if that is their own type */
} tl_onnx_type;

/* NULL for any other code. */
const tl_onnx_narrow *tl_onnx_narrow_of(int64_t code);
/* How many elements share a whole byte in a file. It is 1 for NULL. */
int tl_onnx_per_byte(const tl_onnx_narrow *narrow);

/* The type that holds the elements. `what` is the subject of a failure's message. */
tl_status tl_onnx_dtype(int64_t code, const char *what, tl_dtype *dtype);
int tl_onnx_type_code(tl_dtype dtype);
int tl_onnx_type_bits(tl_onnx_type type);
const char *tl_onnx_type_name(tl_onnx_type type);

#endif
