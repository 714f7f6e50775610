/* The notes of another host's agent, as the coordinator takes them while it saves a checkpoint. Each part is
 * a note. What they would lead to is only checked. */
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "job/fleet/internal.h"

enum { RANKS = 3, HOSTS = 2 };

static bool heard, refused;

static void require_rank(int rank, bool all_too)
{
    REQUIRE((rank >= 0 && rank < RANKS) || (all_too && rank == KEEL_ALL_RANKS));
}

void __wrap_keel_steps_hear(struct keel_coordinator *job, const struct keel_event *event)
{
    const bool about_a_rank = event->kind >= KEEL_EVENT_JOINED && event->kind <= KEEL_EVENT_SPILT;
    require_rank(event->rank, !about_a_rank);
    heard = !event->text || strlen(event->text) <= UINT16_MAX;
}

void __wrap_keel_steps_fail(struct keel_coordinator *job, int rank, int status, const char *text)
{
    require_rank(rank, true);
    refused = *text;
}

void __wrap_keel_checkpoint_fail(struct keel_coordinator *job, int rank, const char *cause)
{
    require_rank(rank, true);
}

void __wrap_keel_host_lose(struct keel_host *host, const char *cause)
{
    REQUIRE(strlen(cause) <= UINT16_MAX);
}

void __wrap_keel_news_started(struct keel_coordinator *job, int rank, pid_t pid)
{
    require_rank(rank, false);
}

void __wrap_keel_news_warning(struct keel_coordinator *job, int rank, const char *text)
{
    require_rank(rank, true);
}

void __wrap_keel_output_take(struct keel_output *output, int rank, enum keel_stream stream, const char *bytes,
                             size_t size)
{
    require_rank(rank, false);
    REQUIRE((unsigned)stream < KEEL_STREAMS);
}

void __wrap_keel_undo_from_host(struct keel_undo *undo, int host, const void *bytes, size_t size)
{
}

static struct keel_store *open_store(void)
{
    static struct keel_store *store;
    const struct keel_store_job job = {.command = (char *[]){"program", NULL}, .folder = ".", .ranks = RANKS};
    REQUIRE(store || !keel_store_create(NULL, &job, ".", &store, NULL));
    REQUIRE(!keel_store_begin(store, NULL));
    return store;
}

bool fuzz_one(const char *bytes, size_t size)
{
    struct keel_reader input = {.bytes = bytes, .size = size}, body;
    struct keel_berth berths[RANKS] = {0};
    struct keel_host hosts[HOSTS];
    struct keel_coordinator job = {.settings.ranks = RANKS,
                                   .incarnations = (int[RANKS]){0},
                                   .begun = true,
                                   .saving = true,
                                   .store = open_store(),
                                   .events_fd = -1,
                                   .input.read_end = -1};
    struct keel_fleet fleet = {.job = &job,
                               .hosts = hosts,
                               .host_count = HOSTS,
                               .places = (int[RANKS]){0, 0, 1},
                               .berths = berths,
                               .commons = memfd_create("commons", 0)};
    for (int i = 0; i < HOSTS; i++)
        hosts[i] = (struct keel_host){
            .fleet = &fleet, .name = "host", .number = i, .ranks = 1, .state = KEEL_HOST_READY};
    const struct keel_courier_hooks hooks = keel_host_hooks(&hosts[0]);
    struct keel_note note;
    job.fleet = &fleet;
    heard = refused = false;
    for (struct fuzz_part part = {0}; fuzz_next_part(&input, &part);)
        if (keel_note_read(part.bytes, part.size, &note, &body))
            hooks.note(hooks.context, note, &body);
    for (int rank = 0; rank < RANKS; rank++)
        keel_buffer_free(&berths[rank].origin);
    keel_store_abandon(job.store);
    close(fleet.commons);
    return heard && !refused;
}

void fuzz_make_seeds(void)
{
    const struct {
        struct keel_event event;
        char text[8];
    } body = {{.kind = KEEL_EVENT_KILLED, .rank = 1, .log.capacity_bytes = 1}, "because"};
    struct keel_buffer seed = {0};
    for (uint32_t kind = KEEL_NOTE_EVENT; kind <= KEEL_NOTE_SPOILT; kind++)
        if (kind < KEEL_NOTE_SETUP || kind >= KEEL_NOTE_ADDRESS)
            fuzz_put_part(&seed, &(struct keel_note){.kind = kind, .rank = 1}, sizeof(struct keel_note),
                          &body, kind == KEEL_NOTE_EVENT ? sizeof body : 8);
    fuzz_seed(&seed);
}
