/* What a program keeps in MPI: attributes, names, info objects, error codes and handlers. */
#include "scenarios.h"

static char deleted[16]; /* the first letter of each value, in the order of deletion */
static bool copying;     /* a copy that fails on one rank deletes its attributes there alone */

static int copy_next_letter(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag)
{
    (void)comm, (void)key, (void)state;
    *(char **)out = (char *)in + 1;
    *flag = 1;
    return MPI_SUCCESS;
}

/* It communicates, and dies, in the middle of the call that runs it. */
static int note_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    (void)key;
    if (state && *(int *)state != MPI_SUCCESS)
        return *(int *)state;
    strncat(deleted, value, 1);
    crash_point();
    return copying ? MPI_SUCCESS : MPI_Barrier(comm);
}

static const char *attribute(MPI_Comm comm, int key)
{
    char *value;
    int flag;
    CHECK_OK(MPI_Comm_get_attr(comm, key, &value, &flag));
    return flag ? value : "none";
}

static void attributes_are_copied_and_deleted(void)
{
    int shifted, same, local, refusal = MPI_SUCCESS;
    MPI_Comm first, second;
    CHECK_OK(MPI_Comm_create_keyval(copy_next_letter, note_deletion, &shifted, NULL));
    CHECK_OK(MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &same, &refusal));
    CHECK_OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &local, NULL));
    CHECK_OK(MPI_Comm_dup(WORLD, &first));
    CHECK_OK(MPI_Comm_set_attr(first, shifted, "old"));
    CHECK_OK(MPI_Comm_set_attr(first, shifted, "ab"));
    CHECK_OK(MPI_Comm_set_attr(first, same, "s"));
    CHECK_OK(MPI_Comm_set_attr(first, local, "l"));
    copying = true;
    CHECK_OK(MPI_Comm_dup(first, &second));
    copying = false;
    CHECK(*attribute(second, shifted) == 'b' && *attribute(second, same) == 's' &&
          *attribute(second, local) == 'n');

    refusal = MPI_ERR_OTHER;
    CHECK_CLASS(MPI_Comm_free(&second), MPI_ERR_OTHER);
    CHECK_EQ(*attribute(second, same), 's');
    refusal = MPI_SUCCESS;
    CHECK_OK(MPI_Comm_delete_attr(first, shifted));
    CHECK_OK(MPI_Comm_free_keyval(&shifted));
    CHECK_OK(MPI_Comm_free_keyval(&same));
    CHECK_OK(MPI_Comm_free_keyval(&local));
    CHECK_OK(MPI_Comm_free(&second));
    CHECK_OK(MPI_Comm_free(&first));
    CHECK(strcmp(deleted, "oasbs") == 0);
}

static void greatest_tag_can_be_used(void)
{
    int *tag, flag, value = rank;
    MPI_Status status;
    CHECK_OK(MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &tag, &flag));
    CHECK(flag);
    CHECK_OK(MPI_Sendrecv_replace(&value, 1, MPI_INT, partner, *tag, partner, MPI_ANY_TAG, WORLD, &status));
    CHECK(status_is(&status, partner, *tag, 1) && value == partner);
}

static bool info_says(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL + 1];
    int length = sizeof value, flag;
    CHECK_OK(MPI_Info_get_string(info, key, &length, value, &flag));
    return flag && strcmp(value, expected) == 0;
}

static void info_keeps_order_and_text(void)
{
    MPI_Info info, copy;
    char text[MPI_MAX_INFO_KEY + 1];
    int length = 4, flag, keys;
    CHECK_OK(MPI_Info_create(&info));
    CHECK_OK(MPI_Info_set(info, "first", "1"));
    CHECK_OK(MPI_Info_set(info, "second", "2"));
    CHECK_OK(MPI_Info_set(info, "third", "3"));
    CHECK_OK(MPI_Info_set(info, "second", " %s\n größer"));
    CHECK_OK(MPI_Info_dup(info, &copy));
    CHECK_OK(MPI_Info_delete(copy, "first"));
    CHECK_OK(MPI_Info_get_nthkey(copy, 1, text));
    CHECK_OK(MPI_Info_get_nkeys(info, &keys));
    CHECK(strcmp(text, "third") == 0 && keys == 3 && info_says(copy, "second", " %s\n größer"));
    CHECK_OK(MPI_Info_get_string(copy, "second", &length, text, &flag));
    CHECK(strcmp(text, " %s") == 0 && length == sizeof " %s\n größer");
    CHECK_OK(MPI_Info_free(&info));
    CHECK_OK(MPI_Info_free(&copy));
    snprintf(text, sizeof text, "%d", size);
    CHECK(info_says(MPI_INFO_ENV, "maxprocs", text));
}

static void communicators_keep_names_and_hints(void)
{
    MPI_Info info;
    MPI_Comm comm;
    char name[MPI_MAX_OBJECT_NAME], long_name[2 * MPI_MAX_OBJECT_NAME] = {0};
    int length;
    CHECK_OK(MPI_Info_create(&info));
    CHECK_OK(MPI_Info_set(info, "mpi_assert_no_any_tag", "true"));
    CHECK_OK(MPI_Comm_dup_with_info(WORLD, info, &comm));
    CHECK_OK(MPI_Info_free(&info));
    CHECK_OK(MPI_Comm_get_info(comm, &info));
    CHECK(info_says(info, "mpi_assert_no_any_tag", "true") &&
          info_says(info, "mpi_assert_no_any_source", "false"));
    CHECK_OK(MPI_Info_free(&info));
    CHECK_OK(MPI_Comm_set_name(comm, memset(long_name, 'x', sizeof long_name - 1)));
    CHECK_OK(MPI_Comm_get_name(comm, name, &length));
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && strlen(name) == (size_t)length);
    CHECK_OK(MPI_Comm_free(&comm));
}

static int last_used_code(void)
{
    int *code, flag;
    CHECK_OK(MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &code, &flag));
    return *code;
}

static void programs_add_and_remove_errors(void)
{
    int error_class, code;
    CHECK_OK(MPI_Add_error_class(&error_class));
    CHECK_OK(MPI_Add_error_code(error_class, &code));
    CHECK_OK(MPI_Add_error_string(code, "the mesh is %n tangled"));
    CHECK_ERROR(code, error_class, "the mesh is %n tangled");
    CHECK_EQ(last_used_code(), error_class);
    CHECK_ERROR(MPI_Remove_error_class(error_class), MPI_ERR_ARG, "still has codes");
    CHECK_OK(MPI_Remove_error_string(code));
    CHECK_OK(MPI_Remove_error_code(code));
    CHECK_OK(MPI_Remove_error_class(error_class));
    CHECK_EQ(last_used_code(), MPI_ERR_LASTCODE);
}

static MPI_Comm heard_comm;
static int heard_code;

static void hear(MPI_Comm *comm, int *code, ...) /* NOLINT(readability-non-const-parameter): MPI's type */
{
    heard_comm = *comm;
    heard_code = *code;
}

static void handlers_are_inherited_and_outlive_their_handle(void)
{
    MPI_Errhandler handler;
    MPI_Comm parent, child;
    MPI_Request request;
    CHECK_OK(MPI_Comm_create_errhandler(hear, &handler));
    CHECK_OK(MPI_Comm_dup(WORLD, &parent));
    CHECK_OK(MPI_Comm_set_errhandler(parent, handler));
    CHECK_OK(MPI_Errhandler_free(&handler));
    CHECK_OK(MPI_Comm_split(parent, 0, 0, &child));
    CHECK_OK(MPI_Comm_free(&parent));
    CHECK_OK(MPI_Comm_call_errhandler(child, MPI_ERR_IO));
    CHECK(heard_comm == child && heard_code == MPI_ERR_IO);

    /* A request's error goes to its communicator's handler, even once that is freed. */
    CHECK_OK(MPI_Irecv(NULL, 0, MPI_INT, partner, 0, child, &request));
    CHECK_OK(MPI_Send(&rank, 1, MPI_INT, partner, 0, child));
    CHECK_OK(MPI_Comm_free(&child));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK_CLASS(heard_code, MPI_ERR_TRUNCATE);
}

SCENARIOS(attributes_are_copied_and_deleted, greatest_tag_can_be_used, info_keeps_order_and_text,
          communicators_keep_names_and_hints, programs_add_and_remove_errors,
          handlers_are_inherited_and_outlive_their_handle)
