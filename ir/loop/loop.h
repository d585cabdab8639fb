/* Loop nests: statements over buffers, which is all that a back end sees.
 *
 * A KERNEL runs its body once for each task, in any order or at once. On a GPU a task is a block,
 * whose threads all run the body. On a CPU the thread range has extent 1.
 *
 * Vectors are values that depend on a LANE, and a STORE that does is a vector store. Accesses keep
 * one index per axis, and are in bounds wherever their mask is true.
 *
 * In a finished kernel:
 * - a FOR is serial or unrolled, and its extent may be zero or negative;
 * - the conditions of IFs and the extents of FORs are scalars, and those around a BARRIER are the
 *   same in all threads of a block, as those around a SHUFFLE are in all of a warp;
 * - the STOREs of a TOGETHER have one width;
 * - ops keep to the domain that lowering/legalize/legalize.h describes. */
#ifndef TL_IR_LOOP_LOOP_H
#define TL_IR_LOOP_LOOP_H

#include "ir/core/node.h"
#include "ir/target/instructions.h"

/* Scratch and shared buffers start on a multiple of this, and so does all that a program owns. */
enum { TL_BUFFER_ALIGNMENT = 64 };

enum { TL_CLUSTER_BLOCKS = 2 };

typedef enum tl_loop_kind {
    TL_LOOP_SERIAL,
    TL_LOOP_UNROLLED,
    TL_LOOP_VECTOR,
    TL_LOOP_PARALLEL, /* spread over tasks */
    TL_LOOP_CLUSTER, /* the same, over the blocks of a GPU's cluster, which share what TMA copies */
    TL_LOOP_THREAD,  /* spread over the threads of a GPU block */
    /* These become one instruction together with the loops inside them. */
    TL_LOOP_MMA, /* see lowering/loops/gpu/matrix.h */
    TL_LOOP_WGMMA,
    TL_LOOP_TMA /* see lowering/loops/gpu/tma.h */
} tl_loop_kind;

/* The `kind` of an IF whose body may as well run when the condition is false. */
enum { TL_IF_HINT = 1 };

/* The `kind` of a LET whose value is the same in all threads of a warp. */
enum { TL_LET_UNIFORM = 1 };

/* The `kind` of a STORE that nothing will read while it could still be in a cache. */
enum { TL_STORE_STREAMING = 1 };

/* The `kind` of a shared ALLOC that no barrier needs to guard. That of a scratch one on a GPU is
 * the number of threads that fill it. */
enum { TL_ALLOC_STAGES = 1, TL_ALLOC_MBARRIERS };

typedef enum tl_intrinsic {
#define TL_INTRINSIC(enumerator, name) TL_INTRINSIC_##enumerator,
#include "ir/loop/intrinsics.def"
#undef TL_INTRINSIC
    TL_INTRINSIC_COUNT
} tl_intrinsic;

const char *tl_intrinsic_name(tl_intrinsic which);
const char *tl_space_name(tl_space space);
const char *tl_loop_kind_name(tl_loop_kind kind);

tl_node *tl_ir_buffer(tl_ir *ir, const char *name, int64_t identity, tl_space space, tl_type type,
                      tl_list dims);
tl_node *tl_ir_lane(tl_ir *ir, int width);
tl_node *tl_ir_load(tl_ir *ir, tl_node *buffer, tl_node *mask, tl_list position);
tl_node *tl_ir_store(tl_ir *ir, tl_node *buffer, tl_node *mask, tl_node *value, tl_list position);
tl_node *tl_ir_together(tl_ir *ir, tl_list stores);
tl_node *tl_ir_seq(tl_ir *ir, tl_list statements);
tl_node *tl_ir_for(tl_ir *ir, tl_loop_kind kind, tl_node *range, tl_node *body);
tl_node *tl_ir_let(tl_ir *ir, tl_node *range, tl_node *value, tl_node *body);
tl_node *tl_ir_if(tl_ir *ir, tl_node *condition, tl_node *body);
tl_node *tl_ir_alloc(tl_ir *ir, tl_node *buffer, int64_t offset, tl_node *body);
tl_node *tl_ir_prefetch(tl_ir *ir, tl_node *buffer, tl_node *offset);
tl_node *tl_ir_barrier(tl_ir *ir);
tl_node *tl_ir_shuffle(tl_ir *ir, tl_node *value, int distance);
tl_node *tl_ir_pack(tl_ir *ir, tl_type type, tl_list values);
tl_node *tl_ir_address(tl_ir *ir, tl_node *buffer, tl_list position);
tl_node *tl_ir_masked_address(tl_ir *ir, tl_node *buffer, tl_node *mask, tl_list position);
tl_node *tl_ir_call(tl_ir *ir, tl_intrinsic which, tl_list sources);
/* An intrinsic that multiplies matrices, by a row of ir/target/instructions.h. */
tl_node *tl_ir_multiply(tl_ir *ir, tl_intrinsic which, const tl_dot_instruction *row,
                        tl_list sources);
tl_node *tl_ir_kernel(tl_ir *ir, tl_list parameters, tl_node *task, tl_node *thread, tl_node *body,
                      int64_t local_bytes);

static inline bool tl_is_access(const tl_node *node)
{
    return node->op == TL_IR_LOAD || node->op == TL_IR_STORE || node->op == TL_IR_ADDRESS;
}

static inline bool tl_is_intrinsic(const tl_node *node, tl_intrinsic which)
{
    return node->op == TL_IR_INTRINSIC && node->kind == (int)which;
}

static inline bool tl_is_wgmma(const tl_node *node)
{
    return tl_is_intrinsic(node, TL_INTRINSIC_WGMMA) ||
           tl_is_intrinsic(node, TL_INTRINSIC_WGMMA_REGISTERS);
}

/* For an access: its indices, and the element that they name, counted row-major. */
tl_list tl_access_position(const tl_node *access);
tl_node *tl_access_offset(tl_ir *ir, const tl_node *access);

/* An `enter` that stops at the stores to a kernel's results. */
bool tl_is_no_result_store(tl_node *node, void *state);

/* The same access, to another place. */
tl_node *tl_move_access(tl_ir *ir, const tl_node *access, tl_node *buffer, tl_list position);

/* A kernel's VIEWs, which are parameters too, after the symbols. */
tl_nodes tl_kernel_views(tl_ir *ir, tl_node *kernel);
/* Whether any of its statements is the given intrinsic. */
bool tl_kernel_uses(tl_ir *ir, tl_node *kernel, tl_intrinsic which);
bool tl_uses_wgmma(tl_ir *ir, tl_node *statement);
/* Its matrix instructions, as a set of rows of ir/target/instructions.h. */
unsigned tl_matrix_instructions(tl_ir *ir, tl_node *kernel);
/* If a statement is just plain loops and sequences around one kind of intrinsic: one of those. */
tl_node *tl_only_intrinsic(tl_node *statement, tl_intrinsic which);

#endif
