package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type surveyedPartition struct {
	Leader   int32   `json:"leader"`
	Replicas []int32 `json:"replicas"`
	ISR      []int32 `json:"isr"`
}

type surveyedCluster struct {
	// Of every registered broker, fenced or not.
	Racks      map[int32]*string              `json:"racks"`
	Topics     map[string][]surveyedPartition `json:"topics"`
	Controller int32                          `json:"controller"`
	Voters     []int32                        `json:"voters"`
}

func withAdminClient(action func(context.Context, *kgo.Client, string) error) func(context.Context, target) error {
	return func(ctx context.Context, to target) error {
		client, err := to.client(quickRetries...)
		if err != nil {
			return err
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
		defer cancel()
		return action(ctx, client, to.topic)
	}
}

// survey prints the whole cluster as JSON, internal topics included.
func survey(*flag.FlagSet) func(context.Context, target) error {
	return withAdminClient(func(ctx context.Context, client *kgo.Client, _ string) error {
		found := surveyedCluster{Racks: map[int32]*string{}, Topics: map[string][]surveyedPartition{}}
		for _, read := range []func(context.Context, *kgo.Client) error{found.readQuorum, found.readBrokers, found.readTopics} {
			if err := read(ctx, client); err != nil {
				return err
			}
		}
		return json.NewEncoder(os.Stdout).Encode(found)
	})
}

func (found *surveyedCluster) readQuorum(ctx context.Context, client *kgo.Client) error {
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, topic := range reply.Topics {
		for _, log := range topic.Partitions {
			found.Controller = log.LeaderID
			for _, voter := range log.CurrentVoters {
				found.Voters = append(found.Voters, voter.ReplicaID)
			}
		}
	}
	return kerr.ErrorForCode(reply.ErrorCode)
}

func (found *surveyedCluster) readBrokers(ctx context.Context, client *kgo.Client) error {
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeFencedBrokers = true
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, broker := range reply.Brokers {
		found.Racks[broker.NodeID] = broker.Rack
	}
	return kerr.ErrorForCode(reply.ErrorCode)
}

func (found *surveyedCluster) readTopics(ctx context.Context, client *kgo.Client) error {
	metadata, err := kadm.NewClient(client).Metadata(ctx)
	for name, topic := range metadata.Topics {
		for _, p := range topic.Partitions.Sorted() {
			found.Topics[name] = append(found.Topics[name], surveyedPartition{p.Leader, p.Replicas, append([]int32{}, p.ISR...)})
		}
	}
	return err
}

// smallestISR looks at the topic five times a second until standard input ends, and then prints the
// size of the smallest ISR that it saw.
func smallestISR(*flag.FlagSet) func(context.Context, target) error {
	return func(ctx context.Context, to target) error {
		client, err := to.client(quickRetries...)
		if err != nil {
			return err
		}
		defer client.Close()
		ctx, cancel := context.WithCancel(ctx)
		go func() {
			defer cancel()
			_, _ = io.Copy(io.Discard, os.Stdin) // A broken pipe is an end too.
		}()

		smallest := math.MaxInt32
		for ticks := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-ticks {
			// A broker that is stopping may not answer, and the next look will do.
			metadata, _ := kadm.NewClient(client).Metadata(ctx, to.topic)
			for _, partition := range metadata.Topics[to.topic].Partitions {
				smallest = min(smallest, len(partition.ISR))
			}
		}
		fmt.Println(smallest)
		return nil
	}
}

// throttleCatchUp limits how fast the topic's replicas catch up once they are out of sync.
func throttleCatchUp(flags *flag.FlagSet) func(context.Context, target) error {
	rate := flags.String("rate", "1", "bytes a second for each leader")
	return withAdminClient(func(ctx context.Context, client *kgo.Client, topic string) error {
		admin := kadm.NewClient(client)
		rates := []kadm.AlterConfig{{Name: "leader.replication.throttled.rate", Value: rate}}
		replicas := []kadm.AlterConfig{{Name: "leader.replication.throttled.replicas", Value: kadm.StringPtr("*")}}
		brokers, err := admin.AlterBrokerConfigs(ctx, rates)
		if err != nil {
			return err
		}
		topics, err := admin.AlterTopicConfigs(ctx, replicas, topic)
		for _, reply := range append(brokers, topics...) {
			if reply.Err != nil {
				return reply.Err
			}
		}
		return err
	})
}
