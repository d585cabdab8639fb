/* Recurrent layers in one direction. The product with the input is made for all steps at once, so
 * that the loop reads only the recurrent weights, which then stay in the cache. */
#ifndef TL_FRONTEND_COMPOSITE_RECURRENT_H
#define TL_FRONTEND_COMPOSITE_RECURRENT_H

#include <tenlo/tenlo.h>

/* The gates lie in ONNX's order: z, r, h for a GRU, and i, o, f, c for an LSTM. */
typedef enum tl_cell { TL_CELL_PLAIN = 1, TL_CELL_GRU = 3, TL_CELL_LSTM = 4 /* gates */ } tl_cell;

typedef struct tl_recurrence {
    tl_cell cell;
    tl_tensor *x;                     /* [steps, batch, features] */
    tl_tensor *weights, *recurrent;   /* [gates * hidden, features] and [gates * hidden, hidden] */
    tl_tensor *bias, *recurrent_bias; /* [gates * hidden] */
    tl_tensor *hidden, *memory;       /* [batch, hidden], at the start; the second of an LSTM */
    tl_tensor *lengths, *peepholes;   /* [batch] and [3 * hidden]; either may be NULL */
    bool is_reversed, couples_gates, resets_after_product;
    /* Applies the cell's first, second or third activation. */
    tl_tensor *(*activate)(void *state, int which, tl_tensor *x);
    void *state;
} tl_recurrence;

/* `all` is [steps, batch, hidden], and zero past a sequence's length. */
typedef struct tl_recurrent_results {
    tl_tensor *all, *hidden, *memory;
} tl_recurrent_results;

tl_recurrent_results tl_recur(tl_context *cx, const tl_recurrence *layer);

#endif
