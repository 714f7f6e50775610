/* What a fuzz target gives its driver, and gets from it. A target runs in an empty folder of its own.
 * Whatever the input says, it starts no process, signals none, and reaches no file outside that folder and no
 * network. It puts checksums right by itself, so that the input comes to the parser behind them. */
#ifndef KEEL_TESTS_FUZZ_H
#define KEEL_TESTS_FUZZ_H

#include <stdlib.h>
#include <string.h>

#include "base/bits.h"
#include "base/error.h"
#include "job/buffer.h"

/* Stand-ins have no header, and use few of their parameters. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"

/* The target's. Returns whether Keel accepted the input, as it must every seed. */
bool fuzz_one(const char *bytes, size_t size);

/* The target's: calls fuzz_seed with inputs that Keel's own code has made. */
void fuzz_make_seeds(void);

/* Takes the buffer's contents, and leaves it empty. */
void fuzz_seed(struct keel_buffer *seed);
void fuzz_seed_text(const char *text);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* Whether a call succeeded. One that failed must have said why, in `why`, which is cleared for the next. */
bool fuzz_accepted(enum keel_status status, struct keel_error *why);

void fuzz_write_file(const char *name, const void *bytes, size_t size);

/* Inputs of several parts: each comes after a 16-bit length, and the last may be cut short. A part is a copy,
 * so that a sanitizer sees a read past its end. Start it zeroed; the last call, which gives false, frees it.
 */
struct fuzz_part {
    char *bytes;
    size_t size;
};

bool fuzz_next_part(struct keel_reader *input, struct fuzz_part *part);
void fuzz_put_part(struct keel_buffer *seed, const void *head, size_t head_bytes, const void *body,
                   size_t body_bytes);

/* Takes out the slashes, so that no path in the part leads out of the folder. */
void fuzz_confine(struct fuzz_part part);

/* For the drivers: makes the folder and enters it. It is removed at exit. */
void fuzz_enter_folder(void);

#endif
