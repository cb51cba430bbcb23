/* Pairs of a variable's columns against each other: as dots, as paths or as densities. */
#include "runtime/figure/sketch.h"
#include "runtime/io/labels.h"
#include "runtime/io/layout.h"

#include <math.h>

enum { MOST_COLUMNS = 4, FEW_CENTRES = 64, FEWEST_BINS = 12, MOST_BINS = 120 };

typedef struct {
    long x, y; /* indices along the axis of columns */
} Pair;

typedef LIST(Pair) Pairs;

static long column_position(const Plot *plot, long index) {
    const long *positions = plot->layer.axes[plot->across].positions;
    return positions ? positions[index] : index;
}

static long find_column(const Plot *plot, const char *flag, const char *text) {
    Context *context = plot->layer.context;
    Dim dim = *plot->layer.item->value.dims[plot->across];
    dim.name = layer_position(&plot->layer, plot->across).title;
    double *marks = NEW(context, double, dim.size);
    choice_mark(context, &(Choice){flag, text, &dim, text}, marks);
    for (long i = 0; i < plot->layer.axes[plot->across].size; i++)
        if (marks[column_position(plot, i)] != 0)
            return i;
    context_fail(context, STATUS_USAGE, NOWHERE, "%s %s: --take leaves that column out", flag, text);
}

static Pairs choose_pairs(const Sketch *sketch, const Plot *plot) {
    const FigureRequest *request = sketch->request;
    const ViewAxis *axis = &plot->layer.axes[plot->across];
    long x = request->x ? find_column(plot, "--x", request->x) : -1,
         y = request->y ? find_column(plot, "--y", request->y) : -1;
    long count = x >= 0 || y >= 0 || axis->positions || request->components ? axis->size
                                                                            : MIN(axis->size, MOST_COLUMNS);
    if (count < axis->size && !plot->overlay)
        context_report(
            sketch->context, SEVERITY_NOTE, NOWHERE,
            "the first %ld of %ld columns are drawn; choose others with --take, or use --components", count,
            axis->size);
    Pairs pairs = {0};
    for (long i = 0; i < count && pairs.count <= 2L * MOST_PANELS; i++)
        for (long j = 0; j < count; j++)
            if (x < 0 && y < 0 ? i < j : (x < 0 ? i != y : i == x) && (y < 0 ? j != x : j == y))
                PUSH(sketch->context, pairs, (Pair){i, j});
    return pairs;
}

static Ruler column_ruler(const Sketch *sketch, const Plot *plot, long index) {
    const Plottable *item = plot->layer.item;
    const Dim *dim = item->value.dims[plot->across];
    const char *label = layout_label(sketch->context, dim, column_position(plot, index));
    return (Ruler){.title = dim->labels ? label
                            : dim->name
                                ? context_format(sketch->context, "%s, %s %s", item->title, dim->name, label)
                                : context_format(sketch->context, "%s %s", item->title, label)};
}

static double column_at(const Plot *plot, Cursor cursor, long column) {
    cursor.index[plot->across] = column;
    return field_at(&plot->layer, &plot->layer.value, &cursor);
}

static void add_path(Sketch *sketch, const Plot *plot, long panel, Spots *spots) {
    if (spots->count > 1)
        sketch_mark(sketch, plot, panel,
                    (Mark){.kind = MARK_LINE, .spots = *spots, .size = 0.9, .opacity = 0.9});
    *spots = (Spots){0};
}

/* A path ends with its series, at a gap, where its clock starts again, and where its colour changes level. */
static void add_spots(Sketch *sketch, const Plot *plot, Pair pair, long part) {
    const Layer *layer = &plot->layer;
    Spots *open = NEW(sketch->context, Spots, sketch->panel_count);
    bool joined = plot->kind == PLOT_PATH, clock = plot->x.title && field_rises(layer, &plot->x, plot->along);
    for (Cursor series = {0}; layer_next(layer, ~(AXIS(plot->along) | AXIS(plot->across)), &series);) {
        Cursor cursor = series;
        double last = -INFINITY;
        for (cursor.started = false; layer_next(layer, AXIS(plot->along), &cursor);) {
            long panel = sketch_panel(sketch, plot, &cursor);
            if (panel < 0)
                continue;
            Spots *spots = &open[panel];
            Spot spot = sketch_spot(sketch, plot, &cursor, column_at(plot, cursor, pair.x),
                                    column_at(plot, cursor, pair.y));
            double time = clock ? field_at(layer, &plot->x, &cursor) : 0;
            if (joined && spots->count &&
                (!isfinite(spot.x + spot.y) || time < last || spot.ink != spots->items[0].ink))
                add_path(sketch, plot, panel + part, spots);
            last = time;
            if (isfinite(spot.x + spot.y))
                PUSH(sketch->context, *spots, spot);
        }
        for (long panel = 0; joined && panel < sketch->panel_count; panel += sketch->parts)
            add_path(sketch, plot, panel + part, &open[panel]);
    }
    for (long panel = 0; !joined && panel < sketch->panel_count; panel += sketch->parts) {
        Mark mark = sketch_dots(open[panel], open[panel].count * (sketch->parts > 1 ? 2 : 1));
        mark.ringed = plot->overlay && open[panel].count <= FEW_CENTRES;
        mark.size = mark.ringed ? 2.6 : mark.size;
        if (mark.spots.count)
            sketch_mark(sketch, plot, panel + part, mark);
    }
}

typedef struct {
    Range range;
    long count;
} Bins;

/* Whole numbers get bins of a whole width, or the picture would be striped. */
static Bins column_bins(const Plot *plot, long column) {
    double wanted = fmin(
        fmax(round(sqrt((double)layer_cells(&plot->layer, ~AXIS(plot->across)))), FEWEST_BINS), MOST_BINS);
    Range range = EMPTY_RANGE;
    bool whole = true;
    for (Cursor cursor = {0}; layer_next(&plot->layer, ~AXIS(plot->across), &cursor);) {
        double number = column_at(plot, cursor, column);
        range_include(&range, number);
        whole &= !(number > floor(number));
    }
    double span = range.high - range.low;
    if (!(span > 0 && isfinite(span)))
        return (Bins){{range.low - 1, range.high + 1}, 1};
    double width = whole ? ceil(span / wanted) : span / wanted, count = floor(span / width) + 2;
    double low = range.low - (whole ? 0.5 : width / 2);
    return (Bins){{low, low + width * count}, (long)count};
}

/* -1 outside the bins. */
static long bin_of(Bins bins, double number) {
    double place = (number - bins.range.low) / (bins.range.high - bins.range.low);
    return place >= 0 && place < 1 ? (long)(place * (double)bins.count) : -1;
}

/* `bins` keeps each column's from one pair to the next. */
static void add_density(Sketch *sketch, const Plot *plot, Pair pair, long part, Bins *bins) {
    for (int i = 0; i < 2; i++) {
        long column = i ? pair.y : pair.x;
        bins[column] = bins[column].count ? bins[column] : column_bins(plot, column);
    }
    Bins x = bins[pair.x], y = bins[pair.y];
    long size = x.count * y.count;
    double *counts = NEW(sketch->context, double, sketch->panel_count / sketch->parts * size);
    for (Cursor cursor = {0}; layer_next(&plot->layer, ~AXIS(plot->across), &cursor);) {
        long panel = sketch_panel(sketch, plot, &cursor);
        long column = bin_of(x, column_at(plot, cursor, pair.x)),
             row = bin_of(y, column_at(plot, cursor, pair.y));
        if (panel >= 0 && column >= 0 && row >= 0)
            counts[panel / sketch->parts * size + row * x.count + column]++;
    }
    for (long panel = 0; panel < sketch->panel_count; panel += sketch->parts, counts += size) {
        for (long i = 0; i < size; i++)
            counts[i] = counts[i] > 0 ? log10(counts[i]) : NAN;
        sketch_mark(sketch, plot, panel + part,
                    (Mark){.kind = MARK_IMAGE,
                           .cells = counts,
                           .rows = y.count,
                           .columns = x.count,
                           .x = x.range,
                           .y = y.range});
    }
    sketch->chart->ramp = RAMP_DENSITY;
    sketch->chart->shades.title = "log₁₀ count";
}

void columns_draw(Sketch *sketch, Plot *plot) {
    Pairs pairs = choose_pairs(sketch, plot);
    if (!plot->overlay) {
        sketch_open(sketch, pairs.count);
        for (long i = 0; i < sketch->panel_count; i++) {
            sketch->panels[i]->x = column_ruler(sketch, plot, pairs.items[i % pairs.count].x);
            sketch->panels[i]->y = column_ruler(sketch, plot, pairs.items[i % pairs.count].y);
        }
    }
    if (pairs.count != sketch->parts)
        context_fail(sketch->context, STATUS_USAGE, NOWHERE,
                     "`%s` has other columns than the variable under it", plot->layer.item->value.name);
    if (plot->kind != PLOT_DENSITY)
        layer_thin(&plot->layer, plot_free_axes(plot) & ~AXIS(plot->across),
                   MIN(MOST_DOTS, 5L * MOST_DOTS / pairs.count) * plot->layer.axes[plot->across].size);
    Bins *bins = NEW(sketch->context, Bins, plot->layer.axes[plot->across].size);
    for (long part = 0; part < pairs.count; part++)
        if (plot->kind == PLOT_DENSITY)
            add_density(sketch, plot, pairs.items[part], part, bins);
        else
            add_spots(sketch, plot, pairs.items[part], part);
}
