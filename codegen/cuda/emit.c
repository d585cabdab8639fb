/* Kernels and their statements. */
#include "codegen/cuda/emit.h"

#include "codegen/cuda/emitter.h"
#include "codegen/cuda/prelude.h"
#include "ir/core/build.h"

#include <inttypes.h>
#include <string.h>

static void emit_statement(tl_cuda_emitter *e, tl_node *node);

/* The inside of braces that are open already. */
static void emit_block(tl_cuda_emitter *e, tl_node *body)
{
    int outer = tl_cuda_open_scope(e);
    e->indent++;
    emit_statement(e, body);
    e->indent--;
    tl_cuda_close_scope(e, outer);
    TL_CUDA_LINE(e, "}");
}

static void emit_for(tl_cuda_emitter *e, tl_node *loop)
{
    tl_node *range = tl_range_of(loop);
    TL_ASSERT(&e->ir->arena, loop->kind == TL_LOOP_SERIAL || loop->kind == TL_LOOP_UNROLLED);
    tl_cuda_evaluate(e, tl_extent_of(range));
    const char *extent = tl_cuda_operand(e, tl_extent_of(range));
    int outer = tl_cuda_open_scope(e);
    const char *i = tl_cuda_declare(e, range);
    if (loop->kind == TL_LOOP_UNROLLED)
        TL_CUDA_LINE(e, "#pragma unroll");
    else if (tl_only_intrinsic(loop, TL_INTRINSIC_TMA_LOAD)) /* a producer has few registers */
        TL_CUDA_LINE(e, "#pragma unroll 1");
    TL_CUDA_LINE(e, "for (%s %s = 0; %s < %s; %s++) {", tl_cuda_type(range), i, i, extent, i);
    emit_block(e, tl_body_of(loop));
    tl_cuda_close_scope(e, outer);
}

static void define_range(tl_cuda_emitter *e, tl_node *range, const char *value, const tl_node *body)
{
    if (tl_depends_on(body, range))
        TL_CUDA_LINE(e, "%s %s = %s;", tl_cuda_type(range), tl_cuda_declare(e, range), value);
}

/* Every name is unique, so this and ALLOC need no braces. */
static void emit_let(tl_cuda_emitter *e, tl_node *let)
{
    const char *value = tl_cuda_evaluate(e, tl_let_value(let));
    if (let->kind == TL_LET_UNIFORM) /* which is how ptxas learns that it is */
        value = TL_CUDA_FORMAT(e, "__shfl_sync(0xffffffffu, %s, 0)", value);
    int outer = tl_cuda_open_scope(e);
    define_range(e, tl_range_of(let), value, tl_body_of(let));
    emit_statement(e, tl_body_of(let));
    tl_cuda_close_scope(e, outer);
}

static void emit_alloc(tl_cuda_emitter *e, tl_node *alloc)
{
    tl_node *buffer = tl_buffer_of(alloc);
    const char *type = tl_cuda_element_type(buffer), *name = tl_cuda_declare(e, buffer);
    if (buffer->kind == TL_SPACE_SHARED) {
        TL_CUDA_LINE(e, "%s *%s = (%s *)(shared + %" PRId64 ");", type, name, type, alloc->arg);
    } else {
        const tl_node *size = tl_ix_product(e->ir, tl_dims(buffer));
        TL_ASSERT(&e->ir->arena, buffer->kind == TL_SPACE_PRIVATE && tl_ix_fits_32(size));
        TL_CUDA_LINE(e, "%s %s[%" PRId64 "];", type, name, size->hi > 0 ? size->hi : 1);
    }
    emit_statement(e, tl_body_of(alloc));
}

static bool is_else_of(tl_cuda_emitter *e, const tl_node *second, const tl_node *first)
{
    return first->op == TL_IR_IF && second->op == TL_IR_IF &&
           !tl_condition_of(first)->reads_mutable &&
           tl_condition_of(second) == tl_ir_not(e->ir, tl_condition_of(first));
}

/* Without an else, ptxas keeps registers for the case that neither branch runs. */
static void emit_sequence(tl_cuda_emitter *e, tl_list steps)
{
    for (int i = 0; i < steps.count; i++) {
        if (i && is_else_of(e, steps.at[i], steps.at[i - 1]) &&
            (i < 2 || !is_else_of(e, steps.at[i - 1], steps.at[i - 2]))) {
            TL_CUDA_LINE(e, "else {");
            emit_block(e, tl_body_of(steps.at[i]));
        } else {
            emit_statement(e, steps.at[i]);
        }
    }
}

static void emit_statement(tl_cuda_emitter *e, tl_node *node)
{
    e->statement++;
    switch (node->op) {
    case TL_IR_STORE: tl_cuda_stores(e, (tl_list){&node, 1}); break;
    case TL_IR_TOGETHER: tl_cuda_stores(e, tl_sources(node)); break;
    case TL_IR_SEQ: emit_sequence(e, tl_sources(node)); break;
    case TL_IR_FOR: emit_for(e, node); break;
    case TL_IR_LET: emit_let(e, node); break;
    case TL_IR_IF:
        TL_CUDA_LINE(e, "if (%s) {", tl_cuda_evaluate(e, tl_condition_of(node)));
        emit_block(e, tl_body_of(node));
        break;
    case TL_IR_ALLOC: emit_alloc(e, node); break;
    case TL_IR_INTRINSIC: tl_cuda_intrinsic(e, node); break;
    case TL_IR_BARRIER: TL_CUDA_LINE(e, "__syncthreads();"); break;
    default:
        tl_raise(&e->ir->arena, TL_ERR_INTERNAL, "internal error: a %s is not a statement",
                 tl_op_table[node->op].name);
    }
}

static bool is_identifier(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    return length && !name[length] && !strchr("0123456789", name[0]);
}

static void emit_signature(tl_cuda_emitter *e, tl_node *kernel, const char *name, int symbol_count)
{
    const tl_node *threads = tl_extent_of(tl_kernel_thread(kernel));
    TL_ASSERT(&e->ir->arena, tl_is_const(threads) && is_identifier(name));
    /* Registers can change hands only if the block is sure to start with all of them. */
    bool is_alone = tl_kernel_uses(e->ir, kernel, TL_INTRINSIC_CLAIM_REGISTERS);
    bool is_clustered = tl_kernel_uses(e->ir, kernel, TL_INTRINSIC_CLUSTER_BARRIER);
    tl_text_add(e->text, "\nextern \"C\" __global__ void __launch_bounds__(%" PRId64 "%s) %s%s(",
                threads->arg, is_alone ? ", 1" : "", is_clustered ? "TL_CLUSTER " : "", name);
    const char *separator = "";
    /* An output is not __restrict__: threads may read each other's elements after a barrier. Nor is
     * what an earlier kernel may still be writing, whose loads would move above the wait. */
    bool starts_early = tl_kernel_uses(e->ir, kernel, TL_INTRINSIC_AWAIT_EARLIER);
    TL_EACH(buffer, tl_kernel_parameters(kernel)) {
        bool is_steady = buffer->kind != TL_SPACE_OUTPUT && !starts_early;
        tl_text_add(e->text, "%s\n    %s%s *%s%s", separator,
                    buffer->kind == TL_SPACE_OUTPUT ? "" : "const ", tl_cuda_element_type(buffer),
                    is_steady ? "__restrict__ " : "", tl_cuda_declare(e, buffer));
        separator = ",";
    }
    for (int i = 0; i < symbol_count; i++, separator = ",")
        tl_text_add(e->text, "%s\n    long long s%d", separator, i);
    tl_nodes views = tl_kernel_views(e->ir, kernel);
    TL_EACH(view, TL_ITEMS(views))
        tl_text_add(e->text, ",\n    const __grid_constant__ tl_tensor_map %s",
                    tl_cuda_declare(e, view));
    tl_text_add(e->text, ")\n");
}

static void emit_kernel(tl_cuda_emitter *e, tl_node *kernel, const char *name, int symbol_count)
{
    tl_node *body = tl_body_of(kernel);
    tl_cuda_open_scope(e);
    emit_signature(e, kernel, name, symbol_count);
    TL_CUDA_LINE(e, "{");
    e->indent++;
    if (kernel->arg)
        TL_CUDA_LINE(e, "TL_SHARED_MEMORY(shared); // %" PRId64 " bytes", kernel->arg);
    define_range(e, tl_kernel_task(kernel), "blockIdx.x", body);

    define_range(e, tl_kernel_thread(kernel),
                 tl_uses_wgmma(e->ir, kernel) ? "tl_opaque(threadIdx.x)" : "threadIdx.x", body);
    e->indent--;
    emit_block(e, body);
}

const char *tl_cuda_source(tl_ir *ir, tl_list kernels, const char *const *names, int symbol_count)
{
    tl_text text = {.arena = &ir->arena};
    for (int i = 0; i < kernels.count; i++) {
        tl_cuda_emitter e = {.ir = ir, .text = &text};
        emit_kernel(&e, kernels.at[i], names[i], symbol_count);
        tl_map_release(&ir->arena, &e.bindings);
    }
    return tl_cuda_with_prelude(&ir->arena, tl_text_string(&text));
}
