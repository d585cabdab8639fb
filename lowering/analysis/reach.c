#include "lowering/analysis/reach.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/values.h"
#include "support/integer.h"

enum { FURTHEST = 32, MOST_CHOICES = 5, LARGEST_SCALE = 4 };

/* The least constant that an index is seen never to exceed, or FURTHEST + 1. */
static int64_t ceiling(tl_ir *ir, tl_node *index)
{
    int64_t fails = -FURTHEST - 1, holds = FURTHEST;
    if (index->lo > FURTHEST || !tl_ix_prove_le(ir, index, tl_ix(ir, holds)))
        return FURTHEST + 1;
    while (holds - fails > 1) {
        int64_t middle = fails + (holds - fails) / 2;
        *(tl_ix_prove_le(ir, index, tl_ix(ir, middle)) ? &holds : &fails) = middle;
    }
    return holds;
}

/* The same where each of some facts is an index that is not positive. */
static int64_t ceiling_given(tl_ir *ir, tl_node *index, tl_list facts)
{
    int64_t best = ceiling(ir, index);
    TL_EACH(fact, facts)
        for (int times = 1; times <= 2 && best > FURTHEST; times++)
            best = ceiling(ir, tl_ix_sub(ir, index, tl_ix_affine(ir, times, fact, 0)));
    return best;
}

static bool is_choice(const tl_node *node)
{
    return node->type == TL_INDEX && node->free.count &&
           (node->op == TL_IR_MIN || node->op == TL_IR_MAX ||
            (node->op == TL_IR_SELECT && tl_condition_of(node)->op == TL_IR_LT &&
             tl_left(tl_condition_of(node))->type == TL_INDEX));
}

/* Goes through the cases of each minimum, maximum and select, from the inside out. */
static tl_interval by_cases(tl_ir *ir, tl_node *offset, tl_list facts)
{
    tl_node *all = tl_ir_tuple(ir, tl_ir_concat(ir, TL_LIST(offset), facts)), *choice = NULL;
    tl_nodes parts = tl_ir_postorder(ir, offset, NULL, NULL);
    TL_EACH(part, facts.count < MOST_CHOICES ? TL_ITEMS(parts) : TL_NO_NODES)
        choice = !choice && is_choice(part) ? part : choice;
    TL_VEC_RELEASE(&ir->arena, &parts);
    if (!choice)
        return (tl_interval){-ceiling_given(ir, tl_ix_affine(ir, -1, offset, 0), facts),
                             ceiling_given(ir, offset, facts)};

    bool selects = choice->op == TL_IR_SELECT;
    const tl_node *compared = selects ? tl_condition_of(choice) : choice;
    tl_node *first_wins =
        tl_ix_affine(ir, choice->op == TL_IR_MAX ? -1 : 1,
                     tl_ix_sub(ir, tl_left(compared), tl_right(compared)), selects);
    tl_interval found = {INT64_MAX, INT64_MIN};
    for (int side = 0; side < 2; side++) {
        tl_list own = tl_sources(
            tl_ir_replace(ir, all, TL_LIST(choice), TL_LIST(choice->src[selects + side])));
        tl_node *fact = side ? tl_ix_affine(ir, -1, first_wins, 1) : first_wins;
        tl_interval part =
            by_cases(ir, own.at[0], tl_ir_concat(ir, tl_list_from(own, 1), TL_LIST(fact)));
        found = (tl_interval){tl_min64(found.lo, part.lo), tl_max64(found.hi, part.hi)};
    }
    return found;
}

static tl_node *bounded(tl_ir *ir, tl_node *base, tl_node *index, tl_interval offset)
{
    tl_list sources =
        TL_LIST(tl_ix_sub(ir, index, base), tl_ix(ir, offset.lo), tl_ix(ir, offset.hi));
    return tl_ix_add(ir, base,
                     tl_ir_make(ir, (tl_head){.op = TL_IR_BOUNDED, .type = TL_INDEX}, sources));
}

static bool is_near(tl_interval offset)
{
    return tl_contains((tl_interval){-FURTHEST, FURTHEST}, offset);
}

/* A mirror brings no two positions further apart, and leaves those inside where they are. */
static tl_node *bound_mirror(tl_ir *ir, tl_node *node, void *range)
{
    TL_EACH(phase, node->op == TL_IR_MIN ? tl_sources(node) : TL_NO_NODES) {
        if (phase->op != TL_IR_FLOORMOD ||
            node != tl_ix_mirror(ir, tl_dividend(phase), tl_extent_of(range)))
            continue;
        tl_node *step = tl_ix_sub(ir, tl_dividend(phase), range);
        if (is_near((tl_interval){step->lo, step->hi}))
            return bounded(
                ir, range, node,
                (tl_interval){tl_min64(step->lo, -step->hi), tl_max64(step->hi, -step->lo)});
    }
    return node;
}

tl_node *tl_as_local_index(tl_ir *ir, tl_node *index, tl_node *range, int64_t *reach)
{
    if (tl_reads_in(ir, index).count || !tl_depends_on(index, range))
        return NULL;
    index = tl_ir_rewrite(ir, index, (tl_rewriter){.after = bound_mirror, .state = range});
    for (int i = 1; i < 2 * LARGEST_SCALE; i++) {
        tl_node *base = i % 2 ? tl_ix_affine(ir, i / 2 + 1, range, 0)
                              : tl_ix_div(ir, range, tl_ix(ir, i / 2 + 1));
        tl_node *offset = tl_ix_sub(ir, index, base);
        tl_interval shown = {offset->lo, offset->hi};
        tl_interval found = is_near(shown) ? shown : by_cases(ir, offset, TL_NO_NODES);
        if (!is_near(found))
            continue;
        found.hi = tl_max64(found.hi, found.lo);
        *reach = tl_magnitude(found);
        return is_near(shown) ? index : bounded(ir, base, index, found);
    }
    return NULL;
}
