/* The files of stdlib/, built into the program so that it needs nothing beside it. */
#ifndef TACIT_STDLIB_LIBRARY_H
#define TACIT_STDLIB_LIBRARY_H

#include "runtime/support/context.h"

extern const Source library_sources[];
extern const int library_source_count;

#endif
