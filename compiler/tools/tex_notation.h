/* The signs and shapes of mathematics, each in LaTeX and in MathML. Whatever users' words hold, they stay
 * text that pdflatex compiles or that a browser shows. */
#ifndef TACIT_TOOLS_TEX_NOTATION_H
#define TACIT_TOOLS_TEX_NOTATION_H

#include "runtime/support/table.h"

typedef enum { NOTATION_LATEX, NOTATION_MATHML } Notation;

typedef struct {
    Context *context;
    Notation notation;
    Table own; /* the names that the model defines, which never get a built-in function's notation */
    int depth;
} Typesetter;

// clang-format off
typedef enum {
    FORM_NONE,
    /* signs */
    FORM_OR, FORM_AND, FORM_COMPOSE, FORM_LESS, FORM_LESS_EQUAL, FORM_GREATER, FORM_GREATER_EQUAL, FORM_EQUAL,
    FORM_UNEQUAL, FORM_ADD, FORM_SUBTRACT, FORM_MULTIPLY, FORM_MODULO, FORM_TIMES, FORM_IN, FORM_HOLDS,
    FORM_GIVEN, FORM_DRAWN, FORM_GAINS, FORM_SUM, FORM_PRODUCT, FORM_PLACE, FORM_OBJECTIVE, FORM_REALS,
    FORM_POSITIVES, FORM_UNIT_INTERVAL, FORM_COUNTS, FORM_BITS, FORM_INFINITY, FORM_LINE_BREAK,
    /* of one part */
    FORM_NUMBER, FORM_NEGATIVE, FORM_NOT, FORM_ROOT, FORM_ABSOLUTE, FORM_SIZE, FORM_FLOOR, FORM_ROUND,
    FORM_TALL_ROUND, FORM_SQUARE, FORM_TALL_SQUARE, FORM_QUOTED, FORM_OPERATOR, FORM_GROUP, FORM_GUIDE,
    FORM_OVER, FORM_WITHIN, FORM_DISTRIBUTION, FORM_NEXT_ROW, FORM_EQUATIONS,
    /* of more */
    FORM_SPACED, FORM_COMMA, FORM_WIDE_COMMA, FORM_RANGE, FORM_FRACTION, FORM_POWER, FORM_INDEX, FORM_CASE,
    FORM_CASES, FORM_REDUCTION, FORM_CONTRAST, FORM_ROW, FORM_NOTED, FORM_NOTED_BELOW
} Form;
// clang-format on

#define TYPESET(form, ...) tex_form(setter, form, (const char *const[]){__VA_ARGS__})

/* The form, with its parts in their places. */
const char *tex_form(const Typesetter *setter, Form form, const char *const *parts);
const char *tex_sign(const Typesetter *setter, Form sign);
/* `left`, the sign and `right`; `left` may be empty. */
const char *tex_infix(const Typesetter *setter, const char *left, Form sign, const char *right);
const char *tex_power(const Typesetter *setter, const char *atom, const char *exponent);
/* Whether brackets around it must grow. */
bool tex_is_tall(const Typesetter *setter, const char *markup);
/* A letter is italic, a Greek letter or its name is that letter, and a word is upright. */
const char *tex_name(const Typesetter *setter, const char *name);
/* Upright. A character that pdflatex lacks is written as its code, U+4E2D. */
const char *tex_text(const Typesetter *setter, const char *text);

#endif
