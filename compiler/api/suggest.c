#include "compiler/check/checker.h"

#include <tacit.h>

const char *tacit_suggest(const char *word, const char *const *choices, int count) {
    Spelling spelling = {.word = word};
    for (int i = 0; i < count; i++)
        spelling_consider(&spelling, choices[i]);
    return spelling.best;
}
