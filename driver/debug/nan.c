/* tl_find_nan. One run tells which tensors hold a NaN, and the last fetches the culprit. */
#include "driver/debug/session.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"

#include <tenlo/ops.h>

#include <inttypes.h>
#include <math.h>

/* Whether each of these holds a NaN. */
static bool *find_holders(tl_debug_session *s, tl_list tensors)
{
    tl_context *cx = s->cx;
    tl_nodes counts = {0};
    cx->lowering = true; /* so that the builders raise, and these ops count against no limit */
    TL_EACH(x, tensors)
        if (tl_is_float(x->type))
            TL_PUSH(s->arena, &counts,
                    tl_sum(cx, tl_cast(cx, tl_isnan(cx, x), TL_I64), TL_ALL_AXES, false));
    cx->lowering = false;
    bool *holds = TL_NEW(s->arena, bool, tensors.count);
    const tl_array *count = counts.count ? tl_debug_fetch(s, &s->options, TL_ITEMS(counts)) : NULL;
    for (int i = 0; count && i < tensors.count; i++)
        if (tl_is_float(tensors.at[i]->type))
            holds[i] = tl_debug_element(count++, 0) > 0;
    return holds;
}

/* -1 if there is none. */
static int first_of(const bool *is_chosen, int count)
{
    for (int i = 0; i < count; i++)
        if (is_chosen[i])
            return i;
    return -1;
}

/* Whether an output still holds a NaN once these tensors have a number in place of theirs. */
static bool survives_without(tl_debug_session *s, tl_list sources)
{
    tl_context *cx = s->cx;
    tl_nodes cleaned = {0}, outputs = {0};
    cx->lowering = true;
    TL_EACH(x, sources) /* a half is in the domain of most functions */
        TL_PUSH(s->arena, &cleaned, tl_where(cx, tl_isnan(cx, x), tl_float(cx, 0.5), x));
    cx->lowering = false;
    for (int i = 0; i < s->tensors.count; i++)
        if (s->tensors.at[i].is_output)
            TL_PUSH(s->arena, &outputs, s->tensors.at[i].node);
    tl_node *all =
        tl_ir_replace(&cx->ir, tl_ir_tuple(&cx->ir, TL_ITEMS(outputs)), sources, TL_ITEMS(cleaned));
    return first_of(find_holders(s, tl_sources(all)), outputs.count) >= 0;
}

/* The first source of NaNs that alone puts one in an output, or -1. A chain of tensors that hold
 * NaNs does not prove that, since an op on the way may drop one source's and keep another's. */
static int first_to_reach(tl_debug_session *s, const bool *holds)
{
    bool *leads = TL_NEW(s->arena, bool, s->tensors.count);
    for (int i = 0; i < s->tensors.count; i++)
        leads[i] = holds[i] && s->tensors.at[i].is_output;
    tl_debug_mark_operands(s, leads, holds);
    tl_nodes sources = {0};
    TL_VEC(int) positions = {0};
    for (int i = 0; i < s->tensors.count; i++) {
        bool is_source = leads[i];
        for (int k = 0; k < s->tensors.at[i].operands.count; k++)
            is_source &= !holds[s->tensors.at[i].operands.at[k]];
        if (!is_source)
            continue;
        TL_PUSH(s->arena, &sources, s->tensors.at[i].node);
        TL_PUSH(s->arena, &positions, i);
    }
    for (int k = 0; k < sources.count; k++)
        if (k + 1 == sources.count || survives_without(s, tl_list_from(TL_ITEMS(sources), k + 1)))
            return positions.at[k];
    return -1;
}

static void describe(tl_debug_session *s, const tl_debug_tensor *culprit)
{
    const tl_array *values = tl_debug_fetch_with_operands(s, &s->options, culprit);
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
    tl_debug_describe_operands(s, culprit, values + 1);
}

static void find_nan(tl_debug_session *s)
{
    s->options.schedule = NULL; /* it names the kernels of the whole graph */
    tl_nodes all = {0};
    for (int i = 0; i < s->tensors.count; i++)
        TL_PUSH(s->arena, &all, s->tensors.at[i].node);
    bool *holds = find_holders(s, TL_ITEMS(all));
    int culprit = first_to_reach(s, holds);
    bool is_discarded = culprit < 0;
    for (int i = 0; is_discarded && i < s->tensors.count; i++) /* an op may make one on purpose */
        holds[i] &= !s->tensors.at[i].is_inside_op;
    culprit = is_discarded ? first_of(holds, all.count) : culprit;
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
