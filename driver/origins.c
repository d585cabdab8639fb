#include "driver/origins.h"

#include "ir/core/origin.h"
#include "lowering/analysis/estimate.h"
#include "support/text.h"

enum { LISTED_NAMES = 4 };

/* A fold's term is a multiplication or a read, and a step of its combiner. */
static double work_of(tl_ir *ir, const tl_node *tensor)
{
    const tl_node *element = tl_element_of(tensor);
    double elements = tl_estimate_volume(ir, tl_bound_ranges(tensor));
    if (element->op == TL_IR_PICK)
        return 2 * elements * tl_estimate_volume(ir, tl_bound_ranges(tl_picked_fold(element)));
    return element->op == TL_IR_READ ? 0 : elements;
}

/* A launch's parts come readers first, so a tie goes to the one that is computed last. */
static const tl_node *heaviest_part(tl_ir *ir, tl_list parts)
{
    const tl_node *heaviest = NULL;
    double most = -1;
    TL_EACH(part, parts) {
        double work = part->op == TL_IR_COLLECTIVE ? 0 : work_of(ir, part);
        if (work > most && tl_origin_of(ir, part)) {
            heaviest = part;
            most = work;
        }
    }
    return heaviest;
}

static void add_origin(tl_ir *ir, tl_origins *all, const tl_node *part)
{
    const tl_origin *origin = part ? tl_origin_of(ir, part) : NULL;
    if (!origin || !origin->kind)
        return;
    for (int i = 0; i < all->count; i++)
        if (all->at[i].name == origin->name && all->at[i].kind == origin->kind)
            return;
    TL_PUSH(&ir->arena, all, *origin);
}

tl_origins tl_origins_of_launch(tl_ir *ir, const tl_launch *launch)
{
    tl_origins all = {0};
    add_origin(ir, &all, heaviest_part(ir, launch->parts));
    for (int i = launch->parts.count - 1; i >= 0; i--)
        add_origin(ir, &all, launch->parts.at[i]);
    if (!all.count)
        TL_PUSH(&ir->arena, &all, (tl_origin){"", "copy"});
    return all;
}

const char *tl_names_of_launch(tl_ir *ir, const tl_launch *launch)
{
    tl_origins all = tl_origins_of_launch(ir, launch);
    tl_text text = {.arena = &ir->arena};
    for (int i = 0, listed = 0; i < all.count && listed <= LISTED_NAMES; i++) {
        int first = 0;
        while (all.at[first].name != all.at[i].name)
            first++;
        if (first == i && *all.at[i].name)
            tl_text_add(&text, "%s%s", text.length ? ", " : "",
                        listed++ < LISTED_NAMES ? all.at[i].name : "...");
    }
    return tl_text_string(&text);
}
