/* The thread's floating-point modes that change a result: rounding, precision, and flushing to zero, which
 * programs built with -ffast-math have. */
#ifndef KEEL_DATATYPE_ARITHMETIC_H
#define KEEL_DATATYPE_ARITHMETIC_H

#include <stdint.h>

/* 0 for those that a process starts with. The number may be sent to other ranks. */
uint16_t keel_arithmetic(void);

/* Any number may be given. Traps and raised exceptions stay as they are. */
void keel_arithmetic_set(uint16_t modes);

#endif
