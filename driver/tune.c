#include "driver/tune.h"

#include "driver/library.h"
#include "driver/schedules.h"
#include "driver/tune_rig.h"
#include "driver/tune_store.h"
#include "lowering/schedule/fingerprint.h"
#include "runtime/communicator.h"
#include "support/file.h"
#include "support/options.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A move turns one knob one way. */
enum { MOVES = 2 * TL_KNOB_COUNT, MOST_DOUBLINGS = 4 };

/* Coordinate descent: a move is repeated while it wins, and the search ends when none does. */
typedef struct search {
    int move;     /* the next to try */
    int failures; /* of moves, since the last win */
    int doublings[TL_KNOB_COUNT];
    const char *steps; /* the best so far, which those give */

    /* cuBLASLt takes no part in the descent, which it could block, but challenges its result. */
    int next_algorithm; /* to try against those steps; 0 if none is left */
    int algorithm;      /* that beat them, or 0 */
} search;

/* A kernel to be tuned. Its texts are from tl_ir_name, so equal ones are equal pointers. */
typedef struct subject {
    int kernel, launches;
    double cost; /* seconds in each run of the program; 0 until measured */
    const char *untuned, *key;
    const char *adopted; /* by all ranks */
    bool may_call;
    search search;
    tl_map tried;
} subject;

typedef struct tuner {
    const tl_lab *lab;
    tl_tune_options options;
    tl_schedules *schedules;
    tl_ir *ir;
    TL_VEC(subject) subjects;
    tl_rig *rig;
    double seconds, start, deadline;
    tl_tune_progress progress;
} tuner;

static double now(const tuner *t)
{
    return t->lab->now(t->lab->state);
}

static bool is_finished(const subject *s)
{
    return s->search.failures >= MOVES && !s->search.next_algorithm;
}

static void report(tuner *t)
{
    tl_tune_progress *progress = &t->progress;
    progress->seconds = now(t) - t->start;
    progress->kernels = t->subjects.count;
    progress->finished = progress->improved = 0;
    for (int i = 0; i < t->subjects.count; i++) {
        const subject *s = &t->subjects.at[i];
        progress->finished += is_finished(s);
        progress->improved += s->search.algorithm || s->search.steps != s->untuned;
    }
    if (t->options.progress && !t->options.progress(t->options.state, progress))
        t->deadline = -INFINITY;
}

/* ---- The store ---- */

static const char *describe_machine(tuner *t)
{
    tl_arena *arena = &t->ir->arena;
    const tl_pipeline *p = &t->schedules->pipeline;
    if (!p->target.is_gpu)
        return tl_format(arena, "%s, caches %lld %lld, threads %d", p->target.arch,
                         (long long)p->target.l1_bytes, (long long)p->target.l2_bytes,
                         p->target.workers);
    tl_gpu_info gpu;
    tl_raise_if(arena, tl_cuda_identify(&gpu));
    return tl_format(arena, "%s, %s, multiprocessors %d", p->target.arch, gpu.name,
                     p->target.workers);
}

/* The untuned steps are part of it, since a winner was only compared with those. */
static const char *key_of(tuner *t, const subject *s)
{
    const tl_pipeline *p = &t->schedules->pipeline;
    tl_text key = {.arena = &t->ir->arena};
    tl_text_add(&key, "version %s\ntarget %s\n", tl_version(), describe_machine(t));
    if (s->may_call) {
        size_t version;
        tl_raise_if(key.arena, tl_cublaslt_version(&version));
        tl_text_add(&key, "cublaslt %zu\n", version);
    }
    tl_text_add(&key, "kernel %s, untuned %s, knobs %d, sizes",
                tl_fingerprint(&t->schedules->of_kernel[s->kernel]),
                tl_digest(key.arena, s->untuned), TL_KNOB_COUNT);
    for (int i = 0; i < p->graph.symbols.count; i++)
        tl_text_add(&key, " %lld", (long long)t->options.symbols[i]);
    tl_text_add(&key, "\n");
    return tl_text_string(&key);
}

static void save(tuner *t, const subject *s)
{
    if (!t->options.folder)
        return;
    tl_text record = {.arena = &t->ir->arena};
    tl_text_add(&record, "%d %d %d %d", s->search.move, s->search.failures,
                s->search.next_algorithm, s->search.algorithm);
    for (int knob = 0; knob < TL_KNOB_COUNT; knob++)
        tl_text_add(&record, " %d", s->search.doublings[knob]);
    tl_text_add(&record, "\n%s", s->search.steps);
    tl_store_write(record.arena, t->options.folder, s->key, tl_text_string(&record));
}

static bool read_number(const char **text, int least, int most, int *number)
{
    char *end;
    long value = strtol(*text, &end, 10);
    bool is_valid = end != *text && value >= least && value <= most;
    *text = end;
    *number = (int)value;
    return is_valid;
}

/* Puts steps in the place of a kernel's. False, with no change, if they are refused. */
static bool install(tuner *t, int kernel, const char *steps)
{
    tl_schedule before = t->schedules->of_kernel[kernel];
    tl_raise_if(&t->ir->arena, tl_schedules_clear(t->schedules, kernel));
    tl_status status = tl_schedules_apply(t->schedules, kernel, steps);
    if (status != TL_OK)
        t->schedules->of_kernel[kernel] = before;
    if (status != TL_ERR_ARGUMENT)
        tl_raise_if(&t->ir->arena, status);
    return status == TL_OK;
}

static const char *call_text(tuner *t, int algorithm)
{
    tl_text text = {.arena = &t->ir->arena};
    tl_print_call(&text, algorithm);
    return tl_ir_name(t->ir, tl_text_string(&text));
}

static const char *winner(tuner *t, const search *at)
{
    return at->algorithm ? call_text(t, at->algorithm) : at->steps;
}

static void load(tuner *t, subject *s)
{
    const char *record =
        t->options.folder ? tl_store_read(&t->ir->arena, t->options.folder, s->key) : NULL;
    search stored;
    int algorithms = s->may_call ? TL_LIBRARY_ALGORITHMS : 0;
    bool is_valid = record && read_number(&record, 0, MOVES - 1, &stored.move) &&
                    read_number(&record, 0, MOVES, &stored.failures) &&
                    read_number(&record, 0, algorithms, &stored.next_algorithm) &&
                    read_number(&record, 0, algorithms, &stored.algorithm);
    for (int knob = 0; is_valid && knob < TL_KNOB_COUNT; knob++)
        is_valid = read_number(&record, -MOST_DOUBLINGS, MOST_DOUBLINGS, &stored.doublings[knob]);
    if (!is_valid || *record != '\n')
        return;
    stored.steps = tl_ir_name(t->ir, record + 1);
    const char *best = winner(t, &stored);
    if (best == s->untuned || install(t, s->kernel, best))
        s->search = stored;
}

/* ---- Which kernels ---- */

static bool has_knobs(tuner *t, int kernel)
{
    const tl_pipeline *p = &t->schedules->pipeline;
    tl_knobs knobs = {0};
    tl_schedule s = tl_schedule_begin(t->ir, p->launches.kernels.at[kernel].body);
    s.knobs = &knobs;
    tl_auto_schedule(&s, &p->target);
    bool any = false;
    for (int knob = 0; knob < TL_KNOB_COUNT; knob++)
        any |= knobs.consulted[knob];
    return any;
}

static void find_subjects(tuner *t)
{
    const tl_pipeline *p = &t->schedules->pipeline;
    const tl_launches *launches = &p->launches;
    int *runs = TL_NEW(&t->ir->arena, int, launches->kernels.count);
    for (int i = 0; i < launches->order.count; i++)
        runs[launches->order.at[i].kernel] += !launches->order.at[i].is_setup;
    for (int kernel = 0; kernel < launches->kernels.count; kernel++) {
        if (!runs[kernel] || t->schedules->given[kernel].line ||
            tl_is_collective(&launches->kernels.at[kernel]))
            continue;
        bool may_call = !tl_find_call(p, &launches->kernels.at[kernel], &(tl_library_call){0});
        if (!may_call && !has_knobs(t, kernel))
            continue;
        tl_text steps = {.arena = &t->ir->arena};
        tl_schedule_print(&t->schedules->of_kernel[kernel], &steps);
        subject s = {.kernel = kernel, .launches = runs[kernel], .may_call = may_call};
        s.search.next_algorithm = may_call;
        s.search.steps = s.adopted = s.untuned = tl_ir_name(t->ir, tl_text_string(&steps));
        s.key = key_of(t, &s);
        load(t, &s);
        tl_map_put_int(&t->ir->arena, &s.tried, s.untuned, 0);
        tl_map_put_int(&t->ir->arena, &s.tried, s.search.steps, 0);
        TL_PUSH(&t->ir->arena, &t->subjects, s);
    }
}

/* ---- The search ---- */

static void open_rig(tuner *t, subject *s)
{
    tl_rig_close(t->rig);
    tl_rig_setup setup = {t->lab, &t->schedules->pipeline, s->kernel, t->options.symbols,
                          s->untuned};
    tl_raise_if(&t->ir->arena, tl_rig_open(&t->rig, &setup));
    s->cost = tl_rig_seconds(t->rig) * s->launches;
}

static const char *propose(tuner *t, tl_knobs *knobs)
{
    const char *steps;
    tl_raise_if(&t->ir->arena, tl_rig_propose(t->rig, knobs, &steps));
    return tl_ir_name(t->ir, steps);
}

/* Turns the move's knob until the steps change. NULL if they never do. */
static const char *next_candidate(tuner *t, const search *at, tl_knobs *knobs)
{
    int knob = at->move / 2, turn = at->move % 2 ? -1 : 1;
    memcpy(knobs->doublings, at->doublings, sizeof at->doublings);
    while (abs(knobs->doublings[knob] += turn) <= MOST_DOUBLINGS) {
        const char *steps = propose(t, knobs);
        if (steps && steps != at->steps)
            return steps;
        if (!knobs->consulted[knob])
            break;
    }
    return NULL;
}

static void count_verdict(tuner *t, tl_verdict verdict)
{
    if (verdict == TL_VERDICT_REFUSED)
        return;
    t->progress.candidates++;
    t->progress.wrong += verdict == TL_VERDICT_WRONG;
    report(t);
}

/* Ranks are dealt the moves, and after those the algorithms. */
static bool is_ours(const tuner *t, int card)
{
    const tl_communicator *c = t->options.communicator;
    return !c || card % c->transport.ranks == c->transport.rank;
}

static void try_move(tuner *t, subject *s)
{
    search *at = &s->search;
    tl_knobs knobs = {0};
    const char *steps = is_ours(t, at->move) ? next_candidate(t, at, &knobs) : NULL;
    tl_verdict verdict = TL_VERDICT_REFUSED;
    if (steps && tl_map_get_int(&s->tried, steps) < 0) {
        tl_map_put_int(&t->ir->arena, &s->tried, steps, 0);
        tl_raise_if(&t->ir->arena, tl_rig_challenge(t->rig, steps, t->deadline, &verdict));
    }
    if (verdict == TL_VERDICT_FASTER && (at->algorithm || install(t, s->kernel, steps))) {
        memcpy(at->doublings, knobs.doublings, sizeof at->doublings);
        at->steps = steps;
        at->failures = 0;
        at->next_algorithm = s->may_call;
    } else if (verdict != TL_VERDICT_OUT_OF_TIME) {
        at->move = (at->move + 1) % MOVES;
        at->failures++;
    }
    count_verdict(t, verdict);
}

/* An earlier winner has to beat the newer steps again, so a round that begins forgets it. */
static void try_algorithm(tuner *t, subject *s)
{
    search *at = &s->search;
    tl_verdict verdict = TL_VERDICT_REFUSED;
    if (is_ours(t, MOVES + at->next_algorithm - 1))
        tl_raise_if(&t->ir->arena, tl_rig_challenge(t->rig, call_text(t, at->next_algorithm),
                                                    t->deadline, &verdict));
    if (verdict != TL_VERDICT_OUT_OF_TIME) {
        if (verdict == TL_VERDICT_FASTER || at->next_algorithm == 1) {
            at->algorithm = verdict == TL_VERDICT_FASTER ? at->next_algorithm : 0;
            install(t, s->kernel, winner(t, at));
        }
        at->next_algorithm = (at->next_algorithm + 1) % (TL_LIBRARY_ALGORITHMS + 1);
    }
    count_verdict(t, verdict);
}

/* Tries one candidate at least, since getting ready takes as long. */
static void tune_for(tuner *t, subject *s, double seconds)
{
    const search *at = &s->search;
    double end = now(t) + seconds * (s->may_call ? 0.75 : 1);
    open_rig(t, s);
    if (at->steps != s->untuned)
        tl_raise_if(&t->ir->arena, tl_rig_seat(t->rig, at->steps));
    int before = t->progress.candidates;
    while (at->failures < MOVES && now(t) < t->deadline &&
           (t->progress.candidates == before || now(t) < end))
        try_move(t, s);
    if (at->algorithm && at->next_algorithm > 1)
        tl_raise_if(&t->ir->arena, tl_rig_seat(t->rig, winner(t, at)));
    while (at->next_algorithm && now(t) < t->deadline)
        try_algorithm(t, s);
    save(t, s);
}

static int by_falling_cost(const void *a, const void *b)
{
    const subject *first = a, *second = b;
    if (first->cost != second->cost)
        return first->cost < second->cost ? 1 : -1;
    return first->kernel - second->kernel;
}

/* The kernels that half of the time does not reach go last. */
static void measure_costs(tuner *t)
{
    for (int i = 0; t->subjects.count > 1 && i < t->subjects.count; i++) {
        if (is_finished(&t->subjects.at[i]) || now(t) >= (t->start + t->deadline) / 2)
            continue;
        open_rig(t, &t->subjects.at[i]);
        report(t);
    }
}

/* Each kernel gets a share of the time left by its cost. Returns whether any was unfinished. */
static bool take_turns(tuner *t)
{
    if (t->subjects.count)
        qsort(t->subjects.at, t->subjects.count, sizeof(subject), by_falling_cost);
    bool any = false;
    for (int i = 0; i < t->subjects.count && now(t) < t->deadline; i++) {
        subject *s = &t->subjects.at[i];
        if (is_finished(s))
            continue;
        double rest = 0;
        for (int j = i; j < t->subjects.count; j++)
            rest += is_finished(&t->subjects.at[j]) ? 0 : t->subjects.at[j].cost;
        tune_for(t, s, (t->deadline - now(t)) * (s->cost > 0 ? s->cost / rest : 1));
        any = true;
    }
    return any;
}

static void read_options(tuner *t)
{
    tl_arena *arena = &t->ir->arena;
    const tl_pipeline *p = &t->schedules->pipeline;
    if (p->options.device == TL_DEVICE_REFERENCE)
        tl_raise(arena, TL_ERR_UNSUPPORTED, "tune: the interpreter has no schedules to tune");
    if (!(t->seconds >= 0))
        tl_raise(arena, TL_ERR_ARGUMENT, "tune: cannot tune for %g seconds", t->seconds);
    if (p->graph.symbols.count && !t->options.symbols)
        tl_raise(arena, TL_ERR_ARGUMENT, "tune: give a size for the symbol %s in tl_tune_options",
                 (const char *)p->graph.symbols.at[0]->data);
    if (t->options.no_store || t->options.communicator)
        t->options.folder = NULL;
    else if (!t->options.folder || !*t->options.folder)
        t->options.folder = tl_user_cache_folder(arena, "tuning");
}

static void begin(void *state)
{
    tuner *t = state;
    read_options(t);
    t->deadline = t->start + t->seconds;
    find_subjects(t);
    measure_costs(t);
}

static void search_all(void *state)
{
    while (take_turns(state))
        continue;
}

/* ---- Several ranks. Each descends by its own moves, all adopt the best result, and while that
 * brings new steps they go on from there. ---- */

typedef struct bid {
    double speedup; /* over the untuned steps; 0 if the rank has nothing new */
    int doublings[TL_KNOB_COUNT], algorithm;
    bool has_new_steps, has_time;
} bid;

typedef struct auction {
    tuner *t;
    subject *s;
    bid bid;
} auction;

static void make_bid(void *state)
{
    auction *a = state;
    tuner *t = a->t;
    const search *at = &a->s->search;
    a->bid = (bid){.algorithm = at->algorithm, .has_new_steps = at->steps != a->s->adopted};
    memcpy(a->bid.doublings, at->doublings, sizeof at->doublings);
    if (at->algorithm || a->bid.has_new_steps) {
        open_rig(t, a->s);
        tl_raise_if(&t->ir->arena, tl_rig_speedup(t->rig, winner(t, at), &a->bid.speedup));
    }
    a->bid.has_time = now(t) < t->deadline;
}

static void adopt_bid(void *state)
{
    auction *a = state;
    subject *s = a->s;
    search *at = &s->search;
    tl_knobs knobs = {0};
    memcpy(knobs.doublings, a->bid.doublings, sizeof knobs.doublings);
    if (a->bid.has_new_steps) {
        open_rig(a->t, s);
        const char *steps = propose(a->t, &knobs);
        s->adopted = steps ? steps : s->adopted;
        *at = (search){.next_algorithm = s->may_call};
    }
    memcpy(at->doublings, knobs.doublings, sizeof at->doublings);
    at->steps = s->adopted;
    at->algorithm = a->bid.algorithm;
    install(a->t, s->kernel, winner(a->t, at));
}

static bid best_bid(const tl_communicator *c)
{
    const bid *bids = c->notes;
    bid best = bids[0];
    bool has_time = true;
    for (int rank = 0; rank < c->transport.ranks; rank++) {
        best = bids[rank].speedup > best.speedup ? bids[rank] : best;
        has_time &= bids[rank].has_time;
    }
    best.has_time = has_time;
    return best;
}

static int by_kernel(const void *a, const void *b)
{
    return ((const subject *)a)->kernel - ((const subject *)b)->kernel;
}

/* Whatever fails on one rank is passed on at the next meeting, so that none is left waiting. */
static tl_status search_together(tuner *t, tl_communicator *c)
{
    char text[64];
    snprintf(text, sizeof text, "%d", t->subjects.count);
    tl_status status = tl_ranks_agree(c, "the number of kernels to tune", text);
    for (bool goes_on = !status && t->subjects.count; goes_on;) {
        status = status ? status : tl_protect(&t->ir->arena, search_all, t);
        qsort(t->subjects.at, t->subjects.count, sizeof(subject), by_kernel);
        goes_on = false;
        for (int i = 0; i < t->subjects.count; i++) {
            auction a = {.t = t, .s = &t->subjects.at[i]};
            status = status ? status : tl_protect(&t->ir->arena, make_bid, &a);
            status = tl_ranks_share(c, status, &a.bid, sizeof a.bid);
            if (status)
                return status;
            a.bid = best_bid(c);
            goes_on |= a.bid.has_new_steps && a.bid.has_time;
            status = tl_protect(&t->ir->arena, adopt_bid, &a);
        }
    }
    return tl_ranks_share(c, status, NULL, 0);
}

/* ---- The way in ---- */

static tl_status open_tuner(tuner *t, tl_context *cx, const tl_options *options)
{
    tl_options given;
    tl_status status = tl_options_read(&given, sizeof given, options, "TL_OPTIONS");
    if (status == TL_OK)
        status = tl_schedules_for(cx, options, given.device == TL_DEVICE_CUDA, &t->schedules);
    if (status != TL_OK)
        return status;
    t->ir = &cx->ir;
    return tl_protect(&t->ir->arena, begin, t);
}

tl_status tl_tune_in(const tl_lab *lab, tl_context *cx, const tl_options *options, double seconds,
                     const tl_tune_options *tuning, const char **schedule)
{
    if (!schedule)
        return tl_fail(TL_ERR_ARGUMENT, "tune: the place for the schedule is NULL");
    *schedule = NULL;
    tuner t = {.lab = lab, .seconds = seconds, .start = lab->now(lab->state)};
    tl_status status = tl_options_read(&t.options, sizeof t.options, tuning, "TL_TUNE_OPTIONS");
    if (status == TL_OK)
        status = open_tuner(&t, cx, options);
    tl_communicator *c = t.options.communicator;
    if (c)
        status = tl_ranks_share(c, status, NULL, 0);
    if (status == TL_OK)
        status = c ? search_together(&t, c) : tl_protect(&t.ir->arena, search_all, &t);
    tl_rig_close(t.rig);
    if (status != TL_OK)
        return status;
    report(&t);
    return tl_schedules_text(t.schedules, schedule);
}

static double read_clock(void *state)
{
    (void)state;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static tl_status run_program(void *state, const tl_tune_run *run)
{
    (void)state;
    return tl_run_with(run->program, run->inputs, run->outputs,
                       TL_RUN_OPTIONS(.symbols = run->symbols));
}

tl_status tl_tune(tl_context *cx, const tl_options *options, double seconds,
                  const tl_tune_options *tuning, const char **schedule)
{
    static const tl_lab lab = {read_clock, run_program, NULL};
    return tl_tune_in(&lab, cx, options, seconds, tuning, schedule);
}
