/* Expressions that are deeper, or have more axes, than any op makes. */
#include "tests/common/trial.h"

#include <pthread.h>

TRIAL(remainders_nest_deeply)
{
    tl_tensor *i = tl_index(cx, "i", 5), *j = tl_index(cx, "j", 9), *place = i;
    for (int depth = 0; depth < 300; depth++)
        place = tl_remainder(cx, tl_add(cx, tl_mul(cx, place, tl_int(cx, 3)), j), tl_int(cx, 31));
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(31));
    EXPECT_AS_INTERPRETED(tl_compute(cx, TL_LIST(i, j), tl_at(cx, x, TL_LIST(place))));
}

TRIAL(gathers_nest_deeply)
{
    tl_tensor *next = given(t, TL_I32, TL_SHAPE(7), VALUES(3, 0, 6, 5, 1, 2, 4));
    tl_tensor *place = given(t, TL_I32, TL_NONE, VALUES(0));
    for (int depth = 0; depth < 7 * 500 + 1; depth++)
        place = tl_at(cx, next, TL_LIST(place));
    EXPECT(place, TL_I32, TL_NONE, VALUES(3));
}

TRIAL(a_temporary_may_have_more_axes_than_a_port)
{
    enum { KEPT = 10, AXES = TL_MAX_RANK + 1, TERMS = 40 };
    tl_tensor *indices[AXES], *sum = tl_int(cx, 0), *k = tl_index(cx, "k", TERMS);
    for (int axis = 0; axis < AXES; axis++) {
        indices[axis] = tl_index(cx, "i", 2);
        sum = tl_add(cx, sum, indices[axis]);
    }
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(AXES + 1, TERMS));
    tl_tensor *most = tl_fold(cx, TL_MAX, TL_LIST(k), tl_at(cx, x, TL_LIST(sum, k)));
    tl_tensor *total = tl_fold(cx, TL_SUM, (tl_list){indices + KEPT, AXES - KEPT}, most);
    EXPECT_AS_INTERPRETED(tl_compute(cx, (tl_list){indices, KEPT}, total));
    if (!TENLO_WITH_LLVM)
        return;

    tl_program *program;
    tl_launch_profile launches[2];
    float zeros[AXES + 1][TERMS] = {{0}}, result[1 << KEPT];
    assert_int_equal(tl_compile(cx, NULL, &program), TL_OK);
    assert_int_equal(tl_program_launch_count(program), 2);
    assert_int_equal(
        tl_profile(program, (const void *[]){zeros}, (void *[]){result}, NULL, launches), TL_OK);
    assert_int_equal(launches[0].result.rank, TL_MAX_RANK);
    assert_int_equal(launches[0].result.dims[0], 4);
    tl_program_free(program);
}

static void *run_all(void *failures)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gathers_nest_deeply),
        cmocka_unit_test(remainders_nest_deeply),
        cmocka_unit_test(a_temporary_may_have_more_axes_than_a_port),
    };
    *(int *)failures = cmocka_run_group_tests(tests, NULL, NULL);
    return NULL;
}

/* On a small stack, which a recursion as deep as these expressions would overrun. */
int main(void)
{
    pthread_attr_t small_stack;
    pthread_t thread;
    int failures = 0;
    return pthread_attr_init(&small_stack) || pthread_attr_setstacksize(&small_stack, 512 << 10) ||
           pthread_create(&thread, &small_stack, run_all, &failures) ||
           pthread_join(thread, NULL) || failures;
}
