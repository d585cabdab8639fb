/* The tuner, under a clock that only its own runs advance. */
#include "driver/tune/tune.h"
#include "tests/common/trial.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first split of a transposition gives the side of its tiles, which a knob doubles and halves.
 * In this lab a run takes a second more for each doubling away from the best side. */
typedef struct fixture {
    tl_context *cx;
    char folder[32];
    tl_options options;
    tl_tune_options tuning;

    int best_side, wrong_side, stop_after;
    double clock;
    int runs;
    tl_tune_progress last;
} fixture;

static int side_in(const char *steps)
{
    return (int)strtol(strstr(steps, " by ") + strlen(" by "), NULL, 10);
}

static double read_clock(void *state)
{
    return ((fixture *)state)->clock;
}

static tl_status run(void *state, const tl_tune_run *r)
{
    fixture *f = state;
    tl_status status =
        tl_run_with(r->program, r->inputs, r->outputs, TL_RUN_OPTIONS(.symbols = r->symbols));
    f->runs++;
    f->clock += 1 + fabs(log2((double)side_in(r->steps) / f->best_side));
    if (side_in(r->steps) == f->wrong_side)
        ((float *)r->outputs[0])[7] += 0.01f;
    return status;
}

static bool note_progress(void *state, const tl_tune_progress *progress)
{
    fixture *f = state;
    f->last = *progress;
    return !f->stop_after || progress->candidates < f->stop_after;
}

static tl_status try_to_tune(fixture *f, double seconds, const char **text)
{
    f->runs = 0;
    return tl_tune_in(&(tl_lab){read_clock, run, f}, f->cx, &f->options, seconds, &f->tuning, text);
}

static const char *tuned(fixture *f, double seconds)
{
    if (!TENLO_WITH_LLVM) {
        print_message("this build has no LLVM\n");
        skip();
    }
    const char *text;
    if (try_to_tune(f, seconds, &text) != TL_OK)
        fail_msg("%s", tl_last_error());
    return text;
}

static const char *untuned(fixture *f)
{
    const char *text;
    assert_int_equal(tl_emit(f->cx, &f->options, TL_STAGE_SCHEDULE, &text), TL_OK);
    return text;
}

static void add_transposition(fixture *f, const char *from, const char *to, tl_shape shape)
{
    tl_tensor *x = tl_input(f->cx, from, TL_F32, shape);
    tl_output(f->cx, to, tl_sqrt(f->cx, tl_transpose(f->cx, x, 0, 1)));
}

static int set_up(void **state)
{
    fixture *f = *state = calloc(1, sizeof *f);
    *f = (fixture){.cx = tl_context_create(), .folder = "tune_test.XXXXXX"};
    f->options = *TL_OPTIONS(.threads = 1, .arch = "x86-64");
    f->tuning = *TL_TUNE_OPTIONS(.folder = f->folder, .progress = note_progress, .state = f);
    add_transposition(f, "x", "y", TL_SHAPE(300, 270));
    f->best_side = side_in(untuned(f)) / 4;
    return !mkdtemp(f->folder);
}

/* The number of files in the store, and the name of the last. */
static int stored_files(const fixture *f, char path[static 256])
{
    glob_t found = {0};
    snprintf(path, 256, "%s/*", f->folder);
    int count = glob(path, 0, NULL, &found) ? 0 : (int)found.gl_pathc;
    if (count)
        snprintf(path, 256, "%s", found.gl_pathv[count - 1]);
    globfree(&found);
    return count;
}

static int tear_down(void **state)
{
    fixture *f = *state;
    char path[256];
    while (stored_files(f, path) && unlink(path) == 0)
        continue;
    int status = rmdir(f->folder);
    tl_context_free(f->cx);
    free(f);
    return status;
}

static void it_descends_to_the_best_and_keeps_it(void **state)
{
    fixture *f = *state;
    const char *before = untuned(f), *best = tuned(f, INFINITY);
    assert_int_equal(side_in(best), f->best_side);
    assert_true(f->last.kernels == 1 && f->last.finished == 1 && f->last.improved == 1);
    assert_int_equal(f->last.candidates, 4); /* two that win, two that lose, and none twice */

    assert_string_equal(tuned(f, INFINITY), best);
    assert_string_equal(tuned(f, 0), best);
    assert_int_equal(f->runs, 0);
    assert_string_equal(untuned(f), before);
    f->options.schedule = best;
    assert_string_equal(untuned(f), best);
}

static void a_candidate_with_another_result_is_dropped(void **state)
{
    fixture *f = *state;
    f->wrong_side = f->best_side;
    assert_int_equal(side_in(tuned(f, INFINITY)), 2 * f->best_side);
    assert_int_equal(f->last.wrong, 1);
}

static void it_stops_in_time_and_goes_on_later(void **state)
{
    fixture *f = *state;
    assert_string_equal(tuned(f, 0), untuned(f));
    assert_int_equal(f->runs, 0);

    assert_int_equal(side_in(tuned(f, 85)), 2 * f->best_side);
    assert_true(f->clock >= 85 && f->clock <= 90 && f->last.finished == 0);
    assert_int_equal(side_in(tuned(f, INFINITY)), f->best_side);
}

static void the_host_can_stop_it(void **state)
{
    fixture *f = *state;
    f->stop_after = 2;
    assert_int_equal(side_in(tuned(f, INFINITY)), 2 * f->best_side);
    assert_int_equal(f->last.candidates, 2);
}

static void the_costliest_kernel_goes_first(void **state)
{
    fixture *f = *state;
    add_transposition(f, "a", "b", TL_SHAPE(280, 290));
    add_transposition(f, "c", "d", TL_SHAPE(280, 290));
    f->stop_after = 2;
    const char *text = tuned(f, INFINITY);
    assert_int_equal(f->last.kernels, 2);
    assert_int_equal(side_in(strstr(text, "f32[290, 280]")), 2 * f->best_side);
    assert_int_equal(side_in(strstr(text, "f32[270, 300]")), 4 * f->best_side);
}

static void written_steps_are_left_alone(void **state)
{
    fixture *f = *state;
    f->options.schedule = "tenlo schedule 1\nkernel0\nsplit i0 by 3";
    assert_string_equal(tuned(f, INFINITY), untuned(f));
    assert_int_equal(f->runs, 0);
}

static void a_damaged_or_stale_record_costs_a_new_search(void **state)
{
    fixture *f = *state;
    const char *best = tuned(f, INFINITY);
    char path[256], good[4096];
    assert_int_equal(stored_files(f, path), 1);
    FILE *file = fopen(path, "r");
    size_t length = fread(good, 1, sizeof good, file);
    fclose(file);
    assert_memory_equal(good, "tenlo tuning 2\n", strlen("tenlo tuning 2\n"));

    for (size_t at = 0; at < length; at += 13) {
        file = fopen(path, "w");
        good[at] ^= 1;
        fwrite(good, 1, at % 2 ? at : length, file);
        good[at] ^= 1;
        fclose(file);
        assert_string_equal(tuned(f, 0), untuned(f));
    }
    assert_string_equal(tuned(f, INFINITY), best);
    assert_string_equal(tuned(f, 0), best);

    f->options.threads = 2;
    assert_string_equal(tuned(f, 0), untuned(f));
    f->options = *TL_OPTIONS(.threads = 1, .arch = "x86-64-v3");
    assert_string_equal(tuned(f, 0), untuned(f));
}

static void it_works_without_a_store(void **state)
{
    fixture *f = *state;
    char path[256];
    f->tuning.no_store = true;
    const char *best = tuned(f, INFINITY);
    assert_int_equal(stored_files(f, path), 0);

    f->tuning.no_store = false;
    tuned(f, INFINITY);
    f->tuning.no_store = true;
    assert_string_equal(tuned(f, 0), untuned(f));

    assert_int_equal(stored_files(f, path), 1);
    f->tuning.no_store = false;
    f->tuning.folder = path; /* a file, under which nothing can be written */
    assert_string_equal(tuned(f, INFINITY), best);
}

static void symbols_need_sizes(void **state)
{
    fixture *f = *state;
    const char *text;
    add_transposition(f, "a", "b", TL_SHAPE(tl_symbol(f->cx, "n"), 300));
    assert_int_equal(try_to_tune(f, 1, &text), TL_ERR_ARGUMENT);
    assert_non_null(strstr(tl_last_error(), "give a size for the symbol n"));
    f->tuning.symbols = (const int64_t[]){41};
    assert_int_equal(side_in(strstr(tuned(f, INFINITY), "f32[300, n]")), f->best_side);
}

static void wrong_requests_are_refused(void **state)
{
    fixture *f = *state;
    const char *text;
    assert_int_equal(try_to_tune(f, -1, &text), TL_ERR_ARGUMENT);
    assert_int_equal(try_to_tune(f, NAN, &text), TL_ERR_ARGUMENT);
    assert_int_equal(try_to_tune(f, 1, NULL), TL_ERR_ARGUMENT);
    f->options = *TL_OPTIONS(.device = TL_DEVICE_REFERENCE);
    assert_int_equal(try_to_tune(f, 1, &text), TL_ERR_UNSUPPORTED);
    assert_non_null(strstr(tl_last_error(), "the interpreter has no schedules"));
    assert_null(text);
    assert_int_equal(tl_context_status(f->cx), TL_OK);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(it_descends_to_the_best_and_keeps_it),
        TEST(a_candidate_with_another_result_is_dropped),
        TEST(it_stops_in_time_and_goes_on_later),
        TEST(the_host_can_stop_it),
        TEST(the_costliest_kernel_goes_first),
        TEST(written_steps_are_left_alone),
        TEST(a_damaged_or_stale_record_costs_a_new_search),
        TEST(it_works_without_a_store),
        TEST(symbols_need_sizes),
        TEST(wrong_requests_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
