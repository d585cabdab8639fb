/* In a GPU's pipelined loop, most blocks lie wholly inside a mask, such as the end of a row or the
 * diagonal of causal attention. Those skip it:
 *
 *     for j < 64 unrolled                              if 64*b + 63 < n
 *       t[j] = select(64*b + j < n, x[j], -inf)   =>     for j < 64 unrolled: t[j] = x[j]
 *                                                      if 64*b + 63 >= n
 *                                                        as before */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/nest.h"
#include "lowering/loops/gpu/stages.h"
#include "lowering/loops/loops.h"
#include "lowering/schedule/relax.h"

/* Whether a statement changes nothing but registers, and so needs no other thread. */
static bool is_private(tl_list parts)
{
    TL_EACH(part, parts)
        if (part->op == TL_IR_INTRINSIC || part->op == TL_IR_SHUFFLE ||
            (part->op == TL_IR_BUFFER && part->kind != TL_SPACE_PRIVATE &&
             part->kind > TL_SPACE_CONSTANT))
            return false;
    return true;
}

/* A statement with a mask in 32 bits, if what differs within the block fits them: the rest is
 * clamped to where it decides the outcome. */
static tl_node *narrow_mask(tl_ir *ir, tl_node *statement, tl_node *mask, tl_list uniform)
{
    tl_node *index = mask->op == TL_IR_LT ? tl_ix_sub(ir, tl_left(mask), tl_right(mask)) : NULL;
    if (!index || tl_ix_fits_32(index))
        return statement;
    tl_node *within = tl_ix(ir, 0);
    for (int i = 0; i < tl_ix_term_count(index); i++) {
        tl_term term = tl_ix_term(index, i);
        if (term.term->op == TL_IR_RANGE && tl_list_find(uniform, term.term) < 0)
            within = tl_ix_add(ir, within, tl_ix_affine(ir, term.scale, term.term, 0));
    }
    tl_node *rest = tl_ix_sub(ir, within, index);
    TL_EACH(range, rest->free)
        if (tl_list_find(uniform, range) < 0)
            return statement;
    if (!tl_ix_fits_32(within))
        return statement;
    int64_t values = within->hi - within->lo + 1;
    tl_node *passing = tl_ir_range(ir, "passing", tl_ix(ir, values + 1));
    tl_node *narrow = tl_ix_lt(ir, within, tl_ix_affine(ir, 1, passing, within->lo));
    rest = tl_ix_max(ir, tl_ix_affine(ir, 1, rest, -within->lo), tl_ix(ir, 0));
    return tl_ir_let(ir, passing, tl_ix_min(ir, rest, tl_ix(ir, values)),
                     tl_ir_replace(ir, statement, TL_LIST(mask), TL_LIST(narrow)));
}

static tl_node *skip_masks(tl_ir *ir, tl_node *node, void *thread)
{
    if (node->op != TL_IR_FOR || node->kind != TL_LOOP_UNROLLED)
        return tl_class_of(node) == TL_CLASS_STATEMENT ? NULL : node;
    tl_nodes uniform = {0}, masks = {0}, outcomes = {0},
             parts = tl_ir_postorder(ir, node, NULL, NULL);
    TL_EACH(range, node->free)
        if (range != thread && tl_loop_kind_of(range) != TL_LOOP_THREAD)
            TL_PUSH(&ir->arena, &uniform, range);

    tl_node *is_whole = tl_ir_bool(ir, true), *masked = node;
    TL_EACH(part, is_private(TL_ITEMS(parts)) ? TL_ITEMS(parts) : TL_NO_NODES) {
        if (part->op != TL_IR_SELECT ||
            tl_is_const(tl_if_true(part)) == tl_is_const(tl_if_false(part)))
            continue;
        bool passes = tl_is_const(tl_if_false(part));
        tl_node *margin =
            tl_relax(ir, passes ? tl_condition_of(part) : tl_ir_not(ir, tl_condition_of(part)),
                     TL_ITEMS(uniform), TL_FOR_ALL);
        if (!margin || margin->lo >= 0 || tl_list_find(TL_ITEMS(masks), tl_condition_of(part)) >= 0)
            continue;
        is_whole = tl_ir_and(ir, is_whole, tl_ix_lt(ir, margin, tl_ix(ir, 0)));
        TL_PUSH(&ir->arena, &masks, tl_condition_of(part));
        TL_PUSH(&ir->arena, &outcomes, tl_ir_bool(ir, passes));
        masked = narrow_mask(ir, masked, tl_condition_of(part), TL_ITEMS(uniform));
    }
    if (!masks.count)
        return node;
    tl_node *bare = tl_ir_replace(ir, node, TL_ITEMS(masks), TL_ITEMS(outcomes));
    return tl_ir_seq(
        ir, TL_LIST(tl_ir_if(ir, is_whole, bare), tl_ir_if(ir, tl_ir_not(ir, is_whole), masked)));
}

static tl_node *in_pipelined_loop(tl_ir *ir, tl_node *node, void *thread)
{
    return tl_is_pipelined(node)
               ? tl_ir_rewrite(ir, node, (tl_rewriter){.before = skip_masks, .state = thread})
               : node;
}

tl_node *tl_unmask_whole_blocks(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    return target->is_gpu
               ? tl_rewrite_statements(ir, kernel, in_pipelined_loop, tl_kernel_thread(kernel))
               : kernel;
}
