/* Convolution and pooling, over [batch, channel, spatial...]. */
#include <inttypes.h>

#include "frontend/onnx/rule.h"
#include "support/integer.h"

enum { FIRST_SPATIAL = 2 };

typedef enum auto_pad { NOTSET, VALID, SAME_UPPER, SAME_LOWER } auto_pad;

/* A list of `count` entries, none below `least`, which is also the default. */
static int64_t *read_list(tl_onnx_call *call, const char *name, int count, int64_t least)
{
    tl_ints given = tl_onnx_attr_ints(call, name);
    if (given.count && given.count != count)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "attribute '%s' has %d entries, but the input needs %d",
                       name, given.count, count);
    int64_t *list = TL_NEW(call->arena, int64_t, count);
    for (int i = 0; i < count; i++) {
        list[i] = given.count ? given.at[i] : least;
        if (list[i] < least || list[i] > INT32_MAX)
            tl_onnx_refuse(call, TL_ERR_ARGUMENT, "attribute '%s' cannot hold %" PRId64, name,
                           list[i]);
    }
    return list;
}

static int spatial_rank(tl_onnx_call *call, tl_tensor *x)
{
    if (tl_rank(x) <= FIRST_SPATIAL)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "the input has %d axes, but needs a batch, channels and a spatial axis",
                       tl_rank(x));
    return tl_rank(x) - FIRST_SPATIAL;
}

/* The padding that gives ceil(extent / stride) windows. */
static int64_t same_padding(tl_onnx_call *call, tl_extent extent, tl_extent size, int64_t stride,
                            int64_t dilation)
{
    if (size < 0 || size > INT32_MAX || (extent < 0 && stride > 1))
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                       "auto_pad depends on a symbolic dimension: fix its size first");
    int64_t covered_by_last = extent > 0 && extent % stride ? extent % stride : stride;
    return tl_max64((size - 1) * dilation + 1 - covered_by_last, 0);
}

static tl_window read_window(tl_onnx_call *call, tl_tensor *x, tl_ints size)
{
    int n = size.count;
    int64_t *stride = read_list(call, "strides", n, 1);
    int64_t *dilation = read_list(call, "dilations", n, 1);
    int64_t *before = read_list(call, "pads", 2 * n, 0), *after = before + n;
    auto_pad mode = tl_onnx_attr_choice(call, "auto_pad", "NOTSET|VALID|SAME_UPPER|SAME_LOWER");
    for (int d = 0; d < n && mode != NOTSET; d++) {
        if (before[d] || after[d])
            tl_onnx_refuse(call, TL_ERR_FILE,
                           "attributes 'pads' and 'auto_pad' exclude each other");
        if (mode == VALID)
            continue;
        tl_extent extent = tl_dim(call->cx, x, FIRST_SPATIAL + d);
        int64_t total = same_padding(call, extent, size.at[d], stride[d], dilation[d]);
        before[d] = (total + (mode == SAME_LOWER)) / 2;
        after[d] = total - before[d];
    }
    return (tl_window){{stride, n}, {dilation, n}, {before, n}, .pad_after = {after, n}};
}

static tl_tensor *conv(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0), *weight = tl_onnx_arg(call, 1);
    int n = spatial_rank(call, x);
    if (tl_rank(weight) != tl_rank(x))
        tl_onnx_refuse(call, TL_ERR_SHAPE, "the input has %d axes, but the weight has %d",
                       tl_rank(x), tl_rank(weight));
    tl_ints size = {tl_shape_of(cx, weight).at + FIRST_SPATIAL, n};
    const int64_t *stated = read_list(call, "kernel_shape", n, 1);
    for (int d = 0; d < n && tl_onnx_has_attr(call, "kernel_shape"); d++)
        if (size.at[d] >= 0 && size.at[d] != stated[d])
            tl_onnx_refuse(call, TL_ERR_SHAPE,
                           "kernel_shape has %" PRId64 " where the weight has %" PRId64, stated[d],
                           size.at[d]);
    tl_window window = read_window(call, x, size);
    return tl_conv(cx, x, weight, tl_onnx_optional_arg(call, 2), tl_onnx_attr_int(call, "group", 1),
                   &window);
}

typedef struct pool {
    tl_tensor *x;
    tl_ints size;
    tl_window window;
} pool;

static pool read_pool(tl_onnx_call *call)
{
    pool p = {.x = tl_onnx_arg(call, 0)};
    int n = spatial_rank(call, p.x);
    tl_onnx_require_attr(call, "kernel_shape");
    p.size = (tl_ints){read_list(call, "kernel_shape", n, 1), n};
    p.window = read_window(call, p.x, p.size);
    p.window.ceil_mode = tl_onnx_attr_int(call, "ceil_mode", 0);
    return p;
}

/* A row-major offset among the spatial axes of x, as a column-major one. */
static tl_tensor *to_column_major(tl_context *cx, tl_tensor *x, tl_tensor *offset)
{
    tl_tensor *result = tl_int(cx, 0);
    for (int d = tl_rank(x) - 1; d >= FIRST_SPATIAL; d--) {
        tl_tensor *n = tl_extent_value(cx, tl_dim(cx, x, d));
        result = tl_add(cx, tl_mul(cx, result, n), tl_remainder(cx, offset, n));
        offset = tl_floor_div(cx, offset, n);
    }
    return result;
}

/* Where in the flattened input each window's maximum first occurs. */
static tl_tensor *locate_maxima(tl_context *cx, const pool *p, tl_tensor *maxima, bool column_major)
{
    int rank = tl_rank(maxima);
    tl_shape shape = tl_shape_of(cx, p->x);
    tl_tensor *out[TL_MAX_RANK] = {0}, *in[TL_MAX_RANK], *taps[TL_MAX_RANK];
    for (int d = 0; d < rank; d++)
        in[d] = out[d] = tl_index(cx, "i", tl_dim(cx, maxima, d));
    tl_tensor *offset = tl_int(cx, 0), *inside = tl_eq(cx, offset, offset);
    for (int s = 0, d = FIRST_SPATIAL; d < rank; s++, d++) {
        tl_tensor *n = tl_extent_value(cx, shape.at[d]);
        tl_tensor *corner = tl_sub(cx, tl_mul(cx, out[d], tl_int(cx, p->window.stride.at[s])),
                                   tl_int(cx, p->window.pad_before.at[s]));
        taps[s] = tl_index(cx, "k", p->size.at[s]);
        in[d] = tl_add(cx, corner, tl_mul(cx, taps[s], tl_int(cx, p->window.dilation.at[s])));
        inside =
            tl_and(cx, inside, tl_and(cx, tl_ge(cx, in[d], tl_int(cx, 0)), tl_lt(cx, in[d], n)));
        offset = tl_add(cx, tl_mul(cx, offset, n), in[d]);
    }
    tl_tensor *element = tl_at(cx, p->x, (tl_list){in, rank});
    tl_tensor *wins = tl_or(cx, tl_eq(cx, element, tl_at(cx, maxima, (tl_list){out, rank})),
                            tl_ne(cx, element, element));
    tl_tensor *plane = tl_onnx_element_count(cx, shape, FIRST_SPATIAL, rank);
    tl_tensor *candidate =
        tl_where(cx, tl_and(cx, inside, wins), tl_cast(cx, offset, TL_I64), plane);
    tl_tensor *first = tl_fold(cx, TL_MIN, (tl_list){taps, p->size.count}, candidate);
    if (column_major)
        first = to_column_major(cx, p->x, first);
    tl_tensor *channel = tl_add(cx, tl_mul(cx, out[0], tl_extent_value(cx, shape.at[1])), out[1]);
    return tl_compute(cx, (tl_list){out, rank}, tl_add(cx, tl_mul(cx, channel, plane), first));
}

static tl_tensor *max_pool(tl_onnx_call *call)
{
    pool p = read_pool(call);
    bool column_major = tl_onnx_attr_int(call, "storage_order", 0);
    tl_tensor *maxima = tl_max_pool(call->cx, p.x, p.size, &p.window);
    if (maxima && tl_onnx_wants(call, 1))
        tl_onnx_set_result(call, 1, locate_maxima(call->cx, &p, maxima, column_major));
    return maxima;
}

static tl_tensor *average_pool(tl_onnx_call *call)
{
    pool p = read_pool(call);
    p.window.count_padding = tl_onnx_attr_int(call, "count_include_pad", 0);
    return tl_avg_pool(call->cx, p.x, p.size, &p.window);
}

static tl_tensor *global_pool(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    int end = FIRST_SPATIAL + spatial_rank(call, x);
    return call->rule->reduce(call->cx, x, tl_onnx_axis_range(call, FIRST_SPATIAL, end), true);
}

const tl_onnx_rule tl_onnx_window_rules[] = {
    {"AveragePool", .build = average_pool},
    {"Conv", .build = conv},
    {"GlobalAveragePool", global_pool, .reduce = tl_mean},
    {"GlobalMaxPool", global_pool, .reduce = tl_max},
    {"MaxPool", .build = max_pool},
    {0},
};
