#include "runtime/figure/figure.h"

#include "runtime/figure/derive.h"
#include "runtime/figure/sketch.h"

#include <math.h>
#include <string.h>

enum { MOST_BARS = 40, FEW_COLOURS = 10, FEW_COLUMNS = 12, FEW_PANELS = 24, CELLS_TESTED = 10000 };

static const struct {
    const char *name;
    void (*draw)(Sketch *sketch, Plot *plot);
    MarkKind key;
} kinds[] = {[PLOT_LINE] = {"line", series_draw, MARK_LINE},
             [PLOT_POINTS] = {"points", series_draw, MARK_DOTS},
             [PLOT_BARS] = {"bars", series_draw, MARK_BARS},
             [PLOT_SCATTER] = {"scatter", columns_draw, MARK_DOTS},
             [PLOT_PATH] = {"path", columns_draw, MARK_LINE},
             [PLOT_DENSITY] = {"density", columns_draw, MARK_IMAGE},
             [PLOT_HISTOGRAM] = {"histogram", histogram_draw, MARK_BARS},
             [PLOT_IMAGE] = {"image", image_draw, MARK_IMAGE},
             [PLOT_RASTER] = {"raster", image_draw, MARK_IMAGE}};

static bool draws_columns(PlotKind kind) { return kinds[kind].draw == columns_draw; }
static bool draws_image(PlotKind kind) { return kinds[kind].draw == image_draw; }

static PlotKind kind_named(Context *context, const char *name) {
    Text names = {0};
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(kinds[i].name, name) == 0)
            return (PlotKind)i;
        text_append(context, &names, "%s%s", i ? ", " : "", kinds[i].name);
    }
    context_fail(context, STATUS_USAGE, NOWHERE, "there is no kind `%s`; the kinds are %s", name,
                 text_string(&names));
}

static _Noreturn void refuse(const Layer *layer, const char *flag, const char *word, const char *fault) {
    Text axes = {0};
    for (int axis = 0; axis < layer->rank; axis++)
        text_append(layer->context, &axes, "%s%s (%ld)", axis ? " x " : "", layer_position(layer, axis).title,
                    layer->axes[axis].size);
    context_fail(layer->context, STATUS_USAGE, NOWHERE, "%s %s: %s; `%s` lies over %s", flag, word, fault,
                 layer->item->value.name, text_string(&axes));
}

static Field align(const Layer *layer, const char *flag, const Plottable *item) {
    Field field = layer_align(layer, item);
    if (!field_axes(layer, &field))
        refuse(layer, flag, item->value.name, "its axes are not among the variable's");
    return field;
}

/* An axis, a factor's dimension, or a variable. With `most_levels`, a variable of few values is a factor. */
static Field resolve(const Layer *layer, const char *flag, const char *name, const Plottable *item,
                     long most_levels) {
    const Catalog *catalog = layer->item->catalog;
    if (!item && (layer_find_axis(layer, name) >= 0 || !catalog_find(catalog, name))) {
        Field field = layer_locate(layer, name);
        if (field.title)
            return field;
        if (!strpbrk(name, ".["))
            refuse(layer, flag, name, "there is no such axis or variable");
    }
    item = item ? item : derive_named(catalog, name);
    Field field = align(layer, flag, item);
    const Plottable *factor =
        most_levels && sketch_ruler(layer, &field).whole ? plottable_as_factor(item, most_levels) : NULL;
    return factor ? align(layer, flag, factor) : field;
}

/* The axes that are still to be given a job. */
static unsigned spare_axes(const Plot *plot) {
    unsigned axes = plot_free_axes(plot);
    for (int axis = 0; axis < plot->layer.rank; axis++)
        if (plot->layer.axes[axis].size == 1 || axis == plot->along || axis == plot->across)
            axes &= ~AXIS(axis);
    return axes;
}

static void choose_facets(const FigureRequest *request, Plot *plot) {
    const Layer *layer = &plot->layer;
    char *names = request->panels ? context_format(layer->context, "%s", request->panels) : NULL;
    for (int i = 0; names && strcmp(names, "none") != 0; i++) {
        if (i == 2)
            refuse(layer, "--panels", request->panels, "give one name, or two for rows and columns");
        const char *name = strsep(&names, ",");
        plot->panels[i] = resolve(layer, "--panels", name, NULL, 100L * MOST_PANELS);
        if (!plot->panels[i].levels)
            refuse(layer, "--panels", name, "it must be an axis, labels or whole numbers");
    }
    if (request->colour_item || (request->colour && strcmp(request->colour, "none") != 0))
        plot->colour = resolve(layer, "--colour", request->colour, request->colour_item, FEW_COLOURS);
    const Dim *levels = plot->colour.levels;
    if (levels && !plot->colour.numbers && !levels->labels &&
        layer_cells(layer, field_axes(layer, &plot->colour)) > PALETTE_SIZE)
        plot->colour.levels = NULL;
}

/* The longest axis that has a companion, if it is not dwarfed by an axis of samples; else the longest. */
static void choose_along(Plot *plot) {
    const Layer *layer = &plot->layer;
    unsigned spare = spare_axes(plot);
    plot->along = layer_longest(layer, spare ? spare : ALL_AXES);
    plot->x = layer_companion(layer, plot->along);
    for (unsigned rest = spare & ~AXIS(plot->along); rest && !plot->x.title;) {
        int axis = layer_longest(layer, rest);
        rest &= ~AXIS(axis);
        plot->x = layer->axes[axis].size > FEW_COLUMNS ? layer_companion(layer, axis) : plot->x;
        plot->along = plot->x.title ? axis : plot->along;
    }
}

static bool holds_sparse_counts(const Layer *layer) {
    long zeros = 0, seen = 0;
    for (Cursor cursor = {0}; seen < CELLS_TESTED && layer_next(layer, ALL_AXES, &cursor); seen++) {
        double number = field_at(layer, &layer->value, &cursor);
        if (number < 0 || fmod(number, 1) > 0)
            return false;
        zeros += number == 0;
    }
    return 10 * zeros >= seen;
}

static PlotKind kind_of_vector(const Plot *plot, bool against) {
    const Layer *layer = &plot->layer;
    bool few = layer->axes[plot->along].size <= MOST_BARS, one_of_many = layer->rank > 1;
    if (layer->value.levels)
        return against ? PLOT_POINTS : PLOT_HISTOGRAM;
    if (!plot->x.title)
        return few ? PLOT_BARS : one_of_many ? PLOT_POINTS : PLOT_HISTOGRAM;
    if (plot->x.levels)
        return plot->x.numbers ? PLOT_POINTS : few && !one_of_many ? PLOT_BARS : PLOT_LINE;
    bool ordered = field_rises(layer, &plot->x, plot->along);
    if (layer->item->measured)
        return one_of_many && ordered ? PLOT_LINE : PLOT_POINTS;
    return ordered ? PLOT_LINE : PLOT_POINTS;
}

/* Whether the word is the name of one of the layer's dimensions, and not an axis's number. */
static bool names_dim(const Layer *layer, const char *word) {
    int axis = layer_find_axis(layer, word);
    const char *name = axis < 0 ? NULL : layer->item->value.dims[axis]->name;
    return name && strcmp(name, word) == 0;
}

static PlotKind kind_of_array(const Plot *plot) {
    const Layer *layer = &plot->layer;
    const Dim *const *dims = layer->item->value.dims;
    unsigned spare = spare_axes(plot);
    long length = layer->axes[plot->along].size, others = layer_cells(layer, spare);
    bool matrix = __builtin_popcount(spare) == 1;
    const Dim *last = dims[layer->rank - 1], *before = dims[layer->rank - 2];
    if (dims_match(last, before))
        return PLOT_IMAGE;
    if (matrix && others > FEW_COLUMNS && holds_sparse_counts(layer))
        return PLOT_RASTER;
    if (plot->x.title)
        return matrix && others > FEW_PANELS && !dims[layer_longest(layer, spare)]->labels ? PLOT_IMAGE
                                                                                           : PLOT_LINE;
    if (!matrix)
        return length * others <= 4L * MOST_BARS ? PLOT_BARS : PLOT_LINE;
    if (length * others <= MOST_BARS + MOST_BARS / 2 && others <= FEW_COLOURS)
        return PLOT_BARS;
    return others <= FEW_COLUMNS && length > MOST_BARS ? PLOT_SCATTER : PLOT_IMAGE;
}

static PlotKind default_kind(const FigureRequest *request, const Plot *plot, bool against) {
    const Layer *layer = &plot->layer;
    if (!spare_axes(plot) || layer->value.levels)
        return kind_of_vector(plot, against);
    if (against)
        return request->y ? PLOT_IMAGE : PLOT_LINE;
    if (request->y)
        return names_dim(layer, request->y) ? PLOT_IMAGE : PLOT_SCATTER;
    return request->components ? PLOT_SCATTER : kind_of_array(plot);
}

/* Whether --x is an axis or a variable, rather than one of a scatter's columns. */
static bool is_against(const FigureRequest *request, const Layer *layer) {
    if (request->x_item || !request->x)
        return request->x_item != NULL;
    if (request->kind)
        return !draws_columns(kind_named(layer->context, request->kind));
    return !request->y || names_dim(layer, request->x) || names_dim(layer, request->y);
}

static void choose_image_axes(const FigureRequest *request, Plot *plot, bool against) {
    const Layer *layer = &plot->layer;
    int rows = request->y ? layer_find_axis(layer, request->y) : -1;
    if (request->y && (rows < 0 || (against && rows == plot->along)))
        refuse(layer, "--y", request->y, "it must be an axis other than that of x");
    if (!against && (!plot->x.title || rows == plot->along)) {
        unsigned axes = (plot_free_axes(plot) | AXIS(plot->along)) & ~(rows < 0 ? 0 : AXIS(rows));
        plot->along = axes ? 31 - __builtin_clz(axes) : plot->along;
        plot->x = (Field){0};
    }
    unsigned spare = plot_free_axes(plot) & ~AXIS(plot->along);
    plot->across = rows >= 0 ? rows : spare ? 31 - __builtin_clz(spare) : -1;
}

static void choose_kind(const FigureRequest *request, Plot *plot) {
    const Layer *layer = &plot->layer;
    bool against = is_against(request, layer);
    if (against) {
        plot->x = resolve(layer, "--x", request->x, request->x_item, 0);
        unsigned axes = field_axes(layer, &plot->x);
        plot->along = layer_longest(layer, axes & plot_free_axes(plot) ? axes & plot_free_axes(plot) : axes);
    } else {
        choose_along(plot);
    }
    plot->kind =
        request->kind ? kind_named(layer->context, request->kind) : default_kind(request, plot, against);
    if (plot->kind == PLOT_DENSITY && !spare_axes(plot))
        plot->kind = PLOT_HISTOGRAM;
    if (draws_image(plot->kind))
        choose_image_axes(request, plot, against);
    else if (draws_columns(plot->kind))
        plot->across = layer_longest(layer, spare_axes(plot));
    else if (request->y)
        refuse(layer, "--y", request->y, "in this kind of figure y is the variable itself");
    if ((draws_image(plot->kind) || draws_columns(plot->kind)) &&
        (plot->across < 0 || plot->across == plot->along))
        refuse(layer, "--kind", kinds[plot->kind].name,
               "it needs two axes, besides those of panels and colours");
    if (!plot->x.title)
        plot->x = layer_position(layer, plot->along);
}

/* Axes without a job become panels if they mean something, or else colours if they are short. */
static void deal_spare_axes(const FigureRequest *request, Plot *plot) {
    const Layer *layer = &plot->layer;
    unsigned spare = plot->kind == PLOT_HISTOGRAM && !request->kind ? 0 : spare_axes(plot);
    bool coloured = request->colour || request->colour_item || kinds[plot->kind].key == MARK_IMAGE;
    int panels = request->panels ? 2 : 0;
    for (int axis = 0; axis < layer->rank; axis++) {
        const Dim *dim = layer->item->value.dims[axis];
        long size = layer->axes[axis].size;
        if (!(spare & AXIS(axis)))
            continue;
        bool apart = draws_image(plot->kind) || (dim->labels && layer->item->value.sd) ||
                     (dim->name && size <= FEW_PANELS);
        if (!coloured && size <= FEW_COLOURS && (plot->kind == PLOT_BARS || !apart || panels == 2)) {
            plot->colour = layer_position(layer, axis);
            coloured = true;
        } else if (panels < 2 && (apart || plot->kind == PLOT_BARS)) {
            plot->panels[panels++] = layer_position(layer, axis);
        }
    }
}

static void create_facets(Sketch *sketch, Plot *plot) {
    const Layer *layer = &plot->layer;
    Chart *chart = sketch->chart;
    if (plot->panels[1].title)
        sketch->panel_facets[1] = facet_create(layer, &plot->panels[1], FEW_COLUMNS);
    if (plot->panels[0].title)
        sketch->panel_facets[0] = facet_create(
            layer, &plot->panels[0],
            plot->panels[1].title ? MIN(2L * MOST_PANELS / sketch->panel_facets[1].labels.count, FEW_PANELS)
                                  : MOST_PANELS);
    if (plot->colour.title &&
        (kinds[plot->kind].key == MARK_IMAGE || (plot->kind == PLOT_HISTOGRAM && !plot->colour.levels)))
        refuse(layer, "--colour", plot->colour.title, "this kind of figure cannot show it; try --panels");
    if (plot->colour.title && !plot->colour.levels)
        chart->shades = (Ruler){.title = plot->colour.title, .dates = plot->colour.dates};
    if (!plot->colour.levels)
        return;
    Facet *facet = &sketch->colour_facet;
    *facet = facet_create(layer, &plot->colour, plot->colour.levels->size);
    bool keyed = facet->labels.count <= PALETTE_SIZE;
    for (int i = 0; i < 2; i++)
        keyed &= plot->panels[i].levels != plot->colour.levels;
    chart->legend_title = keyed ? facet->title : chart->legend_title;
    sketch->inks = NEW(sketch->context, unsigned, facet->labels.count + 1);
    sketch->inks[facet->labels.count] = INK_GREY;
    for (long i = 0; i < facet->labels.count; i++)
        sketch->inks[i] =
            keyed ? chart_legend(chart, facet->labels.items[i], kinds[plot->kind].key, 0) : chart_palette(i);
}

static Plot plot_create(const Plottable *item) {
    return (Plot){.layer = layer_create(item), .along = -1, .across = -1, .ink = chart_palette(0)};
}

/* Another fit's variable of the same name is known by the fit's. */
static const char *overlay_label(const Plottable *item, const Plottable *other) {
    return strcmp(item->value.name, other->value.name) == 0 && item->catalog != other->catalog &&
                   !item->measured && !other->measured
               ? item->catalog->path
               : item->title;
}

static void place_overlay(const Plot *base, Plot *plot) {
    const Layer *layer = &plot->layer;
    const Catalog *catalog = layer->item->catalog;
    if (draws_columns(base->kind)) {
        for (int axis = 0; axis < layer->rank; axis++)
            if (dims_match(layer->item->value.dims[axis], base->layer.item->value.dims[base->across]))
                plot->across = axis;
        plot->along = plot->across < 0 ? -1 : layer_longest(layer, ~AXIS(plot->across));
        if (plot->along < 0)
            refuse(layer, "--with", layer->item->value.name,
                   "it does not have the columns of the variable under it");
        plot->kind = base->kind == PLOT_DENSITY ? PLOT_SCATTER : base->kind;
        return;
    }
    choose_along(plot);
    const Plottable *same = base->x.numbers ? catalog_find(catalog, base->x.title) : NULL;
    Field x = same             ? layer_align(layer, same)
              : base->x.levels ? layer_locate(layer, base->x.title)
                               : (Field){0};
    if (field_axes(layer, &x)) {
        plot->x = x;
        plot->along = layer_longest(layer, field_axes(layer, &x));
    }
    if (!plot->x.title && base->x.numbers && base->kind != PLOT_HISTOGRAM)
        refuse(layer, "--with", layer->item->value.name, "no grid or input goes with it");
    if (!plot->x.title)
        plot->x = layer_position(layer, plot->along);
    plot->kind = base->kind == PLOT_HISTOGRAM              ? PLOT_HISTOGRAM
                 : layer->item->measured || plot->x.levels ? PLOT_POINTS
                                                           : PLOT_LINE;
}

static void add_overlay(Sketch *sketch, const Plot *base, const Plottable *item) {
    const FigureRequest *request = sketch->request;
    Plot plot = plot_create(item);
    plot.overlay = true;
    if (draws_image(base->kind) || request->components)
        refuse(&base->layer, "--with", item->value.name,
               "nothing is drawn over an image or components; try --beside");
    for (long i = 0; i < request->take_count; i++)
        layer_take(&plot.layer, request->takes[i]);
    for (int i = 0; i < 2; i++)
        plot.panels[i] = facet_find(&sketch->panel_facets[i], &plot.layer);
    plot.colour = facet_find(&sketch->colour_facet, &plot.layer);
    place_overlay(base, &plot);
    MarkKind key = kinds[plot.kind].key;
    if (!plot.colour.title)
        plot.ink = chart_legend(sketch->chart, overlay_label(item, base->layer.item), key,
                                sketch->colour_facet.title ||
                                        (key == MARK_DOTS && item->measured && !base->layer.item->measured)
                                    ? INK_DARK
                                    : 0);
    kinds[plot.kind].draw(sketch, &plot);
    /* The data's names say more than those of a curve and its grid. */
    for (long i = 0;
         plot.kind == PLOT_POINTS && item->measured && !base->layer.item->measured && i < sketch->panel_count;
         i++) {
        sketch->panels[i]->x.title = plot.x.title;
        sketch->panels[i]->y.title = item->title;
    }
}

void figure_add(Chart *chart, const Plottable *item, const FigureRequest *request) {
    Sketch sketch = {.context = chart->context, .chart = chart, .request = request};
    Plot plot = plot_create(request->components ? derive_components(item, request->components) : item);
    for (long i = 0; i < request->take_count; i++)
        request->taken[i] |= layer_take(&plot.layer, request->takes[i]);
    choose_facets(request, &plot);
    choose_kind(request, &plot);
    deal_spare_axes(request, &plot);
    create_facets(&sketch, &plot);
    if (request->overlays.count && !plot.colour.title && kinds[plot.kind].key != MARK_IMAGE) {
        const char *label = item->title;
        for (long i = 0; i < request->overlays.count && label == item->title; i++)
            label = overlay_label(item, request->overlays.items[i]);
        plot.ink = chart_legend(chart, label, kinds[plot.kind].key, 0);
    }
    chart->inks_used += plot.kind == PLOT_DENSITY;
    kinds[plot.kind].draw(&sketch, &plot);
    for (long i = 0; i < request->overlays.count; i++)
        add_overlay(&sketch, &plot, request->overlays.items[i]);
}
