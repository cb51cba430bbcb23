/* A SpectralEngine, written once for vectors of WIDTH numbers of the type Cell, under the attribute TARGET.
 */
#define Vector NAME(Vector)
#define Complex NAME(Complex)
#define INLINE TARGET static inline __attribute__((always_inline))

typedef Cell Vector __attribute__((vector_size(WIDTH * sizeof(Cell)), aligned(sizeof(Cell)), may_alias));

typedef struct __attribute__((aligned(WIDTH * sizeof(Cell)))) {
    Vector re, im;
} Complex;

INLINE Complex NAME(plus)(Complex a, Complex b) { return (Complex){a.re + b.re, a.im + b.im}; }
INLINE Complex NAME(minus)(Complex a, Complex b) { return (Complex){a.re - b.re, a.im - b.im}; }

/* Times the root at `root`, or its conjugate if `sign` is negative. */
INLINE Complex NAME(turned)(Complex a, const Cell *root, int sign) {
    if (sign > 0)
        return (Complex){a.re * root[0] - a.im * root[1], a.im * root[0] + a.re * root[1]};
    return (Complex){a.re * root[0] + a.im * root[1], a.im * root[0] - a.re * root[1]};
}

/* The transform of four points, `gap` apart, with its turns after it; or the adjoint of that. */
INLINE void NAME(butterfly)(Complex *at, long gap, const Cell *roots, long root, int sign) {
    Complex x[4];
    UNROLLED for (long i = 0; i < 4; i++) x[i] =
        sign < 0 && i && roots ? NAME(turned)(at[i * gap], roots + 2 * i * root, sign) : at[i * gap];
    Complex even = NAME(plus)(x[0], x[2]), odd = NAME(plus)(x[1], x[3]);
    Complex a = NAME(minus)(x[0], x[2]), b = NAME(minus)(x[1], x[3]);
    x[0] = NAME(plus)(even, odd);
    x[2] = NAME(minus)(even, odd);
    x[2 - sign] = (Complex){a.re + b.im, a.im - b.re};
    x[2 + sign] = (Complex){a.re - b.im, a.im + b.re};
    UNROLLED for (long i = 0; i < 4; i++) at[i * gap] =
        sign > 0 && i && roots ? NAME(turned)(x[i], roots + 2 * i * root, sign) : x[i];
}

INLINE void NAME(pass_of_fours)(Complex *block, long size, long gap, const Cell *roots, int sign) {
    long step = size / (4 * gap);
    for (Complex *at = block; at < block + size; at += 4 * gap) {
        NAME(butterfly)(at, gap, NULL, 0, sign);
        for (long i = 1; i < gap; i++)
            NAME(butterfly)(at + i, gap, roots, i * step, sign);
    }
}

INLINE void NAME(pass_of_twos)(Complex *block, long size) {
    for (Complex *at = block; at < block + size; at += 2) {
        Complex sum = NAME(plus)(at[0], at[1]);
        at[1] = NAME(minus)(at[0], at[1]);
        at[0] = sum;
    }
}

TARGET static void NAME(to_frequencies)(Complex *block, long size, const Cell *roots) {
    for (long gap = size / 4; gap > 0; gap /= 4)
        NAME(pass_of_fours)(block, size, gap, roots, 1);
    if (__builtin_ctzl(size) % 2)
        NAME(pass_of_twos)(block, size);
}

TARGET static void NAME(from_frequencies)(Complex *block, long size, const Cell *roots) {
    if (__builtin_ctzl(size) % 2)
        NAME(pass_of_twos)(block, size);
    for (long gap = 1 + __builtin_ctzl(size) % 2; gap < size; gap *= 4)
        NAME(pass_of_fours)(block, size, gap, roots, -1);
}

INLINE void NAME(transpose)(Vector *square) {
    UNROLLED for (int round = 0; round < __builtin_ctz(WIDTH); round++) {
        Vector mixed[WIDTH];
        UNROLLED for (long i = 0; i < WIDTH / 2; i++) {
            mixed[2 * i] = __builtin_shufflevector(square[i], square[i + WIDTH / 2], JOIN(LOW, WIDTH));
            mixed[2 * i + 1] = __builtin_shufflevector(square[i], square[i + WIDTH / 2], JOIN(HIGH, WIDTH));
        }
        UNROLLED for (int i = 0; i < WIDTH; i++) square[i] = mixed[i];
    }
}

TARGET static void NAME(into_lanes)(void *strip, long pitch, const Rows *rows, long first, long count) {
    long used = rows->count, step = rows->step;
    bool whole = step == 1 && count >= WIDTH;
    for (long next = 0; whole && next < count; next += WIDTH) {
        long at = MIN(next, count - WIDTH);
        Vector square[WIDTH];
        UNROLLED for (int i = 0; i < WIDTH; i++) square[i] =
            i < used ? *(Vector *)((Cell *)rows->at[i] + first + at) : (Vector){0};
        NAME(transpose)(square);
        UNROLLED for (int i = 0; i < WIDTH; i++) * (Vector *)((Cell *)strip + (at + i) * pitch) = square[i];
    }
    for (long at = 0; !whole && at < count; at++) {
        Cell *lanes = (Cell *)strip + at * pitch;
        *(Vector *)lanes = (Vector){0};
        for (long i = 0; i < used; i++)
            lanes[i] = ((Cell *)rows->at[i])[(first + at) * step];
    }
}

TARGET static void NAME(out_of_lanes)(void *strip, long pitch, const Rows *rows, long first, long count) {
    long used = rows->count, step = rows->step;
    bool whole = step == 1 && count >= WIDTH;
    for (long next = 0; whole && next < count; next += WIDTH) {
        long at = MIN(next, count - WIDTH);
        Vector square[WIDTH];
        UNROLLED for (int i = 0; i < WIDTH; i++) square[i] = *(Vector *)((Cell *)strip + (at + i) * pitch);
        NAME(transpose)(square);
        UNROLLED for (int i = 0; i < WIDTH; i++) if (i < used) *
            (Vector *)((Cell *)rows->at[i] + first + at) = square[i];
    }
    for (long at = 0; !whole && at < count; at++)
        for (long i = 0; i < used; i++)
            ((Cell *)rows->at[i])[(first + at) * step] = ((Cell *)strip)[at * pitch + i];
}

/* One row of a spectrum, whose real parts start at `row`, from the strip at `real` and `imaginary`. */
TARGET static void NAME(analyse)(const Transform *transform, const Cell *roots, const Vector *real,
                                 const Vector *imaginary, Cell *row) {
    Framing framing = transform->framing;
    long plane = spectrum_plane(transform->shape), width = spectrum_width(transform->shape);
    Complex block[framing.size];
    for (long n = 0; n < framing.skipped; n++)
        block[n] = (Complex){0};
    for (long n = framing.skipped, at = 0; n < framing.size; n++, at += framing.dilation)
        block[n] = (Complex){real[at], framing.paired ? imaginary[at] : (Vector){0}};
    NAME(to_frequencies)(block, framing.size, roots);
    for (long n = 0; n < framing.size; n++, row += plane) {
        __builtin_prefetch(row + 2 * width, 1, 2);
        __builtin_prefetch(row + 3 * width, 1, 2);
        *(Vector *)row = block[n].re;
        *(Vector *)(row + width) = block[n].im;
    }
}

TARGET static void NAME(synthesise)(const Transform *transform, const Cell *roots, Vector *real,
                                    Vector *imaginary, const Cell *row) {
    Framing framing = transform->framing;
    long plane = spectrum_plane(transform->shape), width = spectrum_width(transform->shape);
    Complex block[framing.size];
    for (long n = 0; n < framing.size; n++, row += plane) {
        __builtin_prefetch(row + 2 * width, 0, 2);
        __builtin_prefetch(row + 3 * width, 0, 2);
        block[n] = (Complex){*(const Vector *)row, *(const Vector *)(row + width)};
    }
    NAME(from_frequencies)(block, framing.size, roots);
    for (long n = framing.skipped, at = 0; n < framing.size; n++, at += framing.dilation) {
        real[at] += block[n].re;
        if (framing.paired)
            imaginary[at] += block[n].im;
    }
}

/* Strips `begin` to `end` of one vector of channels of one sequence. What overlaps the next strip is carried
 * into it, so a sum over blocks starts early enough to have the same bits wherever it begins. */
TARGET static void NAME(transform_sequence)(const Transform *transform, const Cell *roots,
                                            const Signal *signal, Cell *spectrum, long sequence, long channel,
                                            long begin, long end) {
    const Framing *framing = &transform->framing;
    long width = spectrum_width(transform->shape);
    long span = framing_strip(framing), blocks = framing_strip_blocks(framing), dilation = framing->dilation;
    long advance = blocks * framing->hop * dilation;
    Rows rows = {.count = MIN(WIDTH, transform->shape.channels - channel), .step = signal->step};
    long start = transform->transposed ? MAX(begin - (span - 1) / advance, 0) : begin;
    long top = sequence * framing_rows(framing), height = spectrum_height(transform->shape);
    Cell *row = spectrum + spectrum_matrix(transform->shape, top / height, 0) +
                (top % height + start * (blocks * dilation / 2)) * 2 * width + channel;
    for (long i = 0; i < rows.count; i++)
        rows.at[i] = (Cell *)signal->cells + box_offset(&signal->sequences, sequence) +
                     box_offset(&signal->channels, channel + i);
    _Alignas(Complex) Vector strip[span];
    for (long at = start, first = start * advance, kept = 0; at < end; at++, first += advance) {
        long present = MAX(MIN(span, framing->length - first), 0);
        for (long i = 0; i < kept; i++)
            strip[i] = strip[i + advance];
        if (!transform->transposed)
            NAME(into_lanes)(strip + kept, WIDTH, &rows, first + kept, present - kept);
        for (long i = transform->transposed ? kept : present; i < span; i++)
            strip[i] = (Vector){0};
        for (long part = 0; part < blocks * dilation; part += 2, row += 2 * width) {
            Vector *real = strip + part / dilation * framing->hop * dilation + part % dilation;
            Vector *imaginary =
                strip + (part + 1) / dilation * framing->hop * dilation + (part + 1) % dilation;
            if (transform->transposed)
                NAME(synthesise)(transform, roots, real, imaginary, row);
            else
                NAME(analyse)(transform, roots, real, imaginary, row);
        }
        if (transform->transposed && at >= begin)
            NAME(out_of_lanes)(strip, WIDTH, &rows, first,
                               (at + 1) * blocks < framing->blocks ? MIN(advance, present) : present);
        kept = span - advance;
    }
}

static void NAME(clear_padding)(SpectrumShape shape, Cell *matrix) {
    memset(matrix + spectrum_plane(shape) - CHANNEL_UNIT, 0, CHANNEL_UNIT * sizeof(Cell));
}

static void NAME(transform)(const Transform *transform, const Signal *signal, void *spectrum, int threads) {
    SpectrumShape shape = transform->shape;
    Cell roots[2 * shape.frequencies];
    for (long i = 0; i < 2 * shape.frequencies; i++)
        roots[i] = (Cell)transform->roots[i];
    long vectors = spectrum_width(shape) / WIDTH,
         lines = shape.rows / framing_rows(&transform->framing) * vectors;
    long strips = transform->framing.blocks / framing_strip_blocks(&transform->framing);
    long parts = MIN(strips, lines % threads && lines < 4L * threads ? threads : 1);
#pragma omp parallel num_threads(threads) if (spectrum_cells(shape) > PARALLEL_CELLS)
    {
#pragma omp for schedule(static) nowait
        for (long n = 0; n < (transform->transposed ? 0 : spectrum_planes(shape)); n++)
            NAME(clear_padding)(shape, (Cell *)spectrum + n * spectrum_plane(shape));
#pragma omp for schedule(static) nowait
        for (long task = 0; task < lines * parts; task++) {
            long line = task / parts, part = task % parts;
            NAME(transform_sequence)(transform, roots, signal, spectrum, line / vectors,
                                     line % vectors * WIDTH, strips * part / parts,
                                     strips * (part + 1) / parts);
        }
    }
}

/* `count` rows of one vector of the product's columns. The left matrix may be `conjugated` and transposed,
 * and only then may the product be `added` to the result. */
INLINE void NAME(multiply_rows)(const SpectralProduct *product, const Cell *left, const Cell *right,
                                long right_width, Cell *result, int count, bool conjugated, bool added) {
    long left_width = spectrum_width(product->left), width = spectrum_width(product->result);
    long depth = conjugated ? spectrum_height(product->left) : product->left.channels;
    Complex sums[PRODUCT_ROWS] = {0};
    for (long k = 0; k < depth; k++, right += 2 * right_width, left += conjugated ? 2 * left_width : 1) {
        Complex b = {*(const Vector *)right, *(const Vector *)(right + right_width)};
        UNROLLED for (int i = 0; i < count; i++) {
            const Cell *a = left + i * (conjugated ? 1 : 2 * left_width);
            sums[i].re = conjugated ? sums[i].re + a[0] * b.re + a[left_width] * b.im
                                    : sums[i].re + a[0] * b.re - a[left_width] * b.im;
            sums[i].im = conjugated ? sums[i].im + a[0] * b.im - a[left_width] * b.re
                                    : sums[i].im + a[0] * b.im + a[left_width] * b.re;
        }
    }
    UNROLLED for (int i = 0; i < count; i++, result += 2 * width) {
        if (conjugated && added)
            sums[i] = NAME(plus)(sums[i], (Complex){*(Vector *)result, *(Vector *)(result + width)});
        *(Vector *)result = sums[i].re;
        *(Vector *)(result + width) = sums[i].im;
    }
}

INLINE void NAME(multiply_column)(const SpectralProduct *product, const Cell *left, const Cell *right,
                                  long right_width, Cell *result, bool conjugated, bool added) {
    long step = conjugated ? 1 : 2 * spectrum_width(product->left), width = spectrum_width(product->result);
    for (long row = 0, rows = spectrum_height(product->result); row < rows;) {
        const Cell *from = left + row * step;
        Cell *to = result + row * 2 * width;
        int count = rows - row >= PRODUCT_ROWS ? PRODUCT_ROWS : rows - row >= 2 ? 2 : 1;
        if (count == PRODUCT_ROWS)
            NAME(multiply_rows)(product, from, right, right_width, to, PRODUCT_ROWS, conjugated, added);
        else if (count == 2)
            NAME(multiply_rows)(product, from, right, right_width, to, 2, conjugated, added);
        else
            NAME(multiply_rows)(product, from, right, right_width, to, 1, conjugated, added);
        row += count;
    }
}

/* One vector of the columns of the adjoint of `matrix`, from `first` on. */
TARGET static void NAME(adjoint_column)(SpectrumShape shape, const Cell *matrix, long first,
                                        Complex *column) {
    long width = spectrum_width(shape);
    Rows rows = {.count = MIN(WIDTH, shape.rows - first), .step = 1};
    for (long i = 0; i < rows.count; i++)
        rows.at[i] = (Cell *)matrix + (first + i) * 2 * width;
    for (long at = 0; at < width; at += WIDTH) {
        Vector real[WIDTH], imaginary[WIDTH];
        NAME(into_lanes)(real, WIDTH, &rows, at, WIDTH);
        NAME(into_lanes)(imaginary, WIDTH, &rows, width + at, WIDTH);
        for (long i = 0; i < WIDTH; i++)
            column[at + i] = (Complex){real[i], -imaginary[i]};
    }
}

TARGET static void NAME(multiply_matrices)(const SpectralProduct *product, const Cell *left,
                                           const Cell *right, Cell *result, bool added) {
    long width = spectrum_width(product->right);
    Complex column[width];
    for (long first = 0; first < spectrum_width(product->result); first += WIDTH) {
        if (product->kind == PRODUCT_LEFT_ADJOINT) {
            NAME(multiply_column)(product, left, right + first, width, result + first, true, added);
            continue;
        }
        bool plain = product->kind == PRODUCT_PLAIN;
        if (!plain)
            NAME(adjoint_column)(product->right, right, first, column);
        NAME(multiply_column)(product, left, plain ? right + first : (const Cell *)column,
                              plain ? width : WIDTH, result + first, false, false);
    }
    NAME(clear_padding)(product->result, result);
}

/* A sum over halved rows takes two rounds. In each, a thread keeps to its half of the rows, and between them
 * the threads swap frequencies. */
static void NAME(multiply)(const SpectralProduct *product, const void *left, const void *right, void *result,
                           int threads) {
    bool large = spectrum_cells(product->left) + spectrum_cells(product->right) > PARALLEL_CELLS;
    long size = product->result.frequencies, tasks = spectrum_planes(product->result);
#pragma omp parallel num_threads(threads) if (large)
    for (long round = 0; round < spectrum_planes(product->left) / tasks; round++) {
        if (round) {
#pragma omp barrier
        }
#pragma omp for schedule(static) nowait
        for (long task = 0; task < tasks; task++) {
            long half = 2 * task / tasks, n = (task + round * size / 2) % size;
            NAME(multiply_matrices)(product, (const Cell *)left + spectrum_matrix(product->left, half, n),
                                    (const Cell *)right + spectrum_matrix(product->right, half, n),
                                    (Cell *)result + spectrum_matrix(product->result, half, n), round > 0);
        }
    }
}

static const SpectralEngine NAME(engine) = {NAME(transform), NAME(multiply), WIDTH, NAME(into_lanes),
                                            NAME(out_of_lanes)};

#undef Vector
#undef Complex
#undef INLINE
#undef Cell
#undef WIDTH
