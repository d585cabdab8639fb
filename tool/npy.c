/* NumPy's .npy files: a magic string, a version, a Python dictionary, and then the elements. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tool/array.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, HEADER_ALIGNMENT = 64, LONGEST_HEADER = 1 << 20 };

static const char *const type_codes[] = {
    [TL_BOOL] = "b1", [TL_I8] = "i1",  [TL_I16] = "i2", [TL_I32] = "i4",
    [TL_I64] = "i8",  [TL_U8] = "u1",  [TL_U16] = "u2", [TL_U32] = "u4",
    [TL_U64] = "u8",  [TL_F16] = "f2", [TL_F32] = "f4", [TL_F64] = "f8",
};

typedef struct layout {
    bool big_endian, fortran_order;
} layout;

static bool ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text), tail = strlen(ending);
    return length >= tail && strcasecmp(text + length - tail, ending) == 0;
}

static bool read_exactly(FILE *file, void *bytes, size_t count)
{
    return fread(bytes, 1, count, file) == count;
}

bool tool_is_npy(const char *path)
{
    if (ends_with(path, ".npy") || ends_with(path, ".npz"))
        return true;
    struct stat facts;
    FILE *file = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? fopen(path, "rb") : NULL;
    if (!file)
        return false;
    char start[MAGIC_BYTES];
    bool found = read_exactly(file, start, MAGIC_BYTES) && memcmp(start, magic, MAGIC_BYTES) == 0;
    fclose(file);
    return found;
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* What follows 'key': in the dictionary, or an empty string. */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    if (!at || !at[strlen(key)])
        return "";
    at = skip_blanks(at + strlen(key) + 1);
    return *at == ':' ? skip_blanks(at + 1) : "";
}

static bool parse_type(const char *text, tl_dtype *dtype, layout *form)
{
    if (*text != '\'' && *text != '"')
        return tool_fail("its elements are records, or its header is damaged");
    int length = (int)strcspn(++text, "'\"");
    int marked = length && strchr("<>|=", *text);
    form->big_endian = *text == '>';
    for (size_t i = 0; i < sizeof type_codes / sizeof *type_codes; i++) {
        if (type_codes[i] && length == marked + 2 && memcmp(text + marked, type_codes[i], 2) == 0) {
            *dtype = (tl_dtype)i;
            return true;
        }
    }
    return tool_fail("its element type '%.*s' is not supported", length, text);
}

static bool parse_shape(const char *text, tl_array *array)
{
    if (*text != '(')
        return tool_fail("its header has no shape");
    for (text = skip_blanks(text + 1); *text != ')'; text = skip_blanks(text + (*text == ','))) {
        if (array->rank == TL_MAX_RANK)
            return tool_fail("it has more than %d axes", TL_MAX_RANK);
        char *end;
        int64_t size = strtoll(text, &end, 10);
        if (end == text || size < 0)
            return tool_fail("the shape in its header is damaged");
        array->dims[array->rank++] = size;
        text = skip_blanks(end + (*end == 'L')); /* Python 2's long integers */
    }
    return true;
}

static bool parse_header(const char *header, tl_array *array, layout *form)
{
    const char *order = value_of(header, "fortran_order");
    form->fortran_order = strncmp(order, "True", 4) == 0;
    if (!form->fortran_order && strncmp(order, "False", 5) != 0)
        return tool_fail("its header has no fortran_order");
    return parse_type(value_of(header, "descr"), &array->dtype, form) &&
           parse_shape(value_of(header, "shape"), array);
}

static bool read_header(FILE *file, tl_array *array, layout *form)
{
    char start[MAGIC_BYTES + 2] = {0};
    bool whole = read_exactly(file, start, sizeof start);
    if (ferror(file))
        return tool_fail("%s", strerror(errno));
    if (memcmp(start, "PK", 2) == 0)
        return tool_fail("it is an archive, as numpy.savez writes: save one array with numpy.save");
    if (memcmp(start, "version ", sizeof start) == 0)
        return tool_fail("it is a Git LFS pointer: fetch the file with `git lfs pull`");
    if (!whole || memcmp(start, magic, MAGIC_BYTES) != 0)
        return tool_fail("it does not start as a .npy file does");
    int version = (unsigned char)start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return tool_fail("it has version %d of the .npy format, and 1 to 3 are supported", version);
    uint32_t length = 0;
    if (!read_exactly(file, &length, version == 1 ? 2 : 4) || length > LONGEST_HEADER)
        return tool_fail("its header is truncated or damaged");
    char *header = tool_alloc((size_t)length + 1, 1);
    bool ok = read_exactly(file, header, length) ? parse_header(header, array, form)
                                                 : tool_fail("its header is truncated");
    free(header);
    return ok;
}

static void swap_bytes(tl_array *array)
{
    size_t width = tl_dtype_size(array->dtype);
    char *data = array->data;
    for (size_t at = 0; at < array->bytes; at += width) {
        for (size_t low = at, high = at + width - 1; low < high; low++, high--) {
            char byte = data[low];
            data[low] = data[high];
            data[high] = byte;
        }
    }
}

static bool to_row_major(tl_array *array)
{
    tl_array rows = *array;
    if (!tool_array_alloc(&rows))
        return false;
    size_t width = tl_dtype_size(array->dtype), count = tool_element_count(array);
    for (size_t from = 0; from < count; from++) {
        size_t to = 0, rest = from;
        for (int d = 0; d < array->rank; d++) {
            size_t extent = (size_t)array->dims[d];
            to = to * extent + rest % extent;
            rest /= extent;
        }
        memcpy((char *)rows.data + to * width, (char *)array->data + from * width, width);
    }
    free(array->data);
    *array = rows;
    return true;
}

static bool read_array(FILE *file, tl_array *array)
{
    layout form = {0};
    if (!read_header(file, array, &form) || !tool_array_alloc(array))
        return false;
    size_t got = fread(array->data, 1, array->bytes, file);
    if (got < array->bytes)
        return tool_fail("it is truncated: %s takes %zu bytes, but it has %zu",
                         tool_describe(array).text, array->bytes, got);
    if (fgetc(file) != EOF)
        return tool_fail("it holds more than its header's %s", tool_describe(array).text);
    if (form.big_endian)
        swap_bytes(array);
    return !form.fortran_order || to_row_major(array);
}

bool tool_npy_read(const char *path, tl_array *array)
{
    *array = (tl_array){0};
    FILE *file = fopen(path, "rb");
    if (!file)
        return tool_fail("cannot read %s: %s", path, strerror(errno));
    bool ok = read_array(file, array);
    fclose(file);
    if (!ok)
        tool_array_free(array);
    return ok || tool_fail("cannot read %s: %s", path, tool_error());
}

bool tool_npy_write(const char *path, const tl_array *array)
{
    if (!type_codes[array->dtype])
        return tool_fail("the .npy format has no type for %s: use --format pb",
                         tl_dtype_name(array->dtype));
    char header[128 + 24 * TL_MAX_RANK];
    int length = sprintf(header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                         tl_dtype_size(array->dtype) == 1 ? '|' : '<', type_codes[array->dtype]);
    for (int d = 0; d < array->rank; d++)
        length += sprintf(header + length, "%s%" PRId64, d ? ", " : "", array->dims[d]);
    length += sprintf(header + length, "%s), }", array->rank == 1 ? "," : "");
    int prefix = MAGIC_BYTES + 4;
    int padded =
        (prefix + length + HEADER_ALIGNMENT) / HEADER_ALIGNMENT * HEADER_ALIGNMENT - prefix;

    FILE *file = fopen(path, "wb");
    if (!file)
        return tool_fail("cannot write %s: %s", path, strerror(errno));
    fprintf(file, "%s%c%c%c%c%-*s\n", magic, 1, 0, padded & 255, padded >> 8, padded - 1, header);
    fwrite(array->data, 1, array->bytes, file);
    bool failed = ferror(file);
    return (fclose(file) == 0 && !failed) ||
           tool_fail("cannot write %s: %s", path, strerror(errno));
}
