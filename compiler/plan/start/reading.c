#include "compiler/plan/start/reading.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/wild.h"

static const double LARGE_COUNT = 5;

/* Nets keep their own starts, and the data never pass through them. */
static Node *silenced(Graph *graph, Node *node, void *state) {
    const Variable *variable = node_variable(node);
    if (!variable || !variable->weight)
        return node;
    const Block *block = coordinates_block(state, variable);
    if (variable->type.support != SUPPORT_REAL || !block || block->transform.offset->uses)
        return ir_const(graph, variable->type.support != SUPPORT_REAL);
    return ir_at(graph, block->transform.offset, variable->axes, node->operands);
}

static Node *read_entry(Plan *plan, const Term *term, const char *name) {
    const Entry *entry = law_entry(term->law, name);
    if (!entry || axes_minus(entry->node->axes, term->plates).count)
        return NULL;
    return ir_rewrite(plan->graph, plan_expand(plan, entry->node), USES_PARAM, silenced, plan->coordinates);
}

static void add_response(Plan *plan, Reading *reading, const Term *term) {
    Graph *graph = plan->graph;
    if (!term->factor || !term->law || term->value->uses)
        return;
    if (term->covariance) {
        Node *mean = ir_rewrite(graph, term->mean, USES_PARAM, silenced, plan->coordinates);
        PUSH(plan->context, reading->responses,
             (Response){mean, NULL, term->value, ir_and(graph, term->mask, term->present), SUPPORT_REAL,
                        .term = reading->terms.count});
    }
    if (term->law->event.count)
        return;
    Node *median = read_entry(plan, term, "median");
    Response response = {median ? median : read_entry(plan, term, "mean"),
                         read_entry(plan, term, "variance"),
                         term->value,
                         term->mask,
                         term->law->type.support,
                         .term = reading->terms.count};
    if (!response.middle)
        return;
    if (response.support == SUPPORT_COUNT) {
        Node *excess = ir_where(graph, term->mask, ir_shift(graph, -LARGE_COUNT, term->value));
        response.large_counts = evaluate_number(graph, ir_sum(graph, excess, excess->axes)) > 0;
    }
    PUSH(plan->context, reading->responses, response);
}

Reading reading_of(Plan *plan) {
    Graph *graph = plan->graph;
    Reading reading = {0};
    for (long i = 0; i < plan->original.count; i++) {
        Term term = plan->original.items[i];
        if (has_heavy_tails(&term) && term.value->axes.count) {
            Node *value = tamed(graph, term.value, term.mask);
            term.log = ir_replace(graph, term.log, 1, &term.value, &value);
            term.value = value;
        }
        add_response(plan, &reading, &term);
        if (term.covariance) /* a multivariate normal is taken as a residual */
            term.log = ir_sub(graph, term.value, term.mean);
        term.log = ir_rewrite(graph, term.log, USES_PARAM, silenced, plan->coordinates);
        PUSH(plan->context, reading.terms, term);
    }
    NormalPrior prior;
    for (long i = plan->pending.count - 1; i >= 0; i--)
        if (plan_normal_prior(plan, plan->pending.items[i], &prior))
            reading_depart(plan, &reading, plan->pending.items[i], NULL);
    return reading;
}

Reading reading_copy(Context *context, const Reading *reading) {
    Reading copy = *reading;
    copy.terms.items = COPY(context, Term, copy.terms.items, copy.terms.capacity = copy.terms.count);
    copy.responses.items =
        COPY(context, Response, copy.responses.items, copy.responses.capacity = copy.responses.count);
    return copy;
}

void reading_replace(Graph *graph, Reading *reading, Node *from, Node *to) {
    for (long i = 0; i < reading->terms.count; i++)
        reading->terms.items[i].log = ir_replace(graph, reading->terms.items[i].log, 1, &from, &to);
    for (long i = 0; i < reading->responses.count; i++) {
        Response *response = &reading->responses.items[i];
        response->middle = ir_replace(graph, response->middle, 1, &from, &to);
        response->variance = response->variance ? ir_replace(graph, response->variance, 1, &from, &to) : NULL;
    }
}

void reading_define(Graph *graph, Reading *reading, Definition definition) {
    for (Term *term = reading->terms.items; term < reading->terms.items + reading->terms.count; term++)
        if (term->prior_of != definition.variable || definition.variable->role == ROLE_PARAM)
            term->log = definition_apply(graph, term->log, definition);
    for (long i = 0; i < reading->responses.count; i++) {
        Response *response = &reading->responses.items[i];
        response->middle = definition_apply(graph, response->middle, definition);
        response->variance = definition_apply(graph, response->variance, definition);
    }
}

void reading_depart(Plan *plan, Reading *reading, Variable *variable, Node *centre) {
    reading_define(plan->graph, reading, plan_departure(plan, variable, centre));
    PUSH(plan->context, reading->departures, variable);
}

/* A density misleads about the params of large counts, and of positive values with a link. Their mean over
 * the values is about 1, and so is the variance of counts at a mean of 1. */
Terms reading_for_sizes(Graph *graph, const Reading *reading) {
    Terms terms = {0};
    const Response *response = reading->responses.items, *end = response + reading->responses.count;
    for (long t = 0; t < reading->terms.count; t++) {
        const Response *own = response < end && response->term == t ? response++ : NULL;
        Term extra = {reading->terms.items[t].plates, .mask = reading->terms.items[t].mask};
        if (own && (own->large_counts || (own->located && own->support == SUPPORT_POSITIVE))) {
            extra.log = ir_div(graph, own->middle, ir_shift(graph, own->large_counts ? 0.5 : 0, own->value));
            PUSH(graph->context, terms, extra);
        }
        if (own && own->large_counts && own->variance) {
            extra.log = ir_replace(graph, own->variance, 1, &own->middle, (Node *[]){ir_const(graph, 1)});
            PUSH(graph->context, terms, extra);
        }
        PUSH(graph->context, terms, reading->terms.items[t]);
    }
    return terms;
}

Node *without_departures(Graph *graph, Node *node, Variables departures) {
    for (long i = 0; i < departures.count; i++)
        node = definition_apply(graph, node, (Definition){departures.items[i], ir_const(graph, 0)});
    return node;
}
