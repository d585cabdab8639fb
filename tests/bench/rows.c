#include "tests/bench/rows.h"

#include <math.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void need_llvm(void)
{
    if (!TENLO_WITH_LLVM) {
        print_message("skipped: without LLVM, this is too large to run\n");
        skip();
    }
}

json_t *run_bench(int exit_status, int row_count, const char *const *arguments)
{
    char path[] = "rows-XXXXXX";
    int file = mkstemp(path);
    assert_true(file >= 0);

    enum { FIXED = 6, CAPACITY = 32 };
    const char *argv[CAPACITY] = {TENLO_PROGRAM, "bench", "--json", path, "--seconds", "0.01"};
    for (int i = 0; arguments[i] && FIXED + i + 1 < CAPACITY; i++)
        argv[FIXED + i] = arguments[i];
    pid_t child;
    int status;
    assert_int_equal(posix_spawn(&child, argv[0], NULL, NULL, (char *const *)argv, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);

    json_t *rows = json_load_file(path, 0, NULL);
    close(file);
    unlink(path);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), exit_status);
    assert_int_equal(json_array_size(rows), row_count);
    return rows;
}

static const char *text_in(const json_t *row, const char *key)
{
    const char *text = json_string_value(json_object_get(row, key));
    return text ? text : "";
}

double number_in(const json_t *row, const char *key)
{
    const json_t *value = json_object_get(row, key);
    assert_true(json_is_number(value) || json_is_null(value));
    return json_is_null(value) ? NAN : json_number_value(value);
}

void expect_mention(const json_t *row, const char *key, const char *part)
{
    if (!strstr(text_in(row, key), part))
        fail_msg("the row's %s, '%s', lacks '%s'", key, text_in(row, key), part);
}

static double error_limit(const char *workload)
{
    if (strstr(workload, "bf16") && (strstr(workload, "attention") || strstr(workload, "causal")))
        return 3e-2; /* the separate steps round their scores */
    return strstr(workload, "f16") || strstr(workload, "tf32") ? 1e-2 : 1e-4;
}

const json_t *expect_row(const json_t *rows, int which, const char *workload, const char *peer,
                         const char *status)
{
    const json_t *row = json_array_get(rows, which);
    assert_string_equal(text_in(row, "workload"), workload);
    assert_string_equal(text_in(row, "peer"), peer);
    assert_string_equal(text_in(row, "status"), status);

    bool ok = strcmp(status, "ok") == 0;
    if (ok || strcmp(status, "unchecked") == 0) {
        assert_true(number_in(row, "p10_us") > 0);
        assert_true(number_in(row, "p10_us") <= number_in(row, "median_us"));
        assert_true(number_in(row, "median_us") <= number_in(row, "p90_us"));
        assert_true(number_in(row, "compile_s") > 0 || strcmp(peer, "function") == 0);
    } else {
        static const char *const timed[] = {"median_us", "p10_us", "p90_us",
                                            "compile_s", "gflops", "speedup"};
        for (size_t t = 0; t < sizeof timed / sizeof *timed; t++)
            assert_true(isnan(number_in(row, timed[t])));
    }

    if (ok || strcmp(status, "emulated") == 0)
        assert_true(number_in(row, "error") <= error_limit(workload));
    else
        assert_string_not_equal(text_in(row, "detail"), "");
    return row;
}

void expect_launch_rows(const json_t *rows, const char *peer, const char *status)
{
    static const int arguments[] = {1, 16, 256, 512};
    for (int i = 0; i < LAUNCH_ROWS; i++) {
        char workload[32];
        snprintf(workload, sizeof workload, "launch_%d%s", arguments[i / 4],
                 i & 2 ? "_moving" : "");
        expect_row(rows, i, workload, i & 1 ? peer : "tenlo", status);
    }
}

void expect_fused_rows(const json_t *rows, int first, const char *suffix, const char *rival,
                       const char *status)
{
    static const char *const names[] = {
        "mlp_gelu_24x40x72", "mlp_gelu_tanh_24x40x72", "mlp_relu_24x40x72", "attention_2x72x32",
        "causal_2x72x32",    "decoding_2x72x32",       "conv_2x5x16",       "softmax_5x136",
        "layer_norm_5x136",  "rms_norm_5x136"};
    for (int w = 0; w < FUSED_ROWS / 2; w++) {
        char name[64];
        snprintf(name, sizeof name, "%s%s", names[w], suffix);
        expect_row(rows, first + 2 * w, name, "tenlo", status);
        expect_row(rows, first + 2 * w + 1, name, w < 7 ? rival : "copy", status);
    }
}
