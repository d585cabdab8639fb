/* Attention: a contraction whose weights are the softmax of another. Whatever groups fusion has cut
 * that into, they are written out as one expression, in which the softmax is found by its algebra.
 */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "lowering/fusion/online_softmax.h"
#include "lowering/fusion/state.h"

enum { MOST_GROUPS = 16 };

typedef TL_VEC(tl_group *) groups;

typedef struct region {
    tl_fusion *fusion;
    groups members; /* last to run first */
} region;

static bool has(groups list, const tl_group *group)
{
    for (int i = 0; i < list.count; i++)
        if (list.at[i] == group)
            return true;
    return false;
}

/* Adds the groups whose results a value reads, if they could be done away with. */
static void add_writers(tl_fusion *f, tl_node *value, groups *list)
{
    tl_nodes parts = tl_kernel_parts(f, value);
    TL_EACH(part, TL_ITEMS(parts)) {
        const tl_fusion_tensor *tensor = tl_map_get(&f->tensors, part);
        if (tensor && tl_is_intermediate(tensor) && tensor->writer->body &&
            !has(*list, tensor->writer))
            TL_PUSH(&f->ir->arena, list, tensor->writer);
    }
    TL_VEC_RELEASE(&f->ir->arena, &parts);
}

/* The groups behind a value, back to the nearest contractions. */
static groups groups_behind(tl_fusion *f, tl_node *value)
{
    groups found = {0};
    add_writers(f, value, &found);
    for (int i = 0; i < found.count && found.count <= MOST_GROUPS; i++)
        if (!found.at[i]->has_contraction && !tl_product_of_group(f, found.at[i]))
            add_writers(f, found.at[i]->body, &found);
    return found;
}

/* The scores and all that follows from them, up to `last`. False if anything else reads those. */
static bool find_members(region *r, groups behind, tl_group *scores, const tl_group *last)
{
    groups found = {0};
    TL_PUSH(&r->fusion->ir->arena, &found, scores);
    for (int i = 0; i < found.count; i++) {
        const tl_fusion_tensor *result = found.at[i]->result;
        for (int k = 0; k < result->sites.count; k++) {
            tl_group *reader = result->sites.at[k].group;
            if (reader == last || has(found, reader))
                continue;
            if (!has(behind, reader) || reader->has_contraction ||
                tl_product_of_group(r->fusion, reader))
                return false;
            TL_PUSH(&r->fusion->ir->arena, &found, reader);
        }
    }
    while (found.count)
        TL_PUSH(&r->fusion->ir->arena, &r->members, found.at[--found.count]);
    return true;
}

/* The COMPUTE to put in the place of a tensor: a member's body, or a tile itself. */
static const tl_node *inlined_as(const region *r, const tl_node *tensor)
{
    const tl_fusion_tensor *stored = tl_map_get(&r->fusion->tensors, tensor);
    return !stored ? tensor : has(r->members, stored->writer) ? stored->writer->body : NULL;
}

static tl_node *inline_member(tl_ir *ir, tl_node *node, void *state)
{
    const tl_node *compute =
        node->op == TL_IR_READ ? inlined_as(state, tl_read_tensor(node)) : NULL;
    if (!compute ||
        !tl_is_value(tl_ir_inside(ir, tl_read_tensor(node), tl_read_position(node)), true))
        return NULL;
    return tl_ir_substitute(ir, tl_element_of(compute), tl_bound_ranges(compute),
                            tl_read_position(node));
}

static bool reads_a_member(const region *r, tl_node *value)
{
    groups writers = {0};
    add_writers(r->fusion, value, &writers);
    for (int i = 0; i < writers.count; i++)
        if (has(r->members, writers.at[i]))
            return true;
    return false;
}

bool tl_join_attention(tl_fusion *f, tl_group *group, int weights, tl_node *row, tl_list columns)
{
    tl_ir *ir = f->ir;
    tl_node *fold = tl_product_of_group(f, group), *term = tl_fold_elements(fold).at[0];
    if (term->op != TL_IR_MUL || tl_fold_combiner(fold) != tl_ir_reducer(ir, TL_SUM, term->type))
        return false;
    groups behind = groups_behind(f, term->src[weights]);
    for (int i = 0; i < behind.count && behind.count <= MOST_GROUPS; i++) {
        region r = {.fusion = f};
        tl_node *scores = tl_product_of_group(f, behind.at[i]);
        if (!scores || tl_reads_constants(f, scores) ||
            !find_members(&r, behind, behind.at[i], group))
            continue;
        tl_rewriter how = {.before = tl_ir_keep_tensors, .expand = inline_member, .state = &r};
        tl_weighted_sum sum = {tl_ir_rewrite(ir, term->src[weights], how), term->src[!weights],
                               tl_bound_ranges(fold).at[0], row, columns};
        tl_node *online = tl_online_softmax(ir, &sum, f->target);
        if (!online)
            continue;
        tl_node *element =
            tl_ir_replace_value(ir, tl_element_of(group->body), tl_ir_pick(ir, fold, 0), online);
        if (reads_a_member(&r, element))
            continue;
        group->body = tl_ir_compute(ir, NULL, group->ranges, element);
        group->has_contraction = group->is_full = true;
        for (int k = 0; k < r.members.count; k++)
            tl_absorb_group(f, group, r.members.at[k]);
        return true;
    }
    return false;
}
