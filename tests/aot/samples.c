#include "tests/aot/samples.h"

#include "support/vec.h"
#include "tests/common/dice.h"

#include <stdlib.h>

static int draw_integer(dice *d, int least, int greatest)
{
    if (one_in(d, 4))
        return roll(d, least, greatest);
    return one_in(d, 2) ? least : greatest;
}

void *draw_elements(tl_dtype dtype, size_t bytes, uint64_t seed)
{
    dice d = {seed};
    void *data = malloc(bytes);
    for (size_t i = 0; i < bytes / tl_dtype_size(dtype); i++) {
        switch (dtype) {
        case TL_U8: ((uint8_t *)data)[i] = (uint8_t)draw_integer(&d, 0, UINT8_MAX); break;
        case TL_I8: ((int8_t *)data)[i] = (int8_t)draw_integer(&d, INT8_MIN, INT8_MAX); break;
        case TL_I16: ((int16_t *)data)[i] = (int16_t)draw_integer(&d, INT16_MIN, INT16_MAX); break;
        case TL_F32: ((float *)data)[i] = (float)roll(&d, -1000, 1000) / 1000; break;
        default: abort();
        }
    }
    return data;
}

static tl_tensor *weights(tl_context *cx, tl_dtype dtype, tl_shape shape, size_t count)
{
    void *data = draw_elements(dtype, count * tl_dtype_size(dtype), count);
    tl_tensor *w = tl_constant(cx, "w", dtype, shape, data);
    free(data);
    return w;
}

/* No size is a multiple of a vector or a tile, nor the depth one of an instruction's terms. */
enum { ROWS = 13, DEPTH = 71, COLUMNS = 83 };

static tl_tensor *matrix(tl_context *cx, tl_dtype dtype)
{
    return weights(cx, dtype, TL_SHAPE(DEPTH, COLUMNS), (size_t)DEPTH * COLUMNS);
}

static tl_tensor *ragged_product(tl_context *cx)
{
    tl_tensor *a = tl_input(cx, "a", TL_F32, TL_SHAPE(ROWS, DEPTH));
    return tl_matmul(cx, a, tl_input(cx, "b", TL_F32, TL_SHAPE(DEPTH, COLUMNS)));
}

static tl_tensor *softmax(tl_context *cx)
{
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(ROWS, COLUMNS));
    return tl_softmax(cx, tl_mul(cx, x, tl_float(cx, 4)), 1);
}

static tl_tensor *symbolic_product(tl_context *cx)
{
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(tl_symbol(cx, "rows"), DEPTH));
    return tl_tanh(cx, tl_matmul(cx, x, matrix(cx, TL_F32)));
}

static tl_tensor *convolution(tl_context *cx, tl_dtype image, tl_dtype filter, tl_dtype sum)
{
    enum { IN = 12, OUT = 19 };
    tl_tensor *x = tl_input(cx, "x", image, TL_SHAPE(1, IN, 7, 9));
    tl_tensor *w = weights(cx, filter, TL_SHAPE(OUT, IN, 3, 3), (size_t)OUT * IN * 3 * 3);
    return tl_conv(cx, tl_cast(cx, x, sum), tl_cast(cx, w, sum), NULL, 1,
                   &(tl_window){.pad_before = TL_INTS(1, 1)});
}

static tl_tensor *float_convolution(tl_context *cx)
{
    return convolution(cx, TL_F32, TL_F32, TL_F32);
}

static tl_tensor *byte_convolution(tl_context *cx)
{
    return convolution(cx, TL_U8, TL_I8, TL_I32);
}

static tl_tensor *integer_product(tl_context *cx, tl_dtype left, tl_dtype right)
{
    tl_tensor *x = tl_input(cx, "x", left, TL_SHAPE(ROWS, DEPTH));
    return tl_matmul(cx, tl_cast(cx, x, TL_I32), tl_cast(cx, matrix(cx, right), TL_I32));
}

static tl_tensor *byte_product(tl_context *cx)
{
    return integer_product(cx, TL_U8, TL_I8);
}

/* Its sums wrap. */
static tl_tensor *short_product(tl_context *cx)
{
    return integer_product(cx, TL_I16, TL_I16);
}

enum { BLOCKS = 4, BLOCK = 32 };

/* Scales of 1, 2 and 4 keep every sum below 2^24, where f32 is exact. */
static tl_tensor *dequantize(tl_context *cx, tl_tensor *levels, int rows)
{
    float scales[COLUMNS * BLOCKS];
    dice d = {(uint64_t)rows};
    for (int i = 0; i < rows * BLOCKS; i++)
        scales[i] = (float)(1 << roll(&d, 0, 2));
    tl_tensor *scale = tl_constant(cx, NULL, TL_F32, TL_SHAPE(rows, BLOCKS, 1), scales);
    return tl_flatten(cx, tl_mul(cx, tl_cast(cx, levels, TL_F32), scale), 1, 2);
}

static tl_tensor *block_product(tl_context *cx)
{
    tl_tensor *x = tl_input(cx, "x", TL_I8, TL_SHAPE(ROWS, BLOCKS, BLOCK));
    /* Both ends of i4, in both halves of a byte. */
    static const uint8_t extremes[] = {0x77, 0x78, 0x87, 0x88};
    uint8_t pairs[COLUMNS * BLOCKS * BLOCK / 2];
    dice d = {1};
    for (int i = 0; i < TL_COUNT(pairs); i++)
        pairs[i] = one_in(&d, 4) ? (uint8_t)roll_bits(&d) : ONE_OF(&d, extremes);
    tl_tensor *packed = tl_constant(cx, "w", TL_U8, TL_SHAPE(COLUMNS, BLOCKS, BLOCK / 2), pairs);
    tl_tensor *w = dequantize(cx, tl_unpack(cx, packed, TL_I4), COLUMNS);
    return tl_matmul(cx, dequantize(cx, x, ROWS), tl_transpose(cx, w, 0, 1));
}

const sample samples[] = {
    {"ragged_product", FLOATS, ragged_product},
    {"softmax", FLOATS, softmax},
    {"float_convolution", FLOATS, float_convolution},
    {"symbolic_product", FLOATS, symbolic_product},
    {"byte_product", BYTES, byte_product},
    {"short_product", SHORTS, short_product},
    {"byte_convolution", BYTES, byte_convolution},
    {"block_product", BYTES, block_product},
};
