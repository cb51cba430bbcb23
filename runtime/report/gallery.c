#include "runtime/report/gallery.h"

#include "runtime/figure/derive.h"
#include "runtime/figure/figure.h"
#include "runtime/figure/layer.h"

#include <math.h>
#include <string.h>

enum {
    MOST_EXHIBITS = 24,
    MANY_SAMPLES = 40,
    FEW_COLUMNS = 4,
    MOST_COLUMNS = 64,
    FEW_ROWS = 150,
    CROWD = 5000,
    STRETCH = 500,
    SCREEN_RESOLUTION = 192
};

typedef struct {
    Exhibit exhibit;
    FigureRequest request;
} Draft;

static void draw(void *argument) {
    Draft *draft = argument;
    Chart chart = {.context = draft->exhibit.item->catalog->context, .resolution = SCREEN_RESOLUTION};
    figure_add(&chart, draft->exhibit.item, &draft->request);
    chart_measure(&chart);
    draft->exhibit.svg = chart_render(&chart, FORMAT_SVG);
}

static const char *arguments_of(Context *context, const Plottable *item, const FigureRequest *request) {
    Text text = {0};
    text_append(context, &text, "%s", item->value.name);
    const char *flags[][2] = {
        {"kind", request->kind}, {"colour", request->colour}, {"panels", request->panels}};
    for (int i = 0; i < COUNT_OF(flags); i++)
        if (flags[i][1])
            text_append(context, &text, " --%s %s", flags[i][0], flags[i][1]);
    for (long i = 0; i < request->take_count; i++)
        text_append(context, &text, " --take %s", request->takes[i]);
    if (request->components)
        text_append(context, &text, " --components %ld", request->components);
    for (long i = 0; i < request->overlays.count; i++)
        text_append(context, &text, " --with %s", request->overlays.items[i]->value.name);
    return text_string(&text);
}

static void exhibit(Exhibits *exhibits, const Plottable *item, FigureRequest request) {
    Context *context = item->catalog->context;
    long messages = context->messages.count;
    Draft draft = {{.item = item, .arguments = arguments_of(context, item, &request)}, request};
    if (context_attempt(context, draw, &draft) != STATUS_OK) {
        const char *reason = context->messages.items[context->messages.count - 1].text;
        context->messages.count = messages;
        context_report(context, SEVERITY_WARNING, NOWHERE, "the report has no figure of `%s`: %s",
                       item->value.name, reason);
        return;
    }
    Text notes = {0};
    for (long i = messages; i < context->messages.count; i++)
        text_append(context, &notes, "%s%s", notes.count ? "; " : "", context->messages.items[i].text);
    context->messages.count = messages;
    draft.exhibit.notes = text_string(&notes);
    PUSH(context, *exhibits, draft.exhibit);
}

static Range range_of(const Layer *layer, const Field *field) {
    Range range = EMPTY_RANGE;
    unsigned axes = field_axes(layer, field);
    for (Cursor cursor = {0}; layer_next(layer, axes, &cursor);)
        range_include(&range, field_at(layer, field, &cursor));
    return range;
}

static Field last_companion(const Layer *layer) { return layer_companion(layer, layer->rank - 1); }

/* Observations go under a curve whose grid spans their input, and whose values are on their scale. */
static const Plottable *observations_under(const Layer *curve) {
    const Catalog *catalog = curve->item->catalog;
    Field grid = last_companion(curve);
    for (long i = 0; grid.title && !curve->item->measured && i < catalog->items.count; i++) {
        const Plottable *item = catalog->items.items[i];
        if (!item->measured || item->covariate || item->value.levels || !array_size(&item->value.estimate))
            continue;
        Layer data = layer_create(item);
        Field input = last_companion(&data);
        if (input.title && data.rank == 1 &&
            range_overlaps(range_of(curve, &grid), range_of(&data, &input), 0.5) &&
            range_overlaps(range_of(curve, &curve->value), range_of(&data, &data.value), 0.2))
            return item;
    }
    return NULL;
}

/* A discrete latent or a factor along the axis; the fit's own come first. */
static const char *labels_along(const Layer *layer, int axis) {
    const Catalog *catalog = layer->item->catalog;
    for (long i = 0; i < catalog->items.count; i++) {
        const Plottable *item = catalog->items.items[i];
        Field field = layer_align(layer, item);
        if (field.levels && field.levels->size <= PALETTE_SIZE && field_axes(layer, &field) == AXIS(axis))
            return item->value.name;
    }
    return NULL;
}

static void exhibit_samples(Exhibits *exhibits, const Layer *layer, int along) {
    long columns = layer->axes[1 - along].size;
    Field clock = layer_companion(layer, along);
    FigureRequest request = {.kind = "scatter",
                             .colour = clock.title ? clock.title : labels_along(layer, along),
                             .components = columns > FEW_COLUMNS ? 3 : 0};
    if (!request.colour && layer->axes[along].size > CROWD)
        request.kind = "density";
    exhibit(exhibits, layer->item, request);
}

/* Curves that are too long to be seen whole. */
static void exhibit_start(Exhibits *exhibits, const Layer *layer, int along) {
    const char *take = context_format(layer->context, "%s=0:%d", layer_position(layer, along).title, STRETCH);
    exhibit(exhibits, layer->item, (FigureRequest){.takes = &take, .taken = &(bool){false}, .take_count = 1});
}

static void exhibit_item(Exhibits *exhibits, const Plottable *item) {
    Context *context = item->catalog->context;
    Layer layer = layer_create(item);
    int along = layer_longest(&layer, ALL_AXES);
    long length = layer.axes[along].size, others = layer_cells(&layer, ~AXIS(along));
    bool series = layer_companion(&layer, along).title;
    bool tall = layer.rank == 2 && length > MAX(MANY_SAMPLES, others) && others > 1 &&
                others <= MOST_COLUMNS && !item->value.levels;
    /* Many rows of few columns are points in a space; on a short clock they are curves too. */
    bool samples = tall && (series ? !item->measured : length > FEW_ROWS || others <= FEW_COLUMNS);
    FigureRequest request = {0};
    const Plottable *observations = observations_under(&layer);
    if (observations)
        PUSH(context, request.overlays, observations);
    if (item->measured && layer.rank == 1 && series)
        request.colour = labels_along(&layer, 0);
    if (tall && !samples && !series)
        request.kind = "image";
    if (!samples || (series && length <= CROWD))
        exhibit(exhibits, item, request);
    else if (series && item->value.sd && !item->value.dims[along]->labels)
        exhibit_start(exhibits, &layer, along);
    if (samples && !observations && (!series || length > CROWD || !item->value.dims[1 - along]->labels))
        exhibit_samples(exhibits, &layer, along);
    if (item->value.probability.data && !item->value.levels)
        exhibit(exhibits, derive_named(item->catalog, context_format(context, "%s.prob", item->value.name)),
                (FigureRequest){.kind = "histogram"});
}

/* Inputs, grids, labels and a network's weights say nothing by themselves. */
static bool is_worth_drawing(const Catalog *catalog, const Plottable *item) {
    const Value *value = &item->value;
    if (array_size(&value->estimate) < 2 || item->covariate || (item->measured && value->levels) ||
        (value->kind == VALUE_STATE && !item->measured) || (item->measured && value->estimate.rank > 2) ||
        strchr(value->name, '.'))
        return false;
    for (long i = 0; i < catalog->items.count; i++) {
        if (!array_size(&catalog->items.items[i]->value.estimate))
            continue;
        Layer layer = layer_create(catalog->items.items[i]);
        if (dims_match(layer.item->value.dims[layer.rank - 1], value->dims[value->estimate.rank - 1]) &&
            last_companion(&layer).numbers == value->estimate.data)
            return false;
    }
    return true;
}

/* What the model was asked for comes first. */
static int place_of(const Plottable *item) {
    return item->measured ? 2 : item->value.kind == VALUE_PARAM ? 1 : 0;
}

Exhibits gallery_draw(const Catalog *catalog) {
    Exhibits exhibits = {0};
    const Plottable *trace = catalog->trace;
    for (int place = 0; place < 3; place++)
        for (long i = 0; i < catalog->items.count; i++) {
            const Plottable *item = catalog->items.items[i];
            if (item != trace && place_of(item) == place && exhibits.count < MOST_EXHIBITS &&
                is_worth_drawing(catalog, item))
                exhibit_item(&exhibits, item);
        }
    if (trace && array_size(&trace->value.estimate) > 1)
        exhibit(&exhibits, trace, (FigureRequest){0});
    return exhibits;
}
