#include "driver/schedule_file.h"

#include "driver/library.h"
#include "ir/print.h"
#include "lowering/schedule/fingerprint.h"

#include <string.h>

#define FORMAT_VERSION "1"
#define FIRST_LINE "tenlo schedule " FORMAT_VERSION

void tl_print_file_heading(tl_text *out)
{
    tl_text_add(out, FIRST_LINE "\n");
}

void tl_print_section(tl_text *out, const tl_kernel *kernel, const tl_schedule *s)
{
    tl_text_add(out, "\n%s %s  # %s\n", kernel->name, tl_fingerprint(s), kernel->ops);
    tl_text nests = {.arena = out->arena};
    tl_print(s->ir, &nests, s->start);
    for (const char *line = tl_text_string(&nests); *line; line += strcspn(line, "\n") + 1)
        tl_text_add(out, "# %.*s\n", (int)strcspn(line, "\n"), line);
    if (s->call)
        tl_print_call(out, s->call->algorithm);
    tl_schedule_print(s, out);
}

/* ---- Reading ---- */

#define REFUSE(ir, line, format, ...)                                                              \
    tl_raise(&(ir)->arena, TL_ERR_ARGUMENT, "schedule, line %d: " format, line, __VA_ARGS__)

static void check_version(tl_ir *ir, tl_lines lines)
{
    const tl_line *line = lines.at;
    if (!lines.count || line->words.count != 3 || strcmp(line->words.at[0], "tenlo") != 0 ||
        strcmp(line->words.at[1], "schedule") != 0)
        REFUSE(ir, lines.count ? line->number : 1, "a schedule starts with '%s'", FIRST_LINE);
    if (strcmp(line->words.at[2], FORMAT_VERSION) != 0)
        tl_raise(&ir->arena, TL_ERR_UNSUPPORTED,
                 "schedule, line %d: the format has version %s, but tenlo %s reads version %s",
                 line->number, line->words.at[2], TL_VERSION, FORMAT_VERSION);
}

static bool is_heading(const tl_line *line)
{
    return strncmp(line->words.at[0], "kernel", strlen("kernel")) == 0;
}

/* The number of the kernel that a heading names. */
static int read_heading(const tl_pipeline *p, const tl_line *line)
{
    tl_ir *ir = &p->cx->ir;
    const char *name = line->words.at[0];
    int which = 0, count = p->launches.kernels.count;
    while (which < count && strcmp(p->launches.kernels.at[which].name, name) != 0)
        which++;
    if (which == count)
        REFUSE(ir, line->number, "there is no %s; the program has %d kernel%s, from kernel0 on",
               name, count, count == 1 ? "" : "s");
    if (tl_is_collective(&p->launches.kernels.at[which]))
        REFUSE(ir, line->number, "%s is a collective (%s), which takes no steps", name,
               p->launches.kernels.at[which].ops);
    if (line->words.count > 2)
        REFUSE(ir, line->number, "expected the end of the line, but found '%s'", line->words.at[2]);
    if (line->words.count == 1)
        return which;

    const tl_kernel *kernel = &p->launches.kernels.at[which];
    tl_schedule s = tl_schedule_begin(ir, kernel->body);
    const char *fingerprint = tl_fingerprint(&s);
    if (strcmp(fingerprint, line->words.at[1]) != 0)
        REFUSE(ir, line->number,
               "these steps were written for another kernel, or for other sizes: here %s (%s) has "
               "the fingerprint %s, not %s; delete the fingerprint to try them anyway",
               name, kernel->ops, fingerprint, line->words.at[1]);
    return which;
}

static bool has_mark(const tl_section *section, tl_loop_kind kind)
{
    for (int i = 0; i < section->steps.count; i++) {
        const tl_line *line = &section->steps.at[i];
        if (line->words.count == 3 && strcmp(line->words.at[0], "mark") == 0 &&
            strcmp(line->words.at[2], tl_loop_kind_name(kind)) == 0)
            return true;
    }
    return false;
}

static tl_matrix_level level_needed(const tl_section *section)
{
    return has_mark(section, TL_LOOP_WGMMA) ? TL_MATRIX_WARPGROUP
           : has_mark(section, TL_LOOP_MMA) ? TL_MATRIX_WARP
                                            : TL_MATRIX_NONE;
}

const tl_section *tl_read_sections(const tl_pipeline *p, const char *text)
{
    tl_ir *ir = &p->cx->ir;
    tl_section *sections = TL_NEW(&ir->arena, tl_section, p->launches.kernels.count), *open = NULL;
    if (!text)
        return sections;
    tl_lines lines = tl_split_lines(&ir->arena, text);
    check_version(ir, lines);
    for (int i = 1; i < lines.count; i++) {
        const tl_line *line = &lines.at[i];
        if (is_heading(line)) {
            open = &sections[read_heading(p, line)];
            if (open->line)
                REFUSE(ir, line->number, "%s already has steps, from line %d on", line->words.at[0],
                       open->line);
            open->line = line->number;
        } else if (open) {
            TL_PUSH(&ir->arena, &open->steps, *line);
        } else {
            REFUSE(ir, line->number, "expected a heading such as kernel0, but found '%s'",
                   line->words.at[0]);
        }
    }
    for (int i = 0; p->is_demoted && i < p->launches.kernels.count; i++)
        if (level_needed(&sections[i]) > p->target.matrix)
            sections[i] = (tl_section){0};
    return sections;
}

/* ---- Replaying ---- */

typedef struct replay {
    const tl_pipeline *pipeline;
    tl_kernel kernel;
    tl_schedule *s;
    const tl_line *line;
} replay;

static void apply_line(void *state)
{
    replay *r = state;
    if (tl_is_call(r->line) || r->s->call)
        tl_apply_call(r->pipeline, &r->kernel, r->s, r->line);
    else
        tl_apply_line(r->s, r->line);
}

static void check_fit(void *state)
{
    replay *r = state;
    tl_pipeline_check(r->pipeline, &r->kernel);
}

/* Whether the work was done. False for a refusal, and any other failure is raised. */
static bool attempt(replay *r, void (*work)(void *))
{
    tl_status status = tl_protect(&r->s->ir->arena, work, r);
    if (status != TL_ERR_ARGUMENT && status != TL_ERR_SHAPE) /* a tile's size may overflow */
        tl_raise_if(&r->s->ir->arena, status);
    return status == TL_OK;
}

static const char *last_reason(tl_ir *ir)
{
    static const char prefix[] = "schedule: ";
    const char *message = tl_last_error();
    bool has_prefix = strncmp(message, prefix, strlen(prefix)) == 0;
    return tl_format(&ir->arena, "%s", message + (has_prefix ? strlen(prefix) : 0));
}

void tl_replay(const tl_pipeline *p, const tl_kernel *kernel, tl_schedule *s, tl_lines steps)
{
    replay r = {.pipeline = p, .kernel = *kernel, .s = s};
    tl_node **before = TL_NEW(&s->ir->arena, tl_node *, steps.count);
    for (int i = 0; i < steps.count; i++) {
        before[i] = s->root;
        r.line = &steps.at[i];
        if (!attempt(&r, apply_line))
            REFUSE(s->ir, r.line->number, "%s", last_reason(s->ir));
    }
    r.kernel.body = s->root;
    if (!steps.count || s->call || attempt(&r, check_fit))
        return;

    /* Later steps may mend a misfit, so the blame lies with the one after which none does. */
    for (int i = steps.count - 1;; i--) {
        const char *reason = last_reason(s->ir);
        r.kernel.body = before[i];
        if (i == 0 || attempt(&r, check_fit))
            REFUSE(s->ir, steps.at[i].number, "%s", reason);
    }
}
