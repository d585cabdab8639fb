#include "tests/host/common.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void expect_status(const char *file, int line, tl_status found, tl_status wanted, const char *words)
{
    if (found != wanted || !strstr(tl_last_error(), words))
        fail_msg("%s:%d: wanted status %d with \"%s\", but got %d: %s", file, line, wanted, words,
                 found, found ? tl_last_error() : "");
}

tl_device tested_device(void)
{
    const char *name = getenv("TENLO_TEST_DEVICE");
    if (name && strcmp(name, "cuda") == 0)
        return TL_DEVICE_CUDA;
    return TENLO_WITH_LLVM && !(name && strcmp(name, "ref") == 0) ? TL_DEVICE_CPU
                                                                  : TL_DEVICE_REFERENCE;
}

bool is_long_run(void)
{
    return getenv("TENLO_LONG") != NULL;
}

bool passes_in_child(bool (*check)(void *), void *state)
{
    enum { DEADLINE_S = 240 };
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL); /* cmocka's handler would go on with the next test */
        alarm(DEADLINE_S);
        bool passed = check(state);
        fflush(stdout);
        _exit(!passed);
    }
    int status = -1;
    if (child > 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status))
        print_error("the child ended with: %s\n", strsignal(WTERMSIG(status)));
    return status == 0;
}

static float element(int row, int column)
{
    return (float)((row * 7 + column * 3) % 11 - 5) / 8;
}

static float slope(int variant)
{
    return 1.0f / (float)(variant + 2);
}

void build_net(tl_context *cx, int variant)
{
    float weights[NET_WIDTH][NET_WIDTH];
    for (int i = 0; i < NET_WIDTH; i++)
        for (int j = 0; j < NET_WIDTH; j++)
            weights[i][j] = element(j, i);
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(tl_symbol(cx, "rows"), NET_WIDTH));
    tl_tensor *w = tl_constant(cx, "w", TL_F32, TL_SHAPE(NET_WIDTH, NET_WIDTH), weights);
    tl_tensor *hidden = tl_leaky_relu(cx, tl_matmul(cx, x, w), slope(variant));
    tl_output(cx, "y", tl_sub(cx, hidden, tl_max(cx, hidden, TL_INTS(0), true)));
}

bool is_net_result(int variant, net_data y)
{
    for (int j = 0; j < NET_WIDTH; j++) {
        float hidden[NET_ROWS] = {0}, most = -INFINITY;
        for (int i = 0; i < NET_ROWS; i++) {
            for (int k = 0; k < NET_WIDTH; k++)
                hidden[i] += element(i, k) * element(j, k);
            hidden[i] *= hidden[i] < 0 ? slope(variant) : 1;
            most = fmaxf(most, hidden[i]);
        }
        for (int i = 0; i < NET_ROWS; i++)
            if (!(fabsf(y[i][j] - (hidden[i] - most)) < 1e-5f))
                return false;
    }
    return true;
}

tl_status compile_net(int variant, const tl_options *options, tl_program **program)
{
    tl_context *cx = tl_context_create();
    build_net(cx, variant);
    tl_status status = tl_compile(cx, options, program);
    tl_context_free(cx);
    return status;
}

tl_status run_net(const tl_program *program, tl_device device, const tl_run_options *options,
                  net_data y)
{
    for (int i = 0; i < NET_ROWS; i++)
        for (int j = 0; j < NET_WIDTH; j++)
            y[i][j] = element(i, j);
    tl_run_options ours = options ? *options : *TL_RUN_OPTIONS();
    const int64_t rows = NET_ROWS;
    ours.symbols = &rows;
    void *input = NULL, *output = NULL;
    tl_status status = tl_device_alloc(device, sizeof(net_data), &input);
    if (!status)
        status = tl_device_alloc(device, sizeof(net_data), &output);
    if (!status)
        status = tl_device_write(device, input, y, sizeof(net_data));
    if (!status)
        status = tl_run_with(program, (const void *[]){input}, &output, &ours);
    if (!status)
        status = tl_device_read(device, y, output, sizeof(net_data));
    tl_device_free(device, input);
    tl_device_free(device, output);
    return status;
}

tl_status try_net(int variant, const tl_options *options)
{
    tl_program *program;
    net_data y;
    tl_status status = compile_net(variant, options, &program);
    if (!status)
        status = run_net(program, options->device, NULL, y);
    tl_program_free(program);
    return status || is_net_result(variant, y) ? status : tl_fail(TL_ERR_INTERNAL, "wrong result");
}
