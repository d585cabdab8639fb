/* Makes what docs_test.py holds the manual to.
 *
 *     docs_show COMPUTATION ARCH STAGE [SCHEDULE]    prints a stage, or `nests`
 *     docs_show FOLDER                               writes the library `ranker` of docs/aot.md */
#include <stdio.h>
#include <string.h>
#include <tenlo/tenlo.h>

/* The sum of a pixel and its four neighbours. */
static tl_tensor *cross(tl_context *cx, tl_tensor *image)
{
    tl_tensor *i = tl_index(cx, "i", tl_dim(cx, image, 0));
    tl_tensor *j = tl_index(cx, "j", tl_dim(cx, image, 1));
    tl_tensor *sum = tl_at(cx, image, TL_LIST(i, j));
    for (int step = -1; step <= 1; step += 2) {
        sum = tl_add(cx, sum, tl_at(cx, image, TL_LIST(tl_add(cx, i, tl_int(cx, step)), j)));
        sum = tl_add(cx, sum, tl_at(cx, image, TL_LIST(i, tl_add(cx, j, tl_int(cx, step)))));
    }
    return tl_compute(cx, TL_LIST(i, j), sum);
}

static void build(tl_context *cx, const char *name)
{
    if (strcmp(name, "negate") == 0) {
        tl_output(cx, "y", tl_neg(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(6, 10))));
    } else if (strcmp(name, "softmax") == 0) {
        tl_output(cx, "y", tl_softmax(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(4, 100)), -1));
    } else if (strcmp(name, "stencil") == 0) {
        tl_output(cx, "y", cross(cx, cross(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(512, 512)))));
    } else if (strcmp(name, "matmul") == 0 || strcmp(name, "matmul_bf16") == 0) {
        tl_dtype type = strcmp(name, "matmul") == 0 ? TL_F32 : TL_BF16;
        tl_tensor *a = tl_input(cx, "a", type, TL_SHAPE(64, 100));
        tl_tensor *b = tl_input(cx, "b", type, TL_SHAPE(100, 32));
        tl_output(cx, "y", tl_relu(cx, tl_matmul(cx, a, b)));
    }
}

static tl_status print(tl_context *cx, const char *arch, const char *stage, const char *schedule)
{
    static const char *const stages[] = {[TL_STAGE_GRAPH] = "graph",
                                         [TL_STAGE_EXPR] = "expr",
                                         [TL_STAGE_KERNELS] = "kernels",
                                         [TL_STAGE_SCHEDULE] = "schedule",
                                         [TL_STAGE_LOOPS] = "loops"};
    bool gpu = strncmp(arch, "sm_", 3) == 0;
    tl_options options = *TL_OPTIONS(.device = gpu ? TL_DEVICE_CUDA : TL_DEVICE_CPU, .arch = arch,
                                     .threads = 2, .schedule = schedule, .library_calls = gpu);
    const char *text = "";
    tl_status status = TL_ERR_ARGUMENT;
    if (strcmp(stage, "nests") == 0) {
        tl_schedules *schedules;
        status = tl_schedules_of(cx, &options, &schedules);
        if (status == TL_OK)
            status = tl_schedules_nests(schedules, 0, &text);
    }
    for (int i = 0; i <= TL_STAGE_LOOPS; i++)
        if (strcmp(stage, stages[i]) == 0)
            status = tl_emit(cx, &options, (tl_stage)i, &text);
    if (status == TL_OK)
        fputs(text, stdout);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 4 && argc != 5)
        return 2;
    tl_context *cx = tl_context_create();
    build(cx, argc == 2 ? "negate" : argv[1]);
    tl_status status = argc == 2 ? tl_aot(cx, NULL, "ranker", argv[1], NULL)
                                 : print(cx, argv[2], argv[3], argv[4]);
    if (status != TL_OK)
        fprintf(stderr, "%s\n", tl_last_error());
    tl_context_free(cx);
    return status != TL_OK;
}
