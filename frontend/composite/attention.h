/* The steps of attention, in their order, over [batch..., head, position, feature]. tl_attention
 * joins them, and an importer whose operator shows the scores on their way takes them one by one.
 */
#ifndef TL_FRONTEND_COMPOSITE_ATTENTION_H
#define TL_FRONTEND_COMPOSITE_ATTENTION_H

#include <tenlo/tenlo.h>

/* Keys or values, with each head repeated for those of the query's `heads` that share it. */
tl_tensor *tl_share_heads(tl_context *cx, tl_tensor *x, tl_extent heads);

/* [batch..., head, query, key], in a wide type. A NULL scale is 1 / sqrt(features). */
tl_tensor *tl_attention_scores(tl_context *cx, tl_tensor *query, tl_tensor *key, tl_tensor *scale);

/* cap * tanh(scores / cap), unless the cap is 0. */
tl_tensor *tl_cap_scores(tl_context *cx, tl_tensor *scores, double cap);

/* Which keys each query sees. `start` and `key_count` are integers that broadcast to [batch...]. */
typedef struct tl_visibility {
    tl_tensor *mask;      /* bool, or a bias in the type of the scores; may be NULL */
    tl_tensor *key_count; /* the keys after these are padding; NULL if none are */
    tl_tensor *start;    /* the first query's position; if NULL, the last is at the last real key */
    int64_t left, right; /* how far a query sees on each side of its position; -1 is all the way */
} tl_visibility;

/* Adds the bias, and gives hidden keys a score of -inf. */
tl_tensor *tl_mask_scores(tl_context *cx, tl_tensor *scores, const tl_visibility *v);

/* Whether each query sees a key, by the masks alone, with the axis of the keys kept. NULL if they
 * hide nothing. */
tl_tensor *tl_sees_any_key(tl_context *cx, tl_tensor *scores, const tl_visibility *v);

/* The weights are rounded to the type of the values, so that tensor cores can take the product. */
tl_tensor *tl_weigh_values(tl_context *cx, tl_tensor *weights, tl_tensor *value);

#endif
