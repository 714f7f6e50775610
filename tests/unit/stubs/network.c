/* Stands for UCX and libfabric, of version 1.MINOR, and has nothing else of them. */
void ucp_get_version(unsigned *major, unsigned *minor, unsigned *release);
unsigned fi_version(void);

void ucp_get_version(unsigned *major, unsigned *minor, unsigned *release)
{
    *major = 1;
    *minor = MINOR;
    *release = 0;
}

unsigned fi_version(void)
{
    return 1 << 16 | MINOR;
}
