/* Inputs and outputs by their numbers, and where they lie in memory:
 * with strides, or in each other's place. */
#include "frontend/dsl/builder.h"

static tl_node *stride_node(tl_request *r, tl_extent stride)
{
    bool is_backwards = stride < 0 && stride >= -TL_INDEX_LIMIT;
    return is_backwards ? tl_ix(r->ir, stride) : tl_extent_node(r, stride);
}

static tl_node *port_at(tl_request *r, bool is_output, int which)
{
    tl_nodes ports = is_output ? r->cx->outputs : r->cx->inputs;
    if (which < 0 || which >= ports.count)
        tl_refuse(r, TL_ERR_ARGUMENT, "there is no %s %d: the context has %d",
                  is_output ? "output" : "input", which, ports.count);
    return ports.at[which];
}

static tl_node *query_port(tl_request *r)
{
    return port_at(r, r->keep, (int)r->integer);
}

tl_tensor *tl_input_tensor(tl_context *cx, int input)
{
    return tl_build(cx, query_port, (tl_request){.name = "input_tensor", .integer = input});
}

tl_tensor *tl_output_tensor(tl_context *cx, int output)
{
    return tl_build(cx, query_port,
                    (tl_request){.name = "output_tensor", .keep = true, .integer = output});
}

static void set_strides(tl_request *r, bool is_output, int which)
{
    tl_context *cx = r->cx;
    tl_arena *arena = &r->ir->arena;
    tl_node *tensor = port_at(r, is_output, which);
    tl_check_array(r, "stride", r->ints.at, r->ints.count);
    if (r->ints.count && r->ints.count != tl_rank(tensor))
        tl_refuse(r, TL_ERR_SHAPE, "%s has %d axes, but there are %d strides",
                  tl_describe(r, tensor), tl_rank(tensor), r->ints.count);

    tl_nodes strides = {0};
    for (int axis = 0; axis < r->ints.count; axis++)
        TL_PUSH(arena, &strides, stride_node(r, r->ints.at[axis]));
    tl_strided_port port = {is_output, which, tl_dims(tensor), TL_ITEMS(strides)};
    if (strides.count)
        tl_check_size(r, tensor->type, TL_LIST(tl_strided_span(r->ir, &port)));

    int kept = 0;
    for (int i = 0; i < cx->strided.count; i++)
        if (cx->strided.at[i].is_output != is_output || cx->strided.at[i].which != which)
            cx->strided.at[kept++] = cx->strided.at[i];
    cx->strided.count = kept;
    if (strides.count)
        TL_PUSH(arena, &cx->strided, port);
}

static tl_node *set_input_strides(tl_request *r)
{
    set_strides(r, false, (int)r->integer);
    return NULL;
}

static tl_node *set_output_strides(tl_request *r)
{
    set_strides(r, true, (int)r->integer);
    return NULL;
}

void tl_set_input_strides(tl_context *cx, int input, tl_ints strides)
{
    tl_build(cx, set_input_strides,
             (tl_request){.name = "set_input_strides", .integer = input, .ints = strides});
}

void tl_set_output_strides(tl_context *cx, int output, tl_ints strides)
{
    tl_build(cx, set_output_strides,
             (tl_request){.name = "set_output_strides", .integer = output, .ints = strides});
}

static tl_node *add_alias(tl_request *r)
{
    tl_context *cx = r->cx;
    tl_alias alias = *(const tl_alias *)r->more;
    tl_node *output = port_at(r, true, alias.output), *input = port_at(r, false, alias.input);
    const char *name = cx->output_names.at[alias.output];
    if (output->type != input->type || tl_shape_tuple(output) != tl_shape_tuple(input))
        tl_refuse(r, output->type != input->type ? TL_ERR_TYPE : TL_ERR_SHAPE,
                  "output %s is %s, so it cannot take the place of input %s", name,
                  tl_show_type(r->ir, output), tl_describe(r, input));
    for (int i = 0; i < cx->aliases.count; i++) {
        tl_alias other = cx->aliases.at[i];
        if (other.output == alias.output || other.input == alias.input)
            tl_refuse(r, TL_ERR_ARGUMENT, "output %s takes the place of input %s already",
                      cx->output_names.at[other.output],
                      (const char *)cx->inputs.at[other.input]->data);
    }
    TL_PUSH(&r->ir->arena, &cx->aliases, alias);
    return NULL;
}

void tl_set_output_in_place(tl_context *cx, int output, int input)
{
    tl_build(cx, add_alias,
             (tl_request){.name = "set_output_in_place", .more = &(tl_alias){output, input}});
}
