/* A file for libzip to write in long runs. It writes 4 kB at a time by itself, which takes the system twice
 * as long. */
#ifndef TACIT_IO_ZIP_OUTPUT_H
#define TACIT_IO_ZIP_OUTPUT_H

#include "runtime/support/context.h"

#include <zip.h>

/* A new, empty archive, which replaces the file when it is closed; or NULL, with `error` set. */
zip_t *zip_output_create(Context *context, const char *path, zip_error_t *error);

#endif
