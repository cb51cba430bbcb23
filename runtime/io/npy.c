#include "runtime/io/npy.h"

#include "runtime/io/cell.h"
#include "runtime/io/file.h"
#include "runtime/io/store.h"
#include "runtime/ranks/pages.h"
#include "runtime/support/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAGIC_BYTES = 6, PREFIX_BYTES = 10, LONGEST_HEADER = 1 << 16, HEADER_ALIGNMENT = 64 };

static const char MAGIC[] = "\x93NUMPY";
static const char NATIVE_ORDER = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>';

static const char DAMAGED[] = "its header is damaged";

static _Noreturn void refuse(Context *context, const NpyStream *stream, const char *reason) {
    context_fail(context, STATUS_INPUT, NOWHERE, "cannot read %s: %s", stream->name, reason);
}

static void *take(Context *context, NpyStream *stream, long bytes) {
    if (bytes > stream->unread)
        refuse(context, stream, "it ends too soon");
    void *memory = pages_on_disk(context, bytes + 1, 1); /* so that text ends in a zero */
    stream->read(stream->state, memory, bytes);
    stream->unread -= bytes;
    return memory;
}

static const char *read_header(Context *context, NpyStream *stream) {
    const unsigned char *prefix = take(context, stream, MAGIC_BYTES + 2);
    int version = prefix[MAGIC_BYTES];
    if (memcmp(prefix, MAGIC, MAGIC_BYTES) != 0 || version < 1 || version > 3)
        refuse(context, stream, "it is not a NumPy array of version 1, 2 or 3");
    int length_bytes = version == 1 ? 2 : 4;
    const unsigned char *digits = take(context, stream, length_bytes);
    long length = 0;
    while (length_bytes--)
        length = 256 * length + digits[length_bytes];
    if (length > LONGEST_HEADER)
        refuse(context, stream, DAMAGED);
    return take(context, stream, length);
}

/* The header is a Python dictionary with three fixed keys. */
static const char *header_value(Context *context, const NpyStream *stream, const char *header,
                                const char *key) {
    const char *at = strstr(header, key);
    if (!at || !(at = strchr(at, ':')))
        refuse(context, stream, DAMAGED);
    return at + 1 + strspn(at + 1, " ");
}

/* Returns the number of cells. */
static long read_shape(Context *context, const NpyStream *stream, const char *header, Store *store) {
    const char *at = header_value(context, stream, header, "shape");
    if (*at++ != '(')
        refuse(context, stream, DAMAGED);
    while (*(at += strspn(at, " ,L")) != ')') {
        char *end;
        long size = strtol(at, &end, 10);
        if (end == at || size < 0)
            refuse(context, stream, DAMAGED);
        if (store->rank == MAX_RANK)
            refuse(context, stream, context_format(context, "it has more than %d axes", MAX_RANK));
        store->shape[store->rank++] = size;
        at = end;
    }
    bool fortran = *header_value(context, stream, header, "fortran_order") == 'T';
    long count = 1;
    for (int i = 0; i < store->rank; i++) {
        int axis = fortran ? i : store->rank - 1 - i;
        store->stride[axis] = count;
        if (__builtin_mul_overflow(count, store->shape[axis], &count) || count > stream->unread)
            refuse(context, stream, "it ends too soon");
    }
    return count;
}

static void swap_bytes(char *cells, long bytes, long width) {
    for (char *cell = cells; cell < cells + bytes; cell += width)
        for (long i = 0; i < width / 2; i++) {
            char byte = cell[i];
            cell[i] = cell[width - 1 - i];
            cell[width - 1 - i] = byte;
        }
}

/* Strings have a fixed width, and are padded with zeros. */
static void decode_strings(Context *context, const NpyStream *stream, Store *store, const char *encoding,
                           long count, long width) {
    if (count * (width + 1) > UINT32_MAX)
        refuse(context, stream, "it has more than 4 GB of text");
    Encoder *encoder = encoder_create(context, encoding, "UTF-8");
    uint32_t *offsets = NEW(context, uint32_t, count);
    char *text = NEW(context, char, count *(width + 1));
    long used = 0;
    for (long i = 0; i < count; i++) {
        if (encoder_run(encoder, (const char *)store->cells + i * width, width, text + used, width) < 0)
            refuse(context, stream, context_format(context, "its string %ld is not valid Unicode", i));
        offsets[i] = (uint32_t)used;
        used += (long)strlen(text + used) + 1;
    }
    context_release(context, store->cells);
    store->cells = offsets;
    store->text = text;
}

static bool is_time(char kind) { return kind == 'M' || kind == 'm'; }

static double first_day_of_month(double months) {
    struct tm date = {.tm_year = 70, .tm_mon = (int)fmax(fmin(months, 1e9), -1e9), .tm_mday = 1};
    return (double)timegm(&date) / SECONDS_A_DAY;
}

/* Durations become days, and dates days since 1970. `type` is such as "8[15m]". A duration's months and years
 * are those of the calendar on average, as they are to NumPy. */
static void convert_times(Context *context, const NpyStream *stream, const char *type, bool dates,
                          char *cells, long count) {
    static const struct {
        const char *name;
        double days, parts; /* it lasts days / parts */
        int months;
    } units[] = {{"Y]", 365.2425, 1, 12}, {"M]", 365.2425, 12, 1}, {"W]", 7, 1, 0},
                 {"D]", 1, 1, 0},         {"h]", 1, 24, 0},        {"m]", 1, 1440, 0},
                 {"s]", 1, 86400, 0},     {"ms]", 1, 86400e3, 0},  {"us]", 1, 86400e6, 0},
                 {"ns]", 1, 86400e9, 0}};
    char *name = "";
    long multiple = type[1] == '[' ? strtol(type + 2, &name, 10) : 1;
    int unit = 0;
    while (strncmp(name, units[unit].name, strlen(units[unit].name)) != 0)
        if (++unit == COUNT_OF(units))
            refuse(context, stream,
                   "its times have no unit, or one below a nanosecond; save them in seconds");
    for (long i = 0; i < count; i++) {
        int64_t ticks;
        memcpy(&ticks, cells + i * sizeof ticks, sizeof ticks);
        double steps = (double)ticks * (double)MAX(multiple, 1);
        double days = ticks == INT64_MIN            ? NAN
                      : dates && units[unit].months ? first_day_of_month(steps * units[unit].months)
                                                    : steps * units[unit].days / units[unit].parts;
        memcpy(cells + i * sizeof days, &days, sizeof days);
    }
    if (!dates)
        context_report(context, SEVERITY_NOTE, NOWHERE, "the durations in %s are read as days", stream->name);
}

static Element find_element(Context *context, const NpyStream *stream, char kind, long width) {
    if (kind == 'U' || kind == 'S')
        return ELEMENT_TEXT;
    Element element = is_time(kind) ? (width == sizeof(int64_t) ? ELEMENT_FLOAT64 : ELEMENT_TEXT)
                                    : store_element(kind == 'b' ? (char)'u' : kind, width);
    if (element != ELEMENT_TEXT)
        return element;
    refuse(context, stream,
           kind == 'O'   ? "it holds pickled Python objects; save it with .astype(float) or .astype(str)"
           : kind == 'c' ? "it holds complex numbers; save the real and imaginary parts separately"
                         : "it holds neither real numbers nor strings; save it with .astype(float)");
}

const Store *npy_read(Context *context, NpyStream *stream) {
    const char *header = read_header(context, stream);
    const char *type = header_value(context, stream, header, "descr");
    if (*type == '[')
        refuse(context, stream, "it is a structured array; save each field as an array of an .npz");
    if (strnlen(type, 4) < 4)
        refuse(context, stream, DAMAGED);
    char order = type[1];
    char kind = type[2];
    long width = strtol(type + 3, NULL, 10);
    Store *store = NEW(context, Store, 1);
    *store = (Store){.name = stream->name, .decimal_mark = '.'};
    store->element = find_element(context, stream, kind, width);
    long count = read_shape(context, stream, header, store);
    long unit = kind == 'U' ? 4 : kind == 'S' ? 1 : width;
    if (width < 1 || (count && width > stream->unread / count))
        refuse(context, stream, "it ends too soon");
    store_require_room(context, stream->name, store->rank, store->shape, width);
    width *= kind == 'U' ? unit : 1;
    bool swapped = unit > 1 && order != NATIVE_ORDER && order != '=';
    if (!swapped && !is_time(kind) && store->element != ELEMENT_TEXT && stream->descriptor >= 0)
        store->cells =
            pages_of_file(context, stream->descriptor, stream->file_bytes - stream->unread, count * width);
    if (store->cells)
        return store;
    char *cells = take(context, stream, count * width);
    if (swapped)
        swap_bytes(cells, count * width, unit);
    store->cells = cells;
    store->dates = kind == 'M';
    if (store->element == ELEMENT_TEXT)
        decode_strings(context, stream, store, kind == 'U' ? "WCHAR_T" : "UTF-8", count, width);
    else if (is_time(kind))
        convert_times(context, stream, type + 3, store->dates, cells, count);
    return store;
}

char *npy_header(Context *context, const char *type, int rank, const long *shape, long *bytes) {
    Text text = {0};
    text_append(context, &text, "%s....{'descr': '%c%s', 'fortran_order': False, 'shape': (", MAGIC,
                NATIVE_ORDER, type);
    for (int i = 0; i < rank; i++)
        text_append(context, &text, "%ld,", shape[i]);
    text_append(context, &text, "), }");
    text_append(context, &text, "%*s\n", (int)(HEADER_ALIGNMENT - 1 - text.count % HEADER_ALIGNMENT), "");
    long length = text.count - PREFIX_BYTES;
    unsigned char version_and_length[] = {1, 0, length % 256, length / 256};
    memcpy(text.items + MAGIC_BYTES, version_and_length, sizeof version_and_length);
    *bytes = text.count;
    return text.items;
}

typedef struct {
    const DataFile *file;
    long offset;
} Cursor;

static void read_file(void *state, void *into, long bytes) {
    Cursor *cursor = state;
    data_file_read(cursor->file, cursor->offset, into, bytes);
    cursor->offset += bytes;
}

static const Store *load_file(DataFile *file, long index) {
    (void)index;
    return npy_read(file->context, &(NpyStream){file->path, file->bytes, read_file, &(Cursor){file, 0},
                                                file->descriptor, file->bytes});
}

void npy_open(DataFile *file) {
    PUSH(file->context, file->names, "");
    file->load = load_file;
}
