/* Kinds that put every cell in a bin, so that nothing is thinned: histograms, images and rasters. */
#include "runtime/figure/sketch.h"
#include "runtime/io/layout.h"

#include <math.h>

enum { FEWEST_BINS = 8, MOST_BINS = 80, MOST_PIXELS = 1000 };

static Range finite_range(const Layer *layer) {
    Range range = EMPTY_RANGE;
    for (Cursor cursor = {0}; layer_next(layer, ALL_AXES, &cursor);)
        range_include(&range, field_at(layer, &layer->value, &cursor));
    if (range.low > range.high)
        context_fail(layer->context, STATUS_INPUT, NOWHERE, "`%s` has no finite values to draw",
                     layer->item->value.name);
    return range;
}

void histogram_draw(Sketch *sketch, Plot *plot) {
    const Layer *layer = &plot->layer;
    Ruler x = sketch_ruler(layer, &layer->value);
    if (!plot->overlay)
        sketch_open(sketch, 1);
    Range range = finite_range(layer);
    long colours = plot->colour.slots ? sketch->colour_facet.labels.count + 1 : 1;
    double each = (double)layer_cells(layer, ALL_AXES) / (double)sketch->panel_count,
           span = range.high - range.low;
    long bins = MIN(MAX((long)(2.5 * cbrt(each)), FEWEST_BINS), MOST_BINS);
    double width = span > 0 ? span / (double)bins : 1;
    if (x.whole) {
        width = x.levels ? 1 : ceil(width);
        bins = (long)(span / width) + 1;
        range.low -= 0.5;
    }
    double *counts = NEW(sketch->context, double, sketch->panel_count *colours *bins);
    for (Cursor cursor = {0}; layer_next(layer, ALL_AXES, &cursor);) {
        long panel = sketch_panel(sketch, plot, &cursor);
        double place = (field_at(layer, &layer->value, &cursor) - range.low) / width;
        if (panel >= 0 && isfinite(place))
            counts[(panel * colours + sketch_colour(sketch, plot, &cursor)) * bins +
                   MIN((long)place, bins - 1)]++;
    }
    for (long bucket = 0; bucket < sketch->panel_count * colours; bucket++) {
        Mark mark = {.kind = MARK_BARS,
                     .size = width * (x.levels ? 0.8 : 0.94),
                     .opacity = colours > 1 || plot->overlay ? 0.55 : 0.85};
        for (long bin = 0; bin < bins; bin++)
            if (counts[bucket * bins + bin] > 0)
                PUSH(sketch->context, mark.spots,
                     (Spot){range.low + width * ((double)bin + 0.5), counts[bucket * bins + bin], 0, 0, NAN,
                            plot->colour.slots ? sketch->inks[bucket % colours] : plot->ink});
        if (mark.spots.count)
            sketch_mark(sketch, plot, bucket / colours, mark);
    }
    for (long i = 0; !plot->overlay && i < sketch->panel_count; i++) {
        sketch->panels[i]->x = x;
        sketch->panels[i]->y = (Ruler){.title = "count", .whole = true};
    }
}

/* An image's side counts the positions that are drawn, unless a field spaces them evenly. */
static Ruler image_side(const Layer *layer, int axis, const Field *field, Range *extent) {
    const ViewAxis *drawn = &layer->axes[axis];
    Cursor cursor = {0};
    double first = field_at(layer, field, &cursor);
    cursor.index[axis] = drawn->size - 1;
    double step = drawn->size > 1 ? (field_at(layer, field, &cursor) - first) / (double)(drawn->size - 1) : 1;
    bool even = step > 0 && isfinite(step) && !(field->levels && step != 1);
    for (cursor.index[axis] = 0; even && cursor.index[axis] < drawn->size; cursor.index[axis]++)
        even = fabs(field_at(layer, field, &cursor) - first - step * (double)cursor.index[axis]) < step / 4;
    if (even) {
        *extent = (Range){first - step / 2, first + step * ((double)drawn->size - 0.5)};
        return sketch_ruler(layer, field);
    }
    Field position = layer_position(layer, axis);
    if (field->numbers)
        return image_side(layer, axis, &position, extent);
    Dim *kept = COPY(layer->context, Dim, (&(Dim){.size = drawn->size}), 1);
    kept->labels = NEW(layer->context, const char *, drawn->size);
    for (long i = 0; i < drawn->size; i++)
        kept->labels[i] = layout_label(layer->context, position.levels, drawn->positions[i]);
    *extent = (Range){-0.5, (double)drawn->size - 0.5};
    return (Ruler){.title = position.title, .levels = kept};
}

/* A few bursts would leave the rest of a raster pale, so its scale ends where all but a two-hundredth of the
 * cells with counts lie. Returns whether any were cut. */
static bool cap_raster(double *cells, long count, double largest) {
    enum { STEPS = 1024, RARE = 200 };
    long tally[STEPS + 1] = {0}, filled = 0;
    for (long i = 0; i < count; i++)
        if (cells[i] > 0) {
            tally[MIN((long)ceil(cells[i] / largest * STEPS), STEPS)]++;
            filled++;
        }
    long step = STEPS, above = 0;
    for (; step > 1 && (above + tally[step]) * RARE < filled; step--)
        above += tally[step];
    for (long i = 0; above && i < count; i++)
        cells[i] = cells[i] > largest * (double)step / STEPS ? largest * (double)step / STEPS : cells[i];
    return above;
}

void image_draw(Sketch *sketch, Plot *plot) {
    const Layer *layer = &plot->layer;
    Range range = finite_range(layer);
    sketch_open(sketch, 1);
    long width = layer->axes[plot->along].size, height = layer->axes[plot->across].size;
    long most = (long)(MOST_PIXELS / sqrt((double)sketch->panel_count));
    Mark mark = {.kind = MARK_IMAGE, .rows = MIN(height, most), .columns = MIN(width, most)};
    Field rows = layer_position(layer, plot->across);
    Ruler x = image_side(layer, plot->along, &plot->x, &mark.x),
          y = image_side(layer, plot->across, &rows, &mark.y);
    y.reversed = true;
    long size = mark.rows * mark.columns;
    double *sums = NEW(sketch->context, double, sketch->panel_count *size);
    double *counts = NEW(sketch->context, double, sketch->panel_count *size);
    for (Cursor cursor = {0}; layer_next(layer, ALL_AXES, &cursor);) {
        long panel = sketch_panel(sketch, plot, &cursor);
        double number = field_at(layer, &layer->value, &cursor);
        if (panel < 0 || !isfinite(number))
            continue;
        long cell = panel * size + cursor.index[plot->across] * mark.rows / height * mark.columns +
                    cursor.index[plot->along] * mark.columns / width;
        sums[cell] += number;
        counts[cell]++;
    }
    for (long i = 0; i < sketch->panel_count * size; i++)
        sums[i] /= counts[i];
    for (long i = 0; i < sketch->panel_count; i++) {
        sketch->panels[i]->x = x;
        sketch->panels[i]->y = y;
        mark.cells = sums + i * size;
        sketch_mark(sketch, plot, i, mark);
    }
    bool signed_values = -range.low > range.high / 5 && range.high > -range.low / 5;
    sketch->chart->ramp = plot->kind == PLOT_RASTER ? RAMP_GREY
                          : signed_values           ? RAMP_DIVERGING
                                                    : RAMP_SEQUENTIAL;
    sketch->chart->shades.title = size < layer_cells(layer, plot_free_axes(plot))
                                      ? context_format(sketch->context, "mean of %s", layer->value.title)
                                      : layer->value.title;
    if (plot->kind == PLOT_RASTER && cap_raster(sums, sketch->panel_count * size, range.high))
        sketch->chart->shades.title =
            context_format(sketch->context, "%s (capped)", sketch->chart->shades.title);
}
