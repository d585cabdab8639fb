#include "gguf.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { U8, I8, U16, I16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64, TYPE_COUNT };
static const uint8_t number_bytes[TYPE_COUNT] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

static void require_bytes(const text *rest, uint64_t count, size_t size)
{
    if (count > rest->length / size)
        die("the model's file is truncated or damaged: its header runs past its end");
}

static text take(text *rest, uint64_t count, size_t size)
{
    require_bytes(rest, count, size);
    text taken = {rest->at, count * size};
    *rest = (text){rest->at + taken.length, rest->length - taken.length};
    return taken;
}

/* The file is little-endian, as is every machine that tenlo runs on. */
static uint64_t take_unsigned(text *rest, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, take(rest, 1, size).at, size);
    return value;
}

static text take_text(text *rest)
{
    return take(rest, take_unsigned(rest, 8), 1);
}

static gguf_values take_setting(text *rest)
{
    gguf_values values = {.key = take_text(rest), .count = 1};
    values.type = take_unsigned(rest, 4);
    if (values.type == ARRAY) {
        values.type = take_unsigned(rest, 4);
        values.count = take_unsigned(rest, 8);
    }
    values.bytes = *rest;
    if (values.type >= TYPE_COUNT || values.type == ARRAY)
        die("the setting %.*s has an unknown type", SHOWN(values.key));
    if (values.type != STRING)
        take(rest, values.count, number_bytes[values.type]);
    for (uint64_t i = 0; values.type == STRING && i < values.count; i++)
        take_text(rest);
    return values;
}

static gguf_tensor take_tensor(text *rest)
{
    gguf_tensor tensor = {.name = take_text(rest)};
    uint64_t rank = take_unsigned(rest, 4);
    if (rank != 1 && rank != 2)
        die("the tensor %.*s is neither a vector nor a matrix", SHOWN(tensor.name));
    tensor.columns = take_unsigned(rest, 8);
    tensor.rows = rank == 2 ? take_unsigned(rest, 8) : 1;
    tensor.type = take_unsigned(rest, 4);
    tensor.offset = take_unsigned(rest, 8);
    return tensor;
}

static void map_file(gguf *file)
{
    struct stat facts;
    file->descriptor = open(file->path, O_RDONLY | O_NONBLOCK);
    if (file->descriptor < 0 || fstat(file->descriptor, &facts) != 0)
        die("cannot read %s: %s", file->path, strerror(errno));
    if (!S_ISREG(facts.st_mode) || facts.st_size < 4)
        die("%s is not a GGUF file", file->path);
    file->bytes.length = facts.st_size;
    file->bytes.at = mmap(NULL, file->bytes.length, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (file->bytes.at == MAP_FAILED)
        die("cannot read %s: %s", file->path, strerror(errno));
}

gguf gguf_open(const char *path)
{
    enum { LEAST_ENTRY_BYTES = 13 };
    gguf file = {.path = path};
    map_file(&file);
    text rest = file.bytes;
    if (compare_texts(take(&rest, 4, 1), text_of("GGUF")) != 0)
        die("%s is not a GGUF file", path);
    unsigned version = take_unsigned(&rest, 4);
    if (version != 2 && version != 3)
        die("%s has version %u of GGUF, and only 2 and 3 are supported", path, version);

    file.tensor_count = take_unsigned(&rest, 8);
    file.setting_count = take_unsigned(&rest, 8);
    require_bytes(&rest, file.tensor_count, LEAST_ENTRY_BYTES);
    require_bytes(&rest, file.setting_count, LEAST_ENTRY_BYTES);
    file.settings = allocate(file.setting_count, sizeof *file.settings);
    file.tensors = allocate(file.tensor_count, sizeof *file.tensors);
    for (size_t i = 0; i < file.setting_count; i++)
        file.settings[i] = take_setting(&rest);
    for (size_t i = 0; i < file.tensor_count; i++)
        file.tensors[i] = take_tensor(&rest);

    size_t alignment = gguf_integer(&file, "general.alignment", 1, 1 << 30, 32);
    size_t start = (file.bytes.length - rest.length + alignment - 1) / alignment * alignment;
    for (gguf_tensor *t = file.tensors; t < file.tensors + file.tensor_count; t++) {
        if (t->offset > file.bytes.length || t->offset + start > file.bytes.length)
            die("%s is truncated: %.*s lies past its end", path, SHOWN(t->name));
        if (t->offset % alignment)
            die("%s is damaged: %.*s is not aligned", path, SHOWN(t->name));
        t->offset += start;
    }
    return file;
}

void gguf_close(gguf *file)
{
    munmap((void *)file->bytes.at, file->bytes.length);
    close(file->descriptor);
    free(file->settings);
    free(file->tensors);
}

gguf_values gguf_setting(const gguf *file, const char *key)
{
    for (size_t i = 0; i < file->setting_count; i++)
        if (compare_texts(file->settings[i].key, text_of(key)) == 0)
            return file->settings[i];
    return (gguf_values){.key = text_of(key)};
}

gguf_tensor *gguf_find_tensor(const gguf *file, const char *name)
{
    for (size_t i = 0; i < file->tensor_count; i++)
        if (compare_texts(file->tensors[i].name, text_of(name)) == 0)
            return &file->tensors[i];
    return NULL;
}

static void count_off(gguf_values *values, bool as_text)
{
    if (values->count-- == 0)
        die("the setting %.*s is missing or too short", SHOWN(values->key));
    if ((values->type == STRING) != as_text)
        die("the setting %.*s has the wrong type", SHOWN(values->key));
}

double gguf_next_number(gguf_values *values)
{
    count_off(values, false);
    union {
        uint64_t bits;
        float f32;
        double f64;
    } value = {take_unsigned(&values->bytes, number_bytes[values->type])};
    switch (values->type) {
    case I8: return (int8_t)value.bits;
    case I16: return (int16_t)value.bits;
    case I32: return (int32_t)value.bits;
    case I64: return (double)(int64_t)value.bits;
    case F32: return value.f32;
    case F64: return value.f64;
    default: return (double)value.bits;
    }
}

text gguf_next_text(gguf_values *values)
{
    count_off(values, true);
    return take_text(&values->bytes);
}

double gguf_number(const gguf *file, const char *key, double fallback)
{
    gguf_values values = gguf_setting(file, key);
    return values.count || fallback == REQUIRED ? gguf_next_number(&values) : fallback;
}

int gguf_integer(const gguf *file, const char *key, int least, int most, int fallback)
{
    double value = gguf_number(file, key, fallback);
    if (!(value >= least && value <= most) || value != (int)value)
        die("the setting %s is %g, and must be a whole number from %d to %d", key, value, least,
            most);
    return (int)value;
}

text gguf_text(const gguf *file, const char *key, const char *fallback)
{
    gguf_values values = gguf_setting(file, key);
    return values.count || !fallback ? gguf_next_text(&values) : text_of(fallback);
}
