/* Seeded quantised layers, in many spellings and with extreme levels, on each instruction set that
 * this CPU has. Scales are powers of two, so that only the sums of blocks round. */
#include "ir/target/target.h"
#include "tests/common/dice.h"
#include "tests/common/trial.h"

#include <math.h>
#include <stdio.h>

typedef struct maker {
    trial *t;
    dice d;
} maker;

typedef struct kind {
    tl_dtype dtype;
    int lo, hi;
} kind;

static const kind kinds[] = {{TL_U8, 0, 255}, {TL_I8, -128, 127}, {TL_I8, -64, 64}, {TL_U8, 0, 15}};

static int count_of(const maker *m, tl_shape shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape.count; axis++)
        count *= shape.at[axis] >= 0 ? shape.at[axis] : m->t->symbols.at[0];
    return (int)count;
}

/* Often nothing but the ends of the range, on which an instruction would saturate. */
static tl_tensor *integers(maker *m, kind k, tl_shape shape, bool is_constant)
{
    int count = count_of(m, shape), ends = roll(&m->d, 0, 3);
    uint8_t *bytes = TL_NEW(&m->t->arena, uint8_t, count);
    for (int i = 0; i < count; i++)
        bytes[i] = (uint8_t)(ends == 0                    ? roll(&m->d, k.lo, k.hi)
                             : one_in(&m->d, ends * ends) ? k.lo
                                                          : k.hi);
    return is_constant ? tl_constant(m->t->cx, "q", k.dtype, shape, bytes)
                       : given_bytes(m->t, k.dtype, shape, bytes);
}

static tl_tensor *scales(maker *m, tl_shape shape, bool is_constant)
{
    int count = count_of(m, shape);
    float *values = TL_NEW(&m->t->arena, float, count);
    for (int i = 0; i < count; i++)
        values[i] = ldexpf(1, roll(&m->d, -9, -7));
    tl_tensor *all = is_constant ? tl_constant(m->t->cx, "s", TL_F32, shape, values)
                                 : given_bytes(m->t, TL_F32, shape, values);
    return one_in(&m->d, 3) ? tl_cast(m->t->cx, tl_cast(m->t->cx, all, TL_F16), TL_F32) : all;
}

/* Levels less their zero points, of which there may be none, one, or `each`. */
static tl_tensor *centred(maker *m, tl_shape shape, tl_shape each, bool is_constant, tl_dtype dtype)
{
    tl_context *cx = m->t->cx;
    kind k = ONE_OF(&m->d, kinds);
    tl_tensor *q = integers(m, k, shape, is_constant);
    q = tl_cast(cx, k.hi == 15 ? tl_and(cx, q, tl_int(cx, 15)) : q, dtype);
    int zeros = roll(&m->d, 0, 3);
    if (zeros < 2)
        return zeros ? tl_sub(cx, q, tl_int(cx, (k.lo + k.hi + 1) / 2)) : q;
    return tl_sub(cx, q,
                  tl_cast(cx, integers(m, k, zeros == 2 ? TL_NONE : each, is_constant), dtype));
}

static tl_tensor *dequantized(maker *m, tl_shape shape, tl_shape each, bool is_constant)
{
    tl_context *cx = m->t->cx;
    if (is_constant && one_in(&m->d, 8)) {
        tl_tensor *codes = integers(m, (kind){TL_U8, 0, 100}, shape, true);
        return tl_mul(cx, tl_unpack(cx, codes, TL_F8_E4M3FN), scales(m, each, true));
    }
    tl_tensor *x = centred(m, shape, each, is_constant, one_in(&m->d, 2) ? TL_I32 : TL_F32);
    x = tl_mul(cx, tl_cast(cx, x, TL_F32), scales(m, each, is_constant));
    return one_in(&m->d, 5) ? tl_sub(cx, x, scales(m, each, is_constant)) : x;
}

static tl_extent some_rows(maker *m)
{
    static const int counts[] = {1, 1, 2, 7, 13, 30};
    int rows = ONE_OF(&m->d, counts);
    return one_in(&m->d, 2) ? given_symbol(m->t, "m", rows) : rows;
}

static tl_tensor *integer_product(maker *m)
{
    tl_extent rows = some_rows(m);
    int depth = roll(&m->d, 1, 40), columns = roll(&m->d, 1, 70);
    depth *= one_in(&m->d, 2) ? 8 : 1;
    tl_tensor *a =
        centred(m, TL_SHAPE(rows, depth), TL_SHAPE(rows, 1), one_in(&m->d, 6) && rows > 0, TL_I32);
    bool is_constant = !one_in(&m->d, 3);
    if (one_in(&m->d, 2))
        return tl_matmul(
            m->t->cx, a,
            centred(m, TL_SHAPE(depth, columns), TL_SHAPE(columns), is_constant, TL_I32));
    tl_tensor *b = centred(m, TL_SHAPE(columns, depth), TL_SHAPE(columns, 1), is_constant, TL_I32);
    return tl_einsum(m->t->cx, "ik,jk->ij", TL_LIST(a, b));
}

/* A matrix with a scale for each row, or for each block of one. */
static tl_tensor *in_blocks(maker *m, tl_extent rows, int depth, bool is_constant)
{
    static const int lengths[] = {8, 16, 32, 32};
    int block = ONE_OF(&m->d, lengths);
    block = depth % block || one_in(&m->d, 4) ? depth : block;
    tl_tensor *x = dequantized(m, TL_SHAPE(rows, depth / block, block),
                               TL_SHAPE(rows, depth / block, 1), is_constant);
    return tl_reshape(m->t->cx, x, TL_SHAPE(rows, depth));
}

static tl_tensor *scaled_product(maker *m)
{
    tl_context *cx = m->t->cx;
    tl_extent rows = some_rows(m);
    int depth = roll(&m->d, 1, 5), columns = 2 * roll(&m->d, 1, 40);
    depth = one_in(&m->d, 5) ? 9 * depth : 32 * depth;
    tl_tensor *a = one_in(&m->d, 3) ? unknown(m->t, TL_F32, TL_SHAPE(rows, depth))
                                    : in_blocks(m, rows, depth, false);
    tl_tensor *b = in_blocks(m, columns, depth, !one_in(&m->d, 8));
    switch (roll(&m->d, 0, 3)) {
    case 0: return tl_matmul(cx, b, tl_transpose(cx, a, 0, 1));
    case 1: return tl_softmax(cx, tl_einsum(cx, "ik,jk->ij", TL_LIST(a, b)), 1);
    case 2:
        a = tl_reshape(cx, tl_einsum(cx, "ik,jk->ij", TL_LIST(a, b)),
                       TL_SHAPE(rows, 2, columns / 2));
        return tl_relu(cx, tl_transpose(cx, a, 0, 1));
    default: return tl_matmul(cx, a, tl_transpose(cx, b, 0, 1));
    }
}

static tl_tensor *convolution(maker *m)
{
    static const int widths[] = {1, 3, 4, 6, 16, 20};
    tl_context *cx = m->t->cx;
    int channels = ONE_OF(&m->d, widths), height = roll(&m->d, 3, 9);
    tl_extent width = roll(&m->d, 3, 14);
    width = one_in(&m->d, 2) ? given_symbol(m->t, "w", width) : width;
    tl_tensor *x = dequantized(m, TL_SHAPE(1, channels, height, width), TL_NONE, false);
    for (int layers = roll(&m->d, 1, 2);;) {
        int groups = one_in(&m->d, 4) ? channels : 1 + (channels % 2 == 0 && one_in(&m->d, 5));
        int side = one_in(&m->d, 3) ? 1 : 3, stride = roll(&m->d, 1, 2);
        int outputs = groups > 2 ? channels : groups * ONE_OF(&m->d, widths);
        int pad = side / 2;
        tl_tensor *w = dequantized(m, TL_SHAPE(outputs, channels / groups, side, side),
                                   TL_SHAPE(outputs, 1, 1, 1), true);
        x = tl_conv(cx, x, w, NULL, groups,
                    &(tl_window){.stride = TL_INTS(stride, 1), .pad_before = TL_INTS(pad, pad)});
        if (!--layers)
            return x;
        /* The sign alone, which no rounding changes. */
        x = tl_cast(cx,
                    tl_where(cx, tl_gt(cx, x, tl_float(cx, 0.3)), tl_int(cx, 255), tl_int(cx, 0)),
                    TL_U8);
        x = tl_sub(cx, tl_cast(cx, x, TL_F32), tl_int(cx, one_in(&m->d, 2) ? 0 : 77));
        x = tl_mul(cx, x, tl_float(cx, 0x1p-8));
        channels = outputs;
    }
}

static void try_seeds(tl_tensor *(*make)(maker *), uint64_t count)
{
    static const char *const all[] = {"x86-64", "x86-64-v3", "x86-64-v3+vnni", "x86-64-v4",
                                      "x86-64-v4+vnni"};
    seed_range seeds = seeds_to_try(count);
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        maker m = {begin_trial(), {seed}};
        trial *t = m.t;
        tl_target target;
        t->arch = all[seed % TL_COUNT(all)];
        t->arch =
            tl_target_named(t->arch, &target) && tl_target_runs_here(&target) ? t->arch : NULL;
        t->closeness = ROUGH;
        printf("seed %d\n", (int)seed);
        EXPECT_AS_INTERPRETED(make(&m));
        end_trial(t);
    }
}

static void integer_products_are_exact(void **state)
{
    (void)state;
    try_seeds(integer_product, 30);
}

static void scales_leave_products(void **state)
{
    (void)state;
    try_seeds(scaled_product, 30);
}

static void scales_leave_convolutions(void **state)
{
    (void)state;
    try_seeds(convolution, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integer_products_are_exact),
        cmocka_unit_test(scales_leave_products),
        cmocka_unit_test(scales_leave_convolutions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
