/* Extents that must agree but are not provably equal. A model's file often gives two names to one
 * size, or cuts a table to the length of an input, so an importer takes such extents to be equal,
 * and each run checks that they are. */
#include "frontend/builder.h"
#include "ir/walk.h"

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

static tl_node *replace_all(tl_ir *ir, tl_list lists, tl_node *from, tl_node *to)
{
    return tl_ir_replace(ir, tl_ir_tuple(ir, lists), TL_LIST(from), TL_LIST(to));
}

/* Each equality is substituted into the graph, and into the equalities after it. */
static tl_node *apply_equalities(tl_request *r)
{
    tl_ir *ir = r->ir;
    tl_context *cx = r->cx;
    tl_nodes *lists[] = {&cx->inputs, &cx->outputs, &cx->equalities};
    for (int i = 0; i < cx->equalities.count; i++) {
        tl_node *a = cx->equalities.at[i]->src[0], *b = cx->equalities.at[i]->src[1];
        if (a == b)
            continue;
        if (tl_is_value(tl_ix_eq(ir, a, b), false))
            tl_refuse(r, TL_ERR_SHAPE, "one would have to be both %s and %s", tl_show(ir, a),
                      tl_show(ir, b));
        tl_node *kept = plainer(ir, a, b), *tuples[TL_COUNT(lists)];
        for (int k = 0; k < TL_COUNT(lists); k++)
            tuples[k] = tl_ir_tuple(ir, TL_ITEMS(*lists[k]));
        tl_node *all = replace_all(ir, (tl_list){tuples, TL_COUNT(lists)}, kept == a ? b : a, kept);
        for (int k = 0; k < TL_COUNT(lists); k++)
            for (int j = 0; j < lists[k]->count; j++)
                lists[k]->at[j] = all->src[k]->src[j];
    }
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
