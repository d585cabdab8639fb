/* Statements, and the function around them. */
#include "codegen/llvm/emitter.h"

#include "ir/index/index.h"
#include "ir/loop/loop.h"

#include <string.h>

static void emit(tl_emitter *e, tl_node *statement);

void tl_llvm_forget(tl_emitter *e, int mark, bool only_mutable)
{
    int kept = mark;
    for (int i = mark; i < e->defined.count; i++) {
        tl_node *node = e->defined.at[i];
        if (only_mutable && !node->reads_mutable)
            e->defined.at[kept++] = node;
        else
            tl_map_put(&e->ir->arena, &e->values, node, NULL);
    }
    e->defined.count = kept;
}

static void emit_bound(tl_emitter *e, tl_node *name, LLVMValueRef value, tl_node *body)
{
    int mark = e->defined.count;
    if (name)
        tl_llvm_define(e, name, value);
    emit(e, body);
    tl_llvm_forget(e, mark, false);
}

LLVMBasicBlockRef tl_llvm_new_block(tl_emitter *e, const char *name)
{
    return LLVMAppendBasicBlockInContext(e->context, e->function, name);
}

void tl_llvm_continue_in(tl_emitter *e, LLVMBasicBlockRef block)
{
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, block);
}

/* Tests at the bottom, which is the form that LLVM's loop passes want. */
static void emit_loop(tl_emitter *e, tl_node *range, LLVMValueRef first, LLVMValueRef end,
                      tl_node *body)
{
    LLVMBuilderRef b = e->builder;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(b), loop = tl_llvm_new_block(e, "loop"),
                      after = tl_llvm_new_block(e, "done");
    LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntSLT, first, end, ""), loop, after);
    tl_llvm_continue_in(e, loop);
    LLVMValueRef counter = LLVMBuildPhi(b, LLVMTypeOf(end), range->data ? range->data : "");
    TL_PUSH(&e->ir->arena, &e->loops, range);
    emit_bound(e, range, counter, body);
    e->loops.count--;
    LLVMValueRef next = LLVMBuildNSWAdd(b, counter, tl_llvm_int(e, TL_I64, 1), "");
    LLVMAddIncoming(counter, (LLVMValueRef[]){first, next},
                    (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(b)}, 2);
    LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntNE, next, end, ""), loop, after);
    tl_llvm_continue_in(e, after);
}

static void emit_if(tl_emitter *e, tl_node *condition, tl_node *body)
{
    LLVMBasicBlockRef then = tl_llvm_new_block(e, "then"), after = tl_llvm_new_block(e, "done");
    LLVMBuildCondBr(e->builder, tl_llvm_value(e, condition), then, after);
    tl_llvm_continue_in(e, then);
    emit_bound(e, NULL, NULL, body);
    LLVMBuildBr(e->builder, after);
    tl_llvm_continue_in(e, after);
}

static void emit_stores(tl_emitter *e, tl_list stores)
{
    int mark = e->defined.count;
    TL_EACH(store, stores) {
        tl_llvm_value(e, tl_mask_of(store));
        tl_llvm_value(e, tl_stored_value(store));
    }
    TL_EACH(store, stores) {
        LLVMValueRef mask = tl_llvm_lanes(e, tl_mask_of(store), store->lanes);
        tl_llvm_store_to(e, store, tl_llvm_lanes(e, tl_stored_value(store), store->lanes), mask);
    }
    tl_llvm_forget(e, mark, true);
}

static LLVMValueRef allocate(tl_emitter *e, tl_node *alloc)
{
    tl_node *buffer = tl_buffer_of(alloc);
    if (buffer->kind == TL_SPACE_SCRATCH) {
        LLVMValueRef offset = tl_llvm_int(e, TL_I64, alloc->arg);
        return LLVMBuildGEP2(e->entry, tl_llvm_type(e, TL_U8, 1),
                             LLVMGetParam(e->function, TL_SCRATCH), &offset, 1, "");
    }
    uint64_t count = (uint64_t)tl_ix_product(e->ir, tl_dims(buffer))->arg;
    LLVMValueRef array = LLVMBuildAlloca(
        e->entry, LLVMArrayType2(tl_llvm_stored_type(e, buffer->type, 1), count), "");
    LLVMSetAlignment(array, TL_BUFFER_ALIGNMENT);
    return array;
}

static void emit(tl_emitter *e, tl_node *statement)
{
    switch (statement->op) {
    case TL_IR_STORE: emit_stores(e, TL_LIST(statement)); break;
    case TL_IR_TOGETHER: emit_stores(e, tl_sources(statement)); break;
    case TL_IR_FOR: {
        tl_node *range = tl_range_of(statement);
        emit_loop(e, range, tl_llvm_int(e, TL_I64, 0), tl_llvm_value(e, tl_extent_of(range)),
                  tl_body_of(statement));
        break;
    }
    case TL_IR_LET:
        emit_bound(e, tl_range_of(statement), tl_llvm_value(e, tl_let_value(statement)),
                   tl_body_of(statement));
        break;
    case TL_IR_PREFETCH: tl_llvm_prefetch(e, statement); break;
    case TL_IR_IF: emit_if(e, tl_condition_of(statement), tl_body_of(statement)); break;
    case TL_IR_ALLOC:
        emit_bound(e, tl_buffer_of(statement), allocate(e, statement), tl_body_of(statement));
        break;
    default:
        TL_ASSERT(&e->ir->arena, statement->op == TL_IR_SEQ);
        TL_EACH(member, tl_sources(statement))
            emit(e, member);
    }
}

static void add_attribute(tl_emitter *e, LLVMAttributeIndex where, const char *name)
{
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(e->function, where, LLVMCreateEnumAttribute(e->context, kind, 0));
}

void tl_llvm_add_kernel(tl_emitter *e, tl_node *kernel, const char *name)
{
    static const char *const names[TL_PARAMETER_COUNT] = {"arguments", "symbols", "first", "end",
                                                          "scratch"};
    LLVMTypeRef pointer = LLVMPointerTypeInContext(e->context, 0), i64 = tl_llvm_type(e, TL_I64, 1);
    LLVMTypeRef types[TL_PARAMETER_COUNT] = {pointer, pointer, i64, i64, pointer};
    e->function = LLVMAddFunction(
        e->module, name,
        LLVMFunctionType(LLVMVoidTypeInContext(e->context), types, TL_PARAMETER_COUNT, false));
    for (int i = 0; i < TL_PARAMETER_COUNT; i++)
        LLVMSetValueName2(LLVMGetParam(e->function, i), names[i], strlen(names[i]));
    add_attribute(e, (LLVMAttributeIndex)LLVMAttributeFunctionIndex, "nounwind");
    add_attribute(e, TL_SCRATCH + 1, "noalias");

    LLVMBasicBlockRef entry = tl_llvm_new_block(e, "entry"), start = tl_llvm_new_block(e, "start");
    LLVMPositionBuilderAtEnd(e->entry, entry);
    LLVMPositionBuilderAtEnd(e->builder, start);
    tl_list parameters = tl_kernel_parameters(kernel);
    for (int i = 0; i < parameters.count; i++) {
        LLVMValueRef at = tl_llvm_int(e, TL_I64, i);
        at = LLVMBuildGEP2(e->entry, pointer, LLVMGetParam(e->function, TL_ARGUMENTS), &at, 1, "");
        tl_llvm_define(e, parameters.at[i], tl_llvm_load_invariant(e, e->entry, pointer, at));
    }
    tl_llvm_define(e, tl_kernel_thread(kernel), tl_llvm_int(e, TL_I64, 0));
    emit_loop(e, tl_kernel_task(kernel), LLVMGetParam(e->function, TL_FIRST_TASK),
              LLVMGetParam(e->function, TL_END_TASK), tl_body_of(kernel));
    /* On x86, streaming stores are not ordered with the store that tells other threads of them. */
    if (e->has_streamed && e->target->family == TL_FAMILY_X86_64)
        tl_llvm_call(e, tl_llvm_intrinsic(e, "llvm.x86.sse.sfence", NULL, 0), NULL);
    e->has_streamed = false;
    LLVMBuildRetVoid(e->builder);
    LLVMBuildBr(e->entry, start);
    tl_llvm_forget(e, 0, false);
}
