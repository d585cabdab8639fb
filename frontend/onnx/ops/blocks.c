/* ONNX Runtime's operators on weights of a few bits, which have a scale for each block. */
#include <inttypes.h>

#include "frontend/onnx/ops/levels.h"
#include "support/integer.h"

enum { BYTE_BITS = 8 };

static int read_bits(tl_onnx_call *call)
{
    int64_t bits = tl_onnx_attr_int(call, "bits", 4);
    if (bits != 2 && bits != 4 && bits != BYTE_BITS)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                       "attribute 'bits' is %" PRId64 ", but must be one of 2, 4 and 8", bits);
    return (int)bits;
}

/* The unsigned numbers that bytes hold along their last axis. */
static tl_tensor *fields_of(tl_context *cx, tl_tensor *bytes, int bits)
{
    return bits == BYTE_BITS ? bytes : tl_unpack(cx, bytes, bits == 4 ? TL_U4 : TL_U2);
}

/* ---- MatMulNBits ---- */

enum { A, B, SCALES, ZERO_POINTS, GROUP_INDEX, BIAS };

/* The weights are [columns, blocks, block]. */
typedef struct layout {
    int64_t columns, blocks, block;
    int bits;
} layout;

/* Input k in the given shape. Older models have such inputs flat. */
static tl_tensor *shaped_arg(tl_onnx_call *call, int k, const char *name, tl_shape shape)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, k);
    tl_tensor *given = tl_onnx_element_count(cx, tl_shape_of(cx, x), 0, tl_rank(x));
    tl_tensor *needed = tl_onnx_element_count(cx, shape, 0, shape.count);
    const char *what = tl_format(
        call->arena, "the elements that %s has, and those that the attributes imply", name);
    tl_assume_equal(cx, what, tl_as_extent(cx, given), tl_as_extent(cx, needed));
    if (tl_rank(x) > 1)
        tl_assume_equal(cx, tl_format(call->arena, "the rows of %s, and N", name), tl_dim(cx, x, 0),
                        shape.at[0]);
    return tl_reshape(cx, x, shape);
}

/* [columns, blocks, 1], as i32 or as floats. */
static tl_tensor *zero_points(tl_onnx_call *call, const layout *l)
{
    tl_context *cx = call->cx;
    if (!tl_onnx_has_arg(call, ZERO_POINTS))
        return tl_cast(cx, tl_int(cx, 1 << (l->bits - 1)), TL_I32);
    tl_dtype dtype = tl_onnx_arg_dtype(call, ZERO_POINTS);
    if (tl_onnx_is_float(dtype))
        return tl_widened(
            cx, shaped_arg(call, ZERO_POINTS, "zero_points", TL_SHAPE(l->columns, l->blocks, 1)));
    if (dtype != TL_U8)
        tl_onnx_refuse(call, TL_ERR_TYPE, "zero_points must be u8 or floats, not %s",
                       tl_dtype_name(dtype));
    int64_t row_bytes = tl_div_up(l->blocks * l->bits, BYTE_BITS);
    tl_tensor *bytes =
        shaped_arg(call, ZERO_POINTS, "zero_points", TL_SHAPE(l->columns, row_bytes));
    tl_tensor *zeros = tl_slice(cx, fields_of(cx, bytes, l->bits), 1, 0, l->blocks, 1);
    return tl_cast(cx, tl_unsqueeze(cx, zeros, -1), TL_I32);
}

/* The matrix [blocks * block, columns], in a wide type. */
static tl_tensor *weights(tl_onnx_call *call, const layout *l)
{
    tl_context *cx = call->cx;
    if (tl_onnx_arg_dtype(call, B) != TL_U8)
        tl_onnx_refuse(call, TL_ERR_TYPE, "B must be u8, not %s",
                       tl_dtype_name(tl_onnx_arg_dtype(call, B)));
    tl_tensor *bytes =
        shaped_arg(call, B, "B", TL_SHAPE(l->columns, l->blocks, l->block * l->bits / BYTE_BITS));
    tl_tensor *scale =
        tl_widened(cx, shaped_arg(call, SCALES, "scales", TL_SHAPE(l->columns, l->blocks, 1)));
    tl_tensor *zero = zero_points(call, l);
    tl_tensor *level =
        tl_sub(cx, tl_cast(cx, fields_of(cx, bytes, l->bits), tl_dtype_of(zero)), zero);
    tl_tensor *values = tl_mul(cx, tl_cast(cx, level, tl_dtype_of(scale)), scale);
    return tl_transpose(cx, tl_flatten(cx, values, 1, 2), 0, 1);
}

/* Each block of a row, rounded to 8 bits. A block of zeros gets levels of NaN, which the cast makes
 * 0. One that is not finite keeps that in its scale. */
static tl_tensor *round_blocks(tl_onnx_call *call, tl_tensor *a, int64_t blocks)
{
    tl_context *cx = call->cx;
    tl_tensor *top = tl_int(cx, INT8_MAX);
    a = tl_onnx_split_axis(call, a, tl_rank(a) - 1, blocks);
    tl_tensor *peak = tl_max(cx, tl_abs(cx, a), TL_INTS(-1), true);
    tl_tensor *q = tl_cast(cx, tl_round(cx, tl_mul(cx, a, tl_div(cx, top, peak))), TL_I8);
    tl_tensor *level = tl_cast(cx, tl_cast(cx, q, TL_I32), tl_dtype_of(a));
    return tl_flatten(cx, tl_mul(cx, level, tl_div(cx, peak, top)), -2, -1);
}

/* A in a wide type, with zeros to fill its last block. */
static tl_tensor *activations(tl_onnx_call *call, const layout *l, int64_t depth)
{
    enum { ALLOWS_INT8 = 4 };
    tl_context *cx = call->cx;
    tl_tensor *a = tl_onnx_ranked_arg(call, A, 1, TL_MAX_RANK - 1);
    tl_dtype dtype = tl_dtype_of(a), scales = tl_dtype_of(tl_onnx_arg(call, SCALES));
    if (!tl_onnx_is_float(dtype) || dtype != scales)
        tl_onnx_refuse(call, TL_ERR_TYPE, "A and scales must be floats of one type, not %s and %s",
                       tl_dtype_name(dtype), tl_dtype_name(scales));
    int rank = tl_rank(a);
    int64_t before[TL_MAX_RANK] = {0}, after[TL_MAX_RANK] = {0};
    a = tl_widened(cx, tl_onnx_with_extent(call, a, rank - 1, depth, "the last axis of A, and K"));
    after[rank - 1] = l->blocks * l->block - depth;
    if (after[rank - 1])
        a = tl_pad(cx, a, (tl_ints){before, rank}, (tl_ints){after, rank}, tl_int(cx, 0));
    int64_t accuracy = tl_onnx_attr_int(call, "accuracy_level", 0);
    if (accuracy < 0 || accuracy > ALLOWS_INT8)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "attribute 'accuracy_level' cannot be %" PRId64,
                       accuracy);
    return accuracy == ALLOWS_INT8 && a ? round_blocks(call, a, l->blocks) : a;
}

static tl_tensor *matmul_n_bits(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_onnx_attr_only(call, "weight_prepacked", 0);
    int64_t depth = tl_onnx_attr_count(call, "K");
    layout l = {.columns = tl_onnx_attr_count(call, "N")};
    l.bits = read_bits(call);
    l.block = tl_onnx_attr_count(call, "block_size");
    l.blocks = tl_div_up(depth, l.block);
    if (l.block * l.bits % BYTE_BITS)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "a block of %" PRId64 " does not fill whole bytes",
                       l.block);
    tl_tensor *a = activations(call, &l, depth), *y = tl_matmul(cx, a, weights(call, &l));
    if (tl_onnx_has_arg(call, BIAS))
        y = tl_add(cx, y, tl_widened(cx, tl_onnx_vector_arg(call, BIAS, l.columns)));
    return tl_cast(cx, y, tl_dtype_of(tl_onnx_arg(call, A)));
}

/* ---- GatherBlockQuantized ---- */

enum { DATA, INDICES }; /* and then the scales and zero points, as above */

typedef struct gathering {
    tl_tensor *indices, *table; /* the table is the data, unpacked */
    int axis, blocked_axis, bits;
    int64_t block;
} gathering;

/* An index that is out of range gives zeros. */
static tl_tensor *take(tl_context *cx, tl_tensor *x, const gathering *g)
{
    tl_tensor *indices = tl_onnx_from_front(cx, g->indices, x, g->axis);
    tl_position from = tl_indices_of(cx, x), picked = tl_indices_of(cx, indices), to = {.count = 0};
    for (int d = 0; d < from.count; d++) {
        if (d != g->axis)
            to.at[to.count++] = from.at[d];
        for (int i = 0; d == g->axis && i < picked.count; i++)
            to.at[to.count++] = picked.at[i];
    }
    from.at[g->axis] = tl_at(cx, indices, TL_ITEMS(picked));
    return tl_compute(cx, TL_ITEMS(to), tl_at(cx, x, TL_ITEMS(from)));
}

/* Rows are gathered before they are unpacked, lest the whole table be unpacked and stored. */
static tl_tensor *gathered_levels(tl_onnx_call *call, const gathering *g)
{
    tl_context *cx = call->cx;
    const tl_onnx_narrow *narrow = tl_onnx_arg_type(call, DATA).narrow;
    tl_tensor *bytes = narrow ? tl_onnx_packed_arg(call, DATA) : tl_onnx_arg(call, DATA);
    if (!bytes || g->axis == tl_rank(g->table) - 1)
        return take(cx, g->table, g);
    bytes = take(cx, bytes, g);
    return narrow ? tl_unpack(cx, bytes, narrow->format) : fields_of(cx, bytes, g->bits);
}

/* The scale or zero point of each gathered element. `values` has one for each block. */
static tl_tensor *gathered_parameter(tl_onnx_call *call, tl_tensor *values, const gathering *g,
                                     const char *name)
{
    tl_context *cx = call->cx;
    tl_extent length = tl_dim(cx, g->table, g->blocked_axis);
    tl_assume_equal(cx, tl_format(call->arena, "the blocks in %s and in the data", name),
                    tl_dim(cx, values, g->blocked_axis), tl_block_count(cx, length, g->block));
    values = tl_repeat(cx, values, g->blocked_axis, tl_int(cx, g->block), length);
    return take(cx, tl_expand(cx, values, tl_shape_of(cx, g->table)), g);
}

/* Plain bytes are packed as the data is, and their default is the middle of the range. */
static tl_tensor *gathered_zeros(tl_onnx_call *call, const gathering *g, tl_tensor *scales)
{
    tl_context *cx = call->cx;
    tl_onnx_type type = tl_onnx_arg_type(call, DATA);
    if (!tl_onnx_has_arg(call, ZERO_POINTS))
        return type.narrow ? NULL : tl_cast(cx, tl_int(cx, 1 << (g->bits - 1)), TL_U8);
    tl_onnx_check_zero_type(call, ZERO_POINTS, type);
    tl_tensor *zeros = tl_onnx_ranked_arg(call, ZERO_POINTS, tl_rank(scales), tl_rank(scales));
    if (!type.narrow) {
        tl_extent count = tl_dim(cx, scales, -1);
        tl_assume_equal(cx, "the bytes in a row of zero_points, and those that its scales need",
                        tl_dim(cx, zeros, -1), tl_block_count(cx, count, BYTE_BITS / g->bits));
        zeros = tl_slice(cx, fields_of(cx, zeros, g->bits), -1, 0, count, 1);
    }
    return gathered_parameter(call, zeros, g, "zero_points");
}

static gathering read_gathering(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_onnx_type type = tl_onnx_arg_type(call, DATA);
    if (!type.narrow && type.dtype != TL_U8)
        tl_onnx_refuse(call, TL_ERR_TYPE, "%s is not a quantised type here",
                       tl_onnx_type_name(type));
    gathering g = {.table = tl_onnx_ranked_arg(call, DATA, 1, TL_MAX_RANK)};
    int rank = tl_rank(g.table);
    g.indices = tl_onnx_ranked_arg(call, INDICES, 0, TL_MAX_RANK + 1 - rank);
    if (tl_dtype_of(g.indices) != TL_I32 && tl_dtype_of(g.indices) != TL_I64)
        tl_onnx_refuse(call, TL_ERR_TYPE, "the indices must be i32 or i64, not %s",
                       tl_dtype_name(tl_dtype_of(g.indices)));
    g.axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "gather_axis", 0), rank);
    g.blocked_axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "quantize_axis", 1), rank);
    g.bits = read_bits(call);
    g.block = tl_onnx_attr_int(call, "block_size", 128);
    if (g.block == 0 && tl_onnx_is_narrow_float(type))
        g.block = INT32_MAX; /* the whole axis */
    else if (tl_onnx_has_attr(call, "block_size"))
        g.block = tl_onnx_attr_count(call, "block_size");
    if (!type.narrow)
        g.table = fields_of(cx, g.table, g.bits);
    tl_raise_if(call->arena, tl_context_status(cx));
    return g;
}

static tl_tensor *gather_block_quantized(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    gathering g = read_gathering(call);
    tl_onnx_type type = tl_onnx_arg_type(call, DATA);
    tl_tensor *scales = tl_onnx_ranked_arg(call, SCALES, tl_rank(g.table), tl_rank(g.table));
    tl_tensor *q = gathered_levels(call, &g);
    tl_tensor *level = tl_onnx_is_narrow_float(type)
                           ? tl_onnx_numbers_in(cx, q, type)
                           : tl_onnx_centre(call, q, gathered_zeros(call, &g, scales));
    tl_tensor *y = tl_onnx_scaled(cx, level, gathered_parameter(call, scales, &g, "scales"));
    return tl_cast(cx, y, tl_dtype_of(scales));
}

const tl_onnx_rule tl_onnx_block_rules[] = {
    {"GatherBlockQuantized", gather_block_quantized, .narrow = TL_ARG(DATA) | TL_ARG(ZERO_POINTS)},
    {"MatMulNBits", .build = matmul_n_bits},
    {0},
};
