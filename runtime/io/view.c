#include "runtime/io/view.h"

#include "runtime/io/cell.h"
#include "runtime/io/sparse.h"
#include "runtime/ranks/pages.h"
#include "runtime/support/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { BLOCK = 2048, PARALLEL_CELLS = 1 << 19, PARALLEL_TEXTS = 1 << 15 };

View view_of(const Store *store) {
    View view = {.store = store, .rank = store->rank};
    for (int i = 0; i < store->rank; i++)
        view.axes[i] = (ViewAxis){i, store->shape[i], NULL};
    return view;
}

long view_size(const View *view) {
    long size = 1;
    for (int i = 0; i < view->rank; i++)
        size *= view->axes[i].size;
    return size;
}

long view_position(const View *view, int axis, long position) {
    return view->axes[axis].positions ? view->axes[axis].positions[position] : position;
}

void view_pick(Context *context, View *view, int axis, const long *positions, long count) {
    long *picked = NEW(context, long, count);
    for (long i = 0; i < count; i++)
        picked[i] = view_position(view, axis, positions[i]);
    view->axes[axis].positions = picked;
    view->axes[axis].size = count;
}

void view_index(View *view, int axis, long position) {
    view->fixed[view->axes[axis].axis] = view_position(view, axis, position);
    view->rank--;
    for (int i = axis; i < view->rank; i++)
        view->axes[i] = view->axes[i + 1];
}

void view_transpose(View *view) {
    View before = *view;
    for (int i = 0; i < view->rank; i++)
        view->axes[i] = before.axes[view->rank - 1 - i];
}

bool view_squeeze(View *view, int rank) {
    View squeezed = *view;
    for (int i = view->rank - 1; i >= 0 && squeezed.rank > rank; i--)
        if (squeezed.axes[i].size == 1)
            view_index(&squeezed, i, 0);
    if (squeezed.rank == rank)
        *view = squeezed;
    return squeezed.rank == rank;
}

static void locate(const View *view, long offset, long *place) {
    memcpy(place, view->fixed, sizeof view->fixed);
    for (int i = view->rank - 1; i > 0; i--) {
        place[view->axes[i].axis] = view_position(view, i, offset % view->axes[i].size);
        offset /= view->axes[i].size;
    }
    if (view->rank)
        place[view->axes[0].axis] = view_position(view, 0, offset);
}

long view_cell(const View *view, long offset) {
    long place[MAX_RANK];
    locate(view, offset, place);
    long cell = 0;
    for (int i = 0; i < view->store->rank; i++)
        cell += place[i] * view->store->stride[i];
    return cell;
}

/* `view_cell` of consecutive offsets, worked out in full only once for each run of the last axis. */
static void list_cells(const View *view, long first, long count, long *cells) {
    if (!view->rank) {
        cells[0] = view_cell(view, 0);
        return;
    }
    int last = view->rank - 1;
    long size = view->axes[last].size;
    long stride = view->store->stride[view->axes[last].axis];
    for (long done = 0, position = first % size; done < count; position = 0) {
        long base = view_cell(view, first + done) - stride * view_position(view, last, position);
        for (; position < size && done < count; position++)
            cells[done++] = base + stride * view_position(view, last, position);
    }
}

const char *store_text(const Store *store, long cell) {
    return store->text + ((const uint32_t *)store->cells)[cell];
}

bool store_is_quoted(const Store *store, long cell) {
    const char *text = store_text(store, cell);
    return store->quoted || (text > store->text && text[-1] == '"');
}

static double from_half(uint16_t bits) {
    int exponent = bits >> 10 & 31;
    int fraction = bits & 1023;
    double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

/* The listed cells; or if there is no list, those from `first` on, of a store without text. Returns how many
 * were converted before one that is no number. */
static long convert(const Store *store, const long *cells, long first, long count, double *numbers) {
#define CONVERT(element, type, function)                                                                     \
    case element:                                                                                            \
        for (long i = 0; cells && i < count; i++)                                                            \
            numbers[i] = (double)function(((const type *)store->cells)[cells[i]]);                           \
        for (long i = 0; !cells && i < count; i++)                                                           \
            numbers[i] = (double)function(((const type *)store->cells)[first + i]);                          \
        break
    switch (store->element) {
        CONVERT(ELEMENT_INT8, int8_t, +);
        CONVERT(ELEMENT_INT16, int16_t, +);
        CONVERT(ELEMENT_INT32, int32_t, +);
        CONVERT(ELEMENT_INT64, int64_t, +);
        CONVERT(ELEMENT_UINT8, uint8_t, +);
        CONVERT(ELEMENT_UINT16, uint16_t, +);
        CONVERT(ELEMENT_UINT32, uint32_t, +);
        CONVERT(ELEMENT_UINT64, uint64_t, +);
        CONVERT(ELEMENT_FLOAT16, uint16_t, from_half);
        CONVERT(ELEMENT_FLOAT32, float, +);
        CONVERT(ELEMENT_FLOAT64, double, +);
        CONVERT(ELEMENT_LONG_DOUBLE, long double, +);
    case ELEMENT_TEXT:
        for (long i = 0; i < count; i++)
            if (!cell_number(store_text(store, cells[i]), store->decimal_mark, &numbers[i]))
                return i;
    }
#undef CONVERT
    return count;
}

double store_number(const Store *store, long cell) {
    double number;
    if (store->sparse)
        return sparse_cell(store, cell);
    return convert(store, &cell, 0, 1, &number) ? number : NAN;
}

const char *store_label(Context *context, const Store *store, long cell) {
    if (store->element == ELEMENT_TEXT)
        return cell_label(context, store_text(store, cell), store->decimal_mark);
    if (store->element == ELEMENT_INT64) /* identifiers may not fit in a double */
        return context_format(context, "%" PRId64, ((const int64_t *)store->cells)[cell]);
    if (store->element == ELEMENT_UINT64)
        return context_format(context, "%" PRIu64, ((const uint64_t *)store->cells)[cell]);
    double number = store_number(store, cell);
    return isnan(number) ? "" : cell_spell(context, number, store->element == ELEMENT_FLOAT32);
}

bool view_is_whole(const View *view) {
    long stride = 1;
    for (int i = view->rank - 1; i >= 0; i--) {
        const ViewAxis *axis = &view->axes[i];
        if (axis->positions || (axis->size > 1 && view->store->stride[axis->axis] != stride))
            return false;
        stride *= axis->size;
    }
    return !stride || view_cell(view, 0) == 0;
}

static void report_text(Context *context, const View *view, long offset, Location location) {
    const char *text = store_text(view->store, view_cell(view, offset));
    const char *fix = "leave a missing value empty, or write NA; labels need a dimension as their type";
    if (*text && !text[strspn(text, "0123456789/.-:T ")] && strpbrk(text + 1, "/-:") &&
        !strchr("/-:", text[strlen(text) - 1]))
        fix = "write dates with the year first, as 2024-03-31 or 2024-03-31 14:30, and in every row";
    else if (cell_looks_numeric(text))
        fix =
            view->store->decimal_mark == ','
                ? "this file has decimal commas; write every number like -1234,5, with no thousands separator"
                : "write numbers like -1234.5, with a decimal point and no thousands separator or unit";
    context_report(context, SEVERITY_ERROR, location, "%s: %s is not a number",
                   view_describe_cell(context, view, offset), cell_quote(context, text))
        ->fix = fix;
}

/* Returns the offset of the first cell that is neither missing nor a date, or else the size. */
static long read_dates_in_order(const View *view, bool day_first, double *days) {
    long size = view_size(view);
    for (long i = 0; i < size; i++) {
        const char *text = store_text(view->store, view_cell(view, i));
        days[i] = NAN;
        if (!cell_is_missing(text) && !cell_date(text, day_first, &days[i]))
            return i;
    }
    return size;
}

/* Whether every cell is a date either way, and some are then different ones. */
static bool are_ambiguous(const View *view, const double *day_first) {
    bool differ = false;
    for (long i = 0, size = view_size(view); i < size; i++) {
        double days;
        if (isnan(day_first[i]))
            continue;
        if (!cell_date(store_text(view->store, view_cell(view, i)), false, &days))
            return false;
        differ |= days != day_first[i];
    }
    return differ;
}

/* Returns NULL unless the first cell that is not missing is a date, and then all others must be. It is NULL
 * too where no date settles whether the day or the month comes first. */
static double *read_dates(Context *context, const View *view, Location location, double *days) {
    long size = view_size(view), sound = view_holds_dates(view) ? read_dates_in_order(view, true, days) : -1;
    if (sound < 0 || (sound == size && are_ambiguous(view, days)))
        return NULL;
    long other = sound < size ? read_dates_in_order(view, false, days) : 0;
    if ((sound = MAX(sound, other)) < size)
        context_fail(context, STATUS_INPUT, location, "%s: %s is not a date like those before it",
                     view_describe_cell(context, view, sound),
                     cell_quote(context, store_text(view->store, view_cell(view, sound))));
    context_report(context, SEVERITY_NOTE, NOWHERE, "the dates in %s are read as days since 1970-01-01",
                   view->store->name);
    return days;
}

bool view_holds_dates(const View *view) {
    for (long i = 0, size = view->store->text ? view_size(view) : 0; i < size; i++) {
        const char *text = store_text(view->store, view_cell(view, i));
        if (!cell_is_missing(text))
            return cell_date(text, true, &(double){0}) || cell_date(text, false, &(double){0});
    }
    return view->store->dates;
}

Array view_numbers(Context *context, const View *view, Location location) {
    Array array = {.rank = view->rank};
    for (int i = 0; i < view->rank; i++)
        array.shape[i] = view->axes[i].size;
    if (view->store->sparse) {
        array.data = sparse_table(context, view);
        return array;
    }
    if (view->store->element == ELEMENT_FLOAT64 && view_is_whole(view)) {
        array.data = (double *)view->store->cells;
        return array;
    }
    long size = view_size(view);
    long first_text = size;
    bool large = size > (view->store->text ? PARALLEL_TEXTS : PARALLEL_CELLS);
    bool listed = view->store->element == ELEMENT_TEXT || !view_is_whole(view);
    double *numbers = pages_on_disk(context, size, sizeof *numbers);
#pragma omp parallel for num_threads(context->threads) if (large) reduction(min : first_text)
    for (long first = 0; first < size; first += BLOCK) {
        if (large && deadline_cuts(&context->deadline))
            continue;
        long cells[BLOCK];
        long count = MIN(BLOCK, size - first);
        if (listed)
            list_cells(view, first, count, cells);
        long converted = convert(view->store, listed ? cells : NULL, first, count, numbers + first);
        if (converted < count)
            first_text = MIN(first_text, first + converted);
    }
    context_poll(context);
    array.data = first_text < size ? read_dates(context, view, location, numbers) : numbers;
    if (!array.data)
        report_text(context, view, first_text, location);
    return array;
}

Array view_require_numbers(Context *context, const View *view) {
    Array array = view_numbers(context, view, NOWHERE);
    if (!array.data)
        context_abandon(context, STATUS_INPUT);
    return array;
}

const char *view_describe_cell(Context *context, const View *view, long offset) {
    const Store *store = view->store;
    long place[MAX_RANK];
    locate(view, offset, place);
    Text text = {0};
    text_append(context, &text, "%s", store->name);
    if (store->row_numbers) {
        text_append(context, &text, ", row %" PRIu32 ", column %ld", store->row_numbers[place[0]],
                    place[1] + 1);
        if (store->header && *store->header[place[1]])
            text_append(context, &text, " (%s)", cell_quote(context, store->header[place[1]]));
    } else {
        for (int i = 0; i < store->rank; i++)
            text_append(context, &text, "%s%ld%s", i ? ", " : "[", place[i], i == store->rank - 1 ? "]" : "");
    }
    return text_string(&text);
}

const char *view_describe_shape(Context *context, const View *view) {
    Text text = {0};
    for (int i = 0; i < view->rank; i++)
        text_append(context, &text, "%s%ld", i ? " x " : "", view->axes[i].size);
    return view->rank ? text_string(&text) : "one number";
}
