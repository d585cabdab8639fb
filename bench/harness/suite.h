/* What can be measured. A new suite is a function here and a row in bench.c. */
#ifndef TL_BENCH_HARNESS_SUITE_H
#define TL_BENCH_HARNESS_SUITE_H

#include "bench/report/report.h"
#include "tool/compile.h"

/* As in BLAS, T stands for an operand that is stored transposed, and N for one that is not. */
typedef enum bench_layout { BENCH_NN, BENCH_NT, BENCH_TN, BENCH_TT } bench_layout;

typedef struct bench_shape {
    int m, k, n;
    bench_layout layout;
} bench_shape;

static inline bool bench_transposes_a(bench_shape shape)
{
    return shape.layout == BENCH_TN || shape.layout == BENCH_TT;
}

static inline bool bench_transposes_b(bench_shape shape)
{
    return shape.layout == BENCH_NT || shape.layout == BENCH_TT;
}

/* "nn", "nt", "tn" or "tt". */
const char *bench_layout_name(bench_layout layout);

typedef struct bench_settings {
    tool_options options;
    const char *json_path, *html_path; /* either may be NULL */
    double seconds;                    /* of timing, for each workload and side */
    bool seconds_given;
    double check_seconds; /* that the interpreter may take over a model without data */
    const char *baseline; /* a library file, or NULL for the usual ones */
    tl_dtype dtype;
    bool dtype_given;
    bool small;    /* sizes, whatever the device */
    bool symbolic; /* tenlo's product learns its M at run time */
    bool replays;  /* on a GPU, each side is timed as a CUDA graph of one call */
    bench_shape *shapes;
    int shape_count;
    int graph_size; /* of the smaller graphs that are compiled */

    char *no_device; /* why the device cannot be used; NULL if it can */
    bool emulated;   /* so its times would mean nothing */
} bench_settings;

/* Each adds a row for every workload and side, whatever goes wrong. */
void bench_compile(const bench_settings *settings, bench_report *report);
void bench_launch(const bench_settings *settings, bench_report *report);
void bench_fused(const bench_settings *settings, bench_report *report);
void bench_gemm(const bench_settings *settings, bench_report *report);
void bench_gemm_sweep(const bench_settings *settings, bench_report *report);

/* A user's program that computes c = a b, and has no symbols. */
typedef struct bench_own_gemm {
    const char *name;
    tl_program *program;
    double compile_s;
    tl_dtype dtype;
    bench_shape shape;
    bool b_is_first; /* among its inputs */
} bench_own_gemm;

/* As bench_gemm, for that one product. */
void bench_race_own_gemm(const bench_settings *settings, bench_report *report,
                         const bench_own_gemm *gemm);

typedef struct bench_type {
    tl_dtype dtype;
    bool tf32;
} bench_type;

/* Runs a suite in the type that was asked for; or if none was, and on a GPU, in each of these. */
void bench_for_each_type(const bench_settings *settings, bench_report *report,
                         const bench_type *on_a_gpu, int count,
                         void (*run)(const bench_settings *settings, bench_report *report));
bool bench_uses_tf32(const bench_settings *settings);
/* Of a workload's name: "_bf16" and so on, and "" for f32. */
const char *bench_type_suffix(const bench_settings *settings);

bool bench_wants_small_sizes(const bench_settings *settings);
/* For each batch by which a baseline's algorithms are compared. */
double bench_tuning_seconds(const bench_settings *settings);

/* The widest vectors, in bytes, that both this CPU and --arch allow. */
int bench_vector_bytes(const bench_settings *settings);

/* If not, says why in tool_error. */
bool bench_has_device(const bench_settings *settings);

/* Whether an error, as tool_compare measures it, is small enough for a result of this type. If not,
 * says so in tool_error. */
bool bench_accept(const bench_settings *settings, tl_dtype dtype, double error);

/* The CPU threads that a program's runs may use. It may be NULL. */
int bench_threads(const bench_settings *settings, const tl_program *program);

#endif
