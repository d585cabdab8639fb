/* The host's own ops. tl_apply goes in steps, and calls the host between them, where no
 * tl_protect of ours is open. */
#include "frontend/dsl/builder.h"
#include "support/options.h"

static tl_node *register_rule(tl_request *r)
{
    if (!r->more)
        tl_refuse(r, TL_ERR_ARGUMENT, "the rule is NULL");
    tl_rule *rule = TL_NEW(&r->ir->arena, tl_rule, 1);
    tl_raise_if(&r->ir->arena, tl_options_read(rule, sizeof *rule, r->more, "TL_RULE"));
    r->text = rule->name;
    const char *name = tl_new_name(r, &r->cx->rules_by_name);
    if (!rule->element)
        tl_refuse(r, TL_ERR_ARGUMENT, "%s has no element function", name);
    if (rule->input_count < 0)
        tl_refuse(r, TL_ERR_ARGUMENT, "%s has an input count of %d", name, rule->input_count);
    if (rule->input_count == 0 && !rule->shape)
        tl_refuse(r, TL_ERR_ARGUMENT, "%s has no inputs, so it needs a shape function", name);

    rule->name = name;
    tl_map_put(&r->ir->arena, &r->cx->rules_by_name, name, rule);
    return NULL;
}

void tl_register_rule(tl_context *cx, const tl_rule *rule)
{
    tl_build(cx, register_rule, (tl_request){.name = "register_rule", .more = rule});
}

/* One use of a rule, as the steps fill it in. */
typedef struct application {
    const tl_rule *rule;
    tl_node *inputs; /* a TUPLE, with literals given their default types */
    tl_axes position;
} application;

static tl_node *find_rule(tl_request *r)
{
    application *use = r->answer;
    const char *name = tl_new_name(r, NULL);
    use->rule = tl_map_get(&r->cx->rules_by_name, name);
    if (!use->rule)
        tl_refuse(r, TL_ERR_ARGUMENT, "no rule is named \"%s\"; see tl_register_rule", name);
    r->name = name;
    if (r->inputs.count != use->rule->input_count)
        tl_refuse(r, TL_ERR_ARGUMENT, "the rule takes %d inputs, but got %d",
                  use->rule->input_count, r->inputs.count);
    tl_node **inputs = TL_NEW(&r->ir->arena, tl_node *, r->inputs.count);
    for (int i = 0; i < r->inputs.count; i++)
        inputs[i] = tl_as_operand(r, r->inputs.at[i]);
    return use->inputs = tl_ir_tuple(r->ir, (tl_list){inputs, r->inputs.count});
}

static tl_node *make_position(tl_request *r)
{
    application *use = r->answer;
    if (r->ints.count < 0)
        tl_refuse(r, TL_ERR_SHAPE, "the shape function returned %d", r->ints.count);
    tl_axes dims = tl_shape_dims(r, r->ints);
    use->position = tl_axis_ranges(r->ir, TL_ITEMS(dims));
    return use->inputs;
}

/* Each use has a definition of its own, because `state` may have changed since the last. */
static tl_node *record_use(tl_request *r)
{
    const application *use = r->answer;
    tl_nodes *definitions = &r->cx->definitions;
    tl_node *definition = tl_build_compute(r);
    tl_head head = {.op = TL_IR_CALL,
                    .type = definition->type,
                    .arg = TL_OP_COUNT + definitions->count,
                    .data = use->rule->name};
    TL_PUSH(&r->ir->arena, definitions, definition);
    return tl_ir_intern(
        r->ir, head,
        TL_LIST(tl_shape_tuple(definition), use->inputs, tl_ir_tuple(r->ir, TL_NO_NODES)));
}

static tl_node *refuse_no_element(tl_request *r)
{
    tl_refuse(r, TL_ERR_ARGUMENT, "the element function returned NULL");
}

tl_tensor *tl_apply(tl_context *cx, const char *rule_name, tl_list inputs)
{
    application use = {0};
    tl_request find = {.name = "apply", .text = rule_name, .inputs = inputs, .answer = &use};
    if (!tl_build(cx, find_rule, find))
        return NULL;

    const tl_rule *rule = use.rule;
    tl_request step = {.name = rule->name, .answer = &use};
    tl_extent extents[TL_MAX_RANK] = {0};
    step.ints = rule->shape ? (tl_shape){extents, rule->shape(rule->state, cx, inputs.at, extents)}
                            : tl_shape_of(cx, inputs.at[0]);
    if (!tl_build(cx, make_position, step))
        return NULL;

    step.indices = TL_ITEMS(use.position);
    tl_node *element = rule->element(rule->state, cx, inputs.at, step.indices);
    if (!element)
        return tl_build(cx, refuse_no_element, step);
    step.inputs = TL_LIST(element);
    return tl_build(cx, record_use, step);
}
