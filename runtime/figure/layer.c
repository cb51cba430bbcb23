#include "runtime/figure/layer.h"

#include "runtime/io/cell.h"
#include "runtime/io/labels.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum { MOST_LEVELS = 10000, STEPS_TESTED = 5000, SHORT_VECTOR = 40, RECORDS = 2 * 8 };

Layer layer_create(const Plottable *item) {
    const Value *value = &item->value;
    Layer layer = {.context = item->catalog->context,
                   .item = item,
                   .rank = value->estimate.rank,
                   .value = {.title = item->title,
                             .numbers = value->estimate.data,
                             .levels = value->levels,
                             .dates = item->value.dates}};
    long stride = 1;
    for (int axis = layer.rank - 1; axis >= 0; axis--) {
        layer.axes[axis].size = value->estimate.shape[axis];
        layer.value.stride[axis] = stride;
        stride *= layer.axes[axis].size;
    }
    if (!stride)
        context_fail(layer.context, STATUS_INPUT, NOWHERE, "`%s` is empty", value->name);
    if (!layer.rank) { /* one number is drawn as a vector of one */
        Plottable *vector = COPY(layer.context, Plottable, item, 1);
        Dim dim = {.name = "", .size = 1, .labels = COPY(layer.context, const char *, &value->name, 1)};
        vector->value.dims[0] = COPY(layer.context, Dim, &dim, 1);
        layer.axes[0].size = vector->value.estimate.shape[0] = layer.rank = vector->value.estimate.rank = 1;
        layer.item = vector;
    }
    return layer;
}

long layer_cells(const Layer *layer, unsigned axes) {
    long cells = 1;
    for (int axis = 0; axis < layer->rank; axis++)
        cells *= axes & AXIS(axis) ? layer->axes[axis].size : 1;
    return cells;
}

bool layer_next(const Layer *layer, unsigned axes, Cursor *cursor) {
    if (!cursor->started)
        return cursor->started = true;
    for (int axis = layer->rank - 1; axis >= 0; axis--) {
        if (!(axes & AXIS(axis)))
            continue;
        if (++cursor->index[axis] < layer->axes[axis].size)
            return true;
        cursor->index[axis] = 0;
    }
    return false;
}

int layer_longest(const Layer *layer, unsigned axes) {
    int longest = -1;
    for (int axis = 0; axis < layer->rank; axis++)
        if (axes & AXIS(axis) && (longest < 0 || layer->axes[axis].size > layer->axes[longest].size))
            longest = axis;
    return longest;
}

int layer_find_axis(const Layer *layer, const char *name) {
    for (int axis = 0; axis < layer->rank; axis++)
        if (strcmp(layer_position(layer, axis).title, name) == 0)
            return axis;
    long number;
    return cell_integer(name, &number) && number >= 0 && number < layer->rank ? (int)number : -1;
}

static long position_of(const ViewAxis *axis, long index) {
    return axis->positions ? axis->positions[index] : index;
}

/* Marks where along an axis each of a few series is highest and lowest. More series than that share their
 * records. */
static void mark_extremes(const Layer *layer, int along, bool *marks) {
    double reach[RECORDS];
    long place[RECORDS] = {0}, first = 0;
    for (int k = 0; k < RECORDS; k++)
        reach[k] = -INFINITY;
    for (Cursor series = {0}; layer_next(layer, ~AXIS(along), &series); first = (first + 2) % RECORDS) {
        Cursor cursor = series;
        for (cursor.started = false; layer_next(layer, AXIS(along), &cursor);) {
            double value = field_at(layer, &layer->value, &cursor);
            for (long k = first; k < first + 2 && isfinite(value); k++, value = -value)
                if (value > reach[k]) {
                    reach[k] = value;
                    place[k] = cursor.index[along];
                }
        }
    }
    for (int k = 0; k < RECORDS; k++)
        marks[place[k]] = true;
}

void layer_thin(Layer *layer, unsigned axes, long most) {
    long before = layer_cells(layer, ALL_AXES);
    for (long cells = before; cells > most && layer_cells(layer, axes) > 1;
         cells = layer_cells(layer, ALL_AXES)) {
        int along = layer_longest(layer, axes);
        ViewAxis *axis = &layer->axes[along];
        long count = MAX(axis->size * most / cells, (axis->size + 1) / 2 > 64 ? 64 : (axis->size + 1) / 2);
        bool *marks = NEW(layer->context, bool, axis->size);
        if (count > 2L * RECORDS) {
            mark_extremes(layer, along, marks);
            count -= RECORDS;
        }
        for (long i = 0; i < count; i++)
            marks[i * (axis->size - 1) / MAX(count - 1, 1)] = true;
        LIST(long) kept = {0};
        for (long i = 0; i < axis->size; i++)
            if (marks[i])
                PUSH(layer->context, kept, position_of(axis, i));
        *axis = (ViewAxis){.size = kept.count, .positions = kept.items};
    }
    if (layer_cells(layer, ALL_AXES) < before)
        context_report(layer->context, SEVERITY_NOTE, NOWHERE,
                       "`%s` is thinned evenly to %ld of its %ld cells; --take draws a part in full",
                       layer->item->value.name, layer_cells(layer, ALL_AXES), before);
}

bool layer_take(Layer *layer, const char *text) {
    Context *context = layer->context;
    const char *equals = strchr(text, '=');
    if (!equals || !equals[1])
        context_fail(context, STATUS_USAGE, NOWHERE, "--take %s: write DIM=A:B or DIM=label,label", text);
    Field field = layer_locate(layer, context_format(context, "%.*s", (int)(equals - text), text));
    unsigned axes = field_axes(layer, &field);
    if (!field.title || __builtin_popcount(axes) != 1)
        return false;
    Dim levels = *field.levels;
    levels.name = field.title;
    double *marks = NEW(context, double, levels.size);
    choice_mark(context, &(Choice){"--take", text, &levels, equals + 1}, marks);
    int along = layer_longest(layer, axes);
    LIST(long) kept = {0};
    for (Cursor cursor = {0}; layer_next(layer, axes, &cursor);) {
        double level = field_at(layer, &field, &cursor);
        if (level >= 0 && marks[(long)level] != 0)
            PUSH(context, kept, position_of(&layer->axes[along], cursor.index[along]));
    }
    if (!kept.count)
        context_fail(context, STATUS_INPUT, NOWHERE, "--take %s leaves nothing of `%s`", text,
                     layer->item->value.name);
    layer->axes[along] = (ViewAxis){.size = kept.count, .positions = kept.items};
    return true;
}

Field layer_position(const Layer *layer, int axis) {
    const Dim *dim = layer->item->value.dims[axis];
    Field field = {.title = dim->name ? dim->name : context_format(layer->context, "axis %d", axis),
                   .levels = dim};
    field.stride[axis] = 1;
    return field;
}

/* The last axis that the field has not used and that has that dimension or, with `by_size`, its size; or -1.
 */
static int matching_axis(const Layer *layer, const Field *field, const Dim *dim, bool by_size) {
    for (int axis = layer->rank - 1; axis >= 0; axis--) {
        const Dim *own = layer->item->value.dims[axis];
        if (!field->stride[axis] && (by_size ? own->size == dim->size : dims_match(own, dim)))
            return axis;
    }
    return -1;
}

Field layer_align(const Layer *layer, const Plottable *item) {
    const Value *value = &item->value;
    Field field = {.title = item->title,
                   .numbers = value->estimate.data,
                   .levels = value->levels,
                   .dates = item->value.dates};
    long stride = 1;
    for (int own = value->estimate.rank - 1; own >= 0; stride *= value->estimate.shape[own--]) {
        int axis = matching_axis(layer, &field, value->dims[own], false);
        if (axis < 0 && item->catalog != layer->item->catalog) /* another model has other names */
            axis = matching_axis(layer, &field, value->dims[own], true);
        if (axis < 0)
            return (Field){0};
        field.stride[axis] = stride;
    }
    return field;
}

Field layer_locate(const Layer *layer, const char *name) {
    int axis = layer_find_axis(layer, name);
    if (axis >= 0)
        return layer_position(layer, axis);
    const Catalog *catalog = layer->item->catalog;
    for (int exact = 1; exact >= 0; exact--)
        for (long i = 0; i < catalog->items.count; i++) {
            const Plottable *item = catalog->items.items[i];
            const char *own = !exact && item->value.levels ? item->value.levels->name : item->value.name;
            if (!own || (exact ? strcmp : strcasecmp)(own, name) != 0 || !layer_align(layer, item).title)
                continue;
            item = plottable_as_factor(item, MOST_LEVELS);
            if (item)
                return layer_align(layer, item);
        }
    return (Field){0};
}

unsigned field_axes(const Layer *layer, const Field *field) {
    unsigned axes = 0;
    for (int axis = 0; axis < layer->rank; axis++)
        axes |= field->stride[axis] ? AXIS(axis) : 0;
    return axes;
}

typedef struct {
    long count, upward, even; /* even steps equal the first */
} Steps;

static Steps steps_of(const Layer *layer, const Field *field, int axis) {
    Steps steps = {.count = MIN(layer->axes[axis].size - 1, STEPS_TESTED)};
    Cursor cursor = {0};
    double first = 0;
    for (long i = 0; i < steps.count; i++) {
        double from = field_at(layer, field, &cursor);
        cursor.index[axis]++;
        double step = field_at(layer, field, &cursor) - from;
        first = i ? first : step;
        steps.upward += step > 0;
        steps.even += step > 0 && fabs(step - first) <= 1e-3 * first;
    }
    return steps;
}

bool field_rises(const Layer *layer, const Field *field, int axis) {
    Steps steps = steps_of(layer, field, axis);
    return steps.count && 5 * steps.upward >= 4 * steps.count;
}

/* An input out of order suits data, a long vector, or the rows of an array other than a table. Anything else
 * must be a grid, or data that rise. */
static int companion_merit(const Layer *whole, const Plottable *item, const Field *field, int axis) {
    Steps steps = steps_of(whole, field, axis);
    bool rises = field_rises(whole, field, axis), vector = item->value.estimate.rank == 1;
    bool suits = whole->rank == 1
                     ? whole->item->measured || steps.count >= SHORT_VECTOR
                     : !(item->catalog->file && item->catalog->file->table) && axis == whole->rank - 1;
    if (item->covariate && vector)
        return rises ? 4 : 3 * suits;
    if (item->value.sd)
        return 0;
    if (steps.count >= 4 && 5 * steps.even >= 4 * steps.count)
        return 2;
    return rises && item->measured && vector && steps.count >= 10;
}

static bool is_part_of(const Plottable *item, const Layer *layer) {
    const Dim *columns = layer->item->value.dims[layer->rank - 1];
    bool table = layer->rank == 2 && item->catalog->file && item->catalog->file->table && columns->labels;
    for (long i = 0; table && i < columns->size; i++)
        if (strcmp(columns->labels[i], item->value.name) == 0)
            return true;
    return strcmp(item->value.name, layer->item->value.name) == 0;
}

Field layer_companion(const Layer *layer, int axis) {
    const Catalog *catalog = layer->item->catalog;
    Layer whole = layer_create(layer->item);
    Field best = {0};
    int most = 0;
    for (long i = 0; i < catalog->items.count; i++) {
        const Plottable *item = catalog->items.items[i];
        Field field = layer_align(&whole, item);
        if (!field.stride[axis] || field.levels || is_part_of(item, layer))
            continue;
        int merit = companion_merit(&whole, item, &field, axis);
        best = merit > most ? field : best;
        most = MAX(most, merit);
    }
    return best;
}
