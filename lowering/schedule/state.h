/* A schedule under way: its steps so far, and the nests and loops that they have made. */
#ifndef TL_LOWERING_SCHEDULE_STATE_H
#define TL_LOWERING_SCHEDULE_STATE_H

#include "ir/loop/nest.h"

typedef TL_VEC(int) tl_loops;

/* In place of a loop: outside all of them. */
enum { TL_NO_LOOP = -1 };

typedef enum tl_step_kind {
    /* for i < 10          for o < 3
     *   f(i)         =>     for n < 4           loops: i. amount: 4. Creates o, then n.
     *                         f(4*o + n) if 4*o + n < 10 */
    TL_STEP_SPLIT,
    /* for i < 3           for f < 12
     *   for j < 4    =>     g(f / 4, f % 4)     loops: i, j. Creates f.
     *     g(i, j) */
    TL_STEP_FUSE,
    /* The reverse, by the first divisor in the nest that divides the extent, which may be symbolic.
     * loops: f. Creates i, then j. */
    TL_STEP_UNFUSE,
    /* Puts some loops of one nest in the given order, in the places that they had. */
    TL_STEP_REORDER,
    /* Gives a loop the kind `amount`. A folded loop may be a vector or a thread loop too: each lane
     * or thread then folds on its own, and they merge at the end. */
    TL_STEP_MARK,
    /* sum(o, k) f(o, k)  =>  sum(o) (sum(k) f(o, k))       loops: k. Creates the inner nest. */
    TL_STEP_RFACTOR,
    /* for i               for i
     *   for j        =>     t[c] = nest(i, c) for c        loops: i, and then those of the tile's
     *     g(nest(i, j))     for j                          axes that should come first.
     *                         g(t[j])
     * Creates a copy, like c, of each loop inside i that the nest depends on. A tile in
     * TL_SPACE_OUTPUT is outside all loops, gets a launch of its own, and creates a nest for it.
     * A global nest can move in, and then fills its readers' footprint: see footprint.h. */
    TL_STEP_COMPUTE_AT,
    /* Creates a nest for operand `amount` of a nest's value, and does the same with it. This is
     * packing on a CPU, and the copy to shared memory on a GPU. */
    TL_STEP_STAGE,
    /* The same for read number `amount` of a kernel's parameter, wherever it is in the value. */
    TL_STEP_CACHE,
    /* t[c] = f(c) for c
     * for j               =>  for j                        The nest goes.
     *   g(t[j])                 g(f(j)) */
    TL_STEP_INLINE,
    /* for i < 10          f(0)
     *   f(i)         =>   for i < 9                        loops: i. amount: 1.
     *                       f(i + 1)
     * The loop is only marked, and tl_peel_loops cuts it. */
    TL_STEP_PEEL_HEAD,
    TL_STEP_PEEL_TAIL,
    /* sum(k if k < n) a(k) * b(k)  =>  sum(k) (a(k) if k < n) * (b(k) if k < n)
     * Operands are then zero past the end, and every tile is whole. */
    TL_STEP_PAD,
    /* sum(k) a(k) * b(k)  =>  sum(p) dot(a(2p) with a(2p + 1), b(2p) with b(2p + 1))
     * For operands of bf16. loops: k. Creates p. */
    TL_STEP_PAIR,
    /* t[a, b, c]  =>  t[a, 4*b + c], in rows of 4*B + amount       loops: b, in t's own nest.
     * The gap after each row puts the rows in different banks of shared memory. */
    TL_STEP_SKEW,
    /* The shared tiles in a loop get `amount` stages, and are filled that far ahead, less one. */
    TL_STEP_PIPELINE,
    TL_STEP_KIND_COUNT
} tl_step_kind;

typedef struct tl_step {
    tl_step_kind kind;
    tl_loops loops;
    int64_t amount;
    int nest;
    tl_space space;
    TL_VEC(const char *) names;         /* for the loops that it creates; may be empty */
    int first_new_loop, first_new_nest; /* set when it is applied */
} tl_step;

typedef struct tl_schedule {
    tl_ir *ir;
    tl_node *root;  /* a NEST, number 0 */
    tl_node *start; /* the same before any step */
    bool updates;   /* the kernel changes its result in place */
    TL_VEC(tl_step) steps;
    TL_VEC(const char *) loop_names;
    tl_loops copies; /* for each loop, its latest copy in a tile, or TL_NO_LOOP */
    int nest_count;
    const tl_step *applying;
    struct tl_knobs *knobs;             /* for the automatic strategies; may be NULL */
    const struct tl_library_call *call; /* in place of any step; see driver/schedule/library.h */
} tl_schedule;

/* ---- Looking at a schedule ---- */

/* The reads of parameters in a nest's own values, as TL_STEP_CACHE numbers them. */
tl_nodes tl_parameter_reads(tl_ir *ir, const tl_nest *nest);

/* The NESTs under a node, each after those that it reads. */
tl_nodes tl_nests_under(tl_ir *ir, tl_node *node);

/* The first d for which a loop appears in its nest as  loop / d  or  loop % d,  and which divides
 * its extent; or NULL. */
tl_node *tl_loop_divisor(const tl_schedule *s, int loop);

/* These raise if there is no such nest or loop. */
tl_node *tl_schedule_nest(const tl_schedule *s, int nest);
tl_node *tl_schedule_owner(const tl_schedule *s, int loop);
tl_node *tl_schedule_range(const tl_schedule *s, int loop);

static inline int tl_copy_of(const tl_schedule *s, int loop)
{
    return loop == TL_NO_LOOP ? TL_NO_LOOP : s->copies.at[loop];
}

/* ---- For the steps ---- */

/* TL_NO_LOOP if no loop ever had the name. */
int tl_loop_named(const tl_schedule *s, const char *name);

_Noreturn void tl_refuse_step(const tl_schedule *s, const char *format, ...) TL_PRINTF(2);

/* The next loop, named after another. */
tl_node *tl_new_loop(tl_schedule *s, const char *like, int role, tl_node *extent);

/* Puts a changed nest in the place of the old one. */
void tl_replace_nest(tl_schedule *s, tl_node *old, const tl_nest *changed);

#endif
