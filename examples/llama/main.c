/* Runs a language model of the Llama family from a GGUF file. docs/llama.md is its manual. */
#include "model.h"
#include "tokenizer.h"

#include <errno.h>
#include <math.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
    "usage: llama [-t THREADS] [-n TOKENS] MODEL.gguf COMMAND\n"
    "  generate PROMPT   continues the prompt by at most TOKENS (default: 128)\n"
    "  perplexity FILE   says how well the model predicts a text\n"
    "  tokens FILE       lists the numbers of a text's tokens\n"
    "  time              times a prompt of 512 tokens, and the decoding of TOKENS";

typedef struct job {
    model model;
    tokenizer *tokenizer;
    int threads, count;
} job;

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int least(int a, int b)
{
    return a < b ? a : b;
}

static int likeliest(const float *logits, int count)
{
    int best = 0;
    float highest = logits[0];
    for (int i = 0; i < count; i++) {
        if (!isfinite(logits[i]))
            die("the model gives a logit of %g, so its weights may be damaged", logits[i]);
        if (logits[i] > highest)
            highest = logits[best = i];
    }
    return best;
}

static token_list tokenize_file(const tokenizer *t, const char *path)
{
    FILE *file = fopen(path, "rb");
    char *bytes = NULL;
    size_t length = 0;
    for (size_t room = 4096; file && !feof(file) && !ferror(file); room *= 2) {
        char *grown = realloc(bytes, room);
        if (!grown)
            die("out of memory");
        bytes = grown;
        length += fread(bytes + length, 1, room - length, file);
    }
    if (!file || ferror(file))
        die("cannot read %s: %s", path, strerror(errno));
    fclose(file);
    token_list tokens = tokenize(t, (text){bytes, length});
    free(bytes);
    return tokens;
}

/* Takes the likeliest token each time, until the model ends its text or its context is full. */
static void generate(job *j, const char *prompt)
{
    model *m = &j->model;
    token_list tokens = tokenize(j->tokenizer, text_of(prompt));
    if (tokens.count == 0)
        die("the prompt is empty");
    if (tokens.count > (size_t)m->context)
        die("the prompt has %zu tokens, and the model's context holds %d", tokens.count,
            m->context);
    int length = (int)tokens.count, capacity = least(length + j->count - 1, m->context), decoded;
    model_compile(m, capacity, j->threads);
    float *logits = allocate(m->vocabulary, sizeof(float));

    double start = seconds();
    model_read(m, tokens.at, length, 0, 1, logits);
    double middle = seconds();
    for (decoded = 0;; decoded++) {
        int token = likeliest(logits, m->vocabulary);
        print_token(j->tokenizer, token);
        fflush(stdout);
        if (is_control_token(j->tokenizer, token) || length + decoded == capacity)
            break;
        model_read(m, &token, 1, length + decoded, 1, logits);
    }
    double end = seconds();
    putchar('\n');
    fflush(stdout);
    fprintf(stderr, "prompt: %d tokens, %.1f a second\n", length, length / (middle - start));
    if (decoded)
        fprintf(stderr, "decoding: %d tokens, %.1f a second\n", decoded, decoded / (end - middle));
    free(logits);
    free(tokens.at);
}

/* Minus the logarithm of a token's probability. */
static double surprise(const float *logits, int count, int token)
{
    double highest = logits[likeliest(logits, count)], sum = 0;
    for (int i = 0; i < count; i++)
        sum += exp(logits[i] - highest);
    return log(sum) + highest - logits[token];
}

/* As is usual, the text is cut into windows, and the first half of each serves only as context. */
static void perplexity(job *j, const char *path)
{
    enum { WINDOW = 512, STEP = 64 };
    model *m = &j->model;
    token_list tokens = tokenize_file(j->tokenizer, path);
    int window = least(m->context, tokens.count < WINDOW ? (int)tokens.count : WINDOW), scored = 0;
    if (window < 3)
        die("a perplexity needs at least 3 tokens");
    model_compile(m, window, j->threads);
    float *logits = allocate(STEP, m->vocabulary * sizeof(float));
    double total = 0;
    for (int *at = tokens.at; tokens.at + tokens.count - at >= window; at += window) {
        if (start_token(j->tokenizer) >= 0)
            at[0] = start_token(j->tokenizer);
        model_read(m, at, window / 2, 0, 0, logits);
        for (int past = window / 2; past < window - 1; past += STEP) {
            int count = least(STEP, window - 1 - past);
            model_read(m, at + past, count, past, count, logits);
            for (int i = 0; i < count; i++, scored++)
                total +=
                    surprise(logits + (size_t)i * m->vocabulary, m->vocabulary, at[past + i + 1]);
        }
    }
    printf("perplexity: %.4f over %d tokens\n", exp(total / scored), scored);
    free(logits);
    free(tokens.at);
}

static void list_tokens(job *j, const char *path)
{
    token_list tokens = tokenize_file(j->tokenizer, path);
    for (size_t i = 0; i < tokens.count; i++)
        printf("%d\n", tokens.at[i]);
    free(tokens.at);
}

/* Both parts start from an empty cache, and read arbitrary tokens. The first pass warms up. */
static void time_passes(job *j)
{
    enum { PROMPT = 512, PASSES = 3 };
    model *m = &j->model;
    int length = least(PROMPT, m->context), count = least(j->count, length), tokens[PROMPT];
    for (int i = 0; i < length; i++)
        tokens[i] = i * 7919 % m->vocabulary;
    model_compile(m, length, j->threads);
    float *logits = allocate(m->vocabulary, sizeof(float));
    for (int pass = 0; pass < PASSES; pass++) {
        double start = seconds();
        model_read(m, tokens, length, 0, 1, logits);
        double middle = seconds();
        for (int past = 0; past < count; past++)
            model_read(m, &tokens[past], 1, past, 1, logits);
        if (pass > 0)
            printf("prompt: %.1f, decoding: %.1f tokens a second\n", length / (middle - start),
                   count / (seconds() - middle));
    }
    free(logits);
}

static int positive(const char *digits)
{
    char *end;
    long number = strtol(digits, &end, 10);
    if (*end || number < 1 || number > 1 << 24)
        die("'%s' is not a number from 1 to %d", digits, 1 << 24);
    return (int)number;
}

int main(int argc, char **argv)
{
    job j = {.count = 128};
    for (int option; (option = getopt(argc, argv, "+t:n:")) != -1;) {
        if (option == '?')
            die("%s", usage);
        *(option == 't' ? &j.threads : &j.count) = positive(optarg);
    }
    char **words = argv + optind;
    if (argc - optind < 2 || argc - optind != (strcmp(words[1], "time") == 0 ? 2 : 3))
        die("%s", usage);

    gguf file = gguf_open(words[0]);
    text architecture = gguf_text(&file, "general.architecture", NULL);
    if (compare_texts(architecture, text_of("llama")) != 0)
        die("the architecture is '%.*s', and only llama is supported", SHOWN(architecture));
    j.tokenizer = tokenizer_open(&file);
    if (strcmp(words[1], "tokens") == 0) {
        list_tokens(&j, words[2]);
    } else {
        j.model = model_open(&file, vocabulary_size(j.tokenizer));
        if (strcmp(words[1], "generate") == 0)
            generate(&j, words[2]);
        else if (strcmp(words[1], "perplexity") == 0)
            perplexity(&j, words[2]);
        else if (strcmp(words[1], "time") == 0)
            time_passes(&j);
        else
            die("%s", usage);
        model_close(&j.model);
    }
    tokenizer_close(j.tokenizer);
    gguf_close(&file);
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write the output");
}
