#include "bench/baselines/steps.h"

#include <math.h>
#include <stdlib.h>

tl_tensor *bench_operand(tl_context *cx, const char *name, tl_dtype dtype, int batch,
                         tl_extent rows, int columns, bool transposed)
{
    tl_extent dims[] = {batch, transposed ? columns : rows, transposed ? rows : columns};
    tl_tensor *x =
        tl_input(cx, name, dtype, batch > 1 ? (tl_shape){dims, 3} : (tl_shape){dims + 1, 2});
    return transposed ? tl_transpose(cx, x, -2, -1) : x;
}

tl_tensor *bench_activate(tl_context *cx, tl_tensor *x, bench_activation activation)
{
    if (activation != BENCH_TANH_GELU)
        return activation == BENCH_RELU ? tl_relu(cx, x) : x;
    tl_dtype dtype = tl_dtype_of(x);
    tl_tensor *wide = tl_cast(cx, x, dtype == TL_F64 ? TL_F64 : TL_F32);
    tl_tensor *cubic = tl_addcmul(cx, wide, wide, tl_mul(cx, wide, wide), 0.044715);
    tl_tensor *gate = tl_sigmoid(cx, tl_mul(cx, cubic, tl_float(cx, 2 * sqrt(M_2_PI))));
    return tl_cast(cx, tl_mul(cx, wide, gate), dtype);
}

void *bench_steps_buffer(bench_steps *steps, size_t count)
{
    bench_data *buffer = &steps->buffers[steps->buffer_count++];
    *buffer = (bench_data){steps->settings->options.compile.device, steps->settings->dtype,
                           .count = count};
    return bench_data_place(buffer) ? buffer->memory : NULL;
}

/* Ends the context. A schedule from the user is for the fused program alone. */
static bool add_program(bench_steps *steps, tl_context *cx, tl_tensor *y, bench_program buffers)
{
    bench_program *p = &steps->at[steps->count++].program;
    *p = buffers;
    tool_options options = steps->settings->options;
    options.compile.schedule = NULL;
    tl_output(cx, "y", y);
    bool ok = tool_compile(cx, &options, &p->program) &&
              bench_row_profile(steps->row, p->program, p->inputs, &p->output, NULL);
    tl_context_free(cx);
    return ok;
}

bool bench_steps_map(bench_steps *steps, bench_map *op, tl_shape shape, const void *from, void *to)
{
    tl_context *cx = tl_context_create();
    return add_program(steps, cx, op(cx, tl_input(cx, "x", steps->settings->dtype, shape)),
                       (bench_program){.inputs = {from}, .output = to});
}

static bool add_product(bench_steps *steps, const bench_layer *layer, void *result)
{
    const bench_product *p = &layer->product;
    bench_shape s = p->shape;
    tl_context *cx = tl_context_create();
    tl_tensor *a = bench_operand(cx, "a", p->dtype, layer->batch, s.m, s.k, bench_transposes_a(s));
    tl_tensor *b = bench_operand(cx, "b", p->dtype, layer->batch, s.k, s.n, bench_transposes_b(s));
    tl_tensor *c = tl_matmul(cx, a, b);
    return add_program(steps, cx, layer->alpha == 1 ? c : tl_mul(cx, c, tl_float(cx, layer->alpha)),
                       (bench_program){.inputs = {p->a, p->b}, .output = result});
}

static bool add_epilogue(bench_steps *steps, const bench_layer *layer, const void *sums)
{
    const bench_product *p = &layer->product;
    tl_context *cx = tl_context_create();
    tl_tensor *c = bench_operand(cx, "c", p->dtype, layer->batch, p->shape.m, p->shape.n, false);
    if (layer->bias)
        c = tl_add(cx, c, tl_input(cx, "bias", p->dtype, TL_SHAPE(p->shape.n)));
    return add_program(steps, cx, bench_activate(cx, c, layer->activation),
                       (bench_program){.inputs = {sums, layer->bias}, .output = p->c});
}

bool bench_steps_layer(bench_steps *steps, const bench_layer *layer)
{
    if (steps->lt) {
        struct bench_step *step = &steps->at[steps->count++];
        step->plan =
            bench_lt_tune(steps->lt, layer, bench_tuning_seconds(steps->settings), steps->row);
        return step->plan;
    }
    if (!layer->bias && layer->activation == BENCH_LINEAR)
        return add_product(steps, layer, layer->product.c);
    bench_shape s = layer->product.shape;
    void *sums = bench_steps_buffer(steps, (size_t)layer->batch * s.m * s.n);
    return sums && add_product(steps, layer, sums) && add_epilogue(steps, layer, sums);
}

bool bench_steps_run(const void *steps, void *stream)
{
    const bench_steps *s = steps;
    bool ok = true;
    for (const struct bench_step *step = s->at; ok && step < s->at + s->count; step++)
        ok = step->plan ? bench_lt_queue(step->plan, stream)
                        : bench_run_program(&step->program, stream);
    return ok;
}

void bench_steps_free(bench_steps *steps)
{
    for (int i = 0; i < steps->count; i++) {
        free(steps->at[i].plan);
        tl_program_free(steps->at[i].program.program);
    }
    for (int i = 0; i < steps->buffer_count; i++)
        bench_data_free(&steps->buffers[i]);
}
