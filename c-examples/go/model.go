package main

// #cgo LDFLAGS: -ltensorflow
// #include <stdlib.h>
// #include "tensorflow/c/c_api.h"
import "C"

import (
	"errors"
	"fmt"
	"unsafe"
)

const (
	side    = 8
	classes = 10
)

// A Model reads digits. Any number of goroutines may call Predict at once.
type Model struct {
	graph         *C.TF_Graph
	session       *C.TF_Session
	input, output C.TF_Output
}

// call passes a new status to a C function, and returns its error, if any.
func call(function func(*C.TF_Status)) error {
	status := C.TF_NewStatus()
	defer C.TF_DeleteStatus(status)
	function(status)
	if C.TF_GetCode(status) != C.TF_OK {
		return errors.New(C.GoString(C.TF_Message(status)))
	}
	return nil
}

// Load opens the SavedModel in folder.
func Load(folder string) (*Model, error) {
	path, tag := C.CString(folder), C.CString("serve")
	defer C.free(unsafe.Pointer(path))
	defer C.free(unsafe.Pointer(tag))
	options := C.TF_NewSessionOptions()
	defer C.TF_DeleteSessionOptions(options)

	model := &Model{graph: C.TF_NewGraph()}
	err := call(func(status *C.TF_Status) {
		model.session = C.TF_LoadSessionFromSavedModel(options, nil, path, &tag, 1, model.graph, nil, status)
	})
	if err != nil {
		C.TF_DeleteGraph(model.graph)
		return nil, err
	}
	model.input.oper = model.operation("serving_default_pixels")
	model.output.oper = model.operation("StatefulPartitionedCall")
	if model.input.oper == nil || model.output.oper == nil {
		model.Close()
		return nil, fmt.Errorf("%s is not the digits model", folder)
	}
	return model, nil
}

func (model *Model) operation(name string) *C.TF_Operation {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	return C.TF_GraphOperationByName(model.graph, text)
}

// Predict returns the likeliest digit.
func (model *Model) Predict(pixels *[side * side]float32) (int, error) {
	shape := []C.int64_t{1, side, side, 1}
	input := C.TF_AllocateTensor(C.TF_FLOAT, &shape[0], C.int(len(shape)), C.size_t(unsafe.Sizeof(*pixels)))
	if input == nil {
		return 0, errors.New("out of memory")
	}
	defer C.TF_DeleteTensor(input)
	*(*[side * side]float32)(C.TF_TensorData(input)) = *pixels

	var output *C.TF_Tensor
	err := call(func(status *C.TF_Status) {
		C.TF_SessionRun(model.session, nil, &model.input, &input, 1, &model.output, &output, 1, nil, 0, nil, status)
	})
	if err != nil {
		return 0, err
	}
	defer C.TF_DeleteTensor(output)
	probabilities, best := (*[classes]float32)(C.TF_TensorData(output)), 0
	for digit, probability := range probabilities {
		if probability > probabilities[best] {
			best = digit
		}
	}
	return best, nil
}

// Close frees the model, which nothing may be running.
func (model *Model) Close() error {
	defer C.TF_DeleteGraph(model.graph)
	return call(func(status *C.TF_Status) { C.TF_DeleteSession(model.session, status) })
}
