/* The front end as an editor uses it: on unsaved text, carrying on past errors, about one place in a file. */
#ifndef TACIT_CHECK_INSPECT_H
#define TACIT_CHECK_INSPECT_H

#include "compiler/syntax/syntax.h"

typedef LIST(const Source *) Sources;

typedef struct {
    const char *name;
    Location location;          /* of the name where it is defined; NOWHERE for a built-in function */
    const Statement *statement; /* NULL for that, an index name or a formal */
    const char *shape;          /* such as "an array over [N, D]"; NULL if that is not known */
} Symbol;

typedef struct {
    Location word; /* the name at the cursor, or NOWHERE */
    Symbol symbol; /* what that stands for */
    LIST(Symbol) visible;
} Inspection;

/* Checks the cursor's file without data, leaving the errors in the context's messages. A draft stands in for
 * the file at its path, and the cursor's source is one of them. */
Inspection check_inspect(Context *context, Sources drafts, Location cursor);

#endif
