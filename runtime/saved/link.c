/* The objects are position-independent ELF, have no writable data, and call nothing but the C and
 * maths libraries. So all their sections go in one mapping, with a stub for each symbol. */
#include "runtime/saved/link.h"

#include "runtime/memory.h"
#include "support/integer.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <string.h>
#include <sys/mman.h>

#ifndef R_X86_64_GOTPCRELX /* the wheel's C library is older than these */
#define R_X86_64_GOTPCRELX 41
#define R_X86_64_REX_GOTPCRELX 42
#endif

/* A jump to any address. The address also serves as the symbol's entry in the GOT. */
typedef struct stub {
    uint32_t jump[2];
    uint64_t address;
} stub;

/* The start of the mapping. */
typedef struct linked {
    size_t bytes;
    void *libm; /* through which libc's symbols are found too */
} linked;

typedef struct object {
    const char *file, *names;
    const Elf64_Shdr *sections;
    const Elf64_Sym *symbols;
    size_t section_count, symbol_count;
    size_t *offsets, stubs; /* in the mapping; 0 for a section that is not loaded */
} object;

/* ---- Relocations, by each family's ELF ABI ---- */

/* Sets a field of a 32-bit word to a signed value. */
static bool set_bits(char *place, int first, int count, int64_t value)
{
    uint32_t word, mask = (uint32_t)((UINT64_C(1) << count) - 1) << first;
    memcpy(&word, place, sizeof word);
    word = (word & ~mask) | ((uint32_t)value << first & mask);
    memcpy(place, &word, sizeof word);
    return value >> (count - 1) == 0 || value >> (count - 1) == -1;
}

static bool set_address(char *place, uint64_t address)
{
    memcpy(place, &address, sizeof address);
    return true;
}

#ifdef __aarch64__

static const stub blank_stub = {{0x58000050, 0xd61f0200}, 0}; /* ldr x16, .+8; br x16 */

static bool set_page(char *place, uint64_t address)
{
    int64_t pages = (int64_t)(address >> 12) - (int64_t)((uintptr_t)place >> 12);
    set_bits(place, 29, 2, pages);
    return set_bits(place, 5, 19, pages >> 2);
}

static bool set_offset_in_page(char *place, uint64_t address, int scale)
{
    set_bits(place, 10, 12, (int64_t)(address & 0xfff) >> scale);
    return true;
}

static bool relocate(char *place, const Elf64_Rela *r, const stub *symbol)
{
    uint64_t address = symbol->address + (uint64_t)r->r_addend, here = (uintptr_t)place;
    switch (ELF64_R_TYPE(r->r_info)) {
    case R_AARCH64_ABS64: return set_address(place, address);
    case R_AARCH64_PREL32: return set_bits(place, 0, 32, (int64_t)(address - here));
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
        return !r->r_addend && set_bits(place, 0, 26, (int64_t)((uintptr_t)symbol - here) >> 2);
    case R_AARCH64_ADR_PREL_PG_HI21: return set_page(place, address);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: return set_offset_in_page(place, address, 0);
    case R_AARCH64_LDST16_ABS_LO12_NC: return set_offset_in_page(place, address, 1);
    case R_AARCH64_LDST32_ABS_LO12_NC: return set_offset_in_page(place, address, 2);
    case R_AARCH64_LDST64_ABS_LO12_NC: return set_offset_in_page(place, address, 3);
    case R_AARCH64_LDST128_ABS_LO12_NC: return set_offset_in_page(place, address, 4);
    case R_AARCH64_ADR_GOT_PAGE: return set_page(place, (uintptr_t)&symbol->address);
    case R_AARCH64_LD64_GOT_LO12_NC:
        return set_offset_in_page(place, (uintptr_t)&symbol->address, 3);
    default: return false;
    }
}

#else

static const stub blank_stub = {{0x000225ff, 0xcccc0000}, 0}; /* jmp *2(%rip) */

static bool relocate(char *place, const Elf64_Rela *r, const stub *symbol)
{
    uint64_t base = (uintptr_t)place - (uint64_t)r->r_addend;
    switch (ELF64_R_TYPE(r->r_info)) {
    case R_X86_64_64: return set_address(place, symbol->address + (uint64_t)r->r_addend);
    case R_X86_64_PC32: return set_bits(place, 0, 32, (int64_t)(symbol->address - base));
    case R_X86_64_PLT32: return set_bits(place, 0, 32, (int64_t)((uintptr_t)symbol - base));
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX:
        return set_bits(place, 0, 32, (int64_t)((uintptr_t)&symbol->address - base));
    default: return false;
    }
}

#endif

/* ---- Objects ---- */

/* Finds room for an object in a mapping whose size so far is *bytes. */
static object lay_out(tl_arena *arena, const char *file, size_t *bytes)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file;
    object o = {file, .sections = (const Elf64_Shdr *)(file + header->e_shoff),
                .section_count = header->e_shnum,
                .offsets = TL_NEW(arena, size_t, header->e_shnum)};
    for (size_t i = 0; i < o.section_count; i++) {
        const Elf64_Shdr *section = &o.sections[i];
        if (section->sh_flags & SHF_ALLOC)
            o.offsets[i] =
                tl_place(bytes, section->sh_size,
                         (size_t)tl_max64((int64_t)section->sh_addralign, TL_CACHE_LINE));
        if (section->sh_type != SHT_SYMTAB)
            continue;
        o.symbols = (const Elf64_Sym *)(file + section->sh_offset);
        o.symbol_count = section->sh_size / sizeof *o.symbols;
        o.names = file + o.sections[section->sh_link].sh_offset;
    }
    o.stubs = tl_place(bytes, o.symbol_count * sizeof(stub), sizeof(stub));
    return o;
}

static uint64_t address_of(tl_arena *arena, const linked *code, const object *o, size_t which)
{
    const Elf64_Sym *symbol = &o->symbols[which];
    if (symbol->st_shndx >= o->section_count)
        return symbol->st_value;
    if (symbol->st_shndx != SHN_UNDEF)
        return (uintptr_t)code + o->offsets[symbol->st_shndx] + symbol->st_value;
    void *function = dlsym(code->libm, o->names + symbol->st_name);
    if (!function)
        tl_raise(arena, TL_ERR_UNSUPPORTED, "its code calls %s, which the C library here lacks",
                 o->names + symbol->st_name);
    return (uintptr_t)function;
}

static void load_object(tl_arena *arena, linked *code, const object *o)
{
    char *base = (char *)code;
    stub *stubs = (stub *)(base + o->stubs);
    for (size_t i = 1; i < o->symbol_count; i++) {
        stubs[i] = blank_stub;
        stubs[i].address = address_of(arena, code, o, i);
    }
    for (size_t i = 0; i < o->section_count; i++)
        if (o->offsets[i] && o->sections[i].sh_type != SHT_NOBITS)
            memcpy(base + o->offsets[i], o->file + o->sections[i].sh_offset,
                   o->sections[i].sh_size);
    for (const Elf64_Shdr *table = o->sections; table < o->sections + o->section_count; table++) {
        if (table->sh_type != SHT_RELA || !o->offsets[table->sh_info])
            continue;
        const Elf64_Rela *rows = (const Elf64_Rela *)(o->file + table->sh_offset);
        for (const Elf64_Rela *r = rows; r < rows + table->sh_size / sizeof *r; r++)
            if (!relocate(base + o->offsets[table->sh_info] + r->r_offset, r,
                          &stubs[ELF64_R_SYM(r->r_info)]))
                tl_raise(arena, TL_ERR_UNSUPPORTED,
                         "its code has a relocation of type %d that cannot be applied",
                         (int)ELF64_R_TYPE(r->r_info));
    }
}

static tl_cpu_kernel *find_kernel(tl_arena *arena, const linked *code, const object *objects,
                                  int count, const char *name)
{
    for (const object *o = objects; o < objects + count; o++)
        for (size_t i = 1; i < o->symbol_count; i++)
            if (ELF64_ST_TYPE(o->symbols[i].st_info) == STT_FUNC &&
                strcmp(o->names + o->symbols[i].st_name, name) == 0)
                // NOLINTNEXTLINE(performance-no-int-to-ptr)
                return (tl_cpu_kernel *)(uintptr_t)address_of(arena, code, o, i);
    tl_raise(arena, TL_ERR_FILE, "its code lacks %s", name);
}

/* ---- The mapping ---- */

static void unlink_code(void *mapping)
{
    const linked *code = mapping;
    if (code->libm)
        dlclose(code->libm);
    munmap(mapping, code->bytes);
}

void tl_link_kernels(tl_arena *arena, tl_plan *plan)
{
    int count = plan->machine_code.count;
    object *objects = TL_NEW(arena, object, count);
    size_t bytes = sizeof(linked);
    for (int i = 0; i < count; i++)
        objects[i] = lay_out(arena, plan->machine_code.at[i].at, &bytes);

    linked *code = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        tl_raise(arena, TL_ERR_MEMORY, "out of memory: could not map %zu bytes of code", bytes);
    *code = (linked){bytes, dlopen(LIBM_SO, RTLD_LAZY)};
    plan->code = code;
    plan->free_code = unlink_code;
    if (!code->libm)
        tl_raise(arena, TL_ERR_UNSUPPORTED, "its code needs the maths library: %s", dlerror());

    for (int i = 0; i < count; i++)
        load_object(arena, code, &objects[i]);
    __builtin___clear_cache((char *)code, (char *)code + bytes);
    if (mprotect(code, bytes, PROT_READ | PROT_EXEC) != 0)
        tl_raise(arena, TL_ERR_UNSUPPORTED, "the system will not run its code: %s",
                 strerror(errno));
    for (tl_plan_kernel *k = plan->kernels; k < plan->kernels + plan->kernel_count; k++)
        if (!k->collective)
            k->function = find_kernel(arena, code, objects, count, k->name);
}
