/* Names: where each is defined, and evaluating a statement when its name is first needed. */
#include "compiler/check/checker.h"

#include <string.h>

Scope *scope_open(Checker *checker, const Scope *outer) {
    Scope *scope = NEW(checker->context, Scope, 1);
    *scope = (Scope){.outer = outer, .facts = checker->now.facts};
    return scope;
}

Binding *scope_own(const Scope *scope, const char *name) {
    long place = table_find(&scope->names, name, strlen(name));
    return place < 0 ? NULL : scope->names.entries.items[place].value;
}

Binding *scope_find(const Scope *scope, const char *name) {
    Binding *binding = NULL;
    for (; scope && !binding; scope = scope->outer)
        binding = scope_own(scope, name);
    return binding;
}

static Binding *binding_new(Checker *checker, const Scope *scope, Name name, const Statement *statement) {
    Binding *binding = NEW(checker->context, Binding, 1);
    *binding =
        (Binding){.name = name.text, .location = name.location, .statement = statement, .scope = scope};
    cursor_meet(checker, scope, name.location, binding);
    return binding;
}

/* Returns whether the name was free. */
static bool scope_add(Checker *checker, Scope *scope, Binding *binding, Location location) {
    void **slot = table_value(checker->context, &scope->names, binding->name, strlen(binding->name));
    const Binding *first = *slot;
    if (!first || first == binding) {
        *slot = binding;
        return true;
    }
    Location place = first->statement ? first->statement->location : NOWHERE;
    const char *where = !place.source                     ? ""
                        : place.source == location.source ? FORMAT(", first on line %d", location_line(place))
                                                          : FORMAT(", first in %s", place.source->path);
    complain(checker, location, "rename one of them", "`%s` is defined twice%s", binding->name, where);
    return false;
}

Binding *scope_declare(Checker *checker, Scope *scope, Name name, const Statement *statement) {
    Binding *binding = binding_new(checker, scope, name, statement);
    if (!scope_add(checker, scope, binding, name.location))
        context_abandon(checker->context, STATUS_INPUT);
    return binding;
}

void scope_define(Checker *checker, Scope *scope, Name name, const Value *value) {
    Binding *binding = scope_declare(checker, scope, name, NULL);
    binding->state = STATE_DONE;
    binding->value = value;
}

Binding *scope_require(Checker *checker, const Scope *scope, Name name) {
    Binding *binding = scope_find(scope, name.text);
    cursor_meet(checker, scope, name.location, binding);
    if (binding)
        return binding;
    const Units *units = checker->declarations->units;
    for (long i = 0; i < units->library.count; i++)
        if (scope_own(checker->modules[i], name.text))
            REJECT(checker, name.location,
                   FORMAT("add `import %s`", module_name(checker->context, units->library.items[i])),
                   "`%s` is not defined", name.text);
    Spelling spelling = {.word = name.text};
    for (; scope; scope = scope->outer)
        for (long i = 0; i < scope->names.entries.count; i++)
            spelling_consider(&spelling, scope->names.entries.items[i].bytes);
    REJECT(checker, name.location,
           spelling_fix(checker, &spelling, "declare it; an index is named on the left side, as in `i in N`"),
           "`%s` is not defined", name.text);
}

static void settle(Checker *checker, Binding *binding) {
    checker->now.facts = binding->scope->facts;
    checker->now.active = binding;
    checker->now.event = NULL;
    checker->now.lacking = binding->scope->local ? checker->now.lacking : NULL;
    if (!binding->statement->location.source->library)
        checker->graph->here = binding->statement->location;
    elaborate_statement(checker, binding);
}

bool binding_settle(Checker *checker, Binding *binding) {
    if (binding->state == STATE_WAITING) {
        binding->state = STATE_ACTIVE;
        binding->needed_by = checker->now.active;
        binding->state = checker_attempt(checker, settle, binding) ? STATE_DONE : STATE_FAILED;
    }
    return binding->state != STATE_FAILED;
}

static _Noreturn void reject_cycle(Checker *checker, const Binding *binding, Location location) {
    const Binding *user = checker->now.active;
    if (user == binding)
        REJECT(checker, location, "only an indexed `let` or `latent` may use itself, at earlier positions",
               "`%s` is defined in terms of itself", binding->name);
    const char *through =
        !user->needed_by || user->needed_by == binding ? "" : FORMAT(", through `%s`", user->needed_by->name);
    REJECT(checker, location, "define one of them without the other", "`%s` and `%s` need each other%s",
           user->name, binding->name, through);
}

const Value *scope_value(Checker *checker, const Scope *scope, Name name) {
    Binding *binding = scope_require(checker, scope, name);
    if (!binding_settle(checker, binding))
        context_abandon(checker->context, STATUS_INPUT);
    if ((binding->state == STATE_ACTIVE || binding->open) &&
        (!binding->value ||
         (binding->statement->kind != STATEMENT_LATENT && !recurrence_joins(checker, binding))))
        reject_cycle(checker, binding, name.location);
    binding->recurs |= binding->state == STATE_ACTIVE;
    if (!binding->value)
        REJECT(checker, name.location, "name its expression with `let`, and use that",
               "`%s` is a term of the objective, and has no value", name.text);
    return binding->value;
}

typedef void (*Visit)(Checker *, Binding *);

static void hide(Checker *checker, Scope *scope, Name name) {
    if (!scope_own(scope, name.text))
        scope_define(checker, scope, name, NULL);
}

static void walk_expr(Checker *checker, const Scope *scope, const Expr *expr, Visit visit) {
    if (!expr)
        return;
    if (expr->kind == EXPR_NAME) {
        Binding *binding = scope_require(checker, scope, (Name){expr->text, expr->location});
        if (binding->statement && visit)
            visit(checker, binding);
    }
    for (long i = 0; i < expr->binders.count; i++) {
        walk_expr(checker, scope, expr->binders.items[i].range, visit);
        Scope *inner = scope_open(checker, scope);
        hide(checker, inner, expr->binders.items[i].name);
        scope = inner;
    }
    for (long i = 0; i < expr->operands.count; i++)
        walk_expr(checker, scope, expr->operands.items[i], visit);
}

static void hide_formal(Checker *checker, Scope *scope, const Head *formal) {
    hide(checker, scope, formal->name);
    for (long i = 0; i < formal->axes.count; i++)
        hide(checker, scope, formal->axes.items[i].name);
}

static void walk_statement(Checker *checker, const Scope *outer, const Statement *statement, Visit visit) {
    Scope *scope = scope_open(checker, outer);
    for (long i = 0; i < statement->head.axes.count; i++)
        if (statement->head.axes.items[i].range)
            hide(checker, scope, statement->head.axes.items[i].name);
    for (long i = 0; i < statement->formals.count; i++)
        for (long j = 0; j < statement->formals.items[i].count; j++) {
            walk_expr(checker, scope, statement->formals.items[i].items[j].fallback, visit);
            hide_formal(checker, scope, &statement->formals.items[i].items[j]);
        }
    for (long i = 0; i < statement->body.count; i++) {
        const Statement *inner = statement->body.items[i];
        if (inner->kind != STATEMENT_ENTRY && inner->head.name.text)
            hide(checker, scope, inner->head.name);
        else if (inner->formals.count && inner->formals.items[0].count)
            hide_formal(checker, scope, &inner->formals.items[0].items[0]);
    }
    for (long i = 0; i < statement->body.count; i++)
        walk_statement(checker, scope, statement->body.items[i], visit);
    walk_expr(checker, scope, statement->value, visit);
    if (statement->kind == STATEMENT_LATENT)
        walk_expr(checker, scope, statement->law, visit);
}

void walk_names(Checker *checker, const Binding *binding, Visit visit) {
    walk_statement(checker, binding->scope, binding->statement, visit);
}

static bool defines_name(StatementKind kind) {
    return kind != STATEMENT_IMPORT && kind != STATEMENT_OPTION && kind != STATEMENT_GUIDE &&
           kind != STATEMENT_OBSERVE && kind != STATEMENT_INFER;
}

/* Names that reach the data or the results, and so must differ across files too. */
static bool is_public(const Statement *statement) {
    StatementKind kind = statement->kind;
    return kind == STATEMENT_DIM || kind == STATEMENT_DATA || kind == STATEMENT_PARAM ||
           kind == STATEMENT_LATENT || kind == STATEMENT_OUTPUT ||
           (kind == STATEMENT_NET && !statement->formals.count);
}

static void declare_module(Checker *checker, Scope *scope, Scope *public, const Module *module) {
    for (long i = 0; i < module->statements.count; i++) {
        const Statement *statement = module->statements.items[i];
        Name name = statement->head.name;
        Binding *binding = binding_new(checker, scope, name, statement);
        if (defines_name(statement->kind) && !scope_add(checker, scope, binding, name.location))
            continue;
        if (is_public(statement))
            scope_add(checker, public, binding, name.location);
        if (!module->source->library)
            PUSH(checker->context, checker->statements, binding);
    }
}

static Scope *open_library(Checker *checker, const Units *units) {
    Scope *library = scope_open(checker, NULL);
    builtins_define(checker, library);
    checker->modules = NEW(checker->context, Scope *, units->library.count);
    for (long i = 0; i < units->library.count; i++) {
        Scope *scope = i < units->prelude ? library : scope_open(checker, library);
        declare_module(checker, scope, scope, units->library.items[i]);
        checker->modules[i] = scope;
    }
    return library;
}

static void import_names(Checker *checker, Scope *scope, const Scope *from) {
    for (long i = 0; i < from->names.entries.count; i++) {
        Binding *binding = from->names.entries.items[i].value;
        scope_add(checker, scope, binding, binding->location);
    }
}

/* A file sees its own names, then those of the files that it imports, then the library's. */
static void open_files(Checker *checker, const Units *units) {
    Scope *library = open_library(checker, units), *public = scope_open(checker, NULL);
    Scope **own = NEW(checker->context, Scope *, units->files.count);
    Scope **imported = NEW(checker->context, Scope *, units->files.count);
    for (long i = 0; i < units->files.count; i++) {
        Scope *modules = scope_open(checker, library);
        for (long j = 0; j < units->files.items[i]->modules.count; j++)
            import_names(checker, modules, checker->modules[units->files.items[i]->modules.items[j]]);
        imported[i] = scope_open(checker, modules);
        own[i] = scope_open(checker, imported[i]);
        declare_module(checker, own[i], public, units->files.items[i]->module);
    }
    checker->top = own[0];
    for (long i = 0; i < units->files.count; i++)
        for (long j = 0; j < units->files.items[i]->imports.count; j++)
            import_names(checker, imported[i], own[units->files.items[i]->imports.items[j]]);
}

Checker *checker_create(Context *context, Declarations *declarations) {
    Checker *checker = NEW(context, Checker, 1);
    *checker = (Checker){.context = context,
                         .graph = graph_create(context),
                         .declarations = declarations,
                         .model = NEW(context, Model, 1),
                         .first_message = context->messages.count};
    *checker->model = (Model){.graph = checker->graph, .dataset = &declarations->dataset};
    open_files(checker, declarations->units);
    return checker;
}
