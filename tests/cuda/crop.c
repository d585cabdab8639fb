#include "tests/cuda/crop.h"

#include "codegen/cuda/prelude.h"
#include "driver/nvrtc.h"

enum { SHARED_BYTES = 64 << 10 };

static const char source[] =
    "extern \"C\" __global__ void __launch_bounds__(1)\n"
    "crop(const float *x, float *y, long long n, long long m, const __grid_constant__ tl_tensor_map from)\n"
    "{\n"
    "    TL_SHARED_MEMORY(shared);\n"
    "    float *box = (float *)(shared + 63 * 1024);\n"
    "    tl_barrier_init(shared, 1);\n"
    "    tl_barrier_init_fence();\n"
    "    __syncthreads();\n"
    "    tl_barrier_expect(shared, 1024);\n"
    "    tl_tma_load(box, &from, shared, 4, 8 * blockIdx.x);\n"
    "    tl_barrier_wait(shared, 0);\n"
    "    for (int i = 0; i < 256 && 8 * blockIdx.x + i / 32 < m; i++)\n"
    "        y[256 * blockIdx.x + i] = box[i ^ i / 32 * 4];\n"
    "}\n";

static void compile(void *plan)
{
    const char *whole = tl_cuda_with_prelude(&arena, source);
    ((tl_plan *)plan)->code = (void *)tl_nvrtc_cubin(&arena, whole, "sm_90a");
}

tl_program *crop(int pitch, int launches)
{
    hand_plan h = empty_plan();
    expect_ok(tl_protect(&arena, compile, &h.plan));
    tl_size n = hand_symbol(&h, "n"), m = hand_symbol(&h, "m");
    tl_plan_argument x =
        hand_input(&h, "x", TL_F32, hand_formula(&h, TL_FORMULA_MUL, n, hand_size(&h, pitch)));
    tl_plan_argument y = hand_output(
        &h, "y", TL_F32, hand_formula(&h, TL_FORMULA_MUL, m, hand_size(&h, CROP_WIDTH)));
    tl_size padded = hand_formula(&h, TL_FORMULA_ADD, m, hand_size(&h, 7));
    tl_size tasks = hand_formula(&h, TL_FORMULA_DIV, padded, hand_size(&h, 8));
    tl_plan_tensor_map map = {.dtype = TL_F32,
                              .rank = 2,
                              .sizes = {hand_size(&h, CROP_SKIPPED + CROP_WIDTH), n},
                              .strides = {0, hand_size(&h, pitch * (int64_t)sizeof(float))},
                              .box = {CROP_WIDTH, 8}};
    tl_plan_kernel copy = {.name = "crop",
                           .block_threads = 1,
                           .local_bytes = SHARED_BYTES,
                           .tensor_map_count = 1,
                           .tensor_maps = &map};
    for (int i = 0; i < launches; i++)
        hand_launch(&h, copy, tasks, HAND_ARGUMENTS(x, y));
    return hand_create(&h);
}

tl_status queue_crop(const tl_program *program, const float *x, int n, float *y, int m,
                     CUstream stream)
{
    return tl_run_with(program, (const void *[]){x}, (void *[]){y},
                       TL_RUN_OPTIONS(.symbols = (int64_t[]){n, m}, .stream = stream));
}

float *counting_numbers(int count)
{
    float *host = test_malloc(count * sizeof *host);
    for (int i = 0; i < count; i++)
        host[i] = (float)i;
    void *memory;
    expect_ok(tl_device_alloc(TL_DEVICE_CUDA, count * sizeof *host, &memory));
    expect_ok(tl_device_write(TL_DEVICE_CUDA, memory, host, count * sizeof *host));
    test_free(host);
    return memory;
}
