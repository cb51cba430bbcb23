#include "runtime/support/context.h"

#include "runtime/support/memory.h"

#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Under the address sanitizer, whatever part of a block has not been handed out is poisoned, and a gap keeps
 * neighbours apart. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GAP = 1 };
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes)
enum { GAP = 0 };
#endif

enum { ALIGNMENT = 64, SMALL_LIMIT = 1 << 13, SMALL_BLOCK = 1 << 17, HUGE_PAGE = 1 << 21 };
/* Small blocks may pass the limit by this much, so that a refusal can still be written. */
enum { SMALL_GRACE = 1 << 23 };

typedef struct Block {
    struct Block *next;
    const void *whole; /* the one allocation that fills this block, if it is a large one */
    size_t bytes;
} Block;

typedef struct Cleanup {
    struct Cleanup *next;
    void (*run)(void *);
    void *resource;
} Cleanup;

static char *aligned(char *memory, size_t alignment) {
    return memory + (-(uintptr_t)memory & (alignment - 1));
}

Context *context_create(int threads) {
    Context *context = calloc(1, sizeof *context);
    if (context)
        context->threads = MAX(threads, 1);
    return context;
}

Context *context_create_for(const Context *whole, int threads) {
    Context *context = context_create(threads);
    if (context)
        context->deadline = whole->deadline;
    return context;
}

static void free_block(Block *block) {
    memory_return(block->bytes);
    free(block);
}

void context_destroy(Context *context) {
    if (!context)
        return;
    for (Cleanup *cleanup = context->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->run(cleanup->resource);
    for (Block *block = context->blocks, *next; block; block = next) {
        next = block->next;
        free_block(block);
    }
    free(context);
}

static _Noreturn void refuse_bytes(Context *context, double bytes) {
    context_fail(context, STATUS_INPUT, NOWHERE,
                 "out of memory: an array of %.3g GB is needed, and %.3g GB are left of the %.3g GB that can "
                 "be used",
                 bytes / 1e9, memory_left() / 1e9, memory_limit() / 1e9);
}

static char *new_block(Context *context, size_t bytes, bool large) {
    bool claimed = memory_claim(bytes, large ? 0 : SMALL_GRACE);
    Block *block = claimed ? calloc(1, sizeof *block + bytes + (size_t)2 * ALIGNMENT) : NULL;
    if (!block && claimed)
        memory_return(bytes);
    if (!block && large)
        refuse_bytes(context, (double)bytes);
    if (!block) /* too little is left even to write a message */
        context_abandon(context, STATUS_INPUT);
    ASAN_POISON_MEMORY_REGION(block + 1, bytes + (size_t)2 * ALIGNMENT);
    char *memory = aligned((char *)(block + 1), ALIGNMENT);
    Block **link = &context->blocks;
    while (!large && *link &&
           (*link)->whole) /* large ones come first, so that releasing searches only them */
        link = &(*link)->next;
    *block = (Block){*link, large ? memory : NULL, bytes};
    *link = block;
    if (bytes >= (size_t)2 * HUGE_PAGE) /* page faults would cost more than filling the array */
        madvise(aligned(memory, HUGE_PAGE), (bytes - HUGE_PAGE) & ~(size_t)(HUGE_PAGE - 1), MADV_HUGEPAGE);
    return memory;
}

static char *carve(Context *context, size_t bytes) {
    if (context->spare_bytes < bytes + ALIGNMENT) {
        context->spare = new_block(context, SMALL_BLOCK, false);
        context->spare_bytes = SMALL_BLOCK;
    }
    char *memory = aligned(context->spare + GAP, bytes >= ALIGNMENT ? ALIGNMENT : _Alignof(max_align_t));
    context->spare_bytes -= (size_t)(memory + bytes - context->spare);
    context->spare = memory + bytes;
    return memory;
}

void *context_alloc(Context *context, long count, size_t size) {
    double wanted = (double)count * (double)size;
    if (count < 0 || (wanted > SMALL_LIMIT && wanted > memory_limit()))
        refuse_bytes(context, wanted);
    size_t bytes = (size_t)count * size;
    if (bytes > SMALL_LIMIT)
        context_poll(context);
    char *memory = bytes > SMALL_LIMIT ? new_block(context, bytes, true) : carve(context, bytes);
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

void *context_copy(Context *context, const void *from, long count, size_t size) {
    void *to = context_alloc(context, count, size);
    return count ? memcpy(to, from, (size_t)count * size) : to;
}

void *context_grow(Context *context, void *items, long *capacity, size_t size) {
    long larger = MAX(2 * *capacity, 8);
    void *moved = context_alloc(context, larger, size);
    if (*capacity)
        memcpy(moved, items, (size_t)*capacity * size);
    if ((size_t)*capacity * size > SMALL_LIMIT)
        context_release(context, items);
    *capacity = larger;
    return moved;
}

typedef struct {
    void *pages; /* or NULL */
    size_t bytes, used;
} Mapping;

static void unmap(void *resource) {
    Mapping *mapping = resource;
    if (mapping->pages)
        munmap(mapping->pages, mapping->bytes);
    memory_return(mapping->used);
    *mapping = (Mapping){0};
}

void *context_map(Context *context, size_t bytes, size_t used) {
    Mapping *mapping = NEW(context, Mapping, 1);
    context_defer(context, unmap, mapping);
    context->mapped = true;
    if (!memory_claim(used, 0))
        refuse_bytes(context, (double)used);
    mapping->used = used;
    void *pages =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        refuse_bytes(context, (double)bytes);
    *mapping = (Mapping){pages, bytes, used};
    return pages;
}

void context_release(Context *context, const void *memory) {
    for (const Cleanup *cleanup = context->cleanups; context->mapped && cleanup; cleanup = cleanup->next)
        if (cleanup->run == unmap && ((const Mapping *)cleanup->resource)->pages == memory)
            unmap(cleanup->resource);
    for (Block **link = &context->blocks; memory && *link && (*link)->whole; link = &(*link)->next)
        if ((*link)->whole == memory) {
            Block *block = *link;
            *link = block->next;
            free_block(block);
            return;
        }
}

void context_defer(Context *context, void (*cleanup)(void *), void *resource) {
    Cleanup *entry = NEW(context, Cleanup, 1);
    *entry = (Cleanup){context->cleanups, cleanup, resource};
    context->cleanups = entry;
}

char *context_vformat(Context *context, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    char brief[128]; /* most texts fit, and are then formatted only once */
    long length = vsnprintf(brief, sizeof brief, format, again);
    va_end(again);
    if (length >= 0 && length < (long)sizeof brief)
        return COPY(context, char, brief, length + 1);
    char *text = NEW(context, char, length + 1);
    (void)vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *context_format(Context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = context_vformat(context, format, arguments);
    va_end(arguments);
    return text;
}

Message *context_report(Context *context, Severity severity, Location location, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = context_vformat(context, format, arguments);
    va_end(arguments);
    PUSH(context, context->messages, (Message){severity, location, text, NULL});
    return &context->messages.items[context->messages.count - 1];
}

void context_fail(Context *context, Status status, Location location, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = context_vformat(context, format, arguments);
    va_end(arguments);
    context_report(context, SEVERITY_ERROR, location, "%s", text);
    context_abandon(context, status);
}

void context_abandon(Context *context, Status status) {
    if (!context->handler) /* every way into the library is inside an attempt */
        abort();
    context->status = status;
    longjmp(*context->handler, 1);
}

Status context_attempt(Context *context, void (*body)(void *), void *argument) {
    jmp_buf handler;
    jmp_buf *outer = context->handler;
    int outer_level = context->level;
    context->handler = &handler;
    context->level = omp_get_level();
    if (setjmp(handler) == 0) {
        body(argument);
        context->status = STATUS_OK;
    }
    context->handler = outer;
    context->level = outer_level;
    return context->status;
}

bool context_excuse(Context *context, Status status, long first, const char *loss) {
    if ((status != STATUS_INPUT && status != STATUS_NUMERICAL) || deadline_reason(&context->deadline))
        return false;
    for (Message *message = context->messages.items + first;
         message < context->messages.items + context->messages.count; message++)
        if (message->severity == SEVERITY_ERROR) {
            message->severity = SEVERITY_WARNING;
            message->text = context_format(context, "%s, as %s", loss, message->text);
        }
    return true;
}

void context_poll(Context *context) {
    if (deadline_cuts(&context->deadline) && !context->deadline.sheltered && context->handler &&
        context->level == omp_get_level())
        context_abandon(context, STATUS_STOPPED);
}

void context_shelter(Context *context) {
    context_poll(context);
    context->deadline.sheltered = true;
}

void context_end_search(Context *context) {
    Deadline *deadline = &context->deadline;
    context_poll(context);
    if (!deadline->saves && !deadline->sheltered)
        return;
    deadline->sheltered = true;
    deadline->saves = deadline->cut = false;
    deadline->search_late = MAX(deadline_lateness(deadline), 0);
}

bool context_try(Context *context, double grace, void (*body)(void *), void *argument) {
    Deadline *deadline = &context->deadline;
    if (!deadline->sheltered) {
        body(argument);
        return true;
    }
    deadline->grace = deadline->search_late + grace;
    if (deadline_lateness(deadline) >= deadline->grace)
        return false;
    long messages = context->messages.count;
    bool saves = deadline->saves;
    deadline->holds = true;
    deadline->sheltered = deadline->saves = deadline->cut = false;
    Status status = context_attempt(context, body, argument);
    bool excusable = (status == STATUS_INPUT || status == STATUS_NUMERICAL) && deadline_reason(deadline);
    bool cut = deadline->cut || status == STATUS_STOPPED || excusable;
    deadline->sheltered = true;
    deadline->saves = saves;
    deadline->cut = false;
    if (cut)
        context->messages.count = MIN(messages, context->messages.count);
    else if (status != STATUS_OK)
        context_abandon(context, status);
    return !cut;
}
