/* A variable against one of its axes: lines under their bands, points or bars with their errors. */
#include "runtime/figure/sketch.h"
#include "runtime/figure/thin.h"
#include "runtime/io/interval.h"

#include <math.h>
#include <stdlib.h>

enum { FEW_POINTS = 25, FEW_LINES = 20, FEWEST_STRETCHES = 16 };

typedef struct {
    long panel, slot;
    Spots spots;
    long thinned; /* the spots that have been, which come first */
} Piece;

typedef LIST(Piece) Pieces;

static int compare_spots(const void *first, const void *second) {
    const Spot *a = first, *b = second;
    return a->x != b->x ? (a->x > b->x) - (a->x < b->x) : (a->y > b->y) - (a->y < b->y);
}

static long colours_of(const Sketch *sketch) { return sketch->colour_facet.labels.count + 1; }

/* The cells of a line that are thinned together; 1 if there is room for all. */
static long stretch_of(const Plot *plot) {
    long cells = layer_cells(&plot->layer, ALL_AXES), length = plot->layer.axes[plot->along].size;
    long kept = plot->layer.item->value.sd ? BAND_EXTREMES : LINE_EXTREMES;
    if (plot->kind != PLOT_LINE || cells <= MOST_VERTICES)
        return 1;
    return MAX(MIN(1 + cells * kept / MOST_VERTICES, length / FEWEST_STRETCHES), 1);
}

/* A line that follows a clock is thinned as it grows, so that it is never held whole. */
static void extend_line(Context *context, Piece *piece, Spot spot, long stretch) {
    if (stretch > 1 && piece->spots.count - piece->thinned == stretch) {
        spots_thin(&piece->spots, piece->thinned, stretch, false);
        piece->thinned = piece->spots.count;
    }
    PUSH(context, piece->spots, spot);
}

static void end_line(Context *context, Piece *piece, long stretch) {
    Spots *spots = &piece->spots;
    qsort(spots->items, (size_t)spots->count, sizeof(Spot), compare_spots);
    if (stretch == 1)
        return;
    spots_thin(spots, piece->thinned, stretch, true);
    Spot *whole = spots->items;
    *spots = (Spots){COPY(context, Spot, whole, spots->count), spots->count, spots->count};
    context_release(context, whole);
}

/* The interval of a scale that is barely known would leave nothing else to see. */
static void add_interval(Spot *spot, const Value *value, long cell) {
    const double most_sds = 20;
    Interval interval = value_interval(value, cell);
    spot->below = MIN(spot->y - interval.low, most_sds * value->sd[cell]);
    spot->above = MIN(interval.high - spot->y, most_sds * value->sd[cell]);
}

/* A line ends with its series, at a gap that thinning does not hide, and where a clock starts again. Dots are
 * never parted. */
static Pieces gather(const Sketch *sketch, const Plot *plot) {
    Context *context = sketch->context;
    const Layer *layer = &plot->layer;
    bool joined = plot->kind == PLOT_LINE, clock = joined && field_rises(layer, &plot->x, plot->along);
    long colours = colours_of(sketch), first = 0, stretch = stretch_of(plot);
    long *open = NEW(context, long, sketch->panel_count *colours); /* the latest piece of each, from 1 */
    Pieces pieces = {0};
    for (Cursor series = {0}; layer_next(layer, ~AXIS(plot->along), &series);
         first = joined ? pieces.count : 0) {
        Cursor cursor = series;
        long gap = 0;
        for (cursor.started = false; layer_next(layer, AXIS(plot->along), &cursor);) {
            long panel = sketch_panel(sketch, plot, &cursor), slot = sketch_colour(sketch, plot, &cursor);
            if (panel < 0)
                continue;
            long *latest = &open[panel * colours + slot];
            Spot spot = sketch_spot(sketch, plot, &cursor, field_at(layer, &plot->x, &cursor),
                                    field_at(layer, &layer->value, &cursor));
            if (layer->item->value.sd)
                add_interval(&spot, &layer->item->value, field_offset(layer, &layer->value, &cursor));
            if (!isfinite(spot.x + spot.y + spot.below + spot.above)) {
                *latest = clock && ++gap >= stretch ? 0 : *latest;
                continue;
            }
            gap = 0;
            const Spots *before = *latest > first ? &pieces.items[*latest - 1].spots : NULL;
            if (!before || (clock && spot.x < before->items[before->count - 1].x)) {
                PUSH(context, pieces, (Piece){.panel = panel, .slot = slot});
                *latest = pieces.count;
            }
            extend_line(context, &pieces.items[*latest - 1], spot, clock ? stretch : 1);
        }
        for (long i = first; joined && i < pieces.count; i++)
            end_line(context, &pieces.items[i], stretch);
    }
    return pieces;
}

/* Of lines too many to draw, keeps every so many of each panel and colour, and those that hold a panel's
 * extremes. */
static void thin_crowd(const Sketch *sketch, Pieces *pieces) {
    struct Record {
        const Piece *holder;
        double reach;
    } *records = NEW(sketch->context, struct Record, sketch->panel_count * BAND_EXTREMES);
    long vertices = 0, kept = 0, *seen = NEW(sketch->context, long, sketch->panel_count *colours_of(sketch));
    for (const Piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
        vertices += piece->spots.count;
        for (long i = 0; i < piece->spots.count * BAND_EXTREMES; i++) {
            struct Record *record = &records[piece->panel * BAND_EXTREMES + i % BAND_EXTREMES];
            double reach = spot_reach(&piece->spots.items[i / BAND_EXTREMES], (int)(i % BAND_EXTREMES));
            if (!record->holder || reach > record->reach)
                *record = (struct Record){piece, reach};
        }
    }
    long step = MAX(vertices / MOST_VERTICES, 1);
    for (const Piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
        bool stays = seen[piece->panel * colours_of(sketch) + piece->slot]++ % step == 0;
        for (int k = 0; k < BAND_EXTREMES; k++)
            stays |= records[piece->panel * BAND_EXTREMES + k].holder == piece;
        if (stays)
            pieces->items[kept++] = *piece;
    }
    if (kept < pieces->count)
        context_report(
            sketch->context, SEVERITY_NOTE, NOWHERE,
            "%ld of the %ld lines are drawn, with the highest and the lowest; --take chooses others", kept,
            pieces->count);
    pieces->count = kept;
}

static void add_line(Sketch *sketch, const Plot *plot, const Piece *piece, long crowd) {
    Spots spots = piece->spots;
    bool many = crowd > FEW_LINES, uncertain = plot->layer.item->value.sd;
    double width = many || spots.count > 1000 ? 0.5 : plot->overlay || crowd > 5 ? 1 : 1.3;
    double opacity = sketch->request->mean && !plot->overlay ? 0.25
                     : many                                  ? fmax(3 / sqrt((double)crowd), 0.2)
                                                             : 1;
    if (uncertain && !many)
        sketch_mark(sketch, plot, piece->panel,
                    (Mark){.kind = MARK_BAND, .spots = spots, .opacity = plot->overlay ? 0.14 : 0.22});
    else
        for (long i = 0; i < spots.count; i++)
            spots.items[i].below = spots.items[i].above = 0;
    sketch_mark(sketch, plot, piece->panel,
                (Mark){.kind = MARK_LINE, .spots = spots, .size = width, .opacity = opacity});
    if (spots.count == 1 || (spots.count <= FEW_POINTS && crowd <= 6 && !uncertain))
        sketch_mark(sketch, plot, piece->panel, sketch_dots(spots, 100));
}

static double smallest_gap(const Plot *plot) {
    const Layer *layer = &plot->layer;
    double gap = INFINITY, last = NAN;
    for (Cursor cursor = {0}; !plot->x.levels && layer_next(layer, AXIS(plot->along), &cursor);) {
        double x = field_at(layer, &plot->x, &cursor);
        gap = x != last ? fmin(gap, fabs(x - last)) : gap;
        last = x;
    }
    return isfinite(gap) ? gap : 1;
}

static void add_separate(Sketch *sketch, const Plot *plot, const Piece *piece, long crowd) {
    Spots spots = piece->spots, errors = spots;
    Mark mark = sketch_dots(spots, crowd);
    mark.size *= crowd <= FEW_POINTS && sketch->panel_count == 1 ? 1.4 : 1;
    if (plot->kind == PLOT_BARS) {
        /* Bars that share a position stand side by side. */
        bool shared = plot->colour.slots && field_axes(&plot->layer, &plot->colour) != AXIS(plot->along);
        double count = shared ? (double)sketch->colour_facet.labels.count : 1,
               width = 0.8 * smallest_gap(plot) / count;
        errors.items = COPY(sketch->context, Spot, spots.items, spots.count);
        for (long i = 0; i < spots.count; i++) {
            spots.items[i].x += shared ? width * ((double)piece->slot - (count - 1) / 2) : 0;
            errors.items[i] =
                (Spot){spots.items[i].x, spots.items[i].y, spots.items[i].below, spots.items[i].above, NAN,
                       INK_DARK};
        }
        mark = (Mark){.kind = MARK_BARS, .spots = spots, .size = width, .opacity = 0.85};
    }
    sketch_mark(sketch, plot, piece->panel, mark);
    if (plot->layer.item->value.sd)
        sketch_mark(sketch, plot, piece->panel,
                    (Mark){.kind = MARK_ERRORS,
                           .spots = errors,
                           .size = crowd > 100 ? 0.4 : 0.9,
                           .opacity = crowd > 100 ? 0.4 : 1});
}

/* The mean at each position, of all the series in a panel that have one colour. */
static Pieces gather_means(const Sketch *sketch, const Plot *plot) {
    const Layer *layer = &plot->layer;
    long colours = colours_of(sketch), length = layer->axes[plot->along].size;
    Spot **sums = NEW(sketch->context, Spot *, sketch->panel_count * colours); /* `above` counts */
    for (Cursor cursor = {0}; layer_next(layer, ALL_AXES, &cursor);) {
        long panel = sketch_panel(sketch, plot, &cursor);
        double x = field_at(layer, &plot->x, &cursor), y = field_at(layer, &layer->value, &cursor);
        if (panel < 0 || !isfinite(x + y))
            continue;
        long bucket = panel * colours + sketch_colour(sketch, plot, &cursor);
        sums[bucket] = sums[bucket] ? sums[bucket] : NEW(sketch->context, Spot, length);
        Spot *sum = &sums[bucket][cursor.index[plot->along]];
        sum->x += x;
        sum->y += y;
        sum->above++;
    }
    Pieces means = {0};
    for (long bucket = 0; bucket < sketch->panel_count * colours; bucket++) {
        Piece mean = {.panel = bucket / colours};
        bool overlaid = plot->colour.slots && !plot->panels[0].title;
        for (long i = 0; sums[bucket] && i < length; i++) {
            const Spot *sum = &sums[bucket][i];
            if (sum->above > 0)
                PUSH(sketch->context, mean.spots,
                     (Spot){sum->x / sum->above, sum->y / sum->above, 0, 0, NAN,
                            overlaid ? sketch->inks[bucket % colours] : INK_DARK});
        }
        if (mean.spots.count) {
            end_line(sketch->context, &mean, length > MOST_DOTS ? 1 + length * LINE_EXTREMES / MOST_DOTS : 1);
            PUSH(sketch->context, means, mean);
        }
    }
    return means;
}

static void open_panels(Sketch *sketch, const Plot *plot) {
    sketch_open(sketch, 1);
    Ruler x = sketch_ruler(&plot->layer, &plot->x), y = sketch_ruler(&plot->layer, &plot->layer.value);
    for (long i = 0; i < sketch->panel_count; i++) {
        sketch->panels[i]->x = x;
        sketch->panels[i]->y = y;
    }
}

void series_draw(Sketch *sketch, Plot *plot) {
    Context *context = sketch->context;
    if (!plot->overlay)
        open_panels(sketch, plot);
    Pieces means = sketch->request->mean && !plot->overlay ? gather_means(sketch, plot) : (Pieces){0};
    if (plot->kind != PLOT_LINE)
        layer_thin(&plot->layer, plot_free_axes(plot) | AXIS(plot->along), MOST_DOTS);
    Pieces pieces = gather(sketch, plot);
    if (stretch_of(plot) > 1)
        context_report(context, SEVERITY_NOTE, NOWHERE,
                       "`%s` is thinned to the extremes of every %ld cells; --take draws a part in full",
                       plot->layer.item->value.name, stretch_of(plot));
    if (plot->kind == PLOT_LINE)
        thin_crowd(sketch, &pieces);
    if (!pieces.count && !plot->overlay)
        context_fail(context, STATUS_INPUT, NOWHERE, "`%s` has no finite values to draw",
                     plot->layer.item->value.name);
    long *crowds = NEW(context, long, sketch->panel_count);
    for (const Piece *piece = pieces.items; piece < pieces.items + pieces.count; piece++)
        crowds[piece->panel] += plot->kind == PLOT_LINE ? 1 : piece->spots.count;
    for (const Piece *piece = pieces.items; piece < pieces.items + pieces.count; piece++)
        (plot->kind == PLOT_LINE ? add_line : add_separate)(sketch, plot, piece, crowds[piece->panel]);
    for (const Piece *mean = means.items; mean < means.items + means.count; mean++)
        sketch_mark(sketch, plot, mean->panel,
                    (Mark){.kind = MARK_LINE, .spots = mean->spots, .size = 1.3, .opacity = 1});
    if (plot->layer.item->chance < 0) {
        Spot level = {NAN, plot->layer.item->chance,
                      0,   0,
                      NAN, chart_legend(sketch->chart, "chance", MARK_RULE, INK_GREY)};
        sketch_mark(sketch, plot, 0,
                    (Mark){.kind = MARK_RULE,
                           .spots = {COPY(context, Spot, &level, 1), 1, 1},
                           .size = 0.8,
                           .opacity = 1});
    }
}
