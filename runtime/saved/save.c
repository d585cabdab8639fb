/* Writes a program in the form of runtime/saved/format.h. */
#include "runtime/image.h"
#include "runtime/memory.h"
#include "runtime/program.h"
#include "runtime/saved/format.h"
#include "support/file.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct saving {
    const tl_program *program;
    const char *path; /* or else */
    void **bytes;
    size_t *count;

    tl_arena arena;
    tl_pieces weights;
    size_t weight_bytes;
} saving;

static tl_bytes padding_after(size_t bytes)
{
    static const char zeros[TL_SAVED_ALIGNMENT];
    return (tl_bytes){zeros, tl_align(bytes, TL_SAVED_ALIGNMENT) - bytes};
}

/* Returns its place. The first starts after a gap, since a place of zero means none. */
static uint64_t add_constant(saving *s, tl_device device, const void *data, size_t bytes)
{
    if (device == TL_DEVICE_CUDA) {
        void *copy = tl_alloc(&s->arena, bytes, 1);
        tl_raise_if(&s->arena, tl_device_copy(device, copy, data, bytes, false));
        data = copy;
    }
    tl_bytes gap = s->weight_bytes ? padding_after(s->weight_bytes)
                                   : (tl_bytes){padding_after(0).at, TL_SAVED_ALIGNMENT};
    TL_PUSH(&s->arena, &s->weights, gap);
    TL_PUSH(&s->arena, &s->weights, (tl_bytes){data, bytes});
    s->weight_bytes += gap.count + bytes;
    return s->weight_bytes - bytes;
}

/* The setup has been done, so its launches and the constants that only it read are left out. */
static tl_image image_of(saving *s, const tl_program *program)
{
    const tl_plan *plan = &program->plan;
    tl_image image = {*plan, plan->machine_code, TL_NEW(&s->arena, uint64_t, plan->constant_count),
                      TL_NEW(&s->arena, tl_image, plan->stage_count)};
    image.plan.launches += plan->setup_count;
    image.plan.launch_count -= plan->setup_count;
    image.plan.setup_count = 0;
    for (int i = 0; i < plan->constant_count; i++)
        if (!plan->constants[i].setup_only && plan->constants[i].bytes)
            image.places[i] =
                add_constant(s, plan->device, program->constants[i], plan->constants[i].bytes);
    for (int i = 0; i < plan->stage_count; i++)
        image.stages[i] = image_of(s, program->stages[i]);
    return image;
}

static uint64_t checksum_of(tl_arena *arena, const tl_pieces *pieces)
{
    char *block = tl_alloc(arena, TL_SAVED_BLOCK_BYTES, 1);
    uint64_t sum = 0;
    size_t filled = 0;
    for (int i = 0; i < pieces->count; i++) {
        for (tl_bytes rest = pieces->at[i]; rest.count;) {
            if (filled == TL_SAVED_BLOCK_BYTES) {
                sum = tl_checksum(sum, (tl_bytes){block, filled});
                filled = 0;
            }
            size_t room = TL_SAVED_BLOCK_BYTES - filled;
            size_t count = rest.count < room ? rest.count : room;
            memcpy(block + filled, rest.at, count);
            filled += count;
            rest = (tl_bytes){rest.at + count, rest.count - count};
        }
    }
    return tl_checksum(sum, (tl_bytes){block, filled});
}

static tl_pieces contents_of(saving *s)
{
    tl_arena *arena = &s->arena;
    if (s->program->plan.device == TL_DEVICE_REFERENCE)
        tl_raise(arena, TL_ERR_UNSUPPORTED,
                 "a program for the interpreter has no code to save; compile it for the CPU or "
                 "the CUDA device");
    tl_image image = image_of(s, s->program);
    tl_bytes stored = tl_image_write(arena, &image);
    tl_saved_header *header = TL_NEW(arena, tl_saved_header, 1);
    tl_bytes gap = padding_after(sizeof *header + stored.count);
    *header = (tl_saved_header){TL_SAVED_MAGIC, .image_bytes = stored.count + gap.count};
    header->file_bytes = sizeof *header + header->image_bytes + s->weight_bytes;

    size_t unchecked = offsetof(tl_saved_header, file_bytes);
    tl_pieces contents = {0};
    tl_pieces_append(
        arena, &contents,
        &TL_PIECES({(const char *)header + unchecked, sizeof *header - unchecked}, stored, gap));
    tl_pieces_append(arena, &contents, &s->weights);
    header->checksum = checksum_of(arena, &contents);
    contents.at[0] = (tl_bytes){(const char *)header, sizeof *header};
    return contents;
}

static void write_file(void *state)
{
    saving *s = state;
    struct stat facts;
    char resolved[PATH_MAX];
    bool exists = stat(s->path, &facts) == 0;
    bool is_folder = exists ? S_ISDIR(facts.st_mode) : s->path[strlen(s->path) - 1] == '/';
    /* A rename would put the file in the place of a device such as /dev/null, or of a link. */
    if (is_folder || (exists && !S_ISREG(facts.st_mode)))
        tl_raise(&s->arena, TL_ERR_FILE, "cannot write %s: it is %s", s->path,
                 is_folder ? "a folder" : "a pipe or a device");
    const char *path = exists && realpath(s->path, resolved) ? resolved : s->path;
    tl_pieces contents = contents_of(s);
    bool is_private = exists && (facts.st_mode & (S_IRGRP | S_IROTH)) != (S_IRGRP | S_IROTH);
    int error = tl_file_replace(&s->arena, path, &contents, is_private);
    if (error)
        tl_raise(&s->arena, TL_ERR_FILE, "cannot write %s: %s", s->path, strerror(error));
    if (exists) /* some file systems have no permissions */
        (void)chmod(path, facts.st_mode & ACCESSPERMS);
}

static void write_memory(void *state)
{
    saving *s = state;
    tl_pieces contents = contents_of(s);
    tl_raise_if(&s->arena, tl_host_alloc(tl_pieces_size(&contents), s->bytes));
    for (int i = 0; i < contents.count; i++) {
        memcpy((char *)*s->bytes + *s->count, contents.at[i].at, contents.at[i].count);
        *s->count += contents.at[i].count;
    }
}

static tl_status save(saving s, void (*write)(void *))
{
    if (!s.program)
        return tl_fail(TL_ERR_ARGUMENT, "the program to save is NULL");
    tl_status status = tl_protect(&s.arena, write, &s);
    tl_arena_free(&s.arena);
    return status;
}

tl_status tl_program_save(const tl_program *program, const char *path)
{
    if (!path || !*path)
        return tl_fail(TL_ERR_ARGUMENT, "tl_program_save: the path is missing");
    return save((saving){program, .path = path}, write_file);
}

tl_status tl_program_save_bytes(const tl_program *program, void **bytes, size_t *count)
{
    if (!bytes || !count)
        return tl_fail(TL_ERR_ARGUMENT, "tl_program_save_bytes: a place for the result is NULL");
    *bytes = NULL;
    *count = 0;
    return save((saving){program, .bytes = bytes, .count = count}, write_memory);
}
