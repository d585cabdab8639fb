#include "frontend/onnx/types.h"

#include <inttypes.h>

#include "support/arena.h"
#include "support/types.h"
#include "support/vec.h"

static const tl_onnx_narrow narrow_types[] = {
    {"float8e4m3fn", 17, 8, TL_U8, TL_ONNX_FLOAT8, .format = TL_F8_E4M3FN},
    {"float8e4m3fnuz", 18, 8, TL_U8, TL_ONNX_FLOAT8, .format = TL_F8_E4M3FNUZ},
    {"float8e5m2", 19, 8, TL_U8, TL_ONNX_FLOAT8, .format = TL_F8_E5M2},
    {"float8e5m2fnuz", 20, 8, TL_U8, TL_ONNX_FLOAT8, .format = TL_F8_E5M2FNUZ},
    {"uint4", 21, 4, TL_U8, TL_ONNX_INTEGER, .format = TL_U4},
    {"int4", 22, 4, TL_I8, TL_ONNX_INTEGER, .format = TL_I4},
    {"float4e2m1", 23, 4, TL_U8, TL_ONNX_FINITE_FLOAT, TL_U4, {4, 1, 1}},
    {"float8e8m0", 24, 8, TL_U8, .coding = TL_ONNX_POWER_OF_TWO},
    {"uint2", 25, 2, TL_U8, TL_ONNX_INTEGER, .format = TL_U2},
    {"int2", 26, 2, TL_I8, TL_ONNX_INTEGER, .format = TL_I2},
    {"float6e2m3", 27, 6, TL_U8, TL_ONNX_FINITE_FLOAT, .finite = {6, 3, 1}},
    {"float6e3m2", 28, 6, TL_U8, TL_ONNX_FINITE_FLOAT, .finite = {6, 2, 3}},
};

static const char *const unsupported_types[] = {
    [8] = "string", [14] = "complex64", [15] = "complex128"};

const tl_onnx_narrow *tl_onnx_narrow_of(int64_t code)
{
    for (int i = 0; i < TL_COUNT(narrow_types); i++)
        if (narrow_types[i].code == code)
            return &narrow_types[i];
    return NULL;
}

int tl_onnx_per_byte(const tl_onnx_narrow *narrow)
{
    return narrow ? 8 / narrow->bits : 1;
}

int tl_onnx_type_code(tl_dtype dtype)
{
    return tl_type_table[dtype].in_onnx;
}

tl_status tl_onnx_dtype(int64_t code, const char *what, tl_dtype *dtype)
{
    if (tl_onnx_narrow_of(code))
        code = tl_onnx_type_code(tl_onnx_narrow_of(code)->held_in);
    for (int i = 0; i < TL_DTYPE_COUNT; i++) {
        if (tl_type_table[i].in_onnx == code) {
            *dtype = (tl_dtype)i;
            return TL_OK;
        }
    }
    if (code <= 0)
        return tl_fail(TL_ERR_FILE, "%s has no element type", what);
    if (code < TL_COUNT(unsupported_types))
        return tl_fail(TL_ERR_UNSUPPORTED, "%s has the unsupported element type %s", what,
                       unsupported_types[code]);
    return tl_fail(TL_ERR_UNSUPPORTED, "%s has the unknown element type %" PRId64, what, code);
}

int tl_onnx_type_bits(tl_onnx_type type)
{
    return type.narrow ? type.narrow->bits : 8 * (int)tl_dtype_size(type.dtype);
}

const char *tl_onnx_type_name(tl_onnx_type type)
{
    return type.narrow ? type.narrow->name : tl_dtype_name(type.dtype);
}
