#include "compiler/api/stack.h"

#include "runtime/io/bind.h"
#include "runtime/io/interval.h"
#include "runtime/io/layout.h"

#include <string.h>

static const char *copy_text(Context *context, const char *text) {
    return text ? context_format(context, "%s", text) : NULL;
}

static const Dim *copy_dim(Context *context, const Dim *dim) {
    if (!dim || !dim->name)
        return NULL;
    const char **labels = dim->labels ? NEW(context, const char *, dim->size) : NULL;
    for (long i = 0; labels && i < dim->size; i++)
        labels[i] = copy_text(context, dim->labels[i]);
    return COPY(context, Dim,
                (&(Dim){.name = copy_text(context, dim->name), .size = dim->size, .labels = labels}), 1);
}

enum { COMPANIONS = 6 };

/* The estimate, sd, standard error, limits or probabilities. */
static const double **companion(Value *value, int which) {
    const double **arrays[COMPANIONS] = {
        (const double **)&value->estimate.data,   &value->sd, &value->error, &value->low, &value->high,
        (const double **)&value->probability.data};
    return arrays[which];
}

static long numbers_a_cell(const Value *value, int which) {
    return which == COMPANIONS - 1 && value->levels ? value->levels->size : 1;
}

Value stack_copy(Context *context, const Value *value) {
    Value copy = value_with_limits(context, *value, MOST_STORED_LIMITS); /* its domain may be its own */
    copy.name = copy_text(context, value->name);
    copy.type_text = copy_text(context, value->type_text);
    copy.prior_text = copy_text(context, value->prior_text);
    copy.levels = value->levels && !value->levels->name
                      ? COPY(context, Dim, &(Dim){.size = value->levels->size}, 1)
                      : copy_dim(context, value->levels);
    for (int axis = 0; axis < value->estimate.rank; axis++)
        copy.dims[axis] = copy_dim(context, value->dims[axis]);
    for (int i = 0; i < COMPANIONS; i++)
        if (*companion(&copy, i))
            *companion(&copy, i) = COPY(context, double, *companion(&copy, i),
                                        array_size(&value->estimate) * numbers_a_cell(value, i));
    return copy;
}

static const Dim *carry_dim(Parcel *parcel, const Dim *original) {
    Dim *dim = parcel_array(parcel, original, 1, sizeof *dim);
    if (!dim)
        return NULL;
    dim->name = parcel_text(parcel, dim->name);
    CARRY_ARRAY(parcel, dim->labels, dim->size);
    for (long i = 0; dim->labels && i < dim->size; i++)
        dim->labels[i] = parcel_text(parcel, dim->labels[i]);
    return dim;
}

void stack_carry(Parcel *parcel, Value *value) {
    value->name = parcel_text(parcel, value->name);
    value->type_text = parcel_text(parcel, value->type_text);
    value->prior_text = parcel_text(parcel, value->prior_text);
    value->levels = carry_dim(parcel, value->levels);
    for (int axis = 0; axis < value->estimate.rank; axis++)
        value->dims[axis] = carry_dim(parcel, value->dims[axis]);
    for (int i = 0; i < COMPANIONS; i++)
        CARRY_ARRAY(parcel, *companion(value, i), array_size(&value->estimate) * numbers_a_cell(value, i));
}

/* Gives a value whose shape is set the arrays that `like` has, unfilled. */
static void allocate(Context *context, Value *value, Value like) {
    value->probability = value->estimate;
    if (value->levels)
        value->probability.shape[value->probability.rank++] = value->levels->size;
    for (int i = 0; i < COMPANIONS; i++)
        *companion(value, i) =
            *companion(&like, i)
                ? NEW(context, double, array_size(&value->estimate) * numbers_a_cell(value, i))
                : NULL;
}

/* Where a part lies along one axis of the stack: at the listed positions, or else from `first` on. */
typedef struct {
    int axis;
    long first, count;
    const long *positions;
} Place;

/* An array that some part lacks is dropped from the stack. */
static void move(Value *stacked, Value part, Place place, bool inwards) {
    const Array *shape = &stacked->estimate;
    long outer = 1, inner = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        *(axis < place.axis ? &outer : &inner) *= axis == place.axis ? 1 : shape->shape[axis];
    for (int which = 0; which < COMPANIONS; which++) {
        double *all = (double *)*companion(stacked, which), *own = (double *)*companion(&part, which);
        long run = inner * numbers_a_cell(stacked, which);
        if (!own)
            *companion(stacked, which) = NULL;
        for (long i = 0; all && own && i < outer * place.count; i++, own += run) {
            long position =
                place.positions ? place.positions[i % place.count] : place.first + i % place.count;
            double *there = all + (i / place.count * shape->shape[place.axis] + position) * run;
            memcpy(inwards ? there : own, inwards ? own : there, (size_t)run * sizeof *own);
        }
    }
}

static bool is_named(const Dim *dim, const char *name) { return dim && strcmp(dim->name, name) == 0; }

static bool are_alike(const Dim *one, const Dim *other) {
    bool alike = !one || !other || one->size == other->size;
    for (long i = 0; alike && one && other && one->labels && i < one->size; i++)
        alike = strcmp(one->labels[i], other->labels[i]) == 0;
    return alike;
}

/* The first axis over the rows, or -1. */
static int find_rows(const Value *value, const char *rows) {
    for (int axis = 0; axis < value->estimate.rank; axis++)
        if (is_named(value->dims[axis], rows))
            return axis;
    return -1;
}

static bool is_ragged(const Stack *stack, const Value *values, int row_axis) {
    bool ragged = values->estimate.rank + 2 > MAX_RANK;
    for (const Value *value = values; value < values + stack->labels->size; value++) {
        if (!are_alike(values->levels, value->levels) || value->estimate.rank != values->estimate.rank)
            context_fail(stack->context, STATUS_INPUT, NOWHERE,
                         "`%s` takes its values from other labels in each fit, so --by cannot save it; list "
                         "them in the model",
                         value->name);
        for (int axis = 0; axis < value->estimate.rank; axis++)
            ragged |= axis != row_axis && (value->estimate.shape[axis] != values->estimate.shape[axis] ||
                                           !are_alike(values->dims[axis], value->dims[axis]) ||
                                           is_named(value->dims[axis], stack->rows->name));
    }
    return ragged;
}

static const Dim *share_dim(Stack *stack, const Dim *dim) {
    const Dim *known = dim && dim->name ? dataset_find_dim(&stack->dims, dim->name) : dim;
    if (!known && dim)
        PUSH(stack->context, stack->dims.dims, (Dim *)dim);
    return known ? known : dim;
}

/* Such as gene/Replicate, with the labels ac/1, ac/2, bib/1... */
static const Dim *list_cells(Stack *stack, const Value *values) {
    Context *context = stack->context;
    const char *name = stack->labels->name;
    for (int axis = 0; axis < values->estimate.rank; axis++)
        name = context_format(context, "%s/%s", name,
                              values->dims[axis] ? values->dims[axis]->name : values->name);
    const Dim *known = dataset_find_dim(&stack->dims, name);
    if (known)
        return known;
    LIST(const char *) labels = {0};
    for (long part = 0; part < stack->labels->size; part++) {
        const Array *shape = &values[part].estimate;
        for (long cell = 0, size = array_size(shape); cell < size; cell++) {
            const char *label = stack->labels->labels[part];
            for (long axis = 0, stride = size; axis < shape->rank; axis++) {
                stride /= shape->shape[axis];
                label = context_format(
                    context, "%s/%s", label,
                    layout_label(context, values[part].dims[axis], cell / stride % shape->shape[axis]));
            }
            PUSH(context, labels, label);
        }
    }
    return share_dim(
        stack, COPY(context, Dim, (&(Dim){.name = name, .size = labels.count, .labels = labels.items}), 1));
}

static const char *shape_name(Context *context, const Value *value) {
    return context_format(context, "%s.shape", value->name);
}

static void add_shapes(Stack *stack, const Value *values) {
    long parts = stack->labels->size, rank = values->estimate.rank;
    double *sizes = NEW(stack->context, double, parts *rank);
    for (long i = 0; i < parts * rank; i++) {
        long size = values[i / rank].estimate.shape[i % rank];
        sizes[i] = (double)size;
    }
    PUSH(stack->context, stack->values,
         (Value){shape_name(stack->context, values),
                 VALUE_STATE,
                 {stack->labels},
                 .estimate = {2, {parts, rank}, sizes}});
}

static void append_axis(Value *value, const Dim *dim, long size) {
    value->dims[value->estimate.rank] = dim;
    value->estimate.shape[value->estimate.rank++] = dim ? dim->size : size;
}

void stack_add(Stack *stack, const Value *values) {
    int row_axis = find_rows(values, stack->rows->name);
    bool ragged = is_ragged(stack, values, row_axis);
    Value stacked = *values;
    stacked.estimate.rank = 0;
    stacked.levels = share_dim(stack, values->levels);
    if (ragged || row_axis < 0)
        append_axis(&stacked, ragged ? list_cells(stack, values) : stack->labels, 0);
    for (int axis = 0; !ragged && axis < values->estimate.rank; axis++)
        append_axis(&stacked, share_dim(stack, values->dims[axis]), values->estimate.shape[axis]);
    allocate(stack->context, &stacked, *values);
    Place place = {0};
    for (long part = 0; part < stack->labels->size; part++, place.first += place.count) {
        place.count = ragged ? array_size(&values[part].estimate) : 1;
        if (!ragged && row_axis >= 0)
            place = (Place){row_axis, 0, stack->rows_of[part].count, stack->rows_of[part].items};
        move(&stacked, values[part], place, true);
        stacked.domain.low = MIN(stacked.domain.low, values[part].domain.low);
        stacked.domain.high = MAX(stacked.domain.high, values[part].domain.high);
    }
    if (ragged)
        add_shapes(stack, values);
    PUSH(stack->context, stack->values, stacked);
}

/* Sets the part's shape. Returns a count of 0 if the saved shapes do not suit the stack. */
static Place place_ragged(const Value *stacked, const Array *shapes, long label, Array *shape) {
    Place place = {0};
    if (shapes->rank != 2 || shapes->shape[0] <= label || shapes->shape[1] >= MAX_RANK ||
        stacked->estimate.rank != 1)
        return place;
    shape->rank = (int)shapes->shape[1];
    for (long part = 0; part <= label; part++) {
        double cells = 1;
        for (int axis = 0; axis < shape->rank; axis++) {
            double size = shapes->data[part * shape->rank + axis];
            cells *= size;
            if (size < 1 || (double)(place.first + place.count) + cells > (double)stacked->estimate.shape[0])
                return (Place){0};
            shape->shape[axis] = (long)size;
        }
        place = (Place){.first = place.first + place.count, .count = array_size(shape)};
    }
    return place;
}

Values stack_part(Context *context, const FitRecord *record, long label, const Positions *rows) {
    Values parts = {0};
    for (long i = 0; i < record->values.count; i++) {
        Value stacked = record->values.items[i], part = stacked;
        const Value *shapes = fit_record_find(record, shape_name(context, &stacked));
        int row_axis = find_rows(&stacked, document_string(record->info, "along"));
        Place place = {0};
        if (shapes) {
            place = place_ragged(&stacked, &shapes->estimate, label, &part.estimate);
        } else if (row_axis >= 0 && rows && rows->count &&
                   rows->items[rows->count - 1] < stacked.estimate.shape[row_axis]) {
            place = (Place){row_axis, 0, part.estimate.shape[row_axis] = rows->count, rows->items};
        } else if (row_axis < 0 && stacked.estimate.rank && label < stacked.estimate.shape[0]) {
            place = (Place){.first = label, .count = 1};
            memmove(part.estimate.shape, part.estimate.shape + 1,
                    (size_t)--part.estimate.rank * sizeof(long));
        }
        if (!place.count)
            continue;
        for (int axis = 0; axis < part.estimate.rank; axis++)
            part.dims[axis] = shapes || row_axis >= 0 ? NULL : stacked.dims[axis + 1];
        allocate(context, &part, stacked);
        move(&stacked, part, place, false);
        PUSH(context, parts, part);
    }
    return parts;
}
