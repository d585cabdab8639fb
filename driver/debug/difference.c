/* tl_find_difference. To store every tensor would undo the fusion that may be at fault. So it
 * bisects the graph, and compiles one tensor at a time with all that leads to it. */
#include "driver/debug/session.h"

#include "ir/scalar/scalar.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef enum verdict {
    UNKNOWN,
    PRESUMED, /* to agree, since a tensor that is made from it does */
    AGREES
} verdict;

typedef struct difference {
    bool is_of_shape;
    int64_t count, first;
} difference;

typedef struct bisection {
    tl_debug_session *s;
    tl_options reference;
    tl_array *expected; /* for each tensor that has been interpreted */
    verdict *verdicts;
    double *tolerances;
    int culprit; /* the earliest that is known to differ, */
    tl_array actual;
    difference found; /* and how */
} bisection;

/* ---- Comparing ---- */

static double usual_tolerance(tl_type type)
{
    return type == TL_BF16 ? 5e-2 : type == TL_F16 ? 1e-2 : type == TL_F32 ? 1e-3 : 1e-9;
}

/* A tensor is no more exact than the coarsest of those that it is made from. */
static double *choose_tolerances(const tl_debug_session *s)
{
    double *tolerances = TL_NEW(s->arena, double, s->tensors.count);
    for (int i = 0; i < s->tensors.count; i++) {
        const tl_debug_tensor *tensor = &s->tensors.at[i];
        tolerances[i] = s->tolerance < 0 ? usual_tolerance(tensor->node->type) : s->tolerance;
        for (int k = 0; k < tensor->operands.count; k++)
            if (tl_is_made(s->tensors.at[tensor->operands.at[k]].node))
                tolerances[i] = fmax(tolerances[i], tolerances[tensor->operands.at[k]]);
    }
    return tolerances;
}

/* Of the expected values. A masked score is left out, since it would hide any error in the rest. */
static double rms_of(const tl_array *expected, const tl_array *actual)
{
    const double greatest_masked = -1e3;
    long double sum = 0;
    int64_t count = 0;
    for (int64_t i = 0; i < tl_debug_count(expected); i++) {
        double x = tl_debug_element(expected, i);
        if (!isfinite(x) || (x <= greatest_masked && x == tl_debug_element(actual, i)))
            continue;
        sum += (long double)x * x;
        count++;
    }
    return count ? (double)sqrtl(sum / count) : 0;
}

static bool elements_agree(const tl_array *actual, const tl_array *expected, int64_t at,
                           double tolerance, double rms)
{
    if (!tl_is_float(expected->dtype))
        return tl_scalar_load(actual->dtype, actual->data, at) ==
               tl_scalar_load(expected->dtype, expected->data, at);
    double got = tl_debug_element(actual, at), want = tl_debug_element(expected, at);
    return got == want || (isnan(got) && isnan(want)) ||
           (isfinite(want) && fabs(got - want) <= tolerance * (fabs(want) + rms));
}

/* If the value differs, its tensor becomes the culprit. */
static bool differs(bisection *b, int which, const tl_array *actual)
{
    const tl_array *expected = &b->expected[which];
    difference d = {.is_of_shape = memcmp(actual->dims, expected->dims, sizeof actual->dims) != 0};
    double rms = d.is_of_shape ? 0 : rms_of(expected, actual);
    for (int64_t i = 0; !d.is_of_shape && i < tl_debug_count(expected); i++)
        if (!elements_agree(actual, expected, i, b->tolerances[which], rms) && !d.count++)
            d.first = i;
    if (!d.is_of_shape && !d.count)
        return false;
    b->culprit = which;
    b->actual = *actual;
    b->found = d;
    return true;
}

/* ---- Searching ---- */

static void interpret(bisection *b, const bool *is_wanted)
{
    tl_debug_session *s = b->s;
    tl_nodes wanted = {0};
    for (int i = 0; i < s->tensors.count; i++)
        if (is_wanted[i])
            TL_PUSH(s->arena, &wanted, s->tensors.at[i].node);
    const tl_array *value = tl_debug_fetch(s, &b->reference, TL_ITEMS(wanted));
    for (int i = 0; i < s->tensors.count; i++)
        if (is_wanted[i])
            b->expected[i] = *value++;
}

/* The tensor and those that it is made from, but for inputs and constants. */
static bool *history_of(const tl_debug_session *s, int which)
{
    bool *history = TL_NEW(s->arena, bool, s->tensors.count);
    history[which] = true;
    tl_debug_mark_operands(s, history, NULL);
    for (int i = 0; i < which; i++)
        history[i] &= tl_is_made(s->tensors.at[i].node);
    return history;
}

/* The middle of the culprit's unknown history, or else an operand that is only presumed to agree.
 * -1 once there is neither. */
static int next_to_try(const bisection *b)
{
    const bool *history = history_of(b->s, b->culprit);
    TL_VEC(int) unknown = {0};
    for (int i = 0; i < b->culprit; i++)
        if (history[i] && b->verdicts[i] == UNKNOWN)
            TL_PUSH(b->s->arena, &unknown, i);
    if (unknown.count)
        return unknown.at[unknown.count / 2];
    const tl_debug_tensor *culprit = &b->s->tensors.at[b->culprit];
    for (int k = 0; k < culprit->operands.count; k++)
        if (b->verdicts[culprit->operands.at[k]] == PRESUMED)
            return culprit->operands.at[k];
    return -1;
}

static void bisect(bisection *b)
{
    tl_debug_session *s = b->s;
    s->options.schedule = NULL; /* it names the kernels of the whole graph */
    interpret(b, history_of(s, b->culprit));
    for (int which; (which = next_to_try(b)) >= 0;) {
        if (differs(b, which, tl_debug_fetch(s, &s->options, TL_LIST(s->tensors.at[which].node))))
            continue;
        const bool *history = history_of(s, which);
        for (int i = 0; i < which; i++)
            if (history[i] && b->verdicts[i] == UNKNOWN)
                b->verdicts[i] = PRESUMED;
        b->verdicts[which] = AGREES;
    }
}

/* It compiles the graph as the host declared it, so that a schedule applies. */
static bool an_output_differs(bisection *b)
{
    tl_debug_session *s = b->s;
    tl_list outputs = TL_ITEMS(s->cx->outputs);
    const tl_array *actual = tl_debug_fetch(s, &s->options, outputs);
    bool *is_output = TL_NEW(s->arena, bool, s->tensors.count);
    for (int i = 0; i < s->tensors.count; i++)
        is_output[i] = s->tensors.at[i].is_output;
    interpret(b, is_output);
    for (int i = 0; i < s->tensors.count; i++)
        if (is_output[i] && differs(b, i, &actual[tl_list_find(outputs, s->tensors.at[i].node)]))
            return true;
    return false;
}

static void describe(const bisection *b)
{
    tl_debug_session *s = b->s;
    const tl_node *culprit = s->tensors.at[b->culprit].node;
    const tl_array *expected = &b->expected[b->culprit];
    tl_text_add(&s->report, "The first difference from the interpreter comes from %s.\n  %s ",
                tl_debug_op(s, culprit), tl_debug_value(s, culprit, &b->actual));
    if (b->found.is_of_shape)
        tl_text_add(&s->report, "should be %s.", tl_debug_value(s, culprit, expected));
    else
        tl_text_add(&s->report,
                    "differs in %" PRId64 " of its elements. At %s it is %.9g, and should be %.9g.",
                    b->found.count, tl_debug_position(s, expected, b->found.first),
                    tl_debug_element(&b->actual, b->found.first),
                    tl_debug_element(expected, b->found.first));
    /* Their size shows whether terms cancel. */
    const tl_debug_tensor *tensor = &s->tensors.at[b->culprit];
    tl_debug_describe_operands(s, tensor,
                               tl_debug_fetch_with_operands(s, &b->reference, tensor) + 1);
}

static void find_difference(tl_debug_session *s)
{
    if (isnan(s->tolerance))
        tl_raise(s->arena, TL_ERR_ARGUMENT, "the tolerance is NaN");
    bisection b = {s,
                   {sizeof(tl_options), .device = TL_DEVICE_REFERENCE},
                   .expected = TL_NEW(s->arena, tl_array, s->tensors.count),
                   .verdicts = TL_NEW(s->arena, verdict, s->tensors.count),
                   .tolerances = choose_tolerances(s)};
    if (!an_output_differs(&b))
        return;
    bisect(&b);
    describe(&b);
}

tl_status tl_find_difference(tl_context *cx, const tl_options *options, const void *const *inputs,
                             const int64_t *symbols, double tolerance, const char **report)
{
    return tl_debug(
        (tl_debug_session){cx, options, inputs, symbols, tolerance, .search = find_difference},
        report);
}
