#include "rank/files/python.h"

#include <errno.h>

#include "rank/files/ledger.h"
#include "rank/hold.h"

/* From Python's stable binary interface; null in any other program. */
#define OPTIONAL __attribute__((weak))
// NOLINTBEGIN(readability-identifier-naming)
OPTIONAL int Py_IsInitialized(void);
OPTIONAL void *PyGILState_GetThisThreadState(void);
OPTIONAL int PyGILState_Ensure(void);
OPTIONAL void PyGILState_Release(int state);
OPTIONAL void *PyEval_GetGlobals(void);
OPTIONAL void *PyDict_GetItemString(void *dictionary, const char *key);
// NOLINTEND(readability-identifier-naming)

static _Thread_local uint64_t last_look __attribute__((tls_model("initial-exec")));

void keel_python_note_look(const char *name)
{
    if (PyEval_GetGlobals)
        last_look = name[0] == '/' ? keel_name_keys(name).key : 0;
}

bool keel_python_is_importing(const char *name)
{
    /* The import system has always just asked for the folder's time, by its absolute path. Nobody else is
     * made to take the lock. */
    if (!last_look || !name || last_look != keel_name_keys(name).key || keel_inside() ||
        !Py_IsInitialized() || !PyGILState_GetThisThreadState())
        return false;
    const int saved_errno = errno;
    const int state = PyGILState_Ensure();
    void *globals = PyEval_GetGlobals();
    /* Only importlib's own module defines both. */
    const bool importing =
        globals && PyDict_GetItemString(globals, "FileFinder") && PyDict_GetItemString(globals, "_path_stat");
    PyGILState_Release(state);
    errno = saved_errno;
    return importing;
}
