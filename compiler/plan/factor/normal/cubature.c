/* Expectations without a closed form: the latent values that one cell reads make up a vector, which takes the
 * points of a fixed rule. Switches are summed over all their patterns, or drawn if those are too many. */
#include "compiler/plan/factor/normal/family.h"
#include "compiler/plan/quadrature.h"
#include "runtime/support/random.h"

enum { MOST_IN_A_TERM = 64, MOST_IN_AN_OUTPUT = 100000, MOST_SWITCHES = 8, DRAWS = 256 };

/* The cells of one latent that a node reads at each of its own positions. */
typedef struct {
    const Marginal *marginal;
    const Node *use;
    Axes read;   /* the latent's axes along which they differ */
    Node *place; /* of each among them, over `read` */
} Reading;

static Reading reading_of(Graph *graph, const Marginal *marginal, Nodes uses, Axes axes) {
    Reading reading = {.marginal = marginal, .place = ir_const(graph, 0)};
    Axes own = marginal->variable->axes;
    for (long u = 0; u < uses.count; u++) {
        const Node *use = uses.items[u];
        if (node_variable(use) != marginal->variable)
            continue;
        reading.use = reading.use ? reading.use : use;
        for (int slot = 0; slot < own.count; slot++)
            if (use->operands[slot] != reading.use->operands[slot] ||
                axes_minus(use->operands[slot]->axes, axes).count)
                reading.read = axes_union(graph, reading.read, AXES(own.at[slot]));
    }
    for (int i = 0; i < reading.read.count; i++)
        reading.place = ir_add(graph, ir_scale(graph, (double)reading.read.at[i]->extent, reading.place),
                               ir_iota(graph, reading.read.at[i]));
    return reading;
}

/* 1 where a cell is on in each pattern. The cubature's weight takes the pattern's probability. */
static Node *enumerated_switches(Graph *graph, const Reading *reading, Cubature *cubature) {
    Axis *pattern = axis_new(graph, "pattern", 1L << axes_size(reading->read), NULL);
    double *bits = NEW(graph->context, double, pattern->extent *axes_size(reading->read));
    for (long i = 0; i < pattern->extent * axes_size(reading->read); i++)
        bits[i] = (double)((i % pattern->extent) >> (i / pattern->extent) & 1);
    Node *is_on = ir_array(graph, axes_union(graph, reading->read, AXES(pattern)), bits);
    Node *on = reading->marginal->on;
    Node *each = ir_select(graph, is_on, on, ir_sub(graph, ir_const(graph, 1), on));
    Node *weight = marginal_at(graph, ir_reduce(graph, OP_PRODUCT, each, reading->read), reading->use);
    cubature->weight = ir_mul(graph, cubature->weight, weight);
    cubature->axes = axes_union(graph, cubature->axes, AXES(pattern));
    return is_on;
}

static Node *drawn_switches(Graph *graph, const Reading *reading, Axis *draw, Random *random) {
    Axes axes = axes_union(graph, reading->read, AXES(draw));
    double *uniform = NEW(graph->context, double, axes_size(axes));
    for (long i = 0; i < axes_size(axes); i++)
        uniform[i] = random_uniform(random);
    return ir_binary(graph, OP_LESS, ir_array(graph, axes, uniform), reading->marginal->on);
}

/* Each pattern of switches repeats the rule, so with many it is the smallest that has the right variance. An
 * output is computed once, and can afford a finer grid. */
static Quadrature rule_for(Graph *graph, Axis *joint, long switches, bool smooth) {
    static const long finer[] = {0, 17, 9, 6};
    if (switches > 2)
        return quadrature_draws(graph, joint, 2 * joint->extent);
    return smooth || joint->extent >= COUNT_OF(finer) ? quadrature_coarse(graph, joint)
                                                      : quadrature_grid(graph, joint, finer[joint->extent]);
}

bool family_cubature(Family *family, Node *node, Axes axes, bool smooth, Cubature *cubature) {
    Graph *graph = family->graph;
    Nodes uses = variable_uses(graph, node);
    LIST(Reading) readings = {0};
    long values = 0, switches = 0;
    for (long i = 0; i < family->marginals.count; i++) {
        Reading reading = reading_of(graph, &family->marginals.items[i], uses, axes);
        if (!reading.use)
            continue;
        PUSH(graph->context, readings, reading);
        values += axes_size(reading.read);
        switches += marginal_has_spike(reading.marginal) ? axes_size(reading.read) : 0;
    }
    bool enumerated = switches <= (smooth ? MOST_SWITCHES : MOST_SWITCHES / 2);
    if (values > (smooth ? MOST_IN_A_TERM : MOST_IN_AN_OUTPUT) || (smooth && !enumerated))
        return false;
    Axis *joint = axis_new(graph, "joint", values, NULL);
    Quadrature rule =
        enumerated ? rule_for(graph, joint, switches, smooth) : quadrature_draws(graph, joint, DRAWS);
    *cubature = (Cubature){AXES(rule.axis), node, rule.weight};
    Random random = {.stream = 1};
    for (long i = 0, first = 0; i < readings.count; first += axes_size(readings.items[i++].read)) {
        const Reading *reading = &readings.items[i];
        const Marginal *marginal = reading->marginal;
        Node *place = ir_shift(graph, (double)first, reading->place);
        Node *point = ir_gather(graph, rule.point, AXES(joint), &place);
        Node *value = ir_add(graph, marginal->mean, ir_mul(graph, ir_sqrt(graph, marginal->variance), point));
        if (marginal_has_spike(marginal))
            value = ir_mul(graph, value,
                           enumerated ? enumerated_switches(graph, reading, cubature)
                                      : drawn_switches(graph, reading, rule.axis, &random));
        cubature->value = definition_apply(graph, cubature->value, (Definition){marginal->variable, value});
    }
    family->conjugate = false;
    return true;
}
