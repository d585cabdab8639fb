#include "tests/bundle/probes.h"

#include "codegen/cuda/prelude.h"
#include "driver/nvrtc.h"
#include "support/library.h"
#include "support/vec.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char ampere_kernels[] = {
#include <probes_ampere.cu.inc>
};
static const char hopper_kernels[] = {
#include <probes_hopper.cu.inc>
};
static const char give_up_kernels[] = {
#include <probes_give_up.cu.inc>
};

static const probe_file ampere = {"", ampere_kernels, false}, hopper = {"", hopper_kernels, true},
                        give_up = {"#define TL_SELF_TEST\n", give_up_kernels, true};

const probe probes[] = {
    {"alignment", &ampere, "alignment", .threads = 32},
    {"convert", &ampere, "convert", .threads = 1024},
    {"maths", &ampere, "maths", .threads = 512},
    {"shuffle", &ampere, "shuffle", .threads = 32},
    {"copy_4", &ampere, "copy", 32, .form = 4},
    {"copy_8", &ampere, "copy", 32, .form = 8},
    {"copy_16", &ampere, "copy", 32, .form = 16},
    {"ldmatrix_2", &ampere, "ldmatrix", 32, .form = 0},
    {"ldmatrix_2_trans", &ampere, "ldmatrix", 32, .form = 1},
    {"ldmatrix_4", &ampere, "ldmatrix", 32, .form = 2},
    {"ldmatrix_4_trans", &ampere, "ldmatrix", 32, .form = 3},
    {"mma_f16", &ampere, "mma", 32, 0, .input = F16_NUMBERS},
    {"mma_bf16", &ampere, "mma", 32, 1, .input = BF16_NUMBERS},
    {"mma_tf32", &ampere, "mma", 32, 2, .input = F32_NUMBERS},
    {"mma_s8_s8", &ampere, "mma_bytes", 32, .form = 0},
    {"mma_s8_u8", &ampere, "mma_bytes", 32, .form = 1},
    {"mma_u8_s8", &ampere, "mma_bytes", 32, .form = 2},
    {"mma_u8_u8", &ampere, "mma_bytes", 32, .form = 3},
    {"barrier", &hopper, "barrier", .threads = 64},
    {"registers", &hopper, "registers", .threads = 384},
    {"tma_load_1d", &hopper, "tma_load", 32, 1, .has_map = true, .plain = true},
    {"tma_load_2d", &hopper, "tma_load", 32, 2, .has_map = true},
    {"tma_load_2d_plain", &hopper, "tma_load", 32, 2, .has_map = true, .plain = true},
    {"tma_load_3d", &hopper, "tma_load", 32, 3, .has_map = true},
    {"tma_load_4d", &hopper, "tma_load", 32, 4, .has_map = true},
    {"tma_load_5d", &hopper, "tma_load", 32, 5, .has_map = true},
    {"cluster", &hopper, "cluster", 128, 2, .has_map = true, .is_cluster = true},
    {"tma_store_2d", &hopper, "tma_store", 32, 2, .has_map = true, .stores = true},
    {"tma_store_3d", &hopper, "tma_store", 32, 3, .has_map = true, .stores = true},
    {"tma_store_4d", &hopper, "tma_store", 32, 4, .has_map = true, .stores = true},
    {"tma_store_5d", &hopper, "tma_store", 32, 5, .has_map = true, .stores = true},
    {"wgmma_bf16_64", &hopper, "wgmma", 128, 0, .input = BF16_NUMBERS},
    {"wgmma_bf16_128_trans_a", &hopper, "wgmma", 128, 1, .input = BF16_NUMBERS},
    {"wgmma_bf16_256_trans_b", &hopper, "wgmma", 128, 2, .input = BF16_NUMBERS},
    {"wgmma_f16_128_trans_both", &hopper, "wgmma", 128, 3, .input = F16_NUMBERS},
    {"wgmma_f16_256", &hopper, "wgmma", 128, 4, .input = F16_NUMBERS},
    {"wgmma_bf16_128_registers", &hopper, "wgmma", 128, 5, .input = BF16_NUMBERS},
    {"wgmma_f16_64_registers", &hopper, "wgmma", 128, 6, .input = F16_NUMBERS},
    {"wgmma_s8_s8", &hopper, "wgmma", 128, .form = 7},
    {"wgmma_s8_u8_registers", &hopper, "wgmma", 128, .form = 8},
    {"wgmma_u8_s8", &hopper, "wgmma", 128, .form = 9},
    {"wgmma_u8_u8", &hopper, "wgmma", 128, .form = 10},
    {"give_up", &give_up, "give_up", .threads = 1},
};
const int probe_count = TL_COUNT(probes);

/* ---- The driver. A probe goes straight to it, so that it tries nothing but the prelude. ---- */

// clang-format off
#define FUNCTIONS(X)                                                                               \
    X(cuInit) X(cuGetErrorName) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain)                \
    X(cuCtxPushCurrent) X(cuModuleLoadData) X(cuModuleGetFunction) X(cuLaunchKernel) X(cuMemAlloc) \
    X(cuMemcpyHtoD) X(cuMemcpyDtoH) X(cuTensorMapEncodeTiled)
// clang-format on

typedef struct driver_api {
    FUNCTIONS(TL_IMPORT_FIELD)
} driver_api;

static struct {
    driver_api api;
    int major, minor;
    CUdeviceptr input, output;
    const probe_file *file; /* that the module was made from */
    CUmodule module;
} gpu;

static _Noreturn void quit(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    exit(1);
}

static void check(const char *call, CUresult result)
{
    if (result == CUDA_SUCCESS)
        return;
    const char *name = NULL;
    gpu.api.cuGetErrorName(result, &name);
    quit(call, name ? name : "an unknown error");
}

#define CALL(function, ...) check(#function, gpu.api.function(__VA_ARGS__))
#define IMPORT(function) TL_IMPORT(driver_api, function)

static void open_gpu(void)
{
    static const tl_import imports[] = {FUNCTIONS(IMPORT)};
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        quit("there is no CUDA driver", dlerror());
    const char *missing = tl_library_bind(library, imports, TL_COUNT(imports), &gpu.api);
    if (missing)
        quit("the CUDA driver lacks a function", missing);
    CUcontext context;
    CALL(cuInit, 0);
    CALL(cuDeviceGetAttribute, &gpu.major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
    CALL(cuDeviceGetAttribute, &gpu.minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, 0);
    CALL(cuCtxPushCurrent, context);
    CALL(cuMemAlloc, &gpu.input, sizeof(uint32_t[PROBE_WORDS]));
    CALL(cuMemAlloc, &gpu.output, sizeof(uint32_t[PROBE_WORDS]));
}

static void load_module(void *state)
{
    tl_arena *arena = state;
    const char *source =
        tl_format(arena, "%s%s", gpu.file->defines, tl_cuda_with_prelude(arena, gpu.file->kernels));
    const char *arch =
        tl_format(arena, "sm_%d%d%s", gpu.major, gpu.minor, gpu.major == 9 ? "a" : "");
    tl_nvrtc_result result = tl_nvrtc_compile(arena, source, arch);
    if (strstr(result.log, "(C75")) /* ptxas changed what is to be tried */
        quit("ptxas", result.log);
    CALL(cuModuleLoadData, &gpu.module, result.cubin);
}

/* ---- A probe's arguments ---- */

static uint32_t scramble(uint32_t x)
{
    x = (x + 1) * 2654435761U;
    x = (x ^ x >> 15) * 2246822519U;
    return x ^ x >> 13;
}

static uint32_t input_word(probe_input kind, uint32_t index)
{
    /* 0, 1, 2 and 3, each with a random sign. */
    static const uint32_t f16[] = {0, 0x3c00, 0x4000, 0x4200}, bf16[] = {0, 0x3f80, 0x4000, 0x4040};
    const uint32_t bits = scramble(index), *sizes = kind == F16_NUMBERS ? f16 : bf16;
    uint32_t pair = sizes[bits >> 8 & 3] << 16 | sizes[bits >> 4 & 3] | (bits & 0x80008000);
    return kind == ANY_BITS ? bits : kind == F32_NUMBERS ? pair & 0xffff0000 : pair;
}

/* Of 16-bit elements. Rows are padded, and end in the middle of 16 bytes. Returns the
 * box's bytes. */
static int encode_map(const probe *p, CUtensorMap *map)
{
    const cuuint64_t sizes[] = {75, 10, 3, 2, 2};
    static const cuuint64_t strides[] = {160, 1600, 4800, 9600};
    static const cuuint32_t box[] = {64, 16, 2, 2, 2}, steps[] = {1, 1, 1, 1, 1};
    CALL(cuTensorMapEncodeTiled, map, CU_TENSOR_MAP_DATA_TYPE_UINT16, p->form,
         (void *)(p->stores ? gpu.output : gpu.input), sizes, strides, box, steps,
         CU_TENSOR_MAP_INTERLEAVE_NONE,
         p->plain ? CU_TENSOR_MAP_SWIZZLE_NONE : CU_TENSOR_MAP_SWIZZLE_128B,
         CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    int bytes = 2;
    for (int i = 0; i < p->form; i++)
        bytes *= (int)box[i];
    return bytes;
}

bool run_probe(const probe *p, uint32_t output[PROBE_WORDS])
{
    enum { BYTES = sizeof(uint32_t[PROBE_WORDS]), SHARED_BYTES = 41 << 10 };
    if (!gpu.major)
        open_gpu();
    if (p->file->needs_hopper ? gpu.major != 9 : gpu.major < 8)
        return false;
    if (gpu.file != p->file) {
        gpu.file = p->file;
        tl_arena arena = {0};
        if (tl_protect(&arena, load_module, &arena) != TL_OK)
            quit("cannot compile", tl_last_error());
        tl_arena_free(&arena);
    }

    for (int i = 0; i < PROBE_WORDS; i++)
        output[i] = input_word(p->input, i);
    CALL(cuMemcpyHtoD, gpu.input, output, BYTES);
    CALL(cuMemcpyHtoD, gpu.output, memset(output, 0xff, BYTES), BYTES);
    CUtensorMap map;
    int form = p->form, box_bytes = p->has_map ? encode_map(p, &map) : 0;
    CUfunction function;
    CALL(cuModuleGetFunction, &function, gpu.module, p->kernel);
    CALL(cuLaunchKernel, function, 1 + p->is_cluster, 1, 1, p->threads, 1, 1, SHARED_BYTES, NULL,
         (void *[]){&gpu.input, &gpu.output, &form, &map, &box_bytes}, NULL);
    CALL(cuMemcpyDtoH, output, gpu.output, BYTES);
    return true;
}
