/* Compiles and runs a graph for the values of any of its tensors. */
#include "driver/debug/session.h"

#include <string.h>

typedef struct fetch {
    tl_debug_session *s;
    tl_device device;
    tl_program *program;
    void **inputs, **outputs; /* on the device */
    tl_array *values;
} fetch;

static void *allocate(void *state, int output, const tl_port *port)
{
    fetch *f = state;
    tl_array *value = &f->values[output];
    *value = (tl_array){port->dtype, port->rank, .bytes = port->bytes};
    memcpy(value->dims, port->dims, sizeof value->dims);
    tl_device_free(f->device, f->outputs[output]);
    (void)tl_device_alloc(f->device, port->bytes, &f->outputs[output]);
    return f->outputs[output];
}

static void run(void *state)
{
    fetch *f = state;
    tl_debug_session *s = f->s;
    tl_port port;
    for (int i = 0; i < s->cx->inputs.count; i++) {
        tl_raise_if(s->arena, tl_program_input(f->program, i, s->symbols, &port));
        if (port.bytes && !s->inputs[i])
            tl_raise(s->arena, TL_ERR_ARGUMENT, "input %d (%s) is NULL", i, port.name);
        tl_raise_if(s->arena, tl_device_alloc(f->device, port.bytes, &f->inputs[i]));
        tl_raise_if(s->arena, tl_device_write(f->device, f->inputs[i], s->inputs[i], port.bytes));
    }
    int count = s->cx->outputs.count;
    for (int i = 0; i < count; i++) {
        tl_raise_if(s->arena, tl_program_output(f->program, i, s->symbols, &port));
        tl_raise_if(s->arena, allocate(f, i, &port) || !port.bytes ? TL_OK : TL_ERR_MEMORY);
    }
    tl_raise_if(s->arena, tl_run_with(f->program, (const void *const *)f->inputs, f->outputs,
                                      TL_RUN_OPTIONS(.symbols = s->symbols, .allocate = allocate,
                                                     .state = f)));
    for (int i = 0; i < count; i++) {
        tl_array *value = &f->values[i];
        value->data = tl_alloc(s->arena, value->bytes, 1);
        tl_raise_if(s->arena, tl_device_read(f->device, value->data, f->outputs[i], value->bytes));
        tl_device_free(f->device, f->outputs[i]);
        f->outputs[i] = NULL;
    }
}

tl_array *tl_debug_fetch(tl_debug_session *s, const tl_options *options, tl_list tensors)
{
    tl_context *cx = s->cx;
    cx->outputs = (tl_nodes){0};
    cx->output_names = (tl_strings){0};
    TL_EACH(tensor, tensors) {
        TL_PUSH(s->arena, &cx->output_names, tl_format(s->arena, "fetched%d", cx->outputs.count));
        TL_PUSH(s->arena, &cx->outputs, tensor);
    }
    fetch f = {s, options->device, .inputs = TL_NEW(s->arena, void *, cx->inputs.count),
               .outputs = TL_NEW(s->arena, void *, tensors.count),
               .values = TL_NEW(s->arena, tl_array, tensors.count)};
    tl_raise_if(s->arena, tl_compile(cx, options, &f.program));
    tl_status status = tl_protect(s->arena, run, &f);
    tl_program_free(f.program);
    for (int i = 0; i < cx->inputs.count; i++)
        tl_device_free(f.device, f.inputs[i]);
    for (int i = 0; i < tensors.count; i++)
        tl_device_free(f.device, f.outputs[i]);
    tl_raise_if(s->arena, status);
    return f.values;
}
