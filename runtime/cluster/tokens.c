#include "runtime/cluster/tokens.h"

#include <limits.h>
#include <string.h>

enum { MOST_PARTS = 32, FEWEST_IN_BLOCK = 8192 };
enum { SEVERAL = MOST_PARTS + 1 }; /* parts that touch a row; one alone goes by its number plus 1 */

static double value_at(const double *values, long position) { return values ? values[position] : 1; }

static int row_at(const Tokens *tokens, const Tally *tally, long position) {
    double row = tally->row[position];
    return row > 0 ? (int)MIN(row, (double)(tokens->tables.items[tally->table].rows - 1)) : 0;
}

static void add_mark(Mark *marks, long row, double count) {
    while (marks->count != 0 && marks->row != row)
        marks++;
    *marks = (Mark){(int)row, marks->count + (float)count};
}

void tokens_mark(const Tokens *tokens, const Corpus *corpus, long position, Mark *marks) {
    memset(marks, 0, (size_t)tokens->most_marks * sizeof *marks);
    for (long i = 0; i < corpus->tallies.count; i++) {
        const Tally *tally = &corpus->tallies.items[i];
        const CountTable *table = &tokens->tables.items[tally->table];
        double count = value_at(tally->count, position);
        int row = row_at(tokens, tally, position);
        if (count > 0)
            add_mark(marks, table->first + row, count);
        if (count > 0 && table->group)
            add_mark(marks, table->first_total + row / (int)table->group, -count);
    }
}

static void lay_out(Context *context, Tokens *tokens) {
    for (long t = 0; t < tokens->tables.count; t++) {
        CountTable *table = &tokens->tables.items[t];
        table->first = tokens->rows;
        table->first_total = table->first + table->rows;
        tokens->rows = table->first_total + (table->group ? table->rows / table->group : 0);
    }
    long positions = 0;
    for (const Corpus *corpus = tokens->corpora.items; corpus < tokens->corpora.items + tokens->corpora.count;
         corpus++) {
        long marks = 0;
        for (long i = 0; i < corpus->tallies.count; i++)
            marks += tokens->tables.items[corpus->tallies.items[i].table].group ? 2 : 1;
        tokens->most_marks = MAX(tokens->most_marks, marks);
        positions += corpus->positions;
    }
    if (MAX(positions, 2 * tokens->rows) > INT_MAX)
        context_fail(context, STATUS_INPUT, NOWHERE, "collapsed updates take at most %d tokens", INT_MAX);
}

/* Turns the counts of some keys, each one place late, into where their items begin. */
static void accumulate(long *begins, long keys) {
    for (long key = 0; key < keys; key++)
        begins[key + 1] += begins[key];
}

static long sort_key(const Tokens *tokens, const Tally *tally, long position) {
    return value_at(tally->count, position) > 0 ? row_at(tokens, tally, position) + 1 : 0;
}

/* The positions that stand for any tokens, in the order of their rows, which brings equal ones together. */
static int *sort_positions(Context *context, const Tokens *tokens, const Corpus *corpus, long *count) {
    int *order = NEW(context, int, corpus->positions), *spare = NEW(context, int, corpus->positions);
    *count = 0;
    for (long n = 0; n < corpus->positions; n++)
        if (value_at(corpus->copies, n) > 0)
            order[(*count)++] = (int)n;
    for (long t = corpus->tallies.count - 1; t >= 0; t--) {
        const Tally *tally = &corpus->tallies.items[t];
        long keys = tokens->tables.items[tally->table].rows + 1, *begins = NEW(context, long, keys + 1);
        for (long i = 0; i < *count; i++)
            begins[sort_key(tokens, tally, order[i]) + 1]++;
        accumulate(begins, keys);
        for (long i = 0; i < *count; i++)
            spare[begins[sort_key(tokens, tally, order[i])]++] = order[i];
        context_release(context, begins);
        int *sorted = spare;
        spare = order;
        order = sorted;
    }
    context_release(context, spare);
    return order;
}

static bool are_equal(const Tokens *tokens, const Corpus *corpus, long one, long other) {
    for (long i = 0; i < corpus->tallies.count; i++) {
        const Tally *tally = &corpus->tallies.items[i];
        if (sort_key(tokens, tally, one) != sort_key(tokens, tally, other) ||
            value_at(tally->count, one) != value_at(tally->count, other))
            return false;
    }
    return true;
}

/* A distinct token, before it has its place. */
typedef struct {
    int corpus, position;
    int rows[2]; /* that choose its parts */
} Example;

typedef LIST(Example) Examples;

/* The tally, after the first, whose table is longest. */
static const Tally *widest_tally(const Tokens *tokens, const Corpus *corpus) {
    const Tally *tallies = corpus->tallies.items, *widest = &tallies[corpus->tallies.count - 1];
    for (const Tally *tally = tallies + 1; tally < tallies + corpus->tallies.count; tally++)
        if (tokens->tables.items[tally->table].rows > tokens->tables.items[widest->table].rows)
            widest = tally;
    return widest;
}

static void find_examples(Context *context, const Tokens *tokens, long number, Examples *examples) {
    Corpus *corpus = &tokens->corpora.items[number];
    const Tally *sides[] = {corpus->tallies.items, widest_tally(tokens, corpus)};
    long count;
    int *order = sort_positions(context, tokens, corpus, &count);
    corpus->token = memset(NEW(context, int, corpus->positions), -1, (size_t)corpus->positions * sizeof(int));
    for (long i = 0; i < count; i++) {
        if (!i || !are_equal(tokens, corpus, order[i - 1], order[i])) {
            Example example = {(int)number, order[i], {0}};
            for (int side = 0; side < 2; side++)
                example.rows[side] = (int)tokens->tables.items[sides[side]->table].first +
                                     row_at(tokens, sides[side], order[i]);
            PUSH(context, *examples, example);
        }
        corpus->token[order[i]] = (int)examples->count - 1;
    }
    context_release(context, order);
}

typedef struct {
    Context *context;
    Tokens *tokens;
    Examples examples;
    long *before[2]; /* [rows]: the tokens that earlier rows choose a part for, each way */
    int *shared;     /* [rows]: the place in the tokens' list, or -1 */
} Grid;

static long part_of(const Grid *grid, const Example *example, int side) {
    return grid->before[side][example->rows[side]] * grid->tokens->parts / grid->examples.count;
}

static long block_of(const Grid *grid, const Example *example) {
    long parts = grid->tokens->parts, part = part_of(grid, example, 0);
    return (part_of(grid, example, 1) + parts - part) % parts * parts + part;
}

static void mark_example(const Grid *grid, const Example *example, Mark *marks) {
    tokens_mark(grid->tokens, &grid->tokens->corpora.items[example->corpus], example->position, marks);
}

/* A row is shared unless its tokens all lie in one part, one way or the other. */
static void find_shared_rows(const Grid *grid) {
    Context *context = grid->context;
    Tokens *tokens = grid->tokens;
    char *owners = NEW(context, char, 2 * tokens->rows);
    Mark *marks = NEW(context, Mark, tokens->most_marks);
    for (long n = 0; n < grid->examples.count && tokens->parts > 1; n++) {
        mark_example(grid, &grid->examples.items[n], marks);
        for (int side = 0; side < 2; side++) {
            long own = part_of(grid, &grid->examples.items[n], side) + 1;
            for (long m = 0; m < tokens->most_marks && marks[m].count != 0; m++) {
                char *owner = &owners[2L * marks[m].row + side];
                *owner = (char)(!*owner || *owner == own ? own : SEVERAL);
            }
        }
    }
    tokens->shared.count = 0;
    for (long row = 0; row < tokens->rows; row++) {
        bool shared = owners[2 * row] == SEVERAL && owners[2 * row + 1] == SEVERAL;
        grid->shared[row] = shared ? (int)tokens->shared.count : -1;
        if (shared)
            PUSH(context, tokens->shared, (int)row);
    }
    context_release(context, owners);
}

/* The copies are reconciled after each diagonal, which must cost little beside its tokens. */
static void choose_parts(Grid *grid) {
    Tokens *tokens = grid->tokens;
    for (int side = 0; side < 2; side++) {
        grid->before[side] = NEW(grid->context, long, tokens->rows + 1);
        for (long n = 0; n < tokens->count; n++)
            grid->before[side][grid->examples.items[n].rows[side] + 1]++;
        accumulate(grid->before[side], tokens->rows);
    }
    for (tokens->parts = MOST_PARTS;; tokens->parts /= 2) {
        long in_block = tokens->count / (tokens->parts * tokens->parts);
        if (tokens->parts > 1 && in_block < FEWEST_IN_BLOCK)
            continue;
        find_shared_rows(grid);
        if (4 * tokens->shared.count <= in_block)
            return;
    }
}

/* Returns each example's place. */
static int *place_examples(const Grid *grid) {
    Context *context = grid->context;
    Tokens *tokens = grid->tokens;
    long blocks = tokens->parts * tokens->parts;
    tokens->blocks = NEW(context, long, blocks + 1);
    for (long n = 0; n < tokens->count; n++)
        tokens->blocks[block_of(grid, &grid->examples.items[n]) + 1]++;
    accumulate(tokens->blocks, blocks);
    long *next = COPY(context, long, tokens->blocks, blocks);
    int *places = NEW(context, int, tokens->count);
    tokens->marks = NEW(context, Mark, tokens->count * tokens->most_marks);
    for (long n = 0; n < tokens->count; n++) {
        long block = block_of(grid, &grid->examples.items[n]);
        places[n] = (int)next[block]++;
        Mark *marks = tokens->marks + places[n] * tokens->most_marks;
        mark_example(grid, &grid->examples.items[n], marks);
        for (long m = 0; m < tokens->most_marks && marks[m].count != 0; m++)
            if (grid->shared[marks[m].row] >= 0)
                marks[m].row = (int)tokens_copy_of(tokens, block % tokens->parts, grid->shared[marks[m].row]);
    }
    return places;
}

void tokens_gather(Context *context, Tokens *tokens) {
    lay_out(context, tokens);
    Grid grid = {context, tokens, .shared = NEW(context, int, tokens->rows)};
    for (long c = 0; c < tokens->corpora.count; c++)
        find_examples(context, tokens, c, &grid.examples);
    tokens->count = grid.examples.count;
    choose_parts(&grid);
    int *places = place_examples(&grid);
    context_release(context, grid.examples.items);
    tokens->copies = NEW(context, double, tokens->count);
    for (Corpus *corpus = tokens->corpora.items; corpus < tokens->corpora.items + tokens->corpora.count;
         corpus++)
        for (long n = 0; n < corpus->positions; n++)
            if (corpus->token[n] >= 0) {
                corpus->token[n] = places[corpus->token[n]];
                tokens->copies[corpus->token[n]] += value_at(corpus->copies, n);
            }
    context_release(context, places);
}
