/* The rank's part in taking files back to a checkpoint (docs/files.md). The interposers in rank/interpose
 * announce what the program does; this header is for the checkpoint code and for MPI's files.
 * All of it keeps errno, and does nothing in a job without protection. No descriptor stays open between
 * calls, so an image has none to leave out. */
#ifndef KEEL_RANK_FILES_H
#define KEEL_RANK_FILES_H

#include <stdbool.h>
#include <stdint.h>

#include "rank/files/protocol.h"

/* Both are called while the process is frozen, and use raw system calls only. The first comes before
 * keel_image_save. The second comes before keel_image_thaw: after KEEL_LINK_GO_ON, and in a restored
 * process, where it needs no link to the agent. It waits for the coordinator. */
void keel_files_before_save(void);
void keel_files_go_on(void);

/* A restored process may have another relay to ask. It writes the address before it becomes the image, and
 * takes it afterwards, for itself and its future children, before keel_files_go_on. */
void keel_files_write_address(char address[KEEL_FILES_ADDRESS_BYTES]);
void keel_files_take_address(const char address[KEEL_FILES_ADDRESS_BYTES]);

/* MPI's files. Inside Keel the interposers stand aside, so these take their place. They are called between
 * keel_rank_enter and keel_rank_leave, with no wait or test between an announcement and its deed. They may
 * block while another rank replays. Ranks that keep to different bytes of a file can replay alone. */

/* As open, close, unlink and ftruncate. */
int keel_files_open(const char *path, int flags, unsigned mode);
int keel_files_close(int fd);
int keel_files_remove(const char *path);
int keel_files_resize(int fd, uint64_t bytes);

/* Call before reading or writing within this range. Each may cost a round trip to the coordinator, so
 * announce a scattered access once, from its first byte to its last. */
void keel_files_will_read(int fd, uint64_t offset, uint64_t bytes);
void keel_files_will_write(int fd, uint64_t offset, uint64_t bytes);

/* Call before asking for the size, and on meeting the end of the file in a read. */
void keel_files_will_measure(int fd);

#endif
