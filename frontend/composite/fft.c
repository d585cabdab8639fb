/* A mixed-radix Stockham transform. Each stage is a matrix product with the DFT matrix of its
 * radix, so it runs at the speed of a GEMM, and a few wide stages do the work of many butterflies.
 */
#include "frontend/composite/fft.h"

#include <math.h>
#include <string.h>

#include "support/heap.h"

/* Factors are merged up to the first. A prime past the second needs Bluestein's algorithm. */
enum { USUAL_RADIX = 32, LARGEST_RADIX = 127 };

/* [2, rows, columns]: the parts of exp(2 pi i * exponent(row, column) / period). A negative period
 * gives the conjugates. It is a constant, since fusion might repeat a formula at each run. */
static tl_tensor *roots_of_unity(tl_context *cx, tl_dtype dtype, int64_t rows, int64_t columns,
                                 int64_t period, int64_t (*exponent)(int64_t, int64_t))
{
    int64_t count = rows * columns;
    double *parts = tl_context_status(cx) ? NULL : tl_heap_alloc(2 * (size_t)count * sizeof *parts);
    if (!parts)
        return tl_reject(cx, TL_ERR_MEMORY, "out of memory for the tables of a Fourier transform");
    for (int64_t i = 0; i < count; i++) {
        int64_t steps = exponent(i / columns, i % columns) % period;
        double angle = 2 * M_PI * (double)steps / (double)period;
        bool is_on_axis = 4 * steps % period == 0;
        parts[i] = is_on_axis ? round(cos(angle)) : cos(angle);
        parts[count + i] = is_on_axis ? round(sin(angle)) : sin(angle);
    }
    for (int64_t i = 0; dtype == TL_F32 && i < 2 * count; i++)
        memcpy((char *)parts + i * sizeof(float), &(float){(float)parts[i]}, sizeof(float));
    tl_tensor *table = tl_constant(cx, NULL, dtype, TL_SHAPE(2, rows, columns), parts);
    tl_heap_free(parts);
    return table;
}

static int64_t product(int64_t row, int64_t column)
{
    return row * column;
}

static int64_t square(int64_t row, int64_t column)
{
    (void)row;
    return column * column;
}

/* One part of a complex product, from the real and imaginary parts of its factors. */
static tl_tensor *product_part(tl_context *cx, tl_tensor *part, tl_tensor *const *a,
                               tl_tensor *const *b)
{
    tl_tensor *real = tl_sub(cx, tl_mul(cx, a[0], b[0]), tl_mul(cx, a[1], b[1]));
    tl_tensor *imaginary = tl_add(cx, tl_mul(cx, a[0], b[1]), tl_mul(cx, a[1], b[0]));
    return tl_where(cx, tl_eq(cx, part, tl_int(cx, 0)), real, imaginary);
}

/* The complex product of x and a table [2, length], which may be the longer or the shorter. */
static tl_tensor *multiply(tl_context *cx, tl_tensor *x, tl_tensor *table)
{
    tl_tensor *b = tl_index(cx, "b", tl_dim(cx, x, 0)), *part = tl_index(cx, "c", 2);
    tl_tensor *i = tl_index(cx, "i", tl_dim(cx, table, 1)), *left[2], *right[2];
    for (int c = 0; c < 2; c++) {
        left[c] = tl_at(cx, x, TL_LIST(b, tl_int(cx, c), i));
        right[c] = tl_at(cx, table, TL_LIST(tl_int(cx, c), i));
    }
    return tl_compute(cx, TL_LIST(b, part, i), product_part(cx, part, left, right));
}

/* [2 * radix, parts * radix], which multiplies by complex numbers in real arithmetic. */
static tl_tensor *dft_matrix(tl_context *cx, int64_t radix, int64_t parts, int sign, tl_dtype dtype)
{
    tl_tensor *roots = roots_of_unity(cx, dtype, radix, radix, sign * radix, product);
    if (parts == 2) {
        tl_tensor *real = tl_slice(cx, roots, 0, 0, 1, 1),
                  *imaginary = tl_slice(cx, roots, 0, 1, 2, 1);
        tl_tensor *times_i = tl_concat(cx, TL_LIST(tl_neg(cx, imaginary), real), 0);
        roots = tl_concat(cx, TL_LIST(roots, times_i), 2);
    }
    return tl_flatten(cx, roots, 0, 1);
}

/* x holds the transforms of length `done` of `left` interleaved subsequences, as [done, left] along
 * its last axis. This merges them `radix` at a time. */
static tl_tensor *stage(tl_context *cx, tl_tensor *x, int64_t done, int64_t left, int64_t radix,
                        int sign)
{
    tl_dtype dtype = tl_dtype_of(x);
    int64_t rest = left / radix, parts = done > 1 ? 2 : tl_dim(cx, x, 1);
    tl_tensor *b = tl_index(cx, "b", tl_dim(cx, x, 0)), *part = tl_index(cx, "c", parts);
    tl_tensor *r = tl_index(cx, "r", radix), *k = tl_index(cx, "k", done);
    tl_tensor *m = tl_index(cx, "m", rest);
    tl_tensor *row = tl_add(cx, tl_mul(cx, k, tl_int(cx, radix)), r);
    tl_tensor *from = tl_add(cx, tl_mul(cx, row, tl_int(cx, rest)), m);
    tl_tensor *element = tl_at(cx, x, TL_LIST(b, part, from));
    if (done > 1) {
        tl_tensor *twiddles = roots_of_unity(cx, dtype, radix, done, sign * done * radix, product);
        tl_tensor *value[2], *twiddle[2];
        for (int c = 0; c < 2; c++) {
            value[c] = tl_at(cx, x, TL_LIST(b, tl_int(cx, c), from));
            twiddle[c] = tl_at(cx, twiddles, TL_LIST(tl_int(cx, c), r, k));
        }
        element = product_part(cx, part, value, twiddle);
    }
    tl_tensor *columns = tl_reshape(cx, tl_compute(cx, TL_LIST(b, part, r, k, m), element),
                                    TL_SHAPE(tl_dim(cx, x, 0), parts * radix, done * rest));
    tl_tensor *merged = tl_matmul(cx, dft_matrix(cx, radix, parts, sign, dtype), columns);
    return tl_reshape(cx, merged, TL_SHAPE(tl_dim(cx, x, 0), 2, done * left));
}

/* The factor of n for its next stage, or 0 if all its primes are too large. Stages of equal radix
 * cost least, so this is the divisor that comes nearest to that. */
static int64_t next_radix(int64_t n)
{
    int stages = 1;
    for (int64_t reach = USUAL_RADIX; reach < n; reach *= USUAL_RADIX)
        stages++;
    double even = pow((double)n, 1.0 / stages);
    int64_t best = n == 1;
    for (int64_t radix = 2; radix <= LARGEST_RADIX; radix++)
        if (n % radix == 0 &&
            (!best || (radix <= USUAL_RADIX && (double)(radix * best) < even * even)))
            best = radix;
    return best;
}

static bool is_smooth(int64_t n)
{
    while (n > 1 && next_radix(n))
        n /= next_radix(n);
    return n == 1;
}

static tl_tensor *stockham(tl_context *cx, tl_tensor *x, int64_t length, int sign)
{
    int64_t left = length;
    do {
        int64_t radix = next_radix(left);
        x = stage(cx, x, length / left, left, radix, sign);
        left /= radix;
    } while (left > 1);
    return x;
}

/* jk is (j^2 + k^2 - (k - j)^2) / 2, so the transform is a convolution between two products with a
 * chirp. That convolution is done by transforms whose length is a power of two. */
static tl_tensor *bluestein(tl_context *cx, tl_tensor *x, int64_t length, int sign)
{
    int64_t padded = 1;
    while (padded < 2 * length - 1)
        padded *= 2;
    tl_tensor *chirp = roots_of_unity(cx, tl_dtype_of(x), 1, length, 2 * length * sign, square);
    chirp = tl_squeeze(cx, chirp, 1);

    tl_tensor *part = tl_index(cx, "c", 2), *i = tl_index(cx, "i", padded);
    tl_tensor *distance = tl_minimum(cx, i, tl_sub(cx, tl_int(cx, padded), i));
    tl_tensor *tap = tl_div(cx, tl_at(cx, chirp, TL_LIST(part, distance)), tl_int(cx, padded));
    tap = tl_where(cx, tl_eq(cx, part, tl_int(cx, 0)), tap, tl_neg(cx, tap));
    tl_tensor *filter = tl_unsqueeze(cx, tl_compute(cx, TL_LIST(part, i), tap), 0);
    tl_tensor *response = tl_squeeze(cx, stockham(cx, filter, padded, -1), 0);

    tl_tensor *spectrum = stockham(cx, multiply(cx, x, chirp), padded, -1);
    return multiply(cx, stockham(cx, multiply(cx, spectrum, response), padded, 1), chirp);
}

tl_tensor *tl_fft(tl_context *cx, tl_tensor *x, int64_t length, bool inverse)
{
    tl_tensor *y = (is_smooth(length) ? stockham : bluestein)(cx, x, length, inverse ? 1 : -1);
    return inverse ? tl_mul(cx, y, tl_float(cx, 1 / (double)length)) : y;
}
