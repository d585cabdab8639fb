/* An entry is a header and an image. It holds no weights: the graph that finds it has them.
 * Entries appear by renaming and vanish by unlinking, so processes need no lock. */
#include "driver/cache/cache.h"

#include "support/file.h"
#include "support/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "tenlo program 1"
#define ENDING ".program"

enum {
    DEFAULT_LIMIT = 256 << 20,
    MOST_FILES = 4096 /* each write looks at them all */
};

typedef struct header {
    char magic[sizeof MAGIC];
    char key[TL_KEY_DIGITS];
    uint64_t checksum;
} header;

static header header_for(const tl_cache_entry *entry, tl_bytes image)
{
    header h = {MAGIC, .checksum = tl_checksum(0, image)};
    memcpy(h.key, entry->key.digits, sizeof h.key);
    return h;
}

tl_cache_entry tl_cache_locate(const tl_pipeline *pipeline)
{
    const tl_options *options = &pipeline->options;
    /* The tuner's and the tests' ways in are beyond what a key describes. */
    if (!options->cache || pipeline->scheduler.schedule || pipeline->launches.kernels.count)
        return (tl_cache_entry){0};
    tl_arena *arena = &pipeline->cx->ir.arena;
    const char *folder = options->cache_folder && *options->cache_folder
                             ? options->cache_folder
                             : tl_user_cache_folder(arena, "programs");
    tl_cache_key key = folder ? tl_cache_key_of(pipeline) : (tl_cache_key){0};
    if (!key.digits) {
        tl_log_message(TL_LOG_INFO, "cache: not in use, since %s",
                       !folder             ? "neither XDG_CACHE_HOME nor HOME names a folder"
                       : TENLO_WITH_XXHASH ? "the compiler has no build ID"
                                           : "this build of tenlo has no xxHash");
        return (tl_cache_entry){0};
    }
    return (tl_cache_entry){arena, folder, tl_format(arena, "%s/%s" ENDING, folder, key.digits),
                            options->cache_limit ? options->cache_limit : DEFAULT_LIMIT, key};
}

/* ---- Reading ---- */

/* An entry holds code that will run, so nobody else may have had a hand in it. */
static bool is_own(const struct stat *facts)
{
    return S_ISREG(facts->st_mode) && facts->st_uid == geteuid() &&
           !(facts->st_mode & (S_IWGRP | S_IWOTH));
}

typedef struct reading {
    const tl_cache_entry *entry;
    int file;
    tl_bytes image; /* if the entry is sound */
} reading;

static void read_image(void *state)
{
    reading *r = state;
    struct stat facts;
    if (fstat(r->file, &facts) != 0 || !is_own(&facts))
        return;
    size_t size = (size_t)facts.st_size;
    if (size <= sizeof(header) || size > r->entry->limit)
        return;
    char *contents = tl_alloc(r->entry->arena, size, 1);
    if (read(r->file, contents, size) != (ssize_t)size)
        return;
    tl_bytes image = {contents + sizeof(header), size - sizeof(header)};
    header expected = header_for(r->entry, image);
    if (memcmp(contents, &expected, sizeof expected) == 0)
        r->image = image;
}

bool tl_cache_read(const tl_cache_entry *entry, tl_image *image)
{
    reading r = {entry,
                 .file = entry->path ? open(entry->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1};
    if (r.file < 0)
        return false;
    tl_status status = tl_protect(entry->arena, read_image, &r);
    if (r.image.count)
        futimens(r.file, NULL); /* it has been used */
    close(r.file);
    tl_raise_if(entry->arena, status);
    if (!r.image.count) {
        tl_log_message(TL_LOG_WARNING, "cache: ignored %s, which is damaged or not this user's own",
                       entry->path);
        return false;
    }
    *image = tl_image_read(entry->arena, r.image);
    tl_plan_constant *constants = (tl_plan_constant *)image->plan.constants;
    for (int i = 0; i < image->plan.constant_count; i++) {
        if (!image->places[i])
            continue;
        const tl_constant_data *data = entry->key.constants.at[image->places[i] - 1]->data;
        constants[i].data = data->bytes;
        constants[i].file = data->file;
    }
    tl_log_message(TL_LOG_INFO, "cache: read %s", entry->path);
    return true;
}

/* ---- Making room ---- */

typedef struct resident {
    const char *name;
    size_t size;
    struct timespec used;
} resident;

typedef struct census {
    const tl_cache_entry *entry;
    size_t bytes;
    DIR *folder;
} census;

/* An entry, or a draft that a killed process left. The folder may hold other files too. */
static bool is_ours(const char *name)
{
    return strspn(name, "0123456789abcdef") == TL_KEY_DIGITS &&
           strncmp(name + TL_KEY_DIGITS, ENDING, strlen(ENDING)) == 0;
}

static int latest_first(const void *first, const void *second)
{
    struct timespec a = ((const resident *)first)->used, b = ((const resident *)second)->used;
    return a.tv_sec != b.tv_sec ? (a.tv_sec < b.tv_sec) - (a.tv_sec > b.tv_sec)
                                : (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

/* Keeps as many of the most recently used files as fit within `bytes`. */
static void evict(void *state)
{
    const census *c = state;
    tl_arena *arena = c->entry->arena;
    TL_VEC(resident) files = {0};
    struct stat facts;
    for (const struct dirent *file; (file = readdir(c->folder));)
        if (is_ours(file->d_name) && fstatat(dirfd(c->folder), file->d_name, &facts, 0) == 0)
            TL_PUSH(arena, &files,
                    (resident){tl_format(arena, "%s", file->d_name), (size_t)facts.st_size,
                               facts.st_mtim});
    if (files.count)
        qsort(files.at, (size_t)files.count, sizeof *files.at, latest_first);
    size_t total = 0;
    for (int i = 0; i < files.count; i++) {
        total += files.at[i].size;
        if (total > c->bytes || i + 1 >= MOST_FILES)
            unlinkat(dirfd(c->folder), files.at[i].name, 0);
    }
}

static void make_room(const tl_cache_entry *entry, size_t bytes)
{
    census c = {entry, entry->limit - bytes, opendir(entry->folder)};
    if (!c.folder)
        return;
    tl_status status = tl_protect(entry->arena, evict, &c);
    closedir(c.folder);
    tl_raise_if(entry->arena, status);
}

/* ---- Writing ---- */

/* A place is one more than a position among the key's constants. In a file, several may start at
 * one address. The longest stands for them all, since another graph with this key may keep them
 * apart. */
static uint64_t *places_in_graph(const tl_cache_entry *entry, const tl_plan *plan)
{
    tl_map positions = {0};
    for (int i = 0; i < entry->key.constants.count; i++) {
        const tl_node *constant = entry->key.constants.at[i];
        const void *start = ((const tl_constant_data *)constant->data)->bytes;
        int rival = tl_map_get_int(&positions, start);
        if (rival < 0 ||
            tl_constant_bytes(constant) > tl_constant_bytes(entry->key.constants.at[rival]))
            tl_map_put_int(entry->arena, &positions, start, i);
    }
    uint64_t *places = TL_NEW(entry->arena, uint64_t, plan->constant_count);
    for (int i = 0; i < plan->constant_count; i++)
        if (plan->constants[i].data)
            places[i] = (uint64_t)tl_map_get_int(&positions, plan->constants[i].data) + 1;
    tl_map_release(entry->arena, &positions);
    return places;
}

void tl_cache_write(const tl_cache_entry *entry, const tl_image *image)
{
    if (!entry->path)
        return;
    tl_bytes stored =
        tl_image_write(entry->arena, &(tl_image){.plan = image->plan,
                                                 .code = image->code,
                                                 .places = places_in_graph(entry, &image->plan)});
    header h = header_for(entry, stored);
    tl_pieces contents = TL_PIECES({(const char *)&h, sizeof h}, stored);
    int error = EFBIG;
    if (tl_pieces_size(&contents) <= entry->limit) {
        make_room(entry, tl_pieces_size(&contents));
        error = tl_file_replace(entry->arena, entry->path, &contents, true);
    }
    if (error)
        tl_log_message(TL_LOG_WARNING, "cache: cannot write %s: %s", entry->path, strerror(error));
    else
        tl_log_message(TL_LOG_INFO, "cache: wrote %s", entry->path);
}
