/* Loops, branches and computed sizes. */
#include "tests/common/dice.h"
#include "tests/common/trial.h"

#include <stdlib.h>
#include <string.h>

static void add_row(void *rows, tl_context *cx, tl_iteration *now)
{
    tl_tensor *j = tl_index(cx, "j", tl_dim(cx, rows, 1));
    tl_tensor *row = tl_compute(cx, TL_LIST(j), tl_at(cx, rows, TL_LIST(now->number, j)));
    now->stacked[0] = now->state[0] = tl_add(cx, now->state[0], row);
}

TRIAL(a_loop_carries_state_and_stacks_values)
{
    tl_extent n = given_symbol(t, "n", 3), none = given_symbol(t, "none", 0);
    tl_tensor *rows = given(t, TL_F32, TL_SHAPE(n, 2), VALUES(1, 2, 3, 4, 5, 6));
    tl_tensor *start = given(t, TL_F32, TL_SHAPE(2), VALUES(10, 20)), *y[2];
    tl_loop_options loop =
        *TL_LOOP_OPTIONS(.count = tl_extent_value(cx, n), .initial = TL_LIST(start),
                         .stacked_count = 1, .body = add_row, .user = tl_neg(cx, rows));
    tl_loop(cx, &loop, y);
    EXPECT(y[0], TL_F32, TL_SHAPE(2), VALUES(1, 8));
    EXPECT(y[1], TL_F32, TL_SHAPE(3, 2), VALUES(9, 18, 6, 14, 1, 8));
    loop.count = tl_extent_value(cx, none);
    tl_loop(cx, &loop, y);
    EXPECT(y[0], TL_F32, TL_SHAPE(2), VALUES(10, 20));
    EXPECT(y[1], TL_F32, TL_SHAPE(0, 2), NO_VALUES);
}

static void collatz(void *user, tl_context *cx, tl_iteration *now)
{
    (void)user;
    tl_tensor *x = now->state[0], *two = tl_int(cx, 2), *one = tl_int(cx, 1);
    x = tl_where(cx, tl_eq(cx, tl_fmod(cx, x, two), one),
                 tl_add(cx, tl_mul(cx, x, tl_int(cx, 3)), one), tl_div(cx, x, two));
    now->stacked[0] = now->state[0] = x;
    now->state[1] = tl_concat(cx, TL_LIST(now->state[1], tl_unsqueeze(cx, x, 0)), 0);
    now->goes_on = tl_ne(cx, x, one);
}

static tl_tensor *length_of(tl_context *cx, tl_tensor *x)
{
    return tl_cast(cx, tl_extent_value(cx, tl_dim(cx, x, 0)), TL_I64);
}

TRIAL(a_condition_ends_a_loop_whose_state_grows)
{
    tl_tensor *x = given(t, TL_I32, TL_NONE, VALUES(27)), *y[3];
    tl_loop(cx,
            TL_LOOP_OPTIONS(.initial = TL_LIST(x, tl_unsqueeze(cx, x, 0)), .stacked_count = 1,
                            .body = collatz),
            y);
    EXPECT(length_of(cx, y[1]), TL_I64, TL_NONE, VALUES(112));
    EXPECT(length_of(cx, y[2]), TL_I64, TL_NONE, VALUES(111));
    EXPECT(tl_sum(cx, y[1], TL_ALL_AXES, false), TL_I32, TL_NONE, VALUES(101440));
    EXPECT(tl_sum(cx, y[2], TL_ALL_AXES, false), TL_I32, TL_NONE, VALUES(101413));
}

static void gather_or_halve(void *user, tl_context *cx, bool condition, tl_tensor **values)
{
    tl_tensor **in = user;
    values[0] = condition ? tl_gather(cx, in[0], in[1], 0) : tl_slice(cx, in[0], 0, 0, 2, 1);
}

TRIAL(the_side_that_is_not_taken_checks_nothing)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(4), VALUES(1, 2, 4, 8)), *y;
    for (int fits = 0; fits < 2; fits++) {
        tl_tensor *in[] = {x,
                           given(t, TL_I64, TL_SHAPE(3), fits ? VALUES(3, 3, 0) : VALUES(3, 9, 0))};
        tl_branch(cx, tl_lt(cx, tl_max(cx, in[1], TL_ALL_AXES, false), tl_int(cx, 4)),
                  gather_or_halve, in, 1, &y);
        EXPECT(tl_sum(cx, y, TL_ALL_AXES, false), TL_F32, TL_NONE, VALUES(fits ? 17 : 3));
    }
}

static tl_tensor *doubled(void *state, tl_context *cx, tl_tensor *const *inputs, tl_list position)
{
    (void)state;
    return tl_mul(cx, tl_at(cx, inputs[0], position), tl_int(cx, 2));
}

static void add_twice(void *x, tl_context *cx, tl_iteration *now)
{
    now->state[0] = tl_add(cx, tl_apply(cx, "doubled", TL_LIST(now->state[0])),
                           tl_apply(cx, "doubled", TL_LIST(x)));
}

TRIAL(a_hosts_rule_works_on_both_sides_of_a_loop)
{
    tl_register_rule(cx, TL_RULE(.name = "doubled", .input_count = 1, .element = doubled));
    tl_tensor *x = tl_apply(cx, "doubled", TL_LIST(given(t, TL_I32, TL_SHAPE(1), VALUES(1)))), *y;
    tl_loop(cx,
            TL_LOOP_OPTIONS(.count = tl_int(cx, 2), .initial = TL_LIST(x), .body = add_twice,
                            .user = x),
            &y);
    EXPECT(tl_apply(cx, "doubled", TL_LIST(y)), TL_I32, TL_SHAPE(1), VALUES(40));
}

/* ---- Random nests, against the same arithmetic in C ---- */

typedef struct nest {
    uint64_t seed;
    int depth;
    tl_tensor *x, *outer; /* the value at work, and one from the block around */
} nest;

static tl_tensor *build_nest(tl_context *cx, nest n);

static void nest_in_loop(void *user, tl_context *cx, tl_iteration *now)
{
    nest n = *(const nest *)user;
    n.x = tl_add(cx, now->state[0], tl_cast(cx, now->number, TL_U32));
    now->state[0] = build_nest(cx, n);
    now->state[1] = tl_xor(cx, now->state[1], n.x);
}

static void nest_in_arm(void *user, tl_context *cx, bool condition, tl_tensor **values)
{
    nest n = *(const nest *)user;
    n.seed += condition;
    values[0] = build_nest(cx, n);
}

enum { DEEPEST = 3, LOOP = 0, BRANCH, SIZE };

static tl_tensor *build_nest(tl_context *cx, nest n)
{
    dice d = {n.seed};
    for (int steps = n.depth < DEEPEST ? roll(&d, 1, 2) : 0; steps > 0; steps--) {
        int kind = roll(&d, LOOP, SIZE);
        nest inner = {(uint64_t)roll(&d, 0, 1 << 20), n.depth + 1, n.x, n.x};
        tl_tensor *few = tl_fmod(cx, n.x, tl_int(cx, 4)), *y[2];
        if (kind == LOOP) {
            tl_loop(cx,
                    TL_LOOP_OPTIONS(.count = few, .initial = TL_LIST(n.x, n.outer),
                                    .body = nest_in_loop, .user = &inner),
                    y);
            n.x = tl_add(cx, y[0], y[1]);
        } else if (kind == BRANCH) {
            tl_branch(cx, tl_lt(cx, few, tl_int(cx, 2)), nest_in_arm, &inner, 1, &n.x);
        } else {
            n.x = tl_sum(cx, tl_expand(cx, n.x, TL_SHAPE(tl_computed_extent(cx, few))), TL_ALL_AXES,
                         false);
        }
    }
    return tl_add(cx, tl_mul(cx, n.x, tl_int(cx, 7)), tl_div(cx, n.outer, tl_int(cx, 3)));
}

static uint32_t run_nest(uint64_t seed, int depth, uint32_t x, uint32_t outer)
{
    dice d = {seed};
    for (int steps = depth < DEEPEST ? roll(&d, 1, 2) : 0; steps > 0; steps--) {
        int kind = roll(&d, LOOP, SIZE);
        uint64_t inner = (uint64_t)roll(&d, 0, 1 << 20);
        uint32_t state[] = {x, outer};
        for (uint32_t i = 0; kind == LOOP && i < x % 4; i++) {
            state[1] ^= state[0] + i;
            state[0] = run_nest(inner, depth + 1, state[0] + i, x);
        }
        x = kind == LOOP     ? state[0] + state[1]
            : kind == BRANCH ? run_nest(inner + (x % 4 < 2), depth + 1, x, x)
                             : x * (x % 4);
    }
    return x * 7 + outer / 3;
}

static void random_nests_compute_what_c_does(void **state)
{
    (void)state;
    seed_range seeds = seeds_to_try(12);
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        trial *t = begin_trial();
        uint32_t start = 1003 + 6 * (uint32_t)seed;
        tl_tensor *x = given(t, TL_U32, TL_NONE, VALUES(start));
        EXPECT(build_nest(t->cx, (nest){seed, 0, x, x}), TL_U32, TL_NONE,
               VALUES(run_nest(seed, 0, start, start)));
        end_trial(t);
    }
}

/* ---- The host's part ---- */

typedef struct host {
    int64_t memory[8], length;
    int patience;
} host;

static void *lend(void *state, int output, const tl_port *port)
{
    host *h = state;
    assert_int_equal(output, 0);
    assert_string_equal(port->name, "y");
    h->length = port->dims[0];
    return port->bytes <= sizeof h->memory ? h->memory : NULL;
}

static bool is_impatient(void *state)
{
    return ((host *)state)->patience-- == 0;
}

static void expect_failure(tl_status found, tl_status status, const char *words)
{
    assert_int_equal(found, status);
    if (!strstr(tl_last_error(), words))
        fail_msg("\"%s\" lacks \"%s\"", tl_last_error(), words);
}

static tl_program *compiled(tl_context *cx, tl_tensor *y)
{
    tl_program *program;
    tl_output(cx, "y", y);
    assert_int_equal(
        tl_compile(cx, TL_OPTIONS(.device = TENLO_WITH_LLVM ? TL_DEVICE_CPU : TL_DEVICE_REFERENCE),
                   &program),
        TL_OK);
    tl_context_free(cx);
    return program;
}

static void the_host_allocates_an_output_of_a_computed_size(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *i = tl_index(cx, "i", tl_computed_extent(cx, tl_input(cx, "n", TL_I64, TL_NONE)));
    tl_program *program =
        compiled(cx, tl_compute(cx, TL_LIST(i), tl_cast(cx, tl_mul(cx, i, i), TL_I64)));
    tl_port port;
    assert_int_equal(tl_program_output(program, 0, NULL, &port), TL_OK);
    assert_int_equal(port.dims[0], -1);

    host h = {0};
    int64_t n = 5;
    const void *inputs[] = {&n};
    void *outputs[] = {NULL};
    const tl_run_options *options = TL_RUN_OPTIONS(.allocate = lend, .state = &h);
    assert_int_equal(tl_run_with(program, inputs, outputs, options), TL_OK);
    assert_int_equal(h.length, 5);
    assert_int_equal(h.memory[4], 16);
    expect_failure(tl_run(program, inputs, outputs), TL_ERR_ARGUMENT,
                   "output 0 (y) depends on data");
    n = 9;
    expect_failure(tl_run_with(program, inputs, outputs, options), TL_ERR_MEMORY, "has 72 bytes");
    n = -2;
    expect_failure(tl_run_with(program, inputs, outputs, options), TL_ERR_SHAPE,
                   "negative size -2");
    n = (int64_t)1 << 40;
    expect_failure(tl_run_with(program, inputs, outputs, options), TL_ERR_SHAPE,
                   "more than 64 GiB");
    assert_int_equal(h.length, 9);
    tl_program_free(program);
}

static void for_ever(void *user, tl_context *cx, tl_iteration *now)
{
    (void)user;
    now->goes_on = tl_eq(cx, now->state[0], now->state[0]);
}

static void the_host_stops_an_endless_loop(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *y;
    tl_loop(
        cx,
        TL_LOOP_OPTIONS(.initial = TL_LIST(tl_input(cx, "x", TL_I64, TL_NONE)), .body = for_ever),
        &y);
    tl_program *program = compiled(cx, y);
    host h = {.patience = 1000};
    expect_failure(tl_run_with(program, (const void *[]){&h.length}, (void *[]){h.memory},
                               TL_RUN_OPTIONS(.should_stop = is_impatient, .state = &h)),
                   TL_ERR_STOPPED, "after 1000 iterations");
    tl_program_free(program);
}

/* ---- Mistakes ---- */

typedef enum mistake {
    CHANGES_TYPE,
    SETS_NOTHING,
    NEVER_ENDS,
    NESTS,
    LEAKS,
    HAS_STRIDES,
    IS_SCHEDULED
} mistake;

typedef struct blunder {
    mistake kind;
    tl_tensor *leaked;
} blunder;

static void blunder_on(void *user, tl_context *cx, tl_iteration *now);

static tl_tensor *loop_with(tl_context *cx, blunder *b, tl_tensor *x)
{
    tl_tensor *y[2];
    tl_loop(cx,
            TL_LOOP_OPTIONS(.count = b->kind == NEVER_ENDS ? NULL : tl_int(cx, 2),
                            .initial = TL_LIST(x), .stacked_count = b->kind == SETS_NOTHING,
                            .body = blunder_on, .user = b),
            y);
    return y[0];
}

static void blunder_on(void *user, tl_context *cx, tl_iteration *now)
{
    blunder *b = user;
    b->leaked = now->state[0];
    if (b->kind == CHANGES_TYPE)
        now->state[0] = tl_cast(cx, now->state[0], TL_I32);
    if (b->kind == NESTS)
        now->state[0] = loop_with(cx, b, now->state[0]);
}

static void mistakes_are_named(void **state)
{
    (void)state;
    static const struct {
        tl_status status;
        const char *words;
    } refusals[] = {
        [CHANGES_TYPE] = {TL_ERR_TYPE, "value 1 of the state changes between state f32[2] and"},
        [SETS_NOTHING] = {TL_ERR_ARGUMENT, "the body's value 2 is NULL"},
        [NEVER_ENDS] = {TL_ERR_ARGUMENT, "neither a count nor a condition"},
        [NESTS] = {TL_ERR_UNSUPPORTED, "nest more than 8 deep"},
        [LEAKS] = {TL_ERR_ARGUMENT, "state is used outside the loop"},
        [HAS_STRIDES] = {TL_ERR_UNSUPPORTED, "cannot have ports with strides"},
        [IS_SCHEDULED] = {TL_ERR_UNSUPPORTED, "only the automatic schedules"},
    };
    for (blunder b = {0}; (int)b.kind < TL_COUNT(refusals); b.kind++) {
        tl_context *cx = tl_context_create();
        tl_tensor *y = loop_with(cx, &b, tl_input(cx, "x", TL_F32, TL_SHAPE(2)));
        tl_output(cx, "y", b.kind == LEAKS ? tl_add(cx, y, b.leaked) : y);
        if (b.kind == HAS_STRIDES)
            tl_set_input_strides(cx, 0, TL_INTS(2));
        const char *text;
        expect_failure(
            tl_emit(cx, NULL, b.kind == IS_SCHEDULED ? TL_STAGE_SCHEDULE : TL_STAGE_KERNELS, &text),
            refusals[b.kind].status, refusals[b.kind].words);
        tl_context_free(cx);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_carries_state_and_stacks_values),
        cmocka_unit_test(a_condition_ends_a_loop_whose_state_grows),
        cmocka_unit_test(the_side_that_is_not_taken_checks_nothing),
        cmocka_unit_test(a_hosts_rule_works_on_both_sides_of_a_loop),
        cmocka_unit_test(random_nests_compute_what_c_does),
        cmocka_unit_test(the_host_allocates_an_output_of_a_computed_size),
        cmocka_unit_test(the_host_stops_an_endless_loop),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
