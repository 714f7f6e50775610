/* Error codes. One of Keel's holds its class in the low bits, and above them the number of a message.
 * The latest messages are kept; an older code reads as its class. The program's own classes and codes lie
 * above MPI_ERR_LASTCODE. */
#ifndef KEEL_MPI_ERROR_CODE_H
#define KEEL_MPI_ERROR_CODE_H

#include <stdbool.h>

/* The value of the attribute MPI_LASTUSEDCODE. */
extern int keel_last_error_class;

int keel_code_make(int error_class, const char *call_name, const char *text);

/* Negative if there is no such code. */
int keel_code_class(int code);

/* The message that keel_code_make kept, which names the call; or NULL. */
const char *keel_code_message(int code);

/* What MPI_Error_string says; NULL if there is no such code. */
const char *keel_code_text(int code);

/* The name and meaning of a predefined class; NULL for any other number. */
const char *keel_class_text(int error_class);

#endif
