/* Libraries for CPUs other than this one, run in an emulator and compared with the interpreter.
 *
 *     aot_target_test ARCH */
#include "tests/aot/harness.h"
#include "tests/aot/samples.h"
#include "tests/common/trial.h"

#include "ir/target/target.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct emulator {
    const char *missing; /* the reason to skip, or NULL */
    const char *compiler;
    const char *before, *after; /* a CPU's name, in the command that runs the host once */
} emulator;

static const emulator bochs = {sizeof BOCHS > 1 ? NULL : "bochs, bochs-term and vgabios",
                               CC " -static", HERE "/bochs/run.sh " CC " " BOCHS, ""};
static const emulator qemu = {
    sizeof AARCH64_CC > 1 && sizeof QEMU_AARCH64 > 1 ? NULL : "TENLO_WITH_AARCH64 and qemu-user",
    AARCH64_CC, QEMU_AARCH64 " -L " SYSROOT " -cpu", "./host 1 <requests"};
static const emulator none = {NULL, CC, "", "./host 1 <requests"};

typedef struct machine {
    const char *arch;
    const emulator *emulator;
    const char *cpu, *lesser_cpu;
    /* A pattern for an instruction that the library must hold. NULL leaves those samples out. */
    const char *instructions[OPERAND_KINDS];
} machine;

static const machine machines[] = {
    {"x86-64-v4",
     &bochs,
     "tigerlake",
     "corei7_haswell_4770",
     {"vfmadd.*zmm", "vpmadd(wd|ubsw).*zmm", "vpmaddwd.*zmm"}},
    {"x86-64-v4+vnni",
     &bochs,
     "tigerlake",
     "corei7_skylake_x",
     {"vfmadd.*zmm", "vpdpbusd.*zmm", "vpdpwssd.*zmm"}},
    /* Neither Bochs 2.7 nor QEMU 7.2 has a CPU with AVX-VNNI. */
    {"x86-64-v3+vnni", &none, "", NULL, {NULL, "vex. vpdpbusd.*ymm", "vex. vpdpwssd.*ymm"}},
    {"aarch64", &qemu, "cortex-a53", NULL, {NULL, "mla.*4s", "mla.*4s"}},
    {"aarch64+dotprod", &qemu, "cortex-a76", "cortex-a53", {NULL, "\\<sdot\\>", "mla.*4s"}},
};

static const machine *chosen;

/* Leaves the library, the host and its requests in the folder. Returns what the interpreter gives
 * for those, which the caller frees. */
static void *prepare(const sample *s, tl_port *output)
{
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", s->build(cx));
    tl_program *program = NULL;
    if (tl_aot(cx, TL_OPTIONS(.arch = chosen->arch, .threads = 2), "model", ".", NULL) ||
        tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program))
        fail_msg("%s", tl_last_error());
    tl_context_free(cx);
    SUCCEEDS("%s" STRICT_C " -I. " HERE "/host.c libmodel.a -lm -pthread -o host",
             chosen->emulator->compiler);

    const int64_t symbols[] = {SYMBOL_SIZE};
    void *inputs[2] = {0};
    FILE *file = fopen("requests", "wb");
    fwrite(symbols, sizeof *symbols, (size_t)tl_program_symbol_count(program), file);
    for (int i = 0; i < tl_program_input_count(program); i++) {
        tl_port port;
        assert_int_equal(tl_program_input(program, i, symbols, &port), TL_OK);
        inputs[i] = draw_elements(port.dtype, port.bytes, (uint64_t)i);
        fwrite(inputs[i], 1, port.bytes, file);
    }
    fclose(file);

    assert_int_equal(tl_program_output(program, 0, symbols, output), TL_OK);
    void *expected = malloc(output->bytes);
    assert_int_equal(tl_run_with(program, (const void *const *)inputs, &expected,
                                 TL_RUN_OPTIONS(.symbols = symbols)),
                     TL_OK);
    for (int i = 0; i < TL_COUNT(inputs); i++)
        free(inputs[i]);
    tl_program_free(program);
    return expected;
}

static int run_host(const char *cpu)
{
    return shell("%s %s %s >answers 2>said", chosen->emulator->before, cpu,
                 chosen->emulator->after);
}

static void assert_close(const float *found, const float *expected, size_t count)
{
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmaxf(largest, fabsf(expected[i]));
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(found[i] - expected[i]) <= 1e-5f * largest))
            fail_msg("element %zu is %.9g, and should be %.9g", i, found[i], expected[i]);
}

/* Not in the host, where glibc has vector code of its own. */
static void assert_instruction(const sample *s)
{
    const char *instruction = chosen->instructions[s->operands];
    if (shell("\"$(%s -print-prog-name=objdump)\" -d libmodel.a >code && grep -qE '%s' code",
              chosen->emulator->compiler, instruction))
        fail_msg("the library has no instruction like %s", instruction);
}

static void holds_its_instruction(void **state)
{
    tl_port output;
    free(prepare(*state, &output));
    assert_instruction(*state);
}

static void agrees_with_the_interpreter(void **state)
{
    const sample *s = *state;
    tl_port output;
    void *expected = prepare(s, &output), *found = malloc(output.bytes + 1);
    assert_instruction(s);
    if (run_host(chosen->cpu)) {
        shell("cat said >&2");
        fail_msg("the host failed");
    }
    FILE *file = fopen("answers", "rb");
    assert_int_equal(fread(found, 1, output.bytes + 1, file), output.bytes);
    fclose(file);
    if (s->operands == FLOATS)
        assert_close(found, expected, output.bytes / sizeof(float));
    else
        assert_memory_equal(found, expected, output.bytes);
    free(found);
    free(expected);
}

static void a_lesser_cpu_gets_an_error(void **state)
{
    tl_port output;
    free(prepare(*state, &output));
    assert_int_equal(run_host(chosen->lesser_cpu), 1);
    SUCCEEDS("test ! -s answers && grep -qF 'model was compiled for %s, and this CPU lacks some of "
             "those instructions' said || ! cat said",
             chosen->arch);
}

static bool can_run(void)
{
    tl_target target;
    return chosen->emulator != &none ||
           (tl_target_named(chosen->arch, &target) && tl_target_runs_here(&target));
}

static struct CMUnitTest test_of(const char *name, CMUnitTestFunction function, const sample *s)
{
    return (struct CMUnitTest){name, function, enter_scratch, leave_scratch, (void *)s};
}

int main(int argc, char **argv)
{
    for (int i = 0; argc == 2 && i < TL_COUNT(machines); i++)
        if (strcmp(argv[1], machines[i].arch) == 0)
            chosen = &machines[i];
    if (!chosen)
        return 2;
    const char *missing = TENLO_WITH_LLVM ? chosen->emulator->missing : "a build with LLVM";
    if (missing) {
        printf("skipped: running code for %s needs %s\n", chosen->arch, missing);
        return SKIPPED;
    }
    CMUnitTestFunction check = agrees_with_the_interpreter;
    if (!can_run()) {
        printf("skipped: this CPU cannot run code for %s, so it is only disassembled\n",
               chosen->arch);
        check = holds_its_instruction;
    }
    struct CMUnitTest tests[SAMPLE_COUNT + 1];
    size_t count = 0;
    for (const sample *s = samples; s < samples + SAMPLE_COUNT; s++)
        if (chosen->instructions[s->operands])
            tests[count++] = test_of(s->name, check, s);
    if (chosen->lesser_cpu)
        tests[count++] = test_of("a_lesser_cpu_gets_an_error", a_lesser_cpu_gets_an_error,
                                 &samples[SAMPLE_COUNT - 1]);
    return _cmocka_run_group_tests(chosen->arch, tests, count, NULL, NULL);
}
