/* What quantised layers become, and their corners. */
#include "tests/common/dice.h"
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#include <math.h>
#include <string.h>

#define KERNELS() printed_stage(t, "x86-64-v4+vnni", TL_STAGE_KERNELS)

static tl_tensor *bytes_up_to(trial *t, tl_dtype dtype, int rows, int columns, int most)
{
    dice d = {(uint64_t)most};
    int8_t *bytes = TL_NEW(&t->arena, int8_t, (size_t)rows * columns);
    for (int i = 0; i < rows * columns; i++)
        bytes[i] = (int8_t)roll(&d, -most, most);
    return tl_constant(t->cx, "q", dtype, TL_SHAPE(rows, columns), bytes);
}

static void expect_instruction(trial *t, const char *arch, const char *name, bool is_used)
{
    if (TENLO_WITH_LLVM)
        assert_int_equal(occurrences(printed_stage(t, arch, TL_STAGE_ASM), name) > 0, is_used);
}

static void multiply_bytes(trial *t, int most)
{
    tl_tensor *a = tl_cast(t->cx, unknown(t, TL_U8, TL_SHAPE(20, 64)), TL_I32);
    EXPECT_AS_INTERPRETED(
        tl_matmul(t->cx, a, tl_cast(t->cx, bytes_up_to(t, TL_I8, 64, 32, most), TL_I32)));
}

TRIAL(bytes_are_widened_where_pairs_of_products_might_saturate)
{
    multiply_bytes(t, 65);
    expect_instruction(t, "x86-64-v4+vnni", "vpdpbusd", true);
    expect_instruction(t, "x86-64-v3+vnni", "{vex}\tvpdpbusd", true);
    expect_instruction(t, "x86-64-v3", "vpmaddwd", true);
    expect_instruction(t, "x86-64-v3", "vpmaddubsw", false);
}

TRIAL(weights_that_are_seen_to_be_small_stay_bytes)
{
    multiply_bytes(t, 64);
    expect_instruction(t, "x86-64-v3", "vpmaddubsw", true);
}

/* [48, 64], with a scale for each 32. */
static tl_tensor *nibbles(trial *t)
{
    tl_context *cx = t->cx;
    tl_tensor *q = tl_cast(cx, tl_unpack(cx, bytes_up_to(t, TL_U8, 96, 16, 127), TL_I4), TL_F32);
    return tl_reshape(cx, tl_mul(cx, q, known(t, "s", TL_SHAPE(96, 1), 0.25)), TL_SHAPE(48, 64));
}

TRIAL(four_bit_weights_stay_packed)
{
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(given_symbol(t, "m", 3), 64));
    EXPECT_AS_INTERPRETED(tl_einsum(cx, "ik,jk->ij", TL_LIST(x, nibbles(t))));
    assert_int_equal(occurrences(KERNELS(), "[j < 48, b < 2, w < 4] ="), 1);
    assert_int_equal(occurrences(KERNELS(), "\nrun "), 1);
    t->strict = true;
    assert_int_equal(occurrences(KERNELS(), "w < 4"), 0);
}

TRIAL(a_host_may_write_the_scale_between_the_operands)
{
    tl_tensor *a = unknown(t, TL_F32, TL_SHAPE(64)), *s = known(t, "s", TL_SHAPE(20, 4), 0.5);
    tl_tensor *q = bytes_up_to(t, TL_I8, 20, 64, 127), *j = tl_index(cx, "j", 20),
              *k = tl_index(cx, "k", 64);
    tl_tensor *scaled = tl_mul(cx, tl_at(cx, a, TL_LIST(k)),
                               tl_at(cx, s, TL_LIST(j, tl_floor_div(cx, k, tl_int(cx, 16)))));
    tl_tensor *level =
        tl_sub(cx, tl_cast(cx, tl_at(cx, q, TL_LIST(j, k)), TL_F32), tl_float(cx, 3));
    EXPECT_AS_INTERPRETED(
        tl_compute(cx, TL_LIST(j), tl_fold(cx, TL_SUM, TL_LIST(k), tl_mul(cx, scaled, level))));
    assert_int_equal(occurrences(KERNELS(), "sum(b < 4)"), 1);
}

TRIAL(a_sum_that_could_leave_32_bits_stays_in_floats)
{
    enum { TERMS = 1 << 16 };
    double *ones = new_values(t, TERMS);
    for (int i = 0; i < TERMS; i++)
        ones[i] = 255;
    tl_tensor *x = tl_cast(cx, given(t, TL_U8, TL_SHAPE(1, TERMS), (numbers){ones, TERMS}), TL_F32);
    uint8_t *bytes = memset(TL_NEW(&t->arena, uint8_t, 2 * (size_t)TERMS), 255, 2 * (size_t)TERMS);
    tl_tensor *w = tl_cast(cx, tl_constant(cx, "w", TL_U8, TL_SHAPE(TERMS, 2), bytes), TL_F32);
    t->closeness = ROUGH;
    EXPECT(tl_matmul(cx, x, w), TL_F32, TL_SHAPE(1, 2),
           VALUES(255.0 * 255 * TERMS, 255.0 * 255 * TERMS));
}

/* At and around each tie, where a reciprocal would round the other way. */
TRIAL(quantising_rounds_as_a_division_does)
{
    static const float steps[] = {0.1F, 3, 0.023529412F, 1.9999999F, 7e-5F};
    static const double corners[] = {NAN, INFINITY, -INFINITY, 3e38, -3e38, 1e-44, -0.0};
    enum { TIES = 600, COUNT = 3 * TIES + TL_COUNT(corners) };
    for (int i = 0; i < TL_COUNT(steps); i++) {
        double *values = new_values(t, COUNT), *next = values;
        for (int tie = 0; tie < TIES; tie++) {
            float x = ((float)tie - 300.5F) * steps[i];
            *next++ = x;
            *next++ = nextafterf(x, INFINITY);
            *next++ = nextafterf(x, -INFINITY);
        }
        memcpy(next, corners, sizeof corners);
        tl_tensor *x = given(t, TL_F32, TL_SHAPE(COUNT), (numbers){values, COUNT});
        x = tl_round(cx, tl_div(cx, x, tl_float(cx, steps[i])));
        EXPECT_AS_INTERPRETED(tl_cast(cx, tl_add(cx, x, tl_float(cx, 37)), i % 2 ? TL_U8 : TL_I8));
        EXPECT_AS_INTERPRETED(tl_cast(cx, x, i % 2 ? TL_I16 : TL_U8));
    }
}

/* Rows of plain values, of one outlier, of equal ones, of zeros, of huge and tiny ones, and with an
 * infinity and a NaN. The reference is in f64, which is never rounded. */
TRIAL(approximate_products_keep_their_bound)
{
    enum { ROWS = 8, DEPTH = 300, COLUMNS = 64 };
    dice d = {1};
    double *a = new_values(t, ROWS * DEPTH);
    float *b = TL_NEW(&t->arena, float, (size_t)DEPTH *COLUMNS);
    for (int k = 0; k < DEPTH; k++) {
        double x = roll(&d, -999, 999) / 1e3;
        const double rows[ROWS] = {x,         k ? x : 1e4,      1,          0, x * 1e25,
                                   x * 1e-20, k ? x : INFINITY, k ? x : NAN};
        for (int i = 0; i < ROWS; i++)
            a[i * DEPTH + k] = rows[i];
        for (int j = 0; j < COLUMNS; j++)
            b[k * COLUMNS + j] =
                j < 2 ? (float)j : (float)roll(&d, -999, 999) * (k == j ? 1 : 1e-3F);
    }
    t->approximate = true;
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(ROWS, DEPTH), (numbers){a, ROWS * DEPTH});
    tl_tensor *w = tl_constant(cx, "w", TL_F32, TL_SHAPE(DEPTH, COLUMNS), b);
    tl_tensor *y = tl_cast(cx, tl_matmul(cx, x, w), TL_F64);
    x = tl_cast(cx, x, TL_F64);
    w = tl_cast(cx, w, TL_F64);
    tl_tensor *norms = tl_sqrt(cx, tl_mul(cx, tl_sum(cx, tl_mul(cx, x, x), TL_INTS(1), true),
                                          tl_sum(cx, tl_mul(cx, w, w), TL_INTS(0), true)));
    tl_tensor *error = tl_abs(cx, tl_sub(cx, y, tl_matmul(cx, x, w)));
    tl_tensor *holds = tl_le(cx, error, tl_mul(cx, norms, tl_float(cx, sqrt(DEPTH) / 32000)));
    tl_tensor *is_finite = tl_lt(cx, tl_abs(cx, y), tl_float(cx, INFINITY));
    EXPECT(tl_sum(cx, tl_cast(cx, holds, TL_I32), TL_INTS(1), false), TL_I32, TL_SHAPE(ROWS),
           VALUES(64, 64, 64, 64, 64, 64, 0, 0));
    EXPECT(tl_sum(cx, tl_cast(cx, is_finite, TL_I32), TL_INTS(1), false), TL_I32, TL_SHAPE(ROWS),
           VALUES(64, 64, 64, 64, 64, 64, 0, 0));
    expect_instruction(t, "x86-64-v4+vnni", "vpdpwssd", true);
    t->approximate = false;
    expect_instruction(t, "x86-64-v4+vnni", "vpdpwssd", false);
    t->approximate = true;
}

/* So many that the compile's memory is freed before the constants are loaded. */
TRIAL(layers_that_differ_only_in_a_scale_share_a_kernel)
{
    enum { LAYERS = 400 };
    t->closeness = ROUGH;
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(4, 8));
    for (int i = 0; i < LAYERS; i++)
        x = tl_cos(cx, tl_mul(cx, tl_matmul(cx, x, known(t, "w", TL_SHAPE(8, 8), 1)),
                              tl_float(cx, 0.01 + i * 1e-5)));
    EXPECT_AS_INTERPRETED(tl_add(cx, x, x));
    assert_in_range(occurrences(KERNELS(), "\nkernel"), 1, 4);
}

TRIAL(eight_bit_floats_stay_bytes)
{
    t->closeness = ROUGH;
    for (tl_storage format = TL_F8_E4M3FN; format <= TL_F8_E5M2FNUZ; format++) {
        tl_tensor *w = tl_unpack(cx, bytes_up_to(t, TL_U8, 40, 32, 60 + (int)format), format);
        w = tl_mul(cx, w, known(t, "s", TL_SHAPE(40, 1), 0x1p-16));
        EXPECT_AS_INTERPRETED(tl_matmul(cx, unknown(t, TL_F32, TL_SHAPE(format % 2 ? 1 : 9, 32)),
                                        tl_transpose(cx, w, 0, 1)));
    }
    assert_int_equal(occurrences(KERNELS(), "\nonce "), 0);
}

TRIAL(a_reader_may_take_one_column_of_a_sum_of_blocks)
{
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(48, 64)), *i = tl_index(cx, "i", 48);
    tl_tensor *y = tl_einsum(cx, "ik,jk->ij", TL_LIST(x, nibbles(t)));
    EXPECT_AS_INTERPRETED(tl_slice(cx, y, 1, 3, 4, 1));
    y = tl_einsum(cx, "ik,jk->ij", TL_LIST(x, nibbles(t)));
    EXPECT_AS_INTERPRETED(tl_compute(cx, TL_LIST(i), tl_at(cx, y, TL_LIST(i, i))));
    y = tl_einsum(cx, "ik,jk->ij", TL_LIST(x, nibbles(t)));
    EXPECT_AS_INTERPRETED(tl_fold(cx, TL_SUM, TL_LIST(i), tl_at(cx, y, TL_LIST(i, i))));
}

TRIAL(a_scale_that_is_masked_out_does_no_harm)
{
    tl_tensor *q = tl_cast(cx, unknown(t, TL_I8, TL_SHAPE(4, 16)), TL_F32);
    tl_tensor *x = tl_mul(cx, q, given(t, TL_F32, TL_SHAPE(4, 1), VALUES(1, 2, NAN, INFINITY)));
    x = tl_pad(cx, tl_slice(cx, x, 0, 0, 2, 1), TL_INTS(0, 0), TL_INTS(2, 0), tl_float(cx, 0));
    EXPECT_AS_INTERPRETED(tl_matmul(cx, x, tl_cast(cx, bytes_up_to(t, TL_I8, 16, 8, 9), TL_F32)));
}

TRIAL(a_level_may_come_from_two_tensors)
{
    tl_tensor *q = tl_cast(cx, unknown(t, TL_I8, TL_SHAPE(5, 16)), TL_I32);
    tl_tensor *mask = tl_gt(cx, unknown(t, TL_F32, TL_SHAPE(5, 16)), tl_int(cx, 0));
    tl_tensor *w = tl_cast(cx, bytes_up_to(t, TL_I8, 16, 8, 9), TL_I32);
    EXPECT_AS_INTERPRETED(tl_matmul(cx, tl_where(cx, mask, q, tl_int(cx, 0)), w));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_are_widened_where_pairs_of_products_might_saturate),
        cmocka_unit_test(weights_that_are_seen_to_be_small_stay_bytes),
        cmocka_unit_test(four_bit_weights_stay_packed),
        cmocka_unit_test(a_host_may_write_the_scale_between_the_operands),
        cmocka_unit_test(a_sum_that_could_leave_32_bits_stays_in_floats),
        cmocka_unit_test(quantising_rounds_as_a_division_does),
        cmocka_unit_test(approximate_products_keep_their_bound),
        cmocka_unit_test(layers_that_differ_only_in_a_scale_share_a_kernel),
        cmocka_unit_test(eight_bit_floats_stay_bytes),
        cmocka_unit_test(a_reader_may_take_one_column_of_a_sum_of_blocks),
        cmocka_unit_test(a_scale_that_is_masked_out_does_no_harm),
        cmocka_unit_test(a_level_may_come_from_two_tensors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
