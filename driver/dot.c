#include "driver/dot.h"

#include "driver/origins.h"
#include "ir/print/print.h"

enum { WRAP_COLUMN = 28, LONGEST_LABEL = 120 };

#define INPUT_STYLE "shape=box, fillcolor=\"#d8eed3\", color=\"#4c8a3f\""
#define OUTPUT_STYLE "shape=box, fillcolor=\"#fde2c4\", color=\"#c4711a\""
#define CONSTANT_STYLE "shape=note, fillcolor=\"#f1f1f1\", color=\"#a0a0a0\", fontsize=9"
#define BUFFER_STYLE "shape=box, fillcolor=white, color=\"#a0a0a0\", fontsize=9"
#define LAUNCH_STYLE "shape=box, fillcolor=\"#d6e6fb\", color=\"#2f6fc4\", margin=\"0.18,0.1\""

typedef struct drawing {
    tl_ir *ir;
    tl_text out;
    tl_map number_of; /* the tensors that are drawn */
    int tensors;
} drawing;

/* The bytes in the printable UTF-8 character that starts here, or 0 if none does. */
static int character_length(const unsigned char *c)
{
    if (*c < 0x80)
        return *c >= ' ' && *c != 0x7F;
    int length = *c > 0xF4 ? 0 : *c >= 0xF0 ? 4 : *c >= 0xE0 ? 3 : *c >= 0xC2 ? 2 : 0;
    for (int i = 1; i < length; i++)
        if ((c[i] & 0xC0) != 0x80)
            return 0;
    return length;
}

/* Inside a quoted label, Graphviz gives a meaning to backslashes and to HTML's entities. */
static void add_text(drawing *d, const char *text, bool wrap)
{
    const unsigned char *c = (const unsigned char *)text;
    for (int shown = 0, column = 0; *c && shown < LONGEST_LABEL; shown++, column++) {
        int length = character_length(c);
        if (!length) {
            tl_text_add(&d->out, "\\\\x%02x", *c);
        } else if (*c == '&') {
            tl_text_add(&d->out, "&amp;");
        } else if (wrap && *c == ' ' && column >= WRAP_COLUMN) {
            tl_text_add(&d->out, "\\n");
            column = 0;
        } else {
            tl_text_add(&d->out, "%s%.*s", *c == '"' || *c == '\\' ? "\\" : "", length, c);
        }
        c += length ? length : 1;
    }
    tl_text_add(&d->out, "%s", *c ? "..." : "");
}

static const char *style_of(const tl_node *tensor)
{
    if (tensor->op == TL_IR_INPUT)
        return INPUT_STYLE;
    if (tensor->op == TL_IR_CONSTANT || tensor->kind == TL_SPACE_CONSTANT)
        return CONSTANT_STYLE;
    return tensor->kind == TL_SPACE_OUTPUT ? OUTPUT_STYLE : BUFFER_STYLE;
}

/* Returns the tensor's number, and draws it the first time. */
static int draw_tensor(drawing *d, tl_node *tensor)
{
    if (tl_map_get_int(&d->number_of, tensor) < 0) {
        tl_text_add(&d->out, "  t%d [label=\"", d->tensors);
        add_text(d, tl_show(d->ir, tensor), false);
        tl_text_add(&d->out, "\\n");
        add_text(d, tl_show_type(d->ir, tensor), false);
        tl_text_add(&d->out, "\", %s];\n", style_of(tensor));
        tl_map_put_int(&d->ir->arena, &d->number_of, tensor, d->tensors++);
    }
    return tl_map_get_int(&d->number_of, tensor);
}

static void draw_launch(drawing *d, int number, const tl_launch *launch, const tl_kernel *kernel)
{
    tl_text_add(&d->out, "  k%d [label=\"%s%s\\n", number, kernel->name,
                launch->is_setup ? " (once)" : "");
    const char *names = tl_names_of_launch(d->ir, launch);
    add_text(d, names, true);
    tl_text_add(&d->out, "%s", *names ? "\\n" : "");
    add_text(d, kernel->ops, true);
    tl_text_add(&d->out, "\", %s, style=\"filled,rounded%s\"];\n", LAUNCH_STYLE,
                launch->is_setup ? ",dashed" : "");
    for (int i = 0; i < launch->arguments.count; i++) {
        int tensor = draw_tensor(d, launch->arguments.at[i]);
        if (kernel->parameters.at[i]->kind == TL_SPACE_OUTPUT)
            tl_text_add(&d->out, "  k%d -> t%d [weight=8];\n", number, tensor);
        else
            tl_text_add(&d->out, "  t%d -> k%d;\n", tensor, number);
    }
}

const char *tl_draw_fusion(const tl_pipeline *pipeline)
{
    tl_ir *ir = &pipeline->cx->ir;
    drawing d = {ir, .out = {.arena = &ir->arena}};
    tl_text_add(&d.out, "digraph fusion {\n"
                        "  graph [ranksep=0.25, nodesep=0.2];\n"
                        "  node [fontname=Helvetica, fontsize=11, style=filled, height=0.3];\n"
                        "  edge [color=\"#707070\", arrowsize=0.6];\n");
    TL_EACH(input, pipeline->graph.inputs)
        draw_tensor(&d, input);
    const tl_launches *launches = &pipeline->launches;
    for (int i = 0; i < launches->order.count; i++) {
        const tl_launch *launch = &launches->order.at[i];
        draw_launch(&d, i, launch, &launches->kernels.at[launch->kernel]);
    }
    tl_text_add(&d.out, "}\n");
    return tl_text_string(&d.out);
}
