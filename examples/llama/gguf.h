/* Reads the header of a GGUF file: its settings, and where each tensor lies. */
#ifndef LLAMA_GGUF_H
#define LLAMA_GGUF_H

#include "common.h"

#include <stdbool.h>
#include <stdint.h>

/* Values of one type, which are taken from the front. A setting that is no array holds one. */
typedef struct gguf_values {
    text key;
    uint32_t type;
    uint64_t count;
    text bytes;
} gguf_values;

typedef struct gguf_tensor {
    text name;
    uint32_t type;
    uint64_t columns, rows, offset; /* the offset is from the start of the file */
    bool is_used;
} gguf_tensor;

typedef struct gguf {
    const char *path;
    int descriptor;
    text bytes;
    size_t setting_count, tensor_count;
    gguf_values *settings;
    gguf_tensor *tensors;
} gguf;

gguf gguf_open(const char *path);
void gguf_close(gguf *file);

/* A setting that is absent has no values, and a tensor that is absent is NULL. */
gguf_values gguf_setting(const gguf *file, const char *key);
gguf_tensor *gguf_find_tensor(const gguf *file, const char *name);

double gguf_next_number(gguf_values *values);
text gguf_next_text(gguf_values *values);

/* A setting's value, or else the fallback. A setting whose fallback is REQUIRED, or NULL for text,
 * must be there. */
enum { REQUIRED = -1 };
double gguf_number(const gguf *file, const char *key, double fallback);
int gguf_integer(const gguf *file, const char *key, int least, int most, int fallback);
text gguf_text(const gguf *file, const char *key, const char *fallback);

#endif
