/* A file-system plugin that calls TensorFlow's C++ API. */

#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"

void *default_env(void) __asm__("_ZN3tsl3Env7DefaultEv");

void TF_InitPlugin(TF_FilesystemPluginInfo *info) { info->ops = default_env(); }
