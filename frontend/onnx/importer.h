/* The state of one import. */
#ifndef TL_FRONTEND_ONNX_IMPORTER_H
#define TL_FRONTEND_ONNX_IMPORTER_H

#include "frontend/onnx/model.h"
#include "frontend/onnx/rule.h"

/* What a value has become. A known value is made a tensor only when one is asked for, so that
 * shapes and unused weights never enter the context. */
typedef struct tl_onnx_slot {
    const tl_array *known;
    tl_tensor *tensor;
    tl_tensor *unrounded;         /* an f16 value in f32, if the node that made it had more bits */
    const tl_onnx_narrow *narrow; /* what the bytes stand for, if not for themselves */
    tl_tensor *packed;            /* the file's bytes, if the tensor is just those unpacked */
    bool is_symbolic;             /* the tensor is small, and follows from extents */
    bool is_output;               /* already */
} tl_onnx_slot;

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
} tl_onnx_importer;

/* The value as a tensor of cx, which is the importer's context or its scratch. */
tl_tensor *tl_onnx_tensor_of(tl_onnx_importer *importer, tl_context *cx, int value);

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

/* Element k of x, in row-major order. */
tl_tensor *tl_onnx_element(tl_context *cx, tl_tensor *x, int64_t k);

#endif
