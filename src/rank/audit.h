/* What the launcher and the library that redirects a rank's dynamic loader (mpi/loader) agree on. */
#ifndef KEEL_RANK_AUDIT_H
#define KEEL_RANK_AUDIT_H

#define KEEL_ENV_LIBRARIES                                                          \
    "KEEL_LIBRARIES" /* the folder that holds Keel's libraries, as an absolute path \
                      */
#define KEEL_AUDIT_LIBRARY "keel/libkeel-audit.so" /* within that folder */
#define KEEL_RANK_LIBRARY "libkeel.so"

#endif
