/* <tenlo/onnx.h>, as a host uses it. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include <tenlo/tenlo.h>

#define OK(call) expect(call, TL_OK, "")

static void expect(tl_status status, tl_status wanted, const char *text)
{
    if (status != wanted || !strstr(tl_last_error(), text))
        fail_msg("status %d, \"%s\"; wanted %d, \"%s\"", status, tl_last_error(), wanted, text);
}

#if TENLO_WITH_ONNX

static tl_onnx_model *load(const char *path)
{
    tl_onnx_model *model;
    OK(tl_onnx_load(path, &model));
    return model;
}

/* Frees the model and the context first, since neither may be needed later. */
static tl_program *compile_with(tl_onnx_model *model, bool map_weights)
{
    tl_context *cx = tl_context_create();
    OK(tl_onnx_import(model, cx));
    tl_onnx_free(model);
    tl_program *program;
    OK(tl_compile(cx,
                  TL_OPTIONS(.device = TENLO_WITH_LLVM ? TL_DEVICE_CPU : TL_DEVICE_REFERENCE,
                             .map_weights = map_weights),
                  &program));
    tl_context_free(cx);
    return program;
}

static tl_program *compile(tl_onnx_model *model)
{
    return compile_with(model, false);
}

static void expect_refusal(tl_onnx_model *model, tl_status wanted, const char *text)
{
    tl_context *cx = tl_context_create();
    expect(tl_onnx_import(model, cx), wanted, text);
    expect(tl_context_status(cx), wanted, text);
    tl_context_free(cx);
}

static void ports_and_operators_are_listed(void **state)
{
    (void)state;
    tl_onnx_model *model = load("scale/model.onnx");
    tl_onnx_port port;
    assert_int_equal(tl_onnx_input_count(model), 3);
    OK(tl_onnx_input(model, 0, &port));
    assert_string_equal(port.name, "x");
    assert_true(port.dtype == TL_F32 && port.rank == 2 && port.dims[0] == -1 && port.dims[1] == 2);
    assert_string_equal(port.dim_names[0], "batch");
    assert_null(port.dim_names[1]);
    OK(tl_onnx_input(model, 1, &port));
    assert_string_equal(port.dim_names[0], "unnamed.0");
    assert_int_equal(tl_onnx_output_count(model), 2);
    OK(tl_onnx_output(model, 0, &port));
    assert_true(port.rank == -1);
    expect(tl_onnx_input(model, 3, &port), TL_ERR_ARGUMENT, "no input 3: the model has 3");

    tl_onnx_operator op;
    assert_int_equal(tl_onnx_operator_count(model), 4);
    OK(tl_onnx_operator_at(model, 0, &op));
    assert_string_equal(op.name, "Add");
    assert_true(op.node_count == 2 && op.supported);
    tl_onnx_free(model);
}

static void an_imported_model_has_gradients(void **state)
{
    (void)state;
    tl_onnx_model *model = load("scale/model.onnx");
    tl_context *cx = tl_context_create();
    OK(tl_onnx_import(model, cx));
    tl_onnx_free(model);
    tl_tensor *y = tl_output_tensor(cx, 0), *gradient;
    OK(tl_grad(cx, y, tl_float(cx, 2), TL_LIST(tl_input_tensor(cx, 2)), &gradient));
    tl_output(cx, "gradient", gradient);
    tl_program *program;
    OK(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program));
    tl_context_free(cx);

    const float x[] = {1, 2, 3, 4}, factor[] = {2, -1};
    float values[4], slopes[2];
    int64_t shape[2], sizes[] = {2, 1};
    OK(tl_run_with(program, (const void *[]){x, x, factor}, (void *[]){values, shape, slopes},
                   TL_RUN_OPTIONS(.symbols = sizes)));
    assert_true(slopes[0] == 8 && slopes[1] == 12);
    tl_program_free(program);
}

static void one_program_serves_every_size_of_an_open_dimension(void **state)
{
    (void)state;
    tl_onnx_model *model = load("scale/model.onnx");
    OK(tl_onnx_fix_dim(model, "unnamed.0", 1));
    OK(tl_onnx_fix_dim(model, "batch", 9));
    OK(tl_onnx_fix_dim(model, "batch", -1));
    tl_program *program = compile(model);
    assert_int_equal(tl_program_symbol_count(program), 1);
    assert_string_equal(tl_program_symbol(program, 0), "batch");
    const float x[] = {1, 2, 3, 4, 5, 6}, factor[] = {2, -1};
    const float wanted[] = {102, 198, 106, 196, 110, 194};
    for (int64_t batch = 1; batch <= 3; batch++) {
        float y[7] = {0};
        int64_t shape[2];
        OK(tl_run_with(program, (const void *[]){x, x, factor}, (void *[]){y, shape},
                       TL_RUN_OPTIONS(.symbols = &batch)));
        assert_memory_equal(y, wanted, 2 * batch * sizeof *y);
        assert_true(y[2 * batch] == 0 && shape[0] == batch && shape[1] == 2);
    }
    tl_program_free(program);
}

static void a_model_in_memory_is_copied(void **state)
{
    (void)state;
    char bytes[4096];
    FILE *file = fopen("scale/model.onnx", "rb");
    assert_non_null(file);
    size_t count = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    tl_onnx_model *model;
    expect(tl_onnx_load_bytes(bytes, 0, &model), TL_ERR_FILE, "the data is empty");
    expect(tl_onnx_load_bytes(bytes, count / 2, &model), TL_ERR_FILE, "the data is truncated");
    assert_null(model);
    OK(tl_onnx_load_bytes(bytes, count, &model));
    memset(bytes, 0, sizeof bytes);
    tl_program *program = compile(model);
    const float x[] = {1, 2}, factor[] = {2, -1};
    float y[2];
    int64_t shape[2];
    OK(tl_run_with(program, (const void *[]){x, x, factor}, (void *[]){y, shape},
                   TL_RUN_OPTIONS(.symbols = (int64_t[]){1, 1})));
    assert_true(y[0] == 102 && y[1] == 198);
    tl_program_free(program);
}

static void an_input_that_decides_a_shape_must_be_bound(void **state)
{
    (void)state;
    tl_onnx_model *model = load("sliced/model.onnx");
    for (int k = 0; k < 3; k++) {
        tl_onnx_port port;
        OK(tl_onnx_input(model, k, &port));
        assert_int_equal(port.needs_value, k == 1);
    }
    expect_refusal(model, TL_ERR_ARGUMENT, "input 'half' decides a shape");

    int64_t half = 1;
    expect(tl_onnx_bind(model, 1, &(tl_array){TL_F64, 1, {1}, 8, &half}), TL_ERR_TYPE,
           "input 'half' is i64[1], but its value is f64[1]");
    expect(tl_onnx_bind(model, 1, &(tl_array){TL_I64, 0, {0}, 8, &half}), TL_ERR_SHAPE, "i64[]");
    expect(tl_onnx_bind(model, 1, &(tl_array){TL_I64, 1, {1}, 4, &half}), TL_ERR_ARGUMENT,
           "holds 4 bytes, but its shape takes 8");
    OK(tl_onnx_bind(model, 1, &(tl_array){TL_I64, 1, {1}, 8, &half}));
    half = 2; /* the model has its own copy, and the program reads neither */
    OK(tl_onnx_fix_dim(model, "batch", 2));
    tl_program *program = compile(model);
    float x[] = {1, 2, 3, 4, 5, 6, 7, 8}, y[4];
    OK(tl_run(program, (const void *[]){x, &half, &half}, (void *[]){y}));
    assert_memory_equal(y, ((float[]){1, 2, 5, 6}), sizeof y);
    tl_program_free(program);
}

static void computed_shapes_are_checked_at_each_run(void **state)
{
    (void)state;
    tl_program *program = compile(load("pairs/model.onnx"));
    tl_port port;
    OK(tl_program_output(program, 0, (int64_t[]){6}, &port));
    assert_true(port.rank == 2 && port.dims[0] == 3 && port.dims[1] == 2);
    float x[7] = {0}, y[7];
    expect(tl_run_with(program, (const void *[]){x}, (void *[]){y},
                       TL_RUN_OPTIONS(.symbols = (int64_t[]){7})),
           TL_ERR_SHAPE, "do not make the shape [n / 2, 2] (with n = 7)");
    tl_program_free(program);
}

static void sizes_that_meet_must_be_equal_or_1_at_each_run(void **state)
{
    (void)state;
    tl_program *program = compile(load("two_names_for_a_size/model.onnx"));
    const void *inputs[] = {(float[]){1, 2, 3}, (float[]){10, 20, 30}};
    float y[3];
    OK(tl_run_with(program, inputs, (void *[]){y}, TL_RUN_OPTIONS(.symbols = (int64_t[]){2, 2})));
    assert_true(y[0] == 11 && y[1] == 22);
    OK(tl_run_with(program, inputs, (void *[]){y}, TL_RUN_OPTIONS(.symbols = (int64_t[]){1, 2})));
    assert_true(y[0] == 11 && y[1] == 21);
    OK(tl_run_with(program, inputs, (void *[]){y}, TL_RUN_OPTIONS(.symbols = (int64_t[]){2, 1})));
    assert_true(y[0] == 11 && y[1] == 12);
    for (int64_t n = 2; n <= 3; n++)
        expect(tl_run_with(program, inputs, (void *[]){y},
                           TL_RUN_OPTIONS(.symbols = (int64_t[]){n, 5 - n})),
               TL_ERR_SHAPE, "must be 1 or max(n, m) (with n = ");
    tl_program_free(program);
}

static void a_host_declares_what_a_port_lacks(void **state)
{
    (void)state;
    tl_onnx_model *model = load("undeclared/model.onnx");
    tl_onnx_port port;
    OK(tl_onnx_input(model, 0, &port));
    assert_true(port.dtype == TL_ONNX_UNDECLARED && port.rank == -1);
    expect_refusal(model, TL_ERR_ARGUMENT, "input 'x' does not say how many axes it has");
    expect(tl_onnx_declare_input(model, 0, &port), TL_ERR_ARGUMENT, "needs an element type");
    expect(tl_onnx_declare_input(model, 1, &port), TL_ERR_ARGUMENT, "there is no input 1");

    port = (tl_onnx_port){.dtype = TL_I32, .rank = 2, .dims = {-1, 2}, .dim_names = {"rows"}};
    OK(tl_onnx_declare_input(model, 0, &port));
    tl_context *cx = tl_context_create();
    OK(tl_onnx_import(model, cx));
    tl_context_free(cx);
    OK(tl_onnx_output(model, 0, &port));
    assert_int_equal(port.dtype, TL_I32);
    assert_true(tl_onnx_computes_in(model, TL_I32) && !tl_onnx_computes_in(model, TL_F32));

    tl_program *program = compile(model);
    assert_string_equal(tl_program_symbol(program, 0), "rows");
    int32_t y[2];
    OK(tl_run_with(program, (const void *[]){(int32_t[]){-1, 2}}, (void *[]){y},
                   TL_RUN_OPTIONS(.symbols = (int64_t[]){1})));
    assert_true(y[0] == 0 && y[1] == 2);
    tl_program_free(program);
}

static void an_axis_cannot_follow_from_a_symbolic_size(void **state)
{
    (void)state;
    tl_onnx_model *model = load("axis_from_a_size/model.onnx");
    expect_refusal(model, TL_ERR_UNSUPPORTED,
                   "node 'total' (ReduceSum): input 1 ('axes') depends on a symbolic dimension");
    OK(tl_onnx_fix_dim(model, "n", 1));
    tl_program_free(compile(model));
}

static void tensors_of_every_type_survive_a_file(void **state)
{
    (void)state;
    char bytes[6 * sizeof(double)];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = i % 3 == 0;
    for (tl_dtype dtype = TL_BOOL; dtype <= TL_F64; dtype++) {
        for (int64_t rows = 0; rows <= 2; rows += 2) {
            tl_array written = {dtype, 2, {rows, 3}, rows * 3 * tl_dtype_size(dtype), bytes}, read;
            OK(tl_onnx_write_tensor("tensor.pb", rows ? "name" : NULL, &written));
            OK(tl_onnx_read_tensor("tensor.pb", &read));
            assert_true(read.dtype == dtype && read.rank == 2 && read.bytes == written.bytes);
            assert_memory_equal(read.dims, written.dims, sizeof read.dims);
            assert_memory_equal(read.data, bytes, read.bytes);
            tl_device_free(TL_DEVICE_CPU, read.data);
        }
    }
}

static bool is_mapped(const char *name)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    bool found = false;
    for (char line[4096]; fgets(line, sizeof line, maps);)
        found = found || strstr(line, name);
    fclose(maps);
    return found;
}

static void weights_stay_in_the_file_until_no_context_needs_them(void **state)
{
    (void)state;
    const char *path = "weighted/model.onnx";
    tl_onnx_model *model = load(path);
    assert_int_equal(remove(path), 0);
    tl_context *contexts[2] = {tl_context_create(), tl_context_create()};
    for (int i = 0; i < 2; i++)
        OK(tl_onnx_import(model, contexts[i]));
    tl_onnx_free(model);

    /* Each reads the weights after the one before has dropped their pages. */
    tl_program *programs[4];
    for (int i = 0; i < 4; i++) {
        assert_true(is_mapped(path));
        tl_device device = TENLO_WITH_LLVM && i != 1 ? TL_DEVICE_CPU : TL_DEVICE_REFERENCE;
        OK(tl_compile(contexts[i / 2], TL_OPTIONS(.device = device), &programs[i]));
        if (i % 2)
            tl_context_free(contexts[i / 2]);
    }
    assert_false(is_mapped(path));
    for (int i = 0; i < 4; i++) {
        float x[] = {1, 100}, y[3] = {0};
        OK(tl_run(programs[i], (const void *[]){x}, (void *[]){y}));
        assert_memory_equal(y, ((float[]){411, 522, 633}), sizeof y);
        tl_program_free(programs[i]);
    }
}

static const char table_path[] = "embedding/table.bin";

static void write_table(int last)
{
    FILE *file = fopen(table_path, "wb");
    assert_true(file && fseek(file, 2999999, SEEK_SET) == 0 && fputc(last, file) == last);
    assert_int_equal(fclose(file), 0);
}

static int last_of_table(const tl_program *program)
{
    uint8_t y = 0;
    OK(tl_run(program, (const void *[]){&(int64_t){-1}}, (void *[]){&y}));
    return y;
}

static void a_program_owns_its_external_weights(void **state)
{
    (void)state;
    write_table(42);
    tl_program *program = compile(load("embedding/model.onnx"));
    assert_false(is_mapped(table_path));
    write_table(7);
    assert_int_equal(last_of_table(program), 42);
    assert_int_equal(truncate(table_path, 0), 0);
    assert_int_equal(last_of_table(program), 42);
    tl_program_free(program);
}

static void a_file_that_changes_before_the_compile_is_refused(void **state)
{
    (void)state;
    write_table(42);
    assert_int_equal(utimensat(AT_FDCWD, table_path, (struct timespec[2]){{1, 0}, {1, 0}}, 0), 0);
    tl_onnx_model *model = load("embedding/model.onnx");
    tl_context *cx = tl_context_create();
    OK(tl_onnx_import(model, cx));
    const char *words = "table.bin has been written to since it was loaded";
    tl_program *program;
    write_table(7);
    expect(tl_compile(cx, NULL, &program), TL_ERR_FILE, words);
    assert_int_equal(truncate(table_path, 0), 0);
    expect(tl_compile(cx, NULL, &program), TL_ERR_FILE, words);
    expect_refusal(model, TL_ERR_FILE, words);
    tl_context_free(cx);
    tl_onnx_free(model);
}

static void a_large_external_table_is_read_in_place_on_request(void **state)
{
    (void)state;
    write_table(42);
    tl_program *program = compile_with(load("embedding/model.onnx"), true);
    assert_int_equal(remove(table_path), 0);
    assert_int_equal(is_mapped(table_path), TENLO_WITH_LLVM); /* the interpreter makes a copy */
    assert_int_equal(last_of_table(program), 42);
    tl_program_free(program);
    assert_false(is_mapped(table_path));
}

static void a_tensor_that_is_cut_anywhere_is_refused(void **state)
{
    (void)state;
    tl_array array = {TL_U8, 1, {200}, 200, (uint8_t[200]){0}}, read;
    OK(tl_onnx_write_tensor("cut.pb", "cut", &array));
    struct stat facts;
    assert_int_equal(stat("cut.pb", &facts), 0);
    for (off_t size = facts.st_size - 1; size >= 0; size--) {
        assert_int_equal(truncate("cut.pb", size), 0);
        expect(tl_onnx_read_tensor("cut.pb", &read), TL_ERR_FILE, "cut.pb");
    }
}

static void mistakes_are_reported(void **state)
{
    (void)state;
    tl_onnx_model *model;
    tl_array array = {TL_F32, .bytes = sizeof(float), .data = &(float){1}};
    expect(tl_onnx_load("scale", &model), TL_ERR_FILE, "scale is a folder, not an ONNX model");
    assert_null(model);
    expect(tl_onnx_load(NULL, &model), TL_ERR_ARGUMENT, "NULL");
    expect_refusal(NULL, TL_ERR_ARGUMENT, "the model is NULL");
    expect(tl_onnx_fix_dim(NULL, "n", 1), TL_ERR_ARGUMENT, "NULL");
    expect(tl_onnx_bind(NULL, 0, &array), TL_ERR_ARGUMENT, "no input 0");
    expect(tl_onnx_write_tensor("absent/t.pb", "t", &array), TL_ERR_FILE, "cannot write absent/");
    expect(tl_onnx_read_tensor("scale/model.onnx", &array), TL_ERR_FILE, "scale/model.onnx");
    model = load("scale/model.onnx");
    expect(tl_onnx_fix_dim(model, "batch", -2), TL_ERR_ARGUMENT, "cannot be -2");
    expect(tl_onnx_import(model, NULL), TL_ERR_MEMORY, "");
    tl_onnx_free(model);
}

static const struct CMUnitTest tests[] = {
    cmocka_unit_test(ports_and_operators_are_listed),
    cmocka_unit_test(an_imported_model_has_gradients),
    cmocka_unit_test(one_program_serves_every_size_of_an_open_dimension),
    cmocka_unit_test(a_model_in_memory_is_copied),
    cmocka_unit_test(an_input_that_decides_a_shape_must_be_bound),
    cmocka_unit_test(computed_shapes_are_checked_at_each_run),
    cmocka_unit_test(sizes_that_meet_must_be_equal_or_1_at_each_run),
    cmocka_unit_test(a_host_declares_what_a_port_lacks),
    cmocka_unit_test(an_axis_cannot_follow_from_a_symbolic_size),
    cmocka_unit_test(tensors_of_every_type_survive_a_file),
    cmocka_unit_test(weights_stay_in_the_file_until_no_context_needs_them),
    cmocka_unit_test(a_program_owns_its_external_weights),
    cmocka_unit_test(a_file_that_changes_before_the_compile_is_refused),
    cmocka_unit_test(a_large_external_table_is_read_in_place_on_request),
    cmocka_unit_test(a_tensor_that_is_cut_anywhere_is_refused),
    cmocka_unit_test(mistakes_are_reported),
};

#else

static void a_build_without_onnx_says_so(void **state)
{
    (void)state;
    tl_onnx_model *model;
    tl_array array;
    expect(tl_onnx_load("scale/model.onnx", &model), TL_ERR_UNSUPPORTED, "TENLO_WITH_ONNX");
    assert_null(model);
    expect(tl_onnx_load_bytes("", 1, &model), TL_ERR_UNSUPPORTED, "TENLO_WITH_ONNX");
    expect(tl_onnx_read_tensor("tensor.pb", &array), TL_ERR_UNSUPPORTED, "TENLO_WITH_ONNX");
}

static const struct CMUnitTest tests[] = {cmocka_unit_test(a_build_without_onnx_says_so)};

#endif

int main(void)
{
    return cmocka_run_group_tests(tests, NULL, NULL);
}
