/* A distribution applied to a statement's left side: which axes are plates, which are its event, and its
 * entries as IR. Plates are fixed like index names, so a `dist` is written for one draw. */
#include "compiler/check/checker.h"
#include "compiler/check/support.h"

#include <string.h>

Variable *formal_new(Checker *checker, const char *name, Axes axes) {
    Variable *formal = NEW(checker->context, Variable, 1);
    *formal = (Variable){.name = name, .location = checker->graph->here, .role = ROLE_FORMAL, .axes = axes};
    return formal;
}

Value *variable_value(Checker *checker, const Variable *variable) {
    Value *value = value_array(checker, variable_node(checker->graph, variable), variable->axes);
    Axes own = NO_AXES;
    for (int i = 0; i < variable->axes.count; i++)
        own.at[own.count++] = dim_axis(checker, variable->axes.at[i]->dim, NULL);
    value->levels = variable->type.levels;
    value->inside = value->levels != NULL;
    return value_rename(checker, value, own);
}

static const Statement *find_entry(const Statement *dist, const char *name) {
    for (long i = 0; i < dist->body.count; i++)
        if (strcmp(dist->body.items[i]->head.name.text, name) == 0)
            return dist->body.items[i];
    return NULL;
}

static Formals entry_formals(const Statement *entry) {
    return entry->formals.count ? entry->formals.items[0] : (Formals){0};
}

static bool takes_naturals(const Statement *entry) {
    return !strcmp(entry->head.name.text, "log_partition") || !strcmp(entry->head.name.text, "conjugate");
}

static void check_family(Checker *checker, const Statement *dist) {
    const Statement *conjugate = find_entry(dist, "conjugate"),
                    *partition = find_entry(dist, "log_partition");
    long count = find_entry(dist, "statistic") ? 1 + (find_entry(dist, "second_statistic") != NULL) : 0;
    if (conjugate && !(count && partition && entry_formals(conjugate).count == count &&
                       entry_formals(partition).count == count))
        REJECT(checker, conjugate->head.name.location,
               "give `statistic(v)`, perhaps `second_statistic(v)`, and `log_partition` and `conjugate` with "
               "one formal for each",
               "this conjugate family is not complete");
}

void check_dist(Checker *checker, const Statement *dist) {
    for (long i = 0; i < dist->body.count; i++) {
        const Statement *entry = dist->body.items[i];
        Name name = entry->head.name;
        if (find_entry(dist, name.text) != entry)
            REJECT(checker, name.location, "remove one of them", "the entry `%s` is given twice", name.text);
        if (entry_formals(entry).count > 1 && !takes_naturals(entry))
            REJECT(checker, name.location, NULL, "an entry takes at most one formal, the value");
    }
    check_family(checker, dist);
    const Statement *logpdf = find_entry(dist, "logpdf");
    if (!logpdf || !entry_formals(logpdf).count)
        REJECT(checker, dist->head.name.location, "add a line `logpdf(v) = ...`", "`%s` has no density",
               dist->head.name.text);
}

/* A distribution whose formals are bound. */
typedef struct {
    const Statement *dist, *logpdf;
    Scope *scope;
    Axes mapped;
} Opened;

/* The point's axes may name a dimension that scalar arguments broadcast over. It may be NULL. */
static Opened open_distribution(Checker *checker, const Value *distribution, const Actual *arguments,
                                const Actual *point) {
    const Statement *dist = distribution->binding->statement;
    Opened opened = {dist, find_entry(dist, "logpdf"), scope_open(checker, distribution->binding->scope),
                     NO_AXES};
    if (point)
        bind_dims(checker, opened.scope, entry_formals(opened.logpdf).items, *point);
    opened.mapped = bind_formals(checker, opened.scope, dist->formals.items[0], arguments);
    return opened;
}

static const Value *expand_entry(Checker *checker, const Opened *opened, const Statement *entry,
                                 Actual point) {
    Scope *scope = scope_open(checker, opened->scope);
    Formals formals = entry_formals(entry);
    if (formals.count) {
        Axes axes = point.value->axes,
             leading = shape_part(axes, 0, axes.count - (int)formals.items[0].axes.count);
        point.value = value_place(checker, point.value, shape_match(leading, opened->mapped));
    }
    Axes mapped = shape_append(checker, opened->mapped, bind_formals(checker, scope, formals, &point));
    const Value *value = expand_body(checker, scope, entry, mapped);
    return expect_array(checker, (Actual){.value = value, entry->value->location});
}

static bool reads(Checker *checker, const Value *entry, const Variable *formal) {
    Nodes uses = variable_uses(checker->graph, entry->node);
    for (long u = 0; u < uses.count; u++)
        if (node_variable(uses.items[u]) == formal)
            return true;
    return false;
}

/* An entry that ignores its value, as a flat density does, lacks the value's axes and yet sums over none. */
static bool ignores_value(Checker *checker, const Opened *opened, const Statement *entry, Actual point) {
    Variable *formal = formal_new(checker, "v", axes_clone(checker->graph, point.value->axes));
    formal->type.levels = point.value->levels;
    point.value = variable_value(checker, formal);
    return !reads(checker, expand_entry(checker, opened, entry, point), formal);
}

/* An entry at a point that may lie outside the distribution's support. */
static const Value *entry_anywhere(Checker *checker, const Opened *opened, const Statement *entry,
                                   Actual point) {
    const Value *inside = expand_entry(checker, opened, entry, point);
    const TypeSyntax *syntax = &opened->dist->type;
    int rank = MAX((int)entry_formals(entry).items[0].axes.count, type_syntax_rank(syntax));
    if (point.value->axes.count < rank)
        return inside;
    Span span = evaluate_span(checker, opened->scope, syntax);
    Type type = {.support = span.support, .levels = span.levels};
    Axes axes = axes_clone(checker->graph, point.value->axes),
         event = shape_part(axes, axes.count - rank, axes.count);
    Value *cells = value_rename(checker, point.value, axes);
    cells->axes = axes_minus(axes, event);
    const Value *values[] = {inside, cells, cells, cells};
    for (int side = 0; type.support == SUPPORT_INTERVAL && side < 2; side++)
        values[2 + side] = span.ends[side];
    Axes joint = shape_broadcast(checker, COUNT_OF(values), values);
    if (type.support == SUPPORT_INTERVAL) {
        type.low = values[2]->node;
        type.high = values[3]->node;
    }
    /* A density that sums over some of the point's axes has those for its event too. */
    Axes summed = axes_minus(joint, values[0]->axes);
    Value *result = value_new(checker, *values[0]);
    if (summed.count && ignores_value(checker, opened, entry, point)) {
        summed = NO_AXES;
        result->axes = joint;
        result->gap = gap_either(checker, result->gap, gap_any(checker, values[1]->gap, event));
        inside = result;
    }
    result->node = support_extend(checker->graph, entry->head.name.text, result->node, type, values[1]->node,
                                  shape_append(checker, summed, event));
    return result->node == values[0]->node ? inside : result;
}

static const Value *choice_entry(Checker *checker, Actuals actuals, const Scope *scope,
                                 const Expr *otherwise) {
    const Actual *parts = actuals.items[0].value->parts.items;
    Actual sides[] = {parts[1], parts[2]};
    actuals.items = COPY(checker->context, Actual, actuals.items, actuals.count);
    for (int side = 0; side < 2; side++) {
        const Fact *before = checker->now.facts;
        assume(checker, parts[0].value->node, !side);
        actuals.items[0] = sides[side];
        sides[side].value = entry_or(checker, actuals, scope, otherwise);
        checker->now.facts = before;
    }
    return choose_values(checker, parts[0], sides[0], sides[1]);
}

const Value *entry_or(Checker *checker, Actuals actuals, const Scope *scope, const Expr *otherwise) {
    Actual distribution = actuals.items[0], name = actuals.items[1],
           point = actuals.items[MIN(actuals.count - 1, 2)];
    if (distribution.value->kind != VALUE_DISTRIBUTION || name.value->kind != VALUE_STRING)
        REJECT(checker, NOWHERE, NULL, "a distribution and the name of its entry are needed, not %s and %s",
               describe(checker, distribution.value), describe(checker, name.value));
    if (distribution_is_choice(distribution.value))
        return choice_entry(checker, actuals, scope, otherwise);
    const Statement *entry = find_entry(distribution.value->binding->statement, name.value->text);
    if (otherwise) {
        bool lacking = false, *outer = checker->now.lacking;
        checker->now.lacking = &lacking;
        const Value *value = entry_or(checker, actuals, NULL, NULL);
        checker->now.lacking = outer;
        return lacking ? evaluate(checker, scope, otherwise) : value;
    }
    if (!entry && checker->now.lacking) {
        *checker->now.lacking = true;
        return value_array(checker, ir_const(checker->graph, NAN), NO_AXES);
    }
    if (!entry || entry_formals(entry).count != (actuals.count > 2))
        REJECT(checker, NOWHERE, "write a `dist` that has it", "`%s` has no entry `%s%s`",
               distribution.value->binding->name, name.value->text, actuals.count > 2 ? "(v)" : "");
    if (actuals.count > 2)
        expect_array(checker, point);
    Opened opened = open_distribution(checker, distribution.value, distribution.value->parts.items,
                                      actuals.count > 2 ? &point : NULL);
    return (actuals.count > 2 ? entry_anywhere : expand_entry)(checker, &opened, entry, point);
}

const Value *apply_entry(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    return entry_or(checker, actuals, NULL, NULL);
}

const Scope *distribution_scope(Checker *checker, Actual distribution) {
    const Statement *dist = distribution.value->binding->statement;
    if (type_syntax_rank(&dist->type) || entry_formals(find_entry(dist, "logpdf")).items[0].axes.count)
        REJECT(checker, distribution.location, NULL, "`%s` is not a distribution of one number",
               dist->head.name.text);
    return open_distribution(checker, distribution.value, distribution.value->parts.items, NULL).scope;
}

/* How many of an argument's last axes its formal binds. */
static int own_rank(const Value *distribution, long place) {
    return distribution_is_choice(distribution)
               ? 0
               : (int)distribution->binding->statement->formals.items[0].items[place].axes.count;
}

static const Value *with_arguments(Checker *checker, const Value *distribution, Actual *arguments) {
    Value *result = value_new(checker, *distribution);
    result->parts.items = arguments;
    return result;
}

/* Those of a distribution among them are placed too. */
static Actual *place_arguments(Checker *checker, const Target *target, const Value *distribution,
                               Axes event) {
    Actual *placed = COPY(checker->context, Actual, distribution->parts.items, distribution->parts.count);
    for (long i = 0; i < distribution->parts.count; i++) {
        const Value *value = placed[i].value;
        if (value->kind == VALUE_ARRAY)
            placed[i].value = target_place(checker, target, placed[i], axes_minus(target->unindexed, event),
                                           event, own_rank(distribution, i));
        else if (value->kind == VALUE_DISTRIBUTION)
            placed[i].value = with_arguments(checker, value, place_arguments(checker, target, value, event));
    }
    return placed;
}

/* The unindexed axes that some argument runs over. */
static Axes carried_axes(const Target *target, const Value *distribution) {
    Axes others = target->unindexed;
    for (long i = 0; i < distribution->parts.count; i++) {
        const Value *value = distribution->parts.items[i].value;
        Axes axes = shape_part(value->axes, 0, value->axes.count - own_rank(distribution, i));
        others = axes_minus(others, value->kind == VALUE_DISTRIBUTION ? carried_axes(target, value)
                                                                      : shape_match(axes, target->unindexed));
    }
    return axes_minus(target->unindexed, others);
}

/* The axes that a density drops when it is given all of the candidates. */
static Axes dropped_axes(Checker *checker, Actual distribution, Axes candidates) {
    if (!candidates.count)
        return NO_AXES;
    Formals formals = distribution.value->binding->statement->formals.items[0];
    Actual *arguments = COPY(checker->context, Actual, distribution.value->parts.items, formals.count);
    Variable *formal = formal_new(checker, "v", candidates);
    Value *point = variable_value(checker, formal);
    for (long i = 0; i < formals.count; i++) {
        const Value *value = arguments[i].value;
        if (value->kind != VALUE_ARRAY || formals.items[i].axes.count)
            continue;
        Axes places =
            shape_match(value->axes, point->axes); /* nameless axes take the variable's dimensions */
        for (int j = 0; j < places.count; j++)
            places.at[j] = places.at[j] ? places.at[j] : value->axes.at[j];
        arguments[i].value = value_rename(checker, value, axes_clone(checker->graph, places));
    }
    Opened opened = open_distribution(checker, distribution.value, arguments, NULL);
    const Binding *levels = scope_find(opened.scope, opened.dist->type.name.text);
    if (levels && levels->value && levels->value->kind == VALUE_DIM) {
        point->levels = formal->type.levels = levels->value->dim;
        point->inside = true;
    }
    const Value *density =
        expand_entry(checker, &opened, opened.logpdf, (Actual){.value = point, distribution.location});
    return reads(checker, density, formal) ? axes_minus(candidates, shape_match(density->axes, candidates))
                                           : NO_AXES;
}

/* The library's formals are numbers or distributions, and a mistake is best shown where the caller wrote it.
 */
static void check_arguments(Checker *checker, const Value *distribution) {
    for (long i = 0;
         i < distribution->parts.count && distribution->binding->statement->location.source->library; i++)
        if (distribution->parts.items[i].value->kind != VALUE_DISTRIBUTION)
            expect_array(checker, distribution->parts.items[i]);
}

static Axes own_event(Checker *checker, const Target *target, Actual distribution, bool observed) {
    check_arguments(checker, distribution.value);
    const Statement *dist = distribution.value->binding->statement;
    int declared = (int)entry_formals(find_entry(dist, "logpdf")).items[0].axes.count;
    int rank = MAX(declared, type_syntax_rank(&dist->type)), count = target->unindexed.count;
    if (rank > count)
        REJECT(checker, distribution.location,
               rank > target->axes.count ? "use a distribution of one number"
                                         : "leave off the last index on the left",
               "`%s` is a distribution of %s, but `%s` is %s here", dist->head.name.text,
               rank == 1 ? "vectors" : "matrices", target->name, describe_shape(checker, target->unindexed));
    if (rank)
        return shape_part(target->unindexed, count - rank, count);
    place_arguments(checker, target, distribution.value,
                    NO_AXES); /* a forgotten index is the better message */
    return dropped_axes(checker, distribution,
                        observed ? target->unindexed : carried_axes(target, distribution.value));
}

static Axes find_event(Checker *checker, const Target *target, Actual distribution, bool observed) {
    if (!distribution_is_choice(distribution.value))
        return own_event(checker, target, distribution, observed);
    const Actual *parts = distribution.value->parts.items;
    Axes events[2];
    count_step(checker);
    for (int side = 0; side < 2; side++) {
        const Fact *before = checker->now.facts;
        assume(checker, parts[0].value->node, !side);
        events[side] = find_event(checker, target, parts[1 + side], observed);
        checker->now.facts = before;
    }
    Axes both = axes_union(checker->graph, events[0], events[1]);
    if (events[0].count && events[1].count && both.count > MIN(events[0].count, events[1].count))
        REJECT(checker, distribution.location, "choose distributions over the same axes",
               "one draw of %s is %s, but one of %s is %s", quote(checker, parts[1].location),
               describe_shape(checker, events[0]), quote(checker, parts[2].location),
               describe_shape(checker, events[1]));
    return both;
}

/* An axis over an event's dimension becomes that event axis the first time, and a new one after that. */
static Entry on_event(Checker *checker, const char *name, const Value *value, Axes event) {
    Axes axes = shape_match(value->axes, event);
    for (int i = 0; i < axes.count; i++)
        axes.at[i] = axes.at[i] ? axes.at[i] : axis_clone(checker->graph, value->axes.at[i]);
    return (Entry){name, value_rename(checker, value, axes)->node, axes};
}

/* The library's tails are long, and need no checking, so they are left out unless a type may cut the law. */
static void record_entries(Checker *checker, Law *law, const Opened *opened, Actual point, bool may_be_cut) {
    for (long i = 0; i < opened->dist->body.count; i++) {
        const Statement *entry = opened->dist->body.items[i];
        if (entry == opened->logpdf || takes_naturals(entry) ||
            (!may_be_cut && entry->location.source->library && support_knows_entry(entry->head.name.text)))
            continue;
        bool lacking = false;
        checker->now.lacking = &lacking;
        checker->now.drawing = strcmp(entry->head.name.text, "draw") == 0;
        Entry placed =
            on_event(checker, entry->head.name.text, expand_entry(checker, opened, entry, point), law->event);
        checker->now.drawing = false;
        checker->now.lacking = NULL;
        if (!lacking)
            PUSH(checker->context, law->entries, placed);
    }
}

static _Noreturn void reject_extra_axis(Checker *checker, const Target *target, Actual distribution,
                                        const Dim *dim) {
    for (long i = 0; i < distribution.value->parts.count; i++)
        if (shape_count(distribution.value->parts.items[i].value->axes, dim))
            reject_forgotten(checker, target, distribution.value->parts.items[i], dim);
    REJECT(checker, distribution.location, "reduce it with `sum`",
           "the density of `%s` must be one number, but it runs over %s", distribution.value->binding->name,
           describe_dim(checker, dim));
}

static void expect_distribution(Checker *checker, Actual actual) {
    if (actual.value->kind == VALUE_PROCESS)
        REJECT(checker, actual.location, "declare `latent f ~ gp(...)`, and use `f(x[i])` in a distribution",
               "only a `latent` can be a random function");
    if (actual.value->kind != VALUE_DISTRIBUTION)
        REJECT(checker, actual.location, "write one with its arguments, such as `normal(0, 1)`",
               "%s is %s, where a distribution is needed", quote(checker, actual.location),
               describe(checker, actual.value));
}

/* Gives the arguments of a distribution of one number the event's axes, and so a draw for each cell. */
static void spread_arguments(Checker *checker, Actual *arguments, long count, Axes event) {
    Axes own = axes_clone(checker->graph, event);
    for (long i = 0; i < count; i++) {
        if (arguments[i].value->kind != VALUE_ARRAY)
            continue;
        Value *value = value_place(checker, arguments[i].value, shape_match(arguments[i].value->axes, own));
        value->axes = shape_append(checker, own, value->axes);
        arguments[i].value = value;
    }
}

/* Independent normals along one axis are a multivariate normal. */
static void add_normal_entries(Checker *checker, Law *law) {
    Graph *graph = checker->graph;
    const Entry *mean = law_entry(law, "mean"), *variance = law_entry(law, "normal_variance");
    if (!mean || !variance || law->event.count != 1)
        return;
    Axis *row = law->event.at[0], *column = axis_clone(graph, row);
    Node *diagonal = ir_binary(graph, OP_EQUAL, ir_iota(graph, row), ir_iota(graph, column));
    Entry entries[] = {{"normal_mean", mean->node, law->event},
                       {"normal_covariance", ir_where(graph, diagonal, variance->node), AXES(row, column)}};
    for (int i = 0; i < COUNT_OF(entries); i++)
        PUSH(checker->context, law->entries, entries[i]);
}

/* With `cellwise`, the distribution is one of a number, and each cell of the event has a draw of its own. */
static void expand_law(Checker *checker, Law *law, const Target *target, Actual distribution, bool cellwise,
                       Node **gap) {
    checker->now.event = &law->event;
    Actual *placed = place_arguments(checker, target, distribution.value, law->event);
    if (cellwise)
        spread_arguments(checker, placed, distribution.value->parts.count, law->event);
    Actual point = {.value = variable_value(checker, law->point), distribution.location};
    Opened opened = open_distribution(checker, distribution.value, placed, &point);
    law->type = law->point->type = evaluate_type(checker, opened.scope, &opened.dist->type, target);
    type_check_axes(checker, law->type.support, law->event, distribution.location);
    point.value = variable_value(checker, law->point);
    const Value *density = expand_entry(checker, &opened, opened.logpdf, point);
    Axes cells = cellwise ? law->event : NO_AXES;
    density = value_place(checker, density, shape_match(density->axes, cells));
    if (density->axes.count)
        reject_extra_axis(checker, target, distribution, density->axes.at[0]->dim);
    law->logpdf = ir_sum(checker->graph, density->node, cells);
    *gap = gap_any(checker, density->gap, cells);
    record_entries(checker, law, &opened, point, target->typed);
    if (cellwise)
        add_normal_entries(checker, law);
    checker->now.event = NULL;
}

static Law *law_new(Checker *checker, const Target *target, Actual distribution, Axes event) {
    Law *law = NEW(checker->context, Law, 1);
    *law = (Law){.plates = axes_minus(target->axes, event),
                 .event = event,
                 .point = formal_new(checker, target->name, event),
                 .text = location_text(checker->context, distribution.location),
                 .location = distribution.location};
    return law;
}

Law *law_flat(Checker *checker, const Target *target, Type type, Location location) {
    Graph *graph = checker->graph;
    int rank = support_rank(type.support), count = target->axes.count;
    if (!rank && type.support > SUPPORT_INTERVAL)
        REJECT(checker, location, "give it one, as in `~ poisson(3)` or `~ categorical(weights)`",
               "`%s` takes whole numbers, so it needs a prior", target->name);
    Law *law = law_new(checker, target, (Actual){.location = location},
                       shape_part(target->axes, count - rank, count));
    law->text = "flat";
    law->type = law->point->type = type;
    Node *width = type_is_bounded(type) ? ir_sub(graph, type.high, type.low) : NULL;
    law->logpdf = width && node_is_data(width) ? ir_neg(graph, ir_log(graph, width)) : ir_const(graph, 0);
    return law;
}

Law *law_over(Checker *checker, const Target *target, Actual distribution, Axes event, bool observed,
              Node **gap) {
    Location outer = checker->graph->here;
    checker->graph->here = distribution.location;
    Law *law = law_new(checker, target, distribution, event);
    if (distribution_is_choice(distribution.value))
        choice_law(checker, law, target, distribution.value, observed, gap);
    else
        expand_law(checker, law, target, distribution,
                   event.count && !own_event(checker, target, distribution, observed).count, gap);
    if (!observed && law->type.support <= SUPPORT_INTERVAL && law_entry(law, "atoms"))
        REJECT(
            checker, distribution.location,
            "use its continuous part, and make the rest with `clip` or a `bernoulli` latent",
            "this is continuous but for single values that have a probability, so it can only be observed");
    checker->graph->here = outer;
    return law;
}

static const Value *at_naturals(Checker *checker, const Opened *opened, const char *name,
                                const Actual *naturals) {
    const Statement *entry = find_entry(opened->dist, name);
    Scope *scope = scope_open(checker, opened->scope);
    return expand_body(checker, scope, entry, bind_formals(checker, scope, entry_formals(entry), naturals));
}

static Conjugate *create_family(Checker *checker, const Target *target, const Law *law,
                                const Value *distribution) {
    Actual point = {.value = variable_value(checker, law->point), law->location};
    Opened opened = open_distribution(checker, distribution,
                                      place_arguments(checker, target, distribution, law->event), &point);
    static const char *const names[] = {"statistic", "second_statistic"};
    Conjugate family = {0};
    Actual naturals[COUNT_OF(names)];
    for (const Entry *entry; family.count < COUNT_OF(names) && (entry = law_entry(law, names[family.count]));
         family.count++) {
        family.statistics[family.count] = entry->node;
        family.naturals[family.count] =
            formal_new(checker, names[family.count], entry->axes.count ? law->event : NO_AXES);
        naturals[family.count] =
            (Actual){.value = variable_value(checker, family.naturals[family.count]), law->location};
    }
    Actual partition = {.value = at_naturals(checker, &opened, "log_partition", naturals), law->location};
    family.log_partition = expect_array(checker, partition)->node;
    Actual member = {.value = at_naturals(checker, &opened, "conjugate", naturals), law->location};
    expect_distribution(checker, member);
    family.law = law_over(checker, target, member, law->event, false, &(Node *){NULL});
    if (partition.value->axes.count || family.law->event.count != law->event.count ||
        family.law->type.support != law->type.support || !law_entry(family.law, "draw"))
        REJECT(checker, law->location, NULL,
               "`log_partition` must be one number, and `conjugate` a distribution of the same type with a "
               "`draw` entry");
    return COPY(checker->context, Conjugate, &family, 1);
}

Law *law_create(Checker *checker, const Target *target, Actual distribution, bool observed, Node **gap) {
    expect_distribution(checker, distribution);
    Location outer = checker->graph->here;
    checker->graph->here = distribution.location;
    Axes event = find_event(checker, target, distribution, observed);
    checker->graph->here = outer;
    Law *law = law_over(checker, target, distribution, event, observed, gap);
    if (!observed && !distribution_is_choice(distribution.value) &&
        find_entry(distribution.value->binding->statement, "conjugate"))
        law->conjugate = create_family(checker, target, law, distribution.value);
    return law;
}
