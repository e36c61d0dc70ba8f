/* Servers in processes of their own, for the tests that `run` starts.
 *
 * A cluster is written "worker=localhost:1,localhost:2;ps=localhost:3". An empty address leaves a task out. */

#ifndef CAPI_TESTS_CLUSTER_CLUSTER_H_
#define CAPI_TESTS_CLUSTER_CLUSTER_H_

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../check.h"

/* An encoded protocol buffer. */
typedef struct {
  unsigned char data[2048];
  size_t length;
} Message;

static inline void put_varint(Message *message, uint64_t value) {
  CHECK(message->length + 10 <= sizeof message->data);
  for (; value >= 128; value >>= 7) message->data[message->length++] = (value & 127) | 128;
  message->data[message->length++] = value;
}

static inline void put_int(Message *message, int field, int64_t value) {
  put_varint(message, field << 3);
  put_varint(message, value);
}

static inline void put_bytes(Message *message, int field, const void *bytes, size_t length) {
  put_varint(message, field << 3 | 2);
  put_varint(message, length);
  CHECK(message->length + length <= sizeof message->data);
  memcpy(message->data + message->length, bytes, length);
  message->length += length;
}

static inline void put_text(Message *message, int field, const char *text) {
  put_bytes(message, field, text, strlen(text));
}

static inline void put_message(Message *message, int field, const Message *inner) {
  put_bytes(message, field, inner->data, inner->length);
}

static inline Message cluster_def(const char *cluster) {
  Message def = {0};
  char *copy = strdup(cluster), *jobs = copy;
  for (char *tasks; (tasks = strsep(&jobs, ";"));) {
    Message job = {0};
    put_text(&job, 1, strsep(&tasks, "="));
    for (int index = 0; tasks; index++) {
      const char *address = strsep(&tasks, ",");
      Message task = {0};
      put_int(&task, 1, index);
      put_text(&task, 2, address);
      if (*address) put_message(&job, 2, &task);
    }
    put_message(&def, 1, &job);
  }
  free(copy);
  return def;
}

/* A ServerDef. Its default_session_config, field 4, can be put after it. */
static inline Message server_def(const char *cluster, const char *job, int index) {
  Message def = {0}, jobs = cluster_def(cluster);
  put_message(&def, 1, &jobs);
  put_text(&def, 2, job);
  put_int(&def, 3, index);
  put_text(&def, 5, "grpc");
  return def;
}

static inline struct sockaddr_in loopback(int port) {
  return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

/* Whether a server could have this port. */
static inline int is_free(int port) {
  struct sockaddr_in address = loopback(port);
  int fd = socket(AF_INET, SOCK_STREAM, 0), yes = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  int bound = bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
  close(fd);
  return bound;
}

/* A new port with each call, below those that outgoing connections take. */
static inline int free_port(void) {
  static int last;
  if (!last) last = 10000 + getpid() % 200 * 100;
  while (!is_free(++last)) CHECK(last < 32768);
  return last;
}

/* Starts a program that prints a line when it is ready, and that dies with this one. */
static inline pid_t start_process(const char *const *arguments) {
  int ready[2];
  CHECK(arguments[0] && pipe2(ready, O_CLOEXEC) == 0);
  pid_t pid = fork();
  CHECK(pid >= 0);
  if (!pid) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ready[1], STDOUT_FILENO);
    execvp(arguments[0], (char *const *)arguments);
    _exit(127);
  }
  close(ready[1]);
  for (char byte = 0; byte != '\n';)
    if (read(ready[0], &byte, 1) != 1) FAIL("%s did not start", arguments[0]);
  close(ready[0]);
  return pid;
}

/* Whether `start_peer` starts TensorFlow's servers. */
static inline int peers_are_tensorflow(void) { return getenv("PEER") != NULL; }

/* Starts the server that a ServerDef defines. */
static inline pid_t start_defined(const Message *def, int is_tensorflow) {
  char hex[2 * sizeof def->data + 1] = "";
  for (size_t i = 0; i < def->length; i++) sprintf(hex + 2 * i, "%02x", def->data[i]);
  if (is_tensorflow) return start_process((const char *[]){getenv("PYTHON"), "capi-tests/cluster/serve.py", hex, NULL});
  return start_process((const char *[]){getenv("SERVE"), hex, NULL});
}

/* Starts a Millrace server. */
static inline pid_t start_server(const char *cluster, const char *job, int index) {
  Message def = server_def(cluster, job, index);
  return start_defined(&def, 0);
}

/* Starts a Millrace server in the test's first run, and a TensorFlow server in its second. */
static inline pid_t start_peer(const char *cluster, const char *job, int index) {
  Message def = server_def(cluster, job, index);
  return start_defined(&def, peers_are_tensorflow());
}

/* Ends a process, which must not have ended by itself. */
static inline void kill_process(pid_t pid) {
  int how;
  CHECK(kill(pid, SIGKILL) == 0 && waitpid(pid, &how, 0) == pid);
  CHECK(WIFSIGNALED(how) && WTERMSIG(how) == SIGKILL);
}

/* Stops a process with its sockets open, which is also how a cut cable looks. */
static inline void freeze_process(pid_t pid) {
  CHECK(kill(pid, SIGSTOP) == 0 && waitpid(pid, NULL, WUNTRACED) == pid);
}

static inline void thaw_process(pid_t pid) { CHECK(kill(pid, SIGCONT) == 0); }

#endif /* CAPI_TESTS_CLUSTER_CLUSTER_H_ */
