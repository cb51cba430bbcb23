#include "runtime/io/durable.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { OPEN_FOLDERS = 16 };

static bool sync_path(const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno == EACCES; /* a folder may be writable and not readable */
    bool synced = fsync(file) == 0 || errno == EINVAL || errno == ENOTSUP;
    int cause = errno;
    close(file);
    errno = cause;
    return synced;
}

static int begin_writing(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)walk;
    int file = type == FTW_F ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file >= 0) {
        sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
        close(file);
    }
    return 0;
}

static int await_writing(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)walk;
    return type == FTW_SL || sync_path(path) ? 0 : -1;
}

/* All the writes are begun before any is awaited, so that one commit of the journal serves them all. */
bool durable_sync_tree(const char *path) {
    nftw(path, begin_writing, OPEN_FOLDERS, FTW_PHYS);
    return nftw(path, await_writing, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0;
}

bool durable_sync_folder(const char *path) { return sync_path(path); }

bool durable_sync_name(const char *path) {
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", path);
    return sync_path(dirname(copy));
}

bool durable_rename(const char *staged, const char *path) {
    if (access(path, F_OK) != 0)
        return rename(staged, path) == 0;
    return sync_path(staged) && rename(staged, path) == 0 && durable_sync_name(path);
}
