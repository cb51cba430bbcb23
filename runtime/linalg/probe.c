#include "runtime/linalg/probe.h"

#include "runtime/linalg/large.h"

#include <string.h>

/* The cells that a group of queries may take, unless a single query needs more. */
enum { GROUP_CELLS = 1 << 21 };

struct Prober {
    const Pattern *pattern;
    long slots, capacity;
    int *reached; /* fronts, parents first */
    int reached_count;
    int *end;    /* for each front, where its pivots end in a short vector; 0 if it is not reached */
    int *places; /* of one front's unknowns in a short vector */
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

/* Lists the fronts that a query reaches, and returns the length of a vector over their pivots. A new path
 * ends below the earlier ones, so the list is built roots first and read backwards. */
static int reach(Prober *prober, const Query *query) {
    const Front *fronts = prober->pattern->tree.fronts;
    int length = 0;
    prober->reached_count = 0;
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

/* Answers the first query and as many of the next as can go with it, and returns their number. */
static long run_group(Prober *prober, const double *factor, long available, const Query *queries) {
    int length = reach(prober, queries);
    long count = 1;
    while (count < available && (count + 1) * length <= prober->capacity &&
           start_alike(prober, queries, queries + count))
        count++;
    memset(prober->vectors, 0, count * length * sizeof(double));
    for (long k = 0; k < count; k++) {
        load_query(prober, &queries[k], prober->vectors + k * length);
        *queries[k].result = 0;
    }
    for (int i = prober->reached_count - 1; i >= 0; i--)
        visit(prober, &prober->pattern->tree.fronts[prober->reached[i]], factor, length, count, queries);
    for (int i = 0; i < prober->reached_count; i++)
        prober->end[prober->reached[i]] = 0;
    for (long k = 0; k < count; k++)
        *queries[k].result += factor[0] * 0; /* NaN after a failure */
    return count;
}

void probe_run(Prober *prober, const double *factor, long count, const Query *queries) {
    for (long done = 0; done < count;)
        done += run_group(prober, factor, count - done, queries + done);
}

double probe_flops(const Pattern *pattern) {
    return (double)pattern->longest_path * pattern->cost.largest_front;
}
