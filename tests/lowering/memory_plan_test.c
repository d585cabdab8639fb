/* Where intermediate buffers go in the workspace. */
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "ir/print/print.h"
#include "lowering/memory/memory.h"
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_alternates_between_two_places),
        cmocka_unit_test(a_buffer_keeps_its_place_until_its_last_reader),
        cmocka_unit_test(a_place_is_as_large_as_its_largest_symbolic_tenant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
