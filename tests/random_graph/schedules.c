#include "tests/random_graph/schedules.h"

#include "driver/schedule/schedules.h"
#include "ir/core/build.h"
#include "lowering/schedule/schedule.h"

#include <stdio.h>
#include <string.h>

/* ---- Steps ---- */

enum { LONGEST_UNROLLED = 5 }; /* to keep the compiler's time short */

static int legal_counts[TL_STEP_KIND_COUNT];

int legal_steps(const char *name)
{
    for (int kind = 0; kind < TL_STEP_KIND_COUNT; kind++)
        if (strcmp(tl_step_table[kind].name, name) == 0)
            return legal_counts[kind];
    return 0;
}

typedef struct author {
    dice d;
    bool is_gpu;
    const tl_schedule *s;
    tl_text line;
    tl_nest nest;  /* that the step is about */
    tl_list loops; /* of all nests */
} author;

static void add_name(author *a, const tl_node *range)
{
    tl_text_add(&a->line, " %s", (const char *)range->data);
}

static void add_one_of(author *a, tl_list loops)
{
    if (loops.count)
        add_name(a, loops.at[roll(&a->d, 0, loops.count - 1)]);
}

static void add_shuffled(author *a, tl_list loops)
{
    tl_node **left = (tl_node **)tl_ir_concat(a->s->ir, loops, TL_NO_NODES).at;
    for (int count = loops.count; count > 0; count--) {
        int which = roll(&a->d, 0, count - 1);
        if (!one_in(&a->d, 5))
            add_name(a, left[which]);
        left[which] = left[count - 1];
    }
}

static void add_placement(author *a)
{
    const char *spaces[] = {"private", a->is_gpu && !one_in(&a->d, 3) ? "shared" : "scratch",
                            "global"};
    int space = roll(&a->d, 0, 4) / 2;
    tl_text_add(&a->line, " in %s at", spaces[space]);
    if (space == 2 || one_in(&a->d, 6))
        tl_text_add(&a->line, " root");
    else
        add_one_of(a, a->loops);
    if (one_in(&a->d, 3)) {
        tl_text_add(&a->line, " as");
        add_shuffled(a, a->loops);
    }
}

static void add_mark(author *a)
{
    tl_list loops = a->nest.loops;
    int first_free = 0;
    while (first_free < loops.count - 1 &&
           tl_loop_kind_of(loops.at[first_free]) == TL_LOOP_PARALLEL)
        first_free++;
    tl_loop_kind kind = roll(&a->d, TL_LOOP_UNROLLED, TL_LOOP_PARALLEL);
    if (a->is_gpu && one_in(&a->d, 2))
        kind = TL_LOOP_THREAD;
    if (!loops.count)
        return;
    tl_node *range =
        loops.at[kind == TL_LOOP_PARALLEL ? first_free : roll(&a->d, 0, loops.count - 1)];
    if (kind == TL_LOOP_UNROLLED && tl_extent_of(range)->hi > LONGEST_UNROLLED)
        kind = TL_LOOP_VECTOR;
    add_name(a, range);
    tl_text_add(&a->line, " %s", tl_loop_kind_name(kind));
}

static void add_arguments(author *a, tl_step_kind kind)
{
    static const int factors[] = {1, 2, 2, 3, 4, 4, 4, 5, 8, 8, 16, 32, 64};
    tl_list loops = a->nest.loops;
    if (strcmp(tl_step_table[kind].form[0], "NEST") == 0)
        tl_text_add(&a->line, " n%d", (int)a->nest.identity);
    switch (kind) {
    case TL_STEP_SPLIT:
    case TL_STEP_PEEL_HEAD:
    case TL_STEP_PEEL_TAIL:
    case TL_STEP_SKEW:
    case TL_STEP_PIPELINE:
        add_one_of(a, loops);
        tl_text_add(&a->line, " by %d",
                    kind == TL_STEP_SPLIT ? ONE_OF(&a->d, factors) : roll(&a->d, 1, 4));
        break;
    case TL_STEP_FUSE:
        loops = tl_list_from(loops, loops.count > 2 ? roll(&a->d, 0, loops.count - 2) : 0);
        for (int i = 0; i < loops.count && (i < 2 || one_in(&a->d, 3)); i++)
            add_name(a, loops.at[i]);
        break;
    case TL_STEP_REORDER: add_shuffled(a, loops); break;
    case TL_STEP_MARK: add_mark(a); break;
    case TL_STEP_UNFUSE:
    case TL_STEP_PAIR:
    case TL_STEP_RFACTOR: add_one_of(a, loops); break;
    case TL_STEP_STAGE:
    case TL_STEP_CACHE:
        tl_text_add(&a->line, " %s %d", tl_step_table[kind].form[1], roll(&a->d, 0, 2) / 2);
        add_placement(a);
        break;
    case TL_STEP_COMPUTE_AT: add_placement(a); break;
    default: break;
    }
}

/* Returns false if the step fails in any way but a refusal. */
static bool try_step(author *a, tl_schedules *schedules, int kernel, tl_step_kind kind)
{
    a->s = &schedules->of_kernel[kernel];
    tl_ir *ir = a->s->ir;
    tl_nodes nests = tl_nests_under(ir, a->s->root);
    a->nest = tl_nest_open(nests.at[roll(&a->d, 0, nests.count - 1)]);
    TL_EACH(nest, kind == TL_STEP_SKEW ? TL_ITEMS(nests) : TL_NO_NODES)
        a->nest = nest->kind == TL_SPACE_SHARED ? tl_nest_open(nest) : a->nest;
    a->loops = TL_NO_NODES;
    TL_EACH(nest, TL_ITEMS(nests))
        a->loops = tl_ir_concat(ir, a->loops, tl_nest_open(nest).loops);
    a->line = (tl_text){.arena = &ir->arena};
    tl_text_add(&a->line, "%s", tl_step_table[kind].name);
    add_arguments(a, kind);

    tl_status status = tl_schedules_apply(schedules, kernel, tl_text_string(&a->line));
    legal_counts[kind] += status == TL_OK;
    if (status == TL_OK || status == TL_ERR_ARGUMENT)
        return true;
    tl_text before = {.arena = &ir->arena};
    tl_print_section(&before, &schedules->pipeline.launches.kernels.at[kernel], a->s);
    fprintf(stderr, "%s%s\n%s\n", tl_text_string(&before), tl_text_string(&a->line),
            tl_last_error());
    return false;
}

/* Splits come early and marks late, since a marked loop takes no further step. */
static bool add_steps(author *a, tl_schedules *schedules, int kernel)
{
    if (!one_in(&a->d, 8) && tl_schedules_clear(schedules, kernel) != TL_OK)
        return false;
    bool ok = true;
    for (int splits = roll(&a->d, 0, 4); ok && splits > 0; splits--)
        ok = try_step(a, schedules, kernel, TL_STEP_SPLIT);
    for (int threads = a->is_gpu ? roll(&a->d, 0, 3) : 0; ok && threads > 0; threads--)
        ok = try_step(a, schedules, kernel, TL_STEP_MARK); /* which shared tiles must know of */
    if (ok && a->is_gpu && one_in(&a->d, 2))
        ok = try_step(a, schedules, kernel, TL_STEP_CACHE) &&
             try_step(a, schedules, kernel, TL_STEP_SKEW);
    if (ok && one_in(&a->d, 2))
        ok = try_step(a, schedules, kernel, TL_STEP_PAIR);
    for (int others = roll(&a->d, 0, 16); ok && others > 0; others--)
        ok = try_step(a, schedules, kernel, roll(&a->d, 0, TL_STEP_KIND_COUNT - 1));
    for (int marks = roll(&a->d, 0, 10); ok && marks > 0; marks--)
        ok = try_step(a, schedules, kernel, TL_STEP_MARK);
    return ok;
}

bool schedule_at_random(const random_graph *graph, tl_options *options)
{
    tl_schedules *schedules;
    tl_status status = tl_schedules_of(graph->cx, options, &schedules);
    if (graph->has_controls && status == TL_ERR_UNSUPPORTED)
        return true; /* and the context must still compile, with the automatic ones */
    if (status != TL_OK) {
        fprintf(stderr, "%s\n", tl_last_error());
        return false;
    }
    author a = {.d = {graph->seed ^ 0x5C4ED}, .is_gpu = options->device == TL_DEVICE_CUDA};
    for (int kernel = 0; kernel < tl_schedules_kernel_count(schedules); kernel++)
        if (!add_steps(&a, schedules, kernel))
            return false;
    return tl_schedules_text(schedules, &options->schedule) == TL_OK;
}

bool matches_when_scheduled(const random_graph *graph, const results *expected,
                            const tl_options *options)
{
    tl_options scheduled = *options;
    if (!schedule_at_random(graph, &scheduled))
        return false;
    results found;
    bool ok =
        run_graph(graph, &scheduled, graph->seed % 2 ? ALIGNED_START : FLUSH_WITH_END, &found);
    const char *mismatch = ok ? first_mismatch(graph, &found, expected) : NULL;
    if (!ok || mismatch)
        fprintf(stderr, "%s\n%s", mismatch ? mismatch : "", scheduled.schedule);
    free_results(&found);
    return ok && !mismatch;
}

/* ---- One kernel of each pattern ---- */

enum { PATTERNS = 11 };

/* Halves of small integers, whose sums of products are exact in any order. */
static tl_tensor *new_input(random_graph *g, tl_shape shape)
{
    char name[16];
    snprintf(name, sizeof name, "x%d", g->input_count);
    g->inputs[g->input_count++] = (filling){.reach = 4, .grid = 0.5};
    return tl_input(g->cx, name, TL_F32, shape);
}

static tl_tensor *convolution(random_graph *g, dice *d, tl_extent width)
{
    tl_tensor *image = new_input(g, TL_SHAPE(2, 3, 5, width));
    tl_tensor *filters = new_input(g, TL_SHAPE(5, 3, 3, 3));
    int64_t stride = roll(d, 1, 2);
    tl_window window = {
        .stride = TL_INTS(1, stride), .pad_before = TL_INTS(1, 1), .pad_after = TL_INTS(0, 1)};
    return tl_conv(g->cx, image, filters, NULL, 1, &window);
}

static tl_tensor *pattern(random_graph *g, dice *d, int which, tl_extent m, tl_extent n)
{
    static const model rounded = {.error = 1e-4, .relative = 1e-4};
    tl_context *cx = g->cx;
    int axis = roll(d, 0, 1);
    g->outputs[which] = which < 2 ? rounded : (model){.loose_zero = true};
    if (which == 2)
        return convolution(g, d, n);
    tl_tensor *x = new_input(g, TL_SHAPE(m, n));
    switch (which) {
    case 0: return tl_softmax(cx, x, axis);
    case 1: return tl_layer_norm(cx, tl_add(cx, x, tl_relu(cx, x)), 1, NULL, NULL, 1);
    case 3: return tl_add(cx, tl_transpose(cx, x, 0, 1), new_input(g, TL_SHAPE(m)));
    case 4: return tl_concat(cx, TL_LIST(x, tl_neg(cx, x)), axis);
    case 5: return tl_sum(cx, tl_add(cx, x, tl_float(cx, 1)), TL_INTS(axis), false);
    case 6: return tl_max(cx, tl_sub(cx, x, tl_float(cx, 9)), TL_ALL_AXES, false);
    case 7: return tl_argmax(cx, x, axis, false);
    case 8: return tl_matmul(cx, x, new_input(g, TL_SHAPE(n, 19)));
    case 9:
        return tl_matmul(cx, tl_cast(cx, x, TL_BF16),
                         tl_cast(cx, new_input(g, TL_SHAPE(n, 9)), TL_BF16));
    default: x = tl_add(cx, x, tl_float(cx, 1)); /* not zero past its end */
    }
    return tl_relu(cx, tl_matmul(cx, new_input(g, TL_SHAPE(2, 7, m)), x));
}

static random_graph pattern_graph(uint64_t seed)
{
    static const int sizes[] = {1, 2, 3, 7, 8, 13, 16, 17, 37, 67};
    random_graph g = {.cx = tl_context_create(), .seed = seed, .run_count = RUNS};
    dice d = {seed};
    tl_extent symbols[SYMBOLS];
    for (int i = 0; i < SYMBOLS; i++) {
        symbols[i] = tl_symbol(g.cx, i ? "n" : "m");
        for (int run = 0; run < RUNS; run++)
            g.symbols[run][i] = ONE_OF(&d, sizes);
    }
    for (; g.output_count < PATTERNS; g.output_count++) {
        tl_extent m = one_in(&d, 3) ? symbols[0] : ONE_OF(&d, sizes);
        tl_extent n = one_in(&d, 3) ? symbols[1] : ONE_OF(&d, sizes);
        char name[16];
        snprintf(name, sizeof name, "y%d", g.output_count);
        tl_output(g.cx, name, pattern(&g, &d, g.output_count, m, n));
    }
    return g;
}

int check_patterns(seed_range seeds, graph_check *check)
{
    int failures = 0;
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        random_graph graph = pattern_graph(seed);
        results expected;
        if (!run_graph(&graph, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), ALIGNED_START,
                       &expected) ||
            !check(&graph, &expected)) {
            fprintf(stderr, "TENLO_SEEDS=%llu fails\n\n", (unsigned long long)seed);
            failures++;
        }
        free_results(&expected);
        tl_context_free(graph.cx);
    }
    return failures;
}
