/* Rules that span a binder and what is under it. They are checked from the leaves up, on sets that
 * fit a word: the first 64 ranges and local buffers get a bit each, and the rest go unchecked. */
#include "ir/loop/loop.h"
#include "ir/print/print.h"
#include "ir/verify/verifier.h"

typedef struct facts {
    uint64_t bound;       /* ranges that are bound in the node */
    uint64_t unallocated; /* local buffers that it uses and does not allocate */
    struct meeting {
        bool is_held;
        uint64_t uniform; /* free ranges that decide whether one is reached */
    } barriers, shuffles;
    bool uses_state; /* it holds a STATE outside any COMBINER */
} facts;

static uint64_t bit_of(tl_verifier *v, const tl_node *node)
{
    int number = tl_map_get_int(&v->numbers, node);
    if (number < 0) {
        number = node->op == TL_IR_BUFFER ? v->buffer_count++ : v->range_count++;
        tl_map_put_int(&v->ir->arena, &v->numbers, node, number);
    }
    return number < 64 ? (uint64_t)1 << number : 0;
}

static uint64_t free_ranges(tl_verifier *v, const tl_node *node)
{
    uint64_t ranges = 0;
    TL_EACH(range, node->free)
        ranges |= bit_of(v, range);
    return ranges;
}

static bool is_local_buffer(const tl_verifier *v, const tl_node *node)
{
    return v->level >= TL_LEVEL_LOOPS && node->op == TL_IR_BUFFER && node->kind > TL_SPACE_OUTPUT;
}

static tl_list ranges_bound_by(const tl_node *node)
{
    switch (node->op) {
    case TL_IR_COMPUTE:
    case TL_IR_UPDATE:
    case TL_IR_FOLD:
    case TL_IR_NEST: return tl_bound_ranges(node);
    case TL_IR_FOR:
    case TL_IR_LET: return (tl_list){node->src, 1};
    case TL_IR_KERNEL: return (tl_list){node->src + 1, 2};
    default: return TL_NO_NODES;
    }
}

static facts facts_of(const tl_verifier *v, const tl_node *node)
{
    const facts *known = tl_map_get(&v->facts, node);
    return known ? *known : (facts){0};
}

static struct meeting unite(struct meeting a, struct meeting b)
{
    return (struct meeting){a.is_held || b.is_held, a.uniform | b.uniform};
}

static facts facts_under(const tl_verifier *v, const tl_node *node)
{
    facts all = {0};
    TL_EACH(source, tl_sources(node)) {
        facts more = facts_of(v, source);
        all.bound |= more.bound;
        all.unallocated |= more.unallocated;
        all.barriers = unite(all.barriers, more.barriers);
        all.shuffles = unite(all.shuffles, more.shuffles);
        all.uses_state |= more.uses_state;
    }
    return all;
}

static void follow_control(tl_verifier *v, const tl_node *node, struct meeting *known)
{
    if (!known->is_held || v->level != TL_LEVEL_FINISHED)
        return;
    if (node->op == TL_IR_IF) {
        known->uniform |= free_ranges(v, tl_condition_of(node));
    } else if (node->op == TL_IR_FOR) {
        known->uniform &= ~bit_of(v, tl_range_of(node));
        known->uniform |= free_ranges(v, tl_extent_of(tl_range_of(node)));
    } else if (node->op == TL_IR_LET && (known->uniform & bit_of(v, tl_range_of(node)))) {
        known->uniform &= ~bit_of(v, tl_range_of(node));
        known->uniform |= free_ranges(v, tl_let_value(node));
    } else if (node->op == TL_IR_KERNEL) {
        TL_REQUIRE(v, !(known->uniform & bit_of(v, tl_kernel_thread(node))),
                   "not all threads reach a barrier or a shuffle");
    }
}

void tl_verify_scopes(tl_verifier *v, const tl_node *node)
{
    facts known = facts_under(v, node);
    TL_EACH(range, ranges_bound_by(node)) {
        uint64_t bit = bit_of(v, range);
        TL_REQUIRE(v, !(known.bound & bit), "the range %s is bound again within its scope",
                   tl_show(v->ir, range));
        known.bound |= bit;
    }
    /* A whole tensor is computed apart from its readers, so it may use the same ranges. */
    if (tl_is_tensor(node) && v->level < TL_LEVEL_FUSED)
        known.bound = 0;

    if (is_local_buffer(v, node))
        known.unallocated |= bit_of(v, node);
    if (node->op == TL_IR_ALLOC)
        known.unallocated &= ~bit_of(v, tl_buffer_of(node));

    known.uses_state = node->op == TL_IR_STATE || (known.uses_state && node->op != TL_IR_COMBINER);
    known.barriers.is_held |= node->op == TL_IR_BARRIER;
    known.shuffles.is_held |= node->op == TL_IR_SHUFFLE;
    if (node->op == TL_IR_LET && node->kind == TL_LET_UNIFORM) /* a shuffle needs only its warp */
        known.shuffles.uniform &= ~bit_of(v, tl_range_of(node));
    follow_control(v, node, &known.barriers);
    follow_control(v, node, &known.shuffles);

    if (known.bound || known.unallocated || known.barriers.is_held || known.shuffles.is_held ||
        known.uses_state) {
        facts *kept = TL_NEW(&v->ir->arena, facts, 1);
        *kept = known;
        tl_map_put(&v->ir->arena, &v->facts, node, kept);
    }
}

void tl_verify_root_scope(tl_verifier *v, const tl_node *root, tl_list nodes)
{
    facts known = facts_of(v, root);
    TL_REQUIRE(v, !known.uses_state, "a state is used outside its combiner");
    TL_EACH(node, root->op == TL_IR_KERNEL ? nodes : TL_NO_NODES) {
        if (is_local_buffer(v, node))
            TL_REQUIRE(v, !(known.unallocated & bit_of(v, node)),
                       "the buffer %s is used outside its allocation", tl_show(v->ir, node));
        else if (node->op == TL_IR_BUFFER)
            TL_REQUIRE(v, tl_list_find(tl_kernel_parameters(root), node) >= 0,
                       "the buffer %s is not a parameter", tl_show(v->ir, node));
    }
    tl_map_release(&v->ir->arena, &v->facts);
    tl_map_release(&v->ir->arena, &v->numbers);
}
