// C++ streams and std::filesystem, in a folder that holds "counter" and "stale". Dies once.
#include <filesystem>
#include <fstream>

#include "files.h"

int main(int argc, char **argv)
{
    namespace fs = std::filesystem;
    std::ofstream log("log");
    log << "start\n" << std::flush << "buffered\n";
    MPI_Init(&argc, &argv);
    for (int step = 0; step < 5; step++) {
        log << "step " << step << std::endl;
        std::ofstream("appended", std::ios::app) << step;
        std::fstream counter("counter", std::ios::in | std::ios::out);
        int count = 0;
        counter >> count;
        counter.seekp(0);
        counter << count + 1 << std::flush;
        CHECK(fs::create_directories("steps/" + std::to_string(step)));
        CHECK(fs::copy_file("counter", "steps/" + std::to_string(step) + "/copy"));
        CHECK(step != 1 || fs::remove("stale"));
        CHECK(step != 2 || fs::remove_all("steps/0") == 2);
        if (step == 3)
            die_once("death");
    }
    log << "left to the destructor\n";
    MPI_Finalize();
}
