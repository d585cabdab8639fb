/* The ops that only move elements. Inputs count up, so each value names its position. */
#include "frontend/dsl/context.h"
#include "tests/common/trial.h"

#include <math.h>

static tl_tensor *numbered(trial *t, tl_shape shape, int count)
{
    return given(t, TL_I32, shape, counting(t, count));
}

TRIAL(reshapes_keep_the_order_of_elements)
{
    tl_tensor *x = numbered(t, TL_SHAPE(2, 1, 3, 4), 24);
    numbers all = counting(t, 24);
    EXPECT(tl_reshape(cx, x, TL_SHAPE(-1)), TL_I32, TL_SHAPE(24), all);
    EXPECT(tl_reshape(cx, x, TL_SHAPE(3, 2, 4)), TL_I32, TL_SHAPE(3, 2, 4), all);
    EXPECT(tl_reshape(cx, x, TL_SHAPE(4, 1, -1, 1)), TL_I32, TL_SHAPE(4, 1, 6, 1), all);
    EXPECT(tl_reshape(cx, x, TL_SHAPE(6, 2, 2)), TL_I32, TL_SHAPE(6, 2, 2), all);
    EXPECT(tl_flatten(cx, x, 1, -1), TL_I32, TL_SHAPE(2, 12), all);
    EXPECT(tl_squeeze(cx, x, 1), TL_I32, TL_SHAPE(2, 3, 4), all);
    EXPECT(tl_unsqueeze(cx, x, -1), TL_I32, TL_SHAPE(2, 1, 3, 4, 1), all);

    tl_tensor *scalar = given(t, TL_I32, TL_NONE, VALUES(7));
    EXPECT(tl_reshape(cx, tl_unsqueeze(cx, scalar, 0), TL_NONE), TL_I32, TL_NONE, VALUES(7));
    tl_tensor *empty = numbered(t, TL_SHAPE(3, 0), 0);
    EXPECT(tl_reshape(cx, empty, TL_SHAPE(-1, 5, 2)), TL_I32, TL_SHAPE(0, 5, 2), NO_VALUES);
}

TRIAL(axes_move_and_repeat)
{
    tl_tensor *x = numbered(t, TL_SHAPE(2, 3, 2), 12);
    EXPECT(tl_permute(cx, x, TL_INTS(-1, 0, 1)), TL_I32, TL_SHAPE(2, 2, 3),
           VALUES(0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11));
    EXPECT(tl_reshape(cx, tl_transpose(cx, x, 0, 1), TL_SHAPE(4, 3)), TL_I32, TL_SHAPE(4, 3),
           VALUES(0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11));
    EXPECT(tl_expand(cx, numbered(t, TL_SHAPE(2, 1), 2), TL_SHAPE(2, 2, 2)), TL_I32,
           TL_SHAPE(2, 2, 2), VALUES(0, 0, 1, 1, 0, 0, 1, 1));
    EXPECT(tl_expand(cx, tl_float(cx, 1.5), TL_SHAPE(2)), TL_F32, TL_SHAPE(2), VALUES(1.5, 1.5));
}

/* Wraps, then clamps to the ends that the direction has. */
static int64_t slice_end(int64_t bound, int size, int64_t step)
{
    int64_t lowest = step > 0 ? 0 : -1, highest = size + lowest;
    bound += bound < 0 ? size : 0;
    return bound < lowest ? lowest : bound > highest ? highest : bound;
}

/* The slices are joined into one output. A -1 after each pins down its length. */
static void expect_slices(trial *t, tl_tensor *x, int size, int64_t step)
{
    static const int64_t bounds[] = {INT64_MIN, -7, -2, 1, INT64_MAX};
    enum { SLICES = TL_COUNT(bounds) * TL_COUNT(bounds) };
    tl_tensor *mark = tl_constant(t->cx, NULL, TL_I32, TL_SHAPE(1), &(int32_t){-1});
    tl_tensor *pieces[2 * SLICES], **next = pieces;
    double *want = new_values(t, SLICES * (size + 1));
    int count = 0;
    for (int i = 0; i < SLICES; i++) {
        int64_t start = bounds[i / TL_COUNT(bounds)], stop = bounds[i % TL_COUNT(bounds)];
        *next++ = tl_slice(t->cx, x, 0, start, stop, step);
        *next++ = mark;
        int64_t first = slice_end(start, size, step), end = slice_end(stop, size, step);
        for (int64_t at = first; at != end && (at < end) == (step > 0); at += step > 0 ? 1 : -1)
            if (at == first || (at - first) % step == 0)
                want[count++] = (double)at;
        want[count++] = -1;
    }
    EXPECT(tl_concat(t->cx, (tl_list){pieces, TL_COUNT(pieces)}, 0), TL_I32, TL_SHAPE(count),
           (numbers){want, count});
}

TRIAL(slices_follow_python)
{
    static const int64_t steps[] = {INT64_MIN, -2, 1, 3};
    tl_tensor *x = numbered(t, TL_SHAPE(5), 5), *empty = numbered(t, TL_SHAPE(0), 0);
    tl_tensor *symbolic = numbered(t, TL_SHAPE(given_symbol(t, "n", 4)), 4);
    for (int i = 0; i < TL_COUNT(steps); i++) {
        expect_slices(t, x, 5, steps[i]);
        expect_slices(t, empty, 0, steps[i]);
        expect_slices(t, symbolic, 4, steps[i]);
    }
    EXPECT(tl_slice(cx, numbered(t, TL_SHAPE(2, 3), 6), -1, -1, INT64_MIN, -2), TL_I32,
           TL_SHAPE(2, 2), VALUES(2, 0, 5, 3));
}

TRIAL(the_last_chunks_get_what_is_left)
{
    tl_tensor *x = numbered(t, TL_SHAPE(1, 5), 5);
    EXPECT(tl_chunk(cx, x, 1, 4, 0), TL_I32, TL_SHAPE(1, 2), VALUES(0, 1));
    EXPECT(tl_chunk(cx, x, 1, 4, 2), TL_I32, TL_SHAPE(1, 1), VALUES(4));
    EXPECT(tl_chunk(cx, x, 1, 4, 3), TL_I32, TL_SHAPE(1, 0), NO_VALUES);
}

TRIAL(concat_reads_only_the_chosen_piece)
{
    tl_tensor *a = given(t, TL_F16, TL_SHAPE(2, 1), VALUES(-0.0, NAN));
    tl_tensor *b = given(t, TL_F16, TL_SHAPE(2, 2), VALUES(1, 2, 3, INFINITY));
    tl_tensor *empty = given(t, TL_F16, TL_SHAPE(2, 0), NO_VALUES);
    t->closeness = EXACT;
    EXPECT(tl_concat(cx, TL_LIST(empty, a, empty, b, a), -1), TL_F16, TL_SHAPE(2, 4),
           VALUES(-0.0, 1, 2, -0.0, NAN, 3, INFINITY, NAN));
    EXPECT(tl_concat(cx, TL_LIST(empty, empty), 1), TL_F16, TL_SHAPE(2, 0), NO_VALUES);
    EXPECT(tl_concat(cx, TL_LIST(b), 0), TL_F16, TL_SHAPE(2, 2), VALUES(1, 2, 3, INFINITY));
}

/* Enough for three levels of a tree, with a lone piece at the end of each. */
TRIAL(concat_joins_a_thousand_pieces_in_order)
{
    enum { PIECES = 1025 };
    tl_tensor *x = given(t, TL_I32, TL_SHAPE(PIECES), counting(t, PIECES)), *pieces[PIECES];
    int start = 0;
    for (int i = 0; i < PIECES; start += i++ % 3)
        pieces[i] = tl_slice(cx, x, 0, start, start + i % 3, 1);
    EXPECT(tl_concat(cx, (tl_list){pieces, PIECES}, 0), TL_I32, TL_SHAPE(start),
           counting(t, start));
}

TRIAL(pad_adds_and_crops)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(2, 2), VALUES(1, 2, 3, 4));
    tl_tensor *value = given(t, TL_F32, TL_NONE, VALUES(9));
    t->closeness = EXACT;
    EXPECT(tl_pad(cx, x, TL_INTS(1, 0), TL_INTS(0, 1), tl_int(cx, 0)), TL_F32, TL_SHAPE(3, 3),
           VALUES(0, 0, 0, 1, 2, 0, 3, 4, 0));
    EXPECT(tl_pad(cx, x, TL_INTS(-1, 2), TL_INTS(0, -1), value), TL_F32, TL_SHAPE(1, 3),
           VALUES(9, 9, 3));
    EXPECT(tl_pad(cx, given(t, TL_F32, TL_SHAPE(0), NO_VALUES), TL_INTS(1), TL_INTS(1),
                  tl_float(cx, -0.0)),
           TL_F32, TL_SHAPE(2), VALUES(-0.0, -0.0));
}

TRIAL(gather_counts_negative_indices_from_the_end)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(2, 3), VALUES(1, 2, 3, 4, 5, 6));
    tl_tensor *square = given(t, TL_I8, TL_SHAPE(2, 2), VALUES(2, -3, -1, 1));
    tl_tensor *rows = given_bytes(t, TL_U64, TL_SHAPE(2), (uint64_t[]){0, 1});
    EXPECT(tl_gather(cx, x, square, 1), TL_F32, TL_SHAPE(2, 2, 2), VALUES(3, 1, 3, 2, 6, 4, 6, 5));
    EXPECT(tl_gather(cx, x, rows, 0), TL_F32, TL_SHAPE(2, 3), VALUES(1, 2, 3, 4, 5, 6));
    EXPECT(tl_gather(cx, x, tl_int(cx, -1), 0), TL_F32, TL_SHAPE(3), VALUES(4, 5, 6));
}

TRIAL(views_of_symbolic_shapes)
{
    tl_extent n = given_symbol(t, "n", 4), m = given_symbol(t, "m", 3);
    tl_tensor *x = numbered(t, TL_SHAPE(n, m), 12), *row = numbered(t, TL_SHAPE(n), 4);
    numbers all = counting(t, 12);
    EXPECT(tl_reshape(cx, x, TL_SHAPE(m, -1)), TL_I32, TL_SHAPE(3, 4), all);
    EXPECT(tl_reshape(cx, x, TL_SHAPE(-1, 2, m)), TL_I32, TL_SHAPE(2, 2, 3), all);
    EXPECT(tl_reshape(cx, x, TL_SHAPE(6, 2)), TL_I32, TL_SHAPE(6, 2), all);
    EXPECT(tl_flatten(cx, tl_transpose(cx, x, 0, 1), 0, 1), TL_I32, TL_SHAPE(12),
           VALUES(0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11));
    EXPECT(tl_gather(cx, x, tl_int(cx, -1), 0), TL_I32, TL_SHAPE(3), VALUES(9, 10, 11));
    EXPECT(tl_pad(cx, row, TL_INTS(-2), TL_INTS(1), tl_int(cx, 8)), TL_I32, TL_SHAPE(3),
           VALUES(2, 3, 8));

    /* Operands must have provably equal extents. */
    tl_tensor *tail = tl_slice(cx, row, 0, 1, INT64_MAX, 1), *head = tl_slice(cx, row, 0, 0, -1, 1);
    EXPECT(tl_add(cx, head, tail), TL_I32, TL_SHAPE(3), VALUES(1, 3, 5));
    tl_tensor *flipped = tl_slice(cx, row, 0, -1, INT64_MIN, -1);
    tl_tensor *both = tl_concat(cx, TL_LIST(row, flipped), 0);
    EXPECT(tl_sub(cx, tl_chunk(cx, both, 0, 2, 0), tl_chunk(cx, both, 0, 2, 1)), TL_I32,
           TL_SHAPE(4), VALUES(-3, -1, 1, 3));
    tl_tensor *wide = numbered(t, TL_SHAPE(n, 6), 24);
    assert_int_equal(tl_dim(cx, tl_reshape(cx, wide, TL_SHAPE(n, 3, -1)), 2), 2);
    assert_int_equal(tl_dim(cx, tl_reshape(cx, wide, TL_SHAPE(-1, 3, 2)), 0), n);
}

TRIAL(a_symbol_may_be_zero)
{
    tl_extent n = given_symbol(t, "n", 0);
    tl_tensor *x = numbered(t, TL_SHAPE(n, 6), 0), *other = numbered(t, TL_SHAPE(1, 6), 6);
    EXPECT(tl_reshape(cx, x, TL_SHAPE(n, 2, -1)), TL_I32, TL_SHAPE(0, 2, 3), NO_VALUES);
    EXPECT(tl_concat(cx, TL_LIST(x, other, x), 0), TL_I32, TL_SHAPE(1, 6), counting(t, 6));
    EXPECT(tl_add(cx, x, other), TL_I32, TL_SHAPE(0, 6), NO_VALUES);
}

TRIAL(bounds_and_amounts_may_be_symbolic)
{
    tl_extent n = given_symbol(t, "n", 2);
    tl_tensor *x = given(t, TL_I32, TL_SHAPE(5), counting(t, 5));
    EXPECT(tl_slice(cx, x, 0, n, INT64_MAX, 1), TL_I32, TL_SHAPE(3), VALUES(2, 3, 4));
    EXPECT(tl_slice(cx, x, 0, n, INT64_MIN, -1), TL_I32, TL_SHAPE(3), VALUES(2, 1, 0));
    EXPECT(tl_pad(cx, x, TL_INTS(n), TL_INTS(-4), tl_int(cx, 9)), TL_I32, TL_SHAPE(3),
           VALUES(9, 9, 0));
}

TRIAL(a_size_that_tensor_ops_computed_is_an_extent_again)
{
    tl_extent n = given_symbol(t, "n", 2);
    tl_tensor *size = tl_unsqueeze(cx, tl_extent_value(cx, n), 0);
    tl_tensor *three = tl_constant(cx, NULL, TL_I64, TL_SHAPE(1), (int64_t[]){3});
    tl_tensor *count = tl_prod(cx, tl_concat(cx, TL_LIST(size, three), 0), TL_ALL_AXES, false);
    tl_tensor *x = given(t, TL_I64, TL_SHAPE(n, 3), counting(t, 6));
    assert_true(tl_as_extent(cx, tl_evaluate(cx, count)) == tl_dim(cx, tl_flatten(cx, x, 0, 1), 0));

    tl_tensor *element = tl_at(cx, x, TL_LIST(tl_int(cx, 1), tl_int(cx, 2)));
    assert_ptr_equal(tl_evaluate(cx, element), element);
    EXPECT(tl_evaluate(cx, tl_sqrt(cx, tl_cast(cx, tl_add(cx, count, tl_int(cx, 3)), TL_F32))),
           TL_F32, TL_NONE, VALUES(3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reshapes_keep_the_order_of_elements),
        cmocka_unit_test(axes_move_and_repeat),
        cmocka_unit_test(slices_follow_python),
        cmocka_unit_test(the_last_chunks_get_what_is_left),
        cmocka_unit_test(concat_reads_only_the_chosen_piece),
        cmocka_unit_test(concat_joins_a_thousand_pieces_in_order),
        cmocka_unit_test(pad_adds_and_crops),
        cmocka_unit_test(gather_counts_negative_indices_from_the_end),
        cmocka_unit_test(views_of_symbolic_shapes),
        cmocka_unit_test(a_symbol_may_be_zero),
        cmocka_unit_test(bounds_and_amounts_may_be_symbolic),
        cmocka_unit_test(a_size_that_tensor_ops_computed_is_an_extent_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
