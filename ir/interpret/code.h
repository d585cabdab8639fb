/* The interpreter's bytecode: ir/interpret/translate.c writes it, and ir/interpret/interpret.c runs
 * it. Registers hold tl_bits, and each tensor numbers its own from zero. */
#ifndef TL_IR_INTERPRET_CODE_H
#define TL_IR_INTERPRET_CODE_H

#include "ir/scalar/scalar.h"

/* A stretch of the interpreter's `code`, or of its `lists`. */
typedef struct tl_span {
    int first, count;
} tl_span;

/* a, b and c stand for the operands. */
typedef enum tl_action {
    TL_DO_SET,        /* arg */
    TL_DO_SYMBOL,     /* symbol number arg */
    TL_DO_MOVE,       /* a */
    TL_DO_SCALE_ADD,  /* a + arg * b, of indices */
    TL_DO_ACCUMULATE, /* the f64 a + the f32 b */
    TL_DO_READ,       /* from tensor number arg; the span lists an index and an extent per axis */
    TL_DO_WRITE,      /* a is the next element of the tensor */
    TL_DO_REPLACE,    /* a goes where TL_DO_READ would look */
    TL_DO_LOOP,       /* runs the span a times, counting in `result` */
    TL_DO_APPLY,      /* tl_scalar_apply, of which the rest are the frequent cases */
    TL_DO_ADD_F32,
    TL_DO_SUB_F32,
    TL_DO_MUL_F32,
    TL_DO_LESS_INDEX,
    TL_DO_AND,
    TL_DO_SELECT
} tl_action;

typedef struct tl_instruction {
    tl_action action;
    tl_opcode op;
    tl_type type, operand_type;
    int result, operands[3];
    tl_span span;
    int64_t arg;
} tl_instruction;

/* How a run comes by one tensor. Tensors are numbered so that each reads only earlier ones. */
typedef struct tl_recipe {
    tl_opcode op; /* INPUT, CONSTANT, COLLECTIVE, or COMPUTE, which stands for UPDATE too */
    tl_type type;
    int64_t where;   /* an input's or a collective's position, or an offset in `constants` */
    int source;      /* of a collective */
    int output;      /* the first output that it is, or -1 */
    tl_span measure; /* code that computes the extents */
    tl_span extents; /* the list of their registers */
    tl_span fill;    /* code that goes on to write the elements */
    /* The intermediates that nothing after this tensor reads, linked by number and ended by -1. */
    int first_dead, next_dead;
} tl_recipe;

/* One allocation, which the arrays share. */
struct tl_interpreter {
    int tensor_count, output_count, register_count;
    const tl_recipe *recipes;
    const int *outputs; /* the tensor behind each */
    const tl_instruction *code;
    const int *lists;
    const char *constants;
};

#endif
