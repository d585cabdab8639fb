#include "bench/harness/load.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/times.h>
#include <unistd.h>

#include "bench/harness/timing.h"

/* The ticks in which any CPU was neither idle nor waiting for I/O. */
static double busy_ticks(void)
{
    enum { IDLE = 3, IO_WAIT, FIELDS = 8 };
    char line[256] = "";
    FILE *file = fopen("/proc/stat", "r");
    if (!file)
        return NAN;
    char *next = fgets(line, sizeof line, file) ? line + sizeof "cpu" : NULL;
    fclose(file);
    double busy = next ? 0 : NAN;
    for (int field = 0; next && field < FIELDS; field++) {
        double ticks = strtod(next, &next);
        busy += field == IDLE || field == IO_WAIT ? 0 : ticks;
    }
    return busy;
}

bench_load_mark bench_mark_load(void)
{
    struct tms own;
    times(&own);
    double own_ticks = (double)(own.tms_utime + own.tms_stime + own.tms_cutime + own.tms_cstime);
    return (bench_load_mark){bench_now(),
                             (busy_ticks() - own_ticks) / (double)sysconf(_SC_CLK_TCK)};
}

double bench_foreign_load(bench_load_mark since)
{
    bench_load_mark now = bench_mark_load();
    double seconds = now.wall - since.wall;
    return seconds < 1 ? NAN : (now.foreign - since.foreign) / seconds;
}
