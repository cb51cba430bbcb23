#include "compiler/tools/tex.h"

#include "compiler/tools/tex_expr.h"
#include "runtime/support/text.h"

#include <string.h>

/* The longest statement, in bytes of source, that leaves room for its ranges on the same line. */
enum { SHORT_STATEMENT = 70 };

typedef struct {
    Typesetter setter;
    const json_t *settings;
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
    Typesetter *setter = &page->setter;
    bool is_long =
        statement->location.end - statement->location.begin > SHORT_STATEMENT && !statement->body.count;
    const char *row = TYPESET(FORM_ROW, left,
                              *note ? TYPESET(is_long ? FORM_NOTED_BELOW : FORM_NOTED, right, note) : right);
    text_append(setter->context, &page->rows, "%s", page->rows.count ? TYPESET(FORM_NEXT_ROW, row) : row);
}

/* NULL unless the type is a set of numbers. */
static const char *number_set(Typesetter *setter, const TypeSyntax *type) {
    static const struct {
        const char *name;
        Form sign;
    } sets[] = {{"real", FORM_REALS},
                {"positive", FORM_POSITIVES},
                {"probability", FORM_UNIT_INTERVAL},
                {"count", FORM_COUNTS},
                {"binary", FORM_BITS}};
    if (type->low)
        return TYPESET(FORM_TALL_SQUARE,
                       tex_list(setter, tex_expr(setter, type->low), tex_expr(setter, type->high)));
    for (int i = 0; type->name.text && i < COUNT_OF(sets); i++)
        if (strcmp(sets[i].name, type->name.text) == 0)
            return tex_sign(setter, sets[i].sign);
    return NULL;
}

static bool names_indices(const Statement *statement) {
    return statement->kind == STATEMENT_OBSERVE || statement->kind == STATEMENT_GUIDE;
}

/* The name and its indices. A position with no name is a dot, or is left off at the end. */
static const char *head_of(Typesetter *setter, const Statement *statement) {
    const char *indices = "", *name = tex_name(setter, statement->head.name.text);
    for (long i = statement->head.axes.count - 1; i >= 0; i--) {
        Binder axis = statement->head.axes.items[i];
        bool named = axis.range || names_indices(statement);
        indices = tex_list(setter,
                           named      ? tex_name(setter, axis.name.text)
                           : *indices ? tex_sign(setter, FORM_PLACE)
                                      : "",
                           indices);
    }
    return *indices ? TYPESET(FORM_INDEX, name, indices) : name;
}

/* The product of the dimensions whose positions have no name. */
static const char *bare_axes(Typesetter *setter, const Statement *statement) {
    const char *text = "";
    for (long i = 0; i < statement->head.axes.count && !names_indices(statement); i++) {
        Binder axis = statement->head.axes.items[i];
        if (axis.range)
            continue;
        const char *name = tex_name(setter, axis.name.text);
        text = *text ? tex_infix(setter, text, FORM_TIMES, name) : name;
    }
    return text;
}

/* What follows an equation: its ranges, its condition, and what kind of thing it defines. */
static const char *note_of(Typesetter *setter, const Statement *statement, const char *over,
                           const char *owner) {
    StatementKind kind = statement->kind;
    const char *parts[] = {tex_binders(setter, statement->head.axes), tex_expr(setter, statement->where),
                           *over ? TYPESET(FORM_OVER, over) : "",
                           kind == STATEMENT_PARAM                       ? tex_text(setter, "fitted")
                           : kind == STATEMENT_LATENT && !statement->law ? tex_text(setter, "flat prior")
                           : kind == STATEMENT_DATA                      ? tex_text(setter, "data")
                                                                         : "",
                           owner ? TYPESET(FORM_WITHIN, owner) : ""};
    const char *note = "";
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (*parts[i])
            note = *note ? TYPESET(FORM_WIDE_COMMA, note, parts[i]) : parts[i];
    return *note ? TYPESET(FORM_ROUND, note) : "";
}

static const char *signature_of(Typesetter *setter, const Statement *definition) {
    const char *text = tex_name(setter, definition->head.name.text);
    for (long i = 0; i < definition->formals.count; i++) {
        const char *list = "";
        for (long j = 0; j < definition->formals.items[i].count; j++) {
            const Head *formal = &definition->formals.items[i].items[j];
            const char *name = tex_name(setter, formal->name.text);
            list = tex_list(setter, list,
                            formal->fallback
                                ? tex_infix(setter, name, FORM_EQUAL, tex_expr(setter, formal->fallback))
                                : name);
        }
        text = context_format(setter->context, "%s%s", text, TYPESET(FORM_ROUND, list));
    }
    return text;
}

static const char *related(Typesetter *setter, Form relation, const Expr *expr) {
    return tex_infix(setter, "", relation, tex_side(setter, expr));
}

static void add_contrast(Page *page, const Statement *statement) {
    Typesetter *setter = &page->setter;
    Binders axes = statement->head.axes;
    const char *score = tex_name(setter, statement->head.name.text);
    const char *i = tex_name(setter, axes.items[0].range ? axes.items[0].name.text : "i");
    const char *j = tex_name(setter, axes.items[1].range ? axes.items[1].name.text : "j");
    const char *term = TYPESET(FORM_CONTRAST, TYPESET(FORM_INDEX, score, tex_list(setter, i, i)), j,
                               TYPESET(FORM_INDEX, score, tex_list(setter, i, j)));
    const char *mean = TYPESET(FORM_REDUCTION, TYPESET(FORM_OPERATOR, tex_text(setter, "mean")), i, term);
    add_row(page, statement, tex_sign(setter, FORM_OBJECTIVE), tex_infix(setter, "", FORM_GAINS, mean), "");
}

static const char *left_side(Typesetter *setter, const Statement *statement) {
    const char *left =
        statement->formals.count ? signature_of(setter, statement) : head_of(setter, statement);
    bool is_size =
        statement->kind == STATEMENT_DIM && (!statement->value || statement->value->kind != EXPR_LIST);
    return is_size ? TYPESET(FORM_SIZE, left) : left;
}

static void add_equation(Page *page, const Statement *statement, const char *owner) {
    Typesetter *setter = &page->setter;
    StatementKind kind = statement->kind;
    const char *left = left_side(setter, statement), *over = bare_axes(setter, statement);
    const char *set = number_set(setter, &statement->type),
               *type = set || !statement->type.name.text ? set : tex_name(setter, statement->type.name.text);
    /* A set with a sign or a letter for its name takes the axes as its power. */
    bool raised = type && (set || !statement->type.name.text[1]) && *over && !statement->law;
    const char *note = note_of(setter, statement, raised ? "" : over, owner);
    if (kind == STATEMENT_GUIDE)
        add_row(page, statement, TYPESET(FORM_GUIDE, left), related(setter, FORM_EQUAL, statement->law),
                note);
    else if (statement->law)
        add_row(page, statement, type ? tex_infix(setter, type, FORM_HOLDS, left) : left,
                related(setter, FORM_DRAWN, statement->law), note);
    else if (kind == STATEMENT_DIST && type)
        add_row(page, statement, left, TYPESET(FORM_DISTRIBUTION, type), note);
    else if (type)
        add_row(page, statement, left,
                tex_infix(setter, "", FORM_IN, raised ? tex_power(setter, type, over) : type), note);
    else if (kind == STATEMENT_FACTOR)
        add_row(page, statement, tex_sign(setter, FORM_OBJECTIVE),
                related(setter, FORM_GAINS, statement->value), note);
    else if (statement->value)
        add_row(page, statement, left, related(setter, FORM_EQUAL, statement->value), note);
}

static void add_statement(Page *page, const Statement *statement, const char *owner) {
    Typesetter *setter = &page->setter;
    StatementKind kind = statement->kind;
    if (kind == STATEMENT_IMPORT || kind == STATEMENT_OPTION || kind == STATEMENT_INFER)
        return;
    const char *setting =
        owner ? NULL : json_string_value(json_object_get(page->settings, statement->head.name.text));
    if (setting)
        add_row(page, statement, left_side(setter, statement),
                tex_infix(setter, "", FORM_EQUAL, tex_text(setter, setting)),
                TYPESET(FORM_ROUND, tex_text(setter, "set")));
    else
        add_equation(page, statement, owner);
    if (kind == STATEMENT_CONTRAST)
        add_contrast(page, statement);
    for (long i = 0; i < statement->body.count; i++)
        add_statement(page, statement->body.items[i], tex_name(setter, statement->head.name.text));
}

const char *tex_model(Context *context, const Declarations *declarations, Notation notation,
                      const json_t *settings) {
    Page page = {.setter = {.context = context, .notation = notation}, .settings = settings};
    const Module **modules = NEW(context, const Module *, declarations->sources.count);
    for (long i = 0; i < declarations->sources.count; i++) {
        modules[i] = syntax_parse(context, declarations->sources.items[i]);
        note_names(&page.setter, modules[i]->statements);
    }
    for (long i = 0; i < declarations->sources.count; i++)
        for (long j = 0; j < modules[i]->statements.count; j++)
            add_statement(&page, modules[i]->statements.items[j], NULL);
    return page.rows.count ? tex_form(&page.setter, FORM_EQUATIONS, (const char *[]){page.rows.items}) : "";
}

const char *tex_document(Context *context, const char *equations) {
    return context_format(
        context,
        "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n\\usepackage{amsmath, amssymb}\n"
        "\\allowdisplaybreaks\n\\pagestyle{empty}\n\\begin{document}\n%s\\end{document}\n",
        equations);
}
