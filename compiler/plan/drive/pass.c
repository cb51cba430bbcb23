#include "compiler/plan/drive/pass.h"

#include "compiler/lower/evaluate.h"

#include <string.h>

static long count_points(const Pass *pass) {
    return pass->width == PASS_ALL ? pass->plan->coordinates->problems : axes_size(pass->lanes);
}

Node *pass_input(Pass *pass, const char *name, Axes axes) {
    Node *input = ir_input(pass->plan->graph, name, axes);
    PUSH(pass->plan->context, pass->inputs, input);
    return input;
}

Pass *pass_create(Plan *plan, PassWidth width) {
    Graph *graph = plan->graph;
    Pass *pass = NEW(plan->context, Pass, 1);
    *pass = (Pass){.plan = plan, .width = width};
    if (width == PASS_LANES) {
        pass->lanes = AXES(axis_new(graph, "lane", LANES, NULL));
        pass->lanes.at[0]->lanes = true;
    }
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        const Block *block = plan->coordinates->blocks.items[b];
        graph->here = block->variable->location;
        pass_input(pass, block->variable->name,
                   width == PASS_ALL ? coordinates_layout(graph, block)
                                     : axes_union(graph, block->own, pass->lanes));
    }
    pass->problem = pass_input(pass, "problem", pass->lanes);
    return pass;
}

Pass *pass_beside(const Pass *pass) {
    Context *context = pass->plan->context;
    long count = pass->inputs.count;
    Pass other = {pass->plan, pass->width, pass->lanes, pass->problem,
                  .inputs = {COPY(context, Node *, pass->inputs.items, count), count, count}};
    return COPY(context, Pass, &other, 1);
}

Node *pass_bind(const Pass *pass, Node *node) {
    Plan *plan = pass->plan;
    Node *problem = plan->problem && pass->width != PASS_ALL ? pass->problem : NULL;
    node = problem ? ir_at1(plan->graph, node, plan->problem, problem) : node;
    return coordinates_read(plan, node, pass->inputs.items, problem);
}

int pass_output(Pass *pass, Node *value, Axes axes, const Block *block) {
    Context *context = pass->plan->context;
    PUSH(context, pass->outputs, value);
    PUSH(context, pass->layouts, axes);
    PUSH(context, pass->blocks, block);
    return (int)pass->outputs.count - 1;
}

void pass_slopes(Pass *pass, Node *value, bool (*wanted)(const Plan *, const Block *), Nodes inputs) {
    Plan *plan = pass->plan;
    long first = pass->outputs.count;
    Nodes all = {0};
    for (long i = 0; i < plan->coordinates->blocks.count + inputs.count; i++) {
        long own = i - plan->coordinates->blocks.count;
        const Block *block = own < 0 ? plan->coordinates->blocks.items[i] : NULL;
        if (block && wanted && !wanted(plan, block))
            continue;
        Node *input = block ? pass->inputs.items[i] : inputs.items[own];
        PUSH(plan->context, all, input);
        pass_output(pass, NULL, input->axes, block);
    }
    ir_gradient(plan->graph, value, ir_const(plan->graph, 1), (int)all.count, all.items,
                pass->outputs.items + first);
    pass->gradient = true;
}

void pass_lower(Pass *pass, Precision precision) {
    Graph *graph = pass->plan->graph;
    int count = (int)pass->outputs.count;
    evaluate_hoist(graph, count, pass->outputs.items);
    for (int i = 0; i < count; i++)
        pass->outputs.items[i] = ir_broadcast(graph, pass->outputs.items[i], pass->layouts.items[i]);
    ir_verify(graph, count, pass->outputs.items);
    pass->function = (Function){(int)pass->inputs.count, pass->inputs.items, count, pass->outputs.items};
    pass->program = program_lower_in(graph, pass->function, precision);
}

/* The program takes each block's coordinates for all the problems together, in their canonical order. */
static long *places_in_point(const Pass *pass) {
    const Coordinates *coordinates = pass->plan->coordinates;
    long problems = coordinates->problems;
    long *places = NEW(pass->plan->context, long, problems * coordinates->size);
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        long inner = block->problem ? axes_stride(pass->inputs.items[b]->axes, block->problem) : block->size;
        for (long k = 0; k < block->size * problems; k++)
            places[block->first * problems + k] = k / inner % problems * coordinates->size + block->first +
                                                  k / inner / problems * inner + k % inner;
    }
    return places;
}

static PassWorker create_worker(const Pass *pass, int threads) {
    Context *context = pass->plan->context;
    const Coordinates *coordinates = pass->plan->coordinates;
    long numbers = count_points(pass) * coordinates->size;
    PassWorker worker = {pass->split ? program_workspace_split(pass->program, threads, NULL)
                                     : program_workspace(pass->program, threads),
                         NEW(context, const double *, pass->inputs.count + LANES),
                         NEW(context, double *, pass->outputs.count + LANES),
                         NEW(context, double, LANES),
                         NEW(context, double, coordinates->mixings.count ? numbers : 0),
                         NEW(context, double, pass->places ? numbers : 0),
                         NEW(context, double, pass->width == PASS_ALL ? numbers : 0)};
    worker.inputs[coordinates->blocks.count] = worker.problem;
    for (long i = 0; i < pass->outputs.count; i++)
        if (!pass->blocks.items[i])
            worker.outputs[i] = NEW(context, double, MAX(axes_size(pass->outputs.items[i]->axes), LANES));
    return worker;
}

void pass_hire(Pass *pass, int workers, int threads) {
    pass->places = pass->width == PASS_ALL && count_points(pass) > 1 ? places_in_point(pass) : NULL;
    pass->workers = NEW(pass->plan->context, PassWorker, pass->worker_count = workers);
    for (int w = 0; w < workers; w++)
        pass->workers[w] = create_worker(pass, threads);
}

void pass_dismiss(const Pass *pass) {
    for (int w = 0; w < pass->worker_count; w++)
        program_release(pass->workers[w].workspace);
}

const double **pass_given(const Pass *pass, int worker, const Node *input) {
    long place = 0;
    while (pass->inputs.items[place] != input)
        place++;
    return &pass->workers[worker].inputs[place];
}

static void mix_each(const Pass *pass, const PassWorker *worker, double *numbers,
                     void (*mix)(const Coordinates *, long, double *, long)) {
    const Coordinates *coordinates = pass->plan->coordinates;
    for (long p = 0, points = count_points(pass); p < points; p++)
        if (pass->width == PASS_ALL)
            mix(coordinates, p, numbers + p * coordinates->size, 1);
        else
            mix(coordinates, (long)worker->problem[p], numbers + p, points);
}

const double *pass_run(const Pass *pass, int worker, const double *problem, const double *point,
                       double *result) {
    const Coordinates *coordinates = pass->plan->coordinates;
    const PassWorker *own = &pass->workers[worker];
    long points = count_points(pass), numbers = points * coordinates->size;
    if (problem)
        memcpy(own->problem, problem, (size_t)points * sizeof *problem);
    if (coordinates->mixings.count) {
        point = memcpy(own->mixed, point, (size_t)numbers * sizeof *point);
        mix_each(pass, own, own->mixed, coordinates_mix);
    }
    for (long k = 0; pass->places && k < numbers; k++)
        own->packed[k] = point[pass->places[k]];
    for (long b = 0; b < coordinates->blocks.count; b++)
        own->inputs[b] = (pass->places ? own->packed : point) + coordinates->blocks.items[b]->first * points;
    for (long i = 0; i < pass->outputs.count; i++)
        if (pass->blocks.items[i])
            own->outputs[i] =
                (pass->places || !result ? own->slopes : result) + pass->blocks.items[i]->first * points;
    (pass->expendable ? program_try : program_run)(own->workspace, own->inputs, own->outputs);
    for (long k = 0; result && pass->places && k < numbers; k++)
        result[pass->places[k]] = own->slopes[k];
    if (result && pass->gradient && coordinates->mixings.count)
        mix_each(pass, own, result, coordinates_mix_gradient);
    return own->outputs[0];
}
