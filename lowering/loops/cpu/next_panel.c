/* A contraction with few rows would spend a good part of its time waiting for the operand that it
 * packs. So the source of the next panel is fetched, line by line, while this one is multiplied.
 *
 *     for k, n: panel[k, n] = b[k, 64*j + n]        for k, n: panel[k, n] = b[k, 64*j + n]
 *     for i, k: acc += a[i, k] * panel[k]     =>    for i, step:
 *                                                     prefetch a line of b[:, 64*(j + 1) + :]
 *                                                     for k in step: acc += a[i, k] * panel[k]   */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/loops/loops.h"
#include "support/integer.h"

/* In iterations of the innermost loop for each line. With more, the wait hardly counts. */
enum { SHORTEST_STEP = 4, LONGEST_STEP = 48 };

/* What a copy reads: rows that are each one run of memory. */
typedef struct source {
    tl_node *panel, *buffer, *start;
    int64_t rows, stride, lines; /* in a row */
} source;

static int64_t line_of(const tl_node *buffer)
{
    return TL_BUFFER_ALIGNMENT / tl_type_bytes(buffer->type);
}

static bool moves_inside(const tl_node *term, const tl_node *copy)
{
    TL_EACH(range, term->free)
        if (!tl_depends_on(copy, range))
            return true;
    return false;
}

/* Takes the loops of the copy from the narrowest stride up, first into the run and then into the
 * rows. */
static bool find_rows(tl_ir *ir, const tl_node *copy, tl_node *offset, source *s)
{
    TL_VEC(tl_term) moving = {0};
    s->start = offset;
    for (int i = 0; i < tl_ix_term_count(offset); i++) {
        tl_term term = tl_ix_term(offset, i);
        if (!moves_inside(term.term, copy))
            continue;
        if (tl_class_of(term.term) != TL_CLASS_LEAF || term.scale < 0 || term.term->hi > INT16_MAX)
            return false;
        s->start = tl_ix_sub(ir, s->start, tl_ix_affine(ir, term.scale, term.term, 0));
        TL_PUSH(&ir->arena, &moving, term);
        for (int k = moving.count - 1; k && moving.at[k - 1].scale > term.scale; k--) {
            moving.at[k] = moving.at[k - 1];
            moving.at[k - 1] = term;
        }
    }
    int64_t length = 1;
    for (int i = 0; i < moving.count; i++) {
        tl_term term = moving.at[i];
        if (s->rows == 1 && term.scale <= length + line_of(s->buffer)) {
            length += term.scale * term.term->hi;
            continue;
        }
        s->stride = s->rows == 1 ? term.scale : s->stride;
        if (term.scale != s->rows * s->stride)
            return false;
        s->rows *= term.term->hi + 1;
    }
    s->lines = tl_div_up(length, line_of(s->buffer));
    return true;
}

/* The start of the next panel, if the two innermost loops around it count as an odometer does. */
static tl_node *next_start(tl_ir *ir, tl_node *start)
{
    tl_list loops = tl_list_from(start->free, (int)tl_max64(start->free.count - 2, 0));
    tl_node *inner = loops.at[loops.count - 1], *next = tl_ix_affine(ir, 1, inner, 1);
    if (loops.count == 1 || !tl_is_const(tl_extent_of(inner)))
        return tl_ir_substitute(ir, start, TL_LIST(inner), TL_LIST(next));
    return tl_ir_substitute(
        ir, start, loops,
        TL_LIST(tl_ix_add(ir, loops.at[0], tl_ix_div(ir, next, tl_extent_of(inner))),
                tl_ix_mod(ir, next, tl_extent_of(inner))));
}

static bool is_packing(tl_ir *ir, tl_node *copy, const tl_target *target, source *s)
{
    tl_node *store = copy;
    while (store->op == TL_IR_FOR || (store->op == TL_IR_SEQ && store->count))
        store = store->op == TL_IR_FOR ? tl_body_of(store) : store->src[0];
    if (store == copy || store->op != TL_IR_STORE || tl_buffer_of(store)->kind != TL_SPACE_SCRATCH)
        return false;
    tl_node *load = tl_stored_value(store);
    load = load->op == TL_IR_CAST ? tl_operand(load) : load;
    if (load->op != TL_IR_LOAD || tl_buffer_of(load)->kind != TL_SPACE_INPUT ||
        tl_tensor_bytes(ir, tl_buffer_of(load))->lo < 2 * target->l2_bytes)
        return false;
    *s = (source){tl_buffer_of(store), tl_buffer_of(load), .rows = 1};
    if (!find_rows(ir, copy, tl_access_offset(ir, load), s) || !s->start->free.count ||
        s->start->reads_mutable)
        return false;
    s->start = next_start(ir, s->start);
    return true;
}

static bool reads_panel(tl_ir *ir, tl_node *statement, const source *s)
{
    tl_nodes parts = tl_ir_postorder(ir, statement, NULL, NULL);
    bool found = false;
    TL_EACH(part, TL_ITEMS(parts))
        found |= part->op == TL_IR_LOAD && tl_buffer_of(part) == s->panel;
    TL_VEC_RELEASE(&ir->arena, &parts);
    return found;
}

/* The serial loops around the first read of the panel, from the outside in. */
static tl_nodes loops_over_panel(tl_ir *ir, tl_node *statement, const source *s)
{
    tl_nodes loops = {0};
    while (statement->op == TL_IR_SEQ || statement->op == TL_IR_ALLOC ||
           (statement->op == TL_IR_FOR && statement->kind == TL_LOOP_SERIAL)) {
        if (statement->op == TL_IR_FOR)
            TL_PUSH(&ir->arena, &loops, statement);
        int i = statement->op == TL_IR_SEQ ? 0 : statement->count - 1;
        while (i < statement->count - 1 && !reads_panel(ir, statement->src[i], s))
            i++;
        statement = statement->src[i];
    }
    return loops;
}

static tl_node *fetch_during(tl_ir *ir, tl_node *statement, const source *s)
{
    tl_nodes loops = loops_over_panel(ir, statement, s), ranges = {0};
    TL_EACH(loop, TL_ITEMS(loops))
        TL_PUSH(&ir->arena, &ranges, tl_range_of(loop));
    tl_node *iterations = tl_ix_product(ir, tl_ir_extents(ir, TL_ITEMS(ranges)));
    int64_t step = tl_max64(iterations->hi / (s->rows * s->lines), SHORTEST_STEP);
    if (loops.count < 2 || !tl_is_const(iterations) || step > LONGEST_STEP)
        return statement;
    tl_node *innermost = loops.at[loops.count - 1], *k = tl_range_of(innermost);
    while ((k->hi + 1) % step)
        step--;
    if (step < SHORTEST_STEP)
        return statement;

    tl_node *steps = tl_ir_range(ir, "step", tl_ix(ir, (k->hi + 1) / step));
    tl_node *within = tl_ir_range(ir, k->data, tl_ix(ir, step));
    ranges.at[ranges.count - 1] = steps;
    tl_node *line = tl_ix_flatten(ir, tl_ir_extents(ir, TL_ITEMS(ranges)), TL_ITEMS(ranges));
    line = tl_ix_min(ir, line, tl_ix(ir, s->rows * s->lines - 1));
    tl_node *row = tl_ix_div(ir, line, tl_ix(ir, s->lines));
    tl_node *offset =
        tl_ix_add(ir, tl_ix_affine(ir, line_of(s->buffer), line, 0),
                  tl_ix_affine(ir, s->stride - s->lines * line_of(s->buffer), row, 0));
    tl_node *body =
        tl_ir_substitute(ir, tl_body_of(innermost), TL_LIST(k),
                         TL_LIST(tl_ix_add(ir, tl_ix_affine(ir, step, steps, 0), within)));
    body = tl_ir_seq(ir, TL_LIST(tl_ir_prefetch(ir, s->buffer, tl_ix_add(ir, s->start, offset)),
                                 tl_ir_for(ir, TL_LOOP_SERIAL, within, body)));
    return tl_ir_replace(ir, statement, TL_LIST(innermost),
                         TL_LIST(tl_ir_for(ir, TL_LOOP_SERIAL, steps, body)));
}

static tl_node *fetch_in_sequence(tl_ir *ir, tl_node *steps, void *target)
{
    source s;
    if (steps->op != TL_IR_SEQ || steps->count < 2 || !is_packing(ir, steps->src[0], target, &s))
        return steps;
    TL_EACH(step, tl_sources(steps))
        if (reads_panel(ir, step, &s))
            return tl_ir_replace(ir, steps, TL_LIST(step), TL_LIST(fetch_during(ir, step, &s)));
    return steps;
}

tl_node *tl_prefetch_panels(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    return target->is_gpu ? kernel
                          : tl_rewrite_statements(ir, kernel, fetch_in_sequence, (void *)target);
}
