/* One self-test: small products and an attention on the current GPU, against the interpreter. */
#ifndef TL_DRIVER_SELFTEST_TRIAL_H
#define TL_DRIVER_SELFTEST_TRIAL_H

#include "ir/target/instructions.h"
#include "ir/target/target.h"

#include <tenlo/program.h>

/* Compiles them at a level, for the architecture and through the cache that the options name.
 * Fails, with the reason, unless the code has the instruction and is right. */
tl_status tl_self_test_trial(const tl_options *options, tl_matrix_level level,
                             const tl_dot_instruction *instruction);

#endif
