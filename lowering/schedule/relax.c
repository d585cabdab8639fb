#include "lowering/schedule/relax.h"

#include "ir/index/index.h"

#include <stdlib.h>

enum { SHORT_DIVISOR = 16 };

static bool mixes(const tl_node *index, tl_list kept)
{
    int count = 0;
    TL_EACH(range, index->free)
        count += tl_list_find(kept, range) >= 0;
    return count && count < index->free.count;
}

/* An index that is negative just when this one is. Multiplies out a quotient that could otherwise
 * only be bounded as a whole, such as the pixel of interleaved channels. */
static tl_node *without_quotient(tl_ir *ir, tl_node *index, tl_list kept)
{
    for (int i = 0; i < tl_ix_term_count(index); i++) {
        tl_term term = tl_ix_term(index, i);
        if (term.term->op != TL_IR_FLOORDIV || llabs(term.scale) != 1 ||
            tl_divisor(term.term)->hi > SHORT_DIVISOR || !tl_is_const(tl_divisor(term.term)) ||
            !mixes(term.term, kept))
            continue;
        int64_t by = tl_divisor(term.term)->arg;
        tl_term terms[] = {
            {by, index}, {-by * term.scale, term.term}, {term.scale, tl_dividend(term.term)}};
        return tl_ix_sum(ir, term.scale < 0 ? by - 1 : 0, terms, TL_COUNT(terms));
    }
    return index;
}

tl_node *tl_relax(tl_ir *ir, tl_node *condition, tl_list kept, tl_relaxation how)
{
    if (condition->op != TL_IR_LT || tl_left(condition)->type != TL_INDEX)
        return NULL;
    tl_node *index =
        without_quotient(ir, tl_ix_sub(ir, tl_left(condition), tl_right(condition)), kept);
    tl_node *relaxed = tl_ix(ir, tl_ix_constant(index));
    for (int i = 0; i < tl_ix_term_count(index); i++) {
        tl_term term = tl_ix_term(index, i);
        tl_node *part = tl_ix_affine(ir, term.scale, term.term, 0);
        TL_EACH(range, term.term->free) {
            if (tl_list_find(kept, range) >= 0)
                continue;
            int64_t bound = how == TL_FOR_SOME ? part->lo : part->hi;
            if (bound < -TL_INDEX_LIMIT || bound > TL_INDEX_LIMIT)
                return NULL;
            part = tl_ix(ir, bound);
        }
        relaxed = tl_ix_add(ir, relaxed, part);
    }
    return relaxed;
}

tl_node *tl_trips_within(tl_ir *ir, tl_node *margin, tl_node *range)
{
    tl_node *stride = margin ? tl_ix_stride(ir, margin, range) : NULL;
    if (!stride || !tl_is_const(stride) || stride->arg < 1)
        return NULL;
    return tl_ix_div_up(ir, tl_ix_sub(ir, tl_ix_mul(ir, stride, range), margin), stride);
}

tl_node *tl_counter_in(tl_node *value, const tl_node *range)
{
    bool is_wide_cast = value->op == TL_IR_CAST && (value->type == TL_I32 || value->type == TL_I64);
    tl_node *index = is_wide_cast ? tl_operand(value) : NULL;
    return index && index->type == TL_INDEX && index->lo >= 0 && tl_depends_on(index, range) ? index
                                                                                             : NULL;
}
