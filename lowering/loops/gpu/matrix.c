#include "lowering/loops/gpu/matrix.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/loops/gpu/tma.h"
#include "lowering/shorthand.h"
#include "support/integer.h"

enum { A, B, WARP = 32 };

typedef struct product {
    tl_ir *ir;
    const tl_matrix_site *site;
    const tl_dot_instruction *instruction;
    tl_list steps, inner; /* the loops outside k and inside it */
    tl_node *k, *h, *e;
    tl_node *g, *t, *warp; /* stand for those modes of the thread in the operands */
    tl_node *operand[2];   /* as f32 */
    tl_nodes repeats[2];   /* the loops over further rows, and further columns */
} product;

static void require(const product *p, bool holds, const char *need)
{
    if (!holds)
        tl_raise(&p->ir->arena, TL_ERR_ARGUMENT, "schedule: the %s loop %s needs %s",
                 tl_loop_kind_name(tl_loop_kind_of(p->k)), (const char *)p->k->data, need);
}

static bool is_widened(const tl_node *operand, tl_type from)
{
    return operand->op == TL_IR_CAST && tl_operand(operand)->type == from;
}

/* ---- Recognising the form ---- */

static tl_node *digit_of(const product *p, int64_t divisor, int64_t radix)
{
    return tl_ix_digit(p->ir, p->site->thread, divisor, radix);
}

/* Writes a value in terms of g, t and the warp. Its other thread loops must be the same in all of
 * the `span` threads that share an instruction. */
static tl_node *with_lane_names(const product *p, tl_node *value, int64_t span)
{
    for (int i = 0; i < p->site->modes.count; i++) {
        tl_thread_mode mode = p->site->modes.at[i];
        if (!tl_depends_on(value, mode.range) || mode.divisor % span == 0)
            continue;
        tl_node *name = mode.divisor == 1      ? p->t
                        : mode.divisor == 4    ? p->g
                        : mode.divisor == WARP ? p->warp
                                               : NULL;
        require(p, name && tl_extent_of(name) == tl_extent_of(mode.range),
                span == WARP ? "8 threads for rows, and inside those 4 for columns"
                             : "4 and 8 threads for rows, and inside those 4 for columns");
        value = tl_ir_substitute(p->ir, value, TL_LIST(mode.range), TL_LIST(name));
    }
    return value;
}

/* Whether an operand reads a tile that differs between the threads with a given mode. */
static bool reads_own_tile(const product *p, tl_node *operand, int64_t divisor)
{
    tl_nodes parts = tl_ir_postorder(p->ir, operand, tl_ir_outside_tensors, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        for (int i = 0; part->op == TL_IR_TILE && i < p->site->modes.count; i++)
            if (p->site->modes.at[i].divisor <= divisor &&
                tl_depends_on(part, p->site->modes.at[i].range))
                return true;
    return false;
}

static bool has_stride(const product *p, tl_node *offset, tl_node *range, int64_t stride)
{
    return tl_ix_stride(p->ir, offset, range) == tl_ix(p->ir, stride);
}

static tl_node *offset_of_sums(const product *p)
{
    return tl_ix_flatten(p->ir, tl_dims(p->site->buffer), p->site->nest->position);
}

static void sort_loops(product *p)
{
    tl_list inner = p->inner;
    const char *pairs = "two loops of 2 innermost, over neighbouring sums";
    require(p, inner.count >= 2, pairs);
    p->h = inner.at[inner.count - 2];
    p->e = inner.at[inner.count - 1];
    require(p,
            tl_is_value(tl_extent_of(p->h), 2) && tl_is_value(tl_extent_of(p->e), 2) &&
                has_stride(p, offset_of_sums(p), p->h, 2) &&
                has_stride(p, offset_of_sums(p), p->e, 1),
            pairs);
    TL_EACH(range, inner)
        require(p, !tl_loop_folds(range) && tl_loop_kind_of(range) == TL_LOOP_UNROLLED,
                "only unrolled loops over results inside it");
}

static void sort_operands(product *p, int64_t span)
{
    const tl_matrix_site *site = p->site;
    tl_node *const *written = site->nest->values.at[0]->src;
    int first = tl_depends_on(written[0], p->e);
    require(p, site->value->op == TL_IR_MUL, "two operands that are not constant");
    p->operand[A] = with_lane_names(p, site->value->src[first], span);
    p->operand[B] = with_lane_names(p, site->value->src[!first], span);

    bool apart =
        !reads_own_tile(p, written[first], 1) && !reads_own_tile(p, written[!first], span - 1);
    TL_EACH(range, TL_LIST(p->t, p->e))
        apart &= !tl_depends_on(p->operand[A], range);
    TL_EACH(range, TL_LIST(p->warp, p->g, p->h))
        apart &= !tl_depends_on(p->operand[B], range);
    for (int i = 0; i < p->inner.count - 2; i++) {
        tl_node *range = p->inner.at[i];
        int side = tl_depends_on(p->operand[B], range);
        apart &= side == A || !tl_depends_on(p->operand[A], range);
        TL_PUSH(&p->ir->arena, &p->repeats[side], range);
    }
    require(p, apart, "one operand that is the same along rows, and one along columns");
    if (p->instruction->sums == TL_I32)
        p->instruction = tl_find_instruction(p->instruction->unit, tl_operand(written[first])->type,
                                             tl_operand(written[!first])->type);
}

/* ---- Building blocks ---- */

static tl_node *address_of_sums(const product *p, tl_list zeroed)
{
    tl_node *sums = tl_ir_address(p->ir, p->site->buffer, p->site->nest->position);
    TL_EACH(range, zeroed)
        sums = tl_ir_substitute(p->ir, sums, TL_LIST(range), TL_LIST(tl_ix(p->ir, 0)));
    return sums;
}

static tl_node *unrolled_over(tl_ir *ir, tl_list ranges, tl_node *body)
{
    for (int i = ranges.count - 1; i >= 0; i--)
        body = tl_ir_for(ir, TL_LOOP_UNROLLED, ranges.at[i], body);
    return body;
}

static int element_bytes(const product *p)
{
    return tl_type_bytes(p->instruction->operands[0]);
}

/* The plain LOAD from shared memory that an operand widens, or NULL. */
static tl_node *shared_load(const product *p, int side)
{
    tl_node *load = is_widened(p->operand[side], p->instruction->operands[side])
                        ? tl_operand(p->operand[side])
                        : NULL;
    return load && load->op == TL_IR_LOAD && tl_buffer_of(load)->kind == TL_SPACE_SHARED &&
                   tl_is_value(tl_mask_of(load), true)
               ? load
               : NULL;
}

/* A value of an operand at one of the instruction's rows or columns, and one k. */
static tl_node *at(const product *p, int side, tl_node *value, tl_node *line, tl_node *k)
{
    tl_ir *ir = p->ir;
    tl_node *radix = tl_ix(ir, side == A ? 8 : 2);
    return tl_ir_substitute(ir, value,
                            side == A ? TL_LIST(p->h, p->g, p->k) : TL_LIST(p->t, p->e, p->k),
                            TL_LIST(tl_ix_div(ir, line, radix), tl_ix_mod(ir, line, radix), k));
}

/* ---- mma: each thread holds a fragment of both operands ---- */

static int fragment_words(int side)
{
    return side == A ? 4 : 2;
}

/* One instruction that fills a fragment from runs of 16 bytes; NULL if the operand has none. */
static tl_node *load_matrices(const product *p, int side, tl_node *fragment)
{
    tl_ir *ir = p->ir;
    tl_node *load = shared_load(p, side);
    if (!load)
        return NULL;
    tl_node *offset = tl_access_offset(ir, load), *row = digit_of(p, 1, 8);
    bool transposed = side == A ? has_stride(p, offset, p->g, 1)
                                : has_stride(p, offset, p->e, 1) && has_stride(p, offset, p->t, 2);
    if (transposed ? element_bytes(p) != 2 : !has_stride(p, offset, p->k, 1))
        return NULL;
    int run = 16 / element_bytes(p);

    /* Each 8 threads point at the rows of one 8x8 matrix. Those of A go down first. */
    tl_node *line = side == A ? tl_ix_affine(ir, 8, digit_of(p, 8, 2), 0) : tl_ix(ir, 0);
    tl_node *k = tl_ix_affine(ir, run, digit_of(p, side == A ? 16 : 8, 2), 0);
    tl_node *address = tl_ir_address(ir, tl_buffer_of(load), tl_access_position(load));
    address = transposed ? at(p, side, address, line, tl_ix_add(ir, k, row))
                         : at(p, side, address, tl_ix_add(ir, line, row), k);
    if (tl_ix_multiple(tl_access_offset(ir, address)) % run)
        return NULL;
    return tl_ir_call(
        ir, TL_INTRINSIC_LOAD_MATRICES,
        TL_LIST(tl_ix(ir, fragment_words(side)), tl_ix(ir, transposed), fragment, address));
}

static tl_node *pack_bytes(tl_ir *ir, tl_node *const bytes[4])
{
    tl_node *word = tl_ir_int(ir, TL_U32, 0);
    for (int i = 0; i < 4; i++) {
        tl_node *byte = with_number(ir, TL_IR_AND, tl_ir_cast(ir, TL_U32, bytes[i]), UINT8_MAX);
        word = either(ir, with_number(ir, TL_IR_SHL, byte, 8 * i), word);
    }
    return word;
}

/* One word of this thread's fragment, from the operand's own elements. */
static tl_node *fragment_word(const product *p, int side, int word)
{
    tl_ir *ir = p->ir;
    int64_t per_word = 4 / element_bytes(p);
    tl_node *value = p->operand[side];
    if (side == A) /* under wgmma, each warp has rows of its own */
        value = tl_ir_substitute(ir, value, TL_LIST(p->warp), TL_LIST(digit_of(p, WARP, 4)));
    /* PACK rounds as the casts would. */
    if (per_word == 2 && is_widened(value, p->instruction->operands[0]) &&
        is_widened(tl_operand(value), TL_F32))
        value = tl_operand(tl_operand(value));
    tl_node *line = tl_ix_affine(ir, 1, digit_of(p, 4, 8), side == A ? word % 2 * 8 : 0);
    int64_t first = (side == A ? word / 2 : word) * (4 * per_word);
    tl_node *parts[4];
    for (int i = 0; i < per_word; i++)
        parts[i] =
            at(p, side, value, line, tl_ix_affine(ir, per_word, digit_of(p, 1, 4), first + i));
    return per_word == 4
               ? pack_bytes(ir, parts)
               : tl_ir_pack(ir, p->instruction->operands[0], (tl_list){parts, (int)per_word});
}

/* The loops in each turn of which an operand has another fragment. */
static tl_list fragment_loops(const product *p, int side)
{
    return tl_ir_concat(p->ir, p->steps, TL_ITEMS(p->repeats[side]));
}

static tl_list word_position(const product *p, int side, int word)
{
    return tl_ir_concat(p->ir, fragment_loops(p, side), TL_LIST(tl_ix(p->ir, word)));
}

static tl_node *new_fragments(const product *p, int side)
{
    tl_ir *ir = p->ir;
    tl_list dims = tl_ir_concat(ir, tl_ir_extents(ir, fragment_loops(p, side)),
                                TL_LIST(tl_ix(ir, fragment_words(side))));
    return tl_ir_buffer(ir, side == A ? "a" : "b", ir->next_identity++, TL_SPACE_PRIVATE, TL_U32,
                        dims);
}

static tl_node *fill_fragments(const product *p, int side, tl_node *buffer)
{
    tl_ir *ir = p->ir;
    tl_node *fill = load_matrices(p, side, tl_ir_address(ir, buffer, word_position(p, side, 0)));
    tl_nodes stores = {0};
    for (int word = 0; !fill && word < fragment_words(side); word++)
        TL_PUSH(&ir->arena, &stores,
                tl_ir_store(ir, buffer, tl_ir_bool(ir, true), fragment_word(p, side, word),
                            word_position(p, side, word)));
    return unrolled_over(ir, fragment_loops(p, side),
                         fill ? fill : tl_ir_seq(ir, TL_ITEMS(stores)));
}

static tl_node *build_mma(const product *p)
{
    tl_ir *ir = p->ir;
    tl_node *buffers[2], *fragments[2], *steps[3];
    for (int side = A; side <= B; side++) {
        buffers[side] = new_fragments(p, side);
        fragments[side] = tl_ir_address(ir, buffers[side], word_position(p, side, 0));
        steps[side] = fill_fragments(p, side, buffers[side]);
    }
    tl_node *mma = tl_ir_multiply(
        ir, TL_INTRINSIC_MMA, p->instruction,
        TL_LIST(address_of_sums(p, TL_LIST(p->h, p->e)), fragments[A], fragments[B]));
    steps[2] =
        unrolled_over(ir, tl_ir_concat(ir, TL_ITEMS(p->repeats[A]), TL_ITEMS(p->repeats[B])), mma);
    return tl_ir_alloc(ir, buffers[A], 0,
                       tl_ir_alloc(ir, buffers[B], 0, tl_ir_seq(ir, (tl_list){steps, 3})));
}

/* ---- wgmma: B stays in shared memory, as tiles, and so does A if it is there ---- */

typedef struct shared_operand {
    tl_node *start;
    bool transposed;     /* the tile's rows run across k */
    int64_t panel_bytes; /* from one such tile to the next */
} shared_operand;

/* `lines` are the modes of the instruction's row or column, the highest first. */
static shared_operand find_operand(const product *p, int side, tl_list lines)
{
    tl_ir *ir = p->ir;
    int64_t width = TL_TMA_ROW_BYTES / element_bytes(p),
            swizzled = TL_TMA_ALIGNMENT / element_bytes(p);
    const char *need = element_bytes(p) == 1
                           ? "operands in shared tiles whose rows are 128 terms long"
                           : "operands in shared tiles whose rows are 64 elements long";
    tl_node *load = shared_load(p, side);
    require(p, load, need);
    tl_node *offset = tl_access_offset(ir, load), *zero = tl_ix(ir, 0);
    shared_operand found = {tl_ir_address(ir, tl_buffer_of(load), tl_access_position(load)),
                            !has_stride(p, offset, p->k, 1), 0};
    require(p, !found.transposed || (element_bytes(p) == 2 && has_stride(p, offset, p->k, width)),
            need);

    int64_t weight = 1, panel = 0;
    for (int i = lines.count - 1; i >= 0; weight *= tl_extent_of(lines.at[i--])->arg) {
        tl_node *stride = tl_ix_stride(ir, offset, lines.at[i]);
        require(p, stride && tl_is_const(stride), need);
        panel = found.transposed && weight == width ? stride->arg : panel;
        int64_t expected = !found.transposed ? weight * width
                           : weight < width  ? weight
                                             : weight / width * panel;
        require(p, stride->arg == expected && panel % swizzled == 0, need);
        require(p, !found.transposed || panel || weight * tl_extent_of(lines.at[i])->arg <= width,
                need);
        found.start = tl_ir_substitute(ir, found.start, TL_LIST(lines.at[i]), TL_LIST(zero));
    }
    found.start = tl_ir_substitute(ir, found.start, TL_LIST(p->k), TL_LIST(zero));
    found.panel_bytes = 2 * panel;

    /* The swizzle repeats every 8 rows, so a start lies in the first of those. */
    tl_node *within = tl_ix_mod(ir, tl_access_offset(ir, found.start), tl_ix(ir, swizzled));
    require(p,
            within->hi < (found.transposed ? 1 : width) &&
                tl_ix_multiple(within) % p->instruction->depth == 0,
            need);
    return found;
}

static tl_node *build_wgmma(const product *p)
{
    tl_ir *ir = p->ir;
    tl_list further = TL_ITEMS(p->repeats[B]);
    int64_t columns = p->instruction->columns;
    for (int i = further.count - 1; i >= 0; columns *= tl_extent_of(further.at[i--])->arg)
        require(p, has_stride(p, offset_of_sums(p), further.at[i], columns / 2),
                "the sums of its columns side by side");
    require(p, columns <= p->instruction->most_columns, "at most 256 columns");
    require(p, p->instruction->sums != TL_I32 || columns <= 32 || columns % 16 == 0,
            "up to 32 columns of bytes, or a multiple of 16");

    shared_operand b = find_operand(p, B, tl_ir_concat(ir, further, TL_LIST(p->t, p->e)));
    tl_node *sums = address_of_sums(p, tl_ir_concat(ir, further, TL_LIST(p->h, p->e)));
    tl_node *step = tl_ix_flatten(ir, tl_ir_extents(ir, p->steps), p->steps);
    tl_node *adds =
        tl_wgmma_resets(p->site->nest) ? tl_ix_lt(ir, tl_ix(ir, 0), step) : tl_ir_bool(ir, true);
    tl_list sources = TL_LIST(sums, adds, tl_ix(ir, columns), b.start, tl_ix(ir, b.transposed),
                              tl_ix(ir, b.panel_bytes ? b.panel_bytes : TL_TMA_ALIGNMENT));
    if (shared_load(p, A)) {
        shared_operand a = find_operand(p, A, TL_LIST(p->warp, p->h, p->g));
        sources = tl_ir_concat(ir, sources, TL_LIST(a.start, tl_ix(ir, a.transposed)));
        return unrolled_over(ir, fragment_loops(p, A),
                             tl_ir_multiply(ir, TL_INTRINSIC_WGMMA, p->instruction, sources));
    }
    /* Registers may not change during a batch, so the fragments of all steps come first. */
    tl_node *fragments = new_fragments(p, A);
    sources =
        tl_ir_concat(ir, sources, TL_LIST(tl_ir_address(ir, fragments, word_position(p, A, 0))));
    tl_node *batch =
        unrolled_over(ir, fragment_loops(p, A),
                      tl_ir_multiply(ir, TL_INTRINSIC_WGMMA_REGISTERS, p->instruction, sources));
    return tl_ir_alloc(ir, fragments, 0,
                       tl_ir_seq(ir, TL_LIST(fill_fragments(p, A, fragments), batch)));
}

int tl_wgmma_steps(tl_list loops)
{
    int count = 0;
    while (count < loops.count && tl_loop_folds(loops.at[count]) &&
           tl_loop_kind_of(loops.at[count]) == TL_LOOP_UNROLLED)
        count++;
    return count < loops.count && tl_loop_kind_of(loops.at[count]) == TL_LOOP_WGMMA ? count : -1;
}

bool tl_wgmma_resets(const tl_nest *fold)
{
    return tl_wgmma_steps(fold->loops) >= 0;
}

tl_node *tl_build_matrix_product(tl_ir *ir, const tl_matrix_site *site, const tl_target *target)
{
    int steps = (int)tl_max64(tl_wgmma_steps(site->loops), 0);
    bool is_wide = tl_loop_kind_of(site->loops.at[steps]) == TL_LOOP_WGMMA;
    product p = {ir,
                 site,
                 tl_instruction_for(is_wide ? TL_UNIT_WGMMA : TL_UNIT_MMA, site->nest->combiner,
                                    site->nest->values),
                 .steps = {site->loops.at, steps},
                 .inner = tl_list_from(site->loops, steps + 1),
                 .k = site->loops.at[steps]};
    p.g = tl_ir_range(ir, "g", tl_ix(ir, 8));
    p.t = tl_ir_range(ir, "t", tl_ix(ir, 4));
    p.warp = tl_ir_range(ir, "warp", tl_ix(ir, 4));

    require(&p, target->matrix >= (is_wide ? TL_MATRIX_WARPGROUP : TL_MATRIX_WARP),
            is_wide ? "sm_90a" : "sm_80 or later");
    require(&p, tl_may_use(target, p.instruction),
            is_wide
                ? "a sum of products of f16, of bf16 or of bytes"
                : "a sum of products of f16, of bf16, of bytes, or of f32 with the tf32 option");
    require(&p, tl_is_value(tl_extent_of(p.k), p.instruction->depth),
            "an extent of 16, or 8 for tf32 and 32 for bytes");
    require(&p, !site->nest->guards.count, "a fold without guards; pad it first");
    require(&p, site->nest->space == TL_SPACE_PRIVATE, "private sums");
    require(&p, tl_extent_of(site->thread)->arg % p.instruction->threads == 0,
            is_wide ? "a multiple of 128 threads" : "whole warps");
    TL_EACH(range, site->nest->loops)
        require(&p, tl_loop_kind_of(range) <= TL_LOOP_UNROLLED || range == p.k,
                "only serial and unrolled loops in its nest");
    sort_loops(&p);
    sort_operands(&p, p.instruction->threads);
    return is_wide ? build_wgmma(&p) : build_mma(&p);
}
