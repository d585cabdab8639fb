#include "lowering/graph/quantized/levels.h"

#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/target/instructions.h"
#include "lowering/analysis/values.h"
#include "lowering/fusion/hint.h"
#include "lowering/graph/outline.h"
#include "lowering/shorthand.h"

static tl_node *as_i32(tl_ir *ir, tl_node *x)
{
    return tl_ir_cast(ir, TL_I32, x);
}

static tl_interval difference(tl_interval a, tl_interval b)
{
    return (tl_interval){a.lo - b.hi, a.hi - b.lo};
}

/* ---- Packed words ----
 *
 * A word is cut into the parts that an instruction takes, and each part into fields. The first
 * field of every part serves one instruction, the second the next, and so on. */

/* The bits of a field for the weights in parts of some size, or 0 if they fill those. */
static int field_bits(const tl_quantized_sum *sum, tl_interval levels, int part_bits)
{
    int64_t width = levels.hi - levels.lo;
    int bits = width < 1 << 4 ? 4 : width < 1 << 8 ? 8 : 16;
    tl_node *length = tl_extent_of(sum->terms.at[0]);
    bool packs = bits < part_bits && sum->weights.level->is_constant && sum->terms.count == 1 &&
                 tl_is_value(sum->weights.inside, true) && tl_is_const(length) &&
                 length->arg % (32 / bits) == 0;
    return packs ? bits : 0;
}

static tl_node *field_start(tl_ir *ir, tl_node *k, int bits, int part_bits)
{
    int parts = 32 / part_bits;
    return tl_ix_add(ir, tl_ix_affine(ir, part_bits, tl_ix_digit(ir, k, 1, parts), 0),
                     tl_ix_affine(ir, bits, tl_ix_digit(ir, k, parts, part_bits / bits), 0));
}

/* A level from 0 up, as a u32 that is cut out of a constant word. */
static tl_node *read_field(tl_ir *ir, const tl_quantized_sum *sum, tl_node *level, int bits,
                           int part_bits)
{
    int fields = 32 / bits;
    tl_node *k = sum->terms.at[0], *word = NULL;
    tl_node *w = tl_ir_range(ir, "w", tl_ix(ir, tl_extent_of(k)->arg / fields));
    for (int i = 0; i < fields; i++) {
        tl_node *field = tl_ir_substitute(ir, tl_ir_cast(ir, TL_U32, level), TL_LIST(k),
                                          TL_LIST(tl_ix_affine(ir, fields, w, i)));
        int64_t start = field_start(ir, tl_ix(ir, i), bits, part_bits)->arg;
        field = with_number(ir, TL_IR_SHL, field, (double)start);
        word = word ? either(ir, word, field) : field;
    }
    tl_list all = tl_ir_concat(ir, tl_ir_concat(ir, sum->ranges, sum->blocks), TL_LIST(w));
    word = tl_ir_substitute(ir, tl_outline(ir, "pack", tl_in_memory_order(ir, all, word), word),
                            TL_LIST(w), TL_LIST(tl_ix_div(ir, k, tl_ix(ir, fields))));
    tl_node *start = tl_ir_cast(ir, TL_U32, field_start(ir, k, bits, part_bits));
    return with_number(ir, TL_IR_AND, tl_ir_binary(ir, TL_IR_SHR, word, start), (1 << bits) - 1);
}

tl_node *tl_packed_level(tl_ir *ir, const tl_quantized_sum *sum)
{
    tl_node *level = sum->weights.level;
    tl_interval bounds = tl_value_bounds(level, 0);
    int part_bits = 8 * tl_type_bytes(level->type);
    int bits = bounds.lo < 0 ? 0 : field_bits(sum, (tl_interval){0, bounds.hi}, part_bits);
    return bits ? tl_ir_cast(ir, level->type, read_field(ir, sum, level, bits, part_bits)) : level;
}

tl_node *tl_decoded_level(tl_ir *ir, const tl_quantized_sum *sum)
{
    tl_quantized w = sum->weights;
    tl_interval levels = tl_value_bounds(w.level, 0);
    if (levels.hi - levels.lo > UINT8_MAX || !tl_is_value(w.inside, true))
        return NULL;
    tl_node *least = tl_ir_int(ir, TL_I32, levels.lo), *level = as_i32(ir, w.level);
    tl_node *natural = subtract(ir, level, least), *zero = subtract(ir, w.zero, least);
    if (field_bits(sum, levels, 8)) {
        /* Beneath the exponent of 2^23, a field needs no conversion. */
        tl_node *base = tl_ir_float(ir, TL_F32, 0x1p23);
        tl_node *bits = either(ir, read_field(ir, sum, natural, 4, 32), bits_of(ir, base));
        return subtract(ir, tl_ir_bitcast(ir, TL_F32, bits),
                        add(ir, tl_ir_cast(ir, TL_F32, zero), base));
    }
    if (tl_contains(tl_type_bounds(TL_I8), difference(levels, tl_value_bounds(w.zero, 0))))
        return tl_ir_cast(ir, TL_F32, tl_ir_cast(ir, TL_I8, subtract(ir, level, w.zero)));
    tl_node *byte = tl_ir_cast(ir, TL_U8, natural);
    byte = tl_outline(ir, "pack", tl_in_memory_order(ir, byte->free, byte), byte);
    return tl_ir_cast(ir, TL_F32, subtract(ir, as_i32(ir, byte), zero));
}

/* ---- Fitting an instruction ---- */

/* How an operand gets into a type. */
typedef struct fit {
    tl_type type;
    tl_node *bias;      /* that its level and its zero both lose; NULL if it cannot */
    tl_interval levels; /* after that */
    int64_t limit;      /* to which they are clamped, so that later passes know it; or 0 */
} fit;

static fit fit_into(tl_ir *ir, const tl_quantized *x, tl_interval levels, tl_type type, bool packs)
{
    tl_interval room = tl_type_bounds(type), zeros = tl_value_bounds(x->zero, 0);
    if (!packs && (!x->zero->free.count || (x->level->is_constant && x->zero->is_constant)) &&
        tl_contains(room, difference(levels, zeros)))
        return (fit){type, x->zero, .levels = difference(levels, zeros)};
    int64_t bias = packs ? levels.lo : tl_contains(room, levels) ? 0 : levels.lo - room.lo;
    levels = difference(levels, (tl_interval){bias, bias});
    bool holds_padding = tl_is_value(x->inside, true) ||
                         tl_contains(room, difference(zeros, (tl_interval){bias, bias}));
    return (fit){type,
                 tl_contains(room, levels) && holds_padding ? tl_ir_int(ir, TL_I32, bias) : NULL,
                 .levels = levels};
}

/* Puts the weights on one side of an instruction, and the input on the other. */
static bool fit_both(tl_ir *ir, const tl_quantized_sum *sum, const tl_dot_instruction *row,
                     int side, fit *input, fit *weights)
{
    tl_type type = row->operands[side];
    tl_interval levels = tl_value_bounds(sum->weights.level, 0);
    bool packs = field_bits(sum, levels, 8 * tl_type_bytes(type));
    *input = fit_into(ir, &sum->input, tl_value_bounds(sum->input.level, 0), row->operands[!side],
                      false);
    if (input->bias && row->accuracy == TL_SATURATES_PAIRS && !packs) {
        if (!sum->weights.level->is_constant || !tl_is_value(sum->weights.inside, true))
            return false;
        *weights = fit_into(ir, &sum->weights, tl_value_bounds(sum->weights.level, INT64_MAX), type,
                            false);
        weights->limit = INT16_MAX / 2 / tl_magnitude(tl_type_bounds(input->type));
        return weights->bias && tl_magnitude(weights->levels) <= weights->limit;
    }
    *weights = fit_into(ir, &sum->weights, levels, type, packs);
    return input->bias && weights->bias;
}

/* A function of one element of a tensor becomes a tensor too, which can then be stored once for all
 * its readers, and read in place. */
static tl_node *as_tensor(tl_ir *ir, tl_node *value)
{
    tl_nodes reads = tl_reads_in(ir, value);
    tl_node *read = NULL;
    TL_EACH(other, TL_ITEMS(reads))
        read = other->free.count ? other : read;
    if (!read || read == value || value->is_constant)
        return value;
    tl_node *source = tl_read_tensor(read);
    tl_list ranges = tl_ir_numbered_ranges(ir, tl_ir_ranges(ir, tl_dims(source)));
    tl_node *tensor =
        tl_ir_compute(ir, "requantize", ranges,
                      tl_ir_replace_value(ir, value, read, tl_ir_read(ir, source, ranges)));
    if (tensor->free.count)
        return value;
    tl_node *outside = tl_ir_replace_value(ir, value, read, tl_ir_bits(ir, read->type, 0));
    return tl_ir_select(ir, tl_ir_inside(ir, source, tl_read_position(read)),
                        tl_ir_read(ir, tensor, tl_read_position(read)), outside);
}

static void apply(tl_ir *ir, tl_quantized *x, fit how)
{
    tl_node *level =
        tl_is_value(how.bias, 0) ? x->level : subtract(ir, as_i32(ir, x->level), how.bias);
    level = as_tensor(ir, tl_ir_cast(ir, how.type, level));
    if (how.limit)
        level = with_number(ir, TL_IR_MAX, with_number(ir, TL_IR_MIN, level, (double)how.limit),
                            (double)-how.limit);
    x->zero = subtract(ir, x->zero, how.bias);
    x->level = tl_ir_select(ir, x->inside, level, tl_ir_cast(ir, how.type, x->zero));
    x->inside = tl_ir_bool(ir, true);
}

/* A zero point costs the sums of the other operand. Those of the weights are found once, but in
 * blocks they would add to what a run must read. */
static int cost_of(const tl_quantized_sum *sum, fit input, fit weights)
{
    return (input.bias != sum->input.zero) * (sum->blocks.count ? 4 : 1) +
           (weights.bias != sum->weights.zero) * 2;
}

/* Matrix instructions take bytes of either sign, so the input need not change. They read the
 * weights fastest if the terms lie side by side. */
static bool fit_matrix(tl_ir *ir, tl_quantized_sum *sum)
{
    tl_quantized *operands[] = {&sum->input, &sum->weights};
    fit fits[2];
    for (int i = 0; i < 2; i++) {
        tl_interval levels = tl_value_bounds(operands[i]->level, 0);
        bool packs = i && field_bits(sum, levels, 8);
        fits[i] = fit_into(ir, operands[i], levels, levels.lo < 0 && !packs ? TL_I8 : TL_U8, packs);
        if (!fits[i].bias)
            return false;
    }
    for (int i = 0; i < 2; i++)
        apply(ir, operands[i], fits[i]);
    if (sum->weights.level->is_constant && !field_bits(sum, fits[1].levels, 8)) {
        tl_node *read =
            tl_outline(ir, "pack", tl_ir_concat(ir, sum->ranges, sum->terms), sum->weights.level);
        sum->weights.level = tl_ir_read(
            ir, tl_ir_with_kind(ir, tl_read_tensor(read), TL_HINT_STORE), tl_read_position(read));
    }
    return true;
}

bool tl_fit_dot(tl_ir *ir, tl_quantized_sum *sum, const tl_target *target)
{
    if (target->is_gpu)
        return fit_matrix(ir, sum);
    for (int i = 0; i < tl_dot_instruction_count; i++) {
        const tl_dot_instruction *row = &tl_dot_instructions[i];
        if (row->unit != TL_UNIT_DOT || row->sums != TL_I32 || !tl_may_use(target, row))
            continue;
        fit input[2], weights[2];
        int best = -1;
        for (int side = 0; side < 2; side++)
            if (fit_both(ir, sum, row, side, &input[side], &weights[side]) &&
                (best < 0 ||
                 cost_of(sum, input[1], weights[1]) <= cost_of(sum, input[0], weights[0])))
                best = side;
        if (best >= 0) {
            apply(ir, &sum->input, input[best]);
            apply(ir, &sum->weights, weights[best]);
            return true;
        }
    }
    return false;
}

bool tl_fit_lanes(tl_ir *ir, tl_quantized_sum *sum)
{
    tl_interval levels = tl_value_bounds(sum->input.level, 0);
    fit input = fit_into(ir, &sum->input, levels, levels.lo < 0 ? TL_I8 : TL_U8, false);
    fit weights =
        fit_into(ir, &sum->weights, tl_value_bounds(sum->weights.level, 0), TL_I16, false);
    if (!input.bias || !weights.bias)
        return false;
    apply(ir, &sum->input, input);
    apply(ir, &sum->weights, weights);
    sum->weights.level = tl_outline(
        ir, "requantize", tl_in_memory_order(ir, sum->weights.level->free, sum->weights.level),
        sum->weights.level);
    return true;
}
