/* The stages of a stencil pipeline become one kernel. Each is then a tensor inside its readers,
 * which a schedule either stores whole or computes a tile at a time: see
 * lowering/schedule/footprint.h.
 *
 *     t[y, x] = a[y - 1, x] + a[y + 1, x]             out[y, x] =
 *     out[y, x] = t[y, x - 1] + t[y, x + 1]      =>     t[y, x] = a[y - 1, x] + a[y + 1, x]
 *                                                       t[y, x - 1] + t[y, x + 1] */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/estimate.h"
#include "lowering/analysis/reach.h"
#include "lowering/fusion/state.h"
#include "support/integer.h"

enum { MOST_TAPS = 128, WIDEST_HALO = 64, MOST_STAGES = 64 };

typedef struct stage {
    tl_group *group;
    struct stage *last; /* of its pipeline */
    int64_t halo;       /* that the last needs of it */
    int count;          /* in the last: the stages that have joined */
    tl_node *inside;    /* its body, with those of its sources */
} stage;

typedef struct pipelines {
    tl_fusion *fusion;
    tl_map stage_of;    /* by group */
    tl_map local_reads; /* from a READ of a stage, to the same with its offsets bounded */
} pipelines;

/* Each element is worked out on its own, with at most a few short folds. */
static bool is_stencil(tl_fusion *f, const tl_group *group)
{
    const tl_fusion_tensor *result = group->result;
    if (!group->body || result->node->op != TL_IR_COMPUTE || result->node->kind != TL_HINT_NONE ||
        group->is_full || result->is_in_pieces || tl_is_setup(result) ||
        result->output >= f->first_fault)
        return false;
    for (int i = 0; i < f->graph->alias_count; i++)
        if (f->graph->aliases[i].output == result->output)
            return false;
    bool fits = true;
    tl_nodes parts = tl_kernel_parts(f, tl_element_of(group->body));
    TL_EACH(part, TL_ITEMS(parts)) {
        fits &= !tl_is_tensor(part) || tl_map_get(&f->tensors, part);
        if (part->op == TL_IR_FOLD)
            fits &= tl_ix_product(f->ir, tl_ir_extents(f->ir, tl_bound_ranges(part)))->hi <=
                        MOST_TAPS &&
                    tl_scope_of(f, TL_LIST(part)).depth == tl_scope_of(f, group->ranges).depth;
    }
    TL_VEC_RELEASE(&f->ir->arena, &parts);
    return fits;
}

/* The first of the two axes that tiles divide. Short ones after those, such as colours, stay whole.
 */
static int first_tiled_axis(tl_list dims)
{
    int end = dims.count;
    while (end > 1 && dims.at[end - 1]->hi <= TL_SHORT_AXIS)
        end--;
    return (int)tl_max64(end - 2, 0);
}

/* How far a read strays from its reader's position, or -1 if it is no stencil's. */
static int64_t reach_of(pipelines *p, const tl_group *reader, tl_node *read)
{
    tl_ir *ir = p->fusion->ir;
    tl_list position = tl_read_position(read), dims = tl_dims(tl_read_tensor(read));
    tl_nodes local = {0};
    int64_t furthest = 0;
    for (int axis = 0; axis < position.count && position.count == reader->ranges.count; axis++) {
        tl_node *index = position.at[axis], *range = reader->ranges.at[axis];
        int64_t reach = 0;
        if (axis < first_tiled_axis(dims))
            index = index == range || (tl_is_const(index) && tl_ix_is_fixed(range)) ? index : NULL;
        else if (dims.at[axis]->hi > TL_SHORT_AXIS || tl_extent_of(range)->hi > TL_SHORT_AXIS)
            index = tl_as_local_index(ir, index, range, &reach);
        if (!index || tl_reads_in(ir, index).count)
            return -1;
        furthest = tl_max64(furthest, reach);
        TL_PUSH(&ir->arena, &local, index);
    }
    if (local.count != reader->ranges.count)
        return -1;
    tl_map_put(&ir->arena, &p->local_reads, read, tl_ir_tuple(ir, TL_ITEMS(local)));
    return furthest;
}

/* One that stays in a cache gains nothing. */
static bool may_be_large(const tl_fusion *f, const tl_node *tensor)
{
    tl_list plane = tl_list_from(tl_dims(tensor), first_tiled_axis(tl_dims(tensor)));
    return tl_ix_product(f->ir, plane)->hi >
           f->target->costs->stencil_bytes / tl_type_bytes(tensor->type);
}

static void join_readers(pipelines *p, stage *own)
{
    const tl_fusion_tensor *tensor = own->group->result;
    stage *last = NULL;
    int64_t halo = 0;
    for (int i = 0; i < tensor->sites.count; i++) {
        const stage *reader = tl_map_get(&p->stage_of, tensor->sites.at[i].group);
        if (!reader || (last && last != reader->last))
            return;
        last = reader->last;
        if (i && tensor->sites.at[i].group == tensor->sites.at[i - 1].group)
            continue;
        tl_nodes parts = tl_kernel_parts(p->fusion, reader->group->body);
        TL_EACH(read, TL_ITEMS(parts)) {
            if (read->op != TL_IR_READ || tl_read_tensor(read) != tensor->node)
                continue;
            int64_t reach = reach_of(p, reader->group, read);
            halo = reach < 0 ? INT32_MAX : tl_max64(halo, reader->halo + reach);
        }
        TL_VEC_RELEASE(&p->fusion->ir->arena, &parts);
    }
    if (!last || !halo || halo > WIDEST_HALO || last->count == MOST_STAGES)
        return;
    *own = (stage){own->group, last, .halo = halo};
    last->count++;
}

static tl_node *keep_stored(tl_ir *ir, tl_node *node, void *state)
{
    pipelines *p = state;
    const tl_fusion_tensor *source =
        node->op == TL_IR_READ ? tl_map_get(&p->fusion->tensors, tl_read_tensor(node)) : NULL;
    const stage *joined =
        source && source->writer ? tl_map_get(&p->stage_of, source->writer) : NULL;
    if (!joined || !joined->inside)
        return tl_keep_stored(ir, node, p->fusion);
    return tl_ir_read(ir, joined->inside, tl_sources(tl_map_get(&p->local_reads, node)));
}

void tl_join_stencils(tl_fusion *f)
{
    tl_ir *ir = f->ir;
    pipelines p = {.fusion = f};
    bool any = false;
    for (int i = 0; i < f->groups.count; i++) {
        tl_group *group = f->groups.at[i];
        if (!is_stencil(f, group))
            continue;
        stage *own = TL_NEW(&ir->arena, stage, 1);
        *own = (stage){group, .last = own};
        tl_map_put(&ir->arena, &p.stage_of, group, own);
        if (tl_is_intermediate(group->result) && group->ranges.count &&
            may_be_large(f, group->result->node))
            join_readers(&p, own);
        any |= own->last != own;
    }
    for (int i = f->groups.count - 1; any && i >= 0; i--) {
        stage *own = tl_map_get(&p.stage_of, f->groups.at[i]);
        if (!own || !own->last->count)
            continue;
        tl_group *group = own->group;
        group->body =
            tl_ir_rewrite(ir, group->body, (tl_rewriter){.before = keep_stored, .state = &p});
        group->has_stages = true;
        if (own->last != own) {
            own->inside = tl_ir_with_kind(ir, group->body, TL_HINT_STORE);
            tl_absorb_group(f, own->last->group, group);
        }
    }
}
