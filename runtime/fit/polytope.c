#include "runtime/fit/polytope.h"

#include "runtime/support/random.h"

#include <math.h>
#include <string.h>

enum { STEPS_FOR_EACH = 100, MOST_IDLE = 4, TRIES_FOR_A_VERTEX = 20 };
static const double FIRST_EDGE = 0.1, LEVEL = 1e-7; /* in coordinates; in nats */

typedef struct {
    double place[MOST_IN_POLYTOPE], value;
} Vertex;

typedef struct {
    Probe *probe;
    int count;
    const long *at;
    double *point;
    Vertex vertices[MOST_IN_POLYTOPE + 1]; /* the highest first */
} Polytope;

/* The vertex at `share` of the way from one place to another. */
static Vertex between(const Polytope *polytope, const double *from, const double *to, double share) {
    Vertex vertex = {0};
    for (int i = 0; i < polytope->count; i++)
        polytope->point[polytope->at[i]] = vertex.place[i] = from[i] + share * (to[i] - from[i]);
    vertex.value = probe_point(polytope->probe, polytope->point, NULL);
    return vertex;
}

static void sort_vertices(Polytope *polytope) {
    Vertex *vertices = polytope->vertices;
    for (int k = 1; k <= polytope->count; k++)
        for (int j = k; j && vertices[j].value > vertices[j - 1].value; j--) {
            Vertex higher = vertices[j];
            vertices[j] = vertices[j - 1];
            vertices[j - 1] = higher;
        }
}

static void step(Polytope *polytope) {
    int count = polytope->count;
    Vertex *vertices = polytope->vertices, *worst = &vertices[count];
    double middle[MOST_IN_POLYTOPE] = {0};
    for (int k = 0; k < count; k++)
        for (int i = 0; i < count; i++)
            middle[i] += vertices[k].place[i] / count;
    Vertex reflected = between(polytope, middle, worst->place, -1);
    if (reflected.value > vertices->value) {
        Vertex further = between(polytope, middle, worst->place, -2);
        *worst = further.value > reflected.value ? further : reflected;
        return;
    }
    Vertex next = reflected.value > vertices[count - 1].value
                      ? reflected
                      : between(polytope, middle, worst->place, reflected.value > worst->value ? -0.5 : 0.5);
    if (next.value > worst->value && next.value >= reflected.value) {
        *worst = next;
        return;
    }
    for (int k = 1; k <= count; k++)
        vertices[k] = between(polytope, vertices->place, vertices[k].place, 0.5);
}

/* From the best point, with the other vertices in random directions inside the support. */
static void search_once(Polytope *polytope, double edge, Random *random) {
    int count = polytope->count;
    Vertex *first = polytope->vertices;
    first->value = polytope->probe->highest;
    for (int i = 0; i < count; i++)
        first->place[i] = polytope->probe->best[polytope->at[i]];
    for (int k = 1; k <= count; k++) {
        first[k].value = -INFINITY;
        for (int tries = 0; tries < TRIES_FOR_A_VERTEX && first[k].value == -INFINITY; tries++) {
            for (int i = 0; i < count; i++)
                first[k].place[i] = first->place[i] + edge * random_normal(random);
            first[k] = between(polytope, first->place, first[k].place, 1);
        }
    }
    for (int turn = 0; turn < STEPS_FOR_EACH * count; turn++) {
        sort_vertices(polytope);
        if (first->value - first[count].value < LEVEL)
            return;
        step(polytope);
    }
}

/* A polytope flattens against an edge and stalls, so it is begun again until that no longer pays. */
void polytope_search(Probe *probe, int count, const long *at, double evaluations, double *spare) {
    Polytope polytope = {probe, count, at,
                         .point = memcpy(spare, probe->best, (size_t)probe->target->size * sizeof *spare)};
    Random random = {0};
    evaluations += (double)probe->evaluations;
    for (int idle = 0; idle < MOST_IDLE && (double)probe->evaluations < evaluations;) {
        double before = probe->highest;
        search_once(&polytope, idle % 2 ? FIRST_EDGE / 10 : FIRST_EDGE, &random);
        idle = probe->highest > before + 1e3 * LEVEL ? 0 : idle + 1;
    }
}
