/* Extents that must agree but are not provably equal. A model's file often gives two names to one
 * size, or cuts a table to the length of an input, so an importer takes such extents to be equal,
 * and each run checks that they are. */
#include "frontend/dsl/builder.h"
#include "ir/core/walk.h"

static bool contains(tl_ir *ir, tl_node *extent, const tl_node *part)
{
    tl_nodes nodes = tl_ir_postorder(ir, extent, NULL, NULL);
    bool found = tl_list_find(TL_ITEMS(nodes), part) >= 0;
    TL_VEC_RELEASE(&ir->arena, &nodes);
    return found;
}

/* Higher for the form that hides more from the simplifier: total says less than past + new. */
static int obscurity(tl_node *extent)
{
    for (int i = 0; i < tl_ix_term_count(extent); i++) {
        tl_node *term = tl_ix_term(extent, i).term;
        TL_EACH(atom, tl_ix_atoms(&term))
            if (atom->op != TL_IR_SYMBOL)
                return 3;
    }
    return extent->op == TL_IR_SYMBOL ? 2 : !tl_is_const(extent);
}

static tl_node *plainer(tl_ir *ir, tl_node *a, tl_node *b)
{
    tl_node *older = a->serial < b->serial ? a : b, *newer = older == a ? b : a;
    /* A size that is computed later may depend on the other. */
    int64_t last_in_a = tl_last_computed_symbol(ir, a), last_in_b = tl_last_computed_symbol(ir, b);
    if (last_in_a != last_in_b)
        return last_in_a < last_in_b ? a : b;
    if (tl_is_const(newer))
        return newer;
    return obscurity(newer) < obscurity(older) && !contains(ir, newer, older) ? newer : older;
}

tl_node *tl_agree(tl_request *r, tl_node *a, tl_node *b)
{
    tl_ir *ir = r->ir;
    tl_nodes *pairs = &r->cx->equalities;
    if (a == b)
        return a;
    if (!r->cx->assumes_equalities || tl_is_value(tl_ix_eq(ir, a, b), false))
        return NULL;
    tl_node *pair = tl_ir_tuple(ir, TL_LIST(a, b));
    if (tl_list_find(TL_ITEMS(*pairs), pair) < 0) {
        TL_PUSH(&ir->arena, pairs, pair);
        for (int side = 0; side < 2; side++)
            TL_REQUIRE(r, tl_ix_sub(ir, pair->src[side], pair->src[!side]),
                       "the sizes %s and %s must be equal", tl_show(ir, a), tl_show(ir, b));
    }
    return plainer(ir, a, b);
}

/* Inputs keep the shapes that they were declared with, from which a host learns the symbols. */
static tl_node *read_as_declared(tl_ir *ir, tl_node *outputs, tl_list rewritten, tl_list declared)
{
    tl_nodes views = {0};
    TL_EACH(input, rewritten) {
        tl_axes at = tl_axis_ranges(ir, tl_dims(input));
        tl_node *original = declared.at[input->arg], *read = tl_ir_read(ir, original, TL_ITEMS(at));
        TL_PUSH(&ir->arena, &views,
                input == original ? input : tl_ir_compute(ir, input->data, TL_ITEMS(at), read));
    }
    return tl_ir_replace(ir, outputs, rewritten, TL_ITEMS(views));
}

/* Each equality is substituted into the graph, and into the equalities after it. */
tl_node *tl_substitute_equalities(tl_request *r, tl_list equalities, tl_node *roots)
{
    enum { INPUTS, OUTPUTS, EQUALITIES };
    tl_ir *ir = r->ir;
    tl_context *cx = r->cx;
    if (!equalities.count)
        return roots;
    tl_node *all = tl_ir_tuple(
        ir, TL_LIST(tl_ir_tuple(ir, TL_ITEMS(cx->inputs)), roots, tl_ir_tuple(ir, equalities)));
    for (int i = 0; i < equalities.count; i++) {
        tl_node *a = all->src[EQUALITIES]->src[i]->src[0],
                *b = all->src[EQUALITIES]->src[i]->src[1];
        if (a == b)
            continue;
        if (tl_is_value(tl_ix_eq(ir, a, b), false))
            tl_refuse(r, TL_ERR_SHAPE, "one would have to be both %s and %s", tl_show(ir, a),
                      tl_show(ir, b));
        tl_node *kept = plainer(ir, a, b);
        all = tl_ir_replace(ir, all, TL_LIST(kept == a ? b : a), TL_LIST(kept));
    }
    return read_as_declared(ir, all->src[OUTPUTS], tl_sources(all->src[INPUTS]),
                            TL_ITEMS(cx->inputs));
}

tl_node *tl_apply_equalities(tl_request *r, tl_node *roots)
{
    return tl_substitute_equalities(r, TL_ITEMS(r->cx->equalities), roots);
}

/* The named values that the graph uses go along with it. The others wait until they are asked for,
 * so that names make no nodes. */
static tl_node *apply_equalities(tl_request *r)
{
    tl_ir *ir = r->ir;
    tl_context *cx = r->cx;
    if (!cx->equalities.count)
        return NULL;
    tl_block block = tl_context_block(cx);
    tl_node *roots = tl_block_roots(ir, &block);
    tl_map is_used = {0};
    tl_nodes all = tl_ir_postorder(ir, roots, NULL, NULL), values = {0};
    TL_EACH(node, TL_ITEMS(all))
        tl_map_put(&ir->arena, &is_used, node, node);
    tl_list equalities = tl_ir_concat(ir, TL_ITEMS(cx->equalities), TL_NO_NODES);
    TL_VEC(tl_named_value *) used = {0};
    for (int i = 0; i < cx->named.count; i++) {
        tl_named_value *named = &cx->named.at[i];
        if (named->value && tl_map_get(&is_used, named->value)) {
            TL_PUSH(&ir->arena, &used, named);
            TL_PUSH(&ir->arena, &values, named->value);
        } else if (named->value) {
            named->equalities = named->equalities.count
                                    ? tl_ir_concat(ir, named->equalities, equalities)
                                    : equalities;
        }
    }
    tl_map_release(&ir->arena, &is_used);
    TL_VEC_RELEASE(&ir->arena, &all);
    tl_node *both =
        tl_apply_equalities(r, tl_ir_tuple(ir, TL_LIST(roots, tl_ir_tuple(ir, TL_ITEMS(values)))));
    tl_set_block_roots(ir, &block, both->src[0]);
    for (int i = 0; i < used.count; i++)
        tl_move_name(cx, used.at[i], both->src[1]->src[i]);
    return NULL;
}

void tl_begin_assuming(tl_context *cx)
{
    cx->assumes_equalities = true;
}

void tl_end_assuming(tl_context *cx)
{
    tl_build(cx, apply_equalities, (tl_request){.name = "symbolic sizes"});
    cx->assumes_equalities = false;
    cx->equalities.count = 0;
}

static tl_node *demand_agreement(tl_request *r)
{
    tl_axes pair = tl_shape_dims(r, r->ints);
    if (!tl_agree(r, pair.at[0], pair.at[1]))
        tl_refuse(r, TL_ERR_SHAPE, "the sizes %s and %s must be equal", tl_show(r->ir, pair.at[0]),
                  tl_show(r->ir, pair.at[1]));
    return NULL;
}

void tl_assume_equal(tl_context *cx, const char *what, tl_extent a, tl_extent b)
{
    tl_build(cx, demand_agreement, (tl_request){.name = what, .ints = TL_SHAPE(a, b)});
}

static tl_node *demand_order(tl_request *r)
{
    tl_axes pair = tl_shape_dims(r, r->ints);
    TL_REQUIRE(r, tl_ix_sub(r->ir, pair.at[1], pair.at[0]), "the size %s must not exceed %s",
               tl_show(r->ir, pair.at[0]), tl_show(r->ir, pair.at[1]));
    return NULL;
}

void tl_assume_at_most(tl_context *cx, const char *what, tl_extent a, tl_extent b)
{
    tl_build(cx, demand_order, (tl_request){.name = what, .ints = TL_SHAPE(a, b)});
}
