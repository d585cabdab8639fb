/* Programs made from hand-written plans: memory, symbols, and what a call refuses. */
#include "runtime/program.h"
#include "tests/common/hand_plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The runtime takes all of a call's memory from here, so the test can count and refuse it. */
static int allocations, allocations_allowed = -1;
static size_t largest_allocation;

void *aligned_alloc(size_t alignment, size_t size)
{
    void *memory = NULL;
    largest_allocation = size > largest_allocation ? size : largest_allocation;
    if (allocations++ == allocations_allowed || posix_memalign(&memory, alignment, size))
        return NULL;
    return memory;
}

static void expect_aligned(const void *memory)
{
    assert_non_null(memory);
    assert_int_equal((uintptr_t)memory % 64, 0);
}

/* ---- y = 2 * x + bias[0], through the workspace, with the bias made by a setup launch ---- */

enum { SCRATCH_BYTES = 100 };
static int setup_runs;

static void negate(void *const *arguments, const int64_t *symbols, int64_t first, int64_t last,
                   void *scratch)
{
    (void)symbols, (void)first, (void)last, (void)scratch;
    expect_aligned(arguments[0]);
    expect_aligned(arguments[1]);
    *(float *)arguments[1] = -*(const float *)arguments[0];
    setup_runs++;
}

static void twice(void *const *arguments, const int64_t *symbols, int64_t first, int64_t last,
                  void *scratch)
{
    (void)symbols;
    assert_true(first < last);
    expect_aligned(arguments[1]);
    expect_aligned(scratch);
    memset(scratch, 0xff, SCRATCH_BYTES);
    for (int64_t i = first; i < last; i++)
        ((float *)arguments[1])[i] = 2 * ((const float *)arguments[0])[i];
}

static void add_bias(void *const *arguments, const int64_t *symbols, int64_t first, int64_t last,
                     void *scratch)
{
    (void)symbols, (void)scratch;
    for (int64_t i = first; i < last; i++)
        ((float *)arguments[2])[i] = ((float *)arguments[0])[i] + *(float *)arguments[1];
}

static void plan_affine(hand_plan *h, tl_size n)
{
    static const float minus_bias = -7;
    h->plan.threads = 1;
    h->plan.setup_count = 1;
    tl_plan_argument x = hand_input(h, "x", TL_F32, n), y = hand_output(h, "y", TL_F32, n);
    hand_constant(h, (tl_plan_constant){3, "ab", false, NULL});
    tl_plan_argument raw = hand_constant(h, (tl_plan_constant){4, &minus_bias, true, NULL});
    tl_plan_argument bias = hand_constant(h, (tl_plan_constant){4, NULL, false, NULL});
    hand_workspace(h, hand_size(h, 1));
    tl_plan_argument between = hand_workspace(h, h->inputs.at[0].bytes);
    hand_launch(h, (tl_plan_kernel){.function = negate}, hand_size(h, 1),
                HAND_ARGUMENTS(raw, bias));
    hand_launch(h, (tl_plan_kernel){.function = twice, .local_bytes = SCRATCH_BYTES}, n,
                HAND_ARGUMENTS(x, between));
    hand_launch(h, (tl_plan_kernel){.function = add_bias}, n, HAND_ARGUMENTS(between, bias, y));
}

/* Of a fixed length, or of the length n if that is negative. */
static tl_program *affine(int64_t length)
{
    hand_plan h = {0};
    plan_affine(&h, length < 0 ? hand_symbol(&h, "n") : hand_size(&h, length));
    return hand_create(&h);
}

static tl_status run(const tl_program *program, const void *x, void *y, int64_t n)
{
    return tl_run_with(program, &x, &y, TL_RUN_OPTIONS(.symbols = &n));
}

static void expect_affine(const tl_program *program, int64_t n)
{
    float *x = calloc(n + 1, sizeof *x), *y = calloc(n + 1, sizeof *y);
    for (int64_t i = 0; i < n; i++)
        x[i] = (float)i;
    expect_ok(run(program, x, y, n));
    for (int64_t i = 0; i < n; i++)
        assert_true(y[i] == 2 * x[i] + 7);
    assert_true(y[n] == 0);
    free(x);
    free(y);
}

static void small_and_large_programs_run_and_set_up_once(void **state)
{
    (void)state;
    static const int64_t lengths[] = {0, 1, 37, 1008, 1009, 600000};
    for (int i = 0; i < TL_COUNT(lengths); i++) {
        setup_runs = 0;
        tl_program *program = affine(lengths[i]);
        expect_affine(program, lengths[i]);
        assert_int_equal(program->direct != NULL, lengths[i] > 0 && lengths[i] <= 1008);
        int warm = allocations;
        expect_affine(program, lengths[i]);
        assert_int_equal(allocations, warm);
        assert_int_equal(setup_runs, 1);
        tl_program_free(program);
    }
}

/* Each launch adds the bias to y. */
static void a_small_program_of_many_launches_is_called_directly(void **state)
{
    (void)state;
    static const float one = 1;
    static const int counts[] = {22, 170, 171};
    for (int i = 0; i < TL_COUNT(counts); i++) {
        hand_plan h = {.plan.threads = 1};
        tl_size n = hand_size(&h, 1);
        tl_plan_argument x = hand_input(&h, "x", TL_F32, n), y = hand_output(&h, "y", TL_F32, n);
        tl_plan_argument bias = hand_constant(&h, (tl_plan_constant){4, &one, false, NULL});
        for (int k = 0; k < counts[i]; k++)
            hand_launch(&h, (tl_plan_kernel){.function = add_bias}, n,
                        HAND_ARGUMENTS(k ? y : x, bias, y));
        tl_program *program = hand_create(&h);
        assert_int_equal(program->direct != NULL, 3 * counts[i] <= 512);
        float sum;
        expect_ok(run(program, &one, &sum, 0));
        assert_true(sum == (float)counts[i] + 1);
        tl_program_free(program);
    }
}

static void the_workspace_grows_with_a_symbol_and_is_kept(void **state)
{
    (void)state;
    tl_program *program = affine(-1);
    expect_affine(program, 0);
    expect_affine(program, 5);
    int before = allocations;
    expect_affine(program, 70000);
    assert_int_equal(allocations, before + 1);
    expect_affine(program, 9);
    expect_affine(program, 70000);
    assert_int_equal(allocations, before + 1);
    tl_program_free(program);
}

static void count_free(void *count)
{
    ++*(int *)count;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    int failures = 0;
    for (tl_status status = TL_ERR_MEMORY; status; failures += status != TL_OK) {
        int freed = 0;
        hand_plan h = {.plan = {.code = &freed, .free_code = count_free}};
        plan_affine(&h, hand_symbol(&h, "n"));
        allocations_allowed = allocations + failures;
        tl_program *program;
        float x = 1, y;
        status = hand_try_create(&h, &program);
        assert_int_equal(!program, status != TL_OK);
        if (program)
            status = run(program, &x, &y, 1);
        if (status)
            expect_refusal(status, TL_ERR_MEMORY, "out of memory");
        allocations_allowed = -1;
        if (program)
            expect_affine(program, 1);
        tl_program_free(program);
        assert_int_equal(freed, 1);
    }
    assert_int_equal(failures, 4); /* two blocks of constants, a frame and its workspace */
}

/* ---- Chains of setup launches ---- */

enum { LINK_FLOATS = 4096, LINKS = 20 };

static void add_links(void *const *arguments, const int64_t *symbols, int64_t first, int64_t last,
                      void *scratch)
{
    (void)symbols, (void)scratch;
    assert_true(arguments[2] != arguments[0] && arguments[2] != arguments[1]);
    for (int64_t i = first; i < last; i++)
        ((float *)arguments[2])[i] = ((float *)arguments[0])[i] + ((float *)arguments[1])[i];
}

static void constants_of_the_setup_take_turns_in_memory(void **state)
{
    (void)state;
    static float given[LINK_FLOATS + LINKS], y[LINK_FLOATS];
    for (int i = 0; i < TL_COUNT(given); i++)
        given[i] = (float)i;
    hand_plan h = {.plan = {.threads = 1, .setup_count = LINKS + 1}};
    tl_size n = hand_size(&h, LINK_FLOATS);
    tl_plan_kernel add = {.function = add_links};

    /* The first is needed again at the end, so it must keep its place throughout. */
    tl_plan_argument first = hand_constant(&h, (tl_plan_constant){sizeof y, given, true, NULL});
    tl_plan_argument sum = first;
    for (int i = 1; i <= LINKS; i++) {
        tl_plan_argument term =
            hand_constant(&h, (tl_plan_constant){sizeof y, given + i, true, NULL});
        tl_plan_argument next = hand_constant(&h, (tl_plan_constant){sizeof y, NULL, true, NULL});
        hand_launch(&h, add, n, HAND_ARGUMENTS(sum, term, next));
        sum = next;
    }
    tl_plan_argument kept = hand_constant(&h, (tl_plan_constant){sizeof y, NULL, false, NULL});
    hand_launch(&h, add, n, HAND_ARGUMENTS(sum, first, kept));
    tl_plan_argument output = hand_output(&h, "y", TL_F32, n);
    hand_launch(&h, add, n, HAND_ARGUMENTS(kept, kept, output));

    largest_allocation = 0;
    tl_program *program = hand_create(&h);
    assert_int_equal(largest_allocation, 4 * sizeof y);
    expect_ok(tl_run(program, NULL, (void *[]){y}));
    for (int i = 0; i < LINK_FLOATS; i++)
        assert_int_equal(y[i], 2 * (LINKS + 2) * i + LINKS * (LINKS + 1));
    tl_program_free(program);
}

/* ---- Symbols ---- */

static void formulas_give_the_ports_their_sizes(void **state)
{
    (void)state;
    static const struct {
        tl_formula_op op;
        int64_t a, b, result;
    } rows[] = {{TL_FORMULA_ADD, -3, 5, 2},  {TL_FORMULA_MUL, -3, 5, -15},
                {TL_FORMULA_DIV, 7, 2, 3},   {TL_FORMULA_DIV, -7, 2, -4},
                {TL_FORMULA_DIV, 7, 0, 7},   {TL_FORMULA_DIV, 7, -1, 7},
                {TL_FORMULA_MOD, -7, 3, 2},  {TL_FORMULA_MOD, 7, 0, 0},
                {TL_FORMULA_MIN, -3, 5, -3}, {TL_FORMULA_MAX, -3, 5, 5}};
    hand_plan h = {0};
    tl_size base = hand_symbol(&h, "base");
    for (int i = 0; i < TL_COUNT(rows); i++) {
        tl_size a = hand_size(&h, rows[i].a), b = hand_size(&h, rows[i].b);
        tl_size result = hand_formula(&h, rows[i].op, a, b);
        hand_output(&h, "out", TL_I16, hand_formula(&h, TL_FORMULA_ADD, base, result));
    }
    tl_program *program = hand_create(&h);
    assert_int_equal(tl_program_output_count(program), TL_COUNT(rows));
    assert_string_equal(tl_program_symbol(program, 0), "base");
    assert_null(tl_program_symbol(program, 1));
    tl_port port;
    for (int i = 0; i < TL_COUNT(rows); i++) {
        expect_ok(tl_program_output(program, i, (int64_t[]){100}, &port));
        assert_string_equal(port.name, "out");
        assert_int_equal(port.dims[0], 100 + rows[i].result);
        assert_int_equal(port.bytes, 2 * port.dims[0]);
    }
    expect_refusal(tl_program_output(program, 0, NULL, &port), TL_ERR_ARGUMENT, "symbol base");
    expect_refusal(tl_program_input(program, 0, NULL, &port), TL_ERR_ARGUMENT, "no input 0");
    expect_refusal(tl_program_output(program, -1, NULL, &port), TL_ERR_ARGUMENT, "no output -1");
    tl_program_free(program);
}

static void bad_symbols_are_refused(void **state)
{
    (void)state;
    hand_plan h = {0};
    tl_size n = hand_symbol(&h, "n");
    hand_formula(&h, TL_FORMULA_MUL, n, n);
    tl_size slack = hand_formula(&h, TL_FORMULA_ADD, n, hand_size(&h, -3));
    TL_PUSH(&h.arena, &h.requirements, (tl_plan_requirement){slack, "the window needs 3"});
    tl_program *program = hand_create(&h);
    expect_ok(run(program, NULL, NULL, 3));
    expect_refusal(run(program, NULL, NULL, 2), TL_ERR_SHAPE, "window needs 3 (with n = 2)");
    expect_refusal(run(program, NULL, NULL, -1), TL_ERR_SHAPE, "symbol n is -1");
    expect_refusal(run(program, NULL, NULL, (1LL << 48) + 1), TL_ERR_SHAPE, "outside 0 to");
    expect_refusal(run(program, NULL, NULL, 1LL << 48), TL_ERR_SHAPE, "overflows");
    expect_refusal(tl_run(program, NULL, NULL), TL_ERR_ARGUMENT, "symbol n");
    tl_program_free(program);
}

static void options_may_be_older_or_newer(void **state)
{
    (void)state;
    tl_program *program = affine(-1);
    float x = 1, y = 0;
    const void *inputs[] = {&x};
    void *outputs[] = {&y};
    struct {
        tl_run_options known;
        int64_t added;
    } options = {{.size = sizeof options, .symbols = (int64_t[]){1}}, 0};
    expect_ok(tl_run_with(program, inputs, outputs, &options.known));
    assert_true(y == 9);
    options.added = 1;
    expect_refusal(tl_run_with(program, inputs, outputs, &options.known), TL_ERR_UNSUPPORTED,
                   "a field");
    options.known.size = offsetof(tl_run_options, stream);
    expect_ok(tl_run_with(program, inputs, outputs, &options.known));
    options.known.size = offsetof(tl_run_options, symbols);
    expect_refusal(tl_run_with(program, inputs, outputs, &options.known), TL_ERR_ARGUMENT,
                   "symbol n");
    options.known.size = 0;
    expect_refusal(tl_run_with(program, inputs, outputs, &options.known), TL_ERR_ARGUMENT,
                   "TL_RUN_OPTIONS");
    tl_program_free(program);
}

/* ---- Pointers ---- */

enum { MOST_PAIRS = 600 };

/* Copies the two i32s of each input to its output. The first argument counts the pairs. */
static void copy_pairs(void *const *arguments, const int64_t *symbols, int64_t first, int64_t last,
                       void *scratch)
{
    (void)symbols, (void)first, (void)last, (void)scratch;
    for (int64_t i = 0; i < *(int *)arguments[0]; i++)
        memcpy(arguments[2 * i + 2], arguments[2 * i + 1], 2 * sizeof(int32_t));
}

static tl_program *copier(int pairs)
{
    hand_plan h = {0};
    tl_size two = hand_size(&h, 2);
    tl_plan_argument arguments[1 + 2 * MOST_PAIRS], *next = arguments;
    *next++ = hand_constant(&h, (tl_plan_constant){sizeof pairs, &pairs, false, NULL});
    for (int i = 0; i < pairs; i++) {
        *next++ = hand_input(&h, tl_format(&h.arena, "a%d", i), TL_I32, two);
        *next++ = hand_output(&h, tl_format(&h.arena, "b%d", i), TL_I32, two);
    }
    hand_input(&h, "empty", TL_F64, hand_size(&h, 0));
    hand_output(&h, "void", TL_F64, hand_size(&h, 0));
    for (int again = 0; again < 2; again++) /* so that each port is passed twice */
        hand_launch(&h, (tl_plan_kernel){.function = copy_pairs}, hand_size(&h, 1), 1 + 2 * pairs,
                    arguments);
    return hand_create(&h);
}

typedef struct copying {
    tl_program *program;
    void *inputs[MOST_PAIRS + 1], *outputs[MOST_PAIRS + 1];
} copying;

/* Runs with one pointer changed. */
static tl_status run_changed(copying *c, void **pointer, void *value)
{
    void *before = *pointer;
    *pointer = value;
    tl_status status = tl_run(c->program, (const void *const *)c->inputs, c->outputs);
    *pointer = before;
    return status;
}

static void check_pointers_of(int pairs)
{
    static int32_t from[MOST_PAIRS][2], to[MOST_PAIRS][2];
    copying c = {.program = copier(pairs)};
    for (int i = 0; i < pairs; i++) {
        from[i][0] = from[i][1] = pairs + i;
        c.inputs[i] = from[i];
        c.outputs[i] = to[i * 7 % pairs]; /* touching, and out of order */
    }
    expect_ok(run_changed(&c, &c.inputs[0], c.inputs[0]));
    for (int i = 0; i < pairs; i++)
        assert_memory_equal(c.outputs[i], from[i], sizeof from[i]);
    expect_ok(run_changed(&c, &c.inputs[0], c.inputs[1]));
    expect_ok(run_changed(&c, &c.inputs[pairs], (char *)c.outputs[0] + 1));
    expect_ok(run_changed(&c, &c.outputs[pairs], (char *)c.outputs[0] + 1));

    expect_refusal(run_changed(&c, &c.inputs[1], NULL), TL_ERR_ARGUMENT, "input 1 (a1) is NULL");
    expect_refusal(run_changed(&c, &c.outputs[1], NULL), TL_ERR_ARGUMENT, "output 1 (b1) is NULL");
    int32_t spare[4] = {0};
    expect_refusal(run_changed(&c, &c.outputs[0], (char *)spare + 2), TL_ERR_ARGUMENT,
                   "i32 must be aligned to 4 bytes");
    expect_refusal(run_changed(&c, &c.outputs[0], (char *)spare + 1), TL_ERR_ARGUMENT,
                   "output 0 (b0) is at");
    c.inputs[0] = &spare[1];
    expect_refusal(run_changed(&c, &c.outputs[0], &spare[0]), TL_ERR_ARGUMENT, "overlaps input 0");
    expect_refusal(run_changed(&c, &c.outputs[0], &spare[2]), TL_ERR_ARGUMENT, "overlaps input 0");
    c.inputs[0] = &spare[0];
    expect_ok(run_changed(&c, &c.outputs[0], &spare[2]));
    c.inputs[0] = from[0];
    expect_refusal(run_changed(&c, &c.outputs[1], &from[0][1]), TL_ERR_ARGUMENT,
                   "output 1 (b1) overlaps input 0 (a0)");
    for (int i = 1; i < pairs; i += 1 + pairs / 20) {
        char words[64];
        snprintf(words, sizeof words, "output %d (b%d) overlaps input 1 (a1)", i, i);
        expect_refusal(run_changed(&c, &c.inputs[1], c.outputs[i]), TL_ERR_ARGUMENT, words);
        snprintf(words, sizeof words, "output %d (b%d) overlaps output 0 (b0)", i, i);
        expect_refusal(run_changed(&c, &c.outputs[0], c.outputs[i]), TL_ERR_ARGUMENT, words);
    }
    expect_refusal(tl_run(c.program, NULL, c.outputs), TL_ERR_ARGUMENT, "array of inputs is NULL");
    expect_refusal(tl_run(c.program, (const void *const *)c.inputs, NULL), TL_ERR_ARGUMENT,
                   "array of outputs is NULL");
    tl_program_free(c.program);
}

static void bad_pointers_are_refused_among_few_ports_or_many(void **state)
{
    (void)state;
    check_pointers_of(2);
    check_pointers_of(6);
    check_pointers_of(9);
    check_pointers_of(MOST_PAIRS);
    expect_refusal(tl_run(NULL, NULL, NULL), TL_ERR_ARGUMENT, "program to run is NULL");
}

/* ---- Devices ---- */

static tl_status scale_by_symbol(void *code, const void *const *inputs, void *const *outputs,
                                 const int64_t *symbols, tl_plan_exchange *exchange,
                                 const void *state)
{
    (void)exchange, (void)state;
    *(int64_t *)outputs[0] = *(const int64_t *)inputs[0] * symbols[0] + *(int64_t *)code;
    return TL_OK;
}

static void a_reference_program_is_checked_and_then_interpreted(void **state)
{
    (void)state;
    int64_t addend = 1, x = 6, y = 0;
    hand_plan h = {
        .plan = {.device = TL_DEVICE_REFERENCE, .code = &addend, .interpret = scale_by_symbol}};
    hand_symbol(&h, "n");
    hand_input(&h, "x", TL_I64, hand_size(&h, 1));
    hand_output(&h, "y", TL_I64, hand_size(&h, 1));
    tl_program *program = hand_create(&h);
    assert_int_equal(tl_program_thread_count(program), 1);
    expect_refusal(run(program, &x, &x, 7), TL_ERR_ARGUMENT, "overlaps");
    expect_ok(run(program, &x, &y, 7));
    assert_int_equal(y, 43);
    tl_program_free(program);
}

static void host_memory_is_aligned_and_copied(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 6, 3 << 20};
    for (int i = 0; i < TL_COUNT(sizes); i++) {
        void *memory;
        char back[6] = "";
        expect_ok(tl_device_alloc(TL_DEVICE_CPU, sizes[i], &memory));
        expect_aligned(memory);
        if (sizes[i]) {
            expect_ok(tl_device_write(TL_DEVICE_CPU, memory, "tenlo", sizeof back));
            expect_ok(tl_device_read(TL_DEVICE_CPU, back, memory, sizeof back));
            assert_string_equal(back, "tenlo");
        }
        if (sizes[i] > 2 << 20)
            assert_int_equal((uintptr_t)memory % (2 << 20), 0);
        tl_device_free(TL_DEVICE_CPU, memory);
    }
    void *memory;
    expect_refusal(tl_device_alloc(TL_DEVICE_CPU, SIZE_MAX, &memory), TL_ERR_MEMORY, "memory");
    expect_refusal(tl_device_alloc((tl_device)9, 1, &memory), TL_ERR_ARGUMENT, "not a tl_device");
    expect_refusal(tl_device_write(TL_DEVICE_CPU, NULL, "", 1), TL_ERR_ARGUMENT, "to NULL");
}

static void a_missing_gpu_is_reported(void **state)
{
    (void)state;
    setenv("CUDA_VISIBLE_DEVICES", "", 1); /* hides any that there is */
    setenv("TENLO_STANDIN_DEVICE", "none", 1);
    tl_status expected = TENLO_WITH_CUDA ? TL_ERR_DEVICE : TL_ERR_UNSUPPORTED;
    const char *words = TENLO_WITH_CUDA ? "no GPU is available" : "no CUDA support";
    char text[100];
    void *memory;
    tl_program *program;
    expect_refusal(tl_device_describe(TL_DEVICE_CUDA, text, sizeof text), expected, words);
    expect_refusal(tl_device_alloc(TL_DEVICE_CUDA, 1, &memory), expected, words);
    expect_refusal(tl_device_wait(TL_DEVICE_CUDA, NULL), expected, words);
    expect_refusal(hand_try_create(&(hand_plan){.plan.device = TL_DEVICE_CUDA}, &program), expected,
                   words);
    assert_null(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_and_large_programs_run_and_set_up_once),
        cmocka_unit_test(a_small_program_of_many_launches_is_called_directly),
        cmocka_unit_test(the_workspace_grows_with_a_symbol_and_is_kept),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(constants_of_the_setup_take_turns_in_memory),
        cmocka_unit_test(formulas_give_the_ports_their_sizes),
        cmocka_unit_test(bad_symbols_are_refused),
        cmocka_unit_test(options_may_be_older_or_newer),
        cmocka_unit_test(bad_pointers_are_refused_among_few_ports_or_many),
        cmocka_unit_test(a_reference_program_is_checked_and_then_interpreted),
        cmocka_unit_test(host_memory_is_aligned_and_copied),
        cmocka_unit_test(a_missing_gpu_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
