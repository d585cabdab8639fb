#include "driver/schedule/file.h"

#include "driver/schedule/library.h"
#include "ir/print/print.h"
#include "lowering/schedule/fingerprint.h"
#include "support/log.h"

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

static bool has_fingerprint(tl_ir *ir, const tl_kernel *kernel, const char *fingerprint)
{
    if (tl_is_collective(kernel))
        return false;
    tl_schedule s = tl_schedule_begin(ir, kernel->body);
    return strcmp(tl_fingerprint(&s), fingerprint) == 0;
}

/* The number of the kernel that a heading stands for, or -1 if that kernel is gone. A fingerprint
 * counts for more than the name, which moves on when an earlier kernel comes or goes. */
static int read_heading(const tl_pipeline *p, const tl_line *line)
{
    tl_ir *ir = &p->cx->ir;
    const tl_kernel *kernels = p->launches.kernels.at;
    const char *name = line->words.at[0];
    int which = 0, count = p->launches.kernels.count;
    while (which < count && strcmp(kernels[which].name, name) != 0)
        which++;
    if (line->words.count > 2)
        REFUSE(ir, line->number, "expected the end of the line, but found '%s'", line->words.at[2]);
    if (line->words.count == 2) {
        const char *fingerprint = line->words.at[1];
        if (strlen(fingerprint) != 16 || strspn(fingerprint, "0123456789abcdef") != 16)
            REFUSE(ir, line->number, "expected a fingerprint of 16 hex digits, but found '%s'",
                   fingerprint);
        for (int i = 0; i < count; i++)
            if (has_fingerprint(ir, &kernels[(which + i) % count], fingerprint))
                return (which + i) % count;
        return -1;
    }
    if (which == count)
        REFUSE(ir, line->number, "there is no %s; the program has %d kernel%s, from kernel0 on",
               name, count, count == 1 ? "" : "s");
    if (tl_is_collective(&kernels[which]))
        REFUSE(ir, line->number, "%s is a collective (%s), which takes no steps", name,
               kernels[which].ops);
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

const tl_section *tl_read_sections(tl_pipeline *p, const char *text)
{
    tl_ir *ir = &p->cx->ir;
    tl_section *sections = TL_NEW(&ir->arena, tl_section, p->launches.kernels.count), *open = NULL;
    if (!text)
        return sections;
    tl_lines lines = tl_split_lines(&ir->arena, text);
    check_version(ir, lines);
    tl_text unused = {.arena = &ir->arena};
    for (int i = 1; i < lines.count; i++) {
        const tl_line *line = &lines.at[i];
        if (is_heading(line)) {
            int which = read_heading(p, line);
            if (which < 0)
                tl_text_add(&unused, "%s%s (line %d)", unused.length ? ", " : "", line->words.at[0],
                            line->number);
            open = which < 0 ? TL_NEW(&ir->arena, tl_section, 1) : &sections[which];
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
    if (unused.length && !p->warning) {
        p->warning = tl_format(&ir->arena,
                               "schedule: steps that were written for other kernels or other sizes "
                               "go unused, and automatic ones take their place: %s",
                               tl_text_string(&unused));
        tl_log_message(TL_LOG_WARNING, "%s", p->warning);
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
    tl_fit_check *check;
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
    r->check(r->pipeline, &r->kernel);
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

void tl_replay(const tl_pipeline *p, const tl_kernel *kernel, tl_schedule *s, tl_lines steps,
               tl_fit_check *check)
{
    replay r = {.pipeline = p, .kernel = *kernel, .s = s, .check = check};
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
