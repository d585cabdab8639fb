#include "bench/harness/data.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tool/array.h"
#include "tool/compare.h"

static const struct format {
    int exponent_bits, fraction_bits;
} formats[] = {[TL_F16] = {5, 10}, [TL_BF16] = {8, 7}, [TL_F32] = {8, 23}, [TL_F64] = {11, 52}};

static uint64_t low_bits(uint64_t bits, int count)
{
    return bits & ((UINT64_C(1) << count) - 1);
}

/* The SplitMix64 generator, which can jump to any position. */
static uint64_t random_bits(int seed, size_t position)
{
    uint64_t x = (((uint64_t)seed << 56) + position) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/* An element's bits, in a format that is at least as wide as its own. */
static uint64_t element_bits(const bench_data *data, size_t position, struct format f)
{
    int digits = formats[data->dtype].fraction_bits, bias = (1 << (f.exponent_bits - 1)) - 1;
    uint64_t bits = random_bits(data->seed, position);
    uint64_t sign = bits >> 63, exponent = (uint64_t)(bias + data->scale - 1) - (bits >> 60 & 3);
    return (sign << f.exponent_bits | exponent) << f.fraction_bits |
           low_bits(bits, digits) << (f.fraction_bits - digits);
}

double bench_data_at(const bench_data *data, size_t position)
{
    uint64_t bits = element_bits(data, position, formats[TL_F64]);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static size_t bytes_of(const bench_data *data)
{
    return data->count * tl_dtype_size(data->dtype);
}

bool bench_data_place(bench_data *data)
{
    if (!tool_ok(tl_device_alloc(data->device, bytes_of(data), &data->memory)))
        return false;
    if (!data->seed)
        return true;
    size_t size = tl_dtype_size(data->dtype);
    char *host = tool_alloc(bytes_of(data) + sizeof(uint64_t), 1);
    for (size_t i = 0; i < data->count; i++) {
        uint64_t bits = element_bits(data, i, formats[data->dtype]);
        memcpy(host + i * size, &bits, sizeof bits); /* little-endian */
    }
    bool ok = tool_ok(tl_device_write(data->device, data->memory, host, bytes_of(data)));
    free(host);
    return ok;
}

void bench_data_free(bench_data *data)
{
    tl_device_free(data->device, data->memory);
}

size_t bench_sample(size_t count, size_t samples, size_t which, int seed)
{
    uint64_t bits = random_bits(-seed, which);
    return samples >= count ? which : which && bits % 8 ? (bits >> 8) % count : count - 1;
}

/* ---- Answers ---- */

bench_answer bench_answer_start(const bench_data *result, size_t count)
{
    return (bench_answer){result, count, tool_alloc(count, sizeof(size_t)),
                          tool_alloc(count, sizeof(double))};
}

void bench_answer_free(bench_answer *answer)
{
    free(answer->positions);
    free(answer->values);
}

bool bench_answer_clear(const bench_answer *answer)
{
    const bench_data *result = answer->result;
    void *host = memset(tool_alloc(bytes_of(result), 1), 0xff, bytes_of(result));
    bool ok = tool_ok(tl_device_write(result->device, result->memory, host, bytes_of(result)));
    free(host);
    return ok;
}

/* `host` has eight bytes to spare. */
static bool is_finite(const bench_data *data, const char *host)
{
    struct format f = formats[data->dtype];
    uint64_t bits, exponent = low_bits(UINT64_MAX, f.exponent_bits) << f.fraction_bits;
    size_t size = tl_dtype_size(data->dtype);
    for (size_t i = 0; i < data->count; i++) {
        memcpy(&bits, host + i * size, sizeof bits);
        if ((bits & exponent) == exponent)
            return false;
    }
    return true;
}

static tl_array vector_of(tl_dtype dtype, size_t count, void *data)
{
    return (tl_array){.dtype = dtype,
                      .rank = 1,
                      .dims = {(int64_t)count},
                      .bytes = count * tl_dtype_size(dtype),
                      .data = data};
}

bool bench_answer_error(const bench_answer *answer, double *error)
{
    const bench_data *result = answer->result;
    tl_array whole =
        vector_of(result->dtype, result->count, tool_alloc(bytes_of(result) + sizeof(uint64_t), 1));
    bool ok = tool_ok(tl_device_read(result->device, whole.data, result->memory, whole.bytes));
    *error = INFINITY;
    if (ok && is_finite(result, whole.data)) {
        double *found = tool_alloc(answer->count, sizeof *found);
        for (size_t i = 0; i < answer->count; i++)
            found[i] = tool_element(&whole, answer->positions[i]);
        tl_array actual = vector_of(TL_F64, answer->count, found);
        tl_array expected = vector_of(TL_F64, answer->count, answer->values);
        tool_compare(&actual, &expected, TOOL_DEFAULT_TOLERANCE, error);
        free(found);
    }
    free(whole.data);
    return ok;
}
