/* A cell that is nearly switched off draws no more evidence, as exp E log v falls much faster than the mean.
 * So a factorised bound has a summit for each choice of such cells. Starts are eased to keep them all on, and
 * moves then switch them on and off. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/factor/conjugate/family.h"
#include "runtime/support/sort.h"

#include <math.h>

/* With half an observation more, exp E log v is about the mean. */
static const double EASING = 0.5;
/* Logs of a natural parameter: where a share is held off, how far a rate is lowered to that end, and how near
 * to the least one it is off already. */
static const double SHARE_OFF = -3, SHARE_ON = 1, RATE_OFF = -12, NO_EVIDENCE = 0.05;
static const double REVIVED_SHARE = 0.1; /* of the mean evidence */
enum { MOST_TRIED = 32 };

void conjugate_ease(Plan *plan, const ConjugateFactor *factor, int statistic, Node *expected) {
    if (factor->statistics[statistic].kind == STATISTIC_POWER || factor->matrix || factor->started)
        return;
    Term term = plan_own_term(plan, factor->variable, ir_scale(plan->graph, EASING, expected));
    PUSH(plan->context, plan->sweeps->easing, term);
    plan->sweeps->eased += axes_size(factor->variable->axes);
}

static bool is_shares(const ConjugateFactor *factor) {
    return factor->statistics[factor->matched].kind == STATISTIC_LOG;
}

static const Block *matched_block(const Plan *plan, const ConjugateFactor *factor) {
    return coordinates_block(plan->coordinates, factor->naturals[factor->matched]);
}

/* The log of each cell's natural parameter; returns the least. */
static double read_logs(Plan *plan, const Block *block, const double *point, double **logs) {
    const double *scales = evaluate_array(plan->graph, block->transform.scale, block->own);
    double least = INFINITY;
    *logs = NEW(plan->context, double, block->size);
    for (long i = 0; i < block->size; i++)
        least = fmin(least, (*logs)[i] = point[block->first + i] + log(scales[i]));
    return least;
}

/* Returns whether any cell was off. */
static bool switch_on(Plan *plan, const ConjugateFactor *factor, double *point) {
    int logged = is_shares(factor) ? factor->matched : !factor->matched;
    if (factor->matrix || logged >= factor->declared->count ||
        factor->statistics[logged].kind != STATISTIC_LOG)
        return false;
    const Block *block = coordinates_block(plan->coordinates, factor->naturals[logged]);
    double *logs, mean = 0;
    bool off = read_logs(plan, block, point, &logs) < 0;
    for (long i = 0; i < block->size; i++)
        mean += exp(logs[i]) / (double)block->size;
    for (long i = 0; off && i < block->size; i++)
        point[block->first + i] += fmax(0, log(1 + REVIVED_SHARE * mean) - logs[i]);
    context_release(plan->context, logs);
    return off;
}

/* A cell may be held off by several latents, so first they all move at once. Then each does alone. */
static bool switch_all_on(Plan *plan, void *state, Move *move, double *point) {
    const ConjugateFactors *factors = state;
    long last = move->spare && factors->count > 1 ? factors->count : 0;
    for (move->local = true; move->number <= last; move->number++) {
        bool any = false;
        for (long i = 0; i < factors->count; i++)
            if (!move->number || i == move->number - 1)
                any |= switch_on(plan, &factors->items[i], point);
        if (any)
            return true;
    }
    return false;
}

typedef struct {
    const ConjugateFactor *factor;
    Ranked *cells; /* as the summit had them when the turns began */
    long off;
} Switches;

/* The cells that are on take their turns first, from the one with the least evidence. */
static bool switch_one(Plan *plan, void *state, Move *move, double *point) {
    Switches *switches = state;
    const Block *block = matched_block(plan, switches->factor);
    bool shares = is_shares(switches->factor);
    double *logs, least = read_logs(plan, block, point, &logs);
    if (!move->number) {
        switches->cells = switches->cells ? switches->cells : NEW(plan->context, Ranked, block->size);
        switches->off = 0;
        for (long i = 0; i < block->size; i++) {
            switches->cells[i] = (Ranked){logs[i], i};
            switches->off += least < 0 && logs[i] < least + NO_EVIDENCE;
        }
        sort_ranked(switches->cells, block->size);
    }
    long on = MIN(block->size - switches->off, MOST_TRIED), turn = move->number;
    bool lasting = shares && least < SHARE_OFF; /* a cell that is off stays so by itself */
    bool exists = move->spare && turn < on + (lasting ? switches->off : 0);
    long cell = exists ? switches->cells[turn < on ? switches->off + turn : turn - on].position : 0;
    point[block->first + cell] +=
        !shares ? RATE_OFF : (turn < on ? fmin(least, SHARE_OFF) : SHARE_ON) - logs[cell];
    context_release(plan->context, logs);
    move->first_held = block->first + cell;
    move->held = exists && !lasting;
    move->local = true;
    return exists;
}

void conjugate_add_moves(Plan *plan, ConjugateFactors factors) {
    if (plan->goal != GOAL_FIT || plan->problem)
        return;
    PUSH(plan->context, plan->movers,
         (Mover){switch_all_on, COPY(plan->context, ConjugateFactors, &factors, 1), true});
    /* A small latent's cells each bear on much of the data, so they go first. */
    Ranked *order = NEW(plan->context, Ranked, factors.count);
    for (long i = 0; i < factors.count; i++)
        order[i] = (Ranked){(double)axes_size(factors.items[i].variable->axes), i};
    sort_ranked(order, factors.count);
    for (long i = 0; i < factors.count; i++) {
        ConjugateFactor *factor = &factors.items[order[i].position];
        bool observed = false;
        Members members = members_of(plan->graph, (Variables){&factor->variable, 1, 1});
        for (long t = 0; t < plan->terms.count; t++)
            observed |= !plan->terms.items[t].prior_of && members_involve(&members, plan->terms.items[t].log);
        if (!factor->matrix && (is_shares(factor) || !observed))
            PUSH(plan->context, plan->movers,
                 (Mover){switch_one, COPY(plan->context, Switches, &(Switches){.factor = factor}, 1), true});
    }
}
