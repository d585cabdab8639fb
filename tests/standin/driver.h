/* What the files of the stand-in driver share. What is marked TL_EMU_API serves other stand-in
 * libraries too. One lock guards all state, and queued work runs under it. */
#ifndef TL_STANDIN_DRIVER_H
#define TL_STANDIN_DRIVER_H

#include "abi.h"
#include "cuda_12.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TL_EMU_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

enum {
    TL_EMU_WARP = 32,
    TL_EMU_MAX_THREADS = 1024,
    TL_EMU_MAX_BLOCK_Z = 64,
    TL_EMU_DEFAULT_SHARED = 48 << 10,
    TL_EMU_MAX_SHARED = 227 << 10,
    TL_EMU_MAX_CLUSTER = 2,
    TL_EMU_NAN_BYTE = 0xff /* repeated, a NaN in every float type */
};

/* ---- context.c ---- */

typedef enum tl_emu_need { TL_EMU_NEED_INIT, TL_EMU_NEED_CONTEXT } tl_emu_need;

/* Takes the lock, unless it fails. */
CUresult tl_emu_enter(tl_emu_need need, const char *function);
void tl_emu_leave(const CUresult *entered);

/* Opens an entry point: returns unless the need is met, and holds the lock until the return. */
#define TL_EMU_ENTER(need)                                                                         \
    __attribute__((cleanup(tl_emu_leave))) CUresult entered =                                      \
        tl_emu_enter(TL_EMU_NEED_##need, __func__);                                                \
    if (entered != CUDA_SUCCESS)                                                                   \
    return entered

#define TL_EMU_ENTER_DEVICE(ordinal)                                                               \
    TL_EMU_ENTER(INIT);                                                                            \
    if ((ordinal) != 0)                                                                            \
    return CUDA_ERROR_INVALID_DEVICE

/* Returns a result that is no success. */
#define TL_EMU_REQUIRE(call)                                                                       \
    do {                                                                                           \
        CUresult required = (call);                                                                \
        if (required != CUDA_SUCCESS)                                                              \
            return required;                                                                       \
    } while (0)

/* For tests: how often an entry point has been called, by its versioned name; NULL for all. */
TL_EMU_API long tl_emu_calls(const char *function);

/* Explains an error on standard error, and returns it. */
TL_EMU_API CUresult tl_emu_report(CUresult error, const char *format, ...) TL_EMU_PRINTF(2);

/* As on hardware, the first fault of queued work ruins the context until that is reset. */
void tl_emu_set_fault(CUresult error);
CUresult tl_emu_fault(void);

CUcontext tl_emu_context(void);
bool tl_emu_has_context(void); /* current on this thread */

/* ---- device.c ---- */

typedef struct tl_emu_device {
    const char *arch;
    int major, minor, multiprocessors;
    int max_shared; /* per block, after opting in */
} tl_emu_device;

/* NULL before cuInit has succeeded. */
const tl_emu_device *tl_emu_the_device(void);

/* Whether an environment variable has the given value. */
TL_EMU_API bool tl_emu_switch(const char *variable, const char *value);

/* ---- memory.c ---- */

typedef struct tl_emu_buffer {
    struct tl_emu_buffer *next;
    CUdeviceptr address; /* never readable by the host */
    unsigned char *data; /* where the bytes really are */
    size_t bytes;
    bool is_in_graph; /* allocated in a capture, and so without attributes */
} tl_emu_buffer;

/* The buffer that an address lies in or just past, or NULL. */
const tl_emu_buffer *tl_emu_find_buffer(CUdeviceptr address);

/* Where a range of device memory really is; NULL unless one buffer holds it all. */
TL_EMU_API void *tl_emu_resolve(CUdeviceptr address, size_t bytes);

/* Pages between two guards, or NULL. They are never unmapped. */
unsigned char *tl_emu_guarded_pages(size_t bytes);

size_t tl_emu_total_memory(void);
void tl_emu_reset_memory(void);

/* ---- stream.c ---- */

typedef CUresult tl_emu_work(void *data);

/* Queues work, which gets its own copy of the data. The first form is for holders of the lock. */
CUresult tl_emu_enqueue(CUstream stream, tl_emu_work *work, const void *data, size_t bytes);
TL_EMU_API CUresult tl_emu_submit(CUstream stream, tl_emu_work *work, const void *data,
                                  size_t bytes);

/* A place in a stream. It names the stream by a number, as it may outlive it. */
typedef struct tl_emu_place {
    uint64_t stream, work;
} tl_emu_place;

/* Both queue: the first a new place, and the second a wait for one. */
CUresult tl_emu_mark(CUstream stream, tl_emu_place *at);
CUresult tl_emu_await(CUstream stream, tl_emu_place at);

bool tl_emu_stream_exists(CUstream stream);
bool tl_emu_stream_blocks(CUstream stream);

/* Runs all queued work, and returns the context's fault. */
CUresult tl_emu_finish_all(void);

void tl_emu_reset_streams(void);

/* ---- module.c ---- */

/* Checks a launch, and makes the data of its work, which the caller frees. */
CUresult tl_emu_pack_launch(const CUDA_KERNEL_NODE_PARAMS *given, void **data, size_t *bytes);
tl_emu_work tl_emu_run_launch;
/* The same, as if the kernel before it were still running. */
tl_emu_work tl_emu_run_launch_early;

void tl_emu_reset_modules(void);

#endif
