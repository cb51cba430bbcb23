/* A model file as a tree. Every part keeps its place, and comments are kept beside the statements. */
#ifndef TACIT_SYNTAX_SYNTAX_H
#define TACIT_SYNTAX_SYNTAX_H

#include "runtime/support/context.h"

enum { MAX_NESTING = 1000, MAX_SOURCE_BYTES = 1 << 22 };

typedef struct {
    const char *text; /* NULL where a name was left out */
    Location location;
} Name;

typedef struct Expr Expr;
typedef LIST(Expr *) Exprs;

/* `name in range`. In a head, a lone name has no range. */
typedef struct {
    Name name;
    Expr *range;
} Binder;

typedef LIST(Binder) Binders;

typedef enum {
    EXPR_NUMBER,
    EXPR_STRING,
    EXPR_NAME,
    EXPR_LIST,      /* the operands, or one generator, in brackets */
    EXPR_GENERATOR, /* operand 0 for `binders` */
    EXPR_CALL,      /* operand 0 applied to the rest */
    EXPR_INDEX,     /* operand 0 at the rest */
    EXPR_SLICE,     /* two operands; either may be NULL */
    EXPR_IF,
    EXPR_OR,
    EXPR_AND,
    EXPR_COMPOSE,
    EXPR_NOT,
    EXPR_NEGATE,
    EXPR_LESS,
    EXPR_LESS_EQUAL,
    EXPR_GREATER,
    EXPR_GREATER_EQUAL,
    EXPR_EQUAL,
    EXPR_UNEQUAL,
    EXPR_ADD,
    EXPR_SUBTRACT,
    EXPR_MULTIPLY,
    EXPR_DIVIDE,
    EXPR_MODULO,
    EXPR_POWER,
} ExprKind;

struct Expr {
    ExprKind kind;
    Location location;
    int height;
    double number;
    const char *text; /* of a name, or of a string without its quotes */
    Name label;       /* of an argument passed by name */
    Exprs operands;
    Binders binders;
};

typedef struct {
    Name name;
    Binders axes;
    Expr *fallback; /* a formal's default */
} Head;

typedef LIST(Head) Formals;

typedef struct {
    Name name;
    Expr *low, *high;
    Location location;
} TypeSyntax;

typedef enum {
    STATEMENT_IMPORT, /* of `value`, a name or a string */
    STATEMENT_DIM,    /* one for each name of `dim A, B` */
    STATEMENT_CONST,
    STATEMENT_OPTION,
    STATEMENT_DATA,
    STATEMENT_PARAM,
    STATEMENT_LATENT,
    STATEMENT_GUIDE,
    STATEMENT_LET,
    STATEMENT_OUTPUT,
    STATEMENT_OBSERVE,
    STATEMENT_FACTOR,
    STATEMENT_CONTRAST,
    STATEMENT_INFER, /* one for each name, with the method in `value` */
    STATEMENT_FN,
    STATEMENT_KERNEL,
    STATEMENT_NET,
    STATEMENT_DIST,
    STATEMENT_ENTRY, /* in the body of a `dist` */
} StatementKind;

typedef struct Statement Statement;
typedef LIST(Statement *) Statements;

struct Statement {
    StatementKind kind;
    Location location;
    Head head;
    TypeSyntax type;
    Expr *value; /* after `=` or `return` */
    Expr *law;   /* after `~` */
    Expr *where;
    LIST(Formals) formals;
    Statements body;
};

typedef struct {
    const Source *source;
    Statements statements;
    LIST(Location) comments; /* each from its `#` to the end of the line */
    bool broken;             /* errors were reported, and the statements that held them are left out */
} Module;

/* A failure is reported at `wanted_at`. */
const Source *source_read(Context *context, const char *path, Location wanted_at);
/* Reports every syntax error that it can find. The source's text ends with a zero byte. */
Module *syntax_parse(Context *context, const Source *source);

#endif
