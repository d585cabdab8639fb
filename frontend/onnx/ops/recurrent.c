/* RNN, GRU and LSTM. */
#include "frontend/composite/recurrent.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "frontend/dsl/checks.h"
#include "frontend/onnx/rule.h"

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };

typedef enum function {
    SIGMOID,
    TANH,
    RELU,
    AFFINE,
    LEAKY,
    THRESHOLDED,
    SCALED_TANH,
    HARD_SIGMOID,
    ELU,
    SOFTSIGN,
    SOFTPLUS
} function;

/* A default of NAN marks a parameter that the function lacks. */
static const struct {
    const char *name;
    float defaults[2];
} functions[] = {
    [SIGMOID] = {"Sigmoid", {NAN, NAN}},
    [TANH] = {"Tanh", {NAN, NAN}},
    [RELU] = {"Relu", {NAN, NAN}},
    [AFFINE] = {"Affine", {1, 0}},
    [LEAKY] = {"LeakyRelu", {0.01f, NAN}},
    [THRESHOLDED] = {"ThresholdedRelu", {1, NAN}},
    [SCALED_TANH] = {"ScaledTanh", {1, 1}},
    [HARD_SIGMOID] = {"HardSigmoid", {0.2f, 0.5f}},
    [ELU] = {"Elu", {1, NAN}},
    [SOFTSIGN] = {"Softsign", {NAN, NAN}},
    [SOFTPLUS] = {"Softplus", {NAN, NAN}},
};

typedef struct activation {
    function kind;
    float parameters[2]; /* alpha and beta */
} activation;

enum { MOST_ACTIVATIONS = 3 };

typedef struct activations {
    tl_context *cx;
    const activation *own; /* of one direction */
    double clip;
} activations;

/* As in ONNX Runtime, an LSTM's memory is not clipped. */
static tl_tensor *activate(void *state, int which, tl_tensor *x)
{
    const activations *all = state;
    tl_context *cx = all->cx;
    activation a = all->own[which];
    if (which < 2 && isfinite(all->clip))
        x = tl_hardtanh(cx, x, -all->clip, all->clip);
    tl_tensor *alpha = tl_float(cx, a.parameters[0]), *beta = tl_float(cx, a.parameters[1]);
    tl_tensor *zero = tl_int(cx, 0), *one = tl_int(cx, 1);
    switch (a.kind) {
    case SIGMOID: return tl_sigmoid(cx, x);
    case TANH: return tl_tanh(cx, x);
    case RELU: return tl_relu(cx, x);
    case AFFINE: return tl_add(cx, tl_mul(cx, x, alpha), beta);
    case LEAKY: return tl_leaky_relu(cx, x, a.parameters[0]);
    case THRESHOLDED: return tl_threshold(cx, x, a.parameters[0], 0);
    case SCALED_TANH: return tl_mul(cx, tl_tanh(cx, tl_mul(cx, x, beta)), alpha);
    case HARD_SIGMOID: return tl_clamp(cx, tl_add(cx, tl_mul(cx, x, alpha), beta), zero, one);
    case ELU: return tl_where(cx, tl_lt(cx, x, zero), tl_mul(cx, tl_expm1(cx, x), alpha), x);
    case SOFTSIGN: return tl_div(cx, x, tl_add(cx, tl_abs(cx, x), one));
    default: return tl_softplus(cx, x, 1, 40);
    }
}

static function function_named(tl_onnx_call *call, const char *name)
{
    for (int i = 0; i < TL_COUNT(functions); i++)
        if (strcasecmp(name, functions[i].name) == 0)
            return (function)i;
    tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "attribute 'activations' names the unknown '%s'",
                   name);
}

/* Each function takes the next alpha or beta, if it has such a parameter. */
static void read_activations(tl_onnx_call *call, int each, int directions, activation *all)
{
    static const char *const lists[] = {"activation_alpha", "activation_beta"};
    tl_onnx_strings names = tl_onnx_attr_strings(call, "activations");
    if (names.count && names.count < each * directions)
        tl_onnx_refuse(call, TL_ERR_FILE, "attribute 'activations' must have %d entries",
                       each * directions);
    for (int i = 0; i < each * directions; i++)
        all[i].kind = names.count                 ? function_named(call, names.at[i])
                      : each > 1 && i % each == 0 ? SIGMOID
                                                  : TANH;
    for (int p = 0; p < TL_COUNT(lists); p++) {
        const tl_array *given = tl_onnx_attr_array(call, lists[p]);
        size_t used = 0, bytes = given && given->dtype == TL_F32 ? given->bytes : 0;
        for (activation *a = all; a < all + (ptrdiff_t)each * directions; a++) {
            a->parameters[p] = functions[a->kind].defaults[p];
            if (isnan(a->parameters[p]) || used == bytes)
                continue;
            memcpy(&a->parameters[p], (const char *)given->data + used, sizeof(float));
            used += sizeof(float);
        }
    }
}

/* An input in the type that the cell computes in, or zeros. Its shape must be the given one. */
static tl_tensor *operand(tl_onnx_call *call, int k, tl_dtype dtype, tl_shape shape,
                          bool is_swapped)
{
    tl_context *cx = call->cx;
    if (k > R && !tl_onnx_has_arg(call, k))
        return tl_expand(cx, tl_cast(cx, tl_int(cx, 0), dtype), shape);
    tl_tensor *x = tl_cast(cx, tl_onnx_arg(call, k), dtype);
    if (tl_rank(x) != shape.count)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "input %d must have %d axes", k, shape.count);
    x = is_swapped ? tl_transpose(cx, x, 0, 1) : x;
    for (int d = 0; d < shape.count; d++)
        tl_assume_equal(cx, tl_format(call->arena, "input %d", k), tl_dim(cx, x, d), shape.at[d]);
    return x;
}

static tl_extent times(tl_context *cx, tl_extent extent, int factor)
{
    return tl_as_extent(cx, tl_mul(cx, tl_extent_value(cx, extent), tl_int(cx, factor)));
}

/* ONNX Runtime refuses a length that is negative or past the end, and so does a gather here. */
static tl_tensor *lengths_of(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    if (!tl_onnx_has_arg(call, LENGTHS))
        return NULL;
    tl_tensor *lengths = operand(call, LENGTHS, TL_I64, TL_SHAPE(tl_dim(cx, x, 1)), false);
    tl_extent places = tl_as_extent(cx, tl_add(cx, tl_length(cx, x, 0), tl_int(cx, 1)));
    tl_check_positions(cx, lengths, tl_expand(cx, tl_int(cx, 0), TL_SHAPE(places)), 0);
    return lengths;
}

static tl_tensor *recurrent(tl_onnx_call *call, tl_cell cell)
{
    enum { FORWARD, REVERSE, BOTH };
    tl_context *cx = call->cx;
    int direction = tl_onnx_attr_choice(call, "direction", "forward|reverse|bidirectional");
    int directions = direction == BOTH ? 2 : 1, each = cell == TL_CELL_PLAIN ? 1 : (int)cell - 1;
    bool is_batch_first = tl_onnx_attr_int(call, "layout", 0), is_lstm = cell == TL_CELL_LSTM;
    tl_onnx_ignore_attr(call, "output_sequence");
    tl_tensor *given = tl_onnx_arg(call, X), *x = tl_widened(cx, given);
    if (tl_rank(x) != 3 || tl_rank(tl_onnx_arg(call, R)) != 3 ||
        !tl_onnx_is_float(tl_dtype_of(given)))
        tl_onnx_refuse(call, TL_ERR_SHAPE, "the input and the weights must be floats with 3 axes");
    x = is_batch_first ? tl_transpose(cx, x, 0, 1) : x;
    tl_dtype dtype = tl_dtype_of(x);
    tl_extent hidden = tl_dim(cx, tl_onnx_arg(call, R), 2), gates = times(cx, hidden, (int)cell);
    tl_assume_equal(cx, "hidden_size", hidden, tl_onnx_attr_int(call, "hidden_size", hidden));
    tl_shape state = TL_SHAPE(directions, tl_dim(cx, x, 1), hidden);
    tl_tensor *w = operand(call, W, dtype, TL_SHAPE(directions, gates, tl_dim(cx, x, 2)), false),
              *r = operand(call, R, dtype, TL_SHAPE(directions, gates, hidden), false),
              *b = operand(call, B, dtype, TL_SHAPE(directions, times(cx, gates, 2)), false),
              *h = operand(call, INITIAL_H, dtype, state, is_batch_first),
              *c = is_lstm ? operand(call, INITIAL_C, dtype, state, is_batch_first) : NULL,
              *p = is_lstm && tl_onnx_has_arg(call, PEEPHOLES)
                       ? operand(call, PEEPHOLES, dtype, TL_SHAPE(directions, times(cx, hidden, 3)),
                                 false)
                       : NULL;
    activation chosen[2 * MOST_ACTIVATIONS];
    read_activations(call, each, directions, chosen);
    activations functions_of = {cx, .clip = tl_onnx_attr_float(call, "clip", INFINITY)};
    tl_recurrence layer = {cell,
                           x,
                           .lengths = lengths_of(call, x),
                           .couples_gates = is_lstm && tl_onnx_attr_int(call, "input_forget", 0),
                           .resets_after_product = cell == TL_CELL_GRU &&
                                                   tl_onnx_attr_int(call, "linear_before_reset", 0),
                           .activate = activate,
                           .state = &functions_of};
    tl_tensor *results[3][2];
    for (int d = 0; d < directions; d++) {
        tl_tensor *number = tl_int(cx, d), *biases = tl_row(cx, b, number);
        functions_of.own = &chosen[(ptrdiff_t)d * each];
        layer.weights = tl_row(cx, w, number);
        layer.recurrent = tl_row(cx, r, number);
        layer.bias = tl_chunk(cx, biases, 0, 2, 0);
        layer.recurrent_bias = tl_chunk(cx, biases, 0, 2, 1);
        layer.hidden = tl_row(cx, h, number);
        layer.memory = c ? tl_row(cx, c, number) : NULL;
        layer.peepholes = p ? tl_row(cx, p, number) : NULL;
        layer.is_reversed = direction == REVERSE || d;
        tl_recurrent_results one = tl_recur(cx, &layer);
        results[0][d] = tl_unsqueeze(cx, one.all, 1);
        results[1][d] = tl_unsqueeze(cx, one.hidden, 0);
        results[2][d] = is_lstm ? tl_unsqueeze(cx, one.memory, 0) : NULL;
    }
    for (int k = 0; k < 2 + is_lstm; k++) {
        tl_tensor *y = tl_concat(cx, (tl_list){results[k], directions}, k == 0);
        if (is_batch_first)
            y = tl_permute(cx, y, k ? TL_INTS(1, 0, 2) : TL_INTS(2, 0, 1, 3));
        tl_onnx_set_result(call, k, tl_cast(cx, y, tl_dtype_of(given)));
    }
    return call->results[0];
}

static tl_tensor *rnn(tl_onnx_call *call)
{
    return recurrent(call, TL_CELL_PLAIN);
}

static tl_tensor *gru(tl_onnx_call *call)
{
    return recurrent(call, TL_CELL_GRU);
}

static tl_tensor *lstm(tl_onnx_call *call)
{
    return recurrent(call, TL_CELL_LSTM);
}

const tl_onnx_rule tl_onnx_recurrent_rules[] = {
    {"GRU", gru, .has_controls = true},
    {"LSTM", lstm, .has_controls = true},
    {"RNN", rnn, .has_controls = true},
    {0},
};
