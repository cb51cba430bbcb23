#include "runtime/figure/sketch.h"

#include "runtime/io/labels.h"
#include "runtime/io/layout.h"

#include <math.h>

Facet facet_create(const Layer *layer, Field *field, long most) {
    Context *context = layer->context;
    Facet facet = {.title = field->title, .levels = field->levels};
    long *slots = NEW(context, long, field->levels->size), used = 0;
    unsigned axes = field_axes(layer, field);
    for (Cursor cursor = {0}; layer_next(layer, axes, &cursor);) {
        double level = field_at(layer, field, &cursor);
        if (level >= 0)
            slots[(long)level] = 1;
    }
    for (long level = 0; level < field->levels->size; level++) {
        used += slots[level];
        slots[level] = slots[level] && used <= most ? facet.labels.count : -1;
        if (slots[level] >= 0)
            PUSH(context, facet.labels, layout_label(context, field->levels, level));
    }
    if (!used)
        context_fail(context, STATUS_INPUT, NOWHERE, "`%s` has only missing values", field->title);
    if (used > most)
        context_report(context, SEVERITY_WARNING, NOWHERE,
                       "only the first %ld of the %ld levels of %s are drawn; choose others with --take",
                       most, used, field->title);
    field->slots = slots;
    return facet;
}

Field facet_find(const Facet *facet, const Layer *layer) {
    Context *context = layer->context;
    Field field = facet->title ? layer_locate(layer, facet->title) : (Field){0};
    if (!field.title && facet->title && facet->levels->name)
        field = layer_locate(layer, facet->levels->name);
    if (!field.title)
        return field;
    LabelIndex index = label_index_of(context, facet->labels.items, facet->labels.count);
    long *slots = NEW(context, long, field.levels->size);
    for (long level = 0; level < field.levels->size; level++)
        slots[level] = label_index_find(context, &index, layout_label(context, field.levels, level));
    field.slots = slots;
    return field;
}

long sketch_colour(const Sketch *sketch, const Plot *plot, const Cursor *cursor) {
    long slot = field_slot(&plot->layer, &plot->colour, cursor);
    return slot < 0 ? sketch->colour_facet.labels.count : slot;
}

static long slots_of(const Facet *facet) { return MAX(facet->labels.count, 1); }

static const char *level_title(const Sketch *sketch, const Facet *facet, long slot) {
    return facet->title ? context_format(sketch->context, "%s %s", facet->title, facet->labels.items[slot])
                        : NULL;
}

/* A grid has its columns' titles above it and its rows' to the right. */
static void name_panel(const Sketch *sketch, Panel *panel, long row, long column, bool last) {
    const Facet *facets = sketch->panel_facets;
    const char *caption = sketch->request->caption, *title = level_title(sketch, &facets[0], row);
    if (facets[1].title) {
        panel->side = last ? title : NULL;
        title = row ? NULL : level_title(sketch, &facets[1], column);
    }
    if (caption && title)
        title = context_format(sketch->context, "%s, %s", caption, title);
    panel->title = title || row ? title : caption;
}

void sketch_open(Sketch *sketch, long parts) {
    long columns = slots_of(&sketch->panel_facets[1]);
    sketch->parts = parts;
    sketch->panel_count = slots_of(&sketch->panel_facets[0]) * columns * parts;
    if (sketch->panel_count > 2L * MOST_PANELS)
        context_fail(sketch->context, STATUS_USAGE, NOWHERE,
                     "that makes %ld panels, and the most is %d; choose some with --take",
                     sketch->panel_count, 2 * MOST_PANELS);
    sketch->panels = NEW(sketch->context, Panel *, sketch->panel_count);
    for (long i = 0; i < sketch->panel_count; i++) {
        sketch->panels[i] = NEW(sketch->context, Panel, 1);
        name_panel(sketch, sketch->panels[i], i / parts / columns, i / parts % columns,
                   (i + 1) % (columns * parts) == 0);
        PUSH(sketch->context, sketch->chart->panels, sketch->panels[i]);
    }
    if (sketch->panel_facets[1].title || (parts > 1 && sketch->panel_facets[0].title))
        sketch->chart->columns = columns * parts;
}

long sketch_panel(const Sketch *sketch, const Plot *plot, const Cursor *cursor) {
    long row = field_slot(&plot->layer, &plot->panels[0], cursor),
         column = field_slot(&plot->layer, &plot->panels[1], cursor);
    if (row < 0 || column < 0)
        return -1;
    return (row * slots_of(&sketch->panel_facets[1]) + column) * sketch->parts;
}

void sketch_mark(Sketch *sketch, const Plot *plot, long panel, Mark mark) {
    long columns = slots_of(&sketch->panel_facets[1]);
    for (long row = 0; row < (plot->panels[0].slots ? 1 : slots_of(&sketch->panel_facets[0])); row++)
        for (long column = 0; column < (plot->panels[1].slots ? 1 : columns); column++)
            PUSH(sketch->context, sketch->panels[panel + (row * columns + column) * sketch->parts]->marks,
                 mark);
}

Spot sketch_spot(const Sketch *sketch, const Plot *plot, const Cursor *cursor, double x, double y) {
    Spot spot = {.x = x, .y = y, .shade = NAN, .ink = plot->ink};
    if (plot->colour.slots) {
        spot.ink = sketch->inks[sketch_colour(sketch, plot, cursor)];
    } else if (plot->colour.title) {
        spot.shade = field_at(&plot->layer, &plot->colour, cursor);
        spot.ink = INK_GREY;
    }
    return spot;
}

Mark sketch_dots(Spots spots, long crowd) {
    double root = sqrt((double)crowd);
    return (Mark){.kind = MARK_DOTS,
                  .spots = spots,
                  .size = fmin(fmax(5.5 / sqrt(root), 0.6), 2),
                  .opacity = fmin(fmax(20 / root, 0.55), 1)};
}

Ruler sketch_ruler(const Layer *layer, const Field *field) {
    Ruler ruler = {.title = field->title, .levels = field->levels, .whole = true, .dates = field->dates};
    unsigned axes = field_axes(layer, field);
    for (Cursor cursor = {0}; ruler.whole && !field->levels && layer_next(layer, axes, &cursor);)
        ruler.whole = !(fmod(fabs(field_at(layer, field, &cursor)), 1) > 0);
    return ruler;
}

unsigned plot_free_axes(const Plot *plot) {
    const Field *fields[] = {&plot->panels[0], &plot->panels[1], &plot->colour};
    unsigned axes = AXIS(plot->layer.rank) - 1;
    for (int i = 0; i < COUNT_OF(fields); i++)
        if (fields[i]->levels && !fields[i]->numbers)
            axes &= ~field_axes(&plot->layer, fields[i]);
    return axes;
}
