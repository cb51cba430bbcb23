#include "runtime/io/zip_output.h"

#include <string.h>

enum { RUN_BYTES = 1 << 18 };

typedef struct {
    zip_source_t *file;
    Deadline *deadline;
    zip_uint64_t held;
    int filling; /* which run; the other may be on its way to the file */
    bool failed;
    char runs[2][RUN_BYTES];
} Output;

static bool await_writing(const Output *output) {
#pragma omp taskwait
    return !output->failed;
}

/* Inside a parallel region, an idle thread writes this run while libzip checksums the next. */
static bool send(Output *output) {
    if (!await_writing(output) || deadline_cuts(output->deadline))
        return false;
    const char *run = output->runs[output->filling];
    zip_uint64_t held = output->held;
    output->filling = !output->filling;
    output->held = 0;
#pragma omp task if (held == RUN_BYTES)
    output->failed = held && zip_source_write(output->file, run, held) != (zip_int64_t)held;
    return true;
}

static bool flush(Output *output) { return send(output) && await_writing(output); }

static zip_int64_t hold(Output *output, const char *bytes, zip_uint64_t length) {
    for (zip_uint64_t done = 0, part; done < length; done += part) {
        part = MIN(length - done, RUN_BYTES - output->held);
        memcpy(output->runs[output->filling] + output->held, bytes + done, part);
        if ((output->held += part) == RUN_BYTES && !send(output))
            return -1;
    }
    return (zip_int64_t)length;
}

static zip_int64_t serve(void *state, void *data, zip_uint64_t length, zip_source_cmd_t command) {
    Output *output = state;
    zip_source_t *file = output->file;
    const zip_source_args_seek_t *seek = data;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT:
        return zip_source_stat(file, data);
    case ZIP_SOURCE_BEGIN_WRITE:
        return zip_source_begin_write(file);
    case ZIP_SOURCE_WRITE:
        return hold(output, data, length);
    case ZIP_SOURCE_TELL_WRITE:
        return flush(output) ? zip_source_tell_write(file) : -1;
    case ZIP_SOURCE_SEEK_WRITE:
        return flush(output) ? zip_source_seek_write(file, seek->offset, seek->whence) : -1;
    case ZIP_SOURCE_COMMIT_WRITE:
        return flush(output) ? zip_source_commit_write(file) : -1;
    case ZIP_SOURCE_ERROR:
        await_writing(output);
        return zip_error_to_data(zip_source_error(file), data, length);
    case ZIP_SOURCE_FREE: /* which also removes what was written and not committed */
        await_writing(output);
        zip_source_free(file);
        return 0;
    case ZIP_SOURCE_ROLLBACK_WRITE:
        await_writing(output);
        return 0;
    default: /* the old file is never read */
        return 0;
    }
}

zip_t *zip_output_create(Context *context, const char *path, zip_error_t *error) {
    Output *output = NEW(context, Output, 1);
    output->deadline = &context->deadline;
    output->file = zip_source_file_create(path, 0, -1, error);
    zip_source_t *source = output->file ? zip_source_function_create(serve, output, error) : NULL;
    zip_t *zip = source ? zip_open_from_source(source, ZIP_CREATE | ZIP_TRUNCATE, error) : NULL;
    if (!zip)
        zip_source_free(source ? source : output->file);
    return zip;
}
