/* Stores, and the vectors in them. A thread has no vector arithmetic, so each lane becomes a scalar
 * expression. Only memory is accessed in pieces of several lanes, where they are neighbours and
 * aligned. */
#include "codegen/cuda/emitter.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"

enum { WIDEST_PIECE_BYTES = 16, NARROWEST_PIECE_BYTES = 4 };

/* A LOAD or a STORE, as one lane sees it. */
typedef struct lane_access {
    tl_node *mask, *offset, *value; /* the value of a LOAD is that lane's LOAD */
} lane_access;

typedef struct access {
    tl_node *node;
    int piece;          /* lanes per instruction */
    lane_access *lanes; /* as many as the statement has */
} access;

typedef TL_VEC(access) accesses;

typedef struct statement {
    tl_cuda_emitter *e;
    int width;
    tl_node *lane; /* NULL for a width of 1 */
} statement;

static tl_node *at_lane(const statement *s, tl_node *node, int which)
{
    tl_node *number = tl_ix(s->e->ir, which);
    if (!s->lane)
        return node;
    return tl_ir_substitute(s->e->ir, node, (tl_list){&s->lane, 1}, (tl_list){&number, 1});
}

/* ---- Choosing pieces ---- */

static int piece_lanes(const statement *s, const tl_node *node)
{
    const tl_node *buffer = tl_buffer_of(node);
    if (node->lanes == 1 || buffer->kind == TL_SPACE_PRIVATE)
        return 1;
    tl_node *offset = tl_access_offset(s->e->ir, node);
    tl_node *stride = tl_ix_stride(s->e->ir, offset, s->lane);
    if (!stride || !tl_is_value(stride, 1))
        return 1;
    int64_t multiple = tl_ix_multiple(at_lane(s, offset, 0));
    for (int bytes = WIDEST_PIECE_BYTES; bytes >= NARROWEST_PIECE_BYTES; bytes /= 2) {
        int lanes = bytes / tl_type_bytes(buffer->type);
        if (lanes > 1 && s->width % lanes == 0 && multiple % lanes == 0)
            return lanes;
    }
    return 1;
}

static bool has_lanes(tl_node *node, void *state)
{
    (void)state;
    return node->lanes > 1;
}

/* The loads that come in pieces, each after those that it depends on; then the stores. */
static accesses find_accesses(const statement *s, tl_list stores)
{
    tl_ir *ir = s->e->ir;
    accesses found = {0};
    tl_nodes parts = {0};
    TL_EACH(store, stores)
        TL_EACH(part, tl_list_from(tl_sources(store), 1))
            if (part->lanes > 1)
                TL_PUSH(&ir->arena, &parts, part);
    tl_nodes vectors = tl_ir_postorder(ir, tl_ir_tuple(ir, TL_ITEMS(parts)), has_lanes, NULL);
    TL_EACH(node, TL_ITEMS(vectors)) {
        int piece = node->op == TL_IR_LOAD ? piece_lanes(s, node) : 1;
        if (piece > 1)
            TL_PUSH(&ir->arena, &found, (access){node, piece, NULL});
    }
    TL_EACH(store, stores)
        TL_PUSH(&ir->arena, &found, (access){store, piece_lanes(s, store), NULL});
    return found;
}

/* One substitution per lane serves all accesses, since they share most of their nodes. */
static void split_into_lanes(const statement *s, accesses all)
{
    tl_ir *ir = s->e->ir;
    tl_nodes parts = {0};
    for (access *a = all.at; a < all.at + all.count; a++) {
        a->lanes = TL_NEW(&ir->arena, lane_access, s->width);
        TL_PUSH(&ir->arena, &parts, tl_mask_of(a->node));
        TL_PUSH(&ir->arena, &parts, tl_access_offset(ir, a->node));
        TL_PUSH(&ir->arena, &parts, a->node->op == TL_IR_LOAD ? a->node : tl_stored_value(a->node));
    }
    tl_node *together = tl_ir_tuple(ir, TL_ITEMS(parts));
    for (int k = 0; k < s->width; k++) {
        tl_node *const *part = at_lane(s, together, k)->src;
        for (int i = 0; i < all.count; i++, part += 3)
            all.at[i].lanes[k] = (lane_access){part[0], part[1], part[2]};
    }
}

/* ---- Masks ---- */

/* For a comparison that moves one way along the lanes: 1 if it fails first at the last lane, -1 if
 * at the first. Otherwise 0. */
static int fails_towards(const statement *s, tl_node *condition)
{
    if (condition->op != TL_IR_LT || tl_left(condition)->type != TL_INDEX)
        return 0;
    tl_node *excess = tl_ix_sub(s->e->ir, tl_left(condition), tl_right(condition));
    tl_node *stride = tl_ix_stride(s->e->ir, excess, s->lane);
    return !stride ? 0 : stride->lo >= 0 ? 1 : stride->hi <= 0 ? -1 : 0;
}

static bool is_vector_conjunction(tl_node *node, void *state)
{
    (void)state;
    return node->op == TL_IR_AND && node->lanes > 1;
}

/* Whether an access's mask holds in every lane of the piece that starts at `first`. */
static tl_node *whole_piece(const statement *s, const access *a, int first)
{
    tl_ir *ir = s->e->ir;
    tl_node *all = tl_ir_bool(ir, true);
    tl_nodes conditions = tl_ir_postorder(ir, tl_mask_of(a->node), is_vector_conjunction, NULL);
    TL_EACH(condition, TL_ITEMS(conditions)) {
        if (is_vector_conjunction(condition, NULL))
            continue;
        int direction = condition->lanes == 1 ? -1 : fails_towards(s, condition);
        int last = first + a->piece - 1;
        for (int k = direction > 0 ? last : first; k <= (direction < 0 ? first : last); k++)
            all = tl_ir_and(ir, all, at_lane(s, condition, k));
    }
    return all;
}

static bool lanes_differ(const access *a, int first)
{
    for (int k = first + 1; k < first + a->piece; k++)
        if (a->lanes[k].mask != a->lanes[first].mask)
            return true;
    return false;
}

static tl_node *piece_mask(const statement *s, const access *a, int first)
{
    return lanes_differ(a, first) ? whole_piece(s, a, first) : a->lanes[first].mask;
}

/* ---- Writing pieces. All is evaluated beforehand, so that branches only move data. ---- */

static void evaluate_piece(const statement *s, const access *a, int first)
{
    for (int k = first; k < first + a->piece; k++) {
        if (a->node->op == TL_IR_STORE && !tl_is_value(a->lanes[k].mask, 0))
            tl_cuda_evaluate(s->e, a->lanes[k].value);
        tl_cuda_evaluate(s->e, a->lanes[k].mask);
    }
    tl_cuda_evaluate(s->e, piece_mask(s, a, first));
    tl_cuda_evaluate(s->e, a->lanes[first].offset);
}

static void write_guarded(tl_cuda_emitter *e, const tl_node *mask, const char *move)
{
    if (tl_is_value(mask, 1))
        TL_CUDA_LINE(e, "%s;", move);
    else
        TL_CUDA_LINE(e, "if (%s) %s;", tl_cuda_text(e, mask), move);
}

static const char *element(tl_cuda_emitter *e, const access *a, int first, int k)
{
    const char *buffer = tl_cuda_text(e, tl_buffer_of(a->node));
    const tl_node *base = a->lanes[first].offset;
    if (k == first)
        return TL_CUDA_FORMAT(e, "%s[%s]", buffer, tl_cuda_text(e, base));
    return TL_CUDA_FORMAT(e, "%s[%s + %d]", buffer,
                          base->op == TL_IR_SUM ? tl_cuda_text(e, base) : tl_cuda_operand(e, base),
                          k - first);
}

/* `vector` is the variable that a LOAD fills. */
static void move_each_lane(tl_cuda_emitter *e, const access *a, int first, const char *vector)
{
    for (int k = first; k < first + a->piece; k++) {
        if (tl_is_value(a->lanes[k].mask, 0))
            continue;
        const char *place = element(e, a, first, k);
        write_guarded(
            e, a->lanes[k].mask,
            vector ? TL_CUDA_FORMAT(e, "%s.at[%d] = %s", vector, k - first, place)
                   : TL_CUDA_FORMAT(e, "%s = %s", place, tl_cuda_text(e, a->lanes[k].value)));
    }
}

static const char *whole_move(tl_cuda_emitter *e, const access *a, int first, const char *vector)
{
    const char *place = element(e, a, first, first);
    if (vector)
        return TL_CUDA_FORMAT(e, "%s = tl_load<%d>(&%s)", vector, a->piece, place);
    tl_text move = {.arena = &e->ir->arena};
    tl_text_add(&move, "tl_store<%d>(&%s, {{", a->piece, place);
    for (int k = 0; k < a->piece; k++)
        tl_text_add(&move, "%s%s", tl_cuda_text(e, a->lanes[first + k].value),
                    k + 1 < a->piece ? ", " : "}})");
    return tl_text_string(&move);
}

static bool has_idle_lane(const access *a, int first)
{
    for (int k = first; k < first + a->piece; k++)
        if (tl_is_value(a->lanes[k].mask, 0))
            return true;
    return false;
}

static void move_piece(const statement *s, const access *a, int first, const char *vector)
{
    tl_cuda_emitter *e = s->e;
    if (a->piece == 1 || has_idle_lane(a, first)) {
        move_each_lane(e, a, first, vector);
    } else if (!lanes_differ(a, first)) {
        write_guarded(e, a->lanes[first].mask, whole_move(e, a, first, vector));
    } else {
        TL_CUDA_LINE(e, "if (%s) {", tl_cuda_text(e, piece_mask(s, a, first)));
        TL_CUDA_LINE(e, "    %s;", whole_move(e, a, first, vector));
        TL_CUDA_LINE(e, "} else {");
        e->indent++;
        move_each_lane(e, a, first, vector);
        e->indent--;
        TL_CUDA_LINE(e, "}");
    }
}

static bool needs_loading(const tl_cuda_emitter *e, const tl_node *value)
{
    return value->op == TL_IR_LOAD && !tl_cuda_is_bound(e, value);
}

/* Loads a piece, and binds its lanes' LOADs to the parts of the result. */
static void load_piece(const statement *s, const access *a, int first)
{
    tl_cuda_emitter *e = s->e;
    bool needed = false;
    for (int k = first; k < first + a->piece; k++)
        needed |= needs_loading(e, a->lanes[k].value);
    if (!needed)
        return;
    evaluate_piece(s, a, first);
    const char *vector = tl_cuda_temporary(e);
    const char *type =
        TL_CUDA_FORMAT(e, "tl_vec<%s, %d>", tl_cuda_element_type(tl_buffer_of(a->node)), a->piece);
    if (tl_is_value(tl_mask_of(a->node), 1)) {
        TL_CUDA_LINE(e, "%s %s;", type, whole_move(e, a, first, vector));
    } else {
        TL_CUDA_LINE(e, "%s %s = {};", type, vector);
        move_piece(s, a, first, vector);
    }
    for (int k = first; k < first + a->piece; k++) {
        tl_node *load = a->lanes[k].value;
        if (needs_loading(e, load))
            tl_cuda_bind(
                e, load,
                tl_cuda_loaded(e, load, TL_CUDA_FORMAT(e, "%s.at[%d]", vector, k - first)));
    }
}

void tl_cuda_stores(tl_cuda_emitter *e, tl_list stores)
{
    if (!stores.count)
        return;
    statement s = {e, stores.at[0]->lanes, NULL};
    TL_EACH(store, stores)
        s.width = store->lanes > s.width ? store->lanes : s.width;
    if (s.width > 1)
        s.lane = tl_ir_lane(e->ir, s.width);
    accesses all = find_accesses(&s, stores);
    split_into_lanes(&s, all);

    const access *end = all.at + all.count, *first_store = end - stores.count;
    for (const access *a = all.at; a < end; a++)
        for (int first = 0; first < a->node->lanes; first += a->piece)
            (a < first_store ? load_piece : evaluate_piece)(&s, a, first);
    for (const access *a = first_store; a < end; a++)
        for (int first = 0; first < a->node->lanes; first += a->piece)
            move_piece(&s, a, first, NULL);
}
