package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// byHand changes a topic behind the operator's back. With no flag it prints the topic's id, or "absent".
func byHand(flags *flag.FlagSet) func(context.Context, target) error {
	create := flags.Int("create", 0, "create the topic with this many partitions")
	set := flags.String("set", "", "set KEY=VALUE on the topic")
	remove := flags.Bool("delete", false, "delete the topic")
	return withAdminClient(func(ctx context.Context, client *kgo.Client, topic string) error {
		admin := kadm.NewClient(client)
		switch key, value, _ := strings.Cut(*set, "="); {
		case *create > 0:
			_, err := admin.CreateTopic(ctx, int32(*create), -1, nil, topic)
			return err
		case *remove:
			_, err := admin.DeleteTopic(ctx, topic)
			return err
		case key != "":
			replies, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: key, Value: &value}}, topic)
			for _, reply := range replies {
				err = errors.Join(err, reply.Err)
			}
			return err
		}
		metadata, err := admin.Metadata(ctx, topic)
		if err != nil {
			return err
		}
		found := metadata.Topics[topic]
		if errors.Is(found.Err, kerr.UnknownTopicOrPartition) {
			fmt.Println("absent")
			return nil
		}
		fmt.Println(found.ID)
		return found.Err
	})
}
