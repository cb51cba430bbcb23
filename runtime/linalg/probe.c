#include "runtime/linalg/probe.h"

#include "runtime/linalg/large.h"

#include <math.h>
#include <string.h>

/* The cells that a group of queries may take, unless a single query needs more. */
enum { GROUP_CELLS = 1 << 21 };

struct Prober {
    const Pattern *pattern;
    long slots, capacity;
    int *reached; /* fronts, parents first */
    int reached_count;
    int beyond_count; /* the first few lie beyond the landmark, and only lend their places */
    int *end;         /* for each front, where its pivots end in a short vector; 0 if it is not reached */
    int *places;      /* of one front's unknowns in a short vector */
    double *vectors, *scratch;
};

Prober *probe_create(Context *context, const Pattern *pattern, long slots) {
    long longest = MIN(pattern->unknowns, slots * pattern->longest_path);
    long capacity = MAX(longest, MIN(longest * LARGE_COLUMNS, GROUP_CELLS));
    Prober prober = {pattern,
                     slots,
                     capacity,
                     .reached = NEW(context, int, MIN(longest, pattern->tree.count)),
                     .end = NEW(context, int, pattern->tree.count),
                     .places = NEW(context, int, pattern->cost.largest_front),
                     .vectors = NEW(context, double, capacity),
                     .scratch = NEW(context, double, engine_side_scratch(pattern))};
    return COPY(context, Prober, &prober, 1);
}

static int unknown_at(const Prober *prober, const Query *query, long slot) {
    double position = query->positions[slot * query->position_step];
    return position >= 0 && position < prober->pattern->unknowns ? (int)position : -1;
}

static int front_at(const Prober *prober, const Query *query, long slot) {
    int unknown = unknown_at(prober, query, slot);
    return unknown < 0 ? -1 : prober->pattern->tree.owner[unknown];
}

static int short_place(const Prober *prober, int unknown) {
    const Pattern *pattern = prober->pattern;
    int front = pattern->tree.owner[unknown];
    return prober->end[front] - pattern->tree.fronts[front].pivots + pattern->place[unknown];
}

static bool on_boundary(const Front *front, int unknown) {
    for (int i = 0; i < front->boundary; i++)
        if (front->unknowns[front->pivots + i] == unknown)
            return true;
    return false;
}

/* The first landmark that has each of the query's unknowns below it or on its boundary, or -1. Fronts are
 * in postorder, so any from the lowest up to a landmark above that one is below the landmark too. */
static int find_landmark(const Prober *prober, const Query *query) {
    const Pattern *pattern = prober->pattern;
    int lowest = -1;
    for (long slot = 0; slot < prober->slots && pattern->landmark; slot++) {
        int front = front_at(prober, query, slot);
        if (front >= 0 && (lowest < 0 || front < lowest))
            lowest = front;
    }
    int landmark = lowest < 0 ? -1 : pattern->landmark[lowest];
    for (long slot = 0; slot < prober->slots; slot++)
        while (landmark >= 0 && front_at(prober, query, slot) > landmark &&
               !on_boundary(&pattern->tree.fronts[landmark], unknown_at(prober, query, slot)))
            landmark = pattern->landmark[pattern->tree.fronts[landmark].parent];
    return landmark;
}

/* Lists the fronts that a query reaches, and returns the length of a vector over their pivots. A new path
 * ends below the earlier ones, so the list is built roots first and read backwards. */
static int reach(Prober *prober, const Query *query, int landmark) {
    const Front *fronts = prober->pattern->tree.fronts;
    int length = 0;
    prober->reached_count = 0;
    for (int i = 0; landmark >= 0 && i < fronts[landmark].boundary; i++) {
        int front = prober->pattern->tree.owner[fronts[landmark].unknowns[fronts[landmark].pivots + i]];
        if (!prober->end[front]) {
            prober->end[front] = length += fronts[front].pivots;
            prober->reached[prober->reached_count++] = front;
        }
    }
    prober->beyond_count = prober->reached_count;
    for (long slot = 0; slot < prober->slots; slot++) {
        int start = front_at(prober, query, slot), steps = 0;
        for (int front = start; front >= 0 && !prober->end[front]; front = fronts[front].parent, steps++)
            prober->end[front] = length += fronts[front].pivots;
        prober->reached_count += steps;
        for (int front = start, i = 1; i <= steps; front = fronts[front].parent, i++)
            prober->reached[prober->reached_count - i] = front;
    }
    return length;
}

static bool start_alike(const Prober *prober, const Query *a, const Query *b) {
    if (a->positions != b->positions)
        for (long slot = 0; slot < prober->slots; slot++)
            if (front_at(prober, a, slot) != front_at(prober, b, slot))
                return false;
    return true;
}

static void load_query(const Prober *prober, const Query *query, double *vector) {
    for (long slot = 0; slot < prober->slots; slot++) {
        int unknown = unknown_at(prober, query, slot);
        if (unknown >= 0)
            vector[short_place(prober, unknown)] += query->weights[slot * query->weight_step];
    }
}

/* q' inv(M) q is the sum of s y' y over the fronts, with y from the forward sweep. */
static void visit(Prober *prober, const Front *front, const double *factor, int length, long count,
                  const Query *queries) {
    const Class *class = &prober->pattern->classes[front->class];
    const int *places = prober->places;
    for (int i = 0; i < class_size(class); i++)
        prober->places[i] = short_place(prober, front->unknowns[i]);
    scalar_forward(class, factor, (Columns){prober->vectors, length, count, &places, 1}, prober->scratch);
    for (long k = 0; k < count; k++) {
        const double *solved = prober->vectors + k * length + places[0];
        double sum = 0;
        for (int i = 0; i < class->pivots; i++)
            sum += solved[i] * solved[i];
        *queries[k].result += class->sign * sum;
    }
}

/* What is left of q lies on the landmark's boundary, whose places `visit` has just listed. */
static double remainder_at(const Prober *prober, Surveyed system, int landmark, const double *vector) {
    const Front *front = &prober->pattern->tree.fronts[landmark];
    const double *inverse = system.survey + prober->pattern->landmark_start[landmark] * system.step;
    const int *places = prober->places + front->pivots;
    double sum = 0;
    for (long i = 0; i < front->boundary; i++)
        for (long j = 0; j < front->boundary; j++)
            sum += vector[places[i]] * inverse[(i * front->boundary + j) * system.step] * vector[places[j]];
    return sum;
}

/* Answers the first query and as many of the next as can go with it, and returns their number. */
static long run_group(Prober *prober, Surveyed system, long available, const Query *queries) {
    int landmark = find_landmark(prober, queries), length = reach(prober, queries, landmark);
    long count = 1;
    while (count < available && (count + 1) * length <= prober->capacity &&
           start_alike(prober, queries, queries + count) &&
           find_landmark(prober, queries + count) == landmark)
        count++;
    memset(prober->vectors, 0, count * length * sizeof(double));
    for (long k = 0; k < count; k++) {
        load_query(prober, &queries[k], prober->vectors + k * length);
        *queries[k].result = system.factor[0] * 0; /* NaN after a failure */
    }
    for (int i = prober->reached_count - 1; i >= prober->beyond_count; i--)
        visit(prober, &prober->pattern->tree.fronts[prober->reached[i]], system.factor, length, count,
              queries);
    for (long k = 0; k < count && landmark >= 0; k++)
        *queries[k].result += remainder_at(prober, system, landmark, prober->vectors + k * length);
    for (int i = 0; i < prober->reached_count; i++)
        prober->end[prober->reached[i]] = 0;

    return count;
}

void probe_run(Prober *prober, Surveyed system, long count, const Query *queries) {
    for (long done = 0; done < count;)
        done += run_group(prober, system, count - done, queries + done);
}

long probe_survey_size(const Pattern *pattern) { return pattern->landmark_cells; }

/* Row i of inv(M) on a boundary, up to the diagonal, from the probes of sums of two unknowns. Each is
 * scaled by a power of two to a size near 1, so that a large one does not drown a small one. */
static void survey_row(Prober *prober, Surveyed system, const Front *front, long i, double *inverse,
                       double *scales) {
    const int *boundary = front->unknowns + front->pivots;
    double positions[LANDMARK_BOUNDARY][2], weights[LANDMARK_BOUNDARY][2], sums[LANDMARK_BOUNDARY];
    Query queries[LANDMARK_BOUNDARY];
    long size = front->boundary, step = system.step;
    double *own = inverse + i * (size + 1) * step;
    probe_run(prober, system, 1, &(Query){(double[]){boundary[i], -1}, (double[]){1, 0}, 1, 1, own});
    scales[i] = isnormal(*own) ? ldexp(1, -ilogb(*own) / 2) : 1;
    for (long j = 0; j < i; j++) {
        memcpy(positions[j], (double[]){boundary[i], boundary[j]}, sizeof *positions);
        memcpy(weights[j], (double[]){scales[i], scales[j]}, sizeof *weights);
        queries[j] = (Query){positions[j], weights[j], 1, 1, &sums[j]};
    }
    if (i > 0)
        probe_run(prober, system, i, queries);
    for (long j = 0; j < i; j++) {
        double squares =
            scales[i] * *own * scales[i] + scales[j] * inverse[j * (size + 1) * step] * scales[j];
        inverse[(i * size + j) * step] = inverse[(j * size + i) * step] =
            (sums[j] - squares) / (2 * scales[i] * scales[j]);
    }
}

/* From the roots down, so that these probes too end at a landmark. */
void probe_survey(Prober *prober, Surveyed system) {
    const Pattern *pattern = prober->pattern;
    double scales[LANDMARK_BOUNDARY];
    for (int number = pattern->tree.count - 1; number >= 0; number--)
        if (pattern->landmark[number] == number)
            for (long i = 0; i < pattern->tree.fronts[number].boundary; i++)
                survey_row(prober, system, &pattern->tree.fronts[number], i,
                           system.survey + pattern->landmark_start[number] * system.step, scales);
}

double probe_flops(const Pattern *pattern) {
    double path = (double)pattern->longest_path;
    if (pattern->landmark_cells)
        path = MIN(path, 2.0 * LANDMARK_SPACING * pattern->most_pivots);
    return path * pattern->cost.largest_front;
}
