/* Moments under a conjugate posterior: from its law's entries where they serve, and else from its draws. */
#include "compiler/ir/routine.h"
#include "compiler/plan/factor/conjugate/family.h"
#include "compiler/plan/posterior/draws.h"
#include "compiler/plan/start/coordinates.h"

#include <string.h>

enum { FEWEST_DRAWS = 32, MOST_DRAWS = 4096 };
static const double DRAWN_CELLS = 2e7; /* for the moments of one quantity */

typedef struct {
    VariateKind kind;
    Random stream;
} Variates;

/* Operands: the two arguments, and each cell's number, which gives it a stretch of the stream. */
static void run_variates(const Frame *frame) {
    const Variates *variates = frame->node->payload;
    for (long cell = 0, cells = frame_cells(frame); cell < cells; cell++) {
        Random random = variates->stream;
        random.position = (uint64_t)*frame_at(frame, &frame->operands[2], cell) << 16;
        *frame_at(frame, &frame->result, cell) =
            variate_draw(&random, variates->kind, *frame_at(frame, &frame->operands[0], cell),
                         *frame_at(frame, &frame->operands[1], cell));
    }
}

static double variate_flops(const Node *node) {
    (void)node;
    return 200;
}

static const Routine variates_routine = {.name = "variates", .run = run_variates, .flops = variate_flops};

typedef struct {
    const ConjugateFactor *factor;
    Axes outer; /* the draws and the plates */
    Random stream;
    Table made; /* by variable */
} Drawing;

static Node *draw_variate(Graph *graph, Node *node, void *state) {
    Drawing *drawing = state;
    const Variable *variable = node_variable(node);
    if (!variable || !variable->variate)
        return node;
    Node *drawn = *table_value(graph->context, &drawing->made, (const void *)&variable, sizeof(Variable *));
    if (!drawn) {
        Axes axes = axes_union(graph, drawing->outer, variable->axes);
        Node *operands[] = {variable->variate->first, variable->variate->second, ir_const(graph, 0)};
        for (int i = 0; i < 2; i++)
            operands[i] = ir_rewrite(graph, conjugate_at_naturals(graph, drawing->factor, operands[i]),
                                     USES_FORMAL, draw_variate, drawing);
        for (int i = 0; i < axes.count; i++)
            operands[2] = ir_add(graph, ir_scale(graph, (double)axes.at[i]->extent, operands[2]),
                                 ir_iota(graph, axes.at[i]));
        drawing->stream.stream++;
        Variates variates = {variable->variate->kind, drawing->stream};
        drawn = ir_call(graph, &variates_routine, COPY(graph->context, Variates, &variates, 1),
                        COUNT_OF(operands), operands, NO_AXES, NO_AXES);
        *table_value(graph->context, &drawing->made, (const void *)&variable, sizeof(Variable *)) = drawn;
    }
    return ir_gather(graph, drawn, variable->axes, node->operands);
}

/* Over the draws and the variable's axes. */
static Node *draws_of(Plan *plan, const ConjugateFactor *factor, Axis *draw, uint64_t seed) {
    Graph *graph = plan->graph;
    const char *name = factor->variable->name;
    Drawing drawing = {factor, axes_union(graph, AXES(draw), factor->variable->law->plates),
                       .stream = {.seed = seed, .stream = table_hash(name, strlen(name))}};
    Node *value = conjugate_at_naturals(graph, factor, law_entry(factor->declared->law, "draw")->node);
    return ir_rewrite(graph, value, USES_FORMAL, draw_variate, &drawing);
}

static Node *entry_of(Graph *graph, const ConjugateFactor *factor, const char *name) {
    const Entry *entry = law_entry(factor->declared->law, name);
    return entry ? conjugate_at_naturals(graph, factor, entry->node) : NULL;
}

static Moments integrate_conjugate(Plan *plan, const Record *record, Moments given, Axes axes) {
    Graph *graph = plan->graph;
    const ConjugateFactor *factor = record->state;
    const Variable *asked = factor->asked;
    Members members = members_of(graph, (Variables){(Variable **)&factor->asked, 1, 1});
    Node *both = ir_add(graph, given.mean, given.variance);
    if (!members_involve(&members, both))
        return given;
    Node *mean = entry_of(graph, factor, "mean"), *variance = entry_of(graph, factor, "variance");
    if (mean && variance && node_variable(given.mean) == asked && !members_involve(&members, given.variance))
        return (Moments){variable_read(graph, given.mean, asked, mean),
                         ir_add(graph, given.variance, variable_read(graph, given.mean, asked, variance))};
    double cells = (double)MAX(axes_size(axes), axes_size(asked->axes));
    Nodes parts = ir_postorder(graph, 1, &both);
    for (long i = 0; i < parts.count; i++)
        cells = members_involve(&members, parts.items[i])
                    ? MAX(cells, (double)axes_size(parts.items[i]->axes))
                    : cells;
    Axis *draw = axis_new(graph, "draw", (long)MAX(FEWEST_DRAWS, MIN(MOST_DRAWS, DRAWN_CELLS / cells)), NULL);
    Node *drawn = draws_of(plan, factor, draw, plan->seed),
         *share = ir_const(graph, 1 / (double)draw->extent);
    Node *value = variable_read(graph, given.mean, asked, drawn);
    Node *centre = mean && affine_of(&members, given.mean, &(Affine){0})
                       ? variable_read(graph, given.mean, asked, mean)
                       : ir_mul(graph, share, ir_sum(graph, value, AXES(draw)));
    Node *spread = ir_add(graph, ir_square(graph, ir_sub(graph, value, centre)),
                          variable_read(graph, given.variance, asked, drawn));
    return (Moments){centre, ir_mul(graph, share, ir_sum(graph, spread, AXES(draw)))};
}

static void draw_conjugate(Plan *plan, const Record *record, Draws *draws) {
    const ConjugateFactor *factor = record->state;
    Node *drawn = draws_of(plan, factor, draws->axis, draws->random.seed);
    for (long i = 0; i < draws->nodes.count; i++)
        draws->nodes.items[i] = variable_read(plan->graph, draws->nodes.items[i], factor->asked, drawn);
}

void conjugate_record(Plan *plan, const ConjugateFactor *factor) {
    PUSH(plan->context, plan->last_records,
         (Record){integrate_conjugate, (void *)factor, .draw = draw_conjugate});
}
