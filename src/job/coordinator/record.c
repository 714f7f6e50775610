/* Keeping the record of a job that has crashed, or was run with --record. */
#include "job/store/record.h"

#include <errno.h>
#include <string.h>

#include "job/coordinator/coordinator.h"
#include "job/descriptor.h"
#include "job/store/files.h"
#include "job/text.h"

static enum keel_status write_input(struct keel_coordinator *job, struct keel_error *why)
{
    const struct keel_input *input = &job->input;
    const uint64_t end = input->is_file ? input->fed : input->length;
    int fd;
    if (input->log < 0 || end <= input->checkpoint)
        return KEEL_OK;
    if (keel_store_record_file(job->store, KEEL_RECORD_INPUT, &fd, why))
        return why->status;
    const enum keel_status status =
        keel_copy_range(input->log, input->checkpoint, fd, 0, end - input->checkpoint)
            ? KEEL_OK
            : keel_fail(why, KEEL_ERR_SYSTEM, "cannot copy standard input: %s", strerror(errno));
    keel_close(&fd);
    return status;
}

static enum keel_status write_record(struct keel_coordinator *job, struct keel_error *why)
{
    const struct keel_settings *settings = &job->settings;
    const struct keel_recovery *recovery = &job->recovery;
    if (settings->protection != KEEL_PROTECT_REPLAY)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "--protect checkpoint keeps no logs");
    if (!recovery->checkpoint)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "the job ended before its first checkpoint");
    if (!recovery->covered)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "the job had lost its cover since the last checkpoint");
    json_t *hosts = json_array();
    if (keel_store_begin_record(job->store, why) || job->crew->record(job, hosts, why) ||
        write_input(job, why)) {
        json_decref(hosts);
        return why->status;
    }
    return keel_store_commit_record(job->store,
                                    json_pack("{si sI so si}", "aggregators", settings->aggregators,
                                              "log_limit", (json_int_t)settings->log_limit_bytes, "hosts",
                                              hosts, "culprit", recovery->culprit),
                                    why);
}

bool keel_record_keep(struct keel_coordinator *job)
{
    const struct keel_recovery *recovery = &job->recovery;
    struct keel_error why;
    if (!job->store || !job->any_started || recovery->outcome > KEEL_OUTCOME_ENDED)
        return false;
    const bool replayable = job->settings.protection == KEEL_PROTECT_REPLAY && recovery->checkpoint;
    if (!keel_store_wants_record(job->store) && !(recovery->crashed && replayable))
        return false;
    if (!write_record(job, &why))
        return true;
    keel_store_drop_record(job->store);
    keel_console_say(&job->console, "there is no record for keel replay: %s", why.text);
    return false;
}

void keel_record_announce(struct keel_coordinator *job, const char *path)
{
    const int culprit = job->recovery.culprit;
    struct keel_buffer word = {0};
    const char *store = keel_shell_word(&word, path);
    if (culprit != KEEL_ALL_RANKS)
        keel_console_say(&job->console,
                         "to run rank %d again alone, in a debugger: keel replay %s --rank %d -- gdb",
                         culprit, store, culprit);
    else
        keel_console_tell(&job->console, KEEL_VOICE_NORMAL,
                          "to run a rank again alone: keel replay %s --rank N", store);
    json_t *facts = json_pack("{so}", "store", keel_json_text(path));
    if (culprit != KEEL_ALL_RANKS)
        json_object_set_new(facts, "rank", json_integer(culprit));
    keel_news_event(job, "recorded", facts);
    keel_buffer_free(&word);
}
