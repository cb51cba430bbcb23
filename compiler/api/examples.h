/* The files of models/, built into the library. */
#ifndef TACIT_API_EXAMPLES_H
#define TACIT_API_EXAMPLES_H

#include "runtime/support/context.h"

extern const Source example_sources[];
extern const int example_source_count;

#endif
