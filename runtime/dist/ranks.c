/* What ranks tell each other through the host's transport. */
#include "runtime/dist/communicator.h"
#include "support/error.h"

#include <stdio.h>
#include <string.h>

typedef char line[TL_RANK_NOTE_BYTES];

const char *tl_collective_name(tl_collective collective)
{
    static const char *const names[] = {"all_reduce", "all_gather", "reduce_scatter"};
    return names[collective];
}

tl_status tl_ranks_run(const tl_communicator *c, tl_collective collective, const void *from,
                       void *to, size_t count, tl_dtype dtype)
{
    if (!count)
        return TL_OK;
    if (!c->transport.run) {
        memcpy(to, from, count * tl_dtype_size(dtype));
        return TL_OK;
    }
    const char *failure = c->transport.run(c->transport.state, collective, from, to, count, dtype);
    if (!failure)
        return TL_OK;
    return tl_fail(TL_ERR_DEVICE, "%s of %zu %s elements failed on rank %d: %s",
                   tl_collective_name(collective), count, tl_dtype_name(dtype), c->transport.rank,
                   failure);
}

static tl_status gather(tl_communicator *c, const void *note, size_t bytes)
{
    return tl_ranks_run(c, TL_ALL_GATHER, note, c->notes, bytes, TL_U8);
}

static tl_status gather_text(tl_communicator *c, const char *text)
{
    line mine = "";
    snprintf(mine, sizeof mine, "%s", text);
    return gather(c, mine, sizeof mine);
}

static const char *text_of(const tl_communicator *c, int rank)
{
    return (const char *)c->notes + (size_t)rank * sizeof(line);
}

tl_status tl_ranks_share(tl_communicator *c, tl_status status, const void *note, size_t bytes)
{
    if (status && c->transport.ranks == 1)
        return status;
    tl_status transfer = gather(c, &status, sizeof status);
    for (int rank = 0; !transfer && rank < c->transport.ranks; rank++) {
        tl_status theirs = ((const tl_status *)c->notes)[rank];
        if (!theirs)
            continue;
        transfer = gather_text(c, status ? tl_last_error() : "");
        return transfer ? transfer : tl_fail(theirs, "on rank %d: %s", rank, text_of(c, rank));
    }
    return transfer ? transfer : gather(c, note, bytes);
}

tl_status tl_ranks_agree(tl_communicator *c, const char *what, const char *text)
{
    tl_status status = gather_text(c, text);
    for (int rank = 1; !status && rank < c->transport.ranks; rank++)
        if (strcmp(text_of(c, 0), text_of(c, rank)) != 0)
            status =
                tl_fail(TL_ERR_SHAPE, "the ranks disagree on %s: rank 0 has %s, but rank %d has %s",
                        what, text_of(c, 0), rank, text_of(c, rank));
    return status;
}
