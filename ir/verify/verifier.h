/* What the verifier's files share. */
#ifndef TL_IR_VERIFY_VERIFIER_H
#define TL_IR_VERIFY_VERIFIER_H

#include "ir/core/node.h"
#include "ir/verify/level.h"
#include "support/map.h"

typedef struct tl_verifier {
    tl_ir *ir;
    tl_level level;
    const char *after_pass;
    const tl_node *node; /* the one being checked */

    /* For ir/verify/scopes.c. */
    tl_map facts, numbers;
    int range_count, buffer_count;
} tl_verifier;

_Noreturn void tl_verify_fail(const tl_verifier *v, const char *format, ...) TL_PRINTF(2);

#define TL_REQUIRE(v, condition, ...) ((condition) ? (void)0 : tl_verify_fail(v, __VA_ARGS__))

/* ---- ir/verify/ops.c: what a signature cannot say, for nodes that match theirs ---- */

typedef void tl_op_check(const tl_verifier *v, const tl_node *node);

tl_op_check tl_verify_const, tl_verify_range, tl_verify_lane, tl_verify_sum, tl_verify_product,
    tl_verify_comparison, tl_verify_bitcast, tl_verify_closed, tl_verify_call, tl_verify_compute,
    tl_verify_update, tl_verify_collective, tl_verify_buffer, tl_verify_read, tl_verify_combiner,
    tl_verify_fold, tl_verify_pick, tl_verify_nest, tl_verify_tile, tl_verify_load, tl_verify_store,
    tl_verify_intrinsic, tl_verify_alloc, tl_verify_kernel;

/* The promises of ir/loop/loop.h and lowering/legalize/legalize.h that one node shows. */
tl_op_check tl_verify_finished;

/* ---- ir/verify/scopes.c: what depends on the nodes around ---- */

void tl_verify_scopes(tl_verifier *v, const tl_node *node);
/* After all the nodes under the root. */
void tl_verify_root_scope(tl_verifier *v, const tl_node *root, tl_list nodes);

#endif
