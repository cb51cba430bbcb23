/* Jansson in a context: building JSON fails the context, and documents live as long as it does.
 * Formats are those of `json_pack`. */
#ifndef TACIT_IO_FIT_JSON_H
#define TACIT_IO_FIT_JSON_H

#include "runtime/support/context.h"

#include <jansson.h>

/* Gives the context the caller's reference. */
json_t *document_own(Context *context, json_t *document);
json_t *document_create(Context *context, const char *format, ...);
/* Both return the value that they add. */
json_t *document_set(Context *context, json_t *object, const char *key, const char *format, ...);
json_t *document_append(Context *context, json_t *array, const char *format, ...);
json_t *document_set_strings(Context *context, json_t *object, const char *key, const char *const *strings,
                             long count);
/* Indented, and without a final newline. */
const char *document_text(Context *context, const json_t *document);

/* A member of an object: "" or 0 if it is absent or of another type. */
const char *document_string(const json_t *object, const char *key);
long document_integer(const json_t *object, const char *key);
double document_number(const json_t *object, const char *key);

#endif
