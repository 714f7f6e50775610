/* The coordinator's end of the relays. It keeps a copy of each far rank's ledger, which is never behind: such
 * a rank asks before it enters a key, and waits until an alarm has been heard. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "job/memory.h"
#include "job/undo/apply.h"
#include "job/undo/private.h"

/* What a probe has shown about a mount there and a mount here. */
struct mount_pair {
    uint64_t theirs, ours;
    enum keel_file_verdict verdict;
};

struct keel_undo_host {
    char *name; /* NULL unless it is in the job */
    /* One of its own files: that the last checkpoint needs, that the coming one will, and changed in between.
     */
    char *anchor, *next_anchor, *changed;
    struct mount_pair *pairs;
    size_t pair_count;
    bool caches; /* it has used shared files through a cache that this host does not have */
    bool warned;
};

static struct keel_undo_host *find_host(struct keel_undo *undo, int host)
{
    return (size_t)host < undo->host_count && undo->hosts[host].name ? &undo->hosts[host] : NULL;
}

static void clear_host(struct keel_undo_host *host)
{
    free(host->name);
    free(host->anchor);
    free(host->next_anchor);
    free(host->changed);
    free(host->pairs);
    *host = (struct keel_undo_host){0};
}

static void replace(char **kept, const char *text)
{
    free(*kept);
    *kept = text && *text ? keel_needed(strdup(text)) : NULL;
}

void keel_undo_tell_host(struct keel_undo *undo, int host, struct keel_undo_message *message)
{
    if (find_host(undo, host))
        undo->config.to_host(undo->config.context, host, message, keel_undo_message_pack(message));
}

void keel_undo_tell_hosts(struct keel_undo *undo, enum keel_undo_message_kind kind, int rank)
{
    for (size_t i = 0; i < undo->host_count; i++) {
        if (kind == KEEL_UNDO_COMMITTED) {
            replace(&undo->hosts[i].anchor, undo->hosts[i].next_anchor);
            replace(&undo->hosts[i].changed, NULL);
        }
        keel_undo_tell_host(
            undo, (int)i,
            &(struct keel_undo_message){.kind = kind, .rank = rank, .checkpoint = undo->config.checkpoint});
    }
}

void keel_undo_tell_put_back(struct keel_undo *undo, const char *path)
{
    for (size_t i = 0; i < undo->host_count; i++) {
        if (!undo->hosts[i].caches || path[0] != '/')
            continue;
        struct keel_undo_message message = {.kind = KEEL_UNDO_PUT_BACK};
        stpcpy(message.text, path);
        keel_undo_tell_host(undo, (int)i, &message);
    }
}

void keel_undo_forget_hosts(struct keel_undo *undo)
{
    for (size_t i = 0; i < undo->host_count; i++)
        clear_host(&undo->hosts[i]);
    free(undo->hosts);
    free(undo->stranded);
}

void keel_undo_add_host(struct keel_undo *undo, int host, const char *name)
{
    while (undo->host_count <= (size_t)host) {
        undo->hosts = keel_undo_grow(undo->hosts, undo->host_count, sizeof *undo->hosts);
        undo->hosts[undo->host_count++] = (struct keel_undo_host){0};
    }
    clear_host(&undo->hosts[host]);
    undo->hosts[host].name = keel_needed(strdup(name));
    struct keel_undo_message setup = {.kind = KEEL_UNDO_SETUP,
                                      .checkpoint = undo->config.checkpoint,
                                      .limit_bytes = undo->config.limit_bytes,
                                      .replay = undo->config.replay};
    stpcpy(setup.text, keel_undo_address(undo));
    keel_undo_tell_host(undo, host, &setup);
}

static bool hold_back(const struct keel_undo_host *host, const char *path, struct keel_error *why)
{
    if (!path)
        return false;
    keel_fail(why, KEEL_ERR_BUSY,
              "the ranks of %s cannot go on elsewhere, since they have written %s, which only that host has",
              host->name, path);
    return true;
}

bool keel_undo_may_leave_host(struct keel_undo *undo, int host, struct keel_error *why)
{
    const struct keel_undo_host *found = find_host(undo, host);
    return !found || !hold_back(found, found->anchor ? found->anchor : found->changed, why);
}

void keel_undo_drop_host(struct keel_undo *undo, int host)
{
    struct keel_error why;
    struct keel_undo_host *found = find_host(undo, host);
    if (!found)
        return;
    if (hold_back(found, found->anchor, &why))
        replace(&undo->stranded, why.text);
    clear_host(found);
}

static enum keel_file_verdict read_probe(const struct keel_undo_message *message)
{
    struct statx status;
    keel_sight_refresh(message->text);
    if (*message->text && keel_inspect(AT_FDCWD, message->text, &status))
        return KEEL_FILE_SHARED;
    /* Where no probe can be made, no name can be changed either. */
    const uint32_t deed = message->question.deed;
    const bool will_fail = !*message->text && deed != KEEL_FILE_WRITE && deed != KEEL_FILE_CHMOD;
    if (will_fail)
        return KEEL_FILE_SHARED;
    return message->sight.own_disk ? KEEL_FILE_PRIVATE : KEEL_FILE_ASTRAY;
}

/* A read that is wrongly taken for shared can cost a rollback, and no more. */
static enum keel_file_verdict judge(struct keel_undo_host *host, const struct keel_undo_message *message,
                                    bool foreign)
{
    const struct keel_sight *theirs = &message->sight;
    struct keel_sight ours;
    keel_sight_take(message->question.paths, &ours);
    if (!foreign && keel_sights_agree(theirs, &ours))
        return KEEL_FILE_SHARED;
    if (!foreign && theirs->own_disk)
        return KEEL_FILE_PRIVATE;
    struct mount_pair pair = {theirs->keys[theirs->mount_depth], ours.keys[ours.mount_depth], 0};
    for (size_t i = 0; i < host->pair_count; i++)
        if (host->pairs[i].theirs == pair.theirs && host->pairs[i].ours == pair.ours)
            return host->pairs[i].verdict;
    if (!message->probed)
        return keel_question_only_reads(&message->question) ? KEEL_FILE_SHARED : KEEL_FILE_UNPROBED;
    pair.verdict = read_probe(message);
    if (*message->text) {
        host->pairs = keel_undo_grow(host->pairs, host->pair_count, sizeof pair);
        host->pairs[host->pair_count++] = pair;
    }
    return pair.verdict;
}

/* Gives the inode the key that it has here. The relay checks afterwards that the path has stayed its. */
static enum keel_route translate(struct keel_file_question *question)
{
    struct statx status;
    keel_sight_refresh(question->paths);
    keel_sight_refresh(keel_other_path(question->paths));
    if (!question->inode || !keel_inspect(AT_FDCWD, question->paths, &status))
        return KEEL_ROUTE_OTHER_CACHE;
    question->inode = keel_inode_key(&status);
    return KEEL_ROUTE_BY_PATH;
}

static void enter_look(struct keel_undo *undo, const struct keel_file_question *question, bool shared)
{
    struct keel_ledger *ledger = &undo->ledgers[question->rank];
    const char *as_written = keel_other_path(question->paths);
    /* The way to a host's own file may lead through a shared symbolic link. */
    if (shared || keel_name_keys(as_written).key != keel_name_keys(question->paths).key)
        keel_ledger_enter_names(ledger, as_written);
    if (shared)
        keel_ledger_enter_names(ledger, question->paths);
    if (shared && question->inode)
        keel_ledger_enter(ledger, question->inode);
}

static void note_private_change(struct keel_undo *undo, struct keel_undo_host *host,
                                const struct keel_file_question *question)
{
    struct keel_error text;
    if (!keel_records_scatter(&undo->records)) {
        keel_fail(&text, KEEL_ERR_SYSTEM, "rank %d's change to %s on %s cannot be noted in the store",
                  question->rank, question->paths, host->name);
        keel_undo_lose(undo, question->rank, text.text);
    }
    replace(&host->changed, question->paths);
    if (host->warned)
        return;
    host->warned = true;
    keel_fail(
        &text, KEEL_ERR_BUSY,
        "rank %d writes %s, which only %s has: replay and rollback put such files back, but the job stops "
        "if that host is lost while it needs them, and can be resumed only if none has changed since the "
        "last checkpoint",
        question->rank, question->paths, host->name);
    keel_undo_warn(undo, text.text);
}

/* Each host could undo only its own ranks' part, which is not enough if they share a file. */
static void note_stray_change(struct keel_undo *undo, const struct keel_undo_host *host,
                              const struct keel_file_question *question)
{
    struct keel_error text;
    keel_fail(
        &text, KEEL_ERR_SYSTEM,
        "rank %d's change to %s cannot be undone (%s has it from a file system that the host of keel run "
        "does not see there)",
        question->rank, question->paths, host->name);
    keel_undo_lose(undo, question->rank, text.text);
    keel_undo_note_change(undo, question->rank, question->paths, false);
    if (*keel_other_path(question->paths))
        keel_undo_note_change(undo, question->rank, keel_other_path(question->paths), false);
}

static void take_question(struct keel_undo *undo, int number, struct keel_undo_message *message)
{
    struct keel_undo_host *host = &undo->hosts[number];
    struct keel_file_question *question = &message->question;
    const bool foreign = !message->kernel || message->kernel != undo->kernel;
    enum keel_file_verdict verdict = KEEL_FILE_SHARED;
    if (question->deed != KEEL_FILE_FAILED)
        verdict = judge(host, message, foreign);
    if (verdict == KEEL_FILE_ASTRAY && keel_question_only_reads(question))
        verdict = KEEL_FILE_SHARED;
    /* Even one kernel may have mounted a network file system twice. */
    const bool cached = verdict == KEEL_FILE_SHARED && (foreign || !message->sight.own_disk);
    const enum keel_route route = cached ? translate(question) : KEEL_ROUTE_SAME_CACHE;
    host->caches |= cached;
    if (question->deed == KEEL_FILE_LOOK)
        enter_look(undo, question, verdict == KEEL_FILE_SHARED);
    if (verdict == KEEL_FILE_SHARED) {
        keel_undo_hear_far(undo, (struct keel_far_asker){number, message->ticket, route}, question);
        return;
    }
    if (verdict == KEEL_FILE_ASTRAY)
        note_stray_change(undo, host, question);
    else if (verdict == KEEL_FILE_PRIVATE && !keel_question_only_reads(question))
        note_private_change(undo, host, question);
    keel_undo_tell_host(
        undo, number,
        &(struct keel_undo_message){.kind = KEEL_UNDO_REPLY, .ticket = message->ticket, .verdict = verdict});
}

static void take_standing(struct keel_undo *undo, int host, struct keel_undo_message *message)
{
    struct keel_ledger *ledger = &undo->ledgers[message->rank];
    if (message->alarms & KEEL_ALARM_FULL)
        ledger->full = true;
    if (message->alarms & KEEL_ALARM_UNANNOUNCED)
        ledger->unannounced = 1;
    if (message->alarms & KEEL_ALARM_STREAMS)
        ledger->streams_unwatched = true;
    undo->ranks[message->rank].stalled = message->stalled;
    keel_undo_read_ledgers(undo);
    message->kind = KEEL_UNDO_HEARD;
    keel_undo_tell_host(undo, host, message);
    keel_undo_release(undo);
}

void keel_undo_from_host(struct keel_undo *undo, int host, const void *bytes, size_t size)
{
    struct keel_undo_message message;
    if (!find_host(undo, host) || !keel_undo_message_unpack(&message, bytes, size, undo->config.ranks))
        return;
    switch (message.kind) {
    case KEEL_UNDO_QUESTION:
        if (keel_undo_well_formed(undo, &message.question))
            take_question(undo, host, &message);
        break;
    case KEEL_UNDO_STANDING:
        take_standing(undo, host, &message);
        break;
    case KEEL_UNDO_BARRED:
        keel_undo_forbid_replay(undo, message.rank, message.text);
        break;
    case KEEL_UNDO_EXPOSED:
        if (message.checkpoint == undo->config.checkpoint)
            replace(&undo->exposed_afar, message.text);
        break;
    case KEEL_UNDO_ANCHOR:
        replace(&undo->hosts[host].next_anchor, message.text);
        break;
    case KEEL_UNDO_WARNING:
        keel_undo_warn(undo, message.text);
        break;
    case KEEL_UNDO_PRESSED:
        if (undo->config.want_checkpoint)
            undo->config.want_checkpoint(undo->config.context);
        break;
    default:
        break;
    }
}
