/* The one device, and the names of errors. */
#include "driver.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const tl_emu_device devices[] = {
    {"sm_90", 9, 0, 132, TL_EMU_MAX_SHARED}, {"sm_89", 8, 9, 128, 99 << 10},
    {"sm_80", 8, 0, 108, 163 << 10},         {"sm_75", 7, 5, 40, 64 << 10},
    {"sm_70", 7, 0, 80, 96 << 10},
};

static const tl_emu_device *_Atomic device;

/* A child cannot use the driver that it inherits. */
static bool forked;

static void forget_device(void)
{
    forked = true;
    device = NULL;
}

const tl_emu_device *tl_emu_the_device(void)
{
    return device;
}

bool tl_emu_switch(const char *variable, const char *value)
{
    const char *setting = getenv(variable);
    return setting && !strcmp(setting, value);
}

static const tl_emu_device *choose_device(const char *arch)
{
    if (!arch || !*arch)
        return &devices[0];
    for (size_t i = 0; i < sizeof devices / sizeof *devices; i++)
        if (!strcmp(arch, devices[i].arch))
            return &devices[i];
    if (strcmp(arch, "none"))
        tl_emu_report(CUDA_ERROR_NO_DEVICE,
                      "TENLO_STANDIN_DEVICE must be sm_90, sm_89, sm_80, sm_75, sm_70 or none");
    return NULL;
}

CUresult cuInit(unsigned Flags)
{
    if (Flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (forked)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (!device) {
        const tl_emu_device *chosen = choose_device(getenv("TENLO_STANDIN_DEVICE"));
        if (!chosen)
            return CUDA_ERROR_NO_DEVICE;
        pthread_atfork(NULL, NULL, forget_device);
        device = chosen;
    }
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = tl_emu_switch("TENLO_STANDIN_DRIVER", "12") ? 12000 : CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    TL_EMU_ENTER(INIT);
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *dev, int ordinal)
{
    TL_EMU_ENTER_DEVICE(ordinal);
    *dev = 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    TL_EMU_ENTER_DEVICE(dev);
    snprintf(name, len, "emulated %s GPU", device->arch);
    return CUDA_SUCCESS;
}

/* Processes share the one GPU unless they are given different names for it. */
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev)
{
    TL_EMU_ENTER_DEVICE(dev);
    const char *name = getenv("TENLO_STANDIN_UUID");
    *uuid = (CUuuid){0};
    snprintf(uuid->bytes, sizeof uuid->bytes, "%s", name ? name : "stand-in");
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    TL_EMU_ENTER_DEVICE(dev);
    *bytes = tl_emu_total_memory();
    return CUDA_SUCCESS;
}

/* With few of them, the blocks of a persistent kernel each take several tiles of a small product.
 */
static int multiprocessors(void)
{
    const char *setting = getenv("TENLO_STANDIN_SMS");
    int count = setting ? (int)strtol(setting, NULL, 10) : 0;
    return count > 0 ? count : device->multiprocessors;
}

static int attribute_value(CUdevice_attribute attribute)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return device->major;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return device->minor;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return multiprocessors();
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return TL_EMU_WARP;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return TL_EMU_MAX_THREADS;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return TL_EMU_MAX_BLOCK_Z;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return UINT16_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return TL_EMU_DEFAULT_SHARED;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return device->max_shared;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING: return 1;
    default: return -1;
    }
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    TL_EMU_ENTER_DEVICE(dev);
    int value = attribute_value(attrib);
    if (value < 0)
        return tl_emu_report(CUDA_ERROR_INVALID_VALUE, "device attribute %d is not modelled",
                             attrib);
    *pi = value;
    return CUDA_SUCCESS;
}

/* ---- The errors that the stand-in can return ---- */

#define ERROR(code, text)                                                                          \
    {                                                                                              \
        code, #code, text                                                                          \
    }

static const struct error {
    CUresult code;
    const char *name, *text;
} errors[] = {
    ERROR(CUDA_SUCCESS, "no error"),
    ERROR(CUDA_ERROR_INVALID_VALUE, "an argument is out of range"),
    ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    ERROR(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialised"),
    ERROR(CUDA_ERROR_NO_DEVICE, "there is no CUDA device"),
    ERROR(CUDA_ERROR_INVALID_DEVICE, "there is no such device"),
    ERROR(CUDA_ERROR_INVALID_IMAGE, "the image cannot be loaded"),
    ERROR(CUDA_ERROR_INVALID_CONTEXT, "no valid context is current"),
    ERROR(CUDA_ERROR_NO_BINARY_FOR_GPU, "the image is for another architecture"),
    ERROR(CUDA_ERROR_INVALID_HANDLE, "a handle is not valid"),
    ERROR(CUDA_ERROR_NOT_FOUND, "the name was not found"),
    ERROR(CUDA_ERROR_NOT_READY, "the work has not finished"),
    ERROR(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel used an illegal address"),
    ERROR(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel used a misaligned address"),
    ERROR(CUDA_ERROR_LAUNCH_FAILED, "a kernel failed"),
    ERROR(CUDA_ERROR_ILLEGAL_STATE, "the stream is not in the state for this"),
    ERROR(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this is not allowed during a capture"),
    ERROR(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has ruined the capture"),
    ERROR(CUDA_ERROR_STREAM_CAPTURE_MERGE, "this would join two captures"),
    ERROR(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
    ERROR(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a forked stream has not been joined"),
    ERROR(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "captured work would wait for other work"),
    ERROR(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the default stream would wait for a capture"),
    ERROR(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
    ERROR(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture"),
    ERROR(CUDA_ERROR_NOT_SUPPORTED, "the stand-in driver does not model this"),
};

static const struct error *find_error(CUresult code)
{
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (errors[i].code == code)
            return &errors[i];
    return NULL;
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    const struct error *row = find_error(error);
    *pStr = row ? row->name : NULL;
    return row ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    const struct error *row = find_error(error);
    *pStr = row ? row->text : NULL;
    return row ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
