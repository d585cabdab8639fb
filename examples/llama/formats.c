#include "formats.h"

#include "common.h"

/* ---- The fields of a block. Tensors here are [rows, blocks, ...]. ---- */

static tl_tensor *field(tl_context *cx, tl_tensor *blocks, int start, int bytes)
{
    return tl_slice(cx, blocks, 2, start, start + bytes, 1);
}

/* The last axis, cut into groups of a size. */
static tl_tensor *groups(tl_context *cx, tl_tensor *x, int size)
{
    return tl_reshape(cx, x,
                      TL_SHAPE(tl_dim(cx, x, 0), tl_dim(cx, x, 1), tl_dim(cx, x, 2) / size, size));
}

static tl_tensor *to_f32(tl_context *cx, tl_tensor *x)
{
    return tl_cast(cx, x, TL_F32);
}

static tl_tensor *f16_at(tl_context *cx, tl_tensor *blocks, int start)
{
    return to_f32(cx, tl_bitcast(cx, field(cx, blocks, start, 2), TL_F16));
}

/* The numbers of `bits` bits in some bytes. Each run of bytes gives its lowest numbers first, one
 * from each byte, and then the next higher ones. */
static tl_tensor *unpack(tl_context *cx, tl_tensor *bytes, int bits, int run)
{
    tl_tensor *place = tl_index(cx, "place", 8 / bits), *byte = tl_index(cx, "byte", run);
    tl_tensor *shift = tl_cast(cx, tl_mul(cx, place, tl_int(cx, bits)), TL_U8);
    tl_tensor *runs = tl_unsqueeze(cx, groups(cx, bytes, run), 3);
    tl_tensor *shifted = tl_shift_right(cx, runs, tl_compute(cx, TL_LIST(place, byte), shift));
    return tl_flatten(cx, tl_and(cx, shifted, tl_int(cx, (1 << bits) - 1)), 2, 4);
}

static tl_tensor *join(tl_context *cx, tl_tensor *high, tl_tensor *low_four_bits)
{
    return tl_or(cx, tl_shift_left(cx, high, tl_int(cx, 4)), low_four_bits);
}

static tl_tensor *centred(tl_context *cx, tl_tensor *q, int zero)
{
    return to_f32(cx, tl_sub(cx, tl_cast(cx, q, TL_I32), tl_int(cx, zero)));
}

/* ---- The formats ---- */

/* 32 weights: a scale, and a signed byte for each. */
static tl_tensor *q8_0(tl_context *cx, tl_tensor *b)
{
    return tl_mul(cx, f16_at(cx, b, 0), to_f32(cx, tl_bitcast(cx, field(cx, b, 2, 32), TL_I8)));
}

/* 32 weights: a scale, and four bits for each. */
static tl_tensor *q4_0(tl_context *cx, tl_tensor *b)
{
    return tl_mul(cx, f16_at(cx, b, 0), centred(cx, unpack(cx, field(cx, b, 2, 16), 4, 16), 8));
}

/* 32 weights: a scale, the fifth bit of each, and their low four. */
static tl_tensor *q5_0(tl_context *cx, tl_tensor *b)
{
    tl_tensor *high = unpack(cx, field(cx, b, 2, 4), 1, 1);
    tl_tensor *low = unpack(cx, field(cx, b, 6, 16), 4, 16);
    return tl_mul(cx, f16_at(cx, b, 0), centred(cx, join(cx, high, low), 16));
}

/* Q4_K's eight scales (0) or offsets (1). Each is a number of six bits times a shared factor. The
 * first four have a byte each, whose two spare bits go on top of the nibbles of the last four. */
static tl_tensor *q4_k_factors(tl_context *cx, tl_tensor *b, int which)
{
    tl_tensor *bytes = field(cx, b, 4 + 4 * which, 4);
    tl_tensor *nibbles = field(cx, unpack(cx, field(cx, b, 12, 4), 4, 4), 4 * which, 4);
    tl_tensor *first = tl_and(cx, bytes, tl_int(cx, 63));
    tl_tensor *last = join(cx, tl_shift_right(cx, bytes, tl_int(cx, 6)), nibbles);
    tl_tensor *numbers = to_f32(cx, tl_concat(cx, TL_LIST(first, last), 2));
    return tl_unsqueeze(cx, tl_mul(cx, f16_at(cx, b, 2 * which), numbers), 3);
}

/* 256 weights: a scale and an offset for each 32, and four bits for each weight. */
static tl_tensor *q4_k(tl_context *cx, tl_tensor *b)
{
    tl_tensor *q = groups(cx, to_f32(cx, unpack(cx, field(cx, b, 16, 128), 4, 32)), 32);
    return tl_sub(cx, tl_mul(cx, q4_k_factors(cx, b, 0), q), q4_k_factors(cx, b, 1));
}

/* 256 weights: their low four bits, their high two, a signed byte for each 16, and a factor. */
static tl_tensor *q6_k(tl_context *cx, tl_tensor *b)
{
    tl_tensor *low = unpack(cx, field(cx, b, 0, 128), 4, 64);
    tl_tensor *high = unpack(cx, field(cx, b, 128, 64), 2, 32);
    tl_tensor *numbers = to_f32(cx, tl_bitcast(cx, field(cx, b, 192, 16), TL_I8));
    tl_tensor *scales = tl_unsqueeze(cx, tl_mul(cx, f16_at(cx, b, 208), numbers), 3);
    return tl_mul(cx, scales, groups(cx, centred(cx, join(cx, high, low), 32), 16));
}

const format *find_format(uint32_t gguf_type)
{
    static const format formats[] = {
        {0, TL_F32, 1, 1, to_f32},   {1, TL_F16, 1, 1, to_f32}, {2, TL_U8, 32, 18, q4_0},
        {6, TL_U8, 32, 22, q5_0},    {8, TL_U8, 32, 34, q8_0},  {12, TL_U8, 256, 144, q4_k},
        {14, TL_U8, 256, 210, q6_k},
    };
    for (size_t i = 0; i < COUNT(formats); i++)
        if (formats[i].gguf_type == gguf_type)
            return &formats[i];
    return NULL;
}

tl_tensor *round_activations(tl_context *cx, tl_tensor *x)
{
    tl_tensor *blocks = tl_reshape(cx, x, TL_SHAPE(tl_dim(cx, x, 0), tl_dim(cx, x, 1) / 32, 32));
    tl_tensor *largest = tl_max(cx, tl_abs(cx, blocks), TL_INTS(2), true);
    tl_tensor *scale = tl_div(cx, largest, tl_float(cx, 127));
    /* A block of zeros gives NaN here, which the cast turns into 0. */
    tl_tensor *q = tl_cast(cx, tl_round(cx, tl_div(cx, blocks, scale)), TL_I8);
    return tl_flatten(cx, tl_mul(cx, scale, to_f32(cx, q)), 1, 2);
}
