/* Paints a panel's marks: as shapes, or as pixels where shapes would make a large file. */
#include "runtime/figure/canvas.h"

#include <math.h>
#include <stdint.h>

enum { MOST_SHAPES = 4000, SPOTS_PER_SHAPE = 8, LONGEST_STROKE = 512 };

typedef struct {
    cairo_t *cairo;
    const Chart *chart;
    const Panel *panel;
    Box box;
    /* Where the panel is painted as pixels: */
    cairo_surface_t *surface;
    uint32_t *pixels;
    int width, height;
} Painter;

static double across(const Painter *painter, double x) {
    return painter->box.left + painter->box.width * ruler_fraction(&painter->panel->x, x);
}

static double down(const Painter *painter, double y) {
    return painter->box.top + painter->box.height * (1 - ruler_fraction(&painter->panel->y, y));
}

static void line_to(const Painter *painter, double x, double y) {
    drawing.cairo_line_to(painter->cairo, across(painter, x), down(painter, y));
}

static unsigned ink_of(const Painter *painter, const Spot *spot) {
    return isnan(spot->shade) ? spot->ink : chart_shade(painter->chart, spot->shade);
}

static void dip(const Painter *painter, const Mark *mark, const Spot *spot) {
    canvas_ink(painter->cairo, ink_of(painter, spot), mark->opacity);
}

static void paint_band(const Painter *painter, const Mark *mark) {
    const Spot *spots = mark->spots.items;
    for (long i = 0; i < mark->spots.count; i++)
        line_to(painter, spots[i].x, spots[i].y + spots[i].above);
    for (long i = mark->spots.count - 1; i >= 0; i--)
        line_to(painter, spots[i].x, spots[i].y - spots[i].below);
    dip(painter, mark, spots);
    drawing.cairo_fill(painter->cairo);
}

/* A stroke that crosses itself often is slow, so a long one is made in parts. */
static void paint_line(const Painter *painter, const Mark *mark) {
    const Spot *spots = mark->spots.items;
    for (long i = 0; i < mark->spots.count; i++) {
        line_to(painter, spots[i].x, spots[i].y);
        bool last = i + 1 == mark->spots.count;
        bool turns = i && !isnan(spots[i].shade) && spots[i].shade != spots[i - 1].shade;
        if (!last && !turns && (i + 1) % LONGEST_STROKE)
            continue;
        dip(painter, mark, &spots[i]);
        drawing.cairo_stroke(painter->cairo);
        if (!last)
            line_to(painter, spots[i].x, spots[i].y);
    }
}

static void paint_spot(const Painter *painter, const Mark *mark, const Spot *spot) {
    cairo_t *cairo = painter->cairo;
    dip(painter, mark, spot);
    switch (mark->kind) {
    case MARK_BARS:
        for (int corner = 0; corner < 4; corner++)
            line_to(painter, spot->x + (corner < 2 ? -mark->size : mark->size) / 2, corner % 3 ? spot->y : 0);
        drawing.cairo_fill(cairo);
        return;
    case MARK_RULE:
        line_to(painter, painter->panel->x.range.low, spot->y);
        line_to(painter, painter->panel->x.range.high, spot->y);
        drawing.cairo_set_dash(cairo, (const double[]){4, 3}, 2, 0);
        drawing.cairo_stroke(cairo);
        drawing.cairo_set_dash(cairo, NULL, 0, 0);
        return;
    case MARK_ERRORS:
        line_to(painter, spot->x, spot->y - spot->below);
        line_to(painter, spot->x, spot->y + spot->above);
        drawing.cairo_stroke(cairo);
        return;
    default:
        drawing.cairo_arc(cairo, across(painter, spot->x), down(painter, spot->y), mark->size, 0, 2 * M_PI);
        (mark->ringed ? drawing.cairo_fill_preserve : drawing.cairo_fill)(cairo);
        if (!mark->ringed)
            return;
        canvas_ink(cairo, spot->ink == INK_DARK ? 0xffffff : INK_DARK, 1);
        drawing.cairo_set_line_width(cairo, 0.8);
        drawing.cairo_stroke(cairo);
    }
}

/* Two channels are mixed at once. `weight` is out of 256. */
static uint32_t blend(uint32_t under, uint32_t ink, uint32_t weight) {
    uint32_t outer = (under & 0xff00ff) * (256 - weight) + (ink & 0xff00ff) * weight + 0x800080;
    uint32_t green = (under & 0xff00) * (256 - weight) + (ink & 0xff00) * weight + 0x8000;
    return 0xff000000 | (outer >> 8 & 0xff00ff) | (green >> 8 & 0xff00);
}

/* A dot straight into the pixels, since cairo takes ten times as long over its outline. */
static void stamp_dot(const Painter *painter, const Mark *mark, const Spot *spot) {
    double scale = painter->width / painter->box.width, reach = mark->size * scale + 0.5;
    double x = across(painter, spot->x) * scale - 0.5,
           y = down(painter, spot->y) * painter->height / painter->box.height - 0.5;
    if (!(x > -reach && x < painter->width + reach && y > -reach && y < painter->height + reach))
        return;
    uint32_t ink = ink_of(painter, spot);
    for (long row = MAX((long)(y - reach), 0); row <= MIN((long)(y + reach), painter->height - 1); row++)
        for (long column = MAX((long)(x - reach), 0); column <= MIN((long)(x + reach), painter->width - 1);
             column++) {
            double dx = (double)column - x, dy = (double)row - y, cover = reach - sqrt(dx * dx + dy * dy);
            uint32_t *pixel = &painter->pixels[row * painter->width + column];
            if (cover > 0)
                *pixel = blend(*pixel, ink, (uint32_t)(256 * mark->opacity * MIN(cover, 1)));
        }
}

/* In a scattered order, or the colours of the last dots would hide all others. */
static void stamp_dots(const Painter *painter, const Mark *mark) {
    const long prime = 2654435761;
    drawing.cairo_surface_flush(painter->surface);
    for (long i = 0; i < mark->spots.count; i++)
        stamp_dot(painter, mark, &mark->spots.items[i * prime % mark->spots.count]);
    drawing.cairo_surface_mark_dirty(painter->surface);
}

static void paint_shapes(const Painter *painter) {
    drawing.cairo_set_line_join(painter->cairo, CAIRO_LINE_JOIN_BEVEL);
    for (MarkKind kind = MARK_BAND; kind <= MARK_DOTS; kind++)
        for (long i = 0; i < painter->panel->marks.count; i++) {
            const Mark *mark = &painter->panel->marks.items[i];
            if (mark->kind != kind || !mark->spots.count)
                continue;
            drawing.cairo_set_line_width(painter->cairo, mark->size);
            if (kind == MARK_BAND || kind == MARK_LINE)
                (kind == MARK_BAND ? paint_band : paint_line)(painter, mark);
            else if (kind == MARK_DOTS && painter->pixels && !mark->ringed)
                stamp_dots(painter, mark);
            else
                for (long j = 0; j < mark->spots.count; j++)
                    paint_spot(painter, mark, &mark->spots.items[j]);
        }
}

/* The image's cell under a pixel, or -1. */
static long cell_under(const Ruler *ruler, double fraction, Range extent, long count) {
    double number = ruler->range.low +
                    (ruler->reversed ? 1 - fraction : fraction) * (ruler->range.high - ruler->range.low);
    double place = (number - extent.low) / (extent.high - extent.low);
    return place >= 0 && place < 1 ? (long)(place * (double)count) : -1;
}

static void paint_image(const Painter *painter, const Mark *mark) {
    int width = painter->width, height = painter->height;
    for (int y = 0; y < height; y++) {
        long row = cell_under(&painter->panel->y, 1 - (y + 0.5) / height, mark->y, mark->rows), last = -1;
        uint32_t pixel = 0;
        for (int x = 0; row >= 0 && x < width; x++) {
            long column = cell_under(&painter->panel->x, (x + 0.5) / width, mark->x, mark->columns);
            double shade = column < 0 ? NAN : mark->cells[row * mark->columns + column];
            if (isnan(shade))
                continue;
            pixel = column == last ? pixel : 0xff000000 | chart_shade(painter->chart, shade);
            last = column;
            painter->pixels[(long)y * width + x] = pixel;
        }
    }
}

static void paint_pixels(const Painter *painter, double pixels_per_point) {
    Box box = painter->box;
    int width = (int)ceil(box.width * pixels_per_point), height = (int)ceil(box.height * pixels_per_point);
    cairo_surface_t *surface = drawing.cairo_image_surface_create(CAIRO_FORMAT_RGB24, width, height);
    Painter inner = {drawing.cairo_create(surface),
                     painter->chart,
                     painter->panel,
                     {0, 0, box.width, box.height},
                     surface,
                     (void *)drawing.cairo_image_surface_get_data(surface),
                     width,
                     height};
    canvas_ink(inner.cairo, 0xffffff, 1);
    drawing.cairo_paint(inner.cairo);
    for (long i = 0; inner.pixels && i < painter->panel->marks.count; i++)
        if (painter->panel->marks.items[i].kind == MARK_IMAGE)
            paint_image(&inner, &painter->panel->marks.items[i]);
    drawing.cairo_surface_mark_dirty(surface);
    drawing.cairo_scale(inner.cairo, width / box.width, height / box.height);
    paint_shapes(&inner);
    drawing.cairo_destroy(inner.cairo);
    drawing.cairo_translate(painter->cairo, box.left, box.top);
    drawing.cairo_scale(painter->cairo, box.width / width, box.height / height);
    drawing.cairo_set_source_surface(painter->cairo, surface, 0, 0);
    drawing.cairo_paint(painter->cairo);
    drawing.cairo_surface_destroy(surface);
}

static long count_shapes(const Panel *panel) {
    long shapes = 0;
    for (const Mark *mark = panel->marks.items; mark < panel->marks.items + panel->marks.count; mark++) {
        bool joined = (mark->kind == MARK_LINE || mark->kind == MARK_BAND) && mark->spots.count &&
                      isnan(mark->spots.items[0].shade);
        shapes += mark->kind == MARK_IMAGE ? MOST_SHAPES
                  : joined                 ? 1 + mark->spots.count / SPOTS_PER_SHAPE
                                           : mark->spots.count;
    }
    return shapes;
}

void marks_draw(Canvas *canvas, const Chart *chart, const Panel *panel, Box box) {
    Painter painter = {.cairo = canvas->cairo, .chart = chart, .panel = panel, .box = box};
    drawing.cairo_save(canvas->cairo);
    drawing.cairo_rectangle(canvas->cairo, box.left, box.top, box.width, box.height);
    drawing.cairo_clip(canvas->cairo);
    if (count_shapes(panel) * chart->panels.count >= MOST_SHAPES)
        paint_pixels(&painter, canvas->pixels_per_point);
    else
        paint_shapes(&painter);
    drawing.cairo_restore(canvas->cairo);
}
