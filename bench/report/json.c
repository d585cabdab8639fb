#include "bench/report/json.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tool/message.h"

struct bench_json {
    const char *path;
    FILE *file;
    json_t *rows;
};

bench_json *bench_json_open(const char *path)
{
    FILE *file = fopen(path, "w");
    if (!file) {
        tool_fail("cannot write %s: %s", path, strerror(errno));
        return NULL;
    }
    bench_json *json = tool_alloc(1, sizeof *json);
    *json = (bench_json){path, file, json_array()};
    return json;
}

static json_t *number_or_null(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

/* File names, and the messages that quote them, need not be the UTF-8 that JSON demands. */
static json_t *string_or_null(const char *text)
{
    if (!text || !*text)
        return json_null();
    json_t *string = json_string(text);
    if (!string) {
        char *ascii = tool_format("%s", text);
        for (char *c = ascii; *c; c++)
            *c = (unsigned char)*c < 128 ? *c : '?';
        string = json_string(ascii);
        free(ascii);
    }
    return string;
}

void bench_json_add(bench_json *json, const bench_row *row, const char *device)
{
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"workload", string_or_null(row->workload)},
        {"peer", string_or_null(row->peer)},
        {"version", string_or_null(row->version)},
        {"device", string_or_null(device)},
        {"threads", json_integer(row->threads)},
        {"status", string_or_null(bench_status_name(row->status))},
        {"detail", string_or_null(row->detail)},
        {"code", string_or_null(row->code)},
        {"error", number_or_null(row->error)},
        {"median_us", number_or_null(row->times.median)},
        {"p10_us", number_or_null(row->times.p10)},
        {"p90_us", number_or_null(row->times.p90)},
        {"compile_s", number_or_null(row->compile_s)},
        {"gflops", number_or_null(bench_row_gigaflops(row))},
        {"gbytes_per_s", number_or_null(row->bytes / row->times.median * 1e-3)},
        {"speedup", number_or_null(row->speedup)},
    };
    json_t *object = json_object();
    for (size_t f = 0; f < sizeof fields / sizeof *fields; f++)
        json_object_set_new(object, fields[f].key, fields[f].value);
    json_array_append_new(json->rows, object);
}

bool bench_json_close(bench_json *json)
{
    bool ok = json_dumpf(json->rows, json->file, JSON_INDENT(1) | JSON_REAL_PRECISION(6)) == 0;
    fputc('\n', json->file);
    if (fclose(json->file) != 0 || !ok)
        ok = tool_fail("cannot write %s: %s", json->path, strerror(errno));
    json_decref(json->rows);
    free(json);
    return ok;
}
