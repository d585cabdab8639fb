#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/loop/nest.h"
#include "lowering/graph/sizes.h"
#include "lowering/loops/loops.h"
#include "lowering/schedule/schedule.h"

/* One of the kernels that a scheduled kernel turns into. */
typedef struct part {
    int kernel;
    bool constant;
} part;

typedef TL_VEC(part) parts;

static tl_node *first_global_nest(tl_ir *ir, tl_node *root)
{
    tl_nodes nests = tl_nests_under(ir, root);
    TL_EACH(nest, TL_ITEMS(nests))
        if (nest->kind == TL_SPACE_OUTPUT)
            return nest;
    return root;
}

static tl_nodes buffers_read_by(tl_ir *ir, tl_node *nest)
{
    tl_nodes buffers = {0}, nodes = tl_ir_postorder(ir, nest, NULL, NULL);
    TL_EACH(node, TL_ITEMS(nodes))
        if (node->op == TL_IR_BUFFER && node->kind != TL_SPACE_OUTPUT)
            TL_PUSH(&ir->arena, &buffers, node);
    return buffers;
}

/* New buffers are numbered on from the kernel's parameters. */
static parts separate(tl_ir *ir, const tl_kernel *whole, tl_launches *out)
{
    parts list = {0};
    if (!tl_has_code(whole)) {
        TL_PUSH(&ir->arena, &list, (part){out->kernels.count, false});
        TL_PUSH(&ir->arena, &out->kernels, *whole);
        return list;
    }
    int next_buffer = whole->parameters.count;
    for (tl_node *root = whole->body, *nest = NULL; nest != root;) {
        nest = first_global_nest(ir, root);
        tl_nodes parameters = buffers_read_by(ir, nest);
        bool constant = nest->is_constant && nest != root;
        tl_kernel kernel = {whole->name, whole->ops, .body = nest,
                            .applies = constant ? NULL : whole->applies,
                            .is_variant_for = whole->is_variant_for};
        if (nest == root) {
            kernel.fills_part = whole->fills_part;
            TL_EACH(result, tl_results_of(whole))
                TL_PUSH(&ir->arena, &parameters, result);
        } else {
            kernel.name = tl_format(&ir->arena, "%s_n%d", whole->name, (int)nest->arg);
            kernel.ops = tl_format(&ir->arena, "for %s", whole->name);
            tl_nodes tiles = {0}, buffers = {0};
            for (int i = 0; i < tl_nest_open(nest).values.count; i++, next_buffer++) {
                tl_node *tile = tl_nest_tile(ir, nest, i);
                const char *name = tl_format(&ir->arena, "n%d", (int)nest->arg);
                tl_space read_as = constant ? TL_SPACE_CONSTANT : TL_SPACE_INPUT;
                TL_PUSH(&ir->arena, &tiles, tile);
                TL_PUSH(&ir->arena, &buffers,
                        tl_ir_buffer(ir, name, next_buffer, read_as, tile->type, tl_dims(tile)));
                TL_PUSH(&ir->arena, &parameters,
                        tl_ir_buffer(ir, name, next_buffer, TL_SPACE_OUTPUT, tile->type,
                                     tl_dims(tile)));
            }
            root = tl_ir_replace(ir, root, TL_ITEMS(tiles), TL_ITEMS(buffers));
        }
        kernel.parameters = TL_ITEMS(parameters);
        TL_PUSH(&ir->arena, &list, (part){out->kernels.count, constant});
        TL_PUSH(&ir->arena, &out->kernels, kernel);
    }
    return list;
}

static void launch_parts(tl_ir *ir, const tl_launch *whole, parts list, tl_launches *out)
{
    tl_nodes by_number = {0};
    TL_EACH(argument, whole->arguments)
        TL_PUSH(&ir->arena, &by_number, argument);
    for (int i = 0; i < list.count; i++) {
        TL_ASSERT(&ir->arena, out->kernels.at && by_number.at);
        bool is_setup = whole->is_setup || list.at[i].constant;
        tl_nodes arguments = {0};
        TL_EACH(parameter, out->kernels.at[list.at[i].kernel].parameters) {
            if (parameter->arg == by_number.count) {
                const char *name = tl_format(&ir->arena, "staged%d", out->order.count);
                tl_space space = is_setup ? TL_SPACE_CONSTANT : TL_SPACE_SCRATCH;
                tl_nodes dims = {0};
                TL_EACH(dim, tl_dims(parameter))
                    TL_PUSH(&ir->arena, &dims, tl_extent_outside_kernel(ir, dim));
                TL_PUSH(&ir->arena, &by_number,
                        tl_ir_buffer(ir, name, ir->next_identity++, space, parameter->type,
                                     TL_ITEMS(dims)));
            }
            TL_PUSH(&ir->arena, &arguments, by_number.at[parameter->arg]);
        }
        TL_PUSH(&ir->arena, &out->order,
                (tl_launch){list.at[i].kernel, TL_ITEMS(arguments), is_setup,
                            i + 1 == list.count ? whole->result_offset : NULL, whole->parts});
    }
}

tl_launches tl_separate_global_nests(tl_ir *ir, const tl_launches *launches)
{
    tl_launches out = {0};
    parts *lists = TL_NEW(&ir->arena, parts, launches->kernels.count);
    for (int i = 0; i < launches->kernels.count; i++)
        lists[i] = separate(ir, &launches->kernels.at[i], &out);
    for (int i = 0; i < launches->order.count; i++)
        launch_parts(ir, &launches->order.at[i], lists[launches->order.at[i].kernel], &out);
    return out;
}
