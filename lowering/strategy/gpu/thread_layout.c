/* Tiles that the threads of a block distribute among themselves, or copy together. */
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/strategy/gpu/gpu.h"
#include "support/integer.h"

enum { COPIES_IN_FLIGHT = 8 };

void tl_add_mode(tl_thread_layout *layout, tl_mode_kind kind, int64_t extent)
{
    if (extent > 1)
        layout->at[layout->count++] = (tl_mode){kind, extent, TL_NO_LOOP};
}

int64_t tl_layout_size(const tl_thread_layout *layout)
{
    int64_t size = 1;
    for (int i = 0; i < layout->count; i++)
        size *= layout->at[i].extent;
    return size;
}

int tl_distribute(tl_schedule *s, int loop, tl_thread_layout *layout)
{
    int64_t size = tl_layout_size(layout);
    bool is_whole = tl_is_value(tl_extent_of(tl_schedule_range(s, loop)), size);
    tl_split whole = is_whole ? (tl_split){TL_NO_LOOP, loop} : tl_split_loop(s, loop, size);
    for (int i = 0; i < layout->count; i++) {
        size /= layout->at[i].extent;
        tl_split parts =
            size > 1 ? tl_split_loop(s, whole.inner, size) : (tl_split){whole.inner, TL_NO_LOOP};
        layout->at[i].loop = parts.outer;
        whole.inner = parts.inner;
    }
    return whole.outer;
}

tl_loops tl_mode_loops(tl_schedule *s, const tl_thread_layout *layout, tl_mode_kind kind)
{
    tl_loops loops = {0};
    for (int i = 0; i < layout->count; i++)
        if (layout->at[i].kind == kind && layout->at[i].loop != TL_NO_LOOP)
            TL_PUSH(&s->ir->arena, &loops, layout->at[i].loop);
    return loops;
}

tl_thread_layout tl_copy_of_layout(const tl_schedule *s, tl_thread_layout layout)
{
    for (int i = 0; i < layout.count; i++)
        if (layout.at[i].kind == TL_MODE_REGISTERS)
            layout.at[i].loop = tl_copy_of(s, layout.at[i].loop);
    return layout;
}

static tl_loops both_mode_loops(tl_schedule *s, const tl_thread_layout *rows,
                                const tl_thread_layout *columns, tl_mode_kind kind)
{
    return tl_join_loops(s, tl_mode_loops(s, rows, kind), tl_mode_loops(s, columns, kind));
}

int tl_arrange_layouts(tl_schedule *s, tl_loops outer, const tl_thread_layout *rows,
                       const tl_thread_layout *columns)
{
    tl_loops threads = tl_join_loops(s, both_mode_loops(s, rows, columns, TL_MODE_WARPS),
                                     both_mode_loops(s, rows, columns, TL_MODE_LANES));
    outer = tl_join_loops(s, outer, threads);
    tl_reorder_loops(s,
                     tl_join_loops(s, outer, both_mode_loops(s, rows, columns, TL_MODE_REGISTERS)));
    for (int i = 0; i < threads.count; i++)
        tl_mark_loop(s, threads.at[i], TL_LOOP_THREAD);
    return tl_last_loop(outer);
}

void tl_unroll_layout(tl_schedule *s, const tl_thread_layout *layout, bool is_stored)
{
    for (int i = 0; i < layout->count; i++) {
        bool are_neighbours = is_stored && i == layout->count - 1;
        if (layout->at[i].kind == TL_MODE_REGISTERS)
            tl_mark_loop(s, layout->at[i].loop, are_neighbours ? TL_LOOP_VECTOR : TL_LOOP_UNROLLED);
    }
}

/* The longest aligned runs in which a tile's reads advance with a loop. */
static int64_t copy_width(const tl_schedule *s, int tile, int loop, const tl_target *target)
{
    tl_ir *ir = s->ir;
    tl_node *nest = tl_schedule_nest(s, tile), *range = tl_schedule_range(s, loop);
    int64_t width =
        tl_gcd(target->vector_bytes / tl_type_bytes(tl_nest_open(nest).values.at[0]->type),
               tl_trips(s, loop));
    tl_nodes parts = tl_local_nodes(ir, nest);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op != TL_IR_READ || !tl_depends_on(part, range))
            continue;
        tl_node *offset = tl_ix_flatten(ir, tl_dims(tl_read_tensor(part)), tl_read_position(part));
        width = tl_ix_stride(ir, offset, range) == tl_ix(ir, 1)
                    ? tl_gcd(width, tl_ix_multiple(tl_ix_sub(ir, offset, range)))
                    : 1;
    }
    return width;
}

void tl_copy_together(tl_schedule *s, int tile, tl_loops rows, tl_loops columns, int64_t gap_bytes,
                      int64_t threads, const tl_target *target)
{
    rows = tl_copies_of(s, rows);
    columns = tl_copies_of(s, columns);
    int bytes = tl_type_bytes(tl_nest_open(tl_schedule_nest(s, tile)).values.at[0]->type);
    if (rows.count && columns.count)
        tl_skew_tile(s, columns.at[0], tl_div_up(gap_bytes, bytes));
    int row = tl_fuse_loops(s, rows), column = tl_fuse_loops(s, columns);
    if (column != TL_NO_LOOP)
        column = tl_take_inner(s, column, copy_width(s, tile, column, target), TL_LOOP_VECTOR);
    int rest = tl_take_inner(s, tl_fuse_loops(s, TL_LOOPS(row, column)), threads, TL_LOOP_THREAD);
    tl_take_inner(s, rest, tl_min64(tl_trips(s, rest), COPIES_IN_FLIGHT), TL_LOOP_UNROLLED);
}
