/* How an operator becomes calls to the DSL: a table row, and a function that takes what it needs
 * from the node. The import fails if the function leaves an input or an attribute untaken or an
 * output unset, so nothing that a model asks for is ignored. */
#ifndef TL_FRONTEND_ONNX_RULE_H
#define TL_FRONTEND_ONNX_RULE_H

#include <tenlo/tenlo.h>

#include "frontend/composite/steps.h"
#include "frontend/onnx/types.h"
#include "support/arena.h"

/* One node while it is imported. */
typedef struct tl_onnx_call {
    tl_context *cx;
    tl_arena *arena;
    int opset;
    const struct tl_onnx_rule *rule;
    int input_count, output_count;

    struct tl_onnx_importer *importer;
    const struct tl_onnx_node *node;
    bool *input_taken, *attribute_taken;
    tl_tensor **results;
    bool reads_unrounded; /* f16 inputs come as f32: see precision.c */
} tl_onnx_call;

/* Sets of inputs. */
#define TL_ARG(k) (1u << (k))
#define TL_ALL_ARGS (~0u)

static inline bool tl_onnx_in_set(unsigned set, int k)
{
    return k < 32 && set & TL_ARG(k);
}

typedef struct tl_onnx_rule {
    const char *name;
    tl_tensor *(*build)(tl_onnx_call *call); /* returns the first output */
    union {                                  /* for a build function that serves several rows */
        tl_tensor *(*unary)(tl_context *, tl_tensor *);
        tl_tensor *(*binary)(tl_context *, tl_tensor *, tl_tensor *);
        tl_tensor *(*reduce)(tl_context *, tl_tensor *, tl_ints, bool);
        tl_tensor *(*locate)(tl_context *, tl_tensor *, int, bool);
        tl_tensor *(*along)(tl_context *, tl_tensor *, int);
        tl_tensor *(*formula)(tl_onnx_call *, tl_tensor *);
    };
    unsigned known;    /* inputs whose elements must be known at import */
    unsigned unread;   /* inputs of which only the type and shape matter */
    unsigned narrow;   /* inputs that may have a narrow type: see types.h */
    bool multiplies;   /* matrices, so that tensor cores may take it */
    bool has_controls; /* it builds a loop or a computed size, so the import cannot know its results
                        */
    bool has_body;     /* the attribute of that name is a subgraph: see frontend/onnx/flatten.h */
} tl_onnx_rule;

/* Each table ends with a row that has no name. */
extern const tl_onnx_rule tl_onnx_pointwise_rules[], tl_onnx_activation_rules[],
    tl_onnx_source_rules[], tl_onnx_view_rules[], tl_onnx_indexing_rules[],
    tl_onnx_reduction_rules[], tl_onnx_norm_rules[], tl_onnx_product_rules[],
    tl_onnx_window_rules[], tl_onnx_resize_rules[], tl_onnx_attention_rules[],
    tl_onnx_quantize_rules[], tl_onnx_control_rules[], tl_onnx_retired_rules[],
    tl_onnx_block_rules[], tl_onnx_qlinear_rules[], tl_onnx_fused_rules[],
    tl_onnx_fused_attention_rules[], tl_onnx_unpool_rules[], tl_onnx_grid_rules[],
    tl_onnx_region_rules[], tl_onnx_signal_rules[], tl_onnx_random_rules[], tl_onnx_loss_rules[],
    tl_onnx_packing_rules[], tl_onnx_ngram_rules[], tl_onnx_sequence_rules[], tl_onnx_loop_rules[],
    tl_onnx_recurrent_rules[], tl_onnx_linear_attention_rules[], tl_onnx_selection_rules[],
    tl_onnx_suppression_rules[];

/* The tables, as docs/onnx.md lists them. The last family has no title. */
typedef struct tl_onnx_family {
    const char *title;
    const tl_onnx_rule *rules;
    unsigned moved; /* if its operators only move elements: the inputs that make the bulk of them */
    const char *domain; /* NULL for ONNX's own */
} tl_onnx_family;

#define TL_ONNX_MICROSOFT "com.microsoft"

extern const tl_onnx_family tl_onnx_families[];

/* These have no name, as no model can ask for them: see frontend/onnx/flatten.h. */
extern const tl_onnx_rule tl_onnx_return_rule, tl_onnx_gate_rule;

/* ONNX's own domain is "". */
const tl_onnx_rule *tl_onnx_find_rule(const char *domain, const char *name);
const tl_onnx_family *tl_onnx_family_of(const tl_onnx_rule *rule);

/* Fails the import. The node's name and operator are put before the message. */
_Noreturn void tl_onnx_refuse(tl_onnx_call *call, tl_status status, const char *format, ...)
    TL_PRINTF(3);

/* ---- Inputs ---- */

bool tl_onnx_has_arg(const tl_onnx_call *call, int k);
tl_tensor *tl_onnx_arg(tl_onnx_call *call, int k);
tl_tensor *tl_onnx_optional_arg(tl_onnx_call *call, int k); /* NULL if it is left out */
tl_list tl_onnx_all_args(tl_onnx_call *call);
/* An input of one element, as a tensor of rank 0. */
tl_tensor *tl_onnx_scalar_arg(tl_onnx_call *call, int k);

/* For inputs that the rule lists as known. These two refuse one that depends on a symbolic size. */
const tl_array *tl_onnx_known_arg(tl_onnx_call *call, int k);
tl_ints tl_onnx_arg_ints(tl_onnx_call *call, int k);
/* In these two an entry may be a symbolic extent, which the run computes if the input is data. The
 * second lets none be negative. */
tl_ints tl_onnx_arg_amounts(tl_onnx_call *call, int k);
tl_shape tl_onnx_arg_sizes(tl_onnx_call *call, int k);
bool tl_onnx_is_symbolic(const tl_onnx_call *call, int64_t amount);
/* An amount as an integer scalar, and back. The scalar may be computed from known inputs with any
 * ops, such as tl_floor of a product with a float. */
tl_tensor *tl_onnx_amount_value(tl_onnx_call *call, int64_t amount);
int64_t tl_onnx_amount(tl_onnx_call *call, tl_tensor *scalar);
/* The same for one that is not negative. */
tl_extent tl_onnx_size(tl_onnx_call *call, tl_tensor *scalar);
/* Whether only a run will know an input's elements. */
bool tl_onnx_arg_is_data(tl_onnx_call *call, int k);

/* For inputs that the rule lists as unread. */
tl_dtype tl_onnx_arg_dtype(tl_onnx_call *call, int k);
tl_shape tl_onnx_arg_shape(tl_onnx_call *call, int k);

/* For inputs that the rule lists as narrow. The second gives the bytes that tl_unpack makes the
 * input from, or NULL if there are none. */
tl_onnx_type tl_onnx_arg_type(tl_onnx_call *call, int k);
tl_tensor *tl_onnx_packed_arg(tl_onnx_call *call, int k);

/* ---- Attributes ---- */

bool tl_onnx_has_attr(const tl_onnx_call *call, const char *name);
/* Takes a list of integers, and tells whether it has any: exporters write an empty one for none. */
bool tl_onnx_has_entries(tl_onnx_call *call, const char *name);
void tl_onnx_require_attr(tl_onnx_call *call, const char *name);
void tl_onnx_ignore_attr(tl_onnx_call *call, const char *name);
int64_t tl_onnx_attr_int(tl_onnx_call *call, const char *name, int64_t fallback);
double tl_onnx_attr_float(tl_onnx_call *call, const char *name, double fallback);
const char *tl_onnx_attr_string(tl_onnx_call *call, const char *name, const char *fallback);
tl_dtype tl_onnx_attr_dtype(tl_onnx_call *call, const char *name, tl_dtype fallback);
/* The same, but it may be narrow. */
tl_onnx_type tl_onnx_attr_type(tl_onnx_call *call, const char *name);
/* The position of the value in "first|second|...". The first stands for none, or "". */
int tl_onnx_attr_choice(tl_onnx_call *call, const char *name, const char *choices);
/* Empty if it is left out. */
tl_ints tl_onnx_attr_ints(tl_onnx_call *call, const char *name);
/* Likewise. */
typedef struct tl_onnx_strings {
    char *const *at;
    int count;
} tl_onnx_strings;

tl_onnx_strings tl_onnx_attr_strings(tl_onnx_call *call, const char *name);
/* A tensor, number or list of numbers. NULL if it is left out. Only a `value` may be narrow, and
 * it gives that type to the first output. */
const tl_array *tl_onnx_attr_array(tl_onnx_call *call, const char *name);

/* A tensor that is zero but for the values at the indices. */
typedef struct tl_onnx_sparse {
    tl_array values, indices;
    tl_ints dims;
} tl_onnx_sparse;

tl_onnx_sparse tl_onnx_attr_sparse(tl_onnx_call *call, const char *name);

/* A list that was an attribute until opset `since` made it input k. The first fails if the list is
 * left out, and the second then gives a count of -1. */
tl_ints tl_onnx_moved_ints(tl_onnx_call *call, const char *name, int k, int since);
tl_ints tl_onnx_optional_moved_ints(tl_onnx_call *call, const char *name, int k, int since);
/* As the first, with entries that may be symbolic. */
tl_ints tl_onnx_moved_amounts(tl_onnx_call *call, const char *name, int k, int since);

/* ---- Outputs ---- */

bool tl_onnx_wants(const tl_onnx_call *call, int k);
void tl_onnx_set_result(tl_onnx_call *call, int k, tl_tensor *value);
/* Says what the bytes of the first output stand for. NULL is themselves. */
void tl_onnx_set_narrow(tl_onnx_call *call, const tl_onnx_narrow *narrow);
/* Makes an array the first output, without a copy. Returns NULL, for the rule to return. */
tl_tensor *tl_onnx_known_result(tl_onnx_call *call, const tl_array *value);
/* Makes an input an output, with all that is known about it. */
void tl_onnx_forward(tl_onnx_call *call, int input, int output);

/* ---- Checks and conversions that rules share ---- */

/* Counts an axis from the front. */
int tl_onnx_axis(tl_onnx_call *call, int64_t axis, int rank);
/* The same for a list that names no axis twice. */
tl_ints tl_onnx_axes(tl_onnx_call *call, tl_ints axes, int rank);
/* first, first + 1, ... up to but without `end`. */
tl_ints tl_onnx_axis_range(tl_onnx_call *call, int first, int end);
/* The number of elements along a run of axes, as an integer scalar. */
tl_tensor *tl_onnx_element_count(tl_context *cx, tl_shape shape, int first, int end);
/* The tensor of one axis that holds the given scalars. */
tl_tensor *tl_onnx_stack(tl_context *cx, tl_dtype dtype, tl_list scalars);
/* x with two axes: those before `axis` merged, and the rest. */
tl_tensor *tl_onnx_as_matrix(tl_context *cx, tl_tensor *x, int axis);
/* Refuses unless x broadcasts to the shape without changing it. */
void tl_onnx_check_broadcast(tl_onnx_call *call, const char *name, tl_tensor *x, tl_shape shape);

bool tl_onnx_is_float(tl_dtype dtype);

#endif
