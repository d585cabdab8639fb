/* A profile's launches, summed by node or by kind of op. */
#ifndef TL_TOOL_PROFILE_H
#define TL_TOOL_PROFILE_H

#include "tool/message.h"

typedef enum tool_grouping { TOOL_BY_NODE, TOOL_BY_KIND } tool_grouping;

typedef struct tool_group {
    /* As tool_one_line gives them. A node without a name has its kernel's, and a kind has "". */
    char *name, *kind;
    char *fused; /* the first few others in its launches */
    int launches;
    double seconds, flops, bytes;
} tool_group;

typedef struct tool_groups {
    tool_group *at; /* the slowest first, or if there are no times, by their operations */
    int count;
    double seconds;
} tool_groups;

/* Each launch counts towards the origin that has most of its work. */
tool_groups tool_group_launches(const tl_program *program, const tl_launch_profile *launches,
                                tool_grouping by);
void tool_groups_free(tool_groups *groups);

#endif
