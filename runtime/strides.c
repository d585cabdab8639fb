/* What a run owes to strided outputs. */
#include "runtime/program.h"
#include "support/heap.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

int64_t tl_port_origin(const tl_port *port)
{
    int64_t origin = 0;
    for (int axis = 0; port->bytes && axis < port->rank; axis++)
        if (port->strides[axis] < 0)
            origin -= (port->dims[axis] - 1) * port->strides[axis];
    return origin;
}

/* Whether an axis steps over all that the narrower axes reach. */
static bool clears_the_others(const tl_port *port, int axis)
{
    int64_t stride = llabs(port->strides[axis]), reach = 0;
    for (int other = 0; other < port->rank; other++)
        if (other != axis && llabs(port->strides[other]) <= stride)
            reach += (port->dims[other] - 1) * llabs(port->strides[other]);
    return port->dims[axis] == 1 || stride > reach;
}

tl_status tl_strides_check(const tl_plan *plan, const int64_t *sizes)
{
    for (int i = 0; i < plan->output_count; i++) {
        if (!plan->outputs[i].is_strided)
            continue;
        tl_port port;
        tl_port_fill(&plan->outputs[i], sizes, &port);
        for (int axis = 0; port.bytes && axis < port.rank; axis++)
            if (!clears_the_others(&port, axis))
                return tl_fail(TL_ERR_SHAPE,
                               "output %d (%s) may overlap itself: the stride of axis %d, %" PRId64
                               ", does not step over the axes of narrower stride",
                               i, port.name, axis, port.strides[axis]);
    }
    return TL_OK;
}

/* ---- The interpreter writes dense tensors only, and reads its inputs to the end. ---- */

static bool is_written_apart(const tl_plan_port *output)
{
    return output->is_strided || output->is_in_place;
}

static int64_t element_count(const tl_port *port)
{
    int64_t count = port->bytes != 0;
    for (int axis = 0; axis < port->rank; axis++)
        count *= port->dims[axis];
    return count;
}

static void spread(const tl_port *port, const char *dense, char *strided)
{
    size_t size = tl_dtype_size(port->dtype);
    for (int64_t i = 0, count = element_count(port), origin = tl_port_origin(port); i < count;
         i++) {
        int64_t offset = origin, rest = i;
        for (int axis = port->rank - 1; axis >= 0; rest /= port->dims[axis--])
            offset += rest % port->dims[axis] * port->strides[axis];
        memcpy(strided + (size_t)offset * size, dense + (size_t)i * size, size);
    }
}

typedef struct interpretation {
    const tl_plan *plan;
    const tl_call *call;
} interpretation;

static tl_status exchange(const void *state, int which, const void *from, void *to)
{
    const interpretation *run = state;
    return tl_collective_run(run->plan, run->call, which, from, to);
}

tl_status tl_reference_run(const tl_plan *plan, const tl_call *call, void **outputs)
{
    tl_status status = TL_OK;
    tl_port port;
    for (int i = 0; i < plan->output_count; i++) {
        outputs[i] = call->outputs[i];
        if (!is_written_apart(&plan->outputs[i]))
            continue;
        tl_port_fill(&plan->outputs[i], call->sizes, &port);
        outputs[i] = tl_heap_alloc((size_t)element_count(&port) * tl_dtype_size(port.dtype));
        status = outputs[i] ? status : TL_ERR_MEMORY;
    }
    for (int i = 0; i < plan->check_count; i++)
        outputs[plan->output_count + i] = &call->faults[i];
    if (!status)
        status = plan->interpret(plan->code, call->inputs, outputs, call->symbols, exchange,
                                 &(interpretation){plan, call});
    for (int i = 0; i < plan->output_count; i++) {
        if (!is_written_apart(&plan->outputs[i]))
            continue;
        tl_port_fill(&plan->outputs[i], call->sizes, &port);
        if (!status)
            spread(&port, outputs[i], call->outputs[i]);
        tl_heap_free(outputs[i]);
    }
    return status;
}
