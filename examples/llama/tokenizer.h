/* Text to tokens and back, by byte-pair encoding in GPT-2's style or in SentencePiece's. */
#ifndef LLAMA_TOKENIZER_H
#define LLAMA_TOKENIZER_H

#include "gguf.h"

typedef struct tokenizer tokenizer;

typedef struct token_list {
    int *at;
    size_t count;
} token_list;

/* The file must stay open. */
tokenizer *tokenizer_open(const gguf *file);
void tokenizer_close(tokenizer *t);

int vocabulary_size(const tokenizer *t);
/* The token that the model expects before any text, or -1. */
int start_token(const tokenizer *t);
/* Whether a token is a marker, such as the end of a text or of a turn. */
bool is_control_token(const tokenizer *t, int token);

/* Markers may be written out in the text. The caller frees the list. */
token_list tokenize(const tokenizer *t, text input);
void print_token(const tokenizer *t, int token);

#endif
