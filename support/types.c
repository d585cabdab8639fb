#include "support/types.h"

const tl_type_info tl_type_table[TL_VOID + 1] = {
#define TL_TYPE(enumerator, name, class, bytes, fraction_bits, wide, in_cuda, in_onnx)             \
    [TL_##enumerator] = {name, TL_TYPE_##class, bytes, fraction_bits, TL_##wide, in_cuda, in_onnx},
#include "support/types.def"
#undef TL_TYPE
    [TL_INDEX] = {"index", TL_TYPE_SIGNED, 8, 0, TL_INDEX, "long long", 0},
    [TL_VOID] = {"void", TL_TYPE_VOID, .wide = TL_VOID},
};

const char *tl_dtype_name(tl_dtype dtype)
{
    return (unsigned)dtype < TL_DTYPE_COUNT ? tl_type_table[dtype].name : "?";
}

size_t tl_dtype_size(tl_dtype dtype)
{
    return (unsigned)dtype < TL_DTYPE_COUNT ? (size_t)tl_type_table[dtype].bytes : 0;
}
