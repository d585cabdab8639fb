#include "lowering/schedule/state.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void tl_refuse_step(const tl_schedule *s, const char *format, ...)
{
    char reason[TL_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    tl_raise(&s->ir->arena, TL_ERR_ARGUMENT, "schedule: %s", reason);
}

int tl_loop_named(const tl_schedule *s, const char *name)
{
    for (int loop = 0; loop < s->loop_names.count; loop++)
        if (strcmp(s->loop_names.at[loop], name) == 0)
            return loop;
    return TL_NO_LOOP;
}

static const char *name_next_loop(const tl_schedule *s, const char *like)
{
    int number = s->loop_names.count;
    if (s->applying && number - s->applying->first_new_loop < s->applying->names.count) {
        const char *name = s->applying->names.at[number - s->applying->first_new_loop];
        if (tl_loop_named(s, name) != TL_NO_LOOP)
            tl_refuse_step(s, "the name %s is taken", name);
        return name;
    }
    /* An n and a number would read as a nest. */
    const char *name = tl_format(&s->ir->arena, "%c%d", like[0] == 'n' ? 'j' : like[0], number);
    while (tl_loop_named(s, name) != TL_NO_LOOP)
        name = tl_format(&s->ir->arena, "%s_", name);
    return name;
}

tl_node *tl_new_loop(tl_schedule *s, const char *like, int role, tl_node *extent)
{
    tl_ir *ir = s->ir;
    int number = s->loop_names.count;
    const char *name = tl_ir_name(ir, name_next_loop(s, like));
    TL_PUSH(&ir->arena, &s->loop_names, name);
    TL_PUSH(&ir->arena, &s->copies, TL_NO_LOOP);
    tl_head head = {TL_IR_RANGE, TL_INDEX, role, number, name};
    return tl_ir_intern(ir, head, TL_LIST(extent));
}

void tl_replace_nest(tl_schedule *s, tl_node *old, const tl_nest *changed)
{
    s->root = tl_ir_replace(s->ir, s->root, TL_LIST(old), TL_LIST(tl_nest_close(s->ir, changed)));
}

/* ---- Looking at a schedule ---- */

static bool may_hold_nests(tl_node *node, void *state)
{
    (void)state;
    return node->op != TL_IR_BUFFER && node->op != TL_IR_RANGE && node->op != TL_IR_COMBINER;
}

tl_nodes tl_nests_under(tl_ir *ir, tl_node *node)
{
    tl_nodes nests = {0}, parts = tl_ir_postorder(ir, node, may_hold_nests, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if (part->op == TL_IR_NEST)
            TL_PUSH(&ir->arena, &nests, part);
    TL_VEC_RELEASE(&ir->arena, &parts);
    return nests;
}

tl_node *tl_schedule_nest(const tl_schedule *s, int nest)
{
    tl_nodes nests = tl_nests_under(s->ir, s->root);
    TL_EACH(node, TL_ITEMS(nests))
        if (node->arg == nest)
            return node;
    tl_refuse_step(s, "there is no nest n%d", nest);
}

static tl_node *find_loop(const tl_schedule *s, int loop, tl_node **owner)
{
    tl_nodes nests = tl_nests_under(s->ir, s->root);
    TL_EACH(nest, TL_ITEMS(nests)) {
        *owner = nest;
        TL_EACH(range, tl_nest_open(nest).loops)
            if (range->arg == loop)
                return range;
    }
    if (loop >= 0 && loop < s->loop_names.count)
        tl_refuse_step(s, "an earlier step replaced the loop %s", s->loop_names.at[loop]);
    tl_refuse_step(s, "there is no loop number %d", loop);
}

tl_node *tl_schedule_owner(const tl_schedule *s, int loop)
{
    tl_node *owner;
    find_loop(s, loop, &owner);
    return owner;
}

tl_node *tl_schedule_range(const tl_schedule *s, int loop)
{
    tl_node *owner;
    return find_loop(s, loop, &owner);
}

tl_nodes tl_parameter_reads(tl_ir *ir, const tl_nest *nest)
{
    tl_nodes reads = {0}, parts = tl_ir_postorder(ir, tl_ir_tuple(ir, nest->values),
                                                  tl_ir_outside_tensors, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if (part->op == TL_IR_READ && tl_read_tensor(part)->op == TL_IR_BUFFER)
            TL_PUSH(&ir->arena, &reads, part);
    return reads;
}

tl_node *tl_loop_divisor(const tl_schedule *s, int loop)
{
    tl_node *owner, *range = find_loop(s, loop, &owner);
    tl_nodes parts = tl_ir_postorder(s->ir, owner, NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if ((part->op == TL_IR_FLOORDIV || part->op == TL_IR_FLOORMOD) &&
            tl_dividend(part) == range && !tl_divisor(part)->free.count &&
            tl_ix_exact_quotient(s->ir, tl_extent_of(range), tl_divisor(part)))
            return tl_divisor(part);
    return NULL;
}
