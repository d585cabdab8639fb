/* What the builders share: the way in from the host, and the checks of types and shapes. */
#ifndef TL_FRONTEND_DSL_BUILDER_H
#define TL_FRONTEND_DSL_BUILDER_H

#include "frontend/dsl/context.h"
#include "frontend/dsl/op.h"
#include "ir/print/print.h"

/* The arguments of one public call. Each builder reads the fields that its caller fills. */
typedef struct tl_request {
    tl_op op;
    const char *name; /* starts each message; by default the op's */
    tl_list inputs;
    int optional;    /* how many of the last inputs may be NULL */
    tl_list indices; /* of an expression */
    int axis;
    bool keep;
    tl_dtype dtype;
    int64_t integer;
    tl_ints ints;
    double numbers[2];
    int number_count;
    const char *text;
    const void *more; /* whatever else one builder needs */
    void *answer;     /* where a result that is no tensor goes */

    /* Set by tl_build. */
    tl_context *cx;
    tl_ir *ir;
} tl_request;

/* Raises on a mistake. */
typedef tl_node *tl_builder(tl_request *r);

/* Checks that the inputs and indices exist and are the context's own, then runs the builder.
 * Returns NULL if the context has a mistake, or gets one. */
tl_node *tl_build(tl_context *cx, tl_builder *builder, tl_request request);

/* ---- Mistakes (builder.c) ---- */

_Noreturn void tl_refuse(tl_request *r, tl_status status, const char *format, ...) TL_PRINTF(3);

/* A tensor or scalar as a message names it: "x f32[32, 784]". */
const char *tl_describe(tl_request *r, tl_node *x);
const char *tl_describe_dims(tl_request *r, tl_list dims);

/* Refuses a list whose count is negative, or whose items are missing. */
void tl_check_array(tl_request *r, const char *what, const void *at, int count);

/* The same for nodes, which must also be the context's own. The last `optional` may be NULL. */
void tl_check_nodes(tl_request *r, const char *what, tl_list nodes, int optional);

/* The request's text as a node's name. It must be there, and not be a key of `taken`, if given. */
const char *tl_new_name(tl_request *r, const tl_map *taken);

/* Demands that an index over symbols is not negative: now if that is known, else at each run.
 * The message is formatted only if the demand may fail. */
#define TL_REQUIRE(r, index, ...)                                                                  \
    do {                                                                                           \
        tl_node *required_ = (index);                                                              \
        if (!tl_ix_prove_le((r)->ir, tl_ix((r)->ir, 0), required_))                                \
            tl_add_requirement(r, required_, tl_format(&(r)->ir->arena, __VA_ARGS__));             \
    } while (0)

void tl_add_requirement(tl_request *r, tl_node *index, const char *message);

/* ---- Types (types.c) ---- */

/* Literals and indices are weak: they take the type of what they meet. */
static inline bool tl_is_weak(const tl_node *x)
{
    return x->op == TL_IR_LITERAL || x->type == TL_INDEX;
}

double tl_literal_value(const tl_node *literal);
/* Whether an integer literal may take a type. */
bool tl_type_holds(tl_type type, int64_t value);
void tl_check_dtype(tl_request *r, tl_dtype dtype);

/* The type that operands share, which the op must accept. NULL operands are skipped. */
tl_type tl_common_type(tl_request *r, tl_list operands);

/* The same for the tl_reducer in the request's `integer`, which is checked too. */
tl_type tl_reduced_type(tl_request *r, tl_list operands);

/* A weak scalar in the given type. Anything else stays as it is. */
tl_node *tl_settle(tl_request *r, tl_node *x, tl_type type);

/* Attribute `which` of the request's numbers, for an op on the given type. */
tl_node *tl_number(tl_request *r, int which, tl_type type);

/* Where an element is expected: refuses a tensor of rank above 0, and reads one of rank 0. */
tl_node *tl_as_scalar(tl_request *r, tl_node *x);

/* Where a tensor is expected: refuses a scalar that depends on an index. The result is a tensor or
 * a CONST. A weak scalar gets its default type. */
tl_node *tl_as_operand(tl_request *r, tl_node *x);

/* The same for operands that share a type. NULL ones stay NULL. */
tl_list tl_as_operands(tl_request *r, tl_list operands);

/* ---- Shapes (shapes.c) ---- */

/* Between a host's extents and indices over symbols. */
tl_node *tl_extent_node(tl_request *r, tl_extent extent);
tl_extent tl_extent_handle(tl_request *r, tl_node *extent);
tl_axes tl_shape_dims(tl_request *r, tl_shape shape);

void tl_check_rank(tl_request *r, int rank);
/* Refuses a tensor that is too large to address, or whose extents nest too deeply. */
void tl_check_size(tl_request *r, tl_type type, tl_list dims);

/* An axis of x, counted from the start. */
int tl_axis_of(tl_request *r, tl_node *x, int64_t axis);

/* The extent that two are, or NULL if they cannot be taken as equal (equalities.c). */
tl_node *tl_agree(tl_request *r, tl_node *a, tl_node *b);
/* Rewrites a TUPLE to use one of each pair that has been taken as equal. */
tl_node *tl_apply_equalities(tl_request *r, tl_node *roots);
/* The same for any value, with pairs that were taken as equal earlier. */
tl_node *tl_substitute_equalities(tl_request *r, tl_list equalities, tl_node *roots);
/* The extent to which two broadcast, or NULL. */
tl_node *tl_broadcast_extent(tl_request *r, tl_node *a, tl_node *b);
/* The shape to which operands broadcast, leaving out the last `skipped` axes of each. */
tl_axes tl_broadcast(tl_request *r, tl_list operands, int skipped);
void tl_check_broadcasts_to(tl_request *r, tl_node *x, tl_list dims);
/* Refuses `values` unless it is a scalar, or has one value for each position on an axis of x. */
void tl_check_per_channel(tl_request *r, tl_node *values, tl_node *x, int axis);

/* The CALL of the request's op, once its size is checked. */
tl_node *tl_record(tl_request *r, tl_type type, tl_list dims, tl_list inputs, tl_list attributes);

/* ---- Expressions (expr.c, indices.c) ---- */

/* A COMPUTE with the request's name, over its indices, whose element is its one input. */
tl_node *tl_build_compute(tl_request *r);

/* Whether a scalar is an index made of symbols and constants alone. */
bool tl_is_extent_arithmetic(tl_ir *ir, tl_node *value);

/* A pointwise op on indices as an index or a condition, or NULL if it has no such form. */
tl_node *tl_index_form(tl_ir *ir, tl_op op, tl_list operands);

#endif
