/* Lends a context to a compile, whose memory is many times the graph's. */
#include "frontend/dsl/context.h"

typedef struct loan {
    tl_context *cx;
    const tl_ir *parent;
    void (*work)(void *);
    void *state;
    const char **text;
} loan;

/* Whatever a builder may add to moves to the new arena first. */
static void work_on_copy(void *state)
{
    loan *l = state;
    tl_context *cx = l->cx;
    tl_arena *arena = &cx->ir.arena;
    tl_ir_inherit(&cx->ir, l->parent);
    TL_VEC_UNSHARE(arena, &cx->requirements);
    TL_VEC_UNSHARE(arena, &cx->requirement_messages);
    TL_VEC_UNSHARE(arena, &cx->extents);
    cx->extent_slots = tl_map_copy(arena, &cx->extent_slots);
    l->work(l->state);
}

static void keep_text(void *state)
{
    loan *l = state;
    *l->text = tl_format(&l->cx->ir.arena, "%s", *l->text);
}

tl_status tl_context_borrow(tl_context *cx, void (*work)(void *), void *state, const char **text)
{
    tl_context before = *cx;
    loan l = {cx, &before.ir, work, state, text};
    cx->ir = (tl_ir){0};
    tl_status status = tl_protect(&cx->ir.arena, work_on_copy, &l);
    tl_arena used = cx->ir.arena;
    *cx = before;
    if (text && !status)
        status = tl_protect(&cx->ir.arena, keep_text, &l);
    if (text && status)
        *text = NULL;
    tl_arena_free(&used);
    return status;
}
