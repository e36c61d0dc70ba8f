/* A server's life, its port, and what it makes of bad definitions and bad requests. */

#include <dirent.h>

#include "sessions.h"

static TF_Status *status;

static TF_Server *new_server(const char *host, int port) {
  char cluster[64];
  sprintf(cluster, "worker=%s:%d", host, port);
  Message def = server_def(cluster, "worker", 0);
  return TF_NewServer(def.data, def.length, status);
}

static TF_Server *started_server(const char *host, int port) {
  TF_Server *server = new_server(host, port);
  CHECK_OK(status);
  TF_ServerStart(server, status);
  CHECK_OK(status);
  return server;
}

static void check_answers(TF_Server *server) {
  TF_Graph *graph = TF_NewGraph();
  TF_Session *session = session_at(graph, TF_ServerTarget(server), NULL);
  CHECK_EQ(fetch_int(session, on(TASK_0, unary(graph, "Neg", "y", int_constant(graph, "x", -4)))), 4);
  end_session(session);
  TF_DeleteGraph(graph);
}

/* A socket that is connected to a loopback address, or -1. */
static int connect_to(const char *host, int port) {
  struct sockaddr_in address = loopback(port);
  CHECK(inet_pton(AF_INET, host, &address.sin_addr) == 1);
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0) return fd;
  close(fd);
  return -1;
}

static int count_entries(const char *path) {
  int count = 0;
  DIR *folder = opendir(path);
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

static void a_local_session_starts_nothing(void) {
  int threads = count_entries("/proc/self/task"), files = count_entries("/proc/self/fd");
  TF_Graph *graph = TF_NewGraph();
  TF_Session *session = session_at(graph, "", NULL);
  CHECK_EQ(fetch_int(session, int_constant(graph, "x", 1)), 1);
  CHECK_EQ(count_entries("/proc/self/task"), threads);
  CHECK_EQ(count_entries("/proc/self/fd"), files);
  end_session(session);
  TF_DeleteGraph(graph);
}

static void *join(void *server) {
  TF_Status *outcome = TF_NewStatus();
  TF_ServerJoin(server, outcome);
  CHECK_OK(outcome);
  TF_DeleteStatus(outcome);
  return NULL;
}

static void stopping_ends_runs_and_frees_the_port(void) {
  int port = free_port();
  TF_Server *server = started_server("localhost", port);
  char target[32];
  sprintf(target, "grpc://localhost:%d", port);
  CHECK_STR(TF_ServerTarget(server), target);
  TF_ServerStart(server, status);
  CHECK_OK(status);
  CHECK(!new_server("localhost", port));
  CHECK_STATUS(status, TF_UNKNOWN, "Could not start gRPC server");

  TF_Graph *graph = TF_NewGraph();
  TF_Output size, never = endless_wait(graph, TASK_0, &size);
  TF_Session *session = session_at(graph, target, NULL);
  TF_Status *outcome = TF_NewStatus();
  Waiter waiter;
  start_waiting(&waiter, session, never, size, outcome);
  pthread_t joiner;
  CHECK(pthread_create(&joiner, NULL, join, server) == 0);
  TF_ServerStop(server, status);
  CHECK_OK(status);
  CHECK(is_free(port));
  CHECK(pthread_join(joiner, NULL) == 0);
  finish_waiting(&waiter);
  CHECK_STATUS(outcome, TF_UNAVAILABLE, "");
  TF_ServerStart(server, status);
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "stopped");

  TF_Server *successor = started_server("localhost", port);
  check_answers(successor);
  TF_DeleteServer(successor);
  CHECK(is_free(port));
  TF_DeleteServer(server);
  TF_DeleteServer(NULL);
  TF_DeleteStatus(outcome);
  end_session(session);
  TF_DeleteGraph(graph);
}

/* A socket on every interface would take 127.0.0.2 as well. */
static void a_loopback_task_listens_on_its_address_alone(const char *host) {
  TF_Server *server = started_server(host, 0);
  int port = atoi(strrchr(TF_ServerTarget(server), ':') + 1);
  CHECK(port > 0);
  check_answers(server);
  CHECK_EQ(connect_to("127.0.0.2", port), -1);
  TF_DeleteServer(server);
}

static void bad_definitions_are_refused(void) {
  struct {
    const char *cluster, *job;
    int index;
    TF_Code code;
    const char *fragment;
  } cases[] = {
      {"worker=localhost:0", "chief", 0, TF_INTERNAL, "Job \"chief\" was not defined"},
      {"worker=localhost:0", "worker", 1, TF_INTERNAL, "Task 1 was not defined"},
      {"worker=localhost", "worker", 0, TF_INVALID_ARGUMENT, "host-port pair"},
      {"worker=localhost:65536", "worker", 0, TF_INVALID_ARGUMENT, "host-port pair"},
      {"worker=:0", "worker", 0, TF_INVALID_ARGUMENT, "host-port pair"},
      {"a/b=localhost:0", "a/b", 0, TF_INVALID_ARGUMENT, "not a valid name"},
      {"worker=localhost:0;worker=localhost:0", "worker", 0, TF_INVALID_ARGUMENT, "twice"},
  };
  for (int i = 0; i < COUNT(cases); i++) {
    Message def = server_def(cases[i].cluster, cases[i].job, cases[i].index);
    CHECK(!TF_NewServer(def.data, def.length, status));
    CHECK_STATUS(status, cases[i].code, cases[i].fragment);
  }
  CHECK(!TF_NewServer("\xff", 1, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "ServerDef");
  Message spoilt = server_def("worker=localhost:0", "worker", 0);
  put_text(&spoilt, 4, "\x52\x01\xff"); /* default_session_config.graph_options, cut short */
  CHECK(!TF_NewServer(spoilt.data, spoilt.length, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "GraphOptions");
  CHECK(!TF_NewServer(NULL, 0, status));
  CHECK_STATUS(status, TF_NOT_FOUND, "protocol");
  TF_ServerStart(NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "NULL");
  setenv("MILLRACE_PEER_TIMEOUT_MS", "soon", 1);
  CHECK(!new_server("localhost", 0));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "MILLRACE_PEER_TIMEOUT_MS");
  unsetenv("MILLRACE_PEER_TIMEOUT_MS");
}

static void send_frame(int fd, int type, int flags, int stream, const void *payload, size_t length) {
  unsigned char head[9] = {0, length >> 8, length, type, flags, 0, 0, 0, stream};
  CHECK(send(fd, head, 9, MSG_NOSIGNAL) == 9 && send(fd, payload, length, MSG_NOSIGNAL) == (ssize_t)length);
}

/* Makes a call by hand, with any bytes as its body, and says whether the answer is a refusal: headers alone. */
static int is_refused(int port, const char *path, const void *body, size_t length) {
  enum { DATA, HEADERS, SETTINGS = 4, END_STREAM = 1, END_HEADERS = 4 };
  int fd = connect_to("127.0.0.1", port);
  CHECK(send(fd, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 24, 0) == 24);
  send_frame(fd, SETTINGS, 0, 0, "", 0);
  char headers[128], payload[4096];
  /* POST, http and a literal path, from HPACK's static table. */
  send_frame(fd, HEADERS, END_HEADERS, 1, headers, sprintf(headers, "\x83\x86\x04%c%s", (int)strlen(path), path));
  send_frame(fd, DATA, END_STREAM, 1, body, length);
  unsigned char head[9];
  do {
    CHECK(recv(fd, head, 9, MSG_WAITALL) == 9);
    ssize_t size = head[1] << 8 | head[2];
    CHECK(size <= (ssize_t)sizeof payload && (!size || recv(fd, payload, size, MSG_WAITALL) == size));
  } while (head[3] != HEADERS);
  close(fd);
  return head[4] & END_STREAM;
}

static void bad_requests_are_refused(void) {
  int port = free_port();
  setenv("MILLRACE_MAX_MESSAGE_BYTES", "100000", 1);
  TF_Server *server = started_server("localhost", port);
  unsetenv("MILLRACE_MAX_MESSAGE_BYTES");

  const char *get_status = "/tensorflow.WorkerService/GetStatus";
  CHECK(!is_refused(port, get_status, "\0\0\0\0\0", 5));
  CHECK(is_refused(port, "/tensorflow.WorkerService/Unheard", "\0\0\0\0\0", 5));
  CHECK(is_refused(port, get_status, "", 0));                      /* no message */
  CHECK(is_refused(port, get_status, "\0\0\0\0\0\0\0\0\0\0", 10)); /* two */
  CHECK(is_refused(port, get_status, "\0\0\0\0\7ab", 7));          /* a cut one */
  CHECK(is_refused(port, get_status, "\1\0\0\0\0", 5));            /* a compressed one */
  CHECK(is_refused(port, get_status, "\0\xff\xff\xff\xff", 5));    /* one of 4 GB */
  CHECK(is_refused(port, get_status, "\0\0\0\0\2\x0a\x7f", 7));    /* a cut field */
  const char *need_more[] = {"MasterService/RunStep",    "MasterService/ExtendSession", "MasterService/RunCallable",
                             "WorkerService/RunGraph",   "WorkerService/RecvTensor",    "WorkerService/DeregisterGraph",
                             "MasterService/CloseSession", "WorkerService/CreateWorkerSession"};
  for (int i = 0; i < COUNT(need_more); i++) {
    char path[64];
    sprintf(path, "/tensorflow.%s", need_more[i]);
    CHECK(is_refused(port, path, "\0\0\0\0\0", 5));
  }

  /* One that speaks another protocol is hung up on. */
  char text[256] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
  int fd = connect_to("127.0.0.1", port);
  CHECK(send(fd, text, strlen(text), 0) > 0);
  while (recv(fd, text, sizeof text, 0) > 0) continue;
  close(fd);

  TF_Graph *graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_INT32), size = on("", unary(graph, "Size", "size", x));
  TF_Session *session = session_at(graph, TF_ServerTarget(server), NULL);
  for (int64_t count = 1000000; count >= 10000; count /= 100) {
    TF_Tensor *input = TF_AllocateTensor(TF_INT32, &count, 1, count * 4), *result;
    memset(TF_TensorData(input), 0, count * 4);
    TF_SessionRun(session, NULL, &x, &input, 1, &size, &result, 1, NULL, 0, NULL, status);
    if (count > 10000) CHECK_STATUS(status, TF_RESOURCE_EXHAUSTED, "limit of 100000");
    else CHECK_EQ(take_int(result), count);
    TF_DeleteTensor(input);
  }
  end_session(session);
  TF_DeleteGraph(graph);
  check_answers(server);
  TF_DeleteServer(server);
}

int main(void) {
  status = TF_NewStatus();
  a_local_session_starts_nothing();
  stopping_ends_runs_and_frees_the_port();
  a_loopback_task_listens_on_its_address_alone("localhost");
  a_loopback_task_listens_on_its_address_alone("127.0.0.1");
  bad_definitions_are_refused();
  bad_requests_are_refused();
  TF_DeleteStatus(status);
  return 0;
}
