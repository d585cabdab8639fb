/* Drives LLVM: the module, a short pass pipeline, the object file, and ORC. */
#include "codegen/llvm/jit.h"

#include "codegen/llvm/emitter.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <string.h>

/* Loops arrive tiled, vectorised and unrolled. What is left is to put private buffers in registers
 * and to hoist what does not change. */
static const char passes[] = "function(sroa,early-cse<memssa>,simplifycfg,loop-mssa(licm),"
                             "instcombine<no-verify-fixpoint>,adce)";

/* Without this, LLVM's generic AVX2 tuning turns each masked gather into branches. */
static const char features[] = "+fast-gather";

typedef struct compilation {
    tl_emitter emitter;
    const tl_llvm_unit *unit;
    tl_llvm_format format;
    LLVMTargetMachineRef machine;
    LLVMMemoryBufferRef buffer;
    char *text; /* LLVM's, until disposed of */
    tl_bytes result;
} compilation;

static void initialize_once(void)
{
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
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

/* For calls that return true on failure, and leave a message in c->text. */
static void check(compilation *c, LLVMBool failed)
{
    if (failed)
        tl_raise(&c->emitter.ir->arena, TL_ERR_INTERNAL, "LLVM: %s", c->text);
    LLVMDisposeMessage(c->text);
    c->text = NULL;
}

static void create_machine(compilation *c)
{
    LLVMModuleRef module = c->emitter.module;
    char *triple = LLVMGetDefaultTargetTriple();
    LLVMSetTarget(module, triple);
    LLVMDisposeMessage(triple);

    LLVMTargetRef target;
    check(c, LLVMGetTargetFromTriple(LLVMGetTarget(module), &target, &c->text));
    c->machine =
        LLVMCreateTargetMachine(target, LLVMGetTarget(module), c->unit->target->arch, features,
                                LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(c->machine);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);
}

static void keep(compilation *c, const char *bytes, size_t count)
{
    c->result =
        (tl_bytes){memcpy(tl_alloc(&c->emitter.ir->arena, count + 1, 1), bytes, count), count};
}

static void compile(void *state)
{
    compilation *c = state;
    LLVMModuleRef module = c->emitter.module;
    create_machine(c);
    for (int i = 0; i < c->unit->kernels.count; i++)
        tl_llvm_add_kernel(&c->emitter, c->unit->kernels.at[i], c->unit->names[i]);
    /* LLVM would abort on a malformed module. */
    check(c, LLVMVerifyModule(module, LLVMReturnStatusAction, &c->text));

    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    tl_status status = status_of(LLVMRunPasses(module, passes, c->machine, options));
    LLVMDisposePassBuilderOptions(options);
    tl_raise_if(&c->emitter.ir->arena, status);

    if (c->format == TL_LLVM_IR) {
        c->text = LLVMPrintModuleToString(module);
        keep(c, c->text, strlen(c->text));
        return;
    }
    LLVMCodeGenFileType type = c->format == TL_LLVM_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    check(c, LLVMTargetMachineEmitToMemoryBuffer(c->machine, module, type, &c->text, &c->buffer));
    keep(c, LLVMGetBufferStart(c->buffer), LLVMGetBufferSize(c->buffer));
}

tl_bytes tl_llvm_compile(tl_ir *ir, const tl_llvm_unit *unit, tl_llvm_format format)
{
    initialize();
    LLVMContextRef context = LLVMContextCreate();
    compilation c = {.emitter = {.ir = ir,
                                 .vector_bytes = unit->target->vector_bytes,
                                 .context = context,
                                 .module = LLVMModuleCreateWithNameInContext("tenlo", context),
                                 .builder = LLVMCreateBuilderInContext(context),
                                 .entry = LLVMCreateBuilderInContext(context)},
                     .unit = unit,
                     .format = format};
    tl_status status = tl_protect(&ir->arena, compile, &c);
    LLVMDisposeMessage(c.text);
    LLVMDisposeMemoryBuffer(c.buffer);
    LLVMDisposeBuilder(c.emitter.builder);
    LLVMDisposeBuilder(c.emitter.entry);
    LLVMDisposeModule(c.emitter.module);
    LLVMDisposeTargetMachine(c.machine);
    LLVMContextDispose(context);
    tl_raise_if(&ir->arena, status);
    return c.result;
}

/* ORC would print these. The lookup that follows fails as well, and says so. */
static void ignore_error(void *state, LLVMErrorRef error)
{
    (void)state;
    LLVMConsumeError(error);
}

void *tl_llvm_load(tl_arena *arena, tl_bytes object, const char *const *names, int count,
                   tl_function **functions)
{
    initialize();
    LLVMOrcLLJITRef jit;
    tl_raise_if(arena, status_of(LLVMOrcCreateLLJIT(&jit, NULL)));
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), ignore_error,
                                            NULL);

    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(object.at, object.count, "tenlo");
    tl_status status =
        status_of(LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), buffer));
    for (int i = 0; i < count && status == TL_OK; i++) {
        LLVMOrcExecutorAddress address = 0;
        status = status_of(LLVMOrcLLJITLookup(jit, &address, names[i]));
        functions[i] = (tl_function *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
    }
    if (status != TL_OK)
        tl_llvm_unload(jit);
    tl_raise_if(arena, status);
    return jit;
}

void tl_llvm_unload(void *loaded)
{
    LLVMErrorRef error = LLVMOrcDisposeLLJIT(loaded);
    if (error)
        LLVMConsumeError(error);
}
