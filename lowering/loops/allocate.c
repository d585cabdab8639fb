/* Gives each tile its place in a task's scratch memory, or in a block's shared memory. */
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/loops/gpu/tma.h"
#include "lowering/loops/loops.h"
#include "support/integer.h"

typedef struct local_memory {
    tl_map offsets; /* in blocks. The copies that peeling and unrolling make share one. */
    int64_t blocks;
} local_memory;

static int64_t blocks_of(tl_ir *ir, const tl_node *buffer)
{
    return tl_div_up(tl_tensor_bytes(ir, buffer)->arg, TL_BUFFER_ALIGNMENT);
}

static void grow(tl_ir *ir, local_memory *memory, const tl_node *buffer, int64_t start)
{
    memory->blocks = tl_max64(memory->blocks, start + blocks_of(ir, buffer));
    if (memory->blocks > INT32_MAX)
        tl_raise(&ir->arena, TL_ERR_ARGUMENT, "schedule: the tile %s is too large",
                 (const char *)buffer->data);
    tl_map_put_int(&ir->arena, &memory->offsets, buffer, (int)start);
}

/* The statements of a sequence that use a buffer, and the blocks that it has. */
typedef struct tenancy {
    tl_node *buffer;
    int first, last;
    int64_t start, end;
} tenancy;

typedef TL_VEC(tenancy) tenancies;

static void find_uses(tl_ir *ir, tl_list statements, tenancies *all)
{
    for (int i = 0; i < statements.count; i++) {
        tl_nodes parts = tl_ir_postorder(ir, statements.at[i], NULL, NULL);
        TL_EACH(part, TL_ITEMS(parts)) {
            for (int k = 0; part->op == TL_IR_BUFFER && k < all->count; k++) {
                if (all->at[k].buffer != part)
                    continue;
                all->at[k].first = (int)tl_min64(all->at[k].first, i);
                all->at[k].last = i;
            }
        }
        TL_VEC_RELEASE(&ir->arena, &parts);
    }
}

/* Tiles that are allocated around one sequence share memory if their uses do not overlap, which
 * keeps a pipeline's stages in the cache. */
static void take_turns(tl_ir *ir, local_memory *memory, const tl_node *alloc)
{
    tenancies all = {0};
    for (; alloc->op == TL_IR_ALLOC; alloc = tl_body_of(alloc))
        if (tl_buffer_of(alloc)->kind == TL_SPACE_SCRATCH &&
            tl_map_get_int(&memory->offsets, tl_buffer_of(alloc)) < 0)
            TL_PUSH(&ir->arena, &all, (tenancy){tl_buffer_of(alloc), .first = INT32_MAX});
    if (alloc->op != TL_IR_SEQ || all.count < 3)
        return;
    find_uses(ir, tl_sources(alloc), &all);
    int64_t base = memory->blocks;
    for (tenancy *own = all.at; own < all.at + all.count; own++) {
        own->start = base;
        for (const tenancy *other = all.at; other < own;) {
            bool clash = other->first <= own->last && own->first <= other->last &&
                         other->start < own->start + blocks_of(ir, own->buffer) &&
                         own->start < other->end;
            own->start = clash ? other->end : own->start;
            other = clash ? all.at : other + 1;
        }
        own->end = own->start + blocks_of(ir, own->buffer);
        grow(ir, memory, own->buffer, own->start);
    }
}

static bool is_statement(tl_node *node, void *state)
{
    (void)state;
    return tl_class_of(node) == TL_CLASS_STATEMENT;
}

static tl_node *assign_offset(tl_ir *ir, tl_node *node, void *state)
{
    local_memory *memory = state;
    if (node->op != TL_IR_ALLOC || tl_buffer_of(node)->kind == TL_SPACE_PRIVATE)
        return node;
    tl_node *buffer = tl_buffer_of(node);
    if (tl_map_get_int(&memory->offsets, buffer) < 0) {
        if (node->kind == TL_ALLOC_STAGES) /* which may hold tiles */
            memory->blocks = tl_round_up(memory->blocks, TL_TMA_ALIGNMENT / TL_BUFFER_ALIGNMENT);
        grow(ir, memory, buffer, memory->blocks);
    }
    return tl_ir_alloc(ir, buffer,
                       (int64_t)tl_map_get_int(&memory->offsets, buffer) * TL_BUFFER_ALIGNMENT,
                       tl_body_of(node));
}

tl_node *tl_allocate_locals(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    local_memory memory = {0};
    tl_nodes statements =
        target->is_gpu ? (tl_nodes){0} : tl_ir_postorder(ir, kernel, is_statement, NULL);
    while (statements.count)
        take_turns(ir, &memory, statements.at[--statements.count]);
    tl_node *body = tl_rewrite_statements(ir, tl_body_of(kernel), assign_offset, &memory);
    int64_t bytes = memory.blocks * TL_BUFFER_ALIGNMENT;
    if (target->is_gpu && bytes > target->shared_bytes)
        tl_raise(&ir->arena, TL_ERR_ARGUMENT,
                 "schedule: the shared tiles take %lld bytes, but a block has %lld",
                 (long long)bytes, (long long)target->shared_bytes);
    return tl_ir_kernel(ir, tl_kernel_parameters(kernel), tl_kernel_task(kernel),
                        tl_kernel_thread(kernel), body, bytes);
}
