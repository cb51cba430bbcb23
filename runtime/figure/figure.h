/* From variables and a few choices to a chart. What is not chosen follows from the variable's shape. */
#ifndef TACIT_FIGURE_FIGURE_H
#define TACIT_FIGURE_FIGURE_H

#include "runtime/figure/catalog.h"
#include "runtime/figure/chart.h"

typedef LIST(const Plottable *) Plottables;

/* Any member may be left empty. docs/figures.md says what each means. */
typedef struct {
    const char *kind, *x, *y, *colour, *panels;
    const Plottable *x_item, *colour_item; /* in place of names, for variables from another file */
    const char *const *takes;
    bool *taken; /* set for each of the takes that applies to the variable */
    long take_count, components;
    bool mean;
    Plottables overlays;
    const char *caption; /* for each panel's title */
} FigureRequest;

/* Adds the panels of one variable to a chart. */
void figure_add(Chart *chart, const Plottable *item, const FigureRequest *request);

#endif
