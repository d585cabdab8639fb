/* Finds a home for the scratch tiles of a GPU, which a group of threads fills together. If every
 * thread reads only the elements that it wrote itself, those stay in its registers:
 *
 *     for i < 4: tile[32*i + thread % 32] = ...          for i < 4: tile[i] = ...
 *     for j < 4: ... = tile[32*j + thread % 32]    =>    for j < 4: ... = tile[j]
 *
 * Otherwise each group gets a part of a shared buffer. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/nest.h"
#include "lowering/loops/loops.h"

enum { MOST_REGISTERS = 256 };

typedef struct placing {
    tl_node *thread;
    tl_nodes digits, values; /* the thread loops, and each in terms of the thread */

    /* Of the tile at hand. */
    tl_node *tile, *home;
    tl_node *group;       /* the group's number, if the home is shared */
    tl_node *of_thread;   /* the part of each offset that tells threads apart */
    TL_VEC(tl_term) axes; /* the rest of the first store's offset, the largest step first */
} placing;

static bool tells_threads_apart(const placing *p, const tl_node *term)
{
    TL_EACH(range, term->free)
        if (range == p->thread || tl_list_find(TL_ITEMS(p->digits), range) >= 0)
            return true;
    return false;
}

/* Returns the part of an access's offset that tells threads apart. */
static tl_node *split_offset(tl_ir *ir, const placing *p, const tl_node *access, tl_node **rest)
{
    tl_node *offset = tl_access_offset(ir, access), *part = tl_ix(ir, 0);
    for (int i = 0; i < tl_ix_term_count(offset); i++) {
        tl_term term = tl_ix_term(offset, i);
        if (tells_threads_apart(p, term.term))
            part = tl_ix_add(ir, part, tl_ix_affine(ir, term.scale, term.term, 0));
    }
    *rest = tl_ix_sub(ir, offset, part);
    return tl_ir_substitute(ir, part, TL_ITEMS(p->digits), TL_ITEMS(p->values));
}

/* Takes the layout in registers from a store, if its own loops alone say where each element goes.
 */
static bool adopt_layout(tl_ir *ir, placing *p, const tl_node *store, const tl_node *alloc)
{
    tl_node *rest;
    p->of_thread = split_offset(ir, p, store, &rest);
    p->axes.count = 0;
    int64_t elements = 1;
    for (int i = 0; i < tl_ix_term_count(rest); i++) {
        tl_term term = tl_ix_term(rest, i);
        if (term.term->op != TL_IR_RANGE || term.scale < 0 ||
            !tl_is_const(tl_extent_of(term.term)) || tl_depends_on(alloc, term.term))
            return false;
        elements *= tl_extent_of(term.term)->arg;
        TL_PUSH(&ir->arena, &p->axes, term);
        for (tl_term *at = &p->axes.at[i]; at > p->axes.at && at[-1].scale < at->scale; at--) {
            *at = at[-1];
            at[-1] = term;
        }
    }
    TL_EACH(range, p->of_thread->free)
        if (range != p->thread)
            return false;
    return !tl_ix_constant(rest) && elements <= MOST_REGISTERS;
}

/* False unless the access is surely to an element of this thread's. */
static bool find_register(tl_ir *ir, const placing *p, const tl_node *access, tl_nodes *position)
{
    tl_node *rest;
    if (split_offset(ir, p, access, &rest) != p->of_thread)
        return false;
    for (int i = 0; i < p->axes.count; i++) {
        tl_node *step = tl_ix(ir, p->axes.at[i].scale), *index = tl_ix_div(ir, rest, step);
        if (index->lo < 0 || index->hi > p->axes.at[i].term->hi)
            return false;
        TL_PUSH(&ir->arena, position, index);
        rest = tl_ix_mod(ir, rest, step);
    }
    return tl_is_value(rest, 0);
}

static bool stays_in_registers(tl_ir *ir, placing *p, tl_node *alloc)
{
    bool has_layout = false;
    tl_nodes parts = tl_ir_postorder(ir, tl_body_of(alloc), NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (!tl_is_access(part) || tl_buffer_of(part) != p->tile)
            continue;
        has_layout = has_layout || (part->op == TL_IR_STORE && adopt_layout(ir, p, part, alloc));
        if (!has_layout || !find_register(ir, p, part, &(tl_nodes){0}))
            return false;
    }
    return has_layout;
}

static tl_node *go_home(tl_ir *ir, tl_node *node, void *state)
{
    const placing *p = state;
    if (!tl_is_access(node) || tl_buffer_of(node) != p->tile)
        return node;
    if (p->group)
        return tl_move_access(ir, node, p->home,
                              tl_ir_concat(ir, TL_LIST(p->group), tl_access_position(node)));
    tl_nodes position = {0};
    find_register(ir, p, node, &position);
    return tl_move_access(ir, node, p->home, TL_ITEMS(position));
}

static tl_node *place(tl_ir *ir, tl_node *node, void *state)
{
    placing *p = state;
    if (node->op != TL_IR_ALLOC || tl_buffer_of(node)->kind != TL_SPACE_SCRATCH)
        return node;
    p->tile = tl_buffer_of(node);
    bool is_private = stays_in_registers(ir, p, node);
    tl_node *threads = tl_ix(ir, node->kind);
    tl_nodes own = {0};
    for (int i = 0; is_private && i < p->axes.count; i++)
        TL_PUSH(&ir->arena, &own, tl_extent_of(p->axes.at[i].term));
    tl_list shared = tl_ir_concat(ir, TL_LIST(tl_ix_div(ir, tl_extent_of(p->thread), threads)),
                                  tl_dims(p->tile));
    p->group = is_private ? NULL : tl_ix_div(ir, p->thread, threads);
    p->home = tl_ir_buffer(ir, p->tile->data, p->tile->arg,
                           is_private ? TL_SPACE_PRIVATE : TL_SPACE_SHARED, p->tile->type,
                           is_private ? TL_ITEMS(own) : shared);
    return tl_ir_alloc(
        ir, p->home, 0,
        tl_ir_rewrite(ir, tl_body_of(node), (tl_rewriter){.after = go_home, .state = p}));
}

static tl_node *note_thread_loop(tl_ir *ir, tl_node *node, void *state)
{
    placing *p = state;
    if (node->op == TL_IR_LET && tl_loop_kind_of(tl_range_of(node)) == TL_LOOP_THREAD) {
        TL_PUSH(&ir->arena, &p->digits, tl_range_of(node));
        TL_PUSH(&ir->arena, &p->values, tl_let_value(node));
    }
    return node;
}

tl_node *tl_place_group_tiles(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    if (!target->is_gpu)
        return kernel;
    placing p = {.thread = tl_kernel_thread(kernel)};
    tl_rewrite_statements(ir, kernel, note_thread_loop, &p);
    return tl_rewrite_statements(ir, kernel, place, &p);
}
