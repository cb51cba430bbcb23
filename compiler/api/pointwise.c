#include "compiler/api/pointwise.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/run/rows.h"
#include "compiler/simulate/simulate.h"
#include "runtime/io/holdout.h"
#include "runtime/sample/pareto.h"

#include <math.h>

/* Over all the folds, at least. Each block costs one inference of the latents, which for a bound is a search.
 */
enum { EXACT_BLOCKS = 16, BOUNDED_BLOCKS = 5 };
enum { MOST_DRAWS = 4000, FEWEST_DRAWS = 1000, MOST_DRAWN_CELLS = 40000000 };
static const double SAME_SCORE = 1e-6;

typedef struct {
    const Dim *dim;
    LIST(long) positions;
} Tested;

/* Of several dimensions that have a mask, the one with the most positions in it. */
static Tested tested_rows(const Study *study) {
    Tested best = {0};
    for (long d = 0; d < study->dataset->dims.count; d++) {
        Tested own = {.dim = study->dataset->dims.items[d]};
        for (long i = 0; own.dim->held_out && i < own.dim->size; i++)
            if (own.dim->held_out[i] != 0)
                PUSH(study->context, own.positions, i);
        best = own.positions.count > best.positions.count ? own : best;
    }
    return best;
}

static Model *fitted_model(Study *study, const Result *fit) {
    return study_fitted_model(study, fit->values.items, fit->values.count);
}

/* Returns false unless the rows' own densities make up the score. */
static bool score_by_rows(const Model *model, const Tested *tested, double score, double *running) {
    Axis *row = axis_new(model->graph, "row", tested->dim->size, tested->dim);
    Node *log = rows_log_density(model, row);
    if (!log || log->uses)
        return false;
    const double *each = evaluate_array(model->graph, log, AXES(row));
    double total = 0;
    for (long i = 0; i < tested->positions.count; i++)
        running[i] = total += each[tested->positions.items[i]];
    return fabs(total - score) <= SAME_SCORE * (1 + fabs(score));
}

/* The objective with the held-out rows before `end` put back. */
static double objective_before(Study *study, const Result *fit, const Dim *dim, long end) {
    Model *model = fitted_model(study, fit);
    Graph *graph = model->graph;
    for (long i = 0; i < model->factors.count; i++) {
        Factor *factor = model->factors.items[i];
        for (int a = 0; a < factor->axes.count; a++)
            if (factor->axes.at[a]->dim == dim) {
                Node *later = ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, (double)end),
                                        ir_iota(graph, factor->axes.at[a]));
                factor->held_out = evaluate_node(graph, ir_and(graph, factor->held_out, later));
                break;
            }
    }
    Control control = study_scoring_control(study);
    return study_run(study, model, GOAL_BASE, &control)->objective;
}

RunningScore pointwise_held_out(Study *study, const Result *fit, Score score, long folds) {
    Context *context = study->context;
    Tested tested = tested_rows(study);
    long count = tested.positions.count, messages = context->messages.count;
    if (!count || score.kind == OBJECTIVE_CONTRASTIVE) /* that is a mean, over negatives that are drawn */
        return (RunningScore){0};
    RunningScore running = {NEW(context, double, count), count, count};
    const char *plan = study->plan;
    dataset_reveal(study->dataset, true);
    if (!score_by_rows(fitted_model(study, fit), &tested, score.value, running.items)) {
        for (long i = 0; i < count; i++)
            running.items[i] = NAN;
        long blocks = 1; /* a power of two, so that candidates share the cuts of the one with the fewest */
        while (!isnan(score.base) &&
               blocks * folds < (score.kind == OBJECTIVE_ELBO ? BOUNDED_BLOCKS : EXACT_BLOCKS))
            blocks *= 2;
        blocks = MIN(blocks, count);
        for (long b = 1; b < blocks; b++)
            running.items[b * count / blocks - 1] =
                objective_before(study, fit, tested.dim, tested.positions.items[b * count / blocks]) -
                score.base;
    }
    running.items[count - 1] = score.value;
    dataset_reveal(study->dataset, false);
    context->messages.count = messages; /* the fit has given these warnings already */
    study->plan = plan;
    return running;
}

void pointwise_require_no_params(const Model *model) {
    for (long i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        if (variable->role != ROLE_PARAM || variable->held)
            continue;
        context_report(
            model->graph->context, SEVERITY_ERROR, variable->location,
            "--loo cannot rank a model with a param: `%s` would be fitted to the row that is left out too",
            variable->name)
            ->fix = "make it a latent, hold it with --set, or use --folds";
        context_abandon(model->graph->context, STATUS_INPUT);
    }
}

/* The log of the sum of exp(a + b); `b` may be NULL. */
static double log_total(long count, const double *a, const double *b) {
    double most = -INFINITY, sum = 0;
    for (long i = 0; i < count; i++)
        most = MAX(most, a[i] + (b ? b[i] : 0));
    for (long i = 0; i < count; i++)
        sum += exp(a[i] + (b ? b[i] : 0) - most);
    return most + log(sum);
}

/* A draw from the posterior without a row is one from the whole, weighted by one over that row's density. */
RunningScore pointwise_leave_one_out(Study *study, const Result *fit, const Control *control,
                                     Reliability *reliability) {
    Context *context = study->context;
    const Dim *dim = study_find_dim(study, "along", study->along);
    long messages = context->messages.count;
    Model *model = fitted_model(study, fit);
    Graph *graph = model->graph;
    Axis *row = axis_new(graph, "row", dim->size, dim);
    Node *log = rows_log_density(model, row);
    if (!log)
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "--loo needs a density for each position of %s, and this model observes them together; "
                     "use --folds",
                     dim->name);
    long draws = MAX(FEWEST_DRAWS, MIN(MOST_DRAWS, MOST_DRAWN_CELLS / dim->size)), worst = 0;
    Sampler sampler = {graph, axis_new(graph, "draw", draws, NULL), control->seed, 0, 0};
    simulate_unknowns(model, &sampler, control, (Nodes){&log, 1, 1});
    context->messages.count = messages; /* the fit has given these warnings already */
    const double *logs = evaluate_array(graph, log, AXES(row, sampler.draw));
    RunningScore running = {NEW(context, double, dim->size), dim->size, dim->size};
    double *weights = NEW(context, double, draws), total = 0;
    *reliability = (Reliability){.worst = -INFINITY};
    for (long i = 0; i < dim->size; i++, logs += draws) {
        if (!all_finite(logs, draws, 1))
            context_fail(context, STATUS_NUMERICAL, NOWHERE,
                         "the density of %s is not finite at a posterior draw",
                         describe_cell(context, dim->name, AXES(row), i));
        for (long s = 0; s < draws; s++)
            weights[s] = -logs[s];
        double k = pareto_smooth(context, draws, weights);
        running.items[i] = total += log_total(draws, weights, logs) - log_total(draws, weights, NULL);
        reliability->unreliable += k > PARETO_LIMIT;
        worst = k > reliability->worst ? i : worst;
        reliability->worst = MAX(reliability->worst, k);
        context_poll(context);
    }
    if (reliability->unreliable)
        context_report(
            context, SEVERITY_WARNING, NOWHERE,
            "leave-one-out is unreliable, and likely too high, for %ld of the %ld positions of %s, whose "
            "Pareto k is over %g; the worst is %s, with %.2f",
            reliability->unreliable, dim->size, dim->name, PARETO_LIMIT,
            describe_cell(context, dim->name, AXES(row), worst), reliability->worst)
            ->fix = "use --folds, which fits again without them";
    return running;
}

void running_append(Context *context, RunningScore *running, RunningScore more) {
    double before = running->count ? running->items[running->count - 1] : 0;
    for (long i = 0; i < more.count; i++)
        PUSH(context, *running, before + more.items[i]);
}

/* A block of n of the N rows differs by d, and all by D. If blocks are independent, with variances in
 * proportion to their rows, the variance of D is N times the mean of (d - D n / N)^2 / n, less one degree of
 * freedom. */
double running_difference_error(RunningScore one, RunningScore other) {
    if (!one.count || one.count != other.count)
        return NAN;
    double rows = (double)one.count, mean = (one.items[one.count - 1] - other.items[one.count - 1]) / rows;
    double squares = 0, before = 0;
    long blocks = 0;
    for (long i = 0, first = 0; i < one.count; i++) {
        double difference = one.items[i] - other.items[i], size = (double)(i + 1 - first);
        if (isnan(difference))
            continue;
        squares += pow(difference - before - mean * size, 2) / size;
        before = difference;
        first = i + 1;
        blocks++;
    }
    return blocks > 1 ? sqrt(rows * squares / (double)(blocks - 1)) : NAN;
}
