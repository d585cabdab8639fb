/* A loaded model: the parsed file, with every name resolved. */
#ifndef TL_FRONTEND_ONNX_MODEL_H
#define TL_FRONTEND_ONNX_MODEL_H

#include "frontend/onnx/file.h"
#include "frontend/onnx/tensor.h"
#include "support/vec.h"

enum { TL_ONNX_ABSENT = -1, TL_ONNX_NEWEST_OPSET = 29 };

/* What a value follows from. A host binds small inputs that decide a shape, but not data. */
typedef enum tl_onnx_origin { TL_ONNX_SETTINGS, TL_ONNX_FEW_FLOATS, TL_ONNX_DATA } tl_onnx_origin;

/* A named tensor of the graph. Nodes and ports refer to it by its position. */
typedef struct tl_onnx_value {
    const char *name;
    int producer; /* a node's position, or absent */
    TlPb__Tensor *initializer;
    bool is_multiplied; /* by a node that tensor cores may take */
    bool decides_shape; /* so its elements must be known at import */
    tl_onnx_origin origin;
} tl_onnx_value;

/* A node in a branch or a body is imported only while its gate holds the given value. */
typedef struct tl_onnx_guard {
    int gate; /* a node's position, or absent */
    bool when;
} tl_onnx_guard;

typedef struct tl_onnx_node {
    const TlPb__Node *proto;
    int position;
    const char *kind;                /* the operator, after its domain if that is not ONNX's own */
    const struct tl_onnx_rule *rule; /* NULL if it is not supported */
    int64_t opset;
    tl_onnx_guard guard;

    bool is_needed;        /* by some output, in some branch */
    int *inputs, *outputs; /* values; an optional one may be absent */
    int input_count, output_count;
    /* Of a node with subgraphs, whose inputs are its own, then those of its body, then their
     * results. */
    int gate; /* the position of the node that comes before those of the subgraphs; else absent */
    int own_input_count, body_input_count;
} tl_onnx_node;

typedef struct tl_onnx_end {
    const TlPb__Port *proto;
    int value;
    int type_code, rank; /* as the model or the host declares them: 0 and -1 if neither does */
    int computed_code;   /* an output's type in the last import */
    int64_t dims[TL_MAX_RANK];
    const char *dim_names[TL_MAX_RANK];
    tl_array bound; /* an input's value from tl_onnx_bind, if data is not NULL */
} tl_onnx_end;

typedef struct tl_onnx_dim {
    const char *name;
    int64_t size; /* -1 until it is fixed */
} tl_onnx_dim;

typedef struct tl_onnx_data_file {
    const char *location; /* as the model names it */
    tl_mapping *mapping;
} tl_onnx_data_file;

struct tl_onnx_model {
    tl_arena arena;
    tl_mapping *file;
    TL_VEC(tl_onnx_data_file) data_files;
    const TlPb__Model *proto; /* the file's message */
    int64_t opset;
    TL_VEC(tl_onnx_value) values; /* sorted by name */
    TL_VEC(tl_onnx_node) nodes;
    TL_VEC(const tl_onnx_node *) order; /* the same, each after those that it reads */
    TL_VEC(tl_onnx_end) inputs, outputs;
    TL_VEC(tl_onnx_dim) dims;
    TL_VEC(tl_onnx_operator) operators;
    unsigned result_types; /* a bit for each tl_dtype that a node gave in the last import */
};

/* "node 'name' (Conv)", or "node 3 (Conv)" for one without a name. */
const char *tl_onnx_node_title(tl_arena *arena, const tl_onnx_node *node);

bool tl_onnx_decides_shape(const tl_onnx_model *model, const tl_onnx_node *node);

/* Reads what the ports declare, and lists the inputs' open dimensions in model->dims. */
void tl_onnx_read_ports(tl_onnx_model *model);

/* Gives a port whatever type or shape it lacks, from its bound value. */
void tl_onnx_complete_port(tl_onnx_port *port, const tl_array *value);

/* Raises unless the value has the port's type and the sizes that it fixes. */
void tl_onnx_check_fit(tl_arena *arena, const tl_onnx_port *port, const tl_array *value);

#endif
