/* Files of plain text. */
#ifndef TL_TOOL_TEXT_H
#define TL_TOOL_TEXT_H

#include "tool/message.h"

/* *text must be NULL at first. The caller frees it, even after a failure. */
bool tool_read_text(const char *path, char **text);

#endif
