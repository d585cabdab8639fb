/* The gradient of each op, and of random graphs, against finite differences. */
#include "tests/common/dice.h"
#include "tests/common/gradient_trial.h"

typedef tl_tensor *unary(tl_context *cx, tl_tensor *x);
typedef tl_tensor *binary(tl_context *cx, tl_tensor *a, tl_tensor *b);

#define AT(x, ...) tl_at(cx, x, TL_LIST(__VA_ARGS__))
#define WINDOW(...) (&(tl_window){__VA_ARGS__})

static tl_tensor *scaled(tl_context *cx, tl_tensor *x, double factor, double shift)
{
    return tl_add(cx, tl_mul(cx, x, tl_float(cx, factor)), tl_float(cx, shift));
}

static tl_tensor *affine(tl_context *cx, int64_t scale, tl_tensor *index, int64_t shift)
{
    return tl_add(cx, tl_mul(cx, index, tl_int(cx, scale)), tl_int(cx, shift));
}

static tl_tensor *places(tl_context *cx, tl_ints values)
{
    return tl_constant(cx, NULL, TL_I64, TL_SHAPE(values.count), values.at);
}

/* ---- Ops ---- */

/* Each function gets an element of its own, so that all their gradients take few kernels. */
static tl_tensor *each_applied(trial *t, unary *const *functions, int count, double factor,
                               double shift)
{
    tl_context *cx = t->cx;
    tl_tensor *x = scaled(cx, X(count, 6), factor, shift), *y = tl_cast(cx, tl_int(cx, 0), TL_F64);
    tl_tensor *i = tl_index(cx, "i", count), *j = tl_index(cx, "j", 6);
    for (int k = 0; k < count; k++)
        y = tl_where(cx, tl_eq(cx, i, tl_int(cx, k)), functions[k](cx, AT(x, i, j)), y);
    return tl_compute(cx, TL_LIST(i, j), y);
}

TRIAL(functions_of_one_operand)
{
    unary *const small[] = {tl_tan,  tl_asin, tl_acos,  tl_atanh, tl_log1p, tl_sinh,
                            tl_cosh, tl_exp,  tl_expm1, tl_erf,   tl_erfc};
    unary *const large[] = {tl_acosh, tl_log, tl_log2, tl_log10, tl_sqrt, tl_rsqrt, tl_reciprocal};
    unary *const any[] = {tl_sin,     tl_cos,   tl_atan,        tl_tanh,     tl_asinh,
                          tl_frac,    tl_neg,   tl_abs,         tl_sign,     tl_floor,
                          tl_ceil,    tl_trunc, tl_round,       tl_relu,     tl_relu6,
                          tl_sigmoid, tl_gelu,  tl_hardsigmoid, tl_hardswish};
    CHECK_GRADIENTS(each_applied(t, small, TL_COUNT(small), 1, 0));
    CHECK_GRADIENTS(each_applied(t, large, TL_COUNT(large), 1, 2));
    CHECK_GRADIENTS(each_applied(t, any, TL_COUNT(any), 7, 0));
    CHECK_GRADIENTS(tl_lgamma(cx, scaled(cx, X(12), 4, 1)));
}

TRIAL(other_pointwise_ops)
{
    binary *const functions[] = {tl_add,       tl_sub,       tl_mul,     tl_div,     tl_fmod,
                                 tl_floor_div, tl_remainder, tl_minimum, tl_maximum, tl_atan2};
    tl_tensor *a = X(2, 5), *b = X(5), *y = a;
    for (int k = 0; k < TL_COUNT(functions); k++)
        y = tl_add(cx, y, scaled(cx, functions[k](cx, a, b), 0.1 * (k + 1), 0));
    CHECK_GRADIENTS(y);

    a = X(9);
    tl_tensor *parts[] = {tl_leaky_relu(cx, a, 0.1),
                          tl_hardtanh(cx, a, -0.5, 0.4),
                          tl_hardshrink(cx, a, 0.4),
                          tl_softplus(cx, a, 3, 1.5),
                          tl_threshold(cx, a, 0.3, 2),
                          tl_pow(cx, a, tl_int(cx, 5)),
                          tl_pow(cx, a, tl_float(cx, 2)),
                          tl_masked_fill(cx, a, tl_lt(cx, a, tl_int(cx, 0)), tl_int(cx, 3))};
    CHECK_GRADIENTS(tl_concat(cx, (tl_list){parts, TL_COUNT(parts)}, 0));

    a = X(12);
    b = X(12);
    tl_tensor *c = X(12);
    y = tl_add(cx, tl_clamp(cx, a, b, c), tl_lerp(cx, a, b, c));
    y = tl_add(cx, tl_addcmul(cx, y, b, c, 0.5), tl_pow(cx, tl_abs(cx, a), b));
    CHECK_GRADIENTS(tl_add(cx, y, tl_where(cx, tl_lt(cx, a, b), b, c)));
}

TRIAL(views)
{
    tl_tensor *x = tl_permute(cx, tl_reshape(cx, X(4, 6), TL_SHAPE(3, 2, 4)), TL_INTS(2, 0, 1));
    CHECK_GRADIENTS(tl_squeeze(cx, tl_unsqueeze(cx, tl_flatten(cx, x, 0, 1), 1), 1));
    CHECK_GRADIENTS(tl_expand(cx, tl_transpose(cx, X(1, 3), 0, 1), TL_SHAPE(2, 3, 4)));
    CHECK_GRADIENTS(tl_slice(cx, tl_slice(cx, X(7, 8), 0, 1, 7, 2), 1, 6, 0, -3));
    x = X(2, 3);
    CHECK_GRADIENTS(tl_concat(cx, TL_LIST(x, tl_chunk(cx, X(2, 5), 1, 2, 1), x), 1));
    x = X(3, 4);
    CHECK_GRADIENTS(tl_pad(cx, x, TL_INTS(1, -1), TL_INTS(0, 2), variable(t, TL_NONE)));
    CHECK_GRADIENTS(tl_gather(cx, X(2, 4, 2), places(cx, TL_INTS(3, 0, -1, 3, 1)), 1));
    CHECK_GRADIENTS(tl_sort(cx, X(2, 4), 1, true));
}

TRIAL(reductions)
{
    CHECK_GRADIENTS(tl_sum(cx, X(2, 3, 2), TL_INTS(0, 2), false));
    CHECK_GRADIENTS(tl_mean(cx, X(2, 3), TL_INTS(1), true));
    CHECK_GRADIENTS(tl_prod(cx, X(2, 4), TL_INTS(1), false));
    CHECK_GRADIENTS(tl_max(cx, X(3, 4), TL_INTS(0), false));
    CHECK_GRADIENTS(tl_min(cx, X(3, 1), TL_INTS(1), true));
    for (tl_reducer reducer = TL_SUM; reducer <= TL_MIN; reducer++)
        CHECK_GRADIENTS(tl_scan(cx, reducer, X(2, 5), 1));
}

TRIAL(norms_and_attention)
{
    CHECK_GRADIENTS(tl_softmax(cx, X(3, 4), 0));
    CHECK_GRADIENTS(tl_log_softmax(cx, X(3, 4), 1));
    tl_tensor *x = X(2, 4), *gain = X(4);
    CHECK_GRADIENTS(tl_layer_norm(cx, tl_rms_norm(cx, x, 1, gain, 0.01), 1, gain, X(4), 0.01));
    x = X(2, 3, 2);
    gain = X(3);
    CHECK_GRADIENTS(tl_batch_norm(cx, x, gain, scaled(cx, X(3), 1, 2), gain, gain, 0.01));
    tl_tensor *query = X(2, 3, 2), *key = X(1, 4, 2);
    CHECK_GRADIENTS(tl_attention(cx, query, key, X(1, 4, 2),
                                 TL_ATTENTION_OPTIONS(.causal = true, .softcap = 2)));
}

TRIAL(contractions)
{
    tl_tensor *a = X(2, 1, 3, 4);
    CHECK_GRADIENTS(tl_matmul(cx, a, X(2, 4, 2)));
    a = X(3, 3);
    CHECK_GRADIENTS(tl_addmm(cx, tl_matmul(cx, a, X(3)), a, a, 0.5, 2));
    a = X(3, 3);
    CHECK_GRADIENTS(tl_einsum(cx, "ii,ij,jk->k", TL_LIST(a, a, X(3, 2))));
}

static tl_tensor *convolved(trial *t, tl_shape x, tl_shape weight, int groups,
                            const tl_window *window)
{
    tl_tensor *image = variable(t, x), *filters = variable(t, weight);
    return tl_conv(t->cx, image, filters, X(weight.at[0]), groups, window);
}

TRIAL(convolutions)
{
    CHECK_GRADIENTS(convolved(t, TL_SHAPE(1, 4, 5, 6), TL_SHAPE(2, 2, 3, 3), 2,
                              WINDOW(.stride = TL_INTS(2, 1), .pad_before = TL_INTS(1, 1))));
    CHECK_GRADIENTS(convolved(t, TL_SHAPE(2, 2, 9), TL_SHAPE(2, 1, 3), 2,
                              WINDOW(.dilation = TL_INTS(2), .pad_before = TL_INTS(3))));
    CHECK_GRADIENTS(convolved(t, TL_SHAPE(1, 1, 11, 5), TL_SHAPE(2, 1, 3, 1), 1,
                              WINDOW(.stride = TL_INTS(2, 2), .dilation = TL_INTS(3, 1))));
}

TRIAL(pools)
{
    const tl_window *window =
        WINDOW(.stride = TL_INTS(2, 2), .pad_before = TL_INTS(1, 0), .ceil_mode = true);
    CHECK_GRADIENTS(tl_max_pool(cx, X(1, 2, 5, 5), TL_INTS(3, 2), window));
    CHECK_GRADIENTS(tl_avg_pool(cx, X(1, 2, 5, 5), TL_INTS(3, 2), window));
    CHECK_GRADIENTS(tl_adaptive_avg_pool(cx, X(1, 7, 3), TL_INTS(3, 5)));
}

/* ---- Expressions ---- */

static tl_tensor *filtered(trial *t, tl_extent rows, tl_extent columns, tl_border border)
{
    tl_context *cx = t->cx;
    tl_tensor *x = X(rows, columns), *weight = X(2, 5);
    tl_tensor *i = tl_index(cx, "i", rows), *j = tl_index(cx, "j", columns);
    tl_tensor *r = tl_index(cx, "r", 2), *s = tl_index(cx, "s", 5);
    tl_tensor *sample =
        tl_at_border(cx, x, TL_LIST(tl_add(cx, i, r), tl_add(cx, j, affine(cx, 1, s, -2))), border,
                     border == TL_BORDER_CONSTANT ? tl_float(cx, 2) : NULL);
    return tl_compute(cx, TL_LIST(i, j),
                      tl_fold(cx, TL_SUM, TL_LIST(r, s), tl_mul(cx, sample, AT(weight, r, s))));
}

TRIAL(stencils)
{
    for (tl_border border = TL_BORDER_CONSTANT; border <= TL_BORDER_WRAP; border++)
        CHECK_GRADIENTS(filtered(t, 3, 6, border));
}

/* The log of a sum of exponentials of each row, over the distance to the nearest other row. */
static tl_tensor *own_element(void *state, tl_context *cx, tl_tensor *const *in, tl_list at)
{
    tl_tensor *gain = state, *k = tl_index(cx, "k", 3), *other = tl_index(cx, "o", 2);
    tl_tensor *total = tl_fold(cx, TL_SUM, TL_LIST(k), tl_exp(cx, AT(in[0], at.at[0], k)));
    tl_tensor *gap = tl_sub(cx, tl_at(cx, in[0], at), tl_mul(cx, gain, AT(in[0], other, k)));
    gap =
        tl_fold(cx, TL_MIN, TL_LIST(other), tl_fold(cx, TL_SUM, TL_LIST(k), tl_mul(cx, gap, gap)));
    return tl_mul(cx, tl_log(cx, total), gap);
}

TRIAL(a_rule_with_nested_folds_and_a_tensor_of_its_own)
{
    tl_tensor *x = X(2, 3);
    tl_register_rule(cx, TL_RULE(.name = "own", .input_count = 1, .element = own_element,
                                 .state = variable(t, TL_NONE)));
    CHECK_GRADIENTS(tl_apply(cx, "own", TL_LIST(x)));
}

TRIAL(scatters)
{
    tl_tensor *i = tl_index(cx, "i", 5), *j = tl_index(cx, "j", 2);
    tl_tensor *row = AT(places(cx, TL_INTS(2, 0, 2, 3, 2)), i), *x = X(4, 2);
    CHECK_GRADIENTS(tl_scatter(cx, x, TL_LIST(i, j), TL_LIST(row, j), AT(X(5, 2), i, j)));
    const tl_reducer reducers[] = {TL_SUM, TL_MAX, TL_MIN};
    for (int k = 0; k < TL_COUNT(reducers); k++) {
        x = X(4, 2);
        CHECK_GRADIENTS(tl_scatter_reduce(cx, reducers[k], x, TL_LIST(i, j), TL_LIST(row, j),
                                          tl_sin(cx, AT(X(5, 2), i, j))));
    }
}

TRIAL(symbolic_sizes)
{
    tl_extent n = given_symbol(t, "n", 2), m = given_symbol(t, "m", 5);
    tl_tensor *x = convolved(t, TL_SHAPE(n, 2, m), TL_SHAPE(2, 2, 3), 1,
                             WINDOW(.stride = TL_INTS(2), .pad_before = TL_INTS(1)));
    CHECK_GRADIENTS(tl_mean(cx, tl_max_pool(cx, x, TL_INTS(2), NULL), TL_INTS(0), false));
    x = X(n, m);
    x = tl_concat(cx, TL_LIST(x, tl_slice(cx, x, 1, INT64_MAX, 0, -2)), 1);
    CHECK_GRADIENTS(tl_softmax(cx, tl_flatten(cx, x, 0, 1), 0));
    CHECK_GRADIENTS(tl_adaptive_avg_pool(cx, X(n, m), TL_INTS(3)));
    CHECK_GRADIENTS(filtered(t, m, 3, TL_BORDER_CLAMP));
    CHECK_GRADIENTS(filtered(t, 2, n, TL_BORDER_WRAP));
}

TRIAL(empty_tensors)
{
    tl_extent none = given_symbol(t, "none", 0);
    tl_tensor *a = X(3, none);
    CHECK_GRADIENTS(tl_add(cx, tl_matmul(cx, a, tl_transpose(cx, a, 0, 1)), X(3)));
    a = X(0, 2);
    CHECK_GRADIENTS(tl_mul(cx, a, X(2)));
}

/* ---- Random ---- */

static tl_tensor *random_index(tl_context *cx, dice *d, tl_list leaves, int depth)
{
    if (depth == 0)
        return leaves.at[roll(d, 0, leaves.count - 1)];
    tl_tensor *a = random_index(cx, d, leaves, depth - 1);
    tl_tensor *b = random_index(cx, d, leaves, roll(d, 0, depth - 1));
    int number = roll(d, 1, 4);
    switch (roll(d, 0, 9)) {
    case 0: return tl_floor_div(cx, a, tl_int(cx, number + 1));
    case 1: return tl_remainder(cx, a, tl_int(cx, number + 1));
    case 2: return tl_minimum(cx, a, b);
    case 3: return tl_maximum(cx, a, tl_int(cx, number));
    case 4: return tl_where(cx, tl_lt(cx, b, tl_int(cx, number)), a, b);
    case 5: return one_in(d, 3) ? tl_mul(cx, a, b) : tl_abs(cx, affine(cx, 1, a, -number));
    case 6: return tl_sub(cx, affine(cx, number, a, 1), b);
    default: return tl_add(cx, affine(cx, number, a, -1), affine(cx, roll(d, 1, 3), b, 0));
    }
}

/* Each step takes [rows, columns] to the same shape. */
static tl_tensor *random_step(tl_context *cx, dice *d, tl_tensor *a, tl_tensor *b)
{
    static unary *const unaries[] = {tl_sin, tl_tanh, tl_sigmoid, tl_gelu};
    static binary *const binaries[] = {tl_add, tl_sub, tl_mul};
    int axis = roll(d, 0, 1);
    switch (roll(d, 0, 9)) {
    case 0: return ONE_OF(d, unaries)(cx, a);
    case 1: return ONE_OF(d, binaries)(cx, a, b);
    case 2: return tl_softmax(cx, a, axis);
    case 3: return tl_mul(cx, a, (one_in(d, 2) ? tl_mean : tl_prod)(cx, b, TL_INTS(axis), true));
    case 4: return tl_tanh(cx, tl_einsum(cx, "ij,kj,kl->il", TL_LIST(a, b, a)));
    case 5: return tl_scan(cx, TL_SUM, a, axis);
    default: break;
    }
    tl_tensor *i = tl_index(cx, "i", tl_dim(cx, a, 0)), *j = tl_index(cx, "j", tl_dim(cx, a, 1));
    tl_tensor *r = tl_index(cx, "r", roll(d, 1, 5));
    tl_tensor *row = random_index(cx, d, TL_LIST(i, j, r), roll(d, 0, 1));
    tl_tensor *column = random_index(cx, d, TL_LIST(i, j, r), roll(d, 1, 3));
    tl_border border = (tl_border)roll(d, TL_BORDER_CONSTANT, TL_BORDER_WRAP);
    tl_tensor *sample = border == TL_BORDER_CONSTANT
                            ? AT(a, row, column)
                            : tl_at_border(cx, a, TL_LIST(row, column), border, NULL);
    tl_tensor *term = tl_mul(cx, sample, AT(b, i, r));
    return tl_compute(cx, TL_LIST(i, j), tl_fold(cx, TL_SUM, TL_LIST(r), term));
}

static tl_extent random_extent(trial *t, dice *d, const char *name, int most)
{
    int size = roll(d, 1, most);
    return one_in(d, 4) ? given_symbol(t, name, size) : size;
}

static void random_graphs(void **state)
{
    (void)state;
    enum { INPUTS = 2, TENSORS = 6 };
    seed_range seeds = seeds_to_try(4);
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        trial *t = begin_trial();
        dice d = {seed};
        tl_extent rows = random_extent(t, &d, "rows", 4),
                  columns = random_extent(t, &d, "columns", 7);
        tl_tensor *values[TENSORS];
        for (int i = 0; i < INPUTS; i++)
            values[i] = X(rows, columns);
        for (int i = INPUTS; i < TENSORS; i++)
            values[i] = random_step(t->cx, &d, values[i - 1], values[roll(&d, 0, i - 1)]);
        check_gradients(t, (int)seed,
                        values[TENSORS - 1]); /* a failure shows the seed as its line */
        end_trial(t);
    }
}

/* An argument is a pattern for the names of tests to leave out. */
int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_of_one_operand),
        cmocka_unit_test(other_pointwise_ops),
        cmocka_unit_test(views),
        cmocka_unit_test(reductions),
        cmocka_unit_test(norms_and_attention),
        cmocka_unit_test(contractions),
        cmocka_unit_test(convolutions),
        cmocka_unit_test(pools),
        cmocka_unit_test(stencils),
        cmocka_unit_test(a_rule_with_nested_folds_and_a_tensor_of_its_own),
        cmocka_unit_test(scatters),
        cmocka_unit_test(symbolic_sizes),
        cmocka_unit_test(empty_tensors),
        cmocka_unit_test(random_graphs),
    };
    if (count > 1)
        cmocka_set_skip_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
