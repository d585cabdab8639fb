#include "lowering/cublaslt/epilogue.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/scalar/scalar.h"

#include <math.h>
#include <stdlib.h>

static double number_of(const tl_node *constant)
{
    return tl_scalar_to_double(constant->type, (tl_bits)constant->arg);
}

static bool is_widening(const tl_node *node)
{
    return node->op == TL_IR_CAST && node->type == TL_F32 && tl_is_half(tl_operand(node)->type);
}

static bool is_narrowing(const tl_node *node)
{
    return node->op == TL_IR_CAST && tl_is_half(node->type) && tl_operand(node)->type == TL_F32;
}

tl_node *tl_as_float_read(tl_node *value)
{
    tl_node *read = is_widening(value) ? tl_operand(value) : value;
    return read->op == TL_IR_READ && tl_read_tensor(read)->op == TL_IR_BUFFER &&
                   tl_is_float(read->type)
               ? read
               : NULL;
}

static bool is_epilogue(tl_node *node, void *state)
{
    (void)state;
    return node->op != TL_IR_PICK && node->op != TL_IR_READ;
}

/* The library keeps f32 until it stores the result, which has the type in `state`. */
static tl_node *skip_rounding(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir;
    bool is_rounding = is_widening(node) && is_narrowing(tl_operand(node)) &&
                       tl_operand(node)->type == *(tl_type *)state;
    return is_rounding ? tl_operand(tl_operand(node)) : NULL;
}

static tl_node *keep_leaves(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir;
    return is_epilogue(node, state) ? NULL : node;
}

/* If a node has one user, which is a binary `op`, gives that and its other operand. */
static tl_node *only_user(tl_list nodes, const tl_node *node, tl_opcode op, tl_node **other)
{
    tl_node *found = NULL;
    TL_EACH(user, nodes) {
        if (tl_list_find(tl_sources(user), node) < 0)
            continue;
        if (found || user->op != op)
            return NULL;
        found = user;
    }
    *other = found ? found->src[tl_left(found) == node] : NULL;
    return found;
}

static bool match_addend(tl_node *term, struct tl_addend *addend)
{
    addend->scale = 1;
    if (term->op == TL_IR_MUL && (tl_is_const(tl_left(term)) || tl_is_const(tl_right(term)))) {
        int constant = tl_is_const(tl_right(term));
        addend->scale = number_of(term->src[constant]);
        term = term->src[!constant];
    }
    addend->read = tl_as_float_read(term);
    return addend->read && addend->scale != 0; /* by which the library would not read a NaN */
}

/* Whether a value follows from x alone, by a short formula with one smooth step. */
static bool is_simple_curve(tl_ir *ir, tl_node *value, const tl_node *x)
{
    enum { MOST_NODES = 40 };
    int uses[TL_OPCODE_COUNT] = {0};
    tl_nodes nodes = tl_ir_postorder(ir, value, NULL, NULL);
    TL_EACH(node, TL_ITEMS(nodes))
        uses[node->op] += node != x;
    int steps = uses[TL_IR_EXP] + uses[TL_IR_TANH];
    int corners = uses[TL_IR_ABS] + uses[TL_IR_LT] + uses[TL_IR_SELECT] + uses[TL_IR_DIV];
    int plain = uses[TL_IR_CONST] + uses[TL_IR_ADD] + uses[TL_IR_SUB] + uses[TL_IR_MUL] +
                uses[TL_IR_NEG] + uses[TL_IR_FMA] + uses[TL_IR_POW];
    return steps == 1 && corners <= 4 && steps + corners + plain + 1 == nodes.count &&
           nodes.count <= MOST_NODES;
}

/* It has many spellings, so it is known by its values. The form with erf is up to 5e-4 away. */
static bool is_tanh_gelu(tl_ir *ir, tl_node *value, tl_node *argument)
{
    tl_node *x = tl_ir_state(ir, argument->type, TL_LEFT, 0);
    value = tl_ir_replace(ir, value, TL_LIST(argument), TL_LIST(x));
    if (argument->type != TL_F32 || !is_simple_curve(ir, value, x))
        return false;
    for (int i = -128; i <= 128; i++) {
        double at = abs(i) <= 96 ? i / 16.0 : ldexp(i < 0 ? -4 : 4, abs(i) - 96);
        double expected = at / (1 + exp(-2 * sqrt(M_2_PI) * (at + 0.044715 * at * at * at)));
        tl_node *found = tl_ir_replace(ir, value, TL_LIST(x), TL_LIST(tl_ir_float(ir, TL_F32, at)));
        if (!tl_is_const(found) || !(fabs(number_of(found) - expected) <= 2e-6 * fabs(at)))
            return false;
    }
    return true;
}

bool tl_match_epilogue(tl_ir *ir, tl_node *element, bool strict, tl_epilogue *e)
{
    *e = (tl_epilogue){.alpha = 1};
    tl_type stored = element->type;
    tl_node *value = is_narrowing(element) ? tl_operand(element) : element;
    if (!strict)
        value = tl_ir_rewrite(ir, value, (tl_rewriter){keep_leaves, skip_rounding, NULL, &stored});

    /* Outwards from the sum. */
    tl_nodes nodes = tl_ir_postorder(ir, value, is_epilogue, NULL);
    tl_node *linear = NULL, *user, *other = NULL;
    TL_EACH(node, TL_ITEMS(nodes))
        if (node->op == TL_IR_PICK)
            linear = node;
    if (!linear)
        return false;
    e->fold = tl_picked_fold(linear);
    user = only_user(TL_ITEMS(nodes), linear, TL_IR_MUL, &other);
    if (user && tl_is_const(other) && number_of(other) != 0) {
        e->alpha = number_of(other);
        linear = user;
    }
    while (e->addend_count < (strict ? 1 : TL_MOST_ADDENDS) &&
           (user = only_user(TL_ITEMS(nodes), linear, TL_IR_ADD, &other)) &&
           match_addend(other, &e->addends[e->addend_count])) {
        e->addend_count++;
        linear = user;
    }
    if (value == linear || strict)
        return value == linear;
    e->relu = only_user(TL_ITEMS(nodes), linear, TL_IR_MAX, &other) == value &&
              tl_is_const(other) && number_of(other) == 0;
    e->gelu = !e->relu && is_tanh_gelu(ir, value, linear);
    return e->relu || e->gelu;
}
