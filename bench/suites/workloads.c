#include "bench/suites/workloads.h"

#include <math.h>
#include <stdlib.h>

static void add_input(bench_job *job, int scale, tl_shape shape)
{
    struct bench_input *input = &job->inputs[job->input_count++];
    *input = (struct bench_input){{job->settings->options.compile.device, job->settings->dtype, 1,
                                   job->input_count, .scale = scale},
                                  .rank = shape.count};
    for (int axis = 0; axis < shape.count; axis++) {
        input->dims[axis] = shape.at[axis];
        input->data.count *= (size_t)shape.at[axis];
    }
}

static double at(const bench_job *job, int input, size_t position)
{
    return bench_data_at(&job->inputs[input].data, position);
}

static void *memory_of(const bench_job *job, int input)
{
    return job->inputs[input].data.memory;
}

static void load_row(const bench_job *job, int input, size_t row, size_t length, double *values)
{
    for (size_t i = 0; i < length; i++)
        values[i] = at(job, input, row * length + i);
}

static double dot_row(const bench_job *job, int input, size_t row, size_t length, const double *x)
{
    double sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += at(job, input, row * length + i) * x[i];
    return sum;
}

/* The values here are too small to overflow. */
static void normalize_exponentials(double *x, size_t length)
{
    double total = 0;
    for (size_t i = 0; i < length; i++)
        total += x[i] = exp(x[i]);
    for (size_t i = 0; i < length; i++)
        x[i] /= total;
}

static bench_layer layer_of(const bench_job *job, bench_shape shape, const void *a, const void *b,
                            void *c)
{
    bench_product product = {job->settings->dtype, bench_uses_tf32(job->settings), shape, a, b, c};
    return (bench_layer){product, .batch = 1, .alpha = 1};
}

/* ---- Two linear layers: tokens x width x hidden. Weights are stored as PyTorch stores them. ----
 */

enum { X, UP, UP_BIAS, DOWN, DOWN_BIAS };
enum { ERF_GELU = BENCH_LINEAR }; /* the other variants are the activations that cuBLASLt has */

/* So that sums over this many terms are near 1, where an activation bends. */
static int weight_scale(int terms)
{
    return 3 - (int)ceil(log2(terms) / 2);
}

static void outline_mlp(bench_job *job)
{
    int tokens = job->sizes[0], width = job->sizes[1], hidden = job->sizes[2];
    add_input(job, 0, TL_SHAPE(tokens, width));
    add_input(job, weight_scale(width), TL_SHAPE(hidden, width));
    add_input(job, 0, TL_SHAPE(hidden));
    add_input(job, weight_scale(hidden), TL_SHAPE(width, hidden));
    add_input(job, 0, TL_SHAPE(width));
    job->rows = tokens;
    job->columns = width;
    job->row_flops = 4.0 * width * hidden;
}

static tl_tensor *build_mlp(tl_context *cx, const bench_job *job, tl_tensor *const *in)
{
    int variant = job->workload->variant;
    tl_tensor *h = tl_addmm(cx, in[UP_BIAS], in[X], tl_transpose(cx, in[UP], 0, 1), 1, 1);
    h = variant == ERF_GELU ? tl_gelu(cx, h) : bench_activate(cx, h, variant);
    return tl_addmm(cx, in[DOWN_BIAS], h, tl_transpose(cx, in[DOWN], 0, 1), 1, 1);
}

static double activated(int variant, double x)
{
    if (variant == BENCH_RELU)
        return fmax(x, 0);
    double gate =
        variant == ERF_GELU ? erf(x * M_SQRT1_2) : tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x));
    return x * (1 + gate) / 2;
}

static void solve_mlp(const bench_job *job, size_t row, double *values)
{
    size_t width = job->columns, hidden = job->sizes[2];
    double *h = tool_alloc(hidden, sizeof *h);
    load_row(job, X, row, width, values);
    for (size_t i = 0; i < hidden; i++)
        h[i] = activated(job->workload->variant,
                         dot_row(job, UP, i, width, values) + at(job, UP_BIAS, i));
    for (size_t i = 0; i < width; i++)
        values[i] = dot_row(job, DOWN, i, hidden, h) + at(job, DOWN_BIAS, i);
    free(h);
}

static bool split_mlp(const bench_job *job, bench_steps *steps)
{
    int tokens = job->sizes[0], width = job->sizes[1], hidden = job->sizes[2];
    void *before = bench_steps_buffer(steps, (size_t)tokens * hidden), *after = before;
    bench_layer up = layer_of(job, (bench_shape){tokens, width, hidden, BENCH_NT},
                              memory_of(job, X), memory_of(job, UP), before);
    up.bias = memory_of(job, UP_BIAS);
    up.activation = job->workload->variant;
    if (!before || !bench_steps_layer(steps, &up))
        return false;
    if (job->workload->variant == ERF_GELU) {
        after = bench_steps_buffer(steps, (size_t)tokens * hidden);
        if (!after || !bench_steps_map(steps, tl_gelu, TL_SHAPE(tokens, hidden), before, after))
            return false;
    }
    bench_layer down = layer_of(job, (bench_shape){tokens, hidden, width, BENCH_NT}, after,
                                memory_of(job, DOWN), job->result.memory);
    down.bias = memory_of(job, DOWN_BIAS);
    return bench_steps_layer(steps, &down);
}

/* ---- Attention: heads x tokens x depth ---- */

enum { QUERIES, KEYS, VALUES };
enum { CAUSAL = 1, DECODING };

static int queries_of(const bench_job *job)
{
    return job->workload->variant == DECODING ? 1 : job->sizes[1];
}

static void outline_attention(bench_job *job)
{
    int heads = job->sizes[0], tokens = job->sizes[1], depth = job->sizes[2];
    add_input(job, 2, TL_SHAPE(heads, queries_of(job), depth)); /* for weights far from even */
    for (int input = KEYS; input <= VALUES; input++)
        add_input(job, 0, TL_SHAPE(heads, tokens, depth));
    job->rows = (size_t)heads * queries_of(job);
    job->columns = depth;
    job->row_flops = (job->workload->variant == CAUSAL ? 2.0 : 4.0) * tokens * depth;
}

static tl_tensor *softmax_of_rows(tl_context *cx, tl_tensor *x)
{
    return tl_softmax(cx, x, -1);
}

static tl_tensor *softmax_of_the_past(tl_context *cx, tl_tensor *x)
{
    tl_tensor *i = tl_index(cx, "i", tl_dim(cx, x, 1)), *j = tl_index(cx, "j", tl_dim(cx, x, 2));
    tl_tensor *future = tl_compute(cx, TL_LIST(i, j), tl_lt(cx, i, j));
    return softmax_of_rows(cx, tl_masked_fill(cx, x, future, tl_float(cx, -INFINITY)));
}

static bench_map *softmax_of(const bench_job *job)
{
    return job->workload->variant == CAUSAL ? softmax_of_the_past : softmax_of_rows;
}

/* The scores of 16-bit floats are f32, as in PyTorch's scaled_dot_product_attention. */
static tl_tensor *build_attention(tl_context *cx, const bench_job *job, tl_tensor *const *in)
{
    tl_dtype dtype = job->settings->dtype, wide = dtype == TL_F64 ? TL_F64 : TL_F32;
    tl_tensor *scores = tl_matmul(cx, tl_cast(cx, in[QUERIES], wide),
                                  tl_transpose(cx, tl_cast(cx, in[KEYS], wide), 1, 2));
    scores = tl_mul(cx, scores, tl_float(cx, 1 / sqrt(job->sizes[2])));
    return tl_matmul(cx, tl_cast(cx, softmax_of(job)(cx, scores), dtype), in[VALUES]);
}

static void solve_attention(const bench_job *job, size_t row, double *values)
{
    size_t tokens = job->sizes[1], depth = job->columns, first = row / queries_of(job) * tokens;
    if (job->workload->variant == CAUSAL)
        tokens = row - first + 1;
    double *weights = tool_alloc(tokens, sizeof *weights);
    load_row(job, QUERIES, row, depth, values);
    for (size_t t = 0; t < tokens; t++)
        weights[t] = dot_row(job, KEYS, first + t, depth, values) / sqrt((double)depth);
    normalize_exponentials(weights, tokens);
    for (size_t i = 0; i < depth; i++) {
        values[i] = 0;
        for (size_t t = 0; t < tokens; t++)
            values[i] += weights[t] * at(job, VALUES, (first + t) * depth + i);
    }
    free(weights);
}

static bool split_attention(const bench_job *job, bench_steps *steps)
{
    int heads = job->sizes[0], tokens = job->sizes[1], depth = job->sizes[2];
    int queries = queries_of(job);
    void *scores = bench_steps_buffer(steps, job->rows * tokens);
    void *weights = bench_steps_buffer(steps, job->rows * tokens);
    bench_layer compare = layer_of(job, (bench_shape){queries, depth, tokens, BENCH_NT},
                                   memory_of(job, QUERIES), memory_of(job, KEYS), scores);
    bench_layer mix = layer_of(job, (bench_shape){queries, tokens, depth, BENCH_NN}, weights,
                               memory_of(job, VALUES), job->result.memory);
    compare.batch = mix.batch = heads;
    compare.alpha = 1 / sqrt(depth);
    return scores && weights && bench_steps_layer(steps, &compare) &&
           bench_steps_map(steps, softmax_of(job), TL_SHAPE(heads, queries, tokens), scores,
                           weights) &&
           bench_steps_layer(steps, &mix);
}

/* ---- A padded 3x3 convolution, with channels last: images x side x channels ---- */

enum { FILTERS = 1 };
enum { WINDOW = 3, TAPS = WINDOW * WINDOW };

static void outline_conv(bench_job *job)
{
    int images = job->sizes[0], side = job->sizes[1], channels = job->sizes[2];
    add_input(job, 0, TL_SHAPE(images, side, side, channels));
    add_input(job, weight_scale(TAPS * channels), TL_SHAPE(channels, WINDOW, WINDOW, channels));
    job->rows = (size_t)images * side * side;
    job->columns = channels;
    job->row_flops = 2.0 * TAPS * channels * channels;
}

static tl_tensor *windows_of(tl_context *cx, tl_tensor *x)
{
    return tl_notation(cx,
                       "windows[n, i < dim(x, 1), j < dim(x, 2), r < 3, s < 3, c] = "
                       "x[n, i + r - 1, j + s - 1, c]",
                       "x", TL_LIST(x));
}

static tl_tensor *build_conv(tl_context *cx, const bench_job *job, tl_tensor *const *in)
{
    (void)job;
    return tl_einsum(cx, "nijrsc,frsc->nijf", TL_LIST(windows_of(cx, in[X]), in[FILTERS]));
}

static void solve_conv(const bench_job *job, size_t row, double *values)
{
    size_t side = job->sizes[1], channels = job->columns;
    double *window = tool_alloc(TAPS * channels, sizeof *window);
    for (size_t tap = 0; tap < TAPS; tap++) {
        size_t i = row / side % side + tap / WINDOW - 1, j = row % side + tap % WINDOW - 1;
        if (i < side && j < side)
            load_row(job, X, (row / side / side * side + i) * side + j, channels,
                     window + tap * channels);
    }
    for (size_t f = 0; f < channels; f++)
        values[f] = dot_row(job, FILTERS, f, TAPS * channels, window);
    free(window);
}

static bool split_conv(const bench_job *job, bench_steps *steps)
{
    int images = job->sizes[0], side = job->sizes[1], channels = job->sizes[2];
    void *windows = bench_steps_buffer(steps, job->rows * TAPS * channels);
    bench_layer product =
        layer_of(job, (bench_shape){(int)job->rows, TAPS * channels, channels, BENCH_NT}, windows,
                 memory_of(job, FILTERS), job->result.memory);
    return windows &&
           bench_steps_map(steps, windows_of, TL_SHAPE(images, side, side, channels),
                           memory_of(job, X), windows) &&
           bench_steps_layer(steps, &product);
}

/* ---- Softmax and the norms: rows x columns. A variant is its number of inputs. ---- */

enum { SOFTMAX = 1, RMS_NORM, LAYER_NORM };
enum { GAIN = 1, SHIFT };
static const double epsilon = 1e-5;

static void outline_rows(bench_job *job)
{
    add_input(job, 1, TL_SHAPE(job->sizes[0], job->sizes[1]));
    while (job->input_count < job->workload->variant)
        add_input(job, 0, TL_SHAPE(job->sizes[1]));
    job->rows = job->sizes[0];
    job->columns = job->sizes[1];
    job->row_flops = NAN;
}

static tl_tensor *build_rows(tl_context *cx, const bench_job *job, tl_tensor *const *in)
{
    switch (job->workload->variant) {
    case SOFTMAX: return softmax_of_rows(cx, in[X]);
    case RMS_NORM: return tl_rms_norm(cx, in[X], -1, in[GAIN], epsilon);
    default: return tl_layer_norm(cx, in[X], -1, in[GAIN], in[SHIFT], epsilon);
    }
}

static void solve_rows(const bench_job *job, size_t row, double *values)
{
    size_t length = job->columns;
    load_row(job, X, row, length, values);
    if (job->workload->variant == SOFTMAX) {
        normalize_exponentials(values, length);
        return;
    }
    bool centres = job->workload->variant == LAYER_NORM;
    double mean = 0, variance = 0;
    for (size_t i = 0; centres && i < length; i++)
        mean += values[i] / (double)length;
    for (size_t i = 0; i < length; i++)
        variance += (values[i] - mean) * (values[i] - mean) / (double)length;
    for (size_t i = 0; i < length; i++)
        values[i] = (values[i] - mean) / sqrt(variance + epsilon) * at(job, GAIN, i) +
                    (centres ? at(job, SHIFT, i) : 0);
}

#define MLP outline_mlp, build_mlp, solve_mlp, split_mlp
#define ATTENTION outline_attention, build_attention, solve_attention, split_attention
#define CONV outline_conv, build_conv, solve_conv, split_conv
#define ROWS outline_rows, build_rows, solve_rows, NULL

/* Rows are far larger than any cache, so that the copy runs at the speed of memory. */
/* clang-format off */
const bench_workload bench_workloads[] = {
    /*                                          GPU                 CPU               emulated */
    {"mlp_gelu",      MLP, ERF_GELU,        {{8192, 1024, 4096}, {256, 768, 3072}, {24, 40, 72}}},
    {"mlp_gelu_tanh", MLP, BENCH_TANH_GELU, {{8192, 1024, 4096}, {256, 768, 3072}, {24, 40, 72}}},
    {"mlp_relu",      MLP, BENCH_RELU,      {{8192, 1024, 4096}, {256, 768, 3072}, {24, 40, 72}}},
    {"attention",     ATTENTION, 0,         {{16, 8192, 128},    {12, 512, 64},    {2, 72, 32}}},
    {"causal",        ATTENTION, CAUSAL,    {{16, 8192, 128},    {12, 512, 64},    {2, 72, 32}}},
    {"decoding",      ATTENTION, DECODING,  {{32, 8192, 128},    {12, 4096, 64},   {2, 72, 32}}},
    {"conv",          CONV, 0,              {{64, 28, 256},      {1, 56, 64},      {2, 5, 16}}},
    {"softmax",       ROWS, SOFTMAX,        {{32768, 4096},      {8192, 4096},     {5, 136}}},
    {"layer_norm",    ROWS, LAYER_NORM,     {{32768, 4096},      {8192, 4096},     {5, 136}}},
    {"rms_norm",      ROWS, RMS_NORM,       {{32768, 4096},      {8192, 4096},     {5, 136}}},
    {0},
};
/* clang-format on */
