/* The one node type, from op graph to loop nest. Nodes are immutable and interned, so equal
 * expressions are equal pointers. ir/core/ops.def lists the ops. */
#ifndef TL_IR_CORE_NODE_H
#define TL_IR_CORE_NODE_H

#include "support/map.h"
#include "support/types.h"
#include "support/vec.h"

#include <tenlo/graph.h>

typedef enum tl_opcode {
#define TL_OP(enumerator, name, sources, class) TL_IR_##enumerator,
#include "ir/core/ops.def"
    TL_OPCODE_COUNT
} tl_opcode;

/* The `kind` of a float op whose result may differ a little from what ir/scalar/scalar.c gives: a
 * MIN or a MAX may take either of two zeros, and a POW, whose base is then 2, may give 0 for a
 * subnormal. The DIV of  1 / sqrt(x)  may be off by a rounding more.
 */
enum { TL_OP_RELAXED = 1 };

/* The `kind` of an UPDATE that never comes to an element twice, and so may go in any order. */
enum { TL_UPDATE_DISTINCT = 1 };

/* The `kind` of a BUFFER. */
typedef enum tl_space {
    TL_SPACE_INPUT,    /* a parameter that the kernel only reads */
    TL_SPACE_CONSTANT, /* the same, and the same in every run */
    TL_SPACE_OUTPUT,   /* a parameter that it writes, and that overlaps no other */
    TL_SPACE_PRIVATE,  /* one thread's, and small: registers, where indices are constant */
    TL_SPACE_SCRATCH,  /* one CPU task's, or that of the neighbouring GPU threads that fill it */
    TL_SPACE_SHARED    /* one GPU block's */
} tl_space;

typedef enum tl_op_class {
    TL_CLASS_LEAF,
    TL_CLASS_INDEX,
    TL_CLASS_ARITHMETIC,
    TL_CLASS_BITS,
    TL_CLASS_COMPARE,
    TL_CLASS_CONVERT,
    TL_CLASS_FLOAT,
    TL_CLASS_MATH,
    TL_CLASS_TENSOR,
    TL_CLASS_STATEMENT,
    TL_CLASS_OTHER
} tl_op_class;

typedef struct tl_op_info {
    const char *name;
    int sources;
    tl_op_class class;
} tl_op_info;

extern const tl_op_info tl_op_table[TL_OPCODE_COUNT];

/* What the host holds as a tl_tensor is a node. */
typedef struct tl_tensor tl_node;
typedef TL_VEC(tl_node *) tl_nodes;

/* Owns nodes. All zero is an empty one. */
typedef struct tl_ir {
    tl_arena arena;
    struct tl_ir_slot *table; /* every node, by hash */
    uint32_t table_size, node_count;
    tl_map names;
    int64_t next_identity;
    tl_map typical_sizes;    /* from a SYMBOL to a CONST: see lowering/analysis/estimate.h */
    tl_map labels;           /* from a tensor to the name that it was given */
    tl_map origins;          /* from a tensor to a tl_origin: see ir/core/origin.h */
    const tl_origin *origin; /* of new tensors, or NULL */
} tl_ir;

struct tl_tensor {
    /* With the sources, these five make a node what it is. */
    tl_opcode op;
    tl_type type; /* of a tensor: that of its elements */
    int kind;
    int64_t arg;
    const void *data;

    /* The rest follows from them. */
    const tl_ir *owner;
    uint32_t serial;    /* order of creation, so sources come first */
    int lanes;          /* 1, or the width of a LANE below it; scalars broadcast */
    bool reads_mutable; /* the value may change with any store, so evaluate it anew each time */
    bool is_constant;   /* it follows from constants alone, and so is the same in every run */
    uint16_t depth;     /* the longest path down to a leaf or a tensor; saturates */
    int64_t lo, hi;     /* bounds of an index, both included; INT64_MIN and INT64_MAX mean none */
    tl_list free;       /* the RANGEs and LANEs that it depends on and does not bind, by serial */

    int count;
    tl_node *src[];
};

/* What a node is, sources aside. */
typedef struct tl_head {
    tl_opcode op;
    tl_type type;
    int kind;
    int64_t arg;
    const void *data;
} tl_head;

/* The node exactly as given. Passes use tl_ir_make of ir/core/build.h, which simplifies first. */
tl_node *tl_ir_intern(tl_ir *ir, tl_head head, tl_list sources);

/* Both ends are included. INT64_MIN and INT64_MAX stand for no bound. */
typedef struct tl_interval {
    int64_t lo, hi;
} tl_interval;

/* From the bounds of the node's sources. Only indices have any. */
tl_interval tl_bounds_of(const tl_node *node);

/* An IR that starts with another's nodes and names, and changes nothing of the other's. Call it on
 * an empty one, which must take the other's address, since that is the nodes' owner. */
void tl_ir_inherit(tl_ir *ir, const tl_ir *parent);

/* A copy of a string that equal strings share, so that it can be a node's `data`. */
const char *tl_ir_name(tl_ir *ir, const char *name);

/* A list of the nodes in a vector, or of a node's sources. */
#define TL_ITEMS(vec) ((tl_list){(vec).at, (vec).count})
#define TL_NO_NODES ((tl_list){NULL, 0})

/* for (tl_node *node : list). The list is evaluated once. */
// NOLINTBEGIN(bugprone-macro-parentheses): `node` is a name
#define TL_EACH(node, list)                                                                        \
    for (tl_list node##_rest = (list); node##_rest.count > 0; node##_rest.count = 0)               \
        for (tl_node * node; node##_rest.count-- > 0 && (node = *node##_rest.at++, true);)
// NOLINTEND(bugprone-macro-parentheses)

static inline tl_list tl_sources(const tl_node *node)
{
    return (tl_list){node->src, node->count};
}

static inline tl_list tl_list_from(tl_list list, int first)
{
    return first ? (tl_list){list.at + first, list.count - first} : list;
}

/* The position of a node in a list, or -1. */
static inline int tl_list_find(tl_list list, const tl_node *node)
{
    for (int i = 0; i < list.count; i++)
        if (list.at[i] == node)
            return i;
    return -1;
}

static inline tl_head tl_head_of(const tl_node *node)
{
    return (tl_head){node->op, node->type, node->kind, node->arg, node->data};
}

static inline tl_op_class tl_class_of(const tl_node *node)
{
    return tl_op_table[node->op].class;
}

static inline bool tl_is_tensor(const tl_node *node)
{
    return tl_class_of(node) == TL_CLASS_TENSOR;
}

/* A tensor that an op makes, as opposed to one that is given. */
static inline bool tl_is_made(const tl_node *node)
{
    return node->op == TL_IR_CALL || node->op == TL_IR_COMPUTE || node->op == TL_IR_UPDATE ||
           node->op == TL_IR_COLLECTIVE || node->op == TL_IR_VARIABLE;
}

/* NULL if it has none. Its kind may be NULL until tl_complete_origins. */
static inline const tl_origin *tl_origin_of(const tl_ir *ir, const tl_node *node)
{
    return tl_is_made(node) ? tl_map_get(&ir->origins, node) : NULL;
}

/* ---- Named operands, such as tl_body_of(loop). A sanitized build checks the node's op. ---- */

#if defined __SANITIZE_ADDRESS__ || defined TL_CHECK_OPERANDS
#define TL_EXPECT(holds) ((holds) ? (void)0 : __builtin_trap())
#else
#define TL_EXPECT(holds) ((void)0)
#endif

#define TL_OPERAND(name, position, applies)                                                        \
    static inline tl_node *tl_##name(const tl_node *node)                                          \
    {                                                                                              \
        TL_EXPECT(applies);                                                                        \
        return node->src[position];                                                                \
    }
#define TL_OPERAND_LIST(name, position, applies)                                                   \
    TL_OPERAND(name##_tuple, position, applies)                                                    \
    static inline tl_list tl_##name(const tl_node *node)                                           \
    {                                                                                              \
        return tl_sources(tl_##name##_tuple(node));                                                \
    }
#include "ir/core/ops.def"

static inline bool tl_is_const(const tl_node *node)
{
    return node->op == TL_IR_CONST;
}

/* For integers, indices and bool. */
static inline bool tl_is_value(const tl_node *node, int64_t value)
{
    return tl_is_const(node) && !tl_is_float(node->type) && node->arg == value;
}

static inline bool tl_depends_on(const tl_node *node, const tl_node *range)
{
    return tl_list_find(node->free, range) >= 0;
}

/* A tensor's extents. A scalar has none. */
static inline tl_list tl_dims(const tl_node *node)
{
    return tl_is_tensor(node) ? tl_sources(tl_shape_tuple(node)) : (tl_list){node->src, 0};
}

/* Of a COMPUTE or an UPDATE: one for each result. */
static inline tl_list tl_elements_of(const tl_node *node)
{
    tl_node *const *element = &node->src[2];
    return (*element)->op == TL_IR_TUPLE ? tl_sources(*element) : (tl_list){element, 1};
}

static inline tl_list tl_read_position(const tl_node *read)
{
    return tl_list_from(tl_sources(read), 1);
}

/* The most in a CONSTANT that a pass makes, and whose bytes so end with the compile. */
enum { TL_MADE_CONSTANT_BYTES = 64 };

/* The `data` of a CONSTANT. */
typedef struct tl_constant_data {
    const char *name;
    const void *bytes;             /* at any alignment */
    const struct tl_mapping *file; /* that the bytes lie in, or NULL */
} tl_constant_data;

#endif
