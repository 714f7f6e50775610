/* What must be recorded before each kind of deed. The rule: once the records from some moment on have been
 * applied, every folder, and every file that is older than the checkpoint, has the names that it had at that
 * moment. So an earlier record finds its file by the path that it had then. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/hidden.h"
#include "job/store/files.h"
#include "job/undo/apply.h"
#include "job/undo/private.h"

/* What one question may have copied. The coordinator has other things to see to, and other ranks. */
#define SLICE_BYTES (16 * KEEL_MIB)

struct saving {
    struct keel_undo *undo;
    int rank;
    bool recurs;             /* a checkpoint would not help: the same will be asked again straight after */
    uint64_t pause_at_bytes; /* of all copies */
    struct keel_file_answer *answer;
};

void keel_undo_warn(struct keel_undo *undo, const char *text)
{
    if (strcmp(undo->warned, text) == 0)
        return;
    snprintf(undo->warned, sizeof undo->warned, "%s", text);
    undo->config.warn(undo->config.context, text);
}

void keel_undo_lose(struct keel_undo *undo, int rank, const char *text)
{
    const bool first = !undo->records.state.lost[0], made_already = rank == KEEL_UNDO_EVERY_RANK;
    /* A resume would take the files for right. An asker that gets no answer dies without making its change.
     */
    if (!keel_records_lose(&undo->records, text, made_already)) {
        fprintf(stderr, "keel: %s, and the store cannot even take a note of that: %s; ending the job%s\n",
                text, strerror(errno),
                made_already ? "" : " before the change, so that keel resume can go on");
        _exit(1);
    }
    if (first) {
        struct keel_error warning;
        keel_fail(&warning, KEEL_ERR_NO_SPACE,
                  "%s; until the next checkpoint the job cannot roll back or be resumed, and %s be replayed",
                  text, rank == KEEL_UNDO_EVERY_RANK ? "no rank can" : "only the other ranks can");
        keel_undo_warn(undo, warning.text);
    }
    for (int barred = 0; barred < undo->config.ranks; barred++)
        if (rank == barred || rank == KEEL_UNDO_EVERY_RANK)
            keel_undo_forbid_replay(undo, barred, text);
}

static void ask_for_checkpoint(const struct saving *saving)
{
    struct keel_undo *undo = saving->undo;
    if (saving->recurs || undo->checkpoint_asked || !undo->config.want_checkpoint)
        return;
    undo->checkpoint_asked = true;
    undo->config.want_checkpoint(undo->config.context);
}

static bool lose(const struct saving *saving, const char *path, const char *cause)
{
    struct keel_error text;
    keel_fail(&text, KEEL_ERR_SYSTEM, "rank %d's change to %s cannot be undone (%s)", saving->rank, path,
              cause);
    keel_undo_lose(saving->undo, saving->rank, text.text);
    ask_for_checkpoint(saving);
    return false;
}

static bool add(const struct saving *saving, struct keel_undo_record *record, const char *path,
                const char *other)
{
    record->rank = saving->rank;
    return keel_records_add(&saving->undo->records, record, path, other) ||
           lose(saving, path, strerror(errno));
}

static bool add_plain(const struct saving *saving, enum keel_undo_record_kind kind, const char *path,
                      const char *other)
{
    return add(saving, &(struct keel_undo_record){.kind = kind}, path, other);
}

static bool save_size(const struct saving *saving, const char *path, const struct statx *status)
{
    struct keel_undo_record record = {.kind = KEEL_UNDO_RECORD_SIZE,
                                      .end = status->stx_size,
                                      .changed_s = status->stx_mtime.tv_sec,
                                      .changed_ns = status->stx_mtime.tv_nsec};
    return add(saving, &record, path, "");
}

/* Copies the start of the span, and moves that on. */
static bool save_data(const struct saving *saving, const char *path, int fd, struct keel_span *span)
{
    struct keel_undo *undo = saving->undo;
    const uint64_t total = undo->records.copies_bytes + (span->end - span->start);
    if (total > undo->config.limit_bytes)
        return lose(saving, path, "the old contents do not fit in --undo-limit");
    if (total > undo->config.limit_bytes / 2)
        ask_for_checkpoint(saving);
    struct keel_undo_record record = {.kind = KEEL_UNDO_RECORD_BYTES,
                                      .start = span->start,
                                      .end = keel_min(span->end, span->start + SLICE_BYTES)};
    span->start = record.end;
    if (!keel_records_copy(&undo->records, fd, &record))
        return lose(saving, path, strerror(errno));
    return add(saving, &record, path, "");
}

/* A file system that cannot tell has no holes. */
static uint64_t seek(int fd, uint64_t from, int whence, uint64_t end)
{
    const off_t found = lseek(fd, (off_t)from, whence);
    if (found >= 0)
        return keel_min((uint64_t)found, end);
    return errno == ENXIO || whence == SEEK_HOLE ? end : from;
}

/* Returns how far it has come. It stops early, and tells the asker to come back, once the question has had
 * its slice. After a failure, there is no point in going on. */
static uint64_t save_bytes(const struct saving *saving, const char *path, struct keel_span span)
{
    if (span.start >= span.end)
        return span.end;
    const int fd = keel_open_regardless(saving->undo->config.folder, path, O_RDONLY);
    bool saved = fd >= 0 || lose(saving, path, strerror(errno));
    while (saved && span.start < span.end && saving->undo->records.copies_bytes < saving->pause_at_bytes) {
        struct keel_span data = {.start = seek(fd, span.start, SEEK_DATA, span.end)};
        data.end = data.start < span.end ? seek(fd, data.start, SEEK_HOLE, span.end) : span.end;
        if (data.start > span.start)
            saved = add(saving,
                        &(struct keel_undo_record){
                            .kind = KEEL_UNDO_RECORD_ZEROS, .start = span.start, .end = data.start},
                        path, "");
        if (saved && data.end > data.start)
            saved = save_data(saving, path, fd, &data);
        span.start = data.start;
    }
    keel_close_quietly(fd);
    saving->answer->unfinished = saved && span.start < span.end;
    return saved ? span.start : span.end;
}

static void save_range(const struct saving *saving, struct keel_undo_file *file, const char *path,
                       struct keel_span span)
{
    span.end = keel_min(span.end, file->size);
    for (struct keel_span gap;
         !saving->answer->unfinished && (gap = keel_spans_gap(&file->saved, span)).end;) {
        gap.end = save_bytes(saving, path, gap);
        keel_spans_add(&file->saved, gap);
    }
}

/* The path by which the asker's inode can be reached, or NULL if it has lost that. */
static const char *reach(struct keel_undo *undo, const struct keel_file_question *question,
                         struct keel_undo_file **file, struct statx *status)
{
    if (!keel_path_is_of_removed_file(question->paths) && keel_inspect(AT_FDCWD, question->paths, status) &&
        keel_inode_key(status) == question->inode) {
        *file = keel_undo_file(undo, question->paths, keel_inode_key(status));
        return question->paths;
    }
    *file = keel_undo_find_file(undo, question->inode);
    return *file && keel_inspect(undo->config.folder, (*file)->kept, status) ? (*file)->kept : NULL;
}

/* It is then like any file without a name: its removal has saved it, or an image holds it. */
static bool has_only_a_hidden_name(const char *path)
{
    struct statx status;
    return keel_path_is_of_removed_file(path) &&
           (!keel_inspect(AT_FDCWD, path, &status) || status.stx_nlink <= 1);
}

static void before_write(const struct saving *saving, const struct keel_file_question *question,
                         struct keel_file_answer *answer)
{
    struct keel_undo_file *file;
    struct statx status;
    const char *path = reach(saving->undo, question, &file, &status);
    if ((file && file->fresh) || (!path && has_only_a_hidden_name(question->paths)))
        return;
    if (!file || !path) {
        answer->again = !question->insist;
        if (!question->insist)
            return;
        lose(saving, question->paths, "the name by which it was opened is gone");
        /* Others may know it by another name. */
        keel_spans_add(
            &keel_undo_use(keel_undo_file(saving->undo, question->paths, question->inode), saving->rank)
                 ->written,
            (struct keel_span){0, KEEL_FILE_END});
        return;
    }
    struct keel_span span = {question->start, question->end};
    keel_spans_add(&keel_undo_use(file, saving->rank)->written,
                   question->exact ? span : (struct keel_span){0, KEEL_FILE_END});
    if (!file->sized) {
        file->sized = true;
        file->size = status.stx_size;
        file->size_record = saving->undo->records.count;
        save_size(saving, path, &status);
    }
    if (question->exact) {
        save_range(saving, file, path, span);
        answer->free_from = KEEL_FILE_END;
        return;
    }
    if (span.start < file->size)
        save_range(saving, file, path,
                   (struct keel_span){span.start - span.start % KEEL_FILE_PIECE_BYTES,
                                      keel_round_up(span.end, KEEL_FILE_PIECE_BYTES)});
    const struct keel_span *last = file->saved.count ? &file->saved.items[file->saved.count - 1] : NULL;
    answer->free_from = last && last->end == file->size ? last->start : file->size;
}

static void before_read(const struct saving *saving, const struct keel_file_question *question,
                        struct keel_file_answer *answer)
{
    struct keel_undo_file *file;
    struct statx status;
    if (!reach(saving->undo, question, &file, &status) || file->fresh)
        return;
    struct keel_undo_use *use = keel_undo_use(file, saving->rank);
    use->measured |= question->start == question->end;
    keel_spans_add(&use->read, (struct keel_span){question->start, question->end});
    answer->free_from = KEEL_FILE_END;
}

static void before_chmod(const struct saving *saving, const struct keel_file_question *question)
{
    struct keel_undo_file *file;
    struct statx status;
    const char *path = reach(saving->undo, question, &file, &status);
    /* Even a new folder must let the undoing in. */
    if (!path || (file->fresh && !S_ISDIR(status.stx_mode)))
        return;
    if (file->fresh)
        keel_undo_name(saving->undo, path)->remade = true;
    else
        keel_spans_add(&keel_undo_use(file, saving->rank)->written, (struct keel_span){0, KEEL_FILE_END});
    add(saving, &(struct keel_undo_record){.kind = KEEL_UNDO_RECORD_MODE, .mode = status.stx_mode}, path, "");
}

static bool is_fresh(struct keel_undo *undo, const char *path, const struct statx *status)
{
    return !S_ISDIR(status->stx_mode) && keel_undo_file(undo, path, keel_inode_key(status))->fresh;
}

/* Before a name loses what it leads to. */
static void save_node(const struct saving *saving, const char *path, const struct statx *status)
{
    struct keel_undo *undo = saving->undo;
    const unsigned mode = status->stx_mode;
    char target[PATH_MAX] = "";
    if (is_fresh(undo, path, status) || S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode))
        return;
    if (S_ISLNK(mode) && readlink(path, target, sizeof target - 1) < 0) {
        lose(saving, path, strerror(errno));
        return;
    }
    if (S_ISREG(mode)) {
        struct keel_undo_file *file = keel_undo_file(undo, path, keel_inode_key(status));
        if (file->kept[0] || (!file->copied_to && keel_records_keep(&undo->records, path, file->kept))) {
            add_plain(saving, KEEL_UNDO_RECORD_KEPT, path, file->kept);
            return;
        }
        if (!file->copied_to && !save_size(saving, path, status))
            return;
        file->copied_to = save_bytes(saving, path, (struct keel_span){file->copied_to, status->stx_size});
        if (saving->answer->unfinished)
            return;
        file->copied_to = 0;
    }
    add(saving,
        &(struct keel_undo_record){
            .kind = KEEL_UNDO_RECORD_NODE, .mode = mode, .inode = keel_inode_key(status)},
        path, target);
}

/* Its inode number is about to be free, and another file may get it within the same tick of the clock. */
static void forget_if_last(struct keel_undo *undo, const struct statx *status)
{
    struct keel_undo_file *file = keel_undo_find_file(undo, keel_inode_key(status));
    if (file && file->fresh && (status->stx_nlink == 1 || S_ISDIR(status->stx_mode)))
        keel_undo_drop_file(undo, file);
}

static void before_create(const struct saving *saving, const char *path, const char *source,
                          struct keel_file_answer *answer)
{
    struct statx status;
    answer->again = keel_inspect(AT_FDCWD, path, &status);
    if (answer->again || errno != ENOENT)
        return;
    const bool fresh = !keel_inspect(AT_FDCWD, source, &status) || is_fresh(saving->undo, source, &status);
    add_plain(saving, KEEL_UNDO_RECORD_ABSENT, path, "");
    keel_undo_note_making(saving->undo, saving->rank, path, fresh);
}

static void before_remove(const struct saving *saving, const char *path)
{
    struct statx status;
    if (!keel_inspect(AT_FDCWD, path, &status))
        return;
    save_node(saving, path, &status);
    if (saving->answer->unfinished)
        return;
    forget_if_last(saving->undo, &status);
    keel_undo_note_change(saving->undo, saving->rank, path, false);
}

static void before_rename(const struct saving *saving, const char *from, const char *to, bool exchange)
{
    struct keel_undo *undo = saving->undo;
    struct statx source, target;
    const bool replaces = keel_inspect(AT_FDCWD, to, &target);
    if (!keel_inspect(AT_FDCWD, from, &source) ||
        (replaces ? keel_inode_key(&source) == keel_inode_key(&target) : exchange))
        return;
    const bool folders = S_ISDIR(source.stx_mode) || (exchange && S_ISDIR(target.stx_mode));
    const bool fresh = is_fresh(undo, from, &source);
    if (replaces)
        save_node(saving, to, &target);
    if (saving->answer->unfinished)
        return;
    if (exchange && folders)
        lose(saving, from, "it exchanges a folder with another name");
    else if (exchange)
        save_node(saving, from, &source);
    else if (!fresh)
        add_plain(saving, KEEL_UNDO_RECORD_MOVED, from, to);
    else if (!replaces)
        add_plain(saving, KEEL_UNDO_RECORD_ABSENT, to, "");
    if (replaces && !exchange)
        forget_if_last(undo, &target);
    if (folders) {
        /* The paths below it now mean other files. */
        undo->freshness++;
        undo->folder_moved = true;
    }
    keel_undo_note_change(undo, saving->rank, from, false);
    keel_undo_note_change(undo, saving->rank, to, fresh);
}

/* A name that the deed failed to make may yet be made by somebody else, and is then not the job's to remove.
 */
static void withdraw(const struct saving *saving, uint64_t first, uint64_t end)
{
    struct keel_records *records = &saving->undo->records;
    struct keel_undo_record record;
    for (uint64_t number = keel_min(end, records->count); number-- > first;)
        if (records->places[number].live && records->places[number].rank == saving->rank &&
            keel_records_read(records, number, &record) && keel_records_retire(records, number) &&
            record.paths[0] == '/')
            keel_undo_name(saving->undo, record.paths)->fresh = 0;
}

void keel_undo_save(struct keel_undo *undo, const struct keel_file_question *question,
                    struct keel_file_answer *answer)
{
    const struct saving saving = {
        .undo = undo,
        .rank = question->rank,
        .recurs = question->mapped,
        /* An exchange copies two files, and would begin the first again each time. */
        .pause_at_bytes =
            question->deed == KEEL_FILE_EXCHANGE ? UINT64_MAX : undo->records.copies_bytes + SLICE_BYTES,
        .answer = answer};
    const char *path = question->paths, *other = keel_other_path(path);
    /* Numbers go on from series to series, so that a late withdrawal cannot hit another's record. */
    const uint64_t base = (undo->intercept ? KEEL_RELAY_RECORDS : 0) + (undo->records.state.series << 32);
    answer->start = base + undo->records.count;
    switch (question->deed) {
    case KEEL_FILE_LIST:
        keel_undo_note_listing(undo, saving.rank, path);
        break;
    case KEEL_FILE_READ:
        before_read(&saving, question, answer);
        break;
    case KEEL_FILE_WRITE:
        before_write(&saving, question, answer);
        /* These records serve later writes too, and stay whatever becomes of this one. */
        answer->start = base + undo->records.count;
        break;
    case KEEL_FILE_CHMOD:
        before_chmod(&saving, question);
        break;
    case KEEL_FILE_CREATE:
    case KEEL_FILE_LINK:
        before_create(&saving, path, other, answer);
        if (question->deed == KEEL_FILE_LINK && question->inode && !answer->again)
            keel_undo_file(undo, path, question->inode);
        break;
    case KEEL_FILE_REMOVE:
        before_remove(&saving, path);
        break;
    case KEEL_FILE_RENAME:
    case KEEL_FILE_EXCHANGE:
        before_rename(&saving, path, other, question->deed == KEEL_FILE_EXCHANGE);
        break;
    case KEEL_FILE_FAILED:
        if (question->start >= base)
            withdraw(&saving, question->start - base, question->end - base);
        break;
    default:
        break;
    }
    answer->end = base + undo->records.count;
    if (!keel_records_settle(&undo->records))
        lose(&saving, path, strerror(errno));
}
