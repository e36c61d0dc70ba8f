/* A file-system plugin that offers whatever its host has put in `offer`. */

#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"

TF_FilesystemPluginInfo offer;

void TF_InitPlugin(TF_FilesystemPluginInfo *info) { *info = offer; }
