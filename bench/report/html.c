#include "bench/report/html.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bench/report/charts.h"
#include "tool/message.h"

struct bench_html {
    const char *path;
    FILE *file;
    bench_rows rows;
    FILE *profiles; /* which follow the table, and so wait in memory */
    char *profile_text;
    size_t profile_length;
};

static const char head[] =
    "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta name=viewport content='width=device-width, initial-scale=1'>\n"
    "<meta http-equiv=Content-Security-Policy\n"
    "      content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<title>tenlo benchmarks</title>\n<style>\n"
    ":root { color-scheme: light dark; --paper: #fff; --ink: #1c2330; --faint: #5d6778;\n"
    "  --grid: #e3e7ee; --ours: #2563d9; --first: #8d97a8; --second: #d9a13b; --loss: #cf4436 }\n"
    "@media (prefers-color-scheme: dark) {\n"
    "  :root { --paper: #14181f; --ink: #e4e8ef; --faint: #9aa5b6; --grid: #2a313d;\n"
    "    --ours: #63a0ff; --first: #737e90; --second: #c99a44; --loss: #f2786b } }\n"
    "body { max-width: 880px; margin: 40px auto; padding: 0 20px; background: var(--paper);\n"
    "  color: var(--ink); font: 15px/1.5 system-ui, sans-serif }\n"
    "h1 { font-size: 28px; margin: 0 0 16px } h2 { font-size: 19px; margin: 44px 0 2px }\n"
    "p { color: var(--faint); margin: 0 0 14px }\n"
    "dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 20px; margin: 0 }\n"
    "dt { color: var(--faint) } dd { margin: 0; overflow-wrap: anywhere }\n"
    ".wide { overflow-x: auto } svg { display: block; min-width: 680px; font-size: 12px }\n"
    "text { fill: var(--ink); dominant-baseline: central } .small { font-size: 10.5px }\n"
    ".faint { fill: var(--faint) } .end { text-anchor: end } .middle { text-anchor: middle }\n"
    ".grid { stroke: var(--grid) } .rule { stroke: var(--faint) }\n"
    ".roof { stroke: var(--ink); stroke-width: 2; stroke-linecap: round }\n"
    ".guide { stroke: var(--faint); stroke-dasharray: 5 4 } circle { stroke: var(--paper) }\n"
    ".tenlo { --hue: var(--ours) } .openblas, .cublas, .copy { --hue: var(--first) }\n"
    ".onednn, .cublaslt, .unfused { --hue: var(--second) } .loss { --hue: var(--loss) }\n"
    "rect, circle { fill: var(--hue) }\n"
    "i { display: inline-block; width: 11px; height: 11px; margin: 0 6px 0 16px;\n"
    "  border-radius: 2px; background: var(--hue) }\n"
    "table { width: 100%; border-collapse: collapse; font-size: 13px;\n"
    "  font-variant-numeric: tabular-nums }\n"
    "th, td { padding: 2px 8px; text-align: right; vertical-align: top }\n"
    "th { color: var(--faint); font-weight: 500; white-space: nowrap }\n"
    ".words { text-align: left } .why { color: var(--faint); overflow-wrap: anywhere }\n"
    ".bad { color: var(--loss); font-weight: 600 } .ours td { border-top: 1px solid var(--grid) }\n"
    ".name { width: 36%; overflow-wrap: anywhere } .bar { width: 100px; text-align: left }\n"
    ".bar i { margin: 0 } .wide + .wide { margin-top: 18px }\n"
    "</style>\n<h1>tenlo benchmarks</h1>\n<dl>\n";

bench_html *bench_html_open(const char *path)
{
    FILE *file = fopen(path, "w");
    if (!file) {
        tool_fail("cannot write %s: %s", path, strerror(errno));
        return NULL;
    }
    bench_html *html = tool_alloc(1, sizeof *html);
    *html = (bench_html){path, .file = file};
    html->profiles = open_memstream(&html->profile_text, &html->profile_length);
    if (!html->profiles) {
        tool_fail("cannot write %s: %s", path, strerror(errno));
        fclose(file);
        free(html);
        return NULL;
    }
    fputs(head, file);
    bench_html_note(html, "tenlo", tl_version());
    return html;
}

void bench_html_note(bench_html *html, const char *label, const char *text)
{
    fprintf(html->file, "<dt>%s<dd>", label);
    bench_write_text(html->file, text);
    fputc('\n', html->file);
}

static void write_groups(FILE *out, const char *title, const tool_groups *groups)
{
    enum { MOST_ROWS = 12 };
    fprintf(out,
            "<div class=wide><table>\n<tr><th class=words>%s<th>&micro;s<th>share<th>"
            "<th class=words>fused with it\n",
            title);
    for (int i = 0; i < groups->count && i < MOST_ROWS; i++) {
        const tool_group *group = &groups->at[i];
        double share = groups->seconds > 0 ? 100 * group->seconds / groups->seconds : 0;
        fputs("<tr><td class='words name'>", out);
        bench_write_text(out, *group->name ? group->name : group->kind);
        fprintf(out,
                "<td>%.1f<td>%.1f%%<td class=bar><i class=tenlo style='width: %.0fpx'></i>"
                "<td class='words why'>",
                group->seconds * 1e6, share, share);
        bench_write_text(out, group->fused);
        fputc('\n', out);
    }
    fputs("</table></div>\n", out);
}

static void write_profile(FILE *out, const bench_row *row)
{
    fputs("<h2>Where the time goes in ", out);
    bench_write_text(out, row->workload);
    fputs("</h2>\n<p>The slowest kinds of op and the slowest nodes, in one run.</p>\n", out);
    write_groups(out, "kind", row->kinds);
    write_groups(out, "node", row->nodes);
}

void bench_html_add(bench_html *html, const bench_row *row)
{
    bench_rows *rows = &html->rows;
    if ((rows->count & (rows->count - 1)) == 0) { /* full at each power of two */
        bench_row *larger = tool_alloc(2 * (size_t)rows->count + 1, sizeof *larger);
        if (rows->count)
            memcpy(larger, rows->at, (size_t)rows->count * sizeof *larger);
        free(rows->at);
        rows->at = larger;
    }
    bench_row *copy = &rows->at[rows->count++];
    *copy = *row;
    copy->workload = tool_format("%s", row->workload);
    copy->version = NULL;
    copy->nodes = copy->kinds = NULL;
    if (row->nodes && row->nodes->count && row->status <= BENCH_UNCHECKED)
        write_profile(html->profiles, row);
}

static bool any(bench_rows rows, bool (*test)(const bench_row *))
{
    for (int i = 0; i < rows.count; i++)
        if (test(&rows.at[i]))
            return true;
    return false;
}

static void write_legend(FILE *out, bench_rows rows)
{
    const char *seen[BENCH_MOST_SIDES];
    int count = 0;
    for (int i = 0; i < rows.count && count < BENCH_MOST_SIDES; i++) {
        const char *peer = rows.at[i].peer;
        bool wanted = bench_has_throughput(&rows.at[i]);
        for (int s = 0; s < count; s++)
            wanted = wanted && strcmp(seen[s], peer) != 0;
        if (wanted) {
            fprintf(out, "<i class=%s></i>%s", peer, peer);
            seen[count++] = peer;
        }
    }
}

static void write_charts(FILE *out, bench_rows rows, bench_peak peak)
{
    if (any(rows, bench_has_speedup)) {
        fputs("<h2>Speed-up</h2>\n<p>Over the faster baseline, timed in turns. "
              "To the right of 1&times;, tenlo is faster.</p>\n",
              out);
        bench_draw_speedups(out, rows);
    }
    if (any(rows, bench_has_throughput)) {
        fprintf(out, "<h2>Throughput</h2>\n<p>GFLOP/s at the median time.%s",
                peak.flops > 0 ? " The dashed line is the f32 peak." : "");
        write_legend(out, rows);
        fputs("</p>\n", out);
        bench_draw_throughputs(out, rows, peak);
    }
    if (peak.flops > 0 && any(rows, bench_has_intensity)) {
        fputs("<h2>Roofline</h2>\n<p>tenlo's workloads, numbered as in the table, under the limits "
              "measured in this run. One whose data stays in a cache can rise above the memory's "
              "line.</p>\n",
              out);
        bench_draw_roofline(out, rows, peak);
    }
}

static void write_cell(FILE *out, int decimals, double value)
{
    fputs("<td>", out);
    if (!isnan(value))
        fprintf(out, "%.*f", decimals, value);
}

static void write_row(FILE *out, const bench_row *row, int number)
{
    if (bench_row_is_ours(row)) {
        fprintf(out, "<tr class=ours><td>%d<td class=words>", number);
        bench_write_text(out, row->workload);
    } else {
        fputs("<tr><td><td>", out);
    }
    fprintf(out, "<td class=words>%s<td class='words%s'>%s", row->peer,
            row->status > BENCH_MISSING ? " bad" : "", bench_status_name(row->status));
    if (row->status < BENCH_MISSING) {
        write_cell(out, 0, row->threads);
        write_cell(out, 2, row->times.median);
        write_cell(out, 1, bench_row_gigaflops(row));
        write_cell(out, 1, row->bytes / row->times.median * 1e-3);
        write_cell(out, 2, row->speedup);
        write_cell(out, 3, row->compile_s);
        fputs("<td class=words>", out);
        bench_write_text(out, row->code);
        if (*row->detail)
            fputs("\n<tr><td colspan=4>", out);
    }
    if (*row->detail) {
        fputs("<td class='words why' colspan=7>", out);
        bench_write_text(out, row->detail);
    }
    fputc('\n', out);
}

static void write_table(FILE *out, bench_rows rows)
{
    fputs("<h2>All results</h2>\n<p>A row is <b>ok</b> only if its result was checked.</p>\n"
          "<div class=wide><table>\n"
          "<tr><th><th class=words>workload<th class=words>peer<th class=words>status<th>threads"
          "<th>median &micro;s<th>GFLOP/s<th>GB/s<th>speed-up<th>compile s<th class=words>code\n",
          out);
    for (int i = 0, number = 0; i < rows.count; i++) {
        number += bench_row_is_ours(&rows.at[i]);
        write_row(out, &rows.at[i], number);
    }
    fputs("</table></div>\n", out);
}

bool bench_html_close(bench_html *html, bench_peak peak)
{
    fputs("</dl>\n", html->file);
    write_charts(html->file, html->rows, peak);
    write_table(html->file, html->rows);
    bool ok = fclose(html->profiles) == 0;
    fprintf(html->file, "%s</html>\n", ok ? html->profile_text : "");
    free(html->profile_text);

    ok = ok && !ferror(html->file);
    if (fclose(html->file) != 0 || !ok)
        ok = tool_fail("cannot write %s: %s", html->path, strerror(errno));
    for (int i = 0; i < html->rows.count; i++)
        free((char *)html->rows.at[i].workload);
    free(html->rows.at);
    free(html);
    return ok;
}
