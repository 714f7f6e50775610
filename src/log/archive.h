/* Archives: all that a dead rank's log holds since the checkpoint, spill included, in one file from which a
 * replay can be set up elsewhere. The layout is part of the record's format (docs/debugging.md). */
#ifndef KEEL_LOG_ARCHIVE_H
#define KEEL_LOG_ARCHIVE_H

#include "log/cursor.h"
#include "log/keeper.h"

enum { KEEL_ALL_STREAMS = -1 };

/* Once the host's ranks are dead for good. `shelf` has the whole spill. Writes in order from offset 0. */
enum keel_status keel_archive_write(struct keel_keeper *keeper, struct keel_shelf shelf, int rank,
                                    struct keel_sink file, struct keel_error *why);

/* Puts an archive into a new arena of the same shape: what had been read goes to the keeper's spill, but only
 * if it is of the `wanted` stream. The keeper may not have a limit. */
enum keel_status keel_archive_load(struct keel_keeper *keeper, int rank, int wanted, const void *archive,
                                   size_t size, struct keel_error *why);

/* A cursor at the first record that the stream has kept. */
struct keel_cursor keel_archive_start(const struct keel_shelf *shelf, int rank, int stream);

#endif
