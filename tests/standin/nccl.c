/* libnccl.so.2. Ranks are processes on this machine, which meet in a file that all of them map. */
#include "driver.h"
#include "narrow.h"

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop

#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_RANKS = 8, MOST_BYTES = 4 << 20, MOST_BUFFERS = 64, PATIENCE_MS = 60000 };

typedef enum collective { ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER } collective;

typedef struct call {
    ncclComm_t comm;
    collective kind;
    CUdeviceptr from, to;
    size_t count;
    ncclDataType_t type;
} call;

typedef struct meeting {
    atomic_long arrivals;
    call calls[MOST_RANKS];
    _Alignas(8) unsigned char data[MOST_RANKS][MOST_BYTES];
} meeting;

struct ncclComm {
    int rank, ranks;
    meeting *meeting;
};

/* From ncclMemAlloc. One that is registered is its own handle. */
static struct buffer {
    CUdeviceptr address;
    size_t bytes;
    ncclComm_t registered_with;
} buffers[MOST_BUFFERS];

static void record(const char *format, ...) TL_EMU_PRINTF(1);

static void record(const char *format, ...)
{
    const char *path = getenv("TENLO_STANDIN_NCCL_LOG");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fputc('\n', file);
    fclose(file);
}

static ncclResult_t refuse(const char *why)
{
    tl_emu_report(CUDA_ERROR_INVALID_VALUE, "NCCL: %s", why);
    record("refused: %s", why);
    return ncclInvalidUsage;
}

static bool has_context(void)
{
    CUcontext context = NULL;
    return cuCtxGetCurrent(&context) == CUDA_SUCCESS && context;
}

/* False if some rank never comes. */
static bool meet(ncclComm_t comm)
{
    long goal = (atomic_fetch_add(&comm->meeting->arrivals, 1) / comm->ranks + 1) * comm->ranks;
    for (int waited = 0; comm->meeting->arrivals < goal && waited < PATIENCE_MS; waited++)
        usleep(1000);
    return comm->meeting->arrivals >= goal;
}

/* ---- Communicators ---- */

ncclResult_t ncclGetVersion(int *version)
{
    *version =
        tl_emu_switch("TENLO_STANDIN_NCCL", "old") ? NCCL_VERSION(2, 21, 5) : NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclRemoteError ? "a remote process exited" : "invalid usage";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    record("ncclGetUniqueId");
    *uniqueId = (ncclUniqueId){"/tmp/tenlo-nccl.XXXXXX"};
    int file = mkstemp(uniqueId->internal);
    bool ok = file >= 0 && ftruncate(file, sizeof(meeting)) == 0;
    close(file);
    return ok ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    ncclConfig_t fresh = NCCL_CONFIG_INITIALIZER;
    if (!config || config->magic != fresh.magic || config->size != fresh.size)
        return refuse("the configuration did not start as NCCL_CONFIG_INITIALIZER");
    if (rank < 0 || rank >= nranks || nranks > MOST_RANKS || !has_context())
        return refuse("the rank is out of range, or no GPU is current");
    record("ncclCommInitRankConfig %d of %d%s", rank, nranks,
           config->collnetEnable == 1 ? ", collnet" : "");
    int file = open(commId.internal, O_RDWR | O_CLOEXEC);
    void *shared = mmap(NULL, sizeof(meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    *comm = shared == MAP_FAILED ? NULL : malloc(sizeof **comm);
    if (!*comm)
        return refuse("the id is not from ncclGetUniqueId");
    **comm = (struct ncclComm){rank, nranks, shared};
    bool all_came = meet(*comm);
    unlink(commId.internal);
    return all_came ? ncclSuccess : ncclRemoteError;
}

static ncclResult_t release(ncclComm_t comm, const char *function)
{
    record("%s", function);
    for (int i = 0; i < MOST_BUFFERS; i++)
        if (buffers[i].registered_with == comm)
            return refuse("a buffer is still registered");
    munmap(comm->meeting, sizeof(meeting));
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    return release(comm, __func__);
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    return release(comm, __func__);
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count)
{
    *count = comm->ranks;
    return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
    *rank = comm->rank;
    return ncclSuccess;
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device)
{
    (void)comm;
    *device = 0;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    (void)comm;
    *asyncError = tl_emu_switch("TENLO_STANDIN_NCCL", "peer-died") ? ncclRemoteError : ncclSuccess;
    return ncclSuccess;
}

/* ---- Memory ---- */

static struct buffer *buffer_at(CUdeviceptr address)
{
    for (int i = 0; i < MOST_BUFFERS; i++)
        if (address - buffers[i].address < buffers[i].bytes)
            return &buffers[i];
    return NULL;
}

ncclResult_t ncclMemAlloc(void **ptr, size_t size)
{
    record("ncclMemAlloc %zu", size);
    struct buffer *vacant = buffers;
    while (vacant < buffers + MOST_BUFFERS && vacant->bytes)
        vacant++;
    if (vacant == buffers + MOST_BUFFERS || cuMemAlloc(&vacant->address, size) != CUDA_SUCCESS)
        return ncclUnhandledCudaError;
    vacant->bytes = size;
    *ptr = (void *)(uintptr_t)vacant->address;
    return ncclSuccess;
}

ncclResult_t ncclMemFree(void *ptr)
{
    record("ncclMemFree");
    struct buffer *buffer = buffer_at((uintptr_t)ptr);
    if (!buffer || buffer->registered_with)
        return refuse("the buffer is registered, or is not from ncclMemAlloc");
    *buffer = (struct buffer){0};
    return cuMemFree((uintptr_t)ptr) == CUDA_SUCCESS ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void *buff, size_t size, void **handle)
{
    record("ncclCommRegister %zu", size);
    struct buffer *buffer = buffer_at((uintptr_t)buff);
    if (!buffer || size > buffer->bytes)
        return refuse("the buffer is not from ncclMemAlloc");
    bool skips = tl_emu_switch("TENLO_STANDIN_NCCL", "no-handles");
    buffer->registered_with = skips ? NULL : comm;
    *handle = skips ? NULL : buffer;
    return ncclSuccess;
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle)
{
    record("ncclCommDeregister");
    struct buffer *buffer = handle;
    if (!buffer || buffer->registered_with != comm)
        return refuse("the handle is not this communicator's");
    buffer->registered_with = NULL;
    return ncclSuccess;
}

/* ---- Collectives ---- */

static const struct {
    const char *name;
    size_t bytes;
} types[ncclNumTypes] = {
    [ncclUint8] = {"u8", 1},    [ncclUint32] = {"u32", 4},  [ncclUint64] = {"u64", 8},
    [ncclFloat16] = {"f16", 2}, [ncclFloat32] = {"f32", 4}, [ncclBfloat16] = {"bf16", 2},
    [ncclFloat64] = {"f64", 8}};

/* As in NCCL's ring, each partial sum is rounded to the type. */
static void add(ncclDataType_t type, void *sums, const void *terms, size_t i)
{
    tl_emu_format half = type == ncclFloat16 ? TL_EMU_F16 : TL_EMU_BF16;
    switch (type) {
    case ncclUint8: ((uint8_t *)sums)[i] += ((const uint8_t *)terms)[i]; break;
    case ncclUint32: ((uint32_t *)sums)[i] += ((const uint32_t *)terms)[i]; break;
    case ncclUint64: ((uint64_t *)sums)[i] += ((const uint64_t *)terms)[i]; break;
    case ncclFloat32: ((float *)sums)[i] += ((const float *)terms)[i]; break;
    case ncclFloat64: ((double *)sums)[i] += ((const double *)terms)[i]; break;
    default:
        ((uint16_t *)sums)[i] =
            (uint16_t)tl_emu_encode(half, tl_emu_decode(half, ((uint16_t *)sums)[i]) +
                                              tl_emu_decode(half, ((const uint16_t *)terms)[i]));
    }
}

static CUresult receive(const call *c, unsigned char *to, size_t bytes)
{
    const meeting *m = c->comm->meeting;
    size_t piece = c->kind == REDUCE_SCATTER ? (size_t)c->comm->rank * bytes : 0;
    for (int rank = 0; rank < c->comm->ranks; rank++) {
        const call *theirs = &m->calls[rank];
        if (theirs->kind != c->kind || theirs->count != c->count || theirs->type != c->type)
            return tl_emu_report(CUDA_ERROR_LAUNCH_FAILED, "NCCL: the ranks' calls differ");
        if (c->kind == ALL_GATHER || rank == 0)
            memcpy(to + (size_t)rank * bytes, m->data[rank] + piece, bytes);
        else
            for (size_t i = 0; i < c->count; i++)
                add(c->type, to, m->data[rank] + piece, i);
    }
    return CUDA_SUCCESS;
}

static CUresult run(void *data)
{
    const call *c = data;
    size_t bytes = c->count * types[c->type].bytes, all = bytes * (size_t)c->comm->ranks;
    size_t sent = c->kind == REDUCE_SCATTER ? all : bytes;
    const void *from = tl_emu_resolve(c->from, sent);
    unsigned char *to = tl_emu_resolve(c->to, c->kind == ALL_GATHER ? all : bytes);
    if (!from || !to)
        return tl_emu_report(CUDA_ERROR_ILLEGAL_ADDRESS, "NCCL: a buffer is out of bounds");
    if (sent > MOST_BYTES)
        return tl_emu_report(CUDA_ERROR_NOT_SUPPORTED, "NCCL: the stand-in takes %d bytes",
                             MOST_BYTES);
    record("ran");
    c->comm->meeting->calls[c->comm->rank] = *c;
    memcpy(c->comm->meeting->data[c->comm->rank], from, sent);
    CUresult result = meet(c->comm) ? receive(c, to, bytes) : CUDA_ERROR_LAUNCH_FAILED;
    if (!result && tl_emu_switch("TENLO_STANDIN_NCCL", "corrupts"))
        to[bytes - 1] ^= 0x80;
    return result || meet(c->comm) ? result : CUDA_ERROR_LAUNCH_FAILED;
}

static bool is_registered(const call *c, CUdeviceptr address)
{
    return buffer_at(address) && buffer_at(address)->registered_with == c->comm;
}

static ncclResult_t submit(const char *function, call c, ncclRedOp_t op, CUstream stream)
{
    if (op != ncclSum || (unsigned)c.type >= ncclNumTypes || !types[c.type].name)
        return refuse("the stand-in lacks this reduction or type");
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream)
        cuStreamIsCapturing(stream, &capture);
    record("%s %zu %s%s%s", function, c.count, types[c.type].name,
           is_registered(&c, c.from) && is_registered(&c, c.to) ? ", registered" : "",
           capture ? ", captured" : "");
    return tl_emu_submit(stream, run, &c, sizeof c) ? ncclUnhandledCudaError : ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    call c = {comm, ALL_REDUCE, (uintptr_t)sendbuff, (uintptr_t)recvbuff, count, datatype};
    return submit(__func__, c, op, stream);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream)
{
    call c = {comm, ALL_GATHER, (uintptr_t)sendbuff, (uintptr_t)recvbuff, sendcount, datatype};
    return submit(__func__, c, ncclSum, stream);
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream)
{
    call c = {comm, REDUCE_SCATTER, (uintptr_t)sendbuff, (uintptr_t)recvbuff, recvcount, datatype};
    return submit(__func__, c, op, stream);
}
