#include "runtime/io/store.h"

#include "runtime/io/cell.h"
#include "runtime/ranks/ranks.h"
#include "runtime/support/memory.h"

#include <limits.h>
#include <math.h>
#include <string.h>

Store *store_create(Context *context, const char *name, Element element, int rank, const long *shape,
                    const void *cells) {
    Store *store = NEW(context, Store, 1);
    *store = (Store){.name = name, .rank = rank, .element = element, .cells = cells, .decimal_mark = '.'};
    for (long axis = rank - 1, stride = 1; axis >= 0; stride *= shape[axis--]) {
        store->shape[axis] = shape[axis];
        store->stride[axis] = stride;
    }
    return store;
}

void store_require_room(Context *context, const char *name, int rank, const long *shape, long cell_bytes) {
    double bytes = (double)cell_bytes + (cell_bytes == sizeof(double) ? 0 : sizeof(double));
    for (int axis = 0; axis < rank; axis++)
        bytes *= (double)shape[axis];
    if (bytes / ranks_count(context->ranks) > memory_left())
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "cannot read %s: it unpacks to %.3g GB, and %.3g GB of memory are left", name,
                     bytes / 1e9, memory_left() / 1e9);
    for (int axis = 0; axis < rank; axis++)
        if (shape[axis] > INT_MAX) /* BLAS counts in 32 bits */
            context_fail(context, STATUS_INPUT, NOWHERE, "cannot read %s: an axis has more than %d positions",
                         name, INT_MAX);
}

long store_size(const Store *store) {
    View view = view_of(store);
    return view_size(&view);
}

Store *store_of_texts(Context *context, const char *name, const char *const *texts, int rank,
                      const long *shape) {
    Store *store = store_create(context, name, ELEMENT_TEXT, rank, shape, NULL);
    long count = store_size(store);
    size_t bytes = 0;
    uint32_t *offsets = NEW(context, uint32_t, count);
    for (long i = 0; i < count; bytes += strlen(texts[i++]) + 1)
        offsets[i] = (uint32_t)bytes;
    if (bytes > UINT32_MAX)
        context_fail(context, STATUS_INPUT, NOWHERE, "cannot read %s: it has more than 4 GB of text", name);
    char *text = NEW(context, char, (long)bytes);
    for (long i = 0; i < count; i++)
        memcpy(text + offsets[i], texts[i], strlen(texts[i]) + 1);
    const char *fault = cell_find_bad_utf8(context, text, (long)bytes);
    for (long i = count - 1; fault && i >= 0; i--)
        if (text + offsets[i] <= fault)
            context_fail(context, STATUS_INPUT, NOWHERE,
                         "cannot read %s: its string %ld is not UTF-8 text; save it as UTF-8", name, i);
    store->cells = offsets;
    store->text = text;
    return store;
}

const char **store_labels(Context *context, const Store *store) {
    long count = store_size(store);
    const char **labels = NEW(context, const char *, count + 1);
    for (long i = 0; i < count; i++)
        labels[i] = store_label(context, store, i);
    labels[count] = "";
    return labels;
}

Store *store_of_codes(Context *context, const char *name, const Store *codes, const Store *labels) {
    long count = store_size(labels), size = store_size(codes);
    const Store *spelled =
        store_of_texts(context, name, store_labels(context, labels), 1, &(long){count + 1});
    uint32_t *offsets = NEW(context, uint32_t, size);
    for (long i = 0; i < size; i++) {
        double code = store_number(codes, i);
        if (!(code < (double)count))
            context_fail(context, STATUS_INPUT, NOWHERE, "cannot read %s: it has a code with no label", name);
        offsets[i] = ((const uint32_t *)spelled->cells)[code < 0 ? count : (long)code];
    }
    Store *store = store_create(context, name, ELEMENT_TEXT, codes->rank, codes->shape, offsets);
    store->text = spelled->text;
    store->quoted = true;
    return store;
}

double *store_widen(Context *context, Store *store) {
    View view = view_of(store);
    double *numbers = view_require_numbers(context, &view).data;
    if (numbers != store->cells)
        context_release(context, store->cells);
    store->cells = numbers;
    store->element = ELEMENT_FLOAT64;
    store->text = NULL;
    return numbers;
}

/* Whether float64 could merge some of its cells, which are then identifiers. `skipped` may be NULL. */
static bool has_long_integers(const Store *store, const bool *skipped) {
    bool wide = store->element == ELEMENT_INT64 || store->element == ELEMENT_UINT64;
    for (long i = 0, size = wide ? store_size(store) : 0; i < size; i++)
        if (!(skipped && skipped[i]) && fabs(store_number(store, i)) >= 0x1p53)
            return true;
    return false;
}

Store *store_mask(Context *context, Store *store, const bool *missing) {
    long size = store_size(store);
    bool is_text = store->element == ELEMENT_TEXT;
    store->quoted = is_text;
    if (!memchr(missing, true, (size_t)size))
        return store;
    if (!is_text && !has_long_integers(store, missing)) {
        double *numbers = store_widen(context, store);
        for (long i = 0; i < size; i++)
            numbers[i] = missing[i] ? NAN : numbers[i];
        return store;
    }
    const char **texts = store_labels(context, store);
    for (long i = 0; i < size; i++)
        texts[i] = missing[i] ? "" : texts[i];
    Store *spelled = store_of_texts(context, store->name, texts, store->rank, store->shape);
    spelled->quoted = is_text;
    return spelled;
}

static const struct {
    char kind;
    int bytes;
    Element element;
} types[] = {
    {'i', 1, ELEMENT_INT8},    {'i', 2, ELEMENT_INT16},   {'i', 4, ELEMENT_INT32},
    {'i', 8, ELEMENT_INT64},   {'u', 1, ELEMENT_UINT8},   {'u', 2, ELEMENT_UINT16},
    {'u', 4, ELEMENT_UINT32},  {'u', 8, ELEMENT_UINT64},  {'f', 2, ELEMENT_FLOAT16},
    {'f', 4, ELEMENT_FLOAT32}, {'f', 8, ELEMENT_FLOAT64}, {'f', sizeof(long double), ELEMENT_LONG_DOUBLE},
};

static int type_of(Element element) {
    int i = 0;
    while (types[i].element != element)
        i++;
    return i;
}

long store_element_bytes(Element element) { return types[type_of(element)].bytes; }

char store_element_kind(Element element) { return types[type_of(element)].kind; }

Element store_element(char kind, long bytes) {
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i].kind == kind && types[i].bytes == bytes)
            return types[i].element;
    return ELEMENT_TEXT;
}

typedef struct {
    Context *context;
    const char *name;
    const Store *const *pieces;
    long count;
    const Store *largest;
    bool exact; /* some piece has integers that float64 would merge */
} Join;

static const double *numbers_of(const Join *join, const Store *piece) {
    View view = view_of(piece);
    if (piece->element == ELEMENT_TEXT)
        context_fail(join->context, STATUS_INPUT, NOWHERE,
                     "cannot read %s: an element with text must be one string", join->name);
    return view_numbers(join->context, &view, NOWHERE).data;
}

static const Store *join_singles(const Join *join) {
    Context *context = join->context;
    bool has_text = join->exact;
    for (long i = 0; i < join->count; i++)
        has_text |= join->pieces[i]->element == ELEMENT_TEXT;
    const char **texts = NEW(context, const char *, join->count);
    double *numbers = NEW(context, double, join->count);
    for (long i = 0; i < join->count; i++) {
        const Store *piece = join->pieces[i];
        if (has_text)
            texts[i] = store_size(piece) ? store_label(context, piece, 0) : "";
        else
            numbers[i] = store_size(piece) ? *numbers_of(join, piece) : NAN;
    }
    return has_text ? store_of_texts(context, join->name, texts, 1, &join->count)
                    : store_create(context, join->name, ELEMENT_FLOAT64, 1, &join->count, numbers);
}

/* The one axis in which the pieces' sizes differ, or -1. An empty piece differs in the last long axis. */
static int find_ragged_axis(const Join *join) {
    const Store *largest = join->largest;
    int ragged = -1, last_long = 0;
    bool has_empty = false;
    for (long i = 0; i < join->count; i++) {
        const Store *piece = join->pieces[i];
        has_empty |= !store_size(piece);
        for (int axis = 0; store_size(piece) && axis < largest->rank; axis++) {
            last_long = largest->shape[axis] > 1 ? axis : last_long;
            if (piece->rank == largest->rank && piece->shape[axis] == largest->shape[axis])
                continue;
            if (piece->rank != largest->rank || (ragged >= 0 && ragged != axis))
                context_fail(join->context, STATUS_INPUT, NOWHERE,
                             "cannot read %s: its elements differ in size along more than one axis",
                             join->name);
            ragged = axis;
        }
    }
    return ragged < 0 && has_empty ? last_long : ragged;
}

static const char **spell_cells(const Join *join, const Store *piece) {
    View view = view_of(piece);
    const char **texts = NEW(join->context, const char *, view_size(&view));
    for (long i = 0; i < view_size(&view); i++)
        texts[i] = store_label(join->context, piece, view_cell(&view, i));
    return texts;
}

/* Copies the pieces into a row-major array, each taking its turn `outer` times. It holds numbers, or their
 * spellings if they must be exact. */
static void *interleave(const Join *join, long outer, long total) {
    long width = join->exact ? sizeof(const char *) : sizeof(double);
    char *cells = context_alloc(join->context, total, (size_t)width);
    for (long i = 0, done = 0; i < join->count; i++) {
        const Store *piece = join->pieces[i];
        long run = store_size(piece) / outer;
        if (!run)
            continue;
        const char *own =
            join->exact ? (const char *)spell_cells(join, piece) : (const char *)numbers_of(join, piece);
        for (long j = 0; j < outer; j++)
            memcpy(cells + (j * (total / outer) + done) * width, own + j * run * width,
                   (size_t)(run * width));
        if (own != piece->cells)
            context_release(join->context, own);
        done += run;
    }
    return cells;
}

static const Runs *list_runs(const Join *join, int ragged, int axis, long length) {
    long *owners = NEW(join->context, long, length);
    for (long i = 0, at = 0; i < join->count; i++)
        for (long j = 0; store_size(join->pieces[i]) && j < join->pieces[i]->shape[ragged]; j++)
            owners[at++] = i;
    return COPY(join->context, Runs, (&(Runs){.axis = axis, .count = join->count, .owners = owners}), 1);
}

const Store *store_join(Context *context, const char *name, const Store *const *pieces, long count) {
    Join join = {context, name, pieces, count, pieces[0], false};
    if (count == 1)
        return pieces[0];
    long total = 0;
    for (long i = 0; i < count; i++) {
        total += store_size(pieces[i]);
        join.exact |= has_long_integers(pieces[i], NULL);
        join.largest = store_size(pieces[i]) > store_size(join.largest) ? pieces[i] : join.largest;
    }
    if (store_size(join.largest) <= 1)
        return join_singles(&join);
    int ragged = find_ragged_axis(&join), rank = ragged < 0, joined = 0;
    long shape[MAX_RANK + 1] = {count}, outer = 1;
    for (int axis = 0; axis < join.largest->rank; axis++) {
        long size = join.largest->shape[axis];
        outer *= axis < ragged ? size : 1;
        joined = axis == ragged ? rank : joined;
        if (axis == ragged || size > 1)
            shape[rank++] = axis == ragged ? total / (store_size(join.largest) / size) : size;
    }
    if (rank > MAX_RANK)
        context_fail(context, STATUS_INPUT, NOWHERE, "cannot read %s: it has more than %d axes", name,
                     MAX_RANK);
    void *cells = interleave(&join, outer, total);
    Store *store = join.exact ? store_of_texts(context, name, cells, rank, shape)
                              : store_create(context, name, ELEMENT_FLOAT64, rank, shape, cells);
    store->stacked = ragged < 0;
    store->runs = ragged < 0 ? NULL : list_runs(&join, ragged, joined, shape[joined]);
    return store;
}
