/* Compiles kernels to object files, on several threads, and links those into this process. */
#include "compiler/jit/cache.h"
#include "compiler/jit/emit.h"
#include "compiler/jit/stamp.h"

#include <llvm-c/LLJIT.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <sleef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CAUSE_BYTES = 256 };
enum { MAX_MODULES = 8, MODULE_WEIGHT = 300 /* the least that repays a thread and a module of its own */ };

/* SLEEF's functions are found by name at run time; this keeps the linker from dropping the library. */
__attribute__((used)) static void (*const sleef_anchor)(void) = (void (*)(void))Sleef_exp_u10;

static Target target;

static void find_target(void) {
    /* Kernels come strength-reduced and in a good order, and these passes take a third of the time. */
    static const char *const options[] = {"tacit", "-disable-lsr", "-enable-misched=0",
                                          "-enable-post-misched=0", "-disable-post-ra"};
    LLVMParseCommandLineOptions(COUNT_OF(options), options, "");
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    target = (Target){LLVM_VERSION_STRING,
                      LLVMGetDefaultTargetTriple(),
                      LLVMGetHostCPUName(),
                      LLVMGetHostCPUFeatures(),
                      2,
                      4,
                      ""};
    const char *wanted = getenv("TACIT_TARGET");
    bool avx2 = strstr(target.features, "+avx2") && strstr(target.features, "+fma");
    if (avx2 && wanted && strcmp(wanted, "avx2") == 0) {
        target.cpu = "x86-64-v3";
        target.features = "";
    }
    if (strstr(target.features, "+avx512f"))
        target = (Target){target.llvm_version, target.triple, target.cpu, target.features, 8, 32, "avx512f"};
    else if (avx2)
        target = (Target){target.llvm_version, target.triple, target.cpu, target.features, 4, 8, "avx2"};
}

const Target *jit_target(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_target);
    return &target;
}

typedef enum { PRODUCT_OBJECT, PRODUCT_ASSEMBLY, PRODUCT_IR } Product;

/* Some of the kernels, to be compiled by one thread. */
typedef struct {
    LIST(int) members;
    bool hot;
    long weight;
    Value *values;
    LLVMMemoryBufferRef product;
    char *error;
} Module;

/* Roughly its time to compile, in tens of microseconds. */
static long kernel_weight(const Kernel *kernel) {
    long size = 10 + kernel->instructions.count + 5L * kernel_copies(kernel, ~0U);
    return kernel->hot ? 3 * size : size;
}

static void dispose_module(void *resource) {
    Module *module = resource;
    if (module->product)
        LLVMDisposeMemoryBuffer(module->product);
    LLVMDisposeMessage(module->error);
}

typedef LIST(Module *) Modules;

/* Adds modules, at most `most`, for the kernels that are hot or for those that are not. Each kernel goes
 * to the one with least work so far. */
static void deal_kernels(Context *context, Kernels kernels, bool hot, int most, Modules *modules) {
    long weight = 0, room = 0;
    for (int i = 0; i < kernels.count; i++) {
        const Kernel *kernel = kernels.at[i];
        weight += kernel->hot == hot ? kernel_weight(kernel) : 0;
        room = MAX(room, kernel->argument_count + kernel->instructions.count * kernel_copies(kernel, ~0U));
    }
    long first = modules->count, count = MIN(most, 1 + weight / (2L * MODULE_WEIGHT));
    for (int i = 0; i < kernels.count; i++) {
        if (kernels.at[i]->hot != hot)
            continue;
        if (modules->count == first || modules->count < first + count) {
            Module module = {.hot = hot, .values = NEW(context, Value, room)};
            PUSH(context, *modules, COPY(context, Module, &module, 1));
            context_defer(context, dispose_module, modules->items[modules->count - 1]);
        }
        Module *lightest = modules->items[first];
        for (long j = first; j < modules->count; j++)
            lightest = modules->items[j]->weight < lightest->weight ? modules->items[j] : lightest;
        PUSH(context, lightest->members, i);
        lightest->weight += kernel_weight(kernels.at[i]);
    }
}

static void generate(Module *module, LLVMModuleRef code, Product product) {
    LLVMTargetRef architecture;
    if (LLVMGetTargetFromTriple(target.triple, &architecture, &module->error))
        return;
    LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
        architecture, target.triple, target.cpu, target.features,
        module->hot ? LLVMCodeGenLevelLess : LLVMCodeGenLevelNone, LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMTargetMachineEmitToMemoryBuffer(machine, code,
                                        product == PRODUCT_OBJECT ? LLVMObjectFile : LLVMAssemblyFile,
                                        &module->error, &module->product);
    LLVMDisposeTargetMachine(machine);
}

static void build_module(Module *module, Kernels kernels, Product product) {
    Writer writer = writer_open(target.triple);
    for (long i = 0; i < module->members.count; i++)
        emit_kernel(&writer, kernels.at[module->members.items[i]], module->members.items[i], module->values);
    if (product == PRODUCT_IR)
        module->product = writer_print(&writer);
    else
        generate(module, writer.module, product);
    writer_close(&writer);
}

static Blob module_product(Context *context, const Module *module) {
    if (module->error)
        context_fail(context, STATUS_BUG, NOWHERE, "LLVM cannot generate code: %s", module->error);
    return (Blob){LLVMGetBufferStart(module->product), LLVMGetBufferSize(module->product)};
}

static Modules build_modules(Context *context, Kernels kernels, Product product, int threads) {
    Modules modules = {0};
    deal_kernels(context, kernels, true, MIN(threads, MAX_MODULES), &modules);
    deal_kernels(context, kernels, false, MIN(threads, MAX_MODULES), &modules);
    long weight = 0;
    for (long i = 0; i < modules.count; i++)
        weight += modules.items[i]->weight;
    threads = (int)MIN(MIN(threads, MAX(modules.count, 1)), 1 + weight / MODULE_WEIGHT);
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (threads > 1)
    for (long i = 0; i < modules.count; i++)
        if (!deadline_cuts(&context->deadline))
            build_module(modules.items[i], kernels, product);
    if (context->deadline.cut && !context->deadline.sheltered)
        context_abandon(context, STATUS_STOPPED);
    return modules;
}

const char *jit_print(Context *context, Kernels kernels, bool assembly) {
    jit_target();
    Modules modules = build_modules(context, kernels, assembly ? PRODUCT_ASSEMBLY : PRODUCT_IR, 1);
    Text text = {0};
    for (long i = 0; i < modules.count; i++) {
        Blob part = module_product(context, modules.items[i]);
        text_append(context, &text, "%.*s", (int)part.size, part.bytes);
    }
    return text_string(&text);
}

static Blob compile_objects(Context *context, Kernels kernels) {
    Modules modules = build_modules(context, kernels, PRODUCT_OBJECT, context->threads);
    Blob *objects = NEW(context, Blob, modules.count);
    for (long i = 0; i < modules.count; i++)
        objects[i] = module_product(context, modules.items[i]);
    return blobs_join(context, modules.count, objects);
}

static void check(Context *context, LLVMErrorRef error) {
    if (!error)
        return;
    char *message = LLVMGetErrorMessage(error);
    context_report(context, SEVERITY_ERROR, NOWHERE, "LLVM cannot load the compiled code: %s", message);
    LLVMDisposeErrorMessage(message);
    context_abandon(context, STATUS_BUG);
}

static void dispose_linker(void *linker) { LLVMConsumeError(LLVMOrcDisposeLLJIT(linker)); }

static void define_symbols(Context *context, LLVMOrcLLJITRef linker) {
    LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(linker);
    LLVMOrcCSymbolMapPair symbols[OP_COUNT];
    size_t count = 0;
    for (Op op = OP_STOP; op < OP_COUNT; op++) {
        if (!op_is_call(op))
            continue;
        const char *name = context_format(context, SCALAR_PREFIX "%s", map_table[op].name);
        LLVMJITSymbolFlags flags = {LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable, 0};
        symbols[count++] = (LLVMOrcCSymbolMapPair){LLVMOrcLLJITMangleAndIntern(linker, name),
                                                   {(uintptr_t)map_table[op].scalar, flags}};
    }
    LLVMOrcMaterializationUnitRef unit = LLVMOrcAbsoluteSymbols(symbols, count);
    LLVMErrorRef error = LLVMOrcJITDylibDefine(library, unit);
    if (error)
        LLVMOrcDisposeMaterializationUnit(unit);
    check(context, error);
    LLVMOrcDefinitionGeneratorRef process;
    check(context, LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(
                       &process, LLVMOrcLLJITGetGlobalPrefix(linker), NULL, NULL));
    LLVMOrcJITDylibAddGenerator(library, process);
}

/* The session would print the cause of a failed lookup, which the lookup's own error leaves out. */
static void keep_cause(void *cause, LLVMErrorRef error) {
    char *message = LLVMGetErrorMessage(error);
    (void)snprintf(cause, CAUSE_BYTES, "%s", message);
    LLVMDisposeErrorMessage(message);
}

static void link_objects(Context *context, Blob objects, int count, KernelCode *code) {
    LLVMOrcLLJITRef linker;
    char *cause = NEW(context, char, CAUSE_BYTES);
    check(context, LLVMOrcCreateLLJIT(&linker, NULL));
    context_defer(context, dispose_linker, linker);
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(linker), keep_cause, cause);
    define_symbols(context, linker);
    while (objects.size) {
        Blob part = blobs_take(&objects);
        LLVMMemoryBufferRef object = LLVMCreateMemoryBufferWithMemoryRangeCopy(part.bytes, part.size, "");
        check(context, LLVMOrcLLJITAddObjectFile(linker, LLVMOrcLLJITGetMainJITDylib(linker), object));
    }
    for (int i = 0; i < count; i++) {
        LLVMOrcExecutorAddress address;
        LLVMErrorRef error = LLVMOrcLLJITLookup(linker, &address, context_format(context, KERNEL_NAME, i));
        if (error && *cause)
            context_report(context, SEVERITY_NOTE, NOWHERE, "%s", cause);
        check(context, error);
        code[i] = (KernelCode)address; // NOLINT(performance-no-int-to-ptr): LLVM gives addresses as integers
    }
}

const KernelCode *jit_compile(Context *context, Kernels kernels) {
    KernelCode *code = NEW(context, KernelCode, kernels.count);
    if (kernels.count == 0)
        return code;
    jit_target();
    const char *path = cache_path(context, context_format(context, "%s %s %s %s %s\n%s", GENERATOR_STAMP,
                                                          target.llvm_version, target.triple, target.cpu,
                                                          target.features, kernels.listing));
    Blob objects = cache_read(context, path);
    if (!objects.bytes) {
        objects = compile_objects(context, kernels);
        cache_write(context, path, objects);
    }
    link_objects(context, objects, kernels.count, code);
    return code;
}
