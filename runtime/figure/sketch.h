/* The panels of one variable while they are filled: how cells are dealt to panels and colours. */
#ifndef TACIT_FIGURE_SKETCH_H
#define TACIT_FIGURE_SKETCH_H

#include "runtime/figure/figure.h"
#include "runtime/figure/layer.h"

enum { MOST_PANELS = 64, MOST_DOTS = 20000, MOST_VERTICES = 60000 };

typedef enum {
    PLOT_LINE,
    PLOT_POINTS,
    PLOT_BARS,
    PLOT_SCATTER,
    PLOT_PATH,
    PLOT_DENSITY,
    PLOT_HISTOGRAM,
    PLOT_IMAGE,
    PLOT_RASTER
} PlotKind;

/* The levels that a figure shows of a dimension; each has a slot. */
typedef struct {
    const char *title; /* NULL if the facet is not in use */
    const Dim *levels;
    LIST(const char *) labels;
} Facet;

/* A layer with its fields. */
typedef struct {
    Layer layer;
    PlotKind kind;
    int along;  /* the axis that a line runs along, or that holds the samples */
    int across; /* an image's rows, or the columns of a scatter; or -1 */
    Field x, colour, panels[2];
    unsigned ink; /* where there is no colour field */
    bool overlay;
} Plot;

typedef struct {
    Context *context;
    Chart *chart;
    const FigureRequest *request;
    Facet panel_facets[2], colour_facet;
    unsigned *inks; /* of the colour's slots */
    long parts;     /* panels for each combination of the facets: the pairs of a scatter */
    Panel **panels;
    long panel_count;
} Sketch;

/* Gives a slot to each level that the field takes, up to `most`. */
Facet facet_create(const Layer *layer, Field *field, long most);
/* The same facet in another layer, matched by label; no field if the layer does not have it. */
Field facet_find(const Facet *facet, const Layer *layer);

/* Adds the panels, whose rulers are left to fill in. */
void sketch_open(Sketch *sketch, long parts);
/* The first of the cell's panels, or -1. A plot that lacks a facet belongs to all of that facet's panels. */
long sketch_panel(const Sketch *sketch, const Plot *plot, const Cursor *cursor);
/* The slot of the cell's colour. One past the facet's own is grey, for a cell that has no level there. */
long sketch_colour(const Sketch *sketch, const Plot *plot, const Cursor *cursor);
/* Adds a mark to that panel, and to those that the plot does not tell from it. */
void sketch_mark(Sketch *sketch, const Plot *plot, long panel, Mark mark);
/* A spot with the cell's colour. */
Spot sketch_spot(const Sketch *sketch, const Plot *plot, const Cursor *cursor, double x, double y);
Mark sketch_dots(Spots spots, long crowd);
Ruler sketch_ruler(const Layer *layer, const Field *field);
/* The axes along which neither the panel nor a discrete colour is a position. */
unsigned plot_free_axes(const Plot *plot);

/* Each opens the panels, unless the plot is an overlay. */
void series_draw(Sketch *sketch, Plot *plot);
void columns_draw(Sketch *sketch, Plot *plot);
void histogram_draw(Sketch *sketch, Plot *plot);
void image_draw(Sketch *sketch, Plot *plot);

#endif
