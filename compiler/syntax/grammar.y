/* The grammar of docs/language.md. After an error, parsing resumes at the next statement. */
%require "3.6"
%define api.pure full
%define api.prefix {tacit_grammar_}
%define api.value.type union
%define api.location.type {Location}
%define parse.error custom
%define lr.default-reduction consistent
%locations
%param {Parser *parser}
%expect 0

%code requires {
#include "compiler/syntax/parse.h"
}

%code {
#define YYMALLOC(size) context_alloc(parser->context, (long)(size), 1)
#define YYFREE(memory) (void)(memory)
#define YYMAXDEPTH (4 * MAX_NESTING)
#define YYLLOC_DEFAULT(whole, parts, count)                                                              \
    ((whole) = (Location){parser->module->source, (count) ? YYRHSLOC(parts, 1).begin : YYRHSLOC(parts, 0).end, \
                          YYRHSLOC(parts, count).end})
#define ADD(list, ...) PUSH(parser->context, list, __VA_ARGS__)
#define EXPRS(...) ((Exprs){(Expr *[]){__VA_ARGS__}, COUNT_OF(((Expr *[]){__VA_ARGS__})), 0})
#define BRANCH(kind, place, ...) parse_branch(parser, kind, place, NULL, EXPRS(__VA_ARGS__))
#define STATEMENT(...) parse_statement(parser, (Statement){__VA_ARGS__})

static int yylex(YYSTYPE *value, Location *location, Parser *parser) {
    (void)value;
    Token token = parse_token(parser);
    *location = token.location;
    return token.kind;
}

static void yyerror(const Location *location, Parser *parser, const char *text) {
    (void)text;
    parse_error(parser, *location, "this is nested too deeply", "name some of its parts with `let`");
}

/* One statement for each name of a list. */
static void add_each(Parser *parser, Statements *statements, Formals heads, Statement pattern) {
    for (long i = 0; i < heads.count; i++) {
        pattern.head = heads.items[i];
        ADD(*statements, parse_statement(parser, pattern));
    }
}
}

%token END 0 "the end of the file"
%token NEWLINE "the end of the line" NAME "a name" NUMBER "a number" STRING "a string" STRAY
%token IMPORT DIM CONST OPTION DATA PARAM LATENT GUIDE LET OUTPUT OBSERVE FACTOR CONTRAST INFER
%token FN KERNEL NET DIST RETURN "`return`" BY "`by`"
%token IF THEN "`then`" ELSE "`else`" AND OR NOT FOR IN "`in`" WHERE "`where`"
%token LESS_EQUAL GREATER_EQUAL EQUAL UNEQUAL COMPOSE

%precedence ELSE
%left OR
%left AND
%precedence NOT
%nonassoc '<' '>' LESS_EQUAL GREATER_EQUAL EQUAL UNEQUAL
%left COMPOSE
%left '+' '-'
%left '*' '/' '%'
%precedence NEGATE
%right '^'
%precedence '(' '['

%type <Statements> statements entries
%type <Statement *> statement definition entry
%type <StatementKind> constant named term definer
%type <Name> name
%type <Head> head formal
%type <Formals> names formals formal_list
%type <Binders> axes binders
%type <Binder> axis
%type <TypeSyntax> type
%type <Expr *> expr bound start prior where generator argument index
%type <Exprs> exprs arguments indices

%%

file: statements { parser->module->statements = $1; };

statements
    : %empty { $$ = (Statements){0}; }
    | statements NEWLINE
    | statements statement NEWLINE { $$ = $1; $2->location = @2; ADD($$, $2); }
    | statements DIM names NEWLINE {
          $$ = $1;
          add_each(parser, &$$, $3, (Statement){.kind = STATEMENT_DIM, .location = {@2.source, @2.begin, @3.end}});
      }
    | statements INFER names BY expr NEWLINE {
          $$ = $1;
          add_each(parser, &$$, $3,
                   (Statement){.kind = STATEMENT_INFER, .location = {@2.source, @2.begin, @5.end}, .value = $5});
      }
    | statements error NEWLINE { $$ = $1; yyerrok; }
    | statements error '{' entries '}' NEWLINE { $$ = $1; yyerrok; }
    ;

statement
    : IMPORT NAME { $$ = STATEMENT(STATEMENT_IMPORT, .value = parse_leaf(parser, EXPR_NAME, @2)); }
    | IMPORT STRING { $$ = STATEMENT(STATEMENT_IMPORT, .value = parse_leaf(parser, EXPR_STRING, @2)); }
    | DIM name '=' expr { $$ = STATEMENT(STATEMENT_DIM, .head.name = $2, .value = $4); }
    | constant name '=' expr { $$ = STATEMENT($1, .head.name = $2, .value = $4); }
    | DATA head ':' type { $$ = STATEMENT(STATEMENT_DATA, .head = $2, .type = $4); }
    | PARAM head ':' type start prior {
          $$ = STATEMENT(STATEMENT_PARAM, .head = $2, .type = $4, .value = $5, .law = $6);
      }
    | LATENT head ':' type prior { $$ = STATEMENT(STATEMENT_LATENT, .head = $2, .type = $4, .law = $5); }
    | LATENT head '~' expr { $$ = STATEMENT(STATEMENT_LATENT, .head = $2, .law = $4); }
    | GUIDE head '~' expr { $$ = STATEMENT(STATEMENT_GUIDE, .head = $2, .law = $4); }
    | named head '=' expr { $$ = STATEMENT($1, .head = $2, .value = $4); }
    | OBSERVE head '~' expr where { $$ = STATEMENT(STATEMENT_OBSERVE, .head = $2, .law = $4, .where = $5); }
    | term head '=' expr where { $$ = STATEMENT($1, .head = $2, .value = $4, .where = $5); }
    | definition '=' expr { $$ = $1; $$->value = $3; }
    | definition '{' statements RETURN expr newlines '}' { $$ = $1; $$->body = $3; $$->value = $5; }
    | DIST name formals ':' type '{' entries '}' {
          $$ = STATEMENT(STATEMENT_DIST, .head.name = $2, .type = $5, .body = $7);
          ADD($$->formals, $3);
      }
    ;

constant: CONST { $$ = STATEMENT_CONST; } | OPTION { $$ = STATEMENT_OPTION; };
named: LET { $$ = STATEMENT_LET; } | OUTPUT { $$ = STATEMENT_OUTPUT; };
term: FACTOR { $$ = STATEMENT_FACTOR; } | CONTRAST { $$ = STATEMENT_CONTRAST; };
definer: FN { $$ = STATEMENT_FN; } | KERNEL { $$ = STATEMENT_KERNEL; } | NET { $$ = STATEMENT_NET; };
start: %empty { $$ = NULL; } | '=' expr { $$ = $2; };
prior: %empty { $$ = NULL; } | '~' expr { $$ = $2; };
where: %empty { $$ = NULL; } | WHERE expr { $$ = $2; };
newlines: %empty | newlines NEWLINE;

definition
    : definer name { $$ = STATEMENT($1, .head.name = $2); }
    | definition formals { $$ = $1; ADD($$->formals, $2); }
    ;

entries
    : %empty { $$ = (Statements){0}; }
    | entries NEWLINE
    | entries entry NEWLINE { $$ = $1; $2->location = @2; ADD($$, $2); }
    | entries error NEWLINE { $$ = $1; yyerrok; }
    ;

entry
    : name '=' expr { $$ = STATEMENT(STATEMENT_ENTRY, .head.name = $1, .value = $3); }
    | name formals '=' expr { $$ = STATEMENT(STATEMENT_ENTRY, .head.name = $1, .value = $4); ADD($$->formals, $2); }
    ;

name: NAME { $$ = parse_name(parser, @1); };

names
    : name { $$ = (Formals){0}; ADD($$, (Head){.name = $1}); }
    | names ',' name { $$ = $1; ADD($$, (Head){.name = $3}); }
    ;

head: name { $$ = (Head){.name = $1}; } | name '[' axes ']' { $$ = (Head){.name = $1, .axes = $3}; };
axes: axis { $$ = (Binders){0}; ADD($$, $1); } | axes ',' axis { $$ = $1; ADD($$, $3); };
axis: name { $$ = (Binder){$1, NULL}; } | name IN NAME { $$ = (Binder){$1, parse_leaf(parser, EXPR_NAME, @3)}; };

type
    : name { $$ = (TypeSyntax){$1, NULL, NULL, @$}; }
    | name '(' expr ',' expr ')' { $$ = (TypeSyntax){$1, $3, $5, @$}; }
    ;

formals: '(' ')' { $$ = (Formals){0}; } | '(' formal_list ')' { $$ = $2; };
formal_list: formal { $$ = (Formals){0}; ADD($$, $1); } | formal_list ',' formal { $$ = $1; ADD($$, $3); };
formal: head start { $$ = $1; $$.fallback = $2; };

expr
    : NUMBER { $$ = parse_leaf(parser, EXPR_NUMBER, @1); }
    | STRING { $$ = parse_leaf(parser, EXPR_STRING, @1); }
    | NAME { $$ = parse_leaf(parser, EXPR_NAME, @1); }
    | '(' expr ')' { $$ = $2; }
    | '[' ']' { $$ = parse_branch(parser, EXPR_LIST, @$, NULL, (Exprs){0}); }
    | '[' exprs ']' { $$ = parse_branch(parser, EXPR_LIST, @$, NULL, $2); }
    | '[' generator ']' { $$ = BRANCH(EXPR_LIST, @$, $2); }
    | expr '(' ')' { $$ = BRANCH(EXPR_CALL, @$, $1); }
    | expr '(' arguments ')' { $$ = parse_branch(parser, EXPR_CALL, @$, $1, $3); }
    | expr '(' generator ')' { $$ = BRANCH(EXPR_CALL, @$, $1, $3); }
    | expr '[' indices ']' { $$ = parse_branch(parser, EXPR_INDEX, @$, $1, $3); }
    | IF expr THEN expr ELSE expr { $$ = BRANCH(EXPR_IF, @$, $2, $4, $6); }
    | '-' expr %prec NEGATE { $$ = BRANCH(EXPR_NEGATE, @$, $2); }
    | NOT expr { $$ = BRANCH(EXPR_NOT, @$, $2); }
    | expr OR expr { $$ = BRANCH(EXPR_OR, @$, $1, $3); }
    | expr AND expr { $$ = BRANCH(EXPR_AND, @$, $1, $3); }
    | expr '<' expr { $$ = BRANCH(EXPR_LESS, @$, $1, $3); }
    | expr '>' expr { $$ = BRANCH(EXPR_GREATER, @$, $1, $3); }
    | expr LESS_EQUAL expr { $$ = BRANCH(EXPR_LESS_EQUAL, @$, $1, $3); }
    | expr GREATER_EQUAL expr { $$ = BRANCH(EXPR_GREATER_EQUAL, @$, $1, $3); }
    | expr EQUAL expr { $$ = BRANCH(EXPR_EQUAL, @$, $1, $3); }
    | expr UNEQUAL expr { $$ = BRANCH(EXPR_UNEQUAL, @$, $1, $3); }
    | expr COMPOSE expr { $$ = BRANCH(EXPR_COMPOSE, @$, $1, $3); }
    | expr '+' expr { $$ = BRANCH(EXPR_ADD, @$, $1, $3); }
    | expr '-' expr { $$ = BRANCH(EXPR_SUBTRACT, @$, $1, $3); }
    | expr '*' expr { $$ = BRANCH(EXPR_MULTIPLY, @$, $1, $3); }
    | expr '/' expr { $$ = BRANCH(EXPR_DIVIDE, @$, $1, $3); }
    | expr '%' expr { $$ = BRANCH(EXPR_MODULO, @$, $1, $3); }
    | expr '^' expr { $$ = BRANCH(EXPR_POWER, @$, $1, $3); }
    ;

exprs: expr { $$ = (Exprs){0}; ADD($$, $1); } | exprs ',' expr { $$ = $1; ADD($$, $3); };
arguments: argument { $$ = (Exprs){0}; ADD($$, $1); } | arguments ',' argument { $$ = $1; ADD($$, $3); };
argument: expr | NAME '=' expr { $$ = $3; $$->label = parse_name(parser, @1); };
indices: index { $$ = (Exprs){0}; ADD($$, $1); } | indices ',' index { $$ = $1; ADD($$, $3); };
index: expr | bound ':' bound { $$ = BRANCH(EXPR_SLICE, @$, $1, $3); };
bound: %empty { $$ = NULL; } | expr;
generator: expr FOR binders { $$ = BRANCH(EXPR_GENERATOR, @$, $1); $$->binders = $3; };

binders
    : name IN expr { $$ = (Binders){0}; ADD($$, (Binder){$1, $3}); }
    | binders ',' name IN expr { $$ = $1; ADD($$, (Binder){$3, $5}); }
    ;

%%

static int yyreport_syntax_error(const yypcontext_t *state, Parser *parser) {
    yysymbol_kind_t kinds[4];
    const char *expected[COUNT_OF(kinds)];
    int count = yypcontext_expected_tokens(state, kinds, COUNT_OF(kinds));
    for (int i = 0; i < count; i++)
        expected[i] = yysymbol_name(kinds[i]);
    parse_unexpected(parser, MAX(count, 0), expected);
    return 0;
}
