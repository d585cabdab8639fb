/* What the parts of the tuner share. */
#ifndef TL_DRIVER_TUNE_STATE_H
#define TL_DRIVER_TUNE_STATE_H

#include "driver/schedule/schedules.h"
#include "driver/tune/rig.h"

/* A move turns one knob one way. */
enum { TL_MOVES = 2 * TL_KNOB_COUNT, TL_MOST_DOUBLINGS = 4 };

/* Coordinate descent: a move is repeated while it wins, and the search ends when none does. */
typedef struct tl_search {
    int move;     /* the next to try */
    int failures; /* of moves, since the last win */
    int doublings[TL_KNOB_COUNT];
    const char *steps; /* the best so far, which those give */

    /* cuBLASLt takes no part in the descent, which it could block, but challenges its result. */
    int next_algorithm; /* to try against those steps; 0 if none is left */
    int algorithm;      /* that beat them, or 0 */
} tl_search;

/* A kernel to be tuned. Its texts are from tl_ir_name, so equal ones are equal pointers. */
typedef struct tl_subject {
    int kernel, launches;
    double cost; /* seconds in each run of the program; 0 until measured */
    const char *untuned, *key;
    const char *adopted; /* by all ranks */
    bool may_call;
    tl_search search;
    tl_map tried;
} tl_subject;

typedef struct tl_tuner {
    const tl_lab *lab;
    tl_tune_options options;
    tl_schedules *schedules;
    tl_ir *ir;
    TL_VEC(tl_subject) subjects;
    tl_rig *rig;
    double seconds, start, deadline;
    tl_tune_progress progress;
} tl_tuner;

static inline double tl_tuner_now(const tl_tuner *t)
{
    return t->lab->now(t->lab->state);
}

/* ---- tune/search.c ---- */

/* Tells the host, which may end the search. */
void tl_report_progress(tl_tuner *t);

/* Puts steps in the place of a kernel's. False, with no change, if they are refused. */
bool tl_install_steps(tl_tuner *t, int kernel, const char *steps);

/* The best steps so far, or the call that beat them. */
const char *tl_winning_steps(tl_tuner *t, const tl_search *at);

/* Replaces the tuner's rig, and measures the subject's cost. */
void tl_open_rig_for(tl_tuner *t, tl_subject *s);

/* The automatic steps of the rig's kernel under some knobs, or NULL if they are refused. */
const char *tl_propose_steps(tl_tuner *t, tl_knobs *knobs);

/* The kernels that half of the time does not reach go last. */
void tl_measure_costs(tl_tuner *t);

/* Goes on until all subjects are finished, or the time is up. For tl_protect, with a tl_tuner. */
void tl_search_all(void *state);

/* ---- tune/record.c ---- */

const char *tl_record_key(tl_tuner *t, const tl_subject *s);
void tl_save_record(tl_tuner *t, const tl_subject *s);

/* Takes up a stored search and installs its winner, if there is a valid one. */
void tl_load_record(tl_tuner *t, tl_subject *s);

/* ---- tune/ranks.c ---- */

tl_status tl_search_together(tl_tuner *t, tl_communicator *c);

#endif
