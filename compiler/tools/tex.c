#include "compiler/tools/tex.h"

#include "compiler/tools/tex_expr.h"
#include "compiler/tools/tex_name.h"
#include "runtime/support/text.h"

#include <string.h>

/* The longest statement, in bytes of source, that leaves room for its ranges on the same line. */
enum { SHORT_STATEMENT = 70 };

static const char LINE_BREAK[] = "\\\\\n&\\qquad ";

typedef struct {
    Typesetter setter;
    Text rows;
} Page;

static void note_name(Typesetter *setter, Name name) {
    if (name.text)
        table_add(setter->context, &setter->own, name.text, strlen(name.text));
}

static void note_names(Typesetter *setter, Statements statements) {
    for (long i = 0; i < statements.count; i++) {
        const Statement *statement = statements.items[i];
        note_name(setter, statement->head.name);
        for (long j = 0; j < statement->formals.count; j++)
            for (long k = 0; k < statement->formals.items[j].count; k++)
                note_name(setter, statement->formals.items[j].items[k].name);
        note_names(setter, statement->body);
    }
}

/* `right` starts with its relation. */
static void add_row(Page *page, const Statement *statement, const char *left, const char *right,
                    const char *note) {
    bool is_long =
        statement->location.end - statement->location.begin > SHORT_STATEMENT && !statement->body.count;
    text_append(page->setter.context, &page->rows, "%s%s &%s%s%s", page->rows.count ? " \\\\\n" : "", left,
                right,
                !*note    ? ""
                : is_long ? " \\\\\n&\\qquad\\qquad "
                          : " \\qquad ",
                note);
}

static const char *type_set(Typesetter *setter, const TypeSyntax *type) {
    static const char *const sets[][2] = {{"real", "\\mathbb{R}"},
                                          {"positive", "\\mathbb{R}_{+}"},
                                          {"probability", "[0, 1]"},
                                          {"count", "\\mathbb{N}"},
                                          {"binary", "\\{0, 1\\}"}};
    if (type->low)
        return TEX("\\left[%s, %s\\right]", tex_expr(setter, type->low), tex_expr(setter, type->high));
    for (int i = 0; i < COUNT_OF(sets); i++)
        if (strcmp(sets[i][0], type->name.text) == 0)
            return sets[i][1];
    return tex_name(setter->context, type->name.text);
}

static bool names_indices(const Statement *statement) {
    return statement->kind == STATEMENT_OBSERVE || statement->kind == STATEMENT_GUIDE;
}

/* The name and its indices. A position with no name is a dot, or is left off at the end. */
static const char *head_of(Typesetter *setter, const Statement *statement) {
    const char *indices = "", *name = tex_name(setter->context, statement->head.name.text);
    for (long i = statement->head.axes.count - 1; i >= 0; i--) {
        Binder axis = statement->head.axes.items[i];
        bool named = axis.range || names_indices(statement);
        indices = tex_list(setter,
                           named      ? tex_name(setter->context, axis.name.text)
                           : *indices ? "{\\cdot}"
                                      : "",
                           indices);
    }
    return *indices ? TEX("%s_{%s}", name, indices) : name;
}

/* The product of the dimensions whose positions have no name. */
static const char *bare_axes(Typesetter *setter, const Statement *statement) {
    const char *text = "";
    for (long i = 0; i < statement->head.axes.count && !names_indices(statement); i++)
        if (!statement->head.axes.items[i].range)
            text = TEX("%s%s%s", text, *text ? " \\times " : "",
                       tex_name(setter->context, statement->head.axes.items[i].name.text));
    return text;
}

/* What follows an equation: its ranges, its condition, and what kind of thing it defines. */
static const char *note_of(Typesetter *setter, const Statement *statement, const char *over,
                           const char *owner) {
    StatementKind kind = statement->kind;
    const char *parts[] = {tex_binders(setter, statement->head.axes), tex_expr(setter, statement->where),
                           *over ? TEX("\\text{over } %s", over) : "",
                           kind == STATEMENT_PARAM  ? "\\text{fitted}"
                           : kind == STATEMENT_DATA ? "\\text{data}"
                                                    : "",
                           owner ? TEX("\\text{in } %s", owner) : ""};
    const char *note = "";
    for (int i = 0; i < COUNT_OF(parts); i++)
        note = TEX("%s%s%s", note, *note && *parts[i] ? ",\\ " : "", parts[i]);
    return *note ? TEX("(%s)", note) : "";
}

static const char *signature_of(Typesetter *setter, const Statement *definition) {
    const char *text = tex_name(setter->context, definition->head.name.text);
    for (long i = 0; i < definition->formals.count; i++) {
        const char *list = "";
        for (long j = 0; j < definition->formals.items[i].count; j++) {
            const Head *formal = &definition->formals.items[i].items[j];
            const char *name = tex_name(setter->context, formal->name.text);
            list =
                tex_list(setter, list,
                         formal->fallback ? TEX("%s = %s", name, tex_expr(setter, formal->fallback)) : name);
        }
        text = TEX("%s(%s)", text, list);
    }
    return text;
}

static const char *related(Typesetter *setter, const char *relation, const Expr *expr) {
    return TEX("%s %s", relation, tex_side(setter, expr, LINE_BREAK));
}

static void add_contrast(Page *page, const Statement *statement) {
    Typesetter *setter = &page->setter;
    Binders axes = statement->head.axes;
    const char *score = tex_name(setter->context, statement->head.name.text);
    const char *i = axes.items[0].range ? tex_name(setter->context, axes.items[0].name.text) : "i";
    const char *j = axes.items[1].range ? tex_name(setter->context, axes.items[1].name.text) : "j";
    add_row(page, statement, "\\mathcal{L}",
            TEX("\\mathrel{+}= \\mathop{\\text{mean}}_{%s} \\log \\frac{\\exp %s_{%s, %s}}{\\sum_{%s} \\exp "
                "%s_{%s, %s}}",
                i, score, i, i, j, score, i, j),
            "");
}

static void add_statement(Page *page, const Statement *statement, const char *owner) {
    Typesetter *setter = &page->setter;
    StatementKind kind = statement->kind;
    if (kind == STATEMENT_IMPORT || kind == STATEMENT_OPTION || kind == STATEMENT_INFER)
        return;
    const char *left =
        statement->formals.count ? signature_of(setter, statement) : head_of(setter, statement);
    const char *type = statement->type.name.text ? type_set(setter, &statement->type) : NULL,
               *over = bare_axes(setter, statement);
    /* A set of numbers takes the axes as its power. */
    bool raised = type && *over && !statement->law && strncmp(type, "\\text", strlen("\\text")) != 0;
    const char *note = note_of(setter, statement, raised ? "" : over, owner);
    if (kind == STATEMENT_GUIDE)
        add_row(page, statement, TEX("q(%s)", left), related(setter, "=", statement->law), note);
    else if (statement->law)
        add_row(page, statement, type ? TEX("%s \\ni %s", type, left) : left,
                related(setter, "\\sim", statement->law), note);
    else if (kind == STATEMENT_DIST)
        add_row(page, statement, left, TEX("\\text{ is a distribution on } %s", type), note);
    else if (type)
        add_row(page, statement, left, raised ? TEX("\\in %s^{%s}", type, over) : TEX("\\in %s", type), note);
    else if (kind == STATEMENT_FACTOR)
        add_row(page, statement, "\\mathcal{L}", related(setter, "\\mathrel{+}=", statement->value), note);
    else if (statement->value)
        add_row(page, statement,
                kind == STATEMENT_DIM && statement->value->kind != EXPR_LIST ? TEX("|%s|", left) : left,
                related(setter, "=", statement->value), note);
    if (kind == STATEMENT_CONTRAST)
        add_contrast(page, statement);
    for (long i = 0; i < statement->body.count; i++)
        add_statement(page, statement->body.items[i], tex_name(setter->context, statement->head.name.text));
}

const char *tex_model(Context *context, const Declarations *declarations, bool standalone) {
    Page page = {.setter.context = context};
    const Module **modules = NEW(context, const Module *, declarations->sources.count);
    for (long i = 0; i < declarations->sources.count; i++) {
        modules[i] = syntax_parse(context, declarations->sources.items[i]);
        note_names(&page.setter, modules[i]->statements);
    }
    for (long i = 0; i < declarations->sources.count; i++)
        for (long j = 0; j < modules[i]->statements.count; j++)
            add_statement(&page, modules[i]->statements.items[j], NULL);
    const char *equations = context_format(context, "\\begin{align*}\n%s%s\\end{align*}\n",
                                           text_string(&page.rows), page.rows.count ? "\n" : "");
    if (!standalone)
        return equations;
    return context_format(
        context,
        "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n\\usepackage{amsmath, amssymb}\n"
        "\\allowdisplaybreaks\n\\pagestyle{empty}\n\\begin{document}\n%s\\end{document}\n",
        equations);
}
