/* Drives LLVM: modules, a short pass pipeline, object files, and ORC. */
#include "codegen/llvm/jit.h"

#include "codegen/llvm/emitter.h"
#include "codegen/llvm/room.h"
#include "ir/core/walk.h"
#include "support/cpu.h"
#include "support/fork.h"
#include "support/integer.h"
#include "support/threads.h"

#include <gnu/lib-names.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Loops arrive tiled, vectorised and unrolled. What is left is to put private buffers in registers
 * and to hoist what does not change. */
static const char passes[] =
    "function(lower-expect,sroa,early-cse<memssa>,simplifycfg,loop-mssa(licm),"
    "instcombine<no-verify-fixpoint>,adce)";

static const struct {
    const char *triple, *features;
    const char *cpu; /* NULL where LLVM knows the target by its level */
} families[] = {
    /* LLVM's generic AVX2 tuning would turn each masked gather into branches. */
    [TL_FAMILY_X86_64] = {"x86_64-pc-linux-gnu", "+fast-gather", NULL},
    [TL_FAMILY_AARCH64] = {"aarch64-unknown-linux-gnu", "+neon", "generic"},
};

/* What no level includes. */
static const struct {
    tl_cpu_feature feature;
    const char *name;
} extensions[] = {{TL_CPU_X86_BF16, "avx512bf16"},
                  {TL_CPU_X86_VNNI, "avx512vnni"},
                  {TL_CPU_X86_AVX_VNNI, "avxvnni"},
                  {TL_CPU_ARM_DOT, "dotprod"}};

/* Each module costs about as much as a few dozen nodes do, so small kernels share one. */
enum { NODES_PER_MODULE = 600 };

/* Generous guesses at what LLVM takes to compile a node, and to link a byte of an object. */
enum { BYTES_PER_NODE = 16 << 10, BYTES_PER_LINKED_BYTE = 16 };

/* What the threads share. The lock guards the rest of it, and the IR with its arena. */
typedef struct compilation {
    tl_ir *ir;
    const tl_llvm_unit *unit;
    tl_llvm_format format;

    pthread_mutex_t lock;
    const int *order;  /* of the kernels */
    const int *starts; /* module m has those from starts[m] up to but excluding starts[m + 1] */
    int module_count, next_module;
    tl_bytes *results;
    tl_status status; /* of the first failure */
    char message[TL_MESSAGE_CAPACITY];
} compilation;

/* One module on its way through one thread. */
typedef struct part {
    compilation *whole;
    int which;
    tl_emitter emitter;
    LLVMMemoryBufferRef output;
} part;

static void initialize_once(void)
{
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
#ifdef TENLO_LLVM_HAS_AARCH64
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
#endif
}

static void initialize(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialize_once);
}

static tl_status status_of(LLVMErrorRef error)
{
    if (!error)
        return TL_OK;
    char *message = LLVMGetErrorMessage(error);
    tl_fail(TL_ERR_INTERNAL, "LLVM: %s", message);
    LLVMDisposeErrorMessage(message);
    return TL_ERR_INTERNAL;
}

/* For calls that return true on failure, and may leave a message. */
static tl_status status_after(LLVMBool failed, char **message)
{
    tl_status status = failed ? tl_fail(TL_ERR_INTERNAL, "LLVM: %s", *message) : TL_OK;
    LLVMDisposeMessage(*message);
    *message = NULL;
    return status;
}

static tl_status create_machine(const tl_target *ours, LLVMTargetMachineRef *machine)
{
    const char *triple = families[ours->family].triple, *cpu = families[ours->family].cpu;
    char level[32], features[128];
    snprintf(level, sizeof level, "%.*s", (int)strcspn(ours->arch, "+"), ours->arch);
    int length = snprintf(features, sizeof features, "%s", families[ours->family].features);
    for (int i = 0; i < TL_COUNT(extensions); i++)
        if (ours->needs & extensions[i].feature)
            length +=
                snprintf(features + length, sizeof features - length, ",+%s", extensions[i].name);
    LLVMTargetRef target;
    if (LLVMGetTargetFromTriple(triple, &target, NULL))
        return tl_fail(TL_ERR_UNSUPPORTED, "this build of LLVM cannot generate %s code",
                       ours->arch);
    *machine = LLVMCreateTargetMachine(target, triple, cpu ? cpu : level, features,
                                       LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    return TL_OK;
}

/* ---- One module ---- */

static void open_module(part *p, LLVMTargetMachineRef machine)
{
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiscardValueNames(context, p->whole->format == TL_LLVM_OBJECT);
    p->emitter = (tl_emitter){.ir = p->whole->ir,
                              .target = p->whole->unit->target,
                              .context = context,
                              .module = LLVMModuleCreateWithNameInContext("tenlo", context),
                              .builder = LLVMCreateBuilderInContext(context),
                              .entry = LLVMCreateBuilderInContext(context)};
    char *triple = LLVMGetTargetMachineTriple(machine);
    LLVMSetTarget(p->emitter.module, triple);
    LLVMDisposeMessage(triple);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetModuleDataLayout(p->emitter.module, layout);
    LLVMDisposeTargetData(layout);
}

static void close_module(part *p)
{
    LLVMDisposeMemoryBuffer(p->output);
    LLVMDisposeBuilder(p->emitter.builder);
    LLVMDisposeBuilder(p->emitter.entry);
    LLVMDisposeModule(p->emitter.module);
    LLVMContextDispose(p->emitter.context);
}

static void add_kernels(void *state)
{
    part *p = state;
    const compilation *c = p->whole;
    for (int i = c->starts[p->which]; i < c->starts[p->which + 1]; i++)
        tl_llvm_add_kernel(&p->emitter, c->unit->kernels.at[c->order[i]],
                           c->unit->names[c->order[i]]);
    tl_map_release(&c->ir->arena, &p->emitter.values);
    TL_VEC_RELEASE(&c->ir->arena, &p->emitter.defined);
}

/* The slow step, which touches nothing that is shared. */
static tl_status optimize_and_emit(part *p, LLVMTargetMachineRef machine)
{
    LLVMModuleRef module = p->emitter.module;
    char *message = NULL;
    /* LLVM would abort on a malformed module. */
    tl_status status =
        status_after(LLVMVerifyModule(module, LLVMReturnStatusAction, &message), &message);
    if (status != TL_OK)
        return status;

    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    status = status_of(LLVMRunPasses(module, passes, machine, options));
    LLVMDisposePassBuilderOptions(options);
    if (status != TL_OK)
        return status;

    if (p->whole->format == TL_LLVM_IR) {
        char *text = LLVMPrintModuleToString(module);
        p->output = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "tenlo");
        LLVMDisposeMessage(text);
        return TL_OK;
    }
    LLVMCodeGenFileType type =
        p->whole->format == TL_LLVM_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    return status_after(
        LLVMTargetMachineEmitToMemoryBuffer(machine, module, type, &message, &p->output), &message);
}

static void keep_output(void *state)
{
    part *p = state;
    size_t count = LLVMGetBufferSize(p->output);
    char *copy = tl_alloc(&p->whole->ir->arena, count + 1, 1);
    p->whole->results[p->which] =
        (tl_bytes){memcpy(copy, LLVMGetBufferStart(p->output), count), count};
}

static tl_status with_ir(part *p, void (*step)(void *))
{
    pthread_mutex_lock(&p->whole->lock);
    tl_status status = tl_protect(&p->whole->ir->arena, step, p);
    pthread_mutex_unlock(&p->whole->lock);
    return status;
}

static tl_status compile_module(compilation *c, int which, LLVMTargetMachineRef machine)
{
    part p = {.whole = c, .which = which};
    open_module(&p, machine);
    tl_status status = with_ir(&p, add_kernels);
    if (status == TL_OK)
        status = optimize_and_emit(&p, machine);
    if (status == TL_OK)
        status = with_ir(&p, keep_output);
    close_module(&p);
    return status;
}

/* ---- All modules ---- */

/* Records how the thread's last step went. Returns -1 if there is nothing more to do. */
static int take_module(compilation *c, tl_status last)
{
    pthread_mutex_lock(&c->lock);
    if (last != TL_OK && c->status == TL_OK) {
        c->status = last;
        snprintf(c->message, sizeof c->message, "%s", tl_last_error());
    }
    int which = c->status == TL_OK && c->next_module < c->module_count ? c->next_module++ : -1;
    pthread_mutex_unlock(&c->lock);
    return which;
}

static void compile_modules(void *state)
{
    compilation *c = state;
    LLVMTargetMachineRef machine = NULL;
    tl_hold_forks();
    initialize();
    tl_status status = create_machine(c->unit->target, &machine);
    for (int which; (which = take_module(c, status)) >= 0;)
        status = compile_module(c, which, machine);
    LLVMDisposeTargetMachine(machine);
    tl_allow_forks();
}

static tl_pieces run(compilation *c, int threads, int64_t largest_module_nodes)
{
    c->results = TL_NEW(&c->ir->arena, tl_bytes, c->module_count);
    threads = tl_llvm_find_room(&c->ir->arena, (int)tl_max64(tl_min64(threads, c->module_count), 1),
                                (size_t)largest_module_nodes * BYTES_PER_NODE);
    pthread_mutex_init(&c->lock, NULL);
    tl_on_threads(c->unit->pool, threads, compile_modules, c);
    pthread_mutex_destroy(&c->lock);
    if (c->status != TL_OK)
        tl_raise(&c->ir->arena, c->status, "%s", c->message);
    return (tl_pieces){c->results, c->module_count, c->module_count};
}

static int count_nodes(tl_ir *ir, tl_node *kernel)
{
    tl_nodes nodes = tl_ir_postorder(ir, kernel, NULL, NULL);
    int count = nodes.count;
    TL_VEC_RELEASE(&ir->arena, &nodes);
    return count;
}

tl_bytes tl_llvm_compile(tl_ir *ir, const tl_llvm_unit *unit, tl_llvm_format format)
{
    int count = unit->kernels.count, *order = TL_NEW(&ir->arena, int, count);
    int64_t nodes = 0;
    for (int i = 0; i < count; i++) {
        order[i] = i;
        nodes += count_nodes(ir, unit->kernels.at[i]);
    }
    compilation c = {
        ir, unit, format, .order = order, .starts = (int[]){0, count}, .module_count = 1};
    return run(&c, 1, nodes).at[0];
}

typedef struct sized_kernel {
    int which, nodes;
} sized_kernel;

static int largest_first(const void *first, const void *second)
{
    const sized_kernel *a = first, *b = second;
    return a->nodes != b->nodes ? b->nodes - a->nodes : a->which - b->which;
}

tl_pieces tl_llvm_compile_apart(tl_ir *ir, const tl_llvm_unit *unit, int threads)
{
    int count = unit->kernels.count;
    sized_kernel *kernels = TL_NEW(&ir->arena, sized_kernel, count);
    for (int i = 0; i < count; i++)
        kernels[i] = (sized_kernel){i, count_nodes(ir, unit->kernels.at[i])};
    qsort(kernels, (size_t)count, sizeof *kernels, largest_first);

    int *order = TL_NEW(&ir->arena, int, count), *starts = TL_NEW(&ir->arena, int, count + 1);
    compilation c = {ir, unit, TL_LLVM_OBJECT, .order = order, .starts = starts};
    for (int i = 0, nodes = 0; i < count; i++) {
        order[i] = kernels[i].which;
        nodes += kernels[i].nodes;
        if (nodes >= NODES_PER_MODULE || i == count - 1) {
            starts[++c.module_count] = i + 1;
            nodes = 0;
        }
    }
    return run(&c, threads, count ? kernels[0].nodes + NODES_PER_MODULE : 0);
}

/* ---- Loading ---- */

/* ORC would print these. The lookup that follows fails as well, and says so. */
static void ignore_error(void *state, LLVMErrorRef error)
{
    (void)state;
    LLVMConsumeError(error);
}

/* ORC looks among the process's global symbols, which lack libm's if only a library that was loaded
 * with RTLD_LOCAL links it. */
static tl_status add_libm(LLVMOrcLLJITRef jit)
{
    LLVMOrcDefinitionGeneratorRef libm;
    tl_status status = status_of(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(
        &libm, LIBM_SO, LLVMOrcLLJITGetGlobalPrefix(jit), NULL, NULL));
    if (status == TL_OK)
        LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(jit), libm);
    return status;
}

static tl_status link_objects(LLVMOrcLLJITRef jit, tl_pieces objects, const char *const *names,
                              int count, tl_function **functions)
{
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), ignore_error,
                                            NULL);
    tl_status status = add_libm(jit);
    for (int i = 0; i < objects.count && status == TL_OK; i++) {
        LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
            objects.at[i].at, objects.at[i].count, "tenlo");
        status =
            status_of(LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), buffer));
    }
    for (int i = 0; i < count && status == TL_OK; i++) {
        LLVMOrcExecutorAddress address = 0;
        status = status_of(LLVMOrcLLJITLookup(jit, &address, names[i]));
        functions[i] = (tl_function *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
    }
    return status;
}

void *tl_llvm_load(tl_arena *arena, tl_pieces objects, const char *const *names, int count,
                   tl_function **functions)
{
    tl_llvm_find_room(arena, 1, tl_pieces_size(&objects) * BYTES_PER_LINKED_BYTE);
    LLVMOrcLLJITRef jit = NULL;
    tl_hold_forks();
    initialize();
    tl_status status = status_of(LLVMOrcCreateLLJIT(&jit, NULL));
    if (status == TL_OK)
        status = link_objects(jit, objects, names, count, functions);
    tl_allow_forks();
    if (status != TL_OK && jit)
        tl_llvm_unload(jit);
    tl_raise_if(arena, status);
    return jit;
}

void tl_llvm_unload(void *loaded)
{
    tl_hold_forks();
    LLVMErrorRef error = LLVMOrcDisposeLLJIT(loaded);
    if (error)
        LLVMConsumeError(error);
    tl_allow_forks();
}

tl_function *tl_llvm_landmark(void)
{
    return (tl_function *)LLVMContextCreate;
}
