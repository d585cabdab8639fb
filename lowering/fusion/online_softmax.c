#include "lowering/fusion/online_softmax.h"

#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/softmax.h"
#include "lowering/fusion/blocks.h"
#include "lowering/schedule/fingerprint.h"
#include "lowering/schedule/relax.h"
#include "lowering/shorthand.h"
#include "support/integer.h"

#include <math.h>

enum { GPU_BLOCK = 64 /* keys of 16 bits */, GPU_HEAD = 128, WIDEST_GPU_HEAD = 256 };

/* Blocks of twice that length halve the rescaling, which is what keeps wgmma waiting. */
enum {
    ROOM_FOR_WIDE_HEADS = 99 << 10,
    ROOM_FOR_LONG_BLOCKS = 224 << 10 /* shared bytes */,
    MANY_KEYS = 256
};

/* One fold for each row and k, and nothing that needs the whole row. */
static bool is_one_contraction(tl_ir *ir, tl_node *score, const tl_node *row, const tl_node *k)
{
    int folds = 0;
    tl_nodes parts = tl_ir_postorder(ir, score, tl_ir_outside_tensors, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        bool is_tile = part->op == TL_IR_COMPUTE && part->free.count;
        if (is_tile || (part->op == TL_IR_FOLD &&
                        !(tl_depends_on(part, k) && (!row || tl_depends_on(part, row)))))
            return false;
        folds += part->op == TL_IR_FOLD;
    }
    return folds == 1;
}

/* The w of  select(w != w, 0, w),  by which PyTorch gives a row that is all masked out no weight.
 * NULL for anything else. */
static tl_node *under_nan_filter(tl_ir *ir, tl_node *weight)
{
    if (weight->op != TL_IR_SELECT || tl_if_true(weight) != like(ir, weight, 0))
        return NULL;
    tl_node *w = tl_if_false(weight);
    return tl_condition_of(weight) ==
                   is_nan(ir, tl_is_half(w->type) ? tl_ir_cast(ir, TL_F32, w) : w)
               ? w
               : NULL;
}

/* The p of  select(p == -inf, 0, w),  which does the same and lets a NaN through; or NULL. */
static tl_node *peak_in_filter(tl_ir *ir, tl_node *weight)
{
    tl_node *test = weight->op == TL_IR_SELECT ? tl_condition_of(weight) : NULL;
    return test && test->op == TL_IR_EQ && tl_is_float(tl_left(test)->type) &&
                   tl_right(test) == like(ir, tl_left(test), -INFINITY) &&
                   tl_if_true(weight) == like(ir, weight, 0)
               ? tl_left(test)
               : NULL;
}

typedef struct filters {
    bool drops_nan;
    tl_node *peak; /* or NULL */
} filters;

/* A weight without those filters, and without casts to and from the type of the operands. */
static tl_node *bare_weight(tl_ir *ir, tl_node *weight, tl_type operands, filters *found)
{
    for (;;) {
        bool is_rounding = tl_is_half(operands) && weight->op == TL_IR_CAST &&
                           (weight->type == operands || tl_operand(weight)->type == operands);
        if (is_rounding) {
            weight = tl_operand(weight);
            continue;
        }
        if (under_nan_filter(ir, weight))
            found->drops_nan = true;
        else if (!found->peak && peak_in_filter(ir, weight))
            found->peak = peak_in_filter(ir, weight);
        else
            return weight;
        weight = tl_if_false(weight);
    }
}

static tl_type narrow_type(const tl_node *operand)
{
    return operand->op == TL_IR_CAST ? tl_operand(operand)->type : operand->type;
}

/* x - peak, which is -inf and not NaN if all so far is masked out. */
static tl_node *gap(tl_ir *ir, tl_node *x, tl_node *peak)
{
    peak = tl_ir_select(ir, with_number(ir, TL_IR_EQ, peak, -INFINITY), like(ir, peak, 0), peak);
    return subtract(ir, x, peak);
}

static tl_node *below(tl_ir *ir, tl_node *x, tl_node *peak)
{
    return tl_ir_unary(ir, TL_IR_EXP, gap(ir, x, peak));
}

/* That times a power of two, in three instructions, for a weight that is rounded to 16 bits. */
static tl_node *coarsely_below(tl_ir *ir, tl_node *x, tl_node *peak, tl_node *scale)
{
    tl_node *exponent =
        tl_ir_fma(ir, gap(ir, x, peak), like(ir, x, M_LOG2E), tl_ir_unary(ir, TL_IR_LOG2, scale));
    return tl_ir_make(ir, (tl_head){TL_IR_POW, TL_F32, .kind = TL_OP_RELAXED},
                      TL_LIST(like(ir, x, 2), exponent));
}

/* Weights of up to 1 could add up to the row's length times the largest value, and overflow. So
 * they are multiplied by a power of two below 1 / (2 * length), which is exact, and cancels when
 * their total divides. Values of f16 are too small to need that, and their weights would underflow.
 */
static tl_node *headroom(tl_ir *ir, tl_node *length, tl_type values)
{
    if (values == TL_F16)
        return tl_ir_float(ir, TL_F32, 1);
    tl_node *exponent = tl_ir_binary(ir, TL_IR_AND, bits_of(ir, tl_ir_cast(ir, TL_F32, length)),
                                     bits_of(ir, tl_ir_float(ir, TL_F32, INFINITY)));
    return divide(ir, tl_ir_float(ir, TL_F32, 0.25), tl_ir_bitcast(ir, TL_F32, exponent));
}

static tl_node *scaled(tl_ir *ir, tl_node *weight, tl_node *scale)
{
    tl_head head = {.op = TL_IR_MUL, .type = weight->type, .kind = TL_MUL_CANCELS};
    return tl_ir_make(ir, head, TL_LIST(weight, tl_ir_cast(ir, weight->type, scale)));
}

enum { PEAK, TOTAL, WEIGHTED, COMPONENTS };

static tl_node *rescaling_combiner(tl_ir *ir, tl_type type)
{
    tl_node *left = tl_ir_state(ir, type, TL_LEFT, PEAK),
            *right = tl_ir_state(ir, type, TL_RIGHT, PEAK);
    tl_node *merged[COMPONENTS] = {tl_ir_binary(ir, TL_IR_MAX, left, right)};
    for (int i = TOTAL; i < COMPONENTS; i++) {
        tl_node *kept =
            multiply(ir, tl_ir_state(ir, type, TL_LEFT, i), below(ir, left, merged[PEAK]));
        merged[i] =
            add(ir, kept,
                multiply(ir, tl_ir_state(ir, type, TL_RIGHT, i), below(ir, right, merged[PEAK])));
    }
    tl_node *zero = like(ir, left, 0);
    return tl_ir_combiner(ir, "rescale", TL_LIST(like(ir, left, -INFINITY), zero, zero),
                          (tl_list){merged, COMPONENTS});
}

static tl_node *reduced(tl_ir *ir, tl_list ranges, tl_reducer reducer, tl_node *k, tl_node *element)
{
    return tl_folded_in_tile(ir, ranges, tl_ir_reducer(ir, reducer, element->type), k, element);
}

/* The fold in a score that is_one_contraction. */
static const tl_node *fold_in(tl_ir *ir, tl_node *score)
{
    const tl_node *fold = NULL;
    tl_nodes parts = tl_ir_postorder(ir, score, tl_ir_outside_tensors, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        fold = part->op == TL_IR_FOLD ? part : fold;
    TL_ASSERT(&ir->arena, fold);
    return fold;
}

/* A GPU's strategy takes f32 products of two matrices, whose heads fit a warp's registers. */
static bool suits_gpu(tl_ir *ir, tl_node *score, const tl_node *key, const tl_node *row,
                      tl_list columns, const tl_target *target)
{
    int64_t widest = target->shared_bytes >= ROOM_FOR_WIDE_HEADS ? WIDEST_GPU_HEAD : GPU_HEAD;
    const tl_node *fold = fold_in(ir, score);
    if (!tl_is_sum_of_products(tl_fold_combiner(fold), tl_fold_elements(fold)))
        return false;
    const tl_node *product = tl_fold_elements(fold).at[0],
                  *head = tl_extent_of(tl_bound_ranges(fold).at[0]);
    int keys = tl_depends_on(tl_right(product), key);
    return score->type == TL_F32 && product->type == TL_F32 &&
           !tl_depends_on(product->src[!keys], key) &&
           !(row && tl_depends_on(product->src[keys], row)) && tl_bound_ranges(fold).count == 1 &&
           tl_is_const(head) && head->arg <= widest && columns.count == 1 &&
           tl_extent_of(columns.at[0])->arg <= widest;
}

/* The unit that multiplies has no say, so a kernel stays the same if that fails its self-test. */
static int64_t gpu_block_length(tl_ir *ir, const tl_node *length, tl_node *score, tl_type operands,
                                const tl_target *target)
{
    bool is_narrow =
        tl_is_half(operands) && tl_multiplies(tl_fold_elements(fold_in(ir, score)).at[0], operands);
    int64_t head = tl_extent_of(tl_bound_ranges(fold_in(ir, score)).at[0])->arg;
    if (is_narrow && head <= GPU_HEAD && target->shared_bytes >= ROOM_FOR_LONG_BLOCKS &&
        length->hi >= MANY_KEYS)
        return 2 * (int64_t)GPU_BLOCK;
    return tl_round_up(tl_min64(length->hi, is_narrow ? GPU_BLOCK : GPU_BLOCK / 2), TL_BLOCK_STEP);
}

/* A condition without which a score is -inf, or NULL. */
static tl_node *is_visible(tl_ir *ir, tl_node *score)
{
    while (score->op == TL_IR_CAST && tl_is_float(tl_operand(score)->type))
        score = tl_operand(score);
    if (score->op != TL_IR_SELECT)
        return NULL;
    tl_node *lowest = like(ir, score, -INFINITY);
    return tl_if_false(score) == lowest  ? tl_condition_of(score)
           : tl_if_true(score) == lowest ? tl_ir_not(ir, tl_condition_of(score))
                                         : NULL;
}

/* The same for all scores of a block. */
static tl_node *is_block_visible(tl_ir *ir, tl_node *score, const tl_node *k)
{
    tl_node *visible = is_visible(ir, score);
    tl_nodes others = {0};
    TL_EACH(range, visible ? visible->free : TL_NO_NODES)
        if (range != k)
            TL_PUSH(&ir->arena, &others, range);
    tl_node *margin = visible ? tl_relax(ir, visible, TL_ITEMS(others), TL_FOR_SOME) : NULL;
    return margin ? tl_ix_lt(ir, margin, tl_ix(ir, 0)) : NULL;
}

tl_node *tl_online_softmax(tl_ir *ir, const tl_weighted_sum *sum, const tl_target *target)
{
    tl_node *key = sum->key, *length = tl_extent_of(key), *written = sum->weight;
    tl_list columns = sum->columns;
    if (!tl_fit_one_tile(ir, columns))
        return NULL;
    /* 16-bit weights are then rounded before they are divided by their total, instead of after. */
    bool rounds = tl_is_half(narrow_type(written)) &&
                  narrow_type(written) == narrow_type(sum->value) && !target->strict;
    tl_type operands = rounds ? narrow_type(written) : written->type;
    filters filtered = {0};
    tl_softmax_search search = {ir, key, target->strict};
    tl_node *softmax = bare_weight(ir, written, operands, &filtered), *factor = NULL;
    if (softmax->op == TL_IR_MUL && tl_is_const(tl_right(softmax)) && !target->strict) {
        factor = tl_right(softmax);
        softmax = tl_left(softmax);
    }
    tl_node *score = tl_score_of_softmax(&search, softmax);
    if (!score || score->type != written->type || !is_one_contraction(ir, score, sum->row, key) ||
        (filtered.peak && !tl_is_reduction_of(&search, filtered.peak, TL_MAX, score)) ||
        (target->is_gpu && !suits_gpu(ir, score, key, sum->row, columns, target)))
        return NULL;

    int64_t keys = target->is_gpu ? gpu_block_length(ir, length, score, operands, target)
                                  : tl_cpu_block_length(length);
    tl_blocks cut = tl_cut_into_blocks(ir, length, keys);
    tl_node *k = cut.k, *block = cut.block, *is_real = cut.is_real;
    tl_node *const *pair = tl_ir_substitute(ir, tl_ir_tuple(ir, TL_LIST(score, sum->value)),
                                            TL_LIST(key), TL_LIST(cut.at))
                               ->src;
    tl_node *zero = like(ir, score, 0), *lowest = like(ir, score, -INFINITY);

    tl_node *state[COMPONENTS];
    tl_node *visible = target->is_gpu && !target->strict ? is_block_visible(ir, pair[0], k) : NULL;
    tl_node *value = pair[1];
    score = pair[0];
    /* On a GPU no loop stops at the row's end, so one mask is cheaper than three. */
    if (target->is_gpu) {
        score = tl_ir_select(ir, is_real, score, lowest);
        value = tl_ir_zero_unless(ir, is_real, value);
        is_real = tl_ir_bool(ir, true);
    } else if (!target->strict) {
        is_real =
            tl_ir_and(ir, is_real, tl_is_near_diagonal(ir, is_visible(ir, score), sum->row, k));
    }
    score = tl_in_tile(ir, TL_LIST(k), score);
    state[PEAK] = reduced(ir, TL_NO_NODES, TL_MAX, k, tl_ir_select(ir, is_real, score, lowest));
    tl_node *scale = headroom(ir, length, narrow_type(sum->value));
    tl_node *weight = rounds && target->is_gpu ? coarsely_below(ir, score, state[PEAK], scale)
                                               : scaled(ir, below(ir, score, state[PEAK]), scale);
    weight = tl_in_tile(ir, TL_LIST(k), weight);
    state[TOTAL] = reduced(ir, TL_NO_NODES, TL_SUM, k, tl_ir_select(ir, is_real, weight, zero));
    weight = tl_ir_cast(ir, weight->type, tl_ir_cast(ir, operands, weight));
    state[WEIGHTED] = reduced(ir, columns, TL_SUM, k,
                              tl_ir_select(ir, is_real, multiply(ir, weight, value), zero));
    if (!tl_is_value(tl_extent_of(block), 1)) {
        for (int i = 0; visible && i < COMPONENTS; i++) /* which lets the fold stop early */
            state[i] = tl_ir_select(ir, visible, state[i], i == PEAK ? lowest : zero);
        tl_node *fold = tl_ir_fold(ir, rescaling_combiner(ir, score->type), TL_LIST(block),
                                   (tl_list){state, COMPONENTS});
        for (int i = 0; i < COMPONENTS; i++)
            state[i] = tl_ir_pick(ir, fold, i);
    }
    /* A row's weights are NaN all together, and just when its total is NaN or 0. */
    tl_node *has_weight = filtered.drops_nan ? less(ir, zero, state[TOTAL])
                          : filtered.peak    ? tl_ir_binary(ir, TL_IR_NE, state[PEAK], lowest)
                                             : tl_ix_lt(ir, tl_ix(ir, 0), length);
    tl_node *mean = divide(ir, state[WEIGHTED], state[TOTAL]);
    return tl_ir_select(ir, has_weight, factor ? multiply(ir, mean, factor) : mean, zero);
}
