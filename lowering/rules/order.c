/* Top-k and sorting. Both work on integer keys as [row, position], find positions by rising key,
 * and keep equal keys in their order.
 *
 * A short row is sorted by counting, for each key, those that come before it. A long one is sorted
 * by radix. The first few of a long one are looked for only in the blocks with the best minima. */
#include "lowering/analysis/estimate.h"
#include "lowering/rules/rule.h"
#include "lowering/shorthand.h"
#include "support/integer.h"

#include <math.h>

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };
enum { FILTER_LEVELS = 2, SHORTEST_BLOCK = 4, LONGEST_SYMBOLIC_BLOCK = 64 };

typedef struct sorter {
    tl_ir *ir;
    const tl_costs *costs;
    tl_type position_type;
} sorter;

static tl_node *rows_of(const tl_node *keys)
{
    return tl_dims(keys).at[0];
}

static tl_node *length_of(const tl_node *keys)
{
    return tl_dims(keys).at[1];
}

static tl_node *index_at(tl_ir *ir, tl_node *tensor, tl_list position)
{
    return tl_ir_cast(ir, TL_INDEX, tl_ir_read(ir, tensor, position));
}

/* Past the end of its row, a key ranks last. */
static tl_node *key_at(tl_ir *ir, tl_node *keys, tl_node *row, tl_node *i)
{
    return tl_read_padded(ir, keys, TL_LIST(row, i),
                          tl_ir_bits(ir, keys->type, tl_scalar_highest(keys->type)));
}

static tl_node *tensor_of(tl_ir *ir, tl_axes at, tl_node *element)
{
    return tl_ir_compute(ir, "sort", TL_ITEMS(at), element);
}

static tl_node *zeros(const sorter *s, tl_type type, tl_list dims)
{
    return tensor_of(s->ir, tl_axis_ranges(s->ir, dims), tl_ir_int(s->ir, type, 0));
}

/* [row, k], in which each position stands at its rank. The first of `at` is the row. */
static tl_node *place_by_rank(const sorter *s, tl_axes at, tl_node *rank, tl_node *position,
                              tl_node *k)
{
    tl_node *start = zeros(s, s->position_type, TL_LIST(tl_extent_of(at.at[0]), k));
    tl_node *placed = tl_ir_update(s->ir, "sort", start, TL_ITEMS(at), TL_LIST(at.at[0], rank),
                                   tl_ir_cast(s->ir, s->position_type, position));
    return tl_ir_with_kind(s->ir, placed, TL_UPDATE_DISTINCT);
}

static tl_node *sort_by_counting(const sorter *s, tl_node *keys, tl_node *rows, tl_node *k)
{
    tl_ir *ir = s->ir;
    tl_axes at = tl_axis_ranges(ir, TL_LIST(rows, length_of(keys)));
    tl_node *other = tl_ir_range(ir, "r", length_of(keys));
    tl_node *own = tl_ir_read(ir, keys, TL_ITEMS(at)),
            *theirs = tl_ir_read(ir, keys, TL_LIST(at.at[0], other));
    tl_node *is_earlier = less(ir, tl_ir_cast(ir, TL_I32, other), tl_ir_cast(ir, TL_I32, at.at[1]));
    tl_node *precedes = either(ir, less(ir, theirs, own),
                               tl_ir_and(ir, is_earlier, tl_ir_binary(ir, TL_IR_EQ, theirs, own)));
    tl_node *ranks = tensor_of(
        ir, at, tl_ir_reduce(ir, TL_SUM, TL_LIST(other), tl_ir_cast(ir, TL_I32, precedes)));
    at = tl_axis_ranges(ir, tl_dims(ranks));
    return place_by_rank(s, at, index_at(ir, ranks, TL_ITEMS(at)), at.at[1], k);
}

/* ---- By radix. A row is cut into chunks, as [row, chunk, i], which are counted side by side. ----
 */

/* `order` is NULL before the first pass. */
static tl_node *position_in(tl_ir *ir, tl_node *order, tl_axes at)
{
    tl_node *i = tl_ix_add(ir, tl_ix_mul(ir, at.at[1], tl_extent_of(at.at[2])), at.at[2]);
    return order ? index_at(ir, order, TL_LIST(at.at[0], i)) : i;
}

/* What fills the last chunk gets the highest digit, and so a rank past the end. */
static tl_node *digits_of(tl_ir *ir, tl_node *keys, tl_node *order, tl_list chunks, int shift)
{
    tl_axes at = tl_axis_ranges(ir, chunks);
    tl_node *key = tl_ir_read(ir, keys, TL_LIST(at.at[0], position_in(ir, order, at)));
    key = tl_ir_binary(ir, TL_IR_XOR, key, tl_ir_bits(ir, key->type, tl_scalar_lowest(key->type)));
    tl_node *digit = tl_ir_cast(ir, TL_U8, with_number(ir, TL_IR_SHR, key, shift));
    tl_node *is_real = tl_ix_lt(ir, position_in(ir, NULL, at), length_of(keys));
    return tensor_of(ir, at, tl_ir_select(ir, is_real, digit, tl_ir_int(ir, TL_U8, DIGITS - 1)));
}

/* For each chunk: how often each digit occurs, and then for each element how often its digit has
 * occurred before. An element takes two steps, to note that count and to raise it. */
static tl_node *tally(const sorter *s, tl_node *digits)
{
    tl_ir *ir = s->ir;
    tl_list dims = tl_dims(digits);
    tl_node *start =
        zeros(s, TL_I32, TL_LIST(dims.at[0], dims.at[1], tl_ix_affine(ir, 1, dims.at[2], DIGITS)));
    tl_axes at = tl_axis_ranges(ir, tl_ir_concat(ir, dims, TL_LIST(tl_ix(ir, 2))));
    tl_node *digit = index_at(ir, digits, (tl_list){at.at, 3}), *step = at.at[3];
    tl_node *count = tl_ir_read(ir, tl_ir_self(ir, start), TL_LIST(at.at[0], at.at[1], digit));
    tl_node *place = tl_ir_choose(ir, step, TL_LIST(tl_ix_affine(ir, 1, at.at[2], DIGITS), digit));
    return tl_ir_update(ir, "sort", start, TL_ITEMS(at), TL_LIST(at.at[0], at.at[1], place),
                        add(ir, count, tl_ir_cast(ir, TL_I32, step)));
}

/* [row, digit * chunks + chunk]: the rank after that chunk's last element with that digit. */
static tl_node *ends_of_runs(const sorter *s, tl_node *counts)
{
    tl_ir *ir = s->ir;
    tl_node *chunks = tl_dims(counts).at[1];
    tl_axes at = tl_axis_ranges(ir, TL_LIST(rows_of(counts), tl_ix_affine(ir, DIGITS, chunks, 0)));
    tl_node *count = tl_ir_read(
        ir, counts,
        TL_LIST(at.at[0], tl_ix_mod(ir, at.at[1], chunks), tl_ix_div(ir, at.at[1], chunks)));
    return tl_serial_scan(ir, TL_SUM, tensor_of(ir, at, tl_ir_cast(ir, s->position_type, count)),
                          1);
}

static tl_node *sort_by_radix(const sorter *s, tl_node *keys, tl_node *rows, tl_node *k)
{
    tl_ir *ir = s->ir;
    tl_node *n = length_of(keys), *order = NULL;
    tl_node *chunks = tl_ix_div_up(ir, n, tl_ix(ir, s->costs->serial_chunk));
    tl_list chunked = TL_LIST(rows, chunks, tl_ix_div_up(ir, n, chunks));
    for (int shift = 0, bits = 8 * tl_type_bytes(keys->type); shift < bits; shift += DIGIT_BITS) {
        tl_node *digits = digits_of(ir, keys, order, chunked, shift), *counts = tally(s, digits);
        tl_axes at = tl_axis_ranges(ir, chunked);
        tl_node *run =
            tl_ix_add(ir, tl_ix_mul(ir, index_at(ir, digits, TL_ITEMS(at)), chunks), at.at[1]);
        tl_node *first = tl_ir_read(ir, ends_of_runs(s, counts),
                                    TL_LIST(at.at[0], tl_ix_affine(ir, 1, run, -1)));
        tl_node *before = tl_ir_read(
            ir, counts, TL_LIST(at.at[0], at.at[1], tl_ix_affine(ir, 1, at.at[2], DIGITS)));
        tl_node *rank = add(ir, first, tl_ir_cast(ir, first->type, before));
        order = place_by_rank(s, at, tl_ir_cast(ir, TL_INDEX, rank), position_in(ir, order, at),
                              shift + DIGIT_BITS < bits ? n : k);
    }
    return order;
}

/* The first k. If only the run can tell which way suits, both are there, and one has no rows. */
static tl_node *sort(const sorter *s, tl_node *keys, tl_node *k)
{
    tl_ir *ir = s->ir;
    tl_node *rows = rows_of(keys),
            *excess = tl_ix_affine(ir, 1, length_of(keys), -s->costs->counted_sort);
    if (excess->hi <= 0 || excess->lo > 0)
        return (excess->lo > 0 ? sort_by_radix : sort_by_counting)(s, keys, rows, k);
    tl_node *long_rows =
        tl_ix_mul(ir, rows, tl_ix_min(ir, tl_ix_max(ir, excess, tl_ix(ir, 0)), tl_ix(ir, 1)));
    tl_node *short_rows = tl_ix_mul(
        ir, rows,
        tl_ix_min(ir, tl_ix_max(ir, tl_ix_affine(ir, -1, excess, 1), tl_ix(ir, 0)), tl_ix(ir, 1)));
    tl_axes at = tl_axis_ranges(ir, TL_LIST(rows, k));
    return tensor_of(ir, at,
                     add(ir, tl_ir_read(ir, sort_by_counting(s, keys, short_rows, k), TL_ITEMS(at)),
                         tl_ir_read(ir, sort_by_radix(s, keys, long_rows, k), TL_ITEMS(at))));
}

/* ---- The first few ---- */

/* About the square root of n / k, which leaves as many minima as candidates. */
static int64_t block_for(int64_t n, int64_t k)
{
    return tl_max64(tl_power_of_two_above((int64_t)sqrt((double)n / (double)k) * 3 / 4 + 1),
                    SHORTEST_BLOCK);
}

static double sorting_cost(const sorter *s, int64_t n)
{
    return (double)n * (double)tl_min64(n, s->costs->counted_sort);
}

/* Straight lines along that square root. */
static tl_node *symbolic_block_for(tl_ir *ir, tl_node *n, tl_node *k)
{
    tl_node *ratio = tl_ix_div(ir, n, k);
    tl_node *block = tl_ix_min(ir, tl_ix_affine(ir, 1, tl_ix_div(ir, ratio, tl_ix(ir, 8)), 2),
                               tl_ix_affine(ir, 1, tl_ix_div(ir, ratio, tl_ix(ir, 64)), 12));
    return tl_ix_min(ir, block, tl_ix(ir, LONGEST_SYMBOLIC_BLOCK));
}

/* The length of the blocks by which to filter; NULL if sorting everything would be as fast. */
static tl_node *filter_block(const sorter *s, tl_node *length, tl_node *wanted, int levels)
{
    if (!levels || length == wanted)
        return NULL;
    if (!tl_is_const(length))
        return levels == FILTER_LEVELS ? symbolic_block_for(s->ir, length, wanted) : NULL;
    int64_t n = length->arg, k = tl_estimate(s->ir, wanted), block = block_for(n, k);
    double cost = sorting_cost(s, n / block) + sorting_cost(s, k * block) + sorting_cost(s, k);
    return 1.5 * cost < sorting_cost(s, n) ? tl_ix(s->ir, block) : NULL;
}

static tl_node *minima_of(tl_ir *ir, tl_node *keys, tl_node *block)
{
    tl_axes at =
        tl_axis_ranges(ir, TL_LIST(rows_of(keys), tl_ix_div_up(ir, length_of(keys), block)));
    tl_node *j = tl_ir_range(ir, "r", block);
    tl_node *key = key_at(ir, keys, at.at[0], tl_ix_add(ir, tl_ix_mul(ir, at.at[1], block), j));
    return tensor_of(ir, at, tl_ir_reduce(ir, TL_MIN, TL_LIST(j), key));
}

/* Where element i of some chosen blocks came from. */
static tl_node *origin_of(tl_ir *ir, tl_node *chosen, tl_node *block, tl_node *row, tl_node *i)
{
    tl_node *which = index_at(ir, chosen, TL_LIST(row, tl_ix_div(ir, i, block)));
    return tl_ix_add(ir, tl_ix_mul(ir, which, block), tl_ix_mod(ir, i, block));
}

static tl_node *in_rising_order(const sorter *s, tl_node *values)
{
    tl_ir *ir = s->ir;
    tl_axes at = tl_axis_ranges(ir, tl_dims(values));
    tl_node *place = index_at(ir, sort(s, values, length_of(values)), TL_ITEMS(at));
    return tensor_of(ir, at, tl_ir_read(ir, values, TL_LIST(at.at[0], place)));
}

/* The first k keys lie in the k blocks whose minima come first. */
static tl_node *first_few(const sorter *s, tl_node *keys, tl_node *k, int levels)
{
    tl_ir *ir = s->ir;
    tl_node *block = filter_block(s, length_of(keys), k, levels);
    if (!block)
        return sort(s, keys, k);
    tl_node *minima = minima_of(ir, keys, block), *count = tl_ix_min(ir, k, length_of(minima));
    tl_node *chosen = in_rising_order(s, first_few(s, minima, count, levels - 1));

    tl_axes at = tl_axis_ranges(ir, TL_LIST(rows_of(keys), tl_ix_mul(ir, count, block)));
    tl_node *candidates = tensor_of(
        ir, at, key_at(ir, keys, at.at[0], origin_of(ir, chosen, block, at.at[0], at.at[1])));
    at = tl_axis_ranges(ir, TL_LIST(rows_of(keys), k));
    tl_node *winner = index_at(ir, first_few(s, candidates, k, levels - 1), TL_ITEMS(at));
    return tensor_of(
        ir, at, tl_ir_cast(ir, s->position_type, origin_of(ir, chosen, block, at.at[0], winner)));
}

/* ---- The op ---- */

/* An i32 or an i64 in the same order as a number, with the zeros equal and NaN above all. */
static tl_node *ordering_key(tl_ir *ir, tl_node *x)
{
    tl_type type = tl_type_bytes(x->type) == 8 ? TL_I64 : TL_I32;
    if (x->type == TL_U32 || x->type == TL_U64)
        return tl_ir_binary(ir, TL_IR_XOR, tl_ir_cast(ir, type, x),
                            tl_ir_bits(ir, type, tl_scalar_lowest(type)));
    if (!tl_is_float(x->type))
        return tl_ir_cast(ir, type, x);
    tl_node *magnitude = tl_ir_bitcast(ir, type, absolute(ir, x));
    tl_node *key = tl_ir_select(ir, with_number(ir, TL_IR_LT, x, 0),
                                tl_ir_unary(ir, TL_IR_NEG, magnitude), magnitude);
    return tl_ir_select(ir, is_nan(ir, x), tl_ir_bits(ir, type, tl_scalar_highest(type)), key);
}

tl_node *tl_rule_argtopk(tl_context *cx, const tl_call *call)
{
    tl_ir *ir = &cx->ir;
    int axis = (int)tl_integer_attribute(call, 0), last = call->dims.count - 1;
    tl_node *x = tl_transpose(cx, call->inputs.at[0], axis, last), *n = tl_dims(x).at[last];
    tl_axes at = tl_axis_ranges(ir, tl_dims(x)), dims = tl_axes_of(tl_dims(x));
    tl_node *key = ordering_key(ir, tl_widen(ir, tl_ir_read(ir, x, TL_ITEMS(at))));
    if (tl_integer_attribute(call, 1))
        key = tl_ir_binary(ir, TL_IR_XOR, key, tl_ir_int(ir, key->type, -1));
    tl_node *keys = tl_make_call(ir, TL_OP_RESHAPE, key->type,
                                 TL_LIST(tl_ix_product(ir, (tl_list){dims.at, last}), n),
                                 TL_LIST(tensor_of(ir, at, key)), TL_NO_NODES);

    sorter s = {ir, call->target ? call->target->costs : &tl_cpu_costs,
                n->hi < INT32_MAX / 2 ? TL_I32 : TL_I64};
    dims.at[last] = call->dims.at[axis];
    tl_node *first = first_few(&s, keys, dims.at[last], FILTER_LEVELS);
    first =
        tl_make_call(ir, TL_OP_RESHAPE, first->type, TL_ITEMS(dims), TL_LIST(first), TL_NO_NODES);
    return tl_cast(cx, tl_transpose(cx, first, axis, last), TL_I64);
}
