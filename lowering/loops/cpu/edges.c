/*     for i < 10                          y[0] = 0
 *       y[i] = x[i - 1] if i >= 1    =>   for i < 9
 *                                           y[i + 1] = x[i]                                      */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/loops/loops.h"
#include "lowering/schedule/relax.h"
#include "support/integer.h"

/* Each level that is split adds two copies of the body. */
enum { LARGEST_BODY = 400, LEVELS = 2 };

typedef struct span {
    int64_t first, end;
} span;

/* Where a condition holds whatever the other ranges are, if that is most of the loop. */
static span narrow(tl_ir *ir, span steady, tl_node *range, tl_node *condition)
{
    tl_node *margin = tl_relax(ir, condition, TL_LIST(range), TL_FOR_ALL);
    if (!margin || tl_ix_term_count(margin) != 1 || tl_ix_term(margin, 0).term != range)
        return steady;
    int64_t stride = tl_ix_term(margin, 0).scale, start = tl_ix_constant(margin);
    span narrowed = steady;
    if (stride > 0)
        narrowed.end = tl_min64(steady.end, tl_div_up(-start, stride));
    else
        narrowed.first = tl_max64(steady.first, tl_div_down(start, -stride) + 1);
    return 2 * (narrowed.end - narrowed.first) >= tl_extent_of(range)->arg ? narrowed : steady;
}

static span steady_part(tl_ir *ir, tl_node *loop)
{
    tl_node *range = tl_range_of(loop);
    span steady = {0, tl_extent_of(range)->arg};
    tl_nodes parts = tl_ir_postorder(ir, tl_body_of(loop), NULL, NULL);
    TL_EACH(part, parts.count <= LARGEST_BODY ? TL_ITEMS(parts) : TL_NO_NODES) {
        /* Masks are conjunctions, which lean to the left. */
        tl_node *mask = part->op == TL_IR_LOAD ? tl_mask_of(part) : NULL;
        for (; mask && mask->op == TL_IR_AND; mask = tl_left(mask))
            steady = narrow(ir, steady, range, tl_right(mask));
        steady = mask ? narrow(ir, steady, range, mask) : steady;
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
    return steady;
}

static tl_node *split(tl_ir *ir, tl_node *statement, int levels);

static tl_node *part_of(tl_ir *ir, const tl_node *loop, span part, int levels)
{
    if (part.end <= part.first)
        return tl_ir_seq(ir, TL_NO_NODES);
    tl_node *range =
        tl_ir_intern(ir, tl_head_of(tl_range_of(loop)), TL_LIST(tl_ix(ir, part.end - part.first)));
    tl_node *body = tl_ir_substitute(ir, tl_body_of(loop), TL_LIST(tl_range_of(loop)),
                                     TL_LIST(tl_ix_affine(ir, 1, range, part.first)));
    return tl_ir_for(ir, TL_LOOP_SERIAL, range, split(ir, body, levels));
}

static tl_node *split(tl_ir *ir, tl_node *statement, int levels)
{
    if (!levels || tl_class_of(statement) != TL_CLASS_STATEMENT)
        return statement;
    if (statement->op == TL_IR_FOR && statement->kind == TL_LOOP_SERIAL &&
        tl_is_const(tl_extent_of(tl_range_of(statement)))) {
        span steady = steady_part(ir, statement);
        int64_t extent = tl_extent_of(tl_range_of(statement))->arg;
        if (steady.end - steady.first < extent) {
            tl_node *head = part_of(ir, statement, (span){0, steady.first}, 0);
            tl_node *middle = part_of(ir, statement, steady, levels - 1);
            return tl_ir_seq(
                ir, TL_LIST(head, middle, part_of(ir, statement, (span){steady.end, extent}, 0)));
        }
    }
    tl_nodes sources = {0};
    TL_EACH(source, tl_sources(statement))
        TL_PUSH(&ir->arena, &sources, split(ir, source, levels));
    return tl_ir_make(ir, tl_head_of(statement), TL_ITEMS(sources));
}

tl_node *tl_split_off_edges(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    return target->is_gpu ? kernel : split(ir, kernel, LEVELS);
}
