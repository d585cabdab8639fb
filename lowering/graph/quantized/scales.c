#include "lowering/graph/quantized/scales.h"

#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/cost.h"
#include "lowering/analysis/values.h"
#include "lowering/graph/convolution.h"
#include "lowering/graph/outline.h"
#include "lowering/graph/quantized/levels.h"
#include "lowering/graph/quantized/rounding.h"
#include "lowering/shorthand.h"

enum { SHORTEST_BLOCK = 8, LONGEST_DECODING = 8, MANY_ROWS = 256 };

typedef struct hoisting {
    const tl_target *target;
    tl_map dequantized, decoded;
    tl_map ranges; /* see shared_range */
} hoisting;

/* Sums of one shape get the same ranges, so that what they derive from one input is one tensor. */
static tl_node *shared_range(tl_ir *ir, hoisting *h, const char *name, tl_node *extent, int place)
{
    tl_node *key = tl_ir_tuple(ir, TL_LIST(extent, tl_ix(ir, place)));
    if (!tl_map_get(&h->ranges, key))
        tl_map_put(&ir->arena, &h->ranges, key, tl_ir_range(ir, name, extent));
    return tl_map_get(&h->ranges, key);
}

/* ---- The rewritten sum ---- */

static tl_node *outlined(tl_ir *ir, const tl_quantized_sum *sum, const char *name, tl_node *value)
{
    return tl_outline(ir, name, tl_ir_concat(ir, sum->ranges, sum->blocks), value);
}

static tl_node *total(tl_ir *ir, const tl_quantized_sum *sum, tl_node *term)
{
    return outlined(ir, sum, "sum", tl_ir_reduce(ir, TL_SUM, sum->terms, term));
}

/* The product is kept in place of the total, if it is no larger and changes no more often. */
static tl_node *times(tl_ir *ir, const tl_quantized_sum *sum, tl_node *factor, tl_node *total)
{
    tl_node *product = multiply(ir, factor, total);
    return product->free.count == total->free.count && !tl_is_const(product) &&
                   (product->is_constant || !total->is_constant)
               ? outlined(ir, sum, "mul", product)
               : product;
}

static tl_node *products(tl_ir *ir, const tl_quantized_sum *sum, const char *name, tl_node *input,
                         tl_node *weights)
{
    tl_node *fold = tl_ir_reduce(ir, TL_SUM, sum->terms, multiply(ir, input, weights));
    return sum->blocks.count ? fold : outlined(ir, sum, name, fold);
}

static tl_node *wide(tl_ir *ir, tl_node *level)
{
    return tl_ir_cast(ir, TL_I32, level);
}

static tl_node *total_centred(tl_ir *ir, const tl_quantized_sum *sum, const tl_quantized *x)
{
    return total(ir, sum, subtract(ir, wide(ir, x->level), x->zero));
}

/* What one operand's offset adds: itself, times the sum of the other's scaled levels. */
static tl_node *offset_term(tl_ir *ir, const tl_quantized_sum *sum, tl_node *offset,
                            const tl_quantized *other)
{
    if (!offset)
        return NULL;
    tl_node *levels = tl_has_levels(other) ? tl_ir_cast(ir, TL_F32, total_centred(ir, sum, other))
                                           : total(ir, sum, other->level);
    return multiply(ir, offset, other->scale ? times(ir, sum, other->scale, levels) : levels);
}

/* One block's share of the result, from the sum of its products of levels. */
static tl_node *rescaled(tl_ir *ir, const tl_quantized_sum *sum, tl_node *levels)
{
    const tl_quantized *a = &sum->input, *b = &sum->weights;
    tl_node *scale = tl_scaled(ir, a->scale, b->scale);
    if (scale && scale->is_constant && scale->op == TL_IR_MUL && !sum->blocks.count)
        scale = outlined(ir, sum, "mul", scale);
    tl_node *value = tl_scaled(ir, scale, levels);
    value = tl_shifted(ir, value, offset_term(ir, sum, b->offset, a));
    value = tl_shifted(ir, value, offset_term(ir, sum, a->offset, b));
    if (!a->offset || !b->offset)
        return value;
    tl_node *count = tl_ir_cast(ir, TL_F32, tl_ix_product(ir, tl_ir_extents(ir, sum->terms)));
    return add(ir, value, multiply(ir, multiply(ir, a->offset, b->offset), count));
}

/* sum (a - y) * (b - z)  =  sum a * b  -  z * sum a  -  y * sum (b - z) */
static tl_node *in_integers(tl_ir *ir, const tl_quantized_sum *sum, const tl_node *compute)
{
    const tl_quantized *a = &sum->input, *b = &sum->weights;
    tl_node *value =
        products(ir, sum, compute->data, wide(ir, a->level), wide(ir, tl_packed_level(ir, sum)));
    if (!tl_is_value(b->zero, 0))
        value = subtract(ir, value, times(ir, sum, b->zero, total(ir, sum, wide(ir, a->level))));
    if (!tl_is_value(a->zero, 0))
        value = subtract(ir, value, times(ir, sum, a->zero, total_centred(ir, sum, b)));
    return rescaled(ir, sum, tl_ir_cast(ir, compute->type, value));
}

/* ---- Finding one ---- */

static double largest_centred(const tl_quantized *x)
{
    tl_interval levels = tl_value_bounds(x->level, 0), zeros = tl_value_bounds(x->zero, 0);
    return (double)tl_magnitude((tl_interval){levels.lo - zeros.hi, levels.hi - zeros.lo});
}

static bool fits_32_bits(tl_ir *ir, const tl_quantized_sum *sum)
{
    tl_node *terms = tl_ix_product(ir, tl_ir_extents(ir, sum->terms));
    return terms->lo > 0 &&
           (double)terms->hi * largest_centred(&sum->input) * largest_centred(&sum->weights) <=
               INT32_MAX;
}

static bool has_windows(tl_ir *ir, tl_node *value, tl_list terms)
{
    tl_nodes reads = tl_reads_in(ir, value);
    TL_EACH(read, terms.count > 1 ? TL_ITEMS(reads) : TL_NO_NODES)
        if (tl_has_window(read))
            return true;
    return false;
}

/* Constant weights repay it even for one row, as they are then read in fewer bytes. */
static bool is_contraction(tl_ir *ir, const tl_quantized_sum *sum)
{
    tl_node *input = sum->input.level, *weights = sum->weights.level;
    tl_node *product = multiply(ir, tl_ir_cast(ir, TL_F32, input), tl_ir_cast(ir, TL_F32, weights));
    tl_contraction match;
    bool matches = tl_match_contraction(ir, sum->ranges, TL_LIST(product), &match);
    if (!weights->is_constant || has_windows(ir, input, sum->terms))
        return matches && !sum->blocks.count;
    return match.only[1].count > 0;
}

static tl_node *with_integers(tl_ir *ir, const tl_target *target, const tl_node *compute,
                              tl_quantized_sum sum)
{
    if (!tl_has_levels(&sum.input) || !tl_has_levels(&sum.weights) ||
        (compute->type != TL_I32 && !fits_32_bits(ir, &sum)))
        return NULL;
    bool fits = is_contraction(ir, &sum) ? tl_fit_dot(ir, &sum, target)
                                         : !target->is_gpu && sum.weights.level->is_constant &&
                                               has_windows(ir, sum.input.level, sum.terms) &&
                                               !sum.blocks.count && tl_fit_lanes(ir, &sum);
    return fits ? in_integers(ir, &sum, compute) : NULL;
}

/* A convolution's weights are few, and used too often to be worth decoding. */
static tl_node *with_floats(tl_ir *ir, const tl_target *target, const tl_node *compute,
                            tl_quantized_sum sum)
{
    (void)target;
    if (!tl_has_levels(&sum.weights) || !sum.weights.level->is_constant ||
        has_windows(ir, sum.input.level, sum.terms) || !is_contraction(ir, &sum))
        return NULL;
    sum.input = tl_as_floats(ir, sum.input);
    tl_node *weights = tl_decoded_level(ir, &sum);
    return weights ? rescaled(ir, &sum, products(ir, &sum, compute->data, sum.input.level, weights))
                   : NULL;
}

/* Weights that a few instructions work out from one byte each. */
static tl_node *with_codes(tl_ir *ir, const tl_target *target, const tl_node *compute,
                           tl_quantized_sum sum)
{
    (void)target;
    tl_node *weights = sum.weights.level;
    tl_nodes reads = tl_reads_in(ir, weights);
    if (weights->type != TL_F32 || !weights->is_constant || reads.count != 1 ||
        tl_type_bytes(reads.at[0]->type) > 1 || tl_value_cost(ir, weights) > LONGEST_DECODING ||
        has_windows(ir, sum.input.level, sum.terms) || !is_contraction(ir, &sum))
        return NULL;
    sum.input = tl_as_floats(ir, sum.input);
    return rescaled(ir, &sum, products(ir, &sum, compute->data, sum.input.level, weights));
}

static tl_node *with_rounding(tl_ir *ir, const tl_target *target, const tl_node *compute,
                              tl_quantized_sum sum)
{
    sum.input = tl_as_floats(ir, sum.input);
    return !tl_has_levels(&sum.weights) && sum.weights.level->is_constant &&
                   tl_round_operands(ir, &sum) && tl_fit_dot(ir, &sum, target)
               ? in_integers(ir, &sum, compute)
               : NULL;
}

typedef tl_node *method(tl_ir *ir, const tl_target *target, const tl_node *compute,
                        tl_quantized_sum sum);

static tl_node *rewrite(tl_ir *ir, const hoisting *h, const tl_node *compute, tl_quantized_sum sum,
                        tl_node *product, method *how)
{
    tl_quantized operands[2];
    if (!tl_split_product(ir, product, sum.terms, operands))
        return NULL;
    bool first_is_weights = operands[0].level->is_constant;
    sum.input = operands[first_is_weights];
    sum.weights = operands[!first_is_weights];
    return sum.input.level->is_constant ? NULL : how(ir, h->target, compute, sum);
}

/* The longest block below `limit` by which some index divides a range; or 0. */
static int64_t next_block(tl_ir *ir, tl_node *product, const tl_node *range, int64_t limit)
{
    int64_t longest = 0;
    tl_nodes parts = tl_ir_postorder(ir, product, tl_ir_outside_tensors, NULL);
    TL_EACH(part, tl_is_const(tl_extent_of(range)) ? TL_ITEMS(parts) : TL_NO_NODES) {
        int64_t divisor = part->op == TL_IR_FLOORDIV && tl_depends_on(part, range) &&
                                  tl_is_const(tl_divisor(part))
                              ? tl_divisor(part)->arg
                              : 0;
        if (divisor && divisor > longest && divisor < limit &&
            tl_extent_of(range)->arg % divisor == 0)
            longest = divisor;
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
    return longest >= SHORTEST_BLOCK ? longest : 0;
}

/* Tries the whole sum, and then ever shorter blocks of its last range. */
static tl_node *rewrite_in_blocks(tl_ir *ir, hoisting *h, const tl_node *compute,
                                  tl_quantized_sum sum, tl_node *product, method *how)
{
    tl_node *value = rewrite(ir, h, compute, sum, product, how);
    if (value || compute->type != TL_F32 || h->target->is_gpu || !sum.terms.at ||
        !tl_is_const(tl_ix_product(ir, tl_ir_extents(ir, sum.terms))))
        return value;
    tl_list outer = {sum.terms.at, sum.terms.count - 1};
    tl_node *k = sum.terms.at[outer.count];
    int64_t length = tl_extent_of(k)->arg;
    for (int64_t block = outer.count ? length : next_block(ir, product, k, length);
         block >= SHORTEST_BLOCK; block = next_block(ir, product, k, block)) {
        tl_node *b = shared_range(ir, h, "b", tl_ix(ir, length / block), -1),
                *r = shared_range(ir, h, "r", tl_ix(ir, block), -2);
        sum.blocks = tl_ir_concat(ir, outer, block < length ? TL_LIST(b) : TL_NO_NODES);
        sum.terms = tl_ir_concat(ir, TL_LIST(r), TL_NO_NODES);
        tl_node *place = block < length ? tl_ix_add(ir, tl_ix_affine(ir, block, b, 0), r) : r;
        value = rewrite(ir, h, compute, sum,
                        tl_ir_substitute(ir, product, TL_LIST(k), TL_LIST(place)), how);
        if (value)
            return tl_ir_reduce(ir, TL_SUM, sum.blocks, value);
    }
    return NULL;
}

/* A GPU decodes weights as it loads them, unless there are rows enough to repay a copy that TMA can
 * read. The sum stays as it is written. */
static tl_node *with_decoding(tl_ir *ir, const hoisting *h, tl_quantized_sum sum, tl_node *written)
{
    if (written->op != TL_IR_MUL || has_windows(ir, written, sum.terms))
        return NULL;
    int side = tl_right(written)->is_constant;
    tl_node *operands[] = {tl_left(written), tl_right(written)};
    tl_contraction match;
    tl_match_contraction(ir, sum.ranges, TL_LIST(written), &match);
    tl_node *rows = tl_ix_product(ir, tl_ir_extents(ir, TL_ITEMS(match.only[!side])));
    if (!operands[side]->is_constant || !tl_reads_codes(ir, &h->decoded, operands[side]) ||
        rows->lo >= MANY_ROWS)
        return NULL;
    operands[side] = tl_inline_dequantized(ir, &h->decoded, operands[side]);
    return tl_value_cost(ir, operands[side]) > 2 * LONGEST_DECODING
               ? NULL
               : tl_ir_reduce(ir, TL_SUM, sum.terms, multiply(ir, operands[0], operands[1]));
}

/* Tries the methods from the fastest on. */
static tl_node *rewrite_any(tl_ir *ir, hoisting *h, const tl_node *compute, tl_quantized_sum sum,
                            tl_node *written)
{
    tl_node *product = tl_inline_dequantized(ir, &h->dequantized, written);
    tl_node *value = rewrite_in_blocks(ir, h, compute, sum, product, with_integers);
    if (value || compute->type != TL_F32)
        return value;
    if (h->target->is_gpu)
        return with_decoding(ir, h, sum, written);
    value = rewrite_in_blocks(ir, h, compute, sum, product, with_floats);
    if (!value && tl_reads_codes(ir, &h->decoded, written))
        value = rewrite_in_blocks(ir, h, compute, sum,
                                  tl_inline_dequantized(ir, &h->decoded, written), with_codes);
    return value || !h->target->approximate ? value
                                            : rewrite(ir, h, compute, sum, product, with_rounding);
}

static bool may_rewrite(tl_ir *ir, const hoisting *h, const tl_node *compute)
{
    tl_node *element = tl_element_of(compute);
    if (element->op != TL_IR_PICK || compute->is_constant || !element->free.count ||
        (compute->type != TL_I32 && (compute->type != TL_F32 || h->target->strict)) ||
        tl_fold_combiner(tl_picked_fold(element)) != tl_ir_reducer(ir, TL_SUM, compute->type))
        return false;
    return h->target->approximate || tl_reads_levels(ir, &h->dequantized, element) ||
           tl_reads_codes(ir, &h->decoded, element);
}

static tl_node *hoist(tl_ir *ir, tl_node *node, void *state)
{
    hoisting *h = state;
    if (node->op != TL_IR_COMPUTE)
        return node;
    tl_note_if_dequantized(ir, &h->dequantized, node);
    tl_note_if_decoded(ir, &h->decoded, node);
    if (!may_rewrite(ir, h, node))
        return node;
    tl_node *fold = tl_picked_fold(tl_element_of(node));
    tl_list own = tl_ir_concat(ir, tl_bound_ranges(node), tl_bound_ranges(fold));
    tl_nodes ranges = {0};
    TL_EACH(range, own) {
        tl_node *shared = shared_range(ir, h, range->data, tl_extent_of(range), ranges.count);
        TL_PUSH(&ir->arena, &ranges, shared);
    }
    int rank = tl_bound_ranges(node).count;
    tl_quantized_sum sum = {.ranges = {ranges.at, rank},
                            .terms = tl_list_from(TL_ITEMS(ranges), rank)};
    tl_node *value =
        rewrite_any(ir, h, node, sum,
                    tl_ir_substitute(ir, tl_fold_elements(fold).at[0], own, TL_ITEMS(ranges)));
    return value ? tl_ir_compute(ir, node->data, sum.ranges, value) : node;
}

tl_node *tl_hoist_scales(tl_ir *ir, tl_node *tensors, const tl_target *target)
{
    hoisting h = {.target = target};
    return tl_ir_rewrite(ir, tensors, (tl_rewriter){.after = hoist, .state = &h});
}
