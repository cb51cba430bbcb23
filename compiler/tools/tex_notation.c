#include "compiler/tools/tex_notation.h"

#include "runtime/io/layout.h"
#include "runtime/support/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#define INFIX(sign) "<mo form=\"infix\">" sign "</mo>"
#define GROUP(parts) "<mrow>" parts "</mrow>"
#define FIXED(sign) "<mo stretchy=\"false\" lspace=\"0\" rspace=\"0\">" sign "</mo>"
#define FENCED(open, parts, close) GROUP(FIXED(open) parts FIXED(close))
#define STRETCHED(open, parts, close) GROUP("<mo>" open "</mo>" GROUP(parts) "<mo>" close "</mo>")
#define INDEXED(base, index) "<msub>" GROUP(base) GROUP(index) "</msub>"
#define THIN "<mspace width=\"0.17em\"/>"
#define WORDS(words) "<mtext>" words "</mtext><mspace width=\"0.3em\"/>"
#define COMMA "<mo>,</mo>"
#define MATH "<math displaystyle=\"true\">"
/* Browsers break a line only between `math` elements. */
#define NOTE "#1</math> <math class=\"note\">#2"

/* #1 stands for the first part, and so on. */
static const char *const forms[][2] = {
    [FORM_OR] = {"\\lor", INFIX("∨")},
    [FORM_AND] = {"\\land", INFIX("∧")},
    [FORM_COMPOSE] = {"\\to", INFIX("→")},
    [FORM_LESS] = {"<", INFIX("&lt;")},
    [FORM_LESS_EQUAL] = {"\\le", INFIX("≤")},
    [FORM_GREATER] = {">", INFIX("&gt;")},
    [FORM_GREATER_EQUAL] = {"\\ge", INFIX("≥")},
    [FORM_EQUAL] = {"=", INFIX("=")},
    [FORM_UNEQUAL] = {"\\ne", INFIX("≠")},
    [FORM_ADD] = {"+", INFIX("+")},
    [FORM_SUBTRACT] = {"-", INFIX("−")},
    [FORM_MULTIPLY] = {"\\cdot", INFIX("⋅")},
    [FORM_MODULO] = {"\\bmod", INFIX("mod")},
    [FORM_TIMES] = {"\\times", INFIX("×")},
    [FORM_IN] = {"\\in", INFIX("∈")},
    [FORM_HOLDS] = {"\\ni", INFIX("∋")},
    [FORM_GIVEN] = {"\\mid", INFIX("∣")},
    [FORM_DRAWN] = {"\\sim", INFIX("∼")},
    [FORM_GAINS] = {"\\mathrel{+}=", INFIX("+=")},
    [FORM_SUM] = {"\\sum", "<mo>∑</mo>"},
    [FORM_PRODUCT] = {"\\prod", "<mo>∏</mo>"},
    [FORM_PLACE] = {"{\\cdot}", FIXED("⋅")},
    [FORM_OBJECTIVE] = {"\\mathcal{L}", "<mi>ℒ</mi>"},
    [FORM_REALS] = {"\\mathbb{R}", "<mi>ℝ</mi>"},
    [FORM_POSITIVES] = {"\\mathbb{R}_{+}", INDEXED("<mi>ℝ</mi>", FIXED("+"))},
    [FORM_UNIT_INTERVAL] = {"[0, 1]", FENCED("[", "<mn>0</mn>" COMMA "<mn>1</mn>", "]")},
    [FORM_COUNTS] = {"\\mathbb{N}", "<mi>ℕ</mi>"},
    [FORM_BITS] = {"\\{0, 1\\}", FENCED("{", "<mn>0</mn>" COMMA "<mn>1</mn>", "}")},
    [FORM_INFINITY] = {"{\\infty}", "<mi>∞</mi>"},
    [FORM_LINE_BREAK] = {"\\\\\n&\\qquad", "</math><wbr>" MATH},

    [FORM_NUMBER] = {"#1", "<mn>#1</mn>"},
    [FORM_NEGATIVE] = {"-#1", "<mo form=\"prefix\">−</mo>#1"},
    [FORM_NOT] = {"\\lnot #1", "<mo form=\"prefix\">¬</mo>#1"},
    [FORM_ROOT] = {"\\sqrt{#1}", "<msqrt>#1</msqrt>"},
    [FORM_ABSOLUTE] = {"\\left|#1\\right|", STRETCHED("|", "#1", "|")},
    [FORM_SIZE] = {"|#1|", FENCED("|", "#1", "|")},
    [FORM_FLOOR] = {"\\left\\lfloor #1\\right\\rfloor ", STRETCHED("⌊", "#1", "⌋")},
    [FORM_ROUND] = {"(#1)", FENCED("(", "#1", ")")},
    [FORM_TALL_ROUND] = {"\\left(#1\\right)", STRETCHED("(", "#1", ")")},
    [FORM_SQUARE] = {"[#1]", FENCED("[", "#1", "]")},
    [FORM_TALL_SQUARE] = {"\\left[#1\\right]", STRETCHED("[", "#1", "]")},
    [FORM_QUOTED] = {"\\text{``}#1\\text{''}", "<mtext>“</mtext>#1<mtext>”</mtext>"},
    [FORM_OPERATOR] = {"\\mathop{#1}", "#1"},
    [FORM_GROUP] = {"{#1}", "#1"},
    [FORM_GUIDE] = {"q(#1)", "<mi>q</mi>" FENCED("(", "#1", ")")},
    [FORM_OVER] = {"\\text{over } #1", WORDS("over") "#1"},
    [FORM_WITHIN] = {"\\text{in } #1", WORDS("in") "#1"},
    [FORM_DISTRIBUTION] = {"\\text{ is a distribution on } #1", THIN THIN WORDS("is a distribution on") "#1"},
    [FORM_NEXT_ROW] = {" \\\\\n#1", "\n#1"},
    [FORM_EQUATIONS] = {"\\begin{align*}\n#1\n\\end{align*}\n", "<table>\n#1\n</table>\n"},

    [FORM_SPACED] = {"#1 #2", "#1#2"},
    [FORM_COMMA] = {"#1, #2", "#1" COMMA "#2"},
    [FORM_WIDE_COMMA] = {"#1,\\ #2", "#1" COMMA THIN "#2"},
    [FORM_RANGE] = {"#1{:}#2", "#1" FIXED(":") "#2"},
    [FORM_FRACTION] = {"\\frac{#1}{#2}", "<mfrac>" GROUP("#1") GROUP("#2") "</mfrac>"},
    [FORM_POWER] = {"#1^{#2}", "<msup>" GROUP("#1") GROUP("#2") "</msup>"},
    [FORM_INDEX] = {"#1_{#2}", INDEXED("#1", "#2")},
    [FORM_CASE] = {"#1 & \\text{if } #2 \\\\{} ", "<mtr><mtd>#1</mtd><mtd>" WORDS("if") "#2</mtd></mtr>"},
    [FORM_CASES] = {"\\begin{cases} #1#2 & \\text{otherwise} \\end{cases}",
                    GROUP("<mo>{</mo><mtable>#1<mtr><mtd>#2</mtd><mtd><mtext>otherwise</mtext></mtd></mtr>"
                          "</mtable>")},
    [FORM_REDUCTION] = {"#1_{#2} #3", "<munder>#1" GROUP("#2") "</munder>" THIN "#3"},
    [FORM_CONTRAST] = {"\\log \\frac{\\exp #1}{\\sum_{#2} \\exp #3}",
                       WORDS("log") "<mfrac>" GROUP(WORDS("exp") "#1")
                           GROUP(INDEXED("<mo>∑</mo>", "#2") THIN WORDS("exp") "#3") "</mfrac>"},
    [FORM_ROW] = {"#1 &#2", "<tr><th>" MATH "#1</math></th><td>" MATH "#2</math></td></tr>"},
    [FORM_NOTED] = {"#1 \\qquad #2", NOTE},
    [FORM_NOTED_BELOW] = {"#1 \\\\\n&\\qquad\\qquad #2", NOTE},
};

const char *tex_form(const Typesetter *setter, Form form, const char *const *parts) {
    Text text = {0};
    const char *rest = forms[form][setter->notation];
    for (const char *place; (place = strchr(rest, '#')); rest = place + 2)
        text_append(setter->context, &text, "%.*s%s", (int)(place - rest), rest, parts[place[1] - '1']);
    text_append(setter->context, &text, "%s", rest);
    return text_string(&text);
}

const char *tex_sign(const Typesetter *setter, Form sign) { return forms[sign][setter->notation]; }

const char *tex_infix(const Typesetter *setter, const char *left, Form sign, const char *right) {
    const char *rest = TYPESET(FORM_SPACED, tex_sign(setter, sign), right);
    return *left ? TYPESET(FORM_SPACED, left, rest) : rest;
}

/* LaTeX stacks a power over an index by itself. */
const char *tex_power(const Typesetter *setter, const char *atom, const char *exponent) {
    if (fnmatch("<msub>*</msub>", atom, 0) != 0)
        return TYPESET(FORM_POWER, atom, exponent);
    return context_format(setter->context, "<msubsup>%.*s" GROUP("%s") "</msubsup>",
                          (int)(strlen(atom) - strlen("<msub></msub>")), atom + strlen("<msub>"), exponent);
}

bool tex_is_tall(const Typesetter *setter, const char *markup) {
    static const char *const marks[][2] = {{"\\frac", "<mfrac>"},
                                           {"\\begin", "<mtable>"},
                                           {"\\sum", "<munder>"},
                                           {"\\prod", "<munder>"},
                                           {"\\mathop", "<munder>"}};
    for (int i = 0; i < COUNT_OF(marks); i++)
        if (strstr(markup, marks[i][setter->notation]))
            return true;
    return false;
}

static const struct {
    const char *letter, *name;
} greek[] = {{"α", "alpha"},  {"β", "beta"},  {"γ", "gamma"},  {"δ", "delta"}, {"ε", "epsilon"},
             {"ζ", "zeta"},   {"η", "eta"},   {"θ", "theta"},  {"ι", "iota"},  {"κ", "kappa"},
             {"λ", "lambda"}, {"μ", "mu"},    {"µ", "mu"},     {"ν", "nu"},    {"ξ", "xi"},
             {"π", "pi"},     {"ρ", "rho"},   {"σ", "sigma"},  {"τ", "tau"},   {"υ", "upsilon"},
             {"φ", "phi"},    {"χ", "chi"},   {"ψ", "psi"},    {"ω", "omega"}, {"Γ", "Gamma"},
             {"Δ", "Delta"},  {"Θ", "Theta"}, {"Λ", "Lambda"}, {"Ξ", "Xi"},    {"Π", "Pi"},
             {"Σ", "Sigma"},  {"Φ", "Phi"},   {"Ψ", "Psi"},    {"Ω", "Omega"}, {"ℓ", "ell"}};

/* The letter that `text` starts with, as a command's name; or NULL. */
static const char *greek_letter(const char *text) {
    for (int i = 0; i < COUNT_OF(greek); i++)
        if (strncmp(text, greek[i].letter, strlen(greek[i].letter)) == 0)
            return greek[i].name;
    return NULL;
}

/* The accented letters of Latin-1, less the few that the default fonts lack. */
static bool is_accented(long code) {
    return code >= 0xC0 && code <= 0xFF && !strchr("\xD0\xDE\xF0\xFE", (int)code);
}

static void append_ascii(Context *context, Text *text, char byte) {
    if (strchr("#$%&_{}", byte))
        text_append(context, text, "\\%c", byte);
    else if (strchr("\\^~<>|\"`", byte))
        text_append(context, text, "\\texttt{\\symbol{%d}}", byte);
    else
        text_append(context, text, byte == '-' ? "%c{}" : "%c", byte);
}

const char *tex_text(const Typesetter *setter, const char *text) {
    Context *context = setter->context;
    if (setter->notation == NOTATION_MATHML)
        return context_format(context, "<mtext>%s</mtext>", layout_markup(context, text));
    Text result = {0};
    while (*text) {
        long code;
        int length = text_character(text, &code);
        if (code >= ' ' && code <= '~')
            append_ascii(context, &result, *text);
        else if (greek_letter(text))
            text_append(context, &result, "\\ensuremath{\\%s}", greek_letter(text));
        else if (length == 2 && is_accented(code))
            text_append(context, &result, "%.2s", text);
        else
            text_append(context, &result, "[U+%04lX]", code);
        text += length;
    }
    return context_format(context, "\\text{%s}", text_string(&result));
}

const char *tex_name(const Typesetter *setter, const char *name) {
    bool latex = setter->notation == NOTATION_LATEX;
    if (isalpha((unsigned char)name[0]) && !name[1])
        return latex ? name : context_format(setter->context, "<mi>%s</mi>", name);
    if (strcmp(name, "inf") == 0)
        return tex_sign(setter, FORM_INFINITY);
    for (int i = 0; i < COUNT_OF(greek); i++)
        if (strcmp(name, greek[i].name) == 0 || strcmp(name, greek[i].letter) == 0)
            return latex ? context_format(setter->context, "{\\%s}", greek[i].name)
                         : context_format(setter->context, "<mi>%s</mi>", greek[i].letter);
    return tex_text(setter, name);
}
