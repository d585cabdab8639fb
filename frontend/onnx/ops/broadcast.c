#include "frontend/onnx/ops/broadcast.h"

#include "frontend/dsl/builder.h"
#include "frontend/onnx/importer.h"
#include "frontend/onnx/ops/formula.h"
#include "ir/core/walk.h"

static bool is_maximum(tl_node *node, void *state)
{
    (void)state;
    return node->op == TL_IR_MAX;
}

/* Such as the length of a slice whose bounds come from data, or from a loop's count. */
static bool is_clamped_in_each_run(tl_ir *ir, tl_node *extent)
{
    return tl_mentions(ir, extent, TL_IR_MIN) && tl_last_computed_symbol(ir, extent);
}

/* A size of an input, what such sizes broadcast to, or one that only a run can tell. Any other,
 * such as past + new, stays equal to the size that it meets, since the simplifier lives on those
 * equalities. */
static bool is_free(tl_ir *ir, tl_node *extent)
{
    tl_nodes parts = tl_ir_postorder(ir, extent, is_maximum, NULL);
    bool is_all_symbols = true;
    TL_EACH(part, TL_ITEMS(parts))
        is_all_symbols &= part->op == TL_IR_MAX || part->op == TL_IR_SYMBOL;
    TL_VEC_RELEASE(&ir->arena, &parts);
    return is_all_symbols || is_clamped_in_each_run(ir, extent);
}

static bool is_plain(tl_ir *ir, tl_node *extent)
{
    return tl_is_const(extent) || is_free(ir, extent);
}

/* What two sizes broadcast to, or NULL to leave that to the DSL. */
static tl_node *joint_extent(tl_ir *ir, tl_node *a, tl_node *b)
{
    if (a == b || tl_is_value(a, 1) || tl_is_value(b, 1))
        return tl_is_value(a, 1) ? b : a;
    if (!is_plain(ir, a) || !is_plain(ir, b) || (tl_is_const(a) && tl_is_const(b)))
        return NULL;
    if (tl_is_const(a) || tl_is_const(b))
        return tl_is_const(a) ? a : b;
    tl_node *longer = tl_ix_max(ir, a, b);
    if (!tl_last_computed_symbol(ir, longer))
        return longer;
    /* Data often selects nothing, and 0 with 1 gives 0. */
    return tl_ix_mul(ir, longer, tl_ix_min(ir, tl_ix_min(ir, a, b), tl_ix(ir, 1)));
}

static tl_node *distance(tl_ir *ir, tl_node *a, tl_node *b)
{
    return tl_ix_max(ir, tl_ix_sub(ir, a, b), tl_ix_sub(ir, b, a));
}

/* x with one axis as long as `extent`. Past its own end it repeats its last element, or is 0. */
static tl_node *with_extent(tl_ir *ir, tl_node *x, int axis, tl_node *extent, bool repeats)
{
    tl_axes dims = tl_axes_of(tl_dims(x));
    dims.at[axis] = extent;
    tl_axes to = tl_axis_ranges(ir, TL_ITEMS(dims)), from = to;
    if (repeats)
        from.at[axis] = tl_ix_min(ir, to.at[axis], tl_ix_affine(ir, 1, tl_dims(x).at[axis], -1));
    return tl_ir_compute(ir, NULL, TL_ITEMS(to), tl_ir_read(ir, x, TL_ITEMS(from)));
}

static void record_stretch(tl_request *r, tl_node *own, tl_node *extent)
{
    tl_onnx_importer *importer = r->answer;
    for (int i = 0; i < importer->stretches.count; i++)
        if (importer->stretches.at[i].from == own && importer->stretches.at[i].to == extent)
            return;
    TL_PUSH(&importer->arena, &importer->stretches, {own, extent});
}

/* Input 0, with the request's axis repeated up to the one extent in its list. */
static tl_node *build_stretch(tl_request *r)
{
    tl_ir *ir = r->ir;
    tl_node *x = r->inputs.at[0], *own = tl_dims(x).at[r->axis];
    tl_node *extent = tl_extent_node(r, r->ints.at[0]);
    if (!is_free(ir, own) || !is_plain(ir, extent))
        return x;
    tl_node *miss = tl_ix_min(ir, distance(ir, own, tl_ix(ir, 1)), distance(ir, own, extent));
    TL_REQUIRE(r, tl_ix_affine(ir, -1, miss, 0), "the size %s must be 1 or %s", tl_show(ir, own),
               tl_show(ir, extent));
    record_stretch(r, own, extent);
    return with_extent(ir, x, r->axis, extent, true);
}

static tl_tensor *stretch(tl_onnx_call *call, tl_tensor *x, int axis, tl_extent extent)
{
    if (!x || extent == 1 || extent == tl_dim(call->cx, x, axis))
        return x;
    return tl_build(call->cx, build_stretch,
                    (tl_request){.name = tl_onnx_node_title(call->arena, call->node),
                                 .inputs = TL_LIST(x),
                                 .axis = axis,
                                 .ints = TL_SHAPE(extent),
                                 .answer = call->importer});
}

/* Of the inputs' axes that lie the request's `axis` from the end. */
static tl_node *build_joint_extent(tl_request *r)
{
    tl_node *joint = tl_ix(r->ir, 1);
    TL_EACH(x, r->inputs)
        if (joint && tl_rank(x) >= r->axis)
            joint = joint_extent(r->ir, joint, tl_dims(x).at[tl_rank(x) - r->axis]);
    *(tl_extent *)r->answer = joint ? tl_extent_handle(r, joint) : 1;
    return NULL;
}

static tl_tensor **copy_of(tl_onnx_call *call, tl_list tensors)
{
    tl_tensor **copy = TL_NEW(call->arena, tl_tensor *, tensors.count);
    for (int k = 0; k < tensors.count; k++)
        copy[k] = tensors.at[k];
    return copy;
}

tl_list tl_onnx_broadcast(tl_onnx_call *call, tl_list operands, int skipped)
{
    tl_tensor **views = copy_of(call, operands);
    int rank = 0;
    TL_EACH(x, operands)
        rank = tl_rank(x) > rank ? tl_rank(x) : rank;
    for (int from_end = skipped + 1; from_end <= rank; from_end++) {
        tl_extent joint = 1;
        tl_build(call->cx, build_joint_extent,
                 (tl_request){
                     .name = "broadcast", .inputs = operands, .axis = from_end, .answer = &joint});
        for (int k = 0; k < operands.count; k++)
            if (tl_rank(views[k]) >= from_end)
                views[k] = stretch(call, views[k], tl_rank(views[k]) - from_end, joint);
    }
    return (tl_list){views, operands.count};
}

tl_tensor *tl_onnx_broadcast_to(tl_onnx_call *call, tl_tensor *x, tl_shape shape)
{
    for (int from_end = 1; from_end <= tl_rank(x) && from_end <= shape.count; from_end++)
        x = stretch(call, x, tl_rank(x) - from_end, shape.at[shape.count - from_end]);
    return x;
}

/* ---- Concatenation ---- */

/* Input 0, with the shape of input 1 on all but the request's axis. */
static tl_node *build_aligned_piece(tl_request *r)
{
    tl_ir *ir = r->ir;
    tl_node *piece = r->inputs.at[0], *length = tl_dims(piece).at[r->axis];
    for (int d = 0; d < tl_rank(piece); d++) {
        tl_node *own = tl_dims(piece).at[d], *wanted = tl_dims(r->inputs.at[1]).at[d];
        if (d == r->axis || own == wanted || !is_plain(ir, own) || !is_plain(ir, wanted))
            continue;
        TL_REQUIRE(r, tl_ix_affine(ir, -1, tl_ix_min(ir, length, distance(ir, own, wanted)), 0),
                   "the sizes %s and %s must be equal, unless %s is 0", tl_show(ir, own),
                   tl_show(ir, wanted), tl_show(ir, length));
        piece = with_extent(ir, piece, d, wanted, false);
    }
    return piece;
}

/* The shape is that of a piece that cannot be empty, or else of the last: a cache comes first. */
tl_list tl_onnx_align_pieces(tl_onnx_call *call, tl_list pieces, int axis)
{
    tl_tensor **aligned = copy_of(call, pieces), *model = pieces.at[pieces.count - 1];
    TL_EACH(piece, pieces) {
        if (tl_rank(piece) != tl_rank(model))
            return pieces;
        model = tl_dims(piece).at[axis]->lo > 0 ? piece : model;
    }
    for (int k = 0; k < pieces.count; k++)
        if (tl_dims(pieces.at[k]).at[axis]->lo == 0)
            aligned[k] = tl_build(call->cx, build_aligned_piece,
                                  (tl_request){.name = tl_onnx_node_title(call->arena, call->node),
                                               .inputs = TL_LIST(pieces.at[k], model),
                                               .axis = axis});
    return (tl_list){aligned, pieces.count};
}

/* ---- Reshapes ---- */

static bool is_other_than(tl_node *node, void *state)
{
    return node != state;
}

/* Whether a shape depends on `part` other than through `whole`. */
static bool shape_mentions(tl_request *r, tl_shape shape, const tl_node *part, tl_node *whole)
{
    bool found = false;
    for (int d = 0; d < shape.count; d++) {
        if (shape.at[d] == -1)
            continue;
        tl_node *extent = tl_extent_node(r, shape.at[d]);
        tl_nodes parts = tl_ir_postorder(r->ir, extent, is_other_than, whole);
        found |= tl_is_const(part) ? extent == part : tl_list_find(TL_ITEMS(parts), part) >= 0;
        TL_VEC_RELEASE(&r->ir->arena, &parts);
    }
    return found;
}

static bool trades(tl_request *r, tl_shape a, tl_shape b, tl_onnx_stretch s)
{
    return shape_mentions(r, a, s.from, s.to) && !shape_mentions(r, b, s.from, s.to) &&
           shape_mentions(r, b, s.to, NULL) && !shape_mentions(r, a, s.to, NULL);
}

static tl_node *equate_traded_sizes(tl_request *r)
{
    const tl_onnx_importer *importer = r->answer;
    tl_shape before = tl_shape_of(r->cx, r->inputs.at[0]);
    for (int i = 0; i < importer->stretches.count; i++) {
        tl_onnx_stretch s = importer->stretches.at[i];
        if (trades(r, before, r->ints, s) || trades(r, r->ints, before, s))
            tl_agree(r, s.from, s.to);
    }
    return NULL;
}

void tl_onnx_note_reshape(tl_onnx_call *call, tl_tensor *x, tl_shape shape)
{
    if (call->importer->stretches.count)
        tl_build(
            call->cx, equate_traded_sizes,
            (tl_request){
                .name = "reshape", .inputs = TL_LIST(x), .ints = shape, .answer = call->importer});
}
