/* probe MODEL DATA...
 *
 * Plans a model, and prints its objective and gradient at one point, computed in each way that must agree:
 * interpreted as the rules left it, by finite differences, after each rewrite alone, and as a fit compiles
 * it. tests/cli/test_properties.py compares the lines. A plan that draws, or keeps state of its own, prints
 * none. */
#include "compiler/api/study.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/condense.h"
#include "compiler/plan/start/coordinates.h"
#include "runtime/support/random.h"

#include <stdio.h>

enum { MOST_DIFFERENCES = 12 };

typedef struct {
    Context *context;
    Options options;
    const char *path;
    Plan *plan;
    int count; /* of the blocks of coordinates */
    Node **inputs;
    const double **values;
    double *point;
} Probe;

/* The last of the separate problems, as a function of its coordinates. */
static Node *of_inputs(const Probe *probe, Node *total) {
    Plan *plan = probe->plan;
    Node *problem = ir_const(plan->graph, (double)plan->coordinates->problems - 1);
    total = plan->problem ? ir_at1(plan->graph, total, plan->problem, problem) : total;
    return coordinates_read(plan, total, probe->inputs, problem);
}

static double **run(const Probe *probe, int count, Node **roots, bool compiled) {
    Graph *graph = probe->plan->graph;
    Function function = {probe->count, probe->inputs, count, roots};
    double **outputs = NEW(probe->context, double *, count);
    for (int i = 0; i < count; i++)
        outputs[i] = NEW(probe->context, double, axes_size(roots[i]->axes));
    if (compiled)
        program_run(program_workspace(program_lower(graph, function), 1), probe->values, outputs);
    else
        ir_interpret(graph, function, probe->values, outputs);
    return outputs;
}

typedef void Pass(Graph *graph, int count, Node **roots);

/* The pass runs before and after differentiation, as it does in a fit. */
static void print_way(const Probe *probe, const char *name, Node *total, Pass *pass, bool compiled) {
    Graph *graph = probe->plan->graph;
    Node **roots = NEW(probe->context, Node *, probe->count + 1);
    roots[0] = of_inputs(probe, total);
    if (pass)
        pass(graph, 1, roots);
    ir_gradient(graph, roots[0], ir_const(graph, 1), probe->count, probe->inputs, roots + 1);
    if (pass)
        pass(graph, probe->count + 1, roots);
    for (int i = 0; i < probe->count; i++)
        roots[i + 1] = ir_broadcast(graph, roots[i + 1], probe->inputs[i]->axes);
    double **outputs = run(probe, probe->count + 1, roots, compiled);
    printf("%s", name);
    for (int i = 0; i <= probe->count; i++)
        for (long j = 0; j < axes_size(roots[i]->axes); j++)
            printf(" %.17g", outputs[i][j]);
    printf("\n");
}

/* Coordinates that are skipped print as NaN. */
static void print_differences(const Probe *probe) {
    const double step = 1e-5;
    Node *value = of_inputs(probe, probe->plan->total);
    long size = probe->plan->coordinates->size;
    printf("differences %.17g", **run(probe, 1, &value, false));
    for (long i = 0; i < size; i++) {
        if (i % (1 + size / MOST_DIFFERENCES)) {
            printf(" nan");
            continue;
        }
        double centre = probe->point[i], sides[2];
        for (int side = 0; side < 2; side++) {
            probe->point[i] = centre + (side ? step : -step);
            sides[side] = **run(probe, 1, &value, false);
        }
        probe->point[i] = centre;
        printf(" %.17g", (sides[1] - sides[0]) / (2 * step));
    }
    printf("\n");
}

/* Near the first start, but off any symmetry of it. */
static void choose_point(Probe *probe) {
    const Coordinates *coordinates = probe->plan->coordinates;
    probe->point = NEW(probe->context, double, coordinates->size);
    coordinates_start(coordinates, 0, coordinates->problems - 1, 0, probe->point);
    coordinates_mix(coordinates, coordinates->problems - 1, probe->point, 1);
    Random random = {0};
    for (long i = 0; i < coordinates->size; i++)
        probe->point[i] += 0.1 * random_normal(&random);
    probe->count = (int)coordinates->blocks.count;
    probe->inputs = NEW(probe->context, Node *, probe->count);
    probe->values = NEW(probe->context, const double *, probe->count);
    for (int b = 0; b < probe->count; b++) {
        const Block *block = coordinates->blocks.items[b];
        probe->inputs[b] = ir_input(probe->plan->graph, block->variable->name, block->own);
        probe->values[b] = probe->point + block->first;
    }
}

static void examine(void *argument) {
    Probe *probe = argument;
    Study *study = study_declare(probe->context, &probe->options, NULL, probe->path);
    study_bind(study);
    Plan *plan = probe->plan =
        plan_model(check_elaborate(probe->context, study->declarations), GOAL_FIT, &(Control){0});
    choose_point(probe);
    if (plan->sampling || plan->paths || plan->sites || plan->kmeans ||
        of_inputs(probe, plan->total)->uses & USES_VARIABLE)
        return;
    Node *condensed = condense_sums(plan->graph, plan->total);
    print_way(probe, "plain", plan->total, NULL, false);
    print_differences(probe);
    print_way(probe, "regrouped", plan->total, ir_optimise, false);
    print_way(probe, "hoisted", plan->total, evaluate_hoist, false);
    if (condensed != plan->total)
        print_way(probe, "condensed", condensed, NULL, false);
    print_way(probe, "compiled", condensed, evaluate_hoist, true);
}

int main(int count, char **arguments) {
    Probe probe = {.context = context_create(1), .path = arguments[1]};
    for (int i = 2; i < count; i++)
        options_set(probe.context, &probe.options, "data", arguments[i]);
    Status status = context_attempt(probe.context, examine, &probe);
    for (long i = 0; i < probe.context->messages.count; i++)
        (void)fprintf(stderr, "%s\n", probe.context->messages.items[i].text);
    context_destroy(probe.context);
    return status;
}
