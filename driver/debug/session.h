/* What the debugging runs share: a graph's tensors in order, and a way to get their values. All of
 * it raises, and allocates, in the arena of a borrowed context. */
#ifndef TL_DRIVER_DEBUG_SESSION_H
#define TL_DRIVER_DEBUG_SESSION_H

#include "frontend/dsl/context.h"
#include "support/text.h"

#include <tenlo/debug.h>

typedef struct tl_debug_tensor {
    tl_node *node;
    TL_VEC(int) operands; /* by position. Those of a loop's result are all that the loop reads. */
    bool is_output;
    bool is_inside_op; /* such as a model's node, and so is no value that the host asked for */
} tl_debug_tensor;

typedef struct tl_debug_session {
    tl_context *cx;
    const tl_options *given;
    const void *const *inputs;
    const int64_t *symbols;
    double tolerance;
    void (*search)(struct tl_debug_session *s);

    tl_arena *arena;
    tl_options options;
    TL_VEC(tl_debug_tensor) tensors; /* each after its operands */
    tl_text report;                  /* stays empty if nothing is found */
    const char *result;
} tl_debug_session;

/* For a session whose first part is filled in. */
tl_status tl_debug(tl_debug_session s, const char **report);

/* Runs a program that has these tensors as its outputs. Returns their values. */
tl_array *tl_debug_fetch(tl_debug_session *s, const tl_options *options, tl_list tensors);

/* The tensor's value, and then those of its first few operands. */
tl_array *tl_debug_fetch_with_operands(tl_debug_session *s, const tl_options *options,
                                       const tl_debug_tensor *tensor);

/* Marks the tensors that the marked ones are made from. It passes only through those that
 * `is_open` has, unless that is NULL. */
void tl_debug_mark_operands(const tl_debug_session *s, bool *is_marked, const bool *is_open);

/* ---- Words for a report ---- */

/* "'layer1' (MatMul)", or "input 'x'" */
const char *tl_debug_op(const tl_debug_session *s, const tl_node *tensor);
/* "'hidden' f32[2, 3]" */
const char *tl_debug_value(const tl_debug_session *s, const tl_node *tensor, const tl_array *value);
/* "[1, 2]" */
const char *tl_debug_position(const tl_debug_session *s, const tl_array *value, int64_t at);
/* Adds a line to the report for each operand that tl_debug_fetch_with_operands fetches. */
void tl_debug_describe_operands(tl_debug_session *s, const tl_debug_tensor *tensor,
                                const tl_array *values);

int64_t tl_debug_count(const tl_array *value);
double tl_debug_element(const tl_array *value, int64_t at);

#endif
