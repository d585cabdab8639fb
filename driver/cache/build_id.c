#include "driver/cache/build_id.h"

#include "runtime/memory.h"
#include "support/bytes.h"
#include "support/fork.h"
#include "support/text.h"

#include <link.h>
#include <string.h>
#include <sys/stat.h>

typedef struct search {
    uintptr_t address;
    const char *path; /* once found; empty for the main program */
    tl_bytes id;
} search;

static tl_bytes find_id(const char *notes, size_t bytes, size_t alignment)
{
    ElfW(Nhdr) note;
    for (size_t at = 0; at + sizeof note <= bytes;) {
        memcpy(&note, notes + at, sizeof note);
        size_t name = at + sizeof note, value = tl_align(name + note.n_namesz, alignment);
        at = tl_align(value + note.n_descsz, alignment);
        if (at <= bytes && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" &&
            memcmp(notes + name, "GNU", sizeof "GNU") == 0)
            return (tl_bytes){notes + value, note.n_descsz};
    }
    return (tl_bytes){0};
}

static int visit(struct dl_phdr_info *module, size_t size, void *state)
{
    (void)size;
    search *s = state;
    const ElfW(Phdr) *first = module->dlpi_phdr, *end = first + module->dlpi_phnum;
    for (const ElfW(Phdr) *p = first; p < end; p++)
        if (p->p_type == PT_LOAD && s->address - (module->dlpi_addr + p->p_vaddr) < p->p_memsz)
            s->path = module->dlpi_name;
    for (const ElfW(Phdr) *p = first; s->path && !s->id.count && p < end; p++)
        if (p->p_type == PT_NOTE) // NOLINTNEXTLINE(performance-no-int-to-ptr)
            s->id = find_id((const char *)(module->dlpi_addr + p->p_vaddr), p->p_memsz,
                            p->p_align == 8 ? 8 : 4);
    return s->path != NULL;
}

const char *tl_build_id(tl_arena *arena, tl_function *function)
{
    search s = {.address = (uintptr_t)function};
    tl_hold_forks();
    dl_iterate_phdr(visit, &s);
    tl_allow_forks();
    if (s.id.count) {
        tl_text digits = {.arena = arena};
        for (size_t i = 0; i < s.id.count; i++)
            tl_text_add(&digits, "%02x", (unsigned char)s.id.at[i]);
        return tl_text_string(&digits);
    }
    struct stat file;
    if (!s.path || stat(*s.path ? s.path : "/proc/self/exe", &file) != 0)
        return NULL;
    return tl_format(arena, "%jd %jd.%ld %jd.%ld", (intmax_t)file.st_size,
                     (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec,
                     (intmax_t)file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
}
