/* Deeds that go by name. Each has a part that is not inlined, so that a call which is of no concern, perhaps
 * on a small signal stack, does not pay for the paths' room. */
#include <fcntl.h>
#include <stdio.h>

#include "rank/files/announce.h"
#include "rank/files/python.h"

#define NOINLINE __attribute__((noinline))

/* An empty or missing name makes the call fail, or refers to a descriptor that is in use already. */
static bool begin(struct keel_deed *deed, enum keel_doer doer, const char *name)
{
    *deed = (struct keel_deed){0};
    return name && *name && keel_deed_begin(deed, doer);
}

/* Returns false if the caller should look again. */
static bool tell(struct keel_deed *deed, enum keel_file_deed what, struct keel_found found,
                 struct keel_file_question *question)
{
    struct keel_file_answer answer;
    question->deed = what;
    deed->feigned = what != KEEL_FILE_LIST && keel_files_restoring();
    if (deed->feigned)
        return true;
    if (!found.resolved && what != KEEL_FILE_LIST)
        keel_deed_unannounced(deed);
    return !found.watched || keel_deed_ask(deed, question, &answer);
}

NOINLINE void keel_announce_look(struct keel_deed *deed, int folder, const char *name, bool list)
{
    struct keel_file_question question;
    const struct keel_found found =
        keel_look_up(deed->ledger, folder, name, KEEL_LOOK_FOLLOW | KEEL_LOOK_READ, &question);
    if (list && found.type == S_IFDIR)
        tell(deed, KEEL_FILE_LIST, found, &question);
}

struct keel_deed keel_deed_look(int folder, const char *name)
{
    struct keel_deed deed;
    if (!begin(&deed, KEEL_BY_PROGRAM, name))
        return deed;
    if (deed.ledger->wanted) {
        keel_python_note_look(name);
        keel_announce_look(&deed, folder, name, false);
    }
    return keel_deed_ready(&deed);
}

struct keel_deed keel_deed_list(int folder, const char *name)
{
    struct keel_deed deed = {0};
    if (!name || keel_python_is_importing(name) || !keel_deed_begin(&deed, KEEL_BY_PROGRAM))
        return deed;
    if (deed.ledger->wanted)
        keel_announce_look(&deed, folder, name, true);
    return keel_deed_ready(&deed);
}

/* Returns the type of what is there. */
static NOINLINE unsigned look_or_create(struct keel_deed *deed, int folder, const char *name, int how,
                                        bool create)
{
    struct keel_file_question question;
    how |= create ? KEEL_LOOK_SURE : 0;
    for (int tries = 1;; tries++) {
        const struct keel_found found = keel_look_up(deed->ledger, folder, name, how, &question);
        if (found.type || !create || tell(deed, KEEL_FILE_CREATE, found, &question) ||
            tries == KEEL_DEED_TRIES)
            return found.type;
    }
}

struct keel_deed keel_deed_open(enum keel_doer doer, int folder, const char *name, int flags)
{
    struct keel_deed deed;
    if (!begin(&deed, doer, name))
        return deed;
    if (flags & O_PATH)
        flags &= O_NOFOLLOW;
    if (!deed.ledger->wanted && !(flags & (O_CREAT | O_TRUNC)))
        return keel_deed_dismiss(&deed);

    const bool exclusive = (flags & O_CREAT) && (flags & O_EXCL);
    const bool follows = !exclusive && !(flags & O_NOFOLLOW);
    const int access = flags & O_ACCMODE;
    const bool reads = access == O_RDONLY || (access == O_RDWR && doer != KEEL_BY_MPI);
    const int how = (follows ? KEEL_LOOK_FOLLOW : 0) | (reads ? KEEL_LOOK_READ : 0);
    const unsigned type = look_or_create(&deed, folder, name, how, flags & O_CREAT);
    if (type && type != S_IFREG && type != S_IFDIR)
        return keel_deed_dismiss(&deed);
    if (type == S_IFREG && (flags & O_TRUNC) && !exclusive)
        keel_announce_access(&deed, folder, name,
                             (struct keel_access){.deed = KEEL_FILE_WRITE, .end = KEEL_FILE_END});
    return keel_deed_ready(&deed);
}

struct keel_deed keel_deed_create(int folder, const char *name)
{
    struct keel_deed deed;
    if (begin(&deed, KEEL_BY_PROGRAM, name)) {
        look_or_create(&deed, folder, name, 0, true);
        keel_deed_ready(&deed);
    }
    return deed;
}

static NOINLINE void change(struct keel_deed *deed, enum keel_file_deed what, int folder, const char *name,
                            int how)
{
    struct keel_file_question question;
    const struct keel_found found = keel_look_up(deed->ledger, folder, name, how, &question);
    if (found.named && (found.resolved || found.type == S_IFREG || found.type == S_IFDIR))
        tell(deed, what, found, &question);
}

struct keel_deed keel_deed_remove(enum keel_doer doer, int folder, const char *name)
{
    struct keel_deed deed;
    if (!begin(&deed, doer, name))
        return deed;
    change(&deed, KEEL_FILE_REMOVE, folder, name, 0);
    return keel_deed_ready(&deed);
}

struct keel_deed keel_deed_chmod(int folder, const char *name)
{
    struct keel_deed deed = {0};
    if (!name || !keel_deed_begin(&deed, KEEL_BY_PROGRAM))
        return deed;
    change(&deed, KEEL_FILE_CHMOD, folder, name, KEEL_LOOK_FOLLOW);
    return keel_deed_ready(&deed);
}

static NOINLINE void link_names(struct keel_deed *deed, int old_folder, const char *old_name, int folder,
                                const char *name, int how)
{
    struct keel_file_question question, other;
    const struct keel_found source = keel_look_up(deed->ledger, old_folder, old_name, how, &other);
    const struct keel_found target = keel_look_up(deed->ledger, folder, name, 0, &question);
    if (!source.type || target.type)
        return;
    if (source.named)
        keel_question_add(&question, other.paths);
    else
        question.inode = source.inode;
    tell(deed, KEEL_FILE_LINK, target, &question);
}

struct keel_deed keel_deed_link(int old_folder, const char *old_name, int folder, const char *name, int flags)
{
    struct keel_deed deed = {0};
    if (!old_name || !begin(&deed, KEEL_BY_PROGRAM, name))
        return deed;
    link_names(&deed, old_folder, old_name, folder, name, flags & AT_SYMLINK_FOLLOW ? KEEL_LOOK_FOLLOW : 0);
    return keel_deed_ready(&deed);
}

static NOINLINE void rename_names(struct keel_deed *deed, int old_folder, const char *old_name, int folder,
                                  const char *name, unsigned flags)
{
    struct keel_file_question question, other;
    const struct keel_found source = keel_look_up(deed->ledger, old_folder, old_name, 0, &question);
    const struct keel_found target = keel_look_up(deed->ledger, folder, name, 0, &other);
    if (!source.type || (target.type && (flags & RENAME_NOREPLACE)))
        return;
    const bool resolved = source.resolved && target.resolved;
    const struct keel_found both = {.resolved = resolved,
                                    .watched = resolved && (source.watched || target.watched)};
    keel_question_add(&question, other.paths);
    tell(deed, flags & RENAME_EXCHANGE ? KEEL_FILE_EXCHANGE : KEEL_FILE_RENAME, both, &question);
}

struct keel_deed keel_deed_rename(int old_folder, const char *old_name, int folder, const char *name,
                                  unsigned flags)
{
    struct keel_deed deed = {0};
    if (!old_name || !*old_name || !begin(&deed, KEEL_BY_PROGRAM, name))
        return deed;
    rename_names(&deed, old_folder, old_name, folder, name, flags);
    return keel_deed_ready(&deed);
}

struct keel_deed keel_deed_truncate(const char *name, int64_t size)
{
    struct keel_deed deed = {0};
    if (size < 0 || !begin(&deed, KEEL_BY_PROGRAM, name))
        return deed;
    const struct keel_access tail = {.deed = KEEL_FILE_WRITE, .start = (uint64_t)size, .end = KEEL_FILE_END};
    deed.feigned = keel_files_restoring();
    if (!deed.feigned && look_or_create(&deed, AT_FDCWD, name, KEEL_LOOK_FOLLOW, false) == S_IFREG)
        keel_announce_access(&deed, AT_FDCWD, name, tail);
    return keel_deed_ready(&deed);
}
