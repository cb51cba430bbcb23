/* Starts inside a support whose ends are unknown. Outside it the objective is minus infinity, with no slope.
 *
 * Each choice of minus infinity by a comparison gives a slack that must be positive. A param that only ever
 * adds to slacks, or only takes from them, starts where they all are, with the other params taken as 0. A
 * lone latent is confined to where its own slacks are positive, as its posterior has an edge there. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/start/coordinates.h"

#include <math.h>

typedef struct {
    Affine form;  /* in the unknowns */
    double least; /* of its constant */
    double margin;
    bool met;
} Slack;

typedef LIST(Slack) Slacks;

static double largest(Graph *graph, Node *node, Node *mask) {
    node = ir_select(graph, mask, node, ir_const(graph, -INFINITY));
    return evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, node, node->axes));
}

static void find_slacks(Plan *plan, const Term *term, Variables unknowns, Slacks *slacks) {
    Graph *graph = plan->graph;
    Members members = members_of(graph, unknowns);
    Nodes all = ir_postorder(graph, 1, &term->log);
    for (long n = 0; n < all.count; n++) {
        const Node *choice = all.items[n], *test = choice->op == OP_SELECT ? choice->operands[0] : NULL;
        if (!test || (test->op != OP_LESS && test->op != OP_LESS_EQUAL) ||
            !members_involve(&members, choice->operands[0]))
            continue;
        bool barred = ir_is(choice->operands[1], -INFINITY);
        Slack slack = {0};
        if ((!barred && !ir_is(choice->operands[2], -INFINITY)) ||
            !affine_of(&members, ir_sub(graph, test->operands[!barred], test->operands[barred]),
                       &slack.form) ||
            slack.form.constant->uses)
            continue;
        double low = -largest(graph, ir_neg(graph, slack.form.constant), term->mask);
        double high = largest(graph, slack.form.constant, term->mask);
        slack.least = low;
        slack.margin = (high > low ? high - low : low != 0 ? fabs(low) : 1) / 4;
        if (isfinite(slack.least - slack.margin))
            PUSH(plan->context, *slacks, slack);
    }
}

/* The variable's coefficient in a slack: 0 if it is not there, and NaN unless it is one number. */
static double slope_in(const Slack *slack, const Variable *variable) {
    double slope = 0;
    for (const Part *part = slack->form.parts.items; part < slack->form.parts.items + slack->form.parts.count;
         part++)
        if (node_variable(part->use) == variable)
            slope +=
                part->coefficient->op == OP_CONST && !part->summed.count ? part->coefficient->number : NAN;
    return slope;
}

static void start_outward(Plan *plan, Block *block, Slacks slacks) {
    double sign = 0, reach = -INFINITY;
    for (const Slack *slack = slacks.items; slack < slacks.items + slacks.count; slack++) {
        double slope = slope_in(slack, block->variable);
        if (isnan(slope) || slope * sign < 0)
            return;
        sign = slope != 0 ? copysign(1, slope) : sign;
        reach = slope != 0 && !slack->met ? fmax(reach, (slack->margin - slack->least) / fabs(slope)) : reach;
    }
    Support support = block->variable->type.support;
    if (reach == -INFINITY || (support != SUPPORT_REAL && (support != SUPPORT_POSITIVE || sign * reach <= 0)))
        return;
    block->start = ir_const(plan->graph, sign * reach);
    for (Slack *slack = slacks.items; slack < slacks.items + slacks.count; slack++)
        slack->met |= slope_in(slack, block->variable) != 0;
}

void start_inside_ends(Plan *plan) {
    Slacks slacks = {0};
    for (long t = 0; t < plan->original.count; t++)
        find_slacks(plan, &plan->original.items[t], plan->free, &slacks);
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        Block *block = plan->coordinates->blocks.items[b];
        if (!block->start && block->transform.support == block->variable->type.support)
            start_outward(plan, block, slacks);
    }
}

void confine_inside_ends(Plan *plan, Variable *latent) {
    Type type = plan_type(plan, latent);
    bool bounded = type.support == SUPPORT_INTERVAL;
    if (latent->axes.count || !latent->law || type.support > SUPPORT_INTERVAL ||
        (bounded && (type.low->op != OP_CONST || type.high->op != OP_CONST)))
        return;
    double ends[] = {bounded                            ? type.low->number
                     : type.support == SUPPORT_POSITIVE ? 0
                                                        : -INFINITY,
                     bounded ? type.high->number : INFINITY};
    double low = ends[0], high = ends[1];
    Slacks slacks = {0};
    for (const Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++)
        if (term->factor && term->law && term->law->type.support == SUPPORT_INTERVAL &&
            term->log->op == OP_SELECT)
            find_slacks(plan, term, (Variables){&latent, 1, 1}, &slacks);
    for (const Slack *slack = slacks.items; slack < slacks.items + slacks.count; slack++) {
        double slope = slope_in(slack, latent);
        low = slope > 0 ? fmax(low, -slack->least / slope) : low;
        high = slope < 0 ? fmin(high, -slack->least / slope) : high;
    }
    if (low < high && (low > ends[0] || high < ends[1]))
        latent->type =
            (Type){SUPPORT_INTERVAL, ir_const(plan->graph, low), ir_const(plan->graph, high), NULL};
}
