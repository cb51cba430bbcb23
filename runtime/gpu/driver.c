/* The CUDA driver, by the versions of its functions that CUDA 11.4 and later all have. */
#include "runtime/gpu/cuda.h"
#include "runtime/io/library.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OUT_OF_MEMORY = 2, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, OLDEST_MAJOR = 7 };
enum { NON_BLOCKING = 1, CAPTURE_RELAXED = 2, SET_DEPENDENCIES = 1, INPUT_PTX = 1 };
enum { ERROR_LOG = 5, ERROR_LOG_SIZE = 6, BLOCK = 4 * WARP, TEXT_ROOM = 512 };

typedef void *Handle;

#define DRIVER(X)                                                                                            \
    X(cuInit, unsigned)                                                                                      \
    X(cuDriverGetVersion, int *)                                                                             \
    X(cuGetErrorString, int, const char **)                                                                  \
    X(cuDeviceGet, int *, int)                                                                               \
    X(cuDeviceGetName, char *, int, int)                                                                     \
    X(cuDeviceGetAttribute, int *, int, int)                                                                 \
    X(cuDevicePrimaryCtxRetain, Handle *, int)                                                               \
    X(cuCtxSetCurrent, Handle)                                                                               \
    X(cuMemGetInfo_v2, size_t *, size_t *)                                                                   \
    X(cuMemAlloc_v2, CardAddress *, size_t)                                                                  \
    X(cuMemFree_v2, CardAddress)                                                                             \
    X(cuMemHostAlloc, void **, size_t, unsigned)                                                             \
    X(cuMemFreeHost, void *)                                                                                 \
    X(cuMemsetD8_v2, CardAddress, unsigned char, size_t)                                                     \
    X(cuMemcpyHtoD_v2, CardAddress, const void *, size_t)                                                    \
    X(cuMemcpyAsync, CardAddress, CardAddress, size_t, Handle)                                               \
    X(cuLinkCreate_v2, unsigned, int *, void **, Handle *)                                                   \
    X(cuLinkAddData_v2, Handle, int, const void *, size_t, const char *, unsigned, int *, void **)           \
    X(cuLinkComplete, Handle, void **, size_t *)                                                             \
    X(cuLinkDestroy, Handle)                                                                                 \
    X(cuModuleLoadData, Handle *, const void *)                                                              \
    X(cuModuleUnload, Handle)                                                                                \
    X(cuModuleGetFunction, CardCode **, Handle, const char *)                                                \
    X(cuStreamCreate, Handle *, unsigned)                                                                    \
    X(cuStreamDestroy_v2, Handle)                                                                            \
    X(cuStreamSynchronize, Handle)                                                                           \
    X(cuStreamBeginCapture_v2, Handle, int)                                                                  \
    X(cuStreamEndCapture, Handle, Handle *)                                                                  \
    X(cuStreamGetCaptureInfo_v2, Handle, int *, uint64_t *, Handle *, const Handle **, size_t *)             \
    X(cuStreamUpdateCaptureDependencies, Handle, Handle *, size_t, unsigned)                                 \
    X(cuLaunchKernel, CardCode *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,      \
      Handle, void **, void **)                                                                              \
    X(cuLaunchHostFunc, Handle, void (*)(void *), void *)                                                    \
    X(cuGraphAddEmptyNode, Handle *, Handle, const Handle *, size_t)                                         \
    X(cuGraphInstantiateWithFlags, Handle *, Handle, unsigned long long)                                     \
    X(cuGraphLaunch, Handle, Handle)                                                                         \
    X(cuGraphDestroy, Handle)                                                                                \
    X(cuGraphExecDestroy, Handle)

static struct {
    DRIVER(LIBRARY_FUNCTION)
} cuda;

static struct {
    Handle context;
    char name[TEXT_ROOM / 2], target[TEXT_ROOM], absence[TEXT_ROOM], fault[TEXT_ROOM];
    atomic_bool spoilt;
} card;

/* Some calls wait for the whole card, which would break another thread's recording. */
static pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void cuda_fault(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&turn);
    if (!card.spoilt)
        (void)vsnprintf(card.fault, sizeof card.fault, format, arguments);
    card.spoilt = true;
    pthread_mutex_unlock(&turn);
    va_end(arguments);
}

static const char *describe(int status) {
    const char *text = NULL;
    cuda.cuGetErrorString(status, &text);
    return text ? text : "an unknown error";
}

static bool succeeded(int status, const char *function) {
    if (status)
        cuda_fault("%s: %s", function, describe(status));
    return !status;
}

#define CALL(function, ...) succeeded(cuda.function(__VA_ARGS__), #function)

static void enter(void) {
    pthread_mutex_lock(&turn);
    CALL(cuCtxSetCurrent, card.context);
}

static void leave(void) { pthread_mutex_unlock(&turn); }

/* Returns NULL, or why there is no card to use. */
static const char *find_card(void) {
    static const char *const names[] = {DRIVER(LIBRARY_FUNCTION_NAME) NULL};
    const char *fault = library_try("libcuda.so.1", names, &cuda);
    if (fault)
        return fault;
    int device = 0, major = 0, minor = 0, version = 0, status = cuda.cuInit(0);
    status = status ? status : cuda.cuDeviceGet(&device, 0);
    status = status ? status : cuda.cuDevicePrimaryCtxRetain(&card.context, device);
    if (status)
        return describe(status);
    cuda.cuDeviceGetName(card.name, sizeof card.name, device);
    cuda.cuDeviceGetAttribute(&major, CAPABILITY_MAJOR, device);
    cuda.cuDeviceGetAttribute(&minor, CAPABILITY_MINOR, device);
    cuda.cuDriverGetVersion(&version);
    (void)snprintf(card.target, sizeof card.target, "sm_%d%d driver %d", major, minor, version);
    return major < OLDEST_MAJOR ? "this one's compute capability is below 7.0" : NULL;
}

static void open_once(void) {
    const char *absence = find_card();
    (void)snprintf(card.absence, sizeof card.absence, "%s", absence ? absence : "");
}

void card_open(Context *context) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    if (!*card.absence)
        return;
    context_report(context, SEVERITY_ERROR, NOWHERE, "--device gpu needs an NVIDIA card and its driver (%s)",
                   card.absence)
        ->fix = "check `nvidia-smi`, or use --device cpu";
    context_abandon(context, STATUS_USAGE);
}

void card_check(Context *context) {
    if (card.spoilt)
        context_fail(context, STATUS_INPUT, NOWHERE, "the GPU cannot be used: %s", card.fault);
}

const char *card_name(void) { return card.name; }

const char *cuda_target(void) { return card.target; }

const char *cuda_home(void) {
    const char *home = getenv("CUDA_HOME");
    return home && *home ? home : "/usr/local/cuda";
}

double card_free_bytes(void) {
    size_t spare = 0, total = 0;
    enter();
    CALL(cuMemGetInfo_v2, &spare, &total);
    leave();
    return (double)spare;
}

CardAddress card_alloc(size_t bytes) {
    CardAddress address = 0;
    enter();
    int status = cuda.cuMemAlloc_v2(&address, MAX(bytes, 1));
    bool done = status != OUT_OF_MEMORY && succeeded(status, "cuMemAlloc") &&
                CALL(cuMemsetD8_v2, address, 0, bytes) && CALL(cuStreamSynchronize, NULL);
    leave();
    return done ? address : 0;
}

void card_free(CardAddress address) {
    enter();
    if (address)
        CALL(cuMemFree_v2, address);
    leave();
}

void *card_alloc_pinned(size_t bytes) {
    void *memory = NULL;
    enter();
    int status = cuda.cuMemHostAlloc(&memory, MAX(bytes, 1), 0);
    leave();
    return status ? NULL : memory;
}

void card_free_pinned(void *memory) {
    enter();
    if (memory)
        CALL(cuMemFreeHost, memory);
    leave();
}

/* The copy may return while its last part is still on the way. */
void card_upload(CardAddress to, const void *from, size_t bytes) {
    enter();
    if (CALL(cuMemcpyHtoD_v2, to, from, bytes))
        CALL(cuStreamSynchronize, NULL);
    leave();
}

/* It touches nothing on the card, so it need not wait its turn. */
void *cuda_assemble(const char *ptx, size_t *size) {
    char log[TEXT_ROOM / 2] = "";
    int options[] = {ERROR_LOG, ERROR_LOG_SIZE};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes a size in the place of a pointer
    void *values[] = {log, (void *)sizeof log}, *made = NULL, *copy = NULL;
    Handle link;
    if (!CALL(cuCtxSetCurrent, card.context) ||
        !CALL(cuLinkCreate_v2, COUNT_OF(options), options, values, &link))
        return NULL;
    int status = cuda.cuLinkAddData_v2(link, INPUT_PTX, ptx, strlen(ptx) + 1, "tacit", 0, NULL, NULL);
    status = status ? status : cuda.cuLinkComplete(link, &made, size);
    copy = status ? NULL : malloc(*size);
    if (copy)
        memcpy(copy, made, *size);
    else
        cuda_fault("its driver cannot compile the code: %s. %s", describe(status ? status : OUT_OF_MEMORY),
                   log);
    cuda.cuLinkDestroy(link);
    return copy;
}

void *cuda_load(const void *machine_code) {
    Handle module = NULL;
    enter();
    CALL(cuModuleLoadData, &module, machine_code);
    leave();
    return module;
}

void cuda_unload(void *module) {
    enter();
    if (module)
        CALL(cuModuleUnload, module);
    leave();
}

CardCode *cuda_find(void *module, const char *name) {
    CardCode *code = NULL;
    enter();
    CALL(cuModuleGetFunction, &code, module, name);
    leave();
    return code;
}

struct CardTape {
    Handle stream, graph;
    CardAddress scratch;
};

static void enqueue(const CardStep *step, Handle stream, CardAddress scratch) {
    if (step->action == CARD_KERNEL)
        CALL(cuLaunchKernel, step->kernel.code, (unsigned)((step->kernel.threads + BLOCK - 1) / BLOCK), 1, 1,
             BLOCK, 1, 1, 0, stream, (void *[]){step->kernel.arguments}, NULL);
    else if (step->action == CARD_COPY)
        CALL(cuMemcpyAsync, step->copy.to, step->copy.from, step->copy.bytes, stream);
    else if (step->action == CARD_HOST)
        CALL(cuLaunchHostFunc, stream, step->host.function, step->host.argument);
    else
        library_enqueue(step, stream, scratch);
}

/* The node of the graph that ends what was last added to the stream. */
static Handle last_node(Handle stream) {
    int state;
    Handle graph, joined = NULL;
    const Handle *ends = NULL;
    size_t count = 0;
    if (!CALL(cuStreamGetCaptureInfo_v2, stream, &state, NULL, &graph, &ends, &count) || count == 1)
        return count ? *ends : NULL;
    CALL(cuGraphAddEmptyNode, &joined, graph, ends, count);
    return joined;
}

/* Each step waits only for those that it names, so the card runs the others side by side. */
static void capture(CardTape *tape, const CardStep *steps, long count, const size_t *offsets, Handle *ends) {
    Handle graph = NULL, *awaited = ends + count;
    if (!CALL(cuStreamBeginCapture_v2, tape->stream, CAPTURE_RELAXED))
        return;
    for (long i = 0; i < count && !card.spoilt; i++) {
        for (long j = 0; j < steps[i].after.count; j++)
            awaited[j] = ends[steps[i].after.items[j]];
        CALL(cuStreamUpdateCaptureDependencies, tape->stream, awaited, (size_t)steps[i].after.count,
             SET_DEPENDENCIES);
        enqueue(&steps[i], tape->stream, tape->scratch + offsets[i]);
        ends[i] = last_node(tape->stream);
    }
    if (!CALL(cuStreamEndCapture, tape->stream, &graph))
        return;
    CALL(cuGraphInstantiateWithFlags, &tape->graph, graph, 0);
    CALL(cuGraphDestroy, graph);
}

CardTape *card_record(const CardStep *steps, long count) {
    enum { ALIGNMENT = 256 };
    CardTape *tape = calloc(1, sizeof *tape);
    size_t *offsets = calloc((size_t)count + 1, sizeof *offsets);
    Handle *ends = (Handle *)calloc(2 * (size_t)count + 1, sizeof *ends);
    enter();
    for (long i = 0; offsets && i < count && !card.spoilt; i++) {
        size_t bytes = steps[i].action >= CARD_PRODUCT ? library_prepare(&steps[i]) : 0;
        offsets[i + 1] = offsets[i] + (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    }
    if (!tape || !offsets || !ends || !(tape->scratch = card_alloc(offsets[count])))
        cuda_fault("there is not enough memory for its libraries");
    else if (!card.spoilt && CALL(cuStreamCreate, &tape->stream, NON_BLOCKING))
        capture(tape, steps, count, offsets, ends);
    leave();
    free(offsets);
    free((void *)ends);
    return tape;
}

bool card_play(const CardTape *tape) {
    return !card.spoilt && CALL(cuCtxSetCurrent, card.context) &&
           CALL(cuGraphLaunch, tape->graph, tape->stream) && CALL(cuStreamSynchronize, tape->stream);
}

void card_erase(CardTape *tape) {
    if (!tape)
        return;
    enter();
    if (tape->graph)
        CALL(cuGraphExecDestroy, tape->graph);
    if (tape->stream)
        CALL(cuStreamDestroy_v2, tape->stream);
    card_free(tape->scratch);
    leave();
    free(tape);
}
