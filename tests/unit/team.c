/* A team's size, given made-up accounts of the time that it waited for cores. */
#include "runtime/support/team.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum { WANTED = 8 };

/* Spells of 1/32 s in which this many threads wait for a core. Returns the limit after them. */
static int after(Team *team, int spells, double waiting) {
    for (int i = 0; i < spells; i++)
        team_judge(team, (Usage){team->last.seconds + 1.0 / 32, team->last.waited + waiting / 32}, WANTED);
    return team->most;
}

static void slight_or_brief_crowds_change_nothing(void **state) {
    (void)state;
    Team team = {0};
    assert_int_equal(after(&team, 50, 0.2), 0);
    assert_int_equal(after(&team, 1, 5), 0);
    assert_int_equal(after(&team, 50, 0), 0);
}

static void a_crowded_team_shrinks_and_tries_again_ever_later(void **state) {
    (void)state;
    Team team = {0};
    assert_int_equal(after(&team, 2, 2.8), 5);
    assert_int_equal(after(&team, 7, 0), 5);
    assert_int_equal(after(&team, 2, 0), 0);
    assert_int_equal(after(&team, 2, 7.5), 1);
    assert_int_equal(after(&team, 15, 0.9), 1);
    assert_int_equal(after(&team, 2, 0), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(slight_or_brief_crowds_change_nothing),
                                       cmocka_unit_test(a_crowded_team_shrinks_and_tries_again_ever_later)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
