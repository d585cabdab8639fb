/* The loop passes that only a CPU has. */
#include "ir/target/target.h"
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#include <stdio.h>
#include <stdlib.h>

#define LOOPS() printed_stage(t, "x86-64-v3", TL_STAGE_LOOPS)

TRIAL(only_the_edges_of_a_padded_row_are_masked)
{
    EXPECT_AS_INTERPRETED(
        tl_pad(cx, unknown(t, TL_F32, TL_SHAPE(126)), TL_INTS(1), TL_INTS(1), tl_float(cx, 0)));
    assert_string_equal(LOOPS(), "# copy\n"
                                 "kernel0(x0: f32[126] input, y0: f32[128] output)\n"
                                 "  y0[0:16] = (x0[0:16 - 1] if 0:16 >= 1)\n"
                                 "  for j1 < 6\n"
                                 "    y0[16*j1 + 0:16 + 16] = x0[16*j1 + 0:16 + 15]\n"
                                 "  y0[0:16 + 112] = (x0[0:16 + 111] if 0:16 < 15)\n"
                                 "\n"
                                 "run kernel0(x0, y0)\n");
}

TRIAL(a_transpose_needs_no_gather)
{
    for (tl_dtype dtype = TL_BOOL; dtype <= TL_F64; dtype++)
        EXPECT_AS_INTERPRETED(
            tl_transpose(cx, tl_cast(cx, unknown(t, TL_F32, TL_SHAPE(37, 67)), dtype), 0, 1));
    EXPECT_AS_INTERPRETED(
        tl_transpose(cx, unknown(t, TL_I16, TL_SHAPE(3, 9, given_symbol(t, "n", 21))), 1, 2));
    if (TENLO_WITH_LLVM)
        assert_int_equal(occurrences(printed_stage(t, "x86-64-v3", TL_STAGE_LLVM), "gather"), 0);
}

TRIAL(large_weights_are_fetched_a_panel_ahead)
{
    EXPECT_AS_INTERPRETED(
        tl_matmul(cx, unknown(t, TL_F32, TL_SHAPE(24, 256)), known(t, "w", TL_SHAPE(256, 512), 1)));
    assert_int_equal(occurrences(LOOPS(), "prefetch "), 1);
}

TRIAL(and_by_the_first_few_tiles_of_a_symbolic_number_of_rows)
{
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(given_symbol(t, "m", 14), 256));
    EXPECT_AS_INTERPRETED(tl_matmul(cx, x, known(t, "w", TL_SHAPE(256, 512), 1)));
    assert_int_equal(occurrences(LOOPS(), "prefetch "), 1);
    assert_true(occurrences(LOOPS(), ", 7)") > 0);
}

TRIAL(a_large_residual_is_fetched_before_the_fold)
{
    tl_tensor *product =
        tl_matmul(cx, unknown(t, TL_F32, TL_SHAPE(602, 40)), unknown(t, TL_F32, TL_SHAPE(40, 451)));
    tl_tensor *biased = tl_add(cx, product, unknown(t, TL_F32, TL_SHAPE(451)));
    EXPECT_AS_INTERPRETED(tl_add(cx, biased, unknown(t, TL_F32, TL_SHAPE(602, 451))));
    assert_true(occurrences(LOOPS(), "prefetch x3 ") > 0);
    assert_int_equal(occurrences(LOOPS(), "prefetch x2 "), 0);
}

TRIAL(narrow_weights_are_packed_narrow_and_widened_in_registers)
{
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(7, 37));
    EXPECT_AS_INTERPRETED(
        tl_matmul(cx, tl_cast(cx, x, TL_F16), unknown(t, TL_F16, TL_SHAPE(37, 67))));
    uint16_t *bits = TL_NEW(&t->arena, uint16_t, (size_t)37 * 67);
    for (int i = 0; i < 37 * 67; i++)
        bits[i] = (uint16_t)(0x3F80 + 0x40 * (i % 5)); /* 1, 1.5, 2, 3 and 4 */
    tl_tensor *w = tl_cast(cx, tl_constant(cx, "w", TL_BF16, TL_SHAPE(37, 67), bits), TL_F32);
    EXPECT_AS_INTERPRETED(tl_matmul(cx, x, w));
    assert_int_equal(occurrences(LOOPS(), "n2: bf16["), 2);
}

TRIAL(a_symbolic_count_of_rows_leaves_no_mask_in_a_product)
{
    tl_tensor *w = known(t, "w", TL_SHAPE(40, 32), 1);
    for (int rows = 1; rows <= 7; rows++) {
        tl_extent m = given_symbol(t, tl_format(&t->arena, "m%d", rows), rows);
        EXPECT_AS_INTERPRETED(tl_matmul(cx, unknown(t, TL_F32, TL_SHAPE(m, 40)), w));
    }
    if (TENLO_WITH_LLVM) /* where a masked scalar would be read from */
        assert_int_equal(occurrences(printed_stage(t, "x86-64-v3", TL_STAGE_LLVM), "@zeros"), 0);
}

TRIAL(short_rows_go_one_to_a_lane)
{
    EXPECT_AS_INTERPRETED(tl_softmax(cx, unknown(t, TL_F32, TL_SHAPE(37, 5)), 1));
    assert_true(occurrences(LOOPS(), "alloc tile2: f32[5, 8]") > 0);
}

static void a_large_result_streams_to_any_address(void **state)
{
    (void)state;
    enum { COUNT = (4 << 20) + 3, ALIGNMENT = 64 };
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_neg(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(COUNT))));
    const char *loops;
    assert_int_equal(tl_emit(cx, TL_OPTIONS(.arch = "x86-64"), TL_STAGE_LOOPS, &loops), TL_OK);
    assert_int_equal(occurrences(loops, "# streaming"), 1);

    tl_program *program;
    tl_device device = TENLO_WITH_LLVM ? TL_DEVICE_CPU : TL_DEVICE_REFERENCE;
    assert_int_equal(
        tl_compile(cx, TL_OPTIONS(.device = device, .arch = "x86-64", .threads = 2), &program),
        TL_OK);
    float *x = malloc(COUNT * sizeof *x),
          *y = aligned_alloc(ALIGNMENT, (size_t)(COUNT / ALIGNMENT + 2) * ALIGNMENT * sizeof *y);
    for (int i = 0; i < COUNT; i++)
        x[i] = (float)i;
    for (int shift = 0; shift < 2; shift++) {
        assert_int_equal(tl_run(program, (const void *[]){x}, (void *[]){y + shift}), TL_OK);
        int wrong = 0;
        for (int i = 0; i < COUNT; i++)
            wrong += y[i + shift] != -x[i];
        assert_int_equal(wrong, 0);
    }
    free(x);
    free(y);
    tl_program_free(program);
    tl_context_free(cx);
}

static void the_last_cache_of_an_amd_host_is_one_chiplets(void **state)
{
    (void)state;
    FILE *file = __builtin_cpu_is("amd")
                     ? fopen("/sys/devices/system/cpu/cpu0/cache/index3/size", "r")
                     : NULL;
    if (!file) {
        print_message("skipped: this is no AMD CPU whose level 3 cache Linux describes\n");
        skip();
    }
    char kib[32] = "";
    assert_non_null(fgets(kib, sizeof kib, file));
    fclose(file);
    assert_int_equal(tl_target_host().l3_bytes, strtoll(kib, NULL, 10) * 1024);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_edges_of_a_padded_row_are_masked),
        cmocka_unit_test(a_transpose_needs_no_gather),
        cmocka_unit_test(large_weights_are_fetched_a_panel_ahead),
        cmocka_unit_test(and_by_the_first_few_tiles_of_a_symbolic_number_of_rows),
        cmocka_unit_test(a_large_residual_is_fetched_before_the_fold),
        cmocka_unit_test(narrow_weights_are_packed_narrow_and_widened_in_registers),
        cmocka_unit_test(a_symbolic_count_of_rows_leaves_no_mask_in_a_product),
        cmocka_unit_test(short_rows_go_one_to_a_lane),
        cmocka_unit_test(a_large_result_streams_to_any_address),
        cmocka_unit_test(the_last_cache_of_an_amd_host_is_one_chiplets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
