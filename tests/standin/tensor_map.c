/* Encodes tensor maps, under the rules that cuda.h gives. */
#include "tensor_map.h"

#include <string.h>

enum { MAP_ALIGNMENT = 64, GRAIN = 16, MAX_BOX = 256, MAX_ELEMENT_STRIDE = 8 };

/* Zero for the types that convert or pack their elements, which are not modelled. */
static const uint8_t element_bytes[CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B + 1] = {
    [CU_TENSOR_MAP_DATA_TYPE_UINT8] = 1,   [CU_TENSOR_MAP_DATA_TYPE_UINT16] = 2,
    [CU_TENSOR_MAP_DATA_TYPE_UINT32] = 4,  [CU_TENSOR_MAP_DATA_TYPE_INT32] = 4,
    [CU_TENSOR_MAP_DATA_TYPE_UINT64] = 8,  [CU_TENSOR_MAP_DATA_TYPE_INT64] = 8,
    [CU_TENSOR_MAP_DATA_TYPE_FLOAT16] = 2, [CU_TENSOR_MAP_DATA_TYPE_FLOAT32] = 4,
    [CU_TENSOR_MAP_DATA_TYPE_FLOAT64] = 8, [CU_TENSOR_MAP_DATA_TYPE_BFLOAT16] = 2};

#define REQUIRE(error, condition, ...)                                                             \
    if (!(condition))                                                                              \
    return tl_emu_report(CUDA_ERROR_##error, "tensor map: " __VA_ARGS__)

static CUresult check_places(const CUtensorMap *map, const void *address)
{
    REQUIRE(NOT_SUPPORTED, tl_emu_the_device()->major >= 9, "this GPU has no TMA");
    REQUIRE(INVALID_VALUE, map && (uintptr_t)map % MAP_ALIGNMENT == 0,
            "the map is not aligned to 64 bytes");
    REQUIRE(INVALID_VALUE, address && (uintptr_t)address % GRAIN == 0,
            "the tensor is null, or not aligned to 16 bytes");
    return CUDA_SUCCESS;
}

static CUresult set_dimension(tl_emu_tensor_map *map, int i, uint64_t size, uint64_t stride,
                              unsigned box, unsigned step)
{
    REQUIRE(INVALID_VALUE, size && size <= 1ULL << 32, "size %d is not from 1 to 2^32", i);
    REQUIRE(INVALID_VALUE, !i || (stride % GRAIN == 0 && stride < 1ULL << 40),
            "the stride of dimension %d is not a multiple of 16 below 2^40", i);
    REQUIRE(INVALID_VALUE, box && box <= MAX_BOX, "box size %d is %u, not from 1 to 256", i, box);
    REQUIRE(INVALID_VALUE, step && step <= MAX_ELEMENT_STRIDE,
            "element stride %d is not from 1 to 8", i);
    REQUIRE(NOT_SUPPORTED, step == 1, "element strides other than 1 are not modelled");
    map->sizes[i] = size;
    map->strides[i] = stride;
    map->box[i] = box;
    return CUDA_SUCCESS;
}

static CUresult check_box(const tl_emu_tensor_map *map)
{
    int row = map->box[0] * map->element_bytes;
    uint64_t bytes = map->element_bytes;
    for (int i = 0; i < map->rank; i++)
        bytes *= map->box[i];
    REQUIRE(INVALID_VALUE, row % GRAIN == 0, "the box's row of %d bytes is no multiple of 16", row);
    REQUIRE(INVALID_VALUE, map->span == GRAIN || row <= map->span,
            "the box's row of %d bytes is wider than its swizzle of %d", row, map->span);
    REQUIRE(INVALID_VALUE, bytes <= TL_EMU_MAX_SHARED, "the box does not fit in shared memory");
    REQUIRE(NOT_SUPPORTED, row >= map->span, "a row narrower than its swizzle is not modelled");
    return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *tensorMap, CUtensorMapDataType tensorDataType,
                                cuuint32_t tensorRank, void *globalAddress,
                                const cuuint64_t *globalDim, const cuuint64_t *globalStrides,
                                const cuuint32_t *boxDim, const cuuint32_t *elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion l2Promotion, CUtensorMapFloatOOBfill oobFill)
{
    TL_EMU_ENTER(CONTEXT);
    REQUIRE(INVALID_VALUE, tensorRank && tensorRank <= TL_EMU_MAX_RANK,
            "the rank is %u, not 1 to 5", tensorRank);
    /* The driver wants the strides even of a tensor that has none. */
    REQUIRE(INVALID_VALUE, globalDim && globalStrides && boxDim && elementStrides,
            "an array is null");
    REQUIRE(INVALID_VALUE,
            (size_t)tensorDataType < sizeof element_bytes &&
                (unsigned)l2Promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
            "there is no such type or L2 promotion");
    REQUIRE(NOT_SUPPORTED,
            element_bytes[tensorDataType] && interleave == CU_TENSOR_MAP_INTERLEAVE_NONE &&
                (unsigned)swizzle <= CU_TENSOR_MAP_SWIZZLE_128B &&
                oobFill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            "this type, interleave, swizzle or fill is not modelled");

    tl_emu_tensor_map map = {.tag = TL_EMU_MAP_TAG,
                             .rank = tensorRank,
                             .element_bytes = element_bytes[tensorDataType],
                             .span = GRAIN << swizzle,
                             .address = (uintptr_t)globalAddress};
    CUresult result = check_places(tensorMap, globalAddress);
    for (int i = 0; i < map.rank && result == CUDA_SUCCESS; i++)
        result = set_dimension(&map, i, globalDim[i], i ? globalStrides[i - 1] : map.element_bytes,
                               boxDim[i], elementStrides[i]);
    if (result == CUDA_SUCCESS)
        result = check_box(&map);
    if (result == CUDA_SUCCESS)
        memcpy(memset(tensorMap, 0, sizeof *tensorMap), &map, sizeof map);
    return result;
}

CUresult cuTensorMapReplaceAddress(CUtensorMap *tensorMap, void *globalAddress)
{
    TL_EMU_ENTER(CONTEXT);
    CUresult result = check_places(tensorMap, globalAddress);
    if (result == CUDA_SUCCESS)
        memcpy((char *)tensorMap + offsetof(tl_emu_tensor_map, address), &globalAddress,
               sizeof globalAddress);
    return result;
}
