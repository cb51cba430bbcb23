/* A figure as panels of marks in the data's coordinates. It knows nothing of models or of file formats. */
#ifndef TACIT_FIGURE_CHART_H
#define TACIT_FIGURE_CHART_H

#include "runtime/io/dataset.h"
#include "runtime/support/text.h"

/* In the order in which they are painted. */
typedef enum { MARK_IMAGE, MARK_BAND, MARK_BARS, MARK_RULE, MARK_LINE, MARK_ERRORS, MARK_DOTS } MarkKind;

enum { INK_DARK = 0x222222, INK_GREY = 0x777777, PALETTE_SIZE = 20 };
enum { POINTS_PER_INCH = 72, PRINT_RESOLUTION = 300 };

typedef struct {
    double x, y;
    double below, above; /* how far a band or an error bar reaches */
    double shade;        /* on the chart's ramp; NaN for the ink */
    unsigned ink;
} Spot;

typedef LIST(Spot) Spots;

typedef struct {
    double low, high;
} Range;

typedef LIST(double) Ticks;

#define EMPTY_RANGE ((Range){INFINITY, -INFINITY})

typedef struct {
    MarkKind kind;
    Spots spots;
    double size; /* a line's width or a dot's radius in points, or a bar's width along x */
    double opacity;
    bool ringed; /* dots that must stand out from others */
    /* An image's shades, row by row from y.low. NaN is blank. */
    const double *cells;
    long rows, columns;
    Range x, y;
} Mark;

/* Rulers that have the same title show the same range. */
typedef struct {
    const char *title;
    const Dim *levels; /* names the positions 0, 1, 2...; or NULL */
    bool whole;        /* ticks fall on whole numbers */
    bool reversed;
    bool dates; /* the numbers are days since 1970 */
    Range range;
} Ruler;

typedef struct {
    const char *title, *side; /* above it, and to its right; or NULL */
    Ruler x, y;
    LIST(Mark) marks;
} Panel;

typedef enum { RAMP_SEQUENTIAL, RAMP_DIVERGING, RAMP_DENSITY, RAMP_GREY } Ramp;

typedef struct {
    const char *label;
    unsigned ink;
    MarkKind kind;
} LegendEntry;

typedef struct {
    Context *context;
    const char *title;
    LIST(Panel *) panels;
    long columns;         /* 0 to choose */
    double width, height; /* in points; 0 to choose */
    double resolution;    /* pixels an inch; 0 for print */
    const char *legend_title;
    LIST(LegendEntry) legend;
    int inks_used;
    Ramp ramp;
    Ruler shades; /* of the colour bar, which is drawn if it has a title */
} Chart;

typedef enum { FORMAT_SVG, FORMAT_PDF, FORMAT_PNG } ChartFormat;

void range_include(Range *range, double number);
/* Whether they have that share of their joint span in common. */
bool range_overlaps(Range range, Range other, double share);
unsigned chart_palette(long index);
unsigned chart_shade(const Chart *chart, double shade);
/* The ink of that label, which is added to the legend if it is new. An `ink` of 0 takes the next one. */
unsigned chart_legend(Chart *chart, const char *label, MarkKind kind, unsigned ink);
/* Sets every range from the marks. */
void chart_measure(Chart *chart);
/* The bytes of the file. */
Text chart_render(Chart *chart, ChartFormat format);

#endif
