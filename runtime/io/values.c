#include "runtime/io/values.h"

#include "runtime/io/cell.h"
#include "runtime/io/labels.h"
#include "runtime/io/store.h"
#include "runtime/ranks/ranks.h"

#include <float.h>
#include <lapacke.h>
#include <limits.h>
#include <math.h>
#include <string.h>

enum { BLOCK = 4096 };

static const double TOLERANCE = 1e-5; /* relative; files round their numbers */

static bool is_listed(const Dim *dim, const char *label) {
    for (long i = 0; !dim->from_data && dim->labels && i < dim->size; i++)
        if (!strcmp(dim->labels[i], label))
            return true;
    return false;
}

static bool is_quoted_na(const Store *store, long cell) {
    return store->text && !strcmp(store_text(store, cell), "NA") && store_is_quoted(store, cell);
}

/* "nan", "null" and "Na" are also names, of a gene, a treatment or an element, so they count only among
 * numbers. So does "NA" in quotes. What the model lists is a label, unless the file quotes the label. */
static bool means_missing(const DataVariable *factor, const char *label, bool numeric, bool quoted,
                          bool file_quotes) {
    if (!cell_is_missing(label) ||
        (is_listed(factor->levels, label) && (quoted || !file_quotes || strcmp(label, "NA") != 0)))
        return false;
    return numeric || !*label || (!quoted && strchr(label, 'N') && strcmp(label, "Na") != 0);
}

static void remove_missing(Context *context, const DataVariable *factor, const View *view, Coding *coding) {
    bool numeric = true;
    long quoted = -1;
    for (long i = 0; i < coding->labels.count; i++) {
        numeric = numeric &&
                  (cell_is_missing(coding->labels.items[i]) || cell_looks_numeric(coding->labels.items[i]));
        quoted = is_quoted_na(view->store, view_cell(view, coding->first_cells.items[i])) ? i : quoted;
    }
    if (quoted >= 0 && !numeric && factor->observed && !is_listed(factor->levels, "NA"))
        context_report(context, SEVERITY_WARNING, NOWHERE,
                       "%s: 'NA' is written as a string, so it is a label of %s",
                       view_describe_cell(context, view, coding->first_cells.items[quoted]), factor->name)
            ->fix = "if it means a missing value, leave it empty; if not, list it in the dimension's labels";
    long kept = 0;
    double *codes = NEW(context, double, coding->labels.count);
    for (long i = 0; i < coding->labels.count; i++) {
        const char *label = coding->labels.items[i];
        codes[i] = NAN;
        if (!means_missing(factor, label, numeric, i == quoted, quoted >= 0)) {
            coding->labels.items[kept] = label;
            coding->first_cells.items[kept] = coding->first_cells.items[i];
            codes[i] = (double)kept++;
        }
        /* New data may leave out every label, as the fitted values have given some. */
        if (!isnan(codes[i]) ||
            (factor->observed && (kept || i + 1 < coding->labels.count || factor->values.data)))
            continue;
        context_report(context, SEVERITY_ERROR, factor->location, "%s: the label of %s is missing%s%s",
                       view_describe_cell(context, view, coding->first_cells.items[i]), factor->name,
                       *label ? ": " : "", *label ? cell_quote(context, label) : "")
            ->fix = "give the row a label, or remove it; if this is a label, list it in its `dim`";
        context_abandon(context, STATUS_INPUT);
    }
    for (long i = kept < coding->labels.count ? view_size(view) : 0; i-- > 0;)
        coding->codes[i] = codes[(long)coding->codes[i]];
    coding->labels.count = coding->first_cells.count = kept;
    context_release(context, codes);
}

static void warn_of_merge(Context *context, const View *view, long first, long second) {
    const char *one = store_text(view->store, view_cell(view, first));
    const char *other = store_text(view->store, view_cell(view, second));
    context_report(
        context, SEVERITY_WARNING, NOWHERE, "%s: %s is the same number as %s, so they are one label",
        view_describe_cell(context, view, second), cell_quote(context, other), cell_quote(context, one))
        ->fix = "to keep them apart, begin each with a letter";
}

typedef struct {
    Context *context;
    const View *view;
    Coding coding;
    Table spellings; /* so that a label is spelled once, and not once a row */
    Table distinct;
    bool warned;
} Coder;

static long add_label(Coder *coder, const char *label, long offset) {
    PUSH(coder->context, coder->coding.labels, label);
    PUSH(coder->context, coder->coding.first_cells, offset);
    return coder->coding.labels.count - 1;
}

static long code_by_spelling(Coder *coder, long offset) {
    Context *context = coder->context;
    const Store *store = coder->view->store;
    long cell = view_cell(coder->view, offset), width = store->text ? 0 : store_element_bytes(store->element);
    double number = store->sparse ? store_number(store, cell) : 0;
    const char *bytes = store->text     ? store_text(store, cell)
                        : store->sparse ? (const char *)&number
                                        : (const char *)store->cells + cell * width;
    bool apart = *bytes == 'N' && is_quoted_na(store, cell); /* from a bare one, by its final zero */
    void **known =
        table_value(context, &coder->spellings, bytes, store->text ? strlen(bytes) + apart : (size_t)width);
    if (*known)
        return *(const long *)*known;
    const char *label = store_label(context, store, cell);
    long code = table_add(context, &coder->distinct, label, strlen(label) + apart);
    *known = COPY(context, long, &code, 1);
    if (code >= coder->coding.labels.count) {
        add_label(coder, label, offset);
    } else if (!coder->warned && coder->coding.first_cells.items && strchr(label, '.')) {
        warn_of_merge(context, coder->view, coder->coding.first_cells.items[code], offset);
        coder->warned = true;
    }
    return code;
}

/* Whole numbers that are not far above their count, as most identifiers are, index a table directly. Returns
 * false, having coded nothing, for any others. */
static bool code_small_numbers(Coder *coder, long size) {
    Context *context = coder->context;
    const View *view = coder->view;
    const double *numbers = view_numbers(context, view, NOWHERE).data;
    double limit = fmin(4.0 * (double)size + BLOCK, INT_MAX);
    long most = 0, i = 0;
    for (; i < size && !signbit(numbers[i]) && numbers[i] < limit && (double)(long)numbers[i] == numbers[i];
         i++)
        most = MAX(most, (long)numbers[i]);
    bool small = i == size;
    long *seen = small ? NEW(context, long, most + 1) : NULL; /* the code, plus one */
    for (i = 0; small && i < size; i++) {
        long *own = &seen[(long)numbers[i]];
        if (!*own)
            *own = 1 + add_label(coder, store_label(context, view->store, view_cell(view, i)), i);
        coder->coding.codes[i] = (double)(*own - 1);
    }
    context_release(context, seen);
    if (numbers != view->store->cells)
        context_release(context, numbers);
    return small;
}

Coding values_code(Context *context, const DataVariable *factor, const View *view) {
    long size = view_size(view);
    Coder coder = {context, view, {.codes = NEW(context, double, size)}, .warned = !view->store->text};
    if (!view->store->text && code_small_numbers(&coder, size))
        return coder.coding;
    for (long i = 0; i < size; i++)
        coder.coding.codes[i] = (double)code_by_spelling(&coder, i);
    table_release(context, &coder.spellings);
    table_release(context, &coder.distinct);
    remove_missing(context, factor, view, &coder.coding);
    return coder.coding;
}

typedef struct {
    double low, high;
    bool whole;
    const char *text;
} Range;

static Range range_of(Context *context, const DataVariable *variable) {
    switch (variable->support) {
    case SUPPORT_POSITIVE:
        return (Range){DBL_TRUE_MIN, DBL_MAX, false, "finite numbers above 0"};
    case SUPPORT_INTERVAL:
        return (Range){MAX(variable->low, -DBL_MAX), MIN(variable->high, DBL_MAX), false,
                       context_format(context, "numbers from %.15g to %.15g", variable->low, variable->high)};
    case SUPPORT_COUNT:
        return (Range){0, DBL_MAX, true, "whole numbers from 0 up"};
    case SUPPORT_BINARY:
        return (Range){0, 1, true, "0 and 1"};
    case SUPPORT_SIMPLEX:
        return (Range){0, 1, false, "numbers from 0 to 1"};
    case SUPPORT_POSITION:
        return (Range){0, (double)variable->levels->size - 1, true, "positions in that dimension"};
    default:
        return (Range){-DBL_MAX, DBL_MAX, false, "finite numbers"};
    }
}

static bool refuse(Context *context, const DataVariable *variable, long offset, const char *fault) {
    context_report(context, SEVERITY_ERROR, variable->location, "%s is declared %s, but %s, %s",
                   variable->name, variable->type_text, dataset_describe_cell(context, variable, offset),
                   fault);
    return false;
}

/* NaN compares false, so a missing cell passes. */
static long count_faults(const Range *range, const double *values, long count) {
    double outside = 0; /* a double, so that the loop vectorises on any processor */
    double low = range->low;
    double high = range->high;
#pragma omp simd reduction(+ : outside)
    for (long i = 0; i < count; i++)
        outside += ((values[i] < low) | (values[i] > high)) ? 1.0 : 0.0;
    if (!range->whole)
        return (long)outside;
    /* Whole ranges begin at 0. Adding 2^52 rounds, and from there on every number is whole. */
#pragma omp simd reduction(+ : outside)
    for (long i = 0; i < count; i++) {
        double value = values[i], rounded = (value + 0x1p52) - 0x1p52;
        outside += ((rounded != value) & (value >= low) & (value <= high) & (value < 0x1p52)) ? 1.0 : 0.0;
    }
    return (long)outside;
}

static bool check_range(Context *context, const DataVariable *variable) {
    Range range = range_of(context, variable);
    const double *values = variable->values.data;
    long size = array_size(&variable->values);
    Share own = ranks_share(context->ranks, size);
    long faults = 0;
#pragma omp parallel for num_threads(context->threads) if (size >= LONG_LOOP) reduction(+ : faults)
    for (long start = own.first; start < own.end; start += BLOCK)
        faults += count_faults(&range, values + start, MIN(BLOCK, own.end - start));
    if (!ranks_most(context, faults))
        return true;
    faults = count_faults(&range, values, size);
    long first = 0;
    while (!count_faults(&range, values + first, 1))
        first++;
    const char *others = faults > 1 ? context_format(context, " (%ld values are outside that)", faults) : "";
    return refuse(context, variable, first,
                  context_format(context, "is %s; it allows only %s%s",
                                 cell_spell(context, values[first], false), range.text, others));
}

static bool check_vector(Context *context, const DataVariable *variable, long first, long length) {
    const double *values = variable->values.data + first;
    double sum = 0;
    double previous = -INFINITY;
    for (long i = 0; i < length; i++) {
        if (variable->support == SUPPORT_ORDERED && values[i] <= previous)
            return refuse(context, variable, first + i,
                          context_format(context, "is %.15g, which is not above the %.15g before it",
                                         values[i], previous));
        previous = fmax(previous, values[i]);
        sum += values[i];
    }
    if (variable->support == SUPPORT_SIMPLEX && fabs(sum - 1) > TOLERANCE)
        return refuse(context, variable, first,
                      context_format(context, "begins values that add up to %.9g, not 1", sum));
    return true;
}

static bool check_matrix(Context *context, const DataVariable *variable, long first, long order,
                         double *scratch) {
    const double *values = variable->values.data + first;
    bool complete = true;
    for (long i = 0; i < order; i++)
        for (long j = 0; j <= i; j++) {
            double value = values[i * order + j];
            double wanted = i == j && variable->support == SUPPORT_CORRELATION ? 1 : values[j * order + i];
            double scale = sqrt(fabs(values[i * order + i] * values[j * order + j]));
            if (fabs(value - wanted) > TOLERANCE * scale)
                return refuse(context, variable, first + i * order + j,
                              context_format(context, "is %.15g, where %s needs %.15g", value,
                                             i == j ? "the diagonal" : "symmetry", wanted));
            complete &= !isnan(value + wanted);
        }
    memcpy(scratch, values, (size_t)(order * order) * sizeof *values);
    if (complete && LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'U', (int)order, scratch, (int)order))
        return refuse(context, variable, first, "begins a matrix that is not positive definite");
    return true;
}

bool values_check(Context *context, const DataVariable *variable) {
    bool valid = check_range(context, variable);
    long size = array_size(&variable->values);
    long length = variable->rank ? variable->values.shape[variable->rank - 1] : 1;
    if (variable->support == SUPPORT_SIMPLEX || variable->support == SUPPORT_ORDERED)
        for (long first = 0; valid && first < size; first += length)
            valid = check_vector(context, variable, first, length);
    if (variable->support == SUPPORT_COVARIANCE || variable->support == SUPPORT_CORRELATION) {
        double *scratch = NEW(context, double, length *length);
        for (long first = 0; valid && first + length * length <= size; first += length * length)
            valid = check_matrix(context, variable, first, length, scratch);
        context_release(context, scratch);
    }
    return valid;
}
