/* Counters, gauges and samplers. */

#include "eager_check.h"

static void check_counter(TFE_MonitoringCounterCell *cell, TFE_MonitoringCounterCell *same) {
  CHECK_EQ(TFE_MonitoringCounterCellValue(cell), 0);
  TFE_MonitoringCounterCellIncrementBy(cell, 2);
  TFE_MonitoringCounterCellIncrementBy(same, 3);
  CHECK_EQ(TFE_MonitoringCounterCellValue(cell), 5);
}

static void counters(void) {
  TFE_MonitoringCounter0 *none = TFE_MonitoringNewCounter0("/test/0", status, "");
  TFE_MonitoringCounter1 *one = TFE_MonitoringNewCounter1("/test/1", status, "", "x");
  TFE_MonitoringCounter2 *two = TFE_MonitoringNewCounter2("/test/2", status, "", "x", "y");
  CHECK_OK(status);
  check_counter(TFE_MonitoringGetCellCounter0(none), TFE_MonitoringGetCellCounter0(none));
  check_counter(TFE_MonitoringGetCellCounter1(one, "a"), TFE_MonitoringGetCellCounter1(one, "a"));
  check_counter(TFE_MonitoringGetCellCounter1(one, "b"), TFE_MonitoringGetCellCounter1(one, "b"));
  check_counter(TFE_MonitoringGetCellCounter2(two, "ab", ""), TFE_MonitoringGetCellCounter2(two, "ab", ""));
  check_counter(TFE_MonitoringGetCellCounter2(two, "a", "b"), TFE_MonitoringGetCellCounter2(two, "a", "b"));
  TFE_MonitoringDeleteCounter0(none);
  TFE_MonitoringDeleteCounter1(one);
  TFE_MonitoringDeleteCounter2(two);
}

static void check_int_gauge(TFE_MonitoringIntGaugeCell *cell) {
  CHECK_EQ(TFE_MonitoringIntGaugeCellValue(cell), 0);
  TFE_MonitoringIntGaugeCellSet(cell, 2);
  TFE_MonitoringIntGaugeCellSet(cell, -3);
  CHECK_EQ(TFE_MonitoringIntGaugeCellValue(cell), -3);
}

static void int_gauges(void) {
  TFE_MonitoringIntGauge0 *none = TFE_MonitoringNewIntGauge0("/test/0", status, "");
  TFE_MonitoringIntGauge1 *one = TFE_MonitoringNewIntGauge1("/test/1", status, "", "x");
  TFE_MonitoringIntGauge2 *two = TFE_MonitoringNewIntGauge2("/test/2", status, "", "x", "y");
  check_int_gauge(TFE_MonitoringGetCellIntGauge0(none));
  check_int_gauge(TFE_MonitoringGetCellIntGauge1(one, "a"));
  check_int_gauge(TFE_MonitoringGetCellIntGauge2(two, "a", "a"));
  check_int_gauge(TFE_MonitoringGetCellIntGauge2(two, "a", "b"));
  TFE_MonitoringDeleteIntGauge0(none);
  TFE_MonitoringDeleteIntGauge1(one);
  TFE_MonitoringDeleteIntGauge2(two);
}

static void check_bool_gauge(TFE_MonitoringBoolGaugeCell *cell) {
  CHECK(!TFE_MonitoringBoolGaugeCellValue(cell));
  TFE_MonitoringBoolGaugeCellSet(cell, true);
  CHECK(TFE_MonitoringBoolGaugeCellValue(cell));
}

static void bool_gauges(void) {
  TFE_MonitoringBoolGauge0 *none = TFE_MonitoringNewBoolGauge0("/test/0", status, "");
  TFE_MonitoringBoolGauge1 *one = TFE_MonitoringNewBoolGauge1("/test/1", status, "", "x");
  TFE_MonitoringBoolGauge2 *two = TFE_MonitoringNewBoolGauge2("/test/2", status, "", "x", "y");
  check_bool_gauge(TFE_MonitoringGetCellBoolGauge0(none));
  check_bool_gauge(TFE_MonitoringGetCellBoolGauge1(one, "a"));
  check_bool_gauge(TFE_MonitoringGetCellBoolGauge2(two, "a", "a"));
  check_bool_gauge(TFE_MonitoringGetCellBoolGauge2(two, "a", "b"));
  TFE_MonitoringDeleteBoolGauge0(none);
  TFE_MonitoringDeleteBoolGauge1(one);
  TFE_MonitoringDeleteBoolGauge2(two);
}

static void check_string_gauge(TFE_MonitoringStringGaugeCell *cell) {
  TF_Buffer *before = TF_NewBuffer(), *after = TF_NewBuffer();
  TFE_MonitoringStringGaugeCellValue(cell, before);
  TFE_MonitoringStringGaugeCellSet(cell, "text");
  TFE_MonitoringStringGaugeCellValue(cell, after);
  CHECK(before->length == 0 && after->length == 4 && mentions(after, "text"));
  TF_DeleteBuffer(before);
  TF_DeleteBuffer(after);
}

static void string_gauges(void) {
  TFE_MonitoringStringGauge0 *none = TFE_MonitoringNewStringGauge0("/test/0", status, "");
  TFE_MonitoringStringGauge1 *one = TFE_MonitoringNewStringGauge1("/test/1", status, "", "x");
  TFE_MonitoringStringGauge2 *two = TFE_MonitoringNewStringGauge2("/test/2", status, "", "x", "y");
  TFE_MonitoringStringGauge3 *three = TFE_MonitoringNewStringGauge3("/test/3", status, "", "x", "y", "z");
  TFE_MonitoringStringGauge4 *four = TFE_MonitoringNewStringGauge4("/test/4", status, "", "w", "x", "y", "z");
  check_string_gauge(TFE_MonitoringGetCellStringGauge0(none));
  check_string_gauge(TFE_MonitoringGetCellStringGauge1(one, "a"));
  check_string_gauge(TFE_MonitoringGetCellStringGauge2(two, "a", "a"));
  check_string_gauge(TFE_MonitoringGetCellStringGauge3(three, "a", "a", "a"));
  check_string_gauge(TFE_MonitoringGetCellStringGauge4(four, "a", "a", "a", "a"));
  check_string_gauge(TFE_MonitoringGetCellStringGauge4(four, "a", "a", "a", "b"));
  TFE_MonitoringDeleteStringGauge0(none);
  TFE_MonitoringDeleteStringGauge1(one);
  TFE_MonitoringDeleteStringGauge2(two);
  TFE_MonitoringDeleteStringGauge3(three);
  TFE_MonitoringDeleteStringGauge4(four);
}

/* The limits are 1, 2 and the largest double. */
static void check_sampler(TFE_MonitoringSamplerCell *cell) {
  const double values[] = {0.5, 1, 1.5, 2, 3, 4}, totals[] = {0.5, 4, 6, 12, 32.5}, counts[] = {1, 2, 3};
  for (int i = 0; i < COUNT(values); i++) TFE_MonitoringSamplerCellAdd(cell, values[i]);
  TF_Buffer *histogram = TF_NewBuffer();
  TFE_MonitoringSamplerCellValue(cell, histogram);
  /* A HistogramProto has a tag and a double for each total, and ends with the counts. */
  const char *bytes = histogram->data;
  CHECK_EQ(histogram->length, 5 * 9 + 2 * (2 + sizeof counts));
  for (int i = 0; i < COUNT(totals); i++) CHECK(!memcmp(bytes + 9 * i + 1, &totals[i], sizeof(double)));
  CHECK(!memcmp(bytes + histogram->length - sizeof counts, counts, sizeof counts));
  TF_DeleteBuffer(histogram);
}

static void samplers(void) {
  TFE_MonitoringBuckets *buckets = TFE_MonitoringNewExponentialBuckets(1, 2, 2);
  TFE_MonitoringSampler0 *none = TFE_MonitoringNewSampler0("/test/0", buckets, status, "");
  TFE_MonitoringSampler1 *one = TFE_MonitoringNewSampler1("/test/1", buckets, status, "", "x");
  TFE_MonitoringSampler2 *two = TFE_MonitoringNewSampler2("/test/2", buckets, status, "", "x", "y");
  TFE_MonitoringDeleteBuckets(buckets);
  check_sampler(TFE_MonitoringGetCellSampler0(none));
  check_sampler(TFE_MonitoringGetCellSampler1(one, "a"));
  check_sampler(TFE_MonitoringGetCellSampler2(two, "a", "a"));
  check_sampler(TFE_MonitoringGetCellSampler2(two, "a", "b"));
  TFE_MonitoringDeleteSampler0(none);
  TFE_MonitoringDeleteSampler1(one);
  TFE_MonitoringDeleteSampler2(two);
}

static void bad_arguments(void) {
  TFE_MonitoringCounter1 *counter = TFE_MonitoringNewCounter1("/test/1", status, "", "x");
  CHECK(!TFE_MonitoringGetCellCounter1(counter, NULL));
  TFE_MonitoringDeleteCounter1(counter);
  CHECK(!TFE_MonitoringNewExponentialBuckets(1, 0.5, 3) && !TFE_MonitoringNewExponentialBuckets(1, 2, 0));
  CHECK(!TFE_MonitoringNewSampler0("/test/0", NULL, status, ""));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "buckets");
}

int main(void) {
  status = TF_NewStatus();
  counters();
  int_gauges();
  bool_gauges();
  string_gauges();
  samplers();
  bad_arguments();
  TF_DeleteStatus(status);
}
