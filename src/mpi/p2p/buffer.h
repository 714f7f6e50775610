/* The buffers of buffered sends. One may be attached to a communicator, to a session and to the process;
 * a send uses the first of these that is there. */
#ifndef KEEL_MPI_P2P_BUFFER_H
#define KEEL_MPI_P2P_BUFFER_H

struct keel_send_buffer;

extern struct keel_send_buffer *keel_process_buffer;

/* If a buffer is attached at `place`: detaches it, and waits until its messages have left. */
void keel_buffer_detach(struct keel_send_buffer **place);

/* Waits until the messages of all buffers have left. */
void keel_buffers_drain(void);

#endif
