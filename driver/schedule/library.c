#include "driver/schedule/library.h"

#include "ir/print/print.h"
#include "lowering/schedule/schedule.h"
#include "runtime/plan.h"

#include <stdlib.h>
#include <string.h>

static bool is_strided_output(const tl_graph *graph, const tl_node *argument)
{
    bool is_output = argument->op == TL_IR_BUFFER && argument->kind == TL_SPACE_OUTPUT;
    for (int i = 0; is_output && i < graph->strided_count; i++)
        if (graph->strided[i].is_output && graph->strided[i].which == argument->arg)
            return true;
    return false;
}

const char *tl_find_call(const tl_pipeline *p, const tl_kernel *kernel, tl_library_call *call)
{
    if (!p->target.is_gpu)
        return "the target is no GPU";
    if (!p->options.library_calls)
        return "library calls are not allowed; give --library-calls, or set library_calls in "
               "tl_options";
    for (int i = 0; i < p->launches.order.count; i++) {
        const tl_launch *launch = &p->launches.order.at[i];
        if (p->launches.kernels.at[launch->kernel].name != kernel->name)
            continue;
        if (launch->is_setup)
            return "it runs only once, on constants";
        if (launch->result_offset)
            return "it writes a piece of a concatenation";
        TL_EACH(argument, launch->arguments)
            if (is_strided_output(&p->graph, argument))
                return "it uses a strided output";
    }
    const char *obstacle = tl_match_library_call(&p->cx->ir, kernel, p->options.strict, call);
    call->tf32 = !obstacle && p->options.tf32 && call->a.parameter->type == TL_F32;
    return obstacle;
}

/* ---- In a schedule ---- */

void tl_print_call(tl_text *out, int algorithm)
{
    tl_text_add(out, "call cublaslt algorithm %d\n", algorithm);
}

bool tl_is_call(const tl_line *line)
{
    return strcmp(line->words.at[0], "call") == 0;
}

/* 0 if the line is malformed. */
static int read_algorithm(const tl_line *line)
{
    const char *const *words = line->words.at;
    if (line->words.count != 4 || strcasecmp(words[1], "cublaslt") != 0 ||
        strcmp(words[2], "algorithm") != 0)
        return 0;
    char *end;
    long number = strtol(words[3], &end, 10);
    return !*end && number >= 1 && number <= TL_LIBRARY_ALGORITHMS ? (int)number : 0;
}

void tl_apply_call(const tl_pipeline *p, const tl_kernel *kernel, tl_schedule *s,
                   const tl_line *line)
{
    if (s->call || s->steps.count)
        tl_refuse_step(s, "a call replaces all of a kernel's loops, so it must be the only step");
    int algorithm = read_algorithm(line);
    if (!algorithm)
        tl_refuse_step(s, "the form is: call cublaslt algorithm NUMBER, with a number from 1 to %d",
                       TL_LIBRARY_ALGORITHMS);
    tl_library_call *call = TL_NEW(&s->ir->arena, tl_library_call, 1);
    const char *obstacle = tl_find_call(p, kernel, call);
    if (obstacle)
        tl_refuse_step(s, "cuBLASLt cannot run %s (%s): %s", kernel->name, kernel->ops, obstacle);
    call->algorithm = algorithm;
    s->call = call;
}

/* ---- For people ---- */

static void add_term(tl_ir *ir, tl_text *out, double scale, tl_matrix matrix)
{
    if (scale != 1)
        tl_text_add(out, "%g * ", scale);
    tl_text_add(out, matrix.transposed ? "transpose(%s)" : "%s", tl_show(ir, matrix.parameter));
}

const char *tl_describe_call(tl_ir *ir, const tl_library_call *call)
{
    const char *activation = call->relu ? "relu(" : call->gelu ? "gelu_tanh(" : "";
    tl_text text = {.arena = &ir->arena};
    tl_text_add(&text, "cuBLASLt algorithm %d%s: %s = %s", call->algorithm,
                call->tf32 ? " in tf32" : "", tl_show(ir, call->d.parameter), activation);
    add_term(ir, &text, call->alpha, call->a);
    tl_text_add(&text, " @ ");
    add_term(ir, &text, 1, call->b);
    if (call->c.parameter) {
        tl_text_add(&text, " + ");
        add_term(ir, &text, call->beta, call->c);
    }
    if (call->bias)
        tl_text_add(&text, " + %s", tl_show(ir, call->bias));
    tl_text_add(&text, "%s, with batch = %s, m = %s, k = %s, n = %s", *activation ? ")" : "",
                tl_show(ir, call->batch), tl_show(ir, call->m), tl_show(ir, call->k),
                tl_show(ir, call->n));
    return tl_text_string(&text);
}

/* The host's names stay out of it, since one could end the comment. */
const char *tl_with_calls_noted(const tl_pipeline *p, const char *source)
{
    tl_text text = {.arena = &p->cx->ir.arena};
    tl_text_add(&text, "%s", source);
    for (int i = 0; i < p->launches.kernels.count; i++) {
        const tl_kernel *kernel = &p->launches.kernels.at[i];
        if (kernel->call)
            tl_text_add(&text, "\n// %s is a call to cuBLASLt, algorithm %d.\n", kernel->name,
                        kernel->call->algorithm);
    }
    return tl_text_string(&text);
}
