#include <tenlo/base.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [TL_BOOL] = {"bool", 1}, [TL_I8] = {"i8", 1},   [TL_I16] = {"i16", 2},   [TL_I32] = {"i32", 4},
    [TL_I64] = {"i64", 8},   [TL_U8] = {"u8", 1},   [TL_U16] = {"u16", 2},   [TL_U32] = {"u32", 4},
    [TL_U64] = {"u64", 8},   [TL_F16] = {"f16", 2}, [TL_BF16] = {"bf16", 2}, [TL_F32] = {"f32", 4},
    [TL_F64] = {"f64", 8},
};

const char *tl_version(void)
{
    return TL_VERSION;
}

const char *tl_dtype_name(tl_dtype dtype)
{
    return (unsigned)dtype <= TL_F64 ? dtypes[dtype].name : "?";
}

size_t tl_dtype_size(tl_dtype dtype)
{
    return (unsigned)dtype <= TL_F64 ? dtypes[dtype].size : 0;
}
