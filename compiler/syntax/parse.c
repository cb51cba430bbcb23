/* Between the scanner and the grammar: where statements end, which words are keywords, and the tree's nodes.
 */
#include "compiler/syntax/grammar.h"
#include "compiler/syntax/message.h"
#include "runtime/support/text.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ERRORS = 20 };

/* These are keywords only at the start of a statement, so `kernel` and `factor` can be names too. */
static const struct {
    const char *word;
    int kind;
} openers[] = {{"import", IMPORT}, {"dim", DIM},       {"const", CONST},       {"option", OPTION},
               {"data", DATA},     {"param", PARAM},   {"latent", LATENT},     {"guide", GUIDE},
               {"let", LET},       {"output", OUTPUT}, {"observe", OBSERVE},   {"factor", FACTOR},
               {"infer", INFER},   {"fn", FN},         {"contrast", CONTRAST}, {"kernel", KERNEL},
               {"net", NET},       {"dist", DIST},     {"return", RETURN}};

static const struct {
    const char *text, *fix;
} habits[] = {{"**", "write `^` for a power"},
              {"&&", "write `and`"},
              {"||", "write `or`"},
              {"!", "write `not`"},
              {";", "end a statement with a new line"},
              {"'", "write strings in double quotes, and `transpose(a)` for a transpose"},
              {"@", "write `dot(a, b)` for a matrix product"},
              {"\xE2\x88\x92", "write `-`"},
              {"\xC3\x97", "write `*`"}};

static bool spells(Token token, const char *word) {
    size_t length = (size_t)(token.location.end - token.location.begin);
    return strlen(word) == length &&
           !memcmp(token.location.source->text + token.location.begin, word, length);
}

static int opener_kind(Token token) {
    for (int i = 0; token.kind == NAME && i < COUNT_OF(openers); i++)
        if (spells(token, openers[i].word))
            return openers[i].kind;
    return token.kind;
}

static bool at_start(Token last) { return last.kind == END || last.kind == NEWLINE || last.kind == '{'; }

static bool wants_more(int kind) {
    static const int words[] = {THEN, ELSE, AND, OR, NOT, LESS_EQUAL, GREATER_EQUAL, EQUAL, UNEQUAL, COMPOSE};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (kind == words[i])
            return true;
    return kind > 0 && kind < 128 && strchr("+-*/%^<>=~,", kind);
}

/* A keyword and then a name cannot continue an expression, which keeps one open bracket from hiding the rest.
 */
static bool ends_statement(const Parser *parser, const Token *next) {
    if (next->kind == END || (opener_kind(*next) != next->kind && next[1].kind == NAME))
        return true;
    return !parser->open.count && !wants_more(parser->last.kind) && next->kind != THEN &&
           next->kind != ELSE && next->kind != WHERE;
}

static Token next_token(Parser *parser) {
    const Token *tokens = parser->tokens.items;
    Token token = tokens[parser->next];
    if (token.kind == '}' && !at_start(parser->last))
        return (Token){NEWLINE, token.location};
    if (token.kind == NEWLINE) {
        while (tokens[parser->next].kind == NEWLINE)
            parser->next++;
        if (!ends_statement(parser, &tokens[parser->next]))
            return next_token(parser);
        token.location.begin = token.location.end = parser->last.location.end;
        return token;
    }
    parser->next += token.kind != END;
    if (at_start(parser->last))
        token.kind = opener_kind(token);
    else if (parser->in_infer && parser->last.kind == NAME && spells(token, "by"))
        token.kind = BY;
    return token;
}

Token parse_token(Parser *parser) {
    Token token = parser->errors < MAX_ERRORS ? next_token(parser) : (Token){END, parser->last.location};
    parser->unclosed = token.kind == NEWLINE && parser->open.count ? parser->open.items[0] : (Token){0};
    if (token.kind == '(' || token.kind == '[')
        PUSH(parser->context, parser->open, token);
    else if ((token.kind == ')' || token.kind == ']') && parser->open.count)
        parser->open.count--;
    else if (token.kind == NEWLINE)
        parser->open.count = 0;
    parser->in_infer = token.kind == INFER || (parser->in_infer && token.kind != NEWLINE);
    parser->before = parser->last;
    parser->last = token;
    return token;
}

void parse_error(Parser *parser, Location location, const char *text, const char *fix) {
    parser->module->broken = true;
    if (parser->errors++ < MAX_ERRORS)
        context_report(parser->context, SEVERITY_ERROR, location, "%s", text)->fix = fix;
}

static bool is_operand(int kind) { return kind == NAME || kind == NUMBER || kind == STRING; }

static const char *likely_fix(const Parser *parser) {
    Token token = parser->last, before = parser->before;
    for (int i = 0; i < COUNT_OF(habits); i++)
        if (spells(token, habits[i].text))
            return habits[i].fix;
    if (at_start(before) && wants_more(token.kind))
        return "to continue a statement, put the operator at the end of the line above";
    if (at_start(before) && token.kind == NAME)
        return "start a statement with a word such as `dim`, `data`, `param`, `latent`, `let`, `observe` or "
               "`output`";
    if (is_operand(token.kind) && (is_operand(before.kind) || before.kind == ')' || before.kind == ']'))
        return parser->open.count ? "put a `,` or an operator before it"
                                  : "put an operator or a new line before it";
    return NULL;
}

static const char *list_expected(Context *context, int count, const char *const *expected) {
    Text text = {0};
    for (int i = 0; i < count; i++) {
        text_append(context, &text, "%s", i == 0 ? "write " : i + 1 < count ? ", " : " or ");
        if (expected[i][0] == '\'')
            text_append(context, &text, "`%c`", expected[i][1]);
        else
            text_append(context, &text, "%s", expected[i]);
    }
    text_append(context, &text, " here");
    return text_string(&text);
}

void parse_unexpected(Parser *parser, int count, const char *const *expected) {
    Context *context = parser->context;
    Token token = parser->last;
    const char *text = location_text(context, token.location);
    unsigned char first = (unsigned char)token.location.source->text[token.location.begin];
    const char *fix =
        count && token.kind != STRAY ? list_expected(context, count, expected) : likely_fix(parser);
    if (parser->unclosed.kind)
        parse_error(parser, parser->unclosed.location,
                    context_format(context, "this `%c` is never closed", parser->unclosed.kind),
                    parser->unclosed.kind == '(' ? "add a `)`" : "add a `]`");
    else if (token.kind == NEWLINE || token.kind == END)
        parse_error(parser, token.location,
                    token.kind == END ? "the file ends too soon" : "the statement ends too soon",
                    fix ? fix
                    : token.kind == END
                        ? "close the last `{` with `}`"
                        : "finish it; each `if` needs `then` and `else`, and each operator a value after it");
    else if (token.kind == STRAY && first == '"')
        parse_error(parser, token.location, "this string is never closed",
                    "end it with `\"` on the same line");
    else if (token.kind == STRAY && strlen(text) <= 1 && (first < ' ' || first > '~'))
        parse_error(parser, token.location, context_format(context, "unexpected byte 0x%02X", first),
                    "save the model as UTF-8 text");
    else
        parse_error(parser, token.location, context_format(context, "unexpected `%.60s`", text), fix);
}

static const char *copy_text(Parser *parser, int begin, int end) {
    char *text = NEW(parser->context, char, end - begin + 1);
    return memcpy(text, parser->module->source->text + begin, (size_t)(end - begin));
}

Name parse_name(Parser *parser, Location location) {
    return (Name){copy_text(parser, location.begin, location.end), location};
}

Expr *parse_leaf(Parser *parser, ExprKind kind, Location location) {
    Expr *expr = NEW(parser->context, Expr, 1);
    int quote = kind == EXPR_STRING;
    *expr = (Expr){kind, location, .text = copy_text(parser, location.begin + quote, location.end - quote)};
    if (kind == EXPR_NUMBER)
        expr->number = strtod(expr->text, NULL);
    if (isinf(expr->number))
        parse_error(parser, location, "this number is too large", "keep numbers below 1.8e308");
    return expr;
}

Expr *parse_branch(Parser *parser, ExprKind kind, Location location, Expr *first, Exprs rest) {
    Expr *expr = NEW(parser->context, Expr, 1);
    long count = rest.count + (first != NULL);
    *expr = (Expr){kind, location, .operands = {NEW(parser->context, Expr *, count), 0, count}};
    for (long i = first ? -1 : 0; i < rest.count; i++) {
        Expr *operand = i < 0 ? first : rest.items[i];
        expr->operands.items[expr->operands.count++] = operand;
        expr->height = MAX(expr->height, operand ? operand->height + 1 : 0);
    }
    if (expr->height == MAX_NESTING)
        parse_error(parser, location, "this is nested too deeply", "name some of its parts with `let`");
    return expr;
}

Statement *parse_statement(Parser *parser, Statement statement) {
    return COPY(parser->context, Statement, &statement, 1);
}

const Source *source_read(Context *context, const char *path, Location wanted_at) {
    char *text = NEW(context, char, MAX_SOURCE_BYTES + 1);
    FILE *file = fopen(path, "rb");
    long length = file ? (long)fread(text, 1, MAX_SOURCE_BYTES + 1, file) : 0;
    int error = !file || ferror(file) ? errno : 0;
    if (file)
        (void)fclose(file);
    if (error)
        context_fail(context, STATUS_INPUT, wanted_at, "cannot read %s: %s", path, strerror(error));
    Source *source = NEW(context, Source, 1);
    *source = (Source){
        .path = path, .text = memcpy(NEW(context, char, length + 1), text, length), .length = length};
    context_release(context, text);
    return source;
}

Module *syntax_parse(Context *context, const Source *source) {
    if (source->length > MAX_SOURCE_BYTES)
        context_fail(context, STATUS_INPUT, NOWHERE, "%s is not a model: it is larger than %d MB",
                     source->path, MAX_SOURCE_BYTES >> 20);
    Parser parser = {context, NEW(context, Module, 1), .last.location.source = source};
    parser.module->source = source;
    scan_source(&parser);
    tacit_grammar_parse(&parser);
    context_release(context, parser.tokens.items);
    return parser.module;
}
