/* With mutual TLS, only those whose certificates the authority has issued get in. */

#include "sessions.h"

static TF_Status *status;
static char folder[] = "/tmp/millrace-tls-XXXXXX";

static void set_file(const char *variable, const char *name, const char *suffix) {
  char path[64];
  sprintf(path, "%s/%s.%s", folder, name ? name : "", suffix);
  CHECK((name ? setenv(variable, path, 1) : unsetenv(variable)) == 0);
}

/* Who issued our certificate, and whom we trust. NULL leaves the variables unset. */
static void use_credentials(const char *issuer, const char *authority) {
  set_file("MILLRACE_TLS_CERT", issuer, "cert");
  set_file("MILLRACE_TLS_KEY", issuer, "key");
  set_file("MILLRACE_TLS_CA", authority, "ca");
}

static int32_t run_at(const char *target) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output far = on(TASK_1, unary(graph, "Square", "far", int_constant(graph, "three", 3)));
  TF_Session *session = session_at(graph, target, NULL);
  int32_t value = try_int(session, on(TASK_0, unary(graph, "Square", "near", far)), status);
  end_session(session);
  TF_DeleteGraph(graph);
  return value;
}

/* Shakes hands as another program would, and says whether the server goes on to speak HTTP/2. */
static int lets_openssl_in(int port, int has_certificate) {
  char command[512];
  sprintf(command,
          "cd %s && printf 'a line that is no preface for HTTP/2' |"
          " openssl s_client -quiet -alpn h2 -connect localhost:%d -CAfile trusted.ca %s >answer 2>log;"
          " ! grep -q 'certificate required' log && grep -q 'verify return:1' log",
          folder, port, has_certificate ? "-cert trusted.cert -key trusted.key" : "");
  return system(command) == 0;
}

static void check_no_server(TF_Code code, const char *fragment) {
  Message def = server_def("worker=localhost:0", "worker", 0);
  TF_Server *server = TF_NewServer(def.data, def.length, status);
  if (server) TF_ServerStart(server, status);
  CHECK_STATUS(status, code, fragment);
  TF_DeleteServer(server);
}

int main(void) {
  char command[128];
  status = TF_NewStatus();
  CHECK(mkdtemp(folder));
  sprintf(command, "capi-tests/cluster/certificates %s", folder);
  CHECK_EQ(system(command), 0);

  use_credentials("trusted", "trusted");
  Pair pair = new_pair();
  pid_t servers[] = {start_server(pair.cluster, "worker", 0), start_server(pair.cluster, "worker", 1)};
  CHECK_EQ(run_at(pair.targets[0]), 81);
  CHECK(lets_openssl_in(pair.ports[0], 1));
  CHECK(!lets_openssl_in(pair.ports[0], 0));

  /* Without TLS, with a stranger's certificate, and without trust in the server's. */
  setenv("MILLRACE_STARTUP_TIMEOUT_MS", "1", 1);
  const char *strangers[][2] = {{NULL, NULL}, {"other", "trusted"}, {"trusted", "other"}};
  for (int i = 0; i < COUNT(strangers); i++) {
    use_credentials(strangers[i][0], strangers[i][1]);
    run_at(pair.targets[0]);
    CHECK_STATUS(status, TF_UNAVAILABLE, "localhost");
  }
  use_credentials("trusted", "trusted");
  CHECK_EQ(run_at(pair.targets[0]), 81);

  /* The certificate is for a name, not for its address. */
  sprintf(command, "grpc://127.0.0.1:%d", pair.ports[0]);
  run_at(command);
  CHECK_STATUS(status, TF_UNAVAILABLE, "certificate");

  /* Half a configuration never means a server without TLS. */
  use_credentials("trusted", NULL);
  check_no_server(TF_INVALID_ARGUMENT, "MILLRACE_TLS_CA is not set");
  use_credentials("trusted", "absent");
  check_no_server(TF_INVALID_ARGUMENT, "cannot read MILLRACE_TLS_CA");
  set_file("MILLRACE_TLS_CA", "trusted", "key");
  check_no_server(TF_INVALID_ARGUMENT, "TLS");
  use_credentials("trusted", "trusted");
  set_file("MILLRACE_TLS_KEY", "other", "key");
  check_no_server(TF_INVALID_ARGUMENT, "TLS");

  for (int i = 0; i < 2; i++) kill_process(servers[i]);
  sprintf(command, "rm -r %s", folder);
  CHECK_EQ(system(command), 0);
  TF_DeleteStatus(status);
  return 0;
}
