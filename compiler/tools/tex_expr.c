#include "compiler/tools/tex_expr.h"

#include "runtime/support/text.h"

#include <string.h>

/* TeX allows 255 groups inside each other, and a construct may open several. */
enum { MOST_DEPTH = 40, LINE_WIDTH = 56 };

typedef enum {
    LEVEL_ANY,
    LEVEL_OR,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_COMPARE,
    LEVEL_COMPOSE,
    LEVEL_ADD,
    LEVEL_MULTIPLY,
    LEVEL_POWER,
    LEVEL_ATOM
} Level;

/* Some markup, and how tightly it holds together. */
typedef struct {
    const char *text;
    Level level;
} Piece;

static const struct {
    Form sign;
    Level level;
} operators[EXPR_POWER + 1] = {[EXPR_OR] = {FORM_OR, LEVEL_OR},
                               [EXPR_AND] = {FORM_AND, LEVEL_AND},
                               [EXPR_COMPOSE] = {FORM_COMPOSE, LEVEL_COMPOSE},
                               [EXPR_LESS] = {FORM_LESS, LEVEL_COMPARE},
                               [EXPR_LESS_EQUAL] = {FORM_LESS_EQUAL, LEVEL_COMPARE},
                               [EXPR_GREATER] = {FORM_GREATER, LEVEL_COMPARE},
                               [EXPR_GREATER_EQUAL] = {FORM_GREATER_EQUAL, LEVEL_COMPARE},
                               [EXPR_EQUAL] = {FORM_EQUAL, LEVEL_COMPARE},
                               [EXPR_UNEQUAL] = {FORM_UNEQUAL, LEVEL_COMPARE},
                               [EXPR_ADD] = {FORM_ADD, LEVEL_ADD},
                               [EXPR_SUBTRACT] = {FORM_SUBTRACT, LEVEL_ADD},
                               [EXPR_MULTIPLY] = {FORM_MULTIPLY, LEVEL_MULTIPLY},
                               [EXPR_MODULO] = {FORM_MODULO, LEVEL_MULTIPLY}};

/* Built-in functions of one argument that have a sign of their own. */
static const struct {
    const char *name;
    Form form;
} signs[] = {{"sqrt", FORM_ROOT}, {"abs", FORM_ABSOLUTE}, {"size", FORM_ABSOLUTE}, {"floor", FORM_FLOOR}};

static Piece piece_of(Typesetter *setter, const Expr *expr);

static const char *bracketed(Typesetter *setter, const char *text) {
    return TYPESET(tex_is_tall(setter, text) ? FORM_TALL_ROUND : FORM_ROUND, text);
}

static const char *at_level(Typesetter *setter, const Expr *expr, Level least) {
    if (++setter->depth > MOST_DEPTH)
        context_fail(setter->context, STATUS_INPUT, expr->location,
                     "this is nested too deeply to typeset; name some of its parts with `let`");
    Piece piece = piece_of(setter, expr);
    setter->depth--;
    return piece.level < least ? bracketed(setter, piece.text) : piece.text;
}

const char *tex_expr(Typesetter *setter, const Expr *expr) {
    return expr ? at_level(setter, expr, LEVEL_ANY) : "";
}

const char *tex_list(Typesetter *setter, const char *a, const char *b) {
    return *a && *b ? TYPESET(FORM_COMMA, a, b) : *a ? a : b;
}

static const char *operands_from(Typesetter *setter, const Expr *expr, long first) {
    Text text = {0};
    for (long i = first; i < expr->operands.count; i++) {
        const Expr *operand = expr->operands.items[i];
        const char *shown = tex_expr(setter, operand);
        if (operand->label.text)
            shown = tex_infix(setter, tex_name(setter, operand->label.text), FORM_EQUAL, shown);
        text_append(setter->context, &text, "%s", i > first ? TYPESET(FORM_COMMA, "", shown) : shown);
    }
    return text_string(&text);
}

const char *tex_binders(Typesetter *setter, Binders binders) {
    const char *text = "";
    for (long i = 0; i < binders.count; i++) {
        Binder binder = binders.items[i];
        if (binder.range)
            text = tex_list(setter, text,
                            tex_infix(setter, tex_name(setter, binder.name.text), FORM_IN,
                                      tex_expr(setter, binder.range)));
    }
    return text;
}

static bool is_own(const Typesetter *setter, const char *name) {
    return table_find(&setter->own, name, strlen(name)) >= 0;
}

/* What the library defines is a word, even where it spells a Greek letter. */
static const char *function_name(Typesetter *setter, const char *name) {
    return (is_own(setter, name) ? tex_name : tex_text)(setter, name);
}

static Piece number_piece(Typesetter *setter, const char *digits) {
    int length = (int)strcspn(digits, "eE");
    const char *mantissa = TYPESET(FORM_NUMBER, context_format(setter->context, "%.*s", length, digits));
    if (!digits[length])
        return (Piece){mantissa, LEVEL_ATOM};
    const char *sign = digits + length + 1, *exponent = TYPESET(FORM_NUMBER, sign + strspn(sign, "+-"));
    const char *power = TYPESET(FORM_POWER, TYPESET(FORM_NUMBER, "10"),
                                *sign == '-' ? TYPESET(FORM_NEGATIVE, exponent) : exponent);
    return length == 1 && digits[0] == '1'
               ? (Piece){power, LEVEL_POWER}
               : (Piece){tex_infix(setter, mantissa, FORM_TIMES, power), LEVEL_MULTIPLY};
}

/* A big operator reaches as far as a term does. */
static Piece reduction_piece(Typesetter *setter, const char *name, const Expr *generator) {
    const char *sign = !strcmp(name, "sum")    ? tex_sign(setter, FORM_SUM)
                       : !strcmp(name, "prod") ? tex_sign(setter, FORM_PRODUCT)
                                               : TYPESET(FORM_OPERATOR, tex_text(setter, name));
    return (Piece){TYPESET(FORM_REDUCTION, sign, tex_binders(setter, generator->binders),
                           at_level(setter, generator->operands.items[0], LEVEL_MULTIPLY)),
                   LEVEL_ADD};
}

static Piece call_piece(Typesetter *setter, const Expr *call) {
    const Expr *callee = call->operands.items[0],
               *only = call->operands.count == 2 ? call->operands.items[1] : NULL;
    bool named = callee->kind == EXPR_NAME;
    if (named && only && !is_own(setter, callee->text)) {
        if (only->kind == EXPR_GENERATOR)
            return reduction_piece(setter, callee->text, only);
        for (int i = 0; i < COUNT_OF(signs); i++)
            if (strcmp(signs[i].name, callee->text) == 0)
                return (Piece){TYPESET(signs[i].form, tex_expr(setter, only)), LEVEL_ATOM};
    }
    const char *function = named ? function_name(setter, callee->text) : at_level(setter, callee, LEVEL_ATOM);
    return (Piece){
        context_format(setter->context, "%s%s", function, bracketed(setter, operands_from(setter, call, 1))),
        LEVEL_ATOM};
}

static Piece cases_piece(Typesetter *setter, const Expr *expr) {
    Text rows = {0};
    for (; expr->kind == EXPR_IF; expr = expr->operands.items[2])
        text_append(setter->context, &rows, "%s",
                    TYPESET(FORM_CASE, tex_expr(setter, expr->operands.items[1]),
                            tex_expr(setter, expr->operands.items[0])));
    return (Piece){TYPESET(FORM_CASES, text_string(&rows), tex_expr(setter, expr)), LEVEL_ANY};
}

/* A run of operators of one level, which the tree holds from the last back to the first. */
static Piece run_piece(Typesetter *setter, const Expr *expr, bool may_break) {
    Level level = operators[expr->kind].level;
    LIST(const Expr *) run = {0};
    for (; operators[expr->kind].level == level && (!run.count || level != LEVEL_COMPARE);
         expr = expr->operands.items[0])
        PUSH(setter->context, run, expr);
    Text text = {0};
    bool leads = level == LEVEL_MULTIPLY && expr->kind == EXPR_NEGATE && run.items[0]->kind == EXPR_MULTIPLY;
    text_append(setter->context, &text, "%s",
                at_level(setter, expr, leads ? LEVEL_ADD : level + (level == LEVEL_COMPARE)));
    for (long i = run.count - 1, line = expr->location.begin; i >= 0; i--) {
        const Expr *right = run.items[i]->operands.items[1];
        bool breaks = may_break && right->location.end - line > LINE_WIDTH &&
                      right->location.begin - line > LINE_WIDTH / 4;
        line = breaks ? right->location.begin : line;
        /* A term that is added needs no brackets just for being a sum over an index. */
        bool is_term = level == LEVEL_ADD && right->kind == EXPR_CALL;
        text_append(setter->context, &text, " %s",
                    tex_infix(setter, breaks ? tex_sign(setter, FORM_LINE_BREAK) : "",
                              operators[run.items[i]->kind].sign,
                              at_level(setter, right, is_term ? level : level + 1)));
    }
    return (Piece){text_string(&text), leads ? LEVEL_ADD : level};
}

/* A group keeps two subscripts apart. */
static Piece index_piece(Typesetter *setter, const Expr *expr) {
    const Expr *array = expr->operands.items[0];
    const char *base = at_level(setter, array, LEVEL_ATOM);
    return (Piece){TYPESET(FORM_INDEX, array->kind == EXPR_INDEX ? TYPESET(FORM_GROUP, base) : base,
                           operands_from(setter, expr, 1)),
                   LEVEL_ATOM};
}

static Piece list_piece(Typesetter *setter, const Expr *list) {
    const char *items = operands_from(setter, list, 0);
    return (Piece){TYPESET(tex_is_tall(setter, items) ? FORM_TALL_SQUARE : FORM_SQUARE, items), LEVEL_ATOM};
}

static Piece piece_of(Typesetter *setter, const Expr *expr) {
    Expr *const *operands = expr->operands.items;
    switch (expr->kind) {
    case EXPR_NUMBER:
        return number_piece(setter, expr->text);
    case EXPR_STRING:
        return (Piece){TYPESET(FORM_QUOTED, tex_text(setter, expr->text)), LEVEL_ATOM};
    case EXPR_NAME:
        return (Piece){tex_name(setter, expr->text), LEVEL_ATOM};
    case EXPR_LIST:
        return list_piece(setter, expr);
    case EXPR_GENERATOR:
        return (Piece){
            tex_infix(setter, tex_expr(setter, operands[0]), FORM_GIVEN, tex_binders(setter, expr->binders)),
            LEVEL_ANY};
    case EXPR_CALL:
        return call_piece(setter, expr);
    case EXPR_INDEX:
        return index_piece(setter, expr);
    case EXPR_SLICE:
        return (Piece){TYPESET(FORM_RANGE, tex_expr(setter, operands[0]), tex_expr(setter, operands[1])),
                       LEVEL_ANY};
    case EXPR_IF:
        return cases_piece(setter, expr);
    case EXPR_NOT:
        return (Piece){TYPESET(FORM_NOT, at_level(setter, operands[0], LEVEL_POWER)), LEVEL_NOT};
    case EXPR_NEGATE:
        return (Piece){TYPESET(FORM_NEGATIVE, at_level(setter, operands[0], LEVEL_MULTIPLY)), LEVEL_ADD};
    case EXPR_DIVIDE:
        return (Piece){TYPESET(FORM_FRACTION, tex_expr(setter, operands[0]), tex_expr(setter, operands[1])),
                       LEVEL_POWER};
    case EXPR_POWER:
        return (Piece){
            tex_power(setter, at_level(setter, operands[0], LEVEL_ATOM), tex_expr(setter, operands[1])),
            LEVEL_POWER};
    default:
        return run_piece(setter, expr, false);
    }
}

const char *tex_side(Typesetter *setter, const Expr *expr) {
    return operators[expr->kind].sign ? run_piece(setter, expr, true).text : tex_expr(setter, expr);
}
