#include "block.h"

#include <string.h>

void tl_emu_queue_clear(tl_emu_queue *queue)
{
    queue->first = queue->end = queue->committed = 0;
}

void tl_emu_queue_add(tl_emu_queue *queue, const void *item, size_t bytes)
{
    if (queue->end == queue->capacity && 2 * queue->first > queue->end) {
        queue->end -= queue->first;
        memmove(queue->items, queue->items + queue->first * bytes, queue->end * bytes);
        queue->first = 0;
    }
    if (queue->end == queue->capacity)
        queue->items = tl_emu_grow(queue->items, &queue->capacity, bytes);
    int *group = memcpy(queue->items + queue->end++ * bytes, item, bytes);
    *group = queue->committed;
}

void *tl_emu_queue_take(tl_emu_queue *queue, size_t bytes, int keep)
{
    if (queue->first == queue->end)
        return NULL;
    int *group = (int *)(queue->items + queue->first * bytes);
    if (*group >= queue->committed - keep)
        return NULL;
    queue->first++;
    return group;
}
