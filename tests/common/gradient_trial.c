#include "tests/common/gradient_trial.h"

#include "frontend/dsl/context.h"
#include "tests/common/dice.h"

#include <math.h>

enum { MOST_INPUTS = 256 };

/* Of the trial in progress, whose inputs must all be variables. */
static struct {
    tl_tensor *tensors[MOST_INPUTS];
    double *values[MOST_INPUTS];
    int sizes[MOST_INPUTS];
    int checked, names;
} variables;

static void succeed(int line, tl_status status)
{
    if (status != TL_OK)
        fail_msg("line %d: %s", line, tl_last_error());
}

tl_tensor *variable(trial *t, tl_shape shape)
{
    int which = t->inputs.count, size = 1;
    assert_true(which < MOST_INPUTS);
    if (which == 0)
        variables.checked = 0;
    for (int axis = 0; axis < shape.count; axis++)
        size *= shape.at[axis] >= 0 ? shape.at[axis]
                                    : t->symbols.at[tl_extent_value(t->cx, shape.at[axis])->arg];
    dice d = {(uint64_t)which};
    double *values = new_values(t, size);
    for (int i = 0; i < size; i++) {
        values[i] = roll(&d, 50000, 950000) * 1.000003e-6;
        values[i] *= one_in(&d, 2) ? 1 : -1;
    }
    variables.values[which] = values;
    variables.sizes[which] = size;
    return variables.tensors[which] = given(t, TL_F64, shape, (numbers){values, size});
}

tl_tensor *gradient_of(tl_context *cx, tl_tensor *y, tl_tensor *x)
{
    tl_tensor *gradient = NULL;
    tl_grad(cx, y, tl_float(cx, 1), TL_LIST(x), &gradient);
    return gradient;
}

/* Each element has a weight of its own, so that no two can be mistaken for each other. */
static tl_tensor *weighted_sum(tl_context *cx, tl_tensor *y)
{
    tl_tensor *at[TL_MAX_RANK], *place = tl_int(cx, 1);
    tl_list position = {at, tl_rank(y)};
    for (int axis = 0; axis < position.count; axis++) {
        at[axis] = tl_index(cx, "i", tl_dim(cx, y, axis));
        place = tl_add(cx, tl_mul(cx, place, tl_int(cx, 7)), at[axis]);
    }
    tl_tensor *level = tl_cast(cx, tl_remainder(cx, place, tl_int(cx, 23)), TL_F64);
    tl_tensor *weight = tl_mul(cx, tl_sub(cx, level, tl_float(cx, 9.5)), tl_float(cx, 0.125));
    return tl_sum(cx, tl_mul(cx, y, tl_compute(cx, position, weight)), TL_ALL_AXES, false);
}

/* A program for just this tensor, which leaves the trial's outputs as they were. */
static tl_program *interpreted(trial *t, int line, tl_tensor *y)
{
    tl_context *cx = t->cx;
    tl_nodes outputs = cx->outputs;
    tl_strings names = cx->output_names;
    cx->outputs = (tl_nodes){0};
    cx->output_names = (tl_strings){0};
    tl_output(cx, tl_format(&t->arena, "probe%d", variables.names++), y);
    tl_program *program;
    succeed(line, tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program));
    cx->outputs = outputs;
    cx->output_names = names;
    return program;
}

static void run(trial *t, int line, tl_program *program, double *result)
{
    succeed(line, tl_run_with(program, (const void *const *)variables.values, (void *[]){result},
                              TL_RUN_OPTIONS(.symbols = t->symbols.at)));
}

static numbers differences(trial *t, int line, tl_program *loss, int which)
{
    const double step = 1e-6;
    double *x = variables.values[which], *slopes = new_values(t, variables.sizes[which]);
    for (int i = 0; i < variables.sizes[which]; i++) {
        double middle = x[i], above, below;
        x[i] = middle + step;
        run(t, line, loss, &above);
        x[i] = middle - step;
        run(t, line, loss, &below);
        x[i] = middle;
        slopes[i] = (above - below) / (2 * step);
    }
    return (numbers){slopes, variables.sizes[which]};
}

static void compare(trial *t, int line, int order, tl_tensor *gradient, numbers expected)
{
    double *found = new_values(t, expected.count + 1), largest = 1;
    tl_program *program = interpreted(t, line, gradient);
    run(t, line, program, found);
    tl_program_free(program);
    for (int i = 0; i < expected.count; i++)
        largest = fmax(largest, fabs(expected.at[i]));
    for (int i = 0; i < expected.count; i++)
        if (!(fabs(found[i] - expected.at[i]) <= 1e-6 * largest))
            fail_msg("line %d: element %d of a gradient of order %d is %.9g, not %.9g", line, i,
                     order, found[i], expected.at[i]);
}

void check_gradients(trial *t, int line, tl_tensor *y)
{
    tl_context *cx = t->cx;
    int first = variables.checked;
    tl_list xs = {variables.tensors + first, t->inputs.count - first};
    variables.checked = t->inputs.count;
    assert_true(xs.count > 0);

    /* Bending y gives even a linear op a second derivative. */
    tl_tensor *loss = weighted_sum(cx, tl_addcmul(cx, y, y, y, 0.25)), *gradients[MOST_INPUTS];
    for (int order = 1; order <= 2; order++) {
        succeed(line, tl_grad(cx, loss, NULL, xs, gradients));
        tl_program *program = interpreted(t, line, loss);
        loss = tl_cast(cx, tl_int(cx, 0), TL_F64);
        for (int i = 0; i < xs.count; i++) {
            numbers expected = differences(t, line, program, first + i);
            compare(t, line, order, gradients[i], expected);
            t->closeness = ROUGH;
            if (order == 1)
                expect_values(t, line, gradients[i], TL_F64, tl_shape_of(cx, xs.at[i]), expected);
            loss = tl_add(cx, loss, weighted_sum(cx, gradients[i]));
        }
        tl_program_free(program);
    }
}
