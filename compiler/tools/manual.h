/* What an editor shows about a name. Each text is empty where there is nothing to say. */
#ifndef TACIT_TOOLS_MANUAL_H
#define TACIT_TOOLS_MANUAL_H

#include "compiler/check/inspect.h"

/* The first lines of its statement, or a built-in function's arguments. */
const char *manual_declaration(Context *context, const Symbol *symbol);
/* The `##` lines above its statement, and the comment that ends the statement's line. */
const char *manual_description(Context *context, const Symbol *symbol);

/* The words of statements, expressions and types, and then NULL. */
extern const char *const manual_keywords[];

#endif
