#include "ir/target/instructions.h"

#include "support/cpu.h"
#include "support/vec.h"

/* Within a unit, the more exact come first. */
const tl_dot_instruction tl_dot_instructions[] = {
    {TL_UNIT_MMA, TL_F16, TL_F32, 16, 8, 16, 8, 32, .spelling = "TL_F16"},
    {TL_UNIT_MMA, TL_BF16, TL_F32, 16, 8, 16, 8, 32, .spelling = "TL_BF16"},
    {TL_UNIT_MMA, TL_F32, TL_F32, 16, 8, 8, 8, 32, TL_ROUNDS_OPERANDS, .spelling = "TL_TF32"},
    {TL_UNIT_WGMMA, TL_F16, TL_F32, 64, 8, 16, 256, 128, .spelling = "TL_F16"},
    {TL_UNIT_WGMMA, TL_BF16, TL_F32, 64, 8, 16, 256, 128, .spelling = "TL_BF16"},
    {TL_UNIT_DOT, TL_BF16, TL_F32, 1, 1, 2, 1, 1, TL_FLUSHES_SUBNORMALS, TL_CPU_X86_BF16,
     "llvm.x86.avx512bf16.dpbf16ps"},
};

const int tl_dot_instruction_count = TL_COUNT(tl_dot_instructions);

const tl_dot_instruction *tl_find_instruction(tl_unit unit, tl_type operands)
{
    for (int i = 0; i < tl_dot_instruction_count; i++)
        if (tl_dot_instructions[i].unit == unit && tl_dot_instructions[i].operands == operands)
            return &tl_dot_instructions[i];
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
    default: return (target->needs & instruction->needs) == instruction->needs;
    }
}
