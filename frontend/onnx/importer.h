/* The state of one import. */
#ifndef TL_FRONTEND_ONNX_IMPORTER_H
#define TL_FRONTEND_ONNX_IMPORTER_H

#include "frontend/onnx/model.h"
#include "frontend/onnx/rule.h"

/* Tensors of one type, whose number is known at import. */
typedef struct tl_onnx_sequence {
    tl_dtype dtype;
    int count;
    struct tl_onnx_slot **items;
} tl_onnx_sequence;

/* What a value has become. A known value is made a tensor only when one is asked for, so that
 * shapes and unused weights never enter the context. */
typedef struct tl_onnx_slot {
    const tl_array *known;
    tl_tensor *tensor;
    tl_tensor *unrounded;         /* an f16 value in f32, if the node that made it had more bits */
    const tl_onnx_narrow *narrow; /* what the bytes stand for, if not for themselves */
    tl_tensor *packed;            /* the file's bytes, if the tensor is just those unpacked */
    const tl_onnx_sequence *sequence; /* in place of a tensor */
    bool is_none;                     /* an optional without an element */
    bool is_symbolic;                 /* the tensor is small, and follows from extents */
    bool is_output;                   /* already */
} tl_onnx_slot;

static inline bool tl_onnx_is_tensor(const tl_onnx_slot *slot)
{
    return slot->known || slot->tensor;
}

static inline bool tl_onnx_is_set(const tl_onnx_slot *slot)
{
    return tl_onnx_is_tensor(slot) || slot->sequence || slot->is_none;
}

/* A symbolic size that may be 1, and the size that it was broadcast to. */
typedef struct tl_onnx_stretch {
    tl_tensor *from, *to;
} tl_onnx_stretch;

typedef struct tl_onnx_importer {
    tl_arena arena;
    tl_onnx_model *model;
    tl_context *cx;
    tl_onnx_slot *slots;      /* one per value */
    const tl_onnx_node *node; /* at work, for messages */
    tl_context *scratch;      /* of a node that is being folded */
    tl_program *program;      /* likewise */
    TL_VEC(tl_onnx_stretch) stretches;
    int64_t sequence_items; /* so far */
    tl_tensor *salt;        /* in a loop, a u32 that gives each iteration its own random numbers */
} tl_onnx_importer;

/* The value as a tensor of cx, which is the importer's context or its scratch. */
tl_tensor *tl_onnx_tensor_of(tl_onnx_importer *importer, tl_context *cx, int value);
tl_tensor *tl_onnx_slot_tensor(tl_onnx_importer *importer, tl_context *cx, tl_onnx_slot *slot,
                               const char *name);

/* Takes an input that need not be a tensor. */
tl_onnx_slot *tl_onnx_slot_arg(tl_onnx_call *call, int k);

/* ---- The steps of an import (import.c), which raise their failures ---- */

void tl_onnx_begin_import(tl_onnx_importer *importer);
void tl_onnx_check_opsets(tl_onnx_importer *importer);
void tl_onnx_declare_graph_input(tl_onnx_importer *importer, int which);
/* Does nothing unless the value is an initializer that no node has read yet. */
void tl_onnx_decode_initializer(tl_onnx_importer *importer, int which);
void tl_onnx_import_node(tl_onnx_importer *importer, const tl_onnx_node *node);
/* Those at some positions that are sure to run. A failure names its node. */
void tl_onnx_import_nodes(tl_onnx_importer *importer, int first, int end);
void tl_onnx_declare_graph_output(tl_onnx_importer *importer, int which);
/* Frees what a node that failed has left behind. */
void tl_onnx_release_scratch(tl_onnx_importer *importer);

/* ---- Which nodes run (reach.c) ---- */

/* MAYBE is for a branch whose condition is not known yet. */
typedef enum tl_onnx_reach { TL_ONNX_NEVER, TL_ONNX_MAYBE, TL_ONNX_SURELY } tl_onnx_reach;

tl_onnx_reach tl_onnx_reach_of(const tl_onnx_importer *importer, const tl_onnx_node *node);
/* Raises if an unsupported operator is sure to run, and names all those that are. */
void tl_onnx_check_support(tl_onnx_importer *importer);
/* What one of ONNX's own operators needs and tenlo lacks. NULL for any other. */
const char *tl_onnx_unmet_need(const char *kind);

/* ---- Chains of f16 nodes (precision.c) ---- */

/* For a node that is built and checked: gives its results the bits that f32 would. */
void tl_onnx_keep_f32(tl_onnx_call *call);
/* A value's tensor, in f32 if it is of f16. */
tl_tensor *tl_onnx_unrounded(tl_onnx_call *call, int value, tl_tensor *tensor);

/* ---- Narrow types (narrow.c) ---- */

/* Makes the value an expression over bytes from tl_onnx_decode_packed, which has some axes. */
void tl_onnx_unpack_initializer(tl_onnx_importer *importer, int value, const tl_array *packed);
/* Refuses a narrow input that the rule does not expect. A view passes the type on. */
void tl_onnx_admit_narrow_inputs(tl_onnx_call *call);

/* ---- Folding (fold.c) ---- */

/* Whether a node is built in a scratch context, for tl_onnx_interpret to compute its results. */
bool tl_onnx_is_interpreted(const tl_onnx_importer *importer, const tl_onnx_node *node);
void tl_onnx_interpret(tl_onnx_call *call);
/* For any other node. Small results that need no run's data are worked out on the way. */
void tl_onnx_store_results(tl_onnx_call *call);
void tl_onnx_store(tl_onnx_call *call, tl_onnx_slot *slot, tl_tensor *result);

/* Element k of x, in row-major order. */
tl_tensor *tl_onnx_element(tl_context *cx, tl_tensor *x, int64_t k);

#endif
