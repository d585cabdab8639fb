/* Collectives on GPUs. NCCL is loaded on first use. */
#include "runtime/cuda.h"
#include "runtime/cuda/api.h"
#include "runtime/dist/communicator.h"

#if TENLO_WITH_NCCL

#include "support/heap.h"
#include "support/vec.h"

#include <nccl.h>
#include <pthread.h>
#include <string.h>

#define FUNCTIONS(X)                                                                               \
    X(ncclGetVersion)                                                                              \
    X(ncclGetErrorString)                                                                          \
    X(ncclGetLastError)                                                                            \
    X(ncclGetUniqueId)                                                                             \
    X(ncclCommInitRankConfig)                                                                      \
    X(ncclCommDestroy)                                                                             \
    X(ncclCommAbort)                                                                               \
    X(ncclCommCount)                                                                               \
    X(ncclCommUserRank)                                                                            \
    X(ncclCommCuDevice)                                                                            \
    X(ncclCommGetAsyncError)                                                                       \
    X(ncclMemAlloc)                                                                                \
    X(ncclMemFree)                                                                                 \
    X(ncclCommRegister)                                                                            \
    X(ncclCommDeregister)                                                                          \
    X(ncclAllReduce)                                                                               \
    X(ncclAllGather)                                                                               \
    X(ncclReduceScatter)

typedef struct library_api {
    FUNCTIONS(TL_IMPORT_FIELD)
} library_api;

#define IMPORT(function) TL_IMPORT(library_api, function)
static const tl_import imports[] = {FUNCTIONS(IMPORT)};

static library_api api;
static bool is_loaded;

enum { FIRST_WITH_COLLNET_SETTING = NCCL_VERSION(2, 27, 0) };

typedef struct tl_nccl {
    CUcontext context;
    ncclComm_t comm;
    bool is_borrowed, has_failed;
} tl_nccl;

static tl_status status_of(ncclResult_t result, const char *what)
{
    if (result == ncclSuccess)
        return TL_OK;
    const char *detail = api.ncclGetLastError(NULL);
    bool has_detail = detail && *detail;
    return tl_fail(TL_ERR_DEVICE, "%s failed: %s%s%s", what, api.ncclGetErrorString(result),
                   has_detail ? ": " : "", has_detail ? detail : "");
}

#define NCCL(function, ...) status_of(api.function(__VA_ARGS__), #function)

/* ---- Collectives ---- */

/* Integers travel unsigned, so that their sums wrap. NCCL has no type for those of 16 bits, but
 * they are only gathered. */
static ncclDataType_t type_of(tl_dtype dtype)
{
    static const ncclDataType_t by_size[] = {
        [1] = ncclUint8, [2] = ncclFloat16, [4] = ncclUint32, [8] = ncclUint64};
    switch (dtype) {
    case TL_BF16: return ncclBfloat16;
    case TL_F32: return ncclFloat32;
    case TL_F64: return ncclFloat64;
    default: return by_size[tl_dtype_size(dtype)];
    }
}

static tl_status queue(tl_nccl *nccl, tl_collective collective, const void *from, void *to,
                       size_t count, tl_dtype dtype, void *stream)
{
    ncclDataType_t type = type_of(dtype);
    ncclResult_t earlier = ncclSuccess;
    tl_status status = NCCL(ncclCommGetAsyncError, nccl->comm, &earlier);
    if (!status)
        status = status_of(earlier, "an earlier collective");
    if (!status && collective == TL_ALL_REDUCE)
        status = NCCL(ncclAllReduce, from, to, count, type, ncclSum, nccl->comm, stream);
    if (!status && collective == TL_ALL_GATHER)
        status = NCCL(ncclAllGather, from, to, count, type, nccl->comm, stream);
    if (!status && collective == TL_REDUCE_SCATTER)
        status = NCCL(ncclReduceScatter, from, to, count, type, ncclSum, nccl->comm, stream);
    nccl->has_failed |= status != TL_OK;
    return status;
}

/* ---- Opening. A rank that failed alone would leave the others waiting inside NCCL. ---- */

static void load(void)
{
    is_loaded = tl_cuda_library_load("libnccl.so.2", imports, TL_COUNT(imports), &api);
}

static tl_status prepare(tl_communicator *c, CUuuid *uuid)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    tl_gpu_info gpu;
    tl_status status = tl_cuda_identify(&gpu);
    if (status)
        return status;
    pthread_once(&once, load);
    if (!is_loaded)
        return tl_fail(TL_ERR_DEVICE, "NCCL 2.19 or later was not found: put libnccl.so.2 on the "
                                      "library path, or set CUDA_HOME to a toolkit that has it");
    int version = 0;
    api.ncclGetVersion(&version);
    if (c->options.use_sharp && !c->options.nccl && version < FIRST_WITH_COLLNET_SETTING)
        return tl_fail(TL_ERR_UNSUPPORTED,
                       "use_sharp needs NCCL 2.27, and this is %d.%d; set NCCL_COLLNET_ENABLE=1",
                       version / 10000, version / 100 % 100);
    c->nccl = tl_heap_zeroed(1, sizeof *c->nccl);
    if (!c->nccl)
        return TL_ERR_MEMORY;
    c->gpu = gpu.ordinal;
    c->queue = queue;
    status = tl_cuda_context(&c->nccl->context);
    return status ? status : TL_CUDA(cuDeviceGetUuid, uuid, gpu.ordinal);
}

static tl_status check_gpus_differ(const CUuuid *gpus, int ranks)
{
    for (int second = 1; second < ranks; second++)
        for (int first = 0; first < second; first++)
            if (memcmp(&gpus[first], &gpus[second], sizeof *gpus) == 0)
                return tl_fail(TL_ERR_DEVICE,
                               "ranks %d and %d are on the same GPU, and NCCL needs one for each",
                               first, second);
    return TL_OK;
}

static tl_status borrow(tl_communicator *c)
{
    ncclComm_t comm = c->options.nccl;
    int rank = -1, ranks = -1, gpu = -1;
    tl_status status = NCCL(ncclCommUserRank, comm, &rank);
    if (!status)
        status = NCCL(ncclCommCount, comm, &ranks);
    if (!status)
        status = NCCL(ncclCommCuDevice, comm, &gpu);
    if (!status && (rank != c->transport.rank || ranks != c->transport.ranks || gpu != c->gpu))
        return tl_fail(TL_ERR_ARGUMENT,
                       "the ncclComm_t is rank %d of %d on GPU %d, but this is rank %d of %d on "
                       "GPU %d",
                       rank, ranks, gpu, c->transport.rank, c->transport.ranks, c->gpu);
    c->nccl->comm = comm;
    c->nccl->is_borrowed = true;
    return status;
}

static tl_status join(tl_communicator *c)
{
    ncclUniqueId id = {0};
    bool pushed;
    tl_status status = tl_cuda_enter(c->nccl->context, &pushed);
    if (!status && c->transport.rank == 0)
        status = NCCL(ncclGetUniqueId, &id);
    status = tl_ranks_share(c, status, &id, sizeof id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    if (c->options.use_sharp)
        config.collnetEnable = 1;
    if (!status) {
        memcpy(&id, c->notes, sizeof id);
        status = NCCL(ncclCommInitRankConfig, &c->nccl->comm, c->transport.ranks, id,
                      c->transport.rank, &config);
    }
    tl_cuda_leave(pushed);
    return status;
}

tl_status tl_nccl_open(tl_communicator *c)
{
    CUuuid gpu = {0};
    tl_status status = tl_ranks_share(c, prepare(c, &gpu), &gpu, sizeof gpu);
    if (!status)
        status = check_gpus_differ(c->notes, c->transport.ranks);
    if (status)
        return status;
    status = tl_ranks_share(c, c->options.nccl ? borrow(c) : join(c), NULL, 0);
    c->nccl->has_failed = status != TL_OK;
    return status;
}

/* Destroying waits for the other ranks, which after a failure may never come. */
void tl_nccl_close(tl_nccl *nccl)
{
    bool pushed;
    if (nccl->comm && !nccl->is_borrowed && !tl_cuda_enter(nccl->context, &pushed)) {
        (nccl->has_failed ? api.ncclCommAbort : api.ncclCommDestroy)(nccl->comm);
        tl_cuda_leave(pushed);
    }
    tl_heap_free(nccl);
}

/* ---- Registered memory ---- */

tl_status tl_nccl_alloc(tl_nccl *nccl, size_t bytes, void **memory, void **handle)
{
    bool pushed;
    tl_status status = tl_cuda_enter(nccl->context, &pushed);
    if (!status)
        status = NCCL(ncclMemAlloc, memory, bytes);
    if (!status) {
        status = NCCL(ncclCommRegister, nccl->comm, *memory, bytes, handle);
        if (status)
            api.ncclMemFree(*memory);
    }
    tl_cuda_leave(pushed);
    return status;
}

void tl_nccl_free(tl_nccl *nccl, void *memory, void *handle)
{
    bool pushed;
    if (tl_cuda_enter(nccl->context, &pushed))
        return;
    if (handle)
        api.ncclCommDeregister(nccl->comm, handle);
    api.ncclMemFree(memory);
    tl_cuda_leave(pushed);
}

#endif
