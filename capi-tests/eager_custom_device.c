/* Custom devices: placement, handles, packing, and devices that break their contract. */

#include "eager_check.h"
#include "millrace/tape.h"

#define CUSTOM(number) TASK "/device:CUSTOM:" #number

enum Fault { NONE, FAILS, NO_OUTPUT, TOO_MANY_OUTPUTS, CALLS_ITSELF, NO_COPY, COPY_STAYS, WRONG_TYPE };

/* A device whose values are int32 scalars. Every op gives 100, and variables are only pretended. */
typedef struct {
  const char *name;
  enum Fault fault;
  int executions, deletions;
} Device;

typedef struct {
  int32_t number;
  bool varies;
} Value;

static int live_values;
static TF_Code pin_code;
static bool pin_answer;

static int value_rank(void *data, TF_Status *s) {
  (void)s;
  return ((Value *)data)->varies ? 2 : 0;
}

static int64_t value_dim(void *data, int index, TF_Status *s) {
  (void)data, (void)s;
  return index ? -1 : 3;
}

static void free_value(void *data) {
  --live_values;
  free(data);
}

static TF_Buffer *summarize(void *data, TF_Status *s) {
  (void)data, (void)s;
  return TF_NewBufferFromString("the odd one", 11);
}

static const TFE_CustomDeviceTensorHandle METHODS = {TFE_CUSTOM_DEVICE_VERSION, value_rank, value_dim, free_value,
                                                     summarize};

static Value *new_value(int32_t number) {
  Value *value = calloc(1, sizeof *value);
  value->number = number;
  ++live_values;
  return value;
}

static TFE_TensorHandle *on(TFE_Context *context, const char *name, TF_DataType type, int32_t number) {
  return TFE_NewCustomDeviceTensorHandle(context, name, type, new_value(number), METHODS, status);
}

static TFE_TensorHandle *copy_in(TFE_Context *context, TFE_TensorHandle *handle, TF_Status *s, void *info) {
  (void)s;
  return on(context, ((Device *)info)->name, TF_INT32, take_int(resolve(handle)));
}

static TFE_TensorHandle *copy_out(TFE_Context *context, TFE_TensorHandle *handle, const char *target, TF_Status *s,
                                  void *info) {
  (void)context, (void)target;
  switch (((Device *)info)->fault) {
    case NO_COPY: return NULL;
    case COPY_STAYS: return TFE_TensorHandleCopySharingTensor(handle, s);
    case WRONG_TYPE: return matrix(1, 1, (float[]){1});
    default: return int_handle(((Value *)TFE_TensorHandleDevicePointer(handle, s))->number);
  }
}

static void execute(const TFE_Op *op, int *count, TFE_TensorHandle **outputs, TF_Status *s, void *info) {
  Device *device = info;
  TFE_Context *context = TFE_OpGetContext(op, s);
  ++device->executions;
  switch (device->fault) {
    case FAILS: TF_SetStatus(s, TF_ABORTED, "not today"); break;
    case NO_OUTPUT: break;
    case TOO_MANY_OUTPUTS: ++*count; break;
    case CALLS_ITSELF: {
      TFE_Op *again = TFE_NewOp(context, "NoOp", s);
      TFE_OpSetDevice(again, device->name, s);
      TFE_Execute(again, outputs, count, s);
      TFE_DeleteOp(again);
      break;
    }
    default: *count = 1, outputs[0] = on(context, device->name, TF_INT32, 100);
  }
}

static void delete_device(void *info) { ++((Device *)info)->deletions; }

static TFE_TensorHandle *pack(TFE_Context *context, TFE_TensorHandle **parts, int count, TF_Status *s, void *info) {
  (void)s;
  int32_t sum = 0;
  for (int i = 0; i < count; ++i) sum += take_int(resolve(parts[i]));
  return on(context, ((Device *)info)->name, TF_INT32, sum);
}

static bool shall_pin(const TFE_Op *op, TF_Status *s) {
  CHECK_STR(TFE_OpGetName(op, s), "Neg");
  TF_SetStatus(s, pin_code, "cannot tell");
  return pin_answer;
}

static const TFE_CustomDevice PLAIN = {TFE_CUSTOM_DEVICE_VERSION, copy_in, copy_out, execute, delete_device, NULL, NULL};

static void add_device(TFE_Context *context, TFE_CustomDevice functions, Device *device) {
  TFE_RegisterCustomDevice(context, functions, device->name, device, status);
}

static TFE_Op *placed(TFE_Op *op, const char *device) {
  TFE_OpSetDevice(op, device, status);
  return op;
}

static void check_refused(TFE_Context *context, TFE_CustomDevice functions, const char *name, TF_Code code,
                          const char *fragment) {
  Device device = {.name = name};
  add_device(context, functions, &device);
  CHECK_STATUS(status, code, fragment);
  CHECK_EQ(device.deletions, 1);
}

static void test_registration(void) {
  TFE_Context *context = new_context();
  Device device = {.name = CUSTOM(0)};
  add_device(context, PLAIN, &device);
  CHECK_OK(status);

  check_refused(context, PLAIN, CUSTOM(0), TF_ALREADY_EXISTS, "custom device");
  check_refused(context, PLAIN, CPU(0), TF_ALREADY_EXISTS, "physical device");
  check_refused(context, PLAIN, "/device:CUSTOM:1", TF_INVALID_ARGUMENT, "no full device name");
  TFE_CustomDevice old = PLAIN, idle = PLAIN;
  old.version = 3, idle.execute = NULL;
  check_refused(context, old, CUSTOM(1), TF_INVALID_ARGUMENT, "version 3");
  check_refused(context, idle, CUSTOM(1), TF_INVALID_ARGUMENT, "execute");
  CHECK(TFE_IsCustomDevice(context, CUSTOM(0)));
  CHECK(!TFE_IsCustomDevice(context, CUSTOM(1)) && !TFE_IsCustomDevice(context, CPU(0)));

  CHECK(!on(context, CUSTOM(1), TF_INT32, 1));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "no custom device");
  CHECK_EQ(live_values, 0);

  /* A handle may outlive its device. */
  TFE_TensorHandle *late = on(context, CUSTOM(0), TF_INT32, 1);
  TFE_DeleteContext(context);
  CHECK_EQ(device.deletions, 1);
  CHECK(!TFE_TensorHandleResolve(late, status));
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "deleted");
  TFE_DeleteTensorHandle(late);
}

static void test_placement(void) {
  TFE_Context *context = new_context();
  Device first = {.name = CUSTOM(0)}, picky = {.name = CUSTOM(1)};
  TFE_CustomDevice pinning = PLAIN;
  pinning.shall_pin_to_this_device = shall_pin;
  add_device(context, PLAIN, &first);
  add_device(context, pinning, &picky);
  TFE_TensorHandle *plain = int_handle(7), *here = TFE_TensorHandleCopyToDevice(plain, context, CUSTOM(0), status);
  TFE_TensorHandle *there = TFE_TensorHandleCopyToDevice(here, context, CUSTOM(1), status);
  CHECK_STR(TFE_TensorHandleDeviceName(there, status), CUSTOM(1));
  CHECK_STR(TFE_TensorHandleDeviceType(there, status), "CUSTOM");
  CHECK_EQ(take_handle(TFE_TensorHandleCopyToDevice(there, context, CPU(0), status)), 7);

  CHECK_EQ(take_handle(run(new_op(context, "AddV2", plain, plain))), 14);
  CHECK_EQ(take_handle(run(placed(new_op(context, "AddV2", plain, plain), CUSTOM(0)))), 100);
  CHECK_EQ(take_handle(run(new_op(context, "AddV2", plain, here))), 100);
  CHECK_EQ(take_handle(run(placed(new_op(context, "AddV2", here, here), CPU(0)))), 14);
  CHECK_EQ(first.executions, 2);
  CHECK_FAILS(new_op(context, "AddV2", here, there), TF_INVALID_ARGUMENT, CUSTOM(0) " and " CUSTOM(1));

  /* The first resource decides. */
  TFE_TensorHandle *variable = run(variable_op(context, "v")), *pretended = on(context, CUSTOM(0), TF_RESOURCE, 0);
  run(new_op(context, "AssignVariableOp", variable, here));
  CHECK_EQ(take_handle(run(read_op(context, variable))), 7);
  CHECK_EQ(take_handle(run(placed(read_op(context, pretended), CPU(0)))), 100);

  pin_answer = false;
  CHECK_EQ(take_handle(run(new_op(context, "Neg", there, NULL))), -7);
  pin_answer = true;
  CHECK_EQ(take_handle(run(placed(new_op(context, "Neg", there, NULL), CPU(0)))), 100);
  pin_code = TF_UNIMPLEMENTED;
  CHECK_EQ(take_handle(run(placed(new_op(context, "Neg", there, NULL), CPU(0)))), -7);
  pin_code = TF_ABORTED;
  CHECK_FAILS(new_op(context, "Neg", there, NULL), TF_ABORTED, "cannot tell");

  TFE_TensorHandle *all[] = {plain, here, there, variable, pretended};
  for (int i = 0; i < COUNT(all); ++i) TFE_DeleteTensorHandle(all[i]);
  TFE_DeleteContext(context);
}

static void test_handles(void) {
  TFE_Context *context = new_context();
  Device first = {.name = CUSTOM(0)}, packer = {.name = CUSTOM(1)};
  TFE_CustomDevice packing = PLAIN;
  packing.pack = pack;
  add_device(context, PLAIN, &first);
  add_device(context, packing, &packer);

  TFE_TensorHandle *parts[] = {int_handle(1), on(context, CUSTOM(1), TF_INT32, 2), on(context, CUSTOM(0), TF_INT32, 4)};
  CHECK_EQ(take_handle(TFE_CreatePackedTensorHandle(context, parts, &(int){3}, status)), 7);
  CHECK(!TFE_CreatePackedTensorHandle(context, parts + 2, &(int){1}, status));
  CHECK_STATUS(status, TF_UNIMPLEMENTED, "does not pack");

  ((Value *)TFE_TensorHandleDevicePointer(parts[1], status))->varies = true;
  CHECK_EQ(TFE_TensorHandleNumDims(parts[1], status), 2);
  CHECK_EQ(TFE_TensorHandleDim(parts[1], 0, status), 3);
  CHECK_EQ(TFE_TensorHandleDim(parts[1], 1, status), -1);
  CHECK_OK(status);
  TFE_TensorHandleDim(parts[1], 2, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "no dimension 2");
  TFE_TensorHandleNumElements(parts[1], status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "the odd one has varying shapes");
  CHECK_EQ(TFE_TensorHandleNumElements(parts[2], status), 1);

  for (int i = 0; i < COUNT(parts); ++i) TFE_DeleteTensorHandle(parts[i]);
  TFE_DeleteContext(context);
}

static void test_faults(void) {
  static const struct {
    enum Fault fault;
    const char *device;
    TF_Code code;
    const char *fragment;
  } cases[] = {
      {FAILS, "", TF_ABORTED, "not today"},
      {NO_OUTPUT, "", TF_INTERNAL, "output of Neg unset"},
      {TOO_MANY_OUTPUTS, "", TF_INTERNAL, "2 outputs"},
      {CALLS_ITSELF, "", TF_RESOURCE_EXHAUSTED, "deep"},
      {NO_COPY, CPU(0), TF_INTERNAL, "gave no handle"},
      {COPY_STAYS, CPU(0), TF_RESOURCE_EXHAUSTED, "deep"},
      {WRONG_TYPE, CPU(0), TF_INTERNAL, "float copy"},
  };
  TFE_Context *context = new_context();
  Device device = {.name = CUSTOM(0)};
  add_device(context, PLAIN, &device);
  TFE_TensorHandle *x = on(context, CUSTOM(0), TF_INT32, 1);
  for (int i = 0; i < COUNT(cases); ++i) {
    device.fault = cases[i].fault;
    CHECK_FAILS(placed(new_op(context, "Neg", x, NULL), cases[i].device), cases[i].code, cases[i].fragment);
  }
  device.fault = NONE;
  CHECK_EQ(take_handle(run(new_op(context, "Neg", x, NULL))), 100);
  TFE_DeleteTensorHandle(x);
  TFE_DeleteContext(context);
}

static void test_a_tape_watches_a_variable_on_the_device(void) {
  TFE_Context *context = new_context();
  Device device = {.name = CUSTOM(0)};
  add_device(context, PLAIN, &device);
  TFE_TensorHandle *watched = on(context, CUSTOM(0), TF_RESOURCE, 0), *other = on(context, CUSTOM(0), TF_RESOURCE, 0);
  Millrace_Tape *tape = Millrace_NewTape(context, false, status);
  Millrace_TapeWatch(tape, watched, status);
  CHECK_OK(status);
  CHECK(Millrace_TapeWouldRecord(tape, &watched, 1, status));
  CHECK(!Millrace_TapeWouldRecord(tape, &other, 1, status));
  Millrace_DeleteTape(tape);
  TFE_DeleteTensorHandle(watched);
  TFE_DeleteTensorHandle(other);
  TFE_DeleteContext(context);
}

int main(void) {
  status = TF_NewStatus();
  test_registration();
  test_placement();
  test_handles();
  test_faults();
  test_a_tape_watches_a_variable_on_the_device();
  CHECK_EQ(live_values, 0);
  TF_DeleteStatus(status);
  return 0;
}
