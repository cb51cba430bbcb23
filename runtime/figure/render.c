/* Lays a chart out on a page: the grid of panels, their labels, the legend and the colour bar. */
#include "runtime/figure/calendar.h"
#include "runtime/figure/canvas.h"
#include "runtime/io/layout.h"

#include <math.h>
#include <string.h>

/* In points. */
enum {
    TICK_TEXT = 7,
    LABEL_TEXT = 8,
    TITLE_TEXT = 10,
    EDGE = 5,
    GAP = 9,
    TICK = 5,
    LINE = 12,
    WIDEST_LABEL = 80
};
enum {
    LEGEND_ROW = 11,
    LEGEND_KEY = 16,
    BAR_WIDTH = 8,
    BAR_CELLS = 128,
    SMALLEST_PANEL = 12,
    MOST_NAMED = 60
};

typedef struct {
    Canvas *canvas;
    Chart *chart;
    long rows, columns;
    double left, bottom; /* room for the ticks' labels and a title, beside and below a panel */
    bool upright;        /* the labels along x are turned */
} Grid;

typedef struct {
    Ticks ticks;
    const char **labels;
    double widest;
} Labels;

static const char *spell_tick(Context *context, Ticks ticks, long index) {
    double step = ticks.count > 1 ? fabs(ticks.items[1] - ticks.items[0]) : 1, number = ticks.items[index];
    double largest = fmax(fabs(ticks.items[0]), fabs(ticks.items[ticks.count - 1]));
    if (fabs(number) < step * 1e-6)
        return "0";
    int decimals = -(int)floor(log10(step) + 1e-6);
    const char *sign = number < 0 ? "−" : "";
    if (decimals > 5 || (largest >= 1e6 && decimals < -4))
        return context_format(context, "%s%.12g", sign, fabs(number));
    return context_format(context, "%s%.*f", sign, MAX(decimals, 0), fabs(number));
}

/* Every level has a tick if there is room for its name. */
static double step_of(const Ruler *ruler, double length) {
    double span = ruler->range.high - ruler->range.low;
    if (ruler->levels && ruler->levels->labels && span <= MOST_NAMED)
        return ceil(span * LABEL_TEXT / length);
    return (ruler->whole || ruler->levels) && span < 12 ? ceil(span * LINE / length) : 0;
}

static Labels place_axis(Canvas *canvas, Box box, char side, const Ruler *ruler, bool visible) {
    Context *context = canvas->context;
    double length = side == 'b' ? box.width : box.height;
    Calendar calendar = ruler->dates ? calendar_divide(context, ruler->range, length / TICK_TEXT, side == 'b')
                                     : (Calendar){0};
    Labels labels = {.ticks = calendar.ticks};
    if (!calendar.ticks.count)
        labels.ticks = canvas_axis(canvas, box, side, ruler, step_of(ruler, length), visible);
    else if (visible)
        canvas_ticks(canvas, box, side, ruler, calendar.ticks);
    labels.labels = NEW(context, const char *, labels.ticks.count);
    for (long i = 0; i < labels.ticks.count; i++) {
        double level = round(labels.ticks.items[i]);
        const char *text = calendar.ticks.count ? calendar.labels[i]
                           : !ruler->levels     ? spell_tick(context, labels.ticks, i)
                           : level >= 0 && level < (double)ruler->levels->size
                               ? layout_label(context, ruler->levels, (long)level)
                               : "";
        labels.labels[i] = canvas_fit_text(canvas, text, TICK_TEXT, WIDEST_LABEL);
        labels.widest = fmax(labels.widest, canvas_text_width(canvas, labels.labels[i], TICK_TEXT));
    }
    return labels;
}

static double spacing_of(const Labels *labels, const Ruler *ruler, double length) {
    const double *ticks = labels->ticks.items;
    return labels->ticks.count < 2
               ? length
               : length * fabs(ruler_fraction(ruler, ticks[1]) - ruler_fraction(ruler, ticks[0]));
}

/* Labels that would touch are thinned, keeping zero's. */
static void draw_axis(const Grid *grid, Box box, char side, const Ruler *ruler, bool labelled) {
    Labels labels = place_axis(grid->canvas, box, side, ruler, true);
    bool along = side == 'b', upright = along && grid->upright && ruler->levels;
    double need = along && !upright ? labels.widest + 4 : TICK_TEXT;
    long every = (long)ceil(need / spacing_of(&labels, ruler, along ? box.width : box.height)), zero = 0;
    for (long i = 0; i < labels.ticks.count; i++)
        zero = strcmp(labels.labels[i], "0") == 0 ? i : zero;
    for (long i = zero % every; labelled && i < labels.ticks.count; i += every) {
        double fraction = ruler_fraction(ruler, labels.ticks.items[i]);
        if (along)
            canvas_text(grid->canvas, labels.labels[i], TICK_TEXT, box.left + fraction * box.width,
                        box.top + box.height + TICK + (upright ? 0 : 4), upright ? 1 : 0.5, upright);
        else
            canvas_text(grid->canvas, labels.labels[i], TICK_TEXT,
                        side == 'l' ? box.left - TICK : box.left + box.width + TICK,
                        box.top + (1 - fraction) * box.height, side == 'l', false);
    }
}

static void draw_title(Canvas *canvas, const char *title, double x, double y, double room, bool upright) {
    if (title && *title)
        canvas_text(canvas, canvas_fit_text(canvas, title, LABEL_TEXT, room), LABEL_TEXT, x, y, 0.5, upright);
}

static bool same_ruler(const Ruler *ruler, const Ruler *other) {
    return strcmp(ruler->title, other->title) == 0 && ruler->range.low == other->range.low &&
           ruler->range.high == other->range.high;
}

/* A panel leaves its labels to the one on its left, or below it, if that has the same. */
static bool labels_y(const Grid *grid, long index) {
    Panel **panels = grid->chart->panels.items;
    return index % grid->columns == 0 || !same_ruler(&panels[index]->y, &panels[index - 1]->y);
}

static bool labels_x(const Grid *grid, long index) {
    Panel **panels = grid->chart->panels.items;
    long below = index + grid->columns;
    return below >= grid->chart->panels.count || !same_ruler(&panels[index]->x, &panels[below]->x);
}

static void draw_panel(const Grid *grid, long index, Box box) {
    const Panel *panel = grid->chart->panels.items[index];
    Canvas *canvas = grid->canvas;
    double middle = box.left + box.width / 2;
    marks_draw(canvas, grid->chart, panel, box);
    draw_axis(grid, box, 'b', &panel->x, labels_x(grid, index));
    draw_axis(grid, box, 'l', &panel->y, labels_y(grid, index));
    draw_title(canvas, panel->title, middle, box.top - LINE / 2.0, box.width + GAP / 2.0, false);
    draw_title(canvas, panel->side, box.left + box.width + LINE / 2.0 + 2, box.top + box.height / 2,
               box.height + GAP / 2.0, true);
    if (labels_x(grid, index))
        draw_title(canvas, panel->x.title, middle, box.top + box.height + grid->bottom - 4, box.width + GAP,
                   false);
    if (labels_y(grid, index))
        draw_title(canvas, panel->y.title, box.left - grid->left + 4, box.top + box.height / 2,
                   box.height + 2 * GAP, true);
}

static void measure_labels(Grid *grid) {
    Canvas *canvas = grid->canvas;
    Box box = {0, 0, 0.75 * canvas->width / (double)grid->columns,
               0.75 * canvas->height / (double)grid->rows};
    double widest = 0, tallest = TICK_TEXT;
    for (long i = 0; i < grid->chart->panels.count; i++) {
        const Panel *panel = grid->chart->panels.items[i];
        if (labels_y(grid, i))
            widest = fmax(widest, place_axis(canvas, box, 'l', &panel->y, false).widest);
        if (!panel->x.levels || !panel->x.levels->labels)
            continue;
        Labels labels = place_axis(canvas, box, 'b', &panel->x, false);
        if (labels.widest + 4 > spacing_of(&labels, &panel->x, box.width) && labels.widest > LINE) {
            grid->upright = true;
            tallest = fmax(tallest, labels.widest);
        }
    }
    grid->left = TICK + widest + LINE + 1;
    grid->bottom = TICK + tallest + LINE + 1;
}

static void draw_key(const Grid *grid, const LegendEntry *entry, double x, double y) {
    Spot spots[] = {{0.1, 0.5, 0, 0, NAN, entry->ink}, {0.9, 0.5, 0, 0, NAN, entry->ink}};
    Mark mark = {.kind = entry->kind, .spots = {spots, 2, 2}, .size = 1.4, .opacity = 1};
    if (entry->kind != MARK_LINE) {
        spots[0].x = 0.5;
        spots[0].y = entry->kind == MARK_BARS ? 0.9 : 0.5;
        mark.spots.count = 1;
        mark.size = entry->kind == MARK_BARS ? 0.7 : entry->kind == MARK_DOTS ? 2.2 : 0.8;
    }
    Panel panel = {.x.range = {0, 1}, .y.range = {0, 1}, .marks = {&mark, 1, 1}};
    marks_draw(grid->canvas, grid->chart, &panel, (Box){x, y - 4, LEGEND_KEY - 3, 8});
}

/* These two draw against the right edge of `area`, and return the width that they took. */
static double draw_legend(const Grid *grid, Box area) {
    const Chart *chart = grid->chart;
    Canvas *canvas = grid->canvas;
    if (!chart->legend.count)
        return 0;
    const char *title =
        chart->legend_title ? canvas_fit_text(canvas, chart->legend_title, LABEL_TEXT, WIDEST_LABEL) : NULL;
    const char **labels = NEW(canvas->context, const char *, chart->legend.count);
    double width = 0;
    for (long i = 0; i < chart->legend.count; i++) {
        labels[i] = canvas_fit_text(canvas, chart->legend.items[i].label, TICK_TEXT, 1.5 * WIDEST_LABEL);
        width = fmax(width, LEGEND_KEY + canvas_text_width(canvas, labels[i], TICK_TEXT) + 3);
    }
    long rows = MAX((long)(area.height / LEGEND_ROW) - 1, 1),
         columns = (chart->legend.count + rows - 1) / rows;
    double whole = fmax(width * (double)columns, title ? canvas_text_width(canvas, title, LABEL_TEXT) : 0);
    double left = area.left + area.width - whole, top = area.top + LEGEND_ROW / 2.0;
    if (title)
        canvas_text(canvas, title, LABEL_TEXT, left, top, 0, false);
    for (long i = 0; i < chart->legend.count; i++) {
        long column = i / rows;
        double x = left + width * (double)column, y = top + LEGEND_ROW * (double)(i % rows + (title != NULL));
        draw_key(grid, &chart->legend.items[i], x, y);
        canvas_text(canvas, labels[i], TICK_TEXT, x + LEGEND_KEY, y, 0, false);
    }
    return whole + GAP;
}

static double draw_colour_bar(const Grid *grid, Box area) {
    const Ruler *shades = &grid->chart->shades;
    if (!shades->title)
        return 0;
    double cells[BAR_CELLS], height = fmin(area.height, 160);
    for (int i = 0; i < BAR_CELLS; i++)
        cells[i] = shades->range.low + (shades->range.high - shades->range.low) * (i + 0.5) / BAR_CELLS;
    Mark mark = {
        .kind = MARK_IMAGE, .cells = cells, .rows = BAR_CELLS, .columns = 1, .x = {0, 1}, .y = shades->range};
    Panel panel = {.x.range = mark.x, .y = *shades, .marks = {&mark, 1, 1}};
    Box box = {0, area.top + (area.height - height) / 2, BAR_WIDTH, height};
    double width = BAR_WIDTH + TICK + place_axis(grid->canvas, box, 'r', shades, false).widest + LINE + 1;
    box.left = area.left + area.width - width;
    marks_draw(grid->canvas, grid->chart, &panel, box);
    draw_axis(grid, box, 'r', shades, true);
    draw_title(grid->canvas, shades->title, box.left + width - 4, box.top + height / 2, area.height, true);
    return width + GAP;
}

static void require_room(const Grid *grid, double width, double height) {
    if (width < SMALLEST_PANEL || height < SMALLEST_PANEL)
        context_fail(grid->canvas->context, STATUS_USAGE, NOWHERE,
                     "the figure is too small for its panels and labels; give a larger --size");
}

static void draw_chart(Canvas *canvas, void *argument) {
    Grid *grid = argument;
    const Chart *chart = grid->chart;
    grid->canvas = canvas;
    measure_labels(grid);
    double heading = 0, inner = 0, side = 0; /* room for titles: above, between rows, and to the right */
    double gap_x = GAP, gap_y = GAP, top = EDGE + (chart->title ? LINE + 4 : 0);
    for (long i = 0; i < chart->panels.count; i++) {
        heading = chart->panels.items[i]->title ? LINE : heading;
        inner = chart->panels.items[i]->title && i >= grid->columns ? LINE : inner;
        side = chart->panels.items[i]->side ? LINE : side;
        gap_x = i % grid->columns && labels_y(grid, i) ? GAP + grid->left : gap_x;
        gap_y = i + grid->columns < chart->panels.count && labels_x(grid, i) ? GAP + grid->bottom : gap_y;
    }
    if (chart->title)
        canvas_text(canvas, canvas_fit_text(canvas, chart->title, TITLE_TEXT, canvas->width - 2 * EDGE),
                    TITLE_TEXT, canvas->width / 2, EDGE + LINE / 2.0, 0.5, false);
    Box area = {EDGE + grid->left, top + heading, canvas->width - 2 * EDGE - grid->left,
                canvas->height - top - heading - EDGE - grid->bottom};
    require_room(grid, area.width - WIDEST_LABEL * (chart->shades.title != NULL), area.height);
    area.width -= draw_colour_bar(grid, area);
    area.width -= draw_legend(grid, area) + TICK + side;
    gap_y += inner;
    double pitch_x = (area.width + gap_x) / (double)grid->columns;
    double pitch_y = (area.height + gap_y) / (double)grid->rows;
    require_room(grid, pitch_x - gap_x, pitch_y - gap_y);
    for (long i = 0; i < chart->panels.count; i++) {
        long row = i / grid->columns;
        draw_panel(grid, i,
                   (Box){area.left + pitch_x * (double)(i % grid->columns), area.top + pitch_y * (double)row,
                         pitch_x - gap_x, pitch_y - gap_y});
    }
}

static long choose_columns(long panels) {
    return panels <= 3    ? panels
           : panels == 4  ? 2
           : panels <= 9  ? 3
           : panels <= 16 ? 4
                          : (long)ceil(sqrt((double)panels));
}

/* By default one panel is about a journal's column wide, and several are about its page. */
Text chart_render(Chart *chart, ChartFormat format) {
    Grid grid = {.chart = chart,
                 .columns = chart->columns ? chart->columns : choose_columns(chart->panels.count)};
    grid.rows = (chart->panels.count + grid.columns - 1) / grid.columns;
    double columns = (double)grid.columns, rows = (double)grid.rows;
    bool keyed = chart->legend.count || chart->shades.title;
    double width = grid.columns == 1 ? 288 + 54 * keyed : fmax(504, 62 * columns + 100);
    double height =
        grid.columns == 1 ? fmax(216, 100 * rows) : 40 + rows * fmin(fmax(380 / columns, 66), 160);
    return canvas_draw(
        (Canvas){.context = chart->context,
                 .format = format,
                 .width = round(chart->width ? chart->width : width),
                 .height = round(chart->height ? chart->height : height),
                 .pixels_per_point =
                     (chart->resolution ? chart->resolution : PRINT_RESOLUTION) / POINTS_PER_INCH},
        draw_chart, &grid);
}
