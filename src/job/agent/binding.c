#include "job/agent/binding.h"

#include <hwloc.h>
#include <stdlib.h>
#include <unistd.h>

static int usable_processors(void)
{
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) ? (int)sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&set);
}

/* hwloc's plug-ins find devices, which are of no interest, and take longer to load than a job to start. */
static bool init_without_plugins(hwloc_topology_t *topology)
{
    const char *const variable = "HWLOC_PLUGINS_PATH";
    const bool ours = !getenv(variable) && !setenv(variable, "", 0);
    const bool made = !hwloc_topology_init(topology);
    if (ours)
        unsetenv(variable);
    return made;
}

static bool load_usable(hwloc_topology_t topology)
{
    hwloc_bitmap_t usable = hwloc_bitmap_alloc();
    const bool loaded = usable && !hwloc_topology_load(topology) &&
                        !hwloc_get_cpubind(topology, usable, HWLOC_CPUBIND_PROCESS) &&
                        !hwloc_topology_restrict(topology, usable, 0);
    hwloc_bitmap_free(usable);
    return loaded;
}

static void share_out(struct keel_binding *binding, hwloc_topology_t topology, int ranks)
{
    hwloc_obj_t root = hwloc_get_root_obj(topology);
    const bool by_core = ranks <= hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE);
    const hwloc_obj_type_t type = by_core ? HWLOC_OBJ_CORE : HWLOC_OBJ_PU;
    const int units = hwloc_get_nbobjs_by_type(topology, type);
    binding->set_bytes = CPU_ALLOC_SIZE(hwloc_bitmap_last(root->cpuset) + 1);
    binding->sets = ranks <= units ? calloc((size_t)ranks, binding->set_bytes) : NULL;
    /* hwloc numbers neighbours consecutively, so a rank's threads share caches and memory. */
    for (int unit = 0; unit < units && binding->sets; unit++) {
        hwloc_const_cpuset_t cpus = hwloc_get_obj_by_type(topology, type, (unsigned)unit)->cpuset;
        cpu_set_t *set = keel_binding_of(binding, (int)((long)unit * ranks / units));
        for (int cpu = hwloc_bitmap_first(cpus); cpu >= 0; cpu = hwloc_bitmap_next(cpus, cpu))
            CPU_SET_S((size_t)cpu, binding->set_bytes, set);
    }
}

void keel_binding_init(struct keel_binding *binding, int ranks, bool bind)
{
    hwloc_topology_t topology;
    const int processors = usable_processors();
    *binding = (struct keel_binding){.ranks_per_core = (unsigned)((ranks + processors - 1) / processors)};
    if (!bind || ranks <= 1 || ranks > processors || !init_without_plugins(&topology))
        return;
    if (load_usable(topology))
        share_out(binding, topology, ranks);
    hwloc_topology_destroy(topology);
}

void keel_binding_fini(struct keel_binding *binding)
{
    free(binding->sets);
    binding->sets = NULL;
}

cpu_set_t *keel_binding_of(const struct keel_binding *binding, int rank)
{
    return binding->sets ? (cpu_set_t *)(void *)(binding->sets + (size_t)rank * binding->set_bytes) : NULL;
}
