/* Which matrices are computed again by each fold that reads them, as in attention's gradient.
 *
 * A contraction of two lists of short vectors gives a matrix of all their pairs, and maps of that
 * give more. Such a *family* takes memory that grows with the square of its sources. If only folds
 * read it, none of it need be stored: stream.c gives each fold its own copy, a block at a time. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/fusion/blocks.h"
#include "lowering/fusion/state.h"

#include <math.h>

enum { SHORTEST_SIDE = 128, DEEPEST = 256, MOST_PASSES = 2 };

typedef struct family {
    struct family *joined; /* the one that stands for both, or NULL */
    bool is_needed_whole;
    int contractions; /* that read it */
    int passes;       /* the other folds that read it */
    bool has_summary; /* the result of one of those is needed outside it */
} family;

typedef struct survey {
    tl_fusion *fusion;
    tl_map family_of;  /* from a member */
    tl_map summarised; /* from a fold over a family's rows, or a map of such, to that family */
} survey;

static family *family_in(const tl_map *map, const tl_node *tensor)
{
    family *found = tl_map_get(map, tensor);
    while (found && found->joined)
        found = found->joined;
    return found;
}

static family *join(family *a, family *b)
{
    if (a && b && a != b) {
        a->is_needed_whole |= b->is_needed_whole;
        a->contractions += b->contractions;
        a->passes += b->passes;
        a->has_summary |= b->has_summary;
        b->joined = a;
    }
    return a ? a : b;
}

/* A symbolic size may be as large as its bounds allow. */
static double most_of(tl_list extents_or_ranges)
{
    double volume = 1;
    TL_EACH(item, extents_or_ranges)
        volume *= (double)(item->op == TL_IR_RANGE ? tl_extent_of(item) : item)->hi;
    return volume;
}

static tl_node *fold_of(const tl_node *tensor)
{
    bool folds = tensor->op == TL_IR_COMPUTE && tl_element_of(tensor)->op == TL_IR_PICK;
    return folds ? tl_picked_fold(tl_element_of(tensor)) : NULL;
}

static bool is_fixed(tl_ir *ir, tl_list ranges)
{
    return tl_is_const(tl_ix_product(ir, tl_ir_extents(ir, ranges)));
}

static bool is_matrix_of_pairs(const tl_fusion *f, const tl_node *tensor)
{
    tl_node *fold = fold_of(tensor);
    tl_contraction match;
    if (!fold || tensor->kind != TL_HINT_NONE || tl_bound_ranges(fold).count != 1 ||
        tl_innermost_fold(f->ir, fold) != fold ||
        !tl_match_contraction(f->ir, tl_bound_ranges(tensor), tl_fold_elements(fold), &match))
        return false;
    double depth = most_of(tl_bound_ranges(fold));
    /* One with a single symbolic side, as a layer's result has, is linear in that already. */
    if (is_fixed(f->ir, TL_ITEMS(match.only[0])) != is_fixed(f->ir, TL_ITEMS(match.only[1])))
        return false;
    for (int side = 0; side < 2; side++)
        if (tl_fold_elements(fold).at[0]->src[side]->is_constant ||
            most_of(TL_ITEMS(match.only[side])) <=
                fmax(f->target->costs->stored_pairs * depth, SHORTEST_SIDE))
            return false;
    return depth <= DEEPEST;
}

static bool folds_long_rows(const tl_node *fold, const tl_node *read)
{
    tl_list folded = tl_bound_ranges(fold);
    tl_node *k = folded.at[folded.count - 1];
    return tl_fold_elements(fold).count == 1 && tl_depends_on(read, k) &&
           tl_extent_of(k)->hi > SHORTEST_SIDE;
}

static tl_nodes sources_of(tl_ir *ir, tl_node *tensor)
{
    tl_nodes sources = {0};
    if (tensor->op == TL_IR_UPDATE) {
        sources = tl_update_sources(ir, tensor);
        TL_PUSH(&ir->arena, &sources, tl_update_start(tensor));
    } else if (tensor->op == TL_IR_COLLECTIVE) {
        TL_PUSH(&ir->arena, &sources, tl_collective_source(tensor));
    } else if (tensor->op == TL_IR_COMPUTE) {
        tl_nodes reads = tl_reads_in(ir, tl_element_of(tensor));
        TL_EACH(read, TL_ITEMS(reads))
            TL_PUSH(&ir->arena, &sources, tl_read_tensor(read));
    }
    return sources;
}

/* The one family that all those which a tensor reads now form, or NULL. */
static family *family_read_by(survey *s, tl_node *tensor)
{
    tl_ir *ir = s->fusion->ir;
    family *found = NULL;
    tl_nodes sources = sources_of(ir, tensor);
    TL_EACH(source, TL_ITEMS(sources))
        found = join(found, family_in(&s->family_of, source));
    if (!found)
        return NULL;
    bool suits = tensor->op == TL_IR_COMPUTE && tensor->kind == TL_HINT_NONE;
    tl_nodes reads = suits ? tl_reads_in(ir, tl_element_of(tensor)) : (tl_nodes){0};
    TL_EACH(read, TL_ITEMS(reads)) {
        tl_node *source = tl_read_tensor(read);
        if (tl_map_get(&s->family_of, source))
            suits &= tl_is_value(tl_ir_inside(ir, source, tl_read_position(read)), true) &&
                     (fold_of(tensor) ? folds_long_rows(fold_of(tensor), read)
                                      : most_of(tl_dims(tensor)) == most_of(tl_dims(source)));
    }
    found->is_needed_whole |= !suits;
    return found;
}

static void meet(survey *s, const tl_fusion_tensor *tensor)
{
    tl_ir *ir = s->fusion->ir;
    tl_node *node = tensor->node;
    family *own = family_read_by(s, node);
    bool is_member =
        own ? !fold_of(node) && node->op == TL_IR_COMPUTE : is_matrix_of_pairs(s->fusion, node);
    if (is_member) {
        own = own ? own : TL_NEW(&ir->arena, family, 1);
        own->is_needed_whole |= tensor->output >= 0;
        tl_map_put(&ir->arena, &s->family_of, node, own);
        return;
    }
    if (own && fold_of(node) && tl_is_contraction(ir, node)) {
        own->contractions++;
        return;
    }
    if (own)
        own->passes++;
    tl_nodes sources = sources_of(ir, node);
    TL_EACH(source, TL_ITEMS(sources))
        own = own ? own : family_in(&s->summarised, source);
    if (!own)
        return;
    own->has_summary |= tensor->output >= 0;
    tl_map_put(&ir->arena, &s->summarised, node, own);
}

/* With one contraction and nothing else to serve, a family is a chain, which repeats nothing. With
 * none, the repeated products would be nearly all the work. */
static bool is_recomputed(const family *f)
{
    return f && !f->is_needed_whole &&
           (f->contractions ? f->contractions > 1 || f->has_summary : f->passes <= MOST_PASSES);
}

/* A map such as a mask, which is far larger than all that it follows from. */
static void find_thin_maps(tl_fusion *f, tl_fusion_order order, tl_map *thin)
{
    for (int i = 0; i < order.count; i++) {
        tl_node *node = order.at[i]->node;
        bool is_thin = node->op == TL_IR_COMPUTE && !fold_of(node);
        tl_nodes sources = is_thin ? sources_of(f->ir, node) : (tl_nodes){0};
        TL_EACH(source, TL_ITEMS(sources))
            is_thin &= tl_map_get(thin, source) ||
                       most_of(tl_dims(source)) * SHORTEST_SIDE <= most_of(tl_dims(node));
        if (is_thin)
            tl_map_put(&f->ir->arena, thin, node, node);
    }
}

void tl_choose_recomputed(tl_fusion *f, tl_fusion_order order)
{
    survey s = {.fusion = f};
    tl_map thin = {0};
    for (int i = 0; i < order.count && f->target->costs->stored_pairs; i++)
        if (s.family_of.count || is_matrix_of_pairs(f, order.at[i]->node))
            meet(&s, order.at[i]);
    if (!s.family_of.count)
        return;
    find_thin_maps(f, order, &thin);
    for (int i = order.count - 1; i >= 0; i--) {
        tl_fusion_tensor *tensor = order.at[i];
        tensor->is_recomputed |= is_recomputed(family_in(&s.family_of, tensor->node));
        tl_nodes sources = sources_of(f->ir, tensor->node);
        TL_EACH(node, TL_ITEMS(sources)) {
            tl_fusion_tensor *source = tl_map_get(&f->tensors, node);
            tensor->streams |=
                fold_of(tensor->node) && is_recomputed(family_in(&s.family_of, node));
            source->is_recomputed |=
                tensor->is_recomputed && !fold_of(tensor->node) && tl_map_get(&thin, node);
        }
    }
}
