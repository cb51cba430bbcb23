/* libFuzzer's way into the parsers. FUZZ_TARGET names the one that gets the bytes. A crash, a sanitizer's
 * report and a status of TACIT_BUG are all findings. */
#include "runtime/support/memory.h"
#include "runtime/support/table.h"
#include "tacit.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

typedef struct {
    const char *at;
    size_t size;
} Bytes;

static void require(bool condition) {
    if (!condition)
        abort();
}

static void write_file(const char *path, Bytes bytes) {
    unlink(path); /* some file systems flush a file that is overwritten */
    FILE *file = fopen(path, "wb");
    require(file && fwrite(bytes.at, 1, bytes.size, file) == bytes.size && fclose(file) == 0);
}

/* Takes what comes before the next separator, and drops that. */
static Bytes take_until(Bytes *rest, const char *separator) {
    const char *end = memmem(rest->at, rest->size, separator, strlen(separator));
    Bytes part = {rest->at, end ? (size_t)(end - rest->at) : rest->size};
    size_t used = part.size + (end ? strlen(separator) : 0);
    *rest = (Bytes){rest->at + used, rest->size - used};
    return part;
}

static bool succeeds(TacitStatus status) {
    require(status != TACIT_BUG);
    return status == TACIT_OK;
}

static void read_model(TacitJob *job, Bytes text) {
    write_file("input.tacit", text);
    if (succeeds(tacit_check(job, "input.tacit")))
        succeeds(tacit_tex(job, "input.tacit"));
    tacit_option(job, "check", NULL);
    succeeds(tacit_fmt(job, "input.tacit"));
}

static void read_file(TacitJob *job, Bytes contents) {
    char path[64]; /* of this target alone, as several may run at once */
    (void)snprintf(path, sizeof path, "%s.input", getenv("FUZZ_TARGET"));
    write_file(path, contents);
    succeeds(tacit_show(job, path, NULL));
}

/* The first line is the header, whose magic and length are supplied, and the rest is the array. */
static void read_npy(TacitJob *job, Bytes rest) {
    Bytes header = take_until(&rest, "\n"), whole;
    FILE *stream = open_memstream((char **)&whole.at, &whole.size);
    (void)fprintf(stream, "\x93NUMPY\1%c%c%c", 0, (int)header.size % 256, (int)header.size / 256);
    (void)fwrite(header.at, 1, header.size, stream);
    (void)fwrite(rest.at, 1, rest.size, stream);
    (void)fclose(stream);
    read_file(job, whole);
    free((void *)whole.at);
}

/* Lines for a data argument, --take and --holdout. The first follows a file's name, so that no other file is
 * ever opened. */
static void read_arguments(TacitJob *job, Bytes rest) {
    static const char *const options[] = {"data", "take", "holdout"};
    tacit_option(job, "data", "gene.csv");
    for (int i = 0; i < COUNT_OF(options) && rest.size; i++) {
        char value[256];
        Bytes line = take_until(&rest, "\n");
        (void)snprintf(value, sizeof value, "%s%.*s", i ? "" : "expression=gene.csv:", (int)line.size,
                       line.at);
        tacit_option(job, options[i], value);
    }
    succeeds(tacit_check(job, "hierarchical_gp.tacit"));
}

/* Each member is a line with its name, and then its bytes. Checksums are supplied. */
static void write_archive(const char *path, Bytes rest) {
    unlink(path);
    zip_t *zip = zip_open(path, ZIP_CREATE, NULL);
    while (rest.size) {
        char name[64];
        Bytes member = take_until(&rest, "\n++"), line = take_until(&member, "\n");
        (void)snprintf(name, sizeof name, "%.*s", (int)line.size, line.at);
        zip_source_t *source = zip_source_buffer(zip, member.at, member.size, 0);
        zip_int64_t index = zip_file_add(zip, name, source, ZIP_FL_OVERWRITE);
        if (index < 0)
            zip_source_free(source);
        else
            zip_set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_STORE, 0);
    }
    require(zip_close(zip) == 0);
}

/* The first byte picks a model of tests/fits, which stays whole. The other files follow in turn. */
static void read_fit(TacitJob *job, Bytes rest) {
    static const char *const names[] = {"fit.json", "labels.json", "trace.csv", "values.npz", "data.npz"};
    char path[64], folder[16];
    (void)snprintf(folder, sizeof folder, "fits/%d", rest.size ? (unsigned char)*rest.at : 0);
    if (!rest.size || access(folder, F_OK) != 0)
        return;
    bool predicts = table_hash(rest.at, rest.size) % 8 == 0; /* which takes far longer */
    rest = (Bytes){rest.at + 1, rest.size - 1};
    for (int i = 0; i < COUNT_OF(names); i++) {
        (void)snprintf(path, sizeof path, "%s/%s", folder, names[i]);
        (strstr(path, ".npz") ? write_archive : write_file)(path, take_until(&rest, "\n@@"));
    }
    if (!succeeds(tacit_show(job, folder, NULL)))
        return;
    for (const char *const *name = (const char *[]){"noise", "z", "centre", "x", "objective", NULL}; *name;
         name++)
        succeeds(tacit_show(job, folder, *name));
    (void)snprintf(path, sizeof path, "%s/new.npz", folder);
    tacit_option(job, "data", path);
    tacit_option(job, "threads", "1");
    if (predicts)
        succeeds(tacit_score(job, folder));
}

/* A line that begins with a brace is a message, and gets its header. Others go as they are. */
static void serve_editor(TacitJob *job, Bytes rest) {
    if (memmem(rest.at, rest.size, "import", strlen("import"))) /* a URI could lead it to any folder */
        return;
    FILE *requests = tmpfile(), *replies = fopen("/dev/null", "w");
    if (!requests || !replies)
        abort();
    while (rest.size) {
        Bytes line = take_until(&rest, "\n");
        if (line.size && *line.at == '{')
            (void)fprintf(requests, "Content-Length: %zu\r\n\r\n", line.size + 1);
        (void)fwrite(line.at, 1, line.size, requests);
        (void)fputc('\n', requests);
    }
    require(fseek(requests, 0, SEEK_SET) == 0);
    succeeds(tacit_lsp(job, requests, replies));
    (void)fclose(requests);
    (void)fclose(replies);
}

static const struct {
    const char *name;
    void (*read)(TacitJob *, Bytes);
} targets[] = {{"model", read_model},        {"file", read_file}, {"npy", read_npy},
               {"argument", read_arguments}, {"fit", read_fit},   {"editor", serve_editor}};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const double room = 256e6;
    if (memory_left() > 2 * room) /* so that large arrays are refused before libFuzzer objects */
        memory_claim((size_t)(memory_left() - room), 0);
    const char *name = getenv("FUZZ_TARGET");
    TacitJob *job = tacit_create();
    require(job && name);
    for (int i = 0; i < COUNT_OF(targets); i++)
        if (strcmp(name, targets[i].name) == 0)
            targets[i].read(job, (Bytes){(const char *)bytes, size});
    tacit_destroy(job);
    return 0;
}
