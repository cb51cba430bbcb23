/* An entry is a checksum of its name and its contents, then those contents. */
#include "compiler/jit/cache.h"

#include "runtime/support/digest.h"

#include <dirent.h>
#include <fcntl.h>
#include <nettle/base16.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DIGEST = SHA256_DIGEST_SIZE,
    NAME_LENGTH = BASE16_ENCODE_LENGTH(DIGEST),
    ENTRY_LIMIT = 1 << 26,
    CACHE_LIMIT = 1 << 27
};

static void digest(const char *text, Blob blob, uint8_t *sum) {
    struct sha256_ctx state;
    sha256_init(&state);
    sha256_update(&state, strlen(text), (const uint8_t *)text);
    sha256_update(&state, blob.size, (const uint8_t *)blob.bytes);
    digest_finish(&state, sum);
}

char *cache_path(Context *context, const char *key) {
    uint8_t sum[DIGEST];
    char name[NAME_LENGTH + 1] = {0};
    digest(key, (Blob){"", 0}, sum);
    base16_encode_update(name, DIGEST, sum);
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && cache[0] == '/')
        return context_format(context, "%s/tacit/%s", cache, name);
    return home && home[0] == '/' ? context_format(context, "%s/.cache/tacit/%s", home, name) : NULL;
}

typedef struct {
    Context *context;
    int file;
    Blob contents;
} Reading;

/* An entry is code to run, so only the user's own will do. The open file is asked, as a name can be swapped.
 */
static void read_own(void *argument) {
    Reading *reading = argument;
    struct stat status;
    if (fstat(reading->file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
        status.st_mode & (S_IWGRP | S_IWOTH) || status.st_size <= DIGEST || status.st_size > ENTRY_LIMIT)
        return;
    char *bytes = NEW(reading->context, char, status.st_size);
    if (read(reading->file, bytes, (size_t)status.st_size) == status.st_size)
        reading->contents = (Blob){bytes, (size_t)status.st_size};
    futimens(reading->file, NULL); /* its last use, which pruning goes by */
}

Blob cache_read(Context *context, const char *path) {
    Reading reading = {context, path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1, {0}};
    if (reading.file < 0)
        return (Blob){0};
    Status status = context_attempt(context, read_own, &reading);
    close(reading.file);
    if (status != STATUS_OK)
        context_abandon(context, status);
    if (!reading.contents.bytes)
        return (Blob){0};
    Blob blob = {reading.contents.bytes + DIGEST, reading.contents.size - DIGEST};
    uint8_t sum[DIGEST];
    digest(strrchr(path, '/'), blob, sum);
    return memcmp(sum, reading.contents.bytes, DIGEST) == 0 ? blob : (Blob){0};
}

static void make_parents(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

typedef struct {
    const char *name;
    long bytes, used;
} StoredEntry;

static int latest_first(const void *left, const void *right) {
    const StoredEntry *a = left, *b = right;
    return (a->used < b->used) - (a->used > b->used);
}

static void close_folder(void *folder) { closedir(folder); }

void cache_prune(Context *context, const char *path, long limit) {
    DIR *folder = opendir(context_format(context, "%.*s", (int)(strrchr(path, '/') - path), path));
    if (!folder)
        return;
    context_defer(context, close_folder, folder);
    int descriptor = dirfd(folder);
    if (descriptor < 0)
        return;
    LIST(StoredEntry) entries = {0};
    struct stat status;
    for (const struct dirent *file; (file = readdir(folder));)
        if (strspn(file->d_name, "0123456789abcdef") == NAME_LENGTH &&
            fstatat(descriptor, file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            PUSH(context, entries,
                 (StoredEntry){context_format(context, "%s", file->d_name), status.st_size, status.st_mtime});
    if (entries.count)
        qsort(entries.items, (size_t)entries.count, sizeof *entries.items, latest_first);
    for (long i = 0; i < entries.count; i++)
        if ((limit -= entries.items[i].bytes) < 0)
            unlinkat(descriptor, entries.items[i].name, 0);
}

void cache_write(Context *context, const char *path, Blob blob) {
    if (!path)
        return;
    uint8_t sum[DIGEST];
    digest(strrchr(path, '/'), blob, sum);
    char *draft = context_format(context, "%s.XXXXXX", path);
    make_parents(draft);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return;
    bool whole =
        write(file, sum, DIGEST) == DIGEST && write(file, blob.bytes, blob.size) == (ssize_t)blob.size;
    if (close(file) != 0 || !whole || rename(draft, path) != 0)
        unlink(draft);
    if (sum[0] < UINT8_MAX / 32) /* listing the folder takes longer than a small program does to compile */
        cache_prune(context, path, CACHE_LIMIT);
}

Blob blobs_join(Context *context, long count, const Blob *parts) {
    size_t size = 0;
    for (long i = 0; i < count; i++)
        size += sizeof size + parts[i].size;
    char *bytes = NEW(context, char, (long)size), *next = bytes;
    for (long i = 0; i < count; i++)
        next = mempcpy(mempcpy(next, &parts[i].size, sizeof size), parts[i].bytes, parts[i].size);
    return (Blob){bytes, size};
}

Blob blobs_take(Blob *joined) {
    Blob part = {joined->bytes + sizeof part.size, 0};
    memcpy(&part.size, joined->bytes, sizeof part.size);
    *joined = (Blob){part.bytes + part.size, joined->size - sizeof part.size - part.size};
    return part;
}
