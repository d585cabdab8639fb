/* A container may see every core of its machine, yet be throttled if it uses more than a few.
 *
 * /proc/self/cgroup names our group, and /proc/self/mountinfo says which part of its hierarchy is
 * mounted where. Version 1 has a hierarchy for the "cpu" controller, and version 2 one for all. */
#include "runtime/cpu/cores.h"

#include "runtime/plan.h"
#include "support/integer.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PATH_CAPACITY = 1024, MOST_CPUS = 8192 };

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_CAPACITY];
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_CAPACITY;
    return fits ? fopen(path, "re") : NULL;
}

/* Number `which` of a file's first line; 0 if there is none, as for "max". */
static int64_t read_number(const char *folder, const char *name, int which)
{
    char line[64], *rest = line;
    int64_t number = 0;
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    if (fgets(line, sizeof line, file))
        for (int i = 0; i <= which; i++)
            number = strtoll(rest, &rest, 10);
    fclose(file);
    return number;
}

static int64_t quota_of(const char *group, bool is_v2)
{
    int64_t quota = read_number(group, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    int64_t period =
        quota > 0 ? read_number(group, is_v2 ? "cpu.max" : "cpu.cfs_period_us", is_v2) : 0;
    return period > 0 ? tl_div_up(quota, period) : INT64_MAX;
}

static bool lists_cpu(char *list)
{
    for (const char *item; (item = strsep(&list, ",\n"));)
        if (strcmp(item, "cpu") == 0)
            return true;
    return false;
}

/* From lines such as "4:cpu,cpuacct:/a/b" and "0::/a/b". Points into `line`, or is NULL. */
static const char *find_group(const char *root, bool is_v2, char line[PATH_CAPACITY])
{
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return NULL;
    const char *group = NULL;
    while (!group && fgets(line, PATH_CAPACITY, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (rest && (is_v2 ? !*controllers : lists_cpu(controllers)))
            group = strsep(&rest, "\n");
    }
    fclose(file);
    return group;
}

/* `top` is the group that shows at the mount point. If ours is not below it, that will have to do.
 */
static int64_t quota_in_mount(const char *root, const char *top, const char *point, bool is_v2)
{
    char line[PATH_CAPACITY], path[PATH_CAPACITY];
    const char *group = find_group(root, is_v2, line);
    if (!group)
        return INT64_MAX;
    size_t skipped = strcmp(top, "/") == 0 ? 0 : strlen(top);
    bool is_below =
        strncmp(group, top, skipped) == 0 && group[skipped] == '/' && !strstr(group, "/..");
    if (snprintf(path, sizeof path, "%s%s%s", root, point, is_below ? group + skipped : "") >=
        PATH_CAPACITY)
        return INT64_MAX;
    int64_t cores = quota_of(path, is_v2);
    for (char *slash; (slash = strrchr(path + strlen(root) + strlen(point), '/'));) {
        *slash = '\0';
        cores = tl_min64(cores, quota_of(path, is_v2));
    }
    return cores;
}

/* A line is "ID PARENT DEVICE TOP POINT OPTIONS... - TYPE SOURCE CONTROLLERS". */
static int64_t quota_in_line(const char *root, char *line)
{
    char *after = strstr(line, " - cgroup"), *fields[5];
    if (!after)
        return INT64_MAX;
    bool is_v2 = after[strlen(" - cgroup")] == '2';
    if (!is_v2 && !lists_cpu(strrchr(after, ' ') + 1))
        return INT64_MAX;
    for (int i = 0; i < 5; i++)
        fields[i] = strsep(&line, " ");
    return line ? quota_in_mount(root, fields[3], fields[4], is_v2) : INT64_MAX;
}

int64_t tl_cores_in_quota(const char *root)
{
    int64_t cores = INT64_MAX;
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    if (!mounts)
        return cores;
    for (char line[PATH_CAPACITY]; fgets(line, sizeof line, mounts);)
        cores = tl_min64(cores, quota_in_line(root, line));
    fclose(mounts);
    return cores;
}

int tl_usable_cores(void)
{
    cpu_set_t allowed[MOST_CPUS / CPU_SETSIZE];
    int64_t cores = sched_getaffinity(0, sizeof allowed, allowed) == 0
                        ? CPU_COUNT_S(sizeof allowed, allowed)
                        : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)tl_max64(tl_min64(cores, tl_cores_in_quota("")), 1);
}
