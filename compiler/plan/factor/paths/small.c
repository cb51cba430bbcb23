#include "compiler/plan/factor/paths/small.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/posterior/draws.h"

#include <math.h>

static const double FIRST_SD = 0.1, LEAST_LOG_SD = -40;

const char *small_refusal(Plan *plan, const Variable *latent) {
    Type type = latent->type;
    bool interval = type.support == SUPPORT_INTERVAL;
    const char *reason = latent->process ? "is a second random function"
                         : !interval && type.support != SUPPORT_REAL && type.support != SUPPORT_POSITIVE
                             ? "is not real, positive or in an interval"
                         : interval && (type.low->uses | type.high->uses) & USES_LATENT ? "has latent bounds"
                         : latent->time || latent->coupled                              ? "is a chain"
                                                                                        : NULL;
    return reason ? context_format(plan->context, "`%s` %s", latent->name, reason) : NULL;
}

Small small_of(Plan *plan, Variable *latent) {
    Small small = {latent, COPY(plan->context, Variable, latent, 1),
                   .noise = plan_new_latent(plan, latent, latent->axes)};
    small.centre->role = ROLE_PARAM;
    for (long i = 0; latent->initial && i < axes_size(latent->axes); i++)
        small.centre->initial = isfinite(latent->initial[i]) ? small.centre->initial : NULL;
    return small;
}

Plan *smalls_as_params(Plan *plan, Smalls smalls) {
    Context *context = plan->context;
    if (!smalls.count)
        return plan;
    Plan *copy = COPY(context, Plan, plan, 1);
    copy->free = copy->pending = (Variables){0};
    copy->terms = (Terms){0};
    for (long t = 0; t < plan->original.count; t++)
        PUSH(context, copy->terms, plan->original.items[t]);
    for (long i = 0; i < plan->free.count; i++)
        PUSH(context, copy->free, plan->free.items[i]);
    for (long i = 0, s = 0; i < plan->pending.count; i++) {
        Variable *latent = plan->pending.items[i];
        if (s == smalls.count || smalls.items[s].latent != latent) {
            PUSH(context, copy->pending, latent);
            continue;
        }
        Variable *centre = smalls.items[s++].centre;
        PUSH(context, copy->free, centre);
        plan_define(copy, latent, variable_node(plan->graph, centre));
        for (Term *term = copy->terms.items; term < copy->terms.items + copy->terms.count; term++)
            term->prior_of = term->prior_of == latent ? centre : term->prior_of;
    }
    copy->original = copy->terms;
    coordinates_choose(copy);
    for (long s = 0; s < smalls.count; s++) /* by place, as centring may have given a block to a new param */
        smalls.items[s].model = copy->coordinates->blocks.items[plan->free.count + s];
    return copy;
}

/* A normal posterior cannot be held within bounds, so an interval keeps its own transform. */
static const Block *adopt_block(Plan *plan, Variable *centre, const Block *model, const Coordinates *chosen) {
    Graph *graph = plan->graph;
    if (model->confined) {
        Transform own = transform_of_type(graph, centre->type, centre->axes);
        Node *start = ir_binary(graph, OP_MIN, ir_scale(graph, 0.1, model->transform.scale),
                                ir_scale(graph, 0.5, own.scale));
        return coordinates_add(plan, centre, own,
                               model->start ? model->start : ir_add(graph, own.offset, start));
    }
    Block *block = coordinates_add(plan, centre, model->transform, NULL);
    long first = block->first;
    *block = *model;
    block->variable = centre;
    block->first = first;
    for (long i = 0; i < block->size; i++) {
        plan->coordinates->lower[first + i] = chosen->lower[model->first + i];
        plan->coordinates->upper[first + i] = chosen->upper[model->first + i];
    }
    return block;
}

void small_adopt(Plan *plan, Small *small, const Plan *as_params) {
    Graph *graph = plan->graph;
    Variable *latent = small->latent, *spread = plan_new_latent(plan, latent, latent->axes);
    spread->role = ROLE_PARAM;
    small->block = adopt_block(plan, small->centre, small->model, as_params->coordinates);
    small->spread = coordinates_add(
        plan, spread, transform_of_type(graph, (Type){.support = SUPPORT_POSITIVE}, latent->axes),
        ir_const(graph, FIRST_SD));
    for (long i = 0; i < small->spread->size; i++)
        plan->coordinates->lower[small->spread->first + i] = LEAST_LOG_SD;
    const Transform *transform = &small->block->transform;
    Node *sd = variable_node(graph, spread);
    Node *u = ir_add(graph, transform_coordinates(graph, transform, variable_node(graph, small->centre)),
                     ir_mul(graph, sd, variable_node(graph, small->noise)));
    Node *value = transform_value(graph, transform, u);
    if (small->common) {
        Transform own = transform_of_type(graph, latent->type, NO_AXES);
        own.scale = ir_reduce(graph, OP_MAXIMUM, transform->scale, transform->scale->axes);
        coordinates_add(plan, small->common, own, NULL);
        value = ir_add(graph, value, variable_node(graph, small->common));
    }
    plan_define(plan, latent, value);
    Node *entropy = ir_shift(graph, (1 + log(2 * M_PI)) / 2, ir_log(graph, sd));
    PUSH(plan->context, plan->terms,
         plan_own_term(plan, latent, ir_add(graph, entropy, transform_log_slope(graph, transform, u))));
    plan_decide(plan, latent, false,
                transform->support == SUPPORT_REAL       ? "normal, value by value"
                : transform->support == SUPPORT_POSITIVE ? "log-normal, value by value"
                                                         : "logit-normal, value by value");
}

Node *smalls_at_centres(Graph *graph, Smalls smalls, Node *node, bool amplitudes) {
    for (const Small *small = smalls.items; small < smalls.items + smalls.count; small++) {
        if (amplitudes && !small->amplitude)
            continue;
        node =
            definition_apply(graph, node, (Definition){small->latent, variable_node(graph, small->centre)});
        node = definition_apply(graph, node, (Definition){small->noise, ir_const(graph, 0)});
    }
    return node;
}

Node *parts_coincide(Graph *graph, Node *position, Part *part, Node *own) {
    if (own->op != OP_IOTA || !axes_has(part->summed, own->made.at[0]))
        return own == position ? ir_const(graph, 1) : ir_binary(graph, OP_EQUAL, position, own);
    *part = part_at(graph, *part, own->made, &position);
    part->summed = axes_minus(part->summed, own->made);
    return ir_const(graph, 1);
}

static Moments noise_moments(Plan *plan, const Record *record, Affine affine, Axes axes) {
    (void)record, (void)axes;
    Graph *graph = plan->graph;
    Node *variance = ir_const(graph, 0);
    for (long i = 0; i < affine.parts.count * affine.parts.count; i++) {
        Part a = affine.parts.items[i / affine.parts.count];
        Part b = part_refreshed(graph, affine.parts.items[i % affine.parts.count]);
        if (node_variable(a.use) != node_variable(b.use))
            continue;
        for (int slot = 0; slot < a.use->count; slot++) {
            Node *same = parts_coincide(graph, a.use->operands[slot], &b, b.use->operands[slot]);
            b.coefficient = ir_mul(graph, same, b.coefficient);
        }
        variance = ir_add(graph, variance,
                          ir_sum(graph, ir_mul(graph, a.coefficient, b.coefficient),
                                 axes_union(graph, a.summed, b.summed)));
    }
    return (Moments){affine.constant, variance};
}

static Moments integrate_by(Plan *plan, Smalls smalls, Moments given, Axes axes,
                            Quadrature (*rule)(Graph *, Axis *)) {
    Variables noises = {0};
    for (long s = 0; s < smalls.count; s++)
        PUSH(plan->context, noises, smalls.items[s].noise);
    Members members = members_of(plan->graph, noises);
    return smalls.count ? integrate_gaussian_by(plan, NULL, &members, given, axes, noise_moments, rule)
                        : given;
}

Node *smalls_expect(Plan *plan, Smalls smalls, Node *log, Axes plates) {
    return integrate_by(plan, smalls, (Moments){log, ir_const(plan->graph, 0)}, plates, quadrature_coarse)
        .mean;
}

Moments smalls_integrate(Plan *plan, Smalls smalls, Moments given, Axes axes) {
    return integrate_by(plan, smalls, given, axes, quadrature_vector);
}

void smalls_draw(Smalls smalls, Draws *draws) {
    for (const Small *small = smalls.items; small < smalls.items + smalls.count; small++)
        draws_define(draws, small->noise, draws_noise(draws, small->noise->axes, random_normal));
}
