/* What the stand-in keeps in the 128 opaque bytes of a CUtensorMap. */
#ifndef TL_STANDIN_TENSOR_MAP_H
#define TL_STANDIN_TENSOR_MAP_H

#include "driver.h"

enum { TL_EMU_MAX_RANK = 5, TL_EMU_MAP_TAG = 0x70616d74 };

/* Dimensions run from the innermost out. */
typedef struct tl_emu_tensor_map {
    uint32_t tag;
    uint8_t rank, element_bytes;
    uint8_t span; /* of the swizzle; 16 for none */
    CUdeviceptr address;
    uint64_t sizes[TL_EMU_MAX_RANK], strides[TL_EMU_MAX_RANK];
    uint16_t box[TL_EMU_MAX_RANK];
} tl_emu_tensor_map;

_Static_assert(sizeof(tl_emu_tensor_map) <= sizeof(CUtensorMap), "a map must fit");

#endif
