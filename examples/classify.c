/* Names what is in some pictures, with an ImageNet model such as timm's resnet18.
 *
 *     classify model.onnx labels.txt picture.ppm...
 *
 * The model takes f32[batch, 3, height, width]. Its batch is symbolic, so the one compile serves
 * any number of pictures. labels.txt has a line for each class, and `convert cat.jpg cat.ppm` makes
 * a picture. docs/models.md says where to get a model and its labels. */
#include <tenlo/tenlo.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COLOURS = 3, LONGEST_SIDE = 1 << 14, GUESSES = 3 };

static _Noreturn void die(const char *subject, const char *problem)
{
    fprintf(stderr, "classify: %s: %s\n", subject, problem);
    exit(1);
}

static void check(tl_status status)
{
    if (status != TL_OK)
        die("tenlo", tl_last_error());
}

static void *allocate(size_t bytes)
{
    void *memory = calloc(bytes + 1, 1);
    if (!memory)
        die("calloc", "out of memory");
    return memory;
}

/* ---- Pictures and labels ---- */

typedef struct picture {
    long width, height;
    unsigned char *pixels;
} picture;

/* The next number of a PPM header, and the one blank after it. */
static long read_number(FILE *file)
{
    int c;
    while ((c = getc(file)) != EOF && (c < '0' || c > '9'))
        if (c == '#')
            while ((c = getc(file)) != EOF && c != '\n')
                continue;
    long number = 0;
    for (; c >= '0' && c <= '9' && number <= LONGEST_SIDE; c = getc(file))
        number = 10 * number + (c - '0');
    return number <= LONGEST_SIDE ? number : 0;
}

static picture read_picture(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        die(path, "cannot read it");
    bool is_ppm = getc(file) == 'P' && read_number(file) == 6;
    picture p = {.width = read_number(file)};
    p.height = read_number(file);
    size_t bytes = (size_t)(p.width * p.height * COLOURS);
    if (!is_ppm || !bytes || read_number(file) != 255)
        die(path, "it is not a binary PPM picture with 8 bits for each colour");
    p.pixels = allocate(bytes);
    if (fread(p.pixels, 1, bytes, file) != bytes)
        die(path, "it is truncated");
    fclose(file);
    return p;
}

/* The mean of a colour over a box, which takes in at least one pixel. */
static double box_mean(picture p, int colour, double left, double top, double side)
{
    long x0 = (long)left, width = (long)fmax(floor(left + side) - floor(left), 1);
    long y0 = (long)top, height = (long)fmax(floor(top + side) - floor(top), 1);
    double sum = 0;
    for (long y = y0; y < y0 + height; y++)
        for (long x = x0; x < x0 + width; x++)
            sum += p.pixels[(y * p.width + x) * COLOURS + colour];
    return sum / (double)(width * height) / 255;
}

/* Scales the middle of a picture to the model's size, and its colours as in training. */
static void prepare(picture p, long height, long width, float *planes)
{
    static const double mean[] = {0.485, 0.456, 0.406}, deviation[] = {0.229, 0.224, 0.225};
    double side = 0.95 * fmin((double)p.width / width, (double)p.height / height);
    double left = (p.width - side * width) / 2, top = (p.height - side * height) / 2;
    for (int c = 0; c < COLOURS; c++)
        for (long y = 0; y < height; y++)
            for (long x = 0; x < width; x++)
                *planes++ =
                    (float)((box_mean(p, c, left + x * side, top + y * side, side) - mean[c]) /
                            deviation[c]);
}

static void print_label(const char *path, int64_t line)
{
    FILE *file = fopen(path, "r");
    char text[1024];
    for (int64_t i = 0; i <= line; i++)
        if (!file || !fgets(text, sizeof text, file))
            die(path, "cannot read a line for each class");
    printf("%.*s\n", (int)strcspn(text, "\r\n"), text);
    fclose(file);
}

/* Spoils the scores. */
static void print_guesses(float *scores, int64_t classes, const char *labels)
{
    double peak = -INFINITY, total = 0;
    for (int64_t i = 0; i < classes; i++)
        peak = fmax(peak, scores[i]);
    for (int64_t i = 0; i < classes; i++)
        total += exp(scores[i] - peak);
    for (int guess = 0; guess < GUESSES && guess < classes; guess++) {
        int64_t best = 0;
        for (int64_t i = 0; i < classes; i++)
            best = scores[i] > scores[best] ? i : best;
        printf("  %5.1f%%  ", 100 * exp(scores[best] - peak) / total);
        print_label(labels, best);
        scores[best] = -INFINITY;
    }
}

/* ---- The model ---- */

static tl_program *compile(const char *path)
{
    tl_onnx_model *model;
    tl_program *program;
    tl_context *cx = tl_context_create();
    check(tl_onnx_load(path, &model));
    check(tl_onnx_import(model, cx));
    check(tl_compile(cx, NULL, &program));
    tl_onnx_free(model);
    tl_context_free(cx);
    return program;
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("Usage: classify MODEL.onnx LABELS.txt PICTURE.ppm...\n", stderr);
        return 2;
    }
    char **paths = argv + 3;
    int64_t batch = argc - 3;
    tl_program *program = compile(argv[1]);
    if (tl_program_input_count(program) != 1 || tl_program_output_count(program) != 1 ||
        tl_program_symbol_count(program) > 1)
        die(argv[1], "it must have one input, one output, and no open size but the batch");

    /* The program says how large its input and output are for this batch. */
    tl_port in, out;
    check(tl_program_input(program, 0, &batch, &in));
    check(tl_program_output(program, 0, &batch, &out));
    if (in.dtype != TL_F32 || in.rank != 4 || in.dims[0] != batch || in.dims[1] != COLOURS ||
        out.dtype != TL_F32 || out.rank != 2 || out.dims[0] != batch)
        die(argv[1], "it must map f32[pictures, 3, height, width] to f32[pictures, classes]");

    float *images = allocate(in.bytes), *scores = allocate(out.bytes);
    for (int64_t i = 0; i < batch; i++) {
        picture p = read_picture(paths[i]);
        prepare(p, in.dims[2], in.dims[3], images + i * COLOURS * in.dims[2] * in.dims[3]);
        free(p.pixels);
    }
    check(tl_run_with(program, (const void *[]){images}, (void *[]){scores},
                      TL_RUN_OPTIONS(.symbols = &batch)));
    for (int64_t i = 0; i < batch; i++) {
        puts(paths[i]);
        print_guesses(scores + i * out.dims[1], out.dims[1], argv[2]);
    }
    free(images);
    free(scores);
    tl_program_free(program);
    return 0;
}
