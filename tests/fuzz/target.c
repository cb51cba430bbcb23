/* libFuzzer's way into the parsers. FUZZ_TARGET says what the bytes are: `model`, `file` or `argument`. */
#include "tacit.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void write_input(const uint8_t *bytes, size_t size) {
    FILE *file = fopen("input", "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
        abort();
}

static TacitStatus read_argument(TacitJob *job, const uint8_t *bytes, size_t size) {
    char argument[256];
    /* The bytes follow a file's name, so that no other file is ever opened. */
    (void)snprintf(argument, sizeof argument, "expression=gene.csv:%.*s", (int)size, (const char *)bytes);
    tacit_option(job, "data", "gene.csv");
    tacit_option(job, "data", argument);
    return tacit_check(job, "hierarchical_gp.tacit");
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const char *target = getenv("FUZZ_TARGET");
    TacitJob *job = tacit_create();
    if (!job || !target)
        abort();
    write_input(bytes, size);
    TacitStatus status = !strcmp(target, "model")  ? tacit_check(job, "input")
                         : !strcmp(target, "file") ? tacit_show(job, "input", NULL)
                                                   : read_argument(job, bytes, size);
    if (status == TACIT_BUG)
        abort();
    tacit_destroy(job);
    return 0;
}
