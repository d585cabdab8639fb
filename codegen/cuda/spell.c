/* The C expression for each scalar op. */
#include "codegen/cuda/emitter.h"

#include "ir/scalar/scalar.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* An expression that binds as tightly as a cast, and one that does not. */
#define TIGHT(e, ...) ((tl_cuda_expr){TL_CUDA_FORMAT(e, __VA_ARGS__), false})
#define LOOSE(e, ...) ((tl_cuda_expr){TL_CUDA_FORMAT(e, __VA_ARGS__), true})

/* ---- Types ---- */

/* The type that holds a value: an index becomes i32 or i64. */
static tl_type held_as(const tl_node *value)
{
    if (value->type != TL_INDEX)
        return value->type;
    /* A loop's counter reaches its extent. */
    bool counter_fits = value->op != TL_IR_RANGE || tl_extent_of(value)->hi <= INT32_MAX;
    return tl_ix_fits_32(value) && counter_fits ? TL_I32 : TL_I64;
}

const char *tl_cuda_type(const tl_node *value)
{
    return tl_type_table[held_as(value)].in_cuda;
}

const char *tl_cuda_element_type(const tl_node *buffer)
{
    return tl_type_table[buffer->type == TL_BOOL ? TL_U8 : buffer->type].in_cuda;
}

static tl_type unsigned_for(tl_type type)
{
    return tl_type_bytes(type) == 8 ? TL_U64 : TL_U32;
}

/* An expression of type `from`, converted as C converts. */
static tl_cuda_expr convert(tl_cuda_emitter *e, tl_cuda_expr expr, tl_type from, tl_type to)
{
    if (strcmp(tl_type_table[from].in_cuda, tl_type_table[to].in_cuda) == 0)
        return expr;
    return TIGHT(e, expr.compound ? "(%s)(%s)" : "(%s)%s", tl_type_table[to].in_cuda, expr.text);
}

static tl_cuda_expr expr_of(tl_cuda_emitter *e, const tl_node *node)
{
    return (tl_cuda_expr){tl_cuda_operand(e, node), false};
}

static const char *operand_as(tl_cuda_emitter *e, const tl_node *node, tl_type type)
{
    return convert(e, expr_of(e, node), held_as(node), type).text;
}

/* ---- Constants ---- */

static tl_cuda_expr integer_literal(tl_cuda_emitter *e, tl_type type, int64_t value)
{
    if (type == TL_U32 || type == TL_U64)
        return TIGHT(e, "%" PRIu64 "%s", (uint64_t)value, type == TL_U64 ? "ull" : "u");
    const char *suffix = type == TL_I64 ? "ll" : "";
    if (value == (type == TL_I64 ? INT64_MIN : INT32_MIN)) /* its negation has no literal */
        return LOOSE(e, "%" PRId64 "%s - 1", value + 1, suffix);
    tl_cuda_expr literal = {TL_CUDA_FORMAT(e, "%" PRId64 "%s", value, suffix), value < 0};
    return type == TL_I64 ? literal : convert(e, literal, TL_I32, type);
}

/* Exact, and built from integers because printf's floats follow the host's locale. */
static tl_cuda_expr float_literal(tl_cuda_emitter *e, tl_type type, tl_bits bits)
{
    double value = tl_scalar_to_double(type, bits), size = fabs(value);
    const char *sign = signbit(value) ? "-" : "", *suffix = type == TL_F32 ? "f" : "";
    bool is_zero = !(bits << (65 - 8 * tl_type_bytes(type)));
    if (is_zero || (size >= 1 && size < 1e6 && size == floor(size)))
        return (tl_cuda_expr){TL_CUDA_FORMAT(e, "%s%d.0%s", sign, (int)size, suffix), *sign != 0};
    if (type == TL_F32 && !isnormal((float)value))
        return TIGHT(e, "__uint_as_float(0x%" PRIx64 "u)", bits);
    if (!isnormal(value))
        return TIGHT(e, "__longlong_as_double((long long)0x%" PRIx64 "ull)", bits);
    int exponent, digits = 13;
    uint64_t fraction = (uint64_t)ldexp(2 * frexp(size, &exponent) - 1, 4 * digits);
    for (; digits > 1 && fraction % 16 == 0; digits--)
        fraction /= 16;
    return (tl_cuda_expr){TL_CUDA_FORMAT(e, "%s0x1.%0*" PRIx64 "p%+d%s", sign, digits, fraction,
                                         exponent - 1, suffix),
                          *sign != 0};
}

static tl_cuda_expr spell_constant(tl_cuda_emitter *e, const tl_node *node)
{
    if (node->type == TL_BOOL)
        return TIGHT(e, "%s", node->arg ? "true" : "false");
    if (tl_is_half(node->type))
        return TIGHT(e, "(unsigned short)0x%04" PRIx64, (uint64_t)node->arg);
    if (tl_is_float(node->type))
        return float_literal(e, node->type, (tl_bits)node->arg);
    return integer_literal(e, held_as(node), node->arg);
}

/* ---- Indices. Each is worked out in a type that every step fits, then given its own. ---- */

static double magnitude(const tl_node *index)
{
    return fmax(fabs((double)index->lo), fabs((double)index->hi));
}

/* The type for an op's steps, none of which is larger than `reach` or than an operand. */
static tl_type working_type(const tl_node *node, double reach)
{
    if (node->type != TL_INDEX)
        return node->type;
    bool wide = reach > INT32_MAX || held_as(node) == TL_I64;
    TL_EACH(operand, tl_sources(node))
        wide |= held_as(operand) == TL_I64;
    return wide ? TL_I64 : TL_I32;
}

static tl_cuda_expr spell_sum(tl_cuda_emitter *e, tl_node *node)
{
    double reach = fabs((double)node->arg);
    for (int i = 0; i < tl_ix_term_count(node); i++) {
        tl_term term = tl_ix_term(node, i);
        reach += fabs((double)term.scale) * magnitude(term.term);
    }
    tl_type type = working_type(node, reach);
    tl_text sum = {.arena = &e->ir->arena};
    for (int i = 0; i < tl_ix_term_count(node); i++) {
        tl_term term = tl_ix_term(node, i);
        tl_text_add(&sum, "%s", term.scale < 0 ? (i ? " - " : "-") : (i ? " + " : ""));
        if (imaxabs(term.scale) == 1)
            tl_text_add(&sum, "%s", operand_as(e, term.term, i ? held_as(term.term) : type));
        else
            tl_text_add(&sum, "%s * %s", integer_literal(e, type, imaxabs(term.scale)).text,
                        tl_cuda_operand(e, term.term));
    }
    if (node->arg)
        tl_text_add(&sum, " %c %jd", node->arg < 0 ? '-' : '+', imaxabs(node->arg));
    return convert(e, (tl_cuda_expr){tl_text_string(&sum), true}, type, held_as(node));
}

static tl_cuda_expr spell_product(tl_cuda_emitter *e, const tl_node *node)
{
    double reach = 1;
    TL_EACH(factor, tl_sources(node))
        reach *= fmax(magnitude(factor), 1);
    tl_type type = working_type(node, reach);
    const char *product = operand_as(e, node->src[0], type);
    TL_EACH(factor, tl_list_from(tl_sources(node), 1))
        product = TL_CUDA_FORMAT(e, "%s * %s", product, tl_cuda_operand(e, factor));
    return convert(e, (tl_cuda_expr){product, true}, type, held_as(node));
}

static tl_cuda_expr spell_floor_division(tl_cuda_emitter *e, const tl_node *node)
{
    const tl_node *dividend = tl_dividend(node), *divisor = tl_divisor(node);
    tl_type type = working_type(node, 0);
    const char *by = tl_cuda_operand(e, divisor);
    if (divisor->lo < 1)
        by = TL_CUDA_FORMAT(e, "tl_max<%s>(%s, 1)", tl_cuda_type(divisor), by);
    if (dividend->lo < 0)
        return convert(e,
                       TIGHT(e, "tl_floor%s<%s>(%s, %s)",
                             node->op == TL_IR_FLOORDIV ? "div" : "mod",
                             tl_type_table[type].in_cuda, tl_cuda_text(e, dividend), by),
                       type, held_as(node));
    type = unsigned_for(type);
    return convert(
        e, LOOSE(e, "%s %s %s", operand_as(e, dividend, type), tl_op_table[node->op].name, by),
        type, held_as(node));
}

/* ---- Arithmetic ---- */

/* Leaves out the parentheses that no reader needs: a + b < c && d < e. */
static const char *infix_operand(tl_cuda_emitter *e, const tl_node *node, const tl_node *operand)
{
    bool bare = node->op == TL_IR_AND
                    ? operand->op == TL_IR_AND || tl_class_of(operand) == TL_CLASS_COMPARE
                    : operand->op == TL_IR_SUM;
    return bare ? tl_cuda_text(e, operand) : tl_cuda_operand(e, operand);
}

static tl_cuda_expr infix(tl_cuda_emitter *e, const tl_node *node, const char *operator_text)
{
    return LOOSE(e, "%s %s %s", infix_operand(e, node, tl_left(node)), operator_text,
                 infix_operand(e, node, tl_right(node)));
}

static tl_cuda_expr call(tl_cuda_emitter *e, const tl_node *node, const char *function,
                         const char *suffix)
{
    tl_text text = {.arena = &e->ir->arena};
    tl_text_add(&text, "%s%s(", function, suffix);
    for (int i = 0; i < node->count; i++)
        tl_text_add(&text, "%s%s", tl_cuda_text(e, node->src[i]), i + 1 < node->count ? ", " : ")");
    return (tl_cuda_expr){tl_text_string(&text), false};
}

static tl_cuda_expr spell_float(tl_cuda_emitter *e, const tl_node *node)
{
    const char *name = tl_op_table[node->op].name, *suffix = node->type == TL_F32 ? "f" : "";
    if (node->op == TL_IR_POW && node->kind == TL_OP_RELAXED)
        return TIGHT(e, "tl_exp2(%s)", tl_cuda_text(e, tl_right(node)));
    switch (node->op) {
    case TL_IR_MIN: return call(e, node, "tl_min_nan", "");
    case TL_IR_MAX: return call(e, node, "tl_max_nan", "");
    case TL_IR_NEG: return LOOSE(e, "-%s", tl_cuda_operand(e, tl_operand(node)));
    case TL_IR_ABS: return call(e, node, "fabs", suffix);
    case TL_IR_REM: return call(e, node, "fmod", suffix);
    default:
        return tl_class_of(node) == TL_CLASS_ARITHMETIC ? infix(e, node, name)
                                                        : call(e, node, name, suffix);
    }
}

/* Whatever can overflow is done unsigned, where C++ wraps. */
static tl_cuda_expr spell_integer(tl_cuda_emitter *e, const tl_node *node)
{
    tl_type type = working_type(node, 0), own = held_as(node), wrapping = unsigned_for(type);
    tl_type promoted = tl_type_bytes(type) < 4 ? TL_I32 : type;
    const char *name = tl_op_table[node->op].name;
    const tl_node *a = node->src[0], *b = node->src[node->count - 1];
    switch (node->op) {
    case TL_IR_MIN:
    case TL_IR_MAX:
        return convert(
            e, call(e, node, TL_CUDA_FORMAT(e, "tl_%s<%s>", name, tl_type_table[type].in_cuda), ""),
            type, own);
    case TL_IR_ABS:
        if (!tl_is_signed(type))
            return expr_of(e, a);
        return convert(e,
                       LOOSE(e, "%s < 0 ? 0 - %s : %s", tl_cuda_operand(e, a),
                             operand_as(e, a, wrapping), operand_as(e, a, wrapping)),
                       wrapping, own);
    case TL_IR_NEG:
        return convert(e, LOOSE(e, "0 - %s", operand_as(e, a, wrapping)), wrapping, own);
    case TL_IR_ADD:
    case TL_IR_SUB:
    case TL_IR_MUL:
    case TL_IR_SHL: promoted = wrapping; break;
    default: break;
    }
    return convert(e, LOOSE(e, "%s %s %s", operand_as(e, a, promoted), name, tl_cuda_operand(e, b)),
                   promoted, own);
}

static tl_cuda_expr spell_logic(tl_cuda_emitter *e, const tl_node *node)
{
    if (node->op == TL_IR_XOR && tl_is_value(tl_right(node), 1))
        return TIGHT(e, "!%s", tl_cuda_operand(e, tl_left(node)));
    return infix(e, node, node->op == TL_IR_AND ? "&&" : node->op == TL_IR_OR ? "||" : "!=");
}

/* ---- Conversions and movement ---- */

static tl_cuda_expr spell_select(tl_cuda_emitter *e, const tl_node *node)
{
    tl_type type = held_as(node);
    return LOOSE(e, "%s ? %s : %s", tl_cuda_operand(e, tl_condition_of(node)),
                 operand_as(e, tl_if_true(node), type), operand_as(e, tl_if_false(node), type));
}

static tl_cuda_expr spell_cast(tl_cuda_emitter *e, const tl_node *node)
{
    const tl_node *x = tl_operand(node);
    if (x->type == TL_F16 && node->type == TL_F32)
        return call(e, node, "tl_f16_to_f32", "");
    if (x->type == TL_F32 && node->type == TL_F16)
        return call(e, node, "tl_f32_to_f16", "");
    TL_ASSERT(&e->ir->arena, !tl_is_half(x->type) && !tl_is_half(node->type));
    return convert(e, expr_of(e, x), held_as(x), held_as(node));
}

static tl_cuda_expr reinterpret(tl_cuda_emitter *e, tl_cuda_expr x, tl_type from, tl_type to)
{
    if (from == TL_F32)
        return convert(e, TIGHT(e, "__float_as_uint(%s)", x.text), TL_U32, to);
    if (from == TL_F64)
        return convert(e, TIGHT(e, "__double_as_longlong(%s)", x.text), TL_I64, to);
    if (to == TL_F32)
        return TIGHT(e, "__uint_as_float(%s)", convert(e, x, from, TL_U32).text);
    if (to == TL_F64)
        return TIGHT(e, "__longlong_as_double(%s)", convert(e, x, from, TL_I64).text);
    return convert(e, x, from, to);
}

static tl_cuda_expr spell_bitcast(tl_cuda_emitter *e, const tl_node *node)
{
    tl_cuda_expr x = expr_of(e, tl_operand(node));
    return tl_operand(node)->type == node->type
               ? x
               : reinterpret(e, x, held_as(tl_operand(node)), held_as(node));
}

static tl_cuda_expr spell_shuffle(tl_cuda_emitter *e, const tl_node *node)
{
    const tl_node *x = tl_operand(node);
    tl_type type = held_as(x);
    int distance = (int)node->arg;
    if (tl_type_bytes(type) == 8) {
        const char *bits = reinterpret(e, expr_of(e, x), type, TL_I64).text;
        return reinterpret(e, TIGHT(e, "tl_shuffle64(%s, %d)", bits, distance), TL_I64,
                           held_as(node));
    }
    tl_type moved = tl_type_bytes(type) == 4 ? type : TL_I32;
    return convert(
        e, TIGHT(e, "__shfl_xor_sync(0xffffffffu, %s, %d)", operand_as(e, x, moved), distance),
        moved, held_as(node));
}

tl_cuda_expr tl_cuda_loaded(tl_cuda_emitter *e, const tl_node *load, const char *element)
{
    if (load->type == TL_BOOL)
        return LOOSE(e, "%s != 0", element);
    return convert(e, (tl_cuda_expr){element, false}, load->type, held_as(load));
}

static tl_cuda_expr spell_load(tl_cuda_emitter *e, const tl_node *node)
{
    const tl_node *mask = tl_mask_of(node);
    tl_cuda_expr value =
        tl_cuda_loaded(e, node,
                       TL_CUDA_FORMAT(e, "%s[%s]", tl_cuda_text(e, tl_buffer_of(node)),
                                      tl_cuda_text(e, tl_access_offset(e->ir, node))));
    if (tl_is_value(mask, 1))
        return value;
    return LOOSE(e, "%s ? %s : 0", tl_cuda_operand(e, mask), value.text);
}

tl_cuda_expr tl_cuda_spell(tl_cuda_emitter *e, tl_node *node)
{
    switch (node->op) {
    case TL_IR_CONST: return spell_constant(e, node);
    case TL_IR_SYMBOL: return convert(e, TIGHT(e, "s%d", (int)node->arg), TL_I64, held_as(node));
    case TL_IR_SUM: return spell_sum(e, node);
    case TL_IR_PRODUCT: return spell_product(e, node);
    case TL_IR_FLOORDIV:
    case TL_IR_FLOORMOD: return spell_floor_division(e, node);
    case TL_IR_SELECT: return spell_select(e, node);
    case TL_IR_CAST: return spell_cast(e, node);
    case TL_IR_BITCAST: return spell_bitcast(e, node);
    case TL_IR_SHUFFLE: return spell_shuffle(e, node);
    case TL_IR_LOAD: return spell_load(e, node);
    case TL_IR_PACK:
        return node->count == 1
                   ? call(e, node, "tl_f32_to_tf32", "")
                   : call(e, node,
                          TL_CUDA_FORMAT(e, "tl_pack<%s>", tl_cuda_format((tl_type)node->arg)), "");
    default: break;
    }
    switch (tl_class_of(node)) {
    case TL_CLASS_COMPARE: return infix(e, node, tl_op_table[node->op].name);
    case TL_CLASS_BITS:
        return node->type == TL_BOOL ? spell_logic(e, node) : spell_integer(e, node);
    case TL_CLASS_ARITHMETIC:
    case TL_CLASS_FLOAT:
    case TL_CLASS_MATH:
        return tl_is_float(node->type) ? spell_float(e, node) : spell_integer(e, node);
    default:
        tl_raise(&e->ir->arena, TL_ERR_INTERNAL, "internal error: a %s has no value in CUDA here",
                 tl_op_table[node->op].name);
    }
}
