#include "runtime/io/channels.h"

#include "runtime/support/table.h"
#include "runtime/support/text.h"

#include <math.h>
#include <string.h>

/* In cells of a channel: fewer could be equal by chance, and most channels differ within a glance. */
enum { FEWEST_CELLS = 16, GLANCE = 64, MOST_NAMED = 4 };

typedef struct {
    uint64_t hash;
    double low, high;
    long cells;
} Digest;

static inline void digest_add(Digest *digest, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint64_t mixed = (digest->hash ^ bits) * 0x9E3779B97F4A7C15U;
    digest->hash = mixed ^ mixed >> 32;
    digest->low = value < digest->low ? value : digest->low;
    digest->high = value > digest->high ? value : digest->high;
    digest->cells++;
}

static Digest *new_digests(Context *context, long count) {
    Digest *digests = NEW(context, Digest, count);
    for (long i = 0; i < count; i++)
        digests[i] = (Digest){1, INFINITY, -INFINITY, 0};
    return digests;
}

/* Of the first `cells` of each channel, read in the order of memory. */
static Digest *take_digests(Context *context, const Array *matrix, int axis, long cells) {
    long count = matrix->shape[axis], rows = axis ? cells : count, columns = axis ? count : cells;
    Digest *digests = new_digests(context, count);
    for (long row = 0; row < rows; row++)
        for (long column = 0; column < columns; column++)
            digest_add(&digests[axis ? column : row], matrix->data[row * matrix->shape[1] + column]);
    return digests;
}

typedef struct {
    long count;
    Text names;
} Finding;

typedef struct {
    Finding constant, repeated;
} Findings;

static const char *name_of(Context *context, const Dim *dim, long position) {
    return dim->labels ? dim->labels[position] : context_format(context, "%ld", position);
}

/* Releases the digests. */
static Findings find(Context *context, const Dim *dim, const Digest *digests) {
    Findings found = {0};
    Table firsts = {0};
    for (const Digest *own = digests; own < digests + dim->size; own++) {
        if (own->cells < FEWEST_CELLS)
            continue;
        bool constant = !(own->low < own->high);
        void **first = constant ? NULL : table_value(context, &firsts, &own->hash, sizeof own->hash);
        if (first && !*first) {
            *first = (void *)own;
            continue;
        }
        Finding *finding = constant ? &found.constant : &found.repeated;
        if (finding->count++ >= MOST_NAMED)
            continue;
        text_append(context, &finding->names, "%s%s", finding->count > 1 ? ", " : "",
                    name_of(context, dim, own - digests));
        if (first)
            text_append(context, &finding->names, " (as at %s)",
                        name_of(context, dim, (const Digest *)*first - digests));
    }
    table_release(context, &firsts);
    context_release(context, digests);
    return found;
}

static void report(Context *context, const char *name, const Dim *dim, Finding finding, const char *fault) {
    if (finding.count > MOST_NAMED)
        text_append(context, &finding.names, " and %ld more", finding.count - MOST_NAMED);
    if (finding.count)
        context_report(context, SEVERITY_WARNING, NOWHERE, "`%s` %s at %s = %s; the fit keeps %s", name,
                       fault, dim->name, text_string(&finding.names), finding.count > 1 ? "them" : "it");
}

static void warn(Context *context, const char *name, const Dim *dim, Findings found) {
    report(context, name, dim, found.constant, "never varies");
    report(context, name, dim, found.repeated, "is a copy");
}

void channels_warn(Context *context, const DataVariable *matrix, int axis) {
    const Dim *dim = matrix->dims[axis];
    long cells = matrix->values.shape[1 - axis];
    if (cells < FEWEST_CELLS || !dim->name)
        return;
    Findings found = find(context, dim, take_digests(context, &matrix->values, axis, MIN(cells, GLANCE)));
    if (cells > GLANCE && (found.constant.count || found.repeated.count))
        found = find(context, dim, take_digests(context, &matrix->values, axis, cells));
    warn(context, matrix->name, dim, found);
}

void channels_warn_long(Context *context, const DataVariable *column, const DataVariable *factor) {
    const Dim *dim = factor->levels;
    if (!dim->name)
        return;
    Digest *digests = new_digests(context, dim->size);
    for (long row = 0; row < column->values.shape[0]; row++)
        if (!isnan(factor->values.data[row]))
            digest_add(&digests[(long)factor->values.data[row]], column->values.data[row]);
    warn(context, column->name, dim, find(context, dim, digests));
}
