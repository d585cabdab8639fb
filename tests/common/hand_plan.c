#include "tests/common/hand_plan.h"

#include <string.h>

tl_size hand_formula(hand_plan *h, tl_formula_op op, int64_t a, int64_t b)
{
    /* Row 0 is zero, so that an untouched workspace_bytes means none. */
    if (!h->formulas.count)
        TL_PUSH(&h->arena, &h->formulas, (tl_formula){TL_FORMULA_CONSTANT, 0, 0});
    TL_PUSH(&h->arena, &h->formulas, (tl_formula){op, a, b});
    return h->formulas.count - 1;
}

tl_size hand_size(hand_plan *h, int64_t value)
{
    return hand_formula(h, TL_FORMULA_CONSTANT, value, 0);
}

tl_size hand_symbol(hand_plan *h, const char *name)
{
    TL_PUSH(&h->arena, &h->symbols, name);
    return hand_formula(h, TL_FORMULA_SYMBOL, h->symbols.count - 1, 0);
}

static tl_plan_port port_of(hand_plan *h, const char *name, tl_dtype dtype, tl_size length)
{
    tl_size element = hand_size(h, (int64_t)tl_dtype_size(dtype));
    return (tl_plan_port){tl_format(&h->arena, "%s", name),
                          dtype,
                          1,
                          {length},
                          .bytes = hand_formula(h, TL_FORMULA_MUL, length, element)};
}

tl_plan_argument hand_input(hand_plan *h, const char *name, tl_dtype dtype, tl_size length)
{
    TL_PUSH(&h->arena, &h->inputs, port_of(h, name, dtype, length));
    return (tl_plan_argument){TL_HOME_INPUT, h->inputs.count - 1};
}

tl_plan_argument hand_output(hand_plan *h, const char *name, tl_dtype dtype, tl_size length)
{
    TL_PUSH(&h->arena, &h->outputs, port_of(h, name, dtype, length));
    return (tl_plan_argument){TL_HOME_OUTPUT, h->outputs.count - 1};
}

tl_plan_argument hand_constant(hand_plan *h, tl_plan_constant constant)
{
    TL_PUSH(&h->arena, &h->constants, constant);
    return (tl_plan_argument){TL_HOME_CONSTANT, h->constants.count - 1};
}

tl_plan_argument hand_workspace(hand_plan *h, tl_size bytes)
{
    tl_size line = hand_size(h, 64);
    tl_size padded = hand_formula(h, TL_FORMULA_ADD, h->plan.workspace_bytes, hand_size(h, 63));
    tl_size lines = hand_formula(h, TL_FORMULA_DIV, padded, line);
    tl_size offset = hand_formula(h, TL_FORMULA_MUL, lines, line);
    h->plan.workspace_bytes = hand_formula(h, TL_FORMULA_ADD, offset, bytes);
    return (tl_plan_argument){TL_HOME_WORKSPACE, offset};
}

void hand_launch(hand_plan *h, tl_plan_kernel kernel, tl_size tasks, int argument_count,
                 const tl_plan_argument *arguments)
{
    tl_plan_argument *copy = TL_NEW(&h->arena, tl_plan_argument, argument_count);
    for (int i = 0; i < argument_count; i++)
        copy[i] = arguments[i];
    TL_PUSH(&h->arena, &h->launches,
            (tl_plan_launch){h->kernels.count, tasks, .argument_count = argument_count,
                             .arguments = copy});
    TL_PUSH(&h->arena, &h->kernels, kernel);
}

#define SET_TABLE(table, size) (h->plan.table = h->table.at, h->plan.size = h->table.count)

tl_status hand_try_create(hand_plan *h, tl_program **program)
{
    hand_size(h, 0);
    SET_TABLE(symbols, symbol_count);
    SET_TABLE(formulas, formula_count);
    SET_TABLE(requirements, requirement_count);
    SET_TABLE(inputs, input_count);
    SET_TABLE(outputs, output_count);
    SET_TABLE(constants, constant_count);
    SET_TABLE(kernels, kernel_count);
    SET_TABLE(launches, launch_count);
    tl_status status = tl_program_create(&h->plan, program);
    tl_arena_free(&h->arena);
    return status;
}

tl_program *hand_create(hand_plan *h)
{
    tl_program *program;
    expect_ok(hand_try_create(h, &program));
    return program;
}

void expect_refusal(tl_status status, tl_status expected, const char *words)
{
    if (status != expected || !strstr(tl_last_error(), words))
        fail_msg("expected status %d with \"%s\", got %d with \"%s\"", expected, words, status,
                 status ? tl_last_error() : "");
}

void expect_ok(tl_status status)
{
    if (status)
        fail_msg("%s", tl_last_error());
}
