#include "compiler/plan/eliminate/kalman/filtering.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/modes.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/eliminate/kalman/rows.h"
#include "runtime/support/memory.h"

#include <limits.h>

/* Past this a step no longer stays in the cache, and inducing points are the better use of the time. */
enum { LARGEST_STATE = 1000 };
enum { BYTES_PER_READ = 100 };
/* Flops for an entry of a kernel matrix, and to solve with it. */
static const double KERNEL_COST = 40, SOLVING_COST = 4;

typedef struct {
    Filtering *filtering;
    Graph *graph;
    Axes varying; /* the batch axes along which inputs differ */
    Nodes segments;
    LIST(Axis *) along;
    long count, copies;
    Table placed;
} Builder;

/* Makes a node part of the values, and returns where each of its cells is among them. */
static Node *place(Builder *builder, Node *node) {
    Graph *graph = builder->graph;
    Node *known = ir_noted(&builder->placed, node);
    if (known)
        return known;
    Classes flat =
        classes_each(graph, axes_minus(node->axes, builder->filtering->system->batch), ir_const(graph, 1));
    PUSH(graph->context, builder->segments, classes_compress(graph, &flat, node));
    PUSH(graph->context, builder->along, flat.axis);
    Node *where = ir_shift(graph, (double)builder->count, classes_node(graph, &flat));
    builder->count += flat.live;
    return *ir_note(graph, &builder->placed, node) = where;
}

static FilterSetting place_setting(Builder *builder, Node *node, Axis *copy) {
    Graph *graph = builder->graph;
    Node *first = ir_at1(graph, place(builder, node), copy, ir_const(graph, 0));
    return (FilterSetting){(int)evaluate_number(graph, first), axes_has(node->axes, copy)};
}

/* A use of each copy of a source along `copy`, in the order of their keys. */
static Node *use_of_copies(const System *system, const GaussianSource *source, Axis *copy) {
    Graph *graph = system->graph;
    const Variable *variable = source->variable;
    Node *operands[MAX_AXES + 1], *rest = ir_iota(graph, copy);
    for (int slot = variable->axes.count - 1; slot >= 0; slot--) {
        if (source_is_batch_slot(system, source, slot))
            continue;
        Node *extent = ir_const(graph, (double)variable->axes.at[slot]->extent);
        Node *quotient = ir_unary(graph, OP_FLOOR, ir_div(graph, ir_shift(graph, 0.5, rest), extent));
        operands[slot] = evaluate_node(graph, ir_sub(graph, rest, ir_mul(graph, quotient, extent)));
        rest = quotient;
    }
    for (int b = 0; b < system->batch.count; b++)
        operands[source->batch_slot[b]] = ir_iota(graph, system->batch.at[b]);
    operands[variable->axes.count] = ir_const(graph, 0);
    return ir_variable(graph, variable, USES_LATENT, variable->axes.count + 1, operands, NO_AXES);
}

static double copy_count(const System *system, const GaussianSource *source) {
    return (double)axes_size(source->variable->axes) / (double)axes_size(system->batch);
}

static int place_number(Builder *builder, Node *node) {
    return (int)evaluate_number(builder->graph, place(builder, node));
}

/* Standard normal values, times `sd`. */
static FilterSource weights_of(Builder *builder, FilterSource source, Node *sd) {
    PUSH(builder->graph->context, source.modes,
         (FilterMode){1, 1, .weight = true, .left = {{place_number(builder, sd), 0}}});
    source.states = 1;
    return source;
}

static Proxy proxy_of(Builder *builder, int number, Modes modes, Axis *copy) {
    Graph *graph = builder->graph;
    Node *zero = ir_const(graph, 0), *variance = zero;
    for (long m = 0; m < modes.count; m++)
        variance = ir_add(graph, variance, mode_left(&modes.items[m], 0));
    variance = ir_reduce(graph, OP_MAXIMUM, variance, AXES(copy));
    variance =
        ir_unary(graph, OP_STOP,
                 ir_select(graph, ir_binary(graph, OP_LESS, zero, variance), variance, ir_const(graph, 1)));
    FilterSource source = {.number = number + (int)builder->filtering->system->sources.count};
    return (Proxy){weights_of(builder, source, ir_sqrt(graph, variance)),
                   place_number(builder, ir_neg(graph, variance))};
}

static FilterSource describe_source(Builder *builder, int number, Proxy *proxy) {
    Graph *graph = builder->graph;
    const System *system = builder->filtering->system;
    const GaussianSource *source = system->sources.items[number];
    Axis *copy = axis_new(graph, "copy", (long)copy_count(system, source), NULL);
    FilterSource result = {.number = number, .first_copy = (int)builder->copies};
    builder->copies += copy->extent;
    if (source->kind == SOURCE_WHITE)
        return weights_of(builder, result, ir_const(graph, 1));
    Modes modes;
    INVARIANT(graph->context, modes_of(graph, source->variable->process->covariance,
                                       use_of_copies(system, source, copy), &modes));
    for (const Mode *mode = modes.items; mode < modes.items + modes.count; mode++) {
        FilterMode own = {mode->powers, mode_states(mode), .white = mode->white};
        own.rate = place_setting(builder, mode->rate, copy);
        own.frequency = place_setting(builder, mode->frequency, copy);
        for (int k = 0; k < own.states; k++)
            own.left[k] = place_setting(builder, mode_left(mode, k), copy);
        PUSH(graph->context, result.modes, own);
        result.states += own.states;
    }
    *proxy = proxy_of(builder, number, modes, copy);
    return result;
}

Node *filtering_copy(const Filtering *filtering, const Node *use) {
    const System *system = filtering->system;
    long s = 0;
    while (system->sources.items[s]->variable != node_variable(use))
        s++;
    return ir_shift(system->graph, filtering->sources[s].first_copy, source_key(system, use));
}

/* Data that are 0 only where a node is 0 whatever its unknowns are. */
static Node *support_of(Graph *graph, Node *node) {
    if (!node->uses)
        return ir_not(graph, ir_not(graph, node));
    if (node->op == OP_MUL)
        return ir_and(graph, support_of(graph, node->operands[0]),
                      node->operands[0] == node->operands[1] ? ir_const(graph, 1)
                                                             : support_of(graph, node->operands[1]));
    if (node->op == OP_SELECT && !node->operands[0]->uses)
        return ir_select(graph, node->operands[0], support_of(graph, node->operands[1]),
                         support_of(graph, node->operands[2]));
    return node->op == OP_DIV ? support_of(graph, node->operands[0]) : ir_const(graph, 1);
}

/* Whether a mask is 1 at any of the positions that share a schedule. */
static const double *live_cells(const Builder *builder, Node *mask, Axes domain) {
    Graph *graph = builder->graph;
    return evaluate_array(graph, ir_reduce(graph, OP_MAXIMUM, mask, axes_minus(mask->axes, domain)), domain);
}

static PieceTable tabulate(Builder *builder, const Piece *piece) {
    Graph *graph = builder->graph;
    const Affine *form = &piece->product.left;
    Node *mask = piece->product.mask;
    Axes domain = axes_union(graph, builder->varying, piece->product.axes);
    Node *variance = place(builder, ir_select(graph, mask, piece->variance, ir_const(graph, 1)));
    Node *residual = place(builder, ir_where(graph, mask, ir_neg(graph, form->constant)));
    PieceTable table = {live_cells(builder, mask, domain),
                        evaluate_array(graph, variance, domain),
                        evaluate_array(graph, residual, domain),
                        axes_size(piece->product.axes),
                        form->parts.count,
                        NEW(graph->context, PartTable, form->parts.count)};
    for (long i = 0; i < form->parts.count; i++) {
        Part part = form->parts.items[i];
        Axes all = axes_union(graph, domain, part.summed);
        Node *weight = ir_where(graph, mask, part.coefficient);
        table.parts[i] = (PartTable){live_cells(builder, support_of(graph, weight), all),
                                     evaluate_array(graph, filtering_copy(builder->filtering, part.use), all),
                                     node_variable(part.use)->process
                                         ? evaluate_array(graph, process_input(graph, part.use), all)
                                         : NULL,
                                     evaluate_array(graph, place(builder, weight), all),
                                     axes_size(part.summed),
                                     !weight->uses};
    }
    return table;
}

/* Separate problems each factorise their own matrices; other positions of the batch may share them. */
static void count_inputs(Filtering *filtering, const FilterSchedule *schedule) {
    const System *system = filtering->system;
    double positions = (double)axes_size(system->batch) / (double)filtering->schedule_count;
    double matrices =
        MAX(1, (double)axes_size(plan_problems(system->plan)) / (double)filtering->schedule_count);
    for (const FilterCopy *copy = schedule->copies; copy < schedule->copies + schedule->copy_count; copy++) {
        const int *visits = schedule->visits + copy->first;
        double inputs = 0;
        for (int i = 0; i < copy->count && !copy->source->modes.items[0].weight; i++)
            inputs += !i || schedule->rows[visits[i]].input != schedule->rows[visits[i - 1]].input;
        filtering->most_inputs = MAX(filtering->most_inputs, (long)inputs);
        filtering->dense_flops +=
            inputs * inputs * (matrices * (inputs + KERNEL_COST) + positions * SOLVING_COST);
    }
}

/* Sets the axes along which inputs differ, and returns a bound on the entries of the tables. */
static double survey(Builder *builder) {
    const System *system = builder->filtering->system;
    double reads = 0;
    for (const Piece *piece = system->pieces.items; piece < system->pieces.items + system->pieces.count;
         piece++) {
        const Affine *form = &piece->product.left;
        for (const Part *part = form->parts.items; part < form->parts.items + form->parts.count; part++) {
            reads += (double)axes_size(piece->product.axes) * (double)axes_size(part->summed);
            if (node_variable(part->use)->process)
                builder->varying =
                    axes_union(builder->graph, builder->varying,
                               axes_common(process_input(builder->graph, part->use)->axes, system->batch));
        }
    }
    for (long s = 0; s < system->sources.count; s++)
        reads += copy_count(system, system->sources.items[s]);
    return reads * (double)axes_size(builder->varying);
}

Filtering *filtering_of(const System *system, const char **reason) {
    Graph *graph = system->graph;
    Filtering *filtering = NEW(system->context, Filtering, 1);
    *filtering = (Filtering){system, .sources = NEW(system->context, FilterSource, system->sources.count)};
    Builder builder = {filtering, .graph = graph};
    double reads = survey(&builder);
    *reason = "its observations are too many for memory";
    if (reads > INT_MAX / 8.0 || reads * BYTES_PER_READ > memory_limit())
        return NULL;
    Proxy *proxies = NEW(system->context, Proxy, system->sources.count);
    for (int s = 0; s < system->sources.count; s++)
        filtering->sources[s] = describe_source(&builder, s, &proxies[s]);
    RowTables tables = {.source_count = system->sources.count, builder.copies, filtering->sources, proxies};
    tables.zero = place_number(&builder, ir_const(graph, 0));
    tables.one = place_number(&builder, ir_const(graph, 1));
    tables.minus_one = place_number(&builder, ir_const(graph, -1));
    for (long p = 0; p < system->pieces.count; p++)
        PUSH(system->context, tables.pieces, tabulate(&builder, &system->pieces.items[p]));
    Classes positions = classes_each(graph, builder.varying, ir_const(graph, 1));
    filtering->schedule = classes_node(graph, &positions);
    filtering->schedule_count = positions.live;
    filtering->schedules = NEW(system->context, FilterSchedule, positions.live);
    *reason = "one of its inputs is not finite";
    for (long number = 0; number < positions.live; number++) {
        if (!rows_schedule(system->context, &tables, number, &filtering->schedules[number]))
            return NULL;
        count_inputs(filtering, &filtering->schedules[number]);
    }
    filtering->value = axis_new(graph, "value", builder.count, NULL);
    filtering->values =
        ir_join(graph, builder.segments.count, builder.segments.items, builder.along.items, filtering->value);
    return filtering;
}

static double mean_flops(const Filtering *filtering) {
    double flops = 0;
    for (long i = 0; i < filtering->schedule_count; i++)
        flops += filter_flops(&filtering->schedules[i]);
    return flops / (double)filtering->schedule_count;
}

const char *filtering_refusal(const Filtering *filtering) {
    for (long i = 0; i < filtering->schedule_count; i++)
        if (filtering->schedules[i].states > LARGEST_STATE ||
            (double)filtering->schedules[i].trail * sizeof(double) > memory_limit() / 4)
            return "too many values are tied together at one input";
    return mean_flops(filtering) * (double)axes_size(filtering->system->batch) > filtering->dense_flops
               ? "dense blocks cost less"
               : NULL;
}

static void *density_workspace(Context *context, const Node *node, long batch_size) {
    (void)batch_size;
    const Filtering *filtering = node->payload;
    return filter_create(context, filtering->schedule_count, filtering->schedules, filtering->value->extent);
}

/* Gives the gradient in each value, and then the log density. */
static void density_run(const Frame *frame) {
    const Filtering *filtering = frame->node->payload;
    for (long cell = 0; cell < frame_cells(frame); cell++) {
        filter_begin(frame->workspace,
                     &filtering->schedules[(long)*frame_at(frame, &frame->operands[1], cell)],
                     frame_at(frame, &frame->operands[0], cell), frame->operands[0].core[0]);
        const double *slopes = filter_density(frame->workspace, frame->deadline);
        double *result = frame_at(frame, &frame->result, cell);
        for (long i = 0; i <= filtering->value->extent; i++)
            result[i * frame->result.core[0]] = slopes[i];
    }
}

static double density_flops(const Node *node) { return mean_flops(node->payload); }

static const Routine density_routine = {"filter", density_workspace, density_run, density_flops, NULL};

Node *filtering_density(const Filtering *filtering) {
    Graph *graph = filtering->system->graph;
    Axes result = AXES(axis_new(graph, "slope", filtering->value->extent + 1, NULL));
    Node *values = filtering->values, *operands[] = {values, filtering->schedule};
    Node *call = ir_call(graph, &density_routine, filtering, 2, operands, AXES(filtering->value), result);
    Node *last = ir_const(graph, (double)filtering->value->extent), *each = ir_iota(graph, filtering->value);
    /* The routine has no adjoint, as it gives the gradient itself. A term of value 0 passes that on. */
    Node *slope = ir_unary(graph, OP_STOP, ir_gather(graph, call, result, &each));
    Node *change = ir_mul(graph, slope, ir_sub(graph, values, ir_unary(graph, OP_STOP, values)));
    return ir_add(graph, ir_gather(graph, call, result, &last),
                  ir_sum(graph, change, AXES(filtering->value)));
}
