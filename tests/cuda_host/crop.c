#include "tests/cuda_host/crop.h"

#include "codegen/cuda/prelude.h"
#include "driver/nvrtc.h"

enum { SHARED_BYTES = 64 << 10 };

static const char source[] =
    "extern \"C\" __global__ void __launch_bounds__(1)\n"
    "crop(const float *x, float *y, long long n, long long m,\n"
    "     const __grid_constant__ tl_tensor_map from, const __grid_constant__ tl_tensor_map to)\n"
    "{\n"
    "    TL_SHARED_MEMORY(shared);\n"
    "    unsigned char *box = shared + 63 * 1024;\n"
    "    tl_barrier_init(shared, 1);\n"
    "    tl_barrier_init_fence();\n"
    "    __syncthreads();\n"
    "    for (int task = blockIdx.x, turn = 0; 8 * task < m; task += gridDim.x, turn++) {\n"
    "        tl_barrier_expect(shared, 1024);\n"
    "        tl_tma_load(box, &from, shared, 0, 8 * task);\n"
    "        tl_barrier_wait(shared, turn & 1);\n"
    "        tl_tma_store(&to, box, 0, 8 * task);\n"
    "        tl_tma_commit();\n"
    "        tl_tma_wait<0>();\n"
    "    }\n"
    "}\n";

static void compile(void *plan)
{
    const char *whole = tl_cuda_with_prelude(&arena, source);
    ((tl_plan *)plan)->code = (void *)tl_nvrtc_cubin(&arena, whole, "sm_90a");
}

static tl_plan_tensor_map rows_of(hand_plan *h, int argument, tl_size rows, int pitch, int skipped)
{
    return (tl_plan_tensor_map){.argument = argument,
                                .offset = hand_size(h, skipped * (int64_t)sizeof(float)),
                                .dtype = TL_F32,
                                .rank = 2,
                                .sizes = {hand_size(h, CROP_WIDTH), rows},
                                .strides = {0, hand_size(h, pitch * (int64_t)sizeof(float))},
                                .box = {CROP_WIDTH, 8},
                                .is_written = argument == 1};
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
    tl_plan_tensor_map maps[] = {rows_of(&h, 0, n, pitch, CROP_SKIPPED),
                                 rows_of(&h, 1, m, CROP_WIDTH, 0)};
    tl_plan_kernel copy = {.name = "crop",
                           .block_threads = 1,
                           .local_bytes = SHARED_BYTES,
                           .persistent = true,
                           .tensor_map_count = TL_COUNT(maps),
                           .tensor_maps = maps};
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
