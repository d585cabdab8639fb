/* tl_aot. A library is an archive of four kinds of object:
 *
 *     runtime.o    the same in every library of one build, so a program that links several has one
 *                  copy of it, and one pool of threads
 *     entries.o    NAME_run and the rest
 *     kernelsK.o   the very objects that tl_compile would load
 *     contents.o   the image, the weights, and the kernels' addresses
 *
 * Every symbol that is not for the host has a dot in its name, so it clashes with none from C. */
#include <tenlo/aot.h>

#include "driver/aot/archive.h"
#include "driver/aot/header.h"
#include "driver/aot/prebuilt.h"
#include "driver/compile.h"
#include "support/file.h"
#include "support/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Code reaches data within 2 GiB, and the host needs some of that. */
#define MOST_EMBEDDED_BYTES ((size_t)1 << 30)

typedef struct library {
    const char *name, *folder;
    tl_aot_options options;
    tl_arena *arena;
    uint32_t runtime_tag; /* keeps the runtimes of different builds apart */
    tl_aot_contents contents;
    tl_pieces weights;
    TL_VEC(const char *) functions; /* each image's kernels in turn */
    const char *stage;              /* "", or what starts the names of the stage at work */
    TL_VEC(tl_member) members;
} library;

/* ---- Names ---- */

static const char *after(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : NULL;
}

static const char *private_name(library *l, const char *name)
{
    return tl_format(l->arena, "%s.%s%s", l->name, l->stage, name);
}

static const char *rename_in_runtime(const char *name, bool is_defined, void *state)
{
    (void)is_defined;
    library *l = state;
    return after(name, "tl_") ? tl_format(l->arena, "%s.%08" PRIx32, name, l->runtime_tag) : NULL;
}

static const char *rename_in_entries(const char *name, bool is_defined, void *state)
{
    library *l = state;
    const char *rest = after(name, "model_");
    if (!rest)
        return rename_in_runtime(name, is_defined, l);
    return is_defined ? tl_format(l->arena, "%s_%s", l->name, rest) : private_name(l, rest);
}

static const char *rename_in_kernels(const char *name, bool is_defined, void *l)
{
    return is_defined ? private_name(l, name) : NULL;
}

/* ---- Members ---- */

static void add_member(library *l, const char *name, tl_member member)
{
    member.name = name;
    TL_PUSH(l->arena, &l->members, member);
}

static void add_runtime(library *l, tl_prebuilt prebuilt)
{
    l->runtime_tag = (uint32_t)tl_checksum(0, prebuilt.runtime);
    tl_renaming runtime = {rename_in_runtime, l, .hides = true, .weakens = true};
    tl_renaming entries = {rename_in_entries, .state = l};
    add_member(l, "runtime.o", tl_object_rename(l->arena, prebuilt.runtime, runtime));
    add_member(l, "entries.o", tl_object_rename(l->arena, prebuilt.entries, entries));
}

static void add_kernels(library *l, const tl_image *image)
{
    for (int i = 0; i < image->code.count; i++)
        add_member(l, tl_format(l->arena, "kernels%d.o", l->members.count - 2),
                   tl_object_rename(l->arena, image->code.at[i],
                                    (tl_renaming){rename_in_kernels, l, .hides = true}));
    for (int i = 0; i < image->plan.kernel_count; i++)
        TL_PUSH(l->arena, &l->functions, private_name(l, image->plan.kernels[i].name));
}

/* Returns each constant's place. */
static uint64_t *gather_weights(library *l, const tl_plan *plan)
{
    tl_aot_contents *contents = &l->contents;
    uint64_t *places = TL_NEW(l->arena, uint64_t, plan->constant_count);
    for (int i = 0; i < plan->constant_count; i++) {
        tl_bytes data = {plan->constants[i].data, plan->constants[i].bytes};
        if (!data.at)
            continue;
        TL_PUSH(l->arena, &l->weights, data);
        places[i] = contents->weights_bytes;
        contents->weights_bytes += data.count;
        if (contents->has_external_weights)
            contents->weights_checksum = tl_checksum(contents->weights_checksum, data);
    }
    if (!contents->has_external_weights && contents->weights_bytes > MOST_EMBEDDED_BYTES)
        tl_raise(l->arena, TL_ERR_UNSUPPORTED,
                 "aot: %" PRIu64 " bytes of weights are past the %zu that a library may hold; "
                 "ask for external weights",
                 contents->weights_bytes, MOST_EMBEDDED_BYTES);
    return places;
}

/* Takes the weights and a CPU's code out of an image and its stages, and returns what is left. */
static tl_image unpack(library *l, const tl_image *image)
{
    bool gpu = image->plan.device == TL_DEVICE_CUDA;
    if (!gpu)
        add_kernels(l, image);
    tl_image rest = {image->plan, gpu ? image->code : (tl_pieces){0},
                     gather_weights(l, &image->plan),
                     TL_NEW(l->arena, tl_image, image->plan.stage_count)};
    for (int i = 0; i < image->plan.stage_count; i++) {
        l->stage = tl_format(l->arena, "stage%d.", i);
        rest.stages[i] = unpack(l, &image->stages[i]);
        l->stage = "";
    }
    return rest;
}

static void add_contents(library *l, tl_bytes sibling, const tl_image *image)
{
    TL_PUSH(l->arena, &l->weights, tl_bytes_of_text(TL_WEIGHTS_MAGIC));
    l->contents.weights_bytes = strlen(TL_WEIGHTS_MAGIC);
    tl_image rest = unpack(l, image);
    tl_bytes stored = tl_image_write(l->arena, &rest);
    l->contents.image_bytes = stored.count;
    tl_pieces data = {0};
    TL_PUSH(l->arena, &data, (tl_bytes){(const char *)&l->contents, sizeof l->contents});
    TL_PUSH(l->arena, &data, stored);
    if (!l->contents.has_external_weights)
        tl_pieces_append(l->arena, &data, &l->weights);

    tl_data_object wanted = {
        sibling,         private_name(l, "contents"), private_name(l, "functions"), &data,
        l->functions.at, l->functions.count};
    add_member(l, "contents.o", tl_object_with_data(l->arena, &wanted));
}

/* ---- Files ---- */

static void write_file(library *l, const char *prefix, const char *ending, tl_pieces contents)
{
    const char *path = tl_format(l->arena, "%s/%s%s%s", l->folder, prefix, l->name, ending);
    int error = tl_file_replace(l->arena, path, &contents, false);
    if (error)
        tl_raise(l->arena, TL_ERR_FILE, "cannot write %s: %s", path, strerror(error));
}

static void write_library(const tl_pipeline *pipeline, const tl_image *image, void *state)
{
    library *l = state;
    const tl_target *target = &pipeline->target;
    l->arena = &pipeline->cx->ir.arena;
    l->contents = (tl_aot_contents){.has_external_weights = l->options.external_weights,
                                    .needs = target->needs,
                                    .threads = (uint64_t)image->plan.threads};
    snprintf(l->contents.name, sizeof l->contents.name, "%s", l->name);
    snprintf(l->contents.arch, sizeof l->contents.arch, "%s", target->arch);

    tl_prebuilt prebuilt = tl_prebuilt_for(l->arena, target);
    add_runtime(l, prebuilt);
    add_contents(l, prebuilt.entries, image);
    tl_pieces archive = tl_archive(l->arena, l->members.at, l->members.count);
    const char *header = tl_aot_header(pipeline, &image->plan, &l->contents);

    if (l->options.external_weights)
        write_file(l, "", ".weights", l->weights);
    write_file(l, "lib", ".a", archive);
    write_file(l, "", ".h", TL_PIECES(tl_bytes_of_text(header)));
}

static tl_status check_name(const char *name)
{
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    if (!strspn(name, LETTERS) || name[strspn(name, LETTERS "0123456789_")])
        return tl_fail(TL_ERR_ARGUMENT,
                       "aot: the name \"%s\" must start with a letter, and hold only letters, "
                       "digits and underscores",
                       name);
    if (strlen(name) > TL_LONGEST_AOT_NAME)
        return tl_fail(TL_ERR_ARGUMENT, "aot: the name has %zu characters, and may have %d",
                       strlen(name), TL_LONGEST_AOT_NAME);
    if (strcmp(name, "tl") == 0 || after(name, "tl_"))
        return tl_fail(TL_ERR_ARGUMENT, "aot: the name \"%s\" has tenlo's own prefix", name);
    /* The host's -I and -L would find ours in place of these, which a library needs. */
    static const char *const taken[] = {"c", "dl", "m", "pthread", "features", "stddef", "stdint"};
    for (int i = 0; i < TL_COUNT(taken); i++)
        if (strcmp(name, taken[i]) == 0)
            return tl_fail(TL_ERR_ARGUMENT,
                           "aot: the name \"%s\" is taken: lib%s.a or %s.h would hide a file of "
                           "the C library's",
                           name, name, name);
    return TL_OK;
}

tl_status tl_aot(tl_context *cx, const tl_options *options, const char *name, const char *folder,
                 const tl_aot_options *aot)
{
    if (!name || !folder || !*folder)
        return tl_fail(TL_ERR_ARGUMENT, "aot: the %s is missing", name ? "folder" : "name");
    library l = {.name = name, .folder = folder, .stage = ""};
    tl_status status = check_name(name);
    if (!status)
        status = tl_options_read(&l.options, sizeof l.options, aot, "TL_AOT_OPTIONS");
    return status
               ? status
               : tl_compile_ahead(cx, options, l.options.unchecked_tensor_cores, write_library, &l);
}
