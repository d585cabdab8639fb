/* Scalars and vectors as LLVM values. */
#include "codegen/llvm/emitter.h"

#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "ir/target/instructions.h"

#include <string.h>

LLVMTypeRef tl_llvm_type(tl_emitter *e, tl_type type, int lanes)
{
    LLVMTypeRef element = type == TL_F32   ? LLVMFloatTypeInContext(e->context)
                          : type == TL_F64 ? LLVMDoubleTypeInContext(e->context)
                          : type == TL_BOOL
                              ? LLVMInt1TypeInContext(e->context)
                              : LLVMIntTypeInContext(e->context, 8 * tl_type_bytes(type));
    return lanes > 1 ? LLVMVectorType(element, lanes) : element;
}

LLVMValueRef tl_llvm_int(tl_emitter *e, tl_type type, int64_t value)
{
    int bits = type == TL_BOOL ? 1 : 8 * tl_type_bytes(type);
    LLVMTypeRef integer = LLVMIntTypeInContext(e->context, bits);
    return LLVMConstInt(integer, (uint64_t)value & UINT64_MAX >> (64 - bits), false);
}

LLVMValueRef tl_llvm_intrinsic(tl_emitter *e, const char *name, LLVMTypeRef *types, int type_count)
{
    return LLVMGetIntrinsicDeclaration(e->module, LLVMLookupIntrinsicID(name, strlen(name)), types,
                                       type_count);
}

LLVMValueRef tl_llvm_call(tl_emitter *e, LLVMValueRef function, LLVMValueRef *arguments)
{
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function, arguments,
                          LLVMCountParams(function), "");
}

LLVMValueRef tl_llvm_broadcast(tl_emitter *e, LLVMValueRef value, int lanes)
{
    if (lanes == 1 || LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind)
        return value;
    LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(value), lanes));
    LLVMValueRef first =
        LLVMBuildInsertElement(e->builder, empty, value, tl_llvm_int(e, TL_I32, 0), "");
    return LLVMBuildShuffleVector(e->builder, first, empty,
                                  LLVMConstNull(tl_llvm_type(e, TL_I32, lanes)), "");
}

LLVMValueRef tl_llvm_lanes(tl_emitter *e, tl_node *node, int lanes)
{
    return tl_llvm_broadcast(e, tl_llvm_value(e, node), lanes);
}

/* ---- Indices ---- */

static tl_type held_as(const tl_node *node)
{
    return node->type != TL_INDEX                   ? node->type
           : node->lanes > 1 && tl_ix_fits_32(node) ? TL_I32
                                                    : TL_I64;
}

static LLVMValueRef resize(tl_emitter *e, LLVMValueRef value, tl_type type, int lanes)
{
    return LLVMBuildIntCast2(e->builder, value, tl_llvm_type(e, type, lanes), true, "");
}

/* An operand in the type and width of its op. */
static LLVMValueRef operand(tl_emitter *e, tl_node *node, tl_type type, int lanes)
{
    LLVMValueRef value = tl_llvm_value(e, node);
    return tl_llvm_broadcast(
        e, node->type == TL_INDEX ? resize(e, value, type, node->lanes) : value, lanes);
}

LLVMValueRef tl_llvm_lane_numbers(tl_emitter *e, int lanes)
{
    LLVMValueRef *numbers = TL_NEW(&e->ir->arena, LLVMValueRef, lanes);
    for (int i = 0; i < lanes; i++)
        numbers[i] = tl_llvm_int(e, TL_I32, i);
    return LLVMConstVector(numbers, lanes);
}

int tl_llvm_depth(const tl_emitter *e, const tl_node *node)
{
    int depth = e->loops.count;
    while (depth && !tl_depends_on(node, e->loops.at[depth - 1]))
        depth--;
    return depth;
}

/* Scalar terms first, to be broadcast once, and from the outermost loop inwards, so that partial
 * sums can leave the inner ones. A partial sum may wrap, since the whole fits. */
static LLVMValueRef sum(tl_emitter *e, tl_node *node)
{
    tl_type type = held_as(node);
    LLVMValueRef total = tl_llvm_int(e, type, node->arg);
    for (int turn = 0, vectors = e->loops.count + 1; turn <= vectors; turn++) {
        for (int i = 0; i < tl_ix_term_count(node); i++) {
            tl_term term = tl_ix_term(node, i);
            int lanes = term.term->lanes;
            if (turn != (lanes > 1 ? vectors : tl_llvm_depth(e, term.term)))
                continue;
            LLVMValueRef value = operand(e, term.term, type, lanes);
            if (term.scale != 1)
                value =
                    LLVMBuildMul(e->builder, value,
                                 tl_llvm_broadcast(e, tl_llvm_int(e, type, term.scale), lanes), "");
            total = LLVMIsNull(total)
                        ? value
                        : LLVMBuildAdd(e->builder, tl_llvm_broadcast(e, total, lanes), value, "");
        }
    }
    return total;
}

static LLVMValueRef call_overloaded(tl_emitter *e, const char *name, LLVMValueRef *arguments)
{
    LLVMTypeRef type = LLVMTypeOf(arguments[0]);
    return tl_llvm_call(e, tl_llvm_intrinsic(e, name, &type, 1), arguments);
}

/* No vector unit divides integers, but the quotient of two doubles truncates to the same. */
static LLVMValueRef divide_naturals(tl_emitter *e, const tl_node *node, LLVMValueRef a,
                                    LLVMValueRef divisor)
{
    LLVMBuilderRef b = e->builder;
    const tl_node *x = tl_dividend(node);
    const int64_t exact = (int64_t)1 << 52;
    if (node->lanes == 1 || tl_is_const(tl_divisor(node)) || x->lo < -exact || x->hi > exact)
        return LLVMBuildUDiv(b, a, divisor, "");
    LLVMTypeRef doubles = tl_llvm_type(e, TL_F64, node->lanes);
    LLVMValueRef quotient = LLVMBuildFDiv(b, LLVMBuildSIToFP(b, a, doubles, ""),
                                          LLVMBuildSIToFP(b, divisor, doubles, ""), "");
    return LLVMBuildFPToSI(b, quotient, LLVMTypeOf(a), "");
}

static LLVMValueRef floor_division(tl_emitter *e, tl_node *node, tl_type type, LLVMValueRef *in)
{
    LLVMBuilderRef b = e->builder;
    LLVMValueRef a = in[0], divisor = in[1];
    if (tl_divisor(node)->lo < 1) {
        LLVMValueRef one = tl_llvm_broadcast(e, tl_llvm_int(e, type, 1), node->lanes);
        divisor = call_overloaded(e, "llvm.smax", (LLVMValueRef[]){divisor, one});
    }
    bool is_natural = tl_dividend(node)->lo >= 0;
    if (is_natural && node->op == TL_IR_FLOORMOD &&
        (node->lanes == 1 || tl_is_const(tl_divisor(node))))
        return LLVMBuildURem(b, a, divisor, "");
    /* For a < 0,  a / d = ~(~a / d). */
    LLVMValueRef top =
        tl_llvm_broadcast(e, tl_llvm_int(e, type, 8 * tl_type_bytes(type) - 1), node->lanes);
    LLVMValueRef sign = is_natural ? LLVMConstNull(LLVMTypeOf(a)) : LLVMBuildAShr(b, a, top, "");
    LLVMValueRef quotient =
        LLVMBuildXor(b, divide_naturals(e, node, LLVMBuildXor(b, a, sign, ""), divisor), sign, "");
    return node->op == TL_IR_FLOORDIV
               ? quotient
               : LLVMBuildSub(b, a, LLVMBuildMul(b, quotient, divisor, ""), "");
}

/* Vectors multiply only 32 bits by a reciprocal. So where the lanes add little to a scalar s,
 * (s + lanes) / d = s / d + (s % d + lanes) / d. NULL for any other division. */
static LLVMValueRef divide_near_scalar(tl_emitter *e, tl_node *node)
{
    tl_ir *ir = e->ir;
    LLVMBuilderRef b = e->builder;
    tl_node *x = tl_dividend(node), *d = tl_divisor(node);
    if (node->lanes == 1 || tl_ix_fits_32(x) || !tl_is_const(d) || d->arg < 1 ||
        !(d->arg & (d->arg - 1)))
        return NULL;
    tl_node *s =
        tl_ir_substitute(ir, x, TL_LIST(tl_ir_lane(ir, node->lanes)), TL_LIST(tl_ix(ir, 0)));
    tl_node *added = tl_ix_sub(ir, x, s);
    if (s->lo < 0 || added->lo < 0 || !tl_ix_fits_32(tl_ix_add(ir, added, d)))
        return NULL;
    LLVMValueRef near = LLVMBuildAdd(b, operand(e, tl_ix_mod(ir, s, d), TL_I32, node->lanes),
                                     operand(e, added, TL_I32, node->lanes), "");
    LLVMValueRef part = LLVMBuildBinOp(b, node->op == TL_IR_FLOORDIV ? LLVMUDiv : LLVMURem, near,
                                       operand(e, d, TL_I32, node->lanes), "");
    part = resize(e, part, held_as(node), node->lanes);
    if (node->op == TL_IR_FLOORMOD)
        return part;
    return LLVMBuildAdd(b, part, operand(e, tl_ix_div(ir, s, d), held_as(node), node->lanes), "");
}

/* ---- Ops ---- */

typedef enum family { SIGNED, UNSIGNED, FLOATING, FAMILY_COUNT } family;

static family family_of(tl_type type)
{
    return tl_is_float(type) ? FLOATING : tl_is_signed(type) ? SIGNED : UNSIGNED;
}

static const LLVMOpcode instructions[TL_OPCODE_COUNT][FAMILY_COUNT] = {
    [TL_IR_ADD] = {LLVMAdd, LLVMAdd, LLVMFAdd},
    [TL_IR_SUB] = {LLVMSub, LLVMSub, LLVMFSub},
    [TL_IR_MUL] = {LLVMMul, LLVMMul, LLVMFMul},
    [TL_IR_DIV] = {LLVMSDiv, LLVMUDiv, LLVMFDiv},
    [TL_IR_REM] = {LLVMSRem, LLVMURem, LLVMFRem},
    [TL_IR_AND] = {LLVMAnd, LLVMAnd},
    [TL_IR_OR] = {LLVMOr, LLVMOr},
    [TL_IR_XOR] = {LLVMXor, LLVMXor},
    [TL_IR_SHL] = {LLVMShl, LLVMShl},
    [TL_IR_SHR] = {LLVMAShr, LLVMLShr},
};

static const int predicates[TL_OPCODE_COUNT][FAMILY_COUNT] = {
    [TL_IR_LT] = {LLVMIntSLT, LLVMIntULT, LLVMRealOLT},
    [TL_IR_LE] = {LLVMIntSLE, LLVMIntULE, LLVMRealOLE},
    [TL_IR_EQ] = {LLVMIntEQ, LLVMIntEQ, LLVMRealOEQ},
    [TL_IR_NE] = {LLVMIntNE, LLVMIntNE, LLVMRealUNE},
};

static const char *const intrinsics[TL_OPCODE_COUNT][FAMILY_COUNT] = {
    [TL_IR_MIN] = {"llvm.smin", "llvm.umin"},      [TL_IR_MAX] = {"llvm.smax", "llvm.umax"},
    [TL_IR_ABS] = {"llvm.abs", NULL, "llvm.fabs"}, [TL_IR_FMA][FLOATING] = "llvm.fma",
    [TL_IR_SQRT][FLOATING] = "llvm.sqrt",          [TL_IR_FLOOR][FLOATING] = "llvm.floor",
    [TL_IR_CEIL][FLOATING] = "llvm.ceil",          [TL_IR_TRUNC][FLOATING] = "llvm.trunc",
    [TL_IR_RINT][FLOATING] = "llvm.rint",
};

static LLVMValueRef cast(tl_emitter *e, tl_type type, tl_type from, int lanes, LLVMValueRef value)
{
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef result = tl_llvm_type(e, type, lanes), half = LLVMHalfTypeInContext(e->context);
    half = lanes > 1 ? LLVMVectorType(half, lanes) : half;
    if (from == TL_F16)
        return LLVMBuildFPExt(b, LLVMBuildBitCast(b, value, half, ""), result, "");
    if (type == TL_F16)
        return LLVMBuildBitCast(b, LLVMBuildFPTrunc(b, value, half, ""), result, "");
    if (tl_is_float(from) && tl_is_float(type))
        return LLVMBuildFPCast(b, value, result, "");
    if (tl_is_float(from))
        return LLVMBuildCast(b, tl_is_signed(type) ? LLVMFPToSI : LLVMFPToUI, value, result, "");
    /* LLVM 19 would clear the bits that a truncation has promised to be zero. */
    if (!tl_is_signed(from) && LLVMIsATruncInst(value) && LLVMGetNUW(value)) {
        value = LLVMGetOperand(value, 0);
        from = TL_I32;
    }
    if (tl_is_float(type))
        return LLVMBuildCast(b, tl_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, value, result, "");
    return LLVMBuildIntCast2(b, value, result, tl_is_signed(from), "");
}

/* Calls the C library, lane by lane. */
static LLVMValueRef library_call(tl_emitter *e, tl_node *node, LLVMValueRef *in)
{
    /* lgamma would write its sign to a global. */
    bool with_sign = node->op == TL_IR_LGAMMA;
    const char *name = tl_format(&e->ir->arena, "%s%s%s", tl_op_table[node->op].name,
                                 node->type == TL_F32 ? "f" : "", with_sign ? "_r" : "");
    LLVMTypeRef number = tl_llvm_type(e, node->type, 1);
    LLVMTypeRef types[] = {number, with_sign ? LLVMPointerTypeInContext(e->context, 0) : number};
    LLVMValueRef function = LLVMGetNamedFunction(e->module, name), arguments[2] = {0};
    if (!function)
        function = LLVMAddFunction(e->module, name,
                                   LLVMFunctionType(number, types, node->count + with_sign, false));
    if (with_sign)
        in[1] = arguments[1] = LLVMBuildAlloca(e->entry, tl_llvm_type(e, TL_I32, 1), "sign");
    if (node->lanes == 1)
        return tl_llvm_call(e, function, in);

    LLVMValueRef result = LLVMGetPoison(tl_llvm_type(e, node->type, node->lanes));
    for (int lane = 0; lane < node->lanes; lane++) {
        LLVMValueRef at = tl_llvm_int(e, TL_I32, lane);
        for (int i = 0; i < node->count; i++)
            arguments[i] = LLVMBuildExtractElement(e->builder, in[i], at, "");
        result = LLVMBuildInsertElement(e->builder, result, tl_llvm_call(e, function, arguments),
                                        at, "");
    }
    return result;
}

/* `type` is that of the operands. */
static LLVMValueRef apply(tl_emitter *e, tl_node *node, tl_type type, LLVMValueRef *in)
{
    LLVMBuilderRef b = e->builder;
    family kind = family_of(type);
    if (instructions[node->op][kind])
        return LLVMBuildBinOp(b, instructions[node->op][kind], in[0], in[1], "");
    if (predicates[node->op][kind] && kind == FLOATING)
        return LLVMBuildFCmp(b, (LLVMRealPredicate)predicates[node->op][kind], in[0], in[1], "");
    if (predicates[node->op][kind])
        return LLVMBuildICmp(b, (LLVMIntPredicate)predicates[node->op][kind], in[0], in[1], "");
    if (node->op == TL_IR_ABS)
        in[1] = tl_llvm_int(e, TL_BOOL, false); /* the least integer is no poison */
    if (intrinsics[node->op][kind])
        return call_overloaded(e, intrinsics[node->op][kind], in);
    switch (node->op) {
    case TL_IR_ABS: return in[0];
    case TL_IR_NEG:
        return kind == FLOATING ? LLVMBuildFNeg(b, in[0], "") : LLVMBuildNeg(b, in[0], "");
    case TL_IR_FLOORDIV:
    case TL_IR_FLOORMOD: return floor_division(e, node, type, in);
    case TL_IR_SELECT: return LLVMBuildSelect(b, in[0], in[1], in[2], "");
    case TL_IR_CAST: return cast(e, held_as(node), type, node->lanes, in[0]);
    case TL_IR_BITCAST:
        return LLVMBuildBitCast(b, in[0], tl_llvm_type(e, node->type, node->lanes), "");
    default:
        TL_ASSERT(&e->ir->arena, tl_class_of(node) == TL_CLASS_MATH);
        return library_call(e, node, in);
    }
}

static LLVMValueRef operation(tl_emitter *e, tl_node *node)
{
    tl_type type = node->src[node->count - 1]->type;
    if (type == TL_INDEX) {
        type = node->lanes > 1 ? TL_I32 : TL_I64;
        TL_EACH(source, tl_sources(node))
            if (source->type == TL_INDEX && !tl_ix_fits_32(source))
                type = TL_I64;
    }
    LLVMValueRef in[3] = {0};
    for (int i = 0; i < node->count; i++)
        in[i] = operand(e, node->src[i], type, node->lanes);
    LLVMValueRef result = apply(e, node, type, in);
    return node->type == TL_INDEX ? resize(e, result, held_as(node), node->lanes) : result;
}

static LLVMValueRef permute(tl_emitter *e, tl_node *node)
{
    tl_ir *ir = e->ir;
    LLVMValueRef *picks = TL_NEW(&ir->arena, LLVMValueRef, node->lanes);
    for (int i = 0; i < node->lanes; i++)
        picks[i] = tl_llvm_int(e, TL_I32,
                               tl_ir_substitute(ir, tl_permutation(node),
                                                tl_permutation(node)->free, TL_LIST(tl_ix(ir, i)))
                                   ->arg);
    LLVMValueRef first = tl_llvm_lanes(e, tl_left(node), node->lanes);
    return LLVMBuildShuffleVector(e->builder, first, tl_llvm_lanes(e, tl_right(node), node->lanes),
                                  LLVMConstVector(picks, node->lanes), "");
}

/* The intrinsic's own parameters say how it wants the words, which differs between LLVM's versions.
 */
static LLVMValueRef call_dot(tl_emitter *e, const tl_dot_instruction *row, LLVMValueRef sums,
                             LLVMValueRef a, LLVMValueRef b)
{
    int lanes = (int)LLVMGetVectorSize(LLVMTypeOf(sums));
    LLVMTypeRef types[3] = {LLVMTypeOf(sums), tl_llvm_type(e, TL_I8, 4 * lanes)};
    bool is_overloaded = row->family == TL_FAMILY_AARCH64;
    LLVMValueRef function =
        tl_llvm_intrinsic(e, row->spellings[lanes / 8], types, is_overloaded ? 2 : 0);
    int count = (int)LLVMCountParams(function);
    LLVMValueRef all[] = {sums, a, b}, *in = all + 3 - count;
    LLVMGetParamTypes(LLVMGlobalGetValueType(function), types);
    for (int i = 0; i < count; i++)
        in[i] = LLVMBuildBitCast(e->builder, in[i], types[i], "");
    LLVMValueRef result = tl_llvm_call(e, function, in);
    if (row->accuracy == TL_SATURATES_PAIRS) /* which leaves two halves to add */
        return call_dot(e, tl_find_dot(e->target, (tl_type[]){TL_I16, TL_I16}, false), sums, result,
                        tl_llvm_broadcast(e, tl_llvm_int(e, TL_I32, 0x10001), lanes));
    return count == 3 ? result : LLVMBuildAdd(e->builder, sums, result, "");
}

static LLVMValueRef dot(tl_emitter *e, tl_node *node)
{
    LLVMValueRef in[3];
    for (int i = 0; i < 3; i++)
        in[i] = tl_llvm_lanes(e, node->src[i], node->lanes);
    return call_dot(e, &tl_dot_instructions[node->arg], in[2], in[0], in[1]);
}

static LLVMValueRef root_estimate(tl_emitter *e, tl_node *node)
{
    LLVMValueRef x = tl_llvm_value(e, node->src[0]), all_lanes = tl_llvm_int(e, TL_I16, -1);
    return tl_llvm_call(e, tl_llvm_intrinsic(e, "llvm.x86.avx512.rsqrt14.ps.512", NULL, 0),
                        (LLVMValueRef[]){x, x, all_lanes});
}

static bool is_undefined(tl_node *node, void *e)
{
    return !tl_map_get(&((tl_emitter *)e)->values, node);
}

/* The loads in its position go first, from the inside out, so that gathers nest to any depth. */
static LLVMValueRef load(tl_emitter *e, tl_node *node, tl_type type)
{
    tl_nodes parts = tl_ir_postorder(e->ir, node, is_undefined, e);
    TL_EACH(part, TL_ITEMS(parts))
        if (part != node && part->op == TL_IR_LOAD && is_undefined(part, e))
            tl_llvm_define(e, part, tl_llvm_load_from(e, part, part->type));
    TL_VEC_RELEASE(&e->ir->arena, &parts);
    return tl_llvm_load_from(e, node, type);
}

static LLVMValueRef translate(tl_emitter *e, tl_node *node)
{
    LLVMValueRef value;
    switch (node->op) {
    case TL_IR_CONST:
        return LLVMConstBitCast(tl_llvm_int(e, node->type, node->arg),
                                tl_llvm_type(e, node->type, 1));
    case TL_IR_LANE: return tl_llvm_lane_numbers(e, node->lanes);
    case TL_IR_SYMBOL:
        value = tl_llvm_int(e, TL_I64, node->arg);
        value = LLVMBuildGEP2(e->entry, LLVMTypeOf(value), LLVMGetParam(e->function, TL_SYMBOLS),
                              &value, 1, "");
        return tl_llvm_load_invariant(e, e->entry, tl_llvm_type(e, TL_I64, 1), value);
    case TL_IR_SUM: return sum(e, node);
    case TL_IR_PRODUCT:
        value = operand(e, node->src[0], held_as(node), node->lanes);
        TL_EACH(factor, tl_list_from(tl_sources(node), 1))
            value =
                LLVMBuildMul(e->builder, value, operand(e, factor, held_as(node), node->lanes), "");
        return value;
    case TL_IR_FLOORDIV:
    case TL_IR_FLOORMOD:
        value = divide_near_scalar(e, node);
        return value ? value : operation(e, node);
    case TL_IR_LOAD: return load(e, node, node->type);
    case TL_IR_WORD: return load(e, node->src[0], node->type);
    case TL_IR_PERMUTE: return permute(e, node);
    case TL_IR_ROOT_ESTIMATE: return root_estimate(e, node);
    case TL_IR_DOT: return dot(e, node);
    default:
        TL_ASSERT(&e->ir->arena,
                  tl_class_of(node) >= TL_CLASS_INDEX && tl_class_of(node) <= TL_CLASS_MATH);
        return operation(e, node);
    }
}

void tl_llvm_define(tl_emitter *e, tl_node *node, LLVMValueRef value)
{
    tl_map_put(&e->ir->arena, &e->values, node, value);
    TL_PUSH(&e->ir->arena, &e->defined, node);
}

/* A load evaluates its flattened offset, and not each index. */
static bool needs_sources(tl_node *node, void *e)
{
    return node->op != TL_IR_LOAD && node->op != TL_IR_WORD && is_undefined(node, e);
}

LLVMValueRef tl_llvm_value(tl_emitter *e, tl_node *node)
{
    if (!tl_map_get(&e->values, node)) {
        tl_nodes order = tl_ir_postorder(e->ir, node, needs_sources, e);
        TL_EACH(next, TL_ITEMS(order))
            if (!tl_map_get(&e->values, next))
                tl_llvm_define(e, next, translate(e, next));
        TL_VEC_RELEASE(&e->ir->arena, &order);
    }
    return tl_map_get(&e->values, node);
}
