/* Creates communicators, and gives out their memory. */
#include "runtime/dist/communicator.h"

#include "runtime/cuda.h"
#include "support/heap.h"
#include "support/options.h"

#include <stdio.h>

typedef struct tl_shared_buffer {
    struct tl_shared_buffer *next;
    void *memory;
    void *handle; /* of its registration, if NCCL gave one */
} shared_buffer;

static tl_status check_transport(const tl_transport *transport)
{
    if (!transport->run)
        return tl_fail(TL_ERR_ARGUMENT, "communicator: the transport has no function to run");
    if (transport->rank < 0 || transport->rank >= transport->ranks)
        return tl_fail(TL_ERR_ARGUMENT, "communicator: there is no rank %d among %d",
                       transport->rank, transport->ranks);
    return TL_OK;
}

static tl_status agree_on_options(tl_communicator *c, const tl_communicator_options *given)
{
    tl_communicator_options *o = &c->options;
    tl_status status = tl_options_read(o, sizeof *o, given, "TL_COMMUNICATOR_OPTIONS");
    if (!status && (unsigned)o->device > TL_DEVICE_REFERENCE)
        status = tl_fail(TL_ERR_ARGUMENT, "communicator: %d is no device", (int)o->device);
    if (!status && o->nccl && o->device != TL_DEVICE_CUDA)
        status = tl_fail(TL_ERR_ARGUMENT, "communicator: an ncclComm_t needs the CUDA device");
    status = tl_ranks_share(c, status, NULL, 0);
    char text[TL_RANK_NOTE_BYTES];
    snprintf(text, sizeof text, "%s%s%s%s", o->device == TL_DEVICE_CUDA ? "CUDA" : "the CPU",
             o->nccl ? " with the host's NCCL" : "", o->use_sharp ? " with SHARP" : "",
             o->use_user_buffer_registration ? " with registered buffers" : "");
    return status ? status : tl_ranks_agree(c, "the communicator", text);
}

tl_status tl_communicator_create(const tl_transport *transport,
                                 const tl_communicator_options *options,
                                 tl_communicator **communicator)
{
    if (!communicator)
        return tl_fail(TL_ERR_ARGUMENT, "communicator: the place for the result is NULL");
    *communicator = NULL;
    tl_status status = transport ? check_transport(transport) : TL_OK;
    if (status)
        return status;
    tl_transport ours = transport ? *transport : (tl_transport){.ranks = 1};
    tl_communicator *c = tl_heap_zeroed(1, sizeof *c + (size_t)ours.ranks * TL_RANK_NOTE_BYTES);
    if (!c)
        return TL_ERR_MEMORY;
    *c = (tl_communicator){ours, .notes = c + 1};

    status = agree_on_options(c, options);
    if (!status && c->options.device == TL_DEVICE_CUDA)
        status = tl_nccl_open(c);
    if (status)
        tl_communicator_free(c);
    else
        *communicator = c;
    return status;
}

static bool registers(const tl_communicator *c)
{
    return c->nccl && c->options.use_user_buffer_registration;
}

void tl_communicator_free(tl_communicator *communicator)
{
    if (!communicator)
        return;
    for (shared_buffer *buffer = communicator->buffers, *next; buffer; buffer = next) {
        next = buffer->next;
        if (registers(communicator))
            tl_nccl_free(communicator->nccl, buffer->memory, buffer->handle);
        else if (communicator->nccl)
            tl_cuda_free(buffer->memory);
        else
            tl_heap_free(buffer->memory);
        tl_heap_free(buffer);
    }
    if (communicator->nccl)
        tl_nccl_close(communicator->nccl);
    tl_heap_free(communicator);
}

static tl_status allocate(const tl_communicator *c, size_t bytes, shared_buffer *buffer)
{
    if (registers(c))
        return tl_nccl_alloc(c->nccl, bytes, &buffer->memory, &buffer->handle);
    if (c->nccl)
        return tl_cuda_alloc(bytes, &buffer->memory);
    buffer->memory = tl_heap_aligned(bytes, TL_WORKSPACE_ALIGNMENT);
    if (!buffer->memory)
        return TL_ERR_MEMORY;
    tl_heap_prefer_huge_pages(buffer->memory, bytes);
    return TL_OK;
}

tl_status tl_communicator_alloc(tl_communicator *communicator, size_t bytes, void **memory)
{
    if (!communicator || !memory)
        return tl_fail(TL_ERR_ARGUMENT, "tl_communicator_alloc: the %s is NULL",
                       communicator ? "place for the result" : "communicator");
    *memory = NULL;
    shared_buffer *buffer = tl_heap_zeroed(1, sizeof *buffer);
    tl_status status = buffer ? allocate(communicator, bytes ? bytes : 1, buffer) : TL_ERR_MEMORY;
    if (status) {
        tl_heap_free(buffer);
        return status;
    }
    buffer->next = communicator->buffers;
    communicator->buffers = buffer;
    *memory = buffer->memory;
    return TL_OK;
}

/* The host's own NCCL communicator was configured when it was made. */
tl_feature_state tl_communicator_sharp(const tl_communicator *communicator)
{
    if (!communicator || !communicator->options.use_sharp)
        return TL_FEATURE_OFF;
    return communicator->nccl && !communicator->options.nccl ? TL_FEATURE_REQUESTED
                                                             : TL_FEATURE_NOT_APPLICABLE;
}

tl_feature_state tl_communicator_registration(const tl_communicator *communicator)
{
    if (!communicator || !communicator->options.use_user_buffer_registration)
        return TL_FEATURE_OFF;
    if (!communicator->nccl)
        return TL_FEATURE_NOT_APPLICABLE;
    bool is_confirmed = communicator->buffers;
    for (const shared_buffer *buffer = communicator->buffers; buffer; buffer = buffer->next)
        is_confirmed &= buffer->handle != NULL;
    return is_confirmed ? TL_FEATURE_CONFIRMED : TL_FEATURE_REQUESTED;
}
