/* Checks a file in the form of runtime/saved/format.h, and makes a program of it. */
#include "runtime/image.h"
#include "runtime/saved/format.h"
#include "runtime/saved/link.h"
#include "support/cpu.h"
#include "support/options.h"

#include <inttypes.h>
#include <string.h>

#ifdef __aarch64__
#define OWN_FAMILY "aarch64"
#else
#define OWN_FAMILY "x86-64"
#endif

typedef struct loading {
    const char *title;
    tl_bytes contents;
    tl_mapping *file; /* that holds them, or NULL */

    tl_arena arena;
    tl_options options;
    const char *weights;
    tl_image image;
    tl_plan plan;
} loading;

/* ---- Checks, which come before anything in the file is believed ---- */

static bool starts_with(tl_bytes bytes, const char *text)
{
    return bytes.count >= strlen(text) && memcmp(bytes.at, text, strlen(text)) == 0;
}

static void check_magic(loading *l)
{
    size_t digit = strlen(TL_SAVED_KIND);
    if (!starts_with(l->contents, TL_SAVED_KIND))
        tl_raise(&l->arena, TL_ERR_FILE, "it is not a saved program");
    if (l->contents.count < sizeof(tl_saved_header))
        tl_raise(&l->arena, TL_ERR_FILE, "it is cut short, after %zu bytes", l->contents.count);
    if (memcmp(l->contents.at, (tl_saved_header){.magic = TL_SAVED_MAGIC}.magic,
               offsetof(tl_saved_header, checksum)) == 0)
        return;
    char version = l->contents.at[digit];
    if (version > TL_SAVED_MAGIC[digit] && version <= '9')
        tl_raise(&l->arena, TL_ERR_UNSUPPORTED,
                 "it has format %c, of a later release than this one, " TL_VERSION, version);
    tl_raise(&l->arena, TL_ERR_FILE, "it is damaged: its first line is wrong");
}

static uint64_t checksum_of(const loading *l)
{
    enum { BLOCKS_IN_MEMORY = 128 };
    uint64_t sum = 0;
    const char *kept = l->contents.at, *end = kept + l->contents.count;
    for (const char *at = kept + offsetof(tl_saved_header, file_bytes); at < end;) {
        size_t count = end - at < TL_SAVED_BLOCK_BYTES ? (size_t)(end - at) : TL_SAVED_BLOCK_BYTES;
        sum = tl_checksum(sum, (tl_bytes){at, count});
        at += count;
        if (l->file && (at == end || (at - kept) / TL_SAVED_BLOCK_BYTES >= BLOCKS_IN_MEMORY)) {
            tl_mapping_drop(l->file, kept, (size_t)(at - kept));
            kept = at;
        }
    }
    return sum;
}

static tl_saved_header checked_header(loading *l)
{
    tl_saved_header header;
    check_magic(l);
    memcpy(&header, l->contents.at, sizeof header);
    if (header.file_bytes != l->contents.count)
        tl_raise(&l->arena, TL_ERR_FILE, "it is %s: it has %zu bytes, and should have %" PRIu64,
                 header.file_bytes > l->contents.count ? "cut short or damaged" : "damaged",
                 l->contents.count, header.file_bytes);
    if (header.checksum != checksum_of(l))
        tl_raise(&l->arena, TL_ERR_FILE, "it is damaged: its checksum is wrong");
    return header;
}

static void check_cpu(loading *l, const tl_plan *plan)
{
    if (!starts_with(tl_bytes_of_text(plan->arch), OWN_FAMILY))
        tl_raise(&l->arena, TL_ERR_UNSUPPORTED,
                 "it was compiled for %s, and this CPU is an " OWN_FAMILY, plan->arch);
    if (!tl_cpu_has(plan->cpu_features))
        tl_raise(&l->arena, TL_ERR_UNSUPPORTED,
                 "it was compiled for %s, and this CPU lacks some of those instructions",
                 plan->arch);
}

/* ---- From image to program ---- */

/* It fills *plan as it goes, so that the code that is linked can be freed after a failure. */
static void complete_plan(loading *l, const tl_image *image, tl_plan *plan)
{
    tl_plan *stages = TL_NEW(&l->arena, tl_plan, image->plan.stage_count);
    *plan = image->plan;
    plan->stages = stages;
    plan->machine_code = image->code;
    if (l->options.threads)
        plan->asked_threads = l->options.threads;
    plan->threads = plan->asked_threads;
    plan->pool = l->options.pool;
    plan->maps_weights = l->options.map_weights;

    tl_plan_constant *constants = (tl_plan_constant *)plan->constants;
    for (int i = 0; i < plan->constant_count; i++) {
        constants[i].data = image->places[i] ? l->weights + image->places[i] : NULL;
        constants[i].file = image->places[i] ? l->file : NULL;
    }
    if (plan->device == TL_DEVICE_CUDA) {
        plan->code = image->code.count ? (void *)image->code.at[0].at : NULL;
    } else if (plan->kernel_count) {
        check_cpu(l, plan);
        tl_link_kernels(&l->arena, plan);
    }
    for (int i = 0; i < plan->stage_count; i++)
        complete_plan(l, &image->stages[i], &stages[i]);
}

static void read_plan(void *state)
{
    loading *l = state;
    tl_saved_header header = checked_header(l);
    tl_bytes stored = {l->contents.at + sizeof header, header.image_bytes};
    l->weights = stored.at + stored.count;
    l->image = tl_image_read(&l->arena, stored);
    complete_plan(l, &l->image, &l->plan);
}

static tl_status load(loading l, const tl_options *options, tl_program **program)
{
    tl_status status = tl_options_read(&l.options, sizeof l.options, options, "TL_OPTIONS");
    if (!status)
        status = tl_check_threads(l.options.threads);
    if (status)
        return status;
    status = tl_protect(&l.arena, read_plan, &l);
    if (status)
        tl_plan_free_code(&l.plan);
    else
        status = tl_program_create(&l.plan, program);
    tl_arena_free(&l.arena);
    return status ? tl_fail(status, "cannot load %s: %s", l.title, tl_last_error()) : TL_OK;
}

tl_status tl_program_load(const char *path, const tl_options *options, tl_program **program)
{
    if (program)
        *program = NULL;
    if (!path || !program)
        return tl_fail(TL_ERR_ARGUMENT, "tl_program_load: the %s is NULL",
                       path ? "place for the program" : "path");
    tl_mapping *file = NULL;
    tl_status status = tl_mapping_open(path, "a saved program", &file);
    if (!status) {
        file->serves_programs = true;
        status = load((loading){path, {(const char *)file->bytes, file->size}, .file = file},
                      options, program);
    }
    tl_mapping_release(file);
    return status;
}

tl_status tl_program_load_bytes(const void *bytes, size_t count, const tl_options *options,
                                tl_program **program)
{
    if (program)
        *program = NULL;
    if ((!bytes && count) || !program)
        return tl_fail(TL_ERR_ARGUMENT, "tl_program_load_bytes: %s NULL",
                       program ? "the bytes are" : "the place for the program is");
    return load((loading){"the bytes", .contents = {bytes, count}}, options, program);
}
