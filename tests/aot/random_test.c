/* Libraries made from random graphs. Native ones must give the bits of tl_compile, and the others
 * must agree with the interpreter. TENLO_SEEDS chooses the graphs.
 *
 *     aot_random_test native|baseline|aarch64|cuda */
#include "tests/aot/harness.h"
#include "tests/common/ir_test.h"
#include "tests/random_graph/compare.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SCALE = 2 << 20, THREADS = 3 };

typedef struct machine {
    const char *name, *arch;
    tl_device device;
    int seeds;
    const char *compiler, *libraries, *runner;
} machine;

static const machine machines[] = {
    {"native", NULL, TL_DEVICE_CPU, 10, CC, "", ""},
    {"baseline", "x86-64", TL_DEVICE_CPU, 10, CC, "", ""},
    {"aarch64", "aarch64", TL_DEVICE_CPU, 16, AARCH64_CC, "", QEMU_AARCH64 " -L " SYSROOT},
    {"cuda", "sm_90a", TL_DEVICE_CUDA, 5, CC " -DON_GPU -isystem " CUDA_INCLUDE,
     STANDINS "/libcuda.so.1 -ldl", ""},
};

static const machine *chosen;

/* The inputs that run_graph draws. */
static void write_requests(const random_graph *graph)
{
    tl_program *program;
    FILE *file = fopen("requests", "wb");
    if (!file || tl_compile(graph->cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program))
        abort();
    for (int run = 0; run < graph->run_count; run++) {
        fwrite(graph->symbols[run], sizeof(int64_t), (size_t)tl_program_symbol_count(program),
               file);
        dice d = dice_for_run(graph, run);
        for (int i = 0; i < graph->input_count; i++) {
            tl_port port;
            tl_program_input(program, i, graph->symbols[run], &port);
            void *data = draw_input(&d, graph, i, &port);
            fwrite(data, 1, port.bytes, file);
            free(data);
        }
    }
    fclose(file);
    tl_program_free(program);
}

static bool read_answers(const random_graph *graph, const results *expected, results *found)
{
    FILE *file = fopen("answers", "rb");
    bool is_whole = true;
    for (int run = 0; run < graph->run_count; run++) {
        for (int i = 0; i < graph->output_count; i++) {
            size_t bytes = (found->ports[run][i] = expected->ports[run][i]).bytes;
            found->data[run][i] = malloc(bytes + 1);
            is_whole &= fread(found->data[run][i], 1, bytes, file) == bytes;
        }
    }
    is_whole &= fgetc(file) == EOF;
    fclose(file);
    return is_whole;
}

static const char *fault_in(const random_graph *graph, const results *expected, results *found,
                            results *jitted)
{
    const tl_options *options =
        TL_OPTIONS(.device = chosen->device, .threads = THREADS, .arch = chosen->arch,
                   .strict = graph->strict, .approximate = !graph->strict);
    bool external = graph->seed % 2;
    if (tl_aot(graph->cx, options, "model", ".",
               TL_AOT_OPTIONS(.external_weights = external, .unchecked_tensor_cores = true)))
        return tl_last_error();
    write_requests(graph);
    if (shell("%s" STRICT_C " -I. " HERE "/host.c libmodel.a %s" ONLY_LIBC " -o host",
              chosen->compiler, chosen->libraries))
        return "the host does not build";
    if (shell("%s ./host %d %s <requests >answers", chosen->runner, graph->run_count,
              external ? "model.weights" : "") ||
        !read_answers(graph, expected, found))
        return "the host failed";
    if (chosen->arch)
        return first_mismatch(graph, found, expected);
    return run_graph(graph, options, ALIGNED_START, jitted)
               ? first_changed_bit(graph, found, jitted)
               : "tl_compile failed";
}

static bool passes(const random_graph *graph, const results *expected)
{
    results found = {0}, jitted = {0};
    const char *fault = fault_in(graph, expected, &found, &jitted);
    if (fault)
        print_error("%s\n", fault);
    free_results(&found);
    free_results(&jitted);
    return !fault;
}

static void libraries_give_the_right_results(void **state)
{
    (void)state;
    assert_int_equal(check_seeds(seeds_to_try(chosen->seeds), SCALE, passes), 0);
}

int main(int argc, char **argv)
{
    for (int i = 0; argc == 2 && i < TL_COUNT(machines); i++)
        if (strcmp(argv[1], machines[i].name) == 0)
            chosen = &machines[i];
    if (!chosen)
        return 2;
    if (chosen->device == TL_DEVICE_CPU && !TENLO_WITH_LLVM) {
        puts("skipped: this build has no LLVM");
        return SKIPPED;
    }
    if (strcmp(chosen->name, "aarch64") == 0 && (!*AARCH64_CC || !*QEMU_AARCH64)) {
        puts("skipped: this needs TENLO_WITH_AARCH64 and qemu-user");
        return SKIPPED;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(libraries_give_the_right_results)};
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
