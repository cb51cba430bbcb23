/* What the scanner, the line rules and the grammar share while one file is parsed. */
#ifndef TACIT_SYNTAX_PARSE_H
#define TACIT_SYNTAX_PARSE_H

#include "compiler/syntax/syntax.h"

typedef struct {
    int kind;
    Location location;
} Token;

typedef struct {
    Context *context;
    Module *module;
    LIST(Token) tokens;
    int offset;       /* bytes scanned */
    long next;        /* the next token to look at */
    Token last;       /* the last one that the grammar was given */
    Token before;     /* and the one before it */
    LIST(Token) open; /* brackets not yet closed */
    Token unclosed;   /* a bracket that was still open when its statement ended */
    bool in_infer;
    int errors;
} Parser;

/* Fills in the tokens, every line end among them, and the module's comments. */
void scan_source(Parser *parser);
/* The next token for the grammar: line ends only where they end a statement, and keywords in their places. */
Token parse_token(Parser *parser);
/* Reports the last token, given what could have stood there, if that is little. */
void parse_unexpected(Parser *parser, int count, const char *const *expected);
void parse_error(Parser *parser, Location location, const char *text, const char *fix);

Name parse_name(Parser *parser, Location location);
Expr *parse_leaf(Parser *parser, ExprKind kind, Location location);
/* `first`, unless it is NULL, and then `rest`. */
Expr *parse_branch(Parser *parser, ExprKind kind, Location location, Expr *first, Exprs rest);
Statement *parse_statement(Parser *parser, Statement statement);

#endif
