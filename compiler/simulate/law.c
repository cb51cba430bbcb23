#include "compiler/simulate/law.h"

#include "compiler/simulate/paths.h"
#include "compiler/simulate/tabulate.h"

enum { MOST_PASSES = 32 };

static void add_variates(Graph *graph, Recipe *recipe, Node *root) {
    Nodes order = ir_postorder(graph, 1, &root);
    for (long i = 0; i < order.count; i++) {
        const Variable *variable = node_variable(order.items[i]);
        bool known = !variable || !variable->variate;
        for (long j = 0; !known && j < recipe->variates.count; j++)
            known = recipe->variates.items[j] == variable;
        if (known)
            continue;
        add_variates(graph, recipe, variable->variate->first);
        add_variates(graph, recipe, variable->variate->second);
        PUSH(graph->context, recipe->variates, variable);
        PUSH(graph->context, recipe->parts, variable->variate->first);
        PUSH(graph->context, recipe->parts, variable->variate->second);
    }
}

Recipe recipe_of(Graph *graph, const Law *law, const Variable *chain) {
    const Entry *draw = law_entry(law, "draw");
    Recipe recipe = {.law = law, .chain = chain, .tabulated = !draw};
    if (draw) {
        if (axes_minus(draw->axes, law->event).count || draw->axes.count < law->event.count)
            context_fail(graph->context, STATUS_INPUT, law->location,
                         "the `draw` entry of this distribution does not have the shape of its value");
        add_variates(graph, &recipe, draw->node);
        PUSH(graph->context, recipe.parts, draw->node);
        return recipe;
    }
    if (law_is_flat(graph, law)) { /* any value will do for a draw that is then moved to the posterior */
        recipe.tabulated = false;
        PUSH(graph->context, recipe.parts, ir_const(graph, 0));
        return recipe;
    }
    bool bounded = law->type.support == SUPPORT_INTERVAL;
    PUSH(graph->context, recipe.parts, law->logpdf);
    PUSH(graph->context, recipe.parts, bounded ? law->type.low : ir_const(graph, 0));
    PUSH(graph->context, recipe.parts, bounded ? law->type.high : ir_const(graph, 0));
    const Entry *centre = law_entry(law, "centre");
    PUSH(graph->context, recipe.parts, centre ? centre->node : ir_const(graph, NAN));
    Nodes atoms = law_atoms(graph, law);
    for (long i = 0; i < atoms.count; i++)
        PUSH(graph->context, recipe.parts, atoms.items[i]);
    return recipe;
}

long recipe_normals(Graph *graph, const Recipe *recipe) {
    long count = 0;
    for (long i = 0; i < recipe->variates.count; i++) {
        const Variable *variable = recipe->variates.items[i];
        if (variable->variate->kind != VARIATE_NORMAL)
            return 0;
        count += axes_size(
            axes_minus(axes_union(graph, recipe->law->plates, variable->axes), AXES(recipe->along)));
    }
    return count * recipe->chain->time->extent;
}

/* One variate, at every cell of a step. */
typedef struct {
    VariateKind kind;
    Formula *first, *second;
    Random stream;
    long cells;
    double *drawn;
    long stride, impulse; /* along the draws; and the place of its first number among the impulses */
} Stage;

typedef struct {
    Sampler *sampler;
    const Recipe *recipe;
    Nodes parts;
    Inputs inputs;
    Axes whole, step; /* canonical; a step lacks the chain's axis */
    Axes time;        /* that axis, or none */
    Axes along;       /* the same, as the law has it */
    Node *now;
    Node *past; /* the input that holds what is `drawn` */
    double *step_now, *drawn;
    Random stream;
    LIST(Stage) stages;
    Formula *draw;
    Tabulator *tabulator;
} Drawing;

static void bind_parts(Drawing *drawing, const Variable *variable, Node *value) {
    for (long i = 0; i < drawing->parts.count; i++)
        drawing->parts.items[i] =
            variable_bind_openly(drawing->sampler->graph, drawing->parts.items[i], variable, value);
}

static Formula *formula_of(const Drawing *drawing, Node *node, Axes order, double runs) {
    Graph *graph = drawing->sampler->graph;
    return formula_create(graph, ir_at(graph, node, drawing->along, &drawing->now), order, &drawing->inputs,
                          runs * (double)axes_size(drawing->time));
}

static void prepare_stages(Drawing *drawing) {
    Graph *graph = drawing->sampler->graph;
    const Recipe *recipe = drawing->recipe;
    for (long i = 0; i < recipe->variates.count; i++) {
        const Variable *variable = recipe->variates.items[i];
        Axes axes = axes_union(graph, axes_minus(drawing->step, recipe->law->event), variable->axes);
        axes = axes_canonical(axes_minus(axes, drawing->along));
        Stage stage = {variable->variate->kind,
                       formula_of(drawing, drawing->parts.items[2 * i], axes, 1),
                       formula_of(drawing, drawing->parts.items[2 * i + 1], axes, 1),
                       sampler_stream(drawing->sampler),
                       axes_size(axes),
                       NULL,
                       axes_stride(axes, drawing->sampler->draw),
                       0};
        bind_parts(drawing, variable, inputs_add(graph, &drawing->inputs, axes, &stage.drawn));
        PUSH(graph->context, drawing->stages, stage);
    }
    drawing->draw = formula_of(drawing, drawing->parts.items[drawing->parts.count - 1], drawing->step, 1);
}

static void prepare_tabulator(Drawing *drawing) {
    Graph *graph = drawing->sampler->graph;
    const Law *law = drawing->recipe->law;
    if (law->event.count)
        context_fail(graph->context, STATUS_INPUT, law->location,
                     "this is a distribution of several numbers, so it needs a `draw` entry to be simulated");
    Node **parts = drawing->parts.items;
    Density density = {.support = law->type.support,
                       .levels = law->type.support == SUPPORT_POSITION ? law->type.levels->size : 2,
                       .cells = axes_size(drawing->step)};
    bind_parts(drawing, law->point, inputs_add(graph, &drawing->inputs, drawing->step, &density.point));
    density.logpdf = formula_of(drawing, parts[0], drawing->step, tabulator_runs(&density));
    density.low = formula_of(drawing, parts[1], drawing->step, 1);
    density.high = formula_of(drawing, parts[2], drawing->step, 1);
    density.centre = formula_of(drawing, parts[3], drawing->step, 1);
    for (long i = 4; i < drawing->parts.count; i++)
        PUSH(graph->context, density.atoms, formula_of(drawing, parts[i], drawing->step, 1));
    drawing->tabulator = tabulator_create(graph->context, density);
}

static void draw_variates(const Stage *stage, long step, int threads) {
    const double *first = formula_run(stage->first), *second = formula_run(stage->second);
#pragma omp parallel for num_threads(threads) if (stage->cells > PARALLEL_CELLS)
    for (long i = 0; i < stage->cells; i++) {
        Random random = random_of_cell(stage->stream, step * stage->cells + i);
        stage->drawn[i] = variate_draw(&random, stage->kind, first[i], second[i]);
    }
}

static void give_impulses(const Sampler *sampler, const Stage *stage, long step) {
    const double *mean = formula_run(stage->first), *sd = formula_run(stage->second);
    long paths = sampler->draw->extent, first = stage->impulse + step * (stage->cells / paths);
    for (long i = 0; i < stage->cells; i++) {
        long within = i / (stage->stride * paths) * stage->stride + i % stage->stride;
        stage->drawn[i] =
            mean[i] + sd[i] * impulse_at(i / stage->stride % paths, first + within, sampler->impulses);
    }
}

static Drawing open_drawing(Sampler *sampler, const Recipe *recipe) {
    Graph *graph = sampler->graph;
    const Law *law = recipe->law;
    Drawing drawing = {.sampler = sampler, .recipe = recipe, .parts = recipe->parts};
    Axes own = recipe->along ? recipe->chain->axes : axes_union(graph, law->plates, law->event);
    drawing.whole = axes_canonical(axes_union(graph, AXES(sampler->draw), own));
    drawing.time = recipe->chain ? AXES(recipe->chain->time) : NO_AXES;
    drawing.along = recipe->along ? AXES(recipe->along) : drawing.time;
    drawing.step = axes_minus(drawing.whole, drawing.time);
    drawing.now = inputs_add(graph, &drawing.inputs, NO_AXES, &drawing.step_now);
    /* An index moves inward only as far as a variable, so it goes in while the chains are still variables. */
    for (long i = 0; recipe->along && i < drawing.parts.count; i++)
        drawing.parts.items[i] = ir_at(graph, drawing.parts.items[i], drawing.along, &drawing.now);
    drawing.past = inputs_add(graph, &drawing.inputs, drawing.whole, &drawing.drawn);
    for (long i = 0, cells = recipe->along ? axes_size(drawing.whole) : 0; i < cells; i++)
        drawing.drawn[i] = 1; /* a sum over the past may weigh the log of a later cell by 0 */
    return drawing;
}

static void read_past(Drawing *drawing, const Drawing *of) {
    Context *context = drawing->sampler->graph->context;
    if (of != drawing) {
        PUSH(context, drawing->inputs.nodes, of->past);
        PUSH(context, drawing->inputs.arrays, of->drawn);
    }
    bind_parts(drawing, of->recipe->chain, of->past);
}

static void draw_step(Drawing *drawing, long step) {
    *drawing->step_now = (double)(drawing->recipe->first + step);
    for (long i = 0; i < drawing->stages.count; i++)
        if (drawing->sampler->impulses)
            give_impulses(drawing->sampler, &drawing->stages.items[i], step);
        else
            draw_variates(&drawing->stages.items[i], step, drawing->sampler->graph->context->threads);
    const double *values = drawing->recipe->tabulated ? tabulator_draw(drawing->tabulator, drawing->stream,
                                                                       step * axes_size(drawing->step))
                                                      : formula_run(drawing->draw);
    long stride = drawing->time.count ? axes_stride(drawing->whole, drawing->time.at[0]) : 0;
    copy_cells(drawing->step, drawing->drawn + step * stride, &drawing->whole, values, &drawing->step);
}

/* Returns a hash of what is drawn. Each pass has the same random numbers. */
static uint64_t draw_pass(Drawing *drawings, long count) {
    for (long step = 0; step < axes_size(drawings->time); step++)
        for (long i = 0; i < count; i++)
            draw_step(&drawings[i], step);
    uint64_t hash = 0;
    for (long i = 0; i < count && drawings->recipe->along; i++)
        hash += table_hash(drawings[i].drawn, (size_t)axes_size(drawings[i].whole) * sizeof(double));
    return hash;
}

/* A cell that read another before that was drawn comes right in a later pass. */
static bool draw_until_settled(Drawing *drawings, long count) {
    uint64_t hash = draw_pass(drawings, count), before = 0;
    for (int pass = 1; hash != before && pass < MOST_PASSES; pass++) {
        before = hash;
        hash = draw_pass(drawings, count);
    }
    return hash == before;
}

Node **recipes_draw(Sampler *sampler, long count, const Recipe *recipes) {
    Graph *graph = sampler->graph;
    Drawing *drawings = NEW(graph->context, Drawing, count);
    for (long i = 0; i < count; i++)
        drawings[i] = open_drawing(sampler, &recipes[i]);
    for (long i = 0; i < count; i++) {
        for (long j = 0; j < count && recipes[j].chain; j++)
            read_past(&drawings[i], &drawings[j]);
        (recipes[i].tabulated ? prepare_tabulator : prepare_stages)(&drawings[i]);
        drawings[i].stream = sampler_stream(sampler);
    }
    for (long i = 0, impulse = 0; i < count; i++)
        for (long j = 0; j < drawings[i].stages.count; j++) {
            Stage *stage = &drawings[i].stages.items[j];
            stage->impulse = impulse;
            impulse += stage->cells / sampler->draw->extent * axes_size(drawings->time);
        }
    if (!draw_until_settled(drawings, count))
        return NULL;
    Node **arrays = NEW(graph->context, Node *, count);
    for (long i = 0; i < count; i++)
        arrays[i] = ir_array(graph, drawings[i].whole, drawings[i].drawn);
    return arrays;
}
