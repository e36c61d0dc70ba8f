// Reads handwritten digits with one model from many goroutines, and from threads that C created.
// It fails unless they all give the answers of a single caller.
//
// Usage: digits MODEL_FOLDER DIGITS_FILE
package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"
)

type digit struct {
	label  int
	pixels [side * side]float32
}

// readDigits reads lines of a label and 64 pixels.
func readDigits(path string) ([]digit, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var digits []digit
	for reader := bufio.NewReader(file); ; {
		var next digit
		if _, err = fmt.Fscan(reader, &next.label); err == io.EOF {
			return digits, nil
		}
		for i := 0; i < len(next.pixels) && err == nil; i++ {
			_, err = fmt.Fscan(reader, &next.pixels[i])
		}
		if err != nil {
			return nil, fmt.Errorf("%s, digit %d: %w", path, len(digits)+1, err)
		}
		digits = append(digits, next)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: digits MODEL_FOLDER DIGITS_FILE")
	}
	model, digits := must(Load(os.Args[1])), must(readDigits(os.Args[2]))
	defer model.Close()

	answers, right := make([]int, len(digits)), 0
	for i := range digits {
		if answers[i] = must(model.Predict(&digits[i].pixels)); answers[i] == digits[i].label {
			right++
		}
	}
	fmt.Printf("One caller read %d of %d digits right.\n", right, len(digits))

	for _, callers := range []struct {
		kind  string
		count int
		run   func(int, func())
	}{{"goroutines", 100, onGoroutines}, {"C threads", 8, onCThreads}} {
		var agreed atomic.Int64
		callers.run(callers.count, func() {
			for i := range digits {
				if must(model.Predict(&digits[i].pixels)) == answers[i] {
					agreed.Add(1)
				}
			}
		})
		if all := callers.count * len(digits); agreed.Load() != int64(all) {
			log.Fatalf("%s gave only %d of %d answers the same", callers.kind, agreed.Load(), all)
		}
		fmt.Printf("%d %s gave the same answers.\n", callers.count, callers.kind)
	}
}
