/* Random nested datatypes against type maps, written out entry by entry.
 *
 * usage: datatype_model SEED CASES */
#include <stdbool.h>

#include "check.h"

enum { MOST_BLOCKS = 4, MOST_DIMENSIONS = 3, MOST_ENTRIES = 3000 };

struct entry {
    MPI_Aint place;
    int size;
};

struct bounds {
    bool set;
    MPI_Aint low, high;
};

struct map {
    MPI_Datatype type;
    bool derived;
    int count, alignment;
    struct entry *entries;
    struct bounds data, marks; /* of the parts whose bounds were not set, and of those whose were */
};

#ifdef MPI_ABI_VERSION
static const bool marks_prevail = true;
#else
static const bool marks_prevail = false;
#endif

static uint64_t seed;

static int draw(int bound)
{
    return check_random(&seed, bound);
}

static void widen(struct bounds *bounds, MPI_Aint low, MPI_Aint high)
{
    bounds->low = !bounds->set || low < bounds->low ? low : bounds->low;
    bounds->high = !bounds->set || high > bounds->high ? high : bounds->high;
    bounds->set = true;
}

static struct bounds bounds_of(const struct map *map)
{
    struct bounds bounds = map->marks.set ? map->marks : map->data;
    if (map->data.set && !marks_prevail)
        widen(&bounds, map->data.low, map->data.high);
    return bounds;
}

static bool is_marked(const struct map *map)
{
    return map->marks.set && (marks_prevail || !map->data.set);
}

static MPI_Aint extent_of(const struct map *map)
{
    return bounds_of(map).high - bounds_of(map).low;
}

static void add(struct map *map, const struct map *part, MPI_Aint place, int count)
{
    map->entries =
        realloc(map->entries, (size_t)(map->count + count * part->count + 1) * sizeof *map->entries);
    CHECK(map->entries);
    for (int i = 0; i < count; i++, place += extent_of(part)) {
        for (int j = 0; j < part->count; j++)
            map->entries[map->count++] =
                (struct entry){place + part->entries[j].place, part->entries[j].size};
        widen(is_marked(part) ? &map->marks : &map->data, place + bounds_of(part).low,
              place + bounds_of(part).high);
        map->alignment = part->alignment > map->alignment ? part->alignment : map->alignment;
    }
}

static void map_free(struct map map)
{
    if (map.derived)
        CHECK_OK(MPI_Type_free(&map.type));
    free(map.entries);
}

static struct map draw_named(void)
{
    static const struct {
        MPI_Datatype type;
        int count, extent, alignment;
        struct entry entries[2];
    } named[] = {
        {MPI_CHAR, 1, 1, 1, {{0, 1}}},
        {MPI_SHORT, 1, 2, 2, {{0, 2}}},
        {MPI_INT, 1, 4, 4, {{0, 4}}},
        {MPI_DOUBLE, 1, 8, 8, {{0, 8}}},
        {MPI_SHORT_INT, 2, 8, 4, {{0, 2}, {4, 4}}},
        {MPI_DOUBLE_INT, 2, 16, 8, {{0, 8}, {8, 4}}},
    };
    int i = draw(sizeof named / sizeof *named);
    struct map map = {.type = named[i].type, .count = named[i].count, .alignment = named[i].alignment};
    map.entries = malloc(sizeof named[i].entries);
    CHECK(map.entries);
    memcpy(map.entries, named[i].entries, sizeof named[i].entries);
    widen(&map.data, 0, named[i].extent);
    return map;
}

static void make_contiguous(struct map *map, const struct map *old)
{
    int count = draw(5);
    add(map, old, 0, count);
    CHECK_OK(MPI_Type_contiguous_c(count, old->type, &map->type));
}

static void make_vector(struct map *map, const struct map *old)
{
    int count = draw(6);
    int length = draw(4);
    int stride = draw(11) - 3;
    bool in_bytes = draw(2);
    MPI_Aint step = stride * (in_bytes ? 24 : extent_of(old));
    for (int i = 0; i < count; i++)
        add(map, old, i * step, length);
    CHECK_OK(in_bytes ? MPI_Type_create_hvector(count, length, step, old->type, &map->type)
                      : MPI_Type_vector(count, length, stride, old->type, &map->type));
}

static void make_indexed(struct map *map, const struct map *old)
{
    int count = draw(MOST_BLOCKS + 1);
    bool in_bytes = draw(2);
    bool alike = draw(2);
    int lengths[MOST_BLOCKS] = {draw(4)};
    int indices[MOST_BLOCKS] = {0};
    MPI_Aint places[MOST_BLOCKS] = {0};
    for (int i = 0; i < count; i++) {
        lengths[i] = alike ? lengths[0] : draw(4);
        indices[i] = draw(14) - 3;
        places[i] = indices[i] * (in_bytes ? 20 : extent_of(old));
        add(map, old, places[i], lengths[i]);
    }
    if (alike)
        CHECK_OK(in_bytes ? MPI_Type_create_hindexed_block(count, lengths[0], places, old->type, &map->type)
                          : MPI_Type_create_indexed_block(count, lengths[0], indices, old->type, &map->type));
    else
        CHECK_OK(in_bytes ? MPI_Type_create_hindexed(count, lengths, places, old->type, &map->type)
                          : MPI_Type_indexed(count, lengths, indices, old->type, &map->type));
}

static void make_struct(struct map *map, const struct map *old)
{
    struct map other = draw_named();
    int count = draw(MOST_BLOCKS + 1);
    int lengths[MOST_BLOCKS] = {0};
    MPI_Aint places[MOST_BLOCKS] = {0};
    MPI_Datatype types[MOST_BLOCKS] = {0};
    for (int i = 0; i < count; i++) {
        const struct map *part = draw(2) ? old : &other;
        lengths[i] = draw(3);
        places[i] = draw(200) - 20;
        types[i] = part->type;
        add(map, part, places[i], lengths[i]);
    }
    while (!is_marked(map) && extent_of(map) % map->alignment != 0)
        map->data.high++;
    CHECK_OK(MPI_Type_create_struct(count, lengths, places, types, &map->type));
    map_free(other);
}

static void mark(struct map *map, MPI_Aint lb, MPI_Aint extent)
{
    map->marks = (struct bounds){true, lb, lb + extent};
    map->data.set = false;
}

static void make_resized(struct map *map, const struct map *old)
{
    MPI_Aint lb = draw(17) - 8;
    MPI_Aint extent = draw(3) ? extent_of(old) + draw(9) : draw(40) - 20;
    add(map, old, 0, 1);
    mark(map, lb, extent);
    CHECK_OK(MPI_Type_create_resized(old->type, lb, extent, &map->type));
}

static void make_dup(struct map *map, const struct map *old)
{
    add(map, old, 0, 1);
    CHECK_OK(MPI_Type_dup(old->type, &map->type));
}

enum { LONGEST_SIDE = 6 };

struct array {
    int dimensions, order;
    int sizes[MOST_DIMENSIONS];
    bool taken[MOST_DIMENSIONS][LONGEST_SIDE];
};

static struct array draw_array(void)
{
    struct array array = {.dimensions = 1 + draw(MOST_DIMENSIONS)};
    array.order = draw(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    for (int d = 0; d < array.dimensions; d++)
        array.sizes[d] = 1 + draw(LONGEST_SIDE);
    return array;
}

static void add_array(struct map *map, const struct map *old, const struct array *array)
{
    int cells = 1;
    for (int d = 0; d < array->dimensions; d++)
        cells *= array->sizes[d];
    for (int cell = 0; cell < cells; cell++) {
        bool taken = true;
        for (int i = 0, rest = cell; i < array->dimensions; i++) {
            int d = array->order == MPI_ORDER_C ? array->dimensions - 1 - i : i;
            taken = taken && array->taken[d][rest % array->sizes[d]];
            rest /= array->sizes[d];
        }
        if (taken)
            add(map, old, cell * extent_of(old), 1);
    }
    map->alignment = old->alignment;
    mark(map, 0, cells * extent_of(old));
}

static void make_subarray(struct map *map, const struct map *old)
{
    struct array array = draw_array();
    int starts[MOST_DIMENSIONS] = {0};
    int subsizes[MOST_DIMENSIONS] = {0};
    for (int d = 0; d < array.dimensions; d++) {
        starts[d] = draw(array.sizes[d]);
        subsizes[d] = 1 + draw(array.sizes[d] - starts[d]);
        for (int i = 0; i < subsizes[d]; i++)
            array.taken[d][starts[d] + i] = true;
    }
    add_array(map, old, &array);
    CHECK_OK(MPI_Type_create_subarray(array.dimensions, array.sizes, subsizes, starts, array.order, old->type,
                                      &map->type));
}

static void make_darray(struct map *map, const struct map *old)
{
    static const int kinds[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    struct array array = draw_array();
    int distribs[MOST_DIMENSIONS] = {0};
    int dargs[MOST_DIMENSIONS] = {0};
    int psizes[MOST_DIMENSIONS] = {0};
    int size = 1;
    int rank = 0;
    for (int d = 0; d < array.dimensions; d++) {
        distribs[d] = kinds[draw(3)];
        psizes[d] = distribs[d] == MPI_DISTRIBUTE_NONE ? 1 : 1 + draw(3);
        int least = distribs[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : (array.sizes[d] + psizes[d] - 1) / psizes[d];
        int block = least + draw(3);
        dargs[d] = block == least ? MPI_DISTRIBUTE_DFLT_DARG : block;
        int coordinate = draw(psizes[d]);
        size *= psizes[d];
        rank = rank * psizes[d] + coordinate;
        for (int i = 0; i < array.sizes[d]; i++)
            array.taken[d][i] = i / block % psizes[d] == coordinate;
    }
    add_array(map, old, &array);
    CHECK_OK(MPI_Type_create_darray(size, rank, array.dimensions, array.sizes, distribs, dargs, psizes,
                                    array.order, old->type, &map->type));
}

static struct map draw_map(int depth)
{
    static void (*const makers[])(struct map *, const struct map *) = {
        make_contiguous, make_vector,  make_vector, make_indexed,  make_indexed, make_struct,
        make_struct,     make_resized, make_dup,    make_subarray, make_darray};
    struct map map = draw_named();
    for (; depth > 0 && map.count < MOST_ENTRIES / 20; depth--) {
        struct map old = map;
        map = (struct map){.derived = true, .alignment = 1};
        makers[draw(sizeof makers / sizeof *makers)](&map, &old);
        map_free(old);
    }
    CHECK_OK(MPI_Type_commit(&map.type));
    return map;
}

static struct bounds true_bounds(const struct map *map, int *size)
{
    struct bounds bounds = {0};
    *size = 0;
    for (int i = 0; i < map->count; i++) {
        widen(&bounds, map->entries[i].place, map->entries[i].place + map->entries[i].size);
        *size += map->entries[i].size;
    }
    return bounds;
}

static void check_geometry(const struct map *map)
{
    int size, expected_size;
    struct bounds data = true_bounds(map, &expected_size);
    MPI_Aint lb, extent;
    CHECK_OK(MPI_Type_size(map->type, &size));
    CHECK_EQ(size, expected_size);
    CHECK_OK(MPI_Type_get_extent(map->type, &lb, &extent));
    CHECK_EQ(lb, bounds_of(map).low);
    CHECK_EQ(extent, extent_of(map));
    CHECK_OK(MPI_Type_get_true_extent(map->type, &lb, &extent));
    CHECK_EQ(lb, data.low);
    CHECK_EQ(extent, data.high - data.low);
}

/* Some elements of a type, in memory with random contents. */
struct buffer {
    struct map all;
    int count, bytes;
    size_t span;
    char *memory, *base;
    char *packed; /* what the model expects */
};

static struct buffer make_buffer(const struct map *map)
{
    struct buffer buffer = {.count = 1 + draw(draw(20) || map->count > 50 ? 3 : 1000)};
    add(&buffer.all, map, 0, buffer.count);
    struct bounds data = true_bounds(&buffer.all, &buffer.bytes);
    buffer.span = (size_t)(data.high - data.low);
    buffer.memory = calloc(1, buffer.span + 1);
    buffer.packed = malloc((size_t)buffer.bytes + 1);
    CHECK(buffer.memory && buffer.packed);
    buffer.base = buffer.memory - data.low;
    for (int i = 0; i < buffer.all.count; i++)
        for (int j = 0; j < buffer.all.entries[i].size; j++)
            buffer.base[buffer.all.entries[i].place + j] = (char)(1 + draw(255));
    for (int i = 0, at = 0; i < buffer.all.count; at += buffer.all.entries[i++].size)
        memcpy(buffer.packed + at, buffer.base + buffer.all.entries[i].place,
               (size_t)buffer.all.entries[i].size);
    return buffer;
}

static void check_packing(const struct buffer *buffer, MPI_Datatype type)
{
    char *packed = malloc((size_t)buffer->bytes + 1);
    CHECK(packed);
    int position = 0;
    CHECK_OK(MPI_Pack(buffer->base, buffer->count, type, packed, buffer->bytes, &position, MPI_COMM_SELF));
    CHECK_EQ(position, buffer->bytes);
    CHECK(memcmp(packed, buffer->packed, (size_t)buffer->bytes) == 0);

    MPI_Aint at = 0;
    CHECK_OK(MPI_Pack_external("external32", buffer->base, buffer->count, type, packed, buffer->bytes, &at));
    CHECK_EQ(at, buffer->bytes);
    for (int i = 0, start = 0; i < buffer->all.count; start += buffer->all.entries[i++].size)
        for (int j = 0, size = buffer->all.entries[i].size; j < size; j++)
            CHECK_EQ(packed[start + j], buffer->packed[start + size - 1 - j]);
    free(packed);
}

/* Sends the first values packed, and receives them with the type. Entries that overlap agree. */
static void check_partial_receive(const struct buffer *buffer, MPI_Datatype type)
{
    int values = draw(2) ? buffer->all.count : draw(buffer->all.count + 1);
    char *received = calloc(2, buffer->span + 1);
    CHECK(received);
    char *expected = received + buffer->span + 1;
    MPI_Aint origin = buffer->base - buffer->memory;
    int bytes = 0;
    for (int i = 0; i < values; bytes += buffer->all.entries[i++].size)
        memcpy(expected + origin + buffer->all.entries[i].place, buffer->packed + bytes,
               (size_t)buffer->all.entries[i].size);

    MPI_Status status;
    CHECK_OK(MPI_Sendrecv(buffer->packed, bytes, MPI_PACKED, 0, 0, received + origin, buffer->count, type, 0,
                          0, MPI_COMM_SELF, &status));
    CHECK(memcmp(received, expected, buffer->span + 1) == 0);
    int result;
    CHECK_OK(MPI_Get_elements(&status, type, &result));
    CHECK_EQ(result, values);
    int each = buffer->all.count / buffer->count;
    CHECK_OK(MPI_Get_count(&status, type, &result));
    CHECK_EQ(result, each == 0 ? 0 : values % each ? MPI_UNDEFINED : values / each);
    CHECK_OK(MPI_Status_set_elements(&status, type, values));
    CHECK_OK(MPI_Get_count(&status, MPI_BYTE, &result));
    CHECK_EQ(result, bytes);
    free(received);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK_EQ(argc, 3);
    seed = strtoull(argv[1], NULL, 10);
    for (long i = strtol(argv[2], NULL, 10); i > 0; i--) {
        struct map map = draw_map(1 + draw(4));
        check_geometry(&map);
        struct buffer buffer = make_buffer(&map);
        check_packing(&buffer, map.type);
        check_partial_receive(&buffer, map.type);
        free(buffer.memory);
        free(buffer.packed);
        map_free(buffer.all);
        map_free(map);
    }
    return MPI_Finalize();
}
