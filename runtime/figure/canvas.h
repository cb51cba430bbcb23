/* A page to draw on: PLplot for axes, Pango for text and cairo for the rest, all loaded when first needed.
 *
 * Coordinates are points from the top left. Users' text never passes through PLplot's escapes or Pango's
 * markup, and in SVG it is written as text elements. */
#ifndef TACIT_FIGURE_CANVAS_H
#define TACIT_FIGURE_CANVAS_H

#include "runtime/figure/chart.h"
#include "runtime/support/library.h"

#include <cairo-pdf.h>
#include <cairo-svg.h>
#include <pango/pangocairo.h>

// clang-format off
#define CAIRO_SYMBOLS(X) \
    X(cairo_arc) X(cairo_clip) X(cairo_create) X(cairo_destroy) X(cairo_fill) \
    X(cairo_fill_preserve) X(cairo_font_options_create) X(cairo_font_options_destroy) \
    X(cairo_font_options_set_antialias) X(cairo_font_options_set_hint_metrics) \
    X(cairo_font_options_set_hint_style) X(cairo_image_surface_create) X(cairo_image_surface_get_data) \
    X(cairo_line_to) X(cairo_move_to) X(cairo_new_path) X(cairo_paint) X(cairo_pdf_surface_create_for_stream) \
    X(cairo_rectangle) X(cairo_restore) X(cairo_rotate) X(cairo_save) X(cairo_scale) X(cairo_set_dash) \
    X(cairo_set_line_join) X(cairo_set_line_width) X(cairo_set_source_rgba) X(cairo_set_source_surface) \
    X(cairo_stroke) X(cairo_surface_destroy) X(cairo_surface_finish) X(cairo_surface_flush) \
    X(cairo_surface_mark_dirty) \
    X(cairo_surface_set_device_scale) X(cairo_surface_status) X(cairo_surface_write_to_png_stream) \
    X(cairo_svg_surface_create_for_stream) X(cairo_svg_surface_set_document_unit) X(cairo_translate) \
    X(g_free) X(g_object_unref) X(g_utf8_make_valid) \
    X(pango_cairo_context_set_font_options) X(pango_cairo_create_layout) \
    X(pango_cairo_show_layout) X(pango_context_set_round_glyph_positions) X(pango_font_description_free) \
    X(pango_font_description_from_string) X(pango_font_description_set_absolute_size) \
    X(pango_layout_get_baseline) X(pango_layout_get_context) X(pango_layout_get_size) \
    X(pango_layout_set_font_description) X(pango_layout_set_text)
// clang-format on

extern struct CairoLibrary {
    CAIRO_SYMBOLS(LIBRARY_POINTER)
} drawing;

typedef struct {
    double left, top, width, height;
} Box;

typedef struct {
    Context *context;
    ChartFormat format;
    double width, height, pixels_per_point;
    cairo_surface_t *surface;
    cairo_t *cairo, *axes; /* PLplot has one of its own */
    PangoLayout *layout;
    Text bytes, words; /* the file, and the text elements of an SVG */
    bool plotting, starved;
    int stream; /* PLplot's */
} Canvas;

/* Calls `draw` on a new page, and returns the file. `blank` gives the context, format and sizes. Pages are
 * drawn one at a time in a process. */
Text canvas_draw(Canvas blank, void (*draw)(Canvas *, void *), void *argument);
void canvas_ink(cairo_t *cairo, unsigned ink, double opacity);
double canvas_text_width(Canvas *canvas, const char *text, double size);
/* `text` made printable, and cut short with an ellipsis if it is wider than `room`. */
const char *canvas_fit_text(Canvas *canvas, const char *text, double size, double room);
/* Centred on `y`, or on `x` if it is upright. `anchor` is 0 at the text's start, 0.5 or 1. */
void canvas_text(Canvas *canvas, const char *text, double size, double x, double y, double anchor,
                 bool upright);
/* Returns the ticks of one side of a box: 'b', 'l' or 'r'. A `step` of 0 is PLplot's choice. The side is
 * drawn only if `visible` is set. */
Ticks canvas_axis(Canvas *canvas, Box box, char side, const Ruler *ruler, double step, bool visible);
/* Draws the side with the given ticks. */
void canvas_ticks(Canvas *canvas, Box box, char side, const Ruler *ruler, Ticks ticks);

/* Where a number lies along a ruler, from 0 to 1. */
static inline double ruler_fraction(const Ruler *ruler, double number) {
    double fraction = (number - ruler->range.low) / (ruler->range.high - ruler->range.low);
    return ruler->reversed ? 1 - fraction : fraction;
}

void marks_draw(Canvas *canvas, const Chart *chart, const Panel *panel, Box box);

#endif
