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
    bool is_symbolic; /* the tensor is small, and follows from extents */
    bool is_output;   /* already */
} tl_onnx_slot;

typedef struct tl_onnx_importer {
    tl_arena arena;
    const tl_onnx_model *model;
    tl_context *cx;
    tl_onnx_slot *slots;      /* one per value */
    const tl_onnx_node *node; /* at work, for messages */
    tl_context *scratch;      /* of a node that is being folded */
    tl_program *program;      /* likewise */
} tl_onnx_importer;

/* The value as a tensor of cx, which is the importer's context or its scratch. */
tl_tensor *tl_onnx_tensor_of(tl_onnx_importer *importer, tl_context *cx, int value);

/* ---- Folding (fold.c) ---- */

/* Whether a node is built in a scratch context, for tl_onnx_interpret to compute its results. */
bool tl_onnx_is_interpreted(const tl_onnx_importer *importer, const tl_onnx_node *node);
void tl_onnx_interpret(tl_onnx_call *call);
/* For any other node. Small results that need no run's data are worked out on the way. */
void tl_onnx_store_results(tl_onnx_call *call);

/* Element k of x, in row-major order. */
tl_tensor *tl_onnx_element(tl_context *cx, tl_tensor *x, int64_t k);

#endif
