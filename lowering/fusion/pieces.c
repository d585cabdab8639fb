/* Concatenations and padded tensors, whose pieces can be written straight into place:
 *
 *     y[i < 5] = select(i < 2, a[i], b[i - 2])     =>     y[i < 2] = a[i]
 *                                                         y[2 + (i < 3)] = b[i]                  */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/estimate.h"
#include "lowering/fusion/state.h"

/* Concatenations of a tensor with itself would double the launches at each level. */
enum { MOST_PIECES = 1024 };

/* A place on an axis of a piece, on either side of which a condition is decided. */
typedef struct boundary {
    int axis;
    tl_node *at; /* NULL for none */
    tl_node *test;
    bool holds_before;
} boundary;

/* For  range < b  or  range >= b,  or a conjunction with one of those. */
static boundary boundary_of(tl_ir *ir, tl_list ranges, tl_node *test)
{
    while (test->op == TL_IR_AND)
        test = tl_left(test);
    int axis = test->free.count == 1 ? tl_list_find(ranges, test->free.at[0]) : -1;
    if (test->op != TL_IR_LT || tl_left(test)->type != TL_INDEX || axis < 0 ||
        tl_reads_in(ir, test).count)
        return (boundary){0};
    tl_node *range = ranges.at[axis], *margin = tl_ix_sub(ir, tl_left(test), tl_right(test));
    bool rises = tl_ix_stride(ir, margin, range) == tl_ix(ir, 1);
    tl_node *at =
        rises ? tl_ix_sub(ir, range, margin) : tl_ix_affine(ir, 1, tl_ix_add(ir, range, margin), 1);
    bool is_within = !at->free.count && tl_ix_prove_le(ir, tl_ix(ir, 0), at) &&
                     tl_ix_prove_le(ir, at, tl_extent_of(range));
    return (boundary){axis, is_within ? at : NULL, test, rises};
}

static tl_list with_item(tl_ir *ir, tl_list list, int which, tl_node *item)
{
    return tl_ir_concat(ir, (tl_list){list.at, which},
                        tl_ir_concat(ir, TL_LIST(item), tl_list_from(list, which + 1)));
}

static tl_piece side_of(tl_ir *ir, tl_piece whole, tl_node *element, boundary b, bool is_before)
{
    TL_ASSERT(&ir->arena, whole.start.at);
    tl_list ranges = tl_bound_ranges(whole.compute);
    tl_node *old = ranges.at[b.axis], *first = is_before ? tl_ix(ir, 0) : b.at;
    tl_node *range =
        tl_ir_range(ir, old->data, tl_ix_sub(ir, is_before ? b.at : tl_extent_of(old), first));
    element = tl_ir_replace_value(ir, element, b.test, tl_ir_bool(ir, is_before == b.holds_before));
    element = tl_ir_substitute(ir, element, TL_LIST(old), TL_LIST(tl_ix_add(ir, range, first)));
    return (tl_piece){
        tl_ir_compute(ir, whole.compute->data, with_item(ir, ranges, b.axis, range), element),
        with_item(ir, whole.start, b.axis, tl_ix_add(ir, whole.start.at[b.axis], first))};
}

/* The element of a tensor that a piece copies whole, if that may have pieces in turn; or NULL. */
static tl_node *element_copied(tl_ir *ir, const tl_node *piece)
{
    const tl_node *read = tl_element_of(piece), *source = tl_read_tensor(read);
    if (source->op != TL_IR_COMPUTE || source->kind != TL_HINT_NONE ||
        tl_element_of(source)->op != TL_IR_SELECT ||
        tl_shape_tuple(source) != tl_shape_tuple(piece))
        return NULL;
    return tl_ir_substitute(ir, tl_element_of(source), tl_bound_ranges(source),
                            tl_read_position(read));
}

/* A piece's element as a select among parts, where it can be put so. */
static tl_node *as_choice(tl_ir *ir, const tl_node *piece, bool splits_borders)
{
    tl_node *element = tl_element_of(piece);
    if (element->op != TL_IR_READ)
        return element;
    tl_node *inside = tl_ir_inside(ir, tl_read_tensor(element), tl_read_position(element));
    if (tl_is_value(inside, true))
        return element_copied(ir, piece) ? element_copied(ir, piece) : element;
    /* As it stands, since the simplifier would leave the select to the read. */
    return splits_borders ? tl_ir_intern(ir, (tl_head){.op = TL_IR_SELECT, .type = element->type},
                                         TL_LIST(inside, element, tl_ir_bits(ir, element->type, 0)))
                          : element;
}

static bool has_strides(const tl_graph *graph, int output)
{
    for (int i = 0; i < graph->strided_count; i++)
        if (graph->strided[i].is_output && graph->strided[i].which == output)
            return true;
    return false;
}

/* A piece should fill whole vectors. On a GPU it must also start on one, as every argument does. */
static bool suits(const tl_fusion *f, const tl_node *tensor, tl_piece piece, int axis)
{
    int bytes = tl_type_bytes(tensor->type), vector = f->target->vector_bytes;
    tl_node *offset = tl_ix_flatten(f->ir, tl_dims(tensor), piece.start);
    return tl_estimate_volume(f->ir, tl_list_from(tl_dims(piece.compute), axis)) >=
               f->target->costs->shortest_piece &&
           (!f->target->is_gpu || tl_ix_multiple(offset) % (vector / bytes) == 0);
}

tl_concatenation tl_find_pieces(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    tl_ir *ir = f->ir;
    tl_node *whole = tensor->node;
    tl_concatenation found = {0}, left = {0}, none = {0};
    bool splits_borders = whole->kind == TL_HINT_PADDED && tl_element_of(whole)->op == TL_IR_READ &&
                          tl_read_tensor(tl_element_of(whole))->op == TL_IR_COMPUTE;
    if ((tl_element_of(whole)->op != TL_IR_SELECT && !splits_borders) || tl_is_setup(tensor) ||
        has_strides(f->graph, tensor->output))
        return none;
    tl_nodes origin = {0};
    while (origin.count < tl_dims(whole).count)
        TL_PUSH(&ir->arena, &origin, tl_ix(ir, 0));
    TL_PUSH(&ir->arena, &left, (tl_piece){whole, TL_ITEMS(origin)});
    while (left.count) {
        tl_piece piece = left.at[--left.count];
        tl_node *choice = as_choice(ir, piece.compute, splits_borders);
        boundary b = choice->op == TL_IR_SELECT && left.count + found.count < MOST_PIECES
                         ? boundary_of(ir, tl_bound_ranges(piece.compute), tl_condition_of(choice))
                         : (boundary){0};
        tl_piece sides[2];
        for (int i = 0; b.at && i < 2; i++) {
            sides[i] = side_of(ir, piece, choice, b, i);
            b.at = suits(f, whole, sides[i], b.axis) ? b.at : NULL;
        }
        for (int i = 0; b.at && i < 2; i++)
            TL_PUSH(&ir->arena, &left, sides[i]);
        if (!b.at)
            TL_PUSH(&ir->arena, &found, piece);
    }
    /* On a GPU, each launch more has to save one, or many masks. */
    bool pays =
        !f->target->is_gpu || tensor->follows_fold || found.count > f->target->costs->masked_pieces;
    return found.count > 1 && pays ? found : none;
}
