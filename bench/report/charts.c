#include "bench/report/charts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tool/message.h"

/* In the SVG's own units, which are pixels at the page's full width. */
enum { WIDTH = 880, NAMES = 230, MARGIN = 56, HEADING = 26, LONGEST_NAME = 30 };

static void write_part(FILE *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)text[i];
        if (strchr("&<>\"'", c))
            fprintf(out, "&#%d;", c);
        else
            fputc(c < ' ' || c == 0x7F ? '?' : c, out);
    }
}

void bench_write_text(FILE *out, const char *text)
{
    write_part(out, text, strlen(text));
}

bool bench_has_speedup(const bench_row *row)
{
    return row->speedup > 0;
}

bool bench_has_throughput(const bench_row *row)
{
    return bench_row_gigaflops(row) > 0;
}

bool bench_has_intensity(const bench_row *row)
{
    return bench_row_is_ours(row) && bench_has_throughput(row) && row->bytes > 0;
}

/* ---- What the charts share ---- */

typedef struct axis {
    double low, high; /* of the values */
    double from, to;  /* in the picture */
    bool logarithmic;
} axis;

static double place(axis a, double value)
{
    double share = a.logarithmic ? log(value / a.low) / log(a.high / a.low)
                                 : (value - a.low) / (a.high - a.low);
    return a.from + share * (a.to - a.from);
}

static void open_chart(FILE *out, const char *title, double height)
{
    fprintf(out, "<div class=wide><svg viewBox='0 0 %d %.0f' role=img aria-label='%s'>\n", WIDTH,
            height, title);
}

static void close_chart(FILE *out)
{
    fputs("</svg></div>\n", out);
}

static void draw_line(FILE *out, const char *class, double x1, double y1, double x2, double y2)
{
    fprintf(out, "<path class=%s d='M%.1f %.1fL%.1f %.1f'/>\n", class, x1, y1, x2, y2);
}

static void open_text(FILE *out, const char *class, double x, double y)
{
    fprintf(out, "<text class='%s' x=%.1f y=%.1f>", class, x, y);
}

static void draw_number(FILE *out, const char *class, double x, double y, int decimals,
                        double value, const char *unit)
{
    open_text(out, class, x, y);
    if (decimals < 0)
        fprintf(out, "%g%s</text>\n", value, unit);
    else
        fprintf(out, "%.*f%s</text>\n", decimals, value, unit);
}

static void write_tooltip(FILE *out, const bench_row *row)
{
    fputs("<title>", out);
    bench_write_text(out, row->workload);
    fprintf(out, ", %s: %.2f &micro;s, %.1f GFLOP/s</title>", row->peer, row->times.median,
            bench_row_gigaflops(row));
}

/* ---- Bars ---- */

static void draw_name(FILE *out, const char *name, double y)
{
    size_t length = strlen(name), shown = length > LONGEST_NAME ? LONGEST_NAME - 1 : length;
    while (shown && ((unsigned char)name[shown] & 0xC0) == 0x80) /* inside a UTF-8 character */
        shown--;
    open_text(out, "end", NAMES - 12, y);
    write_part(out, name, shown);
    fprintf(out, "%s</text>\n", shown < length ? "&hellip;" : "");
}

static void draw_bar(FILE *out, const bench_row *row, const char *class, double x1, double x2,
                     double y, double height)
{
    fprintf(out, "<rect class=%s x=%.1f y=%.1f width=%.1f height=%.0f rx=1.5>", class, fmin(x1, x2),
            y - height / 2, fmax(fabs(x2 - x1), 1), height);
    write_tooltip(out, row);
    fputs("</rect>\n", out);
}

static void draw_tick(FILE *out, axis x, double value, const char *unit, double height)
{
    draw_line(out, "grid", place(x, value), HEADING - 4, place(x, value), height);
    draw_number(out, "middle faint", place(x, value), HEADING / 2.0 - 2, -1, value, unit);
}

void bench_draw_speedups(FILE *out, bench_rows rows)
{
    enum { PITCH = 20 };
    axis x = {0.5, 2, NAMES + 44, WIDTH - MARGIN, true};
    double height = HEADING;
    for (const bench_row *row = rows.at; row < rows.at + rows.count; row++) {
        if (bench_has_speedup(row)) {
            x.low = fmin(x.low, row->speedup);
            x.high = fmax(x.high, row->speedup);
            height += PITCH;
        }
    }

    open_chart(out, "Speed-up over the faster baseline", height);
    for (int power = (int)ceil(log2(x.low)); power <= log2(x.high); power++)
        draw_tick(out, x, exp2(power), "&times;", height);
    double y = HEADING + PITCH / 2.0;
    for (const bench_row *row = rows.at; row < rows.at + rows.count; row++) {
        if (!bench_has_speedup(row))
            continue;
        bool wins = row->speedup >= 1;
        double end = place(x, row->speedup);
        draw_name(out, row->workload, y);
        draw_bar(out, row, wins ? "tenlo" : "loss", place(x, 1), end, y, PITCH - 7);
        draw_number(out, wins ? "small" : "small end", end + (wins ? 5 : -5), y, 2, row->speedup,
                    "&times;");
        y += PITCH;
    }
    draw_line(out, "rule", place(x, 1), HEADING - 4, place(x, 1), height);
    close_chart(out);
}

/* 1, 2 or 5 times a power of ten, so that at most eight steps reach `high`. */
static double round_step(double high)
{
    double power = pow(10, floor(log10(high / 8)));
    double needed = high / 8 / power;
    return power * (needed <= 1 ? 1 : needed <= 2 ? 2 : needed <= 5 ? 5 : 10);
}

/* Past the last row of the workload that `first` begins. */
static int end_of_workload(bench_rows rows, int first, int *bars)
{
    int end = first;
    for (*bars = 0; end == first || (end < rows.count && !bench_row_is_ours(&rows.at[end])); end++)
        *bars += bench_has_throughput(&rows.at[end]);
    return end;
}

void bench_draw_throughputs(FILE *out, bench_rows rows, bench_peak peak)
{
    enum { PITCH = 12, GAP = 9 };
    axis x = {0, peak.flops * 1e-9, NAMES, WIDTH - MARGIN, false};
    double height = HEADING;
    for (int i = 0; i < rows.count; i++)
        x.high = fmax(x.high, bench_row_gigaflops(&rows.at[i]));
    for (int first = 0, bars; first < rows.count;) {
        first = end_of_workload(rows, first, &bars);
        height += bars ? bars * PITCH + GAP : 0;
    }

    open_chart(out, "GFLOP/s", height);
    for (int tick = 0; tick * round_step(x.high) <= x.high; tick++)
        draw_tick(out, x, tick * round_step(x.high), "", height);
    if (peak.flops > 0) {
        double at = place(x, peak.flops * 1e-9);
        draw_line(out, "guide", at, HEADING - 4, at, height);
    }
    double y = HEADING + GAP / 2.0;
    for (int i = 0, bars; i < rows.count;) {
        int end = end_of_workload(rows, i, &bars);
        if (bars)
            draw_name(out, rows.at[i].workload, y + bars * PITCH / 2.0);
        for (; i < end; i++) {
            const bench_row *row = &rows.at[i];
            if (!bench_has_throughput(row))
                continue;
            double value = bench_row_gigaflops(row), middle = y + PITCH / 2.0;
            draw_bar(out, row, row->peer, x.from, place(x, value), middle, PITCH - 2);
            draw_number(out, "small", place(x, value) + 5, middle, value < 10, value, "");
            y += PITCH;
        }
        y += bars ? GAP : 0;
    }
    close_chart(out);
}

/* ---- The roofline ---- */

typedef struct box {
    double x, y, half_width, half_height;
} box;

typedef struct roofline {
    FILE *out;
    axis x, y;
    box *taken; /* by points and labels */
    int taken_count;
} roofline;

/* The ticks of a logarithmic axis are ... 0.5, 1, 2, 5, 10 ..., and number 0 is 1. */
static double tick_value(int number)
{
    static const double digits[] = {1, 2, 5};
    int power = (int)floor(number / 3.0);
    return digits[number - 3 * power] * pow(10, power);
}

static int first_tick(axis a)
{
    int number = 3 * (int)floor(log10(a.low));
    while (tick_value(number) < a.low)
        number++;
    return number;
}

static void draw_grid(const roofline *r)
{
    for (int tick = first_tick(r->x); tick_value(tick) <= r->x.high; tick++) {
        double at = place(r->x, tick_value(tick));
        draw_line(r->out, "grid", at, r->y.from, at, r->y.to);
        draw_number(r->out, "middle faint", at, r->y.from + 14, -1, tick_value(tick), "");
    }
    for (int tick = first_tick(r->y); tick_value(tick) <= r->y.high; tick++) {
        double at = place(r->y, tick_value(tick));
        draw_line(r->out, "grid", r->x.from, at, r->x.to, at);
        draw_number(r->out, "end faint", r->x.from - 8, at, -1, tick_value(tick), "");
    }
    draw_line(r->out, "rule", r->x.from, r->y.from, r->x.to, r->y.from);
    draw_line(r->out, "rule", r->x.from, r->y.from, r->x.from, r->y.to);
    open_text(r->out, "middle faint", (r->x.from + r->x.to) / 2, r->y.from + 34);
    fputs("FLOP per byte</text>\n", r->out);
    open_text(r->out, "faint", 0, r->y.to - 14);
    fputs("GFLOP/s</text>\n", r->out);
}

static void draw_slope(const roofline *r, const char *class, const char *name, double gigabytes,
                       double gigaflops)
{
    double start = fmax(r->x.low, r->y.low / gigabytes);
    double x1 = place(r->x, start), y1 = place(r->y, start * gigabytes);
    double x2 = place(r->x, gigaflops / gigabytes), y2 = place(r->y, gigaflops);
    draw_line(r->out, class, x1, y1, x2, y2);
    fprintf(r->out,
            "<text x=14 y=-11 transform='translate(%.1f %.1f) rotate(%.1f)'>%s, %.0f GB/s</text>\n",
            x1, y1, atan2(y2 - y1, x2 - x1) * 180 / M_PI, name, gigabytes);
}

static void draw_roofs(const roofline *r, bench_peak peak)
{
    double gigaflops = peak.flops * 1e-9, top = place(r->y, gigaflops);
    double ridge = place(r->x, peak.flops / peak.memory_bytes);
    if (peak.cache_bytes > peak.memory_bytes) {
        draw_slope(r, "guide", "cache", peak.cache_bytes * 1e-9, gigaflops);
        draw_line(r->out, "guide", place(r->x, peak.flops / peak.cache_bytes), top, ridge, top);
    }
    draw_slope(r, "roof", "memory", peak.memory_bytes * 1e-9, gigaflops);
    draw_line(r->out, "roof", ridge, top, r->x.to, top);
    draw_number(r->out, "end", r->x.to, top - 14, 0, gigaflops, " GFLOP/s in f32");
}

static bool is_free(const roofline *r, box b)
{
    for (const box *other = r->taken; other < r->taken + r->taken_count; other++)
        if (fabs(b.x - other->x) < b.half_width + other->half_width &&
            fabs(b.y - other->y) < b.half_height + other->half_height)
            return false;
    return true;
}

/* On a free side of the point. One that has none is left to its tooltip. */
static void draw_label(roofline *r, box point, int number)
{
    static const int sides[][2] = {{0, 1}, {1, 0},  {-1, 0}, {0, -1},
                                   {1, 1}, {-1, 1}, {1, -1}, {-1, -1}};
    box label = {.half_width = 3.2 * snprintf(NULL, 0, "%d", number) + 0.5, .half_height = 5};
    for (size_t s = 0; s < sizeof sides / sizeof *sides; s++) {
        label.x = point.x + sides[s][0] * (point.half_width + label.half_width + 1);
        label.y = point.y + sides[s][1] * (point.half_height + label.half_height + 1);
        if (is_free(r, label)) {
            draw_number(r->out, "small middle", label.x, label.y, 0, number, "");
            r->taken[r->taken_count++] = label;
            return;
        }
    }
}

static void include(axis *a, double value, double room)
{
    a->low = fmin(a->low, value / room);
    a->high = fmax(a->high, value * room);
}

static void draw_points(roofline *r, bench_rows rows)
{
    enum { RADIUS = 4 };
    for (const bench_row *row = rows.at; row < rows.at + rows.count; row++) {
        if (!bench_has_intensity(row))
            continue;
        box point = {place(r->x, row->flops / row->bytes), place(r->y, bench_row_gigaflops(row)),
                     RADIUS, RADIUS};
        r->taken[r->taken_count++] = point;
        fprintf(r->out, "<circle class=tenlo cx=%.1f cy=%.1f r=%d>", point.x, point.y, RADIUS);
        write_tooltip(r->out, row);
        fputs("</circle>\n", r->out);
    }
    for (int i = 0, number = 0, point = 0; i < rows.count; i++) {
        number += bench_row_is_ours(&rows.at[i]);
        if (bench_has_intensity(&rows.at[i]))
            draw_label(r, r->taken[point++], number);
    }
}

void bench_draw_roofline(FILE *out, bench_rows rows, bench_peak peak)
{
    enum { HEIGHT = 480, BELOW = 46 };
    roofline r = {out,
                  {INFINITY, 0, MARGIN, WIDTH - 16, true},
                  {INFINITY, 0, HEIGHT - BELOW, HEADING, true},
                  .taken = tool_alloc(2 * (size_t)rows.count, sizeof(box))};
    include(&r.x, peak.flops / peak.memory_bytes, 50);
    include(&r.x, peak.flops / fmax(peak.cache_bytes, peak.memory_bytes), 10);
    include(&r.y, peak.flops * 1e-9, 1.6);
    include(&r.y, peak.flops * 1e-9 / 50, 1);
    for (const bench_row *row = rows.at; row < rows.at + rows.count; row++) {
        if (bench_has_intensity(row)) {
            include(&r.x, row->flops / row->bytes, 1.6);
            include(&r.y, bench_row_gigaflops(row), 1.4);
        }
    }
    open_chart(out, "Roofline", HEIGHT);
    draw_grid(&r);
    draw_roofs(&r, peak);
    draw_points(&r, rows);
    close_chart(out);
    free(r.taken);
}
