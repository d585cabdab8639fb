#include "frontend/onnx/types.h"

#include <inttypes.h>

#include "frontend/composite/storage.h"
#include "support/arena.h"
#include "support/types.h"
#include "support/vec.h"

static const tl_onnx_narrow narrow_types[] = {
    {17, "float8e4m3fn", TL_F8_E4M3FN, TL_U8},
    {18, "float8e4m3fnuz", TL_F8_E4M3FNUZ, TL_U8},
    {19, "float8e5m2", TL_F8_E5M2, TL_U8},
    {20, "float8e5m2fnuz", TL_F8_E5M2FNUZ, TL_U8},
    {21, "uint4", TL_U4, TL_U8},
    {22, "int4", TL_I4, TL_I8},
    {25, "uint2", TL_U2, TL_U8},
    {26, "int2", TL_I2, TL_I8},
};

static const char *const unsupported_types[] = {
    [8] = "string",      [14] = "complex64",  [15] = "complex128", [23] = "float4e2m1",
    [24] = "float8e8m0", [27] = "float6e2m3", [28] = "float6e3m2",
};

const tl_onnx_narrow *tl_onnx_narrow_of(int64_t code)
{
    for (int i = 0; i < TL_COUNT(narrow_types); i++)
        if (narrow_types[i].code == code)
            return &narrow_types[i];
    return NULL;
}

int tl_onnx_per_byte(const tl_onnx_narrow *narrow)
{
    return narrow ? 8 / tl_storage_info_of(narrow->format)->bits : 1;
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

const char *tl_onnx_type_name(tl_onnx_type type)
{
    return type.narrow ? type.narrow->name : tl_dtype_name(type.dtype);
}
