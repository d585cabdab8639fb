/* The collectives of a run, and the handshake before them. Ranks that went into different
 * collectives would hang, or exchange the wrong tensors. */
#include "runtime/communicator.h"
#include "runtime/program.h"
#include "support/heap.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static size_t count_of(const tl_plan_port *tensor, const int64_t *sizes)
{
    return (size_t)sizes[tensor->bytes] / tl_dtype_size(tensor->dtype);
}

tl_status tl_collective_run(const tl_plan *plan, const tl_call *call, int which, const void *from,
                            void *to)
{
    const tl_communicator *c = call->communicator;
    const tl_plan_collective *step = &plan->collectives[which];
    const tl_plan_port *smaller = step->kind == TL_ALL_GATHER ? &step->source : &step->result;
    size_t count = count_of(smaller, call->sizes);
    return c->nccl ? c->queue(c->nccl, step->kind, from, to, count, smaller->dtype, call->stream)
                   : tl_ranks_run(c, step->kind, from, to, count, smaller->dtype);
}

/* ---- What a rank can check alone ---- */

static tl_status check_rank_count(const tl_plan_collective *step, const tl_call *call)
{
    size_t source = count_of(&step->source, call->sizes),
           result = count_of(&step->result, call->sizes);
    if (step->kind == TL_ALL_REDUCE || !source || !result)
        return TL_OK;
    size_t ranks = step->kind == TL_ALL_GATHER ? result / source : source / result;
    if (ranks == (size_t)call->communicator->transport.ranks)
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE, "%s was built for %zu ranks, but the communicator has %d",
                   tl_collective_name(step->kind), ranks, call->communicator->transport.ranks);
}

static tl_status check_call(const tl_program *program, const tl_call *call, tl_frame *frame)
{
    const tl_plan *plan = &program->plan;
    const tl_communicator *c = call->communicator;
    if (!program->cuda != !c->nccl)
        return tl_fail(TL_ERR_ARGUMENT, "the program is for %s, but the communicator is for %s",
                       program->cuda ? "CUDA" : "the CPU", c->nccl ? "CUDA" : "the CPU");
    if (program->cuda && program->gpu != c->gpu)
        return tl_fail(TL_ERR_ARGUMENT, "the program is on GPU %d, but the communicator on GPU %d",
                       program->gpu, c->gpu);
    tl_status status = tl_ports_check(plan, call, frame->spans);
    for (int i = 0; !status && i < plan->collective_count; i++)
        status = check_rank_count(&plan->collectives[i], call);
    return status;
}

/* ---- What they must agree on ---- */

static uint64_t mixed(uint64_t digest, int64_t value)
{
    digest = (digest ^ (uint64_t)value) * 0x9e3779b97f4a7c15;
    return digest ^ digest >> 32;
}

static uint64_t digest_of(const tl_plan *plan, const int64_t *sizes)
{
    uint64_t digest = mixed(1, 2 * plan->collective_count + (plan->symbol_count > 0));
    for (int i = 0; i < plan->collective_count; i++) {
        const tl_plan_collective *step = &plan->collectives[i];
        digest = mixed(mixed(digest, step->kind), step->number);
        digest = mixed(mixed(digest, step->source.dtype), step->source.rank);
        for (int axis = 0; axis < step->source.rank; axis++)
            digest = mixed(digest, sizes[step->source.dims[axis]]);
    }
    return digest;
}

static tl_status agree_on_step(const tl_plan_collective *step, const tl_call *call)
{
    char text[TL_RANK_NOTE_BYTES];
    int length = snprintf(text, sizeof text, "%s number %d, of %s[", tl_collective_name(step->kind),
                          step->number, tl_dtype_name(step->source.dtype));
    for (int axis = 0; axis < step->source.rank; axis++)
        length += snprintf(text + length, sizeof text - (size_t)length, "%s%" PRId64,
                           axis ? ", " : "", call->sizes[step->source.dims[axis]]);
    snprintf(text + length, sizeof text - (size_t)length, "]");
    return tl_ranks_agree(call->communicator, "a collective", text);
}

/* Goes through all that is in the digest, to name the first difference. */
static tl_status find_difference(const tl_plan *plan, const tl_call *call)
{
    char text[TL_RANK_NOTE_BYTES];
    snprintf(text, sizeof text, "%d collective%s and %s sizes", plan->collective_count,
             plan->collective_count == 1 ? "" : "s", plan->symbol_count ? "symbolic" : "fixed");
    tl_status status = tl_ranks_agree(call->communicator, "the program", text);
    for (int i = 0; !status && i < plan->collective_count; i++)
        status = agree_on_step(&plan->collectives[i], call);
    return status;
}

static tl_status agree(const tl_plan *plan, const tl_call *call, tl_status status)
{
    tl_communicator *c = call->communicator;
    uint64_t digest = status ? 0 : digest_of(plan, call->sizes);
    status = tl_ranks_share(c, status, &digest, sizeof digest);
    for (int rank = 0; !status && rank < c->transport.ranks; rank++)
        if (((const uint64_t *)c->notes)[rank] != digest)
            return find_difference(plan, call);
    return status;
}

/* ---- When to shake hands. All ranks must decide alike, so only what has happened on this
 * communicator may count: one of them may also run its program on another. ---- */

/* An address would not do, since a later program may get the same. */
static uint64_t serial_of(const tl_program *program)
{
    static _Atomic(uint64_t) given;
    _Atomic(uint64_t) *serial = &((tl_program *)program)->serial;
    if (!atomic_load(serial))
        atomic_compare_exchange_strong(serial, &(uint64_t){0}, ++given);
    return atomic_load(serial);
}

tl_status tl_handshake(const tl_program *program, const tl_call *call, tl_frame *frame,
                       tl_status status)
{
    tl_communicator *c = call->communicator;
    if (!c)
        return tl_fail(TL_ERR_ARGUMENT,
                       "the program has collectives, so it needs a communicator in tl_run_options");
    uint64_t serial = serial_of(program);
    for (const tl_agreement *earlier = c->agreements; earlier; earlier = earlier->next)
        if (earlier->program == serial)
            return status;

    if (!status)
        status = check_call(program, call, frame);
    /* With symbols once is not enough: a rank cannot know that another's sizes have not changed. */
    if (status || program->plan.symbol_count)
        return agree(&program->plan, call, status);
    tl_agreement *agreement = tl_heap_zeroed(1, sizeof *agreement);
    if (!agreement)
        return agree(&program->plan, call, TL_ERR_MEMORY);
    status = agree(&program->plan, call, TL_OK);
    *agreement = (tl_agreement){c->agreements, serial};
    if (status)
        tl_heap_free(agreement);
    else
        c->agreements = agreement;
    return status;
}
