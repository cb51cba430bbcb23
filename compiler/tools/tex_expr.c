#include "compiler/tools/tex_expr.h"

#include "compiler/tools/tex_name.h"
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

/* Some LaTeX, and how tightly it holds together. */
typedef struct {
    const char *text;
    Level level;
} Piece;

static const Piece operators[EXPR_POWER + 1] = {[EXPR_OR] = {"\\lor", LEVEL_OR},
                                                [EXPR_AND] = {"\\land", LEVEL_AND},
                                                [EXPR_COMPOSE] = {"\\to", LEVEL_COMPOSE},
                                                [EXPR_LESS] = {"<", LEVEL_COMPARE},
                                                [EXPR_LESS_EQUAL] = {"\\le", LEVEL_COMPARE},
                                                [EXPR_GREATER] = {">", LEVEL_COMPARE},
                                                [EXPR_GREATER_EQUAL] = {"\\ge", LEVEL_COMPARE},
                                                [EXPR_EQUAL] = {"=", LEVEL_COMPARE},
                                                [EXPR_UNEQUAL] = {"\\ne", LEVEL_COMPARE},
                                                [EXPR_ADD] = {"+", LEVEL_ADD},
                                                [EXPR_SUBTRACT] = {"-", LEVEL_ADD},
                                                [EXPR_MULTIPLY] = {"\\cdot", LEVEL_MULTIPLY},
                                                [EXPR_MODULO] = {"\\bmod", LEVEL_MULTIPLY}};

/* Built-in functions of one argument that have a sign of their own. */
static const struct {
    const char *name, *before, *after;
} signs[] = {{"sqrt", "\\sqrt{", "}"},
             {"abs", "\\left|", "\\right|"},
             {"size", "\\left|", "\\right|"},
             {"floor", "\\left\\lfloor ", "\\right\\rfloor "}};

static Piece piece_of(Typesetter *setter, const Expr *expr);

static const char *bracketed(Typesetter *setter, const char *text, char open, char close) {
    bool tall = strstr(text, "\\frac") || strstr(text, "\\sum") || strstr(text, "\\prod") ||
                strstr(text, "\\begin") || strstr(text, "\\mathop");
    return TEX("%s%c%s%s%c", tall ? "\\left" : "", open, text, tall ? "\\right" : "", close);
}

static const char *at_level(Typesetter *setter, const Expr *expr, Level least) {
    if (++setter->depth > MOST_DEPTH)
        context_fail(setter->context, STATUS_INPUT, expr->location,
                     "this is nested too deeply for LaTeX; name some of its parts with `let`");
    Piece piece = piece_of(setter, expr);
    setter->depth--;
    return piece.level < least ? bracketed(setter, piece.text, '(', ')') : piece.text;
}

const char *tex_expr(Typesetter *setter, const Expr *expr) {
    return expr ? at_level(setter, expr, LEVEL_ANY) : "";
}

const char *tex_list(Typesetter *setter, const char *a, const char *b) {
    return TEX("%s%s%s", a, *a && *b ? ", " : "", b);
}

static const char *operands_from(Typesetter *setter, const Expr *expr, long first) {
    Text text = {0};
    for (long i = first; i < expr->operands.count; i++) {
        const Expr *operand = expr->operands.items[i];
        const char *label =
            operand->label.text ? TEX("%s = ", tex_name(setter->context, operand->label.text)) : "";
        text_append(setter->context, &text, "%s%s%s", i > first ? ", " : "", label,
                    tex_expr(setter, operand));
    }
    return text_string(&text);
}

const char *tex_binders(Typesetter *setter, Binders binders) {
    const char *text = "";
    for (long i = 0; i < binders.count; i++) {
        Binder binder = binders.items[i];
        if (binder.range)
            text = tex_list(setter, text,
                            TEX("%s \\in %s", tex_name(setter->context, binder.name.text),
                                tex_expr(setter, binder.range)));
    }
    return text;
}

static bool is_own(const Typesetter *setter, const char *name) {
    return table_find(&setter->own, name, strlen(name)) >= 0;
}

/* What the library defines is a word, even where it spells a Greek letter. */
static const char *function_name(Typesetter *setter, const char *name) {
    return (is_own(setter, name) ? tex_name : tex_text)(setter->context, name);
}

static Piece number_piece(Typesetter *setter, const char *digits) {
    int length = (int)strcspn(digits, "eE");
    if (!digits[length])
        return (Piece){digits, LEVEL_ATOM};
    const char *power = TEX("10^{%s}", digits + length + 1 + (digits[length + 1] == '+'));
    return length == 1 && digits[0] == '1'
               ? (Piece){power, LEVEL_POWER}
               : (Piece){TEX("%.*s \\times %s", length, digits, power), LEVEL_MULTIPLY};
}

/* A big operator reaches as far as a term does. */
static Piece reduction_piece(Typesetter *setter, const char *name, const Expr *generator) {
    const char *sign = !strcmp(name, "sum") || !strcmp(name, "prod")
                           ? TEX("\\%s", name)
                           : TEX("\\mathop{%s}", tex_text(setter->context, name));
    return (Piece){TEX("%s_{%s} %s", sign, tex_binders(setter, generator->binders),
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
                return (Piece){TEX("%s%s%s", signs[i].before, tex_expr(setter, only), signs[i].after),
                               LEVEL_ATOM};
    }
    const char *function = named ? function_name(setter, callee->text) : at_level(setter, callee, LEVEL_ATOM);
    return (Piece){TEX("%s%s", function, bracketed(setter, operands_from(setter, call, 1), '(', ')')),
                   LEVEL_ATOM};
}

static Piece cases_piece(Typesetter *setter, const Expr *expr) {
    Text rows = {0};
    for (; expr->kind == EXPR_IF; expr = expr->operands.items[2])
        text_append(setter->context, &rows, "%s & \\text{if } %s \\\\{} ",
                    tex_expr(setter, expr->operands.items[1]), tex_expr(setter, expr->operands.items[0]));
    return (Piece){TEX("\\begin{cases} %s%s & \\text{otherwise} \\end{cases}", text_string(&rows),
                       tex_expr(setter, expr)),
                   LEVEL_ANY};
}

/* A run of operators of one level, which the tree holds from the last back to the first. */
static Piece run_piece(Typesetter *setter, const Expr *expr, const char *line_break) {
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
        bool breaks = line_break && right->location.end - line > LINE_WIDTH &&
                      right->location.begin - line > LINE_WIDTH / 4;
        line = breaks ? right->location.begin : line;
        /* A term that is added needs no brackets just for being a sum over an index. */
        bool is_term = level == LEVEL_ADD && right->kind == EXPR_CALL;
        text_append(setter->context, &text, " %s%s %s", breaks ? line_break : "",
                    operators[run.items[i]->kind].text, at_level(setter, right, is_term ? level : level + 1));
    }
    return (Piece){text_string(&text), leads ? LEVEL_ADD : level};
}

static Piece power_piece(Typesetter *setter, const Expr *base, const Expr *exponent) {
    return (Piece){TEX("%s^{%s}", at_level(setter, base, LEVEL_ATOM), tex_expr(setter, exponent)),
                   LEVEL_POWER};
}

static Piece piece_of(Typesetter *setter, const Expr *expr) {
    Expr *const *operands = expr->operands.items;
    switch (expr->kind) {
    case EXPR_NUMBER:
        return number_piece(setter, expr->text);
    case EXPR_STRING:
        return (Piece){TEX("\\text{``}%s\\text{''}", tex_text(setter->context, expr->text)), LEVEL_ATOM};
    case EXPR_NAME:
        return (Piece){tex_name(setter->context, expr->text), LEVEL_ATOM};
    case EXPR_LIST:
        return (Piece){bracketed(setter, operands_from(setter, expr, 0), '[', ']'), LEVEL_ATOM};
    case EXPR_GENERATOR:
        return (Piece){TEX("%s \\mid %s", tex_expr(setter, operands[0]), tex_binders(setter, expr->binders)),
                       LEVEL_ANY};
    case EXPR_CALL:
        return call_piece(setter, expr);
    case EXPR_INDEX: /* the braces keep two subscripts apart */
        return (Piece){TEX(operands[0]->kind == EXPR_INDEX ? "{%s}_{%s}" : "%s_{%s}",
                           at_level(setter, operands[0], LEVEL_ATOM), operands_from(setter, expr, 1)),
                       LEVEL_ATOM};
    case EXPR_SLICE:
        return (Piece){TEX("%s{:}%s", tex_expr(setter, operands[0]), tex_expr(setter, operands[1])),
                       LEVEL_ANY};
    case EXPR_IF:
        return cases_piece(setter, expr);
    case EXPR_NOT:
        return (Piece){TEX("\\lnot %s", at_level(setter, operands[0], LEVEL_POWER)), LEVEL_NOT};
    case EXPR_NEGATE:
        return (Piece){TEX("-%s", at_level(setter, operands[0], LEVEL_MULTIPLY)), LEVEL_ADD};
    case EXPR_DIVIDE:
        return (Piece){TEX("\\frac{%s}{%s}", tex_expr(setter, operands[0]), tex_expr(setter, operands[1])),
                       LEVEL_POWER};
    case EXPR_POWER:
        return power_piece(setter, operands[0], operands[1]);
    default:
        return run_piece(setter, expr, NULL);
    }
}

const char *tex_side(Typesetter *setter, const Expr *expr, const char *line_break) {
    return operators[expr->kind].text ? run_piece(setter, expr, line_break).text : tex_expr(setter, expr);
}
