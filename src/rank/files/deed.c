/* The beginning and the end of a deed, and looking up names. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rank/files/announce.h"
#include "rank/files/path.h"
#include "rank/hold.h"

/* A signal handler that interrupts one of the program's deeds is the program's too, despite the hold. */
static _Thread_local unsigned open_deeds __attribute__((tls_model("initial-exec")));

bool keel_deed_begin(struct keel_deed *deed, enum keel_doer doer)
{
    *deed = (struct keel_deed){.saved_errno = errno};
    if (!keel_files_protected() || (doer == KEEL_BY_PROGRAM && !open_deeds && keel_inside()))
        return false;
    /* A thread cancelled in the call would keep its hold for ever. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &deed->cancel_state);
    keel_hold();
    deed->ledger = keel_files_ledger();
    if (deed->ledger) {
        open_deeds++;
        return true;
    }
    keel_unhold();
    pthread_setcancelstate(deed->cancel_state, NULL);
    errno = deed->saved_errno;
    return false;
}

struct keel_deed keel_deed_ready(struct keel_deed *deed)
{
    errno = deed->saved_errno;
    return *deed;
}

struct keel_deed keel_deed_dismiss(struct keel_deed *deed)
{
    keel_deed_end(deed, false);
    return keel_deed_ready(deed);
}

static __attribute__((noinline)) void withdraw(const struct keel_deed *deed)
{
    const int saved_errno = errno;
    struct keel_file_question question = {
        .deed = KEEL_FILE_FAILED, .start = deed->first_record, .end = deed->end_record};
    struct keel_file_answer answer;
    keel_files_ask(&question, &answer);
    errno = saved_errno;
}

void keel_deed_end(struct keel_deed *deed, bool failed)
{
    if (!deed->ledger)
        return;
    if (failed && deed->first_record < deed->end_record)
        withdraw(deed);
    if (failed && deed->unannounced)
        deed->ledger->unannounced--;
    deed->ledger = NULL;
    open_deeds--;
    keel_unhold();
    pthread_setcancelstate(deed->cancel_state, NULL);
}

void keel_deed_unannounced(struct keel_deed *deed)
{
    if (!deed->unannounced)
        deed->ledger->unannounced++;
    deed->unannounced = true;
}

void keel_deed_streams_unwatched(void)
{
    struct keel_ledger *ledger = keel_files_ledger();
    if (ledger)
        ledger->streams_unwatched = true;
}

bool keel_deed_ask(struct keel_deed *deed, struct keel_file_question *question,
                   struct keel_file_answer *answer)
{
    if (!keel_files_ask(question, answer)) {
        *answer = (struct keel_file_answer){.free_from = KEEL_FILE_END};
        if (question->deed == KEEL_FILE_READ || question->deed == KEEL_FILE_LIST)
            deed->ledger->full = true;
        else
            keel_deed_unannounced(deed);
    }
    deed->first_record = answer->start;
    deed->end_record = answer->end;
    return !answer->again;
}

struct keel_found keel_look_at(int folder, const char *name, int at_flags)
{
    struct statx status;
    at_flags |= AT_EMPTY_PATH | AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT;
    if (syscall(SYS_statx, folder, name, at_flags, KEEL_INODE_FIELDS, &status) < 0)
        return (struct keel_found){0};
    return (struct keel_found){
        .type = status.stx_mode & S_IFMT, .named = status.stx_nlink > 0, .inode = keel_inode_key(&status)};
}

void keel_question_add(struct keel_file_question *question, const char *path)
{
    memmove(question->paths + strlen(question->paths) + 1, path, strlen(path) + 1);
}

/* A name leads to the same file only as long as the names of its folders do. */
static void enter_names(struct keel_ledger *ledger, const char *path)
{
    for (struct keel_name_walk walk = {.rest = path}; keel_name_next(&walk);)
        keel_ledger_enter(ledger, walk.key);
}

static struct keel_found resolve(struct keel_ledger *ledger, int folder, const char *name, int how,
                                 char path[PATH_MAX], char scratch[PATH_MAX])
{
    bool resolved = *name ? keel_path_resolve(folder, name, path) : keel_path_of(folder, path);
    struct keel_found found = keel_look_at(folder, name, AT_SYMLINK_NOFOLLOW);
    if (found.type == S_IFLNK && (how & KEEL_LOOK_FOLLOW)) {
        if (resolved && ledger->wanted)
            enter_names(ledger, path);
        resolved = resolved && keel_path_follow(path, scratch);
        found = keel_look_at(folder, name, 0);
    }
    found.resolved = resolved;
    found.watched = resolved && !keel_path_left_alone(path);
    if (!resolved)
        path[0] = '\0';
    return found;
}

/* Returns false after waiting for a replay, which may have changed what was found. */
static bool enter_use(struct keel_ledger *ledger, struct keel_file_question *question, const char *as_written)
{
    enter_names(ledger, question->paths);
    enter_names(ledger, as_written);
    if (question->inode)
        keel_ledger_enter(ledger, question->inode);
    if (!ledger->replaying)
        return true;
    struct keel_file_answer answer;
    keel_question_add(question, as_written);
    return !keel_files_ask(question, &answer) || !answer.again;
}

struct keel_found keel_look_up(struct keel_ledger *ledger, int folder, const char *name, int how,
                               struct keel_file_question *question)
{
    char *scratch = question->paths + PATH_MAX;
    struct keel_found found;
    for (bool settled = false; !settled;) {
        memset(question, 0, offsetof(struct keel_file_question, paths));
        found = resolve(ledger, folder, name, how, question->paths, scratch);
        if (ledger->wanted && !found.resolved && (found.type == S_IFREG || found.type == S_IFDIR))
            ledger->full = true;
        if (!ledger->wanted || !found.watched)
            break;
        question->deed = KEEL_FILE_LOOK;
        question->inode = how & KEEL_LOOK_READ ? found.inode : 0;
        if (!*name || !keel_path_as_written(folder, name, scratch))
            scratch[0] = '\0';
        settled = enter_use(ledger, question, scratch);
    }
    question->inode = found.inode;
    keel_question_add(question, "");
    return found;
}
