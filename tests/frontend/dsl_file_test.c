/* Constants that lie in files. */
#include "frontend/dsl/context.h"
#include "tests/common/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[] = "/tmp/tenlo-file-XXXXXX";

static int enter_folder(void **state)
{
    (void)state;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_folder(void **state)
{
    (void)state;
    remove("a");
    remove("b");
    return rmdir(folder);
}

static void write_file(const char *path, const char *mode, const void *bytes, size_t size)
{
    FILE *file = fopen(path, mode);
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static void expect_error(tl_status status, tl_status wanted, const char *text)
{
    if (status != wanted || !strstr(tl_last_error(), text))
        fail_msg("status %d, \"%s\"; wanted %d, \"%s\"", status, tl_last_error(), wanted, text);
}

TRIAL(constants_lie_anywhere_and_share_one_mapping_of_each_file)
{
    write_file("a", "w", (uint8_t[]){7, 0, 0, 0xC0, 0x3F, 0, 0, 0, 0xC0}, 9);
    write_file("b", "w", (uint8_t[]){1, 2}, 2);
    tl_tensor *floats = tl_file_constant(cx, "w", TL_F32, TL_SHAPE(2), "a", 1);
    EXPECT(tl_mul(cx, floats, given(t, TL_F32, TL_NONE, VALUES(2))), TL_F32, TL_SHAPE(2),
           VALUES(3, -4));
    EXPECT(tl_file_constant(cx, NULL, TL_U16, TL_NONE, "b", 0), TL_U16, TL_NONE, VALUES(0x201));
    EXPECT_BYTES(tl_file_constant(cx, NULL, TL_BOOL, TL_SHAPE(2), "./a", 0), TL_BOOL, TL_SHAPE(2),
                 (uint8_t[]){1, 0});
    EXPECT(tl_file_constant(cx, NULL, TL_I8, TL_SHAPE(0), "a", 9), TL_I8, TL_SHAPE(0), NO_VALUES);
    assert_int_equal(cx->files.count, 2);
}

static void expect_refusal(const char *path, int64_t offset, tl_status wanted, const char *text)
{
    tl_context *cx = tl_context_create();
    assert_null(tl_file_constant(cx, "w", TL_F32, TL_SHAPE(2), path, offset));
    expect_error(tl_context_status(cx), wanted, text);
    tl_context_free(cx);
}

static void bad_files_and_places_are_refused(void **state)
{
    (void)state;
    write_file("a", "w", "0123456789", 10);
    write_file("b", "w", "", 0);
    expect_refusal("c", 0, TL_ERR_FILE, "file_constant w: cannot read c: No such file");
    expect_refusal(".", 0, TL_ERR_FILE, ". is a folder");
    expect_refusal("b", 0, TL_ERR_FILE, "b is empty");
    expect_refusal("a", 3, TL_ERR_FILE, "it has 10 bytes, but 8 are needed from offset 3 on");
    expect_refusal("a", INT64_MAX, TL_ERR_FILE, "a is truncated");
    expect_refusal("a", -1, TL_ERR_ARGUMENT, "the offset is negative");
    expect_refusal(NULL, 0, TL_ERR_ARGUMENT, "the path is NULL");
}

static void a_changed_file_is_refused(void **state)
{
    (void)state;
    write_file("a", "w", "0123", 4);
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_file_constant(cx, "w", TL_U8, TL_SHAPE(4), "a", 0));
    write_file("a", "w", "", 0);
    tl_program *program;
    expect_error(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program), TL_ERR_FILE,
                 "has been written to");
    assert_null(tl_file_constant(cx, "flags", TL_BOOL, TL_SHAPE(4), "a", 0));
    expect_error(tl_context_status(cx), TL_ERR_FILE, "has been written to");
    tl_context_free(cx);
}

/* What a program reads from a large table after the file's first byte has gone from 1 to 2. */
static int first_byte_after_a_write(bool map_weights)
{
    static uint8_t table[2 << 20] = {1};
    write_file("a", "w", table, sizeof table);
    tl_context *cx = tl_context_create();
    tl_tensor *w = tl_file_constant(cx, "w", TL_U8, TL_SHAPE(sizeof table), "a", 0);
    tl_output(cx, "y", tl_gather(cx, w, tl_input(cx, "i", TL_I32, TL_NONE), 0));
    tl_program *program;
    assert_int_equal(tl_compile(cx, TL_OPTIONS(.map_weights = map_weights), &program), TL_OK);
    tl_context_free(cx);
    write_file("a", "r+", (uint8_t[]){2}, 1);
    uint8_t y = 0;
    assert_int_equal(tl_run(program, (const void *[]){&(int32_t){0}}, (void *[]){&y}), TL_OK);
    tl_program_free(program);
    return y;
}

static void only_map_weights_reads_the_file_in_place(void **state)
{
    (void)state;
    if (!TENLO_WITH_LLVM)
        skip();
    assert_int_equal(first_byte_after_a_write(false), 1);
    assert_int_equal(first_byte_after_a_write(true), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_lie_anywhere_and_share_one_mapping_of_each_file),
        cmocka_unit_test(bad_files_and_places_are_refused),
        cmocka_unit_test(a_changed_file_is_refused),
        cmocka_unit_test(only_map_weights_reads_the_file_in_place),
    };
    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
