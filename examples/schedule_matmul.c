/* Lesson 6: from three plain loops to the speed of a BLAS library, by hand.
 *
 * What is computed stays fixed. A schedule only says in which order, and where values are kept, so
 * no step can make the product wrong. We start with no steps and add a few at a time, on one
 * thread, until the last stage. docs/schedules.md describes each step.
 *
 *     schedule_matmul [SIZE]      the default is 768 */
#include "product.h"

typedef struct stage {
    const char *title, *why;
    const char *steps; /* added to those of the stage before, or with `afresh` in their place */
    bool afresh;
} stage;

/* The kernel starts as the nest n0, with the loops i0 and j1, around the sum n1 with the loop k2.
 * After an arrow we name the loops that a step creates. */
#define TILES                                                                                      \
    "split i0 by 6 -> rows row\n"                                                                  \
    "split j1 by 16 -> columns column\n"                                                           \
    "split column by 8 -> vector lane\n"                                                           \
    "reorder columns rows row vector lane\n"

#define REGISTERS                                                                                  \
    "reorder k2 r v l\n"                                                                           \
    "mark r unrolled\n"                                                                            \
    "mark v unrolled\n"                                                                            \
    "mark l vector\n"                                                                              \
    "mark row unrolled\n"                                                                          \
    "mark vector unrolled\n"                                                                       \
    "mark lane vector\n"

static const stage stages[] = {
    {"Three plain loops", "Each addition waits for the last, and b is read down a column.", "",
     true},
    {"Vectors", "Eight sums advance at once, and read eight neighbours in a row of b.",
     "split j1 by 8 -> columns lane\n"
     "mark lane vector\n",
     true},
    {"A tile in registers",
     "6 x 16 sums advance together, so two loads of b and six of a feed twelve multiplies.",
     TILES "compute_at n1 in private at rows -> r v l\n" REGISTERS, true},
    {"Packing",
     "The 16 columns of b are copied side by side, once for all rows, and so stay in the cache.",
     "stage n1 operand 1 in scratch at columns -> n2 pack_k pack_v pack_l\n"
     "mark pack_v unrolled\n"
     "mark pack_l vector\n",
     false},
    {"Blocks for the cache",
     "Four strips of b are packed at a time, so a is read from memory a quarter as often.",
     TILES "split columns by 4 -> panel strip\n"
           "reorder panel rows strip\n"
           "compute_at n1 in private at strip -> r v l\n" REGISTERS
           "stage n1 operand 1 in scratch at panel -> n2 pack_strip pack_k pack_v pack_l\n"
           "reorder pack_k pack_strip\n"
           "mark pack_v unrolled\n"
           "mark pack_l vector\n",
     true},
    {"Threads", "Each panel becomes a task, and every core takes some.", "mark panel parallel\n",
     false},
};

static void run_tenlo(const void *program, const product *p)
{
    or_exit(tl_run(program, (const void *[]){p->a, p->b}, (void *[]){p->c}));
}

static void run_library(const void *sgemm, const product *p)
{
    run_blas(*(sgemm_fn *const *)sgemm, p);
}

/* Checks the result, and prints the best speed of a few runs. */
static bool measure(const char *who, void (*run)(const void *, const product *), const void *state,
                    const product *p)
{
    double best = INFINITY, end = seconds() + 4e-10 * p->m * p->k * p->n;
    do {
        double start = seconds();
        run(state, p);
        best = fmin(best, seconds() - start);
    } while (seconds() < end);
    bool right = is_right(p, who);
    if (right)
        printf("%s: %.3g GFLOP/s\n\n", who, 2e-9 * p->m * p->k * p->n / best);
    return right;
}

static bool measure_compiled(const char *who, tl_context *cx, const tl_options *options,
                             const product *p)
{
    tl_program *program;
    or_exit(tl_compile(cx, options, &program));
    bool right = measure(who, run_tenlo, program, p);
    tl_program_free(program);
    return right;
}

static bool take_steps(tl_context *cx, tl_device device, const product *p)
{
    tl_schedules *schedules;
    or_exit(tl_schedules_of(cx, NULL, &schedules));
    bool right = true;
    for (size_t i = 0; right && i < sizeof stages / sizeof *stages; i++) {
        const stage *s = &stages[i];
        if (s->afresh)
            or_exit(tl_schedules_clear(schedules, 0));
        or_exit(tl_schedules_apply(schedules, 0, s->steps));

        /* The text is all that a schedule is. Save it, and a later run can compile with it. */
        tl_options options = *TL_OPTIONS(.device = device);
        or_exit(tl_schedules_text(schedules, &options.schedule));
        const char *loops;
        or_exit(tl_emit(cx, &options, TL_STAGE_LOOPS, &loops));
        printf("==== %s\n%s\n\n%s\n%s", s->title, s->why, s->steps, loops);
        right = measure_compiled(s->title, cx, &options, p);
    }

    /* An illegal step changes nothing, and says what is wrong. */
    if (tl_schedules_apply(schedules, 0, "mark k2 parallel") == TL_OK)
        return false;
    printf("==== A step too far\nmark k2 parallel\n%s\n\n", tl_last_error());
    return right;
}

int main(int argc, char **argv)
{
    char *end = "";
    tl_device device = best_device();
    long size = argc > 1 ? strtol(argv[1], &end, 10) : device == TL_DEVICE_CPU ? 768 : 48;
    if (argc > 2 || *end || size < 2 || size > 8192) {
        fprintf(stderr, "usage: schedule_matmul [SIZE], with a size from 2 to 8192\n");
        return 2;
    }
    product p = new_product((int)size, (int)size, (int)size);
    tl_context *cx = tl_context_create();
    tl_tensor *a = tl_input(cx, "a", TL_F32, TL_SHAPE(size, size));
    tl_tensor *b = tl_input(cx, "b", TL_F32, TL_SHAPE(size, size));
    tl_output(cx, "c", tl_matmul(cx, a, b));
    bool right = take_steps(cx, device, &p);

    printf("==== For comparison, on one thread\n");
    const tl_options *one_thread = TL_OPTIONS(.device = device, .threads = 1);
    right = right && measure_compiled("The automatic schedule", cx, one_thread, &p);
    sgemm_fn *sgemm = load_blas();
    right = right && (!sgemm || measure("OpenBLAS", run_library, &sgemm, &p));

    tl_context_free(cx);
    free_product(&p);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
