#include "runtime/ranks/pages.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_BYTES = 1 << 22 };

static bool is_huge(const Context *context, long count, size_t size) {
    return context->ranks && (double)count * (double)size >= HUGE_BYTES;
}

/* One more page follows, as the end of any array may be read past. */
static char *reserve(Context *context, size_t bytes, size_t used) {
    return context_map(context, bytes + (size_t)sysconf(_SC_PAGESIZE), used);
}

void *pages_for_share(Context *context, long count, size_t size) {
    if (!is_huge(context, count, size))
        return context_alloc(context, count, size);
    return reserve(context, (size_t)count * size, (size_t)count * size / (size_t)ranks_count(context->ranks));
}

static char *map_file(Context *context, int descriptor, long offset, size_t bytes, int protection) {
    char *memory = reserve(context, bytes, 0);
    if (mmap(memory, bytes, protection, MAP_SHARED | MAP_FIXED, descriptor, offset) != MAP_FAILED)
        return memory;
    context_release(context, memory);
    return NULL;
}

static void close_descriptor(void *descriptor) { close(*(int *)descriptor); }

void *pages_on_disk(Context *context, long count, size_t size) {
    return (is_huge(context, count, size) ? pages_in_file : context_alloc)(context, count, size);
}

/* The space is taken now, as a full disk would otherwise be a crash at some later write. */
void *pages_in_file(Context *context, long count, size_t size) {
    const char *folder = getenv("TMPDIR");
    char *path = context_format(context, "%s/tacit-XXXXXX", folder ? folder : P_tmpdir);
    int *descriptor = COPY(context, int, &(int){-1}, 1);
    context_defer(context, close_descriptor, descriptor);
    *descriptor = mkostemp(path, O_CLOEXEC);
    size_t bytes = (size_t)count * size;
    bool made = *descriptor >= 0 && unlink(path) == 0 && posix_fallocate(*descriptor, 0, (off_t)bytes) == 0;
    void *memory = made ? map_file(context, *descriptor, 0, bytes, PROT_READ | PROT_WRITE) : NULL;
    close_descriptor(descriptor);
    *descriptor = -1;
    return memory ? memory : context_alloc(context, count, size);
}

const void *pages_of_file(Context *context, int descriptor, long offset, long bytes) {
    long before = offset % sysconf(_SC_PAGESIZE);
    if (!is_huge(context, bytes, 1) || offset % (long)_Alignof(max_align_t))
        return NULL;
    const char *memory = map_file(context, descriptor, offset - before, (size_t)(before + bytes), PROT_READ);
    return memory ? memory + before : NULL;
}
