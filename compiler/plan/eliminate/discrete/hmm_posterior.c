/* Moments under a chain's posterior. A cell that reads one position, or two neighbours, has them exactly, and
 * so has the mean of any sum of such cells. The rest come from paths that are drawn from the posterior. */
#include "compiler/plan/eliminate/discrete/hmm.h"

#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/posterior/draws.h"

typedef struct {
    Chain chain;
    Record single; /* for one position */
    Members members;
    Node *marginals;
    Node *pairs; /* over the plates, `previous` and `level` */
    Axis *draw;
    Node *paths; /* over the plates and `draw`; both are made when first needed */
} Posterior;

/* A table over the plates, at a use's position and with other axes renamed. */
static Node *at_use(Graph *graph, const Chain *chain, Node *table, const Node *use, Axes from, Axes to) {
    Node *indices[MAX_AXES];
    for (int i = 0; i < use->count + from.count; i++)
        indices[i] = i < use->count ? use->operands[i] : ir_iota(graph, to.at[i - use->count]);
    return ir_gather(graph, table, axes_union(graph, chain->plates, from), indices);
}

static Moments pair_moments(Graph *graph, const Posterior *posterior, Node *node, Node *const *uses) {
    const Chain *chain = &posterior->chain;
    Axes own = AXES(chain->trellis.level, chain->trellis.previous), levels = axes_clone(graph, own);
    Node *values[] = {ir_iota(graph, levels.at[0]), ir_iota(graph, levels.at[1])};
    Node *last = at_use(graph, chain, posterior->marginals, uses[1], AXES(own.at[0]), AXES(levels.at[1]));
    Node *weight = ir_select(graph, chain_overruns(graph, chain, uses[0]),
                             ir_where(graph, ir_not(graph, values[0]), last),
                             at_use(graph, chain, posterior->pairs, uses[0], own, levels));
    return local_weighted(graph, ir_replace(graph, node, 2, uses, values), weight, levels);
}

/* The mean is NULL unless each cell reads one position or two neighbours. */
static Moments cell_moments(Plan *plan, Posterior *posterior, Node *node) {
    Graph *graph = plan->graph;
    Nodes uses = local_uses(plan, &(Term){.log = node}, posterior->chain.variable);
    for (long u = 0; u < uses.count; u++)
        if (axes_minus(uses.items[u]->axes, node->axes).count)
            return (Moments){0};
    if (uses.count <= 1)
        return posterior->single.integrate(plan, &posterior->single, (Moments){node, ir_const(graph, 0)},
                                           node->axes);
    return uses.count == 2 && chain_neighbours(graph, uses.items, &posterior->chain.slot)
               ? pair_moments(graph, posterior, node, uses.items)
               : (Moments){0};
}

static Node *read_path(Graph *graph, Node *node, void *state) {
    const Posterior *posterior = state;
    return node_variable(node) == posterior->chain.variable
               ? at_use(graph, &posterior->chain, posterior->paths, node, NO_AXES, NO_AXES)
               : node;
}

static void draw_paths(Plan *plan, Posterior *posterior) {
    Graph *graph = plan->graph;
    const Chain *chain = &posterior->chain;
    Axes sequences = axes_union(graph, plan->nodes ? AXES(plan->nodes) : NO_AXES,
                                axes_minus(chain->plates, AXES(chain->trellis.time)));
    Node *stream = ir_const(graph, 0);
    for (int i = 0; i < sequences.count; i++)
        stream = ir_add(graph, stream,
                        ir_scale(graph, (double)axes_stride(sequences, sequences.at[i]),
                                 ir_iota(graph, sequences.at[i])));
    posterior->draw = local_draws(plan, axes_size(chain->plates));
    posterior->paths = trellis_draws(graph, &chain->trellis, posterior->draw, stream);
}

static Moments drawn_moments(Plan *plan, Posterior *posterior, Node *node) {
    Graph *graph = plan->graph;
    if (!posterior->paths)
        draw_paths(plan, posterior);
    return local_weighted(graph, ir_rewrite(graph, node, USES_LATENT, read_path, posterior),
                          ir_const(graph, 1 / (double)posterior->draw->extent), AXES(posterior->draw));
}

static Node *expectation(Plan *plan, Posterior *posterior, Node *node, Table *done) {
    Graph *graph = plan->graph;
    if (!members_involve(&posterior->members, node))
        return node;
    Node *mean = ir_noted(done, node);
    mean = mean ? mean : cell_moments(plan, posterior, node).mean;
    unsigned linear = linear_operands(&posterior->members, node), random = 0;
    for (int i = 0; i < node->count; i++)
        random |= (unsigned)members_involve(&posterior->members, node->operands[i]) << MIN(i, 3);
    if (!mean && !(random & ~linear)) {
        Node **operands = NEW(plan->context, Node *, node->count);
        for (int i = 0; i < node->count; i++)
            operands[i] = expectation(plan, posterior, node->operands[i], done);
        mean = ir_rebuild(graph, node, operands);
    }
    mean = mean ? mean : drawn_moments(plan, posterior, node).mean;
    return *ir_note(graph, done, node) = mean;
}

static Moments integrate_paths(Plan *plan, const Record *record, Moments given, Axes axes) {
    (void)axes;
    Posterior *posterior = record->state;
    Graph *graph = plan->graph;
    Table done = {0};
    Node *node = local_direct(graph, given.mean, posterior->chain.variable);
    Moments moments = cell_moments(plan, posterior, node);
    if (!moments.mean)
        moments = (Moments){expectation(plan, posterior, node, &done),
                            drawn_moments(plan, posterior, node).variance};
    Node *within =
        expectation(plan, posterior, local_direct(graph, given.variance, posterior->chain.variable), &done);
    return (Moments){moments.mean, ir_add(graph, moments.variance, within)};
}

/* Each draw is a chain of its own, as its tables may rest on other latents. */
static void draw_chain(Plan *plan, const Record *record, Draws *draws) {
    Graph *graph = plan->graph;
    Posterior posterior = *(Posterior *)record->state;
    const Chain *chain = &posterior.chain;
    Node *stream = draws_noise(draws, axes_minus(chain->plates, AXES(chain->trellis.time)), random_uniform);
    Axis *one = axis_new(graph, "path", 1, NULL);
    posterior.paths =
        ir_sum(graph, trellis_draws(graph, &chain->trellis, one, ir_scale(graph, 0x1p53, stream)), AXES(one));
    for (long i = 0; i < draws->nodes.count; i++)
        draws->nodes.items[i] = ir_rewrite(graph, draws->nodes.items[i], USES_LATENT, read_path, &posterior);
}

void chain_record(Plan *plan, const Chain *chain) {
    Graph *graph = plan->graph;
    Posterior *posterior = NEW(plan->context, Posterior, 1);
    *posterior = (Posterior){.chain = *chain, .marginals = trellis_marginals(graph, &chain->trellis)};
    posterior->members = members_of(graph, (Variables){(Variable **)&posterior->chain.variable, 1, 1});
    local_record(plan, chain->variable, chain->plates, chain->trellis.level, posterior->marginals);
    posterior->single = plan->records.items[--plan->records.count];

    Trellis each = chain->trellis;
    chain_unmerge(graph, chain, &each);
    each = trellis_of(graph, each);
    posterior->pairs = ir_relabel(graph, trellis_counts(graph, &each), AXES(each.kinds), AXES(each.time));
    plan_record(plan, integrate_paths, posterior)->draw = draw_chain;
}
