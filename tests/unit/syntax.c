/* The parser: line rules, text encodings, comments, limits, and damaged input. */
#include "compiler/syntax/syntax.h"
#include "runtime/support/random.h"
#include "tests/unit/check_fixture.h"

static Module *parse(const char *text) {
    Source source = {"model.tacit", text, (long)strlen(text), false};
    return syntax_parse(context, COPY(context, Source, &source, 1));
}

static void assert_statements(const char *text, long count) {
    const Module *module = parse(text);
    assert_string_equal(take_messages(), "");
    assert_int_equal(module->statements.count, count);
}

TEST(lines_continue_where_the_rules_say) {
    assert_statements("let a = 1 +\n\n 2\nlet b = f(1\n, [2\n])", 2);
    assert_statements("let a =\n if 1\n # why\n then\n 2\n else\n 3", 1);
    assert_statements("observe y ~\n d(1)\n where 1 and\n 2\ndim A,\n B", 3);
    assert_statements("dist d(a): real { logpdf(v) = a }\nfn f(x) { return x }", 2);
    assert_statements("", 0);
}

TEST(statement_words_are_names_elsewhere) {
    assert_statements(
        "data output: real\nfn f(kernel, factor, by) = kernel(\n factor, by)\ninfer a, b by exact", 4);
}

TEST(text_is_utf8_with_any_line_ending) {
    assert_statements("\xEF\xBB\xBFparam σ: positive\r\nlet größe = σ +\r\n 長さ\r\n", 2);
    parse("\xEF\xBB\xBFlet σ = $\r\n");
    assert_string_equal(take_messages(),
                        "model.tacit:1:9: error: unexpected `$`\n    let σ = $\n            ^\n");
    parse("let a\xFF = 1");
    assert_non_null(strstr(take_messages(), "unexpected byte 0xFF"));
}

TEST(comments_keep_their_places) {
    const Module *module = parse("## The size.\ndim N # rows\n");
    assert_int_equal(module->comments.count, 2);
    assert_int_equal(module->comments.items[1].begin, 19);
}

TEST(operators_bind_as_documented) {
    compile("output a = [-2^2, 2^-1, 2^3^2, 1 - 2 - 3, 7 % 4 * 2, -7 % 3, not 1 == 2, 0 and 1 or 5, if 0 "
            "then 1 else 2 + 3]");
    assert_output(0, CELLS(-4, 0.5, 512, -4, 6, 2, 1, 1, 5));
}

TEST(deep_nesting_is_refused) {
    static const char *const pieces[] = {"(", "-", "1+", "[", "f("};
    for (int i = 0; i < COUNT_OF(pieces); i++) {
        Text text = {0};
        for (int j = 0; j < 20000; j++)
            text_append(context, &text, "%s", pieces[i]);
        assert_true(parse(context_format(context, "let a = %s1", text_string(&text)))->broken);
        assert_non_null(strstr(take_messages(), "nested too deeply"));
    }
}

/* Words of a model are swapped at random; whatever results is accepted or refused, and is never a bug. */
TEST(damaged_models_fail_cleanly) {
    static const char text[] =
        "dim N \n dim K = 3 \n data y [ N ] : real \n data g [ N ] : K \n param w [ K ] : simplex ~ "
        "dirichlet ( 1 ) \n "
        "param S [ K , K ] : covariance \n latent m [ K ] ~ multi_normal ( 0 , S ) \n fn h ( x [ K ] ) = dot "
        "( S , x ) \n "
        "latent f [ k in K ] ~ gp ( rbf ( w [ k ] , 1 ) + white ( 1 ) , mean = m [ k ] ) \n "
        "let r [ i in N ] = if i > 0 then r [ i - 1 ] + y [ i ] else sum ( h ( m ) [ 1 : ] ) \n "
        "observe y [ i ] ~ normal ( f [ g [ i ] ] ( r [ i ] ) , 1 ) where i > 0 \n output o = concat ( w , [ "
        "1 , 2 ] )";
    LIST(const char *) words = {0};
    char *rest = COPY(context, char, text, sizeof text);
    for (const char *word; (word = strsep(&rest, " "));)
        PUSH(context, words, word);
    Random random = {.seed = 1};
    for (int trial = 0; trial < 3000; trial++) {
        Context *outer = context;
        context = context_create(1);
        long changed = trial ? random_below(&random, words.count) : -1;
        Text damaged = {0};
        for (long i = 0; i < words.count; i++)
            text_append(context, &damaged, "%s ",
                        words.items[i == changed ? random_below(&random, words.count) : i]);
        Status status = declare_with(text_string(&damaged), 0, NULL);
        if (status == STATUS_OK)
            status = context_attempt(context, run_elaborate, NULL);
        if (status > (trial ? STATUS_INPUT : STATUS_OK) ||
            (status == STATUS_OK) != (context->messages.count == 0))
            fail_msg("%s\n%s", text_string(&damaged), take_messages());
        context_destroy(context);
        context = outer;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(lines_continue_where_the_rules_say), IN_SCRATCH(statement_words_are_names_elsewhere),
        IN_SCRATCH(text_is_utf8_with_any_line_ending),  IN_SCRATCH(comments_keep_their_places),
        IN_SCRATCH(operators_bind_as_documented),       IN_SCRATCH(deep_nesting_is_refused),
        IN_SCRATCH(damaged_models_fail_cleanly)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
