#include "bench/product.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Checking every element is affordable up to this many multiplications. */
enum { CHECK_BUDGET = 1 << 24, LEAST_SAMPLES = 4096 };
enum { SEED_A = 1, SEED_B, SEED_SAMPLES };

static const struct format {
    int exponent_bits, fraction_bits;
} formats[] = {[TL_F16] = {5, 10}, [TL_BF16] = {8, 7}, [TL_F32] = {8, 23}, [TL_F64] = {11, 52}};

static uint64_t low_bits(uint64_t bits, int count)
{
    return bits & ((UINT64_C(1) << count) - 1);
}

static int bias(struct format f)
{
    return (1 << (f.exponent_bits - 1)) - 1;
}

/* Infinities come out as NaN, which is as wrong. */
static double decode(struct format f, uint64_t bits)
{
    int exponent = (int)low_bits(bits >> f.fraction_bits, f.exponent_bits);
    if (exponent > 2 * bias(f))
        return NAN;
    uint64_t digits = low_bits(bits, f.fraction_bits) | (uint64_t)(exponent > 0) << f.fraction_bits;
    double size = ldexp((double)digits, exponent + (exponent == 0) - bias(f) - f.fraction_bits);
    return bits >> (f.exponent_bits + f.fraction_bits) ? -size : size;
}

/* The SplitMix64 generator, which can jump to any position. */
static uint64_t random_bits(int seed, size_t position)
{
    uint64_t x = (((uint64_t)seed << 56) + position) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/* Either sign, between 1/16 and 1 in size, and with every digit in use, so that a product in a
 * lower precision would show. */
static uint64_t operand_bits(struct format f, int seed, size_t position)
{
    uint64_t bits = random_bits(seed, position);
    uint64_t sign = bits >> 63, exponent = bias(f) - 1 - (bits >> 60 & 3);
    return (sign << f.exponent_bits | exponent) << f.fraction_bits |
           low_bits(bits, f.fraction_bits);
}

static bool place_operand(const bench_product *p, int seed, size_t count, void *memory)
{
    size_t size = tl_dtype_size(p->dtype);
    char *host = cli_alloc(count, size);
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = operand_bits(formats[p->dtype], seed, i);
        memcpy(host + i * size, &bits, size); /* little-endian */
    }
    bool ok = cli_ok(tl_device_write(p->device, memory, host, count * size));
    free(host);
    return ok;
}

bool bench_product_allocate(bench_product *p)
{
    size_t m = p->shape.m, k = p->shape.k, n = p->shape.n, size = tl_dtype_size(p->dtype);
    return cli_ok(tl_device_alloc(p->device, m * k * size, &p->a)) &&
           cli_ok(tl_device_alloc(p->device, k * n * size, &p->b)) &&
           cli_ok(tl_device_alloc(p->device, m * n * size, &p->c)) &&
           place_operand(p, SEED_A, m * k, p->a) && place_operand(p, SEED_B, k * n, p->b);
}

void bench_product_free(bench_product *p)
{
    tl_device_free(p->device, p->a);
    tl_device_free(p->device, p->b);
    tl_device_free(p->device, p->c);
}

bool bench_product_clear(const bench_product *p)
{
    size_t bytes = (size_t)p->shape.m * p->shape.n * tl_dtype_size(p->dtype);
    void *host = memset(cli_alloc(bytes, 1), 0xff, bytes);
    bool ok = cli_ok(tl_device_write(p->device, p->c, host, bytes));
    free(host);
    return ok;
}

/* The operand as `lines` vectors of k elements: the rows of a, or the columns of b. */
static double *operand_lines(const bench_product *p, int seed, size_t lines, bool stored_so)
{
    size_t k = p->shape.k;
    struct format f = formats[p->dtype];
    double *values = cli_alloc(lines * k, sizeof *values);
    for (size_t i = 0; i < lines; i++)
        for (size_t r = 0; r < k; r++)
            values[i * k + r] =
                decode(f, operand_bits(f, seed, stored_so ? i * k + r : r * lines + i));
    return values;
}

static double result_at(const bench_product *p, const char *c, size_t position)
{
    size_t size = tl_dtype_size(p->dtype);
    uint64_t bits = 0;
    memcpy(&bits, c + position * size, size);
    return decode(formats[p->dtype], bits);
}

/* Tiles go wrong at their edges, so some samples keep to the last row and the last column. */
static size_t sample_position(size_t m, size_t n, size_t sample)
{
    uint64_t bits = random_bits(SEED_SAMPLES, sample);
    size_t i = sample % 7 ? (bits >> 32) % m : m - 1;
    size_t j = sample % 9 ? low_bits(bits, 32) % n : n - 1;
    return i * n + j;
}

static tl_array f64_vector(size_t count)
{
    return (tl_array){.dtype = TL_F64,
                      .rank = 1,
                      .dims = {(int64_t)count},
                      .bytes = count * sizeof(double),
                      .data = cli_alloc(count, sizeof(double))};
}

static double sampled_error(const bench_product *p, const char *c)
{
    size_t m = p->shape.m, k = p->shape.k, n = p->shape.n;
    size_t count = CHECK_BUDGET / k > LEAST_SAMPLES ? CHECK_BUDGET / k : LEAST_SAMPLES;
    count = count < m * n ? count : m * n;

    double *a = operand_lines(p, SEED_A, m, !bench_transposes_a(p->shape));
    double *b = operand_lines(p, SEED_B, n, bench_transposes_b(p->shape));
    tl_array actual = f64_vector(count), expected = f64_vector(count);
    for (size_t s = 0; s < count; s++) {
        size_t position = count == m * n ? s : sample_position(m, n, s);
        const double *row = a + position / n * k, *column = b + position % n * k;
        double sum = 0;
        for (size_t r = 0; r < k; r++)
            sum += row[r] * column[r];
        ((double *)expected.data)[s] = sum;
        ((double *)actual.data)[s] = result_at(p, c, position);
    }

    double error;
    cli_compare(&actual, &expected, CLI_DEFAULT_TOLERANCE, &error);
    free(a);
    free(b);
    free(actual.data);
    free(expected.data);
    return error;
}

bool bench_product_error(const bench_product *p, double *error)
{
    size_t count = (size_t)p->shape.m * p->shape.n, size = tl_dtype_size(p->dtype);
    char *c = cli_alloc(count, size);
    bool ok = cli_ok(tl_device_read(p->device, c, p->c, count * size));
    if (ok) {
        size_t finite = 0;
        while (finite < count && isfinite(result_at(p, c, finite)))
            finite++;
        *error = finite == count ? sampled_error(p, c) : INFINITY;
    }
    free(c);
    return ok;
}
