/* A rank's ledger: the set of names and inodes that it has used since the last checkpoint, in memory that
 * it shares with the coordinator. Reading a file thus costs no question.
 *
 * A rank enters a key, then loads `replaying`; at a death the coordinator stores `replaying`, then searches
 * the keys. All of these are sequentially consistent, so a use is either found or held back.
 *
 * On another host the rank shares its ledger with a relay. It then asks before it enters a new key, which
 * keeps the coordinator's copy ahead. */
#ifndef KEEL_RANK_FILES_LEDGER_H
#define KEEL_RANK_FILES_LEDGER_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/bits.h"

enum {
    KEEL_LEDGER_KEYS = 1 << 16,
    KEEL_LEDGER_PROBES = 64,
    KEEL_LEDGER_ALIGNMENT = 1 << 16, /* a multiple of every page size */
};

struct keel_ledger {
    union {
        struct {
            /* Written by the coordinator. */
            _Atomic uint64_t epoch; /* changes when earlier answers stop being valid */
            atomic_bool wanted;     /* a replay is possible, so uses are to be entered */
            atomic_bool replaying;  /* another rank is replaying, so ask before each use */

            /* Written by a relay. */
            atomic_bool relayed;
            _Atomic uint64_t
                lease_ns; /* on CLOCK_BOOTTIME: after this, the job may have gone on without this host */
            atomic_uint alarms_heard; /* by the coordinator */

            atomic_bool streams_unwatched; /* set by the rank, for good: it cannot see what stdio writes */

            /* Written by the rank, and cleared by the coordinator. */
            atomic_bool used;        /* there are keys */
            atomic_bool full;        /* a use could not be entered, so the rank may have used anything */
            atomic_uint unannounced; /* changes about which it could not ask */
        };
        char head[KEEL_LEDGER_ALIGNMENT]; /* not alignas, which would promise more than mmap gives */
    };
    _Atomic uint64_t keys[KEEL_LEDGER_KEYS];
};

/* What a rank says in its ledger because it could not ask. */
enum { KEEL_ALARM_FULL = 1, KEEL_ALARM_UNANNOUNCED = 2, KEEL_ALARM_STREAMS = 4 };

static inline unsigned keel_ledger_alarms(const struct keel_ledger *ledger)
{
    return (ledger->full ? KEEL_ALARM_FULL : 0U) | (ledger->unannounced ? KEEL_ALARM_UNANNOUNCED : 0U) |
           (ledger->streams_unwatched ? KEEL_ALARM_STREAMS : 0U);
}

static inline void keel_ledger_enter(struct keel_ledger *ledger, uint64_t key)
{
    for (uint64_t probe = 0; probe < KEEL_LEDGER_PROBES; probe++) {
        _Atomic uint64_t *slot = &ledger->keys[(key + probe) % KEEL_LEDGER_KEYS];
        uint64_t found = *slot;
        if (found == 0) {
            ledger->used = true;
            if (atomic_compare_exchange_strong(slot, &found, key))
                return;
        }
        if (found == key)
            return;
    }
    ledger->full = true;
}

static inline bool keel_ledger_holds(const struct keel_ledger *ledger, uint64_t key)
{
    for (uint64_t probe = 0; ledger->used && probe < KEEL_LEDGER_PROBES; probe++) {
        const uint64_t found = ledger->keys[(key + probe) % KEEL_LEDGER_KEYS];
        if (found == key)
            return true;
        if (found == 0)
            break;
    }
    return ledger->full;
}

/* What to ask of statx: nothing for which a network file system would flush or call its server. */
#define KEEL_INODE_FIELDS (STATX_TYPE | STATX_INO | STATX_NLINK | STATX_BTIME)

/* Never 0. The time of birth tells apart files that had the same inode number one after the other. */
static inline uint64_t keel_inode_key(const struct statx *status)
{
    uint64_t key = keel_scramble((uint64_t)status->stx_dev_major << 32 | status->stx_dev_minor);
    key = keel_scramble(key ^ status->stx_ino);
    if (status->stx_mask & STATX_BTIME)
        key = keel_scramble(key ^ ((uint64_t)status->stx_btime.tv_sec << 30) ^ status->stx_btime.tv_nsec);
    return key ? key : 1;
}

/* Yields the keys of "/a", "/a/b" and "/a/b/c" in turn. Start with {.rest = path}. */
struct keel_name_walk {
    const char *rest;
    uint64_t key, folder_key;
};

static inline bool keel_name_next(struct keel_name_walk *walk)
{
    const char *at = walk->rest;
    while (at[0] == '/' || (at[0] == '.' && (at[1] == '/' || !at[1])))
        at++;
    if (!*at)
        return false;
    uint64_t key = ~walk->key;
    for (; *at && *at != '/'; at++)
        key = (key ^ (unsigned char)*at) * 0x100000001b3U;
    *walk = (struct keel_name_walk){.rest = at, .key = keel_scramble(key), .folder_key = walk->key};
    return true;
}

/* The end of that walk. */
static inline struct keel_name_walk keel_name_keys(const char *path)
{
    struct keel_name_walk walk = {.rest = path};
    while (keel_name_next(&walk))
        continue;
    return walk;
}

/* A name leads to the same file only as long as the names of its folders do. */
static inline void keel_ledger_enter_names(struct keel_ledger *ledger, const char *path)
{
    for (struct keel_name_walk walk = {.rest = path}; keel_name_next(&walk);)
        keel_ledger_enter(ledger, walk.key);
}

#endif
