/* Convolution and pooling, over [batch, channel, spatial...]. */
#include "frontend/onnx/ops/window.h"

#include <inttypes.h>
#include <math.h>

#include "frontend/onnx/ops/formula.h"
#include "support/integer.h"

enum { FIRST_SPATIAL = TL_ONNX_FIRST_SPATIAL };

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

/* A window's attributes, with one entry per spatial axis in each list. */
typedef struct settings {
    int count;
    int64_t *stride, *dilation, *before, *after;
    auto_pad mode;
} settings;

static settings read_lists(tl_onnx_call *call, int n)
{
    settings s = {n, read_list(call, "strides", n, 1), .before = read_list(call, "pads", 2 * n, 0)};
    s.after = s.before + n;
    s.dilation = read_list(call, "dilations", n, 1);
    return s;
}

static tl_window window_of(const settings *s)
{
    int n = s->count;
    return (tl_window){
        {s->stride, n}, {s->dilation, n}, {s->before, n}, .pad_after = {s->after, n}};
}

tl_window tl_onnx_plain_window(tl_onnx_call *call, int n)
{
    settings s = read_lists(call, n);
    return window_of(&s);
}

tl_extent tl_onnx_window_count(tl_context *cx, const tl_window *window, int d, tl_extent extent,
                               tl_extent size)
{
    tl_tensor *one = tl_int(cx, 1),
              *padding = tl_int(cx, window->pad_before.at[d] + window->pad_after.at[d]);
    tl_tensor *last = tl_sub(cx, tl_add(cx, tl_extent_value(cx, extent), padding), one);
    tl_tensor *reach =
        tl_mul(cx, tl_sub(cx, tl_extent_value(cx, size), one), tl_int(cx, window->dilation.at[d]));
    tl_tensor *steps = tl_floor_div(cx, tl_sub(cx, last, reach), tl_int(cx, window->stride.at[d]));
    return tl_as_extent(cx, tl_add(cx, steps, one));
}

static settings read_settings(tl_onnx_call *call, int n)
{
    settings s = read_lists(call, n);
    s.mode = tl_onnx_attr_choice(call, "auto_pad", "NOTSET|VALID|SAME_UPPER|SAME_LOWER");
    for (int d = 0; d < n && s.mode != NOTSET; d++) /* some exporters write both */
        s.before[d] = s.after[d] = 0;
    return s;
}

static void share_padding(const settings *s, int d, int64_t total)
{
    s->before[d] = (total + (s->mode != SAME_UPPER)) / 2;
    s->after[d] = total - s->before[d];
}

/* The padding that gives ceil(extent / stride) windows on a spatial axis, as an integer scalar. */
static tl_tensor *same_padding(tl_context *cx, tl_tensor *x, tl_ints size, const settings *s, int d)
{
    tl_tensor *one = tl_int(cx, 1), *last = tl_sub(cx, tl_length(cx, x, FIRST_SPATIAL + d), one);
    tl_tensor *reach =
        tl_mul(cx, tl_sub(cx, tl_extent_value(cx, size.at[d]), one), tl_int(cx, s->dilation[d]));
    tl_tensor *covered = tl_remainder(cx, last, tl_int(cx, s->stride[d]));
    return tl_maximum(cx, tl_sub(cx, reach, covered), tl_int(cx, 0));
}

/* A window's own padding is fixed, so *x gets any that depends on a symbolic size. That takes a
 * `filler`, the scalar that the operator cannot tell from padding, or else NULL. */
static tl_window read_window(tl_onnx_call *call, tl_tensor **x, tl_ints size, tl_tensor *filler)
{
    tl_context *cx = call->cx;
    int n = size.count, rank = FIRST_SPATIAL + n;
    settings s = read_settings(call, n);
    for (int d = 0; d < n && s.mode >= SAME_UPPER; d++) {
        tl_tensor *total = same_padding(cx, *x, size, &s, d);
        if (tl_as_extent(cx, total) >= 0) {
            share_padding(&s, d, tl_as_extent(cx, total));
            continue;
        }
        if (!filler)
            tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                           "auto_pad depends on a symbolic dimension: fix its size first");
        tl_tensor *half = tl_floor_div(cx, total, tl_int(cx, 2));
        int64_t sides[2][TL_MAX_RANK] = {{0}};
        sides[s.mode == SAME_LOWER][FIRST_SPATIAL + d] = tl_as_extent(cx, half);
        sides[s.mode == SAME_UPPER][FIRST_SPATIAL + d] = tl_as_extent(cx, tl_sub(cx, total, half));
        *x = tl_pad(cx, *x, (tl_ints){sides[0], rank}, (tl_ints){sides[1], rank},
                    tl_cast(cx, filler, tl_dtype_of(*x)));
    }
    return window_of(&s);
}

/* ---- Convolution ---- */

tl_ints tl_onnx_kernel_size(tl_onnx_call *call, tl_tensor *x, tl_tensor *weight)
{
    int n = spatial_rank(call, x);
    if (tl_rank(weight) != tl_rank(x))
        tl_onnx_refuse(call, TL_ERR_SHAPE, "the weight has %d axes, but must have %d",
                       tl_rank(weight), tl_rank(x));
    tl_ints size = {tl_shape_of(call->cx, weight).at + FIRST_SPATIAL, n};
    tl_raise_if(call->arena, tl_context_status(call->cx));
    const int64_t *stated = read_list(call, "kernel_shape", n, 1);
    for (int d = 0; d < n && tl_onnx_has_entries(call, "kernel_shape"); d++)
        tl_assume_equal(call->cx, "kernel_shape and the weight", stated[d], size.at[d]);
    return size;
}

tl_tensor *tl_onnx_convolve(tl_onnx_call *call, tl_tensor *x, tl_tensor *weight, tl_tensor *bias)
{
    tl_window window =
        read_window(call, &x, tl_onnx_kernel_size(call, x, weight), tl_int(call->cx, 0));
    return tl_conv(call->cx, x, weight, bias, tl_onnx_attr_int(call, "group", 1), &window);
}

static tl_tensor *conv(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0), *weight = tl_onnx_arg(call, 1);
    return tl_onnx_convolve(call, x, weight, tl_onnx_optional_arg(call, 2));
}

/* A depthwise convolution over the samples of a state and then of x. The last ones are the next
 * state. */
static tl_tensor *causal_conv(tl_onnx_call *call)
{
    enum { INPUT, WEIGHT, BIAS, PAST };
    tl_context *cx = call->cx;
    int64_t dilation = tl_onnx_attr_positive(call, "dilation", 1);
    bool activates = tl_onnx_attr_choice(call, "activation", "none|silu|swish");
    tl_tensor *x = tl_onnx_float_arg(call, INPUT, 3, 3),
              *weight = tl_onnx_float_arg(call, WEIGHT, 3, 3);
    tl_extent channels = tl_dim(cx, x, 1), taps = tl_dim(cx, weight, 2);
    weight = tl_onnx_with_shape(call, weight, TL_SHAPE(channels, 1, taps), "the weight");
    tl_tensor *zero = tl_int(cx, 0), *spacing = tl_int(cx, dilation);
    tl_extent history =
        tl_as_extent(cx, tl_mul(cx, tl_sub(cx, tl_length(cx, weight, 2), tl_int(cx, 1)), spacing));
    tl_tensor *all = tl_pad(cx, x, TL_SHAPE(0, 0, history), TL_SHAPE(0, 0, 0), zero);
    if (tl_onnx_has_arg(call, PAST)) {
        tl_tensor *past =
            tl_onnx_with_shape(call, tl_onnx_float_arg(call, PAST, 3, 3),
                               TL_SHAPE(tl_dim(cx, x, 0), channels, history), "the state");
        all = tl_concat(cx, TL_LIST(past, x), 2);
    }
    tl_dtype dtype = tl_dtype_of(tl_onnx_arg(call, INPUT));
    tl_onnx_set_result(
        call, 1, tl_cast(cx, tl_onnx_shifted(cx, all, 2, tl_length(cx, x, 2), history), dtype));

    tl_position to = tl_indices_of(cx, x), from = to;
    tl_tensor *k = tl_index(cx, "k", taps);
    from.at[2] = tl_add(cx, to.at[2], tl_mul(cx, k, spacing));
    tl_tensor *term =
        tl_mul(cx, tl_at(cx, all, TL_ITEMS(from)), tl_at(cx, weight, TL_LIST(to.at[1], zero, k)));
    tl_tensor *y = tl_compute(cx, TL_ITEMS(to), tl_fold(cx, TL_SUM, TL_LIST(k), term));
    if (tl_onnx_has_arg(call, BIAS))
        y = tl_add(cx, y,
                   tl_along(cx, tl_widened(cx, tl_onnx_vector_arg(call, BIAS, channels)), 1, 3));
    return tl_cast(cx, activates ? tl_mul(cx, y, tl_sigmoid(cx, y)) : y, dtype);
}

/* ---- Transposed convolution ----
 * Element i of the input adds tap k of the kernel to element stride * i + dilation * k of a full
 * result, from which the padding is then cut. The weight here is [group, input, output, tap...]. */

static int64_t span_of(const settings *s, tl_ints size, int d)
{
    return (size.at[d] - 1) * s->dilation[d] + 1;
}

/* With no stride, it is a convolution by the mirrored kernel. It takes what it can off `crops`. */
static tl_tensor *convolve_mirrored(tl_context *cx, tl_tensor *x, tl_tensor *weight, tl_ints size,
                                    const settings *s, int64_t (*crops)[TL_MAX_RANK])
{
    int64_t groups = tl_dim(cx, weight, 0), padding[2][TL_MAX_RANK];
    weight = tl_flatten(cx, tl_transpose(cx, weight, 1, 2), 0, 1);
    for (int d = 0; d < s->count; d++) {
        weight = tl_onnx_reverse(cx, weight, FIRST_SPATIAL + d);
        for (int side = 0; side < 2; side++) {
            int64_t *crop = &crops[side][FIRST_SPATIAL + d], full = span_of(s, size, d) - 1;
            padding[side][d] = full + tl_max64(tl_min64(*crop, 0), -full);
            *crop += full - padding[side][d];
        }
    }
    tl_window window = {.dilation = {s->dilation, s->count},
                        .pad_before = {padding[0], s->count},
                        .pad_after = {padding[1], s->count}};
    return tl_conv(cx, x, weight, NULL, groups, &window);
}

/* What each element adds by each tap. One convolution without a window finds it all, and multiplies
 * no zeros between the strides. Its channels are [group, tap..., output]. */
static tl_tensor *contributions(tl_context *cx, tl_tensor *x, tl_tensor *weight)
{
    int64_t groups = tl_dim(cx, weight, 0);
    weight = tl_flatten(cx, tl_transpose(cx, tl_flatten(cx, weight, 3, -1), 1, 3), 0, 2);
    for (int axis = FIRST_SPATIAL; axis < tl_rank(x); axis++)
        weight = tl_unsqueeze(cx, weight, axis);
    return tl_conv(cx, x, weight, NULL, groups, NULL);
}

/* Element stride * q + r of the full result gets what lies stride * j + r into the kernel of
 * element q - j. The sums are taken as [batch, output, r..., q...], where reads run along memory.
 */
static tl_tensor *add_overlaps(tl_context *cx, tl_tensor *x, tl_tensor *weight, tl_ints size,
                               const settings *s)
{
    int n = s->count;
    tl_tensor *parts = contributions(cx, x, weight), *in_group = tl_length(cx, weight, 2);
    if (!parts)
        return NULL;
    tl_position from = tl_indices_of(cx, parts), to = from, laps = {.count = n};
    to.count += n;
    to.at[1] = tl_index(cx, "o", tl_as_extent(cx, tl_mul(cx, tl_length(cx, weight, 0), in_group)));
    int64_t interleaved[TL_MAX_RANK] = {0, 1};
    tl_tensor *on_tap = tl_cast(cx, tl_int(cx, 1), TL_BOOL);
    tl_tensor *channel = tl_floor_div(cx, to.at[1], in_group);
    for (int d = 0, r = FIRST_SPATIAL, q = r + n; d < n; d++, r++, q++) {
        int64_t lap_count = tl_div_up(span_of(s, size, d), s->stride[d]);
        tl_tensor *length = tl_add(cx, tl_length(cx, parts, r), tl_int(cx, lap_count - 1));
        tl_tensor *j = laps.at[d] = tl_index(cx, "j", lap_count);
        to.at[r] = tl_index(cx, "r", s->stride[d]);
        to.at[q] = tl_index(cx, "q", tl_as_extent(cx, length));
        tl_tensor *offset = tl_add(cx, tl_mul(cx, j, tl_int(cx, s->stride[d])), to.at[r]);
        tl_tensor *dilation = tl_int(cx, s->dilation[d]), *taps = tl_int(cx, size.at[d]);
        tl_tensor *tap = tl_floor_div(cx, offset, dilation);
        on_tap = tl_and(cx, on_tap, tl_eq(cx, tl_remainder(cx, offset, dilation), tl_int(cx, 0)));
        on_tap = tl_and(cx, on_tap, tl_lt(cx, tap, taps));
        channel = tl_add(cx, tl_mul(cx, channel, taps), tap);
        from.at[r] = tl_sub(cx, to.at[q], j);
        interleaved[FIRST_SPATIAL + 2 * d] = q;
        interleaved[FIRST_SPATIAL + 2 * d + 1] = r;
    }
    from.at[1] = tl_add(cx, tl_mul(cx, channel, in_group), tl_remainder(cx, to.at[1], in_group));
    tl_tensor *part = tl_where(cx, on_tap, tl_at(cx, parts, TL_ITEMS(from)), tl_int(cx, 0));
    tl_tensor *y = tl_compute(cx, TL_ITEMS(to), tl_fold(cx, TL_SUM, TL_ITEMS(laps), part));
    y = tl_permute(cx, y, (tl_ints){interleaved, to.count});
    for (int d = FIRST_SPATIAL; d < FIRST_SPATIAL + n; d++)
        y = tl_flatten(cx, y, d, d + 1);
    return y;
}

/* Works out the padding where the result's size is given instead, and takes output_padding off it.
 * A negative amount adds zeros. */
static void settle_padding(tl_onnx_call *call, tl_tensor *x, tl_ints size, const settings *s)
{
    const int64_t *added = read_list(call, "output_padding", s->count, 0);
    /* Some exporters put the batch and the channels before the spatial sizes. */
    int skipped = tl_onnx_attr_ints(call, "output_shape").count == tl_rank(x) ? FIRST_SPATIAL : 0;
    const int64_t *wanted = read_list(call, "output_shape", skipped + s->count, 0) + skipped;
    for (int d = 0; d < s->count; d++) {
        tl_extent extent = tl_dim(call->cx, x, FIRST_SPATIAL + d);
        if (size.at[d] < 1 || size.at[d] > INT32_MAX)
            tl_onnx_refuse(call, TL_ERR_SHAPE, "the kernel must have a fixed size of at least 1");
        int64_t surplus = span_of(s, size, d) + added[d] - s->stride[d];
        if (tl_onnx_has_entries(call, "output_shape")) {
            if (extent < 0 || extent > INT32_MAX)
                tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                               "output_shape needs an input of a fixed size, below 2^31");
            surplus += s->stride[d] * extent - wanted[d];
        }
        if (tl_onnx_has_entries(call, "output_shape") || s->mode >= SAME_UPPER) {
            share_padding(s, d, tl_max64(surplus, 0));
            s->after[d] += tl_min64(surplus, 0);
        }
        s->after[d] -= added[d];
    }
}

static tl_tensor *conv_transpose(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    tl_ints size = tl_onnx_kernel_size(call, x, tl_onnx_arg(call, 1));
    settings s = read_settings(call, size.count);
    settle_padding(call, x, size, &s);
    int64_t groups = tl_onnx_attr_positive(call, "group", 1);
    tl_tensor *weight = tl_onnx_split_axis(call, tl_widened(cx, tl_onnx_arg(call, 1)), 0, groups);

    /* The mirrored kernel would mostly meet padding on an input that is smaller than itself. */
    bool scatters = false;
    for (int d = 0; d < size.count; d++) {
        tl_extent extent = tl_dim(cx, x, FIRST_SPATIAL + d);
        scatters |= s.stride[d] > 1 || (size.count <= 3 && extent >= 0 && extent < size.at[d]);
    }
    int64_t crops[2][TL_MAX_RANK] = {0}, *before = crops[0], *after = crops[1];
    for (int d = 0; d < size.count; d++) {
        int64_t span = span_of(&s, size, d), unreached = tl_round_up(span, s.stride[d]) - span;
        before[FIRST_SPATIAL + d] = -s.before[d];
        after[FIRST_SPATIAL + d] = -s.after[d] - unreached;
    }
    tl_tensor *y = scatters ? add_overlaps(cx, x, weight, size, &s)
                            : convolve_mirrored(cx, x, weight, size, &s, crops);
    y = tl_pad(cx, y, (tl_ints){before, tl_rank(x)}, (tl_ints){after, tl_rank(x)}, tl_int(cx, 0));
    if (!tl_onnx_has_arg(call, 2))
        return y;
    tl_tensor *bias = tl_widened(cx, tl_onnx_ranked_arg(call, 2, 1, 1));
    bias = tl_along(cx, bias, TL_ONNX_CHANNELS, tl_rank(x));
    tl_onnx_check_broadcast(call, "B", bias, tl_shape_of(cx, y));
    return tl_add(cx, y, bias);
}

/* ---- Pools ---- */

typedef struct pool {
    tl_tensor *x;
    tl_ints size;
    tl_window window;
} pool;

static pool read_pool(tl_onnx_call *call, tl_tensor *x, tl_tensor *filler)
{
    pool p = {.x = x};
    int n = spatial_rank(call, p.x);
    if (!tl_onnx_has_entries(call, "kernel_shape"))
        tl_onnx_refuse(call, TL_ERR_FILE, "attribute 'kernel_shape' is missing");
    p.size = (tl_ints){read_list(call, "kernel_shape", n, 1), n};
    p.window = read_window(call, &p.x, p.size, filler);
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

/* An element of a pool's result, the taps of its window, and where they lie in the input. */
typedef struct footprint {
    tl_position out, taps, in;
} footprint;

static footprint footprint_of(tl_context *cx, const pool *p, tl_tensor *result)
{
    footprint f = {.out = tl_indices_of(cx, result), .taps.count = p->size.count};
    f.in = f.out;
    for (int s = 0, d = FIRST_SPATIAL; s < p->size.count; s++, d++) {
        tl_tensor *corner = tl_sub(cx, tl_mul(cx, f.out.at[d], tl_int(cx, p->window.stride.at[s])),
                                   tl_int(cx, p->window.pad_before.at[s]));
        f.taps.at[s] = tl_index(cx, "k", p->size.at[s]);
        f.in.at[d] =
            tl_add(cx, corner, tl_mul(cx, f.taps.at[s], tl_int(cx, p->window.dilation.at[s])));
    }
    return f;
}

/* Where in the flattened input each window's maximum first occurs. */
static tl_tensor *locate_maxima(tl_context *cx, const pool *p, tl_tensor *maxima, bool column_major)
{
    int rank = tl_rank(maxima);
    tl_shape shape = tl_shape_of(cx, p->x);
    footprint f = footprint_of(cx, p, maxima);
    tl_tensor *offset = tl_int(cx, 0), *inside = tl_eq(cx, offset, offset);
    for (int d = FIRST_SPATIAL; d < rank; d++) {
        tl_tensor *i = f.in.at[d], *n = tl_length(cx, p->x, d);
        inside = tl_and(cx, inside, tl_and(cx, tl_ge(cx, i, tl_int(cx, 0)), tl_lt(cx, i, n)));
        offset = tl_add(cx, tl_mul(cx, offset, n), i);
    }
    tl_tensor *element = tl_at(cx, p->x, TL_ITEMS(f.in));
    tl_tensor *wins = tl_or(cx, tl_eq(cx, element, tl_at(cx, maxima, TL_ITEMS(f.out))),
                            tl_ne(cx, element, element));
    tl_tensor *plane = tl_onnx_element_count(cx, shape, FIRST_SPATIAL, rank);
    tl_tensor *candidate =
        tl_where(cx, tl_and(cx, inside, wins), tl_cast(cx, offset, TL_I64), plane);
    tl_tensor *first = tl_fold(cx, TL_MIN, TL_ITEMS(f.taps), candidate);
    if (column_major)
        first = to_column_major(cx, p->x, first);
    tl_tensor *channel = tl_add(cx, tl_mul(cx, f.out.at[0], tl_length(cx, p->x, 1)), f.out.at[1]);
    return tl_compute(cx, TL_ITEMS(f.out), tl_add(cx, tl_mul(cx, channel, plane), first));
}

static tl_tensor *max_pool(tl_onnx_call *call)
{
    tl_tensor *filler = tl_onnx_wants(call, 1) ? NULL : tl_float(call->cx, -INFINITY);
    pool p = read_pool(call, tl_onnx_arg(call, 0), filler);
    bool column_major = tl_onnx_attr_int(call, "storage_order", 0);
    tl_tensor *maxima = tl_max_pool(call->cx, p.x, p.size, &p.window);
    if (maxima && tl_onnx_wants(call, 1))
        tl_onnx_set_result(call, 1, locate_maxima(call->cx, &p, maxima, column_major));
    return maxima;
}

tl_tensor *tl_onnx_average_pool(tl_onnx_call *call, tl_tensor *x)
{
    bool counted = tl_onnx_attr_int(call, "count_include_pad", 0);
    pool p = read_pool(call, x, counted ? tl_int(call->cx, 0) : NULL);
    p.window.count_padding = counted;
    return tl_avg_pool(call->cx, p.x, p.size, &p.window);
}

static tl_tensor *average_pool(tl_onnx_call *call)
{
    return tl_onnx_average_pool(call, tl_onnx_arg(call, 0));
}

static double exponent_of(tl_onnx_call *call)
{
    if (call->opset < 2)
        return tl_onnx_attr_float(call, "p", 2);
    return (double)tl_onnx_attr_positive(call, "p", 2);
}

static tl_tensor *lp_pool(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    pool p = read_pool(call, x, tl_int(cx, 0));
    double power = exponent_of(call);
    tl_tensor *same_shape = tl_max_pool(cx, p.x, p.size, &p.window);
    footprint f = footprint_of(cx, &p, same_shape);
    tl_tensor *term = tl_at(cx, tl_pow(cx, tl_abs(cx, p.x), tl_float(cx, power)), TL_ITEMS(f.in));
    tl_tensor *sums = tl_compute(cx, TL_ITEMS(f.out), tl_fold(cx, TL_SUM, TL_ITEMS(f.taps), term));
    return tl_pow(cx, sums, tl_float(cx, 1 / power));
}

static tl_tensor *global_pool(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    int end = FIRST_SPATIAL + spatial_rank(call, x);
    return call->rule->reduce(call->cx, x, tl_onnx_axis_range(call, FIRST_SPATIAL, end), true);
}

static tl_tensor *global_lp_pool(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    double power = exponent_of(call);
    tl_ints axes = tl_onnx_axis_range(call, FIRST_SPATIAL, FIRST_SPATIAL + spatial_rank(call, x));
    tl_tensor *sums = tl_sum(cx, tl_pow(cx, tl_abs(cx, x), tl_float(cx, power)), axes, true);
    return tl_pow(cx, sums, tl_float(cx, 1 / power));
}

const tl_onnx_rule tl_onnx_window_rules[] = {
    {"AveragePool", .build = average_pool},
    {"CausalConvWithState", .build = causal_conv},
    {"Conv", conv, .multiplies = true},
    {"ConvTranspose", tl_onnx_wide, .formula = conv_transpose, .multiplies = true},
    {"GlobalAveragePool", global_pool, .reduce = tl_mean},
    {"GlobalLpPool", tl_onnx_wide, .formula = global_lp_pool},
    {"GlobalMaxPool", global_pool, .reduce = tl_max},
    {"LpPool", tl_onnx_wide, .formula = lp_pool},
    {"MaxPool", .build = max_pool},
    {0},
};
