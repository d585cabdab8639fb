/* A Llama model as one tenlo program, which reads a prompt and decodes alike. */
#ifndef LLAMA_MODEL_H
#define LLAMA_MODEL_H

#include "gguf.h"

#include <tenlo/tenlo.h>

enum { LONGEST_RUN = 256 }; /* in tokens; it bounds the memory for intermediate tensors */

typedef struct model {
    gguf *file;
    int vocabulary, context, layers, width, hidden_width, heads, cache_heads, head_width;
    const gguf_tensor *embedding;
    size_t embedding_row_bytes;
    tl_program *program;
    /* The first input is the tokens' rows of the embedding, and the last output is the logits.
     * The others are each layer's keys and values, which are updated in place. */
    void **inputs, **outputs;
} model;

/* Reads the model's sizes. */
model model_open(gguf *file, int vocabulary);
/* Compiles it, and makes room for so many tokens. With 0 threads, tenlo chooses. */
void model_compile(model *m, size_t capacity, int threads);
void model_close(model *m);

/* Reads tokens that follow `past` earlier ones, and writes the logits after each of the last
 * `wanted`, which is at most LONGEST_RUN. */
void model_read(model *m, const int *tokens, int count, int past, int wanted, float *logits);

#endif
