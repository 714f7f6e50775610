#include "image/vdso.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

/* A vDSO is mapped whole and linked at address 0, so its addresses are offsets. */
struct symbols {
    const Elf64_Sym *first, *end;
    const char *names;
};

struct __attribute__((packed)) stub {
    uint8_t load[2]; /* movabs $value, %rax */
    int64_t value;
    uint8_t leave[2]; /* jmp *%rax, or ret */
};

static struct symbols symbols_of(const char *vdso)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)vdso;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(vdso + header->e_shoff);
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++)
        if (section->sh_type == SHT_DYNSYM)
            return (struct symbols){(const Elf64_Sym *)(vdso + section->sh_offset),
                                    (const Elf64_Sym *)(vdso + section->sh_offset + section->sh_size),
                                    vdso + sections[section->sh_link].sh_offset};
    return (struct symbols){0};
}

static bool is_function(const Elf64_Sym *symbol)
{
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_value != 0;
}

static bool has_room(struct symbols all, const Elf64_Sym *function)
{
    for (const Elf64_Sym *other = all.first; other < all.end; other++)
        if (is_function(other) && other->st_value > function->st_value &&
            other->st_value < function->st_value + sizeof(struct stub))
            return false;
    return true;
}

static struct stub stub_for(const char *name, struct symbols own, uint64_t own_place)
{
    for (const Elf64_Sym *symbol = own.first; symbol < own.end; symbol++)
        if (is_function(symbol) && strcmp(own.names + symbol->st_name, name) == 0)
            return (struct stub){{0x48, 0xb8}, (int64_t)(own_place + symbol->st_value), {0xff, 0xe0}};
    return (struct stub){{0x48, 0xb8}, -ENOSYS, {0xc3}};
}

/* mov $SYS_getrandom, %eax; syscall; ret. Its first three arguments are those of the system call. */
static const uint8_t getrandom_stub[] = {0xb8, 0x3e, 0x01, 0x00, 0x00, 0x0f, 0x05, 0xc3};

bool keel_vdso_forward(char *copy, const char *own, uint64_t own_place)
{
    struct symbols old = symbols_of(copy);
    struct symbols new = symbols_of(own);
    for (const Elf64_Sym *symbol = old.first; symbol < old.end; symbol++) {
        if (!is_function(symbol))
            continue;
        if (!has_room(old, symbol))
            return false;
        const char *name = old.names + symbol->st_name;
        struct stub stub = stub_for(name, new, own_place);
        /* The library keeps state for this one, whose layout is the old kernel's. */
        if (strstr(name, "getrandom"))
            memcpy(&stub, getrandom_stub, sizeof getrandom_stub);
        memcpy(copy + symbol->st_value, &stub, sizeof stub);
    }
    return old.first && new.first;
}
