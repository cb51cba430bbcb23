/* How a text file separates its cells, which is judged from its first lines. */
#ifndef TACIT_IO_DIALECT_H
#define TACIT_IO_DIALECT_H

#include "runtime/io/file.h"

/* A space stands for any run of spaces and tabs. With `escapes`, \" inside quotes is a quotation mark. */
char dialect_delimiter(const DataFile *file, const char *text, bool escapes);

#endif
