#include "datatype/arithmetic.h"

#include <fpu_control.h>
#include <xmmintrin.h>

/* The two control words keep their modes in different bits, so one number holds both. */
enum {
    SSE_DENORMALS_ARE_ZERO = 0x40,
    SSE_MODES = _MM_FLUSH_ZERO_MASK | _MM_ROUND_MASK | SSE_DENORMALS_ARE_ZERO,
    X87_MODES = _FPU_RC_ZERO | _FPU_EXTENDED,
};

_Static_assert(!(SSE_MODES & X87_MODES), "the modes do not overlap");

uint16_t keel_arithmetic(void)
{
    fpu_control_t x87;
    _FPU_GETCW(x87);
    return (uint16_t)((_mm_getcsr() & SSE_MODES) | ((x87 ^ _FPU_DEFAULT) & X87_MODES));
}

void keel_arithmetic_set(uint16_t modes)
{
    fpu_control_t x87;
    _FPU_GETCW(x87);
    x87 = (fpu_control_t)((x87 & ~X87_MODES) | ((modes ^ _FPU_DEFAULT) & X87_MODES));
    _FPU_SETCW(x87);
    _mm_setcsr((_mm_getcsr() & ~(unsigned)SSE_MODES) | (modes & SSE_MODES));
}
