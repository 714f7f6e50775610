/* Saving: the order of its steps, the writing of the file, and the return into a restored process. */
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "image/hash.h"
#include "image/machine.h"
#include "image/process.h"
#include "image/reopen.h"
#include "image/saver.h"
#include "image/sys.h"
#include "image/threads.h"

static struct keel_image_handover handover;

/* At load, before the program can have moved them. */
__attribute__((constructor)) static void note_first_streams(void)
{
    handover.streams = keel_image_present_streams();
}

void keel_saver_fail(struct keel_saver *saver, long result, const char *deed, const char *object)
{
    if (saver->status != KEEL_OK)
        return;
    enum keel_status status = KEEL_ERR_SYSTEM;
    if (result == -ENOSPC || result == -EDQUOT || result == -EFBIG)
        status = KEEL_ERR_NO_SPACE;
    else if (result == -ENOMEM)
        status = KEEL_ERR_NO_MEMORY;
    saver->status = keel_fail(saver->why, status, "cannot %s %s: %s", deed, object, keel_sys_error(result));
}

void keel_saver_warn(struct keel_saver *saver, const char *format, ...)
{
    char what[KEEL_ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    saver->restless = true;
    if (saver->request->warn)
        saver->request->warn(what);
}

uint64_t keel_saver_add_text(struct keel_saver *saver, const char *text)
{
    return keel_table_add(&saver->image.tables[KEEL_IMAGE_TEXT], text, strlen(text) + 1);
}

/* The new process's only thread comes here, on the stage's stack, with the image's memory in place. */
static _Noreturn void arrive(const struct keel_image_handover *given)
{
    handover = *given;
    keel_process_restore();
    keel_frozen_restart(keel_process_restore_signals);
}

static void describe_surroundings(struct keel_saver *saver)
{
    struct keel_image_header *header = &saver->image.header;
    char *path = saver->buffer;
    long length = KEEL_SYS(readlink, "/proc/thread-self/exe", path, PATH_MAX);
    path[length < 0 ? 0 : length] = '\0';
    const char *deleted = " (deleted)";
    char *suffix = path + keel_max(strlen(path), strlen(deleted)) - strlen(deleted);
    if (strcmp(suffix, deleted) == 0 && KEEL_SYS(access, path, F_OK) < 0)
        *suffix = '\0';
    header->executable = keel_saver_add_text(saver, path);

    bool has_folder = KEEL_SYS(getcwd, path, PATH_MAX) > 0 && path[0] == '/';
    header->folder = keel_saver_add_text(saver, has_folder ? path : "");

    header->register_layout = keel_machine_register_layout();
    header->entry = (uint64_t)arrive;
    header->thread_pointer = keel_frozen_leader()->thread_pointer;

    siginfo_t child;
    if (KEEL_SYS(waitid, P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0)
        keel_saver_warn(saver, "a child process");
}

static void write_at(struct keel_saver *saver, const void *data, uint64_t bytes, uint64_t offset)
{
    if (saver->status != KEEL_OK)
        return;
    long result = keel_sys_transfer(SYS_pwrite64, saver->request->fd, data, bytes, offset);
    if (result < 0)
        keel_saver_fail(saver, result, "write", "the image");
}

/* Whether these bytes stay the same from their write to their checksum. Even in a frozen process the kernel
 * updates each thread's control block, stopped threads use the ends of their stacks, and devices do as they
 * like. */
static bool lies_still(const struct keel_saver *saver, uint64_t address, uint64_t bytes)
{
    const uint64_t margin = 16 * KEEL_KIB;
    for (const struct keel_thread *thread = keel_frozen_threads(); thread; thread = thread->next)
        if (thread->thread_pointer + margin - address < bytes + 2 * margin ||
            (uint64_t)thread->context + margin - address < bytes + 2 * margin)
            return false;
    return !saver->restless && !keel_pieces_lie_in(address, bytes);
}

/* Pinned pages are those that a device may write to. */
static bool has_pinned_pages(struct keel_saver *saver)
{
    return keel_table_read(&saver->text, "/proc/thread-self/status") < 0 ||
           keel_text_field(saver->text.items, "\nVmPin:", 10) > 0;
}

/* Whole pieces that lie still are hashed and written from where they are. The rest is gathered in the buffer.
 * `fd` is for an extent that has no address. */
static void write_extent(struct keel_saver *saver, const struct keel_image_extent *extent, int fd)
{
    struct keel_image_header *header = &saver->image.header;
    for (uint64_t done = 0; done < extent->bytes && saver->status == KEEL_OK;) {
        uint64_t bytes = keel_image_piece_bytes(header->bytes, extent->bytes - done);
        uint64_t address = extent->address + done;
        bool direct =
            bytes == KEEL_IMAGE_PIECE_BYTES && !extent->of_file && lies_still(saver, address, bytes);
        char *piece = direct ? keel_pointer(address) : saver->buffer + header->bytes % KEEL_IMAGE_PIECE_BYTES;
        long result = 0;
        if (!extent->address)
            result = keel_sys_transfer(SYS_pread64, fd, piece, bytes, extent->offset + done);
        else if (!direct)
            memcpy(piece, keel_pointer(address), bytes);
        if (result < 0)
            keel_saver_fail(saver, result, "read", "an unlinked file");
        header->bytes += bytes;
        done += bytes;
        const char *whole = direct ? piece : saver->buffer;
        const uint64_t hash = keel_image_hash_piece(piece, bytes);
        header->data_hash = keel_image_hash_join(header->data_hash, hash);
        if (header->bytes % KEEL_IMAGE_PIECE_BYTES == 0 &&
            keel_pieces_note(bytes == KEEL_IMAGE_PIECE_BYTES
                                 ? hash
                                 : keel_image_hash_piece(whole, KEEL_IMAGE_PIECE_BYTES)))
            write_at(saver, whole, KEEL_IMAGE_PIECE_BYTES, header->bytes - KEEL_IMAGE_PIECE_BYTES);
    }
}

/* Opens, or closes again, the regions that hold data but may not be read. */
static void expose_hidden_regions(struct keel_saver *saver, bool expose)
{
    KEEL_TABLE_EACH(struct keel_image_region, region, &saver->image.tables[KEEL_IMAGE_REGIONS]) {
        bool has_data = region->stored_bytes ||
                        (region->kind == KEEL_REGION_SHARED_FILE &&
                         keel_image_file(&saver->image, region->file)->kind == KEEL_FILE_UNLINKED);
        if (region->protection & PROT_READ || !has_data)
            continue;
        long result =
            KEEL_SYS(mprotect, region->start, region->bytes, region->protection | (expose ? PROT_READ : 0));
        if (result < 0)
            keel_saver_fail(saver, result, "read", "protected memory");
    }
}

static void write_data(struct keel_saver *saver)
{
    struct keel_image *image = &saver->image;
    memset(saver->buffer, 0, KEEL_IMAGE_DATA_OFFSET); /* an older image's header goes with the first piece */
    image->header.bytes = KEEL_IMAGE_DATA_OFFSET;
    saver->restless |= has_pinned_pages(saver);
    expose_hidden_regions(saver, true);
    KEEL_TABLE_EACH(struct keel_image_extent, extent, &image->tables[KEEL_IMAGE_EXTENTS]) {
        int fd = extent->address ? -1 : keel_reopen(keel_image_file(image, extent->owner)->fd, O_RDONLY);
        write_extent(saver, extent, fd);
        if (fd >= 0)
            KEEL_SYS(close, fd);
    }
    expose_hidden_regions(saver, false);
    uint64_t rest = image->header.bytes % KEEL_IMAGE_PIECE_BYTES;
    write_at(saver, saver->buffer, rest, image->header.bytes - rest);
}

static void write_tables_and_header(struct keel_saver *saver)
{
    struct keel_image *image = &saver->image;
    struct keel_image_header *header = &image->header;
    header->tables_offset = header->bytes;
    for (int i = 0; i < KEEL_IMAGE_TABLES; i++) {
        header->table_bytes[i] = image->tables[i].bytes;
        write_at(saver, image->tables[i].items, image->tables[i].bytes, header->bytes);
        header->bytes += image->tables[i].bytes;
    }
    struct stat status = {0};
    long result = KEEL_SYS(fstat, saver->request->fd, &status);
    if (result == 0 && (uint64_t)status.st_size > header->bytes)
        result = KEEL_SYS(ftruncate, saver->request->fd, header->bytes);
    if (result < 0)
        keel_saver_fail(saver, result, "shorten", "the image");

    memcpy(header->magic, KEEL_IMAGE_MAGIC, sizeof header->magic);
    header->version = KEEL_IMAGE_VERSION;
    header->tables_hash = keel_image_tables_hash(image);
    header->header_hash = keel_image_header_hash(header);
    write_at(saver, header, sizeof *header, 0);
}

static void write_image(struct keel_saver *saver)
{
    uint64_t pending = 0;
    KEEL_SYS(rt_sigpending, &pending, sizeof pending);
    keel_pieces_begin(saver->request->fd);
    write_data(saver);
    write_tables_and_header(saver);
    if (saver->status == KEEL_OK)
        keel_pieces_end(saver->request->fd, saver->image.header.header_hash);

    /* A write past the limit on file sizes also raises a signal, which would kill the program. */
    uint64_t too_large = KEEL_SIGNAL_BIT(SIGXFSZ);
    struct timespec no_wait = {0};
    if (saver->status != KEEL_OK && !(pending & too_large))
        KEEL_SYS(rt_sigtimedwait, &too_large, 0, &no_wait, sizeof too_large);
}

static void save_on_own_stack(void *argument)
{
    struct keel_saver *saver = argument;
    saver->status = keel_process_save(&saver->text, saver->why);
    describe_surroundings(saver);
    keel_save_descriptors(saver);
    if (saver->status == KEEL_OK)
        keel_save_memory(saver);
    for (int i = 0; i < KEEL_IMAGE_TABLES; i++)
        if (saver->image.tables[i].failed)
            keel_saver_fail(saver, -ENOMEM, "describe", "the process");
    if (saver->status == KEEL_OK)
        keel_save_code_identities(saver);
    if (saver->status == KEEL_OK)
        write_image(saver);
}

static enum keel_status finish_restore(struct keel_image_save *save)
{
    keel_frozen_await_restart();
    KEEL_SYS(munmap, handover.stage, handover.stage_bytes);
    keel_process_release();
    keel_pieces_forget();
    memcpy(save->note, handover.note, sizeof save->note);
    save->restored = true;
    return KEEL_OK;
}

enum keel_status keel_image_save(struct keel_image_save *save, struct keel_error *why)
{
    save->bytes = 0;
    save->restored = false;
    long address =
        KEEL_SYS(mmap, 0, sizeof(struct keel_saver), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (address < 0)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory to save an image: %s", keel_sys_error(address));
    struct keel_saver *saver = keel_pointer(address);
    saver->request = save;
    saver->why = why;
    saver->streams = handover.streams;
    if (keel_machine_call(&keel_frozen_threads()->context, save_on_own_stack, saver,
                          saver->stack + sizeof saver->stack))
        return finish_restore(save);

    enum keel_status status = saver->status;
    if (status == KEEL_OK)
        save->bytes = saver->image.header.bytes;
    keel_image_fini(&saver->image);
    keel_table_fini(&saver->text);
    keel_table_fini(&saver->gaps);
    keel_lookup_fini(&saver->files);
    keel_process_release();
    KEEL_SYS(munmap, saver, sizeof *saver);
    return status;
}
