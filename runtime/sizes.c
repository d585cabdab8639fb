/* Evaluates a plan's formulas. */
#include "runtime/program.h"

#include "support/integer.h"

#include <inttypes.h>

enum { SYMBOL_BITS = 48 };

/* Adds the symbols' values to a message. */
static tl_status fail_at(const tl_plan *plan, const int64_t *symbols, const char *message)
{
    tl_fail(TL_ERR_SHAPE, "%s", message);
    for (int i = 0; i < plan->symbol_count; i++)
        tl_fail(TL_ERR_SHAPE, "%s%s%s = %" PRId64 "%s", tl_last_error(), i ? ", " : " (with ",
                plan->symbols[i], symbols[i], i + 1 == plan->symbol_count ? ")" : "");
    return TL_ERR_SHAPE;
}

bool tl_formula_apply(tl_formula_op op, int64_t a, int64_t b, int64_t *result)
{
    int64_t divisor = tl_max64(b, 1);
    switch (op) {
    case TL_FORMULA_ADD: return !__builtin_add_overflow(a, b, result);
    case TL_FORMULA_MUL: return !__builtin_mul_overflow(a, b, result);
    case TL_FORMULA_DIV: *result = tl_div_down(a, divisor); return true;
    case TL_FORMULA_MOD: *result = a % divisor + (a % divisor < 0 ? divisor : 0); return true;
    case TL_FORMULA_MIN: *result = tl_min64(a, b); return true;
    default: *result = tl_max64(a, b); return true;
    }
}

tl_status tl_sizes_evaluate(const tl_plan *plan, const int64_t *symbols, int64_t *sizes)
{
    for (int i = 0; i < plan->formula_count; i++) {
        tl_formula row = plan->formulas[i];
        if (row.op == TL_FORMULA_CONSTANT)
            sizes[i] = row.a;
        else if (row.op == TL_FORMULA_SYMBOL)
            sizes[i] = symbols[row.a];
        else if (!tl_formula_apply(row.op, sizes[row.a], sizes[row.b], &sizes[i]))
            return fail_at(plan, symbols, "a tensor is too large: its size overflows 64 bits");
    }
    return TL_OK;
}

tl_status tl_sizes_check(const tl_plan *plan, const int64_t *symbols, int64_t *sizes)
{
    if (plan->symbol_count && !symbols)
        return tl_fail(TL_ERR_ARGUMENT, "no size was given for the symbol %s", plan->symbols[0]);
    for (int i = 0; i < plan->symbol_count; i++)
        if (symbols[i] < 0 || symbols[i] > (int64_t)1 << SYMBOL_BITS)
            return tl_fail(TL_ERR_SHAPE, "the symbol %s is %" PRId64 ", outside 0 to 2^%d",
                           plan->symbols[i], symbols[i], SYMBOL_BITS);
    tl_status status = tl_sizes_evaluate(plan, symbols, sizes);
    for (int i = 0; !status && i < plan->requirement_count; i++)
        if (sizes[plan->requirements[i].size] < 0)
            status = fail_at(plan, symbols, plan->requirements[i].message);
    return status ? status : tl_strides_check(plan, sizes);
}
