/* The collectives of a run, and the handshake before them. Ranks that went into different
 * collectives would hang, or exchange the wrong tensors. */
#include "runtime/dist/communicator.h"
#include "runtime/program.h"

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
    tl_communicator *c = call->communicator;
    const tl_plan_collective *step = &plan->collectives[which];
    const tl_plan_port *smaller = step->kind == TL_ALL_GATHER ? &step->source : &step->result;
    size_t count = count_of(smaller, call->sizes);
    if (c->nccl)
        return c->queue(c->nccl, step->kind, from, to, count, smaller->dtype, call->stream);
    bool must_ask = count && c->meeting.late == TL_FAILS_ANYWHERE;
    tl_status status = must_ask ? tl_ranks_share(c, TL_OK, NULL, 0) : TL_OK;
    if (!status)
        status = tl_ranks_run(c, step->kind, from, to, count, smaller->dtype);
    if (status) /* all know of it, or else the transport is broken */
        c->meeting.late = TL_FAILS_NEVER;
    return status;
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

static tl_status check_call(const tl_program *program, const tl_call *call)
{
    const tl_plan *plan = &program->plan;
    const tl_communicator *c = call->communicator;
    if (!program->cuda != !c->nccl)
        return tl_fail(TL_ERR_ARGUMENT, "the program is for %s, but the communicator is for %s",
                       program->cuda ? "CUDA" : "the CPU", c->nccl ? "CUDA" : "the CPU");
    if (program->cuda && program->gpu != c->gpu)
        return tl_fail(TL_ERR_ARGUMENT, "the program is on GPU %d, but the communicator on GPU %d",
                       program->gpu, c->gpu);
    tl_status status = TL_OK;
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
    uint64_t digest = mixed(1, plan->collective_count);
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
    snprintf(text, sizeof text, "%d collective%s", plan->collective_count,
             plan->collective_count == 1 ? "" : "s");
    tl_status status = tl_ranks_agree(call->communicator, "the program", text);
    for (int i = 0; !status && i < plan->collective_count; i++)
        status = agree_on_step(&plan->collectives[i], call);
    return status;
}

/* ---- The handshake, which starts every run: no rank can know that another has not failed. ---- */

typedef struct greeting {
    uint64_t digest;
    uint32_t has_failed, late; /* a tl_late_failure */
} greeting;

/* One small all-gather, unless something is amiss. */
static tl_status greet(tl_communicator *c, tl_status status, greeting mine, bool *is_agreed)
{
    mine.has_failed = status != TL_OK;
    c->meeting = (tl_meeting){.has_begun = true};
    tl_status transfer = tl_ranks_run(c, TL_ALL_GATHER, &mine, c->notes, sizeof mine, TL_U8);
    if (transfer)
        return transfer;
    greeting worst = mine;
    *is_agreed = true;
    for (int rank = 0; rank < c->transport.ranks; rank++) {
        greeting theirs = ((const greeting *)c->notes)[rank];
        *is_agreed &= theirs.digest == mine.digest;
        worst.has_failed |= theirs.has_failed;
        worst.late = theirs.late > worst.late ? theirs.late : worst.late;
    }
    if (worst.has_failed)
        return tl_ranks_share(c, status, NULL, 0);
    c->meeting.late = *is_agreed ? (tl_late_failure)worst.late : TL_FAILS_NEVER;
    return TL_OK;
}

/* A GPU's checks have not been made yet when its run returns. */
static tl_late_failure late_failure_of(const tl_plan *plan)
{
    if (plan->device == TL_DEVICE_REFERENCE)
        return TL_FAILS_ANYWHERE;
    return plan->device == TL_DEVICE_CPU && plan->check_count ? TL_FAILS_AT_END : TL_FAILS_NEVER;
}

tl_status tl_ranks_begin_run(const tl_program *program, const tl_call *call)
{
    const tl_plan *plan = &program->plan;
    greeting mine = {digest_of(plan, call->sizes), .late = late_failure_of(plan)};
    bool is_agreed = false;
    tl_status status = greet(call->communicator, check_call(program, call), mine, &is_agreed);
    return status || is_agreed ? status : find_difference(plan, call);
}

tl_status tl_ranks_end_run(tl_communicator *c, tl_status status)
{
    if (!c)
        return status;
    if (!c->meeting.has_begun)
        status = greet(c, status, (greeting){0}, &(bool){false});
    else if (c->meeting.late != TL_FAILS_NEVER)
        status = tl_ranks_share(c, status, NULL, 0);
    c->meeting = (tl_meeting){0};
    return status;
}
