#include "frontend/dsl/names.h"

#include "frontend/dsl/builder.h"
#include "ir/core/origin.h"

#include <string.h>

void tl_move_name(tl_context *cx, tl_named_value *named, tl_node *value)
{
    named->value = value;
    if (value && tl_is_made(value))
        tl_map_put(&cx->ir.arena, &cx->ir.labels, value, (void *)named->name);
}

static tl_named_value *add_name(tl_request *r, tl_node *value)
{
    tl_context *cx = r->cx;
    const char *name = tl_new_name(r, NULL);
    if (tl_map_get_int(&cx->named_positions, name) < 0) {
        TL_PUSH(&r->ir->arena, &cx->named, (tl_named_value){0});
        tl_map_put_int(&r->ir->arena, &cx->named_positions, name, cx->named.count - 1);
    }
    tl_named_value *named = &cx->named.at[tl_map_get_int(&cx->named_positions, name)];
    *named = (tl_named_value){name, .is_in_body = cx->control_depth > 0};
    tl_move_name(cx, named, value);
    return named;
}

static tl_node *set_name(tl_request *r)
{
    tl_node *x = r->inputs.at[0];
    if (x->free.count)
        tl_refuse(r, TL_ERR_ARGUMENT, "the value depends on the index %s, so it is no tensor",
                  (const char *)x->free.at[0]->data);
    if (x->op == TL_IR_READ && x->count == 1) /* as a fold over all its indices is */
        x = tl_read_tensor(x);
    const char *name = add_name(r, x)->name;
    const tl_origin *old = tl_origin_of(r->ir, x);
    if (tl_is_made(x))
        tl_map_put(&r->ir->arena, &r->ir->origins, x,
                   (void *)tl_new_origin(r->ir, name, old ? old->kind : NULL));
    return r->inputs.at[0];
}

tl_tensor *tl_set_name(tl_context *cx, tl_tensor *x, const char *name)
{
    return tl_build(cx, set_name,
                    (tl_request){.name = "set_name", .inputs = TL_LIST(x), .text = name});
}

/* ---- For importers ---- */

static tl_node *begin_origin(tl_request *r)
{
    r->ir->origin = tl_new_origin(r->ir, r->text, r->more);
    return NULL;
}

void tl_begin_origin(tl_context *cx, const char *name, const char *kind)
{
    tl_build(cx, begin_origin, (tl_request){.name = "origin", .text = name, .more = kind});
}

static tl_node *name_imported(tl_request *r)
{
    tl_named_value *named = add_name(r, r->inputs.at[0]);
    if (named->value)
        return NULL;
    const tl_array *given = r->more;
    tl_array *copy = TL_NEW(&r->ir->arena, tl_array, 1);
    *copy = *given;
    copy->data = tl_alloc(&r->ir->arena, given->bytes, 1);
    if (given->bytes)
        memcpy(copy->data, given->data, given->bytes);
    named->known = copy;
    return NULL;
}

void tl_name_imported(tl_context *cx, const char *name, tl_tensor *value, const tl_array *known)
{
    tl_build(
        cx, name_imported,
        (tl_request){
            .name = "name", .inputs = TL_LIST(value), .optional = 1, .text = name, .more = known});
}

/* ---- Finding ---- */

static tl_node *find_port(tl_request *r, const char *name)
{
    for (int i = 0; i < r->cx->outputs.count; i++)
        if (r->cx->output_names.at[i] == name)
            return r->cx->outputs.at[i];
    tl_node *input = tl_map_get(&r->cx->inputs_by_name, name);
    if (!input)
        tl_refuse(r, TL_ERR_ARGUMENT, "there is no tensor named '%s'", name);
    return input;
}

static tl_node *find_named(tl_request *r)
{
    tl_context *cx = r->cx;
    const char *name = tl_new_name(r, NULL);
    int position = tl_map_get_int(&cx->named_positions, name);
    if (position < 0)
        return find_port(r, name);
    tl_named_value *named = &cx->named.at[position];
    if (named->is_in_body && !cx->control_depth)
        tl_refuse(r, TL_ERR_ARGUMENT,
                  "'%s' belongs to the body of a loop or a branch, and leaves it only as a result",
                  name);
    const tl_array *known = named->known;
    if (!named->value)
        named->value =
            tl_constant(cx, name, known->dtype, (tl_shape){known->dims, known->rank}, known->data);
    tl_raise_if(&r->ir->arena, tl_context_status(cx));
    tl_move_name(cx, named, tl_substitute_equalities(r, named->equalities, named->value));
    named->equalities = TL_NO_NODES;
    return named->value;
}

tl_tensor *tl_named_tensor(tl_context *cx, const char *name)
{
    return tl_build(cx, find_named, (tl_request){.name = "named_tensor", .text = name});
}
