/* A model's equations in LaTeX, as written: definitions are shown, not expanded. */
#ifndef TACIT_TOOLS_TEX_H
#define TACIT_TOOLS_TEX_H

#include "compiler/check/check.h"

/* One `align*` environment for the model and the files that it imports, which needs amsmath and amssymb; or,
 * with `standalone`, a whole document. */
const char *tex_model(Context *context, const Declarations *declarations, bool standalone);

#endif
