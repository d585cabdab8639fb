/* LLVM ends the process if an allocation fails, so it is entered only with memory to spare. */
#ifndef TL_CODEGEN_LLVM_ROOM_H
#define TL_CODEGEN_LLVM_ROOM_H

#include "support/arena.h"

/* How many of `threads` can work at once, each on an input that takes `bytes_each`. Raises
 * TL_ERR_MEMORY if not even one can. Nothing is reserved, so another thread may still take it. */
int tl_llvm_find_room(tl_arena *arena, int threads, size_t bytes_each);

#endif
