/* What the parts of fusion share. */
#ifndef TL_LOWERING_FUSION_STATE_H
#define TL_LOWERING_FUSION_STATE_H

#include "ir/core/graph.h"
#include "ir/target/target.h"
#include "lowering/fusion/hint.h"
#include "lowering/launch.h"

/* A stored tensor, with all that is computed on the way to it. */
typedef struct tl_group {
    struct tl_fusion_tensor *result;
    tl_list ranges;
    tl_node *element;
    tl_map expansions; /* from a READ to what replaces it*/
    tl_map premises;   /* from a READ to a condition without which its value is not used */
    tl_map folds;      /* from a FOLD as its tensor wrote it, to this group's copy */
    TL_VEC(const char *) ops;
    int size;      /* in nodes */
    int row_depth; /* how many leading ranges its folds depend on; -1 while it has none */
    bool has_contraction;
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
    int output;               /* its position among the program's outputs, or -1 */
    double constant_elements; /* if it follows from constants alone: the largest one; else -1 */
    int size, cost;           /* of its element, in nodes and by tl_op_cost */
    int wide_reads;           /* of tensors no smaller than itself */
    bool feeds_update;        /* or a collective, and so must be stored */
    TL_VEC(tl_site) sites;
    tl_node *argument; /* what stands for it in launches, if it is stored */
    const char *why_stored;
} tl_fusion_tensor;

typedef struct tl_fusion {
    tl_ir *ir;
    const tl_target *target;
    tl_map tensors;            /* to a tl_fusion_tensor */
    tl_map scopes;             /* from a range to the tl_scope inside it */
    TL_VEC(tl_group *) groups; /* the last to run comes first */
} tl_fusion;

/* The scope of a value that depends on these nodes. */
tl_scope tl_scope_of(const tl_fusion *f, tl_list nodes);

typedef struct tl_placement {
    enum { TL_PLACE_STORE, TL_PLACE_INLINE, TL_PLACE_ROW } how;
    int shared_axes;    /* of a row: the leading axes on which all sites agree */
    const char *reason; /* for storing it */
} tl_placement;

tl_placement tl_choose_placement(const tl_fusion *f, const tl_fusion_tensor *tensor);

/* For a tensor that one group reads: how many leading axes name the row that the group is at, or -1
 * if they do not. */
int tl_row_axes(const tl_fusion *f, const tl_fusion_tensor *tensor);

/* The tensors that the element and the position of an UPDATE read. */
tl_nodes tl_update_sources(tl_ir *ir, tl_node *update);

/* The nodes under one, down to the tensors that are stored. */
tl_nodes tl_kernel_parts(tl_fusion *f, tl_node *node);

/* `computes` holds each group as one COMPUTE, or NULL. Groups that join another become NULL. */
void tl_join_chains(tl_fusion *f, tl_node **computes);

/* The same for contractions that differ only in their weights and epilogues. */
void tl_stack_siblings(tl_fusion *f, tl_node **computes);

/* The fold of a group's contraction, or NULL if it has none, or a whole chain. */
tl_node *tl_fold_of_group(tl_fusion *f, int group, tl_node *compute);

tl_launches tl_groups_to_launches(tl_fusion *f, const tl_graph *graph);

#endif
