#include "lowering/loops/gpu/wgmma_batch.h"

#include "ir/core/walk.h"
#include "ir/index/index.h"

tl_node *tl_start_batch(tl_ir *ir, tl_node *batch)
{
    return tl_ir_seq(ir, TL_LIST(tl_ir_call(ir, TL_INTRINSIC_WGMMA_FENCE, TL_NO_NODES), batch,
                                 tl_ir_call(ir, TL_INTRINSIC_WGMMA_COMMIT, TL_NO_NODES)));
}

tl_node *tl_pin_registers(tl_ir *ir, tl_node *batch)
{
    tl_nodes pins = {0}, parts = tl_ir_postorder(ir, batch, NULL, NULL);
    TL_EACH(buffer, TL_ITEMS(parts)) {
        if (buffer->op != TL_IR_BUFFER || buffer->kind != TL_SPACE_PRIVATE)
            continue;
        tl_nodes origin = {0};
        while (origin.count < tl_dims(buffer).count)
            TL_PUSH(&ir->arena, &origin, tl_ix(ir, 0));
        TL_PUSH(&ir->arena, &pins,
                tl_ir_call(ir, TL_INTRINSIC_PIN,
                           TL_LIST(tl_ix_product(ir, tl_dims(buffer)),
                                   tl_ir_address(ir, buffer, TL_ITEMS(origin)))));
    }
    return tl_ir_seq(ir, TL_ITEMS(pins));
}

static tl_node *wait_for_batch(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    if (tl_class_of(node) != TL_CLASS_STATEMENT)
        return node;
    if (!tl_only_intrinsic(node, TL_INTRINSIC_WGMMA) &&
        !tl_only_intrinsic(node, TL_INTRINSIC_WGMMA_REGISTERS))
        return NULL;
    tl_node *pins = tl_pin_registers(ir, node);
    return tl_ir_seq(ir,
                     TL_LIST(pins, tl_start_batch(ir, node),
                             tl_ir_call(ir, TL_INTRINSIC_WGMMA_WAIT, TL_LIST(tl_ix(ir, 0))), pins));
}

tl_node *tl_wait_for_batches(tl_ir *ir, tl_node *statement)
{
    return tl_ir_rewrite(ir, statement, (tl_rewriter){.before = wait_for_batch});
}
