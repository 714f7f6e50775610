/* What a program can ask of a window or hang on it: attributes, hints, name, group and error handler. */
#include "mpi/bodies.h"
#include "mpi/env/model.h"
#include "mpi/error/handler.h"
#include "mpi/info/info.h"
#include "mpi/window/window.h"

/* The standard's hints, with their defaults. Keel is right whatever they say, so it keeps any value. */
static const struct hint {
    const char *key, *value;
} standard_hints[] = {
    {"no_locks", "false"},
    {"accumulate_ordering", "rar,raw,war,waw"},
    {"accumulate_ops", "same_op_no_op"},
    {"mpi_accumulate_granularity", "0"},
    {"same_size", "false"},
    {"same_disp_unit", "false"},
    {"alloc_shared_noncontig", "false"},
};

void keel_window_take_hints(struct keel_call *call, struct keel_window *window, const struct keel_info *hints)
{
    if (!window->hints && !(window->hints = keel_info_copy(call, NULL)))
        return;
    for (size_t i = 0; i < KEEL_COUNT_OF(standard_hints); i++) {
        const char *key = standard_hints[i].key, *value = keel_info_find(hints, key);
        if (value || !keel_info_find(window->hints, key))
            keel_info_put(call, window->hints, key, value ? value : standard_hints[i].value);
    }
    keel_info_put(call, window->hints, "mpi_memory_alloc_kinds", KEEL_MEMORY_KINDS);
}

int keel_mpi_win_set_info(MPI_Win win, MPI_Info info)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_set_info", win, &window);
    const struct keel_info *hints = keel_arg_info(&call, info);
    if (keel_call_ok(&call))
        keel_window_take_hints(&call, window, hints);
    return keel_call_end(&call);
}

int keel_mpi_win_get_info(MPI_Win win, MPI_Info *info_used)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_get_info", win, &window);
    if (keel_arg_pointer(&call, info_used, "info_used"))
        keel_info_give(&call, keel_info_copy(&call, window->hints), info_used);
    return keel_call_end(&call);
}

int keel_mpi_win_get_group(MPI_Win win, MPI_Group *group)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_get_group", win, &window);
    if (keel_arg_pointer(&call, group, "group"))
        keel_group_give(&call, window->comm->local, group);
    return keel_call_end(&call);
}

/* MPI_PROC_NULL stands for the first member that has any memory. */
static int member_to_show(const struct keel_window *window, int rank)
{
    for (int member = 0; rank == MPI_PROC_NULL && member < window->comm->size; member++)
        if (window->shares[member].bytes)
            return member;
    return rank == MPI_PROC_NULL ? 0 : rank;
}

int keel_mpi_win_shared_query(MPI_Win win, int rank, MPI_Aint *size, MPI_Aint *disp_unit, void *baseptr)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_shared_query", win, &window);
    keel_arg_pointer(&call, size, "size");
    keel_arg_pointer(&call, disp_unit, "disp_unit");
    keel_arg_pointer(&call, baseptr, "baseptr");
    if (keel_call_ok(&call) && window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        keel_call_fail(&call, MPI_ERR_RMA_FLAVOR, "win is a dynamic window");
    if (keel_arg_target(&call, window, rank, "rank")) {
        const int member = member_to_show(window, rank);
        *size = window->peers[member].base ? window->shares[member].bytes : 0;
        *disp_unit = window->shares[member].unit;
        memcpy(baseptr, &window->peers[member].base, sizeof(void *));
    }
    return keel_call_end(&call);
}

int keel_mpi_win_set_name(MPI_Win win, const char *win_name)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_set_name", win, &window);
    if (keel_arg_pointer(&call, win_name, "win_name"))
        keel_copy_string(window->name, sizeof window->name, win_name);
    return keel_call_end(&call);
}

int keel_mpi_win_get_name(MPI_Win win, char *win_name, int *resultlen)
{
    struct keel_window *window = NULL;
    struct keel_call call = win == MPI_WIN_NULL ? keel_call_begin("MPI_Win_get_name")
                                                : keel_call_on_window("MPI_Win_get_name", win, &window);
    if (keel_arg_pointer(&call, win_name, "win_name") && keel_arg_pointer(&call, resultlen, "resultlen"))
        *resultlen = keel_copy_string(win_name, MPI_MAX_OBJECT_NAME, window ? window->name : "MPI_WIN_NULL");
    return keel_call_end(&call);
}

int keel_mpi_win_create_keyval(MPI_Win_copy_attr_function *win_copy_attr_fn,
                               MPI_Win_delete_attr_function *win_delete_attr_fn, int *win_keyval,
                               void *extra_state)
{
    return keel_keyval_create("MPI_Win_create_keyval", KEEL_KIND_WIN, KEEL_C,
                              (keel_callback *)win_copy_attr_fn, (keel_callback *)win_delete_attr_fn,
                              win_keyval, extra_state);
}

int keel_mpi_win_free_keyval(int *win_keyval)
{
    return keel_keyval_free("MPI_Win_free_keyval", KEEL_KIND_WIN, win_keyval);
}

int keel_win_attr_set(const char *name, MPI_Win win, int keyval, enum keel_language language, void *value)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window(name, win, &window);
    if (keel_call_ok(&call))
        keel_attr_set(&call, &window->subject.object, &window->attrs, keyval, language, value);
    return keel_call_end(&call);
}

static bool give_predefined(const struct keel_window *window, int keyval, enum keel_language language,
                            void *value)
{
    if (keel_is_predefined_key(keyval, MPI_WIN_BASE))
        keel_attr_give(language, value, window->base, (MPI_Aint)window->base);
    else if (keel_is_predefined_key(keyval, MPI_WIN_SIZE))
        keel_attr_give(language, value, &window->bytes, window->bytes);
    else if (keel_is_predefined_key(keyval, MPI_WIN_DISP_UNIT))
        keel_attr_give(language, value, &window->unit, window->unit);
    else if (keel_is_predefined_key(keyval, MPI_WIN_CREATE_FLAVOR))
        keel_attr_give(language, value, &window->flavor, window->flavor);
    else if (keel_is_predefined_key(keyval, MPI_WIN_MODEL))
        keel_attr_give(language, value, &window->model, window->model);
    else
        return false;
    return true;
}

int keel_win_attr_get(const char *name, MPI_Win win, int keyval, enum keel_language language, void *value,
                      int *flag)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window(name, win, &window);
    if (!keel_arg_pointer(&call, value, "attribute_val") || !keel_arg_pointer(&call, flag, "flag"))
        return keel_call_end(&call);
    *flag = give_predefined(window, keyval, language, value);
    if (!*flag)
        keel_attr_get(&call, &window->subject.object, &window->attrs, keyval, language, value, flag);
    return keel_call_end(&call);
}

int keel_mpi_win_set_attr(MPI_Win win, int win_keyval, void *attribute_val)
{
    return keel_win_attr_set("MPI_Win_set_attr", win, win_keyval, KEEL_C, attribute_val);
}

int keel_mpi_win_get_attr(MPI_Win win, int win_keyval, void *attribute_val, int *flag)
{
    return keel_win_attr_get("MPI_Win_get_attr", win, win_keyval, KEEL_C, attribute_val, flag);
}

int keel_mpi_win_delete_attr(MPI_Win win, int win_keyval)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_delete_attr", win, &window);
    if (keel_call_ok(&call))
        keel_attr_delete(&call, &window->subject.object, &window->attrs, win_keyval);
    return keel_call_end(&call);
}

int keel_mpi_win_set_errhandler(MPI_Win win, MPI_Errhandler errhandler)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_set_errhandler", win, &window);
    keel_errhandler_set(&call, errhandler);
    return keel_call_end(&call);
}

int keel_mpi_win_get_errhandler(MPI_Win win, MPI_Errhandler *errhandler)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_get_errhandler", win, &window);
    keel_errhandler_get(&call, errhandler);
    return keel_call_end(&call);
}

int keel_mpi_win_call_errhandler(MPI_Win win, int errorcode)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_call_errhandler", win, &window);
    return keel_errhandler_call_and_end(&call, errorcode);
}
