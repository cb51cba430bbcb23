#include "runtime/report/tidy.h"

#include "runtime/io/cell.h"
#include "runtime/io/interval.h"
#include "runtime/io/layout.h"
#include "runtime/report/digits.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 20 };

static const char *quoted(Context *context, const char *cell) {
    char *field = NEW(context, char, 2 * (long)strlen(cell) + 3), *at = field;
    for (*at++ = '"'; *cell; *at++ = *cell++)
        if (*cell == '"')
            *at++ = '"';
    *at = '"';
    return field;
}

/* A spreadsheet runs a cell that begins like a formula, quoted or not, unless an apostrophe comes first. */
static const char *label_field(Context *context, const char *label) {
    char *end;
    bool is_number = isfinite(strtod(label, &end)) && *end == 0;
    const char *cell = layout_printable(context, label, false), *first = cell + strspn(cell, " ");
    return quoted(context, *first && strchr("=+-@", *first) && !is_number
                               ? context_format(context, "'%s", cell)
                               : cell);
}

typedef struct {
    const double *numbers; /* NULL for the position along one axis */
    long stride[MAX_RANK];
    const char **labels; /* the field for each number, or NULL */
    const char **texts;  /* the field for each cell, or NULL */
} Column;

typedef struct {
    Context *context;
    Text *text;
    const Value *rows;
    LIST(Column) columns;
    long widest; /* row */
} Tidy;

static void add_column(Tidy *tidy, const char *heading, Column column, const Dim *levels) {
    Context *context = tidy->context;
    text_append(context, tidy->text, "%s%s", tidy->columns.count ? "," : "", heading);
    long widest = DIGITS_ROOM;
    column.labels = levels && levels->labels ? NEW(context, const char *, levels->size) : NULL;
    for (long i = 0; column.labels && i < levels->size; i++) {
        column.labels[i] = label_field(context, levels->labels[i]);
        widest = MAX(widest, (long)strlen(column.labels[i]));
    }
    tidy->widest += widest + 1;
    PUSH(context, tidy->columns, column);
}

static void add_positions(Tidy *tidy) {
    const Value *rows = tidy->rows;
    for (int i = 0; i < rows->estimate.rank; i++) {
        const Dim *dim = rows->dims[i];
        const char *name = dim && dim->name ? dim->name : "axis";
        int earlier = 0;
        for (int j = 0; j < i; j++)
            earlier += rows->dims[j] == dim;
        Column column = {0};
        column.stride[i] = 1;
        add_column(tidy, earlier ? context_format(tidy->context, "%s.%d", name, earlier + 1) : name, column,
                   dim);
    }
}

/* Returns false unless each of the value's axes is one of the rows'. */
static bool find_strides(const Value *rows, const Value *value, long *strides) {
    bool same = strcmp(rows->name, value->name) == 0;
    long stride = 1;
    for (int own = value->estimate.rank - 1; own >= 0; stride *= value->estimate.shape[own--]) {
        const Dim *dim = value->dims[own];
        int axis = same ? own : rows->estimate.rank - 1;
        while (!same && axis >= 0 &&
               (strides[axis] || !dim || !dim->name || !rows->dims[axis] || !rows->dims[axis]->name ||
                strcmp(dim->name, rows->dims[axis]->name) != 0))
            axis--;
        if (axis < 0)
            return false;
        strides[axis] = stride;
    }
    return true;
}

bool tidy_has_column(const Value *rows, const Value *value) {
    return find_strides(rows, value, (long[MAX_RANK]){0});
}

/* NULL if that would lose a part of a second. */
static const char **spell_dates(Context *context, const Array *days) {
    const char **texts = NEW(context, const char *, array_size(days));
    for (long i = 0, size = array_size(days); i < size; i++) {
        if (fabs(remainder(days->data[i] * SECONDS_A_DAY, 1)) > 1e-5)
            return NULL;
        texts[i] = cell_spell_date(context, days->data[i], NULL);
    }
    return texts;
}

static void add_value(Tidy *tidy, const Value *value) {
    Context *context = tidy->context;
    Column column = {.numbers = value->estimate.data,
                     .texts = value->dates ? spell_dates(context, &value->estimate) : NULL};
    if (!find_strides(tidy->rows, value, column.stride))
        return;
    add_column(tidy, value->name, column, value->levels);
    column.texts = NULL;
    Value limited = value_with_limits(context, *value, LONG_MAX);
    const double *companions[] = {value->sd, value->error, value->levels ? NULL : value->probability.data,
                                  limited.low, limited.high};
    static const char *const headings[] = {"sd", "se", "prob", "low", "high"};
    for (int i = 0; i < COUNT_OF(companions); i++)
        if ((column.numbers = companions[i]))
            add_column(tidy, headings[i], column, NULL);
    if (!value->levels || !value->probability.data)
        return;
    for (int axis = 0; axis < MAX_RANK; axis++)
        column.stride[axis] *= value->levels->size;
    for (long i = 0; i < value->levels->size; i++) {
        const char *label = layout_printable(context, layout_label(context, value->levels, i), false);
        column.numbers = value->probability.data + i;
        add_column(tidy, quoted(context, context_format(context, "prob.%s", label)), column, NULL);
    }
}

static char *write_row(const Tidy *tidy, const Digits *digits, const long *index, char *at) {
    for (const Column *column = tidy->columns.items; column < tidy->columns.items + tidy->columns.count;
         column++) {
        long offset = 0;
        for (int axis = 0; axis < tidy->rows->estimate.rank; axis++)
            offset += column->stride[axis] * index[axis];
        double number = column->numbers ? column->numbers[offset] : (double)offset;
        at = isnan(number)    ? stpcpy(at, "NA")
             : column->labels ? stpcpy(at, column->labels[(long)number])
             : column->texts  ? stpcpy(at, column->texts[offset])
                              : digits_write(digits, number, at);
        *at++ = ',';
    }
    at[-1] = '\n';
    return at;
}

/* Returns the length of the text. */
static long write_rows(const Tidy *tidy, const Digits *digits, long first, long count, char *start) {
    const Array *shape = &tidy->rows->estimate;
    long index[MAX_RANK] = {0}, last = MIN(first + count, array_size(shape));
    for (long axis = shape->rank - 1, rest = first; axis >= 0; rest /= shape->shape[axis--])
        index[axis] = rest % shape->shape[axis];
    char *at = start;
    for (long row = first; row < last; row++) {
        at = write_row(tidy, digits, index, at);
        for (int axis = shape->rank - 1; axis >= 0 && ++index[axis] == shape->shape[axis]; axis--)
            index[axis] = 0;
    }
    return at - start;
}

/* In waves, in which each thread writes a chunk of rows and then copies it to its place. */
static void write_body(const Tidy *tidy) {
    Context *context = tidy->context;
    Text *text = tidy->text;
    const Digits *digits = digits_create(context);
    long size = array_size(&tidy->rows->estimate), chunk = MAX(CHUNK_BYTES / tidy->widest, 1),
         room = chunk * tidy->widest;
    int threads = size <= chunk ? 1 : context->threads;
    char *scratch = NEW(context, char, threads *room);
    long *ends = NEW(context, long, threads + 1);
    /* Untouched pages are free, and growing would copy the text. */
    long likely =
        text->count + threads * room + size * MIN(tidy->widest, DIGITS_ROOM / 2 * tidy->columns.count);
    *text = (Text){memcpy(NEW(context, char, likely), text->items, (size_t)text->count), text->count, likely};
    for (long first = 0; first < size; first += threads * chunk) {
        while (text->capacity <= text->count + threads * room)
            text->items = context_grow(context, text->items, &text->capacity, 1);
#pragma omp parallel for num_threads(threads)
        for (int i = 0; i < threads; i++)
            ends[i + 1] = write_rows(tidy, digits, first + i * chunk, chunk, scratch + i * room);
        for (int i = 0; i < threads; i++)
            ends[i + 1] += ends[i];
#pragma omp parallel for num_threads(threads)
        for (int i = 0; i < threads; i++)
            memcpy(text->items + text->count + ends[i], scratch + i * room, (size_t)(ends[i + 1] - ends[i]));
        text->count += ends[threads];
    }
}

void tidy_write(Context *context, const Value *rows, const Value *values, long count, Text *text) {
    Tidy tidy = {.context = context, .text = text, .rows = rows};
    add_positions(&tidy);
    for (long i = 0; i < count; i++)
        add_value(&tidy, &values[i]);
    text_append(context, text, "\n");
    if (array_size(&rows->estimate))
        write_body(&tidy);
}
