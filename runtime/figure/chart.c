#include "runtime/figure/chart.h"

#include <math.h>
#include <string.h>

enum { STOPS = 9 };

/* Okabe and Ito's colours come first, since they stay apart under colour blindness. */
static const unsigned palette[PALETTE_SIZE] = {
    0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x6a3d9a, 0x8c564b, 0x999933, 0x666666,
    0xe7298a, 0x332288, 0x66c21e, 0x882255, 0x17becf, 0xfb9a99, 0x115533, 0xddcc44, 0xb2a0dd, 0xaa1111};

/* Viridis, and three of ColorBrewer's. */
static const unsigned ramps[][STOPS] = {
    [RAMP_SEQUENTIAL] = {0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c, 0x28ae80, 0x5ec962, 0xaddc30,
                         0xfde725},
    [RAMP_DIVERGING] = {0x2166ac, 0x4393c3, 0x92c5de, 0xd1e5f0, 0xf7f7f7, 0xfddbc7, 0xf4a582, 0xd6604d,
                        0xb2182b},
    [RAMP_DENSITY] = {0xdeebf7, 0xc6dbef, 0x9ecae1, 0x6baed6, 0x4292c6, 0x2171b5, 0x08519c, 0x08306b,
                      0x041836},
    [RAMP_GREY] = {0xffffff, 0xc8c8c8, 0x969696, 0x737373, 0x525252, 0x3a3a3a, 0x252525, 0x121212, 0x000000}};

void range_include(Range *range, double number) {
    if (!isfinite(number))
        return;
    range->low = MIN(range->low, number);
    range->high = MAX(range->high, number);
}

bool range_overlaps(Range range, Range other, double share) {
    return fmin(range.high, other.high) - fmax(range.low, other.low) >=
           share * (fmax(range.high, other.high) - fmin(range.low, other.low));
}

unsigned chart_palette(long index) { return palette[index % PALETTE_SIZE]; }

unsigned chart_shade(const Chart *chart, double shade) {
    Range range = chart->shades.range;
    double place = fmin(fmax((shade - range.low) / (range.high - range.low), 0), 1) * (STOPS - 1);
    int stop = MIN((int)place, STOPS - 2);
    const unsigned *pair = ramps[chart->ramp] + stop;
    unsigned ink = 0;
    for (int shift = 0; shift < 24; shift += 8) {
        double from = pair[0] >> shift & 255, to = pair[1] >> shift & 255;
        ink |= (unsigned)lrint(from + (to - from) * (place - stop)) << shift;
    }
    return ink;
}

unsigned chart_legend(Chart *chart, const char *label, MarkKind kind, unsigned ink) {
    for (long i = 0; i < chart->legend.count; i++)
        if (strcmp(chart->legend.items[i].label, label) == 0)
            return chart->legend.items[i].ink;
    ink = ink ? ink : chart_palette(chart->inks_used++);
    PUSH(chart->context, chart->legend, (LegendEntry){label, ink, kind});
    return ink;
}

static void range_join(Range *range, Range other) {
    range_include(range, other.low);
    range_include(range, other.high);
}

static void measure_mark(Chart *chart, Panel *panel, const Mark *mark) {
    for (long i = 0; i < mark->rows * mark->columns; i++)
        range_include(&chart->shades.range, mark->cells[i]);
    if (mark->kind == MARK_IMAGE) {
        range_join(&panel->x.range, mark->x);
        range_join(&panel->y.range, mark->y);
    }
    double half = mark->kind == MARK_BARS ? mark->size / 2 : 0;
    for (const Spot *spot = mark->spots.items; spot < mark->spots.items + mark->spots.count; spot++) {
        range_join(&panel->x.range, (Range){spot->x - half, spot->x + half});
        range_join(&panel->y.range, (Range){spot->y - spot->below, spot->y + spot->above});
        range_include(&chart->shades.range, spot->shade);
    }
    if (mark->kind == MARK_BARS)
        range_include(&panel->y.range, 0);
}

/* A range that ticks can divide: not empty, and not lost in rounding. */
static void widen(Range *range) {
    if (range->low > range->high)
        *range = (Range){0, 1};
    *range = (Range){fmin(fmax(range->low, -1e300), 1e300), fmax(fmin(range->high, 1e300), -1e300)};
    double size = fmax(fabs(range->low), fabs(range->high)), margin = size > 1e-290 ? size / 20 : 1;
    if (range->high - range->low <= 1e-11 * size || size <= 1e-290)
        *range = (Range){range->low - margin, range->high + margin};
}

static bool has_mark(const Panel *panel, MarkKind kind) {
    for (long i = 0; i < panel->marks.count; i++)
        if (panel->marks.items[i].kind == kind)
            return true;
    return false;
}

static void pad(Range *range, bool from_zero) {
    double margin = (range->high - range->low) * 0.04;
    range->low -= from_zero && range->low == 0 ? 0 : margin;
    range->high += margin;
}

static void share(Ruler *ruler, const Ruler *other) {
    if (strcmp(ruler->title, other->title) == 0)
        range_join(&ruler->range, other->range);
}

void chart_measure(Chart *chart) {
    Panel **panels = chart->panels.items;
    chart->shades.range = EMPTY_RANGE;
    for (long i = 0; i < chart->panels.count; i++) {
        panels[i]->x.range = panels[i]->y.range = EMPTY_RANGE;
        for (long j = 0; j < panels[i]->marks.count; j++)
            measure_mark(chart, panels[i], &panels[i]->marks.items[j]);
    }
    for (long i = 0; i < chart->panels.count; i++)
        for (long j = 0; j < chart->panels.count; j++) {
            share(&panels[i]->x, &panels[j]->x);
            share(&panels[i]->y, &panels[j]->y);
        }
    for (long i = 0; i < chart->panels.count; i++) {
        widen(&panels[i]->x.range);
        widen(&panels[i]->y.range);
        if (has_mark(panels[i], MARK_IMAGE))
            continue;
        Range *x = &panels[i]->x.range, tight = *x;
        pad(x, false);
        if (panels[i]->x.levels && has_mark(panels[i], MARK_BARS)) /* short of another level's tick */
            *x = (Range){tight.low - 0.3, tight.high + 0.3};
        pad(&panels[i]->y.range, has_mark(panels[i], MARK_BARS));
    }
    Range *shades = &chart->shades.range;
    if (chart->ramp == RAMP_DIVERGING)
        range_join(shades, (Range){-shades->high, -shades->low});
    widen(shades);
}
