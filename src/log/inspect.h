/* Checking records that have been on a disk, before a cursor, which trusts what it reads, comes to them. */
#ifndef KEEL_LOG_INSPECT_H
#define KEEL_LOG_INSPECT_H

#include "log/arena.h"

enum keel_stretch { KEEL_STRETCH_DAMAGED, KEEL_STRETCH_OPEN, KEEL_STRETCH_SEALED };

/* Whether the segment holds whole records, with their marks, from one offset exactly to the other. */
enum keel_stretch keel_inspect_stretch(const struct keel_arena *arena, const char *segment, int stream,
                                       uint64_t ordinal, size_t from, size_t to);

/* For the label of a segment in the spill. */
uint64_t keel_spilt_checksum(const void *segment, size_t used_bytes);
uint64_t keel_spilt_alias_checksum(const struct keel_spilt *label);

#endif
