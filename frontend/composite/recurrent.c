#include "frontend/composite/recurrent.h"

#include "frontend/composite/steps.h"

typedef struct sweep {
    const tl_recurrence *layer;
    tl_tensor *projected; /* [steps, batch, gates * hidden] */
} sweep;

static tl_tensor *times_transposed(tl_context *cx, tl_tensor *x, tl_tensor *weights)
{
    return tl_matmul(cx, x, tl_transpose(cx, weights, 0, 1));
}

static tl_tensor *activate(const tl_recurrence *l, int which, tl_tensor *x)
{
    return l->activate(l->state, which, x);
}

static tl_tensor *peep(tl_context *cx, const tl_recurrence *l, tl_tensor *gates, int which,
                       tl_tensor *memory)
{
    tl_tensor *gate = tl_chunk(cx, gates, 1, TL_CELL_LSTM, which);
    if (l->peepholes)
        gate = tl_add(cx, gate, tl_mul(cx, tl_chunk(cx, l->peepholes, 0, 3, which), memory));
    return activate(l, 0, gate);
}

static void lstm_step(tl_context *cx, const tl_recurrence *l, tl_tensor *input, tl_tensor **state)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    tl_tensor *gates = tl_add(cx, input, times_transposed(cx, state[0], l->recurrent));
    tl_tensor *admitted = peep(cx, l, gates, INPUT, state[1]);
    tl_tensor *kept = l->couples_gates ? tl_sub(cx, tl_int(cx, 1), admitted)
                                       : peep(cx, l, gates, FORGET, state[1]);
    tl_tensor *candidate = activate(l, 1, tl_chunk(cx, gates, 1, TL_CELL_LSTM, CANDIDATE));
    state[1] = tl_add(cx, tl_mul(cx, kept, state[1]), tl_mul(cx, admitted, candidate));
    state[0] = tl_mul(cx, peep(cx, l, gates, OUTPUT, state[1]), activate(l, 2, state[1]));
}

static tl_tensor *gru_step(tl_context *cx, const tl_recurrence *l, tl_tensor *input,
                           tl_tensor *hidden)
{
    enum { UPDATE, RESET, CANDIDATE };
    tl_tensor *last = tl_chunk(cx, l->recurrent, 0, TL_CELL_GRU, CANDIDATE);
    tl_extent size = tl_dim(cx, hidden, 1);
    tl_extent two = tl_as_extent(cx, tl_mul(cx, tl_extent_value(cx, size), tl_int(cx, 2)));
    tl_tensor *products = times_transposed(
        cx, hidden,
        l->resets_after_product ? l->recurrent : tl_slice(cx, l->recurrent, 0, 0, two, 1));
    tl_tensor *gates[2];
    for (int which = UPDATE; which <= RESET; which++)
        gates[which] =
            activate(l, 0,
                     tl_add(cx,
                            tl_add(cx, tl_chunk(cx, input, 1, TL_CELL_GRU, which),
                                   tl_chunk(cx, l->recurrent_bias, 0, TL_CELL_GRU, which)),
                            tl_chunk(cx, products, 1, 2 + l->resets_after_product, which)));
    tl_tensor *bias = tl_chunk(cx, l->recurrent_bias, 0, TL_CELL_GRU, CANDIDATE);
    tl_tensor *recalled =
        l->resets_after_product
            ? tl_mul(cx, gates[RESET],
                     tl_add(cx, tl_chunk(cx, products, 1, TL_CELL_GRU, CANDIDATE), bias))
            : tl_add(cx, times_transposed(cx, tl_mul(cx, gates[RESET], hidden), last), bias);
    tl_tensor *candidate =
        activate(l, 1, tl_add(cx, tl_chunk(cx, input, 1, TL_CELL_GRU, CANDIDATE), recalled));
    return tl_add(cx, tl_mul(cx, tl_sub(cx, tl_int(cx, 1), gates[UPDATE]), candidate),
                  tl_mul(cx, gates[UPDATE], hidden));
}

static tl_tensor *step_at(tl_context *cx, const tl_recurrence *l, tl_tensor *number)
{
    return l->is_reversed ? tl_sub(cx, tl_sub(cx, tl_length(cx, l->x, 0), tl_int(cx, 1)), number)
                          : number;
}

/* Past its length a sequence keeps its state. So a reversed one starts at its own end. */
static void build_step(void *state, tl_context *cx, tl_iteration *now)
{
    const sweep *s = state;
    const tl_recurrence *l = s->layer;
    tl_tensor *step = step_at(cx, l, now->number), *input = tl_row(cx, s->projected, step);
    int count = l->cell == TL_CELL_LSTM ? 2 : 1;
    tl_tensor *next[] = {now->state[0], now->state[count - 1]};
    if (l->cell == TL_CELL_LSTM)
        lstm_step(cx, l, input, next);
    else if (l->cell == TL_CELL_GRU)
        next[0] = gru_step(cx, l, input, next[0]);
    else
        next[0] = activate(l, 0, tl_add(cx, input, times_transposed(cx, next[0], l->recurrent)));
    tl_tensor *is_live = l->lengths ? tl_unsqueeze(cx, tl_lt(cx, step, l->lengths), 1) : NULL;
    now->stacked[0] = is_live ? tl_where(cx, is_live, next[0], tl_int(cx, 0)) : next[0];
    for (int i = 0; i < count; i++)
        now->state[i] = is_live ? tl_where(cx, is_live, next[i], now->state[i]) : next[i];
}

tl_recurrent_results tl_recur(tl_context *cx, const tl_recurrence *layer)
{
    tl_tensor *bias =
        layer->cell == TL_CELL_GRU ? layer->bias : tl_add(cx, layer->bias, layer->recurrent_bias);
    sweep s = {layer, tl_add(cx, times_transposed(cx, layer->x, layer->weights), bias)};
    int count = layer->cell == TL_CELL_LSTM ? 2 : 1;
    tl_tensor *initial[] = {layer->hidden, layer->memory}, *results[3];
    tl_loop(cx,
            TL_LOOP_OPTIONS(.count = tl_length(cx, layer->x, 0), .initial = {initial, count},
                            .stacked_count = 1, .body = build_step, .user = &s),
            results);
    /* As in ONNX Runtime, an empty sequence ends with zeros. */
    for (int i = 0; layer->lengths && i < count; i++)
        results[i] = tl_where(cx, tl_unsqueeze(cx, tl_gt(cx, layer->lengths, tl_int(cx, 0)), 1),
                              results[i], tl_int(cx, 0));
    tl_tensor *all = results[count];
    return (tl_recurrent_results){layer->is_reversed ? tl_slice(cx, all, 0, -1, INT64_MIN, -1)
                                                     : all,
                                  results[0], count > 1 ? results[1] : NULL};
}
