/* Derives barriers from the uses of shared buffers, and of a result that is updated: one goes
 * before a statement that reads what was written, or writes what was read, since the last. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/loop/loop.h"
#include "lowering/loops/loops.h"

/* Sets of buffers. Two that share a bit cost at most a barrier too many. */
typedef struct uses {
    uint64_t read, written;
} uses;

enum { RESULT = 1 /* a bit of its own */ };

static uses unite(uses a, uses b)
{
    return (uses){a.read | b.read, a.written | b.written};
}

typedef struct guard {
    tl_ir *ir;
    tl_nodes guarded; /* shared buffers that no pipeline looks after, and a result that is read */
} guard;

static uint64_t bit_of(const tl_node *buffer)
{
    return buffer->kind == TL_SPACE_OUTPUT ? RESULT : (uint64_t)RESULT << (1 + buffer->arg % 63);
}

/* What a store to the result reads of it does not count: no other thread stores to that slice. */
static uses uses_in(const guard *g, tl_node *statement)
{
    uses found = {0};
    tl_nodes parts = tl_ir_postorder(g->ir, statement, tl_is_no_result_store, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (tl_is_access(part) && tl_list_find(TL_ITEMS(g->guarded), tl_buffer_of(part)) >= 0)
            *(part->op == TL_IR_STORE ? &found.written : &found.read) |= bit_of(tl_buffer_of(part));
        if (!tl_is_no_result_store(part, NULL))
            found.read |= uses_in(g, tl_ir_tuple(g->ir, tl_sources(part))).read & ~(uint64_t)RESULT;
    }
    TL_VEC_RELEASE(&g->ir->arena, &parts);
    return found;
}

static bool is_one_step(const tl_node *statement)
{
    return statement->op == TL_IR_STORE || statement->op == TL_IR_TOGETHER ||
           statement->op == TL_IR_INTRINSIC;
}

/* `pending` is what threads may have done since the last barrier; it is updated. */
static tl_node *protect(const guard *g, tl_node *statement, uses *pending)
{
    tl_ir *ir = g->ir;
    if (statement->op == TL_IR_BARRIER)
        *pending = (uses){0};
    uses own = uses_in(g, statement);
    if (!(own.read & own.written) || is_one_step(statement)) {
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
            protect(g, source, pending);
            *pending = unite(*pending, before);
        }
        TL_PUSH(&ir->arena, &sources, protect(g, source, pending));
        if (statement->op == TL_IR_IF ||
            (statement->op == TL_IR_FOR && tl_extent_of(tl_range_of(statement))->lo < 1))
            *pending = unite(*pending, before);
    }
    return tl_ir_make(ir, tl_head_of(statement), TL_ITEMS(sources));
}

static bool uses_shared_memory(tl_ir *ir, tl_node *statement)
{
    bool found = false;
    tl_nodes parts = tl_ir_postorder(ir, statement, NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        found |= part->op == TL_IR_BUFFER && part->kind == TL_SPACE_SHARED;
    TL_VEC_RELEASE(&ir->arena, &parts);
    return found;
}

/* A pipeline ends with a barrier, which is needless if shared memory is not used again.
 * `is_used_later` is updated, from the last statement to the first. */
static tl_node *drop_final_barriers(tl_ir *ir, tl_node *statement, bool *is_used_later)
{
    if (*is_used_later || tl_class_of(statement) != TL_CLASS_STATEMENT)
        return statement;
    if (statement->op == TL_IR_BARRIER)
        return tl_ir_seq(ir, TL_NO_NODES);
    if (statement->op != TL_IR_FOR) {
        tl_nodes sources = {0};
        TL_EACH(source, tl_sources(statement))
            TL_PUSH(&ir->arena, &sources, source);
        for (int i = sources.count - 1; i >= 0; i--)
            sources.at[i] = drop_final_barriers(ir, sources.at[i], is_used_later);
        statement = tl_ir_make(ir, tl_head_of(statement), TL_ITEMS(sources));
    }
    *is_used_later = *is_used_later || uses_shared_memory(ir, statement);
    return statement;
}

tl_node *tl_insert_barriers(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    if (!target->is_gpu)
        return kernel;
    kernel = drop_final_barriers(ir, kernel, &(bool){false});
    guard g = {.ir = ir};
    tl_nodes parts = tl_ir_postorder(ir, kernel, NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if ((part->op == TL_IR_ALLOC && !part->kind &&
             tl_buffer_of(part)->kind == TL_SPACE_SHARED) ||
            (part->op == TL_IR_LOAD && tl_buffer_of(part)->kind == TL_SPACE_OUTPUT))
            TL_PUSH(&ir->arena, &g.guarded, tl_buffer_of(part));
    return g.guarded.count ? protect(&g, kernel, &(uses){0}) : kernel;
}
