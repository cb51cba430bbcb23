/* What the language server says about an open file. Results are the protocol's JSON, or NULL for none. */
#ifndef TACIT_TOOLS_LSP_ANSWER_H
#define TACIT_TOOLS_LSP_ANSWER_H

#include "compiler/check/inspect.h"
#include "runtime/io/fit_json.h"

typedef struct {
    Context *context;
    Sources drafts; /* every open file */
    const char *uri;
    Location cursor;
} Question;

/* NULL if the file is not among the `texts`, which are keyed by URI. `position` may be NULL. */
const Question *question_create(Context *context, json_t *texts, const char *uri, const json_t *position);

json_t *answer_diagnostics(const Question *question);
json_t *answer_hover(const Question *question);
json_t *answer_definition(const Question *question);
json_t *answer_completion(const Question *question);
json_t *answer_formatting(const Question *question);

#endif
