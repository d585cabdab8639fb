/* What the parts of the translation to LLVM IR share. */
#ifndef TL_CODEGEN_LLVM_EMITTER_H
#define TL_CODEGEN_LLVM_EMITTER_H

#include "ir/core/node.h"
#include "ir/target/target.h"

#include <llvm-c/Core.h>

typedef struct tl_emitter {
    tl_ir *ir;
    const tl_target *target;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMBuilderRef entry; /* for what must stand in the function's first block */
    LLVMValueRef function;
    tl_map values; /* the nodes that have a value here, BUFFERs included */
    bool has_streamed;
    tl_nodes defined; /* the same in order, so that a scope can forget its own */
    tl_nodes loops;   /* the ranges of those that are open, outermost first */
} tl_emitter;

/* The parameters of a kernel's function. */
enum { TL_ARGUMENTS, TL_SYMBOLS, TL_FIRST_TASK, TL_END_TASK, TL_SCRATCH, TL_PARAMETER_COUNT };

/* statement.c */
/* Forgets the values defined since a mark: all of them, or those that a store may have outdated. */
void tl_llvm_forget(tl_emitter *e, int mark, bool only_mutable);
LLVMBasicBlockRef tl_llvm_new_block(tl_emitter *e, const char *name);
void tl_llvm_continue_in(tl_emitter *e, LLVMBasicBlockRef block);
void tl_llvm_add_kernel(tl_emitter *e, tl_node *kernel, const char *name);

/* value.c. A scalar index is an i64. A vector of indices is of i32 where its bounds allow. */
void tl_llvm_define(tl_emitter *e, tl_node *node, LLVMValueRef value);
/* How many loops lie around the outermost place where a value could be computed. */
int tl_llvm_depth(const tl_emitter *e, const tl_node *node);
LLVMValueRef tl_llvm_value(tl_emitter *e, tl_node *node);
LLVMValueRef tl_llvm_lane_numbers(tl_emitter *e, int lanes);
LLVMValueRef tl_llvm_broadcast(tl_emitter *e, LLVMValueRef value, int lanes);
/* The value, broadcast if it is a scalar. */
LLVMValueRef tl_llvm_lanes(tl_emitter *e, tl_node *node, int lanes);
LLVMTypeRef tl_llvm_type(tl_emitter *e, tl_type type, int lanes);
LLVMValueRef tl_llvm_int(tl_emitter *e, tl_type type, int64_t value);
/* Calls the overload of an intrinsic that the types select. */
LLVMValueRef tl_llvm_intrinsic(tl_emitter *e, const char *name, LLVMTypeRef *types, int type_count);
LLVMValueRef tl_llvm_call(tl_emitter *e, LLVMValueRef function, LLVMValueRef *arguments);

/* window.c */
bool tl_llvm_is_small_table(const tl_emitter *e, const tl_node *load);
LLVMValueRef tl_llvm_load_table(tl_emitter *e, tl_node *load);
bool tl_llvm_suits_window(const tl_emitter *e, const tl_node *load);
LLVMValueRef tl_llvm_load_windows(tl_emitter *e, tl_node *load);

/* access.c */
LLVMTypeRef tl_llvm_stored_type(tl_emitter *e, tl_type type, int lanes);
/* A wider `element` than the load's takes in those that follow. */
LLVMValueRef tl_llvm_load_from(tl_emitter *e, tl_node *load, tl_type element);
/* The same, as stored, by a masked load or a gather. */
LLVMValueRef tl_llvm_load_lanes(tl_emitter *e, tl_node *load, tl_type element);
/* Calls one of those two intrinsics. */
LLVMValueRef tl_llvm_masked_load(tl_emitter *e, const char *name, LLVMTypeRef vector,
                                 LLVMValueRef address, LLVMValueRef mask);
/* The value and the mask come evaluated, so that several stores can act as one. */
void tl_llvm_store_to(tl_emitter *e, tl_node *store, LLVMValueRef value, LLVMValueRef mask);
void tl_llvm_prefetch(tl_emitter *e, tl_node *prefetch);
/* A load of something that does not change while the function runs. */
LLVMValueRef tl_llvm_load_invariant(tl_emitter *e, LLVMBuilderRef builder, LLVMTypeRef type,
                                    LLVMValueRef address);

#endif
