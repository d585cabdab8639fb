/* Uses both the compiler and the ONNX reader, so that all their dependencies are linked. */
#include <stdio.h>

#include <tenlo/tenlo.h>

int main(void)
{
    tl_onnx_model *model;
    if (tl_onnx_load("no such model.onnx", &model) == TL_OK)
        return 1;

    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_relu(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(2))));
    bool has_cpu = tl_device_describe(TL_DEVICE_CPU, NULL, 0) == TL_OK;
    tl_device device = has_cpu ? TL_DEVICE_CPU : TL_DEVICE_REFERENCE;
    tl_program *program;
    float x[] = {-1, 2}, y[] = {9, 9};
    if (tl_compile(cx, TL_OPTIONS(.device = device), &program) != TL_OK ||
        tl_run(program, (const void *[]){x}, (void *[]){y}) != TL_OK)
        fprintf(stderr, "%s\n", tl_last_error());
    tl_program_free(program);
    tl_context_free(cx);
    return y[0] == 0 && y[1] == 2 ? 0 : 1;
}
