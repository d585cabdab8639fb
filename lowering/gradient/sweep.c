/* Lists the tensors from the xs up to y, and then hands adjoints back down that list. */
#include "frontend/dsl/context.h"
#include "ir/core/origin.h"
#include "ir/core/walk.h"
#include "lowering/gradient/gradient.h"
#include "support/text.h"

typedef enum step_kind {
    LEAF,
    SAME,     /* its one source has the same value */
    ELEMENTS, /* it has a definition */
    OWN_RULE, /* it has a tl_own_adjoint */
    SCATTER,
    NO_GRADIENT
} step_kind;

typedef struct step {
    tl_node *tensor, *definition;
    step_kind kind;
    tl_nodes sources; /* tensors */
    int next_source;
} step;

typedef TL_VEC(step) steps;

static step step_from(tl_ir *ir, tl_node *tensor, step_kind kind, tl_list sources)
{
    step s = {.tensor = tensor, .kind = kind};
    TL_EACH(source, sources)
        if (tl_is_tensor(source))
            TL_PUSH(&ir->arena, &s.sources, source);
    return s;
}

static step step_by_elements(tl_ir *ir, tl_node *tensor)
{
    tl_node *definition = tl_definition_of(ir, tensor);
    tl_nodes parts = tl_ir_postorder(ir, tl_element_of(definition), tl_ir_outside_tensors, NULL);
    step s = step_from(ir, tensor, ELEMENTS, TL_ITEMS(parts));
    s.definition = definition;
    TL_VEC_RELEASE(&ir->arena, &parts);
    return s;
}

static step step_of_call(const tl_backward *b, tl_node *call)
{
    if (call->arg == TL_OP_BITCAST)
        return step_from(b->ir, call, NO_GRADIENT, tl_call_inputs(call));
    if (tl_own_adjoint(call))
        return step_from(b->ir, call, OWN_RULE, tl_call_inputs(call));
    tl_node *simpler = tl_simpler_form(b, call);
    return simpler ? step_from(b->ir, call, SAME, TL_LIST(simpler)) : step_by_elements(b->ir, call);
}

/* The result of a loop or a branch depends on all that goes into it. A loop's state is a leaf. */
static step step_of_variable(const tl_backward *b, tl_node *variable)
{
    for (int i = 0; i < b->cx->all_controls.count; i++) {
        const tl_control *control = b->cx->all_controls.at[i];
        bool is_result = false;
        TL_EACH(result, TL_ITEMS(control->results))
            is_result |= result->arg == variable->arg;
        if (!is_result)
            continue;
        step s = step_from(b->ir, variable, NO_GRADIENT, TL_ITEMS(control->initial));
        for (int k = 0; k < tl_body_count(control); k++)
            TL_EACH(argument, TL_ITEMS(control->bodies[k].arguments))
                TL_PUSH(&b->ir->arena, &s.sources, argument);
        return s;
    }
    return (step){.tensor = variable, .kind = LEAF};
}

/* A tensor that is older than every x cannot depend on one. */
static step step_of(const tl_backward *b, tl_node *tensor, uint32_t oldest)
{
    tl_ir *ir = b->ir;
    if (!tl_is_float(tensor->type) || tensor->serial <= oldest)
        return (step){.tensor = tensor, .kind = LEAF};
    switch (tensor->op) {
    case TL_IR_CALL: return step_of_call(b, tensor);
    case TL_IR_COMPUTE: return step_by_elements(ir, tensor);
    case TL_IR_UPDATE:
        return step_from(ir, tensor, SCATTER,
                         TL_LIST(tl_update_start(tensor), tl_scattered_values(ir, tensor)));
    case TL_IR_COLLECTIVE:
        return step_from(ir, tensor, NO_GRADIENT, TL_LIST(tl_collective_source(tensor)));
    case TL_IR_VARIABLE: return step_of_variable(b, tensor);
    default: return (step){.tensor = tensor, .kind = LEAF};
    }
}

static bool passes_gradient(tl_backward *b, const step *s)
{
    if (s->kind == ELEMENTS) {
        tl_mark_varying(b, s->definition);
        return tl_varies(b, tl_element_of(s->definition));
    }
    TL_EACH(source, TL_ITEMS(s->sources))
        if (tl_varies(b, source))
            return true;
    return false;
}

/* The steps that pass a gradient on, with sources before their users. */
static steps trace(tl_backward *b, tl_node *y)
{
    tl_arena *arena = &b->ir->arena;
    uint32_t oldest = UINT32_MAX;
    TL_EACH(x, b->xs) {
        oldest = x->serial < oldest ? x->serial : oldest;
        tl_map_put(arena, &b->varying, x, x);
    }
    steps order = {0}, stack = {0};
    tl_map seen = {0};
    TL_PUSH(arena, &stack, step_of(b, y, oldest));
    while (stack.count) {
        step *top = &stack.at[stack.count - 1];
        if (top->next_source < top->sources.count) {
            tl_node *source = top->sources.at[top->next_source++];
            if (!tl_map_get(&seen, source)) {
                tl_map_put(arena, &seen, source, source);
                TL_PUSH(arena, &stack, step_of(b, source, oldest));
            }
            continue;
        }
        if (passes_gradient(b, top)) {
            tl_map_put(arena, &b->varying, top->tensor, top->tensor);
            TL_PUSH(arena, &order, *top);
        }
        stack.count--;
    }
    TL_VEC_RELEASE(arena, &stack);
    tl_map_release(arena, &seen);
    return order;
}

static void hand_back(tl_backward *b, const step *s, tl_node *adjoint)
{
    switch (s->kind) {
    case SAME: tl_add_share(b, s->sources.at[0], adjoint); break;
    case ELEMENTS: tl_share_among_reads(b, s->tensor, s->definition, adjoint); break;
    case OWN_RULE:
        tl_add_share(b, s->sources.at[0], tl_own_adjoint(s->tensor)(b->cx, s->tensor, adjoint));
        break;
    case SCATTER: tl_share_in_scatter(b, s->tensor, adjoint); break;
    default:
        tl_raise(&b->ir->arena, TL_ERR_UNSUPPORTED, "grad: %s has no gradient",
                 (const char *)s->tensor->data);
    }
}

/* A step's gradient goes by its name, or else by that of a tensor that it leads to. */
static const tl_origin *origin_of_gradient(tl_ir *ir, const step *s, tl_map *names)
{
    const tl_origin *own = tl_origin_of(ir, s->tensor);
    const char *name = own && *own->name ? own->name : tl_map_get(names, s->tensor);
    TL_EACH(source, name ? TL_ITEMS(s->sources) : TL_NO_NODES)
        tl_map_put(&ir->arena, names, source, (void *)name);
    const char *kind = own && own->kind ? own->kind : s->tensor->data;
    return tl_new_origin(ir, name ? name : "",
                         kind ? tl_format(&ir->arena, "grad of %s", kind) : TL_ADJOINT);
}

void tl_sweep_back(tl_backward *b, tl_node *y, tl_node *seed)
{
    steps order = trace(b, y);
    tl_add_share(b, y, seed);
    tl_map names = {0};
    for (int i = order.count - 1; i >= 0; i--) {
        b->ir->origin = origin_of_gradient(b->ir, &order.at[i], &names);
        tl_node *adjoint = tl_adjoint_of(b, order.at[i].tensor);
        if (adjoint)
            hand_back(b, &order.at[i], adjoint);
    }
    TL_VEC_RELEASE(&b->ir->arena, &order);
}
