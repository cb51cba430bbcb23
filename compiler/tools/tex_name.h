/* Users' words in LaTeX. Whatever they hold, the result is text that pdflatex compiles. */
#ifndef TACIT_TOOLS_TEX_NAME_H
#define TACIT_TOOLS_TEX_NAME_H

#include "runtime/support/context.h"

/* For mathematics: a letter is italic, a Greek letter or its name is that letter, and a word is upright. */
const char *tex_name(Context *context, const char *name);
/* For mathematics too, in `\text`. A character that pdflatex lacks is written as its code, U+4E2D. */
const char *tex_text(Context *context, const char *text);

#endif
