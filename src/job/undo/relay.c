/* A relay is a struct keel_undo of its own, for the files that only this host has. Every question goes to the
 * coordinator first, which answers it or says that the file is one of those. */
#include "job/undo/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "job/memory.h"
#include "job/store/files.h"
#include "job/undo/apply.h"
#include "job/undo/private.h"

#define LOOK_EVERY_S 0.05 /* at the ledgers: a rank that raises an alarm has no way to wake the relay */

/* What the coordinator has been told about a rank. */
struct standing {
    unsigned alarms;
    bool stalled, present;
};

struct keel_relay {
    struct keel_relay_config config;
    struct keel_undo *undo;
    ev_io requests;
    ev_timer look;
    struct standing *told;
    uint64_t search_ns; /* when to search next for an exposure; never, once one has been reported */
    struct keel_undo_table cached;  /* shared files changed since the checkpoint, through this host's cache */
    struct keel_undo_table anchors; /* this host's own files that the job has ever changed */
};

static void send_message(struct keel_relay *relay, struct keel_undo_message *message)
{
    relay->config.send(relay->config.context, message, keel_undo_message_pack(message));
}

static void send_text(struct keel_relay *relay, enum keel_undo_message_kind kind, int rank, const char *text)
{
    struct keel_undo_message message = {
        .kind = kind, .rank = rank, .checkpoint = relay->undo->config.checkpoint};
    snprintf(message.text, sizeof message.text, "%s", text);
    send_message(relay, &message);
}

static void on_warning(void *context, const char *text)
{
    send_text(context, KEEL_UNDO_WARNING, 0, text);
}

static void on_pressed(void *context)
{
    send_text(context, KEEL_UNDO_PRESSED, 0, "");
}

static void pass_on(struct keel_relay *relay, struct keel_caller *caller, bool probe)
{
    struct keel_undo_message message = {.kind = KEEL_UNDO_QUESTION,
                                        .ticket = caller->asker.ticket,
                                        .kernel = relay->undo->kernel,
                                        .probed = probe,
                                        .question = caller->question};
    keel_sight_take(caller->question.paths, &message.sight);
    if (probe)
        keel_sight_probe(caller->question.paths, &message.sight, message.text);
    if (*message.text)
        caller->probe = keel_needed(strdup(message.text));
    send_message(relay, &message);
}

/* The numbers of this host's own records are set apart, so that a withdrawal finds its way. */
static bool intercept(void *context, struct keel_caller *caller)
{
    struct keel_relay *relay = context;
    const struct keel_file_question *question = &caller->question;
    relay->told[question->rank].present = true;
    if (question->deed == KEEL_FILE_HELLO ||
        (question->deed == KEEL_FILE_FAILED && question->start >= KEEL_RELAY_RECORDS))
        return false;
    pass_on(relay, caller, false);
    return true;
}

static void on_requests(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    keel_undo_serve(((struct keel_relay *)watcher->data)->undo);
}

static void report(struct keel_relay *relay, int rank)
{
    struct standing *told = &relay->told[rank];
    const unsigned alarms = told->alarms | keel_ledger_alarms(&relay->undo->ledgers[rank]);
    const bool stalled = relay->undo->ranks[rank].replaying && keel_undo_is_waiting(relay->undo, rank);
    if (alarms == told->alarms && stalled == told->stalled)
        return;
    told->alarms = alarms;
    told->stalled = stalled;
    send_message(relay, &(struct keel_undo_message){
                            .kind = KEEL_UNDO_STANDING, .rank = rank, .alarms = alarms, .stalled = stalled});
}

static void search_exposure(struct keel_relay *relay)
{
    struct keel_error why;
    const uint64_t began_ns = keel_now_ns();
    if (began_ns < relay->search_ns || !relay->undo->ledgers[0].wanted || !keel_undo_has_changes(relay->undo))
        return;
    const bool exposed = keel_undo_exposed(relay->undo, &why);
    relay->search_ns = exposed ? UINT64_MAX : began_ns + KEEL_UNDO_SEARCH_SHARE * (keel_now_ns() - began_ns);
    if (exposed)
        send_text(relay, KEEL_UNDO_EXPOSED, 0, why.text);
}

static void on_look(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    struct keel_relay *relay = watcher->data;
    for (int rank = 0; rank < relay->config.ranks; rank++)
        if (relay->told[rank].present)
            report(relay, rank);
    search_exposure(relay);
}

/* The records are of use to this process alone, so they have no names, and nothing is left behind. */
static enum keel_status open_undo(struct keel_relay *relay, struct keel_error *why)
{
    const char *parent = relay->config.scratch;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/keel-undo-XXXXXX", parent);
    if (!mkdtemp(path))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot make a folder in %s: %s; set TMPDIR", parent,
                         strerror(errno));
    const struct keel_undo_config config = {.folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                                            .ranks = relay->config.ranks,
                                            .context = relay,
                                            .warn = on_warning,
                                            .want_checkpoint = on_pressed};
    const enum keel_status status = keel_undo_open(&config, &relay->undo, why);
    if (status)
        keel_close_quietly(config.folder);
    keel_remove_tree(AT_FDCWD, path);
    return status;
}

enum keel_status keel_relay_open(const struct keel_relay_config *config, struct keel_relay **opened,
                                 struct keel_error *why)
{
    struct keel_relay *relay = keel_needed(calloc(1, sizeof *relay));
    relay->config = *config;
    *opened = NULL;
    if (open_undo(relay, why)) {
        free(relay);
        return why->status;
    }
    relay->undo->intercept = intercept;
    relay->told = keel_needed(calloc((size_t)config->ranks, sizeof *relay->told));
    keel_list_init(&relay->cached.list);
    keel_list_init(&relay->anchors.list);
    for (int rank = 0; rank < config->ranks; rank++)
        relay->undo->ledgers[rank].relayed = true;
    ev_io_init(&relay->requests, on_requests, keel_undo_fd(relay->undo), EV_READ);
    ev_timer_init(&relay->look, on_look, LOOK_EVERY_S, LOOK_EVERY_S);
    relay->requests.data = relay->look.data = relay;
    ev_io_start(config->loop, &relay->requests);
    ev_timer_start(config->loop, &relay->look);
    *opened = relay;
    return KEEL_OK;
}

static void stay_quiet(void *context, const char *text)
{
    (void)context, (void)text;
}

void keel_relay_close(struct keel_relay *relay)
{
    if (!relay)
        return;
    const int folder = relay->undo->config.folder;
    ev_io_stop(relay->config.loop, &relay->requests);
    ev_timer_stop(relay->config.loop, &relay->look);
    keel_relay_renew(relay, 0);
    relay->undo->config.warn = stay_quiet; /* the channel may be gone */
    keel_undo_close(relay->undo);
    keel_close_quietly(folder);
    keel_undo_clear_paths(&relay->cached);
    keel_undo_clear_paths(&relay->anchors);
    free(relay->told);
    free(relay);
}

const char *keel_relay_address(const struct keel_relay *relay)
{
    return keel_undo_address(relay->undo);
}

void keel_relay_renew(struct keel_relay *relay, uint64_t deadline_ns)
{
    for (int rank = 0; rank < relay->config.ranks; rank++)
        relay->undo->ledgers[rank].lease_ns = deadline_ns;
}

static bool path_still_leads_to_inode(const struct keel_file_question *question)
{
    struct statx status;
    return keel_inspect(AT_FDCWD, question->paths, &status) && keel_inode_key(&status) == question->inode;
}

/* For a shared file that the two hosts see through different caches. */
static void reconcile(struct keel_relay *relay, const struct keel_file_question *question,
                      struct keel_undo_message *reply)
{
    const char *path = question->paths, *other = keel_other_path(path);
    if (question->deed == KEEL_FILE_WRITE && reply->route == KEEL_ROUTE_BY_PATH &&
        !path_still_leads_to_inode(question))
        reply->answer.again = true;
    if (reply->answer.again)
        keel_sight_refresh(path);
    if (keel_question_only_reads(question) || !*path)
        return;
    keel_undo_add_path(&relay->cached, path);
    if (*other)
        keel_undo_add_path(&relay->cached, other);
}

static void take_reply(struct keel_relay *relay, struct keel_undo_message *message)
{
    struct keel_caller *caller = keel_undo_find_caller(relay->undo, message->ticket);
    if (!caller)
        return;
    if (message->verdict == KEEL_FILE_UNPROBED) {
        pass_on(relay, caller, true);
        return;
    }
    keel_undo_remove_probe(caller);
    if (message->verdict == KEEL_FILE_PRIVATE) {
        keel_undo_consider(relay->undo, caller);
        return;
    }
    if (message->route != KEEL_ROUTE_SAME_CACHE)
        reconcile(relay, &caller->question, message);
    keel_undo_reply(relay->undo, caller, &message->answer);
}

static void begin_anew(struct keel_relay *relay)
{
    keel_undo_clear_paths(&relay->cached);
    relay->search_ns = 0;
    for (int rank = 0; rank < relay->config.ranks; rank++)
        relay->told[rank] = (struct standing){.present = relay->told[rank].present};
}

static void set_up(struct keel_undo *undo, const struct keel_undo_message *message)
{
    undo->config.limit_bytes = message->limit_bytes;
    undo->config.replay = message->replay;
    /* With one address on all hosts, any copy of a rank's environment stays good wherever the rank goes. */
    keel_undo_move_to(undo, message->text);
    keel_undo_committed(undo, message->checkpoint);
}

enum keel_status keel_relay_take(struct keel_relay *relay, const void *bytes, size_t size,
                                 struct keel_error *why)
{
    struct keel_undo_message message;
    struct keel_undo *undo = relay->undo;
    if (!keel_undo_message_unpack(&message, bytes, size, relay->config.ranks))
        return keel_fail(why, KEEL_ERR_CORRUPT, "the coordinator's message about files is malformed");
    switch (message.kind) {
    case KEEL_UNDO_SETUP:
        set_up(undo, &message);
        break;
    case KEEL_UNDO_REPLY:
        take_reply(relay, &message);
        break;
    case KEEL_UNDO_HEARD:
        undo->ledgers[message.rank].alarms_heard = message.alarms;
        break;
    case KEEL_UNDO_COMMITTED:
        begin_anew(relay);
        keel_undo_committed(undo, message.checkpoint);
        break;
    case KEEL_UNDO_PUT_BACK:
        keel_sight_refresh(message.text);
        break;
    case KEEL_UNDO_RANK:
        return keel_undo_rank(undo, message.rank, why);
    case KEEL_UNDO_CAUGHT_UP:
        keel_undo_caught_up(undo, message.rank);
        break;
    case KEEL_UNDO_ALL:
        begin_anew(relay);
        return keel_undo_all(undo, why);
    default:
        break;
    }
    return KEEL_OK;
}

void keel_relay_rank_died(struct keel_relay *relay, int rank)
{
    struct keel_error why;
    if (!keel_undo_may_replay(relay->undo, rank, &why))
        send_text(relay, KEEL_UNDO_BARRED, rank, why.text);
    report(relay, rank);
}

/* One of this host's own files that the job has changed and that is still there, or "". */
static const char *find_anchor(struct keel_relay *relay)
{
    struct statx status;
    KEEL_LIST_EACH(link, &relay->undo->names.list) {
        const struct keel_undo_name *name = KEEL_CONTAINER_OF(link, struct keel_undo_name, entry.link);
        if (name->changers.count && keel_inspect(AT_FDCWD, name->entry.path, &status))
            keel_undo_add_path(&relay->anchors, name->entry.path);
    }
    KEEL_LIST_EACH(link, &relay->undo->files.list) {
        const struct keel_undo_file *file = KEEL_CONTAINER_OF(link, struct keel_undo_file, entry.link);
        if (file->sized)
            keel_undo_add_path(&relay->anchors, file->entry.path);
    }
    KEEL_LIST_EACH(link, &relay->anchors.list) {
        struct keel_undo_entry *anchor = KEEL_CONTAINER_OF(link, struct keel_undo_entry, link);
        if (keel_inspect(AT_FDCWD, anchor->path, &status))
            return anchor->path;
        keel_undo_drop_entry(&relay->anchors, anchor);
    }
    return "";
}

enum keel_status keel_relay_flush(struct keel_relay *relay, struct keel_error *why)
{
    send_text(relay, KEEL_UNDO_ANCHOR, 0, find_anchor(relay));
    /* What is still in this host's cache, the coordinator could not save, and would be lost with the host. */
    return keel_undo_sync_paths(&relay->cached, false, why);
}
