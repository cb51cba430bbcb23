#include "runtime/io/npz.h"

#include "runtime/io/cell.h"
#include "runtime/io/file.h"
#include "runtime/io/npy.h"
#include "runtime/io/sparse.h"
#include "runtime/io/store.h"
#include "runtime/io/zip_output.h"
#include "runtime/ranks/pages.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>
#include <zip.h>

enum { FIRST_DOS_DATE = 1 << 5 | 1 }; /* 1 January 1980 */
enum { WORTH_A_THREAD = 1 << 23 };    /* bytes */

static const char SUFFIX[] = ".npy";

typedef struct {
    zip_t *zip;
    zip_file_t *member; /* the one being read */
    LIST(long) members; /* the archive's number for each array, or -1 for the sparse matrix of them all */
} Archive;

struct NpzReader {
    DataFile *file;
};

struct NpzWriter {
    Context *context;
    const char *path;
    Archive *archive;
    long bytes;
};

static void close_member(Archive *archive) {
    if (archive->member)
        zip_fclose(archive->member);
    archive->member = NULL;
}

static void close_archive(void *argument) {
    Archive *archive = argument;
    close_member(archive);
    if (archive->zip)
        zip_discard(archive->zip);
}

static Archive *new_archive(Context *context) {
    Archive *archive = NEW(context, Archive, 1);
    context_defer(context, close_archive, archive);
    return archive;
}

static const char *describe_error(Context *context, int code) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const char *text = context_format(context, "%s", zip_error_strerror(&error));
    zip_error_fini(&error);
    return text;
}

static _Noreturn void fail_to_read(const DataFile *file, const char *reason) {
    context_fail(file->context, STATUS_INPUT, NOWHERE, "cannot read %s as an .npz archive: %s", file->path,
                 reason);
}

static void read_member(void *state, void *into, long bytes) {
    const DataFile *file = state;
    zip_file_t *member = ((Archive *)file->state)->member;
    for (long done = 0; done < bytes;) {
        long got = zip_fread(member, (char *)into + done, (zip_uint64_t)(bytes - done));
        if (got <= 0)
            fail_to_read(file, got ? zip_file_strerror(member) : "it ends too soon");
        done += got;
    }
}

static const Store *read_array(DataFile *file, long member, const char *key) {
    Archive *archive = file->state;
    zip_uint64_t number = (zip_uint64_t)member;
    zip_stat_t status;
    close_member(archive);
    if (zip_stat_index(archive->zip, number, 0, &status) ||
        !(archive->member = zip_fopen_index(archive->zip, number, 0)))
        fail_to_read(file, zip_strerror(archive->zip));
    const char *name = data_file_source(file, key);
    const Store *store =
        npy_read(file->context, &(NpyStream){name, (long)status.size, read_member, file, -1, 0});
    char past_the_end; /* reading there makes libzip compare the checksum */
    if (zip_fread(archive->member, &past_the_end, 1) < 0)
        fail_to_read(file, zip_file_strerror(archive->member));
    return store;
}

static long locate(const DataFile *file, const char *key) {
    return zip_name_locate(((Archive *)file->state)->zip, context_format(file->context, "%s%s", key, SUFFIX),
                           0);
}

static const Store *read_part(DataFile *file, const char *key) {
    if (locate(file, key) < 0)
        fail_to_read(file, context_format(file->context, "its sparse matrix lacks `%s`", key));
    return read_array(file, locate(file, key), key);
}

static const Store *read_sparse(DataFile *file) {
    Context *context = file->context;
    const char *format = store_label(context, read_part(file, "format"), 0);
    const Store *sizes = read_part(file, "shape");
    bool listed = !strcmp(format, "coo");
    if (store_size(sizes) != 2 || !(listed || !strcmp(format, "csr") || !strcmp(format, "csc")))
        data_file_refuse(file, NULL,
                         "its sparse array is not a CSR, CSC or COO matrix; save it with .tocsr()");
    double shape[] = {store_number(sizes, 0), store_number(sizes, 1)};
    const Store *parts[] = {read_part(file, listed ? "row" : "indptr"),
                            read_part(file, listed ? "col" : "indices"), read_part(file, "data")};
    const Store *store = listed
                             ? sparse_of_coordinates(context, file->path, shape, parts[0], parts[1], parts[2])
                             : sparse_of_compressed(context, file->path, shape, format[2] == 'c', parts[0],
                                                    parts[1], parts[2]);
    for (int i = 0; i < COUNT_OF(parts); i++)
        context_release(context, parts[i]->cells);
    return store;
}

static const Store *load_member(DataFile *file, long index) {
    long member = ((Archive *)file->state)->members.items[index];
    return member < 0 ? read_sparse(file) : read_array(file, member, file->names.items[index]);
}

void npz_open_archive(DataFile *file) {
    Context *context = file->context;
    Archive *archive = new_archive(context);
    int code = 0;
    int descriptor = fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0);
    archive->zip = zip_fdopen(descriptor, 0, &code);
    if (!archive->zip) {
        close(descriptor);
        fail_to_read(file, describe_error(context, code));
    }
    for (long i = 0; i < zip_get_num_entries(archive->zip, 0); i++) {
        const char *name = zip_get_name(archive->zip, (zip_uint64_t)i, 0);
        const char *suffix = name ? strrchr(name, '.') : NULL;
        if (!suffix || strcmp(suffix, SUFFIX) != 0)
            continue;
        PUSH(context, file->names, context_format(context, "%.*s", (int)(suffix - name), name));
        PUSH(context, archive->members, i);
    }
    if (!file->names.count)
        fail_to_read(file, "it holds no arrays; if it is a spreadsheet, save it as CSV");
    file->state = archive;
    file->load = load_member;
}

void npz_open_data(DataFile *file) {
    static const char *const parts[] = {"format", "shape", "data",   "indices", "indptr",
                                        "row",    "col",   "coords", "offsets", "_is_array"};
    npz_open_archive(file);
    long found = 0;
    for (int i = 0; i < COUNT_OF(parts); i++)
        found += locate(file, parts[i]) >= 0;
    if (found < file->names.count || found < 4 || locate(file, "format") < 0 || locate(file, "shape") < 0)
        return;
    file->names.count = 1;
    file->names.items[0] = "";
    ((Archive *)file->state)->members.items[0] = -1;
    PUSH(file->context, file->sparse, 0);
}

NpzReader *npz_open(Context *context, const char *path) {
    NpzReader *reader = NEW(context, NpzReader, 1);
    reader->file = data_file_create(context, path);
    npz_open_archive(reader->file);
    return reader;
}

const char *npz_comment(const NpzReader *reader) {
    const Archive *archive = reader->file->state;
    const char *comment = zip_get_archive_comment(archive->zip, NULL, 0);
    return comment ? comment : "";
}

double npz_bytes(const NpzReader *reader, long index) {
    const Archive *archive = reader->file->state;
    zip_stat_t status;
    return zip_stat_index(archive->zip, (zip_uint64_t)archive->members.items[index], 0, &status)
               ? 0
               : (double)status.size;
}

long npz_count(const NpzReader *reader) { return reader->file->names.count; }

const char *npz_name(const NpzReader *reader, long index) { return reader->file->names.items[index]; }

static bool find_exactly(NpzReader *reader, const char *name, View *view) {
    for (long i = 0; i < npz_count(reader); i++)
        if (!strcmp(npz_name(reader, i), name)) {
            *view = data_file_view(reader->file->context, reader->file, i);
            return true;
        }
    return false;
}

Array npz_read_numbers(NpzReader *reader, const char *name) {
    View view;
    if (!find_exactly(reader, name, &view))
        return (Array){0};
    return view_require_numbers(reader->file->context, &view);
}

const char **npz_read_strings(NpzReader *reader, const char *name, long *count) {
    Context *context = reader->file->context;
    View view;
    *count = 0;
    if (!find_exactly(reader, name, &view))
        return NULL;
    if (view.store->element != ELEMENT_TEXT)
        context_fail(context, STATUS_INPUT, NOWHERE, "%s holds numbers, not strings", view.store->name);
    *count = view_size(&view);
    const char **strings = NEW(context, const char *, *count);
    for (long i = 0; i < *count; i++)
        strings[i] = store_text(view.store, view_cell(&view, i));
    return strings;
}

static _Noreturn void fail_to_write(const NpzWriter *writer, const char *reason) {
    context_fail(writer->context, STATUS_INPUT, NOWHERE, "cannot write %s: %s", writer->path, reason);
}

NpzWriter *npz_create(Context *context, const char *path) { return npz_create_as(context, path, path); }

NpzWriter *npz_create_as(Context *context, const char *path, const char *name) {
    NpzWriter *writer = NEW(context, NpzWriter, 1);
    *writer = (NpzWriter){context, name, new_archive(context), 0};
    zip_error_t error;
    zip_error_init(&error);
    writer->archive->zip = zip_output_create(context, path, &error);
    if (!writer->archive->zip)
        fail_to_write(writer, describe_error(context, zip_error_code_zip(&error)));
    return writer;
}

static void add_member(NpzWriter *writer, const char *name, const char *type, const Array *shape,
                       const void *cells, long cell_bytes) {
    zip_t *zip = writer->archive->zip;
    long header_bytes;
    char *header = npy_header(writer->context, type, shape->rank, shape->shape, &header_bytes);
    const char *member = context_format(writer->context, "%s%s", name, SUFFIX);
    zip_buffer_fragment_t parts[] = {{(zip_uint8_t *)header, (zip_uint64_t)header_bytes},
                                     {(zip_uint8_t *)cells, (zip_uint64_t)(array_size(shape) * cell_bytes)}};
    writer->bytes += (long)parts[1].length;
    zip_source_t *source = zip_source_buffer_fragment(zip, parts, parts[1].length ? 2 : 1, 0);
    long index = source ? zip_file_add(zip, member, source, ZIP_FL_ENC_UTF_8) : -1;
    if (index < 0)
        zip_source_free(source);
    if (index < 0 || zip_set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_STORE, 0) ||
        zip_file_set_dostime(zip, (zip_uint64_t)index, 0, FIRST_DOS_DATE, 0))
        fail_to_write(writer, zip_strerror(zip));
}

void npz_add_reals(NpzWriter *writer, const char *name, const Array *array) {
    add_member(writer, name, "f8", array, array->data, sizeof(double));
}

void npz_add_store(NpzWriter *writer, const char *name, const Array *shape, const Store *store) {
    long bytes = store_element_bytes(store->element);
    add_member(writer, name,
               context_format(writer->context, "%c%ld", store_element_kind(store->element), bytes), shape,
               store->cells, bytes);
}

void npz_add_integers(NpzWriter *writer, const char *name, const Array *array) {
    long count = array_size(array);
    int64_t *integers = pages_on_disk(writer->context, count, sizeof *integers);
    for (long i = 0; i < count; i++)
        integers[i] = (int64_t)array->data[i];
    add_member(writer, name, "i8", array, integers, sizeof *integers);
}

void npz_add_strings(NpzWriter *writer, const char *name, const char *const *strings, long count) {
    Context *context = writer->context;
    long width = 1;
    for (long i = 0; i < count; i++)
        width = MAX(width, (long)strlen(strings[i]));
    long bytes = width * (long)sizeof(wchar_t);
    char *cells = NEW(context, char, count *bytes);
    Encoder *encoder = encoder_create(context, "UTF-8", "WCHAR_T");
    for (long i = 0; i < count; i++)
        if (encoder_run(encoder, strings[i], (long)strlen(strings[i]), cells + i * bytes, bytes) < 0)
            fail_to_write(writer, context_format(context, "string %ld of %s is not UTF-8", i, name));
    add_member(writer, name, context_format(context, "U%ld", width), &(Array){.rank = 1, .shape = {count}},
               cells, bytes);
}

void npz_set_comment(NpzWriter *writer, const char *comment) {
    if (strlen(comment) <= UINT16_MAX &&
        zip_set_archive_comment(writer->archive->zip, comment, (zip_uint16_t)strlen(comment)))
        fail_to_write(writer, zip_strerror(writer->archive->zip));
}

void npz_finish_all(int count, NpzWriter *const *writers) {
    int large = 0;
    for (int i = 0; i < count; i++)
        large += writers[i]->bytes > WORTH_A_THREAD;
#pragma omp parallel for num_threads(MAX(1, MIN(writers[0]->context->threads, 2 * large)))
    for (int i = 0; i < count; i++)
        if (!zip_close(writers[i]->archive->zip))
            writers[i]->archive->zip = NULL;
    for (int i = 0; i < count; i++)
        if (writers[i]->archive->zip)
            fail_to_write(writers[i], zip_strerror(writers[i]->archive->zip));
}
