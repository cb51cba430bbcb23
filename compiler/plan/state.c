#include "compiler/plan/state.h"

#include "compiler/plan/analysis/positive_link.h"
#include "compiler/plan/analysis/process.h"

#include <string.h>

/* A rule changes these lists in place. To any other it only adds. */
Plan plan_snapshot(const Plan *plan) {
    Plan copy = *plan;
    copy.terms.items = COPY(plan->context, Term, plan->terms.items, plan->terms.count);
    copy.terms.capacity = copy.terms.count;
    const Explanation *explanation = &plan->explanation;
    copy.explanation.decisions.items =
        COPY(plan->context, Decision, explanation->decisions.items, explanation->decisions.count);
    copy.explanation.decisions.capacity = explanation->decisions.count;
    return copy;
}

Decision *plan_decision(Plan *plan, const Variable *variable) {
    Explanation *explanation = &plan->explanation;
    for (long i = 0; i < explanation->decisions.count; i++)
        if (!strcmp(explanation->decisions.items[i].variable->name, variable->name))
            return &explanation->decisions.items[i];
    PUSH(plan->context, explanation->decisions, (Decision){.variable = variable});
    return &explanation->decisions.items[explanation->decisions.count - 1];
}

void plan_decide(Plan *plan, const Variable *variable, bool exact, const char *rule) {
    Decision *decision = plan_decision(plan, variable);
    decision->rule = rule;
    decision->exact = exact;
    decision->approximation = exact ? 0 : plan->approximation;
    Variables rest = {0};
    for (long i = 0; i < plan->pending.count; i++)
        if (plan->pending.items[i] != variable)
            PUSH(plan->context, rest, plan->pending.items[i]);
    plan->pending = rest;
}

void plan_refuse(Plan *plan, const Variable *variable, const char *rule, const char *reason) {
    Decision *decision = plan_decision(plan, variable);
    const char *text = context_format(plan->context, "%s: %s", rule, reason);
    for (long i = 0; i < decision->refusals.count; i++)
        if (!strcmp(decision->refusals.items[i], text))
            return;
    PUSH(plan->context, decision->refusals, text);
}

Variable *plan_new_latent(Plan *plan, const Variable *like, Axes axes) {
    Variable *variable = NEW(plan->context, Variable, 1);
    *variable = (Variable){.name = like->name, .location = like->location, .role = ROLE_LATENT, .axes = axes};
    return variable;
}

static Node *expand_use(Graph *graph, Node *node, void *state) {
    const Definition *definition = state;
    if (node_variable(node) != definition->variable)
        return cancel_link(graph, node);
    return definition->variable->process
               ? process_at(graph, definition->value, node)
               : ir_at(graph, definition->value, definition->variable->axes, node->operands);
}

Node *definition_apply(Graph *graph, Node *node, Definition definition) {
    unsigned uses = definition.variable->role == ROLE_PARAM ? USES_PARAM : USES_LATENT;
    return node ? ir_rewrite(graph, node, uses, expand_use, &definition) : NULL;
}

void plan_define(Plan *plan, const Variable *variable, Node *value) {
    Definition definition = {variable, value};
    PUSH(plan->context, plan->definitions, definition);
    for (long i = 0; i < plan->terms.count; i++) {
        Term *term = &plan->terms.items[i];
        term->log = definition_apply(plan->graph, term->log, definition);
        term->value = definition_apply(plan->graph, term->value, definition);
        term->mean = definition_apply(plan->graph, term->mean, definition);
        term->covariance = definition_apply(plan->graph, term->covariance, definition);
    }
}

Node *plan_expand_from(Plan *plan, Node *node, long first) {
    for (long i = first; i < plan->definitions.count; i++)
        node = definition_apply(plan->graph, node, plan->definitions.items[i]);
    return node;
}

Node *plan_expand(Plan *plan, Node *node) { return plan_expand_from(plan, node, 0); }

Node *plan_expand_query(Plan *plan, Node *node) {
    for (long i = 0; i < plan->asked.count; i++)
        node = definition_apply(plan->graph, node, plan->asked.items[i]);
    return plan_expand(plan, node);
}

Record *plan_record(Plan *plan, Integrate integrate, void *state) {
    PUSH(plan->context, plan->records, (Record){integrate, state, plan->definitions.count, NULL});
    return &plan->records.items[plan->records.count - 1];
}

Term term_at(Graph *graph, Term term, Axes axes, Node *const *indices) {
    Node **nodes[] = {&term.log,  &term.mask,       &term.value, &term.present,
                      &term.mean, &term.covariance, &term.noise};
    for (int i = 0; i < COUNT_OF(nodes); i++)
        *nodes[i] = *nodes[i] ? ir_at(graph, *nodes[i], axes, indices) : NULL;
    return term;
}

Term plan_own_term(Plan *plan, const Variable *variable, Node *log) {
    Term term = {.plates = variable->axes, .log = log, .location = variable->location};
    term.mask = term.present = ir_const(plan->graph, 1);
    int slot = plan_problem_slot(plan, variable);
    if (slot >= 0) {
        term.log = ir_rename(plan->graph, log, AXES(term.plates.at[slot]), AXES(plan->problem));
        term.plates.at[slot] = plan->problem;
    }
    return term;
}

Node *term_total(Graph *graph, const Term *term, Axes keep) {
    return ir_sum(graph, ir_where(graph, term->mask, term->log), axes_minus(term->plates, keep));
}

Type plan_type(Plan *plan, const Variable *variable) {
    Type type = variable->type;
    if (type.support == SUPPORT_INTERVAL) {
        type.low = plan_expand(plan, type.low);
        type.high = plan_expand(plan, type.high);
    }
    return type;
}

const Law *plan_prior(const Plan *plan, const Variable *variable) {
    for (long i = plan->priors.count - 1; i >= 0; i--)
        if (plan->priors.items[i].variable == variable)
            return plan->priors.items[i].law;
    return variable->law;
}

void plan_restate(Plan *plan, const Variable *variable, const Law *law) {
    PUSH(plan->context, plan->priors, (Prior){variable, law});
    for (Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++)
        if (term->prior_of == variable) {
            term->law = law;
            term->log = variable_bind(plan->graph, plan_expand(plan, law->logpdf), law->point, term->value);
        }
}

static bool is_quadratic(Plan *plan, const Variable *variable, const Law *law) {
    Variable *both[] = {law->point, (Variable *)variable};
    Members members = members_of(plan->graph, (Variables){both, 2, 2});
    return quadratic_of(&members, law->logpdf, &(Quadratic){0});
}

bool plan_normal_prior(Plan *plan, const Variable *variable, NormalPrior *prior) {
    const Law *law = plan_prior(plan, variable);
    const Entry *mean = law ? law_entry(law, "normal_mean") : NULL;
    const Entry *covariance = law ? law_entry(law, "normal_covariance") : NULL;
    *prior = (NormalPrior){0};
    if (variable->process)
        *prior = (NormalPrior){.mean = variable->process->mean, .spread = variable->process->covariance};
    else if (mean && covariance && variable->law->event.count == 1 && covariance->axes.count == 2)
        *prior = (NormalPrior){mean->node, covariance->node, covariance->axes.at[0],
                               .second = covariance->axes.at[1]};
    else if (!law || variable->type.support != SUPPORT_REAL)
        return false;
    else if (!law_is_normal(plan->graph, law, &prior->mean, &prior->spread)) {
        *prior = (NormalPrior){ir_const(plan->graph, 0), ir_const(plan->graph, INFINITY), .flat = true};
        return variable->role == ROLE_LATENT && is_quadratic(plan, variable, law);
    }
    prior->mean = plan_expand(plan, prior->mean);
    prior->spread = plan_expand(plan, prior->spread);
    return true;
}

bool plan_is_normal_term(Plan *plan, const Term *term, Variables variables) {
    NormalPrior prior;
    return variables_find(variables, term->prior_of) >= 0 &&
           !(plan_normal_prior(plan, term->prior_of, &prior) && prior.flat);
}

Moments moments_through(Graph *graph, Node *node, int random, Moments inner) {
    Node *operands[] = {node->operands[0], node->operands[1]}, *other = node->operands[!random];
    operands[random] = inner.mean;
    if (node->op == OP_MUL || node->op == OP_DIV)
        inner.variance = ir_binary(graph, node->op, inner.variance, ir_square(graph, other));
    return (Moments){ir_rebuild(graph, node, operands), inner.variance};
}

Moments plan_replay(Plan *plan, long first, long end, Moments moments, Axes axes) {
    for (long i = first; i < end; i++) {
        const Record *record = &plan->records.items[i];
        moments = record->integrate(plan, record, moments, axes);
        moments = (Moments){plan_expand_from(plan, moments.mean, record->definitions),
                            plan_expand_from(plan, moments.variance, record->definitions)};
    }
    return moments;
}

Moments plan_moments(Plan *plan, Node *node, Axes axes) {
    Graph *graph = plan->graph;
    Axes fresh = axes_clone(graph, axes);
    Moments moments = {ir_rename(graph, plan_expand_query(plan, node), axes, fresh), ir_const(graph, 0)};
    moments = plan_replay(plan, 0, plan->records.count, moments, fresh);
    return (Moments){ir_relabel(graph, moments.mean, fresh, axes),
                     ir_relabel(graph, moments.variance, fresh, axes)};
}

Definition plan_departure(Plan *plan, Variable *variable, Node *centre) {
    Graph *graph = plan->graph;
    NormalPrior prior;
    if (!centre) {
        Members self = members_of(graph, (Variables){&variable, 1, 1});
        INVARIANT(plan->context, plan_normal_prior(plan, variable, &prior));
        centre = variable->coupled || members_involve(&self, prior.mean) ? ir_const(graph, 0) : prior.mean;
    }
    Node *use = variable->process
                    ? process_call(graph, variable, variable_node(graph, variable->process->left))
                    : variable_node(graph, variable);
    return (Definition){variable, ir_add(graph, centre, use)};
}
