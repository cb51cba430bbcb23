/* Expressions in LaTeX. */
#ifndef TACIT_TOOLS_TEX_EXPR_H
#define TACIT_TOOLS_TEX_EXPR_H

#include "compiler/syntax/syntax.h"
#include "runtime/support/table.h"

typedef struct {
    Context *context;
    Table own; /* the names that the model defines, which never get a built-in function's notation */
    int depth;
} Typesetter;

#define TEX(...) context_format(setter->context, __VA_ARGS__)

const char *tex_expr(Typesetter *setter, const Expr *expr);
/* The same for a right side, with `line_break` between the terms of a long one. */
const char *tex_side(Typesetter *setter, const Expr *expr, const char *line_break);
/* `a`, a comma and `b`; either may be empty. */
const char *tex_list(Typesetter *setter, const char *a, const char *b);
/* Those that have a range. */
const char *tex_binders(Typesetter *setter, Binders binders);

#endif
