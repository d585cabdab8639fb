/* Turns phoneme ids into speech, with a Piper voice.
 *
 *     speak voice.onnx out.wav 1 0 20 0 59 0 24 0 120 0 27 0 100 0 2
 *
 * The voice's .onnx.json file has the ids, under "phoneme_id_map". The model decides how long each
 * phoneme lasts, so only the run knows how many samples there are, and asks us for their memory. */
#include <tenlo/tenlo.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SAMPLE_RATE = 22050 /* of Piper's medium and high voices */ };

static _Noreturn void die(const char *subject, const char *problem)
{
    fprintf(stderr, "speak: %s: %s\n", subject, problem);
    exit(1);
}

static void check(tl_status status)
{
    if (status != TL_OK)
        die("tenlo", tl_last_error());
}

typedef struct sound {
    float *samples;
    size_t count;
} sound;

static void *allocate_samples(void *state, int output, const tl_port *port)
{
    (void)output;
    sound *speech = state;
    speech->count = port->bytes / sizeof(float);
    return speech->samples = malloc(port->bytes);
}

static tl_program *load_voice(const char *path, int64_t phonemes)
{
    tl_onnx_model *model;
    tl_context *cx = tl_context_create();
    tl_program *program;
    check(tl_onnx_load(path, &model));
    check(tl_onnx_fix_dim(model, "batch_size", 1));
    check(tl_onnx_fix_dim(model, "phonemes", phonemes));
    check(tl_onnx_import(model, cx));
    check(tl_compile(cx, NULL, &program));
    tl_context_free(cx);
    tl_onnx_free(model);
    return program;
}

static void put_number(FILE *file, uint32_t number, int bytes)
{
    for (int i = 0; i < bytes; i++)
        fputc((int)(number >> 8 * i & 0xff), file);
}

static void write_wav(const char *path, sound speech)
{
    FILE *file = fopen(path, "wb");
    if (!file)
        die(path, "cannot be created");
    uint32_t bytes = 2 * (uint32_t)speech.count;
    fputs("RIFF", file);
    put_number(file, 36 + bytes, 4);
    fputs("WAVEfmt ", file);
    /* The length of this part; integers in one channel; the two rates; two bytes, of 16 bits. */
    const uint32_t format[] = {16, 1 | 1 << 16, SAMPLE_RATE, 2 * SAMPLE_RATE, 2 | 16 << 16};
    for (size_t i = 0; i < sizeof format / sizeof *format; i++)
        put_number(file, format[i], 4);
    fputs("data", file);
    put_number(file, bytes, 4);
    for (size_t i = 0; i < speech.count; i++)
        put_number(file, (uint32_t)lrintf(INT16_MAX * fmaxf(-1, fminf(speech.samples[i], 1))), 2);
    if (ferror(file) | fclose(file))
        die(path, "cannot be written");
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("Usage: speak VOICE.onnx OUT.wav PHONEME_ID...\n", stderr);
        return 2;
    }
    int64_t count = argc - 3, *ids = calloc((size_t)count, sizeof *ids);
    if (!ids)
        die("calloc", "out of memory");
    for (int i = 0; i < count; i++) {
        char *end;
        ids[i] = strtoll(argv[3 + i], &end, 10);
        if (*end || end == argv[3 + i])
            die(argv[3 + i], "is no number");
    }
    tl_program *voice = load_voice(argv[1], count);
    const float scales[] = {0.667f, 1,
                            0.8f}; /* of the voice's noise, the lengths, and their noise */
    sound speech = {0};
    check(tl_run_named(
        voice,
        (tl_named_input[]){{"input", ids}, {"input_lengths", &count}, {"scales", scales}, {0}},
        (tl_named_output[]){{"output", NULL}, {0}},
        TL_RUN_OPTIONS(.allocate = allocate_samples, .state = &speech)));
    write_wav(argv[2], speech);
    printf("%s has %.2f seconds of speech\n", argv[2], (double)speech.count / SAMPLE_RATE);
    tl_program_free(voice);
    free(speech.samples);
    free(ids);
    return 0;
}
