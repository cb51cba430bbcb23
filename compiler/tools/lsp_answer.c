#include "compiler/tools/lsp_answer.h"

#include "compiler/syntax/message.h"
#include "compiler/tools/format.h"
#include "compiler/tools/manual.h"
#include "runtime/support/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The protocol's kinds of completion. */
enum { KIND_FUNCTION = 3, KIND_VARIABLE = 6, KIND_DIMENSION = 7, KIND_KEYWORD = 14, KIND_CONSTANT = 21 };

static const char FILE_SCHEME[] = "file://";

/* Any other kind of URI is its own path. */
static const char *path_of(Context *context, const char *uri) {
    if (strncmp(uri, FILE_SCHEME, strlen(FILE_SCHEME)) != 0)
        return uri;
    Text path = {0};
    for (const char *at = uri + strlen(FILE_SCHEME); *at; at++) {
        bool escaped = at[0] == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        text_append(context, &path, "%c", escaped ? (char)strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        at += escaped ? 2 : 0;
    }
    return text_string(&path);
}

static const char *uri_of(const Question *question, const Source *source) {
    if (source == question->cursor.source)
        return question->uri;
    Text uri = {0};
    for (const unsigned char *at = (const unsigned char *)source->path; *at; at++)
        text_append(question->context, &uri,
                    *at < 128 && (isalnum(*at) || strchr("/-._~", *at)) ? "%c" : "%%%02X", *at);
    return context_format(question->context, "%s%s", FILE_SCHEME, text_string(&uri));
}

/* The protocol counts a line's characters in UTF-16. */
typedef struct {
    long line, character;
} Position;

static int advance(const Source *source, int offset, Position *position) {
    long code;
    int length = text_character(source->text + offset, &code);
    *position = code == '\n' ? (Position){position->line + 1, 0}
                             : (Position){position->line, position->character + 1 + (code > 0xFFFF)};
    return offset + length;
}

static int offset_of(const Source *source, Position wanted) {
    Position position = {0};
    int offset = 0;
    while (offset < source->length &&
           (position.line < wanted.line ||
            (position.character < wanted.character && source->text[offset] != '\n')))
        offset = advance(source, offset, &position);
    return offset;
}

static json_t *range_of(Context *context, Location location) {
    json_t *range = document_create(context, "{}");
    Position position = {0};
    for (int side = 0, offset = 0; side < 2; side++) {
        while (offset < (side ? location.end : location.begin))
            offset = advance(location.source, offset, &position);
        document_set(context, range, side ? "end" : "start", "{s:I, s:I}", "line", (json_int_t)position.line,
                     "character", (json_int_t)position.character);
    }
    return range;
}

const Question *question_create(Context *context, json_t *texts, const char *uri, const json_t *position) {
    Question question = {.context = context, .uri = uri};
    const char *key;
    json_t *text;
    json_object_foreach(texts, key, text) {
        Source source = {path_of(context, key), json_string_value(text), (long)json_string_length(text),
                         false};
        PUSH(context, question.drafts, COPY(context, Source, &source, 1));
        if (strcmp(key, uri) == 0)
            question.cursor.source = question.drafts.items[question.drafts.count - 1];
    }
    if (!question.cursor.source)
        return NULL;
    question.cursor.begin = question.cursor.end =
        offset_of(question.cursor.source,
                  (Position){document_integer(position, "line"), document_integer(position, "character")});
    return COPY(context, Question, &question, 1);
}

static Inspection inspect(const Question *question) {
    return check_inspect(question->context, question->drafts, question->cursor);
}

/* A fault in an imported file is shown at the top of this one, with its own place. */
json_t *answer_diagnostics(const Question *question) {
    Context *context = question->context;
    long first = context->messages.count;
    inspect(question);
    json_t *diagnostics = document_create(context, "[]");
    for (long i = first; i < context->messages.count; i++) {
        Message message = context->messages.items[i];
        bool here = message.location.source == question->cursor.source;
        const char *text =
            message.fix ? context_format(context, "%s\nfix: %s", message.text, message.fix) : message.text;
        if (!here && message.location.source)
            text = context_format(context, "%s:%d: %s", message.location.source->path,
                                  location_line(message.location), text);
        document_append(context, diagnostics, "{s:O, s:i, s:s, s:s}", "range",
                        range_of(context, here ? message.location : NOWHERE), "severity",
                        (int)message.severity + 1, "source", "tacit", "message", text);
    }
    return diagnostics;
}

/* Plain text, so that an editor never takes a comment for a link or a picture. */
json_t *answer_hover(const Question *question) {
    Context *context = question->context;
    Inspection inspection = inspect(question);
    if (!inspection.word.source)
        return NULL;
    const Symbol *symbol = &inspection.symbol;
    const char *parts[] = {symbol->shape ? context_format(context, "%s is %s.", symbol->name, symbol->shape)
                                         : "",
                           manual_declaration(context, symbol), manual_description(context, symbol)};
    Text text = {0};
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (*parts[i])
            text_append(context, &text, "%s%s", text.count ? "\n\n" : "", parts[i]);
    return text.count
               ? document_create(context, "{s:{s:s, s:s}, s:O}", "contents", "kind", "plaintext", "value",
                                 text_string(&text), "range", range_of(context, inspection.word))
               : NULL;
}

json_t *answer_definition(const Question *question) {
    Location place = inspect(question).symbol.location;
    if (!place.source || place.source->library)
        return NULL;
    return document_create(question->context, "{s:s, s:O}", "uri", uri_of(question, place.source), "range",
                           range_of(question->context, place));
}

static int completion_kind(const Symbol *symbol) {
    if (!symbol->statement)
        return symbol->location.source ? KIND_VARIABLE : KIND_FUNCTION;
    StatementKind kind = symbol->statement->kind;
    return kind == STATEMENT_DIM     ? KIND_DIMENSION
           : kind == STATEMENT_CONST ? KIND_CONSTANT
           : kind >= STATEMENT_FN    ? KIND_FUNCTION
                                     : KIND_VARIABLE;
}

json_t *answer_completion(const Question *question) {
    Context *context = question->context;
    Inspection inspection = inspect(question);
    json_t *items = document_create(context, "[]");
    for (long i = 0; i < inspection.visible.count; i++) {
        const Symbol *symbol = &inspection.visible.items[i];
        const char *declaration = manual_declaration(context, symbol);
        document_append(context, items, "{s:s, s:i, s:s%, s:s}", "label", symbol->name, "kind",
                        completion_kind(symbol), "detail", declaration, strcspn(declaration, "\n"),
                        "documentation", manual_description(context, symbol));
    }
    for (const char *const *word = manual_keywords; *word; word++)
        document_append(context, items, "{s:s, s:i}", "label", *word, "kind", KIND_KEYWORD);
    return items;
}

typedef struct {
    const Question *question;
    const char *text;
} Formatting;

static void run_formatter(void *argument) {
    Formatting *formatting = argument;
    formatting->text = format_source(formatting->question->context, formatting->question->cursor.source);
}

/* Text with syntax errors is left alone; the diagnostics say why. */
json_t *answer_formatting(const Question *question) {
    Context *context = question->context;
    const Source *source = question->cursor.source;
    Formatting formatting = {question, NULL};
    json_t *edits = document_create(context, "[]");
    if (context_attempt(context, run_formatter, &formatting) == STATUS_OK &&
        strcmp(formatting.text, source->text) != 0)
        document_append(context, edits, "{s:O, s:s}", "range",
                        range_of(context, (Location){source, 0, (int)source->length}), "newText",
                        formatting.text);
    return edits;
}
