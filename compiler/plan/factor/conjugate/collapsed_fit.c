/* The driver of a collapsed part (collapsed.h): its tokens go to the search, and its results to the plan. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/factor/conjugate/fitter.h"
#include "compiler/plan/saved.h"
#include "runtime/ranks/pages.h"
#include "runtime/support/memory.h"

static const double *unless_ones(Graph *graph, Node *node, Axes positions) {
    node = evaluate_node(graph, node);
    return ir_is(node, 1) ? NULL : evaluate_array(graph, node, positions);
}

static void gather_tokens(Fitter *fitter) {
    const Collapsed *collapsed = fitter->collapsed;
    Graph *graph = fitter->own.graph;
    for (long t = 0; t < collapsed->tables.count; t++) {
        const CollapsedTable *table = &collapsed->tables.items[t];
        PUSH(graph->context, fitter->tokens.tables,
             (CountTable){axes_size(table_rows(table)),
                          .group = table->level == table_event(table) ? 0 : table_event(table)->extent});
    }
    for (long i = 0; i < collapsed->tokens.count; i++) {
        const CollapsedTokens *tokens = &collapsed->tokens.items[i];
        Corpus corpus = {axes_size(tokens->positions),
                         .copies = unless_ones(graph, tokens->copies, tokens->positions)};
        for (const CollapsedTally *tally = tokens->tallies.items;
             tally < tokens->tallies.items + tokens->tallies.count; tally++)
            PUSH(graph->context, corpus.tallies,
                 (Tally){tally->table, evaluate_array(graph, tally->row, tokens->positions),
                         unless_ones(graph, tally->count, tokens->positions)});
        PUSH(graph->context, fitter->tokens.corpora, corpus);
    }
    tokens_gather(graph->context, &fitter->tokens);
    for (long n = 0; n < fitter->tokens.count; n++)
        fitter->copies += fitter->tokens.copies[n];
}

/* The levels by falling count, if the priors treat them alike and no start has told them apart. */
static const long *order_of_levels(const Fitter *fitter) {
    const Membership *membership = &fitter->membership;
    long levels = membership->levels, *order = NEW(membership->context, long, levels);
    Ranked *ranked = NEW(membership->context, Ranked, levels);
    bool alike = !fitter_is_given(fitter);
    for (long t = 0; t < fitter->tokens.tables.count; t++) {
        const CountTable *table = &fitter->tokens.tables.items[t];
        for (long row = 0; row < table->rows; row++)
            for (long k = 0; k < levels; k++) {
                alike &= fitter->priors[t][row * levels + k] == fitter->priors[t][row * levels];
                ranked[k] = (Ranked){
                    ranked[k].value - membership->mean[(table->first + row) * membership->width + k], k};
            }
    }
    if (alike)
        sort_ranked(ranked, levels);
    for (long k = 0; k < levels; k++)
        order[k] = ranked[k].position;
    return order;
}

static void define_table(const Fitter *fitter, long number, const long *order) {
    Plan *plan = fitter->collapsed->plan;
    Graph *graph = plan->graph;
    const Membership *membership = &fitter->membership;
    const CollapsedTable *table = &fitter->collapsed->tables.items[number];
    long levels = membership->levels, cells = axes_size(table->axes);
    const double *mean = membership->mean + fitter->tokens.tables.items[number].first * membership->width;
    double *counts = NEW(plan->context, double, cells), *totals = NEW(plan->context, double, cells);
    for (long i = 0; i < cells; i++) {
        counts[i] = mean[i / levels * membership->width + order[i % levels]];
        totals[i] = counts[i] + fitter->priors[number][i];
    }
    plan_define(plan, table->counts, ir_array(graph, table_layout(graph, table), counts));
    Node *natural = ir_array(graph, table_layout(graph, table), totals);
    for (int i = 0, count = table->factor.declared->count; i < count; i++)
        plan_define(plan, table->factor.naturals[i],
                    count == 1 ? natural : ir_at1(graph, natural, table_event(table), ir_const(graph, !i)));
}

/* A row of probabilities for each position outweighs all else, so they go to a file if they crowd memory. */
static double bytes_on_disk(const CollapsedTokens *tokens) {
    double bytes = tokens->picker ? (double)axes_size(tokens->probability->axes) * sizeof(double) : 0;
    return bytes > memory_limit() / 3 ? bytes : 0;
}

static void define_picker(const Fitter *fitter, long number, const long *order) {
    Plan *plan = fitter->collapsed->plan;
    Graph *graph = plan->graph;
    const CollapsedTokens *tokens = &fitter->collapsed->tokens.items[number];
    Axes axes = tokens->probability->axes;
    double *values = (bytes_on_disk(tokens) > 0 ? pages_in_file : pages_on_disk)(
        plan->context, axes_size(axes), sizeof *values);
    membership_probabilities(&fitter->membership, &fitter->tokens.corpora.items[number], order, values);
    Node *probability = ir_array(graph, axes, values);
    Axes level = AXES(axes.at[axes.count - 1]), plates = axes_minus(axes, level);
    if (fitter->collapsed->hard) {
        Node *taken = ir_sum(graph, ir_mul(graph, probability, ir_iota(graph, level.at[0])), level);
        plan_define(plan, tokens->picker, ir_relabel(graph, taken, plates, tokens->positions));
        return;
    }
    Node *saved = plan->goal == GOAL_FIT ? NULL : plan_saved(plan, tokens->picker, "prob", axes);
    if (saved) {
        Node *fresh = ir_rename(graph, tokens->fresh, tokens->positions, plates);
        probability =
            ir_select(graph, ir_and(graph, ir_not(graph, fresh), ir_binary(graph, OP_EQUAL, saved, saved)),
                      saved, probability);
    }
    plan_define(plan, tokens->probability, probability);
}

static void define_part(Fitter *fitter, const double *point) {
    const Collapsed *collapsed = fitter->collapsed;
    Plan *plan = collapsed->plan;
    const double *mixed = coordinates_mixed(&fitter->own, point);
    for (long b = 0; b < collapsed->coordinates->blocks.count; b++) {
        const Variable *param = collapsed->coordinates->blocks.items[b]->variable;
        plan_define(plan, param,
                    coordinates_bind(&fitter->own, variable_node(plan->graph, param), mixed, NULL));
    }
    const long *order = order_of_levels(fitter);
    for (long t = 0; t < collapsed->tables.count; t++)
        define_table(fitter, t, order);
    context_release(plan->context, fitter->tokens.marks);
    context_release(plan->context, fitter->tokens.copies);
    for (long i = 0; i < collapsed->tokens.count && plan->goal != GOAL_SCORE; i++)
        if (collapsed->tokens.items[i].picker)
            define_picker(fitter, i, order);
    context_release(plan->context, fitter->membership.responsibilities);
}

/* The trace is of whichever search was longer, with the other's end added. */
static Summit maximise_both(void *state, const Control *control) {
    Fitter *fitter = state;
    gather_tokens(fitter);
    Summit own = fitter_search(fitter, *control);
    define_part(fitter, own.point);
    Summit summit = fitter->rest.maximise(fitter->rest.state, control);
    bool longer = own.history.iterations >= summit.history.iterations;
    History history = longer ? own.history : summit.history;
    history.reason = MAX(own.history.reason, summit.history.reason);
    for (long i = 0; i < history.trace.count; i++)
        history.trace.items[i].objective += longer ? *summit.value : *own.value;
    *own.value += *summit.value;
    summit.value = own.value;
    summit.history = history;
    return summit;
}

static void precompute_rest(void *state, int count, Node **nodes) {
    const Driver *rest = &((const Fitter *)state)->rest;
    rest->precompute(rest->state, count, nodes);
}

/* As if no two tokens were equal. */
static void add_costs(const Collapsed *collapsed, Explanation *explanation) {
    double width = (double)membership_width(collapsed->levels);
    for (long i = 0; i < collapsed->tokens.count; i++) {
        double tokens = (double)axes_size(collapsed->tokens.items[i].positions);
        double marks = 2 * (double)collapsed->tokens.items[i].tallies.count - 1;
        explanation->on_disk += collapsed->hard ? 0 : bytes_on_disk(&collapsed->tokens.items[i]);
        explanation->flops += tokens * width * (4 * marks + 4);
        explanation->bytes +=
            tokens * (width * sizeof(float) + marks * sizeof(Mark) + sizeof(double) + sizeof(int));
    }
    for (long t = 0; t < collapsed->tables.count; t++)
        explanation->bytes +=
            7 * sizeof(double) * width * (double)axes_size(table_rows(&collapsed->tables.items[t]));
}

void drive_collapsed_parts(Plan *plan) {
    Driver *driver = &plan->driver;
    bool others = plan->coordinates->size || plan->total->uses, params = false;
    for (long i = 0; i < plan->collapsed.count; i++) {
        Fitter *fitter = NEW(plan->context, Fitter, 1);
        *fitter = (Fitter){plan->collapsed.items[i], *plan, .rest = *driver};
        fitter->own.coordinates = fitter->collapsed->coordinates;
        params |= fitter->own.coordinates->size > 0;
        fitter_build_bound(fitter);
        add_costs(fitter->collapsed, &plan->explanation);
        if (!others) {
            driver->function = fitter->pass->function;
            driver->program = fitter->pass->program;
        }
        driver->maximise = maximise_both;
        driver->precompute = driver->precompute ? precompute_rest : NULL;
        driver->state = fitter;
    }
    if (plan->collapsed.count)
        driver->description = context_format(
            plan->context, "collapsed updates%s%s%s", params ? " and L-BFGS steps in turn" : "",
            others ? "; for the rest, " : "", others ? driver->description : "");
}
