#include "cli/formula.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tool/text.h"

bool cli_is_formula(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".tl") == 0;
}

tl_status cli_formula_import(const char *text, const cli_outline *outline, tl_context *cx)
{
    int symbols = tl_program_symbol_count(outline->program), count = 0;
    size_t capacity = 1;
    for (int i = 0; i < symbols; i++)
        capacity += strlen(tl_program_symbol(outline->program, i)) + 1;
    char *names = tool_alloc(capacity, 1), *end = names;
    tl_tensor **values = tool_alloc((size_t)symbols, sizeof *values);
    for (int i = 0; i < symbols; i++) {
        if (outline->sizes[i] < 0)
            continue;
        end = stpcpy(stpcpy(end, tl_program_symbol(outline->program, i)), ",");
        values[count++] = tl_int(cx, outline->sizes[i]);
    }
    tl_notation(cx, text, names, (tl_list){values, count});
    free(names);
    free(values);
    tl_status status = tl_context_status(cx);
    if (status != TL_OK)
        tool_fail("%s: %s", outline->path, tl_last_error());
    return status;
}

bool cli_formula_load(const char *path, char **text, cli_outline **outline)
{
    cli_outline *empty = cli_outline_create(path, NULL);
    tl_program *program = NULL;
    tl_context *cx = tl_context_create();
    bool ok = tool_read_text(path, text) && cli_formula_import(*text, empty, cx) == TL_OK &&
              (tl_output_count(cx) ||
               tool_fail("%s has no output: put the word 'output' before a definition", path)) &&
              tool_ok(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program));
    tl_context_free(cx);
    cli_outline_free(empty);
    *outline = cli_outline_create(path, program);
    return ok;
}
