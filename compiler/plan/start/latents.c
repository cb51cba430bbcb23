/* A fit starts from the principal components of the data that a latent's rows explain. A new row starts from
 * the fitted row whose data are nearest. */
#include "compiler/plan/start/latents.h"

#include "compiler/ir/monomial.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/saved.h"
#include "compiler/plan/start/components.h"
#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/long_form.h"
#include "compiler/plan/start/wild.h"
#include "runtime/support/random.h"

#include <math.h>

enum { MOST_NEIGHBOURS = 4096 };
/* A starting posterior's sd, as a share of the prior's. */
static const double NARROWING = 0.1;
/* Shares of the data's sd: that which noise starts with anyway, and the least. */
static const double USUAL_NOISE = 0.5, LEAST_NOISE = 1e-4;

/* Every view of a latent's rows side by side, centred and scaled. */
typedef struct {
    Axes rows; /* the latent's own */
    Axis *column;
    Node *values, *mask;
} DataTable;

bool has_spike(const Variable *variable) { return variable->law && law_entry(variable->law, "slab"); }

bool suits_family(Plan *plan, const Variable *variable) {
    bool declared = false;
    for (long i = 0; i < plan->model->variables.count; i++)
        declared |= plan->model->variables.items[i] == variable;
    Node *mean, *sd;
    return declared && !variable->guide && !variable->infer.method && variable->role == ROLE_LATENT &&
           variable->law && !variable->law->event.count &&
           (has_spike(variable) || law_is_normal(plan->graph, plan_prior(plan, variable), &mean, &sd));
}

Variables gaussians_left(Plan *plan, Variables chosen) {
    Variables left = {0};
    NormalPrior prior;
    for (long i = 0; i < plan->pending.count; i++)
        if (variables_find(chosen, plan->pending.items[i]) < 0 &&
            plan_normal_prior(plan, plan->pending.items[i], &prior))
            PUSH(plan->context, left, plan->pending.items[i]);
    return left;
}

Node *with_prior_means(Plan *plan, Node *node) {
    for (long i = plan->pending.count - 1; i >= 0; i--) {
        NormalPrior prior;
        if (plan_normal_prior(plan, plan->pending.items[i], &prior))
            node = definition_apply(plan->graph, node, plan_departure(plan, plan->pending.items[i], NULL));
    }
    return node;
}

static Node *random_normals(Plan *plan, Axes axes, uint64_t stream) {
    double *draws = NEW(plan->context, double, axes_size(axes));
    Random random = {.seed = plan->seed, .stream = stream};
    for (long i = 0; i < axes_size(axes); i++)
        draws[i] = random_normal(&random);
    return ir_array(plan->graph, axes, draws);
}

static Node *latent_at_start(Graph *graph, Node *use, void *state) {
    Plan *plan = state;
    const Variable *variable = node_variable(use);
    if (!variable || variable->role != ROLE_LATENT)
        return use;
    if (suits_family(plan, variable))
        return ir_at(graph, latent_start(plan, variable).mean, variable->axes, use->operands);
    Support support = variable->type.support;
    return support == SUPPORT_REAL ? random_normals(plan, use->axes, (uint64_t)variable->location.begin)
                                   : ir_const(graph, support == SUPPORT_POSITIVE ? 1 : 0.5);
}

/* A param with no coordinates is a rule's own symbol, and may have a start. */
static Node *symbol_at_start(Graph *graph, Node *use, void *state) {
    (void)graph, (void)state;
    const Variable *variable = node_variable(use);
    return variable && variable->start && variable->start->op == OP_CONST ? variable->start : use;
}

Node *with_params_at_start(Plan *plan, Node *node) {
    const Coordinates *coordinates = plan->coordinates;
    if (!(node->uses & USES_VARIABLE))
        return node;
    double *points = NEW(plan->context, double, coordinates->problems * coordinates->size);
    for (long p = 0; p < coordinates->problems; p++) {
        coordinates_start(coordinates, plan->seed, p, 0, points + p * coordinates->size);
        coordinates_mix(coordinates, p, points + p * coordinates->size, 1);
    }
    return ir_rewrite(plan->graph, coordinates_bind(plan, node, points, NULL), USES_PARAM, symbol_at_start,
                      NULL);
}

Node **values_as_params(Plan *plan, Variables latents) {
    Context *context = plan->context;
    Plan trial = *plan;
    trial.terms = trial.original = (Terms){0};
    trial.pending = (Variables){0};
    trial.free.capacity = trial.free.count;
    trial.free.items = COPY(context, Variable *, plan->free.items, plan->free.count);
    trial.definitions.capacity = trial.definitions.count;
    trial.definitions.items = COPY(context, Definition, plan->definitions.items, plan->definitions.count);
    for (long i = 0; i < plan->pending.count; i++)
        if (variables_find(latents, plan->pending.items[i]) < 0)
            PUSH(context, trial.pending, plan->pending.items[i]);
    for (long t = 0; t < plan->original.count; t++)
        if (variables_find(latents, plan->original.items[t].prior_of) < 0)
            PUSH(context, trial.terms, plan->original.items[t]);
    Node **values = NEW(context, Node *, latents.count);
    for (long i = 0; i < latents.count; i++) {
        const Variable *latent = latents.items[i];
        Variable param = {latent->name, latent->location, ROLE_PARAM, .axes = latent->axes,
                          .type = latent->type};
        PUSH(context, trial.free, COPY(context, Variable, &param, 1));
        values[i] = variable_node(plan->graph, trial.free.items[trial.free.count - 1]);
        plan_define(&trial, latent, values[i]);
    }
    trial.original = trial.terms;
    coordinates_choose(&trial);
    for (long i = 0; i < latents.count; i++)
        values[i] = with_params_at_start(&trial, values[i]);
    return values;
}

Node *value_at_start(Plan *plan, Node *node) {
    node = with_params_at_start(plan, plan_expand(plan, node));
    return evaluate_node(plan->graph, ir_rewrite(plan->graph, node, USES_LATENT, latent_at_start, plan));
}

/* The term's plates that a latent's rows run along, and in `own` the latent's axes for them. */
static Axes plates_of_rows(Plan *plan, const Term *term, const Variable *variable, Axes *own) {
    Nodes uses = variable_uses(plan->graph, with_prior_means(plan, term->log));
    Axes plates = *own = NO_AXES, cells = axes_union(plan->graph, term->plates, term->law->event);
    for (long u = 0; u < uses.count && !plates.count; u++)
        for (int i = 0; node_variable(uses.items[u]) == variable && i < variable->axes.count; i++) {
            const Node *index = uses.items[u]->operands[i];
            if (index->op != OP_IOTA || !axes_has(axes_minus(cells, plates), index->made.at[0]) ||
                index->made.at[0]->extent != variable->axes.at[i]->extent)
                continue;
            plates.at[plates.count++] = index->made.at[0];
            own->at[own->count++] = variable->axes.at[i];
        }
    return plates;
}

static Node *masked_mean(Graph *graph, Node *values, Node *mask, Axes over) {
    return ir_div(graph, ir_sum(graph, ir_where(graph, mask, values), over),
                  ir_binary(graph, OP_MAX, ir_sum(graph, mask, over), ir_const(graph, 1)));
}

/* Columns are scaled one by one only if each has its own noise. */
static DataTable view_of(Graph *graph, const Term *term, Axes plates, Axes own) {
    Axes cells = axes_union(graph, term->plates, term->law->event), columns = axes_minus(cells, plates);
    Node *mask = ir_and(graph, term->mask, term->present), *mean, *sd;
    Node *value = has_heavy_tails(term) ? tamed(graph, term->value, mask) : term->value;
    Node *centred = ir_sub(graph, value, masked_mean(graph, value, mask, plates));
    bool each = law_is_normal(graph, term->law, &mean, &sd) && axes_common(sd->axes, columns).count;
    Node *size = ir_sqrt(graph, masked_mean(graph, ir_square(graph, centred), mask, each ? plates : cells));
    Node *parts[] = {ir_where(graph, ir_and(graph, mask, size), ir_div(graph, centred, size)), mask};
    Classes flat = classes_each(graph, columns, ir_const(graph, 1));
    Axis *column = axis_clone(graph, flat.axis);
    for (int i = 0; i < COUNT_OF(parts); i++)
        parts[i] =
            ir_relabel(graph, classes_compress(graph, &flat, parts[i]),
                       axes_union(graph, plates, AXES(flat.axis)), axes_union(graph, own, AXES(column)));
    return (DataTable){own, column, parts[0], parts[1]};
}

/* It has no `column` if no data lie along the latent's rows. */
static DataTable table_of(Plan *plan, const Variable *variable) {
    Graph *graph = plan->graph;
    DataTable table = {0};
    Nodes values = {0}, masks = {0};
    LIST(Axis *) columns = {0};
    long width = 0;
    for (long t = 0; t < plan->original.count; t++) {
        const Term *term = &plan->original.items[t];
        Axes own, plates = term->factor && term->law ? plates_of_rows(plan, term, variable, &own) : NO_AXES;
        if (!plates.count || axes_minus(variable->axes, own).count > 1 ||
            (width && (own.count != table.rows.count || axes_minus(own, table.rows).count)))
            continue;
        table = view_of(graph, term, plates, own);
        PUSH(plan->context, values, table.values);
        PUSH(plan->context, masks, table.mask);
        PUSH(plan->context, columns, table.column);
        width += table.column->extent;
    }
    if (columns.count > 1) {
        table.column = axis_new(graph, "column", width, NULL);
        table.values = ir_join(graph, values.count, values.items, columns.items, table.column);
        table.mask = ir_join(graph, masks.count, masks.items, columns.items, table.column);
    }
    table.values = width ? evaluate_node(graph, table.values) : NULL;
    table.mask = width ? evaluate_node(graph, table.mask) : NULL;
    return table;
}

Node *latent_scores(Plan *plan, const Variable *variable, LatentStart *start) {
    Graph *graph = plan->graph;
    DataTable table = table_of(plan, variable);
    Axes level = axes_minus(variable->axes, table.rows);
    if (!table.column || ir_is(table.values, 0)) {
        Node *scores = long_form_scores(plan, variable);
        start->sparse = true;
        return scores ? scores : random_normals(plan, variable->axes, (uint64_t)variable->location.begin);
    }
    Axis *axis = level.count ? level.at[0] : axis_new(graph, "level", 1, NULL);
    Components components = principal_components(graph, table.values, table.mask, table.rows, table.column,
                                                 axis, (ComponentOptions){.varimax = has_spike(variable)});
    start->noise = level.count ? components.noise : 0;
    return level.count ? components.scores : ir_sum(graph, components.scores, AXES(axis));
}

/* The block of the positive param that an sd is a power of, and that power; or NULL. */
static Block *block_of_sd(Plan *plan, Node *sd, double *power) {
    Monomial product = monomial_of(plan->graph, sd);
    for (long i = 0; i < product.factors.count; i++) {
        Node *factor = product.factors.items[i].node;
        Block *block = coordinates_block(plan->coordinates, node_variable(factor));
        *power = 1;
        if (factor->op == OP_SQRT || factor->op == OP_ABS)
            block = block_of_sd(plan, factor->operands[0], power);
        *power *= product.factors.items[i].power * (factor->op == OP_SQRT ? 0.5 : 1);
        if (block && block->transform.support == SUPPORT_POSITIVE)
            return block;
    }
    return NULL;
}

void start_noise(Plan *plan, Variable *variable, const LatentStart *start) {
    Members members = members_of(plan->graph, (Variables){&variable, 1, 1});
    for (long t = 0; t < plan->original.count && !plan->problem; t++) {
        const Term *term = &plan->original.items[t];
        Axes own;
        Node *mean, *sd;
        double power;
        if (!term->factor || !term->law || !law_is_normal(plan->graph, term->law, &mean, &sd))
            continue;
        Block *block = block_of_sd(plan, plan_expand(plan, sd), &power);
        if (block && start->guessed && start->sparse && members_involve(&members, mean))
            block->noise = power;
        if (!block || block->suggested || !(start->noise > 0 && start->noise < USUAL_NOISE) ||
            !plates_of_rows(plan, term, variable, &own).count)
            continue;
        double *coordinates = NEW(plan->context, double, block->size);
        for (long i = 0; i < block->size; i++)
            coordinates[i] = log(fmax(start->noise, LEAST_NOISE)) / power;
        block->suggested = coordinates;
    }
}

/* The prior's mean or sd when the fit begins, if no other latent has a say in it. */
static Node *prior_at_start(Plan *plan, Node *node, double otherwise) {
    node = with_params_at_start(plan, plan_expand(plan, node));
    return node->uses ? ir_const(plan->graph, otherwise) : evaluate_node(plan->graph, node);
}

static Node *log_odds_of(Graph *graph, Node *probability) {
    Node *floor = ir_const(graph, 1e-13), *against = ir_sub(graph, ir_const(graph, 1), probability);
    return ir_sub(graph, ir_log(graph, ir_binary(graph, OP_MAX, probability, floor)),
                  ir_log(graph, ir_binary(graph, OP_MAX, against, floor)));
}

static LatentStart prior_start(Plan *plan, const Variable *variable) {
    Graph *graph = plan->graph;
    Node *mean = ir_const(graph, 0), *sd = ir_const(graph, 1), *on = sd;
    if (has_spike(variable)) {
        const Entry *variance = law_entry(variable->law, "variance");
        on = law_entry(variable->law, "slab")->node;
        sd = variance ? ir_sqrt(graph, ir_div(graph, variance->node, on)) : sd;
    } else {
        law_is_normal(graph, variable->law, &mean, &sd);
    }
    sd = evaluate_node(graph, ir_unary(graph, OP_ABS, prior_at_start(plan, sd, 1)));
    return (LatentStart){prior_at_start(plan, mean, 0), sd, log_odds_of(graph, prior_at_start(plan, on, 0.5)),
                         sd, .free = ir_const(graph, 1)};
}

/* For each row, the settled one with the least mean squared difference in the cells that both have; -1 if
 * there is none. */
static Node *nearest_rows(Graph *graph, const DataTable *table, Node *settled) {
    Axis *row = table->rows.at[0];
    const double *eligible = evaluate_array(graph, settled, AXES(row));
    LIST(double) rows = {0};
    for (long i = 0; i < row->extent; i++)
        if (eligible[i] != 0)
            PUSH(graph->context, rows, (double)i);
    if (!rows.count)
        return ir_const(graph, -1);
    Axis *candidate = axis_new(graph, "candidate", MIN(rows.count, MOST_NEIGHBOURS), NULL);
    double *chosen = NEW(graph->context, double, candidate->extent);
    for (long i = 0; i < candidate->extent; i++)
        chosen[i] = rows.items[i * rows.count / candidate->extent];
    Node *index = ir_array(graph, AXES(candidate), chosen);
    Node *values = evaluate_node(graph, ir_at1(graph, table->values, row, index));
    Node *both = ir_mul(graph, table->mask, evaluate_node(graph, ir_at1(graph, table->mask, row, index)));
    Node *shared = ir_sum(graph, both, AXES(table->column));
    Node *apart = ir_mul(graph, both, ir_square(graph, ir_sub(graph, table->values, values)));
    Node *nearness = ir_select(
        graph, shared, ir_neg(graph, ir_div(graph, ir_sum(graph, apart, AXES(table->column)), shared)),
        ir_const(graph, -1e300));
    Node *best = ir_reduce(graph, OP_MAXIMUM, nearness, AXES(candidate));
    Node *wins = ir_and(graph, shared, ir_binary(graph, OP_EQUAL, nearness, best));
    return evaluate_node(
        graph,
        ir_reduce(graph, OP_MAXIMUM, ir_select(graph, wins, index, ir_const(graph, -1)), AXES(candidate)));
}

static void start_from_neighbours(Plan *plan, const Variable *variable, LatentStart *start) {
    Graph *graph = plan->graph;
    DataTable table = table_of(plan, variable);
    if (table.rows.count != 1)
        return;
    Node *free_row = ir_reduce(graph, OP_MAXIMUM, start->free, axes_minus(variable->axes, table.rows));
    Node *nearest = nearest_rows(graph, &table, ir_not(graph, free_row));
    Node *moves = ir_and(graph, start->free, ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, 0), nearest));
    Node **parts[] = {&start->mean, &start->sd, &start->log_odds};
    for (int i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = ir_select(graph, moves, ir_gather(graph, *parts[i], table.rows, &nearest), *parts[i]);
}

/* Takes what an earlier fit saved. Cells that are new or were held out stay free. */
static bool resume(Plan *plan, const Variable *variable, LatentStart *start) {
    Graph *graph = plan->graph;
    bool spike = has_spike(variable);
    Node *mean = plan_saved(plan, variable, spike ? "slab" : NULL, variable->axes);
    Node *sd = plan_saved(plan, variable, spike ? "slab_sd" : "sd", variable->axes);
    Node *on = spike ? plan_saved(plan, variable, "prob", variable->axes) : ir_const(graph, 1);
    if (!mean || !sd || !on)
        return false;
    Node *known = ir_binary(graph, OP_LESS, ir_const(graph, 0), sd);
    start->mean = ir_select(graph, known, mean, start->mean);
    start->sd = ir_select(graph, known, sd, start->sd);
    start->log_odds = ir_select(graph, known, log_odds_of(graph, on), start->log_odds);
    if (plan->goal == GOAL_FIT)
        return true;
    start->free = ir_not(graph, known);
    for (int i = 0; i < variable->axes.count; i++) {
        Axis *axis = variable->axes.at[i];
        if (axis->dim && axis->dim->held_out)
            start->free = ir_or(graph, start->free, ir_array(graph, AXES(axis), axis->dim->held_out));
    }
    start->free = evaluate_node(graph, start->free);
    if (plan->goal != GOAL_BASE && !ir_is(start->free, 0))
        start_from_neighbours(plan, variable, start);
    return true;
}

LatentStart latent_start(Plan *plan, const Variable *variable) {
    Graph *graph = plan->graph;
    LatentStart start = prior_start(plan, variable);
    if (!resume(plan, variable, &start)) {
        Node *scores =
            variable->initial && plan->goal == GOAL_FIT ? NULL : latent_scores(plan, variable, &start);
        start.guessed = scores && plan->goal == GOAL_FIT;
        start.mean = scores ? ir_add(graph, start.mean, ir_mul(graph, start.unit, scores))
                            : ir_array(graph, variable->axes, variable->initial);
        start.sd = ir_scale(graph, NARROWING, start.unit);
        start.log_odds = ir_const(graph, 3);
    }
    Node **parts[] = {&start.mean, &start.sd, &start.log_odds};
    for (int i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = evaluate_node(graph, *parts[i]);
    return start;
}
