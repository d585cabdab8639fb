#include "lowering/schedule/fit.h"

#include "ir/index.h"
#include "ir/walk.h"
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
    require(ir, nest.space != (target->is_gpu ? TL_SPACE_SCRATCH : TL_SPACE_SHARED), node,
            "is in a memory that this target lacks");
    require(ir, target->is_gpu || !threads, node, "has a thread loop, which needs a GPU");
    require(ir, !parallel || nest.space == TL_SPACE_OUTPUT, node,
            "has a parallel loop, but is not global");
    require(ir, count_kind((tl_list){nest.loops.at, parallel}, TL_LOOP_PARALLEL) == parallel, node,
            "has a parallel loop inside another kind");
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
    /* Both would take the lowest digits of the thread's number. */
    TL_EACH(range, threads ? node->free : TL_NO_NODES)
        require(ir, tl_loop_kind_of(range) != TL_LOOP_THREAD || !tl_loop_folds(range), node,
                "folds across threads inside another fold that does");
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

static int64_t threads_needed(tl_list nests, const tl_node *nest)
{
    int64_t threads = threads_of(nest, NULL);
    TL_EACH(outer, nest->kind == TL_SPACE_PRIVATE && threads > 1 ? nests : TL_NO_NODES)
        threads = tl_min64(threads * threads_of(outer, nest), BLOCK_THREADS + 1);
    return threads;
}

int64_t tl_fit_to_target(tl_ir *ir, tl_node *root, const tl_target *target)
{
    tl_nodes nests = tl_nests_under(ir, root);
    int64_t block = 1;
    TL_EACH(nest, TL_ITEMS(nests)) {
        check_nest(ir, nest, target);
        block = tl_max64(block, threads_needed(TL_ITEMS(nests), nest));
    }
    require(ir, block <= BLOCK_THREADS, root, "needs more threads than a block has");
    TL_EACH(nest, TL_ITEMS(nests)) {
        require(ir, block % threads_needed(TL_ITEMS(nests), nest) == 0, nest,
                "has threads that do not divide the block");
        if (nest->kind == TL_SPACE_PRIVATE && threads_of(nest, NULL) > 1)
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
            count *= tl_extent_of(part->src[0])->arg;
        if (count > MOST_STORES)
            tl_raise(&ir->arena, TL_ERR_ARGUMENT,
                     "schedule: unrolled loops and tails would give more than %d statements",
                     MOST_STORES);
        tl_map_put_int(&ir->arena, &stores, part, (int)count);
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
    tl_map_release(&ir->arena, &stores);
}
