#include "compiler/tools/manual.h"

#include <string.h>

enum { MOST_LINES = 12 };

const char *const manual_keywords[] = {
    "import",   "dim",    "const",   "option",  "data",     "param",      "latent",      "guide",
    "let",      "output", "observe", "factor",  "contrast", "infer",      "by",          "fn",
    "kernel",   "net",    "dist",    "return",  "if",       "then",       "else",        "and",
    "or",       "not",    "for",     "in",      "where",    "real",       "positive",    "probability",
    "interval", "count",  "binary",  "simplex", "ordered",  "covariance", "correlation", NULL};

typedef struct {
    const char *name, *arguments, *description;
} Page;

/* The built-in functions that are not plain mathematics of one number. */
static const Page pages[] = {
    {"sum", "v", "The sum of a whole array, or over a generator's indices."},
    {"mean", "v", "The mean of a whole array, or over a generator's indices."},
    {"prod", "v", "The product of a whole array, or over a generator's indices."},
    {"logsumexp", "v", "log(sum(exp(v))), without overflow."},
    {"max", "a, b", "The largest cell of one argument, or the larger of two, element by element."},
    {"min", "a, b", "The smallest cell of one argument, or the smaller of two, element by element."},
    {"sum_by", "v, factor", "The sum of v for each label."},
    {"mean_by", "v, factor", "The mean of v for each label."},
    {"size", "I", "The size of a dimension, or the number of an array's cells, without new ones."},
    {"dot", "a, b", "Joins the last axis of a to the first of b."},
    {"concat", "a, b, ...", "End to end along the first axis; a scalar is one item."},
    {"transpose", "A", "Swaps the last two axes."},
    {"diag", "A", "A vector's diagonal matrix, or a matrix's diagonal."},
    {"cholesky", "A", "The lower factor of a positive definite matrix."},
    {"lower_inverse", "L", "The inverse of a lower triangular matrix."},
    {"inverse", "A", "The inverse of a matrix on the last two axes."},
    {"logdet", "A", "The log of the absolute value of the determinant."},
    {"sort", "v, among",
     "Ascending along the last axis. The cells where `among` holds, if it is given, come first."},
    {"cumsum", "v", "Running sums along the last axis."},
    {"stop_gradient", "x", "Its argument, with no gradient."},
    {"entry", "d, name, v", "An entry of a distribution, such as \"mean\" or \"cdf\"."},
    {"gaussian_process", "kernel, mean", "A distribution over functions."},
    {"counted", "v", "1 at the cells that a reduction takes in: neither missing nor held out."},
    {"require", "value, condition, why",
     "The value, or an error if the condition fails on constants or data."},
    {"chain", "net for i in I", "The nets or functions, called one after another."},
    {"together", "a, b, ...", "Several arrays, for the next layer of a chain."},
    {"sample", "N", "In `mean(e for j in sample(N))`, a few positions drawn afresh at each step."}};

static Page page_of(const char *name) {
    for (int i = 0; i < COUNT_OF(pages); i++)
        if (strcmp(pages[i].name, name) == 0)
            return pages[i];
    return (Page){name, "x", "Element by element."};
}

const char *manual_declaration(Context *context, const Symbol *symbol) {
    if (!symbol->location.source)
        return context_format(context, "%s(%s)", symbol->name, page_of(symbol->name).arguments);
    if (!symbol->statement)
        return "";
    Location place = symbol->statement->location;
    int end = place.begin;
    for (int lines = 0; end < place.end && (lines += place.source->text[end] == '\n') < MOST_LINES;)
        end++;
    return context_format(context, "%.*s%s", end - place.begin, place.source->text + place.begin,
                          end < place.end ? "\n..." : "");
}

static const char *line_start(const char *text, const char *at) {
    while (at > text && at[-1] != '\n')
        at--;
    return at;
}

/* The text of the comment at `mark`, and then `rest`. */
static const char *comment_before(Context *context, const char *mark, const char *rest) {
    mark += strspn(mark, "#");
    mark += strspn(mark, " \t");
    return context_format(context, "%.*s%s%s", (int)strcspn(mark, "\r\n"), mark, *rest ? "\n" : "", rest);
}

const char *manual_description(Context *context, const Symbol *symbol) {
    if (!symbol->statement)
        return symbol->location.source ? "" : page_of(symbol->name).description;
    Location place = symbol->statement->location;
    const char *text = place.source->text, *after = text + place.end + strspn(text + place.end, " \t");
    const char *description = *after == '#' ? comment_before(context, after, "") : "";
    const char *line = line_start(text, text + place.begin);
    for (int lines = 0; line > text && lines < MOST_LINES; lines++) {
        line = line_start(text, line - 1);
        const char *mark = line + strspn(line, " \t");
        if (strncmp(mark, "##", 2) != 0)
            break;
        description = comment_before(context, mark, description);
    }
    return description;
}
