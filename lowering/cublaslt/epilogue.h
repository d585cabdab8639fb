/* What a kernel does to its one sum, in the terms of cuBLASLt's epilogues. */
#ifndef TL_LOWERING_CUBLASLT_EPILOGUE_H
#define TL_LOWERING_CUBLASLT_EPILOGUE_H

#include "ir/core/node.h"

enum { TL_MOST_ADDENDS = 2 };

/* activation(alpha * sum + scale * read + ...) */
typedef struct tl_epilogue {
    tl_node *fold;
    double alpha;
    struct tl_addend {
        double scale;
        tl_node *read;
    } addends[TL_MOST_ADDENDS];
    int addend_count;
    bool relu, gelu;
} tl_epilogue;

bool tl_match_epilogue(tl_ir *ir, tl_node *element, bool strict, tl_epilogue *epilogue);

/* The READ that a value is, perhaps widened from 16 bits; or NULL. */
tl_node *tl_as_float_read(tl_node *value);

#endif
