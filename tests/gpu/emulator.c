/* A card made of this processor, linked in the place of the driver and of ptx.c, so that all else is tested
 * where there is no GPU. It runs the same LLVM IR, one thread after another.
 *
 * The threads go from the last to the first, so a shuffle finds the later threads' values already there. The
 * steps go as late as those that wait for them allow, so that a wait that is missing gives a wrong result. */
#include "compiler/jit/ptx.h"
#include "compiler/jit/threads.h"

#include <cblas.h>
#include <fftw3.h>
#include <lapacke.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/TargetMachine.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 2 * WARP, MOST_SHUFFLES = 10 * GRID_COPIES };

/* For the unit tests, which then compile for the card. */
__attribute__((constructor)) static void choose_card(void) { setenv("TACIT_TEST_GPU", "1", 1); }

void card_open(Context *context) { (void)context; }
void card_check(Context *context) { (void)context; }
const char *card_name(void) { return "emulated card"; }

double card_free_bytes(void) {
    const char *bytes = getenv("TACIT_TEST_GPU_BYTES");
    return bytes ? strtod(bytes, NULL) : 8e9;
}

static void *at(CardAddress address) { return (void *)address; } // NOLINT(performance-no-int-to-ptr)

CardAddress card_alloc(size_t bytes) { return (CardAddress)calloc(MAX(bytes, 1), 1); }
void card_free(CardAddress address) { free(at(address)); }
void *card_alloc_pinned(size_t bytes) { return calloc(bytes, 1); }
void card_free_pinned(void *memory) { free(memory); }
void card_upload(CardAddress to, const void *from, size_t bytes) { memcpy(at(to), from, bytes); }

static _Thread_local struct {
    int number, shuffles, offered[MOST_SHUFFLES][WARP];
} thread;

static int block_number(void) { return thread.number / BLOCK; }
static int block_size(void) { return BLOCK; }
static int thread_in_block(void) { return thread.number % BLOCK; }

static int shuffle_down(int mask, int value, int distance, int last) {
    (void)mask;
    int *offered = thread.offered[thread.shuffles++], lane = thread.number % WARP;
    offered[lane] = value;
    return lane + distance <= last ? offered[lane + distance] : value;
}

/* The card's own operations become the functions above, and libdevice becomes libm. */
static void redirect(const Writer *writer, LLVMValueRef function) {
    static const struct {
        const char *name;
        void (*stand_in)(void);
    } table[] = {{BLOCK_NUMBER, (void (*)(void))block_number},
                 {BLOCK_SIZE, (void (*)(void))block_size},
                 {THREAD_IN_BLOCK, (void (*)(void))thread_in_block},
                 {SHUFFLE_DOWN, (void (*)(void))shuffle_down}};
    size_t length;
    char name[NAME_ROOM] = "";
    const char *own = LLVMGetValueName2(function, &length);
    memcpy(name, own, MIN(length, sizeof name - 1));
    for (int i = 0; i < COUNT_OF(table); i++)
        if (strcmp(name, table[i].name) == 0)
            LLVMReplaceAllUsesWith(
                function, LLVMConstIntToPtr(emit_integer(writer, (long)table[i].stand_in), writer->pointer));
    if (strncmp(name, "__nv_", 5) == 0)
        LLVMSetValueName2(function, name + 5, length - 5);
}

/* A function that takes the address of the kernel's arguments. */
static void add_entry(const Writer *writer, const char *kernel_name, const char *name) {
    LLVMValueRef kernel = LLVMGetNamedFunction(writer->module, kernel_name);
    LLVMTypeRef pointer = writer->pointer;
    LLVMValueRef entry = LLVMAddFunction(
        writer->module, name, LLVMFunctionType(LLVMVoidTypeInContext(writer->llvm), &pointer, 1, false));
    LLVMSetFunctionCallConv(kernel, LLVMCCallConv);
    LLVMPositionBuilderAtEnd(writer->builder, LLVMAppendBasicBlockInContext(writer->llvm, entry, ""));
    LLVMValueRef arguments =
        LLVMBuildLoad2(writer->builder, LLVMTypeOf(LLVMGetParam(kernel, 0)), LLVMGetParam(entry, 0), "");
    LLVMBuildCall2(writer->builder, LLVMGlobalGetValueType(kernel), kernel, &arguments, 1, "");
    LLVMBuildRetVoid(writer->builder);
}

static LLVMMemoryBufferRef object_of(Context *context, Grids grids) {
    const Target *host = jit_target();
    Writer writer = writer_open(host->triple);
    writer.card = true;
    for (int i = 0; i < grids.count; i++) {
        emit_grid(&writer, grids.at[i], i,
                  NEW(context, Value, grids.at[i]->kernel.instructions.count * GRID_COPIES));
        add_entry(&writer, context_format(context, KERNEL_NAME, i), context_format(context, "entry%d", i));
    }
    LLVMVerifyModule(writer.module, LLVMAbortProcessAction, NULL);
    for (LLVMValueRef function = LLVMGetFirstFunction(writer.module); function;
         function = LLVMGetNextFunction(function))
        redirect(&writer, function);
    LLVMTargetRef target;
    LLVMMemoryBufferRef object = NULL;
    char *error = NULL;
    INVARIANT(context, !LLVMGetTargetFromTriple(host->triple, &target, &error));
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(target, host->triple, host->cpu, host->features, LLVMCodeGenLevelNone,
                                LLVMRelocPIC, LLVMCodeModelSmall);
    INVARIANT(context,
              !LLVMTargetMachineEmitToMemoryBuffer(machine, writer.module, LLVMObjectFile, &error, &object));
    LLVMDisposeTargetMachine(machine);
    writer_close(&writer);
    return object;
}

static void dispose_linker(void *linker) { LLVMConsumeError(LLVMOrcDisposeLLJIT(linker)); }

CardCode *const *ptx_compile(Context *context, Grids grids) {
    LLVMMemoryBufferRef object = object_of(context, grids);
    LLVMOrcLLJITRef linker;
    LLVMOrcDefinitionGeneratorRef process;
    INVARIANT(context, !LLVMOrcCreateLLJIT(&linker, NULL));
    context_defer(context, dispose_linker, linker);
    INVARIANT(context, !LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(&process, 0, NULL, NULL));
    LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(linker), process);
    INVARIANT(context, !LLVMOrcLLJITAddObjectFile(linker, LLVMOrcLLJITGetMainJITDylib(linker), object));
    CardCode **code = NEW(context, CardCode *, grids.count);
    for (int i = 0; i < grids.count; i++) {
        LLVMOrcExecutorAddress address;
        INVARIANT(context, !LLVMOrcLLJITLookup(linker, &address, context_format(context, "entry%d", i)));
        code[i] = at(address);
    }
    return code;
}

const char *ptx_print(Context *context, Grids grids, bool assembly) {
    (void)context, (void)assembly;
    return grids.listing;
}

static double get(const CardStep *step, CardAddress array, long cell) {
    return step->single ? ((float *)at(array))[cell] : ((double *)at(array))[cell];
}

static void set(const CardStep *step, CardAddress array, long cell, double value) {
    if (step->single)
        ((float *)at(array))[cell] = (float)value;
    else
        ((double *)at(array))[cell] = value;
}

static long cell_of(CardMatrix matrix, long batch, long row, long column) {
    return batch * matrix.batch_step + row * matrix.row_step + column * matrix.column_step;
}

static void multiply(const CardStep *step) {
    CardMatrix left = step->product.left, right = step->product.right, result = step->product.result;
    for (long b = 0; b < step->product.batch; b++)
        for (long i = 0; i < step->product.rows; i++)
            for (long j = 0; j < step->product.columns; j++) {
                double sum = 0;
                for (long k = 0; k < step->product.depth; k++)
                    sum += get(step, left.address, cell_of(left, b, i, k)) *
                           get(step, right.address, cell_of(right, b, k, j));
                set(step, result.address, cell_of(result, b, i, j), sum);
            }
}

static void transform(const CardStep *step) {
    int size = (int)step->fourier.size, batch = (int)step->fourier.batch;
    fftw_complex *numbers = fftw_alloc_complex((size_t)size * batch);
    for (long i = 0; i < 2L * size * batch; i++)
        ((double *)numbers)[i] = get(step, step->fourier.from, i);
    fftw_plan plan = fftw_plan_many_dft(1, &size, batch, numbers, NULL, 1, size, numbers, NULL, 1, size,
                                        step->fourier.inverse ? FFTW_BACKWARD : FFTW_FORWARD, FFTW_ESTIMATE);
    fftw_execute(plan);
    for (long i = 0; i < 2L * size * batch; i++)
        set(step, step->fourier.to, i, ((double *)numbers)[i]);
    fftw_destroy_plan(plan);
    fftw_free(numbers);
}

static void work_on_matrices(const CardStep *step) {
    long size = step->matrix.size, cells = size * size;
    for (long b = 0; b < step->matrix.batch; b++) {
        double *to =
            (double *)at(step->matrix.to) + b * (step->action == CARD_CHOLESKY ? cells + size : cells);
        if (step->action == CARD_CHOLESKY)
            to[cells] = LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'U', (int)size, to, (int)size);
        else
            cblas_dtrsm(CblasRowMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, (int)size,
                        (int)size, 1, (double *)at(step->matrix.from) + b * cells, (int)size, to, (int)size);
    }
}

static void launch(const CardStep *step) {
    void (*entry)(const int64_t *);
    memcpy((void *)&entry, (const void *)&step->kernel.code, sizeof entry);
    for (long i = (step->kernel.threads + BLOCK - 1) / BLOCK * BLOCK - 1; i >= 0; i--) {
        thread.number = (int)i;
        thread.shuffles = 0;
        entry(step->kernel.arguments);
    }
}

struct CardTape {
    const CardStep *steps;
    long count;
};

static void take_step(const CardTape *tape, long number, bool *taken) {
    const CardStep *step = &tape->steps[number];
    if (taken[number])
        return;
    taken[number] = true;
    for (long i = 0; i < step->after.count; i++)
        take_step(tape, step->after.items[i], taken);
    if (step->action == CARD_KERNEL)
        launch(step);
    else if (step->action == CARD_COPY)
        memcpy(at(step->copy.to), at(step->copy.from), step->copy.bytes);
    else if (step->action == CARD_HOST)
        step->host.function(step->host.argument);
    else
        (step->action == CARD_PRODUCT   ? multiply
         : step->action == CARD_FOURIER ? transform
                                        : work_on_matrices)(step);
}

CardTape *card_record(const CardStep *steps, long count) {
    CardTape *tape = malloc(sizeof *tape);
    if (tape)
        *tape = (CardTape){steps, count};
    return tape;
}

bool card_play(const CardTape *tape) {
    bool *taken = calloc((size_t)tape->count, sizeof *taken), played = taken != NULL;
    if (played)
        take_step(tape, tape->count - 1, taken);
    free(taken);
    return played;
}

void card_erase(CardTape *tape) { free(tape); }
