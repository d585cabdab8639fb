/* The types of IR values: the public dtypes, and two more. */
#ifndef TL_IR_CORE_TYPE_H
#define TL_IR_CORE_TYPE_H

#include <tenlo/base.h>

typedef int tl_type;

enum {
    TL_INDEX = TL_F64 + 1, /* a mathematical integer: 64 bits, or fewer where bounds allow */
    TL_VOID                /* statements, tuples and folds */
};

static inline bool tl_is_float(tl_type type)
{
    return type >= TL_F16 && type <= TL_F64;
}

static inline bool tl_is_half(tl_type type)
{
    return type == TL_F16 || type == TL_BF16;
}

static inline bool tl_is_signed(tl_type type)
{
    return (type >= TL_I8 && type <= TL_I64) || type == TL_INDEX;
}

static inline bool tl_is_unsigned(tl_type type)
{
    return type >= TL_U8 && type <= TL_U64;
}

static inline bool tl_is_integer(tl_type type)
{
    return tl_is_signed(type) || tl_is_unsigned(type);
}

static inline int tl_type_bytes(tl_type type)
{
    return type == TL_INDEX ? 8 : (int)tl_dtype_size((tl_dtype)type);
}

static inline const char *tl_type_name(tl_type type)
{
    return type == TL_INDEX ? "index" : type == TL_VOID ? "void" : tl_dtype_name((tl_dtype)type);
}

#endif
