/* Expressions as mathematics. */
#ifndef TACIT_TOOLS_TEX_EXPR_H
#define TACIT_TOOLS_TEX_EXPR_H

#include "compiler/syntax/syntax.h"
#include "compiler/tools/tex_notation.h"

const char *tex_expr(Typesetter *setter, const Expr *expr);
/* The same for a right side, whose line may break between terms. */
const char *tex_side(Typesetter *setter, const Expr *expr);
/* `a`, a comma and `b`; either may be empty. */
const char *tex_list(Typesetter *setter, const char *a, const char *b);
/* Those that have a range. */
const char *tex_binders(Typesetter *setter, Binders binders);

#endif
