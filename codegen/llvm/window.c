/* Gathers that load a few windows, each a register wide, and permute their words: those from a
 * small table, and those that resample, whose lanes mostly lie close together. */
#include "codegen/llvm/emitter.h"

#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"

enum { MOST_WINDOWS = 8 };

/* What follows from the lanes alone, and so leaves the innermost loop. */
typedef struct spread {
    LLVMValueRef least;   /* of the lanes' offsets */
    LLVMValueRef bytes;   /* from there to each lane's element */
    LLVMValueRef windows; /* that cover them */
    LLVMValueRef
        starts; /* the offsets from which those lie in the buffer; 0 if they do not serve */
} spread;

static LLVMValueRef each(tl_emitter *e, int64_t value, int lanes)
{
    return tl_llvm_broadcast(e, tl_llvm_int(e, TL_I32, value), lanes);
}

static LLVMValueRef number(tl_emitter *e, int64_t value)
{
    return tl_llvm_int(e, TL_I64, value);
}

static LLVMValueRef reduce(tl_emitter *e, const char *name, LLVMValueRef vector)
{
    LLVMTypeRef type = LLVMTypeOf(vector);
    LLVMValueRef result = tl_llvm_call(e, tl_llvm_intrinsic(e, name, &type, 1), &vector);
    return LLVMBuildIntCast2(e->builder, result, tl_llvm_type(e, TL_I64, 1), true, "");
}

/* Lays the code out for a condition that mostly holds. */
static LLVMValueRef likely(tl_emitter *e, LLVMValueRef condition)
{
    LLVMTypeRef type = LLVMTypeOf(condition);
    return tl_llvm_call(e, tl_llvm_intrinsic(e, "llvm.expect", &type, 1),
                        (LLVMValueRef[]){condition, tl_llvm_int(e, TL_BOOL, true)});
}

/* The part of a load's offset that differs between lanes. */
static tl_node *by_lane(tl_ir *ir, const tl_node *load)
{
    tl_node *offset = tl_access_offset(ir, load), *part = tl_ix(ir, 0);
    for (int i = 0; i < tl_ix_term_count(offset); i++) {
        tl_term term = tl_ix_term(offset, i);
        if (term.term->lanes > 1)
            part = tl_ix_add(ir, part, tl_ix_affine(ir, term.scale, term.term, 0));
    }
    return part;
}

static bool may_permute(const tl_emitter *e, const tl_node *load)
{
    return e->target->has_permutes && tl_type_bytes(load->type) <= 4 &&
           tl_buffer_of(load)->kind < TL_SPACE_OUTPUT;
}

bool tl_llvm_suits_window(const tl_emitter *e, const tl_node *load)
{
    if (!may_permute(e, load) || load->lanes * 4 != e->target->vector_bytes)
        return false;
    tl_node *offsets = by_lane(e->ir, load);
    return !offsets->reads_mutable && tl_llvm_depth(e, offsets) < e->loops.count &&
           !tl_ix_stride(e->ir, offsets, tl_ir_lane(e->ir, load->lanes));
}

static bool joins_conditions(tl_node *node, void *state)
{
    (void)state;
    return node->op == TL_IR_AND;
}

/* Whether a mask's conditions hold in every lane: either the vector ones, or the scalar ones. */
static LLVMValueRef all_hold(tl_emitter *e, tl_node *mask, bool vectors)
{
    LLVMValueRef all = tl_llvm_int(e, TL_BOOL, true);
    tl_nodes parts = tl_ir_postorder(e->ir, mask, joins_conditions, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op == TL_IR_AND || (part->lanes > 1) != vectors)
            continue;
        LLVMValueRef holds = tl_llvm_value(e, part);
        if (vectors)
            holds = LLVMBuildIsNotNull(e->builder, reduce(e, "llvm.vector.reduce.and", holds), "");
        all = LLVMBuildAnd(e->builder, all, holds, "");
    }
    TL_VEC_RELEASE(&e->ir->arena, &parts);
    return all;
}

static spread spread_of(tl_emitter *e, const tl_node *load)
{
    LLVMBuilderRef b = e->builder;
    int lanes = load->lanes, bytes = tl_type_bytes(load->type);
    LLVMValueRef offsets = tl_llvm_value(e, by_lane(e->ir, load));
    spread s = {.least = reduce(e, "llvm.vector.reduce.smin", offsets)};
    LLVMValueRef places = LLVMBuildSub(
        b, LLVMBuildIntCast2(b, offsets, tl_llvm_type(e, TL_I32, lanes), true, ""),
        tl_llvm_broadcast(e, LLVMBuildTrunc(b, s.least, tl_llvm_type(e, TL_I32, 1), ""), lanes),
        "");
    s.bytes = LLVMBuildMul(b, places, each(e, bytes, lanes), "");

    LLVMValueRef length = number(e, e->target->vector_bytes / bytes);
    LLVMValueRef span = LLVMBuildSub(b, reduce(e, "llvm.vector.reduce.smax", offsets), s.least, "");
    s.windows = LLVMBuildAdd(b, LLVMBuildUDiv(b, span, length, ""), number(e, 1), "");
    LLVMValueRef size = tl_llvm_value(e, tl_ix_product(e->ir, tl_dims(tl_buffer_of(load))));
    LLVMValueRef room = LLVMBuildSub(b, size, LLVMBuildMul(b, s.windows, length, ""), "");
    LLVMValueRef serve =
        LLVMBuildAnd(b, LLVMBuildICmp(b, LLVMIntULE, s.windows, number(e, MOST_WINDOWS), ""),
                     LLVMBuildICmp(b, LLVMIntSGE, room, number(e, 0), ""), "");
    s.starts = LLVMBuildSelect(b, LLVMBuildAnd(b, serve, all_hold(e, tl_mask_of(load), true), ""),
                               LLVMBuildAdd(b, room, number(e, 1), ""), number(e, 0), "");
    return s;
}

/* For each lane, the word that the low bits of `which` name. */
static LLVMValueRef permute(tl_emitter *e, LLVMValueRef words, LLVMValueRef which)
{
    const char *name =
        e->target->vector_bytes == 64 ? "llvm.x86.avx512.permvar.si.512" : "llvm.x86.avx2.permd";
    return tl_llvm_call(e, tl_llvm_intrinsic(e, name, NULL, 0), (LLVMValueRef[]){words, which});
}

static LLVMValueRef pick_words(tl_emitter *e, LLVMValueRef address, LLVMValueRef window,
                               LLVMValueRef which)
{
    LLVMTypeRef type = LLVMTypeOf(which);
    LLVMValueRef words = LLVMBuildLoad2(
        e->builder, type, LLVMBuildGEP2(e->builder, type, address, &window, 1, ""), "");
    LLVMSetAlignment(words, 1);
    return permute(e, words, which);
}

/* Each window after the first replaces the words of the lanes that lie in it or beyond. */
static LLVMValueRef read_windows(tl_emitter *e, LLVMValueRef address, spread s, int lanes)
{
    LLVMBuilderRef b = e->builder;
    LLVMValueRef which = LLVMBuildLShr(b, s.bytes, each(e, 2, lanes), "");
    LLVMValueRef first = pick_words(e, address, number(e, 0), which);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(b), loop = tl_llvm_new_block(e, "window"),
                      after = tl_llvm_new_block(e, "windows");
    LLVMBuildCondBr(b, likely(e, LLVMBuildICmp(b, LLVMIntEQ, s.windows, number(e, 1), "")), after,
                    loop);

    tl_llvm_continue_in(e, loop);
    LLVMValueRef window = LLVMBuildPhi(b, LLVMTypeOf(s.windows), ""),
                 left = LLVMBuildPhi(b, LLVMTypeOf(which), ""),
                 so_far = LLVMBuildPhi(b, LLVMTypeOf(first), "");
    LLVMValueRef length = each(e, lanes, lanes);
    LLVMValueRef words = LLVMBuildSelect(b, LLVMBuildICmp(b, LLVMIntSGE, left, length, ""),
                                         pick_words(e, address, window, which), so_far, "");
    LLVMValueRef next = LLVMBuildAdd(b, window, number(e, 1), "");
    LLVMBasicBlockRef from[] = {before, loop};
    LLVMAddIncoming(window, (LLVMValueRef[]){number(e, 1), next}, from, 2);
    LLVMAddIncoming(left, (LLVMValueRef[]){which, LLVMBuildSub(b, left, length, "")}, from, 2);
    LLVMAddIncoming(so_far, (LLVMValueRef[]){first, words}, from, 2);
    LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntEQ, next, s.windows, ""), after, loop);

    tl_llvm_continue_in(e, after);
    LLVMValueRef all = LLVMBuildPhi(b, LLVMTypeOf(first), "");
    LLVMAddIncoming(all, (LLVMValueRef[]){first, words}, from, 2);
    return all;
}

/* Moves each lane's element to the bottom of its word, and clears the rest. */
static LLVMValueRef isolate(tl_emitter *e, LLVMValueRef words, spread s, const tl_node *load)
{
    LLVMBuilderRef b = e->builder;
    int lanes = load->lanes, bytes = tl_type_bytes(load->type);
    if (bytes == 4)
        return words;
    /* A byte shuffle counts within 16 bytes, and a pick with its top bit set gives zero. */
    LLVMValueRef own =
        LLVMBuildShl(b, LLVMBuildAnd(b, tl_llvm_lane_numbers(e, lanes), each(e, 3, lanes), ""),
                     each(e, 2, lanes), "");
    LLVMValueRef low = LLVMBuildOr(b, own, LLVMBuildAnd(b, s.bytes, each(e, 3, lanes), ""), "");
    LLVMValueRef picks =
        LLVMBuildAdd(b, LLVMBuildMul(b, low, each(e, bytes == 1 ? 1 : 0x101, lanes), ""),
                     each(e, bytes == 1 ? 0x80808000 : 0x80800100, lanes), "");
    LLVMTypeRef as_bytes = tl_llvm_type(e, TL_U8, 4 * lanes);
    const char *name = lanes == 16 ? "llvm.x86.avx512.pshuf.b.512" : "llvm.x86.avx2.pshuf.b";
    LLVMValueRef in[] = {LLVMBuildBitCast(b, words, as_bytes, ""),
                         LLVMBuildBitCast(b, picks, as_bytes, "")};
    return LLVMBuildBitCast(b, tl_llvm_call(e, tl_llvm_intrinsic(e, name, NULL, 0), in),
                            LLVMTypeOf(words), "");
}

LLVMValueRef tl_llvm_load_windows(tl_emitter *e, tl_node *load)
{
    tl_ir *ir = e->ir;
    LLVMBuilderRef b = e->builder;
    spread s = spread_of(e, load);
    LLVMValueRef start =
        tl_llvm_value(e, tl_ix_sub(ir, tl_access_offset(ir, load), by_lane(ir, load)));
    start = LLVMBuildAdd(b, start, s.least, "");
    LLVMValueRef fits = LLVMBuildAnd(b, all_hold(e, tl_mask_of(load), false),
                                     LLVMBuildICmp(b, LLVMIntULT, start, s.starts, ""), "");
    LLVMValueRef base = tl_llvm_value(e, tl_buffer_of(load)), ways[2];
    LLVMBasicBlockRef ends[] = {tl_llvm_new_block(e, "near"), tl_llvm_new_block(e, "far")},
                      after = tl_llvm_new_block(e, "gathered");
    LLVMBuildCondBr(b, likely(e, fits), ends[0], ends[1]);

    tl_llvm_continue_in(e, ends[0]);
    LLVMValueRef address =
        LLVMBuildGEP2(b, tl_llvm_stored_type(e, load->type, 1), base, &start, 1, "");
    ways[0] = isolate(e, read_windows(e, address, s, load->lanes), s, load);
    ends[0] = LLVMGetInsertBlock(b);
    LLVMBuildBr(b, after);

    tl_llvm_continue_in(e, ends[1]);
    int mark = e->defined.count;
    LLVMValueRef gathered = tl_llvm_load_lanes(e, load, load->type);
    tl_llvm_forget(e, mark, false);
    ways[1] = LLVMBuildZExtOrBitCast(b, gathered, LLVMTypeOf(ways[0]), "");
    ends[1] = LLVMGetInsertBlock(b);
    LLVMBuildBr(b, after);

    /* The two meet as words, since narrow elements are mostly widened next. */
    tl_llvm_continue_in(e, after);
    LLVMValueRef either = LLVMBuildPhi(b, LLVMTypeOf(ways[0]), "");
    LLVMAddIncoming(either, ways, ends, 2);
    LLVMValueRef value = LLVMBuildTruncOrBitCast(b, either, LLVMTypeOf(gathered), "");
    if (LLVMIsATruncInst(value))
        LLVMSetNUW(value, true);
    return value;
}

/* ---- Tables ---- */

static int64_t bytes_in(tl_ir *ir, const tl_node *buffer)
{
    tl_node *size = tl_ix_product(ir, tl_dims(buffer));
    return tl_is_const(size) ? size->arg * tl_type_bytes(buffer->type) : 0;
}

bool tl_llvm_is_small_table(const tl_emitter *e, const tl_node *load)
{
    int64_t bytes = bytes_in(e->ir, tl_buffer_of(load));
    return may_permute(e, load) && load->lanes * 4 >= e->target->vector_bytes && bytes &&
           bytes <= (int64_t)MOST_WINDOWS * e->target->vector_bytes;
}

/* A window of a table, as words. What lies past the table's end is not read. */
static LLVMValueRef table_window(tl_emitter *e, const tl_node *buffer, int window)
{
    int bytes = e->target->vector_bytes, size = tl_type_bytes(buffer->type);
    int64_t left = (bytes_in(e->ir, buffer) - (int64_t)window * bytes) / size;
    LLVMValueRef inside =
        LLVMBuildICmp(e->builder, LLVMIntSLT, tl_llvm_lane_numbers(e, bytes / size),
                      each(e, left, bytes / size), "");
    LLVMTypeRef type = tl_llvm_stored_type(e, buffer->type, bytes / size);
    LLVMValueRef address = LLVMBuildGEP2(e->builder, type, tl_llvm_value(e, (tl_node *)buffer),
                                         (LLVMValueRef[]){number(e, window)}, 1, "");
    return LLVMBuildBitCast(e->builder,
                            tl_llvm_masked_load(e, "llvm.masked.load", type, address, inside),
                            tl_llvm_type(e, TL_I32, bytes / 4), "");
}

/* A register's worth of elements at a time, each at the bottom of a word. */
static LLVMValueRef look_up(tl_emitter *e, const tl_node *buffer, LLVMValueRef bytes)
{
    LLVMBuilderRef b = e->builder;
    int lanes = (int)LLVMGetVectorSize(LLVMTypeOf(bytes)), half = lanes / 2;
    if (lanes * 4 > e->target->vector_bytes) {
        LLVMValueRef low = tl_llvm_lane_numbers(e, half), halves[2];
        for (int i = 0; i < 2; i++)
            halves[i] =
                look_up(e, buffer,
                        LLVMBuildShuffleVector(
                            b, bytes, bytes,
                            LLVMBuildAdd(b, low, each(e, (int64_t)i * half, half), ""), ""));
        return LLVMBuildShuffleVector(b, halves[0], halves[1], tl_llvm_lane_numbers(e, lanes), "");
    }
    LLVMValueRef which = LLVMBuildLShr(b, bytes, each(e, 2, lanes), "");
    LLVMValueRef words = permute(e, table_window(e, buffer, 0), which);
    for (int window = 1; (int64_t)window * 4 * lanes < bytes_in(e->ir, buffer); window++)
        words = LLVMBuildSelect(
            b, LLVMBuildICmp(b, LLVMIntSGE, which, each(e, (int64_t)window * lanes, lanes), ""),
            permute(e, table_window(e, buffer, window), which), words, "");
    return LLVMBuildLShr(
        b, words,
        LLVMBuildShl(b, LLVMBuildAnd(b, bytes, each(e, 3, lanes), ""), each(e, 3, lanes), ""), "");
}

LLVMValueRef tl_llvm_load_table(tl_emitter *e, tl_node *load)
{
    LLVMBuilderRef b = e->builder;
    int lanes = load->lanes;
    LLVMValueRef offsets =
        LLVMBuildIntCast2(b, tl_llvm_lanes(e, tl_access_offset(e->ir, load), lanes),
                          tl_llvm_type(e, TL_I32, lanes), true, "");
    LLVMValueRef words =
        look_up(e, tl_buffer_of(load),
                LLVMBuildMul(b, offsets, each(e, tl_type_bytes(load->type), lanes), ""));
    words = LLVMBuildSelect(b, tl_llvm_lanes(e, tl_mask_of(load), lanes), words,
                            LLVMConstNull(LLVMTypeOf(words)), "");
    return LLVMBuildTruncOrBitCast(b, words, tl_llvm_stored_type(e, load->type, lanes), "");
}
