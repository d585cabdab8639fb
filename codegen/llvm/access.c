/* Loads and stores. A lane that is masked off never touches memory. */
#include "codegen/llvm/emitter.h"

#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "support/integer.h"

#include <stdlib.h>
#include <string.h>

/* Up to so many loads of whole vectors, and shuffles, beat a gather. */
enum { MOST_VECTORS = 4, ZERO_BYTES = 256 };

LLVMTypeRef tl_llvm_stored_type(tl_emitter *e, tl_type type, int lanes)
{
    return tl_llvm_type(e, type == TL_BOOL ? TL_U8 : type, lanes);
}

LLVMValueRef tl_llvm_load_invariant(tl_emitter *e, LLVMBuilderRef builder, LLVMTypeRef type,
                                    LLVMValueRef address)
{
    static const char kind[] = "invariant.load";
    LLVMValueRef load = LLVMBuildLoad2(builder, type, address, "");
    LLVMMetadataRef empty = LLVMMDNodeInContext2(e->context, NULL, 0);
    LLVMSetMetadata(load, LLVMGetMDKindIDInContext(e->context, kind, sizeof kind - 1),
                    LLVMMetadataAsValue(e->context, empty));
    return load;
}

/* LLVM stops following a private buffer that has many uses, and then takes any other access for one
 * to it, which keeps accumulators in memory. So each access says on which side it is. */
static LLVMValueRef tell_apart(tl_emitter *e, const tl_node *buffer, LLVMValueRef access)
{
    const char *kind = buffer->kind == TL_SPACE_PRIVATE ? "alias.scope" : "noalias";
    LLVMMetadataRef name = LLVMMDStringInContext2(e->context, "private", strlen("private"));
    LLVMMetadataRef domain = LLVMMDNodeInContext2(e->context, &name, 1);
    LLVMMetadataRef scope = LLVMMDNodeInContext2(e->context, (LLVMMetadataRef[]){name, domain}, 2);
    LLVMSetMetadata(access, LLVMGetMDKindIDInContext(e->context, kind, (unsigned)strlen(kind)),
                    LLVMMetadataAsValue(e->context, LLVMMDNodeInContext2(e->context, &scope, 1)));
    return access;
}

static LLVMValueRef step(tl_emitter *e, tl_type type, LLVMValueRef address, tl_node *offset)
{
    if (tl_is_value(offset, 0))
        return address;
    LLVMValueRef elements = tl_llvm_value(e, offset);
    return LLVMBuildGEP2(e->builder, tl_llvm_stored_type(e, type, 1), address, &elements, 1, "");
}

/* Where an access goes: the first lane's address if the others follow it, otherwise every lane's.
 */
typedef struct place {
    LLVMValueRef address;
    bool is_run;
} place;

static bool is_one_run(tl_ir *ir, const tl_node *access, int elements)
{
    return access->lanes == 1 || tl_ix_stride(ir, tl_access_offset(ir, access),
                                              tl_ir_lane(ir, access->lanes)) == tl_ix(ir, elements);
}

static place locate(tl_emitter *e, tl_node *access, int elements)
{
    tl_ir *ir = e->ir;
    tl_node *buffer = tl_buffer_of(access), *offset = tl_access_offset(ir, access);

    /* The constant stays apart, so that the copies of an unrolled access share the rest. So does
     * what the innermost loop adds, which leaves it one index to advance. */
    tl_node *constant = tl_ix(ir, tl_ix_constant(offset)), *varying = tl_ix(ir, 0),
            *inner = varying;
    for (int i = 0; i < tl_ix_term_count(offset); i++) {
        tl_term term = tl_ix_term(offset, i);
        tl_node *part = tl_ix_affine(ir, term.scale, term.term, 0);
        if (term.term->lanes > 1)
            varying = tl_ix_add(ir, varying, part);
        else if (tl_llvm_depth(e, term.term) == e->loops.count)
            inner = tl_ix_add(ir, inner, part);
    }
    tl_node *outer =
        tl_ix_sum(ir, 0, (tl_term[]){{1, offset}, {-1, varying}, {-1, inner}, {-1, constant}}, 4);
    LLVMValueRef address = step(e, buffer->type, tl_llvm_value(e, buffer), outer);
    address = step(e, buffer->type, address, inner);
    address = step(e, buffer->type, address, constant);
    if (is_one_run(ir, access, elements))
        return (place){address, true};
    LLVMValueRef offsets = tl_llvm_lanes(e, varying, access->lanes);
    return (place){LLVMBuildGEP2(e->builder, tl_llvm_stored_type(e, buffer->type, 1), address,
                                 &offsets, 1, ""),
                   false};
}

/* Before LLVM 22 these intrinsics take the alignment after the address. */
static LLVMValueRef call_masked(tl_emitter *e, const char *name, LLVMTypeRef vector,
                                LLVMValueRef *arguments, int address_at)
{
    LLVMTypeRef types[] = {vector, LLVMTypeOf(arguments[address_at])};
    LLVMValueRef function = tl_llvm_intrinsic(e, name, types, 2), all[4];
    for (int i = 0, count = 0; i < 3; i++) {
        all[count++] = arguments[i];
        if (i == address_at && LLVMCountParams(function) == 4)
            all[count++] = tl_llvm_int(e, TL_I32, 1);
    }
    return tl_llvm_call(e, function, all);
}

/* Where a load goes when all of it is masked off. */
static LLVMValueRef zeros(tl_emitter *e)
{
    LLVMValueRef global = LLVMGetNamedGlobal(e->module, "zeros");
    if (!global) {
        LLVMTypeRef type = LLVMArrayType2(tl_llvm_type(e, TL_I64, 1), ZERO_BYTES / 8);
        global = LLVMAddGlobal(e->module, type, "zeros");
        LLVMSetInitializer(global, LLVMConstNull(type));
        LLVMSetLinkage(global, LLVMPrivateLinkage);
        /* Not marked constant: LLVM would turn the choice of address into a branch. */
    }
    return global;
}

/* LLVM 19 splits a load that is wider than a register. If only then it finds the mask of one part
 * to be all false, it loads that whole part, or aborts. So add a false that it cannot see through.
 */
static LLVMValueRef opaque_mask(tl_emitter *e, tl_type element, LLVMValueRef mask)
{
    int lanes = (int)LLVMGetVectorSize(LLVMTypeOf(mask));
    if (LLVMIsConstant(mask) || lanes * tl_type_bytes(element) <= e->target->vector_bytes)
        return mask;
    LLVMValueRef byte = tl_llvm_load_invariant(e, e->builder, tl_llvm_type(e, TL_U8, 1), zeros(e));
    LLVMValueRef never = LLVMBuildIsNotNull(e->builder, byte, "");
    return LLVMBuildOr(e->builder, mask, tl_llvm_broadcast(e, never, lanes), "");
}

LLVMValueRef tl_llvm_masked_load(tl_emitter *e, const char *name, LLVMTypeRef vector,
                                 LLVMValueRef address, LLVMValueRef mask)
{
    return call_masked(e, name, vector, (LLVMValueRef[]){address, mask, LLVMConstNull(vector)}, 0);
}

static bool varies_only_by_lane(tl_ir *ir, tl_node *index)
{
    tl_nodes nodes = tl_ir_postorder(ir, index, NULL, NULL);
    bool only = true;
    TL_EACH(node, TL_ITEMS(nodes))
        only &= node->lanes == 1 || node->type == TL_INDEX;
    TL_VEC_RELEASE(&ir->arena, &nodes);
    return only;
}

/* A host's input may lie at any address. */
static unsigned alignment_of(const tl_node *load)
{
    return tl_buffer_of(load)->kind < TL_SPACE_OUTPUT ? 1 : tl_type_bytes(load->type);
}

static LLVMValueRef pick_lanes(tl_emitter *e, LLVMValueRef vector, const int64_t *which, int count)
{
    LLVMValueRef *picks = TL_NEW(&e->ir->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++)
        picks[i] = tl_llvm_int(e, TL_I32, which[i]);
    return LLVMBuildShuffleVector(e->builder, vector, LLVMConstNull(LLVMTypeOf(vector)),
                                  LLVMConstVector(picks, count), "");
}

/* Neighbouring elements, and for each lane whether it reads one of them, and which. */
typedef struct run {
    tl_node *anchor; /* the offset of the first lane that reads it, from which the rest count */
    int64_t first, last, *at;
    bool *reads;
} run;

/* Those among some elements of a run that some lane wants. */
static LLVMValueRef mask_of_run(tl_emitter *e, LLVMValueRef mask, run r, int start, int length)
{
    int lanes = (int)LLVMGetVectorSize(LLVMTypeOf(mask));
    LLVMValueRef wanted = LLVMConstNull(tl_llvm_type(e, TL_BOOL, length));
    int64_t *reader = TL_NEW(&e->ir->arena, int64_t, length);
    bool *is_counted = TL_NEW(&e->ir->arena, bool, lanes);
    for (bool any = true; any;) {
        any = false;
        for (int i = 0; i < length; i++)
            reader[i] = lanes; /* none */
        for (int i = 0; i < lanes; i++) {
            int64_t at = r.at[i] - start;
            if (!r.reads[i] || is_counted[i] || at < 0 || at >= length || reader[at] < lanes)
                continue;
            reader[at] = i;
            any = is_counted[i] = true;
        }
        if (any)
            wanted = LLVMBuildOr(e->builder, wanted, pick_lanes(e, mask, reader, length), "");
    }
    return wanted;
}

/* A register at a time, since LLVM 19 may abort when it splits a load with such a mask. */
static LLVMValueRef load_run(tl_emitter *e, tl_node *load, LLVMValueRef mask, run r, int start,
                             int length)
{
    if (length * tl_type_bytes(load->type) <= e->target->vector_bytes) {
        LLVMValueRef address = step(e, load->type, tl_llvm_value(e, tl_buffer_of(load)),
                                    tl_ix_affine(e->ir, 1, r.anchor, r.first + start));
        return tl_llvm_masked_load(e, "llvm.masked.load",
                                   tl_llvm_stored_type(e, load->type, length), address,
                                   mask_of_run(e, mask, r, start, length));
    }
    LLVMValueRef low = load_run(e, load, mask, r, start, length / 2),
                 high = load_run(e, load, mask, r, start + length / 2, length / 2);
    return LLVMBuildShuffleVector(e->builder, low, high, tl_llvm_lane_numbers(e, length), "");
}

/* With no mask, all of a run lies in the buffer. Whole vectors then cover it, of which the last
 * overlaps the one before, and the lanes' positions move to match. */
static LLVMValueRef load_whole_run(tl_emitter *e, tl_node *load, run r)
{
    int64_t count = r.last - r.first + 1;
    int length = (int)tl_min64(tl_power_of_two_above(count + 1) / 2,
                               e->target->vector_bytes / tl_type_bytes(load->type));
    TL_ASSERT(&e->ir->arena, length > 0);
    int64_t last = (count - 1) / length, pieces = tl_power_of_two_above(last + 1);
    LLVMTypeRef type = LLVMVectorType(tl_llvm_stored_type(e, load->type, 1), length);
    LLVMValueRef *parts = TL_NEW(&e->ir->arena, LLVMValueRef, pieces);
    for (int64_t i = 0; i < pieces; i++) {
        int64_t start = r.first + tl_min64(i * length, count - length);
        LLVMValueRef address = step(e, load->type, tl_llvm_value(e, tl_buffer_of(load)),
                                    tl_ix_affine(e->ir, 1, r.anchor, start));
        parts[i] = tell_apart(e, tl_buffer_of(load), LLVMBuildLoad2(e->builder, type, address, ""));
        LLVMSetAlignment(parts[i], alignment_of(load));
    }
    for (int i = 0; i < load->lanes; i++)
        if (r.at[i] >= last * length)
            r.at[i] += (last + 1) * length - count;
    for (; pieces > 1; pieces /= 2, length *= 2)
        for (int64_t i = 0; i < pieces / 2; i++)
            parts[i] = LLVMBuildShuffleVector(e->builder, parts[2 * i], parts[2 * i + 1],
                                              tl_llvm_lane_numbers(e, 2 * length), "");
    return parts[0];
}

/* Sorts the lanes of a load into short runs. Gives their number, or 0 if that takes too many. */
static int find_runs(tl_ir *ir, tl_node *load, run *runs)
{
    tl_node *offset = tl_access_offset(ir, load), *lane = tl_ir_lane(ir, load->lanes);
    int count = 0;
    for (int i = 0; i < load->lanes; i++) {
        tl_node *own = tl_ir_substitute(ir, offset, TL_LIST(lane), TL_LIST(tl_ix(ir, i)));
        run *r = runs;
        tl_node *distance = NULL;
        for (; r < runs + count; r++) {
            distance = tl_ix_sub(ir, own, r->anchor);
            if (tl_is_const(distance) && llabs(distance->arg) < (int64_t)MOST_VECTORS * load->lanes)
                break;
        }
        if (r == runs + MOST_VECTORS)
            return 0;
        if (r == runs + count) {
            runs[count++] = (run){own, .at = TL_NEW(&ir->arena, int64_t, load->lanes),
                                  .reads = TL_NEW(&ir->arena, bool, load->lanes)};
            distance = tl_ix(ir, 0);
        }
        r->at[i] = distance->arg;
        r->reads[i] = true;
        r->first = tl_min64(r->first, distance->arg);
        r->last = tl_max64(r->last, distance->arg);
    }
    int64_t vectors = 0;
    for (int i = 0; i < count; i++)
        vectors += tl_div_up(runs[i].last - runs[i].first + 1, load->lanes);
    return vectors <= MOST_VECTORS && 2 * count <= load->lanes ? count : 0;
}

/* Lanes that skip, repeat, reverse or interleave the elements of a few short runs, such as
 * x[i + lane / 2], load those runs and shuffle them. NULL if they read anything else. */
static LLVMValueRef shuffled_load(tl_emitter *e, tl_node *load)
{
    tl_ir *ir = e->ir;
    run runs[MOST_VECTORS];
    int lanes = load->lanes,
        count = varies_only_by_lane(ir, tl_access_offset(ir, load)) ? find_runs(ir, load, runs) : 0;
    if (!count)
        return NULL;
    LLVMValueRef mask = tl_llvm_lanes(e, tl_mask_of(load), lanes);
    LLVMValueRef none = LLVMConstNull(tl_llvm_stored_type(e, load->type, lanes)), all = none;
    for (run *r = runs; r < runs + count; r++) {
        int length = (int)tl_max64(tl_power_of_two_above(r->last - r->first + 1), 2);
        LLVMValueRef *own = TL_NEW(&ir->arena, LLVMValueRef, lanes);
        for (int i = 0; i < lanes; i++) {
            r->at[i] = r->reads[i] ? r->at[i] - r->first : 0;
            own[i] = tl_llvm_int(e, TL_BOOL, r->reads[i]);
        }
        LLVMValueRef loaded = tl_is_value(tl_mask_of(load), true)
                                  ? load_whole_run(e, load, *r)
                                  : load_run(e, load, mask, *r, 0, length);
        LLVMValueRef picked = pick_lanes(e, loaded, r->at, lanes);
        all = r == runs ? picked
                        : LLVMBuildSelect(e->builder, LLVMConstVector(own, lanes), picked, all, "");
    }
    return LLVMBuildSelect(e->builder, mask, all, none, "");
}

LLVMValueRef tl_llvm_load_lanes(tl_emitter *e, tl_node *load, tl_type element)
{
    place from = locate(e, load, tl_type_bytes(element) / tl_type_bytes(load->type));
    LLVMValueRef mask = opaque_mask(e, element, tl_llvm_lanes(e, tl_mask_of(load), load->lanes));
    return tell_apart(
        e, tl_buffer_of(load),
        tl_llvm_masked_load(e, from.is_run ? "llvm.masked.load" : "llvm.masked.gather",
                            tl_llvm_stored_type(e, element, load->lanes), from.address, mask));
}

static LLVMValueRef load_stored(tl_emitter *e, tl_node *load, tl_type element)
{
    int elements = tl_type_bytes(element) / tl_type_bytes(load->type);
    bool is_run = is_one_run(e->ir, load, elements), masked = !tl_is_value(tl_mask_of(load), true);
    if (!is_run && element == load->type) {
        LLVMValueRef shuffled = shuffled_load(e, load);
        if (shuffled)
            return shuffled;
        if (tl_llvm_is_small_table(e, load))
            return tl_llvm_load_table(e, load);
        if (tl_llvm_suits_window(e, load))
            return tl_llvm_load_windows(e, load);
    }
    /* An empty mask over memory that is not mapped costs a processor hundreds of cycles. */
    bool all_or_none =
        tl_mask_of(load)->lanes == 1 && load->lanes * tl_type_bytes(element) <= ZERO_BYTES;
    if (load->lanes > 1 && ((masked && !all_or_none) || !is_run))
        return tl_llvm_load_lanes(e, load, element);
    LLVMTypeRef type = tl_llvm_stored_type(e, element, load->lanes);
    place from = locate(e, load, elements);
    if (masked)
        from.address = LLVMBuildSelect(e->builder, tl_llvm_value(e, tl_mask_of(load)), from.address,
                                       zeros(e), "");
    LLVMValueRef value = tl_buffer_of(load)->kind < TL_SPACE_OUTPUT
                             ? tl_llvm_load_invariant(e, e->builder, type, from.address)
                             : LLVMBuildLoad2(e->builder, type, from.address, "");
    LLVMSetAlignment(value, alignment_of(load));
    return tell_apart(e, tl_buffer_of(load), value);
}

LLVMValueRef tl_llvm_load_from(tl_emitter *e, tl_node *load, tl_type element)
{
    LLVMValueRef value = load_stored(e, load, element);
    if (element != TL_BOOL)
        return value;
    return LLVMBuildICmp(e->builder, LLVMIntNE, value, LLVMConstNull(LLVMTypeOf(value)), "");
}

void tl_llvm_prefetch(tl_emitter *e, tl_node *prefetch)
{
    enum { READ = 0, SECOND_CACHE = 2, DATA = 1 };
    tl_node *buffer = tl_buffer_of(prefetch);
    LLVMValueRef arguments[] = {
        step(e, buffer->type, tl_llvm_value(e, buffer), tl_prefetch_offset(prefetch)),
        tl_llvm_int(e, TL_I32, READ), tl_llvm_int(e, TL_I32, SECOND_CACHE),
        tl_llvm_int(e, TL_I32, DATA)};
    LLVMTypeRef pointer = LLVMTypeOf(arguments[0]);
    tell_apart(e, buffer,
               tl_llvm_call(e, tl_llvm_intrinsic(e, "llvm.prefetch", &pointer, 1), arguments));
}

/* Only an aligned vector can bypass the caches, and a host's pointer may not be. */
static void stream(tl_emitter *e, LLVMValueRef value, LLVMValueRef address, int element_bytes,
                   int lanes)
{
    static const char kind[] = "nontemporal";
    LLVMBuilderRef b = e->builder;
    LLVMBasicBlockRef aligned = tl_llvm_new_block(e, "stream"),
                      plain = tl_llvm_new_block(e, "store"), after = tl_llvm_new_block(e, "stored");
    int bytes = (int)tl_min64((int64_t)element_bytes * lanes, e->target->vector_bytes);
    LLVMValueRef bits = LLVMBuildPtrToInt(b, address, tl_llvm_type(e, TL_I64, 1), "");
    LLVMBuildCondBr(
        b, LLVMBuildIsNull(b, LLVMBuildAnd(b, bits, tl_llvm_int(e, TL_I64, bytes - 1), ""), ""),
        aligned, plain);

    tl_llvm_continue_in(e, aligned);
    LLVMValueRef store = LLVMBuildStore(b, value, address);
    LLVMMetadataRef one = LLVMValueAsMetadata(tl_llvm_int(e, TL_I32, 1));
    LLVMSetAlignment(store, bytes);
    LLVMSetMetadata(store, LLVMGetMDKindIDInContext(e->context, kind, sizeof kind - 1),
                    LLVMMetadataAsValue(e->context, LLVMMDNodeInContext2(e->context, &one, 1)));
    LLVMBuildBr(b, after);

    /* Volatile, or LLVM would merge the two stores into one plain one. */
    tl_llvm_continue_in(e, plain);
    store = LLVMBuildStore(b, value, address);
    LLVMSetAlignment(store, element_bytes);
    LLVMSetVolatile(store, true);
    LLVMBuildBr(b, after);
    tl_llvm_continue_in(e, after);
    e->has_streamed = true;
}

void tl_llvm_store_to(tl_emitter *e, tl_node *store, LLVMValueRef value, LLVMValueRef mask)
{
    tl_type element = tl_buffer_of(store)->type;
    LLVMTypeRef type = tl_llvm_stored_type(e, element, store->lanes);
    value = LLVMBuildZExtOrBitCast(e->builder, value, type, "");
    place to = locate(e, store, 1);
    bool masked = !tl_is_value(tl_mask_of(store), true);
    if (store->lanes > 1 && (masked || !to.is_run)) {
        const char *name = to.is_run ? "llvm.masked.store" : "llvm.masked.scatter";
        call_masked(e, name, type, (LLVMValueRef[]){value, to.address, mask}, 1);
        return;
    }
    if (store->kind == TL_STORE_STREAMING && !masked) {
        stream(e, value, to.address, tl_type_bytes(element), store->lanes);
        return;
    }
    if (masked) {
        LLVMValueRef nowhere = LLVMBuildAlloca(e->entry, type, "nowhere");
        to.address = LLVMBuildSelect(e->builder, mask, to.address, nowhere, "");
    }
    LLVMSetAlignment(
        tell_apart(e, tl_buffer_of(store), LLVMBuildStore(e->builder, value, to.address)),
        tl_type_bytes(element));
}
