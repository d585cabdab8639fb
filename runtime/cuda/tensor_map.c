/* Encodes the tensor maps through which TMA reads and writes. */
#include "runtime/cuda/state.h"

#include <inttypes.h>
#include <string.h>

enum { LEAST_STRIDE = 16 };

/* A copy only moves bits, so an unsigned type serves for any other of its size. */
static CUtensorMapDataType data_type(tl_dtype dtype)
{
    switch (dtype) {
    case TL_F16: return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    case TL_BF16: return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case TL_F32: return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    default: break;
    }
    switch (tl_dtype_size(dtype)) {
    case 1: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4: return CU_TENSOR_MAP_DATA_TYPE_UINT32;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT64;
    }
}

/* The driver refuses a size of zero. One element that is zero reads the same. */
static tl_cuda_view empty_view(const tl_program *program, const tl_plan_tensor_map *facts)
{
    tl_cuda_view view = {.start = program->cuda->zeros};
    for (int axis = 0; axis < facts->rank; axis++) {
        view.sizes[axis] = 1;
        view.strides[axis] = axis ? LEAST_STRIDE : tl_dtype_size(facts->dtype);
    }
    return view;
}

static tl_cuda_view view_of(const tl_program *program, const tl_call *call,
                            const tl_plan_tensor_map *facts, char *argument)
{
    tl_cuda_view view = {.start = argument};
    for (int axis = 0; axis < facts->rank; axis++) {
        if (call->sizes[facts->sizes[axis]] <= 0)
            return empty_view(program, facts);
        view.sizes[axis] = (cuuint64_t)call->sizes[facts->sizes[axis]];
        view.strides[axis] =
            axis ? (cuuint64_t)call->sizes[facts->strides[axis]] : tl_dtype_size(facts->dtype);
    }
    return view;
}

static tl_status explain(tl_status status, const tl_plan_tensor_map *facts,
                         const tl_cuda_view *view)
{
    tl_fail(status, "%s, for a view of argument %d with", tl_last_error(), facts->argument);
    for (int axis = 0; axis < facts->rank; axis++)
        tl_fail(status, "%s%s %" PRIu64 " elements %" PRIu64 " bytes apart", tl_last_error(),
                axis ? "," : "", (uint64_t)view->sizes[axis], (uint64_t)view->strides[axis]);
    return status;
}

tl_status tl_cuda_map_bind(const tl_program *program, const tl_call *call,
                           const tl_plan_tensor_map *facts, char *argument, tl_cuda_map *map)
{
    static const cuuint32_t every_element[TL_TENSOR_MAP_RANK] = {1, 1, 1, 1, 1};
    tl_cuda_view view = view_of(program, call, facts, argument);
    if (memcmp(&view, &map->view, sizeof view) == 0)
        return TL_OK;
    for (int axis = 0; axis < facts->rank; axis++)
        if (view.sizes[axis] > INT32_MAX)
            return explain(tl_fail(TL_ERR_SHAPE, "TMA's coordinates end at 2^31"), facts, &view);
    cuuint32_t box[TL_TENSOR_MAP_RANK];
    for (int axis = 0; axis < TL_TENSOR_MAP_RANK; axis++)
        box[axis] = (cuuint32_t)facts->box[axis];
    tl_status status =
        TL_CUDA(cuTensorMapEncodeTiled, &map->encoded, data_type(facts->dtype),
                (cuuint32_t)facts->rank, view.start, view.sizes, view.strides + 1, box,
                every_element, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    map->view = status ? (tl_cuda_view){0} : view;
    return status ? explain(status, facts, &view) : TL_OK;
}
