#include "compiler/plan/factor/normal/shear.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/start/coordinates.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_COLUMNS = 32, MOST_PIVOTS = 32, MOST_TRIED = 8 };
/* In sds: beyond this a loading counts as on. */
static const double CLEAR = 3;
/* A shear is tried if it leaves at most so many more loadings on, and this share of those that are. */
static const double DENSER = 2, DENSER_SHARE = 0.1;

typedef struct {
    long to, from;          /* columns */
    double multiple, added; /* the loadings that it switches on, less those that it switches off */
} Shear;

typedef struct {
    const Block *mean, *sd, *log_odds;
    long columns, rows, stride;
    const double *units, *sd_units;
    double *loadings, *sds; /* [columns, rows], at the summit */
    LIST(Shear) shears;
} Shears;

static long cell_of(const Shears *all, long column, long row) {
    return (row / all->stride * all->columns + column) * all->stride + row % all->stride;
}

static double sheared(const Shears *all, Shear shear, long row) {
    return all->loadings[shear.to * all->rows + row] +
           shear.multiple * all->loadings[shear.from * all->rows + row];
}

static double count_on(const Shears *all, Shear shear) {
    double count = 0;
    for (long row = 0; row < all->rows; row++)
        count += fmin(1, pow(sheared(all, shear, row) / (CLEAR * all->sds[shear.to * all->rows + row]), 2));
    return count;
}

/* Each candidate brings one loading to 0 exactly. Of those that end alike, the sparsest is kept. */
static void list_shears(Context *context, Shears *all, long to, long from) {
    const double *own = all->loadings + to * all->rows, *other = all->loadings + from * all->rows;
    const double *own_sd = all->sds + to * all->rows, *other_sd = all->sds + from * all->rows;
    double before = count_on(all, (Shear){to, from, 0, 0});
    long first = all->shears.count, pivots = 0;
    for (long row = 0; row < all->rows && pivots < MOST_PIVOTS; row++) {
        if (fabs(own[row]) < CLEAR * own_sd[row] || fabs(other[row]) < CLEAR * other_sd[row])
            continue;
        pivots++;
        Shear shear = {to, from, -own[row] / other[row], 0};
        shear.added = count_on(all, shear) - before;
        long like = first;
        while (like < all->shears.count &&
               fabs(sheared(all, all->shears.items[like], row)) > CLEAR * own_sd[row])
            like++;
        if (like < all->shears.count && shear.added < all->shears.items[like].added)
            all->shears.items[like] = shear;
        else if (like == all->shears.count && shear.added < DENSER + DENSER_SHARE * before)
            PUSH(context, all->shears, shear);
    }
}

static int compare_shears(const void *a, const void *b) {
    const Shear *first = a, *second = b;
    return (first->added > second->added) - (first->added < second->added);
}

static void read_summit(Context *context, Shears *all, const double *point) {
    for (long i = 0; i < all->columns * all->rows; i++) {
        long cell = cell_of(all, i / all->rows, i % all->rows);
        all->loadings[i] = all->units[cell] * point[all->mean->first + cell] /
                           (1 + exp(-point[all->log_odds->first + cell]));
        all->sds[i] = all->sd_units[cell] * exp(point[all->sd->first + cell]);
    }
    all->shears.count = 0;
    for (long pair = 0; pair < all->columns * all->columns; pair++)
        if (pair / all->columns != pair % all->columns)
            list_shears(context, all, pair / all->columns, pair % all->columns);
    if (all->shears.count)
        qsort(all->shears.items, (size_t)all->shears.count, sizeof(Shear), compare_shears);
}

static void set_loading(const Shears *all, long column, long row, double loading, double *point) {
    long cell = cell_of(all, column, row);
    double sds = loading / all->sds[column * all->rows + row];
    point[all->mean->first + cell] = loading / all->units[cell];
    point[all->log_odds->first + cell] = fmin(sds * sds / 2 - CLEAR, CLEAR * CLEAR);
}

/* Each shear is tried alone, and then as half of a rotation, which leaves the factors uncorrelated. */
static bool shear_columns(Plan *plan, void *state, Move *move, double *point) {
    Shears *all = state;
    if (!move->number)
        read_summit(plan->context, all, point);
    long number = move->number / 2;
    if (number >= MIN(all->shears.count, MOST_TRIED) || (!move->spare && all->shears.items[number].added > 0))
        return false;
    Shear shear = all->shears.items[number], other = {shear.from, shear.to, -shear.multiple, 0};
    bool rotates = move->number % 2;
    double length = rotates ? hypot(1, shear.multiple) : 1;
    for (long row = 0; row < all->rows; row++) {
        set_loading(all, shear.to, row, sheared(all, shear, row) / length, point);
        if (rotates)
            set_loading(all, other.to, row, sheared(all, other, row) / length, point);
    }
    return move->speculative = true;
}

void shear_add_moves(Plan *plan, const Variable *mean, const Variable *sd, const Variable *log_odds,
                     Axis *column) {
    Shears all = {coordinates_block(plan->coordinates, mean), coordinates_block(plan->coordinates, sd),
                  coordinates_block(plan->coordinates, log_odds), .columns = column->extent};
    if (plan->goal != GOAL_FIT || plan->problem || all.columns > MOST_COLUMNS ||
        all.mean->size == all.columns)
        return;
    all.rows = all.mean->size / all.columns;
    all.stride = axes_stride(all.mean->own, column);
    all.units = evaluate_array(plan->graph, all.mean->transform.scale, all.mean->own);
    all.sd_units = evaluate_array(plan->graph, all.sd->transform.scale, all.sd->own);
    all.loadings = NEW(plan->context, double, all.mean->size);
    all.sds = NEW(plan->context, double, all.mean->size);
    PUSH(plan->context, plan->movers, (Mover){shear_columns, COPY(plan->context, Shears, &all, 1), true});
}
