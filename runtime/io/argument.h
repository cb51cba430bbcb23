/* The FILE:KEY[slices].T part of a data argument. */
#ifndef TACIT_IO_ARGUMENT_H
#define TACIT_IO_ARGUMENT_H

#include "runtime/io/supply.h"

/* Where the path ends: at the end of the text, or at the colon before a key. */
const char *argument_path_end(Context *context, const char *source);
/* Fills in all but the variable. With no key, a file of several arrays gives the one called `name`. */
Supply argument_read(Context *context, DataFiles *files, const char *name, const char *source);

#endif
