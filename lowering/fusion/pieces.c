/* Concatenations, whose pieces can be written straight into place:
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

/* A part of the axis, and the element there. */
typedef struct stretch {
    tl_node *start, *end, *element;
} stretch;

/* The b of  select(range < b, ...),  if it lies in the stretch; or NULL. */
static tl_node *boundary_in(tl_ir *ir, stretch s, tl_node *range)
{
    tl_node *test = s.element->op == TL_IR_SELECT ? tl_condition_of(s.element) : NULL;
    if (!test || test->op != TL_IR_LT || tl_left(test)->type != TL_INDEX ||
        !tl_depends_on(test, range))
        return NULL;
    tl_node *boundary = tl_ix_add(ir, range, tl_ix_sub(ir, tl_right(test), tl_left(test)));
    bool is_size = !boundary->free.count && !tl_reads_in(ir, boundary).count;
    return is_size && tl_ix_prove_le(ir, s.start, boundary) && tl_ix_prove_le(ir, boundary, s.end)
               ? boundary
               : NULL;
}

static tl_piece piece_of(tl_ir *ir, const tl_node *compute, int axis, stretch s)
{
    tl_list old = tl_bound_ranges(compute);
    tl_node *range = tl_ir_range(ir, old.at[axis]->data, tl_ix_sub(ir, s.end, s.start));
    tl_list ranges = tl_ir_concat(ir, (tl_list){old.at, axis},
                                  tl_ir_concat(ir, TL_LIST(range), tl_list_from(old, axis + 1)));
    tl_node *element = tl_ir_substitute(ir, s.element, TL_LIST(old.at[axis]),
                                        TL_LIST(tl_ix_add(ir, range, s.start)));
    return (tl_piece){tl_ir_compute(ir, compute->data, ranges, element), s.start};
}

/* A wide concatenation is a tree of them. If a stretch is all of a branch, that one's element. */
static tl_node *branch_in(tl_ir *ir, stretch s, tl_list ranges, int axis)
{
    tl_node *branch = s.element->op == TL_IR_READ ? tl_read_tensor(s.element) : NULL;
    if (!branch || branch->op != TL_IR_COMPUTE || tl_dims(branch).count != ranges.count ||
        tl_dims(branch).at[axis] != tl_ix_sub(ir, s.end, s.start))
        return NULL;
    tl_list own = tl_bound_ranges(branch), position = tl_read_position(s.element);
    for (int i = 0; i < ranges.count; i++)
        if (!tl_is_value(tl_ix_sub(ir, tl_ix_sub(ir, ranges.at[i], position.at[i]),
                                   i == axis ? s.start : tl_ix(ir, 0)),
                         0) ||
            (i != axis && tl_extent_of(own.at[i]) != tl_extent_of(ranges.at[i])))
            return NULL;
    stretch whole = {tl_ix(ir, 0), tl_extent_of(own.at[axis]), tl_element_of(branch)};
    return boundary_in(ir, whole, own.at[axis]) ? tl_ir_substitute(ir, whole.element, own, position)
                                                : NULL;
}

static tl_concatenation split_along(tl_ir *ir, const tl_node *compute, int axis)
{
    tl_concatenation found = {.axis = axis};
    tl_node *range = tl_bound_ranges(compute).at[axis];
    TL_VEC(stretch) left = {0};
    TL_PUSH(&ir->arena, &left,
            (stretch){tl_ix(ir, 0), tl_extent_of(range), tl_element_of(compute)});
    if (!boundary_in(ir, left.at[0], range))
        return found;
    while (left.count) {
        stretch s = left.at[--left.count];
        tl_node *branch = left.count + found.pieces.count < MOST_PIECES
                              ? branch_in(ir, s, tl_bound_ranges(compute), axis)
                              : NULL;
        s.element = branch ? branch : s.element;
        tl_node *boundary = boundary_in(ir, s, range);
        if (!boundary) {
            TL_PUSH(&ir->arena, &found.pieces, piece_of(ir, compute, axis, s));
            continue;
        }
        TL_PUSH(&ir->arena, &left, (stretch){boundary, s.end, tl_if_false(s.element)});
        TL_PUSH(&ir->arena, &left, (stretch){s.start, boundary, tl_if_true(s.element)});
    }
    return found;
}

static bool has_strides(const tl_graph *graph, int output)
{
    for (int i = 0; i < graph->strided_count; i++)
        if (graph->strided[i].is_output && graph->strided[i].which == output)
            return true;
    return false;
}

/* A piece should fill whole vectors. On a GPU it must also start on one, as every argument does. */
static bool suits(const tl_fusion *f, tl_piece piece, int axis)
{
    tl_list dims = tl_dims(piece.compute);
    int bytes = tl_type_bytes(piece.compute->type), vector = f->target->vector_bytes;
    tl_node *offset =
        tl_ix_mul(f->ir, piece.start, tl_ix_product(f->ir, tl_list_from(dims, axis + 1)));
    return tl_estimate_volume(f->ir, tl_list_from(dims, axis)) >=
               f->target->costs->shortest_piece &&
           (!f->target->is_gpu || tl_ix_multiple(offset) % (vector / bytes) == 0);
}

tl_concatenation tl_find_pieces(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    tl_concatenation found = {0}, none = {0};
    if (tl_element_of(tensor->node)->op != TL_IR_SELECT || tl_is_setup(tensor) ||
        has_strides(f->graph, tensor->output))
        return none;
    for (int axis = 0; !found.pieces.count && axis < tl_dims(tensor->node).count; axis++)
        found = split_along(f->ir, tensor->node, axis);
    for (int i = 0; i < found.pieces.count; i++)
        if (!suits(f, found.pieces.at[i], found.axis))
            return none;
    /* On a GPU, each launch more has to save one, or many masks. */
    return !f->target->is_gpu || tensor->follows_fold ||
                   found.pieces.count > f->target->costs->masked_pieces
               ? found
               : none;
}
