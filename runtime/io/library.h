/* Libraries that are loaded only when a file needs them, since loading takes longer than a small fit. */
#ifndef TACIT_IO_LIBRARY_H
#define TACIT_IO_LIBRARY_H

#include "runtime/io/file.h"

/* Applied to a list of symbols, these make a struct of pointers and the names to fill it from. A header may
 * define a symbol as a macro for its latest version, which is why the name is expanded first. */
#define LIBRARY_POINTER(symbol) __typeof__(symbol) *(symbol);
#define LIBRARY_NAME(symbol) LIBRARY_QUOTE(symbol),
#define LIBRARY_QUOTE(symbol) #symbol

/* `names` ends with NULL. The library stays loaded. Returns NULL, or else what went wrong. */
const char *library_try(const char *library, const char *const *names, void *pointers);
/* The same, for a file that cannot be read without it. */
void library_load(const DataFile *file, const char *library, const char *const *names, void *pointers);
/* A path by which a library opens the very file that is open here. */
const char *library_path(const DataFile *file);

#endif
