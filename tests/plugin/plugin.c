/* Uses both the compiler and the ONNX reader, so that all their dependencies are linked. */
#include "plugin.h"

#include <tenlo/tenlo.h>

bool plugin_sine(double value, double *result)
{
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_sin(cx, tl_input(cx, "x", TL_F64, TL_NONE)));
    tl_device device = TENLO_WITH_LLVM ? TL_DEVICE_CPU : TL_DEVICE_REFERENCE;
    tl_program *program;
    tl_status status = tl_compile(cx, TL_OPTIONS(.device = device), &program);
    if (status == TL_OK)
        status = tl_run(program, (const void *[]){&value}, (void *[]){result});
    tl_program_free(program);
    tl_context_free(cx);
    return status == TL_OK;
}

bool plugin_can_load(const char *model_path)
{
    tl_onnx_model *model = NULL;
    tl_status status = tl_onnx_load(model_path, &model);
    tl_onnx_free(model);
    return status == TL_OK;
}
