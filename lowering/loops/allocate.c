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

static void place_apart(tl_ir *ir, local_memory *memory, tenancies all)
{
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

static tl_node *assign_offsets(tl_ir *ir, tl_node *statement, local_memory *memory);

/* Tiles that are allocated around one sequence share memory if their uses do not overlap, which
 * keeps a pipeline's stages in the cache. Each copy of the sequence has uses of its own. */
static tl_node *take_turns(tl_ir *ir, tl_node *node, void *memory)
{
    if (tl_class_of(node) != TL_CLASS_STATEMENT)
        return node;
    tenancies all = {0};
    tl_nodes others = {0};
    for (; node->op == TL_IR_ALLOC; node = tl_body_of(node)) {
        if (tl_buffer_of(node)->kind == TL_SPACE_SCRATCH)
            TL_PUSH(&ir->arena, &all, (tenancy){tl_buffer_of(node), .first = INT32_MAX});
        else if (tl_buffer_of(node)->kind == TL_SPACE_PRIVATE)
            TL_PUSH(&ir->arena, &others, tl_buffer_of(node));
        else
            return NULL;
    }
    if (node->op != TL_IR_SEQ || all.count < 3)
        return NULL;
    find_uses(ir, tl_sources(node), &all);
    place_apart(ir, memory, all);
    node = assign_offsets(ir, node, memory);
    while (others.count)
        node = tl_ir_alloc(ir, others.at[--others.count], 0, node);
    for (int i = all.count - 1; i >= 0; i--)
        node = tl_ir_alloc(ir, all.at[i].buffer, all.at[i].start * TL_BUFFER_ALIGNMENT, node);
    return node;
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
        int64_t start = memory->blocks;
        grow(ir, memory, buffer, start);
        tl_map_put_int(&ir->arena, &memory->offsets, buffer, (int)start);
    }
    return tl_ir_alloc(ir, buffer,
                       (int64_t)tl_map_get_int(&memory->offsets, buffer) * TL_BUFFER_ALIGNMENT,
                       tl_body_of(node));
}

static tl_node *assign_offsets(tl_ir *ir, tl_node *statement, local_memory *memory)
{
    return tl_ir_rewrite(
        ir, statement,
        (tl_rewriter){.before = take_turns, .after = assign_offset, .state = memory});
}

tl_node *tl_allocate_locals(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    local_memory memory = {0};
    tl_node *body = assign_offsets(ir, tl_body_of(kernel), &memory);
    int64_t bytes = memory.blocks * TL_BUFFER_ALIGNMENT;
    if (target->is_gpu && bytes > target->shared_bytes)
        tl_raise(&ir->arena, TL_ERR_ARGUMENT,
                 "schedule: the shared tiles take %lld bytes, but a block has %lld",
                 (long long)bytes, (long long)target->shared_bytes);
    return tl_ir_kernel(ir, tl_kernel_parameters(kernel), tl_kernel_task(kernel),
                        tl_kernel_thread(kernel), body, bytes);
}
