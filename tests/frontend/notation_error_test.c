/* What index notation refuses, how it says so, and what it reads alike. */
#include "support/limits.h"
#include "support/text.h"
#include "tests/host/common.h"

#include <pthread.h>
#include <string.h>

#define NO_TENSORS ((tl_list){NULL, 0})
#define INPUTS "input a: f32[m, 3]\ninput b: f32[4, 2]; input n: u8[m]\n"

static tl_status status_of(const char *text)
{
    tl_context *cx = tl_context_create();
    bool is_built = tl_notation(cx, text, NULL, NO_TENSORS) != NULL;
    tl_status status = tl_context_status(cx);
    tl_context_free(cx);
    assert_true(is_built == (status == TL_OK));
    return status;
}

static void assert_message_holds(const char *part)
{
    if (!strstr(tl_last_error(), part))
        fail_msg("the message lacks \"%s\":\n%s", part, tl_last_error());
}

static void a_mismatch_names_both_sides_and_shows_its_place(void **state)
{
    (void)state;
    assert_int_equal(status_of(INPUTS "c[i, j] = sum(k) a[i, k] * b[k, j]  # why"), TL_ERR_SHAPE);
    assert_string_equal(tl_last_error(),
                        "line 3, column 30: the index k has two ranges: axis 1 of a[i, k] has the "
                        "size 3, but axis 0 of b[k, j] has the size 4\n"
                        "    c[i, j] = sum(k) a[i, k] * b[k, j]  # why\n"
                        "                                 ^");
    assert_int_equal(status_of(INPUTS "c[i] = (1 +\r\n\texp(n[i])) # \x1b[2J\r\n"), TL_ERR_TYPE);
    assert_string_equal(tl_last_error(), "line 4, column 2: 'exp' cannot take this type: n[i] is "
                                         "u8; convert with a cast, such as f32(...)\n"
                                         "     exp(n[i])) # ?[2J\n"
                                         "     ^^^");
}

static void each_mistake_has_its_message(void **state)
{
    (void)state;
    static const struct {
        const char *line;
        tl_status status;
        int column;
        const char *message;
    } mistakes[] = {
        {"c = 2i", TL_ERR_ARGUMENT, 5, "2i is not a number"},
        {"c = 1e999", TL_ERR_ARGUMENT, 5, "1e999 does not fit in f64"},
        {"c = 9223372036854775808", TL_ERR_ARGUMENT, 5, "does not fit in i64"},
        {"c = 2 ^ 3", TL_ERR_ARGUMENT, 7, "a power is '**'"},
        {"c = 2 \xC3\x97 3", TL_ERR_ARGUMENT, 7, "not ASCII"},
        {"c = \a", TL_ERR_ARGUMENT, 5, "control character 0x07"},
        {"c = (1\nd = 2", TL_ERR_ARGUMENT, 5, "this '(' is never closed"},
        {"c = n[0)", TL_ERR_ARGUMENT, 8, "does not close the '[' on line 3"},
        {"c = 1]", TL_ERR_ARGUMENT, 6, "closes nothing"},
        {"c = 1 +", TL_ERR_ARGUMENT, 8, "expected a value, but the statement ends"},
        {"c = 1 2", TL_ERR_ARGUMENT, 7, "expected an operator or the end"},
        {"c = if true then 1", TL_ERR_ARGUMENT, 19, "expected 'else'"},
        {"c[i] = sum(n[i])", TL_ERR_ARGUMENT, 13, "as in sum(k) x[k]"},
        {"c[i] = n[i; edge]", TL_ERR_ARGUMENT, 13, "expected a border"},
        {"input z: float[3]", TL_ERR_ARGUMENT, 10, "expected a type"},
        {"c[i, i] = 1", TL_ERR_ARGUMENT, 6, "the index i is listed twice"},
        {"a = 1", TL_ERR_ARGUMENT, 1, "a is already defined, on line 1"},
        {"size a", TL_ERR_ARGUMENT, 6, "a is already defined, on line 1"},
        {"output q", TL_ERR_ARGUMENT, 8, "q is not defined"},
        {"output a; output a", TL_ERR_ARGUMENT, 18, "used twice"},
        {"c[i] = c[i - 1] + n[i]", TL_ERR_ARGUMENT, 8, "cannot be used in its own definition"},
        {"c[i] = a[i, k]", TL_ERR_ARGUMENT, 13, "k is not defined; to make it an index"},
        {"c[j] = a[m, j]", TL_ERR_ARGUMENT, 10, "m is the size of this axis"},
        {"c = sum(m) n[m] + n[m]", TL_ERR_ARGUMENT, 21, "the index m is outside its fold"},
        {"c[i] = n(i)", TL_ERR_ARGUMENT, 8, "no function n; subscripts go in square brackets"},
        {"c = max(1, 2, 3)", TL_ERR_ARGUMENT, 5, "max takes 2 arguments, but got 3"},
        {"c = f32()", TL_ERR_ARGUMENT, 5, "f32 takes 1 argument, but got 0"},
        {"c = dim(a, 2)", TL_ERR_ARGUMENT, 12, "a has no axis 2"},
        {"c = argmax(i, j) a[i, j]", TL_ERR_ARGUMENT, 15, "argmax takes one index"},
        {"c[i] = a[i]", TL_ERR_SHAPE, 8, "a has 2 axes, but is read with 1 subscript"},
        {"c[i] = a", TL_ERR_SHAPE, 8, "a is a tensor, so it needs 2 subscripts"},
        {"c[i] = n[i] * u8(b[i, 0])", TL_ERR_SHAPE, 20, "n[i] has the size m, but axis 0 of b"},
        {"c[i] = n[i - 1]", TL_ERR_SHAPE, 3, "the range of i does not follow"},
        {"c[i] = n[i + 1] + n[2 - i]", TL_ERR_SHAPE, 3, "the range of i does not follow"},
        {"c[i] = b[i + 5, 0]", TL_ERR_SHAPE, 3, "no value of i keeps its reads inside"},
        {"c[i] = sum(k < i) a[i, k]", TL_ERR_SHAPE, 16, "a size cannot depend on an index"},
        {"c[i < 2.5] = 1", TL_ERR_SHAPE, 7, "2.5 is not a size"},
        {"input z: f32[-1]", TL_ERR_SHAPE, 14, "-1 is not a size"},
        {"c[i] = a[i, 0] + n[i]", TL_ERR_TYPE, 16, "a[i, 0] is f32 and n[i] is u8"},
        {"c[i] = n[i] + 300", TL_ERR_TYPE, 13, "the number does not fit that type"},
        {"c[i] = n[i] / 2", TL_ERR_TYPE, 13, "divide integers with '//'"},
        {"c[i] = n[i / 2]", TL_ERR_TYPE, 10, "a subscript must be an integer, but i / 2 is f32"},
        {"c = if n[0] then 1 else 2", TL_ERR_TYPE, 5, "the condition must be bool"},
        {"c = mean(i) n[i]", TL_ERR_TYPE, 5, "'mean' cannot take this type"},
        {"c = sum(i) (n[i] > 0)", TL_ERR_TYPE, 5, "(n[i] > 0) is bool"},
        {"c = n[0; constant(0.5)]", TL_ERR_TYPE, 19, "n is u8 and 0.5 is a float"},
    };
    tl_arena arena = {0};
    for (int i = 0; i < TL_COUNT(mistakes); i++) {
        tl_status status = status_of(tl_format(&arena, INPUTS "%s", mistakes[i].line));
        assert_message_holds(mistakes[i].message);
        assert_message_holds(tl_format(&arena, "line 3, column %d: ", mistakes[i].column));
        assert_int_equal(status, mistakes[i].status);
    }
    tl_arena_free(&arena);
}

static void the_hosts_arguments_are_checked(void **state)
{
    (void)state;
    tl_context *other = tl_context_create();
    static const struct {
        const char *text, *names, *message;
    } calls[] = {
        {NULL, "x, y", "the text is NULL"},
        {" # nothing\n", "x, y", "the text has no statement"},
        {"z = 1", "x", "the count of names is 1, but that of values is 2"},
        {"z = 1", "x, x", "the name x is given twice"},
        {"z = 1", "x, if", "'if' is not a name"},
        {"z = 1", "x, y.0", "'y.0' is not a name"},
        {"input x: f32", "x, y", "x is already defined, as a value that is given"},
        {"z = 1", "x, foreign", "the value of foreign belongs to another context"},
    };
    for (int i = 0; i < TL_COUNT(calls); i++) {
        tl_context *cx = tl_context_create();
        tl_tensor *second = tl_int(strstr(calls[i].names, "foreign") ? other : cx, 2);
        assert_null(tl_notation(cx, calls[i].text, calls[i].names, TL_LIST(tl_int(cx, 1), second)));
        assert_null(tl_notation(cx, "later = mistake", NULL, NO_TENSORS));
        assert_int_equal(tl_context_status(cx), TL_ERR_ARGUMENT);
        assert_message_holds(calls[i].message);
        tl_context_free(cx);
    }
    assert_null(tl_notation(NULL, "z = 1", NULL, NO_TENSORS));
    tl_context_free(other);
}

static void line_ends_marks_and_blanks_change_nothing(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "input x: f32[n]\noutput y[i] = x[i] * 1.5\n",
        "\xEF\xBB\xBFinput x: f32[n]\r\noutput y[i] = x[i] * 1.5\r\n",
        "input x: f32[n] # \xC3\xA9 (\routput y[i] = x[i] * 15e-1",
        "\n \n\tinput\tx\t:\tf32 [ n ]  \n\n\noutput y[i]=x[\n i # ]\n]*1.5;\n\n",
    };
    tl_context *contexts[TL_COUNT(texts)];
    const char *printed[TL_COUNT(texts)];
    for (int i = 0; i < TL_COUNT(texts); i++) {
        contexts[i] = tl_context_create();
        tl_notation(contexts[i], texts[i], NULL, NO_TENSORS);
        assert_int_equal(tl_emit(contexts[i], NULL, TL_STAGE_EXPR, &printed[i]), TL_OK);
        assert_non_null(strstr(printed[i], "x[i] * 1.5"));
        assert_string_equal(printed[i], printed[0]);
        assert_int_equal(tl_input_count(contexts[i]), 1);
        assert_int_equal(tl_output_count(contexts[i]), 1);
    }
    for (int i = 0; i < TL_COUNT(texts); i++)
        tl_context_free(contexts[i]);
}

/* ---- Limits ---- */

/* `before` and `after` stand so many times on either side of the middle. */
static tl_status status_of_repeated(const char *start, const char *before, const char *middle,
                                    const char *after, int count)
{
    tl_arena arena = {0};
    tl_text text = {.arena = &arena};
    tl_text_add(&text, "%s", start);
    for (int i = 0; i <= 2 * count; i++)
        tl_text_add(&text, "%s", i < count ? before : i == count ? middle : after);
    tl_status status = status_of(tl_text_string(&text));
    tl_arena_free(&arena);
    return status;
}

static void limits_are_kept_and_named(void **state)
{
    (void)state;
    static const char *const nests[][2] = {{"(", ")"},    {"-", ""},
                                           {"1 ** ", ""}, {"abs(", ")"},
                                           {"x[", "]"},   {"if true then 1 else ", ""}};
    for (int i = 0; i < TL_COUNT(nests); i++) {
        const char *start = "input x: i64[2]; y = ", *before = nests[i][0], *after = nests[i][1];
        assert_int_equal(status_of_repeated(start, before, "1", after, TL_DEEPEST_NOTATION - 1),
                         TL_OK);
        assert_int_equal(status_of_repeated(start, before, "1", after, TL_DEEPEST_NOTATION),
                         TL_ERR_UNSUPPORTED);
        assert_message_holds("nests more than 64 deep");
    }
    assert_int_equal(status_of_repeated("y = ", "sum(a, b, c) ", "1", "", 22), TL_ERR_UNSUPPORTED);
    assert_message_holds("more than 64 indices");

    assert_int_equal(status_of_repeated("", "y", " = 1", "", TL_LONGEST_NOTATION_NAME), TL_OK);
    assert_int_equal(status_of_repeated("y", "y", " = 1", "", TL_LONGEST_NOTATION_NAME),
                     TL_ERR_UNSUPPORTED);
    assert_message_holds("the limit is 128");

    const char *blanks = "                ";
    int count = TL_LONGEST_NOTATION / 16 - 1;
    assert_int_equal(status_of_repeated("y = 123456789012", blanks, "", "", count), TL_OK);
    assert_int_equal(status_of_repeated("y = 123456789012", blanks, " ", "", count),
                     TL_ERR_UNSUPPORTED);
    assert_message_holds("more than 1048576 bytes");
}

static void a_long_line_is_shown_around_the_place(void **state)
{
    (void)state;
    assert_int_equal(status_of_repeated("y = ", "1 + ", "q", " + 2", 1000), TL_ERR_ARGUMENT);
    assert_message_holds("line 1, column 4005: q is not defined\n    ...1 + 1");
    const char *line = strchr(tl_last_error(), '\n'), *marks = strchr(line + 1, '\n');
    assert_int_equal(strchr(line, 'q') - line, strchr(marks, '^') - marks);
    assert_in_range(marks - line, 80, 180);
}

static void *build_the_largest(void *statuses)
{
    tl_status *status = statuses;
    status[0] = status_of_repeated("y = ", "false or true and 0 < 1 + 1 * i64(", "1", ")",
                                   TL_DEEPEST_NOTATION - 1);
    status[1] = status_of_repeated("y = ", "1 + ", "1", "", 20000);
    return NULL;
}

static void a_small_stack_is_enough(void **state)
{
    (void)state;
    pthread_attr_t attributes;
    pthread_t thread;
    tl_status statuses[2];
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SANITIZED ? 4 << 20 : 256 << 10);
    assert_int_equal(pthread_create(&thread, &attributes, build_the_largest, statuses), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_int_equal(statuses[0], TL_OK);
    assert_int_equal(statuses[1], TL_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mismatch_names_both_sides_and_shows_its_place),
        cmocka_unit_test(each_mistake_has_its_message),
        cmocka_unit_test(the_hosts_arguments_are_checked),
        cmocka_unit_test(line_ends_marks_and_blanks_change_nothing),
        cmocka_unit_test(limits_are_kept_and_named),
        cmocka_unit_test(a_long_line_is_shown_around_the_place),
        cmocka_unit_test(a_small_stack_is_enough),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
