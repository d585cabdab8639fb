#include "runtime/plan.h"

#include <string.h>

static void *copy_rows(tl_arena *arena, const void *rows, int count, size_t size)
{
    void *copy = tl_alloc(arena, (size_t)count, size);
    return count ? memcpy(copy, rows, (size_t)count * size) : copy;
}

#define COPY(arena, rows, count) copy_rows(arena, rows, count, sizeof *(rows))

static const char *copy_text(tl_arena *arena, const char *text)
{
    return tl_format(arena, "%s", text ? text : "");
}

static tl_plan_port *copy_ports(tl_arena *arena, const tl_plan_port *given, int count)
{
    tl_plan_port *ports = COPY(arena, given, count);
    for (int i = 0; i < count; i++)
        ports[i].name = copy_text(arena, given[i].name);
    return ports;
}

static const tl_plan_work *copy_work(tl_arena *arena, const tl_plan_work *given, int count)
{
    tl_plan_work *work = COPY(arena, given, count);
    for (int i = 0; i < count; i++) {
        work[i].ops = copy_text(arena, given[i].ops);
        work[i].code = copy_text(arena, given[i].code);
        work[i].result.name = copy_text(arena, given[i].result.name);
        tl_origin *origins = TL_NEW(arena, tl_origin, given[i].origin_count);
        for (int k = 0; k < given[i].origin_count; k++)
            origins[k] = (tl_origin){copy_text(arena, given[i].origins[k].name),
                                     copy_text(arena, given[i].origins[k].kind)};
        work[i].origins = origins;
    }
    return work;
}

void tl_plan_copy_tables(tl_arena *arena, tl_plan *plan)
{
    const tl_plan old = *plan, *given = &old;
    plan->formulas = COPY(arena, given->formulas, given->formula_count + given->work_formula_count);
    plan->warning = given->warning ? copy_text(arena, given->warning) : NULL;
    plan->constants = COPY(arena, given->constants, given->constant_count);
    plan->arch = copy_text(arena, given->arch);

    tl_bytes *code = COPY(arena, given->machine_code.at, given->machine_code.count);
    for (int i = 0; i < given->machine_code.count; i++)
        code[i].at = memcpy(tl_alloc(arena, code[i].count, 1), code[i].at, code[i].count);
    plan->machine_code = (tl_pieces){code, .count = given->machine_code.count};

    const char **symbols = TL_NEW(arena, const char *, given->symbol_count);
    for (int i = 0; i < given->symbol_count; i++)
        symbols[i] = copy_text(arena, given->symbols[i]);
    plan->symbols = symbols;

    tl_plan_requirement *requirements = COPY(arena, given->requirements, given->requirement_count);
    for (int i = 0; i < given->requirement_count; i++)
        requirements[i].message = copy_text(arena, requirements[i].message);
    plan->requirements = requirements;

    tl_plan_check *checks = COPY(arena, given->checks, given->check_count);
    for (int i = 0; i < given->check_count; i++) {
        checks[i].before = copy_text(arena, checks[i].before);
        checks[i].after = copy_text(arena, checks[i].after);
    }
    plan->checks = checks;

    plan->inputs = copy_ports(arena, given->inputs, given->input_count);
    plan->outputs = copy_ports(arena, given->outputs, given->output_count);

    tl_plan_kernel *kernels = COPY(arena, given->kernels, given->kernel_count);
    for (int i = 0; i < given->kernel_count; i++) {
        kernels[i].name = copy_text(arena, kernels[i].name);
        kernels[i].tensor_maps = COPY(arena, kernels[i].tensor_maps, kernels[i].tensor_map_count);
        if (kernels[i].product)
            kernels[i].product = COPY(arena, kernels[i].product, 1);
    }
    plan->kernels = kernels;
    plan->collectives = COPY(arena, given->collectives, given->collective_count);

    tl_plan_launch *launches = COPY(arena, given->launches, given->launch_count);
    for (int i = 0; i < given->launch_count; i++)
        launches[i].arguments = COPY(arena, launches[i].arguments, launches[i].argument_count);
    plan->launches = launches;
    plan->flow.steps = COPY(arena, given->flow.steps, given->flow.step_count);
    plan->flow.numbers = COPY(arena, given->flow.numbers, given->flow.number_count);
    if (given->work)
        plan->work = copy_work(arena, given->work, given->launch_count - given->setup_count);
}

void tl_plan_free_code(const tl_plan *plan)
{
    for (int i = 0; i < plan->stage_count; i++)
        tl_plan_free_code(&plan->stages[i]);
    if (plan->free_code)
        plan->free_code(plan->code);
}
