/* keel log: the messages that a rank sent and took, in the order of its journal's clock. */
#include <inttypes.h>
#include <stdlib.h>

#include "engine/direct/direct.h"
#include "engine/frame.h"
#include "job/replay/replay.h"
#include "log/journal.h"

enum { SHOWN_BYTES = 16, LANES = 8 };

struct listing {
    struct keel_stage stage;
    int rank, ranks;
    int members; /* the ranks that are not aggregators */
    uint64_t last_tick, count;
    bool json;
    FILE *out;
    struct keel_cursor *in, *sent;
    int *queue; /* a binary heap of the peers with frames left in `sent`, by the tick of the next */
    int queued;
};

/* As src/mpi/comm/comm.h and src/engine/direct/direct.h deal out the contexts. Those of keel.h's groups have
 * the top bit. */
static const char *traffic_of(const struct listing *listing, int peer, uint64_t context)
{
    if (listing->rank >= listing->members || peer >= listing->members)
        return "collective";
    if ((context >= KEEL_CONTEXT_LETTERS && context <= KEEL_CONTEXT_DRAIN) || context >> 63)
        return "native";
    return context % LANES == 0 ? "point-to-point" : context % LANES == 1 ? "collective" : "internal";
}

static void show(struct listing *listing, uint64_t tick, bool sent, int peer, const void *frame)
{
    const struct keel_record_header record = keel_record_header(frame);
    if (record.kind == KEEL_RECORD_SEAL || record.kind >= KEEL_FRAME_PIECE ||
        !keel_frame_is_sound(record.kind, record.size))
        return;
    const size_t lead =
        record.kind == KEEL_FRAME_WHOLE ? sizeof(struct keel_envelope) : sizeof(struct keel_heading);
    struct keel_heading heading = {.bytes = record.size - lead};
    const unsigned char *payload = (const unsigned char *)keel_record_body(frame) + lead;
    char data[2 * SHOWN_BYTES + 1] = "";
    memcpy(&heading, keel_record_body(frame), lead);
    for (size_t i = 0; i < keel_min(record.size - lead, SHOWN_BYTES); i++)
        snprintf(data + 2 * i, 3, "%02x", payload[i]);
    const struct keel_envelope *envelope = &heading.envelope;
    if (listing->json)
        fprintf(listing->out,
                "%s\n{\"tick\": %" PRIu64
                ", \"event\": \"%s\", \"source\": %d, \"destination\": %d, \"tag\": %d, "
                "\"bytes\": %" PRIu64 ", \"traffic\": \"%s\", \"context\": \"%" PRIx64
                "\", \"data\": \"%s\"}",
                listing->count ? "," : "", tick, sent ? "sent" : "received", sent ? listing->rank : peer,
                sent ? peer : listing->rank, envelope->tag, heading.bytes,
                traffic_of(listing, peer, envelope->context), envelope->context, data);
    else
        fprintf(listing->out, "%10" PRIu64 "  %-13s %5d %10d %10" PRIu64 "  %-14s %12" PRIx64 "  %s\n", tick,
                sent ? "sent to" : "received from", peer, envelope->tag, heading.bytes,
                traffic_of(listing, peer, envelope->context), envelope->context, data);
    listing->count++;
}

/* A frame has only the low half of its tick. */
static uint64_t tick_at(const struct listing *listing, int place)
{
    const uint32_t stamp = listing->sent[listing->queue[place]].at->stamp;
    return listing->last_tick - (uint32_t)((uint32_t)listing->last_tick - stamp);
}

static void sink(struct listing *listing, int place)
{
    for (int child; (child = 2 * place + 1) < listing->queued; place = child) {
        child += child + 1 < listing->queued && tick_at(listing, child + 1) < tick_at(listing, child);
        if (tick_at(listing, place) <= tick_at(listing, child))
            return;
        const int peer = listing->queue[place];
        listing->queue[place] = listing->queue[child];
        listing->queue[child] = peer;
    }
}

static void show_sent_until(struct listing *listing, uint64_t tick)
{
    while (listing->queued && tick_at(listing, 0) <= tick) {
        struct keel_cursor *cursor = &listing->sent[listing->queue[0]];
        show(listing, tick_at(listing, 0), true, listing->queue[0], cursor->at);
        keel_cursor_skip(cursor, KEEL_CHANNEL_UNIT);
        if (!keel_cursor_peek(cursor, &listing->stage.shelf))
            listing->queue[0] = listing->queue[--listing->queued];
        sink(listing, 0);
    }
}

/* Returns false if the entry names a frame that is not there. */
static bool show_input(struct listing *listing, const struct keel_record *entry)
{
    uint64_t tick;
    const int peer = (int)entry->stamp;
    const char *fetched = entry->body + sizeof tick;
    if (entry->size < sizeof tick || entry->stamp >= (uint32_t)listing->ranks)
        return false;
    memcpy(&tick, entry->body, sizeof tick);
    show_sent_until(listing, tick);
    if (entry->kind == KEEL_INPUT_FETCH) {
        if (entry->size < sizeof tick + sizeof *entry ||
            entry->size < sizeof tick + sizeof *entry + keel_record_header(fetched).size)
            return false;
        show(listing, tick, false, peer, fetched);
    } else if (entry->kind == KEEL_INPUT_TAKE) {
        if (!keel_cursor_peek(&listing->in[peer], &listing->stage.shelf))
            return false;
        show(listing, tick, false, peer, listing->in[peer].at);
        keel_cursor_skip(&listing->in[peer], KEEL_CHANNEL_UNIT);
    }
    return true;
}

static bool show_all(struct listing *listing)
{
    struct keel_shelf *shelf = &listing->stage.shelf;
    listing->last_tick = keel_arena_ledger(shelf->arena, listing->rank)->tick;
    for (int peer = 0; peer < listing->ranks; peer++) {
        listing->in[peer] = keel_archive_start(shelf, peer, listing->rank);
        listing->sent[peer] = keel_archive_start(shelf, listing->rank, peer);
        if (keel_cursor_peek(&listing->sent[peer], shelf))
            listing->queue[listing->queued++] = peer;
    }
    for (int place = listing->queued / 2; place-- > 0;)
        sink(listing, place);
    if (listing->json)
        fputc('[', listing->out);
    else
        fprintf(listing->out, "%10s  %-13s %5s %10s %10s  %-14s %12s  %s\n", "tick", "event", "rank", "tag",
                "bytes", "traffic", "context", "data");
    struct keel_cursor inputs =
        keel_archive_start(shelf, listing->rank, listing->ranks + KEEL_JOURNAL_INPUTS);
    for (const struct keel_record *entry; (entry = keel_cursor_peek(&inputs, shelf));
         keel_cursor_skip(&inputs, KEEL_JOURNAL_UNIT))
        if (!show_input(listing, entry))
            return false;
    show_sent_until(listing, UINT64_MAX);
    if (listing->json)
        fputs("\n]\n", listing->out);
    return !shelf->missing;
}

enum keel_status keel_replay_list(const struct keel_recording *recording, bool json, FILE *out,
                                  struct keel_error *why)
{
    const size_t ranks = (size_t)recording->ranks;
    struct listing listing = {.rank = recording->rank,
                              .ranks = recording->ranks,
                              .members = recording->ranks - recording->aggregators,
                              .json = json,
                              .out = out,
                              .in = calloc(ranks, sizeof *listing.in),
                              .sent = calloc(ranks, sizeof *listing.sent),
                              .queue = calloc(ranks, sizeof *listing.queue)};
    enum keel_status status = keel_stage_set_up(&listing.stage, recording, why);
    if (!status && (!listing.in || !listing.sent || !listing.queue))
        status = keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for %zu ranks", ranks);
    else if (!status && !show_all(&listing))
        status = keel_fail(why, KEEL_ERR_CORRUPT, "the recorded logs do not fit the journal of rank %d",
                           recording->rank);
    keel_stage_take_down(&listing.stage);
    free(listing.in);
    free(listing.sent);
    free(listing.queue);
    return status;
}
