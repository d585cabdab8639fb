/* One pass from the leaves up. A node is checked after its sources, so it may rely on them. */
#include "ir/verify/verify.h"

#include "ir/core/walk.h"
#include "ir/print/print.h"
#include "ir/verify/verifier.h"
#include "support/text.h"

#include <stdarg.h>
#include <stdio.h>

void tl_verify_fail(const tl_verifier *v, const char *format, ...)
{
    char fault[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault, sizeof fault, format, arguments);
    va_end(arguments);

    /* The printer relies on well-formed nodes, which only the sources are known to be. */
    tl_text sources = {.arena = &v->ir->arena};
    for (int i = 0; i < v->node->count && sources.length < TL_MESSAGE_CAPACITY; i++)
        tl_text_add(&sources, "%s%s", i ? ", " : "", tl_show(v->ir, v->node->src[i]));
    tl_raise(&v->ir->arena, TL_ERR_INTERNAL, "internal error after %s: %s, in the %s node %s(%s)",
             v->after_pass, fault, tl_type_name(v->node->type), tl_op_table[v->node->op].name,
             tl_text_string(&sources));
}

/* ---- What each op takes and gives ---- */

#define LEVELS(first, last) ((2 << TL_LEVEL_##last) - (1 << TL_LEVEL_##first))
#define EVERY_LEVEL LEVELS(GRAPH, FINISHED)

/* A signature has a letter for the result, a colon, and a letter for each source. A '*' repeats the
 * letter before it any number of times. `sorts` below explains the letters. */
typedef struct rule {
    const char *signature;
    int levels;
    void (*check)(const tl_verifier *v, const tl_node *node);
} rule;

static const rule class_rules[] = {
    [TL_CLASS_ARITHMETIC] = {"n:=*", EVERY_LEVEL, NULL},
    [TL_CLASS_BITS] = {"z:==", EVERY_LEVEL, NULL},
    [TL_CLASS_COMPARE] = {"b:nn", EVERY_LEVEL, tl_verify_comparison},
    [TL_CLASS_FLOAT] = {"f:=*", EVERY_LEVEL, NULL},
    [TL_CLASS_MATH] = {"f:=*", EVERY_LEVEL, NULL},
};

static const rule op_rules[TL_OPCODE_COUNT] = {
    [TL_IR_CONST] = {"v:", EVERY_LEVEL, tl_verify_const},
    [TL_IR_SYMBOL] = {"i:", EVERY_LEVEL, NULL},
    [TL_IR_RANGE] = {"i:i", EVERY_LEVEL, tl_verify_range},
    [TL_IR_LANE] = {"i:", LEVELS(LOOPS, FINISHED), tl_verify_lane},
    [TL_IR_STATE] = {"d:", LEVELS(GRAPH, NESTS), NULL},
    [TL_IR_TUPLE] = {"-:?*", EVERY_LEVEL, NULL},

    [TL_IR_SUM] = {"i:i*", EVERY_LEVEL, tl_verify_sum},
    [TL_IR_PRODUCT] = {"i:i*", EVERY_LEVEL, tl_verify_product},
    [TL_IR_FLOORDIV] = {"i:ii", EVERY_LEVEL, NULL},
    [TL_IR_FLOORMOD] = {"i:ii", EVERY_LEVEL, NULL},
    [TL_IR_BOUNDED] = {"i:iii", LEVELS(FUSED, NESTS), NULL},
    [TL_IR_MIN] = {"o:==", EVERY_LEVEL, NULL},
    [TL_IR_MAX] = {"o:==", EVERY_LEVEL, NULL},
    [TL_IR_LT] = {"b:oo", EVERY_LEVEL, tl_verify_comparison},
    [TL_IR_EQ] = {"b:oo", EVERY_LEVEL, tl_verify_comparison},
    [TL_IR_SELECT] = {"v:b==", EVERY_LEVEL, NULL},
    [TL_IR_CAST] = {"v:v", EVERY_LEVEL, NULL},
    [TL_IR_BITCAST] = {"d:d", EVERY_LEVEL, tl_verify_bitcast},

    [TL_IR_ROOT_ESTIMATE] = {"f:=", LEVELS(FINISHED, FINISHED), NULL},
    [TL_IR_WORD] = {"z:d*", LEVELS(NESTS, FINISHED), NULL},
    [TL_IR_DOT] = {"n:zz=", LEVELS(NESTS, FINISHED), NULL},

    [TL_IR_CALL] = {"d:I((", LEVELS(GRAPH, GRAPH), tl_verify_call},
    [TL_IR_APPLY] = {"v:v*", LEVELS(GRAPH, GRAPH), NULL},
    [TL_IR_LITERAL] = {"v:", LEVELS(GRAPH, GRAPH), NULL},
    [TL_IR_INPUT] = {"d:I", LEVELS(GRAPH, EXPR), tl_verify_closed},
    [TL_IR_VARIABLE] = {"d:I", LEVELS(GRAPH, GRAPH), tl_verify_closed},
    [TL_IR_CONSTANT] = {"d:I", LEVELS(GRAPH, EXPR), tl_verify_closed},
    [TL_IR_COMPUTE] = {"d:IR?", LEVELS(GRAPH, FUSED), tl_verify_compute},
    [TL_IR_UPDATE] = {"d:IR=It", LEVELS(GRAPH, FUSED), tl_verify_update},
    [TL_IR_COLLECTIVE] = {"d:It", LEVELS(GRAPH, FUSED), tl_verify_collective},
    [TL_IR_SELF] = {"d:I", LEVELS(GRAPH, EXPR), tl_verify_closed},
    [TL_IR_BUFFER] = {"d:I", LEVELS(FUSED, FINISHED), tl_verify_buffer},
    [TL_IR_READ] = {"d:ti*", LEVELS(GRAPH, NESTS), tl_verify_read},
    [TL_IR_COMBINER] = {"-:VV", LEVELS(GRAPH, NESTS), tl_verify_combiner},
    [TL_IR_FOLD] = {"-:cRV", LEVELS(GRAPH, NESTS), tl_verify_fold},
    [TL_IR_PICK] = {"d:p", LEVELS(GRAPH, NESTS), tl_verify_pick},
    [TL_IR_NEST] = {"-:IRIV?BB", LEVELS(NESTS, NESTS), tl_verify_nest},
    [TL_IR_TILE] = {"d:Ie", LEVELS(NESTS, NESTS), tl_verify_tile},

    [TL_IR_LOAD] = {"d:mbi*", LEVELS(LOOPS, FINISHED), tl_verify_load},
    [TL_IR_SHUFFLE] = {"d:=", LEVELS(LOOPS, FINISHED), NULL},
    [TL_IR_PERMUTE] = {"d:==i", LEVELS(LOOPS, FINISHED), NULL},
    [TL_IR_PACK] = {"d:f*", LEVELS(LOOPS, FINISHED), NULL},
    [TL_IR_ADDRESS] = {"d:mbi*", LEVELS(LOOPS, FINISHED), tl_verify_load},
    [TL_IR_VIEW] = {"d:mII", LEVELS(LOOPS, FINISHED), NULL},
    [TL_IR_INTRINSIC] = {"-:v*", LEVELS(LOOPS, FINISHED), tl_verify_intrinsic},
    [TL_IR_PREFETCH] = {"-:mi", LEVELS(LOOPS, FINISHED), NULL},
    [TL_IR_STORE] = {"-:mbdi*", LEVELS(LOOPS, FINISHED), tl_verify_store},
    [TL_IR_TOGETHER] = {"-:w*", LEVELS(LOOPS, FINISHED), NULL},
    [TL_IR_SEQ] = {"-:s*", LEVELS(LOOPS, FINISHED), NULL},
    [TL_IR_FOR] = {"-:rs", LEVELS(LOOPS, FINISHED), NULL},
    [TL_IR_LET] = {"-:ris", LEVELS(LOOPS, FINISHED), NULL},
    [TL_IR_IF] = {"-:bs", LEVELS(LOOPS, FINISHED), NULL},
    [TL_IR_ALLOC] = {"-:ms", LEVELS(LOOPS, FINISHED), tl_verify_alloc},
    [TL_IR_BARRIER] = {"-:", LEVELS(LOOPS, FINISHED), NULL},
    [TL_IR_KERNEL] = {"-:Mrrs", LEVELS(LOOPS, FINISHED), tl_verify_kernel},
};

/* Sets of types. NARROW floats are only stored and converted. */
enum { BOOL = 1, INTEGER = 2, FLOAT = 4, NARROW = 8, INDEX = 16, VOID = 32 };

/* A sort is a scalar with one of some types, or else the nodes of one op. A capital letter stands
 * for a TUPLE of its small letter, and '=' for a scalar of the result's type. */
static const struct sort {
    const char *name;
    int types;
    tl_opcode op;
} sorts['z' + 1] = {
    ['v'] = {"a scalar", .types = BOOL | INTEGER | FLOAT | NARROW | INDEX},
    ['d'] = {"a value of a dtype", .types = BOOL | INTEGER | FLOAT | NARROW},
    ['n'] = {"an integer, f32 or f64", .types = BOOL | INTEGER | FLOAT},
    ['o'] = {"an index, integer, f32 or f64", .types = BOOL | INTEGER | FLOAT | INDEX},
    ['z'] = {"an integer or bool", .types = BOOL | INTEGER},
    ['f'] = {"an f32 or f64", .types = FLOAT},
    ['b'] = {"a bool", .types = BOOL},
    ['i'] = {"an index", .types = INDEX},
    ['-'] = {"void", .types = VOID},
    ['r'] = {"a range", .op = TL_IR_RANGE},
    ['m'] = {"a buffer", .op = TL_IR_BUFFER},
    ['c'] = {"a combiner", .op = TL_IR_COMBINER},
    ['p'] = {"a fold", .op = TL_IR_FOLD},
    ['e'] = {"a nest", .op = TL_IR_NEST},
    ['w'] = {"a store", .op = TL_IR_STORE},
    ['('] = {"a tuple", .op = TL_IR_TUPLE},
    ['t'] = {.name = "a tensor"},
    ['s'] = {.name = "a statement"},
    ['='] = {.name = "a scalar of the result's type"},
};

static bool has_type_in(const tl_node *node, int types)
{
    tl_type type = node->type;
    if (type < 0 || type > TL_VOID)
        return false;
    if (tl_is_float(type))
        return types & (tl_wide_type(type) == type ? FLOAT : NARROW);
    return types & (type == TL_VOID    ? VOID
                    : type == TL_INDEX ? INDEX
                    : type == TL_BOOL  ? BOOL
                                       : INTEGER);
}

static bool is_capital(int letter)
{
    return letter >= 'A' && letter <= 'Z';
}

static bool is_of_sort(const tl_node *source, int letter, const tl_node *user)
{
    if (is_capital(letter)) {
        bool fits = source->op == TL_IR_TUPLE;
        for (int i = 0; fits && i < source->count; i++)
            fits = is_of_sort(source->src[i], letter - 'A' + 'a', user);
        return fits;
    }
    switch (letter) {
    case '?': return true;
    case '=': return source->type == user->type && !tl_is_tensor(source);
    case 't': return tl_is_tensor(source);
    case 's': return tl_class_of(source) == TL_CLASS_STATEMENT && source->op != TL_IR_KERNEL;
    default:
        return sorts[letter].types
                   ? has_type_in(source, sorts[letter].types) && !tl_is_tensor(source)
                   : source->op == sorts[letter].op;
    }
}

static void check_signature(const tl_verifier *v, const tl_node *node, const char *signature)
{
    const struct sort *result = &sorts[(int)signature[0]];
    TL_REQUIRE(v, has_type_in(node, result->types), "the result is not %s", result->name);

    int expected = tl_op_table[node->op].sources;
    TL_REQUIRE(v, expected < 0 || node->count == expected, "%d sources instead of %d", node->count,
               expected);
    const char *letter = signature + 2;
    for (int i = 0; i < node->count; i++) {
        bool is_tuple = is_capital(*letter);
        TL_REQUIRE(v, is_of_sort(node->src[i], *letter, node), "source %d is not %s%s", i,
                   is_tuple ? "a tuple with each item " : "",
                   sorts[is_tuple ? *letter - 'A' + 'a' : *letter].name);
        letter += letter[1] != '*';
    }
    TL_REQUIRE(v, !*letter || letter[1] == '*', "too few sources");
}

static void check_lanes(const tl_verifier *v, const tl_node *node)
{
    if (node->type == TL_VOID && node->op != TL_IR_STORE)
        return;
    int lanes = 1;
    TL_EACH(source, tl_sources(node)) {
        TL_REQUIRE(v, lanes == 1 || source->lanes == 1 || source->lanes == lanes,
                   "vectors of %d and %d lanes meet", lanes, source->lanes);
        lanes = source->lanes > 1 ? source->lanes : lanes;
    }
}

static void check_node(tl_verifier *v, const tl_node *node)
{
    static const char *const level_names[] = {"an op graph",    "tensor expressions",
                                              "a fused kernel", "scheduled nests",
                                              "a loop nest",    "a finished kernel"};
    const rule *op = &op_rules[node->op];
    if (!op->signature)
        op = &class_rules[tl_class_of(node)];

    v->node = node;
    TL_REQUIRE(v, node->owner == v->ir, "the node belongs to another context");
    TL_REQUIRE(v, op->levels & (1 << v->level), "the op has no place in %s", level_names[v->level]);
    check_signature(v, node, op->signature);
    check_lanes(v, node);
    if (op->check)
        op->check(v, node);
    if (v->level == TL_LEVEL_FINISHED)
        tl_verify_finished(v, node);
    tl_verify_scopes(v, node);
}

void tl_verify(tl_ir *ir, tl_node *root, tl_level level, const char *after_pass)
{
    tl_verifier v = {.ir = ir, .level = level, .after_pass = after_pass};
    tl_nodes nodes = tl_ir_postorder(ir, root, NULL, NULL);
    TL_EACH(node, TL_ITEMS(nodes))
        check_node(&v, node);

    TL_REQUIRE(&v, level < TL_LEVEL_LOOPS || root->op == TL_IR_KERNEL, "the root is not a kernel");
    TL_EACH(variable, root->free)
        TL_REQUIRE(&v, variable->op != TL_IR_RANGE, "nothing binds the range %s",
                   tl_show(ir, variable));
    tl_verify_root_scope(&v, root, TL_ITEMS(nodes));
    TL_VEC_RELEASE(&ir->arena, &nodes);
}
