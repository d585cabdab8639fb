#include "lowering/loops/gpu/tma.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/estimate.h"

enum { MOST_AXES = 5, MOST_ROWS = 256, GRAIN_BYTES = 16 };

static tl_node *at_corner(tl_ir *ir, tl_node *node, tl_node *row, tl_node *column)
{
    return tl_ir_substitute(ir, node, TL_LIST(row, column), TL_LIST(tl_ix(ir, 0), tl_ix(ir, 0)));
}

static bool has_stride(tl_ir *ir, tl_node *index, tl_node *range, int64_t stride)
{
    return tl_ix_stride(ir, index, range) == tl_ix(ir, stride);
}

/* An axis that a loop cannot leave may join the one before it, which undoes a fusion of loops. */
static void merge_axes(tl_ir *ir, tl_list extents, tl_list indices, tl_node *row, tl_nodes *dims,
                       tl_nodes *position)
{
    for (int axis = 0; axis < indices.count; axis++) {
        tl_node *index = indices.at[axis], *dim = extents.at[axis];
        int last = position->count - 1;
        bool is_digit =
            last >= 0 && tl_depends_on(position->at[last], row) && tl_depends_on(index, row);
        bool stays_inside =
            index->lo >= 0 && tl_ix_prove_le(ir, tl_ix_affine(ir, 1, index, 1), dim);
        if (is_digit && stays_inside && axis + 1 < indices.count) {
            position->at[last] = tl_ix_add(ir, tl_ix_mul(ir, position->at[last], dim), index);
            dims->at[last] = tl_ix_mul(ir, dims->at[last], dim);
        } else {
            TL_PUSH(&ir->arena, position, index);
            TL_PUSH(&ir->arena, dims, dim);
        }
    }
}

static bool depends_on_data(tl_ir *ir, tl_list position)
{
    tl_nodes parts = tl_ir_postorder(ir, tl_ir_tuple(ir, position), NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if (tl_is_tensor(part))
            return true;
    return false;
}

/* Coordinates have 32 bits. A run refuses symbolic sizes that outgrow them. */
static bool fits_coordinate(tl_ir *ir, tl_node *index)
{
    return index->lo >= INT32_MIN && tl_estimate(ir, index) <= INT32_MAX;
}

const char *tl_find_tma_tile(tl_ir *ir, tl_node *buffer, tl_list indices, tl_node *row,
                             tl_node *column, tl_tma_tile *tile)
{
    if (!(tl_is_half(buffer->type) || buffer->type == TL_I8 || buffer->type == TL_U8) ||
        depends_on_data(ir, indices))
        return "f16, bf16, i8 or u8 elements, at places that do not depend on data";
    int64_t bytes = tl_type_bytes(buffer->type), rows = tl_extent_of(row)->arg;
    if (!tl_is_value(tl_extent_of(column), TL_TMA_ROW_BYTES / bytes) || rows > MOST_ROWS ||
        rows % 8)
        return "rows of 128 bytes, in a multiple of 8 up to 256";

    tl_nodes dims = {0}, position = {0}, sides = {0};
    merge_axes(ir, tl_dims(buffer), indices, row, &dims, &position);
    int last = position.count - 1, row_axes = 0;
    bool is_tile = last >= 1 && last < MOST_AXES;
    for (int axis = 0; is_tile && axis <= last; axis++) {
        tl_node *index = position.at[axis];
        bool has_rows = axis < last && has_stride(ir, index, row, 1);
        is_tile = has_stride(ir, index, column, axis == last) &&
                  has_stride(ir, index, row, has_rows) && fits_coordinate(ir, dims.at[axis]) &&
                  fits_coordinate(ir, index);
        row_axes += has_rows;
        TL_PUSH(&ir->arena, &sides,
                axis == last ? tl_extent_of(column) : tl_ix(ir, has_rows ? rows : 1));
    }
    if (!is_tile || row_axes != 1)
        return "an access of at most 5 axes, that steps by 1 along the last and along one other";

    tile->position = TL_ITEMS(position);
    tile->start = tl_sources(at_corner(ir, tl_ir_tuple(ir, TL_ITEMS(position)), row, column));
    if (tl_ix_multiple(dims.at[last]) * bytes % GRAIN_BYTES ||
        tl_ix_multiple(tile->start.at[last]) * bytes % GRAIN_BYTES)
        return "rows that start on multiples of 16 bytes";
    tl_node *shape = tl_ir_tuple(ir, TL_ITEMS(dims));
    tile->view =
        tl_ir_intern(ir, (tl_head){.op = TL_IR_VIEW, .type = buffer->type, .data = buffer->data},
                     TL_LIST(buffer, shape, tl_ir_tuple(ir, TL_ITEMS(sides))));
    return NULL;
}

const char *tl_match_tma_tile(tl_ir *ir, tl_node *value, tl_node *row, tl_node *column,
                              tl_tma_tile *tile)
{
    if (value->op != TL_IR_READ || tl_read_tensor(value)->op != TL_IR_BUFFER ||
        value->reads_mutable)
        return "a plain read of a parameter";
    return tl_find_tma_tile(ir, tl_read_tensor(value), tl_read_position(value), row, column, tile);
}

tl_node *tl_build_tma_load(tl_ir *ir, const tl_nest *nest, tl_list loops, tl_node *shared)
{
    tl_node *row = loops.at[0], *column = loops.at[loops.count - 1];
    tl_node *offset = tl_ix_flatten(ir, nest->shape, nest->position);
    int64_t bytes = tl_type_bytes(shared->type);
    bool fills_tile =
        nest->space == TL_SPACE_SHARED && !nest->guards.count &&
        has_stride(ir, offset, column, 1) &&
        has_stride(ir, offset, row, TL_TMA_ROW_BYTES / bytes) &&
        tl_ix_multiple(at_corner(ir, offset, row, column)) * bytes % TL_TMA_ALIGNMENT == 0 &&
        tl_ix_product(ir, nest->shape) == tl_ix_product(ir, tl_ir_extents(ir, nest->loops));
    TL_EACH(range, nest->loops)
        fills_tile &= tl_loop_kind_of(range) <= TL_LOOP_UNROLLED || range == row || range == column;

    tl_tma_tile tile = {0};
    const char *need = loops.count != 2 || tl_loop_kind_of(column) != TL_LOOP_TMA
                           ? "one more inside it, and no other loop"
                       : !fills_tile
                           ? "a shared tile that its loops fill in order, with no gap or guard"
                           : tl_match_tma_tile(ir, nest->values.at[0], row, column, &tile);
    if (need)
        tl_raise(&ir->arena, TL_ERR_ARGUMENT, "schedule: the tma loop %s needs %s",
                 (const char *)row->data, need);
    tl_node *to = at_corner(ir, tl_ir_address(ir, shared, nest->position), row, column);
    return tl_ir_call(ir, TL_INTRINSIC_TMA_LOAD,
                      tl_ir_concat(ir, TL_LIST(to, tile.view), tile.start));
}
