/* The value simplifier must not change a bit of any result, NaN payloads aside. */
#include "ir/print/print.h"
#include "tests/common/dice.h"
#include "tests/common/ir_test.h"

#include <math.h>

enum { TYPES = TL_F64 + 1, LEAVES = 2 * TYPES, SAMPLES = 48 };

/* A node, and what the expression that it was built from gives for each sample of the leaves. */
typedef struct value {
    tl_node *node;
    tl_bits samples[SAMPLES];
} value;

typedef struct world {
    tl_ir *ir;
    dice dice;
    uint64_t seed;
    tl_node *leaves[LEAVES];
    tl_bits samples[SAMPLES][LEAVES];
    value recent[TL_INDEX + 1]; /* by type, to be used again: most rules need a repeated operand */
} world;

static tl_bits edge_value(dice *d, tl_type type)
{
    static const double plain[] = {0, 0, -0.0, 1, 1, -1, 2, 0.5};
    static const double rare[] = {NAN,
                                  INFINITY,
                                  -INFINITY,
                                  3,
                                  -2,
                                  0.1,
                                  -2.5,
                                  7,
                                  8,
                                  31,
                                  32,
                                  64,
                                  255,
                                  256,
                                  257,
                                  2049,
                                  65504,
                                  65520,
                                  16777217,
                                  0x1p31,
                                  -0x1p31,
                                  0x1p63,
                                  0x1p-24,
                                  0x1p-126,
                                  0x1p-149,
                                  0x1p127,
                                  0x1p1023,
                                  0x1p-1074,
                                  1 + 0x1p-11 + 0x1p-30};
    switch (roll(d, 0, 7)) {
    case 0: return type == TL_INDEX ? 0 : tl_scalar_lowest(type);
    case 1: return type == TL_INDEX ? 1 : tl_scalar_highest(type);
    case 2:
    case 3:
    case 4: return tl_scalar_from_double(type, ONE_OF(d, rare));
    default: return tl_scalar_from_double(type, ONE_OF(d, plain));
    }
}

static bool is_nan(tl_type type, tl_bits bits)
{
    return tl_is_float(type) && isnan(tl_scalar_to_double(type, bits));
}

static void report(world *w, tl_opcode op, const value *result, tl_list sources, int sample)
{
    TL_EACH(source, sources) {
        bindings given = {{w->leaves, LEAVES}, w->samples[sample]};
        tl_node *operand = tl_ir_bits(w->ir, source->type, evaluate_scalar(w->ir, source, given));
        print_error("operand %s = %s\n", tl_show(w->ir, source), tl_show(w->ir, operand));
    }
    fail_msg("seed %llu: %s of %s became %s", (unsigned long long)w->seed, tl_op_table[op].name,
             tl_type_name(result->node->type), tl_show(w->ir, result->node));
}

static value apply(world *w, tl_opcode op, tl_type type, const value *operands)
{
    int count = tl_op_table[op].sources;
    tl_node *sources[3];
    for (int i = 0; i < count; i++)
        sources[i] = operands[i].node;
    value result = {
        .node = tl_ir_make(w->ir, (tl_head){.op = op, .type = type}, (tl_list){sources, count})};
    assert_int_equal(result.node->type, type);

    for (int s = 0; s < SAMPLES; s++) {
        tl_bits bits[3] = {0};
        for (int i = 0; i < count; i++)
            bits[i] = operands[i].samples[s];
        tl_type from = sources[count - 1]->type;
        tl_bits expected = tl_scalar_apply(op, type, from, bits);
        tl_bits found =
            evaluate_scalar(w->ir, result.node, (bindings){{w->leaves, LEAVES}, w->samples[s]});
        bool is_payload = (is_nan(type, expected) && is_nan(type, found)) ||
                          (op == TL_IR_BITCAST && is_nan(from, bits[0]));
        if (found != expected && !is_payload)
            report(w, op, &result, (tl_list){sources, count}, s);
        result.samples[s] = found;
    }
    return w->recent[type] = result;
}

static value random_leaf(world *w, tl_type type)
{
    if (w->recent[type].node && one_in(&w->dice, 4))
        return w->recent[type];
    bool is_constant = type == TL_INDEX || one_in(&w->dice, 2);
    tl_bits constant = edge_value(&w->dice, type);
    int which = 2 * type + one_in(&w->dice, 3);
    value leaf = {.node = is_constant ? tl_ir_bits(w->ir, type, constant) : w->leaves[which]};
    for (int s = 0; s < SAMPLES; s++)
        leaf.samples[s] = is_constant ? constant : w->samples[s][which];
    return leaf;
}

static bool gives(tl_opcode op, tl_type type)
{
    bool is_float = type == TL_F32 || type == TL_F64, is_index = type == TL_INDEX;
    switch (tl_op_table[op].class) {
    case TL_CLASS_ARITHMETIC:
        return op == TL_IR_MIN || op == TL_IR_MAX ? !tl_is_half(type)
                                                  : is_float || (tl_is_integer(type) && !is_index);
    case TL_CLASS_BITS: return type == TL_BOOL ? op < TL_IR_SHL : tl_is_integer(type) && !is_index;
    case TL_CLASS_COMPARE: return type == TL_BOOL;
    case TL_CLASS_CONVERT: return op != TL_IR_BITCAST || (type != TL_BOOL && !is_index);
    case TL_CLASS_FLOAT: return is_float;
    default: return is_float && (op == TL_IR_EXP || op == TL_IR_LOG || op == TL_IR_POW);
    }
}

static bool takes(tl_opcode op, tl_type type, tl_type operand)
{
    if (op == TL_IR_BITCAST)
        return gives(op, operand) && tl_type_bytes(operand) == tl_type_bytes(type);
    if (tl_op_table[op].class == TL_CLASS_COMPARE)
        return !tl_is_half(operand);
    return op == TL_IR_CAST || operand == type;
}

static value random_value(world *w, tl_type type, int depth)
{
    if (depth == 0)
        return random_leaf(w, type);
    tl_opcode op;
    tl_type operand_type;
    do
        op = one_in(&w->dice, 8) ? TL_IR_CAST : (tl_opcode)roll(&w->dice, TL_IR_ADD, TL_IR_ATAN2);
    while (!gives(op, type));
    do
        operand_type = roll(&w->dice, TL_BOOL, TL_INDEX);
    while (!takes(op, type, operand_type));

    value operands[3];
    for (int i = 0; i < tl_op_table[op].sources; i++) {
        bool is_condition = op == TL_IR_SELECT && i == 0;
        int below = one_in(&w->dice, 2) ? depth - 1 : 0;
        operands[i] = random_value(w, is_condition ? TL_BOOL : operand_type, below);
    }
    return apply(w, op, type, operands);
}

IR_TEST(random_values_keep_every_bit)
{
    seed_range seeds = seeds_to_try(300);
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        tl_ir scratch = {.arena.trap = ir->arena.trap};
        world w = {.ir = &scratch, .dice = {seed}, .seed = seed};
        for (int i = 0; i < LEAVES; i++) {
            const char *name = tl_format(&scratch.arena, "%c_%s", "xy"[i % 2], tl_type_name(i / 2));
            w.leaves[i] = tl_ir_read(w.ir, make_input(w.ir, name, i / 2, TL_NO_NODES), TL_NO_NODES);
            for (int s = 0; s < SAMPLES; s++)
                w.samples[s][i] = edge_value(&w.dice, i / 2);
        }
        for (int i = 0; i < 300; i++)
            random_value(&w, roll(&w.dice, TL_BOOL, TL_INDEX), 3);
        tl_arena_free(&scratch.arena);
    }
}

IR_TEST(exact_identities_are_used)
{
    tl_node *x = tl_ir_read(ir, make_input(ir, "x", TL_F32, TL_NO_NODES), TL_NO_NODES);
    tl_node *k = tl_ir_read(ir, make_input(ir, "k", TL_I32, TL_NO_NODES), TL_NO_NODES);
    tl_node *test = tl_ir_binary(ir, TL_IR_LT, k, tl_ir_int(ir, TL_I32, 3));

    assert_ptr_equal(tl_ir_binary(ir, TL_IR_MUL, x, tl_ir_float(ir, TL_F32, 1)), x);
    assert_ptr_equal(tl_ir_binary(ir, TL_IR_ADD, x, tl_ir_float(ir, TL_F32, -0.0)), x);
    assert_ptr_equal(tl_ir_unary(ir, TL_IR_NEG, tl_ir_unary(ir, TL_IR_NEG, x)), x);
    assert_ptr_equal(tl_ir_cast(ir, TL_F32, tl_ir_cast(ir, TL_F64, x)), x);
    assert_ptr_equal(tl_ir_select(ir, test, x, x), x);
    assert_ptr_equal(tl_ir_binary(ir, TL_IR_ADD, k, tl_ir_int(ir, TL_I32, 0)), k);
    assert_true(tl_is_value(tl_ir_binary(ir, TL_IR_MUL, k, tl_ir_int(ir, TL_I32, 0)), 0));
    assert_ptr_equal(tl_ir_and(ir, test, tl_ir_bool(ir, true)), test);
    assert_ptr_equal(tl_ir_not(ir, tl_ir_not(ir, test)), test);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_values_keep_every_bit),
        cmocka_unit_test(exact_identities_are_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
