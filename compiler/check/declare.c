/* The first step: settings, dimensions, constants, options, and what the model asks of its data. */
#include "compiler/check/checker.h"
#include "compiler/lower/evaluate.h"
#include "runtime/io/cell.h"

#include <string.h>

static void **statement_slot(Checker *checker, Table *table, const Statement *statement) {
    return table_value(checker->context, table, (const void *)&statement, sizeof(const Statement *));
}

static void **declared_slot(Checker *checker, const Binding *binding) {
    return statement_slot(checker, &checker->declarations->units->declared, binding->statement);
}

/* A statement's value, or what `--set` puts in its place; NULL if it has neither. */
static const Expr *current_value(Checker *checker, const Binding *binding) {
    const Expr *set = *statement_slot(checker, &checker->declarations->units->settings, binding->statement);
    return set ? set : binding->statement->value;
}

/* From a list of strings, or of numbers. */
static void label_dim(Checker *checker, Dim *dim, Actual list) {
    const Value *value = list.value;
    const double *numbers =
        value->kind == VALUE_ARRAY ? evaluate_array(checker->graph, value->node, value->axes) : NULL;
    Table seen = {0};
    dim->size = numbers ? axes_size(value->axes) : value->parts.count;
    dim->labels = NEW(checker->context, const char *, dim->size);
    for (long i = 0; i < dim->size; i++) {
        const char *label = dim->labels[i] =
            numbers ? cell_spell(checker->context, numbers[i], false) : value->parts.items[i].value->text;
        if (table_add(checker->context, &seen, label, strlen(label)) != i)
            REJECT(checker, numbers ? list.location : value->parts.items[i].location,
                   "give each position its own label", "the label \"%s\" appears twice", label);
    }
}

static Dim *declare_dim(Checker *checker, const Binding *binding) {
    const Expr *size = current_value(checker, binding);
    Dim *dim = NEW(checker->context, Dim, 1);
    *dim = (Dim){binding->name, binding->statement->head.name.location, !size, .size = SIZE_UNKNOWN};
    if (!size)
        return dim;
    Actual actual = evaluate_actual(checker, binding->scope, size);
    const Value *value = actual.value;
    if (value->kind == VALUE_ARRAY ? value->axes.count == 1 && node_is_constant(checker, value->node)
                                   : value->kind == VALUE_LABELS && value->parts.count)
        label_dim(checker, dim, actual);
    else
        dim->size = expect_size(checker, actual);
    return dim;
}

const Value *define_dim(Checker *checker, Binding *binding) {
    if (binding->scope->local)
        return define_local_dim(checker, binding);
    Dim *dim = *declared_slot(checker, binding);
    if (!dim) {
        dim = declare_dim(checker, binding);
        *declared_slot(checker, binding) = dim;
    }
    return value_new(checker, (Value){.kind = VALUE_DIM, .dim = dim});
}

const Value *define_const(Checker *checker, Binding *binding) {
    Actual actual = evaluate_actual(checker, binding->scope, current_value(checker, binding));
    const Value *value = actual.value;
    if (value->kind == VALUE_ARRAY ? !node_is_constant(checker, value->node)
                                   : value->kind != VALUE_STRING && value->kind != VALUE_LABELS)
        REJECT(checker, actual.location, "use `let` instead",
               "a `const` is a number, a string or a list that is known without data");
    return value;
}

static double data_bound(Checker *checker, Node *bound, Location location) {
    return bound ? expect_constant(checker, (Actual){.value = value_array(checker, bound, NO_AXES), location})
                 : 0;
}

static DataVariable *declare_data(Checker *checker, const Binding *binding) {
    const TypeSyntax *syntax = &binding->statement->type;
    Target target = target_declare(checker, binding);
    Type type = evaluate_type(checker, binding->scope, syntax, &target);
    type_check_axes(checker, type.support, target.axes, syntax->location);
    DataVariable *variable = NEW(checker->context, DataVariable, 1);
    *variable = (DataVariable){.name = binding->name,
                               .location = binding->statement->head.name.location,
                               .rank = target.axes.count,
                               .support = type.support,
                               .type_text = location_text(checker->context, syntax->location),
                               .low = data_bound(checker, type.low, syntax->location),
                               .high = data_bound(checker, type.high, syntax->location),
                               .levels = type.levels};
    for (int i = 0; i < variable->rank; i++)
        variable->dims[i] = axis_dim(target.axes.at[i]);
    return variable;
}

const Value *define_data(Checker *checker, Binding *binding) {
    DataVariable *variable = *declared_slot(checker, binding);
    if (!variable) {
        variable = declare_data(checker, binding);
        *declared_slot(checker, binding) = variable;
    }
    return data_value(checker, variable);
}

static bool is_literal(const Expr *expr) {
    for (long i = 0; i < expr->operands.count; i++)
        if (!expr->operands.items[i] || !is_literal(expr->operands.items[i]))
            return false;
    return expr->kind != EXPR_NAME && expr->kind != EXPR_GENERATOR;
}

/* NULL unless the text is one expression with no names in it. */
static Expr *parse_setting(Checker *checker, const Statement *statement, Setting setting) {
    bool bare = statement->value && statement->value->kind == EXPR_STRING && setting.value[0] != '"';
    Source *source = NEW(checker->context, Source, 1);
    source->path = "--set";
    source->text = FORMAT("%s %s = %s%s%s", statement->kind == STATEMENT_DIM ? "dim" : "const", setting.name,
                          bare ? "\"" : "", setting.value, bare ? "\"" : "");
    source->length = (long)strlen(source->text);
    long messages = checker->context->messages.count;
    const Module *module = syntax_parse(checker->context, source);
    checker->context->messages.count = messages;
    if (module->broken || module->statements.count != 1 || !is_literal(module->statements.items[0]->value))
        return NULL;
    return module->statements.items[0]->value;
}

static const Statement *find_settable(Checker *checker, const char *name) {
    Spelling spelling = {.word = name};
    for (long i = 0; i < checker->statements.count; i++) {
        const Binding *binding = checker->statements.items[i];
        StatementKind kind = binding->statement->kind;
        if (kind == STATEMENT_NET &&
            strstr(name, FORMAT("%s.", binding->name)) == name) /* one of its weights */
            return binding->statement;
        if (kind != STATEMENT_DIM && kind != STATEMENT_CONST && kind != STATEMENT_PARAM &&
            kind != STATEMENT_LATENT)
            continue;
        if (strcmp(binding->name, name) == 0)
            return binding->statement;
        spelling_consider(&spelling, binding->name);
    }
    const char *fix = spelling_fix(checker, &spelling, NULL);
    context_report(checker->context, SEVERITY_ERROR, NOWHERE,
                   "--set: the model has no dim, const or param `%s`", name)
        ->fix = fix;
    context_abandon(checker->context, STATUS_USAGE);
}

static void apply_setting(Checker *checker, Setting setting) {
    const Statement *statement = find_settable(checker, setting.name);
    if (statement->kind != STATEMENT_DIM && statement->kind != STATEMENT_CONST) {
        PUSH(checker->context, checker->declarations->held, setting);
        return;
    }
    Expr *value = parse_setting(checker, statement, setting);
    if (!value)
        context_fail(checker->context, STATUS_USAGE, NOWHERE,
                     "--set %s: `%s` is not a number, a string in quotes or a list such as [1,2]",
                     setting.name, setting.value);
    *statement_slot(checker, &checker->declarations->units->settings, statement) = value;
}

static void declare_option(Checker *checker, Binding *binding) {
    const Expr *expr = binding->statement->value;
    Declarations *declarations = checker->declarations;
    for (long i = 0; i < declarations->options.count; i++)
        if (strcmp(declarations->options.items[i].name, binding->name) == 0)
            REJECT(checker, binding->statement->head.name.location, "remove one of them",
                   "the option `%s` is given twice", binding->name);
    const char *text = expr->text;
    if (expr->kind != EXPR_NAME || scope_find(binding->scope, text)) {
        Actual actual = evaluate_actual(checker, binding->scope, expr);
        text = actual.value->kind == VALUE_STRING ? actual.value->text
                                                  : FORMAT("%.17g", expect_constant(checker, actual));
    }
    PUSH(checker->context, declarations->options, (Setting){binding->name, text});
}

/* Marks what a statement reads, through the names that it uses. Returns it if it is data, and is newly met.
 */
static DataVariable *visit_reads(Checker *checker, Binding *binding, void (*visit)(Checker *, Binding *)) {
    StatementKind kind = binding->statement->kind;
    if (binding->walked || checker->now.depth > MAX_DEPTH)
        return NULL;
    binding->walked = true;
    checker->now.depth++;
    if (kind == STATEMENT_LET || kind == STATEMENT_OUTPUT || kind == STATEMENT_FN ||
        kind == STATEMENT_FACTOR || kind == STATEMENT_CONTRAST)
        walk_names(checker, binding, visit);
    checker->now.depth--;
    return kind == STATEMENT_DATA && binding->state == STATE_DONE ? *declared_slot(checker, binding) : NULL;
}

static void mark_observed(Checker *checker, Binding *binding) {
    DataVariable *variable = visit_reads(checker, binding, mark_observed);
    if (variable)
        variable->observed = variable->scored = true;
}

static void mark_scored(Checker *checker, Binding *binding) {
    DataVariable *variable = visit_reads(checker, binding, mark_scored);
    if (variable)
        variable->scored = true;
}

static void mark_covariate(Checker *checker, Binding *binding) {
    visit_reads(checker, binding, mark_covariate);
}

static void mark_prior(Checker *checker, Binding *binding) { walk_names(checker, binding, mark_covariate); }

static void mark_each(Checker *checker, StatementKind kind, void (*mark)(Checker *, Binding *)) {
    for (long i = 0; i < checker->statements.count; i++)
        if (checker->statements.items[i]->statement->kind == kind)
            checker_attempt(checker, mark, checker->statements.items[i]);
}

/* A model with no `observe` does not say which data are outcomes. Any that its terms read may be, unless a
 * prior reads them too. */
static void mark_outcomes(Checker *checker) {
    bool observes = false;
    for (long i = 0; i < checker->statements.count; i++) {
        const Binding *binding = checker->statements.items[i];
        Binding *observed =
            binding->statement->kind == STATEMENT_OBSERVE ? scope_find(binding->scope, binding->name) : NULL;
        if (observed && observed->statement)
            checker_attempt(checker, mark_observed, observed);
        observes |= observed != NULL;
    }
    if (observes)
        return;
    mark_each(checker, STATEMENT_LATENT, mark_prior);
    mark_each(checker, STATEMENT_FACTOR, mark_scored);
    mark_each(checker, STATEMENT_CONTRAST, mark_scored);
}

static void declare_statement(Checker *checker, Binding *binding) {
    Dataset *dataset = &checker->declarations->dataset;
    StatementKind kind = binding->statement->kind;
    if (kind == STATEMENT_OPTION)
        checker_attempt(checker, declare_option, binding);
    if (kind == STATEMENT_DIM && binding_settle(checker, binding))
        PUSH(checker->context, dataset->dims, binding->value->dim);
    if (kind == STATEMENT_DATA && binding_settle(checker, binding))
        PUSH(checker->context, dataset->variables, *declared_slot(checker, binding));
}

Declarations *declare_units(Context *context, Units *units, int count, const Setting *settings) {
    Declarations *declarations = NEW(context, Declarations, 1);
    declarations->units = units;
    for (long i = 0; i < units->files.count; i++) {
        PUSH(context, declarations->sources, units->files.items[i]->module->source);
        if (i > 0)
            PUSH(context, declarations->imports, units->files.items[i]->relative);
    }
    Checker *checker = checker_create(context, declarations);
    for (int i = 0; i < count; i++)
        apply_setting(checker, settings[i]);
    for (long i = 0; i < checker->statements.count; i++)
        declare_statement(checker, checker->statements.items[i]);
    mark_outcomes(checker);
    if (checker->failed) /* so that this run reports the other statements' errors too */
        elaborate_model(checker);
    return declarations;
}

Declarations *check_declare(Context *context, const char *path, int count, const Setting *settings) {
    Units *units = NEW(context, Units, 1);
    units_load(context, units, path);
    if (units->broken)
        context_abandon(context, STATUS_INPUT);
    return declare_units(context, units, count, settings);
}
