package main

import (
	"testing"
	"time"
)

func TestAGapIsReportedOnlyOnceEveryPartitionHasClosedIt(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	meter := gapMeter{sentAt: make([]time.Time, 2), acknowledgedAt: make([]time.Time, 2)}
	meter.note(0, at(1), at(1), nil)
	meter.note(1, at(1), at(1), nil)
	meter.note(0, at(3), at(3), nil)
	if _, isReady, _ := meter.take(at(2)); isReady {
		t.Fatal("partition 1 is still in its gap")
	}
	meter.note(1, at(3), at(8), nil)
	for _, wanted := range []time.Duration{7 * time.Second, 0} {
		if longest, isReady, _ := meter.take(at(2)); !isReady || longest != wanted {
			t.Fatalf("the longest gap is %v, and should be %v", longest, wanted)
		}
	}
}
