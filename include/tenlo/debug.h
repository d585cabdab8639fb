/* Runs that find the op at which something goes wrong. See docs/debugging.md.
 *
 * Each compiles parts of the graph with the given options, which may be NULL, and leaves the
 * context and the inputs as they were. The inputs and symbols are those of a run, but always in the
 * host's memory. *report is NULL if nothing is found, and otherwise text that lives as long as the
 * context. To find something is no failure. */
#ifndef TENLO_DEBUG_H
#define TENLO_DEBUG_H

#include <tenlo/program.h>

/* Names the first op that produces a NaN, preferring one whose NaN reaches an output. */
TL_API tl_status tl_find_nan(tl_context *cx, const tl_options *options, const void *const *inputs,
                             const int64_t *symbols, const char **report);

/* If an output differs from the interpreter's, names an op whose result differs though its operands
 * agree. Floats agree if |actual - expected| <= tolerance * (|expected| + RMS(expected)). A
 * negative tolerance asks for one that suits the types. */
TL_API tl_status tl_find_difference(tl_context *cx, const tl_options *options,
                                    const void *const *inputs, const int64_t *symbols,
                                    double tolerance, const char **report);

#endif
