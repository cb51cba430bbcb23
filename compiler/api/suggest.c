#include "runtime/support/context.h"

#include <string.h>
#include <tacit.h>

enum { LONGEST = 64 };

/* The fewest insertions, deletions, changes and swaps of neighbours that turn one word into the other. */
static int edit_distance(const char *a, int rows, const char *b, int columns) {
    int cost[LONGEST + 1][LONGEST + 1];
    for (int i = 0; i <= rows; i++)
        for (int j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] =
                MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[rows][columns];
}

const char *tacit_suggest(const char *word, const char *const *choices, int count) {
    int length = (int)strnlen(word, LONGEST), least = length / 3 + 1;
    const char *likely = NULL;
    for (int i = 0; i < count; i++) {
        int distance = edit_distance(word, length, choices[i], (int)strnlen(choices[i], LONGEST));
        if (distance < least) {
            least = distance;
            likely = choices[i];
        }
    }
    return likely;
}
