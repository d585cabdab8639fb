/* tl_find_nan. One run tells which tensors hold a NaN, and a second fetches the first of them. */
#include "driver/debug/session.h"

#include <tenlo/ops.h>

#include <inttypes.h>
#include <math.h>

enum { DESCRIBED_OPERANDS = 4 };

static bool *find_holders(tl_debug_session *s)
{
    tl_context *cx = s->cx;
    tl_nodes counts = {0};
    cx->lowering = true; /* so that the builders raise, and these ops count against no limit */
    for (int i = 0; i < s->tensors.count; i++) {
        tl_node *x = s->tensors.at[i].node;
        if (tl_is_float(x->type))
            TL_PUSH(s->arena, &counts,
                    tl_sum(cx, tl_cast(cx, tl_isnan(cx, x), TL_I64), TL_ALL_AXES, false));
    }
    cx->lowering = false;
    bool *holds = TL_NEW(s->arena, bool, s->tensors.count);
    const tl_array *count = counts.count ? tl_debug_fetch(s, &s->options, TL_ITEMS(counts)) : NULL;
    for (int i = 0; count && i < s->tensors.count; i++)
        if (tl_is_float(s->tensors.at[i].node->type))
            holds[i] = tl_debug_element(count++, 0) > 0;
    return holds;
}

/* -1 if there is none. */
static int first_of(const tl_debug_session *s, const bool *is_chosen)
{
    for (int i = 0; i < s->tensors.count; i++)
        if (is_chosen[i])
            return i;
    return -1;
}

static void describe_operand(tl_debug_session *s, const tl_node *operand, const tl_array *value)
{
    double least = INFINITY, most = -INFINITY;
    for (int64_t i = 0; i < tl_debug_count(value); i++) {
        least = fmin(least, tl_debug_element(value, i));
        most = fmax(most, tl_debug_element(value, i));
    }
    tl_text_add(&s->report, "\n  It reads %s", tl_debug_value(s, operand, value));
    if (least <= most)
        tl_text_add(&s->report, ", with values from %g to %g", least, most);
    tl_text_add(&s->report, ".");
}

static void describe(tl_debug_session *s, const tl_debug_tensor *culprit)
{
    tl_nodes wanted = {0};
    TL_PUSH(s->arena, &wanted, culprit->node);
    for (int k = 0; k < culprit->operands.count && k < DESCRIBED_OPERANDS; k++)
        TL_PUSH(s->arena, &wanted, s->tensors.at[culprit->operands.at[k]].node);
    const tl_array *values = tl_debug_fetch(s, &s->options, TL_ITEMS(wanted));
    int64_t count = 0, first = 0;
    for (int64_t i = tl_debug_count(values) - 1; i >= 0; i--) {
        count += isnan(tl_debug_element(values, i)) != 0;
        first = isnan(tl_debug_element(values, i)) ? i : first;
    }
    tl_text_add(&s->report, "The first NaN comes from %s.", tl_debug_op(s, culprit->node));
    if (count)
        tl_text_add(&s->report, "\n  %s has %" PRId64 " of them, and the first is at %s.",
                    tl_debug_value(s, culprit->node, values), count,
                    tl_debug_position(s, values, first));
    for (int k = 1; k < wanted.count; k++)
        describe_operand(s, wanted.at[k], &values[k]);
}

static void find_nan(tl_debug_session *s)
{
    s->options.schedule = NULL; /* it names the kernels of the whole graph */
    bool *holds = find_holders(s), *reaches = TL_NEW(s->arena, bool, s->tensors.count);
    for (int i = 0; i < s->tensors.count; i++)
        reaches[i] = holds[i] && s->tensors.at[i].is_output;
    tl_debug_mark_operands(s, reaches, holds);
    int culprit = first_of(s, reaches);
    bool is_discarded = culprit < 0;
    for (int i = 0; is_discarded && i < s->tensors.count; i++) /* a rule may make one on purpose */
        holds[i] &= !s->tensors.at[i].is_inside_node;
    culprit = is_discarded ? first_of(s, holds) : culprit;
    if (culprit >= 0)
        describe(s, &s->tensors.at[culprit]);
    if (culprit >= 0 && is_discarded)
        tl_text_add(&s->report, "\n  No output holds a NaN.");
}

tl_status tl_find_nan(tl_context *cx, const tl_options *options, const void *const *inputs,
                      const int64_t *symbols, const char **report)
{
    return tl_debug((tl_debug_session){cx, options, inputs, symbols, .search = find_nan}, report);
}
