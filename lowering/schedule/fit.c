#include "lowering/schedule/fit.h"

#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/schedule/schedule.h"
#include "support/integer.h"

enum { BLOCK_THREADS = 1024, PRIVATE_ELEMENTS = 4096, MOST_STORES = 1 << 13 };

static void require(tl_ir *ir, bool holds, const tl_node *nest, const char *complaint)
{
    if (!holds)
        tl_raise(&ir->arena, TL_ERR_ARGUMENT, "schedule: n%d %s", (int)nest->arg, complaint);
}

static int count_kind(tl_list ranges, tl_loop_kind kind)
{
    int count = 0;
    TL_EACH(range, ranges)
        count += tl_loop_kind_of(range) == kind;
    return count;
}

static void check_nest(tl_ir *ir, const tl_node *node, const tl_target *target)
{
    tl_nest nest = tl_nest_open(node);
    int parallel = count_kind(nest.loops, TL_LOOP_PARALLEL),
        threads = count_kind(nest.loops, TL_LOOP_THREAD);
    require(ir, target->is_gpu || nest.space != TL_SPACE_SHARED, node,
            "is in a memory that this target lacks");
    require(ir, !target->is_gpu || nest.space != TL_SPACE_SCRATCH || !nest.combiner, node,
            "is a fold, which on a GPU is private");
    require(ir, target->is_gpu || !threads, node, "has a thread loop, which needs a GPU");
    TL_EACH(range, nest.loops) {
        require(ir, target->is_gpu || !tl_loop_stages(range), node,
                "has a pipelined loop, which needs a GPU");
        require(ir, target->matrix == TL_MATRIX_WARPGROUP || tl_loop_kind_of(range) != TL_LOOP_TMA,
                node, "has a tma loop, which needs sm_90a");
    }
    require(ir, !parallel || nest.space == TL_SPACE_OUTPUT, node,
            "has a parallel loop, but is not global");
    require(ir, count_kind((tl_list){nest.loops.at, parallel}, TL_LOOP_PARALLEL) == parallel, node,
            "has a parallel loop inside another kind");
    for (int i = 0; i < nest.loops.count; i++)
        require(
            ir,
            tl_loop_kind_of(nest.loops.at[i]) != TL_LOOP_CLUSTER ||
                (target->matrix == TL_MATRIX_WARPGROUP && nest.space == TL_SPACE_OUTPUT &&
                 i == parallel && tl_is_value(tl_extent_of(nest.loops.at[i]), TL_CLUSTER_BLOCKS)),
            node,
            "has a cluster loop, which needs sm_90a, an extent of 2, and the place after the parallel loops of a global nest");
    require(ir, nest.space != TL_SPACE_SHARED || !count_kind(node->free, TL_LOOP_THREAD), node,
            "is shared, but differs between threads; mark thread loops before you stage");
    int folded_vectors = 0;
    TL_EACH(range, nest.loops)
        folded_vectors += tl_loop_folds(range) && tl_loop_kind_of(range) == TL_LOOP_VECTOR;
    require(ir, folded_vectors < 2, node, "folds over two vector loops");
    if (nest.space != TL_SPACE_PRIVATE)
        return;
    require(ir, tl_ix_product(ir, nest.shape)->hi <= PRIVATE_ELEMENTS, node,
            "is too large to be private");
    TL_EACH(range, nest.loops)
        require(
            ir, tl_loop_kind_of(range) != TL_LOOP_THREAD || (tl_loop_folds(range) && threads == 1),
            node, "is private, so threads can share only one of its loops, and only a folded one");
}

/* The threads that a nest's loops use; with a reader, only the loops down to those it depends on.
 */
static int64_t threads_of(const tl_node *nest, const tl_node *reader)
{
    int64_t threads = 1, used = 1;
    TL_EACH(range, tl_nest_open(nest).loops) {
        if (tl_loop_kind_of(range) != TL_LOOP_THREAD)
            continue;
        threads = tl_min64(threads * tl_extent_of(range)->arg, BLOCK_THREADS + 1);
        used = !reader || tl_depends_on(reader, range) ? threads : used;
    }
    return used;
}

int64_t tl_threads_of(const tl_node *nest)
{
    return threads_of(nest, NULL);
}

/* Whether a nest's thread loops take the lowest digits of the thread's number, and not the highest.
 */
static bool takes_neighbours(const tl_node *nest)
{
    return nest->kind == TL_SPACE_PRIVATE || nest->kind == TL_SPACE_SCRATCH;
}

static int64_t threads_needed(tl_ir *ir, tl_list nests, const tl_node *nest)
{
    int64_t threads = tl_threads_of(nest);
    TL_EACH(outer, takes_neighbours(nest) && threads > 1 ? nests : TL_NO_NODES) {
        require(ir, !takes_neighbours(outer) || threads_of(outer, nest) == 1, nest,
                "spreads over neighbouring threads inside another nest that does");
        threads = tl_min64(threads * threads_of(outer, nest), BLOCK_THREADS + 1);
    }
    return threads;
}

int64_t tl_fit_to_target(tl_ir *ir, tl_node *root, const tl_target *target)
{
    tl_nodes nests = tl_nests_under(ir, root);
    int64_t block = 1;
    TL_EACH(nest, TL_ITEMS(nests)) {
        check_nest(ir, nest, target);
        block = tl_max64(block, threads_needed(ir, TL_ITEMS(nests), nest));
    }
    require(ir, block <= BLOCK_THREADS, root, "needs more threads than a block has");
    TL_EACH(nest, TL_ITEMS(nests)) {
        require(ir, block % threads_needed(ir, TL_ITEMS(nests), nest) == 0, nest,
                "has threads that do not divide the block");
        if (nest->kind == TL_SPACE_PRIVATE && tl_threads_of(nest) > 1)
            require(ir, block % target->warp_threads == 0, nest,
                    "folds across threads, which takes whole warps");
    }
    return block;
}

static bool is_statement(tl_node *node, void *state)
{
    (void)state;
    return tl_class_of(node) == TL_CLASS_STATEMENT;
}

void tl_fit_code_size(tl_ir *ir, tl_node *kernel)
{
    tl_map stores = {0};
    tl_nodes parts = tl_ir_postorder(ir, kernel, is_statement, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        int64_t count = part->op == TL_IR_STORE;
        TL_EACH(source, tl_sources(part))
            count += tl_max64(tl_map_get_int(&stores, source), 0);
        if (part->op == TL_IR_FOR && part->kind == TL_LOOP_UNROLLED)
            count *= tl_extent_of(tl_range_of(part))->arg;
        if (count > MOST_STORES)
            tl_raise(&ir->arena, TL_ERR_ARGUMENT,
                     "schedule: unrolled loops and tails would give more than %d statements",
                     MOST_STORES);
        tl_map_put_int(&ir->arena, &stores, part, (int)count);
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
    tl_map_release(&ir->arena, &stores);
}
