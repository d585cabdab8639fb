#include "frontend/composite/storage.h"

#include "frontend/composite/steps.h"
#include "frontend/dsl/builder.h"

enum { BYTE_BITS = 8 };

static const tl_storage_info formats[] = {
    [TL_U4] = {"u4", 4, .unpacked = TL_U8},
    [TL_I4] = {"i4", 4, .unpacked = TL_I8},
    [TL_U2] = {"u2", 2, .unpacked = TL_U8},
    [TL_I2] = {"i2", 2, .unpacked = TL_I8},
    [TL_F8_E4M3FN] = {"f8_e4m3fn", 8, TL_F32, {3, 7, TL_NAN_AT_THE_TOP}},
    [TL_F8_E4M3FNUZ] = {"f8_e4m3fnuz", 8, TL_F32, {3, 8, TL_NAN_FOR_MINUS_ZERO}},
    [TL_F8_E5M2] = {"f8_e5m2", 8, TL_F32, {2, 15, TL_INFINITY_AND_NAN}},
    [TL_F8_E5M2FNUZ] = {"f8_e5m2fnuz", 8, TL_F32, {2, 16, TL_NAN_FOR_MINUS_ZERO}},
};

const tl_storage_info *tl_storage_info_of(tl_storage format)
{
    return &formats[format];
}

/* ---- Integers ---- */

static tl_tensor *low_bits(tl_context *cx, tl_tensor *x, int bits)
{
    return tl_and(cx, tl_cast(cx, x, TL_U8), tl_int(cx, (1 << bits) - 1));
}

/* The sign is extended by arithmetic and not by shifts, so that the result's bounds are evident. */
tl_tensor *tl_wrap_to(tl_context *cx, tl_tensor *x, tl_storage format)
{
    const tl_storage_info *f = &formats[format];
    tl_tensor *field = low_bits(cx, x, f->bits), *sign = tl_int(cx, 1 << (f->bits - 1));
    if (f->unpacked == TL_U8)
        return field;
    return tl_sub(cx, tl_xor(cx, tl_cast(cx, field, TL_I8), sign), sign);
}

static tl_tensor *unpack_integers(tl_context *cx, tl_tensor *bytes, tl_storage format)
{
    int bits = formats[format].bits, last = tl_rank(bytes) - 1;
    tl_tensor *per_byte = tl_int(cx, BYTE_BITS / bits);
    tl_position to = tl_indices_of(cx, bytes), from = to;
    tl_extent count = tl_as_extent(cx, tl_mul(cx, tl_length(cx, bytes, last), per_byte));
    tl_tensor *i = to.at[last] = tl_index(cx, "i", count);
    from.at[last] = tl_floor_div(cx, i, per_byte);
    tl_tensor *shift = tl_mul(cx, tl_remainder(cx, i, per_byte), tl_int(cx, bits));
    tl_tensor *shifted = tl_shift_right(cx, tl_at(cx, bytes, TL_ITEMS(from)), shift);
    return tl_compute(cx, TL_ITEMS(to), tl_wrap_to(cx, shifted, format));
}

/* A read past the end of x gives the zeros that fill the last byte. */
static tl_tensor *pack_integers(tl_context *cx, tl_tensor *x, int bits)
{
    int per_byte = BYTE_BITS / bits, last = tl_rank(x) - 1;
    tl_position to = tl_indices_of(cx, x), from = to;
    to.at[last] = tl_index(cx, "i", tl_block_count(cx, tl_dim(cx, x, last), per_byte));
    tl_tensor *first = tl_mul(cx, to.at[last], tl_int(cx, per_byte)), *byte = tl_int(cx, 0);
    for (int64_t k = 0; k < per_byte; k++) {
        from.at[last] = tl_add(cx, first, tl_int(cx, k));
        tl_tensor *field = low_bits(cx, tl_at(cx, x, TL_ITEMS(from)), bits);
        byte = tl_or(cx, byte, tl_shift_left(cx, field, tl_int(cx, k * bits)));
    }
    return tl_compute(cx, TL_ITEMS(to), byte);
}

/* ---- The public calls ---- */

/* The format is the request's integer. */
static const tl_storage_info *checked_format(tl_request *r)
{
    if (r->integer < 0 || r->integer >= TL_COUNT(formats))
        tl_refuse(r, TL_ERR_ARGUMENT, "%d is not a tl_storage", (int)r->integer);
    const tl_storage_info *f = &formats[r->integer];
    if (f->bits < BYTE_BITS && tl_rank(r->inputs.at[0]) == 0)
        tl_refuse(r, TL_ERR_SHAPE, "%s is packed along the last axis, but %s has no axes", f->name,
                  tl_describe(r, r->inputs.at[0]));
    return f;
}

static tl_node *check_bytes(tl_request *r)
{
    tl_node *bytes = r->inputs.at[0];
    checked_format(r);
    if (tl_dtype_of(bytes) != TL_U8)
        tl_refuse(r, TL_ERR_TYPE, "the bytes must be u8, but are %s", tl_describe(r, bytes));
    return bytes;
}

static tl_node *check_elements(tl_request *r)
{
    tl_node *x = r->inputs.at[0];
    const tl_storage_info *f = checked_format(r);
    bool floats = tl_is_float(f->unpacked);
    if (floats ? !tl_is_float(tl_dtype_of(x)) : !tl_is_integer(tl_dtype_of(x)))
        tl_refuse(r, TL_ERR_TYPE, "%s is made from %s, not from %s; convert it with tl_cast",
                  f->name, floats ? "floats" : "integers", tl_describe(r, x));
    return x;
}

tl_tensor *tl_unpack(tl_context *cx, tl_tensor *bytes, tl_storage format)
{
    tl_request request = {.name = "unpack", .inputs = TL_LIST(bytes), .integer = format};
    if (!tl_build(cx, check_bytes, request))
        return NULL;
    if (tl_is_float(formats[format].unpacked))
        return tl_decode_float8(cx, bytes, &formats[format].float8);
    return unpack_integers(cx, bytes, format);
}

tl_tensor *tl_pack(tl_context *cx, tl_tensor *x, tl_storage format)
{
    tl_request request = {.name = "pack", .inputs = TL_LIST(x), .integer = format};
    if (!tl_build(cx, check_elements, request))
        return NULL;
    if (tl_is_float(formats[format].unpacked))
        return tl_encode_float8(cx, x, &formats[format].float8, true);
    return pack_integers(cx, x, formats[format].bits);
}
