/* The search for each kernel's steps, and how the kernels share the time. */
#include "driver/schedule/library.h"
#include "driver/tune/state.h"
#include "runtime/dist/communicator.h"
#include "support/log.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_finished(const tl_subject *s)
{
    return s->search.failures >= TL_MOVES && !s->search.next_algorithm;
}

void tl_report_progress(tl_tuner *t)
{
    tl_tune_progress *progress = &t->progress;
    progress->seconds = tl_tuner_now(t) - t->start;
    progress->kernels = t->subjects.count;
    progress->finished = progress->improved = 0;
    for (int i = 0; i < t->subjects.count; i++) {
        const tl_subject *s = &t->subjects.at[i];
        progress->finished += is_finished(s);
        progress->improved += s->search.algorithm || s->search.steps != s->untuned;
    }
    if (t->options.progress && !t->options.progress(t->options.state, progress))
        t->deadline = -INFINITY;
}

bool tl_install_steps(tl_tuner *t, int kernel, const char *steps)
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

static const char *call_text(tl_tuner *t, int algorithm)
{
    tl_text text = {.arena = &t->ir->arena};
    tl_print_call(&text, algorithm);
    return tl_ir_name(t->ir, tl_text_string(&text));
}

const char *tl_winning_steps(tl_tuner *t, const tl_search *at)
{
    return at->algorithm ? call_text(t, at->algorithm) : at->steps;
}

void tl_open_rig_for(tl_tuner *t, tl_subject *s)
{
    tl_rig_close(t->rig);
    tl_rig_setup setup = {t->lab, &t->schedules->pipeline, s->kernel, t->options.symbols,
                          s->untuned};
    tl_raise_if(&t->ir->arena, tl_rig_open(&t->rig, &setup));
    s->cost = tl_rig_seconds(t->rig) * s->launches;
}

const char *tl_propose_steps(tl_tuner *t, tl_knobs *knobs)
{
    const char *steps;
    tl_raise_if(&t->ir->arena, tl_rig_propose(t->rig, knobs, &steps));
    return tl_ir_name(t->ir, steps);
}

/* Turns the move's knob until the steps change. NULL if they never do. */
static const char *next_candidate(tl_tuner *t, const tl_search *at, tl_knobs *knobs)
{
    int knob = at->move / 2, turn = at->move % 2 ? -1 : 1;
    memcpy(knobs->doublings, at->doublings, sizeof at->doublings);
    while (abs(knobs->doublings[knob] += turn) <= TL_MOST_DOUBLINGS) {
        const char *steps = tl_propose_steps(t, knobs);
        if (steps && steps != at->steps)
            return steps;
        if (!knobs->consulted[knob])
            break;
    }
    return NULL;
}

/* How some knobs differ from the automatic schedule's. */
static const char *knobs_text(tl_tuner *t, const tl_knobs *knobs)
{
    tl_text text = {.arena = &t->ir->arena};
    const char *separator = "";
    for (tl_knob knob = 0; knob < TL_KNOB_COUNT; knob++) {
        int doublings = knobs->doublings[knob];
        if (!doublings)
            continue;
        tl_text_add(&text, "%s%s %c%d", separator, tl_knob_name(knob), doublings > 0 ? '*' : '/',
                    1 << abs(doublings));
        separator = ", ";
    }
    return *separator ? tl_text_string(&text) : "automatic";
}

static void report_trial(tl_tuner *t, const tl_subject *s, const char *change, tl_verdict verdict,
                         double speedup)
{
    if (verdict == TL_VERDICT_REFUSED)
        return;
    tl_text text = {.arena = &t->ir->arena};
    tl_text_add(&text, "%s: %.*s: ", t->schedules->pipeline.launches.kernels.at[s->kernel].name,
                (int)strcspn(change, "\n"), change);
    if (verdict == TL_VERDICT_WRONG)
        tl_text_add(&text, "a different result");
    else if (verdict == TL_VERDICT_OUT_OF_TIME)
        tl_text_add(&text, "out of time");
    else
        tl_text_add(&text, "%.2fx the best so far%s", speedup,
                    verdict == TL_VERDICT_FASTER ? ", and kept" : "");
    t->progress.candidates++;
    t->progress.wrong += verdict == TL_VERDICT_WRONG;
    tl_log_message(TL_LOG_INFO, "tune: %s", tl_text_string(&text));
    tl_report_progress(t);
}

/* Ranks take turns with the moves, and after those the algorithms. */
static bool is_ours(const tl_tuner *t, int card)
{
    const tl_communicator *c = t->options.communicator;
    return !c || card % c->transport.ranks == c->transport.rank;
}

static void try_move(tl_tuner *t, tl_subject *s)
{
    tl_search *at = &s->search;
    tl_knobs knobs = {0};
    const char *steps = is_ours(t, at->move) ? next_candidate(t, at, &knobs) : NULL;
    tl_verdict verdict = TL_VERDICT_REFUSED;
    double speedup = 0;
    if (steps && tl_map_get_int(&s->tried, steps) < 0) {
        tl_map_put_int(&t->ir->arena, &s->tried, steps, 0);
        tl_raise_if(&t->ir->arena,
                    tl_rig_challenge(t->rig, steps, t->deadline, &verdict, &speedup));
    }
    if (verdict == TL_VERDICT_FASTER && (at->algorithm || tl_install_steps(t, s->kernel, steps))) {
        memcpy(at->doublings, knobs.doublings, sizeof at->doublings);
        at->steps = steps;
        at->failures = 0;
        at->next_algorithm = s->may_call;
    } else if (verdict != TL_VERDICT_OUT_OF_TIME) {
        at->move = (at->move + 1) % TL_MOVES;
        at->failures++;
    }
    report_trial(t, s, knobs_text(t, &knobs), verdict, speedup);
}

/* An earlier winner has to beat the newer steps again, so a round that begins forgets it. */
static void try_algorithm(tl_tuner *t, tl_subject *s)
{
    tl_search *at = &s->search;
    tl_verdict verdict = TL_VERDICT_REFUSED;
    double speedup = 0;
    const char *call = call_text(t, at->next_algorithm);
    if (is_ours(t, TL_MOVES + at->next_algorithm - 1))
        tl_raise_if(&t->ir->arena, tl_rig_challenge(t->rig, call, t->deadline, &verdict, &speedup));
    if (verdict != TL_VERDICT_OUT_OF_TIME) {
        if (verdict == TL_VERDICT_FASTER || at->next_algorithm == 1) {
            at->algorithm = verdict == TL_VERDICT_FASTER ? at->next_algorithm : 0;
            tl_install_steps(t, s->kernel, tl_winning_steps(t, at));
        }
        at->next_algorithm = (at->next_algorithm + 1) % (TL_LIBRARY_ALGORITHMS + 1);
    }
    report_trial(t, s, call, verdict, speedup);
}

/* Tries one candidate at least, since getting ready takes as long. */
static void tune_for(tl_tuner *t, tl_subject *s, double seconds)
{
    const tl_search *at = &s->search;
    double end = tl_tuner_now(t) + seconds * (s->may_call ? 0.75 : 1);
    tl_open_rig_for(t, s);
    if (at->steps != s->untuned)
        tl_raise_if(&t->ir->arena, tl_rig_seat(t->rig, at->steps));
    int before = t->progress.candidates;
    while (at->failures < TL_MOVES && tl_tuner_now(t) < t->deadline &&
           (t->progress.candidates == before || tl_tuner_now(t) < end))
        try_move(t, s);
    if (at->algorithm && at->next_algorithm > 1)
        tl_raise_if(&t->ir->arena, tl_rig_seat(t->rig, tl_winning_steps(t, at)));
    while (at->next_algorithm && tl_tuner_now(t) < t->deadline)
        try_algorithm(t, s);
    tl_save_record(t, s);
}

static int by_falling_cost(const void *a, const void *b)
{
    const tl_subject *first = a, *second = b;
    if (first->cost != second->cost)
        return first->cost < second->cost ? 1 : -1;
    return first->kernel - second->kernel;
}

void tl_measure_costs(tl_tuner *t)
{
    for (int i = 0; t->subjects.count > 1 && i < t->subjects.count; i++) {
        if (is_finished(&t->subjects.at[i]) || tl_tuner_now(t) >= (t->start + t->deadline) / 2)
            continue;
        tl_open_rig_for(t, &t->subjects.at[i]);
        tl_report_progress(t);
    }
}

/* Each kernel gets a share of the time left by its cost. Returns whether any was unfinished. */
static bool take_turns(tl_tuner *t)
{
    if (t->subjects.count)
        qsort(t->subjects.at, t->subjects.count, sizeof(tl_subject), by_falling_cost);
    bool any = false;
    for (int i = 0; i < t->subjects.count && tl_tuner_now(t) < t->deadline; i++) {
        tl_subject *s = &t->subjects.at[i];
        if (is_finished(s))
            continue;
        double rest = 0;
        for (int j = i; j < t->subjects.count; j++)
            rest += is_finished(&t->subjects.at[j]) ? 0 : t->subjects.at[j].cost;
        tune_for(t, s, (t->deadline - tl_tuner_now(t)) * (s->cost > 0 ? s->cost / rest : 1));
        any = true;
    }
    return any;
}

void tl_search_all(void *state)
{
    while (take_turns(state))
        continue;
}
