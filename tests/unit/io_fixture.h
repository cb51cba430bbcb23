/* For tests of data input: a scratch folder, a context, and datasets declared and bound from short strings.
 */
#ifndef TACIT_TESTS_IO_FIXTURE_H
#define TACIT_TESTS_IO_FIXTURE_H

#include "runtime/io/bind.h"
#include "runtime/support/text.h"

#include <ftw.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static Context *context;
static Dataset dataset;
static DataFiles *files;

static inline int enter_scratch(void **state) {
    context = context_create(2);
    char *folder =
        context_format(context, "%s/tacit-io-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir);
    *state = folder;
    return !mkdtemp(folder) || chdir(folder);
}

static inline int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static inline int leave_scratch(void **state) {
    int failed = chdir("/") || nftw(*state, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    context_destroy(context);
    return failed;
}

#define TEST(name) static void name(void **state __attribute__((unused)))
#define IN_SCRATCH(name) cmocka_unit_test_setup_teardown(name, enter_scratch, leave_scratch)

static inline void write_bytes(const char *path, const void *bytes, size_t length) {
    FILE *file = fopen(path, "wb");
    size_t written = file ? fwrite(bytes, 1, length, file) : 0;
    assert_true(file && !fclose(file) && written == length);
}

static inline void write_text(const char *path, const char *text) { write_bytes(path, text, strlen(text)); }

static inline Dim *dim_called(const char *name) {
    if (!dataset_find_dim(&dataset, name))
        PUSH(context, dataset.dims,
             COPY(context, Dim, (&(Dim){.name = name, .from_data = true, .size = SIZE_UNKNOWN}), 1));
    return dataset_find_dim(&dataset, name);
}

/* Such as "Y,N,D group,N:G". Names that begin with y or Y are observed. */
static inline void declare(const char *declarations) {
    dataset = (Dataset){0};
    for (char *rest = context_format(context, "%s", declarations); rest;) {
        char *levels = strsep(&rest, " ");
        char *axes = strsep(&levels, ":");
        DataVariable *variable = NEW(context, DataVariable, 1);
        *variable = (DataVariable){.name = strsep(&axes, ","), .type_text = "so"};
        variable->observed = strchr("yY", *variable->name);
        while (axes)
            variable->dims[variable->rank++] = dim_called(strsep(&axes, ","));
        variable->levels = levels ? dim_called(levels) : NULL;
        variable->support = levels ? SUPPORT_POSITION : SUPPORT_REAL;
        PUSH(context, dataset.variables, variable);
    }
}

/* Words that begin with - are takes, and those that begin with + are holdouts. */
static inline DataRequest request_of(const char *words) {
    LIST(const char *) lists[3] = {0};
    for (char *rest = context_format(context, "%s", words); rest;) {
        const char *word = strsep(&rest, " ");
        int kind = (*word == '-') + 2 * (*word == '+');
        PUSH(context, lists[kind], word + (kind > 0));
    }
    files = data_files_create(context);
    context->messages.count = 0;
    return (DataRequest){files,          lists[0].items, lists[0].count, lists[1].items,
                         lists[1].count, lists[2].items, lists[2].count, 0};
}

static inline void bind_request(void *request) { dataset_bind(context, &dataset, request); }

static inline Status bind_words(const char *words) {
    DataRequest request = request_of(words);
    return context_attempt(context, bind_request, &request);
}

static inline const char *messages(void) {
    Text text = {0};
    for (long i = 0; i < context->messages.count; i++)
        text_append(context, &text, "%s\n", context->messages.items[i].text);
    return text_string(&text);
}

/* Such as "N=2(a b*) y=1 nan", where * marks a held-out position. */
static inline const char *bound(void) {
    Text text = {0};
    for (long i = 0; i < dataset.dims.count; i++) {
        const Dim *dim = dataset.dims.items[i];
        text_append(context, &text, " %s=%ld", dim->name, dim->size);
        for (long j = 0; (dim->labels || dim->held_out) && j < dim->size; j++)
            text_append(context, &text, "%s%s%s%s", j ? " " : "(", dim->labels ? dim->labels[j] : ".",
                        dim->held_out && dim->held_out[j] != 0 ? "*" : "", j == dim->size - 1 ? ")" : "");
    }
    for (long i = 0; i < dataset.variables.count; i++) {
        const DataVariable *variable = dataset.variables.items[i];
        text_append(context, &text, " %s", variable->name);
        for (long j = 0; j < array_size(&variable->values); j++)
            text_append(context, &text, "%s%.15g", j ? " " : "=", variable->values.data[j]);
    }
    return text_string(&text) + 1;
}

static inline void expect_message(const char *part) {
    if (!strstr(messages(), part))
        fail_msg("no \"%s\" in: %s", part, messages());
}

static inline void expect_bound(const char *declarations, const char *words, const char *expected) {
    if (declarations)
        declare(declarations);
    if (bind_words(words))
        fail_msg("%s gave: %s", words, messages());
    assert_string_equal(bound(), expected);
}

static inline void expect_refused(const char *declarations, const char *words, Status status,
                                  const char *part) {
    if (declarations)
        declare(declarations);
    Status got = bind_words(words);
    expect_message(part);
    assert_int_equal(got, status);
}

static inline const char *origin_of(long variable, long offset) {
    return dataset_describe_cell(context, dataset.variables.items[variable], offset);
}

#endif
