#include "runtime/io/dialect.h"

#include "runtime/io/cell.h"

#include <stdio.h>
#include <string.h>

enum { SAMPLE_LINES = 200, SAMPLE_WORDS = 16, LONGEST_WORD = 64, LONG_LINE = 1 << 14 };

/* What a line has outside quotes. Words lie between blanks. */
typedef struct {
    const char *text;
    int length;
    long tabs, semicolons, commas, words;
    long numbers, quoted, others; /* of the first words; missing values count as numbers */
    bool after_gap;
} Line;

typedef struct {
    Line lines[SAMPLE_LINES];
    long count;
} Sample;

static bool reads_as_number(const char *text, long length, char mark) {
    char word[LONGEST_WORD];
    (void)snprintf(word, sizeof word, "%.*s", (int)MIN(length, LONGEST_WORD), text);
    return *word != ',' && text[length - 1] != ',' && cell_number(word, mark, &(double){0});
}

static const char *read_word(const char *at, bool escapes, Line *line) {
    const char *start = at;
    for (bool quoted = false; *at && (quoted || (unsigned char)*at > ' '); at++) {
        if (quoted && escapes && *at == '\\' && at[1] == '"')
            at++;
        else
            quoted ^= *at == '"';
        line->semicolons += !quoted && *at == ';';
        line->commas += !quoted && *at == ',';
    }
    if (line->words++ >= SAMPLE_WORDS)
        return at;
    if (*start == '"' && at[-1] == '"')
        line->quoted++;
    else if (reads_as_number(start, at - start, '.') || reads_as_number(start, at - start, ','))
        line->numbers++;
    else
        line->others++;
    return at;
}

/* A few long lines are enough, once they outnumber those of a title. */
static void read_sample(const char *at, bool escapes, Sample *sample) {
    long long_lines = 0;
    for (size_t ends; *(at += ends = strspn(at, "\r\n")) && sample->count < SAMPLE_LINES;) {
        Line *line = &sample->lines[sample->count++];
        *line = (Line){.text = at, .after_gap = ends > 2 || (ends == 2 && at[-1] == at[-2])};
        while (*at && *at != '\r' && *at != '\n')
            if ((unsigned char)*at <= ' ')
                line->tabs += *at++ == '\t';
            else
                at = read_word(at, escapes, line);
        line->length = (int)MIN(at - line->text, LONGEST_WORD);
        long_lines += at - line->text > LONG_LINE;
        if (3 * long_lines > 2 * sample->count + 2)
            return;
    }
}

/* Commas also occur in numbers and titles, so a tab or semicolon wins if most lines have one, unless only the
 * commas are the same on every line. */
static char find_punctuation(const Sample *sample) {
    long tabs = 0, semicolons = 0;
    bool same_commas = sample->count && sample->lines[0].commas;
    for (const Line *line = sample->lines; line < sample->lines + sample->count; line++) {
        tabs += line->tabs > 0;
        semicolons += line->semicolons > 0;
        same_commas &= line->commas == sample->lines[0].commas;
    }
    long most = MAX(tabs, semicolons);
    if (!most || 2 * most < sample->count || (same_commas && most < sample->count))
        return ',';
    return tabs >= semicolons ? '\t' : ';';
}

static bool is_date(const Line *line) {
    char text[LONGEST_WORD + 1];
    (void)snprintf(text, sizeof text, "%.*s", line->length, line->text);
    return cell_date(text, true, &(double){0}) || cell_date(text, false, &(double){0});
}

/* A single column may have spaces too, in dates, in labels such as "Site 1", or between thousands. So most
 * lines must be numbers and quoted words; or have a number, in a file that is not called CSV. */
static bool is_apart_by_spaces(const Sample *sample, const char *path) {
    bool called_csv = strcasestr(path, ".csv");
    long lines = 0, rows = 0;
    for (const Line *line = sample->lines; line < sample->lines + sample->count; line++) {
        bool plain = !line->others;
        lines += *line->text != '#';
        rows += *line->text != '#' && line->words > 1 &&
                (plain || (!called_csv && line->numbers && !line->commas && !is_date(line)));
    }
    if (2 * rows < lines || !rows)
        return false;
    /* Under one name, a second word is a column only if the first is the name of the row. */
    const Line *first = &sample->lines[0], *second = &sample->lines[sample->count > 1];
    return first->words > 1 || first->numbers || second->words != 2 || second->after_gap ||
           *first->text == '#' || *second->text == '"' || (!strncmp(second->text, "1 ", 2) && !called_csv);
}

/* Whether the lines are one name, and then one number each, of which some have a decimal comma. */
static bool is_one_column(const DataFile *file, const Sample *sample) {
    long first = sample->count, commas = 0;
    for (const Line *line; first && (line = &sample->lines[first - 1])->words == 1 &&
                           (line->numbers || (line->quoted && !line->commas && line->length == 2));
         first--)
        commas += line->commas;
    if (!first || !commas)
        return false;
    const Line *name = &sample->lines[first - 1];
    if (name->commas || !(name->others + name->quoted) || *name->text == '#' ||
        sample->lines[first].after_gap)
        return false;
    bool counts = *name->text != '"';
    for (long i = first; i < sample->count && counts; i++) {
        char number[LONGEST_WORD];
        int length = snprintf(number, sizeof number, "%ld,", i - first + 1);
        counts = !strncmp(sample->lines[i].text, number, (size_t)length);
    }
    if (counts)
        data_file_refuse(
            file, NULL,
            "its rows begin 1, 2, 3... and a comma under a single name, so they may be numbered rows or "
            "decimals; name both columns, or write decimal points");
    return true;
}

char dialect_delimiter(const DataFile *file, const char *text, bool escapes) {
    Sample *sample = NEW(file->context, Sample, 1);
    read_sample(text, escapes, sample);
    char delimiter = find_punctuation(sample);
    if (delimiter == ',' && is_apart_by_spaces(sample, file->path))
        delimiter = ' ';
    else if (delimiter == ',' && is_one_column(file, sample))
        delimiter = '\t'; /* which it lacks */
    return delimiter;
}
