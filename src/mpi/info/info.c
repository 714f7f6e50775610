#include "mpi/info/info.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/bodies.h"

struct keel_info keel_info_env = {.object = KEEL_PREDEFINED(KEEL_KIND_INFO, MPI_INFO_ENV)};

static struct keel_info *arg_info_object(struct keel_call *call, MPI_Info handle)
{
    if (handle == MPI_INFO_ENV)
        return &keel_info_env;
    return keel_arg_object(call, KEEL_KIND_INFO, KEEL_BITS(handle), "info");
}

struct keel_info *keel_arg_info(struct keel_call *call, MPI_Info handle)
{
    return handle == MPI_INFO_NULL ? NULL : arg_info_object(call, handle);
}

static bool arg_key(struct keel_call *call, const char *key)
{
    if (!key || !*key)
        keel_call_fail(call, MPI_ERR_INFO_KEY, "key is %s", key ? "empty" : "a null pointer");
    else if (strnlen(key, MPI_MAX_INFO_KEY + 1) > MPI_MAX_INFO_KEY)
        keel_call_fail(call, MPI_ERR_INFO_KEY, "key is longer than MPI_MAX_INFO_KEY");
    return key && keel_call_ok(call);
}

static struct keel_info_entry *find_entry(const struct keel_info *info, const char *key)
{
    for (int i = 0; info && i < info->count; i++)
        if (strcmp(info->entries[i].key, key) == 0)
            return &info->entries[i];
    return NULL;
}

const char *keel_info_find(const struct keel_info *info, const char *key)
{
    struct keel_info_entry *entry = find_entry(info, key);
    return entry ? entry->value : NULL;
}

static struct keel_info_entry *add_entry(struct keel_call *call, struct keel_info *info, const char *key)
{
    struct keel_info_entry *entries = reallocarray(info->entries, (size_t)info->count + 1, sizeof *entries);
    if (!entries) {
        keel_call_fail(call, MPI_ERR_NO_MEM, "no memory for another key");
        return NULL;
    }
    info->entries = entries;
    entries[info->count] = (struct keel_info_entry){.key = keel_call_copy_text(call, key)};
    return entries[info->count].key ? &entries[info->count++] : NULL;
}

void keel_info_put(struct keel_call *call, struct keel_info *info, const char *key, const char *value)
{
    char *copy = keel_call_ok(call) ? keel_call_copy_text(call, value) : NULL;
    if (!copy)
        return;
    struct keel_info_entry *entry = find_entry(info, key);
    if (!entry)
        entry = add_entry(call, info, key);
    if (!entry) {
        free(copy);
        return;
    }
    free(entry->value);
    entry->value = copy;
}

void keel_info_put_number(struct keel_call *call, struct keel_info *info, const char *key, long long number)
{
    char text[24];
    snprintf(text, sizeof text, "%lld", number);
    keel_info_put(call, info, key, text);
}

static void destroy(struct keel_object *object)
{
    struct keel_info *info = (struct keel_info *)object;
    for (int i = 0; i < info->count; i++) {
        free(info->entries[i].key);
        free(info->entries[i].value);
    }
    free(info->entries);
    free(info);
}

struct keel_info *keel_info_copy(struct keel_call *call, const struct keel_info *from)
{
    struct keel_info *info = keel_object_create(call, KEEL_KIND_INFO, sizeof *info, destroy);
    for (int i = 0; info && from && i < from->count; i++)
        keel_info_put(call, info, from->entries[i].key, from->entries[i].value);
    return info;
}

void keel_info_give(struct keel_call *call, struct keel_info *info, MPI_Info *handle)
{
    if (keel_arg_pointer(call, handle, "info"))
        *handle = KEEL_HANDLE(MPI_Info, info->object.handle);
    else if (info)
        keel_object_free(&info->object);
}

int keel_mpi_info_create(MPI_Info *info)
{
    struct keel_call call = keel_call_anytime("MPI_Info_create");
    keel_info_give(&call, keel_info_copy(&call, NULL), info);
    return keel_call_end(&call);
}

int keel_mpi_info_dup(MPI_Info info, MPI_Info *newinfo)
{
    struct keel_call call = keel_call_anytime("MPI_Info_dup");
    struct keel_info *from = arg_info_object(&call, info);
    if (keel_arg_pointer(&call, newinfo, "newinfo"))
        keel_info_give(&call, keel_info_copy(&call, from), newinfo);
    return keel_call_end(&call);
}

int keel_mpi_info_free(MPI_Info *info)
{
    struct keel_call call = keel_call_anytime("MPI_Info_free");
    struct keel_info *list = keel_arg_pointer(&call, info, "info") ? arg_info_object(&call, *info) : NULL;
    if (list == &keel_info_env) {
        keel_call_fail(&call, MPI_ERR_INFO, "info is MPI_INFO_ENV, which cannot be freed");
    } else if (list) {
        keel_object_free(&list->object);
        *info = MPI_INFO_NULL;
    }
    return keel_call_end(&call);
}

int keel_mpi_info_set(MPI_Info info, const char *key, const char *value)
{
    struct keel_call call = keel_call_anytime("MPI_Info_set");
    struct keel_info *list = arg_info_object(&call, info);
    arg_key(&call, key);
    if (!value)
        keel_call_fail(&call, MPI_ERR_INFO_VALUE, "value is a null pointer");
    else if (strnlen(value, MPI_MAX_INFO_VAL + 1) > MPI_MAX_INFO_VAL)
        keel_call_fail(&call, MPI_ERR_INFO_VALUE, "value is longer than MPI_MAX_INFO_VAL");
    keel_info_put(&call, list, key, value);
    return keel_call_end(&call);
}

int keel_mpi_info_delete(MPI_Info info, const char *key)
{
    struct keel_call call = keel_call_anytime("MPI_Info_delete");
    struct keel_info *list = arg_info_object(&call, info);
    if (!arg_key(&call, key))
        return keel_call_end(&call);

    struct keel_info_entry *entry = find_entry(list, key);
    if (entry) {
        free(entry->key);
        free(entry->value);
        list->count--;
        memmove(entry, entry + 1, (size_t)(list->entries + list->count - entry) * sizeof *entry);
    } else {
        keel_call_fail(&call, MPI_ERR_INFO_NOKEY, "key \"%s\" is not in info", key);
    }
    return keel_call_end(&call);
}

/* The value, with `flag` set to whether there is one. */
static const char *look_up(struct keel_call *call, MPI_Info info, const char *key, int *flag)
{
    struct keel_info *list = arg_info_object(call, info);
    if (!arg_key(call, key) || !keel_arg_pointer(call, flag, "flag"))
        return NULL;
    const char *value = keel_info_find(list, key);
    *flag = value != NULL;
    return value;
}

int keel_mpi_info_get(MPI_Info info, const char *key, int valuelen, char *value, int *flag)
{
    struct keel_call call = keel_call_anytime("MPI_Info_get");
    const char *found = look_up(&call, info, key, flag);
    if (valuelen < 0)
        keel_call_fail(&call, MPI_ERR_ARG, "valuelen is negative (%d)", valuelen);
    if (keel_arg_pointer(&call, value, "value") && found)
        keel_copy_string(value, (size_t)valuelen + 1, found);
    return keel_call_end(&call);
}

int keel_mpi_info_get_string(MPI_Info info, const char *key, int *buflen, char *value, int *flag)
{
    struct keel_call call = keel_call_anytime("MPI_Info_get_string");
    const char *found = look_up(&call, info, key, flag);
    keel_give_sized_string(&call, found, buflen, value, "buflen", "value");
    return keel_call_end(&call);
}

int keel_mpi_info_get_valuelen(MPI_Info info, const char *key, int *valuelen, int *flag)
{
    struct keel_call call = keel_call_anytime("MPI_Info_get_valuelen");
    const char *found = look_up(&call, info, key, flag);
    if (keel_arg_pointer(&call, valuelen, "valuelen") && found)
        *valuelen = (int)strlen(found);
    return keel_call_end(&call);
}

int keel_mpi_info_get_nkeys(MPI_Info info, int *nkeys)
{
    struct keel_call call = keel_call_anytime("MPI_Info_get_nkeys");
    struct keel_info *list = arg_info_object(&call, info);
    if (keel_arg_pointer(&call, nkeys, "nkeys"))
        *nkeys = list->count;
    return keel_call_end(&call);
}

int keel_mpi_info_get_nthkey(MPI_Info info, int n, char *key)
{
    struct keel_call call = keel_call_anytime("MPI_Info_get_nthkey");
    struct keel_info *list = arg_info_object(&call, info);
    if (list && (n < 0 || n >= list->count))
        keel_call_fail(&call, MPI_ERR_ARG, "n is %d, and info has %d keys", n, list->count);
    if (keel_arg_pointer(&call, key, "key"))
        keel_copy_string(key, MPI_MAX_INFO_KEY + 1, list->entries[n].key);
    return keel_call_end(&call);
}

void keel_give_sized_string(struct keel_call *call, const char *text, int *length, char *buffer,
                            const char *length_argument, const char *buffer_argument)
{
    if (!keel_arg_pointer(call, length, length_argument))
        return;
    if (*length < 0)
        keel_call_fail(call, MPI_ERR_ARG, "%s is negative (%d)", length_argument, *length);
    if (keel_arg_array(call, buffer, *length, buffer_argument) && text) {
        keel_copy_string(buffer, (size_t)*length, text);
        *length = (int)strlen(text) + 1;
    }
}
