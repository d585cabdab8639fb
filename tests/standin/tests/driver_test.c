/* The stand-in driver's devices, contexts, memory, streams and modules, and the stand-in NVRTC. */
#include "harness.h"

#include <nvrtc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char answer[] = "extern \"C\" __global__ void answer(unsigned *x) { *x = %d; }";

static uint32_t word_at(CUdeviceptr address)
{
    uint32_t word;
    assert_cuda(cuMemcpyDtoH(&word, address, sizeof word));
    return word;
}

static char *answer_cubin(int value, const char *arch)
{
    char source[128];
    snprintf(source, sizeof source, answer, value);
    return compile_cubin(source, arch);
}

/* ---- Devices. A process chooses one once, so these run in children, before any other test. ----
 */

static pid_t start_child(bool (*check)(void))
{
    fflush(NULL);
    pid_t child = fork();
    if (!child)
        _exit(!check());
    assert_true(child > 0);
    return child;
}

static void assert_child_succeeds(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

static bool finds_no_device(void)
{
    int count;
    setenv("TENLO_STANDIN_DEVICE", "none", 1);
    return cuInit(0) == CUDA_ERROR_NO_DEVICE &&
           cuDeviceGetCount(&count) == CUDA_ERROR_NOT_INITIALIZED;
}

static bool finds_sm_80(void)
{
    int major, shared;
    setenv("TENLO_STANDIN_DEVICE", "sm_80", 1);
    return !cuInit(0) &&
           !cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0) &&
           !cuDeviceGetAttribute(&shared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                                 0) &&
           major == 8 && shared == 163 << 10;
}

static void the_environment_chooses_the_device(void **state)
{
    (void)state;
    assert_child_succeeds(start_child(finds_no_device));
    assert_child_succeeds(start_child(finds_sm_80));
}

static char *fresh_cubin;
static int fresh_value;

static bool runs_fresh_cubin(void)
{
    CUmodule module;
    CUfunction function;
    CUdeviceptr x;
    int result;
    return !open_gpu(NULL) && !cuModuleLoadData(&module, fresh_cubin) &&
           !cuModuleGetFunction(&function, module, "answer") && !cuMemAlloc(&x, 4) &&
           !cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&x}, NULL) &&
           !cuMemcpyDtoH(&result, x, 4) && result == fresh_value;
}

static void processes_can_fill_the_cache_at_once(void **state)
{
    (void)state;
    fresh_value = getpid(); /* so that no earlier run is likely to have cached it */
    fresh_cubin = answer_cubin(fresh_value, "sm_90");
    pid_t children[3];
    for (int i = 0; i < 3; i++)
        children[i] = start_child(runs_fresh_cubin);
    for (int i = 0; i < 3; i++)
        assert_child_succeeds(children[i]);
    free(fresh_cubin);
}

static void the_default_device_says_that_it_is_emulated(void **state)
{
    (void)state;
    char name[64];
    CUdevice device;
    assert_cuda(cuDeviceGetName(name, sizeof name, 0));
    assert_string_equal(name, "emulated sm_90 GPU");
    assert_int_equal(cuDeviceGet(&device, 1), CUDA_ERROR_INVALID_DEVICE);

    const char *text;
    assert_cuda(cuGetErrorName(CUDA_ERROR_NO_DEVICE, &text));
    assert_string_equal(text, "CUDA_ERROR_NO_DEVICE");
}

/* ---- Contexts ---- */

static void *try_to_allocate(void *result)
{
    CUdeviceptr memory;
    *(CUresult *)result = cuMemAlloc(&memory, 4);
    return NULL;
}

static bool lost_the_driver(void)
{
    return cuCtxSynchronize() == CUDA_ERROR_NOT_INITIALIZED;
}

static void a_context_is_current_on_one_thread_of_one_process(void **state)
{
    (void)state;
    CUresult result;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, try_to_allocate, &result), 0);
    pthread_join(thread, NULL);
    assert_int_equal(result, CUDA_ERROR_INVALID_CONTEXT);
    assert_child_succeeds(start_child(lost_the_driver));

    CUcontext context, current;
    assert_cuda(cuCtxPopCurrent(&context));
    assert_cuda(cuCtxGetCurrent(&current));
    assert_null(current);
    assert_int_equal(cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT);
    assert_int_equal(cuCtxPopCurrent(NULL), CUDA_ERROR_INVALID_CONTEXT);
    assert_cuda(cuCtxSetCurrent(context));
    assert_cuda(cuCtxSynchronize());
}

/* ---- Memory ---- */

static void memory_is_aligned_bounded_and_full_of_nan(void **state)
{
    (void)state;
    setenv("TENLO_STANDIN_MEMORY_MB", "1", 1);
    CUdeviceptr first = allocate(600001), second;
    assert_int_equal(first % 256, 0);
    assert_int_equal(word_at(first + 599996), UINT32_MAX);
    assert_int_equal(cuMemAlloc(&second, 600001), CUDA_ERROR_OUT_OF_MEMORY);
    assert_int_equal(cuMemAlloc(&second, SIZE_MAX), CUDA_ERROR_OUT_OF_MEMORY);
    assert_int_equal(cuMemAlloc(&second, 0), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemFree(first + 256), CUDA_ERROR_INVALID_VALUE);
    assert_cuda(cuMemFree(first));
    assert_int_equal(cuMemFree(first), CUDA_ERROR_INVALID_VALUE);
    assert_cuda(cuMemAlloc(&second, 600001));
}

static CUdeviceptr device_address;

static bool reads_device_memory(void)
{
    signal(SIGSEGV, SIG_DFL);
    return *(volatile char *)device_address;
}

static void the_host_cannot_follow_a_device_pointer(void **state)
{
    (void)state;
    device_address = allocate(4);
    int status = 0;
    waitpid(start_child(reads_device_memory), &status, 0);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static void copies_and_fills_stay_inside_a_buffer(void **state)
{
    (void)state;
    CUdeviceptr x = upload("abcdefghijkl", 12);
    char text[16] = "";
    assert_cuda(cuMemsetD8(x, '-', 1));
    assert_cuda(cuMemsetD16(x + 2, 'x' | 'y' << 8, 2));
    assert_cuda(cuMemcpyDtoD(x + 9, x, 3));
    assert_cuda(cuMemcpyDtoH(text, x, 12));
    assert_string_equal(text, "-bxyxyghi-bx");

    assert_int_equal(cuMemcpyDtoH(text, x, 13), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemcpyHtoD(x + 1, text, 12), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemcpyDtoD(x, (uintptr_t)text, 1), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemsetD32(x, 0, 4), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemsetD32(x + 2, 0, 1), CUDA_ERROR_INVALID_VALUE);
}

static void pointers_have_attributes(void **state)
{
    (void)state;
    CUdeviceptr x = allocate(100), start;
    size_t bytes;
    unsigned type;
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *answers[] = {&type, &start, &bytes};
    assert_cuda(cuPointerGetAttributes(3, asked, answers, x + 99));
    assert_true(type == CU_MEMORYTYPE_DEVICE && start == x && bytes == 100);
    assert_cuda(cuPointerGetAttributes(3, asked, answers, (uintptr_t)asked));
    assert_true(!type && !start && !bytes);
    assert_int_equal(cuPointerGetAttribute(&type, asked[0], x + 100), CUDA_ERROR_INVALID_VALUE);
}

/* ---- Streams ---- */

static CUstream make_stream(unsigned flags)
{
    CUstream stream;
    assert_cuda(cuStreamCreate(&stream, flags));
    return stream;
}

static void an_asynchronous_copy_needs_a_synchronise(void **state)
{
    (void)state;
    CUstream stream = make_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr x = allocate(4);
    uint32_t sent = 7, received = 0;
    assert_cuda(cuMemcpyHtoDAsync(x, &sent, 4, stream));
    sent = 8; /* pageable memory has been staged by now */
    assert_cuda(cuMemcpyDtoHAsync(&received, x, 4, stream));
    assert_int_equal(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    assert_int_equal(received, 0);
    assert_cuda(cuStreamSynchronize(stream));
    assert_int_equal(received, 7);
    assert_cuda(cuStreamDestroy(stream));
    assert_int_equal(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_HANDLE);
}

static void only_blocking_streams_keep_order_with_the_default_one(void **state)
{
    (void)state;
    CUstream blocking = make_stream(CU_STREAM_DEFAULT), apart = make_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr x = allocate(12);
    assert_cuda(cuMemsetD32(x, 1, 1));
    assert_cuda(cuMemcpyDtoDAsync(x + 4, x, 4, blocking));
    assert_cuda(cuMemcpyDtoDAsync(x + 8, x, 4, apart));
    assert_cuda(cuStreamSynchronize(apart));
    assert_int_equal(word_at(x + 4), 1);
    assert_int_equal(word_at(x + 8), UINT32_MAX);
}

static void an_event_orders_streams_as_far_as_its_record(void **state)
{
    (void)state;
    CUstream writer = make_stream(CU_STREAM_NON_BLOCKING);
    CUevent event;
    CUdeviceptr x = allocate(4);
    assert_cuda(cuEventCreate(&event, CU_EVENT_DEFAULT));
    assert_cuda(cuEventQuery(event));
    assert_cuda(cuMemsetD32Async(x, 1, 1, writer));
    assert_cuda(cuEventRecord(event, writer));
    assert_cuda(cuMemsetD32Async(x, 2, 1, writer));
    assert_int_equal(word_at(x), UINT32_MAX);

    assert_cuda(cuStreamWaitEvent(NULL, event, 0));
    assert_cuda(cuEventRecord(event, writer)); /* does not move the wait above */
    assert_int_equal(word_at(x), 1);

    float milliseconds = -1;
    assert_int_equal(cuEventElapsedTime(&milliseconds, event, event), CUDA_ERROR_NOT_READY);
    assert_int_equal(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    assert_cuda(cuEventQuery(event));
    assert_int_equal(word_at(x), 2);
    assert_cuda(cuEventElapsedTime(&milliseconds, event, event));
    assert_true(milliseconds == 0);
    assert_cuda(cuEventDestroy(event));
    assert_int_equal(cuEventSynchronize(event), CUDA_ERROR_INVALID_HANDLE);
}

/* ---- Modules ---- */

static void a_module_must_suit_the_device(void **state)
{
    (void)state;
    CUmodule module;
    CUfunction function;
    char *older = answer_cubin(42, "sm_80"), *cubin = answer_cubin(42, "sm_90");
    assert_int_equal(cuModuleLoadData(&module, older), CUDA_ERROR_NO_BINARY_FOR_GPU);
    start_listening();
    CUresult result = cuModuleLoadData(&module, "text");
    assert_mentions(stop_listening(), "stand-in NVRTC");
    assert_int_equal(result, CUDA_ERROR_INVALID_IMAGE);

    assert_cuda(cuModuleLoadData(&module, cubin));
    assert_int_equal(cuModuleGetFunction(&function, module, "other"), CUDA_ERROR_NOT_FOUND);
    assert_cuda(cuModuleGetFunction(&function, module, "answer"));
    CUdeviceptr x = allocate(4);
    assert_cuda(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&x}, NULL));
    assert_cuda(cuModuleUnload(module));
    assert_int_equal(word_at(x), 42);
    assert_int_equal(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&x}, NULL),
                     CUDA_ERROR_INVALID_HANDLE);
    free(older);
    free(cubin);
}

static void compile_errors_are_those_of_the_real_nvrtc(void **state)
{
    (void)state;
    const char *source = "extern \"C\" __global__ void k(int *x) { asm(\"no.such.op;\"); }";
    nvrtcProgram program;
    assert_int_equal(nvrtcCreateProgram(&program, source, "k.cu", 0, NULL, NULL), NVRTC_SUCCESS);
    assert_int_equal(nvrtcCompileProgram(program, 1, (const char *[]){"-arch=sm_90"}),
                     NVRTC_ERROR_COMPILATION);
    char log[4096];
    size_t bytes;
    assert_int_equal(nvrtcGetProgramLogSize(program, &bytes), NVRTC_SUCCESS);
    assert_in_range(bytes, 1, sizeof log);
    assert_int_equal(nvrtcGetProgramLog(program, log), NVRTC_SUCCESS);
    assert_mentions(log, "ptxas");
    assert_int_equal(nvrtcDestroyProgram(&program), NVRTC_SUCCESS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_environment_chooses_the_device),
        cmocka_unit_test(processes_can_fill_the_cache_at_once),
        GPU_TEST(the_default_device_says_that_it_is_emulated),
        GPU_TEST(a_context_is_current_on_one_thread_of_one_process),
        GPU_TEST(memory_is_aligned_bounded_and_full_of_nan),
        GPU_TEST(the_host_cannot_follow_a_device_pointer),
        GPU_TEST(copies_and_fills_stay_inside_a_buffer),
        GPU_TEST(pointers_have_attributes),
        GPU_TEST(an_asynchronous_copy_needs_a_synchronise),
        GPU_TEST(only_blocking_streams_keep_order_with_the_default_one),
        GPU_TEST(an_event_orders_streams_as_far_as_its_record),
        GPU_TEST(a_module_must_suit_the_device),
        cmocka_unit_test(compile_errors_are_those_of_the_real_nvrtc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
