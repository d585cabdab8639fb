/* Operators on the bits in which numbers are stored. */
#include <inttypes.h>
#include <string.h>

#include "frontend/composite/gguf.h"
#include "frontend/composite/storage.h"
#include "frontend/onnx/ops/formula.h"
#include "support/integer.h"

static tl_tensor *bit_cast(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    if (call->reads_unrounded) /* the bits are those of the declared type */
        return NULL;
    tl_onnx_require_attr(call, "to");
    tl_onnx_type from = tl_onnx_arg_type(call, 0), to = tl_onnx_attr_type(call, "to");
    if (tl_onnx_type_bits(from) != tl_onnx_type_bits(to))
        tl_onnx_refuse(call, TL_ERR_TYPE, "%s and %s differ in width", tl_onnx_type_name(from),
                       tl_onnx_type_name(to));
    tl_onnx_set_narrow(call, to.narrow);
    tl_tensor *x = tl_onnx_arg(call, 0);
    if (tl_onnx_type_bits(to) < 8 && from.dtype != to.dtype) /* one of them extends its sign */
        return tl_wrap_to(cx, x, to.narrow->format);
    bool has_bool = from.dtype == TL_BOOL || to.dtype == TL_BOOL;
    return (has_bool ? tl_cast : tl_bitcast)(cx, x, to.dtype);
}

/* ---- Pack and Unpack: a group of codes is a number in some radix, and those lie bit to bit ----
 */

enum { LARGEST_GROUP = 62 };

typedef struct grouping {
    int64_t radix, size;
    int bits;
    uint64_t powers[LARGEST_GROUP];
} grouping;

static grouping read_grouping(tl_onnx_call *call)
{
    grouping g = {.size = 1};
    if (tl_onnx_has_attr(call, "bits") == tl_onnx_has_attr(call, "radix"))
        tl_onnx_refuse(call, TL_ERR_FILE, "it needs one of the attributes 'bits' and 'radix'");
    if (tl_onnx_has_attr(call, "bits")) {
        g.radix = INT64_C(1) << tl_min64(tl_onnx_attr_count(call, "bits"), 9);
    } else {
        g.radix = tl_onnx_attr_count(call, "radix");
        g.size = tl_onnx_attr_count(call, "group_size");
    }
    if (g.radix < 2 || g.radix > 256)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT,
                       "a code must have 1 to 8 bits, or a radix of 2 to 256");
    int64_t range = 1;
    for (int k = 0; k < g.size; k++) {
        if (range > INT64_MAX / g.radix)
            tl_onnx_refuse(call, TL_ERR_ARGUMENT,
                           "%" PRId64 " codes of radix %" PRId64 " do not fit an i64", g.size,
                           g.radix);
        g.powers[k] = (uint64_t)range;
        range *= g.radix;
    }
    g.bits = 64 - __builtin_clzll((uint64_t)range - 1);
    return g;
}

static tl_dtype holder_of(const grouping *g)
{
    return g->bits < 32 ? TL_U32 : TL_U64;
}

/* The weight of code k in its group. */
static tl_tensor *power_at(tl_context *cx, const grouping *g, tl_tensor *k)
{
    tl_tensor *powers = tl_constant(cx, NULL, TL_U64, TL_SHAPE(g->size), g->powers);
    return tl_cast(cx, tl_at(cx, powers, TL_LIST(k)), holder_of(g));
}

static tl_extent word_count(tl_context *cx, const grouping *g, tl_extent codes, int word_bits)
{
    tl_tensor *groups = tl_extent_value(cx, tl_block_count(cx, codes, g->size));
    return tl_block_count(cx, tl_as_extent(cx, tl_mul(cx, groups, tl_int(cx, g->bits))), word_bits);
}

/* Reads the fields of `from` bits along an axis as one string of bits, and cuts that into `count`
 * fields of `to` bits. */
static tl_tensor *recut(tl_context *cx, tl_tensor *x, int axis, int from, int to, tl_extent count)
{
    tl_position at = tl_indices_of(cx, x), source = at;
    at.at[axis] = tl_index(cx, "i", count);
    tl_tensor *start = tl_mul(cx, at.at[axis], tl_int(cx, to)), *width = tl_int(cx, from);
    tl_tensor *first = tl_floor_div(cx, start, width), *skipped = tl_remainder(cx, start, width);
    int overlapping = from % to == 0 ? 1 : (int)tl_div_up(to, from) + (to % from != 0);
    tl_tensor *field = NULL;
    for (int64_t k = 0; k < overlapping; k++) {
        source.at[axis] = tl_add(cx, first, tl_int(cx, k));
        tl_tensor *piece = tl_at(cx, x, TL_ITEMS(source));
        field = k ? tl_or(cx, field,
                          tl_shift_left(cx, piece, tl_sub(cx, tl_int(cx, k * from), skipped)))
                  : tl_shift_right(cx, piece, skipped);
    }
    return tl_compute(cx, TL_ITEMS(at),
                      tl_and(cx, field, tl_int(cx, (int64_t)((UINT64_C(1) << to) - 1))));
}

static int word_bits(tl_onnx_call *call, tl_dtype dtype)
{
    if (dtype != TL_U8 && dtype != TL_U32)
        tl_onnx_refuse(call, TL_ERR_TYPE, "the words must be u8 or u32, not %s",
                       tl_dtype_name(dtype));
    return 8 * (int)tl_dtype_size(dtype);
}

static tl_tensor *bytes_arg(tl_onnx_call *call, int most_rank)
{
    tl_tensor *x = tl_onnx_ranked_arg(call, 0, 1, most_rank);
    if (tl_dtype_of(x) != TL_U8)
        tl_onnx_refuse(call, TL_ERR_TYPE, "input 0 must be u8, not %s",
                       tl_dtype_name(tl_dtype_of(x)));
    return x;
}

static tl_tensor *pack(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    grouping g = read_grouping(call);
    tl_dtype dtype = tl_onnx_attr_dtype(call, "output_type", TL_U8);
    tl_tensor *x = tl_cast(cx, bytes_arg(call, TL_MAX_RANK), holder_of(&g));
    int bits = word_bits(call, dtype),
        axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", -1), tl_rank(x));
    tl_extent codes = tl_dim(cx, x, axis);
    if (g.size > 1) {
        tl_position to = tl_indices_of(cx, x), from = to;
        tl_tensor *k = tl_index(cx, "k", g.size);
        to.at[axis] = tl_index(cx, "i", tl_block_count(cx, codes, g.size));
        from.at[axis] = tl_add(cx, tl_mul(cx, to.at[axis], tl_int(cx, g.size)), k);
        tl_tensor *term = tl_mul(cx, tl_at(cx, x, TL_ITEMS(from)), power_at(cx, &g, k));
        x = tl_compute(cx, TL_ITEMS(to), tl_fold(cx, TL_SUM, TL_LIST(k), term));
    }
    return tl_cast(cx, recut(cx, x, axis, g.bits, bits, word_count(cx, &g, codes, bits)), dtype);
}

static tl_tensor *unpack(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    grouping g = read_grouping(call);
    tl_tensor *x = tl_onnx_arg(call, 0);
    int bits = word_bits(call, tl_dtype_of(x));
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", -1), tl_rank(x));
    tl_extent codes = tl_onnx_arg_size(call, 1);
    x = tl_onnx_with_extent(call, x, axis, word_count(cx, &g, codes, bits),
                            "the words, and those that the codes take");
    x = recut(cx, tl_cast(cx, x, holder_of(&g)), axis, bits, g.bits,
              tl_block_count(cx, codes, g.size));
    if (g.size > 1) {
        tl_tensor *size = tl_int(cx, g.size);
        x = tl_repeat(cx, x, axis, size, codes);
        tl_position at = tl_indices_of(cx, x);
        tl_tensor *power = power_at(cx, &g, tl_remainder(cx, at.at[axis], size));
        tl_tensor *code = tl_div(cx, tl_at(cx, x, TL_ITEMS(at)), power);
        x = tl_compute(cx, TL_ITEMS(at), tl_remainder(cx, code, tl_int(cx, g.radix)));
    }
    return tl_cast(cx, x, TL_U8);
}

/* ---- DequantizePacked ---- */

static const tl_gguf_format *read_format(tl_onnx_call *call)
{
    static const char prefix[] = "gguf:";
    tl_onnx_require_attr(call, "format");
    const char *name = tl_onnx_attr_string(call, "format", "");
    const tl_gguf_format *format =
        strncmp(name, prefix, strlen(prefix)) ? NULL : tl_gguf_format_named(name + strlen(prefix));
    if (!format)
        tl_onnx_refuse(
            call, TL_ERR_UNSUPPORTED,
            "attribute 'format' is '%s', but must be one of GGUF's, other than iq1, iq2 and iq3",
            name);
    return format;
}

static tl_tensor *dequantize_packed(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    const tl_gguf_format *format = read_format(call);
    tl_shape shape = tl_onnx_attr_shape(call, "shape");
    tl_dtype dtype = tl_onnx_attr_dtype(call, "output_dtype", TL_F32);
    if (!tl_onnx_is_float(dtype))
        tl_onnx_refuse(call, TL_ERR_TYPE, "it gives floats, not %s", tl_dtype_name(dtype));
    if (!shape.count || shape.at[shape.count - 1] % format->elements)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "the last axis must be made of blocks of %d elements",
                       format->elements);
    tl_extent count = tl_as_extent(cx, tl_onnx_element_count(cx, shape, 0, shape.count));
    int64_t blocks = count / format->elements;
    tl_tensor *bytes = tl_onnx_with_extent(call, bytes_arg(call, 1), 0, blocks * format->bytes,
                                           "the bytes, and those that the shape takes");
    tl_tensor *y =
        tl_gguf_decode(cx, tl_reshape(cx, bytes, TL_SHAPE(blocks, format->bytes)), format);
    return tl_cast(cx, tl_reshape(cx, y, shape), dtype);
}

const tl_onnx_rule tl_onnx_packing_rules[] = {
    {"BitCast", bit_cast, .narrow = TL_ARG(0)},
    {"DequantizePacked", .build = dequantize_packed},
    {"Pack", .build = pack},
    {"Unpack", unpack, .known = TL_ARG(1)},
    {0},
};
