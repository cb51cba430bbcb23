/* Joint draws from a Gaussian system, by perturbation: each square's residual gains noise of its own
 * variance, each white source is centred on a draw from its prior, and the posterior mean is then a draw. No
 * term need be a distribution of data, and no latent need have a proper prior. */
#include "compiler/plan/eliminate/gaussian/system.h"
#include "compiler/plan/posterior/draws.h"

bool system_can_perturb(const System *system) {
    bool can = system->solution != NULL;
    for (long s = 0; s < system->sources.count; s++)
        can &= system->sources.items[s]->kind != SOURCE_FUNCTION;
    for (const Piece *piece = system->pieces.items; piece < system->pieces.items + system->pieces.count;
         piece++)
        can &= piece->variance || !piece->product.right.parts.count;
    return can;
}

static Node *perturbed_constant(const System *system, Draws *draws, Node *const *centres, Affine form,
                                Node *variance, Axes axes) {
    Graph *graph = system->graph;
    Node *noise = draws_noise(draws, axes_union(graph, system->batch, axes), random_normal);
    Node *sum = ir_add(graph, form.constant, ir_mul(graph, ir_sqrt(graph, variance), noise));
    for (const Part *part = form.parts.items; part < form.parts.items + form.parts.count; part++)
        for (long s = 0; s < system->sources.count; s++) {
            const Variable *variable = system->sources.items[s]->variable;
            if (variable != node_variable(part->use))
                continue;
            Node *centre = ir_gather(graph, centres[s], variable->axes, part->use->operands);
            sum = ir_add(graph, sum, ir_sum(graph, ir_mul(graph, part->coefficient, centre), part->summed));
        }
    return sum;
}

static System perturbed_system(const System *system, Draws *draws, Node *const *centres) {
    Context *context = system->context;
    System copy = *system;
    copy.pieces.items = COPY(context, Piece, system->pieces.items, system->pieces.count);
    copy.rows.items = COPY(context, Rows *, system->rows.items, system->rows.count);
    for (Piece *piece = copy.pieces.items; piece < copy.pieces.items + copy.pieces.count; piece++) {
        Product *product = &piece->product;
        if (piece->variance && !piece->as_rows)
            product->left.constant = product->right.constant =
                perturbed_constant(system, draws, centres, product->left, piece->variance, product->axes);
    }
    for (long r = 0; r < copy.rows.count; r++) {
        Rows *rows = copy.rows.items[r] = COPY(context, Rows, copy.rows.items[r], 1);
        rows->form.constant =
            perturbed_constant(system, draws, centres, rows->form, rows->variance, AXES(rows->axis));
    }
    Equations equations = system_assemble(&copy);
    copy.solution = ir_sparse_solve(system->graph, &system->matrix,
                                    placements_total(system->graph, equations.right, system->unknown));
    return copy;
}

void system_draw(Plan *plan, const Record *record, Draws *draws) {
    const System *system = record->state;
    Graph *graph = plan->graph;
    Node **centres = NEW(plan->context, Node *, system->sources.count), *zero = ir_const(graph, 0);
    for (long s = 0; s < system->sources.count; s++) {
        const GaussianSource *source = system->sources.items[s];
        centres[s] =
            source->kind == SOURCE_WHITE ? draws_noise(draws, source->variable->axes, random_normal) : zero;
    }
    System perturbed = perturbed_system(system, draws, centres);
    for (long s = 0; s < system->sources.count; s++) {
        const Variable *variable = system->sources.items[s]->variable;
        Axes fresh = axes_clone(graph, variable->axes);
        Part own = {ir_rename(graph, variable_node(graph, variable), variable->axes, fresh),
                    ir_const(graph, 1), NO_AXES};
        Node *mean =
            system_query(plan, &(Record){.state = &perturbed}, (Affine){zero, {&own, 1, 1}}, fresh).mean;
        draws_define(draws, variable,
                     ir_add(graph, centres[s], ir_relabel(graph, mean, fresh, variable->axes)));
    }
}
