/* The ops of the op graph, as the builders record them and the rules read them. */
#ifndef TL_FRONTEND_DSL_OP_H
#define TL_FRONTEND_DSL_OP_H

#include "ir/core/build.h"
#include "ir/index/index.h"

/* The `arg` of a CALL or APPLY. From TL_OP_COUNT on, it counts the context's `definitions`. */
typedef enum tl_op {
    TL_OP_NONE,
#define TL_BUILTIN(enumerator, name, form, types) TL_OP_##enumerator,
#include "frontend/dsl/ops.def"
#undef TL_BUILTIN
    TL_OP_COUNT
} tl_op;

typedef enum tl_type_set {
    TL_SET_BOOL = 1,
    TL_SET_INTEGERS = 2,
    TL_SET_FLOATS = 4,
    TL_SET_BITS = TL_SET_BOOL | TL_SET_INTEGERS,
    TL_SET_NUMBERS = TL_SET_INTEGERS | TL_SET_FLOATS,
    TL_SET_ANY = TL_SET_BOOL | TL_SET_NUMBERS
} tl_type_set;

typedef struct tl_builtin {
    const char *name;
    tl_type_set accepts;
} tl_builtin;

extern const tl_builtin tl_builtins[TL_OP_COUNT];

/* An einsum's labels: the letters, and the axes that "..." stands for. */
enum { TL_MAX_LABELS = 52 + TL_MAX_RANK };

/* The first attributes of a conv or pool. Each is a TUPLE with one entry per spatial axis. */
typedef enum tl_window_field {
    TL_WINDOW_SIZE,
    TL_WINDOW_STRIDE,
    TL_WINDOW_DILATION,
    TL_WINDOW_BEFORE,
    TL_WINDOW_AFTER,
    TL_WINDOW_FIELDS
} tl_window_field;

/* At most one node per axis, held by value. */
typedef struct tl_axes {
    tl_node *at[TL_MAX_RANK];
    int count;
} tl_axes;

tl_axes tl_axes_of(tl_list list);

/* A CALL, unchecked. */
tl_node *tl_make_call(tl_ir *ir, tl_op op, tl_type type, tl_list dims, tl_list inputs,
                      tl_list attributes);

/* An attribute that prints as name(items). */
tl_node *tl_named_attribute(tl_ir *ir, const char *name, tl_list items);

/* A tensor's element, or a scalar itself. */
static inline tl_node *tl_element(tl_ir *ir, tl_node *x, tl_list position)
{
    return tl_is_tensor(x) ? tl_ir_read(ir, x, position) : x;
}

static inline tl_node *tl_widen(tl_ir *ir, tl_node *scalar)
{
    return tl_ir_cast(ir, tl_wide_type(scalar->type), scalar);
}

/* Fresh ranges over the given extents, named i, j, k and so on. */
tl_axes tl_axis_ranges(tl_ir *ir, tl_list dims);

#endif
