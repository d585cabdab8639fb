/* What a test may ask the stand-in NVTX tool. */
#ifndef TL_STANDIN_NVTX_TOOL_H
#define TL_STANDIN_NVTX_TOOL_H

#include "abi.h"

#define TL_EMU_NVTX_TOOL "libnvtx_tool.so.1"

/* The lines since the last call, valid until the next: "domain NAME", "push NAME", "pop",
 * "mark ADDRESS BYTES STREAM", "launch" for a kernel inside a range, and "error: ...". */
TL_EMU_API const char *tl_emu_nvtx_trace(void);

#endif
