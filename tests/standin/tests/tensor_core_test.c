/* Small products on tensor cores compile cleanly, give exact results on the stand-in, and are
 * caught with any one fault planted in them. */
#include "harness.h"

#include "codegen/cuda/prelude.h"
#include "tests/common/ptx.h"
#include "tests/common/sass.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// clang-format off
#define FAULTS                                                                                     \
    SOUND, NO_BARRIER, LAX_COPY_WAIT, NO_EMPTY_COMMIT, EARLY_REFILL, COPY_MISALIGNED, NO_MASK,     \
    LANE_SKIPS, NO_INIT_FENCE, WRONG_PARITY, NO_EMPTY_WAIT, NO_FULL_WAIT, FEW_BYTES, MANY_BYTES,   \
    FEW_ARRIVALS, EARLY_RELEASE, BOX_MISALIGNED, ODD_START, GREEDY_CLAIM, NO_WGMMA_FENCE,          \
    WRONG_STRIDE, TOUCHED_ACCUMULATOR, NO_LAST_WAIT, NO_ASYNC_FENCE, LATE_ASYNC_FENCE,             \
    NO_STORE_WAIT, LOCAL_RELEASE, BOTH_COPY, NO_EARLIER_WAIT
// clang-format on
enum { FAULTS };

#define SPELL(...) #__VA_ARGS__
#define EXPAND(...) SPELL(__VA_ARGS__)

static const char ampere[] = {
#include <ampere.cu.inc>
};
static const char hopper[] = {
#include <hopper.cu.inc>
};

static tl_arena arena;
static char *ampere_cubin, *hopper_cubin;

static const char *source_of(const char *kernels, const char *fault)
{
    return tl_cuda_with_prelude(&arena, tl_format(&arena, "enum { %s };\n#define FAULT(x) %s\n%s",
                                                  EXPAND(FAULTS), fault, kernels));
}

static int compile_kernels(void **state)
{
    (void)state;
    ampere_cubin = compile_cubin(source_of(ampere, "x"), "sm_90a");
    hopper_cubin = compile_cubin(source_of(hopper, "x"), "sm_90a");
    return 0;
}

static int free_kernels(void **state)
{
    (void)state;
    free(ampere_cubin);
    free(hopper_cubin);
    tl_arena_free(&arena);
    return 0;
}

/* ---- Matrices of small integers, whose products are exact even in bf16 ---- */

typedef struct shape {
    int m, n, k;
} shape;

static float element(unsigned seed, unsigned row, unsigned column)
{
    unsigned mixed = (seed + 1009 * row + column) * 2654435761U;
    return (float)((mixed ^ mixed >> 15) * 2246822519U >> 16 & 3) - 1.F - (float)(seed & 1);
}

enum { SEED_A = 1, SEED_B = 1 << 20, F32 = 4, BF16 = 2 };

/* A bf16 is the high half of a float. */
static CUdeviceptr matrix(unsigned seed, int rows, int columns, size_t bytes, bool transposed)
{
    char *data = malloc(bytes * rows * columns);
    for (int i = 0; i < rows * columns; i++) {
        float x = transposed ? element(seed, i % rows, i / rows)
                             : element(seed, i / columns, i % columns);
        memcpy(data + i * bytes, (char *)&x + sizeof x - bytes, bytes);
    }
    CUdeviceptr memory = upload(data, bytes * rows * columns);
    free(data);
    return memory;
}

static bool is_product(const char *c, size_t bytes, shape s)
{
    for (int i = 0; i < s.m * s.n; i++) {
        float found = 0, sum = 0;
        memcpy((char *)&found + sizeof found - bytes, c + i * bytes, bytes);
        for (int k = 0; k < s.k; k++)
            sum += element(SEED_A, i / s.n, k) * element(SEED_B, k, i % s.n);
        if (found != sum)
            return false;
    }
    return true;
}

typedef struct layout {
    CUdeviceptr data;
    cuuint64_t columns, rows, pitch;
    cuuint32_t box_columns, box_rows, rank;
} layout;

static CUresult encode(CUtensorMap *map, layout l)
{
    return cuTensorMapEncodeTiled(
        map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, l.rank, (void *)l.data,
        (cuuint64_t[]){l.columns, l.rows}, &l.pitch, (cuuint32_t[]){l.box_columns, l.box_rows},
        (cuuint32_t[]){1, 1}, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
        CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static CUtensorMap map_of(CUdeviceptr data, int rows, int columns, int box_rows)
{
    CUtensorMap map;
    assert_cuda(encode(&map, (layout){data, columns, rows, 2ULL * columns, 64, box_rows, 2}));
    return map;
}

/* ---- Launches. Each returns the stand-in's report, or "wrong", or "" for the right product. ----
 */

typedef struct job {
    const char *cubin, *kernel;
    int blocks, threads, shared_bytes;
    shape shape;
    CUdeviceptr c;
    size_t element_bytes;
    bool starts_early;
} job;

/* Twice in a graph, where the second may start before the first has ended. */
static void launch_early(CUDA_KERNEL_NODE_PARAMS kernel)
{
    CUgraph graph;
    CUgraphExec executable;
    CUgraphNode nodes[2];
    CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                            .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    assert_cuda(cuGraphCreate(&graph, 0));
    for (int i = 0; i < 2; i++)
        assert_cuda(cuGraphAddKernelNode(&nodes[i], graph, NULL, 0, &kernel));
    assert_cuda(cuGraphAddDependencies(graph, &nodes[0], &nodes[1], &edge, 1));
    assert_cuda(cuGraphInstantiate(&executable, graph, 0));
    assert_cuda(cuGraphLaunch(executable, NULL));
}

static const char *run(job j, void **arguments)
{
    CUmodule module;
    CUfunction function;
    assert_cuda(cuModuleLoadData(&module, j.cubin));
    assert_cuda(cuModuleGetFunction(&function, module, j.kernel));
    assert_cuda(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   j.shared_bytes));
    if (j.starts_early)
        launch_early((CUDA_KERNEL_NODE_PARAMS){function, j.blocks, 1, 1, j.threads, 1, 1,
                                               j.shared_bytes, .kernelParams = arguments});
    else
        assert_cuda(cuLaunchKernel(function, j.blocks, 1, 1, j.threads, 1, 1, j.shared_bytes, NULL,
                                   arguments, NULL));
    size_t bytes = j.element_bytes * j.shape.m * j.shape.n;
    char *c = malloc(bytes);
    start_listening();
    CUresult result = cuMemcpyDtoH(c, j.c, bytes);
    const char *report = stop_listening();
    assert_int_equal(result != CUDA_SUCCESS, *report != 0);
    if (result == CUDA_SUCCESS && !is_product(c, j.element_bytes, j.shape))
        report = "wrong";
    free(c);
    reset_gpu();
    return report;
}

static const char *run_ampere(shape s, int fault)
{
    CUdeviceptr a = matrix(SEED_A, s.m, s.k, BF16, false),
                b = matrix(SEED_B, s.k, s.n, BF16, false);
    CUdeviceptr c = allocate(sizeof(float) * s.m * s.n);
    return run((job){ampere_cubin, "ampere", (s.m + 63) / 64 * (s.n / 64), 128, 29184, s, c,
                     .element_bytes = F32},
               (void *[]){&a, &b, &c, &s.m, &s.n, &s.k, &fault});
}

static const char *run_warp(const char *kernel, int fault)
{
    shape s = {16, 8, 16};
    CUdeviceptr a = matrix(SEED_A, s.m, s.k, F32, false), b = matrix(SEED_B, s.k, s.n, F32, false);
    CUdeviceptr c = allocate(sizeof(float) * s.m * s.n);
    return run((job){ampere_cubin, kernel, 1, 32, 768, s, c, .element_bytes = F32},
               (void *[]){&a, &b, &c, &fault});
}

enum { RING_BYTES = 18 * 8192 + 48 };

static const char *run_ring(const char *cubin, shape s, int blocks, int fault)
{
    CUdeviceptr c = allocate((size_t)BF16 * s.m * s.n);
    CUtensorMap a = map_of(matrix(SEED_A, s.m, s.k, BF16, false), s.m, s.k, 128);
    CUtensorMap b = map_of(matrix(SEED_B, s.k, s.n, BF16, false), s.k, s.n, 64);
    return run((job){cubin, "hopper", blocks, 384, RING_BYTES, s, c, .element_bytes = BF16},
               (void *[]){&a, &b, &c, &s.m, &s.n, &s.k, &fault});
}

static const char *run_hopper(shape s, int fault)
{
    return run_ring(hopper_cubin, s, 1, fault);
}

static const char *run_tile(bool transposed, int fault)
{
    CUdeviceptr c = allocate(sizeof(float[64][64]));
    CUtensorMap a = map_of(matrix(SEED_A, 64, 64, BF16, transposed), 64, 64, 64);
    CUtensorMap b = map_of(matrix(SEED_B, 64, 64, BF16, true), 64, 64, 64);
    return run((job){hopper_cubin,
                     transposed ? "transposed" : "moved",
                     1,
                     128,
                     3 * 8192 + 8,
                     {64, 64, 64},
                     c,
                     .element_bytes = F32},
               (void *[]){&a, &b, &c, &fault});
}

/* For kernels that only copy: the product itself. */
static CUdeviceptr finished_product(void)
{
    uint16_t product[64][64];
    for (int i = 0; i < 64 * 64; i++) {
        float x = element(SEED_A, i / 64, 0) * element(SEED_B, 0, i % 64);
        memcpy(&product[i / 64][i % 64], (char *)&x + sizeof x - BF16, BF16);
    }
    return upload(product, sizeof product);
}

static const char *run_paired(shape unused, int fault)
{
    (void)unused;
    CUtensorMap from = map_of(finished_product(), 64, 64, 8);
    CUdeviceptr c = allocate(sizeof(uint16_t[64][64]));
    return run((job){hopper_cubin, "paired", 2, 128, 1024 + 16, {64, 64, 1}, c, BF16, true},
               (void *[]){&from, &c, &fault});
}

static const char *run_store(shape unused, int fault)
{
    (void)unused;
    CUdeviceptr from = finished_product(), c = allocate(sizeof(uint16_t[64][64]));
    CUtensorMap to = map_of(c, 64, 64, 16);
    return run((job){hopper_cubin, "stored", 1, 32, 4096, {64, 64, 1}, c, .element_bytes = BF16},
               (void *[]){&from, &to, &fault});
}

/* ---- Tests ---- */

static const shape cube = {256, 256, 256}, ragged = {150, 64, 200};

static void products_are_exact_in_both_orders(void **state)
{
    (void)state;
    assert_string_equal(run_ampere(cube, SOUND), "");
    assert_string_equal(run_hopper(cube, SOUND), "");
    for (int order = 0; order < 2; order++) {
        setenv("TENLO_STANDIN_ORDER", order ? "reverse" : "", 1);
        assert_string_equal(run_ampere(ragged, SOUND), "");
        assert_string_equal(run_ring(hopper_cubin, (shape){300, 264, 72}, 2, SOUND), "");
        assert_string_equal(run_warp("warp_f16", SOUND), "");
        assert_string_equal(run_warp("warp_tf32", SOUND), "");
        assert_string_equal(run_tile(true, SOUND), "");
        assert_string_equal(run_tile(false, SOUND), "");
        assert_string_equal(run_store(cube, SOUND), "");
        assert_string_equal(run_paired(cube, SOUND), "");
    }
}

/* Where the cause or the line depends on the order of the threads, it is left empty. */
static const struct {
    const char *(*run)(shape s, int fault);
    int fault;
    const char *cause, *line;
} faults[] = {
    {run_ampere, NO_BARRIER, "with no barrier", ""},
    {run_ampere, LAX_COPY_WAIT, "an asynchronous copy is still writing", "tl_ldmatrix"},
    {run_ampere, NO_EMPTY_COMMIT, "an asynchronous copy is still writing", "tl_ldmatrix"},
    {run_ampere, EARLY_REFILL, "read with no barrier", "fetch(step + 2)"},
    {run_ampere, COPY_MISALIGNED, "16 is 8 past", "fetch(0)"},
    {run_ampere, NO_MASK, "out of bounds: it reads 16 bytes", "fetch("},
    {run_ampere, LANE_SKIPS, "divergence", "tl_mma"},
    {run_hopper, NO_BARRIER, "which thread 0 wrote", "tl_barrier_wait"},
    {run_hopper, NO_INIT_FENCE, "missing fence", "tl_tma_load"},
    {run_hopper, WRONG_PARITY, "256 threads wait at an mbarrier", "tl_barrier_wait(empty"},
    {run_hopper, NO_EMPTY_WAIT, "too many arrivals", "tl_barrier_expect"},
    {run_hopper, NO_FULL_WAIT, "", "tl_"},
    {run_hopper, FEW_BYTES, "expected fewer bytes", "tl_barrier_wait(full"},
    {run_hopper, MANY_BYTES, "deadlock", "tl_barrier_wait"},
    {run_hopper, FEW_ARRIVALS, "", "tl_"},
    {run_hopper, EARLY_RELEASE, "which a wgmma", "tl_tma_load"},
    {run_hopper, BOX_MISALIGNED, "1024 is 128 past", "tl_tma_load"},
    {run_hopper, ODD_START, "starts at element 1", "tl_tma_load"},
    {run_hopper, GREEDY_CLAIM, "more registers than are free", "tl_"},
    {run_hopper, NO_WGMMA_FENCE, "must start with wgmma.fence", "tl_wgmma<"},
    {run_hopper, WRONG_STRIDE, "wrong", ""},
    {run_hopper, TOUCHED_ACCUMULATOR, "accumulators were written", "tl_wgmma_wait"},
    {run_hopper, NO_LAST_WAIT, "is still reading", "tl_tma_load"},
    {run_store, NO_STORE_WAIT, "a TMA store is still reading", "tl_stmatrix"},
    {run_store, NO_ASYNC_FENCE, "missing fence", "tl_tma_store("},
    {run_store, NO_BARRIER, "", "tl_"},
    {run_store, NO_LAST_WAIT, "without having waited for a TMA store", "tl_tma_store("},
    {run_paired, NO_BARRIER, "", "tl_tma_multicast"},
    {run_paired, LOCAL_RELEASE, "race", "tl_"},
    {run_paired, BOTH_COPY, "is still writing", "tl_tma_multicast"},
    {run_paired, NO_LAST_WAIT, "which has ended", "tl_barrier_arrive_at"},
    {run_paired, NO_EARLIER_WAIT, "has not waited for the kernel before it", "tl_tma_multicast"},
};

static void faults_are_caught_in_both_orders(void **state)
{
    (void)state;
    for (int order = 0; order < 2; order++) {
        setenv("TENLO_STANDIN_ORDER", order ? "reverse" : "", 1);
        for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
            const char *report = faults[i].run(ragged, faults[i].fault);
            if (!*report || !strstr(report, faults[i].cause) || !strstr(report, faults[i].line))
                fail_msg("fault %d gave \"%s\"", faults[i].fault, report);
        }
        assert_mentions(run_warp("warp_f16", NO_BARRIER), "race");
        assert_mentions(run_tile(false, NO_ASYNC_FENCE), "missing fence");
        assert_mentions(run_tile(false, LATE_ASYNC_FENCE), "missing fence");
    }
    assert_string_equal(run_hopper(ragged, SOUND), ""); /* and none has left anything behind */
}

static void hardware_can_be_made_faulty(void **state)
{
    (void)state;
    setenv("TENLO_STANDIN_FAULT", "wgmma", 1);
    assert_string_equal(run_hopper(ragged, SOUND), "wrong");
    assert_string_equal(run_ampere(ragged, SOUND), "");
    setenv("TENLO_STANDIN_FAULT", "barrier,mma", 1);
    assert_string_equal(run_ampere(ragged, SOUND), "wrong");
    assert_mentions(run_hopper(ragged, SOUND), "deadlock");

    /* A probe gives up, which leaves the context whole. */
    char *probe = compile_cubin(
        tl_format(&arena, "#define TL_SELF_TEST\n%s", source_of(hopper, "0")), "sm_90a");
    assert_string_equal(run_ring(probe, ragged, 1, SOUND), "wrong");
    unsetenv("TENLO_STANDIN_FAULT");
    assert_string_equal(run_ring(probe, ragged, 1, SOUND), "");
    free(probe);
}

static void tensor_maps_keep_to_the_drivers_rules(void **state)
{
    (void)state;
    CUdeviceptr x = allocate(256);
    const struct {
        layout layout;
        const char *cause;
    } refused[] = {
        {{x + 8, 64, 2, 128, 64, 8, 2}, "not aligned to 16"},
        {{x, 64, 0, 128, 64, 8, 2}, "size 1"},
        {{x, 60, 2, 120, 64, 8, 2}, "stride of dimension 1"},
        {{x, 64, 2, 1ULL << 40, 64, 8, 2}, "stride of dimension 1"},
        {{x, 64, 2, 128, 64, 257, 2}, "box size 1 is 257"},
        {{x, 64, 2, 128, 60, 8, 2}, "no multiple of 16"},
        {{x, 64, 2, 128, 72, 8, 2}, "wider than its swizzle"},
        {{x, 64, 2, 128, 64, 8, 6}, "the rank is 6"},
    };
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        CUtensorMap map;
        start_listening();
        CUresult result = encode(&map, refused[i].layout);
        assert_mentions(stop_listening(), refused[i].cause);
        assert_int_equal(result, CUDA_ERROR_INVALID_VALUE);
    }
}

/* A 64x64x64 product whose B has the given layout, in a buffer of just that size. */
static const char *load_from(layout l)
{
    shape s = {64, 64, 64};
    int fault = SOUND;
    CUtensorMap a = map_of(matrix(SEED_A, 64, 64, BF16, false), 64, 64, 128), b;
    CUdeviceptr c = allocate((size_t)BF16 * s.m * s.n);
    l.data = matrix(SEED_B, 64, 64, BF16, false);
    assert_cuda(encode(&b, l));
    return run((job){hopper_cubin, "hopper", 1, 384, RING_BYTES, s, c, .element_bytes = BF16},
               (void *[]){&a, &b, &c, &s.m, &s.n, &s.k, &fault});
}

static void a_tensor_map_must_suit_its_use(void **state)
{
    (void)state;
    assert_string_equal(load_from((layout){0, 64, 64, 128, 64, 64, 2}), "");
    assert_mentions(load_from((layout){0, 64, 65, 128, 64, 64, 2}), "holds the 8320 bytes");
    assert_mentions(load_from((layout){0, 64, 64, 128, 64, 64, 1}), "tensor map of rank 2");
}

static void the_machine_code_uses_tensor_cores(void **state)
{
    (void)state;
    machine_code code = clean_machine_code(source_of(ampere, "0"), "sm_80");
    const char *const opcodes[] = {"HMMA.16816.F32.BF16", "HMMA.16816.F32 ", "HMMA.1688.F32.TF32",
                                   "LDSM.16.MT88.4",      "LDSM.16.M88.2",   "LDGSTS.E.BYPASS.128"};
    for (size_t i = 0; i < sizeof opcodes / sizeof *opcodes; i++)
        assert_mentions(code.sass, opcodes[i]);
    free_machine_code(&code);

    code = clean_machine_code(source_of(hopper, "0"), "sm_90a");
    assert_int_equal(occurrences(code.sass, "HGMMA.64x256x16.F32.BF16"), 4);
    assert_int_equal(occurrences(code.sass, "WARPGROUP.ARRIVE"), 3); /* one a batch */
    assert_mentions(code.sass, "UTMALDG.2D");
    assert_mentions(code.sass, "USETMAXREG");
    assert_mentions(code.log, "Used 168 registers"); /* which the stand-in's pool assumes */
    assert_null(strstr(code.log, "smem"));           /* so the dynamic array comes first */
    free_machine_code(&code);
}

static void a_file_holds_only_the_pieces_that_it_uses(void **state)
{
    (void)state;
    assert_string_equal(tl_cuda_with_prelude(&arena, "int tl_minimum;"), "int tl_minimum;");
    const char *source = tl_cuda_with_prelude(&arena, "tl_wgmma<TL_F16, 128, 0, 0>(); tl_load<4>");
    assert_int_equal(occurrences(source, "wgmma.mma_async"), 1);
    assert_int_equal(occurrences(source, "m64n128k16.f32.f16.f16"), 1);
    assert_mentions(source, "tl_vec {");
    assert_null(strstr(source, "tl_store"));
    assert_null(strstr(source, "wgmma.fence"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GPU_TEST(products_are_exact_in_both_orders),
        GPU_TEST(faults_are_caught_in_both_orders),
        GPU_TEST(hardware_can_be_made_faulty),
        GPU_TEST(tensor_maps_keep_to_the_drivers_rules),
        GPU_TEST(a_tensor_map_must_suit_its_use),
        cmocka_unit_test(the_machine_code_uses_tensor_cores),
        cmocka_unit_test(a_file_holds_only_the_pieces_that_it_uses),
    };
    return cmocka_run_group_tests(tests, compile_kernels, free_kernels);
}
