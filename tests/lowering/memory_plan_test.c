/* Where intermediate buffers go in the workspace. */
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "ir/print/print.h"
#include "lowering/memory/memory.h"
#include "tests/common/dice.h"
#include "tests/common/ir_test.h"

static tl_node *buffer(tl_ir *ir, tl_node *elements)
{
    return tl_ir_buffer(ir, "t", ir->next_identity++, TL_SPACE_SCRATCH, TL_F32, TL_LIST(elements));
}

static void launch(tl_ir *ir, tl_launches *launches, tl_list arguments)
{
    TL_PUSH(&ir->arena, &launches->order,
            (tl_launch){.arguments = tl_ir_concat(ir, arguments, TL_NO_NODES)});
}

#define OFFSET(node) tl_show(ir, tl_map_get(&plan.offsets, node))

IR_TEST(a_chain_alternates_between_two_places)
{
    tl_launches launches = {0};
    tl_node *t[5];
    for (int i = 0; i < TL_COUNT(t); i++) {
        t[i] = buffer(ir, tl_ix(ir, 100));
        launch(ir, &launches, i ? TL_LIST(t[i - 1], t[i]) : TL_LIST(t[0]));
    }
    tl_memory_plan plan = tl_plan_memory(ir, &launches, 64);
    for (int i = 0; i < TL_COUNT(t); i++)
        assert_string_equal(OFFSET(t[i]), i % 2 ? "448" : "0");
    assert_string_equal(tl_show(ir, plan.bytes), "896");
    plan = tl_plan_memory(ir, &launches, 256);
    assert_string_equal(OFFSET(t[1]), "512");
}

IR_TEST(a_buffer_keeps_its_place_until_its_last_reader)
{
    tl_launches launches = {0};
    tl_node *size = tl_ix(ir, 16), *skip = buffer(ir, size), *a = buffer(ir, size);
    tl_node *b = buffer(ir, size), *c = buffer(ir, size);
    launch(ir, &launches, TL_LIST(skip));
    launch(ir, &launches, TL_LIST(skip, a));
    launch(ir, &launches, TL_LIST(a, b));
    launch(ir, &launches, TL_LIST(skip, b, c));
    tl_memory_plan plan = tl_plan_memory(ir, &launches, 64);
    assert_string_equal(OFFSET(skip), "0");
    assert_string_equal(OFFSET(b), "128");
    assert_string_equal(OFFSET(c), OFFSET(a));
}

IR_TEST(a_place_is_as_large_as_its_largest_symbolic_tenant)
{
    tl_launches launches = {0};
    tl_node *n = make_symbol(ir, "n", 0), *a = buffer(ir, tl_ix_affine(ir, 16, n, 0));
    tl_node *b = buffer(ir, tl_ix(ir, 16)), *c = buffer(ir, tl_ix(ir, 160));
    launch(ir, &launches, TL_LIST(a));
    launch(ir, &launches, TL_LIST(a, b));
    launch(ir, &launches, TL_LIST(b, c));
    tl_memory_plan plan = tl_plan_memory(ir, &launches, 64);
    assert_string_equal(OFFSET(c), "0");
    assert_string_equal(OFFSET(b), "64*max(n, 10)");
}

IR_TEST(small_buffers_share_the_place_of_a_large_one)
{
    tl_launches launches = {0};
    tl_node *size = tl_ix(ir, 16), *large = buffer(ir, tl_ix(ir, 48));
    launch(ir, &launches, TL_LIST(large));
    launch(ir, &launches, TL_LIST(buffer(ir, size), buffer(ir, size), buffer(ir, size)));
    assert_string_equal(tl_show(ir, tl_plan_memory(ir, &launches, 64).bytes), "192");
}

IR_TEST(buffers_that_live_together_never_overlap)
{
    enum { COUNT = 24 };
    for (uint64_t seed = 0; seed < 50; seed++) {
        dice d = {seed};
        tl_launches launches = {0};
        tl_node *t[COUNT];
        int last[COUNT];
        for (int i = 0; i < COUNT; i++) {
            int source = roll(&d, 0, i);
            t[i] = buffer(ir, tl_ix(ir, 1 << roll(&d, 0, 9)));
            last[i] = last[source] = i;
            launch(ir, &launches, source < i ? TL_LIST(t[source], t[i]) : TL_LIST(t[i]));
        }
        tl_memory_plan plan = tl_plan_memory(ir, &launches, 64);
        int64_t start[COUNT], end[COUNT];
        for (int i = 0; i < COUNT; i++) {
            start[i] = ((tl_node *)tl_map_get(&plan.offsets, t[i]))->arg;
            end[i] = start[i] + tl_tensor_bytes(ir, t[i])->arg;
            assert_true(start[i] % 64 == 0 && end[i] <= plan.bytes->arg);
            for (int k = 0; k < i; k++)
                assert_true(last[k] < i || end[k] <= start[i] || end[i] <= start[k]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_alternates_between_two_places),
        cmocka_unit_test(small_buffers_share_the_place_of_a_large_one),
        cmocka_unit_test(buffers_that_live_together_never_overlap),
        cmocka_unit_test(a_buffer_keeps_its_place_until_its_last_reader),
        cmocka_unit_test(a_place_is_as_large_as_its_largest_symbolic_tenant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
