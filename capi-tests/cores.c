/* The default thread count follows the affinity mask and the cgroup's quota.
 *
 * The quota is in files of the test's own, which a child sees as /proc and /sys once it has changed its root. */

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "workloads.h"

static cpu_set_t allowed;
static int cpus, expected;
static char root[] = "/tmp/millrace-cores-XXXXXX";

static void check_default(DIR *threads) {
  TF_Graph *graph = TF_NewGraph();
  multiply_in_session(open_session(graph), add_product(graph));
  CHECK_EQ(threads_in(threads), expected);
  multiply_in_context(new_context());
  CHECK_EQ(threads_in(threads), 2 * expected - 1);
}

static void keep_cpus(void) {
  cpu_set_t kept;
  CPU_ZERO(&kept);
  for (int cpu = 0; CPU_COUNT(&kept) < cpus; cpu++)
    if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &kept);
  CHECK(!sched_setaffinity(0, sizeof kept, &kept));
}

static void with_a_mask(void) {
  keep_cpus();
  check_default(opendir("/proc/self/task"));
}

/* Writes a file under the root, with the folders on its way. */
static void put(const char *name, const char *text) {
  char path[256];
  snprintf(path, sizeof path, "%s/%s", root, name);
  for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = 0;
    mkdir(path, 0700);
  }
  FILE *file = fopen(path, "w");
  CHECK(file && fputs(text, file) >= 0 && !fclose(file));
}

/* In a user namespace of its own, any user may change the root. */
static int enter_root(void) { return !chroot(root) || (!unshare(CLONE_NEWUSER) && !chroot(root)); }

static void try_the_root(void) { _exit(!enter_root()); }

static void in_the_root(void) {
  keep_cpus();
  DIR *threads = opendir("/proc/self/task");
  CHECK(enter_root() && !chdir("/"));
  check_default(threads);
}

static void with_quota(const char *file, const char *quota, int threads) {
  put(file, quota);
  expected = threads;
  IN_CHILD(in_the_root);
}

static void quotas(void) {
  put("proc/self/cgroup", "0::/pod/app\n");
  put("sys/fs/cgroup/cgroup.controllers", "cpu\n");
  put("sys/fs/cgroup/pod/cgroup.controllers", "cpu\n");
  put("sys/fs/cgroup/pod/app/cgroup.controllers", "cpu\n");
  with_quota("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n", cpus);
  with_quota("sys/fs/cgroup/pod/app/cpu.max", "20000 100000\n", 1);
  with_quota("sys/fs/cgroup/pod/app/cpu.max", "150000 100000\n", 1);
  with_quota("sys/fs/cgroup/pod/app/cpu.max", "800000 100000\n", cpus);
  with_quota("sys/fs/cgroup/pod/cpu.max", "100000 100000\n", 1);

  put("proc/self/cgroup", "3:cpu,cpuacct:/app\n");
  put("sys/fs/cgroup/cpu/app/cpu.cfs_period_us", "100000\n");
  with_quota("sys/fs/cgroup/cpu/app/cpu.cfs_quota_us", "-1\n", cpus);
  with_quota("sys/fs/cgroup/cpu/app/cpu.cfs_quota_us", "100000\n", 1);
}

int main(void) {
  status = TF_NewStatus();
  unsetenv("TF_NUM_INTRAOP_THREADS");
  CHECK(!sched_getaffinity(0, sizeof allowed, &allowed) && mkdtemp(root));
  cpus = expected = 1;
  IN_CHILD(with_a_mask);
  /* Only there is it certain that the machine's own quota does not count. */
  if (end_of_child(try_the_root) == 0) {
    cpus = CPU_COUNT(&allowed) > 1 ? 2 : 1;
    quotas();
  } else if (getenv("NEED_TENSORFLOW")) {
    FAIL("there is no user namespace to be had");
  }
  remove_tree(root);
  TF_DeleteStatus(status);
  return 0;
}
