/* What Keel has in name only answers as the standard says, and handles survive being integers. */
#include "check.h"

static void spawning(void)
{
    char port[MPI_MAX_PORT_NAME];
    int codes[3] = {0, 0, -1};
    MPI_Comm comm = MPI_COMM_WORLD;

    CHECK_OK(MPI_Comm_get_parent(&comm));
    CHECK(comm == MPI_COMM_NULL);
    CHECK_ERROR(MPI_Comm_spawn("true", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_SELF, &comm, codes),
                MPI_ERR_SPAWN, "MPI_Comm_spawn");
    CHECK(codes[0] == MPI_ERR_SPAWN && codes[1] == MPI_ERR_SPAWN && codes[2] == -1);
    CHECK_ERROR(MPI_Open_port(MPI_INFO_NULL, port), MPI_ERR_UNSUPPORTED_OPERATION, "MPI_Open_port");
    CHECK_ERROR(MPI_Lookup_name("x", MPI_INFO_NULL, port), MPI_ERR_NAME, "MPI_Lookup_name");
    CHECK_ERROR(MPI_Comm_connect("x", MPI_INFO_NULL, 0, MPI_COMM_WORLD, &comm), MPI_ERR_PORT,
                "MPI_Comm_connect");
}

static void tool_interface(void)
{
    int number = -1;
    MPI_T_cvar_handle handle = MPI_T_CVAR_HANDLE_NULL;

    CHECK_EQ(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_EQ(MPI_T_init_thread(MPI_THREAD_SINGLE, &number), MPI_SUCCESS);
    number = -1;
    CHECK_EQ(MPI_T_pvar_get_num(&number), MPI_SUCCESS);
    CHECK_EQ(number, 0);
    CHECK_EQ(MPI_T_cvar_get_index("x", &number), MPI_T_ERR_INVALID_NAME);
    CHECK_EQ(MPI_T_cvar_handle_alloc(0, NULL, &handle, &number), MPI_T_ERR_INVALID_INDEX);
    CHECK_EQ(MPI_T_cvar_read(handle, &number), MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQ(MPI_T_finalize(), MPI_SUCCESS);
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
}

static void binary_interface(void)
{
    int major, minor, found, length = 8;
    char value[8];
    MPI_Info info;

    MPI_Abi_get_version(&major, &minor);
#ifdef MPI_ABI_VERSION
    CHECK(major == 1 && minor == 0);
#else
    CHECK(major == -1 && minor == -1);
#endif
    CHECK_OK(MPI_Abi_get_info(&info));
    CHECK_OK(
        MPI_Info_get_string(MPI_Info_fromint(MPI_Info_toint(info)), "mpi_aint_size", &length, value, &found));
    CHECK(found && strcmp(value, "8") == 0);
    MPI_Info_free(&info);
    CHECK(MPI_Type_fromint(MPI_Type_toint(MPI_DOUBLE_INT)) == MPI_DOUBLE_INT);
    CHECK(MPI_File_fromint(MPI_File_toint(MPI_FILE_NULL)) == MPI_FILE_NULL);
}

static void extensions(void)
{
#ifndef MPI_ABI_VERSION
    int supported = 1, flags = 6 + (check_rank(MPI_COMM_WORLD) > 0);
    MPI_Group failed;

    CHECK_OK(MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported));
    CHECK(!supported && !MPIX_Query_hip_support());
    CHECK_OK(MPIX_Comm_get_failed(MPI_COMM_WORLD, &failed));
    CHECK(failed == MPI_GROUP_EMPTY);
    CHECK_OK(MPIX_Comm_agree(MPI_COMM_WORLD, &flags));
    CHECK_EQ(flags, 6);
    CHECK_ERROR(MPIX_Comm_revoke(MPI_COMM_WORLD), MPI_ERR_UNSUPPORTED_OPERATION, "MPIX_Comm_revoke");
#endif
}

int main(void)
{
    tool_interface();
    MPI_Init(NULL, NULL);
    check_return_errors();
    spawning();
    binary_interface();
    extensions();
    MPI_Finalize();
    return 0;
}
