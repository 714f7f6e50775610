// Exceptions, streams, standard threads and locks, across restores.
#include <atomic>
#include <fstream>
#include <iostream>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>

#include "image_steps.h"

static void fail_at(long step)
{
    throw std::runtime_error(std::to_string(step));
}

int main(int argc, char **argv)
{
    int level = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    std::atomic<bool> done{false};
    std::thread thrower([&done] {
        for (long count = 0; !done; count++) {
            try {
                fail_at(count);
            } catch (const std::exception &error) {
                CHECK_EQ(std::stol(error.what()), count);
            }
            if (count % 20 == 0)
                std::this_thread::sleep_for(std::chrono::microseconds(200));
        }
    });
    std::ofstream file("steps." + std::to_string(check_rank(MPI_COMM_WORLD)));
    std::recursive_mutex mutex;
    for (int step = 0;; step++) {
        try {
            fail_at(step);
        } catch (const std::exception &error) { // the checkpoint comes while it is being handled
            const std::lock_guard<std::recursive_mutex> guard(mutex);
            const bool more = another_step(step);
            file << "step " << error.what() << std::endl;
            if (!more)
                break;
        }
    }
    done = true;
    thrower.join();
    MPI_Finalize();
}
