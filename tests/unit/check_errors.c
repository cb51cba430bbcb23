/* Each bad model in tests/errors/ gives exactly the messages on file beside it, and the examples give none.
 * `make refresh-errors` rewrites those files. */
#include "tests/unit/check_fixture.h"

#include <glob.h>

static const char *root;

static const char *messages_of(const char *path) {
    Status status = context_attempt(context, run_declare, &(Request){path, 0, NULL});
    return status == STATUS_OK ? try_elaborate() : take_messages();
}

static const char *contents(const char *path) {
    char *text = NEW(context, char, 1 << 16);
    FILE *file = fopen(path, "rb");
    size_t length = file ? fread(text, 1, (1 << 16) - 1, file) : 0;
    assert_true(file && !fclose(file) && length > 0);
    return text;
}

static void each_model(const char *folder, void (*check)(const char *path)) {
    glob_t found;
    assert_int_equal(chdir(context_format(context, "%s/%s", root, folder)), 0);
    assert_int_equal(glob("*.tacit", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        check(found.gl_pathv[i]);
    globfree(&found);
}

static void check_bad(const char *path) {
    const char *messages = messages_of(path);
    const char *expected = context_format(context, "%.*s.txt", (int)(strrchr(path, '.') - path), path);
    if (getenv("REFRESH_ERRORS"))
        write_bytes(expected, messages, strlen(messages));
    assert_string_equal(messages, contents(expected));
}

static void check_good(const char *path) { assert_string_equal(messages_of(path), ""); }

TEST(bad_models_give_their_messages) { each_model("tests/errors", check_bad); }

TEST(examples_are_accepted) { each_model("models", check_good); }

int main(void) {
    const char *given = getenv("srcdir");
    char *folder = realpath(given ? given : "..", NULL);
    root = folder;
    const struct CMUnitTest tests[] = {IN_SCRATCH(bad_models_give_their_messages),
                                       IN_SCRATCH(examples_are_accepted)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    free(folder);
    return failed;
}
