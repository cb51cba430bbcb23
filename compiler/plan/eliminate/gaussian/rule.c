/* The rule that integrates Gaussian latents out exactly: it picks them, writes each as its mean plus a
 * source, and hands each connected set of terms to a system (system.h). */
#include "compiler/ir/monomial.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/eliminate/gaussian/system.h"
#include "compiler/plan/eliminate/kalman/engine.h"
#include "compiler/plan/start/placement.h"

#include <string.h>

static const char RULE[] = "exact Gaussian elimination";

/* A multivariate normal larger than this is a function of its position, so it is never factorised alone. */
enum { LARGEST_WHITENED = 16 };
/* So few continuous latents can be handled jointly by a later rule. */
enum { MOST_TIED = 64 };

typedef LIST(GaussianSource *) Sources;

static bool is_affine(Members *members, Node *mean, Node *spread) {
    Affine affine;
    members->obstacle = spread;
    return !members_involve(members, spread) && affine_of(members, mean, &affine);
}

/* An expression that keeps the members from being eliminated together, and why; or NULL. */
static Node *find_obstacle(Plan *plan, Members *members, const char **reason) {
    *reason = "it enters the prior of another latent other than through an affine mean";
    for (long i = 0; i < plan->pending.count; i++) {
        const Variable *variable = plan->pending.items[i];
        NormalPrior prior;
        bool member = variables_find(members->variables, variable) >= 0;
        if ((!member && !variable->process) || !plan_normal_prior(plan, variable, &prior))
            continue;
        if (!member && members_involve(members, prior.mean))
            return prior.mean;
        if (!is_affine(members, prior.mean, prior.spread))
            return members->obstacle;
    }
    *reason = "a term is not quadratic in it";
    for (long i = 0; i < plan->terms.count; i++) {
        const Term *term = &plan->terms.items[i];
        Quadratic quadratic;
        if (plan_is_normal_term(plan, term, members->variables))
            continue;
        if (term->covariance ? !is_affine(members, term->mean, term->covariance)
                             : !quadratic_of(members, term->log, &quadratic))
            return members->obstacle;
    }
    return NULL;
}

/* Whether integrating out a use would tie together the positions, along a plate, of another latent. */
static bool ties(Plan *plan, const Term *term, const Node *use, const Node *other) {
    const Variable *variable = node_variable(other);
    NormalPrior prior;
    bool few_scales = variable->type.support != SUPPORT_POSITION &&
                      variable->type.support != SUPPORT_BINARY && axes_size(variable->axes) <= MOST_TIED &&
                      !plan_normal_prior(plan, variable, &prior);
    if (variable->law && law_entry(variable->law, "slab")) /* its expectations need the terms as they are */
        return true;
    for (int i = 0; i < variable->axes.count; i++)
        if (other->operands[i]->uses) /* its positions are those of the unknown that picks it */
            return false;
    bool known_input = !node_variable(use)->process || !(use->operands[use->count - 1]->uses & USES_LATENT);
    if (known_input && is_drawn_whole(plan, term, variable))
        return false;
    Axes plates = axes_common(term->plates, other->axes);
    for (int i = 0; i < node_variable(use)->axes.count; i++) {
        plates = use->operands[i]->op == OP_IOTA ? axes_minus(plates, use->operands[i]->axes) : plates;
        for (int k = 0; k < other->count; k++)
            if (other->operands[k] == use->operands[i] && !variable->process)
                plates = axes_minus(plates, use->operands[i]->axes);
    }
    return !few_scales && plates.count;
}

/* A member that is shared by positions at which another latent has values of its own; or NULL. */
static Node *find_tie(Plan *plan, Variables members) {
    Graph *graph = plan->graph;
    for (long t = 0; t < plan->terms.count; t++) {
        const Term *term = &plan->terms.items[t];
        if (plan_is_normal_term(plan, term, members))
            continue;
        Node *log = term->log;
        for (long i = members.count - 1; i >= 0; i--)
            log = definition_apply(graph, log, plan_departure(plan, members.items[i], NULL));
        Nodes uses = variable_uses(graph, log);
        for (long i = 0; i < uses.count; i++)
            for (long j = 0; j < uses.count && variables_find(members, node_variable(uses.items[i])) >= 0;
                 j++) {
                const Variable *other = node_variable(uses.items[j]);
                if (variables_find(plan->pending, other) >= 0 && variables_find(members, other) < 0 &&
                    ties(plan, term, uses.items[i], uses.items[j]))
                    return uses.items[i];
            }
    }
    return NULL;
}

static Variables choose_members(Plan *plan, Variables candidates) {
    Variables chosen = {0};
    for (long i = 0; i < candidates.count; i++) {
        Variable *variable = candidates.items[i];
        NormalPrior prior;
        if (variable->guide || (variable->infer.method && strcmp(variable->infer.method, "exact") != 0))
            plan_refuse(plan, variable, RULE, "the model asks for another method");
        else if (!plan_normal_prior(plan, variable, &prior))
            plan_refuse(plan, variable, RULE, "its prior is not normal");
        else
            PUSH(plan->context, chosen, variable);
    }
    for (;;) {
        Members members = members_of(plan->graph, chosen);
        const char *reason;
        Node *obstacle = find_obstacle(plan, &members, &reason);
        if (!obstacle) {
            obstacle = find_tie(plan, chosen);
            reason = "it would tie together the positions of another latent";
        }
        if (!obstacle)
            return chosen;
        /* Dropping one at a time leaves the other of a product of two. */
        Nodes uses = variable_uses(plan->graph, obstacle);
        long place = -1;
        for (long i = 0; place < 0; i++)
            place = variables_find(chosen, node_variable(uses.items[i]));
        INVARIANT(plan->context, chosen.items);
        plan_refuse(plan, chosen.items[place], RULE, reason);
        memmove((void *)(chosen.items + place), (void *)(chosen.items + place + 1),
                (size_t)(--chosen.count - place) * sizeof(Variable *));
    }
}

static GaussianSource *add_source(Plan *plan, Sources *sources, Variable *variable, SourceKind kind) {
    GaussianSource source = {.variable = variable, .kind = kind, .time_slot = -1};
    PUSH(plan->context, *sources, COPY(plan->context, GaussianSource, &source, 1));
    return sources->items[sources->count - 1];
}

static Node *white_source(Plan *plan, Sources *sources, const Variable *like, Axes axes) {
    return variable_node(
        plan->graph, add_source(plan, sources, plan_new_latent(plan, like, axes), SOURCE_WHITE)->variable);
}

/* A call, at `input`, of a new function over `axes` with the given process. */
static Node *function_source(Plan *plan, Sources *sources, const Variable *like, Axes axes, Process process,
                             Node *input) {
    Variable *variable = plan_new_latent(plan, like, axes);
    variable->process = COPY(plan->context, Process, &process, 1);
    add_source(plan, sources, variable, SOURCE_FUNCTION);
    return process_call(plan->graph, variable, input);
}

/* The source that stands for a latent less its mean. */
static Node *innovation(Plan *plan, Sources *sources, Variable *variable, NormalPrior prior) {
    Graph *graph = plan->graph;
    if (variable->process) {
        Process process = *variable->process;
        process.covariance = prior.spread;
        Features features;
        Node *sum = ir_const(graph, 0);
        if (!process_features(graph, &process, &features)) {
            if (!process_state(graph, variable, &process, &features))
                features.count = 0;
            sum = function_source(plan, sources, variable, variable->axes, process,
                                  variable_node(graph, process.left));
        }
        for (long i = 0; i < features.count; i++) {
            Feature feature = features.items[i];
            Node *weight =
                white_source(plan, sources, variable, axes_union(graph, variable->axes, feature.axes));
            sum = ir_add(graph, sum, ir_sum(graph, ir_mul(graph, feature.value, weight), feature.axes));
        }
        return sum;
    }
    if (!prior.event)
        return ir_mul(graph, prior.spread, white_source(plan, sources, variable, variable->axes));
    if (prior.event->extent > LARGEST_WHITENED)
        return function_source(plan, sources, variable, variable->law->plates,
                               process_of_matrix(graph, prior.spread, prior.event, prior.second),
                               ir_iota(graph, prior.event));
    Node *weight = ir_rename(graph, white_source(plan, sources, variable, variable->axes), AXES(prior.event),
                             AXES(prior.second));
    Node *root = ir_cholesky(graph, prior.spread, prior.event, prior.second);
    return ir_sum(graph, ir_mul(graph, root, weight), AXES(prior.second));
}

/* The longest axis along which a chain's mean reads other positions. */
static int time_slot(Plan *plan, const Variable *chain, Node *mean) {
    if (chain->coupled)
        return axes_find(chain->axes, chain->time);
    Nodes uses = variable_uses(plan->graph, mean);
    int slot = -1;
    for (long u = 0; u < uses.count; u++)
        for (int i = 0; node_variable(uses.items[u]) == chain && i < chain->axes.count; i++)
            if (uses.items[u]->operands[i] != ir_iota(plan->graph, chain->axes.at[i]) &&
                (slot < 0 || chain->axes.at[i]->extent > chain->axes.at[slot]->extent))
                slot = i;
    return MAX(slot, 0);
}

static Sources make_sources(Plan *plan, Variables members) {
    Sources sources = {0};
    for (long i = members.count - 1; i >= 0; i--) {
        Variable *variable = members.items[i];
        Members self = members_of(plan->graph, (Variables){&variable, 1, 1});
        NormalPrior prior;
        plan_normal_prior(plan, variable, &prior);
        if (prior.flat) {
            GaussianSource *source = add_source(plan, &sources, variable, SOURCE_ITSELF);
            source->flat = true;
            source->time_slot = variable->time ? axes_find(variable->axes, variable->time) : -1;
            continue;
        }
        if (variable->coupled || members_involve(&self, prior.mean)) {
            add_source(plan, &sources, variable, SOURCE_ITSELF)->time_slot =
                time_slot(plan, variable, prior.mean);
            continue;
        }
        Terms others = {0};
        for (long t = 0; t < plan->terms.count; t++)
            if (plan->terms.items[t].prior_of != variable)
                PUSH(plan->context, others, plan->terms.items[t]);
        plan->terms = others;
        plan_define(plan, variable,
                    ir_add(plan->graph, prior.mean, innovation(plan, &sources, variable, prior)));
    }
    return sources;
}

static Members members_for(Plan *plan, long count, GaussianSource *const *sources) {
    Variables variables = {0};
    for (long i = 0; i < count; i++)
        PUSH(plan->context, variables, sources[i]->variable);
    return members_of(plan->graph, variables);
}

/* What the sources enter a term through. */
static Node *entered_through(Graph *graph, const Term *term) {
    return term->covariance ? ir_sub(graph, ir_add(graph, term->mean, term->noise), term->value) : term->log;
}

/* Whether `axis`, a plate of the first term, is matched in every term by a plate that all of its sources
 * follow. If so, the terms are renamed to share it. */
static bool add_batch_axis(System *system, Terms terms, Axis *axis) {
    Graph *graph = system->graph;
    int b = system->batch.count;
    Node **along = NEW(system->context, Node *, terms.count);
    along[0] = ir_iota(graph, axis);
    for (long s = 0; s < system->sources.count; s++)
        system->sources.items[s]->batch_slot[b] = -1;
    for (long t = 0; t < terms.count; t++) { /* each term shares a source with an earlier one */
        Nodes uses = variable_uses(graph, entered_through(graph, &terms.items[t]));
        for (long u = 0; u < uses.count && !along[t]; u++) {
            const GaussianSource *source = system_source(system, uses.items[u]);
            along[t] =
                source && source->batch_slot[b] >= 0 ? uses.items[u]->operands[source->batch_slot[b]] : NULL;
        }
        if (!along[t] || along[t]->op != OP_IOTA || along[t]->made.at[0]->extent != axis->extent ||
            !axes_has(axes_minus(terms.items[t].plates, system->batch), along[t]->made.at[0]))
            return false;
        for (long u = 0; u < uses.count; u++) {
            GaussianSource *source = system_source(system, uses.items[u]);
            for (int slot = 0; source && source->batch_slot[b] < 0 && slot < source->variable->axes.count;
                 slot++)
                if (uses.items[u]->operands[slot] == along[t] &&
                    source->variable->axes.at[slot]->extent == axis->extent)
                    source->batch_slot[b] = slot;
            if (source &&
                (source->batch_slot[b] < 0 || uses.items[u]->operands[source->batch_slot[b]] != along[t]))
                return false;
        }
    }
    for (long t = 1; t < terms.count; t++) {
        Term *term = &terms.items[t];
        *term = term_at(graph, *term, along[t]->made, along);
        term->plates.at[axes_find(term->plates, along[t]->made.at[0])] = axis;
    }
    system->batch.at[system->batch.count++] = axis;
    return true;
}

typedef struct {
    Axis *axis;
    Node *stand_in; /* over `axis` */
} Borrowing;

static Node *borrowed(Graph *graph, Node *node, void *state) {
    const Borrowing *borrowing = state;
    return node->op == OP_ARRAY && axes_has(node->axes, borrowing->axis)
               ? evaluate_node(graph, ir_at1(graph, node, borrowing->axis, borrowing->stand_in))
               : node;
}

/* Positions of a batch axis that are wholly missing or held out would give every position a matrix of its
 * own. If the rest have equal masks, the empty ones borrow the data of one of those, and are left out after.
 */
static void fill_empty_positions(System *system, Terms terms, Axis *axis) {
    Graph *graph = system->graph;
    Node *live = ir_const(graph, 0);
    for (const Term *term = terms.items; term < terms.items + terms.count; term++)
        live = ir_or(graph, live,
                     ir_reduce(graph, OP_MAXIMUM, term->mask, axes_minus(term->mask->axes, AXES(axis))));
    live = evaluate_node(graph, live);
    if (!live->axes.count)
        return;
    Node *own = ir_iota(graph, axis),
         *last = ir_reduce(graph, OP_MAXIMUM, ir_where(graph, live, own), AXES(axis));
    Borrowing borrowing = {axis, evaluate_node(graph, ir_select(graph, live, own, last))};
    Term *filled = COPY(system->context, Term, terms.items, terms.count);
    for (Term *term = filled; term < filled + terms.count; term++) {
        if (term->covariance && axes_has(term->covariance->axes, axis))
            return;
        Node **masks[] = {&term->mask, &term->present};
        for (int i = 0; i < COUNT_OF(masks) && *masks[i]; i++) {
            *masks[i] = evaluate_node(graph, ir_at1(graph, *masks[i], axis, borrowing.stand_in));
            if (axes_has((*masks[i])->axes, axis))
                return;
        }
    }
    for (Term *term = filled; term < filled + terms.count; term++) {
        Node **nodes[] = {&term->log, &term->value, &term->mean};
        for (int i = 0; i < COUNT_OF(nodes); i++)
            *nodes[i] = *nodes[i] ? ir_rewrite(graph, *nodes[i], 0, borrowed, &borrowing) : NULL;
        terms.items[term - filled] = *term;
    }
    system->live = evaluate_node(graph, ir_and(graph, system->live, live));
}

/* The affine form with its indices settled. Fixed positions of one small latent become one part. */
static Affine settled(const System *system, Affine affine) {
    Affine result = {.constant = affine.constant};
    for (long i = 0; i < affine.parts.count; i++) {
        Part part = system_settled(system, affine.parts.items[i]);
        const GaussianSource *source = system_source(system, part.use);
        long siblings = 0;
        for (long j = 0; j < affine.parts.count; j++)
            siblings += affine.parts.items[j].use->payload == part.use->payload;
        for (int slot = 0; source->kind == SOURCE_WHITE && slot < source->variable->axes.count; slot++)
            if (part.use->operands[slot]->op == OP_CONST && siblings > 2 &&
                source->variable->axes.at[slot]->extent <= siblings)
                part = part_spread(system->graph, part, slot);
        affine_add(system->graph, &result, part);
    }
    return result;
}

/* An entry of an earlier system's inverse, which is indefinite, may have either sign. */
static bool is_solved(const Node *node) {
    if (node->op == OP_SELECT)
        return is_solved(node->operands[1]) || is_solved(node->operands[2]);
    return node->op == OP_GATHER || node->op == OP_SUM ? is_solved(node->operands[0]) : node->op == OP_CALL;
}

static bool is_variance(Monomial monomial) {
    for (long i = 0; i < monomial.factors.count; i++)
        if (monomial.factors.items[i].power % 2 && is_solved(monomial.factors.items[i].node))
            return false;
    return monomial.coefficient > 0;
}

static void add_piece(System *system, Product product, Axes rows, Node *mask, Node *variance) {
    Graph *graph = system->graph;
    product.axes = axes_union(graph, rows, product.axes);
    product.mask = evaluate_node(graph, ir_and(graph, product.mask, mask));
    product.left = settled(system, product.left);
    product.right = product.square ? product.left : settled(system, product.right);
    Monomial inverse = {.coefficient = -0.5};
    monomial_expand(graph, &inverse, product.scale, -1);
    if (!variance && product.square && is_variance(inverse))
        variance = monomial_node(graph, inverse);
    if (!ir_is(product.mask, 0))
        PUSH(system->context, system->pieces, (Piece){.product = product, .variance = variance});
}

static void add_term(System *system, Members *members, const Term *term) {
    Graph *graph = system->graph;
    Axes rows = axes_minus(term->plates, system->batch);
    if (term->covariance) {
        Product product = {
            .axes = AXES(term->event), .mask = term->present, .scale = ir_const(graph, 1), .square = true};
        INVARIANT(system->context, affine_of(members, entered_through(graph, term), &product.left));
        add_piece(system, product, rows, term->mask, ir_const(graph, 0));
        return;
    }
    Quadratic quadratic;
    INVARIANT(system->context, quadratic_of(members, term->log, &quadratic));
    for (long i = 0; i < quadratic.products.count; i++)
        add_piece(system, quadratic.products.items[i], rows, term->mask, NULL);
    system->constant =
        ir_add(graph, system->constant, ir_sum(graph, ir_where(graph, term->mask, quadratic.rest), rows));
}

static Moments integrate_system(Plan *plan, const Record *record, Moments given, Axes axes) {
    const System *system = record->state;
    Members members = members_for(plan, system->sources.count, system->sources.items);
    return integrate_gaussian(plan, record, &members, given, axes, system_query);
}

static const char *description(const System *system, const GaussianSource *source) {
    if (system->kalman)
        return "by Kalman smoothing";
    if (source->folded)
        return "in the covariance of the observations";
    if (source->kind == SOURCE_FUNCTION)
        return context_format(system->context, "at up to %ld distinct inputs", source->widest);
    return source->time_slot >= 0 ? "as a chain" : "in weight space";
}

/* Moves to a new system the terms that are connected to `seed` through sources, and those sources. */
static Terms take_connected(System *system, Sources *sources, long seed) {
    Plan *plan = system->plan;
    PUSH(plan->context, system->sources, sources->items[seed]);
    sources->items[seed] = NULL;
    Terms taken = {0};
    for (long s = 0; s < system->sources.count; s++) {
        Members member = members_for(plan, 1, &system->sources.items[s]);
        Terms others = {0};
        for (long t = 0; t < plan->terms.count; t++) {
            Term term = plan->terms.items[t];
            Node *through = entered_through(plan->graph, &term);
            if (!members_involve(&member, through)) {
                PUSH(plan->context, others, term);
                continue;
            }
            PUSH(plan->context, taken, term);
            Nodes uses = variable_uses(plan->graph, through);
            for (long u = 0; u < uses.count; u++)
                for (long k = 0; k < sources->count; k++)
                    if (sources->items[k] && sources->items[k]->variable == node_variable(uses.items[u])) {
                        PUSH(plan->context, system->sources, sources->items[k]);
                        sources->items[k] = NULL;
                    }
        }
        plan->terms = others;
    }
    return taken;
}

/* Returns the system if it is left undone, for want of the Kalman engine. */
static System *eliminate(Plan *plan, Sources *sources, long seed, bool only_smooth) {
    System *system = NEW(plan->context, System, 1);
    *system = (System){.plan = plan, .graph = plan->graph, .context = plan->context};
    system->constant = ir_const(plan->graph, 0);
    plan->graph->here = sources->items[seed]->variable->location;
    Terms terms = take_connected(system, sources, seed);
    Axes candidates = terms.count ? terms.items[0].plates : NO_AXES;
    for (int i = 0; i < candidates.count; i++)
        add_batch_axis(system, terms, candidates.at[i]);
    system->live = ir_const(plan->graph, 1);
    bool flat = false;
    for (long s = 0; s < system->sources.count; s++)
        flat |= system->sources.items[s]->flat;
    for (int i = 0; i < system->batch.count && !flat; i++)
        fill_empty_positions(system, terms, system->batch.at[i]);
    Members members = members_for(plan, system->sources.count, system->sources.items);
    for (long t = 0; t < terms.count; t++)
        add_term(system, &members, &terms.items[t]);

    Term result = {.plates = system->batch, .log = kalman_eliminate(system), .mask = system->live};
    if (!result.log && only_smooth && system->refusal)
        return system;
    if (!result.log) {
        system_find_wide(system);
        if (flat)
            system_require_proper(system);
        system_lay_out(system);
        result.log = system_evidence(system);
    }
    result.location = plan->graph->here;
    if (terms.count)
        PUSH(plan->context, plan->terms, result);
    bool simulable = !flat; /* so that a draw from the priors can be moved to the posterior */
    for (long t = 0; t < terms.count; t++)
        simulable &= !terms.items[t].factor || terms.items[t].factor->law;
    plan_record(plan, integrate_system, system)->draw =
        !simulable && system_can_perturb(system) ? system_draw : NULL;
    for (long s = 0; s < system->sources.count; s++)
        if (!system->sources.items[s]->is_noise)
            plan_decision(plan, system->sources.items[s]->variable)->rule = context_format(
                plan->context, "integrated out %s", description(system, system->sources.items[s]));
    return NULL;
}

/* Whether a discrete unknown picks the term's mean or covariance, which is then factorised once a level. */
static bool is_mixed(Plan *plan, const Term *term) {
    Nodes uses = variable_uses(plan->graph, term->log);
    for (long i = 0; i < uses.count; i++) {
        Support support = node_variable(uses.items[i])->type.support;
        if (support == SUPPORT_POSITION || support == SUPPORT_BINARY)
            return true;
    }
    return false;
}

bool gaussian_eliminate(Plan *plan, Variables candidates, System **undone) {
    Variables members = choose_members(plan, candidates);
    Sources sources = make_sources(plan, members);
    for (long i = 0; i < members.count; i++)
        plan_decide(plan, members.items[i], true, RULE);
    Members all = members_for(plan, sources.count, sources.items);
    for (long t = 0; t < plan->terms.count; t++) {
        const Term *term = &plan->terms.items[t];
        if (!term->covariance)
            continue;
        /* A multivariate normal's own noise is a source too, unless its density serves as it stands. */
        bool plain =
            ir_is(term->present, 1) && (term->event->extent <= LARGEST_WHITENED || is_mixed(plan, term));
        if (!plain || members_involve(&all, entered_through(plan->graph, term))) {
            Variable *noise = (Variable *)node_variable(term->noise);
            noise->process->covariance = plan_expand(plan, noise->process->covariance);
            add_source(plan, &sources, noise, SOURCE_FUNCTION)->is_noise = true;
            PUSH(plan->context, plan->noisy, *term);
        }
    }
    for (long i = 0; i < sources.count; i++)
        if (sources.items[i]) {
            System *system = eliminate(plan, &sources, i, undone != NULL);
            if (system && undone) {
                *undone = system;
                return false;
            }
        }
    return sources.count > 0;
}

bool rule_gaussian(Plan *plan) { return gaussian_eliminate(plan, plan->pending, NULL); }
