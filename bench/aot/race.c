/* Races an ahead-of-time library named "model" against tl_compile, on a case's first data set.
 * scripts/compare-aot builds it.
 *
 *     race CASE THREADS ROUNDS */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <tenlo/tenlo.h>

enum { JIT, AOT, SIDES, MOST_ROUNDS = 101, PATH_CAPACITY = 4096 };

/* Each side has helper threads of its own, which spin for a while after a call. */
static const double seconds_per_turn = 0.2, seconds_of_rest = 0.02;

static tl_program *program;
static const void *inputs[model_input_count + 1];
static void *outputs[SIDES][model_output_count];

static void check(int status, const char *(*error)(void))
{
    if (status) {
        fprintf(stderr, "%s\n", error());
        exit(EXIT_FAILURE);
    }
}

static void *allocate(size_t bytes)
{
    void *memory;
    check(tl_device_alloc(TL_DEVICE_CPU, bytes, &memory), tl_last_error);
    return memory;
}

static void prepare(const char *folder, int threads)
{
    char path[PATH_CAPACITY];
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    tl_onnx_model *model;
    tl_context *cx = tl_context_create();
    check(tl_onnx_load(path, &model) || tl_onnx_import(model, cx) ||
              tl_compile(cx, TL_OPTIONS(.threads = threads), &program),
          tl_last_error);
    tl_context_free(cx);
    tl_onnx_free(model);

    for (int i = 0; i < model_input_count; i++) {
        tl_array input;
        snprintf(path, sizeof path, "%s/test_data_set_0/input_%d.pb", folder, i);
        check(tl_onnx_read_tensor(path, &input), tl_last_error);
        inputs[i] = memcpy(allocate(input.bytes), input.data, input.bytes);
    }
    for (int i = 0; i < model_output_count; i++) {
        model_port port;
        check(model_output(i, NULL, &port), model_error);
        for (int side = 0; side < SIDES; side++)
            outputs[side][i] = memset(allocate(port.bytes), side, port.bytes);
    }
}

static bool have_same_bits(void)
{
    model_port port;
    for (int i = 0; i < model_output_count; i++)
        if (model_output(i, NULL, &port) ||
            memcmp(outputs[JIT][i], outputs[AOT][i], port.bytes) != 0)
            return false;
    return true;
}

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static double seconds_per_call(int side, long calls)
{
    double start = now();
    for (long i = 0; i < calls; i++)
        if (side == JIT)
            check(tl_run(program, inputs, outputs[JIT]), tl_last_error);
        else
            check(model_run(inputs, outputs[AOT]), model_error);
    return (now() - start) / (double)calls;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, ascending);
    return values[count / 2];
}

int main(int argc, char **argv)
{
    int rounds = argc == 4 ? atoi(argv[3]) : 0;
    if (rounds < 1 || rounds > MOST_ROUNDS)
        return 2;
    prepare(argv[1], atoi(argv[2]));
    seconds_per_call(AOT, 1);
    long calls = 1;
    while (seconds_per_call(JIT, calls) * (double)calls < seconds_per_turn / 2)
        calls *= 2;

    double times[SIDES][MOST_ROUNDS], ratios[MOST_ROUNDS];
    for (int round = 0; round < rounds; round++) {
        for (int side = 0; side < SIDES; side++) {
            nanosleep(&(struct timespec){.tv_nsec = (long)(seconds_of_rest * 1e9)}, NULL);
            seconds_per_call(side, 1);
            times[side][round] = seconds_per_call(side, calls);
        }
        ratios[round] = times[AOT][round] / times[JIT][round];
    }
    bool same = have_same_bits();
    printf("%s bits, JIT %.3f us, ahead of time %.3f us, which is %.3f of the JIT's time\n",
           same ? "the same" : "OTHER", median(times[JIT], rounds) * 1e6,
           median(times[AOT], rounds) * 1e6, median(ratios, rounds));
    return same ? EXIT_SUCCESS : EXIT_FAILURE;
}
