#include "lowering/memory/memory.h"

#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/analysis/estimate.h"
#include "support/integer.h"

#include <math.h>
#include <stdlib.h>

/* A stretch of the workspace that buffers take turns in. Its size may be symbolic. */
typedef struct slot {
    tl_node *blocks; /* each of as many bytes as the alignment */
    double estimate;
    tl_nodes tenants;
} slot;

typedef struct planner {
    tl_ir *ir;
    int alignment;
    TL_VEC(slot) slots;
    TL_VEC(int) vacant;
    tl_map slot_of, last_use;
} planner;

static bool in_workspace(const tl_node *argument)
{
    return argument->op == TL_IR_BUFFER && argument->kind == TL_SPACE_SCRATCH;
}

/* The vacant slot nearest in size. Of equals the one vacated last, which is still in cache. */
static int take_slot(planner *p, double estimate)
{
    int best = -1;
    double least = INFINITY;
    for (int i = p->vacant.count - 1; i >= 0; i--) {
        double misfit = fabs(p->slots.at[p->vacant.at[i]].estimate - estimate);
        if (misfit < least) {
            least = misfit;
            best = i;
        }
    }
    if (best < 0) {
        TL_PUSH(&p->ir->arena, &p->slots, (slot){.blocks = tl_ix(p->ir, 0)});
        return p->slots.count - 1;
    }
    int taken = p->vacant.at[best];
    for (p->vacant.count--; best < p->vacant.count; best++)
        p->vacant.at[best] = p->vacant.at[best + 1];
    return taken;
}

static void house(planner *p, tl_node *buffer)
{
    tl_ir *ir = p->ir;
    tl_node *blocks = tl_ix_div_up(ir, tl_tensor_bytes(ir, buffer), tl_ix(ir, p->alignment));
    double estimate = (double)tl_estimate(ir, blocks);
    int which = take_slot(p, estimate);
    slot *home = &p->slots.at[which];
    home->blocks = tl_ix_max(ir, home->blocks, blocks);
    home->estimate = fmax(home->estimate, estimate);
    TL_PUSH(&ir->arena, &home->tenants, buffer);
    tl_map_put_int(&ir->arena, &p->slot_of, buffer, which);
}

static tl_memory_plan plan_by_slots(tl_ir *ir, const tl_launches *launches, int alignment)
{
    planner p = {.ir = ir, .alignment = alignment};
    for (int i = 0; i < launches->order.count; i++)
        TL_EACH(argument, launches->order.at[i].arguments)
            tl_map_put_int(&ir->arena, &p.last_use, argument, i);

    for (int i = 0; i < launches->order.count; i++) {
        tl_list arguments = launches->order.at[i].arguments;
        TL_EACH(argument, arguments)
            if (in_workspace(argument) && tl_map_get_int(&p.slot_of, argument) < 0)
                house(&p, argument);
        TL_EACH(argument, arguments)
            if (in_workspace(argument) && tl_map_get_int(&p.last_use, argument) == i)
                TL_PUSH(&ir->arena, &p.vacant, tl_map_get_int(&p.slot_of, argument));
    }

    tl_memory_plan plan = {.bytes = tl_ix(ir, 0)};
    for (int i = 0; i < p.slots.count; i++) {
        TL_EACH(buffer, TL_ITEMS(p.slots.at[i].tenants))
            tl_map_put(&ir->arena, &plan.offsets, buffer, plan.bytes);
        plan.bytes =
            tl_ix_add(ir, plan.bytes, tl_ix_affine(ir, alignment, p.slots.at[i].blocks, 0));
    }
    return plan;
}

/* ---- Fixed sizes, whose buffers need not keep to slots ---- */

/* Packing takes time that grows with the square of this. */
enum { MOST_PACKED = 2048 };

typedef struct tenancy {
    tl_node *buffer;
    int first, last; /* launches */
    int64_t offset, bytes;
} tenancy;

typedef TL_VEC(tenancy) tenancies;

/* None if a size is symbolic. */
static tenancies list_tenancies(tl_ir *ir, const tl_launches *launches, int alignment)
{
    tenancies all = {0};
    tl_map number_of = {0};
    for (int i = 0; i < launches->order.count; i++) {
        TL_EACH(argument, launches->order.at[i].arguments) {
            if (!in_workspace(argument))
                continue;
            tl_node *bytes = tl_tensor_bytes(ir, argument);
            if (!tl_is_const(bytes))
                return (tenancies){0};
            if (tl_map_get_int(&number_of, argument) < 0) {
                tl_map_put_int(&ir->arena, &number_of, argument, all.count);
                TL_PUSH(&ir->arena, &all,
                        (tenancy){argument, i, .bytes = tl_round_up(bytes->arg, alignment)});
            }
            TL_ASSERT(&ir->arena, all.count);
            all.at[tl_map_get_int(&number_of, argument)].last = i;
        }
    }
    return all;
}

static int largest_first(const void *left, const void *right)
{
    const tenancy *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a->buffer->serial < b->buffer->serial ? -1 : a->buffer != b->buffer;
}

/* From the largest down, each takes the lowest place that is free for its whole life. Gives the end
 * of the highest. */
static int64_t pack(tenancies all)
{
    int64_t end = 0;
    qsort(all.at, (size_t)all.count, sizeof *all.at, largest_first);
    for (int placed = 0; placed < all.count; placed++) { /* and those stay sorted by offset */
        tenancy next = all.at[placed];
        for (const tenancy *other = all.at;
             other < all.at + placed && other->offset < next.offset + next.bytes; other++)
            if (other->first <= next.last && next.first <= other->last)
                next.offset = tl_max64(next.offset, other->offset + other->bytes);
        int at = placed;
        for (; at && all.at[at - 1].offset > next.offset; at--)
            all.at[at] = all.at[at - 1];
        all.at[at] = next;
        end = tl_max64(end, next.offset + next.bytes);
    }
    return end;
}

/* Slots reuse what is still in cache, so packing must save an eighth to take their place. */
tl_memory_plan tl_plan_memory(tl_ir *ir, const tl_launches *launches, int alignment)
{
    tl_memory_plan plan = plan_by_slots(ir, launches, alignment);
    tenancies all = list_tenancies(ir, launches, alignment);
    int64_t bytes = all.count && all.count <= MOST_PACKED ? pack(all) : INT64_MAX;
    if (bytes > plan.bytes->lo - plan.bytes->lo / 8)
        return plan;
    for (int i = 0; i < all.count; i++)
        tl_map_put(&ir->arena, &plan.offsets, all.at[i].buffer, tl_ix(ir, all.at[i].offset));
    plan.bytes = tl_ix(ir, bytes);
    return plan;
}
