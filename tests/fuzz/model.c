/* ONNX models: loads one, imports it, and lowers it to loops. scripts/fuzz brings the seeds. */
#include "tests/fuzz/harness.h"

#include <tenlo/onnx.h>

void fuzz_prepare(void)
{
    write_file("weights.bin", tl_bytes_of_text("enough bytes for a small external tensor"));
}

static void bind_ones(tl_onnx_model *model, int input, const tl_onnx_port *port)
{
    char data[256] = {0};
    size_t size = tl_dtype_size(port->dtype);
    tl_array value = {port->dtype, port->rank, .bytes = size, .data = data};
    for (int axis = 0; axis < port->rank; axis++) {
        value.dims[axis] = port->dims[axis] < 0 ? 1 : port->dims[axis];
        if (__builtin_mul_overflow(value.bytes, value.dims[axis], &value.bytes) ||
            value.bytes > sizeof data)
            return;
    }
    for (size_t at = 0; at < value.bytes; at += size)
        data[at] = 1;
    is_taken(tl_onnx_bind(model, input, &value));
}

void fuzz_one(tl_bytes input)
{
    write_file("input", input);
    tl_onnx_model *model;
    if (!is_taken(tl_onnx_load("input", &model)))
        return;
    tl_onnx_port port;
    for (int i = 0; i < tl_onnx_input_count(model); i++)
        if (is_taken(tl_onnx_input(model, i, &port)) && port.needs_value)
            bind_ones(model, i, &port);
    for (int i = 0; i < tl_onnx_output_count(model); i++)
        is_taken(tl_onnx_output(model, i, &port));

    tl_context *cx = tl_context_create();
    is_taken(tl_onnx_import(model, cx));
    tl_onnx_free(model);
    /* The later stages are slow, and would starve the importer. */
    const char *text;
    bool goes_far = tl_checksum(0, input) % 8 == 0;
    is_taken(
        tl_emit(cx, TL_OPTIONS(.threads = 1), goes_far ? TL_STAGE_LOOPS : TL_STAGE_EXPR, &text));
    tl_context_free(cx);
}
