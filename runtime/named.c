/* Runs a program on buffers that are given by the names of its ports. */
#include "runtime/program.h"
#include "support/options.h"

#include <string.h>

/* The inputs or the outputs, and the host's list for them, which has one of two types. */
typedef struct side {
    const char *role;
    const tl_plan_port *ports;
    int count;
    const tl_named_input *inputs;
    const tl_named_output *outputs;
} side;

static const char *given_name(const side *s, int which)
{
    return s->inputs ? s->inputs[which].name : s->outputs ? s->outputs[which].name : NULL;
}

/* The search starts at `first`, so that a list in the program's own order takes linear time. */
static int port_named(const side *s, const char *name, int first)
{
    for (int i = 0; i < s->count; i++)
        if (strcmp(s->ports[(first + i) % s->count].name, name) == 0)
            return (first + i) % s->count;
    return -1;
}

static tl_status refuse_name(const side *s, const char *name)
{
    tl_fail(TL_ERR_ARGUMENT, "the program has no %s '%s'; it has%s", s->role, name,
            s->count ? "" : " none");
    for (int port = 0; port < s->count; port++)
        tl_fail(TL_ERR_ARGUMENT, "%s%s '%s'", tl_last_error(), port ? "," : "",
                s->ports[port].name);
    return TL_ERR_ARGUMENT;
}

static tl_status put_in_order(const side *s, void **addresses)
{
    static char unset; /* NULL will not do, as it serves for an empty tensor */
    for (int port = 0; port < s->count; port++)
        addresses[port] = &unset;
    const char *name;
    for (int i = 0; (name = given_name(s, i)); i++) {
        int port = port_named(s, name, i);
        if (port < 0)
            return refuse_name(s, name);
        if (addresses[port] != &unset)
            return tl_fail(TL_ERR_ARGUMENT, "the %s '%s' is given twice", s->role, name);
        addresses[port] = s->inputs ? (void *)s->inputs[i].data : s->outputs[i].data;
    }
    for (int port = 0; port < s->count; port++)
        if (addresses[port] == &unset)
            return tl_fail(TL_ERR_ARGUMENT, "the %s '%s' is missing", s->role, s->ports[port].name);
    return TL_OK;
}

static tl_status order_and_run(const tl_program *program, const tl_named_input *inputs,
                               const tl_named_output *outputs, const tl_run_options *options)
{
    if (!program)
        return tl_fail(TL_ERR_ARGUMENT, "the program to run is NULL");
    const tl_plan *plan = &program->plan;
    tl_frame *frame;
    tl_status status = tl_frame_take(program, program->cuda ? options->stream : NULL, &frame);
    if (status)
        return status;
    void **read = frame->addresses, **written = read + plan->input_count;
    tl_call call = tl_call_of((const void *const *)read, written, options);
    call.sizes = program->sizes;
    status = put_in_order(&(side){"input", plan->inputs, plan->input_count, inputs, NULL}, read);
    if (!status)
        status = put_in_order(&(side){"output", plan->outputs, plan->output_count, NULL, outputs},
                              written);
    if (!status)
        status = tl_run_call_in(program, &call, frame);
    tl_frame_return(frame);
    return status;
}

tl_status tl_run_named(const tl_program *program, const tl_named_input *inputs,
                       const tl_named_output *outputs, const tl_run_options *options)
{
    tl_run_options ours;
    tl_status status = tl_options_read(&ours, sizeof ours, options, "TL_RUN_OPTIONS");
    if (status)
        return status;
    return tl_ranks_end_run(ours.communicator, order_and_run(program, inputs, outputs, &ours));
}
