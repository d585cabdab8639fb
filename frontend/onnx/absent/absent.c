/* The public calls in a build without ONNX. */
#include <tenlo/expr.h>
#include <tenlo/onnx.h>

#include "support/error.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static const char reason[] = "this build of tenlo cannot read ONNX files: install protobuf-c and "
                             "its compiler, and configure with -DTENLO_WITH_ONNX=ON";

static tl_status absent(void)
{
    return tl_fail(TL_ERR_UNSUPPORTED, "%s", reason);
}

tl_status tl_onnx_load(const char *path, tl_onnx_model **model)
{
    if (model)
        *model = NULL;
    return absent();
}

tl_status tl_onnx_load_bytes(const void *bytes, size_t count, tl_onnx_model **model)
{
    return tl_onnx_load(NULL, model);
}

void tl_onnx_free(tl_onnx_model *model)
{
}

int tl_onnx_input_count(const tl_onnx_model *model)
{
    return 0;
}

int tl_onnx_output_count(const tl_onnx_model *model)
{
    return 0;
}

int tl_onnx_operator_count(const tl_onnx_model *model)
{
    return 0;
}

tl_status tl_onnx_input(const tl_onnx_model *model, int which, tl_onnx_port *port)
{
    return absent();
}

tl_status tl_onnx_output(const tl_onnx_model *model, int which, tl_onnx_port *port)
{
    return absent();
}

tl_status tl_onnx_operator_at(const tl_onnx_model *model, int which, tl_onnx_operator *op)
{
    return absent();
}

tl_status tl_onnx_fix_dim(tl_onnx_model *model, const char *name, int64_t size)
{
    return absent();
}

tl_status tl_onnx_declare_input(tl_onnx_model *model, int input, const tl_onnx_port *port)
{
    return absent();
}

tl_status tl_onnx_bind(tl_onnx_model *model, int input, const tl_array *value)
{
    return absent();
}

tl_status tl_onnx_import(tl_onnx_model *model, tl_context *cx)
{
    tl_reject(cx, TL_ERR_UNSUPPORTED, reason);
    return absent();
}

tl_status tl_onnx_diagnose(tl_onnx_model *model,
                           void (*report)(void *state, const tl_onnx_obstacle *obstacle),
                           void *state)
{
    return absent();
}

bool tl_onnx_computes_in(const tl_onnx_model *model, tl_dtype dtype)
{
    return false;
}

tl_status tl_onnx_read_tensor(const char *path, tl_array *array)
{
    return absent();
}

tl_status tl_onnx_read_named_tensor(const char *path, char **name, tl_array *array)
{
    return absent();
}

tl_status tl_onnx_write_tensor(const char *path, const char *name, const tl_array *array)
{
    return absent();
}
