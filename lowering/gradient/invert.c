/* Elimination over the integers. First each quotient, remainder and choice gives way to new
 * unknowns, which leaves linear equations. Each of those then removes an unknown, and whatever
 * unknowns remain are summed over. Every step keeps the solutions one to one. */
#include "lowering/gradient/invert.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/estimate.h"

/* Enough for a mirrored or clamped window in four dimensions. */
enum { MOST_STEPS = 2048, MOST_NEW_LIMITS = 48, MOST_PREIMAGES = 81 };

/* Its lists are never changed in place, so a copy is a problem of its own. */
typedef struct problem {
    tl_list unknowns;       /* ranges */
    tl_list equations;      /* indices that must be 0 */
    tl_list values, limits; /* 0 <= value < limit must hold. The given ranges come first. */
} problem;

typedef TL_VEC(problem) problems;

static tl_list with(tl_ir *ir, tl_list list, tl_node *item)
{
    return tl_ir_concat(ir, list, TL_LIST(item));
}

static tl_list without(tl_ir *ir, tl_list list, const tl_node *item)
{
    int at = tl_list_find(list, item);
    return tl_ir_concat(ir, (tl_list){list.at, at}, tl_list_from(list, at + 1));
}

static tl_node *negative(tl_ir *ir, tl_node *index)
{
    return tl_ix_affine(ir, -1, index, 0);
}

static void require_below(tl_ir *ir, problem *s, tl_node *value, tl_node *limit)
{
    s->values = with(ir, s->values, value);
    s->limits = with(ir, s->limits, limit);
}

static tl_node *new_unknown(tl_ir *ir, problem *s, tl_node *extent)
{
    tl_node *range = tl_ir_range(ir, "r", tl_ix_max(ir, extent, tl_ix(ir, 0)));
    s->unknowns = with(ir, s->unknowns, range);
    require_below(ir, s, range, tl_extent_of(range));
    return range;
}

static void eliminate(tl_ir *ir, problem *s, tl_node *unknown, tl_node *value)
{
    tl_node *both =
        tl_ir_tuple(ir, TL_LIST(tl_ir_tuple(ir, s->equations), tl_ir_tuple(ir, s->values)));
    both = tl_ir_substitute(ir, both, TL_LIST(unknown), TL_LIST(value));
    s->equations = tl_sources(both->src[0]);
    s->values = tl_sources(both->src[1]);
    s->unknowns = without(ir, s->unknowns, unknown);
}

static int count_unknowns(const problem *s, const tl_node *index)
{
    int count = 0;
    TL_EACH(range, index->free)
        count += tl_list_find(s->unknowns, range) >= 0;
    return count;
}

/* NULL unless the index is linear in the range, with a stride that no range changes. */
static tl_node *stride_of(tl_ir *ir, tl_node *index, tl_node *range)
{
    tl_node *stride = tl_ix_stride(ir, index, range);
    return stride && !stride->free.count ? stride : NULL;
}

/* The largest value of a linear index, in terms of symbols; or NULL. */
static tl_node *highest(tl_ir *ir, tl_node *index)
{
    TL_EACH(range, index->free) {
        tl_node *stride = stride_of(ir, index, range);
        if (!stride || (stride->lo < 0 && stride->hi > 0))
            return NULL;
        tl_node *end = stride->lo < 0 ? tl_ix(ir, 0) : tl_ix_affine(ir, 1, tl_extent_of(range), -1);
        index = tl_ir_substitute(ir, index, TL_LIST(range), TL_LIST(end));
    }
    return index;
}

/* ---- Making the equations linear ---- */

static tl_node *innermost_bend(tl_ir *ir, const problem *s)
{
    tl_nodes parts = tl_ir_postorder(ir, tl_ir_tuple(ir, s->equations), NULL, NULL);
    tl_node *found = NULL;
    TL_EACH(part, TL_ITEMS(parts))
        if (!found && part->type == TL_INDEX && part->op != TL_IR_SUM &&
            part->op != TL_IR_PRODUCT && part->op != TL_IR_RANGE && count_unknowns(s, part))
            found = part;
    TL_VEC_RELEASE(&ir->arena, &parts);
    return found;
}

static void replace(tl_ir *ir, problem *s, tl_node *atom, tl_node *value)
{
    s->equations = tl_sources(tl_ir_replace_value(ir, tl_ir_tuple(ir, s->equations), atom, value));
}

/* u / d  and  u % d  become q and r, with  u = d*q + r. */
static bool name_digits(tl_ir *ir, problem *s, tl_node *atom)
{
    tl_node *u = tl_dividend(atom), *d = tl_divisor(atom);
    tl_node *top = highest(ir, u), *depth = highest(ir, negative(ir, u));
    if (!top || !depth || d->free.count)
        return false;
    if (!tl_ix_is_true_divisor(ir, u, d))
        d = tl_ix_max(ir, d, tl_ix(ir, 1));
    tl_node *first = tl_ix_div(ir, negative(ir, depth), d);
    tl_node *count = tl_ix_affine(ir, 1, tl_ix_sub(ir, tl_ix_div(ir, top, d), first), 1);
    tl_node *q = tl_ix_add(ir, first, new_unknown(ir, s, count)), *r = new_unknown(ir, s, d);
    tl_head head = tl_head_of(atom);
    head.op = TL_IR_FLOORDIV;
    replace(ir, s, tl_ir_intern(ir, head, tl_sources(atom)), q);
    head.op = TL_IR_FLOORMOD;
    replace(ir, s, tl_ir_intern(ir, head, tl_sources(atom)), r);

    tl_node *whole = tl_ix_add(ir, tl_ix_mul(ir, d, q), r);
    if (u->op == TL_IR_RANGE)
        eliminate(ir, s, u, whole);
    else
        s->equations = with(ir, s->equations, tl_ix_sub(ir, u, whole));
    return true;
}

/* The case in which a margin is not negative, and the atom so has a value. Making the margin an
 * unknown keeps the sum over a clamped border as short as that border. */
static bool add_case(tl_ir *ir, problem s, tl_node *margin, tl_node *atom, tl_node *value,
                     problems *pending)
{
    tl_node *top = highest(ir, margin);
    if (!top)
        return false;
    replace(ir, &s, atom, value);
    tl_node *slack = new_unknown(ir, &s, tl_ix_affine(ir, 1, top, 1));
    s.equations = with(ir, s.equations, tl_ix_sub(ir, margin, slack));
    if (top->hi >= 0)
        TL_PUSH(&ir->arena, pending, s);
    return true;
}

static bool split_cases(tl_ir *ir, problem s, tl_node *atom, problems *pending)
{
    bool is_select = atom->op == TL_IR_SELECT, is_max = atom->op == TL_IR_MAX;
    tl_node *test = is_select ? tl_condition_of(atom) : atom;
    tl_node *if_less = is_select ? tl_if_true(atom) : atom->src[is_max];
    tl_node *otherwise = is_select ? tl_if_false(atom) : atom->src[!is_max];
    tl_node *excess = tl_ix_sub(ir, tl_left(test), tl_right(test));
    return add_case(ir, s, tl_ix_affine(ir, -1, excess, -1), atom, if_less, pending) &&
           add_case(ir, s, excess, atom, otherwise, pending);
}

/* ---- Linear equations ---- */

static double size_of(tl_ir *ir, const tl_node *range)
{
    return (double)tl_estimate(ir, tl_extent_of(range));
}

static tl_node *magnitude_of(tl_ir *ir, tl_node *stride)
{
    return stride->hi <= 0 ? negative(ir, stride) : stride;
}

static bool are_multiples(tl_ir *ir, tl_node *equation, tl_list unknowns, tl_node *radix)
{
    TL_EACH(unknown, unknowns)
        if (!tl_ix_exact_quotient(ir, stride_of(ir, equation, unknown), radix))
            return false;
    return true;
}

/* In  low + radix * high = t,  low can only be  t % radix  plus a multiple of the radix. So the
 * adjoint of a strided window visits just the taps that can reach an element. */
static bool take_low_digit(tl_ir *ir, problem *s, tl_node *equation, tl_list unknowns, tl_node *low)
{
    tl_node *sign = stride_of(ir, equation, low), *extent = tl_extent_of(low);
    if (!tl_is_value(magnitude_of(ir, sign), 1))
        return false;
    tl_list others = without(ir, unknowns, low);
    TL_EACH(other, others) {
        tl_node *radix = magnitude_of(ir, stride_of(ir, equation, other));
        bool is_digit = radix->lo >= 0 && tl_ix_prove_le(ir, extent, radix);
        double span = (double)tl_estimate(ir, radix) * size_of(ir, other);
        if (radix->hi <= 1 || (!is_digit && (radix->lo < 1 || span < size_of(ir, low))) ||
            !are_multiples(ir, equation, others, radix))
            continue;
        tl_node *rest = tl_ix_sub(ir, tl_ix_mul(ir, sign, equation), low), *high = tl_ix(ir, 0);
        TL_EACH(unknown, others) {
            tl_node *stride = stride_of(ir, rest, unknown);
            tl_node *share = tl_ix_mul(ir, tl_ix_exact_quotient(ir, stride, radix), unknown);
            high = tl_ix_add(ir, high, share);
            rest = tl_ix_sub(ir, rest, tl_ix_mul(ir, stride, unknown));
        }
        tl_node *t = negative(ir, rest);
        tl_node *turns =
            is_digit ? tl_ix(ir, 0) : new_unknown(ir, s, tl_ix_div_up(ir, extent, radix));
        s->equations = with(ir, s->equations,
                            tl_ix_sub(ir, tl_ix_add(ir, high, turns), tl_ix_div(ir, t, radix)));
        eliminate(ir, s, low, tl_ix_add(ir, tl_ix_mul(ir, radix, turns), tl_ix_mod(ir, t, radix)));
        return true;
    }
    return false;
}

/* Removes the unknown that would make the longest sum. */
static bool solve_for_longest(tl_ir *ir, problem *s, tl_node *equation, tl_list unknowns)
{
    tl_node *chosen = NULL;
    TL_EACH(unknown, unknowns)
        if (magnitude_of(ir, stride_of(ir, equation, unknown))->lo >= 1 &&
            (!chosen || size_of(ir, unknown) > size_of(ir, chosen)))
            chosen = unknown;
    if (!chosen)
        return false;
    if (stride_of(ir, equation, chosen)->hi < 0)
        equation = negative(ir, equation);
    tl_node *stride = stride_of(ir, equation, chosen);
    tl_node *multiple = tl_ix_sub(ir, tl_ix_mul(ir, stride, chosen), equation);
    require_below(ir, s, tl_ix_mod(ir, multiple, stride), tl_ix(ir, 1));
    eliminate(ir, s, chosen, tl_ix_div(ir, multiple, stride));
    return true;
}

static bool use_simplest_equation(tl_ir *ir, problem *s)
{
    tl_node *equation = s->equations.at[0];
    TL_EACH(other, s->equations)
        if (count_unknowns(s, other) < count_unknowns(s, equation))
            equation = other;
    s->equations = without(ir, s->equations, equation);
    tl_list unknowns = TL_NO_NODES;
    TL_EACH(unknown, s->unknowns) {
        if (!tl_depends_on(equation, unknown))
            continue;
        if (!stride_of(ir, equation, unknown))
            return false;
        unknowns = with(ir, unknowns, unknown);
    }
    if (!unknowns.count) {
        require_below(ir, s, equation, tl_ix(ir, 1));
        return true;
    }
    TL_EACH(low, unknowns)
        if (take_low_digit(ir, s, equation, unknowns, low))
            return true;
    return solve_for_longest(ir, s, equation, unknowns);
}

/* ---- The search ---- */

static void record(tl_ir *ir, problem s, int range_count, tl_preimages *found)
{
    TL_EACH(unknown, s.unknowns)
        if (tl_is_value(tl_extent_of(unknown), 1))
            eliminate(ir, &s, unknown, tl_ix(ir, 0));
    tl_list conditions = TL_NO_NODES;
    for (int i = 0; i < s.values.count; i++) {
        tl_node *ends[] = {tl_ix_le(ir, tl_ix(ir, 0), s.values.at[i]),
                           tl_ix_lt(ir, s.values.at[i], s.limits.at[i])};
        for (int end = 0; end < TL_COUNT(ends); end++) {
            if (tl_is_value(ends[end], false))
                return;
            if (!tl_is_const(ends[end]) && tl_list_find(conditions, ends[end]) < 0)
                conditions = with(ir, conditions, ends[end]);
        }
    }
    TL_PUSH(&ir->arena, found, (tl_preimage){{s.values.at, range_count}, s.unknowns, conditions});
}

static bool is_index_arithmetic(tl_ir *ir, tl_list position)
{
    tl_nodes parts = tl_ir_postorder(ir, tl_ir_tuple(ir, position), tl_ir_outside_tensors, NULL);
    bool is_plain = true;
    TL_EACH(part, TL_ITEMS(parts))
        is_plain &= part->type == TL_INDEX || part->op == TL_IR_LT || part->op == TL_IR_TUPLE;
    TL_VEC_RELEASE(&ir->arena, &parts);
    return is_plain;
}

/* Takes one step, and puts what is left of the problem on the list. */
static bool advance(tl_ir *ir, problem s, problems *pending)
{
    tl_node *bend = innermost_bend(ir, &s);
    if (bend && bend->op != TL_IR_FLOORDIV && bend->op != TL_IR_FLOORMOD)
        return split_cases(ir, s, bend, pending);
    if (!(bend ? name_digits(ir, &s, bend) : use_simplest_equation(ir, &s)))
        return false;
    TL_PUSH(&ir->arena, pending, s);
    return true;
}

bool tl_invert(tl_ir *ir, tl_list ranges, tl_list position, tl_list at, tl_preimages *found)
{
    if (!is_index_arithmetic(ir, position))
        return false;
    problem whole = {.unknowns = ranges, .values = ranges, .limits = tl_ir_extents(ir, ranges)};
    for (int axis = 0; axis < at.count; axis++)
        whole.equations = with(ir, whole.equations, tl_ix_sub(ir, position.at[axis], at.at[axis]));
    problems pending = {0};
    TL_PUSH(&ir->arena, &pending, whole);
    for (int steps = 0; pending.count; steps++) {
        problem s = pending.at[--pending.count];
        if (!s.equations.count)
            record(ir, s, ranges.count, found);
        else if (steps > MOST_STEPS || s.values.count > ranges.count + MOST_NEW_LIMITS ||
                 found->count >= MOST_PREIMAGES || !advance(ir, s, &pending))
            return false;
    }
    TL_VEC_RELEASE(&ir->arena, &pending);
    return true;
}
