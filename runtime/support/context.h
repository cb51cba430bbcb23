/* The context: memory, messages and failure for one call into the library.
 *
 * Everything allocated from a context lives until it is released or the context is destroyed, so a
 * failure can leave by one jump and leak nothing. A context belongs to one thread: inside a parallel
 * region, allocate beforehand and never fail, or give each thread a context of its own. */
#ifndef TACIT_SUPPORT_CONTEXT_H
#define TACIT_SUPPORT_CONTEXT_H

#include "runtime/support/deadline.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#define PRINTF_LIKE(format_at, first) __attribute__((format(printf, format_at, first)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* The first four are the program's exit statuses. The last is the deadline's, and has no message. */
typedef enum { STATUS_OK, STATUS_INPUT, STATUS_USAGE, STATUS_NUMERICAL, STATUS_BUG, STATUS_STOPPED } Status;

typedef struct {
    const char *path;
    const char *text;
    long length;
    bool library; /* part of stdlib/, not of the user's model */
} Source;

/* A span of bytes in a model's text. A NULL source means no place. */
typedef struct {
    const Source *source;
    int begin, end;
} Location;

#define NOWHERE ((Location){0})

typedef enum { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE } Severity;

typedef struct {
    Severity severity;
    Location location;
    const char *text;
    const char *fix; /* a likely remedy, or NULL */
} Message;

/* A growing array in a context; zero-initialise it. */
#define LIST(type)                                                                                           \
    struct {                                                                                                 \
        type *items;                                                                                         \
        long count, capacity;                                                                                \
    }

/* The value must not itself push to the same list. */
#define PUSH(context, list, ...)                                                                             \
    do {                                                                                                     \
        if ((list).count == (list).capacity)                                                                 \
            (list).items = context_grow(context, (list).items, &(list).capacity, sizeof *(list).items);      \
        (list).items[(list).count] = (__VA_ARGS__);                                                          \
        (list).count++;                                                                                      \
    } while (0)

#define NEW(context, type, count) ((type *)context_alloc(context, count, sizeof(type)))
#define COPY(context, type, from, count) ((type *)context_copy(context, from, count, sizeof(type)))

typedef struct Context {
    LIST(Message) messages;
    int threads;         /* at least 1 */
    struct Ranks *ranks; /* that are in step with this process here; or NULL */
    struct Block *blocks;
    struct Cleanup *cleanups;
    bool mapped; /* some of the cleanups are of `context_map` */
    char *spare;
    size_t spare_bytes;
    jmp_buf *handler;
    int level; /* of parallel regions around the handler */
    Status status;
    Deadline deadline;
} Context;

/* Returns NULL when memory has run out. */
Context *context_create(int threads);
/* For a piece of another context's work, with its deadline. */
Context *context_create_for(const Context *whole, int threads);
void context_destroy(Context *context);

/* Zeroed memory. Requests of 64 bytes or more are aligned to 64, and 64 bytes past the end of any
 * request may be read, so that the last vector of an array can be loaded whole. */
void *context_alloc(Context *context, long count, size_t size);
void *context_copy(Context *context, const void *from, long count, size_t size);
void *context_grow(Context *context, void *items, long *capacity, size_t size);
/* Zeroed pages that take memory only once they are touched, of which about `used` bytes will be. */
void *context_map(Context *context, size_t bytes, size_t used);
/* Returns a large allocation to the system early. Small ones and NULL are left alone. */
void context_release(Context *context, const void *memory);
/* Calls `cleanup(resource)` when the context is destroyed, latest first. */
void context_defer(Context *context, void (*cleanup)(void *), void *resource);

char *context_format(Context *context, const char *format, ...) PRINTF_LIKE(2, 3);
char *context_vformat(Context *context, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* Records a message and carries on. The result, whose `fix` may be set, is valid until the next one. */
Message *context_report(Context *context, Severity severity, Location location, const char *format, ...)
    PRINTF_LIKE(4, 5);
/* Records an error and leaves the innermost `context_attempt`. */
_Noreturn void context_fail(Context *context, Status status, Location location, const char *format, ...)
    PRINTF_LIKE(4, 5);
/* Leaves the innermost `context_attempt`, the errors having been reported already. */
_Noreturn void context_abandon(Context *context, Status status);
Status context_attempt(Context *context, void (*body)(void *), void *argument);
/* After an attempt that failed on its input or numerically, and not at a stop, makes the errors from `first`
 * on into warnings that say what is lost by them. Returns whether it did. */
bool context_excuse(Context *context, Status status, long first, const char *loss);

/* Fails with STATUS_STOPPED if the deadline cuts this work, unless that would leave a parallel region. Every
 * large allocation polls, and so does every new node of a graph. */
void context_poll(Context *context);
/* Polls one last time, before work that must be finished. */
void context_shelter(Context *context);
/* After a search: polls, and shelters a fit that is to be saved. */
void context_end_search(Context *context);
/* Work that a sheltered fit can do without, which is cut `grace` seconds after the stop or after the search,
 * whichever was later. Returns false, and drops its messages, if it was cut or failed after the stop. Without
 * a shelter it just runs. */
bool context_try(Context *context, double grace, void (*body)(void *), void *argument);

/* A broken invariant is our fault, and reads differently from a user's mistake. */
#define INVARIANT(context, condition)                                                                        \
    ((condition) ? (void)0                                                                                   \
                 : context_fail(context, STATUS_BUG, NOWHERE, "a bug in Tacit: %s:%d expects %s", __FILE__,  \
                                __LINE__, #condition))

#endif
