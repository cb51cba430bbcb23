/* The object cache, compiling from several threads, and the printed forms of the code. */
#include "compiler/jit/cache.h"
#include "tests/unit/lower_harness.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static char home[32];

static glob_t list_entries(void) {
    char pattern[sizeof home + 16];
    (void)snprintf(pattern, sizeof pattern, "%s/tacit/*", home);
    glob_t entries = {0};
    (void)glob(pattern, 0, NULL, &entries);
    return entries;
}

static int make_cache(void **state) {
    (void)state;
    (void)snprintf(home, sizeof home, "/tmp/tacit-cache-XXXXXX");
    return !mkdtemp(home) || setenv("XDG_CACHE_HOME", home, 1);
}

static int remove_cache(void **state) {
    (void)state;
    glob_t entries = list_entries();
    for (size_t i = 0; i < entries.gl_pathc; i++)
        unlink(entries.gl_pathv[i]);
    globfree(&entries);
    char folder[sizeof home + 16];
    (void)snprintf(folder, sizeof folder, "%s/tacit", home);
    (void)remove(folder);
    return rmdir(home);
}

static Node *sample(Bench *bench, long extent, double scale) {
    Axis *axis = bench_axis(bench, extent);
    Node *x = ir_scale(bench->graph, scale, bench_input(bench, AXES(axis), -1, 1));
    return ir_sum(bench->graph, ir_exp(bench->graph, x), AXES(axis));
}

static void compile_sample(long extent, double scale) {
    Bench bench = bench_open(1);
    Node *value = sample(&bench, extent, scale);
    assert_compiles(&bench, 1, &value);
    context_destroy(bench.context);
}

/* The cache must hold just one entry. */
static struct stat only_entry(char *path, size_t room) {
    glob_t entries = list_entries();
    assert_int_equal(entries.gl_pathc, 1);
    (void)snprintf(path, room, "%s", entries.gl_pathv[0]);
    globfree(&entries);
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status;
}

static void other_sizes_and_constants_reuse_code(void **state) {
    (void)state;
    char path[256];
    compile_sample(1001, 0.3);
    struct stat first = only_entry(path, sizeof path);
    compile_sample(1503, -0.7);
    assert_int_equal(only_entry(path, sizeof path).st_ino, first.st_ino);
}

static void flip_byte(const char *path, long offset) {
    int file = open(path, O_RDWR);
    unsigned char byte = 0;
    assert_int_equal(pread(file, &byte, 1, offset), 1);
    byte ^= 0x55;
    assert_int_equal(pwrite(file, &byte, 1, offset), 1);
    assert_int_equal(close(file), 0);
}

static void a_damaged_entry_is_replaced(void **state) {
    (void)state;
    char path[256];
    compile_sample(21, 0.3);
    for (int damage = 0; damage < 8; damage++) {
        struct stat sound = only_entry(path, sizeof path);
        long offset = sound.st_size * (damage / 2) / 4;
        if (damage % 2)
            assert_int_equal(truncate(path, offset), 0);
        else
            flip_byte(path, offset);
        compile_sample(21, 0.3);
        struct stat mended = only_entry(path, sizeof path);
        assert_int_not_equal(mended.st_ino, sound.st_ino);
        assert_int_equal(mended.st_size, sound.st_size);
    }
}

static void a_cache_that_cannot_be_written_does_no_harm(void **state) {
    (void)state;
    char path[256];
    (void)snprintf(path, sizeof path, "%s/tacit", home);
    assert_int_equal(symlink("/dev/null", path), 0);
    compile_sample(21, 0.3);
}

static void pruning_keeps_what_was_used_last(void **state) {
    (void)state;
    Context *context = context_create(1);
    static const char bytes[1000];
    const char *paths[4];
    for (int i = 0; i < COUNT_OF(paths); i++) {
        paths[i] = i ? cache_path(context, context_format(context, "%d", i))
                     : context_format(context, "%s/tacit/notes", home);
        cache_write(context, paths[i], (Blob){bytes, sizeof bytes});
        struct timespec then = {.tv_sec = 1000 + i};
        assert_int_equal(utimensat(AT_FDCWD, paths[i], (struct timespec[]){then, then}, 0), 0);
    }
    assert_non_null(cache_read(context, paths[1]).bytes);
    cache_prune(context, paths[1], 2500);
    for (int i = 0; i < COUNT_OF(paths); i++)
        assert_int_equal(access(paths[i], F_OK) == 0, i != 2);
    context_destroy(context);
}

static void threads_compile_at_once(void **state) {
    (void)state;
    int wrong = 0;
#pragma omp parallel for num_threads(4) reduction(+ : wrong)
    for (int i = 0; i < 12; i++) {
        Bench bench = bench_open(i);
        Node *value = sample(&bench, 20 + i % 2, 0.3);
        Function function = bench_function(&bench, 1, &value);
        const double *found =
            *bench_run(&bench, function, program_workspace(program_lower(bench.graph, function), 2));
        wrong += !arrays_agree(*bench_run(&bench, function, NULL), found, 1, 1e-12);
        context_destroy(bench.context);
    }
    assert_int_equal(wrong, 0);
}

static void code_prints_at_each_level(void **state) {
    (void)state;
    Bench bench = bench_open(0);
    Node *value = sample(&bench, 21, 0.3);
    Program *program = program_lower(bench.graph, bench_function(&bench, 1, &value));
    assert_non_null(strstr(program_emit(program, EMIT_LOOPS), "reduce i0 in 21 by ragged vectors"));
    assert_non_null(strstr(program_emit(program, EMIT_LLVM), "fadd <8 x double>"));
    assert_non_null(strstr(program_emit(program, EMIT_ASSEMBLY), "Sleef_expd"));
    context_destroy(bench.context);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_cache, remove_cache)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(other_sizes_and_constants_reuse_code),
        TEST(a_damaged_entry_is_replaced),
        TEST(a_cache_that_cannot_be_written_does_no_harm),
        TEST(pruning_keeps_what_was_used_last),
        TEST(threads_compile_at_once),
        TEST(code_prints_at_each_level),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
