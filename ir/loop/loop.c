#include "ir/loop/loop.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/target/instructions.h"

const char *tl_intrinsic_name(tl_intrinsic which)
{
    static const char *const names[] = {
#define TL_INTRINSIC(enumerator, name) name,
#include "ir/loop/intrinsics.def"
#undef TL_INTRINSIC
    };
    return names[which];
}

const char *tl_space_name(tl_space space)
{
    static const char *const names[] = {"input",   "constant", "output",
                                        "private", "scratch",  "shared"};
    return names[space];
}

const char *tl_loop_kind_name(tl_loop_kind kind)
{
    static const char *const names[] = {"serial", "unrolled", "vector", "parallel", "cluster",
                                        "thread", "mma",      "wgmma",  "tma"};
    return names[kind];
}

static tl_node *statement(tl_ir *ir, tl_opcode op, int kind, int64_t arg, tl_list sources)
{
    return tl_ir_make(ir, (tl_head){.op = op, .type = TL_VOID, .kind = kind, .arg = arg}, sources);
}

tl_node *tl_ir_buffer(tl_ir *ir, const char *name, int64_t identity, tl_space space, tl_type type,
                      tl_list dims)
{
    tl_head head = {TL_IR_BUFFER, type, (int)space, identity, tl_ir_name(ir, name)};
    return tl_ir_intern(ir, head, TL_LIST(tl_ir_tuple(ir, dims)));
}

tl_node *tl_ir_lane(tl_ir *ir, int width)
{
    return tl_ir_intern(ir, (tl_head){.op = TL_IR_LANE, .type = TL_INDEX, .arg = width},
                        TL_NO_NODES);
}

tl_node *tl_ir_load(tl_ir *ir, tl_node *buffer, tl_node *mask, tl_list position)
{
    tl_head head = {.op = TL_IR_LOAD, .type = buffer->type};
    return tl_ir_make(ir, head, tl_ir_concat(ir, TL_LIST(buffer, mask), position));
}

tl_node *tl_ir_store(tl_ir *ir, tl_node *buffer, tl_node *mask, tl_node *value, tl_list position)
{
    return statement(ir, TL_IR_STORE, 0, 0,
                     tl_ir_concat(ir, TL_LIST(buffer, mask, value), position));
}

tl_node *tl_ir_together(tl_ir *ir, tl_list stores)
{
    return statement(ir, TL_IR_TOGETHER, 0, 0, stores);
}

tl_node *tl_ir_seq(tl_ir *ir, tl_list statements)
{
    return statement(ir, TL_IR_SEQ, 0, 0, statements);
}

tl_node *tl_ir_for(tl_ir *ir, tl_loop_kind kind, tl_node *range, tl_node *body)
{
    return statement(ir, TL_IR_FOR, (int)kind, 0, TL_LIST(range, body));
}

tl_node *tl_ir_let(tl_ir *ir, tl_node *range, tl_node *value, tl_node *body)
{
    return statement(ir, TL_IR_LET, 0, 0, TL_LIST(range, value, body));
}

tl_node *tl_ir_if(tl_ir *ir, tl_node *condition, tl_node *body)
{
    return statement(ir, TL_IR_IF, 0, 0, TL_LIST(condition, body));
}

tl_node *tl_ir_alloc(tl_ir *ir, tl_node *buffer, int64_t offset, tl_node *body)
{
    return statement(ir, TL_IR_ALLOC, 0, offset, TL_LIST(buffer, body));
}

tl_node *tl_ir_prefetch(tl_ir *ir, tl_node *buffer, tl_node *offset)
{
    return tl_ir_make(ir, (tl_head){.op = TL_IR_PREFETCH, .type = TL_VOID},
                      TL_LIST(buffer, offset));
}

tl_node *tl_ir_barrier(tl_ir *ir)
{
    return statement(ir, TL_IR_BARRIER, 0, 0, TL_NO_NODES);
}

tl_node *tl_ir_shuffle(tl_ir *ir, tl_node *value, int distance)
{
    tl_head head = {.op = TL_IR_SHUFFLE, .type = value->type, .arg = distance};
    return tl_ir_intern(ir, head, TL_LIST(value));
}

tl_node *tl_ir_pack(tl_ir *ir, tl_type type, tl_list values)
{
    return tl_ir_intern(ir, (tl_head){.op = TL_IR_PACK, .type = TL_U32, .arg = type}, values);
}

tl_node *tl_ir_address(tl_ir *ir, tl_node *buffer, tl_list position)
{
    return tl_ir_masked_address(ir, buffer, tl_ir_bool(ir, true), position);
}

tl_node *tl_ir_masked_address(tl_ir *ir, tl_node *buffer, tl_node *mask, tl_list position)
{
    tl_head head = {.op = TL_IR_ADDRESS, .type = buffer->type};
    return tl_ir_intern(ir, head, tl_ir_concat(ir, TL_LIST(buffer, mask), position));
}

tl_node *tl_ir_call(tl_ir *ir, tl_intrinsic which, tl_list sources)
{
    return statement(ir, TL_IR_INTRINSIC, (int)which, 0, sources);
}

tl_node *tl_ir_multiply(tl_ir *ir, tl_intrinsic which, const tl_dot_instruction *row,
                        tl_list sources)
{
    return statement(ir, TL_IR_INTRINSIC, (int)which, row - tl_dot_instructions, sources);
}

tl_node *tl_ir_kernel(tl_ir *ir, tl_list parameters, tl_node *task, tl_node *thread, tl_node *body,
                      int64_t local_bytes)
{
    return statement(ir, TL_IR_KERNEL, 0, local_bytes,
                     TL_LIST(tl_ir_tuple(ir, parameters), task, thread, body));
}

tl_list tl_access_position(const tl_node *access)
{
    return tl_list_from(tl_sources(access), access->op == TL_IR_STORE ? 3 : 2);
}

tl_node *tl_access_offset(tl_ir *ir, const tl_node *access)
{
    return tl_ix_flatten(ir, tl_dims(tl_buffer_of(access)), tl_access_position(access));
}

tl_node *tl_move_access(tl_ir *ir, const tl_node *access, tl_node *buffer, tl_list position)
{
    tl_list kept = {access->src + 1, access->count - tl_access_position(access).count - 1};
    return tl_ir_make(ir, tl_head_of(access),
                      tl_ir_concat(ir, tl_ir_concat(ir, TL_LIST(buffer), kept), position));
}

static bool is_statement(tl_node *node, void *state)
{
    (void)state;
    return tl_class_of(node) == TL_CLASS_STATEMENT;
}

tl_nodes tl_kernel_views(tl_ir *ir, tl_node *kernel)
{
    tl_nodes views = {0}, parts = tl_ir_postorder(ir, kernel, is_statement, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if (part->op == TL_IR_VIEW)
            TL_PUSH(&ir->arena, &views, part);
    TL_VEC_RELEASE(&ir->arena, &parts);
    return views;
}

bool tl_kernel_uses(tl_ir *ir, tl_node *kernel, tl_intrinsic which)
{
    bool found = false;
    tl_nodes parts = tl_ir_postorder(ir, kernel, is_statement, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        found |= tl_is_intrinsic(part, which);
    TL_VEC_RELEASE(&ir->arena, &parts);
    return found;
}

bool tl_uses_wgmma(tl_ir *ir, tl_node *statement)
{
    return tl_kernel_uses(ir, statement, TL_INTRINSIC_WGMMA) ||
           tl_kernel_uses(ir, statement, TL_INTRINSIC_WGMMA_REGISTERS);
}

unsigned tl_matrix_instructions(tl_ir *ir, tl_node *kernel)
{
    unsigned used = 0;
    tl_nodes parts = tl_ir_postorder(ir, kernel, is_statement, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if (tl_is_wgmma(part) || tl_is_intrinsic(part, TL_INTRINSIC_MMA))
            used |= tl_instruction_bit(&tl_dot_instructions[part->arg]);
    TL_VEC_RELEASE(&ir->arena, &parts);
    return used;
}

tl_node *tl_only_intrinsic(tl_node *statement, tl_intrinsic which)
{
    if (statement->op == TL_IR_FOR && !statement->arg)
        return tl_only_intrinsic(tl_body_of(statement), which);
    if (statement->op != TL_IR_SEQ)
        return tl_is_intrinsic(statement, which) ? statement : NULL;
    tl_node *found = NULL;
    TL_EACH(step, tl_sources(statement)) {
        found = tl_only_intrinsic(step, which);
        if (!found)
            break;
    }
    return found;
}

bool tl_is_no_result_store(tl_node *node, void *state)
{
    (void)state;
    return node->op != TL_IR_STORE || tl_buffer_of(node)->kind != TL_SPACE_OUTPUT;
}
