/* Takes the place of json.c in a build without Jansson. */
#include "bench/report/json.h"

#include "tool/message.h"

bench_json *bench_json_open(const char *path)
{
    tool_fail("cannot write %s: this build has no JSON, for which it needs Jansson", path);
    return NULL;
}

void bench_json_add(bench_json *json, const bench_row *row, const char *device)
{
    (void)json, (void)row, (void)device;
}

bool bench_json_close(bench_json *json)
{
    return !json;
}
