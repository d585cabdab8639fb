#include "tool/profile.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_FUSED = 4 };

/* The launches of one group are neighbours once these are sorted. */
typedef struct entry {
    tl_origin key;
    int launch;
} entry;

static int compare_keys(tl_origin a, tl_origin b)
{
    int by_name = strcmp(a.name, b.name);
    return by_name ? by_name : strcmp(a.kind, b.kind);
}

static int by_key(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    int order = compare_keys(a->key, b->key);
    return order ? order : a->launch - b->launch;
}

static int slowest_first(const void *first, const void *second)
{
    const tool_group *a = first, *b = second;
    if (a->seconds != b->seconds)
        return a->seconds < b->seconds ? 1 : -1;
    if (a->flops != b->flops)
        return a->flops < b->flops ? 1 : -1;
    return compare_keys((tl_origin){a->name, a->kind}, (tl_origin){b->name, b->kind});
}

static const char *word_for(tl_origin origin, tool_grouping by)
{
    return by == TOOL_BY_NODE && *origin.name ? origin.name : origin.kind;
}

static char *list_fused(const tl_program *program, const entry *entries, int count,
                        tool_grouping by)
{
    const char *words[MOST_FUSED + 2] = {word_for(entries->key, by)};
    int found = 1;
    for (const entry *e = entries; e < entries + count; e++) {
        const tl_origin *origin;
        for (int k = 1; (origin = tl_program_launch_origin(program, e->launch, k)); k++) {
            int at = 0;
            while (at < found && strcmp(words[at], word_for(*origin, by)) != 0)
                at++;
            if (at == found && found < MOST_FUSED + 2)
                words[found++] = word_for(*origin, by);
        }
    }
    char *list = tool_format("%s", "");
    for (int i = 1; i < found; i++) {
        char *longer =
            tool_format("%s%s%s", list, i > 1 ? ", " : "", i > MOST_FUSED ? "..." : words[i]);
        free(list);
        list = longer;
    }
    char *line = tool_one_line(list);
    free(list);
    return line;
}

static entry entry_for(const tl_program *program, const tl_launch_profile *launches, int launch,
                       tool_grouping by)
{
    tl_origin key = *tl_program_launch_origin(program, launch, 0);
    key.name = by == TOOL_BY_KIND ? "" : *key.name ? key.name : launches[launch].kernel;
    return (entry){key, launch};
}

tool_groups tool_group_launches(const tl_program *program, const tl_launch_profile *launches,
                                tool_grouping by)
{
    int count = tl_program_launch_count(program);
    entry *entries = tool_alloc((size_t)count, sizeof *entries);
    for (int i = 0; i < count; i++)
        entries[i] = entry_for(program, launches, i, by);
    qsort(entries, (size_t)count, sizeof *entries, by_key);

    tool_groups groups = {.at = tool_alloc((size_t)count, sizeof *groups.at)};
    for (int first = 0, end = 0; first < count; first = end) {
        tool_group *group = &groups.at[groups.count++];
        tl_origin key = entries[first].key;
        for (; end < count && compare_keys(entries[end].key, key) == 0; end++) {
            const tl_launch_profile *launch = &launches[entries[end].launch];
            group->seconds += launch->seconds;
            group->flops += launch->flops;
            group->bytes += launch->bytes;
        }
        group->name = tool_one_line(key.name);
        group->kind = tool_one_line(key.kind);
        group->launches = end - first;
        group->fused = list_fused(program, &entries[first], group->launches, by);
        groups.seconds += group->seconds;
    }
    free(entries);
    qsort(groups.at, (size_t)groups.count, sizeof *groups.at, slowest_first);
    return groups;
}

void tool_groups_free(tool_groups *groups)
{
    for (int i = 0; i < groups->count; i++) {
        free(groups->at[i].name);
        free(groups->at[i].kind);
        free(groups->at[i].fused);
    }
    free(groups->at);
    *groups = (tool_groups){0};
}
