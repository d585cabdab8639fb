/* A tile together with the loops that fill it: the form on which a schedule works.
 *
 *     for loops, if guard:  tile[position] = values           without a combiner
 *     for loops, if guard:  tile[position] merge= values      with one, starting from its identity
 *
 * A NEST stands inside the expression that reads it, as READ(TILE(nest), ...), and runs inside the
 * innermost loop that it depends on. So moving a computation is only a change of its free ranges,
 * and no bounds have to be inferred. */
#ifndef TL_IR_LOOP_NEST_H
#define TL_IR_LOOP_NEST_H

#include "ir/loop/loop.h"

/* A NEST, unpacked. Its sources are these fields from `shape` on, lists as TUPLEs and no combiner
 * as an empty TUPLE. */
typedef struct tl_nest {
    int64_t identity; /* arg */
    tl_space space;   /* kind */
    tl_list shape;
    tl_list loops; /* RANGEs, outermost first */
    tl_list position;
    tl_list values;
    tl_node *combiner; /* or NULL */
    tl_list guards;    /* conditions that iterations must meet to take effect */
    tl_list hints;     /* conditions without which no reader uses the iteration's result */
} tl_nest;

tl_nest tl_nest_open(const tl_node *nest);
tl_node *tl_nest_close(tl_ir *ir, const tl_nest *nest);
tl_node *tl_nest_tile(tl_ir *ir, tl_node *nest, int component);

/* The `kind` of a nest's RANGE: a tl_loop_kind, and at most one of these roles. */
enum {
    TL_LOOP_FOLDS = 1 << 8,
    TL_LOOP_ORDERED = 1 << 9 /* iterations may touch the same element of a tile that is updated */
};

/* Four bits hold the stages of a pipelined loop. */
enum { TL_LOOP_STAGES = 10, TL_MOST_STAGES = 0xF };

/* Its upper bits count the iterations that are to be peeled off each end. */
typedef enum tl_loop_end { TL_LOOP_HEAD = 14, TL_LOOP_TAIL = 22 } tl_loop_end;
enum { TL_MOST_PEELED = 0xFF };

static inline tl_loop_kind tl_loop_kind_of(const tl_node *range)
{
    return (tl_loop_kind)(range->kind & (TL_LOOP_FOLDS - 1));
}

static inline bool tl_loop_folds(const tl_node *range)
{
    return range->kind & TL_LOOP_FOLDS;
}

static inline int tl_loop_role(const tl_node *range)
{
    return range->kind & (TL_LOOP_FOLDS | TL_LOOP_ORDERED);
}

static inline int tl_loop_stages(const tl_node *range)
{
    return range->kind >> TL_LOOP_STAGES & TL_MOST_STAGES;
}

static inline int tl_loop_peeled(const tl_node *range, tl_loop_end end)
{
    return range->kind >> end & TL_MOST_PEELED;
}

#endif
