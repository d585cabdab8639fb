/* The lanes of a gather that resamples mostly lie close together. A run that finds them so loads
 * the window around them, and permutes its words. */
#include "codegen/llvm/emitter.h"

#include "ir/index/index.h"
#include "ir/loop/loop.h"

static LLVMValueRef each(tl_emitter *e, int64_t value, int lanes)
{
    return tl_llvm_broadcast(e, tl_llvm_int(e, TL_I32, value), lanes);
}

static LLVMValueRef reduce(tl_emitter *e, const char *name, LLVMValueRef vector)
{
    LLVMTypeRef type = LLVMTypeOf(vector);
    LLVMValueRef result = tl_llvm_call(e, tl_llvm_intrinsic(e, name, &type, 1), &vector);
    return LLVMBuildIntCast2(e->builder, result, tl_llvm_type(e, TL_I64, 1), true, "");
}

/* For each lane, a word out of two registers' worth. */
static LLVMValueRef pick_words(tl_emitter *e, LLVMValueRef address, LLVMValueRef which, int lanes)
{
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef words = tl_llvm_type(e, TL_I32, lanes);
    LLVMValueRef halves[2];
    for (int i = 0; i < 2; i++) {
        LLVMValueRef at = tl_llvm_int(e, TL_I64, i);
        halves[i] = LLVMBuildLoad2(b, words, LLVMBuildGEP2(b, words, address, &at, 1, ""), "");
        LLVMSetAlignment(halves[i], 1);
    }
    if (lanes == 16)
        return tl_llvm_call(e, tl_llvm_intrinsic(e, "llvm.x86.avx512.vpermi2var.d.512", NULL, 0),
                            (LLVMValueRef[]){halves[0], which, halves[1]});
    for (int i = 0; i < 2; i++)
        halves[i] = tl_llvm_call(e, tl_llvm_intrinsic(e, "llvm.x86.avx2.permd", NULL, 0),
                                 (LLVMValueRef[]){halves[i], which});
    return LLVMBuildSelect(b, LLVMBuildICmp(b, LLVMIntSLT, which, each(e, lanes, lanes), ""),
                           halves[0], halves[1], "");
}

bool tl_llvm_suits_window(const tl_emitter *e, const tl_node *load, const tl_node *by_lane)
{
    return e->target->has_permutes && load->lanes * 4 == e->target->vector_bytes &&
           tl_type_bytes(load->type) <= 4 && tl_buffer_of(load)->kind < TL_SPACE_OUTPUT &&
           !by_lane->reads_mutable && tl_llvm_depth(e, by_lane) < e->loops.count &&
           !tl_ix_stride(e->ir, (tl_node *)by_lane, tl_ir_lane(e->ir, load->lanes));
}

tl_llvm_window tl_llvm_try_window(tl_emitter *e, tl_node *load, tl_node *by_lane, LLVMValueRef mask)
{
    LLVMBuilderRef b = e->builder;
    tl_node *buffer = tl_buffer_of(load);
    int lanes = load->lanes, bytes = tl_type_bytes(load->type);
    LLVMValueRef length = tl_llvm_int(e, TL_I64, 2 * e->target->vector_bytes / bytes);

    /* What follows from the lanes alone leaves the innermost loop. */
    LLVMValueRef offsets = tl_llvm_value(e, by_lane),
                 least = reduce(e, "llvm.vector.reduce.smin", offsets);
    LLVMValueRef spread = LLVMBuildSub(b, reduce(e, "llvm.vector.reduce.smax", offsets), least, "");
    LLVMValueRef places = LLVMBuildSub(
        b, LLVMBuildIntCast2(b, offsets, tl_llvm_type(e, TL_I32, lanes), true, ""),
        tl_llvm_broadcast(e, LLVMBuildTrunc(b, least, tl_llvm_type(e, TL_I32, 1), ""), lanes), "");
    places = LLVMBuildMul(b, places, each(e, bytes, lanes), "");
    LLVMValueRef which = LLVMBuildLShr(b, places, each(e, 2, lanes), "");
    LLVMValueRef shift =
        LLVMBuildShl(b, LLVMBuildAnd(b, places, each(e, 3, lanes), ""), each(e, 3, lanes), "");
    LLVMValueRef room =
        LLVMBuildSub(b, tl_llvm_value(e, tl_ix_product(e->ir, tl_dims(buffer))), length, "");

    LLVMValueRef start = LLVMBuildAdd(
        b, tl_llvm_value(e, tl_ix_sub(e->ir, tl_access_offset(e->ir, load), by_lane)), least, "");
    LLVMValueRef fits =
        LLVMBuildAnd(b, LLVMBuildICmp(b, LLVMIntULT, spread, length, ""),
                     LLVMBuildICmp(b, LLVMIntSGE, room, LLVMConstNull(LLVMTypeOf(room)), ""), "");
    fits = LLVMBuildAnd(b, fits, LLVMBuildICmp(b, LLVMIntULE, start, room, ""), "");
    tl_llvm_window w = {.near = tl_llvm_new_block(e, "near"),
                        .after = tl_llvm_new_block(e, "gathered")};
    LLVMBasicBlockRef far = tl_llvm_new_block(e, "far");
    LLVMValueRef base = tl_llvm_value(e, buffer);
    LLVMBuildCondBr(b, fits, w.near, far);

    tl_llvm_continue_in(e, w.near);
    LLVMValueRef address =
        LLVMBuildGEP2(b, tl_llvm_stored_type(e, load->type, 1), base, &start, 1, "");
    LLVMValueRef words = LLVMBuildLShr(b, pick_words(e, address, which, lanes), shift, "");
    w.value = LLVMBuildSelect(b, mask, words, LLVMConstNull(LLVMTypeOf(words)), "");
    LLVMBuildBr(b, w.after);
    tl_llvm_continue_in(e, far);
    return w;
}

/* The two meet as words, since narrow elements are mostly widened next. */
LLVMValueRef tl_llvm_join_window(tl_emitter *e, tl_llvm_window w, LLVMValueRef gathered)
{
    LLVMBasicBlockRef far = LLVMGetInsertBlock(e->builder);
    LLVMValueRef words = LLVMBuildZExtOrBitCast(e->builder, gathered, LLVMTypeOf(w.value), "");
    LLVMBuildBr(e->builder, w.after);
    tl_llvm_continue_in(e, w.after);
    LLVMValueRef either = LLVMBuildPhi(e->builder, LLVMTypeOf(words), "");
    LLVMAddIncoming(either, (LLVMValueRef[]){w.value, words}, (LLVMBasicBlockRef[]){w.near, far},
                    2);
    return LLVMBuildTruncOrBitCast(e->builder, either, LLVMTypeOf(gathered), "");
}
