#include "runtime/io/cell.h"
#include "runtime/support/random.h"
#include "tests/unit/io_fixture.h"

TEST(one_table_in_many_dialects) {
    static const char *const dialects[] = {
        "x,y\n1.5,-2\n3,\n",
        "x,y\r1.5,-2\r3,NaN",
        "\xEF\xBB\xBFMotorcycle crash;\r\n\r\nX;Y\r\n1,5;-2\r\n3;\r\n;\r\n",
        "x\ty\n1.5\t-2\n3\tnan\n",
        "x\ty\n1,5\t-2\n3\t#N/A\n",
        "x;y\n1,5;−2\n3;\n",
        "sep=;\nx;y\n1.5;-2\n3;\n",
        " x , y \n 1.5 , -2e0 \n\n\" 3 \", NA \n\n",
        "\"\",\"x\",\"y\"\n\"1\",1.5,-2\n\"2\",3,NA\n",
        "\"x\"\t\"y\"\n\"1\"\t1.5\t-2\n\"2\"\t3\tNA\n",
        ",x,y\n0,1.5,-2.0\n1,3.0,\n",
        "# x,y\n1.500000000000000000e+00,-2.000000000000000000e+00\n3.000000000000000000e+00,nan\n",
        "Crash test, second run\n\nx,y\n1.5,-2\n3,\n",
        "Crash test\nExported:,2024\n\nx,y,,\n1.5,-2,,\n3,,,\n",
        "x,y,note\n1.5,-2,\"two\nlines, \"\"quoted\"\"\"\n3,,\n",
        "x,y,note\n1.5,-2,a;b\n3,,c;d\n",
        "x, y\n1.5, -2\n3, NA\n",
        "# Made in 2024, by hand\n# x y\n  1.5  -2.0e+00 \r\n  3.0 \t nan\n",
        "\"x\" \"y\" \"note\"\n\"7\" 1,5 -2 \"a 5\\\" disk\"\n\"4\" 3 NA \"a, b\"\n",
        "x,y,note\n1.5,-2,\"C:\\\"\n3,,\n",
    };
    for (int i = 0; i < COUNT_OF(dialects); i++) {
        write_text("t.csv", dialects[i]);
        expect_bound("x,N y,N", "t.csv", "N=2 x=1.5 3 y=-2 nan");
    }
}

TEST(headers_and_row_labels) {
    static const char *const cases[][2] = {
        {"1,2\n3,4\n", "N=2 D=2 Y=1 2 3 4"},
        {",2.5\n3,4\n5,6\n", "N=3 D=2 Y=nan 2.5 3 4 5 6"},
        {"140up,1,2\n312,3,4\nnan,5,6\ne,7,8\n", "N=4(140up 312 nan e) D=2 Y=1 2 3 4 5 6 7 8"},
        {"a,NA,NA\nb,3,4\n", "N=2(a b) D=2 Y=nan nan 3 4"},
        {"gene,u,v\na,1,2\na,3,4\n", "N=2(a a) D=2(u v) Y=1 2 3 4"},
        {",2,4\na,1,2\nb,3,4\n", "N=2(a b) D=2(2 4) Y=1 2 3 4"},
        {",0,1\n0,5,6\n1,7,8\n", "N=2 D=2(0 1) Y=5 6 7 8"},
        {"0,1,2\n0.5,1.5,2.5\n", "N=1 D=3(0 1 2) Y=0.5 1.5 2.5"},
        {"A title\n1,2,3\n4,5,6\n", "N=2 D=3 Y=1 2 3 4 5 6"},
        {"rownames,u,v\n4,1,2\n2,3,4\n", "N=2 D=2(u v) Y=1 2 3 4"},
        {",Unnamed: 0,u\n0,0,5\n1,1,7\n", "N=2 D=1(u) Y=5 7"},
        {"\"u\"\t\"v\"\n\"4\"\t1\t2\n\"2\"\t3\t4\n", "N=2 D=2(u v) Y=1 2 3 4"},
        {"\"5\",\"2\"\n1,2\n3,4\n", "N=2 D=2(5 2) Y=1 2 3 4"},
        {"\"u\"\n1,5\nNA\n3\n-0,25\n", "N=4 D=1(u) Y=1.5 nan 3 -0.25"},
        {"\"u\"\n\"1\",5\n\"2\",7\n", "N=2 D=1(u) Y=5 7"},
        {"u, v\n1, 2\n3, 4\n", "N=2 D=2(u v) Y=1 2 3 4"},
        {"# a comment of five words\n1 2\n3 4\n", "N=2 D=2 Y=1 2 3 4"},
        {"flag\nTRUE\n\"\"\nFalse\n", "N=3 D=1(flag) Y=1 nan 0"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("t.csv", cases[i][0]);
        expect_bound("Y,N,D", "Y=t.csv", cases[i][1]);
        assert_string_equal(messages(), "");
    }
}

TEST(a_column_of_labels_needs_no_header) {
    write_text("t.csv", "a\nb\na\n");
    expect_bound("g,N:G", "g=t.csv", "N=3 G=2(a b) g=0 1 0");
    write_text("t.csv", "group\nb\na\n");
    expect_bound("g,N:G", "g=t.csv", "N=2 G=2(b a) g=0 1");
}

TEST(labels_may_have_spaces_and_quotation_marks) {
    write_text("t.csv", "home site\nA 1\nB 1\nA 1\n");
    expect_bound("g,N:G", "g=t.csv", "N=3 G=2(A 1 B 1) g=0 1 0");
    write_text("t.txt", "site\nA 1\nB 1\nA 1\n");
    expect_bound("g,N:G", "g=t.txt", "N=3 G=2(A 1 B 1) g=0 1 0");
    write_text("t.txt", "g y\n\"say \\\"a b\\\"\" 1\nc 2\n");
    expect_bound("g,N:G y,N", "t.txt", "N=2(say \"a b\" c) G=2(say \"a b\" c) g=0 1 y=1 2");
}

TEST(guesses_are_announced) {
    static const char *const cases[][2] = {
        {"gene,2,4\na,0.5,1.5\n", "row 1, which begins 'gene', '2', '4', is read as data"},
        {"0,1,2\n7,3,9\n", "is read as a header"},
        {",2019,2020\n7,21,18\n2,17,22\n", "is read as a header"},
        {"land,1990,2000,2005\na,9,4000,7\nb,3000,5,1\nc,2,8,5000\n", "is read as a header"},
        {"0,1\n21,18\n17,22\n25,20\n", "is read as a header"},
        {"1,2,3,4\n2,1,4,3\n4,3,1,2\n1,3,2,4\n", "is read as data"},
        {"5,1,3\n0.5,9.5,0.1\n7.5,0.2,6.1\n1.5,1.5,1.5\n", "is read as data"},
        {"0,5\n1,05\n", "two columns of whole numbers"},
        {"u,v\n1,2\n,\n3,4\n", "row 3, is empty"},
        {"u\n1\n\n3\n", "row 3, is empty"},
        {"g,u\na,1\nTotal,1\n", "row 3, begins 'Total'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("t.csv", cases[i][0]);
        declare("Y,N,D");
        assert_int_equal(bind_words("Y=t.csv"), STATUS_OK);
        expect_message(cases[i][1]);
    }
}

TEST(faults_name_their_place) {
    static const char *const cases[][2] = {
        {"", "t.csv is empty"},
        {"u,v\n", "no rows of data"},
        {"u,v\r\n1,2\r\n\r\n3\r\n5,6\r\n", "row 4, which begins '3', has 1 cell, but the table has 2"},
        {"u,v\n1,2\n3,4,5\n6,7\n", "row 3, which begins '3', has 3 cells"},
        {"u\n1,5\n2,5\n3,25\n", "may be numbered rows or decimals"},
        {"u\n1,500\n7,250\n", "'1,500' is not a number"},
        {"u\n1 500\n7 250\n", "'1 500' is not a number"},
        {"1 2 3\n4 5\n6 7 8\n", "row 2, which begins '4', has 2 cells"},
        {"u,v\n1,2\nthree,4\n5,6\n", "row 3, column 1 ('u'): 'three' is not a number"},
        {"1,#DIV/0!\n3,4\n", "row 1, column 2: '#DIV/0!' is not a number"},
        {"u,v\n\"1,234\",2\n\"5,678\",4\n", "'1,234' is not a number"},
        {"u;v\n1,5;1.234\n2,5;3\n", "'1.234' is not a number"},
        {"u,v\n5%,2\n6%,4\n", "'5%' is not a number"},
        {"u,v\n1,0x10\n2,3\n", "'0x10' is not a number"},
        {"u,v\n1,2\n3,1e999\n", "row 3, column 2 ('v'), is inf"},
        {"u,v\n1,\"2\n3,4\n", "row 2: a quotation mark"},
        {"g,v\na,1\ncaf\xE9,2\n", "line 3, is not UTF-8"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("t.csv", cases[i][0]);
        expect_refused("Y,N,D", "Y=t.csv", STATUS_INPUT, cases[i][1]);
    }
}

TEST(numbers_round_as_strtod_does) {
    Random random = {.seed = 1};
    for (int i = 0; i < 200000; i++) {
        char text[64];
        double value = random_normal(&random) * pow(10, (double)random_below(&random, 20) - 5);
        (void)snprintf(text, sizeof text, "%.*f", (int)random_below(&random, 18), value);
        double expected = strtod(text, NULL);
        char *point = strchr(text, '.');
        if (point && i % 2)
            *point = ',';
        assert_true(cell_number(text, i % 2 ? ',' : '.', &value));
        assert_memory_equal(&value, &expected, sizeof value);
    }
}

TEST(any_text_is_read_or_refused) {
    static const char *const pieces[] = {",", ",", ";",   "\t", "\n", "\n", "\r", "\"",
                                         "1", "0", "2.5", "a",  "NA", " ",  "#"};
    Random random = {.seed = 2};
    for (int i = 0; i < 500; i++) {
        Text text = {0};
        for (long left = random_below(&random, 24); left; left--)
            text_append(context, &text, "%s", pieces[random_below(&random, COUNT_OF(pieces))]);
        write_text("t.csv", text_string(&text));
        declare("Y,N,D");
        Status status = bind_words("Y=t.csv");
        assert_true(status ? status == STATUS_INPUT && *messages()
                           : array_size(&dataset.variables.items[0]->values) > 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(one_table_in_many_dialects),
        IN_SCRATCH(headers_and_row_labels),
        IN_SCRATCH(a_column_of_labels_needs_no_header),
        IN_SCRATCH(labels_may_have_spaces_and_quotation_marks),
        IN_SCRATCH(guesses_are_announced),
        IN_SCRATCH(faults_name_their_place),
        IN_SCRATCH(numbers_round_as_strtod_does),
        IN_SCRATCH(any_text_is_read_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
