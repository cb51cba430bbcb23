/* The files of stdlib/, built into the program so that it needs nothing beside it. */
#ifndef TACIT_STDLIB_LIBRARY_H
#define TACIT_STDLIB_LIBRARY_H

#include "runtime/support/context.h"

/* Those that every model sees, and those that it must import. */
extern const Source prelude_sources[], module_sources[];
extern const int prelude_source_count, module_source_count;

#endif
