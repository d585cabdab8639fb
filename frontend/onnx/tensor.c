#include "frontend/onnx/tensor.h"

#include <inttypes.h>
#include <string.h>

#include "frontend/onnx/file.h"
#include "frontend/onnx/outline.h"
#include "support/heap.h"
#include "support/text.h"
#include "support/vec.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ONNX's raw data is little-endian");

const char *tl_onnx_describe(tl_arena *arena, tl_dtype dtype, tl_ints dims,
                             const char *const *names)
{
    tl_text text = {.arena = arena};
    tl_text_add(&text, "%s[", tl_dtype_name(dtype));
    for (int d = 0; d < dims.count; d++) {
        tl_text_add(&text, "%s", d ? ", " : "");
        if (dims.at[d] < 0 && names)
            tl_text_add(&text, "%s", names[d]);
        else
            tl_text_add(&text, "%" PRId64, dims.at[d]);
    }
    tl_text_add(&text, "]");
    return tl_text_string(&text);
}

/* False if a size is negative or the total overflows. */
static bool count_bytes(const tl_array *array, size_t *bytes)
{
    *bytes = tl_dtype_size(array->dtype);
    for (int d = 0; d < array->rank; d++)
        if (array->dims[d] < 0 || __builtin_mul_overflow(*bytes, (size_t)array->dims[d], bytes))
            return false;
    return true;
}

tl_status tl_onnx_check_array(const tl_array *array)
{
    size_t bytes;
    if (!array || (array->bytes && !array->data))
        return tl_fail(TL_ERR_ARGUMENT, "the array or its data is NULL");
    if (!tl_dtype_size(array->dtype) || array->rank < 0 || array->rank > TL_MAX_RANK ||
        !count_bytes(array, &bytes))
        return tl_fail(TL_ERR_ARGUMENT, "the array's element type or shape is not valid");
    if (bytes != array->bytes)
        return tl_fail(TL_ERR_ARGUMENT, "the array holds %zu bytes, but its shape takes %zu",
                       array->bytes, bytes);
    return TL_OK;
}

/* Where a tensor keeps its elements. A typed field may be wider than they are. */
typedef struct storage {
    void *at;
    size_t count, width;
} storage;

static storage typed_field(const TlPb__Tensor *tensor, tl_dtype dtype)
{
    switch (dtype) {
    case TL_F32: return (storage){tensor->float_data, tensor->n_float_data, 4};
    case TL_F64: return (storage){tensor->double_data, tensor->n_double_data, 8};
    case TL_I64: return (storage){tensor->int64_data, tensor->n_int64_data, 8};
    case TL_U32:
    case TL_U64: return (storage){tensor->uint64_data, tensor->n_uint64_data, 8};
    default: return (storage){tensor->int32_data, tensor->n_int32_data, 4};
    }
}

static void *narrow(tl_arena *arena, storage from, size_t width)
{
    char *to = tl_alloc(arena, from.count, width);
    for (size_t i = 0; i < from.count; i++)
        memcpy(to + i * width, (char *)from.at + i * from.width, width);
    return to;
}

/* For each byte that holds elements. A typed field does not pack elements of 6 bits. */
static size_t stored_bits(const TlPb__Tensor *tensor)
{
    const tl_onnx_narrow *narrow = tl_onnx_narrow_of(tensor->data_type);
    return !narrow || (narrow->bits == 6 && tensor->n_int32_data) ? 8 : (size_t)narrow->bits;
}

static size_t packed_bytes(const TlPb__Tensor *tensor, size_t unpacked)
{
    size_t bits = stored_bits(tensor);
    return unpacked / 8 * bits + (unpacked % 8 * bits + 7) / 8;
}

size_t tl_onnx_stored_bytes(const TlPb__Tensor *tensor)
{
    tl_array array = {.rank = (int)tensor->n_dims};
    if (tensor->n_dims > TL_MAX_RANK || tl_onnx_dtype(tensor->data_type, "", &array.dtype) != TL_OK)
        return 0;
    for (int d = 0; d < array.rank; d++)
        array.dims[d] = tensor->dims[d];
    return count_bytes(&array, &array.bytes) ? packed_bytes(tensor, array.bytes) : 0;
}

tl_array tl_onnx_decode_packed(tl_arena *arena, const TlPb__Tensor *tensor, const char *what)
{
    tl_array array = {.rank = (int)tensor->n_dims};
    tl_raise_if(arena, tl_onnx_dtype(tensor->data_type, what, &array.dtype));
    if (tensor->data_location == TL_ONNX_EXTERNAL)
        tl_raise(arena, TL_ERR_UNSUPPORTED,
                 "%s keeps its elements in another file, as only a model's tensors may", what);
    if (tensor->n_dims > TL_MAX_RANK)
        tl_raise(arena, TL_ERR_UNSUPPORTED, "%s has %zu axes, and the limit is %d", what,
                 tensor->n_dims, TL_MAX_RANK);
    for (int d = 0; d < array.rank; d++)
        array.dims[d] = tensor->dims[d];
    tl_ints dims = {array.dims, array.rank};
    if (!count_bytes(&array, &array.bytes))
        tl_raise(arena, TL_ERR_FILE, "%s has the impossible shape %s", what,
                 tl_onnx_describe(arena, array.dtype, dims, NULL));
    array.bytes = packed_bytes(tensor, array.bytes);

    size_t width = tl_dtype_size(array.dtype);
    storage field = typed_field(tensor, array.dtype);
    ProtobufCBinaryData raw = tl_onnx_place(tensor->raw_data);
    size_t stored = raw.len ? raw.len : field.count * width;
    if (stored != array.bytes)
        tl_raise(arena, TL_ERR_FILE, "%s is %s than its shape: %s takes %zu bytes, but it has %zu",
                 what, stored < array.bytes ? "shorter" : "longer",
                 tl_onnx_describe(arena, array.dtype, dims, NULL), array.bytes, stored);
    if (raw.len)
        array.data = raw.data;
    else if (field.width == width && field.count)
        array.data = field.at;
    else
        array.data = narrow(arena, field, width);
    return array;
}

tl_array tl_onnx_decode(tl_arena *arena, const TlPb__Tensor *tensor, const char *what)
{
    tl_array array = tl_onnx_decode_packed(arena, tensor, what);
    size_t bits = stored_bits(tensor);
    if (bits == 8)
        return array;
    const uint8_t *packed = array.data;
    count_bytes(&array, &array.bytes);
    uint8_t *elements = array.data = tl_alloc(arena, array.bytes, 1);
    int sign = array.dtype == TL_I8 ? 1 << (bits - 1) : 0;
    for (size_t i = 0; i < array.bytes; i++) {
        size_t byte = i * bits / 8, shift = i * bits % 8;
        int pair = packed[byte] | (shift + bits > 8 ? packed[byte + 1] << 8 : 0);
        int field = pair >> shift & ((1 << bits) - 1);
        elements[i] = (uint8_t)((field ^ sign) - sign);
    }
    return array;
}

typedef struct reading {
    tl_arena arena;
    const char *path;
    tl_mapping *file;
    tl_array *array;
    char **name;
} reading;

static void copy_out(void *state)
{
    reading *r = state;
    const TlPb__Tensor *tensor = (TlPb__Tensor *)tl_onnx_open(
        &r->arena, r->path, &tl_pb__tensor__descriptor, "an ONNX tensor", &r->file);
    tl_array array = tl_onnx_decode(&r->arena, tensor, r->path);
    size_t name_bytes = strlen(tensor->name) + 1;
    void *copy = tl_heap_alloc(array.bytes ? array.bytes : 1);
    char *name = copy ? tl_heap_alloc(name_bytes) : NULL;
    if (!name) {
        tl_heap_free(copy);
        tl_raise(&r->arena, TL_ERR_MEMORY, "out of memory while reading %s", r->path);
    }
    array.data = memcpy(copy, array.data, array.bytes);
    *r->array = array;
    *r->name = memcpy(name, tensor->name, name_bytes);
}

tl_status tl_onnx_read_named_tensor(const char *path, char **name, tl_array *array)
{
    if (!path || !name || !array)
        return tl_fail(TL_ERR_ARGUMENT,
                       "cannot read a tensor: the path, or the place for a result, is NULL");
    reading r = {.path = path, .array = array, .name = name};
    tl_status status = tl_protect(&r.arena, copy_out, &r);
    tl_mapping_release(r.file);
    tl_arena_free(&r.arena);
    return status;
}

tl_status tl_onnx_read_tensor(const char *path, tl_array *array)
{
    char *name = NULL;
    tl_status status = tl_onnx_read_named_tensor(path, &name, array);
    tl_heap_free(name);
    return status;
}

tl_status tl_onnx_write_tensor(const char *path, const char *name, const tl_array *array)
{
    if (!path)
        return tl_fail(TL_ERR_ARGUMENT, "tl_onnx_write_tensor: the path is NULL");
    tl_status status = tl_onnx_check_array(array);
    if (status != TL_OK)
        return status;
    TlPb__Tensor tensor = TL_PB__TENSOR__INIT;
    tensor.name = (char *)name;
    tensor.n_dims = (size_t)array->rank;
    tensor.dims = (int64_t *)array->dims;
    tensor.has_data_type = tensor.has_raw_data = true;
    tensor.data_type = tl_onnx_type_code(array->dtype);
    tensor.raw_data = (ProtobufCBinaryData){array->bytes, array->data};
    return tl_onnx_write_message(path, &tensor.base);
}
