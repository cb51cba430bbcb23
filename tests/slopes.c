/* slopes MODEL DATA
 *
 * Prints each output of a model, and the gradient of its sum in each param, interpreted and then compiled as
 * a fit would. The params take their values from the model's data, in the order of both.
 * tests/cli/test_library.py compares the lines with high-precision values. */
#include "compiler/api/study.h"
#include "compiler/lower/evaluate.h"
#include "compiler/lower/program.h"

#include <stdio.h>

typedef struct {
    Context *context;
    Options options;
    const char *path;
} Job;

static void print_output(Model *model, const Output *output, bool compiled) {
    Graph *graph = model->graph;
    Context *context = graph->context;
    int count = (int)model->variables.count;
    Node **inputs = NEW(context, Node *, count), **roots = NEW(context, Node *, count + 1);
    const double **given = NEW(context, const double *, count);
    Axes *layouts = NEW(context, Axes, count + 1);
    roots[0] = output->value;
    layouts[0] = output->axes;
    for (int i = 0; i < count; i++) {
        const Variable *param = model->variables.items[i];
        inputs[i] = ir_input(graph, param->name, layouts[i + 1] = param->axes);
        given[i] = ir_arrange(context, model->dataset->variables.items[i]->values.data, param->axes,
                              inputs[i]->axes);
        roots[0] = variable_bind(graph, roots[0], param, inputs[i]);
    }
    if (compiled)
        evaluate_hoist(graph, 1, roots);
    ir_gradient(graph, roots[0], ir_const(graph, 1), count, inputs, roots + 1);
    if (compiled)
        evaluate_hoist(graph, count + 1, roots);
    double **results = NEW(context, double *, count + 1);
    for (int i = 0; i <= count; i++)
        results[i] = NEW(context, double, axes_size(roots[i]->axes));
    Function function = {count, inputs, count + 1, roots};
    if (compiled)
        program_run(program_workspace(program_lower(graph, function), 1), given, results);
    else
        ir_interpret(graph, function, given, results);
    for (int i = 0; i <= count; i++) {
        const double *values = ir_arrange(context, results[i], roots[i]->axes, layouts[i]);
        printf("%s %s %s", compiled ? "compiled" : "interpreted", output->name,
               i ? model->variables.items[i - 1]->name : "value");
        for (long j = 0; j < axes_size(layouts[i]); j++)
            printf(" %.17g", values[j]);
        printf("\n");
    }
}

static void print_outputs(void *argument) {
    Job *job = argument;
    Study *study = study_declare(job->context, &job->options, NULL, job->path);
    study_bind(study);
    Model *model = check_elaborate(job->context, study->declarations);
    for (long i = 0; i < 2 * model->outputs.count; i++)
        print_output(model, model->outputs.items[i / 2], i % 2);
}

int main(int count, char **arguments) {
    if (count != 3)
        return STATUS_INPUT;
    Job job = {.context = context_create(1), .path = arguments[1]};
    options_set(job.context, &job.options, "data", arguments[2]);
    Status status = context_attempt(job.context, print_outputs, &job);
    for (long i = 0; i < job.context->messages.count; i++)
        (void)fprintf(stderr, "%s\n", job.context->messages.items[i].text);
    context_destroy(job.context);
    return status;
}
