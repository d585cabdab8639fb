#include "ir/loop/nest.h"

#include "ir/core/build.h"

tl_nest tl_nest_open(const tl_node *nest)
{
    tl_node *merge = tl_nest_merge(nest);
    return (tl_nest){.identity = nest->arg,
                     .space = (tl_space)nest->kind,
                     .shape = tl_sources(tl_shape_tuple(nest)),
                     .loops = tl_bound_ranges(nest),
                     .position = tl_nest_position(nest),
                     .values = tl_nest_values(nest),
                     .combiner = merge->op == TL_IR_COMBINER ? merge : NULL,
                     .guards = tl_nest_guards(nest),
                     .hints = tl_nest_hints(nest)};
}

tl_node *tl_nest_close(tl_ir *ir, const tl_nest *nest)
{
    tl_list fields[] = {nest->shape, nest->loops,  nest->position, nest->values,
                        TL_NO_NODES, nest->guards, nest->hints};
    tl_node *sources[TL_COUNT(fields)];
    for (int i = 0; i < TL_COUNT(fields); i++)
        sources[i] = tl_ir_tuple(ir, fields[i]);
    if (nest->combiner)
        sources[4] = nest->combiner;
    tl_head head = {
        .op = TL_IR_NEST, .type = TL_VOID, .kind = (int)nest->space, .arg = nest->identity};
    return tl_ir_intern(ir, head, (tl_list){sources, TL_COUNT(sources)});
}

tl_node *tl_nest_tile(tl_ir *ir, tl_node *nest, int component)
{
    tl_type type = tl_nest_open(nest).values.at[component]->type;
    tl_head head = {.op = TL_IR_TILE, .type = type, .arg = component};
    return tl_ir_intern(ir, head, TL_LIST(tl_shape_tuple(nest), nest));
}
