#include "cli/formula.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tool/text.h"

struct cli_formula {
    char *path, *text;
    tl_program *outline; /* for the interpreter and any sizes; it only describes the ports */
    int64_t *sizes;      /* for each of its symbols; -1 until it is fixed */
};

bool cli_is_formula(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".tl") == 0;
}

static int size_count(const cli_formula *formula)
{
    return tl_program_symbol_count(formula->outline);
}

static const char *size_name(const cli_formula *formula, int which)
{
    return tl_program_symbol(formula->outline, which);
}

/* -1 if there is none. */
static int find_size(const cli_formula *formula, const char *name)
{
    int which = size_count(formula) - 1;
    while (which >= 0 && strcmp(size_name(formula, which), name) != 0)
        which--;
    return which;
}

tl_status cli_formula_import(const cli_formula *formula, tl_context *cx)
{
    size_t capacity = 1;
    for (int i = 0; i < size_count(formula); i++)
        capacity += strlen(size_name(formula, i)) + 1;
    char *names = tool_alloc(capacity, 1), *end = names;
    tl_tensor **values = tool_alloc((size_t)size_count(formula), sizeof *values);
    int count = 0;
    for (int i = 0; i < size_count(formula); i++) {
        if (formula->sizes[i] < 0)
            continue;
        end = stpcpy(stpcpy(end, size_name(formula, i)), ",");
        values[count++] = tl_int(cx, formula->sizes[i]);
    }
    tl_notation(cx, formula->text, names, (tl_list){values, count});
    free(names);
    free(values);
    tl_status status = tl_context_status(cx);
    if (status != TL_OK)
        tool_fail("%s: %s", formula->path, tl_last_error());
    return status;
}

bool cli_formula_load(const char *path, cli_formula **formula)
{
    cli_formula *made = *formula = tool_alloc(1, sizeof *made);
    made->path = tool_format("%s", path);
    tl_context *cx = tl_context_create();
    bool ok = tool_read_text(path, &made->text) && cli_formula_import(made, cx) == TL_OK &&
              (tl_output_count(cx) ||
               tool_fail("%s has no output: put the word 'output' before a definition", path)) &&
              tool_ok(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &made->outline));
    tl_context_free(cx);
    made->sizes = tool_alloc((size_t)size_count(made), sizeof *made->sizes);
    for (int i = 0; i < size_count(made); i++)
        made->sizes[i] = -1;
    return ok;
}

void cli_formula_free(cli_formula *formula)
{
    if (!formula)
        return;
    tl_program_free(formula->outline);
    free(formula->sizes);
    free(formula->text);
    free(formula->path);
    free(formula);
}

int cli_formula_input_count(const cli_formula *formula)
{
    return tl_program_input_count(formula->outline);
}

int cli_formula_output_count(const cli_formula *formula)
{
    return tl_program_output_count(formula->outline);
}

tl_status cli_formula_port(const cli_formula *formula, bool is_input, int which, tl_onnx_port *port)
{
    tl_signature open;
    tl_status status = is_input ? tl_program_input_signature(formula->outline, which, &open)
                                : tl_program_output_signature(formula->outline, which, &open);
    if (status != TL_OK)
        return status;
    tl_port fixed;
    bool is_fixed = (is_input ? tl_program_input : tl_program_output)(
                        formula->outline, which, formula->sizes, &fixed) == TL_OK;
    *port = (tl_onnx_port){open.name, open.dtype, .rank = open.rank};
    for (int d = 0; d < open.rank; d++) {
        const char *name = open.dim_names[d];
        port->dims[d] = name       ? formula->sizes[find_size(formula, name)]
                        : is_fixed ? fixed.dims[d]
                                   : open.dims[d];
        port->dim_names[d] = name || port->dims[d] >= 0 ? name : "?";
    }
    return TL_OK;
}

bool cli_formula_fix_size(cli_formula *formula, const char *name, int64_t size)
{
    int which = find_size(formula, name);
    if (which >= 0) {
        formula->sizes[which] = size;
        return true;
    }
    tool_fail("%s has no size named '%s'; %s", formula->path, name,
              size_count(formula) ? "it has" : "all its sizes are fixed");
    for (int i = 0; i < size_count(formula); i++)
        tool_fail("%s%s '%s'", tool_error(), i ? "," : "", size_name(formula, i));
    return false;
}

bool cli_formula_has_sizes(const cli_formula *formula)
{
    for (int i = 0; i < size_count(formula); i++)
        if (formula->sizes[i] < 0)
            return tool_fail("the size %s is not known: give it with --dim %s=SIZE",
                             size_name(formula, i), size_name(formula, i));
    if (tool_ok(tl_program_output(formula->outline, 0, formula->sizes, &(tl_port){0})))
        return true;
    /* An import with these sizes fails too, and its message has the place in the text. */
    tl_context *cx = tl_context_create();
    cli_formula_import(formula, cx);
    tl_context_free(cx);
    return false;
}
