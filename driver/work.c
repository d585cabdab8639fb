#include "driver/work.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/analysis/cost.h"
#include "lowering/cublaslt/call.h"

static int flops_of(const tl_node *node)
{
    if (!tl_is_float(node->type))
        return 0;
    tl_op_class class = tl_class_of(node);
    if (class != TL_CLASS_ARITHMETIC && class != TL_CLASS_FLOAT && class != TL_CLASS_MATH)
        return 0;
    return node->op == TL_IR_FMA ? 2 : 1;
}

static int flops_of_combiner(tl_ir *ir, tl_node *combiner)
{
    int flops = 0;
    tl_nodes nodes = tl_ir_postorder(ir, combiner, NULL, NULL);
    TL_EACH(node, TL_ITEMS(nodes))
        flops += flops_of(node);
    TL_VEC_RELEASE(&ir->arena, &nodes);
    return flops;
}

/* An extent may depend on a range, as in a running sum: take that range at its middle. Nothing is
 * known about one that depends on data. */
static tl_node *typical_value(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    if (node->op == TL_IR_RANGE)
        return tl_ix_div(ir, tl_extent_of(node), tl_ix(ir, 2));
    return node->op == TL_IR_CAST || node->op == TL_IR_SELECT ? tl_ix(ir, 1) : NULL;
}

/* Blocks that cover a symbolic length count as that length, without what pads the last. */
static void drop_padding(tl_ir *ir, tl_node **extents, int count)
{
    for (int i = 0; i < count; i++) {
        tl_node *blocks = extents[i];
        if (blocks->op != TL_IR_FLOORDIV)
            continue;
        tl_node *block = tl_divisor(blocks);
        int inner = tl_list_find((tl_list){extents, count}, block);
        if (inner < 0 || !tl_is_const(block) ||
            tl_ix_constant(tl_dividend(blocks)) != block->arg - 1)
            continue;
        extents[i] = tl_ix_affine(ir, 1, tl_dividend(blocks), 1 - block->arg);
        extents[inner] = tl_ix(ir, 1);
    }
}

static void add_term(tl_ir *ir, tl_count *count, int64_t times, tl_list ranges)
{
    tl_node **extents = TL_NEW(&ir->arena, tl_node *, ranges.count);
    for (int i = 0; i < ranges.count; i++) {
        extents[i] = tl_extent_of(ranges.at[i]);
        if (!tl_is_const(extents[i]))
            extents[i] = tl_ir_rewrite(ir, extents[i], (tl_rewriter){.expand = typical_value});
    }
    drop_padding(ir, extents, ranges.count);
    tl_list shape = tl_sources(tl_ir_tuple(ir, (tl_list){extents, ranges.count}));
    if (count->count > 0 && count->at[count->count - 1].extents.at == shape.at) /* interned */
        count->at[count->count - 1].times += times;
    else
        TL_PUSH(&ir->arena, count, (tl_count_term){times, shape});
}

static void add_read(tl_ir *ir, tl_work *work, tl_node *read)
{
    tl_count *bytes = tl_map_get(&work->bytes_read, tl_read_tensor(read));
    if (!bytes) {
        bytes = TL_NEW(&ir->arena, tl_count, 1);
        tl_map_put(&ir->arena, &work->bytes_read, tl_read_tensor(read), bytes);
    }
    add_term(ir, bytes, (int64_t)tl_dtype_size((tl_dtype)read->type), read->free);
}

static bool is_no_combiner(tl_node *node, void *state)
{
    (void)state;
    return node->op != TL_IR_COMBINER;
}

tl_work tl_count_work(tl_ir *ir, tl_node *compute)
{
    tl_work work = {0};
    tl_nodes nodes = tl_ir_postorder(ir, compute, is_no_combiner, NULL);
    TL_EACH(node, TL_ITEMS(nodes)) {
        if (node->op == TL_IR_READ && tl_read_tensor(node)->op == TL_IR_BUFFER)
            add_read(ir, &work, node);
        else if (node->op == TL_IR_FOLD)
            add_term(ir, &work.flops, flops_of_combiner(ir, tl_fold_combiner(node)),
                     tl_ir_concat(ir, node->free, tl_bound_ranges(node)));
        else if (flops_of(node))
            add_term(ir, &work.flops, flops_of(node), node->free);
    }
    TL_VEC_RELEASE(&ir->arena, &nodes);
    return work;
}

tl_count tl_count_instructions(tl_ir *ir, tl_node *body)
{
    tl_count count = {0};
    add_term(ir, &count, 1, tl_bound_ranges(body));
    tl_nodes nodes = tl_ir_postorder(ir, body, is_no_combiner, NULL);
    TL_EACH(node, TL_ITEMS(nodes))
        if (node->free.count && (tl_op_cost(node) || node->op == TL_IR_READ))
            add_term(ir, &count, tl_op_cost(node) + (node->op == TL_IR_READ), node->free);
    TL_VEC_RELEASE(&ir->arena, &nodes);
    return count;
}

const char *tl_name_code(tl_ir *ir, const tl_kernel *kernel, const tl_target *target)
{
    if (tl_is_collective(kernel))
        return target->is_gpu ? "NCCL" : "the transport";
    if (kernel->call)
        return tl_format(&ir->arena, "cuBLASLt algorithm %d", kernel->call->algorithm);
    if (!target->is_gpu)
        return target->arch;
    if (tl_uses_wgmma(ir, kernel->body))
        return "wgmma";
    return tl_kernel_uses(ir, kernel->body, TL_INTRINSIC_MMA) ? "mma.sync" : "plain FMA";
}
