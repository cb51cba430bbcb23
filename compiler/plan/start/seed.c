/* A position's vector holds every observed value that lies at it. Rows in long form that agree
 * in all else that their term reads make one entry, their mean. Counts enter by their roots, positive values
 * by their logs and labels by indicators. Each entry is then divided by its sd, or all of one observation's
 * by a common sd if its law is a normal with one sd for them all. A missing entry is at its mean. Every other
 * start adds the covariates, as a mixture of regressions needs. */
#include "compiler/plan/start/seed.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/start/components.h"
#include "compiler/plan/start/long_form.h"
#include "runtime/cluster/kmeans.h"

#include <math.h>
#include <string.h>

enum { BLOCK_CELLS = 1 << 18, LONG_VECTOR = 4, MOST_ENTRIES_PER_ROW = 16, WORTH_THREADS = 1 << 16 };

/* An array over some of the plates and over `own`, which makes entries of the vector. */
typedef struct {
    Node *value, *present;
    Axes own;
    bool pooled, covariate;
    Op even;              /* a map that evens out its spread; or OP_CONST */
    const Classes *kinds; /* of rows in long form, each of which makes an entry; or NULL */
} Evidence;

typedef LIST(Evidence) Sources;

struct Seeder {
    Plan *plan;
    const Variable *variable;
    Axes plates;
    long levels;
    Node *rows; /* or NULL */
    bool ready;
    Sources sources;
};

/* Where along each plate a term's cells lie, going by one of its unknowns. */
static bool position_by(const Seeder *seeder, const Term *term, const Node *use, Node **indices) {
    const Variable *variable = node_variable(use);
    for (int i = 0; i < seeder->plates.count; i++) {
        indices[i] = NULL;
        for (int j = 0; j < variable->axes.count; j++)
            if (variable == seeder->variable ? i == j
                                             : variable->axes.at[j]->dim == seeder->plates.at[i]->dim)
                indices[i] = use->operands[j];
        if (!indices[i] || indices[i]->uses || axes_minus(indices[i]->axes, term->plates).count)
            return false;
    }
    return true;
}

/* The variable's own uses come first, and of those the one that is not shifted. Other latents over the same
 * dimensions carry its effect too. */
static bool find_position(const Seeder *seeder, const Term *term, Node **indices) {
    Nodes uses = variable_uses(seeder->plan->graph, term->log);
    const Node *best = NULL;
    int best_rank = 0;
    for (long u = 0; u < uses.count; u++) {
        const Variable *variable = node_variable(uses.items[u]);
        int rank = variable == seeder->variable ? 2 : variable->role == ROLE_LATENT;
        if (!rank || !position_by(seeder, term, uses.items[u], indices))
            continue;
        rank *= MAX_AXES + 1;
        for (int i = 0; i < seeder->plates.count; i++)
            rank += indices[i]->op == OP_IOTA;
        best = rank > best_rank ? uses.items[u] : best;
        best_rank = MAX(best_rank, rank);
    }
    return best && position_by(seeder, term, best, indices);
}

static Node *at_rows(const Seeder *seeder, Node *node) {
    Graph *graph = seeder->plan->graph;
    return evaluate_node(graph, seeder->rows ? ir_at(graph, node, seeder->plates, &seeder->rows) : node);
}

/* A sample is small enough to be copied out and evened once, for all the starts. */
static Evidence sampled(const Seeder *seeder, Evidence source) {
    if (!seeder->rows)
        return source;
    Node *even =
        source.even == OP_CONST ? source.value : ir_unary(seeder->plan->graph, source.even, source.value);
    source.value = at_rows(seeder, even);
    source.present = at_rows(seeder, source.present);
    source.even = OP_CONST;
    return source;
}

static void add_source(Seeder *seeder, Node *const *indices, Evidence source) {
    Graph *graph = seeder->plan->graph;
    Axes steering = {0};
    bool direct = true;
    for (int i = 0; i < seeder->plates.count; i++) {
        direct &= indices[i]->op == OP_IOTA && !axes_common(steering, indices[i]->axes).count &&
                  indices[i]->axes.at[0]->extent == seeder->plates.at[i]->extent;
        steering = axes_union(graph, steering, indices[i]->axes);
    }
    if (direct) {
        source.value = ir_rename(graph, source.value, steering, seeder->plates);
        source.present = ir_rename(graph, source.present, steering, seeder->plates);
    } else {
        Axes into = axes_union(graph, seeder->plates, source.kinds ? AXES(source.kinds->axis) : NO_AXES);
        Node *places[MAX_AXES];
        for (int i = 0; i < into.count; i++)
            places[i] = i < seeder->plates.count ? indices[i] : classes_node(graph, source.kinds);
        Node *sum = ir_scatter(graph, ir_where(graph, source.present, source.value), steering, into, places);
        source.present = ir_scatter(graph, source.present, steering, into, places);
        source.value = ir_where(graph, source.present, ir_div(graph, sum, source.present));
    }
    source.value = evaluate_node(graph, source.value);
    source.present = evaluate_node(graph, source.present);
    source.own = axes_minus(source.value->axes, seeder->plates);
    source.present = evaluate_node(
        graph, ir_reduce(graph, OP_MAXIMUM, source.present,
                         axes_minus(axes_minus(source.present->axes, seeder->plates), source.own)));
    if (axes_common(source.value->axes, axes_minus(seeder->plates, plan_problems(seeder->plan))).count)
        PUSH(graph->context, seeder->sources, sampled(seeder, source));
}

static Evidence observed_values(Graph *graph, const Term *term, Node *present) {
    Type type = term->law->type;
    Evidence source = {term->value, present, .pooled = type.support == SUPPORT_POSITION};
    source.even = type.support == SUPPORT_COUNT      ? OP_SQRT
                  : type.support == SUPPORT_POSITIVE ? OP_LOG
                                                     : OP_CONST;
    if (source.pooled)
        source.value = ir_binary(graph, OP_EQUAL, term->value,
                                 ir_iota(graph, axis_new(graph, "label", type.levels->size, NULL)));
    return source;
}

/* The data arrays, whole or shifted, that a term reads beside its value and other than as indices. */
static void find_covariates(Graph *graph, Node *node, Table *seen, Nodes *found) {
    if (ir_noted(seen, node) || node->op == OP_VARIABLE)
        return;
    *ir_note(graph, seen, node) = node;
    if (node->op == OP_ARRAY || (node->op == OP_GATHER && !node->uses))
        PUSH(graph->context, *found, node);
    else
        for (int i = 0; i < node->count; i++)
            find_covariates(graph, node->operands[i], seen, found);
}

/* Rows in long form, classed by their factors and covariates, or by their factors alone if those are too many
 * kinds; or NULL. */
static const Classes *kinds_of_rows(const Seeder *seeder, const Term *term, Node *position,
                                    Nodes covariates) {
    Graph *graph = seeder->plan->graph;
    if (seeder->plates.count != 1 || position->op != OP_ARRAY || position->axes.count != 1)
        return NULL;
    Nodes keys = other_factors(graph, term->log, position);
    long counts[] = {0, keys.count};
    for (long i = 0; i < covariates.count; i++)
        PUSH(graph->context, keys, covariates.items[i]);
    counts[0] = keys.count;
    for (int i = 0; i < COUNT_OF(counts) && counts[i]; i++) {
        Classes kinds = classes_of(graph, position->axes, term->mask, (int)counts[i], keys.items);
        if (kinds.axis != position->axes.at[0] &&
            kinds.axis->extent * axes_size(seeder->plates) <= MOST_ENTRIES_PER_ROW * kinds.live)
            return COPY(graph->context, Classes, &kinds, 1);
    }
    return NULL;
}

static bool has_one_sd(Graph *graph, const Term *term, const Node *position, Axes across) {
    Node *mean, *sd;
    return law_is_normal(graph, term->law, &mean, &sd) && !axes_common(sd->axes, across).count &&
           !other_factors(graph, sd, position).count;
}

static void add_term(Seeder *seeder, const Term *term) {
    Graph *graph = seeder->plan->graph;
    Node *indices[MAX_AXES] = {ir_const(graph, 0)};
    if (!term->factor || !find_position(seeder, term, indices))
        return;
    Node *present = term->law ? ir_and(graph, term->mask, term->present) : term->mask;
    Table seen = {0};
    Nodes covariates = {0};
    if (term->law)
        *ir_note(graph, &seen, term->value) = term->value;
    if (!term->law || !term->law->event.count)
        find_covariates(graph, term->log, &seen, &covariates);
    if (term->law) {
        Axes across = term->value->axes;
        for (int i = 0; i < seeder->plates.count; i++)
            across = axes_minus(across, indices[i]->axes);
        Evidence source = observed_values(graph, term, present);
        source.pooled |= has_one_sd(graph, term, indices[0], across);
        source.kinds = kinds_of_rows(seeder, term, indices[0], covariates);
        add_source(seeder, indices, source);
    }
    for (long i = 0; i < covariates.count; i++)
        add_source(seeder, indices, (Evidence){covariates.items[i], present, .covariate = term->law != NULL});
}

Seeder *seeder_create(Plan *plan, const Variable *variable, Axes plates, long levels) {
    Seeder seeder = {.plan = plan, .variable = variable, .plates = plates, .levels = levels};
    return COPY(plan->context, Seeder, &seeder, 1);
}

static void find_sources(Seeder *seeder) {
    for (long i = 0; !seeder->ready && i < seeder->plan->original.count; i++)
        add_term(seeder, &seeder->plan->original.items[i]);
    seeder->ready = true;
}

bool seeder_has_covariates(Seeder *seeder) {
    find_sources(seeder);
    for (long s = 0; s < seeder->sources.count; s++)
        if (seeder->sources.items[s].covariate)
            return true;
    return false;
}

void seeder_restrict(Seeder *seeder, Node *rows) { seeder->rows = rows; }

/* One start's view of one problem. */
typedef struct {
    const Seeder *seeder;
    Axes positions;
    long problem, features;
    Sources sources;
    double *means, *scales;
} Reader;

static long offset_of(Axes layout, Axes along, long cell) {
    long offset = 0;
    for (int i = along.count - 1; i > 0; cell /= along.at[i--]->extent)
        offset += cell % along.at[i]->extent * axes_stride(layout, along.at[i]);
    return along.count ? offset + cell * axes_stride(layout, along.at[0]) : 0;
}

static const double *column_of(const Reader *reader, const Node *array, Axes own, long entry) {
    const double *cells = array->op == OP_CONST ? &array->number : array->payload;
    return cells + offset_of(array->made, own, entry) +
           offset_of(array->made, plan_problems(reader->seeder->plan), reader->problem);
}

static long *offsets_of(const Reader *reader, const Node *array, const long *listed, long count) {
    long *offsets = NEW(reader->seeder->plan->context, long, count);
    long step = reader->positions.count == 1 ? axes_stride(array->made, reader->positions.at[0]) : -1;
    for (long i = 0; i < count; i++)
        offsets[i] = step >= 0 ? listed[i] * step : offset_of(array->made, reader->positions, listed[i]);
    return offsets;
}

/* The listed positions' vectors, [features, count], with NaN for what is missing. */
static double *read_vectors(const Reader *reader, const long *listed, long count) {
    Context *context = reader->seeder->plan->context;
    double *vectors = NEW(context, double, reader->features *count), *to = vectors;
    for (long s = 0; s < reader->sources.count; s++) {
        const Evidence *source = &reader->sources.items[s];
        long *at = offsets_of(reader, source->value, listed, count);
        long *marks = offsets_of(reader, source->present, listed, count);
        long entries = axes_size(source->own);
#pragma omp parallel for num_threads(context->threads) if (entries * count >= WORTH_THREADS)
        for (long entry = 0; entry < entries; entry++) {
            const double *values = column_of(reader, source->value, source->own, entry);
            const double *present = column_of(reader, source->present, source->own, entry);
            double *column = to + entry * count;
            for (long i = 0; i < count; i++)
                column[i] = present[marks[i]] != 0 ? values[at[i]] : NAN;
            for (long i = 0; source->even != OP_CONST && i < count; i++)
                column[i] = map_table[source->even].scalar(column[i], 0, 0);
        }
        to += entries * count;
        context_release(context, at);
        context_release(context, marks);
    }
    return vectors;
}

/* Sets the mean of a column's finite entries, and returns their variance, or 0 if it is only rounding. */
static double column_moments(const double *column, long count, double *mean) {
    double seen = 0, squares = 0, centre = 0;
    for (long i = 0; i < count; i++) {
        if (!isfinite(column[i]))
            continue;
        double step = column[i] - centre;
        centre += step / ++seen;
        squares += step * (column[i] - centre);
    }
    *mean = centre;
    return squares > 1e-26 * seen * *mean * *mean ? squares / seen : 0;
}

static void choose_scales(Reader *reader, const double *vectors, long count) {
    Context *context = reader->seeder->plan->context;
    reader->means = NEW(context, double, reader->features);
    double *scales = reader->scales = NEW(context, double, reader->features);
#pragma omp parallel for num_threads(context->threads) if (reader->features * count >= WORTH_THREADS)
    for (long d = 0; d < reader->features; d++)
        scales[d] = column_moments(vectors + d * count, count, &reader->means[d]);
    for (long s = 0, first = 0; s < reader->sources.count; s++) {
        long entries = axes_size(reader->sources.items[s].own);
        double pool = 0;
        for (long d = first; d < first + entries; d++)
            pool += scales[d];
        for (long d = first; d < first + entries; d++) {
            double variance = reader->sources.items[s].pooled ? pool / (double)entries : scales[d];
            scales[d] = variance > 0 ? 1 / sqrt(variance) : 0;
        }
        first += entries;
    }
}

static double *standardised(const Reader *reader, double *vectors, long count) {
#pragma omp parallel for num_threads(reader->seeder->plan->context->threads) if (reader->features * count >= \
                                                                                     WORTH_THREADS)
    for (long d = 0; d < reader->features; d++)
        for (double *cell = vectors + d * count; cell < vectors + (d + 1) * count; cell++)
            *cell = isfinite(*cell) ? (*cell - reader->means[d]) * reader->scales[d] : 0;
    return vectors;
}

static Points points_of(const Reader *reader, double *vectors, long count) {
    Points points = {.count = count,
                     .features = reader->features,
                     .values = vectors,
                     .point_step = 1,
                     .feature_step = count};
    points_prepare(reader->seeder->plan->context, &points);
    return points;
}

static void release(Context *context, const Points *points, const Lloyd *lloyd) {
    lloyd_release(context, lloyd);
    context_release(context, points->values);
    context_release(context, points->copy);
}

/* Lists the positions at which something is observed, and returns how many there are. */
static long list_observed(const Reader *reader, long *listed) {
    Graph *graph = reader->seeder->plan->graph;
    Node *any = ir_const(graph, 0);
    for (long s = 0; s < reader->sources.count; s++) {
        const Evidence *source = &reader->sources.items[s];
        any = ir_or(graph, any, ir_reduce(graph, OP_MAXIMUM, source->present, source->own));
    }
    any = evaluate_node(graph, any);
    const double *marks = column_of(reader, any, NO_AXES, 0);
    long count = 0;
    for (long n = 0, size = axes_size(reader->positions); n < size; n++)
        if (marks[any->axes.count ? offset_of(any->axes, reader->positions, n) : 0] != 0)
            listed[count++] = n;
    return count;
}

static const double *rough_centres(Reader *reader, const long *listed, long count, uint64_t seed, int start) {
    Context *context = reader->seeder->plan->context;
    int levels = (int)reader->seeder->levels;
    long size = MIN(count, kmeans_sample_size(levels)), *sample = NEW(context, long, size);
    Random random = {.seed = seed, .stream = ~(uint64_t)start};
    for (long i = 0; i < size; i++)
        sample[i] = listed[points_stratum(count, size, i, &random)];
    double *vectors = read_vectors(reader, sample, size);
    choose_scales(reader, vectors, size);
    standardised(reader, vectors, size);
    /* Among few long vectors, such as a network's rows, noise hides the clusters from k-means. Their centres
     * span the leading components. */
    if (MIN(reader->features, size) > LONG_VECTOR * levels && reader->features * LONG_VECTOR * levels > size)
        keep_leading_components(context, vectors, (int)reader->features, (int)size, levels);
    Points points = points_of(reader, vectors, size);
    Lloyd lloyd = kmeans_rough(context, &points, levels, seed, start);
    release(context, &points, &lloyd);
    context_release(context, sample);
    return lloyd.centres;
}

static void label_block(const Reader *reader, const double *centres, const long *listed, long count,
                        double *labels) {
    Context *context = reader->seeder->plan->context;
    Points points =
        points_of(reader, standardised(reader, read_vectors(reader, listed, count), count), count);
    Lloyd lloyd = lloyd_create(context, &points, (int)reader->seeder->levels, false);
    lloyd_start(&lloyd, centres);
    lloyd_assign(&lloyd, context->threads);
    for (long i = 0; i < count; i++)
        labels[listed[i]] = lloyd.labels[i];
    release(context, &points, &lloyd);
}

Node *seed_given(Plan *plan, const Variable *variable) {
    Node *start =
        variable->initial ? ir_array(plan->graph, variable->axes, variable->initial) : variable->start;
    start = start && variable->role == ROLE_PARAM ? plan_expand(plan, start) : NULL;
    return start && !start->uses ? evaluate_node(plan->graph, start) : NULL;
}

void seeder_assign(Seeder *seeder, uint64_t seed, long problem, int start, double *labels) {
    Plan *plan = seeder->plan;
    Context *context = plan->context;
    Reader reader = {seeder, axes_minus(seeder->plates, plan_problems(plan)), .problem = problem};
    reader.positions = seeder->rows ? seeder->rows->axes : reader.positions;
    long size = axes_size(reader.positions);
    Node *given = start ? NULL : seed_given(plan, seeder->variable);
    given = at_rows(seeder, given ? ir_rename(plan->graph, given, seeder->variable->axes, seeder->plates)
                                  : ir_const(plan->graph, -1));
    const double *first = column_of(&reader, given, NO_AXES, 0);
    for (long i = 0; i < size; i++)
        labels[i] = first[offset_of(given->axes, reader.positions, i)];
    if (!ir_is(given, -1))
        return;

    find_sources(seeder);
    for (long s = 0; s < seeder->sources.count; s++)
        if (start % 2 || !seeder->sources.items[s].covariate) {
            PUSH(context, reader.sources, seeder->sources.items[s]);
            reader.features += axes_size(seeder->sources.items[s].own);
        }
    long *listed = NEW(context, long, size), count = list_observed(&reader, listed);
    const double *centres = count ? rough_centres(&reader, listed, count, seed, start) : NULL;
    long block = MAX(BLOCK_CELLS / MAX(reader.features, 1), kmeans_sample_size((int)seeder->levels));
    for (long n = 0; n < count; n += block)
        label_block(&reader, centres, listed + n, MIN(block, count - n), labels);
    context_release(context, listed);
}
