/* The ranks: those of MPI, or in a build without it this process alone. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/dist/dist.h"

#if TENLO_WITH_MPI

#include <tenlo/mpi.h>

bool dist_join(tl_transport *ranks)
{
    int level;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level) != MPI_SUCCESS)
        return tool_fail("MPI could not start");
    *ranks = tl_mpi_transport(MPI_COMM_WORLD);
    return true;
}

void dist_leave(void)
{
    MPI_Finalize();
}

void dist_abort(void)
{
    MPI_Abort(MPI_COMM_WORLD, tool_report());
    exit(TOOL_EXIT_FAILED);
}

#else

static const char *copy(void *state, tl_collective collective, const void *from, void *to,
                        size_t count, tl_dtype dtype)
{
    (void)state, (void)collective;
    memcpy(to, from, count * tl_dtype_size(dtype));
    return NULL;
}

bool dist_join(tl_transport *ranks)
{
    static const char *const launchers_say[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                                "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < sizeof launchers_say / sizeof *launchers_say; i++) {
        const char *count = getenv(launchers_say[i]);
        if (count && strcmp(count, "1") != 0)
            return tool_fail(
                "this is one of %s ranks, but the build has no MPI; it needs -DTENLO_WITH_MPI=ON",
                count);
    }
    *ranks = (tl_transport){.ranks = 1, .run = copy};
    return true;
}

void dist_leave(void)
{
}

void dist_abort(void)
{
    exit(tool_report());
}

#endif

static void run(const tl_transport *ranks, tl_collective collective, const void *from, void *to,
                size_t count, tl_dtype dtype)
{
    const char *failure = ranks->run(ranks->state, collective, from, to, count, dtype);
    if (failure) {
        tool_fail("%s", failure);
        dist_abort();
    }
}

void *dist_gather(const tl_transport *ranks, const void *mine, size_t bytes)
{
    void *all = tool_alloc((size_t)ranks->ranks, bytes);
    run(ranks, TL_ALL_GATHER, mine, all, bytes, TL_U8);
    return all;
}

void dist_sum(const tl_transport *ranks, double *values, size_t count)
{
    double *mine = memcpy(tool_alloc(count, sizeof *mine), values, count * sizeof *mine);
    run(ranks, TL_ALL_REDUCE, mine, values, count, TL_F64);
    free(mine);
}

typedef struct line {
    char text[1024];
} line;

static line *gather_text(const tl_transport *ranks, const char *text)
{
    line mine = {""};
    snprintf(mine.text, sizeof mine.text, "%s", text);
    return dist_gather(ranks, &mine, sizeof mine);
}

/* The first rank whose line is not that of rank 0, or 0. */
static int first_to_differ(const tl_transport *ranks, const line *lines)
{
    for (int rank = 1; rank < ranks->ranks; rank++)
        if (strcmp(lines[0].text, lines[rank].text) != 0)
            return rank;
    return 0;
}

bool dist_all(const tl_transport *ranks, bool ok)
{
    line *errors = gather_text(ranks, ok ? "" : tool_error());
    int other = first_to_differ(ranks, errors), culprit = *errors[0].text ? 0 : other;
    if (other)
        ok = tool_fail("on rank %d: %s", culprit, errors[culprit].text);
    free(errors);
    return ok;
}

bool dist_agree(const tl_transport *ranks, const char *what, const char *text)
{
    line *lines = gather_text(ranks, text);
    int other = first_to_differ(ranks, lines);
    if (other)
        tool_fail("the ranks disagree on %s:\n  rank 0 has %s\n  rank %d has %s", what,
                  lines[0].text, other, lines[other].text);
    free(lines);
    return !other;
}
