package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	witnessName = "franz"
	// witnessPause is the time between two rounds of writes.
	witnessPause = 40 * time.Millisecond
	// ballastBytes of key go with each value, so that journals wrap and segments roll.
	ballastBytes = 1000
)

// witness is the fault run's client. It prints the events of e2e/src/soak/event.rs, a write for
// each line. Its producers stop when standard input ends, and its readers go on until it is killed.
func witness(flags *flag.FlagSet) func(context.Context, target) error {
	partitions := flags.Int("partitions", 1, "how many partitions the topic has")
	return func(ctx context.Context, to target) error {
		writing, stopWriting := context.WithCancel(ctx)
		go func() {
			defer stopWriting()
			_, _ = io.Copy(io.Discard, os.Stdin) // A broken pipe is an end too.
		}()
		w := witnessing{to, int32(*partitions)}
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		check := func(role string, err error) {
			if err != nil {
				fail(fmt.Errorf("%s: %w", role, err))
			}
		}
		go func() { check("the consumer", w.consume(ctx)) }()
		go func() { check("the watcher", w.watchLatestOffsets(ctx)) }()
		go func() {
			var writers sync.WaitGroup
			writers.Go(func() { check("the idempotent producer", w.writeIdempotently(writing)) })
			writers.Go(func() { check("the transactional producer", w.writeTransactions(writing)) })
			writers.Wait()
			fmt.Println("finished", witnessName)
		}()
		<-ctx.Done()
		return context.Cause(ctx)
	}
}

type witnessing struct {
	target
	partitions int32
}

func (w witnessing) record(partition int32, value string) *kgo.Record {
	return &kgo.Record{Partition: partition, Key: make([]byte, ballastBytes), Value: []byte(value)}
}

func printAcknowledged(record *kgo.Record) {
	fmt.Println("acknowledged", string(record.Value), record.Partition, record.Offset)
}

// writeIdempotently fails if any write does: the client retries until it has an answer, so no
// passing fault should reach its caller.
func (w witnessing) writeIdempotently(writing context.Context) error {
	client, err := w.impatientClient()
	if err != nil {
		return err
	}
	defer client.Close()
	writing, fail := context.WithCancelCause(writing)
	defer fail(nil)
	var firstFailure error // The client runs its promises one at a time.
	const producer = witnessName + "-idempotent"
	for number := 0; writing.Err() == nil; time.Sleep(witnessPause) {
		for partition := range w.partitions {
			number++
			value := fmt.Sprintf("%s/%d", producer, number)
			fmt.Println("sent", value, producer)
			client.Produce(context.Background(), w.record(partition, value), func(record *kgo.Record, err error) {
				if err == nil {
					printAcknowledged(record)
				} else if firstFailure == nil {
					firstFailure = fmt.Errorf("writing %s: %w", value, err)
					fail(firstFailure)
				}
			})
		}
	}
	if err := client.Flush(context.Background()); err != nil {
		return err
	}
	return firstFailure
}

// writeTransactions starts a new client after any error, as an application would. It stops only
// after a transaction that ended cleanly, so that none stays open.
func (w witnessing) writeTransactions(writing context.Context) error {
	for life := 1; ; life++ {
		client, err := w.impatientClient(kgo.TransactionalID(w.topic + "-" + witnessName))
		if err != nil {
			return err
		}
		producer := fmt.Sprintf("%s-transactional/%d", witnessName, life)
		for number := 1; err == nil; number++ {
			err = w.transact(client, producer, fmt.Sprintf("%s.%d", producer, number))
			if err == nil && writing.Err() != nil {
				client.Close()
				return nil
			}
			time.Sleep(witnessPause)
		}
		fmt.Fprintf(os.Stderr, "%s gives up: %v\n", producer, err)
		client.Close()
	}
}

func (w witnessing) transact(client *kgo.Client, producer, transaction string) error {
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	var records []*kgo.Record
	for number := range 1 + rand.IntN(4) {
		value := fmt.Sprintf("%s.%d", transaction, number)
		fmt.Println("sent", value, producer, transaction)
		records = append(records, w.record(rand.Int32N(w.partitions), value))
	}
	results := client.ProduceSync(context.Background(), records...)
	for _, result := range results {
		if result.Err == nil {
			printAcknowledged(result.Record)
		}
	}
	if err := results.FirstErr(); err != nil || rand.IntN(4) == 0 {
		fmt.Println("aborted", transaction)
		if err != nil {
			return err
		}
		return client.EndTransaction(context.Background(), kgo.TryAbort)
	}
	fmt.Println("committing", transaction)
	if err := client.EndTransaction(context.Background(), kgo.TryCommit); err != nil {
		return err
	}
	fmt.Println("committed", transaction)
	return nil
}
