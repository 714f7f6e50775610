/* libmpicxx.so.12. MPICH's C++ wrapper links every program with a library of this name, whether or not it
 * uses the classes in it, and for those that do not, the name is all that is needed. */
const char keel_mpicxx_version[] = KEEL_VERSION;
