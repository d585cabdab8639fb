/* Contractions on a CPU that share an input, or multiply bf16. */
#include "lowering/strategy/strategy.h"
#include "support/cpu.h"
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#define LAUNCHES() occurrences(printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS), "\nrun ")

static tl_tensor *layer(trial *t, tl_tensor *x, int64_t width)
{
    tl_dtype dtype = tl_dtype_of(x);
    tl_tensor *weights =
        tl_cast(t->cx, known(t, "w", TL_SHAPE(tl_dim(t->cx, x, -1), width), 1), dtype);
    return tl_add(t->cx, tl_matmul(t->cx, x, weights),
                  tl_cast(t->cx, known(t, "b", TL_SHAPE(width), 1), dtype));
}

/* Uses each of two matrices in a way that it cannot be the epilogue of. */
static tl_tensor *cross(tl_context *cx, tl_tensor *a, tl_tensor *b)
{
    return tl_matmul(cx, tl_transpose(cx, a, 0, 1), b);
}

TRIAL(projections_of_one_input_run_together)
{
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(given_symbol(t, "rows", 37), 21));
    tl_tensor *q = tl_mul(cx, layer(t, x, 19), tl_float(cx, 0.5)), *k = layer(t, x, 19),
              *v = tl_relu(cx, layer(t, x, 19));
    EXPECT_AS_INTERPRETED(cross(cx, q, k));
    EXPECT_AS_INTERPRETED(cross(cx, v, tl_pad(cx, k, TL_INTS(0, 2), TL_INTS(0, 1), tl_int(cx, 0))));
    assert_int_equal(LAUNCHES(), 1 + 2);
    const char *kernels = printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS);
    assert_int_equal(occurrences(kernels, "# matmul, add, mul, relu\n"), 1);
}

TRIAL(those_of_other_shapes_or_with_other_inputs_do_not)
{
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(37, 21)), *q = layer(t, x, 19);
    tl_tensor *later = tl_add(cx, layer(t, x, 19), tl_neg(cx, q));
    EXPECT_AS_INTERPRETED(cross(cx, q, layer(t, x, 20)));
    EXPECT_AS_INTERPRETED(cross(cx, q, later));
    assert_int_equal(LAUNCHES(), 3 + 2);
}

/* The pairs are then multiplied by the instruction if this CPU has it, and else as it would. */
static void pair_on_any_cpu(tl_schedule *s, const tl_target *target, void *state)
{
    (void)state;
    tl_target paired = *target;
    paired.needs |= TL_CPU_X86_BF16;
    tl_auto_schedule(s, &paired);
}

TRIAL(bf16_is_multiplied_in_pairs)
{
    t->scheduler.schedule = pair_on_any_cpu;
    tl_extent k = given_symbol(t, "k", 35);
    tl_tensor *a = unknown(t, TL_BF16, TL_SHAPE(40, 2301)),
              *b = unknown(t, TL_BF16, TL_SHAPE(33, k));
    EXPECT_AS_INTERPRETED(tl_matmul(cx, a, unknown(t, TL_BF16, TL_SHAPE(2301, 130))));
    EXPECT_AS_INTERPRETED(
        tl_einsum(cx, "ik,jk->ij", TL_LIST(b, unknown(t, TL_BF16, TL_SHAPE(50, k)))));
    EXPECT_AS_INTERPRETED(layer(t, unknown(t, TL_BF16, TL_SHAPE(3, 7)), 20));
    assert_int_equal(occurrences(printed_stage(t, "x86-64-v3", TL_STAGE_SCHEDULE), "\npair "), 3);
}

TRIAL(the_instruction_is_used_unless_strict)
{
    EXPECT_AS_INTERPRETED(tl_matmul(cx, unknown(t, TL_BF16, TL_SHAPE(60, 64)),
                                    unknown(t, TL_BF16, TL_SHAPE(64, 64))));
    tl_stage stage = TENLO_WITH_LLVM ? TL_STAGE_ASM : TL_STAGE_LOOPS;
    const char *dot = TENLO_WITH_LLVM ? "vdpbf16ps" : "dot(";
    assert_true(occurrences(printed_stage(t, "x86-64-v4+bf16", stage), dot) > 0);
    assert_int_equal(occurrences(printed_stage(t, "x86-64-v4", stage), dot), 0);
    t->strict = true;
    assert_int_equal(occurrences(printed_stage(t, "x86-64-v4+bf16", stage), dot), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(projections_of_one_input_run_together),
        cmocka_unit_test(those_of_other_shapes_or_with_other_inputs_do_not),
        cmocka_unit_test(bf16_is_multiplied_in_pairs),
        cmocka_unit_test(the_instruction_is_used_unless_strict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
