/* TfIdfVectorizer on integer tokens. Each n-gram of a text is found by a binary search of the pool.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "frontend/dsl/checks.h"
#include "frontend/onnx/ops/formula.h"

enum { LONGEST_GRAM = 16 }; /* each token adds to every step of the search */

typedef struct gram {
    const int64_t *tokens;
    int length;
    int64_t number; /* in the whole pool */
} gram;

static int by_tokens(const void *first, const void *second)
{
    const gram *a = first, *b = second;
    for (int k = 0; k < a->length; k++)
        if (a->tokens[k] != b->tokens[k])
            return a->tokens[k] < b->tokens[k] ? -1 : 1;
    return 0;
}

/* The n-grams of one length in order, each as a row of its tokens and its number. */
static tl_tensor *sorted_pool(tl_onnx_call *call, const int64_t *tokens, int first, int count,
                              int n)
{
    gram *grams = TL_NEW(call->arena, gram, count);
    for (int64_t i = 0; i < count; i++)
        grams[i] = (gram){tokens + i * n, n, first + i};
    qsort(grams, (size_t)count, sizeof *grams, by_tokens);
    int64_t *rows = TL_NEW(call->arena, int64_t, (size_t)count * (size_t)(n + 1)), *next = rows;
    for (int i = 0; i < count; i++) {
        if (i && by_tokens(&grams[i - 1], &grams[i]) == 0)
            tl_onnx_refuse(call, TL_ERR_ARGUMENT, "the pool holds one %d-gram twice", n);
        for (int k = 0; k < n; k++)
            *next++ = grams[i].tokens[k];
        *next++ = grams[i].number;
    }
    return tl_constant(call->cx, NULL, TL_I64, TL_SHAPE(count, n + 1), rows);
}

/* Whether a row of the pool comes no later than the tokens. */
static tl_tensor *is_at_most(tl_context *cx, tl_tensor *pool, tl_tensor *row, tl_list tokens)
{
    tl_tensor *holds = tl_cast(cx, tl_int(cx, 1), TL_BOOL);
    for (int k = tokens.count - 1; k >= 0; k--) {
        tl_tensor *own = tl_at(cx, pool, TL_LIST(row, tl_int(cx, k)));
        holds = tl_where(cx, tl_eq(cx, own, tokens.at[k]), holds, tl_lt(cx, own, tokens.at[k]));
    }
    return holds;
}

/* Adds to `counts` the n-grams of the text [row, token] that are in the pool. */
static tl_tensor *count_grams(tl_context *cx, tl_tensor *counts, tl_tensor *text, tl_tensor *pool,
                              int n, int64_t most_skips)
{
    tl_tensor *one = tl_int(cx, 1), *length = tl_length(cx, text, 1), *tokens[LONGEST_GRAM];
    tl_tensor *gaps = n == 1 ? one : tl_minimum(cx, tl_int(cx, most_skips + 1), length);
    tl_position at = tl_indices_of(cx, text);
    tl_tensor *skip = tl_index(cx, "s", tl_as_extent(cx, gaps)), *place = at.at[1];
    for (int k = 0; k < n; k++) {
        place = k ? tl_add(cx, place, tl_add(cx, skip, one)) : place;
        tokens[k] = tl_at(cx, text, TL_LIST(at.at[0], place));
    }
    tl_tensor *row = tl_cast(cx, tl_int(cx, 0), TL_I64);
    for (int64_t left = tl_dim(cx, pool, 0); left > 1; left -= left / 2) {
        tl_tensor *middle = tl_add(cx, row, tl_int(cx, left / 2));
        row = tl_where(cx, is_at_most(cx, pool, middle, (tl_list){tokens, n}), middle, row);
    }
    tl_tensor *matches = tl_lt(cx, place, length);
    for (int k = 0; k < n; k++)
        matches =
            tl_and(cx, matches, tl_eq(cx, tl_at(cx, pool, TL_LIST(row, tl_int(cx, k))), tokens[k]));
    tl_tensor *number = tl_at(cx, pool, TL_LIST(row, tl_int(cx, n)));
    return tl_scatter_unchecked(cx, &(tl_reducer){TL_SUM}, counts,
                                TL_LIST(at.at[0], skip, at.at[1]), TL_LIST(at.at[0], number),
                                tl_cast(cx, matches, TL_I32));
}

/* How often each of the `total` n-grams of the pool occurs in each row. */
static tl_tensor *term_frequencies(tl_onnx_call *call, tl_tensor *text, int total)
{
    tl_context *cx = call->cx;
    tl_ints tokens = tl_onnx_attr_ints(call, "pool_int64s"),
            starts = tl_onnx_attr_ints(call, "ngram_counts");
    int64_t shortest = tl_onnx_attr_count(call, "min_gram_length");
    int64_t longest = tl_onnx_attr_count(call, "max_gram_length");
    int64_t skips = tl_onnx_attr_int(call, "max_skip_count", 0)
                        ? tl_onnx_attr_count(call, "max_skip_count")
                        : 0;
    if (longest > LONGEST_GRAM)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                       "attribute 'max_gram_length' is %" PRId64 ", and the limit is %d", longest,
                       LONGEST_GRAM);
    tl_tensor *counts =
        tl_expand(cx, tl_cast(cx, tl_int(cx, 0), TL_I32), TL_SHAPE(tl_dim(cx, text, 0), total));
    for (int n = 1, used = 0; n <= starts.count && n <= longest; n++) {
        int64_t start = starts.at[n - 1], end = n < starts.count ? starts.at[n] : tokens.count;
        if (start < 0 || end < start || end > tokens.count || (end - start) % n ||
            (end - start) / n > total - used)
            tl_onnx_refuse(
                call, TL_ERR_ARGUMENT,
                "'ngram_counts', 'ngram_indexes' and the pool disagree about the %d-grams", n);
        int count = (int)(end - start) / n;
        if (count && n >= shortest) {
            tl_tensor *pool = sorted_pool(call, tokens.at + start, used, count, n);
            counts = count_grams(cx, counts, text, pool, n, skips);
        }
        used += count;
    }
    return tl_cast(cx, counts, TL_F32);
}

/* Adds the value of each n-gram to its column of the result. */
static tl_tensor *into_columns(tl_onnx_call *call, tl_tensor *values, tl_ints columns)
{
    tl_context *cx = call->cx;
    int64_t count = 0;
    for (int i = 0; i < columns.count; i++) {
        if (columns.at[i] < 0 || columns.at[i] > INT32_MAX)
            tl_onnx_refuse(call, TL_ERR_ARGUMENT, "attribute 'ngram_indexes' cannot hold %" PRId64,
                           columns.at[i]);
        count = columns.at[i] < count ? count : columns.at[i] + 1;
    }
    tl_position at = tl_indices_of(cx, values);
    tl_tensor *table = tl_constant(cx, NULL, TL_I64, TL_SHAPE(columns.count), columns.at);
    tl_tensor *zeros = tl_expand(cx, tl_float(cx, 0), TL_SHAPE(tl_dim(cx, values, 0), count));
    return tl_scatter_unchecked(cx, &(tl_reducer){TL_SUM}, zeros, TL_ITEMS(at),
                                TL_LIST(at.at[0], tl_at(cx, table, TL_LIST(at.at[1]))),
                                tl_at(cx, values, TL_ITEMS(at)));
}

static tl_tensor *tf_idf_vectorizer(tl_onnx_call *call)
{
    enum { TF, IDF, TFIDF };
    tl_context *cx = call->cx;
    tl_onnx_require_attr(call, "mode");
    int mode = tl_onnx_attr_choice(call, "mode", "TF|IDF|TFIDF");
    tl_tensor *text = tl_onnx_as_indices(call, tl_onnx_ranked_arg(call, 0, 1, 2));
    tl_ints columns = tl_onnx_attr_ints(call, "ngram_indexes");
    tl_tensor *counts = term_frequencies(call, tl_onnx_as_batch(cx, text, 1), columns.count);
    tl_tensor *one = tl_int(cx, 1), *weights = one;
    const tl_array *given = tl_onnx_attr_array(call, "weights");
    if (given && given->bytes && mode != TF) {
        weights =
            tl_constant(cx, NULL, given->dtype, (tl_shape){given->dims, given->rank}, given->data);
        weights = tl_onnx_with_shape(call, weights, TL_SHAPE(columns.count), "the weights");
    }
    if (mode == IDF)
        counts = tl_minimum(cx, counts, one);
    tl_tensor *y = into_columns(call, tl_mul(cx, counts, weights), columns);
    if (mode == IDF) /* n-grams that share a column count once */
        y = tl_div(cx, y, tl_maximum(cx, into_columns(call, counts, columns), one));
    return tl_onnx_from_batch(cx, y, text, 1);
}

const tl_onnx_rule tl_onnx_ngram_rules[] = {
    {"TfIdfVectorizer", .build = tf_idf_vectorizer},
    {0},
};
