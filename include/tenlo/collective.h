/* Programs that span processes, which are called ranks. Each rank builds, compiles and runs its own
 * program, and the programs meet in collectives. docs/distributed.md has the rules. */
#ifndef TENLO_COLLECTIVE_H
#define TENLO_COLLECTIVE_H

#include <tenlo/program.h>

/* ---- Ops. Every rank must build them in the same order, on the same shapes. ---- */

/* The sum of x over the ranks. */
TL_API tl_tensor *tl_all_reduce(tl_context *cx, tl_tensor *x);
/* The x of each of so many ranks, joined on an axis. */
TL_API tl_tensor *tl_all_gather(tl_context *cx, tl_tensor *x, int axis, int ranks);
/* The sum of x over so many ranks is cut into equal pieces on an axis, and rank r gets piece r. */
TL_API tl_tensor *tl_reduce_scatter(tl_context *cx, tl_tensor *x, int axis, int ranks);

/* ---- Transports. tenlo/mpi.h makes one of an MPI communicator. ---- */

typedef enum tl_collective { TL_ALL_REDUCE, TL_ALL_GATHER, TL_REDUCE_SCATTER } tl_collective;

typedef struct tl_transport {
    int rank, ranks;
    /* Does a collective on host memory, and returns NULL, or else why it could not. `count` is the
     * number of elements in the smaller buffer, and is not zero. The buffers do not overlap. Only
     * types of 32 and 64 bits are summed. A later tenlo may ask for a collective that is new, and
     * must then be refused. */
    const char *(*run)(void *state, tl_collective collective, const void *from, void *to,
                       size_t count, tl_dtype dtype);
    void *state;
} tl_transport;

/* ---- Communicators, for tl_run_options. One thread uses a communicator at a time. ---- */

/* Zero is the default of every field. Start from TL_COMMUNICATOR_OPTIONS. */
typedef struct tl_communicator_options {
    size_t size;
    /* For TL_DEVICE_CUDA, tensors go through NCCL, and the transport only carries a few words. */
    tl_device device;
    /* The host's own ncclComm_t, over the same ranks and for the current GPU. It is only borrowed.
     * By default tenlo makes one. */
    void *nccl;
    bool use_sharp;                    /* ask NCCL for CollNet */
    bool use_user_buffer_registration; /* see tl_communicator_alloc */
} tl_communicator_options;

#define TL_COMMUNICATOR_OPTIONS(...) TL_SIZED(tl_communicator_options, __VA_ARGS__)

/* Every rank calls this, and all hear of one's mistaken options or unusable GPU. The transport is
 * copied, and NULL stands for a single rank. options may be NULL. */
TL_API tl_status tl_communicator_create(const tl_transport *transport,
                                        const tl_communicator_options *options,
                                        tl_communicator **communicator);
/* After the runs that use it have finished, and the graphs that captured them are destroyed. */
TL_API void tl_communicator_free(tl_communicator *communicator);

/* Memory on the communicator's device for ports and workspaces, which lasts as long as it does.
 * With use_user_buffer_registration it comes from ncclMemAlloc and is registered, and all ranks
 * must then ask for the same sizes in the same order. */
TL_API tl_status tl_communicator_alloc(tl_communicator *communicator, size_t bytes, void **memory);

typedef enum tl_feature_state {
    TL_FEATURE_OFF,
    TL_FEATURE_NOT_APPLICABLE, /* asked for where it means nothing, as on the CPU */
    TL_FEATURE_REQUESTED,      /* passed on to NCCL, which has not said that it is in use */
    TL_FEATURE_CONFIRMED
} tl_feature_state;

/* NCCL never confirms SHARP. It confirms registration by returning a handle for every buffer. */
TL_API tl_feature_state tl_communicator_sharp(const tl_communicator *communicator);
TL_API tl_feature_state tl_communicator_registration(const tl_communicator *communicator);

#endif
