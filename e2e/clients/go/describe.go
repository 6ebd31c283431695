package main

import (
	"context"
	"flag"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
)

// describe prints "cluster ID", "topic ID", "partition INDEX LEADER REPLICAS ISR" for each
// partition, with commas in the lists, and "config KEY=VALUE" for each of the topic's configs.
func describe(*flag.FlagSet) func(context.Context, target) error {
	return func(ctx context.Context, to target) error {
		client, err := to.client()
		if err != nil {
			return err
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		admin := kadm.NewClient(client)

		metadata, err := admin.Metadata(ctx, to.topic)
		if err != nil {
			return err
		}
		if err := metadata.Topics.Error(); err != nil {
			return err
		}
		topic := metadata.Topics[to.topic]
		fmt.Printf("cluster %s\ntopic %s\n", metadata.Cluster, topic.ID)
		for _, p := range topic.Partitions.Sorted() {
			fmt.Println("partition", p.Partition, p.Leader, withCommas(p.Replicas), withCommas(p.ISR))
		}
		resources, err := admin.DescribeTopicConfigs(ctx, to.topic)
		if err != nil {
			return err
		}
		for _, resource := range resources {
			if resource.Err != nil {
				return resource.Err
			}
			for _, config := range resource.Configs {
				fmt.Printf("config %s=%s\n", config.Key, config.MaybeValue())
			}
		}
		return nil
	}
}

func withCommas(nodes []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(nodes), "[]"), " ", ",")
}
