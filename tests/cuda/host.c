#include "tests/cuda/host.h"

#include "driver/nvrtc.h"

#include <tenlo/tenlo.h>

#include <dlfcn.h>

#define IMPORT(function) TL_IMPORT(struct driver, function)
static const tl_import imports[] = {FUNCTIONS(IMPORT)};

struct driver driver;
tl_arena arena;
static const void *cubin;

#define KERNEL "extern \"C\" __global__ void __launch_bounds__(1) "

static const char source[] =
    "struct alignas(16) quad { float at[4]; };\n" KERNEL
    "negate(const float *x, float *y, long long n) { *y = -*x; }\n" KERNEL
    "twice(const quad *x, quad *y, long long n)\n"
    "{\n"
    "    quad q = x[blockIdx.x];\n"
    "    y[blockIdx.x] = {{2 * q.at[0], 2 * q.at[1], 2 * q.at[2], 2 * q.at[3]}};\n"
    "}\n" KERNEL "add(const quad *x, const float *b, quad *y, long long n)\n"
    "{\n"
    "    quad q = x[n - 1 - blockIdx.x];\n"
    "    y[n - 1 - blockIdx.x] = {{q.at[0] + *b, q.at[1] + *b, q.at[2] + *b, q.at[3] + *b}};\n"
    "}\n";

static void compile(void *state)
{
    (void)state;
    cubin = tl_nvrtc_cubin(&arena, source, "sm_90a");
}

int set_up(void **state)
{
    (void)state;
    CUcontext primary;
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    return !library || tl_library_bind(library, imports, TL_COUNT(imports), &driver) ||
           driver.cuInit(0) || driver.cuDevicePrimaryCtxRetain(&primary, 0) ||
           driver.cuCtxSetCurrent(primary) || tl_protect(&arena, compile, NULL);
}

long calls_to(const char *function)
{
    struct counter {
        TL_IMPORT_FIELD(tl_emu_calls)
    } counter;
    static const tl_import import[] = {TL_IMPORT(struct counter, tl_emu_calls)};
    bool missing = tl_library_bind(dlopen("libcuda.so.1", RTLD_NOW), import, 1, &counter);
    return missing ? 0 : counter.tl_emu_calls(function);
}

int tear_down(void **state)
{
    (void)state;
    tl_arena_free(&arena);
    return 0;
}

tl_plan_kernel kernel(const char *name)
{
    return (tl_plan_kernel){.name = name, .block_threads = 1};
}

hand_plan empty_plan(void)
{
    return (hand_plan){.plan = {.device = TL_DEVICE_CUDA, .code = (void *)cubin}};
}

tl_program *affine(void)
{
    static const float minus_bias = -7;
    hand_plan h = empty_plan();
    h.plan.setup_count = 1;
    tl_size n = hand_symbol(&h, "n");
    tl_size length = hand_formula(&h, TL_FORMULA_MUL, n, hand_size(&h, 4));
    tl_plan_argument x = hand_input(&h, "x", TL_F32, length);
    tl_plan_argument y = hand_output(&h, "y", TL_F32, length);
    tl_plan_argument raw = hand_constant(&h, (tl_plan_constant){4, &minus_bias, true, NULL});
    tl_plan_argument bias = hand_constant(&h, (tl_plan_constant){4, NULL, false, NULL});
    tl_plan_argument between = hand_workspace(&h, h.inputs.at[0].bytes);
    hand_launch(&h, kernel("negate"), hand_size(&h, 1), HAND_ARGUMENTS(raw, bias));
    hand_launch(&h, kernel("twice"), n, HAND_ARGUMENTS(x, between));
    hand_launch(&h, kernel("add"), n, HAND_ARGUMENTS(between, bias, y));
    return hand_create(&h);
}

tl_program *affine_by_library(void)
{
    static const float identity[4][4] = {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}};
    tl_context *cx = tl_context_create();
    tl_tensor *w = tl_constant(cx, "w", TL_F32, TL_SHAPE(4, 4), identity);
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(tl_symbol(cx, "n"), 4));
    tl_tensor *same = tl_matmul(cx, tl_matmul(cx, x, w), w);
    tl_output(cx, "y", tl_add(cx, tl_mul(cx, same, tl_int(cx, 2)), tl_int(cx, 7)));
    tl_program *program;
    expect_ok(
        tl_compile(cx,
                   TL_OPTIONS(.device = TL_DEVICE_CUDA, .library_calls = true,
                              .schedule = "tenlo schedule 1\nkernel0\ncall cublaslt algorithm 1"),
                   &program));
    tl_context_free(cx);
    assert_int_equal(tl_program_launch_count(program), 2);
    return program;
}

job new_job(int first, int x_shift, int y_shift)
{
    float host[2][LENGTH + MARGIN];
    void *memory[2];
    for (int i = 0; i < LENGTH + MARGIN; i++) {
        host[0][i] = (float)(first + i - x_shift);
        host[1][i] = GUARD;
    }
    for (int i = 0; i < 2; i++) {
        expect_ok(tl_device_alloc(TL_DEVICE_CUDA, sizeof host[i], &memory[i]));
        expect_ok(tl_device_write(TL_DEVICE_CUDA, memory[i], host[i], sizeof host[i]));
    }
    return (job){first, x_shift, y_shift, memory[0], memory[1]};
}

tl_status queue(const tl_program *program, const job *j, int64_t groups, CUstream stream)
{
    return tl_run_with(program, (const void *[]){j->x + j->x_shift}, (void *[]){j->y + j->y_shift},
                       TL_RUN_OPTIONS(.symbols = &groups, .stream = stream));
}

bool has_written(const job *j, int groups)
{
    float y[LENGTH + MARGIN];
    expect_ok(tl_device_read(TL_DEVICE_CUDA, y, j->y, sizeof y));
    for (int i = -j->y_shift; i < LENGTH + MARGIN - j->y_shift; i++)
        if (y[i + j->y_shift] != (float)(i >= 0 && i < 4 * groups ? 2 * (j->first + i) + 7 : GUARD))
            return false;
    return true;
}

void finish_job(const job *j, int groups)
{
    assert_true(has_written(j, groups));
    tl_device_free(TL_DEVICE_CUDA, j->x);
    tl_device_free(TL_DEVICE_CUDA, j->y);
}

CUstream new_stream(void)
{
    CUstream stream;
    assert_int_equal(driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
    return stream;
}

size_t free_memory(void)
{
    size_t available, total;
    assert_int_equal(driver.cuMemGetInfo(&available, &total), CUDA_SUCCESS);
    return available;
}

void begin_capture(CUstream stream)
{
    assert_cuda(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

CUgraphExec end_capture(CUstream stream)
{
    CUgraph graph;
    CUgraphExec executable;
    assert_cuda(driver.cuStreamEndCapture(stream, &graph));
    assert_cuda(driver.cuGraphInstantiate(&executable, graph, 0));
    assert_cuda(driver.cuGraphDestroy(graph));
    return executable;
}
