/* Names stay text: none can end a line, a comment or a string in what we write. */
#include "tests/host/common.h"

#include <ctype.h>
#include <string.h>

static const char *const hostile[] = {"a\nINJECTED",     "a\rINJECTED",
                                      "*/INJECTED/*",    "\"];INJECTED[\"",
                                      "\\\"INJECTED\\",  "%n%s%s%n",
                                      "\x1b[2J\xc2\x9b", "\xff\xfe\xc0",
                                      "?\?/\nINJECTED",  "../INJECTED",
                                      "kernel0",         "int",
                                      "<b>&lt;INJECTED", "# \nsplit INJECTED by 2"};

static tl_tensor *twice(void *state, tl_context *cx, tl_tensor *const *inputs, tl_list position)
{
    (void)state;
    return tl_mul(cx, tl_at(cx, inputs[0], position), tl_float(cx, 2));
}

/* Everything that can have a name has this one. */
static tl_context *graph_named(const char *name)
{
    static const float weights[] = {1, 2, 3};
    tl_context *cx = tl_context_create();
    tl_register_rule(cx, TL_RULE(name, 1, .element = twice));
    tl_extent rows = tl_symbol(cx, name);
    tl_tensor *x = tl_input(cx, name, TL_F32, TL_SHAPE(rows, 3));
    x = tl_apply(cx, name,
                 TL_LIST(tl_mul(cx, x, tl_constant(cx, name, TL_F32, TL_SHAPE(3), weights))));
    tl_tensor *i = tl_index(cx, name, rows), *k = tl_index(cx, name, 3);
    tl_output(
        cx, name,
        tl_compute(cx, TL_LIST(i), tl_fold(cx, TL_SUM, TL_LIST(k), tl_at(cx, x, TL_LIST(i, k)))));
    return cx;
}

static const char *stage_of(tl_context *cx, tl_stage stage)
{
    const char *text;
    OK(tl_emit(cx, NULL, stage, &text));
    return text;
}

/* What is left of a text without the insides of its quoted strings. */
static const char *skeleton(tl_arena *arena, const char *text)
{
    char *bare = tl_format(arena, "%s", text), *end = bare;
    for (bool quoted = false; *text; text++) {
        quoted ^= *text == '"';
        if (!quoted)
            *end++ = *text;
        text += quoted && *text == '\\' && text[1];
    }
    *end = '\0';
    return bare;
}

/* C source in which each run of letters, digits and underscores is one letter. */
static const char *punctuation(tl_arena *arena, const char *text)
{
    char *bare = tl_format(arena, "%s", text), *end = bare;
    for (; *text; text++)
        if (!isalnum((unsigned char)*text) && *text != '_')
            *end++ = *text;
        else if (end == bare || end[-1] != 'w')
            *end++ = 'w';
    *end = '\0';
    return bare;
}

static void cuda_c_and_dot_have_the_same_form_whatever_the_names(void **state)
{
    (void)state;
    tl_context *plain = graph_named("plain");
    tl_arena *arena = &plain->ir.arena;
    for (int i = 0; i < TL_COUNT(hostile); i++) {
        tl_context *cx = graph_named(hostile[i]);
        assert_string_equal(punctuation(arena, stage_of(cx, TL_STAGE_CUDA)),
                            punctuation(arena, stage_of(plain, TL_STAGE_CUDA)));
        assert_string_equal(skeleton(arena, stage_of(cx, TL_STAGE_DOT)),
                            skeleton(arena, stage_of(plain, TL_STAGE_DOT)));
        tl_context_free(cx);
    }
    tl_context_free(plain);
}

static void no_stage_passes_on_a_control_character(void **state)
{
    (void)state;
    for (int i = 0; i < TL_COUNT(hostile); i++) {
        tl_context *cx = graph_named(hostile[i]);
        for (tl_stage stage = TL_STAGE_GRAPH; stage <= TL_STAGE_DOT; stage++) {
            if (stage == TL_STAGE_PTX ||
                (!TENLO_WITH_LLVM && (stage == TL_STAGE_LLVM || stage == TL_STAGE_ASM)))
                continue;
            const char *text = stage_of(cx, stage);
            if (strpbrk(text, "\r\x1b") || strstr(text, "\xc2\x9b") || strstr(text, "\nINJECTED") ||
                strstr(text, "\nsplit INJECTED"))
                fail_msg("name %d, stage %d:\n%s", i, stage, text);
        }
        tl_context_free(cx);
    }
}

static void a_printed_schedule_reads_back_and_the_program_keeps_the_names(void **state)
{
    (void)state;
    for (int i = 0; i < TL_COUNT(hostile); i++) {
        tl_context *cx = graph_named(hostile[i]);
        const char *schedule = stage_of(cx, TL_STAGE_SCHEDULE), *again;
        OK(tl_emit(cx, TL_OPTIONS(.schedule = schedule), TL_STAGE_SCHEDULE, &again));
        assert_string_equal(again, schedule);

        tl_program *program;
        tl_port port;
        float y;
        const int64_t rows = 1;
        OK(tl_compile(cx, TL_OPTIONS(.device = tested_device(), .schedule = schedule), &program));
        OK(tl_run_with(program, (const void *[]){(float[]){1, 1, 1}}, (void *[]){&y},
                       TL_RUN_OPTIONS(.symbols = &rows)));
        assert_true(y == 12);
        OK(tl_program_output(program, 0, &rows, &port));
        assert_string_equal(port.name, hostile[i]);
        tl_program_free(program);
        tl_context_free(cx);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cuda_c_and_dot_have_the_same_form_whatever_the_names),
        cmocka_unit_test(no_stage_passes_on_a_control_character),
        cmocka_unit_test(a_printed_schedule_reads_back_and_the_program_keeps_the_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
