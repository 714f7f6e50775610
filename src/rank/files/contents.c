/* Deeds that change a file's contents. Nothing is remembered by descriptor, since descriptors are opened,
 * copied and closed in too many ways: each write finds its inode, and answers are remembered by that. */
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rank/files/announce.h"
#include "rank/pid.h"

enum {
    SLOTS = 2048,
    MOST_PIECES = 16, /* a longer write can afford a question */
};

/* A slot that two writers have torn fails its check, and is then as good as empty. */
static struct slot {
    _Atomic uint64_t check, value;
} answers[SLOTS];

atomic_bool keel_files_mapped;

static void remember(uint64_t key, uint64_t value)
{
    struct slot *slot = &answers[key % SLOTS];
    atomic_store_explicit(&slot->value, value, memory_order_relaxed);
    atomic_store_explicit(&slot->check, key ^ keel_scramble(value), memory_order_relaxed);
}

static bool recall(uint64_t key, uint64_t *value)
{
    struct slot *slot = &answers[key % SLOTS];
    *value = atomic_load_explicit(&slot->value, memory_order_relaxed);
    return atomic_load_explicit(&slot->check, memory_order_relaxed) == (key ^ keel_scramble(*value));
}

void keel_forget_answers(void)
{
    memset(answers, 0, sizeof answers);
}

static uint64_t file_key(const struct keel_deed *deed, uint64_t inode, enum keel_file_deed what)
{
    return keel_scramble(inode + keel_scramble(deed->ledger->epoch << 8 | what));
}

static uint64_t piece_key(uint64_t file, uint64_t offset)
{
    return keel_scramble(file + 1 + offset / KEEL_FILE_PIECE_BYTES);
}

static bool few_pieces(const struct keel_access *access, uint64_t end)
{
    return !access->exact && end - access->start <= MOST_PIECES * KEEL_FILE_PIECE_BYTES;
}

static uint64_t next_piece(uint64_t offset)
{
    return keel_round_up(offset + 1, KEEL_FILE_PIECE_BYTES);
}

static bool covered(uint64_t file, const struct keel_access *access)
{
    uint64_t free_from, unused;
    if (!recall(file, &free_from))
        return false;
    if (access->start >= free_from)
        return true;
    const uint64_t end = keel_min(access->end, free_from);
    if (!few_pieces(access, end))
        return false;
    for (uint64_t offset = access->start; offset < end; offset = next_piece(offset))
        if (!recall(piece_key(file, offset), &unused))
            return false;
    return true;
}

static void cover(uint64_t file, const struct keel_access *access, uint64_t free_from)
{
    remember(file, free_from);
    const uint64_t end = keel_min(access->end, free_from);
    if (end > access->start && few_pieces(access, end))
        for (uint64_t offset = access->start; offset < end; offset = next_piece(offset))
            remember(piece_key(file, offset), 0);
}

static __attribute__((noinline)) void ask(struct keel_deed *deed, int folder, const char *name,
                                          const struct keel_access *access)
{
    struct keel_file_question question;
    for (int tries = 1; tries <= KEEL_DEED_TRIES; tries++) {
        const struct keel_found found = keel_look_up(deed->ledger, folder, name, KEEL_LOOK_FOLLOW, &question);
        const uint64_t file = file_key(deed, found.inode, access->deed);
        if (found.type != S_IFREG || !found.named)
            return;
        if (!found.resolved) {
            if (access->deed == KEEL_FILE_WRITE)
                keel_deed_unannounced(deed);
            return;
        }
        question.deed = access->deed;
        question.start = access->start;
        question.end = access->end;
        question.exact = access->exact;
        question.mapped = access->mapped;
        question.insist = tries == KEEL_DEED_TRIES;
        struct keel_file_answer answer = {0};
        if (!found.watched || keel_deed_ask(deed, &question, &answer)) {
            if (!deed->unannounced)
                cover(file, access, answer.free_from);
            return;
        }
    }
    keel_deed_unannounced(deed);
}

/* A file without a name is the image's to hold. */
static bool tracked(struct keel_found found)
{
    return found.type == S_IFREG && found.named;
}

void keel_announce_access(struct keel_deed *deed, int folder, const char *name, struct keel_access access)
{
    const struct keel_found found = keel_look_at(folder, KEEL_HOST_PATH(name), 0);
    if (tracked(found) && !covered(file_key(deed, found.inode, access.deed), &access))
        ask(deed, folder, name, &access);
}

static uint64_t end_of(uint64_t start, uint64_t bytes)
{
    return start + keel_min(bytes, KEEL_FILE_END - start);
}

struct keel_deed keel_deed_write(enum keel_doer doer, int fd, int64_t offset, uint64_t bytes)
{
    struct keel_deed deed = {0};
    if (!bytes || fd < 0 || offset < KEEL_AT_POSITION || !keel_deed_begin(&deed, doer))
        return deed;
    const struct keel_found found = keel_look_at(fd, "", 0);
    if (!tracked(found))
        return keel_deed_dismiss(&deed);
    const uint64_t file = file_key(&deed, found.inode, KEEL_FILE_WRITE);
    uint64_t free_from;
    if (recall(file, &free_from) && free_from == 0)
        return keel_deed_ready(&deed);

    if (offset == KEEL_AT_POSITION)
        offset = syscall(SYS_lseek, fd, 0, SEEK_CUR);
    struct keel_access access = {.deed = KEEL_FILE_WRITE, .exact = doer == KEEL_BY_MPI};
    access.start = offset < 0 ? 0 : (uint64_t)offset;
    access.end = end_of(access.start, bytes);
    if (covered(file, &access))
        return keel_deed_ready(&deed);
    const long flags = syscall(SYS_fcntl, fd, F_GETFL);
    if ((flags & O_ACCMODE) == O_RDONLY)
        return keel_deed_ready(&deed);
    if (flags & O_APPEND)
        access = (struct keel_access){.deed = KEEL_FILE_WRITE, .start = KEEL_FILE_END, .end = KEEL_FILE_END};
    if (!covered(file, &access))
        ask(&deed, fd, "", &access);
    return keel_deed_ready(&deed);
}

static struct keel_deed by_descriptor(enum keel_doer doer, int fd, struct keel_access access)
{
    struct keel_deed deed = {0};
    if (fd < 0 || access.start > KEEL_FILE_END || !keel_deed_begin(&deed, doer))
        return deed;
    const bool writable = (syscall(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
    /* A descriptor that is only for reading has counted as a read of the whole file. */
    if (writable && (access.deed == KEEL_FILE_WRITE || deed.ledger->wanted))
        keel_announce_access(&deed, fd, "", access);
    return keel_deed_ready(&deed);
}

struct keel_deed keel_deed_resize(enum keel_doer doer, int fd, int64_t size)
{
    const struct keel_access tail = {
        .deed = KEEL_FILE_WRITE, .start = (uint64_t)size, .end = KEEL_FILE_END, .exact = doer == KEEL_BY_MPI};
    return by_descriptor(doer, fd, tail);
}

struct keel_deed keel_deed_overwrite(int fd, int64_t offset, uint64_t bytes)
{
    const uint64_t start = (uint64_t)(offset == KEEL_AT_POSITION ? 0 : offset);
    const struct keel_access range = {
        .deed = KEEL_FILE_WRITE, .start = start, .end = offset < 0 ? KEEL_FILE_END : end_of(start, bytes)};
    return by_descriptor(KEEL_BY_PROGRAM, fd, range);
}

struct keel_deed keel_deed_read(int fd, uint64_t offset, uint64_t bytes)
{
    const struct keel_access range = {
        .deed = KEEL_FILE_READ, .start = offset, .end = end_of(offset, bytes), .exact = true};
    return by_descriptor(KEEL_BY_MPI, fd, range);
}

struct keel_deed keel_deed_map(int fd, int64_t offset, uint64_t bytes, bool writable)
{
    struct keel_deed deed;
    if (!keel_deed_begin(&deed, KEEL_BY_PROGRAM))
        return deed;
    if (!tracked(keel_look_at(fd, "", 0)))
        return keel_deed_dismiss(&deed);
    keel_files_mapped = true;
    const uint64_t start = (uint64_t)offset;
    const uint64_t whole_pages = keel_round_up(bytes, (uint64_t)getpagesize());
    const struct keel_access range = {
        .deed = KEEL_FILE_WRITE, .start = start, .end = end_of(start, whole_pages), .mapped = true};
    if (writable && offset >= 0)
        keel_announce_access(&deed, fd, "", range);
    return keel_deed_ready(&deed);
}
