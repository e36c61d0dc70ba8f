/* The versions of the tables in filesystem_interface.h, which includes this file at its end. Written by hand. */

#ifndef TENSORFLOW_C_EXPERIMENTAL_FILESYSTEM_FILESYSTEM_VERSIONS_H_
#define TENSORFLOW_C_EXPERIMENTAL_FILESYSTEM_FILESYSTEM_VERSIONS_H_

#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"

#define TF_FILESYSTEM_OPS_ABI 0
#define TF_FILESYSTEM_OPS_API 0
#define TF_FILESYSTEM_OPS_SIZE sizeof(TF_FilesystemOps)
#define TF_RANDOM_ACCESS_FILE_OPS_ABI 0
#define TF_RANDOM_ACCESS_FILE_OPS_API 0
#define TF_RANDOM_ACCESS_FILE_OPS_SIZE sizeof(TF_RandomAccessFileOps)
#define TF_WRITABLE_FILE_OPS_ABI 0
#define TF_WRITABLE_FILE_OPS_API 0
#define TF_WRITABLE_FILE_OPS_SIZE sizeof(TF_WritableFileOps)
#define TF_READ_ONLY_MEMORY_REGION_OPS_ABI 0
#define TF_READ_ONLY_MEMORY_REGION_OPS_API 0
#define TF_READ_ONLY_MEMORY_REGION_OPS_SIZE sizeof(TF_ReadOnlyMemoryRegionOps)

/* Records which versions a plugin was compiled against. */
static inline void TF_SetFilesystemVersionMetadata(TF_FilesystemPluginOps *ops) {
#define MILLRACE_STAMP(table, TABLE)           \
  ops->table##_ops_abi = TF_##TABLE##_OPS_ABI; \
  ops->table##_ops_api = TF_##TABLE##_OPS_API; \
  ops->table##_ops_size = TF_##TABLE##_OPS_SIZE
  MILLRACE_STAMP(filesystem, FILESYSTEM);
  MILLRACE_STAMP(random_access_file, RANDOM_ACCESS_FILE);
  MILLRACE_STAMP(writable_file, WRITABLE_FILE);
  MILLRACE_STAMP(read_only_memory_region, READ_ONLY_MEMORY_REGION);
#undef MILLRACE_STAMP
}

#endif /* TENSORFLOW_C_EXPERIMENTAL_FILESYSTEM_FILESYSTEM_VERSIONS_H_ */
