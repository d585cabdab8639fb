/* The call into the prelude for each INTRINSIC. */
#include "codegen/cuda/emitter.h"
#include "ir/target/instructions.h"

#include <string.h>

/* $0 to $9 are sources, $m is the mask of the last one, and $f is the operands' format. $* is the
 * sources that the others leave, the last first, as the hardware counts axes. $@0 to $@9 give an
 * ADDRESS as its buffer, and an offset in chunks of 16 bytes. */
static const char *const calls[TL_INTRINSIC_COUNT] = {
    [TL_INTRINSIC_COPY_ASYNC] = "tl_copy_async<$0>($1, $2, $m)",
    [TL_INTRINSIC_COPY_COMMIT] = "tl_copy_commit()",
    [TL_INTRINSIC_COPY_WAIT] = "tl_copy_wait<$0>()",
    [TL_INTRINSIC_LOAD_MATRICES] = "tl_spread($2, tl_ldmatrix<$0, $1>($3))",
    [TL_INTRINSIC_MMA] = "tl_mma<$f>($0, $1, $2)",
    [TL_INTRINSIC_WGMMA] = ("tl_wgmma<$f, $2, $7, $4>($0, tl_descriptor($@6, $5), "
                            "tl_descriptor($@3, $5), $1)"),
    [TL_INTRINSIC_WGMMA_REGISTERS] =
        "tl_wgmma_registers<$f, $2, $4>($0, $6, tl_descriptor($@3, $5), $1)",
    [TL_INTRINSIC_WGMMA_FENCE] = "tl_wgmma_fence()",
    [TL_INTRINSIC_WGMMA_COMMIT] = "tl_wgmma_commit()",
    [TL_INTRINSIC_WGMMA_WAIT] = "tl_wgmma_wait<$0>()",
    [TL_INTRINSIC_PIN] = "tl_pin<$0>($1)",
    [TL_INTRINSIC_TMA_LOAD] = "tl_tma_load($0, &$1, $2$*)",
    [TL_INTRINSIC_MBARRIER_INIT] = "tl_barrier_init($0, $1)",
    [TL_INTRINSIC_MBARRIER_FENCE] = "tl_barrier_init_fence()",
    [TL_INTRINSIC_ARRIVE] = "tl_barrier_arrive($0)",
    [TL_INTRINSIC_EXPECT] = "tl_barrier_expect($0, $1)",
    [TL_INTRINSIC_AWAIT] = "tl_barrier_wait($0, $1)",
    [TL_INTRINSIC_RELEASE_REGISTERS] = "tl_registers_release<$0>()",
    [TL_INTRINSIC_CLAIM_REGISTERS] = "tl_registers_claim<$0>()",
    [TL_INTRINSIC_TMA_MULTICAST] = "tl_tma_multicast($0, &$1, $2$*)",
    [TL_INTRINSIC_ARRIVE_AT] = "tl_barrier_arrive_at($0, $1)",
    [TL_INTRINSIC_CLUSTER_BARRIER] = "tl_cluster_barrier()",
    [TL_INTRINSIC_AWAIT_EARLIER] = "tl_await_earlier()",
    [TL_INTRINSIC_STORE_MATRICES] = "tl_stmatrix($0, $1)",
    [TL_INTRINSIC_ASYNC_FENCE] = "tl_async_fence()",
    [TL_INTRINSIC_WARP_BARRIER] = "__syncwarp()",
    [TL_INTRINSIC_TMA_STORE] = "tl_tma_store($0, &$1$*)",
    [TL_INTRINSIC_TMA_STORE_WAIT] = "tl_tma_store_wait<$0>()",
};

const char *tl_cuda_format(tl_type type)
{
    return tl_find_instruction(TL_UNIT_MMA, type, type)->spellings[0];
}

static const char *argument(tl_cuda_emitter *e, tl_node *source)
{
    if (source->op != TL_IR_ADDRESS)
        return tl_cuda_evaluate(e, source);
    const char *offset = tl_cuda_evaluate(e, tl_access_offset(e->ir, source));
    return TL_CUDA_FORMAT(e, "&%s[%s]", tl_cuda_text(e, tl_buffer_of(source)), offset);
}

static const char *buffer_and_chunks(tl_cuda_emitter *e, const tl_node *address)
{
    tl_node *per_chunk = tl_ix(e->ir, 16 / tl_type_bytes(address->type));
    tl_node *chunks = tl_ix_div(e->ir, tl_access_offset(e->ir, address), per_chunk);
    return TL_CUDA_FORMAT(e, "%s, %s", tl_cuda_text(e, tl_buffer_of(address)),
                          tl_cuda_evaluate(e, chunks));
}

void tl_cuda_intrinsic(tl_cuda_emitter *e, tl_node *node)
{
    tl_text call = {.arena = &e->ir->arena};
    int used = 0;
    for (const char *at = calls[node->kind]; *at;) {
        int plain = (int)strcspn(at, "$");
        tl_text_add(&call, "%.*s", plain, at);
        at += plain;
        if (!*at)
            break;
        if (at[1] == 'f') {
            tl_text_add(&call, "%s", tl_dot_instructions[node->arg].spellings[0]);
        } else if (at[1] == 'm') {
            tl_text_add(&call, "%s", tl_cuda_evaluate(e, tl_mask_of(node->src[node->count - 1])));
        } else if (at[1] == '@') {
            tl_text_add(&call, "%s", buffer_and_chunks(e, node->src[at[2] - '0']));
            at++;
        } else if (at[1] == '*') {
            for (int i = node->count - 1; i >= used; i--)
                tl_text_add(&call, ", %s", argument(e, node->src[i]));
        } else {
            used = at[1] - '0' + 1;
            tl_text_add(&call, "%s", argument(e, node->src[used - 1]));
        }
        at += 2;
    }
    TL_CUDA_LINE(e, "%s;", tl_text_string(&call));
}
