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
    tl_type operands[2], sums;
    int rows, columns, depth;
    int most_columns; /* it takes any multiple of `columns` up to this */
    int threads;      /* that hold the sums between them, as lowering/loops/gpu/matrix.h shows */
    enum {
        TL_EXACT_PRODUCTS,
        TL_FLUSHES_SUBNORMALS, /* so `strict` rules it out */
        TL_ROUNDS_OPERANDS,    /* so it needs `tf32` */
        TL_SATURATES_PAIRS     /* in 16 bits, so the operands must be known to be small */
    } accuracy;
    tl_cpu_family family;
    unsigned needs; /* of a CPU: a set of tl_cpu_feature */
    /* LLVM's intrinsics for 128, 256 and 512 bits, or the format's name in CUDA C. An intrinsic
     * that takes no sums just gives the new ones. */
    const char *spellings[3];
} tl_dot_instruction;

extern const tl_dot_instruction tl_dot_instructions[];
extern const int tl_dot_instruction_count;

/* NULL if the unit has none for such operands. */
const tl_dot_instruction *tl_find_instruction(tl_unit unit, tl_type a, tl_type b);

/* The best that a CPU may use for two types; or NULL. `are_small` tells that any
 * two products add up to a 16-bit integer. */
const tl_dot_instruction *tl_find_dot(const tl_target *target, const tl_type operands[2],
                                      bool are_small);

/* Whether a target has an instruction, and its options allow it. False for NULL. */
bool tl_may_use(const tl_target *target, const tl_dot_instruction *instruction);

/* A set of instructions has a bit for each row. */
static inline unsigned tl_instruction_bit(const tl_dot_instruction *instruction)
{
    return 1U << (instruction - tl_dot_instructions);
}

#endif
