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
#include "rank/pid.h"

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
    if (deed->ledger)
        keel_files_await_leave(deed->ledger);
    errno = deed->saved_errno;
    return *deed;
}

struct keel_deed keel_deed_dismiss(struct keel_deed *deed)
{
    if (deed->ledger && keel_ledger_alarms(deed->ledger))
        keel_files_await_leave(deed->ledger);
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
    if (!ledger)
        return;
    ledger->streams_unwatched = true;
    keel_files_await_leave(ledger);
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
    at_flags |= AT_EMPTY_PATH | AT_NO_AUTOMOUNT | (at_flags & AT_STATX_FORCE_SYNC ? 0 : AT_STATX_DONT_SYNC);
    if (syscall(SYS_statx, folder, name, at_flags, KEEL_INODE_FIELDS, &status) < 0)
        return (struct keel_found){0};
    return (struct keel_found){
        .type = status.stx_mode & S_IFMT, .named = status.stx_nlink > 0, .inode = keel_inode_key(&status)};
}

void keel_question_add(struct keel_file_question *question, const char *path)
{
    memmove(question->paths + strlen(question->paths) + 1, path, strlen(path) + 1);
}

static bool is_entered(const struct keel_ledger *ledger, const char *path)
{
    return !*path || keel_ledger_holds(ledger, keel_name_keys(path).key);
}

/* Returns false after waiting for a replay, which may have changed what was found. */
static bool ask_to_look(struct keel_ledger *ledger, struct keel_file_question *question)
{
    struct keel_file_answer answer;
    question->deed = KEEL_FILE_LOOK;
    if (keel_files_ask(question, &answer))
        return !answer.again;
    if (ledger->relayed)
        ledger->full = true;
    return true;
}

/* Likewise. */
static bool enter_use(struct keel_ledger *ledger, struct keel_file_question *question, const char *as_written)
{
    const char *path = question->paths;
    keel_question_add(question, as_written);
    as_written = path + strlen(path) + 1;
    if (ledger->relayed &&
        !(is_entered(ledger, path) && is_entered(ledger, as_written) &&
          (!question->inode || keel_ledger_holds(ledger, question->inode))) &&
        !ask_to_look(ledger, question))
        return false;
    keel_ledger_enter_names(ledger, path);
    keel_ledger_enter_names(ledger, as_written);
    if (question->inode)
        keel_ledger_enter(ledger, question->inode);
    return !ledger->replaying || ask_to_look(ledger, question);
}

static struct keel_found resolve(struct keel_ledger *ledger, int folder, const char *name, int how,
                                 struct keel_file_question *question)
{
    char *path = question->paths, *scratch = path + PATH_MAX;
    const int sync = (how & KEEL_LOOK_SURE) && ledger->relayed ? AT_STATX_FORCE_SYNC : 0;
    bool resolved = *name ? keel_path_resolve(folder, name, path) : keel_path_of(folder, path);
    struct keel_found found = keel_look_at(folder, name, AT_SYMLINK_NOFOLLOW | sync);
    if (found.type == S_IFLNK && (how & KEEL_LOOK_FOLLOW)) {
        while (resolved && ledger->wanted && !keel_path_left_alone(path) && !enter_use(ledger, question, ""))
            continue;
        resolved = resolved && keel_path_follow(path, scratch);
        found = keel_look_at(folder, name, sync);
    }
    found.resolved = resolved;
    found.watched = resolved && !keel_path_left_alone(path);
    if (!resolved)
        path[0] = '\0';
    return found;
}

struct keel_found keel_look_up(struct keel_ledger *ledger, int folder, const char *name, int how,
                               struct keel_file_question *question)
{
    char *scratch = question->paths + PATH_MAX;
    struct keel_found found;
    name = KEEL_HOST_PATH(name);
    for (bool settled = false; !settled;) {
        memset(question, 0, offsetof(struct keel_file_question, paths));
        found = resolve(ledger, folder, name, how, question);
        if (ledger->wanted && !found.resolved && (found.type == S_IFREG || found.type == S_IFDIR))
            ledger->full = true;
        if (!ledger->wanted || !found.watched)
            break;
        question->inode = how & KEEL_LOOK_READ ? found.inode : 0;
        if (!*name || !keel_path_as_written(folder, name, scratch))
            scratch[0] = '\0';
        settled = enter_use(ledger, question, scratch);
    }
    question->inode = found.inode;
    keel_question_add(question, "");
    return found;
}
