/* tl_attention, against a plain loop in double. */
#include "tests/common/hand_plan.h"
#include "tests/common/trial.h"

#include <math.h>
#include <string.h>

enum { BATCH = 2, FEATURES = 8, VALUE_FEATURES = 5 };

typedef enum mask_kind { NO_MASK, BOOL_MASK, BIAS } mask_kind;

typedef struct problem {
    int heads, shared_heads, queries, keys;
    mask_kind mask; /* [batch, 1, queries, keys], which hides all keys from query 1 */
    bool causal, symbolic;
    numbers starts; /* none, one for all, or one for each batch */
    double scale, softcap;
    bool has_nan; /* in query 0 of the first head */
} problem;

typedef struct data {
    double *query, *key, *value, *mask;
} data;

/* Eighths, which every float type holds. */
static double *noise(trial *t, int count, uint64_t seed)
{
    numbers whole = small_integers(t, count, seed);
    double *x = new_values(t, count);
    for (int i = 0; i < count; i++)
        x[i] = whole.at[i] * 3 / 8;
    return x;
}

static data new_data(trial *t, const problem *p)
{
    int key_rows = BATCH * p->shared_heads * p->keys, pairs = BATCH * p->queries * p->keys;
    data d = {noise(t, BATCH * p->heads * p->queries * FEATURES, 1),
              noise(t, key_rows * FEATURES, 2), noise(t, key_rows * VALUE_FEATURES, 3),
              noise(t, pairs, 4)};
    for (int at = 0; at < pairs; at++) {
        bool is_hidden = d.mask[at] < -1 || at / p->keys % p->queries == 1;
        d.mask[at] = p->mask == BOOL_MASK ? !is_hidden : is_hidden ? -INFINITY : d.mask[at];
    }
    if (p->has_nan)
        d.query[0] = NAN;
    return d;
}

static double score(const problem *p, const double *query, const double *key)
{
    double s = 0;
    for (int f = 0; f < FEATURES; f++)
        s += query[f] * key[f];
    s *= p->scale != 0 ? p->scale : 1 / sqrt(FEATURES);
    return p->softcap != 0 ? p->softcap * tanh(s / p->softcap) : s;
}

static void attend_row(const problem *p, const data *d, int64_t row, double *y)
{
    int64_t i = row % p->queries, h = row / p->queries % p->heads, b = row / p->queries / p->heads;
    int64_t first_key = (b * p->shared_heads + h / (p->heads / p->shared_heads)) * p->keys;
    int start = p->starts.count ? (int)p->starts.at[b % p->starts.count] : p->keys - p->queries;
    double total = 0;
    for (int j = 0; j < p->keys; j++) {
        double mask = d->mask[(b * p->queries + i) * p->keys + j];
        if ((p->causal && j > start + i) || (p->mask == BOOL_MASK && mask == 0))
            continue;
        double s = score(p, d->query + row * FEATURES, d->key + (first_key + j) * FEATURES);
        double weight = exp(p->mask == BIAS ? s + mask : s);
        total += weight;
        for (int f = 0; f < VALUE_FEATURES; f++)
            y[f] += weight * d->value[(first_key + j) * VALUE_FEATURES + f];
    }
    for (int f = 0; f < VALUE_FEATURES && total != 0; f++)
        y[f] /= total;
}

static tl_tensor *given_starts(trial *t, numbers starts)
{
    if (starts.count == BATCH)
        return given(t, TL_I32, TL_SHAPE(BATCH), starts);
    return starts.count ? tl_int(t->cx, (int64_t)starts.at[0]) : NULL;
}

static void try_problem(trial *t, tl_dtype dtype, problem p)
{
    data d = new_data(t, &p);
    int rows = BATCH * p.heads * p.queries, key_rows = BATCH * p.shared_heads * p.keys;
    double *y = new_values(t, rows * VALUE_FEATURES);
    for (int64_t row = 0; row < rows; row++)
        attend_row(&p, &d, row, y + row * VALUE_FEATURES);

    tl_extent queries = p.symbolic ? given_symbol(t, "queries", p.queries) : p.queries;
    tl_extent keys = p.symbolic ? given_symbol(t, "keys", p.keys) : p.keys;
    tl_tensor *query = given(t, dtype, TL_SHAPE(BATCH, p.heads, queries, FEATURES),
                             (numbers){d.query, rows * FEATURES});
    tl_tensor *key = given(t, dtype, TL_SHAPE(BATCH, p.shared_heads, keys, FEATURES),
                           (numbers){d.key, key_rows * FEATURES});
    tl_tensor *value = given(t, dtype, TL_SHAPE(BATCH, p.shared_heads, keys, VALUE_FEATURES),
                             (numbers){d.value, key_rows * VALUE_FEATURES});
    tl_attention_options *options =
        TL_ATTENTION_OPTIONS(.causal = p.causal, .query_start = given_starts(t, p.starts),
                             .scale = p.scale, .softcap = p.softcap);
    if (p.mask)
        options->mask =
            given(t, p.mask == BIAS ? dtype : TL_BOOL, TL_SHAPE(BATCH, 1, queries, keys),
                  (numbers){d.mask, BATCH * p.queries * p.keys});
    t->closeness = ROUGH;
    EXPECT(tl_attention(t->cx, query, key, value, options), dtype,
           TL_SHAPE(BATCH, p.heads, p.queries, VALUE_FEATURES),
           (numbers){y, rows * VALUE_FEATURES});
}

/* The sizes are heads, shared heads, queries and keys. */
#define TRY(dtype, ...) try_problem(t, dtype, (problem){__VA_ARGS__})

TRIAL(scales_and_softcaps)
{
    TRY(TL_F32, 2, 2, 3, 7, .scale = 0);
    TRY(TL_F32, 2, 2, 3, 7, .scale = -0.5, .softcap = 1.5, .mask = BIAS);
    TRY(TL_F64, 1, 1, 3, 4, .scale = 0.25, .causal = true);
}

TRIAL(masks_may_hide_a_whole_row)
{
    TRY(TL_F32, 2, 2, 4, 6, .mask = BOOL_MASK);
    TRY(TL_F32, 2, 2, 4, 6, .mask = BIAS, .causal = true);
    TRY(TL_F32, 1, 1, 5, 3, .causal = true);
    TRY(TL_F32, 1, 1, 2, 0, .causal = true);
}

TRIAL(causal_queries_follow_their_past)
{
    TRY(TL_F32, 1, 1, 3, 9, .causal = true);
    TRY(TL_F32, 2, 1, 1, 9, .causal = true);
    TRY(TL_F32, 1, 1, 3, 9, .causal = true, .starts = VALUES(0));
    TRY(TL_F32, 2, 2, 3, 9, .causal = true, .starts = VALUES(4, -1));
}

TRIAL(heads_share_keys)
{
    TRY(TL_F32, 6, 2, 3, 5, .mask = BOOL_MASK);
}

TRIAL(lengths_may_be_symbolic)
{
    TRY(TL_F32, 4, 2, 3, 70, .causal = true, .symbolic = true, .mask = BIAS);
}

TRIAL(a_nan_shows)
{
    TRY(TL_F32, 2, 2, 3, 5, .has_nan = true, .causal = true, .mask = BIAS);
}

TRIAL(halves)
{
    TRY(TL_F16, 4, 2, 5, 20, .causal = true, .mask = BIAS);
    TRY(TL_BF16, 2, 2, 5, 20, .mask = BOOL_MASK);
}

/* The products are 90000 and 89700, which f16 cannot hold. */
TRIAL(scores_of_halves_are_wide)
{
    tl_tensor *query = given(t, TL_F16, TL_SHAPE(1, 1, 1), VALUES(300));
    tl_tensor *key = given(t, TL_F16, TL_SHAPE(1, 2, 1), VALUES(300, 299));
    EXPECT(tl_attention(cx, query, key, key, NULL), TL_F16, TL_SHAPE(1, 1, 1), VALUES(300));
}

static int launches(tl_context *cx, const tl_options *options)
{
    const char *text;
    assert_int_equal(tl_emit(cx, options, TL_STAGE_KERNELS, &text), TL_OK);
    int count = 0;
    for (; (text = strstr(text, "\nrun ")); text++)
        count++;
    return count;
}

static void it_is_one_launch(void **state)
{
    (void)state;
    enum { CAUSAL = 1, MASKED = 2, SYMBOLIC = 4, HALF = 8, FORMS = 16 };
    for (int form = 0; form < FORMS; form++) {
        tl_context *cx = tl_context_create();
        tl_dtype dtype = form & HALF ? TL_F16 : TL_F32;
        tl_extent n = form & SYMBOLIC ? tl_symbol(cx, "n") : 128;
        tl_extent m = form & SYMBOLIC ? tl_symbol(cx, "m") : 256;
        tl_tensor *query = tl_input(cx, "q", dtype, TL_SHAPE(2, 8, n, 64));
        tl_tensor *key = tl_input(cx, "k", dtype, TL_SHAPE(2, 2, m, 64));
        tl_tensor *value = tl_input(cx, "v", dtype, TL_SHAPE(2, 2, m, 64));
        tl_tensor *mask = form & MASKED ? tl_input(cx, "mask", TL_BOOL, TL_SHAPE(n, m)) : NULL;
        tl_output(cx, "y",
                  tl_attention(cx, query, key, value,
                               TL_ATTENTION_OPTIONS(.mask = mask, .causal = form & CAUSAL)));
        if (TENLO_WITH_LLVM)
            assert_int_equal(launches(cx, NULL), 1);
        assert_int_equal(launches(cx, TL_OPTIONS(.device = TL_DEVICE_CUDA, .arch = "sm_90a")), 1);
        tl_context_free(cx);
    }
}

/* The arguments may use a fresh context `cx`, and in it x f32[2, 4, 3, 8]. */
#define REFUSED(status, words, ...)                                                                \
    do {                                                                                           \
        tl_context *cx = tl_context_create();                                                      \
        tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(2, 4, 3, 8));                            \
        assert_null(tl_attention(cx, __VA_ARGS__));                                                \
        expect_refusal(tl_context_status(cx), TL_ERR_##status, words);                             \
        tl_context_free(cx);                                                                       \
    } while (0)
#define Y(dtype, ...) tl_input(cx, "y", dtype, TL_SHAPE(__VA_ARGS__))
#define WITH(...) x, x, x, TL_ATTENTION_OPTIONS(__VA_ARGS__)

static void mistakes_name_their_argument(void **state)
{
    (void)state;
    REFUSED(ARGUMENT, "attention: the key is NULL", x, NULL, x, NULL);
    REFUSED(SHAPE, "the query (y f32[3, 8]) must be [batch...", Y(TL_F32, 3, 8), x, x, NULL);
    REFUSED(TYPE, "the query (y i32[4, 3, 8]) must hold floats", Y(TL_I32, 4, 3, 8), x, x, NULL);
    REFUSED(TYPE, "the value (y f16[4, 3, 8]) differ in type", x, x, Y(TL_F16, 4, 3, 8), NULL);
    REFUSED(SHAPE, "differ in their number of axes", x, Y(TL_F32, 4, 3, 8), x, NULL);
    REFUSED(SHAPE, "the same number of features", x, Y(TL_F32, 2, 4, 3, 7), x, NULL);
    REFUSED(SHAPE, "the same number of positions", x, x, Y(TL_F32, 2, 4, 5, 8), NULL);
    REFUSED(SHAPE, "a multiple of those of the key", x, Y(TL_F32, 2, 3, 3, 8), x, NULL);
    REFUSED(SHAPE, "a multiple of those of the value", x, x, Y(TL_F32, 2, 0, 3, 8), NULL);
    REFUSED(SHAPE, "broadcast to the query's batch, [2]", x, Y(TL_F32, 3, 4, 3, 8), x, NULL);
    REFUSED(TYPE, "the mask (y i32[3]) must be bool", WITH(.mask = Y(TL_I32, 3)));
    REFUSED(SHAPE, "broadcast to the scores, [2, 4, 3, 3]", WITH(.mask = Y(TL_BOOL, 3, 4)));
    REFUSED(ARGUMENT, "without causal", WITH(.query_start = tl_int(cx, 0)));
    REFUSED(TYPE, "must hold integers", WITH(.causal = true, .query_start = tl_float(cx, 1)));
    REFUSED(SHAPE, "the query_start (y i64[3])", WITH(.causal = true, .query_start = Y(TL_I64, 3)));
    REFUSED(ARGUMENT, "the scale must be finite", WITH(.scale = NAN));
    REFUSED(ARGUMENT, "the softcap must be", WITH(.softcap = -1));
    REFUSED(ARGUMENT, "TL_ATTENTION_OPTIONS", x, x, x, &(tl_attention_options){.causal = true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scales_and_softcaps),
        cmocka_unit_test(masks_may_hide_a_whole_row),
        cmocka_unit_test(causal_queries_follow_their_past),
        cmocka_unit_test(heads_share_keys),
        cmocka_unit_test(lengths_may_be_symbolic),
        cmocka_unit_test(a_nan_shows),
        cmocka_unit_test(halves),
        cmocka_unit_test(scores_of_halves_are_wide),
        cmocka_unit_test(it_is_one_launch),
        cmocka_unit_test(mistakes_name_their_argument),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
