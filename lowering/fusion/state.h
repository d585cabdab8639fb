/* What the parts of fusion share. */
#ifndef TL_LOWERING_FUSION_STATE_H
#define TL_LOWERING_FUSION_STATE_H

#include "ir/core/graph.h"
#include "ir/target/target.h"
#include "lowering/fusion/hint.h"
#include "lowering/launch.h"

/* The most in a group, which keeps compile time linear in the size of the graph. */
enum { TL_GROUP_NODES = 2048 };

/* A stored tensor, with all that is computed on the way to it. */
typedef struct tl_group {
    struct tl_fusion_tensor *result;
    TL_VEC(struct tl_fusion_tensor *) more_results; /* of the same shape */
    tl_list piece_start; /* if the result is in pieces: where this group's lies */
    tl_list ranges;
    tl_node *element;
    /* Once all tensors are placed: the whole group as a COMPUTE. NULL if nothing needs it, or it
     * has joined another. */
    tl_node *body;
    tl_map expansions; /* from a READ to what replaces it*/
    tl_map premises;   /* from a READ to a condition without which its value is not used */
    tl_map folds;      /* from a FOLD as its tensor wrote it, to this group's copy */
    TL_VEC(const char *) ops;
    tl_nodes parts; /* the tensors that it has taken in */
    int size;       /* in nodes */
    int row_depth;  /* how many leading ranges its folds depend on; -1 while it has none */
    bool has_contraction, has_stages;
    bool streams;      /* its fold is to compute a matrix again */
    bool is_full;      /* its loops are spoken for, so it takes no further fold */
    bool communicates; /* its result is a COLLECTIVE that an output depends on */
} tl_group;

/* Where in a group's loops a value is computed: inside the innermost range that it depends on. */
typedef struct tl_scope {
    double evaluations;
    int depth;     /* all loops around it */
    int row_depth; /* those of them that are the group's own ranges */
} tl_scope;

typedef struct tl_site {
    tl_group *group;
    tl_node *read;
} tl_site;

typedef struct tl_fusion_tensor {
    tl_node *node;
    int output;              /* its position among the program's outputs, or -1 */
    double largest_constant; /* the elements of the largest that it follows from */
    int size, cost;          /* of its element, in nodes and by tl_op_cost */
    int wide_reads;          /* of tensors no smaller than itself */
    int decoding;       /* if it just widens and rescales bytes: the steps from those, plus 1 */
    bool is_in_memory;  /* it is a port or a constant, or a view of one */
    bool is_pairwise;   /* all that it reads is far smaller than itself */
    bool feeds_update;  /* or a collective, and so must be stored */
    bool follows_fold;  /* it is one, or is computed from one */
    bool is_in_pieces;  /* each of which has a group */
    bool is_recomputed; /* by each fold that reads it: see recompute.c */
    bool streams;       /* it is such a fold */
    TL_VEC(tl_site) sites;
    tl_node *argument; /* what stands for it in launches, if it is stored */
    const char *why_stored;
    tl_group *writer; /* if it is stored: the last group that writes it */
} tl_fusion_tensor;

/* With sources before their readers. */
typedef TL_VEC(tl_fusion_tensor *) tl_fusion_order;

typedef struct tl_fusion {
    tl_ir *ir;
    const tl_target *target;
    int first_fault; /* among the outputs */
    const tl_graph *graph;
    tl_map tensors;            /* to a tl_fusion_tensor */
    tl_map scopes;             /* from a range to the tl_scope inside it */
    TL_VEC(tl_group *) groups; /* the last to run comes first */
} tl_fusion;

/* Whether it is computed once, before the first run. */
static inline bool tl_is_setup(const tl_fusion_tensor *tensor)
{
    return tensor->node->is_constant && tensor->output < 0;
}

/* Whether one group computes it in each run, and only other groups read it. */
static inline bool tl_is_intermediate(const tl_fusion_tensor *tensor)
{
    return tensor->node->op == TL_IR_COMPUTE && tensor->output < 0 && !tl_is_setup(tensor) &&
           !tensor->feeds_update && !tensor->is_in_pieces;
}

/* The scope of a value that depends on these nodes. */
tl_scope tl_scope_of(const tl_fusion *f, tl_list nodes);

typedef struct tl_placement {
    enum { TL_PLACE_STORE, TL_PLACE_INLINE, TL_PLACE_ROW } how;
    int shared_axes;    /* of a row: the leading axes on which all sites agree */
    const char *reason; /* for storing it */
} tl_placement;

/* Sets is_recomputed and streams, before anything is placed. */
void tl_choose_recomputed(tl_fusion *f, tl_fusion_order order);

tl_placement tl_choose_placement(const tl_fusion *f, const tl_fusion_tensor *tensor);

/* For a tensor that one group reads: how many leading axes name the row that the group is at, or -1
 * if they do not. */
int tl_row_axes(const tl_fusion *f, const tl_fusion_tensor *tensor);

/* A COMPUTE that fills a box of a tensor, from the position `start` on. */
typedef struct tl_piece {
    tl_node *compute;
    tl_list start;
} tl_piece;

typedef TL_VEC(tl_piece) tl_concatenation;

/* A tensor's pieces, if it joins or pads others and is best written piece by piece; or else none.
 */
tl_concatenation tl_find_pieces(const tl_fusion *f, const tl_fusion_tensor *tensor);

/* The tensors that the element and the position of an UPDATE read. */
tl_nodes tl_update_sources(tl_ir *ir, tl_node *update);

/* The nodes under one, down to the tensors that are stored. */
tl_nodes tl_kernel_parts(tl_fusion *f, tl_node *node);

/* A `before` that leaves stored tensors as they are. Its state is the tl_fusion. */
tl_node *tl_keep_stored(tl_ir *ir, tl_node *node, void *f);

/* NULL if it has none, or several. */
tl_node *tl_only_fold(tl_fusion *f, const tl_group *group);
/* The fold of a group's contraction, or NULL if it has none, or a whole chain. */
tl_node *tl_fold_of_group(tl_fusion *f, const tl_group *group);
/* The same, but on a GPU also the product of a matrix and a vector. */
tl_node *tl_product_of_group(tl_fusion *f, const tl_group *group);

/* Whether a value reads a tensor that is computed before the first run, or is a constant. */
bool tl_reads_constants(tl_fusion *f, tl_node *value);

/* Notes that a later group does an earlier one's work too. */
void tl_repeat_group(tl_fusion *f, tl_group *later, const tl_group *earlier);
/* Hands that work over. */
void tl_absorb_group(tl_fusion *f, tl_group *later, tl_group *earlier);

/* ---- The steps that join groups, in their order ---- */

/* A fold takes in the matrices that it is to compute again. */
void tl_stream_matrices(tl_fusion *f);

/* A contraction takes in the contraction, and the work on rows, that lead to one of its operands.
 */
void tl_join_chains(tl_fusion *f);
/* Part of that, for a softmax between the two. `weights` says which operand. */
bool tl_join_attention(tl_fusion *f, tl_group *group, int weights, tl_node *row, tl_list columns);

/* Contractions that differ only in their weights and epilogues become one. */
void tl_stack_siblings(tl_fusion *f);

/* A stencil takes in the stages before it. */
void tl_join_stencils(tl_fusion *f);

/* Groups that pass over the same memory become one with several results. */
void tl_merge_groups(tl_fusion *f);

/* A group's body with the numbers that it multiplies by in a new constant, if it has any. */
tl_node *tl_tabulate_factors(tl_fusion *f, tl_node *body);

tl_launches tl_groups_to_launches(tl_fusion *f);

#endif
