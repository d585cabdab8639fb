/* Derives barriers from the uses of shared buffers, and of a result that is updated: one goes
 * before a statement that reads what was written, or writes what was read, since the last. */
#include "ir/build.h"
#include "ir/loop.h"
#include "ir/walk.h"
#include "lowering/loops.h"

/* Sets of buffers. Two that share a bit cost at most a barrier too many. */
typedef struct uses {
    uint64_t read, written;
} uses;

static uses unite(uses a, uses b)
{
    return (uses){a.read | b.read, a.written | b.written};
}

static uses uses_in(tl_ir *ir, tl_node *statement)
{
    uses found = {0};
    tl_nodes parts = tl_ir_postorder(ir, statement, NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if ((part->op == TL_IR_LOAD || part->op == TL_IR_STORE) &&
            (part->src[0]->kind == TL_SPACE_SHARED || part->src[0]->kind == TL_SPACE_OUTPUT))
            *(part->op == TL_IR_LOAD ? &found.read : &found.written) |= (uint64_t)1
                                                                        << part->src[0]->arg % 64;
    TL_VEC_RELEASE(&ir->arena, &parts);
    return found;
}

/* `pending` is what threads may have done since the last barrier; it is updated. */
static tl_node *protect(tl_ir *ir, tl_node *statement, uses *pending)
{
    uses own = uses_in(ir, statement);
    if (!(own.read & own.written)) {
        bool conflict = (own.read & pending->written) || (own.written & pending->read);
        *pending = conflict ? own : unite(*pending, own);
        return conflict ? tl_ir_seq(ir, TL_LIST(tl_ir_barrier(ir), statement)) : statement;
    }
    tl_nodes sources = {0};
    TL_EACH(source, tl_sources(statement)) {
        if (tl_class_of(source) != TL_CLASS_STATEMENT) {
            TL_PUSH(&ir->arena, &sources, source);
            continue;
        }
        uses before = *pending;
        if (statement->op == TL_IR_FOR) {
            /* An iteration may follow the one before it. */
            protect(ir, source, pending);
            *pending = unite(*pending, before);
        }
        TL_PUSH(&ir->arena, &sources, protect(ir, source, pending));
        if (statement->op == TL_IR_IF ||
            (statement->op == TL_IR_FOR && tl_extent_of(statement->src[0])->lo < 1))
            *pending = unite(*pending, before);
    }
    return tl_ir_make(ir, tl_head_of(statement), TL_ITEMS(sources));
}

tl_node *tl_insert_barriers(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    return target->is_gpu ? protect(ir, kernel, &(uses){0}) : kernel;
}
