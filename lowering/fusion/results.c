/* Groups that pass over the same memory become one kernel with several results.
 *
 *     lo[i] = min(k) x[i, k]                       lo[i], hi[i] = min_max(k) x[i, k], x[i, k]
 *     hi[i] = max(k) x[i, k]              =>
 *
 *     s[i, j] = a[i, j] + b[i, j]                  row[j] = a[i, j] + b[i, j]
 *                                         =>       total = sum(k) row[k]
 *     y[i, j] = s[i, j] / sum(k) s[i, k]           s[i, j], y[i, j] = row[j], row[j] / total
 */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/cost.h"
#include "lowering/fusion/state.h"

enum { MOST_RESULTS = 4 };

/* A group, taken apart. */
typedef struct candidate {
    tl_group *group;
    int turn;     /* its place in the order of the run */
    bool is_read; /* by a group that has had its turn */
    bool may_merge;
    tl_node *elements;  /* a TUPLE, with one for each result */
    tl_nodes reads;     /* of stored tensors */
    tl_nodes shareable; /* those, and the costly steps of its folds */
    tl_nodes folds;
    bool has_tiles;
} candidate;

typedef struct merger {
    tl_fusion *fusion;
    tl_map writer_of; /* from a stored tensor to a candidate */
    tl_map reader_of; /* from what a pass reads, in numbered ranges, to the latest such candidate */
} merger;

static int result_count(const tl_group *group)
{
    return 1 + group->more_results.count;
}

static tl_fusion_tensor *result_of(const tl_group *group, int which)
{
    return which ? group->more_results.at[which - 1] : group->result;
}

static void take_apart(merger *m, candidate *c, tl_node *elements)
{
    tl_ir *ir = m->fusion->ir;
    c->elements = elements;
    c->reads.count = c->shareable.count = c->folds.count = c->has_tiles = 0;
    tl_nodes parts = tl_kernel_parts(m->fusion, elements);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op == TL_IR_FOLD)
            TL_PUSH(&ir->arena, &c->folds, part);
        else if (part->op == TL_IR_READ && tl_map_get(&m->fusion->tensors, tl_read_tensor(part)))
            TL_PUSH(&ir->arena, &c->reads, part);
        else
            c->has_tiles |= part->op == TL_IR_READ;
    }
    TL_EACH(part, TL_ITEMS(parts))
        if ((c->folds.count && tl_op_cost(part) > 1) ||
            (part->op == TL_IR_READ && tl_map_get(&m->fusion->tensors, tl_read_tensor(part))))
            TL_PUSH(&ir->arena, &c->shareable, part);
    TL_VEC_RELEASE(&ir->arena, &parts);
}

/* The elements of one group's results, in the ranges of another. */
static tl_node *in_ranges_of(tl_ir *ir, const candidate *c, const candidate *other)
{
    return tl_ir_substitute(ir, c->elements, c->group->ranges, other->group->ranges);
}

/* ---- Groups side by side ---- */

/* The ranges of a map, or those of a group with one fold and of that fold. */
static bool is_one_pass(tl_ir *ir, const candidate *c, tl_list *ranges)
{
    *ranges = c->folds.count ? tl_ir_concat(ir, c->group->ranges, tl_bound_ranges(c->folds.at[0]))
                             : c->group->ranges;
    return !c->has_tiles && c->folds.count <= 1;
}

/* What stands for a value that every iteration of a pass makes anew; NULL for any other. */
static tl_node *key_of(tl_ir *ir, const candidate *c, tl_node *read)
{
    tl_list ranges;
    if (!is_one_pass(ir, c, &ranges) || !read->free.count)
        return NULL;
    TL_EACH(range, ranges)
        if (!tl_ix_is_fixed(range) && !tl_depends_on(read, range))
            return NULL;
    tl_list numbered = tl_ir_numbered_ranges(ir, ranges);
    return tl_ir_tuple(ir, TL_LIST(tl_ir_substitute(ir, read, ranges, numbered),
                                   tl_ir_tuple(ir, numbered), tl_ix(ir, c->group->ranges.count)));
}

static tl_node *shift_state(tl_ir *ir, tl_node *node, void *by)
{
    return node->op == TL_IR_STATE
               ? tl_ir_state(ir, node->type, (tl_side)node->kind, (int)node->arg + *(int *)by)
               : NULL;
}

/* One fold whose state is that of two over the same extents. */
static tl_node *paired_fold(tl_ir *ir, const tl_node *a, const tl_node *b)
{
    tl_node *first = tl_fold_combiner(a), *second = tl_fold_combiner(b);
    tl_rewriter shift = {.before = shift_state, .state = &(int){tl_identities(first).count}};
    tl_list merged = tl_sources(tl_ir_rewrite(ir, tl_merged_state_tuple(second), shift));
    tl_node *both = tl_ir_combiner(
        ir, tl_format(&ir->arena, "%s_%s", (const char *)first->data, (const char *)second->data),
        tl_ir_concat(ir, tl_identities(first), tl_identities(second)),
        tl_ir_concat(ir, tl_merged_state(first), merged));
    tl_node *elements =
        tl_ir_substitute(ir, tl_fold_elements_tuple(b), tl_bound_ranges(b), tl_bound_ranges(a));
    return tl_ir_fold(ir, both, tl_bound_ranges(a),
                      tl_ir_concat(ir, tl_fold_elements(a), tl_sources(elements)));
}

static tl_node *side_by_side(tl_ir *ir, const candidate *early, const candidate *late)
{
    tl_node *all = tl_ir_tuple(ir, tl_ir_concat(ir, tl_sources(in_ranges_of(ir, early, late)),
                                                tl_sources(late->elements)));
    if (!late->folds.count)
        return all;
    tl_node *folds[] = {
        tl_ir_substitute(ir, early->folds.at[0], early->group->ranges, late->group->ranges),
        late->folds.at[0]};
    tl_node *both = paired_fold(ir, folds[0], folds[1]);
    for (int side = 0, component = 0; side < 2; side++)
        for (int i = 0; i < tl_fold_elements(folds[side]).count; i++)
            all = tl_ir_replace_value(ir, all, tl_ir_pick(ir, folds[side], i),
                                      tl_ir_pick(ir, both, component++));
    return all;
}

/* ---- A map inside its reader ---- */

/* How many leading axes of a read are at a group's own position. -1 unless the others are ranges
 * that pass once over the rest of the tensor. */
static int own_axes(const tl_node *read, tl_list ranges)
{
    tl_list position = tl_read_position(read), dims = tl_dims(tl_read_tensor(read));
    int own = 0;
    for (int axis = 0; axis < position.count; axis++) {
        tl_node *index = position.at[axis];
        bool is_unit = tl_is_value(dims.at[axis], 1) && tl_is_value(index, 0);
        if (own == axis && (is_unit || index == ranges.at[axis]))
            own++;
        else if (!is_unit &&
                 (index->op != TL_IR_RANGE || tl_extent_of(index) != dims.at[axis] ||
                  tl_list_find(position, index) < axis || tl_list_find(ranges, index) >= 0))
            return -1;
    }
    return own;
}

static bool runs_along_memory(tl_ir *ir, const candidate *c)
{
    tl_node *last = c->group->ranges.at[c->group->ranges.count - 1];
    TL_EACH(read, TL_ITEMS(c->reads)) {
        tl_node *offset = tl_ix_flatten(ir, tl_dims(tl_read_tensor(read)), tl_read_position(read));
        tl_node *stride = tl_ix_stride(ir, offset, last);
        if (!stride || stride->lo < 0 || stride->hi > 1)
            return false;
    }
    return true;
}

typedef struct inlining {
    tl_fusion *fusion;
    const candidate *map;
    tl_nodes rows; /* for each of its results: a tile of one row, or none at all */
} inlining;

static int result_number(const candidate *c, const tl_node *tensor)
{
    for (int i = 0; i < result_count(c->group); i++)
        if (result_of(c->group, i)->node == tensor)
            return i;
    return -1;
}

static tl_node *result_at(tl_ir *ir, const inlining *in, int which, tl_list position)
{
    if (!in->rows.count)
        return tl_ir_substitute(ir, in->map->elements->src[which], in->map->group->ranges,
                                position);
    tl_node *row = in->rows.at[which];
    return tl_ir_read(ir, row, tl_list_from(position, position.count - tl_dims(row).count));
}

static tl_node *inline_result(tl_ir *ir, tl_node *node, void *state)
{
    const inlining *in = state;
    tl_node *tensor = node->op == TL_IR_READ ? tl_read_tensor(node) : NULL;
    if (!tensor)
        return tl_keep_stored(ir, node, in->fusion);
    int which = result_number(in->map, tensor);
    if (which >= 0) {
        tl_node *position = tl_ir_rewrite(ir, tl_ir_tuple(ir, tl_read_position(node)),
                                          (tl_rewriter){.before = inline_result, .state = state});
        return result_at(ir, in, which, tl_sources(position));
    }
    /* On a GPU, the reader has a copy of the row already. */
    tl_node *copied = tensor->op == TL_IR_COMPUTE && !tl_keep_stored(ir, tensor, in->fusion)
                          ? tl_element_of(tensor)
                          : NULL;
    if (!copied || copied->op != TL_IR_READ || result_number(in->map, tl_read_tensor(copied)) < 0 ||
        !tl_is_value(tl_ir_inside(ir, tensor, tl_read_position(node)), true))
        return NULL;
    return inline_result(
        ir, tl_ir_substitute(ir, copied, tl_bound_ranges(tensor), tl_read_position(node)), state);
}

/* Gives each result of the map a tile for the rest of the axes after `own`, or leaves it to be
 * computed in each pass. False if neither will do. */
static bool keep_rows(inlining *in, const candidate *reader, int own)
{
    tl_ir *ir = in->fusion->ir;
    tl_list ranges = reader->group->ranges;
    tl_node *length = tl_ix_product(ir, tl_ir_extents(ir, tl_list_from(ranges, own)));
    TL_EACH(fold, TL_ITEMS(reader->folds))
        TL_EACH(range, tl_list_from(ranges, own))
            if (tl_depends_on(fold, range))
                return false;
    if (!reader->folds.count || !runs_along_memory(ir, in->map))
        return false;
    if (!tl_is_const(length) || length->arg > in->fusion->target->costs->row_bytes /
                                                  tl_type_bytes(in->map->elements->src[0]->type))
        return tl_value_cost(ir, in->map->elements) <= in->fusion->target->costs->recomputed_work;
    TL_EACH(element, tl_sources(in->map->elements)) {
        tl_nodes along = {0};
        TL_EACH(range, tl_list_from(ranges, own))
            TL_PUSH(&ir->arena, &along, tl_ir_range(ir, range->data, tl_extent_of(range)));
        tl_list position = tl_ir_concat(ir, (tl_list){ranges.at, own}, TL_ITEMS(along));
        TL_PUSH(&ir->arena, &in->rows,
                tl_ir_compute(ir, NULL, TL_ITEMS(along),
                              tl_ir_substitute(ir, element, in->map->group->ranges, position)));
    }
    return true;
}

/* NULL if the reader would have to compute the map's elements several times over. */
static tl_node *inside_reader(merger *m, const candidate *map, const candidate *reader)
{
    tl_ir *ir = m->fusion->ir;
    tl_list ranges = reader->group->ranges;
    int own = map->folds.count || map->has_tiles ? -1 : ranges.count;
    TL_EACH(read, TL_ITEMS(reader->reads))
        if (result_number(map, tl_read_tensor(read)) >= 0 && own_axes(read, ranges) < own)
            own = own_axes(read, ranges);
    TL_EACH(read, TL_ITEMS(reader->reads))
        if (result_number(map, tl_read_tensor(read)) >= 0 && own_axes(read, ranges) != own &&
            own_axes(read, ranges) != ranges.count)
            return NULL;
    inlining in = {m->fusion, .map = map};
    if (own < 0 || (own < ranges.count && !keep_rows(&in, reader, own)))
        return NULL;
    tl_nodes elements = {0};
    for (int i = 0; i < result_count(map->group); i++)
        TL_PUSH(&ir->arena, &elements, result_at(ir, &in, i, ranges));
    tl_node *rest =
        tl_ir_rewrite(ir, reader->elements, (tl_rewriter){.before = inline_result, .state = &in});
    return tl_ir_tuple(ir, tl_ir_concat(ir, TL_ITEMS(elements), tl_sources(rest)));
}

/* ---- Choosing pairs ---- */

/* The merged group runs in the turn of the earlier, if the later's sources are there by then, or
 * else in that of the later, if nothing in between needs the earlier. NULL if neither. */
static candidate *whose_turn(const merger *m, candidate *early, candidate *late,
                             bool *is_its_source)
{
    bool is_ready = true;
    TL_EACH(read, TL_ITEMS(late->reads)) {
        const candidate *writer = tl_map_get(&m->writer_of, tl_read_tensor(read));
        *is_its_source |= writer == early;
        is_ready &= !writer || writer->turn <= early->turn;
    }
    return is_ready ? early : early->is_read ? NULL : late;
}

static void note_reader(merger *m, const tl_node *tensor)
{
    candidate *writer = tl_map_get(&m->writer_of, tensor);
    if (writer)
        writer->is_read = true;
}

static void become(merger *m, candidate *host, candidate *early, candidate *late, tl_node *elements)
{
    tl_ir *ir = m->fusion->ir;
    tl_group merged = *late->group;
    merged.result = early->group->result;
    merged.more_results = early->group->more_results;
    for (int i = 0; i < result_count(late->group); i++)
        TL_PUSH(&ir->arena, &merged.more_results, result_of(late->group, i));
    tl_head head = {.op = TL_IR_COMPUTE, .type = merged.result->node->type};
    merged.body = tl_ir_intern(
        ir, head,
        TL_LIST(tl_shape_tuple(merged.body), tl_bound_ranges_tuple(merged.body), elements));
    tl_absorb_group(m->fusion, &merged, early->group);
    late->group->body = NULL;
    *host->group = merged;
    take_apart(m, host, elements);
}

/* Returns the candidate that now does the work of both, or NULL. */
static candidate *merge(merger *m, candidate *early, candidate *late, bool are_siblings)
{
    tl_ir *ir = m->fusion->ir;
    if (!early || !early->may_merge || !early->group->body ||
        tl_shape_tuple(early->group->result->node) != tl_shape_tuple(late->group->result->node) ||
        result_count(early->group) >= MOST_RESULTS ||
        early->group->size + late->group->size > TL_GROUP_NODES)
        return NULL;
    bool is_its_source = false;
    candidate *host = whose_turn(m, early, late, &is_its_source);
    if (!host || is_its_source == are_siblings)
        return NULL;
    tl_node *elements =
        are_siblings ? side_by_side(ir, early, late) : inside_reader(m, early, late);
    if (!elements)
        return NULL;
    become(m, host, early, late, elements);
    return host;
}

/* Whether a candidate still makes a read, which a merge may have put into a tile. */
static bool makes_read(tl_ir *ir, const candidate *c, const tl_node *key)
{
    TL_EACH(read, TL_ITEMS(c->shareable))
        if (key_of(ir, c, read) == key)
            return true;
    return false;
}

static candidate *merge_with_any(merger *m, candidate *late)
{
    tl_ir *ir = m->fusion->ir;
    TL_EACH(read, TL_ITEMS(late->shareable)) {
        const tl_fusion_tensor *source =
            read->op == TL_IR_READ ? tl_map_get(&m->fusion->tensors, tl_read_tensor(read)) : NULL;
        bool is_needed_anyway = source && (source->output >= 0 || source->feeds_update);
        for (int i = 1; source && i < source->sites.count; i++)
            is_needed_anyway |= source->sites.at[i].group != source->sites.at[0].group;
        candidate *host = is_needed_anyway
                              ? merge(m, tl_map_get(&m->writer_of, source->node), late, false)
                              : NULL;
        tl_node *key = host ? NULL : key_of(ir, late, read);
        candidate *sibling = key ? tl_map_get(&m->reader_of, key) : NULL;
        host = sibling && makes_read(ir, sibling, key) ? merge(m, sibling, late, true) : host;
        if (host)
            return host;
    }
    return late;
}

static void take_turn(merger *m, tl_group *group, int turn)
{
    tl_ir *ir = m->fusion->ir;
    const tl_fusion_tensor *result = group->result;
    candidate *c = TL_NEW(&ir->arena, candidate, 1);
    *c = (candidate){group, turn,
                     .may_merge = result->node->op == TL_IR_COMPUTE && !group->has_contraction &&
                                  !group->has_stages && !tl_is_setup(result) &&
                                  !result->is_in_pieces && result->output < m->fusion->first_fault};
    if (group->body)
        take_apart(m, c, tl_ir_tuple(ir, TL_LIST(tl_element_of(group->body))));
    c = c->may_merge ? merge_with_any(m, c) : c;

    TL_EACH(value, c->may_merge ? TL_ITEMS(c->shareable) : TL_NO_NODES) {
        tl_node *key = key_of(ir, c, value);
        if (key)
            tl_map_put(&ir->arena, &m->reader_of, key, c);
    }
    TL_EACH(read, TL_ITEMS(c->reads))
        note_reader(m, tl_read_tensor(read));
    tl_nodes sources =
        result->node->op == TL_IR_UPDATE ? tl_update_sources(ir, result->node) : (tl_nodes){0};
    TL_EACH(source,
            group->communicates ? TL_LIST(tl_collective_source(result->node)) : TL_ITEMS(sources))
        note_reader(m, source);
    for (int i = 0; i < result_count(c->group); i++)
        tl_map_put(&ir->arena, &m->writer_of, result_of(c->group, i)->node, c);
}

void tl_merge_groups(tl_fusion *f)
{
    merger m = {.fusion = f};
    for (int i = f->groups.count - 1; i >= 0; i--)
        if (f->groups.at[i]->body || f->groups.at[i]->communicates)
            take_turn(&m, f->groups.at[i], f->groups.count - i);
}
