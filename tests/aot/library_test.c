/* What a host can count on from an ahead-of-time library, besides its results. */
#include "tests/aot/harness.h"
#include "tests/common/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUILD_HOST CC STRICT_C " -I. " HERE "/host.c libmodel.a" ONLY_LIBC " -o host"
/* Whether a command, given zeros, ends with status 1 and a message. */
#define REFUSES(command, message)                                                                  \
    SUCCEEDS("%s </dev/zero 2>said; test $? = 1 && grep -qF '%s' said || ! cat said", command,     \
             message)

static tl_context *product(int size, float weight)
{
    float *w = calloc((size_t)size * (size_t)size, sizeof *w);
    for (int i = 0; i < size * size; i++)
        w[i] = weight;
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(size, size));
    tl_output(cx, "y", tl_matmul(cx, x, tl_constant(cx, "w", TL_F32, TL_SHAPE(size, size), w)));
    free(w);
    return cx;
}

/* Frees the context. */
static void make(tl_context *cx, const char *name, const char *arch, bool external)
{
    if (tl_aot(cx, TL_OPTIONS(.arch = arch, .threads = 3), name, ".",
               TL_AOT_OPTIONS(.external_weights = external)))
        fail_msg("%s", tl_last_error());
    tl_context_free(cx);
}

static void two_libraries_link_into_one_program(void **state)
{
    (void)state;
    make(product(200, 1), "first", NULL, false);
    make(product(200, 2), "second", NULL, true);
    SUCCEEDS("test $(($(stat -c %%s libfirst.a) - $(stat -c %%s libsecond.a))) -gt 150000");
    SUCCEEDS(CC STRICT_C " -I. " HERE "/pair.c -L. -lfirst -lsecond" ONLY_LIBC " && ./a.out");
    SUCCEEDS("c++ -Wall -Wextra -Wpedantic -Werror -I. -x c++ " HERE "/pair.c -x none -static "
             "-L. -lsecond -lfirst && ./a.out");

    SUCCEEDS(CC STRICT_C " -shared -Wl,--whole-archive libfirst.a libsecond.a "
                         "-Wl,--no-whole-archive -Wl,-z,defs,-z,text -lm -o libboth.so");
    SUCCEEDS(CC " -I. " HERE "/pair.c ./libboth.so && ./a.out");
    SUCCEEDS("! nm -D --defined-only libboth.so | grep -vE ' (first|second)_[a-z_]+$'");
}

static void count_up(void *user, tl_context *cx, tl_iteration *now)
{
    (void)user;
    now->stacked[0] = now->state[0] = tl_add(cx, now->state[0], tl_int(cx, 1));
}

static void a_host_allocates_outputs_and_stops_loops(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *count = tl_input(cx, "count", TL_I64, TL_NONE), *results[2];
    tl_loop(cx,
            TL_LOOP_OPTIONS(.count = count, .initial = TL_LIST(count), .stacked_count = 1,
                            .body = count_up),
            results);
    tl_output(cx, "numbers", results[1]);
    make(cx, "model", NULL, false);
    SUCCEEDS(CC STRICT_C " -I. " HERE "/hooks.c libmodel.a" ONLY_LIBC " && ./a.out");
}

static void a_library_is_the_same_each_time(void **state)
{
    (void)state;
    make(product(20, 1), "model", NULL, false);
    SUCCEEDS("mv libmodel.a earlier");
    make(product(20, 1), "model", NULL, false);
    SUCCEEDS("cmp libmodel.a earlier");
}

static void only_the_right_weights_load(void **state)
{
    (void)state;
    make(product(20, 2), "model", NULL, true);
    SUCCEEDS("mv model.weights others");
    make(product(20, 1), "model", NULL, true);
    SUCCEEDS(BUILD_HOST " && ./host 1 model.weights </dev/zero >answers");
    SUCCEEDS("head -c -1 model.weights >short && tr t T <model.weights >unmarked && touch empty");
    REFUSES("./host 1 others", "others is damaged, or is not the file that was made with model");
    REFUSES("./host 1 short", "short is damaged");
    REFUSES("./host 1 unmarked", "unmarked is damaged");
    REFUSES("./host 1 empty", "empty is damaged");
    REFUSES("./host 1 .", ". is damaged");
    REFUSES("./host 1 missing", "cannot read missing: No such file");
}

static void a_lesser_cpu_gets_an_error(void **state)
{
    (void)state;
    if (!*QEMU_X86_64) {
        puts("skipped: a_lesser_cpu_gets_an_error needs qemu-user");
        return;
    }
    static const struct {
        const char *arch, *enough, *too_little;
    } cases[] = {
        {"x86-64", "qemu64", NULL},          {"x86-64-v3", "max", "Nehalem"},
        {"x86-64-v3", NULL, "max,-f16c"},    {"x86-64-v3", NULL, "max,-xsave"},
        {"x86-64-v4", NULL, "max,-avx512f"}, {"x86-64-v4+bf16", NULL, "max,-avx512f"},
        {"x86-64-v3+vnni", NULL, "Haswell"}, {"x86-64-v4+vnni", NULL, "max,-avx512f"},
    };
    for (int i = 0; i < TL_COUNT(cases); i++) {
        make(product(20, 1), "model", cases[i].arch, false);
        SUCCEEDS(BUILD_HOST);
        if (cases[i].enough)
            SUCCEEDS(QEMU_X86_64 " -cpu %s ./host 1 </dev/zero >answers", cases[i].enough);
        char command[1024];
        if (cases[i].too_little &&
            snprintf(command, sizeof command, QEMU_X86_64 " -cpu %s ./host 1", cases[i].too_little))
            REFUSES(command, "and this CPU lacks some of those instructions");
    }
}

static void names_from_a_model_stay_text(void **state)
{
    (void)state;
    const char *odd = "*/\n#error \"@%s\xe2\x80\xae /* ?\?/\n\\";
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, odd, TL_F32, TL_SHAPE(tl_symbol(cx, odd), 3));
    tl_output(cx, "../dense/y", tl_neg(cx, x));
    tl_output(cx, odd, x);
    make(cx, "model", NULL, false);
    SUCCEEDS("test \"$(echo *)\" = 'libmodel.a model.h'");
    SUCCEEDS("grep -qF 'output 0: \"../dense/y\" f32[' model.h && ! grep 'model_run(' model.h");
    SUCCEEDS(BUILD_HOST " && ./host 1 </dev/zero");
}

static void mistakes_are_refused(void **state)
{
    (void)state;
    char long_name[200] = "";
    memset(long_name, 'n', sizeof long_name - 1);
    const struct {
        const char *name, *folder;
        tl_device device;
        tl_status status;
        const char *message;
    } cases[] = {
        {NULL, ".", TL_DEVICE_CPU, TL_ERR_ARGUMENT, "the name is missing"},
        {"model", "", TL_DEVICE_CPU, TL_ERR_ARGUMENT, "the folder is missing"},
        {"", ".", TL_DEVICE_CPU, TL_ERR_ARGUMENT, "must start with a letter"},
        {"3d", ".", TL_DEVICE_CPU, TL_ERR_ARGUMENT, "must start with a letter"},
        {"a/../b", ".", TL_DEVICE_CPU, TL_ERR_ARGUMENT, "must start with a letter"},
        {long_name, ".", TL_DEVICE_CPU, TL_ERR_ARGUMENT, "has 199 characters"},
        {"tl", ".", TL_DEVICE_CPU, TL_ERR_ARGUMENT, "tenlo's own prefix"},
        {"m", ".", TL_DEVICE_CPU, TL_ERR_ARGUMENT, "would hide a file of the C library's"},
        {"features", ".", TL_DEVICE_CPU, TL_ERR_ARGUMENT, "would hide a file of the C library's"},
        {"model", ".", TL_DEVICE_REFERENCE, TL_ERR_ARGUMENT, "the interpreter generates no code"},
        {"model", "file/below", TL_DEVICE_CPU, TL_ERR_FILE, "cannot write file/below/libmodel.a"},
    };
    SUCCEEDS("touch file");
    tl_context *cx = product(3, 1);
    for (int i = 0; i < TL_COUNT(cases); i++) {
        const tl_options *options = TL_OPTIONS(.device = cases[i].device);
        assert_int_equal(tl_aot(cx, options, cases[i].name, cases[i].folder, NULL),
                         cases[i].status);
        assert_non_null(strstr(tl_last_error(), cases[i].message));
    }
    SUCCEEDS("test \"$(echo *)\" = file");
    assert_int_equal(tl_aot(cx, NULL, "model", "new/folder", NULL), TL_OK);
    SUCCEEDS("test -s new/folder/model.h");
    tl_context_free(cx);
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

int main(void)
{
    if (!TENLO_WITH_LLVM) {
        puts("skipped: this build has no LLVM");
        return SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(two_libraries_link_into_one_program),
        IN_SCRATCH(a_host_allocates_outputs_and_stops_loops),
        IN_SCRATCH(a_library_is_the_same_each_time),
        IN_SCRATCH(only_the_right_weights_load),
        IN_SCRATCH(a_lesser_cpu_gets_an_error),
        IN_SCRATCH(names_from_a_model_stay_text),
        IN_SCRATCH(mistakes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
