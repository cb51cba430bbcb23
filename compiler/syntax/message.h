/* A message as the user reads it. */
#ifndef TACIT_SYNTAX_MESSAGE_H
#define TACIT_SYNTAX_MESSAGE_H

#include "runtime/support/context.h"

/* `FILE:LINE:COLUMN: error: cause`, the source line, a caret span and the fix, with no final newline.
 * A message with no place starts at `error:`. Columns count characters from 1. */
const char *message_render(Context *context, const Message *message);

/* The line, from 1, on which a place begins. */
int location_line(Location location);
/* The text at a place, on one line. */
const char *location_text(Context *context, Location location);

#endif
