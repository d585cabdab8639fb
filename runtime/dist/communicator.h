/* The inside of a communicator, and how its ranks come to agree. */
#ifndef TL_RUNTIME_DIST_COMMUNICATOR_H
#define TL_RUNTIME_DIST_COMMUNICATOR_H

#include "runtime/plan.h"

enum { TL_RANK_NOTE_BYTES = 512 };

/* How late a rank may still fail by itself, once a run has begun. */
typedef enum tl_late_failure {
    TL_FAILS_NEVER,
    TL_FAILS_AT_END,  /* by a check on its data */
    TL_FAILS_ANYWHERE /* as the interpreter does if memory runs out */
} tl_late_failure;

/* The run that is under way. */
typedef struct tl_meeting {
    bool has_begun;
    tl_late_failure late; /* the worst among the ranks, until all know of a failure */
} tl_meeting;

struct tl_communicator {
    tl_transport transport;
    tl_communicator_options options;
    void *notes; /* TL_RANK_NOTE_BYTES for each rank */
    tl_meeting meeting;

    struct tl_shared_buffer *buffers;
    struct tl_nccl *nccl;
    int gpu; /* its ordinal */
    /* Queues a collective. Through a pointer, so that a program alone does not link NCCL's code. */
    tl_status (*queue)(struct tl_nccl *nccl, tl_collective collective, const void *from, void *to,
                       size_t count, tl_dtype dtype, void *stream);
};

/* ---- ranks.c. Every rank makes the same calls, and gets the same status. ---- */

const char *tl_collective_name(tl_collective collective);

/* On host memory. */
tl_status tl_ranks_run(const tl_communicator *c, tl_collective collective, const void *from,
                       void *to, size_t count, tl_dtype dtype);

/* Gathers at most TL_RANK_NOTE_BYTES from each rank into c->notes, one after the other. If `status`
 * is a failure on any rank, all fail with that rank's last error instead. */
tl_status tl_ranks_share(tl_communicator *c, tl_status status, const void *note, size_t bytes);

/* Fails unless all have the same text, of which `what` is the subject. */
tl_status tl_ranks_agree(tl_communicator *c, const char *what, const char *text);

#endif
