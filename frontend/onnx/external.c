#include "frontend/onnx/external.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/onnx/outline.h"

typedef struct finder {
    tl_onnx_model *model;
    tl_arena *arena;
    const char *model_path;
} finder;

/* With its last slash, or empty. */
static const char *folder_of(tl_arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    return tl_format(arena, "%.*s", slash ? (int)(slash + 1 - path) : 0, path);
}

/* Without links. NULL if there is no such file, with errno set. */
static const char *real_path(tl_arena *arena, const char *path)
{
    return realpath(path, tl_alloc(arena, PATH_MAX, 1));
}

static bool lies_in(tl_arena *arena, const char *real, const char *folder)
{
    const char *top = real_path(arena, tl_format(arena, "%s.", folder));
    size_t length = top && top[1] ? strlen(top) : 0;
    return top && strncmp(real, top, length) == 0 && (real[length] == '/' || !real[length]);
}

static bool climbs_out(const char *location)
{
    int depth = 0;
    for (const char *part = location; *part && depth >= 0; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/"), dots = strspn(part, ".");
        depth += dots != length || dots > 2 ? 1 : dots == 2 ? -1 : 0;
        part += length;
    }
    return *location == '/' || depth < 0;
}

/* A model that is itself a link, as in Hugging Face's cache, has two folders that links may lead
 * to: the one that it was opened in, and the one where it really is. */
static const char *confined_path(finder *f, const char *location)
{
    tl_arena *arena = f->arena;
    if (!f->model_path)
        tl_raise(arena, TL_ERR_FILE,
                 "a model that is given as bytes has no folder in which to find '%s'; load it from "
                 "its file",
                 location);
    if (!*location)
        tl_raise(arena, TL_ERR_FILE, "it names no file");
    if (climbs_out(location))
        tl_raise(arena, TL_ERR_FILE, "'%s' lies outside the model's folder", location);
    const char *folder = folder_of(arena, f->model_path);
    const char *path = tl_format(arena, "%s%s", folder, location), *real = real_path(arena, path);
    if (!real && errno == ENOENT)
        tl_raise(arena, TL_ERR_FILE, "%s is missing: it must be copied along with the model", path);
    if (!real)
        tl_raise(arena, TL_ERR_FILE, "cannot read %s: %s", path, strerror(errno));
    const char *real_model = real_path(arena, f->model_path);
    if (!lies_in(arena, real, folder) &&
        !(real_model && lies_in(arena, real, folder_of(arena, real_model))))
        tl_raise(arena, TL_ERR_FILE, "'%s' is a link that leads outside the model's folder",
                 location);
    return path;
}

static const tl_mapping *mapping_of(finder *f, const char *location)
{
    tl_onnx_model *model = f->model;
    for (int i = model->data_files.count - 1; i >= 0; i--)
        if (strcmp(model->data_files.at[i].location, location) == 0)
            return model->data_files.at[i].mapping;
    const char *path = confined_path(f, location);
    TL_PUSH(f->arena, &model->data_files, {location, NULL});
    tl_mapping **mapping = &model->data_files.at[model->data_files.count - 1].mapping;
    tl_raise_if(f->arena, tl_mapping_open(path, "a file of weights", mapping));
    (*mapping)->serves_programs = true;
    return *mapping;
}

static const char *entry(const TlPb__Tensor *tensor, const char *key)
{
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (strcmp(tensor->external_data[i]->key, key) == 0)
            return tensor->external_data[i]->value;
    return "";
}

static size_t byte_count(finder *f, const TlPb__Tensor *tensor, const char *key, size_t fallback)
{
    const char *text = entry(tensor, key);
    if (text[strspn(text, "0123456789")])
        tl_raise(f->arena, TL_ERR_FILE, "its %s is '%s', which is no count of bytes", key, text);
    return *text ? strtoull(text, NULL, 10) : fallback;
}

typedef struct lookup {
    finder *finder;
    TlPb__Tensor *tensor;
} lookup;

static void locate(void *state)
{
    finder *f = ((lookup *)state)->finder;
    TlPb__Tensor *tensor = ((lookup *)state)->tensor;
    const char *location = entry(tensor, "location");
    size_t offset = byte_count(f, tensor, "offset", 0);
    size_t length = byte_count(f, tensor, "length", tl_onnx_stored_bytes(tensor));
    ProtobufCBinaryData *place = TL_NEW(f->arena, ProtobufCBinaryData, 1);
    if (length) {
        const tl_mapping *file = mapping_of(f, location);
        if (offset > file->size || length > file->size - offset)
            tl_raise(f->arena, TL_ERR_FILE,
                     "'%s' is truncated: it has %zu bytes, but %zu are needed from offset %zu on",
                     location, file->size, length, offset);
        *place = (ProtobufCBinaryData){length, (uint8_t *)file->bytes + offset};
    }
    tensor->raw_data = (ProtobufCBinaryData){sizeof *place, (uint8_t *)place};
    tensor->data_location = 0;
}

static void map_tensor(finder *f, TlPb__Tensor *tensor, const char *name)
{
    if (!tensor || tensor->data_location != TL_ONNX_EXTERNAL)
        return;
    tl_status status = tl_protect(f->arena, locate, &(lookup){f, tensor});
    if (status != TL_OK)
        tl_raise(f->arena, status, "external data of '%s': %s", name, tl_last_error());
}

void tl_onnx_map_external_data(tl_onnx_model *model, const char *model_path)
{
    finder f = {model, &model->arena, model_path};
    for (int i = 0; i < model->values.count; i++)
        map_tensor(&f, model->values.at[i].initializer, model->values.at[i].name);
    for (int i = 0; i < model->nodes.count; i++) {
        const TlPb__Node *node = model->nodes.at[i].proto;
        const char *name = node->n_output ? node->output[0] : node->name;
        for (size_t k = 0; k < node->n_attribute; k++) {
            const TlPb__Sparse *sparse = node->attribute[k]->sparse_tensor;
            map_tensor(&f, node->attribute[k]->t, name);
            map_tensor(&f, sparse ? sparse->values : NULL, name);
            map_tensor(&f, sparse ? sparse->indices : NULL, name);
        }
    }
}

void tl_onnx_check_files(tl_arena *arena, const tl_onnx_model *model)
{
    tl_raise_if(arena, tl_mapping_check(model->file));
    for (int i = 0; i < model->data_files.count; i++)
        tl_raise_if(arena, tl_mapping_check(model->data_files.at[i].mapping));
}

tl_mapping *tl_onnx_file_holding(const tl_onnx_model *model, const void *address)
{
    for (int i = 0; i < model->data_files.count; i++)
        if (tl_mapping_holds(model->data_files.at[i].mapping, address))
            return model->data_files.at[i].mapping;
    return tl_mapping_holds(model->file, address) ? model->file : NULL;
}
