/* Checks DLPack tensors against a program's ports, and runs it on their memory. */
#include "runtime/cuda.h"
#include "runtime/dlpack/infer.h"
#include "support/options.h"
#include "support/types.h"

#include <tenlo/dlpack.h>

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    BOOL_CODE = 6, /* kDLBool, which DLPack 0.6 lacks */
    LIST_CAPACITY = 24 * TL_MAX_RANK
};

/* The tensors are numbered as ports are, and may end before the outputs. */
typedef struct binding {
    const tl_program *program;
    const DLTensor *inputs, *outputs;
    int count;
    tl_frame *frame;
} binding;

DLDataType tl_dlpack_type(tl_dtype dtype)
{
    static const uint8_t codes[] = {[TL_TYPE_BOOL] = BOOL_CODE,
                                    [TL_TYPE_SIGNED] = kDLInt,
                                    [TL_TYPE_UNSIGNED] = kDLUInt,
                                    [TL_TYPE_FLOAT] = kDLFloat};
    size_t size = tl_dtype_size(dtype);
    if (!size)
        return (DLDataType){0};
    uint8_t code = dtype == TL_BF16 ? kDLBfloat : codes[tl_type_table[dtype].class];
    return (DLDataType){code, (uint8_t)(8 * size), 1};
}

static const DLTensor *tensor_of(const binding *b, int port)
{
    int inputs = b->program->plan.input_count;
    return port < inputs ? &b->inputs[port] : &b->outputs[port - inputs];
}

/* An output whose size the run computes has no tensor yet. */
static bool is_given(const binding *b, int port)
{
    return !tl_port_facts(&b->program->plan, port)->computed_axes;
}

/* Unsigned, since nothing has checked the shape yet. */
static int64_t stride_of(const DLTensor *tensor, int axis)
{
    if (tensor->strides)
        return tensor->strides[axis];
    uint64_t stride = 1;
    while (++axis < tensor->ndim)
        stride *= (uint64_t)tensor->shape[axis];
    return (int64_t)stride;
}

/* Producers put anything in a stride that is never stepped along. */
static bool stride_matters(const DLTensor *tensor, int axis)
{
    for (int other = 0; other < tensor->ndim; other++)
        if (tensor->shape[other] == 0)
            return false;
    return tensor->shape[axis] > 1;
}

/* ---- Messages ---- */

TL_PRINTF(4)
static tl_status refuse(const binding *b, int port, tl_status status, const char *format, ...)
{
    char reason[TL_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return tl_fail(status, TL_PORT " %s", TL_PORT_WORDS(&b->program->plan, port), reason);
}

typedef struct list_text {
    char at[LIST_CAPACITY];
} list_text;

static list_text show(const int64_t *items, int count)
{
    list_text text = {""};
    for (int i = 0, end = 0; i < count; i++)
        end += snprintf(text.at + end, LIST_CAPACITY - (size_t)end, "%s%" PRId64, i ? ", " : "",
                        items[i]);
    return text;
}

/* ---- What needs no symbol ---- */

static bool is_type(DLDataType given, tl_dtype dtype)
{
    DLDataType ours = tl_dlpack_type(dtype);
    return given.code == ours.code && given.bits == ours.bits && given.lanes == 1;
}

static tl_status check_type(const binding *b, int port, DLDataType given, tl_dtype wanted)
{
    if (is_type(given, wanted))
        return TL_OK;
    for (tl_dtype dtype = TL_BOOL; tl_dtype_size(dtype); dtype++)
        if (is_type(given, dtype))
            return refuse(b, port, TL_ERR_TYPE, "is %s, but must be %s", tl_dtype_name(dtype),
                          tl_dtype_name(wanted));
    return refuse(b, port, TL_ERR_TYPE,
                  "has DLPack's type %d of %d bits and %d lanes, but must be %s", given.code,
                  given.bits, given.lanes, tl_dtype_name(wanted));
}

static tl_status check_device(const binding *b, int port, DLDevice device)
{
    bool on_gpu = b->program->plan.device == TL_DEVICE_CUDA;
    int gpu = on_gpu ? b->program->gpu : 0, type = (int)device.device_type;
    if (type == kDLCUDAManaged || (on_gpu ? type == kDLCUDA && device.device_id == gpu
                                          : type == kDLCPU || type == kDLCUDAHost))
        return TL_OK;
    char theirs[64] = "the CPU", ours[32] = "the CPU";
    if (type == kDLCUDA)
        snprintf(theirs, sizeof theirs, "GPU %d", device.device_id);
    else if (type != kDLCPU && type != kDLCUDAHost)
        snprintf(theirs, sizeof theirs, "a device of DLPack's type %d", type);
    if (on_gpu)
        snprintf(ours, sizeof ours, "GPU %d", gpu);
    return refuse(b, port, TL_ERR_DEVICE, "is on %s, but the program runs on %s", theirs, ours);
}

static tl_status check_kind(const binding *b, int port)
{
    const tl_plan_port *facts = tl_port_facts(&b->program->plan, port);
    const DLTensor *tensor = tensor_of(b, port);
    if (tensor->ndim != facts->rank)
        return refuse(b, port, TL_ERR_SHAPE, "has %d axes, but must have %d", tensor->ndim,
                      facts->rank);
    if (tensor->ndim && !tensor->shape)
        return refuse(b, port, TL_ERR_ARGUMENT, "has a shape that is NULL");
    tl_status status = check_type(b, port, tensor->dtype, facts->dtype);
    return status ? status : check_device(b, port, tensor->device);
}

/* ---- Symbols ---- */

/* In the order of trust. */
typedef enum clue { DIMS, STRIDES, IDLE_STRIDES } clue;

static bool follow_clues(const binding *b, const tl_inference *known, clue kind)
{
    bool learned = false;
    for (int port = 0; port < b->count; port++) {
        const tl_plan_port *facts = tl_port_facts(known->plan, port);
        const DLTensor *tensor = tensor_of(b, port);
        for (int axis = 0; is_given(b, port) && axis < facts->rank; axis++)
            if (kind == DIMS)
                learned |= tl_infer_from(known, facts->dims[axis], tensor->shape[axis]);
            else if (facts->is_strided && stride_matters(tensor, axis) == (kind == STRIDES))
                learned |= tl_infer_from(known, facts->strides[axis],
                                         kind == STRIDES ? stride_of(tensor, axis) : 0);
    }
    return learned;
}

static int first_unknown(const tl_inference *known)
{
    for (int i = 0; i < known->plan->symbol_count; i++)
        if (known->symbols[i] == TL_UNKNOWN)
            return i;
    return -1;
}

/* A new symbol may unlock a better clue, so each one starts the search afresh. */
static void follow_all_clues(const binding *b, const tl_inference *known, clue weakest)
{
    for (clue kind = DIMS; kind <= weakest && first_unknown(known) >= 0;)
        kind = follow_clues(b, known, kind) ? DIMS : kind + 1;
}

/* Fills the frame's symbols and sizes. */
static tl_status infer_symbols(const binding *b, const int64_t *given)
{
    const tl_plan *plan = &b->program->plan;
    tl_inference known = {plan, b->frame->symbols, b->frame->sizes};
    tl_infer_begin(&known);
    follow_all_clues(b, &known, STRIDES);
    for (int i = 0; given && i < plan->symbol_count; i++)
        if (known.symbols[i] == TL_UNKNOWN && given[i] >= 0)
            known.symbols[i] = given[i];
    follow_all_clues(b, &known, IDLE_STRIDES);
    int missing = first_unknown(&known);
    if (missing >= 0)
        return tl_fail(TL_ERR_ARGUMENT,
                       "no tensor shows the size of the symbol %s, and it is not given",
                       plan->symbols[missing]);
    return tl_sizes_check(plan, known.symbols, known.sizes);
}

/* ---- What follows from them ---- */

static tl_status take_address(const binding *b, int port, const int64_t *sizes)
{
    const tl_plan *plan = &b->program->plan;
    const DLTensor *tensor = tensor_of(b, port);
    tl_port wanted;
    tl_port_fill(tl_port_facts(plan, port), sizes, &wanted);
    int rank = wanted.rank;
    if (rank && memcmp(tensor->shape, wanted.dims, (size_t)rank * sizeof *wanted.dims) != 0)
        return refuse(b, port, TL_ERR_SHAPE, "has the shape [%s], but must have [%s]",
                      show(tensor->shape, rank).at, show(wanted.dims, rank).at);
    int64_t strides[TL_MAX_RANK];
    bool differ = false;
    for (int axis = 0; axis < rank; axis++) {
        strides[axis] = stride_of(tensor, axis);
        differ |= strides[axis] != wanted.strides[axis] && stride_matters(tensor, axis);
    }
    if (differ)
        return refuse(b, port, TL_ERR_SHAPE,
                      "has the strides [%s], but the program is for [%s]; see tl_set_%s_strides",
                      show(strides, rank).at, show(wanted.strides, rank).at,
                      port < plan->input_count ? "input" : "output");
    int64_t before = tl_port_origin(&wanted) * (int64_t)tl_dtype_size(wanted.dtype);
    b->frame->addresses[port] =
        tensor->data ? (char *)tensor->data + tensor->byte_offset - before : NULL;
    return TL_OK;
}

/* Fills the frame's symbols and addresses, and points *sizes at the formulas' values. */
static tl_status bind(const binding *b, const int64_t *given, const int64_t **sizes)
{
    const tl_plan *plan = &b->program->plan;
    if ((plan->input_count && !b->inputs) || (b->count > plan->input_count && !b->outputs))
        return tl_fail(TL_ERR_ARGUMENT, "the array of %s is NULL",
                       b->inputs || !plan->input_count ? "outputs" : "inputs");
    tl_status status = TL_OK;
    for (int port = 0; !status && port < b->count; port++)
        status = is_given(b, port) ? check_kind(b, port) : TL_OK;
    *sizes = b->program->sizes ? b->program->sizes : b->frame->sizes;
    if (!status && !b->program->sizes)
        status = infer_symbols(b, given);
    for (int port = 0; !status && port < b->count; port++) {
        b->frame->addresses[port] = NULL;
        status = is_given(b, port) ? take_address(b, port, *sizes) : TL_OK;
    }
    return status;
}

static tl_status bind_and_run(const tl_program *program, const DLTensor *inputs,
                              const DLTensor *outputs, const tl_run_options *options)
{
    if (!program)
        return tl_fail(TL_ERR_ARGUMENT, "the program to run is NULL");
    const tl_plan *plan = &program->plan;
    binding b = {program, inputs, outputs, plan->input_count + plan->output_count, NULL};
    tl_status status = tl_frame_take(program, program->cuda ? options->stream : NULL, &b.frame);
    if (status)
        return status;
    void **addresses = b.frame->addresses;
    tl_call call =
        tl_call_of((const void *const *)addresses, addresses + plan->input_count, options);
    call.symbols = b.frame->symbols;
    status = bind(&b, options->symbols, &call.sizes);
    if (!status)
        status = tl_run_call_in(program, &call, b.frame);
    tl_frame_return(b.frame);
    return status;
}

tl_status tl_run_dlpack(const tl_program *program, const DLTensor *inputs, const DLTensor *outputs,
                        const tl_run_options *options)
{
    tl_run_options ours;
    tl_status status = tl_options_read(&ours, sizeof ours, options, "TL_RUN_OPTIONS");
    if (status)
        return status;
    return tl_ranks_end_run(ours.communicator, bind_and_run(program, inputs, outputs, &ours));
}

tl_status tl_dlpack_symbols(const tl_program *program, const DLTensor *inputs, int64_t *symbols)
{
    if (!program || (!symbols && program->plan.symbol_count))
        return tl_fail(TL_ERR_ARGUMENT, "tl_dlpack_symbols: the %s is NULL",
                       program ? "array of symbols" : "program");
    binding b = {program, inputs, NULL, program->plan.input_count, NULL};
    tl_status status = tl_frame_take(program, NULL, &b.frame);
    if (status)
        return status;
    const int64_t *sizes;
    status = bind(&b, symbols, &sizes);
    for (int i = 0; !status && i < program->plan.symbol_count; i++)
        symbols[i] = b.frame->symbols[i];
    tl_frame_return(b.frame);
    return status;
}
