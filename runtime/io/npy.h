/* NumPy's format for one array, alone in a file or inside an archive. Nothing is ever unpickled. */
#ifndef TACIT_IO_NPY_H
#define TACIT_IO_NPY_H

#include "runtime/io/view.h"

typedef struct {
    const char *name;
    long unread; /* bytes */
    /* Reads exactly that many of the next bytes, or fails. */
    void (*read)(void *state, void *into, long bytes);
    void *state;
    int descriptor; /* of a file that ends with the array, and may be mapped; else -1 */
    long file_bytes;
} NpyStream;

const Store *npy_read(Context *context, NpyStream *stream);
/* What comes before the cells. `type` is such as "f8" or "U12", in this machine's byte order. */
char *npy_header(Context *context, const char *type, int rank, const long *shape, long *bytes);

#endif
