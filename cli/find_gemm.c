/* It goes by the results, so any spelling is found, and any grouping of axes. The counts of
 * elements give the sizes, and Freivalds' test tries each layout in quadratic time: if C = A B,
 * then C v = A (B v) for a random vector v. */
#include "cli/find_gemm.h"

#include <math.h>
#include <stdlib.h>

#include "tool/array.h"

/* |A| |B| / |C| = k^2 */
static bool find_sizes(const tl_array *a, const tl_array *b, const tl_array *c, bench_shape *shape)
{
    enum { LARGEST = 1 << 28 };
    size_t in_a = tool_element_count(a), in_b = tool_element_count(b), in_c = tool_element_count(c);
    size_t k = in_c ? (size_t)llround(sqrt((double)in_a * (double)in_b / (double)in_c)) : 0;
    if (!k || in_a % k || in_b % k)
        return false;
    size_t m = in_a / k, n = in_b / k;
    *shape = (bench_shape){(int)m, (int)k, (int)n, BENCH_NN};
    return m <= LARGEST && k <= LARGEST && n <= LARGEST && m * n == in_c;
}

static tl_array new_vector(int count)
{
    return (tl_array){
        TL_F64, 1, {count}, count * sizeof(double), tool_alloc(count, sizeof(double))};
}

/* Of a matrix with so many rows, which may be stored transposed. */
static tl_array times_vector(const tl_array *matrix, int rows, bool transposed, tl_array vector)
{
    tl_array result = new_vector(rows);
    const double *x = vector.data;
    double *y = result.data;
    size_t columns = (size_t)vector.dims[0], at = 0;
    size_t lines = transposed ? columns : (size_t)rows,
           length = transposed ? (size_t)rows : columns;
    for (size_t line = 0; line < lines; line++)
        for (size_t i = 0; i < length; i++)
            y[transposed ? i : line] += tool_element(matrix, at++) * x[transposed ? line : i];
    return result;
}

static bool find_layout(const bench_settings *settings, const tl_array *a, const tl_array *b,
                        const tl_array *c, bench_shape *shape)
{
    unsigned short state[3] = {4, 5, 6};
    tl_array v = new_vector(shape->n);
    for (int j = 0; j < shape->n; j++)
        ((double *)v.data)[j] = 2 * erand48(state) - 1;
    tl_array cv = times_vector(c, shape->m, false, v);
    bool found = false;
    for (bench_layout layout = BENCH_NN; !found && layout <= BENCH_TT; layout++) {
        shape->layout = layout;
        tl_array bv = times_vector(b, shape->k, bench_transposes_b(*shape), v);
        tl_array abv = times_vector(a, shape->m, bench_transposes_a(*shape), bv);
        double error;
        tool_compare(&cv, &abv, TOOL_DEFAULT_TOLERANCE, &error);
        found = bench_accept(settings, c->dtype, error);
        tool_array_free(&bv);
        tool_array_free(&abv);
    }
    tool_array_free(&v);
    tool_array_free(&cv);
    return found;
}

bool cli_find_gemm(const bench_settings *settings, const cli_job *job, bench_own_gemm *gemm)
{
    if (job->input_count != 2 || job->output_count != 1)
        return false;
    const tl_array *in = job->inputs, *c = job->outputs;
    if (!tool_is_float(c->dtype) || in[0].dtype != c->dtype || in[1].dtype != c->dtype)
        return false;
    for (int first = 0; first < 2; first++) {
        const tl_array *a = &in[first], *b = &in[1 - first];
        *gemm = (bench_own_gemm){.program = job->program, .dtype = c->dtype, .b_is_first = first};
        if (find_sizes(a, b, c, &gemm->shape) && find_layout(settings, a, b, c, &gemm->shape))
            return true;
    }
    return false;
}
