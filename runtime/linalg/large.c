#include "runtime/linalg/large.h"

#include "runtime/linalg/dense.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* A matrix in tiles of rows, and a step of some algorithm on it. */
typedef struct {
    const Class *class;
    int tile;
    double *panel, *front, *slopes;
    int begin, width; /* the pivots being eliminated */
} Tiles;

typedef void (*TileStep)(const Tiles *tiles, int first, int count);

static int tile_size(const Class *class) {
    long size = class_size(class);
    return size > 3000 ? 256 : size > 1000 ? 128 : size > 200 ? 64 : 32;
}

/* Later tiles have the longer rows, so they are handed out first. */
static void for_tiles(const Tiles *tiles, int begin, int end, Work work, TileStep step) {
    int count = (end - begin + tiles->tile - 1) / tiles->tile;
    double size = (double)class_size(tiles->class);
    if (work.threads == 1 || count < 2 || size * size * tiles->class->pivots < 2e7) {
        for (int first = begin; first < end && !deadline_cuts(work.deadline); first += tiles->tile)
            step(tiles, first, MIN(tiles->tile, end - first));
        return;
    }
#pragma omp parallel for schedule(dynamic) num_threads(work.threads)
    for (int i = count - 1; i >= 0; i--) {
        int first = begin + i * tiles->tile;
        if (!deadline_cuts(work.deadline))
            step(tiles, first, MIN(tiles->tile, end - first));
    }
}

static double *panel_at(const Tiles *tiles, long row, long column) {
    return tiles->panel + row * tiles->class->pivots + column;
}

/* Rows below the present pivots become rows of L. */
static void divide_rows(const Tiles *tiles, int first, int count) {
    int p = tiles->class->pivots, k = tiles->begin;
    cblas_dtrsm(CblasRowMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, count, tiles->width, 1,
                panel_at(tiles, k, k), p, panel_at(tiles, first, k), p);
}

/* Columns left of the present pivots become columns of inv(L). */
static void finish_columns(const Tiles *tiles, int first, int count) {
    int p = tiles->class->pivots, k = tiles->begin;
    cblas_dtrmm(CblasRowMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, tiles->width, count, 1,
                panel_at(tiles, k, k), p, panel_at(tiles, k, first), p);
}

/* Takes the present pivots out of the columns to their right. */
static void eliminate_rows(const Tiles *tiles, int first, int count) {
    int p = tiles->class->pivots, k = tiles->begin, next = k + tiles->width;
    int square = MAX(0, MIN(count, p - first));
    const double *own = panel_at(tiles, first, k);
    if (MIN(first, p) > next)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, count, MIN(first, p) - next, tiles->width, -1,
                    own, p, panel_at(tiles, next, k), p, 1, panel_at(tiles, first, next), p);
    if (square)
        cblas_dsyrk(CblasRowMajor, CblasLower, CblasNoTrans, square, tiles->width, -1, own, p, 1,
                    panel_at(tiles, first, first), p);
    if (square && square < count)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, count - square, square, tiles->width, -1,
                    panel_at(tiles, p, k), p, own, p, 1, panel_at(tiles, p, first), p);
}

/* The same row operations on the identity, which grows into inv(L) where L is no longer needed. */
static void invert_rows(const Tiles *tiles, int first, int count) {
    int p = tiles->class->pivots, k = tiles->begin;
    double *own = panel_at(tiles, first, k);
    if (k)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, count, k, tiles->width, -1, own, p,
                    panel_at(tiles, k, 0), p, 1, panel_at(tiles, first, 0), p);
    cblas_dtrmm(CblasRowMajor, CblasRight, CblasLower, CblasNoTrans, CblasNonUnit, count, tiles->width, -1,
                panel_at(tiles, k, k), p, own, p);
}

double large_factorise(const Class *class, double *panel, Work work) {
    int p = class->pivots, size = (int)class_size(class);
    Tiles tiles = {class, tile_size(class), .panel = panel};
    if (class->sign < 0)
        for (long i = 0; i < p; i++)
            cblas_dscal((int)i + 1, -1, panel + i * p, 1);
    double logdet = 0;
    for (int k = 0; k < p; k += tiles.tile) {
        tiles.begin = k;
        tiles.width = MIN(tiles.tile, p - k);
        int next = k + tiles.width;
        if (deadline_cuts(work.deadline) || !dense_cholesky(tiles.width, panel_at(&tiles, k, k), p))
            return NAN;
        for (int i = k; i < next; i++)
            logdet += 2 * log(*panel_at(&tiles, i, i));
        for_tiles(&tiles, next, size, work, divide_rows);
        dense_lower_inverse(tiles.width, panel_at(&tiles, k, k), p);
        for_tiles(&tiles, 0, k, work, finish_columns);
        for_tiles(&tiles, next, size, work, eliminate_rows);
        for_tiles(&tiles, next, p, work, invert_rows);
    }
    return logdet;
}

static void square_rows(const Tiles *tiles, int first, int count) {
    int p = tiles->class->pivots, b = tiles->class->boundary;
    const double *own = panel_at(tiles, p + first, 0);
    double *target = tiles->front + (long)first * b;
    if (first)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, count, first, p, 1, own, p,
                    panel_at(tiles, p, 0), p, 0, target, b);
    cblas_dsyrk(CblasRowMajor, CblasLower, CblasNoTrans, count, p, 1, own, p, 0, target + first, b);
}

void large_square(const Class *class, const double *panel, double *square, Work work) {
    Tiles tiles = {class, 2 * tile_size(class), .panel = (double *)panel, .front = square};
    for_tiles(&tiles, 0, class->boundary, work, square_rows);
}

static void find_slopes(const Tiles *tiles, int first, int count) {
    int p = tiles->class->pivots;
    double *slopes = tiles->slopes + (long)first * p;
    memcpy(slopes, panel_at(tiles, p + first, 0), sizeof(double) * count * p);
    cblas_dtrmm(CblasRowMajor, CblasRight, CblasLower, CblasNoTrans, CblasNonUnit, count, p,
                -tiles->class->sign, tiles->panel, p, slopes, p);
}

/* Some columns of Z21. */
static void invert_boundary(const Tiles *tiles, int first, int count) {
    int p = tiles->class->pivots, b = tiles->class->boundary, size = p + b;
    double *below = tiles->front + (long)p * size;
    cblas_dsymm(CblasRowMajor, CblasLeft, CblasLower, b, count, 1, below + p, size, tiles->slopes + first, p,
                0, below + first, size);
}

/* Some rows of Z11. */
static void invert_pivots(const Tiles *tiles, int first, int count) {
    const Class *class = tiles->class;
    int p = class->pivots, b = class->boundary, size = p + b;
    double weight = (double)class->sign * class->member_count, *target = tiles->front + (long)first * size;
    const double *own = panel_at(tiles, first, first);
    if (first)
        cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, count, first, p - first, weight, own, p,
                    panel_at(tiles, first, 0), p, 0, target, size);
    cblas_dsyrk(CblasRowMajor, CblasLower, CblasTrans, count, p - first, weight, own, p, 0, target + first,
                size);
    if (b)
        cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, count, first + count, b, 1,
                    tiles->slopes + first, p, tiles->front + (long)p * size, size, 1, target, size);
}

void large_invert(const Class *class, const double *panel, double *front, double *slopes, Work work) {
    Tiles tiles = {class, tile_size(class), .panel = (double *)panel, .front = front, .slopes = slopes};
    if (class->boundary) {
        for_tiles(&tiles, 0, class->boundary, work, find_slopes);
        for_tiles(&tiles, 0, class->pivots, work, invert_boundary);
    }
    for_tiles(&tiles, 0, class->pivots, work, invert_pivots);
}

/* Up to LARGE_COLUMNS of a class's vectors. */
typedef struct {
    int count;
    const int *unknowns[LARGE_COLUMNS];
    double *values[LARGE_COLUMNS];
} Sheaf;

/* Returns false when no columns are left from `first` on. */
static bool take_sheaf(Sheaf *sheaf, Columns columns, long first) {
    long side = first / columns.member_count, member = first % columns.member_count;
    for (sheaf->count = 0; sheaf->count < LARGE_COLUMNS && side < columns.sides; sheaf->count++) {
        sheaf->unknowns[sheaf->count] = columns.members[member];
        sheaf->values[sheaf->count] = columns.values + side * columns.step;
        if (++member == columns.member_count) {
            member = 0;
            side++;
        }
    }
    return sheaf->count > 0;
}

/* Copies the first `size` places of each vector to a column of the matrix. */
static void gather(const Sheaf *sheaf, long size, double *matrix) {
    for (int column = 0, count = sheaf->count; column < count; column++) {
        const int *unknowns = sheaf->unknowns[column];
        const double *values = sheaf->values[column];
        for (long i = 0; i < size; i++)
            matrix[i * count + column] = values[unknowns[i]];
    }
}

/* Stores the pivots' rows, and adds the boundary's as far as `size`. */
static void scatter(const Sheaf *sheaf, long pivots, long size, const double *matrix) {
    for (int column = 0, count = sheaf->count; column < count; column++) {
        const int *unknowns = sheaf->unknowns[column];
        double *values = sheaf->values[column];
        for (long i = 0; i < pivots; i++)
            values[unknowns[i]] = matrix[i * count + column];
        for (long i = pivots; i < size; i++)
            values[unknowns[i]] += matrix[i * count + column];
    }
}

/* One column is not worth the packing that a matrix product starts with. */
static void apply_triangle(int p, const double *panel, enum CBLAS_TRANSPOSE transpose, int count,
                           double *top) {
    if (count == 1)
        cblas_dtrmv(CblasRowMajor, CblasLower, transpose, CblasNonUnit, p, panel, p, top, 1);
    else
        cblas_dtrmm(CblasRowMajor, CblasLeft, CblasLower, transpose, CblasNonUnit, p, count, 1, panel, p, top,
                    count);
}

void large_sweep(const Class *class, const double *panel, Columns columns, bool forward, double *scratch) {
    int p = class->pivots, b = class->boundary;
    const double *below = panel + (long)p * p;
    Sheaf sheaf;
    for (long first = 0; take_sheaf(&sheaf, columns, first); first += LARGE_COLUMNS) {
        int count = sheaf.count;
        double *top = scratch, *bottom = scratch + (long)p * count;
        gather(&sheaf, forward ? p : p + b, scratch);
        if (forward) {
            apply_triangle(p, panel, CblasNoTrans, count, top);
            if (b)
                cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, b, count, p, -class->sign, below, p,
                            top, count, 0, bottom, count);
        } else {
            cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, p, count, b, -class->sign, below, p, bottom,
                        count, class->sign, top, count);
            apply_triangle(p, panel, CblasTrans, count, top);
        }
        scatter(&sheaf, p, forward ? p + b : p, scratch);
    }
}

void large_add_outer(const Class *class, Columns a, Columns b, double *gradient, double *scratch) {
    long size = class_size(class);
    bool same = a.values == b.values;
    Sheaf sheaf;
    for (long first = 0; take_sheaf(&sheaf, a, first); first += LARGE_COLUMNS) {
        int count = sheaf.count;
        double *left = scratch, *right = same ? left : scratch + size * count;
        gather(&sheaf, size, left);
        if (!same && take_sheaf(&sheaf, b, first))
            gather(&sheaf, size, right);
        for (const Triplet *cell = class->cells; cell < class->cells + class->cell_count; cell++) {
            long row = (long)cell->row * count, column = (long)cell->column * count;
            double sum = cblas_ddot(count, left + row, 1, right + column, 1);
            if (row != column)
                sum += same ? sum : cblas_ddot(count, left + column, 1, right + row, 1);
            gradient[cell->entry] += sum;
        }
    }
}
