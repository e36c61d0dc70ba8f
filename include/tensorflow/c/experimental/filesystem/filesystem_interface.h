/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_EXPERIMENTAL_FILESYSTEM_FILESYSTEM_INTERFACE_H_
#define TENSORFLOW_C_EXPERIMENTAL_FILESYSTEM_FILESYSTEM_INTERFACE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_file_statistics.h"
#include "tensorflow/c/tf_status.h"

/**
 * Which member of `TF_Filesystem_Option_Value_Union` is in use.
 */
typedef enum TF_Filesystem_Option_Type {
  /**
   * `int_val`
   */
  TF_Filesystem_Option_Type_Int = 0,
  /**
   * `real_val`
   */
  TF_Filesystem_Option_Type_Real = 1,
  /**
   * `buffer_val`
   */
  TF_Filesystem_Option_Type_Buffer = 2,
  /**
   * How many types there are.
   */
  TF_Filesystem_Num_Option_Types = 3,
} TF_Filesystem_Option_Type;

/**
 * The file system of one scheme.
 */
typedef struct TF_Filesystem {
  /**
   * The plugin's own; NULL until the plugin sets it.
   */
  void *plugin_filesystem;
} TF_Filesystem;

/**
 * A file that is open for reading.
 */
typedef struct TF_RandomAccessFile {
  /**
   * The plugin's own; NULL until the plugin sets it.
   */
  void *plugin_file;
} TF_RandomAccessFile;

/**
 * A file that is open for writing.
 */
typedef struct TF_WritableFile {
  /**
   * The plugin's own; NULL until the plugin sets it.
   */
  void *plugin_file;
} TF_WritableFile;

/**
 * A file's contents in memory.
 */
typedef struct TF_ReadOnlyMemoryRegion {
  /**
   * The plugin's own; NULL until the plugin sets it.
   */
  void *plugin_memory_region;
} TF_ReadOnlyMemoryRegion;

/**
 * Stands for a transaction.
 */
typedef struct TF_TransactionToken {
  /**
   * The plugin's own.
   */
  void *token;
  /**
   * The file system that began it.
   */
  struct TF_Filesystem *owner;
} TF_TransactionToken;

/**
 * The bytes of an option's value.
 */
typedef struct TF_Filesystem_Option_Buffer {
  /**
   * The first byte.
   */
  char *buf;
  /**
   * How many there are.
   */
  int buf_length;
} TF_Filesystem_Option_Buffer;

/**
 * One value of an option.
 */
typedef union TF_Filesystem_Option_Value_Union {
  /**
   * An integer.
   */
  int64_t int_val;
  /**
   * A real number.
   */
  double real_val;
  /**
   * Bytes.
   */
  struct TF_Filesystem_Option_Buffer buffer_val;
} TF_Filesystem_Option_Value_Union;

/**
 * The values of an option.
 */
typedef struct TF_Filesystem_Option_Value {
  /**
   * A `TF_Filesystem_Option_Type`.
   */
  int type_tag;
  /**
   * The length of `values`.
   */
  int num_values;
  /**
   * Owned by this struct.
   */
  union TF_Filesystem_Option_Value_Union *values;
} TF_Filesystem_Option_Value;

/**
 * A setting of a file system. It owns all that it points to.
 */
typedef struct TF_Filesystem_Option {
  /**
   * The key.
   */
  char *name;
  /**
   * What it is for.
   */
  char *description;
  /**
   * Not 0 if it can differ between files.
   */
  int per_file;
  /**
   * Its values.
   */
  struct TF_Filesystem_Option_Value *value;
} TF_Filesystem_Option;

/**
 * What can be done with a `TF_Filesystem`, by any thread. Each path has been through `translate_name`.
 *
 * A function reports `TF_NOT_FOUND` for a missing file or parent, and `TF_FAILED_PRECONDITION` for a file where a
 * directory is needed or the reverse. One that is NULL and has no default gives `TF_UNIMPLEMENTED`. Strings and
 * arrays that a function returns come from `plugin_memory_allocate`, and the caller frees them.
 *
 * TensorFlow's C API has no way to reach `paths_exist`, or those from `flush_caches` on, so the library never
 * calls them.
 */
typedef struct TF_FilesystemOps {
  /**
   * Required. Sets the file system up, when it is registered.
   */
  void (*init)(struct TF_Filesystem *filesystem, TF_Status *status);
  /**
   * Required. Undoes `init`, which happens only if the plugin is refused after it.
   */
  void (*cleanup)(struct TF_Filesystem *filesystem);
  /**
   * Opens a file for reading. The default reads a memory region.
   */
  void (*new_random_access_file)(const struct TF_Filesystem *filesystem,
                                 const char *path,
                                 struct TF_RandomAccessFile *file,
                                 TF_Status *status);
  /**
   * Makes an empty file, in place of any old one.
   */
  void (*new_writable_file)(const struct TF_Filesystem *filesystem,
                            const char *path,
                            struct TF_WritableFile *file,
                            TF_Status *status);
  /**
   * Opens a file at its end, and creates it if it is not there.
   */
  void (*new_appendable_file)(const struct TF_Filesystem *filesystem,
                              const char *path,
                              struct TF_WritableFile *file,
                              TF_Status *status);
  /**
   * Brings a file into memory. An empty one is `TF_INVALID_ARGUMENT`.
   */
  void (*new_read_only_memory_region_from_file)(const struct TF_Filesystem *filesystem,
                                                const char *path,
                                                struct TF_ReadOnlyMemoryRegion *region,
                                                TF_Status *status);
  /**
   * Makes one directory. A name that is taken is `TF_ALREADY_EXISTS`.
   */
  void (*create_dir)(const struct TF_Filesystem *filesystem, const char *path, TF_Status *status);
  /**
   * Makes a directory and its parents, unless they are there. The default makes them one by one.
   */
  void (*recursively_create_dir)(const struct TF_Filesystem *filesystem, const char *path, TF_Status *status);
  /**
   * Deletes a file.
   */
  void (*delete_file)(const struct TF_Filesystem *filesystem, const char *path, TF_Status *status);
  /**
   * Deletes a directory. One that is not empty is `TF_FAILED_PRECONDITION`.
   */
  void (*delete_dir)(const struct TF_Filesystem *filesystem, const char *path, TF_Status *status);
  /**
   * Does what `TF_DeleteRecursively` describes. The default deletes entry by entry.
   */
  void (*delete_recursively)(const struct TF_Filesystem *filesystem,
                             const char *path,
                             uint64_t *undeleted_files,
                             uint64_t *undeleted_dirs,
                             TF_Status *status);
  /**
   * Renames a file, in place of any old one. The default copies and deletes.
   */
  void (*rename_file)(const struct TF_Filesystem *filesystem, const char *src, const char *dst, TF_Status *status);
  /**
   * Copies a file, in place of any old one. The default reads and writes.
   */
  void (*copy_file)(const struct TF_Filesystem *filesystem, const char *src, const char *dst, TF_Status *status);
  /**
   * Succeeds if there is a file or directory. The default uses `stat`.
   */
  void (*path_exists)(const struct TF_Filesystem *filesystem, const char *path, TF_Status *status);
  /**
   * Returns whether all the paths exist, and sets a status for each unless `statuses` is NULL.
   */
  bool (*paths_exist)(const struct TF_Filesystem *filesystem, char **paths, int num_files, TF_Status **statuses);
  /**
   * Describes a file or directory.
   */
  void (*stat)(const struct TF_Filesystem *filesystem, const char *path, TF_FileStatistics *stats, TF_Status *status);
  /**
   * Returns whether a path that exists is a directory. The default uses `stat`.
   */
  bool (*is_directory)(const struct TF_Filesystem *filesystem, const char *path, TF_Status *status);
  /**
   * Returns a file's size in bytes. The default uses `stat`.
   */
  int64_t (*get_file_size)(const struct TF_Filesystem *filesystem, const char *path, TF_Status *status);
  /**
   * Returns the path for a URI, never NULL. The default drops the scheme and the host, and resolves `.`, `..` and
   * doubled slashes.
   */
  char *(*translate_name)(const struct TF_Filesystem *filesystem, const char *uri);
  /**
   * Lists a directory's entries, without its own path in front. Returns their number, or -1 on failure.
   */
  int (*get_children)(const struct TF_Filesystem *filesystem, const char *path, char ***entries, TF_Status *status);
  /**
   * Lists the names that match a shell pattern, which is not translated. Returns their number, or -1 on failure.
   * The default uses `get_children`.
   */
  int (*get_matching_paths)(const struct TF_Filesystem *filesystem, const char *glob, char ***entries, TF_Status *status);
  /**
   * Forgets what is cached.
   */
  void (*flush_caches)(const struct TF_Filesystem *filesystem);
  /**
   * Begins a transaction.
   */
  int (*start_transaction)(const struct TF_Filesystem *filesystem, struct TF_TransactionToken **token, TF_Status *status);
  /**
   * Ends a transaction, and frees its token.
   */
  int (*end_transaction)(const struct TF_Filesystem *filesystem, struct TF_TransactionToken *token, TF_Status *status);
  /**
   * Makes a path part of a transaction.
   */
  int (*add_to_transaction)(const struct TF_Filesystem *filesystem,
                            const char *path,
                            struct TF_TransactionToken *token,
                            TF_Status *status);
  /**
   * Finds the transaction that a path is part of.
   */
  int (*get_transaction_for_path)(const struct TF_Filesystem *filesystem,
                                  const char *path,
                                  struct TF_TransactionToken **token,
                                  TF_Status *status);
  /**
   * Finds the transaction that a path is part of, or begins one.
   */
  int (*get_or_start_transaction_for_path)(const struct TF_Filesystem *filesystem,
                                           const char *path,
                                           struct TF_TransactionToken **token,
                                           TF_Status *status);
  /**
   * Returns a token as text.
   */
  char *(*decode_transaction_token)(const struct TF_Filesystem *filesystem, const struct TF_TransactionToken *token);
  /**
   * Gives every option.
   */
  void (*get_filesystem_configuration)(const struct TF_Filesystem *filesystem,
                                       struct TF_Filesystem_Option **options,
                                       int *num_options,
                                       TF_Status *status);
  /**
   * Sets several options.
   */
  void (*set_filesystem_configuration)(const struct TF_Filesystem *filesystem,
                                       const struct TF_Filesystem_Option *options,
                                       int num_options,
                                       TF_Status *status);
  /**
   * Gives one option.
   */
  void (*get_filesystem_configuration_option)(const struct TF_Filesystem *filesystem,
                                              const char *key,
                                              struct TF_Filesystem_Option **option,
                                              TF_Status *status);
  /**
   * Sets one option.
   */
  void (*set_filesystem_configuration_option)(const struct TF_Filesystem *filesystem,
                                              const struct TF_Filesystem_Option *option,
                                              TF_Status *status);
  /**
   * Gives the names of the options.
   */
  void (*get_filesystem_configuration_keys)(const struct TF_Filesystem *filesystem,
                                            char **keys,
                                            int *num_keys,
                                            TF_Status *status);
} TF_FilesystemOps;

/**
 * What can be done with a `TF_RandomAccessFile`.
 */
typedef struct TF_RandomAccessFileOps {
  /**
   * Required. Frees the plugin's part of the file.
   */
  void (*cleanup)(struct TF_RandomAccessFile *file);
  /**
   * Reads `n` bytes and returns the count; threads may call it at once. If the file ends first, it sets
   * `TF_OUT_OF_RANGE` and returns what there was. Any other failure returns -1.
   */
  int64_t (*read)(const struct TF_RandomAccessFile *file, uint64_t offset, size_t n, char *buffer, TF_Status *status);
} TF_RandomAccessFileOps;

/**
 * What can be done with a `TF_WritableFile`, by one thread at a time.
 */
typedef struct TF_WritableFileOps {
  /**
   * Required. Frees the plugin's part of the file. It comes after `close`, or alone if the file is abandoned.
   */
  void (*cleanup)(struct TF_WritableFile *file);
  /**
   * Adds all `n` bytes, or fails.
   */
  void (*append)(const struct TF_WritableFile *file, const char *buffer, size_t n, TF_Status *status);
  /**
   * Returns the offset of the next byte, or -1 on failure. The library does not call it.
   */
  int64_t (*tell)(const struct TF_WritableFile *file, TF_Status *status);
  /**
   * Hands on what is buffered. The default does nothing.
   */
  void (*flush)(const struct TF_WritableFile *file, TF_Status *status);
  /**
   * Waits until the contents are stored. The default is `flush`.
   */
  void (*sync)(const struct TF_WritableFile *file, TF_Status *status);
  /**
   * Completes the file. It is called at most once.
   */
  void (*close)(const struct TF_WritableFile *file, TF_Status *status);
} TF_WritableFileOps;

/**
 * What can be done with a `TF_ReadOnlyMemoryRegion`. All three are required.
 */
typedef struct TF_ReadOnlyMemoryRegionOps {
  /**
   * Frees the plugin's part of the region.
   */
  void (*cleanup)(struct TF_ReadOnlyMemoryRegion *region);
  /**
   * Returns the first byte.
   */
  const void *(*data)(const struct TF_ReadOnlyMemoryRegion *region);
  /**
   * Returns the number of bytes.
   */
  uint64_t (*length)(const struct TF_ReadOnlyMemoryRegion *region);
} TF_ReadOnlyMemoryRegionOps;

/**
 * The tables of one scheme. `TF_SetFilesystemVersionMetadata` fills in the versions and sizes.
 */
typedef struct TF_FilesystemPluginOps {
  /**
   * What comes before `://` in the URIs that it serves.
   */
  char *scheme;
  /**
   * A table whose ABI number is not the library's is refused.
   */
  int filesystem_ops_abi;
  /**
   * Another API number only draws a warning.
   */
  int filesystem_ops_api;
  /**
   * The table's size in bytes. Functions beyond it count as NULL.
   */
  size_t filesystem_ops_size;
  /**
   * Required.
   */
  struct TF_FilesystemOps *filesystem_ops;
  /**
   * As above.
   */
  int random_access_file_ops_abi;
  /**
   * As above.
   */
  int random_access_file_ops_api;
  /**
   * As above.
   */
  size_t random_access_file_ops_size;
  /**
   * Required with `new_random_access_file`.
   */
  struct TF_RandomAccessFileOps *random_access_file_ops;
  /**
   * As above.
   */
  int writable_file_ops_abi;
  /**
   * As above.
   */
  int writable_file_ops_api;
  /**
   * As above.
   */
  size_t writable_file_ops_size;
  /**
   * Required with `new_writable_file` or `new_appendable_file`.
   */
  struct TF_WritableFileOps *writable_file_ops;
  /**
   * As above.
   */
  int read_only_memory_region_ops_abi;
  /**
   * As above.
   */
  int read_only_memory_region_ops_api;
  /**
   * As above.
   */
  size_t read_only_memory_region_ops_size;
  /**
   * Required with `new_read_only_memory_region_from_file`.
   */
  struct TF_ReadOnlyMemoryRegionOps *read_only_memory_region_ops;
} TF_FilesystemPluginOps;

/**
 * All that a plugin offers. The library copies `ops`, the schemes and the tables, and frees each of them with
 * `plugin_memory_free`, also if it refuses the plugin.
 */
typedef struct TF_FilesystemPluginInfo {
  /**
   * The length of `ops`.
   */
  size_t num_schemes;
  /**
   * One for each scheme.
   */
  struct TF_FilesystemPluginOps *ops;
  /**
   * Required. The source of all memory that the plugin hands over.
   */
  void *(*plugin_memory_allocate)(size_t size);
  /**
   * Required. Frees that memory.
   */
  void (*plugin_memory_free)(void *ptr);
} TF_FilesystemPluginInfo;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The entry point, which a plugin defines and `TF_RegisterFilesystemPlugin` calls. `plugin_info` starts as zeros.
 */
TF_CAPI_EXPORT void TF_InitPlugin(struct TF_FilesystemPluginInfo *plugin_info);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_EXPERIMENTAL_FILESYSTEM_FILESYSTEM_INTERFACE_H_ */

#include "tensorflow/c/experimental/filesystem/filesystem_versions.h"
