/* Extents, axes and broadcasting. */
#include "frontend/dsl/builder.h"
#include "support/integer.h"
#include "support/limits.h"

#include <inttypes.h>

enum { SLOT_BITS = 24, CHECK_BITS = 37 };

/* A handle is its slot under a hash of slot and context. So arithmetic on a handle gives neither a
 * size nor another handle, and a handle means nothing to another context. */
static tl_extent handle_of_slot(const tl_context *cx, int64_t slot)
{
    uint64_t hash = ((uintptr_t)cx + ((uint64_t)slot << 1) + 1) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    int64_t check = (int64_t)(hash >> (64 - CHECK_BITS)) | (int64_t)1 << CHECK_BITS;
    return -(check << SLOT_BITS | slot);
}

tl_extent tl_extent_handle(tl_request *r, tl_node *extent)
{
    if (tl_is_const(extent))
        return extent->arg;
    tl_context *cx = r->cx;
    int slot = tl_map_get_int(&cx->extent_slots, extent);
    if (slot < 0) {
        slot = cx->extents.count;
        if (slot >> SLOT_BITS)
            tl_refuse(r, TL_ERR_UNSUPPORTED, "the context has too many symbolic extents");
        TL_PUSH(&r->ir->arena, &cx->extents, extent);
        tl_map_put_int(&r->ir->arena, &cx->extent_slots, extent, slot);
    }
    return handle_of_slot(cx, slot);
}

tl_node *tl_handle_node(const tl_context *cx, int64_t number)
{
    int64_t slot = (int64_t)(-(uint64_t)number % (1 << SLOT_BITS));
    bool is_handle = slot < cx->extents.count && number == handle_of_slot(cx, slot);
    return is_handle ? cx->extents.at[slot] : NULL;
}

tl_node *tl_extent_node(tl_request *r, tl_extent extent)
{
    if (extent >= 0 && extent <= TL_INDEX_LIMIT)
        return tl_ix(r->ir, extent);
    tl_node *symbolic = tl_handle_node(r->cx, extent);
    if (symbolic)
        return symbolic;
    if (extent < 0 && extent >= -TL_INDEX_LIMIT)
        tl_refuse(r, TL_ERR_SHAPE, "the extent %" PRId64 " is negative", extent);
    tl_refuse(r, TL_ERR_SHAPE,
              "%" PRId64 " is neither a size up to 2^48 nor a symbolic extent of this context; "
              "for arithmetic on symbolic extents, see tl_extent_value",
              extent);
}

tl_axes tl_shape_dims(tl_request *r, tl_shape shape)
{
    tl_check_array(r, "extent", shape.at, shape.count);
    tl_check_rank(r, shape.count);
    tl_axes dims = {.count = shape.count};
    for (int axis = 0; axis < shape.count; axis++)
        dims.at[axis] = tl_extent_node(r, shape.at[axis]);
    return dims;
}

void tl_check_rank(tl_request *r, int rank)
{
    if (rank > TL_MAX_RANK)
        tl_refuse(r, TL_ERR_SHAPE, "%d axes are more than the %d that a tensor can have", rank,
                  TL_MAX_RANK);
}

void tl_check_size(tl_request *r, tl_type type, tl_list dims)
{
    TL_EACH(extent, dims)
        if (extent->depth > TL_DEEPEST_EXTENT)
            tl_refuse(
                r, TL_ERR_UNSUPPORTED,
                "the formula for a symbolic size nests more than %d deep; give its symbols fixed sizes",
                TL_DEEPEST_EXTENT);
    /* An empty axis counts as 1, because the other axes' strides must still be in range. */
    int64_t bytes = tl_type_bytes(type);
    TL_EACH(extent, dims)
        if (__builtin_mul_overflow(bytes, tl_max64(extent->lo, 1), &bytes) ||
            bytes > TL_INDEX_LIMIT)
            tl_refuse(r, TL_ERR_SHAPE, "%s%s is too large: a tensor spans at most 2^48 bytes",
                      tl_type_name(type), tl_describe_dims(r, dims));
}

int tl_axis_of(tl_request *r, tl_node *x, int64_t axis)
{
    int rank = tl_rank(x);
    if (axis < -rank || axis >= rank)
        tl_refuse(r, TL_ERR_ARGUMENT, "%s has no axis %" PRId64, tl_describe(r, x), axis);
    return (int)(axis < 0 ? axis + rank : axis);
}

/* An extent that cannot exceed 1, such as that of x[-1:], is more likely 1 than the other. */
tl_node *tl_broadcast_extent(tl_request *r, tl_node *a, tl_node *b)
{
    tl_node *one = tl_ix(r->ir, 1);
    if (a == b || a == one || b == one)
        return a == one ? b : a;
    if (a->hi == 1 || b->hi == 1)
        return a->hi == 1 ? (tl_agree(r, a, one) ? b : NULL) : (tl_agree(r, b, one) ? a : NULL);
    return tl_agree(r, a, b);
}

static _Noreturn void refuse_broadcast(tl_request *r, tl_node *a, tl_node *b, int from_end)
{
    tl_node *in_a = tl_dims(a).at[tl_rank(a) - from_end];
    tl_node *in_b = tl_dims(b).at[tl_rank(b) - from_end];
    tl_refuse(r, TL_ERR_SHAPE, "%s and %s do not broadcast: axis -%d has sizes %s and %s%s",
              tl_describe(r, a), tl_describe(r, b), from_end, tl_show(r->ir, in_a),
              tl_show(r->ir, in_b),
              tl_is_const(in_a) && tl_is_const(in_b) ? "" : ", which may differ");
}

tl_axes tl_broadcast(tl_request *r, tl_list operands, int skipped)
{
    tl_axes dims = {.count = 0};
    TL_EACH(x, operands)
        dims.count = (int)tl_max64(dims.count, tl_rank(x) - skipped);

    for (int axis = 0; axis < dims.count; axis++) {
        int from_end = dims.count - axis + skipped;
        tl_node *extent = tl_ix(r->ir, 1), *decider = operands.at[0];
        TL_EACH(x, operands) {
            if (tl_rank(x) < from_end)
                continue;
            tl_node *joint = tl_broadcast_extent(r, extent, tl_dims(x).at[tl_rank(x) - from_end]);
            if (!joint)
                refuse_broadcast(r, decider, x, from_end);
            if (joint != extent)
                decider = x;
            extent = joint;
        }
        dims.at[axis] = extent;
    }
    return dims;
}

void tl_check_broadcasts_to(tl_request *r, tl_node *x, tl_list dims)
{
    int added = dims.count - tl_rank(x);
    bool fits = added >= 0;
    for (int axis = added; fits && axis < dims.count; axis++) {
        tl_node *own = tl_dims(x).at[axis - added];
        bool repeats = own != dims.at[axis] && own->hi == 1;
        fits = tl_agree(r, own, repeats ? tl_ix(r->ir, 1) : dims.at[axis]);
    }
    if (!fits)
        tl_refuse(r, TL_ERR_SHAPE, "%s does not broadcast to %s", tl_describe(r, x),
                  tl_describe_dims(r, dims));
}

void tl_check_per_channel(tl_request *r, tl_node *values, tl_node *x, int axis)
{
    tl_node *channels = tl_dims(x).at[axis];
    if (tl_rank(values) > 1 ||
        (tl_rank(values) == 1 && !tl_agree(r, tl_dims(values).at[0], channels)))
        tl_refuse(r, TL_ERR_SHAPE, "%s must hold one value for each of the %s channels of %s",
                  tl_describe(r, values), tl_show(r->ir, channels), tl_describe(r, x));
}

tl_node *tl_record(tl_request *r, tl_type type, tl_list dims, tl_list inputs, tl_list attributes)
{
    tl_check_size(r, type, dims);
    return tl_make_call(r->ir, r->op, type, dims, inputs, attributes);
}
