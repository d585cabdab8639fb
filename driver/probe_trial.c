/* The operands are small integers, so a product has the same bits in any order of summing. No size
 * is a multiple of a tile, though each suits TMA, and the sum is long enough to reuse every stage
 * of a pipeline. */
#include "driver/probe_trial.h"

#include "driver/compile.h"
#include "ir/scalar.h"
#include "support/heap.h"

#include <tenlo/tenlo.h>

#include <math.h>

enum { M = 136, K = 328, N = 136, QUERIES = 72, KEYS = 200, HEAD = 64 };
enum { A, B, A_TRANSPOSED, B_TRANSPOSED, Q, KEY, VALUE, INPUT_COUNT };
enum { ATTENTION, FIRST_PRODUCT, OUTPUT_COUNT = FIRST_PRODUCT + 4 };

static const struct matrix {
    const char *name;
    int rows, columns, seed;
    bool is_transposed; /* in memory */
} inputs[INPUT_COUNT] = {[A] = {"a", M, K, A, false},
                         [B] = {"b", K, N, B, false},
                         [A_TRANSPOSED] = {"at", M, K, A, true},
                         [B_TRANSPOSED] = {"bt", K, N, B, true},
                         [Q] = {"q", QUERIES, HEAD, Q, false},
                         [KEY] = {"k", KEYS, HEAD, KEY, false},
                         [VALUE] = {"v", KEYS, HEAD, VALUE, false}};

static const char *const outputs[OUTPUT_COUNT] = {"attention", "product NN", "product NT",
                                                  "product TN", "product TT"};

/* Its weights are rounded to 8 bits at worst, and its results are at most 2. */
static const double attention_tolerance = 1.0 / 32;

/* The program on one device. */
typedef struct side {
    tl_device device;
    int output_count; /* the products are all equal, so the interpreter needs only one */
    tl_program *program;
    void *inputs[INPUT_COUNT], *outputs[OUTPUT_COUNT];
} side;

typedef struct trial {
    tl_dtype dtype;
    side gpu, reference;
    void *staging; /* as large as any tensor */
} trial;

static tl_context *build(const trial *t, const side *s)
{
    tl_context *cx = tl_context_create();
    tl_tensor *x[INPUT_COUNT];
    for (int i = 0; i < INPUT_COUNT; i++) {
        struct matrix m = inputs[i];
        x[i] =
            tl_input(cx, m.name, t->dtype,
                     m.is_transposed ? TL_SHAPE(m.columns, m.rows) : TL_SHAPE(m.rows, m.columns));
        x[i] = m.is_transposed ? tl_transpose(cx, x[i], 0, 1) : x[i];
    }
    tl_tensor *scores = tl_matmul(cx, x[Q], tl_transpose(cx, x[KEY], 0, 1));
    tl_tensor *weights = tl_softmax(cx, tl_mul(cx, scores, tl_float(cx, 1 / sqrt(HEAD))), -1);
    tl_output(cx, outputs[ATTENTION], tl_matmul(cx, weights, x[VALUE]));
    for (int layout = 0; FIRST_PRODUCT + layout < s->output_count; layout++)
        tl_output(
            cx, outputs[FIRST_PRODUCT + layout],
            tl_matmul(cx, x[layout & 2 ? A_TRANSPOSED : A], x[layout & 1 ? B_TRANSPOSED : B]));
    return cx;
}

/* From -2 to 2. */
static int element(int seed, int row, int column)
{
    uint32_t hash = (uint32_t)(seed << 20 | row << 10 | column) * 0x9e3779b1U;
    return (int)((hash ^ hash >> 15) * 0x85ebca6bU >> 16) % 5 - 2;
}

static tl_status place(const trial *t, const side *s, size_t bytes, void **memory)
{
    tl_status status = tl_device_alloc(s->device, bytes, memory);
    return status ? status : tl_device_write(s->device, *memory, t->staging, bytes);
}

static tl_status place_input(const trial *t, side *s, int which)
{
    struct matrix m = inputs[which];
    tl_type type = (tl_type)t->dtype;
    for (int row = 0; row < m.rows; row++)
        for (int column = 0; column < m.columns; column++)
            tl_scalar_store(type, t->staging,
                            m.is_transposed ? column * m.rows + row : row * m.columns + column,
                            tl_scalar_from_double(type, element(m.seed, row, column)));
    return place(t, s, tl_dtype_size(t->dtype) * m.rows * m.columns, &s->inputs[which]);
}

static int columns_of(int output)
{
    return output == ATTENTION ? HEAD : N;
}

static int elements_of(int output)
{
    return (output == ATTENTION ? QUERIES : M) * columns_of(output);
}

/* It starts as NaN, for new memory may hold the right results of an earlier probe. */
static tl_status place_output(const trial *t, side *s, int which)
{
    size_t bytes = tl_dtype_size(t->dtype) * elements_of(which);
    memset(t->staging, 0xff, bytes);
    return place(t, s, bytes, &s->outputs[which]);
}

static tl_status run(const trial *t, side *s)
{
    tl_status status = TL_OK;
    for (int i = 0; !status && i < INPUT_COUNT; i++)
        status = place_input(t, s, i);
    for (int i = 0; !status && i < s->output_count; i++)
        status = place_output(t, s, i);
    return status ? status : tl_run(s->program, (const void *const *)s->inputs, s->outputs);
}

static tl_status start_gpu(trial *t, const tl_options *given, tl_matrix_level level, unsigned use)
{
    const tl_options *options =
        TL_OPTIONS(.device = TL_DEVICE_CUDA, .arch = given->arch, .tf32 = t->dtype == TL_F32,
                   .cache = given->cache, .cache_folder = given->cache_folder,
                   .cache_limit = given->cache_limit);
    tl_context *cx = build(t, &t->gpu);
    unsigned uses = 0;
    tl_status status = tl_compile_probe(cx, options, level, &uses, &t->gpu.program);
    tl_context_free(cx);
    if (!status && !(uses & use))
        return tl_fail(TL_ERR_INTERNAL, "internal error: the probe does not use them");
    return status ? status : run(t, &t->gpu);
}

static tl_status interpret(trial *t)
{
    tl_context *cx = build(t, &t->reference);
    tl_status status =
        tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &t->reference.program);
    tl_context_free(cx);
    return status ? status : run(t, &t->reference);
}

static tl_status compare(const trial *t, int which)
{
    tl_type type = (tl_type)t->dtype;
    const void *right = t->reference.outputs[which == ATTENTION ? ATTENTION : FIRST_PRODUCT];
    tl_status status = tl_device_read(TL_DEVICE_CUDA, t->staging, t->gpu.outputs[which],
                                      tl_dtype_size(t->dtype) * elements_of(which));
    for (int i = 0; !status && i < elements_of(which); i++) {
        double found = tl_scalar_to_double(type, tl_scalar_load(type, t->staging, i));
        double expected = tl_scalar_to_double(type, tl_scalar_load(type, right, i));
        if (!(fabs(found - expected) <= (which == ATTENTION ? attention_tolerance : 0)))
            status = tl_fail(TL_ERR_DEVICE, "element [%d, %d] of its %s %s is %g, not %g",
                             i / columns_of(which), i % columns_of(which), tl_dtype_name(t->dtype),
                             outputs[which], found, expected);
    }
    return status;
}

static void finish(side *s)
{
    tl_program_free(s->program); /* which waits for the GPU */
    for (int i = 0; i < INPUT_COUNT; i++)
        tl_device_free(s->device, s->inputs[i]);
    for (int i = 0; i < OUTPUT_COUNT; i++)
        tl_device_free(s->device, s->outputs[i]);
}

tl_status tl_probe_trial(const tl_options *options, tl_matrix_level level, tl_dtype dtype,
                         unsigned use)
{
    _Static_assert(M >= N && K >= M && K >= KEYS && M >= HEAD, "a is the largest tensor");
    trial t = {dtype, .gpu = {.device = TL_DEVICE_CUDA, .output_count = OUTPUT_COUNT},
               .reference = {.device = TL_DEVICE_REFERENCE, .output_count = FIRST_PRODUCT + 1},
               .staging = tl_heap_alloc(sizeof(float) * M * K)};
    tl_status status = t.staging ? start_gpu(&t, options, level, use) : TL_ERR_MEMORY;
    if (!status)
        status = interpret(&t);
    for (int i = OUTPUT_COUNT - 1; !status && i >= 0; i--)
        status = compare(&t, i);
    finish(&t.gpu);
    finish(&t.reference);
    tl_heap_free(t.staging);
    return status;
}
