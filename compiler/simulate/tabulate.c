/* Candidates go by one at a time, in all cells at once. A cell keeps the one with which its running total
 * passes a threshold, and then sets the threshold to the total over a uniform number: each is kept in
 * proportion to its mass. */
#include "compiler/simulate/tabulate.h"

#include <math.h>

enum { RUNGS = 80, SECTIONS = 90, GRID = 3000, FEWEST_STRAY_COUNTS = 1000, MOST_COUNTS = 200000 };

static const double REACH = 16;            /* the grid ends sinh(REACH) widths from the mode */
static const double MASS_TOLERANCE = 0.01; /* a jump in a density costs about this much on the grid */

typedef struct {
    double x;            /* the candidate, on the whole line */
    double mode, peak;   /* the best x so far, and the log density of x there */
    double below, above; /* a bracket of the mode */
    double width;
    double total, threshold;
    Random random;
} Cell;

struct Tabulator {
    Density density;
    const double *low, *high;
    const double **atoms;
    Cell *cells;
    double *drawn;
    int threads;
};

static bool is_listed(Support support) { return support == SUPPORT_POSITION || support == SUPPORT_BINARY; }

double tabulator_runs(const Density *density) {
    return is_listed(density->support) ? (double)density->levels : GRID;
}

Tabulator *tabulator_create(Context *context, Density density) {
    Tabulator *tabulator = NEW(context, Tabulator, 1);
    *tabulator = (Tabulator){.density = density,
                             .cells = NEW(context, Cell, density.cells),
                             .atoms = NEW(context, const double *, density.atoms.count),
                             .drawn = NEW(context, double, density.cells),
                             .threads = density.cells > PARALLEL_CELLS ? context->threads : 1};
    return tabulator;
}

static double value_at(const Tabulator *tabulator, long i, double x) {
    switch (tabulator->density.support) {
    case SUPPORT_POSITIVE:
        return exp(x);
    case SUPPORT_COUNT:
        return floor(exp(x));
    case SUPPORT_INTERVAL:
        if (isinf(tabulator->high[i]))
            return isinf(tabulator->low[i]) ? x : tabulator->low[i] + exp(x);
        if (isinf(tabulator->low[i]))
            return tabulator->high[i] - exp(x);
        return tabulator->low[i] + (tabulator->high[i] - tabulator->low[i]) / (1 + exp(-x));
    default:
        return x;
    }
}

/* Whether the candidate is one of the first `count` atoms. */
static bool at_atom(const Tabulator *tabulator, long i, long count) {
    for (long k = 0; k < count; k++)
        if (tabulator->density.point[i] == tabulator->atoms[k][i])
            return true;
    return false;
}

/* The log density of x, given that of its value; minus infinity where rounding has spoilt it. */
static double on_line(const Tabulator *tabulator, long i, double logpdf) {
    double x = tabulator->cells[i].x;
    Support support = tabulator->density.support;
    int ends = support == SUPPORT_INTERVAL ? !isinf(tabulator->low[i]) + !isinf(tabulator->high[i])
                                           : support != SUPPORT_REAL;
    if (ends == 2)
        logpdf += log(tabulator->high[i] - tabulator->low[i]) - fabs(x) - 2 * log1p(exp(-fabs(x)));
    else if (ends)
        logpdf += x;
    bool spoilt = !isfinite(logpdf) || !isfinite(tabulator->density.point[i]);
    return spoilt || at_atom(tabulator, i, tabulator->density.atoms.count) ? -INFINITY : logpdf;
}

static const double *try_candidates(const Tabulator *tabulator) {
    for (long i = 0; i < tabulator->density.cells; i++)
        tabulator->density.point[i] = value_at(tabulator, i, tabulator->cells[i].x);
    return formula_run(tabulator->density.logpdf);
}

static double rung(const Tabulator *tabulator, int number) {
    return tabulator->density.support == SUPPORT_REAL ? 1e-3 * sinh(0.5 * number) : 0.4 * number;
}

/* The best rung of a ladder, and then golden sections between its neighbours. */
static void find_modes(const Tabulator *tabulator) {
    Cell *cells = tabulator->cells;
    for (int step = -RUNGS; step <= RUNGS + SECTIONS; step++) {
        for (Cell *cell = cells; cell < cells + tabulator->density.cells; cell++) {
            double far = cell->above - cell->mode > cell->mode - cell->below ? cell->above : cell->below;
            cell->x = step <= RUNGS ? rung(tabulator, step) : cell->mode + 0.382 * (far - cell->mode);
        }
        const double *logpdf = try_candidates(tabulator);
        for (long i = 0; i < tabulator->density.cells; i++) {
            Cell *cell = &cells[i];
            double height = on_line(tabulator, i, logpdf[i]);
            bool better = height > cell->peak;
            if (step > RUNGS) {
                *((cell->x > cell->mode) == better ? &cell->below : &cell->above) =
                    better ? cell->mode : cell->x;
            } else if (better) {
                cell->below = rung(tabulator, step - 1);
                cell->above = rung(tabulator, step + 1);
            }
            cell->mode = better ? cell->x : cell->mode;
            cell->peak = better ? height : cell->peak;
        }
    }
}

static bool keeps(Cell *cell, double mass) {
    cell->total += mass;
    if (!(cell->total > cell->threshold))
        return false;
    cell->threshold = cell->total / random_uniform(&cell->random);
    return true;
}

static void draw_listed(const Tabulator *tabulator) {
    for (long level = 0; level < tabulator->density.levels; level++) {
        for (long i = 0; i < tabulator->density.cells; i++)
            tabulator->density.point[i] = (double)level;
        const double *logpdf = formula_run(tabulator->density.logpdf);
#pragma omp parallel for num_threads(tabulator->threads) if (tabulator->threads > 1)
        for (long i = 0; i < tabulator->density.cells; i++)
            if (keeps(&tabulator->cells[i], exp(logpdf[i])))
                tabulator->drawn[i] = (double)level;
    }
}

static void draw_atoms(const Tabulator *tabulator) {
    double *point = tabulator->density.point;
    for (long k = 0; k < tabulator->density.atoms.count; k++) {
        tabulator->atoms[k] = formula_run(tabulator->density.atoms.items[k]);
        for (long i = 0; i < tabulator->density.cells; i++)
            point[i] = tabulator->atoms[k][i];
        const double *logpdf = formula_run(tabulator->density.logpdf);
        for (long i = 0; i < tabulator->density.cells; i++)
            if (isfinite(point[i]) && !at_atom(tabulator, i, k) &&
                keeps(&tabulator->cells[i], exp(logpdf[i])))
                tabulator->drawn[i] = point[i];
    }
}

/* Outwards from the centre or the mode, on each side in turn, until neither adds anything. */
static void draw_counts(const Tabulator *tabulator) {
    double *point = tabulator->density.point;
    const double *centre = formula_run(tabulator->density.centre);
    for (long step = 0, idle = 0; step < MOST_COUNTS && idle < 2; step++) {
        long offset = step % 2 ? (step + 1) / 2 : -step / 2;
        for (long i = 0; i < tabulator->density.cells; i++)
            point[i] =
                (isnan(centre[i]) ? value_at(tabulator, i, tabulator->cells[i].mode) : round(centre[i])) +
                (double)offset;
        const double *logpdf = formula_run(tabulator->density.logpdf);
        bool busy = false;
        for (long i = 0; i < tabulator->density.cells; i++) {
            Cell *cell = &tabulator->cells[i];
            double mass =
                point[i] < 0 || at_atom(tabulator, i, tabulator->density.atoms.count) ? 0 : exp(logpdf[i]);
            if (keeps(cell, mass))
                tabulator->drawn[i] = point[i];
            busy |= mass > 1e-10 * cell->total || (cell->total < 1 - 1e-6 && step < FEWEST_STRAY_COUNTS);
        }
        idle = busy ? 0 : idle + 1;
    }
}

/* A density is about as wide as what it adds up to, over its height. */
static void draw_continuous(const Tabulator *tabulator) {
    Cell *cells = tabulator->cells;
    for (Cell *cell = cells; cell < cells + tabulator->density.cells; cell++)
        cell->width = cell->total < 1 && isfinite(cell->peak) ? (1 - cell->total) * exp(-cell->peak) : 0;
    for (int step = 0; step < GRID; step++) {
        double left = sinh(REACH * (2.0 * step / GRID - 1)) / 4;
        double length = sinh(REACH * (2.0 * (step + 1) / GRID - 1)) / 4 - left;
        for (Cell *cell = cells; cell < cells + tabulator->density.cells; cell++)
            cell->x = cell->mode + (left + length / 2) * cell->width;
        const double *logpdf = try_candidates(tabulator);
        for (long i = 0; i < tabulator->density.cells; i++)
            if (keeps(&cells[i], length * cells[i].width * exp(on_line(tabulator, i, logpdf[i])))) {
                double within = left + length * random_uniform(&cells[i].random);
                tabulator->drawn[i] = value_at(tabulator, i, cells[i].mode + within * cells[i].width);
            }
    }
}

const double *tabulator_draw(Tabulator *tabulator, Random stream, long first_cell) {
    const Density *density = &tabulator->density;
#pragma omp parallel for num_threads(tabulator->threads) if (tabulator->threads > 1)
    for (long i = 0; i < density->cells; i++)
        tabulator->cells[i] = (Cell){.peak = -INFINITY, .random = random_of_cell(stream, first_cell + i)};
    if (density->support == SUPPORT_INTERVAL) {
        tabulator->low = formula_run(density->low);
        tabulator->high = formula_run(density->high);
    }
    if (is_listed(density->support)) {
        draw_listed(tabulator);
    } else {
        draw_atoms(tabulator);
        find_modes(tabulator);
        (density->support == SUPPORT_COUNT ? draw_counts : draw_continuous)(tabulator);
    }
    for (long i = 0; i < density->cells; i++)
        if (!(fabs(tabulator->cells[i].total - 1) < MASS_TOLERANCE))
            tabulator->drawn[i] = NAN;
    return tabulator->drawn;
}
