/* The operands are small integers, so a product has the same bits in any order of summing. No size
 * is a multiple of a tile, though each suits TMA. A product is a cluster's two largest tiles, and
 * long enough to go round their ring of stages.
 *
 * The rows and columns of the results repeat, with a period that no layout shares. So the
 * interpreter, which is slow, computes only a corner. */
#include "driver/selftest/trial.h"

#include "driver/compile.h"
#include "ir/scalar/scalar.h"
#include "runtime/program.h"
#include "support/heap.h"

#include <tenlo/tenlo.h>

#include <math.h>

enum { SIDE = 248, DEPTH_BYTES = 544, KEYS = 136, HEAD = 64, PERIOD = 13 };
/* In place of a size. FREE is SIDE on the GPU, and PERIOD for the interpreter. */
enum { FREE, DEPTH };
enum { A, B, A_TRANSPOSED, B_TRANSPOSED, QUERY, KEY, VALUE, INPUT_COUNT };
enum { ATTENTION = 4, OUTPUT_COUNT };

typedef struct matrix {
    const char *name;
    int rows, columns;
    int seed;
    bool is_transposed; /* in memory */
} matrix;

static const matrix inputs[INPUT_COUNT] = {
    [A] = {"a", FREE, DEPTH, .seed = A},           [B] = {"b", DEPTH, FREE, .seed = B},
    [A_TRANSPOSED] = {"at", FREE, DEPTH, A, true}, [B_TRANSPOSED] = {"bt", DEPTH, FREE, B, true},
    [QUERY] = {"q", FREE, HEAD, .seed = QUERY},    [KEY] = {"k", KEYS, HEAD, .seed = KEY},
    [VALUE] = {"v", KEYS, HEAD, .seed = VALUE}};

static const matrix outputs[OUTPUT_COUNT] = {{"product NN", FREE, .columns = FREE},
                                             {"product NT", FREE, .columns = FREE},
                                             {"product TN", FREE, .columns = FREE},
                                             {"product TT", FREE, .columns = FREE},
                                             {"attention", FREE, .columns = HEAD}};

/* Its weights are rounded to 8 bits at worst, and its results are at most 2. */
static const double attention_tolerance = 1.0 / 32;

/* The program on one device. */
typedef struct side {
    tl_device device;
    int depth;
    tl_program *program;
    void *inputs[INPUT_COUNT], *outputs[OUTPUT_COUNT];
} side;

typedef struct trial {
    const tl_dot_instruction *instruction;
    side gpu, reference;
    void *staging; /* as large as any tensor */
} trial;

static matrix sized(const side *s, matrix m)
{
    int free_size = s->device == TL_DEVICE_CUDA ? SIDE : PERIOD;
    m.rows = m.rows == FREE ? free_size : m.rows == DEPTH ? s->depth : m.rows;
    m.columns = m.columns == FREE ? free_size : m.columns == DEPTH ? s->depth : m.columns;
    return m;
}

static bool has_integers(const trial *t)
{
    return t->instruction->sums == TL_I32;
}

static tl_dtype input_type(const trial *t, int which)
{
    return (tl_dtype)t->instruction->operands[inputs[which].seed == B];
}

static tl_dtype output_type(const trial *t)
{
    return has_integers(t) ? TL_I32 : input_type(t, A);
}

/* Integers have no attention. */
static int input_count(const trial *t)
{
    return has_integers(t) ? QUERY : INPUT_COUNT;
}

static int output_count(const trial *t)
{
    return has_integers(t) ? ATTENTION : OUTPUT_COUNT;
}

static size_t bytes_of(tl_dtype dtype, matrix m)
{
    return tl_dtype_size(dtype) * (size_t)m.rows * (size_t)m.columns;
}

static int wrap(int position, int size)
{
    return size == FREE ? position % PERIOD : position;
}

static tl_context *build(const trial *t, const side *s)
{
    tl_context *cx = tl_context_create();
    tl_tensor *x[INPUT_COUNT] = {0};
    for (int i = 0; i < input_count(t); i++) {
        matrix m = sized(s, inputs[i]);
        tl_shape shape =
            m.is_transposed ? TL_SHAPE(m.columns, m.rows) : TL_SHAPE(m.rows, m.columns);
        x[i] = tl_cast(cx, tl_input(cx, m.name, input_type(t, i), shape), output_type(t));
        x[i] = m.is_transposed ? tl_transpose(cx, x[i], 0, 1) : x[i];
    }
    for (int layout = 0; layout < ATTENTION; layout++)
        tl_output(
            cx, outputs[layout].name,
            tl_matmul(cx, x[layout & 2 ? A_TRANSPOSED : A], x[layout & 1 ? B_TRANSPOSED : B]));
    if (has_integers(t))
        return cx;
    tl_tensor *scores = tl_matmul(cx, x[QUERY], tl_transpose(cx, x[KEY], 0, 1));
    tl_tensor *weights = tl_softmax(cx, tl_mul(cx, scores, tl_float(cx, 1 / sqrt(HEAD))), -1);
    tl_output(cx, outputs[ATTENTION].name, tl_matmul(cx, weights, x[VALUE]));
    return cx;
}

/* From -2 to 2. An unsigned byte wraps round. */
static int element(matrix m, int row, int column)
{
    int place = m.seed << 20 | wrap(row, m.rows) << 10 | wrap(column, m.columns);
    uint32_t hash = (uint32_t)place * 0x9e3779b1U;
    return (int)((hash ^ hash >> 15) * 0x85ebca6bU >> 16) % 5 - 2;
}

static tl_status upload(const trial *t, const side *s, size_t bytes, void **memory)
{
    tl_status status = tl_device_alloc(s->device, bytes, memory);
    return status ? status : tl_device_copy(s->device, *memory, t->staging, bytes, true);
}

static tl_status place_input(const trial *t, side *s, int which)
{
    matrix m = sized(s, inputs[which]);
    tl_type type = (tl_type)input_type(t, which);
    for (int row = 0; row < m.rows; row++)
        for (int column = 0; column < m.columns; column++)
            tl_scalar_store(type, t->staging,
                            m.is_transposed ? column * m.rows + row : row * m.columns + column,
                            has_integers(t)
                                ? (tl_bits)element(inputs[which], row, column)
                                : tl_scalar_from_double(type, element(inputs[which], row, column)));
    return upload(t, s, bytes_of(input_type(t, which), m), &s->inputs[which]);
}

/* It starts as NaN, for new memory may hold the right results of an earlier self-test. */
static tl_status place_output(const trial *t, side *s, int which)
{
    size_t bytes = bytes_of(output_type(t), sized(s, outputs[which]));
    memset(t->staging, 0xff, bytes);
    return upload(t, s, bytes, &s->outputs[which]);
}

static tl_status run(const trial *t, side *s)
{
    tl_status status = TL_OK;
    for (int i = 0; !status && i < input_count(t); i++)
        status = place_input(t, s, i);
    for (int i = 0; !status && i < output_count(t); i++)
        status = place_output(t, s, i);
    return status ? status : tl_run(s->program, (const void *const *)s->inputs, s->outputs);
}

static tl_status start_gpu(trial *t, const tl_options *given, tl_matrix_level level)
{
    const tl_options *options =
        TL_OPTIONS(.device = TL_DEVICE_CUDA, .arch = given->arch,
                   .tf32 = input_type(t, A) == TL_F32, .cache = given->cache,
                   .cache_folder = given->cache_folder, .cache_limit = given->cache_limit);
    tl_context *cx = build(t, &t->gpu);
    unsigned uses = 0;
    tl_status status = tl_compile_self_test(cx, options, level, &uses, &t->gpu.program);
    tl_context_free(cx);
    if (!status && !(uses & tl_instruction_bit(t->instruction)))
        return tl_fail(TL_ERR_INTERNAL, "internal error: the self-test lacks those instructions");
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

static double value_at(const trial *t, const void *array, int at)
{
    return tl_scalar_to_double((tl_type)output_type(t),
                               tl_scalar_load((tl_type)output_type(t), array, at));
}

static tl_status compare(const trial *t, int which)
{
    matrix m = outputs[which], whole = sized(&t->gpu, m), corner = sized(&t->reference, m);
    tl_status status = tl_device_copy(TL_DEVICE_CUDA, t->staging, t->gpu.outputs[which],
                                      bytes_of(output_type(t), whole), false);
    for (int i = 0; !status && i < whole.rows * whole.columns; i++) {
        int row = i / whole.columns, column = i % whole.columns;
        double found = value_at(t, t->staging, i);
        double expected = value_at(t, t->reference.outputs[which],
                                   wrap(row, m.rows) * corner.columns + wrap(column, m.columns));
        if (!(fabs(found - expected) <= (which == ATTENTION ? attention_tolerance : 0)))
            status = tl_fail(TL_ERR_DEVICE, "element [%d, %d] of its %s %s is %g, not %g", row,
                             column, tl_dtype_name(input_type(t, A)), m.name, found, expected);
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

tl_status tl_self_test_trial(const tl_options *options, tl_matrix_level level,
                             const tl_dot_instruction *instruction)
{
    _Static_assert(sizeof(float) * SIDE >= DEPTH_BYTES && SIDE >= KEYS && SIDE >= HEAD,
                   "a product is the largest");
    trial t = {instruction, .gpu.device = TL_DEVICE_CUDA, .reference.device = TL_DEVICE_REFERENCE,
               .staging = tl_heap_alloc(sizeof(float) * SIDE * SIDE)};
    t.gpu.depth = t.reference.depth = DEPTH_BYTES / (int)tl_dtype_size(input_type(&t, A));
    tl_status status = t.staging ? start_gpu(&t, options, level) : TL_ERR_MEMORY;
    if (!status)
        status = interpret(&t);
    for (int i = 0; !status && i < output_count(&t); i++)
        status = compare(&t, i);
    finish(&t.gpu);
    finish(&t.reference);
    tl_heap_free(t.staging);
    return status;
}
