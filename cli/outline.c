#include "cli/outline.h"

#include <stdlib.h>
#include <string.h>

static int size_count(const cli_outline *outline)
{
    return tl_program_symbol_count(outline->program);
}

static const char *size_name(const cli_outline *outline, int which)
{
    return tl_program_symbol(outline->program, which);
}

/* -1 if there is none. */
static int find_size(const cli_outline *outline, const char *name)
{
    int which = size_count(outline) - 1;
    while (which >= 0 && strcmp(size_name(outline, which), name) != 0)
        which--;
    return which;
}

cli_outline *cli_outline_create(const char *path, tl_program *program)
{
    cli_outline *outline = tool_alloc(1, sizeof *outline);
    *outline = (cli_outline){tool_format("%s", path), .program = program};
    outline->sizes = tool_alloc((size_t)size_count(outline), sizeof *outline->sizes);
    for (int i = 0; i < size_count(outline); i++)
        outline->sizes[i] = -1;
    return outline;
}

void cli_outline_free(cli_outline *outline)
{
    if (!outline)
        return;
    tl_program_free(outline->program);
    free(outline->sizes);
    free(outline->path);
    free(outline);
}

tl_status cli_outline_port(const cli_outline *outline, bool is_input, int which, tl_onnx_port *port)
{
    tl_signature open;
    tl_status status = is_input ? tl_program_input_signature(outline->program, which, &open)
                                : tl_program_output_signature(outline->program, which, &open);
    if (status != TL_OK)
        return status;
    tl_port fixed;
    bool is_fixed = (is_input ? tl_program_input : tl_program_output)(
                        outline->program, which, outline->sizes, &fixed) == TL_OK;
    *port = (tl_onnx_port){open.name, open.dtype, .rank = open.rank};
    for (int d = 0; d < open.rank; d++) {
        const char *name = open.dim_names[d];
        port->dims[d] = name       ? outline->sizes[find_size(outline, name)]
                        : is_fixed ? fixed.dims[d]
                                   : open.dims[d];
        port->dim_names[d] = name || port->dims[d] >= 0 ? name : "?";
    }
    return TL_OK;
}

bool cli_outline_fix_size(cli_outline *outline, const char *name, int64_t size)
{
    int which = find_size(outline, name);
    if (which >= 0) {
        outline->sizes[which] = size;
        return true;
    }
    tool_fail("%s has no size named '%s'; %s", outline->path, name,
              size_count(outline) ? "it has" : "all its sizes are fixed");
    for (int i = 0; i < size_count(outline); i++)
        tool_fail("%s%s '%s'", tool_error(), i ? "," : "", size_name(outline, i));
    return false;
}

bool cli_outline_has_sizes(const cli_outline *outline)
{
    for (int i = 0; i < size_count(outline); i++)
        if (outline->sizes[i] < 0)
            return tool_fail("the size %s is not known: give it with --dim %s=SIZE",
                             size_name(outline, i), size_name(outline, i));
    return true;
}

bool cli_outline_takes_sizes(const cli_outline *outline)
{
    return tool_ok(tl_program_output(outline->program, 0, outline->sizes, &(tl_port){0}));
}
