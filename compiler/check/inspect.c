#include "compiler/check/checker.h"

#include <string.h>

void cursor_meet(Checker *checker, const Scope *scope, Location name, const Binding *binding) {
    Cursor *cursor = &checker->declarations->units->cursor;
    if (!name.source || name.source != cursor->place.source || name.begin > cursor->place.begin ||
        name.end < cursor->place.begin)
        return;
    cursor->scope = scope;
    /* Each step of checking binds a name afresh, and a formal has a value only in a call. */
    if (binding && (!cursor->binding || !cursor->binding->value)) {
        cursor->word = name;
        cursor->binding = binding;
    }
}

static Symbol symbol_of(Checker *checker, const Binding *binding) {
    const Value *value = binding->state == STATE_DONE ? binding->value : NULL;
    const char *shape = value ? describe(checker, value) : NULL;
    if (value && value->kind == VALUE_ARRAY && value->inside && !value->axes.count)
        shape = FORMAT("a position in %s", describe_dim(checker, value->levels));
    else if (value && value->kind == VALUE_DIM && !dim_guessed(value->dim))
        shape = FORMAT("a dimension of %ld", value->dim->size);
    return (Symbol){binding->name, binding->location, binding->statement, shape};
}

typedef struct {
    Context *context;
    Units *units;
    Inspection result;
} Inspector;

static void load(void *argument) {
    const Inspector *inspector = argument;
    units_load(inspector->context, inspector->units, inspector->units->cursor.place.source->path);
}

static void check(void *argument) {
    const Inspector *inspector = argument;
    check_elaborate(inspector->context, declare_units(inspector->context, inspector->units, 0, NULL));
}

static void gather(void *argument) {
    Inspector *inspector = argument;
    Cursor cursor = inspector->units->cursor;
    Checker *checker = checker_create(inspector->context, &(Declarations){.units = inspector->units});
    inspector->result.word = cursor.word;
    if (cursor.binding)
        inspector->result.symbol = symbol_of(checker, cursor.binding);
    Table seen = {0};
    for (const Scope *scope = cursor.scope ? cursor.scope : checker->top; scope; scope = scope->outer)
        for (long i = 0; i < scope->names.entries.count; i++) {
            const Binding *binding = scope->names.entries.items[i].value;
            long known = seen.entries.count;
            if (table_add(checker->context, &seen, binding->name, strlen(binding->name)) == known)
                PUSH(checker->context, inspector->result.visible, symbol_of(checker, binding));
        }
}

Inspection check_inspect(Context *context, Sources drafts, Location cursor) {
    Inspector inspector = {.context = context, .units = NEW(context, Units, 1)};
    *inspector.units = (Units){.drafts = drafts, .cursor.place = cursor};
    if (context_attempt(context, load, &inspector) != STATUS_OK)
        return inspector.result;
    long of_syntax = context->messages.count;
    context_attempt(context, check, &inspector);
    long kept =
        inspector.units->broken ? of_syntax : context->messages.count; /* the rest would only follow */
    context_attempt(context, gather, &inspector);
    context->messages.count = kept;
    return inspector.result;
}
