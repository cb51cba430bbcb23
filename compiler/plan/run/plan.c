/* From a model to a plan: its terms, then the rules in order until no latent is left. */
#include "compiler/plan/drive/contrast.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/eliminate/discrete/mstep.h"
#include "compiler/plan/factor/conjugate/collapsed.h"
#include "compiler/plan/nuts/nuts.h"
#include "compiler/plan/prepare/intercept.h"
#include "compiler/plan/prepare/summed.h"
#include "compiler/plan/recipe.h"
#include "compiler/plan/rounding.h"
#include "compiler/plan/run/impossible.h"
#include "compiler/plan/run/terms.h"
#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/positive.h"
#include "runtime/support/text.h"

#include <string.h>

static const struct {
    bool (*apply)(Plan *);
    int approximation;
} rules[] = {
#define RULE(name) {name, 0},
#define APPROXIMATION(name, number) {name, number},
#include "compiler/plan/rules.h"
#undef RULE
#undef APPROXIMATION
};

/* What `infer` may ask for. */
static const char *const methods[] = {"exact", "inducing", "quadrature", "meanfield", "fullrank", "nuts"};

/* The first driver that suits the plan is used. */
static bool (*const drivers[])(Plan *) = {
    drive_by_nuts,  drive_stochastically, drive_by_paths,  drive_by_groups,
    drive_by_sites, drive_by_lloyd,       drive_by_sweeps, drive_by_gradient,
};

static void require_known_method(Context *context, const Variable *variable) {
    Text known = {0};
    for (int i = 0; i < COUNT_OF(methods); i++) {
        if (!variable->infer.method || variable_asks_for(variable, methods[i]))
            return;
        text_append(context, &known, "%s`%s`", i ? ", " : "", methods[i]);
    }
    context_fail(context, STATUS_INPUT, variable->infer.location,
                 "`%s` is not a method of inference; the choices are %s", variable->infer.method,
                 text_string(&known));
}

static void add_variable(Plan *plan, Variable *variable) {
    Graph *graph = plan->graph;
    graph->here = variable->location;
    require_known_method(plan->context, variable);
    if (variable->role == ROLE_LATENT && !variable->law && !variable->process)
        return;
    if (variable->law) {
        Term term = law_term(plan, variable->law, variable_node(graph, variable), variable->law->location);
        term.prior_of = variable;
        PUSH(plan->context, plan->terms, term);
    }
    if (variable->role == ROLE_PARAM && variable->law && plan->kind == OBJECTIVE_LOG_LIKELIHOOD)
        plan->kind = OBJECTIVE_LOG_POSTERIOR;
    if (variable->held)
        return;
    if (variable->role == ROLE_LATENT || variable_is_choice(variable)) {
        PUSH(plan->context, plan->pending, variable);
        plan_decision(plan, variable);
    } else {
        PUSH(plan->context, plan->free, variable);
    }
}

static _Noreturn void refuse_model(Plan *plan) {
    const Variable *variable = plan->pending.items[0];
    const Decision *decision = plan_decision(plan, variable);
    Text text = {0};
    for (long i = 0; i < decision->refusals.count; i++)
        text_append(plan->context, &text, "%s%s", i ? "; " : " (", decision->refusals.items[i]);
    context_fail(plan->context, STATUS_INPUT, variable->location, "no rule of inference fits `%s`%s%s",
                 variable->name, text_string(&text), decision->refusals.count ? ")" : "");
}

static const char *plan_line(Plan *plan) {
    Context *context = plan->context;
    const Explanation *explanation = &plan->explanation;
    Text text = {0};
    if (plan->problem)
        text_append(context, &text, "one problem for each %s; ", plan->problem->dim->name);
    for (long i = 0; i < explanation->decisions.count; i++) {
        const Decision *decision = &explanation->decisions.items[i], *next = decision + 1;
        bool shared = i + 1 < explanation->decisions.count && !strcmp(decision->rule, next->rule);
        text_append(context, &text, "%s%s%s%s", decision->variable->name, shared ? ", " : " ",
                    shared ? "" : decision->rule, shared ? "" : "; ");
    }
    if (plan->tangents == TANGENTS_USED)
        text_append(context, &text, "heavy tails by tangents; ");
    if (plan->driver.description)
        text_append(context, &text, "%s", plan->driver.description);
    else
        return context_format(context, "%.*s", (int)text.count - 2, text_string(&text));
    return text_string(&text);
}

static ObjectiveKind first_kind(const Plan *plan) {
    long counts[FACTOR_CONTRAST + 1] = {0};
    for (long i = 0; i < plan->model->factors.count; i++)
        counts[plan->model->factors.items[i]->kind]++;
    if (!counts[FACTOR_TERM] && !counts[FACTOR_CONTRAST])
        return OBJECTIVE_LOG_LIKELIHOOD;
    return plan->alone && !counts[FACTOR_TERM] && !counts[FACTOR_OBSERVE] ? OBJECTIVE_CONTRASTIVE
                                                                          : OBJECTIVE_CUSTOM;
}

static Plan *begin(Model *model, Goal goal, const Control *control, Nuts *nuts) {
    Context *context = model->graph->context;
    Plan *plan = NEW(context, Plan, 1);
    *plan = (Plan){.context = context, .graph = model->graph, .model = model, .goal = goal, .nuts = nuts};
    plan->seed = control->seed;
    plan->require_possible_data = require_possible_data;
    plan->training = control->training;
    plan->means_only = control->means_only;
    plan->alone = scores_alone(model);
    plan->kind = first_kind(plan);
    for (long i = 0; i < model->factors.count; i++) {
        Term term = factor_term(plan, model->factors.items[i]);
        PUSH(context, plan->terms, term);
    }
    for (long i = 0; i < model->variables.count; i++)
        add_variable(plan, model->variables.items[i]);
    free_intercepts(plan);
    hold_params(plan);
    for (long i = 0; i < plan->pending.count; i++)
        confine_inside_ends(plan, plan->pending.items[i]);
    convert_log_scales(plan);
    plan_widen(plan);
    if (!nuts)
        plan_split(plan);
    lift_mixtures(plan);
    for (long i = 0; i < plan->terms.count; i++)
        PUSH(context, plan->original, plan->terms.items[i]);
    for (Term *term = plan->original.items; term < plan->original.items + plan->original.count; term++)
        if (term->factor && term->factor->kind == FACTOR_CONTRAST)
            term->log = contrast_example(plan, term->factor);
    rounding_settle(plan);
    plan->coordinates = coordinates_choose(plan);
    return plan;
}

Plan *plan_begin(Model *model, Goal goal, const Control *control) {
    return begin(model, goal, control, NULL);
}

static bool apply_a_rule(Plan *plan, bool by_recipe) {
    for (int r = 0; r < COUNT_OF(rules); r++) {
        plan->approximation = rules[r].approximation;
        bool admitted = !plan->approximation || (!plan->nuts && (!by_recipe || recipe_admits(plan)));
        if (admitted && rules[r].apply(plan))
            return true;
    }
    return false;
}

static Plan *apply_rules(Model *model, Goal goal, const Control *control, Tangents tangents) {
    Plan *plan = plan_begin(model, goal, control);
    plan->tangents = tangents;
    while (apply_a_rule(plan, true) || (plan->pending.count && apply_a_rule(plan, false)))
        continue;
    return plan;
}

/* Once no latent is pending. */
static Plan *finish(Plan *plan) {
    for (const Record *last = plan->last_records.items;
         last < plan->last_records.items + plan->last_records.count; last++)
        plan_record(plan, last->integrate, last->state)->draw = last->draw;
    recipe_save(plan);
    mstep_derive(plan);

    plan->total = ir_const(plan->graph, 0);
    for (long i = 0; i < plan->terms.count; i++)
        plan->total = ir_add(plan->graph, plan->total,
                             term_total(plan->graph, &plan->terms.items[i], plan_problems(plan)));
    for (int d = 0; !drivers[d](plan);)
        d++;
    drive_collapsed_parts(plan);
    plan->explanation.line = plan_line(plan);
    plan->explanation.problems = plan->problem ? plan->problem->extent : 1;
    return plan;
}

Plan *plan_model(Model *model, Goal goal, const Control *control) {
    Context *context = model->graph->context;
    long messages = context->messages.count;
    Plan *plan = apply_rules(model, goal, control, TANGENTS_UNTRIED);
    if (plan->tangents == TANGENTS_USED && (plan->sampling || plan->pending.count)) {
        context->messages.count = messages;
        plan = apply_rules(model, goal, control, TANGENTS_FAILED);
    }
    if (plan->pending.count)
        refuse_model(plan);
    return finish(plan);
}

/* Eliminating a latent that a sampled one's prior uses would keep that one from following it. */
static bool sample_parents(const Plan *plan) {
    bool any = false;
    for (long s = 0; s < plan->nuts->sampled.count; s++) {
        Nodes uses = variable_uses(plan->graph, plan->nuts->sampled.items[s].variable->law->logpdf);
        for (long u = 0; u < uses.count; u++) {
            Variable *parent = (Variable *)node_variable(uses.items[u]);
            if (parent->role != ROLE_LATENT || parent->process || variable_is_choice(parent) ||
                parent->infer.method)
                continue;
            any |= !nuts_find(plan->nuts, parent);
            parent->infer.method = "nuts";
        }
    }
    return any;
}

Plan *plan_for_nuts(Model *model, Goal goal, const Control *control, NutsOrder order, const char **refusal) {
    Context *context = model->graph->context;
    for (long i = 0; i < model->variables.count; i++) {
        Variable *variable = model->variables.items[i];
        variable->guide = NULL;
        variable->infer.method = variable->infer.nuts && !variable_is_choice(variable) ? "nuts" : NULL;
        variable->infer.size = 0;
    }
    Plan *plan;
    do {
        plan = begin(model, goal, control, COPY(context, Nuts, &(Nuts){.order = order}, 1));
        while (apply_a_rule(plan, false))
            continue;
    } while (!plan->nuts->refusal && sample_parents(plan));
    if (!plan->nuts->refusal && !plan->nuts->sampled.count)
        plan->nuts->refusal = "every latent is integrated out exactly";
    if (!plan->nuts->refusal)
        finish(plan);
    *refusal = plan->nuts->refusal;
    return *refusal ? NULL : plan;
}

const Explanation *plan_explain(const Plan *plan) { return &plan->explanation; }

const char *plan_emit(Plan *plan, const char *what) {
    const Driver *driver = &plan->driver;
    if (!strcmp(what, "ir"))
        return ir_print(plan->graph, driver->function.output_count, driver->function.outputs);
    return program_emit(driver->program, !strcmp(what, "loops")  ? EMIT_LOOPS
                                         : !strcmp(what, "llvm") ? EMIT_LLVM
                                                                 : EMIT_ASSEMBLY);
}
