#include "lowering/memory/order.h"

typedef TL_VEC(int) places;

/* Who has used a buffer since it was last written, and who wrote it. */
typedef struct history {
    int writer;
    places readers;
} history;

static void add_use(tl_ir *ir, tl_edges *edges, history *h, int launch, bool writes)
{
    if (h->writer >= 0 && h->writer != launch)
        TL_PUSH(&ir->arena, edges, (tl_edge){h->writer, launch});
    if (!writes) {
        TL_PUSH(&ir->arena, &h->readers, launch);
        return;
    }
    for (int i = 0; i < h->readers.count; i++)
        TL_PUSH(&ir->arena, edges, (tl_edge){h->readers.at[i], launch});
    *h = (history){.writer = launch};
}

/* All ranks must come to their collectives in one order, so those count as writing one buffer. */
static void add_dependences(tl_ir *ir, const tl_launches *launches, tl_edges *edges)
{
    tl_map histories = {0};
    history collectives = {.writer = -1};
    for (int i = 0; i < launches->order.count; i++) {
        tl_list arguments = launches->order.at[i].arguments;
        const tl_kernel *kernel = &launches->kernels.at[launches->order.at[i].kernel];
        if (tl_is_collective(kernel))
            add_use(ir, edges, &collectives, i, true);
        for (int k = 0; k < arguments.count; k++) {
            history *h = tl_map_get(&histories, arguments.at[k]);
            if (!h) {
                h = TL_NEW(&ir->arena, history, 1);
                h->writer = -1;
                tl_map_put(&ir->arena, &histories, arguments.at[k], h);
            }
            add_use(ir, edges, h, i, kernel->parameters.at[k]->kind == TL_SPACE_OUTPUT);
        }
    }
}

int tl_reorder_launches(tl_ir *ir, tl_launches *launches, tl_edges edges)
{
    int count = launches->order.count, *waits_for = TL_NEW(&ir->arena, int, count);
    places *followers = TL_NEW(&ir->arena, places, count), sorted = {0};
    add_dependences(ir, launches, &edges);
    for (int i = 0; i < edges.count; i++) {
        waits_for[edges.at[i].after]++;
        TL_PUSH(&ir->arena, &followers[edges.at[i].before], edges.at[i].after);
    }
    for (int next = 0, released = 0; next < count; next++) {
        if (!waits_for[next])
            TL_PUSH(&ir->arena, &sorted, next);
        for (; released < sorted.count; released++) {
            places after = followers[sorted.at[released]];
            for (int i = 0; i < after.count; i++)
                if (!--waits_for[after.at[i]] && after.at[i] <= next)
                    TL_PUSH(&ir->arena, &sorted, after.at[i]);
        }
    }
    for (int i = 0; i < count; i++)
        if (waits_for[i])
            return i;
    tl_launch *order = TL_NEW(&ir->arena, tl_launch, count);
    for (int i = 0; i < sorted.count; i++)
        order[i] = launches->order.at[sorted.at[i]];
    for (int i = 0; i < count; i++)
        launches->order.at[i] = order[i];
    return -1;
}
