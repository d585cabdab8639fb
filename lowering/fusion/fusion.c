#include "lowering/fusion/fusion.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/cost.h"
#include "lowering/analysis/estimate.h"
#include "lowering/fusion/state.h"
#include "lowering/graph/outline.h"

#include <math.h>

enum { FAR_SMALLER = 16 };

static tl_fusion_tensor *describe(tl_fusion *f, tl_node *node)
{
    tl_ir *ir = f->ir;
    tl_fusion_tensor *tensor = TL_NEW(&ir->arena, tl_fusion_tensor, 1);
    *tensor = (tl_fusion_tensor){.node = node, .output = -1};
    tl_map_put(&ir->arena, &f->tensors, node, tensor);
    double elements = tl_estimate_volume(ir, tl_dims(node));
    bool is_bytes = tl_is_integer(node->type) && tl_type_bytes(node->type) == 1;
    tensor->decoding = is_bytes;
    if (node->op != TL_IR_COMPUTE) {
        tensor->largest_constant = node->op == TL_IR_CONSTANT ? elements : 0;
        tensor->argument = node->op == TL_IR_UPDATE || node->op == TL_IR_COLLECTIVE ? NULL : node;
        tensor->is_in_memory = true;
        return tensor;
    }

    double largest = 0;
    int varying = 0, decoded = 0;
    tl_nodes parts = tl_ir_postorder(ir, tl_element_of(node), tl_ir_outside_tensors, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        tensor->cost += tl_op_cost(part) + (part->op == TL_IR_FOLD);
        tensor->follows_fold |= part->op == TL_IR_FOLD;
        if (part->op != TL_IR_READ)
            continue;
        const tl_fusion_tensor *source = tl_map_get(&f->tensors, tl_read_tensor(part));
        tensor->largest_constant = fmax(tensor->largest_constant, source->largest_constant);
        tensor->wide_reads += tl_estimate_volume(ir, tl_dims(source->node)) >= elements;
        tensor->follows_fold |= source->follows_fold;
        tensor->is_in_memory |= part == tl_element_of(node) && source->is_in_memory;
        largest = fmax(largest, tl_estimate_volume(ir, tl_dims(source->node)));
        if (tl_estimate_volume(ir, tl_dims(source->node)) > 1 && !source->node->is_constant)
            decoded = varying++ ? 0 : source->decoding;
    }
    if (decoded && !is_bytes && tl_element_of(node)->op != TL_IR_PICK)
        tensor->decoding = decoded + tensor->cost;
    tensor->is_pairwise = largest * FAR_SMALLER <= elements;
    tensor->size = parts.count;
    TL_VEC_RELEASE(&ir->arena, &parts);
    return tensor;
}

/* New ranges like the given ones, nested in a scope. Those of extent 1 open none. */
static tl_list open_ranges(tl_fusion *f, tl_list like, tl_scope outer, bool own)
{
    tl_ir *ir = f->ir;
    tl_node **ranges = TL_NEW(&ir->arena, tl_node *, like.count);
    for (int i = 0; i < like.count; i++) {
        ranges[i] = tl_ir_range(ir, like.at[i]->data, tl_extent_of(like.at[i]));
        if (!tl_ix_is_fixed(ranges[i]))
            outer = (tl_scope){outer.evaluations * tl_estimate_volume(ir, TL_LIST(ranges[i])),
                               outer.depth + 1, outer.row_depth + own};
        tl_scope *scope = TL_NEW(&ir->arena, tl_scope, 1);
        *scope = outer;
        tl_map_put(&ir->arena, &f->scopes, ranges[i], scope);
    }
    return (tl_list){ranges, like.count};
}

/* Each fold in a group has ranges of its own, so that a schedule can name them. */
static tl_node *adopt_fold(tl_fusion *f, tl_group *group, tl_node *pick)
{
    tl_ir *ir = f->ir;
    tl_node *fold = tl_picked_fold(pick), *copy = tl_map_get(&group->folds, fold);
    if (!copy) {
        tl_list old = tl_bound_ranges(fold),
                ranges = open_ranges(f, old, tl_scope_of(f, TL_LIST(fold)), false);
        tl_node *elements = tl_ir_substitute(ir, tl_fold_elements_tuple(fold), old, ranges);
        copy = tl_ir_fold(ir, tl_fold_combiner(fold), ranges, tl_sources(elements));
        tl_node *block = tl_innermost_fold(ir, copy);
        if (block != copy) {
            block = tl_ir_pick(ir, block, 0);
            copy = tl_ir_replace_value(ir, copy, block, adopt_fold(f, group, block));
        }
        tl_map_put(&ir->arena, &group->folds, fold, copy);
    }
    return tl_ir_pick(ir, copy, (int)pick->arg);
}

/* A tensor's element at a position, as part of a group. Its reads become sites. It will be used
 * only where the position is inside the tensor. */
static tl_node *instantiate(tl_fusion *f, tl_group *group, const tl_fusion_tensor *tensor,
                            tl_list position)
{
    tl_ir *ir = f->ir;
    tl_node *compute = tensor->node;
    tl_node *element =
        tl_ir_substitute(ir, tl_element_of(compute), tl_bound_ranges(compute), position);
    if (element->op == TL_IR_PICK) {
        element = adopt_fold(f, group, element);
        group->row_depth = tl_scope_of(f, position).row_depth;
        group->has_contraction |= tl_is_contraction(ir, compute);
    }
    group->streams |= tensor->streams;
    group->is_full |=
        group->has_contraction || group->streams || compute->kind == TL_HINT_KEEP_ORDER;
    group->size += tensor->size;
    TL_PUSH(&ir->arena, &group->parts, compute);
    if ((tensor->cost || tl_must_store(compute)) && compute->data)
        TL_PUSH(&ir->arena, &group->ops, compute->data);

    tl_node *inside = tl_ir_inside(ir, compute, position);
    tl_nodes parts = tl_ir_postorder(ir, element, tl_ir_outside_tensors, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op != TL_IR_READ)
            continue;
        tl_node *premise = tl_map_get(&group->premises, part);
        tl_map_put(&ir->arena, &group->premises, part,
                   !premise || premise == inside ? inside : tl_ir_bool(ir, true));
        if (premise)
            continue;

        tl_fusion_tensor *source = tl_map_get(&f->tensors, tl_read_tensor(part));
        TL_PUSH(&ir->arena, &source->sites, (tl_site){group, part});
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
    return element;
}

static void expand(tl_fusion *f, tl_site site, tl_node *element)
{
    tl_ir *ir = f->ir;
    tl_node *inside = tl_ir_inside(ir, tl_read_tensor(site.read), tl_read_position(site.read));
    /* Not simplified yet: that would leave the guard to a read that counts on it as a premise. */
    if (inside != tl_map_get(&site.group->premises, site.read) && !tl_is_value(inside, true))
        element = tl_ir_intern(ir, (tl_head){.op = TL_IR_SELECT, .type = element->type},
                               TL_LIST(inside, element, tl_ir_bits(ir, element->type, 0)));
    tl_map_put(&ir->arena, &site.group->expansions, site.read, element);
}

static tl_group *new_group(tl_fusion *f, tl_fusion_tensor *result)
{
    tl_group *group = TL_NEW(&f->ir->arena, tl_group, 1);
    *group = (tl_group){.result = result, .row_depth = -1};
    TL_PUSH(&f->ir->arena, &f->groups, group);
    result->writer = result->writer ? result->writer : group;
    return group;
}

/* `contents` is the tensor itself, a piece of it, or what it holds before an update. */
static tl_group *store(tl_fusion *f, tl_fusion_tensor *tensor, const tl_fusion_tensor *contents)
{
    tl_group *group = new_group(f, tensor);
    group->ranges =
        open_ranges(f, tl_bound_ranges(contents->node), (tl_scope){.evaluations = 1}, true);
    group->element = instantiate(f, group, contents, group->ranges);
    return group;
}

/* Each piece of a concatenation gets a group, whose loops are then free to be its own. */
static void store_whole_or_in_pieces(tl_fusion *f, tl_fusion_tensor *tensor)
{
    tl_concatenation found = tl_find_pieces(f, tensor);
    tensor->is_in_pieces = found.count > 0;
    if (!tensor->is_in_pieces)
        store(f, tensor, tensor);
    for (int i = found.count - 1; i >= 0; i--) {
        tl_group *group = store(f, tensor, describe(f, found.at[i].compute));
        group->piece_start = found.at[i].start;
    }
}

/* Computes one row of the tensor into a tile, which all sites then read. */
static void keep_row(tl_fusion *f, const tl_fusion_tensor *tensor, int shared_axes, bool is_stored)
{
    tl_ir *ir = f->ir;
    tl_site first = tensor->sites.at[0];
    tl_list shared = {tl_read_position(first.read).at, shared_axes};
    const tl_node *compute = is_stored ? tl_ir_copy(ir, tensor->node) : tensor->node;
    tl_list ranges = open_ranges(f, tl_list_from(tl_bound_ranges(compute), shared_axes),
                                 tl_scope_of(f, shared), false);
    tl_list position = tl_ir_concat(ir, shared, ranges);
    tl_node *element = is_stored ? tl_ir_read(ir, tensor->node, position)
                                 : instantiate(f, first.group, tensor, position);
    tl_node *row = tl_ir_compute(ir, compute->data, ranges, element);
    for (int i = 0; i < tensor->sites.count; i++) {
        tl_site site = tensor->sites.at[i];
        expand(f, site,
               tl_ir_read(ir, row, tl_list_from(tl_read_position(site.read), shared_axes)));
    }
}

/* A CPU's cache keeps a row from one pass over it to the next, but a GPU's serves too many rows. */
static void load_rows_once(tl_fusion *f, const tl_fusion_tensor *tensor)
{
    enum { MOST_SITES = 16 };
    for (int i = 0;
         f->target->is_gpu && i < tensor->sites.count && tensor->sites.count <= MOST_SITES; i++) {
        tl_fusion_tensor seen = {.node = tensor->node}; /* by one group */
        for (int j = 0; j < tensor->sites.count; j++)
            if (tensor->sites.at[j].group == tensor->sites.at[i].group)
                TL_PUSH(&f->ir->arena, &seen.sites, tensor->sites.at[j]);
        int axes = seen.sites.count > 1 && seen.sites.at[0].read == tensor->sites.at[i].read
                       ? tl_row_axes(f, &seen)
                       : -1;
        if (axes >= 0)
            keep_row(f, &seen, axes, true);
    }
}

/* One kernel fills the tensor, and a second changes it in place. */
static void place_update(tl_fusion *f, tl_fusion_tensor *tensor)
{
    tl_nodes sources = tl_update_sources(f->ir, tensor->node);
    TL_EACH(source, TL_ITEMS(sources))
        ((tl_fusion_tensor *)tl_map_get(&f->tensors, source))->feeds_update = true;
    tensor->why_stored = "it is updated in place";
    store(f, tensor, describe(f, tl_ir_copy(f->ir, tl_update_start(tensor->node))));
}

/* Its group computes nothing, and only keeps its place in the order. */
static void place_collective(tl_fusion *f, tl_fusion_tensor *tensor)
{
    tl_fusion_tensor *source = tl_map_get(&f->tensors, tl_collective_source(tensor->node));
    source->feeds_update = true;
    tensor->why_stored = "the ranks make it together";
    new_group(f, tensor);
}

static void place(tl_fusion *f, tl_fusion_tensor *tensor)
{
    if (tensor->node->op == TL_IR_COLLECTIVE) {
        place_collective(f, tensor);
        return;
    }
    if (tensor->node->op == TL_IR_UPDATE) {
        place_update(f, tensor);
        return;
    }
    tl_placement placement = tl_choose_placement(f, tensor);
    switch (placement.how) {
    case TL_PLACE_STORE:
        tensor->why_stored = placement.reason;
        load_rows_once(f, tensor);
        store_whole_or_in_pieces(f, tensor);
        break;
    case TL_PLACE_ROW: keep_row(f, tensor, placement.shared_axes, false); break;
    case TL_PLACE_INLINE:
        for (int i = 0; i < tensor->sites.count; i++) {
            tl_site site = tensor->sites.at[i];
            expand(f, site, instantiate(f, site.group, tensor, tl_read_position(site.read)));
        }
    }
}

static bool is_new(tl_node *node, void *f)
{
    return !tl_map_get(&((tl_fusion *)f)->tensors, node);
}

/* The tensor that another only copies, by way of views that cancel; or else that other. */
static tl_node *original_of(tl_ir *ir, tl_node *copy)
{
    tl_node *original = copy, *read = copy->op == TL_IR_COMPUTE ? tl_element_of(copy) : copy;
    while (read->op == TL_IR_READ && tl_read_tensor(read)->op == TL_IR_COMPUTE) {
        tl_node *source = tl_read_tensor(read);
        bool is_same = tl_shape_tuple(source) == tl_shape_tuple(copy);
        for (int axis = 0; is_same && axis < tl_dims(copy).count; axis++)
            is_same = tl_is_value(
                tl_ix_sub(ir, tl_read_position(read).at[axis], tl_bound_ranges(copy).at[axis]), 0);
        original = is_same ? source : original;
        if (tl_element_of(source)->op != TL_IR_READ)
            break;
        read = tl_inline_read(ir, read);
    }
    return original;
}

/* Appends the outputs from `first` on, after the tensors that they need. */
static void add_outputs(tl_fusion *f, tl_fusion_order *order, tl_list outputs, int first)
{
    tl_ir *ir = f->ir;
    tl_nodes nodes = tl_ir_postorder(ir, tl_ir_tuple(ir, tl_list_from(outputs, first)), is_new, f);
    TL_EACH(node, TL_ITEMS(nodes))
        if (tl_is_tensor(node) && is_new(node, f))
            TL_PUSH(&ir->arena, order, describe(f, node));

    /* Every output is written in every run, by a kernel of its own. */
    for (int i = first; i < outputs.count; i++) {
        tl_fusion_tensor *tensor = tl_map_get(&f->tensors, outputs.at[i]);
        if (tensor->argument || tensor->output >= 0 || tensor->node->is_constant) {
            tensor = describe(f, tl_ir_copy(ir, tensor->node));
            TL_PUSH(&ir->arena, order, tensor);
        }
        tensor->output = i;
        tensor->is_in_memory = true;
    }
}

tl_launches tl_fuse(tl_ir *ir, const tl_graph *graph, int fault_count, const tl_target *target)
{
    int first_fault = graph->outputs.count - fault_count;
    tl_fusion f = {.ir = ir, .target = target, .graph = graph, .first_fault = first_fault};
    tl_fusion_order order = {0};
    tl_node **outputs = TL_NEW(&ir->arena, tl_node *, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++)
        outputs[i] = original_of(ir, graph->outputs.at[i]);
    add_outputs(&f, &order, (tl_list){outputs, first_fault}, 0);
    add_outputs(&f, &order, (tl_list){outputs, graph->outputs.count}, first_fault);
    tl_choose_recomputed(&f, order);

    for (int i = order.count - 1; i >= 0; i--)
        if (order.at[i]->argument)
            load_rows_once(&f, order.at[i]);
        else if ((order.at[i]->sites.count || order.at[i]->output >= 0 ||
                  order.at[i]->feeds_update))
            place(&f, order.at[i]);
    return tl_groups_to_launches(&f);
}
