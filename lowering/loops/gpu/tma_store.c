#include "lowering/loops/gpu/tma_store.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"

enum { WARP = 32, ROWS = 16, COLUMNS = TL_TMA_ROW_BYTES / 2, WORDS = 4 };

/* The loops that tell a warp's results apart. */
typedef struct modes {
    tl_node *h, *j, *e, *g, *t;
} modes;

static bool is_same_in_warp(const tl_node *node, modes d)
{
    TL_EACH(range, TL_LIST(d.h, d.j, d.e, d.g, d.t))
        if (tl_depends_on(node, range))
            return false;
    return true;
}

/* Whether TMA heeds a guard by itself, since it only keeps a position inside the view. */
static bool is_bound_of(tl_ir *ir, const tl_node *guard, const tl_node *view, tl_list position)
{
    for (int axis = 0; axis < position.count; axis++)
        if (guard == tl_ix_lt(ir, position.at[axis], tl_view_dims(view).at[axis]))
            return true;
    return false;
}

/* Returns NULL, or else what the nest lacks. */
static const char *match(tl_ir *ir, const tl_nest *nest, tl_node *buffer, modes d,
                         tl_tma_tile *tile)
{
    if (!tl_is_value(tl_extent_of(d.h), 2) || !tl_is_value(tl_extent_of(d.j), COLUMNS / 8) ||
        !tl_is_value(tl_extent_of(d.e), 2))
        return "an extent of 2, and loops of 8 and 2 inside it";
    if (nest->values.count != 1 || nest->values.at[0]->reads_mutable)
        return "one result, which is no update";
    if (!tl_is_half(buffer->type))
        return "f16 or bf16 elements";
    tl_node *row = tl_ir_range(ir, "row", tl_ix(ir, ROWS)),
            *column = tl_ir_range(ir, "column", tl_ix(ir, COLUMNS));
    tl_node *indices =
        tl_ir_substitute(ir, tl_ir_tuple(ir, nest->position), TL_LIST(d.h, d.g, d.j, d.t, d.e),
                         TL_LIST(tl_ix_digit(ir, row, 8, 2), tl_ix_digit(ir, row, 1, 8),
                                 tl_ix_digit(ir, column, 8, 8), tl_ix_digit(ir, column, 2, 4),
                                 tl_ix_digit(ir, column, 1, 2)));
    const char *need = tl_find_tma_tile(ir, buffer, tl_sources(indices), row, column, tile);
    if (need)
        return need;

    tl_node *position =
        tl_ir_substitute(ir, tl_ir_tuple(ir, tile->position), TL_LIST(row, column),
                         TL_LIST(tl_ix_sum(ir, 0, (tl_term[]){{8, d.h}, {1, d.g}}, 2),
                                 tl_ix_sum(ir, 0, (tl_term[]){{8, d.j}, {2, d.t}, {1, d.e}}, 3)));
    TL_EACH(guard, nest->guards)
        if (!is_same_in_warp(guard, d) && !is_bound_of(ir, guard, tile->view, tl_sources(position)))
            return "tiles that are partial only at the result's edges";
    return NULL;
}

static modes modes_of(tl_list loops, tl_node *g, tl_node *t)
{
    tl_list last = tl_list_from(loops, loops.count - 3);
    return (modes){last.at[0], last.at[1], last.at[2], g, t};
}

bool tl_suits_tma_store(tl_ir *ir, const tl_nest *nest, tl_node *g, tl_node *t)
{
    tl_node *result =
        tl_ir_buffer(ir, "result", 0, TL_SPACE_OUTPUT, nest->values.at[0]->type, nest->shape);
    return !match(ir, nest, result, modes_of(nest->loops, g, t), &(tl_tma_tile){0});
}

/* ---- Building ---- */

static tl_node *thread_loop(const tl_matrix_site *site, int64_t divisor, int64_t extent)
{
    for (const tl_thread_mode *d = site->modes.at; d < site->modes.at + site->modes.count; d++)
        if (d->divisor == divisor && tl_is_value(tl_extent_of(d->range), extent))
            return d->range;
    return NULL;
}

/* Puts the warp's results into a tile, as squares of 16. */
static tl_node *fill_tile(tl_ir *ir, const tl_matrix_site *site, modes d, tl_node *staging,
                          tl_list which)
{
    tl_node *always = tl_ir_bool(ir, true), *zero = tl_ix(ir, 0), *one = tl_ix(ir, 1);
    tl_node *square = tl_ir_range(ir, "square", tl_ix(ir, COLUMNS / 16)),
            *word = tl_ir_range(ir, "word", tl_ix(ir, WORDS));
    tl_node *pair = tl_ir_buffer(ir, "pair", ir->next_identity++, TL_SPACE_PRIVATE, TL_F32,
                                 TL_LIST(tl_extent_of(d.e)));
    tl_node *words = tl_ir_buffer(ir, "words", ir->next_identity++, TL_SPACE_PRIVATE, TL_U32,
                                  TL_LIST(tl_extent_of(word)));
    /* PACK rounds as the cast would. */
    tl_node *value = site->value;
    value = value->op == TL_IR_CAST && tl_operand(value)->type == TL_F32
                ? tl_operand(value)
                : tl_ir_cast(ir, TL_F32, value);
    value = tl_ir_substitute(
        ir, value, TL_LIST(d.h, d.j),
        TL_LIST(tl_ix_digit(ir, word, 1, 2),
                tl_ix_add(ir, tl_ix_affine(ir, 2, square, 0), tl_ix_digit(ir, word, 2, 2))));
    tl_node *compute = tl_ir_for(ir, tl_loop_kind_of(d.e), d.e,
                                 tl_ir_store(ir, pair, always, value, TL_LIST(d.e)));
    tl_node *packed = tl_ir_pack(ir, staging->type,
                                 TL_LIST(tl_ir_load(ir, pair, always, TL_LIST(zero)),
                                         tl_ir_load(ir, pair, always, TL_LIST(one))));
    tl_node *pack =
        tl_ir_seq(ir, TL_LIST(compute, tl_ir_store(ir, words, always, packed, TL_LIST(word))));

    tl_node *column =
        tl_ix_sum(ir, 0, (tl_term[]){{16, square}, {8, tl_ix_digit(ir, site->thread, ROWS, 2)}}, 2);
    tl_list place =
        tl_ir_concat(ir, which, TL_LIST(tl_ix_digit(ir, site->thread, 1, ROWS), column));
    tl_node *steps[] = {tl_ir_for(ir, TL_LOOP_UNROLLED, word, tl_ir_alloc(ir, pair, 0, pack)),
                        tl_ir_call(ir, TL_INTRINSIC_STORE_MATRICES,
                                   TL_LIST(tl_ir_address(ir, staging, place),
                                           tl_ir_address(ir, words, TL_LIST(zero))))};
    return tl_ir_for(ir, TL_LOOP_UNROLLED, square,
                     tl_ir_alloc(ir, words, 0, tl_ir_seq(ir, (tl_list){steps, TL_COUNT(steps)})));
}

/* Two tiles take turns, if the loop around them comes back to the first. */
static tl_node *tile_in_turn(tl_ir *ir, const tl_nest *nest)
{
    tl_node *around = nest->loops.at[nest->loops.count - 4];
    bool alternates =
        tl_loop_kind_of(around) == TL_LOOP_UNROLLED && tl_extent_of(around)->arg % 2 == 0;
    return alternates ? tl_ix_digit(ir, around, 1, 2) : tl_ix(ir, 0);
}

tl_node *tl_build_tma_store(tl_ir *ir, const tl_matrix_site *site)
{
    tl_node *g = thread_loop(site, 4, 8), *t = thread_loop(site, 1, 4);
    tl_tma_tile tile = {0};
    const char *need =
        site->loops.count != 3 ? "two loops inside it"
        : tl_loop_kind_of(site->loops.at[2]) > TL_LOOP_VECTOR
            ? "an innermost loop that each thread runs"
        : !g || !t ? "8 threads for rows, and inside those 4 for columns"
                   : match(ir, site->nest, site->buffer, modes_of(site->loops, g, t), &tile);
    if (need)
        tl_raise(&ir->arena, TL_ERR_ARGUMENT, "schedule: the tma loop %s needs %s",
                 (const char *)site->loops.at[0]->data, need);

    modes d = modes_of(site->loops, g, t);
    tl_node *zero = tl_ix(ir, 0), *warp_size = tl_ix(ir, WARP),
            *turn = tile_in_turn(ir, site->nest);
    tl_node *staging =
        tl_ir_buffer(ir, "results", ir->next_identity++, TL_SPACE_SHARED, site->buffer->type,
                     TL_LIST(tl_ix_div(ir, tl_extent_of(site->thread), warp_size),
                             tl_ix(ir, turn->hi + 1), tl_ix(ir, ROWS), tl_ix(ir, COLUMNS)));
    tl_list which = TL_LIST(tl_ix_div(ir, site->thread, warp_size), turn);
    tl_node *from = tl_ir_address(ir, staging, tl_ir_concat(ir, which, TL_LIST(zero, zero)));
    tl_node *leads = tl_ix_eq(ir, tl_ix_mod(ir, site->thread, warp_size), zero);
    tl_node *barrier = tl_ir_call(ir, TL_INTRINSIC_WARP_BARRIER, TL_NO_NODES);
    tl_node *steps[] = {
        tl_ir_if(ir, leads,
                 tl_ir_call(ir, TL_INTRINSIC_TMA_STORE_WAIT, TL_LIST(tl_ix(ir, turn->hi)))),
        barrier,
        fill_tile(ir, site, d, staging, which),
        tl_ir_call(ir, TL_INTRINSIC_ASYNC_FENCE, TL_NO_NODES),
        barrier,
        tl_ir_if(ir, leads,
                 tl_ir_call(ir, TL_INTRINSIC_TMA_STORE,
                            tl_ir_concat(ir, TL_LIST(from, tile.view), tile.start)))};
    tl_node *body = tl_ir_seq(ir, (tl_list){steps, TL_COUNT(steps)});

    /* A tile that is left out would break the turns, so then all earlier stores end. */
    TL_EACH(guard, site->nest->guards) {
        if (!is_same_in_warp(guard, d))
            continue;
        tl_node *drain = tl_ir_call(ir, TL_INTRINSIC_TMA_STORE_WAIT, TL_LIST(zero));
        body = tl_ir_seq(
            ir, TL_LIST(tl_ir_if(ir, guard, body), tl_ir_if(ir, tl_ir_not(ir, guard), drain)));
    }
    tl_head unguarded = {.op = TL_IR_ALLOC, .type = TL_VOID, .kind = TL_ALLOC_STAGES};
    return tl_ir_make(ir, unguarded, TL_LIST(staging, body));
}
