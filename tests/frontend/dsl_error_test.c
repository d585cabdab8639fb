/* What the builders refuse, and in which words. */
#include "tests/common/hand_plan.h"

#include <tenlo/tenlo.h>

/* A context with a few things to misuse. */
typedef struct scene {
    tl_context *cx;
    tl_extent n;
    tl_tensor *x, *w, *rows, *bytes, *flags, *image, *i, *one;
} scene;

static scene new_scene(void)
{
    tl_context *cx = tl_context_create();
    scene s = {cx, .n = tl_symbol(cx, "n"), .i = tl_index(cx, "i", 2), .one = tl_int(cx, 1)};
    s.x = tl_input(cx, "x", TL_F32, TL_SHAPE(2, 3));
    s.w = tl_input(cx, "w", TL_F32, TL_SHAPE(4, 3));
    s.rows = tl_input(cx, "rows", TL_F32, TL_SHAPE(s.n, 3));
    s.bytes = tl_input(cx, "bytes", TL_U8, TL_SHAPE(3));
    s.flags = tl_input(cx, "flags", TL_BOOL, TL_SHAPE(3));
    s.image = tl_input(cx, "image", TL_F32, TL_SHAPE(1, 4, 5));
    return s;
}

static void expect_mistake(scene s, tl_status status, const char *words)
{
    expect_refusal(tl_context_status(s.cx), status, words);
    tl_context_free(s.cx);
}

/* Makes a call in a fresh scene `s`, whose context is `cx`. */
#define REFUSED(call, status, words)                                                               \
    do {                                                                                           \
        scene s = new_scene();                                                                     \
        tl_context *cx = s.cx;                                                                     \
        (void)cx, call;                                                                            \
        expect_mistake(s, TL_ERR_##status, words);                                                 \
    } while (0)

static void leaves_and_outputs(void **state)
{
    (void)state;
    REFUSED(tl_input(cx, "x", TL_F32, TL_NONE), ARGUMENT, "input: the name \"x\" is used twice");
    REFUSED(tl_input(cx, NULL, TL_F32, TL_NONE), ARGUMENT, "input: the name is NULL");
    REFUSED(tl_input(cx, "y", (tl_dtype)13, TL_NONE), TYPE, "input y: 13 is not a tl_dtype");
    REFUSED(tl_input(cx, "y", TL_F32, TL_SHAPE(2, -1)), SHAPE, "the extent -1 is negative");
    REFUSED(tl_input(cx, "y", TL_F32, (tl_shape){NULL, 2}), ARGUMENT, "count of 2, but is NULL");
    REFUSED(tl_input(cx, "y", TL_F32, (tl_shape){(int64_t[17]){0}, 17}), SHAPE, "17 axes are more");
    REFUSED(tl_input(cx, "y", TL_F32, TL_SHAPE(1 << 24, 0, 1 << 23)), SHAPE,
            "f32[16777216, 0, 8388608] is too large");
    REFUSED(tl_constant(cx, "c", TL_F32, TL_SHAPE(s.n), ""), SHAPE,
            "constant c: the shape [n] is symbolic");
    REFUSED(tl_constant(cx, NULL, TL_F32, TL_NONE, NULL), ARGUMENT, "constant: the data is NULL");
    REFUSED((tl_output(cx, "y", s.x), tl_output(cx, "y", s.w)), ARGUMENT, "\"y\" is used twice");
    REFUSED(tl_output(cx, "y", s.i), ARGUMENT, "output y: the index i is unbound");
    REFUSED(tl_dim(cx, s.x, -3), ARGUMENT, "dim: x f32[2, 3] has no axis -3");
}

static void arithmetic_on_a_handle(void **state)
{
    (void)state;
    REFUSED(tl_index(cx, "j", s.n + 1), SHAPE, "see tl_extent_value");
    REFUSED(tl_index(cx, "j", s.n * 2), SHAPE, "see tl_extent_value");
    REFUSED(tl_index(cx, "j", s.n / 2), SHAPE, "see tl_extent_value");
    REFUSED(tl_index(cx, "j", tl_symbol(cx, "m") + 1), SHAPE, "see tl_extent_value");
    REFUSED(tl_as_extent(cx, s.i), ARGUMENT, "as_extent: the index i is not a sum");
    REFUSED(tl_as_extent(cx, tl_cast(cx, s.one, TL_I32)), ARGUMENT, "a scalar i32 is not a sum");
    REFUSED(tl_as_extent(cx, tl_int(cx, INT64_MIN)), SHAPE, "is negative");
    REFUSED(tl_as_extent(cx, tl_int(cx, INT64_MAX)), SHAPE, "is larger than 2^48");
}

static void types(void **state)
{
    (void)state;
    REFUSED(tl_add(cx, s.x, s.bytes), TYPE,
            "add: types differ: x f32[2, 3] and bytes u8[3]; convert one with tl_cast");
    REFUSED(tl_mul(cx, s.bytes, tl_float(cx, 0.5)), TYPE,
            "bytes u8[3] and the literal 0.5; convert one with tl_cast");
    REFUSED(tl_pow(cx, s.bytes, tl_float(cx, 0.5)), TYPE, "pow: types differ");
    REFUSED(tl_add(cx, s.bytes, tl_int(cx, 256)), TYPE,
            "the literal 256 does not fit the type of bytes u8[3]");
    REFUSED(tl_lt(cx, tl_cast(cx, s.bytes, TL_U64), tl_int(cx, -1)), TYPE,
            "-1 does not fit the type of cast(...) u64[3]");
    REFUSED(tl_and(cx, s.flags, tl_int(cx, 2)), TYPE, "2 does not fit the type of flags bool[3]");
    REFUSED(tl_bitcast(cx, s.flags, TL_U8), TYPE, "takes integers or floats, not flags bool[3]");
    REFUSED(tl_bitcast(cx, s.bytes, TL_BOOL), TYPE, "gives integers or floats, not bool");
    REFUSED(tl_bitcast(cx, s.bytes, TL_F16), SHAPE, "bytes u8[3] is not a multiple of the 2");
    REFUSED(tl_unpack(cx, s.x, TL_U4), TYPE, "unpack: the bytes must be u8, but are x f32[2, 3]");
    REFUSED(tl_unpack(cx, s.bytes, (tl_storage)99), ARGUMENT, "99 is not a tl_storage");
    REFUSED(tl_pack(cx, s.x, TL_I4), TYPE, "i4 is made from integers, not from x f32[2, 3]");
    REFUSED(tl_pack(cx, s.bytes, TL_F8_E5M2), TYPE, "f8_e5m2 is made from floats");
    REFUSED(tl_pack(cx, s.one, TL_U4), SHAPE, "u4 is packed along the last axis");
    REFUSED(tl_bitcast(cx, s.i, TL_U8), SHAPE, "has no axis to rescale");
    REFUSED(tl_threshold(cx, s.bytes, 0.5, 0), TYPE, "threshold: 0.5 does not fit");
    REFUSED(tl_sin(cx, s.bytes), TYPE, "sin: takes floats, not bytes u8[3]");
    REFUSED(tl_not(cx, s.x), TYPE, "not: takes bool or integers, not x f32[2, 3]");
    REFUSED(tl_sum(cx, s.flags, TL_ALL_AXES, false), TYPE,
            "sum: takes integers or floats, not flags");
    REFUSED(tl_where(cx, s.bytes, s.x, s.x), TYPE, "where: the condition must be bool, not bytes");
    REFUSED(tl_gather(cx, s.x, s.w, 0), TYPE, "must be integers, not w f32[4, 3]");
}

static void shapes(void **state)
{
    (void)state;
    REFUSED(tl_add(cx, s.x, s.w), SHAPE,
            "add: x f32[2, 3] and w f32[4, 3] do not broadcast: axis -2 has sizes 2 and 4");
    REFUSED(tl_add(cx, s.rows, s.x), SHAPE, "has sizes n and 2, which may differ");
    REFUSED(tl_expand(cx, s.x, TL_SHAPE(3)), SHAPE, "x f32[2, 3] does not broadcast to [3]");
    REFUSED(tl_reshape(cx, s.x, TL_SHAPE(4, -1)), SHAPE,
            "reshape: the 6 elements of x f32[2, 3] do not make the shape [4, -1]");
    REFUSED(tl_reshape(cx, s.x, TL_SHAPE(7)), SHAPE, "do not make the shape [7]");
    REFUSED(tl_reshape(cx, s.x, TL_SHAPE(-1, -1)), SHAPE, "has -1 twice");
    REFUSED(tl_reshape(cx, s.x, TL_SHAPE(0, -1)), SHAPE, "-1 could be any size");
    REFUSED(tl_flatten(cx, s.x, 1, 0), ARGUMENT, "axis 1 of x f32[2, 3] comes after axis 0");
    REFUSED(tl_squeeze(cx, s.rows, 0), SHAPE, "axis 0 of rows f32[n, 3] has size n, not 1");
    REFUSED(tl_unsqueeze(cx, s.x, 3), ARGUMENT, "goes at -3 to 2, not at 3");
    REFUSED(tl_permute(cx, s.x, TL_INTS(1, -1)), ARGUMENT, "axis 1 of x f32[2, 3] is listed twice");
    REFUSED(tl_permute(cx, s.x, TL_INTS(0)), SHAPE, "has 2 axes, but the order lists 1");
    REFUSED(tl_slice(cx, s.x, 0, 0, 1, 0), ARGUMENT, "the step through x f32[2, 3] is 0");
    REFUSED(tl_chunk(cx, s.x, 0, 2, 2), ARGUMENT, "has no piece 2 when cut into 2");
    REFUSED(tl_concat(cx, TL_LIST(s.x, s.w), 1), SHAPE, "the same shape apart from axis 1");
    REFUSED(tl_concat(cx, (tl_list){NULL, 0}, 0), ARGUMENT, "there are no pieces");
    REFUSED(tl_pad(cx, s.bytes, TL_INTS(-2), TL_INTS(-2), s.one), SHAPE,
            "shorter than the 4 to be cropped");
    REFUSED(tl_pad(cx, s.x, TL_INTS(1, 1), TL_INTS(1), s.one), SHAPE, "`after` lists 1");
    REFUSED(tl_pad(cx, s.bytes, TL_INTS(1), TL_INTS(1), s.bytes), SHAPE, "must be a scalar");
    REFUSED(tl_mean(cx, s.x, TL_INTS(0, -2), true), ARGUMENT,
            "mean: axis 0 of x f32[2, 3] is listed twice");
    REFUSED(tl_layer_norm(cx, s.x, 1, NULL, s.w, 0), SHAPE,
            "w f32[4, 3] does not broadcast to [2, 3]");
    REFUSED(tl_batch_norm(cx, s.x, s.w, s.one, NULL, NULL, 0), SHAPE,
            "each of the 3 channels of x");
}

static void contractions(void **state)
{
    (void)state;
    REFUSED(tl_matmul(cx, s.x, s.w), SHAPE,
            "matmul: inner sizes differ: x f32[2, 3] has 3 columns, w f32[4, 3] has 4 rows; it "
            "would fit if transposed");
    REFUSED(tl_matmul(cx, s.x, s.one), SHAPE, "must each have an axis");
    REFUSED(tl_addmm(cx, s.x, s.x, tl_transpose(cx, s.w, 0, 1), 1, 1), SHAPE,
            "does not broadcast to [2, 4]");
    REFUSED(tl_einsum(cx, "ij,ik", TL_LIST(s.x, s.w)), SHAPE,
            "einsum \"ij,ik\": i has size 2 in x f32[2, 3], but 4 in w f32[4, 3]");
    REFUSED(tl_einsum(cx, "ij,jk", TL_LIST(s.x)), ARGUMENT, "has 2 operands, but the list has 1");
    REFUSED(tl_einsum(cx, "i", TL_LIST(s.x)), SHAPE, "has 2 axes, but 1 subscripts");
    REFUSED(tl_einsum(cx, "i..j", TL_LIST(s.x)), ARGUMENT, "cannot read the equation from \"..j\"");
    REFUSED(tl_einsum(cx, "ij->i,j", TL_LIST(s.x)), ARGUMENT, "from \",j\"");
    REFUSED(tl_einsum(cx, "ij->k", TL_LIST(s.x)), ARGUMENT, "k is in the result but in no operand");
    REFUSED(tl_einsum(cx, "ij->ii", TL_LIST(s.x)), ARGUMENT, "i is in the result twice");
    REFUSED(tl_einsum(cx, NULL, TL_LIST(s.x)), ARGUMENT, "the equation is NULL");
}

static void windows(void **state)
{
    (void)state;
    REFUSED(tl_conv(cx, s.x, s.w, NULL, 1, NULL), SHAPE, "a channel axis and spatial axes");
    REFUSED(tl_conv(cx, s.image, s.w, NULL, 1, NULL), SHAPE, "the same number of axes");
    REFUSED(tl_conv(cx, s.image, s.image, NULL, 0, NULL), ARGUMENT, "groups must be from 1");
    REFUSED(tl_conv(cx, s.image, s.image, NULL, 2, NULL), SHAPE,
            "conv: image f32[1, 4, 5] has 4 channels, but image f32[1, 4, 5] takes 4 in each of 2 "
            "groups");
    REFUSED(tl_conv(cx, s.image, tl_input(cx, "f", TL_F32, TL_SHAPE(3, 2, 1)), NULL, 2, NULL),
            SHAPE, "the 3 filters of f f32[3, 2, 1] do not divide into 2 groups");
    REFUSED(tl_max_pool(cx, s.image, TL_INTS(7), NULL), SHAPE,
            "a window that spans 7 does not fit axis 2 of image");
    REFUSED(tl_max_pool(cx, s.image, TL_INTS(2, 2), NULL), SHAPE, "but `size` lists 2");
    REFUSED(tl_avg_pool(cx, s.image, TL_INTS(2), &(tl_window){.stride = TL_INTS(0)}), ARGUMENT,
            "`stride` must be from 1");
    REFUSED(tl_adaptive_avg_pool(cx, s.x, TL_INTS(1, 1, 1)), SHAPE,
            "fewer axes than the size [1, 1, 1]");
}

static void nest_folds(scene s, int depth)
{
    tl_tensor *j = tl_index(s.cx, "j", 2), *element = s.i;
    for (int level = 0; level < depth; level++)
        element = tl_fold(s.cx, TL_SUM, TL_LIST(j), element);
}

static void expressions(void **state)
{
    (void)state;
    REFUSED(tl_add(cx, s.x, s.i), SHAPE,
            "add: x f32[2, 3] meets a scalar that depends on the index i");
    REFUSED(tl_at(cx, s.x, TL_LIST(s.i)), SHAPE, "one index for each of its 2 axes, but got 1");
    REFUSED(tl_at(cx, s.bytes, TL_LIST(tl_float(cx, 1))), TYPE, "must be an integer");
    REFUSED(tl_at(cx, s.flags, TL_LIST(s.bytes)), SHAPE,
            "bytes u8[3] stands where a scalar is needed");
    REFUSED(tl_compute(cx, TL_LIST(tl_index(cx, "j", 2)), s.i), ARGUMENT,
            "compute: the index i is unbound");
    REFUSED(tl_compute(cx, TL_LIST(s.i, s.i), s.i), ARGUMENT, "the index i is listed twice");
    REFUSED(tl_fold(cx, TL_SUM, TL_LIST(s.one), s.i), ARGUMENT, "must come straight from tl_index");
    REFUSED(tl_fold(cx, (tl_reducer)4, TL_LIST(s.i), s.i), ARGUMENT, "4 is not a tl_reducer");
    REFUSED(tl_sum(cx, s.i, TL_ALL_AXES, false), ARGUMENT, "sum: the index i is unbound");
    REFUSED(nest_folds(s, 33), UNSUPPORTED, "folds nest more than 32 deep");

    scene deepest = new_scene();
    nest_folds(deepest, 32);
    expect_ok(tl_context_status(deepest.cx));
    tl_context_free(deepest.cx);
}

/* The callbacks give whatever `state` says. */
static int given_rank(void *state, tl_context *cx, tl_tensor *const *inputs, tl_extent *extents)
{
    (void)inputs, (void)extents;
    if (!state)
        tl_reject(cx, TL_ERR_SHAPE, "mine: no thanks");
    return state ? *(int *)state : 0;
}

static tl_tensor *given_element(void *state, tl_context *cx, tl_tensor *const *inputs,
                                tl_list position)
{
    (void)cx, (void)inputs, (void)position;
    return state;
}

static void apply_mine(scene s, bool with_shape, void *state, tl_list inputs)
{
    tl_register_rule(s.cx,
                     TL_RULE("mine", 1, with_shape ? given_rank : NULL, given_element, state));
    assert_null(tl_apply(s.cx, "mine", inputs));
}

static void rules(void **state)
{
    (void)state;
    tl_rule rule = *TL_RULE("mine", 1, NULL, given_element, NULL);
    REFUSED(tl_register_rule(cx, &(tl_rule){.name = "mine"}), ARGUMENT, "from TL_RULE");
    REFUSED(tl_register_rule(cx, NULL), ARGUMENT, "the rule is NULL");
    REFUSED(tl_register_rule(cx, TL_RULE(.name = "mine")), ARGUMENT,
            "mine has no element function");
    REFUSED((tl_register_rule(cx, &rule), tl_register_rule(cx, &rule)), ARGUMENT, "used twice");
    REFUSED(tl_apply(cx, "mine", TL_LIST(s.x)), ARGUMENT, "no rule is named \"mine\"");
    REFUSED(apply_mine(s, false, s.one, TL_LIST(s.x, s.x)), ARGUMENT,
            "mine: the rule takes 1 inputs, but got 2");
    REFUSED(apply_mine(s, true, NULL, TL_LIST(s.x)), SHAPE, "mine: no thanks");
    REFUSED(apply_mine(s, true, &(int){17}, TL_LIST(s.x)), SHAPE, "mine: 17 axes are more");
    REFUSED(apply_mine(s, true, &(int){-1}, TL_LIST(s.x)), SHAPE, "the shape function returned -1");
    REFUSED(apply_mine(s, false, NULL, TL_LIST(s.x)), ARGUMENT,
            "mine: the element function returned NULL");
    REFUSED(apply_mine(s, false, s.x, TL_LIST(s.x)), SHAPE, "stands where a scalar is needed");
    REFUSED(apply_mine(s, false, s.i, TL_LIST(s.x)), ARGUMENT, "mine: the index i is unbound");
}

static void the_first_mistake_sticks(void **state)
{
    (void)state;
    scene first = new_scene();
    REFUSED(tl_add(cx, s.x, first.x), ARGUMENT, "add: operand 2 belongs to another context");
    REFUSED(tl_index(cx, "j", first.n), SHAPE, "nor a symbolic extent of this context");
    REFUSED(tl_matmul(cx, NULL, s.x), ARGUMENT, "matmul: operand 1 is NULL");

    assert_null(tl_exp(first.cx, tl_add(first.cx, first.x, first.w)));
    assert_null(tl_exp(first.cx, first.x));
    assert_null(tl_reject(first.cx, TL_ERR_TYPE, "later"));
    assert_int_equal(tl_shape_of(first.cx, first.x).count, 0);
    tl_program *program;
    expect_refusal(tl_compile(first.cx, NULL, &program), TL_ERR_SHAPE, "add: ");
    expect_mistake(first, TL_ERR_SHAPE, "do not broadcast");
}

static void a_null_context_is_reported(void **state)
{
    (void)state;
    tl_tensor *x = tl_input(NULL, "x", TL_I8, TL_SHAPE(tl_symbol(NULL, "n")));
    assert_null(tl_apply(NULL, "mine", TL_LIST(tl_relu(NULL, x))));
    assert_int_equal(tl_dtype_of(x), TL_F32);
    assert_int_equal(tl_rank(x) + tl_dim(NULL, x, 0), 0);
    expect_refusal(tl_context_status(NULL), TL_ERR_MEMORY, "the context is NULL");
    tl_context_free(NULL);
}

static void some_sizes_are_checked_at_each_run(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(1, 1, tl_symbol(cx, "n")));
    tl_output(cx, "pairs", tl_reshape(cx, x, TL_SHAPE(-1, 2)));
    tl_output(cx, "peaks", tl_max_pool(cx, x, TL_INTS(4), NULL));
    tl_program *program;
    expect_ok(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program));
    tl_context_free(cx);

    float input[5] = {0}, pairs[5], peaks[2];
    int64_t n = 4;
    const void *inputs[] = {input};
    void *outputs[] = {pairs, peaks};
    const tl_run_options *options = TL_RUN_OPTIONS(.symbols = &n);
    expect_ok(tl_run_with(program, inputs, outputs, options));
    n = 5;
    expect_refusal(tl_run_with(program, inputs, outputs, options), TL_ERR_SHAPE,
                   "reshape: the n elements of x f32[1, 1, n] do not make the shape [-1, 2]");
    n = 2;
    expect_refusal(tl_run_with(program, inputs, outputs, options), TL_ERR_SHAPE,
                   "max_pool: a window that spans 4 does not fit");
    tl_program_free(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leaves_and_outputs),
        cmocka_unit_test(arithmetic_on_a_handle),
        cmocka_unit_test(types),
        cmocka_unit_test(shapes),
        cmocka_unit_test(contractions),
        cmocka_unit_test(windows),
        cmocka_unit_test(expressions),
        cmocka_unit_test(rules),
        cmocka_unit_test(the_first_mistake_sticks),
        cmocka_unit_test(a_null_context_is_reported),
        cmocka_unit_test(some_sizes_are_checked_at_each_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
