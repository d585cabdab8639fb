/* Lesson 1: from a model to machine code.
 *
 * DeepAndWide is the small ranking model with which PyTorch introduced its NNC compiler. Here we
 * describe it in tenlo's DSL, watch it being lowered, compile it, and race it against the same
 * model written by hand. This file needs nothing but tenlo and the C library. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <tenlo/tenlo.h>

enum { EMBEDDING = 32, FEATURES = 50 };

typedef struct weights {
    float mu[FEATURES], sigma[FEATURES], fc_w[FEATURES + 1], fc_b;
} weights;

typedef struct request {
    float ad[EMBEDDING], user[EMBEDDING], wide[FEATURES];
} request;

/* ---- The model, twice ---- */

/* By hand. The build compiles this file with -O3 -march=native. */
static void score_by_hand(const weights *w, const request *r, float *score)
{
    float dot = 0;
    for (int e = 0; e < EMBEDDING; e++)
        dot += r->ad[e] * r->user[e];

    float sum = w->fc_b + dot * w->fc_w[0];
    for (int f = 0; f < FEATURES; f++) {
        float x = (r->wide[f] + w->mu[f]) * w->sigma[f];
        x = x < 0 ? 0 : x;
        x = x > 10 ? 10 : x;
        sum += x * w->fc_w[f + 1];
    }
    *score = sum;
}

/* In tenlo. Nothing is computed here: each call adds a node to the context's graph. Nothing needs
 * checking either, because a mistake sticks to the context until tl_emit or tl_compile sees it. */
static void describe_model(tl_context *cx, const weights *w)
{
    /* Inputs are given at every run, in this order. */
    tl_tensor *ad = tl_input(cx, "ad", TL_F32, TL_SHAPE(1, 1, EMBEDDING));
    tl_tensor *user = tl_input(cx, "user", TL_F32, TL_SHAPE(1, 1, EMBEDDING));
    tl_tensor *wide = tl_input(cx, "wide", TL_F32, TL_SHAPE(1, FEATURES));

    /* Constants are copied now, and become part of the program. */
    tl_tensor *mu = tl_constant(cx, "mu", TL_F32, TL_SHAPE(1, FEATURES), w->mu);
    tl_tensor *sigma = tl_constant(cx, "sigma", TL_F32, TL_SHAPE(1, FEATURES), w->sigma);
    tl_tensor *fc_w = tl_constant(cx, "fc_w", TL_F32, TL_SHAPE(1, FEATURES + 1), w->fc_w);
    tl_tensor *fc_b = tl_constant(cx, "fc_b", TL_F32, TL_SHAPE(1), &w->fc_b);

    tl_tensor *normalized = tl_mul(cx, tl_add(cx, wide, mu), sigma);
    tl_tensor *clamped = tl_clamp(cx, normalized, tl_float(cx, 0), tl_float(cx, 10));
    tl_tensor *dot = tl_flatten(cx, tl_matmul(cx, ad, tl_transpose(cx, user, 1, 2)), 1, -1);
    tl_tensor *joined = tl_concat(cx, TL_LIST(dot, clamped), 1);
    tl_output(cx, "score", tl_addmm(cx, fc_b, joined, tl_transpose(cx, fc_w, 0, 1), 1, 1));
}

/* ---- Lowering ---- */

static void check(tl_status status)
{
    if (status != TL_OK) {
        fprintf(stderr, "deep_and_wide: %s\n", tl_last_error());
        exit(EXIT_FAILURE);
    }
}

/* Follow the transposes, the flatten and the concat through these stages: they turn into index
 * arithmetic, and no copy is left of them. TL_STAGE_LLVM and TL_STAGE_ASM would go on from here. */
static void print_lowering(tl_context *cx)
{
    static const struct {
        tl_stage stage;
        const char *title;
    } stages[] = {
        {TL_STAGE_GRAPH, "The ops, as we wrote them"},
        {TL_STAGE_EXPR, "Each tensor as a function of its indices"},
        {TL_STAGE_KERNELS, "The same, fused into kernels"},
        {TL_STAGE_SCHEDULE, "The schedule chosen for each kernel"},
        {TL_STAGE_LOOPS, "The loops that the schedule gives"},
    };
    for (size_t s = 0; s < sizeof stages / sizeof *stages; s++) {
        const char *text;
        check(tl_emit(cx, NULL, stages[s].stage, &text));
        printf("==== %zu. %s\n%s\n", s + 1, stages[s].title, text);
    }
}

/* ---- Checking and timing ---- */

/* Close to a standard normal: the sum of twelve uniform numbers. */
static void fill(float *x, int count, uint32_t *seed)
{
    for (int i = 0; i < count; i++) {
        x[i] = -6;
        for (int term = 0; term < 12; term++) {
            *seed = *seed * 1664525 + 1013904223;
            x[i] += (float)*seed * 0x1p-32f;
        }
    }
}

static bool agree(const tl_program *program, const weights *w, request *r, uint32_t *seed)
{
    enum { REQUESTS = 100 };
    for (int n = 0; n < REQUESTS; n++) {
        fill(r->ad, EMBEDDING, seed);
        fill(r->user, EMBEDDING, seed);
        fill(r->wide, FEATURES, seed);

        /* A run takes one pointer per input and one per output. */
        float score = NAN, expected;
        check(tl_run(program, (const void *[]){r->ad, r->user, r->wide}, (void *[]){&score}));
        score_by_hand(w, r, &expected);

        /* The two add in different orders, so their last bits differ. */
        if (!(fabsf(score - expected) <= 1e-4f * (1 + fabsf(expected)))) {
            fprintf(stderr, "deep_and_wide: tenlo gives %g, the C version %g\n", score, expected);
            return false;
        }
    }
    printf("tenlo and the hand-written C agree on %d random requests.\n", REQUESTS);
    return true;
}

static double nanoseconds_since(struct timespec start)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)(now.tv_sec - start.tv_sec) * 1e9 + (double)(now.tv_nsec - start.tv_nsec);
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *x, int count)
{
    qsort(x, count, sizeof *x, ascending);
    return x[count / 2];
}

/* The two sides take turns, so that a change in the machine's speed reaches both. */
static void race(const tl_program *program, const weights *w, const request *r, int calls)
{
    enum { ROUNDS = 101 };
    double ours[ROUNDS], theirs[ROUNDS], ratios[ROUNDS];
    float score;
    const void *inputs[] = {r->ad, r->user, r->wide};
    void *outputs[] = {&score};

    /* Behind a volatile pointer, the C compiler can neither inline the call nor hoist it. */
    void (*volatile by_hand)(const weights *, const request *, float *) = score_by_hand;

    for (int round = 0; round < ROUNDS; round++) {
        struct timespec start;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int call = 0; call < calls; call++)
            check(tl_run(program, inputs, outputs));
        ours[round] = nanoseconds_since(start) / calls;

        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int call = 0; call < calls; call++)
            by_hand(w, r, &score);
        theirs[round] = nanoseconds_since(start) / calls;
        ratios[round] = ours[round] / theirs[round];
    }
    printf("Per call: tenlo %.1f ns, hand-written C %.1f ns. tenlo takes %.2fx the time.\n",
           median(ours, ROUNDS), median(theirs, ROUNDS), median(ratios, ROUNDS));
}

int main(void)
{
    uint32_t seed = 1;
    weights w;
    fill(w.mu, FEATURES, &seed);
    fill(w.sigma, FEATURES, &seed);
    fill(w.fc_w, FEATURES + 1, &seed);
    fill(&w.fc_b, 1, &seed);

    tl_context *cx = tl_context_create();
    describe_model(cx, &w);
    print_lowering(cx);

    /* The default device is this CPU. A tenlo built without LLVM still has its interpreter. */
    tl_program *program;
    tl_status status = tl_compile(cx, NULL, &program);
    bool interpreted = status == TL_ERR_UNSUPPORTED;
    if (interpreted) {
        printf("Falling back to the interpreter: %s\n", tl_last_error());
        status = tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program);
    }
    check(status);
    tl_context_free(cx); /* the program does not need it */

    request r;
    bool right = agree(program, &w, &r, &seed);
    if (right)
        race(program, &w, &r, interpreted ? 10 : 10000);
    tl_program_free(program);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
