/* Recognises a fused kernel that cuBLASLt can compute:
 *
 *     d[batch, m, n] = activation(alpha * a[batch, m, k] b[batch, k, n] + beta * c + bias[n]) */
#ifndef TL_LOWERING_CUBLASLT_CALL_H
#define TL_LOWERING_CUBLASLT_CALL_H

#include "lowering/launch.h"

/* Rows of contiguous elements within a parameter. Sizes count elements. */
typedef struct tl_matrix {
    tl_node *parameter; /* NULL if the product has no such matrix */
    tl_node *offset, *row_stride, *batch_stride;
    bool transposed; /* its rows hold the columns of the operand */
} tl_matrix;

typedef struct tl_library_call {
    tl_node *batch, *m, *n, *k;
    tl_matrix a, b, c, d;
    tl_node *bias;      /* a parameter, or NULL */
    tl_node *workspace; /* for the library; numbered after the kernel's parameters */
    double alpha, beta;
    bool tf32, relu, gelu;
    int algorithm; /* its place, from 1, among those that the library proposes */
} tl_library_call;

/* Fills in the call and returns NULL, or returns why there is none. `strict` asks for the kernel's
 * own roundings and NaNs, which rules out activations and some sums. */
const char *tl_match_library_call(tl_ir *ir, const tl_kernel *fused, bool strict,
                                  tl_library_call *call);

/* The kernel that stands for a call. It gets no code, and the workspace is its first parameter. */
tl_kernel tl_library_kernel(tl_ir *ir, const tl_kernel *fused, const tl_library_call *call);

#endif
