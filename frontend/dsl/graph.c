/* The functions of tenlo/graph.h: contexts, the leaves and outputs of a graph, and queries. */
#include "frontend/dsl/builder.h"
#include "ir/scalar/scalar.h"
#include "support/heap.h"
#include "support/limits.h"

#include <string.h>

tl_context *tl_context_create(void)
{
    return tl_heap_zeroed(1, sizeof(tl_context));
}

void tl_context_free(tl_context *cx)
{
    if (!cx)
        return;
    for (int i = 0; i < cx->files.count; i++)
        tl_mapping_release(cx->files.at[i]);
    tl_arena_free(&cx->ir.arena);
    tl_heap_free(cx);
}

tl_status tl_context_status(const tl_context *cx)
{
    if (!cx)
        return tl_fail(TL_ERR_MEMORY, "the context is NULL, as when memory runs out");
    return cx->status == TL_OK ? TL_OK : tl_fail(cx->status, "%s", cx->message);
}

tl_graph tl_context_graph(const tl_context *cx)
{
    return (tl_graph){.symbols = TL_ITEMS(cx->symbols),
                      .inputs = TL_ITEMS(cx->inputs),
                      .outputs = TL_ITEMS(cx->outputs),
                      .output_names = cx->output_names.at,
                      .requirements = TL_ITEMS(cx->requirements),
                      .requirement_messages = cx->requirement_messages.at,
                      .strided = cx->strided.at,
                      .strided_count = cx->strided.count,
                      .aliases = cx->aliases.at,
                      .alias_count = cx->aliases.count};
}

tl_block tl_context_block(const tl_context *cx)
{
    return (tl_block){cx->outputs, cx->controls, cx->checks, cx->requirements,
                      .requirement_messages = cx->requirement_messages};
}

static tl_node *build_symbol(tl_request *r)
{
    tl_context *cx = r->cx;
    const char *name = tl_new_name(r, NULL);
    tl_node *symbol = tl_map_get(&cx->symbols_by_name, name);
    if (symbol)
        return symbol;
    if (cx->symbols.count == TL_MOST_SYMBOLS)
        tl_refuse(r, TL_ERR_UNSUPPORTED, "%s is one more than the limit of %d symbols", name,
                  TL_MOST_SYMBOLS);
    tl_head head = {.op = TL_IR_SYMBOL, .type = TL_INDEX, .arg = cx->symbols.count, .data = name};
    symbol = tl_ir_intern(r->ir, head, TL_NO_NODES);
    TL_PUSH(&r->ir->arena, &cx->symbols, symbol);
    tl_map_put(&r->ir->arena, &cx->symbols_by_name, name, symbol);
    return symbol;
}

tl_extent tl_symbol(tl_context *cx, const char *name)
{
    return tl_as_extent(cx,
                        tl_build(cx, build_symbol, (tl_request){.name = "symbol", .text = name}));
}

/* The shape of an input or constant, whose name starts any message from here on. */
static tl_node *leaf_shape(tl_request *r)
{
    if (r->text)
        r->name = tl_format(&r->ir->arena, "%s %s", r->name, r->text);
    tl_check_dtype(r, r->dtype);
    tl_axes dims = tl_shape_dims(r, r->ints);
    tl_check_size(r, r->dtype, TL_ITEMS(dims));
    return tl_ir_tuple(r->ir, TL_ITEMS(dims));
}

static tl_node *build_input(tl_request *r)
{
    tl_context *cx = r->cx;
    const char *name = tl_new_name(r, &cx->inputs_by_name);
    tl_node *shape = leaf_shape(r);
    tl_head head = {.op = TL_IR_INPUT, .type = r->dtype, .arg = cx->inputs.count, .data = name};
    tl_node *input = tl_ir_intern(r->ir, head, TL_LIST(shape));
    TL_PUSH(&r->ir->arena, &cx->inputs, input);
    tl_map_put(&r->ir->arena, &cx->inputs_by_name, name, input);
    return input;
}

tl_tensor *tl_input(tl_context *cx, const char *name, tl_dtype dtype, tl_shape shape)
{
    return tl_build(cx, build_input,
                    (tl_request){.name = "input", .text = name, .dtype = dtype, .ints = shape});
}

static tl_node *build_output(tl_request *r)
{
    tl_context *cx = r->cx;
    tl_arena *arena = &r->ir->arena;
    const char *name = tl_new_name(r, &cx->outputs_by_name);
    r->name = tl_format(arena, "output %s", name);
    tl_node *value = tl_as_operand(r, r->inputs.at[0]);
    if (!tl_is_tensor(value))
        value = tl_ir_compute(r->ir, "scalar", TL_NO_NODES, value);
    TL_PUSH(arena, &cx->output_names, name);
    TL_PUSH(arena, &cx->outputs, value);
    tl_map_put(arena, &cx->outputs_by_name, name, value);
    return value;
}

void tl_output(tl_context *cx, const char *name, tl_tensor *value)
{
    tl_build(cx, build_output,
             (tl_request){.name = "output", .text = name, .inputs = TL_LIST(value)});
}

int tl_input_count(const tl_context *cx)
{
    return cx ? cx->inputs.count : 0;
}

int tl_output_count(const tl_context *cx)
{
    return cx ? cx->outputs.count : 0;
}

typedef struct constant_source {
    const void *data;
    tl_mapping *file; /* or NULL */
} constant_source;

static void keep_file(tl_context *cx, tl_mapping *file)
{
    for (int i = cx->files.count - 1; i >= 0; i--)
        if (cx->files.at[i] == file)
            return;
    TL_PUSH(&cx->ir.arena, &cx->files, file);
    tl_mapping_retain(file);
}

static const void *copy_elements(tl_request *r, const void *data, size_t size)
{
    unsigned char *bytes = tl_alloc(&r->ir->arena, size, 1);
    if (size)
        memcpy(bytes, data, size);
    for (size_t i = 0; r->dtype == TL_BOOL && i < size; i++)
        bytes[i] = bytes[i] != 0;
    return bytes;
}

static size_t constant_bytes(tl_request *r, tl_node *shape)
{
    size_t size = tl_dtype_size(r->dtype);
    TL_EACH(extent, tl_sources(shape)) {
        if (!tl_is_const(extent))
            tl_refuse(r, TL_ERR_SHAPE, "the shape %s is symbolic",
                      tl_describe_dims(r, tl_sources(shape)));
        size *= (size_t)extent->arg;
    }
    return size;
}

static tl_node *make_constant(tl_request *r, tl_node *shape, constant_source source)
{
    tl_arena *arena = &r->ir->arena;
    size_t size = constant_bytes(r, shape);
    if (size && !source.data)
        tl_refuse(r, TL_ERR_ARGUMENT, "the data is NULL");

    tl_constant_data *data = TL_NEW(arena, tl_constant_data, 1);
    data->name = r->text && *r->text ? tl_format(arena, "%s", r->text) : "constant";
    /* A file's bools may be other than 0 and 1. */
    if (source.file && tl_mapping_holds(source.file, source.data) && r->dtype != TL_BOOL) {
        keep_file(r->cx, source.file);
        data->bytes = source.data;
        data->file = source.file;
    } else {
        data->bytes = copy_elements(r, source.data, size);
    }
    tl_head head = {
        .op = TL_IR_CONSTANT, .type = r->dtype, .arg = r->ir->next_identity++, .data = data};
    return tl_ir_intern(r->ir, head, TL_LIST(shape));
}

static tl_node *build_constant(tl_request *r)
{
    return make_constant(r, leaf_shape(r), *(const constant_source *)r->more);
}

tl_tensor *tl_constant_from(tl_context *cx, tl_mapping *file, const char *name, tl_dtype dtype,
                            tl_shape shape, const void *data)
{
    constant_source source = {data, file};
    return tl_build(
        cx, build_constant,
        (tl_request){
            .name = "constant", .text = name, .dtype = dtype, .ints = shape, .more = &source});
}

tl_tensor *tl_constant(tl_context *cx, const char *name, tl_dtype dtype, tl_shape shape,
                       const void *data)
{
    return tl_constant_from(cx, NULL, name, dtype, shape, data);
}

/* A context maps each file once, by whatever path it is named. */
static tl_mapping *mapping_of(tl_request *r, const char *path)
{
    tl_context *cx = r->cx;
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    for (int i = 0; exists && i < cx->files.count; i++) {
        tl_mapping *file = cx->files.at[i];
        if (file->serves_programs && file->facts.st_dev == facts.st_dev &&
            file->facts.st_ino == facts.st_ino)
            return file;
    }
    /* The slot comes first, so that running out of memory cannot leak the mapping. */
    TL_PUSH(&r->ir->arena, &cx->files, NULL);
    tl_mapping **slot = &cx->files.at[cx->files.count - 1];
    tl_status status = tl_mapping_open(path, "a file of weights", slot);
    if (status != TL_OK) {
        tl_mapping_release(cx->files.at[--cx->files.count]);
        tl_refuse(r, status, "%s", tl_last_error());
    }
    (*slot)->serves_programs = true;
    return *slot;
}

static tl_node *build_file_constant(tl_request *r)
{
    const char *path = r->more;
    tl_node *shape = leaf_shape(r);
    size_t size = constant_bytes(r, shape), offset = (size_t)r->integer;
    if (!path || r->integer < 0)
        tl_refuse(r, TL_ERR_ARGUMENT, path ? "the offset is negative" : "the path is NULL");
    tl_mapping *file = mapping_of(r, path);
    bool fits = offset <= file->size && size <= file->size - offset;
    /* Bools are copied now, and a file that has grown is not truncated. */
    if ((r->dtype == TL_BOOL || !fits) && tl_mapping_check(file) != TL_OK)
        tl_refuse(r, TL_ERR_FILE, "%s", tl_last_error());
    if (!fits)
        tl_refuse(r, TL_ERR_FILE,
                  "%s is truncated: it has %zu bytes, but %zu are needed from offset %zu on", path,
                  file->size, size, offset);
    return make_constant(r, shape, (constant_source){file->bytes + offset, file});
}

tl_tensor *tl_file_constant(tl_context *cx, const char *name, tl_dtype dtype, tl_shape shape,
                            const char *path, int64_t offset)
{
    return tl_build(cx, build_file_constant,
                    (tl_request){.name = "file_constant",
                                 .text = name,
                                 .dtype = dtype,
                                 .ints = shape,
                                 .integer = offset,
                                 .more = path});
}

/* The one index that may lie beyond TL_INDEX_LIMIT. No arithmetic is done on such a one: it is
 * given a type first. */
static tl_node *build_int(tl_request *r)
{
    return tl_ix(r->ir, r->integer);
}

tl_tensor *tl_int(tl_context *cx, int64_t value)
{
    return tl_build(cx, build_int, (tl_request){.name = "int", .integer = value});
}

static tl_node *build_float(tl_request *r)
{
    tl_bits bits = tl_scalar_from_double(TL_F64, r->numbers[0]);
    tl_head head = {.op = TL_IR_LITERAL, .type = TL_F32, .arg = (int64_t)bits};
    return tl_ir_intern(r->ir, head, TL_NO_NODES);
}

tl_tensor *tl_float(tl_context *cx, double value)
{
    return tl_build(cx, build_float, (tl_request){.name = "float", .numbers = {value}});
}

tl_dtype tl_dtype_of(const tl_tensor *x)
{
    return !x ? TL_F32 : x->type == TL_INDEX ? TL_I64 : (tl_dtype)x->type;
}

int tl_rank(const tl_tensor *x)
{
    return x ? tl_dims(x).count : 0;
}

static tl_node *query_shape(tl_request *r)
{
    tl_list dims = tl_dims(r->inputs.at[0]);
    tl_extent *extents = TL_NEW(&r->ir->arena, tl_extent, dims.count);
    for (int axis = 0; axis < dims.count; axis++)
        extents[axis] = tl_extent_handle(r, dims.at[axis]);
    *(tl_shape *)r->answer = (tl_shape){extents, dims.count};
    return NULL;
}

tl_shape tl_shape_of(tl_context *cx, tl_tensor *x)
{
    /* A host that checks once, at the end, may index the shape that it expected. */
    static const tl_extent zeros[TL_MAX_RANK];
    tl_shape shape = {zeros, 0};
    tl_build(cx, query_shape,
             (tl_request){.name = "shape_of", .inputs = TL_LIST(x), .answer = &shape});
    return shape;
}

static tl_node *query_dim(tl_request *r)
{
    tl_node *x = r->inputs.at[0];
    int axis = tl_axis_of(r, x, r->axis);
    *(tl_extent *)r->answer = tl_extent_handle(r, tl_dims(x).at[axis]);
    return NULL;
}

tl_extent tl_dim(tl_context *cx, tl_tensor *x, int axis)
{
    tl_extent extent = 0;
    tl_build(cx, query_dim,
             (tl_request){.name = "dim", .inputs = TL_LIST(x), .axis = axis, .answer = &extent});
    return extent;
}
