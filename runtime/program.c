/* Answers questions about a program. */
#include "runtime/program.h"

int tl_program_input_count(const tl_program *program)
{
    return program ? program->plan.input_count : 0;
}

int tl_program_output_count(const tl_program *program)
{
    return program ? program->plan.output_count : 0;
}

int tl_program_symbol_count(const tl_program *program)
{
    return program ? program->plan.symbol_count : 0;
}

int tl_program_thread_count(const tl_program *program)
{
    return program ? program->plan.threads : 0;
}

tl_device tl_program_device(const tl_program *program)
{
    return program ? program->plan.device : TL_DEVICE_CPU;
}

int tl_program_updated_input(const tl_program *program, int output)
{
    bool exists = output >= 0 && output < tl_program_output_count(program);
    const tl_plan_port *port = exists ? &program->plan.outputs[output] : NULL;
    return port && port->is_in_place ? port->partner : -1;
}

const char *tl_program_warning(const tl_program *program)
{
    return program ? program->plan.warning : NULL;
}

const char *tl_program_symbol(const tl_program *program, int which)
{
    bool exists = which >= 0 && which < tl_program_symbol_count(program);
    return exists ? program->plan.symbols[which] : NULL;
}

void tl_port_fill(const tl_plan_port *facts, const int64_t *sizes, tl_port *port)
{
    *port = (tl_port){.name = facts->name,
                      .dtype = facts->dtype,
                      .rank = facts->rank,
                      .bytes = (size_t)sizes[facts->bytes]};
    uint64_t dense = 1; /* which may wrap in an empty tensor */
    for (int axis = facts->rank - 1; axis >= 0; axis--) {
        port->dims[axis] = sizes[facts->dims[axis]];
        port->strides[axis] = facts->is_strided ? sizes[facts->strides[axis]] : (int64_t)dense;
        dense *= (uint64_t)port->dims[axis];
        if (facts->computed_axes >> axis & 1)
            port->dims[axis] = -1;
    }
}

static tl_status measure(const tl_program *program, const int64_t *symbols,
                         const tl_plan_port *facts, tl_port *port)
{
    if (program->sizes) {
        tl_port_fill(facts, program->sizes, port);
        return TL_OK;
    }
    tl_frame *frame;
    tl_status status = tl_frame_take(program, NULL, &frame);
    if (status)
        return status;
    status = tl_sizes_check(&program->plan, symbols, frame->sizes);
    if (!status)
        tl_port_fill(facts, frame->sizes, port);
    tl_frame_return(frame);
    return status;
}

/* NULL for a wrong argument, which tl_last_error then names. */
static const tl_plan_port *find_port(const tl_program *program, bool is_input, int which,
                                     const void *result)
{
    const char *role = is_input ? "input" : "output";
    int count = is_input ? tl_program_input_count(program) : tl_program_output_count(program);
    if (!program || !result)
        tl_fail(TL_ERR_ARGUMENT, "tl_program_%s: the %s is NULL", role,
                program ? "port" : "program");
    else if (which < 0 || which >= count)
        tl_fail(TL_ERR_ARGUMENT, "there is no %s %d: the program has %d", role, which, count);
    else
        return is_input ? &program->plan.inputs[which] : &program->plan.outputs[which];
    return NULL;
}

static tl_status describe_port(const tl_program *program, bool is_input, int which,
                               const int64_t *symbols, tl_port *port)
{
    const tl_plan_port *facts = find_port(program, is_input, which, port);
    return facts ? measure(program, symbols, facts, port) : TL_ERR_ARGUMENT;
}

static tl_status describe_signature(const tl_program *program, bool is_input, int which,
                                    tl_signature *signature)
{
    const tl_plan_port *facts = find_port(program, is_input, which, signature);
    if (!facts)
        return TL_ERR_ARGUMENT;
    *signature =
        (tl_signature){facts->name, facts->dtype, facts->rank, .is_strided = facts->is_strided};
    for (int axis = 0; axis < facts->rank; axis++) {
        tl_formula extent = program->plan.formulas[facts->dims[axis]];
        bool is_fixed = extent.op == TL_FORMULA_CONSTANT && !(facts->computed_axes >> axis & 1);
        signature->dims[axis] = is_fixed ? extent.a : -1;
        if (extent.op == TL_FORMULA_SYMBOL)
            signature->dim_names[axis] = program->plan.symbols[extent.a];
    }
    return TL_OK;
}

tl_status tl_program_input_signature(const tl_program *program, int which, tl_signature *signature)
{
    return describe_signature(program, true, which, signature);
}

tl_status tl_program_output_signature(const tl_program *program, int which, tl_signature *signature)
{
    return describe_signature(program, false, which, signature);
}

tl_status tl_program_input(const tl_program *program, int which, const int64_t *symbols,
                           tl_port *port)
{
    return describe_port(program, true, which, symbols, port);
}

tl_status tl_program_output(const tl_program *program, int which, const int64_t *symbols,
                            tl_port *port)
{
    return describe_port(program, false, which, symbols, port);
}

tl_status tl_program_workspace_bytes(const tl_program *program, const int64_t *symbols,
                                     size_t *bytes)
{
    if (!program || !bytes)
        return tl_fail(TL_ERR_ARGUMENT, "tl_program_workspace_bytes: the %s is NULL",
                       program ? "place for the result" : "program");
    tl_port workspace;
    tl_status status = measure(program, symbols,
                               &(tl_plan_port){.bytes = program->plan.workspace_bytes}, &workspace);
    if (!status)
        *bytes = workspace.bytes;
    return status;
}
