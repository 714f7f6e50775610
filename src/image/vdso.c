#include "image/vdso.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

#include "base/bits.h"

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

static bool is_function(const Elf64_Sym *symbol)
{
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_value != 0;
}

static bool holds(uint64_t bytes, uint64_t offset, uint64_t part_bytes, size_t alignment)
{
    return offset <= bytes && part_bytes <= bytes - offset && offset % alignment == 0;
}

/* None, unless the tables, the names and the places of the symbols all lie within the bytes. */
static struct symbols symbols_in(const char *vdso, uint64_t bytes, const Elf64_Shdr *table,
                                 const Elf64_Shdr *names)
{
    if (!holds(bytes, table->sh_offset, table->sh_size, _Alignof(Elf64_Sym)) ||
        !holds(bytes, names->sh_offset, names->sh_size, 1) || !names->sh_size ||
        vdso[names->sh_offset + names->sh_size - 1])
        return (struct symbols){0};
    const Elf64_Sym *first = (const Elf64_Sym *)(vdso + table->sh_offset);
    const struct symbols all = {first, first + table->sh_size / sizeof *first, vdso + names->sh_offset};
    /* The jumps must not overwrite what is still to be read. */
    const uint64_t tables_end =
        keel_max(table->sh_offset + table->sh_size, names->sh_offset + names->sh_size);
    for (const Elf64_Sym *symbol = all.first; symbol < all.end; symbol++)
        if (symbol->st_name >= names->sh_size ||
            (is_function(symbol) &&
             (symbol->st_value < tables_end || !holds(bytes, symbol->st_value, sizeof(struct stub), 1))))
            return (struct symbols){0};
    return all;
}

static struct symbols symbols_of(const char *vdso, uint64_t bytes)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)vdso;
    if (!holds(bytes, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), _Alignof(Elf64_Shdr)))
        return (struct symbols){0};
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(vdso + header->e_shoff);
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++)
        if (section->sh_type == SHT_DYNSYM && section->sh_link < header->e_shnum)
            return symbols_in(vdso, bytes, section, &sections[section->sh_link]);
    return (struct symbols){0};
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

bool keel_vdso_forward(char *copy, uint64_t copy_bytes, const char *own, uint64_t own_place)
{
    struct symbols old = symbols_of(copy, copy_bytes);
    struct symbols new = symbols_of(own, UINT64_MAX);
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
