#include "runtime/dlpack/infer.h"

#include "runtime/program.h"

static void evaluate(const tl_inference *known)
{
    int64_t *sizes = known->sizes;
    for (int i = 0; i < known->plan->formula_count; i++) {
        tl_formula row = known->plan->formulas[i];
        if (row.op == TL_FORMULA_CONSTANT)
            sizes[i] = row.a;
        else if (row.op == TL_FORMULA_SYMBOL)
            sizes[i] = known->symbols[row.a];
        else if (sizes[row.a] == TL_UNKNOWN || sizes[row.b] == TL_UNKNOWN ||
                 !tl_formula_apply(row.op, sizes[row.a], sizes[row.b], &sizes[i]))
            sizes[i] = TL_UNKNOWN;
    }
}

void tl_infer_begin(const tl_inference *known)
{
    for (int i = 0; i < known->plan->symbol_count; i++)
        known->symbols[i] = TL_UNKNOWN;
}

bool tl_infer_from(const tl_inference *known, tl_size size, int64_t value)
{
    const tl_formula *formulas = known->plan->formulas;
    tl_formula row = formulas[size];
    if (row.op == TL_FORMULA_ADD || row.op == TL_FORMULA_MUL)
        evaluate(known);
    while (row.op == TL_FORMULA_ADD || row.op == TL_FORMULA_MUL) {
        bool knows_a = known->sizes[row.a] != TL_UNKNOWN;
        if (knows_a == (known->sizes[row.b] != TL_UNKNOWN))
            return false;
        int64_t other = known->sizes[knows_a ? row.a : row.b];
        if (row.op == TL_FORMULA_ADD ? __builtin_sub_overflow(value, other, &value)
                                     : other == 0 || value == INT64_MIN)
            return false;
        if (row.op == TL_FORMULA_MUL)
            value /= other;
        row = formulas[knows_a ? row.b : row.a];
    }
    if (row.op != TL_FORMULA_SYMBOL || known->symbols[row.a] != TL_UNKNOWN)
        return false;
    known->symbols[row.a] = value > 0 ? value : 0;
    return true;
}
