/* A language server: the protocol's messages on a pair of streams. */
#ifndef TACIT_TOOLS_LSP_H
#define TACIT_TOOLS_LSP_H

#include "runtime/support/context.h"

#include <stdio.h>

/* Serves until the client says `exit`, or the input ends. Fails if that came before `shutdown`, or if the
 * input is not the protocol's. Each message is handled in a context of its own. */
void lsp_serve(Context *context, FILE *input, FILE *output);

#endif
