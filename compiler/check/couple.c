/* Latents that use each other. They are one chain if, along a dimension that they all have, no use looks
 * ahead and every cycle of uses steps back. */
#include "compiler/check/checker.h"

static Nodes latent_uses(Checker *checker, const Variable *variable) {
    Nodes parts = variable->law ? variable_uses(checker->graph, variable->law->logpdf) : (Nodes){0},
          uses = {0};
    for (long i = 0; i < parts.count; i++) {
        const Variable *used = node_variable(parts.items[i]);
        if (used->role == ROLE_LATENT && used->law)
            PUSH(checker->context, uses, parts.items[i]);
    }
    return uses;
}

static bool has(Variables group, const Variable *variable) { return variables_find(group, variable) >= 0; }

/* The latents that a prior rests on, at any remove. */
static Variables ancestors(Checker *checker, const Variable *variable) {
    Variables found = {0};
    for (long next = -1; next < found.count; next++) {
        Nodes uses = latent_uses(checker, next < 0 ? variable : found.items[next]);
        for (long u = 0; u < uses.count; u++)
            if (!has(found, node_variable(uses.items[u])))
                PUSH(checker->context, found, (Variable *)node_variable(uses.items[u]));
    }
    return found;
}

static Axis *axis_over(const Variable *variable, const Dim *dim) {
    for (int i = 0; dim && i < variable->axes.count; i++)
        if (variable->axes.at[i]->dim == dim)
            return variable->axes.at[i];
    return NULL;
}

static double least_lag(Checker *checker, const Variable *user, const Node *use, const Dim *dim) {
    const Variable *used = node_variable(use);
    return range_of_lag(checker, use->operands[axes_find(used->axes, axis_over(used, dim))],
                        axis_over(user, dim))
        .low;
}

/* Whether the members can be drawn in some order at each step, which is found by taking any that is ready. */
static bool steps_along(Checker *checker, Variables group, const Dim *dim) {
    for (long i = 0; i < group.count; i++)
        if (!axis_over(group.items[i], dim))
            return false;
    Variables drawn = {0};
    for (long i = 0; i < group.count * group.count; i++) {
        Variable *member = group.items[i % group.count];
        Nodes uses = has(drawn, member) ? (Nodes){0} : latent_uses(checker, member);
        bool ready = uses.count > 0;
        for (long u = 0; u < uses.count; u++) {
            const Variable *used = node_variable(uses.items[u]);
            ready &= !has(group, used) || least_lag(checker, member, uses.items[u], dim) >= !has(drawn, used);
        }
        if (ready)
            PUSH(checker->context, drawn, member);
    }
    return drawn.count == group.count;
}

void couple_latent(Checker *checker, Variable *variable) {
    Variables earlier = variable->coupled ? (Variables){0} : ancestors(checker, variable), group = {0};
    for (long i = 0; i < earlier.count; i++)
        if (has(ancestors(checker, earlier.items[i]), variable))
            PUSH(checker->context, group, earlier.items[i]);
    for (int a = 0; group.count > 1 && a < variable->axes.count; a++) {
        const Dim *dim = variable->axes.at[a]->dim;
        if (!steps_along(checker, group, dim))
            continue;
        for (long i = 0; i < group.count; i++) {
            group.items[i]->coupled = variable;
            group.items[i]->time = axis_over(group.items[i], dim);
        }
        return;
    }
}

bool couple_steps_back(Checker *checker, const Variable *user, const Node *use) {
    return user->coupled && user->coupled == node_variable(use)->coupled &&
           least_lag(checker, user, use, user->time->dim) >= 1;
}
