/* How constants, indices and scalar ops are spelled. */
#include "ir/scalar/scalar.h"
#include "ir/index/index.h"
#include "ir/print/printer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FORM(precedence, ...) ((tl_form){tl_format(p->arena, __VA_ARGS__), precedence, NULL})

/* The fewest digits that read back as the same value. */
static const char *float_text(tl_printer *p, tl_type type, tl_bits bits)
{
    double value = tl_scalar_to_double(type, bits);
    if (isnan(value))
        return "nan";
    if (value == trunc(value) && fabs(value) < 1e9)
        return tl_format(p->arena, "%.0f", value);

    char digits[32];
    for (int count = 1; count <= 17; count++) {
        snprintf(digits, sizeof digits, "%.*g", count, value);
        if (tl_scalar_from_double(type, strtod(digits, NULL)) == bits)
            break;
    }
    char *comma = strchr(digits, ','); /* in the host's locale */
    if (comma)
        *comma = '.';
    return tl_format(p->arena, "%s", digits);
}

static tl_form constant(tl_printer *p, tl_type type, int64_t bits)
{
    const char *text = type == TL_BOOL        ? (bits ? "true" : "false")
                       : tl_is_float(type)    ? float_text(p, type, (tl_bits)bits)
                       : tl_is_unsigned(type) ? tl_format(p->arena, "%" PRIu64, (uint64_t)bits)
                                              : tl_format(p->arena, "%" PRId64, bits);
    return (tl_form){text, TL_BINDS_NAME, NULL};
}

/* ---- Indices ---- */

typedef struct polynomial {
    TL_VEC(tl_term) terms;
    int64_t constant;
} polynomial;

static uint64_t magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

static int64_t negated(int64_t value)
{
    return (int64_t)(0 - (uint64_t)value);
}

/* Large strides first, as in a row-major offset. Among equals, what varies most comes last. */
static bool goes_before(tl_term a, tl_term b)
{
    if (magnitude(a.scale) != magnitude(b.scale))
        return magnitude(a.scale) > magnitude(b.scale);
    if (a.term->lanes != b.term->lanes)
        return a.term->lanes < b.term->lanes;
    return a.term->op == TL_IR_PRODUCT && b.term->op != TL_IR_PRODUCT;
}

static void add_term(tl_printer *p, polynomial *sum, tl_term term)
{
    TL_PUSH(p->arena, &sum->terms, term);
    tl_term *terms = sum->terms.at;
    int at = sum->terms.count - 1;
    for (; at > 0 && goes_before(term, terms[at - 1]); at--)
        terms[at] = terms[at - 1];
    terms[at] = term;
}

static const char *sign_text(const tl_text *text, int64_t value)
{
    if (!text->length)
        return value < 0 ? "-" : "";
    return value < 0 ? " - " : " + ";
}

static void write_term(tl_printer *p, tl_text *text, tl_term term)
{
    const char *sign = sign_text(text, term.scale);
    bool is_scaled = magnitude(term.scale) != 1;
    tl_precedence binds = term.term->op == TL_IR_PRODUCT ? TL_BINDS_PRODUCT
                          : is_scaled || *sign == '-'    ? TL_BINDS_UNARY
                                                         : TL_BINDS_LANE;
    tl_text_add(text, "%s", sign);
    if (is_scaled)
        tl_text_add(text, "%" PRIu64 "*", magnitude(term.scale));
    tl_text_add(text, "%s", tl_print_operand(p, term.term, binds));
}

/* Starts with something positive if there is any: `10 - 4*t`. */
static tl_form polynomial_form(tl_printer *p, const polynomial *sum)
{
    tl_text text = {.arena = p->arena};
    int first = 0, count = sum->terms.count;
    while (first < count && sum->terms.at[first].scale < 0)
        first++;
    bool constant_leads = first == count && (sum->constant > 0 || !count);

    if (constant_leads)
        tl_text_add(&text, "%" PRId64, sum->constant);
    else if (first < count)
        write_term(p, &text, sum->terms.at[first]);
    for (int i = 0; i < count; i++)
        if (i != first)
            write_term(p, &text, sum->terms.at[i]);
    if (!constant_leads && sum->constant)
        tl_text_add(&text, "%s%" PRIu64, sign_text(&text, sum->constant), magnitude(sum->constant));

    bool is_monomial = count == 1 && !sum->constant && sum->terms.at[0].scale > 0;
    return (tl_form){tl_text_string(&text), is_monomial ? TL_BINDS_PRODUCT : TL_BINDS_SUM, NULL};
}

static tl_form index_sum(tl_printer *p, tl_node *node)
{
    polynomial sum = {.constant = node->arg};
    for (int i = 0; i < tl_ix_term_count(node); i++)
        add_term(p, &sum, tl_ix_term(node, i));
    return polynomial_form(p, &sum);
}

static tl_form index_product(tl_printer *p, const tl_node *node)
{
    tl_text text = {.arena = p->arena};
    for (int i = 0; i < node->count; i++)
        tl_text_add(&text, "%s%s", i ? "*" : "", tl_print_operand(p, node->src[i], TL_BINDS_UNARY));
    return (tl_form){tl_text_string(&text), TL_BINDS_PRODUCT, NULL};
}

/* 2 if a side depends on a range, 1 if only on symbols, 0 if it is a constant. */
static int variability(const polynomial *side)
{
    for (int i = 0; i < side->terms.count; i++)
        if (side->terms.at[i].term->free.count)
            return 2;
    return side->terms.count > 0;
}

/* Moves negative terms across, and puts what varies on the left and the constant on the right. */
static tl_form index_comparison(tl_printer *p, const tl_node *node)
{
    polynomial sides[2] = {0};
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < tl_ix_term_count(node->src[side]); i++) {
            tl_term term = tl_ix_term(node->src[side], i);
            bool crosses = term.scale < 0;
            add_term(p, &sides[side ^ crosses],
                     (tl_term){crosses ? negated(term.scale) : term.scale, term.term});
        }
    }
    int64_t slack = (int64_t)((uint64_t)tl_ix_constant(tl_right(node)) -
                              (uint64_t)tl_ix_constant(tl_left(node)));

    bool flips = variability(&sides[0]) < variability(&sides[1]);
    polynomial *left = &sides[flips], *right = &sides[!flips];
    right->constant = flips ? negated(slack) : slack;
    const char *relation = node->op == TL_IR_EQ ? "==" : flips ? ">" : "<";
    if (node->op == TL_IR_LT && right->constant < INT64_MAX) {
        bool has_terms = right->terms.count > 0;
        if (flips && (right->constant || !has_terms)) {
            relation = ">=";
            right->constant++;
        } else if (!flips && has_terms && right->constant == 1) {
            relation = "<=";
            right->constant--;
        }
    }
    const char *left_text = polynomial_form(p, left).text;
    return FORM(TL_BINDS_COMPARE, "%s %s %s", left_text, relation, polynomial_form(p, right).text);
}

/* ---- Operators ---- */

static tl_form infix(tl_printer *p, const tl_node *node, const char *symbol, tl_precedence binds,
                     tl_precedence left, tl_precedence right)
{
    const char *left_text = tl_print_operand(p, tl_left(node), left);
    return FORM(binds, "%s %s %s", left_text, symbol, tl_print_operand(p, tl_right(node), right));
}

static tl_form prefix(tl_printer *p, const char *symbol, const tl_node *operand)
{
    return FORM(TL_BINDS_UNARY, "%s%s", symbol, tl_print_operand(p, operand, TL_BINDS_ATOM));
}

static tl_form function(tl_printer *p, const char *name, const tl_node *node)
{
    return FORM(TL_BINDS_ATOM, "%s(%s)", name, tl_print_operands(p, tl_sources(node)));
}

static tl_form logic(tl_printer *p, const tl_node *node)
{
    if (node->op == TL_IR_AND)
        return infix(p, node, "&&", TL_BINDS_AND, TL_BINDS_AND, TL_BINDS_AND);
    if (node->op == TL_IR_OR)
        return infix(p, node, "||", TL_BINDS_OR, TL_BINDS_OR, TL_BINDS_OR);
    for (int side = 0; side < 2; side++)
        if (tl_is_value(node->src[side], true))
            return prefix(p, "!", node->src[!side]);
    return infix(p, node, "^", TL_BINDS_BITS, TL_BINDS_UNARY, TL_BINDS_UNARY);
}

/* Few readers know how bit operators rank, so their operands get parentheses. */
static tl_form bits(tl_printer *p, const tl_node *node)
{
    tl_precedence left = tl_left(node)->op == node->op ? TL_BINDS_BITS : TL_BINDS_UNARY;
    return infix(p, node, tl_op_table[node->op].name, TL_BINDS_BITS, left, TL_BINDS_UNARY);
}

static tl_form access(tl_printer *p, const tl_node *node, int first_index)
{
    const char *position = tl_print_operands(p, tl_list_from(tl_sources(node), first_index));
    return FORM(TL_BINDS_ATOM, "%s[%s]", tl_print_whole(p, node->src[0]), position);
}

static tl_form load(tl_printer *p, const tl_node *node)
{
    tl_form element = access(p, node, 2);
    if (tl_is_value(tl_mask_of(node), true))
        return element;
    return FORM(TL_BINDS_ATOM, "(%s if %s)", element.text,
                tl_print_operand(p, tl_mask_of(node), TL_BINDS_ANY));
}

/* One component of a FOLD or a NEST, which needs no number if it is alone. */
static tl_form component(tl_printer *p, const tl_node *whole, int64_t which, int count)
{
    if (count == 1)
        return *tl_print_form(p, whole);
    return FORM(TL_BINDS_NAME, "%s.%d", tl_print_operand(p, whole, TL_BINDS_ATOM), (int)which);
}

tl_form tl_print_scalar(tl_printer *p, tl_node *node)
{
    const char *name = tl_op_table[node->op].name;
    switch (node->op) {
    case TL_IR_CONST: return constant(p, node->type, node->arg);
    case TL_IR_LITERAL: return constant(p, TL_F64, node->arg);
    case TL_IR_LANE: return FORM(TL_BINDS_LANE, "0:%d", (int)node->arg);
    case TL_IR_STATE:
        return FORM(TL_BINDS_NAME, "%s.%d", node->kind ? "right" : "left", (int)node->arg);
    case TL_IR_SUM: return index_sum(p, node);
    case TL_IR_PRODUCT: return index_product(p, node);

    case TL_IR_ADD:
    case TL_IR_SUB: return infix(p, node, name, TL_BINDS_SUM, TL_BINDS_SUM, TL_BINDS_LANE);
    case TL_IR_MUL:
    case TL_IR_DIV:
    case TL_IR_REM:
    case TL_IR_FLOORDIV:
    case TL_IR_FLOORMOD:
        return infix(p, node, name, TL_BINDS_PRODUCT, TL_BINDS_PRODUCT, TL_BINDS_UNARY);
    case TL_IR_NEG: return prefix(p, name, tl_operand(node));
    case TL_IR_AND:
    case TL_IR_OR:
    case TL_IR_XOR: return node->type == TL_BOOL ? logic(p, node) : bits(p, node);
    case TL_IR_SHL:
    case TL_IR_SHR: return bits(p, node);
    case TL_IR_LT:
    case TL_IR_EQ:
        if (tl_left(node)->type == TL_INDEX)
            return index_comparison(p, node);
        /* fall through */
    case TL_IR_LE:
    case TL_IR_NE: return infix(p, node, name, TL_BINDS_COMPARE, TL_BINDS_SUM, TL_BINDS_SUM);

    case TL_IR_CAST: return function(p, tl_type_name(node->type), node);
    case TL_IR_BITCAST:
        return function(p, tl_format(p->arena, "as_%s", tl_type_name(node->type)), node);
    case TL_IR_APPLY: return function(p, tl_print_label(p, node), node);
    case TL_IR_SHUFFLE:
        return FORM(TL_BINDS_ATOM, "shuffle(%s, thread ^ %d)",
                    tl_print_operands(p, tl_sources(node)), (int)node->arg);

    case TL_IR_READ: return access(p, node, 1);
    case TL_IR_LOAD: return load(p, node);
    case TL_IR_ADDRESS: return FORM(TL_BINDS_UNARY, "&%s", load(p, node).text);
    case TL_IR_PACK:
        return function(p,
                        tl_format(p->arena, "pack_%s",
                                  node->arg == TL_F32 ? "tf32" : tl_type_name((tl_type)node->arg)),
                        node);
    case TL_IR_PICK:
        return component(p, tl_picked_fold(node), node->arg,
                         tl_fold_elements(tl_picked_fold(node)).count);
    case TL_IR_TILE:
        return component(p, tl_tile_nest(node), node->arg,
                         tl_nest_values(tl_tile_nest(node)).count);
    case TL_IR_TUPLE: return function(p, node->data ? node->data : "", node);
    default: return function(p, name, node);
    }
}
