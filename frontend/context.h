/* What a context holds. */
#ifndef TL_FRONTEND_CONTEXT_H
#define TL_FRONTEND_CONTEXT_H

#include "ir/graph.h"

struct tl_context {
    tl_ir ir;
    tl_status status; /* of the first mistake */
    char message[TL_MESSAGE_CAPACITY];
};

/* What has been declared so far. */
tl_graph tl_context_graph(const tl_context *cx);

#endif
