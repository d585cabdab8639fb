/* A schedule for tensor cores that lacks any one step is refused, or still gives the right result.
 */
#include "tests/common/gpu_trial.h"

#include <stdlib.h>
#include <string.h>

enum { M = 56, K = 136, N = 72 };

static trial *begin_product(void)
{
    trial *t = begin_trial();
    tl_tensor *a = unknown(t, TL_F16, TL_SHAPE(M, K));
    EXPECT_AS_INTERPRETED(tl_matmul(t->cx, a, unknown(t, TL_F16, TL_SHAPE(K, N))));
    return t;
}

static tl_status check(trial *t, const char *arch)
{
    const char *loops;
    tl_options options =
        *TL_OPTIONS(.device = TL_DEVICE_CUDA, .arch = arch, .schedule = t->schedule);
    return tl_emit(t->cx, &options, TL_STAGE_CUDA, &loops);
}

static void drop_each_step(tl_matrix_level level, const char *mark)
{
    trial *whole = begin_product();
    pretend_gpu(whole, level, 1);
    const char *text = printed_stage(whole, "sm_90a", TL_STAGE_SCHEDULE);
    assert_non_null(strstr(text, mark));
    int refused = 0, right = 0;
    for (const char *line = strstr(text, "\nsplit") + 1; *line > '\n';
         line = strchr(line, '\n') + 1) {
        trial *t = begin_product();
        char *steps = tl_format(&t->arena, "%s", text);
        steps[line - text] = '#';
        t->schedule = steps;
        tl_status status = check(t, "sm_90a");
        if (status != TL_OK && status != TL_ERR_ARGUMENT)
            fail_msg("%s\n%s", tl_last_error(), steps);
        refused += status != TL_OK;
        /* Most that remain only leave a loop rolled, and each run costs a host compile. */
        bool runs = status == TL_OK && strncmp(strchr(line, '\n') - strlen("unrolled"), "unrolled",
                                               strlen("unrolled")) != 0;
        right += runs;
        (runs ? end_trial : abandon_trial)(t);
    }
    assert_true(refused > 0 && right > 0);
    end_trial(whole);
}

static void of_mma(void **state)
{
    (void)state;
    drop_each_step(TL_MATRIX_WARP, " mma\n");
}

static void of_wgmma(void **state)
{
    (void)state;
    drop_each_step(TL_MATRIX_WARPGROUP, " wgmma\n");
}

static void an_older_gpu_refuses_newer_instructions(void **state)
{
    (void)state;
    static const char *const cases[][3] = {{"sm_90a", "sm_80", "needs sm_90a"},
                                           {"sm_80", "sm_75", "needs sm_80"}};
    for (int i = 0; i < TL_COUNT(cases); i++) {
        trial *t = begin_product();
        t->schedule = printed_stage(t, cases[i][0], TL_STAGE_SCHEDULE);
        assert_int_equal(check(t, cases[i][1]), TL_ERR_ARGUMENT);
        assert_non_null(strstr(tl_last_error(), cases[i][2]));
        abandon_trial(t);
    }
}

/* Each copy of the body that peeling makes fills the same stages. */
TRIAL(a_pipeline_may_run_again_straight_away)
{
    EXPECT_AS_INTERPRETED(
        tl_matmul(cx, unknown(t, TL_F32, TL_SHAPE(3, 12)), unknown(t, TL_F32, TL_SHAPE(12, 64))));
    t->schedule = "tenlo schedule 1\nkernel0\n"
                  "mark j1 thread\n"
                  "split k2 by 4 -> o k\n"
                  "stage n1 operand 0 in shared at o -> n2 c\n"
                  "mark c thread\n"
                  "pipeline o by 2\n"
                  "peel_head i0 by 1\n";
}

/* One thread fills the tile, and the store that reads it also reads the result. */
TRIAL(an_update_waits_for_its_shared_tile)
{
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(4, 64)),
              *rows = given(t, TL_I32, TL_SHAPE(8), VALUES(3, 0, 0, 2, 1, 3, 3, 0)),
              *what = unknown(t, TL_F32, TL_SHAPE(8, 64));
    tl_tensor *i = tl_index(cx, "i", 8), *j = tl_index(cx, "j", 64);
    EXPECT_AS_INTERPRETED(tl_scatter_reduce(cx, TL_SUM, x, TL_LIST(i, j),
                                            TL_LIST(tl_at(cx, rows, TL_LIST(i)), j),
                                            tl_at(cx, what, TL_LIST(i, j))));
    t->schedule = "tenlo schedule 1\nkernel1\n"
                  "reorder j1 i0\n"
                  "mark j1 thread\n"
                  "cache n0 read 2 in shared at root\n";
}

int main(void)
{
    setenv("TENLO_TEST_DEVICE", "cuda", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(of_mma),
        cmocka_unit_test(of_wgmma),
        cmocka_unit_test(an_older_gpu_refuses_newer_instructions),
        cmocka_unit_test(a_pipeline_may_run_again_straight_away),
        cmocka_unit_test(an_update_waits_for_its_shared_tile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
