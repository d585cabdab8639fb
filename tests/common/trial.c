#include "tests/common/trial.h"

#include "ir/scalar/scalar.h"
#include "tests/common/dice.h"
#include "tests/common/ptx.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* An input, or what an output should be. */
typedef struct trial_array {
    tl_dtype dtype;
    tl_shape shape;
    int64_t count;
    void *bytes;
    int line;
    closeness closeness;
} trial_array;

static const char *const device_names[] = {
    [TL_DEVICE_CPU] = "cpu", [TL_DEVICE_CUDA] = "cuda", [TL_DEVICE_REFERENCE] = "ref"};

static void succeed(tl_status status)
{
    if (status != TL_OK)
        fail_msg("%s", tl_last_error());
}

trial *begin_trial(void)
{
    trial *t = calloc(1, sizeof *t);
    assert_non_null(t);
    t->cx = tl_context_create();
    return t;
}

tl_extent given_symbol(trial *t, const char *name, int64_t size)
{
    TL_PUSH(&t->arena, &t->symbols, size);
    return tl_symbol(t->cx, name);
}

static int64_t size_in_run(const trial *t, tl_extent extent)
{
    if (extent >= 0)
        return extent;
    const tl_node *symbol = tl_extent_value(t->cx, extent);
    assert_true(symbol && symbol->op == TL_IR_SYMBOL);
    return t->symbols.at[symbol->arg];
}

static size_t size_of(const trial_array *array)
{
    return (size_t)array->count * tl_dtype_size(array->dtype);
}

static trial_array *new_array(trial *t, tl_dtype dtype, tl_shape shape, const void *bytes)
{
    trial_array *array = TL_NEW(&t->arena, trial_array, 1);
    int64_t *sizes = TL_NEW(&t->arena, int64_t, shape.count);
    *array = (trial_array){dtype, {sizes, shape.count}, .count = 1, .closeness = t->closeness};
    for (int axis = 0; axis < shape.count; axis++)
        array->count *= sizes[axis] = size_in_run(t, shape.at[axis]);
    array->bytes = tl_alloc(&t->arena, size_of(array), 1);
    if (bytes)
        memcpy(array->bytes, bytes, size_of(array));
    return array;
}

static void fill(trial_array *array, numbers values)
{
    if (values.count != array->count)
        fail_msg("line %d: %d values for %" PRId64 " elements", array->line, values.count,
                 array->count);
    for (int i = 0; i < values.count; i++)
        tl_scalar_store(array->dtype, array->bytes, i,
                        tl_scalar_from_double(array->dtype, values.at[i]));
}

tl_tensor *given_bytes(trial *t, tl_dtype dtype, tl_shape shape, const void *bytes)
{
    TL_PUSH(&t->arena, &t->inputs, new_array(t, dtype, shape, bytes));
    return tl_input(t->cx, tl_format(&t->arena, "x%d", t->inputs.count - 1), dtype, shape);
}

tl_tensor *given(trial *t, tl_dtype dtype, tl_shape shape, numbers values)
{
    tl_tensor *x = given_bytes(t, dtype, shape, NULL);
    fill(t->inputs.at[t->inputs.count - 1], values);
    return x;
}

void expect_bytes(trial *t, int line, tl_tensor *y, tl_dtype dtype, tl_shape shape,
                  const void *bytes)
{
    tl_output(t->cx, tl_format(&t->arena, "y%d", t->outputs.count), y);
    if (tl_context_status(t->cx) != TL_OK)
        fail_msg("line %d: %s", line, tl_last_error());
    trial_array *array = new_array(t, dtype, shape, bytes);
    array->line = line;
    TL_PUSH(&t->arena, &t->outputs, array);
}

void expect_values(trial *t, int line, tl_tensor *y, tl_dtype dtype, tl_shape shape, numbers values)
{
    expect_bytes(t, line, y, dtype, shape, NULL);
    fill(t->outputs.at[t->outputs.count - 1], values);
}

void expect_as_interpreted(trial *t, int line, tl_tensor *y)
{
    tl_output(t->cx, tl_format(&t->arena, "y%d", t->outputs.count), y);
    tl_program *program;
    succeed(tl_compile(t->cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program));
    const void **inputs = TL_NEW(&t->arena, const void *, t->inputs.count);
    void **outputs = TL_NEW(&t->arena, void *, t->outputs.count + 1);
    for (int i = 0; i < t->inputs.count; i++)
        inputs[i] = t->inputs.at[i]->bytes;
    tl_port *port = TL_NEW(&t->arena, tl_port, 1);
    for (int i = 0; i <= t->outputs.count; i++) {
        succeed(tl_program_output(program, i, t->symbols.at, port));
        outputs[i] = tl_alloc(&t->arena, port->bytes, 1);
    }
    succeed(tl_run_with(program, inputs, outputs, TL_RUN_OPTIONS(.symbols = t->symbols.at)));
    trial_array *array =
        new_array(t, port->dtype, (tl_shape){port->dims, port->rank}, outputs[t->outputs.count]);
    array->line = line;
    TL_PUSH(&t->arena, &t->outputs, array);
    tl_program_free(program);
}

const char *printed_stage(trial *t, const char *arch, tl_stage stage)
{
    const char *text;
    tl_device device = strncmp(arch, "sm_", 3) == 0 ? TL_DEVICE_CUDA : TL_DEVICE_CPU;
    succeed(tl_emit_scheduled(t->cx,
                              TL_OPTIONS(.device = device, .arch = arch, .threads = 2,
                                         .strict = t->strict, .tf32 = t->tf32,
                                         .approximate = t->approximate),
                              t->scheduler, stage, &text));
    return text;
}

void expect_launches(trial *t, int line, int count)
{
    static const char *const targets[] = {"x86-64-v3", "sm_90a"};
    for (int i = 0; i < TL_COUNT(targets); i++) {
        int found = occurrences(printed_stage(t, targets[i], TL_STAGE_LOOPS), "\nrun ");
        if (found != count)
            fail_msg("line %d: %d launches for %s, not %d:\n%s", line, found, targets[i], count,
                     printed_stage(t, targets[i], TL_STAGE_KERNELS));
    }
}

double *new_values(trial *t, int count)
{
    return TL_NEW(&t->arena, double, count);
}

numbers counting(trial *t, int count)
{
    double *values = new_values(t, count);
    for (int i = 0; i < count; i++)
        values[i] = i;
    return (numbers){values, count};
}

numbers small_integers(trial *t, int count, uint64_t seed)
{
    dice d = {seed};
    double *values = new_values(t, count);
    for (int i = 0; i < count; i++)
        values[i] = roll(&d, -4, 4);
    return (numbers){values, count};
}

static int count_of(trial *t, tl_shape shape)
{
    return (int)new_array(t, TL_BOOL, shape, NULL)->count;
}

tl_tensor *unknown(trial *t, tl_dtype dtype, tl_shape shape)
{
    return given(t, dtype, shape, small_integers(t, count_of(t, shape), (uint64_t)t->inputs.count));
}

tl_tensor *known(trial *t, const char *name, tl_shape shape, double scale)
{
    numbers values = small_integers(t, count_of(t, shape), t->cx->ir.node_count);
    float *scaled = TL_NEW(&t->arena, float, values.count);
    for (int i = 0; i < values.count; i++)
        scaled[i] = (float)(values.at[i] * scale);
    return tl_constant(t->cx, name, TL_F32, shape, scaled);
}

static bool matches(const trial_array *expected, tl_bits want_bits, tl_bits got_bits)
{
    static const double tolerances[] = {
        [TL_F16] = 1e-3, [TL_BF16] = 8e-3, [TL_F32] = 2e-6, [TL_F64] = 1e-14};
    if (want_bits == got_bits || !tl_is_float(expected->dtype))
        return want_bits == got_bits;
    double want = tl_scalar_to_double(expected->dtype, want_bits);
    double got = tl_scalar_to_double(expected->dtype, got_bits);
    if (!isfinite(want) || expected->closeness == EXACT)
        return isnan(want) && isnan(got);
    double scale = expected->closeness == RELATIVE ? fabs(want) : fmax(fabs(want), 1);
    double tolerance = tolerances[expected->dtype];
    return fabs(got - want) <=
           (expected->closeness == ROUGH ? fmax(3 * tolerance, 1e-4) : tolerance) * scale;
}

static void compare(const char *where, const trial_array *expected, const void *bytes)
{
    for (int64_t i = 0; i < expected->count; i++) {
        tl_bits want = tl_scalar_load(expected->dtype, expected->bytes, i);
        tl_bits got = tl_scalar_load(expected->dtype, bytes, i);
        if (!matches(expected, want, got))
            fail_msg("%s: %s element %" PRId64 " is %.17g (%#" PRIx64 "), not %.17g (%#" PRIx64 ")",
                     where, tl_dtype_name(expected->dtype), i,
                     tl_scalar_to_double(expected->dtype, got), got,
                     tl_scalar_to_double(expected->dtype, want), want);
    }
}

static void check_port(const trial *t, const tl_program *program, int which)
{
    const trial_array *expected = t->outputs.at[which];
    tl_port port;
    succeed(tl_program_output(program, which, t->symbols.at, &port));
    if (port.dtype != expected->dtype || port.rank != expected->shape.count)
        fail_msg("line %d: the result is %s with %d axes", expected->line,
                 tl_dtype_name(port.dtype), port.rank);
    for (int axis = 0; axis < port.rank; axis++)
        if (port.dims[axis] != expected->shape.at[axis])
            fail_msg("line %d: axis %d has size %" PRId64, expected->line, axis, port.dims[axis]);
}

static void *on_device(tl_device device, const void *bytes, size_t size)
{
    void *memory;
    succeed(tl_device_alloc(device, size, &memory));
    succeed(tl_device_write(device, memory, bytes, size));
    return memory;
}

static void run_on(trial *t, tl_device device)
{
    tl_program *program;
    succeed(tl_compile_scheduled(t->cx,
                                 TL_OPTIONS(.device = device, .threads = 2, .strict = t->strict,
                                            .tf32 = t->tf32, .schedule = t->schedule,
                                            .arch = device == TL_DEVICE_CPU ? t->arch : NULL,
                                            .approximate = t->approximate),
                                 t->scheduler, &program));
    void **inputs = TL_NEW(&t->arena, void *, t->inputs.count);
    void **outputs = TL_NEW(&t->arena, void *, t->outputs.count);
    for (int i = 0; i < t->inputs.count; i++)
        inputs[i] = on_device(device, t->inputs.at[i]->bytes, size_of(t->inputs.at[i]));
    for (int i = 0; i < t->outputs.count; i++) {
        check_port(t, program, i);
        size_t size = size_of(t->outputs.at[i]);
        outputs[i] = on_device(device, memset(tl_alloc(&t->arena, size, 1), 0x5A, size), size);
    }
    void **written = memcpy(TL_NEW(&t->arena, void *, t->outputs.count), outputs,
                            t->outputs.count * sizeof *outputs);
    for (int i = 0; i < t->cx->aliases.count; i++)
        written[t->cx->aliases.at[i].output] = inputs[t->cx->aliases.at[i].input];
    succeed(tl_run_with(program, (const void *const *)inputs, written,
                        TL_RUN_OPTIONS(.symbols = t->symbols.at)));

    for (int i = 0; i < t->outputs.count; i++) {
        const trial_array *expected = t->outputs.at[i];
        void *bytes = tl_alloc(&t->arena, size_of(expected), 1);
        succeed(tl_device_read(device, bytes, written[i], size_of(expected)));
        compare(tl_format(&t->arena, "line %d, output %d on %s", expected->line, i,
                          device_names[device]),
                expected, bytes);
        tl_device_free(device, outputs[i]);
    }
    for (int i = 0; i < t->inputs.count; i++)
        tl_device_free(device, inputs[i]);
    tl_program_free(program);
}

void end_trial(trial *t)
{
    assert_true(t->outputs.count > 0);
    const char *chosen = getenv("TENLO_TEST_DEVICE");
    int runs = 0;
    for (int device = TL_COUNT(device_names) - 1; device >= 0; device--) {
        bool usual = device == TL_DEVICE_REFERENCE || (device == TL_DEVICE_CPU && TENLO_WITH_LLVM);
        if (chosen ? strcmp(chosen, device_names[device]) == 0 : usual) {
            run_on(t, (tl_device)device);
            runs++;
        }
    }
    if (runs == 0)
        fail_msg("TENLO_TEST_DEVICE must be ref, cpu or cuda, not %s", chosen);
    abandon_trial(t);
}

void abandon_trial(trial *t)
{
    tl_context_free(t->cx);
    tl_arena_free(&t->arena);
    free(t);
}
