/* An entry is a checksum of its name and its contents, then those contents. */
#include "compiler/jit/cache.h"

#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DIGEST = SHA256_DIGEST_SIZE, ENTRY_LIMIT = 1 << 26 };

static void digest(const char *text, Blob blob, uint8_t *sum) {
    struct sha256_ctx state;
    sha256_init(&state);
    sha256_update(&state, strlen(text), (const uint8_t *)text);
    sha256_update(&state, blob.size, (const uint8_t *)blob.bytes);
    sha256_digest(&state, DIGEST, sum);
}

char *cache_path(Context *context, const char *key) {
    uint8_t sum[DIGEST];
    char name[BASE16_ENCODE_LENGTH(DIGEST) + 1] = {0};
    digest(key, (Blob){"", 0}, sum);
    base16_encode_update(name, DIGEST, sum);
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && cache[0] == '/')
        return context_format(context, "%s/tacit/%s", cache, name);
    return home && home[0] == '/' ? context_format(context, "%s/.cache/tacit/%s", home, name) : NULL;
}

Blob cache_read(Context *context, const char *path) {
    struct stat status;
    /* An entry is code to run, so only the user's own will do. */
    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
        status.st_size <= DIGEST || status.st_size > ENTRY_LIMIT)
        return (Blob){0};
    char *bytes = NEW(context, char, status.st_size);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return (Blob){0};
    bool whole = read(file, bytes, (size_t)status.st_size) == status.st_size;
    close(file);
    Blob blob = {bytes + DIGEST, (size_t)status.st_size - DIGEST};
    uint8_t sum[DIGEST];
    digest(strrchr(path, '/'), blob, sum);
    return whole && memcmp(sum, bytes, DIGEST) == 0 ? blob : (Blob){0};
}

static void make_parents(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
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
}
