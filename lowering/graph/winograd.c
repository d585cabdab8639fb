/* Winograd's algorithm for 3 x 3 convolutions, as four ordinary tensors.
 *
 * An m x m tile of the result needs (m + 2)^2 products for each pair of channels, and not 9 m^2:
 *
 *     result = A' (sum over channels of (G weights G') * (B' patch B)) A
 *
 * The matrices are those of Toom and Cook, for m + 1 points and infinity. The sum is a batch of
 * matrix products, and the transform of constant weights is folded like any other. */
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/estimate.h"
#include "lowering/fusion/hint.h"
#include "lowering/graph/convolution.h"
#include "lowering/shorthand.h"
#include "support/integer.h"

enum { TAPS = 3, LARGEST_TILE = 4, LARGEST_PATCH = LARGEST_TILE + TAPS - 1, FEWEST_CHANNELS = 16 };

/* Near 1 in size, which keeps the errors small, and short in binary, which keeps A and B exact. */
static const double points[][LARGEST_PATCH - 1] = {
    [2] = {0, 1, -1}, [4] = {0, 0.75, -0.75, 1.5, -1.5}};

typedef struct matrix {
    int rows, columns;
    double at[LARGEST_PATCH][LARGEST_PATCH];
} matrix;

typedef struct transforms {
    matrix weights, patch, result;
} transforms;

static transforms toom_cook(int tile)
{
    int size = tile + TAPS - 1, finite = size - 1;
    const double *point = points[tile];
    transforms t = {{size, TAPS, {{0}}}, {size, size, {{0}}}, {tile, size, {{0}}}};
    for (int j = 0; j < size; j++) {
        /* The polynomial that is zero at every other finite point, and its value at this one. */
        double *polynomial = t.patch.at[j], value = 1;
        polynomial[0] = 1;
        for (int other = 0; other < finite; other++) {
            if (other == j)
                continue;
            for (int i = size - 1; i >= 0; i--)
                polynomial[i] = (i ? polynomial[i - 1] : 0) - point[other] * polynomial[i];
            value *= j < finite ? point[j] - point[other] : 1;
        }
        double power = 1;
        for (int i = 0; j < finite && i < LARGEST_TILE; i++) {
            t.weights.at[j][i] = power / value;
            t.result.at[i][j] = power;
            power *= point[j];
        }
    }
    t.weights.at[finite][TAPS - 1] = t.result.at[tile - 1][finite] = 1;
    return t;
}

/* Starts from a term with coefficient 1 if there is one, which saves a multiplication. */
static tl_node *combine(tl_ir *ir, const double *coefficients, tl_node *const *terms, int count)
{
    int first = -1;
    for (int i = 0; i < count; i++)
        if (coefficients[i] == 1 || (first < 0 && coefficients[i] != 0))
            first = i;
    TL_ASSERT(&ir->arena, first >= 0);
    tl_node *sum = with_number(ir, TL_IR_MUL, terms[first], coefficients[first]);
    for (int i = 0; i < count; i++) {
        if (i == first || coefficients[i] == 0)
            continue;
        sum = coefficients[i] == 1    ? add(ir, sum, terms[i])
              : coefficients[i] == -1 ? subtract(ir, sum, terms[i])
                                      : scale_add(ir, terms[i], coefficients[i], sum);
    }
    return sum;
}

/* Element `at` of  M X M',  where X is `source` over the two ranges `over`. All elements are
 * spelled out, so that they share their terms once the loops over `at` are unrolled. */
static tl_node *transform(tl_ir *ir, const matrix *m, tl_node *source, tl_list over, tl_list at)
{
    tl_node *half[LARGEST_PATCH][LARGEST_PATCH], *line[LARGEST_PATCH], *rows[LARGEST_PATCH] = {0};
    for (int p = 0; p < m->columns; p++) {
        for (int q = 0; q < m->columns; q++)
            line[q] = tl_ir_substitute(ir, source, over, TL_LIST(tl_ix(ir, p), tl_ix(ir, q)));
        for (int j = 0; j < m->rows; j++)
            half[j][p] = combine(ir, m->at[j], line, m->columns);
    }
    for (int i = 0; i < m->rows; i++) {
        for (int j = 0; j < m->rows; j++)
            line[j] = combine(ir, m->at[i], half[j], m->columns);
        rows[i] = tl_ir_choose(ir, at.at[1], (tl_list){line, m->rows});
    }
    return tl_ir_choose(ir, at.at[0], (tl_list){rows, m->rows});
}

typedef struct windows {
    tl_node *outputs[2], *taps[2]; /* the image is read at output + tap + constant */
    tl_nodes batch;
} windows;

static bool find_windows(tl_ir *ir, const tl_convolution *conv, windows *w)
{
    int found = 0;
    *w = (windows){0};
    TL_EACH(index, tl_read_position(conv->image)) {
        if (tl_ix_term_count(index) < 2)
            continue;
        tl_term a = tl_ix_term(index, 0), b = tl_ix_term(index, 1);
        bool first_is_tap = tl_list_find(conv->folded, a.term) >= 0;
        tl_node *tap = first_is_tap ? a.term : b.term, *output = first_is_tap ? b.term : a.term;
        if (found == 2 || tl_ix_term_count(index) > 2 || a.scale != 1 || b.scale != 1 ||
            tl_list_find(conv->folded, tap) < 0 || tl_list_find(conv->ranges, output) < 0 ||
            !tl_is_value(tl_extent_of(tap), TAPS))
            return false;
        w->taps[found] = tap;
        w->outputs[found++] = output;
    }
    if (found < 2 || w->taps[0] == w->taps[1] || w->outputs[0] == w->outputs[1])
        return false;
    /* Nothing but the two windows may use their ranges. */
    TL_EACH(index, tl_read_position(conv->image))
        for (int i = 0; i < 2 && tl_ix_term_count(index) < 2; i++)
            if (tl_depends_on(index, w->taps[i]) || tl_depends_on(index, w->outputs[i]))
                return false;
    TL_EACH(range, conv->ranges)
        if (range != conv->output_channel && range != w->outputs[0] && range != w->outputs[1])
            TL_PUSH(&ir->arena, &w->batch, range);
    return true;
}

int tl_winograd_tile(tl_ir *ir, const tl_convolution *conv, const tl_target *target)
{
    windows w;
    if (conv->image->type != TL_F32 || conv->weight->type != TL_F32 || conv->folded.count != 3 ||
        !conv->input_channel || !find_windows(ir, conv, &w))
        return 0;
    double inputs = tl_estimate_volume(ir, TL_LIST(conv->input_channel)),
           outputs = tl_estimate_volume(ir, TL_LIST(conv->output_channel));
    if (inputs < FEWEST_CHANNELS || outputs < FEWEST_CHANNELS)
        return 0;

    /* In cycles for each pair of channels: to multiply, to fetch weights, and to transform.
     * Weights that are no constants must also be packed or transformed in each run. */
    double per_product = 2.0 / target->vector_bytes, per_weight = conv->has_constant_weight ? 1 : 3,
           per_value = 16.0 / target->vector_bytes;
    double images =
        (double)tl_estimate_least(ir, tl_ix_product(ir, tl_ir_extents(ir, TL_ITEMS(w.batch))));
    int64_t height = tl_estimate(ir, tl_extent_of(w.outputs[0])),
            width = tl_estimate(ir, tl_extent_of(w.outputs[1]));
    double least = TAPS * TAPS * (images * (double)(height * width) * per_product + per_weight);
    int best = 0;
    for (int tile = 2; tile <= LARGEST_TILE; tile += 2) {
        double tiles = images * (double)(tl_div_up(height, tile) * tl_div_up(width, tile));
        double patch = (tile + TAPS - 1) * (tile + TAPS - 1);
        double cost =
            patch * (tiles * (per_product + per_value * (1 / inputs + 1 / outputs)) + per_weight);
        /* A larger tile has to pay for its larger weights and errors. */
        if (cost < 0.85 * least) {
            least = cost;
            best = tile;
        }
    }
    return best;
}

tl_node *tl_winograd(tl_ir *ir, const tl_convolution *conv, tl_node *image, int tile)
{
    windows w;
    bool has_windows = find_windows(ir, conv, &w);
    TL_ASSERT(&ir->arena, has_windows);
    transforms t = toom_cook(tile);
    tl_node *side = tl_ix(ir, tile), *in = conv->input_channel, *out = conv->output_channel;
    tl_node *tiles[2], *corners[2], *patch[2], *within[2];
    for (int i = 0; i < 2; i++) {
        tiles[i] = tl_ir_range(ir, "t", tl_ix_div_up(ir, tl_extent_of(w.outputs[i]), side));
        corners[i] = tl_ix_mul(ir, tiles[i], side);
        patch[i] = tl_ir_range(ir, "p", tl_ix(ir, tile + TAPS - 1));
        within[i] = tl_ir_range(ir, "w", side);
    }
    tl_list taps = {w.taps, 2}, point = {patch, 2}, batch = TL_ITEMS(w.batch);

    tl_list place = tl_ir_concat(ir, point, tl_ir_concat(ir, batch, TL_LIST(tiles[0], tiles[1])));
    tl_list weight_axes = TL_LIST(in, patch[0], patch[1], out);
    tl_node *weights =
        tl_hinted_compute(ir, "winograd weights", weight_axes,
                          transform(ir, &t.weights, conv->weight, taps, point), TL_HINT_STORE);

    /* A patch reaches past the taps, so it gets ranges of its own before anything is simplified. */
    tl_list image_axes = tl_ir_concat(ir, place, TL_LIST(in));
    tl_node *pixel =
        tl_ir_substitute(ir, image, TL_LIST(w.outputs[0], w.outputs[1], w.taps[0], w.taps[1]),
                         TL_LIST(corners[0], corners[1], patch[0], patch[1]));
    tl_node *patches =
        tl_hinted_compute(ir, "winograd input", image_axes,
                          transform(ir, &t.patch, pixel, point, point), TL_HINT_STORE);

    tl_list product_axes = tl_ir_concat(ir, place, TL_LIST(out));
    tl_node *term =
        multiply(ir, tl_ir_read(ir, patches, image_axes), tl_ir_read(ir, weights, weight_axes));
    tl_node *products =
        tl_hinted_compute(ir, conv->compute->data, product_axes,
                          tl_ir_reduce(ir, TL_SUM, TL_LIST(in), term), TL_HINT_STORE);

    tl_node *element = transform(ir, &t.result, tl_ir_read(ir, products, product_axes), point,
                                 (tl_list){within, 2});
    tl_list result_axes =
        tl_ir_concat(ir, batch, TL_LIST(tiles[0], within[0], tiles[1], within[1], out));
    tl_node *result =
        tl_hinted_compute(ir, "winograd output", result_axes, element, TL_HINT_KEEP_ORDER);
    tl_list position =
        TL_LIST(tl_ix_div(ir, w.outputs[0], side), tl_ix_mod(ir, w.outputs[0], side),
                tl_ix_div(ir, w.outputs[1], side), tl_ix_mod(ir, w.outputs[1], side), out);
    return tl_ir_read(ir, result, tl_ir_concat(ir, batch, position));
}
