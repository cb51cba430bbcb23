/* matio trusts the sizes in a MATLAB file: it allocates what they ask for, and reads zeros past the end. So
 * files are walked first. Versions 5 to 7 are nested elements, each with a type and a length. */
#include "runtime/io/matlab.h"

#include <string.h>
#include <zlib.h>

enum { HEADER_BYTES = 128, TAG_BYTES = 8, CHUNK = 1 << 16, DEEPEST = 200, LONGEST_NAME = 256 };
enum { TYPE_MATRIX = 14, TYPE_COMPRESSED = 15 };
enum {
    CLASS_CELL = 1,
    CLASS_STRUCT,
    CLASS_OBJECT,
    CLASS_CHAR,
    CLASS_SPARSE,
    CLASS_FUNCTION = 16,
    CLASS_OPAQUE
};
enum { COMPLEX_FLAG = 0x800, MOST_BLANKS = 4096, BEST_COMPRESSION = 1032 };

typedef struct {
    const DataFile *file;
    const char *wanted;
    bool swapped, packed, ended;
    long offset, last; /* of the variable's unread bytes in the file */
    long position;     /* in the variable, once it is unpacked */
    z_stream zlib;
    unsigned char input[CHUNK], scratch[CHUNK];
} Walker;

typedef struct {
    uint32_t type;
    long bytes, end; /* the end is after the padding */
} Tag;

static void require(const Walker *walker, bool sound) {
    if (!sound)
        data_file_refuse(walker->file, walker->wanted, "it is damaged or cut short");
}

/* Returns how many bytes there were. zlib tests the checksum when it comes to the end. */
static long unpack(Walker *walker, void *into, long bytes) {
    z_stream *zlib = &walker->zlib;
    zlib->next_out = into;
    zlib->avail_out = (unsigned)bytes;
    while (zlib->avail_out && !walker->ended) {
        if (!zlib->avail_in) {
            zlib->next_in = walker->input;
            zlib->avail_in = (unsigned)MIN(CHUNK, walker->last - walker->offset);
            data_file_read(walker->file, walker->offset, walker->input, zlib->avail_in);
            walker->offset += zlib->avail_in;
        }
        int status = inflate(zlib, Z_NO_FLUSH);
        walker->ended = status == Z_STREAM_END;
        require(walker, status == Z_OK || walker->ended);
    }
    return bytes - zlib->avail_out;
}

static void take(Walker *walker, void *into, long bytes) {
    if (walker->packed) {
        require(walker, unpack(walker, into, bytes) == bytes);
    } else {
        require(walker, walker->offset + walker->position + bytes <= walker->last);
        data_file_read(walker->file, walker->offset + walker->position, into, bytes);
    }
    walker->position += bytes;
}

static void skip_to(Walker *walker, long position) {
    while (walker->packed && !walker->ended && walker->position < position)
        walker->position += unpack(walker, walker->scratch, MIN(CHUNK, position - walker->position));
    walker->position = position;
}

static uint32_t take_word(Walker *walker) {
    uint32_t word;
    take(walker, &word, sizeof word);
    return walker->swapped ? __builtin_bswap32(word) : word;
}

/* Up to four bytes of contents may share their tag's eight. */
static Tag take_tag(Walker *walker, long parent_end) {
    uint32_t first = take_word(walker);
    bool small = first >> 16;
    Tag tag = {first & 0xffff, small ? first >> 16 : take_word(walker), 0};
    tag.end = walker->position + (small ? 4 : (tag.bytes + TAG_BYTES - 1) / TAG_BYTES * TAG_BYTES);
    require(walker, walker->position + tag.bytes <= MIN(tag.end, parent_end));
    return tag;
}

/* Returns the length of the contents. */
static long skip_element(Walker *walker, long parent_end) {
    Tag tag = take_tag(walker, parent_end);
    skip_to(walker, tag.end);
    return tag.bytes;
}

static long take_field_count(Walker *walker, long end) {
    Tag tag = take_tag(walker, end);
    long width = take_word(walker);
    skip_to(walker, tag.end);
    long bytes = skip_element(walker, end);
    require(walker, !bytes || (width && bytes % width == 0));
    return bytes ? bytes / width : 0;
}

/* Leaves the walker at the numbers, so that a variable that is not wanted need not be unpacked. */
static Tag check_numbers(Walker *walker, long end, double cells) {
    static const int widths[] = {0, 1, 1, 2, 2, 4, 4, 4, 0, 8, 0, 0, 8, 8};
    Tag tag = take_tag(walker, end);
    require(walker, tag.type < COUNT_OF(widths) && cells * widths[tag.type] == (double)tag.bytes &&
                        (tag.bytes || cells == 0));
    return tag;
}

typedef struct {
    uint32_t flags;
    double cells;
    long columns;
    char name[LONGEST_NAME];
} Heading;

static void take_shape(Walker *walker, long end, Heading *heading) {
    Tag tag = take_tag(walker, end);
    require(walker, tag.bytes >= 8 && tag.bytes % 4 == 0);
    heading->cells = 1;
    for (long axis = 0; axis < tag.bytes / 4; axis++)
        heading->cells *= (double)(heading->columns = take_word(walker));
    skip_to(walker, tag.end);
    tag = take_tag(walker, end);
    take(walker, heading->name, MIN(tag.bytes, LONGEST_NAME - 1));
    skip_to(walker, tag.end);
}

static void check_matrix(Walker *walker, long end, int depth);

static void check_members(Walker *walker, long end, double count, int depth) {
    require(walker, depth < DEEPEST && count * TAG_BYTES <= (double)(end - walker->position));
    for (long i = 0; i < (long)count; i++) {
        Tag tag = take_tag(walker, end);
        require(walker, tag.type == TYPE_MATRIX);
        if (tag.bytes)
            check_matrix(walker, tag.end, depth + 1);
        skip_to(walker, tag.end);
    }
}

static void check_contents(Walker *walker, long end, const Heading *heading, int depth) {
    uint32_t class = heading->flags & 0xff;
    if (class == CLASS_CELL || class == CLASS_FUNCTION) {
        check_members(walker, end, heading->cells, depth);
    } else if (class == CLASS_STRUCT) {
        check_members(walker, end, heading->cells * (double)take_field_count(walker, end), depth);
    } else if (class == CLASS_SPARSE) {
        skip_element(walker, end);
        require(walker, skip_element(walker, end) > heading->columns);
        take_tag(walker, end);
    } else if (class == CLASS_CHAR) { /* blanks may be left out */
        require(walker,
                heading->cells == 0 || heading->cells <= (double)take_tag(walker, end).bytes + MOST_BLANKS);
    } else if (class != CLASS_OBJECT && heading->cells > 0) {
        Tag real = check_numbers(walker, end, heading->cells);
        require(walker, !(heading->flags & COMPLEX_FLAG) || real.end + real.bytes <= end);
    }
}

static void check_matrix(Walker *walker, long end, int depth) {
    require(walker, take_tag(walker, end).bytes == TAG_BYTES);
    Heading heading = {.flags = take_word(walker)};
    take_word(walker);
    require(walker, (heading.flags & 0xff) <= CLASS_OPAQUE);
    if ((heading.flags & 0xff) == CLASS_OPAQUE)
        return;
    take_shape(walker, end, &heading);
    if (depth || !walker->wanted)
        check_contents(walker, end, &heading, depth);
    else if (walker->packed && strcmp(heading.name, walker->wanted) == 0)
        skip_to(walker, end + 1);
}

static void check_variable(Walker *walker, long start) {
    walker->packed = walker->ended = false;
    walker->offset = start;
    walker->position = 0;
    walker->last = walker->file->bytes;
    Tag tag = take_tag(walker, walker->last - start);
    walker->last = start + TAG_BYTES + tag.bytes;
    if (tag.type == TYPE_COMPRESSED) {
        walker->packed = true;
        walker->offset += TAG_BYTES;
        walker->zlib.avail_in = 0;
        inflateReset(&walker->zlib);
        tag = take_tag(walker, BEST_COMPRESSION * (tag.bytes + 1));
    }
    require(walker, tag.type == TYPE_MATRIX);
    check_matrix(walker, tag.end, 0);
}

/* In version 4, each variable is five numbers, a name and its cells. */
static void check_version_4(const Walker *walker) {
    static const int widths[10] = {8, 4, 4, 2, 2, 1}; /* by the tens of the type */
    const DataFile *file = walker->file;
    for (long at = 0; at < file->bytes;) {
        uint32_t head[5]; /* the type, rows, columns, whether it is complex, and the name's length */
        data_file_read(file, at, head, sizeof head);
        /* A type is a small number, so the other order shows. Only a little-endian one can be 0. */
        bool swapped = head[0] ? head[0] > UINT16_MAX : __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
        for (int i = 0; swapped && i < COUNT_OF(head); i++)
            head[i] = __builtin_bswap32(head[i]);
        double bytes = (double)head[1] * head[2] * widths[head[0] / 10 % 10] * (head[3] ? 2 : 1) + head[4];
        bool sparse = head[0] % 10 == 2; /* a row for each entry: its place, and its value */
        require(walker, !sparse || head[2] == 3 || head[2] == 4);
        at += sizeof head;
        require(walker, bytes <= (double)(file->bytes - at));
        at += (long)bytes;
    }
}

static void end_inflating(void *zlib) { inflateEnd(zlib); }

void matlab_check(const DataFile *file, const char *wanted) {
    char start[4];
    data_file_read(file, 0, start, sizeof start);
    Walker *walker = NEW(file->context, Walker, 1);
    walker->file = file;
    walker->wanted = wanted;
    if (matlab_begins_version_4(start)) {
        check_version_4(walker);
        return;
    }
    uint16_t order;
    data_file_read(file, HEADER_BYTES - sizeof order, &order, sizeof order);
    walker->swapped = order != ('M' << 8 | 'I');
    if (inflateInit(&walker->zlib) != Z_OK)
        data_file_refuse(file, wanted, "memory has run out");
    context_defer(file->context, end_inflating, &walker->zlib);
    for (long at = HEADER_BYTES; at < file->bytes; at = walker->last)
        check_variable(walker, at);
}
