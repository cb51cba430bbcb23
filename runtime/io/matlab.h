/* What the readers of MATLAB's formats share. A struct's fields are named `variable.field`, and the elements
 * of a struct array or a cell array are joined into one array. */
#ifndef TACIT_IO_MATLAB_H
#define TACIT_IO_MATLAB_H

#include "runtime/io/cell.h"
#include "runtime/io/file.h"

enum { MATLAB_DEEPEST = 32 };

/* Version 7.3 is HDF5 behind a header. */
void matlab_open_hdf5(DataFile *file);
/* Fails unless the sizes in an older file agree; or, given a variable, unless its checksum holds. */
void matlab_check(const DataFile *file, const char *wanted);

_Noreturn void matlab_refuse_object(const DataFile *file, const char *key);
Encoder *matlab_encoder(Context *context);
/* The strings in the rows of a column-major matrix of UTF-16 units; or of UTF-8 bytes, without an encoder. */
const Store *matlab_strings(Context *context, const Store *units, Encoder *encoder);

#endif
