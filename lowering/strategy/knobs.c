#include "lowering/strategy/knobs.h"

#include "support/integer.h"

int64_t tl_turn_knob(const tl_schedule *s, tl_knob knob, int64_t guess)
{
    int doublings = s->knobs ? s->knobs->doublings[knob] : 0;
    if (s->knobs)
        s->knobs->consulted[knob] = true;
    return tl_max64(doublings >= 0 ? guess << doublings : guess >> -doublings, 1);
}

const char *tl_knob_name(tl_knob knob)
{
    static const char *const names[TL_KNOB_COUNT] = {
        [TL_KNOB_TASK_WORK] = "task size",
        [TL_KNOB_FOLD_CHAINS] = "accumulators",
        [TL_KNOB_STRIP] = "strip",
        [TL_KNOB_TRANSPOSE_TILE] = "transpose tile",
        [TL_KNOB_TILE_VECTORS] = "register tile",
        [TL_KNOB_K_BLOCK] = "k block",
        [TL_KNOB_PANEL] = "panel",
        [TL_KNOB_ROW_BLOCK] = "row block",
        [TL_KNOB_BLOCK_TILE] = "block tile",
        [TL_KNOB_STAGES] = "stages",
        [TL_KNOB_ROW_THREADS] = "threads of a row",
    };
    return names[knob];
}
