// A file system for mem://, which keeps files in a map. As in an object store, a file appears only when it is flushed
// or closed. It has the basic operations only: the library makes renaming, copying, patterns and the recursive
// operations from them. (It is C++ because TensorFlow's own header is not valid C.)

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"

namespace {

struct Entry {
  bool is_directory;
  std::string contents;
};

// The library hands over clean paths without scheme or host, such as "/a/b".
struct Store {
  std::mutex mutex;
  std::map<std::string, Entry> entries{{"/", {true, ""}}};
};

struct Upload {
  Store *store;
  std::string path, contents;
};

std::string parent_of(const std::string &path) { return path.substr(0, std::max<size_t>(path.rfind('/'), 1)); }

// The store, locked for one operation. Each check that fails sets the status.
struct Access {
  Store &store;
  TF_Status *status;
  std::lock_guard<std::mutex> lock{store.mutex};

  Access(const TF_Filesystem *fs, TF_Status *status)
      : store(*static_cast<Store *>(fs->plugin_filesystem)), status(status) {
    TF_SetStatus(status, TF_OK, "");
  }

  Entry *fail(TF_Code code, const std::string &message) {
    TF_SetStatus(status, code, message.c_str());
    return nullptr;
  }

  Entry *find(const std::string &path) {
    std::string known = path;
    while (!store.entries.count(known)) known = parent_of(known);
    Entry &entry = store.entries[known];
    if (known == path) return &entry;
    return entry.is_directory ? fail(TF_NOT_FOUND, path + " is not there")
                              : fail(TF_FAILED_PRECONDITION, known + " is a file");
  }

  Entry *find(const std::string &path, bool is_directory) {
    Entry *entry = find(path);
    if (!entry || entry->is_directory == is_directory) return entry;
    return fail(TF_FAILED_PRECONDITION, path + (is_directory ? " is a file" : " is a directory"));
  }
};

template <typename T>
T *allocate(size_t count = 1) {
  return static_cast<T *>(calloc(count, sizeof(T)));
}

int64_t read_file(const TF_RandomAccessFile *file, uint64_t offset, size_t n, char *buffer, TF_Status *status) {
  const auto &contents = *static_cast<std::string *>(file->plugin_file);
  size_t count = offset < contents.size() ? contents.copy(buffer, n, offset) : 0;
  TF_SetStatus(status, count == n ? TF_OK : TF_OUT_OF_RANGE, "the file ends");
  return count;
}

void append(const TF_WritableFile *file, const char *buffer, size_t n, TF_Status *status) {
  static_cast<Upload *>(file->plugin_file)->contents.append(buffer, n);
  TF_SetStatus(status, TF_OK, "");
}

void publish(const TF_WritableFile *file, TF_Status *status) {
  const auto &upload = *static_cast<Upload *>(file->plugin_file);
  std::lock_guard<std::mutex> lock(upload.store->mutex);
  upload.store->entries[upload.path] = {false, upload.contents};
  TF_SetStatus(status, TF_OK, "");
}

void open_to_read(const TF_Filesystem *fs, const char *path, TF_RandomAccessFile *file, TF_Status *status) {
  Access access(fs, status);
  if (Entry *entry = access.find(path, false)) file->plugin_file = new std::string(entry->contents);
}

template <bool keeps_contents>
void open_to_write(const TF_Filesystem *fs, const char *path, TF_WritableFile *file, TF_Status *status) {
  Access access(fs, status);
  bool exists = access.store.entries.count(path);
  if (Entry *entry = exists ? access.find(path, false) : access.find(parent_of(path), true)) {
    file->plugin_file = new Upload{&access.store, path, keeps_contents ? entry->contents : ""};
  }
}

void create_dir(const TF_Filesystem *fs, const char *path, TF_Status *status) {
  Access access(fs, status);
  if (access.find(parent_of(path), true) && !access.store.entries.insert({path, {true, ""}}).second) {
    access.fail(TF_ALREADY_EXISTS, std::string(path) + " is taken");
  }
}

void delete_file(const TF_Filesystem *fs, const char *path, TF_Status *status) {
  Access access(fs, status);
  if (access.find(path, false)) access.store.entries.erase(path);
}

void delete_dir(const TF_Filesystem *fs, const char *path, TF_Status *status) {
  Access access(fs, status);
  if (!access.find(path, true)) return;
  for (const auto &[other, entry] : access.store.entries) {
    if (parent_of(other) == path) return void(access.fail(TF_FAILED_PRECONDITION, other + " is in the directory"));
  }
  access.store.entries.erase(path);
}

void path_exists(const TF_Filesystem *fs, const char *path, TF_Status *status) { Access(fs, status).find(path); }

void describe(const TF_Filesystem *fs, const char *path, TF_FileStatistics *stats, TF_Status *status) {
  Access access(fs, status);
  if (Entry *entry = access.find(path)) *stats = {static_cast<int64_t>(entry->contents.size()), 0, entry->is_directory};
}

int get_children(const TF_Filesystem *fs, const char *path, char ***entries, TF_Status *status) {
  Access access(fs, status);
  if (!access.find(path, true)) return -1;
  int count = 0;
  *entries = allocate<char *>(access.store.entries.size());
  for (const auto &[other, entry] : access.store.entries) {
    if (other != "/" && parent_of(other) == path) (*entries)[count++] = strdup(&other[other.rfind('/') + 1]);
  }
  return count;
}

}  // namespace

// The library frees everything that is handed over here, with plugin_memory_free.
void TF_InitPlugin(TF_FilesystemPluginInfo *info) {
  info->plugin_memory_allocate = malloc;
  info->plugin_memory_free = free;
  info->num_schemes = 1;
  info->ops = allocate<TF_FilesystemPluginOps>();
  TF_SetFilesystemVersionMetadata(info->ops);
  info->ops->scheme = strdup("mem");

  auto *reading = info->ops->random_access_file_ops = allocate<TF_RandomAccessFileOps>();
  reading->cleanup = [](TF_RandomAccessFile *file) { delete static_cast<std::string *>(file->plugin_file); };
  reading->read = read_file;

  auto *writing = info->ops->writable_file_ops = allocate<TF_WritableFileOps>();
  writing->cleanup = [](TF_WritableFile *file) { delete static_cast<Upload *>(file->plugin_file); };
  writing->append = append;
  writing->flush = writing->close = publish;

  auto *ops = info->ops->filesystem_ops = allocate<TF_FilesystemOps>();
  ops->init = [](TF_Filesystem *fs, TF_Status *) { fs->plugin_filesystem = new Store; };
  ops->cleanup = [](TF_Filesystem *fs) { delete static_cast<Store *>(fs->plugin_filesystem); };
  ops->new_random_access_file = open_to_read;
  ops->new_writable_file = open_to_write<false>;
  ops->new_appendable_file = open_to_write<true>;
  ops->create_dir = create_dir;
  ops->delete_file = delete_file;
  ops->delete_dir = delete_dir;
  ops->path_exists = path_exists;
  ops->stat = describe;
  ops->get_children = get_children;
}
