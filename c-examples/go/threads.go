package main

// #include <stdint.h>
// int run_threads(int count, uintptr_t work);
import "C"

import (
	"runtime/cgo"
	"sync"
)

//export workOnCThread
func workOnCThread(work C.uintptr_t) {
	cgo.Handle(work).Value().(func())()
}

// onCThreads runs work on each of count threads that C creates, and waits for them.
func onCThreads(count int, work func()) {
	handle := cgo.NewHandle(work)
	defer handle.Delete()
	C.run_threads(C.int(count), C.uintptr_t(handle))
}

// onGoroutines runs work on each of count goroutines, and waits for them.
func onGoroutines(count int, work func()) {
	var group sync.WaitGroup
	group.Add(count)
	for i := 0; i < count; i++ {
		go func() {
			defer group.Done()
			work()
		}()
	}
	group.Wait()
}
