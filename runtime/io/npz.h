/* NumPy's .npz archives, for Tacit's own files. The same arrays always give the same bytes.
 *
 * A file that cannot be read or written is a failure with STATUS_INPUT. */
#ifndef TACIT_IO_NPZ_H
#define TACIT_IO_NPZ_H

#include "runtime/io/view.h"
#include "runtime/support/array.h"
#include "runtime/support/context.h"

typedef struct NpzWriter NpzWriter;

NpzWriter *npz_create(Context *context, const char *path);
/* For a file that will be moved: messages call it `name`. */
NpzWriter *npz_create_as(Context *context, const char *path, const char *name);
/* As float64. The values are not copied, and must stay as they are until `npz_finish`. */
void npz_add_reals(NpzWriter *writer, const char *name, const Array *array);
/* As int64; the values are whole numbers. */
void npz_add_integers(NpzWriter *writer, const char *name, const Array *array);
/* The first cells of a store of numbers, in their own type, which are not copied either. */
void npz_add_store(NpzWriter *writer, const char *name, const Array *shape, const Store *store);
/* As a vector of unicode strings, from UTF-8. */
void npz_add_strings(NpzWriter *writer, const char *name, const char *const *strings, long count);
/* The archive's comment, which is left out if it is over the 64 KB that the format allows. */
void npz_set_comment(NpzWriter *writer, const char *comment);
/* Nothing is at the paths until this returns. Large archives are written side by side. */
void npz_finish_all(int count, NpzWriter *const *writers);
static inline void npz_finish(NpzWriter *writer) { npz_finish_all(1, &writer); }

typedef struct NpzReader NpzReader;

NpzReader *npz_open(Context *context, const char *path);
/* "" if there is none. */
const char *npz_comment(const NpzReader *reader);
long npz_count(const NpzReader *reader);
/* Without ".npy", in the order of the archive. */
const char *npz_name(const NpzReader *reader, long index);
/* Of an array once it is unpacked. */
double npz_bytes(const NpzReader *reader, long index);
/* An array of any numeric type. `data` is NULL if none has exactly that name. */
Array npz_read_numbers(NpzReader *reader, const char *name);
/* An array of strings, flattened, as UTF-8; NULL if none has exactly that name. */
const char **npz_read_strings(NpzReader *reader, const char *name, long *count);

#endif
