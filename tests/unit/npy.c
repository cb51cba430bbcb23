#include "runtime/io/file.h"
#include "runtime/io/npz.h"
#include "tests/unit/io_fixture.h"

static void write_npy(const char *type, const char *order, const char *shape, const char *cells,
                      size_t bytes) {
    const char *header =
        context_format(context, "{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n", type, order, shape);
    char contents[512];
    int length =
        snprintf(contents, sizeof contents, "\x93NUMPY%c%c%c%c%s", 1, 0, (int)strlen(header), 0, header);
    memcpy(contents + length, cells, bytes);
    write_bytes("a.npy", contents, (size_t)length + bytes);
}

#define BYTES(literal) literal, sizeof(literal) - 1

TEST(element_types_and_byte_orders) {
    static const struct {
        const char *type, *cells;
        size_t bytes;
        const char *expected;
    } cases[] = {
        {"'|b1'", BYTES("\1\0"), "1 0"},
        {"'|i1'", BYTES("\xFF\2"), "-1 2"},
        {"'|u1'", BYTES("\xFF\2"), "255 2"},
        {"'>i2'", BYTES("\xFF\xFE\1\0"), "-2 256"},
        {"'<u4'", BYTES("\xFF\xFF\xFF\xFF\1\0\0\0"), "4294967295 1"},
        {"'>f2'", BYTES("\xC1\0\x7E\0"), "-2.5 nan"},
        {"'<f4'", BYTES("\0\0\xC0\x3F\0\0\0\xC0"), "1.5 -2"},
        {"'>f8'", BYTES("\x3F\xF8\0\0\0\0\0\0\xC0\0\0\0\0\0\0\0"), "1.5 -2"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_npy(cases[i].type, "False", "(2,)", cases[i].cells, cases[i].bytes);
        expect_bound("y,N", "y=a.npy", context_format(context, "N=2 y=%s", cases[i].expected));
    }
}

TEST(strings_and_large_integers_are_labels) {
    write_npy("'>U2'", "False", "(2,)", BYTES("\0\0\0\xE9\0\0\0z\0\0\0z\0\0\0\0"));
    expect_bound("g,N:G", "g=a.npy", "N=2 G=2(éz z) g=0 1");
    write_npy("'|S2'", "False", "(3,)", BYTES("abc\0ab"));
    expect_bound("g,N:G", "g=a.npy", "N=3 G=2(ab c) g=0 1 0");
    write_npy("'>i8'", "False", "(2,)", BYTES("\x10\0\0\0\0\0\0\0\x10\0\0\0\0\0\0\1"));
    expect_bound("g,N:G", "g=a.npy", "N=2 G=2(1152921504606846976 1152921504606846977) g=0 1");
}

TEST(slices_follow_numpy) {
    write_npy("'|u1'", "True", "(2, 1, 3)", BYTES("\0\3\1\4\2\5"));
    expect_bound("Y,N,D", "Y=a.npy", "N=2 D=3 Y=0 1 2 3 4 5");
    expect_bound("Y,N,D", "Y=a.npy:.T", "N=3 D=2 Y=0 3 1 4 2 5");
    expect_bound("y,N", "y=a.npy:[-1,0,-2:99]", "N=2 y=4 5");
    expect_bound("y", "y=a.npy:[1,0,1]", "y=4");
    expect_bound("Y,N,D", "Y=a.npy:[...,::-2][:,0].T", "N=2 D=2 Y=2 5 0 3");
    assert_string_equal(origin_of(0, 1), "a.npy[1, 0, 2]");
    expect_refused("y,N", "y=a.npy", STATUS_INPUT, "y has 1 axis, but a.npy has the shape 2 x 1 x 3");
    expect_refused("y,N", "y=a.npy:[2]", STATUS_INPUT, "the index 2 is outside an axis of size 2");
    expect_refused("y,N", "y=a.npy:[0,0,0,0]", STATUS_INPUT, "too many indices");
    expect_refused("y,N", "y=a.npy:[0,0,2:2]", STATUS_INPUT, "is empty");
    expect_refused("y,N", "y=a.npy:[::0]", STATUS_USAGE, "malformed slice");
    expect_refused("y,N", "y=a.npy:[0", STATUS_USAGE, "malformed slice");
}

TEST(unreadable_arrays_are_refused) {
    static const char *const cases[][3] = {
        {"'|O'", "(2,)", "pickled"},
        {"'<c8'", "(1,)", "complex"},
        {"[('a', '<f8')]", "(1,)", "structured"},
        {"'<f8'", "(2,)", "ends too soon"},
        {"'<U4611686018427387904'", "(1,)", "ends too soon"},
        {"'<f8'", "(4294967296, 4294967296)", "ends too soon"},
        {"'<f8'", "(0, 3)", "empty"},
        {"'<f8'", "(-1,)", "damaged"},
        {"'<f8'", "(1,1,1,1,1,1,1,1,1)", "more than 8 axes"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_npy(cases[i][0], "False", cases[i][1], BYTES("12345678"));
        expect_refused("y,N", "y=a.npy", STATUS_INPUT, cases[i][2]);
    }
}

static const char *const GENES[] = {"", "β-tub"};
static double numbers[] = {0.1, -2, NAN, 4, 5, 6};

static void write_archive(void *path) {
    NpzWriter *writer = npz_create(context, path);
    npz_add_reals(writer, "Y", &(Array){2, {2, 3}, numbers});
    npz_add_integers(writer, "k", &(Array){.data = numbers + 1});
    npz_add_strings(writer, "Gene", GENES, 2);
    npz_finish(writer);
}

static void read_archive(void *path) {
    NpzReader *reader = npz_open(context, path);
    assert_int_equal(npz_count(reader), 3);
    assert_string_equal(npz_name(reader, 1), "k");
    assert_memory_equal(npz_read_numbers(reader, "Y").data, numbers, sizeof numbers);
    assert_null(npz_read_numbers(reader, "y").data);
    long count;
    assert_string_equal(npz_read_strings(reader, "Gene", &count)[1], GENES[1]);
    assert_int_equal(count, 2);
}

TEST(archives_read_back) {
    assert_int_equal(context_attempt(context, write_archive, "a.npz"), STATUS_OK);
    assert_int_equal(context_attempt(context, read_archive, "a.npz"), STATUS_OK);
    expect_bound("y,Gene,D k", "a.npz", "Gene=2( β-tub) D=3 y=0.1 -2 nan 4 5 6 k=-2");
    expect_bound("y,D", "y=a.npz:Y[0,:2]", "D=2 y=0.1 -2");
    expect_bound("y,D", "y=a.npz:Y[1]", "D=3 y=4 5 6");
    expect_refused("x,D", "a.npz", STATUS_INPUT, "a.npz has the arrays 'Y', 'k', 'Gene'");
    assert_int_equal(context_attempt(context, write_archive, "absent/a.npz"), STATUS_INPUT);
}

TEST(a_damaged_archive_never_gives_other_numbers) {
    assert_int_equal(context_attempt(context, write_archive, "a.npz"), STATUS_OK);
    const DataFile *file = data_file_create(context, "a.npz");
    char *bytes = NEW(context, char, file->bytes);
    data_file_read(file, 0, bytes, file->bytes);
    for (long i = 0; i < file->bytes; i += 3) {
        bytes[i] ^= 0x10;
        write_bytes("b.npz", bytes, (size_t)file->bytes);
        bytes[i] ^= 0x10;
        declare("Y,N,D");
        Status status = bind_words("b.npz");
        if (status)
            assert_int_equal(status, STATUS_INPUT);
        else
            assert_string_equal(bound(), "N=2 D=3 Y=0.1 -2 nan 4 5 6");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(element_types_and_byte_orders),
        IN_SCRATCH(strings_and_large_integers_are_labels),
        IN_SCRATCH(slices_follow_numpy),
        IN_SCRATCH(unreadable_arrays_are_refused),
        IN_SCRATCH(archives_read_back),
        IN_SCRATCH(a_damaged_archive_never_gives_other_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
