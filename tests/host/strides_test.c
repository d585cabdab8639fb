/* Inputs and outputs in random layouts, against the same graph on dense ones. All values are small
 * integers, so results match exactly. TENLO_SEEDS chooses the layouts. */
#include "tests/common/dice.h"
#include "tests/host/common.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PORTS = 4, GAP = 12345 };

/* ---- The graphs. Each has two inputs, and one or two outputs. ---- */

typedef struct graph {
    tl_context *cx;
    tl_extent rows;
    tl_tensor *ports[MOST_PORTS];
    int count;
    int64_t symbols[1 + MOST_PORTS * 4], symbol_count;
} graph;

static tl_tensor *add_port(graph *g, tl_tensor *x)
{
    if (g->count >= 2)
        tl_output(g->cx, g->count == 2 ? "y" : "z", x);
    return g->ports[g->count++] = x;
}

static tl_tensor *input(graph *g, tl_shape shape)
{
    return add_port(g, tl_input(g->cx, g->count ? "b" : "a", TL_F32, shape));
}

/* Two launches of one kernel, whose outputs differ in layout. */
static void twins(graph *g)
{
    tl_tensor *a = input(g, TL_SHAPE(g->rows, 1, 37)), *b = input(g, TL_SHAPE(g->rows, 1, 37));
    add_port(g, tl_relu(g->cx, a));
    add_port(g, tl_relu(g->cx, b));
}

/* One output is read again. */
static void product(graph *g)
{
    tl_tensor *a = input(g, TL_SHAPE(g->rows, 19)), *b = input(g, TL_SHAPE(19, 40));
    add_port(g, tl_sum(g->cx, add_port(g, tl_matmul(g->cx, a, b)), TL_INTS(0), false));
}

static void padded_convolution(graph *g)
{
    tl_tensor *a = input(g, TL_SHAPE(g->rows, 3, 5, 9)), *b = input(g, TL_SHAPE(4, 3, 3, 3));
    add_port(g, tl_conv(g->cx, a, b, NULL, 1, &(tl_window){.pad_before = TL_INTS(1, 1)}));
}

static void copies(graph *g)
{
    tl_tensor *a = input(g, TL_SHAPE(g->rows, 16));
    input(g, TL_SHAPE(3));
    add_port(g, a);
    add_port(g, a);
}

/* An output that is updated in place. */
static void running_sum(graph *g)
{
    tl_tensor *a = input(g, TL_SHAPE(g->rows, 21)), *b = input(g, TL_SHAPE(21));
    add_port(g, tl_scan(g->cx, TL_SUM, tl_add(g->cx, a, b), 0));
}

static void (*const graphs[])(graph *) = {twins, product, padded_convolution, copies, running_sum};

/* ---- Layouts ---- */

static tl_extent maybe_symbolic(graph *g, dice *d, int64_t stride)
{
    if (stride < 0 || !one_in(d, 4))
        return stride;
    char name[32];
    snprintf(name, sizeof name, "s%d", (int)g->symbol_count);
    g->symbols[g->symbol_count++] = stride;
    return tl_symbol(g->cx, name);
}

/* Any order of axes, with or without gaps and reversals, and for an input with repeats. */
static void choose_strides(graph *g, dice *d, int port)
{
    tl_shape shape = tl_shape_of(g->cx, g->ports[port]);
    int order[TL_MAX_RANK] = {0};
    for (int i = 0; i < shape.count; i++) {
        int other = roll(d, 0, i);
        order[i] = order[other];
        order[other] = i;
    }
    tl_extent strides[TL_MAX_RANK];
    bool is_dense = one_in(d, 3);
    int64_t step = is_dense ? 1 : roll(d, 1, 2);
    for (int i = 0; i < shape.count; i++) {
        int64_t extent = shape.at[order[i]] < 0 ? g->symbols[0] : shape.at[order[i]];
        int64_t sign = is_dense || !one_in(d, 3) ? 1 : port < 2 ? roll(d, -1, 0) : -1;
        strides[order[i]] = is_dense ? step : maybe_symbolic(g, d, sign * step);
        step = step * (extent ? extent : 1) + (is_dense ? 0 : roll(d, 0, 3));
    }
    (port < 2 ? tl_set_input_strides : tl_set_output_strides)(g->cx, port % 2,
                                                              (tl_ints){strides, shape.count});
}

/* ---- Running ---- */

typedef struct array {
    tl_port port;
    float *data;
    int64_t count; /* of elements */
} array;

static float *element(const array *a, int64_t which)
{
    int64_t offset = 0;
    for (int axis = a->port.rank - 1; axis >= 0; which /= a->port.dims[axis--]) {
        int64_t stride = a->port.strides[axis], at = which % a->port.dims[axis];
        offset += stride * (stride < 0 ? at + 1 - a->port.dims[axis] : at);
    }
    assert_in_range(offset, 0, a->port.bytes / sizeof(float) - 1);
    return &a->data[offset];
}

static tl_program *prepare(const graph *g, tl_device device, array *arrays)
{
    tl_program *program;
    OK(tl_compile(g->cx, TL_OPTIONS(.device = device, .strict = true), &program));
    for (int i = 0; i < g->count; i++) {
        array *a = &arrays[i];
        OK((i < 2 ? tl_program_input : tl_program_output)(program, i % 2, g->symbols, &a->port));
        a->data = calloc(a->port.bytes + 1, 1);
        for (size_t k = 0; k < a->port.bytes / sizeof(float); k++)
            a->data[k] = i < 2 ? (float)(k * k % 7) - 3 : GAP;
        a->count = 1;
        for (int axis = 0; axis < a->port.rank; axis++)
            a->count *= a->port.dims[axis];
    }
    return program;
}

static void run(const graph *g, tl_program *program, tl_device device, array *arrays)
{
    void *memory[MOST_PORTS];
    for (int i = 0; i < g->count; i++) {
        OK(tl_device_alloc(device, arrays[i].port.bytes, &memory[i]));
        OK(tl_device_write(device, memory[i], arrays[i].data, arrays[i].port.bytes));
    }
    OK(tl_run_with(program, (const void *const *)memory, memory + 2,
                   TL_RUN_OPTIONS(.symbols = g->symbols)));
    for (int i = 0; i < g->count; i++) {
        OK(tl_device_read(device, arrays[i].data, memory[i], arrays[i].port.bytes));
        tl_device_free(device, memory[i]);
    }
    tl_program_free(program);
}

static void compare(uint64_t seed, const array *strided, const array *dense)
{
    for (int64_t k = 0; k < dense->count; k++) {
        if (*element(strided, k) != dense->data[k])
            fail_msg("seed %d: %s[%d] is %g, not %g", (int)seed, dense->port.name, (int)k,
                     *element(strided, k), dense->data[k]);
        *element(strided, k) = GAP;
    }
    for (size_t k = 0; k < strided->port.bytes / sizeof(float); k++)
        if (strided->data[k] != GAP)
            fail_msg("seed %d: a gap in %s was written", (int)seed, dense->port.name);
}

static void check_seed(uint64_t seed, tl_device device)
{
    dice d = {seed};
    graph g = {tl_context_create(), .symbols = {ONE_OF(&d, ((int[]){0, 1, 6, 33, 33}))},
               .symbol_count = 1};
    g.rows = tl_symbol(g.cx, "rows");
    g.rows = one_in(&d, 2) ? g.rows : g.symbols[0];
    graphs[seed % TL_COUNT(graphs)](&g);
    array dense[MOST_PORTS] = {0}, strided[MOST_PORTS] = {0};
    tl_program *reference = prepare(&g, TL_DEVICE_REFERENCE, dense);
    for (int port = 0; port < g.count; port++)
        choose_strides(&g, &d, port);
    tl_program *program = prepare(&g, device, strided);
    for (int i = 0; i < 2; i++)
        for (int64_t k = 0; k < dense[i].count; k++)
            dense[i].data[k] = *element(&strided[i], k);

    run(&g, reference, TL_DEVICE_REFERENCE, dense);
    run(&g, program, device, strided);
    for (int i = 0; i < g.count; i++) {
        if (i >= 2)
            compare(seed, &strided[i], &dense[i]);
        free(strided[i].data);
        free(dense[i].data);
    }
    tl_context_free(g.cx);
}

static void any_layout_gives_the_dense_result_and_spares_the_gaps(void **state)
{
    (void)state;
    seed_range seeds = seeds_to_try(tested_device() == TL_DEVICE_CUDA ? 12 : 40);
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        check_seed(seed, TL_DEVICE_REFERENCE);
        check_seed(seed, tested_device());
    }
}

static tl_context *negation(void)
{
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_neg(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(4, 6))));
    return cx;
}

static void strides_cost_no_copy(void **state)
{
    (void)state;
    NEEDS(tested_device() != TL_DEVICE_REFERENCE, "LLVM");
    tl_context *cx = negation();
    tl_set_input_strides(cx, 0, TL_INTS(-2, 9));
    tl_set_output_strides(cx, 0, TL_INTS(1, 5));
    tl_program *program;
    size_t workspace;
    OK(tl_compile(cx, TL_OPTIONS(.device = tested_device()), &program));
    OK(tl_program_workspace_bytes(program, NULL, &workspace));
    assert_int_equal(workspace, 0);
    assert_int_equal(tl_program_launch_count(program), 1);
    tl_program_free(program);
    tl_context_free(cx);
}

static void mistakes_are_named(void **state)
{
    (void)state;
    const struct {
        tl_ints strides;
        int output;
        tl_status status;
        const char *words;
    } cases[] = {
        {TL_INTS(6, 1), 1, TL_ERR_ARGUMENT, "there is no output 1"},
        {TL_INTS(1), 0, TL_ERR_SHAPE, "has 2 axes, but there are 1 strides"},
        {TL_INTS(5, 1), 0, TL_ERR_SHAPE, "output 0 (y) may overlap itself"},
        {TL_INTS(0, 1), 0, TL_ERR_SHAPE, "the stride of axis 0, 0,"},
        {TL_INTS((int64_t)1 << 47, 1), 0, TL_ERR_SHAPE, "too large"},
        {TL_NONE, 0, TL_OK, ""},
    };
    for (int i = 0; i < TL_COUNT(cases); i++) {
        tl_context *cx = negation();
        tl_set_output_strides(cx, 0, TL_INTS(0, 0)); /* which the next call replaces */
        tl_set_output_strides(cx, cases[i].output, cases[i].strides);
        tl_program *program;
        EXPECT_STATUS(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program),
                      cases[i].status, cases[i].words);
        tl_program_free(program);
        tl_context_free(cx);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_layout_gives_the_dense_result_and_spares_the_gaps),
        cmocka_unit_test(strides_cost_no_copy),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
