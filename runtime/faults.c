/* Turns what a run's checks found into a status. */
#include "runtime/program.h"

#include <inttypes.h>

tl_status tl_faults_status(const tl_plan *plan, const tl_fault *faults)
{
    for (int i = 0; i < plan->check_count; i++) {
        uint64_t value = faults[i].value;
        if (!value)
            continue;
        const tl_plan_check *check = &plan->checks[i];
        bool is_negative = check->is_signed && (int64_t)value < 0;
        return tl_fail(check->status, "%s%s%" PRIu64 "%s", check->before, is_negative ? "-" : "",
                       is_negative ? -value : value, check->after);
    }
    return TL_OK;
}
