/* The rules of single ops. */
#include "ir/index/index.h"
#include "ir/loop/nest.h"
#include "ir/scalar/scalar.h"
#include "ir/verify/verifier.h"

/* ---- Scalars ---- */

void tl_verify_const(const tl_verifier *v, const tl_node *node)
{
    tl_bits bits = (tl_bits)node->arg;
    int spare = node->type == TL_BOOL ? 63 : 64 - 8 * tl_type_bytes(node->type);
    tl_bits extended = tl_is_signed(node->type) ? (tl_bits)((int64_t)(bits << spare) >> spare)
                                                : bits << spare >> spare;
    TL_REQUIRE(v, bits == extended, "the bits %#llx do not fit the type", (unsigned long long)bits);
}

void tl_verify_range(const tl_verifier *v, const tl_node *node)
{
    TL_REQUIRE(v, tl_loop_kind_of(node) <= TL_LOOP_TMA, "no loop has kind %d", node->kind);
}

void tl_verify_lane(const tl_verifier *v, const tl_node *node)
{
    TL_REQUIRE(v, node->arg >= 1, "a vector has no lanes");
}

static bool is_atom(const tl_node *index)
{
    return index->op != TL_IR_CONST && index->op != TL_IR_SUM && index->op != TL_IR_PRODUCT;
}

void tl_verify_sum(const tl_verifier *v, const tl_node *node)
{
    TL_REQUIRE(v, node->count > 0 && node->count % 2 == 0, "a sum is not made of pairs");
    for (int i = 0; i < node->count; i += 2) {
        const tl_node *scale = node->src[i], *term = node->src[i + 1];
        TL_REQUIRE(v, tl_is_const(scale) && scale->arg, "a scale is zero or not constant");
        TL_REQUIRE(v, is_atom(term) || term->op == TL_IR_PRODUCT, "a term is a constant or a sum");
        TL_REQUIRE(v, tl_list_find((tl_list){node->src, i}, term) < 0, "a term appears twice");
    }
    TL_REQUIRE(v, node->count > 2 || node->src[0]->arg != 1 || node->arg, "a sum is only its term");
}

void tl_verify_product(const tl_verifier *v, const tl_node *node)
{
    TL_REQUIRE(v, node->count >= 2, "a product has fewer than two factors");
    TL_EACH(factor, tl_sources(node))
        TL_REQUIRE(v, is_atom(factor), "a factor is not an atom");
}

void tl_verify_comparison(const tl_verifier *v, const tl_node *node)
{
    const tl_node *a = tl_left(node), *b = tl_right(node);
    TL_REQUIRE(v, a->type == b->type, "%s is compared with %s", tl_type_name(a->type),
               tl_type_name(b->type));
    TL_REQUIRE(v, a->type != TL_INDEX || tl_is_const(a) || tl_is_const(b),
               "an index is not compared with a constant");
}

void tl_verify_bitcast(const tl_verifier *v, const tl_node *node)
{
    TL_REQUIRE(v, tl_type_bytes(node->type) == tl_type_bytes(tl_operand(node)->type),
               "a bitcast changes the width");
}

/* ---- Tensors ---- */

void tl_verify_closed(const tl_verifier *v, const tl_node *node)
{
    TL_REQUIRE(v, !node->free.count, "a tensor depends on a range");
}

void tl_verify_call(const tl_verifier *v, const tl_node *node)
{
    tl_verify_closed(v, node);
    TL_EACH(input, tl_call_inputs(node))
        TL_REQUIRE(v, input->type != TL_VOID, "an input has no value");
}

void tl_verify_compute(const tl_verifier *v, const tl_node *node)
{
    tl_list dims = tl_dims(node), ranges = tl_bound_ranges(node);
    TL_REQUIRE(v, dims.count == ranges.count, "%d ranges for rank %d", ranges.count, dims.count);
    bool may_be_kernel = v->level == TL_LEVEL_FUSED && !node->free.count;
    for (int i = 0; i < dims.count; i++)
        TL_REQUIRE(
            v,
            tl_extent_of(ranges.at[i]) == dims.at[i] ||
                (may_be_kernel && tl_ix_prove_le(v->ir, tl_extent_of(ranges.at[i]), dims.at[i])),
            "range %d does not span its axis", i);
    tl_list elements = tl_elements_of(node);
    TL_REQUIRE(v, elements.count == 1 || (elements.count && may_be_kernel), "%d elements",
               elements.count);
    TL_EACH(element, elements)
        TL_REQUIRE(v, !tl_is_tensor(element) && element->type < TL_DTYPE_COUNT,
                   "an element is no scalar of a dtype");
    TL_REQUIRE(v, elements.at[0]->type == node->type, "the element is not of the result's type");
    if (v->level < TL_LEVEL_FUSED)
        tl_verify_closed(v, node);
}

void tl_verify_buffer(const tl_verifier *v, const tl_node *node)
{
    TL_REQUIRE(v, node->kind >= 0 && node->kind <= TL_SPACE_SHARED, "there is no space %d",
               node->kind);
}

static void check_access(const tl_verifier *v, const tl_node *tensor, int indices, tl_type type)
{
    int rank = tl_dims(tensor).count;
    TL_REQUIRE(v, indices == rank, "%d indices for rank %d", indices, rank);
    TL_REQUIRE(v, type == tensor->type, "the elements are %s, not %s", tl_type_name(tensor->type),
               tl_type_name(type));
}

void tl_verify_update(const tl_verifier *v, const tl_node *node)
{
    tl_verify_closed(v, node);
    TL_REQUIRE(v, tl_shape_tuple(tl_update_start(node)) == tl_shape_tuple(node),
               "an update changes the shape");
    check_access(v, tl_update_start(node), tl_update_position(node).count, node->type);
}

void tl_verify_collective(const tl_verifier *v, const tl_node *node)
{
    tl_verify_closed(v, node);
    check_access(v, tl_collective_source(node), tl_dims(node).count, node->type);
}

void tl_verify_read(const tl_verifier *v, const tl_node *node)
{
    check_access(v, tl_read_tensor(node), node->count - 1, node->type);
}

/* ---- Folds and nests ---- */

static void check_state(const tl_verifier *v, const tl_node *combiner, tl_list values)
{
    tl_list identities = tl_identities(combiner);
    TL_REQUIRE(v, values.count == identities.count, "%d values for a state of %d", values.count,
               identities.count);
    for (int i = 0; i < values.count; i++)
        TL_REQUIRE(v, values.at[i]->type == identities.at[i]->type,
                   "component %d is %s, but its identity is %s", i,
                   tl_type_name(values.at[i]->type), tl_type_name(identities.at[i]->type));
}

static void check_component(const tl_verifier *v, const tl_node *node, tl_list values)
{
    TL_REQUIRE(v, node->arg >= 0 && node->arg < values.count, "there is no component %lld",
               (long long)node->arg);
    TL_REQUIRE(v, node->type == values.at[node->arg]->type, "the component has another type");
}

void tl_verify_combiner(const tl_verifier *v, const tl_node *node)
{
    TL_REQUIRE(v, tl_identities(node).count > 0, "a state has no components");
    check_state(v, node, tl_merged_state(node));
}

void tl_verify_fold(const tl_verifier *v, const tl_node *node)
{
    check_state(v, tl_fold_combiner(node), tl_fold_elements(node));
}

void tl_verify_pick(const tl_verifier *v, const tl_node *node)
{
    check_component(v, node, tl_fold_elements(tl_picked_fold(node)));
}

void tl_verify_nest(const tl_verifier *v, const tl_node *node)
{
    const tl_node *merge = tl_nest_merge(node);
    TL_REQUIRE(v, merge->op == TL_IR_COMBINER || (merge->op == TL_IR_TUPLE && !merge->count),
               "source 4 is neither a combiner nor empty");
    tl_verify_buffer(v, node);
    TL_REQUIRE(v, node->kind >= TL_SPACE_OUTPUT, "a nest fills a read-only space");

    tl_nest nest = tl_nest_open(node);
    TL_REQUIRE(v, nest.position.count == nest.shape.count, "%d indices for rank %d",
               nest.position.count, nest.shape.count);
    TL_REQUIRE(v, nest.values.count > 0, "a nest has no values");
    if (nest.combiner)
        check_state(v, nest.combiner, nest.values);
    TL_EACH(loop, nest.loops)
        TL_REQUIRE(v, nest.combiner || !tl_loop_folds(loop), "a loop folds without a combiner");
}

void tl_verify_tile(const tl_verifier *v, const tl_node *node)
{
    const tl_node *nest = tl_tile_nest(node);
    TL_REQUIRE(v, tl_shape_tuple(node) == tl_shape_tuple(nest),
               "a tile and its nest differ in shape");
    check_component(v, node, tl_nest_open(nest).values);
}

/* ---- Loop nests ---- */

void tl_verify_load(const tl_verifier *v, const tl_node *node)
{
    check_access(v, tl_buffer_of(node), tl_access_position(node).count, node->type);
}

void tl_verify_store(const tl_verifier *v, const tl_node *node)
{
    check_access(v, tl_buffer_of(node), tl_access_position(node).count,
                 tl_stored_value(node)->type);
    TL_REQUIRE(v, tl_buffer_of(node)->kind >= TL_SPACE_OUTPUT, "a store to a read-only space");
}

void tl_verify_intrinsic(const tl_verifier *v, const tl_node *node)
{
    TL_REQUIRE(v, node->kind >= 0 && node->kind < TL_INTRINSIC_COUNT, "there is no intrinsic %d",
               node->kind);
    TL_REQUIRE(v, node->lanes == 1, "an intrinsic takes a vector");
}

void tl_verify_alloc(const tl_verifier *v, const tl_node *node)
{
    int space = tl_buffer_of(node)->kind;
    TL_REQUIRE(v, space > TL_SPACE_OUTPUT, "a parameter is allocated");
    TL_REQUIRE(v,
               space == TL_SPACE_PRIVATE || (node->arg >= 0 && !(node->arg % TL_BUFFER_ALIGNMENT)),
               "the offset %lld is negative or not aligned", (long long)node->arg);
}

void tl_verify_kernel(const tl_verifier *v, const tl_node *node)
{
    tl_list parameters = tl_kernel_parameters(node);
    for (int i = 0; i < parameters.count; i++) {
        TL_REQUIRE(v, parameters.at[i]->kind <= TL_SPACE_OUTPUT, "parameter %d is local", i);
        TL_REQUIRE(v, tl_list_find(parameters, parameters.at[i]) == i, "parameter %d repeats", i);
    }
}

/* ---- Finished kernels ---- */

static void check_finished_cast(const tl_verifier *v, tl_type to, tl_type from)
{
    TL_REQUIRE(v, to != TL_BOOL, "a cast to bool remains");
    TL_REQUIRE(v, to != TL_INDEX || from == TL_I64, "a cast to an index is not from i64");
    TL_REQUIRE(v, to != TL_BF16 && from != TL_BF16, "a cast of bf16 remains");
    TL_REQUIRE(v, (to != TL_F16 || from == TL_F32) && (from != TL_F16 || to == TL_F32),
               "a cast of f16 does not pass through f32");
}

static bool is_outside(const tl_node *node, tl_bits limit)
{
    return tl_is_const(node) && (tl_bits)node->arg >= limit;
}

void tl_verify_finished(const tl_verifier *v, const tl_node *node)
{
    switch (node->op) {
    case TL_IR_MIN:
    case TL_IR_MAX:
        TL_REQUIRE(v, !tl_is_float(node->type) || node->kind == TL_OP_RELAXED,
                   "a minimum or maximum of floats remains");
        break;
    case TL_IR_DIV:
    case TL_IR_REM:
        TL_REQUIRE(v, !tl_is_value(tl_divisor(node), 0), "a division by 0 remains");
        TL_REQUIRE(v, !tl_is_signed(node->type) || !tl_is_value(tl_divisor(node), -1),
                   "a division by -1 remains");
        break;
    case TL_IR_SHL:
    case TL_IR_SHR:
        TL_REQUIRE(v, !is_outside(tl_right(node), 8 * (tl_bits)tl_type_bytes(node->type)),
                   "a shift's count is outside the width");
        break;
    case TL_IR_CAST: check_finished_cast(v, node->type, tl_operand(node)->type); break;
    case TL_IR_FOR:
        TL_REQUIRE(v, node->kind == TL_LOOP_SERIAL || node->kind == TL_LOOP_UNROLLED,
                   "a loop is neither serial nor unrolled");
        TL_REQUIRE(v, tl_extent_of(tl_range_of(node))->lanes == 1, "an extent is a vector");
        break;
    case TL_IR_IF:
        TL_REQUIRE(v, tl_condition_of(node)->lanes == 1, "a condition is a vector");
        break;
    case TL_IR_TOGETHER:
        TL_EACH(store, tl_sources(node))
            TL_REQUIRE(v, store->lanes == node->src[0]->lanes, "stores differ in width");
        break;
    default: break;
    }
}
