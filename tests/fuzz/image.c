/* Images, through every step of a restore up to the last at which it can refuse. The parts are the header,
 * each table, and the start of the data, whose rest is zeros. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "image/format.h"
#include "image/hash.h"
#include "image/machine.h"
#include "image/sys.h"

/* Both layers have a struct of this name. */
#define keel_reader keel_buffer_reader
#include "fuzz.h"

enum { MOST_DATA_BYTES = 1 << 20 };

#define ANY_FILE "file"

static bool prepared, making_seeds;

enum keel_status __real_keel_image_freeze(struct keel_error *why);
enum keel_status __wrap_keel_image_freeze(struct keel_error *why)
{
    prepared = true;
    return making_seeds ? __real_keel_image_freeze(why) : keel_fail(why, KEEL_ERR_BUSY, "only a rehearsal");
}

/* Lays the data out and hashes it as the extents say, as far as they make sense. */
static void put_data(struct keel_image *image, struct keel_buffer *file, struct fuzz_part start)
{
    const struct keel_image_extent *extents = image->tables[KEEL_IMAGE_EXTENTS].items;
    image->header.data_hash = 0;
    for (size_t i = 0; i < KEEL_TABLE_COUNT(&image->tables[KEEL_IMAGE_EXTENTS], struct keel_image_extent);
         i++)
        for (uint64_t left = extents[i].bytes; left && file->size < MOST_DATA_BYTES;) {
            const size_t bytes = keel_image_piece_bytes(file->size, left),
                         given = keel_min(bytes, start.size);
            char *piece = memset(keel_buffer_extend(file, bytes), 0, bytes);
            if (given)
                memcpy(piece, start.bytes, given);
            start = (struct fuzz_part){start.bytes + given, start.size - given};
            image->header.data_hash = keel_image_hash(image->header.data_hash, piece, bytes);
            left -= bytes;
        }
}

/* The header's places and sizes are put right too, unless the input gives a size for the file. */
static void write_image(struct keel_image *image, struct fuzz_part data)
{
    struct keel_image_header *header = &image->header;
    struct keel_buffer file = {0};
    const bool placed = header->bytes;
    memset(keel_buffer_extend(&file, KEEL_IMAGE_DATA_OFFSET), 0, KEEL_IMAGE_DATA_OFFSET);
    put_data(image, &file, data);
    header->tables_offset = placed ? keel_max(header->tables_offset, KEEL_IMAGE_DATA_OFFSET) : file.size;
    for (int i = 0; i < KEEL_IMAGE_TABLES; i++) {
        header->table_bytes[i] = placed ? header->table_bytes[i] : image->tables[i].bytes;
        keel_buffer_append(&file, image->tables[i].items, image->tables[i].bytes);
    }
    header->bytes = file.size;
    header->register_layout = keel_machine_register_layout();
    header->tables_hash = keel_image_tables_hash(image);
    header->header_hash = keel_image_header_hash(header);
    memcpy(file.bytes, header, sizeof *header);
    fuzz_write_file("image", file.bytes, file.size);
    keel_buffer_free(&file);
}

bool fuzz_one(const char *bytes, size_t size)
{
    struct keel_reader input = {.bytes = bytes, .size = size};
    struct keel_image image = {0};
    struct fuzz_part header = {0}, tables[KEEL_IMAGE_TABLES] = {0}, data = {0};
    struct keel_error why;
    if (fuzz_next_part(&input, &header))
        memcpy(&image.header, header.bytes, keel_min(header.size, sizeof image.header));
    for (int i = 0; i < KEEL_IMAGE_TABLES; i++) {
        fuzz_next_part(&input, &tables[i]);
        if (i == KEEL_IMAGE_TEXT || image.header.bytes)
            fuzz_confine(tables[i]);
        image.tables[i] = (struct keel_table){.items = tables[i].bytes, .bytes = tables[i].size};
    }
    fuzz_next_part(&input, &data);
    if (image.header.bytes) /* the text may then lie anywhere */
        fuzz_confine(data);
    write_image(&image, data);
    fuzz_write_file(ANY_FILE, "", 0);
    REQUIRE(!truncate(ANY_FILE, (off_t)KEEL_GIB));

    const int first_free = dup(STDERR_FILENO);
    close(first_free);
    prepared = false;
    fuzz_accepted(keel_image_restore("image", NULL, NULL, &why), &why);
    const int still_free = dup(STDERR_FILENO);
    REQUIRE(still_free == first_free && !close(still_free));
    for (int i = 0; i < KEEL_IMAGE_TABLES; i++)
        free(tables[i].bytes);
    free(header.bytes);
    free(data.bytes);
    return prepared;
}

static void open_one_of_each(void)
{
    int pipe_ends[2], pair[2];
    const int named = open(ANY_FILE, O_RDWR | O_CREAT, 0600), unlinked = memfd_create("unlinked", 0);
    const int event = eventfd(3, 0), poller = epoll_create1(0);
    REQUIRE(!pipe(pipe_ends) && !socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) && !flock(named, LOCK_SH));
    REQUIRE(write(pipe_ends[1], "ab", 2) == 2 && write(pair[0], "c", 1) == 1 && write(unlinked, "d", 1) == 1);
    REQUIRE(mmap(NULL, 1, PROT_READ, MAP_SHARED, unlinked, 0) != MAP_FAILED);
    REQUIRE(dup(named) >= 0 && timerfd_create(CLOCK_MONOTONIC, 0) >= 0);
    REQUIRE(!epoll_ctl(poller, EPOLL_CTL_ADD, event, &(struct epoll_event){.events = EPOLLIN}));
}

static void save_own_image(struct keel_image *image, struct keel_buffer *file)
{
    struct keel_image_save save = {.fd = open("own", O_WRONLY | O_CREAT, 0600)};
    making_seeds = true;
    keel_image_listen(NULL);
    REQUIRE(!keel_image_freeze(NULL) && !keel_image_save(&save, NULL));
    keel_image_thaw();
    making_seeds = false;
    REQUIRE(keel_buffer_read_file(file, "own") && !close(save.fd));
    memcpy(&image->header, file->bytes, sizeof image->header);
    for (uint64_t i = 0, at = image->header.tables_offset; i < KEEL_IMAGE_TABLES; i++) {
        keel_table_add(&image->tables[i], file->bytes + at, image->header.table_bytes[i]);
        at += image->header.table_bytes[i];
    }
}

/* One file here stands for all that the image names. */
static void relocate(struct keel_image *image)
{
    const uint64_t path = keel_table_add(&image->tables[KEEL_IMAGE_TEXT], ANY_FILE, sizeof ANY_FILE);
    image->header.folder = path + strlen(ANY_FILE);
    image->header.bytes = image->header.inside_vdso = 0;
    KEEL_TABLE_EACH(struct keel_image_file, file, &image->tables[KEEL_IMAGE_FILES]) {
        file->path = path;
        if (file->kind == KEEL_FILE_CODE)
            *file = (struct keel_image_file){.path = path, .bytes = KEEL_GIB, .kind = KEEL_FILE_CODE};
    }
    KEEL_TABLE_EACH(struct keel_image_descriptor, descriptor, &image->tables[KEEL_IMAGE_DESCRIPTORS])
        if (descriptor->kind == KEEL_DESCRIPTOR_NAMED)
            descriptor->text = path;
}

/* Keeps only the vDSO's data, which is all that a restore looks into, and the unlinked file's. */
static void thin_out(struct keel_image *image, const struct keel_buffer *file, struct keel_buffer *data)
{
    struct keel_table kept = {0};
    const char *at = file->bytes + KEEL_IMAGE_DATA_OFFSET;
    KEEL_TABLE_EACH(struct keel_image_extent, extent, &image->tables[KEEL_IMAGE_EXTENTS]) {
        if (extent->of_file || keel_image_region(image, extent->owner)->kind == KEEL_REGION_KERNEL) {
            keel_table_add(&kept, extent, sizeof *extent);
            keel_buffer_append(data, at, extent->bytes);
        } else {
            keel_image_region(image, extent->owner)->stored_bytes = 0;
        }
        at += extent->bytes;
    }
    keel_table_fini(&image->tables[KEEL_IMAGE_EXTENTS]);
    image->tables[KEEL_IMAGE_EXTENTS] = kept;
}

static void seed_image(const struct keel_image *image, const struct keel_buffer *data)
{
    struct keel_buffer seed = {0};
    fuzz_put_part(&seed, &image->header, sizeof image->header, NULL, 0);
    for (int i = 0; i < KEEL_IMAGE_TABLES; i++)
        fuzz_put_part(&seed, image->tables[i].items, image->tables[i].bytes, NULL, 0);
    fuzz_put_part(&seed, data->bytes, data->size, NULL, 0);
    fuzz_seed(&seed);
}

/* A sanitized process has no image, so it gets by with one of no memory at all. */
void fuzz_make_seeds(void)
{
    struct keel_image image = {.header = {.magic = KEEL_IMAGE_MAGIC, .version = KEEL_IMAGE_VERSION}};
    struct keel_buffer file = {0}, data = {0};
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    open_one_of_each();
    save_own_image(&image, &file);
    thin_out(&image, &file, &data);
    relocate(&image);
    seed_image(&image, &data);
    image.header.vdso_hash++; /* as if from another kernel */
#else
    (void)open_one_of_each, (void)save_own_image, (void)thin_out;
    relocate(&image);
    image.header.executable = image.header.folder;
#endif
    seed_image(&image, &data);
    keel_image_fini(&image);
    keel_buffer_free(&file);
    keel_buffer_free(&data);
}
