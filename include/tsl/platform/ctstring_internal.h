/* TF_TString, the element of a string tensor, and its inline functions. Written by hand.
 *
 * The 24-byte layout is part of the ABI, and long strings live in memory from malloc, so a string made on either side
 * of the library's boundary can be freed on the other. A string holds any bytes. Where it owns them, a NUL follows.
 * The functions that allocate leave the string as it was if memory runs out; those that return a pointer return NULL. */

#ifndef TENSORFLOW_TSL_PLATFORM_CTSTRING_INTERNAL_H_
#define TENSORFLOW_TSL_PLATFORM_CTSTRING_INTERNAL_H_

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Millrace supports little-endian processors only."
#endif

/* Where the bytes are. This is the low two bits of every form's `size`; the length is the rest. */
typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,  /* inside the struct */
  TF_TSTR_LARGE = 1,  /* in a block from malloc, which the string owns */
  TF_TSTR_OFFSET = 2, /* at a distance from the struct's own address */
  TF_TSTR_VIEW = 3,   /* in somebody else's memory */
  TF_TSTR_TYPE_MASK = 3
} TF_TString_Type;

enum { TF_TString_SmallCapacity = 22 };

typedef struct TF_TString_Small {
  uint8_t size;
  char str[TF_TString_SmallCapacity + 1];
} TF_TString_Small;

typedef struct TF_TString_Large {
  size_t size;
  size_t cap;
  char *ptr;
} TF_TString_Large;

typedef struct TF_TString_Offset {
  uint32_t size;
  uint32_t offset;
  uint32_t count;
} TF_TString_Offset;

/* Counts the views of some bytes, in the headers of TensorFlow 2.21. */
typedef struct TStringOwnerCApi {
  void (*ref)(struct TStringOwnerCApi *self);
  bool (*unref)(struct TStringOwnerCApi *self);
  void *obj;
} TStringOwnerCApi;

typedef struct TF_TString_View {
  size_t size;
  const char *ptr;
  /* Millrace sets it to NULL and never reads it, because programs built for libtensorflow 2.19 leave it unset. */
  TStringOwnerCApi *owner_ref;
} TF_TString_View;

typedef struct TF_TString_Raw {
  uint8_t raw[24];
} TF_TString_Raw;

typedef union TF_TString_Union {
  TF_TString_Small smll;
  TF_TString_Large large;
  TF_TString_Offset offset;
  TF_TString_View view;
  TF_TString_Raw raw;
} TF_TString_Union;

typedef struct TF_TString {
  TF_TString_Union u;
} TF_TString;

/* Makes uninitialised memory an empty string. */
static inline void TF_TString_Init(TF_TString *str) { memset(str, 0, sizeof *str); }

static inline TF_TString_Type TF_TString_GetType(const TF_TString *str) {
  return (TF_TString_Type)(str->u.raw.raw[0] & TF_TSTR_TYPE_MASK);
}

/* Frees the block that the string owns, if it has one, and then leaves it empty. */
static inline void TF_TString_Dealloc(TF_TString *str) {
  if (TF_TString_GetType(str) != TF_TSTR_LARGE) return;
  free(str->u.large.ptr);
  TF_TString_Init(str);
}

/* The length in bytes. */
static inline size_t TF_TString_GetSize(const TF_TString *str) {
  TF_TString_Type type = TF_TString_GetType(str);
  if (type == TF_TSTR_SMALL) return (size_t)str->u.smll.size >> 2;
  if (type == TF_TSTR_OFFSET) return (size_t)str->u.offset.size >> 2;
  return str->u.large.size >> 2;
}

/* How long the string can grow without allocating; 0 if it does not own its bytes. */
static inline size_t TF_TString_GetCapacity(const TF_TString *str) {
  TF_TString_Type type = TF_TString_GetType(str);
  if (type == TF_TSTR_SMALL) return TF_TString_SmallCapacity;
  return type == TF_TSTR_LARGE ? str->u.large.cap : 0;
}

/* The bytes, valid until the string is changed or moved. */
static inline const char *TF_TString_GetDataPointer(const TF_TString *str) {
  TF_TString_Type type = TF_TString_GetType(str);
  if (type == TF_TSTR_SMALL) return str->u.smll.str;
  if (type == TF_TSTR_LARGE) return str->u.large.ptr;
  if (type == TF_TSTR_VIEW) return str->u.view.ptr;
  return (const char *)str + str->u.offset.offset;
}

/* Not API. Sets the length of a string that owns enough room, and returns its bytes. */
static inline char *Millrace_TString_SetSize(TF_TString *str, size_t size) {
  char *bytes = str->u.smll.str;
  if (TF_TString_GetType(str) == TF_TSTR_LARGE) {
    bytes = str->u.large.ptr;
    str->u.large.size = size << 2 | TF_TSTR_LARGE;
  } else {
    str->u.smll.size = (uint8_t)(size << 2);
  }
  bytes[size] = '\0';
  return bytes;
}

/* Not API. Replaces `str` by a string with room for `room` bytes that holds bytes[0, size), which may lie in `str`. */
static inline bool Millrace_TString_Rebuild(TF_TString *str, const char *bytes, size_t size, size_t room) {
  TF_TString fresh;
  char *to;
  TF_TString_Init(&fresh);
  if (room > TF_TString_SmallCapacity) {
    if (room > SIZE_MAX >> 2) return false;
    fresh.u.large.size = TF_TSTR_LARGE;
    fresh.u.large.cap = room | 15; /* with the NUL, a multiple of 16 */
    fresh.u.large.ptr = (char *)malloc(fresh.u.large.cap + 1);
    if (!fresh.u.large.ptr) return false;
  }
  to = Millrace_TString_SetSize(&fresh, size);
  if (size) memcpy(to, bytes, size);
  TF_TString_Dealloc(str);
  *str = fresh;
  return true;
}

/* Sets the length and returns the bytes, which the string then owns. Added bytes have no defined value. */
static inline char *TF_TString_ResizeUninitialized(TF_TString *str, size_t new_size) {
  size_t size = TF_TString_GetSize(str), capacity = TF_TString_GetCapacity(str);
  size_t kept = size < new_size ? size : new_size;
  bool stays = new_size <= TF_TString_SmallCapacity ? TF_TString_GetType(str) == TF_TSTR_SMALL : new_size <= capacity;
  if (!stays && !Millrace_TString_Rebuild(str, TF_TString_GetDataPointer(str), kept, new_size)) return NULL;
  return Millrace_TString_SetSize(str, new_size);
}

/* Like TF_TString_ResizeUninitialized, with added bytes set to `c`. */
static inline char *TF_TString_Resize(TF_TString *str, size_t new_size, char c) {
  size_t size = TF_TString_GetSize(str);
  char *bytes = TF_TString_ResizeUninitialized(str, new_size);
  if (bytes && new_size > size) memset(bytes + size, c, new_size - size);
  return bytes;
}

/* The bytes, for writing. A string that does not own them takes a copy first. */
static inline char *TF_TString_GetMutableDataPointer(TF_TString *str) {
  return TF_TString_ResizeUninitialized(str, TF_TString_GetSize(str));
}

/* Makes room for `new_cap` bytes. */
static inline void TF_TString_Reserve(TF_TString *str, size_t new_cap) {
  size_t size = TF_TString_GetSize(str);
  if (new_cap <= TF_TString_SmallCapacity || new_cap <= TF_TString_GetCapacity(str)) return;
  Millrace_TString_Rebuild(str, TF_TString_GetDataPointer(str), size, new_cap > size ? new_cap : size);
}

/* Like TF_TString_Reserve, but at least doubles the room when it must grow. */
static inline void TF_TString_ReserveAmortized(TF_TString *str, size_t new_cap) {
  size_t capacity = TF_TString_GetCapacity(str);
  if (new_cap > capacity) TF_TString_Reserve(str, new_cap > 2 * capacity ? new_cap : 2 * capacity);
}

/* Makes `dst` refer to src[0, size), which the caller keeps alive and frees. */
static inline void TF_TString_AssignView(TF_TString *dst, const char *src, size_t size) {
  TF_TString_Dealloc(dst);
  TF_TString_Init(dst);
  dst->u.view.size = size << 2 | TF_TSTR_VIEW;
  dst->u.view.ptr = src;
}

/* Makes `dst` own a copy of src[0, size). */
static inline void TF_TString_Copy(TF_TString *dst, const char *src, size_t size) {
  Millrace_TString_Rebuild(dst, src, size, size);
}

/* Appends src[0, src_size), which must not lie in `dst`. */
static inline void TF_TString_AppendN(TF_TString *dst, const char *src, size_t src_size) {
  size_t size = TF_TString_GetSize(dst);
  char *bytes;
  TF_TString_ReserveAmortized(dst, size + src_size);
  bytes = TF_TString_ResizeUninitialized(dst, size + src_size);
  if (bytes && src_size) memcpy(bytes + size, src, src_size);
}

/* Appends another string. */
static inline void TF_TString_Append(TF_TString *dst, const TF_TString *src) {
  TF_TString_AppendN(dst, TF_TString_GetDataPointer(src), TF_TString_GetSize(src));
}

/* Gives `dst` the value of `src`: a copy if `src` owns its bytes, or else a view of them. */
static inline void TF_TString_Assign(TF_TString *dst, const TF_TString *src) {
  if (TF_TString_GetCapacity(src)) {
    TF_TString_Copy(dst, TF_TString_GetDataPointer(src), TF_TString_GetSize(src));
  } else {
    TF_TString_AssignView(dst, TF_TString_GetDataPointer(src), TF_TString_GetSize(src));
  }
}

/* Like TF_TString_Assign, but takes over a block that `src` owns and leaves `src` empty then. */
static inline void TF_TString_Move(TF_TString *dst, TF_TString *src) {
  if (dst == src) return;
  if (TF_TString_GetType(src) == TF_TSTR_LARGE) {
    TF_TString_Dealloc(dst);
    *dst = *src;
    TF_TString_Init(src);
  } else {
    TF_TString_Assign(dst, src);
  }
}

#endif /* TENSORFLOW_TSL_PLATFORM_CTSTRING_INTERNAL_H_ */
