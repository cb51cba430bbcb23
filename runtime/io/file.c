#include "runtime/io/file.h"

#include "runtime/io/cell.h"
#include "runtime/io/sparse.h"
#include "runtime/io/store.h"
#include "runtime/ranks/ranks.h"
#include "runtime/support/digest.h"
#include "runtime/support/library.h"
#include "runtime/support/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <nettle/base16.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { CHUNK = 1 << 16, BACKGROUND_BYTES = 1 << 20, PIECE = 1 << 23, ENDS_TOO_SOON = 1 << 16 };

/* A file is known by its first bytes, whatever its name. A row with no reader explains a refusal. */
static const struct {
    const char *magic;
    void (*open)(DataFile *);
    const char *refusal;
} formats[] = {
    {"\x93NUMPY", npy_open, NULL},
    {"PK\3\4", npz_open_data, NULL},
    {"PK\5\6", npz_open_data, NULL},
    {"MATLAB ", matlab_open, NULL},
    {"\x89HDF", hdf5_open, NULL},
    {"%%MatrixMarket", market_open, NULL},
    {"BZh91AY", NULL, "it is compressed with bzip2; unpack it, or use gzip"},
    {"\3757zXZ", NULL, "it is compressed with xz; unpack it, or use gzip"},
    {"\x28\xB5\x2F\xFD", NULL, "it is compressed with zstd; unpack it, or use gzip"},
    {"CDF\1", NULL, "it is NetCDF-3; save it as NetCDF-4"},
    {"CDF\2", NULL, "it is NetCDF-3; save it as NetCDF-4"},
    {"PAR1\x15", NULL, "it is Parquet; save it as CSV, .npy or .npz"},
    {"RDX3\n", NULL, "it is R's own format; save it with write.csv"},
    {"", csv_open, NULL},
};

static const char *const PART_NAMES[SPARSE_PARTS] = {"row", "column", "value"};

typedef struct {
    Context *context;
    const char *path;
    DataFile *file, *unpacked; /* the first is hashed, and the second read */
    Message fault;             /* why it cannot be read, once that is known */
    pthread_t thread;
    bool hashing;
    atomic_bool abandoned;
    char sha256[2 * SHA256_DIGEST_SIZE + 1];
} Entry;

struct DataFiles {
    Context *context;
    LIST(Entry *) entries;
};

const char *data_file_source(const DataFile *file, const char *key) {
    return context_format(file->context, "%s:%s", file->path, key);
}

void data_file_refuse(const DataFile *file, const char *key, const char *reason) {
    context_fail(file->context, STATUS_INPUT, NOWHERE, "cannot read %s: %s",
                 key ? data_file_source(file, key) : file->path, reason);
}

static void close_file(void *file) { close(((DataFile *)file)->descriptor); }

/* A pipe or a compressed file can be read only in order, so its bytes move to a file in memory. `next` gives
 * up to a chunk of them. */
static DataFile *drain(const DataFile *file, long (*next)(const DataFile *, void *, char *), void *state) {
    DataFile *copy = NEW(file->context, DataFile, 1);
    *copy = (DataFile){file->context, file->path, .descriptor = memfd_create("data", MFD_CLOEXEC)};
    context_defer(file->context, close_file, copy);
    char chunk[CHUNK];
    for (long got; (got = next(file, state, chunk)) > 0; copy->bytes += got)
        if ((double)copy->bytes >= memory_limit() / 4 || write(copy->descriptor, chunk, (size_t)got) != got)
            data_file_refuse(file, NULL, "it does not fit in memory");
    return copy;
}

static long read_pipe(const DataFile *file, void *state, char *chunk) {
    (void)state;
    long got = read(file->descriptor, chunk, CHUNK);
    if (got < 0)
        data_file_refuse(file, NULL, strerror(errno));
    return got;
}

DataFile *data_file_create(Context *context, const char *path) {
    DataFile *file = NEW(context, DataFile, 1);
    *file = (DataFile){.context = context, .path = context_format(context, "%s", path)};
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (file->descriptor < 0)
        data_file_refuse(file, NULL, strerror(errno));
    context_defer(context, close_file, file);
    struct stat status;
    if (fstat(file->descriptor, &status))
        data_file_refuse(file, NULL, strerror(errno));
    if (S_ISFIFO(status.st_mode))
        return drain(file, read_pipe, NULL);
    if (!S_ISREG(status.st_mode))
        data_file_refuse(file, NULL, S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a file");
    file->bytes = status.st_size;
    return file;
}

/* Returns 0, or an errno, or ENDS_TOO_SOON. */
static int read_piece(int descriptor, long offset, char *into, long bytes) {
    for (long done = 0, got; done < bytes; done += got)
        if ((got = pread(descriptor, into + done, (size_t)(bytes - done), offset + done)) <= 0)
            return got ? errno : ENDS_TOO_SOON;
    return 0;
}

void data_file_read(const DataFile *file, long offset, void *into, long bytes) {
    int fault = 0;
#pragma omp parallel for schedule(dynamic) num_threads(file->context->threads) if (bytes > 2L * PIECE)       \
    reduction(max : fault)
    for (long first = 0; first < bytes; first += PIECE) {
        if (deadline_cuts(&file->context->deadline))
            continue;
        int own =
            read_piece(file->descriptor, offset + first, (char *)into + first, MIN(PIECE, bytes - first));
        fault = MAX(fault, own);
    }
    if (file->context->deadline.cut)
        context_poll(file->context);
    if (fault)
        data_file_refuse(file, NULL, fault == ENDS_TOO_SOON ? "it ends too soon" : strerror(fault));
}

char *data_file_text(const DataFile *file) {
    char *text = NEW(file->context, char, file->bytes + 1);
    data_file_read(file, 0, text, file->bytes);
    const char *fault = memchr(text, 0, (size_t)file->bytes);
    fault = fault ? fault : cell_find_bad_utf8(file->context, text, file->bytes);
    if (fault)
        context_fail(file->context, STATUS_INPUT, NOWHERE,
                     "%s, line %ld, is not UTF-8 text; save the file as UTF-8 (in a spreadsheet, \"CSV "
                     "UTF-8\"), .npy or .npz",
                     file->path, cell_count_lines(text, fault));
    return text;
}

static void close_gzip(void *gzip) { gzclose(gzip); }

static long read_gzip(const DataFile *file, void *gzip, char *chunk) {
    int got = gzread(gzip, chunk, CHUNK), fault;
    gzerror(gzip, &fault);
    if (fault)
        data_file_refuse(file, NULL, "it is compressed with gzip, and damaged or cut short");
    context_poll(file->context);
    return got;
}

DataFile *data_file_unpacked(DataFile *file) {
    char magic[2] = {0};
    data_file_read(file, 0, magic, MIN(file->bytes, (long)sizeof magic));
    if (memcmp(magic, "\x1f\x8b", sizeof magic) != 0)
        return file;
    gzFile gzip = gzopen(data_file_path(file), "rbe");
    if (!gzip)
        data_file_refuse(file, NULL, strerror(errno));
    context_defer(file->context, close_gzip, gzip);
    return drain(file, read_gzip, gzip);
}

static void *hash_file(void *argument) {
    Entry *entry = argument;
    struct sha256_ctx hash;
    sha256_init(&hash);
    uint8_t chunk[CHUNK];
    for (long done = 0; done < entry->file->bytes;) {
        long got = pread(entry->file->descriptor, chunk, (size_t)MIN(CHUNK, entry->file->bytes - done), done);
        if (got <= 0 || entry->abandoned)
            return NULL;
        sha256_update(&hash, (size_t)got, chunk);
        done += got;
    }
    digest_finish(&hash, chunk);
    base16_encode_update(entry->sha256, SHA256_DIGEST_SIZE, chunk);
    return NULL;
}

static void await_hash(Entry *entry) {
    if (entry->hashing)
        pthread_join(entry->thread, NULL);
    entry->hashing = false;
}

static void abandon_hash(void *argument) {
    Entry *entry = argument;
    entry->abandoned = true;
    await_hash(entry);
}

static void start_hash(Context *context, Entry *entry) {
    if (ranks_own(context->ranks)) /* it seldom saves */
        return;
    context_defer(context, abandon_hash, entry);
    entry->hashing =
        entry->file->bytes > BACKGROUND_BYTES && !pthread_create(&entry->thread, NULL, hash_file, entry);
    if (!entry->hashing)
        hash_file(entry);
}

/* An object, or a list of objects or of lists. A table's header may begin with one bracket. */
static bool begins_json(const char *text) {
    static const char blanks[] = " \t\r\n";
    text += strncmp(text, BYTE_ORDER_MARK, 3) ? 0 : 3;
    text += strspn(text, blanks);
    bool listed = *text == '[';
    text += listed ? 1 + strspn(text + 1, blanks) : 0;
    return *text == '{' || (listed && *text == '[');
}

static void add_long_forms(DataFile *file) {
    for (long i = 0; i < file->sparse.count * SPARSE_PARTS; i++) {
        const char *matrix = file->names.items[file->sparse.items[i / SPARSE_PARTS]],
                   *part = PART_NAMES[i % SPARSE_PARTS];
        const char *name =
            *matrix ? context_format(file->context, "%s%c%s", matrix, file->separator, part) : part;
        PUSH(file->context, file->names, name);
        file->aliases++;
    }
}

static void open_format(DataFile *file) {
    char first[17] = {0};
    data_file_read(file, 0, first, MIN(file->bytes, (long)sizeof first - 1));
    int i = 0;
    while (strncmp(first, formats[i].magic, strlen(formats[i].magic)) != 0)
        i++;
    if (!formats[i].open)
        data_file_refuse(file, NULL, formats[i].refusal);
    bool has_magic = *formats[i].magic;
    if (!has_magic && hdf5_has_user_block(file))
        hdf5_open(file);
    else if (file->bytes > (long)sizeof first && matlab_begins_version_4(first))
        matlab_open(file);
    else if (begins_json(first))
        json_open(file);
    else
        formats[i].open(file);
    if (!file->table && !file->names.count)
        data_file_refuse(file, NULL, "it holds no arrays");
    add_long_forms(file);
}

DataFiles *data_files_create(Context *context) {
    DataFiles *files = NEW(context, DataFiles, 1);
    files->context = context;
    return files;
}

/* Files outlive the contexts that use them, so they are read in their own, and a failure is handed over. */
static void read_for(Context *caller, Context *owner, void (*body)(void *), void *argument, Message *fault) {
    if (!fault->text) {
        long before = owner->messages.count;
        Status status = context_attempt(owner, body, argument);
        if (!status)
            return;
        if (owner->messages.count == before)
            context_abandon(caller, status);
        *fault = owner->messages.items[--owner->messages.count];
    }
    bool reported = false;
    for (long i = 0; i < caller->messages.count; i++)
        reported |= caller->messages.items[i].text == fault->text;
    if (!reported)
        PUSH(caller, caller->messages, *fault);
    context_abandon(caller, STATUS_INPUT);
}

typedef struct {
    DataFiles *files;
    const char *path;
    Entry *entry;
} Opening;

static void add_entry(void *argument) {
    Opening *opening = argument;
    Context *context = opening->files->context;
    opening->entry = NEW(context, Entry, 1);
    *opening->entry = (Entry){.context = context, .path = context_format(context, "%s", opening->path)};
    PUSH(context, opening->files->entries, opening->entry);
}

static void open_entry(void *argument) {
    Entry *entry = argument;
    if (entry->file)
        return;
    entry->file = data_file_create(entry->context, entry->path);
    start_hash(entry->context, entry);
    entry->unpacked = data_file_unpacked(entry->file);
    open_format(entry->unpacked);
}

DataFile *data_files_open(Context *context, DataFiles *files, const char *path) {
    Opening opening = {files, path, NULL};
    for (long i = 0; i < files->entries.count; i++)
        if (!strcmp(files->entries.items[i]->path, path))
            opening.entry = files->entries.items[i];
    if (!opening.entry)
        read_for(context, files->context, add_entry, &opening, &(Message){0});
    read_for(context, files->context, open_entry, opening.entry, &opening.entry->fault);
    return opening.entry->unpacked;
}

FileDigest *data_files_digests(Context *context, DataFiles *files, long *count) {
    *count = files->entries.count;
    FileDigest *digests = NEW(context, FileDigest, *count);
    for (long i = 0; i < *count; i++) {
        Entry *entry = files->entries.items[i];
        await_hash(entry);
        if (!*entry->sha256 && entry->file)
            hash_file(entry);
        digests[i] = (FileDigest){entry->path, entry->sha256};
    }
    return digests;
}

const char *data_file_leaf(const DataFile *file, const char *name) {
    const char *separator = file->separator ? strrchr(name, file->separator) : NULL;
    return separator ? separator + 1 : name;
}

long data_file_find(Context *context, const DataFile *file, const char *name) {
    int (*const comparisons[])(const char *, const char *) = {strcmp, strcasecmp, strcmp, strcasecmp};
    long found = -1, direct = file->names.count - file->aliases;
    name += *name == '/' && file->separator == '/';
    for (int pass = 0; pass < COUNT_OF(comparisons) && found < 0; pass++)
        for (long i = 0; i < file->names.count - (found < 0 || found >= direct ? 0 : file->aliases); i++) {
            const char *own = pass < 2 ? file->names.items[i] : data_file_leaf(file, file->names.items[i]);
            if (comparisons[pass](own, name))
                continue;
            if (found >= 0)
                context_fail(context, STATUS_INPUT, NOWHERE,
                             "%s has both %s and %s, so %s is ambiguous; rename one, or give its %s",
                             file->path, cell_quote(context, file->names.items[found]),
                             cell_quote(context, file->names.items[i]), cell_quote(context, name),
                             pass ? "exact name as NAME=FILE:KEY" : "number as NAME=FILE:NUMBER");
            found = i;
        }
    return found;
}

typedef struct {
    DataFile *file;
    long index;
} Loading;

/* The sparse matrix whose long form has that vector; or -1. */
static long find_matrix(const DataFile *file, long index, SparsePart *part) {
    long place = index - (file->names.count - file->sparse.count * SPARSE_PARTS);
    *part = (SparsePart)(MAX(place, 0) % SPARSE_PARTS);
    return place < 0 ? -1 : file->sparse.items[place / SPARSE_PARTS];
}

const Store *data_file_outline(DataFile *file, long index) {
    if (!file->outline)
        return NULL;
    long matrix = find_matrix(file, index, &(SparsePart){0});
    if (matrix < 0)
        return file->outline(file, index);
    return store_create(file->context, file->path, ELEMENT_FLOAT64, 1,
                        &file->outline(file, matrix)->sparse->count, NULL);
}

static const Store *load_once(DataFile *file, long index) {
    if (!file->loaded)
        file->loaded = NEW(file->context, const Store *, file->names.count);
    if (file->loaded[index])
        return file->loaded[index];
    const char *key = file->names.items[index];
    SparsePart part;
    long matrix = find_matrix(file, index, &part);
    const Store *store = matrix < 0 ? file->load(file, index) : load_once(file, matrix);
    if (matrix >= 0 && store->sparse)
        store = sparse_part(file->context, data_file_source(file, key), store, part);
    if (!store_size(store))
        data_file_refuse(file, *key ? key : NULL, "it is empty");
    return file->loaded[index] = store;
}

static void load_array(void *argument) {
    const Loading *loading = argument;
    load_once(loading->file, loading->index);
}

View data_file_view(Context *context, DataFile *file, long index) {
    if (file->table) {
        View view = view_of(file->table);
        view_pick(context, &view, 1, &index, 1);
        return view;
    }
    read_for(context, file->context, load_array, &(Loading){file, index}, &(Message){0});
    return view_of(file->loaded[index]);
}

const char *data_file_contents(Context *context, const DataFile *file) {
    if (file->table && !file->names.count)
        return context_format(context, "%s has no header, and its columns are numbered 0 to %ld", file->path,
                              file->table->shape[1] - 1);
    if (!file->table && file->names.count == 1 && !*file->names.items[0])
        return context_format(context, "%s has one array, with no name", file->path);
    bool unnamed = !file->table && !*file->names.items[0];
    return context_format(context, "%s has %sthe %s %s", file->path,
                          unnamed ? "a matrix with no name, and " : "", file->table ? "columns" : "arrays",
                          cell_quote_list(context, file->names.items + unnamed, file->names.count - unnamed));
}

void data_file_needs(const DataFile *file, const char *library, const char *const *names, void *pointers) {
    const char *fault = library_try(library, names, pointers);
    if (fault)
        data_file_refuse(file, NULL, context_format(file->context, "it needs %s (%s)", library, fault));
}

const char *data_file_path(const DataFile *file) {
    return context_format(file->context, "/dev/fd/%d", file->descriptor);
}
