/* A model's equations in LaTeX or MathML, as written: definitions are shown, not expanded. */
#ifndef TACIT_TOOLS_TEX_H
#define TACIT_TOOLS_TEX_H

#include "compiler/check/check.h"
#include "compiler/tools/tex_notation.h"

#include <jansson.h>

/* For the model and the files that it imports: one `align*` environment, which needs amsmath and amssymb, or
 * one HTML table. `settings` is NULL, or has the text that --set gave some names. */
const char *tex_model(Context *context, const Declarations *declarations, Notation notation,
                      const json_t *settings);
/* A whole LaTeX document. */
const char *tex_document(Context *context, const char *equations);

#endif
