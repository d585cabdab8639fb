/* Messages, and allocation that does not fail. A function that returns false leaves its reason in
 * tool_error. */
#ifndef TL_TOOL_MESSAGE_H
#define TL_TOOL_MESSAGE_H

#include <tenlo/tenlo.h>

#define TOOL_PRINTF __attribute__((format(printf, 1, 2)))

enum { TOOL_EXIT_OK, TOOL_EXIT_FAILED, TOOL_EXIT_USAGE };

const char *tool_error(void);
/* Sets tool_error, which may be among the arguments, and returns false. */
bool tool_fail(const char *format, ...) TOOL_PRINTF;
/* Whether a library call succeeded. If not, its message becomes tool_error. */
bool tool_ok(tl_status status);
/* Prints tool_error on standard error, and returns TOOL_EXIT_FAILED. */
int tool_report(void);
/* Tells the user, on standard error, of something that is no failure. */
void tool_note(const char *format, ...) TOOL_PRINTF;
/* As printf, for text with a model's names in it, which must not steer the terminal. */
void tool_print(const char *format, ...) TOOL_PRINTF;
/* A copy of a name with its line breaks and tabs spelled out, for a table. The caller frees it. */
char *tool_one_line(const char *name);
void tool_print_version(void);
/* Prints the message, and exits with TOOL_EXIT_USAGE. */
_Noreturn void tool_usage_error(const char *format, ...) TOOL_PRINTF;

/* The name that starts each message. */
extern const char *tool_program;
tl_logger tool_log_warnings;

/* The exit status, which is a failure if standard output could not be written. */
int tool_finish(int status);

/* Both end the program if memory runs out. Pass the result to free(). */
void *tool_alloc(size_t count, size_t size); /* zeroed */
char *tool_format(const char *format, ...) TOOL_PRINTF;

#endif
