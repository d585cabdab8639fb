/* What is known about each type of value: the dtypes of support/types.def, and two more. */
#ifndef TL_SUPPORT_TYPES_H
#define TL_SUPPORT_TYPES_H

#include <tenlo/base.h>

typedef int tl_type;

enum {
#define TL_TYPE(enumerator, ...) TL_ROW_##enumerator,
#include "support/types.def"
#undef TL_TYPE
    TL_DTYPE_COUNT,
    TL_INDEX = TL_DTYPE_COUNT, /* a mathematical integer: 64 bits, or fewer where bounds allow */
    TL_VOID                    /* statements, tuples and folds */
};

typedef enum tl_type_class {
    TL_TYPE_VOID,
    TL_TYPE_BOOL,
    TL_TYPE_SIGNED,
    TL_TYPE_UNSIGNED,
    TL_TYPE_FLOAT
} tl_type_class;

typedef struct tl_type_info {
    const char *name;
    tl_type_class class;
    int bytes, fraction_bits;
    tl_type wide;
    const char *in_cuda;
    int in_onnx;
} tl_type_info;

extern const tl_type_info tl_type_table[TL_VOID + 1];

static inline bool tl_is_float(tl_type type)
{
    return tl_type_table[type].class == TL_TYPE_FLOAT;
}

static inline bool tl_is_signed(tl_type type)
{
    return tl_type_table[type].class == TL_TYPE_SIGNED;
}

static inline bool tl_is_unsigned(tl_type type)
{
    return tl_type_table[type].class == TL_TYPE_UNSIGNED;
}

static inline bool tl_is_integer(tl_type type)
{
    return tl_is_signed(type) || tl_is_unsigned(type);
}

static inline int tl_type_bytes(tl_type type)
{
    return tl_type_table[type].bytes;
}

static inline bool tl_is_half(tl_type type)
{
    return tl_is_float(type) && tl_type_bytes(type) == 2;
}

/* The bits that a float type stores after the binary point. */
static inline int tl_fraction_bits(tl_type type)
{
    return tl_type_table[type].fraction_bits;
}

/* The type in which arithmetic on a type is done, and its folds accumulate. */
static inline tl_type tl_wide_type(tl_type type)
{
    return tl_type_table[type].wide;
}

static inline const char *tl_type_name(tl_type type)
{
    return (unsigned)type <= TL_VOID ? tl_type_table[type].name : "?";
}

#endif
