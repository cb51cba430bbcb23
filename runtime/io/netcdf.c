/* NetCDF-4 and the CF conventions. Missing values are named as they are stored, before any scaling. */
#include "runtime/io/cell.h"
#include "runtime/io/hdf5_tree.h"
#include "runtime/io/store.h"
#include "runtime/support/text.h"

#include <math.h>
#include <string.h>
#include <strings.h>

static const double FIRST_GREGORIAN_DAY = -141427; /* 15 October 1582 */

bool netcdf_is_placeholder(Hdf5Node node) {
    static const char mark[] = "This is a netCDF dimension but not a netCDF variable";
    return !strncmp(hdf5_text(node, "NAME"), mark, strlen(mark));
}

static bool is_netcdf(const Tree *tree, Hdf5Node node) {
    return hdf5_has_attribute(tree->root, "_NCProperties") ||
           hdf5_has_attribute(node, "_Netcdf4Coordinates") || hdf5_has_attribute(node, "_Netcdf4Dimid");
}

/* What the library leaves in a cell that was never written, or was masked. Bytes need all their values. */
static double default_fill(Element element) {
    static const double fills[] = {
        [ELEMENT_INT16] = -32767,      [ELEMENT_UINT16] = 65535,     [ELEMENT_INT32] = -2147483647,
        [ELEMENT_UINT32] = 4294967295, [ELEMENT_INT64] = -0x1p63,    [ELEMENT_UINT64] = 0x1p64,
        [ELEMENT_FLOAT32] = 0x1.ep122, [ELEMENT_FLOAT64] = 0x1.ep122};
    return (int)element < COUNT_OF(fills) && fills[element] != 0 ? fills[element] : NAN;
}

typedef struct {
    LIST(double) marks;
    double low, high;
} Validity;

/* An attribute may be of a wider type than the cells that it is compared with. */
static double as_stored(const Store *store, double number) {
    return store->element == ELEMENT_FLOAT32 ? (double)(float)number : number;
}

static Validity read_validity(const Tree *tree, Hdf5Node node, const Store *store) {
    Validity validity = {.low = hdf5_number(node, "valid_min", -INFINITY),
                         .high = hdf5_number(node, "valid_max", INFINITY)};
    const Store *range = hdf5_numbers(node, "valid_range");
    if (range && store_size(range) == 2)
        validity = (Validity){.low = store_number(range, 0), .high = store_number(range, 1)};
    /* Some archives give the range of packed numbers after scaling, which then says nothing of these. */
    const Store *bound = range ? range : hdf5_numbers(node, isinf(validity.low) ? "valid_max" : "valid_min");
    if (bound && store_element_kind(bound->element) == 'f' && store_element_kind(store->element) != 'f' &&
        hdf5_has_attribute(node, "scale_factor"))
        validity = (Validity){.low = -INFINITY, .high = INFINITY};
    validity.low = as_stored(store, validity.low);
    validity.high = as_stored(store, validity.high);
    const Store *named[] = {hdf5_numbers(node, "_FillValue"), hdf5_numbers(node, "missing_value")};
    for (int i = 0; i < COUNT_OF(named); i++)
        for (long j = 0; named[i] && j < store_size(named[i]); j++)
            if (!isnan(store_number(named[i], j)))
                PUSH(tree->file->context, validity.marks, as_stored(store, store_number(named[i], j)));
    if (!named[0] && is_netcdf(tree, node))
        PUSH(tree->file->context, validity.marks, default_fill(store->element));
    return validity;
}

/* Bytes that the classic model could only declare as signed, with their attributes. */
static void make_unsigned(Store *store, Validity *validity) {
    long bytes = store_element_bytes(store->element);
    double span = ldexp(1, 8 * (int)bytes);
    store->element = store_element('u', bytes);
    for (long i = 0; i < validity->marks.count; i++)
        validity->marks.items[i] += validity->marks.items[i] < 0 ? span : 0;
    validity->low += validity->low < 0 ? span : 0;
    validity->high += validity->high < 0 ? span : 0;
}

static Store *mark_missing(Context *context, Store *store, const Validity *validity) {
    if (!validity->marks.count && isinf(validity->low) && isinf(validity->high))
        return store;
    long size = store_size(store);
    bool *missing = NEW(context, bool, size);
    for (long i = 0; i < size; i++) {
        double number = store_number(store, i);
        missing[i] = number < validity->low || number > validity->high;
        for (long j = 0; j < validity->marks.count; j++)
            missing[i] |= number == validity->marks.items[j];
    }
    store = store_mask(context, store, missing);
    context_release(context, missing);
    return store;
}

/* Such as "hours since 1900-01-01 00:00". Other calendars have other days, and stay as numbers. */
static bool read_epoch(Hdf5Node node, double *per_day, double *epoch) {
    static const struct {
        const char *name;
        double per_day;
    } units[] = {{"day", 1},          {"hour", 24},        {"min", 1440},      {"sec", 86400},
                 {"millisec", 864e5}, {"microsec", 864e8}, {"nanosec", 864e11}};
    const char *text = hdf5_text(node, "units"), *since = strstr(text, " since ");
    if (!since)
        return false;
    char *date = context_format(node.file->context, "%s", since + strlen(" since ")),
         *zone = strstr(date, " UTC");
    if (zone)
        *zone = 0;
    const char *calendar = hdf5_text(node, "calendar");
    bool mixed = !*calendar || !strcasecmp(calendar, "standard") || !strcasecmp(calendar, "gregorian");
    if (!cell_date(date, true, epoch) ||
        (mixed ? *epoch < FIRST_GREGORIAN_DAY : strcasecmp(calendar, "proleptic_gregorian") != 0))
        return false;
    for (int i = 0; i < COUNT_OF(units); i++)
        if (!strncasecmp(text, units[i].name, strlen(units[i].name))) {
            *per_day = units[i].per_day;
            return true;
        }
    return false;
}

/* The classic model has no strings, but characters along a last axis. */
static Store *join_characters(Context *context, Hdf5Node node, Store *store) {
    long length = store->shape[store->rank - 1], count = store_size(store) / length;
    const char **texts = NEW(context, const char *, count);
    for (long i = 0; i < count; i++) {
        const char *row = (const char *)store->cells + i * length;
        long end = (long)strnlen(row, (size_t)length);
        while (end && row[end - 1] == ' ')
            end--;
        texts[i] = context_format(context, "%.*s", (int)end, row);
    }
    return store_of_texts(context, data_file_source(node.file, node.key), texts, store->rank - 1,
                          store->shape);
}

Store *netcdf_read(const Tree *tree, Hdf5Node node) {
    Context *context = tree->file->context;
    Store *store = is_netcdf(tree, node) ? hdf5_read_characters(node) : NULL;
    if (store)
        return join_characters(context, node, store);
    store = hdf5_read(node);
    if (store->element == ELEMENT_TEXT || !store_size(store))
        return store;
    Validity validity = read_validity(tree, node, store);
    if (!strcasecmp(hdf5_text(node, "_Unsigned"), "true") && store_element_kind(store->element) == 'i')
        make_unsigned(store, &validity);
    store = mark_missing(context, store, &validity);
    double scale = hdf5_number(node, "scale_factor", 1), offset = hdf5_number(node, "add_offset", 0);
    double per_day = 1, epoch = 0;
    store->dates = read_epoch(node, &per_day, &epoch);
    if (scale == 1 && offset == 0 && !store->dates)
        return store;
    double *numbers = store_widen(context, store);
    for (long i = 0, size = store_size(store); i < size; i++)
        numbers[i] = (numbers[i] * scale + offset) / per_day + (store->dates ? epoch : 0);
    return store;
}
