/* A legalised op gives what ir/scalar/scalar.h defines, and keeps to the domain that back ends
 * expect. */
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/legalize/legalize.h"
#include "tests/common/ir_test.h"

#include <tenlo/tenlo.h>

#include <inttypes.h>
#include <math.h>

static const tl_target bare = {0};
static const tl_target equipped = {.has_fma = true, .has_f16_casts = true, .has_math = true};

typedef TL_VEC(tl_bits) values;

static tl_node *operand(tl_ir *ir, tl_type type, int which)
{
    return tl_ir_state(ir, type, TL_LEFT, which);
}

static void add_with_neighbours(tl_ir *ir, values *list, tl_type type, tl_bits bits)
{
    for (tl_bits near = bits - 1; near != bits + 2; near++)
        TL_PUSH(&ir->arena, list, tl_scalar_apply(TL_IR_BITCAST, type, type, &near));
}

static values plain_values(tl_ir *ir, tl_type type)
{
    static const double numbers[] = {0, -0.0, 7, -7, 16, 32, 64, INFINITY, -INFINITY};
    values list = {0};
    for (int i = 0; i < TL_COUNT(numbers); i++)
        add_with_neighbours(ir, &list, type, tl_scalar_from_double(type, numbers[i]));
    return list;
}

/* Also every power of two, and the numbers that lie halfway in a narrower float. */
static values awkward_values(tl_ir *ir, tl_type type)
{
    static const double significands[] = {1,         0x1.8p0,   0x1.01p0,  0x1.03p0,    0x1.ffp0,
                                          0x1.002p0, 0x1.006p0, 0x1.ffep0, 0x1.000001p0};
    values list = plain_values(ir, type);
    for (int exponent = tl_is_float(type) ? -151 : 0; exponent <= 128; exponent++) {
        for (int i = 0; i < TL_COUNT(significands); i++) {
            double number = ldexp(significands[i], exponent);
            add_with_neighbours(ir, &list, type, tl_scalar_from_double(type, number));
            add_with_neighbours(ir, &list, type, tl_scalar_from_double(type, -number));
        }
    }
    return list;
}

static bool is_legal_cast(tl_type to, tl_type from, tl_bits value, const tl_target *target)
{
    if (tl_is_half(to) || tl_is_half(from))
        return target->has_f16_casts &&
               ((to == TL_F16 && from == TL_F32) || (to == TL_F32 && from == TL_F16));
    if (to == TL_INDEX)
        return from == TL_I64 && tl_scalar_cast(to, from, value) == value;
    if (!tl_is_float(from) || !tl_is_integer(to))
        return to != TL_BOOL;
    double whole = trunc(tl_scalar_to_double(from, value));
    double end = ldexp(1, 8 * tl_type_bytes(to) - tl_is_signed(to));
    return whole < end && whole >= (tl_is_signed(to) ? -end : 0);
}

static bool is_legal(const tl_node *node, const tl_bits *operands, const tl_target *target)
{
    switch (node->op) {
    case TL_IR_DIV:
    case TL_IR_REM:
        return tl_is_float(node->type) ||
               (operands[1] != 0 && (operands[1] != UINT64_MAX || !tl_is_signed(node->type)));
    case TL_IR_SHL:
    case TL_IR_SHR: return operands[1] < 8 * (tl_bits)tl_type_bytes(node->type);
    case TL_IR_MIN:
    case TL_IR_MAX: return !tl_is_float(node->type);
    case TL_IR_CAST: return is_legal_cast(node->type, node->src[0]->type, operands[0], target);
    case TL_IR_FMA: return target->has_fma;
    default: return true;
    }
}

/* The nodes of a legalised expression, sources first. */
static tl_nodes legal_steps(tl_ir *ir, tl_node *root, const tl_target *target)
{
    return tl_ir_postorder(ir, tl_legalize(ir, root, target), NULL, NULL);
}

static tl_bits run_steps(tl_nodes steps, const tl_bits *inputs, const tl_target *target)
{
    tl_bits results[128] = {0};
    assert_in_range(steps.count, 1, TL_COUNT(results));
    for (int i = 0; i < steps.count; i++) {
        const tl_node *node = steps.at[i];
        tl_bits operands[3] = {0};
        for (int j = 0; j < node->count; j++)
            operands[j] = results[tl_list_find(TL_ITEMS(steps), node->src[j])];
        if (!is_legal(node, operands, target))
            fail_msg("a %s that gives %s is out of its domain", tl_op_table[node->op].name,
                     tl_type_name(node->type));
        if (node->count)
            results[i] =
                tl_scalar_apply(node->op, node->type, node->src[node->count - 1]->type, operands);
        else
            results[i] = tl_is_const(node) ? (tl_bits)node->arg : inputs[node->arg];
    }
    return results[steps.count - 1];
}

static void expect_result(tl_head head, tl_type operand_type, const tl_bits *inputs, tl_bits got)
{
    tl_bits wanted = tl_scalar_apply(head.op, head.type, operand_type, inputs);
    bool both_nan =
        isnan(tl_scalar_to_double(head.type, wanted)) && isnan(tl_scalar_to_double(head.type, got));
    if (got != wanted && !both_nan)
        fail_msg("%s of the %s %#" PRIx64 " and %#" PRIx64 " gives the %s %#" PRIx64
                 ", not %#" PRIx64,
                 tl_op_table[head.op].name, tl_type_name(operand_type), inputs[0], inputs[1],
                 tl_type_name(head.type), got, wanted);
}

static void expect_agreement(tl_head head, tl_type operand_type, tl_nodes steps,
                             const tl_bits *inputs, const tl_target *target)
{
    expect_result(head, operand_type, inputs, run_steps(steps, inputs, target));
}

static void check_cast(tl_ir *ir, tl_type to, tl_type from, values inputs, const tl_target *target)
{
    tl_nodes steps = legal_steps(ir, tl_ir_cast(ir, to, operand(ir, from, 0)), target);
    for (int i = 0; i < inputs.count; i++)
        expect_agreement((tl_head){.op = TL_IR_CAST, .type = to}, from, steps,
                         (tl_bits[]){inputs.at[i], 0}, target);
}

IR_TEST(casts_agree_between_all_types)
{
    for (tl_type from = TL_BOOL; from <= TL_INDEX; from++) {
        values inputs = awkward_values(ir, from);
        for (tl_type to = TL_BOOL; to <= TL_INDEX; to++) {
            check_cast(ir, to, from, inputs, &bare);
            if (to == TL_F16 || from == TL_F16)
                check_cast(ir, to, from, inputs, &equipped);
        }
    }
}

IR_TEST(every_f16_widens_without_help)
{
    values inputs = {0};
    for (tl_bits bits = 0; bits <= UINT16_MAX; bits++)
        TL_PUSH(&ir->arena, &inputs, bits);
    check_cast(ir, TL_F32, TL_F16, inputs, &bare);
}

/* With both operands variable, and with each in turn a constant. */
static void check_binary(tl_ir *ir, tl_opcode op, tl_type type)
{
    values inputs = plain_values(ir, type);
    tl_node *a = operand(ir, type, 0), *b = operand(ir, type, 1);
    tl_nodes general = legal_steps(ir, tl_ir_binary(ir, op, a, b), &bare);
    tl_head head = {.op = op, .type = type};
    for (int i = 0; i < inputs.count; i++) {
        tl_node *constant = tl_ir_bits(ir, type, inputs.at[i]);
        tl_nodes left = legal_steps(ir, tl_ir_binary(ir, op, constant, b), &bare);
        tl_nodes right = legal_steps(ir, tl_ir_binary(ir, op, a, constant), &bare);
        for (int j = 0; j < inputs.count; j++) {
            expect_agreement(head, type, general, (tl_bits[]){inputs.at[i], inputs.at[j]}, &bare);
            expect_agreement(head, type, left, (tl_bits[]){inputs.at[i], inputs.at[j]}, &bare);
            expect_agreement(head, type, right, (tl_bits[]){inputs.at[j], inputs.at[i]}, &bare);
        }
    }
}

IR_TEST(division_and_shifts_agree)
{
    static const tl_opcode ops[] = {TL_IR_DIV, TL_IR_REM, TL_IR_SHL, TL_IR_SHR};
    for (tl_type type = TL_I8; type <= TL_U64; type++)
        for (int i = 0; i < TL_COUNT(ops); i++)
            check_binary(ir, ops[i], type);
}

IR_TEST(float_extremes_agree)
{
    for (tl_type type = TL_F32; type <= TL_F64; type++) {
        check_binary(ir, TL_IR_MIN, type);
        check_binary(ir, TL_IR_MAX, type);
    }
}

IR_TEST(common_cases_need_no_guard)
{
    tl_node *x = operand(ir, TL_F32, 0), *zero = tl_ir_float(ir, TL_F32, 0);
    assert_ptr_equal(tl_legalize(ir, tl_ir_binary(ir, TL_IR_MAX, x, zero), &bare),
                     tl_ir_select(ir, tl_ir_binary(ir, TL_IR_LT, x, zero), zero, x));

    tl_node *n = operand(ir, TL_I32, 0), *seven = tl_ir_int(ir, TL_I32, 7);
    tl_node *safe = tl_ir_binary(ir, TL_IR_SHR, tl_ir_binary(ir, TL_IR_DIV, n, seven), seven);
    assert_ptr_equal(tl_legalize(ir, safe, &bare), safe);
}

static int count_steps(tl_nodes steps, tl_op_class class)
{
    int count = 0;
    TL_EACH(node, TL_ITEMS(steps))
        count += tl_class_of(node) == class;
    return count;
}

IR_TEST(only_f32_maths_is_expanded_and_only_where_wanted)
{
    for (tl_opcode op = TL_IR_EXP; op <= TL_IR_ATAN2; op++) {
        for (tl_type type = TL_F32; type <= TL_F64; type++) {
            tl_list both = TL_LIST(operand(ir, type, 0), operand(ir, type, 1));
            tl_node *call = tl_ir_make(ir, (tl_head){.op = op, .type = type},
                                       (tl_list){both.at, tl_op_table[op].sources});
            assert_ptr_equal(tl_legalize(ir, call, &equipped), call);

            tl_nodes steps = legal_steps(ir, call, &bare);
            assert_int_equal(count_steps(steps, TL_CLASS_MATH),
                             type == TL_F64 || op == TL_IR_LGAMMA);
            tl_bits inputs[] = {tl_scalar_from_double(type, 0.75),
                                tl_scalar_from_double(type, -2.5)};
            assert_float_equal(tl_scalar_to_double(type, run_steps(steps, inputs, &bare)),
                               tl_scalar_to_double(type, tl_scalar_apply(op, type, type, inputs)),
                               1e-6);
        }
    }
}

/* They are slow on many CPUs, and a masked softmax would meet them in half of its lanes. */
IR_TEST(exp_of_a_mask_meets_no_subnormal)
{
    static const float masks[] = {-INFINITY, -3.4e38f, -1e9f, -1e4f};
    tl_nodes steps = legal_steps(ir, tl_ir_unary(ir, TL_IR_EXP, operand(ir, TL_F32, 0)), &bare);
    for (int i = 0; i < TL_COUNT(masks); i++) {
        tl_bits input = tl_bits_of_f32(masks[i]);
        assert_int_equal(run_steps(steps, &input, &bare), 0);
        for (tl_nodes first = steps; first.count; first.count--)
            if (first.at[first.count - 1]->type == TL_F32)
                assert_int_not_equal(fpclassify(tl_f32_of_bits(run_steps(first, &input, &bare))),
                                     FP_SUBNORMAL);
    }
}

/* ---- The same values through machine code ---- */

static const struct {
    tl_tensor *(*build)(tl_context *cx, tl_tensor *a, tl_tensor *b);
    tl_opcode op;
    bool takes_floats;
} binaries[] = {
    {tl_div, TL_IR_DIV, true},         {tl_fmod, TL_IR_REM, true},
    {tl_minimum, TL_IR_MIN, true},     {tl_maximum, TL_IR_MAX, true},
    {tl_shift_left, TL_IR_SHL, false}, {tl_shift_right, TL_IR_SHR, false},
};

enum { MOST_OUTPUTS = TL_F64 + 1 + TL_COUNT(binaries) };

/* Compiles every cast from a type, and every binary op on it. Returns how many that makes. */
static int compile_ops(tl_type type, int64_t count, const char *arch, tl_head *heads,
                       tl_program **program)
{
    tl_context *cx = tl_context_create();
    tl_tensor *a = tl_input(cx, "a", (tl_dtype)type, TL_SHAPE(count));
    tl_tensor *b = tl_input(cx, "b", (tl_dtype)type, TL_SHAPE(count));
    int outputs = 0;
    for (tl_dtype to = TL_BOOL; to <= TL_F64; to++) {
        tl_output(cx, tl_dtype_name(to), tl_cast(cx, a, to));
        heads[outputs++] = (tl_head){.op = TL_IR_CAST, .type = (tl_type)to};
    }
    for (int i = 0; i < TL_COUNT(binaries); i++) {
        if (!tl_is_integer(type) && !(tl_is_float(type) && binaries[i].takes_floats))
            continue;
        tl_output(cx, tl_op_table[binaries[i].op].name, binaries[i].build(cx, a, b));
        heads[outputs++] = (tl_head){.op = binaries[i].op, .type = type};
    }
    if (tl_compile(cx, TL_OPTIONS(.arch = arch, .threads = 1), program) != TL_OK)
        fail_msg("%s", tl_last_error());
    tl_context_free(cx);
    return outputs;
}

static void check_machine_code(tl_ir *ir, tl_type type, const char *arch)
{
    values plain = plain_values(ir, type), firsts = awkward_values(ir, type);
    for (int i = 0; i < plain.count * plain.count; i++)
        TL_PUSH(&ir->arena, &firsts, plain.at[i / plain.count]);
    void *a = TL_NEW(&ir->arena, tl_bits, firsts.count),
         *b = TL_NEW(&ir->arena, tl_bits, firsts.count);
    for (int i = 0; i < firsts.count; i++) {
        tl_scalar_store(type, a, i, firsts.at[i]);
        tl_scalar_store(type, b, i, plain.at[i % plain.count]);
    }

    tl_head heads[MOST_OUTPUTS];
    void *results[MOST_OUTPUTS];
    tl_program *program;
    int outputs = compile_ops(type, firsts.count, arch, heads, &program);
    for (int k = 0; k < outputs; k++)
        results[k] = TL_NEW(&ir->arena, tl_bits, firsts.count);
    assert_int_equal(tl_run(program, (const void *[]){a, b}, results), TL_OK);
    tl_program_free(program);
    for (int k = 0; k < outputs; k++)
        for (int i = 0; i < firsts.count; i++)
            expect_result(heads[k], type, (tl_bits[]){firsts.at[i], plain.at[i % plain.count]},
                          tl_scalar_load(heads[k].type, results[k], i));
}

IR_TEST(machine_code_agrees)
{
    if (!TENLO_WITH_LLVM) {
        print_message("skipped: this build has no CPU code generator\n");
        skip();
    }
    for (tl_type type = TL_BOOL; type <= TL_F64; type++) {
        check_machine_code(ir, type, NULL);
        check_machine_code(ir, type, "x86-64");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(casts_agree_between_all_types),
        cmocka_unit_test(every_f16_widens_without_help),
        cmocka_unit_test(division_and_shifts_agree),
        cmocka_unit_test(float_extremes_agree),
        cmocka_unit_test(common_cases_need_no_guard),
        cmocka_unit_test(only_f32_maths_is_expanded_and_only_where_wanted),
        cmocka_unit_test(exp_of_a_mask_meets_no_subnormal),
        cmocka_unit_test(machine_code_agrees),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
