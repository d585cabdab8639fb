#include "lowering/cublaslt/call.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/cublaslt/epilogue.h"

enum { WORKSPACE_BYTES = 32 << 20 }; /* what NVIDIA recommends for Hopper */

/* The kernel's accesses. */
enum { A, B, D, ADDENDS, MOST_ACCESSES = ADDENDS + TL_MOST_ADDENDS };

/* Neighbouring ranges that every access treats as one. */
typedef struct axis {
    tl_node *extent, *strides[MOST_ACCESSES];
} axis;

typedef TL_VEC(axis) axes;

typedef struct matcher {
    tl_ir *ir;
    int count;
    tl_node *parameters[MOST_ACCESSES], *offsets[MOST_ACCESSES];
    axis batch, m, n, k;
} matcher;

static bool is_size(tl_ir *ir, tl_node *index)
{
    tl_nodes nodes = tl_ir_postorder(ir, index, NULL, NULL);
    TL_EACH(node, TL_ITEMS(nodes))
        if (tl_class_of(node) != TL_CLASS_INDEX && node->op != TL_IR_CONST &&
            node->op != TL_IR_SYMBOL && node->op != TL_IR_MIN && node->op != TL_IR_MAX)
            return false;
    return true;
}

static bool add_access(matcher *x, tl_node *parameter, tl_list position)
{
    x->parameters[x->count] = parameter;
    x->offsets[x->count++] = tl_ix_flatten(x->ir, tl_dims(parameter), position);
    return tl_is_value(tl_ir_inside(x->ir, parameter, position), 1);
}

static bool add_read(matcher *x, tl_node *read)
{
    return add_access(x, tl_read_tensor(read), tl_read_position(read));
}

static bool continues(const matcher *x, const axis *outer, const axis *inner)
{
    for (int i = 0; i < x->count; i++)
        if (outer->strides[i] != tl_ix_mul(x->ir, inner->strides[i], inner->extent))
            return false;
    return true;
}

static axis no_axis(const matcher *x)
{
    axis none = {.extent = tl_ix(x->ir, 1)};
    for (int i = 0; i < MOST_ACCESSES; i++)
        none.strides[i] = tl_ix(x->ir, 0);
    return none;
}

/* Takes the ranges out of the offsets. False unless each has a stride in each. */
static bool find_axes(matcher *x, tl_list ranges, axes *found)
{
    tl_ir *ir = x->ir;
    TL_EACH(range, ranges) {
        axis next = no_axis(x);
        next.extent = tl_extent_of(range);
        for (int i = 0; i < x->count; i++) {
            next.strides[i] = tl_ix_stride(ir, x->offsets[i], range);
            if (!next.strides[i] || !is_size(ir, next.strides[i]) || !is_size(ir, next.extent))
                return false;
            x->offsets[i] =
                tl_ir_substitute(ir, x->offsets[i], TL_LIST(range), TL_LIST(tl_ix(ir, 0)));
        }
        if (tl_is_value(next.extent, 1))
            continue;
        if (found->count && continues(x, &found->at[found->count - 1], &next))
            next.extent = tl_ix_mul(ir, found->at[--found->count].extent, next.extent);
        TL_PUSH(&ir->arena, found, next);
    }
    return true;
}

static bool moves(const axis *along, int access)
{
    return !tl_is_value(along->strides[access], 0);
}

/* The last axis is n. The last of the others that b ignores is m, and one more may be the batch. */
static bool name_axes(matcher *x, axes outer, int b)
{
    x->m = x->batch = no_axis(x);
    bool has_m = false, has_batch = false;
    for (int i = outer.count - 2; i >= 0; i--) {
        bool is_m = !has_m && !moves(&outer.at[i], b);
        if (!is_m && has_batch)
            return false;
        *(is_m ? &x->m : &x->batch) = outer.at[i];
        *(is_m ? &has_m : &has_batch) = true;
    }
    return true;
}

/* As rows that run along `inner`, and that do not overlap. */
static bool lies_in_rows(const matcher *x, int access, const axis *outer, const axis *inner,
                         tl_matrix *matrix)
{
    tl_ir *ir = x->ir;
    *matrix = (tl_matrix){x->parameters[access], x->offsets[access],
                          tl_is_value(outer->extent, 1) ? inner->extent : outer->strides[access],
                          x->batch.strides[access], false};
    return (tl_is_value(inner->strides[access], 1) || tl_is_value(inner->extent, 1)) &&
           tl_ix_prove_le(ir, inner->extent, matrix->row_stride) && is_size(ir, matrix->offset) &&
           tl_ix_prove_le(ir, tl_ix(ir, 0), matrix->batch_stride);
}

static bool place_operand(const matcher *x, int access, const axis *rows, const axis *columns,
                          tl_matrix *matrix)
{
    if (lies_in_rows(x, access, rows, columns, matrix))
        return true;
    bool fits = lies_in_rows(x, access, columns, rows, matrix);
    matrix->transposed = true;
    return fits;
}

/* No preference tells the library about a bias's alignment, so it must start its parameter. */
static bool place_addend(const matcher *x, int access, double scale, tl_library_call *call)
{
    if (x->parameters[access]->type != x->parameters[D]->type)
        return false;
    if (!call->bias && scale == 1 && tl_is_value(x->n.strides[access], 1) &&
        !moves(&x->m, access) && !moves(&x->batch, access) && tl_is_value(x->offsets[access], 0)) {
        call->bias = x->parameters[access];
        return true;
    }
    call->beta = scale;
    return !call->c.parameter && lies_in_rows(x, access, &x->m, &x->n, &call->c);
}

/* Whatever its name. */
static bool is_sum(tl_ir *ir, const tl_node *combiner, tl_type type)
{
    const tl_node *sum = tl_ir_reducer(ir, TL_SUM, type);
    return tl_identities_tuple(combiner) == tl_identities_tuple(sum) &&
           tl_merged_state_tuple(combiner) == tl_merged_state_tuple(sum);
}

static const char *match_operands(matcher *x, tl_node *fold, tl_node *result)
{
    tl_node *term = tl_fold_elements(fold).at[0];
    if (!tl_is_float(term->type) || !is_sum(x->ir, tl_fold_combiner(fold), term->type) ||
        term->op != TL_IR_MUL)
        return "it is no sum of products of floats";
    tl_node *a = tl_as_float_read(tl_left(term)), *b = tl_as_float_read(tl_right(term));
    if (!a || !b)
        return "an operand is computed in the kernel";
    if (a->type != b->type || (result->type != a->type && result->type != term->type))
        return "the library has no product with these types";
    return add_read(x, a) && add_read(x, b) ? NULL : "an operand is padded";
}

static const char *match_layout(matcher *x, tl_list ranges, const tl_epilogue *epilogue,
                                tl_library_call *call)
{
    axes outer = {0}, folded = {0};
    if (!find_axes(x, ranges, &outer) || !find_axes(x, tl_bound_ranges(epilogue->fold), &folded) ||
        !outer.count || folded.count != 1)
        return "its indices are not those of a batch of matrices";
    x->n = outer.at[outer.count - 1];
    x->k = folded.at[0];
    int b = moves(&x->n, A) ? A : B, a = A + B - b;
    if (moves(&x->n, a) || !name_axes(x, outer, b) ||
        !place_operand(x, a, &x->m, &x->k, &call->a) ||
        !place_operand(x, b, &x->k, &x->n, &call->b) || !lies_in_rows(x, D, &x->m, &x->n, &call->d))
        return "its indices are not those of a batch of matrices";
    if (!tl_ix_prove_le(x->ir, tl_ix(x->ir, 1), x->k.extent))
        return "its sums may be empty";
    for (int i = 0; i < epilogue->addend_count; i++)
        if (!place_addend(x, ADDENDS + i, epilogue->addends[i].scale, call))
            return "it adds what is neither a bias nor a matrix of the result's type";
    return NULL;
}

const char *tl_match_library_call(tl_ir *ir, const tl_kernel *fused, bool strict,
                                  tl_library_call *call)
{
    if (tl_results_of(fused).count > 1)
        return "it has several results";
    if (fused->body->op != TL_IR_COMPUTE || fused->body->reads_mutable)
        return "it updates a tensor in place";
    tl_list ranges = tl_bound_ranges(fused->body);
    tl_node *result = fused->parameters.at[fused->parameters.count - 1];
    tl_epilogue epilogue;
    if (!tl_match_epilogue(ir, tl_element_of(fused->body), strict, &epilogue))
        return strict ? "it is no sum with an epilogue that the library has, and that is strict"
                      : "it is no sum with an epilogue that the library has";
    matcher x = {.ir = ir};
    const char *obstacle = match_operands(&x, epilogue.fold, result);
    if (obstacle)
        return obstacle;
    add_access(&x, result, ranges);
    for (int i = 0; i < epilogue.addend_count; i++)
        if (!add_read(&x, epilogue.addends[i].read))
            return "what it adds is padded";

    *call = (tl_library_call){
        .alpha = epilogue.alpha, .relu = epilogue.relu, .gelu = epilogue.gelu, .algorithm = 1};
    obstacle = match_layout(&x, ranges, &epilogue, call);
    call->batch = x.batch.extent;
    call->m = x.m.extent;
    call->n = x.n.extent;
    call->k = x.k.extent;
    call->workspace = tl_ir_buffer(ir, "workspace", fused->parameters.count, TL_SPACE_SCRATCH,
                                   TL_U8, TL_LIST(tl_ix(ir, WORKSPACE_BYTES)));
    return obstacle;
}

tl_kernel tl_library_kernel(tl_ir *ir, const tl_kernel *fused, const tl_library_call *call)
{
    tl_kernel kernel = *fused;
    kernel.parameters = tl_ir_concat(ir, TL_LIST(call->workspace), fused->parameters);
    kernel.call = call;
    return kernel;
}
