/* What the machine offers, and memory on each device. */
#include "runtime/cuda.h"
#include "runtime/memory.h"
#include "support/heap.h"

#include <stdio.h>
#include <string.h>

enum { LINE_CAPACITY = 256 };

/* The rest of the first line of a file that starts with `prefix`, or NULL. */
static char *find_line(const char *path, const char *prefix, char line[LINE_CAPACITY])
{
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char *rest = NULL;
    while (!rest && fgets(line, LINE_CAPACITY, file))
        if (strncmp(line, prefix, strlen(prefix)) == 0)
            rest = line + strlen(prefix);
    fclose(file);
    if (rest)
        rest[strcspn(rest, "\n")] = '\0';
    return rest;
}

static tl_status check_device(tl_device device)
{
    if ((unsigned)device > TL_DEVICE_REFERENCE)
        return tl_fail(TL_ERR_ARGUMENT, "%d is not a tl_device", (int)device);
    return TL_OK;
}

static tl_status describe_cpu(char *text, size_t capacity)
{
    if (!TENLO_WITH_LLVM)
        return tl_fail(TL_ERR_UNSUPPORTED, "this build has no CPU back end: it lacks LLVM");
    char line[LINE_CAPACITY];
    const char *model = find_line("/proc/cpuinfo", "model name", line);
    int cores = tl_usable_cores();
    snprintf(text, capacity, "%s, %d usable core%s", model ? model + strspn(model, "\t :") : "CPU",
             cores, cores == 1 ? "" : "s");
    return TL_OK;
}

static tl_status describe_gpu(char *text, size_t capacity)
{
    tl_gpu_info gpu;
    tl_status status = tl_cuda_identify(&gpu);
    if (!status)
        snprintf(text, capacity, "%s, sm_%d%d, %d multiprocessors", gpu.name, gpu.major, gpu.minor,
                 gpu.multiprocessors);
    return status;
}

tl_status tl_device_describe(tl_device device, char *text, size_t capacity)
{
    if (!text && capacity)
        return tl_fail(TL_ERR_ARGUMENT, "tl_device_describe: the text is NULL");
    if (capacity)
        *text = '\0';
    switch (device) {
    case TL_DEVICE_CPU: return describe_cpu(text, capacity);
    case TL_DEVICE_CUDA: return describe_gpu(text, capacity);
    case TL_DEVICE_REFERENCE: snprintf(text, capacity, "reference interpreter"); return TL_OK;
    }
    return check_device(device);
}

tl_status tl_device_alloc(tl_device device, size_t bytes, void **memory)
{
    if (!memory)
        return tl_fail(TL_ERR_ARGUMENT, "tl_device_alloc: the place for the result is NULL");
    *memory = NULL;
    if (device == TL_DEVICE_CUDA)
        return tl_cuda_alloc(bytes, memory);
    tl_status status = check_device(device);
    return status ? status : tl_host_alloc(bytes, memory);
}

void tl_device_free(tl_device device, void *memory)
{
    if (device != TL_DEVICE_CUDA)
        tl_heap_free(memory);
    else if (memory)
        tl_cuda_free(memory);
}

tl_status tl_device_copy(tl_device device, void *to, const void *from, size_t bytes, bool to_device)
{
    tl_status status = check_device(device);
    if (status || !bytes)
        return status;
    if (!to || !from)
        return tl_fail(TL_ERR_ARGUMENT, "cannot copy %zu bytes %s NULL", bytes, to ? "from" : "to");
    if (device == TL_DEVICE_CUDA)
        return tl_cuda_copy(to, from, bytes, to_device);
    memmove(to, from, bytes);
    return TL_OK;
}

/* The status of a call that has waited for a stream. */
static tl_status with_faults(tl_status status, tl_device device, void *stream)
{
    return status || device != TL_DEVICE_CUDA ? status : tl_cuda_take_fault(stream);
}

tl_status tl_device_write(tl_device device, void *memory, const void *host, size_t bytes)
{
    return with_faults(tl_device_copy(device, memory, host, bytes, true), device, NULL);
}

tl_status tl_device_read(tl_device device, void *host, const void *memory, size_t bytes)
{
    return with_faults(tl_device_copy(device, host, memory, bytes, false), device, NULL);
}

tl_status tl_device_wait(tl_device device, void *stream)
{
    tl_status status = device == TL_DEVICE_CUDA ? tl_cuda_wait(stream) : check_device(device);
    return with_faults(status, device, stream);
}
