/* Runs a library named "model" once for each request on standard input, which is the symbols and
 * then the inputs, and writes the outputs. It knows nothing of tenlo.
 *
 *     host RUNS [WEIGHTS] */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef ON_GPU
#include <cuda.h>
#endif

static void check(int status)
{
    if (status) {
        fprintf(stderr, "%s\n", model_error());
        exit(1);
    }
}

static void *receive(size_t bytes)
{
    void *data = malloc(bytes + 1);
    if (!data || fread(data, 1, bytes, stdin) != bytes)
        exit(2);
    return data;
}

#ifdef ON_GPU

static void *to_device(void *data, size_t bytes)
{
    CUdevice device;
    CUcontext context;
    CUdeviceptr copy;
    if (cuInit(0) || cuDeviceGet(&device, 0) || cuDevicePrimaryCtxRetain(&context, device) ||
        cuCtxSetCurrent(context) || cuMemAlloc(&copy, bytes + 1) || cuMemcpyHtoD(copy, data, bytes))
        exit(2);
    return (void *)copy;
}

static void *from_device(void *data, size_t bytes)
{
    void *copy = malloc(bytes + 1);
    if (!copy || cuMemcpyDtoH(copy, (CUdeviceptr)data, bytes))
        exit(2);
    return copy;
}

#else
#define to_device(data, bytes) (data)
#define from_device(data, bytes) (data)
#endif

static void serve(void)
{
    const void *inputs[model_input_count + 1];
    void *outputs[model_output_count];
    const int64_t *symbols = receive(model_symbol_count * sizeof *symbols);
    model_port port;
    for (int i = 0; i < model_input_count; i++) {
        check(model_input(i, symbols, &port));
        inputs[i] = to_device(receive(port.bytes), port.bytes);
    }
    for (int i = 0; i < model_output_count; i++) {
        check(model_output(i, symbols, &port));
        outputs[i] = to_device(memset(malloc(port.bytes + 1), 0xA5, port.bytes), port.bytes);
    }
    check(model_run_with(inputs, outputs, symbols, NULL));
    check(model_wait(NULL));
    for (int i = 0; i < model_output_count; i++) {
        check(model_output(i, symbols, &port));
        fwrite(from_device(outputs[i], port.bytes), 1, port.bytes, stdout);
    }
}

int main(int argc, char **argv)
{
    if (argc > 2)
        check(model_load(argv[2], 0));
    for (int runs = atoi(argv[1]); runs > 0; runs--)
        serve();
    model_unload();
    return 0;
}
