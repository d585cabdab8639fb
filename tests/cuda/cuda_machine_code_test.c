/* The instructions that large problems come down to, with no spill and no C75xx line on the way. */
#include "tests/common/dice.h"
#include "tests/common/ptx.h"
#include "tests/common/sass.h"
#include "tests/common/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INPUT(name, dtype, ...) tl_input(cx, #name, dtype, TL_SHAPE(__VA_ARGS__))

/* Frees the context. */
static machine_code compiled(tl_context *cx, tl_tensor *result, const char *arch, bool tf32)
{
    const char *source;
    tl_output(cx, "result", result);
    tl_status status = tl_emit(cx, TL_OPTIONS(.arch = arch, .tf32 = tf32), TL_STAGE_CUDA, &source);
    assert_string_equal(status == TL_OK ? "" : tl_last_error(), "");
    machine_code code = clean_machine_code(source, arch);
    tl_context_free(cx);
    return code;
}

static void expect_instructions(machine_code code, const char *first, const char *second)
{
    assert_true(occurrences(code.sass, first) > 0);
    assert_true(occurrences(code.sass, second) > 0);
    free_machine_code(&code);
}

static machine_code square_product(tl_dtype dtype, const char *equation, const char *arch,
                                   bool tf32)
{
    tl_context *cx = tl_context_create();
    tl_tensor *a = INPUT(a, dtype, 4096, 4096), *b = INPUT(b, dtype, 4096, 4096);
    return compiled(cx, tl_einsum(cx, equation, TL_LIST(a, b)), arch, tf32);
}

/* The instructions from the last label before the first wgmma that a later branch goes back to. */
static int main_loop_length(const char *sass)
{
    const char *wgmma = strstr(sass, "GMMA");
    for (const char *branch = wgmma; (branch = strstr(branch + 1, "BRA `("));) {
        char label[32];
        assert_int_equal(sscanf(branch, "BRA `(%29[^)]", label), 1);
        size_t length = strlen(label);
        memcpy(label + length, ":", sizeof ":");
        const char *start = strstr(sass, label);
        int count = 0;
        for (const char *at = start; start < wgmma && at < branch; at++)
            count += *at == ';';
        if (count)
            return count + 1;
    }
    return 0;
}

static void hopper_runs_four_wgmmas_to_a_fence(void **state)
{
    (void)state;
    machine_code code = square_product(TL_BF16, "ik,kj->ij", "sm_90a", false);
    assert_int_equal(occurrences(code.sass, "HGMMA.64x256x16.F32.BF16"),
                     4 * occurrences(code.sass, "WARPGROUP.ARRIVE"));
    /* With fewer, the consumers would wait for ever for the registers that they claim. */
    assert_int_equal(occurrences(code.log, "Used 168 registers"), 1);
    assert_true(occurrences(code.sass, "R2UR") < 16); /* its descriptors are uniform already */
    assert_in_range(main_loop_length(code.sass), 4, 60);
    expect_instructions(code, "UTMASTG", "UTMALDG.2D.MULTICAST");
    expect_instructions(square_product(TL_F16, "ki,jk->ij", "sm_90a", false), "HGMMA", "UTMALDG");
}

/* Most are whole rows of 16 bytes, as TMA needs. */
static tl_extent any_size(tl_context *cx, dice *d, const char *symbol)
{
    if (symbol && one_in(d, 4))
        return tl_symbol(cx, symbol);
    int64_t most = one_in(d, 2) ? 1100 : 70;
    return one_in(d, 2) ? 128 << roll(d, 0, 6) : 8 * roll(d, 9, most);
}

static void no_shape_makes_ptxas_serialise_wgmma(void **state)
{
    (void)state;
    static const char *const equations[] = {"ik,kj->ij", "ki,kj->ij", "ik,jk->ij", "ki,jk->ij"};
    seed_range seeds = seeds_to_try(40);
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        dice d = {seed};
        tl_context *cx = tl_context_create();
        int layout = roll(&d, 0, 3);
        tl_dtype dtype = one_in(&d, 2) ? TL_F16 : TL_BF16;
        tl_extent m = any_size(cx, &d, layout & 1 ? NULL : "m");
        tl_extent k = any_size(cx, &d, layout == 1 ? "k" : NULL), n = any_size(cx, &d, NULL);
        tl_tensor *a = layout & 1 ? INPUT(a, dtype, k, m) : INPUT(a, dtype, m, k);
        tl_tensor *b = layout & 2 ? INPUT(b, dtype, n, k) : INPUT(b, dtype, k, n);
        tl_tensor *c = tl_einsum(cx, equations[layout], TL_LIST(a, b));
        tl_output(cx, "c", one_in(&d, 4) ? tl_relu(cx, tl_add(cx, c, INPUT(bias, dtype, n))) : c);
        const char *source;
        assert_int_equal(tl_emit(cx, TL_OPTIONS(.arch = "sm_90a"), TL_STAGE_CUDA, &source), TL_OK);
        assert_non_null(strstr(source, "tl_wgmma<"));
        compile_cleanly(source, "sm_90a");
        tl_context_free(cx);
    }
}

static void ampere_and_ada_use_mma(void **state)
{
    (void)state;
    expect_instructions(square_product(TL_BF16, "ik,kj->ij", "sm_80", false), "HMMA.16816.F32.BF16",
                        "LDSM");
    expect_instructions(square_product(TL_F16, "ik,jk->ij", "sm_89", false), "HMMA.16816.F32",
                        "LDGSTS");
    expect_instructions(square_product(TL_F32, "ik,kj->ij", "sm_80", true), "HMMA.1688.F32.TF32",
                        "LDGSTS");
}

static void code_for_an_a100_fits_the_later_gpus_that_run_it(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *a = INPUT(a, TL_BF16, 4096, 4096);
    tl_output(cx, "result", tl_matmul(cx, a, a));
    const char *source, *words = "TL_SHARED_MEMORY(shared); // ";
    assert_int_equal(tl_emit(cx, TL_OPTIONS(.arch = "sm_80"), TL_STAGE_CUDA, &source), TL_OK);
    assert_in_range(strtol(strstr(source, words) + strlen(words), NULL, 10), 1, 99 << 10);
    tl_context_free(cx);
}

static void f32_stays_off_the_tensor_cores(void **state)
{
    (void)state;
    machine_code code = square_product(TL_F32, "ik,jk->ij", "sm_90a", false);
    assert_int_equal(occurrences(code.sass, "HMMA"), 0);
    expect_instructions(code, "FFMA", "LDS.128");
    expect_instructions(square_product(TL_F16, "ik,kj->ij", "sm_75", false), "FFMA", "LDS");
}

static void long_epilogues_and_ragged_shapes_do_not_spill(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *y = tl_matmul(cx, INPUT(x, TL_BF16, tl_symbol(cx, "rows"), 64, 1024),
                             INPUT(w, TL_BF16, 1024, 4000));
    y = tl_gelu(cx, tl_add(cx, y, INPUT(bias, TL_BF16, 4000)));
    expect_instructions(compiled(cx, y, "sm_90a", false), "HGMMA", "UTMALDG");

    cx = tl_context_create();
    y = tl_matmul(cx, INPUT(a, TL_F16, 4001, 3999), INPUT(b, TL_F16, 3999, 4003));
    expect_instructions(compiled(cx, y, "sm_90a", false), "HMMA", "LDSM");

    cx = tl_context_create();
    y = tl_conv(cx, INPUT(x, TL_F16, 32, 64, 56, 56), INPUT(w, TL_F16, 256, 64, 3, 3), NULL, 1,
                &(tl_window){.pad_before = TL_INTS(1, 1)});
    expect_instructions(compiled(cx, y, "sm_80", false), "HMMA", "LDSM");
}

static machine_code attention(tl_dtype dtype, int64_t head, const char *arch)
{
    tl_context *cx = tl_context_create();
    tl_tensor *q = INPUT(q, dtype, 12, 1000, head), *k = INPUT(k, dtype, 12, 1000, head);
    tl_tensor *scores = tl_mul(cx, tl_einsum(cx, "hid,hjd->hij", TL_LIST(q, k)), tl_float(cx, 0.1));
    return compiled(cx, tl_matmul(cx, tl_softmax(cx, scores, -1), INPUT(v, dtype, 12, 1000, head)),
                    arch, false);
}

static void attention_keeps_its_state_in_registers(void **state)
{
    (void)state;
    expect_instructions(attention(TL_BF16, 128, "sm_90a"), "HGMMA", "FMNMX.NAN");
    expect_instructions(attention(TL_BF16, 256, "sm_90a"), "HGMMA", "FMNMX.NAN");
    expect_instructions(attention(TL_F16, 100, "sm_90a"), "HMMA",
                        "SHFL"); /* which TMA cannot read */
    expect_instructions(attention(TL_F16, 64, "sm_80"), "HMMA", "SHFL");
    expect_instructions(attention(TL_F32, 64, "sm_90a"), "FFMA", "SHFL");
}

static void wide_heads_store_no_scores_at_symbolic_lengths(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *x = INPUT(x, TL_BF16, 12, tl_symbol(cx, "tokens"), 256);
    tl_output(cx, "y",
              tl_matmul(cx, tl_softmax(cx, tl_einsum(cx, "hid,hjd->hij", TL_LIST(x, x)), -1), x));
    const char *kernels;
    assert_int_equal(tl_emit(cx, TL_OPTIONS(.device = TL_DEVICE_CUDA, .arch = "sm_90a"),
                             TL_STAGE_KERNELS, &kernels),
                     TL_OK);
    assert_null(strstr(kernels, "is stored because"));
    tl_context_free(cx);
}

static void bytes_and_convolutions_use_tensor_cores(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *a = tl_cast(cx, INPUT(a, TL_U8, 4096, 4096), TL_I32),
              *b = tl_cast(cx, INPUT(b, TL_I8, 4096, 4096), TL_I32);
    tl_output(cx, "across", tl_matmul(cx, a, b));
    expect_instructions(compiled(cx, tl_einsum(cx, "ik,jk->ij", TL_LIST(a, b)), "sm_90a", false),
                        "IGMMA.64x256x32.U8.S8", "IMMA.16832.U8.S8");

    cx = tl_context_create();
    tl_tensor *y =
        tl_conv(cx, INPUT(x, TL_BF16, 32, 256, 14, 14), INPUT(w, TL_BF16, 256, 256, 3, 3), NULL, 1,
                &(tl_window){.pad_before = TL_INTS(1, 1)});
    expect_instructions(compiled(cx, y, "sm_90a", false), "HGMMA", "UTMALDG.4D");

    cx = tl_context_create(); /* a tile of these small images takes 16 boxes */
    y = tl_conv(cx, INPUT(x, TL_BF16, tl_symbol(cx, "batch"), 512, 7, 7),
                INPUT(w, TL_BF16, 512, 512, 3, 3), NULL, 1,
                &(tl_window){.pad_before = TL_INTS(1, 1), .pad_after = TL_INTS(1, 1)});
    expect_instructions(compiled(cx, y, "sm_90a", false), "HGMMA", "UTMALDG.4D");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hopper_runs_four_wgmmas_to_a_fence),
        cmocka_unit_test(no_shape_makes_ptxas_serialise_wgmma),
        cmocka_unit_test(ampere_and_ada_use_mma),
        cmocka_unit_test(code_for_an_a100_fits_the_later_gpus_that_run_it),
        cmocka_unit_test(f32_stays_off_the_tensor_cores),
        cmocka_unit_test(long_epilogues_and_ragged_shapes_do_not_spill),
        cmocka_unit_test(attention_keeps_its_state_in_registers),
        cmocka_unit_test(wide_heads_store_no_scores_at_symbolic_lengths),
        cmocka_unit_test(bytes_and_convolutions_use_tensor_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
