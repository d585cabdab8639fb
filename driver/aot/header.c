#include "driver/aot/header.h"

#include "ir/print/print.h"

#include <string.h>

/* In these texts, @ stands for the library's name. They match runtime/aot/entries.c. */
static const char opening[] = "#ifndef TENLO_AOT_@_H\n"
                              "#define TENLO_AOT_@_H\n"
                              "\n"
                              "#include <stddef.h>\n"
                              "#include <stdint.h>\n"
                              "\n"
                              "#ifdef __cplusplus\n"
                              "extern \"C\" {\n"
                              "#endif\n"
                              "\n";

static const char run_with_fixed_shapes[] =
    "/* Takes one pointer per input and per output, in the order above and each aligned to its\n"
    " * element. An output must not overlap an input or another output. Any number of threads may\n"
    " * call it at once. */\n"
    "int @_run(const void *const *inputs, void *const *outputs);\n"
    "/* The same on a CUDA stream, which a CPU library ignores. `symbols` may be NULL. */\n";

static const char run_with_symbols[] =
    "/* Takes one pointer per input and per output, each aligned to its element, and one size per\n"
    " * symbol, all in the order above. An output must not overlap an input or another output. A CPU\n"
    " * library ignores the CUDA stream. Any number of threads may call it at once. */\n";

static const char closing[] =
    "int @_run_with(const void *const *inputs, void *const *outputs,\n"
    "    const int64_t *symbols, void *stream);\n"
    "/* Waits for a CUDA stream, and fails if one of this library's runs on it met an index out of\n"
    " * range or another bad value. A CPU library has nothing to wait for: its runs fail at once. */\n"
    "int @_wait(void *stream);\n"
    "\n"
    "/* Checks the CPU or GPU, and prepares the weights. The first run or question does that by\n"
    " * itself, unless the weights are in a file. `weights_path` names that file, and is NULL\n"
    " * otherwise. `threads` counts the caller's, and 0 is the default. */\n"
    "int @_load(const char *weights_path, int threads);\n"
    "/* Frees the memory and ends the threads. No other call may be under way. */\n"
    "void @_unload(void);\n"
    "\n"
    "/* An input or output. Its name lasts until the library is unloaded. */\n"
    "typedef struct @_port {\n"
    "    const char *name;\n"
    "    const char *dtype; /* \"f32\", \"i64\", \"bool\" and so on */\n"
    "    int rank;\n"
    "    int64_t dims[16];\n"
    "    size_t bytes;\n"
    "} @_port;\n"
    "\n"
    "/* `symbols` is as for a run. */\n"
    "int @_input(int which, const int64_t *symbols, @_port *port);\n"
    "int @_output(int which, const int64_t *symbols, @_port *port);\n"
    "\n"
    "typedef struct @_hooks {\n"
    "    /* Returns memory for an output with a computed extent, which its port gives as -1. */\n"
    "    void *(*allocate)(void *state, int output, const @_port *port);\n"
    "    /* Is asked before each iteration of a loop, and ends the run unless it returns 0. */\n"
    "    int (*should_stop)(void *state);\n"
    "    void *state;\n"
    "} @_hooks;\n"
    "\n"
    "/* A run that can call the host. Either function may be NULL. */\n"
    "int @_run_hooked(const void *const *inputs, void *const *outputs,\n"
    "    const int64_t *symbols, void *stream, const @_hooks *hooks);\n"
    "\n"
    "/* Each function that returns an int returns 0 on success. This says why the last one that\n"
    " * failed on this thread did so. */\n"
    "const char *@_error(void);\n"
    "\n"
    "#ifdef __cplusplus\n"
    "}\n"
    "#endif\n"
    "\n"
    "#endif\n";

_Static_assert(TL_MAX_RANK == 16, "the header spells out the length of a port's dims");

static void add_with_name(tl_text *out, const char *text, const char *name)
{
    for (const char *at; (at = strchr(text, '@')); text = at + 1)
        tl_text_add(out, "%.*s%s", (int)(at - text), text, name);
    tl_text_add(out, "%s", text);
}

/* Text from a model, as in a C string. Nothing that is left could end a comment, start one, or
 * continue a line. */
static void add_escaped(tl_text *out, const char *text)
{
    for (const char *at = text; *at; at++) {
        unsigned char c = (unsigned char)*at;
        bool joins_slash = c == '*' && (at[1] == '/' || (at > text && at[-1] == '/'));
        if (c < ' ' || c > '~' || strchr("\"\\?", c) || joins_slash)
            tl_text_add(out, "\\%03o", c);
        else
            tl_text_add(out, "%c", c);
    }
}

static void add_item(tl_text *out, const char *role, int which, const char *name)
{
    tl_text_add(out, " *   %s %d: \"", role, which);
    add_escaped(out, name);
    tl_text_add(out, "\"");
}

static void add_indices(tl_ir *ir, tl_text *out, tl_list indices, unsigned computed)
{
    tl_text_add(out, "[");
    for (int axis = 0; axis < indices.count; axis++) {
        tl_text_add(out, "%s", axis ? ", " : "");
        add_escaped(out, computed >> axis & 1 ? "computed" : tl_show(ir, indices.at[axis]));
    }
    tl_text_add(out, "]");
}

/* A host should hear of the others. */
static const bool *find_inputs_read(tl_arena *arena, const tl_plan *plan)
{
    bool *is_read = TL_NEW(arena, bool, plan->input_count);
    for (int i = 0; i < plan->input_count; i++)
        is_read[i] = plan->inputs[i].is_in_place || plan->stage_count;
    for (int i = 0; i < plan->launch_count; i++) {
        const tl_plan_launch *launch = &plan->launches[i];
        for (int k = 0; k < launch->argument_count; k++)
            if (launch->arguments[k].home == TL_HOME_INPUT)
                is_read[launch->arguments[k].which] = true;
    }
    return is_read;
}

static void add_ports(tl_ir *ir, tl_text *out, const tl_graph *graph, const tl_plan *plan,
                      bool are_outputs)
{
    const bool *is_read = are_outputs ? NULL : find_inputs_read(&ir->arena, plan);
    tl_list tensors = are_outputs ? graph->outputs : graph->inputs;
    for (int i = 0; i < tensors.count; i++) {
        if (are_outputs)
            add_item(out, "output", i, graph->output_names[i]);
        else
            add_item(out, "input", i, tensors.at[i]->data);
        tl_text_add(out, " %s", tl_type_name(tensors.at[i]->type));
        add_indices(ir, out, tl_dims(tensors.at[i]),
                    are_outputs ? plan->outputs[i].computed_axes : 0);
        for (int k = 0; k < graph->strided_count; k++) {
            if (graph->strided[k].is_output == are_outputs && graph->strided[k].which == i) {
                tl_text_add(out, " with strides ");
                add_indices(ir, out, graph->strided[k].strides, 0);
            }
        }
        if (are_outputs && plan->outputs[i].is_in_place)
            tl_text_add(out, ", which updates input %d in place: pass the same pointer",
                        plan->outputs[i].partner);
        tl_text_add(out, "%s\n", is_read && !is_read[i] ? ", whose elements are ignored" : "");
    }
}

static void add_summary(tl_text *out, const tl_pipeline *pipeline, const tl_plan *plan,
                        const tl_aot_contents *contents)
{
    tl_ir *ir = &pipeline->cx->ir;
    tl_graph graph = tl_context_graph(pipeline->cx);
    const char *name = contents->name;
    tl_text_add(out, "/* %s, compiled for %s by tenlo %s. Link with -l%s -lm -pthread.\n", name,
                contents->arch, tl_version(), name);
    if (pipeline->target.is_gpu)
        tl_text_add(out, " * A run takes device pointers, and returns once the work is queued.\n");
    if (contents->has_external_weights)
        add_with_name(out, " * Before anything else, give the path of @.weights to @_load.\n",
                      name);
    tl_text_add(out, " *\n * Tensors are dense and row-major unless they have strides.\n");
    add_ports(ir, out, &graph, plan, false);
    add_ports(ir, out, &graph, plan, true);
    for (int i = 0; i < graph.symbols.count; i++) {
        add_item(out, "symbol", i, graph.symbols.at[i]->data);
        tl_text_add(out, "\n");
    }
    tl_text_add(out, " */\n");
}

const char *tl_aot_header(const tl_pipeline *pipeline, const tl_plan *plan,
                          const tl_aot_contents *contents)
{
    tl_text out = {.arena = &pipeline->cx->ir.arena};
    tl_graph graph = tl_context_graph(pipeline->cx);
    const char *name = contents->name;
    add_summary(&out, pipeline, plan, contents);
    add_with_name(&out, opening, name);
    tl_text_add(&out,
                "enum { %s_input_count = %d, %s_output_count = %d, %s_symbol_count = %d };\n\n",
                name, graph.inputs.count, name, graph.outputs.count, name, graph.symbols.count);
    add_with_name(&out, graph.symbols.count ? run_with_symbols : run_with_fixed_shapes, name);
    add_with_name(&out, closing, name);
    return tl_text_string(&out);
}
