/* MPI-IO on any number of ranks. What is written through MPI is read back with plain reads. */
#include <arpa/inet.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

enum { SCRATCH = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE };

static const char path[] = "data";
static int rank, size;

static MPI_File open_file(int amode, const char *key, const char *value)
{
    MPI_Info info;
    MPI_File file;
    CHECK_OK(MPI_Info_create(&info));
    if (key)
        CHECK_OK(MPI_Info_set(info, key, value));
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, path, amode, info, &file));
    CHECK_OK(MPI_Info_free(&info));
    return file;
}

/* The whole file, which has `count` ints, once everybody has written; for free(). */
static int *contents(int count)
{
    MPI_Barrier(MPI_COMM_WORLD);
    FILE *stream = fopen(path, "rb");
    int *values = calloc((size_t)count + 1, sizeof *values);
    CHECK(stream && values);
    CHECK_EQ(fread(values, sizeof *values, (size_t)count + 1, stream), count);
    fclose(stream);
    MPI_Barrier(MPI_COMM_WORLD);
    return values;
}

static int count_of(const MPI_Status *status)
{
    int count;
    CHECK_OK(MPI_Get_count(status, MPI_INT, &count));
    return count;
}

/* `length` ints out of every `period`. */
static MPI_Datatype every(int length, int period)
{
    MPI_Datatype type;
    CHECK_OK(MPI_Type_create_subarray(1, &period, &length, (int[]){0}, MPI_ORDER_C, MPI_INT, &type));
    CHECK_OK(MPI_Type_commit(&type));
    return type;
}

static void see(MPI_File file, int first, int length, int period, const char *datarep)
{
    MPI_Datatype type = every(length, period);
    CHECK_OK(MPI_File_set_view(file, first * (MPI_Offset)sizeof(int), MPI_INT, type, datarep, MPI_INFO_NULL));
    CHECK_OK(MPI_Type_free(&type));
}

enum way { INDEPENDENT, COLLECTIVE, IMMEDIATE, SPLIT, WAYS };

static int write_by(enum way way, MPI_File file, const int *values, int count, MPI_Datatype type)
{
    MPI_Status status;
    MPI_Request request;
    if (way == INDEPENDENT) {
        CHECK_OK(MPI_File_write(file, values, count, type, &status));
    } else if (way == COLLECTIVE) {
        CHECK_OK(MPI_File_write_at_all(file, 0, values, count, type, &status));
    } else if (way == IMMEDIATE) {
        CHECK_OK(MPI_File_iwrite_all(file, values, count, type, &request));
        CHECK_OK(MPI_Wait(&request, &status));
    } else {
        CHECK_OK(MPI_File_write_all_begin(file, values, count, type));
        CHECK_OK(MPI_File_write_all_end(file, values, &status));
    }
    return count_of(&status);
}

static int read_by(enum way way, MPI_File file, int *values, int count, MPI_Datatype type)
{
    MPI_Status status;
    MPI_Request request;
    CHECK_OK(MPI_File_seek(file, 0, MPI_SEEK_SET));
    if (way == INDEPENDENT) {
        CHECK_OK(MPI_File_read_at(file, 0, values, count, type, &status));
    } else if (way == COLLECTIVE) {
        CHECK_OK(MPI_File_read_all(file, values, count, type, &status));
    } else if (way == IMMEDIATE) {
        CHECK_OK(MPI_File_iread(file, values, count, type, &request));
        CHECK_OK(MPI_Wait(&request, &status));
    } else {
        CHECK_OK(MPI_File_read_at_all_begin(file, 0, values, count, type));
        CHECK_OK(MPI_File_read_at_all_end(file, values, &status));
    }
    return count_of(&status);
}

/* The ranks take turns with blocks of `length` ints, and after each round comes an int that nobody sees.
 * Every int that is written holds its own index. In memory, values are `spacing` apart. */
static void interleave(enum way way, int length, int rounds, int spacing)
{
    int period = size * length + 1;
    int count = length * rounds;
    int *values = calloc((size_t)(count + length) * (size_t)spacing, sizeof *values);
    int *background = malloc((size_t)(period * rounds) * sizeof *background);
    CHECK(values && background);
    MPI_File file = open_file(SCRATCH, "cb_buffer_size", "5001");
    memset(background, 0xff, (size_t)(period * rounds) * sizeof *background);
    CHECK_OK(
        MPI_File_write_all(file, background, rank == 0 ? period * rounds : 0, MPI_INT, MPI_STATUS_IGNORE));

    see(file, rank * length, length, period, "native");
    MPI_Datatype spaced = every(1, spacing);
    for (int i = 0; i < count; i++)
        values[i * spacing] = i / length * period + rank * length + i % length;
    CHECK_EQ(write_by(way, file, values, count, spaced), count);
    int *stored = contents(period * rounds);
    for (int i = 0; i < period * rounds; i++)
        CHECK_EQ(stored[i], i % period == period - 1 ? -1 : i);

    memset(values, 0, (size_t)(count * spacing) * sizeof *values);
    CHECK_EQ(read_by(way, file, values, count + length, spaced), count);
    for (int i = 0; i < (count + length) * spacing; i++) {
        int n = i / spacing;
        CHECK_EQ(values[i], i % spacing || n >= count ? 0 : n / length * period + rank * length + n % length);
    }
    CHECK_OK(MPI_Type_free(&spaced));
    CHECK_OK(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL && access(path, F_OK) != 0);
    free(stored);
    free(background);
    free(values);
}

static MPI_Offset position(MPI_File file, bool shared)
{
    MPI_Offset offset;
    CHECK_OK(shared ? MPI_File_get_position_shared(file, &offset) : MPI_File_get_position(file, &offset));
    return offset;
}

static void sizes_and_pointers(void)
{
    MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_RDWR, "file_perm", "0600");
    MPI_Offset offset;
    struct stat status;
    CHECK_OK(MPI_File_preallocate(file, 100));
    CHECK_OK(MPI_File_preallocate(file, 10));
    CHECK(stat(path, &status) == 0 && status.st_size == 100 && (status.st_mode & 0777) == 0600);
    CHECK_OK(MPI_File_set_size(file, 46));
    CHECK_OK(MPI_File_sync(file));
    see(file, 1, 2, 5, "native"); /* ints 1, 2, 6, 7, 11, 12 */
    CHECK_OK(MPI_File_seek(file, -1, MPI_SEEK_END));
    CHECK_EQ(position(file, false), 4);
    CHECK_OK(MPI_File_seek(file, -1, MPI_SEEK_CUR));
    CHECK_OK(MPI_File_get_byte_offset(file, position(file, false), &offset));
    CHECK_EQ(offset, 7 * sizeof(int));
    CHECK_OK(MPI_File_close(&file));

    file = open_file(MPI_MODE_RDWR | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE, NULL, NULL);
    CHECK_EQ(position(file, false), 46);
    CHECK_EQ(position(file, true), 46);
    int value = 0;
    MPI_Offset far = (5LL << 30) + rank * (MPI_Offset)sizeof(int);
    CHECK_OK(MPI_File_write_at_all(file, far, &(int){rank + 7}, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_read_at(file, far, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_EQ(value, rank + 7);
    CHECK_OK(MPI_File_get_size(file, &offset));
    CHECK_EQ(offset, (5LL << 30) + size * (MPI_Offset)sizeof(int));
    CHECK_OK(MPI_File_close(&file));
}

static void shared_pointer(void)
{
    enum { RECORDS = 50 };
    MPI_File file = open_file(SCRATCH, NULL, NULL);
    see(file, 0, 1, 1, "native");
    for (int i = 0; i < RECORDS; i++)
        CHECK_OK(MPI_File_write_shared(file, (int[]){rank, i}, 2, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_write_ordered(file, (int[]){rank, rank}, 1 + rank % 2, MPI_INT, MPI_STATUS_IGNORE));
    int ordered = 2 * RECORDS * size;
    int total = ordered + size + size / 2;
    CHECK_EQ(position(file, true), total);

    int *stored = contents(total);
    int seen = 0;
    for (int i = 0; i < ordered; i += 2)
        if (stored[i] == rank)
            CHECK_EQ(stored[i + 1], seen++);
    CHECK_EQ(seen, RECORDS);
    CHECK_EQ(stored[ordered + rank + rank / 2], rank);
    free(stored);

    int values[2];
    CHECK_OK(MPI_File_seek_shared(file, ordered - total, MPI_SEEK_END));
    CHECK_OK(MPI_File_read_ordered(file, values, 1 + rank % 2, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_EQ(values[rank % 2], rank);
    CHECK_OK(MPI_File_close(&file));
}

static void sequential_views_follow_each_other(void)
{
    MPI_File file = open_file(
        MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE, NULL, NULL);
    for (int i = 0; i < 2; i++) {
        CHECK_OK(
            MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
        CHECK_OK(MPI_File_write_ordered(file, &(int){i * size + rank}, 1, MPI_INT, MPI_STATUS_IGNORE));
    }
    CHECK_CLASS(MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_UNSUPPORTED_OPERATION);
    int *stored = contents(2 * size);
    for (int i = 0; i < 2 * size; i++)
        CHECK_EQ(stored[i], i);
    free(stored);
    CHECK_OK(MPI_File_close(&file));
}

static void atomic_accesses_do_not_mix(void)
{
    enum { COUNT = 300 };
    MPI_File file = open_file(SCRATCH, NULL, NULL);
    see(file, 0, 1, 2, "native");
    CHECK_OK(MPI_File_set_atomicity(file, 1));
    for (int round = 0; round < 20; round++) {
        int values[COUNT];
        for (int i = 0; i < COUNT; i++)
            values[i] = round * size + rank;
        CHECK_OK(MPI_File_write_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_File_read_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        for (int i = 0; i < COUNT; i++)
            CHECK_EQ(values[i], values[0]);
    }
    CHECK_OK(MPI_File_close(&file));
}

/* A long has four bytes in external32, and the view shrinks with it. */
static void external32(void)
{
    MPI_File file = open_file(SCRATCH, NULL, NULL);
    MPI_Datatype column;
    MPI_Aint extent;
    CHECK_OK(MPI_Type_vector(2, 1, size, MPI_LONG, &column));
    CHECK_OK(MPI_Type_commit(&column));
    CHECK_OK(MPI_File_set_view(file, 4 * (MPI_Offset)rank, MPI_LONG, column, "external32", MPI_INFO_NULL));
    CHECK_OK(MPI_File_get_type_extent(file, column, &extent));
    CHECK_EQ(extent, 4 * (size + 1));
    long values[] = {-rank, -rank - size};
    CHECK_OK(MPI_File_write_all(file, values, 2, MPI_LONG, MPI_STATUS_IGNORE));
    int *stored = contents(2 * size);
    for (int i = 0; i < 2 * size; i++)
        CHECK_EQ((int)ntohl((uint32_t)stored[i]), -i);
    free(stored);
    long back[2];
    CHECK_OK(MPI_File_read_at(file, 0, back, 2, MPI_LONG, MPI_STATUS_IGNORE));
    CHECK(back[0] == values[0] && back[1] == values[1]);
    CHECK_OK(MPI_Type_free(&column));
    CHECK_OK(MPI_File_close(&file));
}

static int extent_of_widened(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    (void)state;
    *extent = sizeof(int);
    return type == MPI_SHORT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int widen(void *memory, MPI_Datatype type, int count, void *stored, MPI_Offset first, void *state)
{
    (void)type, (void)state;
    for (int i = 0; i < count; i++)
        ((int *)stored)[i] = ((short *)memory)[first + i];
    return MPI_SUCCESS;
}

static int narrow(void *memory, MPI_Datatype type, int count, void *stored, MPI_Offset first, void *state)
{
    (void)type, (void)state;
    for (int i = 0; i < count; i++)
        ((short *)memory)[first + i] = (short)((int *)stored)[i];
    return MPI_SUCCESS;
}

static void registered_representation(void)
{
    CHECK_OK(MPI_Register_datarep("widened", narrow, widen, extent_of_widened, NULL));
    CHECK_CLASS(MPI_Register_datarep("widened", narrow, widen, extent_of_widened, NULL), MPI_ERR_DUP_DATAREP);
    MPI_File file = open_file(SCRATCH, NULL, NULL);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "widened", MPI_INFO_NULL), MPI_ERR_CONVERSION);
    CHECK_OK(MPI_File_set_view(file, 0, MPI_SHORT, MPI_SHORT, "widened", MPI_INFO_NULL));
    CHECK_OK(MPI_File_write_ordered(file, &(short){(short)-rank}, 1, MPI_SHORT, MPI_STATUS_IGNORE));
    int *stored = contents(size);
    CHECK_EQ(stored[rank], -rank);
    free(stored);
    short back[] = {1, 1};
    CHECK_OK(MPI_File_read_at(file, size - 1, back, 2, MPI_SHORT, MPI_STATUS_IGNORE));
    CHECK(back[0] == 1 - size && back[1] == 1);
    CHECK_OK(MPI_File_close(&file));
}

static int try_open(const char *name, int amode)
{
    MPI_File file;
    int code = MPI_File_open(MPI_COMM_WORLD, name, amode, MPI_INFO_NULL, &file);
    CHECK(file == MPI_FILE_NULL);
    return code;
}

static void bad_opens(void)
{
    CHECK_ERROR(try_open("missing", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE, "missing");
    CHECK_CLASS(try_open("missing/file", SCRATCH), MPI_ERR_NO_SUCH_FILE);
    CHECK_CLASS(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    CHECK_ERROR(try_open(path, MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE, "amode");
    CHECK_CLASS(try_open(path, rank == size - 1 ? 0 : SCRATCH), MPI_ERR_AMODE);
    if (size > 1)
        CHECK_ERROR(try_open(path, rank ? MPI_MODE_RDWR : MPI_MODE_RDONLY), MPI_ERR_NOT_SAME, "amode");
    CHECK_CLASS(MPI_File_delete("missing", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    CHECK_ERROR(MPI_File_sync(MPI_FILE_NULL), MPI_ERR_FILE, "fh");
}

static int errors_heard;

static void hear(MPI_File *file, int *code, ...)
{
    CHECK(*file != MPI_FILE_NULL && *code != MPI_SUCCESS);
    errors_heard++;
}

static void bad_accesses(void)
{
    MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY, NULL, NULL);
    MPI_Status status;
    int value = 0;
    CHECK_CLASS(try_open(path, SCRATCH | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS);
    CHECK_CLASS(MPI_File_read(file, &value, 1, MPI_INT, &status), MPI_ERR_ACCESS);
    CHECK_ERROR(MPI_File_write_at(file, -1, &value, 1, MPI_INT, &status), MPI_ERR_ARG, "offset");
    CHECK_ERROR(MPI_File_write_at(file, INT64_MAX - 1, &value, 1, MPI_INT, &status), MPI_ERR_ARG, "offset");
    CHECK_CLASS(MPI_File_write_all(file, &value, -rank, MPI_INT, &status),
                rank ? MPI_ERR_COUNT : MPI_SUCCESS);
    CHECK_ERROR(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG, "offset");
    CHECK_ERROR(MPI_File_write_all_end(file, &value, &status), MPI_ERR_IO, "split collective");
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "xdr", MPI_INFO_NULL),
                MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL), MPI_ERR_TYPE,
                "filetype");
    MPI_Datatype backwards;
    CHECK_OK(MPI_Type_create_indexed_block(2, 1, (int[]){3, 0}, MPI_INT, &backwards));
    CHECK_OK(MPI_Type_commit(&backwards));
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, backwards, "native", MPI_INFO_NULL), MPI_ERR_IO,
                "filetype");
    CHECK_OK(MPI_Type_free(&backwards));
    see(file, 0, 1, 1, "native");
    CHECK_ERROR(MPI_File_write(file, &value, 1, MPI_SHORT, &status), MPI_ERR_TYPE, "etype");
    MPI_File stale = file;
    CHECK_OK(MPI_File_close(&file));
    CHECK_CLASS(MPI_File_write(stale, &value, 1, MPI_INT, &status), MPI_ERR_FILE);

    MPI_Errhandler handler;
    file = open_file(MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, NULL, NULL);
    CHECK_OK(MPI_File_create_errhandler(hear, &handler));
    CHECK_OK(MPI_File_set_errhandler(file, handler));
    CHECK_OK(MPI_Errhandler_free(&handler));
    CHECK_CLASS(MPI_File_write(file, &value, 1, MPI_INT, &status), MPI_ERR_READ_ONLY);
    CHECK_CLASS(MPI_File_set_size(file, 0), MPI_ERR_READ_ONLY);
    CHECK_EQ(errors_heard, 2);
    CHECK_OK(MPI_File_close(&file));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = check_rank(MPI_COMM_WORLD);
    size = check_size(MPI_COMM_WORLD);
    for (enum way way = 0; way < WAYS; way++) {
        interleave(way, 3, 1500, 1 + way % 2);
        interleave(way, 5000, 3, 2 - way % 2);
    }
    interleave(COLLECTIVE, 300000, 2, 2);
    sizes_and_pointers();
    shared_pointer();
    sequential_views_follow_each_other();
    atomic_accesses_do_not_mix();
    external32();
    registered_representation();
    bad_opens();
    bad_accesses();
    return MPI_Finalize();
}
