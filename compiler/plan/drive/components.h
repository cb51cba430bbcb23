/* A dimension that unknowns lie over and data do not counts components: clusters, states, factors. */
#ifndef TACIT_PLAN_DRIVE_COMPONENTS_H
#define TACIT_PLAN_DRIVE_COMPONENTS_H

#include "compiler/plan/start/coordinates.h"

typedef struct {
    const Dim *dim;
    LIST(const Block *) blocks; /* that lie over it */
    bool weighted;              /* they include probabilities of its levels */
} ComponentDim;

typedef LIST(ComponentDim) ComponentDims;

/* Those of responsibilities are left out, as they have moves of their own. */
ComponentDims components_find(Plan *plan);
/* How many of a block's axes run over a dimension, and the last of them. */
int axes_over(const Block *block, const Dim *dim, const Axis **last);
/* The position of a block's coordinate along one of its axes. */
static inline long level_of(const Block *block, const Axis *axis, long i) {
    return i / axes_stride(block->own, axis) % axis->extent;
}

bool is_weights(const Block *block, const Dim *dim);
/* Whether a block has one size for each component, such as an sd or an inverse length. */
bool is_scales(const ComponentDim *components, const Block *block);
/* The log of one scale against the smallest that counts among its kind, and the move that sets that. */
double scale_margin(const Block *block, const double *point, long k);
void scale_to_margin(const Block *block, double *point, long k, double margin);

#endif
