package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// lookPause is the time between two looks at the offsets.
const lookPause = 200 * time.Millisecond

// consume reads committed records as the only member of a group, and commits its place.
func (w witnessing) consume(ctx context.Context) error {
	group := w.topic + "-" + witnessName
	client, err := w.impatientClient(
		kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(w.topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(500*time.Millisecond),
		kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(time.Second),
		kgo.SessionTimeout(6*time.Second),
		kgo.RebalanceTimeout(6*time.Second),
	)
	if err != nil {
		return err
	}
	defer client.Close()
	// After a rebalance records come again, and committing those would lower the offset.
	furthest, unsaved := map[int32]int64{}, map[int32]*kgo.Record{}
	for ; ctx.Err() == nil; time.Sleep(lookPause) {
		fetches := client.PollFetches(nil)
		for _, failure := range fetches.Errors() {
			if _, isLoss := errors.AsType[*kgo.ErrDataLoss](failure.Err); isLoss {
				return failure.Err
			}
			fmt.Fprintln(os.Stderr, "consuming:", failure.Err)
		}
		for record := range fetches.RecordsAll() {
			fmt.Println("consumed", witnessName, string(record.Value), record.Partition, record.Offset)
			if record.Offset >= furthest[record.Partition] {
				furthest[record.Partition], unsaved[record.Partition] = record.Offset+1, record
			}
		}
		// Looking comes first, or the next commit would cover up a lost one.
		err := w.printGroupOffsets(ctx, client, group)
		if err == nil && len(unsaved) > 0 {
			err = save(ctx, client, unsaved)
			clear(unsaved)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "committing:", err)
		}
	}
	return nil
}

func (w witnessing) printGroupOffsets(ctx context.Context, client *kgo.Client, group string) error {
	// As a consumer asks. Otherwise a deposed coordinator may answer from memory.
	offsets, err := kadm.NewClient(client).FetchOffsets(kadm.RequireStable(ctx), group)
	if err := errors.Join(err, offsets.Error()); err != nil {
		return err
	}
	for partition := range w.partitions {
		offset := int64(-1)
		if found, ok := offsets.Lookup(w.topic, partition); ok {
			offset = found.At
		}
		fmt.Println("group-offset", witnessName, partition, offset)
	}
	return nil
}

func save(ctx context.Context, client *kgo.Client, last map[int32]*kgo.Record) error {
	var records []*kgo.Record
	for partition, record := range last {
		fmt.Println("saving", witnessName, partition, record.Offset+1)
		records = append(records, record)
	}
	start := time.Now()
	if err := client.CommitRecords(ctx, records...); err != nil {
		return err
	}
	// A slow commit may have been sent twice, and the first copy may still be on its way.
	event := "saved"
	if time.Since(start) >= requestPatience {
		event = "saved-slowly"
	}
	for _, record := range records {
		fmt.Println(event, witnessName, record.Partition, record.Offset+1)
	}
	return nil
}

// watchLatestOffsets never goes back to an older leader epoch, as a consumer never does. A deposed
// leader that is cut off cannot know that its answer is old.
func (w witnessing) watchLatestOffsets(ctx context.Context) error {
	client, err := w.impatientClient(kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	newest := map[int32]kadm.PartitionDetail{}
	for ; ctx.Err() == nil; time.Sleep(lookPause) {
		// Failures are expected here. One that lasts shows as a lack of progress.
		topics, _ := kadm.NewClient(client).ListTopics(ctx, w.topic)
		for index, partition := range topics[w.topic].Partitions {
			if partition.Err == nil && partition.LeaderEpoch >= newest[index].LeaderEpoch {
				newest[index] = partition
			}
		}
		for index, partition := range newest {
			if offset, err := latestOffset(ctx, client, partition); err == nil {
				fmt.Println("latest", index, offset)
			}
		}
	}
	return nil
}

func latestOffset(ctx context.Context, client *kgo.Client, of kadm.PartitionDetail) (int64, error) {
	asked := kmsg.NewListOffsetsRequestTopicPartition()
	asked.Partition, asked.CurrentLeaderEpoch, asked.Timestamp = of.Partition, of.LeaderEpoch, -1
	request := kmsg.NewPtrListOffsetsRequest()
	request.TimeoutMillis = int32(requestPatience.Milliseconds())
	request.Topics = []kmsg.ListOffsetsRequestTopic{
		{Topic: of.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}},
	}
	response, err := request.RequestWith(ctx, client.Broker(int(of.Leader)))
	if err != nil {
		return 0, err
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}
