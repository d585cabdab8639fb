/* The instructions that add up several products at once, as rows of one table. */
#ifndef TL_IR_TARGET_INSTRUCTIONS_H
#define TL_IR_TARGET_INSTRUCTIONS_H

#include "ir/target/target.h"
#include "support/types.h"

/* What does the multiplying. A GPU that has one of its units has those before it too. */
typedef enum tl_unit {
    TL_UNIT_SCALAR, /* one product at a time */
    TL_UNIT_MMA,    /* a warp, on fragments in registers */
    TL_UNIT_WGMMA,  /* four warps, on tiles in shared memory */
    TL_UNIT_DOT     /* each lane of a CPU's vector, on the parts of one word */
} tl_unit;

/* sums[rows, columns] += a[rows, depth] * b[depth, columns] */
typedef struct tl_dot_instruction {
    tl_unit unit;
    tl_type operands, sums;
    int rows, columns, depth;
    int most_columns; /* it takes any multiple of `columns` up to this */
    int threads;      /* that hold the sums between them, as lowering/loops/gpu/matrix.h shows */
    enum {
        TL_EXACT_PRODUCTS,
        TL_FLUSHES_SUBNORMALS, /* so `strict` rules it out */
        TL_ROUNDS_OPERANDS     /* so it needs `tf32` */
    } accuracy;
    unsigned needs;       /* of a CPU: a set of tl_cpu_feature */
    const char *spelling; /* LLVM's intrinsic less its width, or the format's name in CUDA C */
} tl_dot_instruction;

extern const tl_dot_instruction tl_dot_instructions[];
extern const int tl_dot_instruction_count;

/* NULL if the unit has none for such operands. */
const tl_dot_instruction *tl_find_instruction(tl_unit unit, tl_type operands);

/* Whether a target has an instruction, and its options allow it. False for NULL. */
bool tl_may_use(const tl_target *target, const tl_dot_instruction *instruction);

/* A set of instructions has a bit for each row. */
static inline unsigned tl_instruction_bit(const tl_dot_instruction *instruction)
{
    return 1U << (instruction - tl_dot_instructions);
}

#endif
