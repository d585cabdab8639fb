#include "ir/target/instructions.h"

#include "support/cpu.h"
#include "support/vec.h"

#define BY_WIDTH(name) .spellings = {name ".128", name ".256", name ".512"}
#define BYTES TL_UNIT_DOT, {TL_U8, TL_I8}, TL_I32, 1, 1, 4, 1, 1
#define SHORTS TL_UNIT_DOT, {TL_I16, TL_I16}, TL_I32, 1, 1, 2, 1, 1
#define INTEGERS(a, b, name)                                                                       \
    {TL_UNIT_MMA, {a, b}, TL_I32, 16, 8, 32, 8, 32, .spellings = {name}},                          \
    {                                                                                              \
        TL_UNIT_WGMMA, {a, b}, TL_I32, 64, 8, 32, 256, 128, .spellings = { name }                  \
    }

/* Within a GPU's unit the more exact come first, and on a CPU the faster. */
const tl_dot_instruction tl_dot_instructions[] = {
    {TL_UNIT_MMA, {TL_F16, TL_F16}, TL_F32, 16, 8, 16, 8, 32, .spellings = {"TL_F16"}},
    {TL_UNIT_MMA, {TL_BF16, TL_BF16}, TL_F32, 16, 8, 16, 8, 32, .spellings = {"TL_BF16"}},
    {TL_UNIT_MMA,
     {TL_F32, TL_F32},
     TL_F32,
     16,
     8,
     8,
     8,
     32,
     TL_ROUNDS_OPERANDS,
     .spellings = {"TL_TF32"}},
    {TL_UNIT_WGMMA, {TL_F16, TL_F16}, TL_F32, 64, 8, 16, 256, 128, .spellings = {"TL_F16"}},
    {TL_UNIT_WGMMA, {TL_BF16, TL_BF16}, TL_F32, 64, 8, 16, 256, 128, .spellings = {"TL_BF16"}},
    INTEGERS(TL_I8, TL_I8, "TL_S8_S8"),
    INTEGERS(TL_I8, TL_U8, "TL_S8_U8"),
    INTEGERS(TL_U8, TL_I8, "TL_U8_S8"),
    INTEGERS(TL_U8, TL_U8, "TL_U8_U8"),
    {TL_UNIT_DOT,
     {TL_BF16, TL_BF16},
     TL_F32,
     1,
     1,
     2,
     1,
     1,
     TL_FLUSHES_SUBNORMALS,
     .needs = TL_CPU_X86_BF16,
     BY_WIDTH("llvm.x86.avx512bf16.dpbf16ps")},
    {BYTES, .needs = TL_CPU_X86_VNNI, BY_WIDTH("llvm.x86.avx512.vpdpbusd")},
    {BYTES, .needs = TL_CPU_X86_AVX_VNNI, BY_WIDTH("llvm.x86.avx512.vpdpbusd")},
    {BYTES, TL_SATURATES_PAIRS, .needs = TL_CPU_X86_V3,
     .spellings = {"llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.avx2.pmadd.ub.sw",
                   "llvm.x86.avx512.pmaddubs.w.512"}},
    {SHORTS, .needs = TL_CPU_X86_VNNI, BY_WIDTH("llvm.x86.avx512.vpdpwssd")},
    {SHORTS, .needs = TL_CPU_X86_AVX_VNNI, BY_WIDTH("llvm.x86.avx512.vpdpwssd")},
    {SHORTS, .spellings = {"llvm.x86.sse2.pmadd.wd", "llvm.x86.avx2.pmadd.wd",
                           "llvm.x86.avx512.pmaddw.d.512"}},
    {TL_UNIT_DOT,
     {TL_I8, TL_I8},
     TL_I32,
     1,
     1,
     4,
     1,
     1,
     .family = TL_FAMILY_AARCH64,
     .needs = TL_CPU_ARM_DOT,
     .spellings = {"llvm.aarch64.neon.sdot"}},
};

const int tl_dot_instruction_count = TL_COUNT(tl_dot_instructions);

const tl_dot_instruction *tl_find_instruction(tl_unit unit, tl_type a, tl_type b)
{
    for (int i = 0; i < tl_dot_instruction_count; i++)
        if (tl_dot_instructions[i].unit == unit && tl_dot_instructions[i].operands[0] == a &&
            tl_dot_instructions[i].operands[1] == b)
            return &tl_dot_instructions[i];
    return NULL;
}

const tl_dot_instruction *tl_find_dot(const tl_target *target, const tl_type operands[2],
                                      bool are_small)
{
    for (int i = 0; i < tl_dot_instruction_count; i++) {
        const tl_dot_instruction *row = &tl_dot_instructions[i];
        if (row->unit == TL_UNIT_DOT && row->operands[0] == operands[0] &&
            row->operands[1] == operands[1] && tl_may_use(target, row) &&
            (are_small || row->accuracy != TL_SATURATES_PAIRS))
            return row;
    }
    return NULL;
}

bool tl_may_use(const tl_target *target, const tl_dot_instruction *instruction)
{
    if (!instruction || (instruction->accuracy == TL_FLUSHES_SUBNORMALS && target->strict) ||
        (instruction->accuracy == TL_ROUNDS_OPERANDS && !target->tf32))
        return false;
    switch (instruction->unit) {
    case TL_UNIT_MMA: return target->matrix >= TL_MATRIX_WARP;
    case TL_UNIT_WGMMA: return target->matrix >= TL_MATRIX_WARPGROUP;
    default:
        return !target->is_gpu && target->family == instruction->family &&
               (target->needs & instruction->needs) == instruction->needs;
    }
}
