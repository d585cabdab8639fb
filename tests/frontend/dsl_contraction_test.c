/* Matrix products, einsum, convolution and pooling. */
#include "tests/common/trial.h"

#include <math.h>

TRIAL(matmul_broadcasts_its_batches)
{
    enum { M = 5, K = 37, N = 7 };
    numbers a = small_integers(t, 2 * M * K, 1), b = small_integers(t, 3 * K * N, 2);
    double want[2 * 3 * M * N] = {0};
    for (int at = 0; at < TL_COUNT(want); at++) {
        int j = at % N, i = at / N % M, right = at / (M * N) % 3, left = at / (3 * M * N);
        for (int k = 0; k < K; k++)
            want[at] += a.at[(left * M + i) * K + k] * b.at[(right * K + k) * N + j];
    }
    static const tl_dtype dtypes[] = {TL_I32, TL_F16, TL_BF16, TL_F32, TL_F64};
    tl_extent rows = given_symbol(t, "rows", M), inner = given_symbol(t, "inner", K);
    for (int i = 0; i < TL_COUNT(dtypes); i++) {
        tl_tensor *x = given(t, dtypes[i], TL_SHAPE(2, 1, i % 2 ? M : rows, i % 2 ? K : inner), a);
        tl_tensor *y = given(t, dtypes[i], TL_SHAPE(3, i % 2 ? K : inner, N), b);
        EXPECT(tl_matmul(cx, x, y), dtypes[i], TL_SHAPE(2, 3, M, N),
               (numbers){want, TL_COUNT(want)});
    }
}

TRIAL(matmul_takes_vectors_and_empty_matrices)
{
    tl_tensor *stack = given(t, TL_F32, TL_SHAPE(2, 2, 2), counting(t, 8));
    tl_tensor *v = given(t, TL_F32, TL_SHAPE(2), VALUES(1, 10));
    EXPECT(tl_matmul(cx, stack, v), TL_F32, TL_SHAPE(2, 2), VALUES(10, 32, 54, 76));
    EXPECT(tl_matmul(cx, v, stack), TL_F32, TL_SHAPE(2, 2), VALUES(20, 31, 64, 75));
    EXPECT(tl_matmul(cx, v, v), TL_F32, TL_NONE, VALUES(101));

    tl_tensor *flat = given(t, TL_F32, TL_SHAPE(2, 0), NO_VALUES),
              *thin = tl_transpose(cx, flat, 0, 1);
    EXPECT(tl_matmul(cx, flat, thin), TL_F32, TL_SHAPE(2, 2), VALUES(0, 0, 0, 0));
    EXPECT(tl_matmul(cx, thin, flat), TL_F32, TL_SHAPE(0, 0), NO_VALUES);
}

TRIAL(addmm_scales_before_it_rounds)
{
    tl_tensor *a = given(t, TL_F16, TL_SHAPE(2, 1), VALUES(1024, 1));
    tl_tensor *b = given(t, TL_F16, TL_SHAPE(1, 2), VALUES(1024, 512));
    tl_tensor *c = given(t, TL_F16, TL_SHAPE(2), VALUES(3, NAN));
    EXPECT(tl_addmm(cx, c, a, b, 2, 1.0 / 1024), TL_F16, TL_SHAPE(2, 2), VALUES(1030, NAN, 7, NAN));
    EXPECT(tl_addmm(cx, c, a, b, 0, 1), TL_F16, TL_SHAPE(2, 2),
           VALUES(INFINITY, INFINITY, 1024, 512));
}

TRIAL(einsum_follows_numpy)
{
    tl_tensor *m = given(t, TL_F32, TL_SHAPE(2, 2), VALUES(1, 2, 3, 4));
    tl_tensor *v = given(t, TL_F32, TL_SHAPE(2), VALUES(1, 10));
    tl_tensor *row = given(t, TL_F32, TL_SHAPE(1, 2), VALUES(5, 6));
    tl_tensor *stack = given(t, TL_F32, TL_SHAPE(2, 1, 2), VALUES(1, 0, 1, 1));
    tl_shape square = TL_SHAPE(2, 2);
    EXPECT(tl_einsum(cx, "ij,jk", TL_LIST(m, m)), TL_F32, square, VALUES(7, 10, 15, 22));
    EXPECT(tl_einsum(cx, "ij, jk -> ki", TL_LIST(m, m)), TL_F32, square, VALUES(7, 15, 10, 22));
    EXPECT(tl_einsum(cx, "aB", TL_LIST(m)), TL_F32, square, VALUES(1, 3, 2, 4));
    EXPECT(tl_einsum(cx, "ii", TL_LIST(m)), TL_F32, TL_NONE, VALUES(5));
    EXPECT(tl_einsum(cx, "ii->i", TL_LIST(m)), TL_F32, TL_SHAPE(2), VALUES(1, 4));
    EXPECT(tl_einsum(cx, "i,j", TL_LIST(v, v)), TL_F32, square, VALUES(1, 10, 10, 100));
    EXPECT(tl_einsum(cx, "ij,ij->j", TL_LIST(row, m)), TL_F32, TL_SHAPE(2), VALUES(20, 36));
    EXPECT(tl_einsum(cx, ",i", TL_LIST(tl_int(cx, 3), v)), TL_F32, TL_SHAPE(2), VALUES(3, 30));
    EXPECT(tl_einsum(cx, "...j,...j", TL_LIST(stack, m)), TL_F32, square, VALUES(1, 3, 3, 7));
    EXPECT(tl_einsum(cx, "i...->...i", TL_LIST(stack)), TL_F32, TL_SHAPE(1, 2, 2),
           VALUES(1, 1, 0, 1));
    EXPECT(tl_einsum(cx, "i,ij,jk,k", TL_LIST(v, m, m, v)), TL_F32, TL_NONE, VALUES(2457));
    EXPECT(tl_einsum(cx, "ij,ij,ii->i", TL_LIST(row, row, m)), TL_F32, TL_SHAPE(2),
           VALUES(61, 244));
}

/* As one fold, this chain of ten matrices would have 16^11 terms. */
TRIAL(einsum_contracts_in_pairs)
{
    tl_tensor *m = tl_expand(cx, given(t, TL_F64, TL_NONE, VALUES(1)), TL_SHAPE(16, 16));
    tl_list chain = TL_LIST(m, m, m, m, m, m, m, m, m, m);
    EXPECT(tl_einsum(cx, "ab,cd,ef,gh,ij,bc,de,fg,hi,jk->", chain), TL_F64, TL_NONE,
           VALUES(0x1p44));
}

typedef struct convolution {
    int channels, filters, groups;
    int64_t in[2], taps[2], stride[2], dilation[2], before[2], after[2], out[2];
} convolution;

enum { BATCH = 2 };

static double convolve_at(const convolution *c, numbers x, numbers w, int64_t at)
{
    int64_t column = at % c->out[1], row = at / c->out[1] % c->out[0];
    int64_t plane = at / (c->out[0] * c->out[1]), filter = plane % c->filters;
    int64_t depth = c->channels / c->groups, area = c->taps[0] * c->taps[1];
    int64_t first = plane / c->filters * c->channels + filter / (c->filters / c->groups) * depth;
    double sum = 0;
    for (int64_t tap = 0; tap < depth * area; tap++) {
        int64_t i = row * c->stride[0] + tap % area / c->taps[1] * c->dilation[0] - c->before[0];
        int64_t j = column * c->stride[1] + tap % c->taps[1] * c->dilation[1] - c->before[1];
        if (i >= 0 && i < c->in[0] && j >= 0 && j < c->in[1])
            sum += x.at[((first + tap / area) * c->in[0] + i) * c->in[1] + j] *
                   w.at[filter * depth * area + tap];
    }
    return sum + (double)filter;
}

static void expect_convolution(trial *t, const convolution *c, tl_dtype dtype, tl_extent width)
{
    int depth = c->channels / c->groups;
    numbers x = small_integers(t, c->in[0] * c->in[1] * BATCH * c->channels, 3);
    numbers w = small_integers(t, c->taps[0] * c->taps[1] * c->filters * depth, 4);
    int count = c->out[0] * c->out[1] * BATCH * c->filters;
    double *want = new_values(t, count);
    for (int at = 0; at < count; at++)
        want[at] = convolve_at(c, x, w, at);

    tl_tensor *image = given(t, dtype, TL_SHAPE(BATCH, c->channels, c->in[0], width), x);
    tl_tensor *weight = given(t, dtype, TL_SHAPE(c->filters, depth, c->taps[0], c->taps[1]), w);
    tl_tensor *bias = given(t, dtype, TL_SHAPE(c->filters), counting(t, c->filters));
    tl_window window = {.stride = {c->stride, 2},
                        .dilation = {c->dilation, 2},
                        .pad_before = {c->before, 2},
                        .pad_after = {c->after, 2}};
    EXPECT(tl_conv(t->cx, image, weight, bias, c->groups, &window), dtype,
           TL_SHAPE(BATCH, c->filters, c->out[0], c->out[1]), (numbers){want, count});
}

TRIAL(conv_with_groups_dilation_and_uneven_pads)
{
    static const convolution cases[] = {
        {3, 5, 1, {6, 7}, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, {6, 7}},
        {6, 4, 2, {9, 7}, {3, 2}, {2, 1}, {2, 3}, {2, 0}, {1, 3}, {4, 7}},
        {4, 4, 4, {5, 7}, {3, 3}, {2, 2}, {1, 1}, {0, 1}, {1, 0}, {2, 3}},
        {2, 6, 2, {3, 7}, {1, 1}, {1, 3}, {1, 1}, {0, 0}, {0, 0}, {3, 3}},
    };
    tl_extent width = given_symbol(t, "width", 7);
    for (int i = 0; i < TL_COUNT(cases); i++) {
        expect_convolution(t, &cases[i], TL_F32, 7);
        expect_convolution(t, &cases[i], i % 2 ? TL_F16 : TL_I32, width);
    }

    tl_tensor *x = given(t, TL_F32, TL_SHAPE(1, 1, 3), VALUES(1, 2, 3));
    tl_tensor *w = given(t, TL_F32, TL_SHAPE(1, 1, 2), VALUES(10, 1));
    EXPECT(tl_conv(cx, x, w, NULL, 1, NULL), TL_F32, TL_SHAPE(1, 1, 2), VALUES(12, 23));
    EXPECT(tl_conv(cx, x, w, NULL, 1, &(tl_window){.pad_before = TL_INTS(1)}), TL_F32,
           TL_SHAPE(1, 1, 4), VALUES(1, 12, 23, 30));
}

TRIAL(padding_is_not_data_to_a_pool)
{
    tl_extent lengths[] = {6, given_symbol(t, "n", 6)};
    for (int i = 0; i < TL_COUNT(lengths); i++) {
        tl_tensor *x =
            given(t, TL_F32, TL_SHAPE(1, 1, lengths[i]), VALUES(-6, -12, -3, -9, -15, -18));
        tl_ints three = TL_INTS(3);
        tl_window window = {.stride = TL_INTS(2), .pad_before = TL_INTS(1)};
        EXPECT(tl_max_pool(cx, x, three, &window), TL_F32, TL_SHAPE(1, 1, 3), VALUES(-6, -3, -9));
        window.ceil_mode = true;
        EXPECT(tl_max_pool(cx, tl_cast(cx, x, TL_I8), three, &window), TL_I8, TL_SHAPE(1, 1, 4),
               VALUES(-6, -3, -9, -18));
        EXPECT(tl_avg_pool(cx, x, three, &window), TL_F32, TL_SHAPE(1, 1, 4),
               VALUES(-9, -8, -14, -18));
        window.count_padding = true;
        EXPECT(tl_avg_pool(cx, x, three, &window), TL_F32, TL_SHAPE(1, 1, 4),
               VALUES(-6, -8, -14, -9));

        /* Ceil mode adds no window that starts past the input. */
        window = (tl_window){.stride = three, .ceil_mode = true};
        EXPECT(tl_max_pool(cx, x, TL_INTS(1), &window), TL_F32, TL_SHAPE(1, 1, 2), VALUES(-6, -9));
        window = (tl_window){.stride = three, .dilation = three, .pad_before = TL_INTS(2)};
        EXPECT(tl_avg_pool(cx, x, TL_INTS(2), &window), TL_F32, TL_SHAPE(1, 1, 3),
               VALUES(-12, -13.5, -15));
    }
}

TRIAL(pools_over_two_axes)
{
    tl_tensor *x =
        given(t, TL_F16, TL_SHAPE(1, 2, 2, 3), VALUES(1, 2, 3, 4, 5, 6, 0, 8, 4, 0, 0, NAN));
    tl_shape shape = TL_SHAPE(1, 2, 1, 2);
    EXPECT(tl_max_pool(cx, x, TL_INTS(2, 2), NULL), TL_F16, shape, VALUES(5, 6, 8, NAN));
    EXPECT(tl_avg_pool(cx, x, TL_INTS(2, 2), NULL), TL_F16, shape, VALUES(3, 4, 2, NAN));
    EXPECT(tl_adaptive_avg_pool(cx, x, TL_INTS(1, 2)), TL_F16, shape, VALUES(3, 4, 2, NAN));
}

/* In a vector of two registers, some taps of these windows leave one register wholly masked off. */
TRIAL(a_window_as_wide_as_its_input)
{
    enum { SIDE = 4, ROWS = 2, COLUMNS = 5, PLANES = 2 };
    tl_shape shape = TL_SHAPE(1, given_symbol(t, "planes", PLANES), SIDE, SIDE);
    tl_tensor *x = given(t, TL_F64, shape, counting(t, PLANES * SIDE * SIDE));
    double want[PLANES * ROWS * COLUMNS] = {0};
    for (int at = 0; at < TL_COUNT(want); at++)
        for (int tap = 0; tap < SIDE * SIDE; tap++) {
            int plane = at / (ROWS * COLUMNS), i = at / COLUMNS % ROWS * 3 + tap / SIDE - 2;
            int j = at % COLUMNS + tap % SIDE - 2;
            if (i >= 0 && i < SIDE && j >= 0 && j < SIDE)
                want[at] += ((plane * SIDE + i) * SIDE + j) / 16.0;
        }
    tl_window window = {
        .stride = TL_INTS(3, 1), .pad_before = TL_INTS(2, 2), .count_padding = true};
    EXPECT(tl_avg_pool(cx, x, TL_INTS(SIDE, SIDE), &window), TL_F64,
           TL_SHAPE(1, PLANES, ROWS, COLUMNS), (numbers){want, TL_COUNT(want)});
}

TRIAL(adaptive_windows_differ_in_length)
{
    tl_extent lengths[] = {5, given_symbol(t, "n", 5)};
    for (int i = 0; i < TL_COUNT(lengths); i++) {
        tl_tensor *x = given(t, TL_F32, TL_SHAPE(1, lengths[i]), VALUES(2, 4, 8, 18, 32));
        EXPECT(tl_adaptive_avg_pool(cx, x, TL_INTS(1)), TL_F32, TL_SHAPE(1, 1), VALUES(12.8));
        EXPECT(tl_adaptive_avg_pool(cx, x, TL_INTS(3)), TL_F32, TL_SHAPE(1, 3), VALUES(3, 10, 25));
        EXPECT(tl_adaptive_avg_pool(cx, x, TL_INTS(7)), TL_F32, TL_SHAPE(1, 7),
               VALUES(2, 3, 6, 8, 13, 25, 32));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul_broadcasts_its_batches),
        cmocka_unit_test(matmul_takes_vectors_and_empty_matrices),
        cmocka_unit_test(addmm_scales_before_it_rounds),
        cmocka_unit_test(einsum_follows_numpy),
        cmocka_unit_test(einsum_contracts_in_pairs),
        cmocka_unit_test(conv_with_groups_dilation_and_uneven_pads),
        cmocka_unit_test(padding_is_not_data_to_a_pool),
        cmocka_unit_test(pools_over_two_axes),
        cmocka_unit_test(a_window_as_wide_as_its_input),
        cmocka_unit_test(adaptive_windows_differ_in_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
