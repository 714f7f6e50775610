/* Giving an outpost the job's surroundings, and an agent. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "job/descriptor.h"
#include "job/environment.h"
#include "job/hosts/identity.h"
#include "job/outpost/internal.h"
#include "job/program.h"
#include "job/resources.h"
#include "job/store/files.h"
#include "job/undo/sight.h"

static enum keel_status fail_for_memory(struct keel_error *why)
{
    return keel_fail(why, KEEL_ERR_NO_MEMORY, "its agent is out of memory");
}

static void free_list(char **list)
{
    for (char **word = list; word && *word; word++)
        free(*word);
    free(list);
}

/* NULL for want of memory, or if the body cannot hold so many. */
static char **read_list(struct keel_reader *body)
{
    const size_t count = keel_reader_number(body);
    char **list = count <= body->size ? calloc(count + 1, sizeof *list) : NULL;
    for (size_t i = 0; list && i < count; i++) {
        size_t size;
        const char *word = keel_reader_bytes(body, &size);
        if (!(list[i] = strndup(word, size))) {
            free_list(list);
            return NULL;
        }
    }
    return list;
}

enum keel_status keel_outpost_make_file(const struct keel_outpost *outpost, int *fd, struct keel_error *why)
{
    /* Not every file system has O_TMPFILE. */
    char path[PATH_MAX + sizeof "/keel-XXXXXX"];
    snprintf(path, sizeof path, "%s/keel-XXXXXX", outpost->scratch);
    *fd = mkostemp(path, O_CLOEXEC);
    if (*fd < 0)
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot make a file for checkpoints in %s: %s; set TMPDIR",
                         outpost->scratch, strerror(errno));
    unlink(path);
    return KEEL_OK;
}

/* The job's TMPDIR may be a folder of the coordinator's host alone. */
static void choose_scratch(struct keel_outpost *outpost)
{
    const char *folder = getenv("TMPDIR");
    if (folder && *folder == '/' && !access(folder, W_OK | X_OK))
        snprintf(outpost->scratch, sizeof outpost->scratch, "%s", folder);
}

static enum keel_status enter(struct keel_outpost *outpost, struct keel_reader *body, struct keel_error *why)
{
    char *folder = keel_reader_text(body);
    outpost->command = read_list(body);
    char **environment = read_list(body);
    enum keel_status status = folder && outpost->command && environment ? KEEL_OK : fail_for_memory(why);
    strcpy(outpost->scratch, "/var/tmp");
    choose_scratch(outpost);
    /* Slurm's daemon says in its variables which node this is. */
    if (!status)
        status = keel_environment_enter(folder, environment, "SLURMD_", why);
    choose_scratch(outpost);
    umask(outpost->setup.umask);
    free_list(environment);
    free(folder);
    return status;
}

static enum keel_status write_spill(void *context, uint64_t offset, const void *bytes, size_t size,
                                    struct keel_error *why)
{
    const struct keel_outpost *outpost = context;
    if (keel_write_at(outpost->spill_fd, bytes, size, offset))
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_NO_SPACE, "cannot write the spill in %s: %s", outpost->scratch,
                     strerror(errno));
}

static void on_files_note(void *context, const void *bytes, size_t size)
{
    keel_courier_send(&((struct keel_outpost *)context)->courier, (struct keel_note){.kind = KEEL_NOTE_FILES},
                      bytes, size);
}

static enum keel_status protect(struct keel_outpost *outpost, struct keel_agent_config *config,
                                struct keel_error *why)
{
    const struct keel_relay_config files = {.loop = outpost->loop,
                                            .ranks = config->ranks,
                                            .scratch = outpost->scratch,
                                            .context = outpost,
                                            .send = on_files_note};
    enum keel_status status = keel_outpost_make_file(outpost, &outpost->spill_fd, why);
    if (!status)
        status = keel_relay_open(&files, &outpost->relay, why);
    if (status)
        return status;
    config->protect = true;
    config->files_address = keel_relay_address(outpost->relay);
    if (outpost->setup.protection == KEEL_PROTECT_REPLAY && config->spill_limit_bytes)
        config->spill_fd = outpost->spill_fd;
    if (config->spill_limit_bytes == KEEL_AUTOMATIC)
        config->spill_limit_bytes = keel_resources_spill_limit(outpost->setup.share, outpost->scratch);
    return KEEL_OK;
}

static enum keel_status create_agent(struct keel_outpost *outpost, struct keel_error *why)
{
    struct keel_setup *setup = &outpost->setup;
    struct keel_agent_config config = {.ranks = setup->ranks,
                                       .aggregators = setup->aggregators,
                                       .command = outpost->command,
                                       .transport = outpost->transport,
                                       .bind = setup->bind,
                                       .spill_limit_bytes = setup->spill_limit_bytes,
                                       .spill_fd = -1,
                                       .spill = {.write = write_spill, .context = outpost},
                                       .hooks = keel_outpost_hooks(outpost)};
    outpost->hosts = malloc((size_t)setup->ranks * sizeof *outpost->hosts);
    outpost->images = malloc((size_t)setup->ranks * sizeof *outpost->images);
    for (int rank = 0; outpost->hosts && outpost->images && rank < setup->ranks; rank++) {
        outpost->hosts[rank] = -1;
        outpost->images[rank][0] = outpost->images[rank][1] = (struct keel_outpost_image){.fd = -1};
    }
    enum keel_status status = outpost->hosts && outpost->images ? KEEL_OK : fail_for_memory(why);
    if (!status)
        status = keel_resources_log_limit(setup->share, &setup->log_limit_bytes, why);
    if (!status)
        status = keel_resources_raise_files(2 * setup->share, &config.open_files, why);
    if (!status && setup->protection != KEEL_PROTECT_NONE)
        status = protect(outpost, &config, why);
    return status ? status : keel_agent_create(outpost->loop, &config, &outpost->agent, why);
}

static void on_renewed(void *context, uint64_t deadline_ns)
{
    const struct keel_outpost *outpost = context;
    if (outpost->relay)
        keel_relay_renew(outpost->relay, deadline_ns);
}

static void on_ending(void *context)
{
    struct keel_outpost *outpost = context;
    ev_async_send(outpost->loop, &outpost->lease_ending);
}

/* Returns 0, or the status that the job is to end with. */
static int prepare(struct keel_outpost *outpost, const char *contact, struct keel_reader *body,
                   struct keel_error *why)
{
    const struct keel_lease_config lease = {.contact = contact ? contact : "",
                                            .key = &outpost->key,
                                            .host = outpost->host,
                                            .timeout_ns = outpost->setup.timeout_ns,
                                            .context = outpost,
                                            .renewed = on_renewed,
                                            .ending = on_ending};
    char path[PATH_MAX];
    if (enter(outpost, body, why))
        return 1;
    if (body->failed || !outpost->command[0] || !keel_setup_is_sound(&outpost->setup)) {
        keel_fail(why, KEEL_ERR_CORRUPT, "its agent got a description of the job that makes no sense");
        return 1;
    }
    const int missing = outpost->setup.resuming ? 0 : keel_program_find(outpost->command[0], path, why);
    if (missing)
        return missing;
    return create_agent(outpost, why) || keel_lease_create(&lease, &outpost->lease, why);
}

void keel_outpost_set_up(struct keel_outpost *outpost, struct keel_reader *body)
{
    struct keel_error why;
    keel_reader_copy(body, &outpost->setup, sizeof outpost->setup);
    char *contact = keel_reader_text(body);
    outpost->transport = keel_reader_text(body);
    const int status = prepare(outpost, contact, body, &why);
    const uint64_t identities[] = {keel_machine_id(), keel_kernel_identity()};
    free(contact);
    if (status)
        keel_courier_send_text(&outpost->courier,
                               (struct keel_note){.kind = KEEL_NOTE_UNFIT, .number = (uint64_t)status},
                               why.text);
    else
        keel_courier_send(
            &outpost->courier,
            (struct keel_note){.kind = KEEL_NOTE_READY, .number = outpost->setup.log_limit_bytes}, identities,
            sizeof identities);
}

void keel_outpost_take_down(struct keel_outpost *outpost)
{
    const bool had_agent = outpost->agent;
    keel_agent_destroy(outpost->agent, outpost->patient);
    outpost->agent = NULL;
    keel_inlet_close(outpost);
    for (int rank = 0; had_agent && rank < outpost->setup.ranks; rank++)
        for (int set = 0; set < 2; set++)
            keel_close(&outpost->images[rank][set].fd);
    keel_close(&outpost->spill_fd);
    keel_buffer_free(&outpost->frames);
    free(outpost->images);
    free(outpost->hosts);
    free(outpost->transport);
    free_list(outpost->command);
}
