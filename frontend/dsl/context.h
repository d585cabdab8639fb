/* What a context holds. */
#ifndef TL_FRONTEND_DSL_CONTEXT_H
#define TL_FRONTEND_DSL_CONTEXT_H

#include "frontend/dsl/block.h"
#include "frontend/dsl/names.h"
#include "ir/core/graph.h"
#include "support/map.h"
#include "support/mapping.h"

#include <tenlo/expr.h>

struct tl_context {
    tl_ir ir;
    tl_status status; /* of the first mistake */
    char message[TL_MESSAGE_CAPACITY];
    int op_count, collective_count;
    /* Set while rules use the builders, which then raise a failure instead of recording it. */
    bool lowering;
    bool assumes_equalities; /* see tl_begin_assuming */
    tl_nodes equalities;     /* TUPLEs of two extents */

    tl_nodes symbols, inputs, outputs, requirements;
    tl_strings output_names, requirement_messages;
    tl_checks checks;
    tl_controls controls;
    tl_controls all_controls;          /* those of bodies too */
    int control_count, control_depth;  /* of those in bodies too */
    TL_VEC(tl_interval) closed_bodies; /* the serial numbers of the nodes that each has made */
    tl_map checked;     /* its keys are the TUPLEs of indices and an extent that have a check */
    const char *origin; /* if not NULL, the messages of a run name this */
    TL_VEC(tl_strided_port) strided;
    TL_VEC(tl_alias) aliases;
    tl_nodes extents;     /* the symbolic extents that have a handle */
    tl_map extent_slots;  /* from each of those to its position */
    tl_nodes definitions; /* what each use of a host's rule stands for */
    TL_VEC(tl_named_value) named;
    tl_nodes guarded; /* steps of composite ops, whose NaNs the next step discards on purpose */
    /* The keys of these are strings from tl_ir_name. */
    tl_map symbols_by_name, inputs_by_name, outputs_by_name, rules_by_name, named_positions;
    TL_VEC(tl_mapping *) files; /* that constants borrow from; the context is one of their owners */
};

/* What has been declared so far. */
tl_graph tl_context_graph(const tl_context *cx);

/* The same with its controls. It shares the context's lists. */
tl_block tl_context_block(const tl_context *cx);

/* Whether a value needs more than the host's symbols and constants. */
bool tl_depends_on_run(tl_context *cx, tl_tensor *value);

/* Runs work(state) as tl_protect does, and then puts the context back as it was, which frees all
 * that the work allocated. The work may build, but must declare no symbol, port, constant from a
 * file or rule. If it leaves a string in *text, where `text` may be NULL, that lives on. */
tl_status tl_context_borrow(tl_context *cx, void (*work)(void *), void *state, const char **text);

/* Between these two, extents that must agree need not be provably equal: each run checks that they
 * are. The second rewrites the graph to use one of each such pair. */
void tl_begin_assuming(tl_context *cx);
void tl_end_assuming(tl_context *cx);
/* One more such pair. `what` starts the message if they differ. */
void tl_assume_equal(tl_context *cx, const char *what, tl_extent a, tl_extent b);
/* Demands that a <= b: now if that is known, and else at each run. */
void tl_assume_at_most(tl_context *cx, const char *what, tl_extent a, tl_extent b);

/* The index that a handle stands for, or NULL if the number is no handle of this context. */
tl_node *tl_handle_node(const tl_context *cx, int64_t number);
/* Like tl_as_extent, for a value that may be negative, as the bounds of a slice may. False if it is
 * not arithmetic on extents. */
bool tl_as_amount(tl_context *cx, tl_tensor *value, int64_t *amount);
/* Works out now a scalar that follows from constants and extents alone, such as an element of a
 * shape that was computed with tensor ops. An i64 becomes what tl_as_extent takes, if it has such a
 * form. A scalar that needs a run's data comes back as it was. It needs the rules, and so is
 * defined in lowering/rules/evaluate.c. */
tl_tensor *tl_evaluate(tl_context *cx, tl_tensor *scalar);

/* Like tl_constant, but borrows the data if it lies in the file. */
tl_tensor *tl_constant_from(tl_context *cx, tl_mapping *file, const char *name, tl_dtype dtype,
                            tl_shape shape, const void *data);

#endif
