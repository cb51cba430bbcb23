/* Whether a table's first row names its columns, and its first columns number its rows. A warning announces
 * each guess. */
#ifndef TACIT_IO_HEADER_H
#define TACIT_IO_HEADER_H

#include "runtime/io/sheet.h"

typedef struct {
    Context *context;
    Sheet *sheet;
    long width;
    long top; /* the first row below any title */
} Layout;

bool header_is_present(const Layout *layout);
/* Whether there is a header, with no cell above the first column. */
bool header_lacks_corner(const Layout *layout);
int header_count_indices(const Layout *layout, const char **header);

#endif
