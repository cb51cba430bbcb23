#include "compiler/simulate/recursion.h"

#include "compiler/plan/analysis/modes.h"
#include "compiler/plan/analysis/process.h"

#include <math.h>
#include <string.h>

enum { STEPS = 1024, LARGEST_STATE = 16 };

/* An entry of T, at STEPS distances. */
typedef struct {
    int row, column;
    Formula *formula;
} Link;

struct Recursion {
    int states;
    Formula *left[LARGEST_STATE];
    double right[LARGEST_STATE];
    LIST(Link) links;
    double *distances;
};

Recursion *recursion_create(Graph *graph, const Variable *function, Node *kernel, Inputs *inputs,
                            double points) {
    Modes modes = {0};
    if (function->process->input ||
        !modes_of(graph, kernel, process_call(graph, function, variable_node(graph, function->process->left)),
                  &modes))
        return NULL;
    Recursion *recursion = NEW(graph->context, Recursion, 1);
    Axis *step = axis_new(graph, "step", STEPS, NULL);
    Node *distance = inputs_add(graph, inputs, AXES(step), &recursion->distances);
    for (const Mode *mode = modes.items; mode < modes.items + modes.count; mode++) {
        int first = recursion->states, size = mode_states(mode);
        if ((recursion->states += size) > LARGEST_STATE)
            return NULL;
        for (int row = 0; row < size; row++) {
            recursion->left[first + row] = formula_create(graph, mode_left(mode, row), NO_AXES, inputs, 1);
            recursion->right[first + row] = mode_right(row);
            for (int column = 0; column < size; column++)
                if (mode_links(mode, row, column))
                    PUSH(graph->context, recursion->links,
                         (Link){first + row, first + column,
                                formula_create(graph, mode_transition(graph, mode, row, column, distance),
                                               AXES(step), inputs, points / STEPS)});
        }
    }
    return recursion;
}

typedef struct {
    int size;
    double left[LARGEST_STATE], variance;
    double mean[LARGEST_STATE], known[LARGEST_STATE * LARGEST_STATE]; /* f and S */
} State;

static void advance(const Recursion *recursion, const double *const *entries, long step, State *state) {
    int size = state->size;
    double mean[LARGEST_STATE] = {0}, half[LARGEST_STATE * LARGEST_STATE];
    memset(half, 0, (size_t)(size * size) * sizeof *half);
    for (long k = 0; k < recursion->links.count; k++) {
        Link link = recursion->links.items[k];
        mean[link.row] += entries[k][step] * state->mean[link.column];
        for (int j = 0; j < size; j++)
            half[link.row * size + j] += entries[k][step] * state->known[link.column * size + j];
    }
    memcpy(state->mean, mean, sizeof mean);
    memset(state->known, 0, (size_t)(size * size) * sizeof *half);
    for (long k = 0; k < recursion->links.count; k++) {
        Link link = recursion->links.items[k];
        for (int i = 0; i < size; i++)
            state->known[i * size + link.row] += entries[k][step] * half[i * size + link.column];
    }
}

/* Returns the value, which is not finite if d is not positive. */
static double emit(const Recursion *recursion, State *state, double normal) {
    int size = state->size;
    double gain[LARGEST_STATE], rest = state->variance, value = 0;
    for (int i = 0; i < size; i++) {
        double explained = 0;
        for (int j = 0; j < size; j++)
            explained += state->known[i * size + j] * state->left[j];
        gain[i] = recursion->right[i] - explained;
        rest -= state->left[i] * explained;
        value += state->left[i] * state->mean[i];
    }
    double sd = sqrt(rest);
    for (int i = 0; i < size; i++) {
        state->mean[i] += gain[i] / sd * normal;
        for (int j = 0; j < size; j++)
            state->known[i * size + j] += gain[i] * gain[j] / rest;
    }
    return value + sd * normal;
}

bool recursion_draw(const Recursion *recursion, long count, const double *times, const double *normals,
                    double jitter, double *values) {
    State state = {.size = recursion->states};
    for (int i = 0; i < state.size; i++) {
        state.left[i] = *formula_run(recursion->left[i]);
        state.variance += (1 + jitter) * state.left[i] * recursion->right[i];
    }
    const double *entries[LARGEST_STATE * LARGEST_STATE];
    for (long first = 0; first < count; first += STEPS) {
        long steps = MIN(STEPS, count - first);
        for (long i = first; i < first + steps; i++)
            recursion->distances[i - first] = i ? times[i] - times[i - 1] : 0;
        for (long k = 0; k < recursion->links.count; k++)
            entries[k] = formula_run(recursion->links.items[k].formula);
        for (long step = 0; step < steps; step++) {
            advance(recursion, entries, step, &state);
            if (!isfinite(values[first + step] = emit(recursion, &state, normals[first + step])))
                return false;
        }
    }
    return true;
}
