#include "lowering/strategy/knobs.h"

#include "support/integer.h"

int64_t tl_turn_knob(const tl_schedule *s, tl_knob knob, int64_t guess)
{
    int doublings = s->knobs ? s->knobs->doublings[knob] : 0;
    if (s->knobs)
        s->knobs->consulted[knob] = true;
    return tl_max64(doublings >= 0 ? guess << doublings : guess >> -doublings, 1);
}
