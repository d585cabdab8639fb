/* Modules, their functions, and launches. */
#include "grid.h"
#include "image.h"

#include <stdlib.h>

struct CUfunc_st {
    const tl_emu_object *object;
    const tl_emu_kernel *kernel;
    int max_shared;
};

struct CUmod_st {
    CUmodule next;
    tl_emu_object object;
    int function_count;
    struct CUfunc_st *functions;
};

static CUmodule modules;

/* The link that holds a module, or the null one at the end. */
static CUmodule *find_module(CUmodule handle)
{
    CUmodule *link = &modules;
    while (*link && *link != handle)
        link = &(*link)->next;
    return link;
}

static bool function_exists(CUfunction handle)
{
    for (CUmodule module = modules; module; module = module->next)
        if ((uintptr_t)handle - (uintptr_t)module->functions <
            module->function_count * sizeof *handle)
            return true;
    return false;
}

static void unload(CUmodule *link)
{
    CUmodule module = *link;
    *link = module->next;
    tl_emu_object_close(&module->object);
    free(module->functions);
    free(module);
}

void tl_emu_reset_modules(void)
{
    while (modules)
        unload(&modules);
}

static CUresult list_functions(CUmodule module)
{
    const tl_emu_kernel *kernels = module->object.kernels;
    while (kernels[module->function_count].name)
        module->function_count++;
    module->functions = calloc(module->function_count + 1, sizeof *module->functions);
    if (!module->functions)
        return CUDA_ERROR_OUT_OF_MEMORY;
    for (int i = 0; i < module->function_count; i++)
        module->functions[i] =
            (struct CUfunc_st){&module->object, &kernels[i], TL_EMU_DEFAULT_SHARED};
    return CUDA_SUCCESS;
}

/* A cubin serves one major version, from its own minor version on. */
static bool runs_here(const char *arch)
{
    const tl_emu_device *device = tl_emu_the_device();
    long version = strtol(arch + strlen("sm_"), NULL, 10);
    return version / 10 == device->major && version % 10 <= device->minor;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    TL_EMU_ENTER(CONTEXT);
    if (!module || !image)
        return CUDA_ERROR_INVALID_VALUE;
    const char *arch = tl_emu_image_strings(image);
    if (!arch)
        return tl_emu_report(CUDA_ERROR_INVALID_IMAGE,
                             "only a cubin made by the stand-in NVRTC can be loaded");
    if (tl_emu_switch("TENLO_STANDIN_DRIVER", "12")) /* the stand-in NVRTC is of CUDA 13 */
        return CUDA_ERROR_INVALID_IMAGE;
    if (!runs_here(arch))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;

    CUmodule added = calloc(1, sizeof *added);
    if (!added)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = tl_emu_object_open(&added->object, arch + strlen(arch) + 1);
    if (result != CUDA_SUCCESS) {
        free(added);
        return result;
    }
    added->next = modules;
    modules = added;
    result = list_functions(added);
    if (result == CUDA_SUCCESS)
        *module = added;
    else
        unload(&modules);
    return result;
}

CUresult cuModuleUnload(CUmodule hmod)
{
    TL_EMU_ENTER(CONTEXT);
    CUmodule *link = find_module(hmod);
    if (!*link)
        return CUDA_ERROR_INVALID_HANDLE;
    CUresult fault = tl_emu_finish_all();
    unload(link);
    return fault;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    TL_EMU_ENTER(CONTEXT);
    if (!*find_module(hmod))
        return CUDA_ERROR_INVALID_HANDLE;
    for (int i = 0; i < hmod->function_count; i++) {
        if (!strcmp(hmod->functions[i].kernel->name, name)) {
            *hfunc = &hmod->functions[i];
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

static CUresult unknown_attribute(CUfunction_attribute attribute)
{
    return tl_emu_report(CUDA_ERROR_INVALID_VALUE, "function attribute %d is not modelled",
                         attribute);
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc)
{
    TL_EMU_ENTER(CONTEXT);
    if (!function_exists(hfunc))
        return CUDA_ERROR_INVALID_HANDLE;
    switch (attrib) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *pi = hfunc->kernel->max_threads; break;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *pi = hfunc->max_shared; break;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *pi = 0; break;
    default: return unknown_attribute(attrib);
    }
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value)
{
    TL_EMU_ENTER(CONTEXT);
    if (!function_exists(hfunc))
        return CUDA_ERROR_INVALID_HANDLE;
    if (attrib != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return unknown_attribute(attrib);
    if (value < 0 || value > tl_emu_the_device()->max_shared)
        return CUDA_ERROR_INVALID_VALUE;
    hfunc->max_shared = value;
    return CUDA_SUCCESS;
}

/* ---- Launches ---- */

typedef struct launch {
    CUfunction function;
    tl_emu_grid grid;
    max_align_t values[]; /* each argument starts at a new element */
} launch;

static size_t slots(const tl_emu_parameter *parameter)
{
    return (parameter->bytes + sizeof(max_align_t) - 1) / sizeof(max_align_t);
}

/* Pointers are looked up only now, so that memory freed in the meantime is a fault. */
CUresult tl_emu_run_launch(void *data)
{
    static void *arguments[TL_EMU_MAX_PARAMETERS];
    static const tl_emu_buffer *buffers[TL_EMU_MAX_PARAMETERS];
    launch *queued = data;
    if (!function_exists(queued->function))
        return tl_emu_report(CUDA_ERROR_ILLEGAL_ADDRESS, "a graph's kernel has been unloaded");
    const tl_emu_kernel *kernel = queued->grid.kernel;
    max_align_t *value = queued->values;
    for (int i = 0; i < kernel->parameter_count; value += slots(&kernel->parameters[i++])) {
        arguments[i] = value;
        buffers[i] = NULL;
        uintptr_t *pointer = arguments[i];
        if (!kernel->parameters[i].is_pointer || !*pointer)
            continue;
        buffers[i] = tl_emu_find_buffer(*pointer);
        *pointer = buffers[i] ? (uintptr_t)tl_emu_resolve(*pointer, 0) : *pointer | TL_EMU_POISON;
    }
    queued->grid.arguments = arguments;
    queued->grid.buffers = buffers;
    return tl_emu_run_grid(&queued->grid);
}

CUresult tl_emu_run_launch_early(void *data)
{
    ((launch *)data)->grid.starts_early = true;
    return tl_emu_run_launch(data);
}

static bool fits(tl_emu_dim size, unsigned x, unsigned y, unsigned z)
{
    return size.x && size.y && size.z && size.x <= x && size.y <= y && size.z <= z;
}

static CUresult check_limits(const tl_emu_grid *grid, int max_shared)
{
    const char *name = grid->kernel->name;
    tl_emu_dim blocks = grid->blocks, threads = grid->threads;
    unsigned max_threads = grid->kernel->max_threads;
    if (!fits(blocks, INT32_MAX, UINT16_MAX, UINT16_MAX))
        return tl_emu_report(CUDA_ERROR_INVALID_VALUE,
                             "kernel %s: a grid cannot have %u x %u x %u blocks", name, blocks.x,
                             blocks.y, blocks.z);
    if (!fits(threads, TL_EMU_MAX_THREADS, TL_EMU_MAX_THREADS, TL_EMU_MAX_BLOCK_Z) ||
        threads.x * threads.y * threads.z > max_threads ||
        threads.x * threads.y * threads.z > TL_EMU_MAX_THREADS)
        return tl_emu_report(CUDA_ERROR_INVALID_VALUE,
                             "kernel %s: a block cannot have %u x %u x %u threads; its bound is %u",
                             name, threads.x, threads.y, threads.z, max_threads);
    unsigned together = grid->kernel->cluster_blocks;
    if (blocks.x % together)
        return tl_emu_report(CUDA_ERROR_INVALID_CLUSTER_SIZE,
                             "kernel %s: %u blocks are no whole number of clusters", name,
                             blocks.x);
    if (together > 1 && (threads.x % (4 * TL_EMU_WARP) || threads.y * threads.z > 1 ||
                         together * threads.x > TL_EMU_MAX_THREADS))
        return tl_emu_report(CUDA_ERROR_NOT_SUPPORTED,
                             "kernel %s: only clusters of up to 8 whole warpgroups are modelled",
                             name);
    if (grid->shared_bytes > (unsigned)max_shared)
        return tl_emu_report(CUDA_ERROR_INVALID_VALUE,
                             "kernel %s: %u bytes of shared memory need an opt-in beyond %d", name,
                             grid->shared_bytes, max_shared);
    if (grid->kernel->parameter_count > TL_EMU_MAX_PARAMETERS)
        return tl_emu_report(CUDA_ERROR_NOT_SUPPORTED, "kernel %s: too many parameters", name);
    return CUDA_SUCCESS;
}

static CUresult pack(CUfunction function, const tl_emu_grid *grid, void *const *arguments,
                     void **data, size_t *size)
{
    const tl_emu_parameter *parameters = grid->kernel->parameters;
    int count = grid->kernel->parameter_count;
    size_t bytes = sizeof(launch);
    for (int i = 0; i < count; i++) {
        if (!arguments || !arguments[i])
            return CUDA_ERROR_INVALID_VALUE;
        bytes += slots(&parameters[i]) * sizeof(max_align_t);
    }
    launch *queued = calloc(1, bytes);
    if (!queued)
        return CUDA_ERROR_OUT_OF_MEMORY;
    queued->function = function;
    queued->grid = *grid;
    max_align_t *value = queued->values;
    for (int i = 0; i < count; value += slots(&parameters[i++]))
        memcpy(value, arguments[i], parameters[i].bytes);
    *data = queued;
    *size = bytes;
    return CUDA_SUCCESS;
}

CUresult tl_emu_pack_launch(const CUDA_KERNEL_NODE_PARAMS *given, void **data, size_t *bytes)
{
    CUfunction f = given->func;
    if (!function_exists(f))
        return CUDA_ERROR_INVALID_HANDLE;
    if (given->extra)
        return tl_emu_report(CUDA_ERROR_NOT_SUPPORTED, "packed arguments are not modelled");
    tl_emu_grid grid = {.object = f->object,
                        .kernel = f->kernel,
                        .blocks = {given->gridDimX, given->gridDimY, given->gridDimZ},
                        .threads = {given->blockDimX, given->blockDimY, given->blockDimZ},
                        .shared_bytes = given->sharedMemBytes};
    TL_EMU_REQUIRE(check_limits(&grid, f->max_shared));
    return pack(f, &grid, given->kernelParams, data, bytes);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    TL_EMU_ENTER(CONTEXT);
    CUDA_KERNEL_NODE_PARAMS given = {f,         gridDimX,  gridDimY,       gridDimZ,     blockDimX,
                                     blockDimY, blockDimZ, sharedMemBytes, kernelParams, extra,
                                     NULL,      NULL};
    void *data = NULL;
    size_t bytes = 0;
    TL_EMU_REQUIRE(tl_emu_pack_launch(&given, &data, &bytes));
    CUresult result = tl_emu_enqueue(hStream, tl_emu_run_launch, data, bytes);
    free(data);
    return result;
}
