/* Who has used which name and which file since the checkpoint, and what follows from that for a replay. */
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "job/memory.h"
#include "job/undo/apply.h"
#include "job/undo/private.h"

static int compare_keys(const void *a, const void *b)
{
    const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static void *find(struct keel_undo_table *table, uint64_t key)
{
    void **found = tfind(&key, &table->tree, compare_keys);
    return found ? *found : NULL;
}

static void *find_or_add(struct keel_undo_table *table, uint64_t key, const char *path, size_t bytes)
{
    struct keel_undo_entry *entry = find(table, key);
    if (!entry) {
        entry = keel_needed(calloc(1, bytes));
        entry->key = key;
        keel_needed(tsearch(entry, &table->tree, compare_keys));
        keel_list_append(&table->list, &entry->link);
    }
    if (!entry->path || strcmp(entry->path, path) != 0) {
        free(entry->path);
        entry->path = keel_needed(strdup(path));
    }
    return entry;
}

void keel_undo_drop_entry(struct keel_undo_table *table, struct keel_undo_entry *entry)
{
    tdelete(entry, &table->tree, compare_keys);
    keel_list_remove(&entry->link);
    free(entry->path);
    free(entry);
}

void keel_undo_add_path(struct keel_undo_table *table, const char *path)
{
    find_or_add(table, keel_name_keys(path).key, path, sizeof(struct keel_undo_entry));
}

void keel_undo_clear_paths(struct keel_undo_table *table)
{
    KEEL_LIST_EACH(link, &table->list)
        keel_undo_drop_entry(table, KEEL_CONTAINER_OF(link, struct keel_undo_entry, link));
}

static bool is_in(const struct keel_rank_set *set, int rank)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->ranks[i] == rank)
            return true;
    return false;
}

static void put_in(struct keel_rank_set *set, int rank)
{
    if (is_in(set, rank))
        return;
    set->ranks = keel_undo_grow(set->ranks, set->count, sizeof rank);
    set->ranks[set->count++] = rank;
}

struct keel_undo_name *keel_undo_name(struct keel_undo *undo, const char *path)
{
    return find_or_add(&undo->names, keel_name_keys(path).key, path, sizeof(struct keel_undo_name));
}

struct keel_undo_file *keel_undo_find_file(struct keel_undo *undo, uint64_t inode)
{
    return find(&undo->files, inode);
}

struct keel_undo_file *keel_undo_file(struct keel_undo *undo, const char *path, uint64_t inode)
{
    const bool known = find(&undo->files, inode);
    struct keel_undo_file *file = find_or_add(&undo->files, inode, path, sizeof *file);
    const struct keel_undo_name *name = find(&undo->names, keel_name_keys(path).key);
    if (!known && name && name->fresh == undo->freshness) {
        file->fresh = true;
        file->maker = name->changers.ranks[0];
    }
    return file;
}

const struct keel_undo_use *keel_undo_find_use(const struct keel_undo_file *file, int rank)
{
    for (size_t i = 0; file && i < file->use_count; i++)
        if (file->uses[i].rank == rank)
            return &file->uses[i];
    return NULL;
}

struct keel_undo_use *keel_undo_use(struct keel_undo_file *file, int rank)
{
    const struct keel_undo_use *use = keel_undo_find_use(file, rank);
    if (use)
        return &file->uses[use - file->uses];
    file->uses = keel_undo_grow(file->uses, file->use_count, sizeof *use);
    file->uses[file->use_count] = (struct keel_undo_use){.rank = rank};
    return &file->uses[file->use_count++];
}

void keel_undo_drop_file(struct keel_undo *undo, struct keel_undo_file *file)
{
    for (size_t i = 0; i < file->use_count; i++) {
        keel_spans_clear(&file->uses[i].read);
        keel_spans_clear(&file->uses[i].written);
    }
    free(file->uses);
    keel_spans_clear(&file->saved);
    keel_undo_drop_entry(&undo->files, &file->entry);
}

void keel_undo_forget_uses(struct keel_undo *undo)
{
    KEEL_LIST_EACH(link, &undo->files.list)
        keel_undo_drop_file(undo, KEEL_CONTAINER_OF(link, struct keel_undo_file, entry.link));
    KEEL_LIST_EACH(link, &undo->names.list) {
        struct keel_undo_name *name = KEEL_CONTAINER_OF(link, struct keel_undo_name, entry.link);
        free(name->changers.ranks);
        free(name->listers.ranks);
        free(name->forerunners.ranks);
        free(name->fillers.ranks);
        keel_undo_drop_entry(&undo->names, &name->entry);
    }
    free(undo->exposed_afar);
    undo->exposed_afar = NULL;
    for (int rank = 0; undo->ranks && rank < undo->config.ranks; rank++) {
        free(undo->ranks[rank].no_replay);
        undo->ranks[rank].no_replay = NULL;
    }
}

void keel_undo_forbid_replay(struct keel_undo *undo, int rank, const char *reason)
{
    if (!undo->ranks[rank].no_replay)
        undo->ranks[rank].no_replay = keel_needed(strdup(reason));
}

/* Listing a folder is no use of the files in it, or no rank could replay once any had listed the working
 * directory. But a rank that has listed it would see another's later changes too early. */
static void note_filling(struct keel_undo *undo, int rank, const char *path)
{
    char parent[PATH_MAX];
    const size_t length = keel_max((size_t)(strrchr(path, '/') - path), 1);
    *(char *)mempcpy(parent, path, length) = '\0';
    struct keel_undo_name *folder = keel_undo_name(undo, parent);
    put_in(&folder->fillers, rank);
    for (size_t i = 0; i < folder->listers.count; i++) {
        const int lister = folder->listers.ranks[i];
        if (lister == rank || undo->ranks[lister].no_replay)
            continue;
        struct keel_error reason;
        keel_fail(&reason, KEEL_ERR_BUSY, "rank %d has changed %s since rank %d listed that folder", rank,
                  path, lister);
        keel_undo_forbid_replay(undo, lister, reason.text);
    }
}

static struct keel_undo_name *change_name(struct keel_undo *undo, int rank, const char *path, bool fresh)
{
    struct keel_undo_name *name = keel_undo_name(undo, path);
    put_in(&name->changers, rank);
    name->fresh = fresh ? undo->freshness : 0;
    note_filling(undo, rank, path);
    return name;
}

void keel_undo_note_change(struct keel_undo *undo, int rank, const char *path, bool fresh)
{
    change_name(undo, rank, path, fresh)->remade = true;
}

void keel_undo_note_making(struct keel_undo *undo, int rank, const char *path, bool fresh)
{
    struct keel_undo_name *name = change_name(undo, rank, path, fresh);
    for (int other = 0; other < undo->config.ranks; other++)
        if (keel_ledger_holds(&undo->ledgers[other], name->entry.key))
            put_in(&name->forerunners, other);
}

void keel_undo_note_listing(struct keel_undo *undo, int rank, const char *path)
{
    put_in(&keel_undo_name(undo, path)->listers, rank);
}

static bool name_clashes(const struct keel_undo *undo, const struct keel_undo_name *name, int user)
{
    return is_in(&name->changers, user) || keel_ledger_holds(&undo->ledgers[user], name->entry.key);
}

/* A rank that has only ever found another's new folder in place will find it so again. The same does not hold
 * for a new file, whose contents nobody keeps track of. */
static bool only_found_folder(const struct keel_undo_name *name, int rank)
{
    struct statx status;
    return !name->remade && !is_in(&name->changers, rank) && !is_in(&name->forerunners, rank) &&
           keel_inspect(AT_FDCWD, name->entry.path, &status) && S_ISDIR(status.stx_mode);
}

static bool file_clashes(const struct keel_undo *undo, const struct keel_undo_file *file,
                         const struct keel_spans *written, int user)
{
    const struct keel_undo_use *use = keel_undo_find_use(file, user);
    return keel_ledger_holds(&undo->ledgers[user], file->entry.key) ||
           (use && (use->measured || keel_spans_overlap(written, &use->read) ||
                    keel_spans_overlap(written, &use->written)));
}

/* The ranks whose use of a changer's file bars `dead` from replaying: if it is the changer, all others. */
static int next_user(const struct keel_undo *undo, int dead, int changer, int previous)
{
    if (changer != dead && dead != KEEL_UNDO_EVERY_RANK)
        return previous < 0 ? dead : -1;
    const int next = previous + 1 == changer ? changer + 1 : previous + 1;
    return next < undo->config.ranks ? next : -1;
}

static bool clash(struct keel_error *why, const struct keel_undo_entry *entry, int changer, int user)
{
    keel_fail(why, KEEL_ERR_BUSY, "since the checkpoint, rank %d has changed and rank %d has used %s",
              changer, user, entry->path);
    return false;
}

bool keel_undo_alone(struct keel_undo *undo, int rank, struct keel_error *why)
{
    KEEL_LIST_EACH(link, &undo->names.list) {
        const struct keel_undo_name *name = KEEL_CONTAINER_OF(link, struct keel_undo_name, entry.link);
        for (size_t i = 0; i < name->changers.count; i++) {
            const int changer = name->changers.ranks[i];
            for (int user = -1; (user = next_user(undo, rank, changer, user)) >= 0;)
                if (name_clashes(undo, name, user) && !(user == rank && only_found_folder(name, rank)))
                    return clash(why, &name->entry, changer, user);
        }
    }
    KEEL_LIST_EACH(link, &undo->files.list) {
        const struct keel_undo_file *file = KEEL_CONTAINER_OF(link, struct keel_undo_file, entry.link);
        for (size_t i = 0; i < file->use_count; i++) {
            const struct keel_undo_use *use = &file->uses[i];
            for (int user = -1; use->written.count && (user = next_user(undo, rank, use->rank, user)) >= 0;)
                if (file_clashes(undo, file, &use->written, user))
                    return clash(why, &file->entry, use->rank, user);
        }
    }
    return true;
}

static bool changed_on_the_way(struct keel_undo *undo, const char *path, int rank)
{
    for (struct keel_name_walk walk = {.rest = path}; keel_name_next(&walk);) {
        const struct keel_undo_name *name = find(&undo->names, walk.key);
        if (name && is_in(&name->changers, rank))
            return true;
    }
    return false;
}

static bool name_used(struct keel_undo *undo, const char *path, int rank)
{
    const struct keel_name_walk keys = keel_name_keys(path);
    const struct keel_undo_name *folder = find(&undo->names, keys.folder_key);
    return keel_ledger_holds(&undo->ledgers[rank], keys.key) || (folder && is_in(&folder->listers, rank));
}

static bool write_disturbs(struct keel_undo *undo, const struct keel_file_question *question, int rank)
{
    const struct keel_undo_file *file = keel_undo_find_file(undo, question->inode);
    struct keel_span span = {0, KEEL_FILE_END};
    if (question->exact)
        span = (struct keel_span){question->start, question->end};
    if (!file)
        return keel_ledger_holds(&undo->ledgers[rank], question->inode);
    return !file->fresh && file_clashes(undo, file, &(struct keel_spans){&span, 1}, rank);
}

static bool disturbs(struct keel_undo *undo, const struct keel_file_question *question, int rank)
{
    const char *path = question->paths, *other = keel_other_path(path);
    const struct keel_undo_use *use = keel_undo_find_use(keel_undo_find_file(undo, question->inode), rank);
    const bool wrote = use && use->written.count;
    if (changed_on_the_way(undo, path, rank) || changed_on_the_way(undo, other, rank))
        return true;
    switch (question->deed) {
    case KEEL_FILE_LOOK:
        return wrote;
    case KEEL_FILE_LIST:
        return is_in(&keel_undo_name(undo, path)->fillers, rank);
    case KEEL_FILE_READ:
        return wrote && (question->start == question->end ||
                         keel_spans_touch(&use->written, (struct keel_span){question->start, question->end}));
    case KEEL_FILE_WRITE:
    case KEEL_FILE_CHMOD:
        return write_disturbs(undo, question, rank);
    case KEEL_FILE_CREATE:
    case KEEL_FILE_LINK:
    case KEEL_FILE_REMOVE:
        return name_used(undo, path, rank);
    case KEEL_FILE_RENAME:
    case KEEL_FILE_EXCHANGE:
        return name_used(undo, path, rank) || name_used(undo, other, rank);
    default:
        return false;
    }
}

bool keel_undo_must_wait(struct keel_undo *undo, const struct keel_file_question *question)
{
    for (int rank = 0; undo->replaying && rank < undo->config.ranks; rank++)
        if (rank != question->rank && undo->ranks[rank].replaying && disturbs(undo, question, rank))
            return true;
    return false;
}
