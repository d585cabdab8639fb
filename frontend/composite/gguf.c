/* Each format is a formula for element i of a block. Its numbers are offsets in bytes. */
#include "frontend/composite/gguf.h"

#include <string.h>

#include "frontend/composite/float8.h"
#include "support/vec.h"

typedef struct tl_gguf_block {
    tl_context *cx;
    tl_tensor *bytes, *which, *i;
} block;

/* ---- Reading a block ---- */

static tl_tensor *plus(const block *b, tl_tensor *x, int amount)
{
    return tl_add(b->cx, x, tl_int(b->cx, amount));
}

static tl_tensor *over(const block *b, tl_tensor *x, int divisor)
{
    return tl_floor_div(b->cx, x, tl_int(b->cx, divisor));
}

static tl_tensor *modulo(const block *b, tl_tensor *x, int divisor)
{
    return tl_remainder(b->cx, x, tl_int(b->cx, divisor));
}

static tl_tensor *byte_at(const block *b, int offset, tl_tensor *k)
{
    return tl_at(b->cx, b->bytes, TL_LIST(b->which, plus(b, k, offset)));
}

static tl_tensor *signed_byte_at(const block *b, int offset, tl_tensor *k)
{
    return tl_cast(b->cx, byte_at(b, offset, k), TL_I8);
}

static tl_tensor *float_at(const block *b, int offset, tl_dtype dtype)
{
    tl_context *cx = b->cx;
    tl_tensor *bytes = tl_slice(cx, b->bytes, 1, offset, offset + (int64_t)tl_dtype_size(dtype), 1);
    tl_tensor *value = tl_at(cx, tl_bitcast(cx, bytes, dtype), TL_LIST(b->which, tl_int(cx, 0)));
    return tl_cast(cx, value, TL_F32);
}

/* Field k, as an i32. The first `run` fields lie in the lowest bits of so many bytes, the next in
 * the bits above, and so on until those bytes are full. */
static tl_tensor *field(const block *b, int offset, int bits, int run, tl_tensor *k)
{
    tl_context *cx = b->cx;
    int planes = 8 / bits;
    tl_tensor *first = tl_mul(cx, over(b, k, run * planes), tl_int(cx, run));
    tl_tensor *byte = tl_cast(cx, byte_at(b, offset, tl_add(cx, first, modulo(b, k, run))), TL_I32);
    tl_tensor *shift = tl_mul(cx, modulo(b, over(b, k, run), planes), tl_int(cx, bits));
    return tl_and(cx, tl_shift_right(cx, byte, shift), tl_int(cx, (1 << bits) - 1));
}

static tl_tensor *joined(const block *b, tl_tensor *low, int bits, tl_tensor *high)
{
    return tl_or(b->cx, low, tl_shift_left(b->cx, high, tl_int(b->cx, bits)));
}

static tl_tensor *times(const block *b, tl_tensor *scale, tl_tensor *level)
{
    return tl_mul(b->cx, scale, tl_cast(b->cx, level, TL_F32));
}

/* Most scales are an f16. */
static tl_tensor *scaled(const block *b, int offset, tl_tensor *level)
{
    return times(b, float_at(b, offset, TL_F16), level);
}

static tl_tensor *look_up(const block *b, const int8_t table[16], tl_tensor *code)
{
    return tl_at(b->cx, tl_constant(b->cx, NULL, TL_I8, TL_SHAPE(16), table), TL_LIST(code));
}

/* ---- One scale for a block ---- */

static tl_tensor *nibble(const block *b, int offset)
{
    return field(b, offset, 4, 16, b->i);
}

static tl_tensor *five_bits(const block *b, int offset)
{
    return joined(b, nibble(b, offset + 4), 4, field(b, offset, 1, 1, b->i));
}

static tl_tensor *q1_0(const block *b)
{
    tl_tensor *bit = field(b, 2, 1, 1, b->i);
    return scaled(b, 0, plus(b, tl_add(b->cx, bit, bit), -1));
}

static tl_tensor *q2_0(const block *b)
{
    return scaled(b, 0, plus(b, field(b, 2, 2, 1, b->i), -1));
}

static tl_tensor *q4_0(const block *b)
{
    return scaled(b, 0, plus(b, nibble(b, 2), -8));
}

static tl_tensor *q4_1(const block *b)
{
    return tl_add(b->cx, scaled(b, 0, nibble(b, 4)), float_at(b, 2, TL_F16));
}

static tl_tensor *q5_0(const block *b)
{
    return scaled(b, 0, plus(b, five_bits(b, 2), -16));
}

static tl_tensor *q5_1(const block *b)
{
    return tl_add(b->cx, scaled(b, 0, five_bits(b, 4)), float_at(b, 2, TL_F16));
}

static tl_tensor *q8_0(const block *b)
{
    return scaled(b, 0, signed_byte_at(b, 2, b->i));
}

static tl_tensor *q8_1(const block *b)
{
    return scaled(b, 0, signed_byte_at(b, 4, b->i));
}

static tl_tensor *q8_k(const block *b)
{
    return times(b, float_at(b, 0, TL_F32), signed_byte_at(b, 4, b->i));
}

/* A byte is a fraction whose digits in base 3 are the levels. They lie in runs of 32, 16 and 4. */
static tl_tensor *tq1_0(const block *b)
{
    static const int8_t powers[16] = {1, 3, 9, 27, 81};
    static const struct {
        int first, offset, run;
    } parts[] = {{0, 0, 32}, {160, 32, 16}, {240, 48, 4}};
    tl_context *cx = b->cx;
    tl_tensor *rest = NULL;
    for (int p = 0; p < TL_COUNT(parts); p++) {
        tl_tensor *k = plus(b, b->i, -parts[p].first);
        tl_tensor *power = tl_cast(cx, look_up(b, powers, over(b, k, parts[p].run)), TL_U8);
        tl_tensor *own = tl_mul(cx, byte_at(b, parts[p].offset, modulo(b, k, parts[p].run)), power);
        rest = p ? tl_where(cx, tl_ge(cx, k, tl_int(cx, 0)), own, rest) : own;
    }
    tl_tensor *tripled = tl_mul(cx, tl_cast(cx, rest, TL_I32), tl_int(cx, 3));
    return scaled(b, 52, plus(b, tl_shift_right(cx, tripled, tl_int(cx, 8)), -1));
}

static tl_tensor *tq2_0(const block *b)
{
    return scaled(b, 64, plus(b, field(b, 0, 2, 32, b->i), -1));
}

/* ---- A scale for each group of 16 or 32 in a block ---- */

static tl_tensor *q2_k(const block *b)
{
    tl_tensor *group = over(b, b->i, 16);
    tl_tensor *scale = scaled(b, 80, field(b, 0, 4, 16, group));
    tl_tensor *least = scaled(b, 82, field(b, 0, 4, 16, plus(b, group, 16)));
    return tl_sub(b->cx, times(b, scale, field(b, 16, 2, 32, b->i)), least);
}

static tl_tensor *q3_k(const block *b)
{
    tl_tensor *group = over(b, b->i, 16);
    tl_tensor *scale = joined(b, field(b, 96, 4, 8, group), 4, field(b, 104, 2, 4, group));
    tl_tensor *level = joined(b, field(b, 32, 2, 32, b->i), 2, field(b, 0, 1, 32, b->i));
    return times(b, scaled(b, 108, plus(b, scale, -32)), plus(b, level, -4));
}

/* Factor 0 of a group is its scale, and factor 1 its minimum. Each has 6 bits. Those of the last
 * four groups borrow the two highest bits of the bytes of the first four. */
static tl_tensor *group_factor(const block *b, int which)
{
    tl_context *cx = b->cx;
    tl_tensor *group = over(b, b->i, 32), *k = modulo(b, group, 4);
    tl_tensor *byte = tl_cast(cx, byte_at(b, 4 + 4 * which, k), TL_I32);
    tl_tensor *late = joined(b, field(b, 12, 4, 4, plus(b, k, 4 * which)), 4,
                             tl_shift_right(cx, byte, tl_int(cx, 6)));
    tl_tensor *early = tl_and(cx, byte, tl_int(cx, 63));
    return scaled(b, 2 * which, tl_where(cx, tl_lt(cx, group, tl_int(cx, 4)), early, late));
}

static tl_tensor *above_minimum(const block *b, tl_tensor *level)
{
    return tl_sub(b->cx, times(b, group_factor(b, 0), level), group_factor(b, 1));
}

static tl_tensor *q4_k(const block *b)
{
    return above_minimum(b, field(b, 16, 4, 32, b->i));
}

static tl_tensor *q5_k(const block *b)
{
    return above_minimum(b, joined(b, field(b, 48, 4, 32, b->i), 4, field(b, 16, 1, 32, b->i)));
}

static tl_tensor *q6_k(const block *b)
{
    tl_tensor *level = joined(b, field(b, 0, 4, 64, b->i), 4, field(b, 128, 2, 32, b->i));
    return times(b, scaled(b, 208, signed_byte_at(b, 192, over(b, b->i, 16))), plus(b, level, -32));
}

/* ---- Levels that are not evenly spaced ---- */

static const int8_t nonlinear[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                     1,    13,   25,  38,  53,  69,  89,  113};

/* Twice the values of a 4-bit float. */
static const int8_t doubled[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static tl_tensor *iq4_nl(const block *b)
{
    return scaled(b, 0, look_up(b, nonlinear, nibble(b, 2)));
}

static tl_tensor *iq4_xs(const block *b)
{
    tl_tensor *group = over(b, b->i, 32);
    tl_tensor *scale = joined(b, field(b, 4, 4, 1, group), 4, field(b, 2, 2, 1, group));
    return times(b, scaled(b, 0, plus(b, scale, -32)), look_up(b, nonlinear, nibble(b, 8)));
}

/* The scale is 2^(code - 128), even for the code that is elsewhere NaN. */
static tl_tensor *mxfp4(const block *b)
{
    tl_context *cx = b->cx;
    tl_tensor *code = byte_at(b, 0, tl_int(cx, 0));
    tl_tensor *lower = tl_decode_power_of_two(cx, tl_sub(cx, code, tl_int(cx, 1)));
    tl_tensor *scale = tl_where(cx, tl_eq(cx, code, tl_int(cx, 0)), tl_float(cx, 0x1p-128), lower);
    return times(b, scale, look_up(b, doubled, nibble(b, 1)));
}

/* The scale is a float of 8 bits whose sign is ignored. The code 127 is 0, and no code is NaN. */
static tl_tensor *nvfp4(const block *b)
{
    tl_context *cx = b->cx;
    tl_tensor *code = byte_at(b, 0, over(b, b->i, 16)), *top = tl_int(cx, 127);
    tl_tensor *scale =
        tl_decode_finite_float(cx, tl_and(cx, code, top), &(tl_finite_float){8, 3, 8});
    scale = tl_where(cx, tl_eq(cx, code, top), tl_int(cx, 0), scale);
    return times(b, scale, look_up(b, doubled, field(b, 4, 4, 8, b->i)));
}

static const tl_gguf_format formats[] = {
    {"q1_0", 128, 18, q1_0},      {"q2_0", 64, 18, q2_0},    {"q4_0", 32, 18, q4_0},
    {"q4_1", 32, 20, q4_1},       {"q5_0", 32, 22, q5_0},    {"q5_1", 32, 24, q5_1},
    {"q8_0", 32, 34, q8_0},       {"q8_1", 32, 36, q8_1},    {"q2_k", 256, 84, q2_k},
    {"q3_k", 256, 110, q3_k},     {"q4_k", 256, 144, q4_k},  {"q5_k", 256, 176, q5_k},
    {"q6_k", 256, 210, q6_k},     {"q8_k", 256, 292, q8_k},  {"iq4_nl", 32, 18, iq4_nl},
    {"iq4_xs", 256, 136, iq4_xs}, {"tq1_0", 256, 54, tq1_0}, {"tq2_0", 256, 66, tq2_0},
    {"mxfp4", 32, 17, mxfp4},     {"nvfp4", 64, 36, nvfp4},
};

const tl_gguf_format *tl_gguf_format_named(const char *name)
{
    for (int i = 0; i < TL_COUNT(formats); i++)
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    return NULL;
}

tl_tensor *tl_gguf_decode(tl_context *cx, tl_tensor *blocks, const tl_gguf_format *format)
{
    block b = {cx, blocks, tl_index(cx, "b", tl_dim(cx, blocks, 0)),
               tl_index(cx, "i", format->elements)};
    return tl_compute(cx, TL_LIST(b.which, b.i), format->element(&b));
}
