/* Loads a program's cubin, and frees what the program holds on the GPU. */
#include "runtime/cuda/state.h"

enum { SHARED_WITHOUT_OPT_IN = 48 * 1024 };

static tl_status place_zeros(struct tl_cuda_module *cuda)
{
    static const char zeros[TL_GPU_ALIGNMENT];
    tl_status status = tl_cuda_alloc(sizeof zeros, &cuda->zeros);
    return status ? status : tl_cuda_copy(cuda->zeros, zeros, sizeof zeros, true);
}

static tl_status load_kernel(struct tl_cuda_module *cuda, const tl_plan_kernel *kernel,
                             CUfunction *function)
{
    tl_status status = TL_CUDA(cuModuleGetFunction, function, cuda->module, kernel->name);
    if (!status && kernel->local_bytes > SHARED_WITHOUT_OPT_IN)
        status = TL_CUDA(cuFuncSetAttribute, *function,
                         CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)kernel->local_bytes);
    if (!status && kernel->tensor_map_count && !cuda->zeros)
        status = place_zeros(cuda);
    return status ? tl_cuda_blame(status, kernel) : TL_OK;
}

static tl_status load_module(const tl_plan *plan, struct tl_cuda_module *cuda)
{
    tl_gpu_info gpu;
    tl_status status = tl_cuda_identify(&gpu);
    if (status || !plan->kernel_count)
        return status;
    CUmodule module;
    CUresult result = tl_cuda->cuModuleLoadData(&module, plan->code);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU)
        return tl_fail(TL_ERR_DEVICE,
                       "the program was compiled for another architecture than that of the GPU, "
                       "%s (sm_%d%d)",
                       gpu.name, gpu.major, gpu.minor);
    if (result != CUDA_SUCCESS) {
        status = tl_cuda_status(result, "loading the program onto the GPU");
        int version = tl_cuda_driver_version();
        return status == TL_ERR_MEMORY
                   ? status
                   : tl_fail(status, "%s; the driver runs code from NVRTC of up to CUDA %d",
                             tl_last_error(), version / 1000);
    }
    cuda->module = module;
    for (int i = 0; !status && i < plan->kernel_count; i++)
        if (!plan->kernels[i].product && !plan->kernels[i].collective)
            status = load_kernel(cuda, &plan->kernels[i], &cuda->functions[i]);
    return status;
}

tl_status tl_cuda_load(tl_program *program)
{
    size_t function_bytes = (size_t)program->plan.kernel_count * sizeof(CUfunction);
    struct tl_cuda_module *cuda = tl_alloc(&program->arena, 1, sizeof *cuda + function_bytes);
    bool pushed;
    tl_status status = tl_cuda_context(&cuda->context);
    if (!status)
        status = tl_cuda_enter(cuda->context, &pushed);
    if (status)
        return status;
    program->cuda = cuda;
    status = load_module(&program->plan, cuda);
    if (!status)
        status = tl_cublaslt_open(program, &cuda->library);
    tl_cuda_leave(pushed);
    return status;
}

void tl_cuda_unload(tl_program *program)
{
    bool pushed;
    if (tl_cuda_enter(program->cuda->context, &pushed))
        return;
    tl_cuda->cuCtxSynchronize();
    for (tl_frame *frame = atomic_load(&program->frames); frame; frame = frame->next)
        tl_cuda_frame_close(frame);
    tl_device_free(TL_DEVICE_CUDA, program->constant_block);
    tl_device_free(TL_DEVICE_CUDA, program->setup_block);
    tl_device_free(TL_DEVICE_CUDA, program->cuda->zeros);
    tl_cublaslt_close(program->cuda->library);
    if (program->cuda->module)
        tl_cuda->cuModuleUnload(program->cuda->module);
    tl_cuda_leave(pushed);
}
