// Writes a CPU profile and a heap profile with Go's own profiler.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte

func step(n int) int { return n*31 + 7 }

//go:noinline
func spin(length time.Duration) (n int) {
	for start := time.Now(); time.Since(start) < length; {
		for i := 0; i < 100000; i++ {
			n = step(n)
		}
	}
	return n
}

//go:noinline
func hoard() {
	for i := 0; i < 8; i++ {
		kept = append(kept, make([]byte, 1<<20))
	}
}

func main() {
	runtime.MemProfileRate = 1 << 16
	cpu, _ := os.Create("cpu.pprof")
	heap, _ := os.Create("heap.pprof")
	pprof.StartCPUProfile(cpu)
	spin(time.Second)
	pprof.StopCPUProfile()
	hoard()
	runtime.GC()
	pprof.WriteHeapProfile(heap)
}
