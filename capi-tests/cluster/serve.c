/* serve HEX: runs the server for a ServerDef, given in hexadecimal, and prints its target once it answers. */

#include "cluster.h"

int main(int argc, char **argv) {
  Message def = {0};
  CHECK(argc == 2 && strlen(argv[1]) <= 2 * sizeof def.data);
  while (sscanf(argv[1] + 2 * def.length, "%2hhx", &def.data[def.length]) == 1) def.length++;
  TF_Status *status = TF_NewStatus();
  TF_Server *server = TF_NewServer(def.data, def.length, status);
  CHECK_OK(status);
  TF_ServerStart(server, status);
  CHECK_OK(status);
  puts(TF_ServerTarget(server));
  fflush(stdout);
  TF_ServerJoin(server, status);
  FAIL("the server stopped");
}
