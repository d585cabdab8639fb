/* Tuning on several ranks. Each descends by its own moves, all adopt the best result, and while
 * that brings new steps they go on from there. */
#include "driver/tune/state.h"
#include "runtime/dist/communicator.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct bid {
    double speedup; /* over the untuned steps; 0 if the rank has nothing new */
    int doublings[TL_KNOB_COUNT], algorithm;
    bool has_new_steps, has_time;
} bid;

typedef struct auction {
    tl_tuner *t;
    tl_subject *s;
    bid bid;
} auction;

static void make_bid(void *state)
{
    auction *a = state;
    tl_tuner *t = a->t;
    const tl_search *at = &a->s->search;
    a->bid = (bid){.algorithm = at->algorithm, .has_new_steps = at->steps != a->s->adopted};
    memcpy(a->bid.doublings, at->doublings, sizeof at->doublings);
    if (at->algorithm || a->bid.has_new_steps) {
        tl_open_rig_for(t, a->s);
        tl_raise_if(&t->ir->arena,
                    tl_rig_speedup(t->rig, tl_winning_steps(t, at), &a->bid.speedup));
    }
    a->bid.has_time = tl_tuner_now(t) < t->deadline;
}

static void adopt_bid(void *state)
{
    auction *a = state;
    tl_subject *s = a->s;
    tl_search *at = &s->search;
    tl_knobs knobs = {0};
    memcpy(knobs.doublings, a->bid.doublings, sizeof knobs.doublings);
    if (a->bid.has_new_steps) {
        tl_open_rig_for(a->t, s);
        const char *steps = tl_propose_steps(a->t, &knobs);
        s->adopted = steps ? steps : s->adopted;
        *at = (tl_search){.next_algorithm = s->may_call};
    }
    memcpy(at->doublings, knobs.doublings, sizeof at->doublings);
    at->steps = s->adopted;
    at->algorithm = a->bid.algorithm;
    tl_install_steps(a->t, s->kernel, tl_winning_steps(a->t, at));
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
    return ((const tl_subject *)a)->kernel - ((const tl_subject *)b)->kernel;
}

/* Whatever fails on one rank is passed on at the next meeting, so that none is left waiting. */
tl_status tl_search_together(tl_tuner *t, tl_communicator *c)
{
    char text[64];
    snprintf(text, sizeof text, "%d", t->subjects.count);
    tl_status status = tl_ranks_agree(c, "the number of kernels to tune", text);
    for (bool goes_on = !status && t->subjects.count; goes_on;) {
        status = status ? status : tl_protect(&t->ir->arena, tl_search_all, t);
        qsort(t->subjects.at, t->subjects.count, sizeof(tl_subject), by_kernel);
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
