#include "compiler/jit/ptx.h"

#include "compiler/jit/cache.h"
#include "compiler/jit/stamp.h"
#include "compiler/jit/threads.h"
#include "runtime/gpu/cuda.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Every later card's driver takes this PTX. */
#define TRIPLE "nvptx64-nvidia-cuda"
#define PROCESSOR "sm_70"
#define FEATURES "+ptx70"
enum { FEWEST_IN_A_MODULE = 4, MOST_MODULES = 32 };

/* Every `step`th grid from `first`, to be compiled by one thread. */
typedef struct {
    int first, step;
    Value *values;
    LLVMMemoryBufferRef ptx;
    char *error;
    void *machine_code;
    size_t size;
} Module;

static void add_target(void) {
    jit_target();
    LLVMInitializeAllTargetInfos();
    LLVMInitializeAllTargets();
    LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmPrinters();
}

static LLVMTargetRef find_target(Context *context) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_target);
    LLVMTargetRef target = LLVMGetTargetFromName("nvptx64");
    if (!target)
        context_fail(context, STATUS_USAGE, NOWHERE, "--device gpu needs an LLVM that has the NVPTX target");
    return target;
}

static void dispose_module(void *resource) {
    Module *module = resource;
    if (module->ptx)
        LLVMDisposeMemoryBuffer(module->ptx);
    LLVMDisposeMessage(module->error);
    free(module->machine_code);
}

static Module *new_module(Context *context, Grids grids, int first, int step) {
    long room = 0;
    for (int i = first; i < grids.count; i += step)
        room = MAX(room, grids.at[i]->kernel.instructions.count * kernel_copies(&grids.at[i]->kernel, ~0U));
    Module *module = COPY(context, Module, (&(Module){first, step, .values = NEW(context, Value, room)}), 1);
    context_defer(context, dispose_module, module);
    return module;
}

/* LLVM would print a bad file's fault and exit. */
static void ignore_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *state) {
    (void)diagnostic, (void)state;
}

/* NVIDIA's maths library. Only the functions that are used are read, and none outlives its last call. */
static void link_maths(Module *module, const Writer *writer, const char *path) {
    LLVMMemoryBufferRef file;
    LLVMModuleRef maths;
    LLVMContextSetDiagnosticHandler(writer->llvm, ignore_diagnostic, NULL);
    if (LLVMCreateMemoryBufferWithContentsOfFile(path, &file, &module->error))
        return;
    bool failed = LLVMGetBitcodeModuleInContext2(writer->llvm, file, &maths);
    if (failed) { /* only a module that was read takes the buffer */
        LLVMDisposeMemoryBuffer(file);
    } else {
        LLVMSetTarget(maths, TRIPLE);
        LLVMSetDataLayout(maths, LLVMGetDataLayoutStr(writer->module));
        for (LLVMValueRef function = LLVMGetFirstFunction(maths); function;
             function = LLVMGetNextFunction(function))
            if (!LLVMIsDeclaration(function) && LLVMGetLinkage(function) == LLVMExternalLinkage)
                LLVMSetLinkage(function, LLVMLinkOnceODRLinkage);
        failed = LLVMLinkModules2(writer->module, maths);
    }
    if (failed)
        module->error = LLVMCreateMessage("it cannot read CUDA's libdevice");
}

static void optimise(Module *module, const Writer *writer, LLVMTargetMachineRef machine) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMPassBuilderOptionsSetLoopUnrolling(options, false); /* the driver does that */
    LLVMErrorRef error = LLVMRunPasses(writer->module, "default<O1>", machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error) {
        LLVMConsumeError(error);
        module->error = LLVMCreateMessage("it lacks the usual passes");
    }
}

/* `maths` is the path of libdevice, or NULL. */
static void write_module(Module *module, Grids grids, LLVMTargetRef target, const char *maths,
                         bool assembly) {
    LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
        target, TRIPLE, PROCESSOR, FEATURES, LLVMCodeGenLevelDefault, LLVMRelocDefault, LLVMCodeModelDefault);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    Writer writer = writer_open(TRIPLE);
    writer.card = true;
    LLVMSetModuleDataLayout(writer.module, layout);
    for (int i = module->first; i < grids.count; i += module->step)
        emit_grid(&writer, grids.at[i], i, module->values);
    if (maths)
        link_maths(module, &writer, maths);
    if (assembly && !module->error)
        optimise(module, &writer, machine);
    if (assembly && !module->error)
        LLVMTargetMachineEmitToMemoryBuffer(machine, writer.module, LLVMAssemblyFile, &module->error,
                                            &module->ptx);
    if (!assembly)
        module->ptx = writer_print(&writer);
    writer_close(&writer);
    LLVMDisposeTargetData(layout);
    LLVMDisposeTargetMachine(machine);
}

static void require_written(Context *context, const Module *module) {
    if (module->error)
        context_fail(context, STATUS_INPUT, NOWHERE, "LLVM cannot write code for the GPU: %s", module->error);
}

const char *ptx_print(Context *context, Grids grids, bool assembly) {
    Module *module = new_module(context, grids, 0, 1);
    write_module(module, grids, find_target(context), NULL, assembly);
    require_written(context, module);
    return context_format(context, "%.*s", (int)LLVMGetBufferSize(module->ptx),
                          LLVMGetBufferStart(module->ptx));
}

static int module_count(Grids grids) { return MAX(MIN(grids.count / FEWEST_IN_A_MODULE, MOST_MODULES), 1); }

static Blob compile_modules(Context *context, Grids grids, const char *maths) {
    LLVMTargetRef target = find_target(context);
    int count = module_count(grids);
    Module *modules[MOST_MODULES];
    Blob parts[MOST_MODULES];
    for (int i = 0; i < count; i++)
        modules[i] = new_module(context, grids, i, count);
#pragma omp parallel for schedule(dynamic) num_threads(context->threads)
    for (int i = 0; i < count; i++) {
        Module *module = modules[i];
        write_module(module, grids, target, maths, true);
        if (!module->error)
            module->machine_code = cuda_assemble(LLVMGetBufferStart(module->ptx), &module->size);
        parts[i] = (Blob){module->machine_code, module->size};
    }
    for (int i = 0; i < count; i++)
        require_written(context, modules[i]);
    card_check(context);
    return blobs_join(context, count, parts);
}

CardCode *const *ptx_compile(Context *context, Grids grids) {
    const char *maths = context_format(context, "%s/nvvm/libdevice/libdevice.10.bc", cuda_home());
    if (access(maths, R_OK) != 0)
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "--device gpu needs %s; set CUDA_HOME to the folder of the CUDA toolkit", maths);
    const char *path =
        cache_path(context, context_format(context, "%s %s %s %s\n%s", GENERATOR_STAMP,
                                           jit_target()->llvm_version, cuda_target(), maths, grids.listing));
    Blob rest = cache_read(context, path);
    if (!rest.bytes) {
        rest = compile_modules(context, grids, maths);
        cache_write(context, path, rest);
    }
    CardCode **code = NEW(context, CardCode *, grids.count);
    for (int first = 0, count = module_count(grids); first < count; first++) {
        Blob part = blobs_take(&rest);
        void *module = cuda_load(COPY(context, char, part.bytes, (long)part.size)); /* aligned */
        context_defer(context, cuda_unload, module);
        for (int i = first; module && i < grids.count; i += count)
            code[i] = cuda_find(module, context_format(context, KERNEL_NAME, i));
    }
    card_check(context);
    return code;
}
