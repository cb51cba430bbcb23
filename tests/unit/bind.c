#include "runtime/io/holdout.h"
#include "runtime/io/npz.h"
#include "tests/unit/io_fixture.h"

static const char LONG_FORM[] = "group,y\nb,1\na,2\nb,3\nc,4\n";
static const char JOINED[] = "group,N:G y,N age,G";

static void write_study(void) {
    write_text("long.csv", LONG_FORM);
    write_text("ages.csv", "group,age\na,10\nd,40\nc,30\nb,20\n");
}

TEST(arguments_choose_columns) {
    write_text("a:b=c.csv", "y,Y,theta[1]\n1,2,3\n4,5,6\n");
    expect_bound("Y,N y,N", "a:b=c.csv", "N=2 Y=2 5 y=1 4");
    expect_bound("Y,N y,N", "a:b=c.csv y=a:b=c.csv:theta[1][::-1]", "N=2 Y=2 5 y=6 3");
    expect_bound("x,N,D", "X=a:b=c.csv:2,y", "N=2 D=2(theta[1] y) x=3 1 6 4");
    write_text("t.csv", "u,v,v\n1,2,3\n");
    expect_refused("x,N", "x=t.csv:3", STATUS_INPUT,
                   "there is no column '3': t.csv has the columns 'u', 'v'");
    expect_refused("v,N", "t.csv", STATUS_INPUT, "ambiguous");
    expect_refused("x,N", "z=t.csv", STATUS_USAGE, "no data called 'z'; it has x");
    expect_refused("x,N", "x=", STATUS_USAGE, "names no file");
    expect_refused("x,N", "t.csv:u", STATUS_USAGE, "NAME=t.csv:u");
    expect_refused("x,N", "x=t.csv:u x=t.csv:u", STATUS_USAGE, "given twice");
    expect_refused("x,N", "x=t.csv:u t.csv a:b=c.csv", STATUS_INPUT, "a:b=c.csv supplies none");
    expect_refused("x,N z,N", "x=lost.csv:0 z=.", STATUS_INPUT, "cannot read lost.csv");
    expect_message("it is a directory");
    expect_refused("x,N z,N u,N", "t.csv", STATUS_INPUT,
                   "no data were given for x; t.csv has the columns 'u'");
    expect_message("no data were given for z");
}

TEST(sizes_and_labels_must_agree) {
    write_text("a.csv", "id,x\np,1\nq,2\n");
    write_text("b.csv", "id,y\nq,20\np,10\n");
    write_text("c.csv", "id,y\nq,20\nr,10\n");
    write_text("long.csv", LONG_FORM);
    expect_bound("x,N y,N", "a.csv b.csv", "N=2(p q) x=1 2 y=10 20");
    assert_string_equal(origin_of(1, 0), "b.csv, row 3, column 2 ('y')");
    expect_bound("x,N y,N", "x=a.csv:x[:-1] y=a.csv:x[1:]", "N=1(p) x=1 y=2");
    expect_refused("x,N y,N", "a.csv c.csv", STATUS_INPUT, "N has the label 'p' in x");
    expect_refused("y,N", "b.csv c.csv", STATUS_INPUT, "both b.csv and c.csv have y");
    expect_refused("x,N y,N", "a.csv long.csv", STATUS_INPUT,
                   "N has size 2 in x (the rows of a.csv:x), but 4 in y (the rows of long.csv:y)");
    write_text("s.csv", ",q,p\np,1,2\nq,3,4\n");
    expect_bound("S,N,N", "S=s.csv", "N=2(p q) S=2 1 4 3");
}

TEST(labels_are_spelled_one_way) {
    write_text("a.csv", "g,x\n2,0\n1.0,0\n1,0\n2e+00,0\n0.50,0\n007,0\n7,0\n");
    expect_bound("g,N:G", "a.csv", "N=7 G=5(2 1 0.5 007 7) g=0 1 1 0 2 3 4");
    write_text("a.csv", "g,x\nnan,0\nac,0\nnan,0\n");
    expect_bound("g,N:G", "a.csv", "N=3 G=2(nan ac) g=0 1 0");
    write_text("a.csv", "g,x\n1,0\nnan,0\n");
    expect_refused("g,N:G", "a.csv", STATUS_INPUT, "row 3, column 1 ('g'): the label of g is missing");
}

TEST(tables_are_matched_by_their_index) {
    write_text("a.csv", ",x\n0,10\n1,11\n2,12\n");
    write_text("sorted.csv", ",y\n2,22\n0,20\n1,21\n");
    expect_bound("x,N y,N", "a.csv sorted.csv", "N=3 x=10 11 12 y=20 21 22");
    expect_bound("y,N x,N", "a.csv sorted.csv", "N=3 y=22 20 21 x=12 10 11");
    write_text("r.csv", "\"\",\"y\"\n\"1\",20\n\"2\",21\n\"3\",22\n");
    expect_bound("x,N y,N", "a.csv r.csv", "N=3 x=10 11 12 y=20 21 22");
    expect_bound("x,N y,N", "x=a.csv:x[:-1] y=r.csv:y[1:]", "N=2 x=10 11 y=21 22");
    write_text("filtered.csv", ",y\n0,20\n2,22\n5,25\n");
    expect_refused("x,N y,N", "a.csv filtered.csv", STATUS_INPUT, "number their rows differently");
    write_text("a.csv", "id,x\n70,10\n30,11\n");
    write_text("b.csv", "id,y\n30,21\n70,20\n");
    expect_bound("x,N y,N", "a.csv b.csv", "N=2 x=10 11 y=20 21");
    write_text("b.csv", "id,y\n30,21\n50,20\n");
    expect_bound("x,N y,N", "a.csv b.csv", "N=2 x=10 11 y=21 20");
    expect_message("differ in their column 'id'");
}

static void declare_settled(const char **labels, long size) {
    declare("g,N:G");
    *dim_called("G") = (Dim){.name = "G", .size = size, .labels = labels};
}

TEST(a_factor_of_a_declared_dimension) {
    write_text("t.csv", "k,name\n2,b\n0,a\n2,b\n");
    declare_settled((const char *[]){"a", "z", "b"}, 3);
    expect_bound(NULL, "g=t.csv:name", "N=3 G=3(a z b) g=2 0 2");
    declare_settled((const char *[]){"a", "z"}, 2);
    expect_refused(NULL, "g=t.csv:name", STATUS_INPUT, "row 2, column 2 ('name'): 'b' is not in G");
    declare_settled(NULL, 3);
    expect_bound(NULL, "g=t.csv:k", "N=3 G=3 g=2 0 2");
    declare_settled(NULL, 2);
    expect_bound(NULL, "g=t.csv:name", "N=3 G=2(b a) g=0 1 0");
    expect_bound("parent,N:N", "parent=t.csv:k", "N=3 parent=2 0 2");
}

TEST(na_is_a_label_if_it_is_quoted_or_listed) {
    write_text("t.csv", "x,y\n1,\"NA\"\n2,\"ZA\"\n3,NA\n4,Na\n");
    expect_bound("y,N:G", "t.csv", "N=4 G=3(NA ZA Na) y=0 1 nan 2");
    write_text("t.csv", "x,y\n1,\"NA\"\n2,\"7\"\n");
    expect_bound("y,N:G", "t.csv", "N=2 G=1(7) y=nan 0");
    write_text("t.csv", "x,g\n1,ZA\n2,NA\n");
    expect_refused("g,N:G", "t.csv", STATUS_INPUT, "the label of g is missing");
    declare_settled((const char *[]){"NA", "ZA"}, 2);
    expect_bound(NULL, "t.csv", "N=2 G=2(NA ZA) g=1 0");
}

TEST(indices_from_one_need_not_all_occur) {
    write_text("t.json", "{\"G\": 4, \"g\": [3, 1, 3], \"u\": [10, 20, 30, 40]}");
    expect_bound("g,N:G", "t.json", "N=3 G=4(1 2 3 4) g=2 0 2");
    expect_bound("g,N:G u,G", "t.json", "N=3 G=4(1 2 3 4) g=2 0 2 u=10 20 30 40");
    expect_bound("g,N:G u,G", "t.json -G=3", "N=2 G=1(3) g=0 0 u=30");
    declare_settled(NULL, 4);
    expect_bound(NULL, "t.json", "N=3 G=4(1 2 3 4) g=2 0 2");
    declare_settled(NULL, 5);
    expect_bound(NULL, "t.json", "N=3 G=5 g=3 1 3");
    expect_message("neither 0 nor 5, and is read as positions from 0");
    write_text("t.json", "{\"g\": [2, 0], \"u\": [10, 20, 30]}");
    expect_bound("g,N:G u,G", "t.json", "N=2 G=3(0 1 2) g=2 0 u=10 20 30");
    write_text("t.json", "{\"G\": 2, \"g\": [205, 101]}");
    expect_bound("g,N:G", "t.json", "N=2 G=2(205 101) g=0 1");
}

TEST(data_over_a_factor_are_joined_by_label) {
    write_study();
    expect_bound(JOINED, "ages.csv long.csv", "N=4 G=3(b a c) group=0 1 0 2 y=1 2 3 4 age=20 10 30");
    write_text("bare.csv", "age\n10\n20\n30\n");
    expect_refused(JOINED, "long.csv bare.csv", STATUS_INPUT, "has no labels to be joined by");
    write_text("few.csv", "name,age\na,10\nb,20\n");
    expect_refused(JOINED, "long.csv few.csv", STATUS_INPUT, "has nothing for G 'c'");
    write_text("flat.csv", "y,group,age\n1,7,10\n2,5,20\n3,7.0,10.0\n");
    expect_bound(JOINED, "flat.csv", "N=3 G=2(7 5) group=0 1 0 y=1 2 3 age=10 20");
    write_text("keyed.csv", "G,years\n5.0,50\n7.0,70\n");
    expect_bound(JOINED, "flat.csv age=keyed.csv", "N=3 G=2(7 5) group=0 1 0 y=1 2 3 age=70 50");
    write_text("flat.csv", "y,group,age\n1,7,10\n2,7,11\n");
    expect_refused(JOINED, "flat.csv", STATUS_INPUT, "age has two different values for G '7'");
}

TEST(factors_nest) {
    write_study();
    write_text("sites.csv", "G,site\nc,north\nb,south\na,north\n");
    const char *nested = "site,G:S group,N:G y,N";
    expect_bound(nested, "sites.csv long.csv",
                 "G=3(b a c) S=2(south north) N=4 site=0 1 1 group=0 1 0 2 y=1 2 3 4");
    expect_bound(nested, "sites.csv long.csv -S=north", "G=2(a c) S=1(north) N=2 site=0 0 group=0 1 y=2 4");
}

TEST(takes_come_before_holdouts) {
    write_study();
    expect_bound(JOINED, "long.csv ages.csv -N=1:3", "N=2 G=2(a b) group=0 1 y=2 3 age=10 20");
    expect_bound(JOINED, "long.csv ages.csv +N=2: -G=c,b",
                 "N=3(. . .*) G=2(b c) group=0 0 1 y=1 3 4 age=20 30");
    assert_string_equal(origin_of(1, 1), "long.csv, row 4, column 2 ('y')");
    expect_bound("group,N:G y,N", "long.csv +G=b", "N=4(.* . .* .) G=3(b a c) group=0 1 0 2 y=1 2 3 4");
    expect_refused("y,N", "long.csv -N=0:5", STATUS_INPUT, "N has only 4 positions");
    expect_refused("y,N", "long.csv -N=2:2", STATUS_USAGE, "a range is A:B");
    expect_refused("y,N", "long.csv -N", STATUS_USAGE, "write DIM=A:B");
    expect_refused("y,N", "long.csv +M=0:1", STATUS_USAGE, "no dimension 'M'");
    expect_refused("y,N", "long.csv +N=0:4", STATUS_INPUT, "leaves nothing to fit");
    expect_refused("group,N:G", "long.csv -G=e", STATUS_INPUT, "G has no label 'e'; it has 'b', 'a', 'c'");
}

TEST(holdouts_intersect_and_folds_partition) {
    write_text("t.csv", "5,2\n3,4\n7,6\n");
    expect_bound("Y,N,D x,N", "Y=t.csv x=t.csv:0 +N=1:3 +D=0:1",
                 "N=3(. .* .*) D=2(.* .) Y=5 2 3 4 7 6 x=5 3 7");
    dataset.variables.items[0]->scored = dataset.variables.items[1]->scored = true;
    dataset_withhold(context, &dataset);
    dataset_clear_held_out(&dataset);
    assert_string_equal(bound(), "N=3 D=2 Y=5 2 nan 4 nan 6 x=5 3 7");
}

TEST(values_must_suit_their_type) {
    static const struct {
        Support support;
        const char *good, *bad, *message;
    } cases[] = {
        {SUPPORT_POSITIVE, "1e-300,NA\n1,2", "1,2\n0,-1",
         "row 3, column 1 ('u'), is 0; it allows only finite numbers above 0 (2"},
        {SUPPORT_COUNT, "0,3\n1,NA", "1,2.5\n0,1", "is 2.5"},
        {SUPPORT_BINARY, "0,1\n1,1", "0,1\n1,2", "is 2; it allows only 0 and 1"},
        {SUPPORT_INTERVAL, "0,1\n0.5,1", "0,1\n1.5,1", "from 0 to 1"},
        {SUPPORT_SIMPLEX, "0.333333,0.666666\n0,1", "0,1\n0.5,0.6", "add up to 1.1"},
        {SUPPORT_ORDERED, "1,2\n-1,0", "1,2\n3,3", "is 3, which is not above"},
        {SUPPORT_COVARIANCE, "2,1\n1,2", "2,1\n0,2", "symmetry needs 1"},
        {SUPPORT_COVARIANCE, "2,1\n1,2", "1,2\n2,1", "not positive definite"},
        {SUPPORT_CORRELATION, "1,0.5\n0.5,1", "1,0\n0,2", "the diagonal needs 1"},
    };
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        write_text("t.csv", context_format(context, "u,v\n%s", i % 2 ? cases[i / 2].bad : cases[i / 2].good));
        declare("Y,N,N");
        dataset.variables.items[0]->support = cases[i / 2].support;
        dataset.variables.items[0]->high = 1;
        assert_int_equal(bind_words("Y=t.csv"), i % 2 ? STATUS_INPUT : STATUS_OK);
        expect_message(i % 2 ? cases[i / 2].message : "");
    }
}

static void load_saved(void *path) { dataset_load(context, &dataset, path); }

TEST(a_saved_dataset_loads_exactly) {
    write_study();
    const char *expected = "N=4(.* . . .) G=3(b a c) group=0 1 0 2 y=1 2 3 4 age=20 10 30";
    expect_bound(JOINED, "long.csv ages.csv +N=0:1", expected);
    npz_finish(dataset_archive(context, &dataset, "saved.npz"));
    declare(JOINED);
    assert_int_equal(context_attempt(context, load_saved, "saved.npz"), STATUS_OK);
    assert_string_equal(bound(), expected);
    declare("y,N age,N");
    assert_int_equal(context_attempt(context, load_saved, "saved.npz"), STATUS_INPUT);
}

static Extension extension;

static void extend_along_n(void *request) {
    extension = dataset_extend(context, &dataset, dim_called("N"), request);
}

static Status extend(const char *declarations, const char *fitted, const char *fresh) {
    declare(declarations);
    assert_int_equal(bind_words(fitted), STATUS_OK);
    DataRequest request = request_of(fresh);
    return context_attempt(context, extend_along_n, &request);
}

TEST(new_rows_reuse_and_add_labels) {
    write_study();
    write_text("new.csv", "x,group\n0,d\n0,a\n0,d\n");
    assert_int_equal(extend(JOINED, "long.csv ages.csv", "new.csv ages.csv"), STATUS_OK);
    assert_string_equal(
        bound(),
        "N=7(. . . . .* .* .*) G=4(b a c d) group=0 1 0 2 3 1 3 y=1 2 3 4 nan nan nan age=20 10 30 40");
    assert_int_equal(extension.fitted, 4);
    assert_int_equal(extension.added, 3);
    assert_int_equal(extension.labels.items[0].reused, 1);
    assert_int_equal(extension.labels.items[0].added, 1);
    assert_string_equal(origin_of(0, 1), "long.csv, row 3, column 1 ('group')");
    assert_string_equal(origin_of(0, 5), "new.csv, row 3, column 2 ('group')");
    assert_string_equal(origin_of(1, 5), "y[5]");
    assert_int_equal(extend(JOINED, "long.csv ages.csv", "new.csv"), STATUS_INPUT);
    expect_message("add positions to G, but do not give age");
    write_text("older.csv", "G,age\na,11\nd,40\n");
    assert_int_equal(extend(JOINED, "long.csv ages.csv", "new.csv older.csv"), STATUS_INPUT);
    expect_message("is 11, but age was 10");
}

TEST(other_dimensions_keep_their_fitted_positions) {
    write_text("fit.csv", "id,u,v\np,1,2\nq,3,4\n");
    write_text("new.csv", "id,w,v,u\np,9,6,5\n");
    write_text("t.csv", "t\n0.5\n1.5\n");
    write_text("bare.csv", "9,6,5\n");
    assert_int_equal(extend("Y,N,D t,D", "Y=fit.csv t.csv", "Y=new.csv"), STATUS_OK);
    assert_string_equal(bound(), "N=3(p q p*) D=2(u v) Y=1 2 3 4 5 6 t=0.5 1.5");
    assert_int_equal(extend("Y,D,N t,N", "Y=fit.csv t.csv", "Y=fit.csv:v t=t.csv:t[1]"), STATUS_OK);
    assert_string_equal(bound(), "D=2(p q) N=3(u v v*) Y=1 2 2 3 4 4 t=0.5 1.5 1.5");
    assert_int_equal(extend("Y,N,D", "Y=fit.csv", "Y=bare.csv"), STATUS_INPUT);
    expect_message("D has size 2 in the fit, but 3 in the new data");
    assert_int_equal(extend("Y,N,D t,D", "Y=fit.csv t.csv", "t.csv"), STATUS_INPUT);
    expect_message("none of the new data lie over N");
}

static void read_start(void *source) {
    DataVariable start = {.name = "start", .rank = 1, .dims = {&(Dim){.size = 2}}};
    Array array = data_read_array(context, files, &dataset, &start, source);
    assert_memory_equal(array.data, ((double[]){1, 2}), 2 * sizeof(double));
}

TEST(files_are_read_and_hashed_once) {
    write_text("t.csv", "1\n2\n3\n");
    expect_bound("x,N y,N", "x=t.csv y=t.csv:0", "N=3 x=1 2 3 y=1 2 3");
    write_text("t.csv", "");
    assert_int_equal(context_attempt(context, read_start, "t.csv:[:2]"), STATUS_OK);
    assert_int_equal(context_attempt(context, read_start, "t.csv"), STATUS_INPUT);
    expect_message("start is 2, but t.csv is 3");
    long count;
    const FileDigest *digests = data_files_digests(context, files, &count);
    assert_int_equal(count, 1);
    assert_string_equal(digests[0].sha256,
                        "14c5e74c4b96ccef41cd94db73a9ec3348038ac094feca4fd897cecffa07cdae");
}

TEST(files_outlive_the_contexts_that_bind_them) {
    write_text("t.csv", "x\n1\n");
    write_text("cut.npy", "\x93NUMPY");
    const char *const cases[][2] = {
        {"t.csv", ""}, {"x=lost.csv", "cannot read lost"}, {"x=cut.npy", "too soon"}};
    Context *owner = context;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        DataRequest request = request_of(cases[i][0]);
        for (int round = 0; round < 2; round++) {
            context = context_create(1);
            declare("x,N");
            assert_int_equal(context_attempt(context, bind_request, &request), i ? STATUS_INPUT : STATUS_OK);
            expect_message(cases[i][1]);
            context_destroy(context);
        }
        context = owner;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(arguments_choose_columns),
        IN_SCRATCH(sizes_and_labels_must_agree),
        IN_SCRATCH(labels_are_spelled_one_way),
        IN_SCRATCH(tables_are_matched_by_their_index),
        IN_SCRATCH(na_is_a_label_if_it_is_quoted_or_listed),
        IN_SCRATCH(indices_from_one_need_not_all_occur),
        IN_SCRATCH(a_factor_of_a_declared_dimension),
        IN_SCRATCH(data_over_a_factor_are_joined_by_label),
        IN_SCRATCH(factors_nest),
        IN_SCRATCH(takes_come_before_holdouts),
        IN_SCRATCH(holdouts_intersect_and_folds_partition),
        IN_SCRATCH(values_must_suit_their_type),
        IN_SCRATCH(a_saved_dataset_loads_exactly),
        IN_SCRATCH(new_rows_reuse_and_add_labels),
        IN_SCRATCH(other_dimensions_keep_their_fitted_positions),
        IN_SCRATCH(files_are_read_and_hashed_once),
        IN_SCRATCH(files_outlive_the_contexts_that_bind_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
