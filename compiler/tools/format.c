#include "compiler/tools/format.h"

#include "compiler/syntax/grammar.h"
#include "runtime/support/text.h"

#include <string.h>

enum { INDENT = 4, COMMENT = -1 };

typedef LIST(Token) Tokens;

/* The grammar's tokens and the comments, in order, with one NEWLINE after each statement. */
static Tokens tokens_of(Context *context, const Source *source) {
    Parser parser = {context, NEW(context, Module, 1), .last.location.source = source};
    parser.module->source = source;
    scan_source(&parser);
    Tokens tokens = {0};
    for (long comments = 0;;) {
        int before = parser.last.kind;
        Token token = parse_token(&parser);
        for (; comments < parser.module->comments.count; comments++) {
            Location place = parser.module->comments.items[comments];
            if (place.begin >= token.location.begin)
                break;
            while (source->text[place.end - 1] == ' ' || source->text[place.end - 1] == '\t')
                place.end--;
            PUSH(context, tokens, (Token){COMMENT, place});
        }
        if (token.kind == END)
            return tokens;
        token.location.end = token.kind == NEWLINE ? token.location.begin : token.location.end;
        if (token.kind != NEWLINE || (before != END && before != NEWLINE))
            PUSH(context, tokens, token);
    }
}

typedef struct {
    int kind, indent; /* the indent of the line that opened it */
} Bracket;

typedef struct {
    Context *context;
    Text text;
    LIST(Bracket) open; /* round and square ones */
    int braces, indent;
    bool continues; /* a statement has begun */
    Token last;     /* written; its kind is END before the first */
    int code;       /* the kind of the last token that is no comment */
    bool unary;     /* and it is a minus sign with no left side */
} Writer;

static bool ends_operand(int kind) {
    return kind == NAME || kind == NUMBER || kind == STRING || kind == ')' || kind == ']';
}

static bool needs_space(const Writer *writer, int kind) {
    int last = writer->last.kind,
        inside = writer->open.count ? writer->open.items[writer->open.count - 1].kind : 0;
    if (kind == ',' || kind == ')' || kind == ']' || last == '(' || last == '[' || writer->unary)
        return false;
    if (last == ',')
        return true;
    if (kind == ':' || kind == '^' || last == '^' || (inside && (last == ':' || last == '=' || kind == '=')))
        return false;
    return (kind != '(' && kind != '[') || !ends_operand(last);
}

static int line_indent(const Writer *writer, int kind) {
    if (writer->open.count)
        return writer->open.items[writer->open.count - 1].indent + (kind == ')' || kind == ']' ? 0 : INDENT);
    return INDENT * (writer->braces + writer->continues - (kind == '}'));
}

static void write_gap(Writer *writer, Token token) {
    int breaks = 0;
    for (int i = writer->last.location.end; i < token.location.begin; i++)
        breaks += token.location.source->text[i] == '\n';
    if (writer->last.kind == END)
        return;
    if (!breaks) {
        text_append(writer->context, &writer->text, "%*s",
                    token.kind == COMMENT ? 2 : needs_space(writer, token.kind), "");
        return;
    }
    bool blank = breaks > 1 && !writer->continues && writer->last.kind != '{' && token.kind != '}';
    writer->indent = line_indent(writer, token.kind);
    text_append(writer->context, &writer->text, "%s%*s", blank ? "\n\n" : "\n", writer->indent, "");
}

static void write_token(Writer *writer, Token token) {
    int kind = token.kind;
    Location place = token.location;
    if (kind == NEWLINE) {
        writer->continues = false;
        return;
    }
    write_gap(writer, token);
    text_append(writer->context, &writer->text, "%.*s", place.end - place.begin,
                place.source->text + place.begin);
    writer->last = token;
    if (kind == COMMENT)
        return;
    if (kind == '(' || kind == '[')
        PUSH(writer->context, writer->open, (Bracket){kind, writer->indent});
    writer->open.count -= kind == ')' || kind == ']';
    writer->braces += (kind == '{') - (kind == '}');
    writer->continues = kind != '{';
    writer->unary = kind == '-' && !ends_operand(writer->code);
    writer->code = kind;
}

static bool same_token(Token a, Token b) {
    int length = a.location.end - a.location.begin;
    return a.kind == b.kind && length == b.location.end - b.location.begin &&
           !memcmp(a.location.source->text + a.location.begin, b.location.source->text + b.location.begin,
                   (size_t)length);
}

const char *format_source(Context *context, const Source *source) {
    if (syntax_parse(context, source)->broken)
        context_abandon(context, STATUS_INPUT);
    Tokens before = tokens_of(context, source);
    Writer writer = {.context = context};
    for (long i = 0; i < before.count; i++)
        write_token(&writer, before.items[i]);
    if (before.count)
        text_append(context, &writer.text, "\n");
    Source result = {.path = source->path, .text = text_string(&writer.text), .length = writer.text.count};
    Tokens after = tokens_of(context, &result);
    for (long i = 0; i < before.count; i++)
        if (i >= after.count || !same_token(before.items[i], after.items[i]))
            context_fail(
                context, STATUS_INPUT, before.items[i].location,
                "this cannot be formatted without changing it; look for a control character in its line");
    return result.text;
}
