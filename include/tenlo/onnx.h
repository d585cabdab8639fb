/* Reading ONNX models into a context. docs/onnx.md lists the operators.
 *
 *     tl_onnx_model *model;
 *     tl_onnx_load("model.onnx", &model);
 *     tl_onnx_fix_dim(model, "batch", 8);
 *     tl_onnx_import(model, cx);
 *     tl_onnx_free(model);
 *     tl_compile(cx, NULL, &program);
 *
 * In a build without ONNX, every call that returns a status returns TL_ERR_UNSUPPORTED. */
#ifndef TENLO_ONNX_H
#define TENLO_ONNX_H

#include <tenlo/program.h>

/* A dense, row-major tensor in the host's memory. */
typedef struct tl_array {
    tl_dtype dtype;
    int rank;
    int64_t dims[TL_MAX_RANK];
    size_t bytes;
    void *data;
} tl_array;

/* One thread uses a model at a time. The names that it hands out live as long as it does. */
typedef struct tl_onnx_model tl_onnx_model;

/* Checks the graph's structure, but not yet its operators. On failure *model is NULL.
 * The weights stay in the file until tl_compile reads them, so nothing may write to it while the
 * model lives, or a context that it was imported into; a later import or compile then fails. It may
 * be renamed or deleted. The same holds for files of external data. A program needs none of them,
 * unless it has `map_weights`. */
TL_API tl_status tl_onnx_load(const char *path, tl_onnx_model **model);
/* The same for the contents of such a file, which it copies. External data is refused. */
TL_API tl_status tl_onnx_load_bytes(const void *bytes, size_t count, tl_onnx_model **model);
TL_API void tl_onnx_free(tl_onnx_model *model);

/* The type of a port that declares none. That of an output is known after an import. */
#define TL_ONNX_UNDECLARED ((tl_dtype)-1)

/* An input or output, as the model declares it. An integer of 4 or 2 bits is given as i8 or u8,
 * with a byte for each element, and a float of up to 8 bits as the u8 of its bits. */
typedef struct tl_onnx_port {
    const char *name;
    tl_dtype dtype;
    int rank;                  /* -1 if the shape is undeclared */
    int64_t dims[TL_MAX_RANK]; /* -1 for a named dimension that is not fixed */
    /* NULL where the model gives a size. An open, unnamed axis 0 of x is called "x.0". */
    const char *dim_names[TL_MAX_RANK];
    bool needs_value; /* an input whose value decides a shape, such as Reshape's second */
} tl_onnx_port;

/* Initializers are constants, and are not among the inputs even if the model lists them there. */
TL_API int tl_onnx_input_count(const tl_onnx_model *model);
TL_API int tl_onnx_output_count(const tl_onnx_model *model);
TL_API tl_status tl_onnx_input(const tl_onnx_model *model, int which, tl_onnx_port *port);
TL_API tl_status tl_onnx_output(const tl_onnx_model *model, int which, tl_onnx_port *port);

/* A kind of operator that the model uses. They are in alphabetical order. */
typedef struct tl_onnx_operator {
    const char *name;
    int node_count;
    bool supported;
} tl_onnx_operator;

TL_API int tl_onnx_operator_count(const tl_onnx_model *model);
TL_API tl_status tl_onnx_operator_at(const tl_onnx_model *model, int which, tl_onnx_operator *op);

/* Gives a named dimension of the inputs a size, for later imports. -1 makes it symbolic again. */
TL_API tl_status tl_onnx_fix_dim(tl_onnx_model *model, const char *name, int64_t size);

/* Replaces an input's type, rank, sizes and names of dimensions by the port's, for later imports.
 * An input that lacks a type or a rank needs this, and so does a name that stands for sizes that
 * differ. An axis with a name takes no notice of `dims`. */
TL_API tl_status tl_onnx_declare_input(tl_onnx_model *model, int input, const tl_onnx_port *port);

/* Copies a value that later imports take as a constant in place of an input. The program keeps the
 * input, so that positions stay the model's, but never reads it. A library from tl_aot, whose
 * host may not know the value, refuses a run with another, and so does a program with
 * `check_bound_inputs`. */
TL_API tl_status tl_onnx_bind(tl_onnx_model *model, int input, const tl_array *value);

/* Declares the model's inputs and outputs in the context, in order. A dimension that is not fixed
 * becomes the tl_symbol of its name. A failure also sticks to the context. */
TL_API tl_status tl_onnx_import(tl_onnx_model *model, tl_context *cx);

/* Something that stops a model from being imported. */
typedef struct tl_onnx_obstacle {
    tl_status status;
    bool is_certain;     /* false in a branch whose condition is not known */
    const char *message; /* valid only during the report */
} tl_onnx_obstacle;

/* Tries an import that goes on past its failures, and reports each of the first 256 obstacles. To
 * find some is no failure of this call. It counts as an import for tl_onnx_computes_in. */
TL_API tl_status tl_onnx_diagnose(tl_onnx_model *model,
                                  void (*report)(void *state, const tl_onnx_obstacle *obstacle),
                                  void *state);

/* Whether a node gave a result of this type in the last import. */
TL_API bool tl_onnx_computes_in(const tl_onnx_model *model, tl_dtype dtype);

/* Files that hold one TensorProto, as in ONNX's tests. Free the data and the name that were read
 * with tl_device_free(TL_DEVICE_CPU, pointer). A tensor without a name has "". */
TL_API tl_status tl_onnx_read_tensor(const char *path, tl_array *array);
TL_API tl_status tl_onnx_read_named_tensor(const char *path, char **name, tl_array *array);
TL_API tl_status tl_onnx_write_tensor(const char *path, const char *name, const tl_array *array);

#endif
