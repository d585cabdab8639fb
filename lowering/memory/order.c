#include "lowering/memory/order.h"

#include "ir/loop/loop.h"
#include "lowering/analysis/estimate.h"
#include "lowering/memory/memory.h"
#include "support/integer.h"

#include <stdlib.h>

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

/* ---- An order that needs less memory ---- */

typedef struct root {
    int depth, launch;
} root;

static int by_depth(const void *left, const void *right)
{
    const root *a = left, *b = right;
    return a->depth != b->depth ? a->depth - b->depth : a->launch - b->launch;
}

static int by_place(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static bool writes_output_below(tl_launch launch, int end)
{
    bool found = false;
    TL_EACH(argument, launch.arguments)
        found |= argument->op == TL_IR_BUFFER && argument->kind == TL_SPACE_OUTPUT &&
                 argument->arg < end;
    return found;
}

/* Each launch that uses an output, from the shallowest on, after whatever it still needs. */
static places shallowest_first(tl_ir *ir, const tl_launches *launches, int output_count)
{
    int count = launches->order.count;
    places *sources = TL_NEW(&ir->arena, places, count), sorted = {0};
    root *roots = TL_NEW(&ir->arena, root, count);
    bool *is_sorted = TL_NEW(&ir->arena, bool, count);
    tl_edges edges = {0};
    add_dependences(ir, launches, &edges);
    for (int i = 0; i < edges.count; i++) {
        tl_edge edge = edges.at[i];
        TL_PUSH(&ir->arena, &sources[edge.after], edge.before);
        roots[edge.after].depth =
            (int)tl_max64(roots[edge.after].depth, roots[edge.before].depth + 1);
    }
    for (int i = 0; i < count; i++)
        roots[i] = (root){
            writes_output_below(launches->order.at[i], output_count) ? roots[i].depth : count, i};
    qsort(roots, (size_t)count, sizeof *roots, by_depth);
    for (int i = 0; i < count; i++) {
        int first = sorted.count;
        if (is_sorted[roots[i].launch])
            continue;
        is_sorted[roots[i].launch] = true;
        TL_PUSH(&ir->arena, &sorted, roots[i].launch);
        for (int k = first; k < sorted.count; k++) {
            places needs = sources[sorted.at[k]];
            for (int n = 0; n < needs.count; n++) {
                if (!is_sorted[needs.at[n]])
                    TL_PUSH(&ir->arena, &sorted, needs.at[n]);
                is_sorted[needs.at[n]] = true;
            }
        }
        qsort(sorted.at + first, (size_t)(sorted.count - first), sizeof *sorted.at, by_place);
    }
    return sorted;
}

static int64_t workspace_of(tl_ir *ir, const tl_launches *launches)
{
    return tl_estimate(ir, tl_plan_memory(ir, launches, TL_BUFFER_ALIGNMENT).bytes);
}

void tl_order_for_memory(tl_ir *ir, tl_launches *launches, int output_count)
{
    if (output_count < 2 || !launches->order.count)
        return;
    places sorted = shallowest_first(ir, launches, output_count);
    tl_launches other = {.kernels = launches->kernels, .reasons = launches->reasons};
    for (int i = 0; i < sorted.count; i++)
        TL_PUSH(&ir->arena, &other.order, launches->order.at[sorted.at[i]]);
    if (workspace_of(ir, &other) < workspace_of(ir, launches))
        *launches = other;
}
