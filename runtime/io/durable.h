/* Putting files on the disk, so that a crash cannot leave a name with neither its old contents nor its new.
 * These return false with errno set. A file system that cannot sync is taken at its word. */
#ifndef TACIT_IO_DURABLE_H
#define TACIT_IO_DURABLE_H

#include <stdbool.h>

/* A file, or a folder and all that lies below it. */
bool durable_sync_tree(const char *path);
/* The names in one folder. */
bool durable_sync_folder(const char *path);
/* The names in the folder that holds `path`. */
bool durable_sync_name(const char *path);
/* Renames a file. If that replaces another, the new one is on the disk first. */
bool durable_rename(const char *staged, const char *path);

#endif
