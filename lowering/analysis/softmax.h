/* Recognises a softmax by its algebra, through any views and tensors in between. */
#ifndef TL_LOWERING_ANALYSIS_SOFTMAX_H
#define TL_LOWERING_ANALYSIS_SOFTMAX_H

#include "ir/core/node.h"

typedef struct tl_softmax_search {
    tl_ir *ir;
    tl_node *k;  /* the range along the row */
    bool strict; /* or else roundings to 16 bits between the steps are overlooked */
} tl_softmax_search;

/* What a value is made by, once reads and roundings are looked through. A fold that has a tensor of
 * its own stays a READ of that. */
tl_node *tl_look_through(const tl_softmax_search *s, tl_node *value);

/* Whether a value is the sum or the maximum of `element` over all of k. */
bool tl_is_reduction_of(const tl_softmax_search *s, tl_node *value, tl_reducer reducer,
                        tl_node *element);

/* The x of  exp(x - max x),  or NULL. */
tl_node *tl_score_of_exponential(const tl_softmax_search *s, tl_node *value);

/* For  a / b  or  a * (1 / b). False for anything else. */
bool tl_match_quotient(const tl_softmax_search *s, tl_node *value, tl_node **a, tl_node **b);

/* The x of  exp(x - max x) / sum exp(x - max x)  or of the exponential of its logarithm; or NULL.
 */
tl_node *tl_score_of_softmax(const tl_softmax_search *s, tl_node *value);

#endif
