/* Observations far from 0 whose middle is a sum with a bare unknown in it: its level. That unknown takes
 * their mean, so that the other terms are sized by their spread, and start near their own scale. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/addends.h"
#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/reading.h"

#include <math.h>

/* A mean is far at so many sds. A latent takes it if that costs its prior no more than so many nats. */
static const double FAR = 10, AFFORDABLE = 50;

static double mean_of(Graph *graph, const Response *response, Node *value) {
    Axes rows = axes_union(graph, value->axes, response->mask->axes);
    return evaluate_number(graph, ir_sum(graph, ir_where(graph, response->mask, value), rows)) /
           evaluate_number(graph, ir_sum(graph, response->mask, rows));
}

/* Whether a latent's prior is known, and lets it move so far from 0. */
static bool affords(Plan *plan, const Variable *latent, double level) {
    Graph *graph = plan->graph;
    if (!latent->law || latent->law->event.count)
        return false;
    Node *logpdf = plan_expand(plan, latent->law->logpdf);
    Node *cost = ir_sub(graph, variable_bind(graph, logpdf, latent->law->point, ir_const(graph, 0)),
                        variable_bind(graph, logpdf, latent->law->point, ir_const(graph, level)));
    return !cost->uses && evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, cost, cost->axes)) < AFFORDABLE;
}

/* The real unknown that is to take the level, or NULL. A param goes before a latent. */
static const Variable *find_level(Plan *plan, Addends addends, double level) {
    const Variable *found = NULL;
    for (const Addend *addend = addends.items; addend < addends.items + addends.count; addend++) {
        const Variable *variable = node_variable(addend->node);
        if (!variable || variable->process || variable->type.support != SUPPORT_REAL || addend->weight != 1)
            continue;
        if (variable->role == ROLE_PARAM)
            return variable;
        found = found || !affords(plan, variable, level) ? found : variable;
    }
    return found;
}

static void centre_response(Plan *plan, Reading *reading, const Response *response) {
    Graph *graph = plan->graph;
    Addends addends = {0};
    addends_of(graph, response->middle, 1, &addends);
    Node *left = response->middle;
    bool bare = false;
    for (const Addend *addend = addends.items; addend < addends.items + addends.count; addend++) {
        left = ir_replace(graph, left, 1, &addend->node, (Node *[]){ir_const(graph, 0)});
        bare |= node_variable(addend->node) != NULL;
    }
    if (!bare || left->uses)
        return;
    left = ir_sub(graph, response->value, left);
    double level = mean_of(graph, response, left);
    const Variable *variable = find_level(plan, addends, level);
    Block *block = variable ? coordinates_block(plan->coordinates, variable) : NULL;
    if (!variable || (block && (block->start || block->transform.support != SUPPORT_REAL)) ||
        !(fabs(level) >
          FAR * sqrt(mean_of(graph, response, ir_square(graph, ir_shift(graph, -level, left))))))
        return;
    PUSH(plan->context, plan->coordinates->levels, (Definition){variable, ir_const(graph, level)});
    if (!block)
        reading_define(graph, reading,
                       (Definition){variable, ir_shift(graph, level, variable_node(graph, variable))});
}

void find_levels(Plan *plan, Reading *reading) {
    for (long i = 0; i < reading->responses.count && !plan->problem && plan->coordinates->far; i++)
        if (reading->responses.items[i].support == SUPPORT_REAL)
            centre_response(plan, reading, &reading->responses.items[i]);
}

Node *coordinates_level(const Coordinates *coordinates, const Variable *variable) {
    for (long i = 0; i < coordinates->levels.count; i++)
        if (coordinates->levels.items[i].variable == variable)
            return coordinates->levels.items[i].value;
    return NULL;
}
