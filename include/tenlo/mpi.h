/* An MPI communicator as a tl_transport. MPI libraries share no ABI, so this is compiled into the
 * host, with the host's own mpi.h, and libtenlo links none of them. */
#ifndef TENLO_MPI_H
#define TENLO_MPI_H

#include <limits.h>
#include <mpi.h>

#include <tenlo/collective.h>

/* Integers travel unsigned, so that their sums wrap. */
static inline MPI_Datatype tl_mpi_type(tl_dtype dtype)
{
    if (dtype == TL_F32 || dtype == TL_F64)
        return dtype == TL_F32 ? MPI_FLOAT : MPI_DOUBLE;
    switch (tl_dtype_size(dtype)) {
    case 1: return MPI_UINT8_T;
    case 2: return MPI_UINT16_T;
    case 4: return MPI_UINT32_T;
    default: return MPI_UINT64_T;
    }
}

static inline const char *tl_mpi_run(void *state, tl_collective collective, const void *from,
                                     void *to, size_t count, tl_dtype dtype)
{
    if (count > INT_MAX)
        return "MPI takes at most 2^31 - 1 elements from a rank";
    MPI_Comm comm = MPI_Comm_f2c((MPI_Fint)(intptr_t)state);
    MPI_Datatype type = tl_mpi_type(dtype);
    int result;
    if (collective == TL_ALL_REDUCE)
        result = MPI_Allreduce(from, to, (int)count, type, MPI_SUM, comm);
    else if (collective == TL_ALL_GATHER)
        result = MPI_Allgather(from, (int)count, type, to, (int)count, type, comm);
    else if (collective == TL_REDUCE_SCATTER)
        result = MPI_Reduce_scatter_block(from, to, (int)count, type, MPI_SUM, comm);
    else
        return "this collective is newer than the tenlo/mpi.h that the host was built with";
    return result == MPI_SUCCESS ? NULL : "MPI reported an error";
}

/* MPI is called on the thread that calls tenlo, and on no other. */
static inline tl_transport tl_mpi_transport(MPI_Comm comm)
{
    tl_transport transport = {0, 0, tl_mpi_run, (void *)(intptr_t)MPI_Comm_c2f(comm)};
    MPI_Comm_rank(comm, &transport.rank);
    MPI_Comm_size(comm, &transport.ranks);
    return transport;
}

#endif
