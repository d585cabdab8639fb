/* Finished kernels as machine code, by way of LLVM. All of these raise on failure. */
#ifndef TL_CODEGEN_LLVM_JIT_H
#define TL_CODEGEN_LLVM_JIT_H

#include "ir/core/node.h"
#include "ir/target/target.h"
#include "support/bytes.h"
#include "support/library.h"

#include <tenlo/host.h>

/* Kernel i becomes the function names[i]:
 *
 *     void (void *const *arguments, const int64_t *symbols, int64_t first_task, int64_t end_task,
 *           void *scratch) */
typedef struct tl_llvm_unit {
    tl_list kernels;
    const char *const *names;
    const tl_target *target;
    tl_thread_pool pool; /* the host's, or all zero */
} tl_llvm_unit;

typedef enum tl_llvm_format { TL_LLVM_IR, TL_LLVM_ASSEMBLY, TL_LLVM_OBJECT } tl_llvm_format;

/* All kernels as one text or object, in the arena and followed by a zero byte. */
tl_bytes tl_llvm_compile(tl_ir *ir, const tl_llvm_unit *unit, tl_llvm_format format);

/* The same code sooner, as several objects. They do not depend on the number of threads. */
tl_pieces tl_llvm_compile_apart(tl_ir *ir, const tl_llvm_unit *unit, int threads);

/* Links objects into this process, and looks up their functions. The result owns their memory. */
void *tl_llvm_load(tl_arena *arena, tl_pieces objects, const char *const *names, int count,
                   tl_function **functions);
void tl_llvm_unload(void *loaded);

/* A function of the LLVM that is loaded, by which to find that library. */
tl_function *tl_llvm_landmark(void);

#endif
