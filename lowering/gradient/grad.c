/* tl_grad: its checks, and its answer for an x that no gradient reaches. */
#include "frontend/dsl/builder.h"
#include "ir/core/walk.h"
#include "lowering/gradient/gradient.h"

#include <tenlo/grad.h>

static void check_floats(tl_request *r, tl_node *x)
{
    if (!tl_is_float(x->type))
        tl_refuse(r, TL_ERR_TYPE, "%s has no gradient, since it does not hold floats",
                  tl_describe(r, x));
}

/* Builders fold constants and copy scalars into their users, so not all their uses can be found. */
static tl_node *variable_of(tl_request *r, tl_node *x)
{
    check_floats(r, x);
    if (x->op == TL_IR_READ && x->count == 1)
        x = tl_read_tensor(x);
    if (!tl_is_tensor(x) || x->op == TL_IR_CONSTANT)
        tl_refuse(r, TL_ERR_ARGUMENT,
                  "there is no gradient with respect to %s; it must be an input, or a tensor that "
                  "an op gives",
                  tl_describe(r, x));
    return x;
}

static tl_node *seed_for(tl_request *r, tl_node *y, tl_node *seed)
{
    tl_ir *ir = r->ir;
    if (!seed && !tl_is_value(tl_ix_product(ir, tl_dims(y)), 1))
        tl_refuse(r, TL_ERR_SHAPE, "%s is not one number; sum it, or give a seed",
                  tl_describe(r, y));
    seed = tl_as_operands(r, TL_LIST(y, seed ? seed : like(ir, y, 1))).at[1];
    tl_check_broadcasts_to(r, seed, tl_dims(y));
    tl_list at = tl_ir_ranges(ir, tl_dims(y));
    return tl_ir_compute(ir, TL_ADJOINT, at, tl_read_broadcast(ir, seed, at));
}

/* A comparison is a step, as floor is, and so has a gradient of zero. */
static bool is_not_stopped(tl_node *node, void *state)
{
    (void)state;
    bool is_op = node->op == TL_IR_CALL || node->op == TL_IR_APPLY;
    return node->type != TL_BOOL &&
           !(is_op && (node->arg == TL_OP_STOP_GRAD || node->arg == TL_OP_WITH_GRAD));
}

/* Zeros would hide a mistake if y depends on one of these xs, but only by way of integers. */
static void refuse_integer_paths(tl_request *r, tl_node *y, tl_list xs)
{
    tl_map origins = {0};
    TL_EACH(x, xs)
        tl_map_put(&r->ir->arena, &origins, x, x);
    tl_nodes nodes = tl_ir_postorder(r->ir, y, is_not_stopped, NULL);
    TL_EACH(node, TL_ITEMS(nodes)) {
        TL_EACH(source, is_not_stopped(node, NULL) ? tl_sources(node) : TL_NO_NODES) {
            tl_node *x = tl_map_get(&origins, source);
            if (x && tl_is_integer(node->type))
                tl_refuse(r, TL_ERR_UNSUPPORTED,
                          "%s reaches the result only through %s, which has no gradient",
                          tl_describe(r, x),
                          node->data ? (const char *)node->data : tl_op_table[node->op].name);
            if (x)
                tl_map_put(&r->ir->arena, &origins, node, x);
        }
    }
}

/* The request's inputs are y and the seed, and `more` is the xs. */
static void differentiate(void *state)
{
    tl_request *r = state;
    tl_ir *ir = r->ir;
    tl_list given = *(const tl_list *)r->more;
    tl_node **gradients = r->answer;
    tl_check_nodes(r, "x", given, 0);
    tl_check_array(r, "gradient", gradients, given.count);
    check_floats(r, r->inputs.at[0]);
    tl_nodes xs = {0}, unreached = {0};
    TL_EACH(x, given)
        TL_PUSH(&ir->arena, &xs, variable_of(r, x));

    tl_node *y = tl_as_operand(r, r->inputs.at[0]);
    tl_backward b = {r->cx, ir, .xs = TL_ITEMS(xs)};
    tl_sweep_back(&b, y, seed_for(r, y, r->inputs.at[1]));
    for (int i = 0; i < xs.count; i++) {
        gradients[i] = tl_adjoint_of(&b, xs.at[i]);
        if (gradients[i])
            continue;
        gradients[i] = tl_filled(ir, tl_dims(xs.at[i]), like(ir, xs.at[i], 0));
        TL_PUSH(&ir->arena, &unreached, xs.at[i]);
    }
    if (unreached.count)
        refuse_integer_paths(r, y, TL_ITEMS(unreached));
}

static tl_node *build_gradients(tl_request *r)
{
    const tl_origin *outer = r->ir->origin;
    r->cx->lowering = true;
    tl_status status = tl_protect(&r->ir->arena, differentiate, r);
    r->cx->lowering = false;
    r->ir->origin = outer;
    tl_raise_if(&r->ir->arena, status);
    return NULL;
}

tl_status tl_grad(tl_context *cx, tl_tensor *y, tl_tensor *seed, tl_list xs, tl_tensor **gradients)
{
    tl_build(cx, build_gradients,
             (tl_request){.name = "grad",
                          .inputs = TL_LIST(y, seed),
                          .optional = 1,
                          .more = &xs,
                          .answer = gradients});
    tl_status status = tl_context_status(cx);
    for (int i = 0; status != TL_OK && gradients && i < xs.count; i++)
        gradients[i] = NULL;
    return status;
}
