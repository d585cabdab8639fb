/* The commands of examples/llama that the race needs, done by llama.cpp with its default settings.
 * llama.cpp's own tools take several times as long to build as its library.
 *
 *     rival -t THREADS MODEL.gguf time | perplexity FILE | tokens FILE
 *     rival -t THREADS MODEL.gguf q8_0 | q4_0 | q4_k_m OUT.gguf */
#include <ggml-cpu.h>
#include <llama.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WINDOW = 512, DECODED = 128, PASSES = 3, LONGEST_TEXT = 1 << 22 };

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "rival: cannot %s\n", what);
    exit(1);
}

static void log_errors(enum ggml_log_level level, const char *message, void *state)
{
    (void)state;
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(message, stderr);
}

typedef struct session {
    struct llama_context *context;
    struct llama_batch_ext *batch;
    int window;
} session;

static session start_session(struct llama_model *model, int threads)
{
    int trained = llama_model_n_ctx_train(model);
    struct llama_context_params settings = llama_context_default_params();
    settings.n_ctx = WINDOW;
    settings.n_threads = settings.n_threads_batch = threads;
    struct llama_context *context = llama_init_from_model(model, settings);
    require(context, "make a context");
    struct ggml_threadpool_params pool = ggml_threadpool_params_default(threads);
    llama_attach_threadpool(context, ggml_threadpool_new(&pool), NULL);
    return (session){context, llama_batch_ext_init(context), trained < WINDOW ? trained : WINDOW};
}

static void read_tokens(session s, const llama_token *tokens, int count, int past, int wanted)
{
    if (past == 0)
        llama_memory_clear(llama_get_memory(s.context), false);
    llama_batch_ext_clear(s.batch);
    for (int i = 0; i < count; i++) {
        llama_batch_ext_add_token(s.batch, 0, tokens[i]);
        llama_batch_ext_set_pos(s.batch, i, &(llama_pos){past + i});
        llama_batch_ext_set_output_logits(s.batch, i, i >= count - wanted);
    }
    require(llama_process(s.context, LLAMA_PROCESS_TYPE_DECODE, s.batch) == 0, "decode");
    llama_synchronize(s.context);
}

static void time_passes(session s, int vocabulary)
{
    llama_token tokens[WINDOW];
    for (int i = 0; i < WINDOW; i++)
        tokens[i] = i * 7919 % vocabulary;
    int count = s.window < DECODED ? s.window : DECODED;
    for (int pass = 0; pass < PASSES; pass++) {
        int64_t start = llama_time_us();
        read_tokens(s, tokens, s.window, 0, 1);
        int64_t middle = llama_time_us();
        for (int past = 0; past < count; past++)
            read_tokens(s, &tokens[past], 1, past, 1);
        if (pass > 0)
            printf("prompt: %.1f, decoding: %.1f tokens a second\n",
                   1e6 * s.window / (double)(middle - start),
                   1e6 * count / (double)(llama_time_us() - middle));
    }
}

static void perplexity(session s, const struct llama_vocab *vocabulary, llama_token *tokens,
                       int count)
{
    int window = count < s.window ? count : s.window, scored = 0;
    int size = llama_vocab_n_tokens(vocabulary);
    double total = 0;
    require(window >= 3, "score so short a text");
    for (llama_token *at = tokens; tokens + count - at >= window; at += window) {
        if (llama_vocab_get_add_bos(vocabulary))
            at[0] = llama_vocab_bos(vocabulary);
        read_tokens(s, at, window, 0, window - window / 2);
        for (int i = window / 2; i < window - 1; i++, scored++) {
            const float *logits = llama_get_logits_ith(s.context, i);
            double odds = 0;
            for (int other = 0; other < size; other++)
                odds += exp((double)logits[other] - logits[at[i + 1]]);
            total += log(odds);
        }
    }
    printf("perplexity: %.4f over %d tokens\n", exp(total / scored), scored);
}

static int tokenize_file(const struct llama_vocab *vocabulary, const char *path,
                         llama_token *tokens)
{
    static char text[LONGEST_TEXT];
    FILE *file = fopen(path, "rb");
    require(file, "read the text");
    int length = (int)fread(text, 1, sizeof text, file);
    require(feof(file), "read a text of 4 MiB or more");
    fclose(file);
    int count = llama_tokenize(vocabulary, text, length, tokens, LONGEST_TEXT, true, true);
    require(count >= 0, "tokenize the text");
    return count;
}

static void quantize(const char *from, const char *to, const char *type, int threads)
{
    llama_model_quantize_params settings = llama_model_quantize_default_params();
    settings.nthread = threads;
    settings.ftype = strcmp(type, "q8_0") == 0     ? LLAMA_FTYPE_MOSTLY_Q8_0
                     : strcmp(type, "q4_0") == 0   ? LLAMA_FTYPE_MOSTLY_Q4_0
                     : strcmp(type, "q4_k_m") == 0 ? LLAMA_FTYPE_MOSTLY_Q4_K_M
                                                   : LLAMA_FTYPE_GUESSED;
    require(settings.ftype != LLAMA_FTYPE_GUESSED, "tell the command");
    require(llama_model_quantize(from, to, &settings) == 0, "quantize");
}

int main(int argc, char **argv)
{
    static llama_token tokens[LONGEST_TEXT];
    require(argc >= 5 && argc == (strcmp(argv[4], "time") == 0 ? 5 : 6), "tell the command");
    int threads = (int)strtol(argv[2], NULL, 10);
    const char *path = argv[3], *command = argv[4];
    llama_log_set(log_errors, NULL);
    llama_backend_init();
    if (command[0] == 'q') {
        quantize(path, argv[5], command, threads);
        return 0;
    }

    struct llama_model_params settings = llama_model_default_params();
    settings.vocab_only = strcmp(command, "tokens") == 0;
    struct llama_model *model = llama_model_load_from_file(path, settings);
    require(model, "load the model");
    const struct llama_vocab *vocabulary = llama_model_get_vocab(model);
    int count = argc == 6 ? tokenize_file(vocabulary, argv[5], tokens) : 0;
    if (strcmp(command, "time") == 0)
        time_passes(start_session(model, threads), llama_vocab_n_tokens(vocabulary));
    else if (strcmp(command, "perplexity") == 0)
        perplexity(start_session(model, threads), vocabulary, tokens, count);
    for (int i = 0; settings.vocab_only && i < count; i++)
        printf("%d\n", tokens[i]);
}
