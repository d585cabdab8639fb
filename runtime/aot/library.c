#include "runtime/aot/library.h"

#include "runtime/cpu/pool.h"
#include "runtime/image.h"
#include "support/cpu.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct loading {
    tl_aot_library *library;
    const char *path;
    int threads;
    tl_arena arena;
    tl_mapping *file;
    uint64_t checksum;
    tl_cpu_kernel *const *functions; /* those that no kernel has yet */
} loading;

static void check_request(loading *l)
{
    const tl_aot_contents *contents = l->library->contents;
    const char *name = contents->name;
    if (!tl_cpu_has(contents->needs))
        tl_raise(&l->arena, TL_ERR_UNSUPPORTED,
                 "%s was compiled for %s, and this CPU lacks some of those instructions", name,
                 contents->arch);
    if (l->threads < 0 || l->threads > TL_MAX_THREADS)
        tl_raise(&l->arena, TL_ERR_ARGUMENT, "%s_load: threads is %d, but must be from 0 to %d",
                 name, l->threads, TL_MAX_THREADS);
    if (contents->has_external_weights && !l->path)
        tl_raise(&l->arena, TL_ERR_ARGUMENT,
                 "%s has no weights yet: give the path of %s.weights to %s_load", name, name, name);
    if (!contents->has_external_weights && l->path)
        tl_raise(&l->arena, TL_ERR_ARGUMENT, "%s holds its weights, so %s_load takes no path", name,
                 name);
}

static _Noreturn void refuse_weights(loading *l)
{
    tl_raise(&l->arena, TL_ERR_FILE, "%s is damaged, or is not the file that was made with %s",
             l->path, l->library->contents->name);
}

static const char *map_weights(loading *l)
{
    int file = open(l->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), error = errno;
    bool fits = true;
    if (file >= 0) {
        struct stat facts;
        fits = fstat(file, &facts) == 0 && S_ISREG(facts.st_mode) &&
               (uint64_t)facts.st_size == l->library->contents->weights_bytes;
        l->file = fits ? tl_mapping_create(file, (size_t)facts.st_size, l->path) : NULL;
        error = errno;
        close(file);
    }
    if (fits && !l->file)
        tl_raise(&l->arena, TL_ERR_FILE, "cannot read %s: %s", l->path, strerror(error));
    if (!fits || memcmp(l->file->bytes, TL_WEIGHTS_MAGIC, strlen(TL_WEIGHTS_MAGIC)) != 0)
        refuse_weights(l);
    return (const char *)l->file->bytes;
}

static void attach_weights(loading *l, tl_image *image, const char *weights)
{
    tl_plan_constant *constants = (tl_plan_constant *)image->plan.constants;

    for (int i = 0; i < image->plan.constant_count; i++) {
        if (!image->places[i])
            continue;
        tl_bytes data = {weights + image->places[i], constants[i].bytes};
        constants[i].data = data.at;
        constants[i].file = l->file;
        if (l->file) {
            l->checksum = tl_checksum(l->checksum, data);
            tl_mapping_drop(l->file, data.at, data.count);
        }
    }
}

static tl_plan complete_plan(loading *l, tl_image *image, const char *weights)
{
    attach_weights(l, image, weights);
    tl_plan plan = image->plan;
    plan.threads = l->threads ? l->threads : (int)l->library->contents->threads;
    if (image->code.count)
        plan.code = (void *)image->code.at[0].at;
    for (int i = 0; plan.device == TL_DEVICE_CPU && i < plan.kernel_count; i++)
        plan.kernels[i].function = *l->functions++;
    plan.stages = TL_NEW(&l->arena, tl_plan, plan.stage_count);
    for (int i = 0; i < plan.stage_count; i++)
        plan.stages[i] = complete_plan(l, &image->stages[i], weights);
    return plan;
}

static void load(void *state)
{
    loading *l = state;
    const tl_aot_contents *contents = l->library->contents;
    check_request(l);
    tl_bytes stored = {(const char *)(contents + 1), contents->image_bytes};
    tl_image image = tl_image_read(&l->arena, stored);
    tl_plan plan = complete_plan(l, &image, l->path ? map_weights(l) : stored.at + stored.count);
    if (l->checksum != contents->weights_checksum)
        refuse_weights(l);
    tl_program *program;
    tl_raise_if(&l->arena, tl_program_create(&plan, &program));
    l->library->program = program;
}

tl_status tl_aot_load(tl_aot_library *library, const char *weights_path, int threads,
                      bool may_be_loaded)
{
    loading l = {library, weights_path, .threads = threads, .functions = library->functions};
    const char *name = library->contents->name;
    tl_status status = TL_OK;
    pthread_mutex_lock(&library->lock);
    if (!library->program)
        status = tl_protect(&l.arena, load, &l);
    else if (!may_be_loaded)
        status = tl_fail(TL_ERR_ARGUMENT, "%s is loaded already; call %s_unload first", name, name);
    pthread_mutex_unlock(&library->lock);
    tl_mapping_release(l.file);
    tl_arena_free(&l.arena);
    return status;
}
