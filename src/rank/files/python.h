/* Python lists the script's folder to fill a cache of module names, anew at the first import after any change
 * there. If that counted as a listing, ranks that write their output beside the script could not replay. */
#ifndef KEEL_RANK_FILES_PYTHON_H
#define KEEL_RANK_FILES_PYTHON_H

#include <stdbool.h>

/* This thread is looking up the name. */
void keel_python_note_look(const char *name);

/* Whether it is Python's import system that is about to list this folder. Call it outside any hold: it may
 * wait for the interpreter's lock. Keeps errno. */
bool keel_python_is_importing(const char *name);

#endif
