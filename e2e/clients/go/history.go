package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// quickRetries finds a new leader soon after a fault, instead of after the default five seconds.
var quickRetries = []kgo.Opt{
	kgo.MetadataMinAge(100 * time.Millisecond),
	kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
}

// numbered prints "acknowledged NUMBER PARTITION OFFSET" or "unknown NUMBER REASON" for each write.
// No error counts as a definite failure, since an earlier attempt may have been stored.
func numbered(flags *flag.FlagSet) func(context.Context, target) error {
	rate := flags.Int("rate", 500, "records per second")
	seconds := flags.Int("seconds", 1800, "stop after this long, unless a signal comes first")
	untilEOF := flags.Bool("until-eof", false, "also stop when standard input ends")
	return func(ctx context.Context, to target) error {
		client, err := to.client(append(quickRetries,
			kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
			kgo.ProducerLinger(0),
			kgo.UnknownTopicRetries(-1),
			// By default the client papers over a broker that forgot its sequence.
			kgo.StopProducerOnDataLossDetected(),
		)...)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, time.Duration(*seconds)*time.Second)
		defer cancel()
		if *untilEOF {
			go func() {
				defer cancel()
				_, _ = io.Copy(io.Discard, os.Stdin) // A broken pipe is an end too.
			}()
		}

		var outcomes sync.WaitGroup
		ticks := time.Tick(time.Second / time.Duration(*rate))
		for number := 0; ctx.Err() == nil; number++ {
			outcomes.Add(1)
			client.TryProduce(context.Background(), kgo.StringRecord(strconv.Itoa(number)), func(record *kgo.Record, err error) {
				defer outcomes.Done()
				if err != nil {
					fmt.Printf("unknown %d %v\n", number, err)
				} else {
					fmt.Printf("acknowledged %d %d %d\n", number, record.Partition, record.Offset)
				}
			})
			<-ticks
		}

		flushing, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		err = client.Flush(flushing)
		client.Close()
		outcomes.Wait()
		return err
	}
}

// dump prints "PARTITION OFFSET CODEC VALUE" for every record below the latest offsets.
func dump(flags *flag.FlagSet) func(context.Context, target) error {
	committed := flags.Bool("committed", false, "leave out aborted transactions, and wait for open ones")
	return func(ctx context.Context, to target) error {
		isolation := kgo.ReadUncommitted()
		if *committed {
			isolation = kgo.ReadCommitted()
		}
		client, err := to.client(append(quickRetries,
			kgo.ConsumeTopics(to.topic),
			kgo.FetchIsolationLevel(isolation),
			// A partition may end with a transaction's marker.
			kgo.KeepControlRecords(),
		)...)
		if err != nil {
			return err
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()

		ends, err := unreadEnds(ctx, kadm.NewClient(client), to.topic)
		for err != nil && ctx.Err() == nil {
			time.Sleep(100 * time.Millisecond)
			ends, err = unreadEnds(ctx, kadm.NewClient(client), to.topic)
		}
		if err != nil {
			return fmt.Errorf("listing offsets: %w", err)
		}
		output := bufio.NewWriter(os.Stdout)
		for len(ends) > 0 {
			fetches := client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return fmt.Errorf("short of the offsets %v: %w", ends, err)
			}
			for record := range fetches.RecordsAll() {
				if !record.Attrs.IsControl() {
					codec := codecs[record.Attrs.CompressionType()].name
					fmt.Fprintf(output, "%d %d %s %s\n", record.Partition, record.Offset, codec, record.Value)
				}
				if record.Offset+1 >= ends[record.Partition] {
					delete(ends, record.Partition)
				}
			}
		}
		return output.Flush()
	}
}

// unreadEnds gives the latest offset of each partition that holds records.
func unreadEnds(ctx context.Context, admin *kadm.Client, topic string) (map[int32]int64, error) {
	earliest, earliestErr := admin.ListStartOffsets(ctx, topic)
	latest, latestErr := admin.ListEndOffsets(ctx, topic)
	if err := errors.Join(earliestErr, latestErr, earliest.Error(), latest.Error()); err != nil {
		return nil, err
	}
	ends := map[int32]int64{}
	for partition, end := range latest[topic] {
		if end.Offset > earliest[topic][partition].Offset {
			ends[partition] = end.Offset
		}
	}
	return ends, nil
}
