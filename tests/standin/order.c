#include "order.h"

#include "block.h"

#include <string.h>

/* A set of spans is a list, which shares its tail with others. A span is a set of one. */
typedef struct node {
    int actor;
    tl_emu_stamp span, rest;
    tl_emu_stamp last_added, last_result; /* so that neighbouring bytes share their sets */
} node;

static struct {
    int thread_count;
    tl_emu_stamp stretch, next;
    node *nodes; /* by stamp, from the stretch's first */
    int capacity;
    tl_emu_clock clocks[TL_EMU_MAX_THREADS];
} now;

static tl_emu_stamp add_node(int actor, tl_emu_stamp span, tl_emu_stamp rest)
{
    int count = now.next - now.stretch;
    if (now.next == INT32_MAX - 1)
        tl_emu_trap(CUDA_ERROR_NOT_SUPPORTED, NULL, "the block runs too long to be checked");
    if (count == now.capacity)
        now.nodes = tl_emu_grow(now.nodes, &now.capacity, sizeof(node));
    now.nodes[count] = (node){actor, span, rest, 0, 0};
    return now.next++;
}

tl_emu_stamp tl_emu_order_span(int actor)
{
    return add_node(actor, now.next, 0);
}

static void step(int thread)
{
    int actor = TL_EMU_FIRST_THREAD + thread;
    now.clocks[thread].seen[actor] = tl_emu_order_span(actor);
}

void tl_emu_order_barrier(void)
{
    now.stretch = now.next;
    for (int thread = 0; thread < now.thread_count; thread++)
        step(thread);
}

bool tl_emu_order_block(int thread_count)
{
    bool worn_out = now.next > INT32_MAX / 2;
    if (worn_out)
        memset(now.clocks, 0, sizeof now.clocks);
    if (worn_out || !now.next)
        now.next = 1;
    now.thread_count = thread_count;
    tl_emu_order_barrier();
    return worn_out;
}

tl_emu_stamp tl_emu_order_stretch(void)
{
    return now.stretch;
}

tl_emu_stamp tl_emu_order_own(int thread)
{
    return now.clocks[thread].seen[TL_EMU_FIRST_THREAD + thread];
}

void tl_emu_order_tell(int thread, tl_emu_stamp span)
{
    now.clocks[thread].seen[now.nodes[span - now.stretch].actor] = span;
}

static void join(tl_emu_clock *restrict to, const tl_emu_clock *restrict from)
{
    int count = TL_EMU_FIRST_THREAD + now.thread_count;
    for (int i = 0; i < count; i++)
        to->seen[i] = from->seen[i] > to->seen[i] ? from->seen[i] : to->seen[i];
}

void tl_emu_order_release(int thread, tl_emu_clock *to)
{
    join(to, &now.clocks[thread]);
    step(thread);
}

void tl_emu_order_acquire(int thread, const tl_emu_clock *from)
{
    join(&now.clocks[thread], from);
}

tl_emu_stamp tl_emu_order_add(tl_emu_stamp set, tl_emu_stamp span)
{
    if (set < now.stretch)
        return span;
    node head = now.nodes[set - now.stretch];
    if (head.span == span)
        return set;
    if (head.last_added == span)
        return head.last_result;
    /* An actor's later span stands for its earlier ones. */
    int actor = now.nodes[span - now.stretch].actor;
    tl_emu_stamp rest = head.actor == actor ? head.rest : set;
    tl_emu_stamp result = rest ? add_node(actor, span, rest) : span;
    now.nodes[set - now.stretch].last_added = span;
    now.nodes[set - now.stretch].last_result = result;
    return result;
}

int tl_emu_order_rival(int thread, tl_emu_stamp set)
{
    while (set >= now.stretch) {
        const node *head = &now.nodes[set - now.stretch];
        if (now.clocks[thread].seen[head->actor] < head->span)
            return head->actor;
        set = head->rest;
    }
    return -1;
}
