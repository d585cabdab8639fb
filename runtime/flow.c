/* Takes the steps of runtime/flow.h. It recurses as deep as loops and branches nest. */
#include "runtime/program.h"

#include "support/heap.h"
#include "support/integer.h"

#include <inttypes.h>

/* Data may ask for any size, and a system that overcommits would grant it. */
enum { LARGEST_BITS = 36 };

typedef struct flow_run {
    const tl_program *program;
    const tl_call *call;
    const tl_run_options *options;
    tl_slot *slots;
    int64_t *symbols;
} flow_run;

static tl_device device_of(const flow_run *r)
{
    return r->program->plan.device;
}

static const int *numbers_of(const flow_run *r, tl_flow_list list)
{
    return r->program->plan.flow.numbers + list.first;
}

static tl_slot *slot_in(const flow_run *r, tl_flow_list list, int which)
{
    return &r->slots[numbers_of(r, list)[which]];
}

static tl_status read_slot(const flow_run *r, const void *data, void *value, size_t bytes)
{
    tl_status status = tl_device_wait(device_of(r), r->call->stream);
    return status ? status : tl_device_copy(device_of(r), value, data, bytes, false);
}

/* ---- Memory ---- */

static tl_status check_bytes(size_t bytes, int64_t times)
{
    if (!bytes || (uint64_t)times <= (UINT64_C(1) << LARGEST_BITS) / bytes)
        return TL_OK;
    return tl_fail(
        TL_ERR_SHAPE,
        "the sizes that the run has computed need more than %d GiB at once, which is the limit",
        1 << (LARGEST_BITS - 30));
}

/* On a GPU the rows go through the host's memory, which is rare enough. */
static tl_status keep_rows(const flow_run *r, const tl_slot *slot, void *larger, size_t bytes)
{
    if (device_of(r) != TL_DEVICE_CUDA || !bytes)
        return read_slot(r, slot->owned, larger, bytes);
    void *staging = tl_heap_alloc(bytes);
    tl_status status = staging ? read_slot(r, slot->owned, staging, bytes) : TL_ERR_MEMORY;
    if (!status)
        status = tl_device_copy(device_of(r), larger, staging, bytes, true);
    tl_heap_free(staging);
    return status;
}

static tl_status check_row(tl_slot *slot, const tl_plan_port *facts, const int64_t *sizes)
{
    for (int axis = 0; axis < facts->rank; axis++) {
        if (slot->row && slot->row_dims[axis] != sizes[facts->dims[axis]])
            return tl_fail(TL_ERR_SHAPE,
                           "a tensor that a loop stacks changes its size in iteration %" PRId64,
                           slot->row);
        slot->row_dims[axis] = sizes[facts->dims[axis]];
    }
    return TL_OK;
}

/* What has grown once will grow again, so it gets room to spare. */
static tl_status reserve(const flow_run *r, tl_slot *slot, size_t bytes)
{
    int64_t rows = tl_max64(slot->row + 1, slot->rows);
    tl_status status = check_bytes(bytes, rows);
    size_t needed = bytes * (size_t)rows;
    if (status || needed <= slot->capacity)
        return status;
    needed += slot->capacity / 2;
    void *larger;
    status = tl_device_alloc(device_of(r), needed, &larger);
    if (!status)
        status = keep_rows(r, slot, larger, bytes * (size_t)slot->row);
    tl_device_free(device_of(r), status ? larger : slot->owned);
    if (!status) {
        slot->owned = larger;
        slot->capacity = needed;
    }
    return status;
}

static tl_status ask_host(const flow_run *r, int output, tl_port port, void **memory)
{
    port.name = r->program->plan.outputs[output].name;
    tl_status status = check_bytes(port.bytes, 1);
    *memory = status ? NULL : r->options->allocate(r->options->state, output, &port);
    if (status || *memory || !port.bytes)
        return status;
    return tl_fail(TL_ERR_MEMORY,
                   "output %d (%s) has %zu bytes, and the host gave no memory for them", output,
                   port.name, port.bytes);
}

static tl_status place_result(const flow_run *r, int which, const tl_plan_port *facts,
                              const int64_t *sizes, void **memory)
{
    const tl_plan *plan = &r->program->plan;
    tl_slot *slot = &r->slots[which];
    int output = which - plan->input_count;
    if (output < plan->output_count && plan->outputs[output].computed_axes) {
        tl_port port;
        tl_port_fill(facts, sizes, &port);
        return ask_host(r, output, port, memory);
    }
    if (output < plan->output_count) {
        *memory = r->call->outputs[output];
        return TL_OK;
    }
    size_t bytes = (size_t)sizes[facts->bytes];
    tl_status status = check_row(slot, facts, sizes);
    if (!status)
        status = reserve(r, slot, bytes);
    slot->data = slot->owned;
    *memory = status || !bytes ? NULL : (char *)slot->owned + (size_t)slot->row * bytes;
    return status;
}

/* ---- Steps ---- */

static tl_status run_stage_in(const flow_run *r, const tl_flow_step *step, const tl_program *stage,
                              tl_frame *frame)
{
    const tl_plan *plan = &stage->plan;
    void **inputs = frame->addresses, **outputs = inputs + plan->input_count;
    for (int i = 0; i < step->with.count; i++)
        frame->symbols[i] = r->symbols[numbers_of(r, step->with)[i]];
    for (int i = 0; i < step->from.count; i++)
        inputs[i] = slot_in(r, step->from, i)->data;
    tl_call call = {(const void *const *)inputs, outputs, frame->symbols, r->call->stream,
                    .sizes = stage->sizes ? stage->sizes : frame->sizes};
    tl_status status = stage->sizes ? TL_OK : tl_sizes_check(plan, frame->symbols, frame->sizes);
    if (!status)
        status = check_bytes((size_t)call.sizes[plan->workspace_bytes], 1);
    for (int i = 0; !status && i < step->to.count; i++)
        status =
            place_result(r, numbers_of(r, step->to)[i], &plan->outputs[i], call.sizes, &outputs[i]);
    if (status)
        return status;
    return r->call->profile
               ? tl_profile_stage(r->program, step->operand, &call, frame, r->call->profile)
               : tl_run_call_in(stage, &call, frame);
}

static tl_status run_stage(const flow_run *r, const tl_flow_step *step)
{
    const tl_program *stage = r->program->stages[step->operand];
    tl_frame *frame;
    tl_status status = tl_frame_take(stage, r->call->stream, &frame);
    if (status)
        return status;
    status = run_stage_in(r, step, stage, frame);
    tl_frame_return(frame);
    return status;
}

static tl_status read_size(const flow_run *r, const tl_flow_step *step)
{
    int64_t *size = &r->symbols[step->symbol];
    tl_status status = read_slot(r, r->slots[step->operand].data, size, sizeof *size);
    if (!status && *size < 0)
        return tl_fail(TL_ERR_SHAPE, "the run has computed the negative size %" PRId64, *size);
    return status;
}

static tl_status take_steps(const flow_run *r, int first, int end);

/* The two trade their memory, so nothing is copied. */
static void advance(tl_slot *state, tl_slot *next)
{
    tl_slot old = *state;
    *state = *next;
    *next = old;
}

static tl_status run_loop(const flow_run *r, const tl_flow_step *step, int first)
{
    bool is_counted = step->condition == TL_NO_SLOT;
    int64_t count = 0, *number = &r->symbols[step->symbol];
    tl_status status = read_slot(r, r->slots[step->operand].data, &count, sizeof count);
    for (int i = 0; i < step->with.count; i++)
        slot_in(r, step->with, i)->data = slot_in(r, step->from, i)->data;
    uint8_t goes_on = true;
    for (*number = 0; !status && goes_on && *number < count; ++*number) {
        if (r->options->should_stop && r->options->should_stop(r->options->state))
            return tl_fail(TL_ERR_STOPPED, "the host stopped a loop after %" PRId64 " iterations",
                           *number);
        for (int i = step->with.count; i < step->to.count; i++) {
            slot_in(r, step->to, i)->row = *number;
            slot_in(r, step->to, i)->rows = is_counted ? count : 0;
        }
        status = take_steps(r, first, step->end);
        for (int i = 0; i < step->with.count; i++)
            advance(slot_in(r, step->with, i), slot_in(r, step->to, i));
        if (!status && !is_counted)
            status = read_slot(r, r->slots[step->condition].data, &goes_on, sizeof goes_on);
    }
    return status;
}

static tl_status run_branch(const flow_run *r, const tl_flow_step *step, int first)
{
    uint8_t holds;
    tl_status status = read_slot(r, r->slots[step->operand].data, &holds, sizeof holds);
    if (status)
        return status;
    return holds ? take_steps(r, first, step->middle) : take_steps(r, step->middle, step->end);
}

static tl_status take_steps(const flow_run *r, int first, int end)
{
    const tl_flow_step *steps = r->program->plan.flow.steps;
    tl_status status = TL_OK;
    for (int i = first; !status && i < end; i = steps[i].end) {
        switch (steps[i].op) {
        case TL_FLOW_RUN: status = run_stage(r, &steps[i]); break;
        case TL_FLOW_SIZE: status = read_size(r, &steps[i]); break;
        case TL_FLOW_LOOP: status = run_loop(r, &steps[i], i + 1); break;
        case TL_FLOW_BRANCH: status = run_branch(r, &steps[i], i + 1); break;
        }
    }
    return status;
}

tl_status tl_flow_run(const tl_program *program, const tl_call *call, tl_frame *frame)
{
    static const tl_run_options none;
    const tl_plan *plan = &program->plan;
    flow_run r = {program, call, call->options ? call->options : &none, frame->slots,
                  frame->flow_symbols};
    for (int i = 0; !r.options->allocate && i < plan->output_count; i++)
        if (plan->outputs[i].computed_axes)
            return tl_fail(
                TL_ERR_ARGUMENT,
                "the size of output %d (%s) depends on data, so the run needs a function to allocate it",
                i, plan->outputs[i].name);
    tl_status status = tl_ports_check(plan, call, frame->spans);
    if (status)
        return status;
    for (int i = 0; i < plan->input_count; i++)
        r.slots[i].data = (void *)call->inputs[i];
    for (int i = 0; i < plan->symbol_count; i++)
        r.symbols[i] = call->symbols[i];
    status = take_steps(&r, 0, plan->flow.step_count);
    /* The next call may be on another stream, and will use the same slots. */
    tl_status waited = tl_device_wait(plan->device, call->stream);
    return waited ? waited : status;
}
