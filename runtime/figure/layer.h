/* One variable on its way into a figure, and the others that are lined up with its cells. */
#ifndef TACIT_FIGURE_LAYER_H
#define TACIT_FIGURE_LAYER_H

#include "runtime/figure/catalog.h"

/* A number for each cell of a layer: a variable's, or the cell's position along one axis. */
typedef struct {
    const char *title;     /* NULL if there is no such field */
    const double *numbers; /* NULL for the position */
    long stride[MAX_RANK];
    const Dim *levels; /* if the numbers are positions in a dimension */
    bool dates;
    const long *slots; /* the panel or colour of each level, or -1; NULL until it is given some */
} Field;

typedef struct {
    Context *context;
    const Plottable *item;
    int rank;
    ViewAxis axes[MAX_RANK]; /* the positions that are drawn */
    Field value;
} Layer;

/* Visits the cells over a set of axes, the last fastest; the others stay at their first position. */
typedef struct {
    long index[MAX_RANK]; /* among the positions that are drawn */
    bool started;
} Cursor;

/* Sets of axes. That of axis -1 is empty. */
#define AXIS(axis) (1U << ((axis) + 1) >> 1)
#define ALL_AXES (~0U)

Layer layer_create(const Plottable *item);
long layer_cells(const Layer *layer, unsigned axes);
bool layer_next(const Layer *layer, unsigned axes, Cursor *cursor);
/* The longest of those axes, or -1. */
int layer_longest(const Layer *layer, unsigned axes);
/* The axis with that dimension's name or, failing that, of that number; or -1. */
int layer_find_axis(const Layer *layer, const char *name);
/* Keeps evenly spaced positions of the longest of `axes`, and those of the extremes, until at most `most`
 * cells are left. Says so. */
void layer_thin(Layer *layer, unsigned axes, long most);
/* Applies DIM=PART to an axis, or through a factor over one. False if the layer has neither. */
bool layer_take(Layer *layer, const char *text);

Field layer_position(const Layer *layer, int axis);
/* No field unless each of the variable's axes is one of the layer's. */
Field layer_align(const Layer *layer, const Plottable *item);
/* Each cell's position in a dimension of that name: along an axis, or by a factor. */
Field layer_locate(const Layer *layer, const char *name);
/* The grid, time or input that goes with an axis. */
Field layer_companion(const Layer *layer, int axis);

unsigned field_axes(const Layer *layer, const Field *field);
/* Whether nearly every step along the axis is upward, as with the times of trials laid end to end. */
bool field_rises(const Layer *layer, const Field *field, int axis);

static inline long field_offset(const Layer *layer, const Field *field, const Cursor *cursor) {
    long offset = 0;
    for (int axis = 0; axis < layer->rank; axis++) {
        const long *positions = layer->axes[axis].positions;
        offset += field->stride[axis] * (positions ? positions[cursor->index[axis]] : cursor->index[axis]);
    }
    return offset;
}

static inline double field_at(const Layer *layer, const Field *field, const Cursor *cursor) {
    long offset = field_offset(layer, field, cursor);
    return field->numbers ? field->numbers[offset] : (double)offset;
}

/* 0 for a field without slots, and -1 for a cell that has none. */
static inline long field_slot(const Layer *layer, const Field *field, const Cursor *cursor) {
    double level = field->slots ? field_at(layer, field, cursor) : 0;
    return !field->slots ? 0 : level >= 0 ? field->slots[(long)level] : -1;
}

#endif
