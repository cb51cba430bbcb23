#include "runtime/io/fit_json.h"

#include <stdlib.h>

static void release(void *document) { json_decref(document); }

json_t *document_own(Context *context, json_t *document) {
    context_defer(context, release, document);
    return document;
}

/* Text that is not UTF-8 and numbers that are not finite have no JSON form. */
static json_t *checked(Context *context, json_t *value, const char *what, const json_error_t *error) {
    if (!value)
        context_fail(context, STATUS_INPUT, NOWHERE, "cannot record %s as JSON: %s", what, error->text);
    return value;
}

json_t *document_create(Context *context, const char *format, ...) {
    json_error_t error;
    va_list arguments;
    va_start(arguments, format);
    json_t *value = json_vpack_ex(&error, 0, format, arguments);
    va_end(arguments);
    return document_own(context, checked(context, value, "the result", &error));
}

json_t *document_set(Context *context, json_t *object, const char *key, const char *format, ...) {
    json_error_t error;
    va_list arguments;
    va_start(arguments, format);
    json_t *value = json_vpack_ex(&error, 0, format, arguments);
    va_end(arguments);
    if (json_object_set_new(object, key, checked(context, value, key, &error)) != 0)
        context_fail(context, STATUS_INPUT, NOWHERE, "cannot record the name `%s` as JSON", key);
    return value;
}

json_t *document_append(Context *context, json_t *array, const char *format, ...) {
    json_error_t error;
    va_list arguments;
    va_start(arguments, format);
    json_t *value = json_vpack_ex(&error, 0, format, arguments);
    va_end(arguments);
    if (json_array_append_new(array, checked(context, value, "a name, path or label", &error)) != 0)
        context_fail(context, STATUS_INPUT, NOWHERE, "out of memory");
    return value;
}

json_t *document_set_strings(Context *context, json_t *object, const char *key, const char *const *strings,
                             long count) {
    json_t *array = document_set(context, object, key, "[]");
    for (long i = 0; i < count; i++)
        if (json_array_append_new(array, json_string(strings[i])) != 0) /* the slow way says why */
            document_append(context, array, "s", strings[i]);
    return array;
}

const char *document_text(Context *context, const json_t *document) {
    char *text = json_dumps(document, JSON_INDENT(2));
    if (!text)
        context_fail(context, STATUS_INPUT, NOWHERE, "out of memory");
    context_defer(context, free, text);
    return text;
}

const char *document_string(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

long document_integer(const json_t *object, const char *key) {
    return (long)json_integer_value(json_object_get(object, key));
}

double document_number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}
