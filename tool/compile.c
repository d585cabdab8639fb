#include "tool/compile.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BAR_WIDTH = 20, LINES_IN_A_LOG = 5 };

/* A terminal gets one line that is redrawn, and a log gets a few. */
typedef struct bar {
    double budget;
    bool is_terminal, lists_trials;
    int lines;
    tl_tune_progress last;
} bar;

static void draw(const bar *b, double done)
{
    const tl_tune_progress *p = &b->last;
    fprintf(stderr, "%stuning [", b->is_terminal ? "\r" : "");
    for (int i = 0; i < BAR_WIDTH; i++)
        fputc(i + 1 <= done * BAR_WIDTH ? '#' : '.', stderr);
    fprintf(stderr, "] %.1f s, %d of %d kernels done, %d faster, %d tried%s", p->seconds,
            p->finished, p->kernels, p->improved, p->candidates, b->is_terminal ? "" : "\n");
}

static bool show_progress(void *state, const tl_tune_progress *progress)
{
    bar *b = state;
    b->last = *progress;

    if (b->lists_trials || progress->finished == progress->kernels ||
        progress->seconds >= b->budget)
        return true;
    double done = fmax(progress->seconds / b->budget, 1.0 * progress->finished / progress->kernels);
    if (b->is_terminal || done * LINES_IN_A_LOG >= b->lines) {
        draw(b, done);
        b->lines = (int)(done * LINES_IN_A_LOG) + 1;
    }
    return true;
}

static void log_everything(void *state, tl_log_level level, const char *message)
{
    if (level == TL_LOG_INFO)
        fprintf(stderr, "%s\n", message);
    tool_log_warnings(state, level, message);
}

bool tool_choose_schedule(tl_context *cx, const tool_options *options, tl_options *compile)
{
    *compile = options->compile;
    compile->cache = !options->no_cache;
    if (!options->tunes)
        return true;
    bar b = {.budget = options->tune_seconds,
             .is_terminal = isatty(STDERR_FILENO),
             .lists_trials = options->lists_trials};
    const tl_tune_options *tuning =
        TL_TUNE_OPTIONS(.no_store = options->no_cache, .progress = show_progress, .state = &b);
    tl_set_logger(b.lists_trials ? log_everything : tool_log_warnings, NULL);
    bool ok = tool_ok(tl_tune(cx, &options->compile, b.budget, tuning, &compile->schedule));
    tl_set_logger(tool_log_warnings, NULL);
    if (ok)
        draw(&b, 1);
    if (b.is_terminal && (ok || b.lines))
        fputc('\n', stderr);
    if (b.last.wrong)
        fprintf(stderr, "tenlo: dropped %d candidates whose results differed\n", b.last.wrong);
    return ok;
}

bool tool_compile(tl_context *cx, const tool_options *options, tl_program **program)
{
    tl_options compile;
    return tool_choose_schedule(cx, options, &compile) &&
           tool_ok(tl_compile(cx, &compile, program));
}

bool tool_is_emulated(tl_device device)
{
    char text[256];
    return tl_device_describe(device, text, sizeof text) == TL_OK && strstr(text, "emulated");
}
