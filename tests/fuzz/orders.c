/* The coordinator's notes, as the agent of another host takes them. Each part is a note; the first is the
 * body of the set-up. */
#include <sys/stat.h>

#include "agent.h"
#include "job/outpost/internal.h"

static bool ready;

void __wrap_keel_courier_send(struct keel_courier *courier, struct keel_note note, const void *body,
                              size_t size)
{
    ready |= note.kind == KEEL_NOTE_READY;
}

enum keel_status __wrap_keel_environment_enter(const char *folder, char *const *variables, const char *kept,
                                               struct keel_error *why)
{
    REQUIRE(folder && variables);
    return KEEL_OK;
}

int __wrap_keel_program_find(const char *name, char path[PATH_MAX], struct keel_error *why)
{
    REQUIRE(name);
    return 0;
}

enum keel_status __wrap_keel_lease_create(const struct keel_lease_config *config, struct keel_lease **lease,
                                          struct keel_error *why)
{
    return KEEL_OK;
}

/* It reads several files. */
enum keel_status __wrap_keel_resources_log_limit(int ranks, uint64_t *bytes, struct keel_error *why)
{
    REQUIRE(ranks > 0);
    *bytes = keel_min(*bytes, KEEL_GIB);
    return KEEL_OK;
}

/* The relay's messages name files, and have a target of their own. */
enum keel_status __wrap_keel_relay_take(struct keel_relay *relay, const void *bytes, size_t size,
                                        struct keel_error *why)
{
    REQUIRE(relay);
    return KEEL_OK;
}

static bool is_small(struct fuzz_part setup)
{
    enum { MOST_RANKS = 64 };
    int ranks = 0;
    if (setup.size >= sizeof(struct keel_setup))
        memcpy(&ranks, setup.bytes + offsetof(struct keel_setup, ranks), sizeof ranks);
    return ranks <= MOST_RANKS || ranks > KEEL_MAX_RANKS;
}

bool fuzz_one(const char *bytes, size_t size)
{
    struct keel_reader input = {.bytes = bytes, .size = size}, body;
    struct keel_outpost outpost = {
        .loop = EV_DEFAULT, .spill_fd = -1, .inlet = {.read_end = -1, .write_end = -1}};
    struct fuzz_part part = {0};
    struct keel_note note;
    ready = false;
    if (fuzz_next_part(&input, &part) && is_small(part))
        keel_outpost_set_up(&outpost, &(struct keel_reader){.bytes = part.bytes, .size = part.size});
    umask(S_IRWXG | S_IRWXO);
    while (fuzz_next_part(&input, &part))
        if (outpost.agent && !outpost.leaving && keel_note_read(part.bytes, part.size, &note, &body) &&
            note.kind != KEEL_NOTE_SETUP && note.kind != KEEL_NOTE_FINISH)
            keel_outpost_hear(&outpost, note, &body);
    const bool refused = outpost.leaving || outpost.fault.status;
    keel_outpost_take_down(&outpost);
    keel_relay_close(outpost.relay);
    return ready && !refused;
}

static void put_note(struct keel_buffer *seed, enum keel_note_kind kind, uint64_t number, const void *body,
                     size_t size)
{
    fuzz_put_part(seed, &(struct keel_note){.kind = kind, .number = number}, sizeof(struct keel_note), body,
                  size);
}

static void put_setup(struct keel_buffer *seed)
{
    const struct keel_setup setup = {.ranks = RANKS, .share = 2, .log_limit_bytes = KEEL_LOG_LEAST_BYTES};
    struct keel_buffer body = {0};
    keel_buffer_put_text(&body, "contact");
    keel_buffer_put_text(&body, "ucx");
    keel_buffer_put_text(&body, "folder");
    for (int list = 0; list < 2; list++) {
        keel_buffer_put_number(&body, 1);
        keel_buffer_put_text(&body, "a=1");
    }
    fuzz_put_part(seed, &setup, sizeof setup, body.bytes, body.size);
    keel_buffer_free(&body);
}

void fuzz_make_seeds(void)
{
    const struct {
        struct keel_renewal renewal;
        int hosts[RANKS];
    } renewal = {{.log_limit_bytes = KEEL_LOG_LEAST_BYTES}, {0, 0, 1}};
    struct keel_buffer seed = {0};
    put_setup(&seed);
    put_note(&seed, KEEL_NOTE_RENEW, 1, &renewal, sizeof renewal.renewal + sizeof renewal.hosts);
    for (enum keel_note_kind kind = KEEL_NOTE_ADDRESS; kind <= KEEL_NOTE_COMMONS; kind++)
        put_note(&seed, kind, 0, "bytes", kind == KEEL_NOTE_FRAMES ? 0 : 5);
    put_note(&seed, KEEL_NOTE_START, 1, NULL, 0);
    put_note(&seed, KEEL_NOTE_INPUT, 1, "line\n", 5);
    put_note(&seed, KEEL_NOTE_SAVE, 0, NULL, 0);
    put_note(&seed, KEEL_NOTE_UNWRAP, 0, NULL, 0);
    for (enum keel_order_kind kind = KEEL_ORDER_SIGNAL; kind <= KEEL_ORDER_PAUSE_OUTPUT; kind++)
        put_note(&seed, KEEL_NOTE_ORDER, 1, &(struct keel_order){.kind = kind, .value = 1},
                 sizeof(struct keel_order));
    fuzz_seed(&seed);
}
