/* Contractions that multiply one input by different weights, as attention's three projections do,
 * become one kernel with a leading axis that tells them apart. The input is then packed once, if at
 * all, and the threads share out all of the work at once.
 *
 *     q[i, j] = f(sum(k) x[i, k] * a[k, j])
 *     v[i, j] = g(sum(k) x[i, k] * b[k, j])
 *
 * =>  qv[s, i, j] = (f, g)[s](sum(k) x[i, k] * (a, b)[s][k, j]) */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/cost.h"
#include "lowering/analysis/estimate.h"
#include "lowering/fusion/state.h"

#include <string.h>

/* Each result pays for the epilogues of all. */
enum { MOST_SIBLINGS = 4, CHEAP_EPILOGUE = 3 };

/* A group's parts, in terms of ranges that all groups of its shape share. */
typedef struct sibling {
    tl_group *group;
    tl_node *tensor;
    tl_node *epilogue, *sum, *weights;
} sibling;

typedef struct family {
    tl_list ranges;
    tl_node *fold; /* of the first to run */
    int weighted;  /* which operand differs */
    TL_VEC(sibling) members;
    tl_node *stack; /* the tensor that holds their results */
} family;

typedef struct stacking {
    tl_fusion *fusion;
    tl_map open; /* from what the members have in common, to a family that has room */
    TL_VEC(family *) families;
    tl_map family_of; /* by a member's tensor */
} stacking;

/* Counts the reads of anything but the host's constants, which are there before any launch. */
static int count_other_reads(tl_fusion *f, tl_node *node, int *cost)
{
    int count = 0;
    tl_nodes parts = tl_kernel_parts(f, node);
    TL_EACH(part, TL_ITEMS(parts)) {
        count += part->op == TL_IR_SYMBOL || (tl_is_tensor(part) && part->op != TL_IR_CONSTANT);
        *cost += tl_op_cost(part);
    }
    TL_VEC_RELEASE(&f->ir->arena, &parts);
    return count;
}

static void consider(stacking *s, tl_group *group)
{
    tl_fusion *f = s->fusion;
    tl_ir *ir = f->ir;
    const tl_fusion_tensor *result = group->result;
    tl_node *compute = group->body, *fold = tl_fold_of_group(f, group);
    if (!fold || !tl_is_intermediate(result) ||
        !tl_is_sum_of_products(tl_fold_combiner(fold), tl_fold_elements(fold)))
        return;
    tl_list own = tl_ir_concat(ir, tl_bound_ranges(compute), tl_bound_ranges(fold)),
            ranges = tl_ir_numbered_ranges(ir, own);
    int rank = tl_bound_ranges(compute).count, cost = 0;
    tl_node *product = tl_ir_substitute(ir, tl_fold_elements(fold).at[0], own, ranges);
    tl_node *sum = tl_ir_pick(ir, fold, 0), *mark = tl_ir_state(ir, sum->type, TL_LEFT, 0);
    tl_node *epilogue = tl_ir_substitute(
        ir, tl_ir_replace_value(ir, tl_element_of(compute), sum, mark), own, ranges);
    if (count_other_reads(f, epilogue, &cost) || cost > CHEAP_EPILOGUE)
        return;
    int weighted = count_other_reads(f, tl_left(product), &cost) > 0;
    if (count_other_reads(f, product->src[weighted], &cost))
        return;

    tl_node *common =
        tl_ir_tuple(ir, TL_LIST(tl_ir_tuple(ir, ranges), product->src[!weighted],
                                tl_ix(ir, weighted), tl_ix(ir, rank), tl_ix(ir, compute->type),
                                tl_ir_tuple(ir, product->src[weighted]->free)));
    family *kin = tl_map_get(&s->open, common);
    if (!kin || kin->members.count == MOST_SIBLINGS) {
        kin = TL_NEW(&ir->arena, family, 1);
        *kin = (family){
            {ranges.at, rank},
            tl_ir_fold(ir, tl_fold_combiner(fold), tl_list_from(ranges, rank), TL_LIST(product)),
            .weighted = weighted};
        tl_map_put(&ir->arena, &s->open, common, kin);
        TL_PUSH(&ir->arena, &s->families, kin);
    }
    TL_PUSH(&ir->arena, &kin->members,
            (sibling){group, result->node, epilogue, mark, product->src[weighted]});
}

/* Beneath a cast that all options share, so that 16-bit weights are packed as they are. */
static tl_node *choose_narrow(tl_ir *ir, tl_node *which, tl_list options)
{
    tl_node *narrow[MOST_SIBLINGS];
    for (int i = 0; i < options.count; i++) {
        if (options.at[i]->op != TL_IR_CAST ||
            (i && tl_operand(options.at[i])->type != narrow[0]->type))
            return tl_ir_choose(ir, which, options);
        narrow[i] = tl_operand(options.at[i]);
    }
    return tl_ir_cast(ir, options.at[0]->type,
                      tl_ir_choose(ir, which, (tl_list){narrow, options.count}));
}

/* A group lists its last op first. */
static void add_missing_ops(tl_ir *ir, tl_group *group, const tl_group *other)
{
    for (int i = other->ops.count - 1; i >= 0; i--) {
        bool is_listed = false;
        for (int j = 0; j < group->ops.count; j++)
            is_listed |= strcmp(group->ops.at[j], other->ops.at[i]) == 0;
        if (is_listed)
            continue;
        TL_PUSH(&ir->arena, &group->ops, NULL);
        memmove(group->ops.at + 1, group->ops.at, (group->ops.count - 1) * sizeof *group->ops.at);
        group->ops.at[0] = other->ops.at[i];
    }
}

/* The first member's group takes over the work of all. */
static void stack_up(stacking *s, family *kin)
{
    tl_fusion *f = s->fusion;
    tl_ir *ir = f->ir;
    int count = kin->members.count;
    TL_ASSERT(&ir->arena, count > 1);
    tl_node *which = tl_ir_range(ir, "s", tl_ix(ir, count)), *weights[MOST_SIBLINGS],
            *results[MOST_SIBLINGS];
    for (int i = 0; i < count; i++)
        weights[i] = kin->members.at[i].weights;
    tl_node *term = tl_fold_elements(kin->fold).at[0],
            *operands[] = {tl_left(term), tl_right(term)};
    operands[kin->weighted] = choose_narrow(ir, which, (tl_list){weights, count});
    tl_node *product = tl_ir_binary(ir, TL_IR_MUL, operands[0], operands[1]);
    tl_node *sum = tl_ir_pick(
        ir,
        tl_ir_fold(ir, tl_fold_combiner(kin->fold), tl_bound_ranges(kin->fold), TL_LIST(product)),
        0);

    tl_group *first = kin->members.at[0].group;
    for (int i = 0; i < count; i++) {
        const sibling *member = &kin->members.at[i];
        results[i] = tl_ir_replace_value(ir, member->epilogue, member->sum, sum);
        tl_map_put(&ir->arena, &s->family_of, member->tensor, kin);
        add_missing_ops(ir, first, member->group);
        TL_EACH(part, i ? TL_ITEMS(member->group->parts) : TL_NO_NODES)
            TL_PUSH(&ir->arena, &first->parts, part);
        member->group->body = NULL;
    }
    tl_list ranges = tl_ir_concat(ir, TL_LIST(which), kin->ranges);
    first->body =
        tl_ir_compute(ir, NULL, ranges, tl_ir_choose(ir, which, (tl_list){results, count}));

    /* Only its identity matters: nothing looks inside a stored tensor. */
    kin->stack = tl_ir_compute(ir, "stack", ranges, results[0]);
    tl_fusion_tensor *stack = TL_NEW(&ir->arena, tl_fusion_tensor, 1);
    *stack = (tl_fusion_tensor){.node = kin->stack, .output = -1, .writer = first};
    tl_map_put(&ir->arena, &f->tensors, stack->node, stack);

    stack->why_stored = "it holds the results of several contractions of one input";
    first->result = stack;
}

static tl_node *keep_stored(tl_ir *ir, tl_node *node, void *state)
{
    return tl_keep_stored(ir, node, ((stacking *)state)->fusion);
}

static tl_node *read_stack(tl_ir *ir, tl_node *node, void *state)
{
    const family *kin = node->op == TL_IR_READ
                            ? tl_map_get(&((stacking *)state)->family_of, tl_read_tensor(node))
                            : NULL;
    if (!kin)
        return node;
    int which = 0;
    while (kin->members.at[which].tensor != tl_read_tensor(node))
        which++;
    return tl_ir_read(ir, kin->stack,
                      tl_ir_concat(ir, TL_LIST(tl_ix(ir, which)), tl_read_position(node)));
}

void tl_stack_siblings(tl_fusion *f)
{
    stacking s = {.fusion = f};
    /* A GPU copies weights straight to shared memory, which a choice between them would stop. */
    for (int i = f->groups.count - 1; i >= 0 && !f->target->is_gpu; i--)
        consider(&s, f->groups.at[i]);
    for (int i = 0; i < s.families.count; i++)
        if (s.families.at[i]->members.count > 1)
            stack_up(&s, s.families.at[i]);
    tl_rewriter how = {.before = keep_stored, .after = read_stack, .state = &s};
    for (int i = 0; s.family_of.count && i < f->groups.count; i++)
        if (f->groups.at[i]->body)
            f->groups.at[i]->body = tl_ir_rewrite(f->ir, f->groups.at[i]->body, how);
}
