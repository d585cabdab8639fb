#include "ir/core/node.h"

#include <string.h>

const tl_op_info tl_op_table[TL_OPCODE_COUNT] = {
#define TL_OP(enumerator, name, sources, class) {name, sources, TL_CLASS_##class},
#include "ir/core/ops.def"
};

const char *tl_ir_name(tl_ir *ir, const char *name)
{
    if (!name)
        return NULL;
    uintptr_t hash = 0;
    for (const char *c = name; *c; c++)
        hash = hash * 131 + (unsigned char)*c;
    /* The key is the hash, made odd so that it is never NULL; a collision takes the next one. */
    for (hash = 2 * hash + 1;; hash += 2) {
        const void *key = (const void *)hash; // NOLINT(performance-no-int-to-ptr)
        char *known = tl_map_get(&ir->names, key);
        if (!known) {
            known = tl_format(&ir->arena, "%s", name);
            tl_map_put(&ir->arena, &ir->names, key, known);
        }
        if (strcmp(known, name) == 0)
            return known;
    }
}

/* ---- What follows from a node's sources ---- */

static bool binds(const tl_node *node, const tl_node *variable)
{
    switch (node->op) {
    case TL_IR_COMPUTE:
    case TL_IR_UPDATE:
    case TL_IR_FOLD:
    case TL_IR_NEST: return tl_list_find(tl_bound_ranges(node), variable) >= 0;
    case TL_IR_FOR:
    case TL_IR_LET: return variable == tl_range_of(node) || variable->op == TL_IR_LANE;
    case TL_IR_KERNEL:
        return variable == tl_kernel_task(node) || variable == tl_kernel_thread(node) ||
               variable->op == TL_IR_LANE;
    case TL_IR_SEQ:
    case TL_IR_IF:
    case TL_IR_ALLOC: return variable->op == TL_IR_LANE;
    default: return false;
    }
}

static void insert_sorted(tl_arena *arena, tl_nodes *set, tl_node *variable)
{
    if (tl_list_find(TL_ITEMS(*set), variable) >= 0)
        return;
    TL_PUSH(arena, set, variable);
    for (int i = set->count - 1; i > 0 && set->at[i - 1]->serial > variable->serial; i--) {
        set->at[i] = set->at[i - 1];
        set->at[i - 1] = variable;
    }
}

static tl_list find_free(tl_ir *ir, tl_node *node)
{
    tl_nodes set = {0};
    TL_EACH(source, tl_sources(node))
        TL_EACH(variable, source->free)
            if (!binds(node, variable))
                insert_sorted(&ir->arena, &set, variable);
    if (node->op == TL_IR_RANGE || node->op == TL_IR_LANE)
        insert_sorted(&ir->arena, &set, node);
    if (!set.count)
        return TL_NO_NODES;

    /* Most nodes can share the list of a source. */
    size_t bytes = set.count * sizeof *set.at;
    tl_list result = TL_NO_NODES;
    TL_EACH(source, tl_sources(node))
        if (source->free.count == set.count && memcmp(source->free.at, set.at, bytes) == 0)
            result = source->free;
    if (!result.count)
        result = (tl_list){memcpy(tl_alloc(&ir->arena, bytes, 1), set.at, bytes), set.count};
    TL_VEC_RELEASE(&ir->arena, &set);
    return result;
}

static bool is_mutable(const tl_node *tensor)
{
    return tensor->op == TL_IR_SELF ||
           (tensor->op == TL_IR_BUFFER && tensor->kind >= TL_SPACE_OUTPUT);
}

/* Updates and collectives are done in each run, whatever they read. */
static bool varies_by_run(const tl_node *node)
{
    return node->op == TL_IR_SYMBOL || node->op == TL_IR_INPUT || node->op == TL_IR_UPDATE ||
           node->op == TL_IR_COLLECTIVE || node->op == TL_IR_VARIABLE ||
           (node->op == TL_IR_BUFFER && node->kind != TL_SPACE_CONSTANT);
}

static void derive(tl_ir *ir, tl_node *node)
{
    node->free = find_free(ir, node);
    node->lanes = 1;
    TL_EACH(variable, node->free)
        if (variable->op == TL_IR_LANE)
            node->lanes = (int)variable->arg;

    /* A shuffle counts, because all threads have to meet at it wherever it is written. */
    node->reads_mutable = node->op == TL_IR_SHUFFLE;
    TL_EACH(source, node->op == TL_IR_UPDATE ? TL_NO_NODES : tl_sources(node))
        node->reads_mutable |= source->reads_mutable;
    if (node->op == TL_IR_LOAD || node->op == TL_IR_READ)
        node->reads_mutable |= node->count && is_mutable(node->src[0]);

    node->is_constant = !varies_by_run(node);
    TL_EACH(source, tl_sources(node))
        node->is_constant &= source->is_constant;

    TL_EACH(source, tl_is_tensor(node) ? TL_NO_NODES : tl_sources(node))
        if (source->depth >= node->depth)
            node->depth = (uint16_t)(source->depth + (source->depth < UINT16_MAX));

    tl_interval bounds = tl_bounds_of(node);
    node->lo = bounds.lo;
    node->hi = bounds.hi;
}

/* ---- Interning ---- */

/* The hash is here, so that probing and growing need not fetch nodes. */
struct tl_ir_slot {
    tl_node *node;
    uint32_t hash;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 32;
}

static uint32_t hash_of(tl_head head, tl_list sources)
{
    uint64_t hash = mix(head.op | (uint64_t)head.type << 16 | (uint64_t)head.kind << 32, 0);
    hash = mix(mix(hash, (uint64_t)head.arg), (uintptr_t)head.data);
    TL_EACH(source, sources)
        hash = mix(hash, source->serial);
    return (uint32_t)hash;
}

static bool matches(const tl_node *node, tl_head head, tl_list sources)
{
    return node->op == head.op && node->type == head.type && node->kind == head.kind &&
           node->arg == head.arg && node->data == head.data && node->count == sources.count &&
           (!sources.count || !memcmp(node->src, sources.at, sources.count * sizeof *node->src));
}

static void grow_table(tl_ir *ir)
{
    if (ir->table_size > UINT32_MAX / 2)
        tl_raise(&ir->arena, TL_ERR_MEMORY, "out of memory: too many nodes");
    uint32_t size = ir->table_size ? 2 * ir->table_size : 1024;
    struct tl_ir_slot *table = tl_block_take(&ir->arena, size * sizeof *table);
    for (uint32_t i = 0; i < ir->table_size; i++) {
        if (!ir->table[i].node)
            continue;
        uint32_t at = ir->table[i].hash;
        while (table[at & (size - 1)].node)
            at++;
        table[at & (size - 1)] = ir->table[i];
    }
    tl_block_return(&ir->arena, ir->table, ir->table_size * sizeof *table);
    ir->table = table;
    ir->table_size = size;
}

tl_node *tl_ir_intern(tl_ir *ir, tl_head head, tl_list sources)
{
    if (ir->node_count >= ir->table_size / 4 * 3)
        grow_table(ir);
    uint32_t hash = hash_of(head, sources), mask = ir->table_size - 1, at = hash & mask;
    for (; ir->table[at].node; at = (at + 1) & mask)
        if (ir->table[at].hash == hash && matches(ir->table[at].node, head, sources))
            return ir->table[at].node;

    tl_node *node = tl_alloc(&ir->arena, 1, sizeof *node + sources.count * sizeof *node->src);
    node->op = head.op;
    node->type = head.type;
    node->kind = head.kind;
    node->arg = head.arg;
    node->data = head.data;
    node->owner = ir;
    node->serial = ir->node_count;
    node->count = sources.count;
    for (int i = 0; i < sources.count; i++)
        node->src[i] = sources.at[i];
    derive(ir, node);
    ir->node_count++;
    ir->table[at] = (struct tl_ir_slot){node, hash};
    if (ir->origin && tl_is_made(node))
        tl_map_put(&ir->arena, &ir->origins, node, (void *)ir->origin);
    return node;
}

void tl_ir_inherit(tl_ir *ir, const tl_ir *parent)
{
    ir->table = tl_block_copy(&ir->arena, parent->table, parent->table_size * sizeof *ir->table);
    ir->table_size = parent->table_size;
    ir->node_count = parent->node_count;
    ir->names = tl_map_copy(&ir->arena, &parent->names);
    ir->labels = tl_map_copy(&ir->arena, &parent->labels);
    ir->origins = tl_map_copy(&ir->arena, &parent->origins);
    ir->next_identity = parent->next_identity;
}
