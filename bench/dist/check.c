/* Checks the last layer's result against plain loops in double. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/dist/dist.h"

/* Rows are sampled if all of them would take more multiplications than this. */
static const double affordable = 1e8;
static const double least_normal_f16 = 0x1p-14;

enum { LEAST_ROWS = 4 };

/* Some rows of alpha * x w + beta * addend. Here x and the result hold only those. */
typedef struct sample {
    const dist_options *options;
    size_t count, *rows;
} sample;

static void multiply(const sample *s, const double *x, const bench_data *w,
                     const bench_data *addend, size_t columns, double *result)
{
    size_t depth = w->count / columns;
    double *weights = tool_alloc(columns, sizeof *weights);
    for (size_t i = 0; i < s->count; i++)
        for (size_t j = 0; j < columns; j++)
            result[i * columns + j] =
                s->options->beta * bench_data_at(addend, s->rows[i] * columns + j);
    for (size_t p = 0; p < depth; p++) {
        for (size_t j = 0; j < columns; j++)
            weights[j] = s->options->alpha * bench_data_at(w, p * columns + j);
        for (size_t i = 0; i < s->count; i++)
            for (size_t j = 0; j < columns; j++)
                result[i * columns + j] += x[i * depth + p] * weights[j];
    }
    free(weights);
}

static bench_answer expect(const dist_layer *l)
{
    size_t m = (size_t)l->options->m, n = (size_t)l->options->n, k = (size_t)l->options->k;
    size_t count = (size_t)fmin((double)n, fmax(LEAST_ROWS, affordable / (double)(m * k)));
    sample s = {l->options, count, tool_alloc(count, sizeof *s.rows)};
    bench_answer answer = bench_answer_start(&l->g, count * k);
    double *a = tool_alloc(count * k, sizeof *a), *d = tool_alloc(count * m, sizeof *d);
    for (size_t i = 0; i < count; i++) {
        s.rows[i] = bench_sample(n, count, i, 1);
        for (size_t j = 0; j < k; j++) {
            answer.positions[i * k + j] = s.rows[i] * k + j;
            a[i * k + j] = bench_data_at(&l->a, s.rows[i] * k + j);
        }
    }
    multiply(&s, a, &l->b, &l->c, m, d);
    multiply(&s, d, &l->e, &l->f, k, answer.values);
    dist_sum(l->ranks, answer.values, answer.count);
    free(s.rows);
    free(a);
    free(d);
    return answer;
}

/* A few roundings to the type for each rank's part, which add up at random. */
static double tolerance(const dist_layer *l)
{
    static const double of_one_rank[] = {
        [TL_F16] = 4e-3, [TL_BF16] = 3e-2, [TL_F32] = 5e-5, [TL_F64] = 1e-12};
    return of_one_rank[l->options->dtype] * sqrt(l->ranks->ranks);
}

static double mean_magnitude(const bench_answer *answer)
{
    double sum = 0;
    for (size_t i = 0; i < answer->count; i++)
        sum += fabs(answer->values[i]);
    return sum / (double)answer->count;
}

static bool is_right(const dist_layer *l, double *error)
{
    bench_answer answer = expect(l);
    bool ok = bench_answer_error(&answer, error);
    bool is_tiny = l->options->dtype == TL_F16 && mean_magnitude(&answer) < least_normal_f16;
    bench_answer_free(&answer);
    if (ok && is_tiny && !(*error <= tolerance(l)))
        return tool_fail("the result underflows in f16; raise --alpha or --beta");
    if (ok && isinf(*error))
        return tool_fail("the result is not finite in %s", tl_dtype_name(l->options->dtype));
    if (ok && !(*error <= tolerance(l)))
        return tool_fail("the result is wrong: its error is %.2g, and may be %.2g", *error,
                         tolerance(l));
    return ok;
}

static bool has_same_bits(const dist_layer *l)
{
    size_t bytes = l->g.count * tl_dtype_size(l->g.dtype);
    unsigned char *host = tool_alloc(bytes, 1);
    bool ok = tool_ok(tl_device_read(l->g.device, host, l->g.memory, bytes));
    unsigned long long digest = 0;
    for (size_t i = 0; i < bytes; i++)
        digest = (digest ^ host[i]) * 0x100000001b3; /* as in FNV-1a */
    free(host);
    char text[64];
    snprintf(text, sizeof text, "the checksum %016llx", digest);
    return dist_all(l->ranks, ok) && dist_agree(l->ranks, "the result", text);
}

bool dist_check(const dist_layer *l, double *error)
{
    return dist_all(l->ranks, is_right(l, error)) && has_same_bits(l);
}
