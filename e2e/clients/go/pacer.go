package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// pacer sleeps on a kernel timer. An idle Go runtime rounds time.Sleep up to a millisecond, which
// would bunch Poisson arrivals and so flatter a broker that commits in groups.
type pacer struct {
	descriptor int
	file       *os.File
}

func newPacer() (*pacer, error) {
	descriptor, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return &pacer{descriptor, os.NewFile(uintptr(descriptor), "timer")}, nil
}

func (p *pacer) sleep(length time.Duration) error {
	if length <= 0 {
		return nil
	}
	once := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(length))}
	if err := unix.TimerfdSettime(p.descriptor, 0, &once, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err := p.file.Read(expirations[:])
	return err
}
