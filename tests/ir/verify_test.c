/* The verifier refuses planted faults, each for its own reason, and accepts their sound twins. */
#include "ir/index/index.h"
#include "ir/loop/nest.h"
#include "ir/verify/verify.h"
#include "tests/common/ir_test.h"

#include <string.h>

#define IX(value) tl_ix(ir, value)
#define TRUE tl_ir_bool(ir, true)
#define EMPTY tl_ir_tuple(ir, TL_NO_NODES)
#define TUPLE(...) tl_ir_tuple(ir, TL_LIST(__VA_ARGS__))
/* A node that no constructor has seen. */
#define RAW_WITH(opcode, result, field, ...)                                                       \
    tl_ir_intern(ir, (tl_head){.op = TL_IR_##opcode, .type = (result), field}, TL_LIST(__VA_ARGS__))
#define RAW(opcode, result, ...) RAW_WITH(opcode, result, .arg = 0, __VA_ARGS__)

#define ACCEPTS(level, root) tl_verify(ir, root, TL_LEVEL_##level, "planting")
#define REFUSES(level, root, reason) expect_refusal((attempt){ir, root, TL_LEVEL_##level}, reason)

typedef struct attempt {
    tl_ir *ir;
    tl_node *root;
    tl_level level;
} attempt;

static void verify(void *state)
{
    const attempt *a = state;
    tl_verify(a->ir, a->root, a->level, "planting");
}

static void expect_refusal(attempt a, const char *reason)
{
    if (tl_protect(&a.ir->arena, verify, &a) != TL_ERR_INTERNAL)
        fail_msg("accepted, though %s", reason);
    if (!strstr(tl_last_error(), reason))
        fail_msg("expected \"%s\" in \"%s\"", reason, tl_last_error());
}

static tl_node *scalar(tl_ir *ir, tl_type type)
{
    return tl_ir_read(ir, make_input(ir, tl_type_name(type), type, TL_NO_NODES), TL_NO_NODES);
}

IR_TEST(scalars_have_the_types_of_their_ops)
{
    tl_node *f = scalar(ir, TL_F32), *h = scalar(ir, TL_F16), *k = scalar(ir, TL_I32);
    ACCEPTS(EXPR, RAW(ADD, TL_F32, f, f));
    REFUSES(EXPR, RAW(ADD, TL_F32, f, k),
            "internal error after planting: source 1 is not a scalar of the result's type, in the "
            "f32 node +(f32[], i32[])");
    REFUSES(EXPR, RAW(ADD, TL_F32, f), "1 sources instead of 2");
    REFUSES(EXPR, RAW(ADD, TL_F16, h, h), "the result is not an integer, f32 or f64");
    REFUSES(EXPR, RAW(ADD, TL_F32, f, f->src[0]), "source 1 is not a scalar");
    REFUSES(EXPR, RAW(AND, TL_F32, f, f), "the result is not an integer or bool");
    REFUSES(EXPR, RAW(EXP, TL_I32, k), "the result is not an f32 or f64");
    REFUSES(EXPR, RAW(LT, TL_BOOL, f, k), "f32 is compared with i32");
    REFUSES(EXPR, RAW(SELECT, TL_F32, k, f, f), "source 0 is not a bool");
    REFUSES(EXPR, RAW(BITCAST, TL_F64, f), "changes the width");
    REFUSES(EXPR, tl_ir_intern(ir, (tl_head){TL_IR_CONST, TL_I8, .arg = 200}, TL_NO_NODES),
            "do not fit the type");
}

IR_TEST(indices_are_canonical)
{
    tl_node *n = make_symbol(ir, "n", 0), *m = make_symbol(ir, "m", 1);
    tl_node *sum = RAW(SUM, TL_INDEX, IX(2), n, IX(1), m);
    ACCEPTS(EXPR, RAW(LT, TL_BOOL, sum, IX(5)));
    REFUSES(EXPR, RAW(ADD, TL_INDEX, n, m), "the result is not an integer");
    REFUSES(EXPR, RAW(SUM, TL_INDEX, IX(1), n), "a sum is only its term");
    REFUSES(EXPR, RAW(SUM, TL_INDEX, IX(0), n), "a scale is zero");
    REFUSES(EXPR, RAW(SUM, TL_INDEX, IX(2), sum), "a term is a constant or a sum");
    REFUSES(EXPR, RAW(SUM, TL_INDEX, IX(2), n, IX(3), n), "a term appears twice");
    REFUSES(EXPR, RAW(PRODUCT, TL_INDEX, n, sum), "a factor is not an atom");
    REFUSES(EXPR, RAW(PRODUCT, TL_INDEX, n), "fewer than two factors");
    REFUSES(EXPR, RAW(LT, TL_BOOL, n, m), "not compared with a constant");
    REFUSES(EXPR, RAW(LE, TL_BOOL, n, IX(5)), "source 0 is not an integer");
}

IR_TEST(tensors_and_folds_fit_their_ranges)
{
    tl_node *x = make_input(ir, "x", TL_F32, TL_LIST(IX(5))), *i = tl_ir_range(ir, "i", IX(5));
    tl_node *element = RAW(READ, TL_F32, x, i), *k = tl_ir_range(ir, "k", IX(3));
    tl_node *tensor = RAW(COMPUTE, TL_F32, TUPLE(IX(5)), TUPLE(i), element);
    ACCEPTS(EXPR, RAW(COMPUTE, TL_F32, TUPLE(IX(5)), TUPLE(i), RAW(READ, TL_F32, tensor, i)));
    REFUSES(EXPR, element, "nothing binds the range i");
    REFUSES(EXPR, RAW(READ, TL_F32, x, IX(0), IX(0)), "2 indices for rank 1");
    REFUSES(EXPR, RAW(READ, TL_F32, x, scalar(ir, TL_I64)), "source 1 is not an index");
    REFUSES(EXPR, RAW(READ, TL_F64, x, IX(0)), "the elements are f32, not f64");
    REFUSES(EXPR, RAW(COMPUTE, TL_F32, TUPLE(IX(4)), TUPLE(i), element), "does not span its axis");
    REFUSES(EXPR, RAW(COMPUTE, TL_F32, TUPLE(IX(3)), TUPLE(k), element), "depends on a range");
    REFUSES(FUSED, tensor, "no place in a fused kernel");
    REFUSES(EXPR, RAW(APPLY, TL_F32, scalar(ir, TL_F32)), "no place in tensor expressions");

    tl_node *sum = tl_ir_reduce(ir, TL_SUM, TL_LIST(i), element);
    tl_node *fold = sum->src[0], *combiner = fold->src[0];
    ACCEPTS(EXPR, sum);
    REFUSES(EXPR, RAW(FOLD, TL_VOID, combiner, TUPLE(i), TUPLE(sum)), "i is bound again");
    REFUSES(EXPR, RAW(FOLD, TL_VOID, combiner, TUPLE(k), TUPLE(sum, sum)), "2 values for a state");
    REFUSES(EXPR, RAW(FOLD, TL_VOID, combiner, TUPLE(k), TUPLE(scalar(ir, TL_I32))),
            "component 0 is i32, but its identity is f32");
    REFUSES(EXPR, RAW_WITH(PICK, TL_F32, .arg = 1, fold), "there is no component 1");
    REFUSES(EXPR, tl_ir_state(ir, TL_F32, TL_LEFT, 0), "a state is used outside its combiner");
}

IR_TEST(nests_fill_their_tiles)
{
    tl_node *i = tl_ir_range(ir, "i", IX(5)), *one = tl_ir_float(ir, TL_F32, 1);
    tl_node *folding = RAW_WITH(RANGE, TL_INDEX, .kind = TL_LOOP_FOLDS, IX(3));
#define NEST(space, loops, position, guards)                                                       \
    RAW_WITH(NEST, TL_VOID, .kind = TL_SPACE_##space, TUPLE(IX(5)), loops, position, TUPLE(one),   \
             EMPTY, guards, EMPTY)
    tl_node *nest = NEST(OUTPUT, TUPLE(i), TUPLE(i), EMPTY);
    ACCEPTS(NESTS, tl_nest_tile(ir, nest, 0));
    REFUSES(FUSED, nest, "no place in a fused kernel");
    REFUSES(NESTS, RAW(TILE, TL_F32, TUPLE(IX(4)), nest), "differ in shape");
    REFUSES(NESTS, NEST(INPUT, TUPLE(i), TUPLE(i), EMPTY), "a nest fills a read-only space");
    REFUSES(NESTS, NEST(OUTPUT, TUPLE(i), TUPLE(i, i), EMPTY), "2 indices for rank 1");
    REFUSES(NESTS, NEST(OUTPUT, TUPLE(i, folding), TUPLE(i), EMPTY), "folds without a combiner");
    REFUSES(NESTS, NEST(OUTPUT, TUPLE(i, i), TUPLE(i), EMPTY), "i is bound again");
    REFUSES(NESTS, NEST(OUTPUT, TUPLE(i), TUPLE(i), TUPLE(i)), "a tuple with each item a bool");
}

typedef struct frame {
    tl_node *in, *out, *task, *thread, *value;
} frame;

static tl_node *buffer(tl_ir *ir, const char *name, tl_space space)
{
    return tl_ir_buffer(ir, name, 0, space, TL_F32, TL_LIST(IX(8)));
}

static frame new_frame(tl_ir *ir)
{
    frame f = {buffer(ir, "in", TL_SPACE_INPUT), buffer(ir, "out", TL_SPACE_OUTPUT),
               tl_ir_range(ir, "task", IX(2)), tl_ir_range(ir, "thread", IX(8)), NULL};
    f.value = tl_ir_load(ir, f.in, TRUE, TL_LIST(f.thread));
    return f;
}

#define KERNEL(body) RAW(KERNEL, TL_VOID, TUPLE(f.in, f.out), f.task, f.thread, body)
#define STORE(buffer, value, ...) RAW(STORE, TL_VOID, buffer, TRUE, value, __VA_ARGS__)
#define KERNEL_OF(value) KERNEL(STORE(f.out, RAW(CAST, TL_F32, value), f.thread))

IR_TEST(statements_use_buffers_in_scope)
{
    frame f = new_frame(ir);
    tl_node *local = buffer(ir, "local", TL_SPACE_SHARED), *fill = STORE(local, f.value, f.thread);
    tl_node *allocated = RAW(ALLOC, TL_VOID, local, fill);
    ACCEPTS(FINISHED, KERNEL(allocated));
    REFUSES(LOOPS, allocated, "the root is not a kernel");
    REFUSES(LOOPS, KERNEL(RAW(SEQ, TL_VOID, allocated, fill)), "local is used outside its alloc");
    REFUSES(LOOPS, KERNEL(RAW_WITH(ALLOC, TL_VOID, .arg = 4, local, fill)), "not aligned");
    REFUSES(LOOPS, KERNEL(RAW(ALLOC, TL_VOID, f.out, allocated)), "a parameter is allocated");
    REFUSES(LOOPS, KERNEL(STORE(buffer(ir, "stray", TL_SPACE_OUTPUT), f.value, IX(0))),
            "stray is not a parameter");
    REFUSES(LOOPS, KERNEL(STORE(f.in, f.value, IX(0))), "a store to a read-only space");
    REFUSES(LOOPS, KERNEL(STORE(f.out, f.value, IX(0), IX(0))), "2 indices for rank 1");
    REFUSES(LOOPS, KERNEL(STORE(f.out, TRUE, IX(0))), "the elements are f32, not bool");
    REFUSES(LOOPS, KERNEL(RAW(STORE, TL_VOID, f.out, TRUE)), "too few sources");
    REFUSES(LOOPS, KERNEL(RAW(SEQ, TL_VOID, f.value)), "source 0 is not a statement");
    REFUSES(LOOPS, KERNEL(RAW(FOR, TL_VOID, f.task, allocated)), "task is bound again");
    REFUSES(LOOPS, KERNEL_OF(RAW(READ, TL_F32, f.in, IX(0))), "no place in a loop nest");
}

IR_TEST(vectors_agree_in_width)
{
    frame f = new_frame(ir);
    tl_node *four = tl_ir_lane(ir, 4), *eight = tl_ir_lane(ir, 8);
    tl_node *vector = tl_ir_load(ir, f.in, TRUE, TL_LIST(four));
    tl_node *narrow = STORE(f.out, vector, four), *wide = STORE(f.out, f.value, eight);
    ACCEPTS(FINISHED, KERNEL(RAW(SEQ, TL_VOID, narrow, wide)));
    REFUSES(LOOPS, KERNEL(STORE(f.out, vector, eight)), "vectors of 4 and 8 lanes meet");
    REFUSES(FINISHED, KERNEL(RAW(TOGETHER, TL_VOID, narrow, wide)), "stores differ in width");
    REFUSES(FINISHED, KERNEL(RAW(IF, TL_VOID, tl_ix_lt(ir, four, IX(2)), narrow)),
            "a condition is a vector");
}

IR_TEST(finished_kernels_are_legal)
{
    frame f = new_frame(ir);
    tl_node *k = tl_ir_cast(ir, TL_I32, f.thread), *i = tl_ir_range(ir, "i", IX(8));
    const struct {
        tl_node *kernel;
        const char *reason;
    } cases[] = {
        {KERNEL_OF(RAW(MAX, TL_F32, f.value, f.value)), "maximum of floats remains"},
        {KERNEL_OF(RAW(DIV, TL_I32, k, tl_ir_int(ir, TL_I32, 0))), "division by 0"},
        {KERNEL_OF(RAW(REM, TL_I32, k, tl_ir_int(ir, TL_I32, -1))), "division by -1"},
        {KERNEL_OF(RAW(SHL, TL_I32, k, tl_ir_int(ir, TL_I32, 32))), "outside the width"},
        {KERNEL_OF(RAW(CAST, TL_BOOL, k)), "a cast to bool"},
        {KERNEL_OF(RAW(CAST, TL_INDEX, k)), "not from i64"},
        {KERNEL_OF(RAW(CAST, TL_BF16, f.value)), "a cast of bf16"},
        {KERNEL_OF(RAW(CAST, TL_F16, k)), "does not pass through f32"},
        {KERNEL(RAW_WITH(FOR, TL_VOID, .kind = TL_LOOP_VECTOR, i, STORE(f.out, f.value, i))),
         "neither serial nor unrolled"},
    };
    for (int c = 0; c < TL_COUNT(cases); c++) {
        ACCEPTS(LOOPS, cases[c].kernel);
        REFUSES(FINISHED, cases[c].kernel, cases[c].reason);
    }
}

IR_TEST(all_threads_reach_a_barrier)
{
    frame f = new_frame(ir);
    tl_node *barrier = tl_ir_barrier(ir), *i = tl_ir_range(ir, "i", IX(8));
    tl_node *guarded = RAW(IF, TL_VOID, tl_ix_lt(ir, i, IX(1)), barrier);
    tl_node *exchange = STORE(f.out, tl_ir_shuffle(ir, f.value, 1), f.thread);
    ACCEPTS(FINISHED, KERNEL(RAW(LET, TL_VOID, i, f.task, guarded)));
    ACCEPTS(FINISHED, KERNEL(RAW(FOR, TL_VOID, i, guarded)));
    REFUSES(FINISHED, KERNEL(RAW(LET, TL_VOID, i, f.thread, guarded)), "not all threads reach");
    REFUSES(FINISHED, KERNEL(RAW(FOR, TL_VOID, tl_ir_range(ir, "j", f.thread), exchange)),
            "not all threads reach");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scalars_have_the_types_of_their_ops),
        cmocka_unit_test(indices_are_canonical),
        cmocka_unit_test(tensors_and_folds_fit_their_ranges),
        cmocka_unit_test(nests_fill_their_tiles),
        cmocka_unit_test(statements_use_buffers_in_scope),
        cmocka_unit_test(vectors_agree_in_width),
        cmocka_unit_test(finished_kernels_are_legal),
        cmocka_unit_test(all_threads_reach_a_barrier),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
