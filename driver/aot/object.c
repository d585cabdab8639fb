#include "driver/aot/object.h"

#include "runtime/memory.h"

#include <elf.h>
#include <string.h>

static Elf64_Word add_string(tl_buffer *strings, const char *text)
{
    return (Elf64_Word)tl_buffer_add(strings, text, strlen(text) + 1);
}

/* ---- Renaming. The old string table stays where it is, and a longer one goes at the end. ---- */

tl_member tl_object_rename(tl_arena *arena, tl_bytes object, tl_renaming renaming)
{
    char *copy = memcpy(tl_alloc(arena, object.count, 1), object.at, object.count);
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)copy;
    Elf64_Shdr *sections = (Elf64_Shdr *)(copy + header->e_shoff), *table = sections;
    while (table->sh_type != SHT_SYMTAB)
        TL_ASSERT(arena, ++table < sections + header->e_shnum);
    Elf64_Shdr *names = &sections[table->sh_link];
    tl_buffer strings = {.arena = arena};
    tl_buffer_add(&strings, copy + names->sh_offset, names->sh_size);

    tl_member member = {0};
    Elf64_Sym *symbols = (Elf64_Sym *)(copy + table->sh_offset);
    for (size_t i = table->sh_info; i < table->sh_size / sizeof *symbols; i++) {
        Elf64_Sym *symbol = &symbols[i];
        bool is_defined = symbol->st_shndx != SHN_UNDEF;
        const char *old = copy + names->sh_offset + symbol->st_name;
        const char *name = renaming.rename(old, is_defined, renaming.state);
        if (name)
            symbol->st_name = add_string(&strings, name);
        if (!is_defined)
            continue;
        if (renaming.hides)
            symbol->st_other = STV_HIDDEN;
        if (renaming.weakens)
            symbol->st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol->st_info));
        TL_PUSH(arena, &member.symbols, name ? name : old);
    }
    names->sh_offset = object.count;
    names->sh_size = strings.count;
    TL_PUSH(arena, &member.contents, (tl_bytes){copy, object.count});
    TL_PUSH(arena, &member.contents, TL_BYTES_OF(strings));
    return member;
}

/* ---- An object of data ---- */

/* In the order of their contents. The data is last, so that it need not be copied. */
enum { NO_SECTION, ARRAY, RELOCATIONS, SYMBOLS, STRINGS, STACK_NOTE, DATA, SECTION_COUNT };
enum { NO_SYMBOL, DATA_SYMBOL, ARRAY_SYMBOL, FIRST_FUNCTION };
enum { ALIGNMENT = 8 };

static const struct {
    const char *name;
    Elf64_Shdr header;
} layout[SECTION_COUNT] = {
    [NO_SECTION] = {"", {0}},
    [ARRAY] = {".data.rel.ro", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_WRITE}},
    [RELOCATIONS] = {".rela.data.rel.ro",
                     {.sh_type = SHT_RELA,
                      .sh_link = SYMBOLS,
                      .sh_info = ARRAY,
                      .sh_entsize = sizeof(Elf64_Rela)}},
    [SYMBOLS] = {".symtab",
                 {.sh_type = SHT_SYMTAB,
                  .sh_link = STRINGS,
                  .sh_info = DATA_SYMBOL, /* the first global */
                  .sh_entsize = sizeof(Elf64_Sym)}},
    [STRINGS] = {".strtab", {.sh_type = SHT_STRTAB}},
    [STACK_NOTE] = {".note.GNU-stack", {.sh_type = SHT_PROGBITS}}, /* it need not be executable */
    [DATA] = {".rodata", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC}},
};

static void add_symbol(tl_buffer *parts, const char *name, int section, size_t size)
{
    Elf64_Sym symbol = {.st_name = add_string(&parts[STRINGS], name),
                        .st_info = ELF64_ST_INFO(STB_GLOBAL, section ? STT_OBJECT : STT_NOTYPE),
                        .st_other = STV_HIDDEN,
                        .st_shndx = (Elf64_Section)section,
                        .st_size = size};
    tl_buffer_add(&parts[SYMBOLS], &symbol, sizeof symbol);
}

static void fill_parts(tl_buffer *parts, const tl_data_object *wanted, int machine)
{
    size_t count = (size_t)wanted->function_count;
    tl_buffer_add(&parts[ARRAY], NULL, (count + 1) * sizeof(Elf64_Addr)); /* never empty */
    tl_buffer_add(&parts[SYMBOLS], NULL, sizeof(Elf64_Sym));
    add_symbol(parts, wanted->data_name, DATA, tl_pieces_size(wanted->data));
    add_symbol(parts, wanted->array_name, ARRAY, parts[ARRAY].count);
    for (size_t i = 0; i < count; i++) {
        add_symbol(parts, wanted->functions[i], NO_SECTION, 0);
        Elf64_Rela address = {.r_offset = i * sizeof(Elf64_Addr),
                              .r_info = ELF64_R_INFO(FIRST_FUNCTION + i, machine == EM_AARCH64
                                                                             ? R_AARCH64_ABS64
                                                                             : R_X86_64_64)};
        tl_buffer_add(&parts[RELOCATIONS], &address, sizeof address);
    }
}

tl_member tl_object_with_data(tl_arena *arena, const tl_data_object *wanted)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Shdr sections[SECTION_COUNT];
    } top;
    memcpy(&top.header, wanted->sibling.at, sizeof top.header);
    top.header.e_shoff = sizeof top.header;
    top.header.e_shnum = SECTION_COUNT;
    top.header.e_shstrndx = STRINGS;

    tl_buffer parts[SECTION_COUNT], file = {.arena = arena};
    for (int i = 0; i < SECTION_COUNT; i++)
        parts[i] = file;
    for (int i = 0; i < SECTION_COUNT; i++) {
        top.sections[i] = layout[i].header;
        top.sections[i].sh_name = add_string(&parts[STRINGS], layout[i].name);
    }
    fill_parts(parts, wanted, top.header.e_machine);

    tl_buffer_add(&file, NULL, sizeof top);
    for (int i = ARRAY; i < SECTION_COUNT; i++) {
        tl_buffer_add(&file, NULL, tl_align(file.count, ALIGNMENT) - file.count);
        top.sections[i].sh_offset = tl_buffer_add(&file, parts[i].at, parts[i].count);
        top.sections[i].sh_size = i == DATA ? tl_pieces_size(wanted->data) : parts[i].count;
        top.sections[i].sh_addralign = ALIGNMENT;
    }
    memcpy(file.at, &top, sizeof top);

    tl_member member = {0};
    TL_PUSH(arena, &member.symbols, wanted->data_name);
    TL_PUSH(arena, &member.symbols, wanted->array_name);
    TL_PUSH(arena, &member.contents, TL_BYTES_OF(file));
    tl_pieces_append(arena, &member.contents, wanted->data);
    return member;
}
