/* Compiling as the user asked: through the cache, and after tuning with a progress bar. */
#ifndef TL_TOOL_COMPILE_H
#define TL_TOOL_COMPILE_H

#include "tool/message.h"

typedef struct tool_options {
    tl_options compile;
    bool no_cache, tunes, lists_trials;
    double tune_seconds;
} tool_options;

/* The options to compile a context with, which takes tuning if they ask for it. */
bool tool_choose_schedule(tl_context *cx, const tool_options *options, tl_options *compile);
/* tl_compile with those. */
bool tool_compile(tl_context *cx, const tool_options *options, tl_program **program);

/* Whether a device is a stand-in, whose times would mean nothing. */
bool tool_is_emulated(tl_device device);

#endif
